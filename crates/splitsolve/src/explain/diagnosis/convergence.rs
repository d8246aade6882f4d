//! Why a run did not converge, or took long to.

use super::history::{History, dual_excess, primal_excess};
use super::{Finding, Kind, Remedy};
use crate::explain::{duration, significant};
use crate::{Solution, Status};

/// A converged run of more iterations is worth explaining, if a safeguard was switched off.
const SLOW_ITERATIONS: usize = 1000;
/// ADMM slows visibly once the sizes that it works on differ by this factor.
const POOR_SPREAD: f64 = 1e3;
/// Past this factor equilibration does not suffice, since the verdict is in the user's units.
pub(crate) const EXTREME_SPREAD: f64 = 1e8;
/// Healthy residuals stay within about a factor of ten of each other.
const LARGE_IMBALANCE: f64 = 20.0;
/// With no solution one residual tends to zero, so their ratio grows past any such bound.
const INFEASIBLE_IMBALANCE: f64 = 100.0;
/// Near balance their ratio goes as the square of the error in `rho`, and far from it as the error
/// itself. The advice takes the power between their inverses.
const IMBALANCE_EXPONENT: f64 = 0.75;
/// The furthest that the ratio predicts the right `rho`.
const LARGEST_RHO_STEP: f64 = 1e6;
/// Iterations without which a flat stretch may be chance.
const MIN_TREND_ITERATIONS: usize = 25;
/// A residual that moves less than this, although `rho` could adapt, has reached its limit.
const FLAT_DRIFT: f64 = 0.02;
/// A tiny fixed `rho` also keeps a residual nearly flat, so then it must be this still.
const FIXED_RHO_FLAT_DRIFT: f64 = 1e-9;
/// An objective that keeps three digits looks finished to someone who watches it.
const SETTLED_DRIFT: f64 = 1e-3;
/// A constraint counts as violated at this many times its tolerance.
const VIOLATED_EXCESS: f64 = 10.0;
/// A run has stalled if it would need this many times its iterations so far.
const STALLED_MULTIPLE: f64 = 100.0;
/// ADMM's rate falls as it goes, so a budget is set at this many times the estimate.
const BUDGET_MARGIN: f64 = 3.0;
/// The budget to try, as a multiple of the last, when the run was too short to show a rate.
const DEFAULT_BUDGET_MULTIPLE: usize = 100;

/// The findings on convergence, causes first.
pub(super) fn findings(run: &Solution) -> Vec<Finding> {
    let (evidence, converged) = (&run.evidence, run.status.is_converged());
    let slow_by_settings =
        run.iterations > SLOW_ITERATIONS && !(evidence.scale && evidence.adaptive_rho);
    if run.status.is_infeasible() || (converged && !slow_by_settings) {
        return Vec::new();
    }
    let mut findings = Vec::from_iter(poor_scaling(run));
    let history = History::new(run.trace.points(), evidence.linearized);
    if run.status == Status::NumericalFailure {
        findings.push(breakdown(run));
    } else if converged {
        findings.extend(history.and_then(|history| unbalanced_penalty(run, &history)));
        findings.iter_mut().for_each(|finding| finding.evidence += &ending(run));
    } else if let Some(history) = history {
        let infeasible = likely_infeasible(run, &history);
        let has_no_solution = infeasible.is_some();
        findings.extend(infeasible.or_else(|| unbalanced_penalty(run, &history)));
        findings.extend(settled_early(&history));
        findings.extend((!has_no_solution).then(|| progress(run, &history)));
    } else {
        let evidence = "The run ended before its first check of the residuals.".into();
        findings.push(larger_budget(
            run,
            evidence,
            DEFAULT_BUDGET_MULTIPLE * run.iterations.max(1),
        ));
    }
    findings
}

/// A sentence on how a slow run converged in the end, which need not have been by ADMM.
fn ending(run: &Solution) -> String {
    let Some(method) = run.finished_by else { return String::new() };
    let (method, not) = (method.as_str(), if run.certified { "" } else { "not " });
    format!(
        " The run took {} iterations, was finished by {method}, and is {not}certified.",
        run.iterations
    )
}

