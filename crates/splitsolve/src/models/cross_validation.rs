//! Choosing the penalty by the loss on held-out samples.

use splitsolve_core::{Run, Settings};
use splitsolve_linalg::parallel;

use super::held_out::held_out_sums;
use super::search::{Scores, Search};
use super::{Alphas, Data, Fit, LinearModel, Loss, Path};
use crate::regression::local::Local;
use crate::{Error, Result};

/// About the operations that a path takes for each entry of the data, at each alpha.
const WORK_PER_ENTRY: usize = 20;

/// One division of the samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fold {
    /// The samples to fit to. One that is listed twice counts twice.
    pub train: Vec<usize>,
    /// The samples to score.
    pub test: Vec<usize>,
}

/// The divisions of a cross-validation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folds(pub Vec<Fold>);

impl Folds {
    /// `count` folds of nearly equal size, dealt from a shuffle that is the same on every run.
    /// For a classifier, each gets its share of every class.
    pub fn shuffled(data: &Data<'_>, loss: Loss, count: usize) -> Result<Self> {
        data.validate(loss)?;
        let samples = data.samples();
        if count < 2 || count > samples {
            let message = format!("the folds must number from 2 to the {samples} samples");
            return Err(Error::invalid(format!("{message}, not {count}")));
        }
        let mut order: Vec<usize> = (0..samples).collect();
        fastrand::Rng::with_seed(0).shuffle(&mut order);
        if loss.is_classifier() {
            order.sort_by(|&a, &b| data.y[a].total_cmp(&data.y[b]));
        }
        let mut dealt = vec![0; samples];
        order.iter().enumerate().for_each(|(turn, &sample)| dealt[sample] = turn % count);
        let fold = |fold: usize| {
            let (test, train) = (0..samples).partition(|&sample| dealt[sample] == fold);
            Fold { train, test }
        };
        Ok(Self((0..count).map(fold).collect()))
    }
}

/// The outcome of [`LinearModel::cross_validate`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CrossValidation {
    /// The alphas that were tried, largest first.
    pub alphas: Vec<f64>,
    /// For each fold, the weighted mean loss on its test samples at each alpha.
    pub losses: Vec<Vec<f64>>,
    /// The alpha with the least mean over the folds.
    pub alpha: f64,
    /// The fit to all samples at that alpha. Its total time is the whole search's, and if a fold
    /// ended on a limit, so says its status.
    pub fit: Fit,
}

impl LinearModel {
    /// Fits a path to each fold, in parallel, and then all samples at the best alpha.
    pub fn cross_validate(
        &self,
        data: &Data<'_>,
        folds: &Folds,
        alphas: &Alphas,
        settings: &Settings,
    ) -> Result<CrossValidation> {
        let (run, classes) = (Run::new(settings), self.check(data, settings)?);
        let values = parallel::with_threads(settings.threads, || self.alphas(data, alphas))?;
        let search = Search::run(self, alphas, values, |alphas| {
            self.on_folds(data, folds, alphas, &run.child_settings(), |fold, path| {
                let sums = held_out_sums(data, &fold.test, (self.loss, &classes), &path.points);
                Scores::new(&path, &sums)
            })
        })?;
        let settings = Settings { time_limit: run.seconds_left(), ..settings.clone() };
        let mut outcome = search.finish(self, |model| model.fit(data, &settings))?;
        outcome.fit.solution.profile.total = run.seconds();
        Ok(outcome)
    }

    /// Fits a path to each fold's training samples, in parallel, and returns what `finish` makes
    /// of each. No data is copied: the other samples get no weight.
    pub fn on_folds<T: Send>(
        &self,
        data: &Data<'_>,
        Folds(folds): &Folds,
        alphas: &[f64],
        settings: &Settings,
        finish: impl Fn(&Fold, Path) -> T + Sync,
    ) -> Result<Vec<T>> {
        let run = Run::new(settings);
        let classes = self.check_path(data, &run.child_settings())?;
        let alphas = self.alphas(data, &Alphas::Given(alphas.to_vec()))?;
        let usable =
            |rows: &[usize]| !rows.is_empty() && rows.iter().all(|&row| row < data.samples());
        if folds.is_empty() || !folds.iter().all(|fold| usable(&fold.train) && usable(&fold.test)) {
            let message = "every fold needs training and test samples among the rows of X";
            return Err(Error::invalid(message));
        }
        let score = |index: usize| {
            let mut weights = vec![0.0; data.samples()];
            for &row in &folds[index].train {
                weights[row] += data.weights.map_or(1.0, |weights| weights[row]);
            }
            let (train, settings) = (data.clone().weighted(&weights), run.child_settings());
            let in_fold = |error| Error::invalid(format!("in fold {index}, {error}"));
            train.classes(self.loss).map_err(in_fold)?;
            let local = Local { data: &train, classes: &classes };
            let path = self.walk(&local, alphas.clone(), Run::new(&settings))?;
            Ok(finish(&folds[index], path))
        };
        let operations = (WORK_PER_ENTRY * data.x.values().len()).saturating_mul(alphas.len());
        let mut results: Vec<Option<Result<T>>> = folds.iter().map(|_| None).collect();
        parallel::with_threads(settings.threads, || {
            let each = parallel::budget() / parallel::threads_for(operations).min(folds.len());
            let interrupted = || settings.interrupt.as_ref().is_some_and(|asked| asked());
            parallel::for_each_watched(
                &mut results,
                operations,
                interrupted,
                |index, result, _| {
                    *result = Some(parallel::with_threads(Some(each), || score(index)));
                },
            );
        });
        results.into_iter().flatten().collect()
    }
}
