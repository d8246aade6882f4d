//! The stopping test entry by entry, which no choice of units or of origin loosens.
//!
//! Each residual is compared with the terms that it is the sum of:
//!
//! ```text
//! violation_i + slack_i min(1, |y_i| / F)  <=  tol (|A| h + slack)_i
//! |Px + q + A'y|_j                         <=  tol (|Px + q| + |A|'|y| + |P| h + F)_j
//! ```
//!
//! `h` stands for `|x|`, which would depend on the origin. It is `|x|` kept within a range around a
//! typical length that the problem shows by itself: the slacks of the inactive constraints, and
//! the distances by which the active ones hold `x` from the objective's minimum. `F` is a typical
//! entry of the gradient. Both are medians, so that no single large entry loosens the others' tests.
//! A problem that shows no length has to be solved down to rounding.

use splitsolve_core::Residual;
use splitsolve_linalg::Matrix;
use splitsolve_linalg::vector::{self, clip, larger, reduce, vectorized};

use super::system::System;

/// `|x|` counts as at least the typical length, and at most this many of them.
const LONGEST: f64 = 10.0;

/// The relative error that rounding leaves in a sum of products.
pub(crate) const ROUNDING: f64 = 1e-14;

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
}

impl Entrywise {
    pub(crate) fn new(variables: usize) -> Self {
        Self { lengths: vec![0.0; variables], terms: vec![0.0; variables] }
    }

    /// The worst relative error, or a bound on it that is within `tol`. `rows` are those of `A`,
    /// and then any of `I`.
    pub(crate) fn error(
        &mut self,
        system: &System,
        rows: impl Iterator<Item = Row> + Clone,
        columns: Columns<'_>,
        tol: f64,
    ) -> f64 {
        let (Self { lengths, terms }, System { kkt, q, curvatures, .. }) = (self, system);
        let Columns { x, px, residual, least_size } = columns;
        let (length, rounding) = (typical_length(system, rows.clone(), columns), ROUNDING / tol);
        let (shortest, longest) = (length + rounding * least_size, LONGEST * length);
        for j in 0..x.len() {
            lengths[j] = larger(clip(x[j].abs(), 0.0, longest), shortest) + rounding * x[j].abs();
            terms[j] = (px[j] + q[j]).abs() + curvatures[j] * lengths[j];
        }
        // With no objective, every feasible point is a solution.
        let gradient = median(terms.iter().copied(), vector::norm_inf(terms));
        let gradient = gradient.filter(|_| !system.seeks_feasibility()).unwrap_or(f64::INFINITY);

        let mut worst = 0.0;
        for (at, Row { violation, multiplier, slack, .. }) in rows.enumerate() {
            if violation == 0.0 && multiplier == 0.0 {
                continue;
            }
            let size = match at.checked_sub(system.rows()) {
                None => visit_row(kkt.a(), at, lengths, multiplier, terms),
                Some(j) => {
                    terms[j] += multiplier;
                    lengths[j]
                }
            };
            let error = violation + slack * clip(multiplier / gradient, 0.0, 1.0);
            worst = larger(worst, Residual::new(error, larger(size, shortest) + slack).relative());
        }
        for j in 0..x.len() {
            let mut scale = terms[j] + gradient;
            // A row's largest entry has stood in for its sum, which is seldom needed.
            if residual[j].abs() > tol * scale {
                scale += visit_row(kkt.p(), j, lengths, 0.0, &mut []);
            }
            worst = larger(worst, Residual::new(residual[j], scale).relative());
        }
        worst
    }
}

/// A length that moving the origin leaves as it is, or zero if the problem shows none. Those
/// beyond the size of `x` belong to constraints too far away to say anything.
fn typical_length(system: &System, rows: impl Iterator<Item = Row>, columns: Columns<'_>) -> f64 {
    let Columns { x, px, residual, least_size } = columns;
    let level = larger(vector::norm_inf(x), least_size);
    let displacements =
        (0..x.len()).map(|j| (residual[j] - (px[j] + system.q[j])).abs() / system.curvatures[j]);
    let typical = [median(rows.map(|row| row.clearance), level), median(displacements, level)];
    typical.into_iter().flatten().fold(0.0, larger)
}

/// The median, to a factor of two, of the values up to `largest` that are not rounding beside it.
fn median(values: impl Iterator<Item = f64>, largest: f64) -> Option<f64> {
    // Counting by exponent needs neither a sort nor memory from the heap.
    const OCTAVES: usize = 46;
    let mut counts = [0_u32; OCTAVES];
    for value in values.filter(|&value| value > 0.0 && value <= largest) {
        if let Some(count) = counts.get_mut(((largest.to_bits() - value.to_bits()) >> 52) as usize)
        {
            *count += 1;
        }
    }
    let (wanted, mut seen) = (counts.iter().sum::<u32>() / 2, 0);
    let octave = counts.iter().position(|count| {
        seen += count;
        seen > wanted
    })?;
    Some(largest / (1_u64 << octave) as f64)
}

/// Returns `|row| lengths`, and adds `weight |row|` to `terms` unless `weight` is zero.
fn visit_row(
    matrix: &Matrix<'_>,
    row: usize,
    lengths: &[f64],
    weight: f64,
    terms: &mut [f64],
) -> f64 {
    match matrix {
        Matrix::Dense(matrix) => vectorized(
            #[inline(always)]
            || {
                let entries = matrix.lane(row);
                terms.iter_mut().zip(entries).for_each(|(term, a)| *term += weight * a.abs());
                reduce::<2, 1, 0>([entries, lengths], |[a, length]| [a.abs() * length])[0]
            },
        ),
        Matrix::Sparse(matrix) => {
            let (places, values) = matrix.lane(row);
            let entries = places.iter().zip(values).map(|(&j, a)| (j as usize, a.abs()));
            if weight != 0.0 {
                entries.clone().for_each(|(j, a)| terms[j] += weight * a);
            }
            entries.map(|(j, a)| a * lengths[j]).sum()
        }
    }
}
