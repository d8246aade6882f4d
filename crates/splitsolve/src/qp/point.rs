//! A primal-dual point of the scaled problem, and the tests that make it a solution.

use splitsolve_core::{Halt, Measures, Residual, Run};
use splitsolve_linalg::vector::{self, clip, larger, reduce, vectorized};

use super::model::Model;
use crate::program::descent::{Candidate, Descent};
use crate::program::entrywise::{Columns, Entrywise, ROUNDING, Row, passes_easily};
use crate::program::stopping::{Gap, OBJECTIVE_SLACK, Side, VANISHING, judge};
use crate::program::system::System;

/// Along a flat direction `x` may go this many times as far as the rows. A residual that could gain
/// nothing in that distance needs no closer look.
const FLATTEST: f64 = 1e6;

/// The weight of a row with no bound near, which keeps the pivots well above rounding.
const SLIGHTEST_WEIGHT: f64 = 1e-10;

/// A point, with the products that measuring it leaves behind.
#[derive(Clone, Debug)]
pub(super) struct Point {
    /// `[Ax; x]`. Set `x`, and measuring fills in the rest.
    pub(super) activity: Vec<f64>,
    /// The multipliers of those rows.
    pub(super) y: Vec<f64>,
    pub(super) px: Vec<f64>,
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

