//! The duality gap and the optimality conditions of a loss plus a separable penalty.
//!
//! The dual point is the loss's derivative, shrunk by a factor `s` until the penalty's conjugate
//! is finite. Ridge terms count as part of the loss. Since no loss is negative, convexity bounds
//! the loss's share of the gap by `(1 - s) loss`, and for squares it is `(1 - s)² loss`.
//!
//! No shrinking makes an unpenalised coefficient feasible. Its share is its gradient times its
//! *reach*: twice its size, plus the change that could explain the whole remaining loss.

use splitsolve_core::{Measures, Residual};
use splitsolve_linalg::design::sum;
use splitsolve_linalg::vector::{larger, norm_inf};

use super::separable::Block;
use super::{Separable, Term, Value};

/// A gradient below this share of its unit is rounding, and shrinks nothing.
const GRADIENT_NOISE: f64 = 1e-12;

/// A weight below this share of its gradient's unit is too near that noise to shrink by.
const NEGLIGIBLE_WEIGHT: f64 = 1e-9;

/// The rounding in a gap, as a share of the terms that cancel in it.
const GAP_NOISE: f64 = 4.0 * f64::EPSILON;

/// An objective below this share of those terms is itself rounding, unless it is a sum of squares.
const PERFECT_FIT: f64 = 1e-13;

/// Under a sharp loss, the reach over the change that could explain the objective. It allows for
/// correlated columns.
const SHARP_REACH: f64 = 100.0;

/// The sizes that errors are judged against, which make the verdict independent of units.
#[derive(Clone, Debug)]
pub struct Optimality {
    /// Each column's weighted sum of squares.
    pub squares: Vec<f64>,
    /// The largest gradient that each column can have when all coefficients are zero.
    pub units: Vec<f64>,
    /// The loss there.
    pub null_loss: f64,
    /// Whether the loss is a sum of squares.
    pub quadratic: bool,
    pub tol: f64,
}

impl Optimality {
    pub fn restricted(&self, columns: &[usize]) -> Self {
        let pick = |values: &[f64]| columns.iter().map(|&j| values[j]).collect();
        Self { squares: pick(&self.squares), units: pick(&self.units), ..*self }
    }

    /// Measures the point `x`, where the loss has this `value` and `gradient`.
    pub fn measure(
        &self,
        penalty: &Separable,
        x: &[f64],
        gradient: &[f64],
        value: Value,
    ) -> Measures {
        // A dual problem has a box or a ridge on every coefficient, which needs no reach.
        let is_dual = penalty.dual_unit.is_some();
        let explains =
            if is_dual { f64::MAX.sqrt() } else { (value.exact * self.null_loss).sqrt() };
        let point = Examined { optimality: self, penalty, x, gradient, explains };
        let (totals, measures) = point.survey(value);
        let (shrink, objective, mut gap) = (totals.shrink, measures.objective, 0.0);
        point.for_each_single(|entry| gap += point.single_gap(entry, shrink));
        point.for_each_group(|group| gap += point.group_gap(group, shrink));
        let lost = if self.quadratic { (1.0 - shrink).powi(2) } else { 1.0 - shrink };
        let gap = (gap + lost * (value.exact + totals.ridge) + shrink * value.slack).max(0.0);
        let noise = GAP_NOISE * totals.cancelling / self.tol;
        let gap = match penalty.dual_unit {
            None if !self.quadratic && objective <= PERFECT_FIT * totals.cancelling => {
                Residual::new(gap.min(objective), objective / self.tol + noise)
            }
            // Zero is a dual point too, so the gap never exceeds the objective.
            None => Residual::new(gap.min(objective), objective + noise),
            Some(unit) => Residual::new(unit * gap, objective.max(unit * gap) + unit * noise),
        };
        Measures { gap: Some(gap), ..measures }
    }

