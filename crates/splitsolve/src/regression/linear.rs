//! The description of a linear model.

use splitsolve_linalg::Matrix;

use super::Loss;
use super::{Separable, Term};
use crate::{Error, Result, validate};

/// `minimise loss(Xw + b) + alpha (l1_ratio sparsity(w) + (1 - l1_ratio) |w|² / 2)`.
///
/// The intercept `b` is never penalised. Start from [`LinearModel::new`] and set the fields.
#[derive(Clone, Debug)]
pub struct LinearModel {
    /// What each sample's prediction is charged.
    pub loss: Loss,
    /// The strength of the penalty.
    pub alpha: f64,
    /// The share of the penalty that makes `w` sparse; the rest is a ridge.
    pub l1_ratio: f64,
    /// The norm that makes `w` sparse.
    pub sparsity: Sparsity,
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// Whether the penalty sees each coefficient times its feature's standard deviation. The
    /// coefficients are still returned in the data's own units.
    pub standardize: bool,
    /// Whether the loss is the weighted mean over the samples, rather than their weighted sum.
    pub average: bool,
    /// A factor on each feature's penalty. Zero leaves the feature unpenalised.
    pub penalty_weights: Option<Vec<f64>>,
    /// Lower bounds on the coefficients: one for all, or one for each feature.
    pub lower: Vec<f64>,
    /// Upper bounds on the coefficients: one for all, or one for each feature.
    pub upper: Vec<f64>,
    /// `(C, l, u)`, to require `l <= Cw <= u`.
    pub constraints: Option<(Matrix<'static>, Vec<f64>, Vec<f64>)>,
}

/// A norm that sets parts of the coefficients to exactly zero.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Sparsity {
    /// `|w|₁`.
    Entries,
    /// The sum over the features of the Euclidean norm of a feature's coefficients in all outputs.
    Features,
    /// `within |w|₁ + (1 - within) sum of weights[g] |w[members[g]]|₂`. Groups may overlap.
    Groups {
        /// The features of each group.
        members: Vec<Vec<usize>>,
        /// One for each group.
        weights: Vec<f64>,
        /// The share that makes a group sparse inside.
        within: f64,
    },
    /// `|Dw|₁` for this matrix `D`.
    Operator(Matrix<'static>),
}

impl LinearModel {
    /// The mean of `loss` plus `alpha |w|₁`, with an intercept.
    pub fn new(loss: Loss, alpha: f64) -> Self {
        Self {
            loss,
            alpha,
            l1_ratio: 1.0,
            sparsity: Sparsity::Entries,
            intercept: true,
            standardize: false,
            average: true,
            penalty_weights: None,
            lower: vec![f64::NEG_INFINITY],
            upper: vec![f64::INFINITY],
            constraints: None,
        }
    }

    pub(crate) fn validate(&self, features: usize) -> Result<()> {
        self.loss.validate()?;
        validate::nonnegative("alpha", self.alpha)?;
        share("l1_ratio", self.l1_ratio)?;
        if let Some(weights) = &self.penalty_weights {
            factors("penalty_weights", weights, features, "one for each feature")?;
        }
        for (name, bounds) in [("lower", &self.lower), ("upper", &self.upper)] {
            if bounds.len() != 1 {
                validate::length(name, bounds, features, "one for each feature")?;
            }
        }
        for feature in 0..self.lower.len().max(self.upper.len()).min(features) {
            let (lower, upper) = self.bounds(feature);
            if !(lower <= upper && lower < f64::INFINITY && upper > f64::NEG_INFINITY) {
                let message = format!("no number lies within the bounds [{lower}, {upper}]");
                return Err(Error::invalid(format!("{message} of coefficient {feature}")));
            }
        }
        if self.standardize && !matches!(self.sparsity, Sparsity::Entries | Sparsity::Features) {
            return Err(Error::invalid("standardize cannot be used with groups or an operator"));
        }
        let Sparsity::Groups { members, weights, within } = &self.sparsity else { return Ok(()) };
        share("the share of the penalty within groups", *within)?;
        factors("group_weights", weights, members.len(), "one for each group")?;
        let mut last_seen = vec![usize::MAX; features];
        for (group, &feature) in
            members.iter().enumerate().flat_map(|(g, m)| m.iter().map(move |f| (g, f)))
        {
            let problem =
                match last_seen.get_mut(feature).map(|seen| std::mem::replace(seen, group)) {
                    None => format!("but there are {features} features"),
                    Some(last) if last == group => "twice".into(),
                    Some(_) => continue,
                };
            return Err(Error::invalid(format!(
                "groups[{group}] holds feature {feature} {problem}"
            )));
        }
        Ok(())
    }

