//! A proximal interior-point method, which starts from ADMM's point.
//!
//! Each step is a Mehrotra predictor and corrector. Its linear system is ADMM's with other
//! penalties, so it reuses the symbolic analysis and the factor's memory.

mod barrier;
mod correction;
mod direction;
mod regularization;

use barrier::Barrier;
use direction::{Direction, NewtonSystem};
use regularization::Regularization;
use splitsolve_core::{
    Driver, Finisher, Goal, Halt, Measures, Method, Progress, Run, Schedule, Status,
};
use splitsolve_linalg::vector::{clip_each, dot};

use super::admm::QpSplitting;
use super::model::Model;
use super::point::Point;

/// An attempt that has not finished in this many steps will not.
const MAX_STEPS: usize = 200;

/// It also gives up after this many steps that bring no better point.
const PATIENCE: usize = 40;

/// The fraction of the way to the boundary that a step goes.
const STEP_FRACTION: f64 = 0.995;

/// Factorisations dearer than these many solves get one, then two, centrality correctors.
const CORRECTOR_THRESHOLDS: [f64; 2] = [2.5, 7.5];

/// Steps bring multipliers down far more easily than up, so a last start overshoots by this factor.
const STIFFNESS: f64 = 1e12;

/// Where an attempt starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Start {
    /// Just inside the bounds from ADMM's last point.
    Warm,
    /// Far inside them, for when the first failed.
    Centred,
    /// The same with huge multipliers, for a problem that is nearly infeasible.
    Stiff,
    /// The centred start, on a problem whose `q` is set aside. Only a proof of infeasibility is of use.
    Feasibility,
    /// Nowhere: the attempt is one solve for a [correction], to ADMM's point or then to the best.
    Correction,
}

/// The attempts, in turn.
const ATTEMPTS: [Start; 6] = {
    use Start::{Centred, Correction, Feasibility, Stiff, Warm};
    [Warm, Centred, Feasibility, Stiff, Correction, Correction]
};

impl Start {
    /// The factor on the multipliers that it starts with.
    fn stiffness(self) -> f64 {
        if self == Self::Stiff { STIFFNESS } else { 1.0 }
    }
}

/// The method's memory.
#[derive(Clone, Debug)]
pub(super) struct InteriorPoint {
    barrier: Barrier,
    system: NewtonSystem,
    direction: Direction,
    trial: Direction,
    regularization: Regularization,
    /// A copy of the point, moved into the box to be returned if `is_clipped`.
    clipped: Point,
    is_clipped: bool,
    start: Start,
    /// The point that a correction is to.
    origin: Vec<f64>,
    /// The measures of the splitting's point.
    latest: Measures,
    /// This attempt's steps, its least error, and the step that reached it.
    steps: usize,
    least_error: f64,
    last_gain: usize,
    /// Whether `q` was already set aside when the attempts began.
    was_seeking_feasibility: bool,
}

/// It is made when first needed.
impl Finisher<QpSplitting> for Option<InteriorPoint> {
    fn schedule(&self, qp: &QpSplitting, _: &Run<'_>) -> Option<Schedule> {
        let (work, vectors) = (qp.model.system.work, qp.model.vector_work());
        let step = work.factorization + 2.0 * (work.solve + work.products) + 8.0 * vectors;
        qp.model.system.schedule(qp.iteration_work(), work.products + vectors, step)
    }