    /// `measures` for a loss that grows in proportion to the distance from a perfect fit. The
    /// objective then bounds every reach, which in a near-perfect fit is far below the coefficient.
    pub fn tightened(&self, measures: Measures, value: Value) -> Measures {
        let reach = SHARP_REACH * measures.objective;
        let near = value.slack.max(0.0) + self.units.len() as f64 * measures.entrywise * reach;
        let gap = measures.gap.map(|gap| Residual::new(gap.value.min(near), gap.scale));
        Measures { gap, ..measures }
    }

    /// [`Optimality::measure`] without the gap: only the optimality conditions.
    pub fn violation(
        &self,
        penalty: &Separable,
        x: &[f64],
        gradient: &[f64],
        value: Value,
    ) -> Measures {
        Examined { optimality: self, penalty, x, gradient, explains: 0.0 }.survey(value).1
    }
}

#[derive(Default)]
struct Totals {
    penalty: f64,
    ridge: f64,
    shrink: f64,
    violation: f64,
    relative_violation: f64,
    cancelling: f64,
}

struct Examined<'a> {
    optimality: &'a Optimality,
    penalty: &'a Separable,
    x: &'a [f64],
    gradient: &'a [f64],
    /// A column's unit times the change in its coefficient that could explain the loss.
    explains: f64,
}

