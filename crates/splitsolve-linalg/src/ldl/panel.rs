//! Dense `LDL'` of a panel: columns of equal height, the diagonal block on top.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use super::Meter;
use super::pivots::PivotsMut;
use crate::product::{View, ViewMut, Write, multiply, multiply_lower};
use crate::vector::{add_combination_with, dots_with, four, prefetch};
use crate::{Result, parallel};

/// Up to this many columns are eliminated one by one; more are halved around a matrix product.
const LEAF_WIDTH: usize = 24;

/// Columns that share one pass over a vector.
const GROUP: usize = 4;

/// A substitution takes this many columns at a time, and threads share the rows below them
const BLOCK: usize = 128;
/// if those have this many entries,
const SHARED_ENTRIES: usize = 30_000;
/// each of which comes from memory in the time of this many operations.
const ENTRY_COST: usize = 10;

/// The processor does not foresee reads of columns shorter than this. Fetching this many entries
/// ahead takes a quarter off the solves with a grid's factor.
const AHEAD: usize = 512;

/// A panel being factorised.
pub(crate) struct Panel<'a, 'b> {
    pub(crate) values: &'a mut [f64],
    pub(crate) height: usize,
    pub(crate) pivots: &'a mut PivotsMut<'b>,
    /// For each row of the panel, the size of what has been subtracted from its diagonal.
    pub(crate) magnitudes: &'a mut [f64],
    /// Room for a quarter of the diagonal block, rounded up: see [`scratch_len`].
    pub(crate) scratch: &'a mut [f64],
}

/// The scratch that a panel of `width` columns needs.
pub(crate) fn scratch_len(width: usize) -> usize {
    width.div_ceil(2).pow(2)
}

impl Panel<'_, '_> {
    /// Replaces columns `from..to` by those of `L`. Earlier columns must have been applied.
    pub(crate) fn factorize(
        &mut self,
        from: usize,
        to: usize,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        if to - from <= LEAF_WIDTH {
            Arch::new().dispatch(Leaf(self, from, to));
            return Ok(());
        }
        let (middle, height) = (from + (to - from) / 2, self.height);
        self.factorize(from, middle, meter)?;
        let (done, rest) = self.values.split_at_mut(middle * height);
        let (depth, width) = (middle - from, to - middle);
        let factor =
            View::columns(done, height, middle).block(middle, from, height - middle, depth);
        let pivots = &self.pivots.values[from..];
        scale_columns(
            &done[from * height + middle..],
            height,
            width,
            pivots[..depth].iter().copied(),
            self.scratch,
        );
        let scaled = View::columns(self.scratch, width, depth);
        subtract_product(ViewMut::columns(rest, height, width), middle, 0, factor, scaled, meter)?;
        self.factorize(middle, to, meter)
    }
}

/// Writes to `out` the top `rows` rows of columns that lie `stride` apart, each times its pivot.
pub(crate) fn scale_columns(
    columns: &[f64],
    stride: usize,
    rows: usize,
    pivots: impl Iterator<Item = f64>,
    out: &mut [f64],
) {
    for (col, (pivot, out)) in pivots.zip(out.chunks_exact_mut(rows)).enumerate() {
        out.iter_mut().zip(&columns[col * stride..]).for_each(|(out, entry)| *out = entry * pivot);
    }
}

/// Subtracts `left * right'` from the block of `out` that starts at (`row`, `col`), on and below
/// that block's diagonal.
pub(crate) fn subtract_product(
    mut out: ViewMut<'_>,
    row: usize,
    col: usize,
    left: View<'_>,
    right: View<'_>,
    meter: &mut Meter<'_>,
) -> Result<()> {
    // Columns to a product: few enough that Ctrl-C is seen soon, even on a huge dense matrix.
    const STRIP: usize = 256;
    let (height, depth, width) = (left.0.nrows(), left.0.ncols(), right.0.nrows());
    for first in (0..width).step_by(STRIP) {
        let count = STRIP.min(width - first);
        let right = right.block(first, 0, count, depth).transposed();
        let top = out.reborrow().block(row + first, col + first, count, count);
        multiply_lower(top, Write::Add, -1.0, left.block(first, 0, count, depth), right);
        let (end, rows) = (first + count, height - first - count);
        if rows > 0 {
            let bottom = out.reborrow().block(row + end, col + first, rows, count);
            multiply(bottom, Write::Add, -1.0, left.block(end, 0, rows, depth), right);
        }
        meter.charge((height - first) * count * depth / 4)?;
    }
    Ok(())
}

