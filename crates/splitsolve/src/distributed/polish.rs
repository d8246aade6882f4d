//! Finishes blocks that share one memory as one sum, when ADMM is slow on them.
//!
//! Blocks with kinks agree slowly, as a linear program does, and each round is itself a solve. The
//! sum needs no copy of their data, and has a polish by Newton steps. ADMM then confirms its answer.

use std::ops::Range;

use splitsolve_core::{Handover, Patience, Run, Settings, Status};
use splitsolve_linalg::vector::axpy;

use super::Coupling;
use super::agent::{Agent, Note, Placement};
use super::session::{Point, Session};
use super::team::inner_limits;
use super::views::{View, WholeSum};
use crate::Result;
use crate::composite::solver::{self, Answer};
use crate::functions::{Objective, Term};
use crate::operators::Operator;

/// In rounds whose proxes are solves. The whole sum costs about as much as ten of them.
const PATIENCE: Patience =
    Patience { earliest: 12.0, latest: 40.0, polish: 15.0, fewest_checks: 0 };

/// A round of proxes in closed form is this many times cheaper.
const CLOSED_FORM_SPEED: f64 = 4.0;

/// The sum is solved to this share of the tolerance, so that ADMM finds nothing left to do,
const TIGHTER: f64 = 1e-2;
/// and is given up after this many iterations.
const MOST_ITERATIONS: usize = 5000;

/// The most entries that the sum may form, which is a matrix for each block: 512 MB.
const MOST_ENTRIES: usize = 1 << 26;

/// The rule for giving way to the polish, which counts work in rounds. `None` if there is none.
pub(super) fn handover(session: &Session<'_>, run: &Run<'_>) -> Option<Handover> {
    let (agents, size) = (session.team.here(run)?, size(session));
    let stored: usize = session.layout.notes.iter().map(|note| note.stored).sum();
    let widths = session.layout.widths();
    let entries = match session.layout.coupling {
        // Wide or sparse data is not multiplied out.
        Coupling::Consensus => widths.map(|width| width + (width * width).min(stored)).sum(),
        Coupling::Sharing => size,
    };
    let applies = run.settings.polishes() && session.is_convex;
    let is_solve = |Placement { f, map, .. }: Placement<'_>| {
        let split = f.terms().iter().filter(|term| term.function.quadratic().is_none());
        let is_composed = |term: &Term| term.operator.as_ref().is_some_and(|a| !a.is_scalar());
        let is_coupled = map.is_some() || f.terms().iter().any(is_composed);
        split.count() > usize::from(!is_coupled)
    };
    let solves = placements(agents).any(is_solve);
    (applies && entries + stored <= MOST_ENTRIES)
        .then(|| Handover::new(PATIENCE, if solves { 1.0 } else { CLOSED_FORM_SPEED }))
}

fn placements(agents: &[Agent]) -> impl Iterator<Item = Placement<'_>> {
    agents.iter().filter_map(Agent::placement)
}

/// The length of the sum's variable: the agreed point, or the blocks' own ones end to end.
fn size(session: &Session<'_>) -> usize {
    match session.layout.coupling {
        Coupling::Consensus => session.layout.size(),
        Coupling::Sharing => session.layout.widths().sum(),
    }
}

/// Each block with its entries of the sum's variable.
fn views<'a>(session: &Session<'_>, agents: &'a [Agent]) -> Vec<View<'a>> {
    let mut end = 0;
    let view = |(own, note): (Placement<'a>, &Note)| {
        let start = end;
        end += own.shape.iter().product::<usize>();
        match session.layout.coupling {
            Coupling::Consensus => (own, note.variables.clone()),
            Coupling::Sharing => (own, Some((start..end).collect())),
        }
    };
    placements(agents).zip(&session.layout.notes).map(view).collect()
}

