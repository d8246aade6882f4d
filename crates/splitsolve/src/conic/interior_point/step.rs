//! One predictor-corrector step on the homogeneous embedding.

use std::ops::Range;

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::vector::{self, axpy, dot, norm_inf};

use super::linear::positive_step;
use super::scaling::{Form, Pair};
use super::system::{Member, System, Unknowns, follows_stall};

use crate::conic::model::Model;
use crate::conic::point::Point;

/// A direction may miss its equations by this fraction of the residuals that it is to remove,
const ACCURACY: f64 = 1e-3;
/// or after a stall by this one.
const FULL_ACCURACY: f64 = 1e-9;

/// After a step shorter than this, the direction is found again, more cautiously.
const SHORT_STEP: f64 = 0.1;
/// It then has no second-order term, and keeps at least this fraction of the gap.
const CAUTIOUS_CENTERING: f64 = 0.8;

/// The shortest and the longest steps go these fractions of the way to the boundary. A short step
/// shows a point that is near it, so the next stays further off.
const FRACTIONS: (f64, f64) = (0.9, 0.99);

/// A step shorter than this means that rounding has taken over.
const SHORTEST_STEP: f64 = 1e-4;

/// With `kappa` this many times `tau`, the steps are heading for a certificate.
const HEADING_AWAY: f64 = 100.0;

/// A cone takes its slack's change from the constraint if that leaves this much of the step.
const SHORTENING: f64 = 0.7;

/// What a step is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aim {
    /// Smaller residuals and a smaller gap.
    Progress,
    /// The central path, at the same gap.
    Center,
}

/// A change of the point.
#[derive(Debug)]
struct Direction {
    point: Point,
    tau: f64,
    kappa: f64,
}

/// The point of the embedding, and the workspace of its steps.
#[derive(Debug)]
pub(super) struct Embedding {
    pub(super) point: Point,
    pub(super) tau: f64,
    pub(super) kappa: f64,
    pub(super) degree: f64,
    /// `q` and `b` with the origin moved to the model's centre, which `x` is measured from.
    q: Vec<f64>,
    b: Vec<f64>,
    pub(super) system: System,
    /// The three residuals, and `Px`.
    residuals: Unknowns,
    gap_residual: f64,
    px: Vec<f64>,
    /// The second residual, times `H⁻¹` in eliminated rows.
    weighted_residual: Vec<f64>,
    /// What each cone aims at.
    targets: Vec<f64>,
    right: Unknowns,
    solved: Unknowns,
    /// How `x` and `y` change with `tau`.
    along_tau: Unknowns,
    direction: Direction,
    /// Whether the last solve that was checked needed no correction.
    is_exact: bool,
}

fn pair<'a>(point: &'a Point, rows: &Range<usize>) -> Pair<'a> {
    Pair { s: &point.s[rows.clone()], y: &point.y[rows.clone()] }
}

impl Embedding {
    pub(super) fn new(model: &Model) -> Self {
        let [residuals, right, solved, along_tau] = [(); 4].map(|()| Unknowns::zeros(model));
        Self {
            point: Point::zeros(model),
            tau: 1.0,
            kappa: 1.0,
            degree: 0.0,
            q: right.x.clone(),
            b: right.y.clone(),
            system: System::new(model),
            gap_residual: 0.0,
            px: right.x.clone(),
            weighted_residual: right.y.clone(),
            targets: right.y.clone(),
            residuals,
            right,
            solved,
            along_tau,
            direction: Direction { point: Point::zeros(model), tau: 0.0, kappa: 0.0 },
            is_exact: false,
        }
    }

    /// Starts at the centre of the cones, or at a point plus this multiple of the centre.
    pub(super) fn start(&mut self, model: &Model, near: Option<(&Point, f64)>) {
        model.p().multiply(&model.center, &mut self.q);
        axpy(1.0, &model.system.q, &mut self.q);
        self.b = model.slack(&model.center);
        self.point.parts().into_iter().for_each(|part| part.fill(0.0));
        let Point { x, s, y } = &mut self.point;
        for Member { scaling, rows, .. } in &self.system.members {
            scaling.center(&mut s[rows.clone()], &mut y[rows.clone()]);
        }
        self.degree = dot(s, y).round();
        if let Some((near, shift)) = near {
            for (own, near) in [(x, &near.x), (s, &near.s), (y, &near.y)] {
                own.iter_mut().zip(near).for_each(|(own, near)| *own = near + shift * *own);
            }
        }
        (self.tau, self.kappa) = (1.0, dot(&self.point.s, &self.point.y) / self.degree);
    }

    /// The mean product of slack and multiplier.
    pub(super) fn mu(&self) -> f64 {
        (dot(&self.point.s, &self.point.y) + self.tau * self.kappa) / (self.degree + 1.0)
    }

