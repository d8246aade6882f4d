//! The coordinator's side of a sharded fit and of its cross-validation.

use std::cell::RefCell;

use splitsolve_core::{Run, Status};

use super::Census;
use super::link::Link;
use super::protocol::{Step, Task};
use super::task::{Surveyed, tasks};
use crate::distributed::checkpoint::{Checkpoint, Saved};
use crate::evidence::Magnitudes;
use crate::models::path::LEAST_GRID_RATIO;
use crate::models::{Alphas, LinearModel};
use crate::regression::fit::{Answer, warm_start};
use crate::regression::problem::by_feature;
use crate::{Result, Solution};

pub(super) struct Lead<'a, 'l> {
    pub census: &'a Census,
    pub link: &'a RefCell<Link<'l>>,
    /// The checkpoint's `shared` is the coefficients so far, and its `progress` the losses of the
    /// folds that are done.
    pub checkpoint: RefCell<Option<Checkpoint>>,
    pub saved: RefCell<Saved>,
}

/// The held-out losses of a cross-validation.
pub(super) struct Search {
    pub alphas: Vec<f64>,
    pub losses: Vec<Vec<f64>>,
    pub status: Status,
}

impl Lead<'_, '_> {
    fn survey(
        &self,
        model: &LinearModel,
        index: usize,
        fold: Option<(usize, usize)>,
        run: &mut Run<'_>,
    ) -> Result<Surveyed> {
        let task = Task { loss: model.loss, classes: self.census.classes.clone(), index, fold };
        let survey =
            |_: &mut Run<'_>| Surveyed::new(model, self.census, task, &mut self.link.borrow_mut());
        run.timed(|p| &mut p.scaling, survey)
    }

    /// Writes the checkpoint if there is one, and it is `urgent` or due.
    fn save(&self, urgent: bool) -> Result<()> {
        match &mut *self.checkpoint.borrow_mut() {
            Some(checkpoint) => match checkpoint.is_due() || urgent {
                true => checkpoint.save(&self.saved.borrow()),
                false => Ok(()),
            },
            None => Ok(()),
        }
    }

    /// Fits `model`, and describes the run in `solution`.
    pub fn fit(
        &self,
        model: &LinearModel,
        solution: &mut Solution,
        run: &mut Run<'_>,
    ) -> Result<Answer> {
        let (features, tasks) = (self.census.features, tasks(model.loss, self.census));
        if !model.is_separable(features) {
            let task = self.survey(model, 0, None, run)?;
            return super::coupled::fit(model, &task, self.link, solution, run);
        }
        let outputs: usize = tasks.iter().map(|task| task.1).sum();
        let resumed = Some(self.saved.borrow().shared.to_vec()).filter(|x| !x.is_empty());
        let is_resumed = resumed.is_some();
        let warm = resumed.or(warm_start(run.settings, features, outputs)?);
        // Tasks that have not begun are saved as cold starts: no coefficients, and no intercept.
        let cold = (1..=outputs * (features + 1))
            .map(|at| if at % (features + 1) == 0 { f64::NAN } else { 0.0 });
        self.saved.borrow_mut().shared = warm.clone().unwrap_or_else(|| cold.collect()).into();
        let mut answer = Answer::empty();
        for index in 0..tasks.len() {
            let task = self.survey(model, index, None, run)?;
            let own = answer.x.len()..answer.x.len() + task.outputs * (features + 1);
            let accepted = |x: &[f64]| {
                if self.link.borrow().fault.is_none() && x.iter().all(|x| x.is_finite()) {
                    self.saved.borrow_mut().shared[own.clone()].copy_from_slice(&task.publish(x));
                    self.link.borrow_mut().fault = self.save(false).err();
                }
            };
            let (loss, null) =
                run.timed(|p| &mut p.checks, |_| task.null_model(self.link, &accepted));
            let warm = warm.as_ref().map(|warm| &warm[own.clone()]);
            let mut solver = task.solver(Box::new(loss), null, warm, run.settings.tol);
            let shown = |x: &[f64]| by_feature(x, features).0;
            let outcome = solver.solve(&task.penalty.scaled(model.alpha), run, &shown);
            self.link.borrow_mut().check()?;
            answer.add(&task.publish(solver.x()), outcome?);
            answer.gradient.extend(solver.gradient().iter().map(|gradient| -gradient));
            solution.splitting = format!(
                "{} The loss is a sum over {} shards, which send its gradient and its Hessian on \
                 the working set. {}{}",
                model.describe(task.loss),
                self.census.shards,
                solver.describe(),
                if is_resumed { " The run resumed from its checkpoint." } else { "" },
            );
            let norms: Vec<f64> = task.squares[..features].iter().map(|s| s.sqrt()).collect();
            solution.evidence.before_scaling = Some(Magnitudes::from_norms(&[], &norms));
            solution.evidence.after_scaling = Some(Magnitudes::from_norms(&[], &[1.0]));
        }
        if answer.x.iter().all(|x| x.is_finite()) {
            self.saved.borrow_mut().shared = answer.x[..].into();
            self.save(true)?;
        }
        Ok(answer)
    }

