//! Least squares under a penalty or constraints that do not fall apart over the features.
//!
//! The loss depends on the data only through its Gram matrix. So one round gathers that, and the
//! model is fitted on one machine to a small table with the same loss.

use splitsolve_core::{Run, Settings};
use splitsolve_linalg::product::{self, View, ViewMut, Write};
use splitsolve_linalg::spectral::{SymmetricEigen, Vectors};
use splitsolve_linalg::vector::dot;

use crate::models::{Data, Fit, LinearModel};
use crate::regression::problem::{Dataset, Rows, Survey, gram};
use crate::{Dense, Layout, Matrix, Result};

/// The most features. Their decomposition takes seconds, and cannot be interrupted.
pub(super) const MOST_FEATURES: usize = 3000;

/// An eigenvalue of the unit-diagonal Gram matrix below the first has lost too many digits, and is
/// found again from the samples. One that is then below the second is rounding.
const DOUBTFUL: f64 = 1e-6;
const NEGLIGIBLE: f64 = 1e-20;

/// Fits `model`, which is least squares of one target.
pub(super) fn fit(model: &LinearModel, shards: &impl Dataset, mut run: Run<'_>) -> Result<Fit> {
    let mut gathered = None;
    shards.for_each_task(model, &mut run, |problem, rows, run| {
        gathered = Some((table(rows, &problem.survey, run)?, problem.survey.clone()));
        Ok(())
    })?;
    let ((x, y), survey) = gathered.expect("one target is one task");
    let settings = Settings { time_limit: run.seconds_left(), ..run.settings.clone() };
    let model = LinearModel { intercept: false, average: false, ..model.clone() };
    let Fit { mut predictor, mut solution } = model.fit(&Data::new(&x, &y), &settings)?;
    predictor.intercepts[0] = survey.offsets[0] - dot(&survey.centers, &predictor.coefficients);
    solution.splitting.insert_str(0, "The shards sent their Gram matrices. ");
    Ok(Fit { predictor, solution })
}

/// `X` and `y`, with about as many rows as columns, for which `|Xw - y|² / 2` is the loss of `rows`.
fn table(
    rows: &dyn Rows,
    survey: &Survey,
    run: &mut Run<'_>,
) -> Result<(Matrix<'static>, Vec<f64>)> {
    let order = survey.centers.len();
    let sizes: Vec<f64> = survey.squares[..order].iter().map(|square| square.sqrt()).collect();
    let over = |value: f64, j: usize| if sizes[j] > 0.0 { value / sizes[j] } else { 0.0 };
    // If a limit cuts this short, the fit that follows ends on it too.
    let gram = gram(rows, order, run).unwrap_or_else(|| vec![0.0; order * order]);
    let mut eigen = SymmetricEigen::default();
    eigen.decompose(order, Vectors::Find, |out| {
        (0..gram.len()).for_each(|at| out[at] = over(over(gram[at], at % order), at / order));
        out.iter_mut().step_by(order + 1).for_each(|diagonal| *diagonal = 1.0);
    })?;
    let (mut values, mut vectors) = (eigen.values().to_vec(), eigen.vectors().to_vec());
    let count = values.partition_point(|&value| value < DOUBTFUL);
    if count > 0 {
        // `X'(Xv)` keeps the digits of a small `Xv`, which `(X'X)v` has lost.
        let doubtful = vectors[..count * order].to_vec();
        let scaled: Vec<f64> =
            (0..doubtful.len()).map(|at| over(doubtful[at], at % order)).collect();
        let (mut loss, mut products) = (rows.smooth(), vec![0.0; scaled.len()]);
        loss.select(&(0..order).collect::<Vec<_>>());
        loss.hessian_product(&scaled, &mut products);
        let [doubtful, scaled, products] =
            [&doubtful, &scaled, &products].map(|entries| View::columns(entries, order, count));
        eigen.decompose(count, Vectors::Find, |out| {
            let out = ViewMut::columns(out, count, count);
            product::multiply(out, Write::Replace, 1.0, scaled.transposed(), products);
        })?;
        values[..count].copy_from_slice(eigen.values());
        let out = ViewMut::columns(&mut vectors[..count * order], order, count);
        let rotation = View::columns(eigen.vectors(), count, count);
        product::multiply(out, Write::Replace, 1.0, doubtful, rotation);
    }
    let descent: Vec<f64> = (0..order).map(|j| over(-survey.gradient[j], j)).collect();
    let (mut x, mut y) = (Vec::new(), Vec::new());
    for (&value, vector) in values.iter().zip(vectors.chunks(order.max(1))) {
        if value > NEGLIGIBLE {
            x.extend(vector.iter().zip(&sizes).map(|(entry, size)| value.sqrt() * entry * size));
            y.push(dot(vector, &descent) / value.sqrt());
        }
    }
    // A last row of zeros holds what no coefficients explain.
    y.push((2.0 * survey.value.exact - dot(&y, &y)).max(0.0).sqrt());
    x.resize(y.len() * order, 0.0);
    Ok((Dense::new(y.len(), order, Layout::RowMajor, x)?.into(), y))
}
