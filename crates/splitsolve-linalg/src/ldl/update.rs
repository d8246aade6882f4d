//! Subtracting finished columns from a panel.
//!
//! Narrow updates skip the matrix product, and those that cover much of their target are gathered
//! so that one product applies many of them.

use pulp::{Arch, Simd, WithSimd};

use super::Meter;
use super::panel::{scale_columns, subtract_product};
use super::supernodes::{Supernode, is_contiguous};
use crate::Result;
use crate::product::{View, ViewMut, Write, multiply};
use crate::vector::{add_combination_with, sparse_axpy};

/// Multiplications from which an update is worth a call to the matrix product.
const PRODUCT_FROM: usize = 3000;

/// Columns gathered for one product.
const BATCH: usize = 64;

/// A product does about this many multiplications while an indexed loop does one.
const PRODUCT_SPEED: usize = 8;

/// Rows that are consecutive in the target take a dense loop if their runs average this length.
const RUN_LENGTH: usize = 6;

#[derive(Clone, Debug)]
pub(super) struct Workspace {
    /// Where each row of the current target lies in its panel.
    pub(super) place_of_row: Vec<u32>,
    /// The same, for the rows of the current update.
    places: Vec<u32>,
    /// Where each run of consecutive `places` ends.
    run_ends: Vec<usize>,
    pub(super) column: Vec<f64>,
    pub(super) scaled: Vec<f64>,
    product: Vec<f64>,
    batch: Vec<f64>,
    batch_pivots: Vec<f64>,
}

/// What a finished supernode subtracts from a later one: `L D L'` on some of its rows.
pub(super) struct Update<'a> {
    /// Starts at the first of those rows in the supernode's first column.
    pub(super) values: &'a [f64],
    pub(super) stride: usize,
    pub(super) pivots: &'a [f64],
    pub(super) rows: &'a [u32],
    /// How many of the rows are columns of the target.
    pub(super) cols: usize,
}

/// The panel that updates are applied to.
pub(super) struct Target<'a> {
    pub(super) values: &'a mut [f64],
    pub(super) height: usize,
    pub(super) width: usize,
}

impl Workspace {
    /// Room for the updates among these supernodes, in a matrix of this order.
    pub(super) fn new(nodes: &[Supernode], order: usize) -> Self {
        let largest = |size: fn(&Supernode) -> usize| nodes.iter().map(size).max().unwrap_or(0);
        let (height, width) = (largest(Supernode::height), largest(|node| node.width as usize));
        Self {
            place_of_row: vec![0; order],
            places: Vec::with_capacity(height),
            run_ends: Vec::new(),
            column: vec![0.0; height],
            scaled: vec![0.0; width * width.max(BATCH)],
            product: vec![0.0; largest(Supernode::len)],
            batch: vec![0.0; height * BATCH],
            batch_pivots: Vec::with_capacity(BATCH),
        }
    }

    /// Drops the batch of a factorisation that was stopped.
    pub(super) fn clear(&mut self) {
        self.batch_pivots.clear();
    }

    /// Subtracts the `tails` from a panel of the hubs, given their pivots' `inverses`.
    pub(super) fn apply_tails(
        &mut self,
        (tails, inverses): (&[f64], &[f64]),
        target: &mut Target<'_>,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        let (hubs, height, width) = (tails.len() / inverses.len(), target.height, target.width);
        let depth = self.scaled.len() / width;
        for (tails, inverses) in tails.chunks(depth * hubs).zip(inverses.chunks(depth)) {
            let tails = &tails[hubs - height..];
            scale_columns(tails, hubs, width, inverses.iter().copied(), &mut self.scaled);
            let left = View::strided(tails, height, inverses.len(), hubs);
            let right = View::columns(&self.scaled, width, inverses.len());
            subtract_product(
                ViewMut::columns(target.values, height, width),
                0,
                0,
                left,
                right,
                meter,
            )?;
        }
        Ok(())
    }

    /// Subtracts one update from the target, in the way that suits its shape.
    #[inline]
    pub(super) fn apply(
        &mut self,
        update: &Update<'_>,
        target: &mut Target<'_>,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        let (rows, cols, depth) = (update.rows.len(), update.cols, update.pivots.len());
        self.places.clear();
        self.places.extend(update.rows.iter().map(|&row| self.place_of_row[row as usize]));
        let (area, target_area) = (rows * cols, target.height * target.width);
        if depth <= 2 && target.width >= 8 && area * PRODUCT_SPEED >= target_area {
            return self.gather(update, target, meter);
        }
        if area * depth >= PRODUCT_FROM && depth > 3 && cols > 2 {
            return self.apply_product(update, target, meter);
        }
        if depth == 1 {
            let source = &update.values[..rows];
            for (at, &col) in self.places[..cols].iter().enumerate() {
                let column = &mut target.values[col as usize * target.height..];
                let weight = -source[at] * update.pivots[0];
                sparse_axpy(weight, &self.places[at..], &source[at..], column);
            }
        } else {
            Arch::new().dispatch(ByColumns(self, update, target));
        }
        meter.charge(area * depth)
    }

