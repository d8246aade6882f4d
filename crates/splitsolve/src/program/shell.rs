//! A program from the user's data to the answer, and what is kept for the next solve.

use splitsolve_core::{
    Driver, Fault, Finisher, Goal, Halt, Measures, Method, Penalty, Run, Settings, Splitting,
    Status, WarmStart, solve_staged,
};
use splitsolve_linalg::{parallel, vector};

use super::choice::Choice;
use super::split::PointFile;
use super::system::System;
use super::{ASSUMPTION, check_start};
use crate::{Result, Solution};

/// A scaled program as a splitting. It holds the best point so far, and any certificate.
pub(crate) trait Kernel: Splitting + Sized {
    /// The method that takes over where ADMM is slow, before it has any memory.
    type InteriorPoint: Finisher<Self> + Default;

    /// The objective and the linear system.
    fn system(&mut self) -> &mut System;

    /// The verdict, if the data gives it on its face.
    fn inspect(&self) -> Option<(Status, Measures)> {
        None
    }

    /// Checks a verdict against any far constraints that the kernel has set aside. If they bear on
    /// it, brings them back and says so, and the solve starts again.
    fn restore_far_constraints(&mut self, _verdict: Status) -> Result<bool> {
        Ok(false)
    }

    /// Makes the user's starting point the best point. Its lengths have been checked.
    fn load(&mut self, start: &WarmStart) -> Result<()>;

    /// Sets the driver's point and penalties. Returns the start's measures, if it took them.
    fn start(&mut self, from: Memory, driver: &mut Driver, settings: &Settings)
    -> Result<Measures>;
}

/// The user's data, with the ways to its kernel and back.
pub(crate) trait Program {
    /// What it is solved as.
    type Kernel: Kernel;

    /// The lengths of the answer's vectors, and the objective's sense.
    fn outline(&self) -> Outline;

    /// Scales the data, and analyses its linear system.
    fn prepare(&self, run: &mut Run<'_>) -> std::result::Result<Self::Kernel, Halt>;

    /// Writes the best point to `x`, `y`, `z` and `y_bounds`, which hold zeros.
    fn write_point(&self, kernel: &mut Self::Kernel, out: &mut Solution) -> Result<()>;

    /// Writes the proof of `status` to `certificate`, which holds zeros, at any scale.
    fn write_certificate(
        &self,
        kernel: &mut Self::Kernel,
        status: Status,
        out: &mut Solution,
    ) -> Result<()>;

    /// Writes `splitting`, which is empty, and the evidence about the scaling.
    fn describe(&self, kernel: &Self::Kernel, settings: &Settings, out: &mut Solution);
}

/// What the shell needs to know of the user's data.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outline {
    pub(crate) rows: usize,
    pub(crate) variables: usize,
    /// Whether the user has given `lb` or `ub`, and so gets their multipliers.
    pub(crate) has_bounds: bool,
    pub(crate) maximize: bool,
}

/// What the next solve starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Memory {
    /// Zero.
    Nothing,
    /// The kernel's best point.
    Point,
    /// The driver's own state, penalties and factorisation, which go with that point.
    Driver,
    /// A linearized run on this very data, which a limit has stopped. Its rate needs long stretches
    /// between restarts, so it goes on as if it had not.
    Paused,
}

/// What is offered the kernel's best point between linearized iterations, for a checkpoint.
type Keep<'a, K> = &'a mut dyn FnMut(&mut K) -> Result<()>;

/// A kernel with its methods.
#[derive(Clone, Debug)]
pub(crate) struct Prepared<K, F> {
    pub(crate) kernel: K,
    pub(crate) interior_point: F,
    pub(crate) driver: Driver,
    pub(crate) memory: Memory,
    /// The settings that the kernel was made under.
    pub(crate) shaping: Shaping,
}

/// What outlives a solve. `F` is the kernel's interior-point method.
#[derive(Clone, Debug)]
pub(crate) struct Shell<K, F = <K as Kernel>::InteriorPoint> {
    /// The next solve makes this if there is none. An update drops one that no longer fits.
    pub(crate) prepared: Option<Prepared<K, F>>,
    /// The last answer of a kernel that has been discarded.
    inherited: Option<WarmStart>,
}

