//! How fast a run converges, and what that promises.

/// Notes are taken each time the iterations have grown by one part in this many,
const SPACING: usize = 4;
/// so this many reach back to about the middle of the run.
const NOTES: usize = 4;

/// The fall of the best error over the later half of a run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rate {
    /// Iterations, with the logarithm of the best error by then; the oldest first.
    notes: [(usize, f64); NOTES],
    latest: Option<(usize, f64)>,
}

impl Rate {
    /// Takes the error at a check.
    pub fn note(&mut self, iteration: usize, error: f64) {
        let best = self.latest.map_or(f64::MAX.ln(), |(_, best)| best);
        let now = (iteration, best.min(error.ln()));
        let (last, _) = self.notes[NOTES - 1];
        if self.latest.replace(now).is_none() {
            self.notes = [now; NOTES];
        } else if iteration > last + last / SPACING {
            self.notes.rotate_left(1);
            self.notes[NOTES - 1] = now;
        }
    }

    /// The iterations that would take the error to `tol` at this rate; infinite if it is not falling.
    pub fn iterations_to(&self, tol: f64) -> f64 {
        let (Some(now), then) = (self.latest, self.notes[0]) else { return f64::INFINITY };
        let left = (now.1 - tol.ln()) * (now.0 - then.0) as f64 / (then.1 - now.1);
        if left.is_nan() { f64::INFINITY } else { left.max(0.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_later_half_sets_the_promise() {
        let mut rate = Rate::default();
        assert_eq!(rate.iterations_to(1e-6), f64::INFINITY);
        // A digit in each 100 iterations, after a start that is far quicker.
        rate.note(1, 1e9);
        (1..=30).for_each(|check| rate.note(10 * check, 10_f64.powf(-0.1 * check as f64)));
        assert!((rate.iterations_to(1e-6) - 300.0).abs() < 1e-6);
        (31..=100).for_each(|check| rate.note(10 * check, 1.0));
        assert_eq!(rate.iterations_to(1e-6), f64::INFINITY);
    }
}
