//! The samples that a model is fitted to.

use splitsolve_linalg::Matrix;

use super::Loss;
use crate::{Error, Result, validate};

/// Features, targets and perhaps weights. All are borrowed.
#[derive(Clone, Debug)]
pub struct Data<'a> {
    pub(crate) x: Matrix<'a>,
    pub(crate) y: &'a [f64],
    pub(crate) weights: Option<&'a [f64]>,
    pub(crate) tasks: usize,
    /// What messages call the features and the targets.
    pub(crate) names: [&'static str; 2],
}

/// One minimisation: its loss, and its targets output after output.
pub(crate) struct Task {
    pub loss: Loss,
    pub targets: Vec<f64>,
}

impl<'a> Data<'a> {
    /// One row of `x` and one entry of `y` for each sample. A classifier takes any numbers as
    /// labels.
    pub fn new(x: &'a Matrix<'_>, y: &'a [f64]) -> Self {
        Self { x: x.view(), y, weights: None, tasks: 1, names: ["X", "y"] }
    }

    /// Gives each sample a weight. A weight of 2 acts as two copies, and one of 0 as none.
    pub fn weighted(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Says that `y` holds this many targets for each sample, sample after sample. Only the
    /// squared loss takes more than one.
    pub fn with_tasks(self, tasks: usize) -> Self {
        Self { tasks, ..self }
    }

    /// The number of samples.
    pub fn samples(&self) -> usize {
        self.x.rows()
    }

    /// Checks all but the entries of `x`, which the first pass over them does.
    pub(crate) fn validate(&self, loss: Loss) -> Result<()> {
        let ([x, y], rows) = (self.names, self.samples());
        if rows == 0 || self.tasks == 0 {
            return Err(Error::invalid(format!("{x} and {y} must hold at least one sample")));
        }
        if self.tasks > 1 && loss != Loss::Squared {
            return Err(Error::invalid(format!("the {} loss takes one target", loss.name())));
        }
        validate::vector(y, self.y, rows * self.tasks, &format!("to match the rows of {x}"))?;
        let Some(weights) = self.weights else { return Ok(()) };
        validate::vector("sample_weight", weights, rows, &format!("one for each row of {x}"))?;
        if let Some(at) = weights.iter().position(|&weight| weight < 0.0) {
            let message =
                format!("sample_weight[{at}] is {}, but none may be negative", weights[at]);
            return Err(Error::invalid(message));
        }
        Ok(())
    }

    /// The distinct labels in order, and whether each has any weight; none for regression.
    pub(crate) fn labels(&self, loss: Loss) -> Result<Vec<(f64, bool)>> {
        let weighs = |row: usize| self.weights.is_none_or(|weights| weights[row] > 0.0);
        let y = if loss.is_classifier() { self.y } else { &[] };
        distinct(y.iter().enumerate().map(|(row, &label)| (label, weighs(row))))
    }

    /// Those labels alone, if a classifier can be fitted to them.
    pub(crate) fn classes(&self, loss: Loss) -> Result<Vec<f64>> {
        classes(self.labels(loss)?)
    }

    /// The minimisations that a fit takes: one, unless each class is fitted against the rest.
    pub(crate) fn split(&self, loss: Loss, classes: &[f64]) -> impl Iterator<Item = Task> {
        let marks = |class: f64, other: f64| {
            self.y.iter().map(move |&label| if label == class { 1.0 } else { other })
        };
        let count = if classes.len() > 2 && !loss.is_probabilistic() { classes.len() } else { 1 };
        (0..count).map(move |index| match classes {
            [] if self.tasks == 1 => Task { loss, targets: self.y.to_vec() },
            [] => {
                let task = |task: usize| self.y[task..].iter().step_by(self.tasks).copied();
                let mut targets = Vec::with_capacity(self.y.len());
                (0..self.tasks).for_each(|index| targets.extend(task(index)));
                Task { loss, targets }
            }
            [_, class] => {
                let loss = if loss.is_probabilistic() { Loss::Logistic } else { loss };
                Task { loss, targets: marks(*class, -1.0).collect() }
            }
            _ if loss.is_probabilistic() => {
                let targets = classes.iter().flat_map(|&class| marks(class, 0.0)).collect();
                Task { loss: Loss::Multinomial, targets }
            }
            _ => Task { loss, targets: marks(classes[index], -1.0).collect() },
        })
    }
}

fn distinct(labels: impl IntoIterator<Item = (f64, bool)>) -> Result<Vec<(f64, bool)>> {
    /// More classes than this are a continuous target, and would take memory without end.
    const MOST_CLASSES: usize = 10_000;
    let mut classes: Vec<(f64, bool)> = Vec::new();
    for (label, has_weight) in labels {
        let at = classes.partition_point(|class| class.0 < label);
        match classes.get_mut(at).filter(|class| class.0 == label) {
            Some(class) => class.1 |= has_weight,
            None => classes.insert(at, (label, has_weight)),
        }
        if classes.len() > MOST_CLASSES {
            let message = format!("y has over {MOST_CLASSES} classes; is it a regression target?");
            return Err(Error::invalid(message));
        }
    }
    Ok(classes)
}

/// The classes among the [`Data::labels`] of one or more tables.
pub(crate) fn classes(labels: impl IntoIterator<Item = (f64, bool)>) -> Result<Vec<f64>> {
    let labels = distinct(labels)?;
    if labels.iter().filter(|label| label.1).count() == 1 {
        return Err(Error::invalid(
            "y has only one class among the samples with weight, but a classifier needs two",
        ));
    }
    Ok(labels.into_iter().map(|label| label.0).collect())
}
