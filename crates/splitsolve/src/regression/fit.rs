//! Fitting a linear model.

use splitsolve_core::{Measures, Residual, Run, Settings, Status, WarmStart};

use super::local::Local;
use super::problem::{Dataset, Problem, by_feature};
use super::solver::Solver;
use super::{Data, LinearModel, Loss, Predictor};
use crate::evidence::Magnitudes;
use crate::{Result, Solution, validate};

/// A fitted model, and the record of the run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The coefficients and the intercepts.
    pub predictor: Predictor,
    /// The run. Its `x` is the coefficients, and its `y` minus the loss's gradient there.
    pub solution: Solution,
}

impl Fit {
    /// This fit as the start of another: the coefficients, and then the intercepts.
    pub fn warm_start(&self) -> WarmStart {
        let x = [&self.predictor.coefficients[..], &self.predictor.intercepts].concat();
        WarmStart { x, ..WarmStart::default() }
    }
}

/// The verdict on the tasks of one fit together.
#[derive(Clone, Copy)]
pub(crate) struct Outcome {
    pub status: Status,
    pub measures: Measures,
}

impl Outcome {
    pub fn empty() -> Self {
        let zero = Residual::new(0.0, 1.0);
        let measures =
            Measures { gap: Some(zero), gap_is_bound: true, ..Measures::new(0.0, zero, zero) };
        Self { status: Status::Solved, measures }
    }

    pub fn add(&mut self, (status, measures): (Status, Measures)) {
        if self.status.is_converged() {
            self.status = status;
        }
        let gap = |measures: &Measures| measures.gap.map_or(f64::NAN, |gap| gap.value);
        self.measures.gap = Some(Residual::new(gap(&self.measures) + gap(&measures), 1.0));
        self.measures.gap_is_bound &= measures.gap_is_bound;
        self.measures.objective += measures.objective;
        self.measures.dual.value = measures.dual.value.max(self.measures.dual.value);
    }
}

impl LinearModel {
    /// Checks the model, the data and the settings, and returns the classes.
    pub(crate) fn check(&self, data: &Data<'_>, settings: &Settings) -> Result<Vec<f64>> {
        settings.validate()?;
        self.validate(data.x.cols())?;
        data.validate(self.loss)?;
        data.classes(self.loss)
    }

    /// Fits a separable model to checked data in memory.
    pub(crate) fn fit_table(
        &self,
        data: &Data<'_>,
        classes: &[f64],
        settings: &Settings,
    ) -> Result<Fit> {
        let local = Local { data, classes };
        let warm = warm_start(settings, &local.template(self.loss))?;
        self.fit_separable(&local, warm.as_deref(), Run::new(settings))
    }

    /// Fits a separable model to any samples, from the null model or from [`warm_start`].
    pub(crate) fn fit_separable(
        &self,
        dataset: &impl Dataset,
        warm: Option<&[f64]>,
        mut run: Run<'_>,
    ) -> Result<Fit> {
        let (mut x, mut descent) = (Vec::new(), Vec::new());
        let (mut outcome, mut solution) = (Outcome::empty(), Solution::default());
        dataset.for_each_task(self, &mut run, |problem, rows, run| {
            let own = warm.map(|warm| &warm[x.len()..][..problem.unknowns()]);
            let primal = problem.solver(rows.smooth(), own);
            // A warm start has no multipliers, which only the hinge itself needs.
            let is_cold = warm.is_none() || self.loss == Loss::Hinge;
            let dual = run.timed(|p| &mut p.scaling, |_| is_cold.then(|| rows.dual(problem))?);
            let mut solver = Solver::new(problem, primal, dual.as_ref());
            outcome.add(solver.solve(self.alpha, run)?);
            x.extend(solver.answer());
            descent.extend(solver.gradient().iter().map(|gradient| -gradient));
            let split = self.describe(problem.survey.loss);
            solution.splitting = format!("{split} {}", solver.describe());
            note_scaling(&mut solution, problem, run.settings);
            Ok(())
        })?;
        let predictor = dataset.template(self.loss).with(&x);
        solution.y = by_feature(&descent, predictor.features()).0;
        solution.assumptions = vec!["the loss and the penalty are convex".into()];
        solution.conclude(outcome.status, &outcome.measures, run)?;
        Ok(Fit::new(predictor, solution))
    }

    fn describe(&self, loss: Loss) -> String {
        let kink = match loss {
            Loss::Hinge | Loss::Quantile { .. } => {
                " The method of multipliers rounds off the loss's kink."
            }
            _ => "",
        };
        let (loss, penalty) = (loss.name(), self.penalty_name());
        format!("f(x) is the {loss} loss and g(z) the {penalty} penalty, with x = z.{kink}")
    }
}

impl Fit {
    pub(crate) fn new(predictor: Predictor, mut solution: Solution) -> Self {
        solution.x.clone_from(&predictor.coefficients);
        solution.z.clone_from(&predictor.coefficients);
        if predictor.outputs() > 1 {
            solution.shape = vec![predictor.features(), predictor.outputs()];
        }
        Self { predictor, solution }
    }
}

/// Records the sizes of the columns, for the diagnosis.
pub(crate) fn note_scaling(solution: &mut Solution, problem: &Problem, settings: &Settings) {
    let squares = &problem.survey.squares[..problem.features()];
    let norms: Vec<f64> = squares.iter().map(|square| square.sqrt()).collect();
    solution.evidence.before_scaling = Some(Magnitudes::from_norms(&[], &norms));
    solution.evidence.after_scaling =
        settings.scales().then(|| Magnitudes::from_norms(&[], &[1.0]));
}

/// The user's start as each output's coefficients and then its intercept, NaN if it is not given.
pub(crate) fn warm_start(settings: &Settings, template: &Predictor) -> Result<Option<Vec<f64>>> {
    let (features, outputs) = (template.features(), template.outputs());
    let Some(WarmStart { x, .. }) = &settings.warm_start else { return Ok(None) };
    if x.len() != (features + 1) * outputs {
        validate::length("warm_start", x, features * outputs, "one for each coefficient")?;
    }
    validate::finite("warm_start", x)?;
    let entry = |output, row| x.get(row * outputs + output).copied().unwrap_or(f64::NAN);
    Ok(Some((0..outputs).flat_map(|t| (0..=features).map(move |row| entry(t, row))).collect()))
}
