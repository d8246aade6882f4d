//! Quadratic programs.

mod kept;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use splitsolve::Settings;
use splitsolve::formats::Problem;
use splitsolve::linalg::Storage;
use splitsolve::qp::{self, Qp};

use crate::errors::exception;
use crate::program::{self, Coefficients};
use crate::result::PyResultObject;
use crate::{arrays, settings, solving};

/// An argument that may be left out or `None`.
pub(crate) type Optional<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// Adds this area's names to its submodule of `_native`.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(solve_qp, module)?)?;
    module.add_function(wrap_pyfunction!(solve_qp_batch, module)?)?;
    module.add_class::<kept::KeptQp>()
}

/// Bounds, of which one number stands for all `len`. In a list, `None` is no bound.
pub(crate) fn bounds(
    value: Optional<'_, '_>,
    name: &str,
    len: usize,
) -> PyResult<Option<Storage<'static, f64>>> {
    let Some(value) = value.filter(|value| !value.is_none()) else { return Ok(None) };
    let entries = match value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        true => {
            let missing = if name.starts_with('l') { f64::NEG_INFINITY } else { f64::INFINITY };
            match value.extract::<Vec<Option<f64>>>() {
                Ok(sides) => {
                    sides.iter().map(|side| side.unwrap_or(missing)).collect::<Vec<_>>().into()
                }
                Err(_) => arrays::vector(value, name)?,
            }
        }
        false => arrays::vector(value, name)?,
    };
    let is_number = entries.len() == 1 && value.len().is_err();
    Ok(Some(if is_number { vec![entries[0]; len].into() } else { entries }))
}

/// The problem made of `P`, `q`, `A`, `l`, `u`, `lb` and `ub`.
fn problem([p, q, a, l, u, lb, ub]: [Optional<'_, '_>; 7]) -> PyResult<Qp<'static>> {
    let (p, mut a) = (Coefficients::of(p, "P")?, Coefficients::of(a, "A")?);
    let q = match (q.filter(|q| !q.is_none()), p.shape().or(a.shape())) {
        (Some(q), _) => arrays::vector(q, "q")?,
        (None, Some((_, cols))) => vec![0.0; cols].into(),
        (None, None) => return Err(PyValueError::new_err("at least one of P, q and A is needed")),
    };
    // An empty list has no columns to count.
    a.matrix.take_if(|a| a.rows() == 0 && a.cols() == 0);
    let (rows, variables) = (a.shape().map_or(0, |(rows, _)| rows), q.len());
    let (l, u) = (bounds(l, "l", rows)?, bounds(u, "u", rows)?);
    let (lb, ub) = (bounds(lb, "lb", variables)?, bounds(ub, "ub", variables)?);
    let (p_operator, a_operator) = (p.operator, a.operator);
    Ok(Qp { p: p.matrix, a: a.matrix, p_operator, a_operator, l, u, lb, ub, ..Qp::new(q) })
}

/// Minimise `x'Px / 2 + q'x + constant` subject to `l <= Ax <= u` and `lb <= x <= ub`.
///
/// `P` is symmetric, one triangle of a symmetric matrix, or `None`. `P` and `A` may be
/// matrix-free operators. With `comm`, each MPI rank passes its own rows of `A`, `l` and `u`, and
/// all pass the same other arguments. A run resumes from `checkpoint` if that file exists, and
/// keeps it current. The other keywords are the settings.
#[pyfunction]
#[pyo3(signature = (P, q, A=None, l=None, u=None, *, lb=None, ub=None, constant=None, linear_solver=None, comm=None, checkpoint=None, **keywords))]
#[expect(non_snake_case, clippy::too_many_arguments, reason = "the Python signature")]
fn solve_qp<'py>(
    py: Python<'py>,
    P: Optional<'_, 'py>,
    q: Optional<'_, 'py>,
    A: Optional<'_, 'py>,
    l: Optional<'_, 'py>,
    u: Optional<'_, 'py>,
    lb: Optional<'_, 'py>,
    ub: Optional<'_, 'py>,
    constant: Optional<'_, 'py>,
    linear_solver: Optional<'_, 'py>,
    comm: Optional<'_, 'py>,
    checkpoint: Optional<'_, 'py>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<PyResultObject> {
    let build = || {
        let (constant, method) = (program::constant(constant)?, program::method(linear_solver)?);
        Ok(Problem::Qp(Qp { constant, method, ..problem([P, q, A, l, u, lb, ub])? }))
    };
    program::solve(py, [comm, checkpoint], keywords, build)
}

/// Solve a list of `(P, q, A, l, u)` in parallel, and return the results in the same order.
///
/// A problem with bad data has its `ValueError` in its place, so the others are not lost.
#[pyfunction]
#[pyo3(signature = (problems, **keywords))]
fn solve_qp_batch<'py>(
    problems: &Bound<'py, PyAny>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (py, settings) = (problems.py(), settings::parse(keywords)?);
    // An operator holds its Python object weakly, and `problems` may be a generator.
    let (mut valid, mut refusals, mut alive) = (Vec::new(), Vec::new(), Vec::new());
    for item in problems.try_iter()? {
        let parts: PyResult<Vec<_>> = item?.try_iter().and_then(Iterator::collect);
        alive.extend(parts.iter().flatten().cloned());
        let qp = parts.and_then(|parts| match parts.len() {
            2..=5 => problem(std::array::from_fn(|at| parts.get(at))),
            len => Err(PyValueError::new_err(format!("it has {len} parts, not (P, q, A, l, u)"))),
        });
        refusals.push(qp.map(|qp| valid.push(qp)).err());
    }
    let solve = |settings: &Settings| Ok(qp::solve_batch(&valid, settings));
    let mut solved = solving::detached(py, settings, solve)?.into_iter();
    let outcomes = refusals.into_iter().filter_map(|refusal| match refusal {
        Some(error) => Some(Err(error)),
        None => solved.next().map(|outcome| outcome.map_err(exception)),
    });
    let to_python = |(index, outcome): (usize, PyResult<_>)| match outcome {
        Ok(solution) => Ok(Bound::new(py, solving::conclude(py, solution)?)?.into_any()),
        Err(error) if error.is_instance_of::<PyValueError>(py) => {
            let named = PyValueError::new_err(format!("problem {index}: {}", error.value(py)));
            Ok(named.into_value(py).into_bound(py).into_any())
        }
        Err(other) => Err(other),
    };
    outcomes.enumerate().map(to_python).collect()
}
