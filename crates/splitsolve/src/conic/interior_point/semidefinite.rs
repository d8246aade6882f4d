//! Newton steps on a semidefinite cone, in the direction of Helmberg, Kojima and Monteiro.
//!
//! There `H⁻¹V` is the symmetric part of `S⁻¹VY`, so a step needs no eigenvalues.

use splitsolve_linalg::packed::{pack_symmetric, packed_index, unpack, unpack_lower};
use splitsolve_linalg::product::{self, View, ViewMut, Write};
use splitsolve_linalg::{Cholesky, Stop, vector};

use super::assembly::Assembly;
use super::scaling::{Form, Pair, Scaling, backtrack};
use super::schur::Schur;

/// A matrix with under one entry in this many is multiplied entry by entry.
const SPARSE: usize = 12;

#[derive(Debug)]
pub(super) struct Semidefinite {
    order: usize,
    schur: Schur,
    cholesky: Cholesky,
    s_inverse: Vec<f64>,
    y: Vec<f64>,
    work: [Vec<f64>; 3],
}

fn multiply(left: &[f64], right: &[f64], order: usize, out: &mut [f64]) {
    let [left, right] = [left, right].map(|matrix| View::columns(matrix, order, order));
    product::multiply(ViewMut::columns(out, order, order), Write::Replace, 1.0, left, right);
}

impl Semidefinite {
    pub(super) fn new(order: usize, schur: Schur) -> Self {
        let square = || vec![0.0; order * order];
        let (cholesky, work) = (Cholesky::default(), [square(), square(), square()]);
        Self { order, schur, cholesky, s_inverse: square(), y: square(), work }
    }

    /// Writes `S⁻¹V` to the first workspace.
    fn divide(&mut self, v: &[f64]) {
        let (order, [out, matrix, _]) = (self.order, &mut self.work);
        unpack(v, order, matrix);
        if SPARSE * v.iter().filter(|&&entry| entry != 0.0).count() > v.len() {
            return multiply(&self.s_inverse, matrix, order, out);
        }
        out.fill(0.0);
        for (out, column) in out.chunks_exact_mut(order).zip(matrix.chunks_exact(order)) {
            let terms = column.iter().zip(self.s_inverse.chunks_exact(order));
            terms
                .filter(|term| *term.0 != 0.0)
                .for_each(|(&v, inverse)| vector::axpy(v, inverse, out));
        }
    }

    /// Factorises `v + step d`, and says whether it is positive definite.
    fn factorize(&mut self, v: &[f64], step: f64, d: &[f64]) -> bool {
        let (order, values) = (self.order, v.iter().zip(d).map(|(v, d)| v + step * d));
        self.cholesky.factorize(order, |matrix| unpack_lower(values, order, matrix)).is_ok()
    }
}

impl Scaling for Semidefinite {
    fn form(&self) -> Form {
        Form::Eliminated
    }

    fn center(&self, s: &mut [f64], y: &mut [f64]) {
        for at in (0..self.order).map(|i| packed_index(self.order, i, i)) {
            (s[at], y[at]) = (1.0, 1.0);
        }
    }

    fn update(&mut self, Pair { s, y }: Pair<'_>) -> bool {
        let is_definite = self.factorize(s, 0.0, s);
        if is_definite {
            self.cholesky.invert(&mut self.s_inverse);
            unpack(y, self.order, &mut self.y);
        }
        is_definite
    }

    fn assemble(&mut self, assembly: &mut Assembly, stop: Stop<'_>) {
        self.schur.assemble((&self.s_inverse, &self.y), &mut self.work, assembly, stop);
    }

    fn multiply(&mut self, v: &[f64], out: &mut [f64]) {
        self.divide(v);
        let [divided, product, _] = &mut self.work;
        multiply(divided, &self.y, self.order, product);
        pack_symmetric(product, self.order, out);
    }

    /// `Y + S⁻¹ (weight dS dY - mu I)`.
    fn aim(&mut self, point: Pair<'_>, mu: f64, predicted: Pair<'_>, weight: f64, out: &mut [f64]) {
        self.divide(predicted.s);
        let [divided, dy, product] = &mut self.work;
        unpack(predicted.y, self.order, dy);
        multiply(divided, dy, self.order, product);
        product
            .iter_mut()
            .zip(&self.s_inverse)
            .for_each(|(p, inverse)| *p = weight * *p - mu * inverse);
        pack_symmetric(product, self.order, out);
        vector::axpy(1.0, point.y, out);
    }

    fn step(&mut self, point: Pair<'_>, direction: Pair<'_>, limit: f64) -> f64 {
        let limit = backtrack(limit, |step| self.factorize(point.s, step, direction.s));
        backtrack(limit, |step| self.factorize(point.y, step, direction.y))
    }
}
