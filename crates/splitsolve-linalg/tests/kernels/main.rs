//! Matrices and factorisations, against naive twins.

mod coefficients;
mod estimates;
mod factorizations;
mod matrices;
mod structured;
mod threads;

use fastrand::Rng;
use splitsolve_linalg::{Layout, Sparse};

fn random_vector(rng: &mut Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| 2.0 * rng.f64() - 1.0).collect()
}

fn random_entries(
    rng: &mut Rng,
    rows: usize,
    cols: usize,
    density: f64,
) -> Vec<(usize, usize, f64)> {
    let count = (density * (rows * cols) as f64) as usize;
    (0..count).map(|_| (rng.usize(..rows), rng.usize(..cols), 2.0 * rng.f64() - 1.0)).collect()
}

fn sparse(rows: usize, cols: usize, entries: &[(usize, usize, f64)]) -> Sparse<'static> {
    Sparse::from_triplets(rows, cols, Layout::RowMajor, entries).unwrap()
}

fn naive_product(rows: usize, entries: &[(usize, usize, f64)], x: &[f64]) -> Vec<f64> {
    let mut out = vec![0.0; rows];
    entries.iter().for_each(|&(row, col, value)| out[row] += value * x[col]);
    out
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "entry {at}: {found} is not {expected}");
    }
}
