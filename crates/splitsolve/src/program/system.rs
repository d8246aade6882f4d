//! The scaled objective, and the linear system of the x-step.
//!
//! The driver's rows are `[A; I]`. Those of `I` carry a box or a slight proximal term, and keep
//! the system definite.

use splitsolve_core::{Halt, Measures, Patience, Residual, Run, Schedule};
use splitsolve_linalg::equilibrate::{largest_entries, scaled};
use splitsolve_linalg::{Kkt, KktCost, KktMethod, Matrix, vector};

use super::stopping::Cost;
use crate::Result;

/// From ADMM's point an interior-point method takes about twenty steps.
const PATIENCE: Patience = Patience { earliest: 4.0, latest: 30.0, polish: 20.0, fewest_checks: 2 };

/// The scaled `P`, `A` and `q`, with the factorisation and its penalties.
#[derive(Clone, Debug)]
pub(crate) struct System {
    pub(crate) kkt: Kkt,
    pub(crate) work: KktCost,
    pub(crate) q: Vec<f64>,
    /// The largest entry in each row of `P`.
    pub(crate) curvatures: Vec<f64>,
    pub(crate) cost: Cost,
    /// The penalty of each row of `[A; I]`.
    pub(crate) rho: Vec<f64>,
    inverse_rho: Vec<f64>,
    /// Zeros, which change places with `q` while only feasibility is in question.
    spare_q: Vec<f64>,
    seeks_feasibility: bool,
}

impl System {
    /// The system of `kkt`, with a `q` of zero.
    pub(crate) fn new(kkt: Kkt, cost: Cost) -> Self {
        let (rows, variables) = (kkt.a().rows(), kkt.a().cols());
        Self {
            work: kkt.cost(),
            q: vec![0.0; variables],
            curvatures: row_maxima(kkt.p(), &vec![1.0; variables]),
            cost,
            rho: vec![1.0; rows + variables],
            inverse_rho: vec![1.0; rows],
            spare_q: vec![0.0; variables],
            seeks_feasibility: false,
            kkt,
        }
    }

    /// Takes scaled matrices with the old patterns.
    pub(crate) fn set_matrices(&mut self, p: Matrix<'static>, a: Matrix<'static>) -> Result<()> {
        self.curvatures = row_maxima(&p, &vec![1.0; self.q.len()]);
        Ok(self.kkt.set_matrices(p, a)?)
    }

    /// Multiplies the scaled objective by `factor`. The penalty must be set again.
    pub(crate) fn scale_cost(&mut self, factor: f64) -> Result<()> {
        let ones = vec![1.0; self.q.len()];
        vector::scale(factor, &mut self.q);
        self.cost.factor *= factor;
        self.set_matrices(scaled(self.kkt.p().clone(), factor, &ones, &ones), self.kkt.a().clone())
    }

    /// The number of rows of `A`.
    #[inline]
    pub(crate) fn rows(&self) -> usize {
        self.inverse_rho.len()
    }

    /// Whether the system is factorised, as an interior-point method needs.
    pub(crate) fn is_direct(&self) -> bool {
        self.kkt.method() != KktMethod::Iterative
    }

    /// Sets `q` aside or brings it back, and says whether it was aside.
    pub(crate) fn seek_feasibility(&mut self, wanted: bool) -> bool {
        if wanted != self.seeks_feasibility {
            std::mem::swap(&mut self.q, &mut self.spare_q);
        }
        std::mem::replace(&mut self.seeks_feasibility, wanted)
    }

    /// Whether `q` is set aside.
    pub(crate) fn seeks_feasibility(&self) -> bool {
        self.seeks_feasibility
    }

    /// While `q` is set aside any feasible point will do, so this keeps only the primal tests of
    /// `measures`, with `primal` as the scaled one.
    #[inline]
    pub(crate) fn waive_optimality(&self, measures: &mut Measures, primal: Residual) {
        if self.seeks_feasibility {
            measures.dual.scale = f64::INFINITY;
            (measures.gap, measures.entrywise) = (None, primal.relative());
        }
    }

    /// The hand-over, given the work of an iteration, of a check and of an interior-point step.
    pub(crate) fn schedule(&self, iteration: f64, check: f64, step: f64) -> Option<Schedule> {
        let factorization = self.work.factorization;
        self.is_direct().then_some(Schedule {
            patience: PATIENCE,
            iteration,
            check,
            factorization,
            step,
        })
    }

    /// Factorises for ADMM, with a penalty for each row of `[A; I]`.
    pub(crate) fn set_penalty(
        &mut self,
        rho: &[f64],
        run: &mut Run<'_>,
    ) -> std::result::Result<(), Halt> {
        self.rho.copy_from_slice(rho);
        self.inverse_rho.iter_mut().zip(rho).for_each(|(inverse, rho)| *inverse = 1.0 / rho);
        let (rho, sigma) = rho.split_at(self.rows());
        run.timed(|p| &mut p.factorization, |run| self.factorize(rho, sigma, run)).map(drop)
    }

    /// Factorises with these weights on the rows and on the variables, and says whether a pivot
    /// had to be repaired.
    pub(crate) fn factorize(
        &mut self,
        rho: &[f64],
        sigma: &[f64],
        run: &mut Run<'_>,
    ) -> std::result::Result<bool, Halt> {
        run.profile.factorizations += 1;
        let outcome = self.kkt.factorize(sigma, rho, &mut || run.wants_to_stop());
        outcome.map(|repaired| repaired.is_some()).map_err(|_| run.stopped())
    }

    /// Solves the linear system in place. `vector` has the rows' part, then the variables'.
    #[inline]
    pub(crate) fn solve(&mut self, vector: &mut [f64], run: &mut Run<'_>) {
        run.profile.linear_solves += 1;
        let (rows, variables) = vector.split_at_mut(self.rows());
        self.kkt.solve(variables, rows, &mut || run.wants_to_stop());
    }

    /// Writes `a = [A; I]x` for `x = argmin x'Px / 2 + q'x + |[A; I]x - target|²_rho / 2`.
    #[inline]
    pub(crate) fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) {
        let rows = self.rows();
        a[..rows].copy_from_slice(&target[..rows]);
        let pulls = self.rho[rows..].iter().zip(&target[rows..]).zip(&self.q);
        a[rows..].iter_mut().zip(pulls).for_each(|(a, ((rho, target), q))| *a = rho * target - q);
        self.solve(a, run);
        // The solve leaves `rho (Ax - target)`, so `Ax` needs no product.
        let products = a.iter_mut().zip(target).zip(&self.inverse_rho);
        products.for_each(|((a, target), inverse)| *a = target + *a * inverse);
    }
}

/// The largest entry in each row of the symmetric `p`, scaled by `factors` on both sides.
pub(crate) fn row_maxima(p: &Matrix<'_>, factors: &[f64]) -> Vec<f64> {
    let (mut rows, mut cols) = (vec![0.0; factors.len()], vec![0.0; factors.len()]);
    largest_entries(p, (factors, factors), (&mut rows, &mut cols));
    rows
}

#[cfg(test)]
impl System {
    /// An unscaled linear program.
    pub(crate) fn linear(a: Matrix<'static>, q: &[f64]) -> Self {
        let p = splitsolve_linalg::Sparse::zeros(q.len(), q.len(), a.layout());
        let cost = Cost { factor: 1.0, constant: 0.0, sense: 1.0 };
        Self { q: q.to_vec(), ..Self::new(Kkt::new(p.into(), a, None).unwrap(), cost) }
    }
}
