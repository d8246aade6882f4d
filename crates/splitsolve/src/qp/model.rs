//! The scaled problem that ADMM and the polish work on:
//!
//! ```text
//! minimise x'Px / 2 + q'x subject to lower <= [A; I] x <= upper
//! ```
//!
//! The rows of `I` carry the box. Where a variable is free they act as the proximal term that
//! keeps the linear system definite.

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::equilibrate::{Equilibration, largest_entries, scaled};
use splitsolve_linalg::{Kkt, KktCost, KktMethod, Matrix, vector};

use super::rows::{Bounds, Conflict, Rows};
use super::scaling::{Sizes, equilibrate};
use crate::Result;
use crate::evidence::Magnitudes;
use crate::program::stopping::Cost;

/// The scaled data, its linear system, and the way back to the user's units.
#[derive(Clone, Debug)]
pub(super) struct Model {
    pub(super) kkt: Kkt,
    pub(super) work: KktCost,
    pub(super) q: Vec<f64>,
    pub(super) lower: Vec<f64>,
    pub(super) upper: Vec<f64>,
    pub(super) rows: Rows,
    /// A row's value times this is in the user's units. For the box, that unscales `x`.
    pub(super) units: Vec<f64>,
    /// The inverses of `units`. A multiplier times this, over `cost`, is in the user's units.
    pub(super) inverse_units: Vec<f64>,
    /// The same as `units`, except that a variable counts as the row that bounds it.
    pub(super) activity_units: Vec<f64>,
    pub(super) cost: Cost,
    /// The largest entry in each row of `P`.
    pub(super) curvatures: Vec<f64>,
    pub(super) sizes: Sizes,
    /// The smallest scale that the data suggests for `x`. It matters when the solution is zero.
    pub(super) reach: f64,
    /// The sizes of rows and columns before and after scaling, for the diagnosis.
    pub(super) magnitudes: [Option<Magnitudes>; 2],
    /// Bounds that are infeasible on their face.
    pub(super) conflict: Option<Conflict>,
}

/// A problem in the user's units, with `P` whole and convex, and the single rows taken out of `A`.
pub(super) struct Unscaled<'a> {
    pub(super) p: Matrix<'static>,
    pub(super) a: Matrix<'static>,
    pub(super) rows: Rows,
    pub(super) q: &'a [f64],
    pub(super) bounds: &'a Bounds,
    pub(super) constant: f64,
    pub(super) sense: f64,
}

impl Model {
    /// Scales the problem, and analyses its linear system.
    pub(super) fn new(
        data: Unscaled<'_>,
        method: Option<KktMethod>,
        run: &mut Run<'_>,
    ) -> Result<Self> {
        let Unscaled { p, a, mut rows, q, bounds, constant, sense } = data;
        let (started, scales) = (run.seconds(), run.settings.scales());
        let (Equilibration { rows: mut inverse_units, cols }, mut magnitudes) =
            equilibrate(&p, &a, scales);
        for spread in magnitudes.iter_mut().flatten().flat_map(|found| &mut found.rows) {
            for extreme in [&mut spread.smallest, &mut spread.largest] {
                extreme.index = rows.general[extreme.index];
            }
        }
        inverse_units.extend(cols.iter().map(|factor| 1.0 / factor));
        let (general, mut lower, mut upper) =
            (a.rows(), inverse_units.clone(), inverse_units.clone());
        let conflict = rows.fold(bounds, &mut lower, &mut upper);
        vector::scale_each(&inverse_units, &mut lower);
        vector::scale_each(&inverse_units, &mut upper);
        let sizes = Sizes::of_bounds(&lower, &upper, &inverse_units, general);

        let (mut scaled_q, mut curvatures) = (q.to_vec(), row_maxima(&p, &cols));
        vector::scale_each(&cols, &mut scaled_q);
        let cost = if scales { sizes.cost_factor(mean(&curvatures), &scaled_q) } else { 1.0 };
        vector::scale(cost, &mut curvatures);
        let (p, a) =
            (scaled(p, cost, &cols, &cols), scaled(a, 1.0, &inverse_units[..general], &cols));
        run.profile.scaling += run.seconds() - started;

        let kkt = run.timed(|profile| &mut profile.factorization, |_| Kkt::new(p, a, method))?;
        let units: Vec<f64> = inverse_units.iter().map(|factor| 1.0 / factor).collect();
        let mut model = Self {
            work: kkt.cost(),
            kkt,
            q: scaled_q,
            lower,
            upper,
            rows,
            activity_units: units.clone(),
            units,
            inverse_units,
            cost: Cost { factor: cost, constant, sense },
            curvatures,
            sizes,
            reach: 1.0,
            conflict,
            magnitudes,
        };
        model.weigh_activities();
        model.set_cost(q);
        Ok(model)
    }

