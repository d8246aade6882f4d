//! ADMM under a matrix penalty, with the [rows](super::rows) of the blocks split off.
//!
//! The x-step is the prox of `g` under `H = sum K'WK`, and the z-step is one round of the rows'
//! proxes. So neither the columns' units and correlations nor the differences between shards cost
//! rounds. The state stays with the blocks, and the driver holds none of it.

use splitsolve_core::{
    Driver, Goal, Halt, Measures, Penalty, Run, Settings, Splitting, State, Status, Tuning,
};
use splitsolve_linalg::structured::BLOCKED_SPEED;
use splitsolve_linalg::vector::{axpy, scale};

use super::Coupling;
use super::agent::Step;
use super::dense::{image, pack, triangle, unpack};
use super::metric::MetricProx;
use super::rows::{Rows, Sums};
use super::session::{Point, Session};
use super::share::{Pairs, Source};
use super::team::raise_together;
use super::verdict::{self, Candidate, Screen};
use crate::Error;
use crate::functions::Objective;
use crate::operators::Operator;

/// How often the penalties are fitted, and how fast the barrier may fall.
struct Pace {
    /// The fewest iterations between two fits.
    interval: usize,
    /// The least share of `mu` that a fit leaves.
    reduction: f64,
}

/// Rows with kinks need some iterations to change sides, and diverge if fitted every other one.
const SMOOTH: Pace = Pace { interval: 2, reduction: 0.0 };
const KINKED: Pace = Pace { interval: 4, reduction: 0.2 };

/// The interval grows by one in this many iterations, towards the fixed penalty of ADMM's proof.
const INTERVAL_GROWTH: usize = 50;

/// On smooth blocks an iteration gains a digit or two, and the rows' residuals add up along a column.
/// So the first test waits until they are this many times smaller than the tolerance.
const SMOOTH_MARGIN: f64 = 100.0;

/// No fit is needed while an iteration leaves less than this share of the error.
const FAST: f64 = 0.3;

/// `mu` is this many times an active row's share of the last step's square, and at most the second
/// number times what it was.
const STEP_MULTIPLE: f64 = 2.0;
const LARGEST_RISE: f64 = 3.0;

/// The run is given up when its error has not halved in this many iterations.
const PATIENCE: usize = 100;

/// The x-step is solved to this share of the error; to no less than the second share of the
/// tolerance; and to no less than rounding leaves.
const INNER_SHARE: f64 = 1e-4;
const LAST_SHARE: f64 = 0.03;
const FINEST: f64 = 1e-13;

/// The rounds of a usual run, and the fits among them.
const USUAL_ROUNDS: f64 = 50.0;
const USUAL_FITS: f64 = 12.0;

/// Passes over its data that a block's prox takes under a diagonal penalty, and that round's work
/// for each entry that it carries.
const INNER_PASSES: f64 = 50.0;
const ENTRY_WORK: f64 = 100.0;

/// What a usual run costs, in rounds under a diagonal penalty.
pub(super) fn cost(session: &Session<'_>) -> f64 {
    let (layout, stored) = (&session.layout, session.stored() as f64);
    let (size, blocks) = (layout.unknowns() as f64, layout.notes.len() as f64);
    let mapped = size * layout.size() as f64 * f64::from(layout.coupling == Coupling::Sharing);
    let round = INNER_PASSES * stored + ENTRY_WORK * layout.counts.iter().sum::<f64>();
    let fit = size * ((stored + mapped + size * size) / BLOCKED_SPEED + blocks * size);
    USUAL_ROUNDS + USUAL_FITS * fit / round
}

/// The steps, and the point that they last reached.
struct MatrixAdmm<'s, 'a> {
    session: &'s mut Session<'a>,
    /// `g` as a function of the whole variable, the operator to its own, and its prox under `H`.
    g: Objective,
    total: Option<Operator>,
    prox: Option<MetricProx>,
    /// In a sharing problem, an entrywise `g` is split into rows too, and leaves the x-step a solve.
    rows_of_g: Option<Rows>,
    /// The whole variable and its curvature, and the argument and the pairs of `g` there.
    x: Vec<f64>,
    curvature: Vec<f64>,
    z: Vec<f64>,
    pairs: Pairs,
    /// What the last round found. In a consensus, each block's multiplier is minus its gradient.
    sums: Sums,
    gradient: Vec<f64>,
    multipliers: Vec<f64>,
    /// The barrier's weight, and the iterations in all and at the last fit.
    mu: Option<f64>,
    iterations: usize,
    last_fit: usize,
    /// The error of ADMM's residuals, and the one before.
    errors: [f64; 2],
    screen: Screen,
}

