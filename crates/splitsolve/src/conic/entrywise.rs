//! The tests of single entries, which no large entry elsewhere can loosen.
//!
//! ```text
//! |Ax + s - b|_i    <=  100 tol (|A||x| + |b| + m(s))_i
//! |Px + q + A'y|_j  <=  100 tol (|P||x| + |q| + |A|'m(y))_j
//! ```
//!
//! `m` gives each entry of a cone its [magnitude](magnitudes), so the cones' own rescalings change
//! both sides alike.

use splitsolve_linalg::vector::{larger, norm_inf};

use super::Cone;
use super::balance::{absolute_product, absolute_transposed, exponent};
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
    /// The primal and the dual residual at a point with these products, and their worst errors.
    pub(super) fn at(
        model: &Model,
        point: &Point,
        [ax, px, aty]: [&[f64]; 3],
    ) -> (Self, Self, [f64; 2]) {
        let (Point { x, s, y }, b, q) = (point, &model.b, &model.system.q);
        let sizes = magnitudes(model.blocks(), s);
        let least_x = (LEAST_TERMS.0 * norm_inf(&sizes)).min(1.0);
        let (sums, mut others) = (absolute_product(model.a(), x), other_terms(model, x, least_x));
        let pulls = absolute_transposed(model.a(), &magnitudes(model.blocks(), y));
        // Unlike a bound, a cone has a slack of its own to judge a row with one variable by.
        let curved = model.blocks().iter().filter(|block| !block.cone.is_linear());
        for i in curved.flat_map(|block| block.rows.clone()) {
            if others[i].is_infinite() && model.has_entries {
                others[i] = sums[i] / (FAR * FAR);
            }
        }
        let change = model.change.as_ref();

        let unit = |i: usize| change.map_or(1.0, |change| change.rows[i].recip());
        let rows = Self::new(
            (0..s.len()).map(|i| s[i] - (b[i] - ax[i])).collect(),
            (0..s.len()).map(|i| sums[i] + sizes[i] + b[i].abs()).collect(),
            (model, b, |row, _| row),
            unit,
        );
        // A distant origin adds to the terms, but not to the slacks. Far bounds say nothing.
        let length = sizes.iter().zip(&sums).map(|(s, sum)| s.min(FAR * sum)).fold(0.0, larger);
        let row_error = rows.error(|i| match b[i] == 0.0 {
            true => length,
            // The constant may be one variable's level. Nor may an `x` that runs away drown it.
            false => length.min(others[i] + sizes[i]).min(FAR * (sizes[i] + b[i].abs() + unit(i))),
        });

        let curvatures = absolute_product(model.p(), x);
        let columns = Self::new(
            (0..x.len()).map(|j| px[j] + q[j] + aty[j]).collect(),
            (0..x.len()).map(|j| curvatures[j] + q[j].abs() + pulls[j]).collect(),
            (model, q, |_, column| column),
            |j| change.map_or(1.0, |change| change.columns[j] * change.cost),
        );
        // From a centre, `x` is short and prices little, so its level must not count as a force.
        let column_error = columns.error(|j| match change {
            Some(_) => 1.0 + (px[j] + q[j]).abs() + pulls[j] + LEAST_CONSTANT * columns.terms[j],
            None => f64::INFINITY,
        });
        (rows, columns, [row_error, column_error])
    }

    /// The entries for the rows or the columns of `A`, as `pick` chooses. `unit` is the data's size in each.
    fn new(
        residuals: Vec<f64>,
        terms: Vec<f64>,
        (model, constants, pick): (&Model, &[f64], impl Fn(usize, usize) -> usize),
        unit: impl Fn(usize) -> f64,
    ) -> Self {
        let floor = |at: usize| {
            if constants[at] == 0.0 { LEAST_TERMS.1 } else { LEAST_CONSTANT * unit(at).min(1.0) }
        };
        let mut floors: Vec<f64> = (0..terms.len()).map(floor).collect();
        let vanishes = |at: usize| constants[at] == 0.0 && terms[at] < LEAST_TERMS.1;
        if (0..terms.len()).any(vanishes) {
            // The mean of the binary exponents, which one outlying coefficient barely moves.
            let mut exponents = vec![(0_i64, 0_i64); terms.len()];
            model.a().visit_entries(&mut |row, column, value| {
                if vanishes(pick(row, column)) && value != 0.0 {
                    let (sum, count) = &mut exponents[pick(row, column)];
                    (*sum, *count) = (*sum + exponent(value), *count + 1);
                }
            });
            for (floor, (sum, count)) in
                floors.iter_mut().zip(exponents).filter(|(_, (_, count))| *count > 0)
            {
                *floor = (LEAST_TERMS.0 * 2_f64.powi((sum / count) as i32))
                    .clamp(LEAST_CONSTANT, LEAST_TERMS.1);
            }
        }
        Self { residuals, terms, floors }
    }

    /// The worst relative error, where the terms of each entry count as at most `largest`. Above
    /// its floor an entry has a size of its own, which may be far below the unit that it was given.
    fn error(&self, largest: impl Fn(usize) -> f64) -> f64 {
        let scale = |at: usize| match (self.terms[at], self.floors[at]) {
            (terms, floor) if terms <= floor => floor,
            (terms, floor) => terms.min(largest(at)).max(floor * terms.min(1.0)),
        };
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
        let (q, mut last) = (&model.system.q, None::<[Vec<f64>; 3]>);
        for _ in 0..LONGEST_CHAIN {
            let [y, residuals, terms] = last
                .as_ref()
                .map_or([&point.y, &self.residuals, &self.terms], |last| last.each_ref());
            let must_vanish = |j: usize| {
                q[j] == 0.0
                    && px[j] == 0.0
                    && 2.0 * residuals[j].abs() > terms[j]
                    && terms[j] < self.floors[j]
            };
            if !(0..terms.len()).any(must_vanish) {
                break;
            }
            let (mut y, mut residuals) = (y.clone(), vec![0.0; q.len()]);
            let marks: Vec<f64> = (0..q.len()).map(|j| f64::from(must_vanish(j))).collect();
            let reached = absolute_product(model.a(), &marks);
            y.iter_mut().zip(reached).filter(|(_, reach)| *reach > 0.0).for_each(|(y, _)| *y = 0.0);
            clean(model.blocks(), &mut y, 0.0, Side::Dual);
            model.a().multiply_transposed(&y, &mut residuals);
            let mut terms = absolute_transposed(model.a(), &magnitudes(model.blocks(), &y));
            for j in 0..q.len() {
                (residuals[j], terms[j]) =
                    (residuals[j] + px[j] + q[j], terms[j] + px[j].abs() + q[j].abs());
            }
            last = Some([y, residuals, terms]);
        }
        last.is_some_and(|[_, residuals, terms]| {
            let allowed =
                |j: usize| (UNSUPPORTED * terms[j].max(self.terms[j])).max(self.floors[j]);
            (0..terms.len()).any(|j| residuals[j].abs() > allowed(j))
        })
    }
}

/// The magnitudes of all but the largest term in each row of `Ax`, or infinity if no other is known.
/// `|x|` counts as at least `least`.
fn other_terms(model: &Model, x: &[f64], least: f64) -> Vec<f64> {
    let [mut largest, mut others] = [(); 2].map(|()| vec![0.0_f64; model.b.len()]);
    model.a().visit_entries(&mut |row, column, value| {
        let term = value.abs() * larger(x[column].abs(), least);
        others[row] += term.min(largest[row]);
        largest[row] = larger(largest[row], term);
    });
    others.iter_mut().filter(|sum| **sum == 0.0).for_each(|sum| *sum = f64::INFINITY);
    others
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
