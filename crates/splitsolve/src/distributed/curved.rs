//! Consensus of differentiable blocks, each under a matrix penalty `P_i` near its own Hessian.
//!
//! Then neither the columns' units nor the differences between shards cost rounds. The z-step is
//! the prox of `g` under `H = sum P_i`, at `sum P_i v_i`. That sum is linear in the state, so it
//! rides as more rows of it, and the x-step's round is the only exchange of an iteration.

use splitsolve_core::{
    Driver, Goal, Halt, Measures, Penalty, Residual, Run, Splitting, State, Status, Tuning,
};
use splitsolve_linalg::vector::{axpy, dot, norm_inf};

use super::agent::Step;
use super::dense::{triangle, unpack};
use super::metric::MetricProx;
use super::session::{Point, Session};
use super::share::Source;
use super::team::raise_together;
use super::verdict::{self, Candidate, Screen};

/// The penalties are fitted again when an iteration leaves more than this share of the error.
const SLOW: f64 = 0.3;

/// The first damping, as a share of the greatest curvature, and its factors after a fit whose
/// first step gained, whose later steps gained, and that gained nothing.
const FIRST_DAMPING: f64 = 0.3;
const DAMPING_FACTORS: [f64; 3] = [0.2, 3.0, 10.0];

/// The first damping from a warm start or a checkpoint, where the Hessian is a good guide.
const WARM_DAMPING: f64 = 1e-3;

/// Fits after which the curvature is no guide, and the diagonal penalty takes over.
const MOST_FITS: usize = 60;

/// The z-step is solved to this share of the error, which is more than the last Newton steps gain.
const INNER_SHARE: f64 = 1e-5;

/// It never needs more than this share of the tolerance.
const LAST_SHARE: f64 = 0.03;

/// Rounding leaves no less than this.
const FINEST: f64 = 1e-13;

/// Where the point and the gradient both vanish, this share of the first gradient is the scale.
const START_SHARE: f64 = 1e-6;

/// A subgradient below this share of the terms that cancel around it counts as that large.
const CANCELLING_SHARE: f64 = 1e-3;

/// Objectives that differ by less than this share are equal.
const OBJECTIVE_NOISE: f64 = 1e-13;

const FITTED: &str = "a fit precedes the first step";

struct Curved<'s, 'a> {
    session: &'s mut Session<'a>,
    /// The z-step, once the penalties are fitted.
    g: Option<MetricProx>,
    screen: Screen,
    /// The point last measured with its multipliers, if it passed.
    passed: Option<Point>,
    first_gradient: Vec<f64>,
    /// The point that the last round measured, and its measures.
    z: Vec<f64>,
    measures: Measures,
    inner_tol: f64,
}

/// Runs ADMM from `start`, or from zero. `None` says that the penalties never came to fit.
pub(super) fn solve(
    session: &mut Session<'_>,
    start: Option<&Point>,
    run: &mut Run<'_>,
) -> Result<Option<Status>, Halt> {
    let start = match start {
        Some(start) if beats_cold_start(session, &start.z, run)? => Some(start),
        _ => None,
    };
    let z = start.map_or_else(|| vec![0.0; session.layout.size()], |start| start.z.clone());
    let mut driver = Driver::new(session.layout.rows() + z.len(), Penalty::Uniform(1.0));
    let (measures, first_gradient) = (Measures::UNKNOWN, Vec::new());
    let (screen, passed) = (Screen::new(true), None);
    let mut steps =
        Curved { session, g: None, screen, passed, first_gradient, z, measures, inner_tol: 0.0 };
    let mut damping = if start.is_some() { WARM_DAMPING } else { FIRST_DAMPING };
    let mut lowest = f64::INFINITY;
    let (mut centre, mut centre_error) = (steps.z.clone(), 1.0);
    for _ in 0..MOST_FITS {
        steps.set_inner_tol(centre_error, run);
        if !steps.refit(&centre, damping, &mut driver, run)? {
            break;
        }
        let (mut error, mut first_gain) = (centre_error, None);
        for iteration in 0.. {
            let status = driver.advance(&mut steps, run, Goal::of(run))?;
            let Measures { objective, .. } = steps.measures;
            let before = std::mem::replace(&mut error, steps.measures.error());
            let gains = objective <= lowest + OBJECTIVE_NOISE * lowest.abs();
            if gains || status == Some(Status::Solved) {
                (lowest, centre_error) = (objective, error);
                centre.clone_from(&steps.z);
                first_gain.get_or_insert(iteration.min(1));
                steps.keep(&centre, run)?;
            }
            match status {
                // A step that overflows was only too long.
                Some(Status::NumericalFailure) => break,
                Some(status) => return Ok(Some(status)),
                None if iteration > 0 && error > SLOW * before && run.settings.adapts() => break,
                None => {}
            }
        }
        damping *= DAMPING_FACTORS[first_gain.unwrap_or(2)];
    }
    Ok(None)
}

