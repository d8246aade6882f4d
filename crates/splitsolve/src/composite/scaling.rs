//! Equilibration, without touching the data.
//!
//! The x-step is exact, so scaling the columns changes only how residuals are weighed. Scaling a
//! row is the same as giving it its own penalty. So this finds a weight for each variable, and a
//! metric for each block whose prox takes one step for each entry.

use splitsolve_linalg::structured::{Diagonal, Part};

use splitsolve_linalg::vector::{norm_inf, norm2};

use super::block::Block;
use super::plan::Plan;
use super::quadratic::Quadratic;
use crate::Result;
use crate::evidence::{Evidence, Magnitudes};

/// Rows whose weights are within this factor of each other share one, which is cheaper.
const EVEN_ENOUGH: f64 = 10.0;

/// Passes over the columns and then the rows. More change nothing that ADMM notices.
const PASSES: usize = 2;

/// The rows of a smooth loss keep its penalty unless their squared norm is this many times the usual.
const OUTLYING: f64 = 1e2;

/// A vector beyond this norm is shrunk before its squares are summed, which could overflow.
const LARGE: f64 = 1e120;

/// Sets the metric of each block for these squared units of the variables, and their
/// [dependence](super::restate::Restatement::dependence).
pub(super) fn fit_rows(
    plan: &mut Plan,
    columns: &Diagonal,
    dependence: Option<Diagonal>,
) -> Result<()> {
    let freed = |factors: Diagonal| {
        Diagonal::PerEntry(
            factors.values().iter().enumerate().map(|(j, factor)| columns.at(j) / factor).collect(),
        )
    };
    let freed = dependence.map_or_else(|| columns.clone(), freed);
    for block in plan.blocks.iter_mut().filter(|block| block.properties.entry_steps) {
        let holds_entries = block.is_on_entries() || block.properties.set;
        block.metric = row_weights(block, if holds_entries { &freed } else { columns })?;
        if !is_scalable(block) {
            block.metric.values_mut().iter_mut().for_each(|w| *w = (OUTLYING * *w).min(1.0));
        }
    }
    Ok(())
}

/// `sqrt(x' D⁻¹ x)`.
pub(super) fn dual_norm(weights: &Diagonal, x: &[f64]) -> f64 {
    let plain = norm2(x);
    if plain > LARGE && norm_inf(x).is_finite() {
        return LARGE * dual_norm(weights, &x.iter().map(|x| x / LARGE).collect::<Vec<_>>());
    }
    match weights {
        Diagonal::Uniform(weight) => plain / weight.sqrt(),
        Diagonal::PerEntry(_) => weights.inverse_square(x).sqrt(),
    }
}

/// The typical gain of `K'`, in equilibrated units, where `diagonal` is that of `K' R K`.
pub(super) fn gain(diagonal: &Diagonal, columns: &Diagonal, size: usize, rows: usize) -> f64 {
    let len = diagonal.values().len().max(columns.values().len());
    let mean = (0..len).map(|j| diagonal.at(j) / columns.at(j)).sum::<f64>() / len as f64;
    (mean * size as f64 / rows as f64).sqrt()
}

/// Sets the metric of each block, unless `apply` is false, and returns the squared unit of each
/// variable.
pub(super) fn equilibrate(
    plan: &mut Plan,
    apply: bool,
    evidence: &mut Evidence,
) -> Result<Diagonal> {
    if plan.on_grid {
        return Ok(Diagonal::Uniform(1.0));
    }
    let mut curvature = Diagonal::Uniform(0.0);
    for part in plan.quadratics.iter().filter_map(Quadratic::part) {
        curvature.add(1.0, &normalized(part.diagonal()?, false));
    }
    let mut columns = column_weights(&curvature, &plan.blocks)?;
    let norms: Vec<f64> = columns.values().iter().map(|square| square.sqrt()).collect();
    evidence.before_scaling = Some(Magnitudes::from_norms(&[], &norms));
    if !apply {
        return Ok(Diagonal::Uniform(1.0));
    }
    evidence.after_scaling = Some(Magnitudes::from_norms(&[], &[1.0]));
    for pass in 1..=PASSES {
        let mut changed = false;
        for block in plan.blocks.iter_mut().filter(|block| is_scalable(block)) {
            block.metric = row_weights(block, &columns)?;
            changed |= !block.is_on_entries() && block.metric != Diagonal::Uniform(1.0);
        }
        if !changed || pass == PASSES {
            break;
        }
        columns = column_weights(&curvature, &plan.blocks)?;
    }
    Ok(columns)
}

/// The best penalty of a smooth loss is its curvature, whatever the size of its rows.
fn is_scalable(block: &Block) -> bool {
    let is_smooth = || block.term.function.derivatives(&[1.0], &mut [0.0], &mut [0.0]);
    block.properties.entry_steps && (block.is_on_entries() || !is_smooth())
}

/// The squared norm of each column, with every term counting alike. A term on single entries
/// says nothing of their units, since its rows can be scaled to fit any.
fn column_weights(curvature: &Diagonal, blocks: &[Block]) -> Result<Diagonal> {
    let mut columns = curvature.clone();
    for block in blocks.iter().filter(|block| !block.is_on_entries()) {
        let part = Part::Gram(block.operator.clone(), block.metric.clone());
        columns.add(1.0, &normalized(part.diagonal()?, false));
    }
    Ok(normalized(columns, true))
}

/// The weights that give each row unit norm, once the columns are scaled.
fn row_weights(block: &Block, columns: &Diagonal) -> Result<Diagonal> {
    let rows = Part::Gram(block.operator.transposed()?, columns.clone().reciprocal()).diagonal()?;
    let weights = normalized(rows, true).reciprocal();
    let (least, most) = (weights.values().iter())
        .fold((f64::INFINITY, 0.0_f64), |(least, most), &w| (least.min(w), most.max(w)));
    Ok(if most <= EVEN_ENOUGH * least { Diagonal::Uniform(1.0) } else { weights })
}

/// The geometric mean of the positive entries, or 1.
pub(crate) fn typical(values: &[f64]) -> f64 {
    let logs = values.iter().filter(|&&value| value > 0.0).map(|value| value.ln());
    let (sum, count) = logs.fold((0.0, 0), |(sum, count), log| (sum + log, count + 1));
    (sum / f64::from(count.max(1))).exp()
}

/// Divides by the geometric mean of the positive entries. With `fill`, the others become 1.
fn normalized(mut diagonal: Diagonal, fill: bool) -> Diagonal {
    let mean = typical(diagonal.values());
    for entry in diagonal.values_mut() {
        *entry = if *entry > 0.0 { *entry / mean } else { f64::from(fill) };
    }
    diagonal
}
