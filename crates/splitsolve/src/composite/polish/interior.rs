//! A predictor-corrector interior-point method for a quadratic plus entrywise [pieces](Piece).
//!
//! A piece is a maximum over an interval of slopes `y`, so the problem is a saddle point with
//! bounds on `y` and no added variable. At its solution `gradient + K'y = 0`, and for each piece
//! `t - kink - softness y = upper - lower`, where `t` is its row of `Kx`, and `upper` and `lower`
//! are the multipliers of the bounds on `y`.

use splitsolve_core::{Halt, Run, State, Status};
use splitsolve_linalg::structured::{Diagonal, Part};
use splitsolve_linalg::vector::axpy;

use super::newton::{NO_WEIGHT, Newton, Rows};
use crate::Result;
use crate::composite::block::Block;
use crate::composite::split::Split;
use crate::functions::{Piece, Term};

/// The first complementarity, as a share of the objective. A start well inside takes fewer steps.
const FIRST_GAP: f64 = 0.3;

/// A slope starts at least this share of its interval from either end.
const MARGIN: f64 = 0.2;

/// A step goes this share of the way to the nearest bound.
const TO_BOUNDARY: f64 = 0.995;

/// An equation's weight, as a multiple of its penalty in ADMM's first iteration.
const EQUATION_WEIGHT: f64 = 1e8;

/// This many steps in a row that are shorter than the next constant mean that there is no
/// solution to find, or no digit left.
const MOST_SHORT_STEPS: usize = 5;
const SHORT_STEP: f64 = 0.01;

/// Nothing is gained once the complementarity has fallen by this factor.
const EXHAUSTED: f64 = 1e-22;

/// Steps that have raised the objective by this factor have run away. They will not come back.
const DIVERGED: f64 = 1e10;

/// Whether every block is made of pieces, of its entries or of an operator inside it.
pub(super) fn applies(split: &Split) -> bool {
    split.all_blocks().all(|block| {
        block.properties.piecewise_quadratic
            && (block.properties.entrywise || composition(block).is_some())
    })
}

fn composition(block: &Block) -> Option<&Term> {
    let plain = block.term.operator.is_none() && block.term.offset.is_none();
    block.term.function.as_composition().filter(|_| plain)
}

/// One bound on a slope. An absent one has a multiplier of zero, for good.
#[derive(Clone, Copy)]
struct Bound {
    distance: f64,
    multiplier: f64,
    /// The change in their product that the next solve aims for.
    aim: f64,
    multiplier_step: f64,
}

/// The direction in which `y` moves towards each of its bounds.
const SIDES: [f64; 2] = [-1.0, 1.0];

struct Unknown {
    row: usize,
    kink: f64,
    softness: f64,
    /// What stands in for the softness of an equation.
    give: f64,
    y: f64,
    y_step: f64,
    weight: f64,
    residual: f64,
    bounds: [Bound; 2],
}

impl Unknown {
    /// Starts near ADMM's `y`, and so that each product is at least `mu`.
    fn new(row: usize, piece: Piece, (t, y, rho): (f64, f64, f64), mu: f64) -> Self {
        let Piece { kink, softness, slopes: (least, most) } = piece;
        let margin =
            Some(MARGIN * (most - least)).filter(|m| m.is_finite()).unwrap_or((mu * rho).sqrt());
        let y = y.max(least + margin).min(most - margin);
        let bounds = [(y - least, -1.0), (most - y, 1.0)].map(|(distance, side)| {
            let multiplier = (mu / distance).max(side * (t - kink - softness * y));
            let (distance, multiplier) =
                if distance.is_finite() { (distance, multiplier) } else { (1.0, 0.0) };
            Bound { distance, multiplier, aim: 0.0, multiplier_step: 0.0 }
        });
        let is_equation = softness == 0.0 && least.is_infinite() && most.is_infinite();
        let give = f64::from(is_equation) / (EQUATION_WEIGHT * rho);
        Self { row, kink, softness, give, y, y_step: 0.0, weight: 0.0, residual: 0.0, bounds }
    }

    /// The step of `y` is `weight` times the sum of this and the step of `t`.
    fn pressure(&self) -> f64 {
        let [lower, upper] = &self.bounds;
        self.residual + lower.aim / lower.distance - upper.aim / upper.distance
    }
}

pub(in crate::composite) struct Interior {
    pub(super) x: Vec<f64>,
    unknowns: Vec<Unknown>,
    newton: Newton,
    /// For each block, whether its rows are those of the operator inside its function.
    composed: Vec<bool>,
    bounds: usize,
    first_gap: f64,
    gap: f64,
    objective: f64,
    short_steps: usize,
    /// One number for each row: its weight, and two work vectors.
    weights: Vec<f64>,
    pulls: Vec<f64>,
    moves: Vec<f64>,
}

