//! The optimality test of a sum `F(x) = sum g_i(K_i x - c_i)`, whatever method found the point.
//!
//! A candidate is `x`, and for each term an argument `z` with an exact subgradient `y` there. With
//! the dual residual `r = sum K'y`, every minimiser `x*` has
//!
//! ```text
//! F(x) - F(x*) <= sum [g(Kx - c) - g(z) - y'(Kx - c - z)] + r'(x - x*)
//!                      the slack, which is exact            the drift
//! ```
//!
//! Curvature bounds the drift, and so does a [`correction`] of the multipliers that stays in the
//! conjugates' domains. Without either, `r` must be small enough that changing each multiplier
//! by `tol` of its own size removes it: entry by entry in [`Columns`], and in every direction at
//! once in [`correction`].
//!
//! Statistics add over terms, blocks and processes, and [`Optimality::measures`] judges the sums.

pub(crate) mod certificate;
pub(crate) mod correction;
mod examine;
mod term;

use std::ops::AddAssign;

use splitsolve_core::{Measures, Residual, Veto};
use splitsolve_linalg::structured::Diagonal;

pub(crate) use self::term::{Columns, TermPoint, row_squares, unit};
use crate::functions::Properties;

/// The relative error that a few roundings leave.
pub(crate) const ROUNDING: f64 = 4.0 * f64::EPSILON;

/// Where the terms of a residual vanish, its scale is what costs this share of the objective.
pub(crate) const FLOOR: f64 = 1e-4;

/// The drift is estimated by `r'x`, which depends on the origin. So it counts for at most this many
/// times the relative dual residual, which does not.
const MOST_DRIFT: f64 = 100.0;

/// `-w log x` has `r'x = -w` all along a ray on which it falls without bound, so a minimiser is
/// near only where the drift is under this share of `w`.
const LOGARITHM_DRIFT: f64 = 0.1;

/// An objective of zero has no relative accuracy. It is reached when the arguments are right to
/// this share of the tolerance, or to the next constant, which iterations can still attain.
const ZERO_SHARE: f64 = 1e-7;
const FINEST: f64 = 1e-13;

/// A set's terms grow with the distance of the origin, and nothing says where its own lies. So a miss
/// of this many tolerances in the user's units is not taken as final, however small beside them.
const VISIBLE_MISS: f64 = 1e2;

pub(crate) fn resolution(tol: f64) -> f64 {
    (ZERO_SHARE * tol).max(FINEST)
}

/// Whether a set whose point has the norm `size` is missed by more than [`VISIBLE_MISS`] and rounding.
pub(crate) fn misses_visibly(miss: f64, size: f64, tol: f64) -> bool {
    miss > VISIBLE_MISS * tol && miss > resolution(tol) * size
}

/// `value / scale`, which is zero for a value of zero and infinite if it cannot be computed.
pub(crate) fn ratio(value: f64, scale: f64) -> f64 {
    Residual::new(value, if scale.is_finite() { scale } else { f64::NAN }).relative()
}

/// A residual of this norm and this relative error.
pub(crate) fn residual(value: f64, relative: f64) -> Residual {
    Residual::new(value, if value > 0.0 { value / relative.max(ROUNDING * ROUNDING) } else { 1.0 })
}

/// What the terms add up to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    /// It is NaN if some term has no value.
    pub objective: f64,
    /// The sum of the magnitudes of the terms.
    pub magnitude: f64,
    /// The terms' share of the gap.
    pub slack: f64,
    /// `|y|'|K||x|`: how much the objective changes with a relative change of each entry of `x`.
    /// Sets do not count, as multipliers that run away would excuse any gap.
    pub sensitivity: f64,
    /// How far the terms are from their lower bound of zero, as an error that passes at `tol`. It is
    /// infinite if some term has no such bound and is not [at its minimum](Totals::note_minimiser).
    pub from_zero: f64,
    /// The number of terms that are not convex,
    pub nonconvex: f64,
    /// and of those whose domain is not known to hold `x`.
    pub outside: f64,
    /// The sum of `1 / w` over the terms `-w log`.
    pub logarithms: f64,
}

impl Totals {
    /// The share of a term with these values at `Kx - c` and at `z`, where `pairing` is
    /// `y'(Kx - c - z)`. It leaves out `sensitivity` and `logarithms`.
    pub fn of_term(known: Properties, at_image: f64, at_z: f64, pairing: f64) -> Self {
        let is_inside = at_image.is_finite();
        let (objective, slack) = match (is_inside, at_z.is_finite()) {
            // Below zero the slack shows an inexact prox.
            (true, true) if known.convex => (at_image, at_image - at_z - pairing),
            // A count of nonzeros would jump; a continuous function hardly moves.
            (true, true) if (at_image - at_z).abs() > FLOOR * at_z.abs() => (at_z, pairing),
            (true, _) => (at_image, pairing),
            // No point at the edge of a logarithm's domain is near a minimiser.
            (false, _) if known.logarithmic => (f64::INFINITY, pairing),
            (false, _) => (at_z, pairing),
        };
        Self {
            objective,
            magnitude: if objective.is_finite() { objective.abs() } else { 0.0 },
            slack: slack.abs(),
            from_zero: if known.nonnegative { 0.0 } else { f64::INFINITY },
            nonconvex: f64::from(!known.convex),
            outside: f64::from(!is_inside),
            ..Self::default()
        }
    }

    /// Notes that a nonnegative term would be zero if its argument changed by this relative amount.
    pub fn add_distance_from_zero(&mut self, distance: f64, tol: f64) {
        self.from_zero += (distance * tol / resolution(tol)).min(f64::MAX.sqrt());
    }

