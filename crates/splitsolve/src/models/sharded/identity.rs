//! Which fit a checkpoint belongs to.

use super::protocol::Note;
use crate::distributed::checkpoint::{Fingerprint, Identity};
use crate::models::{Alphas, LinearModel};

/// The identity of a fit, or of a cross-validation on these folds and alphas. Its text is part of
/// the stored format: a new field joins it only where it is not at its default.
pub(super) fn identity(
    model: &LinearModel,
    search: Option<(usize, &Alphas)>,
    notes: &[(String, Note)],
) -> Identity {
    // An open grid begins as the closed one does, so they share their first scores.
    let search = search.map(|(folds, alphas)| match *alphas {
        Alphas::Open { count, ratio } => (folds, Alphas::Grid { count, ratio }),
        _ => (folds, alphas.clone()),
    });
    let LinearModel {
        loss,
        alpha,
        l1_ratio,
        sparsity,
        intercept,
        standardize,
        average,
        penalty_weights,
        lower,
        upper,
        constraints,
    } = model;
    let text = format!(
        "LinearModel {{ loss: {loss:?}, alpha: {alpha:?}, l1_ratio: {l1_ratio:?}, sparsity: \
         {sparsity:?}, intercept: {intercept}, standardize: {standardize}, average: {average}, \
         penalty_weights: {penalty_weights:?}, lower: {lower:?}, upper: {upper:?}, constraints: \
         {constraints:?} }} {search:?}"
    );
    let shards = notes.iter().map(|(_, note)| note.fingerprint);
    Identity::new(Fingerprint::default().text(&text).finish(), shards)
}
