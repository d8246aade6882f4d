//! A large Lasso, elastic net or L1 logistic regression that was written as a sum.
//!
//! A split would factorise all the columns. The [models](crate::models) run ADMM on the few that
//! matter, and certify the answer by its duality gap.

use splitsolve_core::{Measures, Residual, Run, Settings, WarmStart};
use splitsolve_linalg::operators::Structure;
use splitsolve_linalg::vector::{clip, scale};

use super::minimize::{gradient, is_split};
use super::solver::{Answer, TermState};
use crate::functions::{Objective, Program, Term};
use crate::regression::{Data, LinearModel, Loss};
use crate::{Error, Matrix, Result, Status};

/// With fewer entries than this in the matrix, a split takes under a millisecond anyway.
const MANY_ENTRIES: usize = 20_000;

/// The answer, if the objective is a loss of a matrix plus an L1 norm, perhaps with a ridge and
/// bounds, and the settings leave the method open.
pub(super) fn solve(
    objective: &Objective,
    shape: &[usize],
    guess: Option<&[f64]>,
    run: &mut Run<'_>,
) -> Result<Option<Answer>> {
    let given = run.settings;
    let is_open = given.scales() && given.adapts() && given.rho.is_none() && shape.len() == 1;
    let mut penalties: Vec<&Term> = objective.terms().iter().collect();
    let place = penalties.iter().position(|term| large_matrix(term).is_some());
    let Some(place) = place.filter(|_| is_open) else { return Ok(None) };
    let fit = penalties.remove(place);
    let recognised = large_matrix(fit).and_then(|matrix| {
        let samples = Samples::of(fit, matrix.rows())?;
        Some((matrix, model(samples.loss, &penalties, matrix.cols())?, samples))
    });
    let Some((matrix, model, Samples { targets, weights, .. })) = recognised else {
        return Ok(None);
    };
    let mut data = Data::new(matrix, &targets);
    if weights.iter().any(|&weight| weight != 1.0) {
        data = data.weighted(&weights);
    }
    let warm_start = guess.map(|x| WarmStart { x: x.to_vec(), ..WarmStart::default() });
    let settings = Settings { warm_start, time_limit: run.seconds_left(), ..given.clone() };
    let fitted = model
        .check(&data, &settings)
        .and_then(|classes| model.fit_table(&data, &classes, &settings));
    let mut solution = match fitted {
        Ok(fit) if fit.solution.status != Status::NumericalFailure => fit.solution,
        // A model refuses some data that a sum may hold, such as labels of one class.
        Ok(_) | Err(Error::Invalid(_) | Error::NoConvergence) => return Ok(None),
        Err(error) => return Err(error),
    };

    let multiplier = gradient(fit, &solution.x, shape)?.unwrap_or_default();
    let mut of_fit = TermState { argument: Vec::new(), multiplier };
    if is_split(fit) {
        of_fit.argument.resize(matrix.rows(), 0.0);
        fit.argument(&solution.x, &mut of_fit.argument)?;
    }
    let mut terms = share_out(&penalties, &solution.x, &std::mem::take(&mut solution.y));
    terms.insert(place, of_fit);
    solution.z.clear();
    (run.iterations, run.trace) = (solution.iterations, std::mem::take(&mut solution.trace));
    run.method = solution.finished_by.unwrap_or(run.method);
    run.profile = std::mem::take(&mut solution.profile);
    let [primal, dual, gap] = [solution.primal_residual, solution.dual_residual, solution.gap]
        .map(|value| Residual::new(value, 1.0));
    let measures = Measures {
        gap: Some(gap),
        gap_is_bound: solution.certified,
        ..Measures::new(solution.objective, primal, dual)
    };
    Ok(Some(Answer { status: solution.status, solution, measures, terms }))
}

fn large_matrix(term: &Term) -> Option<&Matrix<'static>> {
    match term.operator.as_ref().filter(|a| a.factor() == 1.0)?.structure() {
        Structure::Matrix(matrix) if matrix.values().len() >= MANY_ENTRIES => Some(matrix),
        _ => None,
    }
}

/// A term as a model's loss.
struct Samples {
    loss: Loss,
    targets: Vec<f64>,
    weights: Vec<f64>,
}

