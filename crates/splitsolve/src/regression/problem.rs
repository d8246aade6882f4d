//! A model on its data, in the solver's terms: centred columns and a column of ones.

use splitsolve_core::Run;
use splitsolve_linalg::design::{Design, Selection, sum};
use splitsolve_linalg::vector::{dot, norm_inf};

use super::data::Task;
use super::losses::{Moments, RowLoss, Samples};
use super::{Data, LinearModel, Loss};
use super::{Optimality, Separable, Smooth, Start, Value, WorkingSet};
use crate::{Error, Result, validate};

/// A sum of squares below this has lost its digits to underflow.
const LEAST_SQUARE: f64 = 1e-300;

/// The weights and the targets of one task, as the loss takes them.
pub struct Targets {
    pub loss: Loss,
    pub weights: Vec<f64>,
    pub values: Vec<f64>,
    /// What was taken from each output's targets, and belongs to its intercept.
    pub offsets: Vec<f64>,
}

impl Targets {
    pub fn new(model: &LinearModel, data: &Data<'_>, task: Task) -> Result<Self> {
        let Task { loss, targets: mut values } = task;
        let mut weights = data.weights.map_or_else(|| vec![1.0; data.samples()], <[f64]>::to_vec);
        let total = sum(&weights);
        if total == 0.0 {
            return Err(Error::invalid("sample_weight is zero for every sample"));
        }
        if model.average {
            weights.iter_mut().for_each(|weight| *weight /= total);
        }
        let centre = |values: &mut [f64]| {
            let offset = match loss {
                _ if !model.intercept || loss.is_classifier() => return 0.0,
                Loss::Squared => weighted_mean(values, &weights),
                Loss::Quantile { quantile } => rough_quantile(values, &weights, quantile),
                _ => rough_quantile(values, &weights, 0.5),
            };
            values.iter_mut().for_each(|value| *value -= offset);
            offset
        };
        let offsets = values.chunks_mut(data.samples()).map(centre).collect();
        Ok(Self { loss, weights, values, offsets })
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

/// One task after the first pass over the data.
pub struct Problem<'a> {
    pub design: Design<'a>,
    /// The penalty at `alpha = 1`.
    pub penalty: Separable,
    pub optimality: Optimality,
    pub targets: &'a Targets,
    /// The loss, its value and its gradient at the constant predictions of the null model.
    loss: RowLoss<'a>,
    constants: Vec<f64>,
    value: Value,
    gradient: Vec<f64>,
    /// Whether the column of ones has a coefficient.
    pub fits_ones: bool,
}

impl<'a> Problem<'a> {
    pub fn new(
        model: &LinearModel,
        data: &'a Data<'a>,
        targets: &'a Targets,
        tol: f64,
    ) -> Result<Self> {
        let (rows, weights) = (data.samples(), &targets.weights);
        let mut loss = RowLoss::new(targets.loss, &targets.values, weights);
        // Centring alone gives the intercept of least squares.
        let fits_ones = model.intercept && !loss.is_quadratic();
        let constants = if fits_ones { loss.best_constants() } else { vec![0.0; loss.outputs()] };
        let value = loss.evaluate(&repeat_each(&constants, rows));
        if !value.exact.is_finite() || (value.exact < LEAST_SQUARE && norm_inf(&loss.slopes) > 0.0)
        {
            let size = if value.exact < 1.0 { "small" } else { "large" };
            return Err(Error::invalid(format!("{} is too {size} to square", data.names[1])));
        }
        let surveyed = Design::new(data.x.view(), weights, model.intercept, &loss.slopes[..rows]);
        let (design, mut gradient) = surveyed.or_else(|error| {
            validate::finite_matrix(data.names[0], &data.x)?;
            Err(Error::invalid(format!("in {}, {error}", data.names[0])))
        })?;
        if loss.outputs() > 1 {
            gradient.resize(loss.outputs() * design.cols(), 0.0);
            design.correlate(&loss.slopes, &mut gradient);
        }
        let square = |(s, &weight): (&f64, &f64)| if weight > 0.0 { s * s / weight } else { 0.0 };
        let force: f64 = match loss.is_quadratic() {
            true => 2.0 * value.exact,
            false => loss.slopes.iter().zip(weights.iter().cycle()).map(square).sum(),
        };
        // With nothing to explain, any unit will do.
        let force = if force > 0.0 { force } else { f64::MIN_POSITIVE.sqrt() };
        let optimality = Optimality {
            squares: design.squares().to_vec(),
            units: design.squares().iter().map(|square| square.sqrt() * force.sqrt()).collect(),
            null_loss: value.exact,
            quadratic: loss.is_quadratic(),
            tol,
        };
        let penalty = model.penalty(design.variances(), loss.outputs(), fits_ones);
        // Such a column counts as empty, which is right as long as its penalty keeps it at zero.
        let is_lost = |&j: &usize| {
            let term = penalty.terms[j];
            design.squares()[j] < LEAST_SQUARE
                && gradient[j].abs() > model.alpha * (term.l1 + term.l2)
        };
        if let Some(j) = (0..data.x.cols()).find(is_lost).filter(|_| !penalty.has_groups()) {
            let name = data.names[0];
            return Err(Error::invalid(format!("in {name}, column {j} is too small to square")));
        }
        Ok(Self {
            design,
            penalty,
            optimality,
            targets,
            loss,
            constants,
            value,
            gradient,
            fits_ones,
        })
    }

