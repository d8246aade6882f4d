//! The meaning of each record of MPS.

use indexmap::{IndexMap, IndexSet};

use super::Parsed;
use super::entries::Entry;
use super::fields::{Fields, is_only_marks};
use super::sets::{Given, Sets};
use crate::formats::share::Share;
use crate::formats::source::{self, quoted};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RowType {
    Free,
    Equal,
    AtMost,
    AtLeast,
}

/// How much of the Hessian a quadratic section lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Triangles {
    One,
    Both,
}

/// What a record of BOUNDS or of a quadratic section does with a variable that COLUMNS lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NewVariable {
    Refuse,
    Declare,
}

/// What has been read so far. Rows count the objective and the other free rows too.
#[derive(Default)]
pub(super) struct Model {
    /// The line that is being read.
    pub(super) line: u64,
    pub(super) maximize: bool,
    objective_name: Option<String>,
    /// Whether an N row had a priority, which makes every N row an objective.
    has_priorities: bool,
    pub(super) rows: IndexMap<String, RowType, foldhash::fast::RandomState>,
    free_rows: usize,
    share: Share,
    /// Whether each row's coefficients are kept.
    is_kept: Vec<bool>,
    pub(super) columns: IndexSet<String, foldhash::fast::RandomState>,
    in_integer_marker: bool,
    pub(super) coefficients: Vec<Entry>,
    pub(super) right_hand_sides: Sets,
    pub(super) ranges: Sets,
    /// Target `2j` is the lower bound of column `j`, and `2j + 1` its upper bound.
    pub(super) bounds: Sets,
    pub(super) triangles: Option<Triangles>,
    pub(super) hessian: Vec<Entry>,
}

/// The one or two pairs of a name, as `T`, and a value that end a record.
type Pairs<T = usize> = std::iter::Flatten<std::array::IntoIter<Option<(T, f64)>, 2>>;

