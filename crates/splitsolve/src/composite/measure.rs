//! The stopping rule.
//!
//! The point measured is the one returned: `x` with the structure that the blocks impose, each
//! block's `z`, and its multiplier `y`, which is an exact subgradient at `z`. So the duality gap is
//! the sum of each block's `g(Kx) - g(z) - y'(Kx - z)`, plus a share for the dual residual.

use splitsolve_core::{Measures, Residual, State};
use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::{axpy, dot, norm2};

use super::block::Block;
use super::size::{Size, gain, run_away_guard};
use super::split::Split;
use crate::Result;

/// Where the terms of a residual cancel or vanish, it is judged against this share of the size
/// that they would otherwise have.
const CANCELLED: f64 = 1e-3;

/// A multiplier of zero is reached when `z` moves by `tol` times this, relative to its size, and
/// a `z` of zero when `y` does.
const STANDSTILL: f64 = 1e-4;

/// A penalty that has grown beyond its first value counts with this share, as it magnifies the
/// rounding in `y`.
const NOISE: f64 = 1e-2;

/// Where the gap is only an estimate, or there are only sets, a residual this many times under
/// the tolerance passes in its place.
const MARGIN_WITHOUT_GAP: f64 = 100.0;

/// An objective that the gap cannot tell from zero has no relative accuracy. Its margin is wider,
/// because a large offset in the data looks the same until the residuals are this small.
/// Under a tight tolerance it narrows to the first of these, which rounding still allows.
const MARGINS_AT_ZERO: (f64, f64) = (1e4, 1e6);
const SMALLEST_RESIDUAL: f64 = 1e-12;

/// A residual this far below the tolerance is at the level of rounding, and so is its gap.
const MARGIN_OF_ROUNDING: f64 = 1e7;

/// An objective is zero beside its unit from this share on, as a logistic loss on separable data.
const NEGLIGIBLE: f64 = 1e-4;

/// The size of `x` excuses the miss of a set only up to this many times what the data suggests.
const BEYOND_THE_DATA: f64 = 1e3;

/// A point this many times further out than the data suggests may be sliding down a logarithm.
const DISTANT: f64 = 1e6;

/// What the stopping rule knows of the data.
#[derive(Default)]
pub(super) struct Yardsticks {
    /// The force that the data suggests, in equilibrated units.
    pub(super) force: f64,
    /// How far that force, or else the sets, would move `x`.
    pub(super) step: f64,
    /// Whether there are sets, and data away from zero. Otherwise `x = 0` is feasible.
    pub(super) may_be_infeasible: bool,
    /// The sum of the blocks' [units](Block::unit).
    pub(super) unit: f64,
}

/// What the terms add up to.
#[derive(Default)]
struct Sums {
    objective: f64,
    /// The sum of the magnitudes of the terms.
    magnitude: f64,
    /// The blocks' share of the gap.
    slack: f64,
    primal_squares: f64,
    primal_error: f64,
    /// The worst miss of a set, in [steps](Yardsticks::step).
    violation: f64,
    /// The size of the terms of the gradient, and what stands in for it if they all vanish.
    forces: Size,
    standstill: Size,
    /// The error that rounding leaves in those terms.
    rounding: f64,
}

impl Sums {
    fn add_value(&mut self, value: f64) {
        self.objective += value;
        self.magnitude += value.abs();
    }
}

/// A residual of this norm and this relative error.
fn residual(value: f64, relative: f64, scale: f64) -> Residual {
    Residual::new(value, if value > 0.0 && relative > 0.0 { value / relative } else { scale })
}

