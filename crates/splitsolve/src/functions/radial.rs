//! Euclidean norms of an array, of its lanes or of its groups, and the Euclidean ball.

use std::ops::Range;

use splitsolve_linalg::operators::axis_extent;
use splitsolve_linalg::vector::{dot, larger, norm2, vectorized};

use super::Cone;
use super::function::{indicator, sum_of};
use super::scalar::soft_threshold;
use super::shape::require_shape;
use super::{Function, Objective, Parameter, Piece, Program, Properties, Step, Workspace};
use crate::{Error, Result, validate};

const NORM: Properties =
    Properties { keeps_zeros: true, ..Properties::CONIC.entry_steps().nonnegative() };

/// Newton's method on the secular equation takes a handful of steps; this only bounds it.
const MOST_NEWTON_STEPS: usize = 100;

/// Lanes whose norms are held at once, so that they stay in the first cache.
const TILE: usize = 256;

/// The least `s >= 0` with `sum (a_i / (s + d_i))² <= 1`, for the pairs (a, d) with `d > 0`.
///
/// The reciprocal of that norm is concave and nearly linear, so Newton's method rises to the
/// root. When all `d` are equal it takes one step.
fn secular_root(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    let mut s = 0.0;
    for _ in 0..MOST_NEWTON_STEPS {
        let (square, slope) = pairs.clone().fold((0.0, 0.0), |(square, slope), (a, d)| {
            let reciprocal = 1.0 / (s + d);
            let share = (a * reciprocal).powi(2);
            (square + share, slope + share * reciprocal)
        });
        let change = (square.sqrt() - 1.0) * square / slope;
        if !(change > 4.0 * f64::EPSILON * s) {
            break;
        }
        s += change;
    }
    s
}

/// What the prox of the norm leaves of a vector with this squared norm.
#[inline(always)]
fn kept_share(square: f64, step: f64) -> f64 {
    larger(1.0 - step / square.sqrt(), 0.0)
}

/// Applies the prox of `weight |x|_2`, in place, to these entries of `x`.
fn shrink(members: impl Iterator<Item = usize> + Clone, weight: f64, step: Step, x: &mut [f64]) {
    if let Step::Uniform(step) = step {
        let factor = kept_share(members.clone().map(|i| x[i] * x[i]).sum(), weight * step);
        members.for_each(|i| x[i] = x[i] * factor + 0.0);
    } else if weight > 0.0 {
        let norm = secular_root(members.clone().map(|i| (x[i], weight * step.at(i))));
        members.for_each(|i| x[i] = x[i] * norm / (norm + weight * step.at(i)) + 0.0);
    }
}

/// The Euclidean norm of all entries.
pub fn l2() -> Result<Objective> {
    Ok(Objective::new(Euclidean))
}

struct Euclidean;

impl Function for Euclidean {
    fn name(&self) -> String {
        "L2".into()
    }

    fn properties(&self) -> Properties {
        NORM
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        Ok(norm2(x))
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], _: &mut Workspace) -> Result<()> {
        if let Step::Uniform(length) = step {
            let factor = kept_share(dot(v, v), length);
            step.map(v, x, |v, _| v * factor + 0.0);
        } else {
            x.copy_from_slice(v);
            shrink(0..v.len(), 1.0, step, x);
        }
        Ok(())
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, weight: f64) {
        program.norm(rows, weight);
    }
}

/// The set `|x|_2 <= radius`.
pub fn l2_ball(radius: f64) -> Result<Objective> {
    validate::nonnegative("radius", radius)?;
    Ok(Objective::new(Ball(radius)))
}

struct Ball(f64);

impl Function for Ball {
    fn name(&self) -> String {
        "L2Ball".into()
    }

    fn properties(&self) -> Properties {
        NORM.set()
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        Ok(indicator(norm2(x) - self.0, self.0))
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], _: &mut Workspace) -> Result<()> {
        if self.0 == 0.0 {
            x.fill(0.0);
            return Ok(());
        }
        if let Step::Uniform(_) = step {
            let factor = (self.0 / norm2(v)).min(1.0);
            step.map(v, x, |v, _| v * factor);
            return Ok(());
        }
        let pair = |i: usize| (v[i] / (self.0 * step.at(i)), 1.0 / step.at(i));
        let multiplier = secular_root((0..v.len()).map(pair));
        step.map(v, x, |v, step| v / (1.0 + multiplier * step));
        Ok(())
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, _: f64) {
        let radius = program.constant(self.0);
        program.cone(Cone::SecondOrder(1 + rows.len()), std::iter::once(radius).chain(rows));
    }
}

/// The sum of the Euclidean norms taken along `axis`. On a gradient, with axis 0, it is the
/// isotropic total variation.
pub fn l21(axis: usize) -> Result<Objective> {
    Ok(Objective::new(Lanes { axis }))
}

struct Lanes {
    axis: usize,
}

impl Lanes {
    /// Calls `visit(first, squares)` with the squared norms of the lanes that start at `first`
    /// and after it, a tile at a time.
    #[inline(always)]
    fn for_each_tile(&self, x: &[f64], shape: &[usize], mut visit: impl FnMut(usize, &mut [f64])) {
        let (len, stride) = axis_extent(shape, self.axis);
        let mut tile = [0.0; TILE];
        for slab in (0..x.len()).step_by(len * stride) {
            for first in (slab..slab + stride).step_by(TILE) {
                let squares = &mut tile[..TILE.min(slab + stride - first)];
                squares.fill(0.0);
                for k in 0..len {
                    let entries = &x[first + k * stride..];
                    squares.iter_mut().zip(entries).for_each(|(square, x)| *square += x * x);
                }
                visit(first, squares);
            }
        }
    }
}

