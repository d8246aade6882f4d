//! The coordinator's line to the shards. The first process coordinates, and the others follow.

use splitsolve_core::{Halt, Profile, Run};

use super::Shard;
use super::protocol::Step;
use crate::distributed::team::{Team, agree_in};
use crate::regression::barrier::Query;
use crate::{Error, Result, stored};

/// A step and the number of its sums, or the end.
type Order = Option<(Step, usize)>;

pub(super) struct Link<'a> {
    pub team: Team<'a, Shard>,
    /// The record of the rounds. The solver has a run of its own, in this process alone.
    pub run: Run<'a>,
    /// The communication and waiting in the rounds, under the heading of the step that asked.
    pub overhead: Profile,
    /// The first error. The solver's loss has no way to raise it, and gives NaN from then on.
    pub fault: Option<Error>,
}

impl Link<'_> {
    /// The `len` sums of `step` over all shards, or else their own numbers end to end.
    pub fn ask(&mut self, step: Step, len: usize) -> Vec<f64> {
        if self.fault.is_some() {
            return vec![f64::NAN; len];
        }
        let idle = |profile: &Profile| profile.communication + profile.waiting;
        let before = idle(&self.run.profile);
        let sums = self.announce(&Some((step.clone(), len))).and_then(|_| self.obey(&step, len));
        *match step {
            Step::Survey(_) | Step::Gather(_) | Step::Prepare(_) => &mut self.overhead.scaling,
            Step::Hessian(..) | Step::Examine(Query::Newton(..)) => {
                &mut self.overhead.factorization
            }
            Step::Product(..) => &mut self.overhead.x_step,
            _ => &mut self.overhead.checks,
        } += idle(&self.run.profile) - before;
        sums.unwrap_or_else(|error| {
            self.fault = Some(error);
            vec![f64::NAN; len]
        })
    }

    /// Raises the first error, if there was one.
    pub fn check(&mut self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)
    }

    /// Lets the followers go.
    pub fn dismiss(&mut self) -> Result<()> {
        self.announce(&None).map(drop)
    }

    /// Answers the coordinator until it is done, and returns this process's first error.
    pub fn follow(&mut self) -> Result<()> {
        while let Some((step, len)) = self.announce(&None)? {
            let outcome = self.obey(&step, len);
            self.fault = self.fault.take().or(outcome.err());
        }
        self.check()
    }

    /// Sends the coordinator's order, which the followers get back. What they pass is not read.
    fn announce(&mut self, order: &Order) -> Result<Order> {
        let reduce = self.run.reduce();
        match (reduce.size(), reduce.rank()) {
            (1, _) => Ok(None),
            (_, 0) => {
                let message = stored::to_bytes(order)?;
                self.run.profile.bytes_sent += message.len() as u64;
                self.run.timed(|p| &mut p.communication, |_| reduce.gather(&message))?;
                Ok(None)
            }
            _ => stored::from_bytes(&reduce.gather(&[])?[0]),
        }
    }

    fn obey(&mut self, step: &Step, len: usize) -> Result<Vec<f64>> {
        if matches!(step, Step::Examine(_) | Step::Gather(_)) {
            let round = self.team.ask(step, &[], &mut self.run);
            let own = round.map(|round| round.owns().flatten().copied().collect::<Vec<f64>>());
            return Ok(agree_in(&mut self.run, own)?.concat());
        }
        match self.team.total(step, &[], len, &mut self.run) {
            Ok(round) => Ok(round.sums.0),
            Err(Halt::Fail(fault)) => Err(fault.into()),
            Err(Halt::Stop(status)) => Err(Error::invalid(format!("a worker stopped: {status}"))),
        }
    }
}