/// The settings that a kernel may depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shaping {
    pub(crate) scales: bool,
    pub(crate) textbook: bool,
    polishes: bool,
}

impl<K: Kernel> Default for Shell<K> {
    fn default() -> Self {
        Self { prepared: None, inherited: None }
    }
}

impl<K: Kernel> Shell<K> {
    /// Makes the kernel, unless the one that is kept suits the settings.
    pub(crate) fn prepare(
        &mut self,
        program: &impl Program<Kernel = K>,
        run: &mut Run<'_>,
    ) -> std::result::Result<&mut Prepared<K, K::InteriorPoint>, Halt> {
        let settings = run.settings;
        let shaping = Shaping {
            scales: settings.scales(),
            textbook: settings.textbook,
            polishes: settings.polishes(),
        };
        if self.prepared.as_ref().is_some_and(|kept| kept.shaping != shaping) {
            self.discard(program);
        }
        Ok(match &mut self.prepared {
            Some(kept) => kept,
            empty => {
                let mut kernel = program.prepare(run)?;
                let driver = driver_for(kernel.system());
                let (interior_point, mut memory) = (Default::default(), Memory::Nothing);
                if let Some(start) = self.inherited.take() {
                    kernel.load(&start)?;
                    memory = Memory::Point;
                }
                empty.insert(Prepared { kernel, interior_point, driver, memory, shaping })
            }
        })
    }

    /// Drops the kernel, and keeps its answer as the next one's start.
    pub(crate) fn discard(&mut self, program: &impl Program<Kernel = K>) {
        let Some(mut old) = self.prepared.take() else { return };
        if old.memory != Memory::Nothing {
            let mut solution = Solution::default();
            program.outline().clear(&mut solution);
            let written = program.write_point(&mut old.kernel, &mut solution);
            self.inherited = written.ok().map(|()| solution.warm_start());
        }
    }

    /// Says that the data has changed.
    pub(crate) fn note_update(&mut self) {
        self.prepared.iter_mut().for_each(|kept| kept.memory = kept.memory.min(Memory::Driver));
    }

    /// Makes the next solve start from zero.
    pub(crate) fn forget(&mut self) {
        self.inherited = None;
        self.prepared.iter_mut().for_each(|kept| kept.memory = Memory::Nothing);
    }

    /// Solves `program`, whose data has been checked. It reuses the memory of `solution`.
    pub(crate) fn solve(
        &mut self,
        program: &impl Program<Kernel = K>,
        settings: &Settings,
        solution: &mut Solution,
    ) -> Result<()> {
        program.outline().check(settings)?;
        self.solve_in(program, Run::new(settings), None, solution)
    }

    /// The same in a `run` whose settings have been checked, and with any checkpoint `file`.
    pub(super) fn solve_in(
        &mut self,
        program: &impl Program<Kernel = K>,
        mut run: Run<'_>,
        file: Option<&mut PointFile>,
        solution: &mut Solution,
    ) -> Result<()> {
        let (outline, settings) = (program.outline(), run.settings);
        run.trace = std::mem::take(&mut solution.trace);
        run.trace.clear();
        outline.clear(solution);
        let answer = || self.answer(program, &mut run, file, solution);
        let (status, measures) = match parallel::with_threads(settings.threads, answer) {
            Ok(outcome) => outcome,
            Err(halt) => {
                // An operator that fails leaves NaN in the step sizes and the state.
                self.prepared.take_if(|kept| !kept.kernel.system().is_direct());
                (halt.into_status()?, Measures::UNKNOWN)
            }
        };
        solution.conclude(status, &measures, run)?;
        if outline.maximize && status.is_infeasible() {
            solution.objective = -solution.objective;
        }
        Ok(())
    }

