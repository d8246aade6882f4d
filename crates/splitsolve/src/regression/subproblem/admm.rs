//! The splitting `quadratic(x) + penalty(z)` subject to `x = z`.
//!
//! Each row's `rho` is one number times the Hessian's diagonal, which equilibrates the columns.

use splitsolve_core::penalty::balancing_factor;
use splitsolve_core::{
    Driver, Goal, Halt, Measures, Penalty, Residual, Run, Settings, Splitting, State, Status,
    Tuning,
};
use splitsolve_linalg::{Cholesky, ConjugateGradient};

use super::super::newton::Accuracy;
use super::{ModelPoint, Subproblem};

/// `rho` over the diagonal at the start, the geometric middle of a typical spectrum: of columns
/// whose matrix is worth forming, and of others.
const FIRST_RHO: (f64, f64) = (0.3, 0.7);

/// A turn of this many iterations, each on one product, only starts the polish off.
pub const BRIEF_TURN: usize = 2;

/// The range of that ratio which carries over. A more extreme one suited only the last columns.
const INHERITED_RHO: (f64, f64) = (1e-4, 1e2);

/// What conjugate gradients reduce the x-step's residual by. It shrinks with ADMM's own steps.
const X_STEP_REDUCTION: f64 = 0.4;

/// The most steps that they take for it.
const LONGEST_X_STEP: usize = 100;

/// A factorisation takes as long as one solve for each this many rows.
const ORDER_PER_SOLVE: usize = 40;

/// The range of `rho` over the diagonal. Below it a singular Hessian would not factorise.
const RHO_RANGE: (f64, f64) = (1e-9, 1e6);

/// The most iterations between two points of the trace.
const REPORT_EVERY: usize = 20;

/// The penalty that one subproblem hands to the next.
#[derive(Debug, Default)]
pub struct Rho {
    /// Over the Hessian's diagonal; `None` until ADMM has run.
    pub relative: Option<f64>,
    /// In the user's units, as the trace shows it.
    pub typical: f64,
}

impl Rho {
    /// The user's penalty, or the first one for a Hessian with about this diagonal.
    pub fn start(&mut self, settings: &Settings, diagonal: &[f64]) {
        if self.relative.is_none() {
            self.typical = settings.rho.unwrap_or_else(|| FIRST_RHO.0 * typical(diagonal));
        }
    }
}

/// The geometric mean of up to a few hundred of the positive entries, or 1 if there are none.
fn typical(diagonal: &[f64]) -> f64 {
    let sample = diagonal.iter().step_by(diagonal.len() / 256 + 1).filter(|&&entry| entry > 0.0);
    (sample.clone().map(|entry| entry.ln()).sum::<f64>() / sample.count().max(1) as f64).exp()
}

/// ADMM on one subproblem, which can pause for the polish and go on.
pub struct Admm {
    driver: Driver,
    steps: Steps,
}

struct Steps {
    /// The centre of the quadratic model.
    centre: ModelPoint,
    /// `z` at the last check.
    point: ModelPoint,
    x: Vec<f64>,
    /// The gradient at `x`, which conjugate gradients start from.
    x_gradient: Vec<f64>,
    rho: Vec<f64>,
    /// `rho` over the diagonal.
    relative_rho: f64,
    /// The geometric mean of the diagonal.
    typical: f64,
    /// The primal and the dual residual at the last check, in the user's units.
    residuals: [Residual; 2],
    factor: Option<Cholesky>,
    /// Without a factor: conjugate gradients, and what gives their system a unit diagonal.
    cg: Option<ConjugateGradient>,
    scales: Vec<f64>,
    is_brief: bool,
    scratch: [Vec<f64>; 2],
}

impl Admm {
    /// Starts from `centre`, with the multiplier that comes nearest to making it optimal.
    pub fn new(problem: &Subproblem<'_>, centre: ModelPoint, settings: &Settings) -> Self {
        let (len, mut shape) = (centre.x.len(), problem.hessian.diagonal.clone());
        let typical = typical(&shape);
        if !settings.scales() {
            shape.fill(typical);
        }
        let relative_rho =
            match problem.rho.relative {
                Some(last) if settings.adapts() => last.clamp(INHERITED_RHO.0, INHERITED_RHO.1),
                None if settings.adapts() && settings.rho.is_none() => {
                    if problem.hessian.is_formed() { FIRST_RHO.0 } else { FIRST_RHO.1 }
                }
                _ => problem.rho.typical / typical,
            };
        let rho: Vec<f64> = shape.iter().map(|diagonal| relative_rho * diagonal).collect();
        let mut driver = Driver::new(len, Penalty::PerRow(rho.clone()));
        driver.restart(|z, y| {
            z.copy_from_slice(&centre.x);
            problem.penalty.descent(&centre.x, &centre.gradient, y);
            y.iter_mut().zip(&centre.gradient).for_each(|(y, gradient)| *y = -gradient - *y);
        });
        let steps = Steps {
            point: centre.clone(),
            x: centre.x.clone(),
            x_gradient: centre.gradient.clone(),
            centre,
            rho,
            relative_rho,
            typical,
            residuals: [Residual::UNKNOWN; 2],
            factor: None,
            cg: None,
            scales: Vec::new(),
            is_brief: false,
            scratch: std::array::from_fn(|_| vec![0.0; len]),
        };
        Self { driver, steps }
    }

