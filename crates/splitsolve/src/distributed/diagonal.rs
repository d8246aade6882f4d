//! Consensus and sharing under a diagonal penalty, for any functions.
//!
//! The constraint is `x_i = z_i` for each block. Consensus makes every `z_i` the same point, and
//! sharing charges `g` for their sum. The x-step is one round of the blocks' proxes.

use splitsolve_core::penalty::balancing_factor;
use splitsolve_core::{
    Driver, Goal, Halt, Measures, Penalty, Run, Splitting, State, Status, Tuning, Veto,
};

use super::agent::{REFUTATIONS, Step};
use super::session::{Point, Session};
use super::team::raise_together;
use super::verdict::{Levels, Totals};
use super::{Coupling, Numbers, polish};

/// A prox is solved this much more exactly than ADMM's own error, as acceleration needs.
const INNER_SHARE: f64 = 0.01;

/// The error that the first prox assumes.
const FIRST_ERROR: f64 = 1e-2;

/// Without convexity only a penalty that is large enough ends the cycling. So it doubles whenever
/// this share of the primal residual is left, unless that is below this share of the dual one.
const STALLED: f64 = 0.9;
const MINOR: f64 = 0.1;

/// Past steps that the acceleration keeps. Rounds cost more than the vectors do.
const MEMORY: usize = 12;

/// The penalty stays within this factor of the data's curvature, far from overflow.
const LEVEL_RANGE: f64 = 1e18;

/// The steps, and the point that they last reached.
struct Diagonal<'s, 'a> {
    session: &'s mut Session<'a>,
    /// The penalty is `level` times `base`, whose typical entry is 1.
    base: &'s [f64],
    level: f64,
    rho: Vec<f64>,
    penalty_is_sent: bool,
    /// For each entry of the shared vector, the step of `g`'s prox.
    steps: Vec<f64>,
    sums: Vec<f64>,
    z: Vec<f64>,
    /// The blocks' own variables, and the sum of their values.
    x: Vec<Numbers>,
    value: f64,
    /// How many of them, and of `g`, have no prox, for each of the [`REFUTATIONS`].
    refuted: [f64; 2],
    inner_tol: f64,
    totals: Totals,
    first_worth: Option<f64>,
    /// See [`Totals::unbalanced`].
    trusted: Option<(f64, f64)>,
    /// The primal error when the penalty was last looked at.
    last_primal: f64,
    suspected: Option<Status>,
}

/// Runs ADMM from `start`, with the penalty at `level` times `base`.
pub(super) fn solve(
    session: &mut Session<'_>,
    start: Option<Point>,
    base: &[f64],
    level: f64,
    run: &mut Run<'_>,
) -> crate::Result<Status> {
    let (size, rho) = (session.layout.size(), base.iter().map(|base| level * base).collect());
    let mut driver = Driver::new(base.len(), Penalty::PerRow(rho));
    start.inspect(|start| restart(&mut driver, start));
    let mut handover = polish::handover(session, run);
    let mut steps = Diagonal {
        session,
        base,
        level,
        rho: Vec::new(),
        penalty_is_sent: false,
        steps: vec![0.0; size],
        sums: vec![0.0; 2 * size],
        z: vec![0.0; size],
        x: Vec::new(),
        value: 0.0,
        refuted: [0.0; 2],
        inner_tol: INNER_SHARE * FIRST_ERROR,
        totals: Totals::default(),
        first_worth: None,
        trusted: None,
        last_primal: f64::INFINITY,
        suspected: None,
    };
    loop {
        if let Some(status) = driver.advance(&mut steps, run, Goal::of(run))? {
            // A proof is read off the last point, and the textbook returns it too.
            let last = status.is_infeasible() || (run.settings.textbook && run.iterations > 0);
            if last {
                steps.keep_best(driver.state());
            }
            steps.session.measures = if last { *driver.latest() } else { *driver.best() };
            return Ok(status);
        }
        if steps.session.checkpoint_is_due() {
            let point = steps.point(driver.state());
            steps.session.save(&point, run)?;
        }
        let (rounds, error) =
            (steps.session.earlier + run.iterations as f64, driver.best().error());
        if handover.take_if(|handover| handover.is_due(rounds, error, run.settings.tol)).is_some() {
            match run.timed(|p| &mut p.polish, |run| polish::solve(steps.session, level, run))? {
                Some((Status::Solved, point)) => {
                    restart(&mut driver, &point);
                    steps.inner_tol = INNER_SHARE * run.settings.tol;
                }
                Some((proof, point)) => {
                    steps.session.best = Some(point);
                    return Ok(proof);
                }
                None => {}
            }
        }
    }
}

fn restart(driver: &mut Driver, start: &Point) {
    driver.restart(|b, y| {
        b.copy_from_slice(&start.b);
        y.copy_from_slice(&start.y);
    });
}

impl Diagonal<'_, '_> {
    fn point(&self, state: &State) -> Point {
        let y = (0..state.b.len()).map(|row| state.multiplier(row)).collect();
        let (z, x, b) = (self.z.clone(), self.x.clone(), state.b.clone());
        Point { z, x, b, y, price: self.sums[..self.z.len()].to_vec(), level: self.level }
    }

    fn levels(&self) -> Levels {
        Levels { penalty: self.level, curvature: self.session.curvature }
    }
}

impl Splitting for Diagonal<'_, '_> {
    fn tuning(&self) -> Tuning {
        let accelerate = self.session.is_convex;
        Tuning { relaxation: 1.0, accelerate, memory: MEMORY, check_every: 1, ..Tuning::default() }
    }