    fn start(
        &mut self,
        attempt: usize,
        qp: &mut QpSplitting,
        _: &mut Driver,
        _: &mut Run<'_>,
    ) -> Result<Option<Method>, Halt> {
        let this = self.get_or_insert_with(|| InteriorPoint::new(&qp.model));
        // The best point may have drifted along a face of solutions, which ADMM's has not.
        if attempt == 0 {
            this.origin.copy_from_slice(qp.point.x());
        } else if this.start == Start::Correction {
            this.origin.copy_from_slice(qp.best.x());
        }
        if attempt > 0 && this.start == Start::Feasibility {
            qp.model.system.seek_feasibility(this.was_seeking_feasibility);
        }
        let Some(&start) = ATTEMPTS.get(attempt) else {
            // The shell tries again without a warm start, or with the far bounds.
            let can_retry = qp.warm || !qp.model.far_bounds.is_empty();
            return if can_retry { Err(Halt::Stop(Status::NumericalFailure)) } else { Ok(None) };
        };
        if start == Start::Feasibility {
            this.was_seeking_feasibility = qp.model.system.seek_feasibility(true);
        }
        qp.certifier.reset();
        (this.start, this.regularization) = (start, Regularization::new(start.stiffness()));
        (this.steps, this.least_error, this.last_gain) = (0, f64::INFINITY, 0);
        this.latest = Measures::UNKNOWN;
        if start != Start::Correction {
            this.barrier.start(&qp.model, &mut qp.point, start);
            this.measure(qp);
        }
        Ok(Some(Method::InteriorPoint))
    }

    fn step(
        &mut self,
        qp: &mut QpSplitting,
        driver: &mut Driver,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<Progress, Halt> {
        let this = match self {
            Some(this) if this.start == Start::Correction && this.steps == 0 => {
                return this.correct(qp, run, goal.tol);
            }
            Some(this) if this.can_go_on() => this,
            _ => return Ok(Progress::Stalled),
        };
        this.advance(qp, run, goal.tol)?;
        let least = this.least_error.min(driver.best().error());
        this.measure(qp);
        this.check(qp, least, run, goal.tol)
    }

    fn keep_best(&mut self, qp: &mut QpSplitting, _: &Driver) {
        let clipped = self.as_ref().filter(|this| this.is_clipped).map(|this| &this.clipped);
        qp.best.copy_from(clipped.unwrap_or(&qp.point));
    }

    fn resume(&mut self, _: &mut QpSplitting, driver: &mut Driver) {
        // The factor is no longer ADMM's.
        driver.reset_penalty(|_| ());
    }
}

impl InteriorPoint {
    /// Room for any bounds that the model's rows may come to have.
    pub(super) fn new(model: &Model) -> Self {
        let rows = model.lower.len();
        Self {
            barrier: Barrier::with_room(rows),
            system: NewtonSystem::new(model),
            direction: Direction::with_room(rows),
            trial: Direction::with_room(rows),
            regularization: Regularization::new(1.0),
            clipped: Point::new(model),
            is_clipped: false,
            start: Start::Warm,
            origin: vec![0.0; model.system.q.len()],
            latest: Measures::UNKNOWN,
            steps: 0,
            least_error: f64::INFINITY,
            last_gain: 0,
            was_seeking_feasibility: false,
        }
    }

    fn can_go_on(&self) -> bool {
        !self.latest.is_broken()
            && self.steps < MAX_STEPS
            && self.steps <= self.last_gain + PATIENCE
    }

    fn measure(&mut self, qp: &mut QpSplitting) {
        self.barrier.write_multipliers(&mut qp.point.y);
        self.latest = qp.point.measure(&qp.model);
        if self.latest.error() < self.least_error {
            (self.least_error, self.last_gain) = (self.latest.error(), self.steps);
        }
    }

    /// Takes one Newton step.
    fn advance(&mut self, qp: &mut QpSplitting, run: &mut Run<'_>, tol: f64) -> Result<(), Halt> {
        let QpSplitting { model, point, .. } = qp;
        self.barrier.measure(point);
        self.regularization.update(&self.barrier, model, point, &self.latest, &self.direction, tol);
        if self.system.factorize(model, &self.barrier, &self.regularization, run)? {
            self.regularization.raise();
        }
        self.find_direction(model, point, run);
        self.barrier.advance(&self.direction, STEP_FRACTION, point);
        self.steps += 1;
        Ok(())
    }

