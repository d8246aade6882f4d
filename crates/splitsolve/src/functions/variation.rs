//! The total variation of a sequence.

use std::collections::VecDeque;
use std::ops::Range;

use splitsolve_linalg::vector::{clip, reduce};

use super::ordered::{lower_differences, require_sequence};
use super::{Function, Objective, Program, Properties, Step, Workspace};
use crate::Result;

/// `sum |x_(i+1) - x_i|`, with an exact prox in linear time.
pub fn total_variation_1d() -> Result<Objective> {
    Ok(Objective::new(Variation))
}

struct Variation;

/// Steps that spread over more than this factor need sums of twice the precision: a large slope
/// that is added and later taken away would wipe out the small ones.
const UNEVEN: f64 = 1e4;

/// A sum. If `WIDE` is 1, its second number holds what rounding took from the first.
#[derive(Clone, Copy)]
struct Sum<const WIDE: usize>(f64, [f64; WIDE]);

impl<const WIDE: usize> Sum<WIDE> {
    fn new(value: f64) -> Self {
        Self(value, [0.0; WIDE])
    }

    /// Knuth's sum of two numbers, with its error.
    fn plus(self, sign: f64, other: Self) -> Self {
        let (a, b) = (self.0, sign * other.0);
        let (sum, b_share) = (a + b, (a + b) - a);
        let lost = (a - (sum - b_share)) + (b - b_share);
        Self(sum, std::array::from_fn(|k| lost + self.1[k] + sign * other.1[k]))
    }

    fn value(self) -> f64 {
        self.1.iter().fold(self.0, |sum, lost| sum + lost)
    }
}

/// The linear function `slope t + intercept`.
#[derive(Clone, Copy)]
struct Line<const WIDE: usize> {
    slope: Sum<WIDE>,
    intercept: Sum<WIDE>,
}

/// Where an increasing piecewise linear function bends, and what it gains there.
type Knots<const WIDE: usize> = VecDeque<(f64, Line<WIDE>)>;

impl<const WIDE: usize> Line<WIDE> {
    fn new(slope: f64, intercept: f64) -> Self {
        Self { slope: Sum::new(slope), intercept: Sum::new(intercept) }
    }

    fn plus(self, sign: f64, other: Self) -> Self {
        Self {
            slope: self.slope.plus(sign, other.slope),
            intercept: self.intercept.plus(sign, other.intercept),
        }
    }

    fn reaches(self, level: f64) -> f64 {
        Sum::new(level).plus(-1.0, self.intercept).value() / self.slope.value()
    }

    /// Walks right from the leftmost piece to the one that reaches `level`, using up the knots.
    fn advance(mut self, knots: &mut Knots<WIDE>, level: f64) -> Self {
        while let Some((_, gain)) = knots.pop_front_if(|knot| knot.0 < self.reaches(level)) {
            self = self.plus(1.0, gain);
        }
        self
    }
}

impl Function for Variation {
    fn name(&self) -> String {
        "TotalVariation1D".into()
    }

    fn properties(&self) -> Properties {
        Properties::PIECEWISE_QUADRATIC.entry_steps().nonnegative()
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        Ok(reduce::<2, 1, 0>([&x[1..], x], |[next, x]| [(next - x).abs()])[0])
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        match step {
            Step::PerEntry(steps)
                if steps.iter().any(|s| UNEVEN * s < steps[0] || UNEVEN * steps[0] < *s) =>
            {
                denoise::<1>(v, step, x, work)
            }
            _ => denoise::<0>(v, step, x, work),
        }
        Ok(())
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        require_sequence("TotalVariation1D", shape)
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, weight: f64) {
        for row in lower_differences(program, rows, 1.0) {
            program.excess(row, 1.0, weight, 0.0);
            program.excess(row, -1.0, weight, 0.0);
        }
    }
}

/// Dynamic programming. The least cost of the entries up to `i`, as a function of `x_i`, has
/// an increasing piecewise linear derivative. Passing to the next entry clips it to [-1, 1],
/// and the places where it is clipped bound `x_i` on the way back.
fn denoise<const WIDE: usize>(v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) {
    let (knots, uppers) = work.keep::<(Knots<WIDE>, Vec<f64>)>();
    knots.clear();
    uppers.clear();
    let flat = |intercept| Line::<WIDE>::new(0.0, intercept);
    let outer = |i: usize, side: f64| {
        Line::new(1.0 / step.at(i), -v[i] / step.at(i)).plus(side, flat(f64::from(i > 0)))
    };
    let last = v.len() - 1;
    for i in 0..last {
        let left = outer(i, -1.0).advance(knots, -1.0);
        let mut right = outer(i, 1.0);
        while let Some((_, gain)) = knots.pop_back_if(|knot| knot.0 > right.reaches(1.0)) {
            right = right.plus(-1.0, gain);
        }
        x[i] = left.reaches(-1.0);
        uppers.push(right.reaches(1.0));
        knots.push_front((x[i], left.plus(-1.0, flat(-1.0))));
        knots.push_back((uppers[i], flat(1.0).plus(-1.0, right)));
    }
    x[last] = outer(last, -1.0).advance(knots, 0.0).reaches(0.0);
    (0..last).rev().for_each(|i| x[i] = clip(x[i + 1], x[i], uppers[i]));
}
