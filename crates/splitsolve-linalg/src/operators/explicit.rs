//! Operators that are stored as a matrix, and the identity.

use std::sync::Arc;

use super::{LinearMap, Operator, Structure, grid_size};
use crate::{Dense, Error, Layout, Matrix, Result, Sliced, Sparse};

/// Whether a matrix with this many nonzero entries is faster with dense kernels.
pub(crate) fn is_dense(nonzero: usize, matrix: &Matrix<'_>) -> bool {
    const DENSE_FROM: f64 = 0.25;
    nonzero as f64 >= DENSE_FROM * matrix.rows() as f64 * matrix.cols() as f64
}

impl Operator {
    /// The identity on arrays of this shape.
    pub fn identity(shape: &[usize]) -> Result<Self> {
        Ok(Self::new("Identity", Identity(grid_size(shape)?), shape, shape))
    }

    /// Keeps the entries where `keep` is true, as a vector.
    pub fn mask(keep: &[bool], shape: &[usize]) -> Result<Self> {
        let kept: Vec<usize> = (0..keep.len()).filter(|&index| keep[index]).collect();
        if kept.is_empty() {
            return Err(Error::Invalid("the mask keeps no entry".into()));
        }
        Self::picking(&kept, keep.len())?.renamed("Mask").reshaped(shape, &[kept.len()])
    }

    /// Picks these entries, in this order, from a vector of `len`.
    pub fn picking(entries: &[usize], len: usize) -> Result<Self> {
        let (rows, ones) = (grid_size(&[entries.len()])?, vec![1.0; entries.len()]);
        let starts: Vec<u32> = (0..=rows as u32).collect();
        let cols: Vec<u32> = entries.iter().map(|&entry| entry.min(len) as u32).collect();
        Ok(Sparse::new(rows, grid_size(&[len])?, Layout::RowMajor, starts, cols, ones)?.into())
    }

    /// The same operator with its entries at hand. One made of others is multiplied out, and a
    /// matrix-free one is applied to each unit vector.
    pub fn written_down(&self) -> Result<Self> {
        if !matches!(self.structure(), Structure::General) {
            return Ok(self.clone());
        }
        if let Some(entries) = self.entries() {
            let mut matrix = Matrix::from(entries.into_owned());
            if is_dense(matrix.values().len(), &matrix) {
                matrix = matrix.to_dense(Layout::RowMajor).into_owned().into();
            }
            return Self::named(&self.name, matrix).reshaped(&self.input, &self.output);
        }
        let (mut unit, mut values) = (vec![0.0; self.cols()], vec![0.0; self.rows() * self.cols()]);
        for (col, column) in values.chunks_exact_mut(self.rows()).enumerate() {
            unit[col] = 1.0;
            self.apply(&unit, column)?;
            unit[col] = 0.0;
        }
        let matrix = Dense::new(self.rows(), self.cols(), Layout::ColumnMajor, values)?;
        Self::named(&self.name, matrix.into()).reshaped(&self.input, &self.output)
    }

    /// The same operator, laid out for many products if it is a sparse matrix. That takes two copies.
    pub fn sliced(&self) -> Self {
        let Structure::Matrix(matrix @ Matrix::Sparse(sparse)) = self.structure() else {
            return self.clone();
        };
        let lanes = [Sliced::new(sparse), Sliced::new(&sparse.view().transposed())];
        Self { map: Arc::new(SlicedMatrix { matrix: matrix.clone(), lanes }), ..self.clone() }
    }

    pub(super) fn named(name: &str, matrix: Matrix<'static>) -> Self {
        let (rows, cols) = (matrix.rows(), matrix.cols());
        Self::new(name, matrix, &[cols], &[rows])
    }
}

impl From<Matrix<'static>> for Operator {
    fn from(matrix: Matrix<'static>) -> Self {
        let dense = matches!(matrix, Matrix::Dense(_));
        Self::named(if dense { "dense matrix" } else { "sparse matrix" }, matrix)
    }
}

impl From<Dense<'static>> for Operator {
    fn from(matrix: Dense<'static>) -> Self {
        Matrix::from(matrix).into()
    }
}

impl From<Sparse<'static>> for Operator {
    fn from(matrix: Sparse<'static>) -> Self {
        Matrix::from(matrix).into()
    }
}

impl<const ROWS: usize, const COLS: usize> From<[[f64; COLS]; ROWS]> for Operator {
    fn from(rows: [[f64; COLS]; ROWS]) -> Self {
        Matrix::from(rows).into()
    }
}

impl LinearMap for Matrix<'static> {
    fn apply(&self, x: &[f64], out: &mut [f64]) -> Result<()> {
        self.multiply(x, out);
        Ok(())
    }

    fn adjoint(&self, y: &[f64], out: &mut [f64]) -> Result<()> {
        self.multiply_transposed(y, out);
        Ok(())
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Matrix(self)
    }

    fn entries(&self) -> Option<Sparse<'_>> {
        Some(self.to_sparse(Layout::RowMajor))
    }

    fn entry_count(&self) -> Option<usize> {
        Some(self.values().len())
    }
}

/// A sparse matrix, with its rows and its columns sliced.
struct SlicedMatrix {
    matrix: Matrix<'static>,
    lanes: [Sliced; 2],
}

impl LinearMap for SlicedMatrix {
    fn apply(&self, x: &[f64], out: &mut [f64]) -> Result<()> {
        self.lanes[0].multiply(x, out);
        Ok(())
    }

    fn adjoint(&self, y: &[f64], out: &mut [f64]) -> Result<()> {
        self.lanes[1].multiply(y, out);
        Ok(())
    }

    fn structure(&self) -> Structure<'_> {
        self.matrix.structure()
    }

    fn entries(&self) -> Option<Sparse<'_>> {
        LinearMap::entries(&self.matrix)
    }

    fn entry_count(&self) -> Option<usize> {
        self.matrix.entry_count()
    }
}

struct Identity(usize);

impl LinearMap for Identity {
    fn apply(&self, x: &[f64], out: &mut [f64]) -> Result<()> {
        out.copy_from_slice(x);
        Ok(())
    }

    fn adjoint(&self, y: &[f64], out: &mut [f64]) -> Result<()> {
        self.apply(y, out)
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Identity
    }

    fn entries(&self) -> Option<Sparse<'_>> {
        Some(Sparse::diagonal(vec![1.0; self.0], Layout::RowMajor))
    }

    fn entry_count(&self) -> Option<usize> {
        Some(self.0)
    }
}
