//! The interior point: a slack and a multiplier for every finite side of an inequality.

use splitsolve_linalg::vector::{self, axpy};

use super::super::model::Model;
use super::super::point::Point;
use super::Start;
use super::direction::Direction;

/// The start lies this fraction of ADMM's residuals inside the bounds.
const START_MARGIN: f64 = 0.3;

/// A margin is at least this fraction of the point's size, when ADMM left no residual.
const SMALLEST_MARGIN: f64 = 1e-8;

/// A slack this many times the point's size starts with a smaller multiplier, or its product
/// would swamp all the others.
const DISTANT: f64 = 1e3;

/// Side `k` reads `sign[k] * activity[row[k]] + slack[k] = bound[k]`. The rows with one side come
/// first, then those with two, lower side first.
#[derive(Clone, Debug)]
pub(super) struct Barrier {
    pub(super) row: Vec<u32>,
    pub(super) sign: Vec<f64>,
    bound: Vec<f64>,
    pub(super) one_sided: usize,
    pub(super) equalities: Vec<u32>,
    pub(super) slack: Vec<f64>,
    pub(super) multiplier: Vec<f64>,
    /// `bound - sign * activity - slack`.
    pub(super) residual: Vec<f64>,
    /// The mean product of slack and multiplier.
    pub(super) mu: f64,
}

impl Barrier {
    pub(super) fn with_room(rows: usize) -> Self {
        let sides = || Vec::with_capacity(2 * rows);
        Self {
            row: Vec::with_capacity(2 * rows),
            sign: sides(),
            bound: sides(),
            one_sided: 0,
            equalities: Vec::with_capacity(rows),
            slack: sides(),
            multiplier: sides(),
            residual: sides(),
            mu: 0.0,
        }
    }

    fn list_sides(&mut self, model: &Model) {
        let Self { row, sign, bound, equalities, .. } = self;
        row.clear();
        sign.clear();
        bound.clear();
        equalities.clear();
        let rows = model.lower.iter().zip(&model.upper).zip(0..);
        equalities.extend(rows.clone().filter(|((l, u), _)| l == u).map(|(_, at)| at));
        for two_sided in [false, true] {
            self.one_sided = row.len();
            for ((&lower, &upper), at) in rows.clone() {
                if lower == upper || two_sided != (lower.is_finite() && upper.is_finite()) {
                    continue;
                }
                for (side, limit) in [(-1.0, -lower), (1.0, upper)] {
                    if limit.is_finite() {
                        row.push(at);
                        sign.push(side);
                        bound.push(limit);
                    }
                }
            }
        }
    }

    /// Steps inside the bounds from `point`, which has been measured.
    pub(super) fn start(&mut self, model: &Model, point: &mut Point, start: Start) {
        self.list_sides(model);
        if start != Start::Warm {
            point.activity.fill(0.0);
            point.y.fill(0.0);
            point.measure(model);
        }
        let (primal, dual) = (point.primal, point.dual);
        let (slack_margin, multiplier_margin) = match start {
            Start::Warm => {
                let margin =
                    |value: f64, size: f64| START_MARGIN * value.max(SMALLEST_MARGIN * size);
                (margin(primal.value, primal.scale), margin(dual.value, dual.scale))
            }
            _ => {
                let size = model.sizes.largest.max(primal.scale);
                (size, start.stiffness() * dual.scale.max(size))
            }
        };
        let distant = DISTANT * primal.scale.max(slack_margin);
        self.slack.clear();
        self.multiplier.clear();
        for ((&row, sign), bound) in self.row.iter().zip(&self.sign).zip(&self.bound) {
            let slack = (bound - sign * point.activity[row as usize]).max(0.0) + slack_margin;
            let margin = multiplier_margin * (distant / slack).min(1.0);
            self.slack.push(slack);
            self.multiplier.push((sign * point.y[row as usize]).max(0.0) + margin);
        }
        self.residual.resize(self.row.len(), 0.0);
    }

    /// Writes the inequalities' multipliers to `y`. Those of equalities are kept there.
    pub(super) fn write_multipliers(&self, y: &mut [f64]) {
        let singles = self.row.iter().zip(&self.sign).zip(&self.multiplier).take(self.one_sided);
        singles.for_each(|((&row, sign), multiplier)| y[row as usize] = sign * multiplier);
        for k in (self.one_sided..self.row.len()).step_by(2) {
            y[self.row[k] as usize] = self.multiplier[k + 1] - self.multiplier[k];
        }
    }

    /// Updates `residual` and `mu` for a measured point.
    pub(super) fn measure(&mut self, point: &Point) {
        let sides = self.row.iter().zip(&self.sign).zip(self.bound.iter().zip(&self.slack));
        for (residual, ((&row, sign), (bound, slack))) in self.residual.iter_mut().zip(sides) {
            *residual = bound - sign * point.activity[row as usize] - slack;
        }
        self.mu = vector::dot(&self.slack, &self.multiplier) / self.row.len().max(1) as f64;
    }

    /// Moves along `direction`, at most `fraction` of the way to the boundary.
    pub(super) fn advance(&mut self, direction: &Direction, fraction: f64, point: &mut Point) {
        let primal = (fraction * direction.primal_step).min(1.0);
        let dual = (fraction * direction.dual_step).min(1.0);
        axpy(primal, &direction.x, point.x_mut());
        axpy(primal, &direction.slack, &mut self.slack);
        axpy(dual, &direction.multiplier, &mut self.multiplier);
        self.equalities
            .iter()
            .for_each(|&row| point.y[row as usize] += dual * direction.y[row as usize]);
    }
}
