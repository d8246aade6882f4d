//! A model on its data, in the solver's terms: centred columns and a column of ones.
//!
//! The solver never sees the samples. A [`Dataset`] gives it their [`Survey`], and their loss as a
//! function of the coefficients, whether they are in memory or spread over shards.

use splitsolve_core::Run;
use splitsolve_linalg::vector::dot;

use super::dual::Dual;
use super::losses::Moments;
use super::{
    Balance, LinearModel, Loss, Optimality, Predictor, Separable, Smooth, Start, Term, Value,
    WorkingSet,
};
use crate::{Error, Result};

/// A sum of squares below this has lost its digits to underflow.
const LEAST_SQUARE: f64 = 1e-300;

/// The samples that a model is fitted to, wherever they are.
pub trait Dataset {
    /// A fit of the right shape, whose coefficients are all zero.
    fn template(&self, loss: Loss) -> Predictor;

    /// Calls `work` on each minimisation of a fit: one, unless each class is fitted against the rest.
    fn for_each_task(
        &self,
        model: &LinearModel,
        run: &mut Run<'_>,
        work: impl FnMut(&Problem, &dyn Rows, &mut Run<'_>) -> Result<()>,
    ) -> Result<()>;
}

/// The samples of one minimisation.
pub trait Rows {
    /// Their loss, at the model with no features.
    fn smooth(&self) -> Box<dyn Smooth + '_>;

    /// The most columns whose Gram matrix costs less than the passes that it spares this many solves.
    fn widest_gram(&self, solves: usize) -> usize;

    /// The dual of `problem`, if it is quicker to solve.
    fn dual<'s>(&'s self, problem: &Problem) -> Option<Dual<'s>>;
}

/// What the first pass over the samples finds. Every entry is a weighted sum or mean over them.
#[derive(Clone)]
pub struct Survey {
    pub loss: Loss,
    /// What is taken from each feature: its mean if there is an intercept, and otherwise zero.
    pub centers: Vec<f64>,
    pub variances: Vec<f64>,
    /// Each column's sum of squares about its centre, the ones last.
    pub squares: Vec<f64>,
    /// What is taken from each output's targets, and belongs to its intercept.
    pub offsets: Vec<f64>,
    /// Each output's prediction in the null model, which has no features.
    pub constants: Vec<f64>,
    /// The loss there, and its gradient.
    pub value: Value,
    pub gradient: Vec<f64>,
    /// The sum of the squares of the loss's slopes there.
    pub slope_squares: f64,
}

/// Refuses targets whose loss at the null model has overflowed, or has underflowed but not its slope.
pub fn check_null_loss(value: Value, has_slope: impl FnOnce() -> bool, name: &str) -> Result<()> {
    if value.exact.is_finite() && !(value.exact < LEAST_SQUARE && has_slope()) {
        return Ok(());
    }
    let size = if value.exact < 1.0 { "small" } else { "large" };
    Err(Error::invalid(format!("{name} is too {size} to square")))
}

/// One minimisation.
pub struct Problem {
    pub survey: Survey,
    /// The penalty at `alpha = 1`.
    pub penalty: Separable,
    pub optimality: Optimality,
    /// Whether the column of ones has a coefficient.
    pub fits_ones: bool,
}

impl Problem {
    /// Messages call the features `name`.
    pub fn new(model: &LinearModel, survey: Survey, tol: f64, name: &str) -> Result<Self> {
        let Survey { loss, squares, constants, value, gradient, slope_squares, .. } = &survey;
        // With nothing to explain, any unit will do.
        let slope = if *slope_squares > 0.0 { *slope_squares } else { f64::MIN_POSITIVE.sqrt() };
        let (weight, null) = (squares[squares.len() - 1], (value.exact, &gradient[..]));
        let optimality = Optimality {
            squares: squares.clone(),
            units: squares.iter().map(|square| square.sqrt() * slope.sqrt()).collect(),
            null_loss: value.capped,
            loss: *loss,
            means: model.intercept.then(|| survey.centers.clone()),
            balance: model
                .intercept
                .then(|| Balance::new(*loss, weight, constants, null))
                .flatten(),
            tol,
        };
        // Centring alone gives the intercept of least squares.
        let fits_ones = model.intercept && survey.loss != Loss::Squared;
        let penalty = model.penalty(&survey.variances, survey.constants.len(), fits_ones);
        // Such a column counts as empty, which is right as long as its penalty keeps it at zero.
        let is_lost = |&j: &usize| {
            let term = penalty.terms[j];
            squares[j] < LEAST_SQUARE && gradient[j].abs() > model.alpha * (term.l1 + term.l2)
        };
        if let Some(j) = (0..squares.len() - 1).find(is_lost).filter(|_| !penalty.has_groups()) {
            return Err(Error::invalid(format!("in {name}, column {j} is too small to square")));
        }
        Ok(Self { survey, penalty, optimality, fits_ones })
    }

