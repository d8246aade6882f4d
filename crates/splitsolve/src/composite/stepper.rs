//! A run on the general form that its caller advances one iteration at a time.

use splitsolve_core::{Driver, Goal, Run, Settings, Status};
use splitsolve_linalg::parallel;

use super::general::{Constraint, Form};
use super::textbook::Textbook;
use crate::functions::Objective;
use crate::{Error, Guarantee, Result, Solution};

self_cell::self_cell!(
    /// A run together with the settings that it borrows.
    struct OwnedRun {
        owner: Settings,
        #[covariant]
        dependent: Run,
    }
);

/// ADMM on `f(x) + g(z)` subject to `Ax + Bz = c`, one iteration at a time.
///
/// The problem is split as written and never rescaled or polished, so `x`, `z`, `u` and `rho` mean
/// what they do on paper. With `textbook` the iterates are those of [`admm`](super::admm).
/// Without it, `adaptive_rho`, `relaxation` and `accelerate` apply too. The clock keeps running
/// between steps. As an iterator, it yields a [`Snapshot`] after each step until the run ends.
///
/// ```
/// use splitsolve::composite::{Constraint, Stepper};
/// use splitsolve::functions::{l1, squared_distance};
/// use splitsolve::{Settings, Status};
///
/// let (f, g) = (squared_distance(vec![3.0], &[1], 1.0)?, l1(1.0)?);
/// let settings = Settings { textbook: true, ..Settings::default() };
/// let mut stepper = Stepper::new(&f, &g, &Constraint::default(), &settings)?;
/// let first = stepper.step()?;
/// assert_eq!((first.x[0], first.z[0], first.u[0]), (1.5, 0.5, 1.0));
/// let last = stepper.last().unwrap()?;
/// assert_eq!(last.status, Some(Status::Solved));
/// # Ok::<(), splitsolve::Error>(())
/// ```
pub struct Stepper {
    problem: Textbook,
    driver: Driver,
    run: OwnedRun,
    status: Option<Status>,
    /// Whether a step ended in an error, which leaves the iterates half updated.
    failed: bool,
}

/// The iterates and their residuals after a step. Before the first, what is measured is NaN.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// The steps taken.
    pub iteration: usize,
    /// The first block, in row-major order.
    pub x: Vec<f64>,
    /// The second block.
    pub z: Vec<f64>,
    /// The scaled dual variable. The multiplier is `rho * u`.
    pub u: Vec<f64>,
    /// The penalty.
    pub rho: f64,
    /// `f(x) + g(z)`.
    pub objective: f64,
    /// `|Ax + Bz - c|`.
    pub primal_residual: f64,
    /// How far `x` is from stationary. In a textbook run it is `rho |A'B (z - z_before)|`.
    pub dual_residual: f64,
    /// The value under which the primal residual passes.
    pub primal_tolerance: f64,
    /// The value under which the dual residual passes.
    pub dual_tolerance: f64,
    /// The verdict on this step, or `None` if the run goes on.
    pub status: Option<Status>,
}

impl Stepper {
    /// A run from zero, or from `warm_start`. `rho` is 1 unless the settings give it.
    pub fn new(
        f: &Objective,
        g: &Objective,
        constraint: &Constraint,
        settings: &Settings,
    ) -> Result<Self> {
        settings.validate()?;
        let run = OwnedRun::new(settings.clone(), |settings| Run::new(settings));
        let form = Form::new(f, g, constraint)?;
        let warm = settings.warm_start.as_ref().map(|warm| form.completed(warm)).transpose()?;
        let (problem, driver) = Textbook::start(form, warm, settings)?;
        Ok(Self { problem, driver, run, status: None, failed: false })
    }

    /// Takes the x-step, the z-step and the dual update. It can go on past convergence, but does
    /// nothing once a limit or an interruption has ended the run.
    pub fn step(&mut self) -> Result<Snapshot> {
        if self.failed {
            return Err(Error::invalid("an earlier step failed, so this run cannot go on"));
        }
        if self.status.is_none_or(Status::is_converged) {
            let outcome = self.advance();
            self.failed = outcome.is_err();
            self.status = outcome?;
        }
        Ok(self.snapshot())
    }

    fn advance(&mut self) -> Result<Option<Status>> {
        let Self { problem, driver, run, .. } = self;
        run.with_dependent_mut(|settings, run| {
            let goal = Goal::of(run);
            let status =
                parallel::with_threads(settings.threads, || driver.advance(problem, run, goal))?;
            // A verdict comes before the limits, so the callback's error may still be waiting.
            run.finish()?;
            Ok(match status {
                Some(Status::Solved) if problem.guarantee() == Guarantee::Heuristic => {
                    Some(Status::Stationary)
                }
                None if run.iterations_left() == 0 => Some(Status::IterationLimit),
                status => status,
            })
        })
    }

    /// Changes the penalty. The multiplier stays, so `u` is rescaled.
    pub fn set_rho(&mut self, rho: f64) -> Result<()> {
        Settings { rho: Some(rho), ..Settings::default() }.validate()?;
        self.driver.reset_penalty(|penalty| penalty.fill(rho));
        Ok(())
    }

    /// Where the run stands.
    pub fn snapshot(&self) -> Snapshot {
        let (state, measures) = (self.driver.state(), self.driver.latest());
        let run = self.run.borrow_dependent();
        let tolerance =
            |scale| if run.iterations == 0 { f64::NAN } else { run.settings.tol * scale };
        Snapshot {
            iteration: run.iterations,
            x: self.problem.x.clone(),
            z: self.problem.z.clone(),
            u: state.v.iter().zip(&state.b).map(|(v, b)| v - b).collect(),
            rho: state.rho.at(0),
            objective: measures.objective,
            primal_residual: measures.primal.value,
            dual_residual: measures.dual.value,
            primal_tolerance: tolerance(measures.primal.scale),
            dual_tolerance: tolerance(measures.dual.scale),
            status: self.status,
        }
    }

    /// The shapes of `x`, `z` and `u`.
    pub fn shapes(&self) -> [&[usize]; 3] {
        let Form { a, b, .. } = &self.problem.form;
        let z = if b.is_scalar() { a.output_shape() } else { b.input_shape() };
        [a.input_shape(), z, a.output_shape()]
    }

    /// The last iterate with the trace and the profile so far. A run that has not ended is
    /// `interrupted`, and can still go on.
    pub fn solution(&self) -> Result<Solution> {
        let run = self.run.borrow_dependent();
        let mut record = Run::new(run.settings);
        (record.iterations, record.trace) = (run.iterations, run.trace.clone());
        let mut solution = self.problem.describe(run.settings);
        let status = self.status.unwrap_or(Status::Interrupted);
        solution.conclude(status, self.driver.latest(), record)?;
        solution.profile = run.profile.clone();
        if let [shape @ [_, _, ..], ..] = self.shapes() {
            solution.shape = shape.to_vec();
        }
        Ok(solution)
    }
}

impl Iterator for Stepper {
    type Item = Result<Snapshot>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.status.is_none() && !self.failed).then(|| self.step())
    }
}
