//! Systems `sum w_i K_i' R_i K_i`, solved by the cheapest method that their structure allows.
//!
//! [`NormalSystem`] picks the method. Each method is one file. Where none is affordable, a
//! [`Majorant`] stands in for the system.

mod banded;
mod choice;
mod cosine;
mod cost;
mod dct;
mod dense;
mod diagonal;
mod fourier;
mod lanczos;
mod majorant;
mod part;
mod periodic;
mod sparse;
mod system;
mod woodbury;

pub use cost::{BLOCKED_SPEED, STREAMED_SPEED, SystemCost};
pub use diagonal::Diagonal;
pub use fourier::Fourier;
pub use majorant::Majorant;
pub use part::Part;
pub use system::NormalSystem;

use crate::{Result, Stop};

/// A direct method for a diagonal matrix plus a weighted sum of parts that are not diagonal.
trait Method: Send + Sync {
    /// What it is and why it applies, in words.
    fn description(&self) -> String;

    fn cost(&self) -> SystemCost;

    /// Prepares to solve with this diagonal and with one weight for each part.
    fn factorize(&mut self, diagonal: &Diagonal, weights: &[f64], stop: Stop<'_>) -> Result<()>;

    /// Replaces `x` by the solution of the system with `x` as its right-hand side.
    fn solve(&mut self, x: &mut [f64]);

    /// Whether it loses many digits when the diagonal is only a ridge.
    fn needs_diagonal(&self) -> bool {
        false
    }
}
