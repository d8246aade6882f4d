//! Submatrices.

use crate::{Dense, Layout, Matrix, Sparse};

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
    let mut starts = vec![0_u32; rows.len() + 1];
    matrix.list(|row, col, _| {
        if row_places[row] != LEFT_OUT {
            starts[row_places[row] as usize + 1] += u32::from(col_places[col] != LEFT_OUT);
        }
    });
    (0..rows.len()).for_each(|row| starts[row + 1] += starts[row]);
    let (count, mut ends) = (starts[rows.len()] as usize, starts.clone());
    let (mut indices, mut values) = (vec![0; count], vec![0.0; count]);
    matrix.list(|row, col, value| {
        if row_places[row] != LEFT_OUT && col_places[col] != LEFT_OUT {
            let end = &mut ends[row_places[row] as usize];
            (indices[*end as usize], values[*end as usize]) = (col_places[col], value);
            *end += 1;
        }
    });
    Some(
        Sparse::new(rows.len(), cols.len(), Layout::RowMajor, starts, indices, values).ok()?.into(),
    )
}
