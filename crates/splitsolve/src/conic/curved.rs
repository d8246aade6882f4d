//! The way between the user's data and the scaled model, for a problem with a curved cone.

use splitsolve_core::{Halt, Run, Status};
use splitsolve_linalg::{Entries, Layout, Matrix, MatrixFree, Sparse, Stop};

use super::admm::ConeSplitting;
use super::block::Block;
use super::lifting::{Lifting, Splits};
use super::model::Model;
use super::{Cone, Conic};
use crate::hessian::Curvature;
use crate::program::shell::{Outline, Prepared, Program, Shell};
use crate::program::split::Ranks;
use crate::qp::{Qp, QpAnalysis};
use crate::{Result, Settings, Solution, hessian};

/// One process's cones, and the processes that hold the others.
pub(super) struct Part<'a> {
    pub(super) problem: &'a Conic<'a>,
    pub(super) ranks: Ranks,
}

impl<'a> Part<'a> {
    fn whole(problem: &'a Conic<'a>) -> Self {
        Self { problem, ranks: Ranks::default() }
    }
}

/// Solves `problem`, which has been checked.
pub(super) fn solve(
    shell: &mut Shell<ConeSplitting>,
    problem: &Conic<'_>,
    settings: &Settings,
) -> Result<Solution> {
    let mut solution = Solution::default();
    shell.solve(&Part::whole(problem), settings, &mut solution)?;
    Ok(solution)
}

/// Takes the data of `problem`, or discards a model that no longer fits it.
pub(super) fn update(
    shell: &mut Shell<ConeSplitting>,
    problem: &Conic<'_>,
    new_matrices: bool,
) -> Result<()> {
    let Some(Prepared { kernel, interior_point, driver, .. }) = &mut shell.prepared else {
        return Ok(());
    };
    kernel.gauge.objective_size = None;
    let model = &mut kernel.model;
    // Only a factor's analysis is worth keeping.
    let keeps_analysis = model.system.is_direct() && model.has_entries && !problem.is_matrix_free();
    if new_matrices && !(keeps_analysis && model.set_matrices(&whole_hessian(problem)?, problem)?)
        || !model.set_vectors(problem)
    {
        shell.discard(&Part::whole(problem));
    } else if new_matrices {
        driver.reset_penalty(|_| ());
        interior_point.reread(model);
    }
    Ok(())
}

/// The whole Hessian of the minimisation.
fn whole_hessian(problem: &Conic<'_>) -> Result<Matrix<'static>> {
    let n = problem.q.len();
    let Some(p) = &problem.p else { return Ok(Sparse::zeros(n, n, Layout::RowMajor).into()) };
    hessian::of_minimum(p, problem.maximize)
}

/// The whole Hessian of the minimisation, which must be convex.
pub(super) fn checked_hessian(problem: &Conic<'_>, stop: Stop<'_>) -> Result<Entries> {
    let p = match &problem.p_operator {
        Some(p) => Entries::Free(MatrixFree::new("P", p.clone().scaled(problem.sense()), true)),
        None => Entries::Stored(whole_hessian(problem)?),
    };
    let curvature = match &p {
        Entries::Stored(p) => hessian::curvature(p, false, stop)?,
        Entries::Free(p) => hessian::curvature_by_products(p, stop)?,
    };
    match curvature {
        Curvature::AtLeast(_) => Ok(p),
        Curvature::Negative(variable) => Err(hessian::not_convex(variable, None, problem.maximize)),
    }
}

/// What can be said of the lifted problem without solving it.
pub(super) fn analyze(problem: &Conic<'_>) -> Result<QpAnalysis> {
    if problem.is_matrix_free() {
        return problem.without_cones().analyze();
    }
    let (lifting, a) = Lifting::new(problem, Splits::of(&Settings::default()), &Ranks::default())?;
    let (p, q) = (lifting.widen(&whole_hessian(problem)?)?, vec![0.0; lifting.variables]);
    let lifted = Qp { p: Some(p), a: Some(a), method: problem.method, ..Qp::new(q) };
    Ok(QpAnalysis { general_rows: problem.b.len(), ..lifted.analyze()? })
}

impl Program for Part<'_> {
    type Kernel = ConeSplitting;

    fn outline(&self) -> Outline {
        let Conic { q, b, lb, ub, maximize, .. } = self.problem;
        let has_bounds = lb.is_some() || ub.is_some();
        Outline { rows: b.len(), variables: q.len(), has_bounds, maximize: *maximize }
    }

    fn prepare(&self, run: &mut Run<'_>) -> std::result::Result<ConeSplitting, Halt> {
        let (Self { problem, ranks }, may_stop) = (self, !self.ranks.is_split());
        let p = ranks.agree(checked_hessian(problem, &mut || may_stop && run.wants_to_stop()));
        let p = p.map_err(|error| match may_stop && run.wants_to_stop() {
            true => run.stopped(),
            false => error.into(),
        })?;
        let splits = Splits::of(run.settings);
        let lifted = run.timed(|p| &mut p.scaling, |_| Lifting::new(problem, splits, ranks));
        let (lifting, a) = ranks.agree(lifted)?;
        let p = match p {
            Entries::Stored(p) => Entries::Stored(lifting.widen(&p)?),
            free => free,
        };
        Model::new(problem, lifting, (p, a), ranks, run).map(ConeSplitting::new)
    }

    fn write_point(&self, kernel: &mut ConeSplitting, out: &mut Solution) -> Result<()> {
        let ConeSplitting { model, best, .. } = kernel;
        model.user_x(&best.x, &mut out.x);
        model.user_y(&mut best.y, &mut out.y, &mut out.y_bounds)?;
        self.ranks.sum(&mut out.y_bounds);
        let mut slack = model.slack(&best.x);
        // An inequality that holds has its exact slack, and a cone the nearby one that lies in it.
        for Block { cone, rows, .. } in model.blocks() {
            let is_inequality = matches!(cone, Cone::Nonnegative(_));
            rows.clone()
                .for_each(|i| slack[i] = if is_inequality { slack[i].max(0.0) } else { best.s[i] });
        }
        model.units.unscale_slack(model.blocks(), &mut slack);
        model.lifting.lower_slack(slack, self.problem, &mut out.z);
        Ok(())
    }

    fn write_certificate(
        &self,
        kernel: &mut ConeSplitting,
        status: Status,
        out: &mut Solution,
    ) -> Result<()> {
        let ConeSplitting { model, certifier, .. } = kernel;
        if status == Status::DualInfeasible {
            model.user_x(&certifier.ray, &mut out.certificate);
        } else if !model.has_crossed_bounds {
            model.user_y(&mut certifier.multipliers, &mut out.certificate, &mut [])?;
        }
        Ok(())
    }

    fn describe(
        &self,
        ConeSplitting { model, .. }: &ConeSplitting,
        settings: &Settings,
        out: &mut Solution,
    ) {
        let penalty = match (settings.adapts(), model.system.is_direct()) {
            (false, _) => "rho is fixed",
            (true, false) => "rho moves at each restart",
            (true, true) => "each cone adapts its own rho",
        };
        out.splitting = format!(
            "The objective is split from the cones that hold s = b - Ax. {}{}, the z-step projects \
             onto the cones, and {penalty}.",
            model.lifting.describe(),
            model.system.describe_x_step().concat(),
        );
        [out.evidence.before_scaling, out.evidence.after_scaling] = model.magnitudes;
    }
}
