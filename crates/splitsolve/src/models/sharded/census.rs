//! What the shards hold between them.

use super::protocol::Note;
use crate::regression::data::classes;
use crate::{Error, Result};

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
}
