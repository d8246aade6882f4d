//! The Python view of a problem that was read from a file.

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use splitsolve::formats::{self, Problem};
use splitsolve::qp::Qp;
use splitsolve::{Layout, Matrix, Settings, stored};

use crate::conic::cones;
use crate::errors::exception;
use crate::qp::Optional;
use crate::result::PyResultObject;
use crate::{program, solving};

type Vector<'py> = Option<Bound<'py, PyArray1<f64>>>;

/// A problem from a file. Its data attributes are copies, so changing them changes nothing here.
#[pyclass(name = "Problem", module = "splitsolve", frozen)]
pub(super) struct PyProblem(Problem);

/// Read a problem from an MPS, QPS, SDPA or CBF file, gzipped or not.
#[pyfunction]
pub(super) fn read(py: Python<'_>, path: PathBuf) -> PyResult<PyProblem> {
    solving::detached(py, Settings::default(), |settings| formats::read_with(path, settings))
        .map(PyProblem)
}

fn vector<'py>(py: Python<'py>, values: Option<&[f64]>) -> Vector<'py> {
    values.map(|values| PyArray1::from_slice(py, values))
}

/// A SciPy CSC matrix; an absent one has no entries.
fn csc<'py>(
    py: Python<'py>,
    matrix: Option<&Matrix<'_>>,
    shape: (usize, usize),
) -> PyResult<Bound<'py, PyAny>> {
    let constructor = py.import("scipy.sparse")?.getattr("csc_matrix")?;
    let Some(matrix) = matrix else { return constructor.call1((shape,)) };
    let matrix = matrix.to_sparse(Layout::ColumnMajor);
    let signed = |indices| PyArray1::<i32>::from_slice(py, bytemuck::cast_slice::<u32, _>(indices));
    let values = PyArray1::from_slice(py, matrix.values());
    constructor.call1(((values, signed(matrix.indices()), signed(matrix.starts())), shape))
}

impl PyProblem {
    fn qp(&self) -> Qp<'static> {
        self.0.without_cones()
    }
}

#[pymethods]
impl PyProblem {
    /// Rebuilds a pickled problem.
    #[new]
    fn restore(state: &[u8]) -> PyResult<Self> {
        stored::from_bytes(state).map(Self).map_err(exception)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((PyBytes::new(py, &stored::to_bytes(&self.0).map_err(exception)?),))
    }

    /// Solve it. The result's `value` and `multiplier` take the file's names.
    #[pyo3(signature = (*, linear_solver=None, checkpoint=None, **keywords))]
    fn solve(
        &self,
        py: Python<'_>,
        linear_solver: Optional<'_, '_>,
        checkpoint: Optional<'_, '_>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<PyResultObject> {
        let mut problem = self.0.clone();
        problem.set_method(program::method(linear_solver)?);
        program::solve(py, [None, checkpoint], keywords, || Ok(problem))
    }

    /// The numbers of constraints and of variables.
    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.shape()
    }

    /// The Hessian, with both triangles.
    #[getter(P)]
    fn p<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        csc(py, self.qp().p.as_ref(), (self.shape().1, self.shape().1))
    }

    /// The linear cost.
    #[getter]
    fn q<'py>(&self, py: Python<'py>) -> Vector<'py> {
        vector(py, Some(&self.qp().q))
    }

    /// The constraint matrix.
    #[getter(A)]
    fn a<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        csc(py, self.qp().a.as_ref(), self.shape())
    }

    /// Lower bounds on `Ax`.
    #[getter]
    fn l<'py>(&self, py: Python<'py>) -> Vector<'py> {
        vector(py, self.qp().l.as_deref())
    }

    /// Upper bounds on `Ax`.
    #[getter]
    fn u<'py>(&self, py: Python<'py>) -> Vector<'py> {
        vector(py, self.qp().u.as_deref())
    }

    /// A cone program's right-hand side, in `Ax + s = b`.
    #[getter]
    fn b<'py>(&self, py: Python<'py>) -> Vector<'py> {
        vector(py, self.0.as_conic().map(|conic| &conic.b[..]))
    }

    /// A cone program's cones.
    #[getter]
    fn cones<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
        self.0.as_conic().map(|conic| cones::to_python(py, &conic.cones)).transpose()
    }

    /// Lower bounds on `x`.
    #[getter]
    fn lb<'py>(&self, py: Python<'py>) -> Vector<'py> {
        vector(py, self.qp().lb.as_deref())
    }

    /// Upper bounds on `x`.
    #[getter]
    fn ub<'py>(&self, py: Python<'py>) -> Vector<'py> {
        vector(py, self.qp().ub.as_deref())
    }

    /// The objective's constant.
    #[getter]
    fn constant(&self) -> f64 {
        self.qp().constant
    }

    /// Whether the objective, as written, is maximised.
    #[getter]
    fn maximize(&self) -> bool {
        self.qp().maximize
    }

    /// The file's names, as lists under `"variables"` and `"constraints"`.
    #[getter]
    fn names<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (names, lists) = (self.0.names(), PyDict::new(py));
        lists.set_item("variables", Vec::from_iter(names.iter().flat_map(|n| &n.variables)))?;
        lists.set_item("constraints", Vec::from_iter(names.iter().flat_map(|n| &n.constraints)))?;
        Ok(lists)
    }

    fn __repr__(&self) -> String {
        let (constraints, variables) = self.shape();
        format!("Problem(variables={variables}, constraints={constraints})")
    }
}
