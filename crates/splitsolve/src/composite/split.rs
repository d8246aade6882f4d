//! `q(x) + sum g_i(K_i x - c_i)` with its blocks, its linear system and its work vectors.

use splitsolve_core::{Driver, Halt, Penalty, Run, Status};
use splitsolve_linalg::structured::{Diagonal, NormalSystem, Part};
use splitsolve_linalg::vector::axpy;

use super::block::Block;
use super::certify::RaySearch;
use super::choice::{Choice, XStep};
use super::measure::Findings;
use super::penalty::Adaptation;
use super::plan::Plan;
use super::quadratic::Quadratic;
use super::restate::Reviews;
use super::scaling::{equilibrate, fit_rows};
use crate::Result;
use crate::evidence::Evidence;
use crate::functions::{Objective, Term};

/// The work of the driver's own passes over one row, and of a prox of one entry, in indexed
/// multiply-adds.
const ROW_WORK: f64 = 4.0;
const COSTLY_PROX_WORK: f64 = 200.0;

/// Acceleration keeps two vectors for each step of its memory. Past this many rows they leave
/// the cache, and it pays only where an iteration has much other work.
const CACHED_ROWS: usize = 10_000;
const ACCELERATION_WORK: f64 = 30.0;

/// A block that the x-step handles, with the multiplier that the last x-step gave it.
pub(super) struct OwnBlock {
    pub(super) block: Block,
    pub(super) y: Vec<f64>,
}

/// The best point so far. Its blocks are rebuilt from `v`, which takes half their memory.
#[derive(Default)]
pub(super) struct Best {
    pub(super) x: Vec<f64>,
    pub(super) v: Vec<f64>,
    pub(super) rhos: Vec<f64>,
    /// The own block's point and multiplier.
    pub(super) own: (Vec<f64>, Vec<f64>),
}

/// The variable.
#[derive(Default)]
pub(super) struct Point {
    pub(super) shape: Vec<usize>,
    /// What the user's variable is beyond `x`. It is empty if they are the same.
    pub(super) origin: Vec<f64>,
    /// The x-step's point.
    pub(super) x: Vec<f64>,
    /// That point with the structure that the blocks impose. It is empty if they impose none.
    pub(super) structured: Vec<f64>,
    /// How many entries of the point a callback sees.
    pub(super) visible: usize,
    /// Whether the driver's `a` belongs to `x`, as it does unless the point came from elsewhere.
    pub(super) stepped: bool,
    pub(super) best: Best,
}

impl Point {
    /// The point that is measured and returned.
    pub(super) fn answer(&self) -> &[f64] {
        if self.structured.is_empty() { &self.x } else { &self.structured }
    }

    /// The answer as the user's variable.
    pub(super) fn unshifted(&self) -> Vec<f64> {
        let mut x = self.answer().to_vec();
        x.iter_mut().zip(&self.origin).for_each(|(x, origin)| *x += origin);
        x
    }

    /// The norm of `answer` plus that of the origin, under these weights.
    pub(super) fn size(&self, weights: &Diagonal) -> f64 {
        weights.square(self.answer()).sqrt() + weights.square(&self.origin).sqrt()
    }
}

/// Work vectors: two as long as `x`, and one as long as the longest term.
pub(super) struct Scratch {
    pub(super) total: Vec<f64>,
    pub(super) share: Vec<f64>,
    pub(super) rows: Vec<f64>,
}

pub(super) struct Split {
    pub(super) quadratics: Vec<Quadratic>,
    pub(super) blocks: Vec<Block>,
    pub(super) own: Option<OwnBlock>,
    pub(super) x_step: XStep,
    /// Minus the gradient of the quadratic terms at zero.
    pub(super) pull: Vec<f64>,
    /// The squared unit of each variable.
    pub(super) columns: Diagonal,
    pub(super) convex: bool,
    pub(super) on_grid: bool,
    /// Whether it is a step of a method with its own test, and so needs no correction.
    pub(super) is_step: bool,
    pub(super) point: Point,
    pub(super) adaptation: Adaptation,
    pub(super) findings: Findings,
    pub(super) search: RaySearch,
    pub(super) reviews: Reviews,
    /// Iterations since the last start.
    pub(super) iterations: usize,
    pub(super) scratch: Scratch,
}

