//! Bounds far beyond the rest of the data, which are set aside and checked afterwards.
//!
//! They usually stand for "no limit". Left in, they would decide the scaling and the interior-point
//! method's start.

use super::scaling::Sizes;
use crate::program::split::Ranks;

/// The scaled bounds that have been replaced by infinities.
#[derive(Clone, Debug, Default)]
pub(super) struct FarBounds {
    /// Each one's row and value. None excludes zero, so the positive ones are upper bounds.
    bounds: Vec<(usize, f64)>,
    /// Whether there are any, on any process.
    exist: bool,
    /// Bounds up to this size have proved to matter.
    known: f64,
}

impl FarBounds {
    pub(super) fn is_empty(&self) -> bool {
        !self.exist
    }

    /// Makes room for any bounds that `rows` rows may come to have.
    pub(super) fn reserve(&mut self, rows: usize) {
        self.bounds.reserve(2 * rows - self.bounds.len());
    }

    /// Sets aside the far ones of new bounds, and returns the sizes of the rest. The arguments are
    /// those of [`Sizes::of_bounds`].
    pub(super) fn set_aside(
        &mut self,
        lower: &mut [f64],
        upper: &mut [f64],
        factors: &[f64],
        general: usize,
        ranks: &Ranks,
    ) -> Sizes {
        self.bounds.clear();
        let sizes = Sizes::of_bounds(lower, upper, factors, general, self.known, ranks);
        let horizon = sizes.horizon(lower, upper, self.known, ranks);
        self.exist = horizon.is_some();
        let Some(horizon) = horizon else { return sizes };
        for (side, sign) in [(&mut *lower, -1.0), (&mut *upper, 1.0)] {
            for (row, bound) in side.iter_mut().enumerate() {
                if bound.is_finite() && sign * *bound > horizon {
                    self.bounds.push((row, std::mem::replace(bound, sign * f64::INFINITY)));
                }
            }
        }
        Sizes::of_bounds(lower, upper, factors, general, self.known, ranks)
    }

    /// Puts the bounds back if `matters(row, bound)` holds for any, and says whether it did. The
    /// nearest that matters is never set aside again.
    pub(super) fn restore(
        &mut self,
        lower: &mut [f64],
        upper: &mut [f64],
        matters: impl Fn(usize, f64) -> bool,
        ranks: &Ranks,
    ) -> bool {
        let sizes = self.bounds.iter().filter(|&&(row, bound)| matters(row, bound));
        let mut nearest = [sizes.map(|(_, bound)| bound.abs()).fold(f64::INFINITY, f64::min)];
        ranks.min(&mut nearest);
        if nearest == [f64::INFINITY] {
            return false;
        }
        (self.known, self.exist) = (nearest[0], false);
        for (row, bound) in self.bounds.drain(..) {
            *if bound > 0.0 { &mut upper[row] } else { &mut lower[row] } = bound;
        }
        true
    }
}
