//! Linear models on samples that are spread over shards, and never gathered.
//!
//! The loss is a sum over the shards, so the solver for one machine runs on it unchanged, with the
//! same certificate. A round sums the shards' gradients, or their Hessians on the working set, and
//! ADMM solves each step where the sums arrive. So the rounds depend neither on the number of
//! shards nor on how unlike they are.
//!
//! ```
//! use splitsolve::distributed::{Job, Threads};
//! use splitsolve::models::sharded::Shard;
//! use splitsolve::models::{LinearModel, Loss};
//! use splitsolve::{Matrix, Settings};
//!
//! let mut shards = Threads::new([
//!     ("north".to_owned(), Shard::new(Matrix::from([[0.0], [1.0]]), vec![1.0, 3.0])),
//!     ("south".to_owned(), Shard::new(Matrix::from([[2.0], [3.0]]), vec![5.0, 7.0])),
//! ]);
//! let model = LinearModel::new(Loss::Squared, 0.125);
//! let fit = model.fit_shards(&mut shards, &Job::default(), &Settings::default())?;
//! assert!((fit.unwrap().predictor.coefficients[0] - 1.9).abs() < 1e-9);
//! # Ok::<(), splitsolve::Error>(())
//! ```

mod coupled;
mod identity;
mod lead;
mod link;
mod prepared;
mod protocol;
mod shard;
mod spread;
mod task;

use std::cell::RefCell;

use splitsolve_core::{Profile, Run, Settings};

pub use shard::Shard;

use super::{Alphas, CrossValidation, Fit, LinearModel, Loss, Predictor};
use crate::distributed::checkpoint::Checkpoint;
use crate::distributed::team::Team;
use crate::distributed::{Blocks, Job};
use crate::regression::problem::by_feature;
use crate::{Error, Result, Solution};
use lead::{Lead, Search};
use link::Link;
use protocol::{Note, Step};

/// What the shards hold between them.
struct Census {
    shards: usize,
    rows: usize,
    features: usize,
    tasks: usize,
    stored: usize,
    classes: Vec<f64>,
}

impl Census {
    fn of(notes: &[(String, Note)], loss: Loss) -> Result<Self> {
        let filled = || notes.iter().filter(|(_, note)| note.rows > 0);
        let Some((first, Note { features, tasks, .. })) = filled().next() else {
            return Err(Error::invalid("no shard holds a sample"));
        };
        for (name, note) in filled() {
            let counts = [("columns", note.features, features), ("targets", note.tasks, tasks)];
            if let Some((what, own, other)) = counts.iter().find(|(_, own, other)| own != *other) {
                return Err(Error::invalid(format!(
                    "{name} has {own} {what}, but {first} has {other}"
                )));
            }
        }
        let classes = |weighed: bool| {
            let all = filled().flat_map(|(_, note)| &note.classes).filter(|c| c.1 || !weighed);
            let mut classes: Vec<f64> = all.map(|class| class.0).collect();
            classes.sort_by(f64::total_cmp);
            classes.dedup();
            classes
        };
        if loss.is_classifier() && classes(true).len() == 1 {
            return Err(Error::invalid(
                "the shards hold only one class, but a classifier needs two",
            ));
        }
        Ok(Self {
            shards: notes.len(),
            rows: filled().map(|(_, note)| note.rows).sum(),
            features: *features,
            tasks: *tasks,
            stored: filled().map(|(_, note)| note.stored).sum(),
            classes: classes(false),
        })
    }
}

impl LinearModel {
    /// Fits the model to the shards of every process of `job`, as [`LinearModel::fit`] does to
    /// their union. The first process gets the fit, and its limits and callback are the run's.
    pub fn fit_shards(
        &self,
        shards: &mut dyn Blocks<Shard>,
        job: &Job<'_>,
        settings: &Settings,
    ) -> Result<Option<Fit>> {
        Ok(self.on_shards(shards, None, job, settings)?.map(|outcome| outcome.fit))
    }

    /// [`LinearModel::cross_validate`] in the same way. Each shard deals its rows to the folds.
    pub fn cross_validate_shards(
        &self,
        shards: &mut dyn Blocks<Shard>,
        folds: usize,
        alphas: &Alphas,
        job: &Job<'_>,
        settings: &Settings,
    ) -> Result<Option<CrossValidation>> {
        self.on_shards(shards, Some((folds, alphas)), job, settings)
    }

