//! Kernels on vectors, with vector instructions chosen at run time.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

/// Below this length a plain loop beats the dispatch.
const SHORT: usize = 8;

/// A sparse vector of this many entries takes the dense kernel where its indices are consecutive,
const SHORTEST_RUN: usize = 28;
/// if they all are but for this many at each end.
const RUN_MARGIN: usize = 3;

/// Runs `work` compiled for the best instructions that this processor has. Mark the closure
/// `#[inline(always)]`; the compiler then vectorises its entrywise loops.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    Arch::new().dispatch(work)
}

/// The inner product `x'y`.
#[inline]
pub fn dot(x: &[f64], y: &[f64]) -> f64 {
    struct Dot<'a>(&'a [f64], &'a [f64]);
    impl WithSimd for Dot<'_> {
        type Output = f64;
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> f64 {
            let ((x, x_tail), (y, y_tail)) = (S::as_simd_f64s(self.0), S::as_simd_f64s(self.1));
            let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<4>(), y.as_chunks::<4>());
            let mut sums = [simd.splat_f64s(0.0); 4];
            for (x, y) in x.iter().zip(y) {
                for lane in 0..4 {
                    sums[lane] = simd.mul_add_e_f64s(x[lane], y[lane], sums[lane]);
                }
            }
            for (x, y) in x_rest.iter().zip(y_rest) {
                sums[0] = simd.mul_add_e_f64s(*x, *y, sums[0]);
            }
            let (low, high) = (simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3]));
            simd.reduce_sum_f64s(simd.add_f64s(low, high)) + plain_dot(x_tail, y_tail)
        }
    }
    assert_eq!(x.len(), y.len());
    if x.len() < SHORT { plain_dot(x, y) } else { Arch::new().dispatch(Dot(x, y)) }
}

#[inline(always)]
fn plain_dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).fold(0.0, |sum, (x, y)| sum + x * y)
}

/// `y += weight * x`.
#[inline]
pub fn axpy(weight: f64, x: &[f64], y: &mut [f64]) {
    add_combination([weight], [x], y);
}

/// `y += sum of weights[k] * xs[k]`, in one pass over `y`.
#[inline]
pub fn add_combination<const K: usize>(weights: [f64; K], xs: [&[f64]; K], y: &mut [f64]) {
    struct Add<'a, const K: usize>([f64; K], [&'a [f64]; K], &'a mut [f64]);
    impl<const K: usize> WithSimd for Add<'_, K> {
        type Output = ();
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            add_combination_with(simd, self.0, self.1, self.2);
        }
    }
    assert!(xs.iter().all(|x| x.len() == y.len()));
    Arch::new().dispatch(Add(weights, xs, y));
}

/// [`add_combination`] inside a kernel that has already chosen its instructions.
#[inline(always)]
pub(crate) fn add_combination_with<S: Simd, const K: usize>(
    simd: S,
    weights: [f64; K],
    xs: [&[f64]; K],
    y: &mut [f64],
) {
    let len = y.len();
    let (y, y_tail) = S::as_mut_simd_f64s(y);
    let mut heads: [&[S::f64s]; K] = [&[]; K];
    let mut splats = [simd.splat_f64s(0.0); K];
    for k in 0..K {
        heads[k] = &S::as_simd_f64s(xs[k]).0[..y.len()];
        splats[k] = simd.splat_f64s(weights[k]);
    }
    for i in 0..y.len() {
        let mut sum = y[i];
        for k in 0..K {
            sum = simd.mul_add_e_f64s(splats[k], heads[k][i], sum);
        }
        y[i] = sum;
    }
    let done = len - y_tail.len();
    for (i, y) in y_tail.iter_mut().enumerate() {
        for k in 0..K {
            *y += weights[k] * xs[k][done + i];
        }
    }
}

/// The inner products of each of `xs` with `y`, in one pass over `y`.
#[inline]
pub fn dots<const K: usize>(xs: [&[f64]; K], y: &[f64]) -> [f64; K] {
    struct Dots<'a, const K: usize>([&'a [f64]; K], &'a [f64]);
    impl<const K: usize> WithSimd for Dots<'_, K> {
        type Output = [f64; K];
        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> [f64; K] {
            dots_with(simd, self.0, self.1)
        }
    }
    assert!(xs.iter().all(|x| x.len() == y.len()));
    Arch::new().dispatch(Dots(xs, y))
}

