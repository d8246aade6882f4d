//! The general form exactly as written: the three scaled updates from `z = 0` and `u = 0`.
//!
//! ```text
//! x = argmin f(x) + rho |Ax + Bz - c + u|² / 2
//! z = argmin g(z) + rho |Ax + Bz - c + u|² / 2
//! u = u + Ax + Bz - c
//! ```

use splitsolve_core::penalty::balancing_factor;
use splitsolve_core::{
    Driver, Goal, Halt, Measures, Penalty, Residual, Run, Settings, Splitting, State, Tuning,
};
use splitsolve_linalg::vector::{axpy, norm2};

use super::general::{Form, Point};
use super::proximal::Proximal;
use super::solver::{Answer, describe_guarantee};
use super::steps::broken;
use crate::functions::Step;
use crate::{Guarantee, Result, Solution};

/// A residual whose terms all vanish at the solution is judged against this share of the largest
/// that they have been.
const FADED: f64 = 1e-3;

/// A stepper's adaptive penalty stays within this factor of its first value. Much further, a step
/// would drown in rounding and pass for convergence.
const RANGE: f64 = 1e8;

pub(super) struct Textbook {
    pub(super) form: Form,
    x_step: Proximal,
    z_step: Proximal,
    /// What is known about the answer in advance.
    promise: Solution,
    first_rho: f64,
    rho: f64,
    pub(super) x: Vec<f64>,
    pub(super) z: Vec<f64>,
    last: (Vec<f64>, Vec<f64>, Vec<f64>),
    /// The largest scales of the primal and the dual residual so far.
    largest: (f64, f64),
    rows: Vec<f64>,
    columns: Vec<f64>,
}

pub(super) fn solve(form: &Form, warm: Option<Point>, run: &mut Run<'_>) -> Result<Answer> {
    let (mut problem, mut driver) = Textbook::start(form.clone(), warm, run.settings)?;
    let status = driver.solve(&mut problem, run, Goal::of(run))?;
    let solution = problem.describe(run.settings);
    Ok(Answer { solution, status, measures: *driver.latest(), terms: Vec::new() })
}

impl Textbook {
    /// The splitting and its driver, at `warm` or at zero.
    pub(super) fn start(
        form: Form,
        warm: Option<Point>,
        settings: &Settings,
    ) -> Result<(Self, Driver)> {
        let rho = settings.rho.unwrap_or(1.0);
        let (rows, x, z) =
            (vec![0.0; form.a.rows()], vec![0.0; form.a.cols()], vec![0.0; form.b.cols()]);
        let start = warm.unwrap_or(Point { x, z, y: None });
        let y = start.y.unwrap_or_else(|| rows.clone());
        let mut b = rows.clone();
        form.b.apply(&start.z, &mut b)?;
        form.subtract_from_c(&mut b);
        let mut driver = Driver::new(rows.len(), Penalty::Uniform(rho));
        driver.restart(|old_b, old_y| {
            old_b.copy_from_slice(&b);
            old_y.copy_from_slice(&y);
        });
        let problem = Self {
            x_step: Proximal::through(&form.f, form.a.clone())?.interruptible(settings),
            z_step: Proximal::through(&form.g, form.b.clone())?.interruptible(settings),
            promise: describe_guarantee(&(form.f.clone() + form.g.clone())),
            first_rho: rho,
            rho,
            last: (start.x.clone(), start.z.clone(), y),
            columns: start.x.clone(),
            x: start.x,
            z: start.z,
            largest: (0.0, 0.0),
            rows,
            form,
        };
        Ok((problem, driver))
    }

    pub(super) fn guarantee(&self) -> Guarantee {
        self.promise.guarantee
    }

