//! Linear models whose penalty or constraints tie coefficients together: an operator, overlapping
//! groups, or linear constraints. No working set applies, so they go to [`minimize`].

use splitsolve_core::{Settings, WarmStart};
use splitsolve_linalg::vector::dot;
use splitsolve_linalg::{Dense, Layout, Matrix, Sparse};

use super::{Data, Fit, LinearModel, Predictor, Sparsity};
use crate::composite::minimize;
use crate::functions::{self, Objective};
use crate::regression::fit::warm_start;
use crate::regression::local::{LocalRows, Targets};
use crate::regression::problem::Problem;
use crate::{Error, Result, validate};

/// The variable is the coefficients and then, if there is one, the intercept of centred data.
struct Coupled<'a> {
    model: &'a LinearModel,
    features: usize,
    width: usize,
}

impl LinearModel {
    pub(super) fn fit_coupled(
        &self,
        data: &Data<'_>,
        classes: Vec<f64>,
        settings: &Settings,
    ) -> Result<Fit> {
        let features = data.x.cols();
        let template = Predictor::zero(self.loss, features, data.tasks, &classes);
        if template.outputs() > 1 || features == 0 {
            return Err(Error::invalid(
                "an operator, overlapping groups, linear constraints, and groups with bounds other \
                 than signs all need some features and one output: one target, or two classes",
            ));
        }
        let task = data.split(self.loss, &classes).next().expect("one output is one task");
        let targets = Targets::new(self, data, task)?;
        let (Problem { survey, .. }, rows) = LocalRows::survey(self, data, &targets, settings.tol)?;
        let centers = if self.intercept { rows.medians() } else { survey.centers };
        let coupled =
            Coupled { model: self, features, width: features + usize::from(self.intercept) };
        let (matrix, centers) = coupled.matrix(&data.x, &centers)?;
        let shift = |x: &[f64]| targets.offsets[0] - dot(&centers, &x[..features]);

        let (sparsity, owners) = coupled.sparsity(&survey.variances)?;
        let objective = sparsity
            + coupled.restraints(&survey.variances)?
            + targets.loss.function(targets.values.clone(), &targets.weights)?.of(matrix)?;
        let warm_start = warm_start(settings, &template)?.map(|mut x| {
            x[features] = if x[features].is_finite() { x[features] - shift(&x) } else { 0.0 };
            x.truncate(coupled.width);
            WarmStart { x, ..WarmStart::default() }
        });
        let settings = Settings { warm_start, ..settings.clone() };
        let mut solution = minimize(&objective, Some(&[coupled.width]), &settings)?;
        if solution.status.is_infeasible() {
            return Err(Error::invalid("no coefficients satisfy the constraints and the bounds"));
        }

        // The prox's side of the split is the one with exact zeros.
        let mut x = std::mem::take(&mut solution.x);
        let zeros = owners.iter().zip(&solution.z).filter(|(_, z)| **z == 0.0);
        zeros.filter_map(|(owner, _)| *owner).for_each(|feature| x[feature] = 0.0);
        for (feature, x) in x[..features].iter_mut().enumerate() {
            let (lower, upper) = self.bounds(feature);
            *x = x.clamp(lower, upper);
        }
        x.resize(features + 1, 0.0);
        x[features] += shift(&x);
        Ok(Fit::new(template.with(&x), solution))
    }
}

