//! The weights of the proximal terms, which keep the Newton systems well posed.
//!
//! Too much slows the residuals and too little spoils the pivots, and no fixed value suits every
//! problem, so each follows the evidence.

use splitsolve_core::Measures;
use splitsolve_linalg::vector::{dot, norm_inf};

use super::super::model::Model;
use super::super::point::Point;
use super::barrier::Barrier;
use super::direction::Direction;

/// The weights start here, and fall with `mu` to the usual floor.
const START: f64 = 1e-6;
const USUAL_FLOOR: f64 = 1e-10;

/// A weight that holds its residual back falls further, down to this.
const LOWEST: f64 = 1e-15;

/// After a repaired pivot both weights grow by this factor, up to the highest.
const RAISE: f64 = 3.0;
const HIGHEST: f64 = 1e-5;

/// One weight, and the floor that falling `mu` takes it to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Weight {
    pub(super) value: f64,
    floor: f64,
    lowest: f64,
}

impl Weight {
    /// Follows `mu`, which fell by the factor `decay`. If this weight's residual is the one that
    /// matters and its proximal term, `value * step`, explains much of it, falls tenfold more.
    fn update(&mut self, decay: f64, matters: bool, step: f64, residual: f64) {
        self.value = (self.value * decay).max(self.floor.min(self.value));
        if matters && self.value * step > 0.3 * residual {
            self.value = (0.1 * self.value).max(self.lowest);
            self.floor = self.floor.min(self.value);
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Regularization {
    /// `delta`, on the multipliers. It holds back the primal residual.
    pub(super) dual: Weight,
    /// `sigma`, on `x`. It holds back the dual residual.
    pub(super) primal: Weight,
    last_mu: Option<f64>,
}

impl Regularization {
    /// For multipliers of `stiffness` times the usual size.
    pub(super) fn new(stiffness: f64) -> Self {
        let weight = |ratio: f64| Weight {
            value: START * ratio,
            floor: USUAL_FLOOR * ratio,
            lowest: LOWEST * ratio,
        };
        Self { dual: weight(1.0 / stiffness), primal: weight(1.0), last_mu: None }
    }

    /// Sets the weights for the next step, given the direction of the last.
    pub(super) fn update(
        &mut self,
        barrier: &Barrier,
        model: &Model,
        point: &Point,
        measures: &Measures,
        last: &Direction,
        tol: f64,
    ) {
        let Some(last_mu) = self.last_mu.replace(barrier.mu) else { return };
        let decay = if last_mu > 0.0 { (barrier.mu / last_mu).min(1.0) } else { 0.01 };
        // Each error is the larger of the relative residual and its share of the gap.
        let mut residual = point.primal.value;
        let mut share = -dot(&barrier.multiplier, &barrier.residual);
        for row in barrier.equalities.iter().map(|&row| row as usize) {
            share += point.y[row] * (point.activity[row] - model.lower[row]);
        }
        for (side, slack) in barrier.residual.iter().zip(&barrier.slack) {
            // A distant bound's residual is mostly rounding.
            residual = residual.max(side.abs() - 1e-14 * slack);
        }
        let error = |user: f64, scaled: f64, share: f64| {
            user.max(scaled).max(share.abs() / point.gap_scale)
        };
        let primal = error(measures.primal.relative(), point.primal.relative(), share);
        let dual =
            error(measures.dual.relative(), point.dual.relative(), dot(point.x(), &point.gradient));
        let matters = |own: f64, other: f64| own > (0.3 * tol).max(0.1 * other);
        self.dual.update(decay, matters(primal, dual), norm_inf(&last.y), residual);
        self.primal.update(decay, matters(dual, primal), norm_inf(&last.x), point.dual.value);
    }

    /// Answers a repaired pivot.
    pub(super) fn raise(&mut self) {
        for weight in [&mut self.dual, &mut self.primal] {
            weight.value = (RAISE * weight.value).min(HIGHEST);
            weight.floor = weight.value;
        }
    }
}
