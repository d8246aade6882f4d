//! A primal-dual point of the scaled problem, and the tests that make it a solution.

use splitsolve_core::{Measures, Residual, Run};
use splitsolve_linalg::vector::{self, clip, larger, reduce, vectorized};

use super::model::Model;
use crate::program::descent::{Candidate, Descent};
use crate::program::entrywise::{Columns, Entrywise, ROUNDING, Row, passes_easily};
use crate::program::stopping::{Gap, Side, VANISHING, judge};
use crate::program::system::System;

/// A point, with the products that measuring it leaves behind.
#[derive(Clone, Debug)]
pub(super) struct Point {
    /// `[Ax; x]`. Set `x`, and measuring fills in the rest.
    pub(super) activity: Vec<f64>,
    /// The multipliers of those rows.
    pub(super) y: Vec<f64>,
    px: Vec<f64>,
    /// The dual residual, `Px + q + [A; I]'y`.
    pub(super) gradient: Vec<f64>,
    /// The primal residual's largest entry, and the size that it is judged against.
    pub(super) primal: Residual,
    /// The same for the dual residual.
    pub(super) dual: Residual,
    /// The size that the gap is judged against.
    pub(super) gap_scale: f64,
}

impl Point {
    pub(super) fn new(model: &Model) -> Self {
        let (rows, variables) =
            (|| vec![0.0; model.lower.len()], || vec![0.0; model.system.q.len()]);
        let (primal, dual) = (Residual::UNKNOWN, Residual::UNKNOWN);
        Self {
            activity: rows(),
            y: rows(),
            px: variables(),
            gradient: variables(),
            primal,
            dual,
            gap_scale: 1.0,
        }
    }

    pub(super) fn x(&self) -> &[f64] {
        &self.activity[self.activity.len() - self.px.len()..]
    }

    pub(super) fn x_mut(&mut self) -> &mut [f64] {
        let general = self.activity.len() - self.px.len();
        &mut self.activity[general..]
    }

    /// Copies another point's activities and multipliers.
    pub(super) fn copy_from(&mut self, other: &Self) {
        self.activity.copy_from_slice(&other.activity);
        self.y.copy_from_slice(&other.y);
    }

    /// `x`, and the multipliers of the general rows.
    pub(super) fn primal_dual(&self) -> (&[f64], &[f64]) {
        (self.x(), &self.y[..self.y.len() - self.px.len()])
    }

    /// Measures the point in norm.
    pub(super) fn measure(&mut self, model: &Model) -> Measures {
        let general = model.general();
        let (ax, x) = self.activity.split_at_mut(general);
        model.system.a().multiply(x, ax);
        model.system.a().multiply_transposed(&self.y[..general], &mut self.gradient);
        model.system.p().multiply(x, &mut self.px);
        if !model.system.is_direct() {
            self.press_on_box(model);
        }
        let ((mut rows, support), (mut cols, curvature)) = vectorized(
            #[inline(always)]
            || (self.sum_rows(model), self.sum_columns(model)),
        );
        let size = rows.scaled.scale.max(model.least_size);
        let slope = cols.scaled.scale.max(VANISHING * curvature * size);
        (rows.scaled.scale, cols.scaled.scale) = (size, if slope > 0.0 { slope } else { size });
        let (xpx, qx) = (vector::dot(self.x(), &self.px), vector::dot(self.x(), &model.system.q));
        let magnitude = if curvature > 0.0 { self.magnitude(model) } else { 0.0 };
        let floor = VANISHING * (size * cols.scaled.scale.max(curvature * size));
        let (measures, gap_scale) = judge(
            rows,
            cols,
            Gap { value: xpx + qx + support, xpx, qx, support, magnitude, floor },
            model.system.cost,
        );
        (self.primal, self.dual, self.gap_scale) = (rows.scaled, cols.scaled, gap_scale);
        measures
    }

    /// Gives each variable on a bound the multiplier that best cancels its slope. The gradient holds
    /// `A'y`.
    fn press_on_box(&mut self, model: &Model) {
        let general = model.general();
        let slopes = self.gradient.iter().zip(&self.px).zip(&model.system.q);
        let sides = model.lower[general..].iter().zip(&model.upper[general..]);
        let variables = self.y[general..].iter_mut().zip(&self.activity[general..]);
        for ((y, x), (((aty, px), q), (lower, upper))) in variables.zip(slopes.zip(sides)) {
            let limit = |is_on: bool| if is_on { f64::INFINITY } else { 0.0 };
            *y = clip(-(aty + (px + q)), -limit(x <= lower), limit(x >= upper));
        }
    }

    /// Completes the `measures` of a point that passes in norm: tests it entry by entry, and makes
    /// its gap a bound if it can. Says whether it passes and that is still not certified.
    pub(super) fn confirm(
        &self,
        model: &Model,
        test: &mut Entrywise,
        measures: &mut Measures,
        tol: f64,
    ) -> bool {
        model.system.waive_optimality(measures, self.primal);
        if !measures.passes(tol) {
            return false;
        }
        let (x, px, residual) = (self.x(), &self.px[..], &self.gradient[..]);
        let columns = Columns { x, px, residual, least_size: model.least_size };
        let rows = [&self.activity[..], &self.y, &model.lower, &model.upper];
        let row = |[value, y, lower, upper]: [f64; 4]| {
            let inside = clip(value, lower, upper);
            let (below, above) = (inside - lower, upper - inside);
            let (nearest, furthest) = if below < above { (below, above) } else { (above, below) };
            let pressed = if y > 0.0 { above } else { below };
            Row {
                violation: (value - inside).abs(),
                multiplier: y.abs(),
                slack: if y == 0.0 { 0.0 } else { pressed },
                clearance: if nearest > y.abs() { nearest } else { furthest },
            }
        };
        if !passes_easily(&model.system, rows, row, columns, self.dual.value, tol) {
            let rows = (0..self.y.len()).map(|at| row(rows.map(|values| values[at])));
            let [primal, dual] = test.errors(&model.system, rows, columns, tol);
            measures.entrywise = measures.entrywise.max(primal).max(dual);
            // The norms have passed, so it is these errors that the penalty must now even out.
            measures.imbalance = primal / dual;
        }
        if measures.entrywise <= tol
            && let Some(gap) = &mut measures.gap
            && let Some(bound) = self.gap_bound(model)
            && bound <= tol * gap.scale
        {
            (gap.value, measures.gap_is_bound) = (bound, true);
        }
        measures.entrywise <= tol && !measures.gap_is_bound
    }

