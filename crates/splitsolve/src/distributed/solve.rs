//! A consensus or sharing problem from its set-up to its result.

use splitsolve_core::{Halt, Measures, Run, Settings, Status};
use splitsolve_linalg::vector::axpy;

use super::agent::{Agent, Step, takes_entry_steps};
use super::layout::Layout;
use super::prox::Prox;
use super::session::{Point, Session};
use super::team::{Team, agree_in};
use super::{Blocks, Coupling, Job, Numbers, diagonal, matrix, polish, ranks, scaling};
use crate::composite::scaling::typical;
use crate::composite::solver::state_guarantee;
use crate::evidence::Magnitudes;
use crate::functions::Objective;
use crate::operators::Operator;
use crate::{Result, Solution};

/// Solves a problem whose blocks are anywhere. [`consensus`](super::consensus) and
/// [`sharing`](super::sharing) are its short forms on threads.
///
/// Every process of `job` calls it with its own blocks, and with the same `g` and settings.
pub fn solve(
    coupling: Coupling,
    blocks: &mut dyn Blocks<Agent>,
    g: &Objective,
    job: &Job<'_>,
    settings: &Settings,
) -> Result<Solution> {
    settings.validate()?;
    let (mut run, mut team) = (Run::across(settings, job.reduce), Team::new(blocks));
    let notes = team.notes(&Step::Describe, &mut run)?;
    let layout = Layout::new(coupling, notes, job.reduce.rank(), g);
    let layout = ranks::require_alike(layout, g, job, &mut run)?;
    let g = g.on(&layout.shape)?;
    let survey = Survey::new(&mut team, &layout, &g, &mut run)?;
    let mut session = Session {
        is_convex: g.is_convex() && layout.notes.iter().all(|note| note.convex),
        is_smooth: survey.is_smooth,
        prox_of_g: Prox::new(&g, Operator::identity(&layout.shape)?)?,
        curvature: survey.curvature,
        curvatures: survey.mean.clone(),
        takes_entry_steps: takes_entry_steps(&g)
            && layout.notes.iter().all(|note| note.entry_steps),
        magnitude: 0.0,
        deferred: None,
        total: None,
        team,
        layout,
        g,
        best: None,
        measures: Measures::UNKNOWN,
        checkpoint: None,
        earlier: 0.0,
        words: String::new(),
    };
    let status = iterate(&mut session, &survey, job, &mut run);
    let mut solution =
        Solution { splitting: std::mem::take(&mut session.words), ..Solution::default() };
    let status =
        status.or_else(|error| error.is_overdue().then_some(Status::TimeLimit).ok_or(error));
    let roots: Vec<f64> = survey.mean.iter().map(|curvature| curvature.sqrt()).collect();
    solution.evidence.before_scaling = Some(Magnitudes::from_norms(&[], &roots));
    solution.evidence.after_scaling =
        settings.scales().then(|| Magnitudes::from_norms(&[], &[1.0]));
    conclude(session, status, solution, run)
}

/// The global statistics that scale the variables.
struct Survey {
    /// The curvature of each row, and its mean over the blocks for each variable.
    own: Vec<f64>,
    mean: Vec<f64>,
    /// The typical entry of `mean`, unless no block has any curvature.
    curvature: Option<f64>,
    is_smooth: bool,
}

