//! Parquet. Each column is read whole, straight to its place, and the threads share the columns.

mod annotations;
mod arrow_schema;
mod column;

use std::fs::File;
use std::io::{self, Read};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use splitsolve_linalg::parallel;
use tempfile::NamedTempFile;

use super::columns::{Columns, Role};
use super::labels::Labels;
use super::rows::Rows;
use crate::formats::source::{Source, expansion_limit};
use crate::{Error, Result};
use annotations::Annotations;
use column::{Cells, Column};

/// What a cell counts against the limit on expansion: the least that it takes in CSV.
const BYTES_PER_CELL: u64 = 2;
/// The work of reading a cell, in the floating-point operations that decide on threads.
const OPERATIONS_PER_CELL: usize = 16;

type Parsed<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The rows of a file.
pub(super) fn read(path: &Path, source: Source<'_>, columns: &mut Columns<'_>) -> Result<Rows> {
    let copy = seekable_copy(path, source).map_err(|error| Error::io(path, error))?;
    let seekable = copy.as_ref().map_or(path, NamedTempFile::path);
    // The library asserts on some kinds of damage instead of returning an error.
    panic::catch_unwind(AssertUnwindSafe(|| read_file(seekable, columns)))
        .unwrap_or_else(|_| Err("the Parquet file is damaged".into()))
        .map_err(|error| Error::format(path, None, error))
}

/// The metadata is at the end, so the content of a pipe or a gzip file goes to a temporary file.
fn seekable_copy(path: &Path, mut source: Source<'_>) -> io::Result<Option<NamedTempFile>> {
    let mut magic = [0; 4];
    if path.is_file() {
        File::open(path)?.read_exact(&mut magic)?;
    }
    if &magic == b"PAR1" {
        return Ok(None);
    }
    let mut copy = NamedTempFile::new()?;
    io::copy(&mut source, &mut copy)?;
    Ok(Some(copy))
}

fn read_file(path: &Path, columns: &mut Columns<'_>) -> Parsed<Rows> {
    let file = File::open(path)?;
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&file)?;
    let annotations = Annotations::of(metadata.file_metadata());
    let stored = metadata.file_metadata().schema_descr().columns().iter().enumerate();
    let (row_index, mut leaves): (Vec<_>, Vec<_>) =
        stored.partition(|(_, leaf)| annotations.is_index(&leaf.path().parts()[0]));
    let data_columns = leaves.len();
    leaves.extend(row_index);
    let names: Vec<_> =
        leaves.iter().map(|(_, leaf)| leaf.path().parts()[0].trim().into()).collect();
    let roles = columns.roles(&names, data_columns)?;
    let predicting = columns.options.is_prediction();
    let interrupt = columns.options.interrupt.as_ref();
    let column = |position: usize| {
        let ((index, leaf), name, role) = (leaves[position], &names[position], roles[position]);
        Column {
            path,
            metadata: &metadata,
            index,
            leaf,
            name,
            position,
            role,
            predicting,
            interrupt,
        }
    };
    let used: Vec<_> =
        (0..names.len()).filter(|&at| roles[at] != Role::Ignored).map(column).collect();
    used.iter().try_for_each(|column| column.check_type(&annotations))?;

    let count = declared_rows(&metadata, used.len(), file.metadata()?.len())?;
    let too_many = || format!("there is not enough memory for its {count} rows");
    let mut rows = Rows::by_columns(columns, count).ok_or_else(too_many)?;
    if count > 0 {
        fill(&mut rows, &used)?;
    }
    Ok(rows)
}

fn declared_rows(metadata: &ParquetMetaData, columns: usize, file_bytes: u64) -> Parsed<usize> {
    let (groups, limit) = (metadata.row_groups(), expansion_limit(file_bytes) / BYTES_PER_CELL);
    let rows = groups.iter().fold(0_u64, |sum, group| sum.saturating_add(group.num_rows() as u64));
    if rows.saturating_mul(columns.max(1) as u64) > limit {
        return Err(format!(
            "it declares {rows} rows, past the limit of {limit} cells for its size"
        )
        .into());
    }
    Ok(rows.try_into()?)
}

/// Reads every column into `rows`. Of several faults, it reports the one in the earliest row.
fn fill(rows: &mut Rows, used: &[Column<'_>]) -> Parsed<()> {
    let (operations, mut unnamed) =
        (OPERATIONS_PER_CELL * rows.count * used.len(), Labels::default());
    let mut numbers: Vec<_> = rows.numbers.chunks_mut(rows.count).map(Some).collect();
    let mut categories: Vec<_> = rows.categories.iter_mut().map(Some).collect();
    let (mut targets, mut classes) = (Some(&mut rows.targets[..]), Some(&mut rows.classes));
    let mut unnamed = Some(&mut unnamed);
    let task = |column: &'_ Column<'_>| match column.role {
        Role::Number(slot) => numbers[slot].take().map(Cells::Numbers),
        Role::Target => targets.take().map(Cells::Numbers),
        Role::Category(slot) => categories[slot].take().map(Cells::Labels),
        Role::Class => classes.take().map(Cells::Labels),
        // One column with no name is enough to fail on.
        _ => unnamed.take().map(Cells::Labels),
    };
    let mut tasks: Vec<_> = used.iter().map(task).map(|cells| (cells, None)).collect();
    parallel::for_each(&mut tasks, operations, |at, (cells, fault)| {
        *fault = cells.as_mut().and_then(|cells| used[at].read(cells).err());
    });
    let earliest = tasks.into_iter().filter_map(|(_, fault)| fault).min_by_key(|(row, _)| *row);
    earliest.map_or(Ok(()), |(_, message)| Err(message.into()))
}
