//! A cone with its rows, and the rescalings of those rows that map the cone onto itself.
//!
//! | Cone | Rows with a free factor | The others |
//! | --- | --- | --- |
//! | Zero, nonnegative | All | |
//! | Second-order | The first | Take the first's |
//! | Rotated, `2uv >= w'w` | `u` and `v` | Take their geometric mean |
//! | Semidefinite | The diagonal | Take the geometric mean of their row's and their column's |
//! | Power | `x` and `y` | `z` takes their weighted geometric mean |
//! | Exponential | `y` and `z` | `x` takes `y`'s, and gains a multiple of `y` |

use std::ops::Range;

use splitsolve_linalg::packed::{packed_index, triangle};

use super::Cone;

/// A cone and its rows.
#[derive(Clone, Debug)]
pub(super) struct Block {
    pub(super) cone: Cone,
    pub(super) rows: Range<usize>,
    /// Whether a second-order cone is written as `2uv >= w'w`.
    pub(super) is_rotated: bool,
}

impl Block {
    /// Whether the cone bounds a power or an exponential, which can be far smaller than its argument.
    pub(super) fn is_unlike_a_norm(&self) -> bool {
        self.is_rotated || matches!(self.cone, Cone::Exponential | Cone::Power(_))
    }
}

/// The cones, each at its simplest, with their rows. Those with none are left out.
pub(super) fn blocks(cones: &[Cone]) -> impl Iterator<Item = Block> {
    cones.iter().filter(|cone| cone.rows() > 0).scan(0, |next, cone| {
        let start = std::mem::replace(next, *next + cone.rows());
        Some(Block { cone: cone.simplest(), rows: start..*next, is_rotated: false })
    })
}

/// A row whose factor is `first^share second^(1 - share)`, of the factors of two free rows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tie {
    pub(super) row: usize,
    pub(super) first: usize,
    pub(super) second: usize,
    pub(super) share: f64,
}

impl Tie {
    /// The row's factor.
    pub(super) fn mean(self, factors: &[f64]) -> f64 {
        let (first, second) = (factors[self.first], factors[self.second]);
        if first == second {
            first
        } else if self.share == 0.5 {
            first.sqrt() * second.sqrt()
        } else {
            first.powf(self.share) * second.powf(1.0 - self.share)
        }
    }
}

/// Visits each row whose factor is not free.
#[inline]
pub(super) fn for_each_tie(blocks: &[Block], mut visit: impl FnMut(Tie)) {
    for Block { cone, rows, is_rotated } in blocks {
        let start = rows.start;
        let mut tie = |row: usize, first: usize, second: usize, share: f64| {
            visit(Tie { row: start + row, first: start + first, second: start + second, share });
        };
        match *cone {
            Cone::Zero(_) | Cone::Nonnegative(_) => {}
            Cone::SecondOrder(size) => {
                let second = usize::from(*is_rotated);
                (second + 1..size).for_each(|row| tie(row, 0, second, 0.5));
            }
            Cone::Psd(order) => {
                for (row, (i, j)) in triangle(order).enumerate().filter(|(_, (i, j))| i != j) {
                    tie(row, packed_index(order, i, i), packed_index(order, j, j), 0.5);
                }
            }
            Cone::Exponential => tie(0, 1, 1, 0.5),
            Cone::Power(a) => tie(2, 0, 1, a),
        }
    }
}

/// The size of each entry of a point of the cones or their duals, which rescales as the entry does.
/// For entry `(i, j)` of a semidefinite matrix, say, it is `sqrt(v_ii v_jj)`.
pub(super) fn magnitudes(blocks: &[Block], v: &[f64]) -> Vec<f64> {
    let mut sizes: Vec<f64> = v.iter().map(|entry| entry.abs()).collect();
    for_each_tie(blocks, |tie| {
        sizes[tie.row] = sizes[tie.row].max(tie.mean(&sizes));
        if tie.first == tie.second {
            sizes[tie.first] = sizes[tie.row];
        }
    });
    sizes
}

/// Which of the two cones a vector lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Primal,
    Dual,
}

/// Sets the entries up to `threshold` to zero, and with them those that the cone then forbids.
pub(super) fn clean(blocks: &[Block], v: &mut [f64], threshold: f64, side: Side) {
    let sizes = magnitudes(blocks, v);
    let is_negligible = |row: usize| sizes[row] <= threshold;
    (0..v.len()).filter(|&row| is_negligible(row)).for_each(|row| v[row] = 0.0);
    for_each_tie(blocks, |tie| {
        if is_negligible(tie.first) || is_negligible(tie.second) {
            v[tie.row] = 0.0;
        }
    });
    let exponentials = blocks.iter().filter(|block| block.cone == Cone::Exponential);
    for x in exponentials.map(|block| block.rows.start).filter(|x| is_negligible(x + 2)) {
        (v[x], v[x + 1]) = match side {
            Side::Primal => (v[x].min(0.0), 0.0),
            Side::Dual => (0.0, v[x + 1].max(0.0)),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cleaning_a_diagonal_entry_clears_its_row_and_column() {
        let blocks: Vec<Block> = blocks(&[Cone::Psd(3), Cone::Power(0.5)]).collect();
        let mut v = [4.0, 1e-6, 1.0, 1e-12, 1e-7, 9.0, 1e-12, 1.0, 1e-6];
        clean(&blocks, &mut v, 1e-9, Side::Dual);
        assert_eq!(v, [4.0, 0.0, 1.0, 0.0, 0.0, 9.0, 0.0, 1.0, 0.0]);
        assert_eq!(magnitudes(&blocks, &v)[2], 6.0);
    }

    #[test]
    fn cleaning_leaves_an_exponential_cone_on_its_flat_face() {
        let blocks: Vec<Block> = blocks(&[Cone::Exponential]).collect();
        for (side, mut v, cleaned) in [
            (Side::Primal, [-30.0, 1.0, 1e-13], [-30.0, 0.0, 0.0]),
            (Side::Dual, [-1.0, 30.0, 1e-13], [0.0, 30.0, 0.0]),
        ] {
            clean(&blocks, &mut v, 1e-9, side);
            assert_eq!(v, cleaned);
        }
    }
}
