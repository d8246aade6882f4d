//! The QP as a splitting: `f` is the objective, and `g` keeps `z = [A; I]x` within its bounds.

use splitsolve_core::penalty::{self, RowRule};
use splitsolve_core::{
    Halt, Linearized, Measures, Penalty, Run, Settings, Splitting, State, Status, Tuning, Veto,
};
use splitsolve_linalg::Matrix;
use splitsolve_linalg::vector::{clip, clip_each, dot, larger, norm_inf, vectorized};

use super::growth::{Growth, Hold};
use super::model::Model;
use super::point::Point;
use super::working::WorkingSet;
use crate::program::certifier::Certifier;
use crate::program::descent::Descent;
use crate::program::entrywise::Entrywise;
use crate::program::stopping::OBJECTIVE_SLACK;

/// The penalty of a row with no bounds, which only has to keep the linear system definite.
const FREE_PENALTY: f64 = 1e-6;

/// The fewest iterations between checks, and between changes of the penalty.
const SHORTEST_PERIOD: usize = 5;

/// The most iterations between checks.
const LONGEST_CHECK: usize = 25;

/// After a warm start, the period and the number of checks for which the bold rule applies.
const BOLD_PERIOD: usize = 3;
const BOLD_CHECKS: usize = 10;

/// Per-row penalties leave little for over-relaxation to gain; more than this overshoots.
const RELAXATION: f64 = 1.2;

/// With a penalty per row the residuals are never even, so only a gross imbalance says anything.
const SETTLED_THRESHOLD: f64 = 30.0;

/// The most that a row's squared length lowers its first penalty.
const LONGEST_ROW: f64 = 4.0;

/// A row that a warm start shows to be active gets this multiple, and any other its inverse.
const GUESSED_PENALTY: f64 = 100.0;

/// Periods lengthen over a long run, so that rows which keep changing sides can settle.
const CHECKS_PER_LENGTHENING: usize = 20;

/// Hard LPs need hundreds of changes before their rows settle.
const MAX_PENALTY_CHANGES: usize = 1000;

/// The penalty of an equality, which is always active, and the furthest that the base may drift.
const ROW_RANGE: f64 = RowRule::STEADY.range;

/// What the bounds make of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Free,
    Equality,
    /// An inequality that has not been through an adaptation.
    Fresh,
    /// An inequality that was on a bound at the last adaptation.
    Active,
    Inactive,
}

/// The scaled problem and everything that iterating on it needs.
#[derive(Clone, Debug)]
pub(super) struct QpSplitting {
    pub(super) model: Model,
    /// The point last measured, and the best so far.
    pub(super) point: Point,
    pub(super) best: Point,
    pub(super) certifier: Certifier,
    pub(super) entrywise: Entrywise,
    pub(super) descent: Descent,
    pub(super) working: WorkingSet,
    /// Checks since the solve began.
    pub(super) checks: usize,
    /// Whether the solve began near a solution.
    pub(super) warm: bool,
    /// Whether every row is still on the side where the last adaptation found it.
    is_settled: bool,
    growth: Growth,
    /// Whether growing multipliers have asked for a larger penalty.
    wants_larger_penalty: bool,
    kinds: Vec<Kind>,
    /// The penalty that those of the rows are multiples of.
    base: f64,
    /// The settings that the penalties were made under: `rho`, and whether it adapts.
    given: (Option<f64>, bool),
    user_x: Vec<f64>,
    /// Room for a vector over the rows.
    pub(super) spare: Vec<f64>,
}

impl QpSplitting {
    pub(super) fn new(model: Model) -> Self {
        let (point, rows) = (Point::new(&model), model.lower.len());
        Self {
            best: Point::new(&model),
            point,
            certifier: Certifier::new(&model.system),
            entrywise: Entrywise::new(&model.system),
            descent: Descent::new(&model.system),
            working: WorkingSet::default(),
            given: (None, true),
            checks: 0,
            warm: false,
            is_settled: false,
            growth: Growth::NEW,
            wants_larger_penalty: false,
            kinds: vec![Kind::Fresh; rows],
            base: 1.0,
            user_x: vec![0.0; model.system.q.len()],
            spare: vec![0.0; rows],
            model,
        }
    }

    /// Forgets the course of the last solve.
    pub(super) fn begin(&mut self, warm: bool) {
        (self.checks, self.warm, self.is_settled) = (0, warm, false);
        (self.growth, self.wants_larger_penalty) = (Growth::NEW, false);
        self.certifier.reset();
    }

    fn kind_by_bounds(&self, row: usize) -> Kind {
        match (self.model.lower[row], self.model.upper[row]) {
            (f64::NEG_INFINITY, f64::INFINITY) => Kind::Free,
            (lower, upper) if lower == upper => Kind::Equality,
            _ => Kind::Fresh,
        }
    }

    /// Whether the penalties no longer suit: the settings have changed, or new bounds have made a
    /// row free, an equality or neither, when it was not.
    pub(super) fn penalty_is_outdated(&self, settings: &Settings) -> bool {
        self.given != (settings.rho, settings.adapts())
            || self.kinds.iter().enumerate().any(|(row, &kind)| {
                let before =
                    if matches!(kind, Kind::Free | Kind::Equality) { kind } else { Kind::Fresh };
                before != self.kind_by_bounds(row)
            })
    }

