//! Both seams together: rounds over the blocks of every process, and their record.

use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;
use splitsolve_core::{Halt, Profile, Run, Settings, ShardProfile};

use super::{Block, Blocks, Numbers, Round, remote};
use crate::Result;
pub(crate) use crate::ranks::agree_in;

/// Raises an error that may be this process's alone. With others, it waits for the next exchange,
/// which they would otherwise enter without this one.
pub(crate) fn raise_together<T: Default>(run: &mut Run<'_>, outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error) if run.reduce().size() > 1 => {
            run.fail(error.into());
            Ok(T::default())
        }
        outcome => outcome,
    }
}

/// The settings of a solve within a step of `run`, which only its limits end early.
pub(super) fn inner_limits(run: &Run<'_>) -> Settings {
    let Settings { time_limit, threads, interrupt, .. } = run.child_settings();
    // Processes that poll for Ctrl-C at different moments would no longer compute alike.
    let interrupt = interrupt.filter(|_| run.reduce().size() == 1);
    Settings { interrupt, ..remote::limits(time_limit, threads) }
}

/// This process's blocks, and what they have cost.
pub(crate) struct Team<'a, B: Block> {
    blocks: &'a mut dyn Blocks<B>,
    shards: Vec<ShardProfile>,
    /// The seconds of each remote worker.
    workers: Vec<f64>,
}

impl<'a, B: Block> Team<'a, B> {
    pub fn new(blocks: &'a mut dyn Blocks<B>) -> Self {
        let shard = |name: &String| ShardProfile { name: name.clone(), ..Default::default() };
        Self { shards: blocks.names().iter().map(shard).collect(), blocks, workers: Vec::new() }
    }

    /// All the blocks of the run, if they are in this process's memory.
    pub fn here(&self, run: &Run<'_>) -> Option<&[B]> {
        self.blocks.here().filter(|_| run.reduce().size() == 1)
    }

    /// A step on this process's blocks. An error is this process's alone.
    pub fn ask(
        &mut self,
        step: &B::Step,
        given: &[Numbers],
        run: &mut Run<'_>,
    ) -> Result<Round<B::Note>> {
        let started = Instant::now();
        let round = self.blocks.run(step, given, &inner_limits(run))?;
        self.book(&round, started.elapsed().as_secs_f64(), &mut run.profile);
        if run.reduce().size() == 1 {
            // Between processes, it is their own exchanges that count.
            let given = given.iter().map(|given| &given[..]);
            let numbers: usize = round.owns().chain(given).map(<[f64]>::len).sum();
            let numbers = numbers + round.sums.len() * round.answers.len();
            run.profile.rounds += 1 + round.work.rounds;
            run.profile.bytes_sent +=
                if round.remote { round.work.bytes_sent } else { 8 * numbers as u64 };
        }
        Ok(round)
    }

    /// A step on the blocks of all processes, whose `len` terms are added up.
    pub fn total(
        &mut self,
        step: &B::Step,
        given: &[Numbers],
        len: usize,
        run: &mut Run<'_>,
    ) -> std::result::Result<Round<B::Note>, Halt> {
        let round = self.ask(step, given, run);
        let mut round = raise_together(run, round)?;
        round.sums.resize(len, 0.0);
        run.sum(&mut round.sums)?;
        Ok(round)
    }

    /// What the blocks of all processes say of themselves, each with its name, by process.
    pub fn notes(&mut self, step: &B::Step, run: &mut Run<'_>) -> Result<Vec<Notes<B>>> {
        let own = self.ask(step, &[], run).map(|round| {
            let notes = round.answers.into_iter().filter_map(|(answer, _)| answer.note);
            self.blocks.names().iter().cloned().zip(notes).collect()
        });
        agree_in(run, own)
    }

    fn book(&mut self, round: &Round<B::Note>, seconds: f64, profile: &mut Profile) {
        for (shard, (answer, seconds)) in self.shards.iter_mut().zip(&round.answers) {
            shard.seconds += seconds;
            shard.condition = answer.condition.or(shard.condition);
        }
        if round.remote {
            self.workers.resize(round.busy.len().max(self.workers.len()), 0.0);
            self.workers.iter_mut().zip(&round.busy).for_each(|(total, busy)| *total += busy);
        }
        let slowest = round.busy.iter().copied().fold(0.0, f64::max);
        let mean = round.busy.iter().sum::<f64>() / round.busy.len().max(1) as f64;
        profile.local += mean;
        profile.waiting += (slowest - mean).max(0.0);
        profile.communication += (seconds - slowest).max(0.0);
        profile.factorization += round.work.factorization;
        profile.factorizations += round.work.factorizations;
        profile.linear_solves += round.work.linear_solves;
    }

    /// The last exchange of a run. It shares `outcome` as [`agree`] does, and completes the
    /// profile. Also returns the seconds of each worker.
    pub fn disband<T: Serialize + DeserializeOwned>(
        self,
        outcome: Result<T>,
        run: &mut Run<'_>,
    ) -> Result<(Vec<T>, Vec<f64>)> {
        let record = Profile { shards: self.shards, ..run.profile.clone() };
        let all = agree_in(run, outcome.map(|value| (value, record)))?;
        let (values, records): (Vec<T>, Vec<Profile>) = all.into_iter().unzip();
        let workers = match &records[..] {
            [_] if !self.workers.is_empty() => self.workers,
            [only] => only.shards.iter().map(|shard| shard.seconds).collect(),
            _ => records.iter().map(|record| record.local).collect(),
        };
        // The process that spent least in the exchanges is the one that the others waited for.
        let least = records.iter().map(|record| record.communication).fold(f64::MAX, f64::min);
        let mean = |of: &dyn Fn(&Profile) -> f64| {
            records.iter().map(of).sum::<f64>() / records.len() as f64
        };
        let profile = &mut run.profile;
        profile.waiting = mean(&|record| record.waiting + (record.communication - least));
        (profile.communication, profile.local) = (least, mean(&|record| record.local));
        profile.shards = records.into_iter().flat_map(|record| record.shards).collect();
        Ok((values, workers))
    }
}

/// The names and notes of one process's blocks.
pub(crate) type Notes<B> = Vec<(String, <B as Block>::Note)>;
