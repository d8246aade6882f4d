//! The data matrix of a statistical model: weighted rows, centred columns, and no whole copy.
//!
//! A [`Design`] offers the one product that needs every column. A [`Selection`] offers the
//! products and the Gram matrix of a few. Several vectors lie end to end in one slice.
//! Sparse products are in `lanes`, and the quick, rough ones on dense data in `rounded`.

mod copies;
mod factor;
mod gram;
mod lanes;
mod normal;
mod recentred;
mod rounded;
mod selection;
mod sparse_gram;
mod survey;
mod tiles;
mod triangle;

use std::ops::Range;

pub use factor::UpdatableCholesky;
pub use gram::BLOCKED_PER_STREAMED;
pub use normal::Digits;
pub use recentred::Recentred;
pub use selection::Selection;
pub use triangle::Triangle;

use crate::product::{self, View, ViewMut, Write};
use crate::vector::axpy;
use crate::{Dense, Error, Layout, Matrix, Result, Sparse, parallel};
use lanes::{Lanes, Pass, Scratch, Span};
use survey::Moments;

/// Centring inside a product loses the digits of a column's mean over its spread. Past this
/// ratio, as with timestamps, the column is centred in a copy instead.
const LARGEST_IMPLICIT_OFFSET: f64 = 1e4;

/// Entries that may be copied whatever their share of the matrix: 8 MB.
const ALWAYS_COPIED: usize = 1 << 20;

/// A matrix `X` whose columns may be centred, followed by one more column, of ones.
#[derive(Clone, Debug)]
pub struct Design<'a> {
    matrix: Matrix<'a>,
    /// The lanes of a sparse matrix, in the order to read them.
    spans: Vec<Span>,
    /// The stored entries of each column.
    counts: Vec<u32>,
    /// What products subtract from each stored column. The ones are an empty column less -1.
    shifts: Vec<f64>,
    /// What has already been taken from each column's stored entries.
    offsets: Vec<f64>,
    centers: Vec<f64>,
    variances: Vec<f64>,
    squares: Vec<f64>,
    /// Entries that a selection may copy, however small the matrix.
    allowance: usize,
}

impl<'a> Design<'a> {
    /// Measures the columns under the row `weights`, and returns `X'probe` from the same pass.
    /// That pass is also the check for NaN and infinity.
    pub fn new(
        matrix: Matrix<'a>,
        weights: &[f64],
        center: bool,
        probe: &[f64],
    ) -> Result<(Self, Vec<f64>)> {
        let spans = match &matrix {
            Matrix::Dense(_) => Vec::new(),
            Matrix::Sparse(matrix) => {
                let starts = matrix.starts();
                lanes::spans(starts.len() - 1, matrix.values().len(), |lane| {
                    (starts[lane], starts[lane + 1])
                })
            }
        };
        let mut columns = survey::survey(&matrix, &spans, weights, probe);
        if let Some(column) = columns.iter().position(|moments| !moments.is_finite()) {
            return Err(Error::Invalid(format!("column {column} is too large to square")));
        }
        let total: f64 = weights.iter().sum();
        let mut centers: Vec<f64> =
            columns.iter().map(|moments| if center { moments.mean } else { 0.0 }).collect();
        let is_remote = |moments: &Moments| {
            let spread = (moments.deviation / total).sqrt();
            moments.full && spread > 0.0 && moments.mean.abs() > LARGEST_IMPLICIT_OFFSET * spread
        };
        let (mut matrix, mut offsets) = (matrix, vec![0.0; columns.len()]);
        if center && columns.iter().any(is_remote) {
            offsets = columns.iter().map(|c| if is_remote(c) { c.mean } else { 0.0 }).collect();
            matrix = subtract(matrix, &offsets);
            columns = survey::survey(&matrix, &spans, weights, probe);
            centers.iter_mut().zip(&offsets).zip(&columns).for_each(|((c, o), m)| *c = o + m.mean);
        }
        let probe_sum: f64 = probe.iter().sum();
        let kept = |moments: &Moments| if center { 0.0 } else { moments.mean };
        let table = |entry: &dyn Fn(&Moments) -> f64, ones: f64| -> Vec<f64> {
            columns.iter().map(entry).chain([ones]).collect()
        };
        let design = Self {
            matrix,
            allowance: ALWAYS_COPIED,
            spans,
            counts: columns.iter().map(|c| c.count).collect(),
            shifts: table(&|c| c.mean - kept(c), -1.0),
            offsets,
            centers,
            variances: columns.iter().map(|c| c.deviation / total).collect(),
            squares: table(&|c| c.deviation + total * kept(c) * kept(c), total),
        };
        Ok((design, table(&|c| c.product + kept(c) * probe_sum, probe_sum)))
    }

