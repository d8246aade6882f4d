//! Newton directions, and the targets for the products of slacks and multipliers.

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::vector::{axpy, norm_inf, reduce, vectorized};

use super::super::model::Model;
use super::super::point::Point;
use super::barrier::Barrier;
use super::regularization::Regularization;

/// The weight of a general row with no bounds: small enough to leave it out.
const NO_WEIGHT: f64 = 1e-30;

/// Centrality correctors pull products to within this factor of the target.
const CENTRALITY: f64 = 10.0;

/// Projecting a ray can bring more rows into its way, so that is done up to this many times.
const RAY_ROUNDS: usize = 3;

/// Each solve of a projection leaves about this fraction of what is to go, so a few reach rounding.
const RAY_PROXIMAL: f64 = 1e-10;
const RAY_REFINEMENTS: usize = 3;

/// A Newton direction, and how far it can be followed.
#[derive(Clone, Debug)]
pub(super) struct Direction {
    /// The wanted change in each product of slack and multiplier.
    aim: Vec<f64>,
    pub(super) x: Vec<f64>,
    pub(super) y: Vec<f64>,
    pub(super) slack: Vec<f64>,
    pub(super) multiplier: Vec<f64>,
    /// The steps at which a slack, and a multiplier, reaches zero.
    pub(super) primal_step: f64,
    pub(super) dual_step: f64,
}

impl Direction {
    pub(super) fn with_room(rows: usize) -> Self {
        let room = |len| Vec::with_capacity(len);
        let (aim, slack, multiplier) = (room(2 * rows), room(2 * rows), room(2 * rows));
        Self {
            aim,
            x: room(rows),
            y: room(rows),
            slack,
            multiplier,
            primal_step: 0.0,
            dual_step: 0.0,
        }
    }

    fn steps(&self) -> (f64, f64) {
        (self.primal_step.min(1.0), self.dual_step.min(1.0))
    }

    /// The predictor's aim: every product to zero.
    pub(super) fn aim_at_zero(&mut self, barrier: &Barrier) {
        self.aim.clear();
        self.aim.extend(barrier.slack.iter().zip(&barrier.multiplier).map(|(s, z)| -s * z));
    }

    /// The corrector's aim: every product to `target`, less the predictor's second-order error.
    pub(super) fn aim_at_centre(&mut self, target: f64) {
        let errors = self.slack.iter().zip(&self.multiplier);
        self.aim.iter_mut().zip(errors).for_each(|(aim, (ds, dz))| *aim += target - ds * dz);
    }

    /// Gondzio's aim: that of `other`, plus a pull on the products that block a longer step.
    pub(super) fn aim_beyond(&mut self, other: &Self, barrier: &Barrier, target: f64) {
        let longer = |step: f64| (1.5 * step + 0.2).min(1.0);
        let (primal, dual) = (longer(other.primal_step), longer(other.dual_step));
        let (low, high) = (target / CENTRALITY, target * CENTRALITY);
        let slacks = barrier.slack.iter().zip(&other.slack).map(|(s, ds)| s + primal * ds);
        let duals = barrier.multiplier.iter().zip(&other.multiplier).map(|(z, dz)| z + dual * dz);
        let pulls = slacks.zip(duals).map(|(s, z)| ((s * z).max(low).min(high) - s * z).max(-high));
        self.aim.clear();
        self.aim.extend(other.aim.iter().zip(pulls).map(|(aim, pull)| aim + pull));
    }

    /// The mean product after the longest steps.
    pub(super) fn predicted_mu(&self, barrier: &Barrier) -> f64 {
        let (primal, dual) = self.steps();
        let inputs = [&barrier.slack[..], &self.slack, &barrier.multiplier, &self.multiplier];
        let [sum] =
            reduce::<4, 1, 0>(inputs, |[s, ds, z, dz]| [(s + primal * ds) * (z + dual * dz)]);
        sum / barrier.slack.len() as f64
    }

    /// Whether both steps are so near full length that a corrector cannot help.
    pub(super) fn is_long(&self) -> bool {
        self.primal_step.min(self.dual_step) > 0.9
    }

