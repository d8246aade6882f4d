//! The way from the user's data to the scaled model.

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::{Entries, Kkt, KktMethod, Layout, Matrix, MatrixFree, Sparse, vector};

use super::Qp;
use super::kernel::Data;
use super::model::{Model, Unscaled};
use super::rows::{Bounds, Rows};
use crate::hessian::{self, Curvature};
use crate::operators::Operator;
use crate::{Error, Result};

/// The dense solver is refused beyond this many entries, which take 8 GB a copy.
const LARGEST_DENSE: usize = 1_000_000_000;

pub(super) fn checked_bounds(problem: &Qp<'_>) -> Result<Bounds> {
    problem.validate()?;
    let given = [&problem.l, &problem.u, &problem.lb, &problem.ub].map(|side| side.as_deref());
    let mut bounds = Bounds::free(problem.rows(), problem.q.len());
    bounds.check(given, problem)?;
    bounds.set(given);
    Ok(bounds)
}

/// The whole Hessian of the minimisation, the general rows, and where the rows went.
pub(super) fn matrices(
    problem: &Qp<'_>,
    fold: bool,
) -> Result<(Matrix<'static>, Matrix<'static>, Rows)> {
    let n = problem.q.len();
    if problem.method == Some(KktMethod::Dense) && n * (n + problem.rows()) > LARGEST_DENSE {
        return Err(Error::invalid(format!(
            "the dense solver takes at most {LARGEST_DENSE} entries in P and A together"
        )));
    }
    let zeros = |rows| Matrix::from(Sparse::zeros(rows, n, Layout::RowMajor));
    let p = match &problem.p {
        Some(p) => hessian::of_minimum(&well_stored(p), problem.maximize)?,
        None => zeros(n),
    };
    let fold = fold || n == 0;
    let (rows, a) = match &problem.a {
        Some(a) => Rows::split(&well_stored(a), fold)?,
        None => Rows::split(&zeros(problem.rows()), false)?,
    };
    Ok((p, a, rows))
}

/// The matrix in the storage that makes the later passes over it quickest.
fn well_stored<'a>(matrix: &'a Matrix<'_>) -> Matrix<'a> {
    let size = matrix.rows() * matrix.cols();
    match matrix {
        Matrix::Sparse(_) if size <= 4 * matrix.values().len() => {
            matrix.to_dense(Layout::RowMajor).into()
        }
        Matrix::Dense(dense) if size > 8 * vector::count_nonzero(dense.values()) + 1000 => {
            Sparse::from_dense(dense).into()
        }
        _ => matrix.view(),
    }
}

/// Stores both matrices as the linear solver will want them: dense, or without their zeros.
pub(super) fn compact(
    p: Matrix<'static>,
    a: Matrix<'static>,
    method: Option<KktMethod>,
) -> (Matrix<'static>, Matrix<'static>) {
    let entries = |matrix: &Matrix<'_>| vector::count_nonzero(matrix.values());
    let dense = || Kkt::prefers_dense(a.cols(), a.rows(), entries(&p), entries(&a));
    if method == Some(KktMethod::Dense) || (method != Some(KktMethod::Sparse) && dense()) {
        let dense = |matrix: Matrix<'static>| match matrix {
            Matrix::Sparse(_) => matrix.to_dense(Layout::RowMajor).into_owned().into(),
            dense => dense,
        };
        return (dense(p), dense(a));
    }
    let sparse = |matrix: Matrix<'static>| match matrix {
        Matrix::Dense(dense) => Sparse::from_dense(&dense).into(),
        sparse => sparse,
    };
    (sparse(p), sparse(a))
}

/// Builds the scaled model.
pub(super) fn prepare(data: &Data<'_>, run: &mut Run<'_>) -> std::result::Result<Model, Halt> {
    let &Data { problem, q, bounds, ref ranks } = data;
    let (p, a, rows) = ranks.agree(matrices(problem, !run.settings.textbook))?;
    let (p, a) = match (&problem.p_operator, &problem.a_operator) {
        // Every process must store `P` alike, whatever its own rows are.
        _ if ranks.is_split() => {
            (compact(p, Sparse::zeros(0, q.len(), Layout::RowMajor).into(), None).0, a)
        }
        (None, None) => compact(p, a, problem.method),
        _ => (p, a),
    };
    let entries = |name, operator: Option<Operator>, is_symmetric, matrix| match operator {
        Some(operator) => Entries::Free(MatrixFree::new(name, operator, is_symmetric)),
        None => Entries::Stored(matrix),
    };
    let sense = if problem.maximize { -1.0 } else { 1.0 };
    let p = entries("P", problem.p_operator.clone().map(|p| p.scaled(sense)), true, p);
    let a = entries("A", problem.a_operator.clone(), false, a);
    let seeks_margin = !ranks.any(bounds.has_equality());
    let curvature = run.timed(
        |profile| &mut profile.checks,
        |run| {
            // Processes that stopped at different moments would no longer be in step.
            let stop = &mut || !ranks.is_split() && run.wants_to_stop();
            match &p {
                Entries::Stored(p) => hessian::curvature(p, seeks_margin, stop),
                Entries::Free(p) => hessian::curvature_by_products(p, stop),
            }
        },
    );
    let mut definiteness = [ranks.agree(match curvature {
        Ok(Curvature::AtLeast(fraction)) => Ok(fraction),
        Ok(Curvature::Negative(at)) => {
            Err(hessian::not_convex(at, problem.names.as_deref(), problem.maximize))
        }
        Err(splitsolve_linalg::Error::Stopped) => return Err(run.stopped()),
        Err(other) => Err(other.into()),
    })?];
    ranks.min(&mut definiteness);
    let ([definiteness], constant) = (definiteness, problem.constant);
    let data = Unscaled { p, a, rows, q, bounds, constant, sense, definiteness, ranks };
    Ok(Model::new(data, ranks.method(problem.method)?, run)?)
}