    pub fn features(&self) -> usize {
        self.design.cols() - 1
    }

    pub fn outputs(&self) -> usize {
        self.constants.len()
    }

    /// The gradient where every coefficient is zero.
    pub fn null_gradient(&self) -> &[f64] {
        &self.gradient
    }

    /// The solver on the samples. It starts from the null model, or from `warm`: each output's
    /// coefficients, and then its intercept or NaN.
    pub fn solver(&self, warm: Option<Vec<f64>>) -> WorkingSet<'_> {
        let predictions = repeat_each(&self.constants, self.design.rows());
        self.start(Box::new(Samples::new(&self.design, self.loss.clone(), predictions)), warm)
    }

    /// The solver for this many penalties in a row. On tall data, the Gram matrix of all columns
    /// then costs less than the passes that it spares.
    pub fn path_solver(&self, solves: usize, run: &mut Run<'_>) -> WorkingSet<'_> {
        let order = self.design.cols();
        // A pass reads an entry in the time that the Gram matrix takes for a dozen columns, and a
        // solve takes about three.
        if !self.optimality.quadratic || order > 36 * solves || order * order > self.design.stored()
        {
            return self.solver(None);
        }
        match self.gram(run) {
            None => self.solver(None),
            Some(gram) => {
                let moments = Moments::new(order, gram, self.value.exact, self.gradient.clone());
                self.start(Box::new(moments), None)
            }
        }
    }

    /// The Gram matrix of all columns, unless the run is stopped first.
    pub fn gram(&self, run: &mut Run<'_>) -> Option<Vec<f64>> {
        let order = self.design.cols();
        let all = Selection::leading(&self.design, order);
        let mut gram = vec![0.0; order * order];
        let form = |run: &mut Run<'_>| {
            all.gram(&self.targets.weights, 0, &mut gram, &mut || run.wants_to_stop())
        };
        run.timed(|p| &mut p.factorization, form).ok().map(|()| gram)
    }

    fn start<'s>(&self, smooth: Box<dyn Smooth + 's>, warm: Option<Vec<f64>>) -> WorkingSet<'s> {
        let (width, features) = (self.design.cols(), self.features());
        let is_warm = warm.is_some();
        let mut x = warm.unwrap_or_else(|| vec![0.0; width * self.outputs()]);
        let mut moved = is_warm;
        for (output, x) in x.chunks_mut(width).enumerate() {
            for (j, term) in self.penalty.terms[..features].iter().enumerate() {
                x[j] = term.clip(if self.optimality.squares[j] > 0.0 { x[j] } else { 0.0 });
                moved |= x[j] != 0.0;
            }
            x[features] = match x[features] {
                intercept if is_warm && self.fits_ones && intercept.is_finite() => {
                    intercept - self.intercept_shift(output, x)
                }
                _ => self.constants[output],
            };
        }
        let known = (!moved).then(|| (self.value, self.gradient.clone()));
        WorkingSet::new(smooth, self.optimality.clone(), Start { x, known })
    }

    /// The user's intercept less the coefficient of the ones.
    fn intercept_shift(&self, output: usize, x: &[f64]) -> f64 {
        self.targets.offsets[output] - dot(self.design.centers(), &x[..self.features()])
    }

    /// The solver's `x` in the user's terms: each output's coefficients, then its intercept.
    pub fn publish(&self, x: &[f64]) -> Vec<f64> {
        let (mut x, width) = (x.to_vec(), self.design.cols());
        for (output, x) in x.chunks_mut(width).enumerate() {
            x[width - 1] += self.intercept_shift(output, x);
        }
        if self.loss.links_outputs() {
            // A common shift of the classes changes nothing, so the intercepts sum to zero.
            let mean = x.chunks(width).map(|x| x[width - 1]).sum::<f64>() / self.outputs() as f64;
            x.chunks_mut(width).for_each(|x| x[width - 1] -= mean);
        }
        x
    }
}

fn repeat_each(values: &[f64], count: usize) -> Vec<f64> {
    let mut all = Vec::with_capacity(values.len() * count);
    values.iter().for_each(|&value| all.resize(all.len() + count, value));
    all
}

/// From one output after another, each with `features` entries and one more, to the features'
/// entries by rows and those last ones.
pub fn by_feature(outputs: &[f64], features: usize) -> (Vec<f64>, Vec<f64>) {
    let count = outputs.len() / (features + 1);
    let mut rows = vec![0.0; features * count];
    for (output, entries) in outputs.chunks(features + 1).enumerate() {
        rows.iter_mut().skip(output).step_by(count).zip(entries).for_each(|(to, from)| *to = *from);
    }
    (rows, outputs.iter().skip(features).step_by(features + 1).copied().collect())
}
