//! A predictor-corrector interior-point method, for the problems on which ADMM would be slow.
//!
//! The steps work on the homogeneous embedding, whose point `(x, s, y) / tau` is the solution and
//! whose `tau` falls to zero if there is none. They drive these residuals to zero with `s'y`:
//!
//! ```text
//! Px + A'y + q tau        Ax + s - b tau        kappa + q'x + b'y + x'Px / tau
//! ```

mod assembly;
mod barrier;
mod linear;
mod nonsymmetric;
mod scaling;
mod schur;
mod second_order;
mod semidefinite;
mod step;
mod system;

use std::sync::OnceLock;

use splitsolve_core::{
    Driver, Finisher, Goal, Halt, Measures, Method, Progress, Run, Schedule, Status, Veto,
};
use splitsolve_linalg::{KktMethod, Layout, vector};
use step::{Aim, Embedding};

use super::Cone;
use super::admm::ConeSplitting;
use super::block::Block;
use super::model::Model;
use super::point::Point;

/// The hand-over counts a step as this fraction of its work, since on curved cones ADMM's early
/// rate flatters what follows.
const EAGERNESS: f64 = 0.3;

/// Most problems take 10 to 40 steps, and the hardest seen about 100.
const MOST_STEPS: usize = 200;

/// An attempt ends after this many steps that neither gain accuracy nor near a certificate.
const PATIENCE: usize = 12;

/// Steps from ADMM's point may be jammed against a boundary. They give way to a start from the
/// centre once this many have not halved the gap.
const WARM_PATIENCE: usize = 6;

/// While `s'y` is this fraction of the objective's size, no entry of the point has vanished yet.
const REPRESENTATIVE: f64 = 0.1;

/// A point with this error shows that there is a solution, at least up to rounding in the data.
const NEARLY_SOLVED: f64 = 1e-3;

/// An attempt that has not cut `mu` to this, even with full corrections, says nothing of the
/// solution's sizes.
const INFORMATIVE_MU: f64 = 1e-3;

/// Once `mu` has fallen to this from 1, the steps only follow rounding.
const LEAST_MU: f64 = 1e-24;

/// A power or an exponential can hide the objective's size from the data, as in `exp(x)` with
/// `x >= -35`. So one that seems to vanish is solved again in its own units, this many times.
const MOST_REFINEMENTS: usize = 2;

/// One attempt can follow the point through some eight orders of magnitude.
const MOST_RESCALINGS: usize = 8;

/// Off the central path, the error in `x` along a curved boundary is the square root of the gap.
/// On it, it is the gap. So at this tolerance and below, a solution gets these many more steps.
const CENTERED_BELOW: f64 = 1e-6;
const CENTERING_STEPS: usize = 2;

/// The most entries that semidefinite cones may add to the linear system: about 2 GB with its
/// factor.
const MOST_ENTRIES: f64 = 3e7;

/// The largest semidefinite cone. A step keeps a dozen matrices of its order, and cannot stop while
/// it multiplies two.
const LARGEST_ORDER: usize = 2500;

/// The work of a Newton step on a semidefinite cone that holds this many variables. It is infinite
/// if the step would not fit.
pub(super) fn semidefinite_work(order: usize, variables: usize) -> f64 {
    let (n, m) = (order as f64, variables as f64);
    if order > LARGEST_ORDER || m * m / 2.0 > MOST_ENTRIES {
        return f64::INFINITY;
    }
    // Some twenty dense products and factorisations of the cone, and one of its variables.
    5000.0 + n * n * (70.0 + 0.4 * n) + m * m * (12.0 + m / 100.0)
}

/// The work of a Newton step in the units of `KktCost`, or `None` if it would not fit in memory.
fn step_work(model: &Model) -> Option<f64> {
    // What a step spends on each row, and on each curved cone, outside the linear system.
    const ROW_WORK: f64 = 60.0;
    const CONE_WORK: f64 = 500.0;
    let (cost, a) = (model.system.work, model.system.kkt().a().to_sparse(Layout::RowMajor));
    let mut work = cost.factorization + 5.0 * (cost.solve + cost.products);
    let (mut entries, mut last_seen_in) = (0.0, vec![usize::MAX; a.cols()]);
    for (at, block) in model.blocks().iter().enumerate() {
        let Cone::Psd(order) = block.cone else {
            work += CONE_WORK + ROW_WORK * block.rows.len() as f64;
            continue;
        };
        let stored = a.starts()[block.rows.start] as usize..a.starts()[block.rows.end] as usize;
        let is_new = |&&col: &&u32| std::mem::replace(&mut last_seen_in[col as usize], at) != at;
        let variables = a.indices()[stored.clone()].iter().filter(is_new).count();
        work += semidefinite_work(order, variables) + (variables * stored.len()) as f64 / 2.0;
        entries += (variables * variables) as f64 / 2.0;
    }
    let fits = work.is_finite() && entries <= MOST_ENTRIES;
    fits.then_some(work)
}

