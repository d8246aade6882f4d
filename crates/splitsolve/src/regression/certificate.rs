//! The duality gap and the optimality conditions of a loss plus a separable penalty.
//!
//! The loss's slopes are made into a feasible dual point in two moves. They are mixed with those of
//! a constant prediction until they sum to zero, as a free intercept requires. Then they shrink by
//! a factor `s` until the penalty's conjugate is finite. Since no loss is negative, convexity bounds
//! the loss's share of the gap by `(1 - s) loss`, and for squares it is `(1 - s)² loss`.
//!
//! No shrinking makes an unpenalised coefficient feasible. The gap is then only an estimate, which
//! prices each violation over a *radius*: twice the coefficient, plus the change that could explain
//! the remaining loss. An estimate tells the working set when to stop, and never gives a verdict.

use splitsolve_core::{Measures, Residual};
use splitsolve_linalg::design::sum;
use splitsolve_linalg::vector::{clip, dot, larger, norm_inf};

use super::separable::PenaltyBlock;
use super::{Loss, Separable, Term, Value};
use crate::functions::scalar::sigmoid;

/// A weight below this share of its gradient's unit is too near that gradient's rounding to shrink by.
const NEGLIGIBLE_WEIGHT: f64 = 1e-9;

/// The rounding in a gap, as a share of the terms that cancel in it.
const GAP_ROUNDING: f64 = 4.0 * f64::EPSILON;

/// Rounding below this share of the objective, or of a weight, leaves a gap a bound whatever the
/// tolerance.
const HARMLESS_ROUNDING: f64 = 1e-9;

/// The rounding in a gradient, as a share of its unit.
const GRADIENT_ROUNDING: f64 = 1e-12;

/// The optimality test of one loss on its data.
#[derive(Clone, Debug)]
pub struct Optimality {
    pub loss: Loss,
    /// Each column's weighted sum of squares.
    pub squares: Vec<f64>,
    /// The size that each column's gradient is judged against: at first, the largest that it can be
    /// when all coefficients are zero.
    pub units: Vec<f64>,
    /// The capped loss there.
    pub null_loss: f64,
    /// If the model has an intercept, what centring took from each column.
    pub means: Option<Vec<f64>>,
    pub balance: Option<Balance>,
    pub tol: f64,
}

/// Multipliers that depend only on a sample's class, or on nothing, and can take any small sum.
/// The columns are centred, so their product with each is the same whatever that sum.
#[derive(Clone, Debug)]
pub struct Balance {
    /// The place of the column of ones.
    ones: usize,
    /// That product, for each coefficient; zero for the ones.
    gradient: Vec<f64>,
    /// The size that their sum can have, and a bound on the loss's conjugate at them.
    largest_sum: f64,
    conjugate: f64,
}

impl Balance {
    /// From the null model, for samples of this total `weight`: its predictions, which must be the
    /// best `constants`, and its loss and gradient. `None` if a class has next to no weight.
    pub fn new(
        loss: Loss,
        weight: f64,
        constants: &[f64],
        (null, gradient): (f64, &[f64]),
    ) -> Option<Self> {
        let width = gradient.len() / constants.len();
        let rarest = match loss {
            Loss::Logistic => sigmoid(-constants[0].abs()),
            Loss::Multinomial => constants.iter().copied().fold(0.0, f64::min).exp(),
            Loss::Hinge => 0.5 * (1.0 - gradient[width - 1].abs() / weight),
            _ => 0.5 * (1.0 - constants[0].abs()),
        };
        if loss.is_classifier() && rarest < NEGLIGIBLE_WEIGHT {
            return None;
        }
        // A classifier's null gradient is the sum of a class's rows, times the null slopes' range.
        let (factor, slope, conjugate) = match loss {
            Loss::Logistic | Loss::Multinomial => (1.0, rarest, 0.0),
            Loss::Hinge => (0.5, rarest, 0.0),
            Loss::SquaredHinge => (0.25, rarest, 0.0),
            Loss::Quantile { quantile } => (0.0, quantile.min(1.0 - quantile), null),
            Loss::Huber { delta } => {
                let slope = delta.min((2.0 * null / weight).sqrt());
                (0.0, slope, null + weight * slope * slope)
            }
            Loss::Squared | Loss::Custom(_) => return None,
        };
        let mut gradient: Vec<f64> = gradient.iter().map(|entry| factor * entry).collect();
        gradient.chunks_mut(width).for_each(|own| own[width - 1] = 0.0);
        (slope > 0.0).then_some(Self {
            ones: width - 1,
            gradient,
            largest_sum: weight * slope,
            conjugate,
        })
    }

