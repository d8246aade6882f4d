//! The cone program as a splitting: `f` is the objective, and `g` keeps `b - Ax` in the cones.
//!
//! As for a QP the driver's rows are `[A; I]`, where the second part is a slight proximal term.

use std::ops::Range;

use splitsolve_core::{
    Driver, Halt, Linearized, Measures, Penalty, Run, Settings, Splitting, State, Status, Tuning,
    WarmStart, penalty,
};
use splitsolve_linalg::vector;

use super::Cone;
use super::block::{Block, Side};
use super::certificate::Cones;
use super::gauge::Gauge;
use super::interior_point::InteriorPoint;
use super::linearized::Bounds;
use super::model::Model;
use super::point::Point;
use super::projector::Projector;
use crate::program::certifier::Certifier;
use crate::program::shell::{Kernel, Memory};
use crate::program::system::System;

/// The proximal term, which only has to keep the linear system definite.
const PROXIMAL: f64 = 1e-6;

/// An equality's penalty, as a multiple of the base.
const EQUALITY_PENALTY: f64 = 1e3;

/// A cone's penalty stays within this factor of the base,
const CONE_RANGE: f64 = 1e3;
/// and moves by at most this factor at a time.
const CONE_STEP: f64 = 10.0;

/// The base stays within this factor of 1, the size that the scaling gives to both sides.
const BASE_RANGE: f64 = 1e6;

/// How far the base follows the cones' own stiffness, against the balance of the residuals.
const STIFFNESS_WEIGHT: f64 = 0.75;

/// A new factorisation needs some penalty to change by this factor.
const WORTH_FACTORIZING: f64 = 2.0;

/// Iterations between changes of the penalty: this many, plus this fraction of those so far,
/// since each change empties the acceleration's memory.
const FIRST_PERIOD: usize = 10;
const PERIOD_GROWTH: f64 = 0.3;

/// Iterations between checks, and the same where a projection costs over three of them.
const CHECK_PERIOD: usize = 5;
const CHEAP_CHECK_PERIOD: usize = 2;

/// The scaled problem and everything that iterating on it needs.
#[derive(Debug)]
pub(crate) struct ConeSplitting {
    pub(super) model: Model,
    /// The point last measured, and the best so far.
    pub(super) point: Point,
    pub(super) best: Point,
    pub(super) gauge: Gauge,
    pub(super) certifier: Certifier,
    pub(super) projector: Projector,
    pub(super) bounds: Bounds,
    /// The iteration at which products last looked for a flat direction.
    pub(super) searched_at: usize,
    /// Checks since the solve began.
    checks: usize,
    /// Rows that share one penalty: a curved cone's, or a single inequality.
    groups: Vec<Range<usize>>,
    /// The penalty that those of the groups are multiples of.
    base: f64,
    /// The setting `rho` that the penalties started from, once there are any.
    started_with: Option<Option<f64>>,
    /// The slack at the last search for a proof.
    last_slack: Vec<f64>,
    user_x: Vec<f64>,
}

impl ConeSplitting {
    pub(super) fn new(model: Model) -> Self {
        Self {
            point: Point::zeros(&model),
            best: Point::zeros(&model),
            gauge: Gauge::new(&model),
            certifier: Certifier::new(&model.system),
            projector: Projector::new(model.blocks(), model.system.ranks.is_split()),
            searched_at: 0,
            checks: 0,
            bounds: Bounds::default(),
            groups: Vec::new(),
            base: 1.0,
            started_with: None,
            last_slack: vec![0.0; model.b.len()],
            user_x: vec![0.0; model.lifting.user_variables],
            model,
        }
    }

    /// Writes the penalties to start from.
    fn initial_penalty(&mut self, settings: &Settings, rho: &mut [f64]) {
        self.groups.clear();
        for Block { cone, rows, .. } in self.model.blocks() {
            match cone {
                Cone::Zero(_) => {}
                Cone::Nonnegative(_) => self.groups.extend(rows.clone().map(|row| row..row + 1)),
                _ => self.groups.push(rows.clone()),
            }
        }
        self.base = settings.rho.unwrap_or(1.0);
        let (rows, proximal) = rho.split_at_mut(self.model.b.len());
        if settings.textbook {
            rows.fill(self.base);
            return proximal.fill(self.base * PROXIMAL * PROXIMAL);
        }
        rows.fill(self.base * EQUALITY_PENALTY);
        self.groups.iter().for_each(|group| rows[group.clone()].fill(self.base));
        proximal.fill(self.base * PROXIMAL);
    }

