//! Whether the rounds of one solve still gain anything.

use splitsolve_core::Measures;

use super::subproblem::OBJECTIVE_NOISE;

/// Rounds with no lower error, objective or slack, after which rounding has won.
const PATIENCE: usize = 12;

/// Rounds on settled columns that may fall short, before rough products are blamed.
const TRUSTED_ROUNDS: usize = 3;

/// A violation below this may be all rounding, magnified by a narrow kink.
const NOISY_VIOLATION: f64 = 1e-2;

#[derive(Debug)]
pub struct Progress {
    /// The least error, value and slack so far.
    least: [f64; 3],
    idle: usize,
    /// The last rounds in a row that were on settled columns.
    settled: usize,
    /// The error, apart from the slack, that the last round started from.
    smooth_error: f64,
}

impl Progress {
    pub fn new() -> Self {
        Self { least: [f64::INFINITY; 3], idle: 0, settled: 0, smooth_error: f64::INFINITY }
    }

    /// Notes the point after a round, where the function to minimise has this `value`.
    pub fn note(&mut self, error: f64, value: f64, slack: f64) {
        let bars = [
            error / 0.99,
            value + OBJECTIVE_NOISE * value.abs(),
            if slack > 0.0 { 2.0 * slack } else { f64::INFINITY },
        ];
        let gains = bars.iter().zip(self.least).any(|(&bar, least)| bar < least);
        self.idle = if gains { 0 } else { self.idle + 1 };
        for (least, new) in self.least.iter_mut().zip([error, value, bars[2] / 2.0]) {
            *least = least.min(new);
        }
    }

    /// Notes that a round starts from this error, apart from the slack.
    pub fn begin(&mut self, smooth_error: f64, is_settled: bool) {
        self.smooth_error = smooth_error;
        self.settled = if is_settled { self.settled + 1 } else { 0 };
    }

    /// Whether the last two rounds gained nothing.
    pub fn is_stuck(&self) -> bool {
        self.idle >= 2
    }

    pub fn has_ended(&self) -> bool {
        self.idle >= PATIENCE
    }

    /// Whether rough products may be what holds the rounds back. With `slack`, many are usual.
    pub fn needs_exact_products(&self, slack: f64) -> bool {
        self.idle > 0 || (self.settled > TRUSTED_ROUNDS && slack == 0.0)
    }

    /// Whether rounding kept the last round from improving on `smooth`, the measures without slack.
    pub fn has_stalled(&self, smooth: &Measures) -> bool {
        self.settled > 0
            && smooth.error() > 0.5 * self.smooth_error
            && smooth.entrywise < NOISY_VIOLATION
    }
}
