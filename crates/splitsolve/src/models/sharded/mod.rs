//! Linear models on samples that are spread over shards.
//!
//! The loss is a sum over the shards, so the solver for one machine runs on it unchanged, with the
//! same certificate. A round sums the shards' gradients, or their Hessians on the working set, and
//! ADMM solves each step where the sums arrive. So the rounds depend neither on the number of
//! shards nor on how unlike they are. The samples stay where they are, unless a support vector
//! machine has so few that they are smaller than its Hessian.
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

mod census;
mod coupled;
mod dataset;
mod lead;
mod link;
mod prepared;
mod protocol;
mod shard;
mod spread;

use std::cell::RefCell;

use splitsolve_core::{Profile, Run, Settings};

pub use shard::Shard;

use super::{Alphas, CrossValidation, Fit, LinearModel, Loss};
use crate::distributed::checkpoint::{Checkpoint, Fingerprint, Identity};
use crate::distributed::team::Team;
use crate::distributed::{Blocks, Job};
use crate::{Error, Result};
use census::Census;
use lead::Lead;
use link::Link;
use protocol::{Note, Step};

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
        if matches!(self.loss, Loss::Custom(_))
            && (job.reduce.size() > 1 || shards.here().is_none())
        {
            return Err(Error::invalid("a custom loss cannot be sent to another process"));
        }
        let (clock, run) = (Run::new(settings), Run::new(settings));
        // Several processes never cut a round short: the first acts on the limits between rounds.
        let unlimited = Settings { threads: settings.threads, ..Settings::default() };
        let limits = if job.reduce.size() == 1 { settings } else { &unlimited };
        let (mut team, mut rounds) = (Team::new(shards), Run::across(limits, job.reduce));
        let describe = Step::Describe(self.loss, job.checkpoint.is_some() || search.is_some());
        let notes = team.notes(&describe, &mut rounds)?.concat();
        let census = Census::of(&notes)?;
        self.check_for_shards(&census, search, settings)?;

        let link =
            RefCell::new(Link { team, run: rounds, overhead: Profile::default(), fault: None });
        let mut outcome = if job.reduce.rank() == 0 {
            let open = |path| Checkpoint::new(path, identity(self, search, &notes));
            let led = Lead::new(&census, &link, job.checkpoint.map(open))
                .and_then(|lead| lead.run(self, search, run));
            link.borrow_mut().dismiss().and(led).map(Some)
        } else {
            link.borrow_mut().follow().map(|()| None)
        };
        let Link { team, run: mut rounds, overhead, .. } = link.into_inner();
        let led = outcome.as_mut().ok().and_then(Option::take);
        let worker_seconds = team.disband(outcome.map(drop), &mut rounds)?.1;
        Ok(led.map(|mut led| {
            let solution = &mut led.fit.solution;
            merge_profiles(&mut solution.profile, rounds.profile, &overhead);
            solution.profile.total = clock.seconds();
            solution.evidence.worker_seconds = worker_seconds;
            led
        }))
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
}

/// What a checkpoint is of. The text is part of the stored format, so a new field of the model must
/// leave its `Debug` form alone while it is at its default.
fn identity(
    model: &LinearModel,
    search: Option<(usize, &Alphas)>,
    notes: &[(String, Note)],
) -> Identity {
    // An open grid begins as the closed one does, so they share their first scores.
    let search = search.map(|(folds, alphas)| match *alphas {
        Alphas::Open { count, ratio } => (folds, Alphas::Grid { count, ratio }),
        _ => (folds, alphas.clone()),
    });
    let text = Fingerprint::default().text(&format!("{model:?} {search:?}")).finish();
    Identity::new(text, notes.iter().map(|(_, note)| note.fingerprint))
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
