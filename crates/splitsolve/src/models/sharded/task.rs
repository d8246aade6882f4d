//! The global statistics of one minimisation, and the solver that starts from them.

use std::cell::RefCell;

use splitsolve_core::Run;
use splitsolve_linalg::vector::dot;

use super::Census;
use super::link::Link;
use super::protocol::{Statistics, Step, Task};
use super::spread::Spread;
use crate::models::{Data, LinearModel, Loss};
use crate::regression::losses::{Moments, RowLoss};
use crate::regression::{Optimality, Separable, Smooth, Start, Value, WorkingSet};
use crate::{Error, Matrix, Result};

/// A column whose spread is below this share of its mean is constant: the rest is rounding.
const CONSTANT_SPREAD: f64 = 1e-14;

/// The most columns whose whole Gram matrix is gathered for a path of least squares.
const WIDEST_GRAM: usize = 3000;

/// One task after the first two rounds over the shards.
pub(super) struct Surveyed {
    pub loss: Loss,
    pub rows: usize,
    pub stored: usize,
    pub outputs: usize,
    pub is_quadratic: bool,
    pub links_outputs: bool,
    pub has_kink: bool,
    /// What multiplies the shards' sums: 1, or 1 over their weight.
    pub factor: f64,
    /// Each column's weighted sum of squares, the ones last.
    pub squares: Vec<f64>,
    /// The penalty at `alpha = 1`.
    pub penalty: Separable,
    statistics: Statistics,
    fits_ones: bool,
    force: f64,
}

/// The loss and the outputs of each minimisation of a fit.
pub(super) fn tasks(loss: Loss, census: &Census) -> Vec<(Loss, usize)> {
    let (nothing, one_sample) = (Matrix::from([[0.0]]), vec![0.0; census.tasks]);
    let data = Data::new(&nothing, &one_sample).with_tasks(census.tasks);
    data.split(loss, &census.classes).map(|task| (task.loss, task.targets.len())).collect()
}

impl Surveyed {
    pub fn new(
        model: &LinearModel,
        census: &Census,
        task: Task,
        link: &mut Link<'_>,
    ) -> Result<Self> {
        let ((loss, outputs), features) = (tasks(model.loss, census)[task.index], census.features);
        let sums = link.ask(Step::Survey(task), 1 + outputs + features);
        link.check()?;
        let weight = sums[0];
        if weight == 0.0 {
            return Err(Error::invalid("no sample to fit to has any weight"));
        }
        let mut targets: Vec<f64> = sums[1..].iter().map(|sum| sum / weight).collect();
        let means = targets.split_off(outputs);
        let centres_targets = model.intercept && !loss.is_classifier();
        let offsets =
            targets.iter().map(|&mean| if centres_targets { mean } else { 0.0 }).collect();
        // One sample at the mean of the targets has the same best constants as all of them.
        let mean_loss = RowLoss::new(loss, &targets, &[1.0]);
        let fits_ones = model.intercept && !mean_loss.is_quadratic();
        let constants = if fits_ones { mean_loss.best_constants() } else { vec![0.0; outputs] };
        let statistics =
            Statistics { means: means.into(), centred: model.intercept, offsets, constants };

        let sums = link.ask(Step::Prepare(statistics.clone()), 1 + features);
        link.check()?;
        if !sums[0].is_finite() {
            return Err(Error::invalid("y is too large to square"));
        }
        let factor = if model.average { 1.0 / weight } else { 1.0 };
        let variance = |(sum, mean): (&f64, &f64)| {
            Some(sum / weight).filter(|&v| v > (CONSTANT_SPREAD * mean).powi(2)).unwrap_or(0.0)
        };
        let variances: Vec<f64> = sums[1..].iter().zip(&*statistics.means).map(variance).collect();
        let moments = variances.iter().zip(&*statistics.means);
        let moments = moments.map(|(v, mean)| if model.intercept { *v } else { v + mean * mean });
        Ok(Self {
            loss,
            rows: census.rows,
            stored: census.stored,
            outputs,
            is_quadratic: mean_loss.is_quadratic(),
            links_outputs: mean_loss.links_outputs(),
            has_kink: mean_loss.has_kink(),
            factor,
            squares: moments.chain([1.0]).map(|moment| factor * weight * moment).collect(),
            penalty: model.penalty(&variances, outputs, fits_ones),
            statistics,
            fits_ones,
            force: Some(factor * sums[0]).filter(|&f| f > 0.0).unwrap_or(f64::MIN_POSITIVE.sqrt()),
        })
    }

