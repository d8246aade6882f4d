//! Least squares under a penalty or constraints that do not fall apart over the features.
//!
//! The loss depends on the data only through its Gram matrix. So one round gathers that, and the
//! model is fitted on one machine to a small table with the same loss.

use std::cell::RefCell;

use splitsolve_core::{Measures, Residual, Run, Settings};
use splitsolve_linalg::spectral::{SymmetricEigen, Vectors};
use splitsolve_linalg::vector::dot;

use super::link::Link;
use super::task::Surveyed;
use crate::models::{Data, LinearModel};
use crate::regression::Smooth;
use crate::regression::fit::Answer;
use crate::{Dense, Layout, Matrix, Result, Solution};

/// The most features. Their decomposition takes seconds, and cannot be interrupted.
pub(super) const MOST_FEATURES: usize = 3000;

/// An eigenvalue of the unit-diagonal Gram matrix below this is rounding.
const NEGLIGIBLE: f64 = 1e-13;

/// Fits `model`, and describes the run in `solution`.
pub(super) fn fit(
    model: &LinearModel,
    task: &Surveyed,
    link: &RefCell<Link<'_>>,
    solution: &mut Solution,
    run: &mut Run<'_>,
) -> Result<Answer> {
    let (mut loss, null) = task.null_model(link, &|_| ());
    let features = task.squares.len() - 1;
    let mut gram = vec![0.0; features * features];
    loss.select(&(0..features).collect::<Vec<_>>());
    // If a limit cuts this short, the fit below ends on it too.
    _ = loss.hessian(0, &mut gram, &mut || run.wants_to_stop());
    link.borrow_mut().check()?;
    let (x, y) = table(&gram, &null.gradient[..features], null.value.exact)?;

    let time_limit = run.settings.time_limit.map(|limit| (limit - run.seconds()).max(0.0));
    let settings = Settings { time_limit, ..run.settings.clone() };
    let model = LinearModel { intercept: false, average: false, ..model.clone() };
    let inner = model.fit(&Data::new(&x, &y), &settings)?.solution;
    let residual = |value| Residual::new(value, 1.0);
    let [primal, dual] = [inner.primal_residual, inner.dual_residual].map(residual);
    let measures =
        Measures { gap: Some(residual(inner.gap)), ..Measures::new(inner.objective, primal, dual) };
    let x = task.publish(&[&inner.x[..], &[0.0]].concat());
    solution.splitting = format!("The shards sent their Gram matrices. {}", inner.splitting);
    (run.iterations, run.trace, run.profile) = (inner.iterations, inner.trace, inner.profile);
    Ok(Answer { x, gradient: Vec::new(), status: inner.status, measures })
}

/// `X` and `y` for which `|Xw - y|² / 2` is `null + slope'w + w' gram w / 2`.
fn table(gram: &[f64], slope: &[f64], null: f64) -> Result<(Matrix<'static>, Vec<f64>)> {
    let order = slope.len();
    let sizes: Vec<f64> = gram.iter().step_by(order + 1).map(|square| square.sqrt()).collect();
    let over = |value: f64, j: usize| if sizes[j] > 0.0 { value / sizes[j] } else { 0.0 };
    let mut eigen = SymmetricEigen::default();
    eigen.decompose(order, Vectors::Find, |out| {
        (0..gram.len()).for_each(|at| out[at] = over(over(gram[at], at % order), at / order));
    })?;
    let pull: Vec<f64> = (0..order).map(|j| over(-slope[j], j)).collect();
    let (mut x, mut y) = (Vec::new(), Vec::new());
    for (&value, vector) in eigen.values().iter().zip(eigen.vectors().chunks(order)) {
        if value > NEGLIGIBLE {
            x.extend(vector.iter().zip(&sizes).map(|(entry, size)| value.sqrt() * entry * size));
            y.push(dot(vector, &pull) / value.sqrt());
        }
    }
    // A last row of zeros holds what no coefficients explain.
    y.push((2.0 * null - dot(&y, &y)).max(0.0).sqrt());
    x.resize(y.len() * order, 0.0);
    Ok((Dense::new(y.len(), order, Layout::RowMajor, x)?.into(), y))
}
