//! The ADMM iteration.

use crate::anderson::Anderson;
use crate::halpern::Halpern;
use crate::{Fault, Halt, Linearized, Measures, Penalty, Run, Splitting, State, Status, Tuning};

/// After an iteration of this many seconds, Ctrl-C and the time limit do not wait for a check.
const LONG_ITERATION: f64 = 0.005;

/// Seconds of iterations between two that are clocked step by step.
const SAMPLING_PERIOD: f64 = 1e-4;

/// What a call of the driver is asked to reach.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    /// The relative error at which to stop.
    pub tol: f64,
    /// Whether checks go to the trace and the callback. A subproblem's do not.
    pub observed: bool,
}

impl Goal {
    /// The user's tolerance, on the user's problem.
    pub fn of(run: &Run<'_>) -> Self {
        Self { tol: run.settings.tol, observed: true }
    }

    /// A tolerance on a subproblem, whose wrapper reports the progress.
    pub fn inner(tol: f64) -> Self {
        Self { tol, observed: false }
    }
}

/// ADMM on any [`Splitting`]. It can be paused after any check, and resumed.
#[derive(Clone, Debug)]
pub struct Driver {
    state: State,
    anderson: Option<Anderson>,
    halpern: Halpern,
    proposal: Penalty,
    penalty_is_set: bool,
    penalty_changes: usize,
    since_proposal: usize,
    typical_penalty: f64,
    /// The x-step's share of an iteration's time, and the seconds since that was measured.
    x_share: f64,
    unsampled_seconds: f64,
    latest: Measures,
    best: Measures,
}

impl Driver {
    /// A driver for a constraint of `rows` rows, starting from `b = 0` and `y = 0`.
    pub fn new(rows: usize, rho: Penalty) -> Self {
        let zeros = || vec![0.0; rows];
        Self {
            proposal: rho.clone(),
            state: State { v: zeros(), a: zeros(), b: zeros(), target: zeros(), rho },
            anderson: None,
            halpern: Halpern::default(),
            penalty_is_set: false,
            penalty_changes: 0,
            since_proposal: 0,
            typical_penalty: f64::NAN,
            x_share: 0.5,
            unsampled_seconds: f64::INFINITY,
            latest: Measures::UNKNOWN,
            best: Measures::UNKNOWN,
        }
    }

