//! The panels' factorisation, looking left, on any number of threads.
//!
//! Threads take the branches first and then the trunk, in order. A panel applies its sources'
//! updates in a fixed order, and waits for any source that another thread is still computing. Most
//! of its updates come from panels long finished, so even a dense trunk keeps all threads busy.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::panel::Panel;
use super::pivots::PivotsMut;
use super::plan::{Plan, Task};
use super::supernodes::Supernode;
use super::twigs::Diagonal;
use super::update::{Target, Update, Workspace};
use super::{Meter, Triangle, split_off};
use crate::parallel::{self, Queue};
use crate::{Error, Result};

/// A thread that waits yields its core this many times, and then sleeps between looks.
const YIELDS: usize = 2000;
const NAP: Duration = Duration::from_micros(100);

/// What each look counts for on the meter, so that a waiting thread still asks whether to stop.
const LOOK: usize = 100_000;

/// The memory of consecutive columns that are yet to be factorised.
pub(super) struct Columns<'a> {
    pub(super) first: usize,
    pub(super) values_at: usize,
    pub(super) rows_at: usize,
    pub(super) values: &'a mut [f64],
    pub(super) pivots: PivotsMut<'a>,
    pub(super) diagonal: Diagonal<'a>,
    /// For each row below a panel, the size of what the panel subtracts from its diagonal.
    pub(super) terms: &'a mut [f64],
}

impl Columns<'_> {
    /// Removes what comes before this column, value and row, and returns it.
    #[inline]
    fn split_off(&mut self, first: usize, values_at: usize, rows_at: usize) -> Self {
        let (cols, Diagonal { changes, magnitudes }) = (first - self.first, &mut self.diagonal);
        Self {
            values: split_off(&mut self.values, values_at - self.values_at),
            pivots: self.pivots.split_off(cols),
            diagonal: Diagonal {
                changes: split_off(changes, cols),
                magnitudes: split_off(magnitudes, cols),
            },
            terms: split_off(&mut self.terms, rows_at - self.rows_at),
            first: std::mem::replace(&mut self.first, first),
            values_at: std::mem::replace(&mut self.values_at, values_at),
            rows_at: std::mem::replace(&mut self.rows_at, rows_at),
        }
    }

    #[inline]
    fn split_through(&mut self, node: &Supernode) -> Self {
        self.split_off(node.end(), node.values_at + node.len(), node.rows_at + node.below as usize)
    }
}

/// A factorised panel, which any thread may read.
#[derive(Clone, Debug)]
pub(super) struct Finished<'a> {
    values: &'a [f64],
    pivots: &'a [f64],
    terms: &'a [f64],
}

/// Where each panel is published.
pub(super) type Slots<'a> = Vec<OnceLock<Finished<'a>>>;

/// Empty slots in the same memory, which `collect` reuses, so a refactorisation allocates nothing.
fn emptied<'a>(slots: Slots<'_>) -> Slots<'a> {
    slots.into_iter().map(|_| OnceLock::new()).collect()
}

/// One factorisation of the panels, after the twigs outside the branches.
pub(super) struct Pipeline<'a> {
    plan: &'a Plan,
    lower: &'a Triangle,
    /// The twigs' tails, and the inverses of their pivots.
    tails: (&'a [f64], &'a [f64]),
    finished: Slots<'a>,
    abandoned: AtomicBool,
}

impl<'a> Pipeline<'a> {
    pub(super) fn new(
        plan: &'a Plan,
        lower: &'a Triangle,
        tails: (&'a [f64], &'a [f64]),
        slots: Slots<'_>,
    ) -> Self {
        let mut finished = emptied(slots);
        finished.resize_with(plan.nodes.len(), OnceLock::new);
        Self { plan, lower, tails, finished, abandoned: AtomicBool::new(false) }
    }

