//! What the shards hold between them.

use super::protocol::Note;
use crate::models::{LinearModel, Loss};
use crate::regression::data::classes;
use crate::{Error, Result};

/// The most entries that are gathered, about as many as the widest Hessian has.
const MOST_GATHERED: usize = 1 << 22;

pub(super) struct Census {
    pub shards: usize,
    pub rows: usize,
    pub features: usize,
    pub tasks: usize,
    pub stored: usize,
    pub classes: Vec<f64>,
    /// The targets that the shards have shown.
    pub targets: Vec<f64>,
}

impl Census {
    pub fn of(notes: &[(String, Note)]) -> Result<Self> {
        let filled = || notes.iter().filter(|(_, note)| note.rows > 0);
        let Some((first, Note { features, tasks, .. })) = filled().next() else {
            return Err(Error::invalid("no shard holds a sample"));
        };
        for (name, note) in filled() {
            let counts = [("columns", note.features, features), ("targets", note.tasks, tasks)];
            if let Some((what, own, other)) = counts.iter().find(|(_, own, other)| own != *other) {
                return Err(Error::invalid(format!(
                    "{name} has {own} {what}, but {first} has {other}"
                )));
            }
        }
        Ok(Self {
            shards: notes.len(),
            rows: filled().map(|(_, note)| note.rows).sum(),
            features: *features,
            tasks: *tasks,
            stored: filled().map(|(_, note)| note.stored).sum(),
            classes: classes(filled().flat_map(|(_, note)| note.labels.clone()))?,
            targets: filled().flat_map(|(_, note)| note.targets.to_vec()).collect(),
        })
    }

    /// Whether the coordinator takes the samples themselves. A support vector machine on wide data
    /// needs its dual, which pairs samples of different shards, and they are then fewer numbers
    /// than the Hessian that would be sent instead.
    pub fn gathers(&self, model: &LinearModel) -> bool {
        let has_dual =
            matches!(model.loss, Loss::Hinge | Loss::SquaredHinge) && model.l1_ratio == 0.0;
        has_dual && self.stored <= self.features.saturating_pow(2).min(MOST_GATHERED)
    }
}
