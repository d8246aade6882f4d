//! The factor `R` of `B = QR`, for a tall `B` that arrives a few rows at a time.

use crate::product::{self, View, ViewMut, Write};
use crate::vector::{axpy, dot};
use crate::{Cholesky, Error, Result};

/// Rows in a block, which should stay in the cache.
const BLOCK_ROWS: usize = 128;

/// If no pivot of `B'B` is below this share of its diagonal, Cholesky's factor has digits enough.
const SAFE_PIVOT: f64 = 1e-6;

/// A column is a combination of those before it if it differs from one by this share of the terms.
const DEPENDENT: f64 = 1e-13;

/// Squares below this have lost their digits to underflow.
const LEAST_SQUARE: f64 = 1e-290;

/// An upper triangular `R`, with `R'R = B'B` for the rows `B` that it has taken in. It resolves
/// condition numbers up to about `1e12`, where the Gram matrix stops at `1e7`.
#[derive(Clone, Debug)]
pub struct Triangle {
    order: usize,
    /// By rows, as a square matrix.
    entries: Vec<f64>,
}

impl Triangle {
    /// The factor with these `entries`, as [`Triangle::into_entries`] gives them.
    pub fn from_entries(entries: Vec<f64>) -> Self {
        Self { order: entries.len().isqrt(), entries }
    }

    /// The entries of the square matrix, by rows.
    pub fn into_entries(self) -> Vec<f64> {
        self.entries
    }

    /// The factor of the matrix with each `entry(row, column)`, unless `stop` says to give up.
    pub fn of(
        [rows, order]: [usize; 2],
        entry: impl Fn(usize, usize) -> f64,
        stop: &mut dyn FnMut() -> bool,
    ) -> Result<Self> {
        let mut gram = vec![0.0; order * order];
        for_each_block([rows, order], &entry, stop, |block, len| {
            let (block, out) =
                (View::columns(block, len, order), ViewMut::columns(&mut gram, order, order));
            product::multiply_lower(out, Write::Add, 1.0, block.transposed(), block);
        })?;
        let squares: Vec<f64> = gram.iter().step_by(order + 1).copied().collect();
        if let Some(this) = Self::of_gram(&gram, &squares) {
            return Ok(this);
        }
        let mut this = Self { order, entries: vec![0.0; order * order] };
        this.add_rows(rows, entry, stop).map(|()| this)
    }

    /// The factor from the lower triangle of `gram = B'B`, if that has digits enough. Its rounding
    /// is that of columns with these `squares`.
    pub fn of_gram(gram: &[f64], squares: &[f64]) -> Option<Self> {
        let (order, mut factor) = (squares.len(), Cholesky::default());
        factor.factorize(order, |matrix| matrix.copy_from_slice(gram)).ok()?;
        let mut entries = factor.lower().to_vec();
        entries.chunks_mut(order.max(1)).enumerate().for_each(|(i, row)| row[..i].fill(0.0));
        let is_safe = |j: usize| entries[j * (order + 1)].powi(2) > SAFE_PIVOT * squares[j];
        (0..order).all(is_safe).then_some(Self { order, entries })
    }

    /// Takes in more rows, with each `entry(row, column)`.
    pub fn add_rows(
        &mut self,
        rows: usize,
        entry: impl Fn(usize, usize) -> f64,
        stop: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        for_each_block([rows, self.order], &entry, stop, |block, len| self.reflect(block, len))
    }

    /// Householder's reflections move a block of `len` rows, stored by columns, into the triangle.
    fn reflect(&mut self, block: &mut [f64], len: usize) {
        for j in 0..self.order {
            let (v, later) = block[j * len..].split_at_mut(len);
            let (row, square) = (&mut self.entries[j * self.order..][j..self.order], dot(v, v));
            if square < LEAST_SQUARE {
                continue;
            }
            let norm = (row[0] * row[0] + square).sqrt().copysign(row[0]);
            let (first, head) = (row[0], row[0] + norm);
            row[0] = -norm;
            if let [v] = *v {
                // For one row the reflection acts on pairs, in a loop that vectorises.
                let (cos, sin) = (-first / norm, -v / norm);
                for (a, b) in row[1..].iter_mut().zip(later) {
                    (*a, *b) = (cos * *a + sin * *b, sin * *a - cos * *b);
                }
                continue;
            }
            for (entry, column) in row[1..].iter_mut().zip(later.chunks_mut(len)) {
                let weight = (head * *entry + dot(v, column)) / (norm * head);
                *entry -= weight * head;
                axpy(-weight, v, column);
            }
        }
    }