    /// Lets a selection copy only a small share of the matrix, for when there are many matrices.
    pub fn frugal(self) -> Self {
        Self { allowance: 0, ..self }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.matrix.rows()
    }

    /// The number of columns, the ones included.
    pub fn cols(&self) -> usize {
        self.shifts.len()
    }

    /// The number of entries in memory.
    pub fn stored(&self) -> usize {
        self.matrix.values().len()
    }

    /// Whether only some entries are stored.
    pub fn is_sparse(&self) -> bool {
        matches!(self.matrix, Matrix::Sparse(_))
    }

    /// The stored entries of one column.
    fn count(&self, column: usize) -> usize {
        match self.matrix {
            Matrix::Dense(_) => self.rows(),
            Matrix::Sparse(_) => self.counts.get(column).map_or(0, |&count| count as usize),
        }
    }

    fn lanes<'s>(&'s self, matrix: &'s Sparse<'_>) -> Lanes<'s> {
        Lanes::of(matrix, &self.spans)
    }

    /// What centring takes from each column of the data: its weighted mean, or zero.
    pub fn centers(&self) -> &[f64] {
        &self.centers
    }

    /// The weighted variance of each column of the data.
    pub fn variances(&self) -> &[f64] {
        &self.variances
    }

    /// The weighted sum of squares of each column, after any centring.
    pub fn squares(&self) -> &[f64] {
        &self.squares
    }

    /// Writes `X'r` to `out` for each vector `r`. A column that centring empties gets exactly 0.
    pub fn correlate(&self, vectors: &[f64], out: &mut [f64]) {
        self.correlate_with(vectors, out, &mut Scratch::default());
    }

    fn correlate_with(&self, vectors: &[f64], out: &mut [f64], scratch: &mut Scratch) {
        let (rows, cols) = (self.rows(), self.cols());
        let count = vectors.len() / rows;
        match &self.matrix {
            Matrix::Dense(matrix) if count > 1 => {
                let out = ViewMut::columns(out, cols, count).block(0, 0, cols - 1, count);
                let right = View::columns(vectors, rows, count);
                product::multiply(out, Write::Replace, 1.0, matrix.operand().transposed(), right);
            }
            Matrix::Sparse(matrix) => {
                let by_rows = matrix.layout() == Layout::RowMajor;
                let pass = if by_rows { Pass::Scatter } else { Pass::Gather };
                self.lanes(matrix).product(pass, count, vectors, out, scratch);
            }
            Matrix::Dense(matrix) if matrix.layout() == Layout::RowMajor => {
                normal::combine_rows(matrix, vectors, None, &mut out[..cols - 1]);
            }
            matrix => matrix.multiply_transposed(vectors, &mut out[..cols - 1]),
        }
        for (r, out) in vectors.chunks(rows).zip(out.chunks_mut(cols)) {
            out[cols - 1] = 0.0;
            axpy(-sum(r), &self.shifts, out);
            for (out, &square) in out.iter_mut().zip(&self.squares) {
                *out = if square > 0.0 { *out } else { 0.0 };
            }
        }
    }
}

/// The sum of the entries, in independent lanes so that it vectorises.
pub fn sum(values: &[f64]) -> f64 {
    let (chunks, tail) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for chunk in chunks {
        (0..8).for_each(|lane| sums[lane] += chunk[lane]);
    }
    sums.iter().chain(tail).sum()
}

/// Gives each thread a part of `0..len`, and zeros to add to. Writes the sum of those to `out`, and
/// returns the sum of what `work` returns.
fn sum_parts(
    len: usize,
    operations: usize,
    out: &mut [f64],
    work: impl Fn(Range<usize>, &mut [f64]) -> f64 + Sync,
) -> f64 {
    let threads = parallel::threads_for(operations);
    out.fill(0.0);
    if threads == 1 {
        return work(0..len, out);
    }
    let mut parts = vec![(vec![0.0; out.len()], 0.0); threads];
    parallel::for_each(&mut parts, operations, |part, (sums, total)| {
        *total = work(part * len / threads..(part + 1) * len / threads, sums);
    });
    parts.iter().for_each(|(sums, _)| axpy(1.0, sums, out));
    parts.iter().map(|(_, total)| total).sum()
}

/// A copy of `matrix` with each column's offset taken from its stored entries.
fn subtract<'a>(matrix: Matrix<'a>, offsets: &[f64]) -> Matrix<'a> {
    let mut values = Vec::with_capacity(matrix.values().len());
    matrix.for_each(|_, col, value| values.push(value - offsets[col]));
    match matrix {
        Matrix::Sparse(matrix) => matrix.with_values(values).into(),
        Matrix::Dense(matrix) => Dense::new(matrix.rows(), matrix.cols(), matrix.layout(), values)
            .expect("the shape is unchanged")
            .into(),
    }
}
