//! Runs the driver on a split, from a start to an answer.

use splitsolve_core::{
    Driver, Goal, Halt, Measures, Method, Run, Splitting, State, Status, solve_staged,
};
use splitsolve_linalg::vector::{axpy, scale};

use super::choice::{Choice, LinearSolver, XStep};
use super::measure::Findings;
use super::polish::Polish;
use super::restate::{Restatement, Reviews};
use super::split::{OwnBlock, Split, factorizing};
use super::steps::broken;
use super::{regression, sequence};
use crate::evidence::Evidence;
use crate::functions::Objective;
use crate::{Error, Guarantee, Result, Solution};

pub(super) struct Solver {
    pub(super) split: Split,
    pub(super) driver: Driver,
    objective: Objective,
}

/// What the solver must do before the driver goes on.
pub(super) enum Pause {
    SetsAlone,
    /// The run without a factor has proved slower.
    Factorize,
    Restate(Restatement),
}

/// One term at the answer, in the space of its function's argument.
#[derive(Clone, Default)]
pub(crate) struct TermState {
    /// The argument, with the structure that the prox gave it. A quadratic term leaves it empty.
    pub(crate) argument: Vec<f64>,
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
    solve_by(None, objective, (shape, visible), start, run)
}

/// The same with this x-step, or with the cheaper one.
pub(super) fn solve_by(
    linear_solver: Option<LinearSolver>,
    objective: &Objective,
    (shape, visible): (&[usize], usize),
    start: Option<Start>,
    run: &mut Run<'_>,
) -> Result<Answer> {
    if linear_solver == Some(LinearSolver::Linearized) {
        require_linearizable(objective, run)?;
    }
    let exact = run.settings.textbook.then_some(LinearSolver::Factor);
    let choice = linear_solver.or(exact).map_or(Choice::Open, Choice::Forced);
    let takes_shortcuts = run.settings.polishes() && linear_solver.is_none();
    let guess = start.as_ref().map(|start| &start.x[..]);
    if takes_shortcuts && let Some(answer) = regression::solve(objective, shape, guess, run)? {
        return Ok(answer);
    }
    let exact = if takes_shortcuts { sequence::solve(objective, shape)? } else { None };
    let (is_exact, start) = (exact.is_some(), exact.or(start));
    let mut solution = describe_guarantee(objective);
    solution.x = vec![0.0; shape.iter().product()];
    let started = Solver::new(objective, shape, choice, run, &mut solution.evidence).and_then(
        |mut solver| {
            let Solver { split, driver, .. } = &mut solver;
            (split.point.visible, split.reviews) = (visible, Reviews::of(run));
            start.map_or(Ok(()), |start| split.start_from(start, driver))?;
            Ok(solver)
        },
    );
    let mut solver = match started {
        Ok(solver) => solver,
        Err(halt) => {
            let (status, measures) = (halt.into_status()?, Measures::UNKNOWN);
            return Ok(Answer { solution, status, measures, terms: Vec::new() });
        }
    };
    let status = solver.run(run, Goal::of(run))?;
    solution.splitting = solver.describe();
    if is_exact && run.iterations == 1 {
        run.method = Method::Direct;
    }
    let measures = *solver.driver.best();
    let terms = solver.unpack(status, objective.terms().len(), &mut solution)?;
    Ok(Answer { solution, status, measures, terms })
}

