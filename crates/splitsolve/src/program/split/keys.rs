//! Hashes of a program's data, which depend on neither its storage nor the order of its rows.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::operators::Operator;
use crate::{Matrix, Result};

/// Adds to the key of each row a hash of `values`, one for each. `tag` tells such vectors apart.
pub(crate) fn add_values(keys: &mut [u64], tag: u64, values: &[f64]) {
    keys.iter_mut().zip(values).for_each(|(key, &value)| *key = mix(key.wrapping_add(tag), value));
}

/// The name and the hash of each part of a program but its rows.
pub(crate) fn of_shared(
    (p, p_operator): (Option<&Matrix<'_>>, Option<&Operator>),
    [q, lb, ub]: [&[f64]; 3],
    constant: f64,
    maximize: bool,
) -> Result<Vec<(&'static str, u64)>> {
    Ok(vec![
        ("q", of_vector(q)),
        ("P", in_order(of_rows(q.len(), p, p_operator)?)),
        ("lb", of_vector(lb)),
        ("ub", of_vector(ub)),
        ("constant", of_vector(&[constant])),
        ("maximize", u64::from(maximize)),
    ])
}

/// A hash of each of the `rows` rows of a matrix or an operator, or of neither.
pub(crate) fn of_rows(
    rows: usize,
    matrix: Option<&Matrix<'_>>,
    operator: Option<&Operator>,
) -> Result<Vec<u64>> {
    let mut keys = vec![0_u64; rows];
    if let Some(matrix) = matrix {
        matrix.for_each(|row, col, entry| {
            if entry != 0.0 {
                keys[row] = keys[row].wrapping_add(mix(col as u64, entry));
            }
        });
    } else if let Some(operator) = operator {
        let (rng, mut image) = (&mut fastrand::Rng::with_seed(0), vec![0.0; rows]);
        let probe: Vec<f64> = (0..operator.cols()).map(|_| rng.f64() - 0.5).collect();
        operator.apply(&probe, &mut image)?;
        // Single precision leaves out the order in which a product was added up.
        image.iter_mut().for_each(|value| *value = f64::from(*value as f32));
        add_values(&mut keys, 0, &image);
    }
    Ok(keys)
}

/// A hash of these keys in this order.
pub(crate) fn in_order(keys: impl IntoIterator<Item = u64>) -> u64 {
    keys.into_iter().fold(0, |hash, key| xxh3_64_with_seed(&key.to_le_bytes(), hash))
}

/// A hash of a vector.
pub(crate) fn of_vector(values: &[f64]) -> u64 {
    values.iter().fold(0, |hash, &value| mix(hash, value))
}

fn mix(seed: u64, value: f64) -> u64 {
    // Adding zero makes the two zeros one.
    xxh3_64_with_seed(&(value + 0.0).to_le_bytes(), seed)
}