    /// Has the driver go on from the best point.
    pub(super) fn restart(&mut self, driver: &mut Driver) {
        let Self { model, best, certifier, .. } = self;
        certifier.reset();
        driver.restart(|target, y| {
            let (activities, x) = target.split_at_mut(best.s.len());
            activities.iter_mut().zip(&model.b).zip(&best.s).for_each(|((out, b), s)| *out = b - s);
            x.copy_from_slice(&best.x);
            y.fill(0.0);
            y[..best.y.len()].copy_from_slice(&best.y);
        });
    }

    /// Takes the driver's point, and its products.
    fn read(&mut self, state: &State) {
        let (b, Point { x, s, y }) = (&self.model.b, &mut self.point);
        x.copy_from_slice(&state.a[b.len()..]);
        // Written so, the multiplier is exactly zero where the projection moved nothing.
        for (row, y) in y.iter_mut().enumerate() {
            *y = self.model.system.rho[row] * (s[row] - (b[row] - state.v[row]));
        }
        self.gauge.multiply(&self.model, &self.point);
    }

    /// Looks for a proof of infeasibility or of unboundedness at the point last measured.
    pub(super) fn search_for_proof(&mut self) -> Result<Option<Status>, Halt> {
        let Self { model, point, best, projector, certifier, last_slack, .. } = self;
        let mut cones = Cones::new(model, projector, [point, best], last_slack);
        let found = certifier.examine(&mut cones, (&point.x, &point.y), None);
        last_slack.copy_from_slice(&point.s);
        found
    }

    /// Ends the run if a variable whose cost the point's multipliers do not balance is a ray.
    pub(super) fn try_columns_as_rays(&mut self) -> Result<(), Halt> {
        let Self { model, point, best, projector, certifier, last_slack, .. } = self;
        let Some(ray) = Cones::new(model, projector, [point, best], last_slack).column_ray()?
        else {
            return Ok(());
        };
        certifier.ray = ray;
        Err(Halt::Stop(Status::DualInfeasible))
    }

    /// The work of one iteration, in the units of `KktCost`.
    pub(super) fn iteration_work(&self) -> f64 {
        // The driver's updates and the acceleration pass over each row about this many times.
        const PASSES: f64 = 15.0;
        self.model.system.work.solve
            + self.projector.work
            + PASSES * self.model.system.rho.len() as f64
    }

    /// `|y| / |s|` on a group: the curvature of the cone's boundary as the multiplier weighs it,
    /// and so the penalty that suits. It is zero inside the cone, and infinite at its tip.
    fn stiffness(&self, group: &Range<usize>) -> f64 {
        let [y, s] = [&self.point.y, &self.point.s].map(|part| vector::norm2(&part[group.clone()]));
        y / s
    }

    /// The geometric mean of the stiffness over the cones that touch their boundary.
    fn usual_stiffness(&self) -> Option<f64> {
        let (mut logs, mut count) = (0.0, 0.0);
        for group in self.groups.iter().filter(|group| group.len() > 1) {
            let stiffness = self.stiffness(group);
            if stiffness.is_normal() {
                let weight = group.len() as f64;
                (logs, count) = (logs + weight * stiffness.ln(), count + weight);
            }
        }
        (count > 0.0).then(|| (logs / count).exp())
    }
}

/// One step of a penalty from `old` towards `wanted`.
fn toward(old: f64, wanted: f64) -> f64 {
    wanted.clamp(old / CONE_STEP, old * CONE_STEP)
}

impl Kernel for ConeSplitting {
    type InteriorPoint = InteriorPoint;

    fn system(&mut self) -> &mut System {
        &mut self.model.system
    }

    fn inspect(&self) -> Option<(Status, Measures)> {
        self.model.has_crossed_bounds.then_some((Status::PrimalInfeasible, Measures::UNKNOWN))
    }

    fn load(&mut self, start: &WarmStart) -> crate::Result<()> {
        let Self { model, best, projector, .. } = self;
        best.set(model, start)?;
        projector.project(model.blocks(), &mut best.s, Side::Primal)?;
        projector.project(model.blocks(), &mut best.y, Side::Dual)
    }

    /// A warm start keeps the penalties and the factorisation.
    fn start(
        &mut self,
        from: Memory,
        driver: &mut Driver,
        settings: &Settings,
    ) -> crate::Result<Measures> {
        let mut measures = Measures::UNKNOWN;
        if from != Memory::Nothing {
            measures = self.gauge.measure(&self.model, &mut self.best, settings.tol)?;
            self.point.assign(1.0, &self.best);
        } else {
            self.best.parts().into_iter().for_each(|part| part.fill(0.0));
        }
        (self.checks, self.searched_at) = (0, 0);
        if !self.model.system.is_direct() {
            self.start_linearized(from != Memory::Nothing, settings);
            self.certifier.reset();
            driver.restart(|_, _| ());
            return Ok(measures);
        }
        if self.started_with.replace(settings.rho) != Some(settings.rho) || from == Memory::Nothing
        {
            driver.reset_penalty(|rho| self.initial_penalty(settings, rho));
        }
        self.restart(driver);
        Ok(measures)
    }
}