/// Refuses what the linearized iteration cannot do.
pub(super) fn require_linearizable(objective: &Objective, run: &Run<'_>) -> Result<()> {
    let reason = match describe_guarantee(objective).evidence.nonconvex_terms.first() {
        Some(term) => format!("needs convex terms, but {term} is not known to be convex"),
        None if run.settings.textbook => "cannot be combined with textbook".into(),
        None => return Ok(()),
    };
    Err(Error::invalid(format!("linear_solver 'linearized' {reason}")))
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
        choice: Choice,
        run: &mut Run<'_>,
        evidence: &mut Evidence,
    ) -> std::result::Result<Self, Halt> {
        let split = Split::new(objective, shape, None, choice, run, evidence)?;
        let driver = split.driver();
        Ok(Self { split, driver, objective: objective.clone() })
    }

    /// Iterates to the goal, and polishes where that is cheaper.
    pub(super) fn run(&mut self, run: &mut Run<'_>, goal: Goal) -> Result<Status> {
        self.split.findings = Findings::new(goal.tol);
        // Many short runs of a prox may each end before a check could end the trial.
        if self.split.iterations > 0 {
            let ended = self.split.trial_is_over(run);
            if let Err(halt) =
                ended.and_then(|over| if over { self.factorize(run) } else { Ok(()) })
            {
                return Ok(halt.into_status()?);
            }
        }
        loop {
            let Self { split, driver, .. } = self;
            let status = solve_staged(driver, split, &mut Polish::default(), run, goal)?;
            let resumed = match split.reviews.pause.take() {
                None => return Ok(status),
                Some(Pause::SetsAlone) => {
                    run.timed(|p| &mut p.polish, |run| split.try_sets_alone(run))
                }
                Some(Pause::Factorize) => self.factorize(run),
                Some(Pause::Restate(restatement)) => self.restate(restatement, run),
            };
            if let Err(halt) = resumed.and_then(|()| run.check_limits()) {
                return Ok(halt.into_status()?);
            }
        }
    }

    /// The point last measured, with its multipliers.
    fn current(&mut self) -> Result<Start> {
        let Self { split, driver, objective } = self;
        let states = split.term_states(split.recorded().as_deref().unwrap_or(driver.state()))?;
        let mut multipliers = vec![None; objective.terms().len()];
        for (block, (state, _)) in split.all_blocks().zip(states) {
            multipliers[block.index] = Some(state.multiplier);
        }
        Ok(Start { x: split.point.answer().to_vec(), multipliers })
    }

    /// Goes on from the present point with the linear solve.
    fn factorize(&mut self, run: &mut Run<'_>) -> std::result::Result<(), Halt> {
        let (start, best) = (self.current()?, *self.driver.best());
        let Self { split, driver, .. } = self;
        factorizing(run, |stop| split.x_step.system.adopt_method(stop))?;
        split.x_step.trial = None;
        if split.x_step.iteration.take().is_none() {
            driver.reset_penalty(|_| ());
            return Ok(());
        }
        for (at, block) in split.blocks.iter_mut().enumerate() {
            block.rho = split.adaptation.first_rho(at);
        }
        (split.iterations, split.search, split.findings.optimism) = Default::default();
        *driver = split.driver();
        split.start_from(start, driver).map_err(broken)?;
        driver.beat(best);
        Ok(())
    }

    /// Goes on from the present point, on a split with this origin and these units.
    fn restate(
        &mut self,
        Restatement { shift, columns, dependence }: Restatement,
        run: &mut Run<'_>,
    ) -> std::result::Result<(), Halt> {
        let mut start = self.current()?;
        let old = &mut self.split;
        let (mut origin, mut objective) = (old.point.origin.clone(), self.objective.clone());
        origin.resize(start.x.len(), 0.0);
        for (j, shift) in shift.into_iter().flatten().enumerate() {
            let moved = origin[j] + shift;
            (start.x[j], origin[j]) = (start.x[j] - (moved - origin[j]), moved);
        }
        if origin.iter().any(|&origin| origin != 0.0) {
            let mut back = origin.clone();
            scale(-1.0, &mut back);
            objective = objective.shifted(back, &old.point.shape)?;
        }
        let units =
            old.own.is_none().then(|| (columns.unwrap_or_else(|| old.columns.clone()), dependence));
        // A factor that has proved its worth stays.
        let has_factor = old.x_step.iteration.is_none() && old.x_step.trial.is_none();
        let choice =
            if has_factor { Choice::Forced(LinearSolver::Factor) } else { old.x_step.choice };
        let mut split =
            Split::new(&objective, &old.point.shape, units, choice, run, &mut Evidence::default())?;
        (split.point.origin, split.point.visible, split.findings.tol) =
            (origin, old.point.visible, old.findings.tol);
        split.reviews = std::mem::replace(&mut old.reviews, Reviews::NEVER);
        split.iterations = if has_factor { 0 } else { old.iterations };
        // The new offsets come from the run, so they say nothing of how far out the answer may lie.
        let growth =
            (0..start.x.len()).map(|j| split.columns.at(j) / old.columns.at(j)).fold(0.0, f64::max);
        split.adaptation.length = split
            .adaptation
            .length
            .min(growth.sqrt() * old.adaptation.length)
            .max(old.adaptation.length);
        let mut driver = split.driver();
        split.set_penalty(&driver.state().rho, run)?;
        split.start_from(start, &mut driver).map_err(broken)?;
        let measures = split.measure(driver.state(), run)?;
        split.keep_best(driver.state());
        driver.beat(measures);
        (self.split, self.driver) = (split, driver);
        Ok(())
    }

    fn describe(&self) -> String {
        let Split { quadratics, blocks, own, x_step: XStep { system, iteration, .. }, .. } =
            &self.split;
        let list = |terms: Vec<String>| terms.join(" and ");
        let mut smooth = list(quadratics.iter().map(|q| q.term.to_string()).collect());
        if smooth.is_empty() {
            smooth = "no quadratic term".into();
        }
        let x_step = match (own, iteration) {
            (_, Some(iteration)) => {
                format!("x-step: {smooth}; {}.", iteration.description(&self.split))
            }
            (Some(own), _) => format!(
                "x-step: {smooth}, with the prox of {}, in closed form as the matrix is diagonal.",
                own.block.term
            ),
            _ => format!("x-step: {smooth}; a linear solve by {}.", system.description()),
        };
        let primal = iteration.as_ref().and_then(|iteration| iteration.primal);
        let split_off = blocks.iter().enumerate().filter(|(at, _)| Some(*at) != primal);
        let z_step = match list(split_off.map(|(_, block)| block.term.to_string()).collect()) {
            terms if terms.is_empty() => "No term is left to split off.".into(),
            terms => {
                format!("z-step: the prox of {terms}, with a variable added for each argument.")
            }
        };
        format!("{x_step} {z_step}")
    }

    /// Puts the best `x`, or the direction of an unbounded problem, in `solution`, and returns the
    /// state of each term.
    fn unpack(
        self,
        status: Status,
        count: usize,
        solution: &mut Solution,
    ) -> Result<Vec<TermState>> {
        let Self { mut split, driver, .. } = self;
        // The driver's vectors are the larger part of the memory, so they go before the answer comes.
        drop(driver);
        let (best, mut proof) =
            (std::mem::take(&mut split.point.best), std::mem::take(&mut split.search.proof));
        if best.x.is_empty() {
            return Ok(Vec::new());
        }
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
            terms[block.index] = block.term_state(&z, y)?;
            if status == Status::PrimalInfeasible {
                terms[block.index].multiplier = std::mem::take(&mut proof[at]);
            }
        }
        for quadratic in &split.quadratics {
            let multiplier = &mut terms[quadratic.index].multiplier;
            multiplier.resize(quadratic.rows(), 0.0);
            if !status.is_infeasible() {
                quadratic.evaluate(&best.x, multiplier, &mut split.scratch.share)?;
            }
        }
        if status == Status::DualInfeasible {
            solution.certificate = proof.swap_remove(0);
        }
        solution.x = best.x;
        solution.x.iter_mut().zip(&split.point.origin).for_each(|(x, origin)| *x += origin);
        Ok(terms)
    }
}

