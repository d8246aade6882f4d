//! The penalty of each block: its first value, and how it adapts.
//!
//! The best penalty is the ratio of how far `y` and `z` have to go. How far they went since the
//! last adaptation estimates that. It is the curvature of a smooth term, and free of units.

use splitsolve_core::{Measures, State};
use splitsolve_linalg::structured::Diagonal;

use super::block::Block;
use super::scaling::{dual_norm, gain};
use super::split::Split;
use crate::Result;

/// The most rows of a block whose travel is followed. A sample keeps the memory small.
const SAMPLE: usize = 30_000;

/// The most that a penalty moves at once, and the least that repays a factorisation.
const LARGEST_STEP: f64 = 30.0;
const WORTH_CHANGING: f64 = 1.5;

/// On large images the dual residual lags, so the penalty also leans by this power of the ratio of
/// the errors. That saves about a third of the iterations to 1e-4. Elsewhere it does harm.
const LEAN: f64 = 0.3;
const MOST_IMBALANCE: f64 = 1e3;

/// Once the primal errors of denoising are within this many tolerances, its penalty drops by the
/// next factor. The dual error that is left is smooth, and a small penalty removes it at once.
const NEARLY: f64 = 2.0;
const FINISHING_DROP: f64 = 0.15;

/// Denoising starts with this many times the usual penalty, as its slowest errors are smooth.
const DENOISING_START: f64 = 8.0;

/// A block that stands still, as an equality or an idle bound does, tells nothing of its penalty.
/// It moves by this factor, and stays within the next of the other terms, to keep their digits.
const BLIND_STEP: f64 = 10.0;
const BLIND_RANGE: f64 = 1e3;

/// A penalty stays within this factor of its first value.
pub(super) const RANGE: f64 = 1e10;

/// Travel below this, relative to the size of the point, is rounding.
const ROUNDING: f64 = 1e-12;

/// A nonconvex run starts with this share of the convex penalty, so that it can still explore,
const NONCONVEX_START: f64 = 0.1;
/// and raises it by this factor whenever it makes no progress, until it settles.
const NONCONVEX_GROWTH: f64 = 1.2;

/// No progress means a primal residual above this share of the last one,
const PROGRESS: f64 = 0.9;
/// and above this share of the dual residual. Below it the run is only slow, not jumping.
const JUMPING: f64 = 1e-2;

/// What is known of one block.
struct Travel {
    first_rho: f64,
    /// The block's share of the system's trace, for a penalty of 1.
    trace: f64,
    /// The sampled `(z, y)` at the last adaptation, in equilibrated units.
    sample: Vec<(f64, f64)>,
}

/// The memory of the penalty rule.
#[derive(Default)]
pub(super) struct Adaptation {
    blocks: Vec<Travel>,
    /// The quadratic terms' share of the system's trace.
    quadratic_trace: f64,
    /// The size of the gradient's terms, and that of `x`, which the data suggests. Both are in
    /// equilibrated units.
    pub(super) force: f64,
    pub(super) length: f64,
    last_error: f64,
}

impl Adaptation {
    pub(super) fn first_rho(&self, block: usize) -> f64 {
        self.blocks[block].first_rho
    }

    /// How far a force moves `x`, which has this many entries, under the first penalties.
    pub(super) fn first_step(&self, force: f64, size: usize) -> f64 {
        let of_blocks: f64 = self.blocks.iter().map(|travel| travel.first_rho * travel.trace).sum();
        force * size as f64 / (of_blocks + self.quadratic_trace)
    }

    /// Forgets the last point, after a jump to another.
    pub(super) fn forget(&mut self) {
        self.blocks.iter_mut().for_each(|travel| travel.sample.clear());
    }
}

