//! What the dual residual `r` is worth along the direction in which the problem is flattest.
//!
//! Along nearly dependent columns every entry of `r` can be small beside its terms, and yet lead
//! far. So `r` is priced by a step that no change of variables alters: along a direction `d`, until
//! `d'Pd` is as large as the objective, or `Ad` is as long as the rows or their slacks.
//!
//! The factorisation at hand is of `M = H + E`, where `H = P + A'WA`, and `E` holds the proximal
//! terms and any repaired pivots. The direction is the part of `M⁻¹r` that only `E` holds back.
//! `E` hides how flat that is, so the price comes from `P` and `A`. With no factor, conjugate
//! gradients find the direction.

use splitsolve_linalg::vector::{axpy, dot, larger, norm_inf, scale};

use super::entrywise::ROUNDING;
use super::proof::SIGNIFICANT;
use super::stopping::OBJECTIVE_SLACK;
use super::system::System;

/// After one, the other directions can still move the rows more than the flattest does.
const REFINEMENTS: usize = 2;

/// The most steps of conjugate gradients. They need about ten times the root of the condition number
/// of the directions that are not flat.
const SEARCH_STEPS: usize = 100;

/// A point that has passed the other tests.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate<'a> {
    pub(crate) x: &'a [f64],
    /// The multipliers of the rows of `A`.
    pub(crate) y: &'a [f64],
    pub(crate) residual: &'a [f64],
    /// How far any row can be expected to move, even if it has no room.
    pub(crate) length: f64,
    /// The size that the gap is judged against.
    pub(crate) gap_scale: f64,
}

/// The memory of the test.
#[derive(Clone, Debug)]
pub(crate) struct Descent {
    /// `[Ad; d]`.
    step: Vec<f64>,
    /// `[Ad; Pd]`, and what a solve makes of that.
    image: Vec<f64>,
    /// A product with `A'`.
    pulled: Vec<f64>,
    /// The largest entry of the Newton step.
    first_length: f64,
}

impl Descent {
    pub(crate) fn new(system: &System) -> Self {
        let rows = || vec![0.0; system.rho.len()];
        Self { step: rows(), image: rows(), pulled: vec![0.0; system.q.len()], first_length: 0.0 }
    }

    /// Finds the direction. `solve` works in place, as [`System::solve`] does.
    pub(crate) fn find<M: AsRef<System>>(
        &mut self,
        model: &mut M,
        residual: &[f64],
        mut solve: impl FnMut(&mut M, &mut [f64]),
    ) {
        self.start(model.as_ref().rows(), residual, |step| solve(model, step));
        self.refine(model, residual, solve);
    }

    /// The first half of [`Descent::find`]: the Newton step `M⁻¹r`.
    pub(crate) fn start(&mut self, rows: usize, residual: &[f64], solve: impl FnOnce(&mut [f64])) {
        self.step[..rows].fill(0.0);
        self.step[rows..].copy_from_slice(residual);
        solve(&mut self.step);
        self.first_length = norm_inf(&self.step[rows..]);
    }

    /// What the multipliers of `[A; I]` must lose for the Newton step to leave no residual.
    pub(crate) fn correction(&mut self, system: &System, residual: &[f64]) -> &[f64] {
        let rows = system.rows();
        let ((on_rows, d), (spare, rest)) =
            (self.step.split_at(rows), self.image.split_at_mut(rows));
        system.p().multiply(d, rest);
        system.a().multiply_transposed(on_rows, &mut self.pulled);
        let terms = rest.iter_mut().zip(residual).zip(&self.pulled);
        terms.for_each(|((rest, residual), pulled)| *rest = residual - *rest - pulled);
        spare.copy_from_slice(on_rows);
        &self.image
    }

    /// The second half: keeps the part of the Newton step that only `E` holds back.
    pub(crate) fn refine<M: AsRef<System>>(
        &mut self,
        model: &mut M,
        residual: &[f64],
        mut solve: impl FnMut(&mut M, &mut [f64]),
    ) {
        let (Self { step, image, .. }, rows) = (self, model.as_ref().rows());
        let d = &mut step[rows..];
        for _ in 0..REFINEMENTS {
            let (system, (ad, pd)) = (model.as_ref(), image.split_at_mut(rows));
            system.a().multiply(d, ad);
            system.p().multiply(d, pd);
            solve(model, image);
            axpy(-1.0, &image[rows..], d);
        }
        if dot(residual, d) > 0.0 {
            scale(-1.0, d);
        }
    }

