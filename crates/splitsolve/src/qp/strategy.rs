//! The order of methods in a solve: ADMM, the polish if that is cheaper, and what follows a failure.

use splitsolve_core::{
    Driver, Fault, Goal, Halt, Measures, Penalty, Residual, Run, Settings, Status,
};
use splitsolve_linalg::KktMethod;
use splitsolve_linalg::vector::clip;

use super::admm::QpSplitting;
use super::model::Model;
use super::polish::{Polish, Start};
use crate::program::handover::{Work, iterate_until_polish};

/// Which method ended a solve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Finisher {
    /// The bounds conflict on their face, so nothing ran.
    Inspection,
    Admm,
    Polish,
}

/// How a solve ended. The point is the splitting's best.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outcome {
    pub(super) status: Status,
    pub(super) measures: Measures,
    pub(super) finisher: Finisher,
    pub(super) newton_steps: usize,
}

impl Outcome {
    /// An end before any iteration.
    pub(super) fn early(status: Status) -> Self {
        Self {
            status,
            measures: Measures::UNKNOWN,
            finisher: Finisher::Inspection,
            newton_steps: 0,
        }
    }
}

/// What the next solve starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Memory {
    /// Zero.
    Nothing,
    /// The splitting's best point, with penalties guessed from it.
    Point,
    /// The driver's own state, penalties and factorisation.
    Driver,
}

/// The methods and their memory.
#[derive(Clone, Debug)]
pub(super) struct Strategy {
    pub(super) qp: QpSplitting,
    pub(super) memory: Memory,
    driver: Driver,
    polish: Option<Polish>,
    /// Takes the place of `q` while only feasibility is in question.
    zeros: Vec<f64>,
    /// Holds a ray meanwhile.
    ray: Vec<f64>,
}

impl Strategy {
    pub(super) fn new(model: Model) -> Self {
        let rows = model.lower.len();
        let driver = Driver::new(rows, Penalty::PerRow(vec![1.0; rows]));
        let (zeros, ray) = (vec![0.0; model.q.len()], vec![0.0; model.q.len()]);
        Self {
            qp: QpSplitting::new(model),
            memory: Memory::Nothing,
            driver,
            polish: None,
            zeros,
            ray,
        }
    }

    /// Allocates now what a later solve might need.
    pub(super) fn reserve(&mut self) {
        self.polish.get_or_insert_with(|| Polish::new(&self.qp.model));
    }

    /// Solves from what `memory` holds, and leaves there what the next solve can use.
    pub(super) fn solve(&mut self, run: &mut Run<'_>) -> Result<Outcome, Fault> {
        if self.qp.model.conflict.is_some() {
            return Ok(Outcome::early(Status::PrimalInfeasible));
        }
        if self.qp.model.q.is_empty() {
            let zero = Residual::new(0.0, 1.0);
            let measures = Measures::new(self.qp.model.cost.constant, zero, zero);
            return Ok(Outcome { measures, ..Outcome::early(Status::Solved) });
        }
        let outcome = self.attempt(run, Goal::of(run))?;
        match (outcome.status, outcome.finisher) {
            (Status::DualInfeasible, _) => return self.check_feasibility(outcome, run),
            (Status::PrimalInfeasible | Status::NumericalFailure, _) => {}
            (Status::Solved, Finisher::Admm) => self.memory = Memory::Driver,
            (Status::Solved, _) => self.memory = Memory::Point,
            // A loop with a tight budget goes on from where it stopped, unless it was diverging.
            _ if outcome.newton_steps == 0 && outcome.measures.error() < 1.0 => {
                self.memory = Memory::Driver
            }
            _ => {}
        }
        Ok(outcome)
    }

    /// A ray makes a problem unbounded only if it is feasible, which solving it without `q` shows.
    fn check_feasibility(
        &mut self,
        unbounded: Outcome,
        run: &mut Run<'_>,
    ) -> Result<Outcome, Fault> {
        let general = self.qp.model.general();
        if general == 0 {
            return Ok(unbounded);
        }
        self.ray.copy_from_slice(&self.qp.certifier.proof[general..]);
        let outcome = self.without_cost(|this| this.attempt(run, Goal::inner(run.settings.tol)))?;
        if outcome.status == Status::PrimalInfeasible {
            return Ok(outcome);
        }
        self.qp.certifier.proof[general..].copy_from_slice(&self.ray);
        Ok(unbounded)
    }

