//! A program's matrix as the iteration and the verdict see it: through products.

mod matrix_free;
mod select;
mod sliced;

use std::fmt::Debug;
use std::sync::Arc;

pub use matrix_free::MatrixFree;
pub use sliced::Sliced;

use crate::equilibrate::{Equilibration, scaled};
use crate::structured::STREAMED_SPEED;
use crate::vector::{self, reduce, vectorized};
use crate::{Layout, Matrix, Result, Sparse};

/// `combine(first, product, out)` gets the entries of a product from `first` on, beside the same
/// entries of the vector that is being updated.
pub type Combine<'a> = &'a (dyn Fn(usize, &[f64], &mut [f64]) + Sync);

/// A matrix that is stored, [sliced](Sliced) or [matrix-free](MatrixFree).
pub trait Coefficients: Debug + Send + Sync {
    /// The numbers of rows and of columns.
    fn shape(&self) -> (usize, usize);

    /// Writes `Ax` to `out`.
    fn multiply(&self, x: &[f64], out: &mut [f64]);

    /// Writes `A'y` to `out`.
    fn multiply_transposed(&self, y: &[f64], out: &mut [f64]);

    /// Writes `|A||x|` to `out`, or a lower bound on it if the entries are not known.
    fn multiply_absolute(&self, x: &[f64], out: &mut [f64]);

    /// The same for `|A|'|y|`.
    fn multiply_absolute_transposed(&self, y: &[f64], out: &mut [f64]);

    /// Updates `out` from `Ax`, in one pass if it can. Otherwise it uses `room`, as long as `out`.
    fn update(&self, x: &[f64], out: &mut [f64], room: &mut [f64], combine: Combine<'_>) {
        self.multiply(x, room);
        combine(0, room, out);
    }

    /// The same from `A'y`.
    fn update_transposed(
        &self,
        y: &[f64],
        out: &mut [f64],
        room: &mut [f64],
        combine: Combine<'_>,
    ) {
        self.multiply_transposed(y, room);
        combine(0, room, out);
    }

    /// Calls `visit(row, column, value)` on every entry that is known without a product.
    fn visit_entries(&self, _visit: &mut dyn FnMut(usize, usize, f64)) {}

    /// The entries. A matrix-free operator takes a product for each column to find them.
    fn to_matrix(&self) -> Result<Matrix<'_>>;

    /// The work of one product, in indexed multiply-adds.
    fn work(&self) -> f64;

    /// The error of a user's operator, which has filled its product with NaN.
    fn take_failure(&self) -> Result<()> {
        Ok(())
    }

    /// The entries in these rows and columns, both increasing, unless it is matrix-free.
    fn select(&self, _rows: &[u32], _cols: &[u32]) -> Option<Matrix<'static>> {
        None
    }
}

/// A matrix or an operator, before a method has chosen its form.
#[derive(Clone, Debug)]
pub enum Entries {
    /// They are known.
    Stored(Matrix<'static>),
    /// Only products are.
    Free(MatrixFree),
}

impl Entries {
    /// Its products.
    pub fn products(&self) -> &dyn Coefficients {
        match self {
            Self::Stored(matrix) => matrix,
            Self::Free(operator) => operator,
        }
    }

    /// The matrix, unless it is matrix-free.
    pub fn stored(&self) -> Option<&Matrix<'static>> {
        if let Self::Stored(matrix) = self { Some(matrix) } else { None }
    }

    /// Each entry multiplied by `weight` and by its row's and its column's factor.
    pub fn scaled(self, weight: f64, rows: &[f64], cols: &[f64]) -> Self {
        match self {
            Self::Stored(matrix) => Self::Stored(scaled(matrix, weight, rows, cols)),
            Self::Free(operator) => Self::Free(operator.scaled(weight, rows, cols)),
        }
    }

    /// The form that makes many products quickest. A symmetric matrix serves as its own transpose.
    pub fn into_products(self, is_symmetric: bool) -> Arc<dyn Coefficients> {
        match self {
            Self::Stored(Matrix::Sparse(matrix)) if !matrix.values().is_empty() => {
                Arc::new(BothWays::new(matrix, is_symmetric))
            }
            Self::Stored(matrix) => Arc::new(matrix),
            Self::Free(operator) => Arc::new(operator),
        }
    }
}

