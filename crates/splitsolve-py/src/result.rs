//! The Python view of a [`Solution`].

use std::path::PathBuf;

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict};
use splitsolve::engine::TracePoint;
use splitsolve::{Method, Solution, stored};

use crate::errors::exception;
use crate::explain;

type Column = (&'static str, fn(&TracePoint) -> f64);

/// The real-valued columns of the trace.
pub(crate) const TRACE_COLUMNS: [Column; 9] = [
    ("primal_residual", |point| point.primal_residual),
    ("dual_residual", |point| point.dual_residual),
    ("primal_tolerance", |point| point.primal_tolerance),
    ("dual_tolerance", |point| point.dual_tolerance),
    ("gap", |point| point.gap),
    ("gap_tolerance", |point| point.gap_tolerance),
    ("rho", |point| point.rho),
    ("objective", |point| point.objective),
    ("seconds", |point| point.seconds),
];

/// The answer to a problem, and the record of how it was found.
#[pyclass(name = "Result", module = "splitsolve", frozen)]
pub(crate) struct PyResultObject {
    pub(crate) solution: Solution,
    /// `x`, `y` and `z`, made on first use so that indexing them in a loop copies nothing.
    arrays: [PyOnceLock<Py<PyAny>>; 3],
}

impl From<Solution> for PyResultObject {
    fn from(solution: Solution) -> Self {
        Self { solution, arrays: std::array::from_fn(|_| PyOnceLock::new()) }
    }
}

impl PyResultObject {
    /// A block as an array, shaped like the variable when it has as many entries.
    fn block(&self, py: Python<'_>, slot: usize, values: &[f64]) -> PyResult<&Py<PyAny>> {
        self.arrays[slot].get_or_try_init(py, || {
            let (array, shape) = (PyArray1::from_slice(py, values), &self.solution.shape);
            if shape.is_empty() || shape.iter().product::<usize>() != values.len() {
                return Ok(array.into_any().unbind());
            }
            Ok(array.reshape(&shape[..])?.into_any().unbind())
        })
    }
}

fn optional<'py>(py: Python<'py>, values: &[f64]) -> Option<Bound<'py, PyArray1<f64>>> {
    (!values.is_empty()).then(|| PyArray1::from_slice(py, values))
}

fn by_name<'py, 'a>(
    py: Python<'py>,
    names: impl IntoIterator<Item = &'a String>,
    values: &[f64],
) -> PyResult<Bound<'py, PyDict>> {
    pyo3::types::IntoPyDict::into_py_dict(names.into_iter().zip(values), py)
}

