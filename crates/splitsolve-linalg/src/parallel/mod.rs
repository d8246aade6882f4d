//! Threads: how many a solve may use, and when a kernel is large enough to take them.
//!
//! The budget belongs to the calling thread, which stays the one that runs the driver. Concurrent
//! solves therefore do not disturb each other, and Python's signal handlers can still be polled.

mod team;

use std::cell::{Cell, RefCell};
use std::num::NonZero;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, mpsc};
use std::time::Duration;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use team::Team;

/// Operations that one more thread must get to repay waking it, which takes tens of microseconds.
const WORK_PER_THREAD: usize = 400_000;

/// The same where this thread takes a share and need not wait for the others to wake.
const WORK_PER_SHARE: usize = 150_000;

thread_local! {
    static BUDGET: Cell<usize> = const { Cell::new(usize::MAX) };
    /// The team, and the process that built it: its threads do not survive a fork.
    static TEAM: RefCell<Option<(u32, Rc<Team>)>> = const { RefCell::new(None) };
}

/// Runs `work` with at most `threads` threads for its kernels. `None` keeps the current budget.
pub fn with_threads<T>(threads: Option<usize>, work: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            BUDGET.set(self.0);
        }
    }
    let outer = Restore(BUDGET.get());
    BUDGET.set(threads.map_or(outer.0, |threads| threads.clamp(1, outer.0)));
    work()
}

/// The threads that this thread's kernels may use. Inside a parallel task it is 1.
pub fn budget() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
    match BUDGET.get() {
        1 => 1,
        budget => budget.min(*CORES.get_or_init(cores)),
    }
}

/// The threads worth using for `operations` floating-point operations.
#[inline]
pub fn threads_for(operations: usize) -> usize {
    match operations / WORK_PER_THREAD {
        0 | 1 => 1,
        useful => useful.min(budget()),
    }
}

/// The threads that [`share`], [`for_each`] and [`for_each_part`] use for `operations`. A stored
/// entry of a sparse product counts as four.
#[inline]
pub fn shares_for(operations: usize) -> usize {
    match operations / WORK_PER_SHARE {
        0 | 1 => 1,
        useful => useful.min(budget()),
    }
}

/// Calls `work` with the number of threads that `operations` deserve. If that is more than 1,
/// `work` runs inside the pool and may use rayon; otherwise it must not.
pub fn run<T: Send>(operations: usize, work: impl FnOnce(usize) -> T + Send) -> T {
    let threads = threads_for(operations);
    match (threads > 1).then(team).flatten() {
        Some(team) => team.pool().install(|| work(threads)),
        None => work(1),
    }
}

/// Calls `work` on every item, in parallel if `operations` in all deserve it. This thread takes a
/// share, and a call that closely follows another costs about a microsecond.
#[inline]
pub fn share<T: Send>(
    items: impl IntoIterator<Item = T>,
    operations: usize,
    work: impl Fn(T) + Sync,
) {
    match shares_for(operations) {
        1 => items.into_iter().for_each(work),
        threads => {
            let queue = Queue::new(items, threads);
            let take_share = |rank| queue.items(rank).for_each(&work);
            together(queue.threads, take_share, || take_share(0));
        }
    }
}

/// Runs `own` on this thread, and meanwhile `help(rank)` on those of the ranks `1..threads` that
/// come in time. A lone thread keeps its budget, so that its own kernels can take the others.
pub(crate) fn together<T>(
    threads: usize,
    help: impl Fn(usize) + Sync,
    own: impl FnOnce() -> T,
) -> T {
    match (threads > 1).then(team).flatten() {
        Some(team) => team.offer(threads, &help, || with_threads(Some(1), own)),
        None => own(),
    }
}

/// Items that several threads take, each item once.
pub(crate) struct Queue<T> {
    slots: Vec<Mutex<Option<T>>>,
    next: AtomicUsize,
    /// How many threads can find an item.
    pub(crate) threads: usize,
}

