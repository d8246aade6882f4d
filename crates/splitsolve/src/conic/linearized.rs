//! The cone program under [linearized ADMM](crate::program::linearized), which records in the
//! kernel's point.
//!
//! The dual step is `y+ = project(y + S (A (2 x+ - x) - b))`, onto the dual cones. It leaves out the
//! rows that bound one variable. The x-step clips to those, and a check finds their multipliers.

use splitsolve_core::{Halt, Linearized, Run, Settings};
use splitsolve_linalg::ConjugateGradient;
use splitsolve_linalg::vector::{axpy, count_nonzero, scale};

use super::admm::ConeSplitting;
use super::block::Side;
use super::model::Model;
use super::point::Point;
use crate::Result;

/// Bounds that cross by less than this fraction of their size differ by rounding.
const CROSSING: f64 = 1e-10;

/// A bound this near, in the scaled units, takes up the gradient that presses towards it. The gap
/// then prices a slight slope by the way that is left, so no run waits for a variable to drift there.
const NEAR: f64 = 10.0;

/// The search for a flat direction may take this share of the iterations since the last one,
const SEARCH_SHARE: f64 = 0.1;
/// or this much work, which is about a millisecond.
const FREE_WORK: f64 = 1e6;
/// It always gets this many steps, to remove what the other directions add to the rows.
const SHORTEST_SEARCH: f64 = 100.0;
/// It ends once it has explained all but this fraction of the residual.
const CONVERGED: f64 = 1e-6;

/// The tightest bounds on each variable.
#[derive(Clone, Debug, Default)]
pub(super) struct Bounds {
    lower: Vec<f64>,
    upper: Vec<f64>,
    /// Whether each single row takes its bound's multiplier. Among all processes, one row does.
    is_tightest: Vec<bool>,
    /// A variable whose bounds cross.
    crossed: Option<usize>,
}

impl Bounds {
    fn of(Model { system, b, .. }: &Model) -> Self {
        let (len, ranks) = (system.q.len(), &system.ranks);
        // The lower bounds and then the negated upper ones, so that the greatest is the tightest.
        let rows = || {
            let rows = system.single_rows();
            rows.map(|(row, j, entry)| {
                (if entry < 0.0 { j } else { len + j }, -b[row] / entry.abs())
            })
        };
        let mut lower = vec![f64::NEG_INFINITY; 2 * len];
        rows().for_each(|(at, limit)| lower[at] = lower[at].max(limit));
        ranks.max(&mut lower);
        let (mut owners, own) = (vec![0.0; 2 * len], ranks.rank() as f64 + 1.0);
        rows().filter(|&(at, limit)| lower[at] == limit).for_each(|(at, _)| owners[at] = own);
        ranks.max(&mut owners);
        let takes = |(at, limit): (usize, f64)| {
            lower[at] == limit && std::mem::take(&mut owners[at]) == own
        };
        let is_tightest = rows().map(takes).collect();
        let upper: Vec<f64> = lower.drain(len..).map(|limit| -limit).collect();
        lower.shrink_to_fit();
        let crossed = (0..len).find(|&j| lower[j] - upper[j] > CROSSING * lower[j].abs());
        Self { lower, upper, is_tightest, crossed }
    }

    /// The row, the column and the entry of each row that takes a multiplier.
    fn rows(&self, model: &Model) -> impl Iterator<Item = (usize, usize, f64)> {
        model.system.single_rows().zip(&self.is_tightest).filter(|row| *row.1).map(|row| row.0)
    }

    /// Writes the multipliers that prove a crossing, if there is one.
    pub(super) fn prove_crossed(&self, model: &Model, y: &mut [f64]) -> bool {
        let Some(crossed) = self.crossed else { return false };
        y.fill(0.0);
        let rows = self.rows(model).filter(|&(_, j, _)| j == crossed);
        rows.for_each(|(row, _, entry)| y[row] = entry.abs().recip());
        true
    }
}

impl ConeSplitting {
    /// Starts the iteration from the best point.
    pub(super) fn start_linearized(&mut self, is_warm: bool, settings: &Settings) {
        self.bounds = Bounds::of(&self.model);
        let Model { system, lifting, .. } = &mut self.model;
        let iteration = system.iteration().0;
        // A projection in the metric `S` is the plain one if a cone's rows share their penalty.
        iteration.calibrate(|sums| {
            for block in lifting.blocks.iter().filter(|block| !block.cone.is_linear()) {
                let sums = &mut sums[block.rows.clone()];
                sums.fill(sums.iter().sum::<f64>() / count_nonzero(sums).max(1) as f64);
            }
        });
        iteration.start(&self.best.x, &self.best.y[..lifting.general], is_warm, settings);
    }

