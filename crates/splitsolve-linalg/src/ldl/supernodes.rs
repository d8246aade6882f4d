//! The pattern of `L`: its twigs, and its other columns grouped into dense panels.

use super::Triangle;
use super::twigs::Twigs;

/// The widest panel: wide enough for fast products, and its unused upper triangle stays small.
const MAX_WIDTH: usize = 128;

/// A panel may hold one explicit zero in this many entries. Zeros slow every solve.
const ENTRIES_PER_ZERO: usize = 12;

/// The most rows of a twig, apart from its tail. It keeps a place for each pair of them.
const TWIG_ROWS: usize = 12;

/// A column with entries at this many hubs, and at one in `HUBS_PER_ENTRY`, gets a dense tail.
const SHORTEST_TAIL: usize = 6;
const HUBS_PER_ENTRY: usize = 4;

pub(super) const NONE: u32 = u32::MAX;

/// Consecutive columns stored as one dense panel: their own rows first, then the rows below.
#[derive(Clone, Copy, Debug)]
pub(super) struct Supernode {
    pub(super) first: u32,
    pub(super) width: u32,
    /// How many rows lie below the diagonal block.
    pub(super) below: u32,
    /// Whether those rows are consecutive, so that they need no indices.
    pub(super) contiguous: bool,
    pub(super) rows_at: usize,
    pub(super) values_at: usize,
}

impl Supernode {
    #[inline(always)]
    pub(super) fn height(&self) -> usize {
        (self.width + self.below) as usize
    }

    #[inline(always)]
    pub(super) fn rows<'a>(&self, rows: &'a [u32]) -> &'a [u32] {
        &rows[self.rows_at..][..self.below as usize]
    }

    /// The column after its last.
    #[inline(always)]
    pub(super) fn end(&self) -> usize {
        (self.first + self.width) as usize
    }

    /// How many of these sorted rows, none before its first column, are among its columns.
    #[inline(always)]
    pub(super) fn leading(&self, rows: &[u32]) -> usize {
        rows.iter().take_while(|&&row| row < self.first + self.width).count()
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.height() * self.width as usize
    }
}

/// Where a column is stored.
#[derive(Clone, Copy, Debug)]
pub(super) enum Home {
    /// In this twig, and this tail or `NONE`.
    Twig(u32, u32),
    /// In this supernode.
    Panel(u32),
}

/// The pattern of the factor.
#[derive(Clone, Debug, Default)]
pub(super) struct Pattern {
    pub(super) twigs: Twigs,
    pub(super) nodes: Vec<Supernode>,
    /// The sorted rows below each supernode.
    pub(super) rows: Vec<u32>,
    pub(super) homes: Vec<Home>,
}

impl Pattern {
    /// Analyses the lower triangle, whose last `hubs` columns are to be stored as dense.
    pub(super) fn new(lower: &Triangle, hubs: usize) -> Self {
        let order = lower.order();
        let twigs = Twigs { hubs: order - hubs..order, ..Twigs::default() };
        let mut search = Search {
            lower,
            found: Self { twigs, homes: Vec::with_capacity(order), ..Self::default() },
            first_child: vec![NONE; order],
            sibling: vec![NONE; order],
            seen_in: vec![NONE; order],
            round: 0,
            rows: Vec::new(),
        };
        while search.found.homes.len() < order - hubs {
            if !search.add_twig() {
                search.add_supernode();
            }
        }
        let mut found = search.found;
        for first in (order - hubs..order).step_by(MAX_WIDTH) {
            let width = MAX_WIDTH.min(order - first);
            found.push_supernode(width, (first + width) as u32..order as u32);
        }
        found
    }

    fn push_supernode(&mut self, width: usize, below: impl Iterator<Item = u32>) {
        let rows_at = self.rows.len();
        self.rows.extend(below);
        let below = &mut self.rows[rows_at..];
        below.sort_unstable();
        let (first, id) = (self.homes.len(), self.nodes.len() as u32);
        self.homes.resize(first + width, Home::Panel(id));
        self.nodes.push(Supernode {
            first: first as u32,
            width: width as u32,
            below: below.len() as u32,
            contiguous: is_contiguous(below),
            rows_at,
            values_at: 0,
        });
    }

    /// The rows below the twig or the supernode that holds `col`, without a tail.
    #[inline]
    pub(super) fn rows_below(&self, col: usize) -> &[u32] {
        match self.homes[col] {
            Home::Twig(twig, _) => &self.twigs.rows[self.twigs.span(twig as usize)],
            Home::Panel(id) => self.nodes[id as usize].rows(&self.rows),
        }
    }

    /// The supernode that holds a row of another supernode.
    #[inline]
    pub(super) fn panel_of(&self, row: u32) -> usize {
        match self.homes[row as usize] {
            Home::Panel(id) => id as usize,
            Home::Twig(..) => unreachable!("no twig lies above a panel"),
        }
    }

