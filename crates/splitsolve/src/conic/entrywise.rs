//! The tests of single entries, which no large entry elsewhere can loosen.
//!
//! ```text
//! |Ax + s - b|_i    <=  100 tol (|A||x| + |b| + m(s))_i
//! |Px + q + A'y|_j  <=  100 tol (|P||x| + |q| + |A|'m(y))_j
//! ```
//!
//! `m` gives each entry of a cone its [magnitude](magnitudes), so the cones' own rescalings change
//! both sides alike.

use splitsolve_linalg::Matrix;
use splitsolve_linalg::vector::axpy;

use super::Cone;
use super::balance::absolute_product;
use super::block::{Side, clean, magnitudes};
use super::model::Model;
use super::point::Point;

/// An entry of a residual may be this many tolerances of its own terms.
const ENTRY_SLACK: f64 = 100.0;

/// A cone's `s'y` may be this many tolerances of a typical term of the objective.
const PRODUCT_SLACK: f64 = 10.0;

/// That term counts as at least this fraction of the whole, so that rounding can meet the test.
const LEAST_SHARE: f64 = 1e-8;

/// With no constant an entry's terms can all vanish. They count as at least this many typical
/// coefficients, and at most that fraction of 1, which holds the entry to the tolerance itself.
const LEAST_TERMS: (f64, f64) = (0.1, 1.0 / ENTRY_SLACK);

/// A constant counts as at least this fraction of the data's size, since a tiny one may be rounding.
const LEAST_CONSTANT: f64 = 1e-6;

/// A bound is far when it is this many times what it bounds.
pub(super) const FAR: f64 = 100.0;

/// Multipliers vanish in chains, such as from `t` through `x² <= t` to an equality that holds `x`.
const LONGEST_CHAIN: usize = 4;

/// Without them, a column's residual may be this fraction of its terms. It is large because
/// a cone's other multipliers vanish only as the square root of the first.
const UNSUPPORTED: f64 = 0.01;

/// The entries of the primal or of the dual residual.
pub(super) struct Entries {
    pub(super) residuals: Vec<f64>,
    /// The sizes of the terms that each is the sum of, and the least that those count as.
    pub(super) terms: Vec<f64>,
    floors: Vec<f64>,
}

impl Entries {
    /// The primal residual at a point with the product `ax`, and its worst error.
    pub(super) fn of_rows(model: &Model, Point { x, s, .. }: &Point, ax: &[f64]) -> (Self, f64) {
        let (b, sizes, mut terms) =
            (&model.b, magnitudes(model.blocks(), s), absolute_product(model.a(), x));
        // A distant origin adds to the terms, but not to the slacks. Far bounds say nothing.
        let lengths = sizes.iter().zip(&terms).map(|(s, terms)| s.min(FAR * terms));
        let length = lengths.fold(0.0, f64::max);
        terms.iter_mut().zip(&sizes).zip(b).for_each(|((terms, s), b)| *terms += s + b.abs());
        let unit = |i: usize| model.change.as_ref().map_or(1.0, |change| change.rows[i].recip());
        let residuals = (0..s.len()).map(|i| s[i] - (b[i] - ax[i])).collect();
        let rows = Self { residuals, terms, floors: floors(model.a(), b, unit) };
        let others = without_largest_term(model.a(), x, (LEAST_TERMS.0 * length).min(1.0));
        let longest = |i: usize| match b[i] == 0.0 {
            true => length,
            // The constant may be one variable's level. Nor may an `x` that runs away drown it.
            false => length.min(others[i] + sizes[i]).min(FAR * (sizes[i] + b[i].abs() + unit(i))),
        };
        let error = rows.error(longest);
        (rows, error)
    }

    /// The dual residual at a point with the product `px`, and its worst error.
    pub(super) fn of_columns(model: &Model, point: &Point, px: &[f64]) -> (Self, f64) {
        let unit =
            |j: usize| model.change.as_ref().map_or(1.0, |change| change.columns[j] * change.cost);
        let floors = floors(&model.a().view().transposed(), &model.system.q, unit);
        let [residuals, terms] = stationarity(model, &point.x, &point.y, px);
        let columns = Self { residuals, terms, floors };
        let error = columns.error(|_| f64::INFINITY);
        (columns, error)
    }

    /// The worst relative error, where the terms of each entry count as at most `largest`.
    fn error(&self, largest: impl Fn(usize) -> f64) -> f64 {
        let scale = |at: usize| self.terms[at].min(largest(at)).max(self.floors[at]);
        let errors = (0..self.terms.len()).map(|at| self.residuals[at].abs() / scale(at));
        errors.fold(0.0, f64::max) / ENTRY_SLACK
    }

