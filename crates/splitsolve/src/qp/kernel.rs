//! The QP in the [shell](crate::program::shell): the way in for a start, and out for an answer.

use splitsolve_core::{Driver, Halt, Measures, Residual, Run, Status, WarmStart};
use splitsolve_linalg::vector::{clip, clip_each};

use super::Qp;
use super::admm::QpSplitting;
use super::interior::InteriorPoint;
use super::prepare::prepare;
use super::rows::Bounds;
use crate::program::certifier::Sum;
use crate::program::shell::{Kernel, Memory, Outline, Program};
use crate::program::split::Ranks;
use crate::program::system::System;
use crate::{Result, Settings, Solution};

/// A problem whose vectors are superseded by `q` and `bounds`.
pub(super) struct Data<'a> {
    pub(super) problem: &'a Qp<'a>,
    pub(super) q: &'a [f64],
    pub(super) bounds: &'a Bounds,
    pub(super) ranks: Ranks,
}

impl<'a> Data<'a> {
    /// The data of one process that holds all the rows.
    pub(super) fn new(problem: &'a Qp<'a>, q: &'a [f64], bounds: &'a Bounds) -> Self {
        Self { problem, q, bounds, ranks: Ranks::default() }
    }
}

impl Kernel for QpSplitting {
    type InteriorPoint = Option<InteriorPoint>;

    fn system(&mut self) -> &mut System {
        &mut self.model.system
    }

    fn inspect(&self) -> Option<(Status, Measures)> {
        if self.model.conflict.is_some() {
            return Some((Status::PrimalInfeasible, Measures::UNKNOWN));
        }
        let zero = Residual::new(0.0, 1.0);
        let measures = Measures::new(self.model.system.cost.constant, zero, zero);
        let exact = Measures { gap: Some(zero), gap_is_bound: true, ..measures };
        self.model.system.q.is_empty().then_some((Status::Solved, exact))
    }

    fn restore_far_constraints(&mut self, verdict: Status) -> Result<bool> {
        let Self { model, best, certifier, spare, .. } = self;
        match verdict {
            _ if model.far_bounds.is_empty() => Ok(false),
            Status::Solved => {
                model.restore_far_bounds(|row, bound| best.activity[row] / bound > 1.0)
            }
            Status::DualInfeasible => {
                let (ad, d) = spare.split_at_mut(model.general());
                d.copy_from_slice(&certifier.ray);
                model.system.a().multiply(d, ad);
                model.restore_far_bounds(|row, bound| spare[row] * bound > 0.0)
            }
            _ => model.restore_far_bounds(|_, _| verdict == Status::NumericalFailure),
        }
    }

    fn load(&mut self, start: &WarmStart) -> Result<()> {
        let (model, point) = (&self.model, &mut self.best);
        point.y.fill(0.0);
        if let Some(y) = &start.y {
            model.rows.fold_multipliers(y, &mut point.y);
            let factor = model.system.cost.factor;
            point.y.iter_mut().zip(&model.units).for_each(|(y, unit)| *y *= factor * unit);
        }
        let (ax, x) = point.activity.split_at_mut(model.general());
        let given = start.x.iter().zip(&model.inverse_units[model.general()..]);
        x.iter_mut().zip(given).for_each(|(x, (given, inverse))| *x = given * inverse);
        model.system.a().multiply(x, ax);
        Ok(())
    }

