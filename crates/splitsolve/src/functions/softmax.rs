//! Log-sum-exp, and the multinomial loss that is made of it.

use std::ops::Range;

use splitsolve_linalg::parallel;

use super::losses::NEWTON_COST;
use super::scalar::wright_omega;
use super::shape::require_shape;
use super::{Function, Objective, Parameter, Program, Properties, Step, Workspace};
use crate::{Error, Result, validate};

/// Newton's method on the normaliser rises to its root in a few steps; this only bounds it.
const MOST_NEWTON_STEPS: usize = 100;

/// Once the probabilities sum to 1 this closely, a last linear correction leaves only rounding.
const CLOSE: f64 = 1e-8;

fn log_sum(x: impl Iterator<Item = f64> + Clone) -> f64 {
    let peak = x.clone().fold(f64::MIN, f64::max);
    peak + x.map(|x| (x - peak).exp()).sum::<f64>().ln()
}

/// Writes the prox of log-sum-exp at the point `v(i)` to `x`.
///
/// It is `v_i - step_i p_i`, where `p_i = exp(x_i - normalizer)` sums to 1. Given the normaliser,
/// each `step_i p_i` is a value of Wright's omega function.
fn log_sum_prox(v: impl Fn(usize) -> f64, step: impl Fn(usize) -> f64, x: &mut [f64]) {
    let mut normalizer = log_sum((0..x.len()).map(|i| v(i) - step(i)));
    for round in 1..=MOST_NEWTON_STEPS {
        let (mut total, mut slope) = (0.0, 0.0);
        for (i, drop) in x.iter_mut().enumerate() {
            *drop = wright_omega(v(i) - normalizer + step(i).ln());
            total += *drop / step(i);
            slope += *drop / (step(i) * (1.0 + *drop));
        }
        let change = (total - 1.0) / slope;
        if !(total - 1.0 > CLOSE) || round == MOST_NEWTON_STEPS {
            (0..x.len()).for_each(|i| x[i] = v(i) - x[i] * (1.0 - change / (1.0 + x[i])));
            return;
        }
        normalizer += change;
    }
}

/// `log sum exp(x_i)`.
pub fn log_sum_exp() -> Result<Objective> {
    Ok(Objective::new(LogSumExp))
}

struct LogSumExp;

impl Function for LogSumExp {
    fn name(&self) -> String {
        "LogSumExp".into()
    }

    fn properties(&self) -> Properties {
        Properties::CONIC.entry_steps()
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        Ok(log_sum(x.iter().copied()))
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], _: &mut Workspace) -> Result<()> {
        log_sum_prox(|i| v[i], |i| step.at(i), x);
        Ok(())
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, weight: f64) {
        let x = program.copies(rows);
        program.log_sum_exp(x.map(|x| (x, 1.0)), weight);
    }
}

/// The cross-entropy `sum weights_i (log sum_k exp(x_ik) - x_i,label)` of a matrix of scores with
/// one row for each label and one column for each class. Labels count from 0.
pub fn multinomial(
    labels: Vec<usize>,
    classes: usize,
    weights: impl Into<Parameter>,
) -> Result<Objective> {
    let weights = weights.into().nonnegative("weights")?;
    if weights.shape().is_some() {
        validate::length("weights", weights.values(), labels.len(), "one for each label")?;
    }
    if let Some(at) = labels.iter().position(|&label| label >= classes) {
        let message = format!("labels[{at}] is {}, but there are {classes} classes", labels[at]);
        return Err(Error::invalid(message));
    }
    splitsolve_linalg::operators::grid_size(&[labels.len(), classes])?;
    Ok(Objective::new(Multinomial { labels, classes, weights }))
}

struct Multinomial {
    labels: Vec<usize>,
    classes: usize,
    weights: Parameter,
}

impl Function for Multinomial {
    fn name(&self) -> String {
        "Multinomial".into()
    }

    fn properties(&self) -> Properties {
        Properties::CONIC.entry_steps().nonnegative().costly()
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        let rows = x.chunks_exact(self.classes).zip(&self.labels);
        let losses = rows.map(|(scores, &label)| log_sum(scores.iter().copied()) - scores[label]);
        Ok(losses.enumerate().map(|(row, loss)| self.weights.at(row) * loss).sum())
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], _: &mut Workspace) -> Result<()> {
        let classes = self.classes;
        parallel::for_each_part(x, classes, NEWTON_COST * v.len(), |first, x| {
            for (x, row) in x.chunks_exact_mut(classes).zip(first / classes..) {
                let (v, weight) = (&v[row * classes..][..classes], self.weights.at(row));
                let step = |k: usize| weight * step.at(row * classes + k);
                let pulled = |k: usize| v[k] + step(k) * f64::from(k == self.labels[row]);
                if weight > 0.0 { log_sum_prox(pulled, step, x) } else { x.copy_from_slice(v) }
            }
        });
        Ok(())
    }

    fn shape(&self) -> Option<Vec<usize>> {
        Some(vec![self.labels.len(), self.classes])
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        require_shape("Multinomial", shape, shape[0] == self.labels.len(), "a row for each label")
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, weight: f64) {
        for (sample, first) in program.copies(rows).step_by(self.classes).enumerate() {
            let weight = weight * self.weights.at(sample);
            program.cost[first + self.labels[sample]] -= weight;
            if weight > 0.0 {
                program.log_sum_exp((first..first + self.classes).map(|x| (x, 1.0)), weight);
            }
        }
    }
}
