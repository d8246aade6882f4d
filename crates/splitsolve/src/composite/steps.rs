//! A split as the driver sees it: the two steps, and the hooks around them.

use splitsolve_core::{Halt, Linearized, Measures, Penalty, Run, Splitting, State, Status, Tuning};
use splitsolve_linalg::pages;
use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::axpy;

use super::solver::Pause;
use super::split::{OwnBlock, Point, Scratch, Split};

/// Over-relaxation. From 1.6 to 1.9 the iterations differ by a few percent.
const RELAXATION: f64 = 1.8;

/// Iterations between checks: twice this once the run is under way, unless an iteration does
/// more than the next constant's work for each row, so that a check is cheap beside it.
const CHECK_EVERY: usize = 5;
const CHECK_WORK: f64 = 50.0;

/// The penalty adapts each time the run has grown by one part in this many. Adapting often damps
/// errors of many scales in turn, which on images saves more than half of the iterations.
const PATIENCE: usize = 25;
const MOST_PENALTY_CHANGES: usize = 250;

impl Splitting for Split {
    fn tuning(&self) -> Tuning {
        let rows = self.row_count();
        // A factorisation should take no more than the iterations between two of them.
        let repaid = (self.x_step.system.cost().factorization / self.work().max(1.0)) as usize;
        let patience = if self.convex { self.iterations / PATIENCE } else { 0 };
        let checks_are_cheap = self.work() > CHECK_WORK * rows as f64;
        Tuning {
            relaxation: if self.convex && rows > 0 { RELAXATION } else { 1.0 },
            accelerate: self.accelerates(),
            check_every: match self.iterations {
                done if done == 0 || rows == 0 => 1,
                done if done < 4 * CHECK_EVERY || checks_are_cheap => CHECK_EVERY,
                _ => 2 * CHECK_EVERY,
            },
            // The first call only notes where the travel starts, and a transform adapts for free.
            adapt_every: match self.iterations {
                0 | 1 if self.denoises() => 1,
                _ => patience.max(repaid).max(CHECK_EVERY),
            },
            max_penalty_changes: MOST_PENALTY_CHANGES,
            ..Tuning::default()
        }
    }

    fn linearized(&mut self) -> Option<&mut dyn Linearized> {
        if self.x_step.iteration.is_some() { Some(self) } else { None }
    }

    fn set_penalty(&mut self, _: &Penalty, run: &mut Run<'_>) -> Result<(), Halt> {
        if self.x_step.iteration.is_some() {
            return Ok(());
        }
        self.factorize(run)?;
        self.blocks.iter_mut().for_each(|block| block.set_rho(block.rho));
        if let Some(OwnBlock { block, .. }) = &mut self.own {
            block.metric = self.x_step.system.diagonal().clone();
            block.set_rho(1.0);
        }
        Ok(())
    }

    fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        if !self.x_step.is_factorized {
            self.factorize(run)?;
        }
        let Self { scratch: Scratch { total: rhs, share, rows }, point: Point { x, .. }, .. } =
            self;
        if self.blocks.is_empty() {
            rhs.copy_from_slice(&self.pull);
        }
        for (at, block) in self.blocks.iter().enumerate() {
            let mut pulled = &target[block.rows.clone()];
            let mut weight = block.rho;
            if let Diagonal::Uniform(metric) = block.metric {
                weight *= metric;
            } else {
                let weighted = &mut rows[..pulled.len()];
                weighted.copy_from_slice(pulled);
                block.metric.multiply(1.0, weighted);
                pulled = weighted;
            }
            if !block.is_direct() {
                block.operator.adjoint(pulled, share)?;
                pulled = share;
            }
            if at == 0 {
                let terms = rhs.iter_mut().zip(&self.pull).zip(pulled);
                terms.for_each(|((rhs, pull), pulled)| *rhs = pull + weight * pulled);
            } else {
                axpy(weight, pulled, rhs);
            }
        }
        match self.x_step.system.solve(rhs, x, &mut || run.wants_to_stop()) {
            Err(splitsolve_linalg::Error::Stopped) => return Err(run.stopped()),
            outcome => outcome?,
        }
        run.profile.linear_solves += 1;
        if let Some(OwnBlock { block, y }) = &mut self.own {
            y.copy_from_slice(x);
            block.prox(y, x).map_err(broken)?;
            axpy(-1.0, x, y);
            block.metric.multiply(1.0, y);
        }
        for block in &self.blocks {
            block.operator.apply(x, &mut a[block.rows.clone()])?;
        }
        self.point.stepped = true;
        Ok(())
    }

    fn z_step(&mut self, v: &[f64], b: &mut [f64], _: &mut Run<'_>) -> Result<(), Halt> {
        for block in &mut self.blocks {
            let rows = block.rows.clone();
            block.prox(&v[rows.clone()], &mut b[rows]).map_err(broken)?;
        }
        self.iterations += 1;
        Ok(())
    }

    fn measure(&mut self, state: &State, run: &mut Run<'_>) -> Result<Measures, Halt> {
        self.measure_point(self.recorded().as_deref().unwrap_or(state), run).map_err(broken)
    }

    fn solution(&mut self) -> &[f64] {
        if self.point.origin.is_empty() {
            return &self.point.answer()[..self.point.visible];
        }
        self.scratch.share = self.point.unshifted();
        &self.scratch.share[..self.point.visible]
    }

    fn certify(&mut self, state: &State, run: &mut Run<'_>) -> Result<Option<Status>, Halt> {
        let recorded = self.recorded();
        let state = recorded.as_deref().unwrap_or(state);
        if let Some(status) = self.look_for_proof(state, run.settings.tol).map_err(broken)? {
            return Ok(Some(status));
        }
        if self.reviews.may_try_sets && run.settings.polishes() && self.is_strained() {
            self.reviews.may_try_sets = false;
            return Err(self.paused(Pause::SetsAlone));
        }
        if self.trial_is_over(run)? {
            return Err(self.paused(Pause::Factorize));
        }
        if self.reviews.is_due(run) {
            self.review(state, run)?;
        }
        Ok(None)
    }

    fn keep_best(&mut self, state: &State) {
        let recorded = self.recorded();
        let state = recorded.as_deref().unwrap_or(state);
        let mut best = std::mem::take(&mut self.point.best);
        pages::reserve(&mut best.x, self.point.x.len());
        pages::reserve(&mut best.v, state.v.len());
        self.point.answer().clone_into(&mut best.x);
        best.v.clone_from(&state.v);
        best.rhos.clear();
        best.rhos.extend(self.blocks.iter().map(|block| block.rho));
        if let Some(own) = &self.own {
            best.own.0.clone_from(&self.point.x);
            best.own.1.clone_from(&own.y);
        }
        self.point.best = best;
    }

    fn propose_penalty(&mut self, state: &State, measures: &Measures, rho: &mut Penalty) -> bool {
        let changed = self.adapt_penalties(state, measures);
        self.write_penalty(rho.values_mut());
        changed
    }

    fn typical_penalty(&self, _: &Penalty) -> f64 {
        let rhos: Vec<f64> = self.blocks.iter().map(|block| block.rho).collect();
        splitsolve_core::penalty::geometric_mean(&rhos)
    }
}

/// A decomposition fails only on iterates that are no longer finite, which is a status.
pub(super) fn broken(error: crate::Error) -> Halt {
    match error {
        crate::Error::NoConvergence => Halt::Stop(Status::NumericalFailure),
        other => other.into(),
    }
}
