//! The QP under [linearized ADMM](crate::program::linearized), which records in the kernel's point.

use splitsolve_core::{Halt, Linearized, Run, Settings};
use splitsolve_linalg::vector::clip_each;

use super::admm::QpSplitting;
use super::model::Model;
use crate::program::linearized::press;
use crate::program::shell::Memory;

impl QpSplitting {
    /// Starts the iteration from zero, or from the best point.
    pub(super) fn start_linearized(&mut self, from: Memory, settings: &Settings) {
        let (Model { system, lower, upper, .. }, best) = (&mut self.model, &mut self.best);
        if from == Memory::Nothing {
            best.activity.fill(0.0);
            best.y.fill(0.0);
        }
        clip_each(&mut best.activity, lower, upper);
        let ((iteration, _), (x, y)) = (system.iteration(), best.primal_dual());
        iteration.calibrate(|_| ());
        iteration.start(x, y, from != Memory::Nothing, settings);
    }
}

impl Linearized for QpSplitting {
    fn step(&mut self, weight: f64, record: bool, _: &mut Run<'_>) -> Result<f64, Halt> {
        let (general, point) = (self.model.general(), &mut self.point);
        let Model { system, lower, upper, .. } = &mut self.model;
        let ((iteration, q), (rows, x)) =
            (system.iteration(), point.activity.split_at_mut(general));
        let ((lower, lb), (upper, ub)) = (lower.split_at(general), upper.split_at(general));
        iteration.descend(q, (lb, ub), record.then_some(&mut *x), &mut point.gradient);
        if !record {
            iteration.ascend_within((lower, upper), weight, rows);
            return Ok(f64::NAN);
        }
        let y = &mut point.y[..general];
        iteration.ascend(y, rows);
        let sets = iteration.row_penalties().zip(lower.iter().zip(upper));
        y.iter_mut().zip(sets).for_each(|(y, (rho, (&l, &u)))| *y = press(*y, rho, l, u));
        let residual = iteration.residual(x, y, &mut point.gradient, rows);
        iteration.complete(y, weight);
        Ok(residual)
    }

    fn restart(&mut self, run: &mut Run<'_>) -> Result<(), Halt> {
        let (x, y) = self.point.primal_dual();
        self.model.system.iteration().0.restart(x, y, run.settings);
        Ok(())
    }

    fn penalty(&self) -> f64 {
        self.model.system.linearized_penalty()
    }
}
