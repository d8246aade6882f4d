//! The models and their kernels, against naive twins and optimality conditions.

mod custom_loss;
mod search;

use splitsolve::models::{Alphas, Data, Folds, LinearModel, Loss};
use splitsolve::{Dense, Layout, Matrix, Settings, Status};
use splitsolve_linalg::design::{Design, Digits, Selection, UpdatableCholesky};
use splitsolve_linalg::vector::{norm_inf, scale_each};

fn random(rng: &mut fastrand::Rng, len: usize, density: f64) -> Vec<f64> {
    (0..len).map(|_| if rng.f64() < density { 2.0 * rng.f64() - 0.7 } else { 0.0 }).collect()
}

fn every_form(rows: usize, cols: usize, entries: &[f64]) -> Vec<Matrix<'static>> {
    let matrix = Matrix::from(Dense::new(rows, cols, Layout::RowMajor, entries).unwrap());
    let forms = |layout| [matrix.to_dense(layout).into(), matrix.to_sparse(layout).into()];
    [Layout::RowMajor, Layout::ColumnMajor]
        .into_iter()
        .flat_map(forms)
        .map(Matrix::into_owned)
        .collect()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "entry {at} is {found}, not {expected}");
    }
}

#[test]
fn the_products_of_a_selection_match_those_of_its_centred_columns() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (rows, cols, density) in [(1, 3, 1.0), (37, 11, 0.6), (1301, 40, 1.0), (900, 150, 0.01)] {
        let (entries, mut weights) =
            (random(&mut rng, rows * cols, density), random(&mut rng, rows, 0.8));
        weights.iter_mut().for_each(|weight| *weight = weight.abs());
        weights[0] = 1.0;
        let inner = |a: &[f64], b: &[f64]| (0..rows).map(|i| weights[i] * a[i] * b[i]).sum::<f64>();
        let ones = vec![1.0; rows];
        let centred = |j: usize| -> Vec<f64> {
            if j == cols {
                return ones.clone();
            }
            let column: Vec<f64> = entries.iter().skip(j).step_by(cols).copied().collect();
            let mean = inner(&column, &ones) / inner(&ones, &ones);
            column.iter().map(|x| x - mean).collect()
        };
        let mut chosen: Vec<usize> = (0..=cols).collect();
        rng.shuffle(&mut chosen[1..]);
        chosen.truncate(cols - 1);
        chosen[0] = if chosen.contains(&cols) { 0 } else { cols };
        let (order, columns) =
            (chosen.len(), chosen.iter().map(|&j| centred(j)).collect::<Vec<_>>());
        let gram: Vec<f64> =
            columns.iter().flat_map(|a| columns.iter().map(|b| inner(a, b))).collect();
        let vectors = random(&mut rng, 14 * order, 0.7);
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let images: Vec<f64> =
            vectors.chunks(order).flat_map(|v| gram.chunks(order).map(|row| dot(row, v))).collect();

        for (matrix, frugal) in
            every_form(rows, cols, &entries).iter().flat_map(|m| [(m, false), (m, true)])
        {
            let probe = random(&mut rng, rows, 1.0);
            let (design, first) = Design::new(matrix.view(), &weights, true, &probe).unwrap();
            assert_close(
                &first,
                &(0..=cols).map(|j| dot(&centred(j), &probe)).collect::<Vec<_>>(),
                1e-9,
            );
            let design = if frugal { design.frugal() } else { design };
            let mut selection = Selection::new(&design);
            selection.choose(&chosen[..order / 2]);
            selection.choose(&chosen);
            for known in [0, order / 2] {
                let in_corner = |at: usize| at / order < known && at % order < known;
                let mut out: Vec<f64> = (0..gram.len())
                    .map(|at| if in_corner(at) { gram[at] } else { f64::NAN })
                    .collect();
                selection.gram(&weights, known, &mut out, &mut || false).unwrap();
                assert_close(&out, &gram, 1e-9);
            }
            for (digits, tolerance) in
                [(Digits::All, 1e-8), (Digits::Few, 1e-4 * norm_inf(&images))]
            {
                for len in [1, 3, 5, 14].map(|count| count * order) {
                    let (v, mut out) = (&vectors[..len], vec![f64::NAN; len]);
                    selection.gram_product(&weights, v, digits, &mut Vec::new(), &mut out);
                    assert_close(&out, &images[..len], tolerance + 1e-12);
                    let weigh = |all: &mut [f64]| {
                        all.chunks_mut(rows).for_each(|u| scale_each(&weights, u))
                    };
                    selection.linked_product(weigh, v, digits, &mut Vec::new(), &mut out);
                    assert_close(&out, &images[..len], tolerance + 1e-12);
                }
            }
        }
    }
}