    /// The activities, the multipliers and the bounds of the first `len` rows.
    #[inline(always)]
    fn rows<'a>(&'a self, model: &'a Model, len: usize) -> [&'a [f64]; 4] {
        [&self.activity, &self.y, &model.lower, &model.upper].map(|values| &values[..len])
    }

    /// Those of the rows that this process adds to a sum.
    #[inline(always)]
    fn counted_rows<'a>(&'a self, model: &'a Model) -> [&'a [f64]; 4] {
        self.rows(model, model.system.ranks.counted(model.general(), self.y.len()))
    }

    /// Measures the point in norm.
    pub(super) fn measure(&mut self, model: &Model) -> Measures {
        self.measure_at_level(model, model.level())
    }

    /// The same, where the solution is known to be as large as `level`. Rounding up to that size is
    /// excused. A point that has drifted further, until its objective is lost in rounding, fails.
    pub(super) fn measure_at_level(&mut self, model: &Model, level: f64) -> Measures {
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
        let [magnitude, whole] =
            if curvature > 0.0 { self.magnitudes(model, level) } else { [0.0; 2] };
        let value = larger(f64::EPSILON * whole, (xpx + qx + support).abs());
        let floor = VANISHING * (size * cols.scaled.scale.max(curvature * size));
        let (measures, gap_scale) =
            judge(rows, cols, Gap { value, xpx, qx, support, magnitude, floor }, model.system.cost);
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
        let (rows, counted) = (self.rows(model, self.y.len()), self.counted_rows(model));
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
        if !passes_easily(&model.system, counted, row, columns, self.dual.value, tol) {
            let rows = (0..self.y.len()).map(|at| row(rows.map(|values| values[at])));
            let [primal, dual] = test.errors(&model.system, rows, columns, tol);
            measures.entrywise = measures.entrywise.max(primal).max(dual);
            // The norms have passed, so it is these errors that the penalty must now even out.
            measures.imbalance = primal / dual;
        }
        if measures.entrywise <= tol && measures.gap.is_some() {
            let error = self.complementarity(model, measures.objective, tol).relative();
            measures.entrywise = measures.entrywise.max(error);
        }
        if measures.entrywise <= tol
            && let Some(gap) = &mut measures.gap
            && let bound = self.gap_bound(model)
            && bound <= tol * gap.scale
        {
            (gap.value, measures.gap_is_bound) = (bound, true);
        }
        measures.entrywise <= tol && !measures.gap_is_bound
    }

    /// The error that the [descent](crate::program::descent) along a flat direction shows.
    ///
    /// It starts from the last factorisation. That all but leaves out the inactive rows, which mixes
    /// the directions that only they limit. If any of those has a slope, it is replaced by one whose
    /// `weights` follow the rows' room. With no factor it searches under those weights, in `spare`.
    pub(super) fn descent_error(
        &self,
        model: &mut Model,
        descent: &mut Descent,
        (weights, spare): (&mut [f64], &mut [Vec<f64>; 3]),
        run: &mut Run<'_>,
    ) -> Result<f64, Halt> {
        let ((x, y), residual, tol) = (self.primal_dual(), &self.gradient[..], run.settings.tol);
        if model.system.seeks_feasibility() {
            return Ok(0.0);
        }
        let (general, scale) = (y.len(), OBJECTIVE_SLACK * self.gap_scale);
        let own = larger(vector::norm_inf(&self.activity[..general]), model.least_size);
        let [length] = model.system.ranks.maxima([own]);
        let far = FLATTEST * larger(length, vector::norm_inf(x));
        // The error if the multipliers from row `first` on lose `change`, and rows move by `limit`.
        let error = |model: &Model, first: usize, change: &[f64], limit: f64| {
            let gain = |(row, change)| self.gain(model, row, self.y[row] - change, limit);
            (first..).zip(change).map(gain).fold(0.0, larger) / scale
        };
        // No direction matters if the box and the curvature absorb the residual.
        if error(model, general, residual, far) <= tol {
            return Ok(0.0);
        }
        let room = |model: &Model, row: usize, change: f64| {
            let value = self.activity[row];
            let (below, above) = (value - model.lower[row], model.upper[row] - value);
            // Leaving a bound is not free if its multiplier outweighs the slope.
            match change > 0.0 {
                _ if (self.y[row] * change).abs() > 1.0 => below.min(above),
                true => above,
                false => below,
            }
        };
        let at = Candidate { x, y, residual, length, gap_scale: self.gap_scale };
        let weight = |model: &Model, row: usize| {
            let value = self.activity[row];
            let nearest = match row.checked_sub(general) {
                // A bound that does not hold its variable limits it only where the slope leads.
                Some(j) if self.y[row] == 0.0 => room(model, row, -residual[j]),
                _ => (value - model.lower[row]).min(model.upper[row] - value),
            };
            (length / larger(nearest, length)).powi(2) + SLIGHTEST_WEIGHT
        };
        if !model.system.is_direct() {
            let (system, negligible) = (&model.system, tol * scale / far);
            let room = |row, change| room(model, row, change);
            // The last direction found, or zero, spares the search for as long as it still fails.
            let known = descent.error(system, at, room, tol);
            if known > tol {
                return Ok(known);
            }
            descent.search(system, (residual, negligible), |row| weight(model, row), spare);
            return Ok(descent.error(system, at, room, tol));
        }
        // Otherwise the rows' multipliers must absorb it, and keep their signs.
        descent.start(general, residual, |step| model.system.solve(step, run));
        let change = descent.correction(&model.system, residual);
        let corrected = error(model, 0, change, length).min(1.0);
        if corrected > tol || error(model, general, &change[general..], far) <= tol {
            return Ok(corrected);
        }
        descent.refine(model, residual, |model, step| model.system.solve(step, run));
        let error = descent.error(&model.system, at, |row, change| room(model, row, change), tol);
        if error > tol || descent.force(residual) * far <= tol * scale {
            return Ok(error);
        }
        weights.iter_mut().enumerate().for_each(|(row, out)| *out = weight(model, row));
        model.system.factorize(&weights[..general], &weights[general..], run)?;
        descent.find(model, residual, |model, step| model.system.solve(step, run));
        Ok(descent.error(&model.system, at, |row, change| room(model, row, change), tol))
    }

    /// What the Lagrangian can lose along `row` if its multiplier is `y`, and it moves by at most
    /// `limit`. `P` is lowered to a diagonal.
    #[inline]
    fn gain(&self, model: &Model, row: usize, y: f64, limit: f64) -> f64 {
        let value = self.activity[row];
        let room = if y > 0.0 { model.upper[row] - value } else { value - model.lower[row] };
        if y == 0.0 || room <= 0.0 {
            return 0.0;
        }
        let curvature = row.checked_sub(model.general()).map_or(0.0, |j| model.least_curvature(j));
        let step = clip(y.abs() / curvature, 0.0, clip(room, 0.0, limit));
        step * (y.abs() - 0.5 * curvature * step)
    }

    /// `|y|'|bound - activity|`, the part of the gap that no origin enters.
    ///
    /// The gap itself is excused by rounding, which grows as the square of a distant origin, and by
    /// variables that rest on a distant bound, which only add a constant. This has neither excuse.
    fn complementarity(&self, model: &Model, objective: f64, tol: f64) -> Residual {
        let general = model.general();
        let rows = self.counted_rows(model);
        let columns =
            [self.x(), &self.px, &model.system.q, &model.lower[general..], &model.upper[general..]];
        let (of_rows, [movable, all]) = vectorized(
            #[inline(always)]
            || {
                let of_rows = reduce::<4, 2, 0>(
                    rows,
                    #[inline(always)]
                    |[value, y, lower, upper]| {
                        let bound = if y > 0.0 { upper } else { lower };
                        let distance = if y == 0.0 { 0.0 } else { bound - value };
                        [distance, value].map(|length| (y * length).abs())
                    },
                );
                let of_columns = reduce::<5, 2, 0>(
                    columns,
                    #[inline(always)]
                    |[x, px, q, lower, upper]| {
                        let distance = clip(x - lower, 0.0, clip(upper - x, 0.0, x.abs()));
                        [distance, x.abs()].map(|length| (px.abs() + q.abs()) * length)
                    },
                );
                (of_rows, of_columns)
            },
        );
        let [products, terms] = model.system.ranks.sums(of_rows);
        let share = if all > 0.0 { movable / all } else { 1.0 };
        let floor = VANISHING * self.gap_scale * (model.level() / self.primal.scale).min(1.0);
        let size = share * clip(all, floor, self.gap_scale);
        let size = size.min(model.system.cost.factor * (1.0 + objective.abs()));
        Residual::new(products, OBJECTIVE_SLACK * size + ROUNDING / tol * (terms + all))
    }

    /// How far the objective can lie above the minimum. It is infinite unless the point is feasible
    /// up to rounding.
    ///
    /// The bound is the Lagrangian's minimum over the box, with `P` lowered to a diagonal, so the
    /// box and the curvature absorb the dual residual.
    fn gap_bound(&self, model: &Model) -> f64 {
        let (general, mut gap) = (model.general(), 0.0);
        let [activity, y, ..] = self.counted_rows(model);
        for (row, (&value, &y)) in activity.iter().zip(y).enumerate() {
            let (below, above) = (value - model.lower[row], model.upper[row] - value);
            if below.min(above) < -ROUNDING * value.abs() {
                gap = f64::INFINITY;
                break;
            }
            let residual = row.checked_sub(general).map_or(0.0, |j| self.gradient[j]);
            gap += self.gain(model, row, y - residual, f64::INFINITY);
        }
        model.system.ranks.sums([gap])[0] / model.system.cost.factor
    }

    /// The violation of the bounds, and `u'max(y, 0) + l'min(y, 0)`.
    #[inline(always)]
    fn sum_rows(&self, model: &Model) -> (Side, f64) {
        let ([activity, y, lower, upper], ranks) = (self.counted_rows(model), &model.system.ranks);
        let inputs = [activity, y, lower, upper, &model.activity_units[..y.len()]];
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
        let [violation, size, user_residual, user_size] =
            ranks.maxima([violation, size, user_residual, user_size]);
        let [support, effect] = ranks.sums([support, effect]);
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

    /// About `|x|'|P||x|`: with `x` cut to `level` or to the furthest bound that holds it, and whole.
    fn magnitudes(&self, model: &Model, level: f64) -> [f64; 2] {
        let within = |level: f64| {
            let terms = |[x, curvature]: [f64; 2]| {
                [clip(x * x, 0.0, level * level), x * x].map(|square| curvature * square)
            };
            vectorized(
                #[inline(always)]
                || reduce::<2, 2, 0>([self.x(), &model.system.curvatures], terms),
            )
        };
        let [cut, whole] = within(level);
        if whole <= 2.0 * cut {
            return [cut, whole];
        }
        // A bound holds it if its term in the objective stands out from the rounding.
        let held = |[value, y, ..]: [f64; 4]| {
            [if (y * value).abs() > OBJECTIVE_SLACK * f64::EPSILON * whole {
                value.abs()
            } else {
                level
            }]
        };
        let [furthest] =
            model.system.ranks.maxima(reduce::<4, 1, 1>(self.counted_rows(model), held));
        within(furthest.max(level))
    }
}
