//! Products of dense matrices, on views of plain slices.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef};

use crate::parallel;

/// A read-only view of a dense matrix.
#[derive(Clone, Copy, Debug)]
pub struct View<'a>(pub(crate) MatRef<'a, f64>);

/// A writable view of a dense matrix.
#[derive(Debug)]
pub struct ViewMut<'a>(pub(crate) MatMut<'a, f64>);

impl<'a> View<'a> {
    /// The `rows` by `cols` matrix whose columns lie end to end at the start of `data`.
    pub fn columns(data: &'a [f64], rows: usize, cols: usize) -> Self {
        Self::strided(data, rows, cols, rows)
    }

    /// The matrix whose columns start `stride` entries apart.
    pub fn strided(data: &'a [f64], rows: usize, cols: usize, stride: usize) -> Self {
        Self(MatRef::from_column_major_slice_with_stride(data, rows, cols, stride))
    }

    /// The transpose.
    pub fn transposed(self) -> Self {
        Self(self.0.transpose())
    }

    /// The `rows` by `cols` block whose first entry is at (`row`, `col`).
    pub fn block(self, row: usize, col: usize, rows: usize, cols: usize) -> Self {
        Self(self.0.submatrix(row, col, rows, cols))
    }
}

impl<'a> ViewMut<'a> {
    /// The `rows` by `cols` matrix whose columns lie end to end at the start of `data`.
    pub fn columns(data: &'a mut [f64], rows: usize, cols: usize) -> Self {
        Self(MatMut::from_column_major_slice_mut(&mut data[..rows * cols], rows, cols))
    }

    /// A shorter borrow of the same matrix.
    pub fn reborrow(&mut self) -> ViewMut<'_> {
        ViewMut(self.0.as_mut())
    }

    /// The transpose.
    pub fn transposed(self) -> Self {
        Self(self.0.transpose_mut())
    }

    /// The `rows` by `cols` block whose first entry is at (`row`, `col`).
    pub fn block(self, row: usize, col: usize, rows: usize, cols: usize) -> Self {
        Self(self.0.submatrix_mut(row, col, rows, cols))
    }
}

/// What a product does with the contents of its destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Overwrites them.
    Replace,
    /// Adds to them.
    Add,
}

impl From<Write> for Accum {
    fn from(write: Write) -> Self {
        if write == Write::Add { Self::Add } else { Self::Replace }
    }
}

/// Writes `weight * left * right` to `out`.
pub fn multiply(out: ViewMut<'_>, write: Write, weight: f64, left: View<'_>, right: View<'_>) {
    let operations = 2 * out.0.nrows() * out.0.ncols() * left.0.ncols();
    // With a vector, faer's threads split the sums, and the answer would depend on their number.
    let is_vector = out.0.nrows() == 1 || out.0.ncols() == 1;
    parallel::faer(if is_vector { 0 } else { operations }, |threads| {
        faer::linalg::matmul::matmul(out.0, write.into(), left.0, right.0, weight, threads);
    });
}

/// Writes the lower triangle of the square `weight * left * right` to that of `out`, at half the
/// cost of the whole product.
pub fn multiply_lower(
    out: ViewMut<'_>,
    write: Write,
    weight: f64,
    left: View<'_>,
    right: View<'_>,
) {
    let operations = out.0.nrows() * out.0.ncols() * left.0.ncols();
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    parallel::faer(operations, |threads| {
        let write = write.into();
        triangular::matmul(out.0, lower, write, left.0, full, right.0, full, weight, threads);
    });
}

/// Copies the lower triangle of the square matrix in `data` onto the upper one.
pub fn mirror_lower(data: &mut [f64], order: usize) {
    // Tiles keep both the rows and the columns being copied in the cache.
    const TILE: usize = 32;
    for first_col in (0..order).step_by(TILE) {
        for row in first_col..order {
            for col in first_col..row.min(first_col + TILE) {
                data[row * order + col] = data[col * order + row];
            }
        }
    }
}
