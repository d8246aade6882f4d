//! The Lasso by the three updates of Boyd et al. (2011), section 6.4, and nothing else.

use splitsolve_core::{
    Driver, Goal, Halt, Measures, Penalty, Residual, Run, Settings, Splitting, State, Status,
    Tuning,
};
use splitsolve_linalg::design::{Design, Selection};
use splitsolve_linalg::vector::{axpy, dot, norm2};
use splitsolve_linalg::{Cholesky, ConjugateGradient, Matrix};

use super::{Data, LinearModel};
use crate::Solution;
use crate::regression::fit::note_scaling;
use crate::regression::local::{LocalRows, Targets};
use crate::regression::problem::Problem;
use crate::regression::{Separable, Value};

/// The largest matrix to factorise, which takes about a second.
const LARGEST_ORDER: usize = 5000;

/// The relative residual at which conjugate gradients are as exact as a factor.
const EXACT: f64 = 1e-14;

pub fn solve(model: &LinearModel, data: &Data<'_>, settings: &Settings) -> crate::Result<Solution> {
    let mut run = Run::new(settings);
    let task = data.split(model.loss, &[]).next().expect("regression is one task");
    let targets = Targets::new(model, data, task)?;
    let (problem, _) = LocalRows::survey(model, data, &targets, settings.tol)?;
    let (rows, cols, rho) = (data.x.rows(), data.x.cols(), settings.rho.unwrap_or(1.0));
    let mut splitting = Textbook {
        a: &data.x,
        b: data.y,
        problem: &problem,
        penalty: problem.penalty.scaled(model.alpha),
        rho: vec![rho; cols + 1],
        factor: None,
        cg: ConjugateGradient::new(cols),
        x: vec![0.0; cols],
        residual: vec![0.0; rows],
        scratch: std::array::from_fn(|_| vec![0.0; cols + 1]),
    };
    let mut driver = Driver::new(cols, Penalty::Uniform(rho));
    let goal = Goal::of(&run);
    let status = driver.solve(&mut splitting, &mut run, goal)?;
    let state = driver.state();
    let x_step = match splitting.factor {
        None => "conjugate gradients, to rounding error",
        Some(_) if rows < cols => "one Cholesky factor of AA' + rho I and the inversion lemma",
        Some(_) => "one Cholesky factor of A'A + rho I",
    };
    let mut solution = Solution {
        x: state.a.clone(),
        z: state.b.clone(),
        y: (0..cols).map(|row| state.multiplier(row)).collect(),
        assumptions: vec!["the loss and the penalty are convex".into()],
        splitting: format!(
            "Textbook ADMM: f(x) = |Ax - b|^2 / 2 and g(z) = lam |z|_1, with x = z. The x-step \
             uses {x_step}, and the z-step is soft thresholding."
        ),
        ..Solution::default()
    };
    note_scaling(&mut solution, &problem, settings);
    solution.conclude(status, driver.latest(), run)?;
    Ok(solution)
}

struct Textbook<'a> {
    a: &'a Matrix<'a>,
    b: &'a [f64],
    problem: &'a Problem,
    penalty: Separable,
    rho: Vec<f64>,
    /// Of the smaller of `A'A` and `AA'`, plus `rho I`.
    factor: Option<Cholesky>,
    cg: ConjugateGradient,
    x: Vec<f64>,
    residual: Vec<f64>,
    /// With an entry for the design's column of ones, which stays zero.
    scratch: [Vec<f64>; 2],
}

impl Textbook<'_> {
    fn certify(&mut self, x: &[f64]) -> Measures {
        let [padded, gradient] = &mut self.scratch;
        padded[..x.len()].copy_from_slice(x);
        self.a.multiply(x, &mut self.residual);
        axpy(-1.0, self.b, &mut self.residual);
        self.a.multiply_transposed(&self.residual, &mut gradient[..x.len()]);
        let value = Value::of(0.5 * dot(&self.residual, &self.residual));
        self.problem.optimality.measure(&self.penalty, padded, gradient, value)
    }
}

