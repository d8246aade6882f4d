//! The exchanges among the processes that share a program's rows.

use std::fmt::{self, Debug};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;
use splitsolve_core::{Fault, Halt, Reduce, Run};
use splitsolve_linalg::equilibrate::RowShares;

use crate::ranks::FAILED_ELSEWHERE;
use crate::{Error, Result, stored};

/// The processes among which the rows are split. The default is one, where every method is free.
///
/// All must call the same methods in the same order, so a branch around a call may only test what
/// they hold alike. An exchange that fails leaves its values as they were, and [`Ranks::book`]
/// raises the error.
#[derive(Clone, Default)]
pub(crate) struct Ranks(Option<Arc<Link>>);

struct Link {
    reduce: Arc<dyn Reduce>,
    record: Mutex<Record>,
}

/// The exchanges that are not yet in a run's profile.
#[derive(Default)]
struct Record {
    seconds: f64,
    rounds: u64,
    bytes: u64,
    fault: Option<Fault>,
}

impl Link {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn exchange<T>(
        &self,
        bytes: usize,
        call: impl FnOnce(&dyn Reduce) -> std::result::Result<T, Fault>,
    ) -> Option<T> {
        let (mut record, started) = (self.record(), Instant::now());
        if record.fault.is_some() {
            return None;
        }
        let outcome = call(&*self.reduce);
        record.seconds += started.elapsed().as_secs_f64();
        record.rounds += 1;
        record.bytes += bytes as u64;
        outcome.map_err(|fault| record.fault = Some(fault)).ok()
    }
}

impl Ranks {
    pub(crate) fn new(reduce: Arc<dyn Reduce>) -> Self {
        Self((reduce.size() > 1).then(|| Arc::new(Link { reduce, record: Mutex::default() })))
    }

    /// Whether there is more than one.
    #[inline]
    pub(crate) fn is_split(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn size(&self) -> usize {
        self.0.as_ref().map_or(1, |link| link.reduce.size())
    }

    #[inline]
    pub(crate) fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |link| link.reduce.rank())
    }

    /// A run whose limits and callback stop them all at the same check.
    pub(crate) fn run<'a>(&'a self, settings: &'a crate::Settings) -> Run<'a> {
        self.0
            .as_ref()
            .map_or_else(|| Run::new(settings), |link| Run::across(settings, &*link.reduce))
    }

    /// How many of `all` rows this process adds to a sum, if the first `own` are its alone. Every
    /// process holds the rest, so only the first counts them.
    #[inline]
    pub(crate) fn counted(&self, own: usize, all: usize) -> usize {
        if self.rank() == 0 { all } else { own }
    }

    /// Replaces `values` by their sums over the processes.
    #[inline]
    pub(crate) fn sum(&self, values: &mut [f64]) {
        if let Some(link) = &self.0 {
            link.exchange(size_of_val(values), |reduce| reduce.sum(values));
        }
    }

    /// Replaces `values` by their maxima over the processes. A NaN counts as infinite.
    #[inline]
    pub(crate) fn max(&self, values: &mut [f64]) {
        if let Some(link) = &self.0 {
            values.iter_mut().filter(|value| value.is_nan()).for_each(|nan| *nan = f64::INFINITY);
            link.exchange(size_of_val(values), |reduce| reduce.max(values));
        }
    }

    /// Replaces `values` by their minima over the processes.
    pub(crate) fn min(&self, values: &mut [f64]) {
        if self.is_split() {
            values.iter_mut().for_each(|value| *value = -*value);
            self.max(values);
            values.iter_mut().for_each(|value| *value = -*value);
        }
    }

    /// [`Ranks::sum`] by value.
    #[inline]
    pub(crate) fn sums<const N: usize>(&self, mut values: [f64; N]) -> [f64; N] {
        self.sum(&mut values);
        values
    }

    /// [`Ranks::max`] by value.
    #[inline]
    pub(crate) fn maxima<const N: usize>(&self, mut values: [f64; N]) -> [f64; N] {
        self.max(&mut values);
        values
    }

    /// Adds up the counts of a histogram.
    pub(crate) fn add_counts<const N: usize>(&self, counts: &mut [u64; N]) {
        if self.is_split() {
            *counts = self.sums(counts.map(|count| count as f64)).map(|count| count as u64);
        }
    }

    /// Whether any process `holds` it.
    #[inline]
    pub(crate) fn any(&self, holds: bool) -> bool {
        self.sums([f64::from(holds)])[0] > 0.0
    }

    /// Every process's `message`, in order.
    pub(crate) fn gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        let Some(link) = &self.0 else { return Ok(vec![message.to_vec()]) };
        let messages = link.exchange(message.len(), |reduce| reduce.gather(message));
        messages.ok_or_else(|| link.record().fault.take().unwrap_or(FAILED_ELSEWHERE.into()).into())
    }

    /// Every process's `value`, in order.
    pub(crate) fn share<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let messages = self.gather(&stored::to_bytes(value)?)?;
        messages.iter().map(|message| stored::from_bytes(message)).collect()
    }

    /// Fails on every process if `outcome` failed on any. Unless all met the same error, they name
    /// the first that met one.
    pub(crate) fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        if !self.is_split() {
            return outcome;
        }
        let own = outcome.as_ref().err().map(Error::to_string);
        let all = self.share(&own.filter(|text| text != FAILED_ELSEWHERE))?;
        let cause = all.iter().enumerate().find_map(|(rank, text)| Some((rank, text.as_ref()?)));
        let Some((rank, text)) = cause else { return outcome };
        // The user's own exception must reach the user's code intact.
        let is_external = rank == self.rank() && matches!(outcome, Err(Error::External(_)));
        match is_external || all.iter().all(|other| *other == all[0]) {
            true => outcome,
            false => Err(Error::invalid(format!("rank {rank}: {text}"))),
        }
    }

    /// Enters the exchanges so far in the profile, and raises the error of one that failed. The
    /// driver leaves them out of a step or a check that books them before it ends.
    #[inline]
    pub(crate) fn book(&self, run: &mut Run<'_>) -> std::result::Result<(), Halt> {
        let Some(link) = &self.0 else { return Ok(()) };
        let Record { seconds, rounds, bytes, fault } = std::mem::take(&mut *link.record());
        run.profile.communication += seconds;
        run.profile.rounds += rounds;
        run.profile.bytes_sent += bytes;
        fault.map_or(Ok(()), |fault| Err(Halt::Fail(fault)))
    }
}

impl RowShares for Ranks {
    fn sum(&self, values: &mut [f64]) {
        Self::sum(self, values);
    }

    fn max(&self, values: &mut [f64]) {
        Self::max(self, values);
    }
}

impl Debug for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.size())
    }
}
