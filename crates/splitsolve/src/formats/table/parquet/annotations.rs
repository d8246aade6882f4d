//! What the program that wrote a Parquet file noted about its columns, beyond Parquet's own types.

use foldhash::HashSet;
use parquet::file::metadata::FileMetaData;
use serde_json::Value;

use super::arrow_schema;

/// Where Spark keeps its own schema.
const SPARK_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";
/// How the names of pandas' types of date, duration and period start.
const PANDAS_TEMPORAL: [&str; 3] = ["datetime", "timedelta", "period"];
/// What pandas writes for such a number in a frame's `attrs` or among its column labels.
const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Columns by their stored names. A note that cannot be parsed says nothing.
pub(super) struct Annotations {
    index: HashSet<String>,
    temporal: HashSet<String>,
}

impl Annotations {
    pub(super) fn of(file: &FileMetaData) -> Self {
        let note = |key: &str| {
            file.key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref()
        };
        let json = |key| note(key).and_then(parse_json);
        let [pandas, spark] = ["pandas", SPARK_KEY].map(|key| json(key).unwrap_or_default());
        // An index that is a range is described by an object, and is not stored.
        let index = items(&pandas["index_columns"]).filter_map(Value::as_str).map(String::from);
        // Arrow writes its schema afresh, but copies the other notes even after a column's cast.
        let temporal = note("ARROW:schema").and_then(arrow_schema::temporal_columns);
        let temporal = temporal.unwrap_or_else(|| {
            let of_pandas = typed(&pandas["columns"], "field_name", "numpy_type", &PANDAS_TEMPORAL);
            [of_pandas, typed(&spark["fields"], "name", "type", &["interval"])].concat()
        });
        Self { index: index.collect(), temporal: temporal.into_iter().collect() }
    }

    /// Whether a column is a data frame's row index. The names that pandas and Dask give to an
    /// unnamed one count too, since a copy made by another program loses the notes.
    pub(super) fn is_index(&self, name: &str) -> bool {
        self.index.contains(name)
            || name.starts_with("__index_level_")
            || name == "__null_dask_index__"
    }

    /// Whether a column's integers count days, seconds or some other unit of time.
    pub(super) fn is_temporal(&self, name: &str) -> bool {
        self.temporal.contains(name)
    }
}

/// Reads JSON as Python writes it, with bare words for the numbers that are not finite.
fn parse_json(text: &str) -> Option<Value> {
    let (mut strict, mut rest) = (String::new(), text);
    let (mut in_string, mut escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        let after_word = NOT_FINITE.iter().find_map(|word| rest.strip_prefix(word));
        if let Some(after) = after_word.filter(|_| !in_string) {
            strict.push_str("null");
            rest = after;
            continue;
        }
        in_string ^= next == '"' && !escaped;
        escaped = next == '\\' && !escaped;
        strict.push(next);
        rest = &rest[next.len_utf8()..];
    }
    serde_json::from_str(&strict).ok()
}

/// The names of the `columns` whose type starts with one of `prefixes`.
fn typed(columns: &Value, name_key: &str, type_key: &str, prefixes: &[&str]) -> Vec<String> {
    let has_type = |column: &&Value| {
        let kind = column[type_key].as_str().unwrap_or_default();
        prefixes.iter().any(|prefix| kind.starts_with(prefix))
    };
    items(columns).filter(has_type).filter_map(|c| Some(c[name_key].as_str()?.into())).collect()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