    pub fn point(&self) -> &ModelPoint {
        &self.steps.point
    }

    /// Runs about `iterations` iterations, and says whether the error reached its aim.
    pub fn advance(
        &mut self,
        problem: &mut Subproblem<'_>,
        iterations: usize,
        aim: Accuracy<'_>,
        run: &mut Run<'_>,
    ) -> Result<bool, Halt> {
        let (end, target) = (run.iterations + iterations, aim.error);
        self.steps.is_brief = iterations == BRIEF_TURN;
        while run.iterations < end {
            if problem.hessian.products > 0 {
                problem.hessian.form_if_worthwhile(run)?;
            }
            if problem.hessian.is_formed() && self.steps.factor.is_none() {
                self.driver.reset_penalty(|_| ());
            }
            let splitting = &mut ModelSplitting { problem, steps: &mut self.steps };
            let status = self.driver.advance(splitting, run, Goal::inner(target))?;
            let Steps { relative_rho, typical, .. } = self.steps;
            problem.rho.relative = Some(relative_rho);
            if run.settings.adapts() {
                problem.rho.typical = relative_rho * typical;
            }
            *problem.residuals = Some(self.steps.residuals);
            match status {
                None => self.report(problem.rho.typical, aim, run),
                Some(Status::Solved) => return Ok(true),
                Some(status) => return Err(Halt::Stop(status)),
            }
        }
        Ok(false)
    }

    /// Puts a long subproblem on the record now and then. Its gap would certify nothing.
    fn report(&self, rho: f64, aim: Accuracy<'_>, run: &mut Run<'_>) {
        let last = run.trace.points().last().map_or(0, |point| point.iteration);
        if run.iterations >= last + REPORT_EVERY {
            let [primal, dual] = self.steps.residuals;
            let latest = self.driver.latest();
            let measures =
                Measures { primal, dual, gap: None, entrywise: latest.error(), ..*latest };
            let x = run.settings.callback.as_ref().map(|_| (aim.shown)(&self.steps.point.x));
            run.observe(&measures, rho, &x.unwrap_or_default());
        }
    }
}

struct ModelSplitting<'s, 'a> {
    problem: &'s mut Subproblem<'a>,
    steps: &'s mut Steps,
}

impl Splitting for ModelSplitting<'_, '_> {
    fn tuning(&self) -> Tuning {
        let hessian = &self.problem.hessian;
        let tuning = Tuning { relaxation: 1.7, accelerate: true, ..Tuning::default() };
        if !hessian.is_formed() && hessian.wide.is_none() {
            // A new penalty costs inexact steps nothing.
            let check_every = if self.steps.is_brief { BRIEF_TURN } else { 4 };
            return Tuning { check_every, adapt_every: 8, ..tuning };
        }
        let copies = self.steps.x.len() / hessian.order;
        let factorization = hessian.order / (ORDER_PER_SOLVE * copies);
        Tuning { adapt_every: factorization.max(tuning.adapt_every), ..tuning }
    }