    /// Takes one step, and says whether it could.
    pub(super) fn advance(
        &mut self,
        model: &Model,
        aim: Aim,
        run: &mut Run<'_>,
    ) -> Result<bool, Halt> {
        let point = &self.point;
        if !self
            .system
            .members
            .iter_mut()
            .all(|member| member.scaling.update(pair(point, &member.rows)))
        {
            return Ok(false);
        }
        self.system.factorize(model, run)?;
        self.measure(model);
        let mu = self.mu();
        self.follow_tau(model, mu, run);
        let was_exact = self.is_exact;
        run.check_limits()?;
        let (mut centering, mut weights, mut step) = (1.0, &[0.0][..], 0.0);
        if aim == Aim::Progress {
            // The predictor only guides the corrector, so a factor that has proved exact is trusted.
            self.solve(model, 1.0, 1.0, (!self.is_exact).then_some(mu), run);
            self.complete_direction(model, 1.0, self.tau * self.kappa);
            (centering, weights) = ((1.0 - self.longest_step()).powi(3), &[1.0, 0.0]);
        }
        for &weight in weights {
            run.check_limits()?;
            let target = self.aim(centering * mu, weight);
            self.solve(model, 1.0 - centering, 1.0, Some(mu), run);
            self.complete_direction(model, 1.0 - centering, target);
            step = self.longest_step();
            if !(was_exact && self.is_exact) {
                step = self.restore_constraint(model, 1.0 - centering, step);
            }
            if step >= SHORT_STEP {
                break;
            }
            centering = centering.max(CAUTIOUS_CENTERING);
        }
        step *= FRACTIONS.0 + (FRACTIONS.1 - FRACTIONS.0) * step;
        let Direction { point: change, tau, kappa } = &mut self.direction;
        self.point.parts().into_iter().zip(change.parts()).for_each(|(own, d)| axpy(step, d, own));
        (self.tau, self.kappa) = (self.tau + step * *tau, self.kappa + step * *kappa);
        Ok(step >= SHORTEST_STEP && self.tau > 0.0)
    }

    /// Solves by the last factor, for `step` with the rows' part and then the variables'. Only the
    /// variables' part is written back.
    pub(super) fn respond(&mut self, model: &Model, step: &mut [f64], run: &mut Run<'_>) {
        let (rows, x) = step.split_at_mut(model.b.len());
        self.right.x.copy_from_slice(x);
        self.system.weigh_eliminated(rows, &mut self.right.y);
        self.solve_right(model, None, run);
        x.copy_from_slice(&self.solved.x);
    }

    /// Finds the residuals, and sets the targets of the predictor.
    fn measure(&mut self, model: &Model) {
        let (Point { x, s, y }, residuals) = (&self.point, &mut self.residuals);
        model.p().multiply(x, &mut self.px);
        model.a().multiply_transposed(y, &mut residuals.x);
        vector::add_combination([1.0, self.tau], [&self.px, &self.q], &mut residuals.x);
        model.a().multiply(x, &mut residuals.y);
        vector::add_combination([1.0, -self.tau], [s, &self.b], &mut residuals.y);
        self.gap_residual =
            self.kappa + dot(&self.q, x) + dot(&self.b, y) + dot(x, &self.px) / self.tau;
        self.system.weigh_eliminated(&residuals.y, &mut self.weighted_residual);
        self.targets.copy_from_slice(s);
        for Member { rows, .. } in
            self.system.members.iter().filter(|member| member.form == Form::Eliminated)
        {
            self.targets[rows.clone()].copy_from_slice(&y[rows.clone()]);
        }
    }

    /// Solves for the step that removes `share` of the residuals, with `pull` times the targets.
    fn solve(&mut self, model: &Model, share: f64, pull: f64, mu: Option<f64>, run: &mut Run<'_>) {
        let Self { right, residuals, .. } = self;
        right.x.iter_mut().zip(&residuals.x).for_each(|(right, r)| *right = -share * r);
        let terms = self.targets.iter().zip(&self.weighted_residual);
        right
            .y
            .iter_mut()
            .zip(terms)
            .for_each(|(right, (target, r))| *right = pull * target - share * r);
        self.solve_right(model, mu, run);
    }

    /// Solves for `right`. With a gap `mu` to judge it by, the solution is checked and corrected.
    fn solve_right(&mut self, model: &Model, mu: Option<f64>, run: &mut Run<'_>) {
        let Self { right, residuals, .. } = self;
        let Some(mu) = mu else {
            return self.system.solve_unchecked(model, right, &mut self.solved, run);
        };
        let fraction = if follows_stall(model) { FULL_ACCURACY } else { ACCURACY };
        let accuracy = |residual: &[f64]| fraction * norm_inf(residual).max(mu);
        let accuracy = (accuracy(&residuals.x), accuracy(&residuals.y));
        self.is_exact = self.system.solve(model, right, accuracy, &mut self.solved, run);
    }

