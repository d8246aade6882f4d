//! What consumed a run's time.

use super::{Finding, Kind};
use crate::explain::duration;
use crate::{Solution, Status};

/// Where a shorter run's time went is not worth a finding, unless the time ran out.
const NOTABLE_SECONDS: f64 = 0.25;
/// Waiting for others is waste, so it is worth a finding in a shorter run.
const NOTABLE_WAIT_SECONDS: f64 = 0.05;
/// A step dominates when it takes more than this share of the time.
const DOMINANT_SHARE: f64 = 0.6;
/// A worker is slow at this many times the median of the others.
const SLOW_MULTIPLE: f64 = 2.0;
/// It matters once its delay is this share of the run.
const DELAY_SHARE: f64 = 0.25;

/// The findings on time. A slow worker can make the exchanges look long, so it goes first.
pub(super) fn findings(run: &Solution) -> impl Iterator<Item = Finding> {
    slow_worker(run).or_else(|| communication(run)).into_iter().chain(linear_algebra(run))
}

fn share_of(run: &Solution, seconds: f64) -> String {
    let total = run.profile.total;
    format!("{:.0}% of the {}", 100.0 * (seconds / total).min(1.0), duration(total))
}

fn slow_worker(run: &Solution) -> Option<Finding> {
    let mut workers: Vec<_> = run.evidence.worker_seconds.iter().copied().enumerate().collect();
    workers.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (slowest, seconds) = workers.pop()?;
    let median = workers.get(workers.len() / 2)?.1;
    let notable = NOTABLE_WAIT_SECONDS.max(DELAY_SHARE * run.profile.total);
    (seconds > SLOW_MULTIPLE * median && seconds - median > notable).then(|| {
        let evidence = format!(
            "Worker {slowest} computed for {} and the median of the others for {}; every round \
             waits for the slowest.",
            duration(seconds),
            duration(median)
        );
        let advice = format!("Move some of worker {slowest}'s data to the others.");
        Finding::new(Kind::SlowWorker, evidence, advice)
    })
}

fn communication(run: &Solution) -> Option<Finding> {
    let profile = &run.profile;
    (profile.communication > NOTABLE_WAIT_SECONDS.max(DOMINANT_SHARE * profile.total)).then(|| {
        let evidence = format!(
            "{} exchanges between workers took {}.",
            profile.rounds,
            share_of(run, profile.communication)
        );
        let advice = "Use fewer workers with more data each, or threads if one machine holds it.";
        Finding::new(Kind::CommunicationBound, evidence, advice)
    })
}

fn linear_algebra(run: &Solution) -> Option<Finding> {
    let profile = &run.profile;
    let out_of_time = run.status == Status::TimeLimit;
    let dominates = |seconds: f64| {
        seconds > DOMINANT_SHARE * profile.total && (out_of_time || profile.total > NOTABLE_SECONDS)
    };
    if run.evidence.linearized && profile.factorizations == 0 {
        return dominates(profile.factorization).then(|| {
            let share = share_of(run, profile.factorization);
            let evidence = format!("Setting up and choosing the linearized method took {share}.");
            let advice = "Set linear_solver to linearized, if it is not, to skip the choice.";
            Finding::new(Kind::LinearAlgebraBound, evidence, advice)
        });
    }
    // Solves fill most of any healthy run, so they count only against one that ran out of time.
    let with_solves =
        profile.factorization + profile.x_step - profile.products / 2.0 + profile.polish;
    let evidence = if dominates(profile.factorization) {
        let share = share_of(run, profile.factorization);
        format!("Forming and factorising matrices ({} times) took {share}.", profile.factorizations)
    } else if out_of_time && profile.linear_solves > 0 && dominates(with_solves) {
        format!(
            "{} factorisations and {} linear solves took {}.",
            profile.factorizations,
            profile.linear_solves,
            share_of(run, with_solves)
        )
    } else {
        return None;
    };
    let advice = "Make the matrices smaller or sparser: a dense row or column fills the factor, \
                  and an extra variable can split it.";
    Some(Finding::new(Kind::LinearAlgebraBound, evidence, advice))
}
