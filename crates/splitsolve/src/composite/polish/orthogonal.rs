//! Solves a sum with nearly dependent columns in variables that make them orthogonal.
//!
//! Every other method forms a Gram matrix, which loses columns that agree to seven digits, such as
//! the start and the end of events. With `K = QR` and `x = R⁻¹u`, the terms act on `u` through `Q`.

use splitsolve_core::{Halt, Run, State, Status};
use splitsolve_linalg::design::Triangle;
use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::vector::{axpy, norm2};
use splitsolve_linalg::{Dense, Layout, Matrix};

use super::program::{Outcome, inner_settings};
use crate::composite::solver;
use crate::composite::split::{Split, factorizing};
use crate::functions::{Objective, QuadraticForm};

/// The most entries of the terms' matrices, which become dense.
const MOST_ENTRIES: usize = 20_000_000;

/// A column is nearly dependent if all but this share of it lies in the span of those before it.
const DEPENDENT: f64 = 1e-3;

/// A column that agrees with the others to this share is a combination of them, and stays as it is.
const COMBINATION: f64 = 1e-13;

/// The share of the tolerance to which the sum is solved, as the way back magnifies errors.
const TIGHTER: f64 = 1e-2;

/// `R⁻¹`, for the finite terms' rows with each term weighed by its forces, if some column is nearly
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
        <= split.work * run.settings.iteration_budget() as f64
        && rows * len <= MOST_ENTRIES
        && rows >= len;
    if split.point.shape.len() > 1 || split.own.is_some() || !is_affordable || !scale.is_normal() {
        return Ok(None);
    }
    let mut triangle = Triangle::from_entries(vec![0.0; len * len]);
    for mut point in split.term_points(state)? {
        let is_linear = matches!(point.term.function.quadratic(), Some(QuadraticForm { curvature, hessian: None, .. }) if curvature.scalar() == Some(0.0));
        if point.term.function.properties().set || is_linear {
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
    let r = triangle.clone().into_entries();
    let norm = |j: usize| norm2(&(0..=j).map(|i| r[i * len + j]).collect::<Vec<_>>());
    let norms: Vec<f64> = (0..len).map(norm).collect();
    let is_combination = |j: usize| r[j * len + j].abs() <= COMBINATION * norms[j];
    if !(0..len).any(|j| r[j * len + j].abs() < DEPENDENT * norms[j] && !is_combination(j)) {
        return Ok(None);
    }
    let ridge = |i: usize, j: usize| match norms[j] {
        _ if i != j || !is_combination(j) => 0.0,
        0.0 => 1.0,
        norm => norm,
    };
    factorizing(run, |stop| triangle.add_rows(len, ridge, stop))?;
    let (r, mut inverse) = (triangle.into_entries(), vec![0.0; len * len]);
    for i in (0..len).rev() {
        let (row, later) = inverse[i * len..].split_at_mut(len);
        row[i] = 1.0;
        later.chunks(len).zip(&r[i * len + i + 1..]).for_each(|(later, r)| axpy(-r, later, row));
        row.iter_mut().for_each(|entry| *entry /= r[i * len + i]);
    }
    let is_finite = inverse.iter().all(|entry| entry.is_finite());
    let inverse = Dense::new(len, len, Layout::RowMajor, inverse)?;
    Ok(is_finite.then(|| inverse.into()))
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