/// Runs ADMM from `start`, or from zero. `None` says that it stopped gaining.
pub(super) fn solve(
    session: &mut Session<'_>,
    start: Option<&[f64]>,
    run: &mut Run<'_>,
) -> Result<Option<Status>, Halt> {
    session.words += " Each row of each block is split off, with a penalty fitted to its curvature. \
                      The x-step is the prox of g under the matrix that those add up to.";
    let total = session.total(run)?;
    let (mut curvature, mut g) = (session.curvatures.clone(), session.g.clone());
    let mut rows_of_g = None;
    if let Some(total) = &total {
        curvature = super::scaling::through(total, &curvature)?;
        super::scaling::fill_gaps(&mut curvature);
        g = g.of(total.clone())?;
        if g.terms().iter().all(|term| term.function.properties().entrywise) {
            let (g, zeros) = (std::mem::take(&mut g), vec![0.0; curvature.len()]);
            rows_of_g =
                Some(super::serially(|| Rows::new(&g, total.input_shape(), &zeros, &curvature))?);
        }
    }
    let x = match start {
        Some(start) if beats_cold_start(session, start, run)? => start.to_vec(),
        _ => vec![0.0; curvature.len()],
    };
    let mut steps = MatrixAdmm {
        g,
        total,
        prox: None,
        rows_of_g,
        x,
        curvature,
        z: Vec::new(),
        pairs: Vec::new(),
        sums: Sums::default(),
        gradient: Vec::new(),
        multipliers: vec![0.0; session.layout.rows()],
        mu: None,
        iterations: 0,
        last_fit: 0,
        errors: [1.0; 2],
        screen: Screen::new(true).expecting(if session.is_smooth && !session.is_quadratic() {
            SMOOTH_MARGIN
        } else {
            1.0
        }),
        session,
    };
    steps.round(true, run)?;
    let (mut driver, mut least, mut gained) =
        (Driver::new(0, Penalty::Uniform(1.0)), f64::INFINITY, 0);
    while steps.prox.is_some() && steps.iterations < gained + PATIENCE {
        match driver.advance(&mut steps, run, Goal::of(run))? {
            // The diagonal penalty starts afresh, and has the certificates.
            Some(status) if status == Status::NumericalFailure || status.is_infeasible() => break,
            Some(status) => return Ok(Some(status)),
            None if driver.latest().error() < 0.5 * least => {
                (least, gained) = (driver.latest().error(), steps.iterations);
            }
            None => {}
        }
    }
    Ok(None)
}

/// Whether `start` is lower than the point that `g` makes of zero. From higher up an exponential
/// may overflow, and each step gains only a constant factor.
fn beats_cold_start(
    session: &mut Session<'_>,
    start: &[f64],
    run: &mut Run<'_>,
) -> Result<bool, Halt> {
    let Session { team, layout, prox_of_g, curvatures, .. } = session;
    let (zeros, mut cold) = (vec![0.0; start.len()], vec![0.0; start.len()]);
    prox_of_g.set_steps(curvatures.iter().map(|own| own.recip()));
    let outcome = super::serially(|| prox_of_g.apply(&zeros, &mut cold, run.settings.tol, run));
    raise_together(run, outcome)?;
    let mut value = |z: &[f64]| -> Result<f64, Halt> {
        let of_g = raise_together(run, prox_of_g.value(z))?;
        let of_blocks = team.total(&Step::Value, &layout.deal_variables(z), 1, run)?.sums[0];
        Ok(of_blocks + if of_g.is_nan() { 0.0 } else { of_g })
    };
    let warm = value(start)?;
    Ok(warm.is_finite() && !(warm > value(&cold)?))
}

impl MatrixAdmm<'_, '_> {
    /// Has the blocks take their step at `x`, and then fit their penalties if `fits`.
    fn round(&mut self, fits: bool, run: &mut Run<'_>) -> Result<(), Halt> {
        let (Session { team, layout, .. }, len) = (&mut *self.session, self.x.len());
        let (step, given, matrix) = match fits {
            true => (
                Step::Fit(self.mu),
                layout.deal_together(&[&self.x, &self.curvature], &[]),
                triangle(len),
            ),
            false => (Step::Split, layout.deal_variables(&self.x), 0),
        };
        let round = team.ask(&step, &given, run);
        let round = raise_together(run, round)?;
        let mut sums = layout.gather(&round, Sums::LEN + matrix, (1, 0));
        run.sum(&mut sums)?;
        let of_g = super::serially(|| self.add_rows_of_g(fits, &mut sums));
        raise_together(run, of_g)?;
        let layout = &self.session.layout;
        if self.total.is_none() {
            layout.join(round.owns(), &mut self.multipliers);
            scale(-1.0, &mut self.multipliers);
        }
        self.gradient = sums.split_off(Sums::LEN + matrix);
        self.sums = Sums::from_slice(&sums);
        if fits {
            // A block that wanted to stop has left its matrix unfinished.
            if run.reduce().size() == 1 {
                run.check_limits()?;
            }
            let shape = self.total.as_ref().map_or(&layout.shape[..], Operator::input_shape);
            let metric = unpack(&sums[Sums::LEN..], len);
            let prox = super::serially(|| MetricProx::new(&self.g, shape, metric, &self.curvature));
            (self.prox, self.last_fit) = (raise_together(run, prox)?, self.iterations);
            run.profile.factorizations += 1;
        }
        Ok(())
    }

