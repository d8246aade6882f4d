//! How far to go along a Newton step.

use splitsolve_linalg::vector::dot;

use super::subproblem::ModelPoint;
use super::{Separable, Smooth, Term, Value};

/// The share of the decrease promised by the linear model that a step must deliver.
const SUFFICIENT_DECREASE: f64 = 1e-4;

/// A step shorter than this is no progress; more damping is the cure.
const SHORTEST_STEP: f64 = 1e-9;

/// A slope within this share of the first marks the minimum along the line well enough.
const FLAT: f64 = 0.1;

/// Trials that may go to finding that minimum. Each values the loss, but reads no feature.
const MOST_TRIALS: usize = 3;

/// The most that one trial lengthens a step.
const GROWTH: f64 = 3.0;

/// Moves `point` along the line through `end`, and returns the share of that step which it took.
/// Values within `noise` of each other count as equal.
pub fn search(
    smooth: &mut dyn Smooth,
    penalty: &Separable,
    point: &mut ModelPoint,
    end: Vec<f64>,
    noise: f64,
) -> f64 {
    let step: Vec<f64> = end.iter().zip(&point.x).map(|(end, start)| end - start).collect();
    let (before, loss_slope) = (penalty.value(&point.x), dot(&point.gradient, &step));
    let promised = (loss_slope + penalty.value(&end) - before).min(0.0);
    let value = smooth.move_to(&end);
    let mut line = Line { smooth, penalty, start: point, before, step, x: end, value, length: 1.0 };
    loop {
        let (change, length) = (line.change(), line.length);
        if change <= SUFFICIENT_DECREASE * length * promised + noise {
            if length == 1.0 && -promised > 1e3 * noise {
                line.extend(loss_slope, change);
            }
            break;
        }
        // The minimum of the parabola with that slope and this value.
        let fraction = 0.5 * length * promised / (length * promised - change);
        line.go(length * if fraction > 0.1 { fraction.min(0.5) } else { 0.1 });
        if line.length < SHORTEST_STEP {
            line.x.clone_from(&point.x);
            line.value = line.smooth.move_to(&line.x);
            break;
        }
    }
    let Line { x, value, length, .. } = line;
    (point.x, point.value) = (x, value);
    length
}

/// A point on the line of a step, where the loss now is.
struct Line<'a> {
    smooth: &'a mut dyn Smooth,
    penalty: &'a Separable,
    start: &'a ModelPoint,
    /// The penalty at the start.
    before: f64,
    step: Vec<f64>,
    x: Vec<f64>,
    value: Value,
    length: f64,
}

impl Line<'_> {
    fn go(&mut self, length: f64) {
        for ((x, start), step) in self.x.iter_mut().zip(&self.start.x).zip(&self.step) {
            *x = start + length * step;
        }
        self.value = self.smooth.retreat(&self.x, length / self.length);
        self.length = length;
    }

    /// The objective less that at the start.
    fn change(&self) -> f64 {
        self.value.smooth - self.start.value.smooth + self.penalty.value(&self.x) - self.before
    }

    /// Goes on while the objective still falls steeply. As a classifier grows confident its loss
    /// flattens, so Newton's step is about half of what it could be.
    fn extend(&mut self, loss_slope: f64, mut change: f64) {
        // A longer step would undo the exact zeros, or could leave the bounds.
        let is_held = |((term, &x), &step): ((&Term, &f64), &f64)| {
            step != 0.0 && (x == 0.0 || term.lower.is_finite() || term.upper.is_finite())
        };
        if self.penalty.each_term().zip(&self.x).zip(&self.step).any(is_held) {
            return;
        }
        let first = loss_slope + self.penalty.slope(&self.start.x, &self.step);
        let mut last = (0.0, first);
        for _ in 0..MOST_TRIALS {
            let (Some(loss), length) = (self.smooth.slope(), self.length) else { return };
            let slope = loss / length + self.penalty.slope(&self.x, &self.step);
            if !(slope < FLAT * first) {
                return;
            }
            let root = length + (length - last.0) * slope / (last.1 - slope);
            self.go(if root > length { root.min(GROWTH * length) } else { GROWTH * length });
            last = (length, slope);
            let earlier = std::mem::replace(&mut change, self.change());
            if !(change < earlier) {
                return self.go(length);
            }
        }
    }
}