/// Whether `start` is lower than the point that `g` makes of zero. From higher up an exponential
/// may overflow, and each Newton step gains only a constant factor.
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

/// How far a gradient plus a `subgradient` is from zero: in the user's units, and relatively once
/// the `diagonal` is scaled to ones. Each of `cancelling` sets a floor under the scale.
fn stationarity(
    residual: &[f64],
    subgradient: &[f64],
    cancelling: &[(f64, &[f64])],
    diagonal: &[f64],
) -> (Residual, f64) {
    let judge = |norm: &dyn Fn(&[f64]) -> f64| {
        let floors = cancelling.iter().map(|(share, terms)| share * norm(terms));
        Residual::new(norm(residual), floors.fold(norm(subgradient), f64::max))
    };
    let scaled = |x: &[f64]| x.iter().zip(diagonal).map(|(x, d)| x * x / d).sum::<f64>().sqrt();
    (judge(&norm_inf), judge(&scaled).relative())
}

impl Curved<'_, '_> {
    fn set_inner_tol(&mut self, error: f64, run: &Run<'_>) {
        // Quadratic blocks are their own model, so only the z-step stands between them and the end.
        let exact = self.session.layout.notes.iter().all(|note| note.quadratic);
        let rough = if exact { 0.0 } else { INNER_SHARE * error.min(1.0) };
        self.inner_tol = rough.max(LAST_SHARE * self.screen.goal(run)).max(FINEST);
    }

    /// Makes `z` the point to return, and to resume from.
    fn keep(&mut self, z: &[f64], run: &mut Run<'_>) -> crate::Result<()> {
        let mut point =
            Point::agreed(&self.session.layout, z.to_vec(), self.session.natural_level());
        point.y = self.passed.take().map_or(point.y, |passed| passed.y);
        if self.session.checkpoint_is_due() {
            self.session.save(&point, run)?;
        }
        (self.session.best, self.session.measures) = (Some(point), self.measures);
        Ok(())
    }

    /// Fits the penalties at `centre`, and restarts from the multipliers that hold each block
    /// there. The z-step from those is a proximal Newton step. Says whether their sum has a factor.
    fn refit(
        &mut self,
        centre: &[f64],
        damping: f64,
        driver: &mut Driver,
        run: &mut Run<'_>,
    ) -> Result<bool, Halt> {
        let (Session { team, layout, g, curvatures, .. }, size) =
            (&mut *self.session, centre.len());
        let step = Step::Refit { z: centre.into(), damping, floor: curvatures[..].into() };
        let round = team.total(&step, &[], size + triangle(size), run)?;
        if run.reduce().size() == 1 {
            run.check_limits()?;
        }
        let (gradient, packed) = round.sums.split_at(size);
        let fitted = super::serially(|| MetricProx::new(g, &layout.shape, unpack(packed, size)));
        self.g = raise_together(run, fitted)?;
        run.profile.factorizations += 1;
        let Some(g) = &self.g else { return Ok(false) };
        for (j, (mean, count)) in curvatures.iter_mut().zip(&layout.counts).enumerate() {
            let total = packed[triangle(j) + j] / count;
            *mean = super::smooth::without_floor(total, *mean).unwrap_or(*mean);
        }
        if self.first_gradient.is_empty() {
            self.first_gradient = gradient.to_vec();
        }
        let mut v = vec![0.0; layout.rows() + size];
        let (copies, linear) = v.split_at_mut(layout.rows());
        layout.join(round.owns(), copies);
        axpy(1.0, &layout.copies(centre), copies);
        linear.copy_from_slice(&g.multiply(centre));
        axpy(-1.0, gradient, linear);
        let mut b = v.clone();
        run.timed(|p| &mut p.z_step, |run| self.z_step(&v, &mut b, run))?;
        driver.restart(|start, y| {
            start.copy_from_slice(&b);
            (0..y.len()).for_each(|row| y[row] = v[row] - b[row]);
        });
        Ok(true)
    }
}

