//! The settings that every solve takes.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::{Fault, Outlook, TracePoint};

/// The iterations that any run gets by default.
const DEFAULT_BUDGET: usize = 250_000;

/// What the callback sees of a checked iterate.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Iterate<'a> {
    /// The residuals, their tolerances, `rho`, the objective and the time.
    pub point: TracePoint,
    /// The current solution, in the user's units.
    pub x: &'a [f64],
    /// The worst relative error. The run is solved when it reaches `tol`.
    pub error: f64,
    /// What the rate so far promises, if the error is falling.
    pub outlook: Option<Outlook>,
}

/// Sees each checked iterate. `Break` stops the run as `interrupted`; an error reaches the caller.
pub type Callback = Arc<dyn Fn(&Iterate<'_>) -> Result<ControlFlow<()>, Fault> + Send + Sync>;

/// Asked many times a second whether to stop. The front ends hook Ctrl-C to it.
pub type Interrupt = Arc<dyn Fn() -> bool + Send + Sync>;

/// A point to start from, in the user's units.
#[derive(Clone, Debug, Default)]
pub struct WarmStart {
    /// The solution.
    pub x: Vec<f64>,
    /// The multiplier, if known.
    pub y: Option<Vec<f64>>,
    /// The second block, if known.
    pub z: Option<Vec<f64>>,
}

/// The settings of a solve. The defaults need no tuning.
#[derive(Clone)]
pub struct Settings {
    /// Relative accuracy, on the user's own data.
    pub tol: f64,
    /// The most iterations to run, or [`Settings::AUTOMATIC_MAX_ITER`].
    pub max_iter: usize,
    /// The most seconds to spend, set-up included.
    pub time_limit: Option<f64>,
    /// The most threads to use; `None` is all cores. Small problems stay on one.
    pub threads: Option<usize>,
    /// The starting penalty; `None` chooses it from the data.
    pub rho: Option<f64>,
    /// Whether the penalty adapts during the run.
    pub adaptive_rho: bool,
    /// Over-relaxation, between 0 and 2; `None` is tuned to the kind of problem.
    pub relaxation: Option<f64>,
    /// Anderson acceleration; `None` uses it on the kinds of problem where it pays.
    pub accelerate: Option<bool>,
    /// Whether to equilibrate the data.
    pub scale: bool,
    /// Whether to finish with Newton steps where that is cheaper than more ADMM.
    pub polish: bool,
    /// The three scaled updates from zero on the problem as written, and nothing else.
    pub textbook: bool,
    /// Where to start.
    pub warm_start: Option<WarmStart>,
    /// Whether to print progress to standard error.
    pub verbose: bool,
    /// Sees each checked iterate and can stop the run.
    pub callback: Option<Callback>,
    /// Stops the run when it returns `true`.
    pub interrupt: Option<Interrupt>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tol: 1e-6,
            max_iter: Self::AUTOMATIC_MAX_ITER,
            time_limit: None,
            threads: None,
            rho: None,
            adaptive_rho: true,
            relaxation: None,
            accelerate: None,
            scale: true,
            polish: true,
            textbook: false,
            warm_start: None,
            verbose: false,
            callback: None,
            interrupt: None,
        }
    }
}

/// A setting outside its range.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{name} must be {expected}, not {value}")]
pub struct InvalidSetting {
    /// The setting's name.
    pub name: &'static str,
    expected: &'static str,
    value: f64,
}

impl Settings {
    /// The default `max_iter`. It stands for 250,000 iterations, and for more while a linearized
    /// run is still converging. Any other value is an exact limit.
    pub const AUTOMATIC_MAX_ITER: usize = usize::MAX - 1;

    /// `max_iter`, unless it is the default.
    pub fn given_max_iter(&self) -> Option<usize> {
        (self.max_iter != Self::AUTOMATIC_MAX_ITER).then_some(self.max_iter)
    }

    /// The iterations that a run may count on at its start.
    pub fn iteration_budget(&self) -> usize {
        self.given_max_iter().unwrap_or(DEFAULT_BUDGET)
    }

    /// Checks that every setting is in its range.
    pub fn validate(&self) -> Result<(), InvalidSetting> {
        let require = |name, value: Option<f64>, expected, holds: fn(f64) -> bool| match value {
            Some(value) if !holds(value) => Err(InvalidSetting { name, expected, value }),
            _ => Ok(()),
        };
        let count = |count: usize| count as f64;
        require("tol", Some(self.tol), "between 0 and 1", |v| v > 0.0 && v < 1.0)?;
        require("max_iter", Some(count(self.max_iter)), "at least 1", |v| v >= 1.0)?;
        require("time_limit", self.time_limit, "zero or more seconds", |v| v >= 0.0)?;
        require("threads", self.threads.map(count), "at least 1", |v| v >= 1.0)?;
        require("rho", self.rho, "positive and finite", |v| v > 0.0 && v.is_finite())?;
        require("relaxation", self.relaxation, "between 0 and 2", |v| v > 0.0 && v < 2.0)
    }

    /// Whether to equilibrate: `scale`, unless in textbook mode.
    pub fn scales(&self) -> bool {
        self.scale && !self.textbook
    }

    /// Whether to polish: `polish`, unless in textbook mode.
    pub fn polishes(&self) -> bool {
        self.polish && !self.textbook
    }

    /// Whether the penalty adapts: `adaptive_rho`, unless in textbook mode.
    pub fn adapts(&self) -> bool {
        self.adaptive_rho && !self.textbook
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("tol", &self.tol)
            .field("max_iter", &self.given_max_iter())
            .field("time_limit", &self.time_limit)
            .field("threads", &self.threads)
            .field("rho", &self.rho)
            .field("polish", &self.polish)
            .field("textbook", &self.textbook)
            .finish_non_exhaustive()
    }
}
