//! Fitting a linear model.

use splitsolve_core::{Measures, Residual, Run, Settings, Status, WarmStart};

use super::dual::Dual;
use super::problem::{Problem, Targets, by_feature};
use super::solver::Solver;
use super::{Data, LinearModel, Loss, Predictor};
use crate::evidence::Magnitudes;
use crate::{Result, Solution, validate};

/// A fitted model, and the record of the run.
#[derive(Clone, Debug)]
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

/// The answers of the tasks of one fit, laid end to end.
pub(crate) struct Answer {
    /// Each output's coefficients, and then its intercept.
    pub x: Vec<f64>,
    pub gradient: Vec<f64>,
    pub status: Status,
    pub measures: Measures,
}

impl Answer {
    pub fn empty() -> Self {
        let zero = Residual::new(0.0, 1.0);
        let measures = Measures { gap: Some(zero), ..Measures::new(0.0, zero, zero) };
        Self { x: Vec::new(), gradient: Vec::new(), status: Status::Solved, measures }
    }

    pub fn add(&mut self, x: &[f64], (status, measures): (Status, Measures)) {
        self.x.extend_from_slice(x);
        if self.status.is_converged() {
            self.status = status;
        }
        let gap = |measures: &Measures| measures.gap.map_or(f64::NAN, |gap| gap.value);
        self.measures.gap = Some(Residual::new(gap(&self.measures) + gap(&measures), 1.0));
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

    pub(crate) fn fit_separable(
        &self,
        data: &Data<'_>,
        classes: Vec<f64>,
        mut run: Run<'_>,
    ) -> Result<Fit> {
        let (features, settings) = (data.x.cols(), run.settings);
        let warm = warm_start(settings, features, data.outputs(&classes))?;
        let (mut answer, mut solution) = (Answer::empty(), Solution::default());
        for task in data.split(self.loss, &classes) {
            let targets = Targets::new(self, data, task)?;
            let survey = |_: &mut Run<'_>| Problem::new(self, data, &targets, settings.tol);
            let problem = run.timed(|p| &mut p.scaling, survey)?;
            let own = answer.x.len()..answer.x.len() + problem.outputs() * (features + 1);
            let primal = problem.solver(warm.as_ref().map(|warm| warm[own].to_vec()));
            // A warm start has no multipliers, which only the hinge itself needs.
            let is_cold = warm.is_none() || self.loss == Loss::Hinge;
            let dual =
                run.timed(|p| &mut p.scaling, |_| is_cold.then(|| Dual::new(&problem, &data.x))?);
            let mut solver = Solver::new(&problem, primal, dual.as_ref());
            let outcome = solver.solve(self.alpha, &mut run)?;
            answer.add(&solver.answer(), outcome);
            answer.gradient.extend(solver.gradient().iter().map(|gradient| -gradient));
            solution.splitting = format!("{} {}", self.describe(targets.loss), solver.describe());
            note_scaling(&mut solution, &problem, settings);
        }
        solution.y = by_feature(&answer.gradient, features).0;
        solution.assumptions = vec!["the loss and the penalty are convex".into()];
        let predictor = Predictor::assemble(self.loss, &answer.x, features, classes);
        solution.conclude(answer.status, &answer.measures, run)?;
        Ok(Fit::new(predictor, solution))
    }

    pub(crate) fn describe(&self, loss: Loss) -> String {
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
pub(crate) fn note_scaling(solution: &mut Solution, problem: &Problem<'_>, settings: &Settings) {
    let squares = &problem.design.squares()[..problem.features()];
    let norms: Vec<f64> = squares.iter().map(|square| square.sqrt()).collect();
    solution.evidence.before_scaling = Some(Magnitudes::from_norms(&[], &norms));
    solution.evidence.after_scaling =
        settings.scales().then(|| Magnitudes::from_norms(&[], &[1.0]));
}

/// The user's start as each output's coefficients and then its intercept, NaN if it is not given.
pub(crate) fn warm_start(
    settings: &Settings,
    features: usize,
    outputs: usize,
) -> Result<Option<Vec<f64>>> {
    let Some(WarmStart { x, .. }) = &settings.warm_start else { return Ok(None) };
    if x.len() != (features + 1) * outputs {
        validate::length("warm_start", x, features * outputs, "one for each coefficient")?;
    }
    validate::finite("warm_start", x)?;
    let entry = |output, row| x.get(row * outputs + output).copied().unwrap_or(f64::NAN);
    Ok(Some((0..outputs).flat_map(|t| (0..=features).map(move |row| entry(t, row))).collect()))
}
