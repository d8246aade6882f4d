//! One column of a Parquet file, through all its groups of rows.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;
use splitsolve_core::Interrupt;

use super::annotations::Annotations;
use crate::formats::source::{INTERRUPTED, quoted};
use crate::formats::table::columns::Role;
use crate::formats::table::labels::Labels;
use crate::formats::table::{Decimal, cells};

/// Rows that are decoded at a time, and so stay in the cache until they are stored.
const BATCH_ROWS: usize = 4096;

/// A row from zero, and what is wrong there.
pub(super) type Fault = (usize, String);

/// Where the cells of a column go.
pub(super) enum Cells<'a> {
    Numbers(&'a mut [f64]),
    Labels(&'a mut Labels),
}

pub(super) struct Column<'a> {
    pub(super) path: &'a Path,
    pub(super) metadata: &'a ParquetMetaData,
    /// Its place among all that the file stores, and then among those that the user sees.
    pub(super) index: usize,
    pub(super) position: usize,
    pub(super) leaf: &'a ColumnDescPtr,
    pub(super) name: &'a str,
    pub(super) role: Role,
    pub(super) predicting: bool,
    pub(super) interrupt: Option<&'a Interrupt>,
}

/// A stored value.
#[derive(Clone, Copy)]
enum Value<'a> {
    Real(f64),
    /// Integers and decimals are kept apart from reals, since as labels they must not be rounded.
    Signed(i64),
    Unsigned(u64),
    /// `digits / unit`, where `unit` is `10^scale`.
    Decimal {
        digits: i128,
        scale: usize,
        unit: f64,
    },
    Text(&'a [u8]),
}

impl<'a> Value<'a> {
    /// The value, or NaN if it is no number.
    #[inline(always)]
    fn number(self) -> f64 {
        match self {
            Self::Real(value) => value,
            Self::Signed(value) => value as f64,
            Self::Unsigned(value) => value as f64,
            Self::Decimal { digits, unit, .. } => digits as f64 / unit,
            Self::Text(text) => cells::number(text, Decimal::Point).unwrap_or(f64::NAN),
        }
    }

    fn text(self) -> Cow<'a, [u8]> {
        let written = match self {
            Self::Real(value) => value.to_string(),
            Self::Signed(value) => value.to_string(),
            Self::Unsigned(value) => value.to_string(),
            Self::Decimal { digits, scale, .. } => {
                let padded = format!("{:0>1$}", digits.unsigned_abs(), scale + 1);
                let (whole, fraction) = padded.split_at(padded.len() - scale);
                let exact = format!("{}{whole}.{fraction}", if digits < 0 { "-" } else { "" });
                exact.trim_end_matches('0').trim_end_matches('.').into()
            }
            Self::Text(text) => return text.into(),
        };
        written.into_bytes().into()
    }
}