impl Function for Lanes {
    fn name(&self) -> String {
        "L21".into()
    }

    fn properties(&self) -> Properties {
        NORM
    }

    fn value(&self, x: &[f64], work: &mut Workspace) -> Result<f64> {
        let (len, stride) = axis_extent(work.shape(), self.axis);
        if stride == 1 {
            return Ok(x.chunks_exact(len).map(norm2).sum());
        }
        let mut sums = [0.0; TILE];
        vectorized(
            #[inline(always)]
            || {
                self.for_each_tile(
                    x,
                    work.shape(),
                    #[inline(always)]
                    |_, squares| sums.iter_mut().zip(squares).for_each(|(sum, s)| *sum += s.sqrt()),
                );
            },
        );
        Ok(sums.iter().sum())
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        let (len, stride) = axis_extent(work.shape(), self.axis);
        let Step::Uniform(step) = step else {
            x.copy_from_slice(v);
            for slab in (0..v.len()).step_by(len * stride) {
                for first in slab..slab + stride {
                    shrink((0..len).map(|k| first + k * stride), 1.0, step, x);
                }
            }
            return Ok(());
        };
        if stride == 1 {
            for (x, v) in x.chunks_exact_mut(len).zip(v.chunks_exact(len)) {
                let factor = kept_share(dot(v, v), step);
                x.iter_mut().zip(v).for_each(|(x, v)| *x = v * factor);
            }
            return Ok(());
        }
        vectorized(
            #[inline(always)]
            || {
                self.for_each_tile(
                    v,
                    work.shape(),
                    #[inline(always)]
                    |first, factors| {
                        factors.iter_mut().for_each(|f| *f = kept_share(*f, step));
                        for at in (0..len).map(|k| first + k * stride) {
                            let entries = x[at..].iter_mut().zip(&v[at..]).zip(&*factors);
                            entries.for_each(|((x, v), factor)| *x = v * factor);
                        }
                    },
                );
            },
        );
        Ok(())
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        require_shape("L21", shape, self.axis < shape.len(), &format!("an axis {}", self.axis))
    }

    fn lower_array(&self, program: &mut Program, rows: Range<usize>, shape: &[usize], weight: f64) {
        let (len, stride) = axis_extent(shape, self.axis);
        for first in rows.step_by(len * stride).flat_map(|slab| slab..slab + stride) {
            program.norm((0..len).map(|k| first + k * stride), weight);
        }
    }
}

/// `sum weights_g |x_g|_2 + l1 |x|_1` over disjoint groups of entries: the group penalty, or with
/// `l1 > 0` the sparse-group one. There is one weight, or one for each group.
pub fn group_l2(
    groups: Vec<Vec<usize>>,
    weights: impl Into<Parameter>,
    l1: f64,
) -> Result<Objective> {
    let weights = weights.into().nonnegative("weights")?;
    validate::nonnegative("l1", l1)?;
    if weights.shape().is_some() {
        validate::length("weights", weights.values(), groups.len(), "one for each group")?;
    }
    let mut members = groups.concat();
    members.sort_unstable();
    if let Some(pair) = members.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(Error::invalid(format!(
            "groups hold entry {} twice; write overlapping groups as a sum of terms",
            pair[0]
        )));
    }
    let least_len = members.last().map_or(0, |last| last.saturating_add(1));
    Ok(Objective::new(Groups { groups, weights, l1, least_len }))
}

struct Groups {
    groups: Vec<Vec<usize>>,
    weights: Parameter,
    l1: f64,
    least_len: usize,
}

impl Function for Groups {
    fn name(&self) -> String {
        if self.l1 > 0.0 { "SparseGroup" } else { "GroupL2" }.into()
    }

    fn properties(&self) -> Properties {
        NORM
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        let norm = |group: &[usize]| group.iter().map(|&i| x[i] * x[i]).sum::<f64>().sqrt();
        let norms =
            self.groups.iter().enumerate().map(|(g, group)| self.weights.at(g) * norm(group));
        Ok(norms.sum::<f64>() + self.l1 * sum_of(x, f64::abs))
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], _: &mut Workspace) -> Result<()> {
        step.map(v, x, |v, step| soft_threshold(v, self.l1 * step));
        for (g, group) in self.groups.iter().enumerate() {
            shrink(group.iter().copied(), self.weights.at(g), step, x);
        }
        Ok(())
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        let fits = self.least_len <= shape.iter().product();
        require_shape(&self.name(), shape, fits, &format!("at least {} entries", self.least_len))
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, weight: f64) {
        let (x, slope) = (program.copies(rows), weight * self.l1);
        for (g, group) in self.groups.iter().enumerate().filter(|(g, _)| self.weights.at(*g) > 0.0)
        {
            let rows: Vec<usize> =
                group.iter().map(|i| program.multiple(x.start + i, 1.0)).collect();
            program.norm(rows.into_iter(), weight * self.weights.at(g));
        }
        for x in x.filter(|_| slope > 0.0) {
            let row = program.multiple(x, 1.0);
            program.pieces(row, [Some(Piece::sharp(0.0, (-slope, slope))), None]);
        }
    }
}
