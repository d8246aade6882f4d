//! Cone programs.

pub(crate) mod cones;
mod kept;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitsolve::conic::Conic;
use splitsolve::formats::Problem;
use splitsolve::{Layout, Sparse};

use crate::arrays;
use crate::program::{self, Coefficients};
use crate::qp::{Optional, bounds};
use crate::result::PyResultObject;

/// Adds this area's names to its submodule of `_native`.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(solve_conic, module)?)?;
    module.add_class::<kept::KeptConic>()
}

/// The problem made of these arguments. What is `None` is zero or absent.
fn problem(
    [p, q, a, b, lb, ub, constant, linear_solver]: [Optional<'_, '_>; 8],
    cones: Optional<'_, '_>,
) -> PyResult<Conic<'static>> {
    let (p, mut a) = (Coefficients::of(p, "P")?, Coefficients::of(a, "A")?);
    // An empty list has no columns to count.
    a.matrix.take_if(|a| a.rows() == 0 && a.cols() == 0);
    let vector = |value: Optional<'_, '_>, name, len| {
        value.map_or_else(|| Ok(vec![0.0; len].into()), |value| arrays::vector(value, name))
    };
    let q = vector(q, "q", p.shape().or(a.shape()).map_or(0, |(_, cols)| cols))?;
    let (rows, cols) = a.shape().unwrap_or((0, q.len()));
    let matrix = a.matrix.unwrap_or_else(|| Sparse::zeros(rows, cols, Layout::RowMajor).into());
    let b = vector(b, "b", rows)?;
    Ok(Conic {
        p: p.matrix,
        p_operator: p.operator,
        a_operator: a.operator,
        lb: bounds(lb, "lb", q.len())?,
        ub: bounds(ub, "ub", q.len())?,
        constant: program::constant(constant)?,
        method: program::method(linear_solver)?,
        ..Conic::new(q, matrix, b, cones.map(cones::extract).transpose()?.unwrap_or_default())
    })
}

/// Minimise `x'Px / 2 + q'x + constant` subject to `Ax + s = b`, with `s` in the cones.
///
/// `cones` is a list from `splitsolve.cones`, which take the rows in turn. `lb` and `ub` bound the
/// variables. `P` and `A` may be matrix-free operators. With `comm`, each MPI rank passes its own rows
/// of `A` and `b` with their cones, and all pass the same other arguments. A run resumes from
/// `checkpoint` if that file exists, and keeps it current. The other keywords are the settings.
#[pyfunction]
#[pyo3(signature = (P, q, A, b, cones, *, lb=None, ub=None, constant=None, linear_solver=None, comm=None, checkpoint=None, **keywords))]
#[expect(non_snake_case, clippy::too_many_arguments, reason = "the Python signature")]
fn solve_conic<'py>(
    py: Python<'py>,
    P: Optional<'_, 'py>,
    q: Optional<'_, 'py>,
    A: Optional<'_, 'py>,
    b: Optional<'_, 'py>,
    cones: Optional<'_, 'py>,
    lb: Optional<'_, 'py>,
    ub: Optional<'_, 'py>,
    constant: Optional<'_, 'py>,
    linear_solver: Optional<'_, 'py>,
    comm: Optional<'_, 'py>,
    checkpoint: Optional<'_, 'py>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<PyResultObject> {
    let build =
        || problem([P, q, A, b, lb, ub, constant, linear_solver], cones).map(Problem::Conic);
    program::solve(py, [comm, checkpoint], keywords, build)
}
