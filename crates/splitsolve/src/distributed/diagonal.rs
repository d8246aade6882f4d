//! Consensus and sharing under a diagonal penalty, for any functions.
//!
//! The constraint is `x_i = z_i` for each block. Consensus makes every `z_i` the same point, and
//! sharing charges `g` for their sum. The x-step is one round of the blocks' proxes.

use splitsolve_core::{
    Driver, Goal, Halt, Measures, Penalty, Rate, Run, Splitting, State, Status, Tuning, Veto,
    solve_staged,
};
use splitsolve_linalg::vector::axpy;

use super::agent::{REFUTATIONS, Step};
use super::penalty::{Displacement, level_factor};
use super::polish::Polish;
use super::session::{Point, Session};
use super::share::{Rays, Source};
use super::team::raise_together;
use super::verdict::{self, Candidate, Screen};
use super::{Coupling, Numbers, matrix, proof};

/// A prox is solved this much more exactly than ADMM's own error, as acceleration needs.
const INNER_SHARE: f64 = 0.01;

/// It is never asked for more than this, which rounding allows.
const FINEST: f64 = 1e-12;

/// The error that the first prox assumes.
const FIRST_ERROR: f64 = 1e-2;

/// Without convexity only a penalty that is large enough ends the cycling. So it doubles whenever
/// this share of the primal residual is left, unless that is below this share of the dual one.
const STALLED: f64 = 0.9;
const MINOR: f64 = 0.1;

/// Past steps that the acceleration keeps. Rounds cost more than the vectors do, and up to the
/// next constant's rows it keeps twice as many.
const MEMORY: usize = 12;
const FEW_ROWS: f64 = 1e3;

/// Iterations between two adaptations of the level, and of the entries' own penalties. The intervals
/// grow by one part in the last constant, so that ADMM ever longer has the fixed penalty of its proof.
const LEVEL_INTERVAL: usize = 10;
const ENTRY_INTERVAL: usize = 50;
const INTERVAL_GROWTH: usize = 50;

/// The entries keep their penalties unless an interval leaves more than this share of the error.
const SLOW: f64 = 0.1;

/// The penalty stays within this factor of the data's curvature, far from overflow.
const LEVEL_RANGE: f64 = 1e18;

/// Certificates are sought from this iteration on, when the error has failed to halve and one
/// residual is this many times the other.
const FIRST_PROBE: usize = 20;
const LOPSIDED: f64 = 100.0;

/// The matrix penalty gets its turn between these multiples of what it costs.
const EARLIEST_TURN: f64 = 0.6;
const LATEST_TURN: f64 = 3.0;

/// Follows a run for the signs of a ray.
#[derive(Default)]
struct RaySearch {
    next_probe: usize,
    /// The error and the whole variable at the last probe.
    error: f64,
    x: Vec<f64>,
    rays: Rays,
    proof: Option<Point>,
}

/// The steps, and the point that they last reached.
pub(super) struct Diagonal<'s, 'a> {
    pub session: &'s mut Session<'a>,
    /// The penalty of a row is `level` times its `base`, which is typically 1, and its entry's multiple.
    base: &'s [f64],
    multiples: Vec<f64>,
    level: f64,
    rho: Vec<f64>,
    penalty_has_moved: bool,
    penalty_is_sent: bool,
    /// For the level and for the entries, the current interval and the iteration that ends it.
    intervals: [(Displacement, usize); 2],
    /// For each entry of the shared vector, the step of `g`'s prox.
    steps: Vec<f64>,
    sums: Vec<f64>,
    pub z: Vec<f64>,
    /// The blocks' own variables, and the sum of their values.
    x: Vec<Numbers>,
    value: f64,
    /// How many of them, and of `g`, have no prox, for each of the [`REFUTATIONS`].
    refuted: [f64; 2],
    inner_tol: f64,
    /// The norms of the multiplier and the point under the penalty, and ADMM's own residuals.
    sizes: (f64, f64),
    residuals: Measures,
    pub screen: Screen,
    search: RaySearch,
    /// The least error of the residuals in the entries' interval, and in the one before.
    least_error: f64,
    interval_error: f64,
    /// The primal error when the penalty was last looked at.
    last_primal: f64,
}

