//! Each loss as a function of the predictions: its value and its first two derivatives.

use splitsolve_linalg::design::sum;
use splitsolve_linalg::vector::dot;

use super::clipped::Clipped;
use super::logistic::{logistic, multinomial};
use super::{Loss, SampleLoss};
use crate::regression::Value;

/// A class with less weight than this share starts as if it had this much.
const RAREST_CLASS: f64 = 1e-12;

/// A loss on weighted samples. Predictions and targets hold one output after another.
#[derive(Clone, Debug)]
pub struct RowLoss<'a> {
    pub loss: Loss,
    pub weights: &'a [f64],
    /// Values, or -1 and 1 for two classes, or 0 and 1 in each class's output.
    pub(super) targets: &'a [f64],
    pub(super) shape: Shape,
    /// The derivative by each prediction, weighted.
    pub slopes: Vec<f64>,
    /// The second derivative, weighted. For the multinomial loss, the probabilities.
    pub curvatures: Vec<f64>,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Squared,
    Clipped(Clipped),
    Logistic,
    Multinomial,
    Custom(&'static dyn SampleLoss),
}

impl<'a> RowLoss<'a> {
    /// `size` is that of a typical target, which the Huber and the quantile loss need.
    pub fn new(loss: Loss, targets: &'a [f64], weights: &'a [f64], size: f64) -> Self {
        let shape = match loss {
            Loss::Squared => Shape::Squared,
            Loss::Logistic => Shape::Logistic,
            Loss::Multinomial => Shape::Multinomial,
            Loss::Custom(loss) => Shape::Custom(loss.0),
            _ => Shape::Clipped(Clipped::new(loss, targets, size)),
        };
        let slopes = vec![0.0; targets.len()];
        let curvatures = if loss == Loss::Squared { Vec::new() } else { slopes.clone() };
        Self { loss, weights, targets, shape, slopes, curvatures }
    }

    pub fn outputs(&self) -> usize {
        self.targets.len() / self.weights.len()
    }

    pub fn is_quadratic(&self) -> bool {
        matches!(self.shape, Shape::Squared)
    }

    pub fn links_outputs(&self) -> bool {
        matches!(self.shape, Shape::Multinomial)
    }

    pub fn curves_everywhere(&self) -> bool {
        !matches!(self.shape, Shape::Clipped(_))
    }

    /// The weighted second derivative of each sample, unless the loss links its outputs.
    pub fn row_curvatures(&self) -> &[f64] {
        if self.is_quadratic() { self.weights } else { &self.curvatures[..self.weights.len()] }
    }

    /// The best constant prediction of each output, where a formula gives it. Regression targets
    /// arrive centred.
    pub fn best_constants(&self) -> Vec<f64> {
        let total = sum(self.weights);
        let constant = |targets: &[f64]| {
            let mean = dot(targets, self.weights) / total;
            match &self.shape {
                Shape::Logistic => 2.0 * mean.clamp(RAREST_CLASS - 1.0, 1.0 - RAREST_CLASS).atanh(),
                Shape::Multinomial => mean.max(RAREST_CLASS).ln(),
                _ if self.loss == Loss::SquaredHinge => mean,
                _ => 0.0,
            }
        };
        self.targets.chunks(self.weights.len()).map(constant).collect()
    }

    /// The second derivative of a unit of weight: its mean, and its upper bound.
    pub fn curvature(&self) -> (f64, f64) {
        let (rows, total) = (self.weights.len(), sum(self.weights));
        match &self.shape {
            Shape::Clipped(shape) => (sum(&self.curvatures[..rows]) / total, 1.0 / shape.width),
            Shape::Squared => (1.0, 1.0),
            Shape::Logistic => (sum(&self.curvatures) / total, 0.25),
            Shape::Custom(loss) => (sum(&self.curvatures) / total, loss.largest_curvature()),
            Shape::Multinomial => {
                let spreads = self.curvatures.iter().zip(self.weights.iter().cycle());
                let spread: f64 = spreads.map(|(p, weight)| weight * p * (1.0 - p)).sum();
                (spread / (total * self.outputs() as f64), 0.25)
            }
        }
    }