impl Split {
    pub(super) fn measure_point(&mut self, state: &State) -> Result<Measures> {
        self.impose_structure(state)?;
        let mut sums = Sums::default();
        let curvature = self.diagonal_curvature();
        self.measure_quadratics(&mut sums, curvature.is_some())?;
        for at in 0..self.all_blocks().count() {
            self.measure_block(at, state, &mut sums)?;
        }
        let stationarity = Size::of_gradient(&self.columns, &self.total);
        let x_size = self.columns.square(self.answer()).sqrt();
        let force = self.yardsticks.force.max(sums.forces.scaled);
        // Forces that have faded need only be small enough to do no work on the objective.
        let work = NEGLIGIBLE * sums.magnitude.max(self.yardsticks.unit);
        let faded = (work / x_size).min(CANCELLED * force);
        if faded > sums.forces.scaled && work.is_finite() {
            sums.standstill = sums.standstill.max(Size::spread(faded, &self.columns, |w| w));
        }
        let dual_scale = sums.forces.max(sums.standstill);
        let dual_error = stationarity.relative_to(dual_scale);
        let primal = residual(sums.primal_squares.sqrt(), sums.primal_error, norm2(self.answer()));
        let dual = residual(stationarity.plain, dual_error, dual_scale.plain);
        let mut measures = Measures::new(sums.objective, primal, dual);
        measures.imbalance = sums.primal_error / dual_error;
        if self.yardsticks.force > 0.0 {
            let rounding =
                sums.rounding + f64::EPSILON * self.adaptation.stiffness(self.x.len()) * x_size;
            measures.entrywise = run_away_guard(stationarity.scaled, rounding, force, self.tol);
        }
        if self.yardsticks.may_be_infeasible {
            let of_sets = run_away_guard(sums.violation, 0.0, BEYOND_THE_DATA, self.tol);
            measures.entrywise = measures.entrywise.max(of_sets);
        }
        if self.convex && sums.objective.is_finite() {
            self.add_gap(&mut measures, &sums, stationarity, x_size, curvature.as_ref());
        }
        self.watch.note(measures.error(), sums.forces.scaled, dual_scale.scaled);
        Ok(measures)
    }

    /// Adds the duality gap to the measures of the residuals.
    fn add_gap(
        &self,
        measures: &mut Measures,
        sums: &Sums,
        stationarity: Size,
        x_size: f64,
        curvature: Option<&Diagonal>,
    ) {
        let dual_error = measures.dual.relative();
        // With a diagonal Hessian the gap is exact. Otherwise this is its first order.
        let drift = match curvature {
            Some(curvature) => curvature.inverse_square(&self.total) / 2.0,
            None => dot(self.answer(), &self.total).abs(),
        };
        // Forces that fade while the objective does not are a slope that never quite ends.
        let fades = curvature.is_none() && sums.magnitude > drift + 10.0 * sums.slack;
        let imbalance = match self.yardsticks.force {
            // A residual above every force in the data is small only beside a run gone wild.
            force if force > 0.0 && stationarity.scaled > force => f64::INFINITY,
            // So far out, a slope that is nothing beside the other forces still moves the objective.
            _ if fades
                && x_size > DISTANT * self.yardsticks.step
                && drift > CANCELLED * sums.magnitude =>
            {
                f64::INFINITY
            }
            _ if fades => stationarity.relative_to(sums.forces),
            _ => dual_error,
        };
        let of_slack = self.gap_error(sums, sums.slack, sums.primal_error, false);
        let of_drift = self.gap_error(sums, drift, imbalance, curvature.is_none());
        measures.gap = Some(residual(sums.slack + drift, of_slack + of_drift, sums.magnitude));
        measures.imbalance = sums.primal_error.max(of_slack) / dual_error.max(of_drift);
    }

    /// The relative error that a share of the gap stands for. `error` is that of the residual
    /// behind it.
    fn gap_error(&self, sums: &Sums, gap: f64, error: f64, is_estimate: bool) -> f64 {
        let margin = match sums.magnitude {
            magnitude if is_estimate || magnitude == 0.0 => MARGIN_WITHOUT_GAP,
            magnitude if magnitude <= 10.0 * gap => {
                (self.tol / SMALLEST_RESIDUAL).clamp(MARGINS_AT_ZERO.0, MARGINS_AT_ZERO.1)
            }
            _ => MARGIN_OF_ROUNDING,
        };
        let magnitude = sums.magnitude.max(NEGLIGIBLE * self.yardsticks.unit);
        Residual::new(gap, magnitude).relative().min(margin * error)
    }

    /// Leaves their gradient in `total`.
    fn measure_quadratics(&mut self, sums: &mut Sums, gap_is_exact: bool) -> Result<()> {
        let x = if self.structured.is_empty() { &self.x } else { &self.structured };
        self.total.fill(0.0);
        for quadratic in &self.quadratics {
            sums.add_value(quadratic.evaluate(x, &mut self.rows, &mut self.share)?);
            sums.forces = sums.forces.max(Size::of_gradient(&self.columns, &self.share));
            axpy(1.0, &self.share, &mut self.total);
        }
        // A large offset in the data makes the pull large, and only an exact gap sees through it.
        let pull = Size::of_gradient(&self.columns, &self.pull);
        sums.forces = sums.forces.max(pull.times(if gap_is_exact { 1.0 } else { CANCELLED }));
        Ok(())
    }

