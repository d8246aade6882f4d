//! The QP under [linearized ADMM](crate::program::linearized), which records in the kernel's point.

use splitsolve_core::{Halt, Linearized, Method, Run, Settings};
use splitsolve_linalg::vector::clip_each;

use super::admm::QpSplitting;
use super::model::Model;
use super::working::{Subset, WorkingSet};
use crate::program::linearized::{Box, Iteration, press};
use crate::program::shell::Memory;

impl QpSplitting {
    /// Starts the iteration from zero, or from the best point.
    pub(super) fn start_linearized(&mut self, from: Memory, settings: &Settings) {
        // Far bounds that have come back leave the cost's scale off, which `rho` can make up for.
        let guesses = from == Memory::Nothing && settings.rho.is_none() && settings.scales();
        let has_cost = !self.model.system.seeks_feasibility();
        let drift = if guesses && has_cost { self.model.cost_drift() } else { 1.0 };
        let (Model { system, lower, upper, .. }, best) = (&mut self.model, &mut self.best);
        if from == Memory::Nothing {
            best.activity.fill(0.0);
            best.y.fill(0.0);
        }
        clip_each(&mut best.activity, lower, upper);
        let ((iteration, _), (x, y)) = (system.iteration(), best.primal_dual());
        self.working = WorkingSet::default();
        iteration.calibrate(|_| ());
        iteration.start(x, y, from != Memory::Nothing, settings);
        iteration.rho /= drift;
    }
}

/// The recorded `[Ax; x]` and `y`, and room for a vector over the variables.
type Record<'a> = [&'a mut [f64]; 3];

/// One step on the rows `[A; I]` of the program or of its working set.
fn step(
    (iteration, q): (&mut Iteration, &[f64]),
    (lower, upper): Box<'_>,
    [activity, y, room]: Record<'_>,
    weight: f64,
    record: bool,
) -> f64 {
    let general = y.len();
    let (rows, x) = activity.split_at_mut(general);
    let ((lower, lb), (upper, ub)) = (lower.split_at(general), upper.split_at(general));
    iteration.descend(q, (lb, ub), record.then_some(&mut *x), room);
    if !record {
        iteration.ascend_within((lower, upper), weight, rows);
        return f64::NAN;
    }
    iteration.ascend(None, y, rows);
    let sets = iteration.row_penalties().zip(lower.iter().zip(upper));
    y.iter_mut().zip(sets).for_each(|(y, (rho, (&l, &u)))| *y = press(*y, rho, l, u));
    let residual = iteration.residual(x, y, room, rows);
    iteration.complete(y, weight);
    residual
}

impl Linearized for QpSplitting {
    fn step(&mut self, weight: f64, record: bool, run: &mut Run<'_>) -> Result<f64, Halt> {
        let (general, Self { model, point, working, .. }) = (self.model.general(), self);
        working.steps += 1;
        let Some(subset) = &mut working.subset else {
            let out = [&mut point.activity[..], &mut point.y[..general], &mut point.gradient[..]];
            let bounds = (&model.lower[..], &model.upper[..]);
            let residual = step(model.system.iteration(), bounds, out, weight, record);
            return model.system.ranks.book(run).map(|()| residual);
        };
        let Subset { iteration, q, lower, upper, activity, y, room, .. } = &mut **subset;
        let residual = step((iteration, q), (lower, upper), [activity, y, room], weight, record);
        if record {
            subset.spread(point);
        }
        model.system.ranks.book(run).map(|()| residual)
    }

    fn restart(&mut self, run: &mut Run<'_>) -> Result<(), Halt> {
        let (whole, (x, y)) = (self.model.system.iteration().0, self.point.primal_dual());
        match self.working.subset.as_deref_mut() {
            None => whole.restart(x, y, run.settings),
            Some(Subset { iteration, activity, y, .. }) => {
                iteration.restart(&activity[y.len()..], y, run.settings);
                whole.take_penalties(iteration);
            }
        }
        let is_solved = self.working.renew(&mut self.model, &mut self.point, run)?;
        run.method = if is_solved { Method::ActiveSet } else { Method::Admm };
        Ok(())
    }

    fn wants_restart(&self) -> bool {
        self.working.is_violated
    }

    fn penalty(&self) -> f64 {
        self.model.system.linearized_penalty()
    }
}
