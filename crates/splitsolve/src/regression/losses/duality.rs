//! What the barrier method needs of a loss: its smoothing, its Hessian's root and its duality gap.

use splitsolve_linalg::vector::{axpy, clip, scale_each};

use super::clipped::Clipped;
use super::rows::{RowLoss, Shape};
use crate::functions::scalar::sigmoid;
use crate::regression::barrier::smoothed_kink;

/// The share of its distance from the end of its range that a multiplier must keep. One outlying
/// sample can take up a whole gradient by going just past that end, by less than rounding shows.
const KEPT_DISTANCE: f64 = 1e-3;

/// The residuals of a perfect fit, as a share of the targets: where the loss grows in proportion to
/// them, and where it grows as their square.
const SHARP_RESOLUTION: f64 = 64.0 * f64::EPSILON;
const SMOOTH_RESOLUTION: f64 = 1e3 * f64::EPSILON;

/// The share of its target that counts among the terms of a residual, for the target's rounding.
const TARGET_SHARE: f64 = 1e-9;

/// The barrier on a hinge fades out over this many margins. A logarithm pushes for ever, so where
/// free coefficients separate some samples, the central path would lie at infinity.
const BARRIER_REACH: f64 = 100.0;

/// One row of the matrix `B` with `B'B` the Hessian in the predictions.
pub struct RootRow {
    pub sample: usize,
    output: usize,
    factor: f64,
}

