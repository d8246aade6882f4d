//! Sparse rows laid out for repeated products.
//!
//! On short rows of uneven length, a product by CSR spends most of its time on mispredicted ends
//! of rows. Here the rows of each window are sorted by length, and those of one length are
//! interleaved in slices of four: SELL-C-sigma (Kreutzer et al., 2014), with no padding. A window's
//! product stays in the cache for the vector update that follows it.

use super::Combine;
use super::select::Listed;
use crate::vector::vectorized;
use crate::{Sparse, parallel};

/// Rows that are sorted together, and given to one thread.
const WINDOW: usize = 512;

/// Rows that are multiplied side by side.
const SLICE: usize = 4;

/// The entries of the matrix are fetched this far ahead, and those of `x` this far.
const ENTRIES_AHEAD: usize = 256;
const GATHERS_AHEAD: usize = 96;

/// From this length on, `x` lies outside a core's own caches, and so does the matrix.
const FAR: usize = 1 << 19;

/// Rows of one window and one length. Whole slices come first, and then the other rows one by one.
#[derive(Clone, Copy, Debug)]
struct Run {
    length: u32,
    count: u32,
}

/// A sparse matrix whose product is quick, and the same on any number of threads.
#[derive(Clone, Debug)]
pub struct Sliced {
    cols: usize,
    /// The rows in their stored order, each as its place in its window.
    order: Vec<u16>,
    runs: Vec<Run>,
    /// The first run and the first entry of each window, and then their ends.
    windows: Vec<(u32, u32)>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl Listed for Sliced {
    fn list(&self, visit: impl FnMut(usize, usize, f64)) {
        self.for_each(visit);
    }
}

struct Transposed<'a>(&'a Sliced);

impl Listed for Transposed<'_> {
    fn list(&self, mut visit: impl FnMut(usize, usize, f64)) {
        self.0.for_each(|row, col, value| visit(col, row, value));
    }
}

impl Sliced {
    /// The rows of `matrix`, which may have either layout.
    pub fn new(matrix: &Sparse<'_>) -> Self {
        Self::from_listed((matrix.rows(), matrix.cols()), matrix)
    }

    /// The transpose, in memory of its own.
    pub fn transposed(&self) -> Self {
        Self::from_listed((self.cols, self.order.len()), &Transposed(self))
    }