impl Survey {
    fn new(
        team: &mut Team<'_, Agent>,
        layout: &Layout,
        g: &Objective,
        run: &mut Run<'_>,
    ) -> Result<Self> {
        let (size, mut own) = (layout.size(), vec![0.0; layout.rows()]);
        let whole = (layout.unknowns(), layout.coupling == Coupling::Sharing);
        let indices: Vec<f64> = (0..whole.0).map(|j| j as f64).collect();
        let (step, given) =
            (Step::Place { shape: layout.shape.clone(), whole }, layout.deal_variables(&indices));
        let placed = run.timed(|p| &mut p.scaling, |run| team.ask(&step, &given, run));
        let placed = placed.and_then(|round| Ok((round, scaling::curvature(g, &layout.shape)?)));
        let (round, [of_g, of_sets]) = super::team::raise_together(run, placed)?;
        layout.join(round.owns(), &mut own);
        let mut sums = layout.gather(&round, 1, (0, 2));
        // A limit that has already struck is noticed again at the first iteration.
        if let Err(Halt::Fail(fault)) = run.sum(&mut sums) {
            agree_in::<()>(run, Err(fault.into()))?;
        }
        let (is_smooth, mut mean) = (sums[0] == 0.0, sums[1..=size].to_vec());
        for ((mean, count), of_g) in mean.iter_mut().zip(&layout.counts).zip(of_g) {
            *mean = match layout.coupling {
                _ if *mean > 0.0 => *mean / count,
                Coupling::Consensus => of_g / count,
                Coupling::Sharing => of_g,
            };
        }
        let curvature = mean.iter().any(|&mean| mean > 0.0).then(|| typical(&mean));
        // A set has no curvature, but its columns give the units of variables that have no other.
        let columns = &mut sums[1 + size..];
        axpy(1.0, &of_sets, columns);
        let unit = curvature.unwrap_or(1.0) / typical(columns);
        for (mean, column) in mean.iter_mut().zip(&*columns).filter(|(mean, _)| **mean == 0.0) {
            *mean = unit * column;
        }
        scaling::fill_gaps(&mut mean);
        Ok(Self { own, mean, curvature, is_smooth })
    }
}

/// Runs ADMM under the penalty that suits the blocks.
fn iterate(
    session: &mut Session<'_>,
    survey: &Survey,
    job: &Job<'_>,
    run: &mut Run<'_>,
) -> Result<Status> {
    let settings = run.settings;
    let level =
        settings.rho.unwrap_or(if settings.textbook { 1.0 } else { session.natural_level() });
    session.words = describe(session);
    let mut start = job.checkpoint.map(|path| session.resume(path, run)).transpose()?.flatten();
    if start.is_some() {
        session.words += " The run resumed from its checkpoint.";
    } else if let Some(warm) = settings.warm_start.as_ref().filter(|_| !settings.textbook) {
        start = Some(session.warm_start(warm, level, run)?);
    }
    let (suits_matrix, starts_with_matrix) = matrix_use(session, run);
    let mut status = None;
    if starts_with_matrix {
        status = matrix::solve(session, start.as_ref().map(|start| &start.z[..]), run)
            .or_else(|halt| halt.into_status().map(Some))?;
    }
    if let Some(status) = status {
        return Ok(status);
    }
    // A run that has given up may have diverged, so its point is no start.
    session.words +=
        " The x-step is each block's prox and the z-step that of g, under a diagonal penalty.";
    let mut base = vec![1.0; survey.own.len()];
    if settings.scales() {
        base = scaling::penalties(&session.layout, &survey.mean, &survey.own);
        splitsolve_linalg::vector::scale(1.0 / session.natural_level(), &mut base);
    }
    let level = start.as_ref().filter(|_| settings.adapts()).map_or(level, |s| s.level);
    diagonal::solve(session, start, &base, level, suits_matrix && !starts_with_matrix, run)
}

/// Whether the run may use a matrix penalty, and whether it starts with one. Sharing does not, as it
/// would have to gather its maps. Blocks with kinks do better as one sum, where they can be one.
fn matrix_use(session: &Session<'_>, run: &Run<'_>) -> (bool, bool) {
    let settings = run.settings;
    let is_free = settings.scales() && settings.rho.is_none() && settings.relaxation.is_none();
    let is_natural = session.layout.coupling == Coupling::Consensus && session.stored() > 0;
    let is_summed = settings.polishes() && polish::summable(session, run).is_some();
    let is_needed = (is_natural && session.is_smooth) || (!is_summed && settings.adapts());
    let suits = is_free && is_needed && session.is_convex && session.affords_matrices();
    (suits, suits && is_natural)
}

