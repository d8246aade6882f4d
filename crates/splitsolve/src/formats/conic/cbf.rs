//! The Conic Benchmark Format, versions 1 to 3, without integers.

use super::builder::Builder;
use super::domain::Weights;
use super::fields::Fields;
use super::placement::{Declared, Placement, Row, Structure, Variable};
use super::{MAX_SIZE, Parsed};
use crate::Result;
use crate::conic::Conic;
use crate::formats::share::Share;
use crate::formats::source::{Lines, quoted};

/// The keywords that give the problem's shape. They come before the coefficients.
const STRUCTURE: [&str; 9] =
    ["VER", "POWCONES", "POW*CONES", "OBJSENSE", "PSDVAR", "VAR", "INT", "PSDCON", "CON"];

/// What the indices on each line of a section of coefficients name, if `keyword` opens one.
fn indices(keyword: &str) -> Option<(Row, Variable)> {
    Some(match keyword {
        "OBJFCOORD" => (Row::Objective, Variable::Matrix),
        "OBJACOORD" => (Row::Objective, Variable::Scalar),
        "OBJBCOORD" => (Row::Objective, Variable::Constant),
        "FCOORD" => (Row::Scalar, Variable::Matrix),
        "ACOORD" => (Row::Scalar, Variable::Scalar),
        "BCOORD" => (Row::Scalar, Variable::Constant),
        "HCOORD" => (Row::Matrix, Variable::Scalar),
        "DCOORD" => (Row::Matrix, Variable::Constant),
        _ => return None,
    })
}

struct Reader<'a, 'b>(&'a mut Lines<'b>);