impl Travel {
    /// How far `y` went over how far `z` did. It is NaN if neither moved.
    fn advance(&mut self, block: &Block, state: &State) -> f64 {
        // A stride that is not a multiple of a small prime spreads over the rows of an image.
        let stride = (block.rows.len().div_ceil(SAMPLE)..).find(|n| n % 2 * (n % 3) * (n % 5) > 0);
        let rows = block.rows.clone().step_by(stride.unwrap_or(1));
        let known = !self.sample.is_empty();
        self.sample.resize(rows.len(), (0.0, 0.0));
        // In the units of the first penalty, no square overflows before the objective does.
        let (first_root, growth) = (self.first_rho.sqrt(), block.rho / self.first_rho);
        let (mut z_moved, mut y_moved, mut size) = (0.0, 0.0, 0.0);
        for (row, last) in rows.zip(&mut self.sample) {
            let root = first_root * block.metric.at(row - block.rows.start).sqrt();
            let now = (root * state.b[row], root * growth * (state.v[row] - state.b[row]));
            z_moved += (now.0 - last.0).powi(2);
            y_moved += (now.1 - last.1).powi(2);
            size += (root * state.v[row]).powi(2);
            *last = now;
        }
        let beyond = |moved: f64, unit: f64| {
            if known && moved > (ROUNDING * unit).powi(2) * size { moved } else { 0.0 }
        };
        self.first_rho * (beyond(y_moved, growth) / beyond(z_moved, 1.0)).sqrt()
    }
}

impl Split {
    /// Gives every block as large a share of the system as the quadratic terms have. Without
    /// any, the share comes from a term's slope and the size of the data.
    pub(super) fn choose_penalties(&mut self, given: Option<f64>) -> Result<()> {
        let size = self.point.x.len();
        let trace = |part: usize| {
            gain(&self.x_step.system.part_diagonals()[part], &self.columns, size, 1).powi(2)
        };
        let quadratic_trace: f64 = self.quadratic_parts().map(|(w, part)| w * trace(part)).sum();
        let traces: Vec<f64> = (0..self.blocks.len()).map(trace).collect();
        let mut level = quadratic_trace * if self.denoises() { DENOISING_START } else { 1.0 };
        let force = self.force(&traces, Block::slope);
        let or_one = |value: f64| if value > 0.0 { value } else { (size as f64).sqrt() };
        let length = self.length(&traces)?;
        if !(level > 0.0) {
            // This trace makes a step of `x` as long as the data suggests `x` to be.
            let force = self.force(&traces, |block| block.term.weight);
            level = size as f64 * or_one(force) / or_one(length);
        }
        level *= if self.convex { 1.0 } else { NONCONVEX_START };
        self.adaptation = Adaptation { quadratic_trace, force, ..Adaptation::default() };
        for (block, trace) in self.blocks.iter_mut().zip(traces) {
            let rho = Some(level / trace).filter(|rho| rho.is_normal());
            block.rho = given.or(rho).unwrap_or(1.0);
            self.adaptation.blocks.push(Travel { first_rho: block.rho, trace, sample: Vec::new() });
        }
        self.adaptation.length = self.adaptation.first_step(or_one(force), size).max(length);
        Ok(())
    }

    /// The diagonal of the x-step's matrix for the first penalties, which are of the data's scale.
    pub(super) fn first_diagonal(&self) -> Diagonal {
        let blocks = self.adaptation.blocks.iter().map(|travel| travel.first_rho).zip(0..);
        let mut diagonal = Diagonal::Uniform(0.0);
        for (weight, part) in blocks.chain(self.quadratic_parts()) {
            diagonal.add(weight, &self.x_step.system.part_diagonals()[part]);
        }
        diagonal
            .values_mut()
            .iter_mut()
            .filter(|entry| **entry == 0.0)
            .for_each(|entry| *entry = 1.0);
        diagonal
    }

    /// The trace of each block, the x-step's included.
    fn all_traces(&self, traces: &[f64]) -> Vec<f64> {
        let own =
            self.own.iter().map(|_| self.columns.inverse_square(&vec![1.0; self.point.x.len()]));
        traces.iter().copied().chain(own).collect()
    }

    /// The force that the terms suggest, if the finite ones have these slopes.
    fn force(&self, traces: &[f64], slope: fn(&Block) -> f64) -> f64 {
        let blocks = self.all_blocks().zip(self.all_traces(traces));
        let finite = blocks.filter(|(block, _)| !block.properties.set);
        let pull = dual_norm(&self.columns, &self.pull);
        finite.map(|(block, trace)| slope(block) * trace.sqrt()).fold(pull, f64::max)
    }