fn pairs<'a, T>(
    fields: &[&'a str],
    index: impl Fn(&'a str) -> Parsed<T>,
    value: fn(&str) -> Parsed<f64>,
) -> Parsed<Pairs<T>> {
    let pair = |name, text| Parsed::Ok(Some((index(name)?, value(text)?)));
    let pairs = match *fields {
        [] => [None, None],
        [name, text] => [pair(name, text)?, None],
        [name, text, other_name, other_text] => [pair(name, text)?, pair(other_name, other_text)?],
        _ => return Err(malformed("one or two pairs of a name and a number", fields)),
    };
    Ok(pairs.into_iter().flatten())
}

fn number(text: &str) -> Parsed<f64> {
    source::number(text).ok_or_else(|| format!("{} is not a number", quoted(text)))
}

fn coefficient(text: &str) -> Parsed<f64> {
    let finite = Some(number(text)?).filter(|value| value.is_finite());
    finite.ok_or_else(|| format!("a coefficient must be finite, not {}", quoted(text)))
}

fn malformed(expected: &str, fields: &[&str]) -> String {
    format!("expected {expected}, but found {}", quoted(&fields.join(" ")))
}

fn discrete(column: &str, kind: &str) -> String {
    format!("variable {} is {kind}, and only continuous variables are supported", quoted(column))
}

fn second_objective(row: &str) -> String {
    format!("{} is a second objective, and several objectives are not supported", quoted(row))
}

/// Undecodable bytes all read alike, which would merge names that differ.
fn decoded(name: &str) -> Parsed<&str> {
    if name.contains(char::REPLACEMENT_CHARACTER) {
        return Err(format!("the name {} is not UTF-8 text", quoted(name)));
    }
    Ok(name)
}

fn is_keyword(word: &str, keyword: &str) -> bool {
    word.trim_matches(['\'', '"']).eq_ignore_ascii_case(keyword)
}

impl Model {
    pub(super) fn of(share: Share) -> Self {
        Self { share, ..Self::default() }
    }

    pub(super) fn has_rows(&self) -> bool {
        !self.rows.is_empty()
    }

    /// Whether a row or a variable has this name.
    pub(super) fn is_name(&self, word: &str) -> bool {
        self.rows.contains_key(word) || self.columns.contains(word)
    }

    /// Whether fields that start like a comment go on like a record: a name, a name and a number.
    pub(super) fn resembles_record(&self, fields: &Fields<'_>) -> bool {
        let is_marker = fields.get(1).is_some_and(|word| is_keyword(word, "MARKER"));
        // A variable may first appear on the diagonal of a quadratic section.
        let has_name = fields.get(1).is_some_and(|&word| self.is_name(word) || word == fields[0]);
        let has_number = fields.get(2).is_some_and(|word| source::number(word).is_some());
        let fits = match is_only_marks(fields[0]) {
            true => has_name && has_number,
            false => has_name || has_number,
        };
        fits || is_marker || self.is_name(fields[0])
    }

    pub(super) fn is_objective(&self, row: &str) -> bool {
        self.objective().is_ok_and(|found| found.is_some() && found == self.row(row).ok())
    }

    pub(super) fn objective(&self) -> Parsed<Option<usize>> {
        let Some(name) = &self.objective_name else {
            return Ok(self.rows.values().position(|&row| row == RowType::Free));
        };
        match self.rows.get_full(name) {
            Some((row, _, RowType::Free)) => Ok(Some(row)),
            _ => Err(format!("OBJNAME names {}, which is not an N row", quoted(name))),
        }
    }

    fn row(&self, name: &str) -> Parsed<usize> {
        let missing = || format!("row {} is not declared in ROWS", quoted(name));
        self.rows.get_index_of(name).ok_or_else(missing)
    }

    /// `name`, if a record may use it for a variable.
    fn variable<'a>(&self, name: &'a str, new: NewVariable) -> Parsed<&'a str> {
        match new {
            NewVariable::Declare => decoded(name),
            NewVariable::Refuse if self.columns.contains(name) => Ok(name),
            NewVariable::Refuse => {
                Err(format!("variable {} is not declared in COLUMNS", quoted(name)))
            }
        }
    }

    /// The index of a variable, which is added if it is new.
    fn column(&mut self, name: &str) -> usize {
        // A column's records nearly always follow each other, which spares the look-up.
        if self.columns.last().is_some_and(|last| last == name) {
            return self.columns.len() - 1;
        }
        self.columns.get_index_of(name).unwrap_or_else(|| self.columns.insert_full(name.into()).0)
    }

    pub(super) fn set_sense(&mut self, fields: &Fields<'_>) -> Parsed {
        self.maximize = match fields[0].to_ascii_uppercase().as_str() {
            "MAX" | "MAXIMIZE" | "MAXIMISE" => true,
            "MIN" | "MINIMIZE" | "MINIMISE" => false,
            _ => return Err(malformed("MIN or MAX", fields)),
        };
        Ok(())
    }

    pub(super) fn name_objective(&mut self, fields: &Fields<'_>) -> Parsed {
        self.objective_name = Some(fields.uncommented(1, |_| false).join(" "));
        Ok(())
    }

    pub(super) fn add_row(&mut self, fields: &Fields<'_>) -> Parsed {
        let (row_type, name) = match *fields.uncommented(2, |_| false) {
            ["N" | "n", name] => (RowType::Free, name),
            ["E" | "e", name] => (RowType::Equal, name),
            ["L" | "l", name] => (RowType::AtMost, name),
            ["G" | "g", name] => (RowType::AtLeast, name),
            // Gurobi and CPLEX follow an objective's name with its priority, weight and tolerances.
            ["N" | "n", name, _, weight, _, _] if number(weight).is_ok() => {
                if self.free_rows > 0 {
                    return Err(second_objective(name));
                }
                if number(weight)? != 1.0 {
                    let name = quoted(name);
                    return Err(format!(
                        "objective {name} has a weight: multiply it into the costs"
                    ));
                }
                self.has_priorities = true;
                (RowType::Free, name)
            }
            _ => return Err(malformed("a row's type (N, E, L or G) and its name", fields)),
        };
        if self.rows.contains_key(name) {
            return Err(format!("row {} is declared twice", quoted(name)));
        }
        if row_type == RowType::Free && self.has_priorities && self.free_rows > 0 {
            return Err(second_objective(name));
        }
        let constraint = self.rows.len() - self.free_rows;
        self.rows.insert(decoded(name)?.into(), row_type);
        self.is_kept.push(row_type == RowType::Free || self.share.holds(constraint));
        self.free_rows += usize::from(row_type == RowType::Free);
        Ok(())
    }

    pub(super) fn add_coefficients(&mut self, fields: &Fields<'_>) -> Parsed {
        if let [.., keyword, marker] = **fields
            && !marker.ends_with(|last: char| last.is_ascii_digit() || last == '.')
            && is_keyword(keyword, "MARKER")
        {
            if !is_keyword(marker, "INTORG") && !is_keyword(marker, "INTEND") {
                return Err(format!("the marker {} is not supported", quoted(marker)));
            }
            self.in_integer_marker = is_keyword(marker, "INTORG");
            return Ok(());
        }
        let name = fields[0];
        if self.in_integer_marker {
            return Err(discrete(name, "integer"));
        }
        let rest = &fields.uncommented(1, |name| self.rows.contains_key(name))[1..];
        let entries = pairs(rest, |name| self.row(name), coefficient)?;
        let (column, line) = (self.column(decoded(name)?), self.line);
        let kept = entries.filter(|&(row, value)| value != 0.0 && self.is_kept[row]);
        self.coefficients.extend(kept.map(|(row, value)| Entry { row, column, value, line }));
        Ok(())
    }

    pub(super) fn add_right_hand_sides(&mut self, fields: &Fields<'_>) -> Parsed {
        let (set, entries) = self.row_values(fields)?;
        entries.for_each(|(row, value)| self.right_hand_sides.push(set, row, self.given(value)));
        Ok(())
    }

    pub(super) fn add_ranges(&mut self, fields: &Fields<'_>) -> Parsed {
        let (set, entries) = self.row_values(fields)?;
        entries.for_each(|(row, value)| self.ranges.push(set, row, self.given(value)));
        Ok(())
    }

    fn given(&self, value: f64) -> Given {
        Given { value, line: self.line }
    }

    /// A record of RHS or RANGES, whose set need not be named.
    fn row_values<'a>(&self, fields: &Fields<'a>) -> Parsed<(&'a str, Pairs)> {
        let (set, rest) = match fields.uncommented(1, |name| self.rows.contains_key(name)) {
            [_] if fields.len() == 1 => return Err(malformed("a row and a number", fields)),
            [set, rest @ ..] if rest.len() % 2 == 0 => (*set, rest),
            rest => ("", rest),
        };
        Ok((set, pairs(rest, |name| self.row(name), number)?))
    }

    pub(super) fn add_bound(&mut self, fields: &Fields<'_>, new: NewVariable) -> Parsed {
        let kind = fields[0].to_ascii_uppercase();
        let needs_value = matches!(kind.as_str(), "LO" | "UP" | "FX" | "LI" | "UI");
        let is_column = |name: &str| self.columns.contains(name);
        let first_comment = if new == NewVariable::Declare { 3 } else { 2 };
        let (set, name, text) = match fields.uncommented(first_comment, is_column)[1..] {
            [set, name, text] => (set, name, text),
            [name, text] if needs_value || (is_column(name) && !is_column(text)) => {
                ("", name, text)
            }
            [set, name] => (set, name, ""),
            [name] if !needs_value => ("", name, ""),
            _ => return Err(malformed("a bound's type, set, variable and value", fields)),
        };
        let (lower, upper) = match kind.as_str() {
            "LO" => (Some(number(text)?), None),
            "UP" => (None, Some(number(text)?)),
            "FX" => (Some(number(text)?), Some(number(text)?)),
            "MI" => (Some(f64::NEG_INFINITY), None),
            "PL" => (None, Some(f64::INFINITY)),
            "FR" => (Some(f64::NEG_INFINITY), Some(f64::INFINITY)),
            "BV" | "LI" | "UI" | "SI" => return Err(discrete(name, "integer")),
            "SC" => return Err(discrete(name, "semi-continuous")),
            _ => return Err(format!("{} is not a type of bound", quoted(fields[0]))),
        };
        // Without a set, a name that is unknown may as well be that of a set without its variable.
        let name = self.variable(name, if set.is_empty() { NewVariable::Refuse } else { new })?;
        let column = self.column(name);
        for (target, bound) in [(2 * column, lower), (2 * column + 1, upper)] {
            bound.into_iter().for_each(|value| self.bounds.push(set, target, self.given(value)));
        }
        Ok(())
    }

    pub(super) fn open_quadratic(&mut self, triangles: Triangles) -> Parsed {
        if !self.hessian.is_empty() {
            return Err("the objective has a second quadratic section: keep one".into());
        }
        self.triangles = Some(triangles);
        Ok(())
    }

    pub(super) fn add_quadratic(&mut self, fields: &Fields<'_>, new: NewVariable) -> Parsed {
        let first = self.variable(fields[0], new)?;
        let rest = &fields.uncommented(2, |name| self.columns.contains(name))[1..];
        if rest.is_empty() {
            return Err(malformed("two variables and a number", fields));
        }
        let entries = pairs(rest, |name| self.variable(name, new), coefficient)?;
        let (row, line) = (self.column(first), self.line);
        for (second, value) in entries {
            let column = self.column(second);
            self.hessian.extend((value != 0.0).then_some(Entry { row, column, value, line }));
        }
        Ok(())
    }
}
