//! What the residuals say under a diagonal penalty.

use splitsolve_core::{Halt, Measures, Residual, Run, State, Status};

use crate::composite::size::run_away_guard;

/// Where the point or the multiplier tends to zero, this share of the other is its scale.
const FLOOR_SHARE: f64 = 1e-4;

/// Such a floor is in the penalty's units. Where those may be far off, this share of it is left,
/// which at the default tolerance is rounding.
const LEAST_TRUST: f64 = 1e-4;

/// When the penalty has moved this far and the residual has not, no finite slope is in the way.
const HOPELESS_LEVEL: f64 = 1e12;

/// A point this many times further out than the first may be sliding down a logarithm,
const DISTANT: f64 = 1e3;
/// unless its residuals are worth less than this share of the objective.
const SETTLED: f64 = 1e-3;

/// A multiplier separates the blocks when its pull is this many times what its error could make.
const SEPARATION_MARGIN: f64 = 1e3;

/// The norms of the two residuals, and of what they are judged against.
#[derive(Clone, Copy, Debug, Default)]
struct Norms {
    primal: f64,
    point: f64,
    dual: f64,
    multiplier: f64,
}

/// Sums over the rows of all processes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    /// In the user's units, and under the penalty.
    plain: Norms,
    scaled: Norms,
    /// What the primal residual is worth in the objective, `y'(a - b)`, and the size of `y'b`.
    tension: f64,
    work: f64,
    /// The blocks' values, and that of `g`.
    values: [f64; 2],
}

/// The typical penalty, and the typical curvature of a block if there is any.
#[derive(Clone, Copy, Debug)]
pub(super) struct Levels {
    pub penalty: f64,
    pub curvature: Option<f64>,
}

impl Totals {
    /// From this process's rows and the value of its blocks, in one exchange.
    pub fn new(
        state: &State,
        value: f64,
        refuted: &mut [f64; 2],
        of_g: f64,
        run: &mut Run<'_>,
    ) -> Result<Self, Halt> {
        let [mut plain, mut scaled, mut rest] = [[0.0; 4]; 3];
        for (row, &rho) in state.rho.values().iter().enumerate() {
            let (a, b, y) = (state.a[row], state.b[row], state.multiplier(row));
            let turn = y - state.x_step_multiplier(row);
            let squares = [(a - b).powi(2), (a * a).max(b * b), turn * turn, y * y];
            for (k, weight) in [rho, rho, 1.0 / rho, 1.0 / rho].into_iter().enumerate() {
                plain[k] += squares[k];
                scaled[k] += weight * squares[k];
            }
            rest[0] += y * (a - b);
            rest[1] += (y * b).abs();
        }
        rest[2] = value;
        let mut all = [plain, scaled, rest, [refuted[0], refuted[1], 0.0, 0.0]];
        run.sum(all.as_flattened_mut())?;
        refuted.copy_from_slice(&all[3][..2]);
        let [plain, scaled] = [all[0], all[1]].map(|squares| {
            let [primal, point, dual, multiplier] = squares.map(f64::sqrt);
            Norms { primal, point, dual, multiplier }
        });
        let [tension, work, value, _] = all[2];
        Ok(Self { plain, scaled, tension, work, values: [value, of_g] })
    }

    /// The size of the objective's parts. It is NaN if some function has no value.
    pub fn worth(&self) -> f64 {
        self.values[0].abs() + self.values[1].abs()
    }

