//! A sum of terms, split automatically.

use splitsolve_core::{Run, Settings, Status, WarmStart};
use splitsolve_linalg::parallel;

use super::LinearSolver;
use super::solver::{self, Answer, Start};
use crate::functions::{Objective, Term};
use crate::{Error, Result, Solution, validate};

/// Minimises a sum of terms. `shape` is that of the variable, if no term fixes it.
///
/// `z` joins the arguments of the terms that are not quadratic, in the order written, and `y`
/// their multipliers. See the [module](crate::composite) for an example.
pub fn minimize(
    objective: &Objective,
    shape: Option<&[usize]>,
    settings: &Settings,
) -> Result<Solution> {
    minimize_by(None, objective, shape, settings)
}

/// [`minimize`] with this x-step. `None` chooses by operation counts.
pub fn minimize_by(
    linear_solver: Option<LinearSolver>,
    objective: &Objective,
    shape: Option<&[usize]>,
    settings: &Settings,
) -> Result<Solution> {
    settings.validate()?;
    let mut run = Run::new(settings);
    let warm_len = settings.warm_start.as_ref().map(|start| vec![start.x.len()]);
    let shape = match shape {
        Some(shape) => shape.to_vec(),
        None => objective.shape()?.or(warm_len).ok_or_else(|| {
            Error::invalid(format!("nothing in {objective} fixes the shape of x; pass shape"))
        })?,
    };
    let objective = objective.on(&shape)?;
    let start =
        settings.warm_start.as_ref().map(|warm| start(&objective, &shape, warm)).transpose()?;
    let variable = (&shape[..], shape.iter().product());
    let Answer { mut solution, status, measures, terms } =
        parallel::with_threads(settings.threads, || {
            solver::solve_by(linear_solver, &objective, variable, start, &mut run)
        })?;
    for (_, state) in objective.terms().iter().zip(terms).filter(|(term, _)| is_split(term)) {
        append(&mut solution.z, state.argument);
        append(&mut solution.y, state.multiplier);
    }
    if status == Status::PrimalInfeasible {
        solution.certificate = solution.y.clone();
    }
    if shape.len() > 1 {
        solution.shape = shape;
    }
    solution.conclude(status, &measures, run)?;
    Ok(solution)
}

/// Whether the term has a part in `y` and `z`.
pub(super) fn is_split(term: &Term) -> bool {
    !term.vanishes() && term.function.quadratic().is_none()
}

/// Moves rather than copies the first part, which for an image is the only one, and large.
fn append(whole: &mut Vec<f64>, part: Vec<f64>) {
    if whole.is_empty() { *whole = part } else { whole.extend(part) }
}

fn start(objective: &Objective, shape: &[usize], warm: &WarmStart) -> Result<Start> {
    validate::vector("warm_start x", &warm.x, shape.iter().product(), "one for each variable")?;
    let len = |term: &Term| term.argument_shape(shape).iter().product::<usize>();
    let mut rest = warm.y.as_deref();
    if let Some(y) = rest {
        let expected = objective.terms().iter().filter(|term| is_split(term)).map(len).sum();
        // An earlier result of another objective still has a useful `x`.
        if y.len() != expected && warm.z.is_some() {
            rest = None;
        } else {
            validate::vector("warm_start y", y, expected, "one for each row that is split off")?;
        }
    }
    let multiplier = |term: &Term| match is_split(term) {
        true => Ok(rest.as_mut().and_then(|rest| rest.split_off(..len(term))).map(<[f64]>::to_vec)),
        false => gradient(term, &warm.x, shape),
    };
    let multipliers = objective.terms().iter().map(multiplier).collect::<Result<_>>()?;
    Ok(Start { x: warm.x.clone(), multipliers })
}

/// The multiplier of an entrywise smooth term, which `x` alone determines.
pub(super) fn gradient(term: &Term, x: &[f64], shape: &[usize]) -> Result<Option<Vec<f64>>> {
    let mut argument = vec![0.0; term.argument_shape(shape).iter().product()];
    let (mut gradient, mut curvature) = (argument.clone(), argument.clone());
    term.argument(x, &mut argument)?;
    let smooth = term.function.derivatives(&argument, &mut gradient, &mut curvature);
    splitsolve_linalg::vector::scale(term.weight, &mut gradient);
    // An exponential overflows at a distant start.
    Ok(Some(gradient).filter(|gradient| smooth && gradient.iter().all(|y| y.is_finite())))
}