    pub(crate) fn bounds(&self, feature: usize) -> (f64, f64) {
        let at = |bounds: &[f64]| bounds[feature.min(bounds.len() - 1)];
        (at(&self.lower), at(&self.upper))
    }

    /// Whether the penalty and the constraints fall apart over features or disjoint groups.
    pub(crate) fn is_separable(&self, features: usize) -> bool {
        let is_sign = |bound: &f64| *bound == 0.0 || bound.is_infinite();
        let only_signs = self.lower.iter().chain(&self.upper).all(is_sign);
        self.constraints.is_none()
            && match &self.sparsity {
                Sparsity::Entries => true,
                Sparsity::Features => only_signs,
                Sparsity::Groups { members, .. } => {
                    let mut seen = vec![false; features];
                    let is_new = |&feature: &usize| !std::mem::replace(&mut seen[feature], true);
                    only_signs && members.iter().flatten().all(is_new)
                }
                Sparsity::Operator(_) => false,
            }
    }

    /// The factor that the penalty puts on a feature with this variance, for each power of `w`.
    pub(crate) fn feature_weights(&self, feature: usize, variance: f64) -> (f64, f64) {
        let weight = self.penalty_weights.as_ref().map_or(1.0, |weights| weights[feature]);
        let (l1, l2) = (weight * self.l1_ratio, weight * (1.0 - self.l1_ratio));
        if self.standardize && variance > 0.0 {
            (l1 * variance.sqrt(), l2 * variance)
        } else {
            (l1, l2)
        }
    }

    /// The share of the sparsity norm that falls on single coefficients.
    pub(crate) fn entrywise_share(&self) -> f64 {
        match self.sparsity {
            Sparsity::Entries => 1.0,
            Sparsity::Groups { within, .. } => within,
            Sparsity::Features | Sparsity::Operator(_) => 0.0,
        }
    }

    /// The penalty at `alpha = 1` on the features and then the column of ones, which is held at
    /// zero unless `fits_ones`. The model must be separable.
    pub(crate) fn penalty(&self, variances: &[f64], outputs: usize, fits_ones: bool) -> Separable {
        let (features, share) = (variances.len(), self.entrywise_share());
        let term = |(feature, &variance): (usize, &f64)| {
            let ((l1, l2), (lower, upper)) =
                (self.feature_weights(feature, variance), self.bounds(feature));
            Term { l1: share * l1, l2, lower, upper }
        };
        let ones =
            if fits_ones { Term::FREE } else { Term { lower: 0.0, upper: 0.0, ..Term::FREE } };
        let terms = variances.iter().enumerate().map(term).chain([ones]).collect();
        let mut penalty = Separable::new(terms, outputs);
        let mut alone = vec![true; features + 1];
        match &self.sparsity {
            Sparsity::Features => {
                for (feature, &variance) in variances.iter().enumerate() {
                    penalty.add_group([feature], self.feature_weights(feature, variance).0);
                    alone[feature] = false;
                }
            }
            Sparsity::Groups { members, weights, within } => {
                for (members, weight) in members.iter().zip(weights) {
                    let weight = self.l1_ratio * (1.0 - within) * weight;
                    if weight > 0.0 && !members.is_empty() {
                        penalty.add_group(members.iter().copied(), weight);
                        members.iter().for_each(|&feature| alone[feature] = false);
                    }
                }
            }
            Sparsity::Entries | Sparsity::Operator(_) => {}
        }
        if penalty.has_groups() {
            (0..=features).filter(|&j| alone[j]).for_each(|j| penalty.add_group([j], 0.0));
        }
        penalty
    }

    /// The penalty in words.
    pub(crate) fn penalty_name(&self) -> String {
        let norm = match self.sparsity {
            _ if self.l1_ratio == 0.0 => return "ridge".into(),
            Sparsity::Entries => "L1",
            Sparsity::Features => "multi-task",
            Sparsity::Groups { .. } => "group",
            Sparsity::Operator(_) => "generalised L1",
        };
        if self.l1_ratio < 1.0 { format!("{norm} and ridge") } else { norm.into() }
    }
}

fn share(name: &str, value: f64) -> Result<()> {
    match value {
        0.0..=1.0 => Ok(()),
        _ => Err(Error::invalid(format!("{name} must be between 0 and 1, not {value}"))),
    }
}

fn factors(name: &str, values: &[f64], count: usize, reason: &str) -> Result<()> {
    validate::vector(name, values, count, reason)?;
    let negative = values.iter().position(|&value| value < 0.0);
    negative.map_or(Ok(()), |at| validate::nonnegative(&format!("{name}[{at}]"), values[at]))
}