    pub(super) fn into_slots(self) -> Slots<'static> {
        emptied(self.finished)
    }

    /// Factorises on one thread for each workspace. Only the calling thread reads `meter`.
    pub(super) fn run(
        &self,
        mut columns: Columns<'a>,
        workspaces: &mut [Workspace],
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        let Plan { nodes, branches, tasks, .. } = self.plan;
        let with_memory =
            |task: &'a Task| (task, columns.split_through(&nodes[task.nodes.end - 1]));
        let (mut tasks, threads) = (tasks.iter().map(with_memory), workspaces.len());
        if let [workspace] = workspaces {
            return tasks.try_for_each(|(task, own)| self.perform(task, own, workspace, meter));
        }
        let mut tasks: Vec<_> = tasks.collect();
        tasks.sort_by_key(|task| Reverse(task.0.branch.map(|id| branches[id].values.len())));
        // Tasks are taken in order, so whatever one waits for is already in some thread's hands.
        let (tasks, workspaces) = (Mutex::new(tasks.into_iter()), Queue::new(workspaces, threads));
        let work = |rank: usize, meter: &mut Meter<'_>| {
            let Some(workspace) = workspaces.items(rank).next() else { return Ok(()) };
            let unless_done = Abandon(&self.abandoned);
            while let Some((task, columns)) = tasks.lock().ok().and_then(|mut tasks| tasks.next()) {
                self.perform(task, columns, workspace, meter)?;
            }
            std::mem::forget(unless_done);
            Ok(())
        };
        let help = |rank| {
            let _stopped = work(rank, &mut Meter::new(&mut || self.abandoned.load(Relaxed)));
        };
        parallel::together(threads, help, || {
            let _on_return = Abandon(&self.abandoned);
            work(0, meter)?;
            self.plan
                .tasks
                .iter()
                .try_for_each(|task| self.wait(task.nodes.end - 1, meter).map(drop))
        })
    }

    fn perform(
        &self,
        task: &Task,
        mut columns: Columns<'a>,
        workspace: &mut Workspace,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        if let Some(branch) = task.branch {
            let Columns { first, values, pivots, diagonal, .. } = &mut columns;
            self.plan.branches[branch]
                .twigs
                .eliminate(self.lower, *first, values, pivots, diagonal);
        }
        for id in task.nodes.clone() {
            let node = &self.plan.nodes[id];
            columns.split_off(node.first as usize, node.values_at, node.rows_at);
            let mut own = columns.split_through(node);
            self.load(node, &mut own, workspace);
            self.apply_updates(id, &mut own, workspace, meter)?;
            let finished = eliminate(own, node, workspace, meter)?;
            self.finished[id].get_or_init(|| finished);
        }
        Ok(())
    }

    /// Adds the matrix's entries to a panel.
    fn load(&self, node: &Supernode, own: &mut Columns<'_>, workspace: &mut Workspace) {
        let place_of_row = &mut workspace.place_of_row;
        (own.first..node.end()).zip(0..).for_each(|(row, place)| place_of_row[row] = place);
        let below = node.rows(&self.plan.rows).iter().zip(node.width..);
        below.for_each(|(&row, place)| place_of_row[row as usize] = place);
        for (col, column) in own.values.chunks_exact_mut(node.height()).enumerate() {
            column[col] = own.pivots.values[col] + own.diagonal.changes[col];
            let (rows, entries) = self.lower.column(own.first + col);
            for (&row, &entry) in rows.iter().zip(entries) {
                column[place_of_row[row as usize] as usize] += entry;
            }
        }
    }

    fn apply_updates(
        &self,
        id: usize,
        own: &mut Columns<'_>,
        workspace: &mut Workspace,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        let (node, plan) = (&self.plan.nodes[id], self.plan);
        let (height, width) = (node.height(), node.width as usize);
        let target = &mut Target { values: own.values, height, width };
        if own.first >= plan.twigs.hubs.start && !plan.twigs.tailed.is_empty() {
            workspace.apply_tails(self.tails, target, meter)?;
        }
        for source in plan.sources(id) {
            let (at, skipped) = (source.node as usize, source.skipped as usize);
            let (source, done) = (&plan.nodes[at], self.wait(at, meter)?);
            let rows = &source.rows(&plan.rows)[skipped..];
            let update = Update {
                values: &done.values[source.width as usize + skipped..],
                stride: source.height(),
                pivots: done.pivots,
                cols: node.leading(rows),
                rows,
            };
            for (&row, term) in rows[..update.cols].iter().zip(&done.terms[skipped..]) {
                own.diagonal.magnitudes[row as usize - own.first] += term;
            }
            workspace.apply(&update, target, meter)?;
        }
        workspace.flush_batch(target, meter)
    }

    #[inline]
    fn wait(&self, id: usize, meter: &mut Meter<'_>) -> Result<&Finished<'a>> {
        let mut looks = 0;
        loop {
            if let Some(finished) = self.finished[id].get() {
                return Ok(finished);
            }
            if self.abandoned.load(Relaxed) {
                return Err(Error::Stopped);
            }
            meter.charge(LOOK)?;
            looks += 1;
            if looks < YIELDS { std::thread::yield_now() } else { std::thread::sleep(NAP) }
        }
    }
}

/// Factorises a panel that has all its updates.
fn eliminate<'a>(
    own: Columns<'a>,
    node: &Supernode,
    workspace: &mut Workspace,
    meter: &mut Meter<'_>,
) -> Result<Finished<'a>> {
    let (Columns { values, mut pivots, diagonal, terms, .. }, height) = (own, node.height());
    let (magnitudes, width) = (&mut workspace.column[..height], node.width as usize);
    magnitudes[..width].copy_from_slice(diagonal.magnitudes);
    magnitudes[width..].fill(0.0);
    let scratch = &mut workspace.scaled;
    Panel { values, height, pivots: &mut pivots, magnitudes, scratch }
        .factorize(0, width, meter)?;
    terms.copy_from_slice(&magnitudes[width..]);
    Ok(Finished { values, pivots: pivots.values, terms })
}

/// When dropped, tells the other threads not to wait for a thread that stopped or panicked.
struct Abandon<'a>(&'a AtomicBool);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