    /// Scores every alpha on each of `folds`.
    pub fn search(
        &self,
        model: &LinearModel,
        folds: usize,
        alphas: &Alphas,
        run: &mut Run<'_>,
    ) -> Result<Search> {
        let alphas = alphas.values(|| self.largest_alpha(model, run))?;
        let done = self.saved.borrow().progress.clone();
        let mut losses: Vec<Vec<f64>> = done.chunks(alphas.len()).map(<[f64]>::to_vec).collect();
        let mut status = Status::Solved;
        for fold in losses.len()..folds {
            let fits = self.path(model, (fold, folds), &alphas, &mut status, run)?;
            let sums = self.link.borrow_mut().ask(Step::Score(fits), 1 + alphas.len());
            self.link.borrow_mut().check()?;
            let weight = sums[0].max(f64::MIN_POSITIVE);
            losses.push(sums[1..].iter().map(|sum| sum / weight).collect());
            if status.is_converged() {
                self.saved.borrow_mut().progress = losses.concat().into();
                self.save(true)?;
            } else {
                // The alpha is then in doubt, so nothing that follows from it may be kept.
                self.checkpoint.replace(None);
            }
            if run.wants_to_stop() {
                break;
            }
        }
        Ok(Search { alphas, losses, status })
    }

    fn largest_alpha(&self, model: &LinearModel, run: &mut Run<'_>) -> Result<f64> {
        let model = LinearModel { l1_ratio: model.l1_ratio.max(LEAST_GRID_RATIO), ..model.clone() };
        let mut largest = 0.0_f64;
        for index in 0..tasks(model.loss, self.census).len() {
            let task = self.survey(&model, index, None, run)?;
            let null = task.null_model(self.link, &|_| ()).1;
            largest = largest.max(task.penalty.zeroing_strength(&null.gradient));
        }
        self.link.borrow_mut().check().map(|()| largest)
    }

    /// The nonzero entries of the fit at each alpha, without the samples of one fold.
    fn path(
        &self,
        model: &LinearModel,
        fold: (usize, usize),
        alphas: &[f64],
        status: &mut Status,
        run: &mut Run<'_>,
    ) -> Result<Vec<Vec<(usize, f64)>>> {
        let (mut fits, mut first) = (vec![Vec::new(); alphas.len()], 0);
        for index in 0..tasks(model.loss, self.census).len() {
            let task = self.survey(model, index, Some(fold), run)?;
            let (loss, null) = task.null_model(self.link, &|_| ());
            let loss = task.for_a_path(loss, &null, run);
            let mut solver = task.solver(loss, null, None, run.settings.tol);
            for (fit, &alpha) in fits.iter_mut().zip(alphas) {
                run.iterations = 0;
                let outcome = solver.solve(&task.penalty.scaled(alpha), run, &|_| Vec::new());
                self.link.borrow_mut().check()?;
                *status = if status.is_converged() { outcome?.0 } else { *status };
                fit.extend((first..).zip(task.publish(solver.x())).filter(|entry| entry.1 != 0.0));
            }
            first += task.outputs * task.squares.len();
        }
        Ok(fits)
    }
}