impl Splitting for ConeSplitting {
    fn tuning(&self) -> Tuning {
        let cost = self.model.system.work;
        let check_work = cost.products + 5.0 * self.model.system.rho.len() as f64;
        let period =
            if self.projector.work > 3.0 * check_work { CHEAP_CHECK_PERIOD } else { CHECK_PERIOD };
        let patience = FIRST_PERIOD + (PERIOD_GROWTH * (self.checks * period) as f64) as usize;
        Tuning {
            relaxation: 1.5,
            accelerate: true,
            memory: 10,
            check_every: if self.checks == 0 { 1 } else { period },
            // The iterations since the last factorisation must also have cost as much as another.
            adapt_every: patience.max((cost.factorization / self.iteration_work()) as usize),
            ..Tuning::default()
        }
    }

    fn linearized(&mut self) -> Option<&mut dyn Linearized> {
        if self.model.system.is_direct() { None } else { Some(self) }
    }

    fn set_penalty(&mut self, rho: &Penalty, run: &mut Run<'_>) -> Result<(), Halt> {
        self.model.system.set_penalty(rho.values(), run)
    }

    fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        self.model.system.x_step(target, a, run);
        Ok(())
    }

    fn z_step(&mut self, v: &[f64], out: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        let (b, s) = (&self.model.b, &mut self.point.s);
        s.iter_mut().zip(b).zip(v).for_each(|((s, b), v)| *s = b - v);
        let stop = &mut || run.wants_to_stop();
        let projected =
            self.projector.project_until(self.model.blocks(), s, Side::Primal, None, stop);
        projected.map_err(|_| run.stopped())?;
        out.iter_mut().zip(b).zip(&*s).for_each(|((out, b), s)| *out = b - s);
        out[b.len()..].copy_from_slice(&v[b.len()..]);
        Ok(())
    }

    fn measure(&mut self, state: &State, run: &mut Run<'_>) -> Result<Measures, Halt> {
        self.checks += 1;
        if self.model.system.is_direct() {
            self.read(state);
        } else {
            self.complete_point()?;
        }
        let (Self { model, point, gauge, .. }, tol) = (&mut *self, run.settings.tol);
        let mut measures = gauge.measure_iterate(model, point, tol)?;
        if measures.passes(tol) {
            let error = if model.system.is_direct() {
                gauge.descent_error(model, point, tol, |descent, model, residual| {
                    descent.find(model, residual, |model, step| model.system.solve(step, run));
                })
            } else {
                self.descent_error_by_products(run)
            };
            measures.entrywise = measures.entrywise.max(error);
            self.try_columns_as_rays()?;
        }
        self.model.system.ranks.book(run).map(|()| measures)
    }

    fn solution(&mut self) -> &[f64] {
        self.model.user_x(&self.point.x, &mut self.user_x);
        &self.user_x
    }

    fn certify(&mut self, _: &State, run: &mut Run<'_>) -> Result<Option<Status>, Halt> {
        if !self.model.system.is_direct()
            && self.bounds.prove_crossed(&self.model, &mut self.certifier.multipliers)
        {
            return Ok(Some(Status::PrimalInfeasible));
        }
        if !self.certifier.is_due(self.checks) {
            return Ok(None);
        }
        let found = self.search_for_proof();
        self.model.system.ranks.book(run).and(found)
    }

    fn keep_best(&mut self, _: &State) {
        self.best.assign(1.0, &self.point);
    }

    fn propose_penalty(&mut self, _: &State, measures: &Measures, rho: &mut Penalty) -> bool {
        let (rho, usual) = (rho.values_mut(), self.usual_stiffness());
        let balanced =
            self.base * penalty::balancing_factor(measures.imbalance, 1.0).unwrap_or(1.0);
        let base =
            usual.map_or(balanced, |usual| balanced * (usual / balanced).powf(STIFFNESS_WEIGHT));
        let base = toward(self.base, base).clamp(1.0 / BASE_RANGE, BASE_RANGE);
        vector::scale(base / self.base, rho);
        for group in &self.groups {
            let (old, wanted) =
                (rho[group.start] / base, self.stiffness(group) / usual.unwrap_or(base));
            if !wanted.is_nan() {
                rho[group.clone()]
                    .fill(base * toward(old, wanted).clamp(1.0 / CONE_RANGE, CONE_RANGE));
            }
        }
        let moved = |(new, old): (&f64, &f64)| (new / old).max(old / new) > WORTH_FACTORIZING;
        let changed = rho.iter().zip(&self.model.system.rho).any(moved);
        if changed {
            self.base = base;
        }
        changed
    }

    fn typical_penalty(&self, _: &Penalty) -> f64 {
        self.base
    }
}
