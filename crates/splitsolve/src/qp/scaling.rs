//! Choosing the scaling: factors for rows and columns, and one for the cost.

use splitsolve_linalg::Matrix;
use splitsolve_linalg::equilibrate::{Equilibration, scaled};
use splitsolve_linalg::vector::{self, larger};

use super::rows::Rows;
use crate::evidence::Magnitudes;
use crate::program::split::Ranks;

/// Rows or columns whose sizes lie outside this factor of each other, or of 1, are taken to be in
/// unlike units. Otherwise the user's own scaling is a better start than any guess.
const UNLIKE_UNITS: f64 = 1e3;

/// A bound that does not force `x` away from zero, and is this many times the size of the usual
/// ones, stands for "no limit" and says nothing about the solution.
const STAND_IN_FOR_INFINITY: f64 = 1e7;

/// A bound this small, both as written and beside the largest, is a zero with rounding on it.
const STAND_IN_FOR_ZERO: f64 = 1e-11;

/// Curvature that changes a variable's slope by less than this fraction across its bounds is not
/// felt.
const UNFELT: f64 = 1e-8;

/// `P` without the variables that run into a bound long before their curvature matters, if there
/// are any. Scaling such a variable by its curvature would shrink its range to nothing.
pub(super) fn felt_curvature(
    p: &Matrix<'static>,
    slope: impl Fn(usize) -> f64,
    lower: &[f64],
    upper: &[f64],
) -> Option<Matrix<'static>> {
    if p.values().is_empty() {
        return None;
    }
    let mut kept = p.diagonal();
    for (j, entry) in kept.iter_mut().enumerate() {
        let (ahead, behind) =
            if slope(j) > 0.0 { (lower[j], upper[j]) } else { (upper[j], lower[j]) };
        let span = larger(ahead.abs(), if behind.is_finite() { behind.abs() } else { 0.0 });
        *entry = f64::from(!(*entry * span > 0.0 && *entry * span < UNFELT * slope(j).abs()));
    }
    kept.contains(&0.0).then(|| scaled(p.clone(), 1.0, &kept, &kept))
}

/// Equilibrates the matrices, unless `enabled` is off. Also gives the sizes of their rows and
/// columns before and after, with the user's numbers for the `rows`.
pub(super) fn equilibrate(
    p: &Matrix<'_>,
    a: &Matrix<'_>,
    rows: &Rows,
    enabled: bool,
    ranks: &Ranks,
) -> (Equilibration, [Option<Magnitudes>; 2]) {
    let magnitudes = |row_sizes: &[f64], col_sizes: &[f64]| {
        let mut found = Magnitudes::from_norms(row_sizes, col_sizes);
        for extreme in found.rows.iter_mut().flat_map(|at| [&mut at.smallest, &mut at.largest]) {
            extreme.index = rows.general[extreme.index];
        }
        Magnitudes { rows: ranks.spread(found.rows, rows.count()), ..found }
    };
    let mut scaling = Equilibration::identity(a.rows(), a.cols());
    let (row_sizes, mut col_sizes) = scaling.sizes(Some(p), a);
    ranks.max(&mut col_sizes);
    let before = magnitudes(&row_sizes, &col_sizes);
    if !enabled {
        return (scaling, [Some(before), None]);
    }
    let far_from_one = |size: f64| size.max(1.0 / size) > UNLIKE_UNITS;
    if before.ratio() > UNLIKE_UNITS
        || before.rows.is_some_and(|rows| far_from_one(rows.smallest.size))
    {
        scaling = Equilibration::geometric(a, &row_sizes, ranks);
    }
    // Shift size from the rows to the columns until `P` is as large as `A`, whatever the cost's units.
    let curvatures = p.diagonal().into_iter().zip(&scaling.cols).map(|(entry, d)| entry * d * d);
    let exponents =
        curvatures.filter(|&entry| entry > 0.0).map(|entry| (entry.to_bits() >> 52) as f64);
    let (sum, count) =
        exponents.fold((0.0, 0.0), |(sum, count), e| (sum + e - 1022.5, count + 1.0));
    if count > 0.0 {
        let size = f64::exp2(0.5 * sum / count);
        vector::scale(1.0 / size, &mut scaling.cols);
        vector::scale(size, &mut scaling.rows);
    }
    let (row_sizes, col_sizes) = scaling.settle(Some(p), a, |_| (), ranks);
    (scaling, [before, magnitudes(&row_sizes, &col_sizes)].map(Some))
}

/// Typical magnitudes in the equilibrated problem. They change with the user's units as the
/// solution does, so tests against them hold in any units.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sizes {
    /// How far the bounds push `x` or `Ax` from zero.
    pub(super) forced: f64,
    /// The smallest bound that is not zero.
    pub(super) smallest: f64,
    /// The largest bound that is meant as one.
    pub(super) largest: f64,
    /// The largest finite bound.
    widest: f64,
    /// The Euclidean norm of the general rows' bounds, or failing those of the variables'.
    pub(super) bounds_norm: f64,
}

