//! Processes that solve one problem together: they fail together, and share their arguments.

use serde::Serialize;
use serde::de::DeserializeOwned;
use splitsolve_core::{Reduce, Run, Settings};

use crate::{Error, Result, stored};

/// What [`Run::sum`] says on the processes that did not fail themselves.
pub(crate) const FAILED_ELSEWHERE: &str = "another process failed";

/// Shares each process's outcome with all. If any failed, all do: each with its own error, or
/// with the message of the first that has one.
pub fn agree<T: Serialize + DeserializeOwned>(
    reduce: &dyn Reduce,
    outcome: Result<T>,
) -> Result<Vec<T>> {
    if reduce.size() == 1 {
        return Ok(vec![outcome?]);
    }
    let message = stored::to_bytes(&outcome.as_ref().map_err(Error::to_string))?;
    let messages = reduce.gather(&message)?;
    let is_cause = |text: &str| text != FAILED_ELSEWHERE;
    if outcome.as_ref().is_err_and(|error| is_cause(&error.to_string())) {
        return outcome.map(|_| Vec::new());
    }
    let mut values = Vec::new();
    for message in messages {
        match stored::from_bytes::<std::result::Result<T, String>>(&message)? {
            Ok(value) => values.push(value),
            Err(text) if is_cause(&text) => return Err(Error::Invalid(text)),
            Err(_) => {}
        }
    }
    outcome.map(|_| values)
}

/// [`agree`] as a round of `run`.
pub(crate) fn agree_in<T: Serialize + DeserializeOwned>(
    run: &mut Run<'_>,
    outcome: Result<T>,
) -> Result<Vec<T>> {
    if run.reduce().size() == 1 {
        return agree(run.reduce(), outcome);
    }
    run.profile.rounds += 1;
    run.timed(|p| &mut p.communication, |run| agree(run.reduce(), outcome))
}

/// What all processes must have been given alike: names, and values in words.
pub(crate) type Arguments = Vec<(String, String)>;

/// The `problem`'s own arguments, followed by the settings that steer a run. `start` is a checksum
/// of the shared part of any warm start.
pub(crate) fn shared_arguments<const N: usize>(
    problem: [(&str, String); N],
    settings: &Settings,
    start: Option<u64>,
    has_checkpoint: bool,
) -> Arguments {
    let chosen = |value: Option<String>| value.unwrap_or_else(|| "None".into());
    let steering = [
        ("tol", format!("{:e}", settings.tol)),
        ("max_iter", chosen(settings.given_max_iter().map(|count| count.to_string()))),
        ("rho", chosen(settings.rho.map(|rho| format!("{rho:e}")))),
        ("adaptive_rho", settings.adaptive_rho.to_string()),
        ("relaxation", chosen(settings.relaxation.map(|alpha| alpha.to_string()))),
        ("accelerate", chosen(settings.accelerate.map(|on| on.to_string()))),
        ("scale", settings.scale.to_string()),
        ("polish", settings.polish.to_string()),
        ("textbook", settings.textbook.to_string()),
        ("warm_start", chosen(start.map(|sum| format!("one with checksum {sum:016x}")))),
        ("use of checkpoint", has_checkpoint.to_string()),
    ];
    problem.into_iter().chain(steering).map(|(name, value)| (name.into(), value)).collect()
}

/// Refuses the first argument in which some process differs from the first.
pub(crate) fn require_same(all: &[Arguments]) -> Result<()> {
    for (rank, other) in all.iter().enumerate() {
        if let Some(((name, first), (_, other))) = all[0].iter().zip(other).find(|(a, b)| a != b) {
            return Err(Error::invalid(format!(
                "every rank needs the same {name}, but rank 0 has {first} and rank {rank} has {other}"
            )));
        }
    }
    Ok(())
}
