//! What a Newton step needs from a cone.

use std::fmt::Debug;

use splitsolve_linalg::Stop;

use super::assembly::Assembly;

/// A cone's part of the slack and of the multiplier, or of their changes.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) s: &'a [f64],
    pub(super) y: &'a [f64],
}

/// How a cone's rows enter the linear system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// As rows with the block `-H`.
    Rows,
    /// The same, with one more positive and one more negative unknown that keep `H` sparse.
    Expanded,
    /// Not at all: they add `A' H⁻¹ A` to the variables' block. For such a cone, read `H⁻¹` for `H`
    /// and swap `s` and `y` in [`Scaling::multiply`] and [`Scaling::aim`].
    Eliminated,
}

/// A cone's matrix `H`, with `Hy = s`, which linearises complementarity as `ds + H dy = -target`.
pub(super) trait Scaling: Debug + Send + Sync {
    fn form(&self) -> Form {
        Form::Rows
    }

    /// Writes a point of the central path, at `mu = 1`, over zeros. Its `s'y` is the cone's degree.
    fn center(&self, s: &mut [f64], y: &mut [f64]);

    /// Finds `H` at a point, and says whether rounding has left that point inside the cones.
    fn update(&mut self, point: Pair<'_>) -> bool;

    /// Adds the cone's entries to the linear system, always the same ones in the same order.
    fn assemble(&mut self, assembly: &mut Assembly, stop: Stop<'_>);

    /// Writes `Hv`.
    fn multiply(&mut self, v: &[f64], out: &mut [f64]);

    /// Writes the target that leads to the central path at `mu`, with the second-order term of
    /// the `predicted` step times `weight`. With neither it would be `s`.
    fn aim(&mut self, point: Pair<'_>, mu: f64, predicted: Pair<'_>, weight: f64, out: &mut [f64]);

    /// A step along `direction`, at most `limit`, that reaches the boundary or stays a little short.
    fn step(&mut self, point: Pair<'_>, direction: Pair<'_>, limit: f64) -> f64;
}

/// Shortens `step` until it `fits`: gently at first, since most steps nearly do.
pub(super) fn backtrack(mut step: f64, mut fits: impl FnMut(f64) -> bool) -> f64 {
    const SHORTEST: f64 = 1e-10;
    let mut cut = 0.02;
    while step > SHORTEST && !fits(step) {
        step *= 1.0 - cut;
        cut = (2.0 * cut).min(0.25);
    }
    step
}