    /// The loss at the model with no features, and that model with its value and gradient.
    pub fn null_model<'a, 'l>(
        &'a self,
        link: &'a RefCell<Link<'l>>,
        accepted: &'a dyn Fn(&[f64]),
    ) -> (Spread<'a, 'l>, Null) {
        let (mut loss, width) = (Spread::new(link, self, accepted), self.squares.len());
        let (constants, mut x) = (&self.statistics.constants, vec![0.0; width * self.outputs]);
        x.chunks_mut(width).zip(constants).for_each(|(x, constant)| x[width - 1] = *constant);
        loss.select(&[width - 1]);
        let value = loss.move_to(constants);
        let gradient = loss.last_gradient().to_vec();
        (loss, Null { x, value, gradient })
    }

    /// The solver, at the null model or at `warm`: each output's coefficients, and then its
    /// intercept or NaN.
    pub fn solver<'a>(
        &self,
        loss: Box<dyn Smooth + 'a>,
        null: Null,
        warm: Option<&[f64]>,
        tol: f64,
    ) -> WorkingSet<'a> {
        let optimality = Optimality {
            squares: self.squares.clone(),
            units: self.squares.iter().map(|square| square.sqrt() * self.force.sqrt()).collect(),
            null_loss: null.value.exact,
            quadratic: self.is_quadratic,
            tol,
        };
        let (width, mut x) = (self.squares.len(), null.x.clone());
        for (output, x) in x.chunks_mut(width).enumerate() {
            let warm = warm.map(|warm| &warm[output * width..][..width]);
            for (j, term) in self.penalty.terms[..width - 1].iter().enumerate() {
                x[j] =
                    term.clip(warm.filter(|_| self.squares[j] > 0.0).map_or(0.0, |warm| warm[j]));
            }
            if let Some(intercept) = warm.map(|warm| warm[width - 1]).filter(|b| b.is_finite()) {
                let ones = intercept - self.intercept_shift(output, x);
                x[width - 1] = if self.fits_ones { ones } else { 0.0 };
            }
        }
        let known = (x == null.x).then_some((null.value, null.gradient));
        WorkingSet::new(loss, optimality, Start { x, known })
    }

    /// The loss for many penalties in a row. For least squares on tall data, one round then
    /// gathers the Gram matrix, and the path needs no more.
    pub fn for_a_path<'a>(
        &self,
        mut loss: Spread<'a, '_>,
        null: &Null,
        run: &mut Run<'_>,
    ) -> Box<dyn Smooth + 'a> {
        let order = self.squares.len();
        if self.is_quadratic && order <= WIDEST_GRAM && order * order <= self.stored {
            let mut gram = vec![0.0; order * order];
            loss.select(&(0..order).collect::<Vec<_>>());
            if loss.hessian(0, &mut gram, &mut || run.wants_to_stop()).is_ok() {
                return Box::new(Moments::new(
                    order,
                    gram,
                    null.value.exact,
                    null.gradient.clone(),
                ));
            }
        }
        Box::new(loss)
    }

    /// The user's intercept less the coefficient of the ones.
    fn intercept_shift(&self, output: usize, x: &[f64]) -> f64 {
        let Statistics { means, centred, offsets, .. } = &self.statistics;
        if *centred { offsets[output] - dot(means, &x[..means.len()]) } else { 0.0 }
    }

    /// The solver's `x` in the user's terms: each output's coefficients, then its intercept.
    pub fn publish(&self, x: &[f64]) -> Vec<f64> {
        let (mut x, width) = (x.to_vec(), self.squares.len());
        for (output, x) in x.chunks_mut(width).enumerate() {
            x[width - 1] += self.intercept_shift(output, x);
        }
        let intercepts = x.iter().skip(width - 1).step_by(width);
        let common =
            if self.links_outputs { intercepts.sum::<f64>() / self.outputs as f64 } else { 0.0 };
        x.iter_mut().skip(width - 1).step_by(width).for_each(|intercept| *intercept -= common);
        x
    }
}

/// The model with no features, and the loss there.
pub(super) struct Null {
    x: Vec<f64>,
    pub value: Value,
    pub gradient: Vec<f64>,
}
