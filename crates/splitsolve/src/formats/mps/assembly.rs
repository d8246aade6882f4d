//! The problem that the records of a file add up to.
//!
//! Where established readers would make different problems of the same records, the file is refused.

use std::sync::Arc;

use splitsolve_linalg::{Layout, Sparse};

use super::entries::{Entry, find_mirror, find_repeat};
use super::model::{Model, RowType, Triangles};
use super::sets::{Conflict, Given, Sets};
use crate::Names;
use crate::formats::source::quoted;
use crate::program::INFINITE_BOUND;
use crate::qp::Qp;

/// The halves of a QMATRIX may differ by what a 12-character field rounds away.
const SYMMETRY_TOLERANCE: f64 = 1e-6;

/// The error is the line at fault, if one is, and the message.
type Assembled<T> = Result<T, (Option<u64>, String)>;

fn repeated(line: u64, what: &str) -> (Option<u64>, String) {
    let why = "and readers differ on whether the first, the last or their sum holds: keep one";
    (Some(line), format!("{what} is given twice, {why}"))
}

impl Model {
    pub(super) fn into_qp(mut self) -> Assembled<Qp<'static>> {
        let (objective, variables) = (self.objective().map_err(|e| (None, e))?, self.columns.len());
        if variables == 0 {
            return Err((None, "the model has no variables".into()));
        }
        if let Some(entry) = find_repeat(&mut self.coefficients, self.rows.len()) {
            let (variable, row) = (self.column_name(entry.column), self.row_name(entry.row));
            return Err(repeated(
                entry.line,
                &format!("the coefficient of {variable} in row {row}"),
            ));
        }
        let p = (!self.hessian.is_empty()).then(|| self.symmetric_hessian()).transpose()?;
        let sides = self.by_row(&self.right_hand_sides, "right-hand side")?;
        let ranges = self.by_row(&self.ranges, "range")?;
        let (lb, ub) = self.variable_bounds()?;

