//! Newton steps on the support of the precision matrix.
//!
//! A step costs an inverse and a few sparse products, about half of an eigendecomposition, and on a
//! well-conditioned problem does the work of three. Elsewhere it gives up at once.

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::ConjugateGradient;
use splitsolve_linalg::vector::{axpy, dot};

use super::component::{Component, entries, inverse};
use crate::functions::scalar::clip;
use crate::regression::Term;

/// What conjugate gradients reduce the residual by; near the answer, its square.
const REDUCTION: f64 = 0.1;

/// More products than this mean a condition number that ADMM copes with better.
const MOST_PRODUCTS: f64 = 50.0;

/// The products in a step that make it as dear as two eigendecompositions, at full density.
const DENSE_PRODUCTS: f64 = 5.0;

/// A step must cut the gap to this share to be better than ADMM.
const LEAST_PROGRESS: f64 = 0.5;

/// An entry that may move: its position in the triangle, its row and its column.
type Free = (usize, usize, usize);

impl Component<'_> {
    /// Improves the best point and the bound while that is quick. Says whether they now meet.
    pub(super) fn polish(&mut self, run: &mut Run<'_>) -> Result<bool, Halt> {
        let mut last_gap = f64::INFINITY;
        if !self.factorize_best() {
            return Ok(false);
        }
        loop {
            run.check_limits()?;
            let (covariance, order) = (inverse(&mut self.factor), self.members.len());
            run.profile.factorizations += 2;
            let (mut free, mut descent, mut dual) =
                (Vec::new(), Vec::new(), self.correlations.clone());
            for (at, (i, j, _)) in entries(order).enumerate() {
                let (x, l1) = (self.best[at], self.penalties[at]);
                let gradient = self.correlations[at] - covariance[j * order + i];
                dual[at] += if x == 0.0 { clip(-gradient, -l1, l1) } else { l1.copysign(x) };
                let steepest = Term { l1, ..Term::FREE }.descent(x, gradient);
                if x != 0.0 || steepest != 0.0 {
                    free.push((at, i, j));
                    descent.push(steepest);
                }
            }
            self.raise_bound(|at, _| dual[at]);
            let gap = self.gap(run.settings.tol);
            if gap.relative() <= run.settings.tol {
                return Ok(true);
            }
            if gap.value > LEAST_PROGRESS * last_gap || run.iterations_left() == 0 {
                return Ok(false);
            }
            // The first gap is ADMM's, from a better dual point than Newton's method has yet.
            last_gap = if last_gap == f64::INFINITY { f64::MAX } else { gap.value };
            let reduction = REDUCTION * gap.value.sqrt().clamp(REDUCTION, 1.0);
            let Some(step) = newton_step(&covariance, order, &free, &descent, reduction, run)
            else {
                return Ok(false);
            };
            run.iterations += 1;
            let improves = |length: &f64| {
                let mut point = self.best.clone();
                for ((&(at, ..), step), descent) in free.iter().zip(&step).zip(&descent) {
                    let side = if point[at] == 0.0 { *descent } else { point[at] };
                    point[at] += length * step;
                    if self.penalties[at] > 0.0 && point[at] * side < 0.0 {
                        point[at] = 0.0;
                    }
                }
                self.consider(&point)
            };
            if !([1.0, 0.5].iter().any(improves)) {
                return Ok(false);
            }
        }
    }
}

/// Solves `W D W = descent` for `D` on the free entries, unless that takes too long.
fn newton_step(
    covariance: &[f64],
    order: usize,
    free: &[Free],
    descent: &[f64],
    reduction: f64,
    run: &mut Run<'_>,
) -> Option<Vec<f64>> {
    let column = |j: usize| &covariance[j * order..][..order];
    let copies = |&(_, i, j): &Free| if i == j { 1.0 } else { 2.0 };
    let (mut left, mut right) = (vec![0.0; order * order], vec![0.0; order * order]);
    let multiply = |d: &[f64], out: &mut [f64]| {
        left.fill(0.0);
        for (&(_, i, j), &d) in free.iter().zip(d).filter(|(_, d)| **d != 0.0) {
            axpy(d, column(i), &mut left[j * order..][..order]);
            if i != j {
                axpy(d, column(j), &mut left[i * order..][..order]);
            }
        }
        // `left` is `W D`. Transposed, eight columns at a time, it is `D W`.
        for (panel, columns) in left.chunks(8 * order).enumerate() {
            for (i, out) in right.chunks_mut(order).enumerate() {
                let row = columns[i..].iter().step_by(order);
                out[8 * panel..].iter_mut().zip(row).for_each(|(to, from)| *to = *from);
            }
        }
        for (out, entry @ &(_, i, j)) in out.iter_mut().zip(free) {
            *out = copies(entry) * dot(column(i), &right[j * order..][..order]);
        }
        Ok(())
    };
    let diagonal = |&(_, i, j): &Free| {
        if i == j {
            column(i)[i].powi(2)
        } else {
            2.0 * (column(i)[i] * column(j)[j] + column(j)[i].powi(2))
        }
    };
    let precondition = |r: &[f64], out: &mut [f64]| {
        out.iter_mut().zip(r).zip(free).for_each(|((out, r), entry)| *out = r / diagonal(entry));
    };
    let rhs: Vec<f64> = descent.iter().zip(free).map(|(d, entry)| d * copies(entry)).collect();
    let most = DENSE_PRODUCTS * (order * order) as f64 / (2 * free.len()) as f64;
    let mut step = vec![0.0; free.len()];
    let outcome =
        ConjugateGradient::new(free.len()).solve(multiply, precondition, &rhs, &mut step, |cg| {
            cg.residual <= reduction * cg.initial_residual
                || cg.iterations as f64 >= most.min(MOST_PRODUCTS)
                || run.wants_to_stop()
        });
    run.profile.linear_solves += 1;
    outcome.ok().filter(|cg| cg.residual <= 3.0 * REDUCTION * cg.initial_residual).map(|_| step)
}
