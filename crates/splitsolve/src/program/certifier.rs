//! The search for proofs of infeasibility and of unboundedness.
//!
//! On such problems the iterates run away, and the direction in which they run is the proof. A
//! candidate must pass in norm, which is cheap, and then entry by entry, at two checks in a row.
//! It is then an exact proof for data whose every entry is within [`ENTRYWISE`] of the user's, so
//! no choice of units can make a false one pass.

use splitsolve_core::{Halt, Status};
use splitsolve_linalg::Coefficients;
use splitsolve_linalg::vector::{self, norm_inf};

use super::proof::{Claim, Confirmation, Defect, EXPLAINED, ROUNDING};
use super::split::Ranks;
use super::system::System;

/// Each entry of a proof's residual may be this fraction of the terms that it is the sum of.
pub(crate) const ENTRYWISE: f64 = 1e-6;

/// On the scaled data, a proof must rule out solutions up to the inverse of this times the size
/// that the data suggests.
const SCALED_RESIDUAL: f64 = 1e-7;

/// Each round of cleaning can expose the neighbours of the entries that it drops.
const CLEANING_ROUNDS: usize = 30;

/// A sum, beside the sum of its terms' magnitudes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sum {
    pub(crate) value: f64,
    pub(crate) terms: f64,
}

impl Sum {
    #[inline]
    pub(crate) fn add(&mut self, term: f64) {
        (self.value, self.terms) = (self.value + term, self.terms + term.abs());
    }
}

/// The set that holds `[A; I]x`, on the scaled data.
pub(crate) trait ConstraintSet {
    /// Along a ray, `Pd` may be this fraction of what a row's largest entry alone would give. Any
    /// true curvature, however slight, ends the ray.
    const FLAT: f64 = ROUNDING;

    /// The objective and the matrices.
    fn system(&self) -> &System;

    /// The factors from scaled rows, and from scaled variables, to the user's.
    fn units(&self) -> (&[f64], &[f64]);

    /// The size that the data suggests for a feasible point.
    fn expected_size(&self) -> f64;

    /// Moves `y` to where this process's rows' support function is finite, and evaluates that.
    /// `None` drops a candidate that is not worth a projection.
    fn support(&mut self, y: &mut [f64]) -> Result<Option<Sum>, Halt>;

    /// Lets the bounds on `x` cancel `A'y` where they can, and adds their part of the support.
    fn absorb(&self, _residual: &mut [f64], _support: &mut Sum) {}

    /// Removes the parts of a direction that the bounds on `x` block.
    fn confine(&self, _d: &mut [f64]) {}

    /// Replaces `Ad` by its part outside the rows' recession cone. `false` drops a candidate, whose
    /// objective falls by `descent`, that is not worth a projection.
    fn obstruct(&mut self, ad: &mut [f64], descent: f64) -> Result<bool, Halt>;

    /// The test in norm that a candidate must pass before it is cleaned, and after.
    fn withstands(&self, claim: &Claim, defect: &Defect) -> bool {
        claim.withstands(defect)
    }

    /// [`clean`] for multipliers, given the `residual` of each column.
    fn clean_multipliers(&mut self, residual: &[f64], room: Room<'_>, y: &mut [f64]) -> bool {
        clean(self.system().a(), true, residual, room, y, &self.system().ranks)
    }

    /// [`clean`] for a direction, given the `residual` of each row.
    fn clean_ray(&mut self, residual: &[f64], room: Room<'_>, d: &mut [f64]) -> bool {
        clean(self.system().a(), false, residual, room, d, &self.system().ranks)
    }
}

/// Room for a vector like a candidate's residual, and for one like the candidate.
pub(crate) type Room<'a> = (&'a mut [f64], &'a mut [f64]);

/// Says whether `|residual| <= ENTRYWISE |matrix||v|` in every row. If not, drops the entries of
/// `v` that reach a row which fails. Those that are only what is left of the starting point go
/// this way and leave a proof, whereas a false proof unravels.
fn clean(
    matrix: &dyn Coefficients,
    transposed: bool,
    residual: &[f64],
    (terms, reach): Room<'_>,
    v: &mut [f64],
    ranks: &Ranks,
) -> bool {
    let multiply = |transposed: bool, v: &[f64], out: &mut [f64]| match transposed {
        true => matrix.multiply_absolute_transposed(v, out),
        false => matrix.multiply_absolute(v, out),
    };
    multiply(transposed, v, terms);
    let fails = |residual: f64, terms: f64| f64::from(!(residual.abs() <= ENTRYWISE * terms));
    terms.iter_mut().zip(residual).for_each(|(terms, &residual)| *terms = fails(residual, *terms));
    let is_clean = !ranks.any(terms.contains(&1.0));
    if !is_clean {
        multiply(!transposed, terms, reach);
        v.iter_mut().zip(&*reach).filter(|(_, reach)| **reach > 0.0).for_each(|(v, _)| *v = 0.0);
    }
    is_clean
}

