//! Explaining a run: its summary, its diagnosis, its plots and its report.
//!
//! All of it is computed on demand from the [`Solution`](crate::Solution), so a solve pays only
//! for the trace, the profile and the [`Evidence`].

mod charts;
mod diagnosis;
mod inspection;
mod report;
pub mod saved;
mod summary;

pub use crate::evidence::{Evidence, Extreme, Magnitudes, Spread};
pub use charts::{Chart, Series};
pub use diagnosis::{Finding, Kind, Remedy};
pub use inspection::Inspection;
pub use summary::{CertificateSupport, duration, significant};