    /// The gradient and the value for the mixture of the loss's slopes with these that sums to zero.
    fn apply(&self, width: usize, x: &[f64], gradient: &[f64], value: Value) -> (Vec<f64>, Value) {
        let ones = || (self.ones..x.len()).step_by(width);
        let excess = ones().map(|at| gradient[at].abs()).fold(0.0, f64::max);
        let share = excess / (excess + self.largest_sum);
        let mix = |(own, other): (&f64, &f64)| own + share * (other - own);
        let mut mixed: Vec<f64> = gradient.iter().zip(&self.gradient).map(mix).collect();
        // The loss's share of the gap is convex in the multipliers.
        let mut slack = (1.0 - share) * value.slack
            + share * (value.exact + self.conjugate - dot(&self.gradient, x));
        ones().for_each(|at| slack += std::mem::take(&mut mixed[at]) * x[at]);
        (mixed, Value { slack, ..value })
    }
}

impl Optimality {
    pub fn restricted(&self, columns: &[usize]) -> Self {
        let pick = |values: &[f64]| -> Vec<f64> { columns.iter().map(|&j| values[j]).collect() };
        let balance = self.balance.as_ref().and_then(|balance| {
            let ones = columns.iter().position(|&column| column == balance.ones)?;
            let gradient = balance.gradient.chunks(self.units.len()).flat_map(pick).collect();
            Some(Balance { ones, gradient, ..*balance })
        });
        Self {
            squares: pick(&self.squares),
            units: pick(&self.units),
            means: None,
            balance,
            ..*self
        }
    }

    /// `x` with each output's intercept for the columns as the user gave them.
    pub fn uncentred(&self, x: &[f64]) -> Vec<f64> {
        let mut x = x.to_vec();
        for (means, ones) in self.means.iter().map(|means| (means, means.len())) {
            x.chunks_mut(ones + 1).for_each(|x| x[ones] -= dot(means, &x[..ones]));
        }
        x
    }

    /// The inverse of [`Optimality::uncentred`], for least squares up to its intercept.
    pub fn centred(&self, x: &[f64]) -> Vec<f64> {
        let mut x = x.to_vec();
        for (means, ones) in self.means.iter().map(|means| (means, means.len())) {
            let centred = |x: &[f64]| x[ones] + dot(means, &x[..ones]);
            x.chunks_mut(ones + 1)
                .for_each(|x| x[ones] = if self.is_quadratic() { 0.0 } else { centred(x) });
        }
        x
    }

    /// Whether most columns have a penalty that is negligible beside their gradient.
    pub fn is_mostly_unpenalised(&self, penalty: &Separable) -> bool {
        let mut count = 0;
        penalty.for_each_block(|block| {
            let is_free = |&&j: &&usize| {
                let (term, least) = (&penalty.terms[j], NEGLIGIBLE_WEIGHT * self.units[j]);
                term.l1 + block.weight <= least && term.l2 * self.null_loss <= least * least
            };
            count += block.columns.iter().filter(is_free).count();
        });
        penalty.dual_unit.is_none() && 2 * count > self.units.len()
    }

    pub fn is_quadratic(&self) -> bool {
        self.loss == Loss::Squared
    }