/// [`dots`] inside a kernel that has already chosen its instructions.
#[inline(always)]
pub(crate) fn dots_with<S: Simd, const K: usize>(simd: S, xs: [&[f64]; K], y: &[f64]) -> [f64; K] {
    let (head, tail) = S::as_simd_f64s(y);
    let mut heads: [&[S::f64s]; K] = [&[]; K];
    for k in 0..K {
        heads[k] = &S::as_simd_f64s(xs[k]).0[..head.len()];
    }
    let mut sums = [simd.splat_f64s(0.0); K];
    for i in 0..head.len() {
        for k in 0..K {
            sums[k] = simd.mul_add_e_f64s(heads[k][i], head[i], sums[k]);
        }
    }
    let mut products = [0.0; K];
    for k in 0..K {
        products[k] =
            simd.reduce_sum_f64s(sums[k]) + plain_dot(&xs[k][y.len() - tail.len()..], tail);
    }
    products
}

/// The Euclidean norm.
#[inline]
pub fn norm2(x: &[f64]) -> f64 {
    dot(x, x).sqrt()
}

/// The largest magnitude, or NaN if there is one.
pub fn norm_inf(x: &[f64]) -> f64 {
    // Magnitudes order like their bits, with NaN above infinity, and integer maxima vectorise.
    let bits = vectorized(
        #[inline(always)]
        || x.iter().fold(0, |largest: i64, x| largest.max(x.abs().to_bits() as i64)),
    );
    f64::from_bits(bits as u64)
}

/// The position of the first NaN or infinity.
pub fn first_non_finite(x: &[f64]) -> Option<usize> {
    if norm_inf(x).is_finite() { None } else { x.iter().position(|x| !x.is_finite()) }
}

/// `x *= factor`.
pub fn scale(factor: f64, x: &mut [f64]) {
    x.iter_mut().for_each(|x| *x *= factor);
}

/// [`sparse_dot`] for increasing indices. It takes the dense kernel where they are consecutive.
#[inline(always)]
pub fn sorted_dot(indices: &[u32], values: &[f64], x: &[f64]) -> f64 {
    #[inline(never)]
    fn with_run(indices: &[u32], values: &[f64], x: &[f64]) -> f64 {
        let Range { start, end } = central_run(indices);
        sparse_dot(&indices[..start], &values[..start], x)
            + dot(&values[start..end], &x[indices[start] as usize..][..end - start])
            + sparse_dot(&indices[end..], &values[end..], x)
    }
    if is_mostly_run(indices) {
        with_run(indices, values, x)
    } else {
        sparse_dot(indices, values, x)
    }
}

/// The inner product of `x` with the sparse vector that has `values` at `indices`.
#[inline(always)]
pub fn sparse_dot(indices: &[u32], values: &[f64], x: &[f64]) -> f64 {
    let ((index_pairs, last_index), (value_pairs, last_value)) =
        (indices.as_chunks::<2>(), values.as_chunks::<2>());
    // Two sums halve the chain of dependent additions.
    let (mut even, mut odd) = (0.0, 0.0);
    for (index, value) in index_pairs.iter().zip(value_pairs) {
        even += value[0] * x[index[0] as usize];
        odd += value[1] * x[index[1] as usize];
    }
    if let ([index], [value]) = (last_index, last_value) {
        even += value * x[*index as usize];
    }
    even + odd
}

/// [`sparse_axpy`] for increasing indices. It takes the dense kernel where they are consecutive.
#[inline(always)]
pub fn sorted_axpy(weight: f64, indices: &[u32], values: &[f64], y: &mut [f64]) {
    #[inline(never)]
    fn with_run(weight: f64, indices: &[u32], values: &[f64], y: &mut [f64]) {
        let Range { start, end } = central_run(indices);
        sparse_axpy(weight, &indices[..start], values, y);
        axpy(weight, &values[start..end], &mut y[indices[start] as usize..][..end - start]);
        sparse_axpy(weight, &indices[end..], &values[end..], y);
    }
    if is_mostly_run(indices) {
        with_run(weight, indices, values, y)
    } else {
        sparse_axpy(weight, indices, values, y)
    }
}

/// Whether all but a few of the indices at each end are consecutive, as in a dense block.
#[inline(always)]
fn is_mostly_run(indices: &[u32]) -> bool {
    let len = indices.len();
    len >= SHORTEST_RUN
        && indices[len - 1 - RUN_MARGIN].wrapping_sub(indices[RUN_MARGIN]) as usize
            == len - 1 - 2 * RUN_MARGIN
}