/// Runs ADMM from `start`, with the penalty at `level` times `base`. If it is slow and
/// `tries_matrix`, the [`matrix`] penalty gets a turn.
pub(super) fn solve(
    session: &mut Session<'_>,
    start: Option<Point>,
    base: &[f64],
    level: f64,
    tries_matrix: bool,
    run: &mut Run<'_>,
) -> crate::Result<Status> {
    let (size, rho) = (session.layout.size(), base.iter().map(|base| level * base).collect());
    let mut driver = Driver::new(base.len(), Penalty::PerRow(rho));
    if let Some(start) = start {
        driver.restart(|b, y| {
            b.copy_from_slice(&start.b);
            y.copy_from_slice(&start.y);
        });
    }
    let screen = Screen::new(session.is_convex);
    let mut steps = Diagonal {
        session,
        base,
        multiples: vec![1.0; size],
        level,
        rho: Vec::new(),
        penalty_has_moved: false,
        penalty_is_sent: false,
        intervals: Default::default(),
        steps: vec![0.0; size],
        sums: vec![0.0; 2 * size],
        z: vec![0.0; size],
        x: Vec::new(),
        value: 0.0,
        refuted: [0.0; 2],
        inner_tol: INNER_SHARE * FIRST_ERROR,
        sizes: (0.0, 0.0),
        residuals: Measures::UNKNOWN,
        screen,
        search: RaySearch { next_probe: FIRST_PROBE, ..RaySearch::default() },
        least_error: f64::INFINITY,
        interval_error: f64::INFINITY,
        last_primal: f64::INFINITY,
    };
    let status = match tries_matrix {
        true => steps
            .run_then_try_matrix(&mut driver, run)
            .or_else(|halt| halt.into_status().map(Some))?,
        false => None,
    };
    let status = match status {
        Some(status) => status,
        None => solve_staged(&mut driver, &mut steps, &mut Polish::default(), run, Goal::of(run))?,
    };
    steps.session.best = steps.search.proof.or(steps.session.best.take());
    Ok(status)
}

impl Diagonal<'_, '_> {
    /// Iterates until a matrix penalty promises to be cheaper, and runs that. `None` if it fails.
    fn run_then_try_matrix(
        &mut self,
        driver: &mut Driver,
        run: &mut Run<'_>,
    ) -> Result<Option<Status>, Halt> {
        let (mut rate, cost) = (Rate::default(), matrix::cost(self.session));
        loop {
            match driver.advance(self, run, Goal::of(run))? {
                Some(Status::NumericalFailure) => break,
                Some(status) => return Ok(Some(status)),
                None => rate.note(run.iterations, driver.latest().error()),
            }
            let (spent, left) = (run.iterations as f64, rate.iterations_to(run.settings.tol));
            if spent >= LATEST_TURN * cost || (spent >= EARLIEST_TURN * cost && left > cost) {
                break;
            }
        }
        // The best point may be the other run's from here on.
        self.screen = Screen::new(true);
        matrix::solve(self.session, None, run)
    }

    fn point(&self, state: &State) -> Point {
        let y = (0..state.b.len()).map(|row| state.multiplier(row)).collect();
        let (z, x, b) = (self.z.clone(), self.x.clone(), state.b.clone());
        Point { z, x, b, y, price: self.sums[..self.z.len()].to_vec(), level: self.level }
    }

    /// Takes ADMM's own residuals, which say when to test, and returns the level's displacement if its
    /// interval has ended. One exchange carries both.
    fn measure_residuals(&mut self, state: &State, run: &mut Run<'_>) -> Result<[f64; 2], Halt> {
        let of_g = raise_together(run, self.session.prox_of_g.value(&self.z))?;
        let (mut sums, (displacement, end)) = ([0.0; 11], &self.intervals[0]);
        let [of_b, of_y] =
            if run.iterations >= *end { displacement.squares(state) } else { [0.0; 2] };
        sums[6..].copy_from_slice(&[self.value, self.refuted[0], self.refuted[1], of_b, of_y]);
        for (row, &rho) in state.rho.values().iter().enumerate() {
            let (a, b, y) = (state.a[row], state.b[row], state.multiplier(row));
            let (primal, dual) = ((a - b).powi(2), (y - state.x_step_multiplier(row)).powi(2));
            let point = (a * a).max(b * b);
            let squares = [primal, dual, rho * primal, dual / rho, rho * point, y * y / rho];
            sums.iter_mut().zip(squares).for_each(|(sum, square)| *sum += square);
        }
        run.sum(&mut sums)?;
        let [squares @ .., value, empty, unbounded, of_b, of_y] = sums;
        (self.sizes, self.refuted) = ((squares[5].sqrt(), squares[4].sqrt()), [empty, unbounded]);
        self.session.magnitude = value.abs() + of_g.abs();
        self.residuals = verdict::residuals(value + of_g, squares);
        Ok([of_b, of_y])
    }