    /// Measures the point `x`, where the loss has this `value` and `gradient`.
    pub fn measure(
        &self,
        penalty: &Separable,
        x: &[f64],
        gradient: &[f64],
        value: Value,
    ) -> Measures {
        let explains = (value.capped * self.null_loss).sqrt();
        let point = Examined { explains, ..self.examined(penalty, x, gradient) };
        let (totals, measures) = point.survey(value);
        let own = || point.gaps(totals.shrink, value);
        let rounding = GAP_ROUNDING * totals.cancelling;
        if let Some(unit) = penalty.dual_unit {
            let gap = unit * own().bound;
            let scale = measures.objective.max(gap) + unit * rounding / self.tol;
            return Measures { gap: Some(Residual::new(gap, scale)), ..measures };
        }
        let size = value.capped + totals.penalty;
        let Gaps { bound, mut estimate } = self.balance.as_ref().map_or_else(own, |balance| {
            let (gradient, value) = balance.apply(self.units.len(), x, gradient, value);
            Examined { gradient: &gradient, ..point }.shrunk_gaps(value)
        });
        if value.exact - value.capped > size {
            // Balancing costs a share of the whole loss, which outliers can make any size.
            estimate = own().estimate;
        }
        // Zero is a dual point too, so the gap never exceeds the objective.
        let (bound, scale) = (bound.min(measures.objective), size.max(rounding / self.tol));
        let is_bound = bound <= (self.tol * scale).max(2.0 * estimate);
        Measures {
            gap: Some(Residual::new(if is_bound { bound } else { estimate }, scale)),
            gap_is_bound: is_bound && rounding <= self.tol.max(HARMLESS_ROUNDING) * size,
            ..measures
        }
    }

    /// The duality gap of `x` and any multipliers whose product with the columns is `gradient`, and
    /// whose share of the gap in the loss is the `value`'s slack.
    pub fn bound(&self, penalty: &Separable, x: &[f64], gradient: &[f64], value: Value) -> f64 {
        Examined { is_strict: true, ..self.examined(penalty, x, gradient) }.shrunk_gaps(value).bound
    }

    /// [`Optimality::measure`] without the gap: only the optimality conditions.
    pub fn violation(
        &self,
        penalty: &Separable,
        x: &[f64],
        gradient: &[f64],
        value: Value,
    ) -> Measures {
        self.examined(penalty, x, gradient).survey(value).1
    }

    fn examined<'a>(&'a self, penalty: &'a Separable, x: &'a [f64], g: &'a [f64]) -> Examined<'a> {
        Examined { optimality: self, penalty, x, gradient: g, explains: 0.0, is_strict: false }
    }
}

/// A true bound, which may be infinite, and an estimate that is no larger.
#[derive(Clone, Copy, Default)]
struct Gaps {
    bound: f64,
    estimate: f64,
}

#[derive(Default)]
struct Totals {
    /// The whole penalty, and the ridge within it.
    penalty: f64,
    ridge: f64,
    shrink: f64,
    violation: f64,
    relative_violation: f64,
    cancelling: f64,
}

#[derive(Clone, Copy)]
struct Examined<'a> {
    optimality: &'a Optimality,
    penalty: &'a Separable,
    x: &'a [f64],
    gradient: &'a [f64],
    /// A column's unit times the change in its coefficient that could explain the loss.
    explains: f64,
    /// Whether only a bound is of use, for multipliers other than the loss's slopes.
    is_strict: bool,
}

