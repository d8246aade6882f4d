//! One component of the graphical Lasso, in units where every variance is 1: its best point, and
//! the best bound below that. Vectors hold a lower triangle by columns.

use splitsolve_core::{Driver, Goal, Halt, Measures, Method, Penalty, Residual, Run, Status};
use splitsolve_linalg::Cholesky;
use splitsolve_linalg::spectral::SymmetricEigen;

use super::Graph;
use super::admm::GraphicalSplitting;
use crate::Error;
use crate::functions::scalar::clip;

/// `rho` where the precision's diagonal is 1. From condition numbers of 10 to 1e5 it was within
/// half of the best, and residual balancing only did harm.
const BASE_RHO: f64 = 1.3;

/// The rounding in the gap, as a share of the order times the precision's trace.
const GAP_NOISE: f64 = 2.0 * f64::EPSILON;

/// A pivot of a correlation matrix below this is rounding: the matrix is singular.
const SMALLEST_PIVOT: f64 = 1e-13;

pub struct Component<'a> {
    graph: &'a Graph,
    pub members: &'a [usize],
    pub correlations: Vec<f64>,
    pub penalties: Vec<f64>,
    /// Whether the polish had the last word.
    pub polished: bool,
    /// The square root of each variable's `r`.
    pub roots: Vec<f64>,
    /// `rho` where the precision's diagonal is 1.
    pub base: f64,
    pub eigen: SymmetricEigen,
    pub factor: Cholesky,
    /// The best positive definite point, its objective, and the best bound below that.
    pub best: Vec<f64>,
    objective: f64,
    bound: f64,
}

/// The row, the column and the number of copies in the full matrix of each entry of a triangle.
pub fn entries(order: usize) -> impl Iterator<Item = (usize, usize, f64)> {
    (0..order).flat_map(move |j| (j..order).map(move |i| (i, j, if i == j { 1.0 } else { 2.0 })))
}

impl<'a> Component<'a> {
    pub fn new(graph: &'a Graph, members: &'a [usize]) -> Self {
        let (order, all) = (members.len(), graph.deviations.len());
        let scaled = |matrix: &[f64], diagonal: f64| -> Vec<f64> {
            let entry = |i: usize, j: usize| {
                matrix[j * all + i] / graph.deviations[i] / graph.deviations[j]
            };
            entries(order)
                .map(|(i, j, _)| if i == j { diagonal } else { entry(members[i], members[j]) })
                .collect()
        };
        Self {
            graph,
            members,
            correlations: scaled(&graph.covariance, 1.0),
            penalties: scaled(&graph.penalties, 0.0),
            roots: vec![1.0; order],
            base: 1.0,
            polished: false,
            eigen: SymmetricEigen::default(),
            factor: Cholesky::default(),
            best: entries(order).map(|(i, j, _)| f64::from(i == j)).collect(),
            objective: order as f64,
            bound: f64::NEG_INFINITY,
        }
    }

    /// Solves it. If its checks are to be shown, `shown` is the others' objective and precision.
    pub fn solve(
        &mut self,
        shown: Option<(f64, &mut [f64])>,
        run: &mut Run<'_>,
    ) -> crate::Result<(Status, Measures)> {
        let (order, tol, exact) = (self.members.len(), run.settings.tol, Residual::new(0.0, 1.0));
        if self.penalties.iter().all(|&penalty| penalty == 0.0) {
            self.invert_correlations()?;
            run.method = Method::Direct;
            return Ok((Status::Solved, self.measures(exact, exact, tol)));
        }
        self.base = run.settings.rho.unwrap_or(BASE_RHO);
        if let Some(start) = &run.settings.warm_start {
            let (all, deviations) = (self.graph.deviations.len(), &self.graph.deviations);
            let entry = |i: usize, j: usize| start.x[j * all + i] * deviations[i] * deviations[j];
            let point = entries(order).map(|(i, j, _)| entry(self.members[i], self.members[j]));
            self.consider(&point.collect::<Vec<_>>());
        }
        let mut rho = vec![0.0; self.best.len()];
        self.shape_penalty(&self.best, &mut rho);
        let mut driver = Driver::new(rho.len(), Penalty::PerRow(rho));
        driver.restart(|z, y| {
            z.copy_from_slice(&self.best);
            for (at, (_, _, copies)) in entries(order).enumerate() {
                y[at] =
                    copies * clip(-self.correlations[at], -self.penalties[at], self.penalties[at]);
            }
        });
        let goal = Goal { tol, observed: shown.is_some() };
        let (others, precision) = shown.unwrap_or_default();
        let outcome =
            GraphicalSplitting { component: self, others, precision }.run(&mut driver, goal, run);
        let status = outcome.or_else(Halt::into_status)?;
        let Measures { primal, dual, .. } = *driver.latest();
        run.method = if self.polished { Method::Newton } else { Method::Admm };
        let [primal, dual] = if self.polished { [exact; 2] } else { [primal, dual] };
        Ok((status, self.measures(primal, dual, tol)))
    }

