//! Functions of the order of the entries: monotone sequences and sorted norms.

use std::ops::Range;

use splitsolve_linalg::vector::{norm_inf, reduce};

use super::function::indicator;
use super::scalar::clip;
use super::shape::require_shape;
use super::{Function, Objective, Parameter, Program, Properties, Step, Workspace};
use crate::{Error, Result, validate};

/// A run of neighbours that share one value.
#[derive(Clone, Copy)]
struct Pool {
    /// The weighted sum of their values.
    total: f64,
    weight: f64,
    end: usize,
}

/// Fits a nondecreasing sequence to the (value, weight) pairs by pooling adjacent violators, and
/// writes `sign` times it to `fit`.
fn isotonic(
    points: impl Iterator<Item = (f64, f64)>,
    pools: &mut Vec<Pool>,
    sign: f64,
    fit: &mut [f64],
) {
    pools.clear();
    let mut pool = Pool { total: 0.0, weight: 0.0, end: 0 };
    let is_above = |low: &Pool, high: &Pool| low.total * high.weight > high.total * low.weight;
    for (value, weight) in points {
        let next = Pool { total: value * weight, weight, end: pool.end + 1 };
        let last = std::mem::replace(&mut pool, next);
        let mut violator = if is_above(&last, &pool) { Some(last) } else { None };
        pools.extend(violator.is_none().then_some(last));
        while let Some(Pool { total, weight, .. }) = violator {
            (pool.total, pool.weight) = (pool.total + total, pool.weight + weight);
            violator = pools.pop_if(|last| is_above(last, &pool));
        }
    }
    // Rounding must not let a mean fall below the last.
    let (mut start, mut mean) = (0, f64::NEG_INFINITY);
    for Pool { total, weight, end } in pools.iter().skip(1).chain([&pool]) {
        mean = clip(total / weight, mean, f64::INFINITY);
        fit[std::mem::replace(&mut start, *end)..*end].fill(sign * mean);
    }
}

pub(super) fn require_sequence(name: &str, shape: &[usize]) -> Result<()> {
    require_shape(name, shape, shape.iter().filter(|&&len| len > 1).count() <= 1, "a vector")
}

/// Makes a row for `sign` times each difference between neighbours of the argument in `rows`.
pub(super) fn lower_differences(
    program: &mut Program,
    rows: Range<usize>,
    sign: f64,
) -> Vec<usize> {
    let later = program.copies(rows).skip(1);
    later.map(|x| program.row((0.0, 0.0), [(x - 1, -sign), (x, sign)])).collect()
}

/// The set of sequences that never fall, or if not `increasing` never rise.
pub fn monotone(increasing: bool) -> Result<Objective> {
    Ok(Objective::new(Monotone { sign: if increasing { 1.0 } else { -1.0 } }))
}

struct Monotone {
    sign: f64,
}

impl Function for Monotone {
    fn name(&self) -> String {
        "Monotone".into()
    }

    fn properties(&self) -> Properties {
        Properties::PIECEWISE_QUADRATIC.set().entry_steps()
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        let fall = reduce::<2, 1, 1>([&x[1..], x], |[next, x]| [self.sign * (x - next)])[0];
        Ok(indicator(fall, norm_inf(x)))
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        let points = v.iter().enumerate().map(|(i, v)| (self.sign * v, step.at(0) / step.at(i)));
        isotonic(points, work.keep(), self.sign, x);
        Ok(())
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        require_sequence("Monotone", shape)
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, _: f64) {
        for row in lower_differences(program, rows, self.sign) {
            program.bound(row, Program::NONNEGATIVE);
        }
    }
}

