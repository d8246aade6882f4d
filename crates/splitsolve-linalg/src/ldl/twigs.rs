//! The short columns at the tips of the elimination tree, which are most of a KKT matrix's.
//!
//! They are too small to repay a panel's bookkeeping, so each subtracts its update straight from
//! places that were found beforehand. A twig may also have a *tail*: a dense run over all the hubs.
//! The tails lie together as one matrix, which dense products apply.

use std::ops::Range;

use super::Triangle;
use super::pivots::PivotsMut;
use crate::vector::{axpy, vectorized};
use crate::{Dense, Layout};

/// The pattern of some twigs. Their values start those of the factor, or of their branch, and
/// their tails follow, each times its pivot.
#[derive(Clone, Debug, Default)]
pub(super) struct Twigs {
    /// Each twig's column, and where its rows end.
    pub(super) cols: Vec<(u32, u32)>,
    pub(super) rows: Vec<u32>,
    /// The columns that have a tail.
    pub(super) tailed: Vec<u32>,
    pub(super) hubs: Range<usize>,
    /// The places that [`Twigs::eliminate`] adds to, in its order.
    pub(super) targets: Vec<u32>,
}

/// What earlier columns have subtracted from each diagonal entry, and the size of those terms.
pub(super) struct Diagonal<'a> {
    pub(super) changes: &'a mut [f64],
    pub(super) magnitudes: &'a mut [f64],
}

impl Twigs {
    /// Each twig's column, and where its rows lie.
    #[inline(always)]
    pub(super) fn spans(&self) -> impl DoubleEndedIterator<Item = (usize, Range<usize>)> {
        (0..self.cols.len()).map(|twig| (self.cols[twig].0 as usize, self.span(twig)))
    }

    #[inline(always)]
    pub(super) fn span(&self, twig: usize) -> Range<usize> {
        let start = twig.checked_sub(1).map_or(0, |before| self.cols[before].1);
        start as usize..self.cols[twig].1 as usize
    }

    /// Where the tails lie among the factor's values.
    pub(super) fn tails(&self) -> Range<usize> {
        self.rows.len()..self.rows.len() + self.tailed.len() * self.hubs.len()
    }

    /// Finds the targets, given the place of the factor's entry at a row and a column. The
    /// twigs count from column `first` of `lower`.
    pub(super) fn targets(
        &self,
        lower: &Triangle,
        first: usize,
        place: impl Fn(usize, usize) -> usize,
    ) -> Vec<u32> {
        let (mut targets, mut tailed) = (Vec::new(), self.tailed.iter().peekable());
        for (col, span) in self.spans() {
            let has_tail = tailed.next_if(|&&next| next as usize == col).is_some();
            let entries = lower.column(first + col).0.iter();
            targets.extend(entries.map(|&row| place(row as usize, first + col) as u32));
            let rows = &self.rows[span];
            for (at, &target) in rows.iter().enumerate() {
                let below = rows[at + 1..].iter().map(|&row| first + row as usize);
                let below = below.chain(has_tail.then_some(self.hubs.start));
                targets.extend(below.map(|row| place(row, first + target as usize) as u32));
            }
        }
        targets
    }

    /// Computes the twigs over zeros, and subtracts them from everything but the hubs' block.
    pub(super) fn eliminate(
        &self,
        lower: &Triangle,
        first: usize,
        values: &mut [f64],
        pivots: &mut PivotsMut<'_>,
        Diagonal { changes, magnitudes }: &mut Diagonal<'_>,
    ) {
        let (changes, magnitudes) = (&mut **changes, &mut **magnitudes);
        let (mut targets, mut tailed) = (&self.targets[..], self.tailed.iter().peekable());
        let mut take = |count: usize| targets.split_off(..count).unwrap_or_default();
        let (hubs, mut tail) = (self.hubs.len(), self.tails().start);
        for (col, span) in self.spans() {
            let has_tail = tailed.next_if(|&&next| next as usize == col).is_some();
            let entries = lower.column(first + col).1;
            take(entries.len()).iter().zip(entries).for_each(|(&to, v)| values[to as usize] += v);
            let inverse = pivots.accept(col, pivots.values[col] + changes[col], magnitudes[col]);
            for at in span.clone() {
                let (row, entry) = (self.rows[at] as usize, values[at] * inverse);
                let term = entry * std::mem::replace(&mut values[at], entry);
                changes[row] -= term;
                magnitudes[row] += term.abs();
                for (&to, below) in take(span.end - at - 1).iter().zip(at + 1..) {
                    values[to as usize] -= entry * values[below];
                }
                if has_tail {
                    let (done, rest) = values.split_at_mut(take(1)[0] as usize);
                    axpy(-entry, &done[tail..][..hubs], &mut rest[..hubs]);
                }
            }
            if has_tail {
                let terms = magnitudes[self.hubs.clone()].iter_mut().zip(&values[tail..]);
                vectorized(
                    #[inline(always)]
                    || terms.for_each(|(size, entry)| *size += entry * entry * inverse.abs()),
                );
                tail += hubs;
            }
        }
    }

    /// The twigs' part of the forward substitution. `work` has room for the tails and the hubs.
    pub(super) fn forward(
        &self,
        values: &[f64],
        inverses: &[f64],
        x: &mut [f64],
        work: &mut [f64],
    ) {
        for (col, span) in self.spans() {
            let (known, entries) = (x[col], self.rows[span.clone()].iter().zip(&values[span]));
            entries.for_each(|(&row, entry)| x[row as usize] -= known * entry);
        }
        if let Some(tails) = self.tail_matrix(values) {
            let (weights, sums) = work[..tails.cols() + tails.rows()].split_at_mut(tails.cols());
            for (weight, &col) in weights.iter_mut().zip(&self.tailed) {
                *weight = x[col as usize] * inverses[col as usize];
            }
            tails.multiply(weights, sums);
            axpy(-1.0, sums, &mut x[self.hubs.clone()]);
        }
    }

    /// Their part of the division by `D` and of the back substitution.
    pub(super) fn backward(
        &self,
        values: &[f64],
        inverses: &[f64],
        x: &mut [f64],
        work: &mut [f64],
    ) {
        if let Some(tails) = self.tail_matrix(values) {
            let sums = &mut work[..self.tailed.len()];
            tails.transposed().multiply(&x[self.hubs.clone()], sums);
            self.tailed.iter().zip(sums).for_each(|(&col, sum)| x[col as usize] -= *sum);
        }
        for (col, span) in self.spans().rev() {
            let entries = self.rows[span.clone()].iter().zip(&values[span]);
            // The nearest row was solved last, so its term is added last.
            x[col] = entries
                .rfold(x[col] * inverses[col], |sum, (&row, entry)| sum - entry * x[row as usize]);
        }
    }

    fn tail_matrix<'a>(&self, values: &'a [f64]) -> Option<Dense<'a>> {
        let tails = Some(&values[self.tails()]).filter(|tails| !tails.is_empty())?;
        Dense::new(self.hubs.len(), self.tailed.len(), Layout::ColumnMajor, tails).ok()
    }
}
