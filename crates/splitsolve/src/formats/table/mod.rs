//! Tables for fitting models: CSV, TSV, LIBSVM and Parquet, gzipped or not.
//!
//! ```
//! use splitsolve::formats::table::{self, Options};
//!
//! let path = std::env::temp_dir().join("splitsolve-doc-table.csv");
//! std::fs::write(&path, "Price;Area;Town\n1,5;30;Ely\n2,25;45;Rye\n")?;
//! let options = Options { categorical: vec!["town".into()], ..Options::default() };
//! let table = table::read(&[&path], &options)?;
//! assert_eq!(table.y, [1.5, 2.25]);
//! assert_eq!(table.features[1].to_string(), "Town=Ely");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cells;
mod columns;
mod delimited;
mod dialect;
mod heading;
mod labels;
mod libsvm;
mod numbers;
mod parquet;
mod parser;
mod records;
mod rows;
mod sample;

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use splitsolve_core::Interrupt;
use splitsolve_linalg::Matrix;

use super::kind::{Kind, SIGNATURE_BYTES};
use super::source::Source;
use crate::{Error, Result};
use columns::Columns;
use rows::Rows;

pub use labels::label_order;

/// What the table is read for.
#[derive(Clone, Debug, Default)]
pub enum Purpose {
    /// To fit a number: the target is numeric.
    #[default]
    Regression,
    /// To fit a class: the target holds labels, which may be text.
    Classification,
    /// To apply a model with these features. There is no target, and other columns are ignored.
    Prediction(Vec<Feature>),
}

/// The character between a number's whole and fractional parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// `1.5`
    Point,
    /// `1,5`
    Comma,
}

/// Which columns to read and how. Most fields are the command's flag of the same name.
///
/// A column is given by its name, in any letter case, or by its position counted from 1.
#[derive(Clone, Default)]
pub struct Options {
    /// What the table is read for.
    pub purpose: Purpose,
    /// The column to predict; `None` is the first.
    pub target: Option<String>,
    /// Columns to leave out.
    pub drop: Vec<String>,
    /// Columns to code as one indicator for each of their values.
    pub categorical: Vec<String>,
    /// The byte between cells; `None` detects it.
    pub delimiter: Option<u8>,
    /// The decimal mark; `None` detects it.
    pub decimal: Option<Decimal>,
    /// Whether a row of names comes first; `None` detects it.
    pub header: Option<bool>,
    /// The lines above the table; `None` detects a title.
    pub skip_lines: Option<usize>,
    /// Lets the matrix be stored by columns where the file is, which spares a copy.
    pub any_layout: bool,
    /// Reading fails once this returns `true`.
    pub interrupt: Option<Interrupt>,
}

impl Options {
    /// Whether a model fixes the columns, so that no flag can leave one out or code it.
    fn is_prediction(&self) -> bool {
        matches!(self.purpose, Purpose::Prediction(_))
    }
}

/// A column of the matrix: a numeric column of the file, or the indicator of one of its values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Feature {
    /// The file's name for the column. LIBSVM and a file with no header number them.
    pub column: String,
    /// The value that this feature indicates, if the column is categorical.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level: Option<String>,
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.level {
            Some(level) => write!(f, "{}={level}", self.column),
            None => f.write_str(&self.column),
        }
    }
}

/// A table as numbers, all finite.
#[derive(Clone, Debug)]
pub struct Table {
    /// One row for each row of the files, stored by rows unless [`Options::any_layout`] is set.
    pub x: Matrix<'static>,
    /// What each column of `x` holds.
    pub features: Vec<Feature>,
    /// The target's name, if there is one.
    pub target: Option<String>,
    /// The target. For classification, each entry is an index into `classes`.
    pub y: Vec<f64>,
    /// The labels for classification, in increasing order; empty otherwise.
    pub classes: Vec<String>,
}

/// Reads files as the shards of one table. Their columns are matched by name.
pub fn read(paths: &[impl AsRef<Path>], options: &Options) -> Result<Table> {
    let first = paths.first().ok_or_else(|| Error::invalid("no data file was given"))?;
    let empty =
        || Error::format(first.as_ref(), None, "the table is empty: it has no rows of data");
    read_rows(paths, options)?.ok_or_else(empty)
}

/// Reads one shard by itself, or returns `None` if it has no rows.
pub fn read_shard(path: &Path, options: &Options) -> Result<Option<Table>> {
    read_rows(&[path], options)
}

fn read_rows(paths: &[impl AsRef<Path>], options: &Options) -> Result<Option<Table>> {
    let (mut columns, mut rows) = (Columns::new(options), Rows::default());
    let mut sparse_rows = libsvm::SparseRows::default();
    for path in paths.iter().map(AsRef::as_ref) {
        let named = Kind::named(path)?;
        let mut source = Source::open(path, options.interrupt.as_ref())?;
        let kind = kind(named, &source.peek(SIGNATURE_BYTES)?);
        match kind.map_err(|why| Error::format(path, None, why))? {
            Kind::Parquet => rows.append(parquet::read(path, source, &mut columns)?),
            Kind::Libsvm => sparse_rows.read(&mut source.lines(), options)?,
            _ => delimited::read(path, source, &mut columns, &mut rows)?,
        }
        if rows.count > 0 && sparse_rows.count() > 0 {
            return Err(Error::format(path, None, "LIBSVM shards do not mix with other formats"));
        }
    }
    match (rows.count, sparse_rows.count()) {
        (0, 0) => Ok(None),
        (0, _) => sparse_rows.into_table(options).map(Some),
        _ => rows.into_table(columns).map(Some),
    }
}

/// The format of the table that begins with `head`, or why it is none.
fn kind(named: Option<Kind>, head: &[u8]) -> std::result::Result<Kind, &'static str> {
    let is_binary = head.contains(&0);
    match named {
        _ if is_binary && head.starts_with(b"PAR1") => Ok(Kind::Parquet),
        Some(Kind::Mps | Kind::Sdpa | Kind::Cbf) => {
            Err("this is a problem, not a table: use `splitsolve solve` on it")
        }
        Some(Kind::Parquet) => Err("this is not a Parquet file: it does not start like one"),
        _ if is_binary => Err("it holds zero bytes, so it is neither Parquet nor UTF-8 text"),
        _ if named == Some(Kind::Libsvm) || libsvm::recognises(head) => Ok(Kind::Libsvm),
        _ => Ok(Kind::Delimited),
    }
}