    fn start(
        &mut self,
        from: Memory,
        driver: &mut Driver,
        settings: &Settings,
    ) -> Result<Measures> {
        self.begin(from != Memory::Nothing);
        if !self.model.system.is_direct() {
            self.start_linearized(from, settings);
            driver.restart(|_, _| ());
            return Ok(Measures::UNKNOWN);
        }
        if from == Memory::Driver && !self.penalty_is_outdated(settings) {
            driver.restart(|_, _| ());
            return Ok(Measures::UNKNOWN);
        }
        if from == Memory::Nothing {
            self.best.activity.fill(0.0);
            self.best.y.fill(0.0);
        }
        let (model, point) = (&self.model, &mut self.point);
        point.copy_from(&self.best);
        if from != Memory::Nothing {
            // One projection makes the point consistent: a multiplier survives only on a bound.
            for (row, (value, y)) in point.activity.iter_mut().zip(&mut point.y).enumerate() {
                let pushed = *value + *y;
                *value = clip(pushed, model.lower[row], model.upper[row]);
                *y = pushed - *value;
            }
        }
        let guess = std::mem::take(&mut self.point.y);
        driver
            .reset_penalty(|rho| self.initial_penalty(settings, self.warm.then_some(&guess), rho));
        driver.restart(|b, y| {
            b.copy_from_slice(&self.point.activity);
            y.copy_from_slice(&guess);
        });
        self.point.y = guess;
        Ok(Measures::UNKNOWN)
    }
}

impl Program for Data<'_> {
    type Kernel = QpSplitting;

    fn outline(&self) -> Outline {
        let (rows, maximize) = (self.problem.rows(), self.problem.maximize);
        Outline { rows, variables: self.q.len(), has_bounds: self.bounds.on_variables, maximize }
    }

    fn prepare(&self, run: &mut Run<'_>) -> std::result::Result<QpSplitting, Halt> {
        prepare(self, run).map(QpSplitting::new)
    }

    fn write_point(&self, qp: &mut QpSplitting, out: &mut Solution) -> Result<()> {
        let (model, point, rows) = (&qp.model, &qp.best, out.y.len());
        let values = point.activity.iter().zip(&model.units).map(|(value, unit)| value * unit);
        out.x
            .iter_mut()
            .zip(values.clone().skip(model.general()))
            .for_each(|(x, value)| *x = value);
        // Unscaling rounds, and could leave `x` a last digit outside its bounds.
        clip_each(&mut out.x, &self.bounds.lower[rows..], &self.bounds.upper[rows..]);
        model.rows.activities(values, &out.x, self.bounds, &mut out.z);
        model.user_multipliers(point.y.iter().copied(), &mut out.y, &mut out.y_bounds);
        Ok(())
    }

    fn write_certificate(
        &self,
        qp: &mut QpSplitting,
        status: Status,
        out: &mut Solution,
    ) -> Result<()> {
        let (model, certifier, proof) = (&qp.model, &qp.certifier, &mut out.certificate);
        if status == Status::DualInfeasible {
            let ray = certifier.ray.iter().zip(&model.units[model.general()..]);
            proof.iter_mut().zip(ray).for_each(|(out, (d, unit))| *out = d * unit);
        } else if let Some(conflict) = model.conflict {
            for (at, y) in conflict {
                proof.get_mut(at).into_iter().for_each(|entry| *entry += y);
            }
        } else {
            // Rows with one entry have become bounds, and need their share of the proof back.
            let image = &mut qp.point.gradient;
            model.system.a().multiply_transposed(&certifier.multipliers, image);
            let on_bounds = image.iter().zip(model.general()..).map(|(image, row)| {
                model.press(row, -image, model.sizes.largest, &mut Sum::default())
            });
            model.user_multipliers(
                certifier.multipliers.iter().copied().chain(on_bounds),
                proof,
                &mut [],
            );
        }
        Ok(())
    }

    fn describe(&self, qp: &QpSplitting, settings: &Settings, out: &mut Solution) {
        // Room for the longest description, so that a re-solve never allocates for one.
        const ROOM: usize = 256;
        let (system, text) = (&qp.model.system, &mut out.splitting);
        text.reserve(ROOM);
        text.push_str("The objective is split from the bounds on z = (Ax, x). ");
        text.extend(system.describe_x_step());
        text.push_str(", the z-step clips to the bounds, and ");
        text.push_str(match (settings.adapts(), system.is_direct()) {
            (false, _) => "rho is fixed.",
            (true, false) => "rho moves at each restart.",
            (true, true) => "each row adapts its own rho.",
        });
        [out.evidence.before_scaling, out.evidence.after_scaling] = qp.model.magnitudes;
        out.names.clone_from(&self.problem.names);
    }
}
