//! Which rows of a file each process keeps.

use crate::conic::Cone;

/// 2⁶⁴ over the golden ratio. Its multiples spread any run or stride of numbers evenly.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// One process's share of the rows. It needs no count of them, so a reader can drop the others'
/// entries as it meets them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub(super) rank: usize,
    pub(super) ranks: usize,
}

impl Default for Share {
    fn default() -> Self {
        Self { rank: 0, ranks: 1 }
    }
}

impl Share {
    pub(super) fn is_whole(self) -> bool {
        self.ranks == 1
    }

    /// Whether the item of this number is ours. Each is exactly one process's.
    pub(super) fn holds(self, item: usize) -> bool {
        let fraction = u128::from((item as u64).wrapping_mul(GOLDEN));
        (fraction * self.ranks as u128) >> 64 == self.rank as u128
    }

    /// The same for a `row` in `cone`, which is at `place` in the list. A curved cone stays whole.
    pub(super) fn holds_in_cone(self, row: usize, cone: Cone, place: usize) -> bool {
        self.holds(if cone.is_linear() { row } else { place })
    }
}