    /// With no penalty the answer is the inverse.
    fn invert_correlations(&mut self) -> crate::Result<()> {
        let order = self.members.len();
        let regular =
            log_det(&mut self.factor, order, |at, _| self.correlations[at]).filter(|_| {
                self.factor
                    .lower()
                    .iter()
                    .step_by(order + 1)
                    .all(|root| root * root > SMALLEST_PIVOT)
            });
        let log_det = regular.ok_or_else(|| {
            Error::invalid("the covariance is singular, so there is no estimate unless alpha > 0")
        })?;
        let inverse = inverse(&mut self.factor);
        self.best = entries(order).map(|(i, j, _)| inverse[j * order + i]).collect();
        (self.objective, self.bound) = (order as f64 + log_det, order as f64 + log_det);
        Ok(())
    }

    /// Keeps `point` if it is positive definite and the best so far, and then leaves it factorised.
    pub fn consider(&mut self, point: &[f64]) -> bool {
        let order = self.members.len();
        let Some(log_det) = log_det(&mut self.factor, order, |at, _| point[at]) else {
            return false;
        };
        let terms = entries(order).enumerate().map(|(at, (_, _, copies))| {
            copies * (self.correlations[at] * point[at] + self.penalties[at] * point[at].abs())
        });
        let objective = terms.sum::<f64>() - log_det;
        if objective <= self.objective {
            self.objective = objective;
            self.best.copy_from_slice(point);
        }
        objective <= self.objective
    }

    /// Takes the bound from the dual point with each `entry(position, copies)`, if it is definite.
    pub fn raise_bound(&mut self, entry: impl Fn(usize, f64) -> f64) {
        if let Some(log_det) = log_det(&mut self.factor, self.members.len(), entry) {
            self.bound = self.bound.max(self.members.len() as f64 + log_det);
        }
    }

    pub fn factorize_best(&mut self) -> bool {
        log_det(&mut self.factor, self.members.len(), |at, _| self.best[at]).is_some()
    }

    /// The gap, against this component's share of the tolerance.
    pub fn gap(&self, tol: f64) -> Residual {
        let (order, trace) = (self.members.len() as f64, self.diagonal(&self.best).sum::<f64>());
        let scale = order / self.graph.deviations.len() as f64 + GAP_NOISE * order * trace / tol;
        Residual::new((self.objective - self.bound).max(0.0), scale)
    }

    pub fn measures(&self, primal: Residual, dual: Residual, tol: f64) -> Measures {
        let units: f64 = self.members.iter().map(|&i| 2.0 * self.graph.deviations[i].ln()).sum();
        Measures {
            gap: Some(self.gap(tol)),
            gap_is_bound: true,
            ..Measures::new(self.objective + units, primal, dual)
        }
    }

    pub fn diagonal<'v>(&self, triangle: &'v [f64]) -> impl Iterator<Item = f64> + use<'v> {
        let order = self.members.len();
        (0..order).map(move |j| triangle[j * (2 * order + 1 - j) / 2])
    }

    pub fn shape_penalty(&self, precision: &[f64], rho: &mut [f64]) {
        let r: Vec<f64> = self.diagonal(precision).map(|d| self.base.sqrt() / d).collect();
        rho.iter_mut()
            .zip(entries(r.len()))
            .for_each(|(rho, (i, j, copies))| *rho = copies * r[i] * r[j]);
    }

    /// Writes the best point into the full precision matrix, in the user's units.
    pub fn write_precision(&self, precision: &mut [f64]) {
        let (all, deviations) = (self.graph.deviations.len(), &self.graph.deviations);
        for ((i, j, _), entry) in entries(self.members.len()).zip(&self.best) {
            let (i, j) = (self.members[i], self.members[j]);
            let entry = entry / deviations[i] / deviations[j];
            (precision[i * all + j], precision[j * all + i]) = (entry, entry);
        }
    }

    /// Writes the best point and its inverse.
    pub fn write(&mut self, precision: &mut [f64], covariance: &mut [f64]) -> crate::Result<()> {
        let (order, all, deviations) =
            (self.members.len(), self.graph.deviations.len(), &self.graph.deviations);
        self.write_precision(precision);
        if !self.factorize_best() {
            return Err(Error::invalid("the covariance is too nearly singular to invert"));
        }
        let inverse = inverse(&mut self.factor);
        for (i, j, _) in entries(order) {
            let (entry, i, j) = (inverse[j * order + i], self.members[i], self.members[j]);
            let entry = entry * deviations[i] * deviations[j];
            (covariance[i * all + j], covariance[j * all + i]) = (entry, entry);
        }
        Ok(())
    }
}

/// Factorises the triangle with each `entry(position, copies)`, if it is positive definite.
fn log_det(factor: &mut Cholesky, order: usize, entry: impl Fn(usize, f64) -> f64) -> Option<f64> {
    let fill = |matrix: &mut [f64]| {
        entries(order)
            .enumerate()
            .for_each(|(at, (i, j, copies))| matrix[j * order + i] = entry(at, copies));
    };
    factor.factorize(order, fill).ok()?;
    Some(factor.lower().iter().step_by(order + 1).map(|root| 2.0 * root.ln()).sum())
}

pub fn inverse(factor: &mut Cholesky) -> Vec<f64> {
    let mut inverse = vec![0.0; factor.order().pow(2)];
    factor.invert(&mut inverse);
    inverse
}
