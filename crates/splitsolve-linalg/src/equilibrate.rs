//! Ruiz equilibration of `[P, A'; A, 0]`.

use pulp::{Arch, Simd, WithSimd};

use crate::vector::{larger, vectorized};
use crate::{Dense, Matrix};

/// Passes stop when every row's and column's largest entry is within this factor of 1.
const SPREAD: f64 = 2.0;

/// Each pass halves the logarithm of the spread, so this many cover the whole range of `f64`.
const MAX_PASSES: usize = 12;

/// Rounds over rows and then columns. One is exact on a full matrix; more gain little.
const GEOMETRIC_PASSES: usize = 3;

/// An entry this small beside its row's largest is rounding, and would drag the mean.
const NEGLIGIBLE: f64 = 1e-15;

/// The largest magnitude in each row, and in each column.
pub type Sizes = (Vec<f64>, Vec<f64>);

/// Combines what processes have found in their own rows of one matrix. `()` holds all the rows.
pub trait RowShares {
    /// Replaces `values` by their sums over the processes.
    fn sum(&self, _values: &mut [f64]) {}

    /// Replaces `values` by their maxima over the processes.
    fn max(&self, _values: &mut [f64]) {}
}

impl RowShares for () {}

/// Diagonal scalings `D` and `E` that bring the entries of `DPD` and `EAD` to at most about 1.
#[derive(Clone, Debug)]
pub struct Equilibration {
    /// `D`, one factor for each variable.
    pub cols: Vec<f64>,
    /// `E`, one factor for each row of `A`.
    pub rows: Vec<f64>,
}

impl Equilibration {
    /// The scaling that changes nothing.
    pub fn identity(rows: usize, cols: usize) -> Self {
        Self { cols: vec![1.0; cols], rows: vec![1.0; rows] }
    }

    /// Equilibrates `a`, together with `p`, which is symmetric and stored whole.
    ///
    /// In each pass `tie` gets the size of every row, and makes equal those that must share one
    /// factor, such as the rows of a cone. No factor is clipped, so the result does not depend on
    /// the overall size of the data.
    pub fn ruiz(p: Option<&Matrix<'_>>, a: &Matrix<'_>, tie: impl FnMut(&mut [f64])) -> Self {
        Self::identity(a.rows(), a.cols()).refine(p, a, tie)
    }

    /// A start for [`Equilibration::refine`] that hardly depends on the units of rows and columns.
    ///
    /// Many scalings make every largest entry 1, and which one Ruiz's passes reach depends on the
    /// units. Making the geometric mean of every row and column 1 has only one answer.
    pub fn geometric(a: &Matrix<'_>, row_sizes: &[f64], shares: &dyn RowShares) -> Self {
        // The exponent and the leading digits, read as one integer, are a good enough logarithm.
        const ONE: f64 = (1_u64 << 52) as f64;
        let log = |value: f64| (value.abs().to_bits() as i64 - 1_f64.to_bits() as i64) as f64 / ONE;
        let mut logs = [vec![0.0; a.rows()], vec![0.0; a.cols()]];
        for side in [0, 1].repeat(GEOMETRIC_PASSES) {
            let (others, mut sums) = (&logs[1 - side], vec![[0.0; 2]; logs[side].len()]);
            a.for_each(|row, col, value| {
                if value.abs() > NEGLIGIBLE * row_sizes[row] {
                    let (own, other) = if side == 0 { (row, col) } else { (col, row) };
                    sums[own] = [sums[own][0] + log(value) + others[other], sums[own][1] + 1.0];
                }
            });
            if side == 1 {
                shares.sum(sums.as_flattened_mut());
            }
            logs[side] = sums.iter().map(|[sum, count]| -sum / f64::max(*count, 1.0)).collect();
        }
        let [rows, cols] = logs.map(|logs| logs.into_iter().map(f64::exp2).collect());
        Self { rows, cols }
    }

    /// The largest magnitude in each row of the scaled `A`, and in each column of it and of `P`.
    pub fn sizes(&self, p: Option<&Matrix<'_>>, a: &Matrix<'_>) -> Sizes {
        let mut sizes = (vec![0.0; a.rows()], vec![0.0; a.cols()]);
        self.measure(p, a, &mut sizes, &mut vec![0.0; a.cols()]);
        sizes
    }

    fn measure(
        &self,
        p: Option<&Matrix<'_>>,
        a: &Matrix<'_>,
        (rows, cols): &mut Sizes,
        unused: &mut [f64],
    ) {
        rows.fill(0.0);
        cols.fill(0.0);
        if let Some(p) = p {
            largest_entries(p, (&self.cols, &self.cols), (unused, cols));
        }
        largest_entries(a, (&self.rows, &self.cols), (rows, cols));
    }

    /// [`Equilibration::ruiz`], starting from this scaling.
    pub fn refine(
        mut self,
        p: Option<&Matrix<'_>>,
        a: &Matrix<'_>,
        tie: impl FnMut(&mut [f64]),
    ) -> Self {
        let sizes = self.settle(p, a, tie, &());
        self.correct(&sizes);
        self
    }