pub(in crate::formats) fn parse(lines: &mut Lines<'_>, share: Share) -> Result<Conic<'static>> {
    let (mut reader, mut seen) = (Reader(lines), Vec::new());
    let mut structure = Structure::default();
    let mut keyword = reader.keyword(&mut seen)?;
    while let Some(name) = keyword.as_deref().filter(|name| STRUCTURE.contains(name)) {
        reader.read_structure(name, &mut structure)?;
        keyword = reader.keyword(&mut seen)?;
    }
    if !seen.iter().any(|name| name == "OBJSENSE") {
        return Err(reader.0.error("OBJSENSE must come before the coefficients"));
    }
    let (mut builder, mut constant) = (Builder::of(share), 0.0);
    let placement = Placement::new(&structure, &mut builder);
    let placement = placement.map_err(|why| reader.0.file_error(why))?;
    while let Some(name) = keyword.as_deref()
        && let Some(indices) = indices(name)
    {
        if let (Row::Objective, Variable::Constant) = indices {
            constant = reader.line(name, |fields| fields.number("the constant"))?;
        } else {
            builder.forget_coordinates();
            for _ in 0..reader.line(name, |fields| fields.within("the count", 0..usize::MAX))? {
                reader.line(name, |fields| placement.add(indices, fields, &mut builder))?;
            }
        }
        keyword = reader.keyword(&mut seen)?;
    }
    let conic = placement.finish(builder).map_err(|why| reader.0.file_error(why))?;
    Ok(Conic { constant, maximize: structure.maximize, ..conic })
}

impl Reader<'_, '_> {
    /// Reads the next line that is not blank or a comment, all of it, with `read`.
    fn next<T>(&mut self, read: impl FnOnce(&mut Fields<'_>) -> Parsed<T>) -> Result<Option<T>> {
        let is_comment = |text: &str| text.starts_with('#');
        while let Some(line) = self.0.next_line()? {
            if !line.is_empty() && !is_comment(line.trim_ascii_start()) {
                let fields = &mut Fields { rest: &line, punctuated: false };
                let outcome = read(fields).and_then(|value| fields.end(is_comment).map(|()| value));
                return outcome.map(Some).map_err(|message| self.0.error(message));
            }
        }
        Ok(None)
    }

    /// The same, for a line that `section` needs.
    fn line<T>(
        &mut self,
        section: &str,
        read: impl FnOnce(&mut Fields<'_>) -> Parsed<T>,
    ) -> Result<T> {
        let value =
            self.next(|fields| read(fields).map_err(|why| format!("in {section}, {why}")))?;
        value.ok_or_else(|| self.0.error(format!("the file ends inside {section}")))
    }

    fn keyword(&mut self, seen: &mut Vec<String>) -> Result<Option<String>> {
        self.next(|fields| {
            let name = fields.word("a keyword")?;
            let follows_data = seen.last().is_some_and(|last| indices(last).is_some());
            match name {
                _ if seen.is_empty() && name != "VER" => {
                    Err("a CBF file must start with VER".into())
                }
                "CHANGE" => Err("sequences of problems (CHANGE) are not supported".into()),
                _ if seen.iter().any(|known| known == name) => Err(format!("{name} comes twice")),
                _ if STRUCTURE.contains(&name) && follows_data => {
                    Err(format!("{name} must come before the coefficients"))
                }
                _ if STRUCTURE.contains(&name) || indices(name).is_some() => {
                    seen.push(name.into());
                    Ok(name.into())
                }
                _ => Err(format!("{} is not a keyword of CBF", quoted(name))),
            }
        })
    }

    fn read_structure(&mut self, name: &str, structure: &mut Structure) -> Result<()> {
        match name {
            "VER" => _ = self.line(name, |fields| fields.within("the version", 1..5))?,
            "OBJSENSE" => {
                structure.maximize =
                    self.line(name, |fields| match fields.word("the sense")? {
                        sense @ ("MIN" | "MAX") => Ok(sense == "MAX"),
                        other => {
                            Err(format!("the sense must be MIN or MAX, not {}", quoted(other)))
                        }
                    })?;
            }
            "INT" if self.line(name, |fields| fields.size("the count"))? > 0 => {
                return Err(self.0.error("integer variables are not supported"));
            }
            "INT" => {}
            "VAR" => structure.variables = self.cones(name)?,
            "CON" => structure.constraints = self.cones(name)?,
            "PSDVAR" => structure.matrix_variables = self.orders(name)?,
            "PSDCON" => structure.matrix_constraints = self.orders(name)?,
            _ => structure.weights[usize::from(name == "POW*CONES")] = self.weights(name)?,
        }
        Ok(())
    }

    fn two_sizes(&mut self, section: &str) -> Result<(usize, usize)> {
        self.line(section, |fields| {
            Ok((fields.size("the first count")?, fields.size("the second count")?))
        })
    }

    fn require_total(&self, section: &str, found: usize, declared: usize) -> Result<()> {
        let message =
            || format!("{section} declares {declared} entries, but its cones have {found}");
        if found == declared { Ok(()) } else { Err(self.0.error(message())) }
    }

    fn cones(&mut self, section: &str) -> Result<Vec<Declared>> {
        let (total, count) = self.two_sizes(section)?;
        let read = |fields: &mut Fields<'_>| {
            Ok((fields.word("a cone")?.to_owned(), fields.size("its length")?))
        };
        let cones: Vec<Declared> =
            (0..count).map(|_| self.line(section, read)).collect::<Result<_>>()?;
        self.require_total(section, cones.iter().map(|cone| cone.1).sum(), total)?;
        Ok(cones)
    }

    fn orders(&mut self, section: &str) -> Result<Vec<usize>> {
        let count = self.line(section, |fields| fields.size("the count"))?;
        (0..count)
            .map(|_| self.line(section, |fields| fields.within("an order", 1..MAX_SIZE + 1)))
            .collect()
    }

    fn weights(&mut self, section: &str) -> Result<Vec<Weights>> {
        let positive = |fields: &mut Fields<'_>| match fields.number("a weight")? {
            weight if weight > 0.0 => Ok(weight),
            weight => Err(format!("a weight must be positive, not {weight}")),
        };
        let ((count, total), mut table) = (self.two_sizes(section)?, Vec::<Weights>::new());
        for _ in 0..count {
            let len = self
                .line(section, |fields| fields.within("the number of weights", 1..MAX_SIZE + 1))?;
            let weights: Vec<f64> =
                (0..len).map(|_| self.line(section, positive)).collect::<Result<_>>()?;
            let sum: f64 = weights.iter().sum();
            table.push(weights.iter().map(|weight| weight / sum).collect());
        }
        self.require_total(section, table.iter().map(|weights| weights.len()).sum(), total)?;
        Ok(table)
    }
}
