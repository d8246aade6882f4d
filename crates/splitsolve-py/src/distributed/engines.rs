//! The two seams, on Python's libraries: a Dask cluster and an mpi4py communicator.

use std::io;

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use splitsolve::distributed::Cluster;
use splitsolve::engine::{Fault, Reduce};
use splitsolve::{Error, Result};

/// A Python object with the methods of [`Cluster`].
pub(super) struct PythonCluster(pub(super) Py<PyAny>);

pyo3::import_exception!(splitsolve._distributed.workers, Overdue);

fn external<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::attach(|py| {
        work(py).map_err(|error| match error.is_instance_of::<Overdue>(py) {
            true => {
                let message = error.value(py).to_string();
                Error::External(io::Error::new(io::ErrorKind::TimedOut, message).into())
            }
            false => Error::External(error.into()),
        })
    })
}

fn owned(messages: Vec<PyBackedBytes>) -> Vec<Vec<u8>> {
    messages.iter().map(|message| message.to_vec()).collect()
}

impl Cluster for PythonCluster {
    fn place(&mut self) -> Result<Vec<Vec<usize>>> {
        external(|py| self.0.call_method0(py, "place")?.extract(py))
    }

    fn call(&mut self, messages: Vec<Vec<u8>>) -> Result<Option<Vec<Vec<u8>>>> {
        external(|py| {
            let messages: Vec<_> = messages.iter().map(|bytes| PyBytes::new(py, bytes)).collect();
            let replies: Option<_> = self.0.call_method1(py, "call", (messages,))?.extract(py)?;
            Ok(replies.map(owned))
        })
    }
}

/// An mpi4py communicator. The wheel cannot link MPI, since every cluster has its own.
pub(crate) struct Communicator {
    comm: Py<PyAny>,
    /// The module `mpi4py.MPI`.
    mpi: Py<PyModule>,
    size: usize,
    rank: usize,
}

impl Communicator {
    pub(crate) fn new(comm: &Bound<'_, PyAny>) -> PyResult<Self> {
        if !comm.hasattr("allgather")? {
            let message =
                format!("comm must be an mpi4py communicator, not {}", comm.get_type().name()?);
            return Err(PyTypeError::new_err(message));
        }
        Ok(Self {
            mpi: comm.py().import("mpi4py.MPI")?.unbind(),
            size: comm.call_method0("Get_size")?.extract()?,
            rank: comm.call_method0("Get_rank")?.extract()?,
            comm: comm.clone().unbind(),
        })
    }

    fn all_reduce(&self, values: &mut [f64], operation: &str) -> std::result::Result<(), Fault> {
        Python::attach(|py| {
            let (mpi, comm) = (self.mpi.bind(py), self.comm.bind(py));
            let (in_place, operation) = (mpi.getattr("IN_PLACE")?, mpi.getattr(operation)?);
            // Another class could keep its argument, so it gets a copy.
            if !comm.get_type().is(mpi.getattr("Intracomm")?) {
                let array = PyArray1::from_slice(py, values);
                comm.call_method1("Allreduce", (in_place, &array, operation))?;
                values.copy_from_slice(array.readonly().as_slice()?);
                return Ok(());
            }
            let (start, bytes) = (values.as_mut_ptr().cast(), size_of_val(values) as isize);
            // SAFETY: `values` is ours alone until we return, and mpi4py's blocking call keeps no
            // hold on the view. Copies in and out took 2 to 7 times as long as the exchange itself.
            let view = unsafe {
                let view = ffi::PyMemoryView_FromMemory(start, bytes, ffi::PyBUF_WRITE);
                Bound::from_owned_ptr_or_err(py, view)?
            };
            comm.call_method1("Allreduce", (in_place, (view, mpi.getattr("DOUBLE")?), operation))?;
            Ok(())
        })
    }

    /// Starts MPI, and joins all the ranks that were launched.
    pub(crate) fn world() -> std::result::Result<Box<dyn Reduce>, Fault> {
        let world = |py: Python<'_>| {
            Self::new(&py.import("splitsolve._distributed")?.call_method0("mpi_world")?)
        };
        Ok(Box::new(Python::attach(world)?))
    }
}

impl Reduce for Communicator {
    fn size(&self) -> usize {
        self.size
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn sum(&self, values: &mut [f64]) -> std::result::Result<(), Fault> {
        self.all_reduce(values, "SUM")
    }

    fn max(&self, values: &mut [f64]) -> std::result::Result<(), Fault> {
        self.all_reduce(values, "MAX")
    }

    fn gather(&self, message: &[u8]) -> std::result::Result<Vec<Vec<u8>>, Fault> {
        Python::attach(|py| {
            let all = self.comm.call_method1(py, "allgather", (PyBytes::new(py, message),))?;
            Ok(owned(all.extract(py)?))
        })
    }
}
