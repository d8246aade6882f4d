//! ADMM on one component of the graphical Lasso, in units where every variance is 1.
//!
//! Vectors hold a lower triangle by columns. The penalty of entry `(i, j)` is `r_i r_j`, twice that
//! off the diagonal, with `r` following the inverse of the precision's diagonal. Any such product
//! leaves the x-step one eigendecomposition.

use splitsolve_core::{
    Driver, Goal, Halt, Measures, Penalty, Residual, Run, Splitting, State, Status, Tuning,
};
use splitsolve_linalg::product::Write;
use splitsolve_linalg::spectral::Vectors;

use super::component::{Component, entries};
use crate::functions::scalar::{negative_log_prox, soft_threshold};

/// The factor by which the precision's diagonal may move before `rho` follows it.
const LARGEST_DRIFT: f64 = 1.7;

pub struct GraphicalSplitting<'s, 'a> {
    pub component: &'s mut Component<'a>,
    /// The objective of the other components, and the precision matrix of all.
    pub others: f64,
    pub precision: &'s mut [f64],
}

impl GraphicalSplitting<'_, '_> {
    /// ADMM, with a try of the polish each time that its checks have doubled.
    pub fn run(
        &mut self,
        driver: &mut Driver,
        goal: Goal,
        run: &mut Run<'_>,
    ) -> Result<Status, Halt> {
        run.check_limits()?;
        for checks in 1_usize.. {
            if let Some(status) = driver.advance(self, run, goal)? {
                return Ok(status);
            }
            let tries = run.settings.polishes() && checks.is_power_of_two();
            if tries && run.timed(|p| &mut p.polish, |run| self.component.polish(run))? {
                break;
            }
        }
        self.component.polished = true;
        if goal.observed {
            let exact = Residual::new(0.0, 1.0);
            let mut measures = self.component.measures(exact, exact, goal.tol);
            measures.objective += self.others;
            run.observe(&measures, driver.typical_penalty(), self.solution());
        }
        Ok(Status::Solved)
    }
}

impl Splitting for GraphicalSplitting<'_, '_> {
    fn tuning(&self) -> Tuning {
        Tuning {
            relaxation: 1.8,
            accelerate: true,
            // A check is two factorisations, a tenth of the eigendecomposition in a step.
            check_every: 2,
            adapt_every: 4,
            max_penalty_changes: 500,
            ..Tuning::default()
        }
    }

    fn set_penalty(&mut self, rho: &Penalty, _: &mut Run<'_>) -> Result<(), Halt> {
        let roots = self.component.diagonal(rho.values()).map(|rho| rho.sqrt().sqrt());
        self.component.roots.iter_mut().zip(roots).for_each(|(to, root)| *to = root);
        Ok(())
    }

    fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        let Component { correlations, roots, eigen, .. } = self.component;
        let order = roots.len();
        let fill = |matrix: &mut [f64]| {
            entries(order).enumerate().for_each(|(at, (i, j, _))| {
                let scale = roots[i] * roots[j];
                matrix[j * order + i] = scale * target[at] - correlations[at] / scale;
            });
        };
        run.profile.factorizations += 1;
        eigen
            .decompose(order, Vectors::Find, fill)
            .map_err(|_| Halt::Stop(Status::NumericalFailure))?;
        let raised = eigen.rebuild(Write::Replace, 0..order, |value| negative_log_prox(value, 1.0));
        entries(order)
            .enumerate()
            .for_each(|(at, (i, j, _))| a[at] = raised[j * order + i] / (roots[i] * roots[j]));
        Ok(())
    }

    fn z_step(&mut self, v: &[f64], b: &mut [f64], _: &mut Run<'_>) -> Result<(), Halt> {
        let Component { penalties, roots, .. } = &*self.component;
        entries(roots.len()).enumerate().for_each(|(at, (i, j, _))| {
            b[at] = soft_threshold(v[at], penalties[at] / (roots[i] * roots[j]).powi(2));
        });
        Ok(())
    }

    fn measure(&mut self, state: &State, run: &mut Run<'_>) -> Result<Measures, Halt> {
        let (this, tol) = (&mut *self.component, run.settings.tol);
        this.consider(&state.b);
        // The multiplier lies within the penalties, so `S + y` is a dual point if it is definite.
        let correlations = std::mem::take(&mut this.correlations);
        this.raise_bound(|at, copies| correlations[at] + state.multiplier(at) / copies);
        this.correlations = correlations;
        let [mut primal, mut size, mut dual, mut multiplier] = [0.0; 4];
        for (at, rho) in state.rho.values().iter().enumerate() {
            let y = state.multiplier(at);
            primal += rho * (state.a[at] - state.b[at]).powi(2);
            size += rho * state.a[at].powi(2);
            dual += (y - state.x_step_multiplier(at)).powi(2) / rho;
            multiplier += y * y / rho;
        }
        // The gap decides, and it is of the order of the residuals' squares.
        let residual = |square: f64, size: f64| Residual::new(square.sqrt(), (size / tol).sqrt());
        let measures =
            this.measures(residual(primal, size), residual(dual, size.max(multiplier)), tol);
        Ok(Measures { objective: measures.objective + self.others, ..measures })
    }

    fn solution(&mut self) -> &[f64] {
        self.component.write_precision(self.precision);
        self.precision
    }

    /// Follows the precision's diagonal, which at first is far too small if `S` is near singular.
    fn propose_penalty(&mut self, state: &State, _: &Measures, rho: &mut Penalty) -> bool {
        let this = &*self.component;
        let drifted = this.diagonal(&state.a).zip(&this.roots).any(|(diagonal, root)| {
            (diagonal * root * root / this.base.sqrt()).ln().abs() > LARGEST_DRIFT.ln()
        });
        if drifted {
            this.shape_penalty(&state.a, rho.values_mut());
        }
        drifted
    }
}
