//! Proximal Newton steps on the selected columns.

use splitsolve_core::{Halt, Measures, Run};
use splitsolve_linalg::vector::clip;

use super::line_search::search;
use super::subproblem::{ModelPoint, Subproblem, Workspace};
use super::{Optimality, Separable, Smooth, Value};

/// The range of the share of the error that one model is solved to. More exact is wasted on a model.
const FORCING: (f64, f64) = (0.01, 0.3);

/// The rounding in a sum of losses, as a share of it.
const VALUE_NOISE: f64 = 1e-14;

/// Steps in a row that gain nothing, after which rounding has won.
const IDLE_STEPS: usize = 4;

/// The least damping, which only keeps the Hessian definite, and the least after a short step.
const DAMPING_FLOORS: (f64, f64) = (1e-14, 1e-7);

/// The damping to start from if the Hessian is singular.
const FIRST_DAMPING: f64 = 1e-3;

/// How far to solve on the selected columns.
#[derive(Clone, Copy)]
pub struct Accuracy<'a> {
    /// The error to reach.
    pub error: f64,
    /// Whether that error includes the gap, or only the violation of the optimality conditions.
    pub counts_gap: bool,
    /// The error that would end the run, if these columns may be all that it needs.
    pub finish: Option<f64>,
    /// The most Newton steps to take.
    pub steps: usize,
    /// Turns the selected coefficients into what a callback sees.
    pub shown: &'a dyn Fn(&[f64]) -> Vec<f64>,
}

impl Accuracy<'_> {
    /// The error at a point, over the one to reach.
    fn shortfall(&self, at: &Measures) -> f64 {
        (if self.counts_gap { at.error() } else { at.entrywise }) / self.error
    }
}

/// The share of the violation `at` a point that its model is solved to.
fn forcing(aim: &Accuracy<'_>, at: &Measures, last: Option<&Measures>) -> f64 {
    // The faster the last step gained, the better the model, and the more is asked of it.
    let (trusted, order) = match last {
        None => (FORCING.1 * at.error().min(1.0).powf(0.25), 1.0),
        Some(last) => {
            let gain = at.entrywise / last.entrywise;
            (0.5 * gain, if at.error() / last.error() < gain.powf(1.5) { 1.7 } else { 1.0 })
        }
    };
    // Under a ridge the gap falls almost as the violation's square, and needs less of it.
    let needed = aim.shortfall(at).powf(-1.0 / order).min(aim.error / at.entrywise).min(1.0);
    clip(trusted, FORCING.0, FORCING.1).max(0.5 * needed)
}

/// Improves `point`, and leaves the loss there. Its gradient is then out of date.
pub fn descend(
    smooth: &mut dyn Smooth,
    penalty: &Separable,
    optimality: &Optimality,
    workspace: &mut Workspace,
    point: &mut ModelPoint,
    aim: Accuracy<'_>,
    run: &mut Run<'_>,
) -> Result<(), Halt> {
    if point.x.is_empty() {
        return Ok(());
    }
    // Rough products turn a dependency between columns into a direction with slope but next to no
    // curvature, along which only a penalty stops the coefficients.
    if optimality.is_mostly_unpenalised(penalty) {
        smooth.distrust_rough_products();
    }
    if smooth.facts().is_quadratic {
        let outcome =
            Subproblem::new(smooth, penalty, optimality, workspace).solve(point, aim, run);
        point.value = run.timed(|p| &mut p.checks, |_| smooth.move_to(&point.x));
        return outcome;
    }
    if workspace.damping == 0.0 {
        // With too few samples where the loss curves, the undamped model has no minimum.
        let singular = smooth.costs(0).rank < point.x.len();
        workspace.damping = if singular { FIRST_DAMPING } else { DAMPING_FLOORS.0 };
    }
    let (mut last, mut idle): (Option<Measures>, _) = (None, 0);
    for step in 0..aim.steps {
        let value = Value { slack: 0.0, ..point.value };
        let at = optimality.measure(penalty, &point.x, &point.gradient, value);
        if step > 0 && aim.shortfall(&at) <= 1.0 {
            break;
        }
        let (error, violation, share) =
            (at.error(), at.entrywise, forcing(&aim, &at, last.as_ref()));
        let gains = last.replace(at).is_none_or(|last| violation < 0.5 * last.entrywise);
        let finish = aim.finish.map(|last| last.min(share * error));
        let inner = Accuracy { error: share * violation, counts_gap: false, finish, ..aim };
        let mut next = point.clone();
        smooth.pad(workspace.damping);
        workspace.hessian_changed();
        let outcome =
            Subproblem::new(smooth, penalty, optimality, workspace).solve(&mut next, inner, run);
        let before = point.value.smooth + penalty.value(&point.x);
        // At a kink the loss's rounding is that of the predictions, however small the loss.
        let cancelled =
            if smooth.facts().has_kink { 2.0 * f64::EPSILON * optimality.null_loss } else { 0.0 };
        let noise = VALUE_NOISE * (point.value.exact + before.abs()) + cancelled;
        let length =
            run.timed(|p| &mut p.checks, |_| search(smooth, penalty, point, next.x, noise));
        let falls = point.value.smooth + penalty.value(&point.x) < before - noise;
        idle = if gains || falls { 0 } else { idle + 1 };
        workspace.damping = next_damping(workspace.damping, length);
        outcome?;
        if step + 1 == aim.steps || idle >= IDLE_STEPS {
            break;
        }
        run.timed(|p| &mut p.checks, |_| smooth.gradient(&mut point.gradient));
    }
    Ok(())
}

/// A tenth after a whole step. After a short one, enough to have made that step half as long.
fn next_damping(damping: f64, length: f64) -> f64 {
    match length {
        1.0.. => (0.1 * damping).max(DAMPING_FLOORS.0),
        _ => (damping.max(DAMPING_FLOORS.1) * (2.0 / length).min(1e3)).min(1.0),
    }
}
