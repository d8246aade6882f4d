//! The way from the user's warm start to the model, and from the model's answer back.

use std::fmt::Write;
use std::sync::Arc;

use splitsolve_core::{Run, Status, WarmStart};
use splitsolve_linalg::KktMethod;
use splitsolve_linalg::vector::{self, clip_each};

use super::Qp;
use super::model::Model;
use super::rows::Bounds;
use super::strategy::{Finisher, Memory, Outcome, Strategy};
use crate::program::{ASSUMPTION, check_start};
use crate::{Names, Result, Settings, Solution};

/// Bytes for the longest description, so that writing one never allocates again.
const DESCRIPTION_ROOM: usize = 320;

/// Solves, and writes the answer in the user's terms. It reuses the memory of `solution`.
pub(super) fn answer(
    strategy: std::result::Result<&mut Strategy, Status>,
    bounds: &Bounds,
    problem: &Qp<'_>,
    mut run: Run<'_>,
    solution: &mut Solution,
) -> Result<()> {
    let (rows, variables) = (problem.rows(), problem.q.len());
    let box_len = if bounds.on_variables { variables } else { 0 };
    let Solution { x, y, z, y_bounds, certificate, .. } = solution;
    for (vector, len) in
        [(x, variables), (y, rows), (z, rows), (y_bounds, box_len), (certificate, 0)]
    {
        vector.clear();
        vector.resize(len, 0.0);
    }
    solution.splitting.clear();
    solution.splitting.reserve(DESCRIPTION_ROOM);
    let outcome = match strategy {
        Ok(strategy) => {
            if let Some(start) = &run.settings.warm_start {
                warm_start(strategy, start, rows)?;
            }
            let outcome = strategy.solve(&mut run)?;
            unscale(strategy, &outcome, bounds, solution);
            [solution.evidence.before_scaling, solution.evidence.after_scaling] =
                strategy.qp.model.magnitudes;
            describe(&strategy.qp.model, &outcome, run.settings, &mut solution.splitting);
            outcome
        }
        Err(status) => Outcome::early(status),
    };
    solution.names = problem.names.as_ref().map(Arc::<Names>::clone);
    solution.assumptions.resize(1, ASSUMPTION.into());
    solution.conclude(outcome.status, &outcome.measures, run)?;
    if problem.maximize && outcome.status.is_infeasible() {
        solution.objective = -solution.objective;
    }
    Ok(())
}

fn warm_start(strategy: &mut Strategy, start: &WarmStart, rows: usize) -> Result<()> {
    let (model, point) = (&strategy.qp.model, &mut strategy.qp.best);
    let (general, variables) = (model.general(), model.q.len());
    check_start(start, rows, variables)?;
    point.y.fill(0.0);
    if let Some(y) = &start.y {
        model.rows.fold_multipliers(y, rows, &mut point.y);
        point.y.iter_mut().zip(&model.units).for_each(|(y, unit)| *y *= model.cost.factor * unit);
    }
    let (ax, x) = point.activity.split_at_mut(general);
    let given = start.x.iter().zip(&model.inverse_units[general..]);
    x.iter_mut().zip(given).for_each(|(x, (given, inverse))| *x = given * inverse);
    model.kkt.a().multiply(x, ax);
    strategy.memory = Memory::Point;
    Ok(())
}

fn unscale(strategy: &Strategy, outcome: &Outcome, bounds: &Bounds, solution: &mut Solution) {
    let (model, proof) = (&strategy.qp.model, &strategy.qp.certifier.proof);
    let Solution { x, y, z, y_bounds, certificate, .. } = solution;
    let (general, rows) = (model.general(), y.len());
    let multipliers = |scaled: &[f64], y: &mut [f64], y_bounds: &mut [f64]| {
        let values =
            scaled.iter().zip(&model.inverse_units).map(|(y, unit)| y * unit / model.cost.factor);
        model.rows.unfold(values, y, y_bounds);
    };
    let point = &strategy.qp.best;
    let mut values = point.activity.iter().zip(&model.units).map(|(value, unit)| value * unit);
    match (outcome.status, model.conflict) {
        (Status::PrimalInfeasible, Some(conflict)) => {
            certificate.resize(rows, 0.0);
            conflict.iter().filter(|(at, _)| *at < rows).for_each(|&(at, y)| certificate[at] += y);
        }
        (Status::PrimalInfeasible, None) => {
            certificate.resize(rows, 0.0);
            multipliers(proof, certificate, &mut []);
        }
        (Status::DualInfeasible, _) => {
            certificate
                .extend(proof.iter().zip(&model.units).skip(general).map(|(d, unit)| d * unit));
        }
        _ => {
            x.iter_mut().zip(values.clone().skip(general)).for_each(|(x, value)| *x = value);
            // Unscaling rounds, and could leave `x` a last digit outside its bounds.
            clip_each(x, &bounds.lower[rows..], &bounds.upper[rows..]);
            model.rows.activities(&mut values, x, bounds, z);
            multipliers(&point.y, y, y_bounds);
        }
    }
    vector::scale(1.0 / vector::norm_inf(certificate).max(f64::MIN_POSITIVE), certificate);
}

fn describe(model: &Model, outcome: &Outcome, settings: &Settings, text: &mut String) {
    let penalty = match (settings.adapts(), model.kkt.method()) {
        (false, _) => "rho is fixed",
        (true, KktMethod::Iterative) => "rho follows the balance of the residuals",
        (true, _) => "each row adapts its own rho",
    };
    text.push_str("The objective is split from the bounds on z = (Ax, x). The x-step solves a linear system by ");
    text.extend([model.kkt.description(), ", the z-step clips to the bounds, and ", penalty, ". "]);
    match outcome.finisher {
        Finisher::Inspection => text.push_str("The bounds settle the problem outright."),
        Finisher::Admm => text.push_str("ADMM finished the run."),
        Finisher::Polish => {
            _ = write!(
                text,
                "The Newton polish finished the run in {} steps.",
                outcome.newton_steps
            );
        }
    }
}
