//! Finds a better origin and better units for `x` from the point that a slow run has reached.
//!
//! The first units come from the size of the data, which one outlying cell can spoil. The terms of
//! the dual residual give the true ones, as a row that exerts no force adds nothing to them. And an
//! entry whose level dwarfs what is left to find costs every solve its digits, so the run goes on
//! with the correction to it.

use splitsolve_core::{Run, State};
use splitsolve_linalg::structured::Diagonal;

use super::optimality::{Columns, ROUNDING};
use super::scaling::typical;
use super::split::Split;
use crate::Result;

/// The first iteration at which a run is reviewed. The next review is at twice the last.
const FIRST_REVIEW: usize = 64;

/// From this iteration on a run counts as slow, and rounding as a likely cause.
const SLOW: usize = 400;

/// Restatements after which the convergence proof of ADMM is left to apply.
const MOST_RESTATEMENTS: usize = 12;

/// Squared units are replaced when their errors spread over this factor.
const MISFIT: f64 = 1e5;

/// An entry has a level if it is this many times the change that would double the objective. Before
/// a run is slow, its rounding must also be the next share of the tolerance.
const LEVEL: f64 = 1e2;
const ROUNDING_SHARE: f64 = 1e-3;

/// A new origin and new squared units. Either is `None` where the present one will do.
pub(super) struct Restatement {
    pub(super) shift: Option<Vec<f64>>,
    pub(super) columns: Option<Diagonal>,
}

/// When a run is next reviewed.
#[derive(Clone, Copy)]
pub(super) struct Reviews {
    last: usize,
    left: usize,
}

impl Reviews {
    pub(super) const NEVER: Self = Self { last: 0, left: 0 };

    /// Those of a run whose settings leave the scaling open.
    pub(super) fn of(run: &Run<'_>) -> Self {
        let is_open = run.settings.scales() && run.settings.adapts() && run.settings.rho.is_none();
        Self { last: 0, left: if is_open { MOST_RESTATEMENTS } else { 0 } }
    }

    /// Whether a review is due by the count of iterations alone.
    pub(super) fn is_due(self, run: &Run<'_>) -> bool {
        run.iterations >= (2 * self.last).max(FIRST_REVIEW)
    }
}

impl Split {
    /// Reviews the point last measured.
    pub(super) fn restatement(
        &mut self,
        state: &State,
        run: &Run<'_>,
    ) -> Result<Option<Restatement>> {
        let (scale, is_slow) = (self.findings.magnitude, run.iterations >= SLOW);
        self.reviews.last = run.iterations;
        // With a bound on the gap, the quadratic terms fix the units and the gap sees through a level.
        let may_help =
            self.convex && !self.on_grid && (is_slow || self.diagonal_curvature().is_none());
        if self.reviews.left == 0 || !may_help || !scale.is_normal() || run.iterations_left() == 0 {
            return Ok(None);
        }
        let mut points = self.term_points(state)?;
        // The multiplier of a set says how hard it is pushed, which the other terms already show.
        points.retain(|point| !point.term.function.properties().set);
        points.iter_mut().for_each(|point| point.weigh(scale, 1.0));
        let squares = Columns::of(&points, self.x.len(), scale)?.squares;

        let least = if is_slow { LEVEL } else { LEVEL.max(ROUNDING_SHARE * self.tol / ROUNDING) };
        let is_level =
            |(x, square): (&f64, &f64)| x.abs() * square.sqrt() * self.x.len() as f64 > least;
        let entries = || self.answer().iter().zip(&squares);
        let shifts = entries().any(is_level) && self.trusted_share() == 1.0;
        let shift =
            shifts.then(|| entries().map(|at| if is_level(at) { *at.0 } else { 0.0 }).collect());

        let misfit = |(j, square): (usize, &f64)| {
            Some(square / self.columns.at(j)).filter(|m| m.is_normal())
        };
        let misfits: Vec<f64> =
            squares.iter().enumerate().map(|at| misfit(at).unwrap_or(0.0)).collect();
        let (usual, known) = (typical(&misfits), misfits.iter().filter(|&&misfit| misfit > 0.0));
        let (low, high) = known.fold((usual, usual), |(low, high), &m| (low.min(m), high.max(m)));
        let unit =
            |(j, &m): (usize, &f64)| self.columns.at(j) * if m > 0.0 { m / usual } else { 1.0 };
        let columns = (high > MISFIT * low && self.own.is_none())
            .then(|| Diagonal::from_entries(misfits.iter().enumerate().map(unit).collect()));

        let is_new = shifts || columns.is_some();
        self.reviews.left -= usize::from(is_new);
        Ok(is_new.then_some(Restatement { shift, columns }))
    }
}
