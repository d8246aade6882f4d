//! Least squares under a penalty or constraints that do not fall apart over the features.
//!
//! The loss depends on the data only through its Gram matrix. So one round gathers that, and the
//! model is fitted on one machine to a small table with the same loss.

use splitsolve_core::{Run, Settings};
use splitsolve_linalg::spectral::{SymmetricEigen, Vectors};
use splitsolve_linalg::vector::dot;

use crate::models::{Data, Fit, LinearModel};
use crate::regression::problem::{Dataset, gram};
use crate::{Dense, Layout, Matrix, Result};

/// The most features. Their decomposition takes seconds, and cannot be interrupted.
pub(super) const MOST_FEATURES: usize = 3000;

/// An eigenvalue of the unit-diagonal Gram matrix below this is rounding.
const NEGLIGIBLE: f64 = 1e-13;

/// Fits `model`, which is least squares of one target.
pub(super) fn fit(model: &LinearModel, shards: &impl Dataset, mut run: Run<'_>) -> Result<Fit> {
    let mut gathered = None;
    shards.for_each_task(model, &mut run, |problem, rows, run| {
        let features = problem.features();
        // If a limit cuts this short, the fit below ends on it too.
        let gram = gram(rows, features, run).unwrap_or_else(|| vec![0.0; features * features]);
        gathered = Some((gram, problem.survey.clone()));
        Ok(())
    })?;
    let (gram, survey) = gathered.expect("one target is one task");
    let (x, y) = table(&gram, &survey.gradient[..survey.centers.len()], survey.value.exact)?;
    let settings = Settings { time_limit: run.seconds_left(), ..run.settings.clone() };
    let model = LinearModel { intercept: false, average: false, ..model.clone() };
    let Fit { mut predictor, mut solution } = model.fit(&Data::new(&x, &y), &settings)?;
    predictor.intercepts[0] = survey.offsets[0] - dot(&survey.centers, &predictor.coefficients);
    solution.splitting.insert_str(0, "The shards sent their Gram matrices. ");
    Ok(Fit { predictor, solution })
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
