//! The user's constraints, and their reduction to general rows and a box on the variables.
//!
//! A row with one entry only bounds its variable. Folding such rows into the box shrinks the
//! linear system, and makes the two ways of writing a bound cost the same.

use std::cell::OnceCell;

use splitsolve_linalg::{Dense, Layout, Matrix, Sparse};

use super::Qp;
use crate::program::INFINITE_BOUND;
use crate::program::split::Ranks;
use crate::{Error, Result, validate};

/// Bounds that cross by less than this fraction of their size differ only by rounding.
const ROUNDING: f64 = 1e-12;

/// A bound this small, and this small beside the largest, is a zero with rounding on it.
const NOISE: f64 = 1e-14;

/// The bounds on `Ax` and then those on `x`, in the user's units.
#[derive(Clone, Debug)]
pub(super) struct Bounds {
    pub(super) lower: Vec<f64>,
    pub(super) upper: Vec<f64>,
    rows: usize,
    /// Whether the user has given `lb` or `ub`, and so gets their multipliers.
    pub(super) on_variables: bool,
}

/// New values for `l`, `u`, `lb` and `ub`.
pub(super) type NewBounds<'a> = [Option<&'a [f64]>; 4];

impl Bounds {
    /// No bounds at all.
    pub(super) fn free(rows: usize, variables: usize) -> Self {
        let all = |bound| vec![bound; rows + variables];
        Self { lower: all(f64::NEG_INFINITY), upper: all(f64::INFINITY), rows, on_variables: false }
    }

    /// Checks new bounds against each other and against those that they leave in place.
    pub(super) fn check(&self, [l, u, lb, ub]: NewBounds<'_>, problem: &Qp<'_>) -> Result<()> {
        let names = problem.names.as_deref();
        let (lower, upper) = (self.lower.split_at(self.rows), self.upper.split_at(self.rows));
        let sides = [
            (["l", "u", "row"], [l, u], [lower.0, upper.0], names.map(|n| &n.constraints)),
            (["lb", "ub", "variable"], [lb, ub], [lower.1, upper.1], names.map(|n| &n.variables)),
        ];
        for ([low_name, high_name, kind], new, old, names) in sides {
            if new == [None, None] {
                continue;
            }
            let [lower, upper] = [0, 1].map(|side| new[side].unwrap_or(old[side]));
            let reason = if kind == "row" { "one for each row of A" } else { "as many as q" };
            validate::length(low_name, lower, old[0].len(), reason)?;
            validate::length(high_name, upper, old[0].len(), reason)?;
            let wrong = |(&l, &u): (&f64, &f64)| {
                admits_nothing(l, u) && (!problem.allow_crossed_bounds || l.is_nan() || u.is_nan())
            };
            if let Some(at) = lower.iter().zip(upper).position(wrong) {
                let name = names.and_then(|names| names.get_index(at));
                return Err(Error::invalid(format!(
                    "no value fits the bounds of {kind} {}: {low_name}[{at}] is {:?} and \
                     {high_name}[{at}] is {:?}",
                    name.map_or(at.to_string(), |name| format!("{at} ({name})")),
                    lower[at],
                    upper[at]
                )));
            }
        }
        Ok(())
    }

    /// Whether some row is an equality. A point seldom meets one up to rounding, as a certified
    /// gap needs.
    pub(super) fn has_equality(&self) -> bool {
        self.lower.iter().zip(&self.upper).take(self.rows).any(|(l, u)| l == u)
    }

    /// The largest finite magnitude.
    fn largest(&self) -> f64 {
        let finite = self.lower.iter().chain(&self.upper).filter(|bound| bound.is_finite());
        finite.fold(0.0, |largest, bound| bound.abs().max(largest))
    }

    /// Takes new bounds that have passed [`Bounds::check`].
    pub(super) fn set(&mut self, [l, u, lb, ub]: NewBounds<'_>) {
        let (lower, upper) =
            (self.lower.split_at_mut(self.rows), self.upper.split_at_mut(self.rows));
        for (old, new) in [(lower.0, l), (upper.0, u), (lower.1, lb), (upper.1, ub)] {
            for (old, &new) in old.iter_mut().zip(new.unwrap_or_default()) {
                *old = if new.abs() < INFINITE_BOUND { new } else { new * f64::INFINITY };
            }
        }
        self.on_variables |= lb.is_some() || ub.is_some();
    }
}

/// Whether no value lies between `l` and `u`, even up to rounding.
#[inline]
pub(crate) fn admits_nothing(l: f64, u: f64) -> bool {
    !(l <= u || l - u <= ROUNDING * l.abs()) || l >= INFINITE_BOUND || u <= -INFINITE_BOUND
}

/// A row of the user's with at most one entry.
#[derive(Clone, Copy, Debug)]
struct Single {
    row: usize,
    variable: usize,
    coefficient: f64,
}

/// The entry of [`Bounds`] that gives one side of a variable's box, and its coefficient.
#[derive(Clone, Copy, Debug)]
struct Source {
    at: usize,
    coefficient: f64,
}

