//! The ADMM driver of splitsolve.
//!
//! One [`Driver`] solves `minimise f(x) + g(z) subject to Ax + Bz = c` for every kind of problem.
//! It knows no matrix: a problem implements [`Splitting`], and a [`Run`] carries the limits, the
//! callback and the record of one solve.

mod anderson;
mod driver;
mod halpern;
mod handover;
mod measures;
mod outlook;
pub mod penalty;
mod profile;
mod rate;
mod reduce;
mod run;
mod settings;
mod splitting;
mod staged;
mod status;
mod trace;

pub use driver::{Driver, Goal};
pub use halpern::{Linearized, restart_penalty};
pub use handover::{Patience, Schedule};
pub use measures::{Measures, Residual, Veto};
pub use outlook::Outlook;
pub use penalty::Penalty;
pub use profile::*;
pub use rate::Rate;
pub use reduce::*;
pub use run::Run;
pub use settings::{Callback, Interrupt, InvalidSetting, Iterate, Settings, WarmStart};
pub use splitting::{Splitting, State, Tuning};
pub use staged::{Finisher, Progress, solve_staged};
pub use status::{Fault, Halt, Method, Status};
pub use trace::{Trace, TracePoint};