/// The operator from the sum's variable to that of `g`.
fn total(session: &Session<'_>, agents: &[Agent]) -> Result<Operator> {
    let layout = &session.layout;
    if layout.coupling == Coupling::Consensus {
        return Ok(Operator::identity(&layout.shape)?);
    }
    let transposed = |(own, span): (Placement<'_>, &Range<usize>)| match own.map {
        Some(map) => map.transposed(),
        None => Operator::picking(&layout.entries[span.clone()], layout.size()),
    };
    let parts: Vec<_> = placements(agents)
        .zip(&layout.spans)
        .map(transposed)
        .collect::<std::result::Result<_, _>>()?;
    let total = Operator::stack(&parts)?.written_down()?.transposed()?;
    Ok(total.reshaped(&[size(session)], &layout.shape)?)
}

/// The solution, or the proof that there is none, as a point. `None` if the sum fared no better.
pub(super) fn solve(
    session: &Session<'_>,
    level: f64,
    run: &mut Run<'_>,
) -> Result<Option<(Status, Point)>> {
    let agents = session.team.here(run).unwrap_or_default();
    let total = total(session, agents)?;
    let views = views(session, agents);
    let WholeSum { objective, places } = WholeSum::new(&views, size(session))?;
    let sum = objective + session.g.clone().of(total.clone())?;
    let (shape, tol) = (total.input_shape(), TIGHTER * run.settings.tol);
    let settings = Settings { tol, max_iter: MOST_ITERATIONS, ..inner_limits(run) };
    let (sum, mut inner) = (sum.on(shape)?, Run::new(&settings));
    let answer = super::serially(|| solver::solve(&sum, (shape, 0), None, &mut inner))?;
    run.profile.factorizations += inner.profile.factorizations;
    run.profile.linear_solves += inner.profile.linear_solves;
    let Answer { solution, status, measures, terms } = answer;
    let (status, x) = match status {
        Status::DualInfeasible => (status, solution.certificate),
        Status::Solved | Status::PrimalInfeasible => (status, solution.x),
        _ if measures.error() <= run.settings.tol => (Status::Solved, solution.x),
        _ => return Ok(None),
    };
    let layout = &session.layout;
    let of_g = terms[terms.len().saturating_sub(session.g.terms().len())..].iter();
    let mut point = Point::agreed(layout, image(Some(&total), &x)?, level);
    point.price = subgradient(&session.g, of_g.map(|of| Some(&of.multiplier[..])), layout.size())?;
    if layout.coupling == Coupling::Consensus {
        for (((own, _), span), places) in views.iter().zip(&layout.spans).zip(places) {
            let multipliers = places
                .into_iter()
                .map(|place| place.and_then(|(term, rows)| terms.get(term)?.multiplier.get(rows)));
            axpy(-1.0, &subgradient(own.f, multipliers, span.len())?, &mut point.y[span.clone()]);
        }
    } else {
        (point.y, point.b) = (layout.copies(&point.price), Vec::new());
        for (own, entries) in &views {
            let x: Vec<f64> = entries.iter().flatten().map(|&j| x[j]).collect();
            point.b.extend(image(own.map, &x)?);
            point.x.push(x.into());
        }
    }
    Ok(Some((status, point)))
}

fn image(operator: Option<&Operator>, x: &[f64]) -> Result<Vec<f64>> {
    let Some(operator) = operator else { return Ok(x.to_vec()) };
    let mut image = vec![0.0; operator.rows()];
    operator.apply(x, &mut image)?;
    Ok(image)
}

/// The subgradient of `f`, of `len` variables, that its terms' multipliers add up to.
fn subgradient<'a>(
    f: &Objective,
    multipliers: impl Iterator<Item = Option<&'a [f64]>>,
    len: usize,
) -> Result<Vec<f64>> {
    let mut total = vec![0.0; len];
    for (term, multiplier) in f.terms().iter().zip(multipliers) {
        // A term that vanishes has no multiplier, and an empty affine set one of its own kind.
        let rows = term.operator.as_ref().map_or(len, Operator::rows);
        if let Some(multiplier) = multiplier.filter(|multiplier| multiplier.len() == rows) {
            axpy(1.0, &term.pulled_back(multiplier)?, &mut total);
        }
    }
    Ok(total)
}
