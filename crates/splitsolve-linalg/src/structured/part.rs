//! One summand of a system, and what can be read from it without solving anything.

use super::{Diagonal, STREAMED_SPEED};
use crate::operators::{Operator, Structure, is_dense};
use crate::{Dense, Layout, Matrix, Result, Sparse, Stop, vector};

/// Random probes that estimate the diagonal of a matrix-free part, each entry to about a third.
const PROBES: usize = 16;

/// Rows are short if multiplying them out takes at most this many products for each entry.
const PAIRS_PER_ENTRY: f64 = 6.0;

/// A positive semidefinite summand.
#[derive(Clone, Debug)]
pub enum Part {
    /// `K' R K`, for an operator `K` and weights `R` on its rows.
    Gram(Operator, Diagonal),
    /// A symmetric matrix, stored whole.
    Symmetric(Matrix<'static>),
}

impl Part {
    /// The diagonal. For a matrix-free operator it is an estimate.
    pub fn diagonal(&self) -> Result<Diagonal> {
        let (operator, rows) = match self {
            Self::Gram(operator, rows) => (operator, rows),
            Self::Symmetric(matrix) => return Ok(Diagonal::from_entries(matrix.diagonal())),
        };
        let mut diagonal = match (operator.structure(), rows) {
            (Structure::Identity, _) => rows.clone(),
            // The edges of a grid differ too little to matter to a scaling or a preconditioner.
            (Structure::Gradient { shape, .. }, Diagonal::Uniform(weight)) => {
                Diagonal::Uniform(2.0 * shape.len() as f64 * weight)
            }
            (Structure::Convolution { transfer, .. }, Diagonal::Uniform(weight)) => {
                let power: f64 = transfer.iter().map(|gain| gain.norm_sqr()).sum();
                Diagonal::Uniform(weight * power / transfer.len() as f64)
            }
            (Structure::Matrix(matrix), _) => column_squares(matrix, rows),
            _ => {
                return match operator.entries() {
                    Some(entries) => Ok(column_squares(&entries.into(), rows)),
                    None => probe_diagonal(operator, rows),
                };
            }
        };
        vector::scale(operator.factor().powi(2), diagonal.values_mut());
        Ok(diagonal)
    }

    /// Writes its product with `x` to `out`. `rows` is work space.
    pub fn apply(&self, x: &[f64], rows: &mut Vec<f64>, out: &mut [f64]) -> Result<()> {
        match self {
            Self::Symmetric(matrix) => matrix.multiply(x, out),
            Self::Gram(operator, weights) => {
                rows.resize(operator.rows(), 0.0);
                operator.apply(x, rows)?;
                weights.multiply(1.0, rows);
                operator.adjoint(rows, out)?;
            }
        }
        Ok(())
    }

    /// The same part, laid out for many products.
    pub fn sliced(&self) -> Self {
        match self {
            Self::Gram(operator, rows) => Self::Gram(operator.sliced(), rows.clone()),
            Self::Symmetric(_) => self.clone(),
        }
    }

    /// Whether nothing lies off the diagonal.
    pub fn is_diagonal(&self) -> bool {
        match self {
            Self::Gram(operator, _) => operator.is_scalar() || operator.selection().is_some(),
            Self::Symmetric(matrix) => {
                let mut diagonal = true;
                matrix.for_each(|row, col, value| diagonal &= row == col || value == 0.0);
                diagonal
            }
        }
    }

    /// Whether its matrix is stored dense.
    pub fn is_dense(&self) -> bool {
        match self {
            Self::Gram(operator, _) => {
                matches!(operator.structure(), Structure::Matrix(Matrix::Dense(_)))
            }
            Self::Symmetric(matrix) => matches!(matrix, Matrix::Dense(_)),
        }
    }

