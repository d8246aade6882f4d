//! The arguments that QPs and cone programs share: matrices or operators, the method, and ranks.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{PyTraverseError, PyVisit, intern};
use splitsolve::distributed::agree;
use splitsolve::engine::{Reduce, SingleProcess};
use splitsolve::formats::Problem;
use splitsolve::linalg::KktMethod;
use splitsolve::operators::{Operator, Structure};
use splitsolve::{Error, Matrix};

use crate::composite::PyOperator;
use crate::distributed::Communicator;
use crate::errors::exception;
use crate::qp::Optional;
use crate::result::PyResultObject;
use crate::{arrays, settings, solving};

/// An operator that knows its entries is written down if it has at most this many for each row and
/// column, as differences and small stencils do. A matrix scales better and can be factorised.
const MOST_ENTRIES_PER_LANE: usize = 16;

/// `P` or `A`: a matrix, an operator, or neither.
#[derive(Default)]
pub(crate) struct Coefficients {
    pub(crate) matrix: Option<Matrix<'static>>,
    pub(crate) operator: Option<Operator>,
}

impl Coefficients {
    /// The operator holds `value` weakly, so whoever keeps the one must keep the other.
    pub(crate) fn of(value: Optional<'_, '_>, name: &str) -> PyResult<Self> {
        let stored = |matrix| Ok(Self { matrix: Some(matrix), operator: None });
        let Some(value) = value.filter(|value| !value.is_none()) else {
            return Ok(Self::default());
        };
        if let Some(matrix) = arrays::borrow_matrix(value, name)? {
            return stored(matrix);
        }
        if !is_operator(value) {
            return stored(arrays::matrix(value, name)?);
        }
        let checks = value.py().import(intern!(value.py(), "splitsolve._products"))?;
        let PyOperator(operator) = checks.call_method1("checked", (value, name))?.extract()?;
        let (rows, cols) = (operator.rows(), operator.cols());
        if let (Structure::Matrix(matrix), 1.0) = (operator.structure(), operator.factor()) {
            return stored(matrix.clone());
        }
        if operator
            .entry_count()
            .is_some_and(|count| count <= MOST_ENTRIES_PER_LANE * (rows + cols))
            && let Some(entries) = operator.entries()
        {
            return stored(entries.into_owned().into());
        }
        Ok(Self { matrix: None, operator: Some(operator) })
    }

    /// Its rows and columns, if it is given.
    pub(crate) fn shape(&self) -> Option<(usize, usize)> {
        let of_operator = self.operator.as_ref().map(|operator| (operator.rows(), operator.cols()));
        self.matrix.as_ref().map(|matrix| (matrix.rows(), matrix.cols())).or(of_operator)
    }
}

fn is_operator(value: &Bound<'_, PyAny>) -> bool {
    value.hasattr(intern!(value.py(), "matvec")).unwrap_or(false)
}

/// The Python objects behind a kept problem's matrix-free `P` and `A`.
#[derive(Default)]
pub(crate) struct KeptOperators(pub(crate) [Option<Py<PyAny>>; 2]);

impl KeptOperators {
    /// Keeps each of `P` and `A` that became an operator.
    pub(crate) fn keep(&mut self, given: [Optional<'_, '_>; 2], made: [&Option<Operator>; 2]) {
        for ((slot, value), made) in self.0.iter_mut().zip(given).zip(made) {
            if made.is_some() {
                *slot = value.map(|value| value.clone().unbind());
            }
        }
    }

    pub(crate) fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|operator| visit.call(operator))
    }
}

/// The method that `linear_solver` names.
pub(crate) fn method(linear_solver: Optional<'_, '_>) -> PyResult<Option<KktMethod>> {
    let Some(name) = linear_solver.filter(|name| !name.is_none()) else { return Ok(None) };
    match name.extract() {
        Ok("dense") => Ok(Some(KktMethod::Dense)),
        Ok("sparse") => Ok(Some(KktMethod::Sparse)),
        Ok("linearized" | "cg") => Ok(Some(KktMethod::Linearized)),
        _ => Err(PyValueError::new_err(format!(
            "linear_solver must be 'dense', 'sparse', 'linearized', 'cg' or None, not {name:?}"
        ))),
    }
}

pub(crate) fn constant(value: Optional<'_, '_>) -> PyResult<f64> {
    value.map_or(Ok(0.0), |value| settings::typed("constant", value))
}

/// Solves the problem that `build` makes, here or on the ranks of `comm`. What one rank cannot
/// convert fails on all, so that none is left waiting.
pub(crate) fn solve(
    py: Python<'_>,
    [comm, checkpoint]: [Optional<'_, '_>; 2],
    keywords: Option<&Bound<'_, PyDict>>,
    build: impl FnOnce() -> PyResult<Problem>,
) -> PyResult<PyResultObject> {
    let reduce: Arc<dyn Reduce> = match comm {
        Some(comm) => Arc::new(Communicator::new(comm)?),
        None => Arc::new(SingleProcess),
    };
    let path = |path: &Bound<'_, PyAny>| {
        let wrong = |_| PyTypeError::new_err(format!("checkpoint must be a path, not {path:?}"));
        path.extract::<PathBuf>().map_err(wrong)
    };
    let convert = || Ok((build()?, checkpoint.map(path).transpose()?, settings::parse(keywords)?));
    let (problem, checkpoint, mut settings) = together(py, &*reduce, convert())?;
    if comm.is_some() {
        // The other cores have ranks of their own.
        settings.threads.get_or_insert(1);
    }
    solving::solve(py, settings, |settings| {
        problem.solve_on(reduce, checkpoint.as_deref(), settings)
    })
}

/// `outcome`, unless it is an error on some rank. Bad data is then the same `ValueError` on all;
/// any other exception stays as it is on its own rank.
fn together<T>(py: Python<'_>, reduce: &dyn Reduce, outcome: PyResult<T>) -> PyResult<T> {
    if reduce.size() == 1 {
        return outcome;
    }
    let named = |error: &PyErr| format!("rank {} failed: {}", reduce.rank(), error.value(py));
    match (agree(reduce, outcome.as_ref().map(drop).map_err(|e| Error::Invalid(named(e)))), outcome)
    {
        (_, Err(own)) if !own.get_type(py).is(py.get_type::<PyValueError>()) => Err(own),
        (Err(shared), _) => Err(exception(shared)),
        (Ok(_), outcome) => outcome,
    }
}