    /// Whether these columns balance only thanks to multipliers that must be zero.
    ///
    /// A column with no cost whose terms do not cancel passes only by being small. That hides a
    /// wrong answer if the variable belongs far away, where it would stop holding the others back.
    pub(super) fn rests_on_vanishing_multipliers(
        &self,
        model: &Model,
        point: &Point,
        px: &[f64],
    ) -> bool {
        let (mut y, mut last) = (point.y.clone(), None::<[Vec<f64>; 2]>);
        for _ in 0..LONGEST_CHAIN {
            let [residuals, terms] =
                last.as_ref().map_or([&self.residuals, &self.terms], |last| last.each_ref());
            let must_vanish = |j: usize| {
                model.system.q[j] == 0.0
                    && px[j] == 0.0
                    && 2.0 * residuals[j].abs() > terms[j]
                    && terms[j] < self.floors[j]
            };
            if !(0..terms.len()).any(must_vanish) {
                break;
            }
            model.a().for_each(|row, col, value| {
                if value != 0.0 && must_vanish(col) {
                    y[row] = 0.0;
                }
            });
            clean(model.blocks(), &mut y, 0.0, Side::Dual);
            last = Some(stationarity(model, &point.x, &y, px));
        }
        last.is_some_and(|[residuals, terms]| {
            (0..terms.len())
                .any(|j| residuals[j].abs() > (UNSUPPORTED * terms[j]).max(self.floors[j]))
        })
    }
}

/// `|a||x|` without each row's largest term, where `|x|` counts as at least `least`. It is infinite
/// for a row that has no other.
fn without_largest_term(a: &Matrix<'_>, x: &[f64], least: f64) -> Vec<f64> {
    let mut rows = vec![(0.0_f64, 0.0); a.rows()];
    a.for_each(|row, col, value| {
        let ((largest, others), term) = (rows[row], value.abs() * x[col].abs().max(least));
        rows[row] = (largest.max(term), others + largest.min(term));
    });
    rows.into_iter().map(|(_, others)| if others > 0.0 { others } else { f64::INFINITY }).collect()
}

/// `Px + q + A'y`, and the sizes of its terms.
fn stationarity(model: &Model, x: &[f64], y: &[f64], px: &[f64]) -> [Vec<f64>; 2] {
    let (transposed, q, mut residuals) =
        (model.a().view().transposed(), &model.system.q, vec![0.0; x.len()]);
    transposed.multiply(y, &mut residuals);
    let mut terms = absolute_product(&transposed, &magnitudes(model.blocks(), y));
    axpy(1.0, &absolute_product(model.p(), x), &mut terms);
    for j in 0..x.len() {
        (residuals[j], terms[j]) = (px[j] + q[j] + residuals[j], terms[j] + q[j].abs());
    }
    [residuals, terms]
}

/// The least that the terms of each row of `matrix` count as. `unit` is the data's size in a row.
fn floors(matrix: &Matrix<'_>, constants: &[f64], unit: impl Fn(usize) -> f64) -> Vec<f64> {
    // The mean of the binary exponents, which one outlying coefficient barely moves.
    let mut exponents = vec![(0_i64, 0_i64); constants.len()];
    matrix.for_each(|row, _, value| {
        if value != 0.0 {
            let (sum, count) = &mut exponents[row];
            (*sum, *count) = (*sum + (value.abs().to_bits() >> 52) as i64 - 1023, *count + 1);
        }
    });
    let floor = |(row, (sum, count)): (usize, (i64, i64))| match constants[row] == 0.0 {
        true => (LEAST_TERMS.0 * 2_f64.powi((sum / count.max(1)) as i32))
            .clamp(LEAST_CONSTANT, LEAST_TERMS.1),
        false => LEAST_CONSTANT * unit(row).min(1.0),
    };
    exponents.into_iter().enumerate().map(floor).collect()
}

/// The worst error in a single cone's `s'y`, and the size of objective that this test amounts to.
///
/// The gap is judged against the whole objective, of size `whole`, which one large term can fill.
/// So each cone's share is also judged against its own terms, or else against typical ones.
pub(super) fn complementarity(
    model: &Model,
    Point { s, y, .. }: &Point,
    rows: &Entries,
    columns: &Entries,
    whole: f64,
) -> (f64, f64) {
    let unit = model.change.as_ref().map_or(1.0, |change| change.cost);
    let typical =
        (median(&rows.terms) * median(&columns.terms)).max(unit.min(1.0)).max(LEAST_SHARE * whole);
    let (mut worst, mut degrees) = (0.0_f64, 0.0);
    for block in model.blocks() {
        let (width, degree) = match block.cone {
            Cone::Zero(_) => continue,
            Cone::Nonnegative(_) => (1, 1.0),
            Cone::Psd(order) => (block.rows.len(), order as f64),
            _ => (block.rows.len(), 3.0),
        };
        for first in block.rows.clone().step_by(width) {
            let sum = |values: &[f64], size: fn(f64) -> f64| {
                (first..first + width).map(|i| size(values[i] * y[i])).sum::<f64>()
            };
            worst =
                worst.max(sum(s, |term| term) / (degree * typical + sum(&rows.terms, f64::abs)));
            degrees += degree;
        }
    }
    (worst / PRODUCT_SLACK, degrees * typical)
}

fn median(values: &[f64]) -> f64 {
    if values.is_empty() {
        return 0.0;
    }
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}
