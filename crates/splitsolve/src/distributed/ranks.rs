//! Processes that repeat the z-step and the decisions must be given the same problem.

use splitsolve_core::{Run, Settings};

use super::checkpoint::Fingerprint;
use super::layout::Layout;
use super::{Coupling, Job};
use crate::functions::{Objective, Step, Workspace};
use crate::ranks::{Arguments, agree_in, require_same, shared_arguments};
use crate::{Error, Result};

/// The sizes of the points at which `g` is probed. Data shows only near its own size.
const PROBE_SIZES: [f64; 5] = [1e-6, 1.0, 1e6, 1e12, 1e18];

/// Returns `layout`, unless some process has none, or has another `g`, setting or warm start.
pub(super) fn require_alike(
    layout: Result<Layout>,
    g: &Objective,
    job: &Job<'_>,
    run: &mut Run<'_>,
) -> Result<Layout> {
    if job.reduce.size() == 1 {
        return layout;
    }
    let mut kept = None;
    let own = layout.and_then(|layout| arguments(kept.insert(layout), g, job, run.settings));
    require_same(&agree_in(run, own)?)?;
    Ok(kept.expect("a process with no layout has failed above"))
}

/// What all processes must share, each with its name.
fn arguments(
    layout: &Layout,
    g: &Objective,
    job: &Job<'_>,
    settings: &Settings,
) -> Result<Arguments> {
    let start = settings.warm_start.as_ref().map(|start| {
        // The multipliers of a consensus belong to a process's own blocks.
        let prices = start.y.as_deref().filter(|_| layout.coupling == Coupling::Sharing);
        let mut print = Fingerprint::default();
        print.numbers(&start.x).numbers(prices.unwrap_or_default());
        print.finish()
    });
    let arguments = [
        ("kind of problem", format!("{:?}", layout.coupling)),
        ("shape of the variable", format!("{:?}", layout.shape)),
        ("g", format!("{g} with checksum {:016x}", checksum(g, &layout.shape)?)),
    ];
    Ok(shared_arguments(arguments, settings, start, job.checkpoint.is_some()))
}

/// A hash of every bit that the terms' operators and proxes return at fixed points. A checkpoint's
/// fingerprint would not do: it rounds, so that another build accepts it.
fn checksum(g: &Objective, shape: &[usize]) -> Result<u64> {
    let (mut print, mut random) = (Fingerprint::default(), fastrand::Rng::with_seed(0));
    let mut probe = |len: usize| -> Vec<f64> { (0..len).map(|_| random.f64() - 0.5).collect() };
    for term in g.on(shape)?.terms() {
        let mut work = Workspace::new(&term.argument_shape(shape));
        let direction = probe(work.shape().iter().product());
        let mut out = direction.clone();
        term.argument(&probe(shape.iter().product()), &mut out)?;
        print.numbers(&[term.weight]).numbers(&out);
        for size in PROBE_SIZES.into_iter().flat_map(|size| [size, -size]) {
            let v: Vec<f64> = direction.iter().map(|entry| size * entry).collect();
            match term.function.prox(&v, Step::Uniform(1.0), &mut out, &mut work) {
                Ok(()) => _ = print.numbers(&out),
                // The run itself says why a function of the library has no prox.
                Err(Error::Invalid(_) | Error::NoConvergence) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(print.finish())
}
