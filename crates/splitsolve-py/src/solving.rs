//! Running a solve without the GIL, with Ctrl-C and warnings.

use std::ffi::CString;
use std::sync::{Arc, OnceLock};
use std::thread;

use pyo3::PyClass;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::pyclass::boolean_struct::False;
use splitsolve::{Settings, Solution, Status};

use crate::errors::{ConvergenceWarning, exception};
use crate::result::PyResultObject;

/// Runs `work` without the GIL, and raises what a signal handler raised meanwhile.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    mut settings: Settings,
    work: impl FnOnce(&Settings) -> splitsolve::Result<T> + Send,
) -> PyResult<T> {
    let raised = Arc::new(OnceLock::new());
    let (caller, slot) = (thread::current().id(), raised.clone());
    settings.interrupt = Some(Arc::new(move || {
        // Python runs signal handlers only on its main thread; other threads read the outcome.
        if slot.get().is_none()
            && thread::current().id() == caller
            && let Err(error) = Python::attach(|py| py.check_signals())
        {
            _ = slot.set(error);
        }
        slot.get().is_some()
    }));
    let outcome = py.detach(|| work(&settings));
    match raised.get() {
        Some(error) => Err(error.clone_ref(py)),
        None => outcome.map_err(exception),
    }
}

/// Takes sole use of an object that solves without the GIL, or says why it cannot be had.
pub(crate) fn exclusive<'py, T: PyClass<Frozen = False>>(
    object: &Bound<'py, T>,
) -> PyResult<PyRefMut<'py, T>> {
    object.try_borrow_mut().map_err(|_| {
        PyRuntimeError::new_err(format!(
            "this {} is being solved; give each thread its own, and leave it alone in a callback",
            <T as PyClass>::NAME
        ))
    })
}

/// Runs a solve with [`detached`] and wraps its solution with [`conclude`].
pub(crate) fn solve(
    py: Python<'_>,
    settings: Settings,
    work: impl FnOnce(&Settings) -> splitsolve::Result<Solution> + Send,
) -> PyResult<PyResultObject> {
    conclude(py, detached(py, settings, work)?)
}

/// Wraps a solution for Python, with a warning if it ended on a limit.
pub(crate) fn conclude(py: Python<'_>, solution: Solution) -> PyResult<PyResultObject> {
    let Solution { status, iterations, primal_residual, dual_residual, .. } = solution;
    if matches!(status, Status::IterationLimit | Status::TimeLimit | Status::NumericalFailure) {
        let message = format!(
            "the run ended with status {status} after {iterations} iterations (primal residual \
             {primal_residual:.1e}, dual residual {dual_residual:.1e}); the result holds its best \
             point"
        );
        warn(py, message)?;
    }
    Ok(solution.into())
}

/// Warns that a run ended on a limit, at the user's own line. An estimator's warning is also
/// scikit-learn's, which the rest of the package must not import.
pub(crate) fn warn(py: Python<'_>, message: String) -> PyResult<()> {
    const ESTIMATORS: &str = "splitsolve.estimators";
    let frame_at = py.import("sys")?.getattr("_getframe")?;
    let module = |depth: i32| -> PyResult<String> {
        frame_at.call1((depth,))?.getattr("f_globals")?.get_item("__name__")?.extract()
    };
    let ours: Vec<String> = (0..)
        .map_while(|depth| module(depth).ok().filter(|name| name.starts_with("splitsolve.")))
        .collect();
    let class = match ours.iter().any(|name| name.starts_with(ESTIMATORS)) {
        true => py.import(ESTIMATORS)?.getattr("ConvergenceWarning")?,
        false => py.get_type::<ConvergenceWarning>().into_any(),
    };
    PyErr::warn(py, &class, &CString::new(message)?, 1 + ours.len() as i32)
}