impl Splitting for Curved<'_, '_> {
    fn tuning(&self) -> Tuning {
        // An iteration gains a digit or more as it is, and the penalty changes only in a refit.
        Tuning { relaxation: 1.0, check_every: 1, max_penalty_changes: 0, ..Tuning::default() }
    }

    fn set_penalty(&mut self, _: &Penalty, _: &mut Run<'_>) -> Result<(), Halt> {
        Ok(())
    }

    /// The blocks also measure the agreed point, so that the check needs no round of its own.
    fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        let Session { team, layout, prox_of_g, .. } = &mut *self.session;
        let g = self.g.as_mut().expect(FITTED);
        let (z, product, size) = (&g.z[..], &g.product[..], layout.size());
        let of_g = raise_together(run, prox_of_g.value(z))?;
        let round = team.total(&Step::Curve(z.into()), &layout.deal(target), 2 * size + 3, run)?;
        let (gradient, penalty_gradient) = (&round.sums[..size], &round.sums[size..2 * size]);
        let [value, distance, dual] = std::array::from_fn(|k| round.sums[2 * size + k]);
        let (copies, linear) = a.split_at_mut(layout.rows());
        layout.join(round.owns(), copies);
        linear.copy_from_slice(product);
        axpy(1.0, penalty_gradient, linear);

        let residual: Vec<f64> = gradient.iter().zip(&g.subgradient).map(|(a, b)| a + b).collect();
        let diagonal: &[f64] = &g.metric.iter().step_by(size + 1).copied().collect::<Vec<_>>();
        // The blocks' gradients cancel too, and `dual` is their size.
        let of_blocks: Vec<f64> =
            diagonal.iter().map(|d| (d * dual / size as f64).sqrt()).collect();
        let cancelling = [
            (CANCELLING_SHARE, product),
            (START_SHARE, &of_blocks[..]),
            (START_SHARE, &self.first_gradient[..]),
        ];
        let (dual_residual, entrywise) =
            stationarity(&residual, &g.subgradient, &cancelling, diagonal);
        let start = self.first_gradient.iter().zip(diagonal).map(|(g, d)| g * g / d).sum::<f64>();
        let scale = dot(z, product).max(dual).max(START_SHARE.powi(2) * start);
        let primal = Residual::new(distance.abs().sqrt(), scale.sqrt());
        let residuals =
            Measures { entrywise, ..Measures::new(value + of_g, primal, dual_residual) };
        self.z.copy_from_slice(z);
        self.measures = match self.screen.estimate(&residuals, run) {
            Some(estimate) => estimate,
            None => {
                self.session.magnitude = value.abs() + of_g.abs();
                let (x, z, pairs) = (z.to_vec(), z.to_vec(), raise_together(run, g.pairs())?);
                let (source, primal, metric) = (Source::Gradient, primal, Some(&g.metric[..]));
                let candidate = Candidate { x, z, pairs, source, primal, metric };
                let (found, point) = verdict::test(self.session, &candidate, run)?;
                self.passed = found.passes(run.settings.tol).then_some(point);
                self.screen.note(&residuals, found, run)
            }
        };
        self.set_inner_tol(residuals.error(), run);
        Ok(())
    }

    fn z_step(&mut self, v: &[f64], b: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        let (layout, g) = (&self.session.layout, self.g.as_mut().expect(FITTED));
        let outcome = super::serially(|| g.solve(&v[layout.rows()..], self.inner_tol, run));
        if let Some(status) = raise_together(run, outcome)? {
            return Err(Halt::Stop(status));
        }
        b[..layout.rows()].copy_from_slice(&layout.copies(&g.z));
        b[layout.rows()..].copy_from_slice(&g.product);
        Ok(())
    }

    fn measure(&mut self, _: &State, _: &mut Run<'_>) -> Result<Measures, Halt> {
        Ok(self.measures)
    }

    fn solution(&mut self) -> &[f64] {
        &self.z
    }

    fn typical_penalty(&self, _: &Penalty) -> f64 {
        self.session.natural_level()
    }
}