    /// The textbook's answer, which is its last iterate, and the words on it.
    pub(super) fn describe(&self, settings: &Settings) -> Solution {
        let mut solution = self.promise.clone();
        (solution.x, solution.z, solution.y) = self.last.clone();
        solution.splitting = format!(
            "{}ADMM on the problem as written, with rho = {}. x-step: {}, {}. z-step: {}, {}.",
            if settings.textbook { "Textbook " } else { "" },
            self.rho,
            self.form.f,
            self.x_step.method(),
            self.form.g,
            self.z_step.method()
        );
        solution
    }
}

impl Splitting for Textbook {
    fn tuning(&self) -> Tuning {
        let usual = Tuning { check_every: 1, ..Tuning::default() };
        match self.guarantee() {
            Guarantee::Convex => usual,
            Guarantee::Heuristic => Tuning { relaxation: 1.0, ..usual },
        }
    }

    fn set_penalty(&mut self, rho: &Penalty, _: &mut Run<'_>) -> std::result::Result<(), Halt> {
        self.rho = rho.at(0);
        Ok(())
    }

    fn propose_penalty(&mut self, _: &State, measures: &Measures, rho: &mut Penalty) -> bool {
        let factor = balancing_factor(measures.imbalance, self.tuning().balance_threshold);
        let in_range = |rho: f64| rho.clamp(self.first_rho / RANGE, self.first_rho * RANGE);
        let proposal = factor.map_or(self.rho, |factor| in_range(self.rho * factor));
        rho.values_mut().fill(proposal);
        proposal != self.rho
    }

    fn x_step(
        &mut self,
        target: &[f64],
        a: &mut [f64],
        run: &mut Run<'_>,
    ) -> std::result::Result<(), Halt> {
        self.x_step.apply(target, Step::Uniform(1.0 / self.rho), &mut self.x).map_err(broken)?;
        self.x_step.book(&mut run.profile);
        Ok(self.form.a.apply(&self.x, a)?)
    }

    fn z_step(
        &mut self,
        v: &[f64],
        b: &mut [f64],
        run: &mut Run<'_>,
    ) -> std::result::Result<(), Halt> {
        self.rows.copy_from_slice(v);
        self.form.subtract_from_c(&mut self.rows);
        self.z_step
            .apply(&self.rows, Step::Uniform(1.0 / self.rho), &mut self.z)
            .map_err(broken)?;
        self.z_step.book(&mut run.profile);
        self.form.b.apply(&self.z, b)?;
        self.form.subtract_from_c(b);
        Ok(())
    }

    fn measure(&mut self, state: &State, _: &mut Run<'_>) -> std::result::Result<Measures, Halt> {
        let Self { form, rows, columns, .. } = self;
        let objective = self.x_step.value_at_prox(&self.x)? + self.z_step.value_at_prox(&self.z)?;
        rows.copy_from_slice(&state.b);
        form.subtract_from_c(rows);
        let terms = norm2(&state.a).max(norm2(&state.b)).max(norm2(rows));
        rows.copy_from_slice(&state.a);
        axpy(-1.0, &state.b, rows);
        let miss = norm2(rows);

        let mut pulled_back = |multiplier: &dyn Fn(usize) -> f64| {
            rows.iter_mut().enumerate().for_each(|(row, y)| *y = multiplier(row));
            form.a.adjoint(rows, columns).map(|()| norm2(columns))
        };
        let drift = pulled_back(&|row| state.multiplier(row) - state.x_step_multiplier(row))?;
        let force = pulled_back(&|row| state.multiplier(row))?;
        self.largest = (self.largest.0.max(terms), self.largest.1.max(force).max(drift));
        let primal = Residual::new(miss, terms.max(FADED * self.largest.0));
        let dual = Residual::new(drift, force.max(FADED * self.largest.1));

        self.last.0.clone_from(&self.x);
        self.last.1.clone_from(&self.z);
        self.last.2.iter_mut().enumerate().for_each(|(row, y)| *y = state.multiplier(row));
        let imbalance = primal.relative() / dual.relative();
        Ok(Measures { imbalance, ..Measures::new(objective, primal, dual) })
    }

    fn solution(&mut self) -> &[f64] {
        &self.x
    }
}