impl Samples {
    /// The derivatives at zero give the weights.
    fn of(term: &Term, rows: usize) -> Option<Self> {
        let [zeros, mut slopes, mut weights] = [(); 3].map(|()| vec![0.0; rows]);
        term.function.derivatives(&zeros, &mut slopes, &mut weights).then_some(())?;
        let (loss, targets, curvature) = match (term.function.logistic_labels(), &term.offset) {
            (None, offset) if term.function.quadratic().is_some() && slopes == zeros => {
                (Loss::Squared, offset.as_deref().map_or(zeros, <[f64]>::to_vec), 1.0)
            }
            (Some(labels), None) => {
                (Loss::Logistic, (0..rows).map(|i| labels.at(i)).collect(), 0.25)
            }
            _ => return None,
        };
        scale(term.weight / curvature, &mut weights);
        Some(Self { loss, targets, weights })
    }
}

/// The model with these penalties on its features, if they make one.
fn model(loss: Loss, penalties: &[&Term], features: usize) -> Option<LinearModel> {
    let (mut slopes, mut ridges) = (vec![0.0; features], vec![0.0; features]);
    let [mut lower, mut upper] = [f64::NEG_INFINITY, f64::INFINITY].map(|end| vec![end; features]);
    for term in penalties {
        let known = term.function.properties();
        let is_direct = term.operator.as_ref().is_none_or(|a| a.is_scalar() && a.factor() == 1.0);
        (is_direct && term.offset.is_none() && known.entrywise && known.piecewise_quadratic)
            .then_some(())?;
        for j in 0..features {
            for piece in term.function.pieces(j, term.strength()).into_iter().flatten() {
                match (piece.kink, piece.softness, piece.slopes) {
                    (kink, 0.0, (f64::NEG_INFINITY, 0.0)) => lower[j] = kink.max(lower[j]),
                    (kink, 0.0, (0.0, f64::INFINITY)) => upper[j] = kink.min(upper[j]),
                    (0.0, 0.0, (least, most)) if least == -most && most.is_finite() => {
                        slopes[j] += most
                    }
                    (0.0, softness, Program::FREE) if softness > 0.0 => ridges[j] += 1.0 / softness,
                    _ => return None,
                }
            }
        }
    }
    // A model has one ratio of the two penalties, and a weight on both.
    let first = slopes.iter().position(|&slope| slope > 0.0)?;
    let (slope, ridge) = (slopes[first], ridges[first]);
    (0..features).all(|j| slopes[j] * ridge == ridges[j] * slope).then_some(())?;
    slopes.iter_mut().for_each(|own| *own /= slope);
    Some(LinearModel {
        intercept: false,
        average: false,
        l1_ratio: slope / (slope + ridge),
        penalty_weights: slopes.iter().any(|&weight| weight != 1.0).then_some(slopes),
        lower,
        upper,
        ..LinearModel::new(loss, slope + ridge)
    })
}

/// Gives each penalty a subgradient at `x`, so that together they come as near `y` as they can.
fn share_out(penalties: &[&Term], x: &[f64], y: &[f64]) -> Vec<TermState> {
    let mut states = vec![TermState::default(); penalties.len()];
    let mut ranges = vec![(0.0, 0.0); penalties.len()];
    for (j, (&x, &y)) in x.iter().zip(y).enumerate() {
        for (term, range) in penalties.iter().zip(&mut ranges) {
            let pieces = term.function.pieces(j, term.strength()).into_iter().flatten();
            *range = pieces
                .map(|piece| piece.slopes_at(x))
                .fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
        }
        let mut rest = y - ranges.iter().map(|&(least, most)| clip(0.0, least, most)).sum::<f64>();
        for (state, &(least, most)) in states.iter_mut().zip(&ranges) {
            let wanted = clip(0.0, least, most) + rest;
            state.multiplier.push(clip(wanted, least, most));
            rest = wanted - state.multiplier[j];
        }
    }
    for (state, _) in states.iter_mut().zip(penalties).filter(|(_, term)| is_split(term)) {
        state.argument = x.to_vec();
    }
    states
}