    /// Where an entry lies among the factor's values, given where each twig and the tails start.
    #[inline]
    pub(super) fn place(
        &self,
        row: usize,
        col: usize,
        twigs_at: &[usize],
        tails_at: usize,
    ) -> usize {
        let rank = || self.rows_below(col).partition_point(|&known| (known as usize) < row);
        let hubs = &self.twigs.hubs;
        match self.homes[col] {
            Home::Twig(_, tail) if tail != NONE && row >= hubs.start => {
                tails_at + tail as usize * hubs.len() + (row - hubs.start)
            }
            Home::Twig(twig, _) => twigs_at[twig as usize] + rank(),
            Home::Panel(id) => {
                let node = &self.nodes[id as usize];
                let (first, width) = (node.first as usize, node.width as usize);
                let place = if row < first + width { row - first } else { width + rank() };
                node.values_at + (col - first) * node.height() + place
            }
        }
    }
}

/// A column's pattern is its own entries plus the patterns of its children: the twigs and the
/// supernodes whose first row below is that column.
struct Search<'a> {
    lower: &'a Triangle,
    found: Pattern,
    /// Linked lists of the children, each known by its first column.
    first_child: Vec<u32>,
    sibling: Vec<u32>,
    /// The pattern that is being gathered, and the last round in which each row joined one.
    rows: Vec<u32>,
    seen_in: Vec<u32>,
    round: u32,
}

impl Search<'_> {
    fn begin(&mut self) {
        self.rows.clear();
        self.round += 1;
    }

    fn children(&self, col: usize) -> impl Iterator<Item = Home> {
        let present = |child: u32| (child != NONE).then_some(child as usize);
        std::iter::successors(present(self.first_child[col]), move |&child| {
            present(self.sibling[child])
        })
        .map(|child| self.found.homes[child])
    }

    /// Adds the pattern of `col`, and says whether a child has a tail, which is left out.
    fn gather(&mut self, col: usize) -> bool {
        let Self { found, rows, seen_in, round, .. } = self;
        seen_in[col] = *round;
        let mut add = |new: &[u32]| {
            let unseen =
                |&&row: &&u32| std::mem::replace(&mut seen_in[row as usize], *round) != *round;
            rows.extend(new.iter().filter(unseen));
        };
        let (mut child, mut has_tail) = (self.first_child[col], false);
        while child != NONE {
            add(found.rows_below(child as usize));
            has_tail |= matches!(found.homes[child as usize], Home::Twig(_, tail) if tail != NONE);
            child = self.sibling[child as usize];
        }
        add(self.lower.column(col).0);
        has_tail
    }

    /// Makes the next column a twig, if it is short and so is everything under it.
    fn add_twig(&mut self) -> bool {
        let col = self.found.homes.len();
        if self.children(col).any(|child| matches!(child, Home::Panel(_))) {
            return false;
        }
        self.begin();
        let inherits_tail = self.gather(col);
        let (twigs, rows) = (&mut self.found.twigs, &mut self.rows);
        let is_hub = |row: &u32| *row as usize >= twigs.hubs.start;
        let at_hubs = rows.iter().filter(|row| is_hub(row)).count();
        let has_tail =
            inherits_tail || at_hubs >= SHORTEST_TAIL.max(twigs.hubs.len() / HUBS_PER_ENTRY);
        if rows.len() - if has_tail { at_hubs } else { 0 } > TWIG_ROWS {
            return false;
        }
        let tail = if has_tail { twigs.tailed.len() as u32 } else { NONE };
        if has_tail {
            rows.retain(|row| !is_hub(row));
            twigs.tailed.push(col as u32);
        }
        rows.sort_unstable();
        twigs.rows.extend_from_slice(rows);
        self.found.homes.push(Home::Twig(twigs.cols.len() as u32, tail));
        twigs.cols.push((col as u32, twigs.rows.len() as u32));
        self.adopt(col);
        true
    }

    /// Makes a supernode of the next column, and of those after it that fit.
    fn add_supernode(&mut self) {
        let (first, hubs) = (self.found.homes.len(), self.found.twigs.hubs.clone());
        let (mut width, mut zeros) = (0, 0);
        self.begin();
        while first + width < hubs.start && width < MAX_WIDTH {
            let (col, before) = (first + width, self.rows.len());
            if width > 0 && self.seen_in[col] != self.round {
                break;
            }
            if self.gather(col) {
                let unseen = |&hub: &usize| {
                    std::mem::replace(&mut self.seen_in[hub], self.round) != self.round
                };
                self.rows.extend(hubs.clone().filter(unseen).map(|hub| hub as u32));
            }
            zeros += width * (self.rows.len() - before);
            if zeros * ENTRIES_PER_ZERO > (width + 1) * self.rows.len() {
                self.rows.truncate(before);
                break;
            }
            width += 1;
        }
        let below = self.rows.iter().copied().filter(|&row| row as usize >= first + width);
        self.found.push_supernode(width, below);
        self.adopt(first);
    }

    /// Lists what starts at `col` among the children of its first row.
    fn adopt(&mut self, col: usize) {
        if let Some(&parent) = self.found.rows_below(col).first() {
            self.sibling[col] =
                std::mem::replace(&mut self.first_child[parent as usize], col as u32);
        }
    }
}

/// Whether increasing indices follow each other without a gap.
#[inline(always)]
pub(super) fn is_contiguous(indices: &[u32]) -> bool {
    matches!(indices, [first, .., last] if (last - first) as usize == indices.len() - 1)
}
