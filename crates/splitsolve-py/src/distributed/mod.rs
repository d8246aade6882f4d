//! Consensus, sharing and sharded fits, on threads, Dask and mpi4py.

mod engines;
mod host;
mod joined;

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitsolve::distributed::{self, Coupling, Job};
use splitsolve::models::Alphas;

use crate::models::description::parse_model;
use crate::result::PyResultObject;
use crate::{composite, models, settings, solving};
pub(crate) use engines::Communicator;
use host::{Host, Place, naming_the_shard};

const ALONE: &str = "a lone process is the first, which gets the fit";

/// Adds this area's names to its submodule of `_native`.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Host>()?;
    module.add_function(wrap_pyfunction!(host::in_shard, module)?)?;
    module.add_function(wrap_pyfunction!(joined::joined, module)?)?;
    module.add_function(wrap_pyfunction!(check_arguments, module)?)?;
    module.add_function(wrap_pyfunction!(cross_validate, module)?)?;
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(solve, module)?)
}

/// Raises what `solve` would for these arguments, before any rank waits for another.
#[pyfunction]
fn check_arguments(g: Option<&Bound<'_, PyAny>>, keywords: &Bound<'_, PyDict>) -> PyResult<()> {
    g.map(|g| composite::objective(g, "g")).transpose()?;
    settings::parse(Some(keywords)).map(drop)
}

/// Solves a sharing problem, or else a consensus one, on the agents of a host or a cluster.
#[pyfunction]
fn solve(
    sharing: bool,
    blocks: &Bound<'_, PyAny>,
    g: Option<&Bound<'_, PyAny>>,
    comm: Option<&Bound<'_, PyAny>>,
    checkpoint: Option<PathBuf>,
    keywords: &Bound<'_, PyDict>,
) -> PyResult<PyResultObject> {
    let coupling = if sharing { Coupling::Sharing } else { Coupling::Consensus };
    let g = g.map(|g| composite::objective(g, "g")).transpose()?.unwrap_or_default();
    let (mut place, comm) = (Place::of(blocks)?, comm.map(Communicator::new).transpose()?);
    solving::solve(blocks.py(), settings::parse(Some(keywords))?, |settings| {
        let mut job = Job { checkpoint: checkpoint.as_deref(), ..Job::default() };
        comm.iter().for_each(|comm| job.reduce = comm);
        distributed::solve(coupling, place.blocks(), &g, &job, settings).map_err(naming_the_shard)
    })
}

/// Fits a linear model to the shards of a host or a cluster.
#[pyfunction]
fn fit<'py>(
    blocks: &Bound<'py, PyAny>,
    model: &Bound<'py, PyDict>,
    checkpoint: Option<PathBuf>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<models::Fitted<'py>> {
    let (model, mut place) = (parse_model(Some(model))?, Place::of(blocks)?);
    let fit = solving::detached(blocks.py(), settings::parse(Some(keywords))?, |settings| {
        let job = Job { checkpoint: checkpoint.as_deref(), ..Job::default() };
        model.fit_shards(place.blocks(), &job, settings).map_err(naming_the_shard)
    })?;
    models::fitted(blocks.py(), fit.expect(ALONE))
}

/// The alphas, the held-out loss of each fold at each, the best alpha, and the fit there.
type Searched<'py> = (Vec<f64>, Vec<Vec<f64>>, f64, models::Fitted<'py>);

/// Cross-validates in the same way. `alphas` lists them, or is a grid's length and last share.
#[pyfunction]
fn cross_validate<'py>(
    blocks: &Bound<'py, PyAny>,
    model: &Bound<'py, PyDict>,
    folds: usize,
    alphas: &Bound<'py, PyAny>,
    checkpoint: Option<PathBuf>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Searched<'py>> {
    let (model, mut place) = (parse_model(Some(model))?, Place::of(blocks)?);
    let alphas = match alphas.extract() {
        Ok((count, ratio)) => Alphas::Grid { count, ratio },
        Err(_) => Alphas::Given(alphas.extract()?),
    };
    let search = solving::detached(blocks.py(), settings::parse(Some(keywords))?, |settings| {
        let job = Job { checkpoint: checkpoint.as_deref(), ..Job::default() };
        let search = model.cross_validate_shards(place.blocks(), folds, &alphas, &job, settings);
        search.map_err(naming_the_shard)
    })?;
    let search = search.expect(ALONE);
    Ok((search.alphas, search.losses, search.alpha, models::fitted(blocks.py(), search.fit)?))
}
