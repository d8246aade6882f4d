//! A scaled operator whose entries are not known.

use std::sync::{Arc, Mutex, PoisonError};

use super::Coefficients;
use crate::operators::Operator;
use crate::vector::{first_non_finite, larger, scale_each};
use crate::{Error, Layout, Matrix, Result, Sparse};

/// Products that estimate `|A||x|`.
const PROBES: u64 = 16;

/// `weight diag(rows) A diag(cols)` for an operator `A`.
#[derive(Clone, Debug)]
pub struct MatrixFree {
    /// What errors call it.
    name: &'static str,
    operator: Operator,
    /// A symmetric one needs no adjoint.
    is_symmetric: bool,
    rows: Vec<f64>,
    cols: Vec<f64>,
    /// Room for the scaled argument, and the first error.
    shared: Arc<Mutex<(Vec<f64>, Option<Error>)>>,
}

impl MatrixFree {
    /// The operator as it stands, on flat vectors.
    pub fn new(name: &'static str, operator: Operator, is_symmetric: bool) -> Self {
        let (rows, cols) = (vec![1.0; operator.rows()], vec![1.0; operator.cols()]);
        Self { name, operator, is_symmetric, rows, cols, shared: Arc::default() }
    }

    pub(super) fn scaled(mut self, weight: f64, rows: &[f64], cols: &[f64]) -> Self {
        self.rows.iter_mut().zip(rows).for_each(|(own, factor)| *own *= weight * factor);
        scale_each(cols, &mut self.cols);
        self
    }

    fn product(&self, transposed: bool, x: impl Iterator<Item = f64>, out: &mut [f64]) {
        let (before, after) =
            if transposed { (&self.rows, &self.cols) } else { (&self.cols, &self.rows) };
        let (argument, failure) = &mut *self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        if failure.is_some() {
            return out.fill(f64::NAN);
        }
        argument.clear();
        argument.extend(x.zip(before).map(|(x, factor)| x * factor));
        let applied = match transposed && !self.is_symmetric {
            true => self.operator.adjoint(argument, out),
            false => self.operator.apply(argument, out),
        };
        // Iterates that have run away can overflow, which is no fault of the operator.
        let is_ordinary = || argument.iter().all(|x| x.abs() < f64::MAX.sqrt());
        *failure = applied.err().or_else(|| {
            let at = first_non_finite(out).filter(|_| is_ordinary())?;
            let (name, value, mark) = (self.name, out[at], if transposed { "'" } else { "" });
            Some(Error::Invalid(format!("entry {at} of a product with {name}{mark} is {value}")))
        });
        if failure.is_some() { out.fill(f64::NAN) } else { scale_each(after, out) }
    }

    /// `|A (s x)| <= |A||x|` for any signs `s`. One of a few reaches it on a short row, and all ones
    /// on a row of one sign. On a long row the largest is about twice the Euclidean norm.
    fn probe(&self, transposed: bool, x: &[f64], out: &mut [f64]) {
        let mut image = vec![0.0; out.len()];
        out.fill(0.0);
        for seed in 0..PROBES {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let signed = x.iter().map(|x| if seed == 0 || rng.bool() { x.abs() } else { -x.abs() });
            self.product(transposed, signed, &mut image);
            out.iter_mut().zip(&image).for_each(|(out, image)| *out = larger(*out, image.abs()));
        }
    }
}

impl Coefficients for MatrixFree {
    fn shape(&self) -> (usize, usize) {
        (self.rows.len(), self.cols.len())
    }

    fn multiply(&self, x: &[f64], out: &mut [f64]) {
        self.product(false, x.iter().copied(), out);
    }

    fn multiply_transposed(&self, y: &[f64], out: &mut [f64]) {
        self.product(true, y.iter().copied(), out);
    }

    fn multiply_absolute(&self, x: &[f64], out: &mut [f64]) {
        self.probe(false, x, out);
    }

    fn multiply_absolute_transposed(&self, y: &[f64], out: &mut [f64]) {
        self.probe(true, y, out);
    }

    fn to_matrix(&self) -> Result<Matrix<'_>> {
        let (rows, cols) = self.shape();
        let (mut starts, mut indices, mut values) = (vec![0_u32], Vec::new(), Vec::new());
        let mut column = vec![0.0; rows];
        for col in 0..cols {
            self.product(false, (0..cols).map(|at| f64::from(at == col)), &mut column);
            self.take_failure()?;
            for (row, &value) in (0..).zip(&column).filter(|(_, value)| **value != 0.0) {
                indices.push(row);
                values.push(value);
            }
            starts.push(indices.len() as u32);
        }
        Ok(Sparse::new(rows, cols, Layout::ColumnMajor, starts, indices, values)?.into())
    }

    fn work(&self) -> f64 {
        // A guess: a few entries in each row and column, or a fast transform.
        10.0 * (self.rows.len() + self.cols.len()) as f64
    }

    fn take_failure(&self) -> Result<()> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner).1.take().map_or(Ok(()), Err)
    }
}
