//! Nonconvex penalties and sets. Their proxes are exact, but ADMM on them is a heuristic.

use splitsolve_linalg::vector::count_nonzero;

use super::entrywise::Kernel;
use super::function::indicator;
use super::{Function, Objective, Parameter, Properties, Step, Workspace, scalar};
use crate::{Error, Result, validate};

/// The sum of the weights of the nonzero entries.
pub fn l0(weights: impl Into<Parameter>) -> Result<Objective> {
    Count.summed("L0", [], weights)
}

struct Count;

impl Kernel<0> for Count {
    const PROPERTIES: Properties = Properties::NONCONVEX.nonnegative();

    #[inline(always)]
    fn value(&self, _: [f64; 0], x: f64) -> f64 {
        f64::from(x != 0.0)
    }

    #[inline(always)]
    fn prox(&self, _: [f64; 0], v: f64, step: f64) -> f64 {
        if v * v <= 2.0 * step { 0.0 } else { v }
    }
}

/// The minimax concave penalty: slope `lam` at zero, and flat beyond `gamma lam`.
pub fn mcp(lam: f64, gamma: f64, weights: impl Into<Parameter>) -> Result<Objective> {
    validate::nonnegative("lam", lam)?;
    validate::positive("gamma", gamma)?;
    Concave::<false> { lam, gamma }.summed("MCP", [], weights)
}

/// The smoothly clipped absolute deviation: slope `lam` up to `lam`, and flat beyond `gamma lam`.
pub fn scad(lam: f64, gamma: f64, weights: impl Into<Parameter>) -> Result<Objective> {
    validate::nonnegative("lam", lam)?;
    if !(gamma > 1.0 && gamma.is_finite()) {
        return Err(Error::invalid(format!("gamma must be finite and above 1, not {gamma}")));
    }
    Concave::<true> { lam, gamma }.summed("SCAD", [], weights)
}

struct Concave<const SCAD: bool> {
    lam: f64,
    gamma: f64,
}

impl<const SCAD: bool> Kernel<0> for Concave<SCAD> {
    const PROPERTIES: Properties = Properties::NONCONVEX.nonnegative();

    #[inline(always)]
    fn value(&self, _: [f64; 0], x: f64) -> f64 {
        let Self { lam, gamma } = *self;
        if SCAD { scalar::scad(x, lam, gamma) } else { scalar::mcp(x, lam, gamma) }
    }

    #[inline(always)]
    fn prox(&self, _: [f64; 0], v: f64, step: f64) -> f64 {
        let Self { lam, gamma } = *self;
        if SCAD {
            scalar::scad_prox(v, step, lam, gamma)
        } else {
            scalar::mcp_prox(v, step, lam, gamma)
        }
    }
}

/// The set of arrays of zeros and ones.
pub fn boolean() -> Result<Objective> {
    Whole { lower: 0.0, upper: 1.0 }.summed("Boolean", [], 1.0)
}

/// The set of arrays of whole numbers from `lower` to `upper`, which may be infinite.
pub fn integer(lower: f64, upper: f64) -> Result<Objective> {
    if !(lower.ceil() <= upper.floor() && lower < f64::INFINITY && upper > -f64::INFINITY) {
        return Err(Error::invalid(format!("no whole number lies from {lower} to {upper}")));
    }
    Whole { lower: lower.ceil(), upper: upper.floor() }.summed("Integer", [], 1.0)
}

struct Whole {
    lower: f64,
    upper: f64,
}

impl Kernel<0> for Whole {
    const PROPERTIES: Properties = Properties::NONCONVEX.set();

    #[inline(always)]
    fn value(&self, []: [f64; 0], x: f64) -> f64 {
        indicator((x - self.prox([], x, 1.0)).abs(), 1.0)
    }

    #[inline(always)]
    fn prox(&self, _: [f64; 0], v: f64, _: f64) -> f64 {
        // Adding zero turns -0 into 0.
        scalar::clip(v.round_ties_even(), self.lower, self.upper) + 0.0
    }
}

/// The set of arrays with at most `k` nonzero entries.
pub fn cardinality(k: usize) -> Result<Objective> {
    Ok(Objective::new(Cardinality(k)))
}

struct Cardinality(usize);

impl Function for Cardinality {
    fn name(&self) -> String {
        "Cardinality".into()
    }

    fn properties(&self) -> Properties {
        Properties { keeps_zeros: true, ..Properties::NONCONVEX.set().entry_steps() }
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        Ok(indicator(count_nonzero(x) as f64 - self.0 as f64, 0.0))
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        if self.0 >= v.len() {
            x.copy_from_slice(v);
            return Ok(());
        }
        // Squares order like their bits. Ties with the first that is left out go to the earliest.
        let gain = |i: usize| (v[i] * v[i] / step.at(i)).to_bits();
        let gains: &mut Vec<u64> = work.keep();
        gains.clear();
        gains.extend((0..v.len()).map(gain));
        let (_, &mut cutoff, kept) = gains.select_nth_unstable(v.len() - self.0 - 1);
        let mut ties = kept.iter().filter(|&&gain| gain == cutoff).count();
        for (i, x) in x.iter_mut().enumerate() {
            let wins_tie = gain(i) == cutoff && ties > 0;
            ties -= usize::from(wins_tie);
            *x = if wins_tie || gain(i) > cutoff { v[i] } else { 0.0 };
        }
        Ok(())
    }
}
