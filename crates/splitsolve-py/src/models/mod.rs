//! Statistical models.

pub(crate) mod description;

use numpy::{PyArray1, PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use splitsolve::Status;
use splitsolve::models::{self, Alphas, Fit, Fold, Folds, Path, Predictor};

use crate::errors::exception;
use crate::result::PyResultObject;
use crate::{arrays, settings, solving};
use description::Problem;

type Array<'py> = Bound<'py, PyArrayDyn<f64>>;

/// The coefficients, with a row for each feature; the intercepts; and the run.
pub(crate) type Fitted<'py> = (Array<'py>, Array<'py>, PyResultObject);

/// Adds this area's names to its submodule of `_native`.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Problem>()?;
    module.add_function(wrap_pyfunction!(robust_pca, module)?)?;
    module.add_function(wrap_pyfunction!(graphical_lasso, module)?)?;
    module.add_function(wrap_pyfunction!(lasso, module)?)
}

/// Minimise `|Ax - b|^2 / 2 + lam |x|_1`.
#[pyfunction]
#[pyo3(signature = (a, b, lam, **keywords))]
fn lasso(
    a: &Bound<'_, PyAny>,
    b: &Bound<'_, PyAny>,
    lam: &Bound<'_, PyAny>,
    keywords: Option<&Bound<'_, PyDict>>,
) -> PyResult<PyResultObject> {
    let lam = description::number(lam, "lam")?;
    let (py, a, b) = (a.py(), arrays::matrix(a, "A")?, arrays::vector(b, "b")?);
    solving::solve(py, settings::parse(keywords)?, |settings| models::lasso(&a, &b, lam, settings))
}

/// A sparse precision matrix `x` for this covariance, and its inverse `z`.
#[pyfunction]
#[pyo3(signature = (covariance, alpha, weights, **keywords))]
fn graphical_lasso(
    covariance: &Bound<'_, PyAny>,
    alpha: f64,
    weights: Option<&Bound<'_, PyAny>>,
    keywords: Option<&Bound<'_, PyDict>>,
) -> PyResult<PyResultObject> {
    let (py, covariance) = (covariance.py(), arrays::matrix(covariance, "the covariance")?);
    let weights = weights.map(|weights| arrays::matrix(weights, "penalty_weights")).transpose()?;
    solving::solve(py, settings::parse(keywords)?, |settings| {
        models::graphical_lasso(&covariance, alpha, weights.as_ref(), settings)
    })
}

/// The low-rank part `x` of a matrix, and its sparse part `z`.
#[pyfunction]
#[pyo3(signature = (matrix, alpha, **keywords))]
fn robust_pca(
    matrix: &Bound<'_, PyAny>,
    alpha: Option<f64>,
    keywords: Option<&Bound<'_, PyDict>>,
) -> PyResult<PyResultObject> {
    let (py, matrix) = (matrix.py(), arrays::matrix(matrix, "X")?);
    solving::solve(py, settings::parse(keywords)?, |settings| {
        models::robust_pca(&matrix, alpha, settings)
    })
}

#[pymethods]
impl Problem {
    #[new]
    #[pyo3(signature = (x, y, sample_weight, **model))]
    fn new(
        x: &Bound<'_, PyAny>,
        y: &Bound<'_, PyAny>,
        sample_weight: Option<&Bound<'_, PyAny>>,
        model: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        Self::parse(x, y, sample_weight, model)
    }

    /// Fits the model.
    #[pyo3(signature = (**keywords))]
    fn fit<'py>(
        &self,
        py: Python<'py>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Fitted<'py>> {
        let fit = |settings: &_| self.model.fit(&self.data(), settings);
        fitted(py, solving::detached(py, settings::parse(keywords)?, fit)?)
    }

    /// A grid of alphas down from the one that zeroes every coefficient.
    fn grid(&self, py: Python<'_>, count: usize, ratio: f64) -> PyResult<Vec<f64>> {
        py.detach(|| self.model.alphas(&self.data(), &Alphas::Grid { count, ratio }))
            .map_err(exception)
    }