    /// Moves the penalties whose interval has ended, given the level's `displacement`.
    fn adapt(
        &mut self,
        state: &State,
        displacement: [f64; 2],
        run: &mut Run<'_>,
    ) -> Result<(), Halt> {
        let (now, session, [of_level, of_entries]) =
            (run.iterations, &self.session, &mut self.intervals);
        let interval =
            |least: usize| now + least + now * least / (LEVEL_INTERVAL * INTERVAL_GROWTH);
        self.least_error = self.least_error.min(self.residuals.error());
        if now >= of_entries.1
            && session.takes_entry_steps
            && session.is_convex
            && run.settings.scales()
        {
            let before = std::mem::replace(&mut self.interval_error, self.least_error);
            if of_entries.1 > 0 && self.least_error > SLOW * before {
                self.penalty_has_moved |=
                    of_entries.0.adapt_entries(state, &session.layout, &mut self.multiples, run)?;
            }
            self.least_error = f64::INFINITY;
            of_entries.0.restart(state);
            of_entries.1 = interval(ENTRY_INTERVAL);
        }
        if now < of_level.1 {
            return Ok(());
        }
        of_level.0.restart(state);
        of_level.1 = interval(LEVEL_INTERVAL);
        let primal = self.residuals.primal.relative();
        let stalls = primal > STALLED * std::mem::replace(&mut self.last_primal, primal);
        let factor = match self.session.is_convex {
            true => level_factor(displacement),
            false => (stalls && self.residuals.imbalance > MINOR).then_some(2.0),
        };
        let (old, natural) = (self.level, self.session.natural_level());
        let (least, most) = (old.min(natural / LEVEL_RANGE), old.max(natural * LEVEL_RANGE));
        self.level = (old * factor.unwrap_or(1.0)).clamp(least, most);
        self.penalty_has_moved |= self.level != old;
        Ok(())
    }

    /// The point to return. In a sharing problem, it is the blocks' own variables and their sum.
    fn candidate(&mut self, state: &State, run: &mut Run<'_>) -> Result<Candidate<'static>, Halt> {
        let (layout, mut x, mut z) = (&self.session.layout, self.z.clone(), self.z.clone());
        if layout.coupling == Coupling::Sharing {
            x = vec![0.0; layout.unknowns() + z.len()];
            for (own, variables) in self.x.iter().zip(&layout.variables) {
                variables.iter().zip(&**own).for_each(|(&j, entry)| x[j] = *entry);
            }
            layout.collect(|row| state.a[row], &mut x[layout.unknowns()..]);
            run.sum(&mut x)?;
            z = x.split_off(layout.unknowns());
        }
        let pairs = raise_together(run, self.session.prox_of_g.pairs())?;
        let primal = self.residuals.primal;
        Ok(Candidate { x, z, pairs, source: Source::Prox, primal, metric: None })
    }
}

impl Splitting for Diagonal<'_, '_> {
    fn tuning(&self) -> Tuning {
        let accelerate = self.session.is_convex;
        let rows = self.session.layout.counts.iter().sum::<f64>();
        let memory = if rows <= FEW_ROWS { 2 * MEMORY } else { MEMORY };
        // `adapt` keeps its own schedule, as it needs exchanges.
        let (check_every, adapt_every, max_penalty_changes) = (1, 1, usize::MAX);
        Tuning {
            relaxation: 1.0,
            accelerate,
            memory,
            check_every,
            adapt_every,
            max_penalty_changes,
            ..Tuning::default()
        }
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
        let (totals, weights) = self.sums.split_at_mut(size);
        layout.collect(|row| if agrees { rho[row] * v[row] } else { v[row] }, totals);
        if std::mem::replace(&mut self.penalty_is_sent, true) {
            run.sum(totals)?;
        } else {
            layout.collect(|row| if agrees { rho[row] } else { 1.0 / rho[row] }, weights);
            run.sum(&mut self.sums)?;
            let steps = self.sums[size..].iter().map(|&sum| if agrees { 1.0 / sum } else { sum });
            self.steps = steps.collect();
            prox_of_g.set_steps(self.steps.iter().copied());
        }
        let totals = &mut self.sums[..size];
        if agrees {
            totals.iter_mut().zip(&self.steps).for_each(|(total, step)| *total *= step);
        }
        let outcome = super::serially(|| prox_of_g.apply(totals, &mut self.z, self.inner_tol, run));
        self.refuted[0] += f64::from(raise_together(run, outcome)?.is_some());
        // The subgradient of `g`. In a sharing problem these are the prices.
        (0..size).for_each(|j| totals[j] = (totals[j] - self.z[j]) / self.steps[j]);
        for (row, &j) in layout.entries.iter().enumerate() {
            b[row] = if agrees { self.z[j] } else { v[row] - totals[j] / rho[row] };
        }
        Ok(())
    }

