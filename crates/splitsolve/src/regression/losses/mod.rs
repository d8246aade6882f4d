//! The losses, and the two ways to evaluate them: on the samples, or from their Gram matrix.

mod clipped;
mod logistic;
mod moments;
mod rows;
mod samples;

use serde::{Deserialize, Serialize};

pub(crate) use moments::Moments;
pub(crate) use rows::RowLoss;
pub(crate) use samples::Samples;

use crate::{Error, Result, validate};

/// How a sample's prediction `p` is charged. For regression `r = y - p`; for two classes `y = ±1`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
}

impl Loss {
    /// Whether the targets are class labels.
    pub fn is_classifier(self) -> bool {
        matches!(self, Self::Logistic | Self::Multinomial | Self::Hinge | Self::SquaredHinge)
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
