//! What the coordinator of a sharded fit asks, and what the shards answer.

use serde::{Deserialize, Serialize};

use crate::distributed::Numbers;
use crate::models::Loss;
use crate::regression::barrier::Query;

/// What shards are asked. Every step carries its point, so a rebuilt shard can take it up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Check the samples and leave a [`Note`], with a fingerprint if the flag is set.
    Describe(Loss, bool),
    /// Take up a task. Sums: the weight, each output's weighted targets, and each column's.
    Survey(Task),
    /// Take up a task by handing over its samples. Own, for each that has weight: its label, its
    /// weight, the number of its entries, and each one's column and value.
    Gather(Task),
    /// Take the global statistics. Sums: the squares of the slopes, those of each column about its
    /// mean, and an evaluation of the null model.
    Prepare(Statistics),
    /// Sums: the [`HEAD`] of an evaluation, and the gradient on all columns.
    Evaluate(Point),
    /// The same, after rounding off the loss's kink less, or as much as at first.
    Sharpen(Point),
    /// See [`Step::Sharpen`].
    Soften(Point),
    /// Sums: the Hessian's columns from this one on, each down to the diagonal.
    Hessian(Point, usize),
    /// Sums: the Hessian times each of these vectors, which lie end to end.
    Product(Point, Numbers),
    /// No sums: each shard's own report goes to the coordinator.
    Examine(Query),
    /// Sums: the weight of the samples held out, and their weighted loss under each of these
    /// fits, which list their nonzero entries.
    Score(Vec<Vec<(usize, f64)>>),
}

/// The sums that lead an evaluation: the four of the value, and the two of the curvature.
pub(super) const HEAD: usize = 6;

/// What a shard says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub(super) rows: usize,
    pub(super) features: usize,
    pub(super) tasks: usize,
    pub(super) stored: usize,
    /// The labels that it holds, in order, and whether each has any weight.
    pub(super) labels: Vec<(f64, bool)>,
    /// Some of its targets, evenly spread, if the loss starts from a quantile of them.
    pub(super) targets: Numbers,
    pub(super) fingerprint: u64,
}

/// One minimisation of a fit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// The model's loss, the labels of all shards, and which of its minimisations this is.
    pub(super) loss: Loss,
    pub(super) classes: Vec<f64>,
    pub(super) index: usize,
    /// The fold to hold out, and the number of folds.
    pub(super) fold: Option<(usize, usize)>,
}

/// What all shards need to know of each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statistics {
    /// Each column's mean, and whether the model's columns are centred on it.
    pub(super) means: Numbers,
    pub(super) centred: bool,
    /// What is taken from each output's targets, and its prediction with no features.
    pub(super) offsets: Vec<f64>,
    pub(super) constants: Vec<f64>,
    /// The size of a typical target, and what divides every weight.
    pub(super) size: f64,
    pub(super) divisor: f64,
}

/// Coefficients on some columns, output after output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub(super) columns: Vec<usize>,
    pub(super) x: Numbers,
}