    /// Notes how far, relatively, the argument of a term with no known lower bound is from a minimiser
    /// where its value is zero or unknown. At one, a multiplier of zero serves it as it does a set.
    pub fn note_minimiser(&mut self, distance: f64, tol: f64) {
        if distance <= resolution(tol) {
            self.from_zero = distance * tol / resolution(tol);
        }
    }

    /// What the gap is judged against: the magnitude, or what rounding leaves of it.
    pub fn scale(&self, tol: f64) -> f64 {
        let unresolved = resolution(tol) * self.sensitivity;
        let cancels = self.from_zero.is_infinite() && self.magnitude <= unresolved;
        self.magnitude.max(if cancels { unresolved } else { ROUNDING * self.sensitivity } / tol)
    }

    /// The numbers, for an exchange.
    pub fn to_array(self) -> [f64; 8] {
        let Self { objective, magnitude, slack, sensitivity, from_zero, .. } = self;
        let Self { nonconvex, outside, logarithms, .. } = self;
        [objective, magnitude, slack, sensitivity, from_zero, nonconvex, outside, logarithms]
    }
}

impl From<[f64; 8]> for Totals {
    fn from(sums: [f64; 8]) -> Self {
        let [objective, magnitude, slack, sensitivity, from_zero, nonconvex, outside, logarithms] =
            sums;
        Self { objective, magnitude, slack, sensitivity, from_zero, nonconvex, outside, logarithms }
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        let (own, other) = (self.to_array(), other.to_array());
        *self = std::array::from_fn::<_, 8, _>(|k| own[k] + other[k]).into();
    }
}

/// The errors of some entries, each relative to its own scale, as sums of their powers 0, 2 and 8.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct EntryErrors(pub [f64; 3]);

impl EntryErrors {
    pub fn push(&mut self, value: f64, scale: f64) {
        let square = ratio(value, scale).powi(2);
        *self += Self([1.0, square, square.powi(4)]);
    }

    /// The root mean square.
    pub fn typical(self) -> f64 {
        (self.0[1] / self.0[0].max(1.0)).sqrt()
    }

    /// A bound on the largest, within a factor of 6 for a million entries.
    pub fn worst(self) -> f64 {
        self.0[2].powf(0.125)
    }
}

impl AddAssign for EntryErrors {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += other);
    }
}

/// The dual residual's share of the gap.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Drift {
    /// The cost of exactly feasible multipliers, such as `r'H⁻¹r / 2` if the objective less
    /// `x'Hx / 2` is convex.
    Bound(f64),
    /// `r'x`.
    Estimate(f64),
}

impl Drift {
    /// The bound if `curvature` is such an `H`, and otherwise the estimate.
    pub fn new(residual: &[f64], x: &[f64], curvature: Option<&Diagonal>) -> Self {
        match curvature {
            Some(curvature) => Self::Bound(curvature.inverse_square(residual) / 2.0),
            None => Self::Estimate(splitsolve_linalg::vector::dot(residual, x)),
        }
    }
}

/// All that is known of a candidate.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Optimality {
    pub totals: Totals,
    pub drift: Drift,
    /// The norms of `Kx - c - z` and of `r`, beside those of their terms.
    pub primal: Residual,
    pub dual: Residual,
    /// The worst of the errors entry by entry: the [typical](EntryErrors::typical) one of `r`, the
    /// [worst](EntryErrors::worst) miss of a set, and the size of the [`correction`].
    pub entrywise: f64,
}

impl Optimality {
    /// The verdict.
    pub fn measures(&self, tol: f64) -> Measures {
        let Self { totals, primal, dual, entrywise, .. } = *self;
        let mut measures = Measures::new(totals.objective, primal, dual);
        measures.imbalance = primal.relative() / dual.relative();
        if totals.nonconvex == 0.0 {
            let scale = totals.scale(tol);
            let drift = match self.drift {
                Drift::Bound(drift) => drift,
                Drift::Estimate(drift) => {
                    // Far out, a logarithm's share of `r'x` is lost in the other terms' rounding.
                    let largest = drift.abs() + ROUNDING * totals.sensitivity;
                    let is_falling = largest * totals.logarithms > LOGARITHM_DRIFT;
                    measures.veto = is_falling.then_some(Veto::Diverging);
                    drift.abs().min(MOST_DRIFT * dual.relative() * scale)
                }
            };
            measures.gap = Some(Residual::new(totals.slack + drift, scale));
            measures.gap_is_bound = matches!(self.drift, Drift::Bound(_));
            measures.imbalance = primal.relative().max(ratio(totals.slack, scale))
                / dual.relative().max(ratio(drift, scale));
        }
        measures.entrywise = entrywise;
        if totals.from_zero < measures.error() && !totals.objective.is_infinite() {
            // Multipliers of zero are feasible, and their bound is the better one.
            let capped = |own: Residual| residual(own.value, own.relative().min(totals.from_zero));
            (measures.primal, measures.dual) = (capped(primal), capped(dual));
            measures.gap_is_bound = totals.objective.is_finite();
            let gap = if measures.gap_is_bound { totals.magnitude } else { totals.slack };
            (measures.gap, measures.entrywise) =
                (Some(residual(gap, totals.from_zero)), totals.from_zero);
        }
        measures.gap_is_bound &= totals.outside == 0.0 && totals.nonconvex == 0.0;
        if totals.objective.is_infinite() {
            measures.veto = Some(Veto::OutsideDomain);
        }
        measures
    }
}
