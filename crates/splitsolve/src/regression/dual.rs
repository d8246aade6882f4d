//! A support vector machine with a ridge, solved for its multipliers: one for each sample.
//!
//! With few samples for its features, the hinge's Newton systems are nearly singular, while the
//! dual is one quadratic on a box. With the labels `y`, the weights `c` and the ridge `alpha R`,
//!
//! ```text
//! minimise  u'X R⁻¹ X'u / 2 - y'u   over 0 <= y u <= c / alpha,   and w = R⁻¹ X'u.
//! ```
//!
//! The squared hinge has `alpha u² / 4c` in place of the upper bound. An intercept is the multiplier
//! of `sum u = 0`, which the method of multipliers enforces. The samples are the working set's
//! columns, and the answer is only a start for the primal problem, which certifies it.

use std::cell::Cell;

use splitsolve_linalg::design::{Design, Digits, Selection, sum};
use splitsolve_linalg::vector::{axpy, dot, scale_each};
use splitsolve_linalg::{Matrix, Result};

use super::Loss;
use super::barrier::{Query, Report};
use super::local::Targets;
use super::problem::Problem;
use super::{Costs, Facts, Optimality, Separable, Smooth, Start, Term, Value, WorkingSet};

/// The most samples for each feature at which the dual is quicker: for the squared hinge on sparse
/// data, in general, and for the hinge on many features.
const MOST_SAMPLES: [f64; 3] = [1.0, 3.0, 10.0];

/// With this many, the primal's many factorisations cost more than the dual's products.
const MANY_FEATURES: usize = 1000;

/// The margin that each multiplier gives its own sample at the start.
const FIRST_MARGIN: f64 = 0.03;

/// What an error in a margin is judged against. The primal's gradient averages many such errors.
const MARGIN_UNIT: f64 = 20.0;

/// The curvature along the sum, over a sample's own. More speeds the intercept and slows the rest.
const STIFFNESS: f64 = 20.0;

/// Centring loses the digits of the mean's square over the spread. Past this the primal does better.
const LARGEST_OFFSET: f64 = 1e3;

/// The dual of a [`Problem`], at any `alpha`.
pub struct Dual<'a> {
    x: Matrix<'a>,
    /// `X'`, with the inverse ridge as its weights. Its column of ones is not used.
    design: Design<'a>,
    loss: Loss,
    labels: &'a [f64],
    weights: &'a [f64],
    null_loss: f64,
    inverse_ridge: Vec<f64>,
    /// What centring takes from each feature.
    means: Vec<f64>,
    /// Each sample's product with the means, and their own, under the inverse ridge.
    overlaps: Vec<f64>,
    offset: f64,
    /// The penalty on the sum; zero if there is no intercept.
    stiffness: f64,
    /// The intercept at the current point.
    intercept: Cell<f64>,
}

impl<'a> Dual<'a> {
    /// The dual of `problem` on the data `x`, if it has one that is quicker to solve.
    pub fn new(problem: &Problem, targets: &'a Targets, x: &'a Matrix<'a>) -> Option<Self> {
        let terms = &problem.penalty.terms[..x.cols()];
        let most = match (targets.loss, x) {
            (Loss::Hinge, _) if x.cols() >= MANY_FEATURES => MOST_SAMPLES[2],
            (Loss::SquaredHinge, Matrix::Sparse(_)) => MOST_SAMPLES[0],
            (Loss::Hinge | Loss::SquaredHinge, _) => MOST_SAMPLES[1],
            _ => return None,
        };
        let is_ridge = |term: &Term| term.l2 > 0.0 && *term == Term { l2: term.l2, ..Term::FREE };
        let samples = targets.weights.iter().filter(|&&weight| weight > 0.0).count() as f64;
        if samples > most * x.cols() as f64
            || problem.penalty.has_groups()
            || !terms.iter().all(is_ridge)
        {
            return None;
        }
        let inverse_ridge: Vec<f64> = terms.iter().map(|term| 1.0 / term.l2).collect();
        let (means, spread) = (problem.survey.centers.clone(), &problem.survey.squares[..x.cols()]);
        let mut probe = means.clone();
        scale_each(&inverse_ridge, &mut probe);
        let (offset, spread) =
            (dot(&probe, &means), dot(spread, &inverse_ridge) / sum(&targets.weights));
        if !(offset < LARGEST_OFFSET * spread) {
            return None;
        }
        let (design, overlaps) =
            Design::new(x.view().transposed(), &inverse_ridge, false, &probe).ok()?;
        Some(Self {
            x: x.view(),
            design,
            loss: targets.loss,
            labels: &targets.values,
            weights: &targets.weights,
            null_loss: problem.optimality.null_loss,
            inverse_ridge,
            means,
            overlaps,
            offset,
            stiffness: if problem.fits_ones { STIFFNESS * spread / samples } else { 0.0 },
            intercept: Cell::new(0.0),
        })
    }

