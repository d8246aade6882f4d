//! The stopping test entry by entry, which no choice of units or of origin loosens.
//!
//! Each residual is compared with the terms that it is the sum of:
//!
//! ```text
//! violation_i + slack_i min(1, |y_i| / F)  <=  tol (|A| h + slack)_i
//! |Px + q + A'y|_j                         <=  tol (|Px + q| + |A|'|y| + |P| h + F)_j
//! ```
//!
//! `h` stands for `|x|`, which would depend on the origin. It is `|x|` kept within a range above a
//! length that the problem shows by itself: the slack of the nearer inactive constraints, or else
//! the distance by which the active ones hold `x` from the objective's minimum. `F` is a typical
//! entry of the gradient. Both are quantiles, so no single large entry loosens the others' tests.
//! A problem that shows no length has to be solved down to rounding.

use splitsolve_linalg::vector::{self, clip, larger, reduce, vectorized};

use super::proof::SIGNIFICANT;
use super::split::Ranks;
use super::stopping::VANISHING;
use super::system::System;

/// `|x|` counts as at least the typical length, and at most this many of them.
const LONGEST: f64 = 10.0;

/// The relative error that rounding leaves in a sum of products.
pub(crate) const ROUNDING: f64 = 1e-14;

/// The same in a dual residual, where a large penalty magnifies it.
const MULTIPLIER_ROUNDING: f64 = 1e-12;

/// A row of `[A; I]` at a point.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    /// How far it lies outside its set.
    pub(crate) violation: f64,
    /// The magnitude of its multiplier.
    pub(crate) multiplier: f64,
    /// How far it lies inside the boundary that its multiplier presses on.
    pub(crate) slack: f64,
    /// Its distance from the nearest boundary that is not active, or zero if there is none.
    pub(crate) clearance: f64,
}

/// The variables at a point.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Columns<'a> {
    pub(crate) x: &'a [f64],
    pub(crate) px: &'a [f64],
    /// `Px + q + [A; I]'y`.
    pub(crate) residual: &'a [f64],
    /// The smallest size that the data suggests for `x`, which matters if the solution is zero.
    pub(crate) least_size: f64,
}

/// The memory of the test.
#[derive(Clone, Debug)]
pub(crate) struct Entrywise {
    lengths: Vec<f64>,
    terms: Vec<f64>,
    /// Room for a product with magnitudes, over the rows of `A` and over the variables.
    sizes: Vec<f64>,
    sums: Vec<f64>,
}

impl Entrywise {
    pub(crate) fn new(system: &System) -> Self {
        let columns = || vec![0.0; system.q.len()];
        Self {
            lengths: columns(),
            terms: columns(),
            sizes: vec![0.0; system.rows()],
            sums: columns(),
        }
    }