/// The place of an entry that another process holds.
const ELSEWHERE: usize = usize::MAX;

/// Bounds that contradict each other outright: multipliers on one or two entries of [`Bounds`].
pub(super) type Conflict = [(usize, f64); 2];

/// Where each of the user's rows went. The reduced rows are the general ones, then the box.
#[derive(Clone, Debug)]
pub(super) struct Rows {
    /// The user's index of each general row.
    pub(super) general: Vec<usize>,
    singles: Vec<Single>,
    /// For each variable's lower and upper bound, which of `singles` gives it, from 1; or zero for
    /// its own. Most stay zero, and so take no memory.
    sources: Vec<[u32; 2]>,
    /// The largest coefficient with which each variable is bounded; zero if it never is.
    pub(super) bound_weights: Vec<f64>,
}

impl Rows {
    /// Sorts the rows of `a`, and returns the general ones. A sparse row is single by its pattern,
    /// which updates keep. With `fold` off, every row is general.
    pub(super) fn split(a: &Matrix<'_>, fold: bool) -> Result<(Self, Matrix<'static>)> {
        let (m, n) = (a.rows(), a.cols());
        let (mut general, mut singles) = (Vec::with_capacity(m), Vec::new());
        let mut sort = |row: usize, mut entries: &mut dyn Iterator<Item = (usize, f64)>| {
            let (variable, coefficient) = entries.next().unwrap_or((0, 0.0));
            let single = fold && (&mut entries).next().is_none();
            if single {
                singles.push(Single { row, variable, coefficient })
            } else {
                general.push(row)
            }
            !single
        };
        let matrix = match a {
            Matrix::Dense(_) => {
                let (a, mut values) = (a.to_dense(Layout::RowMajor), Vec::with_capacity(m * n));
                for (row, entries) in (0..m).map(|row| (row, a.lane(row))) {
                    if sort(row, &mut entries.iter().copied().enumerate().filter(|e| e.1 != 0.0)) {
                        values.extend_from_slice(entries);
                    }
                }
                Dense::new(general.len(), n, Layout::RowMajor, values)?.into()
            }
            Matrix::Sparse(_) => {
                let (a, count) = (a.to_sparse(Layout::RowMajor), a.values().len());
                let (mut indices, mut values) =
                    (Vec::with_capacity(count), Vec::with_capacity(count));
                let mut starts = Vec::with_capacity(m + 1);
                starts.push(0);
                for (row, (cols, entries)) in a.lanes().enumerate() {
                    if sort(row, &mut cols.iter().zip(entries).map(|(&j, &v)| (j as usize, v))) {
                        indices.extend_from_slice(cols);
                        values.extend_from_slice(entries);
                        starts.push(indices.len() as u32);
                    }
                }
                Sparse::new(starts.len() - 1, n, Layout::RowMajor, starts, indices, values)?.into()
            }
        };
        let sources = vec![[0; 2]; n];
        Ok((Self { general, singles, sources, bound_weights: vec![0.0; n] }, matrix))
    }

    /// The number of the user's rows.
    pub(super) fn count(&self) -> usize {
        self.general.len() + self.singles.len()
    }

    /// What gives a side of variable `j`'s box.
    fn source(&self, j: usize, side: usize) -> Source {
        match self.sources[j][side] as usize {
            0 => Source { at: self.count() + j, coefficient: 1.0 },
            number => match self.singles.get(number - 1) {
                Some(&Single { row, coefficient, .. }) => Source { at: row, coefficient },
                None => Source { at: ELSEWHERE, coefficient: 1.0 },
            },
        }
    }