/// The method's memory, which lasts as long as the model.
///
/// It starts from ADMM's point, and if that stalls from the centre of the cones. If that stalls too,
/// the solution is far from size 1 in the model's units. Each further attempt then works on a copy
/// of the model, in the units that suit the last attempt's point.
#[derive(Debug, Default)]
pub(crate) struct InteriorPoint {
    /// The work of a step, if it fits in memory.
    work: OnceLock<Option<f64>>,
    embedding: Option<Embedding>,
    rescaled: Option<Box<Rescaled>>,
    attempt: Attempt,
    /// Whether the first attempt was from ADMM's point.
    began_warm: bool,
    /// The last representative point, and its `mu`.
    anchor: (Point, f64),
    /// A solution whose objective seems to vanish. It stands unless a later attempt resolves that.
    unrefined: Option<(Point, Measures)>,
    refinements: usize,
}

/// The problem in other units.
#[derive(Debug)]
struct Rescaled {
    problem: ConeSplitting,
    embedding: Embedding,
}

/// The progress of one attempt.
#[derive(Debug, Default)]
struct Attempt {
    steps: usize,
    /// The least error, residual and `tau / kappa`, and the last step at which one of them fell.
    least: [f64; 3],
    last_gain: usize,
    /// The gap when it last halved, the step at which it did, and the steps that it may take.
    mu: f64,
    last_halved: usize,
    halving: usize,
    /// Whether a point has passed by norms and failed entry by entry.
    was_refused: bool,
    /// Whether it has found a solution that the next attempt is to refine.
    is_over: bool,
}

impl Attempt {
    fn new(halving: usize) -> Self {
        let (least, mu) = ([f64::INFINITY, f64::INFINITY, 1.0], f64::INFINITY);
        Self { least, mu, halving, ..Self::default() }
    }

    fn is_stuck(&mut self, mu: f64) -> bool {
        if mu < 0.5 * self.mu {
            (self.mu, self.last_halved) = (mu, self.steps);
        }
        mu < LEAST_MU
            || self.steps
                >= MOST_STEPS
                    .min(self.last_gain + PATIENCE + 1)
                    .min(self.last_halved + self.halving)
    }

    fn record(&mut self, measures: &Measures, embedding: &Embedding) {
        // An objective that vanishes holds the error up while the residuals fall. And on the way
        // to a certificate, `tau` vanishes and `kappa` does not.
        let residuals = Measures { entrywise: 0.0, ..*measures }.error();
        let signs =
            [(measures.error(), 0.9), (residuals, 0.5), (embedding.tau / embedding.kappa, 0.5)];
        for (least, (value, fall)) in self.least.iter_mut().zip(signs) {
            if value < fall * *least {
                (*least, self.last_gain) = (value, self.steps);
            }
        }
        self.steps += 1;
    }
}

impl InteriorPoint {
    /// Takes the model's new matrix values, and keeps the symbolic analysis.
    pub(super) fn reread(&mut self, model: &Model) {
        // Dense matrices have no pattern that the analysis could count on.
        self.embedding.take_if(|_| model.system.kkt().method() == KktMethod::Dense);
        self.embedding.iter_mut().for_each(|embedding| embedding.system.reread(model));
    }

    /// Ends an attempt, with the solution that it was to refine if there is one.
    fn give_up(&mut self, original: &mut ConeSplitting) -> Progress {
        let Some((point, measures)) = self.unrefined.take() else { return Progress::Stalled };
        original.point = point;
        Progress::Measured(measures)
    }

