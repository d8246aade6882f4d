//! The cone program under [linearized ADMM](crate::program::linearized), which records in the
//! kernel's point.
//!
//! The dual step is `y+ = project(y + S (A (2 x+ - x) - b))`, onto the dual cones. It leaves out the
//! rows that bound one variable. The x-step clips to those, and a check finds their multipliers.

use splitsolve_core::{Halt, Linearized, Run, Settings};
use splitsolve_linalg::vector::norm_inf;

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

/// The tightest bounds on each variable.
#[derive(Clone, Debug, Default)]
pub(super) struct Bounds {
    lower: Vec<f64>,
    upper: Vec<f64>,
    /// A variable whose bounds cross.
    crossed: Option<usize>,
}

impl Bounds {
    fn of(model: &Model) -> Self {
        let len = model.system.q.len();
        let [mut lower, mut upper] = [f64::NEG_INFINITY, f64::INFINITY].map(|side| vec![side; len]);
        for (row, j, entry) in model.system.single_rows() {
            match model.b[row] / entry {
                limit if entry < 0.0 => lower[j] = lower[j].max(limit),
                limit => upper[j] = upper[j].min(limit),
            }
        }
        let crossed = (0..len).find(|&j| lower[j] - upper[j] > CROSSING * lower[j].abs());
        Self { lower, upper, crossed }
    }

    /// Writes the multipliers that prove a crossing, if there is one.
    pub(super) fn prove_crossed(&self, model: &Model, y: &mut [f64]) -> bool {
        let Some(crossed) = self.crossed else { return false };
        y.fill(0.0);
        for (limit, sign) in [(self.lower[crossed], -1.0), (self.upper[crossed], 1.0)] {
            let sets = |&(row, j, entry): &(usize, usize, f64)| {
                j == crossed && sign * entry > 0.0 && model.b[row] / entry == limit
            };
            if let Some((row, _, entry)) = model.system.single_rows().find(sets) {
                y[row] = sign / entry;
            }
        }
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
                sums.fill(norm_inf(sums));
            }
        });
        iteration.start(&self.best.x, &self.best.y[..lifting.general], is_warm, settings);
    }

    /// Gives the recorded point its bounds' multipliers and the nearest slack, and the gauge its
    /// products.
    pub(super) fn complete_point(&mut self) -> Result<()> {
        let Self { model, point, gauge, projector, bounds, .. } = self;
        point.y[model.lifting.general..].fill(0.0);
        gauge.multiply(model, point);
        let (Point { x, s, y }, q) = (point, &model.system.q);
        for (row, j, entry) in model.system.single_rows() {
            let multiplier = -(gauge.px[j] + q[j] + gauge.aty[j]) / entry;
            let limit = if entry < 0.0 { bounds.lower[j] } else { bounds.upper[j] };
            if multiplier > 0.0 && (x[j] - limit).abs() <= NEAR && model.b[row] / entry == limit {
                (y[row], gauge.aty[j]) = (multiplier, gauge.aty[j] + entry * multiplier);
            }
        }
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
        iteration.ascend_from(b, y, rows);
        let stop = &mut || run.wants_to_stop();
        let projected = if record {
            projector.project_until(&lifting.blocks, y, Side::Dual, None, stop)
        } else {
            let (state, complete) = iteration.completion(weight);
            projector.project_until(&lifting.blocks, y, Side::Dual, Some((state, &complete)), stop)
        };
        projected.map_err(|_| run.stopped())?;
        if !record {
            return Ok(f64::NAN);
        }
        let residual = iteration.residual(x, y, columns, rows);
        iteration.complete(y, weight);
        Ok(residual)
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
