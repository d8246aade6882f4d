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
use crate::program::split::Ranks;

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
        let (sizes, ranks) = (magnitudes(model.blocks(), s), &model.system.ranks);
        let least_x = (LEAST_TERMS.0 * ranks.maxima([norm_inf(&sizes)])[0]).min(1.0);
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
            (model, b, false),
            unit,
        );
        // A distant origin adds to the terms, but not to the slacks. Far bounds say nothing.
        let length = s.iter().zip(&sums).map(|(s, sum)| s.abs().min(FAR * sum)).fold(0.0, larger);
        let [length] = ranks.maxima([length]);
        // A cone's ties can leave a row in a unit far above what its coefficients move it by.
        let widths = absolute_product(model.a(), &vec![1.0; x.len()]);
        let largest = |i: usize| match (length * widths[i].min(1.0)).max(sizes[i].min(length)) {
            length if b[i] == 0.0 => length,
            // The constant may be one variable's level. Nor may an `x` that runs away drown it.
            length => length.min(others[i] + sizes[i]).min(FAR * (sizes[i] + b[i].abs() + unit(i))),
        };
        // A cone's other rows could absorb an error, so the terms count as its entries do.
        let own: Vec<f64> = (0..s.len()).map(|i| rows.terms[i].min(largest(i))).collect();
        let tied = magnitudes(model.blocks(), &own);
        let [row_error] = ranks.maxima([rows.error(|i| tied[i])]);
        drop((own, tied, sums, others, sizes, widths));

        let curvatures = absolute_product(model.p(), x);
        let columns = Self::new(
            (0..x.len()).map(|j| px[j] + q[j] + aty[j]).collect(),
            (0..x.len()).map(|j| curvatures[j] + q[j].abs() + pulls[j]).collect(),
            (model, q, true),
            |j| change.map_or(1.0, |change| change.columns[j] * change.cost),
        );
        // From a centre, `x` is short and prices little, so its level must not count as a force.
        let column_error = columns.error(|j| match (change, columns.terms[j]) {
            (None, terms) => terms,
            (_, terms) => terms.min(1.0 + (px[j] + q[j]).abs() + pulls[j] + LEAST_CONSTANT * terms),
        });
        (rows, columns, [row_error, column_error])
    }

    /// The entries for the rows or the columns of `A`. `unit` is the data's size in each.
    fn new(
        residuals: Vec<f64>,
        terms: Vec<f64>,
        (model, constants, by_column): (&Model, &[f64], bool),
        unit: impl Fn(usize) -> f64,
    ) -> Self {
        let floor = |at: usize| {
            if constants[at] == 0.0 { LEAST_TERMS.1 } else { LEAST_CONSTANT * unit(at).min(1.0) }
        };
        let mut floors: Vec<f64> = (0..terms.len()).map(floor).collect();
        let vanishes = |at: usize| constants[at] == 0.0 && terms[at] < LEAST_TERMS.1;
        if (0..terms.len()).any(vanishes) {
            // The mean of the binary exponents, which one outlying coefficient barely moves.
            let mut exponents = vec![[0.0; 2]; terms.len()];
            model.a().visit_entries(&mut |row, column, value| {
                let at = if by_column { column } else { row };
                if vanishes(at) && value != 0.0 {
                    let [sum, count] = exponents[at];
                    exponents[at] = [sum + exponent(value) as f64, count + 1.0];
                }
            });
            if by_column {
                model.system.ranks.sum(exponents.as_flattened_mut());
            }
            for (floor, [sum, count]) in floors.iter_mut().zip(exponents) {
                if count > 0.0 {
                    let coefficient = 2_f64.powi((sum / count) as i32);
                    *floor = (LEAST_TERMS.0 * coefficient).clamp(LEAST_CONSTANT, LEAST_TERMS.1);
                }
            }
        }
        Self { residuals, terms, floors }
    }

    /// The worst error beside `size`, which is what counts of an entry's terms. Above its floor an
    /// entry has a size of its own, which may be far below the unit that it was given.
    fn error(&self, size: impl Fn(usize) -> f64) -> f64 {
        let least = |at: usize| match (self.terms[at], self.floors[at]) {
            (terms, floor) if terms <= floor => floor,
            (terms, floor) => floor * terms.min(1.0),
        };
        let error = |at: usize| self.residuals[at].abs() / size(at).max(least(at));
        (0..self.terms.len()).map(error).fold(0.0, f64::max) / ENTRY_SLACK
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
    let ranks = &model.system.ranks;
    let typical = median(&rows.terms, ranks) * median(&columns.terms, &Ranks::default());
    let typical = typical.max(unit.min(1.0)).max(LEAST_SHARE * whole);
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
    (ranks.maxima([worst])[0] / PRODUCT_SLACK, ranks.sums([degrees])[0] * typical)
}

/// The median of magnitudes, to the middle of its octave. `ranks` hold the other values.
fn median(values: &[f64], ranks: &Ranks) -> f64 {
    // The scaled terms lie within this many of 1, unless they are rounding.
    const OCTAVES: i64 = 64;
    let mut counts = [0; 2 * OCTAVES as usize];
    let place = |value: f64| (exponent(value) + OCTAVES).clamp(0, 2 * OCTAVES - 1) as usize;
    values.iter().for_each(|&value| counts[place(value)] += 1);
    ranks.add_counts(&mut counts);
    let (half, mut seen) = (counts.iter().sum::<u64>() / 2, 0);
    let middle = counts.iter().position(|count| {
        seen += count;
        seen > half
    });
    middle.filter(|&at| at > 0).map_or(0.0, |at| (at as f64 - OCTAVES as f64 + 0.5).exp2())
}
