//! A program whose rows are split over processes.
//!
//! Each holds its own rows of `A`, with their bounds and multipliers, and all hold `x`, `P` and `q`.
//! They repeat the update of `x`, so a linearized iteration takes one exchange: the sum of `A'y + Px`.
//! Whatever decides a branch is combined first, so all decide alike. The code is that of one process,
//! for which [`Ranks`] does nothing.

mod checkpoint;
pub(crate) mod keys;
mod ranks;
mod rows;

use std::path::Path;

pub(super) use checkpoint::PointFile;
pub(crate) use ranks::Ranks;
pub(crate) use rows::OwnRows;
pub(super) use rows::Share;
use splitsolve_linalg::{KktMethod, vector};

use super::shell::{Program, Shell};
use crate::evidence::{Extreme, Spread};
use crate::ranks::{require_same, shared_arguments};
use crate::{Error, Result, Settings, Solution};

/// A program that can be split, or known again in a checkpoint.
pub(crate) trait Divisible: Program {
    /// The name and a [hash](keys) of each part that all processes must hold alike.
    fn shared_keys(&self) -> Result<Vec<(&'static str, u64)>>;

    /// A hash of each of this process's rows, with its bounds.
    fn row_keys(&self) -> Result<Vec<u64>>;
}

/// Solves `program`, whose data has been checked on all `ranks`, and which prepares its kernel for
/// them. Either all return a solution, or all an error.
pub(crate) fn solve(
    program: &impl Divisible,
    ranks: &Ranks,
    checkpoint: Option<&Path>,
    settings: &Settings,
) -> Result<Solution> {
    let checked = program.outline().check(settings).and_then(|()| program.shared_keys());
    let shared = ranks.agree(checked)?;
    let words = |key: u64| format!("one with checksum {key:016x}");
    let build = [
        ("release", env!("CARGO_PKG_VERSION").to_string()),
        ("kind of processor", words(rounding_key())),
    ];
    let start = settings.warm_start.as_ref().map(|start| keys::of_vector(&start.x));
    let mut arguments = shared_arguments(build, settings, start, checkpoint.is_some());
    arguments.extend(shared.iter().map(|&(name, key)| (name.into(), words(key))));
    require_same(&ranks.share(&arguments)?)?;

    let open = |path| {
        let model = keys::in_order(shared.iter().map(|&(_, key)| key));
        PointFile::open(path, model, ranks.agree(program.row_keys())?, ranks)
    };
    let (mut file, mut solution) = (checkpoint.map(open).transpose()?, Solution::default());
    let resumes = file.as_ref().is_some_and(|file| file.resumed.is_some());
    let run = ranks.run(settings);
    ranks.agree(Shell::default().solve_in(program, run, file.as_mut(), &mut solution))?;
    if ranks.is_split() {
        solution.splitting += &format!(" The rows are split over {} ranks.", ranks.size());
    }
    if resumes {
        solution.splitting += " The run resumed from its checkpoint.";
    }
    Ok(solution)
}

/// A hash of how this processor rounds. Copies of `x` that rounded differently would drift apart.
fn rounding_key() -> u64 {
    let rng = &mut fastrand::Rng::with_seed(0);
    let [x, mut y] = [(); 2].map(|()| (0..256).map(|_| rng.f64() - 0.5).collect::<Vec<_>>());
    for _ in 0..8 {
        vector::axpy(vector::dot(&x, &y), &x, &mut y);
    }
    keys::of_vector(&y)
}

impl Ranks {
    /// The way to solve the x-step, given the user's choice. No process could form a factor.
    pub(crate) fn method(&self, chosen: Option<KktMethod>) -> Result<Option<KktMethod>> {
        match chosen {
            _ if !self.is_split() => Ok(chosen),
            None | Some(KktMethod::Linearized) => Ok(Some(KktMethod::Linearized)),
            Some(_) => Err(Error::invalid(
                "rows that are split over ranks have no factor: leave linear_solver unset",
            )),
        }
    }

    /// The extremes over all processes, given those among this one's `rows` rows. The rows are
    /// numbered on from one process to the next.
    pub(crate) fn spread(&self, own: Option<Spread>, rows: usize) -> Option<Spread> {
        if !self.is_split() {
            return own;
        }
        let (mut first, mut extremes) = (0, Vec::new());
        for (spread, rows) in self.share(&(own, rows)).ok()? {
            let own = spread.iter().flat_map(|spread| [spread.smallest, spread.largest]);
            extremes.extend(own.map(|at| Extreme { index: first + at.index, ..at }));
            first += rows;
        }
        extremes.sort_by(|a, b| a.size.total_cmp(&b.size));
        Some(Spread { smallest: *extremes.first()?, largest: *extremes.last()? })
    }
}
