//! The tests that make a point a solution.

use splitsolve_core::{Measures, Residual, Veto};
use splitsolve_linalg::vector::{self, norm_inf, norm2, reduce, vectorized};

use super::Cone;
use super::balance::objective_size;
use super::block::Block;
use super::entrywise::{self, Entries, FAR};
use super::lifting::Source;
use super::model::Model;
use super::point::Point;
use crate::Result;
use crate::program::descent::{Candidate, Descent};
use crate::program::split::Ranks;
use crate::program::stopping::{Gap, Side, VANISHING, judge};
use crate::program::system::System;

/// In the user's units a residual is judged against a norm, plus this fraction of its own terms.
/// Without that, terms far above the norm would have to cancel to less than their rounding.
const OWN_TERMS: f64 = 1e-5;

/// Measured from a centre, the gap keeps its digits until a constant has cancelled the objective
/// to this fraction of its terms.
const CANCELLED: f64 = 1e-11;

/// The tests of single entries cost several checks. After a refusal, their error is taken to fall
/// with the norms', and ADMM tries again once that is within this factor of the tolerance,
const HOPEFUL: f64 = 1.5;
/// or after this many checks.
const LONGEST_WAIT: usize = 6;

/// Measures points, and keeps the products that this leaves behind.
#[derive(Clone, Debug)]
pub(super) struct Gauge {
    pub(super) ax: Vec<f64>,
    pub(super) px: Vec<f64>,
    pub(super) aty: Vec<f64>,
    /// `x` from the model's centre.
    offset: Vec<f64>,
    inverse_units: Vec<f64>,
    descent: Descent,
    /// What the last point's scaled gap was judged against, and the least that this can be.
    pub(super) gap_scale: f64,
    gap_floor: f64,
    /// The size that the data suggests for the objective, once a verdict has rested on that.
    pub(super) objective_size: Option<f64>,
    /// The last refusal's error over that of the norms, and the checks that it still stands for.
    refusal: (f64, usize),
}

impl Gauge {
    pub(super) fn new(model: &Model) -> Self {
        let [ax, px, aty, offset] = [&model.b, &model.system.q, &model.system.q, &model.system.q]
            .map(|like| vec![0.0; like.len()]);
        let inverse_units = model.units.columns.iter().map(|unit| unit.recip()).collect();
        Self {
            ax,
            px,
            aty,
            offset,
            inverse_units,
            descent: Descent::new(&model.system),
            gap_scale: 1.0,
            gap_floor: 0.0,
            objective_size: None,
            refusal: (0.0, 0),
        }
    }

    /// Takes the products of `point`.
    pub(super) fn multiply(&mut self, model: &Model, Point { x, y, .. }: &Point) {
        model.a().multiply(x, &mut self.ax);
        model.a().multiply_transposed(y, &mut self.aty);
        model.p().multiply(x, &mut self.px);
    }

    /// Measures the point by norms. If it passes at `tol`, it is measured as the user would get it,
    /// and entry by entry.
    pub(super) fn measure(
        &mut self,
        model: &Model,
        point: &mut Point,
        tol: f64,
    ) -> Result<Measures> {
        self.multiply(model, point);
        self.refusal = (0.0, 0);
        self.measure_iterate(model, point, tol)
    }

    /// The same for one of ADMM's many points, whose products have been taken.
    pub(super) fn measure_iterate(
        &mut self,
        model: &Model,
        point: &mut Point,
        tol: f64,
    ) -> Result<Measures> {
        let mut lifted = self.norms(model, point);
        // The scaling made the objective about 1, unless it left cones unbalanced to save time.
        if lifted.entrywise <= tol
            && self.gap_scale <= self.gap_floor
            && self.objective_size.is_none()
            && model.change.is_none()
            && model.has_entries
        {
            self.objective_size = Some(
                objective_size(
                    model.blocks(),
                    &model.data_for_sizes()?,
                    &model.units,
                    &model.system.ranks,
                )
                .min(1.0),
            );
            lifted = self.norms(model, point);
        }
        if !(lifted.entrywise <= tol) {
            return Ok(lifted);
        }
        let expected = self.refusal.0 * lifted.error();
        if self.refusal.1 > 0 && expected > HOPEFUL * tol {
            self.refusal.1 -= 1;
            return Ok(Measures { entrywise: expected, ..lifted });
        }
        let measures = self.in_full(model, point, lifted)?;
        let error = Measures { veto: None, ..measures }.error();
        self.refusal = (error / lifted.error(), if error > tol { LONGEST_WAIT } else { 0 });
        Ok(measures)
    }