    /// Does for the rows of `g` what a block does for its own, and adds that to the round's `sums`.
    fn add_rows_of_g(&mut self, fits: bool, sums: &mut [f64]) -> crate::Result<()> {
        let (Some(rows), len) = (&mut self.rows_of_g, self.x.len()) else { return Ok(()) };
        // `measure` adds its value.
        let own = Sums { value: 0.0, magnitude: 0.0, ..rows.step(&self.x)? };
        let (head, gradient) = sums.split_at_mut(sums.len() - len);
        axpy(1.0, &own.to_vec(), &mut head[..Sums::LEN]);
        if fits {
            // No process may stop early here, or they would go on differently.
            let matrix = rows.fit(&self.x, self.mu, &mut Run::new(&Settings::default()))?;
            pack(&matrix, &(0..len).collect::<Vec<_>>(), &mut head[Sums::LEN..]);
        }
        axpy(1.0, &rows.gradient(len)?, gradient);
        self.pairs = rows.pairs();
        Ok(())
    }
}

impl Splitting for MatrixAdmm<'_, '_> {
    fn tuning(&self) -> Tuning {
        // The penalty changes only in a fit.
        Tuning { check_every: 1, max_penalty_changes: 0, ..Tuning::default() }
    }

    fn set_penalty(&mut self, _: &Penalty, _: &mut Run<'_>) -> Result<(), Halt> {
        Ok(())
    }

    fn x_step(&mut self, _: &[f64], _: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        let prox = self.prox.as_mut().expect("a fit precedes the first step");
        // Quadratic blocks are their own model, so only this step stands between them and the end.
        let is_exact = self.session.is_quadratic();
        let rough = if is_exact { 0.0 } else { INNER_SHARE * self.errors[0].min(1.0) };
        let tol = rough.max(LAST_SHARE * self.screen.goal(run)).max(FINEST);
        let outcome = match super::serially(|| prox.step(&mut self.x, &self.gradient, tol, run)) {
            Err(Error::Invalid(_) | Error::NoConvergence) => {
                return Err(Halt::Stop(Status::NumericalFailure));
            }
            outcome => outcome,
        };
        let refuted;
        (refuted, self.pairs) = raise_together(run, outcome)?;
        self.z = super::serially(|| image(self.total.as_ref(), &self.x))?;
        refuted.map_or(Ok(()), |status| Err(Halt::Stop(status)))
    }

    fn z_step(&mut self, _: &[f64], _: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        self.iterations += 1;
        let pace = if self.session.is_smooth && self.rows_of_g.is_none() { SMOOTH } else { KINKED };
        let fits = self.iterations
            >= self.last_fit + pace.interval + self.iterations / INTERVAL_GROWTH
            && self.errors[0] > FAST * self.errors[1]
            && self.sums.step > 0.0
            && run.settings.adapts();
        if fits {
            let wanted = STEP_MULTIPLE * self.sums.step / self.sums.active.max(1.0);
            self.mu = Some(
                self.mu.map_or(wanted, |mu| wanted.max(pace.reduction * mu).min(LARGEST_RISE * mu)),
            );
        }
        self.round(fits, run)
    }

    fn measure(&mut self, _: &State, run: &mut Run<'_>) -> Result<Measures, Halt> {
        let session = &mut *self.session;
        let of_g = raise_together(run, session.prox_of_g.value(&self.z))?;
        let residuals = verdict::residuals(self.sums.value + of_g, self.sums.squares);
        self.errors = [residuals.error(), self.errors[0]];
        if residuals.is_broken() {
            return Ok(residuals);
        }
        session.magnitude = self.sums.magnitude + of_g.abs();
        let (measures, point) = match self.screen.estimate(&residuals, run) {
            // Only a test gathers the blocks' shares of a sum.
            Some(estimate) if self.total.is_some() => return Ok(estimate),
            Some(estimate) => {
                let point = Point::agreed(&session.layout, self.z.clone(), f64::NAN);
                (estimate, Point { y: self.multipliers.clone(), ..point })
            }
            None => {
                let (x, z, pairs) = (self.x.clone(), self.z.clone(), self.pairs.clone());
                let is_hessian = session.is_smooth && self.total.is_none();
                let metric = self.prox.as_ref().filter(|_| is_hessian).map(|prox| &prox.metric[..]);
                let (source, primal) = (Source::Rows, residuals.primal);
                let candidate = Candidate { x, z, pairs, source, primal, metric };
                let (found, point) = verdict::test(session, &candidate, run)?;
                (self.screen.note(&residuals, found, run), point)
            }
        };
        if self.screen.is_best(&measures, run) {
            let point = Point { level: session.natural_level(), ..point };
            if session.checkpoint_is_due() {
                session.save(&point, run)?;
            }
            (session.best, session.measures) = (Some(point), measures);
        }
        Ok(measures)
    }

    fn solution(&mut self) -> &[f64] {
        &self.z
    }

    fn typical_penalty(&self, _: &Penalty) -> f64 {
        self.session.natural_level()
    }
}
