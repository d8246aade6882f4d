use fastrand::Rng;
use splitsolve_linalg::{Cholesky, Error, Kkt, KktMethod, Ldl};

use crate::{assert_close, naive_product, random_entries, random_vector, sparse};

type Entries = Vec<(usize, usize, f64)>;

/// A diagonally dominant symmetric matrix.
fn positive_definite(rng: &mut Rng, order: usize, density: f64) -> Entries {
    let pairs = random_entries(rng, order, order, density);
    let four = |(i, j, v): (_, _, f64)| [(i, j, v), (j, i, v), (i, i, v.abs()), (j, j, v.abs())];
    pairs.into_iter().flat_map(four).chain((0..order).map(|i| (i, i, 0.1))).collect()
}

#[test]
fn every_method_solves_the_system() {
    let rng = &mut Rng::with_seed(4);
    let mut descriptions = std::collections::BTreeSet::new();
    let shapes = [
        (1, 0, 1.0),
        (7, 3, 0.5),
        (60, 90, 0.01),
        (40, 400, 0.4),
        (500, 400, 0.006),
        (300, 20, 0.3),
    ];
    for (n, m, density) in shapes {
        let (p, a) = (positive_definite(rng, n, density / 2.0), random_entries(rng, m, n, density));
        for method in [KktMethod::Dense, KktMethod::Sparse] {
            let mut kkt =
                Kkt::new(sparse(n, n, &p).into(), sparse(m, n, &a).into(), Some(method)).unwrap();
            descriptions.insert(kkt.description());
            for _refactorization in 0..2 {
                let mut positive =
                    |len| -> Vec<f64> { (0..len).map(|_| 0.1 + rng.f64()).collect() };
                let (sigma, rho) = (positive(n), positive(m));
                assert_eq!(kkt.factorize(&sigma, &rho, &mut || false).unwrap(), None);
                let mut system = p.clone();
                system.extend(a.iter().flat_map(|&(i, j, v)| [(n + i, j, v), (j, n + i, v)]));
                system.extend((0..n).map(|j| (j, j, sigma[j])));
                system.extend((0..m).map(|i| (n + i, n + i, -1.0 / rho[i])));
                let expected = random_vector(rng, n + m);
                let mut found = naive_product(n + m, &system, &expected);
                let (x, y) = found.split_at_mut(n);
                kkt.solve(x, y);
                assert_close(&found, &expected, 1e-9);
            }
        }
    }
    assert_eq!(descriptions.len(), 3, "both sparse factorisations must be reached");
}

/// Chains of random lengths whose rows touch none, some or all of a few hubs, so that the factor
/// has twigs with and without tails, under panels with and without them.
#[test]
fn matrices_with_hubs_are_solved() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let hubs = [3, 14, 40, 150][seed as usize % 4];
        let order = hubs + rng.usize(300..900);
        let mut names: Vec<usize> = (0..order).collect();
        rng.shuffle(&mut names);
        let (mut lower, mut start, reach) = (Entries::new(), hubs, rng.usize(1..14));
        for row in hubs..order {
            start = if rng.usize(..reach) == 0 { row } else { start };
            let share = [0.0, 0.1, 0.6, 1.0][rng.usize(..4)];
            for col in (0..hubs).chain(start..row) {
                if rng.f64() < if col < hubs { share } else { 0.8 } {
                    lower.push((names[row], names[col], rng.f64() - 0.5));
                }
            }
        }
        let mut ldl = Ldl::analyze(&sparse(order, order, &lower), order / 2).unwrap();
        for _refactorization in 0..2 {
            let mut diagonal: Vec<f64> = (0..order).map(|_| 0.1 + rng.f64()).collect();
            let mut whole = lower.clone();
            whole.extend(lower.iter().map(|&(row, col, value)| (col, row, value)));
            whole.iter().for_each(|&(row, _, value)| diagonal[row] += value.abs());
            diagonal[order / 2..].iter_mut().for_each(|entry| *entry = -*entry);
            whole.extend((0..order).map(|row| (row, row, diagonal[row])));
            assert_eq!(ldl.factorize(&diagonal, &mut || false).unwrap(), None);
            let expected = random_vector(rng, order);
            let mut found = naive_product(order, &whole, &expected);
            ldl.solve(&mut found);
            assert_close(&found, &expected, 1e-10);
        }
    }
}

#[test]
fn a_dense_block_is_reduced_to_its_shorter_side() {
    let (rows, cols) = (1500, 600);
    let block: Entries = (0..rows * cols).map(|at| (cols + at / cols, at % cols, 1.0)).collect();
    let ldl = Ldl::analyze(&sparse(rows + cols, rows + cols, &block), cols).unwrap();
    assert_eq!(ldl.cost().entries, (rows * cols + cols * (cols - 1) / 2) as f64);
}

#[test]
fn a_pivot_of_the_wrong_sign_is_reported() {
    let mut ldl = Ldl::analyze(&sparse(2, 2, &[(1, 0, 2.0)]), 2).unwrap();
    assert!(ldl.factorize(&[1.0, 1.0], &mut || false).unwrap().is_some());
    assert!(ldl.factorize(&[3.0, 3.0], &mut || false).unwrap().is_none());
}

#[test]
fn a_long_factorization_can_be_stopped() {
    let p = positive_definite(&mut Rng::with_seed(5), 1500, 0.01);
    for method in [KktMethod::Dense, KktMethod::Sparse] {
        let (p, a) = (sparse(1500, 1500, &p).into(), sparse(0, 1500, &[]).into());
        let outcome =
            Kkt::new(p, a, Some(method)).unwrap().factorize(&[1.0; 1500], &[], &mut || true);
        assert!(matches!(outcome, Err(Error::Stopped)));
    }
}

#[test]
fn cholesky_solves_and_refuses() {
    let rng = &mut Rng::with_seed(6);
    let mut cholesky = Cholesky::default();
    for order in [0, 1, 4, 9, 150] {
        let (entries, expected) = (positive_definite(rng, order, 0.5), random_vector(rng, order));
        let fill = |matrix: &mut [f64]| {
            matrix.fill(0.0);
            entries.iter().for_each(|&(row, col, value)| matrix[col * order + row] += value);
        };
        cholesky.factorize(order, fill).unwrap();
        let mut found = naive_product(order, &entries, &expected);
        cholesky.solve(&mut found);
        assert_close(&found, &expected, 1e-10);
    }
    let indefinite = cholesky.factorize(2, |matrix| matrix.copy_from_slice(&[1.0, 2.0, 2.0, 1.0]));
    assert!(matches!(indefinite, Err(Error::NotPositiveDefinite(1))));
}
