//! Operators and structured systems, against their matrices written down.

use fastrand::Rng;
use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::structured::{Diagonal, NormalSystem, Part};
use splitsolve_linalg::{Dense, Layout};

use super::{assert_close, naive_product, random_entries, random_vector, sparse};

fn dense(rng: &mut Rng, rows: usize, cols: usize) -> Operator {
    Dense::new(rows, cols, Layout::RowMajor, random_vector(rng, rows * cols)).unwrap().into()
}

fn blur(rng: &mut Rng, shape: &[usize]) -> Operator {
    Operator::convolution(&random_vector(rng, 6), &[2, 3], shape).unwrap()
}

/// The operator's entries, from its products with the unit vectors.
fn entries_of(operator: &Operator) -> Vec<(usize, usize, f64)> {
    let mut entries = Vec::new();
    for col in 0..operator.cols() {
        let (mut unit, mut column) = (vec![0.0; operator.cols()], vec![0.0; operator.rows()]);
        unit[col] = 1.0;
        operator.apply(&unit, &mut column).unwrap();
        entries.extend(column.into_iter().enumerate().map(|(row, value)| (row, col, value)));
    }
    entries
}

fn transposed(entries: &[(usize, usize, f64)]) -> Vec<(usize, usize, f64)> {
    entries.iter().map(|&(row, col, value)| (col, row, value)).collect()
}

#[test]
fn adjoints_and_entries_agree_with_the_products() {
    let rng = &mut Rng::with_seed(1);
    let (matrix, bends) = (dense(rng, 5, 7), Operator::difference(9, 2).unwrap());
    for operator in [
        Operator::gradient(&[4, 1, 5]).unwrap(),
        Operator::periodic_gradient(&[3, 4]).unwrap().scaled(-2.0),
        Operator::mask(&[true, false, false, true], &[2, 2]).unwrap(),
        Operator::stack(&[matrix.clone(), Operator::identity(&[7]).unwrap()]).unwrap(),
        blur(rng, &[5, 6]),
        matrix.after(&bends).unwrap(),
        matrix.columnwise(3).unwrap(),
        bends.transposed().unwrap(),
    ] {
        let (entries, rows, cols) = (entries_of(&operator), operator.rows(), operator.cols());
        let (x, y, mut found) =
            (random_vector(rng, cols), random_vector(rng, rows), vec![0.0; cols]);
        operator.adjoint(&y, &mut found).unwrap();
        assert_close(&found, &naive_product(cols, &transposed(&entries), &y), 1e-12);
        let stated: Vec<_> = operator.entries().unwrap().entries().collect();
        assert_close(&naive_product(rows, &stated, &x), &naive_product(rows, &entries, &x), 1e-12);
    }
}

#[test]
fn each_method_solves_its_system() {
    let rng = &mut Rng::with_seed(2);
    let scattered = sparse(150, 120, &random_entries(rng, 150, 120, 0.02));
    for (method, operator) in [
        ("division", Operator::diagonal(random_vector(rng, 6), &[6]).unwrap()),
        ("DCT", Operator::gradient(&[6, 7]).unwrap()),
        ("FFT", blur(rng, &[6, 7])),
        ("banded", Operator::difference(80, 3).unwrap()),
        ("dense Cholesky", dense(rng, 50, 30)),
        ("inversion lemma", dense(rng, 10, 90)),
        ("sparse LDL'", scattered.into()),
    ] {
        let (entries, rows, cols) = (entries_of(&operator), operator.rows(), operator.cols());
        let parts = [Operator::identity(operator.input_shape()).unwrap(), operator];
        let parts = parts.map(|part| Part::Gram(part, Diagonal::Uniform(1.0))).to_vec();
        let mut system = NormalSystem::new(cols, parts, &mut || false).unwrap();
        assert!(system.description().contains(method), "{}", system.description());
        for [ridge, weight] in [[1.0, 1.0], [0.1, 30.0]] {
            let x = random_vector(rng, cols);
            let gram =
                naive_product(cols, &transposed(&entries), &naive_product(rows, &entries, &x));
            let mut rhs: Vec<f64> = (0..cols).map(|j| ridge * x[j] + weight * gram[j]).collect();
            let mut found = vec![0.0; cols];
            system.factorize(&[ridge, weight], &mut || false).unwrap();
            system.solve(&mut rhs, &mut found, &mut || false).unwrap();
            assert_close(&found, &x, 1e-8);
        }
    }
}