    /// Returns the loss at `predictions`, and sets the slopes and the curvatures.
    pub fn evaluate(&mut self, predictions: &[f64]) -> Value {
        let Self { weights, targets, shape, slopes, curvatures, .. } = self;
        match shape {
            Shape::Squared => squared(predictions, targets, weights, slopes),
            Shape::Logistic => logistic(predictions, targets, weights, slopes, curvatures),
            Shape::Multinomial => multinomial(predictions, targets, weights, slopes, curvatures),
            Shape::Clipped(shape) => {
                shape.evaluate([predictions, targets, weights], [slopes, curvatures])
            }
            Shape::Custom(loss) => {
                let sample = |(i, &weight): (usize, &f64)| {
                    let own = (weight > 0.0).then(|| loss.evaluate(predictions[i], targets[i]));
                    let [value, slope, curvature] = own.unwrap_or_default().map(|own| weight * own);
                    (slopes[i], curvatures[i]) = (slope, curvature);
                    value
                };
                Value::of(weights.iter().enumerate().map(sample).sum())
            }
        }
    }

    /// The curvatures, with this `share` of that of an enveloping parabola where the loss has a slope
    /// and no curvature. `None` if it has no such parts.
    pub fn padded_curvatures(&self, predictions: &[f64], share: f64) -> Option<Vec<f64>> {
        let Shape::Clipped(shape) = &self.shape else { return None };
        let mut padded = shape.high.is_finite().then(|| self.curvatures.clone())?;
        for (row, own) in padded.iter_mut().enumerate().filter(|(_, own)| **own == 0.0) {
            let residual = self.targets[row] - predictions[row];
            *own = share * shape.enveloping_curvature(row, residual, self.slopes[row]);
        }
        Some(padded)
    }

    /// Multiplies changes of the multinomial loss's predictions by its Hessian.
    pub fn multiply_linked(&self, changes: &mut [f64]) {
        let rows = self.weights.len();
        for (weights, first) in self.weights.chunks(BLOCK).zip((0..).step_by(BLOCK)) {
            let (len, mut means) = (weights.len(), [0.0; BLOCK]);
            let classes = (first..changes.len()).step_by(rows);
            for at in classes.clone() {
                let (changes, chances) = (&changes[at..][..len], &self.curvatures[at..][..len]);
                (0..len).for_each(|i| means[i] += chances[i] * changes[i]);
            }
            for at in classes {
                let (changes, chances) = (&mut changes[at..][..len], &self.curvatures[at..][..len]);
                (0..len)
                    .for_each(|i| changes[i] = weights[i] * chances[i] * (changes[i] - means[i]));
            }
        }
    }

    /// Takes these weighted multipliers for the kink, if there is one.
    pub fn adopt(&mut self, multipliers: &[f64]) {
        if let Shape::Clipped(shape) = &mut self.shape {
            shape.adopt(multipliers, self.weights);
        }
    }

    /// Moves the multipliers to the current slopes and narrows the kink, if there is one.
    pub fn sharpen(&mut self) -> bool {
        let Shape::Clipped(shape) = &mut self.shape else { return false };
        shape.sharpen(&self.slopes, self.weights)
    }

    /// Widens the kink again, and says whether that changed anything.
    pub fn soften(&mut self) -> bool {
        let Shape::Clipped(shape) = &mut self.shape else { return false };
        shape.soften()
    }
}

/// Samples valued at a time, so that the sums vectorise and round little.
pub(super) const BLOCK: usize = 256;

fn squared(predictions: &[f64], targets: &[f64], weights: &[f64], slopes: &mut [f64]) -> Value {
    let (mut total, mut residuals) = (0.0, [0.0; BLOCK]);
    for first in (0..targets.len()).step_by(weights.len()) {
        for (weights, at) in weights.chunks(BLOCK).zip((first..).step_by(BLOCK)) {
            let (slopes, residuals) =
                (&mut slopes[at..][..weights.len()], &mut residuals[..weights.len()]);
            for ((r, prediction), target) in
                residuals.iter_mut().zip(&predictions[at..]).zip(&targets[at..])
            {
                *r = prediction - target;
            }
            slopes
                .iter_mut()
                .zip(weights)
                .zip(&*residuals)
                .for_each(|((slope, w), r)| *slope = w * r);
            total += dot(slopes, residuals);
        }
    }
    Value::of(0.5 * total)
}
