//! Finishes a problem by Newton steps, when ADMM is slow on it.
//!
//! Entrywise pieces take `interior`, whose steps have the structure of ADMM's x-step. Other terms,
//! and whatever `interior` cannot finish or must prove infeasible, become one `program`, which is
//! quadratic or has cones.
//! Nearly dependent columns are first made `orthogonal`. Whichever way, the point is judged by the same test as ADMM's.

mod feasibility;
mod interior;
mod newton;
mod orthogonal;
mod program;

use splitsolve_core::{
    Driver, Finisher, Goal, Halt, Method, Patience, Progress, Run, Schedule, Splitting, Status,
};
use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::structured::BLOCKED_SPEED;

use self::interior::Interior;
use self::program::Outcome;
use super::quadratic::Quadratic;
use super::solver::Start;
use super::split::Split;
use super::steps::broken;

/// The work of a Newton step for each row, apart from its factorisation, in indexed
/// multiply-adds: of `interior`, and of a quadratic or a cone program with its added variables.
const INTERIOR_ROW_WORK: f64 = 50.0;
const PROGRAM_ROW_WORK: f64 = 300.0;
const CONE_ROW_WORK: f64 = 1000.0;

/// The first checks say little here, as the penalty is still far off.
const PATIENCE: Patience = Patience { earliest: 2.0, latest: 25.0, polish: 25.0, fewest_checks: 6 };

/// On curved terms ADMM often speeds up late, so it gets as much work as the polish would take.
const CURVED_PATIENCE: Patience = Patience { earliest: 25.0, latest: 100.0, ..PATIENCE };

/// Interior-point steps that reach any problem that has a solution, several times over.
const MOST_NEWTON_STEPS: usize = 120;

/// How often the program is tried, each time more accurately.
const PROGRAM_ATTEMPTS: usize = 2;

/// A matrix-free operator with at most this many entries is written down for the polish.
const MOST_WRITTEN_DOWN: f64 = 1e6;

/// The rule for giving way to the polish. `None` if a term
/// cannot be lowered, or the problem is too large to factorise.
pub(super) fn schedule(split: &Split) -> Option<Schedule> {
    let terms = split.terms();
    if !terms.clone().all(|term| term.function.properties().can_be_lowered()) {
        return None;
    }
    let is_curved = terms.clone().any(|term| !term.function.properties().piecewise_quadratic);
    let size = split.point.x.len() as f64;
    let operators = terms.filter_map(|term| term.operator.as_ref());
    let entries = operators.clone().map(|a| a.rows() as f64 * size).sum::<f64>();
    let factorization = match operators.clone().all(|a| a.entry_count().is_some()) {
        true => split.x_step.system.cost().newton,
        false if entries.max(size * size) <= MOST_WRITTEN_DOWN => entries * size / BLOCKED_SPEED,
        false => return None,
    };
    let rows: usize = split.all_blocks().map(|block| block.rows.len()).sum();
    let (row_work, patience) = match (is_curved, interior::applies(split)) {
        (true, _) => (CONE_ROW_WORK, CURVED_PATIENCE),
        (false, true) => (INTERIOR_ROW_WORK, PATIENCE),
        (false, false) => (PROGRAM_ROW_WORK, PATIENCE),
    };
    let inner = split.all_blocks().filter_map(|block| block.term.function.as_composition());
    let inner = inner.filter_map(|term| term.operator.as_ref());
    let forming: usize = inner.map(|a| a.rows() * a.entry_count().unwrap_or(0) / 2).sum();
    let newton = factorization
        + forming as f64 / BLOCKED_SPEED
        + 4.0 * split.work()
        + row_work * rows as f64;
    let schedule = Schedule {
        patience,
        iteration: split.work(),
        check: 0.0,
        factorization: 0.0,
        step: newton,
    };
    (rows > 0 && newton.is_finite()).then_some(schedule)
}

/// The attempt in progress.
#[derive(Default)]
pub(super) enum Polish {
    #[default]
    Idle,
    /// Interior-point steps, and how many are left.
    Interior(Box<Interior>, usize),
    /// The sum in this basis, which is yet to be solved.
    Orthogonal(Operator),
    /// A program that is yet to be solved, for this time.
    Program(usize),
    /// The solution of either, which is judged again under the first penalties. A slow run may have left the
    /// present ones where they magnify every error.
    Solved(Vec<f64>, Vec<Vec<f64>>),
}