impl Split {
    /// Moves the run to `start`. Each block takes one prox from there, which leaves a solution
    /// where it is and gives a point near one its structure.
    pub(super) fn start_from(
        &mut self,
        Start { x, multipliers }: Start,
        driver: &mut Driver,
    ) -> Result<()> {
        self.point.x = x;
        let known = |index: usize| multipliers.get(index).and_then(Option::as_deref);
        let rows = self.row_count();
        let (mut b, mut y) = (vec![0.0; rows], vec![0.0; rows]);
        for block in &mut self.blocks {
            let (b, y) = (&mut b[block.rows.clone()], &mut y[block.rows.clone()]);
            block.operator.apply(&self.point.x, b)?;
            if let Some(multiplier) = known(block.index) {
                block.row_multiplier(multiplier, y);
                block.set_rho(block.rho);
                settle(block, b, y)?;
            }
        }
        if let Some(OwnBlock { block, y }) = &mut self.own
            && let Some(multiplier) = known(block.index).filter(|_| self.iterations > 0)
        {
            block.row_multiplier(multiplier, y);
            settle(block, &mut self.point.x, y)?;
        }
        self.point.stepped = false;
        self.adaptation.forget();
        self.with_iteration(|iteration, split| iteration.start(split, &b, &y))?;
        driver.restart(|old_b, old_y| {
            old_b.copy_from_slice(&b[..old_b.len()]);
            old_y.copy_from_slice(&y[..old_y.len()]);
        });
        Ok(())
    }

    /// Stops the driver. The status is never seen.
    pub(super) fn paused(&mut self, pause: Pause) -> Halt {
        self.reviews.pause = Some(pause);
        Halt::Stop(Status::Interrupted)
    }

    /// Stops the driver if the point last measured calls for a restatement.
    pub(super) fn review(
        &mut self,
        state: &State,
        run: &mut Run<'_>,
    ) -> std::result::Result<(), Halt> {
        match self.restatement(state, run).map_err(broken)? {
            Some(restatement) => Err(self.paused(Pause::Restate(restatement))),
            None => Ok(()),
        }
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
