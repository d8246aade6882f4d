//! The tests in norm that a solution must pass: on the user's data, and on the scaled data, where no
//! test has an absolute term. They are cheap, and they rank the points of a run. A point that passes
//! them goes on to the test [entry by entry](super::entrywise).

use splitsolve_core::{Measures, Residual};

/// The gap must also be within this many tolerances of the objective with its constant, which
/// can cancel most of the terms that the gap is otherwise judged against.
pub(crate) const OBJECTIVE_SLACK: f64 = 100.0;

/// Terms count as at least this fraction of what cancels in them, or rounding alone would fail the
/// usual tolerance.
const CANCELLED: f64 = 1e-9;

/// The residuals, at the prices of the multipliers, may be worth this many tolerances of the gap.
/// Their terms are added by magnitude, and mostly cancel.
const EFFECT_SLACK: f64 = 10.0;

/// Where a side or the objective vanishes at the solution, it is judged against this fraction of
/// the size that it has nearby.
pub(crate) const VANISHING: f64 = 1e-3;

/// The way from the scaled objective to the user's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    /// The scaled objective is the user's, as a minimisation, times this.
    pub(crate) factor: f64,
    pub(crate) constant: f64,
    /// -1 if the user maximises, else 1.
    pub(crate) sense: f64,
}

/// The primal or the dual residual.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Side {
    pub(crate) scaled: Residual,
    /// Its largest entry and the largest of its terms, in the user's units of rows or variables.
    pub(crate) user_residual: f64,
    pub(crate) user_size: f64,
    /// What it is worth to the objective, at the prices of the other side's point.
    pub(crate) effect: f64,
}

/// The scaled gap and its terms.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gap {
    /// Their sum, which the caller may form in an order that rounds less.
    pub(crate) value: f64,
    pub(crate) xpx: f64,
    pub(crate) qx: f64,
    /// The constraints' support function at `y`.
    pub(crate) support: f64,
    /// About `|x|'|P||x|`, which sets the rounding in `xpx`.
    pub(crate) magnitude: f64,
    /// The size to judge it against if they all vanish.
    pub(crate) floor: f64,
}

/// The measures of a point, and the size that its scaled gap is judged against.
#[inline]
pub(crate) fn judge(primal: Side, dual: Side, gap: Gap, cost: Cost) -> (Measures, f64) {
    let Gap { value, xpx, qx, support, magnitude, floor } = gap;
    let (gap, terms) = (value.abs(), xpx.abs().max(qx.abs()).max(support.abs()));
    let objective = (0.5 * xpx + qx) / cost.factor + cost.sense * cost.constant;
    let user_scale = (1.0 + terms / cost.factor)
        .min(OBJECTIVE_SLACK * (1.0 + objective.abs()))
        .max(CANCELLED * terms.max(magnitude) / cost.factor);
    let scale = terms.max(floor).min(cost.factor * user_scale);
    // Residuals that pass can still move the objective far, if multipliers or `x` are huge.
    let effect = Residual::new(primal.effect.max(dual.effect), EFFECT_SLACK * scale);
    let errors =
        [primal.scaled, dual.scaled, Residual::new(gap, scale), effect].map(Residual::relative);
    let measures = Measures {
        objective: cost.sense * objective,
        // Maxima drop a NaN, but the gap keeps it, and the driver looks for it here.
        primal: Residual::new(primal.user_residual + 0.0 * gap, 1.0 + primal.user_size),
        dual: Residual::new(dual.user_residual / cost.factor, 1.0 + dual.user_size / cost.factor),
        gap: Some(Residual::new(gap / cost.factor, user_scale)),
        entrywise: errors.into_iter().fold(0.0, f64::max),
        imbalance: errors[0] / errors[1],
        ..Measures::UNKNOWN
    };
    (measures, scale)
}
