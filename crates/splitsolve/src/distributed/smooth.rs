//! A differentiable block under a matrix penalty `P` that is fitted to its own Hessian.

use splitsolve_core::Run;
use splitsolve_linalg::Cholesky;
use splitsolve_linalg::vector::{axpy, dot, scale};

use super::condition::condition;
use super::dense::image;
use super::part::Part;
use crate::Result;
use crate::functions::Objective;

/// The share of the diagonal that makes a singular Hessian definite and still leaves 8 digits.
const FLOOR_SHARE: f64 = 1e-8;

/// A prox is done when its gradient has fallen this far. That error shrinks with ADMM's own.
const GRADIENT_REDUCTION: f64 = 0.03;

/// The most directions in a prox, and the most trials along each.
const MOST_STEPS: usize = 20;

/// The curvature in a `diagonal` entry of a penalty with this `floor`, unless it is lost beside that.
pub(super) fn without_floor(diagonal: f64, floor: f64) -> Option<f64> {
    let own = diagonal - FLOOR_SHARE * floor;
    (own > 1e3 * f64::EPSILON * diagonal && own.is_finite()).then_some(own)
}

/// A convex sum of differentiable terms, with the factor of its penalty.
pub(super) struct Smooth {
    parts: Vec<Part>,
    factor: Cholesky,
}

/// A penalty that was just fitted at `z`.
pub(super) struct Refit {
    pub gradient: Vec<f64>,
    pub penalty: Vec<f64>,
    /// The scaled multiplier `-P⁻¹ gradient`, under which the prox stays at `z`.
    pub dual: Vec<f64>,
    pub condition: Option<f64>,
}

/// The function at `z`, and its prox `x` at the target `z - u`.
pub(super) struct Curved {
    pub value: f64,
    pub gradient: Vec<f64>,
    pub x: Vec<f64>,
    /// `P (x - z)`.
    pub penalty_gradient: Vec<f64>,
    /// `|x - z|²` and `|u|²`, under `P`.
    pub distance: f64,
    pub dual: f64,
}

impl Smooth {
    /// `None` unless `f` is convex and every term has derivatives.
    pub fn new(f: &Objective, shape: &[usize]) -> Option<Self> {
        let terms = f.terms().iter().filter(|term| !term.vanishes());
        let parts = terms.map(|term| Part::new(term, shape)).collect::<Option<_>>()?;
        f.is_convex().then(|| Self { parts, factor: Cholesky::default() })
    }

    /// Moves to `x`, and returns the value and the gradient there.
    pub fn evaluate(&mut self, x: &[f64]) -> Result<(f64, Vec<f64>)> {
        let mut value = 0.0;
        for part in &mut self.parts {
            part.term.argument(x, &mut part.argument)?;
            part.differentiate();
            value += part.term.weight * part.term.function.value(&part.argument, &mut part.work)?;
        }
        Ok((value, self.gradient(x.len())?))
    }

    fn gradient(&self, len: usize) -> Result<Vec<f64>> {
        let mut gradient = vec![0.0; len];
        for Part { term, slope, .. } in &self.parts {
            axpy(term.weight, &term.pulled_back(slope)?, &mut gradient);
        }
        Ok(gradient)
    }