impl Split {
    /// `units` are the arguments of [`fit_rows`], if they are known.
    pub(super) fn new(
        objective: &Objective,
        shape: &[usize],
        units: Option<(Diagonal, Option<Diagonal>)>,
        choice: Choice,
        run: &mut Run<'_>,
        evidence: &mut Evidence,
    ) -> std::result::Result<Self, Halt> {
        let size = shape.iter().product();
        let mut plan = Plan::new(objective, shape)?;
        let apply = run.settings.scales();
        let columns = run.timed(
            |p| &mut p.scaling,
            |_| match units {
                Some((units, dependence)) => {
                    fit_rows(&mut plan, &units, dependence).map(|()| units)
                }
                None => equilibrate(&mut plan, apply, evidence),
            },
        )?;
        let own = plan.take_own_block(shape)?.map(|block| OwnBlock { block, y: zeros(size) });
        let Plan { mut quadratics, mut blocks, on_grid } = plan;

        let (mut parts, mut end) = (Vec::new(), 0);
        for block in &mut blocks {
            block.rows = end..end + block.rows.len();
            end = block.rows.end;
            parts.push(Part::Gram(block.operator.clone(), block.metric.clone()));
        }
        let products: f64 = parts.iter().map(|part| 2.0 * part.product_cost()).sum();
        let mut add = |part| (parts.len(), parts.push(part)).0;
        quadratics
            .iter_mut()
            .for_each(|quadratic| quadratic.place = quadratic.part().map(&mut add));
        let system = NormalSystem::iterative(size, parts.clone())?;

        let all = blocks.iter().chain(own.iter().map(|own| &own.block));
        let prox_work = |block: &Block| match (block.inner_part(), block.properties.costly) {
            // A projection and its refinement each take two products.
            (Some(part), _) => 4.0 * part.product_cost(),
            (None, true) => COSTLY_PROX_WORK * block.rows.len() as f64,
            (None, false) => ROW_WORK * block.rows.len() as f64,
        };
        let lengths = all.clone().map(|block| block.rows.len());
        let longest = lengths.chain(quadratics.iter().map(Quadratic::rows)).max();
        let mut split = Self {
            x_step: XStep::new(system, choice, products + all.map(prox_work).sum::<f64>()),
            convex: objective.is_convex(),
            pull: zeros(size),
            adaptation: Adaptation::default(),
            findings: Findings::new(run.settings.tol),
            search: RaySearch::default(),
            reviews: Reviews::NEVER,
            is_step: false,
            point: Point {
                shape: shape.to_vec(),
                x: zeros(size),
                visible: size,
                ..Point::default()
            },
            scratch: Scratch {
                total: zeros(size),
                share: zeros(size),
                rows: zeros(longest.unwrap_or(0)),
            },
            iterations: 0,
            quadratics,
            on_grid,
            blocks,
            own,
            columns,
        };
        split.add_pull(0..split.quadratics.len())?;
        split.choose_penalties(run.settings.rho)?;
        split.choose_x_step(parts, run)?;
        Ok(split)
    }

    /// Adds the pull of these quadratic terms.
    pub(super) fn add_pull(&mut self, terms: std::ops::Range<usize>) -> Result<()> {
        self.scratch.total.fill(0.0);
        for quadratic in &self.quadratics[terms] {
            quadratic.evaluate(
                &self.scratch.total,
                &mut self.scratch.rows,
                &mut self.scratch.share,
            )?;
            axpy(-1.0, &self.scratch.share, &mut self.pull);
        }
        Ok(())
    }

    /// A driver for the x-step in use.
    pub(super) fn driver(&self) -> Driver {
        match self.x_step.iteration {
            Some(_) => Driver::new(0, Penalty::Uniform(1.0)),
            None => Driver::new(self.row_count(), self.row_penalty()),
        }
    }

    /// Whether Anderson acceleration pays.
    pub(super) fn accelerates(&self) -> bool {
        let rows = self.row_count();
        let has_room = rows <= CACHED_ROWS || self.work() >= ACCELERATION_WORK * rows as f64;
        self.convex && rows > 0 && has_room
    }