    /// Adds `K'y` to `total`, and the block's shares to `sums`.
    fn measure_block(&mut self, at: usize, state: &State, sums: &mut Sums) -> Result<()> {
        let x = if self.structured.is_empty() { &self.x } else { &self.structured };
        let alone = self.blocks.is_empty();
        let (block, z, diagonal, first_rho) = match (self.blocks.get_mut(at), &mut self.own) {
            (Some(block), _) => {
                block.multiplier(state, &mut self.rows[..block.rows.len()]);
                let z = &state.b[block.rows.clone()];
                (block, z, &self.system.part_diagonals()[at], Some(self.adaptation.first_rho(at)))
            }
            (None, Some(own)) => {
                self.rows[..own.y.len()].copy_from_slice(&own.y);
                (&mut own.block, &self.x[..], self.system.diagonal(), alone.then_some(1.0))
            }
            (None, None) => return Ok(()),
        };
        let rows = &mut self.rows[..z.len()];
        block.operator.adjoint(rows, &mut self.share)?;
        axpy(1.0, &self.share, &mut self.total);
        let (y_size, pairing) =
            (block.metric.inverse_square(rows).sqrt(), dot(&self.share, x) - dot(rows, z));

        block.operator.apply(x, rows)?;
        let (value, slack) = value_and_slack(block, rows, z, pairing)?;
        sums.add_value(value);
        sums.slack += slack.unwrap_or(pairing.abs());

        let z_size = Size::of_rows(&block.metric, z);
        let mut sizes = Size::of_rows(&block.metric, rows).max(z_size);
        // At `x = 0` an idle set has no size of its own, so it takes that of a step of the run. So
        // does a finite term, whose residual the gap weighs.
        let row_gain = gain(diagonal, &self.columns, x.len(), x.len());
        // Multipliers that have run away must not excuse a residual that the gap does not weigh.
        let farthest =
            if slack.is_some() { f64::INFINITY } else { row_gain * self.yardsticks.step };
        let step = self.adaptation.first_step(self.watch.dual_scale, x.len());
        let stride = (STANDSTILL * row_gain * step).min(farthest);
        if sizes.scaled < stride
            && (slack.is_some() || block.properties.set && block.value(rows)? == 0.0)
        {
            sizes = sizes.max(Size::spread(stride, &block.metric, f64::recip));
        }
        axpy(-1.0, z, rows);
        let mut miss = Size::of_rows(&block.metric, rows);
        if self.stepped && !self.structured.is_empty() && at < self.adaptation.len() {
            rows.copy_from_slice(&state.a[block.rows.clone()]);
            axpy(-1.0, z, rows);
            miss = miss.max(Size::of_rows(&block.metric, rows));
        }
        // The gap already weighs a finite term's residual by its effect on the objective.
        let uncancelled = diagonal.square(x).sqrt() * if slack.is_some() { 1.0 } else { CANCELLED };
        let pushed = STANDSTILL * y_size / block.rho.max(first_rho.unwrap_or(0.0));
        let floor = uncancelled.max(pushed.min(farthest));
        let scale = sizes.max(Size::spread(floor, &block.metric, f64::recip));
        sums.violation = sums.violation.max(miss.scaled / farthest);
        sums.primal_squares += miss.plain * miss.plain;
        sums.primal_error = sums.primal_error.max(miss.relative_to(scale));

        let slow_rho = first_rho.map_or(0.0, |first| block.rho.min(first).max(NOISE * block.rho));
        let gain = gain(diagonal, &self.columns, x.len(), z.len());
        let force = |y_size: f64| Size::spread(gain * y_size, &self.columns, |w| w);
        sums.forces =
            sums.forces.max(Size::of_gradient(&self.columns, &self.share)).max(force(y_size));
        sums.standstill = sums.standstill.max(force(STANDSTILL * slow_rho * scale.scaled));
        sums.rounding += f64::EPSILON * gain * block.rho * z_size.scaled;
        Ok(())
    }
}

/// The block's value, and its share of the gap if it is convex and finite at `image`. Otherwise
/// the value is that at `z`, from which `image` differs by the tolerance.
fn value_and_slack(
    block: &mut Block,
    image: &[f64],
    z: &[f64],
    pairing: f64,
) -> Result<(f64, Option<f64>)> {
    if block.properties.set {
        return Ok((0.0, None));
    }
    let at_z = block.value(z)?;
    let at_image = if image == z { at_z } else { block.value(image)? };
    Ok(match (at_z.is_finite(), at_image.is_finite()) {
        (true, true) if block.properties.convex => {
            (at_image, Some((at_image - at_z - pairing).max(0.0)))
        }
        // A count of nonzeros would jump; a continuous function hardly moves.
        (true, true) if (at_image - at_z).abs() <= CANCELLED * at_z.abs() => (at_image, None),
        (false, true) => (at_image, None),
        _ => (at_z, None),
    })
}