/// `sum weights_k |x|_(k)`, over the magnitudes from largest to smallest. The weights must not
/// rise.
pub fn sorted_l1(weights: &[f64]) -> Result<Objective> {
    Parameter::from(weights).nonnegative("weights")?;
    match weights.windows(2).position(|pair| pair[0] < pair[1]) {
        None => Ok(Objective::new(Sorted::Magnitudes(weights.to_vec()))),
        Some(at) => {
            Err(Error::invalid(format!("weights must not rise, but weights[{}] does", at + 1)))
        }
    }
}

/// The sum of the `k` largest entries.
pub fn sum_largest(k: usize) -> Result<Objective> {
    validate::positive("k", k as f64)?;
    Ok(Objective::new(Sorted::Largest(k)))
}

enum Sorted {
    Magnitudes(Vec<f64>),
    Largest(usize),
}

impl Sorted {
    /// Sorts the (key, position) pairs of `x` upwards, and returns each key with its weight.
    fn rank<'a>(
        &'a self,
        x: &[f64],
        ranked: &'a mut Vec<(f64, usize)>,
    ) -> impl Iterator<Item = (f64, f64)> + use<'a> {
        let absolute = matches!(self, Self::Magnitudes(_));
        ranked.clear();
        ranked.extend(x.iter().map(|&x| if absolute { x.abs() } else { x }).zip(0..));
        ranked.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        ranked.iter().zip((0..x.len()).rev()).map(move |(&(key, _), place)| match self {
            Self::Magnitudes(weights) => (key, weights[place]),
            Self::Largest(k) => (key, f64::from(place < *k)),
        })
    }
}

type Ranking = (Vec<(f64, usize)>, Vec<Pool>);

impl Function for Sorted {
    fn name(&self) -> String {
        if matches!(self, Self::Largest(_)) { "SumLargest" } else { "SortedL1" }.into()
    }

    fn properties(&self) -> Properties {
        // As a linear program the sorted norm would take a number of rows quadratic in the length.
        let is_largest = matches!(self, Self::Largest(_));
        Properties {
            piecewise_quadratic: is_largest,
            nonnegative: !is_largest,
            ..Properties::CONVEX
        }
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        match self {
            Self::Magnitudes(weights) => {
                // Magnitudes order like their bits, which sort faster.
                let mut bits: Vec<u64> = x.iter().map(|x| x.abs().to_bits()).collect();
                bits.sort_unstable();
                Ok(bits
                    .iter()
                    .rev()
                    .zip(weights)
                    .map(|(&x, weight)| f64::from_bits(x) * weight)
                    .sum())
            }
            &Self::Largest(k) => {
                let mut entries = x.to_vec();
                entries.select_nth_unstable_by(k - 1, |a, b| b.total_cmp(a));
                Ok(entries[..k].iter().sum())
            }
        }
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        let (ranked, pools) = work.keep::<Ranking>();
        let points = self.rank(v, ranked).map(|(key, weight)| (key - step.at(0) * weight, 1.0));
        // The fitted values wait in `x`, in sorted order.
        isotonic(points, pools, 1.0, x);
        ranked.iter_mut().zip(&*x).for_each(|(entry, &fit)| entry.0 = fit);
        for &(fit, i) in &*ranked {
            x[i] = match self {
                Self::Magnitudes(_) => fit.max(0.0).copysign(v[i]) + 0.0,
                Self::Largest(_) => fit,
            };
        }
        Ok(())
    }

    fn shape(&self) -> Option<Vec<usize>> {
        if let Self::Magnitudes(weights) = self { Some(vec![weights.len()]) } else { None }
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        let &Self::Largest(k) = self else { return Ok(()) };
        let fits = k <= shape.iter().product();
        require_shape("SumLargest", shape, fits, &format!("at least {k} entries"))
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, weight: f64) {
        let &Self::Largest(k) = self else { return };
        let cutoff = program.variable(Program::FREE, weight * k as f64, 0.0);
        for row in rows {
            program.bound(row, (f64::NEG_INFINITY, 0.0));
            program.add(row, cutoff, -1.0);
            program.excess(row, 1.0, weight, 0.0);
        }
    }
}