/// Watches the checked points for a proof.
#[derive(Clone, Debug)]
pub(crate) struct Certifier {
    /// The candidates: multipliers of the rows of `A`, and a direction.
    pub(crate) multipliers: Vec<f64>,
    pub(crate) ray: Vec<f64>,
    last_x: Vec<f64>,
    last_y: Vec<f64>,
    /// A residual and its terms, by rows and by columns. They are only room between searches.
    rows: [Vec<f64>; 2],
    pub(crate) columns: [Vec<f64>; 3],
    pub(crate) confirmation: Confirmation,
}

impl Certifier {
    pub(crate) fn new(system: &System) -> Self {
        let (rows, columns) = (|| vec![0.0; system.rows()], || vec![0.0; system.q.len()]);
        Self {
            multipliers: rows(),
            ray: columns(),
            last_x: columns(),
            last_y: rows(),
            rows: [rows(), rows()],
            columns: [columns(), columns(), columns()],
            confirmation: Confirmation::default(),
        }
    }

    /// Forgets the points seen so far.
    pub(crate) fn reset(&mut self) {
        self.last_x.fill(0.0);
        self.last_y.fill(0.0);
        self.confirmation = Confirmation::default();
    }

    /// Whether ADMM should search after this many checks.
    pub(crate) fn is_due(&self, checks: usize) -> bool {
        self.confirmation.search_is_due(checks)
    }

    /// Takes a point as the one that the next change is measured from.
    pub(crate) fn remember(&mut self, x: &[f64], y: &[f64]) {
        self.last_x.copy_from_slice(x);
        self.last_y.copy_from_slice(y);
    }

    /// Tests the change since the last point, and then the point itself, or in place of its `x` a
    /// guess of the `ray`. `y` has the multipliers of the rows of `A`.
    pub(crate) fn examine(
        &mut self,
        set: &mut impl ConstraintSet,
        (x, y): (&[f64], &[f64]),
        ray: Option<&[f64]>,
    ) -> Result<Option<Status>, Halt> {
        let mut found = None;
        for weight in [1.0, 0.0] {
            if found.is_none() {
                subtract(y, weight, &self.last_y, &mut self.multipliers);
                found = self.proves_infeasible(set, x)?.then_some(Status::PrimalInfeasible);
            }
        }
        // A ray that has been found stays while the shell looks for a feasible point.
        for (guess, weight) in [(x, 1.0), (ray.unwrap_or(x), 0.0)] {
            if found.is_none() && !set.system().seeks_feasibility() {
                subtract(guess, weight, &self.last_x, &mut self.ray);
                found = self.proves_unbounded(set, (x, y))?.then_some(Status::DualInfeasible);
            }
        }
        self.remember(x, y);
        Ok(self.confirmation.confirm(found))
    }

    /// Farkas's test: `[A; I]'y = 0`, with a negative support.
    fn proves_infeasible(&mut self, set: &mut impl ConstraintSet, x: &[f64]) -> Result<bool, Halt> {
        let (y, [residual, terms, _]) = (&mut self.multipliers, &mut self.columns);
        let ranks = &set.system().ranks.clone();
        for round in 0..CLEANING_ROUNDS {
            let own = set.support(y)?.unwrap_or(Sum { value: f64::INFINITY, terms: 0.0 });
            let [value, magnitudes] = ranks.sums([own.value, own.terms]);
            if value == f64::INFINITY {
                break;
            }
            let mut support = Sum { value, terms: magnitudes };
            set.system().a().multiply_transposed(y, residual);
            set.absorb(residual, &mut support);
            if !(support.value < 0.0) {
                break;
            }
            let [length] = ranks.maxima([norm_inf(y)]);
            let claim = Claim { proved: -support.value, terms: support.terms, length };
            let mut defect = Defect::default();
            for ((&residual, unit), &x) in residual.iter().zip(set.units().1).zip(x) {
                defect.add(residual, 1.0 / unit, x);
            }
            let holds = set.withstands(&claim, &defect)
                && defect.scaled * set.expected_size() <= SCALED_RESIDUAL * claim.proved;
            if (round == 0 && !holds)
                || set.clean_multipliers(residual, (terms, &mut self.rows[0]), y)
            {
                return Ok(holds);
            }
        }
        Ok(false)
    }

