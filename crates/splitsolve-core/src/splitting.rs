//! What a problem gives the driver.

use crate::{Halt, Linearized, Measures, Penalty, Run, Status, penalty};

/// The driver's vectors, one entry for each row of the constraint.
///
/// With `a = Ax` and `b = c - Bz`, the constraint reads `a = b`.
#[derive(Clone, Debug)]
pub struct State {
    /// `b` plus the scaled dual `u`. It determines everything else.
    pub v: Vec<f64>,
    /// `Ax` after the last x-step.
    pub a: Vec<f64>,
    /// `c - Bz` after the last z-step.
    pub b: Vec<f64>,
    /// The point `b - u` that the last x-step pulled `Ax` towards.
    pub target: Vec<f64>,
    /// The penalty.
    pub rho: Penalty,
}

impl State {
    /// The multiplier of a row, `y = rho (v - b)`, which the z-step satisfies exactly.
    #[inline]
    pub fn multiplier(&self, row: usize) -> f64 {
        self.rho.at(row) * (self.v[row] - self.b[row])
    }

    /// The multiplier that the x-step satisfied, `y_x = rho (a - target)`. The dual residual is
    /// `A'(y - y_x)`, under relaxation and acceleration too.
    #[inline]
    pub fn x_step_multiplier(&self, row: usize) -> f64 {
        self.rho.at(row) * (self.a[row] - self.target[row])
    }
}

/// A splitting's choices for the driver. The user's settings override the first two.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Over-relaxation.
    pub relaxation: f64,
    /// Whether Anderson acceleration pays on this kind of problem.
    pub accelerate: bool,
    /// How many past steps the acceleration keeps. Each costs two vectors.
    pub memory: usize,
    /// Iterations until the next check.
    pub check_every: usize,
    /// The fewest iterations between two proposals of a penalty.
    pub adapt_every: usize,
    /// Residual balancing leaves `rho` alone unless it would change by more than this factor.
    pub balance_threshold: f64,
    /// The most changes of the penalty. After the last, the proof for a fixed one applies.
    pub max_penalty_changes: usize,
    /// Whether every process holds the whole state, so that inner products need no exchange.
    pub replicated: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            relaxation: 1.6,
            accelerate: false,
            memory: 8,
            check_every: 5,
            adapt_every: 10,
            balance_threshold: 3.0,
            max_penalty_changes: 100,
            replicated: false,
        }
    }
}

/// A problem `minimise f(x) + g(z) subject to Ax + Bz = c`, as the driver sees it.
///
/// The splitting keeps `x` and `z`. It books its factorisations and solves in `run.profile`; the
/// driver times the steps and the checks. No method allocates once the first iteration is over.
pub trait Splitting {
    /// The choices for the driver. They are read again after every check.
    fn tuning(&self) -> Tuning;

    /// The iteration that needs no linear solve, if that is the one to run. The driver then leaves
    /// the penalty, the two steps and its [`State`] alone, and the splitting measures the point that
    /// the iteration has recorded.
    fn linearized(&mut self) -> Option<&mut dyn Linearized> {
        None
    }

    /// Prepares both steps for a new penalty, which usually means a factorisation.
    fn set_penalty(&mut self, rho: &Penalty, run: &mut Run<'_>) -> Result<(), Halt>;

    /// Finds `x = argmin f(x) + |Ax - target|²_rho / 2` and writes `a = Ax`.
    fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt>;

    /// Finds `z = argmin g(z) + |c - Bz - v|²_rho / 2` and writes `b = c - Bz`.
    fn z_step(&mut self, v: &[f64], b: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt>;

    /// Measures the current point on the user's data.
    fn measure(&mut self, state: &State, run: &mut Run<'_>) -> Result<Measures, Halt>;

    /// The point last measured, in the user's units. Only a callback asks for it.
    fn solution(&mut self) -> &[f64];

    /// Looks for a proof of infeasibility at the point last measured, which is not a solution.
    fn certify(&mut self, _state: &State, _run: &mut Run<'_>) -> Result<Option<Status>, Halt> {
        Ok(None)
    }

    /// Says that the point last measured is the best so far: a run that hits a limit returns it.
    fn keep_best(&mut self, _state: &State) {}

    /// Edits `rho`, a copy of the current penalty, and says whether it changed. The default is
    /// residual balancing, on all rows alike.
    fn propose_penalty(&mut self, _state: &State, measures: &Measures, rho: &mut Penalty) -> bool {
        let factor = penalty::balancing_factor(measures.imbalance, self.tuning().balance_threshold);
        factor.map(|factor| rho.values_mut().iter_mut().for_each(|rho| *rho *= factor)).is_some()
    }

    /// The one number that stands for `rho` in the trace.
    fn typical_penalty(&self, rho: &Penalty) -> f64 {
        penalty::geometric_mean(rho.values())
    }
}
