//! `shift I + weight L`, where `L` is the Laplacian of a grid with reflecting edges.
//!
//! The DCT makes `L` diagonal along every axis but the first. What is left is one tridiagonal
//! system for each frequency, and those are solved side by side with vector instructions. That
//! is faster than a transform along the first axis, whose entries lie far apart.

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;

use super::dct::Dct;
use super::periodic::{COST_PER_ENTRY, grid_factorization_cost, laplacian_spectrum};
use super::{Diagonal, Method, Part, SystemCost};
use crate::operators::axis_extent;
use crate::vector::vectorized;
use crate::{Result, Stop, parallel};

/// Entries that are transformed and eliminated at a time, so that they stay in the second cache.
const BAND: usize = 16_384;

pub(super) struct Cosine {
    shape: Vec<usize>,
    /// The multiple of the Laplacian that each part is.
    multiples: Vec<f64>,
    /// The transform along each axis but the first, and the eigenvalues that they leave.
    transforms: Vec<Dct>,
    spectrum: Vec<f64>,
    /// The reciprocal pivots of the tridiagonal systems, times the weight. They soon reach a
    /// limit, so only the rows until then are kept, and the last row.
    pivots: Vec<f64>,
    weight: f64,
}

impl Cosine {
    /// `None` unless every part is the Laplacian of one grid with several axes.
    pub(super) fn new(parts: &[&Part]) -> Option<Self> {
        let (mut grid, mut multiples) = (None, Vec::new());
        for part in parts {
            let (shape, multiple) = part.laplacian()?;
            if *grid.get_or_insert(shape) != shape || multiple == 0.0 {
                return None;
            }
            multiples.push(multiple);
        }
        let shape: Vec<usize> = grid?.iter().copied().filter(|&len| len > 1).collect();
        let later = shape.get(1..).filter(|later| !later.is_empty())?;
        Some(Self {
            transforms: later.iter().map(|&len| Dct::new(len)).collect(),
            spectrum: laplacian_spectrum(later, later, FRAC_PI_2),
            pivots: Vec::new(),
            weight: 0.0,
            multiples,
            shape,
        })
    }

    fn transform(&self, x: &mut [f64], inverse: bool) {
        let work = COST_PER_ENTRY as usize * x.len();
        for (dct, axis) in self.transforms.iter().zip(1..) {
            let (len, stride) = axis_extent(&self.shape, axis);
            parallel::for_each_part(x, 2 * len * stride, work, |_, part| {
                dct.transform_lanes(part, stride, inverse);
            });
        }
    }

    fn pivots(&self, row: usize) -> &[f64] {
        let width = self.spectrum.len();
        let kept = self.pivots.len() / width;
        let row = if row + 1 == self.shape[0] { kept - 1 } else { row.min(kept - 2) };
        &self.pivots[row * width..][..width]
    }

    /// Gaussian elimination down these rows of the first axis, for all frequencies at once.
    #[inline(always)]
    fn eliminate(&self, x: &mut [f64], rows: Range<usize>) {
        let width = self.spectrum.len();
        let normalizer = 1.0 / (self.weight * width as f64);
        for row in rows {
            let (above, rest) = x.split_at_mut(row * width);
            let entries = rest.iter_mut().zip(self.pivots(row));
            match above.len().checked_sub(width) {
                None => entries.for_each(|(x, pivot)| *x *= normalizer * pivot),
                Some(start) => entries
                    .zip(&above[start..])
                    .for_each(|((x, pivot), above)| *x = (*x * normalizer + above) * pivot),
            }
        }
    }

    /// Substitution back up these rows.
    #[inline(always)]
    fn substitute(&self, x: &mut [f64], rows: Range<usize>) {
        let width = self.spectrum.len();
        for row in rows.rev() {
            let (own, below) = x[row * width..].split_at_mut(width);
            for ((x, below), pivot) in own.iter_mut().zip(&*below).zip(self.pivots(row)) {
                *x += below * pivot;
            }
        }
    }
}

impl Method for Cosine {
    fn description(&self) -> String {
        "the DCT, as the matrix is a grid's Laplacian plus a multiple of the identity".into()
    }

    fn cost(&self) -> SystemCost {
        let size = (self.shape[0] * self.spectrum.len()) as f64;
        let newton = grid_factorization_cost(&self.shape, 1.0);
        SystemCost { solve: COST_PER_ENTRY * size / 2.0, factorization: size, newton }
    }

    fn factorize(&mut self, diagonal: &Diagonal, weights: &[f64], _: Stop<'_>) -> Result<()> {
        self.weight = crate::vector::dot(weights, &self.multiples);
        let (shift, width) = (diagonal.at(0) / self.weight, self.spectrum.len());
        // A pivot is 1 plus its excess, and the last is its excess alone. Recurring on the excess
        // subtracts nothing, so a tiny shift keeps its digits.
        let (mut carried, mut settled) = (vec![0.0; width], false);
        self.pivots.clear();
        for _ in 1..self.shape[0] {
            // The lowest frequency is the last to settle.
            let (start, lowest) = (self.pivots.len(), carried[0]);
            self.pivots.resize(start + width, 0.0);
            let pivots = self.pivots[start..].iter_mut();
            for ((pivot, carried), value) in pivots.zip(&mut carried).zip(&self.spectrum) {
                let excess = shift + value + *carried;
                *pivot = 1.0 / (1.0 + excess);
                *carried = excess * *pivot;
            }
            if std::mem::replace(&mut settled, carried[0] <= lowest) {
                break;
            }
        }
        let excesses = carried.iter().zip(&self.spectrum).map(|(carried, value)| value + carried);
        self.pivots.extend(excesses.map(|excess| 1.0 / (shift + excess)));
        Ok(())
    }

    fn solve(&mut self, x: &mut [f64]) {
        let (count, width) = (self.shape[0], self.spectrum.len());
        let alone = parallel::threads_for(COST_PER_ENTRY as usize * x.len()) == 1;
        let height = if alone { BAND.div_ceil(width).next_multiple_of(2) } else { count };
        let bands = (0..count).step_by(height).map(|first| first..count.min(first + height));
        for rows in bands.clone() {
            self.transform(&mut x[rows.start * width..rows.end * width], false);
            vectorized(
                #[inline(always)]
                || self.eliminate(x, rows),
            );
        }
        // A band also finishes the row above it, which needs its first row before the transform.
        for rows in bands.rev() {
            vectorized(
                #[inline(always)]
                || self.substitute(x, rows.start.saturating_sub(1)..rows.end - 1),
            );
            self.transform(&mut x[rows.start * width..rows.end * width], true);
        }
    }
}
