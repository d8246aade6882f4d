//! A Hessian that is not diagonal, under [linearized ADMM](super::linearized).
//!
//! With `P = R'R`, the rows of `R` are split off as those of `A` are, under a penalty `theta` of their
//! own. Their multiplier is `Rw` for a copy `w` of `x`, so `R` is never needed:
//!
//! ```text
//! w+ = (w + theta (2 x+ - x)) / (1 + theta)
//! ```
//!
//! and the x-step sees the slope `Pw + q`. At `theta = 1` that is a gradient step, whose rate follows
//! the condition number of `P`. With `theta` adapted, it follows the root of that.

use splitsolve_core::restart_penalty;
use splitsolve_linalg::vector::{self, reduce, vectorized};
use splitsolve_linalg::{Coefficients, parallel};

use super::linearized::{at_least, blend};

/// The rounding in `Pw` reaches `x` divided by `theta`. Under this it would hide that a ray is flat.
const LEAST_THETA: f64 = 0.01;

/// The copy of `x`, and its step size.
#[derive(Clone, Debug)]
pub(super) struct Curvature {
    /// This times the rows' sums of magnitudes is no less than `P`.
    pub(super) norm: f64,
    pub(super) theta: f64,
    copy: Vec<f64>,
    slope: Vec<f64>,
}

impl Curvature {
    pub(super) fn new(variables: usize) -> Self {
        Self { norm: f64::NAN, theta: 1.0, copy: vec![0.0; variables], slope: vec![0.0; variables] }
    }

    /// Completes the copy's last step, as `x`'s was. It shares `x`'s anchor.
    pub(super) fn advance(&mut self, anchor: &[f64], reflected: &[f64], weight: f64) {
        let pull = 2.0 * self.theta / (1.0 + self.theta);
        if weight == 0.0 {
            self.copy.copy_from_slice(anchor);
        }
        parallel::for_each_part(&mut self.copy, 8, 4 * anchor.len(), |first, copy| {
            for ((w, &anchor), x) in copy.iter_mut().zip(&anchor[first..]).zip(&reflected[first..])
            {
                *w = blend(anchor, *w + pull * (x - *w), weight);
            }
        });
    }

    /// `w`, and room for a vector like it.
    pub(super) fn vectors(&mut self) -> (&[f64], &mut [f64]) {
        (&self.copy, &mut self.slope)
    }

    /// `Pw + q`.
    pub(super) fn slope(&mut self, p: &dyn Coefficients, q: &[f64], room: &mut [f64]) -> &[f64] {
        p.update(&self.copy, &mut self.slope, room, &|first, pw, slope| {
            slope.iter_mut().zip(pw).zip(&q[first..]).for_each(|((slope, pw), q)| *slope = pw + q);
        });
        &self.slope
    }

    /// Its part of `|T(w) - w|²`, for the recorded `x+`. `dw` is room.
    pub(super) fn residual(
        &mut self,
        (p, sums): (&dyn Coefficients, &[f64]),
        (x, reflected): (&[f64], &[f64]),
        dw: &mut [f64],
    ) -> f64 {
        let pull = self.theta / (1.0 + self.theta);
        dw.iter_mut().zip(reflected).zip(&self.copy).for_each(|((dw, x), w)| *dw = pull * (x - w));
        p.multiply(dw, &mut self.slope);
        let [primal, coupling, curved, length] = vectorized(
            #[inline(always)]
            || {
                reduce::<5, 4, 0>(
                    [x, reflected, dw, &self.slope, sums],
                    |[x, reflected, dw, pdw, sum]| {
                        let dx = reflected - x;
                        [dx * dx * sum, dx * pdw, dw * pdw, dw * dw * sum]
                    },
                )
            },
        );
        self.norm = at_least(self.norm, curved / length);
        self.theta * self.norm * primal - 2.0 * coupling + curved / self.theta
    }

    /// Moves `theta` as `rho` moves, by what `x` has done since the `anchor`. The copy is lost.
    pub(super) fn adapt(
        &mut self,
        (p, sums): (&dyn Coefficients, &[f64]),
        x: &[f64],
        anchor: &[f64],
    ) {
        self.copy.iter_mut().zip(x).zip(anchor).for_each(|((dx, x), anchor)| *dx = x - anchor);
        p.multiply(&self.copy, &mut self.slope);
        let length: f64 = self.copy.iter().zip(sums).map(|(dx, sum)| dx * dx * sum).sum();
        let curved = vector::dot(&self.copy, &self.slope).max(0.0);
        // A move along which `P` is flat says nothing of the rest, and may be a ray.
        let wanted = (curved / (self.norm * length)).sqrt();
        let wanted = if wanted > LEAST_THETA * LEAST_THETA { wanted.max(LEAST_THETA) } else { 1.0 };
        self.theta = restart_penalty(self.theta, wanted, 1.0);
    }
}