impl Examined<'_> {
    fn survey(&self, value: Value) -> (Totals, Measures) {
        let cancelling = self.optimality.null_loss;
        let mut totals = Totals { shrink: 1.0, cancelling, ..Default::default() };
        self.for_each_single(|entry| {
            totals.add(&entry, entry.term.descent(entry.x, entry.gradient));
            self.shrink_for(entry, value, &mut totals.shrink);
        });
        self.for_each_group(|group| self.survey_group(group, &mut totals));
        let objective = match self.penalty.dual_unit {
            None => value.exact + totals.penalty,
            Some(unit) => -unit * (value.smooth + totals.ridge),
        };
        // NaN fails every comparison above, so it is looked for here.
        let broken = 0.0 * (objective + sum(self.gradient));
        let dual = Residual::new(totals.violation + broken, norm_inf(&self.optimality.units));
        let measures = Measures::new(objective, Residual::new(0.0, 1.0), dual);
        let entrywise = totals.relative_violation;
        (totals, Measures { entrywise, ..measures })
    }

    /// [`Examined::gaps`] without the rest of a survey.
    fn shrunk_gaps(&self, value: Value) -> Gaps {
        let mut totals = Totals { shrink: 1.0, ..Default::default() };
        self.for_each_single(|entry| self.shrink_for(entry, value, &mut totals.shrink));
        self.for_each_group(|group| self.survey_group(group, &mut totals));
        self.gaps(totals.shrink, value)
    }

    /// The gap, term by term, for the multipliers times `shrink`.
    fn gaps(&self, shrink: f64, value: Value) -> Gaps {
        let is_square = self.optimality.is_quadratic() && !self.is_strict;
        let lost = if is_square { (1.0 - shrink).powi(2) } else { 1.0 - shrink };
        let slack = shrink * value.slack;
        let mut gaps =
            Gaps { bound: lost * value.exact + slack, estimate: lost * value.capped + slack };
        self.for_each_single(|entry| self.add_single_gap(entry, shrink, &mut gaps));
        self.for_each_group(|group| self.add_group_gap(group, shrink, &mut gaps));
        let positive = |gap: f64| if gap.is_nan() { f64::INFINITY } else { gap.max(0.0) };
        Gaps { bound: positive(gaps.bound), estimate: positive(gaps.estimate) }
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
                    visit(Entry { term, x, gradient, unit });
                }
            }
        }
    }

    /// Visits each group that does not plainly rest at zero.
    fn for_each_group(&self, mut visit: impl FnMut(&PenaltyBlock<'_>)) {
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
        let (term, unit) = (&self.penalty.terms[column], self.optimality.units[column]);
        Entry { term, x: self.x[i], gradient: self.gradient[i], unit }
    }

    fn radius(&self, entry: &Entry<'_>) -> f64 {
        2.0 * entry.x.abs() + if entry.unit > 0.0 { 2.0 * self.explains / entry.unit } else { 0.0 }
    }

    /// Whether to shrink the multipliers into a ball of this `weight`, for a gradient of this `unit`.
    fn is_notable(&self, weight: f64, unit: f64) -> bool {
        weight > if self.is_strict { 0.0 } else { NEGLIGIBLE_WEIGHT * unit }
    }

    /// Lowers `shrink` until the entry's multiplier is within its weight.
    #[inline(always)]
    fn shrink_for(&self, entry: Entry<'_>, value: Value, shrink: &mut f64) {
        let (Entry { term, unit, .. }, wanted) = (entry, entry.subgradient());
        if !self.is_notable(term.l1, unit) || !exceeds(wanted.abs() * *shrink, term.l1, unit) {
            return;
        }
        // A near bound takes up the excess for less than shrinking costs, and so can a ridge.
        let bound = if wanted > 0.0 { term.upper } else { -term.lower };
        let is_taken_up = self.is_strict && (term.l2 > 0.0 || bound * wanted.abs() <= value.exact);
        if !is_taken_up && bound > self.radius(&entry) {
            *shrink = term.l1 / wanted.abs();
        }
    }

    /// Adds `term(x) + conjugate(u) - ux`, where `u` is minus the shrunk gradient.
    #[inline(always)]
    fn add_single_gap(&self, entry: Entry<'_>, shrink: f64, gaps: &mut Gaps) {
        let (Entry { term, x, .. }, u) = (entry, -shrink * entry.gradient);
        let gain =
            |to: f64| (u - 0.5 * term.l2 * (to + x)) * (to - x) - term.l1 * (to.abs() - x.abs());
        let excess = u.abs() - term.l1;
        let best = term.clip(if excess > 0.0 { (excess / term.l2).copysign(u) } else { 0.0 });
        if best.abs() <= 2.0 * x.abs() {
            // That is within the radius, as it is for nearly all entries near the answer.
            (gaps.bound, gaps.estimate) = (gaps.bound + gain(best), gaps.estimate + gain(best));
            return;
        }
        let radius = self.radius(&entry);
        let estimate =
            gain(if best.abs() > radius { term.clip(radius.copysign(best)) } else { best });
        gaps.estimate += estimate;
        gaps.bound += match () {
            _ if !exceeds(u.abs(), term.l1, entry.unit) => estimate,
            _ if best.is_finite() => gain(best),
            _ => f64::INFINITY,
        };
    }

    /// How far a group's gradient, shrunk by `shrink`, exceeds what its entries' terms take up.
    fn group_excess(&self, block: &PenaltyBlock<'_>, shrink: f64) -> f64 {
        let Self { x, gradient, .. } = *self;
        self.penalty
            .norm(block, |i, term| term.descent(0.0, shrink * (gradient[i] + term.l2 * x[i])))
    }

    fn group_unit(&self, block: &PenaltyBlock<'_>) -> f64 {
        block.columns.iter().fold(0.0, |unit, &j| larger(unit, self.optimality.units[j]))
    }

    fn survey_group(&self, block: &PenaltyBlock<'_>, totals: &mut Totals) {
        // Either factor makes the group feasible: the one for its entries, or the one for its norm.
        let mut entry_shrink = 1.0_f64;
        self.penalty.block_descent(block, self.x, self.gradient, |i, j, descent| {
            let entry = self.entry(i, j);
            totals.add(&entry, descent);
            if entry.term.l1 < entry_shrink * entry.subgradient().abs() {
                entry_shrink = entry.term.l1 / entry.subgradient().abs();
            }
        });
        totals.penalty += block.weight * self.penalty.norm(block, |i, _| self.x[i]);
        let (excess, unit) = (self.group_excess(block, 1.0), self.group_unit(block));
        if exceeds(excess, block.weight, unit) && self.is_notable(block.weight, unit) {
            totals.shrink = totals.shrink.min(entry_shrink.max(block.weight / excess));
        }
    }

    /// A group's ridge counts as a sum of squares in the loss, whose multipliers shrink too.
    fn add_group_gap(&self, block: &PenaltyBlock<'_>, shrink: f64, gaps: &mut Gaps) {
        let excess = self.group_excess(block, shrink);
        let mut gap = self.penalty.norm(block, |i, _| self.x[i]) * block.weight.max(excess);
        self.penalty.for_each_entry(block, |i, j| {
            let (entry @ Entry { term, x, .. }, lost) = (self.entry(i, j), 1.0 - shrink);
            gap += term.l1 * x.abs() - shrink * entry.subgradient() * x;
            gap += 0.5 * term.l2 * (lost * x).powi(2);
        });
        let unit = self.group_unit(block);
        let is_feasible =
            !exceeds(excess, block.weight, unit) || self.is_notable(block.weight, unit);
        gaps.bound += if is_feasible { gap } else { f64::INFINITY };
        gaps.estimate += gap;
    }
}