    fn answer(
        &mut self,
        program: &impl Program<Kernel = K>,
        run: &mut Run<'_>,
        mut file: Option<&mut PointFile>,
        solution: &mut Solution,
    ) -> std::result::Result<(Status, Measures), Halt> {
        let (prepared, settings) = (self.prepare(program, run)?, run.settings);
        let ranks = prepared.kernel.system().ranks.clone();
        let resumed = file.as_mut().and_then(|file| file.resumed.take());
        if let (Some(resumed), system) = (&resumed, prepared.kernel.system())
            && !system.is_direct()
        {
            system.iteration().0.rho = resumed.penalty;
        }
        match resumed.map(|resumed| resumed.start).as_ref().or(settings.warm_start.as_ref()) {
            Some(start) => {
                prepared.kernel.load(start)?;
                prepared.memory = Memory::Point;
            }
            None if settings.textbook => prepared.memory = Memory::Nothing,
            None => {}
        }
        let keep = &mut |kernel: &mut K| {
            let Some(file) = file.as_mut().filter(|_| !kernel.system().seeks_feasibility()) else {
                return Ok(());
            };
            if !file.is_due() {
                return Ok(());
            }
            program.outline().clear(solution);
            ranks.agree(program.write_point(kernel, solution))?;
            let saved = file.save(solution, kernel.system().linearized_penalty());
            program.outline().clear(solution);
            saved
        };
        let (mut status, mut measures) = prepared.solve(run, keep)?;
        while prepared.kernel.restore_far_constraints(status)? {
            prepared.memory = Memory::Nothing;
            (status, measures) = prepared.solve(run, keep)?;
        }
        if status.is_infeasible() {
            let Outline { rows, variables, .. } = program.outline();
            let len = if status == Status::PrimalInfeasible { rows } else { variables };
            solution.certificate.resize(len, 0.0);
            program.write_certificate(&mut prepared.kernel, status, solution)?;
            // Bounds that cross need no multiplier, so theirs is all zeros.
            let own = vector::norm_inf(&solution.certificate).max(f64::MIN_POSITIVE);
            let [largest] = ranks.maxima([own]);
            solution.certificate.iter_mut().for_each(|entry| *entry /= largest);
        } else {
            program.write_point(&mut prepared.kernel, solution)?;
            if let Some(file) = file.filter(|_| measures.error().is_finite()) {
                file.save(solution, prepared.kernel.system().linearized_penalty())?;
            }
        }
        ranks.book(run)?;
        program.describe(&prepared.kernel, settings, solution);
        Ok((status, measures))
    }
}

impl Outline {
    /// Checks the settings, and that any warm start has this shape.
    pub(super) fn check(self, settings: &Settings) -> Result<()> {
        settings.validate()?;
        settings.warm_start.iter().try_for_each(|at| check_start(at, self.rows, self.variables))
    }

    /// Makes `solution` one of the right shape, at zero.
    fn clear(self, solution: &mut Solution) {
        let Self { rows, variables, .. } = self;
        let bounded = if self.has_bounds { variables } else { 0 };
        let Solution { x, y, z, y_bounds, certificate, .. } = solution;
        for (vector, len) in
            [(x, variables), (y, rows), (z, rows), (y_bounds, bounded), (certificate, 0)]
        {
            vector.clear();
            // Fresh zeros take no memory until the answer is written.
            if vector.capacity() < len { *vector = vec![0.0; len] } else { vector.resize(len, 0.0) }
        }
        solution.splitting.clear();
        solution.assumptions.resize(1, ASSUMPTION.into());
    }
}

impl<K: Kernel> Prepared<K, K::InteriorPoint> {
    /// Solves from what `memory` holds, and leaves there what the next solve can use.
    fn solve(
        &mut self,
        run: &mut Run<'_>,
        keep: Keep<'_, K>,
    ) -> std::result::Result<(Status, Measures), Fault> {
        if let Some(verdict) = self.kernel.inspect() {
            run.method = Method::Direct;
            return Ok(verdict);
        }
        let status = self.attempt(run, Goal::of(run), keep)?;
        let (measures, method) = (*self.driver.best(), run.method);
        let system = self.kernel.system();
        match status {
            // A ray makes a problem unbounded only if it is feasible.
            Status::DualInfeasible if system.ranks.any(system.rows() > 0) => {
                self.kernel.system().seek_feasibility(true);
                match self.attempt(run, Goal::inner(run.settings.tol), keep)? {
                    Status::Solved => run.method = method,
                    other => {
                        return Ok((
                            other,
                            Measures { objective: f64::NAN, ..*self.driver.best() },
                        ));
                    }
                }
            }
            Status::PrimalInfeasible | Status::DualInfeasible | Status::NumericalFailure => {}
            _ if status != Status::Solved && !system.is_direct() => self.memory = Memory::Paused,
            // A loop with a tight budget goes on from where it stopped, unless it was diverging.
            _ if measures.error() >= 1.0 => {}
            _ if method == Method::Admm => self.memory = Memory::Driver,
            _ => self.memory = Memory::Point,
        }
        Ok((status, measures))
    }