    /// Measures a point that has passed by norms as the user would get it, and entry by entry.
    fn in_full(&mut self, model: &Model, point: &Point, lifted: Measures) -> Result<Measures> {
        if model.lifting.splits.is_empty() {
            return Ok(self.by_entries(model, point, lifted));
        }
        // The user's residual of an entry is the sum of its copies', so the owner gets them all.
        let (mut joined, units) = (point.clone(), &model.units.rows);
        for (row, source) in model.lifting.sources.iter().enumerate() {
            if let Source::Copy(owner) = *source {
                let (owner, residual) = (owner as usize, self.ax[row] + joined.s[row]);
                joined.s[row] -= residual;
                joined.s[owner] += residual * units[row] / units[owner];
            }
        }
        model.reconcile_multipliers(&mut joined.y)?;
        let measures =
            Measures { imbalance: lifted.imbalance, ..self.by_norms(model, &mut joined) };
        Ok(self.by_entries(model, &joined, measures))
    }

    /// The cheap tests, which rank the points of a run.
    pub(super) fn by_norms(&mut self, model: &Model, point: &mut Point) -> Measures {
        self.multiply(model, point);
        self.norms(model, point)
    }

    fn norms(&mut self, model: &Model, Point { x, s, y }: &mut Point) -> Measures {
        self.offset.iter_mut().zip(&*x).zip(&model.center).for_each(|((out, x), c)| *out = x - c);
        model.blocks().iter().for_each(|block| settle_far_bounds(block, &model.b, &self.ax, s));
        let mut rows = side([&self.ax, s, &model.b, &model.units.rows, y], |ax, s, b| {
            (s - (b - ax), ax.abs())
        });
        let mut cols = side(
            [&self.px, &model.system.q, &self.aty, &self.inverse_units, &self.offset],
            |px, q, aty| (px + q + aty, px.abs().max(q.abs())),
        );
        let ranks = &model.system.ranks;
        [rows.scaled.value, rows.scaled.scale, rows.user_residual, rows.user_size] = ranks
            .maxima([rows.scaled.value, rows.scaled.scale, rows.user_residual, rows.user_size]);
        // With no objective every multiplier tends to zero, and nothing is left to vanish beside.
        let least = if cols.scaled.scale > 0.0 { VANISHING } else { 1.0 };
        rows.scaled.scale = rows.scaled.scale.max(VANISHING);
        cols.scaled.scale = cols.scaled.scale.max(least);
        // The gap is `y'(b - Ax) + x'(Px + q + A'y)`. So summed, levels cancel before they round.
        let ([slack], [stationarity, magnitude]) = vectorized(
            #[inline(always)]
            || {
                let System { q, curvatures, .. } = &model.system;
                let columns = [&self.offset[..], &self.px, q, &self.aty, x, curvatures];
                (
                    reduce::<3, 1, 0>(
                        [y, &model.b, &self.ax],
                        #[inline(always)]
                        |[y, b, ax]| [y * (b - ax)],
                    ),
                    reduce::<6, 2, 0>(
                        columns,
                        #[inline(always)]
                        |[offset, px, q, aty, x, curvature]| {
                            [offset * (px + q + aty), curvature * (x * x).min(FAR)]
                        },
                    ),
                )
            },
        );
        let [slack, support, effect] = ranks.sums([slack, vector::dot(y, &model.b), rows.effect]);
        rows.effect = effect;
        let gap = Gap {
            value: slack + stationarity,
            magnitude,
            xpx: vector::dot(x, &self.px),
            qx: vector::dot(x, &model.system.q),
            support,
            floor: least * self.objective_size.unwrap_or(1.0) * (x.len().max(1) as f64).sqrt(),
        };
        let (mut measures, gap_scale) = judge(rows, cols, gap, model.system.cost);
        // A constant that cancels the objective's terms, as at a distant origin, leaves less room.
        let terms = norm_inf(&[gap.xpx, gap.qx, gap.support]);
        let rest =
            (FAR * model.units.cost * (1.0 + measures.objective.abs())).max(CANCELLED * terms);
        if rest < terms {
            let error = gap.value.abs().max(rows.effect).max(cols.effect) / rest;
            measures.entrywise = measures.entrywise.max(error);
        }
        model.system.waive_optimality(&mut measures, rows.scaled);
        (self.gap_scale, self.gap_floor) = (gap_scale, gap.floor);
        measures
    }

