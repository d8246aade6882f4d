//! The class `Conic`.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use splitsolve::conic::{Conic, ConicSolver, ConicUpdate};
use splitsolve::linalg::Storage;
use splitsolve::{Matrix, stored};

use crate::errors::exception;
use crate::qp::{Optional, bounds, matrix};
use crate::result::PyResultObject;
use crate::settings::KeptSettings;
use crate::{arrays, solving};

/// A cone program that is kept between solves: `update` its data, then `solve` from the last answer.
///
/// It takes the arguments of `solve_conic`, and copies the data.
#[pyclass(name = "Conic", module = "splitsolve")]
pub(super) struct KeptConic {
    solver: ConicSolver,
    settings: KeptSettings,
}

impl KeptConic {
    fn build(
        py: Python<'_>,
        data: &Conic<'_>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        // The solver copies a view, so later writes to the caller's arrays cannot reach it.
        let [lb, ub] = [&data.lb, &data.ub].map(|side| side.as_ref().map(Storage::view));
        let (p, a) = (data.p.as_ref().map(Matrix::view), data.a.view());
        let view = Conic { p, q: data.q.view(), a, b: data.b.view(), lb, ub, ..data.clone() };
        let settings = KeptSettings::new(py, keywords)?;
        let solver =
            solving::detached(py, settings.parsed.clone(), |given| ConicSolver::new(view, given))?;

        Ok(Self { solver, settings })
    }
}

#[pymethods]
#[expect(non_snake_case, clippy::too_many_arguments, reason = "the Python signatures")]
impl KeptConic {
    #[new]
    #[pyo3(signature = (P, q, A, b, cones, *, lb=None, ub=None, constant=0.0, **keywords))]
    fn new<'py>(
        P: Optional<'_, 'py>,
        q: Optional<'_, 'py>,
        A: Optional<'_, 'py>,
        b: Optional<'_, 'py>,
        cones: &Bound<'py, PyAny>,
        lb: Optional<'_, 'py>,
        ub: Optional<'_, 'py>,
        constant: f64,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        Self::build(cones.py(), &super::problem([P, q, A, b, lb, ub], cones, constant)?, keywords)
    }

    /// Replace some of the data. On an error nothing changes.
    ///
    /// New vectors keep the factorisation. A new `P` or `A` may have any pattern.
    #[pyo3(signature = (*, q=None, b=None, lb=None, ub=None, P=None, A=None))]
    fn update<'py>(
        this: &Bound<'py, Self>,
        q: Optional<'_, 'py>,
        b: Optional<'_, 'py>,
        lb: Optional<'_, 'py>,
        ub: Optional<'_, 'py>,
        P: Optional<'_, 'py>,
        A: Optional<'_, 'py>,
    ) -> PyResult<()> {
        let vector =
            |value: Optional<'_, '_>, name| value.map(|v| arrays::vector(v, name)).transpose();
        let mut this = solving::exclusive(this)?;
        let variables = this.solver.problem().q.len();
        let (q, b) = (vector(q, "q")?, vector(b, "b")?);
        let (lb, ub) = (bounds(lb, "lb", variables)?, bounds(ub, "ub", variables)?);
        let [q, b, lb, ub] = [&q, &b, &lb, &ub].map(|vector| vector.as_deref());
        let matrices = [matrix(P, "P")?, matrix(A, "A")?];
        let [p, a] = matrices.each_ref().map(|matrix| matrix.as_ref().map(Matrix::view));
        this.solver
            .update(&ConicUpdate { q, b, lb, ub, p, a, ..Default::default() })
            .map_err(exception)
    }

    /// Solve from the last answer. Keywords override the problem's settings for this solve.
    ///
    /// With `warn=False`, a run that ends on a limit says so only in its status.
    #[pyo3(signature = (*, warn=true, **keywords))]
    fn solve(
        this: &Bound<'_, Self>,
        py: Python<'_>,
        warn: bool,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<PyResultObject> {
        let this = &mut *solving::exclusive(this)?;
        let settings = this.settings.next(py, keywords)?;
        let solution = solving::detached(py, settings, |settings| this.solver.solve(settings))?;
        if warn { solving::conclude(py, solution) } else { Ok(solution.into()) }
    }

    /// Forget the last answer, so that the next solve starts from zero.
    fn forget(this: &Bound<'_, Self>) -> PyResult<()> {
        solving::exclusive(this)?.solver.forget();
        Ok(())
    }

    /// Rebuilds a pickled problem.
    #[staticmethod]
    fn _restore(state: &[u8], keywords: &Bound<'_, PyDict>) -> PyResult<Self> {
        Self::build(keywords.py(), &stored::from_bytes(state).map_err(exception)?, Some(keywords))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        let (py, this) = (this.py(), solving::exclusive(this)?);
        let state = PyBytes::new(py, &stored::to_bytes(this.solver.problem()).map_err(exception)?);
        (py.get_type::<Self>().getattr("_restore")?, (state, &this.settings.keywords))
            .into_pyobject(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.settings.keywords)
    }

    fn __repr__(&self) -> String {
        let Conic { q, b, cones, .. } = self.solver.problem();
        format!("Conic(variables={}, rows={}, cones={})", q.len(), b.len(), cones.len())
    }
}
