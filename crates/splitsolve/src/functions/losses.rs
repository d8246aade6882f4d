//! Losses that are sums over the entries. Each takes one weight, or one for each entry.

use splitsolve_linalg::Storage;
use splitsolve_linalg::operators::Operator;

use super::Cone;
use super::entrywise::Kernel;
use super::scalar::{self, clip};
use super::{Objective, Parameter, Piece, Pieces, Program, Properties, QuadraticForm};
use crate::{Error, Result};

/// Operations in a prox that takes a few Newton steps with an exponential in each.
pub(super) const NEWTON_COST: usize = 200;

/// `sum weights_i x_i² / 2`.
pub fn squared_l2(weights: impl Into<Parameter>) -> Result<Objective> {
    Square.summed("SquaredL2", [], weights)
}

/// `sum weights_i (x_i - b_i)² / 2`, where `b` has this shape.
pub fn squared_distance(
    b: impl Into<Storage<'static, f64>>,
    shape: &[usize],
    weights: impl Into<Parameter>,
) -> Result<Objective> {
    Square.summed("SquaredDistance", [], weights)?.shifted(b, shape)
}

/// `sum weights_i (Ax - b)_i² / 2`, where `b` has this shape.
pub fn least_squares(
    a: impl Into<Operator>,
    b: impl Into<Storage<'static, f64>>,
    shape: &[usize],
    weights: impl Into<Parameter>,
) -> Result<Objective> {
    Square.summed("LeastSquares", [], weights)?.shifted(b, shape)?.of(a)
}

struct Square;

impl Kernel<0> for Square {
    const PROPERTIES: Properties = Properties::PIECEWISE_QUADRATIC.nonnegative();

    #[inline(always)]
    fn value(&self, _: [f64; 0], x: f64) -> f64 {
        x * x / 2.0
    }

    #[inline(always)]
    fn prox(&self, _: [f64; 0], v: f64, step: f64) -> f64 {
        v / (1.0 + step)
    }

    #[inline(always)]
    fn derivatives(&self, _: [f64; 0], x: f64) -> Option<(f64, f64)> {
        Some((x, 1.0))
    }

    fn quadratic(&self, _: &[Parameter; 0], weights: &Parameter) -> Option<QuadraticForm> {
        Some(QuadraticForm { curvature: weights.clone(), slope: 0.0.into(), hessian: None })
    }

    fn pieces(&self, _: [f64; 0], weight: f64) -> Pieces {
        [Some(Piece::soft(0.0, weight, Program::FREE)), None]
    }
}

/// `c'x`.
pub fn linear(c: impl Into<Parameter>) -> Result<Objective> {
    Linear.summed("Linear", [c.into().finite("c")?], 1.0)
}

struct Linear;

impl Kernel<1> for Linear {
    const PROPERTIES: Properties = Properties::PIECEWISE_QUADRATIC;

    #[inline(always)]
    fn value(&self, [c]: [f64; 1], x: f64) -> f64 {
        c * x
    }

    #[inline(always)]
    fn prox(&self, [c]: [f64; 1], v: f64, step: f64) -> f64 {
        v - step * c
    }

    #[inline(always)]
    fn derivatives(&self, [c]: [f64; 1], _: f64) -> Option<(f64, f64)> {
        Some((c, 0.0))
    }

    fn quadratic(&self, [c]: &[Parameter; 1], _: &Parameter) -> Option<QuadraticForm> {
        Some(QuadraticForm { curvature: 0.0.into(), slope: c.clone(), hessian: None })
    }

    fn pieces(&self, [c]: [f64; 1], weight: f64) -> Pieces {
        let slope = weight * c;
        [(slope != 0.0).then(|| Piece::sharp(0.0, (slope, slope))), None]
    }
}

/// `x² / 2` where `|x| <= delta`, and `delta (|x| - delta / 2)` beyond.
pub fn huber(delta: impl Into<Parameter>, weights: impl Into<Parameter>) -> Result<Objective> {
    Huber.summed("Huber", [delta.into().positive("delta")?], weights)
}

struct Huber;

impl Kernel<1> for Huber {
    const PROPERTIES: Properties = Properties::PIECEWISE_QUADRATIC.nonnegative();

