//! The blocks that one process holds.

use std::any::Any;
use std::sync::Mutex;

use pyo3::exceptions::{PyException, PyRuntimeError, PyTimeoutError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use splitsolve::Error;
use splitsolve::distributed::{Agent, Block, Blocks, Remote, ShardFault, Threads};
use splitsolve::models::sharded::Shard;

use super::engines::PythonCluster;
use crate::errors::exception;
use crate::{arrays, composite};

/// [`Threads`] of any kind of block.
trait Server: Any + Send {
    fn serve(&mut self, message: &[u8], threads: usize) -> splitsolve::Result<Vec<u8>>;
}

impl<B: Block + 'static> Server for Threads<B> {
    fn serve(&mut self, message: &[u8], threads: usize) -> splitsolve::Result<Vec<u8>> {
        Threads::serve(self, message, threads)
    }
}

/// Blocks in this process. They answer a coordinator's messages, or a solve takes them over.
#[pyclass(module = "splitsolve._native.distributed", frozen)]
pub(super) struct Host {
    blocks: Mutex<Option<Box<dyn Server>>>,
    /// The objects that own the blocks' Python callables, which the engine holds only weakly.
    _owners: Vec<Py<PyAny>>,
}

type Object<'py> = Bound<'py, PyAny>;

/// Each block's name, and the three things that it is built from.
type Sources<'py, T> = Vec<(String, (Object<'py>, T, Option<Object<'py>>))>;

#[pymethods]
impl Host {
    /// From each block's name, function, variables and map.
    #[staticmethod]
    fn of_agents(blocks: Sources<'_, Option<Vec<usize>>>) -> PyResult<Self> {
        let functions = blocks.iter().map(|(_, (f, ..))| f.clone().unbind()).collect();
        Self::build(blocks, functions, |(f, variables, map)| {
            let mut agent = Agent::from(composite::objective(&f, "each of fs")?);
            if let Some(variables) = variables {
                agent = agent.on(variables);
            }
            Ok(match map {
                Some(map) => agent.through(arrays::matrix(&map, "its map")?),
                None => agent,
            })
        })
    }

    /// From each shard's name, features, targets and weights.
    #[staticmethod]
    fn of_shards<'py>(blocks: Sources<'py, Object<'py>>) -> PyResult<Self> {
        Self::build(blocks, Vec::new(), |(x, y, weights)| {
            let (x, (y, shape)) = (arrays::matrix(&x, "X")?, arrays::array(&y, "y")?);
            let shard = Shard::new(x, y).with_tasks(shape.iter().skip(1).product());
            Ok(match weights {
                Some(weights) => shard.weighted(arrays::vector(&weights, "sample_weight")?),
                None => shard,
            })
        })
    }

    /// Answers one message on at most `threads` threads.
    fn serve<'py>(
        &self,
        py: Python<'py>,
        message: &[u8],
        threads: usize,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let reply = py.detach(|| match self.blocks.lock().as_deref_mut() {
            Ok(Some(blocks)) => blocks.serve(message, threads).map_err(naming_the_shard),
            _ => Err(Error::invalid(SPENT)),
        });
        Ok(PyBytes::new(py, &reply.map_err(exception)?))
    }
}

const SPENT: &str = "these blocks have been used up";

impl Host {
    fn build<T, B: Block + 'static>(
        sources: Vec<(String, T)>,
        owners: Vec<Py<PyAny>>,
        make: impl Fn(T) -> PyResult<B>,
    ) -> PyResult<Self> {
        let block = |(name, source): (String, T)| match make(source) {
            Ok(block) => Ok((name, block)),
            Err(error) => Err(named(&name, error)),
        };
        let blocks: Vec<_> = sources.into_iter().map(block).collect::<PyResult<_>>()?;
        Ok(Self { blocks: Mutex::new(Some(Box::new(Threads::new(blocks)))), _owners: owners })
    }
}

/// Where the blocks of a solve are.
pub(super) enum Place<B: Block> {
    Here(Box<Threads<B>>),
    Away(Remote<B, PythonCluster>),
}

impl<B: Block + 'static> Place<B> {
    /// Takes over the blocks of a [`Host`], or joins a cluster.
    pub(super) fn of(blocks: &Object<'_>) -> PyResult<Self> {
        let Ok(host) = blocks.cast::<Host>() else {
            let cluster = PythonCluster(blocks.clone().unbind());
            return Ok(Self::Away(Remote::new(cluster, blocks.getattr("names")?.extract()?)));
        };
        let taken = host.get().blocks.lock().ok().and_then(|mut blocks| blocks.take());
        let threads = taken.and_then(|blocks| (blocks as Box<dyn Any>).downcast().ok());
        threads.map(Self::Here).ok_or_else(|| PyRuntimeError::new_err(SPENT))
    }

    pub(super) fn blocks(&mut self) -> &mut dyn Blocks<B> {
        match self {
            Self::Here(threads) => &mut **threads,
            Self::Away(remote) => remote,
        }
    }
}

/// Puts the shard's name into an exception that the user's code raised in it, and makes a
/// `TimeoutError` of a worker that was not waited for.
pub(super) fn naming_the_shard(error: Error) -> Error {
    if error.is_overdue() {
        return Error::External(PyTimeoutError::new_err(error.to_string()).into());
    }
    let Error::External(fault) = error else { return error };
    Error::External(match fault.downcast::<ShardFault>() {
        Ok(fault) if fault.source.is::<PyErr>() => {
            let ShardFault { shard, source } = *fault;
            named(&shard, exception(Error::External(source))).into()
        }
        Ok(fault) => fault,
        Err(fault) => fault,
    })
}

/// An exception of the same class as `error` where that can be made, which names `shard`.
#[pyfunction]
pub(super) fn in_shard(shard: &str, error: Object<'_>) -> Py<pyo3::exceptions::PyBaseException> {
    let py = error.py();
    named(shard, PyErr::from_value(error)).into_value(py)
}

fn named(shard: &str, error: PyErr) -> PyErr {
    Python::attach(|py| {
        if !error.is_instance_of::<PyException>(py) {
            return error;
        }
        let message = format!("{shard}: {}", error.value(py));
        let named = match error.get_type(py).call1((&message,)) {
            Ok(same_class) => PyErr::from_value(same_class),
            Err(_) => PyRuntimeError::new_err(message),
        };
        named.set_cause(py, Some(error));
        named
    })
}