#[test]
fn an_updated_factor_solves_the_system_that_remains() {
    let entry = |i: usize, j: usize| 0.8_f64.powi(i.abs_diff(j) as i32);
    let (mut factor, mut live) = (UpdatableCholesky::default(), Vec::new());
    for (count, lost) in [(9, 3), (1, 0), (12, 21), (2, 10)] {
        live.resize(live.len() + count, true);
        factor.extend(count, |i, j| if live[i] { entry(i, j) } else { 0.0 }).unwrap();
        factor.remove(lost);
        live[lost] = false;
        let x: Vec<f64> = (0..live.len()).map(|i| f64::from(live[i]) * (i as f64).cos()).collect();
        let row =
            |i: usize| f64::from(live[i]) * (0..x.len()).map(|j| entry(i, j) * x[j]).sum::<f64>();
        let mut solved: Vec<f64> = (0..x.len()).map(row).collect();
        factor.solve(&mut solved);
        assert_close(&solved, &x, 1e-12);
    }
}

#[test]
fn standardizing_is_the_fit_to_scaled_columns_in_the_data_s_units() {
    let (mut rng, rows, cols) = (fastrand::Rng::with_seed(2), 60, 5);
    let mut entries = random(&mut rng, rows * cols, 0.8);
    entries.iter_mut().enumerate().for_each(|(at, x)| *x *= 100_f64.powi((at % cols) as i32 - 2));
    let y: Vec<f64> =
        entries.chunks(cols).map(|x| f64::from(1e4 * x[0] + x[2] + rng.f64() > 1.0)).collect();
    let deviation = |j: usize| {
        let moment =
            |power| entries.iter().skip(j).step_by(cols).map(|x| x.powi(power)).sum::<f64>();
        (moment(2) / rows as f64 - (moment(1) / rows as f64).powi(2)).sqrt()
    };
    let scaled: Vec<f64> =
        entries.iter().enumerate().map(|(at, x)| x / deviation(at % cols)).collect();
    let scaled = Matrix::from(Dense::new(rows, cols, Layout::RowMajor, scaled).unwrap());
    for loss in [Loss::Squared, Loss::Logistic, Loss::SquaredHinge, Loss::Huber { delta: 0.2 }] {
        let plain = LinearModel { l1_ratio: 0.7, ..LinearModel::new(loss, 0.02) };
        let expected = plain.fit(&Data::new(&scaled, &y), &Settings::default()).unwrap().predictor;
        for x in every_form(rows, cols, &entries) {
            let model = LinearModel { standardize: true, ..plain.clone() };
            let found = model.fit(&Data::new(&x, &y), &Settings::default()).unwrap().predictor;
            assert_close(&found.decision(&x).unwrap(), &expected.decision(&scaled).unwrap(), 1e-5);
        }
    }
}

