//! The fits of one model along a sequence of penalties.

use splitsolve_core::{Run, Settings, Status};
use splitsolve_linalg::parallel;

use super::{Data, LinearModel, Predictor};
use crate::regression::fit::Outcome;
use crate::regression::local::Local;
use crate::regression::problem::Dataset;
use crate::regression::solver::Solver;
use crate::{Error, Result, validate};

/// The least `l1_ratio` that sets the top of a grid. A pure ridge zeroes nothing.
pub(super) const LEAST_GRID_RATIO: f64 = 1e-3;

/// The longest grid.
const MOST_ALPHAS: usize = 1_000_000;

/// The strengths of the penalty to fit.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Alphas {
    /// Evenly spaced in logarithm, down from [`LinearModel::largest_alpha`].
    Grid {
        /// How many.
        count: usize,
        /// The smallest over the largest.
        ratio: f64,
    },
    /// The same grid, which a cross-validation extends, two decades at a time, until the best alpha
    /// lies inside it and no feature is held back by its units, or the loss stops changing.
    Open {
        /// How many at first.
        count: usize,
        /// The smallest of those over the largest.
        ratio: f64,
    },
    /// These, which are fitted from the largest to the smallest.
    Given(Vec<f64>),
}

impl Default for Alphas {
    fn default() -> Self {
        Self::Open { count: 100, ratio: 1e-3 }
    }
}

impl Alphas {
    /// The usual grid for `model`. A ridge alone has no alpha that zeroes it, and no corners in its
    /// path, so its grid is longer and coarser than the default.
    pub fn usual(model: &LinearModel) -> Self {
        if model.l1_ratio == 0.0 { Self::Open { count: 25, ratio: 1e-8 } } else { Self::default() }
    }

    /// The values, largest first. Only a grid asks for the `largest`.
    pub(super) fn values(&self, largest: impl FnOnce() -> Result<f64>) -> Result<Vec<f64>> {
        let mut values = match *self {
            Self::Given(ref values) => values.clone(),
            Self::Grid { count, ratio } | Self::Open { count, ratio } => {
                validate::positive("eps", ratio)?;
                if count > MOST_ALPHAS {
                    return Err(Error::invalid(format!("a grid has at most {MOST_ALPHAS} alphas")));
                }
                let (top, steps) = (largest()?, count.max(2) as f64 - 1.0);
                let top = if top > 0.0 { top } else { f64::EPSILON };
                (0..count).map(|step| top * ratio.powf(step as f64 / steps)).collect()
            }
        };
        if values.is_empty() {
            return Err(Error::invalid("alphas must hold at least one value"));
        }
        values.iter().try_for_each(|&alpha| validate::nonnegative("every alpha", alpha))?;
        values.sort_by(|a, b| b.total_cmp(a));
        Ok(values)
    }
}

/// A fit for each of a decreasing sequence of alphas.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Path {
    /// The alphas.
    pub alphas: Vec<f64>,
    /// The duality gap of each fit.
    pub gaps: Vec<f64>,
    /// The iterations of each fit.
    pub iterations: Vec<usize>,
    /// `Solved` if every fit was, and otherwise how the first other one ended.
    pub status: Status,
    /// The nonzero entries of each fit, among each output's coefficients and then its intercept.
    pub(super) points: Vec<Vec<(usize, f64)>>,
    /// About how far the last fit's mean loss would fall if one coefficient lost its penalty.
    pub(super) withheld: f64,
    template: Predictor,
}

impl Path {
    /// The fit at `alphas[index]`.
    pub fn predictor(&self, index: usize) -> Predictor {
        let mut x = vec![0.0; (self.template.features() + 1) * self.template.outputs()];
        self.points[index].iter().for_each(|&(at, value)| x[at] = value);
        self.template.with(&x)
    }
}

