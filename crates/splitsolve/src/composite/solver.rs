//! Runs the driver on a split, from a start to an answer.

use splitsolve_core::{Driver, Goal, Halt, Handover, Measures, Run, Status};
use splitsolve_linalg::vector::{axpy, norm_inf, scale};

use super::polish::handover;
use super::split::{OwnBlock, Split};
use super::{regression, sequence};
use crate::evidence::Evidence;
use crate::functions::Objective;
use crate::{Guarantee, Result, Solution};

pub(super) struct Solver {
    pub(super) split: Split,
    pub(super) driver: Driver,
    /// Whether the best point, or the proof, is the polish's.
    pub(super) polished: bool,
}

/// One term at the answer, in the space of its function's argument.
#[derive(Clone, Default)]
pub(crate) struct TermState {
    /// The argument, with the structure that the prox gave it. A quadratic term leaves it empty.
    pub(super) argument: Vec<f64>,
    /// A subgradient there, or the term's part of a proof of infeasibility.
    pub(crate) multiplier: Vec<f64>,
}

/// A point to start from, with the multiplier of each term that has a known one.
pub(crate) struct Start {
    pub(super) x: Vec<f64>,
    pub(super) multipliers: Vec<Option<Vec<f64>>>,
}

/// What a solve found. `solution` has its `x` and its words.
pub(crate) struct Answer {
    pub(crate) solution: Solution,
    pub(crate) status: Status,
    pub(crate) measures: Measures,
    /// One for each term, unless the run ended before it had a point.
    pub(crate) terms: Vec<TermState>,
}

/// Solves `objective`, whose first `visible` entries a callback sees.
pub(crate) fn solve(
    objective: &Objective,
    (shape, visible): (&[usize], usize),
    start: Option<Start>,
    run: &mut Run<'_>,
) -> Result<Answer> {
    let takes_shortcuts = run.settings.polishes();
    let guess = start.as_ref().map(|start| &start.x[..]);
    if takes_shortcuts && let Some(answer) = regression::solve(objective, shape, guess, run)? {
        return Ok(answer);
    }
    let exact = if takes_shortcuts { sequence::solve(objective, shape)? } else { None };
    let (is_exact, start) = (exact.is_some(), exact.or(start));
    let mut solution = describe_guarantee(objective);
    solution.x = vec![0.0; shape.iter().product()];
    let started =
        Solver::new(objective, shape, run, &mut solution.evidence).and_then(|mut solver| {
            solver.split.visible = visible;
            start.map_or(Ok(()), |start| solver.start_from(start))?;
            Ok(solver)
        });
    let mut solver = match started {
        Ok(solver) => solver,
        Err(halt) => {
            let (status, measures) = (halt.into_status()?, Measures::UNKNOWN);
            return Ok(Answer { solution, status, measures, terms: Vec::new() });
        }
    };
    let status = solver.run(run, Goal::of(run))?;
    solution.splitting = solver.describe(run);
    if is_exact {
        solution.splitting += " It started from the answer of a direct method for sequences.";
    }
    let measures = *solver.driver.best();
    let terms = solver.unpack(status, objective.terms().len(), &mut solution)?;
    Ok(Answer { solution, status, measures, terms })
}

/// A solution that holds only what is known about the answer in advance.
pub(super) fn describe_guarantee(objective: &Objective) -> Solution {
    let mut solution = Solution::default();
    let doubtful =
        objective.terms().iter().filter(|t| !t.vanishes() && !t.function.properties().convex);
    state_guarantee(&mut solution, doubtful.map(|term| term.function.name()).collect());
    solution
}

/// Says what is known about the answer if these terms are not known to be convex.
pub(crate) fn state_guarantee(solution: &mut Solution, nonconvex_terms: Vec<String>) {
    solution.assumptions = if nonconvex_terms.is_empty() {
        vec![
            "every term is closed and convex (a custom one by its own declaration)".into(),
            "a minimum exists, and so do multipliers for the split".into(),
        ]
    } else {
        solution.guarantee = Guarantee::Heuristic;
        vec![
            format!("not known to be convex: {}", nonconvex_terms.join(", ")).into(),
            "known: a stationary point is a fixed point of the iteration, and feasible to the \
             tolerance"
                .into(),
            "not known: whether it is a global or even a local minimum, how far the minimum lies \
             below it, or whether the run converges at all; another start or rho may give another \
             point"
                .into(),
        ]
    };
    solution.evidence.nonconvex_terms = nonconvex_terms;
}

impl Solver {
    pub(super) fn new(
        objective: &Objective,
        shape: &[usize],
        run: &mut Run<'_>,
        evidence: &mut Evidence,
    ) -> std::result::Result<Self, Halt> {
        let split = Split::new(objective, shape, run, evidence)?;
        Ok(Self { driver: Driver::new(split.row_count(), split.penalty()), split, polished: false })
    }

    /// Moves the run to `start`. Each block takes one prox from there, which leaves a solution
    /// where it is and gives a point near one its structure.
    pub(super) fn start_from(&mut self, Start { x, multipliers }: Start) -> Result<()> {
        let split = &mut self.split;
        split.x = x;
        let known = |index: usize| multipliers.get(index).and_then(Option::as_deref);
        let rows = split.row_count();
        let (mut b, mut y) = (vec![0.0; rows], vec![0.0; rows]);
        for block in &mut split.blocks {
            let (b, y) = (&mut b[block.rows.clone()], &mut y[block.rows.clone()]);
            block.operator.apply(&split.x, b)?;
            if let Some(multiplier) = known(block.index) {
                block.row_multiplier(multiplier, y);
                block.set_rho(block.rho);
                settle(block, b, y)?;
            }
        }
        if let Some(OwnBlock { block, y }) = &mut split.own
            && let Some(multiplier) = known(block.index).filter(|_| split.iterations > 0)
        {
            block.row_multiplier(multiplier, y);
            settle(block, &mut split.x, y)?;
        }
        split.stepped = false;
        split.adaptation.forget();
        self.driver.restart(|old_b, old_y| {
            old_b.copy_from_slice(&b);
            old_y.copy_from_slice(&y);
        });
        Ok(())
    }

