//! Penalties that are sums over columns, or over disjoint groups of columns.

use splitsolve_linalg::vector::{clip, larger};

use crate::functions::scalar::soft_threshold;

/// Newton steps for the norm of a group's prox. It converges from below, quadratically.
const NORM_STEPS: usize = 50;

/// `l1 |x| + l2 x² / 2` on `lower <= x <= upper`: the penalty on one coefficient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub l1: f64,
    pub l2: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Term {
    /// No penalty and no bounds.
    pub const FREE: Self =
        Self { l1: 0.0, l2: 0.0, lower: f64::NEG_INFINITY, upper: f64::INFINITY };

    pub fn value(&self, x: f64) -> f64 {
        self.l1 * x.abs() + 0.5 * self.l2 * x * x
    }

    #[inline]
    pub fn clip(&self, x: f64) -> f64 {
        clip(x, self.lower, self.upper)
    }

    /// `argmin term(x) + rho (x - v)² / 2`.
    #[inline]
    fn prox(&self, v: f64, rho: f64) -> f64 {
        self.clip(soft_threshold(rho * v, self.l1) / (rho + self.l2))
    }

    /// The steepest descent of loss plus term at `x`, where the loss has this `gradient`. It is
    /// zero exactly when `x` is optimal.
    #[inline(always)]
    pub fn descent(&self, x: f64, gradient: f64) -> f64 {
        let steepest = -gradient - self.l2 * x;
        let limit = |held: bool, slope: f64| if held { f64::INFINITY } else { slope };
        let down = limit(x <= self.lower, if x > 0.0 { -self.l1 } else { self.l1 });
        let up = limit(x >= self.upper, if x < 0.0 { -self.l1 } else { self.l1 });
        steepest - clip(steepest, -down, up)
    }

    /// Minus `gradient`, unless a bound at zero holds against it.
    #[inline]
    pub fn outward_slope(&self, gradient: f64) -> f64 {
        let blocked = if gradient > 0.0 { self.lower >= 0.0 } else { self.upper <= 0.0 };
        if blocked { 0.0 } else { -gradient }
    }

    /// Whether the term is not differentiable at `x`.
    #[inline]
    pub fn pins(&self, x: f64) -> bool {
        ((x == 0.0) & (self.l1 > 0.0)) | (x <= self.lower) | (x >= self.upper)
    }

    /// The ends of the smooth piece that holds `x`, or that a pinned `x` enters along `descent`.
    #[inline]
    pub fn piece(&self, x: f64, descent: f64) -> (f64, f64) {
        let (has_kink, is_above) = (self.l1 > 0.0, if x == 0.0 { descent } else { x } > 0.0);
        let low = if has_kink & is_above & (self.lower < 0.0) { 0.0 } else { self.lower };
        let high = if has_kink & !is_above & (self.upper > 0.0) { 0.0 } else { self.upper };
        (low, high)
    }
}

/// The sum of a [`Term`] for each coefficient and, if there are groups, of a weighted Euclidean
/// norm for each. A group covers its columns in all outputs, and its bounds are only signs.
#[derive(Clone, Debug)]
pub struct Separable {
    /// One for each column.
    pub terms: Vec<Term>,
    pub outputs: usize,
    /// The columns, group after group; empty if there are no groups.
    members: Vec<usize>,
    /// Where each group ends in `members`, and its weight.
    groups: Vec<(usize, f64)>,
    /// Set in a dual problem: minus its minimum, times this, is the user's objective.
    pub dual_unit: Option<f64>,
}

/// A column that is penalised alone, or a group: what enters the working set as one.
pub struct PenaltyBlock<'a> {
    pub columns: &'a [usize],
    pub weight: f64,
}

impl Separable {
    pub fn new(terms: Vec<Term>, outputs: usize) -> Self {
        Self { terms, outputs, members: Vec::new(), groups: Vec::new(), dual_unit: None }
    }

    /// Adds a group. Once there is one, every column must be in exactly one.
    pub fn add_group(&mut self, columns: impl IntoIterator<Item = usize>, weight: f64) {
        self.members.extend(columns);
        self.groups.push((self.members.len(), weight));
    }

