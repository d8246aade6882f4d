//! The search for the alpha with the least held-out loss, wherever the samples are.

use splitsolve_core::Status;

use super::path::{LEAST_GRID_RATIO, verdict};
use super::{Alphas, CrossValidation, Fit, LinearModel, Path};
use crate::Result;

/// The alphas by which an open grid grows at a time, and how many of them span a decade. Each piece
/// restarts every fold's path, and the held-out loss is too flat for a finer one to matter.
const PIECE: i32 = 16;
const PER_DECADE: f64 = 8.0;

/// The most pieces that it grows by, which span more units than any table has.
const MOST_PIECES: usize = 20;

/// A held-out loss that changes by less than this share of itself has stopped changing.
const NEGLIGIBLE_CHANGE: f64 = 1e-4;

/// A regression has fitted perfectly once its loss is this share of the largest.
const PERFECT_FIT: f64 = 1e-12;

/// One fold's path, scored on the samples that it held out.
pub(super) struct Scores {
    pub status: Status,
    /// The weighted mean loss at each alpha.
    pub losses: Vec<f64>,
    /// That of the [`Path`].
    pub withheld: f64,
}

impl Scores {
    /// From the [`held_out_sums`](super::held_out::held_out_sums) of `path`.
    pub fn new(path: &Path, sums: &[f64]) -> Self {
        let mean = |sum: &f64| if sums[0] > 0.0 { sum / sums[0] } else { 0.0 };
        let losses = sums[1..].iter().map(mean).collect();
        Self { status: path.status, losses, withheld: path.withheld }
    }
}

/// The alphas so far, largest first, and each fold's scores at them.
pub(super) struct Search {
    alphas: Vec<f64>,
    folds: Vec<Scores>,
    status: Status,
}

impl Search {
    /// Calls `score` on the `values` of `alphas`, and on each piece by which an open grid grows.
    pub fn run(
        model: &LinearModel,
        alphas: &Alphas,
        values: Vec<f64>,
        mut score: impl FnMut(&[f64]) -> Result<Vec<Scores>>,
    ) -> Result<Self> {
        let folds = score(&values)?;
        let mut search =
            Self { alphas: values, status: verdict(folds.iter().map(|fold| fold.status)), folds };
        if !matches!(alphas, Alphas::Open { .. }) || search.alphas.len() < 2 {
            return Ok(search);
        }
        let step = |k: i32| 0.1_f64.powf(f64::from(k) / PER_DECADE);
        for _ in 0..MOST_PIECES {
            let (top, bottom) = (search.alphas[0], search.alphas[search.alphas.len() - 1]);
            let (at, piece): (usize, Vec<f64>) = match search.open_end(model) {
                Some(End::Top) => (0, (-PIECE..0).map(|k| top * step(k)).collect()),
                Some(End::Bottom) => {
                    (search.alphas.len(), (1..=PIECE).map(|k| bottom * step(k)).collect())
                }
                None => break,
            };
            if !piece.iter().all(|alpha| alpha.is_normal()) {
                break;
            }
            let folds = score(&piece)?;
            search.status = verdict(folds.iter().map(|fold| fold.status));
            // A limit may have left some folds out.
            if folds.len() == search.folds.len() {
                for (all, new) in search.folds.iter_mut().zip(folds) {
                    all.losses.splice(at..at, new.losses);
                    all.withheld = if at == 0 { all.withheld } else { new.withheld };
                }
                search.alphas.splice(at..at, piece);
            }
        }
        Ok(search)
    }

    /// The mean over the folds.
    fn mean(&self, of: impl Fn(&Scores) -> f64) -> f64 {
        self.folds.iter().map(of).sum::<f64>() / self.folds.len() as f64
    }

    fn loss(&self, index: usize) -> f64 {
        self.mean(|fold| fold.losses[index])
    }

    fn best(&self) -> usize {
        (0..self.alphas.len()).min_by(|&a, &b| self.loss(a).total_cmp(&self.loss(b))).unwrap_or(0)
    }

    /// The end of the grid beyond which a better alpha may lie.
    ///
    /// A best value inside the grid is not enough. The loss is flat between features in very
    /// different units, so its least value there is chance, while a feature has yet to enter.
    fn open_end(&self, model: &LinearModel) -> Option<End> {
        let (best, last) = (self.best(), self.alphas.len() - 1);
        // A classifier's loss tends to zero on separable classes, long after its labels settle.
        let perfect = if model.loss.is_classifier() { NEGLIGIBLE_CHANGE } else { PERFECT_FIT };
        let negligible = NEGLIGIBLE_CHANGE * self.loss(best) + perfect * self.loss(0);
        let falls_to = |end: usize, from: usize| {
            let decades = (self.alphas[from] / self.alphas[end]).log10().abs();
            best == end && self.loss(from) - self.loss(end) > decades * negligible
        };
        let promised = self.loss(last) - self.mean(|fold| fold.withheld);
        match () {
            _ if !self.status.is_converged() => None,
            _ if falls_to(last, last - 1) => Some(End::Bottom),
            _ if promised.max(0.0) < self.loss(best) - negligible => Some(End::Bottom),
            // Any other penalty has set every coefficient to zero at the top.
            _ if model.l1_ratio < LEAST_GRID_RATIO && falls_to(0, 1) => Some(End::Top),
            _ => None,
        }
    }

    /// The outcome, with what `fit` makes of all samples at the best alpha.
    pub fn finish(
        self,
        model: &LinearModel,
        fit: impl FnOnce(&LinearModel) -> Result<Fit>,
    ) -> Result<CrossValidation> {
        let alpha = self.alphas[self.best()];
        let mut fit = fit(&LinearModel { alpha, ..model.clone() })?;
        if !self.status.is_converged() {
            let solution = &mut fit.solution;
            (solution.status, solution.certified, solution.finished_by) =
                (self.status, false, None);
        }
        let losses = self.folds.into_iter().map(|fold| fold.losses).collect();
        Ok(CrossValidation { alphas: self.alphas, losses, alpha, fit })
    }
}

enum End {
    Top,
    Bottom,
}
