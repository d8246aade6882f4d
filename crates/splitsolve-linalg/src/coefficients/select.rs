//! Submatrices.

use crate::{Dense, Layout, Matrix, Result, Sparse};

/// What marks a row or a column that is left out.
const LEFT_OUT: u32 = u32::MAX;

/// Entries that can be listed twice in the same order.
pub(super) trait Listed {
    /// Calls `visit(row, column, value)` on every stored entry.
    fn list(&self, visit: impl FnMut(usize, usize, f64));
}

impl Listed for Sparse<'_> {
    fn list(&self, visit: impl FnMut(usize, usize, f64)) {
        self.for_each(visit);
    }
}

/// The entries in these rows and columns of a dense matrix.
pub(super) fn dense(matrix: &Dense<'_>, rows: &[u32], cols: &[u32]) -> Option<Matrix<'static>> {
    let row = |&row: &u32| cols.iter().map(move |&col| matrix.get(row as usize, col as usize));
    let values: Vec<f64> = rows.iter().flat_map(row).collect();
    Some(Dense::new(rows.len(), cols.len(), Layout::RowMajor, values).ok()?.into())
}

/// The same by CSR, for a sparse matrix of this `shape`.
pub(super) fn sparse(
    matrix: &impl Listed,
    shape: (usize, usize),
    rows: &[u32],
    cols: &[u32],
) -> Option<Matrix<'static>> {
    let [row_places, col_places] = [(shape.0, rows), (shape.1, cols)].map(|(len, kept)| {
        let mut places = vec![LEFT_OUT; len];
        kept.iter().zip(0..).for_each(|(&at, place)| places[at as usize] = place);
        places
    });
    let part = Part { matrix, row_places, col_places };
    Some(by_rows((rows.len(), cols.len()), &part).ok()?.into())
}

/// The entries of `matrix` whose row and column both have a place.
struct Part<'a, M> {
    matrix: &'a M,
    row_places: Vec<u32>,
    col_places: Vec<u32>,
}

impl<M: Listed> Listed for Part<'_, M> {
    fn list(&self, mut visit: impl FnMut(usize, usize, f64)) {
        self.matrix.list(|row, col, value| {
            if self.row_places[row] != LEFT_OUT && self.col_places[col] != LEFT_OUT {
                visit(self.row_places[row] as usize, self.col_places[col] as usize, value);
            }
        });
    }
}

/// The listed entries by CSR.
pub(super) fn by_rows(
    (rows, cols): (usize, usize),
    entries: &impl Listed,
) -> Result<Sparse<'static>> {
    let mut starts = vec![0_u32; rows + 1];
    entries.list(|row, _, _| starts[row + 1] += 1);
    (0..rows).for_each(|row| starts[row + 1] += starts[row]);
    let (count, mut ends) = (starts[rows] as usize, starts.clone());
    let (mut indices, mut values) = (vec![0; count], vec![0.0; count]);
    entries.list(|row, col, value| {
        (indices[ends[row] as usize], values[ends[row] as usize]) = (col as u32, value);
        ends[row] += 1;
    });
    Sparse::new(rows, cols, Layout::RowMajor, starts, indices, values)
}