    /// Writes the penalties to start from. Multipliers near a solution, `guess`, tell which rows
    /// are active, and spare the adaptations that would find out.
    pub(super) fn initial_penalty(
        &mut self,
        settings: &Settings,
        guess: Option<&[f64]>,
        rho: &mut [f64],
    ) {
        self.base = settings.rho.unwrap_or(1.0);
        self.given = (settings.rho, settings.adapts());
        let guess = guess.filter(|_| settings.adapts());
        for (row, rho) in rho.iter_mut().enumerate() {
            self.kinds[row] = match (self.kind_by_bounds(row), guess) {
                (Kind::Fresh, Some(y)) if y[row] != 0.0 => Kind::Active,
                (Kind::Fresh, Some(_)) => Kind::Inactive,
                (kind, _) => kind,
            };
            let multiple = match self.kinds[row] {
                Kind::Free if settings.textbook => self.textbook_multiple(row),
                _ if settings.textbook => 1.0,
                Kind::Free => FREE_PENALTY,
                Kind::Equality => ROW_RANGE,
                Kind::Fresh => self.fresh_multiple(row),
                Kind::Active => GUESSED_PENALTY,
                Kind::Inactive => 1.0 / GUESSED_PENALTY,
            };
            *rho = self.base * multiple;
        }
    }

    /// Equilibration evens out the largest entries, so a dense row is longer than a bound's and
    /// would pull harder at the same penalty.
    fn fresh_multiple(&self, row: usize) -> f64 {
        match self.model.system.kkt().a() {
            Matrix::Dense(a) if row < a.rows() => {
                1.0 / dot(a.lane(row), a.lane(row)).clamp(1.0, LONGEST_ROW)
            }
            _ => 1.0,
        }
    }

    /// The textbook has no proximal term, so a free variable gets one only if it lacks curvature.
    fn textbook_multiple(&self, row: usize) -> f64 {
        match row.checked_sub(self.model.general()) {
            None => 1.0,
            Some(variable) if self.model.system.curvatures[variable] > 0.0 => f64::EPSILON,
            Some(_) => FREE_PENALTY * FREE_PENALTY.sqrt(),
        }
    }

    /// The work of one iteration, in the units of `KktCost`.
    pub(super) fn iteration_work(&self) -> f64 {
        self.model.system.work.solve + self.model.vector_work()
    }

    /// Takes the driver's point, and sees whether the rows have settled.
    fn read(&mut self, state: &State) {
        let (model, general) = (&self.model, self.model.general());
        self.point.x_mut().copy_from_slice(&state.a[general..]);
        clip_each(self.point.x_mut(), &model.lower[general..], &model.upper[general..]);
        let duals = model.system.rho.iter().zip(state.v.iter().zip(&state.b));
        self.point.y.iter_mut().zip(duals).for_each(|(y, (rho, (v, b)))| *y = rho * (v - b));
        self.is_settled = self.kinds.iter().zip(&self.point.y).all(|(kind, &y)| match kind {
            Kind::Free | Kind::Equality => true,
            Kind::Fresh => false,
            Kind::Active => y != 0.0,
            Kind::Inactive => y == 0.0,
        });
    }

    /// Along a flat direction the dual residual is the proximal term's force. This says whether that
    /// could gain anything before a bound, or a great distance.
    fn proximal_force_matters(&self, state: &State, tol: f64) -> bool {
        let Self { model, point, .. } = self;
        let far = larger(norm_inf(point.x()), model.least_size) / tol;
        let gain = |row: usize| {
            let (value, step) = (state.a[row], state.a[row] - state.target[row]);
            let room = if step > 0.0 { model.upper[row] - value } else { value - model.lower[row] };
            model.system.rho[row] * step.abs() * clip(room, 0.0, far)
        };
        let free = (model.general()..state.a.len()).filter(|&row| point.y[row] == 0.0);
        free.map(gain).fold(0.0, larger) > OBJECTIVE_SLACK * tol * point.gap_scale
    }

    fn adapt_rows(&mut self, state: &State, rho: &mut [f64]) -> bool {
        let (mut changed, inverse_base) = (false, 1.0 / self.base);
        let rule = if self.is_bold() { RowRule::BOLD } else { RowRule::STEADY };

        let rows = self.kinds.iter_mut().zip(rho).zip(state.v.iter().zip(&state.b));
        for ((kind, rho), (v, b)) in rows {
            if matches!(kind, Kind::Free | Kind::Equality) {
                continue;
            }
            let now = if v != b { Kind::Active } else { Kind::Inactive };
            let switched = *kind != now && *kind != Kind::Fresh;
            let new = self.base * rule.adapt(*rho * inverse_base, v != b, switched);
            changed |= (new - *rho).abs() > 0.01 * new;
            (*kind, *rho) = (now, new);
        }
        changed
    }