    /// Solves the system for `(-q, b)`. Most of that solution is the point itself over `tau`, and
    /// solving only for the rest keeps the digits that `H` would cancel. But the regularisation then
    /// holds that quotient back, and on the way to a certificate it must be free to grow.
    fn follow_tau(&mut self, model: &Model, mu: f64, run: &mut Run<'_>) {
        if self.kappa > HEADING_AWAY * self.tau {
            self.right.x.iter_mut().zip(&self.q).for_each(|(right, q)| *right = -q);
            self.system.weigh_eliminated(&self.b, &mut self.right.y);
            self.solve_right(model, Some(mu / self.tau), run);
            return std::mem::swap(&mut self.along_tau, &mut self.solved);
        }
        self.solve(model, 1.0, 2.0, Some(mu), run);
        std::mem::swap(&mut self.along_tau, &mut self.solved);
        let Self { along_tau: Unknowns { x, y }, point, tau, .. } = self;
        for (along, own) in [(x, &point.x), (y, &point.y)] {
            along.iter_mut().zip(own).for_each(|(along, own)| *along = (*along + own) / *tau);
        }
    }

    /// Sets the targets of the corrector, and returns that of `tau kappa`.
    fn aim(&mut self, mu: f64, weight: f64) -> f64 {
        let predicted = &self.direction;
        for Member { scaling, rows, .. } in &mut self.system.members {
            let (point, change) = (pair(&self.point, rows), pair(&predicted.point, rows));
            scaling.aim(point, mu, change, weight, &mut self.targets[rows.clone()]);
        }
        self.tau * self.kappa - mu + weight * predicted.tau * predicted.kappa
    }

    /// From the last solve, which removed `share` of the residuals, finds the direction that also
    /// removes `target` from `tau kappa`.
    fn complete_direction(&mut self, model: &Model, share: f64, target: f64) {
        let Self { tau, kappa, solved, along_tau, px, q, b, .. } = self;
        let slope = |d: &Unknowns| dot(q, &d.x) + 2.0 * dot(px, &d.x) / *tau + dot(b, &d.y);
        let stiffness = (*kappa + dot(px, &self.point.x) / *tau) / *tau - slope(along_tau);
        let d_tau = (share * self.gap_residual - target / *tau + slope(solved)) / stiffness;
        (self.direction.tau, self.direction.kappa) = (d_tau, -(target + *kappa * d_tau) / *tau);
        let Point { x, s, y } = &mut self.direction.point;
        for (out, own, along) in
            [(&mut *x, &solved.x, &along_tau.x), (&mut *y, &solved.y, &along_tau.y)]
        {
            out.iter_mut()
                .zip(own)
                .zip(along)
                .for_each(|((out, own), along)| *out = own + d_tau * along);
        }
        if self.system.members.iter().any(|member| member.form == Form::Eliminated) {
            model.a().multiply(x, s);
        }
        for Member { scaling, form, rows, .. } in &mut self.system.members {
            if *form == Form::Eliminated {
                let residual = |row: usize| d_tau * self.b[row] - share * self.residuals.y[row];
                rows.clone().for_each(|row| s[row] = residual(row) - s[row]);
            } else {
                scaling.multiply(&y[rows.clone()], &mut s[rows.clone()]);
                rows.clone().for_each(|row| s[row] = -self.targets[row] - s[row]);
            }
        }
    }

    /// Where `H` is huge it magnifies the rounding in `dy`, and the slack's change then misses the
    /// constraint. Such a slack is far from its boundary, so it can follow the constraint instead.
    /// Returns what is left of `step`.
    fn restore_constraint(&mut self, model: &Model, share: f64, step: f64) -> f64 {
        let (Direction { point: change, tau, .. }, exact) =
            (&mut self.direction, &mut self.right.y);
        model.a().multiply(&change.x, exact);
        vector::scale(-1.0, exact);
        vector::add_combination([*tau, -share], [&self.b, &self.residuals.y], exact);
        let mut shortest = step;
        for (Member { scaling, form, rows, .. }, block) in
            self.system.members.iter_mut().zip(model.blocks())
        {
            if block.cone.is_linear() || *form == Form::Eliminated {
                continue;
            }
            let candidate = Pair { s: &exact[rows.clone()], ..pair(change, rows) };
            let allowed = scaling.step(pair(&self.point, rows), candidate, step);
            if allowed >= SHORTENING * step {
                change.s[rows.clone()].copy_from_slice(&exact[rows.clone()]);
                shortest = shortest.min(allowed);
            }
        }
        shortest
    }

    /// The longest step, up to 1, that stays in the cones.
    fn longest_step(&mut self) -> f64 {
        let direction = &self.direction;
        let limit = positive_step(&[self.tau, self.kappa], &[direction.tau, direction.kappa], 1.0);
        self.system.members.iter_mut().fold(limit, |limit, Member { scaling, rows, .. }| {
            scaling.step(pair(&self.point, rows), pair(&direction.point, rows), limit)
        })
    }
}