fn describe(session: &Session<'_>) -> String {
    let Layout { coupling, notes, .. } = &session.layout;
    let (count, first, g) = (notes.len(), &notes[0].function, &session.g);
    match coupling {
        Coupling::Consensus => format!(
            "Consensus of {count} blocks, the first {first}, with g = {g} and x_i = z for each."
        ),
        Coupling::Sharing => format!(
            "Sharing among {count} blocks, the first {first}, with g = {g} of the sum of the z_i, \
             and x_i = z_i for each."
        ),
    }
}

/// Values the best point, and gathers the result in every process.
fn conclude(
    mut session: Session<'_>,
    status: Result<Status>,
    mut solution: Solution,
    mut run: Run<'_>,
) -> Result<Solution> {
    let status = agree_in(&mut run, status)?[0];
    let layout = &session.layout;
    let nowhere = || Point::agreed(layout, vec![0.0; layout.size()], session.natural_level());
    let mut point = session.best.clone().unwrap_or_else(nowhere);
    // Only ADMM chooses a penalty.
    point.level = if point.level.is_nan() { session.natural_level() } else { point.level };
    if session.best.is_some() && !status.is_infeasible() {
        session.save(&point, &mut run)?;
    }
    let Session { mut team, layout, g, mut prox_of_g, mut measures, .. } = session;
    let own = match layout.coupling {
        // The test has valued a point that it passed.
        Coupling::Consensus if !status.is_converged() && !status.is_infeasible() => {
            match team.ask(&Step::Value, &layout.deal(&point.b), &mut run) {
                Err(error) if error.is_overdue() => Ok((f64::NAN, 0.0, Vec::new())),
                round => round.and_then(|round| {
                    Ok((round.sums.iter().sum(), prox_of_g.value(&point.z)?, Vec::new()))
                }),
            }
        }
        _ => Ok((f64::NAN, 0.0, std::mem::take(&mut point.x))),
    };
    let (all, workers): (Vec<(f64, f64, Vec<Numbers>)>, _) = team.disband(own, &mut run)?;
    let at_the_point = all.iter().map(|own| own.0).sum::<f64>() + all[0].1;
    if at_the_point.is_finite() {
        measures.objective = at_the_point;
    }
    if layout.coupling == Coupling::Consensus {
        (solution.x, solution.y, solution.shape) = (point.z.clone(), point.y, layout.shape.clone());
    } else {
        solution.x = all.iter().flat_map(|own| &own.2).flat_map(|x| x.iter().copied()).collect();
        solution.x.resize(layout.widths().sum(), 0.0);
        (solution.y, solution.shape) = (point.price, shape_of_blocks(&layout));
    }
    solution.z = point.z;
    solution.certificate = match status {
        Status::PrimalInfeasible => unit(&solution.y),
        Status::DualInfeasible => unit(&solution.x),
        _ => Vec::new(),
    };
    solution.evidence.worker_seconds = workers;
    let blocks = layout.notes.iter().filter(|note| !note.convex).map(|note| note.function.clone());
    let mut doubtful: Vec<String> = blocks.chain((!g.is_convex()).then(|| g.to_string())).collect();
    doubtful.dedup();
    state_guarantee(&mut solution, doubtful);
    solution.conclude(status, &measures, run)?;
    Ok(solution)
}

/// One row for each block if they are alike in size, and otherwise one long vector.
fn shape_of_blocks(layout: &Layout) -> Vec<usize> {
    let (count, first) = (layout.notes.len(), layout.widths().next().unwrap_or(0));
    let is_whole = layout.notes.iter().all(|note| note.width.is_none() && note.variables.is_none());
    match layout.widths().all(|width| width == first) {
        true if is_whole => [&[count], &layout.shape[..]].concat(),
        true => vec![count, first],
        false => Vec::new(),
    }
}

fn unit(vector: &[f64]) -> Vec<f64> {
    let size = splitsolve_linalg::vector::norm_inf(vector).max(f64::MIN_POSITIVE);
    vector.iter().map(|entry| entry / size).collect()
}