    fn set_penalty(&mut self, rho: &Penalty, run: &mut Run<'_>) -> Result<(), Halt> {
        let (hessian, rho) = (&mut self.problem.hessian, rho.values());
        self.steps.rho.copy_from_slice(rho);
        if !hessian.is_formed() && hessian.wide.is_none() {
            self.steps.scales =
                hessian.diagonal.iter().zip(rho).map(|(d, rho)| 1.0 / (d + rho).sqrt()).collect();
            return Ok(());
        }
        let (factor, order) = (&mut self.steps.factor, hessian.order);
        let factorize = |_: &mut Run<'_>| match &mut hessian.wide {
            Some(wide) => wide.factorize(rho),
            None => factor.get_or_insert_default().factorize(order, |matrix| {
                for j in 0..order {
                    let below = j * order + j..(j + 1) * order;
                    matrix[below.clone()].copy_from_slice(&hessian.matrix()[below]);
                    matrix[j * order + j] += rho[j];
                }
            }),
        };
        run.profile.factorizations += 1;
        run.timed(|p| &mut p.factorization, factorize)
            .map_err(|_| Halt::Stop(Status::NumericalFailure))
    }

    fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        let longest = if self.steps.is_brief { 1 } else { LONGEST_X_STEP };
        let Steps { centre, x, x_gradient, rho, factor, cg, scales, scratch: [rhs, step], .. } =
            self.steps;
        // Solving for a step from a known point keeps the rounding as small as that step.
        let wide = &mut self.problem.hessian.wide;
        if factor.is_some() || wide.is_some() {
            for i in 0..a.len() {
                a[i] = rho[i] * (target[i] - centre.x[i]) - centre.gradient[i];
            }
            factor.iter().for_each(|factor| factor.solve_each(a));
            wide.iter_mut().for_each(|wide| wide.solve(a));
            run.profile.linear_solves += 1;
            a.iter_mut().zip(&centre.x).for_each(|(a, centre)| *a += centre);
            return Ok(());
        }
        // On a unit diagonal, the residual's norm does not depend on the columns' units.
        for i in 0..a.len() {
            rhs[i] = scales[i] * (rho[i] * (target[i] - x[i]) - x_gradient[i]);
        }
        let (hessian, mut at_zero) = (&mut self.problem.hessian, true);
        let multiply = |v: &[f64], out: &mut [f64]| {
            if std::mem::take(&mut at_zero) {
                out.fill(0.0);
                return Ok(());
            }
            a.iter_mut().zip(v).zip(&*scales).for_each(|((a, v), scale)| *a = v * scale);
            hessian.multiply(a, out);
            for ((out, a), (scale, rho)) in out.iter_mut().zip(&*a).zip(scales.iter().zip(&*rho)) {
                *out = scale * (*out + rho * a);
            }
            Ok(())
        };
        step.fill(0.0);
        let cg = cg.get_or_insert_with(|| ConjugateGradient::new(x.len()));
        cg.solve(
            multiply,
            |r, out| out.copy_from_slice(r),
            rhs,
            step,
            |progress| {
                progress.residual <= X_STEP_REDUCTION * progress.initial_residual
                    || progress.iterations >= longest
                    || run.wants_to_stop()
            },
        )?;
        run.profile.linear_solves += 1;
        for (i, residual) in cg.residual().iter().enumerate() {
            x[i] += scales[i] * step[i];
            x_gradient[i] = rho[i] * (target[i] - x[i]) - residual / scales[i];
        }
        a.copy_from_slice(x);
        Ok(())
    }

    fn z_step(&mut self, v: &[f64], b: &mut [f64], _: &mut Run<'_>) -> Result<(), Halt> {
        self.problem.penalty.prox(v, &self.steps.rho, b);
        Ok(())
    }

    fn measure(&mut self, state: &State, _: &mut Run<'_>) -> Result<Measures, Halt> {
        let Steps { centre, point, rho, residuals, scratch: [step, _], .. } = self.steps;
        point.x.copy_from_slice(&state.b);
        self.problem.evaluate(centre, point, step);
        let (mut plain, mut balanced) = ([0.0; 4], [0.0; 4]);
        for (i, rho) in rho.iter().enumerate() {
            let (x, z, y) = (state.a[i], state.b[i], state.multiplier(i));
            let entries = [x - z, x.abs().max(z.abs()), y - state.x_step_multiplier(i), y];
            for (k, weight) in [*rho, *rho, 1.0 / rho, 1.0 / rho].into_iter().enumerate() {
                plain[k] += entries[k] * entries[k];
                balanced[k] += weight * entries[k] * entries[k];
            }
        }
        let ([primal, size, dual, multiplier], norms) = (balanced, plain.map(f64::sqrt));
        *residuals = [Residual::new(norms[0], norms[1]), Residual::new(norms[2], norms[3])];
        let imbalance = ((primal / size) / (dual / multiplier)).sqrt();
        Ok(Measures { imbalance, ..self.problem.measure(point) })
    }

    fn solution(&mut self) -> &[f64] {
        &self.steps.point.x
    }

    fn propose_penalty(&mut self, _: &State, measures: &Measures, rho: &mut Penalty) -> bool {
        let (old, threshold) = (self.steps.relative_rho, self.tuning().balance_threshold);
        let Some(factor) = balancing_factor(measures.imbalance, threshold) else { return false };
        self.steps.relative_rho = (old * factor).clamp(RHO_RANGE.0, RHO_RANGE.1);
        rho.values_mut().iter_mut().for_each(|rho| *rho *= self.steps.relative_rho / old);
        self.steps.relative_rho != old
    }
}
