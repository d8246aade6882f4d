//! Which columns the next round works on.

use super::separable::PenaltyBlock;
use super::{Facts, Separable};

/// Columns that may always join: solving on this many costs next to nothing.
const LEAST_ROOM: usize = 30;

/// A column within this share of breaking its condition often does so next, and spares a round.
const MARGIN: f64 = 0.9;

/// If this share of the last round's columns are nonzero, many more will be.
const USEFUL_SHARE: f64 = 0.8;

/// The columns that then join for each nonzero one; otherwise one does.
const FAST_GROWTH: f64 = 4.0;

/// A subproblem is hardest on more columns than rows, so growth is held to the larger of two
/// shares: for the Lasso, whose support cannot pass the rows, and for other penalties.
const LASSO_GROWTH: GrowthLimit = GrowthLimit { of_spare_rows: 0.6, of_support: 0.3 };
const OTHER_GROWTH: GrowthLimit = GrowthLimit { of_spare_rows: 1.0, of_support: 0.7 };

struct GrowthLimit {
    of_spare_rows: f64,
    of_support: f64,
}

/// When no more new columns than this share of the support are needed, they seldom need others.
const FEW_NEW: f64 = 0.02;

/// The columns for one round.
pub struct Choice {
    pub columns: Vec<usize>,
    /// Whether they hold every block that breaks the optimality conditions.
    pub complete: bool,
    /// Whether so few of those are new that these columns are likely to be the last.
    pub settled: bool,
}

/// A point, and the columns that it was found on.
pub struct Chooser<'a> {
    pub penalty: &'a Separable,
    pub x: &'a [f64],
    pub gradient: &'a [f64],
    pub units: &'a [f64],
    pub held: &'a [usize],
}

/// A block at zero that breaks the optimality conditions, or nearly does.
struct Candidate {
    /// By how much, in its own units; negative if it does not.
    excess: f64,
    first: u32,
    len: u32,
}

impl Chooser<'_> {
    /// Every block that is nonzero or smooth at zero, and then the most promising of the others.
    pub fn choose(&self, facts: &Facts) -> Choice {
        let width = self.units.len();
        let (mut chosen, mut held) = (vec![false; width], vec![false; width]);
        self.held.iter().for_each(|&j| held[j] = true);
        // With few columns, one more round would cost more than taking them all.
        let margin = if width <= LEAST_ROOM { 0.0 } else { MARGIN };
        let (mut candidates, mut support, mut new) = (Vec::new(), 0, 0);
        self.penalty.for_each_block(|block| {
            let (first, len) = (block.columns[0], block.columns.len());
            match self.excess(&block, margin) {
                None => {}
                Some(f64::INFINITY) => (chosen[first], support) = (true, support + len),
                Some(excess) => {
                    new += if excess <= 0.0 || held[first] { 0 } else { len };
                    candidates.push(Candidate { excess, first: first as u32, len: len as u32 });
                }
            }
        });

        let mut room = self.room(facts, support);
        let by_excess = |a: &Candidate, b: &Candidate| b.excess.total_cmp(&a.excess);
        if candidates.len() > room + 1 {
            candidates.select_nth_unstable_by(room, by_excess);
            candidates.truncate(room + 1);
        }
        if self.penalty.has_groups() {
            candidates.sort_unstable_by(by_excess);
        }
        let mut complete = true;
        for Candidate { excess, first, len } in candidates {
            chosen[first as usize] = room > 0;
            complete &= room > 0 || excess <= 0.0;
            room = room.saturating_sub(len as usize);
        }

        let settled = complete && new as f64 <= FEW_NEW * support as f64;
        Choice { columns: self.extended(|block| chosen[block[0]], &held), complete, settled }
    }

    /// The columns of the blocks that `is_chosen` picks. Those that stay keep their order
    /// and come first, so their Gram matrix carries over.
    fn extended(&self, is_chosen: impl Fn(&[usize]) -> bool, held: &[bool]) -> Vec<usize> {
        let (mut stays, mut entering) = (vec![false; held.len()], Vec::new());
        self.penalty.for_each_block(|block| {
            if is_chosen(block.columns) {
                block.columns.iter().for_each(|&j| stays[j] = true);
                entering.extend(block.columns.iter().filter(|&&j| !held[j]));
            }
        });
        self.held.iter().copied().filter(|&j| stays[j]).chain(entering).collect()
    }

    /// How far the gradient on a block exceeds what its penalty resists at zero. It is infinite if
    /// the block must be chosen, and `None` if the gradient is below `margin` times that.
    #[inline(always)]
    fn excess(&self, block: &PenaltyBlock<'_>, margin: f64) -> Option<f64> {
        let Self { penalty, x, gradient, units, .. } = *self;
        let (first, term) = (block.columns[0], &penalty.terms[block.columns[0]]);
        let (moved, unit, norm, weight) = if !penalty.has_groups() && penalty.outputs == 1 {
            (x[first] != 0.0, units[first], term.outward_slope(gradient[first]).abs(), term.l1)
        } else {
            let moved = !penalty.is_zero(block, x);
            let unit = block.columns.iter().fold(0.0_f64, |unit, &j| unit.max(units[j]));
            if block.weight > 0.0 {
                (moved, unit, penalty.norm(block, |i, t| t.descent(0.0, gradient[i])), block.weight)
            } else {
                (
                    moved,
                    unit,
                    penalty.fold(block, f64::max, |i, t| t.outward_slope(gradient[i]).abs()),
                    term.l1,
                )
            }
        };
        match () {
            _ if moved => Some(f64::INFINITY),
            _ if norm < margin * weight || unit == 0.0 => None,
            _ if weight == 0.0 && !term.pins(0.0) => Some(f64::INFINITY),
            _ => (norm > 0.0).then(|| (norm - weight) / unit),
        }
    }

    /// How many columns may join a support of this size.
    fn room(&self, facts: &Facts, support: usize) -> usize {
        let (width, rows) = (self.units.len() as f64, facts.rows);
        // About what can be solved, and what Gram matrix formed, in the time of one pass.
        let least = (0.1 * (facts.stored as f64).sqrt()).min(3.0 * width.sqrt()) as usize;
        let (spare, size) = (rows.saturating_sub(support) as f64, support as f64);
        let growth = if size >= USEFUL_SHARE * self.held.len() as f64 { FAST_GROWTH } else { 1.0 };
        let capped = self.penalty.terms[0].l2 == 0.0 && !self.penalty.has_groups();
        let limit = if capped { LASSO_GROWTH } else { OTHER_GROWTH };
        let most = (limit.of_spare_rows * spare).max(limit.of_support * size);
        ((growth * size).min(most) as usize).max(least).max(LEAST_ROOM)
    }
}
