//! Polyhedral functions whose prox is one threshold: the simplex, the L1 ball, their support
//! functions, and a halfspace.

use std::ops::Range;

use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::vector::{axpy, dot, larger, norm_inf};
use splitsolve_linalg::{Dense, Layout};

use super::function::{indicator, sum_of};
use super::scalar::{clip, soft_threshold};
use super::{Function, Objective, Parameter, Program, Properties, Step, Term, Workspace};
use crate::{Error, Result, validate};

const PROPERTIES: Properties = Properties::PIECEWISE_QUADRATIC.entry_steps();

/// The `level` at which `sum max(height_i - level width_i, 0) = total`, where `column(v_i, step_i)` is
/// (height, width).
///
/// The sum is convex and piecewise linear, so Newton's method from the left ends exactly.
fn water_level(
    v: &[f64],
    step: Step<'_>,
    total: f64,
    column: impl Fn(f64, f64) -> (f64, f64),
) -> f64 {
    // Each column alone gives a level that is too low. The highest spares most of the steps.
    let alone = (0..v.len()).map(|i| column(v[i], step.at(i))).map(|(h, w)| (h - total) / w);
    let mut level = alone.fold(f64::NEG_INFINITY, |level, own| larger(own, level));
    loop {
        let [height, width] = step.sums(v, |v, step| {
            let (height, width) = column(v, step);
            let above = if height > level * width { 1.0 } else { 0.0 };
            [above * height, above * width]
        });
        let next = (height - total) / width;
        if !(next > level) {
            return level;
        }
        level = next;
    }
}

/// The set `x >= 0, sum x = total`.
pub fn simplex(total: f64) -> Result<Objective> {
    validate::positive("total", total)?;
    Ok(Objective::new(Budget { total, signed: false }))
}

/// The set `|x|_1 <= radius`.
pub fn l1_ball(radius: f64) -> Result<Objective> {
    validate::nonnegative("radius", radius)?;
    Ok(Objective::new(Budget { total: radius, signed: true }))
}

struct Budget {
    total: f64,
    /// Whether entries may be negative, and the total need not be spent.
    signed: bool,
}

impl Function for Budget {
    fn name(&self) -> String {
        if self.signed { "L1Ball" } else { "Simplex" }.into()
    }

    fn properties(&self) -> Properties {
        PROPERTIES.set()
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        let over = sum_of(x, f64::abs) - self.total;
        let under = if self.signed { over } else { self.total - sum_of(x, |x| x) };
        Ok(indicator(over.max(under), self.total))
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], _: &mut Workspace) -> Result<()> {
        let level = match self.signed {
            true => water_level(v, step, self.total, |v, step| (v.abs(), step)),
            false => water_level(v, step, self.total, |v, step| (v, step)),
        };
        if self.signed && level <= 0.0 {
            x.copy_from_slice(v);
            return Ok(());
        }
        match self.signed {
            true => step.map(v, x, |v, step| soft_threshold(v, level * step)),
            false => step.map(v, x, |v, step| clip(v - level * step, 0.0, f64::MAX)),
        }
        // Far from the set the subtraction loses digits, and the point must still be inside.
        let spent = sum_of(x, f64::abs);
        if spent > 0.0 {
            splitsolve_linalg::vector::scale(self.total / spent, x);
        }
        Ok(())
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, _: f64) {
        let (sides, least): (&[f64], _) =
            if self.signed { (&[1.0, -1.0], f64::NEG_INFINITY) } else { (&[1.0], self.total) };
        let budget = program.row((least, self.total), []);
        for row in rows {
            for &side in sides {
                let part = program.excess(row, side, 0.0, 0.0);
                program.add(budget, part, 1.0);
            }
        }
    }
}

/// The largest entry.
pub fn maximum() -> Result<Objective> {
    Ok(Objective::new(Peak { absolute: false }))
}

/// The largest magnitude.
pub fn l_inf() -> Result<Objective> {
    Ok(Objective::new(Peak { absolute: true }))
}

struct Peak {
    absolute: bool,
}

impl Function for Peak {
    fn name(&self) -> String {
        if self.absolute { "LInf" } else { "Max" }.into()
    }

    fn properties(&self) -> Properties {
        Properties { keeps_zeros: self.absolute, nonnegative: self.absolute, ..PROPERTIES }
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        Ok(if self.absolute { norm_inf(x) } else { x.iter().copied().fold(f64::MIN, f64::max) })
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], _: &mut Workspace) -> Result<()> {
        let level = match self.absolute {
            true => water_level(v, step, 1.0, |v, step| (v.abs() * step.recip(), step.recip())),
            false => water_level(v, step, 1.0, |v, step| (v * step.recip(), step.recip())),
        };
        let (lower, upper) = match self.absolute {
            true => (-level.max(0.0), level.max(0.0)),
            false => (f64::NEG_INFINITY, level),
        };
        x.iter_mut().zip(v).for_each(|(x, &v)| *x = clip(v, lower, upper));
        Ok(())
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, weight: f64) {
        let peak = program.variable(Program::FREE, weight, 0.0);
        for row in rows {
            program.add(row, peak, -1.0);
            if self.absolute {
                let room = program.excess(row, -1.0, 0.0, 0.0);
                program.row(Program::NONNEGATIVE, [(peak, 2.0), (room, -1.0)]);
            } else {
                program.bound(row, (f64::NEG_INFINITY, 0.0));
            }
        }
    }
}

/// The set `a'x <= b`.
pub fn halfspace(a: impl Into<Parameter>, b: f64) -> Result<Objective> {
    let a = a.into().finite("a")?;
    Parameter::from(b).finite("b")?;
    if a.shape().is_none() || norm_inf(a.values()) == 0.0 {
        return Err(Error::invalid("a must be an array with a nonzero entry"));
    }
    let row = Dense::new(1, a.values().len(), Layout::RowMajor, a.values().to_vec())?;
    let inequality = super::bounds(f64::NEG_INFINITY, b)?.of(Operator::from(row))?;
    Ok(Objective::new(Halfspace { a, b, inequality }))
}

struct Halfspace {
    a: Parameter,
    b: f64,
    /// The same set, as a bound composed with the row `a`.
    inequality: Objective,
}

impl Function for Halfspace {
    fn name(&self) -> String {
        "Halfspace".into()
    }

    fn properties(&self) -> Properties {
        PROPERTIES.set()
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        let [product, size] =
            Step::PerEntry(self.a.values()).sums(x, |x, a| [a * x, (a * x).abs()]);
        Ok(indicator(product - self.b, size))
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], _: &mut Workspace) -> Result<()> {
        let a = self.a.values();
        let [reach] = step.sums(a, |a, step| [a * a * step]);
        let multiplier = (dot(a, v) - self.b).max(0.0) / reach;
        step.map(a, x, |a, step| -multiplier * step * a);
        axpy(1.0, v, x);
        Ok(())
    }

    fn shape(&self) -> Option<Vec<usize>> {
        self.a.shape().map(<[usize]>::to_vec)
    }

    fn as_composition(&self) -> Option<&Term> {
        self.inequality.terms().first()
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, _: f64) {
        let limit = program.row((f64::NEG_INFINITY, self.b), []);
        for (row, &a) in rows.zip(self.a.values()) {
            let copy = program.copy(row, 0.0, 0.0);
            program.add(limit, copy, a);
        }
    }
}
