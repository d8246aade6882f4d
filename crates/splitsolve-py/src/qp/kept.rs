//! The class `QP`.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use pyo3::{PyTraverseError, PyVisit};
use splitsolve::qp::{Qp, QpSolver, QpUpdate};
use splitsolve::stored;

use super::{Optional, bounds, problem};
use crate::errors::exception;
use crate::program::{self, Coefficients, KeptOperators};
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
    operators: KeptOperators,
    rows: usize,
    variables: usize,
}

impl KeptQp {
    /// `given` are the arguments behind the problem's `P` and `A`.
    fn build(
        py: Python<'_>,
        qp: Qp<'_>,
        given: [Optional<'_, '_>; 2],
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let (settings, rows, variables) = (KeptSettings::new(py, keywords)?, qp.rows(), qp.q.len());
        let mut operators = KeptOperators::default();
        operators.keep(given, [&qp.p_operator, &qp.a_operator]);
        let solver =
            solving::detached(py, settings.parsed.clone(), |settings| QpSolver::new(qp, settings))?;

        Ok(Self { solver, settings, operators, rows, variables })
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
        linear_solver: Optional<'_, 'py>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        let data = problem([P, q, A, l, u, lb, ub])?;
        // A view is copied by the solver, so later writes to the caller's arrays cannot reach it.
        let (p, a) = (data.p.as_ref().map(|p| p.view()), data.a.as_ref().map(|a| a.view()));
        let method = program::method(linear_solver)?;
        let view = Qp { p, a, q: data.q.view(), constant, method, ..data.clone() };
        Self::build(py, view, [P, A], keywords)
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
        let Coefficients { matrix: p, operator: p_operator } = Coefficients::of(P, "P")?;
        let Coefficients { matrix: a, operator: a_operator } = Coefficients::of(A, "A")?;
        let update = QpUpdate { q, l, u, lb, ub, p, a, p_operator, a_operator };
        this.solver.update(&update).map_err(exception)?;
        this.operators.keep([P, A], [&update.p_operator, &update.a_operator]);
        Ok(())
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
    #[pyo3(signature = (state, keywords, P=None, A=None))]
    fn _restore(
        state: &[u8],
        keywords: &Bound<'_, PyDict>,
        P: Optional<'_, '_>,
        A: Optional<'_, '_>,
    ) -> PyResult<Self> {
        let mut qp: Qp<'_> = stored::from_bytes(state).map_err(exception)?;
        qp.p_operator = Coefficients::of(P, "P")?.operator;
        qp.a_operator = Coefficients::of(A, "A")?.operator;
        Self::build(keywords.py(), qp, [P, A], Some(keywords))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, pyo3::types::PyTuple>> {
        let (py, this) = (this.py(), solving::exclusive(this)?);
        let state = PyBytes::new(py, &stored::to_bytes(&this.solver.problem()).map_err(exception)?);
        let [p, a] = this.operators.0.each_ref().map(Option::as_ref);
        (py.get_type::<Self>().getattr("_restore")?, (state, &this.settings.keywords, p, a))
            .into_pyobject(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.operators.traverse(&visit)?;
        visit.call(&self.settings.keywords)
    }

    fn __repr__(&self) -> String {
        format!("QP(variables={}, rows={})", self.variables, self.rows)
    }
}
