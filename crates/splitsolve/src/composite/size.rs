//! The test for iterates that have run away, which consensus uses.

use splitsolve_core::Residual;

/// However tight the tolerance, a residual this far below its terms is no sign of a ray.
const BALANCED: f64 = 1e-6;

/// The rounding in a multiplier counts with this share, so it may leave only its first digits.
const ROUNDING_SHARE: f64 = 1e-3;

/// The error of a `residual`, with the `rounding` in it, beside a `size` that can be trusted.
pub(crate) fn run_away_guard(residual: f64, rounding: f64, size: f64, tol: f64) -> f64 {
    Residual::new(residual + ROUNDING_SHARE * rounding, size).relative() * (tol / BALANCED).min(1.0)
}