impl<T> Queue<T> {
    pub(crate) fn new(items: impl IntoIterator<Item = T>, threads: usize) -> Self {
        let slots: Vec<_> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
        let threads = threads.min(slots.len());
        Self { slots, next: AtomicUsize::new(threads), threads }
    }

    /// The items that the thread of this rank gets. It starts with the same one in every call,
    /// whose data its cache may still hold, and ends with those of threads that have not come.
    pub(crate) fn items(&self, rank: usize) -> impl Iterator<Item = T> {
        let later = std::iter::repeat_with(|| self.next.fetch_add(1, Relaxed));
        let later = later.take_while(|&place| place < self.slots.len());
        let places = std::iter::once(rank).chain(later).chain(0..self.threads);
        places.filter_map(|place| self.slots.get(place)?.try_lock().ok()?.take())
    }
}

/// Calls `work(index, item)` on every item, as [`share`] does.
pub fn for_each<T: Send>(items: &mut [T], operations: usize, work: impl Fn(usize, &mut T) + Sync) {
    share(items.iter_mut().enumerate(), operations, |(index, item)| work(index, item));
}

/// [`for_each`] for long jobs. This thread keeps asking `stop`, which Ctrl-C in Python needs, and
/// once that has said yes, `work` gets `true` as its last argument.
pub fn for_each_watched<T: Send>(
    items: &mut [T],
    operations: usize,
    stop: impl Fn() -> bool,
    work: impl Fn(usize, &mut T, bool) + Sync,
) {
    const PERIOD: Duration = Duration::from_millis(50);
    let Some(team) = (items.len() > 1 && threads_for(operations) > 1).then(team).flatten() else {
        return items.iter_mut().enumerate().for_each(|(index, item)| work(index, item, stop()));
    };
    let (stopped, (working, finished)) = (AtomicBool::new(false), mpsc::channel::<()>());
    team.pool().in_place_scope(|scope| {
        scope.spawn(|_| {
            let _until_done = working;
            let items = items.par_iter_mut().with_max_len(1).enumerate();
            items.for_each(|(index, item)| work(index, item, stopped.load(Relaxed)));
        });
        while finished.recv_timeout(PERIOD) == Err(mpsc::RecvTimeoutError::Timeout) {
            stopped.fetch_or(stop(), Relaxed);
        }
    });
}

/// Calls `work(offset, part)` on parts of `items`, one for each thread that `operations` deserve.
/// Parts start at multiples of `align`.
#[inline]
pub fn for_each_part<T: Send>(
    items: &mut [T],
    align: usize,
    operations: usize,
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    let threads = shares_for(operations);
    if threads == 1 {
        return work(0, items);
    }
    let len = items.len().div_ceil(threads).max(1).next_multiple_of(align.max(1));
    share(items.chunks_mut(len).enumerate(), operations, |(index, part)| work(index * len, part));
}

/// Calls a faer kernel with the parallelism that `operations` deserve.
pub(crate) fn faer<T: Send>(operations: usize, work: impl FnOnce(faer::Par) -> T + Send) -> T {
    // Blocked kernels do about eight operations in the time that a streaming one does one.
    run(operations / 8, |threads| {
        work(if threads == 1 { faer::Par::Seq } else { faer::Par::rayon(threads) })
    })
}

/// This thread's team, or `None` if the system refuses more threads.
fn team() -> Option<Rc<Team>> {
    let (process, threads) = (std::process::id(), budget());
    TEAM.with_borrow_mut(|slot| {
        match slot.take() {
            // Dropping would signal threads that this process does not have.
            Some((owner, team)) if owner != process => std::mem::forget(team),
            Some((_, team)) if team.threads() == threads => {
                *slot = Some((process, team));
            }
            _ => {}
        }
        if slot.is_none() {
            let builder = ThreadPoolBuilder::new().num_threads(threads);
            let pool = builder.start_handler(|_| BUDGET.set(1)).build().ok()?;
            *slot = Some((process, Rc::new(Team::new(pool))));
        }
        slot.as_ref().map(|(_, team)| team.clone())
    })
}