impl Interior {
    /// Starts from ADMM's point, where the objective has this magnitude.
    pub(super) fn new(split: &Split, state: &State, magnitude: f64) -> Result<Self> {
        let (mut groups, mut starts, mut end) = (Vec::new(), Vec::new(), 0);
        for (at, block) in split.all_blocks().enumerate() {
            let term = composition(block).unwrap_or(&block.term);
            let operator = term.operator.clone().unwrap_or_else(|| block.operator.clone());
            let (mut t, mut y) = (vec![0.0; operator.rows()], vec![0.0; operator.rows()]);
            operator.apply(split.point.answer(), &mut t)?;
            // A row's penalty is in proportion to the weight that ADMM's system puts on its entries.
            let yields = split.first_diagonal().reciprocal();
            let yields = Part::Gram(operator.transposed()?, yields).diagonal()?;
            if at < split.blocks.len() && block.is_plain() && composition(block).is_none() {
                block.multiplier(state, &mut y);
            }
            for (entry, row) in (end..end + t.len()).enumerate() {
                let offset = term.offset.as_ref().map_or(0.0, |offset| offset[entry]);
                let rho =
                    Some(yields.at(entry).recip()).filter(|rho| rho.is_finite()).unwrap_or(1.0);
                for piece in term.function.pieces(entry, term.strength()).into_iter().flatten() {
                    starts.push((
                        row,
                        Piece { kink: piece.kink + offset, ..piece },
                        (t[entry], y[entry], rho),
                    ));
                }
            }
            let on_entries = Part::Gram(operator.clone(), Diagonal::Uniform(1.0)).is_diagonal();
            groups.push(Rows { operator, range: end..end + t.len(), on_entries });
            end += t.len();
        }
        let work: f64 =
            starts.iter().map(|(_, piece, (t, y, _))| (y * (t - piece.kink)).abs()).sum();
        let first_gap =
            Some(FIRST_GAP * magnitude.max(work)).filter(|gap| gap.is_normal()).unwrap_or(1.0);
        let mu = first_gap / starts.len() as f64;
        let unknowns: Vec<_> =
            starts.into_iter().map(|(row, piece, at)| Unknown::new(row, piece, at, mu)).collect();
        Ok(Self {
            x: split.point.answer().to_vec(),
            bounds: unknowns
                .iter()
                .flat_map(|u| &u.bounds)
                .filter(|bound| bound.multiplier > 0.0)
                .count(),
            unknowns,
            newton: Newton::new(split, groups)?,
            composed: split.all_blocks().map(|block| composition(block).is_some()).collect(),
            first_gap,
            gap: first_gap,
            objective: magnitude,
            short_steps: 0,
            weights: vec![0.0; end],
            pulls: vec![0.0; end],
            moves: vec![0.0; end],
        })
    }

    /// Whether the gap is small enough for the point to be worth a check.
    pub(super) fn is_near(&self, tol: f64) -> bool {
        self.gap <= tol * self.objective.max(tol * self.first_gap)
    }

    /// The multiplier of each block's term.
    pub(super) fn multipliers(&mut self) -> Result<Vec<Vec<f64>>> {
        self.sum_slopes();
        let of_block = |(rows, &composed): (&Rows, &bool)| {
            let mut y = self.pulls[rows.range.clone()].to_vec();
            if composed {
                y.resize(self.x.len(), 0.0);
                rows.operator.adjoint(&self.pulls[rows.range.clone()], &mut y)?;
            }
            Ok(y)
        };
        self.newton.groups.iter().zip(&self.composed).map(of_block).collect()
    }

    fn sum_slopes(&mut self) {
        self.pulls.fill(0.0);
        self.unknowns.iter().for_each(|unknown| self.pulls[unknown.row] += unknown.y);
    }