    /// The worst relative errors of the rows and of the columns, or bounds on them that are within
    /// `tol`. `rows` are those of `A`, and then any of `I`.
    pub(crate) fn errors(
        &mut self,
        system: &System,
        rows: impl Iterator<Item = Row> + Clone,
        columns: Columns<'_>,
        tol: f64,
    ) -> [f64; 2] {
        let (Self { lengths, terms, sizes, sums }, System { q, curvatures, .. }) = (self, system);
        let Columns { x, px, residual, least_size } = columns;
        let (length, rounding) = (typical_length(system, rows.clone(), columns), ROUNDING / tol);
        let (shortest, longest) = (length + rounding * least_size, LONGEST * length);
        let force = (0..x.len()).map(|j| (residual[j] - (px[j] + q[j])).abs()).fold(0.0, larger);
        let noise = MULTIPLIER_ROUNDING / tol;
        for j in 0..x.len() {
            lengths[j] = larger(clip(x[j].abs(), 0.0, longest), shortest) + rounding * x[j].abs();
            // The slope that curvature gives within `h` must not drown the constraints' own.
            let nearby = curvatures[j] * lengths[j];
            let nearby = clip(nearby, 0.0, force + VANISHING * nearby);
            terms[j] =
                (px[j] + q[j]).abs() + nearby + noise * curvatures[j] * (x[j].abs() + least_size);
        }
        // With no objective, every feasible point is a solution.
        let gradient =
            quantile(terms.iter().copied(), vector::norm_inf(terms), 2, &Ranks::default());
        let gradient = gradient.filter(|_| !system.seeks_feasibility()).unwrap_or(f64::INFINITY);

        sizes.iter_mut().zip(rows.clone()).for_each(|(size, row)| *size = row.multiplier);
        system.a().multiply_absolute_transposed(sizes, sums);
        vector::axpy(1.0, sums, terms);
        system.a().multiply_absolute(lengths, sizes);
        let ([mut primal, mut dual], inverse_gradient) = ([0.0; 2], 1.0 / gradient);
        for (at, Row { violation, multiplier, slack, .. }) in rows.enumerate() {
            if violation == 0.0 && multiplier == 0.0 {
                continue;
            }
            let size = match at.checked_sub(system.rows()) {
                None => sizes[at],
                Some(j) => {
                    terms[j] += multiplier;
                    lengths[j]
                }
            };
            let error = violation + slack * clip(multiplier * inverse_gradient, 0.0, 1.0);
            raise(&mut primal, error, larger(size, shortest) + slack);
        }
        // `F` stands in for terms that vanish. A cost with no curvature does not, and a residual as
        // large may be the slope of a ray.
        for j in 0..x.len() {
            let is_linear = curvatures[j] == 0.0 && q[j] != 0.0;
            let most =
                if is_linear { 0.5 * q[j].abs() + SIGNIFICANT * gradient } else { f64::INFINITY };
            terms[j] += gradient.min(most / tol);
        }
        // In the rounding, a row's largest entry has stood in for a sum that is seldom needed.
        if (0..x.len()).any(|j| residual[j].abs() > tol * terms[j]) {
            system.p().multiply_absolute(x, sums);
            vector::axpy(noise, sums, terms);
        }
        (0..x.len()).for_each(|j| raise(&mut dual, residual[j].abs(), terms[j]));
        [system.ranks.maxima([primal])[0], dual]
    }
}

/// Whether the largest errors are within `tol` of the typical length and of `F`, so that every
/// entry passes. Counting the values under a threshold is far cheaper than finding a quantile.
/// `row` reads an entry of each of `rows`, those that this process counts, and `dual` is the largest dual residual.
#[inline]
pub(crate) fn passes_easily<const N: usize>(
    system: &System,
    rows: [&[f64]; N],
    row: impl Fn([f64; N]) -> Row,
    columns: Columns<'_>,
    dual: f64,
    tol: f64,
) -> bool {
    let count = |holds: bool| if holds { 1.0 } else { 0.0 };
    vectorized(
        #[inline(always)]
        || {
            let inputs = [columns.x, columns.px, &system.q, &system.curvatures];
            let needed = dual / tol;
            let [level, slopes, slight, lost] = reduce::<4, 4, 1>(
                inputs,
                #[inline(always)]
                |[x, px, q, curvature]| {
                    let has_slope = q.abs() + curvature > 0.0;
                    let is_slight = has_slope & ((px + q).abs() < needed);
                    let is_lost = has_slope & (curvature == 0.0) & (0.5 * q.abs() < dual);
                    [x.abs(), count(has_slope), count(is_slight), count(is_lost)]
                },
            );
            let [primal] = reduce::<N, 1, 1>(
                rows,
                #[inline(always)]
                |entries| {
                    let Row { violation, slack, .. } = row(entries);
                    [violation + slack]
                },
            );
            let [primal] = system.ranks.maxima([primal]);
            let needed = primal / tol;
            let counts = reduce::<N, 2, 0>(
                rows,
                #[inline(always)]
                |entries| {
                    let clearance = row(entries).clearance;
                    [level, needed].map(|most| count((clearance > 0.0) & (clearance <= most)))
                },
            );
            let [near, nearer] = system.ranks.sums(counts);
            2.0 * slight < slopes && lost == 0.0 && (primal == 0.0 || 4.0 * nearer < near)
        },
    )
}

