//! Dense symmetric matrices: how a block forms them, and how they travel.

use splitsolve_core::Run;
use splitsolve_linalg::design::{Design, Selection};
use splitsolve_linalg::operators::{Operator, Structure};
use splitsolve_linalg::vector;

use crate::{Matrix, Result};

/// Adds `K' diag(weights) K` to `out`, in full. `K` is the identity if it is `None`. The sum is left
/// unfinished if the run wants to stop.
pub(super) fn add_gram(
    operator: Option<&Operator>,
    weights: &[f64],
    out: &mut [f64],
    run: &mut Run<'_>,
) -> Result<()> {
    let order = out.len().isqrt();
    let square = operator.map_or(1.0, |operator| operator.factor().powi(2));
    match operator.map_or(Structure::Identity, Operator::structure) {
        Structure::Identity => {
            out.iter_mut().step_by(order + 1).zip(weights).for_each(|(out, w)| *out += square * w);
            Ok(())
        }
        Structure::Matrix(matrix) => {
            let ones = vec![1.0; weights.len()];
            let (design, _) = Design::new(matrix.view(), &ones, false, &ones)?;
            let (all, mut gram) = (Selection::leading(&design, order), vec![0.0; order * order]);
            match all.gram(weights, 0, &mut gram, &mut || run.wants_to_stop()) {
                Ok(()) | Err(splitsolve_linalg::Error::Stopped) => vector::axpy(square, &gram, out),
                Err(error) => return Err(error.into()),
            }
            Ok(())
        }
        _ => add_congruence(operator, out, run, |mut rows| {
            vector::scale_each(weights, &mut rows);
            Ok(rows)
        }),
    }
}

/// The same for `K'MK`, where `multiply` applies `M`.
fn add_congruence(
    operator: Option<&Operator>,
    out: &mut [f64],
    run: &mut Run<'_>,
    mut multiply: impl FnMut(Vec<f64>) -> Result<Vec<f64>>,
) -> Result<()> {
    let mut unit = vec![0.0; out.len().isqrt()];
    for (j, column) in out.chunks_mut(unit.len()).enumerate() {
        if run.wants_to_stop() {
            break;
        }
        unit[j] = 1.0;
        let rows = multiply(image(operator, &unit)?)?;
        vector::axpy(1.0, &pulled_back(operator, &rows)?, column);
        unit[j] = 0.0;
    }
    Ok(())
}

/// The same for `factor K'MK`, with `M` a symmetric `matrix`.
pub(super) fn add_symmetric(
    operator: Option<&Operator>,
    matrix: &Matrix<'_>,
    factor: f64,
    out: &mut [f64],
    run: &mut Run<'_>,
) -> Result<()> {
    add_congruence(operator, out, run, |column| {
        let mut product = vec![0.0; column.len()];
        matrix.multiply(&column, &mut product);
        vector::scale(factor, &mut product);
        Ok(product)
    })
}

/// `Kx`.
pub(super) fn image(operator: Option<&Operator>, x: &[f64]) -> Result<Vec<f64>> {
    let Some(operator) = operator else { return Ok(x.to_vec()) };
    let mut image = vec![0.0; operator.rows()];
    operator.apply(x, &mut image)?;
    Ok(image)
}

/// `K'y`.
fn pulled_back(operator: Option<&Operator>, y: &[f64]) -> Result<Vec<f64>> {
    let Some(operator) = operator else { return Ok(y.to_vec()) };
    let mut pulled = vec![0.0; operator.cols()];
    operator.adjoint(y, &mut pulled)?;
    Ok(pulled)
}

/// The entries on and above the diagonal in this many columns. A matrix travels as those.
pub(super) fn triangle(columns: usize) -> usize {
    columns * (columns + 1) / 2
}

/// Adds the symmetric part of a matrix on these `entries` to the triangle of a larger one.
pub(super) fn pack(matrix: &[f64], entries: &[usize], packed: &mut [f64]) {
    let order = entries.len();
    for (col, &j) in entries.iter().enumerate() {
        for (row, &i) in entries.iter().enumerate().filter(|(_, i)| **i <= j) {
            packed[triangle(j) + i] +=
                0.5 * (matrix[col * order + row] + matrix[row * order + col]);
        }
    }
}

/// The matrix of this order in full.
pub(super) fn unpack(packed: &[f64], order: usize) -> Vec<f64> {
    let entry = |i: usize, j: usize| packed[triangle(i.max(j)) + i.min(j)];
    (0..order * order).map(|at| entry(at / order, at % order)).collect()
}
