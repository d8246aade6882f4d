//! One result for a model whose outputs were fitted by separate solves.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use splitsolve::Profile;
use splitsolve::Solution;

use crate::result::PyResultObject;

/// The result of the sum of independent problems, each of which gives one column of `x`.
///
/// The verdict, the trace and the diagnosis are those of the worst run: an unsolved one if there
/// is any, and among those the longest.
#[pyfunction]
pub(super) fn joined(results: Vec<Bound<'_, PyResultObject>>) -> PyResult<PyResultObject> {
    let runs: Vec<&Solution> = results.iter().map(|result| &result.get().solution).collect();
    let (at, worst) = (runs.iter().copied().enumerate())
        .max_by_key(|(_, run)| (!run.status.is_converged(), run.iterations))
        .ok_or_else(|| PyValueError::new_err("there is no result to join"))?;
    let sum = |of: fn(&Solution) -> f64| runs.iter().map(|run| of(run)).sum::<f64>();
    let columns = |of: fn(&Solution) -> &[f64]| -> Vec<f64> {
        let rows = runs.iter().map(|run| of(run).len()).min().unwrap_or(0);
        (0..rows).flat_map(|row| runs.iter().map(move |run| of(run)[row])).collect()
    };
    let mut whole = worst.clone();
    whole.certified = runs.iter().all(|run| run.certified);
    whole.shape = vec![worst.x.len(), runs.len()];
    whole.x = columns(|run| &run.x);
    whole.y = columns(|run| &run.y);
    whole.z = columns(|run| &run.z);
    whole.objective = sum(|run| run.objective);
    whole.gap = sum(|run| run.gap);
    whole.primal_residual = sum(|run| run.primal_residual.powi(2)).sqrt();
    whole.dual_residual = sum(|run| run.dual_residual.powi(2)).sqrt();
    whole.splitting = format!(
        "Each of the {} outputs has its own run. The iterations and the trace are those of output \
         {at}. {}",
        runs.len(),
        worst.splitting
    );
    for (_, run) in runs.iter().enumerate().filter(|&(index, _)| index != at) {
        add(&mut whole.profile, &run.profile);
    }
    Ok(whole.into())
}

fn add(total: &mut Profile, part: &Profile) {
    total.scaling += part.scaling;
    total.factorization += part.factorization;
    total.x_step += part.x_step;
    total.z_step += part.z_step;
    total.products += part.products;
    total.communication += part.communication;
    total.waiting += part.waiting;
    total.local += part.local;
    total.checks += part.checks;
    total.polish += part.polish;
    total.total += part.total;
    total.factorizations += part.factorizations;
    total.linear_solves += part.linear_solves;
    total.rounds += part.rounds;
    total.bytes_sent += part.bytes_sent;
    for (shard, own) in total.shards.iter_mut().zip(&part.shards) {
        shard.seconds += own.seconds;
    }
}