    /// The error that the [descent](crate::program::descent) along a flat direction shows, under
    /// the last factorisation.
    pub(super) fn descent_error(
        &self,
        model: &mut Model,
        descent: &mut Descent,
        run: &mut Run<'_>,
    ) -> f64 {
        let ((x, y), residual, tol) = (self.primal_dual(), &self.gradient[..], run.settings.tol);
        if !model.system.is_direct() || model.system.seeks_feasibility() {
            return 0.0;
        }
        descent.find(model, residual, |model, step| model.system.solve(step, run));
        let room = |row: usize, change: f64| {
            let value = self.activity[row];
            let (below, above) = (value - model.lower[row], model.upper[row] - value);
            // Leaving a bound is not free if its multiplier outweighs the slope.
            match change > 0.0 {
                _ if (self.y[row] * change).abs() > 1.0 => below.min(above),
                true => above,
                false => below,
            }
        };
        let length = larger(vector::norm_inf(&self.activity[..y.len()]), model.least_size);
        let at = Candidate { x, y, residual, length, gap_scale: self.gap_scale };
        descent.error(&model.system, at, room, tol)
    }

    /// How far the objective can lie above the minimum, if the point is feasible up to rounding.
    ///
    /// The bound is the Lagrangian's minimum over the box, with `P` lowered to a diagonal, so the
    /// box and the curvature absorb the dual residual.
    fn gap_bound(&self, model: &Model) -> Option<f64> {
        let (general, mut gap) = (model.general(), 0.0);
        for (row, (&value, &y)) in self.activity.iter().zip(&self.y).enumerate() {
            let (below, above) = (value - model.lower[row], model.upper[row] - value);
            if below.min(above) < -ROUNDING * value.abs() {
                return None;
            }
            let (slope, curvature) = match row.checked_sub(general) {
                None => (-y, 0.0),
                Some(j) => (self.gradient[j] - y, model.least_curvature(j)),
            };
            if slope != 0.0 {
                let room = if slope > 0.0 { below } else { above };
                let step = clip(slope.abs() / curvature, 0.0, larger(room, 0.0));
                gap += step * (slope.abs() - 0.5 * curvature * step);
            }
        }
        Some(gap / model.system.cost.factor)
    }

    /// The violation of the bounds, and `u'max(y, 0) + l'min(y, 0)`.
    #[inline(always)]
    fn sum_rows(&self, model: &Model) -> (Side, f64) {
        let inputs =
            [&self.activity[..], &self.y, &model.lower, &model.upper, &model.activity_units];
        let [violation, size, user_residual, user_size, support, effect] = reduce::<5, 6, 4>(
            inputs,
            #[inline(always)]
            |[value, y, lower, upper, unit]| {
                let violation = (value - clip(value, lower, upper)).abs();
                let bound = if y > 0.0 { upper } else { lower };
                let support = if y == 0.0 { 0.0 } else { bound * y };
                let size = value.abs();
                [violation, size, violation * unit, size * unit, support, violation * y.abs()]
            },
        );
        (Side { scaled: Residual::new(violation, size), user_residual, user_size, effect }, support)
    }

    /// The dual residual, and the largest entry of `P`.
    #[inline(always)]
    fn sum_columns(&mut self, model: &Model) -> (Side, f64) {
        let general = model.general();
        let terms = self.px.iter().zip(&model.system.q).zip(&self.y[general..]);
        self.gradient.iter_mut().zip(terms).for_each(|(out, ((px, q), y))| *out += px + q + y);
        let System { q, curvatures, .. } = &model.system;
        let inputs = [
            &self.gradient[..],
            &self.px,
            q,
            self.x(),
            &model.inverse_units[general..],
            curvatures,
        ];
        let [residual, size, user_residual, user_size, curvature, effect] = reduce::<6, 6, 5>(
            inputs,
            #[inline(always)]
            |[gradient, px, q, x, unit, curvature]| {
                let (residual, size) = (gradient.abs(), larger(px.abs(), q.abs()));
                [residual, size, residual * unit, size * unit, curvature, residual * x.abs()]
            },
        );
        (
            Side { scaled: Residual::new(residual, size), user_residual, user_size, effect },
            curvature,
        )
    }

    /// About `|x|'|P||x|`. A point that has run away must not loosen its own test by it.
    fn magnitude(&self, model: &Model) -> f64 {
        let limit = model.runaway_size().powi(2);
        let terms = |[x, curvature]: [f64; 2]| [curvature * clip(x * x, 0.0, limit)];
        vectorized(
            #[inline(always)]
            || reduce::<2, 1, 0>([self.x(), &model.system.curvatures], terms)[0],
        )
    }
}
