//! What finishes blocks that share one memory, when a diagonal penalty is slow on them.
//!
//! Blocks with kinks agree slowly, as a linear program does, and each round is itself a solve. So
//! they are solved as one sum, which needs no copy of their data.

use std::ops::Range;

use splitsolve_core::{
    Driver, Finisher, Goal, Halt, Measures, Method, Patience, Progress, Run, Schedule, Settings,
    Status,
};
use splitsolve_linalg::vector::axpy;

use super::Coupling;
use super::agent::{Agent, Note, Placement};
use super::dense::image;
use super::diagonal::Diagonal;
use super::session::{Point, Session};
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

/// The sum is given up after this many iterations.
const MOST_ITERATIONS: usize = 5000;

/// The most entries that the sum may form, which is a matrix for each block: 512 MB.
const MOST_ENTRIES: usize = 1 << 26;

/// The one attempt.
#[derive(Default)]
pub(super) struct Polish {
    has_summed: bool,
}

impl<'s, 'a> Finisher<Diagonal<'s, 'a>> for Polish {
    fn schedule(
        &self,
        Diagonal { session, .. }: &Diagonal<'s, 'a>,
        run: &Run<'_>,
    ) -> Option<Schedule> {
        let agents = summable(session, run).filter(|_| session.is_convex)?;
        let is_solve = |Placement { f, map, .. }: Placement<'_>| {
            let split = f.terms().iter().filter(|term| term.function.quadratic().is_none());
            let is_composed = |term: &Term| term.operator.as_ref().is_some_and(|a| !a.is_scalar());
            let is_coupled = map.is_some() || f.terms().iter().any(is_composed);
            split.count() > usize::from(!is_coupled)
        };
        let step = if placements(agents).any(is_solve) { 1.0 } else { CLOSED_FORM_SPEED };
        // The runs that this one resumes have used up some of it.
        let spent = session.earlier / step;
        let (earliest, latest) = (PATIENCE.earliest - spent, PATIENCE.latest - spent);
        let patience = Patience { earliest, latest, ..PATIENCE };
        Some(Schedule { patience, iteration: 1.0, check: 0.0, factorization: 0.0, step })
    }

    fn start(
        &mut self,
        attempt: usize,
        _: &mut Diagonal<'s, 'a>,
        _: &mut Driver,
        _: &mut Run<'_>,
    ) -> std::result::Result<Option<Method>, Halt> {
        Ok((attempt == 0).then_some(Method::Admm))
    }

    fn step(
        &mut self,
        Diagonal { session, z, screen, .. }: &mut Diagonal<'s, 'a>,
        _: &mut Driver,
        run: &mut Run<'_>,
        _: Goal,
    ) -> std::result::Result<Progress, Halt> {
        let found = if std::mem::replace(&mut self.has_summed, true) {
            None
        } else {
            solve_as_one_sum(session, run)?
        };
        let Some((measures, point)) = found else { return Ok(Progress::Stalled) };
        z.clone_from(&point.z);
        if screen.is_best(&measures, run) {
            (session.best, session.measures) = (Some(point), measures);
        }
        Ok(Progress::Measured(measures))
    }
}

/// The blocks, if they are in this process's memory and their sum is small enough to solve.
pub(super) fn summable<'s>(session: &'s Session<'_>, run: &Run<'_>) -> Option<&'s [Agent]> {
    let (layout, stored) = (&session.layout, session.stored());
    let entries = match layout.coupling {
        // Wide or sparse data is not multiplied out.
        Coupling::Consensus => {
            layout.widths().map(|width| width + (width * width).min(stored)).sum()
        }
        Coupling::Sharing => layout.unknowns(),
    };
    session.team.here(run).filter(|_| entries + stored <= MOST_ENTRIES)
}

fn placements(agents: &[Agent]) -> impl Iterator<Item = Placement<'_>> {
    agents.iter().filter_map(Agent::placement)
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
    Ok(total.reshaped(&[layout.unknowns()], &layout.shape)?)
}

/// The solution, which has passed the same test. `None` if the sum fared no better than ADMM.
fn solve_as_one_sum(
    session: &mut Session<'_>,
    run: &mut Run<'_>,
) -> std::result::Result<Option<(Measures, Point)>, Halt> {
    let agents = session.team.here(run).unwrap_or_default();
    let total = total(session, agents)?;
    let entries = session.layout.variables.iter().zip(&session.layout.notes);
    let is_part =
        |note: &Note| session.layout.coupling == Coupling::Sharing || note.variables.is_some();
    let entries = entries.map(|(entries, note)| is_part(note).then_some(&entries[..]));
    let views: Vec<View<'_>> = placements(agents).zip(entries).collect();
    let WholeSum { objective, places } = WholeSum::new(&views, session.layout.unknowns())?;
    let (sum, shape) = (objective + session.g.clone().of(total.clone())?, total.input_shape());
    let limits = super::team::inner_limits(run);
    let settings = Settings { tol: run.settings.tol, max_iter: MOST_ITERATIONS, ..limits };
    let (sum, mut inner) = (sum.on(shape)?, Run::new(&settings));
    let answer = super::serially(|| solver::solve(&sum, (shape, 0), None, &mut inner))?;
    run.profile.factorizations += inner.profile.factorizations;
    run.profile.linear_solves += inner.profile.linear_solves;
    run.method = inner.method;
    let Answer { solution, status, measures, terms } = answer;
    let x = match status {
        Status::DualInfeasible => solution.certificate,
        Status::Solved | Status::PrimalInfeasible => solution.x,
        _ => return Ok(None),
    };
    let layout = &session.layout;
    let of_g = terms[terms.len().saturating_sub(session.g.terms().len())..].iter();
    let mut point = Point::agreed(layout, image(Some(&total), &x)?, f64::NAN);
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
            let x: Vec<f64> = entries.unwrap_or_default().iter().map(|&j| x[j]).collect();
            point.b.extend(image(own.map, &x)?);
            point.x.push(x.into());
        }
    }
    if status.is_infeasible() {
        session.best = Some(point);
        return Err(Halt::Stop(status));
    }
    Ok(Some((measures, point)))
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