    /// Solves for a correction, and judges the outcome on the problem itself.
    fn correct(
        &mut self,
        qp: &mut QpSplitting,
        run: &mut Run<'_>,
        tol: f64,
    ) -> Result<Progress, Halt> {
        let QpSplitting { model, point, entrywise, .. } = qp;
        (self.steps, self.is_clipped) = (1, false);
        let Some(mut measures) = correction::solve(model, &self.origin, point, run, tol)? else {
            return Ok(Progress::Stalled);
        };
        // The flat directions have been tested where they were not flat.
        point.confirm(model, entrywise, &mut measures, tol);
        Ok(Progress::Measured(measures))
    }

    /// Judges the point just measured, and halts if it proves that there is no solution.
    fn check(
        &mut self,
        qp: &mut QpSplitting,
        least_error: f64,
        run: &mut Run<'_>,
        tol: f64,
    ) -> Result<Progress, Halt> {
        let QpSplitting { model, point, certifier, entrywise, descent, spare, .. } = qp;
        let (general, mut measures) = (model.general(), self.latest);
        if measures.is_broken() {
            return Ok(Progress::Stalled);
        }
        self.is_clipped = false;
        let can_solve = self.start != Start::Feasibility;
        model.system.waive_optimality(&mut measures, point.primal);
        if can_solve && measures.passes(tol) {
            // Steps may overshoot the box slightly, but an answer must lie inside it exactly.
            self.clipped.copy_from(point);
            clip_each(self.clipped.x_mut(), &model.lower[general..], &model.upper[general..]);
            self.is_clipped = self.clipped.x() != point.x();
            if self.is_clipped {
                measures = self.clipped.measure(model);
            }
            let candidate = if self.is_clipped { &self.clipped } else { &*point };
            if candidate.confirm(model, entrywise, &mut measures, tol) {
                let error = candidate.descent_error(
                    model,
                    descent,
                    (spare, &mut certifier.columns),
                    run,
                )?;
                measures.entrywise = measures.entrywise.max(error);
            }
        }
        let improved = self.latest.error() < 0.5 * least_error && can_solve;
        if improved && !certifier.confirmation.is_pending() {
            let (x, y) = point.primal_dual();
            certifier.remember(x, y);
        } else if !(can_solve && measures.passes(tol)) {
            // Finding a ray costs a factorisation, so it waits until the steps stop gaining.
            let runs_away = self.steps > self.last_gain + 1
                && point.primal.scale > model.runaway_size()
                && point.dual.relative() > tol.sqrt()
                && dot(&model.system.q, point.x()) < 0.0;
            if runs_away {
                self.system.find_ray(model, point, spare, run)?;
            }
            let ray = runs_away.then_some(&spare[general..]);
            if let Some(status) = certifier.examine(&mut &*model, point.primal_dual(), ray)? {
                run.iterations += 1;
                return Err(Halt::Stop(status));
            }
        }
        Ok(if can_solve { Progress::Measured(measures) } else { Progress::Unmeasured })
    }

    /// Mehrotra's predictor and corrector, then Gondzio's correctors where solves are cheap.
    fn find_direction(&mut self, model: &mut Model, point: &Point, run: &mut Run<'_>) {
        let Self { barrier, system, direction, trial, .. } = self;
        direction.aim_at_zero(barrier);
        system.solve(model, point, barrier, direction, run);
        if barrier.slack.is_empty() {
            return;
        }
        let target = barrier.mu * (direction.predicted_mu(barrier) / barrier.mu).min(1.0).powi(3);
        direction.aim_at_centre(target);
        system.solve(model, point, barrier, direction, run);

        let ratio =
            model.system.work.factorization / (model.system.work.solve + 2.0 * model.vector_work());
        for _ in CORRECTOR_THRESHOLDS.iter().filter(|&&threshold| ratio > threshold) {
            if direction.is_long() {
                break;
            }
            trial.aim_beyond(direction, barrier, target);
            system.solve(model, point, barrier, trial, run);
            if !trial.is_longer_than(direction) {
                break;
            }
            std::mem::swap(direction, trial);
        }
    }
}
