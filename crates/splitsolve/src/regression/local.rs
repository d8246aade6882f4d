//! Samples in this process's memory, as a [`Dataset`].

use splitsolve_core::Run;
use splitsolve_linalg::Matrix;
use splitsolve_linalg::design::{Design, sum};
use splitsolve_linalg::vector::{dot, norm_inf};

use super::data::Task;
use super::dual::Dual;
use super::losses::{RowLoss, Samples};
use super::problem::{Dataset, Problem, Rows, Survey, check_null_loss};
use super::{Data, LinearModel, Loss, Predictor, Smooth, Value};
use crate::{Error, Result, validate};

/// The columns, for each solve of a path, up to which their Gram matrix pays. A pass reads an entry
/// in the time that the matrix takes for a dozen columns, and a solve takes about three.
const GRAM_COLUMNS_PER_SOLVE: usize = 36;

/// Checked data, and its classes.
pub struct Local<'a> {
    pub data: &'a Data<'a>,
    pub classes: &'a [f64],
}

impl Dataset for Local<'_> {
    fn template(&self, loss: Loss) -> Predictor {
        Predictor::zero(loss, self.data.x.cols(), self.data.tasks, self.classes)
    }

    fn for_each_task(
        &self,
        model: &LinearModel,
        run: &mut Run<'_>,
        mut work: impl FnMut(&Problem, &dyn Rows, &mut Run<'_>) -> Result<()>,
    ) -> Result<()> {
        for task in self.data.split(model.loss, self.classes) {
            let (targets, tol) = (Targets::new(model, self.data, task)?, run.settings.tol);
            let survey = |_: &mut Run<'_>| LocalRows::survey(model, self.data, &targets, tol);
            let (problem, rows) = run.timed(|p| &mut p.scaling, survey)?;
            work(&problem, &rows, run)?;
        }
        Ok(())
    }
}

/// The weights and the targets of one task, as the loss takes them.
pub struct Targets {
    pub loss: Loss,
    pub weights: Vec<f64>,
    pub values: Vec<f64>,
    /// What was taken from each output's targets, and belongs to its intercept.
    pub offsets: Vec<f64>,
    /// See [`RowLoss::new`].
    pub size: f64,
}

impl Targets {
    pub fn new(model: &LinearModel, data: &Data<'_>, task: Task) -> Result<Self> {
        let mut weights = data.weights.map_or_else(|| vec![1.0; data.samples()], <[f64]>::to_vec);
        let total = positive_total(sum(&weights))?;
        if model.average {
            weights.iter_mut().for_each(|weight| *weight /= total);
        }
        Ok(Self::centred(task, weights, model.intercept))
    }

    /// Some of the `weights` must be positive.
    pub fn centred(
        Task { loss, targets: mut values }: Task,
        weights: Vec<f64>,
        intercept: bool,
    ) -> Self {
        let centre = |values: &mut [f64]| {
            let offset = match loss {
                _ if !intercept || !loss.is_of_residuals() => return 0.0,
                Loss::Squared => weighted_mean(values, &weights),
                Loss::Quantile { quantile } => rough_quantile(values, &weights, quantile),
                _ => rough_quantile(values, &weights, 0.5),
            };
            values.iter_mut().for_each(|value| *value -= offset);
            offset
        };
        let offsets = values.chunks_mut(weights.len()).map(centre).collect();
        let is_robust = loss.is_piecewise() && loss.is_of_residuals();
        let size = if is_robust { typical_size(&values, &weights) } else { 1.0 };
        Self { loss, weights, values, offsets, size }
    }

    /// The loss, which has yet to be evaluated.
    pub fn row_loss(&self) -> RowLoss<'_> {
        RowLoss::new(self.loss, &self.values, &self.weights, self.size)
    }

    /// Each output's prediction in the model with no features.
    pub fn constants(loss: &RowLoss<'_>, intercept: bool) -> Vec<f64> {
        if intercept { loss.best_constants() } else { vec![0.0; loss.outputs()] }
    }
}

/// The `total` weight of the samples, unless it is zero.
pub fn positive_total(total: f64) -> Result<f64> {
    match total {
        0.0 => Err(Error::invalid("sample_weight is zero for every sample")),
        _ => Ok(total),
    }
}

/// Measured from one of the values, so that the mean of equal ones is exact.
fn weighted_mean(values: &[f64], weights: &[f64]) -> f64 {
    let origin = values[weights.iter().position(|&weight| weight > 0.0).unwrap_or(0)];
    let offsets: Vec<f64> = values.iter().map(|value| value - origin).collect();
    origin + dot(&offsets, weights) / sum(weights)
}