    /// Takes one step, and says whether more can help.
    pub(super) fn step(
        &mut self,
        split: &mut Split,
        run: &mut Run<'_>,
    ) -> std::result::Result<bool, Halt> {
        let gap = self.linearize(split)?;
        if !(self.objective <= DIVERGED * self.first_gap) {
            return Ok(false);
        }
        match self.newton.factorize(&self.weights, run) {
            Err(Halt::Stop(Status::NumericalFailure)) => return Ok(false),
            other => other?,
        }
        let (_, reach) = self.direction(&split.scratch.total)?;
        let centring = (self.gap_after(reach.min(1.0)) / gap).powi(3) * gap / self.bounds as f64;
        for Unknown { bounds, y_step, .. } in &mut self.unknowns {
            for (bound, side) in bounds.iter_mut().zip(SIDES).filter(|(b, _)| b.multiplier > 0.0) {
                bound.aim += centring + side * *y_step * bound.multiplier_step;
            }
        }
        let (x_step, reach) = self.direction(&split.scratch.total)?;
        run.profile.linear_solves += 2;

        let length = (TO_BOUNDARY * reach).min(1.0);
        self.gap = self.gap_after(length);
        axpy(length, &x_step, &mut self.x);
        for Unknown { bounds, y, y_step, .. } in &mut self.unknowns {
            *y += length * *y_step;
            for (bound, side) in bounds.iter_mut().zip(SIDES).filter(|(b, _)| b.multiplier > 0.0) {
                bound.distance -= length * side * *y_step;
                bound.multiplier += length * bound.multiplier_step;
            }
        }
        self.short_steps = if length < SHORT_STEP { self.short_steps + 1 } else { 0 };
        let has_digits = self.bounds == 0 || gap > EXHAUSTED * self.first_gap;
        let is_finite =
            self.gap.is_finite() && splitsolve_linalg::vector::norm_inf(&self.x).is_finite();
        Ok(self.short_steps < MOST_SHORT_STEPS && has_digits && is_finite)
    }

    /// Finds the residuals and the weights, with that of `x` in `split.scratch.total`. Returns the gap.
    fn linearize(&mut self, split: &mut Split) -> Result<f64> {
        split.scratch.total.fill(0.0);
        self.objective = 0.0;
        for quadratic in &split.quadratics {
            self.objective += quadratic
                .evaluate(&self.x, &mut split.scratch.rows, &mut split.scratch.share)?
                .abs();
            axpy(1.0, &split.scratch.share, &mut split.scratch.total);
        }
        self.sum_slopes();
        for Rows { operator, range, .. } in &self.newton.groups {
            operator.adjoint(&self.pulls[range.clone()], &mut split.scratch.share)?;
            axpy(1.0, &split.scratch.share, &mut split.scratch.total);
            operator.apply(&self.x, &mut self.moves[range.clone()])?;
        }
        self.weights.fill(NO_WEIGHT);
        let mut gap = 0.0;
        for unknown in &mut self.unknowns {
            let (past, [lower, upper]) =
                (self.moves[unknown.row] - unknown.kink, &mut unknown.bounds);
            self.objective += (unknown.y * past).abs();
            unknown.residual =
                past - unknown.softness * unknown.y - upper.multiplier + lower.multiplier;
            let barrier = lower.multiplier / lower.distance + upper.multiplier / upper.distance;
            unknown.weight = 1.0 / (unknown.softness + unknown.give + barrier);
            self.weights[unknown.row] += unknown.weight;
            for bound in [lower, upper] {
                bound.aim = -bound.distance * bound.multiplier;
                gap -= bound.aim;
            }
        }
        Ok(gap)
    }

    /// Solves for the bounds' aims. Returns the step of `x`, and the length that reaches a bound.
    fn direction(&mut self, residual: &[f64]) -> Result<(Vec<f64>, f64)> {
        self.pulls.fill(0.0);
        for unknown in &mut self.unknowns {
            unknown.y_step = unknown.weight * unknown.pressure();
            self.pulls[unknown.row] += unknown.y_step;
        }
        let x_step = self.newton.solve(residual, &self.weights, &self.pulls, &mut self.moves)?;
        let mut reach = 1.0 / TO_BOUNDARY;
        for Unknown { row, weight, y_step, bounds, .. } in &mut self.unknowns {
            *y_step += *weight * self.moves[*row];
            for (bound, side) in bounds.iter_mut().zip(SIDES).filter(|(b, _)| b.multiplier > 0.0) {
                let approach = side * *y_step;
                bound.multiplier_step = (bound.aim + bound.multiplier * approach) / bound.distance;
                for (fall, room) in
                    [(approach, bound.distance), (-bound.multiplier_step, bound.multiplier)]
                {
                    if reach * fall > room {
                        reach = room / fall;
                    }
                }
            }
        }
        Ok((x_step, reach))
    }

    fn gap_after(&self, length: f64) -> f64 {
        let products = |unknown: &Unknown| {
            let [lower, upper] =
                unknown.bounds.map(|b| (b.distance, b.multiplier + length * b.multiplier_step));
            let step = length * unknown.y_step;
            (lower.0 + step) * lower.1 + (upper.0 - step) * upper.1
        };
        self.unknowns.iter().map(products).sum()
    }
}