    fn on_shards(
        &self,
        shards: &mut dyn Blocks<Shard>,
        search: Option<(usize, &Alphas)>,
        job: &Job<'_>,
        settings: &Settings,
    ) -> Result<Option<CrossValidation>> {
        settings.validate()?;
        let mut run = Run::new(settings);
        // Several processes never cut a round short: the first acts on the limits between rounds.
        let unlimited = Settings { threads: settings.threads, ..Settings::default() };
        let limits = if job.reduce.size() == 1 { settings } else { &unlimited };
        let (mut team, mut rounds) = (Team::new(shards), Run::across(limits, job.reduce));
        let describe = Step::Describe(self.loss, job.checkpoint.is_some() || search.is_some());
        let notes = team.notes(&describe, &mut rounds)?.concat();
        let census = Census::of(&notes, self.loss)?;
        self.check_for_shards(&census, search, settings)?;

        let link =
            RefCell::new(Link { team, run: rounds, overhead: Profile::default(), fault: None });
        let mut solution = Solution::default();
        let mut outcome = if job.reduce.rank() == 0 {
            let search = search.map(|(folds, alphas)| (folds, alphas.clone()));
            let found =
                job.checkpoint.map(|path| identity::checkpoint(path, self, search.clone(), &notes));
            let (checkpoint, search) =
                found.map_or((None, search), |(file, search)| (Some(file), search));
            let search = search.as_ref().map(|(folds, alphas)| (*folds, alphas));
            let led = self.lead(&census, &link, checkpoint, search, &mut solution, &mut run);
            link.borrow_mut().dismiss().and(led).map(Some)
        } else {
            link.borrow_mut().follow().map(|()| None)
        };
        let Link { team, run: mut rounds, overhead, .. } = link.into_inner();
        let led = outcome.as_mut().ok().and_then(Option::take);
        solution.evidence.worker_seconds = team.disband(outcome.map(drop), &mut rounds)?.1;
        let Some((Search { alphas, losses, status }, alpha, answer)) = led else { return Ok(None) };

        merge_profiles(&mut run.profile, rounds.profile, &overhead);
        solution.y = by_feature(&answer.gradient, census.features).0;
        solution.assumptions = vec!["the loss and the penalty are convex".into()];
        let status = if status.is_converged() { answer.status } else { status };
        solution.conclude(status, &answer.measures, run)?;
        let predictor = Predictor::assemble(self.loss, &answer.x, census.features, census.classes);
        Ok(Some(CrossValidation { alphas, losses, alpha, fit: Fit::new(predictor, solution) }))
    }

    fn check_for_shards(
        &self,
        census: &Census,
        search: Option<(usize, &Alphas)>,
        settings: &Settings,
    ) -> Result<()> {
        self.validate(census.features)?;
        if settings.textbook {
            return Err(Error::invalid("textbook mode is for consensus, not for models on shards"));
        }
        let is_plain = self.loss == Loss::Squared && census.tasks == 1 && !self.standardize;
        let has_a_gram = is_plain && search.is_none() && census.features <= coupled::MOST_FEATURES;
        if !self.is_separable(census.features) && !has_a_gram {
            return Err(Error::invalid(format!(
                "on shards, an operator, overlapping groups or constraints need least squares of \
                 one target on at most {} features, not standardised or cross-validated: write \
                 this model for consensus instead",
                coupled::MOST_FEATURES
            )));
        }
        match search {
            Some((folds, _)) if folds < 2 || folds > census.rows => Err(Error::invalid(format!(
                "the folds must number from 2 to the {} samples, not {folds}",
                census.rows
            ))),
            _ => Ok(()),
        }
    }

    /// The search if there is one, the alpha, and the fit there.
    fn lead(
        &self,
        census: &Census,
        link: &RefCell<Link<'_>>,
        checkpoint: Option<Checkpoint>,
        search: Option<(usize, &Alphas)>,
        solution: &mut Solution,
        run: &mut Run<'_>,
    ) -> Result<(Search, f64, crate::regression::fit::Answer)> {
        let saved = checkpoint.as_ref().map(Checkpoint::load).transpose()?.flatten();
        let lead = Lead {
            census,
            link,
            checkpoint: checkpoint.into(),
            saved: saved.unwrap_or_default().into(),
        };
        let time_limit = run.settings.time_limit.map(|limit| limit - run.seconds());
        let quiet = Settings { callback: None, verbose: false, time_limit, ..run.settings.clone() };
        let search = match search {
            Some((folds, alphas)) => lead.search(self, folds, alphas, &mut Run::new(&quiet))?,
            None => Search {
                alphas: vec![self.alpha],
                losses: Vec::new(),
                status: crate::Status::Solved,
            },
        };
        let total = |index: &usize| search.losses.iter().map(|losses| losses[*index]).sum::<f64>();
        let best = (0..search.alphas.len()).min_by(|a, b| total(a).total_cmp(&total(b)));
        let alpha = search.alphas[best.unwrap_or(0)];
        link.borrow_mut().overhead = Profile::default();
        let answer = lead.fit(&Self { alpha, ..self.clone() }, solution, run)?;
        Ok((search, alpha, answer))
    }
}

/// Adds the record of the rounds to the solver's, whose steps lose the `overhead` within them.
fn merge_profiles(solver: &mut Profile, rounds: Profile, overhead: &Profile) {
    let Profile { communication, waiting, local, rounds, bytes_sent, shards, .. } = rounds;
    let own = |seconds: f64, overhead: f64| (seconds - overhead).max(0.0);
    *solver = Profile {
        scaling: own(solver.scaling, overhead.scaling),
        factorization: own(solver.factorization, overhead.factorization),
        x_step: own(solver.x_step, overhead.x_step),
        checks: own(solver.checks, overhead.checks),
        communication,
        waiting,
        local,
        rounds,
        bytes_sent,
        shards,
        ..std::mem::take(solver)
    };
}