    /// Takes new matrices with the old patterns, under the old scaling.
    pub(super) fn set_matrices(
        &mut self,
        p: Matrix<'static>,
        a: Matrix<'static>,
        rows: Rows,
    ) -> Result<()> {
        let (row_factors, cols) = (&self.inverse_units[..a.rows()], &self.units[a.rows()..]);
        let p = scaled(p, self.cost.factor, cols, cols);
        self.curvatures = row_maxima(&p, &vec![1.0; cols.len()]);
        self.rows = rows;
        Ok(self.kkt.set_matrices(p, scaled(a, 1.0, row_factors, cols))?)
    }

    /// Takes bounds in the user's units. [`Model::set_cost`] must follow.
    pub(super) fn set_bounds(&mut self, bounds: &Bounds) {
        self.conflict = self.rows.fold(bounds, &mut self.lower, &mut self.upper);
        vector::scale_each(&self.inverse_units, &mut self.lower);
        vector::scale_each(&self.inverse_units, &mut self.upper);
        self.sizes =
            Sizes::of_bounds(&self.lower, &self.upper, &self.inverse_units, self.general());
        self.weigh_activities();
    }

    fn weigh_activities(&mut self) {
        let general = self.general();
        self.activity_units.copy_from_slice(&self.units);
        vector::scale_each(&self.rows.bound_weights, &mut self.activity_units[general..]);
    }

    /// Takes `q` in the user's units and sense.
    pub(super) fn set_cost(&mut self, q: &[f64]) {
        let (general, weight) = (self.general(), self.cost.sense * self.cost.factor);
        let terms = q.iter().zip(&self.units[general..]);
        self.q.iter_mut().zip(terms).for_each(|(out, (q, unit))| *out = weight * q * unit);
        let free_minimum = vector::norm_inf(&self.q) / vector::norm_inf(&self.curvatures);
        let candidates = [self.sizes.smallest, free_minimum].into_iter().filter(|s| s.is_normal());
        self.reach = candidates.reduce(f64::min).unwrap_or(1.0);
    }

    /// The factor by which the cost's scale is off for the current data: 1 when it is ideal.
    pub(super) fn cost_drift(&self) -> f64 {
        self.sizes.cost_factor(mean(&self.curvatures), &self.q)
    }

    /// The number of general rows, which come first.
    #[inline]
    pub(super) fn general(&self) -> usize {
        self.lower.len() - self.q.len()
    }

    /// Factorises with this weight on each row and says whether a pivot had to be repaired.
    pub(super) fn factorize(
        &mut self,
        rho: &[f64],
        sigma: &[f64],
        run: &mut Run<'_>,
    ) -> std::result::Result<bool, Halt> {
        run.profile.factorizations += 1;
        let outcome = self.kkt.factorize(sigma, rho, &mut || run.wants_to_stop());
        outcome.map(|repaired| repaired.is_some()).map_err(|_| run.stopped())
    }

    /// Solves the linear system in place. `vector` has the general rows' part, then the variables'.
    #[inline]
    pub(super) fn solve(&mut self, vector: &mut [f64], run: &mut Run<'_>) {
        run.profile.linear_solves += 1;
        let (rows, variables) = vector.split_at_mut(self.general());
        self.kkt.solve(variables, rows, &mut || run.wants_to_stop());
    }

    /// The work of one pass of an iteration over its vectors, in the units of [`KktCost`].
    pub(super) fn vector_work(&self) -> f64 {
        3.0 * self.lower.len() as f64 + 50.0
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn row_maxima(p: &Matrix<'_>, factors: &[f64]) -> Vec<f64> {
    let (mut rows, mut cols) = (vec![0.0; factors.len()], vec![0.0; factors.len()]);
    largest_entries(p, (factors, factors), (&mut rows, &mut cols));
    rows
}