impl Column<'_> {
    /// Refuses a column whose stored numbers are not its values, or that has several in a row.
    pub(super) fn check_type(&self, annotations: &Annotations) -> Result<(), String> {
        let leaf = self.leaf;
        let kind = if leaf.max_rep_level() > 0 || leaf.path().parts().len() > 1 {
            "lists or records"
        } else if self.has_temporal_type() || annotations.is_temporal(leaf.name()) {
            "dates, times or durations"
        } else if leaf.physical_type() == Type::FIXED_LEN_BYTE_ARRAY
            && leaf.converted_type() != ConvertedType::DECIMAL
        {
            "binary values or 16-bit floats"
        } else {
            return Ok(());
        };
        let (shown, otherwise) =
            (quoted(self.name), self.role.alternative(self.name, self.predicting));
        Err(format!("column {shown} holds {kind}: convert it to numbers{otherwise}"))
    }

    /// Writers give a logical type, or the older converted type, as DuckDB does for a date, or both.
    fn has_temporal_type(&self) -> bool {
        use ConvertedType as Converted;
        self.leaf.physical_type() == Type::INT96
            || matches!(
                self.leaf.logical_type_ref(),
                Some(LogicalType::Date | LogicalType::Time(_) | LogicalType::Timestamp(_))
            )
            || matches!(
                self.leaf.converted_type(),
                Converted::DATE
                    | Converted::TIME_MILLIS
                    | Converted::TIME_MICROS
                    | Converted::TIMESTAMP_MILLIS
                    | Converted::TIMESTAMP_MICROS
                    | Converted::INTERVAL
            )
    }

    pub(super) fn read(&self, into: &mut Cells<'_>) -> Result<(), Fault> {
        // The library seeks in the file, so each column needs a handle of its own.
        let file = Arc::new(File::open(self.path).map_err(|error| self.read_error(0, error))?);
        let mut first = 0;
        for group in self.metadata.row_groups() {
            let count = group.num_rows() as usize;
            let pages =
                SerializedPageReader::new(file.clone(), group.column(self.index), count, None);
            let pages = Box::new(pages.map_err(|error| self.read_error(first, error))?);
            self.read_group(
                get_column_reader(self.leaf.clone(), pages),
                first..first + count,
                into,
            )?;
            first += count;
        }
        Ok(())
    }

    fn read_group(
        &self,
        reader: ColumnReader,
        rows: Range<usize>,
        into: &mut Cells<'_>,
    ) -> Result<(), Fault> {
        let stored = self.leaf.converted_type();
        let is_decimal = stored == ConvertedType::DECIMAL;
        let is_unsigned = matches!(stored, ConvertedType::UINT_32 | ConvertedType::UINT_64);
        let scale = self.leaf.type_scale().clamp(0, f64::MAX_10_EXP);
        let (unit, scale) = (10_f64.powi(scale), scale as usize);
        let scaled = |digits: i128| Value::Decimal { digits, scale, unit };
        let integer = |signed: i64, unsigned: u64| match (is_decimal, is_unsigned) {
            (true, _) => scaled(signed.into()),
            (_, true) => Value::Unsigned(unsigned),
            _ => Value::Signed(signed),
        };
        // A decimal in bytes is a big-endian two's complement integer.
        let decimal = |bytes: &[u8]| {
            let sign = bytes.first().map_or(0, |&byte| i128::from(byte as i8 >> 7));
            let shift = |sum: i128, &byte: &u8| sum.checked_mul(256)?.checked_add(byte.into());
            bytes.iter().try_fold(sign, shift).map_or(Value::Real(f64::INFINITY), scaled)
        };
        match reader {
            ColumnReader::BoolColumnReader(reader) => {
                self.copy(reader, rows, into, |&v| Value::Text(if v { b"true" } else { b"false" }))
            }
            ColumnReader::Int32ColumnReader(reader) => {
                self.copy(reader, rows, into, |&v| integer(v.into(), (v as u32).into()))
            }
            ColumnReader::Int64ColumnReader(reader) => {
                self.copy(reader, rows, into, |&v| integer(v, v as u64))
            }
            ColumnReader::FloatColumnReader(reader) => {
                self.copy(reader, rows, into, |&v| Value::Real(v.into()))
            }
            ColumnReader::DoubleColumnReader(reader) => {
                self.copy(reader, rows, into, |&v| Value::Real(v))
            }
            ColumnReader::ByteArrayColumnReader(reader) => self.copy(reader, rows, into, |v| {
                if is_decimal { decimal(v.data()) } else { Value::Text(v.data().trim_ascii()) }
            }),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                self.copy(reader, rows, into, |v| decimal(v.data()))
            }
            ColumnReader::Int96ColumnReader(_) => {
                Err(self.read_error(rows.start, "it holds times"))
            }
        }
    }

    fn copy<T: DataType>(
        &self,
        mut reader: ColumnReaderImpl<T>,
        rows: Range<usize>,
        into: &mut Cells<'_>,
        value: impl Fn(&T::T) -> Value<'_>,
    ) -> Result<(), Fault> {
        let (mut stored, mut levels) = (Vec::new(), Vec::new());
        for first in rows.clone().step_by(BATCH_ROWS) {
            if self.interrupt.is_some_and(|interrupted| interrupted()) {
                return Err((0, INTERRUPTED.into()));
            }
            stored.clear();
            levels.clear();
            let wanted = BATCH_ROWS.min(rows.end - first);
            let read = reader.read_records(wanted, Some(&mut levels), None, &mut stored);
            let (count, ..) = read.map_err(|error| self.read_error(first, error))?;
            if stored.len() < count {
                let null = levels.iter().position(|&level| level < self.leaf.max_def_level());
                return Err(self.cell_error(first + null.unwrap_or(0), b"null"));
            }
            if count != wanted || stored.len() != count {
                return Err(self.read_error(first, "it has fewer rows than declared"));
            }
            if let Some(at) = self.store(stored.iter().map(&value), first, into) {
                return Err(self.cell_error(first + at, &value(&stored[at]).text()));
            }
        }
        Ok(())
    }

    /// Stores values from row `first` on, and returns the place of one that does not suit the role.
    #[inline]
    fn store<'v>(
        &self,
        mut values: impl ExactSizeIterator<Item = Value<'v>>,
        first: usize,
        into: &mut Cells<'_>,
    ) -> Option<usize> {
        match into {
            Cells::Numbers(numbers) => {
                let numbers = &mut numbers[first..][..values.len()];
                numbers.iter_mut().zip(values).for_each(|(number, value)| *number = value.number());
                // With no early exit, this test runs on vectors.
                let all_finite = numbers.iter().fold(true, |all, number| all & number.is_finite());
                if all_finite {
                    None
                } else {
                    numbers.iter().position(|number| !number.is_finite())
                }
            }
            Cells::Labels(labels) => values.position(|value| {
                matches!(value, Value::Real(real) if !real.is_finite())
                    || labels.push(self.role, &value.text(), Decimal::Point).is_none()
            }),
        }
    }

    fn cell_error(&self, row: usize, cell: &[u8]) -> Fault {
        let why = self.role.cell_error(cell, self.name, self.position, self.predicting);
        (row, format!("row {}, {why}", row + 1))
    }

    fn read_error(&self, row: usize, why: impl Display) -> Fault {
        (row, format!("column {} cannot be read: {why}", quoted(self.name)))
    }
}