impl Coefficients for Matrix<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.rows(), self.cols())
    }

    fn multiply(&self, x: &[f64], out: &mut [f64]) {
        if self.values().is_empty() { out.fill(0.0) } else { Matrix::multiply(self, x, out) }
    }

    fn multiply_transposed(&self, y: &[f64], out: &mut [f64]) {
        Matrix::multiply_transposed(self, y, out);
    }

    fn multiply_absolute(&self, x: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        let Self::Dense(matrix) = self else {
            return self.for_each(|row, col, entry| out[row] += (entry * x[col]).abs());
        };
        vectorized(
            #[inline(always)]
            || match matrix.layout() {
                Layout::RowMajor => out.iter_mut().enumerate().for_each(|(row, out)| {
                    *out = reduce::<2, 1, 0>([matrix.lane(row), x], |[a, x]| [(a * x).abs()])[0];
                }),
                Layout::ColumnMajor => {
                    for (col, x) in x.iter().enumerate().filter(|(_, x)| **x != 0.0) {
                        out.iter_mut()
                            .zip(matrix.lane(col))
                            .for_each(|(out, a)| *out += (a * x).abs());
                    }
                }
            },
        );
    }

    fn multiply_absolute_transposed(&self, y: &[f64], out: &mut [f64]) {
        self.view().transposed().multiply_absolute(y, out);
    }

    fn visit_entries(&self, visit: &mut dyn FnMut(usize, usize, f64)) {
        self.for_each(visit);
    }

    fn to_matrix(&self) -> Result<Matrix<'_>> {
        Ok(self.view())
    }

    fn work(&self) -> f64 {
        self.values().len() as f64
            / if matches!(self, Self::Dense(_)) { STREAMED_SPEED } else { 1.0 }
    }

    fn select(&self, rows: &[u32], cols: &[u32]) -> Option<Matrix<'static>> {
        match self {
            Self::Dense(matrix) => select::dense(matrix, rows, cols),
            Self::Sparse(matrix) => select::sparse(matrix, self.shape(), rows, cols),
        }
    }
}

/// A sparse matrix and its transpose, both sliced, so that neither product scatters.
#[derive(Debug)]
struct BothWays {
    rows: Arc<Sliced>,
    columns: Arc<Sliced>,
}

impl BothWays {
    fn new(matrix: Sparse<'_>, is_symmetric: bool) -> Self {
        let rows = Arc::new(Sliced::new(&matrix));
        // Three copies would otherwise be alive at once.
        drop(matrix);
        Self {
            columns: if is_symmetric { rows.clone() } else { Arc::new(rows.transposed()) },
            rows,
        }
    }
}

impl Coefficients for BothWays {
    fn shape(&self) -> (usize, usize) {
        self.rows.shape()
    }

    fn multiply(&self, x: &[f64], out: &mut [f64]) {
        self.rows.multiply(x, out);
    }

    fn multiply_transposed(&self, y: &[f64], out: &mut [f64]) {
        self.columns.multiply(y, out);
    }

    fn multiply_absolute(&self, x: &[f64], out: &mut [f64]) {
        self.rows.multiply_absolute(x, out);
    }

    fn multiply_absolute_transposed(&self, y: &[f64], out: &mut [f64]) {
        self.columns.multiply_absolute(y, out);
    }

    fn update(&self, x: &[f64], out: &mut [f64], _: &mut [f64], combine: Combine<'_>) {
        self.rows.update(x, out, combine);
    }

    fn update_transposed(&self, y: &[f64], out: &mut [f64], _: &mut [f64], combine: Combine<'_>) {
        self.columns.update(y, out, combine);
    }

    fn visit_entries(&self, visit: &mut dyn FnMut(usize, usize, f64)) {
        self.rows.for_each(visit);
    }

    fn to_matrix(&self) -> Result<Matrix<'_>> {
        Ok(select::by_rows(self.shape(), &*self.rows)?.into())
    }

    fn work(&self) -> f64 {
        self.rows.work()
    }

    fn select(&self, rows: &[u32], cols: &[u32]) -> Option<Matrix<'static>> {
        select::sparse(&*self.rows, self.shape(), rows, cols)
    }
}

/// Ruiz's equilibration of `[P, A'; A, 0]` on sums of magnitudes, which products can estimate.
/// `tie` makes equal the sizes of rows that must share one factor.
pub fn equilibrate_by_products(
    p: &dyn Coefficients,
    a: &dyn Coefficients,
    mut tie: impl FnMut(&mut [f64]),
) -> Equilibration {
    // Each pass halves the logarithm of the spread.
    const PASSES: usize = 12;
    // Entries of about 1 have sums in this range. Evening those out too would scale by the pattern,
    // which triples the iterations on a network.
    const USUAL: (f64, f64) = (0.5, 16.0);
    let (rows, cols) = a.shape();
    let mut scaling = Equilibration::identity(rows, cols);
    let [mut of_rows, mut of_cols, mut of_p, mut last] =
        [rows, cols, cols, cols].map(|len| vec![0.0; len]);
    for _ in 0..PASSES {
        a.multiply_absolute(&scaling.cols, &mut of_rows);
        a.multiply_absolute_transposed(&scaling.rows, &mut of_cols);
        p.multiply_absolute(&scaling.cols, &mut of_p);
        vector::axpy(1.0, &of_p, &mut of_cols);
        if of_cols == last {
            break;
        }
        last.copy_from_slice(&of_cols);
        tie(&mut of_rows);
        for (factors, sums) in [(&mut scaling.rows, &of_rows), (&mut scaling.cols, &of_cols)] {
            let sized = factors.iter_mut().zip(sums).filter(|(_, sum)| sum.is_normal());
            for (factor, sum) in sized {
                let size = *factor * sum;
                if !(USUAL.0..=USUAL.1).contains(&size) {
                    *factor /= size.sqrt();
                }
            }
        }
    }
    scaling
}
