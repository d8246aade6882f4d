//! The weighted Gram matrix of a selection, whole or as an extension of a known corner.

use super::Selection;
use super::selection::Column;
use crate::product::{self, View, ViewMut, Write};
use crate::vector::{axpy, vectorized};
use crate::{Dense, Error, Layout, Matrix, Result, Sparse, parallel};

/// A blocked product does this many multiply-adds in the time that streaming one entry from
/// memory takes.
pub const BLOCKED_PER_STREAMED: f64 = 6.0;

/// Entries of a gathered block of rows, which should stay in the second-level cache.
const BLOCK_ENTRIES: usize = 1 << 16;

/// The fewest rows in a block: a shallower product spends its time on the result.
const SHALLOWEST_BLOCK: usize = 256;

/// Multiply-adds that a thread does between two chances to stop: about a tenth of a second.
const WORK_BETWEEN_POLLS: usize = 1 << 31;

/// A matrix of this order fills the second-level cache.
const CACHED_ORDER: usize = 300;

/// A way to form the matrix.
#[derive(Clone, Copy)]
enum Kernel<'a> {
    Blocked,
    ByColumns,
    ByRows(&'a Sparse<'a>),
}

impl Selection<'_> {
    /// The cost of [`Selection::gram`] on this share of the rows, in the units of
    /// [`Selection::product_costs`].
    pub fn gram_cost(&self, known: usize, share: f64) -> f64 {
        self.cheapest_kernel(known, share).0
    }

    fn cheapest_kernel(&self, known: usize, share: f64) -> (f64, Kernel<'_>) {
        let (rows, order) = (self.design.rows() as f64, self.columns.len() as f64);
        let pairs = (order * order - (known as f64).powi(2)) / 2.0;
        let blocked = rows
            * (pairs / BLOCKED_PER_STREAMED + if self.is_streamed() { 3.0 } else { 2.0 } * order);
        let Matrix::Sparse(matrix) = &self.design.matrix else {
            return (share * blocked, Kernel::Blocked);
        };
        let (entries, scan) = (self.entries as f64, 4.0 * self.design.stored() as f64);
        let meetings = rows * pairs * (entries / (rows * order.max(1.0))).powi(2);
        let per_meeting = if self.columns.len() <= CACHED_ORDER { 2.5 } else { 8.0 };
        let by_rows = share * (per_meeting * meetings + 15.0 * entries + scan) + 6.0 * pairs;
        let by_columns = share * (4.0 * meetings + 40.0 * entries) + 10.0 * entries + 4.0 * pairs;
        let kernels = [
            Some((
                if self.is_streamed() { share * (blocked + scan) } else { blocked },
                Kernel::Blocked,
            )),
            (matrix.layout() == Layout::RowMajor).then_some((by_rows, Kernel::ByRows(matrix))),
            (!self.is_streamed()).then_some((by_columns, Kernel::ByColumns)),
        ];
        kernels
            .into_iter()
            .flatten()
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .expect("one is always there")
    }

    /// Completes the symmetric `out = X_S' diag(weights) X_S`, whose leading corner of order
    /// `known` is given. The weights are not negative. Gives up when `stop` says so.
    pub fn gram(
        &self,
        weights: &[f64],
        known: usize,
        out: &mut [f64],
        stop: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        let order = self.columns.len();
        if known == order {
            return Ok(());
        }
        out[known * order..].fill(0.0);
        let share = weights.iter().filter(|&&w| w > 0.0).count() as f64 / weights.len() as f64;
        match self.cheapest_kernel(known, share).1 {
            Kernel::Blocked => self.blocked(weights, known, out, stop)?,
            Kernel::ByColumns => self.by_columns(weights, known, out, stop)?,
            Kernel::ByRows(matrix) => self.by_rows(matrix, weights, known, out, stop)?,
        }
        // Every kernel fills the new columns down to the diagonal.
        for first in (known..order).step_by(32) {
            for row in 0..order.min(first + 32) {
                for column in first.max(row + 1)..order.min(first + 32) {
                    out[row * order + column] = out[column * order + row];
                }
            }
        }
        Ok(())
    }

    /// Gathers a block of centred, weighted rows at a time. Each thread takes its own rows.
    fn blocked(
        &self,
        weights: &[f64],
        known: usize,
        out: &mut [f64],
        stop: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        // Sparse columns are read in runs of rows, so none is left out.
        let (order, sparse) = (self.columns.len(), self.is_sparse() && !self.is_streamed());
        let count =
            if sparse { weights.len() } else { weights.iter().filter(|&&w| w > 0.0).count() };
        let depth = (BLOCK_ENTRIES / order).clamp(SHALLOWEST_BLOCK, 4 * SHALLOWEST_BLOCK);
        let (new, per_row) = (&mut out[known * order..], (order - known) * order);
        let operations = count * (per_row / 8 + order);
        // With few rows, sums of its own for each thread would outweigh the data.
        let threads = if count < 4 * order { 1 } else { parallel::threads_for(operations) };
        let mut spare = vec![Vec::new(); threads - 1];
        spare.iter_mut().for_each(|sums| *sums = vec![0.0; per_row]);
        let sums = std::iter::once(&mut *new).chain(spare.iter_mut().map(Vec::as_mut_slice));
        let mut workers: Vec<_> = sums.map(|sums| (sums, Block::default())).collect();
        let slab = threads * (WORK_BETWEEN_POLLS / per_row).max(depth);
        for first in (0..weights.len()).step_by(slab) {
            if stop() {
                return Err(Error::Stopped);
            }
            let len = slab.min(weights.len() - first);
            parallel::for_each(&mut workers, operations, |worker, (sums, block)| {
                let own = first + worker * len / threads..first + (worker + 1) * len / threads;
                let mut rows = own.filter(|&row| sparse || weights[row] > 0.0);
                while block.take(rows.by_ref().take(depth), weights, order) {
                    let Block { rows, roots, entries } = block;
                    let block = match self.is_streamed() {
                        true => self.gather_rows(rows, roots, entries),
                        false => self.gather_columns(rows, roots, entries),
                    };
                    add_block(block, rows.len(), order, known, sums);
                }
            });
        }
        spare.iter().for_each(|sums| axpy(1.0, sums, new));
        Ok(())
    }

    /// The matrix `B` with `B'B` the Gram matrix, by columns and without the rows of no weight.
    /// Sparse columns have none, since it would be dense.
    pub fn root(&self, weights: &[f64]) -> Option<Dense<'static>> {
        let (mut block, order) = (Block::default(), self.columns.len());
        let rows = (0..weights.len()).filter(|&row| weights[row] > 0.0);
        if self.is_sparse() || !block.take(rows, weights, order) {
            return None;
        }
        let Block { rows, roots, mut entries } = block;
        if !self.is_streamed() {
            self.gather_columns(&rows, &roots, &mut entries);
            return Dense::new(rows.len(), order, Layout::ColumnMajor, entries).ok();
        }
        self.gather_rows(&rows, &roots, &mut entries);
        let root = Matrix::from(Dense::new(rows.len(), order, Layout::RowMajor, entries).ok()?);
        Some(root.to_dense(Layout::ColumnMajor).into_owned())
    }

    fn gather_rows<'b>(&self, rows: &[usize], roots: &[f64], block: &'b mut [f64]) -> View<'b> {
        let order = self.columns.len();
        let places = if self.is_sparse() { self.places() } else { Vec::new() };
        let mut chosen = vec![0.0; order + 1];
        for ((&row, root), out) in rows.iter().zip(roots).zip(block.chunks_mut(order)) {
            match &self.design.matrix {
                Matrix::Dense(matrix) => {
                    let row = matrix.lane(row);
                    for ((out, &j), shift) in out.iter_mut().zip(&self.columns).zip(&self.shifts) {
                        *out = root * (row.get(j).unwrap_or(&0.0) - shift);
                    }
                }
                Matrix::Sparse(matrix) => {
                    let (indices, values) = matrix.lane(row);
                    for (&j, &value) in indices.iter().zip(values) {
                        chosen[places[j as usize] as usize] = value;
                    }
                    for ((out, value), shift) in out.iter_mut().zip(&mut chosen).zip(&self.shifts) {
                        *out = root * (std::mem::take(value) - shift);
                    }
                }
            }
        }
        View::columns(block, order, rows.len()).transposed()
    }

    fn gather_columns<'b>(&self, rows: &[usize], roots: &[f64], block: &'b mut [f64]) -> View<'b> {
        let (first, len) = (rows[0], rows.len());
        let contiguous = rows[len - 1] == first + len - 1;
        for (place, out) in block.chunks_mut(len).enumerate() {
            let shift = self.shifts[place];
            match self.column(place) {
                Column::Dense(values) if contiguous => vectorized(
                    #[inline(always)]
                    || {
                        for ((out, root), value) in out.iter_mut().zip(roots).zip(&values[first..])
                        {
                            *out = root * (value - shift);
                        }
                    },
                ),
                Column::Dense(values) => {
                    for ((out, root), &row) in out.iter_mut().zip(roots).zip(rows) {
                        *out = root * (values[row] - shift);
                    }
                }
                Column::Sparse(indices, values) => {
                    out.iter_mut().zip(roots).for_each(|(out, root)| *out = -root * shift);
                    let before = |row: usize| indices.partition_point(|&i| (i as usize) < row);
                    for at in before(first)..before(first + len) {
                        let row = indices[at] as usize - first;
                        out[row] = roots[row] * (values[at] - shift);
                    }
                }
            }
        }
        View::columns(block, len, self.columns.len())
    }
}