    /// The error that a flat direction shows.
    ///
    /// The direction solves `(P + A'A) d = -r` by conjugate gradients. Each part of `r` is divided by
    /// its curvature, so the flattest outweighs the rest.
    pub(super) fn descent_error_by_products(&mut self, run: &mut Run<'_>) -> f64 {
        let Self { model, point, gauge, searched_at, .. } = self;
        // The last direction found, or zero, spares the search for as long as it still fails.
        let known = gauge.descent_error(model, point, run.settings.tol, |_, _, _| ());
        if known > run.settings.tol {
            return known;
        }
        let [work] = model.system.ranks.maxima([model.system.work.products]);
        let since = run.iterations.saturating_sub(*searched_at) as f64;
        let steps = (SEARCH_SHARE * since).max(FREE_WORK / work).max(SHORTEST_SEARCH);
        *searched_at = run.iterations;
        gauge.descent_error(model, point, run.settings.tol, |descent, model, residual| {
            descent.start(model.b.len(), residual, |step| {
                let ((rows, d), mut pd) = (step.split_at_mut(model.b.len()), residual.to_vec());
                let multiply = |d: &[f64], out: &mut [f64]| {
                    model.a().multiply(d, rows);
                    model.a().multiply_transposed(rows, out);
                    model.p().multiply(d, &mut pd);
                    axpy(1.0, &pd, out);
                    Ok(())
                };
                d.fill(0.0);
                // The products report no error of their own.
                _ = ConjugateGradient::new(d.len()).solve(
                    multiply,
                    |residual, out| out.copy_from_slice(residual),
                    residual,
                    d,
                    |so_far| {
                        so_far.iterations as f64 >= steps
                            || so_far.residual <= CONVERGED * so_far.initial_residual
                            || !model.system.ranks.is_split() && run.wants_to_stop()
                    },
                );
                scale(-1.0, d);
            });
        })
    }

    /// Gives the recorded point its bounds' multipliers and the nearest slack, and the gauge its
    /// products.
    pub(super) fn complete_point(&mut self) -> Result<()> {
        let Self { model, point, gauge, projector, bounds, .. } = self;
        point.y[model.lifting.general..].fill(0.0);
        gauge.multiply(model, point);
        let (Point { x, s, y }, q) = (point, &model.system.q);
        let absorbed = |j: usize, aty: f64| {
            let gradient = gauge.px[j] + q[j] + aty;
            let limit = if gradient > 0.0 { bounds.lower[j] } else { bounds.upper[j] };
            if (x[j] - limit).abs() <= NEAR { gradient } else { 0.0 }
        };
        for (row, j, entry) in bounds.rows(model) {
            y[row] = (-absorbed(j, gauge.aty[j]) / entry).max(0.0);
        }
        gauge.aty.iter_mut().enumerate().for_each(|(j, aty)| *aty -= absorbed(j, *aty));
        s.iter_mut().zip(&model.b).zip(&gauge.ax).for_each(|((s, b), ax)| *s = b - ax);
        projector.project(model.blocks(), s, Side::Primal)
    }
}

impl Linearized for ConeSplitting {
    fn step(
        &mut self,
        weight: f64,
        record: bool,
        run: &mut Run<'_>,
    ) -> std::result::Result<f64, Halt> {
        let Self { model, point: Point { x, s, y }, gauge, projector, bounds, .. } = self;
        let Model { system, lifting, b, .. } = model;
        let ((iteration, q), general) = (system.iteration(), lifting.general);
        let (y, rows, columns) = (&mut y[..general], &mut s[..general], &mut gauge.aty);
        iteration.descend(q, (&bounds.lower, &bounds.upper), record.then_some(&mut x[..]), columns);
        iteration.ascend(Some(b), y, rows);
        let stop = &mut || run.wants_to_stop();
        let projected = if record {
            projector.project_until(&lifting.blocks, y, Side::Dual, None, stop)
        } else {
            let (state, complete) = iteration.completion(weight);
            projector.project_until(&lifting.blocks, y, Side::Dual, Some((state, &complete)), stop)
        };
        projected.map_err(|_| run.stopped())?;
        if !record {
            return system.ranks.book(run).map(|()| f64::NAN);
        }
        let residual = iteration.residual(x, y, columns, rows);
        iteration.complete(y, weight);
        system.ranks.book(run).map(|()| residual)
    }

    fn restart(&mut self, run: &mut Run<'_>) -> std::result::Result<(), Halt> {
        let (Point { x, y, .. }, general) = (&self.point, self.model.lifting.general);
        self.model.system.iteration().0.restart(x, &y[..general], run.settings);
        Ok(())
    }

    fn penalty(&self) -> f64 {
        self.model.system.linearized_penalty()
    }
}