impl Finisher<Split> for Polish {
    fn schedule(&self, split: &Split, _: &Run<'_>) -> Option<Schedule> {
        schedule(split).filter(|_| split.x_step.iteration.is_none())
    }

    fn start(
        &mut self,
        attempt: usize,
        split: &mut Split,
        driver: &mut Driver,
        run: &mut Run<'_>,
    ) -> Result<Option<Method>, Halt> {
        split.review(driver.state(), run)?;
        if attempt == 1 {
            *self =
                orthogonal::basis(split, driver.state(), run)?.map_or(Self::Idle, Self::Orthogonal);
        } else if attempt > 1 {
            *self = Self::Program(attempt - 1);
        }
        if attempt > 0 {
            return Ok((attempt <= 1 + PROGRAM_ATTEMPTS).then_some(Method::InteriorPoint));
        }
        split.quadratics.iter_mut().try_for_each(Quadratic::write_down)?;
        for operator in split.blocks.iter_mut().filter_map(|block| block.term.operator.as_mut()) {
            *operator = operator.written_down()?;
        }
        if interior::applies(split) {
            let interior = Interior::new(split, driver.state(), driver.latest().objective.abs())?;
            *self = Self::Interior(Box::new(interior), MOST_NEWTON_STEPS);
        }
        Ok(Some(Method::InteriorPoint))
    }

    fn step(
        &mut self,
        split: &mut Split,
        driver: &mut Driver,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<Progress, Halt> {
        let (x, multipliers) = match std::mem::take(self) {
            Self::Idle => return Ok(Progress::Stalled),
            Self::Interior(mut interior, left) => {
                if left == 0 || !interior.step(split, run)? {
                    return Ok(Progress::Stalled);
                }
                let point = match interior.is_near(goal.tol) {
                    true => Some((interior.x.clone(), interior.multipliers()?)),
                    false => None,
                };
                *self = Self::Interior(interior, left - 1);
                let Some(point) = point else { return Ok(Progress::Unmeasured) };
                point
            }
            Self::Orthogonal(basis) => {
                let Some(Outcome { x, multipliers, .. }) =
                    orthogonal::solve(split, &basis, run, goal.tol)?
                else {
                    return Ok(Progress::Stalled);
                };
                *self = Self::Solved(x.clone(), multipliers.clone());
                (x, multipliers)
            }
            Self::Program(attempt) => {
                let Some(Outcome { status, x, multipliers }) =
                    program::solve(split, run, goal.tol, attempt)?
                else {
                    return Ok(Progress::Stalled);
                };
                let holds = match status {
                    Status::Solved => None,
                    Status::PrimalInfeasible => {
                        Some(split.proves_infeasible(&multipliers, goal.tol)?)
                    }
                    Status::DualInfeasible => Some(split.proves_unbounded(&x)?),
                    _ => Some(true),
                };
                if let Some(holds) = holds {
                    return if holds { Err(Halt::Stop(status)) } else { Ok(Progress::Stalled) };
                }
                *self = Self::Solved(x.clone(), multipliers.clone());
                (x, multipliers)
            }
            Self::Solved(x, multipliers) => {
                for (at, block) in split.blocks.iter_mut().enumerate() {
                    block.rho = split.adaptation.first_rho(at);
                }
                driver.reset_penalty(|rho| split.write_penalty(rho));
                split.set_penalty(&driver.state().rho, run)?;
                (x, multipliers)
            }
        };
        let indices: Vec<usize> = split.all_blocks().map(|block| block.index).collect();
        let mut by_term = vec![None; indices.iter().max().map_or(0, |last| last + 1)];
        indices.into_iter().zip(multipliers).for_each(|(index, y)| by_term[index] = Some(y));
        split.start_from(Start { x, multipliers: by_term }, driver).map_err(broken)?;
        split.measure(driver.state(), run).map(Progress::Measured)
    }
}
