//! The keyword arguments that every solve call takes.

use std::ops::ControlFlow;
use std::sync::Arc;

use numpy::{PyArray1, PyUntypedArray};
use pyo3::exceptions::{PyStopIteration, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use splitsolve::engine::{Callback, Iterate};
use splitsolve::{Settings, WarmStart};

use crate::arrays;
use crate::errors::exception;
use crate::result::{PyResultObject, TRACE_COLUMNS};

/// The default settings, overridden by `keywords`.
pub(crate) fn parse(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Settings> {
    overlay(Settings::default(), keywords)
}

/// The settings of a problem that is kept between solves.
pub(crate) struct KeptSettings {
    /// All but the callback, which the garbage collector could not see here.
    pub(crate) parsed: Settings,
    /// As they were given. Its owner shows it to the garbage collector.
    pub(crate) keywords: Py<PyDict>,
    has_callback: bool,
}

impl KeptSettings {
    pub(crate) fn new(py: Python<'_>, keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let copy = keywords.map_or_else(|| Ok(PyDict::new(py)), |given| given.copy())?;
        let mut parsed = parse(keywords)?;
        let has_callback = parsed.callback.take().is_some();
        Ok(Self { parsed, keywords: copy.unbind(), has_callback })
    }

    /// Those of the next solve. The problem's own warm start is for its first.
    pub(crate) fn next(
        &mut self,
        py: Python<'_>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Settings> {
        let mut settings = self.parsed.clone();
        if self.has_callback {
            let function = self.keywords.bind(py).get_item("callback")?;
            settings.callback = function.as_ref().map(callback).transpose()?;
        }
        let settings = overlay(settings, keywords)?;
        self.parsed.warm_start = None;
        Ok(settings)
    }
}

/// `settings`, overridden by `keywords`.
fn overlay(mut settings: Settings, keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Settings> {
    for (name, value) in keywords.into_iter().flatten() {
        let name: &str = name.extract()?;
        let given = (!value.is_none()).then_some(&value);
        match name {
            "tol" => settings.tol = typed(name, &value)?,
            "max_iter" if given.is_none() => settings.max_iter = Settings::AUTOMATIC_MAX_ITER,
            "max_iter" => settings.max_iter = count(name, &value)?,
            "time_limit" => settings.time_limit = typed(name, &value)?,
            "threads" => settings.threads = given.map(|value| count(name, value)).transpose()?,
            "rho" => settings.rho = typed(name, &value)?,
            "adaptive_rho" => settings.adaptive_rho = value.is_truthy()?,
            "relaxation" => settings.relaxation = typed(name, &value)?,
            "accelerate" => settings.accelerate = given.map(|v| v.is_truthy()).transpose()?,
            "scale" => settings.scale = value.is_truthy()?,
            "polish" => settings.polish = value.is_truthy()?,
            "textbook" => settings.textbook = value.is_truthy()?,
            "verbose" => settings.verbose = value.is_truthy()?,
            "warm_start" => settings.warm_start = given.map(warm_start).transpose()?.flatten(),
            "callback" => settings.callback = given.map(callback).transpose()?,
            _ => {
                return Err(PyTypeError::new_err(format!(
                    "unknown setting '{name}'; the settings are tol, max_iter, time_limit, \
                     threads, rho, adaptive_rho, relaxation, accelerate, scale, polish, textbook, \
                     warm_start, verbose and callback"
                )));
            }
        }
    }
    settings.validate().map_err(exception)?;
    Ok(settings)
}

pub(crate) fn typed<'py, T: FromPyObjectOwned<'py>>(
    name: &str,
    value: &Bound<'py, PyAny>,
) -> PyResult<T> {
    value
        .extract()
        .map_err(|_| PyTypeError::new_err(format!("{name} must be a number, not {value:?}")))
}

/// A count. People write large ones as `1e6`, so a whole float is one too.
fn count(name: &str, value: &Bound<'_, PyAny>) -> PyResult<usize> {
    let number: f64 = typed(name, value)?;
    if !(number >= 1.0) || number.floor() != number {
        let message = format!("{name} must be a whole number of at least 1, not {value}");
        return Err(PyValueError::new_err(message));
    }
    Ok(number as usize)
}

/// An earlier result, `x` or `(x, y)`. A result that holds no point means a cold start.
fn warm_start(value: &Bound<'_, PyAny>) -> PyResult<Option<WarmStart>> {
    if let Ok(result) = value.cast::<PyResultObject>() {
        let start = result.get().solution.warm_start();
        return Ok(start.x.iter().all(|x| x.is_finite()).then_some(start));
    }
    let entries = |value: &Bound<'_, PyAny>, name| {
        let (entries, _) = arrays::array(value, name)?;
        splitsolve::validate::finite(name, &entries).map_err(exception)?;
        PyResult::Ok(entries.to_vec())
    };
    // A list of two lists is a matrix-shaped `x`; a tuple of vectors or a list of arrays is a pair.
    let is_pair = value.len().is_ok_and(|len| len == 2)
        && match value.cast::<PyList>() {
            Ok(list) => list.get_item(0)?.is_instance_of::<PyUntypedArray>(),
            Err(_) => value.is_instance_of::<PyTuple>() && value.get_item(0)?.len().is_ok(),
        };
    let (x, y) = match is_pair {
        true => (value.get_item(0)?, Some(value.get_item(1)?).filter(|y| !y.is_none())),
        false => (value.clone(), None),
    };
    let y = y.map(|y| entries(&y, "warm_start y")).transpose()?;
    Ok(Some(WarmStart { x: entries(&x, "warm_start x")?, y, z: None }))
}

/// Wraps a Python callable, which stops the run by returning `True` or raising `StopIteration`.
fn callback(function: &Bound<'_, PyAny>) -> PyResult<Callback> {
    if !function.is_callable() {
        return Err(PyTypeError::new_err(format!("callback must be callable, not {function:?}")));
    }
    let function = function.clone().unbind();
    Ok(Arc::new(move |iterate| {
        let stop = Python::attach(|py| match function.call1(py, (describe(py, iterate)?,)) {
            Ok(answer) => Ok(answer.extract(py).unwrap_or(false)),
            Err(error) if error.is_instance_of::<PyStopIteration>(py) => Ok(true),
            Err(error) => Err(error),
        })?;
        Ok(if stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }))
}

/// The callback's argument: `x`, and the columns of the trace as attributes.
fn describe<'py>(py: Python<'py>, iterate: &Iterate<'_>) -> PyResult<Bound<'py, PyAny>> {
    let fields = PyDict::new(py);
    fields.set_item("iteration", iterate.point.iteration)?;
    for (name, read) in TRACE_COLUMNS {
        fields.set_item(name, read(&iterate.point))?;
    }
    fields.set_item("x", PyArray1::from_slice(py, iterate.x))?;
    py.import("types")?.getattr("SimpleNamespace")?.call((), Some(&fields))
}
