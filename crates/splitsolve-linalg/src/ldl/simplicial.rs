//! The row-by-row factorisation, for factors with little fill.

use super::pivots::PivotsMut;
use super::{Meter, Triangle, span};
use crate::Result;

const NO_PARENT: u32 = u32::MAX;

/// `L` by columns, with the pattern of each row kept so that a refactorisation searches nothing.
#[derive(Clone, Debug)]
pub(super) struct Simplicial {
    starts: Vec<u32>,
    rows: Vec<u32>,
    values: Vec<f64>,
    row_starts: Vec<u32>,
    /// The columns of each row, every one before those that it updates.
    row_cols: Vec<u32>,
    /// How far each column is filled, during a factorisation.
    ends: Vec<u32>,
}

impl Simplicial {
    /// Finds the pattern of `L` from the upper triangle, by walking the elimination tree.
    pub(super) fn new(upper: &Triangle, expected_entries: usize) -> Self {
        let order = upper.order();
        let (mut parent, mut visited) = (vec![NO_PARENT; order], vec![0_u32; order]);
        let (mut starts, mut row_starts) = (vec![0_u32; order + 1], vec![0_u32; order + 1]);
        let mut row_cols = Vec::with_capacity(expected_entries);
        let mut stack = vec![0_u32; order];
        for row in 0..order {
            visited[row] = row as u32;
            let mut top = order;
            for &first in upper.column(row).0 {
                let (mut col, mut len) = (first as usize, 0);
                while visited[col] != row as u32 {
                    visited[col] = row as u32;
                    parent[col] = parent[col].min(row as u32);
                    starts[col + 1] += 1;
                    stack[len] = col as u32;
                    len += 1;
                    col = parent[col] as usize;
                }
                // A later path ends in an earlier one, so it must be eliminated first.
                for at in (0..len).rev() {
                    top -= 1;
                    stack[top] = stack[at];
                }
            }
            row_cols.extend_from_slice(&stack[top..]);
            row_starts[row + 1] = row_cols.len() as u32;
        }
        (0..order).for_each(|col| starts[col + 1] += starts[col]);
        let (rows, values) = (vec![0; row_cols.len()], vec![0.0; row_cols.len()]);
        Self { starts, rows, values, row_starts, row_cols, ends: stack }
    }

    /// Computes the rows of `L` in turn, each by a sparse triangular solve.
    ///
    /// This and [`Simplicial::solve`] skip bounds checks, which take a quarter of their time as
    /// most loops run two or three times. The invariant, set up by `new`: every entry of `rows` and
    /// `row_cols` is below the order, and column `j` occurs in `row_cols` exactly
    /// `starts[j + 1] - starts[j]` times.
    pub(super) fn factorize(
        &mut self,
        upper: &Triangle,
        mut pivots: PivotsMut<'_>,
        work: &mut [f64],
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        let Self { starts, rows, values, row_starts, row_cols, ends } = self;
        assert!(work.len() == ends.len() && pivots.inverses.len() == ends.len());
        let (starts, ends) = (&starts[..work.len()], &mut ends[..]);
        let (rows, values) = (&mut rows[..], &mut values[..]);
        ends.copy_from_slice(starts);
        work.fill(0.0);
        for row in 0..work.len() {
            let (cols, entries) = upper.column(row);
            cols.iter().zip(entries).for_each(|(&col, &entry)| work[col as usize] = entry);
            let (mut pivot, mut magnitude) = (pivots.values[row], 0.0);
            let (pattern, inverses) = (&row_cols[span(row_starts, row)], &*pivots.inverses);
            for col in pattern.iter().map(|&col| col as usize) {
                // SAFETY: by the invariant `col` and the stored rows are below the order, and
                // `end` has not yet reached the start of the next column.
                unsafe {
                    let scaled = std::mem::take(work.get_unchecked_mut(col));
                    let end = *ends.get_unchecked(col) as usize;
                    for at in *starts.get_unchecked(col) as usize..end {
                        *work.get_unchecked_mut(*rows.get_unchecked(at) as usize) -=
                            scaled * values.get_unchecked(at);
                    }
                    let entry = scaled * inverses.get_unchecked(col);
                    pivot -= entry * scaled;
                    magnitude += (entry * scaled).abs();
                    *rows.get_unchecked_mut(end) = row as u32;
                    *values.get_unchecked_mut(end) = entry;
                    *ends.get_unchecked_mut(col) += 1;
                }
            }
            pivots.accept(row, pivot, magnitude);
            meter.charge(super::SUPERNODAL_FROM as usize * pattern.len())?;
        }
        Ok(())
    }

    pub(super) fn solve(&self, inverse_pivots: &[f64], x: &mut [f64]) {
        assert!(x.len() == self.ends.len() && inverse_pivots.len() == x.len());
        let (starts, rows, values) = (&self.starts[..=x.len()], &self.rows[..], &self.values[..]);
        // SAFETY: by the invariant the columns' spans lie within `rows` and `values`, and the
        // stored rows are below the length of `x`.
        unsafe {
            for col in 0..x.len() {
                let known = x[col];
                for at in span(starts, col) {
                    *x.get_unchecked_mut(*rows.get_unchecked(at) as usize) -=
                        known * values.get_unchecked(at);
                }
            }
            for col in (0..x.len()).rev() {
                let mut sum = x[col] * inverse_pivots[col];
                // The nearest row was solved last, so its term is added last.
                for at in span(starts, col).rev() {
                    sum -= values.get_unchecked(at)
                        * x.get_unchecked(*rows.get_unchecked(at) as usize);
                }
                x[col] = sum;
            }
        }
    }
}