impl LinearModel {
    /// The alpha above which every penalised coefficient is zero. It is exact for the squared and
    /// the logistic losses when every feature is penalised alone, and otherwise an estimate.
    pub fn largest_alpha(&self, data: &Data<'_>) -> Result<f64> {
        let settings = Settings::default();
        let classes = self.check_path(data, &settings)?;
        self.zeroing_alpha(&Local { data, classes: &classes }, &mut Run::new(&settings))
    }

    /// [`LinearModel::largest_alpha`] on any samples.
    pub(super) fn zeroing_alpha(&self, dataset: &impl Dataset, run: &mut Run<'_>) -> Result<f64> {
        let model = Self { l1_ratio: self.l1_ratio.max(LEAST_GRID_RATIO), ..self.clone() };
        let mut largest = 0.0_f64;
        dataset.for_each_task(&model, run, |problem, _, _| {
            largest = largest.max(problem.penalty.zeroing_strength(&problem.survey.gradient));
            Ok(())
        })?;
        Ok(largest)
    }

    /// The values that `alphas` stands for on this data, largest first.
    pub fn alphas(&self, data: &Data<'_>, alphas: &Alphas) -> Result<Vec<f64>> {
        alphas.values(|| self.largest_alpha(data))
    }

    /// Fits every alpha, each from the answer before. The model's own `alpha` is not used.
    /// `max_iter` is a budget for each fit, and the time limit one for all.
    pub fn path(&self, data: &Data<'_>, alphas: &Alphas, settings: &Settings) -> Result<Path> {
        let run = Run::new(settings);
        let classes = self.check_path(data, settings)?;
        parallel::with_threads(settings.threads, || {
            self.walk(&Local { data, classes: &classes }, self.alphas(data, alphas)?, run)
        })
    }

    pub(super) fn check_path(&self, data: &Data<'_>, settings: &Settings) -> Result<Vec<f64>> {
        let classes = self.check(data, settings)?;
        if settings.textbook || settings.warm_start.is_some() || !self.is_separable(data.x.cols()) {
            return Err(Error::invalid(
                "a path takes no operator, overlapping groups, constraints, warm_start or textbook",
            ));
        }
        Ok(classes)
    }

    /// [`LinearModel::path`] on any samples.
    pub(super) fn walk(
        &self,
        dataset: &impl Dataset,
        alphas: Vec<f64>,
        mut run: Run<'_>,
    ) -> Result<Path> {
        let count = alphas.len();
        let mut outcomes = vec![Outcome::empty(); count];
        let (mut points, mut iterations) = (vec![Vec::new(); count], vec![0; count]);
        let (mut first, mut withheld) = (0, 0.0);
        dataset.for_each_task(self, &mut run, |problem, rows, run| {
            let primal = problem.solver(problem.path_loss(rows, count, run), None);
            let dual = rows.dual(problem);
            let mut solver = Solver::new(problem, primal, dual.as_ref());
            for (index, &alpha) in alphas.iter().enumerate() {
                run.iterations = 0;
                outcomes[index].add(solver.solve(alpha, run)?);
                iterations[index] += run.iterations;
                let entries = (first..).zip(solver.answer());
                points[index].extend(entries.filter(|entry| entry.1 != 0.0));
            }
            first += problem.unknowns();
            withheld += solver.withheld();
            Ok(())
        })?;
        run.finish()?;
        let gap = |outcome: &Outcome| outcome.measures.gap.map_or(f64::NAN, |gap| gap.value);
        Ok(Path {
            alphas,
            gaps: outcomes.iter().map(gap).collect(),
            iterations,
            status: verdict(outcomes.iter().map(|outcome| outcome.status)),
            points,
            withheld,
            template: dataset.template(self.loss),
        })
    }
}

/// `Solved` if all of `statuses` are, and otherwise the first other one.
pub(super) fn verdict(mut statuses: impl Iterator<Item = Status>) -> Status {
    statuses.find(|status| !status.is_converged()).unwrap_or(Status::Solved)
}