    #[inline(always)]
    fn value(&self, [delta]: [f64; 1], x: f64) -> f64 {
        let slope = x.abs().min(delta);
        slope * (x.abs() - slope / 2.0)
    }

    #[inline(always)]
    fn prox(&self, [delta]: [f64; 1], v: f64, step: f64) -> f64 {
        scalar::huber_prox(v, step, delta)
    }

    #[inline(always)]
    fn derivatives(&self, [delta]: [f64; 1], x: f64) -> Option<(f64, f64)> {
        Some((clip(x, -delta, delta), f64::from(x.abs() <= delta)))
    }

    fn pieces(&self, [delta]: [f64; 1], weight: f64) -> Pieces {
        let steepest = weight * delta;
        [Some(Piece::soft(0.0, weight, (-steepest, steepest))), None]
    }
}

fn signs(labels: impl Into<Parameter>) -> Result<Parameter> {
    labels.into().require("labels", "1 or -1", |label| label.abs() == 1.0)
}

/// `log(1 + exp(-label x))`, with labels of 1 or -1.
pub fn logistic(labels: impl Into<Parameter>, weights: impl Into<Parameter>) -> Result<Objective> {
    Logistic.summed("Logistic", [signs(labels)?], weights)
}

struct Logistic;

impl Kernel<1> for Logistic {
    const PROPERTIES: Properties = Properties::CONIC.nonnegative();
    const IS_LOGISTIC: bool = true;
    const COST: usize = NEWTON_COST;

    #[inline(always)]
    fn value(&self, [label]: [f64; 1], x: f64) -> f64 {
        scalar::softplus(-label * x)
    }

    #[inline(always)]
    fn prox(&self, [label]: [f64; 1], v: f64, step: f64) -> f64 {
        label * scalar::logistic_prox(label * v, step)
    }

    #[inline(always)]
    fn derivatives(&self, [label]: [f64; 1], x: f64) -> Option<(f64, f64)> {
        let miss = scalar::sigmoid(-label * x);
        Some((-label * miss, miss * (1.0 - miss)))
    }

    #[inline(always)]
    fn prox_tile(
        &self,
        [labels]: [&[f64]; 1],
        v: &[f64],
        step: impl Fn(usize) -> f64,
        x: &mut [f64],
    ) {
        scalar::logistic_proxes(|i| (labels[i] * v[i], step(i)), x);
        x.iter_mut().zip(labels).for_each(|(x, label)| *x *= label);
    }

    fn lower(&self, [label]: [f64; 1], program: &mut Program, row: usize, weight: f64) {
        let x = program.copy(row, 0.0, 0.0);
        program.log_sum_exp([(x, 0.0), (x, -label)], weight);
    }
}

/// `max(1 - label x, 0)`, with labels of 1 or -1.
pub fn hinge(labels: impl Into<Parameter>, weights: impl Into<Parameter>) -> Result<Objective> {
    Hinge::<false>.summed("Hinge", [signs(labels)?], weights)
}

/// `max(1 - label x, 0)²`, with labels of 1 or -1.
pub fn squared_hinge(
    labels: impl Into<Parameter>,
    weights: impl Into<Parameter>,
) -> Result<Objective> {
    Hinge::<true>.summed("SquaredHinge", [signs(labels)?], weights)
}

struct Hinge<const SQUARED: bool>;

#[inline(always)]
fn shortfall(label: f64, x: f64) -> f64 {
    (1.0 - label * x).max(0.0)
}

impl<const SQUARED: bool> Kernel<1> for Hinge<SQUARED> {
    const PROPERTIES: Properties = Properties::PIECEWISE_QUADRATIC.nonnegative();

    #[inline(always)]
    fn value(&self, [label]: [f64; 1], x: f64) -> f64 {
        if SQUARED { shortfall(label, x).powi(2) } else { shortfall(label, x) }
    }

    #[inline(always)]
    fn prox(&self, [label]: [f64; 1], v: f64, step: f64) -> f64 {
        match SQUARED {
            true => v + label * shortfall(label, v) * step / (step + 0.5),
            false => label * scalar::hinge_prox(label * v, step),
        }
    }