impl RowLoss<'_> {
    /// After [`RowLoss::evaluate`], smooths a piecewise loss by a barrier of weight `mu`, if any.
    pub fn smooth(&mut self, predictions: &[f64], mu: f64) {
        let (Shape::Clipped(shape), true) = (&self.shape, mu > 0.0) else { return };
        for (i, &weight) in self.weights.iter().enumerate().filter(|(_, w)| **w > 0.0) {
            let (target, mu) = (self.targets[i], mu / weight);
            let r = target - predictions[i];
            let (mut t, mut curvature) = shape.smoothed(r, shape.range(target), mu);
            if self.loss.is_classifier() && target * r < 0.0 {
                let left = (1.0 - r.abs() / BARRIER_REACH).max(0.0);
                curvature = left * (left * curvature + 2.0 * t.abs() / BARRIER_REACH);
                t *= left * left;
            }
            (self.slopes[i], self.curvatures[i]) = (-weight * t, weight * curvature);
        }
    }

    /// Takes as certain what a classifier doubts by less than `negligible`.
    pub fn ignore_slopes_below(&mut self, negligible: f64) {
        if negligible == 0.0 || !self.loss.is_classifier() {
            return;
        }
        let (rows, is_linked) = (self.weights.len(), self.links_outputs());
        for at in 0..self.slopes.len() {
            let (weight, slope) = (self.weights[at % rows], self.slopes[at]);
            if slope.abs() > negligible * weight || (is_linked && self.targets[at] > 0.0) {
                continue;
            }
            (self.slopes[at], self.curvatures[at]) = (0.0, 0.0);
        }
        // A sample's own class takes what the others leave, so that a certain one has no slope at all.
        for own in (0..self.slopes.len()).filter(|&own| is_linked && self.targets[own] > 0.0) {
            let others = (own % rows..self.slopes.len()).step_by(rows).filter(|&at| at != own);
            let slope: f64 = others.clone().map(|at| self.slopes[at]).sum();
            let chance: f64 = others.map(|at| self.curvatures[at]).sum();
            self.slopes[own] = -slope;
            if chance < 0.5 {
                self.curvatures[own] = 1.0 - chance;
            }
        }
    }

    /// The loss that rounding alone could leave in a perfect fit near these `predictions`.
    pub fn resolution(&self, predictions: &[f64]) -> f64 {
        let is_sharp = self.loss.has_kink() || self.loss.is_classifier();
        let own = |((&y, p), weight): ((&f64, &f64), &f64)| {
            let size = match &self.shape {
                Shape::Clipped(shape) => y.abs().min(shape.cap(*p)),
                _ => y.abs(),
            };
            weight
                * if is_sharp {
                    SHARP_RESOLUTION * size
                } else {
                    (SMOOTH_RESOLUTION * size).powi(2)
                }
        };
        self.targets.iter().zip(predictions).zip(self.weights.iter().cycle()).map(own).sum()
    }

    /// The rows of the Hessian's root that are not zero.
    pub fn root_rows(&self) -> Vec<RootRow> {
        let rows = self.weights.len();
        let row = |at: usize| {
            let (sample, output) = (at % rows, at / rows);
            let square = match self.links_outputs() {
                true => self.weights[sample] * self.curvatures[at],
                false => self.row_curvatures()[sample],
            };
            (square > 0.0).then(|| RootRow { sample, output, factor: square.sqrt() })
        };
        (0..self.slopes.len()).filter_map(row).collect()
    }

    /// The entry of `row` for its sample's prediction of this `output`.
    #[inline]
    pub fn root_entry(&self, row: &RootRow, output: usize) -> f64 {
        let at = output * self.weights.len() + row.sample;
        let chance = if self.links_outputs() { self.curvatures[at] } else { 0.0 };
        row.factor * (f64::from(output == row.output) - chance)
    }

    /// Multiplies changes of the predictions by the Hessian.
    pub fn multiply_by_hessian(&self, changes: &mut [f64]) {
        if self.links_outputs() {
            return self.multiply_linked(changes);
        }
        changes
            .chunks_mut(self.weights.len())
            .for_each(|own| scale_each(self.row_curvatures(), own));
    }

    /// The size of the terms that make up each slope plus its `change`.
    pub fn term_sizes(&self, change: &[f64]) -> Vec<f64> {
        let mut sizes = vec![0.0; change.len()];
        if !self.loss.has_kink() && !self.loss.is_classifier() {
            sizes = self.targets.iter().map(|y| TARGET_SHARE * y.abs()).collect();
            self.multiply_by_hessian(&mut sizes);
        }
        sizes.iter_mut().zip(&self.slopes).zip(change).for_each(|((size, slope), change)| {
            *size += slope.abs() + change.abs();
        });
        sizes
    }

    /// A bound on `loss(p) + conjugate(y) - y'p` at the `predictions` `p`, for the multipliers `y`
    /// that a `step` of `p` is predicted to `change` the slopes to. It is infinite if one leaves its
    /// range. `exact` is the slopes before any was smoothed or ignored.
    pub fn gap(&self, [predictions, exact, step, change]: [&[f64]; 4]) -> f64 {
        let rows = self.weights.len();
        let keeps = |distance: f64, change: f64| distance + change >= KEPT_DISTANCE * distance;
        let mut apart = self.slopes.clone();
        axpy(-1.0, exact, &mut apart);
        axpy(1.0, change, &mut apart);
        let own = |at: usize| -> Option<f64> {
            let (w, y, p) = (self.weights[at % rows], self.targets[at], predictions[at]);
            let (slope, change, apart) = (self.slopes[at], change[at], apart[at]);
            // The divergence of two distributions is at most the sum of `(q - p)² / p`.
            let divergence =
                |chance: f64| if apart == 0.0 { 0.0 } else { apart * (apart / chance) };
            match &self.shape {
                Shape::Squared => Some(0.5 * apart * apart / w),
                Shape::Clipped(shape) => {
                    let ((low, high), r, width) = (shape.range(y), y - p, shape.exact_width());
                    let best = if r == 0.0 { 0.0 } else { w * clip(r / width, low, high) };
                    let own = -(slope + change);
                    (keeps(-slope - w * low, -change) && keeps(w * high + slope, change))
                        .then(|| (best - own) * (r - 0.5 * width * (best + own) / w))
                }
                Shape::Logistic => {
                    let (wrong, right) = (-y * slope, w * sigmoid(y * p));
                    (keeps(wrong, -y * change) && keeps(right, y * change))
                        .then(|| divergence(exact[at].abs()) + divergence(right))
                }
                Shape::Multinomial => {
                    let chance = w * self.curvatures[at];
                    let before = if y > 0.0 { chance - (slope - exact[at]) } else { exact[at] };
                    keeps(chance, change).then(|| divergence(before.max(0.0)))
                }
                // A multiplier between the slopes at two points is the slope at a point between.
                Shape::Custom(loss) => {
                    let distance = 2.0 * step[at].abs() + TARGET_SHARE * (p.abs() + y.abs());
                    let beyond = w * loss.evaluate(p + distance.copysign(apart), y)[1] - exact[at];
                    (apart.abs() <= beyond.abs() + f64::EPSILON * exact[at].abs())
                        .then(|| apart.abs() * distance)
                }
            }
        };
        let counted = (0..change.len()).filter(|at| self.weights[at % rows] > 0.0);
        counted.map(|at| own(at).unwrap_or(f64::INFINITY)).sum()
    }
}

impl Clipped {
    /// The slope `t` and the curvature at the residual `r`, for `t` strictly within its range.
    fn smoothed(&self, r: f64, (low, high): (f64, f64), mu: f64) -> (f64, f64) {
        let width = self.exact_width();
        if width == 0.0 {
            return smoothed_kink(r, (low, high), mu);
        }
        // The positive root `t` of `width t - mu / t = z`, which rounds off `max(z, 0) / width`.
        let ramp = |z: f64| {
            let root = (z * z + 4.0 * mu * width).sqrt();
            let t = if z > 0.0 { 0.5 * (z + root) / width } else { 2.0 * mu / (root - z) };
            (t, t / root)
        };
        // Measured from the nearer end of the range, `t` keeps its digits.
        let (end, other, sign) =
            if r / width - low < high - r / width { (low, high, 1.0) } else { (high, low, -1.0) };
        let [near, far] = [end, other].map(|end| ramp(sign * (r - width * end)));
        (end + sign * (near.0 - far.0), (near.1 - far.1).max(0.0))
    }
}