/// Raises `worst` to `error / scale`, and divides only if it does.
#[inline]
fn raise(worst: &mut f64, error: f64, scale: f64) {
    if error > *worst * scale {
        *worst = error / scale;
    }
}

/// A length that moving the origin leaves as it is, or zero if the problem shows none. Those
/// beyond the size of `x` belong to constraints too far away to say anything.
fn typical_length(system: &System, rows: impl Iterator<Item = Row>, columns: Columns<'_>) -> f64 {
    let Columns { x, px, residual, least_size } = columns;
    let level = larger(vector::norm_inf(x), least_size);
    let displacements =
        (0..x.len()).map(|j| (residual[j] - (px[j] + system.q[j])).abs() / system.curvatures[j]);
    let rows = rows.take(system.ranks.counted(system.rows(), usize::MAX));
    let clearance = quantile(rows.map(|row| row.clearance), level, 4, &system.ranks);
    clearance.or_else(|| quantile(displacements, level, 2, &Ranks::default())).unwrap_or(0.0)
}

/// The value, to a factor of two, that one in `parts` lies below. Only those count that are up to
/// `largest`, and not rounding beside it. `ranks` hold the other values.
fn quantile(
    values: impl Iterator<Item = f64>,
    largest: f64,
    parts: u64,
    ranks: &Ranks,
) -> Option<f64> {
    // Counting by exponent needs neither a sort nor memory from the heap.
    const OCTAVES: usize = 46;
    let mut counts = [0_u64; OCTAVES];
    for value in values.filter(|&value| value > 0.0 && value <= largest) {
        if let Some(count) = counts.get_mut(((largest.to_bits() - value.to_bits()) >> 52) as usize)
        {
            *count += 1;
        }
    }
    ranks.add_counts(&mut counts);
    let (wanted, mut seen) = (counts.iter().sum::<u64>() / parts, 0);
    let octave = counts.iter().rposition(|count| {
        seen += count;
        seen > wanted
    })?;
    Some(largest / (1_u64 << octave) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOL: f64 = 1e-6;

    /// The error in `minimise x + y subject to x + y >= 2 level`, with idle rows at `clearances`.
    fn error(level: f64, violation: f64, residual: f64, clearances: &[f64]) -> f64 {
        let system = System::linear([[1.0, 1.0]].into(), &[1.0, 1.0]);
        let active = Row { violation, multiplier: 1.0, slack: 0.0, clearance: 0.0 };
        let idle =
            |&clearance: &f64| Row { violation: 0.0, multiplier: 0.0, slack: 0.0, clearance };
        let rows = [active].into_iter().chain(clearances.iter().map(idle));
        let (x, residual) = (&[level; 2], &[residual, 0.0]);
        let columns = Columns { x, px: &[0.0; 2], residual, least_size: 1.0 };
        Entrywise::new(&system).errors(&system, rows, columns, TOL).into_iter().fold(0.0, f64::max)
    }

    #[test]
    fn neither_the_origin_nor_a_far_row_excuses_a_residual() {
        for level in [1.0, 1e3, 1e7] {
            for clearances in [&[0.5][..], &[0.5, 1e9, 1e12], &[]] {
                assert!(error(level, 1e-4, 0.0, clearances) > TOL);
                assert!(error(level, 0.0, 1e-4, clearances) > TOL);
                assert!(error(level, 2e-16 * level, 1e-7, clearances) <= TOL);
            }
            assert!(error(level, 1e-7, 0.0, &[0.5]) <= TOL);
        }
    }

    #[test]
    fn a_quantile_leaves_out_rounding_and_what_is_too_large() {
        let values = [0.0, 1e-20, 1.0, 4.0, 16.0, 64.0, 1e9, f64::INFINITY, f64::NAN];
        let alone = &Ranks::default();
        assert_eq!(quantile(values.into_iter(), 64.0, 4, alone), Some(4.0));
        assert_eq!(quantile(values.into_iter(), 64.0, 2, alone), Some(16.0));
        assert_eq!(quantile(values.into_iter(), 0.5, 2, alone), None);
    }
}