    /// An objective that tends to zero counts as `tol` times its `first_worth`.
    pub fn measures(&self, levels: Levels, first_worth: f64, tol: f64) -> Measures {
        let Self { plain, scaled, tension, work, .. } = *self;
        // A floor counts in full if the residual under it cannot matter to the objective, or as
        // far as the penalty is on the safe side of the curvature.
        let share = |at_stake: f64, safety: Option<f64>| match self.worth() {
            worth if worth > 0.0 && at_stake > tol * worth => {
                FLOOR_SHARE * safety.unwrap_or(0.0).clamp(LEAST_TRUST, 1.0)
            }
            _ => FLOOR_SHARE,
        };
        let ratio = levels.curvature.map(|curvature| levels.penalty / curvature);
        let point_share = share(scaled.primal * scaled.multiplier, ratio);
        let multiplier_share = share(scaled.dual * scaled.point, ratio.map(f64::recip));
        let judge = |norms: Norms, unit: f64| {
            let Norms { primal, point, dual, multiplier } = norms;
            [
                Residual::new(primal, point.max(point_share * multiplier / unit)),
                Residual::new(dual, multiplier.max(multiplier_share * point * unit)),
            ]
        };
        let ([primal, dual], guards) = (judge(plain, levels.penalty), judge(scaled, 1.0));
        let floor = (FLOOR_SHARE * work)
            .max(tol * first_worth)
            .max(point_share * scaled.multiplier.powi(2))
            .max(multiplier_share * scaled.point.powi(2));
        let slip = match self.worth() {
            worth if worth.is_nan() => 0.0,
            worth => Residual::new(tension, worth.max(floor)).relative(),
        };
        Measures {
            entrywise: guards[0].relative().max(guards[1].relative()).max(slip),
            imbalance: Residual::new(scaled.primal, scaled.point).relative()
                / Residual::new(scaled.dual, scaled.multiplier).relative(),
            ..Measures::new(self.values[0] + self.values[1], primal, dual)
        }
    }

    /// The residuals beside the `trusted` sizes of the point and of the forces. Those are set by the
    /// first iterate, which has not run away.
    pub fn unbalanced(
        &self,
        levels: Levels,
        trusted: &mut Option<(f64, f64)>,
        first_worth: f64,
        tol: f64,
    ) -> f64 {
        let (Norms { primal, point, dual, multiplier }, unit) = (self.plain, levels.penalty);
        let first = (point.max(multiplier / unit), dual.max(FLOOR_SHARE * unit * point));
        let (length, force) = trusted.get_or_insert(first);
        *force = force.max(multiplier);
        let of_dual = run_away_guard(dual, f64::EPSILON * unit * point, *force, tol);
        let of_primal = run_away_guard(primal, 0.0, length.max(point), tol);
        // Rounding in a block's curvature can end a slope that in truth has no end.
        let rounding = f64::EPSILON * levels.curvature.unwrap_or(0.0) * point * point;
        let at_stake = self.tension.abs() + self.scaled.dual * self.scaled.point + rounding;
        let worth = self.worth().max(tol * first_worth);
        // A run may start far out, as after matrix penalties. Its penalty still shows that, since a
        // logarithm's curvature falls with the square of the distance.
        let level = levels.curvature.map_or(1.0, |curvature| unit / curvature);
        let is_distant = point > DISTANT * *length || level < DISTANT.powi(-2);
        if level < f64::EPSILON {
            // Rounding has swallowed the penalty, so a curved block's prox says nothing.
            return 1.0;
        }
        let slides = is_distant && worth > 0.0 && at_stake > SETTLED * worth;
        // Just enough to hold the verdict, so that the best point and the inner tolerance are unmoved.
        of_dual.max(of_primal).max(if slides { 2.0 * tol } else { 0.0 })
    }

    /// For a convex problem: a primal residual that the strongest penalty cannot close separates
    /// the blocks' domains, and a dual one that the weakest cannot close is a slope without end.
    pub fn infeasibility(&self, levels: Levels, tol: f64) -> Option<Status> {
        let Norms { primal, point, dual, multiplier } = self.scaled;
        let level = levels.penalty / levels.curvature.unwrap_or(1.0);
        let separated = level >= HOPELESS_LEVEL
            && primal > tol * point
            && self.tension > SEPARATION_MARGIN * dual * point
            && !(tol * self.tension < self.worth());
        let runs_away = level <= 1.0 / HOPELESS_LEVEL
            && dual > tol * multiplier
            && self.plain.point >= HOPELESS_LEVEL / tol.sqrt();
        separated
            .then_some(Status::PrimalInfeasible)
            .or(runs_away.then_some(Status::DualInfeasible))
    }
}