    pub fn features(&self) -> usize {
        self.survey.centers.len()
    }

    pub fn outputs(&self) -> usize {
        self.survey.constants.len()
    }

    /// The number of coefficients and intercepts.
    pub fn unknowns(&self) -> usize {
        self.survey.gradient.len()
    }

    /// The loss for this many penalties in a row: from the Gram matrix of all columns if that pays.
    pub fn path_loss<'r>(
        &self,
        rows: &'r dyn Rows,
        solves: usize,
        run: &mut Run<'_>,
    ) -> Box<dyn Smooth + 'r> {
        let Survey { loss, squares, value, gradient, .. } = &self.survey;
        let pays = *loss == Loss::Squared && squares.len() <= rows.widest_gram(solves);
        match pays.then(|| gram(rows, squares.len(), run)).flatten() {
            Some(gram) => {
                Box::new(Moments::new(rows.smooth(), gram, value.exact, gradient.clone()))
            }
            None => rows.smooth(),
        }
    }

    /// The solver of `smooth`. It starts from the null model, or from `warm`: each output's
    /// coefficients, and then its intercept or NaN.
    pub fn solver<'s>(&self, smooth: Box<dyn Smooth + 's>, warm: Option<&[f64]>) -> WorkingSet<'s> {
        let (Survey { squares, constants, .. }, features) = (&self.survey, self.features());
        let mut x = warm.map_or_else(|| vec![0.0; self.unknowns()], <[f64]>::to_vec);
        let mut moved = warm.is_some();
        for (output, x) in x.chunks_mut(features + 1).enumerate() {
            for (j, term) in self.penalty.terms[..features].iter().enumerate() {
                x[j] = term.clip(if squares[j] > 0.0 { x[j] } else { 0.0 });
                moved |= x[j] != 0.0;
            }
            x[features] = match x[features] {
                intercept if warm.is_some() && self.fits_ones && intercept.is_finite() => {
                    intercept - self.intercept_shift(output, x)
                }
                _ => constants[output],
            };
        }
        let known = (!moved).then(|| (self.survey.value, self.survey.gradient.clone()));
        WorkingSet::new(smooth, self.optimality.clone(), Start { x, known })
    }

    /// The user's intercept less the coefficient of the ones.
    fn intercept_shift(&self, output: usize, x: &[f64]) -> f64 {
        self.survey.offsets[output] - dot(&self.survey.centers, &x[..self.features()])
    }

    /// The solver's `x` in the user's terms: each output's coefficients, then its intercept.
    pub fn publish(&self, x: &[f64]) -> Vec<f64> {
        self.with_offsets(self.optimality.uncentred(x))
    }

    /// The same, from intercepts for the features as given and the targets less their offsets.
    pub fn with_offsets(&self, mut x: Vec<f64>) -> Vec<f64> {
        let width = self.features() + 1;
        x.chunks_mut(width)
            .zip(&self.survey.offsets)
            .for_each(|(x, offset)| x[width - 1] += offset);
        if self.survey.loss == Loss::Multinomial {
            // A common shift of the classes changes nothing, so the intercepts sum to zero.
            let mean = x.chunks(width).map(|x| x[width - 1]).sum::<f64>() / self.outputs() as f64;
            x.chunks_mut(width).for_each(|x| x[width - 1] -= mean);
        }
        x
    }

    /// About how far the mean loss would fall from `x`, where it has this `gradient`, if the best
    /// one coefficient lost its penalty. For squares it is exact, and no units alter it.
    pub fn withheld(&self, x: &[f64], gradient: &[f64]) -> f64 {
        let Survey { squares, value, slope_squares, .. } = &self.survey;
        let columns = self.penalty.each_term().zip(squares.iter().cycle());
        let share = columns.zip(x.iter().zip(gradient)).map(|((term, square), (&x, &gradient))| {
            let descent = Term { l1: 0.0, l2: 0.0, ..*term }.descent(x, gradient);
            if *square > 0.0 { (descent / square.sqrt()).powi(2) / slope_squares } else { 0.0 }
        });
        share.fold(0.0, f64::max) * value.exact / squares[self.features()]
    }
}

/// The Hessian of least squares on the first `order` columns, unless the run is stopped first.
pub fn gram(rows: &dyn Rows, order: usize, run: &mut Run<'_>) -> Option<Vec<f64>> {
    let (mut loss, mut gram) = (rows.smooth(), vec![0.0; order * order]);
    loss.select(&(0..order).collect::<Vec<_>>());
    let form = |run: &mut Run<'_>| loss.hessian(0, &mut gram, &mut || run.wants_to_stop());
    run.timed(|p| &mut p.factorization, form).ok().map(|()| gram)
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