    /// Moves to the units that suit the anchor, and says whether there are any.
    fn rescale(&mut self, original: &Model) -> crate::Result<bool> {
        let last = self.rescaled.take();
        let model = last.as_ref().map_or(original, |last| &last.problem.model);
        let Some(model) = model.around(&self.anchor.0, self.anchor.1)? else { return Ok(false) };
        let mut embedding = Embedding::new(&model);
        embedding.start(&model, None);
        let mut problem = ConeSplitting::new(model);
        problem.best.x.copy_from_slice(&problem.model.center);
        self.rescaled = Some(Box::new(Rescaled { problem, embedding }));
        Ok(true)
    }
}

impl Finisher<ConeSplitting> for InteriorPoint {
    fn schedule(&self, problem: &ConeSplitting, _: &Run<'_>) -> Option<Schedule> {
        let (system, work) =
            (&problem.model.system, *self.work.get_or_init(|| step_work(&problem.model)));
        system.schedule(problem.iteration_work(), system.work.products, EAGERNESS * work?)
    }

    fn start(
        &mut self,
        attempt: usize,
        problem: &mut ConeSplitting,
        driver: &mut Driver,
        run: &mut Run<'_>,
    ) -> Result<Option<Method>, Halt> {
        if attempt > 0 {
            problem.point.assign(1.0, &problem.best);
            problem.try_columns_as_rays()?;
        }
        let (model, error) = (&problem.model, driver.best().error());
        if attempt == 0 {
            (self.began_warm, self.rescaled) = (error < 1.0, None);
            (self.unrefined, self.refinements) = (None, 0);
        }
        let is_warm = attempt == 0 && self.began_warm;
        let rescalings = attempt.saturating_sub(usize::from(self.began_warm));
        if self.unrefined.is_some() {
            // If there are no better units, the first step stalls, and gives the solution back.
            self.rescale(model)?;
        } else if rescalings == 0 {
            // ADMM's point is shifted into the cones, further the more it is wrong.
            let near = is_warm.then(|| (&problem.best, error.sqrt()));
            self.embedding.get_or_insert_with(|| Embedding::new(model)).start(model, near);
            problem.certifier.reset();
        } else if rescalings > MOST_RESCALINGS
            || !run.settings.scales()
            || (rescalings > 2 && self.attempt.mu > INFORMATIVE_MU)
            || !self.rescale(model)?
        {
            return Ok(None);
        }
        self.attempt = Attempt::new(if is_warm { WARM_PATIENCE } else { MOST_STEPS });
        Ok(Some(Method::InteriorPoint))
    }

    fn step(
        &mut self,
        original: &mut ConeSplitting,
        driver: &mut Driver,
        run: &mut Run<'_>,
        goal: Goal,
    ) -> Result<Progress, Halt> {
        if self.attempt.is_over {
            return Ok(Progress::Stalled);
        }
        // Finer units can magnify rounding into a proof.
        let may_prove = self.rescaled.is_none()
            || self.unrefined.is_none() && driver.best().error() > NEARLY_SOLVED;
        let (problem, embedding) = match self.rescaled.as_deref_mut() {
            Some(Rescaled { problem, embedding }) => (problem, embedding),
            None => (&mut *original, self.embedding.as_mut().expect("made by `start`")),
        };
        if self.attempt.is_stuck(embedding.mu())
            || !embedding.advance(&problem.model, Aim::Progress, run)?
        {
            return Ok(self.give_up(original));
        }
        // The tests of single entries are dear and seldom refuse, so they wait for the centring.
        let defers = !self.attempt.was_refused && problem.model.lifting.splits.is_empty();
        let mut measures = measure(embedding, problem, (!defers).then_some(goal.tol))?;
        if measures.passes(goal.tol) {
            center(embedding, problem, &mut measures, !defers, run, goal)?;
        }
        if defers && measures.entrywise <= goal.tol {
            measures = problem.gauge.measure(&problem.model, &mut problem.point, goal.tol)?;
            self.attempt.was_refused = !measures.passes(goal.tol);
        }
        if measures.passes(goal.tol) {
            let ConeSplitting { model, point, gauge, .. } = problem;
            let solve = |model: &mut Model, step: &mut [f64]| embedding.respond(model, step, run);
            let error = gauge.descent_error(model, point, goal.tol, |descent, model, residual| {
                descent.find(model, residual, solve)
            });
            measures.entrywise = measures.entrywise.max(error);
        }
        if measures.is_broken() {
            return Ok(self.give_up(original));
        }
        self.attempt.record(&measures, embedding);
        let (mu, passes) = (embedding.mu() / embedding.tau.powi(2), measures.passes(goal.tol));
        let refines = passes
            && self.refinements < MOST_REFINEMENTS
            && run.settings.scales()
            && problem.model.blocks().iter().any(Block::is_unlike_a_norm)
            && problem.gauge.objective_vanishes(&problem.model, &problem.point);
        if refines
            || measures.veto.is_some()
            || self.attempt.steps == 1
            || mu * embedding.degree >= REPRESENTATIVE * problem.gauge.gap_scale
        {
            self.anchor.0.copy_from(&problem.point);
            self.anchor.1 = mu;
        }
        let searches = !passes && embedding.kappa > embedding.tau && may_prove;
        let proved = if searches { problem.search_for_proof()? } else { None };
        self.rescaled.iter().for_each(|rescaled| rescaled.copy_back(original, proved));
        if passes {
            original.try_columns_as_rays()?;
        }
        if refines {
            (self.unrefined, self.refinements) =
                (Some((original.point.clone(), measures)), self.refinements + 1);
            (self.attempt.is_over, measures.veto) = (true, Some(Veto::NoEstimate));
        }
        let Some(status) = proved else { return Ok(Progress::Measured(measures)) };
        run.iterations += 1;
        Err(Halt::Stop(status))
    }

