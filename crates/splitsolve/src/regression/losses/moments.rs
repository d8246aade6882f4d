//! The squared loss evaluated from the Gram matrix of all columns, with no pass over the samples.

use splitsolve_linalg::vector::dot;
use splitsolve_linalg::{Dense, Layout, Result};

use crate::regression::barrier::{Query, Report};
use crate::regression::{Costs, Facts, Smooth, Value};

/// `null + slope'x + x'Gx / 2`, for each output.
pub struct Moments<'a> {
    /// The same loss on the samples, for when the Gram matrix has too few digits.
    samples: Box<dyn Smooth + 'a>,
    gram: Dense<'static>,
    null: f64,
    /// The gradient at zero.
    slope: Vec<f64>,
    columns: Vec<usize>,
    gradient: Vec<f64>,
    spread: Vec<f64>,
}

impl<'a> Moments<'a> {
    pub fn new(samples: Box<dyn Smooth + 'a>, gram: Vec<f64>, null: f64, slope: Vec<f64>) -> Self {
        let order = gram.len().isqrt();
        let gram = Dense::new(order, order, Layout::ColumnMajor, gram).expect("it is square");
        let (gradient, spread) = (slope.clone(), vec![0.0; slope.len()]);
        Self { samples, gram, null, slope, columns: Vec::new(), gradient, spread }
    }

    /// Writes `Gx` on all columns to `out`, and leaves `x` in `spread`.
    fn multiply(&mut self, x: &[f64], out: &mut [f64]) {
        let order = self.gram.rows();
        self.spread.fill(0.0);
        for (output, (all, out)) in
            self.spread.chunks_mut(order).zip(out.chunks_mut(order)).enumerate()
        {
            let x = &x[output * self.columns.len()..];
            self.columns.iter().zip(x).for_each(|(&column, &x)| all[column] = x);
            self.gram.multiply(all, out);
        }
    }

    fn restrict(&self, all: &[f64], out: &mut [f64]) {
        let outputs = all.chunks(self.gram.rows());
        let entries = outputs.flat_map(|all| self.columns.iter().map(|&column| all[column]));
        out.iter_mut().zip(entries).for_each(|(out, entry)| *out = entry);
    }
}

impl Smooth for Moments<'_> {
    fn facts(&self) -> Facts {
        Facts { stored: self.gram.values().len(), ..self.samples.facts() }
    }

    fn examine(&mut self, query: &Query, stop: &mut dyn FnMut() -> bool) -> Result<Vec<Report>> {
        self.samples.examine(query, stop)
    }

    fn select(&mut self, columns: &[usize]) {
        self.columns = columns.to_vec();
    }

    fn move_to(&mut self, x: &[f64]) -> Value {
        let mut gradient = std::mem::take(&mut self.gradient);
        self.multiply(x, &mut gradient);
        let loss = self.null + dot(&self.spread, &self.slope) + 0.5 * dot(&self.spread, &gradient);
        gradient.iter_mut().zip(&self.slope).for_each(|(gradient, slope)| *gradient += slope);
        self.gradient = gradient;
        Value::of(loss.max(0.0))
    }

    fn full_gradient(&mut self, out: &mut [f64]) {
        out.copy_from_slice(&self.gradient);
    }

    fn gradient(&mut self, out: &mut [f64]) {
        self.restrict(&self.gradient, out);
    }

    fn hessian_product(&mut self, v: &[f64], out: &mut [f64]) {
        let mut all = vec![0.0; self.slope.len()];
        self.multiply(v, &mut all);
        self.restrict(&all, out);
    }

    fn hessian(&self, known: usize, out: &mut [f64], _: &mut dyn FnMut() -> bool) -> Result<()> {
        for (place, out) in out.chunks_mut(self.columns.len()).enumerate() {
            let (all, first) =
                (self.gram.lane(self.columns[place]), if place < known { known } else { 0 });
            out[first..].iter_mut().zip(&self.columns[first..]).for_each(|(out, &j)| *out = all[j]);
        }
        Ok(())
    }

    fn costs(&self, _: usize) -> Costs {
        // The matrix is always worth gathering: its factor serves a whole path.
        Costs { product: f64::INFINITY, matrix: 0.0, rank: self.gram.rows() }
    }
}
