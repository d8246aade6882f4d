//! The file readers and the atomic writer.

mod cones;
mod fuzz;
mod limits;
mod mps;
mod output;
mod parquet_types;
mod tables;

use std::io::Write;

use tempfile::NamedTempFile;

/// A temporary file with this ending and content.
fn file(suffix: &str, content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(suffix).unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// The entries of a matrix, row after row.
fn by_rows(matrix: &splitsolve::Matrix<'_>) -> Vec<f64> {
    matrix.to_dense(splitsolve::Layout::RowMajor).values().to_vec()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: splitsolve::Result<T>, fragments: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(fragments.iter().all(|fragment| message.contains(fragment)), "{message}");
}
