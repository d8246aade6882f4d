//! Solves a sum with nearly dependent columns in variables that make them orthogonal.

use splitsolve_core::{Halt, Run, State, Status};
use splitsolve_linalg::design::Triangle;
use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::{Layout, Matrix};

use super::program::{Outcome, inner_settings};
use crate::composite::solver;
use crate::composite::split::{Split, factorizing};
use crate::functions::Objective;
use crate::program::orthogonal::{self, MOST_ENTRIES};

/// The share of the tolerance to which the sum is solved, as the way back magnifies errors.
const TIGHTER: f64 = 1e-2;

/// The [`orthogonal::basis`] for the finite terms' rows with each term weighed by its forces, if some column is nearly
/// dependent.
pub(super) fn basis(
    split: &mut Split,
    state: &State,
    run: &mut Run<'_>,
) -> Result<Option<Operator>, Halt> {
    let (len, scale) = (split.point.x.len(), split.findings.magnitude);
    let rows: usize =
        split.terms().map(|term| term.operator.as_ref().map_or(len, Operator::rows)).sum();
    let is_affordable = (rows * len * len) as f64
        <= split.work() * run.settings.iteration_budget() as f64
        && rows * len <= MOST_ENTRIES
        && rows >= len;
    if split.point.shape.len() > 1 || split.own.is_some() || !is_affordable || !scale.is_normal() {
        return Ok(None);
    }
    let mut triangle = Triangle::from_entries(vec![0.0; len * len]);
    for mut point in split.term_points(state)? {
        if point.term.function.properties().set || point.term.is_linear() {
            continue;
        }
        point.weigh(scale, 1.0);
        let root = (point.weights.iter().sum::<f64>() / point.weights.len() as f64).sqrt();
        let operator = point.term.operator.map_or_else(|| Operator::identity(&[len]), Ok)?;
        let Some(entries) = operator.entries().map(Matrix::from) else { return Ok(None) };
        let dense = entries.to_dense(Layout::RowMajor);
        factorizing(run, |stop| {
            triangle.add_rows(dense.rows(), |i, j| root * dense.get(i, j), stop)
        })?;
    }
    Ok(factorizing(run, |stop| orthogonal::basis(triangle, stop))?.map(Operator::from))
}

/// Solves the sum for `u`, where `x` is `basis` times `u`. `None` says that this failed.
pub(super) fn solve(
    split: &Split,
    basis: &Operator,
    run: &mut Run<'_>,
    tol: f64,
) -> crate::Result<Option<Outcome>> {
    let terms = split.terms().fold(Objective::default(), |sum, term| sum + term.clone().into());
    let settings = inner_settings(run, TIGHTER * tol);
    let mut inner = Run::new(&settings);
    let answer =
        solver::solve(&terms.of(basis.clone())?, (&split.point.shape, 0), None, &mut inner)?;
    // The staged loop counts the step that judges it.
    run.iterations += inner.iterations.saturating_sub(1);
    run.profile.factorizations += inner.profile.factorizations;
    run.profile.linear_solves += inner.profile.linear_solves;
    if answer.status != Status::Solved {
        return Ok(None);
    }
    run.method = inner.method;
    let mut x = vec![0.0; split.point.x.len()];
    basis.apply(&answer.solution.x, &mut x)?;
    let states = answer.terms.into_iter().take(split.all_blocks().count());
    let multipliers = states.map(|state| state.multiplier).collect();
    Ok(Some(Outcome { status: answer.status, x, multipliers }))
}