    /// Fits every alpha.
    #[pyo3(signature = (alphas, **keywords))]
    fn path<'py>(
        &self,
        py: Python<'py>,
        alphas: Vec<f64>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let path = |settings: &_| self.model.path(&self.data(), &Alphas::Given(alphas), settings);
        path_arrays(py, solving::detached(py, settings::parse(keywords)?, path)?)
    }

    /// Fits every alpha to each fold's training samples.
    #[pyo3(signature = (folds, alphas, **keywords))]
    fn fold_paths<'py>(
        &self,
        py: Python<'py>,
        folds: Vec<(Rows<'_>, Rows<'_>)>,
        alphas: Vec<f64>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let folds = parse_folds(folds)?;
        let paths = solving::detached(py, settings::parse(keywords)?, |settings| {
            self.model.on_folds(&self.data(), &folds, &alphas, settings, |_, path| path)
        })?;
        paths.into_iter().map(|path| path_arrays(py, path)).collect()
    }

    /// The held-out loss of each fold at each alpha, the best alpha, and the fit there.
    #[pyo3(signature = (folds, alphas, **keywords))]
    fn cross_validate<'py>(
        &self,
        py: Python<'py>,
        folds: Vec<(Rows<'_>, Rows<'_>)>,
        alphas: Vec<f64>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<(Vec<Vec<f64>>, f64, Fitted<'py>)> {
        let folds = parse_folds(folds)?;
        let outcome = solving::detached(py, settings::parse(keywords)?, |settings| {
            self.model.cross_validate(&self.data(), &folds, &Alphas::Given(alphas), settings)
        })?;
        Ok((outcome.losses, outcome.alpha, fitted(py, outcome.fit)?))
    }
}

type Rows<'py> = numpy::PyReadonlyArray1<'py, usize>;

fn parse_folds(folds: Vec<(Rows<'_>, Rows<'_>)>) -> PyResult<Folds> {
    let fold = |(train, test): (Rows<'_>, Rows<'_>)| {
        Ok(Fold { train: train.to_vec()?, test: test.to_vec()? })
    };
    folds.into_iter().map(fold).collect::<PyResult<_>>().map(Folds)
}

fn shaped<'py>(py: Python<'py>, entries: Vec<f64>, shape: &[usize]) -> PyResult<Array<'py>> {
    PyArray1::from_vec(py, entries).reshape(shape)
}

pub(crate) fn fitted(py: Python<'_>, Fit { predictor, solution, .. }: Fit) -> PyResult<Fitted<'_>> {
    let shape = [predictor.features(), predictor.outputs()];
    let Predictor { coefficients, intercepts, .. } = predictor;
    let result = solving::conclude(py, solution)?;
    Ok((shaped(py, coefficients, &shape)?, shaped(py, intercepts, &shape[1..])?, result))
}

/// The arrays of a path by name, each with the alphas along its first axis.
fn path_arrays(py: Python<'_>, path: Path) -> PyResult<Bound<'_, PyDict>> {
    if !matches!(path.status, Status::Solved | Status::Interrupted) {
        let message = format!("a fit of the path ended with status {}; see its gaps", path.status);
        solving::warn(py, message)?;
    }
    let first = path.predictor(0);
    let [count, features, outputs] = [path.alphas.len(), first.features(), first.outputs()];
    let (mut coefficients, mut intercepts) =
        (Vec::with_capacity(count * features * outputs), vec![]);
    for predictor in (0..count).map(|index| path.predictor(index)) {
        coefficients.extend(predictor.coefficients);
        intercepts.extend(predictor.intercepts);
    }
    let arrays = PyDict::new(py);
    arrays.set_item("coefficients", shaped(py, coefficients, &[count, features, outputs])?)?;
    arrays.set_item("intercepts", shaped(py, intercepts, &[count, outputs])?)?;
    arrays.set_item("alphas", PyArray1::from_vec(py, path.alphas))?;
    arrays.set_item("gaps", PyArray1::from_vec(py, path.gaps))?;
    arrays.set_item(
        "iterations",
        PyArray1::from_iter(py, path.iterations.iter().map(|&n| n as i64)),
    )?;
    Ok(arrays)
}