fn poor_scaling(run: &Solution) -> Option<Finding> {
    let evidence = &run.evidence;
    let given = evidence.before_scaling?;
    let equilibrated = evidence.after_scaling.filter(|_| evidence.scale);
    let poor = match equilibrated {
        _ if !evidence.scale => given.ratio() > POOR_SPREAD,
        _ if run.status.is_converged() => false,
        Some(after) if after.ratio() > POOR_SPREAD => true,
        _ => given.ratio() > EXTREME_SPREAD,
    };
    let sizes = given.extremes(run.names.as_deref()).into_iter();
    let sizes: Vec<_> = sizes.map(|(what, range)| format!("{what} from {range}")).collect();
    let seen = format!("The data spans a factor of {:.0e}: {}.", given.ratio(), sizes.join("; "));
    let finding = |advice| Finding::new(Kind::PoorScaling, seen, advice);
    poor.then(|| match (evidence.textbook, evidence.scale) {
        (true, _) => finding("Leave textbook mode, which does not equilibrate the data.")
            .with(Remedy::Textbook(false)),
        (_, false) => finding("Turn scale on.").with(Remedy::Scale(true)),
        _ => finding("Change the units of those rows and columns to bring them nearer to 1."),
    })
}

fn breakdown(run: &Solution) -> Finding {
    let or = if run.evidence.linearized { "" } else { ", or a factorisation failed" };
    let evidence =
        format!("After {} iterations the iterates stopped being finite{or}.", run.iterations);
    let advice = "Look for huge entries in the data, or a prox or operator that returns NaN.";
    Finding::new(Kind::Stalled, evidence, advice)
}

/// With no solution, one residual tends to a constant that is not zero, and the other to zero.
fn likely_infeasible(run: &Solution, history: &History<'_>) -> Option<Finding> {
    let flat = if run.evidence.adaptive_rho { FLAT_DRIFT } else { FIXED_RHO_FLAT_DRIFT };
    let (primal, dual) = (history.typical(primal_excess), history.typical(dual_excess));
    let (last, span) = (history.last(), history.span());
    let is_constant = |excess: f64, other: f64, drift| {
        span >= MIN_TREND_ITERATIONS
            && excess > VIOLATED_EXCESS.max(INFEASIBLE_IMBALANCE * other)
            && drift < flat
    };
    let (evidence, advice) = if is_constant(primal, dual, history.drift(|p| p.primal_residual)) {
        let evidence = format!(
            "The primal residual has stayed at {:.1e} for {span} iterations while the dual \
             residual is far smaller, as when the constraints cannot all hold.",
            last.primal_residual
        );
        (evidence, "Relax the constraints one at a time to find those that conflict.")
    } else if is_constant(dual, primal, history.drift(|p| p.dual_residual))
        && (run.evidence.adaptive_rho || run.evidence.rho.is_none())
        && history.drift(|p| p.objective) > FLAT_DRIFT
    {
        let evidence = format!(
            "The dual residual has stayed at {:.1e} for {span} iterations while the objective \
             went from {:.3e} to {:.3e}, as when the problem is unbounded.",
            last.dual_residual,
            history.middle().objective,
            last.objective
        );
        (evidence, "Bound the variables that are largest in x.")
    } else {
        return None;
    };
    Some(Finding::new(Kind::LikelyInfeasible, evidence, advice))
}

fn unbalanced_penalty(run: &Solution, history: &History<'_>) -> Option<Finding> {
    let evidence = &run.evidence;
    let (primal, dual) = (history.typical(primal_excess), history.typical(dual_excess));
    let (kind, lagging, leading, verb) = match primal > dual {
        true => (Kind::RhoTooSmall, ("primal", primal), ("dual", dual), "Raise"),
        false => (Kind::RhoTooLarge, ("dual", dual), ("primal", primal), "Lower"),
    };
    // When the solver both chose `rho` and adapts it, a better guess would not last.
    let users_choice = !evidence.adaptive_rho || evidence.rho.is_some();
    if !users_choice || lagging.1 <= 1.0 || lagging.1 < LARGE_IMBALANCE * leading.1 {
        return None;
    }
    let rho = evidence.rho.filter(|_| !evidence.adaptive_rho).unwrap_or(history.last().rho);
    let step =
        (primal / dual).powf(IMBALANCE_EXPONENT).clamp(1.0 / LARGEST_RHO_STEP, LARGEST_RHO_STEP);
    let better = significant(rho * step, 1);
    let seen = format!(
        "With rho at {}, the {} residual is {} times its tolerance, and the {} residual {} times.",
        significant(rho, 2),
        lagging.0,
        significant(lagging.1, 2),
        leading.0,
        significant(leading.1, 2)
    );
    let finding = Finding::new(kind, seen, format!("{verb} rho to about {better}."));
    Some(finding.with(Remedy::Rho(better.parse().ok().filter(|&rho| rho > 0.0)?)))
}

