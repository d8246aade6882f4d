//! A Hessian `B'B` with far more columns than rows, solved through the matrix inversion lemma.

use splitsolve_linalg::product::{self, View, ViewMut, Write};
use splitsolve_linalg::{Cholesky, Dense, Result};

/// Columns that are scaled at a time, to form the small matrix without a second copy of `B`.
const PANEL: usize = 256;

pub struct Wide {
    /// `B`, by columns.
    root: Dense<'static>,
    /// Of `I + B diag(inverses) B'`.
    factor: Cholesky,
    inverses: Vec<f64>,
    image: Vec<f64>,
    scratch: Vec<f64>,
}

impl Wide {
    pub fn new(root: Dense<'static>, copies: usize) -> Self {
        let (image, scratch) = (vec![0.0; root.rows() * copies], vec![0.0; root.cols() * copies]);
        Self { root, factor: Cholesky::default(), inverses: Vec::new(), image, scratch }
    }

    /// Writes `B'B v` for each copy.
    pub fn multiply(&mut self, v: &[f64], out: &mut [f64]) {
        apply(&self.root, v, &mut self.image);
        apply(&self.root.view().transposed(), &self.image, out);
    }

    /// Prepares to solve with `B'B + diag(shift)`.
    pub fn factorize(&mut self, shift: &[f64]) -> Result<()> {
        let rows = self.root.rows();
        self.inverses = shift[..self.root.cols()].iter().map(|shift| 1.0 / shift).collect();
        self.factor.factorize(rows, |matrix| {
            matrix.fill(0.0);
            matrix.iter_mut().step_by(rows + 1).for_each(|one| *one = 1.0);
            let mut scaled = Vec::new();
            for (panel, inverses) in
                self.root.values().chunks(PANEL * rows).zip(self.inverses.chunks(PANEL))
            {
                scaled.clear();
                for (column, inverse) in panel.chunks(rows).zip(inverses) {
                    scaled.extend(column.iter().map(|entry| entry * inverse));
                }
                let [left, right] =
                    [&scaled, panel].map(|data| View::columns(data, rows, inverses.len()));
                let out = ViewMut::columns(matrix, rows, rows);
                product::multiply_lower(out, Write::Add, 1.0, left, right.transposed());
            }
        })
    }

    /// Replaces each copy's part of `x` by the solution for it.
    pub fn solve(&mut self, x: &mut [f64]) {
        let inverses = self.inverses.iter().cycle();
        x.iter_mut().zip(inverses.clone()).for_each(|(x, inverse)| *x *= inverse);
        apply(&self.root, x, &mut self.image);
        self.factor.solve_each(&mut self.image);
        apply(&self.root.view().transposed(), &self.image, &mut self.scratch);
        x.iter_mut()
            .zip(&self.scratch)
            .zip(inverses)
            .for_each(|((x, back), inverse)| *x -= inverse * back);
    }
}

/// Writes `matrix` times each of `vectors`.
pub fn apply(matrix: &Dense<'_>, vectors: &[f64], out: &mut [f64]) {
    match vectors.len() / matrix.cols() {
        1 => matrix.multiply(vectors, out),
        count => {
            let out = ViewMut::columns(out, matrix.rows(), count);
            let vectors = View::columns(vectors, matrix.cols(), count);
            product::multiply(out, Write::Replace, 1.0, matrix.operand(), vectors);
        }
    }
}