    fn attempt(&mut self, run: &mut Run<'_>, goal: Goal) -> Result<Outcome, Fault> {
        self.start(run.settings);
        let mut outcome = Outcome { finisher: Finisher::Admm, ..Outcome::early(Status::Solved) };
        let verdict = self.admm(run, goal)?;
        outcome.measures = *self.driver.best();
        outcome.status = match verdict {
            Some(status) => status,
            None => self.finish(&mut outcome, run, goal)?,
        };
        Ok(outcome)
    }

    /// Sets the driver's point and penalties. Until a solve ends well, nothing is remembered.
    fn start(&mut self, settings: &Settings) {
        let Self { qp, driver, .. } = self;
        let memory = match std::mem::replace(&mut self.memory, Memory::Nothing) {
            _ if settings.textbook && settings.warm_start.is_none() => Memory::Nothing,
            Memory::Driver if qp.penalty_is_outdated(settings) => Memory::Point,
            memory => memory,
        };

        qp.begin(memory != Memory::Nothing);

        if memory == Memory::Driver {
            return driver.restart(|_, _| ());
        }
        // One projection makes the point consistent: a multiplier survives only on a bound.
        let (model, point) = (&qp.model, &mut qp.best);
        if memory == Memory::Nothing {
            point.activity.fill(0.0);
            point.y.fill(0.0);
        } else {
            for (row, (value, y)) in point.activity.iter_mut().zip(&mut point.y).enumerate() {
                let pushed = *value + *y;
                *value = clip(pushed, model.lower[row], model.upper[row]);
                *y = pushed - *value;
            }
        }
        let guess = std::mem::take(&mut qp.best.y);
        driver.reset_penalty(|rho| qp.initial_penalty(settings, qp.warm.then_some(&guess), rho));
        driver.restart(|b, y| {
            b.copy_from_slice(&qp.best.activity);
            y.copy_from_slice(&guess);
        });
        qp.best.y = guess;
    }

    /// Runs ADMM to a verdict or a limit, or else until the polish is due.
    fn admm(&mut self, run: &mut Run<'_>, goal: Goal) -> Result<Option<Status>, Fault> {
        let Self { qp, driver, .. } = self;
        let model = &qp.model;
        // Newton steps need a factorisation.
        let is_direct = model.kkt.method() != KktMethod::Iterative;
        let work = Work {
            iteration: qp.iteration_work(),
            check: model.work.products + model.vector_work(),
            factorization: model.work.factorization,
            newton_step: is_direct.then(|| Polish::step_work(model)),
        };
        iterate_until_polish(driver, qp, work, run, goal)
    }

    /// Polishes, and if that gives up goes back to ADMM.
    fn finish(
        &mut self,
        outcome: &mut Outcome,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<Status, Fault> {
        let before = run.iterations;
        let ended = run.timed(
            |profile| &mut profile.polish,
            |run| {
                self.polish(Start::Warm, &mut outcome.measures, run, goal)?;
                self.polish(Start::Centred, &mut outcome.measures, run, goal)?;
                // Without a cost, nothing competes with a proof of infeasibility.
                let (best, goal) = (&mut outcome.measures, Goal::inner(goal.tol));
                match self.without_cost(|this| this.polish(Start::Feasibility, best, run, goal)) {
                    Err(Halt::Stop(Status::Solved)) => Ok(()),
                    ended => ended,
                }
            },
        );
        outcome.newton_steps = run.iterations - before;
        if let Err(halt) = ended {
            outcome.finisher = Finisher::Polish;
            return halt.into_status();
        }
        let Self { qp, driver, .. } = self;

        driver.reset_penalty(|_| ());
        driver.beat(outcome.measures);
        let status = driver.solve(qp, run, goal)?;
        outcome.measures = *driver.best();
        Ok(status)
    }

    fn polish(
        &mut self,
        start: Start,
        best: &mut Measures,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<(), Halt> {
        let polish = self.polish.get_or_insert_with(|| Polish::new(&self.qp.model));
        polish.run(&mut self.qp, start, best, run, goal)
    }

    fn without_cost<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        if self.qp.model.q.iter().all(|&q| q == 0.0) {
            return work(self);
        }
        std::mem::swap(&mut self.qp.model.q, &mut self.zeros);
        let result = work(self);
        std::mem::swap(&mut self.qp.model.q, &mut self.zeros);
        result
    }
}
