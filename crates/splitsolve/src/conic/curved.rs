//! The way between the user's data and the scaled model, for a problem with a curved cone.

use splitsolve_core::{Halt, Measures, Run, Status, WarmStart};
use splitsolve_linalg::equilibrate::scaled;
use splitsolve_linalg::{Kkt, Layout, Matrix, Sparse, Stop, parallel, vector};

use super::Conic;
use super::lifting::{Lifting, Splits};
use super::model::Model;
use super::strategy::{Memory, Outcome, Strategy};
use crate::evidence::Magnitudes;
use crate::hessian;
use crate::program::{ASSUMPTION, check_start};
use crate::qp::QpAnalysis;
use crate::{Result, Settings, Solution};

/// What outlives a solve. The first solve builds it.
#[derive(Debug, Default)]
pub(super) struct CurvedSolver {
    /// The strategy, and the settings that shaped its model.
    prepared: Option<(Strategy, Shape)>,
    /// The last answer of a model that has been discarded.
    inherited: Option<WarmStart>,
}

type Shape = (bool, Splits);

fn shape(settings: &Settings) -> Shape {
    (settings.scales(), Splits::of(settings))
}

impl CurvedSolver {
    /// Takes the data of `problem`, or discards a model that no longer fits it.
    pub(super) fn update(&mut self, problem: &Conic<'_>, new_matrices: bool) -> Result<()> {
        let Some((strategy, _)) = &mut self.prepared else { return Ok(()) };
        let fits = !new_matrices || strategy.set_matrices(&whole_hessian(problem)?, problem)?;
        if !(fits && strategy.admm.model.set_vectors(problem)) {
            self.discard(problem);
        }
        Ok(())
    }

    fn discard(&mut self, problem: &Conic<'_>) {
        let Some((mut strategy, _)) = self.prepared.take() else { return };
        self.inherited = (strategy.memory != Memory::Nothing)
            .then(|| {
                let mut solution = blank(problem);
                let written = write_point(&mut strategy, problem, &mut solution);
                written.ok().map(|()| solution.warm_start())
            })
            .flatten();
    }

    pub(super) fn forget(&mut self) {
        self.inherited = None;
        self.prepared.iter_mut().for_each(|(strategy, _)| strategy.memory = Memory::Nothing);
    }

    /// Solves `problem`, which has been checked.
    pub(super) fn solve(&mut self, problem: &Conic<'_>, settings: &Settings) -> Result<Solution> {
        settings.validate()?;
        let (rows, variables) = (problem.b.len(), problem.q.len());
        settings.warm_start.iter().try_for_each(|start| check_start(start, rows, variables))?;
        let (mut run, mut solution) = (Run::new(settings), blank(problem));
        let outcome = parallel::with_threads(settings.threads, || {
            self.answer(problem, &mut run, &mut solution)
        });
        let (status, measures) = match outcome {
            Ok(outcome) => (outcome.status, outcome.measures),
            Err(halt) => (halt.into_status()?, Measures::UNKNOWN),
        };
        solution.conclude(status, &measures, run)?;
        if status.is_infeasible() {
            solution.objective *= problem.sense();
        }
        Ok(solution)
    }

    fn answer(
        &mut self,
        problem: &Conic<'_>,
        run: &mut Run<'_>,
        solution: &mut Solution,
    ) -> std::result::Result<Outcome, Halt> {
        let settings = run.settings;
        if self.prepared.as_ref().is_some_and(|(_, built)| *built != shape(settings)) {
            self.discard(problem);
        }
        let (strategy, _) = match &mut self.prepared {
            Some(prepared) => prepared,
            empty => empty.insert((Strategy::new(prepare(problem, run)?), shape(settings))),
        };
        let inherited = self.inherited.take();
        if let Some(start) = settings.warm_start.as_ref().or(inherited.as_ref()) {
            strategy.start_from(start)?;
        }
        let outcome = strategy.solve(run)?;
        match outcome.status {
            Status::PrimalInfeasible => write_multipliers(strategy, solution)?,
            Status::DualInfeasible => {
                strategy.admm.model.user_x(&strategy.admm.certifier.ray, &mut solution.x);
                solution.certificate = solution.x.clone();
            }
            _ => write_point(strategy, problem, solution)?,
        }
        vector::scale(1.0 / vector::norm_inf(&solution.certificate), &mut solution.certificate);
        let model = &strategy.admm.model;
        solution.splitting = describe(model, &outcome, settings);
        solution.evidence.before_scaling = Some(model.magnitudes);
        solution.evidence.after_scaling = settings.scales().then(|| Magnitudes::of(model.kkt.a()));
        Ok(outcome)
    }
}