#[pymethods]
impl PyResultObject {
    /// Rebuilds a pickled result.
    #[new]
    fn restore(state: &[u8]) -> PyResult<Self> {
        stored::from_bytes::<Solution>(state).map(Self::from).map_err(exception)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(py, &stored::to_bytes(&self.solution).map_err(exception)?),))
    }

    /// The verdict, such as `"solved"`.
    #[getter]
    fn status(&self) -> &'static str {
        self.solution.status.as_str()
    }

    /// Whether the problem is solved and `gap` is a true bound on the objective's error.
    #[getter]
    fn certified(&self) -> bool {
        self.solution.certified
    }

    /// The method that reached the verdict, such as `"admm"`, or `None` after a limit.
    #[getter]
    fn finished_by(&self) -> Option<&'static str> {
        self.solution.finished_by.map(Method::as_str)
    }

    /// The solution.
    #[getter]
    fn x(&self, py: Python<'_>) -> PyResult<&Py<PyAny>> {
        self.block(py, 0, &self.solution.x)
    }

    /// The unscaled multiplier.
    #[getter]
    fn y(&self, py: Python<'_>) -> PyResult<&Py<PyAny>> {
        self.block(py, 1, &self.solution.y)
    }

    /// The second block.
    #[getter]
    fn z(&self, py: Python<'_>) -> PyResult<&Py<PyAny>> {
        self.block(py, 2, &self.solution.z)
    }

    /// A cone program's slack: another name for `z`.
    #[getter]
    fn s(&self, py: Python<'_>) -> PyResult<&Py<PyAny>> {
        self.z(py)
    }

    /// The multipliers of a QP's `lb` and `ub`, or `None`.
    #[getter]
    fn y_bounds<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArray1<f64>>> {
        optional(py, &self.solution.y_bounds)
    }

    /// The objective at `x`.
    #[getter]
    fn objective(&self) -> f64 {
        self.solution.objective
    }

    /// Iterations of ADMM, plus any Newton steps.
    #[getter]
    fn iterations(&self) -> usize {
        self.solution.iterations
    }

    /// The norm of the primal residual.
    #[getter]
    fn primal_residual(&self) -> f64 {
        self.solution.primal_residual
    }

    /// The norm of the dual residual.
    #[getter]
    fn dual_residual(&self) -> f64 {
        self.solution.dual_residual
    }

    /// The duality gap, or NaN where none can be computed.
    #[getter]
    fn gap(&self) -> f64 {
        self.solution.gap
    }

    /// The proof of an infeasible verdict, or `None`.
    #[getter]
    fn certificate<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArray1<f64>>> {
        let Solution { status, certificate, y, .. } = &self.solution;
        // A rank with no rows has no entries of a proof that exists all the same.
        let has_no_rows = *status == splitsolve::Status::PrimalInfeasible && y.is_empty();
        (has_no_rows || !certificate.is_empty()).then(|| PyArray1::from_slice(py, certificate))
    }

    /// `"convex"` or `"heuristic"`.
    #[getter]
    fn guarantee(&self) -> &'static str {
        self.solution.guarantee.as_str()
    }

    /// What the guarantee rests on.
    #[getter]
    fn assumptions(&self) -> Vec<&str> {
        self.solution.assumptions.iter().map(AsRef::as_ref).collect()
    }

    /// What was split, and how each step is solved.
    #[getter]
    fn splitting(&self) -> &str {
        &self.solution.splitting
    }

    /// The checked iterates, as arrays by name.
    #[getter]
    fn trace<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (points, trace) = (self.solution.trace.points(), PyDict::new(py));
        let iterations = points.iter().map(|point| point.iteration as i64);
        trace.set_item("iteration", PyArray1::from_iter(py, iterations))?;
        for (name, read) in TRACE_COLUMNS {
            trace.set_item(name, PyArray1::from_iter(py, points.iter().map(read)))?;
        }
        Ok(trace)
    }

    /// Seconds and counts by step.
    #[getter]
    fn profile<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        explain::plain(py, &self.solution.profile)
    }

    /// `x` by the names of the variables; empty if they have none.
    #[getter]
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        by_name(py, self.solution.names.iter().flat_map(|n| &n.variables), &self.solution.x)
    }

    /// `y` by the names of the constraints; empty if they have none.
    #[getter]
    fn multipliers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        by_name(py, self.solution.names.iter().flat_map(|n| &n.constraints), &self.solution.y)
    }

    /// The value of the variable with this name.
    fn value(&self, name: &str) -> PyResult<f64> {
        self.solution.value(name).ok_or_else(|| PyKeyError::new_err(name.to_owned()))
    }

    /// The multiplier of the constraint with this name.
    fn multiplier(&self, name: &str) -> PyResult<f64> {
        self.solution.multiplier(name).ok_or_else(|| PyKeyError::new_err(name.to_owned()))
    }

    /// What the run's record shows, causes before symptoms. A healthy run has no findings.
    fn diagnose<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        explain::findings(py, &self.solution)
    }

    /// A Matplotlib figure of the residuals, `rho`, the objective and the time by step.
    fn plot<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        explain::figure(py, &self.solution)
    }

    /// Write one self-contained HTML page on the run.
    #[pyo3(signature = (path, title = "splitsolve run"))]
    fn report(&self, py: Python<'_>, path: PathBuf, title: &str) -> PyResult<()> {
        py.detach(|| self.solution.report(path, title)).map_err(exception)
    }

    fn _repr_html_(&self) -> PyResult<String> {
        self.solution.table_html().map_err(exception)
    }

    fn __repr__(&self) -> String {
        let Solution { status, objective, iterations, .. } = self.solution;
        format!("Result(status='{status}', objective={objective:?}, iterations={iterations})")
    }
}
