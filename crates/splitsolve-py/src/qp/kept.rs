//! The class `QP`.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use pyo3::{PyTraverseError, PyVisit};
use splitsolve::qp::{Qp, QpSolver, QpUpdate};
use splitsolve::stored;

use super::{Optional, bounds, matrix, method, problem};
use crate::errors::exception;
use crate::result::PyResultObject;
use crate::settings::KeptSettings;
use crate::{arrays, solving};

/// A QP that is kept between solves: `update` its data, then `solve` from the last answer.
///
/// It takes the arguments of `solve_qp`, and copies the data.
#[pyclass(name = "QP", module = "splitsolve")]
pub(super) struct KeptQp {
    solver: QpSolver,
    settings: KeptSettings,
    rows: usize,
    variables: usize,
}

impl KeptQp {
    fn build(py: Python<'_>, qp: Qp<'_>, keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let (settings, rows, variables) = (KeptSettings::new(py, keywords)?, qp.rows(), qp.q.len());
        let solver =
            solving::detached(py, settings.parsed.clone(), |settings| QpSolver::new(qp, settings))?;

        Ok(Self { solver, settings, rows, variables })
    }
}

#[pymethods]
#[expect(non_snake_case, clippy::too_many_arguments, reason = "the Python signatures")]
impl KeptQp {
    #[new]
    #[pyo3(signature = (P, q, A=None, l=None, u=None, *, lb=None, ub=None, constant=0.0, linear_solver=None, **keywords))]
    fn new<'py>(
        py: Python<'py>,
        P: Optional<'_, 'py>,
        q: Optional<'_, 'py>,
        A: Optional<'_, 'py>,
        l: Optional<'_, 'py>,
        u: Optional<'_, 'py>,
        lb: Optional<'_, 'py>,
        ub: Optional<'_, 'py>,
        constant: f64,
        linear_solver: Option<&str>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        let data = problem([P, q, A, l, u, lb, ub])?;
        // A view is copied by the solver, so later writes to the caller's arrays cannot reach it.
        let (p, a) = (data.p.as_ref().map(|p| p.view()), data.a.as_ref().map(|a| a.view()));
        let method = method(linear_solver)?;
        Self::build(py, Qp { p, a, q: data.q.view(), constant, method, ..data.clone() }, keywords)
    }

    /// Replace some of the data. On an error nothing changes.
    ///
    /// New vectors keep the factorisation. A new `P` or `A` must fit the first one's pattern.
    #[pyo3(signature = (*, q=None, l=None, u=None, lb=None, ub=None, P=None, A=None))]
    fn update<'py>(
        this: &Bound<'py, Self>,
        q: Optional<'_, 'py>,
        l: Optional<'_, 'py>,
        u: Optional<'_, 'py>,
        lb: Optional<'_, 'py>,
        ub: Optional<'_, 'py>,
        P: Optional<'_, 'py>,
        A: Optional<'_, 'py>,
    ) -> PyResult<()> {
        let mut this = solving::exclusive(this)?;
        let q = q.map(|q| arrays::vector(q, "q")).transpose()?;
        let (l, u) = (bounds(l, "l", this.rows)?, bounds(u, "u", this.rows)?);
        let (lb, ub) = (bounds(lb, "lb", this.variables)?, bounds(ub, "ub", this.variables)?);
        let [q, l, u, lb, ub] = [&q, &l, &u, &lb, &ub].map(|vector| vector.as_deref());
        let (p, a) = (matrix(P, "P")?, matrix(A, "A")?);
        this.solver
            .update(&QpUpdate { q, l, u, lb, ub, p, a, ..Default::default() })
            .map_err(exception)
    }

    /// Solve from the last answer. Keywords override the problem's settings for this solve.
    ///
    /// With `warn=False`, a run that ends on a limit gives no `ConvergenceWarning`.
    #[pyo3(signature = (*, warn=true, **keywords))]
    fn solve(
        this: &Bound<'_, Self>,
        py: Python<'_>,
        warn: bool,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<PyResultObject> {
        let this = &mut *solving::exclusive(this)?;
        let settings = this.settings.next(py, keywords)?;
        let solution =
            solving::detached(py, settings, |settings| this.solver.solve(settings).cloned())?;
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
        Self::build(keywords.py(), stored::from_bytes(state).map_err(exception)?, Some(keywords))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, pyo3::types::PyTuple>> {
        let (py, this) = (this.py(), solving::exclusive(this)?);
        let state = PyBytes::new(py, &stored::to_bytes(&this.solver.problem()).map_err(exception)?);
        (py.get_type::<Self>().getattr("_restore")?, (state, &this.settings.keywords))
            .into_pyobject(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.settings.keywords)
    }

    fn __repr__(&self) -> String {
        format!("QP(variables={}, rows={})", self.variables, self.rows)
    }
}
