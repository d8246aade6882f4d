//! The bounds as the [certifier](crate::program::certifier) sees them.

use splitsolve_core::Halt;
use splitsolve_linalg::vector::clip;

use super::model::Model;
use crate::program::certifier::{ConstraintSet, Sum};
use crate::program::system::System;

impl Model {
    /// The part of `y` that presses on a bound of `row` within `limit`, which it adds to `support`.
    #[inline]
    pub(super) fn press(&self, row: usize, y: f64, limit: f64, support: &mut Sum) -> f64 {
        let bound = if y > 0.0 { self.upper[row] } else { self.lower[row] };
        if !(bound.abs() <= limit) {
            return 0.0;
        }
        support.add(bound * y);
        y
    }

    /// The part of a step in `row` that can go on for ever.
    #[inline]
    fn unblocked(&self, row: usize, step: f64) -> f64 {
        let limit = |bound: f64| if bound.is_finite() { 0.0 } else { bound };
        clip(step, limit(self.lower[row]), limit(self.upper[row]))
    }
}

impl ConstraintSet for &Model {
    fn system(&self) -> &System {
        &self.system
    }

    fn units(&self) -> (&[f64], &[f64]) {
        self.units.split_at(self.general())
    }

    fn expected_size(&self) -> f64 {
        self.sizes.forced
    }

    fn support(&mut self, y: &mut [f64]) -> Result<Option<Sum>, Halt> {
        let mut support = Sum::default();
        y.iter_mut()
            .enumerate()
            .for_each(|(row, y)| *y = self.press(row, *y, f64::MAX, &mut support));
        Ok(Some(support))
    }

    fn absorb(&self, residual: &mut [f64], support: &mut Sum) {
        // Against a bound that stands for "no limit", rounding in `A'y` would undo any proof.
        for (residual, row) in residual.iter_mut().zip(self.general()..) {
            *residual += self.press(row, -*residual, self.sizes.largest, support);
        }
    }

    fn confine(&self, d: &mut [f64]) {
        d.iter_mut().zip(self.general()..).for_each(|(d, row)| *d = self.unblocked(row, *d));
    }

    fn obstruct(&mut self, ad: &mut [f64], _: f64) -> Result<bool, Halt> {
        ad.iter_mut().enumerate().for_each(|(row, step)| *step -= self.unblocked(row, *step));
        Ok(true)
    }
}