    /// The bounds and the ridge on the multipliers.
    pub fn penalty(&self, alpha: f64) -> Separable {
        let held = Term { lower: 0.0, upper: 0.0, ..Term::FREE };
        let term = |(&label, &weight): (&f64, &f64)| {
            let (size, l2) = match self.loss {
                _ if weight == 0.0 => return held,
                Loss::Hinge => (weight / alpha, 0.0),
                _ => (f64::INFINITY, 0.5 * alpha / weight),
            };
            if label > 0.0 {
                Term { upper: size, l2, ..held }
            } else {
                Term { lower: -size, l2, ..held }
            }
        };
        let terms = self.labels.iter().zip(self.weights).map(term).chain([held]).collect();
        let mut penalty = Separable::new(terms, 1);
        penalty.dual_unit = Some(alpha);
        penalty
    }

    /// A solver for `penalty` and those that follow it.
    pub fn solver(&self, penalty: &Separable, tol: f64) -> WorkingSet<'_> {
        let diagonal = |(square, overlap): (&f64, &f64)| {
            (square - 2.0 * overlap + self.offset).max(0.0) + self.stiffness
        };
        let squares: Vec<f64> =
            self.design.squares().iter().zip(&self.overlaps).map(diagonal).collect();
        // Most samples end on the margin or inside it, so all start in the working set.
        let start = |((term, label), square): ((&Term, &f64), &f64)| {
            term.clip(FIRST_MARGIN * label / (square + term.l2))
        };
        let x =
            penalty.terms.iter().zip(self.labels).zip(&squares).map(start).chain([0.0]).collect();
        let (units, null_loss) =
            (vec![MARGIN_UNIT; squares.len()], self.null_loss / penalty.dual_unit.unwrap_or(1.0));
        let optimality = Optimality {
            loss: Loss::Squared,
            squares,
            units,
            null_loss,
            means: None,
            balance: None,
            tol,
        };
        let margins = Margins {
            dual: self,
            selection: Selection::new(&self.design),
            overlaps: Vec::new(),
            coefficients: vec![0.0; self.means.len()],
            centre: 0.0,
            total: 0.0,
            plain: 0.0,
            products: Vec::new(),
            digits: Digits::Few,
            scratch: Vec::new(),
        };
        WorkingSet::new(Box::new(margins), optimality, Start { x, known: None })
    }

    /// The coefficients that go with `multipliers`, and then the last intercept.
    pub fn primal(&self, multipliers: &[f64]) -> Vec<f64> {
        let (multipliers, mut w) = (&multipliers[..self.x.rows()], vec![0.0; self.x.cols()]);
        self.x.multiply_transposed(multipliers, &mut w);
        self.finish_coefficients(sum(multipliers), &mut w);
        w.push(self.intercept.get());
        w
    }

    /// Turns `X'u` into the coefficients, for multipliers with this `total`.
    fn finish_coefficients(&self, total: f64, image: &mut [f64]) {
        axpy(-total, &self.means, image);
        scale_each(&self.inverse_ridge, image);
    }
}

/// The smooth part of the dual. Its gradient is each sample's prediction less its label.
struct Margins<'a> {
    dual: &'a Dual<'a>,
    selection: Selection<'a>,
    /// Those of the selected samples.
    overlaps: Vec<f64>,
    coefficients: Vec<f64>,
    /// The intercept if the multipliers summed to zero.
    centre: f64,
    /// Their sum, and the value without the terms in it.
    total: f64,
    plain: f64,
    /// Every sample's product with the coefficients; empty if they are not known.
    products: Vec<f64>,
    digits: Digits,
    scratch: Vec<f64>,
}