    /// Solves `R'R x = b` in place, with zero for each column that depends on those before it.
    /// Returns, for each of those, the share of its norm up to which that is known.
    pub fn solve(mut self, x: &mut [f64]) -> Vec<Option<f64>> {
        let (order, mut dependent, mut norms) = (self.order, Vec::new(), Vec::new());
        for j in 0..order {
            let mut column: Vec<f64> = (0..=j).map(|i| self.entries[i * order + j]).collect();
            norms.push(dot(&column, &column).sqrt());
            self.substitute_back(&mut column[..j]);
            let terms: f64 = column[..j].iter().zip(&norms).map(|(z, norm)| z.abs() * norm).sum();
            let (rounding, row) = (DEPENDENT * (norms[j] + terms), &mut self.entries[j * order..]);
            dependent.push((row[j].abs() <= rounding).then(|| rounding / norms[j]));
            if dependent[j].is_some() {
                (row[j], x[j]) = (0.0, 0.0);
                let mut rest = row[..order].to_vec();
                row[..order].fill(0.0);
                self.reflect(&mut rest, 1);
            } else {
                x[j] /= row[j];
                axpy(-x[j], &row[j + 1..order], &mut x[j + 1..]);
            }
        }
        self.substitute_back(x);
        dependent
    }

    /// Solves with the leading corner of `R`, whose empty rows give zero.
    fn substitute_back(&self, x: &mut [f64]) {
        for j in (0..x.len()).rev() {
            let row = &self.entries[j * self.order..][j..x.len()];
            x[j] = if row[0] == 0.0 { 0.0 } else { (x[j] - dot(&row[1..], &x[j + 1..])) / row[0] };
        }
    }
}

/// Calls `visit(entries by columns, rows)` on each block of rows.
fn for_each_block(
    [rows, order]: [usize; 2],
    entry: &impl Fn(usize, usize) -> f64,
    stop: &mut dyn FnMut() -> bool,
    mut visit: impl FnMut(&mut [f64], usize),
) -> Result<()> {
    let mut block = Vec::new();
    for first in (0..rows).step_by(BLOCK_ROWS) {
        if stop() {
            return Err(Error::Stopped);
        }
        let own = first..rows.min(first + BLOCK_ROWS);
        block.clear();
        (0..order).for_each(|column| block.extend(own.clone().map(|row| entry(row, column))));
        visit(&mut block, own.len());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Triangle;

    fn solve<const N: usize>(rows: &[[f64; N]], b: [f64; N]) -> ([f64; N], Vec<bool>) {
        let triangle = Triangle::of([rows.len(), N], |i, j| rows[i][j], &mut || false).unwrap();
        let mut x = b;
        let dependent = triangle.solve(&mut x);
        (x, dependent.iter().map(Option::is_some).collect())
    }

    #[test]
    fn it_resolves_columns_that_the_gram_matrix_cannot() {
        // Läuchli's matrix. Its Gram matrix rounds to a singular one, with (1, -1) for 1e-18.
        let (x, dependent) = solve(&[[1.0, 1.0], [1e-9, 0.0], [0.0, 1e-9]], [1e-18, -1e-18]);
        assert_eq!(dependent, [false, false]);
        assert!((x[0] - 1.0).abs() < 1e-6 && (x[1] + 1.0).abs() < 1e-6, "{x:?}");
    }

    #[test]
    fn a_repeated_column_gets_zero_and_hides_no_later_one() {
        let (x, dependent) = solve(&[[0.3, 0.3, 1.0], [0.7, 0.7, 0.0]], [1.18, 1.18, 2.3]);
        assert_eq!(dependent, [false, true, false]);
        assert!((x[0] - 1.0).abs() < 1e-12 && x[1] == 0.0 && (x[2] - 2.0).abs() < 1e-12, "{x:?}");
    }
}