    /// Runs the methods in turn. It leaves nothing in `memory`, and `q` in its place.
    fn attempt(
        &mut self,
        run: &mut Run<'_>,
        goal: Goal,
        keep: Keep<'_, K>,
    ) -> std::result::Result<Status, Fault> {
        let status = self.run_methods(run, goal, keep);
        self.kernel.system().seek_feasibility(false);
        status
    }

    fn run_methods(
        &mut self,
        run: &mut Run<'_>,
        goal: Goal,
        keep: Keep<'_, K>,
    ) -> std::result::Result<Status, Fault> {
        let Self { kernel, interior_point, driver, memory, .. } = self;
        let mut from = std::mem::replace(memory, Memory::Nothing);
        if from != Memory::Paused || !run.settings.adapts() {
            kernel.system().choice().into_iter().for_each(Choice::begin);
            let start = kernel.start(from.min(Memory::Driver), driver, run.settings)?;
            driver.beat(start);
            if start.passes(goal.tol) {
                if goal.observed {
                    run.observe(&start, driver.typical_penalty(), kernel.solution());
                }
                run.method = Method::Direct;
                return Ok(Status::Solved);
            }
        }
        if !kernel.system().is_direct() {
            if let Some(status) = iterate_without_factor(kernel, driver, run, goal, keep)? {
                return Ok(status);
            }
            let best = *driver.best();
            from = if best.error().is_finite() { Memory::Point } else { Memory::Nothing };
            *driver = driver_for(kernel.system());
            kernel.start(from, driver, run.settings)?;
            driver.beat(best);
        }
        match solve_staged(driver, kernel, interior_point, run, goal)? {
            // A start can lie so far along a face of solutions that rounding hides the gap.
            Status::NumericalFailure if from != Memory::Nothing => {
                kernel.start(Memory::Nothing, driver, run.settings)?;
                solve_staged(driver, kernel, interior_point, run, goal)
            }
            status => Ok(status),
        }
    }
}

/// A driver for the rows `[A; I]`. A linearized iteration keeps its own vectors.
fn driver_for(system: &System) -> Driver {
    let rows = if system.is_direct() { system.rho.len() } else { 0 };
    Driver::new(rows, Penalty::PerRow(vec![1.0; rows]))
}

/// Runs linearized ADMM to a verdict or a limit. `None` means that the system has taken a factor.
fn iterate_without_factor<K: Kernel>(
    kernel: &mut K,
    driver: &mut Driver,
    run: &mut Run<'_>,
    goal: Goal,
    keep: Keep<'_, K>,
) -> std::result::Result<Option<Status>, Fault> {
    run.method = Method::Admm;
    while !kernel.system().is_direct() {
        if let Err(halt) = kernel.system().ranks.book(run) {
            return halt.into_status().map(Some);
        }
        let before = run.iterations;
        let (status, error) = (driver.advance(kernel, run, goal)?, driver.best().error());
        match kernel.system().take_failure() {
            // The others would wait for this process in their next exchange.
            Err(failure) if kernel.system().ranks.is_split() => run.fail(failure.into()),
            outcome => outcome?,
        }
        if status.is_none() && error.is_finite() {
            keep(kernel)?;
        }
        let (system, steps) = (kernel.system(), run.iterations - before);
        system.choice().into_iter().for_each(|choice| choice.note(steps, error));
        let budget = match status {
            None => system.choice().map_or(0.0, |choice| choice.budget(error, goal.tol)),
            Some(Status::NumericalFailure) => f64::MAX,
            Some(_) => return Ok(status),
        };
        run.timed(|profile| &mut profile.factorization, |_| system.reconsider(budget))?;
        if status.is_some() && !system.is_direct() {
            return Ok(status);
        }
    }
    Ok(None)
}
