//! The coordinator's side of a sharded fit: what it keeps in the checkpoint, and takes up from it.

use std::cell::RefCell;

use splitsolve_core::{Profile, Run, Status};

use super::dataset::Sharded;
use super::link::Link;
use super::protocol::Step;
use super::{Census, coupled};
use crate::distributed::checkpoint::{Checkpoint, Saved};
use crate::models::search::{Scores, Search};
use crate::models::{Alphas, CrossValidation, Fit, LinearModel};
use crate::regression::fit::warm_start;
use crate::regression::problem::Dataset;
use crate::{Result, Solution};

pub(super) struct Lead<'a, 'l> {
    pub census: &'a Census,
    pub link: &'a RefCell<Link<'l>>,
    checkpoint: RefCell<Option<Checkpoint>>,
    /// Its `shared` is the coefficients so far, and its `progress` the held-out losses of the paths
    /// that are done. `shards` has each path's `withheld`, by where its losses begin.
    saved: RefCell<Saved>,
}

impl<'a, 'l> Lead<'a, 'l> {
    pub fn new(
        census: &'a Census,
        link: &'a RefCell<Link<'l>>,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Self> {
        let saved = checkpoint.as_ref().map(Checkpoint::load::<Saved>).transpose()?.flatten();
        Ok(Self {
            census,
            link,
            checkpoint: checkpoint.into(),
            saved: saved.unwrap_or_default().into(),
        })
    }

    /// Cross-validates on these folds and alphas, or else fits `model` as it is.
    pub fn run(
        &self,
        model: &LinearModel,
        search: Option<(usize, &Alphas)>,
        mut run: Run<'_>,
    ) -> Result<CrossValidation> {
        let Some((folds, alphas)) = search else {
            let (alpha, fit) = (model.alpha, self.fit(model, run)?);
            return Ok(CrossValidation { alphas: vec![alpha], losses: Vec::new(), alpha, fit });
        };
        let all = Sharded { lead: self, fold: None };
        let (values, mut place) = (alphas.values(|| model.zeroing_alpha(&all, &mut run))?, 0);
        let search = Search::run(model, alphas, values, |alphas| {
            let mut scores = Vec::new();
            // After a limit, more folds would only cost rounds.
            let is_stopped =
                |last: &Scores| matches!(last.status, Status::TimeLimit | Status::Interrupted);
            while scores.len() < folds && !scores.last().is_some_and(is_stopped) {
                scores.push(self.score(model, (scores.len(), folds), alphas, place, &run)?);
                place += alphas.len();
            }
            Ok(scores)
        })?;
        (run.profile, self.link.borrow_mut().overhead) = (Profile::default(), Profile::default());
        search.finish(model, |model| self.fit(model, run))
    }

    /// The scores of one fold, whose losses have this `place` in the checkpoint.
    fn score(
        &self,
        model: &LinearModel,
        fold: (usize, usize),
        alphas: &[f64],
        place: usize,
        run: &Run<'_>,
    ) -> Result<Scores> {
        let (key, saved) = (place as u64, self.saved.borrow().clone());
        if let Some(losses) = saved.progress.get(place..place + alphas.len()) {
            let withheld = saved.shards.get(&key).map_or(0.0, |withheld| withheld[0]);
            return Ok(Scores { status: Status::Solved, losses: losses.to_vec(), withheld });
        }
        let (train, settings) = (Sharded { lead: self, fold: Some(fold) }, run.child_settings());
        let path = model.walk(&train, alphas.to_vec(), Run::new(&settings))?;
        let sums = self.link.borrow_mut().ask(Step::Score(path.points.clone()), 1 + alphas.len());
        self.link.borrow_mut().check()?;
        let scores = Scores::new(&path, &sums);
        if !scores.status.is_converged() {
            // The alpha is then in doubt, so nothing that follows from it may be kept.
            self.checkpoint.replace(None);
        }
        self.saved.borrow_mut().progress.extend(&scores.losses);
        self.saved.borrow_mut().shards.insert(key, vec![scores.withheld].into());
        self.save(true).map(|()| scores)
    }

    fn fit(&self, model: &LinearModel, run: Run<'_>) -> Result<Fit> {
        let all = Sharded { lead: self, fold: None };
        if !model.is_separable(self.census.features) {
            return coupled::fit(model, &all, run);
        }
        let template = all.template(model.loss);
        if self.census.gathers(model) {
            let warm = warm_start(run.settings, &template)?;
            let mut fit = model.fit_separable(&all, warm.as_deref(), run)?;
            fit.solution.splitting +=
                " The shards sent their samples, which are fewer numbers than the Hessian.";
            return Ok(fit);
        }
        let resumed = Some(self.saved.borrow().shared.to_vec()).filter(|x| !x.is_empty());
        let resumes = if resumed.is_some() { " The run resumed from its checkpoint." } else { "" };
        let warm = resumed.or(warm_start(run.settings, &template)?);
        // Tasks that have not begun are saved as cold starts: no coefficients, and no intercept.
        let cold = || {
            [&vec![0.0; template.features()][..], &[f64::NAN]].concat().repeat(template.outputs())
        };
        self.saved.borrow_mut().shared = warm.clone().unwrap_or_else(cold).into();
        let mut fit = model.fit_separable(&all, warm.as_deref(), run).or_else(|error| {
            // A worker has let the time limit pass, so the last accepted point is the answer.
            let x = &self.saved.borrow().shared;
            let solution = Solution { status: Status::TimeLimit, ..Solution::default() };
            let has_answer = error.is_overdue() && x.iter().all(|x| x.is_finite());
            has_answer.then(|| Fit::new(template.with(x), solution)).ok_or(error)
        })?;
        fit.solution.splitting += &format!(
            " The loss is a sum over {} shards, which send its gradient and its Hessian on the \
             working set.{resumes}",
            self.census.shards
        );
        self.save(true).map(|()| fit)
    }

    /// Keeps the coefficients `x` that the solver has accepted, which begin at `first`.
    pub fn accept(&self, first: usize, x: &[f64]) {
        if self.link.borrow().fault.is_none() && x.iter().all(|x| x.is_finite()) {
            self.saved.borrow_mut().shared[first..][..x.len()].copy_from_slice(x);
            self.link.borrow_mut().fault = self.save(false).err();
        }
    }

    /// Writes the checkpoint if there is one, and it is `urgent` or due.
    fn save(&self, urgent: bool) -> Result<()> {
        let Some(checkpoint) = &mut *self.checkpoint.borrow_mut() else { return Ok(()) };
        if checkpoint.is_due() || urgent { checkpoint.save(&*self.saved.borrow()) } else { Ok(()) }
    }
}
