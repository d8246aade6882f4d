//! Parquet as DuckDB and Spark annotate it, which the Python tests have no writer for.

use std::sync::Arc;

use parquet::basic::{ConvertedType, Repetition, Type as Physical};
use parquet::data_type::Int32Type;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use splitsolve::formats::table::{self, Options, Table};

use crate::{assert_refused, file};

/// Reads a file of the integer columns `y` and `t`, the second of this converted type.
fn read(converted: ConvertedType, key: &str, note: &str) -> splitsolve::Result<Table> {
    let column = |name, converted| {
        let column = Type::primitive_type_builder(name, Physical::INT32);
        let column = column.with_repetition(Repetition::REQUIRED).with_converted_type(converted);
        Arc::new(column.build().unwrap())
    };
    let fields = vec![column("y", ConvertedType::NONE), column("t", converted)];
    let schema = Arc::new(Type::group_type_builder("schema").with_fields(fields).build().unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    writer.append_key_value_metadata(KeyValue::new(key.to_owned(), note.to_owned()));
    let mut group = writer.next_row_group().unwrap();
    while let Some(mut column) = group.next_column().unwrap() {
        column.typed::<Int32Type>().write_batch(&[3, 5], None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    table::read(&[file(".parquet", writer.into_inner().unwrap()).path()], &Options::default())
}

#[test]
fn times_are_known_by_a_converted_type_or_by_the_writers_note() {
    let spark = r#"{"fields": [{"name": "t", "type": "interval year to month"}]}"#;
    let pandas = r#"{"columns": [{"field_name": "t", "numpy_type": "period[M]"}]}"#;
    for (converted, key, note) in [
        (ConvertedType::DATE, "", ""),
        (ConvertedType::TIME_MILLIS, "", ""),
        (ConvertedType::NONE, "org.apache.spark.sql.parquet.row.metadata", spark),
        (ConvertedType::NONE, "pandas", pandas),
    ] {
        assert_refused(read(converted, key, note), &["dates, times or durations", "--drop t"]);
    }
}

#[test]
fn a_malformed_note_is_ignored() {
    for key in ["pandas", "ARROW:schema"] {
        for note in ["", "{", "[1]", r#"{"columns": 3}"#, "A", "////////////////////////"] {
            assert_eq!(read(ConvertedType::INT_32, key, note).unwrap().y, [3.0, 5.0]);
        }
    }
}
