//! The search for alpha, on one table and on shards.

use splitsolve::distributed::{Job, Threads};
use splitsolve::models::sharded::Shard;
use splitsolve::models::{Alphas, CrossValidation, Data, Folds, LinearModel, Loss, SampleLoss};
use splitsolve::{Dense, Layout, Matrix, Settings, Status};

const UNITS: [f64; 3] = [4e4, 15.0, 0.01];

#[derive(Debug)]
struct Squares;

impl SampleLoss for Squares {
    fn evaluate(&self, prediction: f64, target: f64) -> [f64; 3] {
        [0.5 * (prediction - target).powi(2), prediction - target, 1.0]
    }

    fn largest_curvature(&self) -> f64 {
        1.0
    }
}

/// The searches on a table, and on its two halves, where each feature's coefficient is 1 / unit.
fn searches(loss: Loss, alphas: &Alphas) -> [CrossValidation; 2] {
    let mut random = fastrand::Rng::with_seed(0);
    let mut x: Vec<f64> = (0..3 * 400).map(|_| random.f64()).collect();
    let y: Vec<f64> = x.chunks(3).map(|x| x.iter().sum::<f64>() + 0.3 * random.f64()).collect();
    x.iter_mut().zip(UNITS.iter().cycle()).for_each(|(x, unit)| *x *= unit);
    let matrix =
        |x: &[f64]| Matrix::from(Dense::new(x.len() / 3, 3, Layout::RowMajor, x.to_vec()).unwrap());
    let (model, settings, whole) = (LinearModel::new(loss, 1.0), Settings::default(), matrix(&x));
    let data = Data::new(&whole, &y);
    let folds = Folds::shuffled(&data, loss, 3).unwrap();
    let halves = x.chunks(600).zip(y.chunks(200));
    let mut shards =
        Threads::new(halves.map(|(x, y)| ("half".to_owned(), Shard::new(matrix(x), y.to_vec()))));
    let spread = model.cross_validate_shards(&mut shards, 3, alphas, &Job::default(), &settings);
    [model.cross_validate(&data, &folds, alphas, &settings).unwrap(), spread.unwrap().unwrap()]
}

#[test]
fn an_open_grid_grows_until_every_feature_has_entered() {
    for loss in [Loss::Squared, Loss::custom(&Squares)] {
        for CrossValidation { alphas, losses, fit, .. } in searches(loss, &Alphas::default()) {
            assert_eq!(fit.solution.status, Status::Solved);
            assert!(alphas.is_sorted_by(|a, b| a > b));
            assert!(losses.iter().all(|fold| fold.len() == alphas.len()));
            for (coefficient, unit) in fit.predictor.coefficients.iter().zip(UNITS) {
                assert!((coefficient * unit - 1.0).abs() < 0.05, "{coefficient} in {unit}");
            }
        }
    }
}

#[test]
fn any_other_grid_stays_as_it_was_given() {
    let given = [Alphas::Grid { count: 4, ratio: 1e-3 }, Alphas::Given(vec![1e3, 3e2, 1e2, 10.0])];
    for search in given.iter().flat_map(|alphas| searches(Loss::Squared, alphas)) {
        assert_eq!(search.alphas.len(), 4);
        assert_eq!(search.fit.predictor.coefficients[2], 0.0);
    }
}
