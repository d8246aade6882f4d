//! Functions of the eigenvalues of a symmetric matrix.

use splitsolve_linalg::Cholesky;
use splitsolve_linalg::product::{Write, mirror_lower};
use splitsolve_linalg::spectral::{SymmetricEigen, Vectors};
use splitsolve_linalg::vector::norm2;

use super::function::indicator;
use super::scalar::negative_log_prox;
use super::shape::require_shape;
use super::{Function, Objective, Properties, Step, Workspace};
use crate::Result;

/// `-log det X`, on symmetric positive definite matrices.
pub fn negative_log_det() -> Result<Objective> {
    Ok(Objective::new(NegativeLogDet))
}

struct NegativeLogDet;

impl Function for NegativeLogDet {
    fn name(&self) -> String {
        "NegativeLogDet".into()
    }

    fn properties(&self) -> Properties {
        Properties::CONVEX.logarithmic().costly()
    }

    fn value(&self, x: &[f64], work: &mut Workspace) -> Result<f64> {
        let (order, mut factor, mut asymmetry) = (work.shape()[0], Cholesky::default(), 0.0);
        if factor.factorize(order, |matrix| asymmetry = symmetrize(x, order, matrix)).is_err() {
            return Ok(f64::INFINITY);
        }
        let log_root: f64 = factor.lower().iter().step_by(order + 1).map(|pivot| pivot.ln()).sum();
        Ok(indicator(asymmetry, norm2(x)) - 2.0 * log_root)
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        let (eigen, _) = decompose_symmetric(v, Vectors::Find, work)?;
        let all = 0..eigen.values().len();
        let raised = |value| negative_log_prox(value, step.at(0));
        x.copy_from_slice(eigen.rebuild(Write::Replace, all, raised));
        mirror_lower(x, v.len().isqrt());
        Ok(())
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        require_square("NegativeLogDet", shape)
    }
}

pub(super) fn require_square(name: &str, shape: &[usize]) -> Result<()> {
    require_shape(name, shape, matches!(shape, [rows, cols] if rows == cols), "a square matrix")
}

/// Decomposes the symmetric part of the square matrix `x`. Also returns the largest entry of the
/// other part.
pub(super) fn decompose_symmetric<'a>(
    x: &[f64],
    vectors: Vectors,
    work: &'a mut Workspace,
) -> Result<(&'a mut SymmetricEigen, f64)> {
    let (order, mut asymmetry) = (work.shape()[0], 0.0_f64);
    let eigen: &mut SymmetricEigen = work.keep();
    eigen.decompose(order, vectors, |matrix| asymmetry = symmetrize(x, order, matrix))?;
    Ok((eigen, asymmetry))
}

/// Writes the lower triangle of the symmetric part of `x`, and returns the other's largest entry.
fn symmetrize(x: &[f64], order: usize, lower: &mut [f64]) -> f64 {
    let mut asymmetry = 0.0_f64;
    for j in 0..order {
        for i in j..order {
            lower[j * order + i] = (x[j * order + i] + x[i * order + j]) / 2.0;
            asymmetry = asymmetry.max((x[j * order + i] - lower[j * order + i]).abs());
        }
    }
    asymmetry
}