    pub fn has_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    /// The penalty times `alpha`.
    pub fn scaled(&self, alpha: f64) -> Self {
        let mut scaled = self.clone();
        scaled.terms.iter_mut().for_each(|t| (t.l1, t.l2) = (alpha * t.l1, alpha * t.l2));
        scaled.groups.iter_mut().for_each(|group| group.1 *= alpha);
        scaled
    }

    /// The penalty on `columns`, which hold whole groups, each in one run.
    pub fn restricted(&self, columns: &[usize]) -> Self {
        let mut part = Self::new(columns.iter().map(|&j| self.terms[j]).collect(), self.outputs);
        part.dual_unit = self.dual_unit;
        if self.has_groups() {
            let mut shapes = vec![(0, 0.0); self.terms.len()];
            self.for_each_block(|block| {
                block.columns.iter().for_each(|&j| shapes[j] = (block.columns.len(), block.weight));
            });
            while let Some(&column) = columns.get(part.members.len()) {
                let (first, (len, weight)) = (part.members.len(), shapes[column]);
                part.add_group(first..first + len, weight);
            }
        }
        part
    }

    #[inline]
    pub fn for_each_block(&self, mut visit: impl FnMut(PenaltyBlock<'_>)) {
        if !self.has_groups() {
            return (0..self.terms.len())
                .for_each(|j| visit(PenaltyBlock { columns: &[j], weight: 0.0 }));
        }
        let mut start = 0;
        for &(end, weight) in &self.groups {
            visit(PenaltyBlock { columns: &self.members[start..end], weight });
            start = end;
        }
    }

    /// Calls `visit(position, column)` on each coefficient of `block`.
    #[inline(always)]
    pub fn for_each_entry(&self, block: &PenaltyBlock<'_>, mut visit: impl FnMut(usize, usize)) {
        let width = self.terms.len();
        match *block.columns {
            [j] => (0..self.outputs).for_each(|output| visit(output * width + j, j)),
            _ => {
                for output in 0..self.outputs {
                    block.columns.iter().for_each(|&j| visit(output * width + j, j));
                }
            }
        }
    }

    /// Combines `entry(position, term)` over `block`, from zero.
    #[inline(always)]
    pub fn fold(
        &self,
        block: &PenaltyBlock<'_>,
        combine: impl Fn(f64, f64) -> f64,
        entry: impl Fn(usize, &Term) -> f64,
    ) -> f64 {
        let mut total = 0.0;
        self.for_each_entry(block, |i, j| total = combine(total, entry(i, &self.terms[j])));
        total
    }

    /// The Euclidean norm of `entry(position, term)` over `block`.
    #[inline(always)]
    pub fn norm(&self, block: &PenaltyBlock<'_>, entry: impl Fn(usize, &Term) -> f64) -> f64 {
        self.fold(block, |sum, entry| sum + entry * entry, entry).sqrt()
    }

    /// Whether `x` is zero on all of `block`.
    #[inline(always)]
    pub fn is_zero(&self, block: &PenaltyBlock<'_>, x: &[f64]) -> bool {
        self.fold(block, |sum, size| sum + size, |i, _| x[i].abs()) == 0.0
    }

    /// Each coefficient's term, in the order of the coefficients.
    pub fn each_term(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().cycle().take(self.terms.len() * self.outputs)
    }

    pub fn value(&self, x: &[f64]) -> f64 {
        let mut value: f64 = self.each_term().zip(x).map(|(term, &x)| term.value(x)).sum();
        if self.has_groups() {
            self.for_each_block(|block| value += block.weight * self.norm(&block, |i, _| x[i]));
        }
        value
    }

    /// The derivative along `step` on leaving `x`.
    pub fn slope(&self, x: &[f64], step: &[f64]) -> f64 {
        let single = |(term, (&x, &step)): (&Term, (&f64, &f64))| {
            term.l2 * x * step + term.l1 * if x == 0.0 { step.abs() } else { x.signum() * step }
        };
        let mut slope: f64 = self.each_term().zip(x.iter().zip(step)).map(single).sum();
        if self.has_groups() {
            self.for_each_block(|block| {
                slope += block.weight
                    * match self.norm(&block, |i, _| x[i]) {
                        0.0 => self.norm(&block, |i, _| step[i]),
                        norm => {
                            self.fold(&block, |sum, part| sum + part, |i, _| x[i] * step[i]) / norm
                        }
                    };
            });
        }
        slope
    }

    /// A multiple of the penalty at which zero is optimal for every penalised block, given the
    /// gradient at zero. It is the least one unless a block has both kinds of weight.
    pub fn zeroing_strength(&self, gradient: &[f64]) -> f64 {
        let slope = |i: usize, term: &Term| term.outward_slope(gradient[i]);
        let mut strength = 0.0_f64;
        self.for_each_block(|block| {
            let alone = self.fold(&block, f64::max, |i, term| (slope(i, term) / term.l1).abs());
            let needed = alone.min(self.norm(&block, slope) / block.weight);
            strength = strength.max(if needed.is_finite() { needed } else { 0.0 });
        });
        strength
    }

    /// Writes the steepest descent of loss plus penalty at `x`.
    pub fn descent(&self, x: &[f64], gradient: &[f64], out: &mut [f64]) {
        if self.has_groups() {
            return self
                .for_each_block(|b| self.block_descent(&b, x, gradient, |i, _, d| out[i] = d));
        }
        self.each_term().enumerate().for_each(|(i, term)| out[i] = term.descent(x[i], gradient[i]));
    }

    /// Calls `visit(position, column, steepest descent)` on each coefficient of `block`.
    #[inline]
    pub fn block_descent(
        &self,
        block: &PenaltyBlock<'_>,
        x: &[f64],
        gradient: &[f64],
        mut visit: impl FnMut(usize, usize, f64),
    ) {
        let (mut slope, mut kept) = (0.0, 1.0);
        if block.weight > 0.0 {
            match self.norm(block, |i, _| x[i]) {
                0.0 => {
                    let size = self.norm(block, |i, term| term.descent(0.0, gradient[i]));
                    kept = (1.0 - block.weight / size).max(0.0);
                }
                norm => slope = block.weight / norm,
            }
        }
        self.for_each_entry(block, |i, j| {
            visit(i, j, kept * self.terms[j].descent(x[i], gradient[i] + slope * x[i]));
        });
    }

    /// Writes `argmin penalty(z) + |z - v|²_rho / 2`.
    pub fn prox(&self, v: &[f64], rho: &[f64], z: &mut [f64]) {
        let width = self.terms.len();
        for ((z, v), rho) in z.chunks_mut(width).zip(v.chunks(width)).zip(rho.chunks(width)) {
            for (((z, term), &v), &rho) in z.iter_mut().zip(&self.terms).zip(v).zip(rho) {
                *z = term.prox(v, rho);
            }
        }
        if self.has_groups() {
            self.for_each_block(|block| self.shrink_group(&block, rho, z));
        }
    }

    /// With curvature `s = rho + l2`, the group's norm turns each `z` into `z s r / (s r + weight)`,
    /// where `r` is the norm of the result. Unequal curvatures let a group mix units.
    fn shrink_group(&self, block: &PenaltyBlock<'_>, rho: &[f64], z: &mut [f64]) {
        if block.weight == 0.0 {
            return;
        }
        let curvature = |i: usize, j: usize| rho[i] + self.terms[j].l2;
        let size = self.norm(block, |i, term| z[i] * (rho[i] + term.l2));
        if size <= block.weight {
            return self.for_each_entry(block, |i, _| z[i] = 0.0);
        }
        let largest = self.fold(block, larger, |i, term| rho[i] + term.l2);
        if self.fold(block, larger, |i, term| largest - (rho[i] + term.l2)) == 0.0 {
            let kept = 1.0 - block.weight / size;
            return self.for_each_entry(block, |i, _| z[i] *= kept);
        }
        let mut norm = (size - block.weight) / largest;
        for _ in 0..NORM_STEPS {
            let (mut square, mut slope) = (0.0, 0.0);
            self.for_each_entry(block, |i, j| {
                let ratio = curvature(i, j) / (curvature(i, j) * norm + block.weight);
                let part = (z[i] * ratio).powi(2);
                (square, slope) = (square + part, slope + part * ratio);
            });
            // Newton's method on `1 / sqrt(square) = 1`, which is linear at equal curvature.
            let step = square * (square.sqrt() - 1.0) / slope;
            if !(step > 4.0 * f64::EPSILON * norm) {
                break;
            }
            norm += step;
        }
        self.for_each_entry(block, |i, j| {
            let held = curvature(i, j) * norm;
            z[i] *= held / (held + block.weight);
        });
    }
}