    /// Finds the direction with no factor, by conjugate gradients on `P + [A; I]'W[A; I]`, where `W`
    /// has each row's `weight`. They stop once no entry of the residual is above `negligible`.
    pub(crate) fn search(
        &mut self,
        system: &System,
        (residual, negligible): (&[f64], f64),
        weight: impl Fn(usize) -> f64,
        [rest, direction, image]: &mut [Vec<f64>; 3],
    ) {
        let rows = system.rows();
        let ((on_rows, d), curved) = (self.step.split_at_mut(rows), &mut self.image[rows..]);
        d.fill(0.0);
        rest.copy_from_slice(residual);
        direction.copy_from_slice(residual);
        let mut square = dot(rest, rest);
        for _ in 0..SEARCH_STEPS {
            system.a().multiply(direction, on_rows);
            on_rows.iter_mut().enumerate().for_each(|(row, entry)| *entry *= weight(row));
            system.a().multiply_transposed(on_rows, image);
            system.p().multiply(direction, curved);
            let own = direction.iter().zip(&*curved).zip(rows..);
            image
                .iter_mut()
                .zip(own)
                .for_each(|(out, ((p, curved), row))| *out += curved + weight(row) * p);
            let length = square / dot(direction, image);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            axpy(-length, direction, d);
            axpy(-length, image, rest);
            if norm_inf(rest) <= negligible {
                break;
            }
            let before = std::mem::replace(&mut square, dot(rest, rest));
            direction.iter_mut().zip(&*rest).for_each(|(p, rest)| *p = rest + square / before * *p);
        }
    }

    /// About the part of the residual that only `E` holds back, once the direction is found.
    pub(crate) fn force(&self, residual: &[f64]) -> f64 {
        dot(residual, &self.step[self.step.len() - residual.len()..]).abs() / self.first_length
    }

    /// The relative error of the objective that the direction shows, or a bound on it that is
    /// within `tol`. `room` says how far a row of `[A; I]` is free to move, given its change for
    /// each unit that the objective falls.
    pub(crate) fn error(
        &mut self,
        system: &System,
        at: Candidate<'_>,
        room: impl Fn(usize, f64) -> f64,
        tol: f64,
    ) -> f64 {
        let (q, rows) = (&system.q, system.rows());
        let ((ad, d), pd) = (self.step.split_at_mut(rows), &mut self.image[rows..]);
        system.a().multiply(d, ad);
        system.p().multiply(d, pd);
        let (slope, curvature) = (-dot(at.residual, d), dot(d, pd).max(0.0));
        let limit = |(row, change): (usize, &f64)| {
            larger(room(row, change / slope), at.length) / change.abs()
        };
        let reach = ad.iter().chain(&*d).enumerate().map(limit).fold(f64::INFINITY, f64::min);
        // The root of `P` counts as a row, since a direction nearby may cancel `Pd`.
        let reach = (-system.ranks.maxima([-reach])[0]).min((at.gap_scale / curvature).sqrt());
        let error = |slope: f64| {
            let gain = if slope > 0.0 { slope * reach } else { 0.0 };
            (gain / (OBJECTIVE_SLACK * at.gap_scale)).min(1.0)
        };
        if error(slope) <= tol {
            return error(slope);
        }
        // Columns that are exactly dependent leave a slope of rounding, or one too slight for a ray.
        system.a().multiply_absolute(d, ad);
        system.p().multiply_absolute(d, pd);
        let weigh = |sizes: &[f64], by: &[f64]| -> f64 {
            sizes.iter().zip(by).map(|(size, weight)| size * weight.abs()).sum()
        };
        let terms = system.ranks.sums([weigh(ad, at.y)])[0] + weigh(pd, at.x);
        let costs: f64 = q.iter().zip(&*d).map(|(q, d)| (q * d).abs()).sum();
        error(slope - ROUNDING * terms - SIGNIFICANT * costs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOL: f64 = 1e-6;

    /// The error with the row `x + (1 + difference) y`, and a `slope` along `(1, -1)`.
    fn error(difference: f64, slope: f64) -> f64 {
        let system = System::linear([[1.0, 1.0 + difference]].into(), &[1.0, 1.0]);
        let (mut descent, residual) = (Descent::new(&system), &[slope, -slope]);
        descent.step[1..].copy_from_slice(&[-1.0, 1.0]);
        let at = Candidate { x: &[1.0; 2], y: &[1.0], residual, length: 1.0, gap_scale: 1.0 };
        descent.error(&system, at, |row, _| if row == 0 { 0.0 } else { f64::INFINITY }, TOL)
    }

    #[test]
    fn a_slope_is_priced_by_how_little_the_rows_move() {
        assert!(error(1.0, 1e-7) <= TOL);
        assert!(error(1e-6, 1e-7) > TOL);
        assert!(error(0.0, 1e-7) > TOL);
        assert!(error(0.0, 1e-16) <= TOL);
    }
}
