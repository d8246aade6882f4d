//! Operators and structured systems, against their matrices written down.

use fastrand::Rng;
use splitsolve_linalg::operators::{LinearMap, Operator};
use splitsolve_linalg::structured::{Diagonal, Majorant, NormalSystem, Part};
use splitsolve_linalg::vector::{axpy, dot};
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

/// An operator that hides its entries.
struct Hidden(Operator);

impl LinearMap for Hidden {
    fn apply(&self, x: &[f64], out: &mut [f64]) -> splitsolve_linalg::Result<()> {
        self.0.apply(x, out)
    }

    fn adjoint(&self, y: &[f64], out: &mut [f64]) -> splitsolve_linalg::Result<()> {
        self.0.adjoint(y, out)
    }
}

fn gram(operator: Operator) -> Part {
    Part::Gram(operator, Diagonal::Uniform(1.0))
}

/// `sum weight_i K_i'K_i x`, from the entries.
fn naive_gram(operators: &[Operator], weights: &[f64], x: &[f64]) -> Vec<f64> {
    let mut sum = vec![0.0; x.len()];
    for (operator, &weight) in operators.iter().zip(weights) {
        let entries = entries_of(operator);
        let image = naive_product(operator.rows(), &entries, x);
        axpy(weight, &naive_product(x.len(), &transposed(&entries), &image), &mut sum);
    }
    sum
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
        Operator::gradient(&[3, 200]).unwrap(),
        Operator::picking(&[2, 0, 2], 4).unwrap().columnwise(2).unwrap(),
        bends.after(&Operator::difference(10, 1).unwrap()).unwrap().written_down().unwrap(),
        Operator::from(sparse(30, 20, &random_entries(rng, 30, 20, 0.2))).scaled(3.0).sliced(),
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
        ("sparse LDL'", sparse(20, 200, &random_entries(rng, 20, 200, 0.1)).into()),
        ("DCT", Operator::gradient(&[3, 2, 37]).unwrap().scaled(0.5)),
        ("FFT", Operator::periodic_gradient(&[5, 8]).unwrap()),
        ("banded", Operator::difference(80, 6).unwrap().scaled(0.1)),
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

#[test]
fn repeated_solves_reach_a_solution_of_a_singular_or_matrix_free_system() {
    let rng = &mut Rng::with_seed(3);
    let hidden = Operator::new("Hidden", Hidden(dense(rng, 40, 20)), &[20], &[40]);
    for operator in [Operator::gradient(&[5, 6]).unwrap(), dense(rng, 8, 20), hidden] {
        let (cols, operators) = (operator.cols(), [operator.clone()]);
        let rhs = naive_gram(&operators, &[2.0], &random_vector(rng, cols));
        let mut system = NormalSystem::new(cols, vec![gram(operator)], &mut || false).unwrap();
        assert!(!system.is_exact());
        system.factorize(&[2.0], &mut || false).unwrap();
        let mut x = vec![0.0; cols];
        (0..10).for_each(|_| system.solve(&mut rhs.clone(), &mut x, &mut || false).unwrap());
        assert_close(&naive_gram(&operators, &[2.0], &x), &rhs, 1e-8);
    }
}

#[test]
fn a_majorant_bounds_its_sum_closely() {
    let rng = &mut Rng::with_seed(4);
    let uncentred: Vec<f64> =
        random_vector(rng, 120 * 40).iter().map(|entry| entry + 1.0).collect();
    let uncentred = Operator::from(Dense::new(120, 40, Layout::RowMajor, uncentred).unwrap());
    let smoothing = Operator::convolution(&[1.0; 9], &[3, 3], &[9, 8]).unwrap();
    for (kind, operators) in [
        ("diagonal", vec![dense(rng, 90, 60), Operator::difference(60, 1).unwrap()]),
        ("diagonal plus a term of rank 1", vec![uncentred.clone()]),
        // Its largest eigenvalue is double, which one Krylov space cannot show.
        ("diagonal", vec![uncentred.columnwise(2).unwrap()]),
        ("diagonal in the cosine basis", vec![smoothing, Operator::gradient(&[9, 8]).unwrap()]),
    ] {
        let (cols, weights) = (operators[0].cols(), &[0.5, 3.0][..operators.len()]);
        let parts: Vec<Part> = operators.iter().cloned().map(gram).collect();
        let diagonals: Vec<_> = parts.iter().map(|part| part.diagonal().unwrap()).collect();
        let mut majorant = Majorant::new(cols, &parts, &diagonals, &mut || false).unwrap();
        assert!(majorant.description().starts_with(kind), "{}", majorant.description());
        majorant.set_weights(weights).unwrap();
        // The power method on `M⁻¹H`, whose largest eigenvalue must be just below 1.
        let (mut x, mut largest) = (random_vector(rng, cols), 0.0);
        for _ in 0..40 {
            let pushed = naive_gram(&operators, weights, &x);
            largest = dot(&x, &pushed) / dot(weights, &majorant.squares(&mut x.clone()));
            x.clone_from(&pushed);
            majorant.solve(&mut x, &mut vec![0.0; cols]);
            let square = dot(weights, &majorant.squares(&mut x.clone()));
            assert!((dot(&x, &pushed) / square - 1.0).abs() < 1e-9, "a solve must invert M");
        }
        assert!((0.6..=1.0).contains(&largest), "{kind}: {largest}");
    }
}
