//! The class `Conic`.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use splitsolve::conic::{Conic, ConicSolver, ConicUpdate};
use splitsolve::linalg::Storage;
use splitsolve::{Matrix, stored};

use crate::errors::exception;
use crate::program::{Coefficients, KeptOperators};
use crate::qp::{Optional, bounds};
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
    operators: KeptOperators,
}

impl KeptConic {
    /// `given` are the arguments behind the problem's `P` and `A`.
    fn build(
        py: Python<'_>,
        data: &Conic<'_>,
        given: [Optional<'_, '_>; 2],
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        // The solver copies a view, so later writes to the caller's arrays cannot reach it.
        let [lb, ub] = [&data.lb, &data.ub].map(|side| side.as_ref().map(Storage::view));
        let (p, a) = (data.p.as_ref().map(Matrix::view), data.a.view());
        let view = Conic { p, q: data.q.view(), a, b: data.b.view(), lb, ub, ..data.clone() };
        let settings = KeptSettings::new(py, keywords)?;
        let mut operators = KeptOperators::default();
        operators.keep(given, [&data.p_operator, &data.a_operator]);
        let solver = solving::detached(py, settings.parsed.clone(), |parsed| {
            ConicSolver::new(view, parsed)
        })?;

        Ok(Self { solver, settings, operators })
    }
}

#[pymethods]
#[expect(non_snake_case, clippy::too_many_arguments, reason = "the Python signatures")]
impl KeptConic {
    #[new]
    #[pyo3(signature = (P, q, A, b, cones, *, lb=None, ub=None, constant=None, linear_solver=None, **keywords))]
    fn new<'py>(
        py: Python<'py>,
        P: Optional<'_, 'py>,
        q: Optional<'_, 'py>,
        A: Optional<'_, 'py>,
        b: Optional<'_, 'py>,
        cones: Optional<'_, 'py>,
        lb: Optional<'_, 'py>,
        ub: Optional<'_, 'py>,
        constant: Optional<'_, 'py>,
        linear_solver: Optional<'_, 'py>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        let data = super::problem([P, q, A, b, lb, ub, constant, linear_solver], cones)?;
        Self::build(py, &data, [P, A], keywords)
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
        let (p, a) = (Coefficients::of(P, "P")?, Coefficients::of(A, "A")?);
        let (p_operator, a_operator) = (p.operator, a.operator);
        let [p, a] = [&p.matrix, &a.matrix].map(|matrix| matrix.as_ref().map(Matrix::view));
        let update = ConicUpdate { q, b, lb, ub, p, a, p_operator, a_operator };
        this.solver.update(&update).map_err(exception)?;
        this.operators.keep([P, A], [&update.p_operator, &update.a_operator]);
        Ok(())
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
    #[pyo3(signature = (state, keywords, P=None, A=None))]
    fn _restore(
        state: &[u8],
        keywords: &Bound<'_, PyDict>,
        P: Optional<'_, '_>,
        A: Optional<'_, '_>,
    ) -> PyResult<Self> {
        let mut conic: Conic<'_> = stored::from_bytes(state).map_err(exception)?;
        conic.p_operator = Coefficients::of(P, "P")?.operator;
        conic.a_operator = Coefficients::of(A, "A")?.operator;
        Self::build(keywords.py(), &conic, [P, A], Some(keywords))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        let (py, this) = (this.py(), solving::exclusive(this)?);
        let state = PyBytes::new(py, &stored::to_bytes(this.solver.problem()).map_err(exception)?);
        let [p, a] = this.operators.0.each_ref().map(Option::as_ref);
        (py.get_type::<Self>().getattr("_restore")?, (state, &this.settings.keywords, p, a))
            .into_pyobject(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.operators.traverse(&visit)?;
        visit.call(&self.settings.keywords)
    }

    fn __repr__(&self) -> String {
        let Conic { q, b, cones, .. } = self.solver.problem();
        format!("Conic(variables={}, rows={}, cones={})", q.len(), b.len(), cones.len())
    }
}
