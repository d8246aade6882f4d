//! `LDL'` of a sparse quasi-definite matrix, built for many solves and many refactorisations.
//!
//! Such a matrix factorises in any order without pivoting, so the order is chosen for fill alone
//! and the symbolic work is done once. faer supplies the ordering and the dense products.

mod estimate;
mod hubs;
mod ordering;
pub(crate) mod panel;
mod pipeline;
mod pivots;
mod plan;
mod simplicial;
mod supernodal;
mod supernodes;
mod triangle;
mod twigs;
mod update;

use std::ops::Range;

pub use ordering::{FactorCost, Ordering};
pub(crate) use pivots::Pivots;
use simplicial::Simplicial;
use supernodal::Supernodal;
use triangle::Triangle;

use crate::{Error, Result, Sparse};

/// Operations for each entry of the factor above which dense blocks repay their bookkeeping.
const SUPERNODAL_FROM: f64 = 40.0;

/// From this many hubs on, their dense block does.
const DENSE_HUBS: usize = 12;

/// The work of a factor's operations, in units of one indexed multiply-add.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// One factorisation.
    pub factorization: f64,
    /// One solve.
    pub solve: f64,
}

/// Asked now and then during a long factorisation whether to give up.
pub type Stop<'a> = &'a mut dyn FnMut() -> bool;

#[derive(Clone, Debug)]
enum Factor {
    Simplicial(Simplicial),
    Supernodal(Box<Supernodal>),
}

/// The factorisation of a symmetric matrix `[E, F'; F, -G]`, with `E` and `G` positive definite.
///
/// ```
/// use splitsolve_linalg::{Layout, Ldl, Sparse};
///
/// let matrix = Sparse::from_triplets(2, 2, Layout::RowMajor, &[(1, 0, 1.0)])?;
/// let mut ldl = Ldl::analyze(&matrix, 1)?;
/// ldl.factorize(&[2.0, -1.0], &mut || false)?;
/// let mut x = [3.0, 0.0];
/// ldl.solve(&mut x);
/// assert_eq!(x, [1.0, 1.0]);
/// # Ok::<(), splitsolve_linalg::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Ldl {
    ordering: Ordering,
    triangle: Triangle,
    pivots: Pivots,
    factor: Factor,
    work: Work,
    permuted: Vec<f64>,
}

impl Ldl {
    /// Orders and analyses the matrix whose off-diagonal entries are those of `off_diagonal`,
    /// which holds each pair once. Its diagonal is ignored. The first `positive` rows are `E`'s.
    pub fn analyze(off_diagonal: &Sparse<'_>, positive: usize) -> Result<Self> {
        let ordering = Ordering::new(off_diagonal)?;
        ordering.check_size()?;
        Ok(Self::with_ordering(off_diagonal, positive, ordering))
    }

    /// [`Ldl::analyze`] with the ordering already made, and so the factor's size already known.
    pub fn with_ordering(
        off_diagonal: &Sparse<'_>,
        positive: usize,
        mut ordering: Ordering,
    ) -> Self {
        let FactorCost { entries, operations } = ordering.cost;
        let supernodal = operations > SUPERNODAL_FROM * entries || ordering.hubs >= DENSE_HUBS;
        let triangle = Triangle::new(off_diagonal, &ordering.position, supernodal);
        let mut work =
            Work { factorization: operations / 2.0 + 5.0 * entries, solve: 2.0 * entries };
        let factor = if supernodal {
            let factor = Supernodal::new(&triangle, ordering.hubs);
            (ordering.cost, work) = factor.measure();
            Factor::Supernodal(Box::new(factor))
        } else {
            Factor::Simplicial(Simplicial::new(&triangle, entries as usize))
        };
        let order = ordering.source.len();
        work.factorization += 8.0 * order as f64;
        work.solve += 6.0 * order as f64;
        let pivots = Pivots::new(ordering.source.iter().map(|&row| (row as usize) < positive));
        Self { ordering, triangle, pivots, factor, work, permuted: vec![0.0; order] }
    }

    /// Replaces the off-diagonal entries by `values`, in the order of the analysed matrix's.
    pub fn set_values(&mut self, values: &[f64]) {
        self.triangle.set_values(values);
    }

    /// Factorises the matrix with this diagonal. A pivot that rounding has left with the wrong
    /// sign, or with no digits, is repaired; the row of the first such is returned.
    pub fn factorize(&mut self, diagonal: &[f64], stop: Stop<'_>) -> Result<Option<usize>> {
        self.pivots.start(self.ordering.source.iter().map(|&row| diagonal[row as usize]));
        let mut meter = Meter::new(stop);
        match &mut self.factor {
            Factor::Simplicial(factor) => {
                factor.factorize(&self.triangle, self.pivots.all(), &mut self.permuted, &mut meter)
            }
            Factor::Supernodal(factor) => {
                factor.factorize(&self.triangle, self.pivots.all(), &mut meter)
            }
        }?;
        Ok(self.pivots.first_repaired().map(|place| self.ordering.source[place] as usize))
    }

    /// Replaces `x` by the solution of the system with `x` as its right-hand side.
    pub fn solve(&mut self, x: &mut [f64]) {
        self.solve_split(x, &mut []);
    }

    /// [`Ldl::solve`] on the vector made of `head` and then `tail`.
    pub fn solve_split(&mut self, head: &mut [f64], tail: &mut [f64]) {
        let (head_places, tail_places) = self.ordering.position.split_at(head.len());
        assert_eq!(tail_places.len(), tail.len());
        let work = &mut self.permuted[..];
        for (part, places) in [(&*head, head_places), (&*tail, tail_places)] {
            part.iter().zip(places).for_each(|(x, &place)| work[place as usize] = *x);
        }
        match &mut self.factor {
            Factor::Simplicial(factor) => factor.solve(self.pivots.inverses(), work),
            Factor::Supernodal(factor) => factor.solve(self.pivots.inverses(), work),
        }
        for (part, places) in [(head, head_places), (tail, tail_places)] {
            part.iter_mut().zip(places).for_each(|(x, &place)| *x = work[place as usize]);
        }
    }

    /// The size of the factor and the work of computing it.
    pub fn cost(&self) -> FactorCost {
        self.ordering.cost
    }

    /// The work of a factorisation and of a solve.
    pub fn work(&self) -> Work {
        self.work
    }

    /// Whether the factor is held in dense blocks.
    pub fn is_supernodal(&self) -> bool {
        matches!(self.factor, Factor::Supernodal(_))
    }
}

/// The entries of lane `lane`, given where the lanes start.
#[inline(always)]
fn span(starts: &[u32], lane: usize) -> Range<usize> {
    starts[lane] as usize..starts[lane + 1] as usize
}

/// Removes the first `count` items of a slice, and returns them.
#[inline(always)]
fn split_off<'a, T>(items: &mut &'a mut [T], count: usize) -> &'a mut [T] {
    let first;
    (first, *items) = std::mem::take(items).split_at_mut(count);
    first
}

/// Counts work, and asks whether to stop after every few milliseconds' worth.
pub(crate) struct Meter<'a> {
    stop: Stop<'a>,
    operations: usize,
}

impl<'a> Meter<'a> {
    const PERIOD: usize = 20_000_000;

    pub(crate) fn new(stop: Stop<'a>) -> Self {
        Self { stop, operations: 0 }
    }

    #[inline]
    pub(crate) fn charge(&mut self, operations: usize) -> Result<()> {
        self.operations += operations;
        if self.operations > Self::PERIOD {
            self.operations = 0;
            if (self.stop)() {
                return Err(Error::Stopped);
            }
        }
        Ok(())
    }
}
