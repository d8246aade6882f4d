//! The Lasso by the three updates of Boyd et al. (2011), section 6.4, and nothing else.

use splitsolve_core::{
    Driver, Goal, Halt, Measures, Penalty, Residual, Run, Settings, Splitting, State, Tuning,
};
use splitsolve_linalg::Matrix;
use splitsolve_linalg::vector::{axpy, dot, norm2};

use super::{Data, LinearModel};
use crate::Solution;
use crate::composite::Proximal;
use crate::functions::{Step, least_squares};
use crate::regression::fit::note_scaling;
use crate::regression::local::{LocalRows, Targets};
use crate::regression::problem::Problem;
use crate::regression::{Separable, Value};

pub fn solve(model: &LinearModel, data: &Data<'_>, settings: &Settings) -> crate::Result<Solution> {
    let mut run = Run::new(settings);
    let task = data.split(model.loss, &[]).next().expect("regression is one task");
    let targets = Targets::new(model, data, task)?;
    let (problem, _) = LocalRows::survey(model, data, &targets, settings.tol)?;
    let (rows, cols, rho) = (data.x.rows(), data.x.cols(), settings.rho.unwrap_or(1.0));
    let loss = least_squares(data.x.clone().into_owned(), data.y.to_vec(), &[rows], 1.0)?;
    let mut splitting = Textbook {
        a: &data.x,
        b: data.y,
        problem: &problem,
        penalty: problem.penalty.scaled(model.alpha),
        rho: vec![rho; cols + 1],
        loss: Proximal::new(&loss, &[cols])?.interruptible(settings),
        x: vec![0.0; cols],
        residual: vec![0.0; rows],
        scratch: std::array::from_fn(|_| vec![0.0; cols + 1]),
    };
    let mut driver = Driver::new(cols, Penalty::Uniform(rho));
    let goal = Goal::of(&run);
    let status = driver.solve(&mut splitting, &mut run, goal)?;
    let state = driver.state();
    let mut solution = Solution {
        x: state.a.clone(),
        z: state.b.clone(),
        y: (0..cols).map(|row| state.multiplier(row)).collect(),
        assumptions: vec!["the loss and the penalty are convex".into()],
        splitting: format!(
            "Textbook ADMM: f(x) = |Ax - b|^2 / 2 and g(z) = lam |z|_1, with x = z. The x-step \
             is solved {}, and the z-step is soft thresholding.",
            splitting.loss.method()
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
    loss: Proximal,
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

    fn set_penalty(&mut self, _: &Penalty, _: &mut Run<'_>) -> Result<(), Halt> {
        Ok(())
    }

    fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        self.loss.apply(target, Step::Uniform(1.0 / self.rho[0]), &mut self.x)?;
        self.loss.book(&mut run.profile);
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