/// Whether a gradient of this `size` and `unit` exceeds `weight` by more than harmless rounding.
#[inline(always)]
fn exceeds(size: f64, weight: f64, unit: f64) -> bool {
    size - weight
        > clip(GRADIENT_ROUNDING * unit, GAP_ROUNDING * weight, HARMLESS_ROUNDING * weight)
}

/// One coefficient.
#[derive(Clone, Copy)]
struct Entry<'a> {
    term: &'a Term,
    x: f64,
    gradient: f64,
    unit: f64,
}

impl Entry<'_> {
    /// The subgradient that the norms and the bounds must have here for the point to be optimal.
    #[inline(always)]
    fn subgradient(&self) -> f64 {
        -self.gradient - self.term.l2 * self.x
    }
}

impl Totals {
    #[inline(always)]
    fn add(&mut self, &Entry { term, x, unit, .. }: &Entry<'_>, descent: f64) {
        let ridge = 0.5 * term.l2 * x * x;
        self.penalty += term.l1 * x.abs() + ridge;
        self.ridge += ridge;
        self.cancelling += unit * x.abs();
        if descent.abs() > self.violation {
            self.violation = descent.abs();
        }
        if descent.abs() > self.relative_violation * unit && unit > 0.0 {
            self.relative_violation = descent.abs() / unit;
        }
    }
}