impl Margins<'_> {
    fn value(&self) -> Value {
        let Self { dual, centre, total, plain, .. } = *self;
        let intercept = centre + dual.stiffness * total;
        dual.intercept.set(intercept);
        let smooth = plain + 0.5 * (centre + intercept) * total;
        // This is what the primal certificate charges for the intercept's gradient.
        let slack =
            if dual.stiffness > 0.0 { 2.0 * (intercept.abs() + 1.0) * total.abs() } else { 0.0 };
        Value { smooth, slack, ..Value::default() }
    }
}

impl Smooth for Margins<'_> {
    fn facts(&self) -> Facts {
        Facts {
            is_quadratic: true,
            links_outputs: false,
            has_kink: false,
            rows: self.dual.design.rows(),
            stored: self.dual.design.stored(),
        }
    }

    /// The primal problem gives the verdict, so the dual has nothing to report.
    fn examine(&mut self, _: &Query, _: &mut dyn FnMut() -> bool) -> Result<Vec<Report>> {
        Ok(Vec::new())
    }

    fn select(&mut self, samples: &[usize]) {
        self.selection.choose(samples);
        self.overlaps = samples.iter().map(|&sample| self.dual.overlaps[sample]).collect();
    }

    fn move_to(&mut self, x: &[f64]) -> Value {
        let Self { dual, selection, coefficients, .. } = self;
        selection.multiply(x, coefficients);
        self.total = sum(x);
        dual.finish_coefficients(self.total, coefficients);
        let ridge: f64 = coefficients.iter().zip(&dual.inverse_ridge).map(|(w, r)| w * w / r).sum();
        let gain: f64 = selection.columns().iter().zip(x).map(|(&i, x)| dual.labels[i] * x).sum();
        self.plain = 0.5 * ridge - gain;
        self.products.clear();
        self.value()
    }

    fn full_gradient(&mut self, out: &mut [f64]) {
        let dual = self.dual;
        if self.products.is_empty() {
            self.products.resize(out.len(), 0.0);
            dual.design.correlate(&self.coefficients, &mut self.products);
        }
        let shift = dual.intercept.get() - dot(&dual.means, &self.coefficients);
        for ((out, product), label) in out.iter_mut().zip(&self.products).zip(dual.labels) {
            *out = product + shift - label;
        }
    }

    fn gradient(&mut self, out: &mut [f64]) {
        let mut all = vec![0.0; self.dual.design.cols()];
        self.full_gradient(&mut all);
        self.selection.restrict(&all, out);
    }

    fn hessian_product(&mut self, v: &[f64], out: &mut [f64]) {
        let Self { dual, selection, overlaps, digits, scratch, .. } = self;
        selection.gram_product(&dual.inverse_ridge, v, *digits, scratch, out);
        let total = sum(v);
        let common = (dual.offset + dual.stiffness) * total - dot(overlaps, v);
        out.iter_mut().zip(&*overlaps).for_each(|(out, overlap)| *out += common - total * overlap);
    }

    fn distrust_rough_products(&mut self) {
        self.digits = Digits::All;
    }

    fn hessian(&self, known: usize, out: &mut [f64], stop: &mut dyn FnMut() -> bool) -> Result<()> {
        let Self { dual, selection, overlaps, .. } = self;
        selection.gram(&dual.inverse_ridge, known, out, stop)?;
        for (j, column) in out.chunks_mut(overlaps.len()).enumerate() {
            for i in if j < known { known } else { 0 }..overlaps.len() {
                column[i] += dual.offset + dual.stiffness - (overlaps[i] + overlaps[j]);
            }
        }
        Ok(())
    }

    fn costs(&self, known: usize) -> Costs {
        let (product, preparation) = self.selection.product_costs(self.digits);
        let matrix = self.selection.gram_cost(known.min(self.overlaps.len()), 1.0);
        Costs { product, matrix: (matrix - preparation).max(0.0), rank: self.dual.design.rows() }
    }

    fn sharpen(&mut self) -> Option<Value> {
        self.centre += self.dual.stiffness * self.total;
        Some(self.value())
    }
}