impl Sizes {
    /// Reads the scaled bounds of `general` rows followed by those of the variables. Dividing by
    /// `factors` gives them as written. Those up to `known` are known to be meant.
    pub(super) fn of_bounds(
        lower: &[f64],
        upper: &[f64],
        factors: &[f64],
        general: usize,
        known: f64,
        ranks: &Ranks,
    ) -> Self {
        let finite = |bound: f64| if bound.abs() < f64::INFINITY { bound } else { 0.0 };
        let rows = || lower.iter().zip(upper).map(|(&l, &u)| [finite(l), finite(u)]);
        let widest = rows().fold(0.0, |size, [l, u]| larger(size, larger(l.abs(), u.abs())));
        let [widest] = ranks.maxima([widest]);
        let meaningful = || {
            rows().zip(factors).map(|(sides, &factor)| {
                let noise = STAND_IN_FOR_ZERO * if factor < widest { factor } else { widest };
                sides.map(|bound| if bound.abs() > noise { bound } else { 0.0 })
            })
        };
        let (mut forced, mut smallest) = (0.0, f64::INFINITY);
        for [l, u] in meaningful() {
            forced = larger(forced, larger(l, -u));
            for size in [l.abs(), u.abs()] {
                smallest = if size > 0.0 && size < smallest { size } else { smallest };
            }
        }
        let [forced, smallest] = ranks.maxima([forced, -smallest]).map(f64::abs);
        let counted = meaningful().take(ranks.counted(general, lower.len()));
        let usual = match widest <= STAND_IN_FOR_INFINITY * smallest {
            true => widest,
            false => larger(forced.max(known), lower_quartile(counted.flatten(), ranks)),
        };
        let meant = |size: f64| if size <= STAND_IN_FOR_INFINITY * usual { size } else { 0.0 };
        let mut sizes = meaningful().map(|[l, u]| larger(meant(l.abs()), meant(u.abs())));
        let add = |(largest, sum), size: f64| (larger(largest, size), sum + size * size);
        let (largest, of_rows) = sizes.by_ref().take(general).fold((0.0, 0.0), add);
        let (largest, of_variables) = sizes.fold((largest, 0.0), add);
        let ([largest], [of_rows]) = (ranks.maxima([largest]), ranks.sums([of_rows]));
        let bounds_norm = if of_rows > 0.0 { of_rows } else { of_variables }.sqrt();
        Self { forced, smallest, largest, widest, bounds_norm }
    }

    /// The largest bound that is reached from those that certainly matter, or from `known`, with no
    /// leap of [`STAND_IN_FOR_INFINITY`]. `None` if that is every bound.
    pub(super) fn horizon(
        &self,
        lower: &[f64],
        upper: &[f64],
        known: f64,
        ranks: &Ranks,
    ) -> Option<f64> {
        let mut horizon = self.forced.max(self.smallest).max(known);
        while self.widest > STAND_IN_FOR_INFINITY * horizon {
            let sizes = lower.iter().chain(upper).map(|bound| bound.abs());
            let next =
                sizes.filter(|&size| size <= STAND_IN_FOR_INFINITY * horizon).fold(0.0, larger);
            let [next] = ranks.maxima([next]);
            if next <= horizon {
                return Some(horizon);
            }
            horizon = next;
        }
        None
    }

    /// The factor for the objective that makes multipliers about as large as the variables, so
    /// that a penalty of 1 suits. `curvature` is the mean of the largest entry in each row of `P`.
    pub(super) fn cost_factor(&self, curvature: f64, q: &[f64]) -> f64 {
        let slope = vector::norm2(q);
        let size =
            curvature.max(if self.bounds_norm > 0.0 { slope / self.bounds_norm } else { 0.0 });
        [size, slope].into_iter().find(|size| size.is_normal()).map_or(1.0, f64::recip)
    }
}

/// The lower quartile of the nonzero magnitudes, rounded up to a power of 16.
fn lower_quartile(values: impl Iterator<Item = f64>, ranks: &Ranks) -> f64 {
    // Counting by exponent needs neither a sort nor memory from the heap.
    const COARSENESS: u32 = 54;
    let mut counts = [0_u64; 1 << (63 - COARSENESS)];
    let nonzero = values.filter(|&value| value != 0.0);
    nonzero.for_each(|value| counts[(value.abs().to_bits() >> COARSENESS) as usize] += 1);
    ranks.add_counts(&mut counts);
    let (wanted, mut seen) = (counts.iter().sum::<u64>().div_ceil(4), 0);
    let class = counts.iter().position(|count| {
        seen += count;
        seen >= wanted
    });
    f64::from_bits((class.unwrap_or(0) as u64 + 1) << COARSENESS)
}
