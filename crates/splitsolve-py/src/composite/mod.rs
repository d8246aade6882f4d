//! Functions, operators and composite problems.

mod functions;
mod library;
mod operators;
mod stepper;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitsolve::composite::{self, Constraint, LinearSolver};

pub(crate) use functions::objective;
pub(crate) use operators::PyOperator;

use splitsolve::functions::Parameter;

use crate::errors::exception;
use crate::result::PyResultObject;
use crate::{arrays, settings, solving};

/// Adds this area's names to its submodule of `_native`.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<functions::PyObjective>()?;
    module.add_class::<operators::PyOperator>()?;
    module.add_class::<stepper::PyStepper>()?;
    module.add_function(wrap_pyfunction!(library::function, module)?)?;
    module.add_function(wrap_pyfunction!(minimize, module)?)?;
    module.add_function(wrap_pyfunction!(admm, module)?)
}

#[pyfunction]
fn minimize(
    f: &Bound<'_, PyAny>,
    shape: Option<Vec<usize>>,
    keywords: &Bound<'_, PyDict>,
) -> PyResult<PyResultObject> {
    let by = linear_solver(keywords)?;
    let (objective, settings) = (objective(f, "the objective")?, settings::parse(Some(keywords))?);
    solving::solve(f.py(), settings, |settings| {
        composite::minimize_by(by, &objective, shape.as_deref(), settings)
    })
}

#[pyfunction]
fn admm(
    f: &Bound<'_, PyAny>,
    g: &Bound<'_, PyAny>,
    a: Option<operators::PyOperator>,
    b: Option<operators::PyOperator>,
    c: Option<&Bound<'_, PyAny>>,
    shape: Option<Vec<usize>>,
    keywords: &Bound<'_, PyDict>,
) -> PyResult<PyResultObject> {
    let (f, g) = (objective(f, "f")?, objective(g, "g")?);
    let (constraint, by) = (constraint(a, b, c, shape)?, linear_solver(keywords)?);
    solving::solve(keywords.py(), settings::parse(Some(keywords))?, |settings| {
        composite::admm_by(by, &f, &g, &constraint, settings)
    })
}

/// Takes the keyword `linear_solver` out of `keywords`, which leaves the settings.
fn linear_solver(keywords: &Bound<'_, PyDict>) -> PyResult<Option<LinearSolver>> {
    let value = keywords.call_method1("pop", ("linear_solver", None::<&str>))?;
    match value.extract::<Option<String>>().as_ref().map(Option::as_deref) {
        Ok(None) => Ok(None),
        Ok(Some("factor")) => Ok(Some(LinearSolver::Factor)),
        Ok(Some("linearized")) => Ok(Some(LinearSolver::Linearized)),
        _ => Err(PyValueError::new_err(format!(
            "linear_solver must be 'factor', 'linearized' or None, not {}",
            value.repr()?
        ))),
    }
}

fn constraint(
    a: Option<operators::PyOperator>,
    b: Option<operators::PyOperator>,
    c: Option<&Bound<'_, PyAny>>,
    shape: Option<Vec<usize>>,
) -> PyResult<Constraint> {
    let c = c.map(|c| arrays::array(c, "c")).transpose()?;
    let c = c.map(|(c, shape)| Parameter::array(&c, &shape)).transpose().map_err(exception)?;
    Ok(Constraint { a: a.map(|a| a.0), b: b.map(|b| b.0), c, shape })
}
