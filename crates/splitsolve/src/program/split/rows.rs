//! One process's rows of `A`, as a matrix whose transpose is that of all rows.

use std::fmt::Debug;
use std::ops::Deref;

use splitsolve_linalg::{Coefficients, Combine, Matrix, Result};

use super::Ranks;

/// Products with `A` cover its own rows, and those with `A'` are summed over the processes.
#[derive(Debug)]
pub(crate) struct OwnRows<A>(pub(crate) A, pub(crate) Ranks);

impl<A: Deref<Target: Coefficients> + Debug + Send + Sync> Coefficients for OwnRows<A> {
    fn shape(&self) -> (usize, usize) {
        self.0.shape()
    }

    fn multiply(&self, x: &[f64], out: &mut [f64]) {
        self.0.multiply(x, out);
    }

    fn multiply_transposed(&self, y: &[f64], out: &mut [f64]) {
        self.0.multiply_transposed(y, out);
        self.1.sum(out);
    }

    fn multiply_absolute(&self, x: &[f64], out: &mut [f64]) {
        self.0.multiply_absolute(x, out);
    }

    fn multiply_absolute_transposed(&self, y: &[f64], out: &mut [f64]) {
        self.0.multiply_absolute_transposed(y, out);
        self.1.sum(out);
    }

    fn update(&self, x: &[f64], out: &mut [f64], room: &mut [f64], combine: Combine<'_>) {
        self.0.update(x, out, room, combine);
    }

    fn to_matrix(&self) -> Result<Matrix<'_>> {
        self.0.to_matrix()
    }

    fn select(&self, rows: &[u32], cols: &[u32]) -> Option<Matrix<'static>> {
        let own = self.0.select(rows, cols);
        if self.1.any(own.is_none()) { None } else { own }
    }

    fn work(&self) -> f64 {
        self.0.work()
    }

    fn take_failure(&self) -> Result<()> {
        self.0.take_failure()
    }
}
