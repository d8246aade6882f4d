//! A QP that is kept between solves.

use splitsolve_core::Run;
use splitsolve_linalg::parallel;

use super::Qp;
use super::admm::QpSplitting;
use super::interior::InteriorPoint;
use super::kernel::Data;
use super::prepare::checked_bounds;
use super::rows::Bounds;
use crate::program::shell::Shell;
use crate::{Error, Result, Settings, Solution};

/// A QP with its scaling, its factorisation and its last answer.
///
/// After [`QpSolver::update`] of vectors, the next solve starts from the last answer and
/// allocates nothing.
///
/// ```
/// use splitsolve::Settings;
/// use splitsolve::qp::{Qp, QpSolver, QpUpdate};
///
/// let settings = Settings::default();
/// let problem = Qp::new(vec![0.0]).quadratic([[1.0]]).bounds(vec![-1.0], vec![1.0]);
/// let mut solver = QpSolver::new(problem, &settings)?;
/// for (q, expected) in [(0.5, -0.5), (3.0, -1.0)] {
///     solver.update(&QpUpdate { q: Some(&[q]), ..QpUpdate::default() })?;
///     assert!((solver.solve(&settings)?.x[0] - expected).abs() < 1e-5);
/// }
/// # Ok::<(), splitsolve::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct QpSolver {
    /// The user's matrices and options. Its vectors are superseded by `q` and `bounds`.
    pub(super) problem: Qp<'static>,
    pub(super) q: Vec<f64>,
    pub(super) bounds: Bounds,
    pub(super) shell: Shell<QpSplitting>,
    solution: Solution,
}

impl QpSolver {
    /// Checks, scales and analyses the problem.
    pub fn new(problem: Qp<'_>, settings: &Settings) -> Result<Self> {
        settings.validate()?;
        let problem = problem.into_owned();
        let bounds = checked_bounds(&problem)?;
        // The time limit is for the solves.
        let untimed = Settings { time_limit: None, ..settings.clone() };
        let run = &mut Run::new(&untimed);
        let (mut shell, mut solution) = (Shell::default(), Solution::default());
        let data = Data::new(&problem, &problem.q, &bounds);
        if let Err(halt) = parallel::with_threads(settings.threads, || shell.prepare(&data, run)) {
            halt.into_status()?;
            return Err(Error::invalid("the set-up was interrupted"));
        }
        solution.trace.reserve();
        solution.certificate.reserve(bounds.lower.len());
        solution.y_bounds.reserve(problem.q.len());
        Ok(Self { q: problem.q.to_vec(), problem, bounds, shell, solution })
    }

    /// Solves the problem as it now stands, starting from the last answer.
    pub fn solve(&mut self, settings: &Settings) -> Result<&Solution> {
        let data = Data::new(&self.problem, &self.q, &self.bounds);
        self.shell.solve(&data, settings, &mut self.solution)?;
        // A later solve may need these, and must not allocate.
        if let Some(kept) = &mut self.shell.prepared
            && kept.kernel.model.system.is_direct()
        {
            kept.interior_point.get_or_insert_with(|| InteriorPoint::new(&kept.kernel.model));
            kept.kernel.model.far_bounds.reserve(kept.kernel.spare.len());
        }
        Ok(&self.solution)
    }

    /// Forgets the last answer, so that the next solve starts from zero.
    pub fn forget(&mut self) {
        self.shell.forget();
    }

    /// The problem as it now stands.
    pub fn problem(&self) -> Qp<'static> {
        let rows = self.problem.rows();
        let part = |bounds: &[f64]| Some(bounds.to_vec().into());
        let ((l, lb), (u, ub)) =
            (self.bounds.lower.split_at(rows), self.bounds.upper.split_at(rows));
        let (lb, ub) = if self.bounds.on_variables { (part(lb), part(ub)) } else { (None, None) };
        Qp { q: self.q.clone().into(), l: part(l), u: part(u), lb, ub, ..self.problem.clone() }
    }
}
