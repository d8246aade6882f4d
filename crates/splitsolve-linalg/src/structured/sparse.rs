//! Sparse `LDL'`. A part with short rows is multiplied out. One with long rows would fill the
//! matrix, so its rows border it instead: `[M, K'; K, -1/w]`.

use super::part::Explicit;
use super::{BLOCKED_SPEED, Diagonal, Method, SystemCost};
use crate::{FactorCost, Layout, Ldl, Matrix, Ordering, Result, Sparse, Stop};

/// A factor with more entries than this, about 2 GB, is not made.
const LARGEST_FACTOR: f64 = 2.5e8;

/// So is one that takes over a second, and more than this many products with the matrix.
const SLOW_FACTORIZATION: f64 = 2e10;
const PRODUCTS_PER_FACTORIZATION: f64 = 1e5;

/// [`FactorCost::at_least`] underrates the operations by about this factor, or more.
const UNDERRATED: f64 = 3.0;

/// The work of sorting one entry into the matrix, and its share of the ordering.
const ANALYSIS_WORK: f64 = 100.0;

/// What a part adds to the matrix.
struct Summand {
    /// Each entry's place among the values off the diagonal, and its value.
    entries: Vec<(usize, f64)>,
    diagonal: Vec<f64>,
    /// Its rows of the border. If it has any, its weight goes to their diagonal instead.
    border: std::ops::Range<usize>,
}

pub(super) struct SparseMethod {
    ldl: Ldl,
    summands: Vec<Summand>,
    values: Vec<f64>,
    diagonal: Vec<f64>,
    border: Vec<f64>,
}

impl SparseMethod {
    /// A low estimate of the work, from the part that fills most. `newton` includes the analysis.
    pub(super) fn least_cost(order: usize, parts: &[Explicit]) -> SystemCost {
        let none = |rows| Matrix::from(Sparse::zeros(rows, order, Layout::RowMajor));
        let (mut solve, mut factorization) = (0.0_f64, 0.0_f64);
        for part in parts {
            let FactorCost { entries, operations } = match part {
                Explicit::Symmetric(matrix) => FactorCost::at_least(matrix, &none(0)),
                Explicit::Sparse(matrix, _) => {
                    FactorCost::at_least(&none(order), &matrix.view().into())
                }
                Explicit::Dense(..) => continue,
            };
            solve = solve.max(entries);
            factorization = factorization.max(UNDERRATED * operations / (2.0 * BLOCKED_SPEED));
        }
        let assembled = |part: &Explicit| match part.factor().filter(|_| part.has_long_rows()) {
            Some((matrix, _)) => matrix.values().len() as f64,
            None => part.pairs(),
        };
        let analysis = ANALYSIS_WORK * parts.iter().map(assembled).sum::<f64>();
        SystemCost { solve, factorization, newton: factorization + analysis }
    }

    /// `None` if the factor would be too large.
    pub(super) fn new(order: usize, parts: &[Explicit]) -> Result<Option<Self>> {
        let (mut size, mut triplets, mut summands) = (order, Vec::new(), Vec::new());
        let mut ends = Vec::new();
        for part in parts {
            let (mut diagonal, first_row) = (vec![0.0; order], size);
            if let Some((matrix, rows)) = part.factor().filter(|_| part.has_long_rows()) {
                matrix.for_each(|i, j, value| {
                    triplets.push((size + i, j, rows.at(i).sqrt() * value))
                });
                size += matrix.rows();
            } else {
                part.for_each_lower(|row, col, share| match row == col {
                    true => diagonal[row] += share,
                    false => triplets.push((row, col, share)),
                });
            }
            ends.push(triplets.len());
            summands.push(Summand { entries: Vec::new(), diagonal, border: first_row..size });
        }
        let pattern = Sparse::from_triplets(size, size, Layout::RowMajor, &triplets)?;
        let ordering = Ordering::new(&pattern)?;
        let (cost, stored) = (ordering.cost(), pattern.values().len());
        let budget = SLOW_FACTORIZATION.max(PRODUCTS_PER_FACTORIZATION * stored as f64);
        if cost.entries > LARGEST_FACTOR || cost.operations > budget {
            return Ok(None);
        }
        let place = |&(row, col, value): &(usize, usize, f64)| {
            let within = pattern.lane(row).0.partition_point(|&other| (other as usize) < col);
            (pattern.starts()[row] as usize + within, value)
        };
        let mut start = 0;
        for (summand, end) in summands.iter_mut().zip(ends) {
            summand.entries = triplets[start..end].iter().map(place).collect();
            start = end;
        }
        Ok(Some(Self {
            ldl: Ldl::with_ordering(&pattern, order, ordering),
            summands,
            values: vec![0.0; stored],
            diagonal: vec![0.0; size],
            border: vec![0.0; size - order],
        }))
    }
}

impl Method for SparseMethod {
    fn description(&self) -> String {
        let entries = self.ldl.cost().entries;
        format!("a sparse LDL' factor with {entries:.0} entries, as the matrix is sparse")
    }

    fn cost(&self) -> SystemCost {
        let work = self.ldl.work();
        SystemCost {
            solve: work.solve,
            factorization: work.factorization,
            newton: work.factorization,
        }
    }

    fn factorize(&mut self, diagonal: &Diagonal, weights: &[f64], stop: Stop<'_>) -> Result<()> {
        let order = self.diagonal.len() - self.border.len();
        (0..order).for_each(|i| self.diagonal[i] = diagonal.at(i));
        self.values.fill(0.0);
        for (summand, &weight) in self.summands.iter().zip(weights) {
            self.diagonal[summand.border.clone()].fill(-1.0 / weight);
            let weight = if summand.border.is_empty() { weight } else { 1.0 };
            summand.entries.iter().for_each(|&(at, value)| self.values[at] += weight * value);
            crate::vector::axpy(weight, &summand.diagonal, &mut self.diagonal[..order]);
        }
        self.ldl.set_values(&self.values);
        match self.ldl.factorize(&self.diagonal, stop)? {
            Some(repaired) => Err(crate::Error::NotPositiveDefinite(repaired)),
            None => Ok(()),
        }
    }

    fn solve(&mut self, x: &mut [f64]) {
        self.border.fill(0.0);
        self.ldl.solve_split(x, &mut self.border);
    }

    fn needs_diagonal(&self) -> bool {
        !self.border.is_empty()
    }
}
