//! MPS and QPS, free and fixed. `docs/formats.md` states the reading of each dialect.

mod assembly;
mod entries;
mod fields;
mod model;
mod sets;

use fields::{COMMENT_MARKS, Fields, is_only_marks};
use model::{Model, NewVariable, Triangles};

use super::share::Share;
use super::source::{Lines, quoted};
use crate::Result;
use crate::qp::Qp;

/// The outcome of reading one line. The error is a message that still lacks its place.
type Parsed<T = ()> = std::result::Result<T, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Start,
    Name,
    Sense,
    ObjectiveName,
    Rows,
    Columns,
    Rhs,
    Ranges,
    Bounds,
    Quadratic,
    /// Its header is harmless, but any line in it is content of this kind.
    Unsupported(&'static str),
    End,
}

struct Parser {
    model: Model,
    section: Section,
    /// Whether a line has been seen that only the fixed layout explains.
    fixed: bool,
}

/// Reads a whole file, and keeps the coefficients of the objective and of the rows in `share`.
pub(super) fn parse(lines: &mut Lines<'_>, share: Share) -> Result<Qp<'static>> {
    let mut parser = Parser { model: Model::of(share), section: Section::Start, fixed: false };
    while let Some(line) = lines.next_line()? {
        parser.model.line += 1;
        parser.read_line(&line).map_err(|message| lines.error(message))?;
    }
    match parser.section {
        Section::End => parser.model.into_qp().map_err(|(line, why)| lines.error_at(line, why)),
        Section::Start => Err(lines.file_error("the file is empty")),
        _ => Err(lines.error("the file ends without ENDATA, so it may have been cut short")),
    }
}

impl Parser {
    fn read_line(&mut self, line: &str) -> Parsed {
        // PuLP states the sense nowhere but in this comment.
        if let ("*SENSE:Maximize", Section::Start) = (line, self.section) {
            return self.model.set_sense(&Fields::free("MAX"));
        }
        if line.is_empty() || self.is_comment(line)? || self.read_header(line)? {
            return Ok(());
        }
        // A name that the wrong layout cuts in two looks new, so both layouts try known names first.
        self.read_in_either_layout(line, NewVariable::Refuse).or_else(|why| match self.section {
            Section::Bounds | Section::Quadratic => {
                self.read_in_either_layout(line, NewVariable::Declare)
            }
            _ => Err(why),
        })
    }

    /// Reads a record in the layout that the file has shown so far, or else in the other.
    fn read_in_either_layout(&mut self, line: &str, new: NewVariable) -> Parsed {
        let in_fixed = |parser: &mut Self| {
            Fields::fixed(line).is_some_and(|fields| parser.read_record(&fields, new).is_ok())
        };
        if self.fixed && in_fixed(self) {
            return Ok(());
        }
        let Err(message) = self.read_record(&Fields::free(line), new) else { return Ok(()) };
        if !in_fixed(self) {
            return Err(message);
        }
        self.fixed = true;
        Ok(())
    }

    /// Only `*` in the first column starts a comment for every reader. Anywhere else, and with `$`,
    /// the line may be a record whose first name starts so.
    fn is_comment(&self, line: &str) -> Parsed<bool> {
        if line.starts_with('*') || !line.trim_ascii_start().starts_with(COMMENT_MARKS) {
            return Ok(line.starts_with('*'));
        }
        let (free, indented) = (Fields::free(line), !line.starts_with('$'));
        let is_record = match self.section {
            Section::ObjectiveName => indented && free.len() == 1 && !is_only_marks(free[0]),
            Section::Unsupported(_) if indented => true,
            Section::Columns
            | Section::Rhs
            | Section::Ranges
            | Section::Quadratic
            | Section::Unsupported(_) => {
                let mut layouts = std::iter::once(free).chain(Fields::fixed(line));
                layouts.any(|fields| self.model.resembles_record(&fields))
            }
            _ => false,
        };
        if is_record && !indented {
            return Err(
                "readers differ on whether this line is a record or a comment: indent it, \
                        or start it with *"
                    .into(),
            );
        }
        Ok(!is_record)
    }

    /// Starts a section if `line` is a header. The free layout need not indent its records, so
    /// `RHS` opens a section but `RHS row 1` does not.
    fn read_header(&mut self, line: &str) -> Parsed<bool> {
        let text = line.trim_ascii_start();
        let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
        let rest = self.header_argument(word, rest.trim_ascii_start());
        let indented = text.len() < line.len();
        if indented && !rest.is_empty() && self.section != Section::Start {
            return Ok(false);
        }
        let (alone, in_body) = (rest.is_empty(), self.model.has_rows());
        self.section = match word.to_ascii_uppercase().as_str() {
            "QUADOBJ" | "HESSIAN" if alone => self.open_quadratic(Triangles::One, rest)?,
            "QMATRIX" if alone => self.open_quadratic(Triangles::Both, rest)?,
            "QSECTION" => self.open_quadratic(Triangles::One, rest)?,
            "QCMATRIX" if alone => Section::Unsupported("quadratic constraints"),
            "QCMATRIX" => self.open_quadratic(Triangles::Both, rest)?,
            // COIN-OR appends the quadratic part after ENDATA; anything else there is ignored.
            _ if self.section == Section::End => Section::End,
            "NAME" if !in_body => Section::Name,
            "OBJSENSE" | "OBJSENS" => Section::Sense,
            "OBJNAME" => Section::ObjectiveName,
            "ROWS" | "LAZYCONS" if alone => Section::Rows,
            "COLUMNS" if alone => Section::Columns,
            "RHS" if alone => Section::Rhs,
            "RANGES" if alone => Section::Ranges,
            "BOUNDS" if alone => Section::Bounds,
            "ENDATA" => Section::End,
            "SOS" | "SETS" if alone => Section::Unsupported("special ordered sets"),
            "INDICATORS" if alone => Section::Unsupported("indicator constraints"),
            "GENCONS" | "PWLOBJ" if alone => Section::Unsupported("general constraints"),
            "CSECTION" => Section::Unsupported("cones in MPS files"),
            _ if alone && !indented && in_body && !self.expects_one_word() => {
                return Err(format!("{} is not a section of MPS", quoted(word)));
            }
            _ => return Ok(false),
        };
        if !alone && self.expects_one_word() {
            self.read_record(&Fields::free(rest), NewVariable::Refuse)?;
        }
        Ok(true)
    }

    /// What follows a header's `keyword`, unless that is a comment and not a name.
    fn header_argument<'a>(&self, keyword: &str, rest: &'a str) -> &'a str {
        if !rest.starts_with(COMMENT_MARKS) {
            return rest;
        }
        let first = Fields::free(rest)[0];
        // These must name a row, and OBJNAME does so before the rows are declared.
        let needs_name = ["OBJNAME", "QSECTION"].iter().any(|k| keyword.eq_ignore_ascii_case(k));
        let is_name = self.model.is_name(first) || (needs_name && !is_only_marks(first));
        if is_name { rest } else { "" }
    }

    fn expects_one_word(&self) -> bool {
        matches!(self.section, Section::Sense | Section::ObjectiveName)
    }

    /// `row` is the row that the header names, if any.
    fn open_quadratic(&mut self, triangles: Triangles, row: &str) -> Parsed<Section> {
        if !row.is_empty() && !self.model.is_objective(row) {
            return Ok(Section::Unsupported("quadratic constraints"));
        }
        self.model.open_quadratic(triangles).map(|()| Section::Quadratic)
    }

    /// Applies a record. One that fails changes nothing, so it can be tried in the other layout.
    fn read_record(&mut self, fields: &Fields<'_>, new: NewVariable) -> Parsed {
        let model = &mut self.model;
        match self.section {
            Section::Start | Section::Name => Err(format!(
                "expected a section of MPS, such as NAME or ROWS, but found {}",
                quoted(&fields.join(" "))
            )),
            Section::Sense => model.set_sense(fields),
            Section::ObjectiveName => model.name_objective(fields),
            Section::Rows => model.add_row(fields),
            Section::Columns => model.add_coefficients(fields),
            Section::Rhs => model.add_right_hand_sides(fields),
            Section::Ranges => model.add_ranges(fields),
            Section::Bounds => model.add_bound(fields, new),
            Section::Quadratic => model.add_quadratic(fields, new),
            Section::Unsupported(content) => Err(format!("{content} are not supported")),
            Section::End => Ok(()),
        }
    }
}
