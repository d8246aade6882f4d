//! A loss evaluated on the samples themselves.

use splitsolve_linalg::design::{Design, Digits, Selection, sum};
use splitsolve_linalg::vector::{axpy, reduce};
use splitsolve_linalg::{Dense, Result};

use super::RowLoss;
use crate::regression::barrier::{Query, Report};
use crate::regression::{Costs, Facts, Smooth, Value};

/// A poor model is better damped by some curvature on the loss's straight parts than on its
/// diagonal, which lets every coefficient move. This is their share, and the diagonal's relief.
const PADDING_PER_DAMPING: f64 = 1e3;

/// Less damping than this needs no padding.
const LEAST_PADDED_DAMPING: f64 = 1e-9;

/// Padding puts every sample in the Hessian. That pays on this few columns, or rows for each.
const PADDED_SHAPES: (usize, usize) = (20, 3);

/// `loss(X x)`, for the design `X`.
pub struct Samples<'a> {
    design: &'a Design<'a>,
    selection: Selection<'a>,
    loss: RowLoss<'a>,
    predictions: Vec<f64>,
    last_predictions: Vec<f64>,
    /// The samples' curvatures with some for the loss's straight parts, if this step has those.
    padded: Option<Vec<f64>>,
    /// The gradient on all columns at the current point; empty if it is not known.
    full_gradient: Vec<f64>,
    digits: Digits,
    scratch: Vec<f64>,
}

impl<'a> Samples<'a> {
    /// `loss` has been evaluated at `predictions`.
    pub fn new(design: &'a Design<'a>, loss: RowLoss<'a>, predictions: Vec<f64>) -> Self {
        Self {
            design,
            selection: Selection::new(design),
            loss,
            predictions,
            last_predictions: Vec::new(),
            padded: None,
            full_gradient: Vec::new(),
            digits: Digits::Few,
            scratch: Vec::new(),
        }
    }

    fn evaluate(&mut self) -> Value {
        self.full_gradient.clear();
        self.loss.evaluate(&self.predictions)
    }

    fn complete_gradient(&mut self) {
        if self.full_gradient.is_empty() {
            self.full_gradient.resize(self.design.cols() * self.loss.outputs(), 0.0);
            self.design.correlate(&self.loss.slopes, &mut self.full_gradient);
        }
    }

    fn width(&self) -> usize {
        self.selection.columns().len()
    }

    /// The multinomial Hessian. Each pair of classes `k` and `l` weighs a sample by `p_k p_l`, which
    /// adds to their own two blocks and is taken from the two between them.
    fn linked_hessian(&self, out: &mut [f64], stop: &mut dyn FnMut() -> bool) -> Result<()> {
        let (rows, width, classes) = (self.design.rows(), self.width(), self.loss.outputs());
        let probability = |class: usize, row: usize| self.loss.curvatures[class * rows + row];
        let (mut weights, mut block) = (vec![0.0; rows], vec![0.0; width * width]);
        out.fill(0.0);
        for (k, l) in (0..classes).flat_map(|k| (0..k).map(move |l| (k, l))) {
            for (row, weight) in weights.iter_mut().enumerate() {
                *weight = self.loss.weights[row] * probability(k, row) * probability(l, row);
            }
            self.selection.gram(&weights, 0, &mut block, stop)?;
            for (j, column) in block.chunks(width).enumerate() {
                for (down, across, sign) in [(k, k, 1.0), (l, l, 1.0), (k, l, -1.0), (l, k, -1.0)] {
                    let first = ((across * width + j) * classes + down) * width;
                    axpy(sign, column, &mut out[first..][..width]);
                }
            }
        }
        Ok(())
    }
}