    fn resume(&mut self, problem: &mut ConeSplitting, driver: &mut Driver) {
        self.rescaled = None;
        // ADMM's own iterates are the better start otherwise, as they may be nearing a proof.
        if driver.best().error() <= NEARLY_SOLVED || driver.latest().is_broken() {
            problem.restart(driver);
        } else {
            problem.certifier.reset();
        }
    }
}

impl Rescaled {
    /// Writes the point, and the proof of what is `proved`, in the units of `original`.
    fn copy_back(&self, original: &mut ConeSplitting, proved: Option<Status>) {
        let ConeSplitting { model, point, certifier, .. } = original;
        let Some(change) = &self.problem.model.change else { return };
        point.assign(1.0, &self.problem.point);
        vector::scale_each(&change.columns, &mut point.x);
        change.unscale_slack(model.blocks(), &mut point.s);
        change.unscale_multipliers(model.blocks(), &mut point.y);
        if proved == Some(Status::PrimalInfeasible) {
            certifier.multipliers.copy_from_slice(&self.problem.certifier.multipliers);
            change.unscale_multipliers(model.blocks(), &mut certifier.multipliers);
        } else if proved.is_some() {
            certifier.ray.copy_from_slice(&self.problem.certifier.ray);
            vector::scale_each(&change.columns, &mut certifier.ray);
        }
    }
}

/// Makes the embedding's point the problem's, and measures it: in full at `tol`, or else by norms.
fn measure(
    embedding: &Embedding,
    problem: &mut ConeSplitting,
    tol: Option<f64>,
) -> Result<Measures, Halt> {
    let ConeSplitting { model, point, gauge, .. } = problem;
    point.assign(1.0 / embedding.tau, &embedding.point);
    vector::axpy(1.0, &model.center, &mut point.x);
    Ok(match tol {
        Some(tol) => gauge.measure(model, point, tol)?,
        None => gauge.by_norms(model, point),
    })
}

/// Moves a point towards the central path, for as long as it passes `in_full` or else by norms.
fn center(
    embedding: &mut Embedding,
    problem: &mut ConeSplitting,
    measures: &mut Measures,
    in_full: bool,
    run: &mut Run<'_>,
    goal: Goal,
) -> Result<(), Halt> {
    let steps = if goal.tol <= CENTERED_BELOW { CENTERING_STEPS } else { 0 };
    for _ in 0..steps.min(run.iterations_left() - 1) {
        // A limit that strikes now only ends the centring.
        if !matches!(embedding.advance(&problem.model, Aim::Center, run), Ok(true)) {
            break;
        }
        run.iterations += 1;
        let last = problem.point.clone();
        let centered = measure(embedding, problem, in_full.then_some(goal.tol))?;
        if !centered.passes(goal.tol) {
            problem.point = last;
            // The gauge keeps the products of the point that it measured last.
            problem.gauge.by_norms(&problem.model, &mut problem.point);
            break;
        }
        *measures = centered;
    }
    Ok(())
}
