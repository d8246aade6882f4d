//! Variables in which no column is nearly dependent on the others.
//!
//! A Gram matrix loses columns that agree to seven digits, such as the start and the end of events.
//! With `K = QR`, each of those is replaced by its column of `Q`. The others stay as they are, so
//! the cancellation in `KT` touches as few entries as it can.

use splitsolve_linalg::design::Triangle;
use splitsolve_linalg::vector::{axpy, norm2};
use splitsolve_linalg::{Dense, Layout, Result};

/// The most entries of `K`, which becomes dense.
pub(crate) const MOST_ENTRIES: usize = 20_000_000;

/// A column is nearly dependent if all but this share of it lies in the span of those before it.
const DEPENDENT: f64 = 1e-3;

/// A column that agrees with the others to this share is a combination of them, and stays as it is.
const COMBINATION: f64 = 1e-13;

/// `T` for `x = Tu`, from the `triangle` of `K`, if some column is nearly dependent.
pub(crate) fn basis(
    mut triangle: Triangle,
    stop: &mut dyn FnMut() -> bool,
) -> Result<Option<Dense<'static>>> {
    let r = triangle.clone().into_entries();
    let len = r.len().isqrt();
    let norm = |j: usize| norm2(&(0..=j).map(|i| r[i * len + j]).collect::<Vec<_>>());
    let norms: Vec<f64> = (0..len).map(norm).collect();
    let is_combination = |j: usize| r[j * len + j].abs() <= COMBINATION * norms[j];
    let is_dependent = |j: usize| r[j * len + j].abs() < DEPENDENT * norms[j] && !is_combination(j);
    if !(0..len).any(is_dependent) {
        return Ok(None);
    }
    let ridge = |i: usize, j: usize| match norms[j] {
        _ if i != j || !is_combination(j) => 0.0,
        0.0 => 1.0,
        norm => norm,
    };
    triangle.add_rows(len, ridge, stop)?;
    let (r, mut inverse) = (triangle.into_entries(), vec![0.0; len * len]);
    for i in (0..len).rev() {
        let (row, later) = inverse[i * len..].split_at_mut(len);
        row[i] = 1.0;
        later.chunks(len).zip(&r[i * len + i + 1..]).for_each(|(later, r)| axpy(-r, later, row));
        row.iter_mut().for_each(|entry| *entry /= r[i * len + i]);
    }
    for (at, entry) in inverse.iter_mut().enumerate() {
        let (i, j) = (at / len, at % len);
        *entry = if is_dependent(j) { *entry * norms[j] } else { f64::from(i == j) };
    }
    let is_finite = inverse.iter().all(|entry| entry.is_finite());
    is_finite.then(|| Dense::new(len, len, Layout::RowMajor, inverse)).transpose()
}
