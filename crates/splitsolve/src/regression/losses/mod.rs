//! The losses, and the two ways to evaluate them: on the samples, or from their Gram matrix.

mod clipped;
mod custom;
mod duality;
mod logistic;
mod moments;
mod rows;
mod samples;

use serde::{Deserialize, Serialize};

pub use custom::{CustomLoss, SampleLoss};
pub(crate) use moments::Moments;
pub(crate) use rows::RowLoss;
pub(crate) use samples::Samples;

use crate::functions::{self, Objective};
use crate::{Error, Result, validate};

/// How a sample's prediction `p` is charged. For regression `r = y - p`; for two classes `y = ±1`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Loss {
    /// `r² / 2`.
    Squared,
    /// `log(1 + exp(-yp))`. With more than two classes it is [`Loss::Multinomial`].
    Logistic,
    /// The cross-entropy of the softmax of one prediction for each class. With two classes it is
    /// [`Loss::Logistic`].
    Multinomial,
    /// `max(0, 1 - yp)`. With more than two classes, each is fitted against the rest.
    Hinge,
    /// `max(0, 1 - yp)²`, with classes as for [`Loss::Hinge`].
    SquaredHinge,
    /// `r² / 2` up to `|r| = delta`, and linear beyond.
    Huber {
        /// Where it turns linear, in the units of `y`.
        delta: f64,
    },
    /// `max(quantile r, (quantile - 1) r)`.
    Quantile {
        /// The quantile to predict, strictly between 0 and 1.
        quantile: f64,
    },
    /// One of your own, from [`Loss::custom`]. It cannot be saved, or sent to another process.
    #[serde(skip)]
    Custom(CustomLoss),
}

impl Loss {
    /// A loss of your own. `Box::leak` gives one whose parameters are only known at run time.
    pub fn custom(loss: &'static dyn SampleLoss) -> Self {
        Self::Custom(CustomLoss(loss))
    }

    /// Whether the targets are class labels.
    pub fn is_classifier(self) -> bool {
        match self {
            Self::Custom(loss) => loss.0.is_classifier(),
            _ => self.is_probabilistic() || matches!(self, Self::Hinge | Self::SquaredHinge),
        }
    }

    /// Whether the predictions are log-odds.
    pub fn is_probabilistic(self) -> bool {
        matches!(self, Self::Logistic | Self::Multinomial)
    }

    /// Its name in words.
    pub fn name(self) -> &'static str {
        match self {
            Self::Squared => "squared",
            Self::Logistic => "logistic",
            Self::Multinomial => "multinomial",
            Self::Hinge => "hinge",
            Self::SquaredHinge => "squared hinge",
            Self::Huber { .. } => "Huber",
            Self::Quantile { .. } => "quantile",
            Self::Custom(_) => "custom",
        }
    }

    /// Whether it is made of straight lines and parabolas that do not all join smoothly.
    pub(crate) fn is_piecewise(self) -> bool {
        self.has_kink() || matches!(self, Self::Huber { .. } | Self::SquaredHinge)
    }

    pub(crate) fn has_kink(self) -> bool {
        matches!(self, Self::Hinge | Self::Quantile { .. })
    }

    /// Whether it is a function of the residual, so that an intercept takes up any shift of `y`.
    pub(crate) fn is_of_residuals(self) -> bool {
        matches!(self, Self::Squared | Self::Huber { .. } | Self::Quantile { .. })
    }

    /// Its definition, as a function of the predictions of one output.
    pub(crate) fn function(self, y: Vec<f64>, weights: &[f64]) -> Result<Objective> {
        let shape = [y.len()];
        match self {
            Self::Squared => functions::squared_distance(y, &shape, weights),
            Self::Huber { delta } => functions::huber(delta, weights)?.shifted(y, &shape),
            // Its argument is the prediction less the target, which mirrors the quantile.
            Self::Quantile { quantile } => {
                functions::quantile(1.0 - quantile, weights)?.shifted(y, &shape)
            }
            Self::Logistic | Self::Multinomial => functions::logistic(y, weights),
            Self::Hinge => functions::hinge(y, weights),
            Self::SquaredHinge => functions::squared_hinge(y, weights),
            Self::Custom(_) => Err(Error::invalid(
                "a custom loss takes no operator, overlapping groups or constraints",
            )),
        }
    }

    pub(crate) fn validate(self) -> Result<()> {
        match self {
            Self::Huber { delta } => validate::positive("delta", delta),
            Self::Quantile { quantile } if !(quantile > 0.0 && quantile < 1.0) => {
                Err(Error::invalid(format!(
                    "quantile must be strictly between 0 and 1, not {quantile}"
                )))
            }
            _ => Ok(()),
        }
    }
}
