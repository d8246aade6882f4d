//! Errors and warnings across the language boundary.

use pyo3::exceptions::{PyOSError, PyRuntimeError, PyUserWarning, PyValueError};
use pyo3::prelude::*;
use splitsolve::Error;

pyo3::create_exception!(
    splitsolve,
    ConvergenceWarning,
    PyUserWarning,
    "A run ended before it reached its tolerance; the result holds its best point."
);

pyo3::create_exception!(
    splitsolve._native,
    NotConvexError,
    PyValueError,
    "A quadratic objective is not convex."
);

/// The exception for a library error. One that the user's Python code raised comes back intact.
pub(crate) fn exception(error: impl Into<Error>) -> PyErr {
    match error.into() {
        Error::External(fault) => match fault.downcast::<PyErr>() {
            Ok(original) => *original,
            Err(other) => PyRuntimeError::new_err(other.to_string()),
        },
        Error::Io { path, source } if source.raw_os_error().is_some() => {
            // Given the number, Python picks the subclass, such as `FileNotFoundError`.
            let reason = source.kind().to_string();
            PyOSError::new_err((source.raw_os_error(), reason, path.into_os_string()))
        }
        Error::NotConvex(message) => NotConvexError::new_err(message),
        other => PyValueError::new_err(other.to_string()),
    }
}