impl Coupled<'_> {
    /// The features beside any column of ones, and what was taken from each. A sparse column is
    /// centred if that at most doubles its entries; the mean of any other is below its spread.
    fn matrix(&self, x: &Matrix<'_>, centers: &[f64]) -> Result<(Matrix<'static>, Vec<f64>)> {
        let (rows, width) = (x.rows(), self.width);
        if let Matrix::Sparse(x) = x {
            let mut counts = vec![0; self.features];
            x.for_each(|_, col, _| counts[col] += 1);
            let taken =
                |(center, count): (&f64, usize)| if 2 * count >= rows { *center } else { 0.0 };
            let centers: Vec<f64> = centers.iter().zip(counts).map(taken).collect();
            let ones = self.model.intercept.then_some(1.0);
            let levels = centers.iter().map(|center| -center).chain(ones).enumerate();
            let levels = levels.filter(|level| level.1 != 0.0);
            let levels =
                levels.flat_map(|(col, level)| (0..rows).map(move |row| (row, col, level)));
            // Entries in the same place add up.
            return Ok((self.sparse(rows, x.entries().chain(levels))?, centers));
        }
        let mut values = vec![1.0; rows * width];
        x.for_each(|row, col, value| values[row * width + col] = value - centers[col]);
        Ok((Dense::new(rows, width, Layout::RowMajor, values)?.into(), centers.to_vec()))
    }

    fn sparse(
        &self,
        rows: usize,
        entries: impl Iterator<Item = (usize, usize, f64)>,
    ) -> Result<Matrix<'static>> {
        let entries: Vec<_> = entries.collect();
        Ok(Sparse::from_triplets(rows, self.width, Layout::RowMajor, &entries)?.into())
    }

    /// The user's matrix on the coefficients, by rows and as wide as the variable.
    fn widened(&self, name: &str, matrix: &Matrix<'_>) -> Result<Matrix<'static>> {
        if matrix.cols() != self.features {
            let (cols, features) = (matrix.cols(), self.features);
            let message = format!("{name} has {cols} columns, but there are {features} features");
            return Err(Error::invalid(message));
        }
        validate::finite_matrix(name, matrix)?;
        self.sparse(matrix.rows(), matrix.to_sparse(Layout::RowMajor).entries())
    }

    /// The sparsity norm, and for each row of its terms the feature that is zero when it is.
    fn sparsity(&self, variances: &[f64]) -> Result<(Objective, Vec<Option<usize>>)> {
        let model = self.model;
        let (mut norm, mut owners) = (Objective::default(), Vec::new());
        let strength = model.alpha * model.l1_ratio;
        // With one output, each feature's group is its own magnitude.
        let share = if matches!(model.sparsity, Sparsity::Features) {
            1.0
        } else {
            model.entrywise_share()
        };
        if strength * share > 0.0 {
            let weight =
                |j: usize| variances.get(j).map_or(0.0, |&v| model.feature_weights(j, v).0);
            let weights: Vec<f64> = (0..self.width).map(weight).collect();
            norm = norm + functions::l1(weights)?.scaled(model.alpha * share)?;
            owners.extend((0..self.width).map(|j| (j < self.features).then_some(j)));
        }
        match &model.sparsity {
            Sparsity::Operator(operator) => {
                let operator = self.widened("D", operator)?;
                if strength > 0.0 && operator.rows() > 0 {
                    let rows = operator.to_sparse(Layout::RowMajor);
                    owners.extend(rows.lanes().map(|row| match row {
                        ([feature], [value]) if *value != 0.0 => Some(*feature as usize),
                        _ => None,
                    }));
                    norm = norm + functions::l1(strength)?.of(operator.clone())?;
                }
            }
            Sparsity::Groups { members, weights, within } if strength * (1.0 - within) > 0.0 => {
                // Each group gets its own copy of its members.
                let (copied, mut next) = (members.concat(), 0..);
                let copies =
                    members.iter().map(|m| next.by_ref().take(m.len()).collect()).collect();
                let entries = copied.iter().enumerate().map(|(row, &feature)| (row, feature, 1.0));
                if !copied.is_empty() {
                    let groups = functions::group_l2(copies, &weights[..], 0.0)?;
                    let groups = groups.of(self.sparse(copied.len(), entries)?)?;
                    norm = norm + groups.scaled(strength * (1.0 - within))?;
                    owners.extend(copied.into_iter().map(Some));
                }
            }
            _ => {}
        }
        Ok((norm, owners))
    }

    /// The ridge, the bounds and the constraints.
    fn restraints(&self, variances: &[f64]) -> Result<Objective> {
        let model = self.model;
        let each = |value: &dyn Fn(usize) -> f64, intercept: f64| -> Vec<f64> {
            (0..self.width).map(|j| if j < self.features { value(j) } else { intercept }).collect()
        };
        let mut terms = Objective::default();
        if model.l1_ratio < 1.0 {
            let ridge = each(&|j| model.alpha * model.feature_weights(j, variances[j]).1, 0.0);
            terms = terms + functions::squared_l2(ridge)?;
        }
        if model.lower.iter().chain(&model.upper).any(|bound| bound.is_finite()) {
            let lower = each(&|j| model.bounds(j).0, f64::NEG_INFINITY);
            terms = terms + functions::bounds(lower, each(&|j| model.bounds(j).1, f64::INFINITY))?;
        }
        if let Some((matrix, lower, upper)) = &model.constraints {
            let matrix = self.widened("the matrix of the constraints", matrix)?;
            for (name, bounds) in [("lower", lower), ("upper", upper)] {
                validate::length(name, bounds, matrix.rows(), "one for each constraint")?;
            }
            if matrix.rows() > 0 {
                terms = terms + functions::bounds(&lower[..], &upper[..])?.of(matrix)?;
            }
        }
        Ok(terms)
    }
}
