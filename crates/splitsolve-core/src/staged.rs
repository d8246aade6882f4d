//! ADMM first, then a finishing method where that is cheaper, then ADMM again if it stalls.

use crate::handover::Handover;
use crate::{Driver, Fault, Goal, Halt, Measures, Method, Run, Schedule, Splitting, Status};

/// What one step of a finishing method came to.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// It reached a point with these measures, by the same test as ADMM's.
    Measured(Measures),
    /// It reached a point that is not worth measuring.
    Unmeasured,
    /// It can get no further, which ends this attempt.
    Stalled,
}

/// The methods that can finish a problem `S` on which ADMM is slow, tried in turn.
///
/// [`solve_staged`] owns the limits, the count of iterations, the trace and the best point.
pub trait Finisher<S: Splitting> {
    /// The costs that decide the hand-over, or `None` if no method applies.
    fn schedule(&self, problem: &S, run: &Run<'_>) -> Option<Schedule>;

    /// Prepares attempt number `attempt`, from zero, and names its method. `None` ends the attempts.
    fn start(
        &mut self,
        attempt: usize,
        problem: &mut S,
        driver: &mut Driver,
        run: &mut Run<'_>,
    ) -> Result<Option<Method>, Halt>;

    /// Takes one step. A proof of infeasibility ends the run through [`Halt::Stop`].
    fn step(
        &mut self,
        problem: &mut S,
        driver: &mut Driver,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<Progress, Halt>;

    /// Says that the point last measured is the best so far.
    fn keep_best(&mut self, problem: &mut S, driver: &Driver) {
        problem.keep_best(driver.state());
    }

    /// Readies the driver to go on, after every attempt has stalled.
    fn resume(&mut self, _problem: &mut S, _driver: &mut Driver) {}
}

/// Solves `problem` to a verdict or a limit. [`Driver::best`] then measures the point to return,
/// and [`Run::method`] names the method that ran last.
pub fn solve_staged<S: Splitting>(
    driver: &mut Driver,
    problem: &mut S,
    finisher: &mut impl Finisher<S>,
    run: &mut Run<'_>,
    goal: Goal,
) -> Result<Status, Fault> {
    run.method = Method::Admm;
    let schedule = run.settings.polishes().then(|| finisher.schedule(problem, run)).flatten();
    if let Some(schedule) = schedule {
        if let Some(status) = iterate_until_handover(driver, problem, schedule, run, goal)? {
            return Ok(status);
        }
        // The finishing methods' factorisations are part of their own time.
        let factorizing = run.profile.factorization;
        let ended =
            run.timed(|p| &mut p.polish, |run| finish(driver, problem, finisher, run, goal));
        run.profile.factorization = factorizing;
        if let Err(halt) = ended {
            return halt.into_status();
        }
        let best = *driver.best();
        finisher.resume(problem, driver);
        driver.beat(best);
        run.method = Method::Admm;
    }
    driver.solve(problem, run, goal)
}

/// Runs ADMM to a verdict or a limit. `None` means that the hand-over is due.
fn iterate_until_handover(
    driver: &mut Driver,
    problem: &mut dyn Splitting,
    schedule: Schedule,
    run: &mut Run<'_>,
    goal: Goal,
) -> Result<Option<Status>, Fault> {
    let mut handover = Handover::new(schedule.patience, schedule.step);
    let (before, mut checks) = ((run.iterations, run.profile.factorizations), 0.0);
    loop {
        match driver.advance(problem, run, goal)? {
            // A finishing method needs nothing of iterates that have overflowed.
            Some(Status::NumericalFailure) => return Ok(None),
            Some(status) => return Ok(Some(status)),
            None => checks += 1.0,
        }
        // The first factorisation is spent whichever method goes on.
        let factorizations = (run.profile.factorizations - before.1).saturating_sub(1);
        let spent = (run.iterations - before.0) as f64 * schedule.iteration
            + factorizations as f64 * schedule.factorization
            + checks * schedule.check;
        if handover.is_due(spent, driver.best().error(), goal.tol) {
            return Ok(None);
        }
    }
}

/// Makes each attempt in turn, and halts on a verdict or a limit.
fn finish<S: Splitting>(
    driver: &mut Driver,
    problem: &mut S,
    finisher: &mut impl Finisher<S>,
    run: &mut Run<'_>,
    goal: Goal,
) -> Result<(), Halt> {
    for attempt in 0.. {
        let Some(method) = finisher.start(attempt, problem, driver, run)? else { break };
        run.method = method;
        loop {
            if run.iterations_left() == 0 {
                return Err(Halt::Stop(Status::IterationLimit));
            }
            run.check_limits()?;
            // A step may restart the driver, which forgets the best measures.
            let best = *driver.best();
            let progress = finisher.step(problem, driver, run, goal);
            driver.beat(best);
            let measures = match progress? {
                Progress::Stalled => break,
                Progress::Unmeasured => None,
                Progress::Measured(measures) => Some(measures),
            };
            run.iterations += 1;
            let Some(measures) = measures else { continue };
            let is_solved = measures.passes(goal.tol);
            if is_solved || measures.error() <= best.error() {
                driver.beat(measures);
                finisher.keep_best(problem, driver);
            }
            if goal.observed {
                let x = if run.settings.callback.is_some() { problem.solution() } else { &[] };
                run.observe(&measures, driver.typical_penalty(), x);
            }
            if is_solved {
                return Err(Halt::Stop(Status::Solved));
            }
        }
    }
    Ok(())
}
