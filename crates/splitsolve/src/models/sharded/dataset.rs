//! The shards as a [`Dataset`]: two rounds make the survey that one pass over a table does.

use splitsolve_core::Run;

use super::lead::Lead;
use super::protocol::{HEAD, Point, Statistics, Step, Task};
use super::spread::{Evaluation, Spread};
use crate::models::{Data, LinearModel, Loss, Predictor};
use crate::regression::data;
use crate::regression::local::{Local, Targets, positive_total};
use crate::regression::problem::{Dataset, Problem, Rows, Survey, check_null_loss};
use crate::{Layout, Matrix, Result, Sparse};

/// A column whose spread is below this share of its mean is constant: the rest is rounding.
const CONSTANT_SPREAD: f64 = 1e-14;

/// The samples of all shards.
pub(super) struct Sharded<'a, 'l> {
    pub lead: &'a Lead<'a, 'l>,
    /// The fold to hold out, and the number of folds.
    pub fold: Option<(usize, usize)>,
}

impl Dataset for Sharded<'_, '_> {
    fn template(&self, loss: Loss) -> Predictor {
        let census = self.lead.census;
        Predictor::zero(loss, census.features, census.tasks, &census.classes)
    }

    fn for_each_task(
        &self,
        model: &LinearModel,
        run: &mut Run<'_>,
        mut work: impl FnMut(&Problem, &dyn Rows, &mut Run<'_>) -> Result<()>,
    ) -> Result<()> {
        let Lead { census, link, .. } = *self.lead;
        if census.gathers(model) {
            let (x, y, weights) = self.gather(model.loss)?;
            let data = &Data::new(&x, &y).weighted(&weights);
            return Local { data, classes: &census.classes }.for_each_task(model, run, work);
        }
        // One made-up sample has the same tasks as the real ones.
        let (x, y, tol) = (Matrix::from([[0.0]]), vec![0.0; census.tasks], run.settings.tol);
        let sample = Data::new(&x, &y).with_tasks(census.tasks);
        for (index, task) in sample.split(model.loss, &census.classes).enumerate() {
            let survey = |_: &mut Run<'_>| self.survey(model, index, task);
            let (survey, at) = run.timed(|p| &mut p.scaling, survey)?;
            let point = Point { columns: vec![census.features], x: survey.constants[..].into() };
            let problem = &Problem::new(model, survey, tol, "X")?;
            let accepted = &|x: &[f64]| {
                if self.fold.is_none() {
                    self.lead.accept(index * problem.unknowns(), &problem.publish(x));
                }
            };
            let is_sharpened = false;
            let loss = Spread { link, census, problem, accepted, point, at, is_sharpened };
            let outcome = work(problem, &loss, run);
            link.borrow_mut().check().and(outcome)?;
        }
        Ok(())
    }
}

impl Sharded<'_, '_> {
    fn task(&self, loss: Loss, index: usize) -> Task {
        Task { loss, classes: self.lead.census.classes.clone(), index, fold: self.fold }
    }

    /// The features, the labels and the weights of all samples that have weight.
    fn gather(&self, loss: Loss) -> Result<(Matrix<'static>, Vec<f64>, Vec<f64>)> {
        let link = &mut *self.lead.link.borrow_mut();
        let numbers = link.ask(Step::Gather(self.task(loss, 0)), 0);
        link.check()?;
        let (mut entries, mut y, mut weights, mut rest) = (vec![], vec![], vec![], &numbers[..]);
        while let [label, weight, count, later @ ..] = rest {
            let own;
            (own, rest) = later.split_at(2 * *count as usize);
            entries.extend(own.chunks(2).map(|entry| (y.len(), entry[0] as usize, entry[1])));
            y.push(*label);
            weights.push(*weight);
        }
        let x =
            Sparse::from_triplets(y.len(), self.lead.census.features, Layout::RowMajor, &entries)?;
        Ok((x.into(), y, weights))
    }

    /// The survey of task `index`, and its loss at the null model.
    fn survey(
        &self,
        model: &LinearModel,
        index: usize,
        data::Task { loss, targets }: data::Task,
    ) -> Result<(Survey, Evaluation)> {
        let (census, link) = (self.lead.census, &mut *self.lead.link.borrow_mut());
        let (outputs, features) = (targets.len(), census.features);
        let sums = link.ask(Step::Survey(self.task(model.loss, index)), 1 + outputs + features);
        link.check()?;
        let weight = positive_total(sums[0])?;
        let mut targets: Vec<f64> = sums[1..].iter().map(|sum| sum / weight).collect();
        let means = targets.split_off(outputs);
        // The null model depends on the targets' mean alone, or else on a rough quantile.
        let targets = if census.targets.is_empty() { targets } else { census.targets.clone() };
        let weights = vec![1.0; targets.len() / outputs];
        let typical = Targets::centred(data::Task { loss, targets }, weights, model.intercept);
        let constants = Targets::constants(&typical.row_loss(), model.intercept);
        let (divisor, weight) = if model.average { (weight, 1.0) } else { (1.0, weight) };
        let statistics = Statistics {
            means: means[..].into(),
            centred: model.intercept,
            offsets: typical.offsets.clone(),
            constants: constants.clone(),
            size: typical.size,
            divisor,
        };

        let len = 1 + features + HEAD + outputs * (features + 1);
        let sums = link.ask(Step::Prepare(statistics), len);
        link.check()?;
        let variance = |(sum, mean): (&f64, &f64)| {
            Some(sum / weight).filter(|&v| v > (CONSTANT_SPREAD * mean).powi(2)).unwrap_or(0.0)
        };
        let variances: Vec<f64> = sums[1..].iter().zip(&means).map(variance).collect();
        let centers = if model.intercept { means.clone() } else { vec![0.0; features] };
        let moments = (0..features).map(|j| variances[j] + (means[j] - centers[j]).powi(2));
        let squares: Vec<f64> = moments.chain([1.0]).map(|moment| weight * moment).collect();
        let at = Evaluation::new(&sums[1 + features..], &squares);
        let (value, gradient) = (at.value, at.gradient.clone());
        check_null_loss(value, || gradient.iter().any(|&entry| entry != 0.0), "y")?;
        let (offsets, slope_squares) = (typical.offsets, sums[0]);
        let survey = Survey {
            loss,
            centers,
            variances,
            squares,
            offsets,
            constants,
            value,
            gradient,
            slope_squares,
        };
        Ok((survey, at))
    }
}