    /// Iterates to the goal, and polishes where that is cheaper.
    pub(super) fn run(&mut self, run: &mut Run<'_>, goal: Goal) -> Result<Status> {
        let mut handover = handover(&self.split).filter(|_| run.settings.polishes());
        let (first, mut may_try_sets) = (run.iterations, run.settings.polishes());
        (self.polished, self.split.tol) = (false, goal.tol);
        loop {
            let ended = self.driver.advance(&mut self.split, run, goal)?;
            let (iterations, error) = ((run.iterations - first) as f64, self.driver.best().error());
            // The polish needs nothing of iterates that have overflowed.
            let is_due = |handover: &mut Handover| match ended {
                None => handover.is_due(iterations, error, goal.tol),
                Some(status) => status == Status::NumericalFailure,
            };
            let polished = match handover.take_if(is_due) {
                Some(_) => run.timed(|p| &mut p.polish, |run| self.polish(run, goal))?,
                None if may_try_sets && ended.is_none() && self.split.is_strained() => {
                    may_try_sets = false;
                    run.timed(|p| &mut p.polish, |run| self.try_sets_alone(run))?
                }
                None => None,
            };
            if let Some(status) = polished.or(ended) {
                return Ok(status);
            }
        }
    }

    fn describe(&self, run: &Run<'_>) -> String {
        let Split { quadratics, blocks, own, system, .. } = &self.split;
        let list = |terms: Vec<String>| terms.join(" and ");
        let mut smooth = list(quadratics.iter().map(|q| q.term.to_string()).collect());
        if smooth.is_empty() {
            smooth = "no quadratic term".into();
        }
        let x_step = match own {
            Some(own) => format!(
                "x-step: {smooth}, with the prox of {}, in closed form as the matrix is diagonal.",
                own.block.term
            ),
            None => format!("x-step: {smooth}; a linear solve by {}.", system.description()),
        };
        let z_step = match &blocks[..] {
            [] => "No term is left to split off.".into(),
            _ => format!(
                "z-step: the prox of {}, with a variable added for each argument.",
                list(blocks.iter().map(|block| block.term.to_string()).collect())
            ),
        };
        let finish = match (self.polished, run.profile.polish > 0.0) {
            (true, _) => "The polish finished, by interior-point Newton steps.",
            (false, true) => "ADMM finished, after a polish.",
            (false, false) => "ADMM finished.",
        };
        format!("{x_step} {z_step} {finish}")
    }

    /// Puts the best `x`, or the direction of an unbounded problem, in `solution`, and returns the
    /// state of each term.
    fn unpack(
        self,
        status: Status,
        count: usize,
        solution: &mut Solution,
    ) -> Result<Vec<TermState>> {
        let Self { mut split, driver, polished } = self;
        // The driver's vectors are the larger part of the memory, so they go before the answer comes.
        drop(driver);
        let (best, mut proof) =
            (std::mem::take(&mut split.best), std::mem::take(&mut split.watch.proof));
        if best.x.is_empty() {
            return Ok(Vec::new());
        }
        let largest = proof.iter().map(|part| norm_inf(part)).fold(0.0, f64::max);
        proof.iter_mut().for_each(|part| scale(1.0 / largest, part));
        let mut terms = vec![TermState::default(); count];
        let mut states = Vec::new();
        for (block, &rho) in split.blocks.iter_mut().zip(&best.rhos) {
            let mut y = best.v[block.rows.clone()].to_vec();
            let mut z = vec![0.0; y.len()];
            block.set_rho(rho);
            block.prox(&y, &mut z)?;
            axpy(-1.0, &z, &mut y);
            block.metric.multiply(rho, &mut y);
            states.push((block, z, y));
        }
        states.extend(split.own.as_mut().map(|own| (&mut own.block, best.own.0, best.own.1)));
        for (at, (block, z, y)) in states.into_iter().enumerate() {
            let multiplier = match status {
                Status::PrimalInfeasible if polished => std::mem::take(&mut proof[at]),
                Status::PrimalInfeasible => {
                    block.term_multiplier(std::mem::take(&mut proof[at]))?
                }
                _ => block.term_multiplier(y)?,
            };
            terms[block.index] = TermState { argument: block.term_argument(&z), multiplier };
        }
        for quadratic in &split.quadratics {
            let multiplier = &mut terms[quadratic.index].multiplier;
            multiplier.resize(quadratic.rows(), 0.0);
            if !status.is_infeasible() {
                quadratic.evaluate(&best.x, multiplier, &mut split.share)?;
            }
        }
        if status == Status::DualInfeasible {
            solution.certificate = proof.swap_remove(0);
        }
        solution.x = best.x;
        Ok(terms)
    }
}

/// Replaces a point and a multiplier by the prox at `z + y / rho` and its multiplier.
fn settle(block: &mut super::block::Block, z: &mut [f64], y: &mut [f64]) -> Result<()> {
    (0..z.len()).for_each(|i| y[i] = z[i] + y[i] / (block.rho * block.metric.at(i)));
    block.prox(y, z)?;
    axpy(-1.0, z, y);
    block.metric.multiply(block.rho, y);
    Ok(())
}
