//! The piecewise losses: Huber's, the hinges and the quantile loss.

use splitsolve_linalg::vector::{clip, dot, norm_inf, vectorized};

use super::Loss;
use super::rows::BLOCK;
use crate::regression::Value;

/// What each sharpening multiplies the width of a rounded kink by. Newton's method starts well
/// from the last answer at this pace.
const SHARPENING: f64 = 0.2;

/// What softening multiplies the width before the last sharpening by.
const SOFTENING: f64 = 25.0;

/// The narrowest kink, as a share of the first, for multipliers of size 1. A narrower one magnifies
/// rounding beyond them.
const NARROWEST: f64 = 1e-7;

/// A residual this many times the typical target, and its own prediction, is capped.
const OUTLYING: f64 = 100.0;

/// `max of t r - width (t - centre)² / 2 over low <= t <= high`, for the residual `r`.
///
/// This is the Huber loss and the squared hinge. For a loss with a kink it is the augmented
/// Lagrangian, whose multipliers are the centres.
#[derive(Clone, Debug)]
pub(super) struct Clipped {
    pub low: f64,
    pub high: f64,
    /// Whether the target's sign mirrors the range of `t`, as for a margin.
    pub mirrored: bool,
    pub width: f64,
    pub kink: Option<Kink>,
    /// The size of a typical target, if some are outlying, and otherwise infinity.
    typical: f64,
}

/// The state of the method of multipliers.
#[derive(Clone, Debug)]
pub(super) struct Kink {
    centres: Vec<f64>,
    first_width: f64,
    /// The width before the last sharpening.
    last_width: f64,
}

impl Kink {
    /// Makes these weighted multipliers the centres.
    fn recentre(&mut self, multipliers: impl Iterator<Item = f64>, weights: &[f64]) {
        for ((centre, multiplier), &weight) in self.centres.iter_mut().zip(multipliers).zip(weights)
        {
            *centre = if weight > 0.0 { multiplier / weight } else { 0.0 };
        }
    }
}

impl Clipped {
    /// The piecewise `loss`, on `targets` of this typical `size`.
    pub fn new(loss: Loss, targets: &[f64], size: f64) -> Self {
        let function = loss.function(vec![1.0], &[1.0]).expect("the loss has been validated");
        let piece = function.terms()[0].function.pieces(0, 1.0)[0].expect("it is one piece");
        let kink = (piece.softness == 0.0).then(|| Kink {
            centres: vec![0.0; targets.len()],
            first_width: size,
            last_width: size,
        });
        Self {
            low: 0.0 - piece.slopes.1,
            high: -piece.slopes.0,
            mirrored: loss.is_classifier(),
            width: if kink.is_some() { size } else { piece.softness },
            kink,
            typical: if norm_inf(targets) > OUTLYING * size { size } else { f64::INFINITY },
        }
    }

    /// The width in the loss as the user stated it.
    pub fn exact_width(&self) -> f64 {
        if self.kink.is_some() { 0.0 } else { self.width }
    }

    /// The range of `t` for this target.
    pub fn range(&self, target: f64) -> (f64, f64) {
        if self.mirrored && target < 0.0 { (-self.high, -self.low) } else { (self.low, self.high) }
    }

    /// The most that a residual counts for in [`Value::capped`].
    pub fn cap(&self, prediction: f64) -> f64 {
        OUTLYING * (self.typical + prediction.abs())
    }

    fn capped_loss(&self, [predictions, targets, weights]: [&[f64]; 3]) -> f64 {
        let (width, (low, high)) = (self.exact_width(), self.range(1.0));
        let own = |((&p, y), weight): ((&f64, &f64), &f64)| {
            // Within the parabola an outlier does move the answer.
            let cap = self.cap(p).max(width * high);
            let r = clip(y - p, -cap, cap);
            let t = if r == 0.0 { 0.0 } else { clip(r / width, low, high) };
            weight * t * (r - 0.5 * width * t)
        };
        predictions.iter().zip(targets).zip(weights).map(own).sum()
    }

