//! A matrix that ends with rows of one entry each, which a linearized iteration keeps in its prox.

use std::sync::Arc;

use splitsolve_linalg::{Coefficients, Layout, Matrix, Result, Sparse, vector};

use super::split::Ranks;

/// The general rows, and below them one row for each of `columns`.
#[derive(Clone, Debug)]
pub(crate) struct WithSingleRows {
    pub(super) general: Arc<dyn Coefficients>,
    pub(super) columns: Vec<u32>,
    pub(super) values: Vec<f64>,
    pub(super) ranks: Ranks,
}

impl WithSingleRows {
    /// The row, the column and the entry of each single row.
    pub(super) fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let entries = (self.first()..).zip(&self.columns).zip(&self.values);
        entries.map(|((row, &col), &value)| (row, col as usize, value))
    }

    /// Adds the single rows' part of `A'y`, of all processes, with `term` applied to each product.
    fn add_transposed(&self, y: &[f64], out: &mut [f64], term: impl Fn(f64) -> f64) {
        let add = |sums: &mut [f64]| {
            self.entries().for_each(|(row, col, value)| sums[col] += term(value * y[row]));
        };
        if !self.ranks.is_split() {
            return add(out);
        }
        let mut sums = vec![0.0; out.len()];
        add(&mut sums);
        self.ranks.sum(&mut sums);
        vector::axpy(1.0, &sums, out);
    }

    fn first(&self) -> usize {
        self.general.shape().0
    }
}

impl Coefficients for WithSingleRows {
    fn shape(&self) -> (usize, usize) {
        (self.first() + self.values.len(), self.general.shape().1)
    }

    fn multiply(&self, x: &[f64], out: &mut [f64]) {
        self.general.multiply(x, &mut out[..self.first()]);
        self.entries().for_each(|(row, col, value)| out[row] = value * x[col]);
    }

    fn multiply_transposed(&self, y: &[f64], out: &mut [f64]) {
        self.general.multiply_transposed(&y[..self.first()], out);
        self.add_transposed(y, out, |term| term);
    }

    fn multiply_absolute(&self, x: &[f64], out: &mut [f64]) {
        self.general.multiply_absolute(x, &mut out[..self.first()]);
        self.entries().for_each(|(row, col, value)| out[row] = (value * x[col]).abs());
    }

    fn multiply_absolute_transposed(&self, y: &[f64], out: &mut [f64]) {
        self.general.multiply_absolute_transposed(&y[..self.first()], out);
        self.add_transposed(y, out, f64::abs);
    }

    fn visit_entries(&self, visit: &mut dyn FnMut(usize, usize, f64)) {
        self.general.visit_entries(visit);
        self.entries().for_each(|(row, col, value)| visit(row, col, value));
    }

    fn to_matrix(&self) -> Result<Matrix<'_>> {
        let (general, (rows, cols)) = (self.general.to_matrix()?, self.shape());
        let general = general.to_sparse(Layout::RowMajor);
        let ends = (general.values().len() as u32 + 1..).take(self.values.len());
        let starts: Vec<u32> = general.starts().iter().copied().chain(ends).collect();
        let indices = [general.indices(), &self.columns].concat();
        let values = [general.values(), &self.values].concat();
        Ok(Sparse::new(rows, cols, Layout::RowMajor, starts, indices, values)?.into())
    }

    fn work(&self) -> f64 {
        self.general.work() + self.values.len() as f64
    }

    fn take_failure(&self) -> Result<()> {
        self.general.take_failure()
    }
}