impl Splitting for Textbook<'_> {
    fn tuning(&self) -> Tuning {
        Tuning::default()
    }

    fn set_penalty(&mut self, rho: &Penalty, run: &mut Run<'_>) -> Result<(), Halt> {
        let wide = self.a.rows() < self.a.cols();
        let tall = if wide { self.a.view().transposed() } else { self.a.view() };
        let (ones, order) = (vec![1.0; tall.rows()], tall.cols());
        if order > LARGEST_ORDER {
            return Ok(());
        }
        let design = Design::new(tall, &ones, false, &ones)?.0;
        let all = Selection::leading(&design, order);
        run.profile.factorizations += 1;
        let factorize = |run: &mut Run<'_>| {
            self.factor.insert(Cholesky::default()).factorize(order, |gram| {
                // If it is stopped, the check of the limits below says why.
                _ = all.gram(&ones, 0, gram, &mut || run.wants_to_stop());
                gram.iter_mut().step_by(order + 1).for_each(|entry| *entry += rho.at(0));
            })
        };
        let outcome = run.timed(|p| &mut p.factorization, factorize);
        run.check_limits()?;
        outcome.map_err(|_| Halt::Stop(Status::NumericalFailure))
    }

    fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        let (rho, rhs) = (self.rho[0], &mut self.scratch[0][..target.len()]);
        for ((rhs, target), null) in rhs.iter_mut().zip(target).zip(&self.problem.survey.gradient) {
            *rhs = rho * target - null;
        }
        run.profile.linear_solves += 1;
        match &self.factor {
            Some(factor) if factor.order() == target.len() => {
                self.x.copy_from_slice(rhs);
                factor.solve(&mut self.x);
            }
            Some(factor) => {
                self.a.multiply(target, &mut self.residual);
                self.residual.iter_mut().zip(self.b).for_each(|(r, b)| *r = b - *r);
                factor.solve(&mut self.residual);
                self.a.multiply_transposed(&self.residual, &mut self.x);
                axpy(1.0, target, &mut self.x);
            }
            None => {
                let multiply = |v: &[f64], out: &mut [f64]| {
                    self.a.multiply(v, &mut self.residual);
                    self.a.multiply_transposed(&self.residual, out);
                    axpy(rho, v, out);
                    Ok(())
                };
                let (squares, enough) = (&self.problem.survey.squares, EXACT * norm2(rhs));
                let precondition = |r: &[f64], out: &mut [f64]| {
                    (0..r.len()).for_each(|j| out[j] = r[j] / (squares[j] + rho));
                };
                self.cg.solve(multiply, precondition, rhs, &mut self.x, |progress| {
                    progress.residual <= enough || run.wants_to_stop()
                })?;
            }
        }
        a.copy_from_slice(&self.x);
        Ok(())
    }

    fn z_step(&mut self, v: &[f64], b: &mut [f64], _: &mut Run<'_>) -> Result<(), Halt> {
        self.penalty.prox(v, &self.rho, b);
        Ok(())
    }

    /// The textbook's two residuals, and the duality gap at both `x` and `z`.
    fn measure(&mut self, state: &State, _: &mut Run<'_>) -> Result<Measures, Halt> {
        let norm = |entry: &dyn Fn(usize) -> f64| {
            (0..state.a.len()).map(|row| entry(row).powi(2)).sum::<f64>().sqrt()
        };
        let null = &self.problem.survey.gradient[..state.a.len()];
        // The sizes of a first step, since the solution or its multiplier may be zero.
        let curvature = self.problem.survey.squares.iter().sum::<f64>();
        let size = norm2(&state.a).max(norm2(&state.b)).max(norm2(null) / curvature);
        let primal = Residual::new(norm(&|row| state.a[row] - state.b[row]), size);
        let dual = norm(&|row| state.multiplier(row) - state.x_step_multiplier(row));
        let entrywise = self.certify(&state.b).gap.map_or(0.0, Residual::relative);
        let dual = Residual::new(dual, norm2(null));
        Ok(Measures { primal, dual, entrywise, ..self.certify(&state.a) })
    }

    fn solution(&mut self) -> &[f64] {
        &self.x
    }
}
