//! Chooses between a factor and products alone, by operation counts, and changes its mind.
//!
//! A factor that costs little is made at once. Otherwise the run starts without one. Once it has
//! done a share of the factor's work, it goes on only while its rate promises to finish within that work.

use splitsolve_core::{Halt, Rate, Run};
use splitsolve_linalg::Stop;
use splitsolve_linalg::structured::{NormalSystem, Part, SystemCost};

use super::linearized::Iteration;
use super::polish;
use super::split::{Split, factorizing};

/// A run with a factor makes about this many, and this many iterations,
const FACTORIZATIONS: f64 = 4.0;
const ITERATIONS: f64 = 100.0;
/// or one for this many linearized ones, if that is more.
const LINEARIZED_PER_EXACT: f64 = 10.0;

/// A factor is made at once if that takes no more work than this many iterations without one, which
/// is a short run with its set-up, and if a solve takes no more than the next constant's.
const SHORT_RUN: f64 = 200.0;
const CHEAP_SOLVE: f64 = LINEARIZED_PER_EXACT / 2.0;

/// Or if all that it adds to a run is about a millisecond.
const NEGLIGIBLE_WORK: f64 = 2e6;

/// The share of the work of a run with a factor that a run without one always gets.
const TRIAL_SHARE: f64 = 0.25;

/// A matrix-free operator that is small enough for the polish is written down after this many iterations.
const MATRIX_FREE_TRIAL: usize = 400;

/// How the x-step of a sum is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinearSolver {
    /// By a linear solve: with a factor or a transform, or by conjugate gradients if there is none.
    Factor,
    /// By a linearized step, which needs only products. The sum must be convex.
    Linearized,
}

/// What the x-step may be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Choice {
    Forced(LinearSolver),
    Open,
    /// A linear solve, whose factor may wait for conjugate gradients to prove slower.
    Solve,
}

/// A run without a factor, which may yet take one.
pub(super) struct Trial {
    /// The factor's work. It is `None` for a matrix-free operator that the polish can write down.
    cost: Option<SystemCost>,
    rate: Rate,
}

/// The x-step's system, and the way in which it is solved or avoided.
pub(super) struct XStep {
    /// The blocks' parts come first.
    pub(super) system: NormalSystem,
    /// Whether `system` is factorised for the present penalties. A check may use it for others.
    pub(super) is_factorized: bool,
    pub(super) choice: Choice,
    pub(super) trial: Option<Trial>,
    /// It replaces the two steps, and the system then gives only the parts' diagonals.
    pub(super) iteration: Option<Box<Iteration>>,
    /// The work of the blocks' products and proxes in one iteration.
    block_work: f64,
}

impl XStep {
    pub(super) fn new(system: NormalSystem, choice: Choice, block_work: f64) -> Self {
        Self { system, is_factorized: false, choice, trial: None, iteration: None, block_work }
    }

    /// Takes the direct method if there is one, unless it is dear beside an `iteration` without it.
    /// Then it waits, and its cost is returned.
    fn adopt_if_cheap(
        &mut self,
        iteration: Option<f64>,
        stop: Stop<'_>,
    ) -> splitsolve_linalg::Result<Option<SystemCost>> {
        let system = &mut self.system;
        system.find_method();
        if let Some(iteration) = iteration {
            let is_dear = |cost: &SystemCost| {
                overhead(*cost, ITERATIONS) > NEGLIGIBLE_WORK
                    && (overhead(*cost, 0.0) > SHORT_RUN * iteration
                        || cost.solve > CHEAP_SOLVE * iteration)
            };
            if let Some(least) = system.postponed_cost().filter(is_dear) {
                return Ok(Some(least));
            }
            system.order_method(stop)?;
            if let Some(cost) = system.postponed_cost().filter(is_dear) {
                return Ok(Some(cost));
            }
        }
        system.adopt_method(stop).map(|()| None)
    }
}

impl Split {
    /// The work of one iteration, in indexed multiply-adds.
    pub(super) fn work(&self) -> f64 {
        let XStep { system, iteration, block_work, .. } = &self.x_step;
        block_work + iteration.as_ref().map_or_else(|| system.cost().solve, |own| own.work())
    }

    /// Sets up the x-step, for a system of these `parts` that has no method yet.
    pub(super) fn choose_x_step(
        &mut self,
        parts: Vec<Part>,
        run: &mut Run<'_>,
    ) -> Result<(), Halt> {
        if (0..parts.len()).all(|part| self.x_step.system.part_is_diagonal(part)) {
            return Ok(());
        }
        let choice = self.x_step.choice;
        if choice != Choice::Forced(LinearSolver::Linearized) {
            // Reflection needs convexity, and on a quadratic nothing beats conjugate gradients.
            let may_linearize = choice == Choice::Open && self.convex && !self.blocks.is_empty();
            let products = parts[self.blocks.len()..].iter().map(|part| 2.0 * part.product_cost());
            let iteration = if may_linearize {
                self.x_step.block_work + products.sum::<f64>()
            } else {
                self.work()
            };
            // Dense kernels make a factor in the time of a short run, and it shows dependent columns.
            let may_wait = !matches!(choice, Choice::Forced(_))
                && !self.on_grid
                && !parts.iter().any(Part::is_dense);
            let cost = factorizing(run, |stop| {
                self.x_step.adopt_if_cheap(may_wait.then_some(iteration), stop)
            })?;
            let linearizes = may_linearize && !self.x_step.system.is_factorized();
            if cost.is_some()
                || linearizes && run.settings.polishes() && polish::schedule(self).is_some()
            {
                self.x_step.trial = Some(Trial { cost, rate: Rate::default() });
            }
            if !linearizes {
                return Ok(());
            }
        }
        self.x_step.iteration = Some(Box::new(Iteration::new(self, parts, run)?));
        self.with_iteration(Iteration::prepare).map_err(super::steps::broken)
    }

    /// Notes the last check, and says whether the time has come for the linear solve.
    pub(super) fn trial_is_over(&mut self, run: &mut Run<'_>) -> Result<bool, Halt> {
        let Some(mut trial) = self.x_step.trial.take() else { return Ok(false) };
        let (done, work, shared) = (self.iterations as f64, self.work(), self.x_step.block_work);
        trial.rate.note(self.iterations, self.findings.error);
        let left = trial.rate.iterations_to(self.findings.tol);
        let is_due = |cost: SystemCost| {
            let iterations = ITERATIONS.max(done / LINEARIZED_PER_EXACT);
            let price = (overhead(cost, iterations) + ITERATIONS * shared) / work;
            let is_nearly_done = left <= TRIAL_SHARE * price && done < 2.0 * price;
            done >= TRIAL_SHARE * price && done + left > price && !is_nearly_done
        };
        if trial.cost.is_some_and(is_due) {
            factorizing(run, |stop| self.x_step.system.order_method(stop))?;
            let Some(cost) = self.x_step.system.postponed_cost() else { return Ok(false) };
            trial.cost = Some(cost);
        }
        let is_over = trial.cost.map_or(self.iterations >= MATRIX_FREE_TRIAL, is_due);
        self.x_step.trial = Some(trial);
        Ok(is_over)
    }
}

/// The work that a factor adds to a run of this many iterations.
fn overhead(cost: SystemCost, iterations: f64) -> f64 {
    cost.newton + (FACTORIZATIONS - 1.0) * cost.factorization + iterations * cost.solve
}