impl Smooth for Samples<'_> {
    fn facts(&self) -> Facts {
        Facts {
            is_quadratic: self.loss.is_quadratic(),
            links_outputs: self.loss.links_outputs(),
            has_kink: self.loss.loss.has_kink(),
            rows: self.design.rows(),
            stored: self.design.stored(),
        }
    }

    fn examine(&mut self, query: &Query, stop: &mut dyn FnMut() -> bool) -> Result<Vec<Report>> {
        Ok(vec![query.answer(self.design, &self.loss, stop)?])
    }

    fn select(&mut self, columns: &[usize]) {
        self.selection.choose(columns);
    }

    fn move_to(&mut self, x: &[f64]) -> Value {
        if !self.loss.is_quadratic() {
            self.last_predictions.clone_from(&self.predictions);
        }
        self.selection.multiply(x, &mut self.predictions);
        self.evaluate()
    }

    fn retreat(&mut self, _: &[f64], fraction: f64) -> Value {
        for (now, last) in self.predictions.iter_mut().zip(&self.last_predictions) {
            *now = last + fraction * (*now - last);
        }
        self.evaluate()
    }

    fn slope(&self) -> Option<f64> {
        let vectors = [&self.loss.slopes[..], &self.predictions, &self.last_predictions];
        let along = || reduce::<3, 1, 0>(vectors, |[slope, now, last]| [slope * (now - last)])[0];
        self.loss.curves_everywhere().then(along)
    }

    fn full_gradient(&mut self, out: &mut [f64]) {
        self.complete_gradient();
        out.copy_from_slice(&self.full_gradient);
    }

    fn gradient(&mut self, out: &mut [f64]) {
        if !self.selection.reads_all() {
            return self.selection.correlate(&self.loss.slopes, out);
        }
        self.complete_gradient();
        self.selection.restrict(&self.full_gradient, out);
    }

    fn curvature(&self) -> (f64, f64) {
        let (typical, peak) = self.loss.curvature();
        match &self.padded {
            Some(padded) => (sum(padded) / sum(self.loss.weights), peak / PADDING_PER_DAMPING),
            None => (typical, peak),
        }
    }

    fn pad(&mut self, damping: f64) {
        let (rows, width) = (self.design.rows(), self.width());
        let is_cheap = width <= PADDED_SHAPES.0 || rows <= PADDED_SHAPES.1 * width;
        let share = (PADDING_PER_DAMPING * damping).min(1.0);
        self.padded = (is_cheap && damping > LEAST_PADDED_DAMPING)
            .then(|| self.loss.padded_curvatures(&self.predictions, share))
            .flatten();
    }

    fn hessian_product(&mut self, v: &[f64], out: &mut [f64]) {
        let Self { selection, loss, padded, digits, scratch, .. } = self;
        if loss.links_outputs() {
            return selection.linked_product(
                |images| loss.multiply_linked(images),
                v,
                *digits,
                scratch,
                out,
            );
        }
        let curvatures = padded.as_deref().unwrap_or(loss.row_curvatures());
        selection.gram_product(curvatures, v, *digits, scratch, out);
    }

    fn distrust_rough_products(&mut self) {
        self.digits = Digits::All;
    }

    fn hessian(&self, known: usize, out: &mut [f64], stop: &mut dyn FnMut() -> bool) -> Result<()> {
        if self.loss.links_outputs() {
            return self.linked_hessian(out, stop);
        }
        let curvatures = self.padded.as_deref().unwrap_or(self.loss.row_curvatures());
        self.selection.gram(curvatures, known, out, stop)
    }

    fn hessian_root(&self) -> Option<Dense<'static>> {
        self.loss.is_quadratic().then(|| self.selection.root(self.loss.weights))?
    }

    fn costs(&self, known: usize) -> Costs {
        let (rows, outputs) = (self.design.rows(), self.loss.outputs());
        let curvatures = self.padded.as_deref();
        let curved =
            curvatures.unwrap_or(self.loss.row_curvatures()).iter().filter(|&&c| c > 0.0).count();
        let (blocks, copies) =
            if self.loss.links_outputs() { (outputs * (outputs - 1) / 2, outputs) } else { (1, 1) };
        let gram = self.selection.gram_cost(known.min(self.width()), curved as f64 / rows as f64);
        let (product, preparation) = self.selection.product_costs(self.digits);
        Costs {
            product: outputs as f64 * product,
            matrix: (blocks as f64 * gram - preparation).max(0.0),
            rank: copies * curved,
        }
    }

    fn sharpen(&mut self) -> Option<Value> {
        self.loss.sharpen().then(|| self.evaluate())
    }

    fn adopt(&mut self, multipliers: &[f64]) {
        self.loss.adopt(multipliers);
    }

    fn soften(&mut self) -> Option<Value> {
        self.loss.soften().then(|| self.evaluate())
    }
}