    fn apply_product(
        &mut self,
        update: &Update<'_>,
        target: &mut Target<'_>,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        let (rows, cols, depth) = (update.rows.len(), update.cols, update.pivots.len());
        scale_columns(
            update.values,
            update.stride,
            cols,
            update.pivots.iter().copied(),
            &mut self.scaled,
        );
        let left = View::strided(update.values, rows, depth, update.stride);
        let right = View::columns(&self.scaled, cols, depth);
        if is_contiguous(&self.places) {
            let out = ViewMut::columns(target.values, target.height, target.width);
            let corner = self.places[0] as usize;
            return subtract_product(out, corner, corner, left, right, meter);
        }
        let product = ViewMut::columns(&mut self.product, rows, cols);
        multiply(product, Write::Replace, 1.0, left, right.transposed());
        self.subtract_scattered(cols, target);
        meter.charge(rows * cols * depth / 4)
    }

    /// Subtracts `product`, on and below its diagonal, from its places in the target.
    fn subtract_scattered(&mut self, cols: usize, target: &mut Target<'_>) {
        let (places, rows) = (&self.places[..], self.places.len());
        self.run_ends.clear();
        self.run_ends
            .extend((1..=rows).filter(|&end| places.get(end) != Some(&(places[end - 1] + 1))));
        let (mut ends, has_runs) = (&self.run_ends[..], RUN_LENGTH * self.run_ends.len() <= rows);
        for (at, product) in self.product.chunks_exact(rows).take(cols).enumerate() {
            let column = &mut target.values[places[at] as usize * target.height..];
            if !has_runs {
                sparse_axpy(-1.0, &places[at..], &product[at..], column);
                continue;
            }
            ends = &ends[usize::from(ends[0] == at)..];
            let mut start = at;
            for &end in ends {
                let run = column[places[start] as usize..].iter_mut().zip(&product[start..end]);
                run.for_each(|(to, term)| *to -= term);
                start = end;
            }
        }
    }

    /// Spreads an update's columns over the target's rows, to be applied with others.
    fn gather(
        &mut self,
        update: &Update<'_>,
        target: &mut Target<'_>,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        for (col, &pivot) in update.pivots.iter().enumerate() {
            if self.batch_pivots.len() == BATCH {
                self.flush_batch(target, meter)?;
            }
            let column =
                &mut self.batch[self.batch_pivots.len() * target.height..][..target.height];
            column.fill(0.0);
            for (&place, &entry) in self.places.iter().zip(&update.values[col * update.stride..]) {
                column[place as usize] = entry;
            }
            self.batch_pivots.push(pivot);
        }
        Ok(())
    }

    /// Applies the updates that were gathered.
    pub(super) fn flush_batch(
        &mut self,
        target: &mut Target<'_>,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        let (height, width, depth) = (target.height, target.width, self.batch_pivots.len());
        if depth == 0 {
            return Ok(());
        }
        scale_columns(&self.batch, height, width, self.batch_pivots.drain(..), &mut self.scaled);
        let left = View::columns(&self.batch, height, depth);
        let right = View::columns(&self.scaled, width, depth);
        subtract_product(ViewMut::columns(target.values, height, width), 0, 0, left, right, meter)
    }
}

/// Applies an update one target column at a time: sums it densely, then scatters it.
struct ByColumns<'a, 'b>(&'a mut Workspace, &'a Update<'a>, &'a mut Target<'b>);

impl WithSimd for ByColumns<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(Workspace { places, column, .. }, update, target) = self;
        let (rows, depth) = (places.len(), update.pivots.len());
        for at in 0..update.cols {
            let sum = &mut column[at..rows];
            let source = |k: usize| &update.values[k * update.stride..][at..rows];
            let weight = |k: usize| update.values[k * update.stride + at] * update.pivots[k];
            let first = weight(0);
            sum.iter_mut().zip(source(0)).for_each(|(sum, entry)| *sum = first * entry);
            let mut k = 1;
            while k + 3 <= depth {
                let (weights, sources) = (
                    [weight(k), weight(k + 1), weight(k + 2)],
                    [source(k), source(k + 1), source(k + 2)],
                );
                add_combination_with(simd, weights, sources, sum);
                k += 3;
            }
            for k in k..depth {
                add_combination_with(simd, [weight(k)], [source(k)], sum);
            }
            let column = &mut target.values[places[at] as usize * target.height..];
            sparse_axpy(-1.0, &places[at..], sum, column);
        }
    }
}