    /// Whether the steps gain in total, with the shorter one not much worse.
    pub(super) fn is_longer_than(&self, other: &Self) -> bool {
        let (own, other) = (self.steps(), other.steps());
        own.0 + own.1 > 1.01 * (other.0 + other.1) && own.0.min(own.1) >= 0.9 * other.0.min(other.1)
    }
}

/// The linear system of one step. Each side weighs `z / (s + delta z)` on its row.
#[derive(Clone, Debug)]
pub(super) struct NewtonSystem {
    weights: Vec<f64>,
    inverse_multipliers: Vec<f64>,
    rho: Vec<f64>,
    inverse_rho: Vec<f64>,
    diagonal: Vec<f64>,
    /// For each side, the change of its row that would meet its residual and its aim.
    wanted: Vec<f64>,
    /// For each row, the weighted sum of what its sides want.
    pulls: Vec<f64>,
}

impl NewtonSystem {
    pub(super) fn new(model: &Model) -> Self {
        let count = model.lower.len();
        let (rows, sides) = (|| vec![0.0; count], || Vec::with_capacity(2 * count));
        Self {
            weights: sides(),
            inverse_multipliers: sides(),
            rho: rows(),
            inverse_rho: vec![0.0; model.general()],
            diagonal: vec![0.0; model.system.q.len()],
            wanted: sides(),
            pulls: rows(),
        }
    }

    /// Factorises for the current point, and says whether a pivot had to be repaired.
    pub(super) fn factorize(
        &mut self,
        model: &mut Model,
        barrier: &Barrier,
        regularization: &Regularization,
        run: &mut Run<'_>,
    ) -> Result<bool, Halt> {
        let (delta, sigma) = (regularization.dual.value, regularization.primal.value);
        let sides = barrier.slack.iter().zip(&barrier.multiplier);
        self.weights.clear();
        self.weights.extend(sides.map(|(s, z)| z / (s + delta * z)));
        self.inverse_multipliers.clear();
        self.inverse_multipliers.extend(barrier.multiplier.iter().map(|z| 1.0 / z));

        self.rho.fill(NO_WEIGHT);
        barrier.equalities.iter().for_each(|&row| self.rho[row as usize] = 1.0 / delta);
        barrier.row.iter().zip(&self.weights).for_each(|(&row, w)| self.rho[row as usize] += w);
        let (general, boxed) = self.rho.split_at(model.general());
        self.inverse_rho.iter_mut().zip(general).for_each(|(inverse, rho)| *inverse = 1.0 / rho);
        self.diagonal.iter_mut().zip(boxed).for_each(|(entry, rho)| *entry = sigma + rho);
        model.system.factorize(general, &self.diagonal, run)
    }

    /// Completes `direction` for its aim.
    pub(super) fn solve(
        &mut self,
        model: &mut Model,
        point: &Point,
        barrier: &Barrier,
        direction: &mut Direction,
        run: &mut Run<'_>,
    ) {
        let general = model.general();
        self.gather_pulls(model, point, barrier, &direction.aim);
        let (pulls, box_pulls) = self.pulls.split_at(general);
        let Direction { x, y, .. } = direction;
        y.clear();
        y.extend(pulls.iter().zip(&self.inverse_rho).map(|(pull, inverse)| pull * inverse));
        y.extend(box_pulls.iter().zip(&point.gradient).map(|(pull, gradient)| pull - gradient));
        model.system.solve(y, run);
        x.clear();
        x.extend_from_slice(&y[general..]);
        let boxed = y[general..].iter_mut().zip(&self.rho[general..]).zip(box_pulls);
        boxed.for_each(|((y, rho), pull)| *y = rho * *y - pull);
        self.recover_sides(barrier, direction);
    }