/// Where the consecutive indices lie, if [`is_mostly_run`].
#[inline(always)]
fn central_run(indices: &[u32]) -> Range<usize> {
    let follows = |at: &usize| indices[at - 1] + 1 == indices[*at];
    let end = indices.len() - RUN_MARGIN;
    RUN_MARGIN - (1..=RUN_MARGIN).rev().take_while(follows).count()
        ..end + (end..indices.len()).take_while(follows).count()
}

/// Adds to `y` `weight` times the sparse vector that has `values` at `indices`.
#[inline(always)]
pub fn sparse_axpy(weight: f64, indices: &[u32], values: &[f64], y: &mut [f64]) {
    for (&index, value) in indices.iter().zip(values) {
        y[index as usize] += weight * value;
    }
}

/// Asks for `count` entries to be cached, from `offset` entries after the start of `near`. They
/// need not exist.
#[inline(always)]
pub(crate) fn prefetch(near: &[f64], offset: isize, count: usize) {
    const LINE: usize = 8;
    for line in 0..count.div_ceil(LINE) {
        let _address = near.as_ptr().wrapping_offset(offset).wrapping_add(line * LINE);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every such processor has the instruction, which cannot fault at any address.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
        }
    }
}

/// `[make(0), make(1), make(2), make(3)]`. The standard library's array constructors are not
/// inlined into a kernel that is compiled for other instructions, and halve its speed.
#[inline(always)]
pub(crate) fn four<T>(make: impl Fn(usize) -> T) -> [T; 4] {
    [make(0), make(1), make(2), make(3)]
}

/// How many entries are not zero.
pub fn count_nonzero(x: &[f64]) -> usize {
    vectorized(
        #[inline(always)]
        || x.iter().fold(0, |count, &x| count + usize::from(x != 0.0)),
    )
}

/// Multiplies each of `values` by its own factor.
#[inline]
pub fn scale_each(factors: &[f64], values: &mut [f64]) {
    values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
}

/// `value` moved into `[lower, upper]`. Unlike `f64::max` it keeps a NaN, and is one instruction a side.
#[inline(always)]
pub fn clip(value: f64, lower: f64, upper: f64) -> f64 {
    let raised = if value < lower { lower } else { value };
    if raised > upper { upper } else { raised }
}

/// Moves each value to the nearest point within its bounds.
#[inline]
pub fn clip_each(values: &mut [f64], lower: &[f64], upper: &[f64]) {
    for ((value, &lower), &upper) in values.iter_mut().zip(lower).zip(upper) {
        *value = clip(*value, lower, upper);
    }
}

/// The larger of two numbers that are not NaN, in one instruction.
#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// In one pass over `inputs`, takes the largest of each of the first `MAXIMA` results of `terms`
/// and the sum of each of the others.
#[inline(always)]
pub fn reduce<const IN: usize, const OUT: usize, const MAXIMA: usize>(
    inputs: [&[f64]; IN],
    terms: impl Fn([f64; IN]) -> [f64; OUT],
) -> [f64; OUT] {
    // Entries that are handled side by side, as one vector instruction.
    const LANES: usize = 4;
    let combine = |k: usize, a: f64, b: f64| if k < MAXIMA { larger(a, b) } else { a + b };
    let len = inputs[0].len();
    let mut blocks: [&[[f64; LANES]]; IN] = [&[]; IN];
    for k in 0..IN {
        blocks[k] = &inputs[k].as_chunks().0[..len / LANES];
    }
    let mut lanes = [[0.0; LANES]; OUT];
    for block in 0..len / LANES {
        let mut new = [[0.0; LANES]; OUT];
        for lane in 0..LANES {
            let mut entries = [0.0; IN];
            for k in 0..IN {
                entries[k] = blocks[k][block][lane];
            }
            let values = terms(entries);
            for k in 0..OUT {
                new[k][lane] = values[k];
            }
        }
        for k in 0..OUT {
            for lane in 0..LANES {
                lanes[k][lane] = combine(k, lanes[k][lane], new[k][lane]);
            }
        }
    }
    let mut totals = [0.0; OUT];
    for k in 0..OUT {
        let [a, b, c, d] = lanes[k];
        totals[k] = combine(k, combine(k, a, b), combine(k, c, d));
    }
    for at in len - len % LANES..len {
        let mut entries = [0.0; IN];
        for k in 0..IN {
            entries[k] = inputs[k][at];
        }
        let values = terms(entries);
        for k in 0..OUT {
            totals[k] = combine(k, totals[k], values[k]);
        }
    }
    totals
}
