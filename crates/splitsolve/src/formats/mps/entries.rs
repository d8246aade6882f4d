//! The entries of a matrix, as the lines of a file list them.

use foldhash::HashMap;

/// A coefficient that is not zero, and the line that gives it.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) row: usize,
    pub(super) column: usize,
    pub(super) value: f64,
    pub(super) line: u64,
}

/// An entry whose position an earlier one has, in a matrix of `rows` rows. Sorts by column.
pub(super) fn find_repeat(entries: &mut [Entry], rows: usize) -> Option<Entry> {
    if !entries.is_sorted_by_key(|entry| entry.column) {
        entries.sort_by_key(|entry| entry.column);
    }
    let mut last_column = vec![None; rows];
    let repeats =
        |entry: &Entry| last_column[entry.row].replace(entry.column) == Some(entry.column);
    entries.iter().copied().find(repeats)
}

/// If the entries off the diagonal all come in mirrored pairs, the first line to complete a pair.
/// No position may repeat.
pub(super) fn find_mirror(entries: &[Entry]) -> Option<Entry> {
    let off_diagonal = || entries.iter().filter(|entry| entry.row != entry.column);
    if 2 * off_diagonal().filter(|entry| entry.row < entry.column).count() != off_diagonal().count()
    {
        return None;
    }
    let by_position: HashMap<_, _> = off_diagonal().map(|e| ((e.row, e.column), e)).collect();
    let later_of_pair = |entry: &Entry| {
        let mirror = **by_position.get(&(entry.column, entry.row))?;
        Some(if mirror.line > entry.line { mirror } else { *entry })
    };
    let later: Option<Vec<_>> = off_diagonal().map(later_of_pair).collect();
    later?.into_iter().min_by_key(|entry| entry.line)
}