    /// Writes the bounds of the reduced rows, and reports any that cannot hold together.
    pub(super) fn fold(
        &mut self,
        bounds: &Bounds,
        lower: &mut [f64],
        upper: &mut [f64],
        ranks: &Ranks,
    ) -> Option<Conflict> {
        let first_variable = bounds.rows;
        let users = self.general.iter().copied().chain(first_variable..bounds.lower.len());
        for ((lower, upper), at) in lower.iter_mut().zip(&mut *upper).zip(users) {
            (*lower, *upper) = (bounds.lower[at].min(bounds.upper[at]), bounds.upper[at]);
        }
        let (lower, upper) = (&mut lower[self.general.len()..], &mut upper[self.general.len()..]);
        for (j, sources) in self.sources.iter_mut().enumerate() {
            if *sources != [0; 2] {
                *sources = [0; 2];
            }
            self.bound_weights[j] = f64::from(lower[j].is_finite() || upper[j].is_finite());
        }
        let crossed =
            bounds.lower.iter().zip(&bounds.upper).position(|(&l, &u)| admits_nothing(l, u));
        let mut conflict = crossed.map(|at| [(at, -1.0), (at, 1.0)]);
        // Computed data leaves bounds such as `0 <= -1e-17`, which are no contradiction.
        let largest = match ranks.is_split() {
            true => OnceCell::from(ranks.maxima([bounds.largest()])[0]),
            false => OnceCell::new(),
        };
        let noise = || NOISE * largest.get_or_init(|| bounds.largest()).min(1.0);
        for (source, &Single { row, variable: j, coefficient }) in (1..).zip(&self.singles) {
            let (l, u) = (bounds.lower[row], bounds.upper[row]);
            if coefficient == 0.0 {
                if (l > 0.0 || u < 0.0) && l.max(-u) > noise() {
                    conflict = Some([(row, if l > 0.0 { -1.0 } else { 1.0 }), (row, 0.0)]);
                }
                continue;
            }
            let (l, u) = if coefficient > 0.0 { (l, u) } else { (u, l) };
            let (l, u) = (l / coefficient, u / coefficient);
            if l > lower[j] {
                (lower[j], self.sources[j][0]) = (l, source);
            }
            if u < upper[j] {
                (upper[j], self.sources[j][1]) = (u, source);
            }
            self.bound_weights[j] = self.bound_weights[j].max(coefficient.abs());
        }
        // One process's conflict is proof enough, and two might cancel.
        let claim = if conflict.is_some() { ranks.size() - ranks.rank() } else { 0 } as f64;
        if ranks.maxima([claim])[0] > claim {
            conflict = Some([(ELSEWHERE, 0.0); 2]);
        }
        if !ranks.any(!self.singles.is_empty()) {
            return conflict;
        }
        if ranks.is_split() {
            self.intersect_boxes([&mut *lower, &mut *upper], ranks);
        }
        for (j, (lower, &upper)) in lower.iter_mut().zip(&*upper).enumerate() {
            if *lower > upper {
                if *lower - upper > 2.0 * ROUNDING * lower.abs() + noise() / self.bound_weights[j] {
                    let [low, high] = [0, 1].map(|side| self.source(j, side));
                    conflict =
                        Some([(low.at, -1.0 / low.coefficient), (high.at, 1.0 / high.coefficient)]);
                }
                *lower = upper;
            }
        }
        conflict
    }

    /// Gives every process the tightest box. Of those with a row that gives a side, the first keeps
    /// its multiplier.
    fn intersect_boxes(&mut self, sides: [&mut [f64]; 2], ranks: &Ranks) {
        ranks.max(&mut self.bound_weights);
        let priority = (ranks.size() - ranks.rank()) as f64;
        for (side, bounds) in sides.into_iter().enumerate() {
            let mut claims = bounds.to_vec();
            if side == 0 {
                ranks.max(bounds)
            } else {
                ranks.min(bounds)
            }
            for ((claim, bound), sources) in claims.iter_mut().zip(&*bounds).zip(&self.sources) {
                *claim = if sources[side] != 0 && claim == bound { priority } else { 0.0 };
            }
            ranks.max(&mut claims);
            for (&claim, sources) in claims.iter().zip(&mut self.sources) {
                if claim != 0.0 && claim != priority {
                    sources[side] = u32::MAX;
                }
            }
        }
    }

    /// Spreads multipliers of the reduced rows over the user's rows and bounds. That of a
    /// variable's box goes to the row that gives the side it presses on.
    pub(super) fn unfold(
        &self,
        reduced: impl Iterator<Item = f64>,
        y: &mut [f64],
        y_bounds: &mut [f64],
    ) {
        y.fill(0.0);
        y_bounds.fill(0.0);
        for (row, value) in reduced.enumerate().filter(|(_, value)| *value != 0.0) {
            let Source { at, coefficient } = match self.general.get(row) {
                Some(&at) => Source { at, coefficient: 1.0 },
                None => self.source(row - self.general.len(), usize::from(value > 0.0)),
            };
            let slot = if at < y.len() { y.get_mut(at) } else { y_bounds.get_mut(at - y.len()) };
            if let Some(slot) = slot {
                *slot = value / coefficient;
            }
        }
    }

    /// The reverse of [`Rows::unfold`]. `y` has the rows' multipliers, then any of the bounds.
    pub(super) fn fold_multipliers(&self, y: &[f64], reduced: &mut [f64]) {
        let rows = self.count();
        let (general, boxed) = reduced.split_at_mut(self.general.len());
        general.iter_mut().zip(&self.general).for_each(|(out, &row)| *out = y[row]);
        boxed.fill(0.0);
        boxed[..y.len() - rows].copy_from_slice(&y[rows..]);
        self.singles
            .iter()
            .filter(|s| s.coefficient != 0.0)
            .for_each(|s| boxed[s.variable] += s.coefficient * y[s.row]);
    }

    /// Writes the point nearest to `Ax` within the bounds, given the general rows' products.
    pub(super) fn activities(
        &self,
        general: impl Iterator<Item = f64>,
        x: &[f64],
        bounds: &Bounds,
        z: &mut [f64],
    ) {
        self.general.iter().zip(general).for_each(|(&row, value)| z[row] = value);
        for s in &self.singles {
            z[s.row] = x.get(s.variable).map_or(0.0, |x| s.coefficient * x);
        }
        splitsolve_linalg::vector::clip_each(z, &bounds.lower, &bounds.upper);
    }
}