    /// Iterates until the goal, a verdict or a limit is reached.
    pub fn solve(
        &mut self,
        problem: &mut dyn Splitting,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<Status, Fault> {
        loop {
            if let Some(status) = self.advance(problem, run, goal)? {
                return Ok(status);
            }
        }
    }

    /// Iterates up to and including the next check. `None` means that the run goes on.
    pub fn advance(
        &mut self,
        problem: &mut dyn Splitting,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<Option<Status>, Fault> {
        match self.try_advance(problem, run, goal) {
            Ok(()) => Ok(None),
            Err(halt) => halt.into_status().map(Some),
        }
    }

    fn try_advance(
        &mut self,
        problem: &mut dyn Splitting,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<(), Halt> {
        if run.iterations_left() == 0 {
            return Err(Halt::Stop(Status::IterationLimit));
        }
        let mut lap;
        let linearized = problem.linearized();
        run.linearized = linearized.is_some();
        if let Some(iteration) = linearized {
            lap = Lap::start(run);
            let stepped = self.iterate_linearized(iteration, run);
            // Its steps do about the same work, and are too short to clock apart.
            let seconds = 0.5 * lap.split(run);
            run.profile.x_step += seconds;
            run.profile.z_step += seconds;
            run.profile.products += 2.0 * seconds;
            stepped?;
        } else {
            let tuning = self.resolve(problem.tuning(), run);
            // Adapting here, not after the check, spares a wrapper that pauses a factorisation.
            self.adapt_penalty(problem, run, &tuning)?;
            lap = Lap::start(run);
            self.iterate(problem, run, &tuning, &mut lap)?;
        }
        self.check(problem, run, goal, &mut lap)?;
        run.check_limits_at(lap.started)
    }

    /// One ADMM iteration. Calls `between` when the x-step is done.
    #[inline]
    fn step(
        &mut self,
        problem: &mut dyn Splitting,
        run: &mut Run<'_>,
        tuning: &Tuning,
        between: impl FnOnce(&Run<'_>),
    ) -> Result<(), Halt> {
        let State { v, a, b, target, rho } = &mut self.state;

        // x-step: pull Ax towards b - u, where u = v - b is the scaled dual.
        for ((target, b), v) in target.iter_mut().zip(&*b).zip(&*v) {
            *target = 2.0 * b - v;
        }
        problem.x_step(target, a, run)?;
        between(run);

        // Dual update: add the relaxed primal residual, then extrapolate from the last steps.
        for ((v, a), b) in v.iter_mut().zip(&*a).zip(&*b) {
            *v += tuning.relaxation * (a - b);
        }
        if let Some(anderson) = &mut self.anderson {
            anderson.extrapolate(v, a, b, rho, (!tuning.replicated).then_some(&mut *run))?;
        }

        // z-step. It also completes the new scaled dual, v - b.
        problem.z_step(v, b, run)?;
        run.iterations += 1;
        self.since_proposal += 1;
        Ok(())
    }

    /// Measures the residuals, and halts on a verdict.
    fn check(
        &mut self,
        problem: &mut dyn Splitting,
        run: &mut Run<'_>,
        goal: Goal,
        lap: &mut Lap,
    ) -> Result<(), Halt> {
        let verdict = self.judge(problem, run, goal.tol);
        run.profile.checks += lap.split(run);
        let verdict = verdict?;
        if goal.observed {
            let x = if run.settings.callback.is_some() { problem.solution() } else { &[] };
            run.observe_at(lap.started, &self.latest, self.typical_penalty, x);
        }
        verdict.map_or(Ok(()), |status| Err(Halt::Stop(status)))
    }

    fn judge(
        &mut self,
        problem: &mut dyn Splitting,
        run: &mut Run<'_>,
        tol: f64,
    ) -> Result<Option<Status>, Halt> {
        self.latest = problem.measure(&self.state, run)?;
        if self.latest.is_broken() {
            return Ok(Some(Status::NumericalFailure));
        }
        let is_solved = self.latest.passes(tol);
        // The textbook knows only its last iterate.
        if is_solved || self.latest.error() <= self.best.error() || run.settings.textbook {
            self.best = self.latest;
            problem.keep_best(&self.state);
        }
        if is_solved { Ok(Some(Status::Solved)) } else { problem.certify(&self.state, run) }
    }

    /// Takes the splitting's proposal for `rho`, when one is due, and has it prepare its steps.
    fn adapt_penalty(
        &mut self,
        problem: &mut dyn Splitting,
        run: &mut Run<'_>,
        tuning: &Tuning,
    ) -> Result<(), Halt> {
        if run.settings.adapts()
            && self.since_proposal >= tuning.adapt_every.max(1)
            && self.penalty_changes < tuning.max_penalty_changes
        {
            self.since_proposal = 0;
            self.proposal.values_mut().copy_from_slice(self.state.rho.values());
            if problem.propose_penalty(&self.state, &self.latest, &mut self.proposal) {
                self.penalty_changes += 1;
                self.adopt_proposal();
            }
        }
        if !self.penalty_is_set {
            problem.set_penalty(&self.state.rho, run)?;
            self.typical_penalty = problem.typical_penalty(&self.state.rho);
            self.penalty_is_set = true;
        }
        Ok(())
    }

    /// Changes `rho` and keeps the multiplier `y = rho u`, so the scaled dual is rescaled.
    fn adopt_proposal(&mut self) {
        let State { v, b, rho, .. } = &mut self.state;
        for (row, (v, b)) in v.iter_mut().zip(&*b).enumerate() {
            *v = b + (*v - b) * (rho.at(row) / self.proposal.at(row));
        }
        std::mem::swap(rho, &mut self.proposal);
        self.penalty_is_set = false;
        self.forget_acceleration();
    }

    /// Runs the iterations between two checks. Only a sample is clocked step by step, because on
    /// a small problem the clock would cost as much as the work.
    fn iterate(
        &mut self,
        problem: &mut dyn Splitting,
        run: &mut Run<'_>,
        tuning: &Tuning,
        lap: &mut Lap,
    ) -> Result<(), Halt> {
        let count = tuning.check_every.clamp(1, run.iterations_left());
        let (mut seconds, mut result, mut done) = (0.0, Ok(()), 0);
        if self.unsampled_seconds > SAMPLING_PERIOD {
            let mut x_seconds = 0.0;
            result = self.step(problem, run, tuning, |run| x_seconds = lap.split(run));
            seconds = x_seconds + lap.split(run);
            (self.x_share, self.unsampled_seconds, done) = ((x_seconds / seconds).min(1.0), 0.0, 1);
        }
        // Processes clock differently, so only a lone one may act on its own timing.
        let polls = seconds > LONG_ITERATION && run.reduce().size() == 1;
        while done < count && result.is_ok() && !(polls && run.wants_to_stop()) {
            result = self.step(problem, run, tuning, |_| ());
            done += 1;
        }
        seconds += lap.split(run);
        self.unsampled_seconds += seconds;
        run.profile.x_step += seconds * self.x_share;
        run.profile.z_step += seconds * (1.0 - self.x_share);
        result
    }

    /// Runs the linearized iterations between two checks.
    fn iterate_linearized(
        &mut self,
        iteration: &mut dyn Linearized,
        run: &mut Run<'_>,
    ) -> Result<(), Halt> {
        // Reading the clock at every step would slow a small problem.
        const STEPS_PER_POLL: usize = 8;
        for left in (0..self.halpern.stretch().min(run.iterations_left())).rev() {
            let polls = left % STEPS_PER_POLL == 0 && run.reduce().size() == 1;
            let last = left == 0 || (polls && run.wants_to_stop());
            self.halpern.step(iteration, last, run)?;
            run.iterations += 1;
            if last {
                break;
            }
        }
        self.typical_penalty = iteration.penalty();
        Ok(())
    }

    /// Lays the user's settings over the splitting's choices.
    fn resolve(&mut self, mut tuning: Tuning, run: &Run<'_>) -> Tuning {
        let settings = run.settings;
        tuning.relaxation = settings.relaxation.unwrap_or(tuning.relaxation);
        tuning.accelerate = settings.accelerate.unwrap_or(tuning.accelerate);
        if settings.textbook {
            tuning = Tuning { relaxation: 1.0, accelerate: false, check_every: 1, ..tuning };
        }
        if tuning.accelerate != self.anderson.is_some() {
            let rows = self.state.v.len();
            self.anderson = tuning.accelerate.then(|| Anderson::new(rows, tuning.memory));
        }
        tuning
    }

    fn forget_acceleration(&mut self) {
        if let Some(anderson) = &mut self.anderson {
            anderson.clear();
        }
    }

    /// Starts a new solve from the point that `write` puts in its arguments, `b` and `y`. They
    /// hold the current point when it is called. The penalty and the factorisation stay.
    pub fn restart(&mut self, write: impl FnOnce(&mut [f64], &mut [f64])) {
        let State { v, b, target: y, rho, .. } = &mut self.state;
        for (row, y) in y.iter_mut().enumerate() {
            *y = rho.at(row) * (v[row] - b[row]);
        }
        write(b, y);
        for (row, v) in v.iter_mut().enumerate() {
            *v = b[row] + y[row] / rho.at(row);
        }
        self.forget_acceleration();
        (self.penalty_changes, self.since_proposal, self.halpern) = (0, 0, Halpern::default());
        (self.latest, self.best) = (Measures::UNKNOWN, Measures::UNKNOWN);
    }

    /// Sets the penalty to what `write` makes of it, and keeps the multiplier. The splitting
    /// prepares its steps again even if nothing changed, as it must after a change of its data.
    pub fn reset_penalty(&mut self, write: impl FnOnce(&mut [f64])) {
        self.proposal.values_mut().copy_from_slice(self.state.rho.values());
        write(self.proposal.values_mut());
        self.adopt_proposal();
    }

    /// Sets the measures to beat: those of a best point that the splitting got from elsewhere.
    pub fn beat(&mut self, best: Measures) {
        self.best = best;
    }

    /// The vectors of the iteration.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The measures at the last check.
    pub fn latest(&self) -> &Measures {
        &self.latest
    }

    /// The measures of the best point since the last restart.
    pub fn best(&self) -> &Measures {
        &self.best
    }

    /// The one number that stands for `rho` in the trace.
    pub fn typical_penalty(&self) -> f64 {
        self.typical_penalty
    }
}

/// A stopwatch that leaves out what the timed work books under another heading.
struct Lap {
    started: f64,
    booked: f64,
}

impl Lap {
    fn start(run: &Run<'_>) -> Self {
        Self { started: run.seconds(), booked: run.profile.booked_within_steps() }
    }

    /// The seconds so far. The same reading of the clock starts the next lap.
    fn split(&mut self, run: &Run<'_>) -> f64 {
        let last = std::mem::replace(self, Self::start(run));
        (self.started - last.started - (self.booked - last.booked)).max(0.0)
    }
}
