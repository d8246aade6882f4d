//! Finds a better origin and better units for `x` from the point that a slow run has reached.
//!
//! The first units come from the size of the data, which one outlying cell can spoil. The terms of
//! the dual residual give the true ones, as a row that exerts no force adds nothing to them. And an
//! entry whose level dwarfs what is left to find costs every solve its digits, so the run goes on
//! with the correction to it.

use splitsolve_core::{Run, State};
use splitsolve_linalg::structured::Diagonal;

use super::optimality::{Columns, ROUNDING, TermPoint, correction};
use super::scaling::typical;
use super::solver::Pause;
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
pub(super) const LEVEL: f64 = 1e2;
const ROUNDING_SHARE: f64 = 1e-3;

/// A point this many times further out than the data suggests has run away, and as an origin it
/// would round the data.
const FARTHEST_ORIGIN: f64 = 1e8;

/// A projection with steps that spread further than this would lose too many digits.
const MOST_DEPENDENCE: f64 = 1e8;

/// The dependence of the columns is found if it adds at most this share to the work of the run.
const DEPENDENCE_SHARE: f64 = 0.2;

/// A new origin and new squared units. Each is `None` where the present one will do.
pub(super) struct Restatement {
    pub(super) shift: Option<Vec<f64>>,
    pub(super) columns: Option<Diagonal>,
    /// `H_jj (H⁻¹)_jj`: how much further an entry can move when the others follow it, squared. A
    /// penalty on the entries must be that much lighter, or it holds nearly dependent columns still.
    pub(super) dependence: Option<Diagonal>,
}

/// When a run is next reviewed.
pub(super) struct Reviews {
    last: usize,
    left: usize,
    /// Whether the sets may still be tried alone.
    pub(super) may_try_sets: bool,
    /// Why the driver was stopped, if not for a verdict.
    pub(super) pause: Option<Pause>,
}

impl Reviews {
    pub(super) const NEVER: Self = Self { last: 0, left: 0, may_try_sets: true, pause: None };

    /// Those of a run whose settings leave the scaling open.
    pub(super) fn of(run: &Run<'_>) -> Self {
        let is_open = run.settings.scales() && run.settings.adapts() && run.settings.rho.is_none();
        Self { last: 0, left: if is_open { MOST_RESTATEMENTS } else { 0 }, ..Self::NEVER }
    }

    /// Whether a review is due by the count of iterations alone.
    pub(super) fn is_due(&self, run: &Run<'_>) -> bool {
        run.iterations >= (2 * self.last).max(FIRST_REVIEW)
    }
}

impl Split {
    /// Reviews the point last measured.
    pub(super) fn restatement(
        &mut self,
        state: &State,
        run: &mut Run<'_>,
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
        points.iter_mut().for_each(|point| point.weigh(scale, 1.0));
        let dependence = if is_slow && self.own.is_none() {
            self.dependence(&points, scale, run)?
        } else {
            None
        };
        // The multiplier of a set says how hard it is pushed, which the other terms already show.
        // A linear term's is a price, which may be tiny whatever the units.
        points.retain(|point| !point.term.function.properties().set && !point.term.is_linear());
        points.iter_mut().for_each(|point| _ = point.drop_vanishing(scale, self.findings.tol));
        let squares = Columns::of(&points, self.point.x.len(), scale)?.squares;

        let least =
            if is_slow { LEVEL } else { LEVEL.max(ROUNDING_SHARE * self.findings.tol / ROUNDING) };
        let is_level =
            |(x, square): (&f64, &f64)| x.abs() * square.sqrt() * self.point.x.len() as f64 > least;
        let entries = || self.point.answer().iter().zip(&squares);
        let size = self.point.size(&self.columns);
        // The test of a logarithm needs the true distance from the origin.
        let is_movable = !self.terms().any(|term| term.function.properties().logarithmic);
        let shifts = is_movable
            && entries().any(is_level)
            && size <= FARTHEST_ORIGIN * self.adaptation.length;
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

        let is_new = shifts || columns.is_some() || dependence.is_some();
        self.reviews.left -= usize::from(is_new);
        Ok(is_new.then_some(Restatement { shift, columns, dependence }))
    }

    /// See [`Restatement::dependence`]. It takes a solve for each entry.
    fn dependence(
        &self,
        points: &[TermPoint],
        scale: f64,
        run: &mut Run<'_>,
    ) -> Result<Option<Diagonal>> {
        let (len, cost) = (self.point.x.len(), self.x_step.system.cost());
        if !(cost.newton + len as f64 * cost.solve
            <= DEPENDENCE_SHARE * run.iterations as f64 * self.work())
        {
            return Ok(None);
        }
        let parts = correction::parts(points, len, (scale, 1.0), correction::rows(points))?;
        let Ok(Some(mut system)) = correction::factorized(&parts, len, &mut || run.wants_to_stop())
        else {
            return Ok(None);
        };
        let mut factors = Vec::new();
        for j in 0..len {
            let (mut unit, mut column) = (vec![0.0; len], vec![0.0; len]);
            unit[j] = 1.0;
            system.solve(&mut unit, &mut column, &mut || false)?;
            let factor = column[j] * system.diagonal().at(j);
            factors.push(if factor > 1.0 && factor.is_finite() {
                factor.min(MOST_DEPENDENCE)
            } else {
                1.0
            });
        }
        let least = factors.iter().copied().fold(f64::INFINITY, f64::min);
        Ok(factors
            .iter()
            .any(|&factor| factor > MISFIT * least)
            .then_some(Diagonal::PerEntry(factors)))
    }
}