#[test]
fn cross_validation_scores_each_fold_s_own_fit() {
    let (mut rng, rows, cols) = (fastrand::Rng::with_seed(3), 45, 6);
    let entries = random(&mut rng, rows * cols, 0.7);
    let y: Vec<f64> =
        entries.chunks(cols).map(|x| (x[0] + x[1] + rng.f64()).clamp(0.0, 2.0).floor()).collect();
    let settings = Settings { tol: 1e-9, ..Settings::default() };
    for x in every_form(rows, cols, &entries) {
        let (data, model) = (Data::new(&x, &y), LinearModel::new(Loss::Logistic, 1.0));
        let folds = Folds::shuffled(&data, model.loss, 3).unwrap();
        let grid = Alphas::Grid { count: 4, ratio: 0.05 };
        let search = model.cross_validate(&data, &folds, &grid, &settings).unwrap();
        assert_eq!(search.fit.solution.status, Status::Solved);
        for (fold, losses) in folds.0.iter().zip(&search.losses) {
            let weights: Vec<f64> = (0..rows).map(|i| f64::from(fold.train.contains(&i))).collect();
            let held_out = |&alpha: &f64| {
                let model = LinearModel { alpha, ..model.clone() };
                let fit = model.fit(&data.clone().weighted(&weights), &settings).unwrap();
                let chances = fit.predictor.probabilities(&x).unwrap();
                let surprises = fold.test.iter().map(|&i| -chances[3 * i + y[i] as usize].ln());
                surprises.sum::<f64>() / fold.test.len() as f64
            };
            assert_close(losses, &search.alphas.iter().map(held_out).collect::<Vec<_>>(), 1e-6);
        }
    }
}

#[test]
fn the_largest_alpha_is_where_the_first_coefficient_enters() {
    let mut rng = fastrand::Rng::with_seed(4);
    let x = Matrix::from(Dense::new(30, 4, Layout::RowMajor, random(&mut rng, 120, 1.0)).unwrap());
    let y: Vec<f64> = (0..30).map(|_| f64::from(rng.bool())).collect();
    for loss in [Loss::Squared, Loss::Logistic] {
        let data = Data::new(&x, &y);
        let largest = LinearModel::new(loss, 1.0).largest_alpha(&data).unwrap();
        for (factor, entered) in [(1.001, 0), (0.999, 1)] {
            let fit = LinearModel::new(loss, factor * largest).fit(&data, &Settings::default());
            assert_eq!(fit.unwrap().solution.x.iter().filter(|&&w| w != 0.0).count(), entered);
        }
    }
}

#[test]
fn several_tasks_under_an_entrywise_penalty_are_fitted_as_if_alone() {
    let (mut rng, rows, cols) = (fastrand::Rng::with_seed(5), 40, 7);
    let x = Matrix::from(
        Dense::new(rows, cols, Layout::RowMajor, random(&mut rng, rows * cols, 1.0)).unwrap(),
    );
    let (y, settings) =
        (random(&mut rng, 2 * rows, 1.0), Settings { tol: 1e-10, ..Settings::default() });
    let model = LinearModel::new(Loss::Squared, 0.02);
    let both = model.fit(&Data::new(&x, &y).with_tasks(2), &settings).unwrap().solution.x;
    for task in 0..2 {
        let own = |all: &[f64]| -> Vec<f64> { all.iter().skip(task).step_by(2).copied().collect() };
        let alone = model.fit(&Data::new(&x, &own(&y)), &settings).unwrap();
        assert_close(&own(&both), &alone.solution.x, 1e-7);
    }
}

#[test]
fn the_usual_grid_of_a_ridge_reaches_a_weak_enough_penalty() {
    let (mut rng, rows, cols) = (fastrand::Rng::with_seed(6), 200, 5);
    let entries = random(&mut rng, rows * cols, 1.0);
    let y: Vec<f64> = entries.chunks(cols).map(|x| f64::from(x[0] + x[1] > 1.4)).collect();
    let x = Matrix::from(Dense::new(rows, cols, Layout::RowMajor, entries).unwrap());
    let (data, model) =
        (Data::new(&x, &y), LinearModel { l1_ratio: 0.0, ..LinearModel::new(Loss::Hinge, 1.0) });
    let folds = Folds::shuffled(&data, model.loss, 3).unwrap();
    let search = model.cross_validate(&data, &folds, &Alphas::usual(&model), &Settings::default());
    let labels = search.unwrap().fit.predictor.predict(&x).unwrap();
    assert!(labels.iter().zip(&y).filter(|(found, label)| found != label).count() <= 4);
}
