//! One process's rows of `A`, as a matrix whose transpose is that of all rows.

use std::fmt::Debug;
use std::ops::{Deref, Range};
use std::sync::Arc;

use splitsolve_linalg::{Coefficients, Combine, Entries, Matrix, Result, vector};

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

    fn visit_entries(&self, visit: &mut dyn FnMut(usize, usize, f64)) {
        self.0.visit_entries(visit);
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

/// One process's part of `A'y + Pw`: its own rows of `A`, and an even share of those of `P`.
#[derive(Clone, Debug)]
pub(crate) struct Share {
    a: Arc<dyn Coefficients>,
    p: Arc<dyn Coefficients>,
    rows_of_p: Range<usize>,
    ranks: Ranks,
}

impl Share {
    /// `None` if `P` is matrix-free on any process.
    pub(crate) fn new(
        p: &dyn Coefficients,
        a: &Arc<dyn Coefficients>,
        ranks: &Ranks,
    ) -> Option<Self> {
        let all: Vec<u32> = (0..p.shape().0 as u32).collect();
        let [start, end] = [0, 1].map(|next| all.len() * (ranks.rank() + next) / ranks.size());
        let own = p.select(&all[start..end], &all);
        let is_stored = !ranks.any(own.is_none());
        let p = Entries::Stored(own.filter(|_| is_stored)?);
        let (a, ranks) = (a.clone(), ranks.clone());
        Some(Self { a, p: p.into_products(false), rows_of_p: start..end, ranks })
    }

    /// Writes the sum over the processes to `out`, in one exchange. `room` is as long.
    pub(crate) fn slope(&self, (y, w): (&[f64], &[f64]), out: &mut [f64], room: &mut [f64]) {
        self.a.multiply_transposed(y, out);
        let (own, room) = (&mut out[self.rows_of_p.clone()], &mut room[self.rows_of_p.clone()]);
        self.p.update(w, own, room, &|_, pw, own| vector::axpy(1.0, pw, own));
        self.ranks.sum(out);
    }
}
