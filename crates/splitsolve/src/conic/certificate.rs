//! What the [search for proofs](crate::program::certifier) needs to know of cones.

use splitsolve_core::Halt;
use splitsolve_linalg::vector::{self, norm_inf};

use super::balance::{absolute_product, absolute_transposed};
use super::block::{Side, clean, magnitudes};
use super::model::Model;
use super::point::Point;
use super::projector::Projector;
use crate::program::certifier::{ConstraintSet, Room, Sum};
use crate::program::proof::{Claim, Defect};
use crate::program::split::Ranks;
use crate::program::system::System;

/// A candidate whose residual is a larger fraction of what it proves is not worth a projection.
const PROMISING: f64 = 1e-5;

/// Entries under each of these fractions of the largest are set to zero in turn, since a proof's
/// zeros are only approached, and at a rate that depends on the cone.
const THRESHOLDS: [f64; 5] = [0.0, 1e-12, 1e-9, 1e-6, 1e-3];

/// Each entry of a residual may be this fraction of its terms. That is less than for boxes, since
/// the terms count every entry of a cone at the size that the cone allows it.
const ENTRYWISE: f64 = 1e-8;

/// A residual may explain this fraction of what is proved, at the data's size or at the point.
const EXPLAINED: f64 = 1e-3;

/// The current point has no say on a residual this small beside its terms. On the way to a proof
/// its `x` and `y` can both run away, and would explain any rounding.
const ROUNDING: f64 = 1e-12;

/// Along a ray `d'Pd` may be this fraction of its terms, which is rounding. It falls as the square
/// of the error in `d`, whereas a true curvature, however slight, stays.
const FLAT: f64 = 1e-15;

/// Each column that is tried as a ray costs a product and a projection.
const MOST_COLUMNS: usize = 8;

/// The cones, at one point of a run.
pub(super) struct Cones<'a> {
    model: &'a Model,
    projector: &'a mut Projector,
    point: &'a Point,
    best: &'a Point,
    /// The slack at the last search.
    last_slack: &'a [f64],
    /// Whether the last direction has passed the test of its rows.
    has_ray: bool,
    /// Room for a vector of rows, and for one of columns.
    rows: Vec<f64>,
    columns: Vec<f64>,
}

impl<'a> Cones<'a> {
    pub(super) fn new(
        model: &'a Model,
        projector: &'a mut Projector,
        [point, best]: [&'a Point; 2],
        last_slack: &'a [f64],
    ) -> Self {
        let (rows, columns) = (vec![0.0; point.y.len()], vec![0.0; point.x.len()]);
        Self { model, projector, point, best, last_slack, has_ray: false, rows, columns }
    }

    /// A single variable that is a ray, if there is one.
    ///
    /// A cost far below its column's other terms vanishes in the tolerance, and never moves the
    /// iterates. But along a ray `d'A'y <= 0` for every `y` in the dual cones, whereas at a
    /// solution `A'y` cancels the cost, so few columns are left to try.
    pub(super) fn column_ray(&mut self) -> Result<Option<Vec<f64>>, Halt> {
        let System { q, curvatures, ranks, .. } = &self.model.system;
        self.model.a().multiply_transposed(&self.point.y, &mut self.columns);
        let is_unbalanced =
            |&j: &usize| q[j] != 0.0 && curvatures[j] == 0.0 && self.columns[j] / q[j] > -0.5;
        let suspects: Vec<usize> = (0..q.len()).filter(is_unbalanced).take(MOST_COLUMNS).collect();
        for column in suspects {
            let (mut d, mut ad) = (vec![0.0; q.len()], vec![0.0; self.rows.len()]);
            d[column] = -q[column].signum();
            self.model.a().multiply(&d, &mut ad);
            let length = norm_inf(&ad);
            self.remove_slack(&mut ad)?;
            let [outside, length] = ranks.maxima([norm_inf(&ad), length]);
            if outside <= ENTRYWISE * length && self.clean_ray(&[], (&mut ad, &mut []), &mut d) {
                return Ok(Some(d));
            }
        }
        Ok(None)
    }

    /// Replaces `Ad` by its part outside the recession cone, and leaves the slack in `rows`.
    fn remove_slack(&mut self, ad: &mut [f64]) -> Result<(), Halt> {
        self.rows.iter_mut().zip(&*ad).for_each(|(slack, ad)| *slack = -ad);
        self.projector.project(self.model.blocks(), &mut self.rows, Side::Primal)?;
        vector::axpy(1.0, &self.rows, ad);
        Ok(())
    }
}

impl ConstraintSet for Cones<'_> {
    const FLAT: f64 = PROMISING;

    fn system(&self) -> &System {
        &self.model.system
    }

    fn units(&self) -> (&[f64], &[f64]) {
        (&self.model.units.rows, &self.model.units.columns)
    }

    fn expected_size(&self) -> f64 {
        1.0
    }

    /// The residual is left to [`proves`], which judges it in no particular units.
    fn withstands(&self, claim: &Claim, _: &Defect) -> bool {
        claim.withstands(&Defect::default())
    }

    fn support(&mut self, y: &mut [f64]) -> Result<Option<Sum>, Halt> {
        let model = self.model;
        model.a().multiply_transposed(y, &mut self.columns);
        let [claim] = model.system.ranks.sums([vector::dot(&model.b, y)]);
        if !(norm_inf(&self.columns) < -PROMISING * claim) {
            return Ok(None);
        }
        self.projector.project(model.blocks(), y, Side::Dual)?;
        model.reconcile_multipliers(y)?;
        Ok(Some(product(&model.b, y)))
    }

