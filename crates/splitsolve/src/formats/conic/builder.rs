//! A cone program under construction. It takes memory for what a file lists, not for what it declares.

use foldhash::HashSet;

use super::{MAX_SIZE, Parsed};
use crate::conic::{Cone, Conic};
use crate::formats::share::Share;
use crate::{Layout, Sparse};

/// Rows and variables that any file may declare, whatever it goes on to list.
const UNCHECKED_SIZE: usize = 1_000_000;
/// A real problem has a coefficient for nearly each row and variable, so this leaves it ample room.
const EXTENT_PER_COEFFICIENT: usize = 16;

/// The problem so far, in the form `Gx + h` in the cones.
#[derive(Default)]
pub(super) struct Builder {
    share: Share,
    cones: Vec<Cone>,
    first_rows: Vec<usize>,
    pub(super) rows: usize,
    pub(super) variables: usize,
    pub(super) costs: Vec<(usize, f64)>,
    entries: Vec<(usize, usize, f64)>,
    constants: Vec<(usize, f64)>,
    /// The coordinates read so far. Adding up a repeat would double a matrix given whole.
    seen: HashSet<(u32, u32)>,
    /// How many there have been, in all sections.
    pub(super) coefficients: usize,
}

impl Builder {
    /// A builder that keeps the coefficients of the rows in `share`.
    pub(super) fn of(share: Share) -> Self {
        Self { share, ..Self::default() }
    }

    /// A row whose cone is yet to come may turn out to be in the share.
    fn keeps(&self, row: usize) -> bool {
        self.share.is_whole() || row >= self.rows || {
            let place = self.first_rows.partition_point(|&first| first <= row) - 1;
            self.share.holds_in_cone(row, self.cones[place], place)
        }
    }

    /// Adds a cone, and returns its first row.
    pub(super) fn add_cone(&mut self, cone: Cone) -> Parsed<usize> {
        let first = grow(&mut self.rows, cone.rows(), "rows")?;
        match (self.cones.last_mut(), cone) {
            (Some(Cone::Zero(rows)), Cone::Zero(more))
            | (Some(Cone::Nonnegative(rows)), Cone::Nonnegative(more)) => *rows += more,
            _ => {
                self.cones.push(cone);
                self.first_rows.push(first);
            }
        }
        Ok(first)
    }

    /// Adds variables, and returns the first.
    pub(super) fn add_variables(&mut self, count: usize) -> Parsed<usize> {
        grow(&mut self.variables, count, "variables")
    }

    /// Adds to the coefficient of a variable in a row, or without one to the row's constant.
    pub(super) fn add(&mut self, row: usize, variable: Option<usize>, value: f64) {
        match variable {
            Some(variable) if value != 0.0 && self.keeps(row) => {
                self.entries.push((row, variable, -value))
            }
            Some(_) => {}
            None => self.constants.push((row, value)),
        }
    }

    /// Starts a section whose coordinates mean something else.
    pub(super) fn forget_coordinates(&mut self) {
        self.seen.clear();
    }

    /// Counts a coefficient, unless its coordinates came before. Processes share that search.
    pub(super) fn require_new(&mut self, first: usize, second: usize) -> Parsed<()> {
        self.coefficients += 1;
        let is_new =
            !self.share.holds(first + second) || self.seen.insert((first as u32, second as u32));
        is_new.then_some(()).ok_or_else(|| "this entry, or its mirror, was given before".into())
    }

    /// Refuses a size that the coefficients come nowhere near to filling. There are `scalars`
    /// variables outside matrices, and a matrix counts by its order, since it may be very sparse.
    pub(super) fn require_filled(&self, scalars: usize) -> Parsed<()> {
        let side = |cone: &Cone| if let Cone::Psd(order) = cone { *order } else { cone.rows() };
        let extent = scalars + self.cones.iter().map(side).sum::<usize>();
        let Self { rows, variables, coefficients, .. } = *self;
        if rows + variables > UNCHECKED_SIZE && extent > EXTENT_PER_COEFFICIENT * coefficients {
            return Err(format!(
                "its declared size, {rows} by {variables}, is past the limit for the number of \
                 coefficients that it lists, {coefficients}"
            ));
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Parsed<Conic<'static>> {
        let gather = |len: usize, terms: &[(usize, f64)]| {
            let mut vector = vec![0.0; len];
            terms.iter().for_each(|&(at, value)| vector[at] += value);
            vector
        };
        let a = Sparse::from_triplets(self.rows, self.variables, Layout::RowMajor, &self.entries)
            .map_err(|error| error.to_string())?;
        let (q, b) = (gather(self.variables, &self.costs), gather(self.rows, &self.constants));
        Ok(Conic::new(q, a, b, self.cones))
    }
}

/// Adds to a count within the limit, and returns what it was.
fn grow(count: &mut usize, more: usize, what: &str) -> Parsed<usize> {
    match count.saturating_add(more) {
        total if total <= MAX_SIZE => Ok(std::mem::replace(count, total)),
        _ => Err(format!("the problem has more than the limit of {MAX_SIZE} {what}")),
    }
}