struct Leaf<'a, 'b, 'c>(&'a mut Panel<'b, 'c>, usize, usize);

impl WithSimd for Leaf<'_, '_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(Panel { values, height, pivots, magnitudes, .. }, from, to) = self;
        let height = *height;
        for col in from..to {
            let (done, column) = values.split_at_mut(col * height);
            let column = &mut column[col..height];
            let earlier = |k: usize| &done[k * height + col..(k + 1) * height];
            let weight = |k: usize| -done[k * height + col] * pivots.values[k];
            let mut k = from;
            while k + GROUP <= col {
                add_combination_with(
                    simd,
                    four(|i| weight(k + i)),
                    four(|i| earlier(k + i)),
                    column,
                );
                k += GROUP;
            }
            for k in k..col {
                add_combination_with(simd, [weight(k)], [earlier(k)], column);
            }
            let inverse = pivots.accept(col, column[0], magnitudes[col]);
            for (entry, magnitude) in column[1..].iter_mut().zip(&mut magnitudes[col + 1..]) {
                let scaled = *entry;
                *entry *= inverse;
                *magnitude += (scaled * *entry).abs();
            }
        }
    }
}

/// The forward substitution with a factorised panel. `x` has one entry for each of its rows.
#[inline(always)]
pub(crate) fn forward<S: Simd>(simd: S, values: &[f64], width: usize, x: &mut [f64]) {
    forward_fetching(simd, values, width, x, false);
}

/// [`forward`], which may `fetch` the panels that follow in memory.
#[inline(always)]
pub(super) fn forward_fetching<S: Simd>(
    simd: S,
    values: &[f64],
    width: usize,
    x: &mut [f64],
    fetch: bool,
) {
    let (height, shared) = (x.len(), shared_columns(width, x.len()));
    for first in (0..shared).step_by(BLOCK) {
        let (values, count) = (&values[first * height + first..], BLOCK.min(width - first));
        let (known, below) = x[first..].split_at_mut(count);
        forward_alone(simd, values, height, count, known, false);
        // Parts start at whole vectors, so the same rows are left to scalar code on any split.
        parallel::for_each_part(below, 16, ENTRY_COST * count * below.len(), |row, below| {
            simd.vectorize(Subtract(&values[count + row..], height, known, below));
        });
    }
    if shared < width {
        let values = &values[shared * height + shared..];
        forward_alone(simd, values, height, width - shared, &mut x[shared..], fetch);
    }
}

/// The division by `D` and the back substitution, on the panel's own entries of `x`.
#[inline(always)]
pub(crate) fn backward<S: Simd>(simd: S, values: &[f64], inverse_pivots: &[f64], x: &mut [f64]) {
    backward_fetching(simd, values, inverse_pivots, x, false);
}

/// [`backward`], which may `fetch` the panels that come before in memory.
#[inline(always)]
pub(super) fn backward_fetching<S: Simd>(
    simd: S,
    values: &[f64],
    inverse_pivots: &[f64],
    x: &mut [f64],
    fetch: bool,
) {
    let (height, width) = (x.len(), inverse_pivots.len());
    let shared = shared_columns(width, height);
    if shared < width {
        let values = &values[shared * height + shared..];
        backward_alone(simd, values, height, &inverse_pivots[shared..], &mut x[shared..], fetch);
    }
    for first in (0..shared.div_ceil(BLOCK)).rev().map(|block| block * BLOCK) {
        let (values, count) = (&values[first * height + first..], BLOCK.min(width - first));
        let (own, known) = x[first..].split_at_mut(count);
        own.iter_mut().zip(&inverse_pivots[first..]).for_each(|(x, inverse)| *x *= inverse);
        parallel::for_each_part(own, GROUP, ENTRY_COST * count * known.len(), |col, own| {
            simd.vectorize(SubtractTransposed(&values[col * height + count..], height, known, own));
        });
        backward_alone(simd, values, height, &[1.0; BLOCK][..count], own, false);
    }
}

/// The leading columns whose blocks are large enough to share. The threads at hand do not count,
/// as sharing changes the order of the sums.
#[inline(always)]
fn shared_columns(width: usize, height: usize) -> usize {
    let mut first = 0;
    loop {
        let end = width.min(first + BLOCK);
        if (end - first) * (height - end) < SHARED_ENTRIES {
            return first;
        }
        first = end;
    }
}

/// `y -= Mx`, given `M`, the distance between its columns, `x` and `y`.
struct Subtract<'a>(&'a [f64], usize, &'a [f64], &'a mut [f64]);