    /// Leaves the ray's slack in `rows`.
    fn obstruct(&mut self, ad: &mut [f64], descent: f64) -> Result<bool, Halt> {
        // The slack moves with the ray, so it tells cheaply whether a projection is worth it.
        let follows = |weight: f64| {
            let mut rows = ad.iter().zip(&self.point.s).zip(self.last_slack);
            rows.all(|((ad, s), last)| (ad + s - weight * last).abs() < PROMISING * descent)
        };
        if !(std::mem::take(&mut self.has_ray) || follows(1.0) || follows(0.0)) {
            return Ok(false);
        }
        self.remove_slack(ad).map(|()| true)
    }

    fn clean_multipliers(&mut self, _: &[f64], (residual, _): Room<'_>, y: &mut [f64]) -> bool {
        let (model, ranks) = (self.model, &self.model.system.ranks);
        let [length] = ranks.maxima([norm_inf(y)]);
        let is_proof = THRESHOLDS.into_iter().any(|threshold| {
            clean(model.blocks(), y, threshold * length, Side::Dual);
            model.a().multiply_transposed(y, residual);
            // The claim's terms count each entry at the same size as the residual's do.
            let sizes = magnitudes(model.blocks(), y);
            let own = [product(&model.b, y).value, product(&model.b, &sizes).terms];
            let ([value, terms], prices) = (ranks.sums(own), [&self.point.x[..], &self.best.x]);
            let columns = absolute_transposed(model.a(), &sizes);
            proves(Sum { value, terms }, residual, &columns, prices, &Ranks::default())
        });
        vector::scale(f64::from(is_proof), y);
        is_proof
    }

    fn clean_ray(&mut self, _: &[f64], (residual, _): Room<'_>, d: &mut [f64]) -> bool {
        let (model, slack) = (self.model, &mut self.rows);
        let (ranks, prices) = (&model.system.ranks, [&self.point.y[..], &self.best.y]);
        let [length] = ranks.maxima([norm_inf(d).max(norm_inf(slack))]);
        let is_proof = THRESHOLDS.into_iter().any(|threshold| {
            d.iter_mut().filter(|d| d.abs() <= threshold * length).for_each(|d| *d = 0.0);
            model.a().multiply(d, residual);
            slack.iter_mut().zip(&*residual).for_each(|(slack, ad)| *slack = -ad);
            if self.projector.project(model.blocks(), slack, Side::Primal).is_err() {
                return false;
            }
            clean(model.blocks(), slack, threshold * length, Side::Primal);
            vector::axpy(1.0, slack, residual);
            let mut terms = absolute_product(model.a(), d);
            vector::axpy(1.0, &magnitudes(model.blocks(), slack), &mut terms);
            model.p().multiply(d, &mut self.columns);
            let curvature = vector::dot(d, &self.columns);
            curvature <= FLAT * product(d, &absolute_product(model.p(), d)).terms
                && proves(product(&model.system.q, d), residual, &terms, prices, ranks)
        });
        vector::scale(f64::from(is_proof), d);
        self.has_ray = is_proof;
        is_proof
    }
}

fn product(first: &[f64], second: &[f64]) -> Sum {
    let mut sum = Sum::default();
    first.iter().zip(second).for_each(|(first, second)| sum.add(first * second));
    sum
}

/// Whether `claim` is negative by more than `residual` can explain: at its `terms`, and at the
/// prices of the current point or, if it is only rounding, of the best one. `ranks` hold
/// the residual's other entries.
fn proves(
    claim: Sum,
    residual: &[f64],
    terms: &[f64],
    [current, best]: [&[f64]; 2],
    ranks: &Ranks,
) -> bool {
    let errors = residual.iter().zip(terms).map(|(residual, terms)| residual.abs() / terms);
    let ([error], proved) = (ranks.maxima([errors.fold(0.0, f64::max)]), -claim.value);
    let withstands = |prices| ranks.sums([product(residual, prices).terms])[0] < EXPLAINED * proved;
    error <= ENTRYWISE
        && error * claim.terms < EXPLAINED * proved
        && (error * claim.terms <= ROUNDING * proved
            || withstands(current)
            || error <= ROUNDING && withstands(best))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proves(claim: Sum, residual: &[f64], terms: &[f64], prices: [&[f64]; 2]) -> bool {
        super::proves(claim, residual, terms, prices, &Ranks::default())
    }

    #[test]
    fn a_residual_is_judged_by_its_own_terms_and_by_the_point() {
        let claim = Sum { value: -1.0, terms: 3.0 };
        assert!(proves(claim, &[1e-10, 0.0], &[1.0, 0.0], [&[1.0, 1.0]; 2]));
        // Tiny in norm, but nothing cancels it.
        assert!(!proves(claim, &[1e-10, 1e-30], &[1.0, 1e-30], [&[1.0, 1.0]; 2]));
        // A point that far out may be feasible, unless the residual is only rounding.
        assert!(!proves(claim, &[1e-10], &[1.0], [&[1e10], &[1.0]]));
        assert!(proves(claim, &[1e-15], &[1.0], [&[1e20]; 2]));
        // What is proved is itself nearly rounding, so the best point decides.
        let claim = Sum { value: -1e-9, terms: 3.0 };
        assert!(!proves(claim, &[1e-15], &[1.0], [&[1e20], &[1e6]]));
        assert!(proves(claim, &[1e-15], &[1.0], [&[1e20], &[1.0]]));
    }
}
