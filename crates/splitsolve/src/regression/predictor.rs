//! A fitted linear model, and its predictions.

use serde::{Deserialize, Serialize};
use splitsolve_linalg::Matrix;

use super::Loss;
use super::problem::by_feature;
use crate::{Error, Result, validate};

/// The map from features to `Xw + b`, and from there to values, labels or probabilities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Predictor {
    /// The loss that was minimised.
    pub loss: Loss,
    /// One row for each feature, with an entry for each output, in the data's own units.
    pub coefficients: Vec<f64>,
    /// One for each output. Two classes share one output, which favours the second.
    pub intercepts: Vec<f64>,
    /// The labels in increasing order; empty for regression.
    pub classes: Vec<f64>,
}

impl Predictor {
    /// All zeros, for these classes or else this many targets.
    pub(crate) fn zero(loss: Loss, features: usize, tasks: usize, classes: &[f64]) -> Self {
        let outputs = if classes.len() > 2 { classes.len() } else { tasks };
        let (coefficients, intercepts) = (vec![0.0; features * outputs], vec![0.0; outputs]);
        Self { loss, coefficients, intercepts, classes: classes.to_vec() }
    }

    /// One of the same shape, from each output's coefficients followed by its intercept.
    pub(crate) fn with(&self, x: &[f64]) -> Self {
        let (coefficients, intercepts) = by_feature(x, self.features());
        Self { loss: self.loss, coefficients, intercepts, classes: self.classes.clone() }
    }

    /// The number of linear functions: one, or one for each task, or for each of over two classes.
    pub fn outputs(&self) -> usize {
        self.intercepts.len()
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.coefficients.len() / self.outputs().max(1)
    }

    /// `Xw + b`, with a row for each sample and an entry for each output.
    pub fn decision(&self, x: &Matrix<'_>) -> Result<Vec<f64>> {
        let outputs = self.outputs();
        let classes = if outputs == 1 { 2 } else { outputs };
        if outputs == 0 || (!self.classes.is_empty() && self.classes.len() != classes) {
            return Err(Error::invalid("the model's intercepts do not match its classes"));
        }
        validate::length("the model", &self.coefficients, x.cols() * outputs, "to match X")?;
        validate::finite_matrix("X", x)?;
        let (mut decision, mut column) = (vec![0.0; x.rows() * outputs], vec![0.0; x.rows()]);
        for (output, intercept) in self.intercepts.iter().enumerate() {
            let weights = self.coefficients.iter().skip(output).step_by(outputs);
            x.multiply(&weights.copied().collect::<Vec<_>>(), &mut column);
            let entries = decision.iter_mut().skip(output).step_by(outputs);
            entries.zip(&column).for_each(|(entry, product)| *entry = product + intercept);
        }
        Ok(decision)
    }

    /// The predicted values, or a classifier's label for each sample.
    pub fn predict(&self, x: &Matrix<'_>) -> Result<Vec<f64>> {
        let decision = self.decision(x)?;
        if self.classes.is_empty() {
            return Ok(decision);
        }
        let best = |scores: &[f64]| match scores {
            [score] => usize::from(*score > 0.0),
            _ => {
                (0..scores.len()).fold(0, |best, k| if scores[k] > scores[best] { k } else { best })
            }
        };
        Ok(decision.chunks(self.outputs()).map(|scores| self.classes[best(scores)]).collect())
    }

    /// A row for each sample with the probability of each class. Only logistic models have them.
    pub fn probabilities(&self, x: &Matrix<'_>) -> Result<Vec<f64>> {
        if !self.loss.is_probabilistic() {
            let message = format!("the {} loss gives no probabilities", self.loss.name());
            return Err(Error::invalid(message));
        }
        let mut scores = self.decision(x)?;
        if self.outputs() == 1 {
            scores = scores.iter().flat_map(|&score| [0.0, score]).collect();
        }
        for row in scores.chunks_mut(self.outputs().max(2)) {
            let top = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            row.iter_mut().for_each(|score| *score = (*score - top).exp());
            let total: f64 = row.iter().sum();
            row.iter_mut().for_each(|score| *score /= total);
        }
        Ok(scores)
    }
}
