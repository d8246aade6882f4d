use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;

use fastrand::Rng;
use splitsolve_linalg::product::{View, ViewMut, Write, multiply};
use splitsolve_linalg::{Cholesky, Ldl, parallel};

use crate::{assert_close, naive_product, random_vector, sparse};

const MUCH: usize = usize::MAX;

#[test]
fn every_item_is_visited_once_in_each_call() {
    for len in [0, 1, 2, 3, 100] {
        let mut counts = vec![0; len];
        for call in 0..1000 {
            parallel::for_each(&mut counts, MUCH, |index, count| *count += index + 1);
            parallel::for_each_part(&mut counts, 2, MUCH, |first, part| {
                part.iter_mut().zip(first..).for_each(|(count, index)| *count += index + 1);
            });
            if call % 100 == 0 {
                assert_eq!(parallel::run(MUCH, |threads| threads), parallel::budget());
            }
        }
        assert_eq!(counts, (1..=len).map(|place| 2000 * place).collect::<Vec<_>>());
    }
}

#[test]
fn a_panic_in_any_share_reaches_the_caller_and_the_team_lives_on() {
    let threads = parallel::budget().min(2);
    for failing in [threads - 1, 0, usize::MAX] {
        // No share can end before all have begun, so each has a thread of its own.
        let all_begun = Barrier::new(threads);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            parallel::share(0..threads, MUCH, |share| {
                all_begun.wait();
                assert_ne!(share, failing);
            });
        }));
        assert_eq!(outcome.is_err(), failing < threads);
    }
}

/// The strict lower triangles of a grid, of scattered entries, and of chains under many hubs.
fn large_patterns(rng: &mut Rng) -> [(usize, Vec<(usize, usize)>); 3] {
    const SIDE: usize = 110;
    let grid = (SIDE..SIDE * SIDE).flat_map(|node| [(node, node - 1), (node, node - SIDE)]);
    let scattered = (0..9000).map(|at| (2000 + rng.usize(..1000), at % 2000)).collect();
    let mut hubs: Vec<_> =
        (300..3000).flat_map(|row| (0..300).map(move |hub| (row, hub))).collect();
    hubs.retain(|_| rng.usize(..3) == 0);
    hubs.extend((300..3000).filter(|row| row % 4 != 0).map(|row| (row, row - 1)));
    [(SIDE * SIDE, grid.collect()), (3000, scattered), (3000, hubs)]
}

#[test]
fn a_factor_and_its_solves_are_the_same_on_any_number_of_threads() {
    let rng = &mut Rng::with_seed(7);
    for (order, pattern) in large_patterns(rng) {
        let lower: Vec<_> = pattern.iter().map(|&(row, col)| (row, col, rng.f64() - 0.5)).collect();
        let (mut whole, mut diagonal) = (lower.clone(), vec![0.1; order]);
        whole.extend(lower.iter().map(|&(row, col, value)| (col, row, value)));
        whole.iter().for_each(|&(row, _, value)| diagonal[row] += value.abs());
        diagonal[order / 2..].iter_mut().for_each(|entry| *entry = -*entry);
        whole.extend((0..order).map(|row| (row, row, diagonal[row])));
        let expected = random_vector(rng, order);
        let mut ldl = Ldl::analyze(&sparse(order, order, &lower), order / 2).unwrap();
        let mut spoilt = diagonal.clone();
        spoilt[order / 3] = -spoilt[order / 3];
        let answers = [1, 2, 3, 8].map(|threads| {
            parallel::with_threads(Some(threads), || {
                // A factorisation that was stopped, or repaired, leaves nothing behind.
                let _maybe_stopped = ldl.factorize(&diagonal, &mut || true);
                let repaired = ldl.factorize(&spoilt, &mut || false).unwrap();
                assert_eq!(repaired, Some(order / 3));
                assert_eq!(ldl.factorize(&diagonal, &mut || false).unwrap(), None);
                let mut found = naive_product(order, &whole, &expected);
                ldl.solve(&mut found);
                found
            })
        });
        assert_close(&answers[0], &expected, 1e-10);
        assert!(answers.iter().all(|answer| *answer == answers[0]));
    }
}

#[test]
fn dense_products_are_the_same_on_any_number_of_threads() {
    let rng = &mut Rng::with_seed(8);
    for (rows, depth, cols) in [(300, 700, 200), (2000, 2000, 1), (1, 2000, 2000), (2, 3000, 999)] {
        let (left, right) = (random_vector(rng, rows * depth), random_vector(rng, depth * cols));
        let by_columns = (View::columns(&left, rows, depth), View::columns(&right, depth, cols));
        let by_rows = (
            View::columns(&left, depth, rows).transposed(),
            View::columns(&right, cols, depth).transposed(),
        );
        for (left, right) in [by_columns, by_rows] {
            let [alone, shared] = [1, 8].map(|threads| {
                let mut product = vec![0.0; rows * cols];
                let out = ViewMut::columns(&mut product, rows, cols);
                parallel::with_threads(Some(threads), || {
                    multiply(out, Write::Replace, 1.0, left, right)
                });
                product
            });
            assert!(alone == shared, "{rows} x {depth} x {cols}");
        }
    }
}

#[test]
fn a_cholesky_factor_and_its_inverse_are_the_same_on_any_number_of_threads() {
    for order in [290, 517, 771] {
        let mut matrix = random_vector(&mut Rng::with_seed(9), order * order);
        (0..order).for_each(|at| matrix[at * order + at] += order as f64);
        let [alone, shared] = [1, 8].map(|threads| {
            let (mut cholesky, mut inverse) = (Cholesky::default(), vec![0.0; order * order]);
            parallel::with_threads(Some(threads), || {
                cholesky.factorize(order, |lower| lower.copy_from_slice(&matrix)).unwrap();
                cholesky.invert(&mut inverse);
            });
            (cholesky, inverse)
        });
        assert!(alone.0.lower() == shared.0.lower(), "the factor of order {order}");
        assert!(alone.1 == shared.1, "the inverse of order {order}");
    }
}
