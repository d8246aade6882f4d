//! CBF's cones, each as a linear image in the solver's.

use std::f64::consts::FRAC_1_SQRT_2;

use super::Parsed;
use super::builder::Builder;
use crate::conic::Cone;
use crate::formats::source::quoted;

/// The weights of a power cone, which add up to 1.
pub(super) type Weights = std::rc::Rc<[f64]>;

#[derive(Clone)]
enum Kind {
    Free,
    /// The solver's cone as it is, times this sign.
    Plain(f64),
    Rotated,
    Exponential,
    DualExponential,
    Power {
        weights: Weights,
        is_dual: bool,
    },
}

/// A cone of the file's, and where its rows went.
#[derive(Clone)]
pub(super) struct Domain {
    kind: Kind,
    pub(super) len: usize,
    first_row: usize,
}

impl Domain {
    /// Adds the cone with this name and length. `tables` are the weights of the power cones and of
    /// their duals.
    pub(super) fn new(
        name: &str,
        len: usize,
        tables: &[Vec<Weights>; 2],
        builder: &mut Builder,
    ) -> Parsed<Self> {
        let first_row = builder.rows;
        let (kind, cone) = match (name, len) {
            ("F", _) => (Kind::Free, None),
            ("L=", _) => (Kind::Plain(1.0), Some(Cone::Zero(len))),
            ("L+", _) => (Kind::Plain(1.0), Some(Cone::Nonnegative(len))),
            ("L-", _) => (Kind::Plain(-1.0), Some(Cone::Nonnegative(len))),
            ("Q", 1..) => (Kind::Plain(1.0), Some(Cone::SecondOrder(len))),
            ("QR", 2..) => (Kind::Rotated, Some(Cone::SecondOrder(len))),
            ("EXP", 3) => (Kind::Exponential, Some(Cone::Exponential)),
            ("EXP*", 3) => (Kind::DualExponential, Some(Cone::Exponential)),
            ("Q" | "QR" | "EXP" | "EXP*", _) => {
                return Err(format!("a cone {name} cannot have {len} entries"));
            }
            _ => {
                let (weights, is_dual) = look_up(name, tables)?;
                add_power_chain(&weights, len, builder)?;
                (Kind::Power { weights, is_dual }, None)
            }
        };
        cone.map(|cone| builder.add_cone(cone)).transpose()?;
        Ok(Self { kind, len, first_row })
    }

    pub(super) fn is_free(&self) -> bool {
        matches!(self.kind, Kind::Free)
    }

    /// Adds to the coefficient of `variable`, or to the constant, in entry `at` of the cone.
    pub(super) fn add(
        &self,
        at: usize,
        variable: Option<usize>,
        value: f64,
        builder: &mut Builder,
    ) {
        let mut add =
            |row: usize, factor: f64| builder.add(self.first_row + row, variable, factor * value);
        match (&self.kind, at) {
            (Kind::Free, _) => {}
            (Kind::Plain(sign), _) => add(at, *sign),
            // 2pq >= |x|² is the plain cone turned by 45 degrees.
            (Kind::Rotated, 0 | 1) => {
                add(0, FRAC_1_SQRT_2);
                add(1, if at == 0 { FRAC_1_SQRT_2 } else { -FRAC_1_SQRT_2 });
            }
            (Kind::Rotated, _) => add(at, 1.0),
            (Kind::Exponential, _) => add(2 - at, 1.0),
            // (w, v, u) is in the dual cone when (u - v, -u, w) is in the solver's.
            (Kind::DualExponential, 0) => add(2, 1.0),
            (Kind::DualExponential, 1) => add(0, -1.0),
            (Kind::DualExponential, _) => {
                add(0, 1.0);
                add(1, -1.0);
            }
            (Kind::Power { weights, is_dual }, _) => match weights.get(at) {
                Some(weight) => {
                    add((3 * at).saturating_sub(2), if *is_dual { 1.0 / weight } else { 1.0 })
                }
                None if ends_in_power_cone(weights, self.len) => add(3 * at - 4, 1.0),
                None => add(2 * weights.len() + at - 2, 1.0),
            },
        }
    }
}

/// The weights that a name such as `@0:POW*` refers to, and whether the cone is a dual.
fn look_up(name: &str, tables: &[Vec<Weights>; 2]) -> Parsed<(Weights, bool)> {
    let (index, is_dual) = match name.strip_prefix('@').and_then(|name| name.split_once(':')) {
        Some((index, "POW")) => (index, false),
        Some((index, "POW*")) => (index, true),
        _ => return Err(format!("the cone {} is not supported", quoted(name))),
    };
    let weights = index.parse().ok().and_then(|at: usize| tables[usize::from(is_dual)].get(at));
    let undeclared = || format!("the weights of the cone {} were not declared", quoted(name));
    Ok((weights.ok_or_else(undeclared)?.clone(), is_dual))
}

/// Whether the weighted mean bounds a lone entry, which then needs no norm.
fn ends_in_power_cone(weights: &[f64], len: usize) -> bool {
    weights.len() > 1 && len == weights.len() + 1
}

/// A weighted geometric mean that bounds a norm, as cones of three entries: each takes one more
/// entry into the mean, and hands the mean so far to the next in a new variable.
fn add_power_chain(weights: &[f64], len: usize, builder: &mut Builder) -> Parsed<()> {
    if len < weights.len() {
        return Err(format!(
            "a power cone with {} weights cannot have {len} entries",
            weights.len()
        ));
    }
    let (mut total, needs_norm) = (weights[0], !ends_in_power_cone(weights, len));
    for (weight, taken) in weights[1..].iter().zip(2..) {
        let exponent = total / (total + weight);
        if !(exponent > 0.0 && exponent < 1.0) {
            return Err("the weights of the power cone differ by more than 16 digits".into());
        }
        let first = builder.add_cone(Cone::Power(exponent))?;
        total += weight;
        if taken < weights.len() || needs_norm {
            let mean = Some(builder.add_variables(1)?);
            builder.add(first + 2, mean, 1.0);
            builder.add(first + 3, mean, 1.0);
        }
    }
    if needs_norm {
        builder.add_cone(Cone::SecondOrder(1 + len - weights.len()))?;
    }
    Ok(())
}