/// The whole Hessian of the minimisation.
fn whole_hessian(problem: &Conic<'_>) -> Result<Matrix<'static>> {
    let n = problem.q.len();
    let Some(p) = &problem.p else { return Ok(Sparse::zeros(n, n, Layout::RowMajor).into()) };
    let ones = vec![1.0; n];
    Ok(scaled(hessian::symmetric(p)?, problem.sense(), &ones, &ones))
}

/// The whole Hessian of the minimisation, which must be convex.
pub(super) fn checked_hessian(problem: &Conic<'_>, stop: Stop<'_>) -> Result<Matrix<'static>> {
    let p = whole_hessian(problem)?;
    match hessian::negative_curvature(&p, stop)? {
        None => Ok(p),
        Some(variable) => Err(hessian::not_convex(variable, None, problem.maximize)),
    }
}

fn prepare(problem: &Conic<'_>, run: &mut Run<'_>) -> std::result::Result<Model, Halt> {
    let p = checked_hessian(problem, &mut || run.wants_to_stop());
    let p = p.map_err(|error| if run.wants_to_stop() { run.stopped() } else { error.into() })?;
    let splits = Splits::of(run.settings);
    let (lifting, a) = run.timed(|p| &mut p.scaling, |_| Lifting::new(problem, splits))?;
    run.check_limits()?;
    let p = lifting.widen(&p)?;
    Model::new(problem, lifting, p, a, run)
}

/// What can be said of the lifted problem without solving it.
pub(super) fn analyze(problem: &Conic<'_>) -> Result<QpAnalysis> {
    let p = whole_hessian(problem)?;
    let nonconvex_variable = hessian::negative_curvature(&p, &mut || false)?;
    let (lifting, a) = Lifting::new(problem, Splits::of(&Settings::default()))?;
    let kkt = Kkt::new(lifting.widen(&p)?, a, None)?;
    let (method, factor) = (kkt.description(), kkt.cost().factor);
    Ok(QpAnalysis { nonconvex_variable, general_rows: problem.b.len(), method, factor })
}

/// A solution of the right shape, at zero.
fn blank(problem: &Conic<'_>) -> Solution {
    let (variables, rows) = (problem.q.len(), problem.b.len());
    let bounded = if problem.lb.is_some() || problem.ub.is_some() { variables } else { 0 };
    let [x, y, z, y_bounds] = [variables, rows, rows, bounded].map(|len| vec![0.0; len]);
    Solution { x, y, z, y_bounds, assumptions: vec![ASSUMPTION.into()], ..Solution::default() }
}

fn write_point(strategy: &mut Strategy, problem: &Conic<'_>, out: &mut Solution) -> Result<()> {
    let (model, best) = (&strategy.admm.model, &mut strategy.admm.best);
    model.user_x(&best.x, &mut out.x);
    model.user_y(&mut best.y, &mut out.y, &mut out.y_bounds)?;
    let slack = best.s.iter().zip(&model.row_units).map(|(s, unit)| s * unit);
    model.lifting.lower_slack(slack, problem, &mut out.z);
    Ok(())
}

fn write_multipliers(strategy: &mut Strategy, out: &mut Solution) -> Result<()> {
    out.certificate = vec![0.0; out.y.len()];
    let proof = &mut strategy.admm.certifier.multipliers;
    strategy.admm.model.user_y(proof, &mut out.certificate, &mut out.y_bounds)
}

fn describe(model: &Model, outcome: &Outcome, settings: &Settings) -> String {
    let penalty = if settings.adapts() { "each cone adapts its own rho" } else { "rho is fixed" };
    let finisher = match outcome.newton_steps {
        Some(steps) => format!("The Newton polish finished the run in {steps} steps."),
        None => "ADMM finished the run.".into(),
    };
    format!(
        "The objective is split from the cones that hold s = b - Ax. {}The x-step solves a linear \
         system by {}, the z-step projects onto the cones, and {penalty}. {finisher}",
        model.lifting.describe(),
        model.kkt.description(),
    )
}
