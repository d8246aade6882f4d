//! The polish without the matrix: conjugate gradients that stop each coefficient at its kink.
//!
//! A direction is cut off at the kinks *before* its product with the Hessian, at the length that
//! the last steps suggest. So the support is corrected at every step, no product is wasted, and
//! once the support is right these are plain conjugate gradients. That takes a half to a third of
//! the products that solving on one support after another does.

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::vector::{axpy, clip, dot, norm_inf, vectorized};

use super::super::Term;
use super::polish::{FIRST_TURN, IDLE_STEPS, RIDGE};
use super::{ModelPoint, OBJECTIVE_NOISE, Subproblem};

/// The products that count as one iteration, between two measurements of the error.
const RUN: usize = 12;

/// A step that ends on a kink is taken whole, for its exact zeros, if the best is this share of it.
const NEARLY_WHOLE: f64 = 0.75;

/// A direction must keep this share of the steepest descent's slope.
const LEAST_SLOPE: f64 = 0.02;

/// The most that the guess of a step's length changes at once.
const LARGEST_CORRECTION: f64 = 8.0;

impl Subproblem<'_> {
    /// As [`Subproblem::polish`]. It also returns once the matrix has been formed.
    pub(super) fn take_conjugate_steps(
        &mut self,
        point: &mut ModelPoint,
        target: f64,
        turn: u32,
        run: &mut Run<'_>,
    ) -> Result<bool, Halt> {
        let (mut search, mut at, mut idle) = (Search::new(self), self.measure(point), 0);
        for _ in 0..FIRST_TURN << turn {
            self.hessian.form_if_worthwhile(run)?;
            if self.hessian.is_formed() {
                break;
            }
            self.begin_step(run)?;
            // The violation is known at every step, and the error falls at least as fast.
            let (enough, before) =
                (0.9 * at.entrywise * (target / at.error()).min(1.0), self.objective(point));
            for _ in 0..RUN {
                if search.descend(point) <= enough
                    || !search.step(self, point)
                    || run.wants_to_stop()
                {
                    break;
                }
            }
            let last = std::mem::replace(&mut at, self.measure(point));
            let falls = self.objective(point) < before - OBJECTIVE_NOISE * before.abs();
            idle = if falls || at.error() < 0.9 * last.error() { 0 } else { idle + 1 };
            if at.error() <= target || idle >= IDLE_STEPS {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The state of the search. Each vector has an entry for each coefficient.
struct Search {
    /// The fields of the penalty's terms, apart so that the loops vectorise.
    terms: [Vec<f64>; 4],
    /// The penalty's curvature, with a trace of the Hessian's diagonal.
    shifts: Vec<f64>,
    inverse_diagonal: Vec<f64>,
    inverse_units: Vec<f64>,
    /// The steepest descent, and the same preconditioned.
    descent: Vec<f64>,
    preconditioned: Vec<f64>,
    /// The last step before its length was chosen, and its products: with the loss's Hessian, and
    /// with the objective's.
    step: Vec<f64>,
    image: Vec<f64>,
    curved: Vec<f64>,
    curvature: f64,
    /// The guess of the next step's length.
    length: f64,
    scratch: Vec<f64>,
}

impl Search {
    fn new(problem: &Subproblem<'_>) -> Self {
        let (terms, diagonal) = (&problem.penalty.terms, &problem.hessian.diagonal);
        let field = |of: fn(&Term) -> f64| -> Vec<f64> {
            terms.iter().map(of).collect::<Vec<_>>().repeat(problem.penalty.outputs)
        };
        let terms = [field(|t| t.l1), field(|t| t.l2), field(|t| t.lower), field(|t| t.upper)];
        let inverse = |&unit: &f64| if unit > 0.0 { 1.0 / unit } else { 0.0 };
        let inverse_units: Vec<f64> = problem.optimality.units.iter().map(inverse).collect();
        let zeros = || vec![0.0; diagonal.len()];
        Self {
            shifts: diagonal.iter().zip(&terms[1]).map(|(d, l2)| l2 + RIDGE * d).collect(),
            inverse_diagonal: diagonal
                .iter()
                .zip(&terms[1])
                .map(|(d, l2)| 1.0 / (d + l2))
                .collect(),
            inverse_units: inverse_units.repeat(problem.penalty.outputs),
            terms,
            descent: zeros(),
            preconditioned: zeros(),
            step: zeros(),
            image: zeros(),
            curved: zeros(),
            curvature: f64::INFINITY,
            length: 0.5,
            scratch: zeros(),
        }
    }

    /// Finds the steepest descent, and returns its largest entry over that entry's unit.
    fn descend(&mut self, point: &ModelPoint) -> f64 {
        let [l1, l2, lower, upper] = &self.terms;
        let inputs = [&point.x[..], &point.gradient, l1, l2, lower, upper];
        update(&mut self.descent, inputs, |_, [x, gradient, l1, l2, lower, upper]| {
            Term { l1, l2, lower, upper }.descent(x, gradient)
        });
        update(&mut self.scratch, [&self.descent, &self.inverse_units], |_, [d, inverse]| {
            d * inverse
        });
        norm_inf(&self.scratch)
    }

    /// Chooses the next step, and returns its slope.
    fn aim(&mut self, x: &[f64]) -> Option<f64> {
        let Self { terms: [l1, _, lower, upper], descent, preconditioned, step, .. } = self;
        update(preconditioned, [descent, &self.inverse_diagonal], |_, [descent, inverse]| {
            descent * inverse
        });
        let (momentum, length) =
            ((-dot(preconditioned, &self.curved) / self.curvature).max(0.0), self.length);
        let inputs = [x, descent, preconditioned, l1, lower, upper];
        update(step, inputs, move |last, [x, descent, preconditioned, l1, lower, upper]| {
            let term = Term { l1, l2: 0.0, lower, upper };
            let (low, high) = term.piece(x, descent);
            let kept = if term.pins(x) { 0.0 } else { momentum * last };
            clip(length * (preconditioned + kept), low - x, high - x)
        });
        let slope = dot(descent, step);
        (slope > LEAST_SLOPE * length * dot(descent, preconditioned)).then_some(slope)
    }

    /// Takes one step, and says whether there was one to take.
    fn step(&mut self, problem: &mut Subproblem<'_>, point: &mut ModelPoint) -> bool {
        let slope = self.aim(&point.x).unwrap_or_else(|| {
            self.curvature = f64::INFINITY;
            self.aim(&point.x).unwrap_or_else(|| dot(&self.descent, &self.step))
        });
        if !(slope > 0.0) {
            return false;
        }
        let Self { terms: [l1, _, lower, upper], step, image, curved, scratch, .. } = self;
        problem.hessian.multiply(step, image);
        update(curved, [image, step, &self.shifts], |_, [image, step, shift]| image + shift * step);
        self.curvature = dot(step, curved).max(f64::MIN_POSITIVE);
        let best = slope / self.curvature;
        // The share of the way to its kink that each coefficient goes.
        update(scratch, [&point.x, step, l1, lower, upper], |_, [x, step, l1, lower, upper]| {
            let (low, high) = Term { l1, l2: 0.0, lower, upper }.piece(x, step);
            let share = step / (if step > 0.0 { high } else { low } - x);
            if step == 0.0 { 0.0 } else { share }
        });
        let furthest = 1.0 / norm_inf(scratch);
        let taken = if furthest <= 1.0 && best >= NEARLY_WHOLE { 1.0 } else { best.min(furthest) };
        self.length *= clip(best.sqrt(), 1.0 / LARGEST_CORRECTION, LARGEST_CORRECTION);
        let change = taken * (dot(step, &point.gradient) + 0.5 * taken * dot(step, image));
        if !change.is_finite() {
            return false;
        }
        point.value = problem.model_value(point.value, point.value.smooth + change);
        axpy(taken, image, &mut point.gradient);
        update(&mut point.x, [step, lower, upper], move |x, [step, lower, upper]| {
            clip(x + taken * step, lower, upper)
        });
        true
    }
}

/// Replaces each of `out` by what `rule` makes of it and of the same entry of each of `inputs`.
#[inline(always)]
fn update<const N: usize>(
    out: &mut [f64],
    inputs: [&[f64]; N],
    rule: impl Fn(f64, [f64; N]) -> f64,
) {
    vectorized(
        #[inline(always)]
        move || {
            let (out, mut inputs) = (out, inputs);
            for k in 0..N {
                inputs[k] = &inputs[k][..out.len()];
            }
            for i in 0..out.len() {
                let mut entries = [0.0; N];
                for k in 0..N {
                    entries[k] = inputs[k][i];
                }
                out[i] = rule(out[i], entries);
            }
        },
    );
}