    /// The work of a product with `K`, or with the matrix, in indexed multiply-adds.
    pub fn product_cost(&self) -> f64 {
        let of_matrix = |matrix: &Matrix<'_>| match matrix {
            Matrix::Dense(_) => matrix.values().len() as f64 / STREAMED_SPEED,
            Matrix::Sparse(_) => (matrix.values().len() + matrix.rows()) as f64,
        };
        let operator = match self {
            Self::Gram(operator, _) => operator,
            Self::Symmetric(matrix) => return of_matrix(matrix),
        };
        let by_transform = super::periodic::COST_PER_ENTRY * operator.rows() as f64;
        match operator.structure() {
            Structure::Matrix(matrix) => of_matrix(matrix),
            Structure::Identity | Structure::Gradient { .. } => operator.rows() as f64,
            Structure::Convolution { .. } => by_transform,
            Structure::General => operator.entry_count().map_or(by_transform, |n| n as f64 / 2.0),
        }
    }

    /// The (row, column, share) entries of the lower triangle, unless it would hold many more
    /// than `K` does. Shares of one entry add up.
    pub fn multiplied_out(&self, stop: Stop<'_>) -> Result<Option<Vec<(usize, usize, f64)>>> {
        let mut entries = Vec::new();
        match self.explicit() {
            Some(Explicit::Dense(matrix, rows)) if 2 * matrix.rows() >= matrix.cols() => {
                let order = matrix.cols();
                let mut lower = vec![0.0; order * order];
                super::dense::add_gram(&matrix, |row| rows.at(row), &mut lower, stop)?;
                for j in 0..order {
                    entries.extend((j..order).map(|i| (i, j, lower[j * order + i])));
                }
            }
            Some(part) if !part.has_long_rows() => {
                part.for_each_lower(|row, col, share| entries.push((row, col, share)));
            }
            _ => return Ok(None),
        }
        Ok(Some(entries))
    }

    /// The grid, and the multiple of its Laplacian with reflecting edges that this is.
    pub(super) fn laplacian(&self) -> Option<(&[usize], f64)> {
        let Self::Gram(operator, Diagonal::Uniform(weight)) = self else { return None };
        let Structure::Gradient { shape, periodic: false } = operator.structure() else {
            return None;
        };
        Some((shape, weight * operator.factor().powi(2)))
    }

    /// The part with its matrix written down, unless it is matrix-free.
    pub(super) fn explicit(&self) -> Option<Explicit> {
        let (operator, rows) = match self {
            Self::Gram(operator, rows) => (operator, rows),
            Self::Symmetric(matrix) => return Some(Explicit::Symmetric(matrix.clone())),
        };
        let mut rows = rows.clone();
        let matrix = match operator.structure() {
            Structure::Matrix(matrix) => {
                vector::scale(operator.factor().powi(2), rows.values_mut());
                matrix.clone()
            }
            _ => operator.entries()?.into_owned().into(),
        };
        let stored = match &matrix {
            Matrix::Dense(_) => vector::count_nonzero(matrix.values()),
            Matrix::Sparse(_) => matrix.values().len(),
        };
        let dense = is_dense(stored, &matrix);
        Some(match matrix {
            Matrix::Dense(matrix) if dense => Explicit::Dense(matrix, rows),
            _ if dense => Explicit::Dense(matrix.to_dense(Layout::RowMajor).into_owned(), rows),
            Matrix::Sparse(matrix) => Explicit::Sparse(matrix.into_layout(Layout::RowMajor), rows),
            _ => Explicit::Sparse(matrix.to_sparse(Layout::RowMajor).into_owned(), rows),
        })
    }
}