impl WithSimd for Subtract<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (rows, Self(values, stride, x, y)) = (self.3.len(), self);
        let column = |col: usize| &values[col * stride..][..rows];
        let grouped = x.len() - x.len() % GROUP;
        for col in (0..grouped).step_by(GROUP) {
            add_combination_with(simd, four(|k| -x[col + k]), four(|k| column(col + k)), y);
        }
        for col in grouped..x.len() {
            add_combination_with(simd, [-x[col]], [column(col)], y);
        }
    }
}

/// `y -= M'x`, given the same.
struct SubtractTransposed<'a>(&'a [f64], usize, &'a [f64], &'a mut [f64]);

impl WithSimd for SubtractTransposed<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(values, stride, x, y) = self;
        let column = |col: usize| &values[col * stride..][..x.len()];
        let grouped = y.len() - y.len() % GROUP;
        for col in (0..grouped).step_by(GROUP) {
            let sums = dots_with(simd, four(|k| column(col + k)), x);
            (0..GROUP).for_each(|k| y[col + k] -= sums[k]);
        }
        for col in grouped..y.len() {
            y[col] -= dots_with(simd, [column(col)], x)[0];
        }
    }
}

/// Asks for as many entries as `cols` hold, some way off in the substitution's `direction`.
#[inline(always)]
fn fetch_ahead(fetch: bool, values: &[f64], stride: usize, cols: Range<usize>, direction: isize) {
    if fetch && stride < AHEAD {
        let distance = direction * AHEAD.max(GROUP * stride) as isize;
        prefetch(values, (cols.start * stride) as isize + distance, cols.len() * stride);
    }
}

/// [`forward`] on this thread, with columns that start `stride` apart.
#[inline(always)]
fn forward_alone<S: Simd>(
    simd: S,
    values: &[f64],
    stride: usize,
    width: usize,
    x: &mut [f64],
    fetch: bool,
) {
    let height = x.len();
    let column = |col: usize, from: usize| &values[col * stride + from..col * stride + height];
    let mut col = 0;
    while col + GROUP <= width {
        fetch_ahead(fetch, values, stride, col..col + GROUP, 1);
        let (head, tail) = x[col..].split_at_mut(GROUP);
        let [a, b, c, d] = four(|k| column(col + k, col));
        head[1] -= a[1] * head[0];
        head[2] -= a[2] * head[0] + b[2] * head[1];
        head[3] -= a[3] * head[0] + b[3] * head[1] + c[3] * head[2];
        let below = [&a[GROUP..], &b[GROUP..], &c[GROUP..], &d[GROUP..]];
        add_combination_with(simd, [-head[0], -head[1], -head[2], -head[3]], below, tail);
        col += GROUP;
    }
    fetch_ahead(fetch, values, stride, col..width, 1);
    for col in col..width {
        add_combination_with(simd, [-x[col]], [column(col, col + 1)], &mut x[col + 1..]);
    }
}

/// [`backward`] on this thread, with columns that start `stride` apart.
#[inline(always)]
fn backward_alone<S: Simd>(
    simd: S,
    values: &[f64],
    stride: usize,
    inverse_pivots: &[f64],
    x: &mut [f64],
    fetch: bool,
) {
    let (height, width) = (x.len(), inverse_pivots.len());
    let column = |col: usize, from: usize| &values[col * stride + from..col * stride + height];
    let grouped = width - width % GROUP;
    fetch_ahead(fetch, values, stride, grouped..width, -1);
    for col in (grouped..width).rev() {
        let [known] = dots_with(simd, [column(col, col + 1)], &x[col + 1..]);
        x[col] = x[col] * inverse_pivots[col] - known;
    }
    for col in (0..grouped / GROUP).rev().map(|group| group * GROUP) {
        fetch_ahead(fetch, values, stride, col..col + GROUP, -1);
        let (head, tail) = x[col..].split_at_mut(GROUP);
        let [a, b, c, d] = four(|k| column(col + k, col));
        let known = dots_with(simd, [&a[GROUP..], &b[GROUP..], &c[GROUP..], &d[GROUP..]], tail);
        (0..GROUP).for_each(|k| head[k] = head[k] * inverse_pivots[col + k] - known[k]);
        head[2] -= c[3] * head[3];
        head[1] -= b[3] * head[3] + b[2] * head[2];
        head[0] -= a[3] * head[3] + a[2] * head[2] + a[1] * head[1];
    }
}
