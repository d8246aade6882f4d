use fastrand::Rng;
use splitsolve_linalg::{FactorCost, Layout, Matrix, Ordering};

use crate::sparse;

type Entries = Vec<(usize, usize, f64)>;

/// The estimate's share of the entries and of the operations that minimum degree finds.
fn shares(rows: usize, cols: usize, a: &Entries) -> (f64, f64) {
    let whole: Entries = a.iter().map(|&(row, col, value)| (cols + row, col, value)).collect();
    let found = Ordering::new(&sparse(rows + cols, rows + cols, &whole)).unwrap().cost();
    let p = Matrix::from(sparse(cols, cols, &[]));
    let [estimate, by_columns] = [Layout::RowMajor, Layout::ColumnMajor]
        .map(|layout| FactorCost::at_least(&p, &sparse(rows, cols, a).into_layout(layout).into()));
    assert!((estimate.entries / by_columns.entries - 1.0).abs() < 0.01);
    (estimate.entries / found.entries, estimate.operations / found.operations)
}

#[test]
fn scattered_entries_are_seen_to_fill_the_factor() {
    let (rng, rows, cols) = (&mut Rng::with_seed(1), 5000, 15_000);
    for (per_column, dense_rows) in [(2, 0), (4, 0), (4, 5), (9, 0)] {
        let mut a: Entries =
            (0..per_column * cols).map(|at| (rng.usize(..rows), at % cols, 1.0)).collect();
        a.extend((0..dense_rows * cols).map(|at| (at / cols, at % cols, 1.0)));
        let (entries, operations) = shares(rows, cols, &a);
        assert!((0.05..1.0).contains(&entries), "{entries}");
        assert!((0.02..1.0).contains(&operations), "{operations}");
    }
}

#[test]
fn small_separators_are_not_overlooked() {
    const SIDE: usize = 120;
    let (rng, nodes) = (&mut Rng::with_seed(2), SIDE * SIDE);
    let grid = (SIDE..nodes).flat_map(|node| [vec![node, node - 1], vec![node, node - SIDE]]);
    let shortcuts = (0..100).map(|_| vec![rng.usize(..nodes), rng.usize(..nodes)]);
    let patterns: [Vec<Vec<usize>>; 4] = [
        grid.clone().collect(),
        grid.clone().chain(shortcuts).collect(),
        grid.chain(vec![(0..nodes).collect(); 3]).collect(),
        (1..nodes).map(|node| vec![node, (node - 1) / 4]).collect(),
    ];
    for rows in patterns {
        let entries = rows.iter().enumerate();
        let a = entries.flat_map(|(row, cols)| cols.iter().map(move |&col| (row, col, 1.0)));
        let (entries, operations) = shares(rows.len(), nodes, &a.collect());
        assert!(entries <= 1.0 && operations <= 1.0, "{entries}, {operations}");
    }
}
