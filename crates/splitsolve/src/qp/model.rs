//! The scaled problem that ADMM and the interior-point method work on:
//!
//! ```text
//! minimise x'Px / 2 + q'x subject to lower <= [A; I] x <= upper
//! ```
//!
//! The rows of `I` carry the box. Where a variable is free they act as the proximal term that
//! keeps the linear system definite.

use splitsolve_core::Run;
use splitsolve_linalg::equilibrate::{Equilibration, scaled};
use splitsolve_linalg::{Entries, KktMethod, Matrix, equilibrate_by_products, vector};

use super::far::FarBounds;
use super::rows::{Bounds, Conflict, Rows};
use super::scaling::{Sizes, equilibrate, felt_curvature};
use crate::Result;
use crate::evidence::Magnitudes;
use crate::program::split::{OwnRows, Ranks};
use crate::program::stopping::Cost;
use crate::program::system::{System, curvatures};

/// The scaling makes a solution about as large as the bounds, and seldom this many times larger.
const RUNAWAY: f64 = 1e3;

/// The scaled data, its linear system, and the way back to the user's units.
#[derive(Clone, Debug)]
pub(super) struct Model {
    pub(super) system: System,
    pub(super) lower: Vec<f64>,
    pub(super) upper: Vec<f64>,
    pub(super) far_bounds: FarBounds,
    pub(super) rows: Rows,
    /// A row's value times this is in the user's units. For the box, that unscales `x`.
    pub(super) units: Vec<f64>,
    /// The inverses of `units`. A multiplier times this, over `cost`, is in the user's units.
    pub(super) inverse_units: Vec<f64>,
    /// The same as `units`, except that a variable counts as the row that bounds it.
    pub(super) activity_units: Vec<f64>,
    /// The fraction of its diagonal that `P` can lose and stay semidefinite.
    definiteness: f64,
    pub(super) sizes: Sizes,
    /// The smallest scale that the data suggests for `x`. It matters when the solution is zero.
    pub(super) least_size: f64,
    /// About how far from zero the objective alone would put `x`; zero for a linear one.
    free_minimum: f64,
    /// The sizes of rows and columns before and after scaling, for the diagnosis.
    pub(super) magnitudes: [Option<Magnitudes>; 2],
    /// Bounds that are infeasible on their face.
    pub(super) conflict: Option<Conflict>,
}

/// A problem in the user's units, with `P` whole and convex, and the single rows taken out of `A`.
pub(super) struct Unscaled<'a> {
    pub(super) p: Entries,
    pub(super) a: Entries,
    pub(super) rows: Rows,
    pub(super) q: &'a [f64],
    pub(super) bounds: &'a Bounds,
    pub(super) constant: f64,
    pub(super) sense: f64,
    /// The fraction of its diagonal that `P` can lose and stay semidefinite.
    pub(super) definiteness: f64,
    pub(super) ranks: &'a Ranks,
}

impl AsRef<System> for Model {
    fn as_ref(&self) -> &System {
        &self.system
    }
}

impl Model {
    /// Scales the problem, and analyses its linear system.
    pub(super) fn new(
        data: Unscaled<'_>,
        method: Option<KktMethod>,
        run: &mut Run<'_>,
    ) -> Result<Self> {
        let Unscaled { p, a, mut rows, q, bounds, constant, sense, definiteness, ranks } = data;
        let (started, scales) = (run.seconds(), run.settings.scales());
        let (general, _) = a.products().shape();
        let [mut lower, mut upper] = [(); 2].map(|()| vec![0.0; general + q.len()]);
        let conflict = rows.fold(bounds, &mut lower, &mut upper, ranks);
        let is_stored = !ranks.any(a.stored().is_none());
        let (Equilibration { rows: mut inverse_units, cols }, magnitudes) = match (&p, &a) {
            (Entries::Stored(p), Entries::Stored(a)) if is_stored => {
                let felt =
                    felt_curvature(p, |j| sense * q[j], &lower[general..], &upper[general..]);
                equilibrate(felt.as_ref().unwrap_or(p), a, &rows, scales, ranks)
            }
            _ if scales => {
                let a = OwnRows(a.products(), ranks.clone());
                (equilibrate_by_products(p.products(), &a, |_| ()), [None; 2])
            }
            _ => (Equilibration::identity(general, q.len()), [None; 2]),
        };
        inverse_units.extend(cols.iter().map(|factor| 1.0 / factor));
        vector::scale_each(&inverse_units, &mut lower);
        vector::scale_each(&inverse_units, &mut upper);
        let mut far_bounds = FarBounds::default();
        let sizes = far_bounds.set_aside(&mut lower, &mut upper, &inverse_units, general, ranks);

        let cost = if scales {
            let scaled_q: Vec<f64> = q.iter().zip(&cols).map(|(q, factor)| q * factor).collect();
            sizes.cost_factor(mean(&curvatures(&p, &cols)), &scaled_q)
        } else {
            1.0
        };
        let matrices =
            (p.scaled(cost, &cols, &cols), a.scaled(1.0, &inverse_units[..general], &cols));
        drop(cols);
        run.profile.scaling += run.seconds() - started;

        let mut system =
            System::choose(matrices, method, Cost { factor: cost, constant, sense }, run)?;
        system.split_over(ranks);
        ranks.agree(system.take_failure())?;
        let units: Vec<f64> = inverse_units.iter().map(|factor| 1.0 / factor).collect();
        let mut model = Self {
            definiteness,
            system,
            lower,
            upper,
            far_bounds,
            rows,
            activity_units: units.clone(),
            units,
            inverse_units,
            sizes,
            least_size: 1.0,
            free_minimum: 0.0,
            conflict,
            magnitudes,
        };
        model.weigh_activities();
        model.set_cost(q);
        Ok(model)
    }

