//! A cone program that is kept between solves.

use splitsolve_linalg::{Layout, Matrix, Sparse, Storage};

use super::admm::ConeSplitting;
use super::curved::{self, checked_hessian};
use super::{Conic, linear};
use crate::operators::Operator;
use crate::program::shell::Shell;
use crate::qp::{QpSolver, QpUpdate};
use crate::{Result, Settings, Solution};

/// New data for a [`ConicSolver`]. What is `None` stays as it was.
#[derive(Clone, Debug, Default)]
pub struct ConicUpdate<'a> {
    /// The linear cost.
    pub q: Option<&'a [f64]>,
    /// The right-hand side.
    pub b: Option<&'a [f64]>,
    /// Lower bounds on `x`.
    pub lb: Option<&'a [f64]>,
    /// Upper bounds on `x`.
    pub ub: Option<&'a [f64]>,
    /// The Hessian.
    pub p: Option<Matrix<'a>>,
    /// The constraint matrix.
    pub a: Option<Matrix<'a>>,
    /// A matrix-free Hessian, in place of the one that the problem has.
    pub p_operator: Option<Operator>,
    /// The same for the constraint matrix.
    pub a_operator: Option<Operator>,
}

/// A cone program with its scaling, its factorisation and its last answer.
///
/// ```
/// use splitsolve::Settings;
/// use splitsolve::conic::{Cone, Conic, ConicSolver, ConicUpdate};
///
/// // The least x with exp(t) <= x, for two values of t.
/// let a = [[0.0], [0.0], [-1.0]];
/// let problem = Conic::new(vec![1.0], a, vec![0.0, 1.0, 0.0], [Cone::Exponential]);
/// let settings = Settings::default();
/// let mut solver = ConicSolver::new(problem, &settings)?;
/// for t in [1.0, 1.1_f64] {
///     solver.update(&ConicUpdate { b: Some(&[t, 1.0, 0.0]), ..ConicUpdate::default() })?;
///     assert!((solver.solve(&settings)?.x[0] - t.exp()).abs() < 1e-4);
/// }
/// # Ok::<(), splitsolve::Error>(())
/// ```
#[derive(Debug)]
pub struct ConicSolver {
    problem: Conic<'static>,
    method: Method,
}

#[derive(Debug)]
enum Method {
    Linear(Box<QpSolver>),
    Curved(Box<Shell<ConeSplitting>>),
}

impl ConicSolver {
    /// Checks the problem, and keeps a copy of it.
    pub fn new(problem: Conic<'_>, settings: &Settings) -> Result<Self> {
        settings.validate()?;
        problem.check()?;
        let method = if problem.is_linear() {
            Method::Linear(Box::new(QpSolver::new(linear::qp(&problem), settings)?))
        } else {
            checked_hessian(&problem, &mut || false)?;
            Method::Curved(Box::default())
        };
        Ok(Self { problem: problem.into_owned(), method })
    }

    /// Replaces some of the data, or on an error none of it.
    ///
    /// New vectors keep the scaling and the factorisation. New matrices may have any pattern, and
    /// within the old one they keep the scaling and the symbolic analysis.
    pub fn update(&mut self, update: &ConicUpdate<'_>) -> Result<()> {
        let (old, copy) = (self.problem.clone(), |new: &[f64]| Storage::from(new.to_vec()));
        // A matrix replaces an operator, and an operator a matrix.
        let empty = |a: &Operator| Sparse::zeros(a.rows(), a.cols(), Layout::RowMajor).into();
        let [new_p, new_a] = [&update.p, &update.a].map(|new| new.clone().map(Matrix::into_owned));
        let problem = Conic {
            p_operator: update.p_operator.clone().or(old.p_operator.filter(|_| new_p.is_none())),
            a_operator: update.a_operator.clone().or(old.a_operator.filter(|_| new_a.is_none())),
            p: new_p.or(old.p.filter(|_| update.p_operator.is_none())),
            a: new_a.or(update.a_operator.as_ref().map(empty)).unwrap_or(old.a),
            q: update.q.map_or(old.q, copy),
            b: update.b.map_or(old.b, copy),
            lb: update.lb.map(copy).or(old.lb),
            ub: update.ub.map(copy).or(old.ub),
            ..old
        };
        problem.check()?;
        let new_hessian = update.p.is_some() || update.p_operator.is_some();
        let new_matrices = new_hessian || update.a.is_some() || update.a_operator.is_some();
        match &mut self.method {
            Method::Linear(solver) => {
                let qp = linear::qp(&problem);
                let ConicUpdate { q, lb, ub, p, a, p_operator, a_operator, .. } = update.clone();
                let (l, u) = (qp.l.as_deref(), qp.u.as_deref());
                match solver.update(&QpUpdate { q, l, u, lb, ub, p, a, p_operator, a_operator }) {
                    Err(_) if new_matrices => **solver = QpSolver::new(qp, &Settings::default())?,
                    outcome => outcome?,
                }
            }
            Method::Curved(solver) => {
                if new_hessian {
                    checked_hessian(&problem, &mut || false)?;
                }
                solver.note_update();
                curved::update(solver, &problem, new_matrices)?;
            }
        }
        self.problem = problem;
        Ok(())
    }

    /// Solves the problem as it now stands, starting from the last answer.
    pub fn solve(&mut self, settings: &Settings) -> Result<Solution> {
        match &mut self.method {
            Method::Linear(solver) => {
                Ok(linear::with_slack(solver.solve(settings)?.clone(), &self.problem.b))
            }
            Method::Curved(solver) => curved::solve(solver, &self.problem, settings),
        }
    }

    /// Forgets the last answer, so that the next solve starts from zero.
    pub fn forget(&mut self) {
        match &mut self.method {
            Method::Linear(solver) => solver.forget(),
            Method::Curved(solver) => solver.forget(),
        }
    }

    /// The problem as it now stands.
    pub fn problem(&self) -> &Conic<'static> {
        &self.problem
    }
}
