//! The operator that `splitsolve.operators` wraps.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use splitsolve::linalg;
use splitsolve::operators::{LinearMap, Operator};
use splitsolve::validate;

use crate::arrays;
use crate::errors::exception;

/// A linear operator of the engine.
#[pyclass(name = "Operator", module = "splitsolve._native.composite", frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct PyOperator(pub(crate) Operator);

fn wrap(operator: linalg::Result<Operator>) -> PyResult<PyOperator> {
    operator.map(PyOperator).map_err(exception)
}

fn finite(
    value: &Bound<'_, PyAny>,
    name: &str,
) -> PyResult<(linalg::Storage<'static, f64>, Vec<usize>)> {
    let (entries, shape) = arrays::array(value, name)?;
    validate::finite(name, &entries).map_err(exception)?;
    Ok((entries, shape))
}

/// A new array with these entries and this shape.
pub(super) fn shaped<'py>(
    py: Python<'py>,
    entries: Vec<f64>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyAny>> {
    Ok(PyArray1::from_vec(py, entries).reshape(shape)?.into_any())
}

/// A new array of this shape, which `fill` writes. NumPy's allocator asks for huge pages, and on a
/// large array the faults of small ones take longer than a prox.
pub(super) fn filled<'py>(
    py: Python<'py>,
    shape: &[usize],
    fill: impl FnOnce(&mut [f64]) -> PyResult<()>,
) -> PyResult<Bound<'py, PyAny>> {
    let array = PyArray1::<f64>::zeros(py, shape.iter().product::<usize>(), false);
    fill(array.readwrite().as_slice_mut()?)?;
    Ok(if shape.len() == 1 { array.into_any() } else { array.reshape(shape)?.into_any() })
}

/// Copies what the user's callable, called `name`, returned.
pub(super) fn receive(returned: &Bound<'_, PyAny>, name: &str, out: &mut [f64]) -> PyResult<()> {
    let (entries, _) = arrays::array(returned, &format!("the result of {name}"))?;
    if entries.len() != out.len() {
        let (given, needed) = (entries.len(), out.len());
        return Err(PyValueError::new_err(format!(
            "{name} returned {given} entries, not {needed}"
        )));
    }
    out.copy_from_slice(&entries);
    Ok(())
}

#[pymethods]
impl PyOperator {
    #[staticmethod]
    fn matrix(matrix: &Bound<'_, PyAny>, name: &str) -> PyResult<Self> {
        Ok(Self(arrays::matrix(matrix, name)?.into()))
    }

    #[staticmethod]
    fn identity(shape: Vec<usize>) -> PyResult<Self> {
        wrap(Operator::identity(&shape))
    }

    #[staticmethod]
    fn diagonal(weights: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (weights, shape) = finite(weights, "weights")?;
        wrap(Operator::diagonal(weights.to_vec(), &shape))
    }

    #[staticmethod]
    fn mask(keep: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (keep, shape) = finite(keep, "mask")?;
        if let Some(at) = keep.iter().position(|&flag| flag != 0.0 && flag != 1.0) {
            return Err(PyValueError::new_err(format!(
                "mask[{at}] is {}, but must be true or false",
                keep[at]
            )));
        }
        wrap(Operator::mask(&keep.iter().map(|&flag| flag != 0.0).collect::<Vec<_>>(), &shape))
    }

    #[staticmethod]
    fn difference(len: usize, order: usize) -> PyResult<Self> {
        wrap(Operator::difference(len, order))
    }

    #[staticmethod]
    fn gradient(shape: Vec<usize>) -> PyResult<Self> {
        wrap(Operator::gradient(&shape))
    }

    #[staticmethod]
    fn convolution(kernel: &Bound<'_, PyAny>, shape: Vec<usize>) -> PyResult<Self> {
        let (kernel, kernel_shape) = finite(kernel, "kernel")?;
        wrap(Operator::convolution(&kernel, &kernel_shape, &shape))
    }

    #[staticmethod]
    fn stack(parts: Vec<Self>) -> PyResult<Self> {
        wrap(Operator::stack(&parts.into_iter().map(|part| part.0).collect::<Vec<_>>()))
    }

    #[staticmethod]
    fn matrix_free(matvec: Py<PyAny>, rmatvec: Py<PyAny>, rows: usize, cols: usize) -> Self {
        Self(Operator::new("LinearOperator", Callables { matvec, rmatvec }, &[cols], &[rows]))
    }

    fn scaled(&self, factor: f64) -> PyResult<Self> {
        validate::finite("the factor of an operator", &[factor]).map_err(exception)?;
        Ok(Self(self.0.clone().scaled(factor)))
    }

    fn transposed(&self) -> PyResult<Self> {
        wrap(self.0.transposed())
    }

    fn after(&self, inner: &Self) -> PyResult<Self> {
        wrap(self.0.after(&inner.0))
    }

    fn apply<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (entries, shape) = arrays::array(x, "x")?;
        let operator = match shape[..] {
            [rows, count] if self.0.input_shape() == [rows] => {
                self.0.columnwise(count).map_err(exception)?
            }
            _ => self.0.clone(),
        };
        let flat = shape.len() < operator.input_shape().len();
        let len = [operator.rows()];
        filled(x.py(), if flat { &len } else { operator.output_shape() }, |out| {
            x.py().detach(|| operator.apply(&entries, out)).map_err(exception)
        })
    }

    fn adjoint<'py>(&self, y: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (entries, shape) = arrays::array(y, "y")?;
        if shape != self.0.output_shape() {
            return self.transposed()?.apply(y);
        }
        filled(y.py(), self.0.input_shape(), |out| {
            y.py().detach(|| self.0.adjoint(&entries, out)).map_err(exception)
        })
    }

    #[getter]
    fn input_shape(&self) -> Vec<usize> {
        self.0.input_shape().to_vec()
    }

    #[getter]
    fn output_shape(&self) -> Vec<usize> {
        self.0.output_shape().to_vec()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// The two products of a SciPy `LinearOperator`.
struct Callables {
    matvec: Py<PyAny>,
    rmatvec: Py<PyAny>,
}

fn call(callable: &Py<PyAny>, name: &str, x: &[f64], out: &mut [f64]) -> linalg::Result<()> {
    Python::attach(|py| {
        receive(&callable.bind(py).call1((PyArray1::from_slice(py, x),))?, name, out)
    })
    .map_err(|error| linalg::Error::External(error.into()))
}

impl LinearMap for Callables {
    fn apply(&self, x: &[f64], out: &mut [f64]) -> linalg::Result<()> {
        call(&self.matvec, "matvec", x, out)
    }

    fn adjoint(&self, y: &[f64], out: &mut [f64]) -> linalg::Result<()> {
        call(&self.rmatvec, "rmatvec", y, out)
    }
}