    /// Returns the loss of one output, and writes its slopes and its curvatures.
    pub fn evaluate(
        &mut self,
        inputs: [&[f64]; 3],
        [slopes, curvatures]: [&mut [f64]; 2],
    ) -> Value {
        let mut totals = [0.0; 3];
        for first in (0..slopes.len()).step_by(BLOCK) {
            let at = first..slopes.len().min(first + BLOCK);
            let centres = self.kink.as_ref().map(|kink| &kink.centres[at.clone()]);
            let inputs = inputs.map(|input| &input[at.clone()]);
            let parts = self.evaluate_block(
                inputs,
                centres,
                [&mut slopes[at.clone()], &mut curvatures[at]],
            );
            (0..3).for_each(|k| totals[k] += parts[k]);
        }
        let [exact, smooth, slack] = totals;
        let capped = if self.typical.is_finite() { self.capped_loss(inputs) } else { exact };
        Value { exact, capped, smooth, slack }
    }

    /// The curvature of the tightest parabola above the loss of sample `row`, whose `residual` lies
    /// on a straight part of this `slope`.
    pub fn enveloping_curvature(&self, row: usize, residual: f64, slope: f64) -> f64 {
        let centre = self.kink.as_ref().map_or(0.0, |kink| kink.centres[row]);
        if slope == 0.0 { 0.0 } else { (slope / (residual + centre * self.width)).abs() }
    }

    /// Moves the multipliers to these `slopes` and narrows the kink, if there is one.
    pub fn sharpen(&mut self, slopes: &[f64], weights: &[f64]) -> bool {
        let (Some(kink), width) = (&mut self.kink, self.width) else { return false };
        kink.recentre(slopes.iter().map(|slope| -slope), weights);
        let narrowest = kink.first_width * NARROWEST / norm_inf(&kink.centres);
        (kink.last_width, self.width) = (width, clip(narrowest, SHARPENING * width, width));
        true
    }

    /// Widens the kink again, and says whether that changed anything.
    pub fn soften(&mut self) -> bool {
        let Some(kink) = &mut self.kink else { return false };
        let wider = (kink.last_width * SOFTENING).min(kink.first_width);
        kink.last_width = wider;
        std::mem::replace(&mut self.width, wider) != wider
    }

    /// Takes these weighted multipliers for the kink, if there is one, and makes it wide again.
    pub fn adopt(&mut self, multipliers: &[f64], weights: &[f64]) {
        if let Some(kink) = &mut self.kink {
            kink.recentre(multipliers.iter().copied(), weights);
            (self.width, kink.last_width) = (kink.first_width, kink.first_width);
        }
    }

    /// Returns the exact loss, the smooth one and the slack of one block.
    fn evaluate_block(
        &self,
        [predictions, targets, weights]: [&[f64]; 3],
        centres: Option<&[f64]>,
        [slopes, curvatures]: [&mut [f64]; 2],
    ) -> [f64; 3] {
        let (len, stiffness) = (weights.len().min(BLOCK), 1.0 / self.width);
        let [mut duals, mut own_curvatures, mut smooth, mut slack] = [[0.0; BLOCK]; 4];
        let Self { low, high, mirrored, width, .. } = *self;
        vectorized(
            #[inline(always)]
            || {
                let (predictions, targets, weights) =
                    (&predictions[..len], &targets[..len], &weights[..len]);
                let (slopes, curvatures) = (&mut slopes[..len], &mut curvatures[..len]);
                let centres = &centres.unwrap_or(&[0.0; BLOCK])[..len];
                let (plain, flipped) =
                    ((low, high), if mirrored { (-high, -low) } else { (low, high) });
                for i in 0..len {
                    let (low, high) = if targets[i] < 0.0 { flipped } else { plain };
                    let residual = targets[i] - predictions[i];
                    let free = centres[i] + residual * stiffness;
                    let t = clip(free, low, high);
                    (duals[i], own_curvatures[i]) = (t, if t == free { stiffness } else { 0.0 });
                    smooth[i] = t * residual - 0.5 * width * (t - centres[i]) * (t - centres[i]);
                    slack[i] = (if residual > 0.0 { high } else { low } - t) * residual;
                }
                for i in 0..len {
                    slopes[i] = -weights[i] * duals[i];
                }
                for i in 0..len {
                    curvatures[i] = weights[i] * own_curvatures[i];
                }
                for i in 0..len {
                    duals[i] *= targets[i] - predictions[i];
                }
            },
        );
        let total = |values: &[f64]| dot(&values[..len], weights);
        let smooth = total(&smooth);
        if centres.is_none() {
            return [smooth, smooth, 0.0];
        }
        let slack = total(&slack);
        [total(&duals) + slack, smooth, slack]
    }
}
