//! A design about other centres than its means, which one outlying cell can move without limit.

use super::{Design, sum};
use crate::vector::{axpy, dot};
use crate::{Dense, Layout, Matrix};

/// The rows whose median stands for a column's.
const SAMPLED_ROWS: usize = 15;

/// The columns of a [`Design`] less any centres, and its column of ones. Its products subtract
/// before they multiply, which is slower than the design's own and keeps every digit.
#[derive(Debug)]
pub struct Recentred<'a> {
    matrix: &'a Matrix<'a>,
    /// What is taken from each column's stored entries, and what from all its rows. The second
    /// serves sparse columns with gaps, whose level cannot dwarf their spread.
    from_stored: Vec<f64>,
    from_all: Vec<f64>,
}

impl Design<'_> {
    /// The data less `centers`, which has an entry for each of its columns.
    pub fn recentred(&self, centers: &[f64]) -> Recentred<'_> {
        let split = |(j, (center, &offset)): (usize, (&f64, &f64))| {
            let is_full = offset != 0.0 || self.count(j) == self.rows();
            if is_full { (center - offset, 0.0) } else { (0.0, *center) }
        };
        let (from_stored, from_all) =
            centers.iter().zip(&self.offsets).enumerate().map(split).unzip();
        Recentred { matrix: &self.matrix, from_stored, from_all }
    }

    /// Each column's median over a few of the rows that have weight. There must be one.
    pub fn medians(&self, weights: &[f64]) -> Vec<f64> {
        let rows: Vec<usize> = (0..weights.len()).filter(|&row| weights[row] > 0.0).collect();
        let (stride, mut entries) = (rows.len().div_ceil(SAMPLED_ROWS), Vec::new());
        let median = |(column, offset): (usize, &f64)| {
            entries.clear();
            let sample = rows.iter().step_by(stride);
            entries.extend(sample.map(|&row| stored(&self.matrix, row, column).unwrap_or(0.0)));
            let middle = entries.len() / 2;
            offset + *entries.select_nth_unstable_by(middle, f64::total_cmp).1
        };
        self.offsets.iter().enumerate().map(median).collect()
    }
}

impl Recentred<'_> {
    /// One entry.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        let Some(from_all) = self.from_all.get(column) else { return 1.0 };
        stored(self.matrix, row, column).map_or(0.0, |v| v - self.from_stored[column]) - from_all
    }

    /// `Xx` for each of the vectors in `x`.
    pub fn multiply(&self, x: &[f64]) -> Vec<f64> {
        let (rows, ones) = (self.matrix.rows(), self.from_all.len());
        let product = |x: &[f64]| {
            let mut out = vec![x[ones] - dot(&self.from_all, &x[..ones]); rows];
            match self.matrix {
                _ if x[..ones].iter().all(|&x| x == 0.0) => {}
                Matrix::Dense(matrix) => self.for_each_lane(
                    matrix,
                    |v| v,
                    |at, lane| match matrix.layout() {
                        Layout::RowMajor => out[at] += dot(lane, &x[..ones]),
                        Layout::ColumnMajor => axpy(x[at], lane, &mut out),
                    },
                ),
                matrix => matrix.for_each(|i, j, v| out[i] += (v - self.from_stored[j]) * x[j]),
            }
            out
        };
        x.chunks(ones + 1).flat_map(product).collect()
    }

    /// `X'r` for each of the vectors in `r`, with `entry` applied to each entry of `X` first.
    pub fn correlate(&self, r: &[f64], entry: impl Fn(f64) -> f64) -> Vec<f64> {
        let product = |r: &[f64]| {
            let (total, gaps) = (sum(r), self.from_all.iter().map(|shift| entry(-shift)));
            let mut out: Vec<f64> = gaps.map(|gap| gap * total).chain([total]).collect();
            match self.matrix {
                Matrix::Dense(matrix) => {
                    self.for_each_lane(matrix, &entry, |at, lane| match matrix.layout() {
                        Layout::RowMajor => axpy(r[at], lane, &mut out[..lane.len()]),
                        Layout::ColumnMajor => out[at] = dot(lane, r),
                    })
                }
                matrix => matrix.for_each(|i, j, v| {
                    let shift = self.from_all[j];
                    out[j] += (entry(v - self.from_stored[j] - shift) - entry(-shift)) * r[i];
                }),
            }
            out
        };
        r.chunks(self.matrix.rows()).flat_map(product).collect()
    }

    /// Calls `visit(index, entries)` on each row or column, centred and then mapped by `entry`.
    fn for_each_lane(
        &self,
        matrix: &Dense<'_>,
        entry: impl Fn(f64) -> f64,
        mut visit: impl FnMut(usize, &[f64]),
    ) {
        let mut own = Vec::new();
        for at in 0..matrix.layout().orient(matrix.rows(), matrix.cols()).0 {
            let (lane, centers) = (matrix.lane(at).iter(), &self.from_stored);
            own.clear();
            match matrix.layout() {
                Layout::RowMajor => own.extend(lane.zip(centers).map(|(v, c)| entry(v - c))),
                Layout::ColumnMajor => own.extend(lane.map(|v| entry(v - centers[at]))),
            }
            visit(at, &own);
        }
    }
}

#[inline]
fn stored(matrix: &Matrix<'_>, row: usize, column: usize) -> Option<f64> {
    match matrix {
        Matrix::Dense(matrix) => Some(matrix.get(row, column)),
        Matrix::Sparse(matrix) => {
            let (lane, place) = matrix.layout().orient(row, column);
            let (indices, values) = matrix.lane(lane);
            indices.binary_search(&(place as u32)).ok().map(|at| values[at])
        }
    }
}
