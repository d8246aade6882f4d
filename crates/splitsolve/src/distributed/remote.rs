//! Blocks on the workers of a cluster, which may be lost and rebuilt.

use std::io;
use std::mem::discriminant;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use splitsolve_core::Settings;

use super::{Block, Blocks, Effect, Numbers, Round, Threads};
use crate::{Error, Result, stored};

/// Losses in one round after which the cause is the round itself, such as too little memory.
const MOST_LOSSES: usize = 4;

/// Carries messages to workers that each hold some of the blocks in a [`Threads`].
///
/// A cluster that stops waiting for a worker because the time limit has passed fails with an
/// [`io::Error`] of the kind `TimedOut` in [`Error::External`], then and in every later call.
pub trait Cluster {
    /// Builds every block afresh from its source, and returns the blocks of each worker.
    fn place(&mut self) -> Result<Vec<Vec<usize>>>;

    /// Hands each worker's message to its [`Threads::serve`], and returns the replies. `None`
    /// says that a worker was lost.
    fn call(&mut self, messages: Vec<Vec<u8>>) -> Result<Option<Vec<Vec<u8>>>>;
}

impl Error {
    /// Whether a [`Cluster`] stopped waiting for a worker because the time limit had passed.
    pub fn is_overdue(&self) -> bool {
        let Self::External(fault) = self else { return false };
        fault.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::TimedOut)
    }
}

#[derive(Serialize, Deserialize)]
struct Request<Step> {
    step: Step,
    given: Vec<Numbers>,
    time_limit: Option<f64>,
    threads: Option<usize>,
}

impl<B: Block> Threads<B> {
    /// A worker's side of a round: answers a message from [`Remote`] on at most `threads` threads.
    pub fn serve(&mut self, message: &[u8], threads: usize) -> Result<Vec<u8>> {
        let request: Request<B::Step> = stored::from_bytes(message)?;
        let threads = Some(request.threads.map_or(threads, |asked| asked.min(threads)));
        let limits = limits(request.time_limit, threads);
        stored::to_bytes(&self.run(&request.step, &request.given, &limits)?)
    }
}

/// The settings of the blocks' own solves, which only the caller's limits end early.
pub(super) fn limits(time_limit: Option<f64>, threads: Option<usize>) -> Settings {
    Settings { time_limit, threads, max_iter: usize::MAX, ..Settings::default() }
}

/// Blocks on a [`Cluster`].
///
/// The iterates stay with the caller, and the steps that left something in the blocks are kept.
/// So after a loss the blocks are rebuilt, take those steps again, and the round is repeated.
pub struct Remote<B: Block, C> {
    cluster: C,
    names: Vec<String>,
    /// The blocks of each worker, unless they have yet to be built.
    placement: Option<Vec<Vec<usize>>>,
    history: Vec<(B::Step, Vec<Numbers>)>,
}

impl<B: Block, C: Cluster> Remote<B, C> {
    /// The blocks with these names on `cluster`.
    pub fn new(cluster: C, names: Vec<String>) -> Self {
        Self { cluster, names, placement: None, history: Vec::new() }
    }

    /// One try at a round, after rebuilding the blocks if need be. `None` on a loss.
    fn attempt(
        &mut self,
        step: &B::Step,
        given: &[Numbers],
        limits: &Settings,
    ) -> Result<Option<Round<B::Note>>> {
        let Self { cluster, placement, history, .. } = self;
        let (workers, missed) = match placement.take() {
            Some(workers) => (workers, &[][..]),
            None => (cluster.place()?, &history[..]),
        };
        for (step, given) in missed {
            if exchange::<B>(cluster, &workers, step, given, limits)?.is_none() {
                return Ok(None);
            }
        }
        let mut round = exchange::<B>(cluster, &workers, step, given, limits)?;
        if let Some(round) = &mut round {
            round.work.rounds += missed.len() as u64;
            *placement = Some(workers);
        }
        Ok(round)
    }

    fn remember(&mut self, step: &B::Step, given: &[Numbers]) {
        let same_kind = |(past, _): &(B::Step, _)| discriminant(past) == discriminant(step);
        match (B::effect(step), self.history.iter().position(same_kind)) {
            (Effect::Passing, _) => return,
            (Effect::Replacing, Some(last)) => self.history.truncate(last),
            _ => {}
        }
        self.history.push((step.clone(), given.to_vec()));
    }
}

impl<B: Block, C: Cluster> Blocks<B> for Remote<B, C> {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn run(
        &mut self,
        step: &B::Step,
        given: &[Numbers],
        limits: &Settings,
    ) -> Result<Round<B::Note>> {
        let (started, mut limits) = (Instant::now(), limits.clone());
        let time_limit = limits.time_limit;
        for _ in 0..MOST_LOSSES {
            limits.time_limit = time_limit.map(|limit| limit - started.elapsed().as_secs_f64());
            if let Some(round) = self.attempt(step, given, &limits)? {
                self.remember(step, given);
                return Ok(round);
            }
        }
        let why = format!("workers were lost {MOST_LOSSES} times in one round; is memory short?");
        Err(Error::External(why.into()))
    }
}

fn exchange<B: Block>(
    cluster: &mut impl Cluster,
    workers: &[Vec<usize>],
    step: &B::Step,
    given: &[Numbers],
    limits: &Settings,
) -> Result<Option<Round<B::Note>>> {
    let message = |blocks: &Vec<usize>| {
        let given = blocks.iter().filter_map(|&block| given.get(block)).cloned().collect();
        let Settings { time_limit, threads, .. } = *limits;
        stored::to_bytes(&Request { step, given, time_limit, threads })
    };
    let messages: Vec<_> = workers.iter().map(message).collect::<Result<_>>()?;
    let sent: usize = messages.iter().map(Vec::len).sum();
    let Some(replies) = cluster.call(messages)? else { return Ok(None) };

    let (mut round, mut answers) = (Round { remote: true, ..Round::default() }, Vec::new());
    round.work.bytes_sent = (sent + replies.iter().map(Vec::len).sum::<usize>()) as u64;
    for (blocks, reply) in workers.iter().zip(replies) {
        let part: Round<B::Note> = stored::from_bytes(&reply)?;
        round.add_sums(part.sums);
        round.add_work(&part.work);
        round.busy.push(part.busy.into_iter().fold(0.0, f64::max));
        answers.extend(blocks.iter().zip(part.answers));
    }
    round.work.factorization /= workers.len().max(1) as f64;
    answers.sort_by_key(|(block, _)| **block);
    round.answers = answers.into_iter().map(|(_, answer)| answer).collect();
    Ok(Some(round))
}
