//! The system by a dense factorisation of its reduced form.

use pulp::{Arch, Simd, WithSimd};

use super::{KktCost, solve_reduced};
use crate::ldl::panel::{self, Panel, subtract_product};
use crate::ldl::{FactorCost, Meter, Pivots, Stop};
use crate::product::{View, ViewMut};
use crate::{Matrix, Result};

/// Rows of `A` scaled and multiplied at a time, which bounds the copy.
const ROW_BLOCK: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct DenseKkt {
    factor: Vec<f64>,
    pivots: Pivots,
    rho: Vec<f64>,
    scratch: Vec<f64>,
    variables: Vec<f64>,
    rows: Vec<f64>,
}

/// The work of each operation. Streaming dense loops do about four multiply-adds in the time of
/// an indexed one, and blocked ones twelve.
pub(super) fn cost(a: &Matrix<'_>) -> KktCost {
    let (m, n) = (a.rows() as f64, a.cols() as f64);
    let factor = FactorCost { entries: n * (n - 1.0) / 2.0, operations: n * n * (m + n / 3.0) };
    let products = (n * n + 2.0 * m * n) / 4.0 + 3.0 * (m + n);
    let factorization = factor.operations / 24.0 + 2.0 * products + 30.0 * n;
    KktCost { factorization, solve: products + 6.0 * n, products, factor }
}

impl DenseKkt {
    pub(super) fn new(a: &Matrix<'_>) -> Self {
        let (m, n) = (a.rows(), a.cols());
        Self {
            factor: vec![0.0; n * n],
            pivots: Pivots::new((0..n).map(|_| true)),
            rho: vec![0.0; m],
            scratch: vec![0.0; panel::scratch_len(n).max(n * m.min(ROW_BLOCK))],
            variables: vec![0.0; n],
            rows: vec![0.0; m],
        }
    }

    pub(super) fn factorize(
        &mut self,
        p: &Matrix<'_>,
        a: &Matrix<'_>,
        sigma: &[f64],
        rho: &[f64],
        stop: Stop<'_>,
    ) -> Result<Option<usize>> {
        let Self { factor, pivots, scratch, variables: magnitudes, .. } = self;
        let (n, mut meter) = (sigma.len(), Meter::new(stop));
        if n == 0 {
            self.rho.copy_from_slice(rho);
            return Ok(None);
        }
        factor.copy_from_slice(p.values());
        (0..n).for_each(|j| factor[j * n + j] += sigma[j]);
        // A repaired pivot falls back to this diagonal, without the rows' much larger terms.
        pivots.start((0..n).map(|j| factor[j * n + j]));
        for (rows, rho) in a.values().chunks(ROW_BLOCK * n).zip(rho.chunks(ROW_BLOCK)) {
            for ((out, row), rho) in scratch.chunks_mut(n).zip(rows.chunks(n)).zip(rho) {
                out.iter_mut().zip(row).for_each(|(out, entry)| *out = -rho * entry);
            }
            let (left, right) =
                (View::columns(rows, n, rho.len()), View::columns(scratch, n, rho.len()));
            subtract_product(ViewMut::columns(factor, n, n), 0, 0, left, right, &mut meter)?;
        }
        (0..n).for_each(|j| magnitudes[j] = factor[j * n + j].abs());
        let pivots = &mut pivots.all();
        let mut panel = Panel { values: factor, height: n, pivots, magnitudes, scratch };
        panel.factorize(0, n, &mut meter)?;
        self.rho.copy_from_slice(rho);
        Ok(self.pivots.first_repaired())
    }

    pub(super) fn solve(&mut self, a: &Matrix<'_>, x: &mut [f64], y: &mut [f64]) {
        solve_reduced(a, &self.rho, (x, y), (&mut self.variables, &mut self.rows), |x| {
            Arch::new().dispatch(Substitute(&self.factor, self.pivots.inverses(), x));
        });
    }
}

struct Substitute<'a>(&'a [f64], &'a [f64], &'a mut [f64]);

impl WithSimd for Substitute<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(factor, inverse_pivots, x) = self;
        panel::forward(simd, factor, x.len(), x);
        panel::backward(simd, factor, inverse_pivots, x);
    }
}