    /// The length of `x` that the offsets and the sets suggest.
    fn length(&mut self, traces: &[f64]) -> Result<f64> {
        let (size, traces, mut length) =
            (self.point.x.len() as f64, self.all_traces(traces), 0.0_f64);
        for (block, trace) in self.all_blocks_mut().zip(traces).filter(|(_, trace)| *trace > 0.0) {
            length = length.max(block.reach()? * (size / trace).sqrt());
        }
        Ok(length)
    }

    /// Moves the blocks' penalties, and says whether any changed.
    pub(super) fn adapt_penalties(&mut self, state: &State, measures: &Measures) -> bool {
        let factors = if self.convex {
            self.factors(state, measures)
        } else {
            self.nonconvex_factors(measures)
        };
        let threshold = if self.convex { WORTH_CHANGING } else { 1.0 };
        let within_range = |at: usize| {
            let (rho, first) = (self.blocks[at].rho, self.adaptation.first_rho(at));
            (rho * factors[at]).clamp(first / RANGE, first * RANGE)
        };
        let rhos: Vec<f64> = (0..factors.len()).map(within_range).collect();
        let far = |(block, rho): (&Block, &f64)| (rho / block.rho).max(block.rho / rho) > threshold;
        let changed = self.blocks.iter().zip(&rhos).any(far);
        if changed {
            self.blocks.iter_mut().zip(rhos).for_each(|(block, rho)| block.rho = rho);
        }
        changed
    }

    /// Whether the x-step is a transform, and the quadratic terms pull on every entry alike.
    pub(super) fn denoises(&self) -> bool {
        self.on_grid && self.diagonal_curvature().is_some()
    }

    /// On a large image: what the errors make of a factor that the travel suggests.
    fn leaned(&self, factor: f64, measures: &Measures) -> f64 {
        let imbalance = measures.imbalance;
        if !self.on_grid || self.accelerates() || imbalance.is_nan() {
            return factor;
        }
        let leaned = factor * imbalance.clamp(1.0 / MOST_IMBALANCE, MOST_IMBALANCE).powf(LEAN);
        let only_dual_lags =
            imbalance < 1.0 && imbalance * measures.error() < NEARLY * self.findings.tol;
        if only_dual_lags && self.denoises() { leaned.min(FINISHING_DROP) } else { leaned }
    }

    fn factors(&mut self, state: &State, measures: &Measures) -> Vec<f64> {
        let travels = self.blocks.iter().zip(&mut self.adaptation.blocks);
        let mut factors: Vec<f64> =
            travels.map(|(block, travel)| travel.advance(block, state) / block.rho).collect();
        let level = |at: usize| self.blocks[at].rho * self.adaptation.blocks[at].trace;
        let mut reference = self.adaptation.quadratic_trace;
        for (at, factor) in factors.iter_mut().enumerate().filter(|(_, factor)| factor.is_normal())
        {
            *factor = self.leaned(*factor, measures).clamp(1.0 / LARGEST_STEP, LARGEST_STEP);
            reference = reference.max(*factor * level(at));
        }
        // If every block stands still, the one that pushes hardest sets the pace.
        if reference == 0.0 {
            let pushing = (0..factors.len()).filter(|&at| factors[at].is_infinite());
            reference = pushing.map(level).fold(f64::INFINITY, f64::min);
        }
        for (at, factor) in factors.iter_mut().enumerate().filter(|(_, factor)| !factor.is_normal())
        {
            let room = reference / level(at);
            *factor = match *factor {
                f64::INFINITY => BLIND_STEP.min(BLIND_RANGE * room),
                0.0 if reference.is_finite() => (1.0 / BLIND_STEP).max(room / BLIND_RANGE).min(1.0),
                0.0 => 1.0 / BLIND_STEP,
                _ => 1.0,
            };
        }
        factors
    }

    /// A nonconvex run has a fixed point only once the penalty is large enough. Until then it
    /// keeps jumping, which shows as a primal residual that does not fall.
    fn nonconvex_factors(&mut self, measures: &Measures) -> Vec<f64> {
        let error = measures.primal.relative();
        let last = std::mem::replace(&mut self.adaptation.last_error, error);
        let stuck = error > PROGRESS * last && measures.imbalance > JUMPING;
        vec![if stuck { NONCONVEX_GROWTH } else { 1.0 }; self.blocks.len()]
    }
}