    /// Near a solution few rows change sides, so penalties can move sooner and further.
    fn is_bold(&self) -> bool {
        self.is_settled || (self.warm && self.checks < BOLD_CHECKS)
    }
}

impl Splitting for QpSplitting {
    fn tuning(&self) -> Tuning {
        // Adapt once the iterations since the last factorisation have cost as much as another.
        let ratio = self.model.system.work.factorization / self.iteration_work();
        let shortest = if self.is_bold() {
            BOLD_PERIOD
        } else {
            SHORTEST_PERIOD + self.checks / CHECKS_PER_LENGTHENING
        };
        let period = shortest.max(ratio.ceil() as usize);
        let check_every = if period < 2 * shortest { period } else { shortest }.min(LONGEST_CHECK);
        Tuning {
            // With the right rows active, an unrelaxed run lands in a step or two.
            relaxation: if self.warm || self.is_settled { 1.0 } else { RELAXATION },
            check_every: if self.warm && self.checks < 2 { self.checks + 1 } else { check_every },
            adapt_every: period / check_every * check_every,
            max_penalty_changes: MAX_PENALTY_CHANGES,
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

    fn z_step(&mut self, v: &[f64], b: &mut [f64], _: &mut Run<'_>) -> Result<(), Halt> {
        let rows = b.iter_mut().zip(v).zip(self.model.lower.iter().zip(&self.model.upper));
        vectorized(
            #[inline(always)]
            || rows.for_each(|((b, &v), (&lower, &upper))| *b = clip(v, lower, upper)),
        );
        Ok(())
    }

    fn measure(&mut self, state: &State, run: &mut Run<'_>) -> Result<Measures, Halt> {
        self.checks += 1;
        let is_direct = self.model.system.is_direct();
        if is_direct {
            self.read(state);
        }
        let (model, general) = (&self.model, self.model.general());
        let (mut measures, tol) = (self.point.measure(model), run.settings.tol);
        if self.point.confirm(model, &mut self.entrywise, &mut measures, tol)
            && (!is_direct || self.proximal_force_matters(state, tol))
        {
            let Self { point, model, descent, certifier, spare, .. } = self;
            let before = run.profile.factorizations;
            let error =
                point.descent_error(model, descent, (spare, &mut certifier.columns), run)?;
            if run.profile.factorizations > before {
                model.system.set_penalty(state.rho.values(), run)?;
            }
            measures.entrywise = measures.entrywise.max(error);
        }
        if !is_direct {
            self.working.review(&mut self.model, &self.point, measures.error());
        }
        let (ranks, y) = (&self.model.system.ranks, &self.point.y);
        let counted = &y[..ranks.counted(general, y.len())];
        let size = || ranks.sums([dot(counted, counted)])[0].sqrt();
        let hold = self.growth.judge(run.iterations, size, measures.passes(tol));
        ranks.book(run)?;
        measures.veto = (hold != Hold::Release).then_some(Veto::Diverging);
        self.wants_larger_penalty |= hold == Hold::Begin;
        Ok(measures)
    }

    fn solution(&mut self) -> &[f64] {
        let units = &self.model.units[self.model.general()..];
        let values = self.point.x().iter().zip(units);
        self.user_x.iter_mut().zip(values).for_each(|(out, (x, unit))| *out = x * unit);
        &self.user_x
    }

    fn certify(&mut self, _: &State, run: &mut Run<'_>) -> Result<Option<Status>, Halt> {
        if !self.certifier.is_due(self.checks) {
            return Ok(None);
        }
        let found = self.certifier.examine(&mut &self.model, self.point.primal_dual(), None);
        self.model.system.ranks.book(run).and(found)
    }

    fn keep_best(&mut self, _: &State) {
        self.best.copy_from(&self.point);
    }

    fn propose_penalty(&mut self, state: &State, measures: &Measures, rho: &mut Penalty) -> bool {
        // Once the rows have settled, what is left to adapt is the penalty that they share.
        let factor = if std::mem::take(&mut self.wants_larger_penalty) {
            Some(RowRule::STEADY.step)
        } else if self.adapt_rows(state, rho.values_mut()) {
            return true;
        } else {
            penalty::balancing_factor(measures.imbalance, SETTLED_THRESHOLD)
        };
        let Some(factor) = factor else { return false };
        let factor = (self.base * factor).clamp(1.0 / ROW_RANGE, ROW_RANGE) / self.base;
        if (factor - 1.0).abs() < 0.01 {
            return false;
        }
        self.base *= factor;
        rho.values_mut().iter_mut().for_each(|rho| *rho *= factor);
        true
    }

    /// The geometric mean over a sample of the rows that have bounds.
    fn typical_penalty(&self, rho: &Penalty) -> f64 {
        const SAMPLE: usize = 32;
        let rows = rho.values().iter().zip(&self.kinds).step_by(self.kinds.len().div_ceil(SAMPLE));
        let (mut sample, mut count) = ([self.base; SAMPLE], 0);
        for (&rho, _) in rows.filter(|(_, kind)| **kind != Kind::Free) {
            sample[count] = rho;
            count += 1;
        }
        penalty::geometric_mean(&sample[..count.max(1)])
    }
}