    fn measure(&mut self, state: &State, run: &mut Run<'_>) -> Result<Measures, Halt> {
        let displacement = self.measure_residuals(state, run)?;
        let residuals = self.residuals;
        if self.refuted != [0.0; 2] {
            return Ok(Measures { veto: Some(Veto::OutsideDomain), ..residuals });
        }
        if self.session.checkpoint_is_due() {
            let point = self.point(state);
            self.session.save(&point, run)?;
        }
        let mut passed = None;
        let measures = match self.screen.estimate(&residuals, run) {
            Some(estimate) => estimate,
            None => {
                let candidate = self.candidate(state, run)?;
                let (found, point) = verdict::test(self.session, &candidate, run)?;
                let agrees = self.session.layout.coupling == Coupling::Consensus;
                passed = (agrees && found.passes(run.settings.tol)).then_some(point.y);
                self.screen.note(&residuals, found, run)
            }
        };
        // The driver would go on trusting an estimate that a test has since refuted.
        if self.screen.is_best(&measures, run) && !measures.is_broken() {
            let point = self.point(state);
            self.session.best = Some(Point { y: passed.unwrap_or(point.y), ..point });
            self.session.measures = measures;
        }
        if run.settings.adapts() && !measures.passes(run.settings.tol) {
            self.adapt(state, displacement, run)?;
        }
        // ADMM converges if the errors of its steps have a finite sum, and a certificate needs that.
        let summable = (run.iterations as f64).powi(-2);
        let error = residuals.error().min(summable).max(self.screen.goal(run));
        self.inner_tol = (INNER_SHARE * error).min(self.inner_tol).max(FINEST);
        Ok(measures)
    }

    fn solution(&mut self) -> &[f64] {
        &self.z
    }

    fn certify(&mut self, state: &State, run: &mut Run<'_>) -> Result<Option<Status>, Halt> {
        if let Some(index) = self.refuted.iter().position(|&count| count > 0.0) {
            self.search.proof = Some(self.point(state));
            return Ok(Some(REFUTATIONS[index]));
        }
        if !self.session.is_convex
            || run.settings.textbook
            || run.iterations < self.search.next_probe
        {
            return Ok(None);
        }
        self.search.next_probe = run.iterations + run.iterations / 4;
        let (error, imbalance) = (self.residuals.error(), self.residuals.imbalance);
        let has_halved = error <= std::mem::replace(&mut self.search.error, error) / 2.0;
        if has_halved || (1.0 / LOPSIDED..LOPSIDED).contains(&imbalance) {
            return Ok(None);
        }
        let (candidate, sizes) = (self.candidate(state, run)?, self.sizes);
        let Self { session, search, .. } = self;
        let status;
        (status, search.proof) = if imbalance > 1.0 {
            let rays = &mut search.rays;
            (
                Status::PrimalInfeasible,
                proof::of_infeasibility(session, &candidate, rays, sizes, run)?,
            )
        } else {
            let mut ray = candidate.x.clone();
            search.x.resize(ray.len(), 0.0);
            axpy(-1.0, &std::mem::replace(&mut search.x, ray.clone()), &mut ray);
            (Status::DualInfeasible, proof::of_unboundedness(session, &candidate, &ray, run)?)
        };
        Ok(search.proof.is_some().then_some(status))
    }

    fn propose_penalty(&mut self, _: &State, _: &Measures, rho: &mut Penalty) -> bool {
        let changed = std::mem::take(&mut self.penalty_has_moved);
        if changed {
            let rows = rho.values_mut().iter_mut().zip(self.base).zip(&self.session.layout.entries);
            rows.for_each(|((rho, base), &j)| *rho = self.level * base * self.multiples[j]);
        }
        changed
    }

    fn typical_penalty(&self, _: &Penalty) -> f64 {
        self.level
    }
}
