//! The supernodes cut into pieces of work, and the factor's values laid out to match.
//!
//! A *branch* is a run of whole subtrees of the elimination tree, which needs nothing from any other
//! panel. The panels above the branches are the *trunk*. The cuts depend on the pattern alone, so
//! every sum has the same order on any number of threads.

use std::ops::Range;

use super::supernodes::{Home, NONE, Pattern, Supernode};
use super::twigs::Twigs;
use super::{Triangle, span};

/// A factor with fewer entries is solved before a second thread could help.
const SMALLEST_CUT: usize = 200_000;

/// A branch has at most one entry in this many. Smaller ones would leave more to the trunk, whose
/// solves gain less from threads.
const ENTRIES_PER_BRANCH: usize = 10;

/// Entries from which a run of panels repays handing it to a thread.
const SMALLEST_TASK: usize = 3000;

/// The factor's pattern. Its values are those of `twigs`, their tails, and then the panels in
/// order, with each branch's twigs just before its panels.
#[derive(Clone, Debug)]
pub(super) struct Plan {
    /// The twigs outside the branches, which are eliminated before all else.
    pub(super) twigs: Twigs,
    pub(super) nodes: Vec<Supernode>,
    pub(super) rows: Vec<u32>,
    pub(super) branches: Vec<Branch>,
    pub(super) trunk: Vec<Supernode>,
    /// Runs of supernodes that cover them all, in order.
    pub(super) tasks: Vec<Task>,
    /// For each supernode, the earlier ones that update it, in order.
    sources: Vec<Source>,
    source_starts: Vec<u32>,
    /// The number of values.
    pub(super) len: usize,
}

/// Consecutive supernodes that one thread factorises: a branch, or a piece of the trunk.
#[derive(Clone, Debug)]
pub(super) struct Task {
    pub(super) nodes: Range<usize>,
    pub(super) branch: Option<usize>,
}

/// A supernode that updates another, and how many of its rows come before that one's columns.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Source {
    pub(super) node: u32,
    pub(super) skipped: u32,
}

/// A branch in a numbering of its own: its columns from 0, and then its boundary.
#[derive(Clone, Debug, Default)]
pub(super) struct Branch {
    pub(super) cols: Range<usize>,
    pub(super) values: Range<usize>,
    /// The twigs that update nothing outside it.
    pub(super) twigs: Twigs,
    pub(super) nodes: Vec<Supernode>,
    pub(super) rows: Vec<u32>,
    /// The rows of the trunk in which it has entries.
    pub(super) boundary: Vec<u32>,
}

impl Plan {
    pub(super) fn new(mut pattern: Pattern, lower: &Triangle) -> Self {
        let tasks = cut(&pattern);
        let end_of = |count: usize| pattern.nodes[..count].last().map_or(0, Supernode::end);
        let mut branches: Vec<Branch> = (tasks.iter().filter(|task| task.branch.is_some()))
            .map(|task| end_of(task.nodes.start)..end_of(task.nodes.end))
            .map(|cols| Branch { cols, ..Branch::default() })
            .collect();
        let owners = owners(&pattern, &branches);
        let (hubs, tailed) = (pattern.twigs.hubs.clone(), pattern.twigs.tailed.clone());
        let mut twigs = Twigs { hubs, tailed, ..Twigs::default() };
        let mut twigs_at = Vec::with_capacity(owners.len());
        for ((col, span), &owner) in pattern.twigs.spans().zip(&owners) {
            let (first, to) = match branches.get_mut(owner as usize) {
                Some(branch) => (branch.cols.start as u32, &mut branch.twigs),
                None => (0, &mut twigs),
            };
            twigs_at.push(to.rows.len());
            to.rows.extend(pattern.twigs.rows[span].iter().map(|row| row - first));
            to.cols.push((col as u32 - first, to.rows.len() as u32));
        }

        let (mut len, mut trunk, mut local) = (twigs.tails().end, Vec::new(), Vec::new());
        for task in &tasks {
            let (start, nodes) = (len, &mut pattern.nodes[task.nodes.clone()]);
            len += task.branch.map_or(0, |branch| branches[branch].twigs.rows.len());
            for node in &mut *nodes {
                (node.values_at, len) = (len, len + node.len());
            }
            if let Some(branch) = task.branch {
                local.resize(lower.order(), NONE);
                branches[branch].values = start..len;
                branches[branch].renumber(nodes, &pattern.rows, &mut local);
            } else {
                trunk.extend_from_slice(nodes);
            }
        }
        assert!(len <= NONE as usize, "the factor's size was checked");

        for (at, &owner) in twigs_at.iter_mut().zip(&owners) {
            *at += branches.get(owner as usize).map_or(0, |branch| branch.values.start);
        }
        let tails_at = twigs.tails().start;
        let place = |row, col| pattern.place(row, col, &twigs_at, tails_at);
        twigs.targets = twigs.targets(lower, 0, place);
        for Branch { cols, values, twigs, .. } in &mut branches {
            twigs.targets =
                twigs.targets(lower, cols.start, |row, col| place(row, col) - values.start);
        }
        let (source_starts, sources) = sources(&pattern);
        let Pattern { nodes, rows, .. } = pattern;
        Self { twigs, nodes, rows, branches, trunk, tasks, sources, source_starts, len }
    }

    #[inline]
    pub(super) fn sources(&self, node: usize) -> &[Source] {
        &self.sources[span(&self.source_starts, node)]
    }
}

