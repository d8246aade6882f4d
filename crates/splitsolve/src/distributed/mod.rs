//! Problems whose data is spread over blocks: [`consensus`] and [`sharing`].
//!
//! ```
//! use splitsolve::distributed::consensus;
//! use splitsolve::functions::{l1, squared_distance};
//! use splitsolve::Settings;
//!
//! let shards = [squared_distance(vec![1.0, 0.1], &[2], 1.0)?, squared_distance(vec![4.0, 0.2], &[2], 1.0)?];
//! let solution = consensus(shards, &l1(1.0)?, &Settings::default())?;
//! assert!((solution.x[0] - 2.0).abs() < 1e-5 && solution.x[1] == 0.0);
//! # Ok::<(), splitsolve::Error>(())
//! ```
//!
//! There are two seams, and no networking. [`Blocks`] runs a step on every block of this process:
//! on [`Threads`], or on the [`Remote`] workers of a [`Cluster`]. [`Reduce`] combines vectors
//! across processes, as MPI does. [`solve`] takes both, and so does the fit of a linear model in
//! [`models::sharded`](crate::models::sharded).

// The seams and the record of their rounds.
mod blocks;
pub(crate) mod checkpoint;
pub(crate) mod condition;
mod remote;
pub(crate) mod team;
mod threads;
// The blocks' side of consensus and sharing.
mod agent;
mod dense;
mod prox;
mod rows;
mod share;
// The driver's side.
mod diagonal;
mod layout;
mod matrix;
mod metric;
mod penalty;
mod polish;
mod proof;
mod ranks;
mod scaling;
mod session;
mod solve;
mod verdict;
mod views;

use std::path::Path;

use splitsolve_core::{Reduce, Settings, SingleProcess};

pub use agent::Agent;
pub use blocks::{Answer, Block, Blocks, Effect, Numbers, Round, ShardFault, in_shard};
pub use remote::{Cluster, Remote};
pub use solve::solve;
pub use threads::Threads;

use crate::functions::Objective;
pub use crate::ranks::agree;
use crate::{Result, Solution};

/// How the blocks' variables `x_i` are tied together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coupling {
    /// They are one point `x`, and the objective is `sum f_i(x) + g(x)`.
    Consensus,
    /// Each is free, and the objective is `sum f_i(x_i) + g(sum x_i)`.
    Sharing,
}

/// The processes of a run, and where it keeps its state. The default is one, and nowhere.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The processes.
    pub reduce: &'a dyn Reduce,
    /// A file, or a folder for one. The run resumes from it if it exists, and keeps it current.
    pub checkpoint: Option<&'a Path>,
}

impl Default for Job<'_> {
    fn default() -> Self {
        Self { reduce: &SingleProcess, checkpoint: None }
    }
}

/// Minimises `sum f_i(x) + g(x)` on threads. Each of `fs` is an [`Objective`] or an [`Agent`].
///
/// The solution's `y` holds the blocks' multipliers in turn, with `-y_i` a subgradient of `f_i`.
pub fn consensus(
    fs: impl IntoIterator<Item = impl Into<Agent>>,
    g: &Objective,
    settings: &Settings,
) -> Result<Solution> {
    solve(Coupling::Consensus, &mut numbered(fs), g, &Job::default(), settings)
}

/// Minimises `sum f_i(x_i) + g(sum x_i)` on threads. With `g` the point zero, it is an exchange.
///
/// The solution's `x` holds the `x_i` in turn, `z` their sum, and `y` the prices.
pub fn sharing(
    fs: impl IntoIterator<Item = impl Into<Agent>>,
    g: &Objective,
    settings: &Settings,
) -> Result<Solution> {
    solve(Coupling::Sharing, &mut numbered(fs), g, &Job::default(), settings)
}

fn numbered(fs: impl IntoIterator<Item = impl Into<Agent>>) -> Threads<Agent> {
    Threads::new(fs.into_iter().enumerate().map(|(index, f)| (format!("shard {index}"), f.into())))
}

/// Runs `work` on one thread, so that its rounding is the same on every machine and budget.
fn serially<T>(work: impl FnOnce() -> T) -> T {
    splitsolve_linalg::parallel::with_threads(Some(1), work)
}