    /// Takes new matrices with the old patterns, under the old scaling. A new `P` comes with its
    /// `definiteness`.
    pub(super) fn set_matrices(
        &mut self,
        p: Matrix<'static>,
        a: Matrix<'static>,
        rows: Rows,
        definiteness: Option<f64>,
    ) -> Result<()> {
        let (row_factors, cols) = (&self.inverse_units[..a.rows()], &self.units[a.rows()..]);
        let p = scaled(p, self.system.cost.factor, cols, cols);
        self.definiteness = definiteness.unwrap_or(self.definiteness);
        self.rows = rows;
        self.system.set_matrices(p, scaled(a, 1.0, row_factors, cols))
    }

    /// Takes bounds in the user's units. [`Model::set_cost`] must follow.
    pub(super) fn set_bounds(&mut self, bounds: &Bounds) {
        self.conflict =
            self.rows.fold(bounds, &mut self.lower, &mut self.upper, &self.system.ranks);
        vector::scale_each(&self.inverse_units, &mut self.lower);
        vector::scale_each(&self.inverse_units, &mut self.upper);
        self.set_far_bounds_aside();
        self.weigh_activities();
    }

    fn set_far_bounds_aside(&mut self) {
        let Self { far_bounds, lower, upper, inverse_units, system, .. } = self;
        self.sizes =
            far_bounds.set_aside(lower, upper, inverse_units, system.rows(), &system.ranks);
    }

    /// Brings far bounds back if any `matters`, and says whether it did. If the objective is
    /// scaled, that is done again for the size that they give to `x`.
    pub(super) fn restore_far_bounds(
        &mut self,
        matters: impl Fn(usize, f64) -> bool,
    ) -> Result<bool> {
        if !self.far_bounds.restore(&mut self.lower, &mut self.upper, matters, &self.system.ranks) {
            return Ok(false);
        }
        self.set_far_bounds_aside();
        let [_, after_scaling] = self.magnitudes;
        if after_scaling.is_some() && self.system.is_direct() {
            self.system.scale_cost(self.cost_drift())?;
        }
        Ok(true)
    }

    fn weigh_activities(&mut self) {
        let general = self.general();
        self.activity_units.copy_from_slice(&self.units);
        vector::scale_each(&self.rows.bound_weights, &mut self.activity_units[general..]);
    }

    /// Takes `q` in the user's units and sense.
    pub(super) fn set_cost(&mut self, q: &[f64]) {
        let (general, weight) = (self.general(), self.system.cost.sense * self.system.cost.factor);
        let terms = q.iter().zip(&self.units[general..]);
        self.system.q.iter_mut().zip(terms).for_each(|(out, (q, unit))| *out = weight * q * unit);
        let free_minimum =
            vector::norm_inf(&self.system.q) / vector::norm_inf(&self.system.curvatures);
        self.free_minimum = if free_minimum.is_normal() { free_minimum } else { 0.0 };
        let candidates = [self.sizes.smallest, free_minimum].into_iter().filter(|s| s.is_normal());
        self.least_size = candidates.reduce(f64::min).unwrap_or(1.0);
    }

    /// The factor by which the cost's scale is off for the current data: 1 when it is ideal.
    pub(super) fn cost_drift(&self) -> f64 {
        self.sizes.cost_factor(mean(&self.system.curvatures), &self.system.q)
    }

    /// Entry `j` of a diagonal matrix that `P` is no less than.
    pub(super) fn least_curvature(&self, j: usize) -> f64 {
        self.definiteness * self.system.diagonal(j).max(0.0)
    }

    /// A point beyond this size is far larger than the data suggests, and may be running along a ray.
    pub(super) fn runaway_size(&self) -> f64 {
        RUNAWAY * self.sizes.largest.max(self.least_size)
    }

    /// The size to which the bounds or the objective force `x`.
    pub(super) fn level(&self) -> f64 {
        self.sizes.forced.max(self.free_minimum).max(self.least_size)
    }

    /// The number of general rows, which come first.
    #[inline]
    pub(super) fn general(&self) -> usize {
        self.system.rows()
    }

    /// Spreads scaled multipliers of `[A; I]` over the user's rows and bounds.
    pub(super) fn user_multipliers(
        &self,
        scaled: impl Iterator<Item = f64>,
        y: &mut [f64],
        y_bounds: &mut [f64],
    ) {
        let values =
            scaled.zip(&self.inverse_units).map(|(y, unit)| y * unit / self.system.cost.factor);
        self.rows.unfold(values, y, y_bounds);
    }

    /// The work of one pass of an iteration over its vectors, in the units of `KktCost`.
    pub(super) fn vector_work(&self) -> f64 {
        3.0 * self.lower.len() as f64 + 50.0
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