    /// The test of a ray: `Pd = 0`, `q'd < 0`, and nothing in the way of `[A; I]d`.
    fn proves_unbounded<S: ConstraintSet>(
        &mut self,
        set: &mut S,
        (x, y): (&[f64], &[f64]),
    ) -> Result<bool, Halt> {
        let (d, [residual, row_terms], [pd, terms, reach]) =
            (&mut self.ray, &mut self.rows, &mut self.columns);
        let ranks = &set.system().ranks.clone();
        set.confine(d);
        for round in 0..CLEANING_ROUNDS {
            let system @ System { q, curvatures, .. } = set.system();
            let (descent, length, slope) = (-vector::dot(q, d), norm_inf(d), norm_inf(q));
            if !(descent > 0.1 * ROUNDING * slope * length) {
                break;
            }
            system.p().multiply(d, pd);
            if !pd.iter().zip(curvatures).all(|(pd, size)| pd.abs() <= S::FLAT * size * length) {
                break;
            }
            // Where `Pd` is held to rounding, even that must not account for the descent at `x`.
            if S::FLAT <= ROUNDING && vector::dot(x, pd).abs() > EXPLAINED * descent {
                break;
            }
            let slopes: f64 = q.iter().zip(&*d).map(|(q, d)| (q * d).abs()).sum();
            system.a().multiply(d, residual);
            if ranks.any(!set.obstruct(residual, descent)?) {
                break;
            }
            let mut defect = Defect::default();
            for ((&residual, unit), &y) in residual.iter().zip(set.units().0).zip(y) {
                defect.add(residual, unit * set.system().cost.factor, y);
            }
            let defect = defect.across(ranks);
            // The multipliers that a solution would need are far above the cost, or else far above
            // both the cost along the ray and the multipliers seen so far.
            let ruled_out = defect.scaled * slope <= 0.1 * SCALED_RESIDUAL * descent
                || (defect.scaled * slopes / length).max(defect.explained)
                    <= SCALED_RESIDUAL * descent;
            let holds = ruled_out
                && set.withstands(&Claim { proved: descent, terms: slopes, length }, &defect);
            if (round == 0 && !holds)
                || (set.clean_ray(residual, (row_terms, reach), d)
                    && clean(set.system().p(), false, pd, (terms, reach), d, ranks))
            {
                return Ok(holds);
            }
        }
        Ok(false)
    }
}

fn subtract(values: &[f64], weight: f64, others: &[f64], out: &mut [f64]) {
    out.iter_mut().zip(values).zip(others).for_each(|((out, a), b)| *out = a - weight * b);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `Ax <= b`.
    struct Inequalities(System, Vec<f64>);

    impl ConstraintSet for Inequalities {
        fn system(&self) -> &System {
            &self.0
        }

        fn units(&self) -> (&[f64], &[f64]) {
            (&[1.0; 3], &[1.0; 3])
        }

        fn expected_size(&self) -> f64 {
            1.0
        }

        fn support(&mut self, y: &mut [f64]) -> Result<Option<Sum>, Halt> {
            let mut support = Sum::default();
            for (y, b) in y.iter_mut().zip(&self.1) {
                *y = y.max(0.0);
                support.add(*y * b);
            }
            Ok(Some(support))
        }

        fn obstruct(&mut self, ad: &mut [f64], _: f64) -> Result<bool, Halt> {
            ad.iter_mut().for_each(|step| *step = step.max(0.0));
            Ok(true)
        }
    }

    /// What the same point proves when it is seen twice. Once must prove nothing.
    fn verdict(set: &mut Inequalities, x: &[f64], y: &[f64]) -> (Option<Status>, Certifier) {
        let mut certifier = Certifier::new(&set.0);
        assert_eq!(certifier.examine(set, (x, y), None).unwrap(), None);
        (certifier.examine(set, (x, y), None).unwrap(), certifier)
    }

    #[test]
    fn a_true_proof_loses_its_noise() {
        let a = [[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0]];
        let set = &mut Inequalities(System::linear(a.into(), &[0.0; 2]), vec![0.0, -1.0, 1.0]);
        let (status, certifier) = verdict(set, &[0.0; 2], &[1.0, 1.0, 1e-9]);
        assert_eq!(status, Some(Status::PrimalInfeasible));
        assert_eq!(certifier.multipliers, [1.0, 1.0, 0.0]);

        let set = &mut Inequalities(System::linear(a.into(), &[0.0, 1.0]), vec![1.0; 3]);
        let (status, certifier) = verdict(set, &[1e-9, -1.0], &[0.0; 3]);
        assert_eq!((status, certifier.ray), (Some(Status::DualInfeasible), vec![0.0, -1.0]));
    }

    #[test]
    fn a_chain_of_growth_proves_nothing_however_small_its_residual() {
        // x >= 1, y >= 1e5 x and z >= 1e5 y leave A'y = (0, 0, -1e-10).
        let a = [[-1.0, 0.0, 0.0], [1e5, -1.0, 0.0], [0.0, 1e5, -1.0]];
        let set = &mut Inequalities(System::linear(a.into(), &[0.0; 3]), vec![-1.0, 0.0, 0.0]);
        assert_eq!(verdict(set, &[0.0; 3], &[1.0, 1e-5, 1e-10]).0, None);

        // With the signs reversed, only x <= 1 stands in the way of the greatest z.
        let a = a.map(|row| row.map(|entry| -entry));
        let set =
            &mut Inequalities(System::linear(a.into(), &[0.0, 0.0, -1.0]), vec![1.0, 0.0, 0.0]);
        assert_eq!(verdict(set, &[1e-10, 1e-5, 1.0], &[0.0; 3]).0, None);
    }
}