    /// The number of the driver's rows.
    pub(super) fn row_count(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.rows.end)
    }

    /// The blocks of the z-step, and then that of the x-step.
    pub(super) fn all_blocks(&self) -> impl Iterator<Item = &Block> + Clone {
        self.blocks.iter().chain(self.own.iter().map(|own| &own.block))
    }

    /// The same, to change.
    pub(super) fn all_blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        self.blocks.iter_mut().chain(self.own.iter_mut().map(|own| &mut own.block))
    }

    /// The blocks' terms, and then the quadratic ones.
    pub(super) fn terms(&self) -> impl Iterator<Item = &Term> + Clone {
        let quadratic = self.quadratics.iter().map(|quadratic| &quadratic.term);
        self.all_blocks().map(|block| &block.term).chain(quadratic)
    }

    /// Each quadratic term's weight and part, if it has one.
    pub(super) fn quadratic_parts(&self) -> impl Iterator<Item = (f64, usize)> + Clone {
        self.quadratics
            .iter()
            .filter_map(|quadratic| Some((quadratic.term.weight, quadratic.place?)))
    }

    /// The weight of each part of the system, with these for the blocks.
    pub(super) fn weights(&self, of_block: impl Fn(&Block) -> f64) -> Vec<f64> {
        self.blocks
            .iter()
            .map(of_block)
            .chain(self.quadratic_parts().map(|(weight, _)| weight))
            .collect()
    }

    /// Factorises the system for the present penalties.
    pub(super) fn factorize(&mut self, run: &mut Run<'_>) -> std::result::Result<(), Halt> {
        let weights = self.weights(|block| block.rho);
        factorizing(run, |stop| self.x_step.system.factorize(&weights, stop))?;
        run.profile.factorizations += u64::from(self.x_step.system.is_factorized());
        self.x_step.is_factorized = true;
        Ok(())
    }

    /// The Hessian of the quadratic terms, if it is diagonal and positive.
    pub(super) fn diagonal_curvature(&self) -> Option<Diagonal> {
        self.diagonal_hessian().filter(Diagonal::is_positive)
    }

    /// The Hessian of the quadratic terms, if it is diagonal.
    pub(super) fn diagonal_hessian(&self) -> Option<Diagonal> {
        let mut curvature = Diagonal::Uniform(0.0);
        for (weight, part) in self.quadratic_parts() {
            self.x_step.system.part_is_diagonal(part).then_some(())?;
            curvature.add(weight, &self.x_step.system.part_diagonals()[part]);
        }
        Some(curvature)
    }

    /// The driver's penalty for the blocks' present ones.
    fn row_penalty(&self) -> Penalty {
        let mut rho = match &self.blocks[..] {
            [] | [Block { metric: Diagonal::Uniform(_), .. }] => Penalty::Uniform(1.0),
            _ => Penalty::PerRow(vec![0.0; self.row_count()]),
        };
        self.write_penalty(rho.values_mut());
        rho
    }

    pub(super) fn write_penalty(&self, rho: &mut [f64]) {
        for block in &self.blocks {
            let rows = rho.iter_mut().skip(block.rows.start).take(block.rows.len());
            rows.enumerate().for_each(|(row, rho)| *rho = block.rho * block.metric.at(row));
        }
    }
}

/// A vector as long as an image, which may be large.
fn zeros(len: usize) -> Vec<f64> {
    let zeros = vec![0.0; len];
    splitsolve_linalg::pages::prefer_huge_pages(&zeros);
    zeros
}

/// Runs work that forms or factorises a matrix, and turns its giving up into the run's reason.
pub(super) fn factorizing<T>(
    run: &mut Run<'_>,
    work: impl FnOnce(splitsolve_linalg::Stop<'_>) -> splitsolve_linalg::Result<T>,
) -> std::result::Result<T, Halt> {
    match run.timed(|p| &mut p.factorization, |run| work(&mut || run.wants_to_stop())) {
        Ok(value) => Ok(value),
        Err(splitsolve_linalg::Error::Stopped) => Err(run.stopped()),
        Err(splitsolve_linalg::Error::NotPositiveDefinite(_)) => {
            Err(Halt::Stop(Status::NumericalFailure))
        }
        Err(other) => Err(other.into()),
    }
}