    fn from_listed((rows, cols): (usize, usize), entries: &impl Listed) -> Self {
        // A matrix has under 2^31 entries, which leaves a bit to mark the rows within slices.
        const SLICED: u32 = 1 << 31;
        // Each row's length, and then the place of its next entry.
        let mut cursors = vec![0_u32; rows];
        entries.list(|row, _, _| cursors[row] += 1);
        let (mut order, mut runs) = (Vec::with_capacity(rows), Vec::new());
        let (mut windows, mut end) = (vec![(0, 0)], 0);
        for cursors in cursors.chunks_mut(WINDOW) {
            let mut sorted: Vec<(u32, u16)> = cursors.iter().copied().zip(0..).collect();
            sorted.sort_unstable();
            for run in sorted.chunk_by(|a, b| a.0 == b.0) {
                let (length, (slices, others)) = (run[0].0, run.as_chunks::<SLICE>());
                for slice in slices {
                    (end..).zip(slice).for_each(|(at, row)| cursors[row.1 as usize] = at | SLICED);
                    end += length * SLICE as u32;
                }
                for row in others {
                    (cursors[row.1 as usize], end) = (end, end + length);
                }
                runs.push(Run { length, count: run.len() as u32 });
            }
            order.extend(sorted.iter().map(|row| row.1));
            windows.push((runs.len() as u32, end));
        }
        let (mut indices, mut values) = (vec![0; end as usize], vec![0.0; end as usize]);
        entries.list(|row, col, value| {
            let at = (cursors[row] & !SLICED) as usize;
            (indices[at], values[at]) = (col as u32, value);
            cursors[row] += if cursors[row] & SLICED == 0 { 1 } else { SLICE as u32 };
        });
        Self { cols, order, runs, windows, indices, values }
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.order.len(), self.cols)
    }

    /// The work of one product, in the indexed multiply-adds of a product by CSR.
    pub fn work(&self) -> f64 {
        0.5 * (self.values.len() + self.order.len()) as f64
    }

    /// Writes `Ax` to `out`.
    pub fn multiply(&self, x: &[f64], out: &mut [f64]) {
        self.update(x, out, &|_, product, out| out.copy_from_slice(product));
    }

    /// Writes `|A||x|` to `out`.
    pub fn multiply_absolute(&self, x: &[f64], out: &mut [f64]) {
        self.sweep(x, out, f64::abs, &|_, product, out| out.copy_from_slice(product));
    }

    /// Updates `out` from `Ax`, a window at a time.
    pub fn update(&self, x: &[f64], out: &mut [f64], combine: Combine<'_>) {
        self.sweep(x, out, |term| term, combine);
    }

    fn sweep(
        &self,
        x: &[f64],
        out: &mut [f64],
        term: impl Fn(f64) -> f64 + Sync + Copy,
        combine: Combine<'_>,
    ) {
        assert_eq!((out.len(), x.len()), self.shape());
        // Each thread gets a run of windows with its share of the entries and the rows.
        let before = |window: usize| self.windows[window].1 as usize + 2 * WINDOW * window;
        let (count, mut first) = (self.windows.len() - 1, 0);
        let (threads, mut rest) = (parallel::shares_for(4 * before(count)), out);
        let parts = (1..=threads).map(|thread| {
            let is_past = |&window: &usize| before(window) * threads >= before(count) * thread;
            let end = if thread < threads { (first..count).find(is_past) } else { None };
            let len = rest.len().min((end.unwrap_or(count) - first) * WINDOW);
            let part = rest.split_off_mut(..len).unwrap_or_default();
            (std::mem::replace(&mut first, end.unwrap_or(count)), part)
        });
        parallel::share(parts, 4 * before(count), |(first, part)| {
            let mut product = [0.0; WINDOW];
            for (window, out) in (first..).zip(part.chunks_mut(WINDOW)) {
                vectorized(
                    #[inline(always)]
                    || match self.cols < FAR {
                        true => self.multiply_window::<false>(window, x, term, &mut product),
                        false => self.multiply_window::<true>(window, x, term, &mut product),
                    },
                );
                combine(window * WINDOW, &product[..out.len()], out);
            }
        });
    }

    #[inline(always)]
    fn multiply_window<const IS_FAR: bool>(
        &self,
        window: usize,
        x: &[f64],
        term: impl Fn(f64) -> f64,
        product: &mut [f64; WINDOW],
    ) {
        let sums = |first: usize, indices: &[u32], values: &[f64]| {
            let mut sums = [0.0; SLICE];
            let entries = indices.as_chunks::<SLICE>().0.iter().zip(values.as_chunks::<SLICE>().0);
            for ((indices, values), at) in entries.zip((first..).step_by(SLICE)) {
                prefetch::<IS_FAR, _>(&self.values, at + ENTRIES_AHEAD);
                prefetch::<IS_FAR, _>(&self.indices, at + ENTRIES_AHEAD);
                let ahead =
                    self.indices.get(at + GATHERS_AHEAD..).and_then(<[u32]>::first_chunk::<SLICE>);
                if let (true, Some(ahead)) = (IS_FAR, ahead) {
                    ahead.iter().for_each(|&index| prefetch::<false, _>(x, index as usize));
                }
                let gathered = indices.map(|index| x[index as usize]);
                for lane in 0..SLICE {
                    sums[lane] += term(values[lane] * gathered[lane]);
                }
            }
            sums
        };
        self.walk(
            window,
            #[inline(always)]
            |rows, first, indices, values| {
                let sums = sums(first, indices, values);
                if let Ok(rows) = <&[u16; SLICE]>::try_from(rows) {
                    return (0..SLICE)
                        .for_each(|at| product[rows[at] as usize % WINDOW] = sums[at]);
                }
                let rest = indices.iter().zip(values).skip(indices.len() / SLICE * SLICE);
                let rest: f64 = rest.map(|(&index, value)| term(value * x[index as usize])).sum();
                product[rows[0] as usize % WINDOW] =
                    (sums[0] + sums[1]) + (sums[2] + sums[3]) + rest;
            },
        );
    }

    /// Calls `visit(rows, first entry, indices, values)` on each slice and each lone row of a window.
    #[inline(always)]
    fn walk(&self, window: usize, mut visit: impl FnMut(&[u16], usize, &[u32], &[f64])) {
        let ((first_run, mut at), (last_run, _)) = (self.windows[window], self.windows[window + 1]);
        let mut order = &self.order[window * WINDOW..];
        for &Run { length, count } in &self.runs[first_run as usize..last_run as usize] {
            let (slices, others) = order[..count as usize].as_chunks::<SLICE>();
            order = &order[count as usize..];
            let mut next = |len: u32| {
                at += len;
                let range = (at - len) as usize..at as usize;
                (range.start, &self.indices[range.clone()], &self.values[range])
            };
            for rows in slices {
                let (first, indices, values) = next(length * SLICE as u32);
                visit(rows, first, indices, values);
            }
            for row in others {
                let (first, indices, values) = next(length);
                visit(std::slice::from_ref(row), first, indices, values);
            }
        }
    }

    /// Calls `visit(row, column, value)` on every stored entry.
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, f64)) {
        for window in 0..self.windows.len() - 1 {
            self.walk(window, |rows, _, indices, values| {
                for ((&row, &col), &value) in rows.iter().cycle().zip(indices).zip(values) {
                    visit(window * WINDOW + row as usize, col as usize, value);
                }
            });
        }
    }
}

/// Starts to load `items[at]`, which need not exist. What is read only `ONCE` should evict nothing.
///
/// With it, a product takes about 0.7 of the time from a million scattered entries on.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch<const ONCE: bool, T>(items: &[T], at: usize) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_NTA, _MM_HINT_T0, _mm_prefetch};
        let address = items.as_ptr().wrapping_add(at).cast();
        // SAFETY: every x86-64 processor has this hint. It reads no value and never faults.
        unsafe {
            if ONCE {
                _mm_prefetch::<_MM_HINT_NTA>(address)
            } else {
                _mm_prefetch::<_MM_HINT_T0>(address)
            }
        }
    }
}
