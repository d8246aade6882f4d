//! Linearized ADMM, reflected and anchored, with restarts.
//!
//! Adding `|x - x_k|²_M / 2` to the x-step, with `M = m I - rho A'A`, cancels its coupling, so an
//! iteration `T` needs only products. At step `k` since the last restart, the state moves by
//!
//! ```text
//! w = (k (2 T(w) - w) + w_0) / (k + 1)
//! ```
//!
//! The anchor `w_0` makes relaxation 2 safe (Halpern, 1967), and restarts make the rate linear on
//! LPs (Chen, Sun, Yuan, Zhang and Zhao, 2024; Lu and Yang, 2024).

use crate::{Halt, Run};

/// A restart is due when `|T(w) - w|` has fallen to this fraction of its first value,
const SUFFICIENT: f64 = 0.2;
/// or to this fraction and now rises,
const NECESSARY: f64 = 0.6;
/// or when the steps since the last one are this fraction of the run.
const LONGEST: f64 = 0.2;

/// The fewest steps between checks. A check costs about four, or ten on a working set.
const SHORTEST_STRETCH: usize = 20;

/// An iteration `T` that keeps its own state `w`, and its anchor `w_0`.
pub trait Linearized {
    /// Replaces `w` by `weight (2 T(w) - w) + (1 - weight) w_0`.
    ///
    /// With `record` it also keeps `T(w)`, as the point to measure and to restart from, and returns
    /// `|T(w) - w|` in the norm in which `T` is firmly nonexpansive. Otherwise the result is unused.
    fn step(&mut self, weight: f64, record: bool, run: &mut Run<'_>) -> Result<f64, Halt>;

    /// Sets `w` and `w_0` to the recorded point. If the settings let the penalty adapt, it first
    /// moves that by [`restart_penalty`].
    fn restart(&mut self, run: &mut Run<'_>) -> Result<(), Halt>;

    /// Whether the last check has shown a reason of its own to restart.
    fn wants_restart(&self) -> bool {
        false
    }

    /// The one number that stands for `rho` in the trace.
    fn penalty(&self) -> f64;
}

/// The penalty after a restart: halfway, in logarithms, to `|Δy| / (|A| |Δx|)`, which evens out the
/// moves that the multiplier and the constraint's rows have made since the last one.
pub fn restart_penalty(rho: f64, dual_move: f64, primal_move: f64) -> f64 {
    // One of them may not have moved at all.
    const LARGEST_STEP: f64 = 10.0;
    let factor = (dual_move / (rho * primal_move)).sqrt();
    if factor.is_nan() { rho } else { rho * factor.clamp(1.0 / LARGEST_STEP, LARGEST_STEP) }
}

/// The weights and the restarts of one run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Halpern {
    /// Steps since the last restart, and in all.
    age: usize,
    steps: usize,
    /// `|T(w) - w|` at the first step since the restart, and at the last check.
    first: f64,
    previous: f64,
    restart_is_due: bool,
}

impl Halpern {
    /// The steps until the next check. Growing as the root of the run, the checks' cost and the
    /// steps past a solution both become negligible.
    pub(crate) fn stretch(&self) -> usize {
        SHORTEST_STRETCH.max(2 * self.steps.isqrt())
    }

    /// Takes one step. The `last` before a check decides whether the next begins with a restart.
    pub(crate) fn step(
        &mut self,
        iteration: &mut dyn Linearized,
        last: bool,
        run: &mut Run<'_>,
    ) -> Result<(), Halt> {
        if std::mem::take(&mut self.restart_is_due) || iteration.wants_restart() {
            iteration.restart(run)?;
            self.age = 0;
        }
        (self.age, self.steps) = (self.age + 1, self.steps + 1);
        let (age, is_first) = (self.age as f64, self.age == 1);
        let residual = iteration.step(age / (age + 1.0), is_first || last, run)?;
        if is_first {
            (self.first, self.previous) = (residual, residual);
        } else if last {
            self.restart_is_due = residual <= SUFFICIENT * self.first
                || (self.previous < residual && residual <= NECESSARY * self.first)
                || age >= LONGEST * self.steps as f64;
            self.previous = residual;
        }
        Ok(())
    }
}
