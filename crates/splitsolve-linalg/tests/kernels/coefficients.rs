//! Every form of a program's matrix gives the products of its list of entries.

use fastrand::Rng;
use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::{Coefficients, Entries, Layout, Matrix, MatrixFree, parallel};

use super::{assert_close, naive_product, random_entries, random_vector, sparse};

/// Rows of every length, from none to full, over several windows.
fn ragged(rng: &mut Rng, rows: usize, cols: usize) -> Matrix<'static> {
    let mut entries = random_entries(rng, rows, cols, 5.0 / cols as f64);
    entries.extend((0..cols).filter(|_| rows > 0).map(|col| (rows / 2, col, rng.f64())));
    sparse(rows, cols, &entries).into()
}

fn products(form: &dyn Coefficients, x: &[f64], y: &[f64]) -> [Vec<f64>; 4] {
    let mut out = [y, x, y, x].map(|like| vec![f64::NAN; like.len()]);
    form.multiply(x, &mut out[0]);
    form.multiply_transposed(y, &mut out[1]);
    form.multiply_absolute(x, &mut out[2]);
    form.multiply_absolute_transposed(y, &mut out[3]);
    out
}

fn naive_products(matrix: &Matrix<'_>, x: &[f64], y: &[f64]) -> [Vec<f64>; 4] {
    let entries: Vec<_> = matrix.to_sparse(Layout::RowMajor).entries().collect();
    let mirrored: Vec<_> = entries.iter().map(|&(row, col, value)| (col, row, value)).collect();
    let absolute = |rows, entries: &[(usize, usize, f64)], x: &[f64]| {
        let terms: Vec<_> = entries.iter().map(|&(i, j, a)| (i, 0, (a * x[j]).abs())).collect();
        naive_product(rows, &terms, &[1.0])
    };
    let (m, n) = (y.len(), x.len());
    let plain = [naive_product(m, &entries, x), naive_product(n, &mirrored, y)];
    let [ax, aty] = plain;
    [ax, aty, absolute(m, &entries, x), absolute(n, &mirrored, y)]
}

#[test]
fn stored_and_sliced_forms_match_the_entries() {
    let rng = &mut Rng::with_seed(0);
    for (rows, cols) in [(0, 3), (1, 1), (7, 3), (512, 40), (1300, 1025)] {
        let (matrix, x, y) =
            (ragged(rng, rows, cols), random_vector(rng, cols), random_vector(rng, rows));
        let expected = naive_products(&matrix, &x, &y);
        let dense = matrix.to_dense(Layout::RowMajor).into_owned().into();
        let by_columns = matrix.to_sparse(Layout::ColumnMajor).into_owned().into();
        let [kept_rows, kept_cols] =
            [rows, cols].map(|len| (0..len as u32).filter(|_| rng.bool()).collect::<Vec<_>>());
        let whole = matrix.to_dense(Layout::RowMajor);
        let entry = |&row: &u32| {
            kept_cols.iter().map(|&col| whole.get(row as usize, col as usize)).collect::<Vec<_>>()
        };
        let part: Vec<f64> = kept_rows.iter().flat_map(entry).collect();
        for stored in [matrix.clone(), by_columns, dense].map(Entries::Stored) {
            for form in [stored.products(), &*stored.clone().into_products(false)] {
                for (found, expected) in products(form, &x, &y).iter().zip(&expected) {
                    assert_close(found, expected, 1e-11);
                }
                assert_eq!(
                    form.to_matrix().unwrap().to_dense(Layout::RowMajor).values(),
                    whole.values()
                );
                let selected = form.select(&kept_rows, &kept_cols).unwrap();
                assert_eq!(selected.to_dense(Layout::RowMajor).values(), part);
            }
        }
    }
}

#[test]
fn sliced_products_are_the_same_on_any_number_of_threads() {
    let rng = &mut Rng::with_seed(1);
    let form = Entries::Stored(ragged(rng, 30_000, 20_000)).into_products(false);
    let (x, y) = (random_vector(rng, 20_000), random_vector(rng, 30_000));
    let on = |threads| parallel::with_threads(Some(threads), || products(&*form, &x, &y));
    assert_eq!(on(1), on(2));
}

#[test]
fn a_matrix_free_form_never_overstates_its_magnitudes() {
    let rng = &mut Rng::with_seed(2);
    let (matrix, x, y) = (ragged(rng, 60, 50), random_vector(rng, 50), random_vector(rng, 60));
    let (rows, cols) = (random_vector(rng, 60), random_vector(rng, 50));
    let operator = Operator::from(matrix.clone());
    let free = Entries::Free(MatrixFree::new("A", operator, false)).scaled(3.0, &rows, &cols);
    let stored = Entries::Stored(matrix).scaled(3.0, &rows, &cols);
    let [found, expected] = [&free, &stored].map(|form| products(form.products(), &x, &y));
    (0..2).for_each(|side| assert_close(&found[side], &expected[side], 1e-12));
    for (found, expected) in found[2..].concat().iter().zip(expected[2..].concat()) {
        assert!((0.05 * expected..=expected + 1e-12).contains(found), "{found} for {expected}");
    }
    let [found, expected] = [&free, &stored].map(|form| form.products().to_matrix().unwrap());
    let layout = Layout::RowMajor;
    assert_close(found.to_dense(layout).values(), expected.to_dense(layout).values(), 1e-12);
}
