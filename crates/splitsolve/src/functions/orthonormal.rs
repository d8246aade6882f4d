//! The equations `Ax = b` with orthonormal rows, for projections that `ASA'` is too inexact for.
//!
//! A column 1e8 times the others fills all the digits of that product. Gram-Schmidt on the rows errs
//! in each column only by a share of that column, so it keeps the small ones.

use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::{axpy, dot, norm2, scale, scale_each};
use splitsolve_linalg::{Layout, Matrix};

/// The rows become dense, so their squared number times their length may not exceed this.
const MOST_WORK: f64 = 1e9;

/// An entry has cancelled if this share of its terms is left.
const CANCELLED: f64 = 1e-12;

/// Equations in the variables `x / roots`.
pub(super) struct Orthonormal {
    roots: Vec<f64>,
    rows: Vec<(Vec<f64>, f64)>,
    /// The largest right-hand side that is left of a dependent row, relative to its terms.
    pub(super) inconsistency: f64,
}

impl Orthonormal {
    /// The equations in the metric of `steps`, unless `a` is matrix-free or too large.
    pub(super) fn new(a: &Operator, b: &[f64], steps: &Diagonal) -> Option<Self> {
        let len = a.cols();
        if (a.rows() as f64).powi(2) * len as f64 > MOST_WORK {
            return None;
        }
        let entries = Matrix::from(a.entries()?);
        let dense = entries.to_dense(Layout::RowMajor);
        let roots: Vec<f64> = (0..len).map(|j| steps.at(j).sqrt()).collect();
        let mut own = Self { roots, rows: Vec::new(), inconsistency: 0.0 };
        for (i, &side) in b.iter().enumerate() {
            own.add((0..len).map(|j| dense.get(i, j) * own.roots[j]).collect(), side);
        }
        Some(own)
    }

    fn add(&mut self, mut row: Vec<f64>, mut side: f64) {
        let mut terms: Vec<f64> = row.iter().map(|entry| entry.abs()).collect();
        let mut side_terms = side.abs();
        // The second pass removes what the first one's rounding left.
        for (earlier, earlier_side) in self.rows.iter().chain(&self.rows) {
            let share = dot(earlier, &row);
            axpy(-share, earlier, &mut row);
            side -= share * earlier_side;
            side_terms += (share * earlier_side).abs();
            terms.iter_mut().zip(earlier).for_each(|(sum, entry)| *sum += (share * entry).abs());
        }
        if row.iter().zip(&terms).all(|(entry, terms)| entry.abs() <= CANCELLED * terms) {
            self.inconsistency = self.inconsistency.max(side.abs() / side_terms);
        } else {
            let norm = norm2(&row);
            scale(norm.recip(), &mut row);
            self.rows.push((row, side / norm));
        }
    }

    /// Writes the projection of `v`.
    pub(super) fn project(&self, v: &[f64], x: &mut [f64]) {
        x.iter_mut().zip(v).zip(&self.roots).for_each(|((x, v), root)| *x = v / root);
        // An entry that ends far smaller than it began gets its digits from the second pass.
        for (row, side) in self.rows.iter().chain(&self.rows) {
            axpy(side - dot(row, x), row, x);
        }
        scale_each(&self.roots, x);
    }
}