    /// The error that the [descent](crate::program::descent) along a flat direction shows at the
    /// point last measured. `find` finds that direction, given the dual residual.
    pub(super) fn descent_error(
        &mut self,
        model: &mut Model,
        Point { x, s, y }: &Point,
        tol: f64,
        find: impl FnOnce(&mut Descent, &mut Model, &[f64]),
    ) -> f64 {
        if model.system.seeks_feasibility() {
            return 0.0;
        }
        let entry = |j: usize| self.px[j] + model.system.q[j] + self.aty[j];
        let residual = &(0..x.len()).map(entry).collect::<Vec<_>>();
        find(&mut self.descent, model, residual);
        // A distant origin adds to `Ax`, and a far bound to the slacks.
        let [slack, activity] = model.system.ranks.maxima([norm_inf(s), norm_inf(&self.ax)]);
        let length = slack.min(activity.max(1.0));
        let at = Candidate { x, y, residual, length, gap_scale: self.gap_scale };
        let room = |row: usize, _| s.get(row).map_or(f64::INFINITY, |s| s.abs());
        // Any process's rows can end the step.
        let mut error = [self.descent.error(&model.system, at, room, tol)];
        model.system.ranks.min(&mut error);
        error[0]
    }

    /// Whether there is an objective, and at the point last measured its every term is too small
    /// to tell from zero.
    pub(super) fn objective_vanishes(&self, model: &Model, Point { x, y, .. }: &Point) -> bool {
        let pairs = [(x, &self.px), (x, &model.system.q), (y, &model.b)];
        let [quadratic, linear, dual] =
            pairs.map(|(a, b)| a.iter().zip(b).map(|(a, b)| (a * b).abs()).sum::<f64>());
        quadratic + linear > 0.0 && quadratic + linear + dual < self.gap_floor
    }

    /// Adds the tests of single entries to the measures of the point last measured.
    fn by_entries(&mut self, model: &Model, point: &Point, mut measures: Measures) -> Measures {
        let (Model { system, units, lifting, .. }, Point { x, y, .. }) = (model, point);
        let (mut rows, mut columns, [row_error, column_error]) =
            Entries::at(model, point, [&self.ax, &self.px, &self.aty]);
        measures.entrywise = measures.entrywise.max(row_error);
        if !system.seeks_feasibility() {
            let (product_error, gap_scale) =
                entrywise::complementarity(model, point, &rows, &columns, self.gap_scale);
            self.gap_scale = self.gap_scale.min(gap_scale);
            measures.entrywise = measures.entrywise.max(column_error).max(product_error);
            measures.veto = columns
                .rests_on_vanishing_multipliers(model, point, &self.px)
                .then_some(Veto::Diverging);
            if is_lost_in_rounding(model, x, measures.objective) {
                measures.veto = Some(Veto::NoEstimate);
            }
            for values in [&mut columns.residuals, &mut columns.terms] {
                vector::scale_each(&self.inverse_units, values);
                vector::scale(units.cost.recip(), values);
            }
            measures.dual =
                beside_norm(&columns, [measures.dual.scale, f64::INFINITY], &Ranks::default());
            if model.change.is_some() {
                // The gap as the user would compute it: from the origin, not from the centre.
                let terms =
                    [vector::dot(x, &self.px), vector::dot(x, &system.q), vector::dot(y, &model.b)];
                let gap = terms.iter().sum::<f64>().abs() / (units.cost + norm_inf(&terms));
                measures.entrywise = measures.entrywise.max(gap);
            }
        }
        // The norms were taken before undoing the rotations and the exponential cones' shears.
        let (mut ax, mut s) = (self.ax.clone(), point.s.clone());
        for values in [&mut rows.residuals, &mut rows.terms, &mut ax, &mut s] {
            units.unscale_slack(model.blocks(), values);
            lifting.rotate(values);
        }
        // A distant origin adds to `Ax`, but must not excuse the rows that it does not reach.
        let primal = beside_norm(
            &rows,
            system.ranks.maxima([norm_inf(&ax), norm_inf(&s)]).map(|norm| 1.0 + norm),
            &system.ranks,
        );
        Measures { primal, ..measures }
    }
}