    /// Writes `[Ad; d]` for the ray that a runaway point follows. The point is that ray plus a
    /// bounded part, which would spoil the proof. So it is projected onto the null space of `P` and
    /// of the rows that are in its way. This replaces the factorisation.
    pub(super) fn find_ray(
        &mut self,
        model: &mut Model,
        point: &Point,
        ray: &mut [f64],
        run: &mut Run<'_>,
    ) -> Result<(), Halt> {
        let (general, curvature) = (model.general(), norm_inf(&model.system.curvatures));
        let weight = if curvature > 0.0 { curvature } else { 1.0 };
        let bounded = (point.primal.scale * model.sizes.largest).sqrt();
        ray.copy_from_slice(&point.activity);
        self.rho.fill(NO_WEIGHT * weight);
        for round in 0..RAY_ROUNDS {
            let mut has_changed = round == 0;
            for (row, (rho, &value)) in self.rho.iter_mut().zip(&*ray).enumerate() {
                let [ahead, behind] = [model.upper[row], model.lower[row]].map(f64::is_finite);
                let is_blocked = if value > 0.0 { ahead } else { behind };
                if *rho < weight && (is_blocked || (ahead || behind) && value.abs() < bounded) {
                    (*rho, has_changed) = (weight, true);
                }
            }
            if !has_changed {
                break;
            }
            let (rho, boxed) = self.rho.split_at(general);
            self.diagonal
                .iter_mut()
                .zip(boxed)
                .for_each(|(entry, rho)| *entry = RAY_PROXIMAL * weight + rho);
            model.system.factorize(rho, &self.diagonal, run)?;
            let (ad, d) = ray.split_at_mut(general);
            for _ in 0..RAY_REFINEMENTS {
                self.pulls[..general].copy_from_slice(ad);
                model.system.p().multiply(d, &mut self.pulls[general..]);
                let terms = self.pulls[general..].iter_mut().zip(boxed).zip(&*d);
                terms.for_each(|((pull, rho), d)| *pull += rho * d);
                model.system.solve(&mut self.pulls, run);
                axpy(-1.0, &self.pulls[general..], d);
                model.system.a().multiply(d, ad);
            }
        }
        Ok(())
    }

    fn gather_pulls(&mut self, model: &Model, point: &Point, barrier: &Barrier, aim: &[f64]) {
        let sides = barrier.residual.iter().zip(aim).zip(&self.inverse_multipliers);
        self.wanted.clear();
        self.wanted.extend(sides.map(|((residual, aim), inverse)| residual - aim * inverse));
        let pulls = &mut self.pulls[..];
        pulls.fill(0.0);
        for row in barrier.equalities.iter().map(|&row| row as usize) {
            pulls[row] = self.rho[row] * (model.lower[row] - point.activity[row]);
        }
        let sides =
            barrier.row.iter().zip(&barrier.sign).zip(self.weights.iter().zip(&self.wanted));
        sides.for_each(|((&row, sign), (weight, wanted))| {
            pulls[row as usize] += sign * weight * wanted
        });
    }

    /// Splits each row's change of multiplier over its sides, and finds the steps.
    fn recover_sides(&self, barrier: &Barrier, direction: &mut Direction) {
        let Direction { aim, y, slack, multiplier, .. } = direction;
        let singles = barrier.row[..barrier.one_sided].iter().zip(&barrier.sign);
        multiplier.clear();
        multiplier.extend(singles.map(|(&row, sign)| sign * y[row as usize]));
        for k in (barrier.one_sided..barrier.row.len()).step_by(2) {
            let row = barrier.row[k] as usize;
            let change = (self.pulls[row] + y[row]) / self.rho[row];
            // The lighter side is computed directly; for the heavier one that would cancel.
            multiplier.extend(if self.weights[k] > self.weights[k + 1] {
                let upper = self.weights[k + 1] * (change - self.wanted[k + 1]);
                [upper - y[row], upper]
            } else {
                let lower = -self.weights[k] * (change + self.wanted[k]);
                [lower, lower + y[row]]
            });
        }
        slack.resize(multiplier.len(), 0.0);
        let [primal, dual] = vectorized(
            #[inline(always)]
            || {
                let sides = aim
                    .iter()
                    .zip(&barrier.slack)
                    .zip(multiplier.iter().zip(&self.inverse_multipliers));
                slack
                    .iter_mut()
                    .zip(sides)
                    .for_each(|(ds, ((aim, s), (dz, inverse)))| *ds = (aim - s * dz) * inverse);
                let inputs = [&slack[..], &barrier.slack, multiplier, &self.inverse_multipliers];
                reduce::<4, 2, 2>(
                    inputs,
                    #[inline(always)]
                    |[ds, s, dz, inverse]| [-ds / s, -dz * inverse],
                )
            },
        );
        (direction.primal_step, direction.dual_step) = (1.0 / primal.abs(), 1.0 / dual.abs());
    }
}
