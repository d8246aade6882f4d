//! Chooses the direct method for a system.

use super::banded::Banded;
use super::cosine::Cosine;
use super::dense::{DenseMethod, LARGEST_ORDER, factorization_cost};
use super::part::Explicit;
use super::periodic::Periodic;
use super::sparse::SparseMethod;
use super::woodbury::Woodbury;
use super::{BLOCKED_SPEED, Diagonal, Method, Part, SystemCost};
use crate::{Result, Stop};

/// A sparse matrix of at most this order is factorised as a dense one.
const SMALL_ORDER: usize = 60;

/// Operators with more entries than this, and more than this many for each row, are applied and
/// never written down: a large blur is far cheaper by the FFT.
const MANY_ENTRIES: usize = 5_000_000;
const MANY_PER_ROW: usize = 20;

/// A direct method, as far as it has been prepared.
pub(super) enum Candidate {
    Ready(Box<dyn Method>),
    /// Parts that are yet to be multiplied out, or to be ordered.
    Dense(Vec<Explicit>),
    Sparse(Vec<Explicit>),
}

impl Candidate {
    /// Its work. Until a sparse matrix is ordered, that is a low estimate.
    pub(super) fn cost(&self, order: usize) -> SystemCost {
        match self {
            Self::Ready(method) => method.cost(),
            Self::Dense(parts) => DenseMethod::cost_of(order, parts),
            Self::Sparse(parts) => SparseMethod::least_cost(order, parts),
        }
    }

    /// The method, unless its factor would be too large.
    pub(super) fn prepared(self, order: usize, stop: Stop<'_>) -> Result<Option<Box<dyn Method>>> {
        Ok(match self {
            Self::Ready(method) => Some(method),
            Self::Dense(parts) => Some(Box::new(DenseMethod::new(order, &parts, stop)?)),
            Self::Sparse(parts) => SparseMethod::new(order, &parts)?.map(|m| Box::new(m) as _),
        })
    }
}

/// The cheapest direct method, or `None` if there is none.
pub(super) fn choose(order: usize, parts: &[&Part], shift: &Diagonal) -> Option<Candidate> {
    fn boxed(method: impl Method + 'static) -> Option<Candidate> {
        Some(Candidate::Ready(Box::new(method)))
    }
    if matches!(shift, Diagonal::Uniform(_)) {
        let by_transform = Cosine::new(parts).and_then(boxed);
        if let Some(method) = by_transform.or_else(|| Periodic::new(parts).and_then(boxed)) {
            return Some(method);
        }
    }
    let explicit = |part: &&Part| is_worth_writing(part).then(|| part.explicit())?;
    let parts = parts.iter().map(explicit).collect::<Option<Vec<_>>>()?;
    if let Some(method) = Banded::new(order, &parts) {
        return boxed(method);
    }
    let is_dense = parts.iter().any(Explicit::is_dense);
    if is_dense
        && shift.is_positive()
        && let Some(method) = Woodbury::new(order, &parts)
    {
        return boxed(method);
    }
    // A few dense rows, such as a budget, leave the rest of a large problem sparse.
    let dense_pairs: f64 = parts.iter().filter(|part| part.is_dense()).map(Explicit::pairs).sum();
    let fills = dense_pairs / BLOCKED_SPEED > factorization_cost(order) / 4.0
        || parts.iter().any(|part| part.is_dense() && part.factor().is_none())
        || parts.iter().any(|part| tall_and_full(part, order));
    if order <= SMALL_ORDER || (fills && order <= LARGEST_ORDER) {
        return Some(Candidate::Dense(parts));
    }
    (!fills).then_some(Candidate::Sparse(parts))
}

/// Whether a part has so many long rows that its product touches most of the matrix.
fn tall_and_full(part: &Explicit, order: usize) -> bool {
    // A row counts only so far, since a few full ones fit in the border of a sparse factor.
    let pairs = |len: usize| len.min(order / 8).pow(2);
    match part {
        Explicit::Sparse(matrix, _) => {
            2 * matrix.rows() >= order
                && matrix.lanes().map(|(cols, _)| pairs(cols.len())).sum::<usize>() >= order * order
        }
        _ => false,
    }
}

fn is_worth_writing(part: &Part) -> bool {
    let Part::Gram(operator, _) = part else { return true };
    matches!(operator.structure(), crate::operators::Structure::Matrix(_))
        || operator.entry_count().is_some_and(|count| {
            count <= MANY_ENTRIES.max(MANY_PER_ROW * operator.rows().max(operator.cols()))
        })
}
