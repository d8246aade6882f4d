//! What quadratic and cone programs share. Each supplies a [`shell::Kernel`], for boxes or for
//! cones, and gets the order of methods, the memory between solves, the stopping test and the
//! search for certificates from here.

pub(crate) mod certifier;
pub(crate) mod choice;
mod curvature;
pub(crate) mod descent;
pub(crate) mod entrywise;
pub(crate) mod linearized;
pub(crate) mod orthogonal;
pub(crate) mod proof;
pub(crate) mod shell;
mod single_rows;
pub(crate) mod split;
pub(crate) mod stopping;
pub(crate) mod system;
pub(crate) mod update;

use splitsolve_core::WarmStart;

use crate::{Result, validate};

/// A bound of this magnitude or more is infinite.
pub(crate) const INFINITE_BOUND: f64 = 1e19;

/// What every answer rests on.
pub(crate) const ASSUMPTION: &str = "P is positive semidefinite, which was checked up to rounding.";

/// Checks a warm start. Its `y` may go on with the multipliers of the variables' bounds.
pub(crate) fn check_start(start: &WarmStart, rows: usize, variables: usize) -> Result<()> {
    validate::vector("warm_start x", &start.x, variables, "one for each variable")?;
    start.y.iter().try_for_each(|y| {
        let expected = if y.len() == rows + variables { y.len() } else { rows };
        validate::vector("warm_start y", y, expected, "one for each row of A")
    })
}