/// A quantile of the values that have weight. It is only a start, so weights count alike.
fn rough_quantile(values: &[f64], weights: &[f64], level: f64) -> f64 {
    let mut counted: Vec<f64> =
        (0..values.len()).filter(|&i| weights[i] > 0.0).map(|i| values[i]).collect();
    let rank = (level * counted.len() as f64) as usize;
    *counted.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// The median size of the targets that are not zero, or 1 if there are none. If most are only
/// noise about zero, a tenth of the size that nine in ten stay under stands in.
fn typical_size(targets: &[f64], weights: &[f64]) -> f64 {
    let counted = targets.iter().zip(weights).filter(|(y, weight)| **y != 0.0 && **weight > 0.0);
    let mut sizes: Vec<f64> = counted.map(|(y, _)| y.abs()).collect();
    let Some(last) = sizes.len().checked_sub(1) else { return 1.0 };
    let mut decile = |k: usize| *sizes.select_nth_unstable_by(k * last / 10, f64::total_cmp).1;
    decile(5).max(0.1 * decile(9))
}

/// A loss where each output's prediction is a constant.
#[derive(Clone)]
pub struct NullLoss<'a> {
    loss: RowLoss<'a>,
    constants: Vec<f64>,
    value: Value,
}

impl<'a> NullLoss<'a> {
    pub fn new(mut loss: RowLoss<'a>, constants: Vec<f64>) -> Self {
        let value = loss.evaluate(&repeat_each(&constants, loss.weights.len()));
        Self { loss, constants, value }
    }

    /// See [`Survey::slope_squares`].
    pub fn slope_squares(&self) -> f64 {
        let Self { loss, value, .. } = self;
        let square = |(s, &weight): (&f64, &f64)| if weight > 0.0 { s * s / weight } else { 0.0 };
        match loss.is_quadratic() {
            true => 2.0 * value.exact,
            false => loss.slopes.iter().zip(loss.weights.iter().cycle()).map(square).sum(),
        }
    }

    /// The loss as a function of the coefficients of `design`.
    pub fn on(self, design: &'a Design<'a>) -> Samples<'a> {
        Samples::new(design, self.loss, repeat_each(&self.constants, design.rows()))
    }
}

fn repeat_each(values: &[f64], count: usize) -> Vec<f64> {
    let mut all = Vec::with_capacity(values.len() * count);
    values.iter().for_each(|&value| all.resize(all.len() + count, value));
    all
}

/// [`Design::new`], with errors that call the matrix `name` and say where it is not finite.
pub fn design<'a>(
    name: &str,
    x: Matrix<'a>,
    weights: &[f64],
    centre: bool,
    probe: &[f64],
) -> Result<(Design<'a>, Vec<f64>)> {
    Design::new(x.clone(), weights, centre, probe).or_else(|error| {
        validate::finite_matrix(name, &x)?;
        Err(Error::invalid(format!("in {name}, {error}")))
    })
}

/// One task's samples, after the first pass over them.
pub struct LocalRows<'a> {
    x: &'a Matrix<'a>,
    design: Design<'a>,
    targets: &'a Targets,
    null: NullLoss<'a>,
}

impl<'a> LocalRows<'a> {
    pub fn survey(
        model: &LinearModel,
        data: &'a Data<'a>,
        targets: &'a Targets,
        tol: f64,
    ) -> Result<(Problem, Self)> {
        let (loss, [x_name, y_name]) = (targets.row_loss(), data.names);
        let constants = Targets::constants(&loss, model.intercept);
        let null = NullLoss::new(loss, constants.clone());
        let slopes = &null.loss.slopes;
        check_null_loss(null.value, || norm_inf(slopes) > 0.0, y_name)?;
        let probe = &slopes[..data.samples()];
        let (design, mut gradient) =
            design(x_name, data.x.view(), &targets.weights, model.intercept, probe)?;
        if constants.len() > 1 {
            gradient.resize(constants.len() * design.cols(), 0.0);
            design.correlate(slopes, &mut gradient);
        }
        let survey = Survey {
            loss: targets.loss,
            centers: design.centers().to_vec(),
            variances: design.variances().to_vec(),
            squares: design.squares().to_vec(),
            offsets: targets.offsets.clone(),
            constants,
            value: null.value,
            gradient,
            slope_squares: null.slope_squares(),
        };
        let problem = Problem::new(model, survey, tol, x_name)?;
        Ok((problem, Self { x: &data.x, design, targets, null }))
    }

    /// A centre for each feature that no outlying cell moves.
    pub fn medians(&self) -> Vec<f64> {
        self.design.medians(&self.targets.weights)
    }
}

impl Rows for LocalRows<'_> {
    fn smooth(&self) -> Box<dyn Smooth + '_> {
        Box::new(self.null.clone().on(&self.design))
    }

    fn widest_gram(&self, solves: usize) -> usize {
        (GRAM_COLUMNS_PER_SOLVE * solves).min(self.design.stored().isqrt())
    }

    fn dual<'s>(&'s self, problem: &Problem) -> Option<Dual<'s>> {
        Dual::new(problem, self.targets, self.x)
    }
}