/// A [`Part`] with its matrix written down. A sparse one is stored by rows.
pub(super) enum Explicit {
    Dense(Dense<'static>, Diagonal),
    Sparse(Sparse<'static>, Diagonal),
    Symmetric(Matrix<'static>),
}

impl Explicit {
    /// The rows of `K` and their weights, unless it is a symmetric matrix.
    pub(super) fn factor(&self) -> Option<(Matrix<'static>, &Diagonal)> {
        match self {
            Self::Dense(matrix, rows) => Some((matrix.clone().into(), rows)),
            Self::Sparse(matrix, rows) => Some((matrix.clone().into(), rows)),
            Self::Symmetric(_) => None,
        }
    }

    pub(super) fn is_dense(&self) -> bool {
        matches!(self, Self::Dense(..) | Self::Symmetric(Matrix::Dense(_)))
    }

    /// Whether `K' R K` is much fuller than `K`.
    pub(super) fn has_long_rows(&self) -> bool {
        let stored = self.factor().map(|(matrix, _)| matrix.values().len() as f64);
        stored.is_some_and(|stored| self.pairs() > PAIRS_PER_ENTRY * stored)
    }

    /// The multiplications that form `K' R K`.
    pub(super) fn pairs(&self) -> f64 {
        match self {
            Self::Dense(matrix, _) => matrix.values().len() as f64 * matrix.cols() as f64 / 2.0,
            Self::Sparse(matrix, _) => {
                matrix.lanes().map(|(cols, _)| (cols.len() as f64).powi(2) / 2.0).sum()
            }
            Self::Symmetric(matrix) => matrix.values().len() as f64 / 2.0,
        }
    }

    /// Calls `visit(row, column, share)` on the lower triangle. Shares of one entry add up.
    pub(super) fn for_each_lower(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let Some((matrix, rows)) = self.factor() else {
            if let Self::Symmetric(matrix) = self {
                matrix.for_each(|row, col, value| {
                    if row >= col && value != 0.0 {
                        visit(row, col, value);
                    }
                });
            }
            return;
        };
        for (row, (cols, values)) in matrix.to_sparse(Layout::RowMajor).lanes().enumerate() {
            for (first, (&col, value)) in cols.iter().zip(values).enumerate() {
                let weight = rows.at(row) * value;
                for (&later, other) in cols[first..].iter().zip(&values[first..]) {
                    visit(later as usize, col as usize, weight * other);
                }
            }
        }
    }
}

fn column_squares(matrix: &Matrix<'_>, rows: &Diagonal) -> Diagonal {
    let mut squares = vec![0.0; matrix.cols()];
    match matrix {
        Matrix::Dense(dense) if dense.layout() == Layout::ColumnMajor => {
            (0..squares.len()).for_each(|col| squares[col] = rows.square(dense.lane(col)));
        }
        Matrix::Dense(dense) => vector::vectorized(
            #[inline(always)]
            || {
                for row in 0..dense.rows() {
                    let (weight, entries) = (rows.at(row), dense.lane(row));
                    squares.iter_mut().zip(entries).for_each(|(sum, a)| *sum += weight * a * a);
                }
            },
        ),
        _ => matrix.for_each(|row, col, value| squares[col] += rows.at(row) * value * value),
    }
    Diagonal::from_entries(squares)
}

/// With random signs `s`, the square of each entry of `K' sqrt(R) s` has the diagonal as its mean.
fn probe_diagonal(operator: &Operator, rows: &Diagonal) -> Result<Diagonal> {
    let (mut signs, mut image) = (vec![0.0; operator.rows()], vec![0.0; operator.cols()]);
    let mut squares = image.clone();
    let mut state = 1_u64;
    for _ in 0..PROBES {
        for (row, sign) in signs.iter_mut().enumerate() {
            // The top bit of a linear congruential generator, with Knuth's multiplier.
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            *sign = rows.at(row).sqrt() * if state >> 63 == 0 { 1.0 } else { -1.0 };
        }
        operator.adjoint(&signs, &mut image)?;
        squares.iter_mut().zip(&image).for_each(|(sum, x)| *sum += x * x / PROBES as f64);
    }
    // Differences within the noise of the estimate would only spoil a preconditioner.
    let mean = squares.iter().sum::<f64>() / squares.len() as f64;
    let noise = squares.iter().all(|&square| square < 4.0 * mean && square > mean / 20.0);
    Ok(if noise { Diagonal::Uniform(mean) } else { Diagonal::PerEntry(squares) })
}
