//! The trends in a trace.

use splitsolve_core::{Residual, TracePoint};

/// A residual this far under its tolerance is rounding, and says no more by being smaller.
const NEGLIGIBLE_EXCESS: f64 = 1e-8;

/// A linearized run's error stands still for more than half of it at times, so its trends are read
/// from all but one part in this many.
const LINEARIZED_START: usize = 8;

/// A trace, and the later part of its iterations, where the start no longer shows.
pub(super) struct History<'a> {
    all: &'a [TracePoint],
    late: &'a [TracePoint],
}

/// How many times its tolerance the primal residual is.
pub(super) fn primal_excess(point: &TracePoint) -> f64 {
    excess(point.primal_residual, point.primal_tolerance)
}

/// How many times its tolerance the dual residual is.
pub(super) fn dual_excess(point: &TracePoint) -> f64 {
    excess(point.dual_residual, point.dual_tolerance)
}

/// How many times its tolerance the worst of the residuals and the gap is.
fn worst_excess(point: &TracePoint) -> f64 {
    let gap = if point.gap.is_nan() { 0.0 } else { excess(point.gap, point.gap_tolerance) };
    primal_excess(point).max(dual_excess(point)).max(gap)
}

fn excess(value: f64, tolerance: f64) -> f64 {
    Residual::new(value, tolerance).relative().clamp(NEGLIGIBLE_EXCESS, f64::MAX.sqrt())
}

impl<'a> History<'a> {
    /// `None` if nothing was recorded.
    pub(super) fn new(all: &'a [TracePoint], linearized: bool) -> Option<Self> {
        let middle = all.last()?.iteration / if linearized { LINEARIZED_START } else { 2 };
        let first_late = all.iter().rposition(|point| point.iteration <= middle).unwrap_or(0);
        Some(Self { all, late: &all[first_late..] })
    }

    /// The point at which the later part starts.
    pub(super) fn middle(&self) -> &TracePoint {
        &self.late[0]
    }

    pub(super) fn last(&self) -> &TracePoint {
        &self.late[self.late.len() - 1]
    }

    /// The iterations in the later part.
    pub(super) fn span(&self) -> usize {
        self.last().iteration.saturating_sub(self.middle().iteration)
    }

    /// The geometric mean of `measure` over the later part.
    pub(super) fn typical(&self, measure: fn(&TracePoint) -> f64) -> f64 {
        let logs: f64 = self.late.iter().map(|point| measure(point).ln()).sum();
        (logs / self.late.len() as f64).exp()
    }

    /// How far `measure` strayed from its last value in the later part, relative to that value.
    pub(super) fn drift(&self, measure: fn(&TracePoint) -> f64) -> f64 {
        let last = measure(self.last());
        let strayed = |point| Residual::new(measure(point) - last, last.abs()).relative();
        self.late.iter().map(strayed).fold(0.0, f64::max)
    }

    /// The least of the worst excess, by the start of the later part and by its end.
    pub(super) fn best_excess(&self) -> (f64, f64) {
        let least =
            |points: &[TracePoint]| points.iter().map(worst_excess).fold(f64::MAX, f64::min);
        (least(&self.all[..=self.all.len() - self.late.len()]), least(self.all))
    }
}
