//! Chooses the split: which terms go to the x-step, and which are blocks of the z-step.

use splitsolve_linalg::operators::{Operator, Selection, Structure, axis_extent};
use splitsolve_linalg::structured::{Diagonal, Part};

use super::block::Block;
use super::quadratic::Quadratic;
use crate::functions::{Objective, Term};
use crate::{Error, Result};

/// The terms of an objective, sorted by how they are handled.
pub(super) struct Plan {
    pub(super) quadratics: Vec<Quadratic>,
    pub(super) blocks: Vec<Block>,
    /// Whether the x-step is a transform, which needs one penalty for all rows of a block.
    pub(super) on_grid: bool,
}

impl Plan {
    pub(super) fn new(objective: &Objective, shape: &[usize]) -> Result<Self> {
        match Self::for_transform(objective, shape)? {
            Some(plan) => Ok(plan),
            None => Self::sort(objective, shape, |_| true),
        }
    }

    /// Makes a block of every term but the quadratic ones that `in_system` accepts.
    fn sort(
        objective: &Objective,
        shape: &[usize],
        in_system: impl Fn(&Quadratic) -> bool,
    ) -> Result<Self> {
        let (mut quadratics, mut blocks) = (Vec::new(), Vec::new());
        for (index, term) in objective.terms().iter().enumerate() {
            if term.vanishes() {
                continue;
            }
            match Quadratic::new(index, term, shape)?.filter(&in_system) {
                Some(quadratic) => quadratics.push(quadratic),
                None => blocks.push(block_of(index, term, shape)?),
            }
        }
        Ok(Self { quadratics, blocks, on_grid: false })
    }

    /// The split whose x-step is a DCT or an FFT, if there is one. Whatever would spoil the
    /// transform, such as a mask or the edge of a gradient, moves into a prox.
    fn for_transform(objective: &Objective, shape: &[usize]) -> Result<Option<Self>> {
        let structures = || objective.terms().iter().filter_map(structure);
        let periodic = structures().any(|known| matches!(known, Structure::Convolution { .. }));
        let is_image = |shape: &[usize]| shape.iter().filter(|&&len| len > 1).count() > 1;
        let has_edges =
            |known| matches!(known, Structure::Gradient { shape, .. } if is_image(shape));
        if !periodic && !structures().any(has_edges) {
            return Ok(None);
        }
        let suits = |operator: &Operator| match operator.structure() {
            Structure::Identity | Structure::Convolution { .. } => true,
            Structure::Gradient { periodic: wraps, .. } => wraps == periodic,
            _ => false,
        };
        let mut plan = Self::sort(objective, shape, |quadratic| match quadratic.part() {
            Some(Part::Gram(operator, rows)) => {
                suits(&operator) && matches!(rows, Diagonal::Uniform(_))
            }
            other => other.is_none(),
        })?;
        for block in plan.blocks.iter_mut().filter(|block| !suits(&block.operator)) {
            let rewritten = match block.operator.structure() {
                Structure::Gradient { shape, periodic: false } => {
                    let wrapped =
                        Operator::periodic_gradient(shape)?.scaled(block.operator.factor());
                    let edges = without_far_edges(shape);
                    block.allows(&edges)?.then_some((edges, wrapped))
                }
                _ => block.direct_embedding()?.zip(Operator::identity(shape).ok()),
            };
            let Some((embedding, operator)) = rewritten else { return Ok(None) };
            block.embed(embedding, operator);
        }
        Ok(Some(Self { on_grid: true, ..plan }))
    }

    /// Takes out a block for the x-step to handle by its prox, which it can when its matrix is
    /// diagonal. That spares a copy of the variable, and with two terms is the classical split.
    pub(super) fn take_own_block(&mut self, shape: &[usize]) -> Result<Option<Block>> {
        let parts: Vec<Part> = self.quadratics.iter().filter_map(Quadratic::part).collect();
        if !self.blocks.iter().all(Block::is_on_entries) || !parts.iter().all(Part::is_diagonal) {
            return Ok(None);
        }
        let mut curvature = Diagonal::Uniform(0.0);
        for part in &parts {
            curvature.add(1.0, &part.diagonal()?);
        }
        // The z-step has the last word, so it keeps the terms whose structure matters most.
        let mut order: Vec<usize> = (0..self.blocks.len()).collect();
        order.sort_by_key(|&at| super::structure::precedence(self.blocks[at].properties));
        for at in order {
            let mut diagonal = curvature.clone();
            for (_, other) in self.blocks.iter().enumerate().filter(|(other, _)| *other != at) {
                diagonal.add(
                    1.0,
                    &Part::Gram(other.operator.clone(), other.metric.clone()).diagonal()?,
                );
            }
            let block = &mut self.blocks[at];
            let takes_steps =
                block.properties.entry_steps || matches!(diagonal, Diagonal::Uniform(_));
            if !diagonal.is_positive() || !takes_steps {
                continue;
            }
            if let Some(embedding) = block.direct_embedding()? {
                block.embed(embedding, Operator::identity(shape)?);
            }
            if block.is_direct() {
                return Ok(Some(self.blocks.remove(at)));
            }
        }
        Ok(None)
    }
}

/// The term's block. An empty affine set has no prox, so it is split as its equations instead,
/// from which the run proves that it is empty.
fn block_of(index: usize, term: &Term, shape: &[usize]) -> Result<Block> {
    let mut block = Block::new(index, term.clone(), shape)?;
    let Some(equations) = term.function.as_composition() else { return Ok(block) };
    let origin = vec![0.0; block.rows.len()];
    if !matches!(
        block.prox(&origin, &mut origin.clone()),
        Err(Error::Invalid(_) | Error::NoConvergence)
    ) {
        return Ok(block);
    }
    let mut equations = Objective::from(equations.clone());
    if let Some(offset) = &term.offset {
        equations = equations.shifted(offset.clone(), &[offset.len()])?;
    }
    Block::new(index, equations.of(block.operator)?.terms()[0].clone(), shape)
}

fn structure(term: &Term) -> Option<Structure<'_>> {
    term.operator.as_ref().filter(|_| !term.vanishes()).map(Operator::structure)
}

/// The selection that turns the periodic gradient into the one that is zero at the far edges.
fn without_far_edges(shape: &[usize]) -> Selection {
    let size: usize = shape.iter().product();
    let mut scales = vec![1.0; shape.len() * size];
    for (axis, differences) in scales.chunks_exact_mut(size).enumerate() {
        let (len, stride) = axis_extent(shape, axis);
        for slab in differences.chunks_exact_mut(len * stride) {
            slab[(len - 1) * stride..].fill(0.0);
        }
    }
    Selection { sources: (0..scales.len() as u32).collect(), scales }
}