/// Whether `x` is so large that rounding hides the objective.
fn is_lost_in_rounding(model: &Model, x: &[f64], objective: f64) -> bool {
    let System { q, curvatures, .. } = &model.system;
    let term = |j: usize| x[j].abs() * (curvatures[j] * x[j].abs() + q[j].abs());
    let terms: f64 = (0..x.len()).map(term).sum();
    FAR * f64::EPSILON * terms > model.units.cost * (1.0 + objective.abs())
}

/// The largest of `residuals`, with the scale at which it is as wrong as the worst of them is
/// beside `norm` and its own `terms`. The norm counts only until it is far above those and `length`.
fn beside_norm(
    Entries { residuals, terms, .. }: &Entries,
    [norm, length]: [f64; 2],
    ranks: &Ranks,
) -> Residual {
    let scale = |terms: f64| norm.min(FAR * (length + terms)) + OWN_TERMS * terms;
    let errors = residuals.iter().zip(terms).map(|(r, terms)| r.abs() / scale(terms.abs()));
    let [largest, worst] = ranks.maxima([norm_inf(residuals), errors.fold(0.0, f64::max)]);
    Residual::new(largest, if worst > 0.0 { largest / worst } else { norm })
}

/// Gives a far bound its exact slack, since even the rounding in another would dwarf `Ax`.
fn settle_far_bounds(block: &Block, b: &[f64], ax: &[f64], s: &mut [f64]) {
    let (b, ax, s) = (&b[block.rows.clone()], &ax[block.rows.clone()], &mut s[block.rows.clone()]);
    let rows = s.iter_mut().zip(b.iter().zip(ax));
    match block.cone {
        Cone::Nonnegative(_) => {
            rows.for_each(|(s, (b, ax))| *s = if *b > FAR * ax.abs() { b - ax } else { *s })
        }
        Cone::SecondOrder(_)
            if !block.is_rotated
                && b[0] > FAR * ax[0].abs()
                && b[0] > FAR * (norm2(ax) + norm2(&b[1..])) =>
        {
            rows.for_each(|(s, (b, ax))| *s = b - ax);
        }
        _ => {}
    }
}

/// One side, from three terms, the units and the prices. `entry` gives a residual and a size.
fn side(inputs: [&Vec<f64>; 5], entry: impl Fn(f64, f64, f64) -> (f64, f64)) -> Side {
    let [residual, size, user_residual, user_size, effect] = vectorized(
        #[inline(always)]
        || {
            reduce::<5, 5, 4>(
                inputs.map(Vec::as_slice),
                #[inline(always)]
                |[first, second, third, unit, price]| {
                    let (residual, size) = entry(first, second, third);
                    let residual = residual.abs();
                    [residual, size, residual * unit, size * unit, residual * price.abs()]
                },
            )
        },
    );
    Side { scaled: Residual::new(residual, size), user_residual, user_size, effect }
}