    fn set_penalty(&mut self, rho: &Penalty, _: &mut Run<'_>) -> Result<(), Halt> {
        (self.rho, self.penalty_is_sent) = (rho.values().to_vec(), false);
        Ok(())
    }

    fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        let Session { team, layout, .. } = &mut *self.session;
        let (mut given, mut step) = (layout.deal(target), Step::Prox(self.inner_tol));
        if !self.penalty_is_sent {
            given
                .iter_mut()
                .zip(&layout.spans)
                .for_each(|(own, s)| own.extend(&self.rho[s.clone()]));
            step = Step::PenalizedProx(self.inner_tol);
        }
        let round = team.ask(&step, &given, run);
        let round = raise_together(run, round)?;
        layout.join(round.owns(), a);
        let sum = |index: usize| round.sums.get(index).copied().unwrap_or(0.0);
        (self.value, self.refuted) = (sum(0), [sum(1), sum(2)]);
        if layout.coupling == Coupling::Sharing {
            let widths = layout.widths().skip(layout.local.start);
            let point = |(own, width): (&[f64], usize)| {
                let (x, is_ray) = (&own[own.len() - 1 - width..][..width], own[own.len() - 1]);
                if sum(2) > is_ray { vec![0.0; width].into() } else { x.into() }
            };
            self.x = round.owns().zip(widths).map(point).collect();
        }
        Ok(())
    }

    fn z_step(&mut self, v: &[f64], b: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        let (Session { layout, prox_of_g, .. }, rho) = (&mut *self.session, &self.rho);
        let size = self.z.len();
        let agrees = layout.coupling == Coupling::Consensus;
        let (pulls, weights) = self.sums.split_at_mut(size);
        layout.collect(|row| if agrees { rho[row] * v[row] } else { v[row] }, pulls);
        if std::mem::replace(&mut self.penalty_is_sent, true) {
            run.sum(pulls)?;
        } else {
            layout.collect(|row| if agrees { rho[row] } else { 1.0 / rho[row] }, weights);
            run.sum(&mut self.sums)?;
            let steps = self.sums[size..].iter().map(|&sum| if agrees { 1.0 / sum } else { sum });
            self.steps = steps.collect();
            prox_of_g.set_steps(self.steps.iter().copied());
        }
        let pulls = &mut self.sums[..size];
        if agrees {
            pulls.iter_mut().zip(&self.steps).for_each(|(pull, step)| *pull *= step);
        }
        let outcome = super::serially(|| prox_of_g.apply(pulls, &mut self.z, self.inner_tol, run));
        self.refuted[0] += f64::from(raise_together(run, outcome)?.is_some());
        // What `g` pushes back with. In a sharing problem these are the prices.
        (0..size).for_each(|j| pulls[j] = (pulls[j] - self.z[j]) / self.steps[j]);
        for (row, &j) in layout.entries.iter().enumerate() {
            b[row] = if agrees { self.z[j] } else { v[row] - pulls[j] / rho[row] };
        }
        Ok(())
    }

    fn measure(&mut self, state: &State, run: &mut Run<'_>) -> Result<Measures, Halt> {
        let of_g = raise_together(run, self.session.prox_of_g.value(&self.z))?;
        self.totals = Totals::new(state, self.value, &mut self.refuted, of_g, run)?;
        let first_worth = *self.first_worth.get_or_insert(self.totals.worth());
        let mut measures = self.totals.measures(self.levels(), first_worth, run.settings.tol);
        let unbalanced =
            self.totals.unbalanced(self.levels(), &mut self.trusted, first_worth, run.settings.tol);
        measures.entrywise = measures.entrywise.max(self.inner_tol).max(unbalanced);
        if self.refuted != [0.0; 2] {
            measures.veto = Some(Veto::OutsideDomain);
        }
        let error = measures.error().min(self.inner_tol / INNER_SHARE).max(run.settings.tol);
        self.inner_tol = INNER_SHARE * error;
        Ok(measures)
    }

    fn solution(&mut self) -> &[f64] {
        &self.z
    }

    fn certify(&mut self, _: &State, run: &mut Run<'_>) -> Result<Option<Status>, Halt> {
        if let Some(index) = self.refuted.iter().position(|&count| count > 0.0) {
            return Ok(Some(REFUTATIONS[index]));
        }
        let verdict = self.totals.infeasibility(self.levels(), run.settings.tol);
        let repeated = std::mem::replace(&mut self.suspected, verdict) == verdict;
        Ok(verdict.filter(|_| repeated && self.session.is_convex))
    }

    fn keep_best(&mut self, state: &State) {
        self.session.best = Some(self.point(state));
    }

    fn propose_penalty(&mut self, _: &State, measures: &Measures, rho: &mut Penalty) -> bool {
        let primal = measures.primal.relative();
        let stalls = primal > STALLED * std::mem::replace(&mut self.last_primal, primal);
        let factor = match self.session.is_convex {
            true => balancing_factor(measures.imbalance, self.tuning().balance_threshold),
            false => (stalls && measures.imbalance > MINOR).then_some(2.0),
        };
        let Some(factor) = factor else { return false };
        let (old, natural) = (self.level, self.session.natural_level());
        self.level =
            (old * factor).clamp(old.min(natural / LEVEL_RANGE), old.max(natural * LEVEL_RANGE));
        rho.values_mut().iter_mut().zip(self.base).for_each(|(rho, base)| *rho = self.level * base);
        self.level != old
    }

    fn typical_penalty(&self, _: &Penalty) -> f64 {
        self.level
    }
}
