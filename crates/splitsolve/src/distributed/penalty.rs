//! How the diagonal penalty adapts.
//!
//! The best penalty is the ratio of how far the multipliers and the points have to go, and how far
//! they have just gone estimates that. It is the curvature where a function is smooth, grows on a
//! kink or a set, and falls along a slope. No origin and no size of the data enters it.

use splitsolve_core::penalty::balancing_factor;
use splitsolve_core::{Halt, Run, State};

use super::layout::Layout;

/// The level stays unless it would change by more than this factor, and one entry's penalty unless
/// by more than the next, as its estimate rests on few rows.
const LEVEL_THRESHOLD: f64 = 2.0;
const ENTRY_THRESHOLD: f64 = 5.0;

/// The range of an entry's penalty over its first. That may rest on one outlying cell and be far too
/// large, while a large one magnifies the rounding in its multipliers.
const LEAST_MULTIPLE: f64 = 1e-20;
const MOST_MULTIPLE: f64 = 1e4;

/// A displacement below this share of the point is rounding.
const ROUNDING: f64 = 1e-15;

/// A penalty magnifies that rounding in the multiplier. Where it exceeds this share, the point counts
/// as moving by this many roundings, so that the penalty falls once nothing else moves.
const ACCURACY: f64 = 1e-9;
const NOISY_ROUNDINGS: f64 = 100.0;

/// Each row's `b` and `y` at the start of a interval of the run.
#[derive(Default)]
pub(super) struct Displacement(Vec<(f64, f64)>);

impl Displacement {
    pub fn restart(&mut self, state: &State) {
        self.0.clear();
        self.0.extend(state.b.iter().enumerate().map(|(row, &b)| (b, state.multiplier(row))));
    }

    /// The squares of how far `b` and `y` have gone since then, under the penalty.
    fn of_row(&self, state: &State, row: usize) -> [f64; 2] {
        let (rho, (b, y), now) = (state.rho.at(row), self.0[row], state.multiplier(row));
        let noise = ROUNDING * state.v[row];
        let is_noisy = now != 0.0 && rho * noise.abs() > ACCURACY * now.abs();
        let of_b = (state.b[row] - b).powi(2)
            + (if is_noisy { NOISY_ROUNDINGS * noise } else { noise }).powi(2);
        [rho * of_b, (now - y).powi(2) / rho + rho * noise * noise]
    }

    /// Those of all this process's rows.
    pub fn squares(&self, state: &State) -> [f64; 2] {
        let rows = (0..self.0.len()).map(|row| self.of_row(state, row));
        rows.fold([0.0; 2], |sums, own| [sums[0] + own[0], sums[1] + own[1]])
    }

    /// Moves the `multiples` of the entries' first penalties, and says whether any changed.
    pub fn adapt_entries(
        &self,
        state: &State,
        layout: &Layout,
        multiples: &mut [f64],
        run: &mut Run<'_>,
    ) -> Result<bool, Halt> {
        let mut squares = vec![[0.0; 2]; multiples.len()];
        for (row, &j) in layout.entries.iter().enumerate() {
            let own = self.of_row(state, row);
            squares[j] = [squares[j][0] + own[0], squares[j][1] + own[1]];
        }
        run.sum(squares.as_flattened_mut())?;
        let mut changed = false;
        for (multiple, [of_b, of_y]) in multiples.iter_mut().zip(squares) {
            if let Some(factor) = balancing_factor((of_y / of_b).sqrt(), ENTRY_THRESHOLD) {
                let next = (*multiple * factor).clamp(LEAST_MULTIPLE, MOST_MULTIPLE);
                changed |= std::mem::replace(multiple, next) != next;
            }
        }
        Ok(changed)
    }
}

/// The factor for all penalties, from the [squares](Displacement::squares) of all rows. Like that of an
/// entry, it goes half the way to the ratio.
pub(super) fn level_factor([of_b, of_y]: [f64; 2]) -> Option<f64> {
    balancing_factor((of_y / of_b).sqrt(), LEVEL_THRESHOLD)
}