impl Examined<'_> {
    fn survey(&self, value: Value) -> (Totals, Measures) {
        let cancelling = self.optimality.null_loss;
        let mut totals = Totals { shrink: 1.0, cancelling, ..Default::default() };
        self.for_each_single(|entry| self.survey_single(entry, &mut totals));
        self.for_each_group(|group| self.survey_group(group, &mut totals));
        let objective = match self.penalty.dual_unit {
            None => value.exact + totals.ridge + totals.penalty,
            Some(unit) => -unit * (value.smooth + totals.ridge),
        };
        // NaN fails every comparison above, so it is looked for here.
        let broken = 0.0 * (objective + sum(self.gradient));
        let dual = Residual::new(totals.violation + broken, norm_inf(&self.optimality.units));
        let measures = Measures::new(objective, Residual::new(0.0, 1.0), dual);
        let entrywise = totals.relative_violation;
        (totals, Measures { entrywise, ..measures })
    }

    /// Visits each coefficient outside a group, unless it plainly rests at zero and adds nothing.
    #[inline(always)]
    fn for_each_single(&self, mut visit: impl FnMut(Entry<'_>)) {
        let Self { penalty, x, gradient, optimality, .. } = *self;
        if penalty.has_groups() {
            return penalty.for_each_block(|block| {
                if block.weight == 0.0 {
                    penalty.for_each_entry(&block, |i, j| visit(self.entry(i, j)));
                }
            });
        }
        let width = penalty.terms.len();
        for (x, gradient) in x.chunks(width).zip(gradient.chunks(width)) {
            let columns = penalty.terms.iter().zip(&optimality.units);
            for ((term, &unit), (&x, &gradient)) in columns.zip(x.iter().zip(gradient)) {
                if (x != 0.0) | (gradient.abs() > term.l1) {
                    visit(Entry { term, x, force: -gradient - term.l2 * x, unit });
                }
            }
        }
    }

    /// Visits each group that does not plainly rest at zero.
    fn for_each_group(&self, mut visit: impl FnMut(&Block<'_>)) {
        let Self { penalty, x, gradient, .. } = *self;
        if penalty.has_groups() {
            penalty.for_each_block(|block| {
                let rests = || {
                    penalty.is_zero(&block, x)
                        && penalty.norm(&block, |i, _| gradient[i]) <= block.weight
                };
                if block.weight > 0.0 && !rests() {
                    visit(&block);
                }
            });
        }
    }

    #[inline(always)]
    fn entry(&self, i: usize, column: usize) -> Entry<'_> {
        let (term, x) = (&self.penalty.terms[column], self.x[i]);
        Entry {
            term,
            x,
            force: -self.gradient[i] - term.l2 * x,
            unit: self.optimality.units[column],
        }
    }

    fn reach(&self, entry: &Entry<'_>) -> f64 {
        2.0 * entry.x.abs() + if entry.unit > 0.0 { 2.0 * self.explains / entry.unit } else { 0.0 }
    }

    #[inline(always)]
    fn survey_single(&self, entry: Entry<'_>, totals: &mut Totals) {
        let Entry { term, x, force, unit } = entry;
        totals.add(&entry, term.descent(x, -force - term.l2 * x));
        if force.abs() * totals.shrink - term.l1 > GRADIENT_NOISE * unit
            && term.l1 > NEGLIGIBLE_WEIGHT * unit
            && if force > 0.0 { term.upper } else { -term.lower } > self.reach(&entry)
        {
            totals.shrink = term.l1 / force.abs();
        }
    }

    /// `term(x) + conjugate(u) - ux`, where `u` is the shrunk force.
    #[inline(always)]
    fn single_gap(&self, entry: Entry<'_>, shrink: f64) -> f64 {
        let (term, force) = (entry.term, shrink * entry.force);
        let gain = |x: f64| force * x - term.l1 * x.abs();
        let farthest = if force.abs() > term.l1 { self.reach(&entry).copysign(force) } else { 0.0 };
        let gap = gain(term.clip(farthest)) - gain(entry.x);
        if term.l2 == 0.0 || shrink < 1.0 {
            return gap;
        }
        // The ridge alone is strongly convex, which gives a bound that needs no reach.
        gap.min(0.5 * term.descent(entry.x, -force - term.l2 * entry.x).powi(2) / term.l2)
    }

    /// How far the forces on a group, shrunk by `shrink`, exceed what its entries' terms resist.
    fn group_force(&self, block: &Block<'_>, shrink: f64) -> f64 {
        let Self { x, gradient, .. } = *self;
        self.penalty
            .norm(block, |i, term| term.descent(0.0, shrink * (gradient[i] + term.l2 * x[i])))
    }

    fn survey_group(&self, block: &Block<'_>, totals: &mut Totals) {
        // Either factor makes the group feasible: the one for its entries, or the one for its norm.
        let (mut entry_shrink, mut unit) = (1.0_f64, 0.0_f64);
        self.penalty.block_descent(block, self.x, self.gradient, |i, j, descent| {
            let entry = self.entry(i, j);
            totals.add(&entry, descent);
            if entry.term.l1 < entry_shrink * entry.force.abs() {
                entry_shrink = entry.term.l1 / entry.force.abs();
            }
            unit = larger(unit, entry.unit);
        });
        totals.penalty += block.weight * self.penalty.norm(block, |i, _| self.x[i]);
        let force = self.group_force(block, 1.0);
        if force - block.weight > GRADIENT_NOISE * unit {
            totals.shrink = totals.shrink.min(entry_shrink.max(block.weight / force));
        }
    }

    fn group_gap(&self, block: &Block<'_>, shrink: f64) -> f64 {
        let gain = |Entry { term, x, force, .. }: Entry<'_>| shrink * force * x - term.l1 * x.abs();
        let mut gained = 0.0;
        self.penalty.for_each_entry(block, |i, j| gained += gain(self.entry(i, j)));
        match self.penalty.norm(block, |i, _| self.x[i]) {
            0.0 => 0.0,
            size => size * block.weight.max(self.group_force(block, shrink)) - gained,
        }
    }
}

/// One coefficient.
#[derive(Clone, Copy)]
struct Entry<'a> {
    term: &'a Term,
    x: f64,
    /// Minus the gradient of the loss and the ridge.
    force: f64,
    unit: f64,
}

impl Totals {
    #[inline(always)]
    fn add(&mut self, &Entry { term, x, unit, .. }: &Entry<'_>, descent: f64) {
        self.penalty += term.l1 * x.abs();
        self.ridge += 0.5 * term.l2 * x * x;
        self.cancelling += unit * x.abs();
        if descent.abs() > self.violation {
            self.violation = descent.abs();
        }
        if descent.abs() > self.relative_violation * unit && unit > 0.0 {
            self.relative_violation = descent.abs() / unit;
        }
    }
}