/// Some rows, the roots of their weights, and room for their entries.
#[derive(Default)]
struct Block {
    rows: Vec<usize>,
    roots: Vec<f64>,
    entries: Vec<f64>,
}

impl Block {
    /// Takes these rows, and says whether there are any.
    fn take(&mut self, rows: impl Iterator<Item = usize>, weights: &[f64], order: usize) -> bool {
        self.rows.clear();
        self.rows.extend(rows);
        self.roots.clear();
        self.roots.extend(self.rows.iter().map(|&row| weights[row]));
        self.roots.iter_mut().for_each(|root| *root = root.sqrt());
        self.entries.resize(self.rows.len() * order, 0.0);
        !self.rows.is_empty()
    }
}

/// Adds the columns of `block'block` from `known` on to `sums`, down to the diagonal.
fn add_block(block: View<'_>, rows: usize, order: usize, known: usize, sums: &mut [f64]) {
    let count = order - known;
    let (old, new) = (block.block(0, 0, rows, known), block.block(0, known, rows, count));
    let above = ViewMut::columns(sums, order, count).block(0, 0, known, count);
    product::multiply(above, Write::Add, 1.0, old.transposed(), new);
    let corner = ViewMut::columns(sums, order, count).block(known, 0, count, count);
    product::multiply_lower(corner.transposed(), Write::Add, 1.0, new.transposed(), new);
}