        // Free rows constrain nothing, so the others are numbered without them.
        let mut names = Names { variables: self.columns, ..Names::default() };
        let (mut kept, mut l, mut u) = (vec![None; self.rows.len()], Vec::new(), Vec::new());
        for (row, (name, row_type)) in self.rows.into_iter().enumerate() {
            if let Some((lower, upper)) = interval(row_type, sides[row].unwrap_or(0.0), ranges[row])
            {
                kept[row] = Some(names.constraints.insert_full(name).0);
                l.push(widen(lower));
                u.push(widen(upper));
            }
        }
        let mut q = vec![0.0; variables];
        let place = |Entry { row, column, value, .. }| {
            if Some(row) == objective {
                q[column] = value;
            }
            Some((kept[row]?, column, value))
        };
        let triplets: Vec<_> = self.coefficients.into_iter().filter_map(place).collect();
        let a = sparse(l.len(), variables, &triplets)?;
        Ok(Qp {
            p: p.map(Into::into),
            constant: 0.0 - objective.and_then(|row| sides[row]).unwrap_or(0.0),
            maximize: self.maximize,
            allow_crossed_bounds: true,
            names: Some(Arc::new(names)),
            ..Qp::new(q).constraints(a, l, u).bounds(lb, ub)
        })
    }

    fn row_name(&self, row: usize) -> String {
        quoted(self.rows.get_index(row).map_or("", |(name, _)| name))
    }

    fn column_name(&self, column: usize) -> String {
        quoted(&self.columns[column])
    }

    fn by_row(&self, sets: &Sets, noun: &str) -> Assembled<Vec<Option<f64>>> {
        let given = sets.values(self.rows.len()).map_err(|conflict| {
            let subject = format!("the {noun} of row {}", self.row_name(conflict.target));
            conflicting(&subject, &conflict)
        })?;
        Ok(given.into_iter().map(|given| Some(given?.value)).collect())
    }

    /// The lower and the upper bounds. Those that cross stay so: the problem is infeasible.
    fn variable_bounds(&self) -> Assembled<(Vec<f64>, Vec<f64>)> {
        let given = self.bounds.values(2 * self.columns.len()).map_err(|conflict| {
            let (side, column) = (["lower", "upper"][conflict.target % 2], conflict.target / 2);
            conflicting(&format!("the {side} bound of {}", self.column_name(column)), &conflict)
        })?;
        let or = |given: Option<Given>, default| given.map_or(default, |given| widen(given.value));
        let bounds = |(column, sides): (usize, &[Option<Given>; 2])| match *sides {
            [None, Some(upper)] if upper.value < 0.0 => {
                let message = format!(
                    "variable {} has a negative upper bound and no lower one, which readers take \
                     as 0 or as minus infinity: add an MI or LO bound",
                    self.column_name(column)
                );
                Err((Some(upper.line), message))
            }
            [lower, upper] => Ok((or(lower, 0.0), or(upper, f64::INFINITY))),
        };
        given.as_chunks().0.iter().enumerate().map(bounds).collect()
    }

    fn symmetric_hessian(&mut self) -> Assembled<Sparse<'static>> {
        let order = self.columns.len();
        let repeat = find_repeat(&mut self.hessian, order);
        let position =
            |row, column| format!("({}, {})", self.column_name(row), self.column_name(column));
        if let Some(Entry { row, column, line, .. }) = repeat {
            return Err(repeated(line, &format!("the quadratic entry {}", position(row, column))));
        }
        let mut triplets: Vec<_> =
            self.hessian.iter().map(|e| (e.row, e.column, e.value)).collect();
        if self.triangles == Some(Triangles::One) {
            // Pyomo and COIN-OR mean the whole matrix by this, while HiGHS adds the triangles.
            if let Some(Entry { row, column, line, .. }) = find_mirror(&self.hessian) {
                let message = format!(
                    "{} mirrors an earlier entry, as do all off the diagonal, but this section \
                     lists one triangle: call it QMATRIX if it is the whole matrix, or else keep \
                     one entry of each pair",
                    position(row, column)
                );
                return Err((Some(line), message));
            }
            let off_diagonal = self.hessian.iter().filter(|entry| entry.row != entry.column);
            triplets.extend(off_diagonal.map(|entry| (entry.column, entry.row, entry.value)));
            return sparse(order, order, &triplets);
        }
        let p = sparse(order, order, &triplets)?;
        let mirror = |row: usize, column: usize| {
            let (rows, values) = p.lane(row);
            rows.binary_search(&(column as u32)).map_or(0.0, |at| values[at])
        };
        for &Entry { row, column, value, line } in &self.hessian {
            let mirror = mirror(row, column);
            if (value - mirror).abs() > SYMMETRY_TOLERANCE * value.abs() {
                let message = format!(
                    "QMATRIX is not symmetric: {} is {value} but {} is {mirror}; a section that \
                     lists one triangle is called QUADOBJ",
                    position(row, column),
                    position(column, row)
                );
                return Err((Some(line), message));
            }
        }
        let means: Vec<_> =
            p.entries().map(|(row, column, value)| value.midpoint(mirror(row, column))).collect();
        Ok(p.with_values(means))
    }
}

fn conflicting(subject: &str, Conflict { first, second, .. }: &Conflict) -> (Option<u64>, String) {
    let message = format!(
        "{subject} is {} here but {} on line {}, and readers differ on which holds: keep one",
        second.value, first.value, first.line
    );
    (Some(second.line), message)
}

fn sparse(rows: usize, cols: usize, entries: &[(usize, usize, f64)]) -> Assembled<Sparse<'static>> {
    Sparse::from_triplets(rows, cols, Layout::ColumnMajor, entries)
        .map_err(|error| (None, error.to_string()))
}

/// The bounds of a row with this right-hand side and range, or `None` for a free row.
fn interval(row_type: RowType, side: f64, range: Option<f64>) -> Option<(f64, f64)> {
    let width = range.map(|range| widen(range.abs()));
    let below = |width: f64| if width.is_finite() { side - width } else { -width };
    let above = |width: f64| if width.is_finite() { side + width } else { width };
    Some(match row_type {
        RowType::Free => return None,
        RowType::AtMost => (width.map_or(f64::NEG_INFINITY, below), side),
        RowType::AtLeast => (side, width.map_or(f64::INFINITY, above)),
        RowType::Equal if range.is_some_and(|range| range < 0.0) => (below(width?), side),
        RowType::Equal => (side, width.map_or(side, above)),
    })
}

fn widen(bound: f64) -> f64 {
    if bound.abs() >= INFINITE_BOUND { f64::INFINITY.copysign(bound) } else { bound }
}