fn settled_early(history: &History<'_>) -> Option<Finding> {
    let (last, span) = (history.last(), history.span());
    let settled = span > 0 && history.drift(|point| point.objective) < SETTLED_DRIFT;
    (settled && primal_excess(last) > VIOLATED_EXCESS).then(|| {
        let evidence = format!(
            "The objective has stayed near {} since iteration {}, but the constraint is still \
             violated by {:.1e}, against a tolerance of {:.1e}.",
            significant(last.objective, 4),
            history.middle().iteration,
            last.primal_residual,
            last.primal_tolerance
        );
        let advice = "Do not use this point as feasible: judge the run by its residuals.";
        Finding::new(Kind::ObjectiveSettledEarly, evidence, advice)
    })
}

/// Extrapolates the fall of the error over the later part of the run.
fn progress(run: &Solution, history: &History<'_>) -> Finding {
    let ((before, now), span) = (history.best_excess(), history.span());
    let done = run.iterations.max(1);
    // Tests that are not traced can fail after the traced ones pass, so some fall is always due.
    let needed = span as f64 * now.max(2.0).ln() / (before / now).ln();
    let fall = format!(
        "In the last {span} iterations the error went from {} to {} times the tolerance",
        significant(before, 2),
        significant(now, 2)
    );
    if needed < STALLED_MULTIPLE * done as f64 {
        let estimate = significant(needed.ceil(), 2);
        let evidence = format!("{fall}; at that rate it needs about {estimate} more.");
        larger_budget(run, evidence, (BUDGET_MARGIN * (done as f64 + needed)) as usize)
    } else if span < MIN_TREND_ITERATIONS {
        let now = significant(now, 2);
        let evidence = format!(
            "The error is {now} times the tolerance, and {done} iterations are too few to show a rate."
        );
        larger_budget(run, evidence, DEFAULT_BUDGET_MULTIPLE * done)
    } else {
        stalled(run, format!("{fall}, which is next to no progress."), now)
    }
}

fn larger_budget(run: &Solution, evidence: String, iterations: usize) -> Finding {
    let round_up = |value: f64| {
        let unit = 10_f64.powf(value.log10().floor());
        (value / unit).ceil() * unit
    };
    let finding = |advice: String| Finding::new(Kind::NeedsMoreIterations, evidence, advice);
    let seconds = run.profile.total * iterations as f64 / run.iterations.max(1) as f64;
    let (iterations, seconds) = (round_up(iterations as f64) as usize, round_up(seconds.max(1e-3)));
    match run.status {
        Status::IterationLimit => {
            finding(format!("Raise max_iter to {iterations}.")).with(Remedy::MaxIter(iterations))
        }
        Status::TimeLimit => finding(format!("Raise time_limit to {}.", duration(seconds)))
            .with(Remedy::TimeLimit(seconds)),
        _ => finding(format!("Let it run for up to {}.", duration(seconds))),
    }
}

/// The advice is the first safeguard that is off, or else the accuracy that was within reach.
fn stalled(run: &Solution, seen: String, excess: f64) -> Finding {
    let evidence = &run.evidence;
    let finding = |advice: &str| Finding::new(Kind::Stalled, seen.clone(), advice);
    let reachable = 10_f64.powf((evidence.tol * excess.max(2.0)).log10().ceil());
    if evidence.textbook {
        finding("Leave textbook mode.").with(Remedy::Textbook(false))
    } else if !evidence.scale {
        finding("Turn scale on.").with(Remedy::Scale(true))
    } else if !evidence.adaptive_rho {
        finding("Turn adaptive_rho on.").with(Remedy::AdaptiveRho(true))
    } else if !evidence.polish && !evidence.linearized {
        finding("Turn polish on.").with(Remedy::Polish(true))
    } else if reachable < 0.1 {
        finding(&format!("Set tol to {reachable:.0e}, which this run reached."))
            .with(Remedy::Tol(reachable))
    } else if evidence.linearized {
        finding(
            "The run solved no linear system, which is slow on badly conditioned data. Look for \
             constraints that nearly conflict, or choose another linear_solver if the size allows.",
        )
    } else {
        finding("Look for constraints that nearly conflict, or add a small quadratic term.")
    }
}
