//! The penalty on the barrier method's variables, with every kink and bound smoothed.

use splitsolve_linalg::vector::dot;

use crate::regression::{Separable, Term};

/// The share of the way to a bound that one step may go.
const TO_THE_BOUND: f64 = 0.99;

/// The slope and the curvature at `r` of `max t r + mu log (t - low)(high - t)` over `t`: a kink
/// between these slopes, smoothed by the barrier on its multiplier.
pub fn smoothed_kink(r: f64, (low, high): (f64, f64), mu: f64) -> (f64, f64) {
    let half = 0.5 * (high - low);
    let (size, root) = (r.abs() * half, mu.hypot(r * half));
    // The distance from `t` to the nearer end, in a form that keeps its digits.
    let near = half * mu * (1.0 + mu / (root + size)) / (mu + root);
    let slope = match r > 0.0 {
        _ if size < mu => low + half + half * (r * half) / (mu + root),
        true => high - near,
        false => low + near,
    };
    (slope, near * near / (mu * (1.0 + (near / (2.0 * half - near)).powi(2))))
}

/// The slope and the curvature of `-mu log(distance)`, faded out towards `reach`, with the slope's
/// sign dropped. A logarithm pushes for ever, so along a flat direction it would have no minimum.
fn wall(distance: f64, reach: f64, mu: f64) -> (f64, f64) {
    if !(distance < reach) {
        return (0.0, 0.0);
    }
    let (push, left) = (mu / distance, 1.0 - distance / reach);
    (push * left * left, push * left * (left / distance + 2.0 / reach))
}

/// The coefficients that may move, and their penalty.
pub struct Variables {
    /// The place of each among all coefficients.
    pub places: Vec<usize>,
    pub terms: Vec<Term>,
    /// The distance from a bound at which its barrier has faded out.
    pub reaches: Vec<f64>,
    /// The weight and the variables of each group that has both.
    groups: Vec<(f64, Vec<usize>)>,
}

impl Variables {
    /// The coefficients whose place `moves`. The others in their groups must be zero.
    pub fn new(penalty: &Separable, moves: impl Fn(usize) -> bool) -> Self {
        let mut this =
            Self { places: Vec::new(), terms: Vec::new(), reaches: Vec::new(), groups: Vec::new() };
        penalty.for_each_block(|block| {
            let first = this.places.len();
            penalty.for_each_entry(&block, |place, column| {
                if moves(place) {
                    this.places.push(place);
                    this.terms.push(penalty.terms[column]);
                }
            });
            if block.weight > 0.0 && this.places.len() > first {
                this.groups.push((block.weight, (first..this.places.len()).collect()));
            }
        });
        this
    }

    /// The kinks and bounds. Each adds about `mu` to the duality gap.
    pub fn barriers(&self) -> usize {
        let own = |term: &Term| [term.l1 > 0.0, term.lower.is_finite(), term.upper.is_finite()];
        self.groups.len() + self.terms.iter().flat_map(own).filter(|&has| has).count()
    }

    /// The points at which the penalty of each variable is not smooth.
    pub fn kinks(&self) -> Vec<[f64; 3]> {
        let own = |t: &Term| [if t.l1 > 0.0 { t.clip(0.0) } else { t.lower }, t.lower, t.upper];
        let mut kinks: Vec<[f64; 3]> = self.terms.iter().map(own).collect();
        self.groups.iter().flat_map(|group| &group.1).for_each(|&i| kinks[i][0] = 0.0);
        kinks
    }

    /// Their entries of `all`.
    pub fn pick(&self, all: &[f64]) -> Vec<f64> {
        self.places.iter().map(|&place| all[place]).collect()
    }

    /// The longest step along `direction` that stays inside the bounds.
    pub fn longest_step(&self, x: &[f64], direction: &[f64]) -> f64 {
        let room = |(term, (x, &d)): (&Term, (&f64, &f64))| {
            (if d > 0.0 { term.upper - x } else { x - term.lower }) / d.abs()
        };
        let rooms = self.terms.iter().zip(x.iter().zip(direction)).map(room);
        TO_THE_BOUND * rooms.fold(f64::INFINITY, f64::min)
    }

    /// The gradient at `x`. If there is a `root`, it receives rows `B` with `B'B` the Hessian.
    pub fn gradient(&self, x: &[f64], mu: f64, mut root: Option<&mut Vec<Vec<f64>>>) -> Vec<f64> {
        let mut add_row = |fill: &dyn Fn(&mut [f64])| {
            if let Some(root) = &mut root {
                let mut row = vec![0.0; x.len()];
                fill(&mut row);
                root.push(row);
            }
        };
        let mut gradient = vec![0.0; x.len()];
        for (i, term) in self.terms.iter().enumerate() {
            let [below, above] =
                [x[i] - term.lower, term.upper - x[i]].map(|room| wall(room, self.reaches[i], mu));
            let (slope, curvature) = match term.l1 > 0.0 {
                true => smoothed_kink(x[i], (-term.l1, term.l1), mu),
                false => (0.0, 0.0),
            };
            gradient[i] = slope + term.l2 * x[i] + above.0 - below.0;
            let curvature = curvature + term.l2 + above.1 + below.1;
            if curvature > 0.0 {
                add_row(&|row| row[i] = curvature.sqrt());
            }
        }
        for (weight, members) in &self.groups {
            let own: Vec<f64> = members.iter().map(|&i| x[i]).collect();
            let norm = dot(&own, &own).sqrt();
            // The curvature along `own`, and that across it.
            let (slope, along) = smoothed_kink(norm, (-weight, *weight), mu);
            let across = if norm > 0.0 { slope / norm } else { along };
            let excess =
                if norm > 0.0 { (along.sqrt() - across.sqrt()) / norm / norm } else { 0.0 };
            for &i in members {
                gradient[i] += across * x[i];
                add_row(&|row| {
                    members.iter().for_each(|&j| row[j] = excess * x[i] * x[j]);
                    row[i] += across.sqrt();
                });
            }
        }
        gradient
    }
}
