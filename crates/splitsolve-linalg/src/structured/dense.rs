//! Dense Cholesky. Each part is formed once, so a new penalty costs only the factorisation.

use super::part::Explicit;
use super::{BLOCKED_SPEED, Diagonal, Method, STREAMED_SPEED, SystemCost};
use crate::product::{self, View, ViewMut, Write};
use crate::{Cholesky, Dense, Error, Layout, Result, Stop, vector};

/// The largest order of a dense factor. Its factorisation takes under a second, during which
/// nothing can stop it.
pub(super) const LARGEST_ORDER: usize = 4000;

/// Rows that are weighted and multiplied at a time: deep enough for the product's full speed.
const ROW_BLOCK: usize = 512;

pub(super) struct DenseMethod {
    order: usize,
    /// The lower triangle of each part, by columns.
    parts: Vec<Vec<f64>>,
    cost: SystemCost,
    cholesky: Cholesky,
}

impl DenseMethod {
    pub(super) fn new(order: usize, parts: &[Explicit], stop: Stop<'_>) -> Result<Self> {
        let mut form = |part: &Explicit| {
            let mut lower = vec![0.0; order * order];
            match part {
                Explicit::Dense(matrix, rows) => {
                    add_gram(matrix, |i| rows.at(i), &mut lower, stop)?
                }
                _ => part.for_each_lower(|row, col, share| lower[col * order + row] += share),
            }
            Ok(lower)
        };
        let cost = Self::cost_of(order, parts);
        let parts = parts.iter().map(&mut form).collect::<Result<_>>()?;
        Ok(Self { order, parts, cost, cholesky: Cholesky::default() })
    }

    pub(super) fn cost_of(order: usize, parts: &[Explicit]) -> SystemCost {
        let speed = |part: &Explicit| if part.is_dense() { BLOCKED_SPEED } else { 1.0 };
        let forming: f64 = parts.iter().map(|part| part.pairs() / speed(part)).sum();
        let factorization = factorization_cost(order);
        let solve = (order as f64).powi(2) / STREAMED_SPEED;
        SystemCost { solve, factorization, newton: factorization + forming }
    }
}

/// Adds the lower triangle of `K' diag(weight) K` to `lower`.
pub(super) fn add_gram(
    matrix: &Dense<'_>,
    weight: impl Fn(usize) -> f64,
    lower: &mut [f64],
    stop: Stop<'_>,
) -> Result<()> {
    let order = matrix.cols();
    let mut weighted = Vec::new();
    for first in (0..matrix.rows()).step_by(ROW_BLOCK) {
        if stop() {
            return Err(Error::Stopped);
        }
        let rows = first..matrix.rows().min(first + ROW_BLOCK);
        let (count, weights) = (rows.len(), rows.clone().map(&weight).collect::<Vec<_>>());
        weighted.clear();
        let left = if matrix.layout() == Layout::RowMajor {
            for (row, weight) in rows.zip(&weights) {
                weighted.extend(matrix.lane(row).iter().map(|entry| weight * entry));
            }
            View::columns(&weighted, order, count)
        } else {
            for col in 0..order {
                weighted.extend(matrix.lane(col)[first..].iter().zip(&weights).map(|(a, w)| a * w));
            }
            View::columns(&weighted, count, order).transposed()
        };
        let right = matrix.operand().block(first, 0, count, order);
        product::multiply_lower(
            ViewMut::columns(lower, order, order),
            Write::Add,
            1.0,
            left,
            right,
        );
    }
    Ok(())
}

/// The work of a dense Cholesky factorisation, the filling of its matrix included.
pub(super) fn factorization_cost(order: usize) -> f64 {
    (order as f64).powi(3) / (6.0 * BLOCKED_SPEED) + 2.0 * (order as f64).powi(2)
}

impl Method for DenseMethod {
    fn description(&self) -> String {
        format!("a dense Cholesky factor of order {}, as the matrix is dense or small", self.order)
    }

    fn cost(&self) -> SystemCost {
        self.cost
    }

    fn factorize(&mut self, diagonal: &Diagonal, weights: &[f64], _: Stop<'_>) -> Result<()> {
        self.cholesky.factorize(self.order, |matrix| {
            matrix.fill(0.0);
            self.parts.iter().zip(weights).for_each(|(part, &w)| vector::axpy(w, part, matrix));
            (0..self.order).for_each(|i| matrix[i * self.order + i] += diagonal.at(i));
        })
    }

    fn solve(&mut self, x: &mut [f64]) {
        self.cholesky.solve(x);
    }
}