    #[inline(always)]
    fn derivatives(&self, [label]: [f64; 1], x: f64) -> Option<(f64, f64)> {
        let shortfall = shortfall(label, x);
        SQUARED.then(|| (-2.0 * label * shortfall, 2.0 * f64::from(shortfall > 0.0)))
    }

    fn pieces(&self, [label]: [f64; 1], weight: f64) -> Pieces {
        let steepest = if SQUARED { f64::INFINITY } else { weight };
        let slopes = if label > 0.0 { (-steepest, 0.0) } else { (0.0, steepest) };
        [Some(Piece::soft(label, if SQUARED { 2.0 * weight } else { f64::INFINITY }, slopes)), None]
    }
}

/// The pinball loss `max(level x, (level - 1) x)`.
pub fn quantile(level: f64, weights: impl Into<Parameter>) -> Result<Objective> {
    if !(0.0..=1.0).contains(&level) {
        return Err(Error::invalid(format!("level must be between 0 and 1, not {level}")));
    }
    Quantile(level).summed("Quantile", [], weights)
}

struct Quantile(f64);

impl Kernel<0> for Quantile {
    const PROPERTIES: Properties = Properties::PIECEWISE_QUADRATIC.nonnegative();

    #[inline(always)]
    fn value(&self, _: [f64; 0], x: f64) -> f64 {
        (self.0 * x).max((self.0 - 1.0) * x)
    }

    #[inline(always)]
    fn prox(&self, _: [f64; 0], v: f64, step: f64) -> f64 {
        scalar::quantile_prox(v, step, self.0)
    }

    fn pieces(&self, _: [f64; 0], weight: f64) -> Pieces {
        [Some(Piece::sharp(0.0, (weight * (self.0 - 1.0), weight * self.0))), None]
    }
}

/// `max(|x| - epsilon, 0)`.
pub fn epsilon_insensitive(
    epsilon: impl Into<Parameter>,
    weights: impl Into<Parameter>,
) -> Result<Objective> {
    Insensitive.summed("EpsilonInsensitive", [epsilon.into().nonnegative("epsilon")?], weights)
}

struct Insensitive;

impl Kernel<1> for Insensitive {
    const PROPERTIES: Properties = Properties::PIECEWISE_QUADRATIC.nonnegative();

    #[inline(always)]
    fn value(&self, [epsilon]: [f64; 1], x: f64) -> f64 {
        (x.abs() - epsilon).max(0.0)
    }

    #[inline(always)]
    fn prox(&self, [epsilon]: [f64; 1], v: f64, step: f64) -> f64 {
        clip(clip(v, -epsilon, epsilon), v - step, v + step)
    }

    fn pieces(&self, [epsilon]: [f64; 1], weight: f64) -> Pieces {
        [Piece::sharp(-epsilon, (-weight, 0.0)), Piece::sharp(epsilon, (0.0, weight))].map(Some)
    }
}

/// `exp(x) - count x`: the Poisson loss of a log-mean `x`.
pub fn poisson(counts: impl Into<Parameter>, weights: impl Into<Parameter>) -> Result<Objective> {
    Poisson.summed("Poisson", [counts.into().nonnegative("counts")?], weights)
}

struct Poisson;

impl Kernel<1> for Poisson {
    const PROPERTIES: Properties = Properties::CONIC;
    const COST: usize = NEWTON_COST;

    #[inline(always)]
    fn value(&self, [count]: [f64; 1], x: f64) -> f64 {
        x.exp() - count * x
    }

    #[inline(always)]
    fn prox(&self, [count]: [f64; 1], v: f64, step: f64) -> f64 {
        scalar::exp_prox(v + step * count, step)
    }

    #[inline(always)]
    fn derivatives(&self, [count]: [f64; 1], x: f64) -> Option<(f64, f64)> {
        let mean = x.exp();
        Some((mean - count, mean))
    }

    fn lower(&self, [count]: [f64; 1], program: &mut Program, row: usize, weight: f64) {
        let x = program.copy(row, -weight * count, 0.0);
        let mean = program.variable(Program::FREE, weight, 0.0);
        let rows = [program.multiple(x, 1.0), program.constant(1.0), program.multiple(mean, 1.0)];
        program.cone(Cone::Exponential, rows);
    }
}