    /// Makes passes until the sizes are even, and returns them.
    pub fn settle(
        &mut self,
        p: Option<&Matrix<'_>>,
        a: &Matrix<'_>,
        mut tie: impl FnMut(&mut [f64]),
        shares: &dyn RowShares,
    ) -> Sizes {
        let (mut sizes, mut unused) = ((self.rows.clone(), self.cols.clone()), self.cols.clone());
        for pass in 1..=MAX_PASSES {
            self.measure(p, a, &mut sizes, &mut unused);
            tie(&mut sizes.0);
            let even = |&size: &f64| size == 0.0 || (size < SPREAD && size > 1.0 / SPREAD);
            shares.max(&mut sizes.1);
            let mut uneven = [f64::from(!sizes.0.iter().chain(&sizes.1).all(even))];
            shares.max(&mut uneven);
            if pass == MAX_PASSES || uneven == [0.0] {
                break;
            }
            self.correct(&sizes);
        }
        sizes
    }

    /// Divides each factor by the square root of its size.
    pub fn correct(&mut self, sizes: &Sizes) {
        for (factors, sizes) in [(&mut self.rows, &sizes.0), (&mut self.cols, &sizes.1)] {
            vectorized(
                #[inline(always)]
                || {
                    for (factor, &size) in factors.iter_mut().zip(sizes) {
                        *factor /= if size > 0.0 { size } else { 1.0 }.sqrt();
                    }
                },
            );
        }
    }
}

/// Raises each of `sizes`, for rows and for columns, to the largest magnitude that the row or the
/// column has in the matrix scaled by `factors`.
pub fn largest_entries(
    matrix: &Matrix<'_>,
    factors: (&[f64], &[f64]),
    sizes: (&mut [f64], &mut [f64]),
) {
    let (lane_factors, place_factors) = matrix.layout().orient(factors.0, factors.1);
    let (lane_sizes, place_sizes) = matrix.layout().orient(sizes.0, sizes.1);
    match matrix {
        Matrix::Sparse(matrix) => {
            for ((lane, factor), size) in matrix.lanes().zip(lane_factors).zip(lane_sizes) {
                let mut largest = *size;
                for (&place, value) in lane.0.iter().zip(lane.1) {
                    let entry = value.abs() * factor * place_factors[place as usize];
                    largest = larger(largest, entry);
                    place_sizes[place as usize] = larger(place_sizes[place as usize], entry);
                }
                *size = largest;
            }
        }
        Matrix::Dense(matrix) => {
            let values = matrix.values();
            Arch::new().dispatch(DenseSizes {
                values,
                lane_factors,
                place_factors,
                lane_sizes,
                place_sizes,
            });
        }
    }
}

struct DenseSizes<'a> {
    values: &'a [f64],
    lane_factors: &'a [f64],
    place_factors: &'a [f64],
    lane_sizes: &'a mut [f64],
    place_sizes: &'a mut [f64],
}

impl WithSimd for DenseSizes<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let lanes = self.values.chunks_exact(self.place_factors.len().max(1));
        let (others, last_others) = S::as_simd_f64s(self.place_factors);
        let (sizes, last_sizes) = S::as_mut_simd_f64s(self.place_sizes);
        for ((lane, &factor), lane_size) in lanes.zip(self.lane_factors).zip(self.lane_sizes) {
            let (values, last_values) = S::as_simd_f64s(lane);
            let (factors, mut largest) = (simd.splat_f64s(factor), simd.splat_f64s(*lane_size));
            for ((&value, &other), size) in values.iter().zip(others).zip(&mut *sizes) {
                let entry = simd.mul_f64s(simd.mul_f64s(simd.abs_f64s(value), factors), other);
                (largest, *size) = (simd.max_f64s(largest, entry), simd.max_f64s(*size, entry));
            }
            *lane_size = simd.reduce_max_f64s(largest);
            for ((value, other), size) in last_values.iter().zip(last_others).zip(&mut *last_sizes)
            {
                let entry = value.abs() * factor * other;
                (*lane_size, *size) = (lane_size.max(entry), size.max(entry));
            }
        }
    }
}

/// The matrix with each entry multiplied by `weight` and by its row's and its column's factor.
pub fn scaled(matrix: Matrix<'static>, weight: f64, rows: &[f64], cols: &[f64]) -> Matrix<'static> {
    let (lane_factors, place_factors) = matrix.layout().orient(rows, cols);
    let mut values = Vec::with_capacity(matrix.values().len());
    match matrix {
        Matrix::Sparse(matrix) => {
            for ((places, entries), factor) in matrix.lanes().zip(lane_factors) {
                let others = places.iter().map(|&place| place_factors[place as usize]);
                values.extend(
                    entries.iter().zip(others).map(|(v, other)| v * factor * other * weight),
                );
            }
            matrix.with_values(values).into()
        }
        Matrix::Dense(matrix) => {
            for (lane, factor) in lane_factors.iter().enumerate() {
                let entries = matrix.lane(lane).iter().zip(place_factors);
                values.extend(entries.map(|(v, other)| v * factor * other * weight));
            }
            let (rows, cols, layout) = (matrix.rows(), matrix.cols(), matrix.layout());
            Dense::new(rows, cols, layout, values).expect("the shape is unchanged").into()
        }
    }
}