    /// Makes the penalty the damped Hessian at `z`, plus a little of `floor` on the diagonal.
    pub fn refit(
        &mut self,
        z: &[f64],
        damping: f64,
        floor: &[f64],
        run: &mut Run<'_>,
    ) -> Result<Refit> {
        let (order, gradient) = (z.len(), self.evaluate(z)?.1);
        let (mut penalty, is_first) = (vec![0.0; order * order], self.factor.order() == 0);
        let fit = |run: &mut Run<'_>| -> Result<Option<f64>> {
            for part in &mut self.parts {
                part.add_hessian(damping, &mut penalty, run)?;
            }
            if run.wants_to_stop() {
                penalty.fill(0.0);
            }
            let condition = is_first.then(|| condition(&penalty, order)).flatten();
            for (entry, floor) in penalty.iter_mut().step_by(order + 1).zip(floor) {
                *entry += FLOOR_SHARE * (*entry + floor);
            }
            self.factor.factorize(order, |out| out.copy_from_slice(&penalty))?;
            Ok(condition)
        };
        let condition = run.timed(|p| &mut p.factorization, fit)?;
        run.profile.factorizations += 1;
        let mut dual = self.solve(&gradient, run);
        scale(-1.0, &mut dual);
        Ok(Refit { gradient, penalty, dual, condition })
    }

    /// Minimises `f(x) + |x - target|²_P / 2` from `z`, by conjugate gradients that `P`
    /// preconditions. Where `P` is the Hessian, the first direction is Newton's.
    pub fn prox(&mut self, z: &[f64], target: &[f64], run: &mut Run<'_>) -> Result<Curved> {
        let (value, gradient) = self.evaluate(z)?;
        let dual: Vec<f64> = z.iter().zip(target).map(|(z, target)| z - target).collect();
        let multiplier = self.multiply(&dual);
        let [mut displacement, mut penalty_gradient, mut direction, mut product, mut last] =
            [(); 5].map(|()| vec![0.0; z.len()]);
        let (mut residual, mut first_size, mut last_size) = (gradient.clone(), 0.0, f64::INFINITY);
        for step in 0..MOST_STEPS {
            (0..z.len()).for_each(|j| residual[j] += multiplier[j] + penalty_gradient[j]);
            let newton = self.solve(&residual, run);
            let size = dot(&residual, &newton);
            first_size = if step == 0 { size } else { first_size };
            if !(size > GRADIENT_REDUCTION.powi(2) * first_size) || run.wants_to_stop() {
                break;
            }
            // Polak and Ribière's rule. `product` is `P` times the direction.
            let kept = ((size - dot(&residual, &last)) / last_size).max(0.0);
            for j in 0..z.len() {
                direction[j] = kept * direction[j] - newton[j];
                product[j] = kept * product[j] - residual[j];
            }
            let length = self.search(&direction, &residual, dot(&direction, &product))?;
            axpy(length, &direction, &mut displacement);
            axpy(length, &product, &mut penalty_gradient);
            (last, last_size, residual) = (newton, size, self.gradient(z.len())?);
        }
        let (distance, dual) = (dot(&displacement, &penalty_gradient), dot(&dual, &multiplier));
        axpy(1.0, z, &mut displacement);
        Ok(Curved { value, gradient, x: displacement, penalty_gradient, distance, dual })
    }

    /// Moves along `direction` to about the minimum, by Newton's method within a bracket, and
    /// returns how far. The penalty adds `of_penalty` to the curvature, which gives the bracket.
    fn search(&mut self, direction: &[f64], gradient: &[f64], of_penalty: f64) -> Result<f64> {
        for part in &mut self.parts {
            part.change = image(part.term.operator.as_ref(), direction)?;
        }
        let along = |parts: &[Part], of: &dyn Fn(&Part) -> f64| -> f64 {
            parts.iter().map(|part| part.term.weight * of(part)).sum()
        };
        let own_slope = |parts: &[Part]| along(parts, &|part| dot(&part.slope, &part.change));
        let first = dot(gradient, direction);
        let offset = first - own_slope(&self.parts);
        let (mut length, mut slope, mut low, mut high) = (0.0, first, 0.0, -first / of_penalty);
        for _ in 0..MOST_STEPS {
            if !(high > low) || slope.abs() <= GRADIENT_REDUCTION * first.abs() {
                break;
            }
            let curvature =
                of_penalty + along(&self.parts, &|part| dot(&part.hessian_product(), &part.change));
            let newton = length - slope / curvature;
            let next = if newton > low && newton <= high { newton } else { 0.5 * (low + high) };
            for part in &mut self.parts {
                axpy(next - length, &part.change, &mut part.argument);
                part.differentiate();
            }
            (length, slope) = (next, own_slope(&self.parts) + offset + next * of_penalty);
            *(if slope <= 0.0 { &mut low } else { &mut high }) = length;
        }
        Ok(length)
    }

    /// `P⁻¹ vector`.
    fn solve(&self, vector: &[f64], run: &mut Run<'_>) -> Vec<f64> {
        let mut solved = vector.to_vec();
        self.factor.solve(&mut solved);
        run.profile.linear_solves += 1;
        solved
    }

    /// `P vector`, from the factor, so that only one matrix is kept.
    fn multiply(&self, vector: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; vector.len()];
        for (j, column) in self.factor.lower().chunks(vector.len()).enumerate() {
            axpy(dot(&column[j..], &vector[j..]), &column[j..], &mut product[j..]);
        }
        product
    }
}
