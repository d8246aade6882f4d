//! Convex penalties and bounds that are sums over the entries.

use super::Cone;
use super::entrywise::Kernel;
use super::function::indicator;
use super::losses::NEWTON_COST;
use super::scalar;
use super::{Objective, Parameter, Piece, Pieces, Program, Properties};
use crate::{Error, Result, validate};

/// `sum weights_i |x_i|`.
pub fn l1(weights: impl Into<Parameter>) -> Result<Objective> {
    ElasticNet { l1: 1.0, l2: 0.0 }.summed("L1", [], weights)
}

/// `sum weights_i (l1 |x_i| + l2 x_i² / 2)`.
pub fn elastic_net(l1: f64, l2: f64, weights: impl Into<Parameter>) -> Result<Objective> {
    validate::nonnegative("l1", l1)?;
    validate::nonnegative("l2", l2)?;
    ElasticNet { l1, l2 }.summed("ElasticNet", [], weights)
}

struct ElasticNet {
    l1: f64,
    l2: f64,
}

impl Kernel<0> for ElasticNet {
    const PROPERTIES: Properties = Properties::PIECEWISE_QUADRATIC.nonnegative();

    #[inline(always)]
    fn value(&self, _: [f64; 0], x: f64) -> f64 {
        self.l1 * x.abs() + self.l2 * x * x / 2.0
    }

    #[inline(always)]
    fn prox(&self, _: [f64; 0], v: f64, step: f64) -> f64 {
        scalar::soft_threshold(v, step * self.l1) * (1.0 + step * self.l2).recip()
    }

    fn pieces(&self, _: [f64; 0], weight: f64) -> Pieces {
        let (slope, curvature) = (weight * self.l1, weight * self.l2);
        [
            (slope > 0.0).then(|| Piece::sharp(0.0, (-slope, slope))),
            (curvature > 0.0).then(|| Piece::soft(0.0, curvature, Program::FREE)),
        ]
    }
}

/// `-sum weights_i log x_i`.
pub fn negative_log(weights: impl Into<Parameter>) -> Result<Objective> {
    NegativeLog.summed("NegativeLog", [], weights)
}

struct NegativeLog;

impl Kernel<0> for NegativeLog {
    const PROPERTIES: Properties = Properties::CONIC.logarithmic();

    #[inline(always)]
    fn value(&self, _: [f64; 0], x: f64) -> f64 {
        -x.max(0.0).ln()
    }

    #[inline(always)]
    fn prox(&self, _: [f64; 0], v: f64, step: f64) -> f64 {
        scalar::negative_log_prox(v, step)
    }

    #[inline(always)]
    fn derivatives(&self, _: [f64; 0], x: f64) -> Option<(f64, f64)> {
        Some((-1.0 / x, 1.0 / (x * x)))
    }

    fn lower(&self, _: [f64; 0], program: &mut Program, row: usize, weight: f64) {
        let log = program.variable(Program::FREE, -weight, 0.0);
        let rows = [program.multiple(log, 1.0), program.constant(1.0), row];
        program.cone(Cone::Exponential, rows);
    }
}

/// `sum weights_i x_i log x_i`.
pub fn negative_entropy(weights: impl Into<Parameter>) -> Result<Objective> {
    NegativeEntropy.summed("NegativeEntropy", [], weights)
}

struct NegativeEntropy;

impl Kernel<0> for NegativeEntropy {
    const PROPERTIES: Properties = Properties { restricted: true, ..Properties::CONIC };
    const COST: usize = NEWTON_COST;

    #[inline(always)]
    fn value(&self, _: [f64; 0], x: f64) -> f64 {
        if x > 0.0 { x * x.ln() } else { indicator(-x, 0.0) }
    }

    #[inline(always)]
    fn prox(&self, _: [f64; 0], v: f64, step: f64) -> f64 {
        step * scalar::wright_omega(v / step - 1.0 - step.ln())
    }

    #[inline(always)]
    fn derivatives(&self, _: [f64; 0], x: f64) -> Option<(f64, f64)> {
        Some((x.ln() + 1.0, 1.0 / x))
    }

    fn lower(&self, _: [f64; 0], program: &mut Program, row: usize, weight: f64) {
        let entropy = program.variable(Program::FREE, -weight, 0.0);
        let rows = [program.multiple(entropy, 1.0), row, program.constant(1.0)];
        program.cone(Cone::Exponential, rows);
    }
}

/// The set `lower <= x <= upper`. A bound may be infinite.
pub fn bounds(lower: impl Into<Parameter>, upper: impl Into<Parameter>) -> Result<Objective> {
    let lower = lower.into().require("lower", "below infinity", |bound| bound < f64::INFINITY)?;
    let upper = upper.into().require("upper", "above -infinity", |bound| bound > -f64::INFINITY)?;
    let objective = Interval.summed("Box", [lower.clone(), upper.clone()], 1.0)?;
    let len = if lower.shape().is_some() { &lower } else { &upper }.values().len();
    match (0..len).find(|&i| lower.at(i) > upper.at(i)) {
        None => Ok(objective),
        Some(i) => Err(Error::invalid(format!(
            "lower[{i}] = {} is above upper[{i}] = {}",
            lower.at(i),
            upper.at(i)
        ))),
    }
}

/// The set `x >= 0`.
pub fn nonnegative() -> Result<Objective> {
    Interval.summed("Nonnegative", [0.0.into(), f64::INFINITY.into()], 1.0)
}

/// The set that holds only the point `b`.
pub fn point(b: impl Into<Parameter>) -> Result<Objective> {
    let b = b.into().finite("b")?;
    Interval.summed("Point", [b.clone(), b], 1.0)
}

struct Interval;

impl Kernel<2> for Interval {
    const PROPERTIES: Properties = Properties::PIECEWISE_QUADRATIC.set();

    #[inline(always)]
    fn value(&self, [lower, upper]: [f64; 2], x: f64) -> f64 {
        indicator((x - scalar::clip(x, lower, upper)).abs(), x.abs())
    }

    #[inline(always)]
    fn prox(&self, [lower, upper]: [f64; 2], v: f64, _: f64) -> f64 {
        scalar::clip(v, lower, upper)
    }

    fn pieces(&self, [lower, upper]: [f64; 2], _: f64) -> Pieces {
        if lower == upper {
            return [Some(Piece::sharp(lower, Program::FREE)), None];
        }
        [Piece::sharp(lower, (f64::NEG_INFINITY, 0.0)), Piece::sharp(upper, Program::NONNEGATIVE)]
            .map(|bound| bound.kink.is_finite().then_some(bound))
    }
}
