//! Short jobs that the calling thread shares with workers who stay awake between them.
//!
//! A scope of rayon's puts its caller to sleep, and waits for workers that have not even begun,
//! which on busy cores takes milliseconds. Here the caller waits only for those who have joined in.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

/// How long a thread spins before it sleeps: a few times what it costs to wake it.
const SPIN: Duration = Duration::from_micros(200);

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// A pool of threads, and the job that is on offer to them.
pub(super) struct Team {
    pool: ThreadPool,
    board: Arc<Board>,
}

#[derive(Default)]
struct Board {
    /// Workers hold the lock for reading while they run the job.
    job: RwLock<Option<Job<'static>>>,
    /// Counts the offers.
    offer: AtomicUsize,
    /// Workers of this rank and above are not needed.
    wanted: AtomicUsize,
    /// Whether a worker of each rank is watching for offers. Rank 0 is the caller's.
    awake: Vec<AtomicBool>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Team {
    pub(super) fn new(pool: ThreadPool) -> Self {
        let awake = (0..pool.current_num_threads()).map(|_| AtomicBool::new(false)).collect();
        Self { pool, board: Arc::new(Board { awake, ..Board::default() }) }
    }

    pub(super) fn threads(&self) -> usize {
        self.board.awake.len()
    }

    /// The pool, with its workers released for rayon's own jobs.
    pub(super) fn pool(&self) -> &ThreadPool {
        self.board.wanted.store(0, SeqCst);
        &self.pool
    }

    /// Runs `own` on this thread, and meanwhile `job(rank)` on those of the ranks `1..threads`
    /// that come in time. So `own` must be able to do all the work.
    pub(super) fn offer<T>(&self, threads: usize, job: Job<'_>, own: impl FnOnce() -> T) -> T {
        struct Withdraw<'a>(&'a Board);
        impl Drop for Withdraw<'_> {
            fn drop(&mut self) {
                self.0.post(None);
            }
        }
        let (board, withdraw) = (&self.board, Withdraw(&self.board));
        // SAFETY: only the lifetime changes. Workers use the job under the read lock alone, and
        // `withdraw` removes it under the write lock before this call returns or unwinds.
        board.post(Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) }));
        board.wanted.store(threads, SeqCst);
        let previous = board.offer.fetch_add(1, SeqCst);
        for (rank, awake) in board.awake.iter().enumerate().take(threads).skip(1) {
            if !awake.swap(true, SeqCst) {
                let board = board.clone();
                self.pool.spawn(move || board.serve(rank, previous));
            }
        }
        let result = own();
        drop(withdraw);
        let panic = board.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
        panic.map_or(result, |panic| resume_unwind(panic))
    }
}

impl Board {
    /// Replaces the job, once no worker is running it.
    fn post(&self, job: Option<Job<'static>>) {
        let start = Instant::now();
        while start.elapsed() < SPIN {
            if let Ok(mut slot) = self.job.try_write() {
                return *slot = job;
            }
            (0..8).for_each(|_| std::hint::spin_loop());
        }
        *self.job.write().unwrap_or_else(PoisonError::into_inner) = job;
    }

    /// Takes up each offer after `seen`, until none has come for a while.
    fn serve(&self, rank: usize, mut seen: usize) {
        let mut last = Instant::now();
        while self.wanted.load(SeqCst) > 0 {
            if self.take_up(rank, &mut seen) {
                last = Instant::now();
            } else if last.elapsed() > SPIN {
                break;
            } else {
                // Any other thread that wants this core gets it.
                std::thread::yield_now();
            }
        }
        self.awake[rank].store(false, SeqCst);
        // An offer that came just now has counted on this worker.
        self.take_up(rank, &mut seen);
    }

    /// Runs the job if there is a new offer for this rank, and says whether there was.
    fn take_up(&self, rank: usize, seen: &mut usize) -> bool {
        let offer = self.offer.load(SeqCst);
        if std::mem::replace(seen, offer) == offer || rank >= self.wanted.load(SeqCst) {
            return false;
        }
        if let Ok(slot) = self.job.try_read()
            && let Some(job) = *slot
            && let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(rank)))
        {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
        true
    }
}