impl Branch {
    /// Takes its supernodes. `local` is scratch for every row, and `NONE` between calls.
    fn renumber(&mut self, nodes: &[Supernode], rows: &[u32], local: &mut [u32]) {
        let (first, end) = (self.cols.start as u32, self.cols.end as u32);
        let (rows_at, last) = (nodes[0].rows_at, nodes[nodes.len() - 1]);
        let rows = &rows[rows_at..last.rows_at + last.below as usize];
        let is_new = |&&row: &&u32| row >= end && std::mem::take(&mut local[row as usize]) == NONE;
        self.boundary = rows.iter().filter(is_new).copied().collect();
        self.boundary.sort_unstable();
        self.boundary.iter().zip(end - first..).for_each(|(&row, new)| local[row as usize] = new);
        let renumbered = |&row: &u32| if row < end { row - first } else { local[row as usize] };
        self.rows = rows.iter().map(renumbered).collect();
        self.boundary.iter().for_each(|&row| local[row as usize] = NONE);
        let shifted = |node: &Supernode| Supernode {
            first: node.first - first,
            rows_at: node.rows_at - rows_at,
            values_at: node.values_at - self.values.start,
            ..*node
        };
        self.nodes = nodes.iter().map(shifted).collect();
    }
}

/// Cuts the supernodes into tasks. Minimum degree numbers each subtree consecutively; where an
/// order does not, more is left to the trunk.
fn cut(pattern: &Pattern) -> Vec<Task> {
    let Pattern { twigs, nodes, .. } = pattern;
    // The entries before each supernode, and the first supernode of its subtree.
    let (mut before, mut lowest) = (vec![0], (0..nodes.len()).collect::<Vec<_>>());
    let mut spans = twigs.spans().peekable();
    for (id, node) in nodes.iter().enumerate() {
        let earlier = std::iter::from_fn(|| spans.next_if(|twig| twig.0 < node.first as usize));
        before.push(before[id] + node.len() + earlier.map(|twig| 2 * twig.1.len()).sum::<usize>());
        if let Some(&row) = node.rows(&pattern.rows).first() {
            let parent = pattern.panel_of(row);
            lowest[parent] = lowest[parent].min(lowest[id]);
        }
    }
    let entries = |ids: Range<usize>| before[ids.end] - before[ids.start];
    let total = entries(0..nodes.len());
    if total + twigs.tails().len() < SMALLEST_CUT {
        return Vec::from_iter((total > 0).then_some(Task { nodes: 0..nodes.len(), branch: None }));
    }

    let mut branches = Vec::new();
    let mut end = nodes.partition_point(|node| node.end() <= twigs.hubs.start);
    while end > 0 {
        let (mut start, mut needed, mut id) = (end, end, end);
        while id > 0 {
            id -= 1;
            needed = needed.min(lowest[id]);
            if entries(needed..end) > total / ENTRIES_PER_BRANCH {
                break;
            }
            start = if needed == id { id } else { start };
        }
        branches.extend((entries(start..end) >= SMALLEST_TASK).then_some(start..end));
        end = if start < end { start } else { id };
    }

    let (mut tasks, mut start) = (Vec::new(), 0);
    let mut branches = branches.into_iter().rev().enumerate().peekable();
    while start < nodes.len() {
        let task = match branches.next_if(|branch| branch.1.start == start) {
            Some((branch, nodes)) => Task { nodes, branch: Some(branch) },
            None => {
                let limit = branches.peek().map_or(nodes.len(), |branch| branch.1.start);
                let end = (start + 1..limit).find(|&end| entries(start..end) >= SMALLEST_TASK);
                Task { nodes: start..end.unwrap_or(limit), branch: None }
            }
        };
        start = task.nodes.end;
        tasks.push(task);
    }
    tasks
}

/// The branch of each twig, or `NONE` if it or a twig above it updates anything outside.
fn owners(pattern: &Pattern, branches: &[Branch]) -> Vec<u32> {
    let mut owners = vec![NONE; pattern.twigs.cols.len()];
    for (branch, Branch { cols, .. }) in (0..).zip(branches) {
        for col in cols.clone().rev() {
            let Home::Twig(twig, NONE) = pattern.homes[col] else { continue };
            let rows = pattern.rows_below(col);
            let parent_is_inside =
                rows.first().is_none_or(|&row| match pattern.homes[row as usize] {
                    Home::Twig(parent, _) => owners[parent as usize] == branch,
                    Home::Panel(_) => true,
                });
            if parent_is_inside && rows.last().is_none_or(|&row| (row as usize) < cols.end) {
                owners[twig as usize] = branch;
            }
        }
    }
    owners
}

/// Where each supernode's sources start, and all the sources.
fn sources(pattern: &Pattern) -> (Vec<u32>, Vec<Source>) {
    let (mut pairs, mut starts) = (Vec::new(), vec![0; pattern.nodes.len() + 2]);
    for (node, supernode) in (0..).zip(&pattern.nodes) {
        let (rows, mut skipped) = (supernode.rows(&pattern.rows), 0);
        while let Some(&row) = rows.get(skipped) {
            let target = pattern.panel_of(row);
            pairs.push((target as u32, Source { node, skipped: skipped as u32 }));
            starts[target + 2] += 1;
            skipped += pattern.nodes[target].leading(&rows[skipped..]);
        }
    }
    (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    // A list is filled through the next one's start, which so ends up in its place.
    let mut sources = vec![Source::default(); pairs.len()];
    for (target, source) in pairs {
        let next = &mut starts[target as usize + 1];
        sources[*next as usize] = source;
        *next += 1;
    }
    (starts, sources)
}
