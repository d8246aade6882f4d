//! A loss written outside the crate.

use splitsolve::models::{Data, LinearModel, Loss, SampleLoss};
use splitsolve::{Dense, Layout, Matrix, Settings};

/// The squared hinge on classes, and the Huber loss on values.
#[derive(Debug)]
struct Twin {
    is_classifier: bool,
}

impl SampleLoss for Twin {
    fn evaluate(&self, prediction: f64, target: f64) -> [f64; 3] {
        let r = prediction - target;
        match self.is_classifier {
            true if r * target < 0.0 => [r * r, 2.0 * r, 2.0],
            true => [0.0; 3],
            false if r.abs() < 1.0 => [0.5 * r * r, r, 1.0],
            false => [r.abs() - 0.5, r.signum(), 0.0],
        }
    }

    fn largest_curvature(&self) -> f64 {
        2.0
    }

    fn is_classifier(&self) -> bool {
        self.is_classifier
    }
}

#[test]
fn a_custom_loss_fits_as_its_built_in_twin_does() {
    let mut random = fastrand::Rng::with_seed(1);
    let x: Vec<f64> = (0..80 * 6).map(|_| 4.0 * random.f64() - 1.0).collect();
    let y: Vec<f64> = x.chunks(6).map(|x| x[0] - x[1] + 4.0 * random.f64()).collect();
    let labels: Vec<f64> = y.iter().map(|y| (y / 2.0).floor().clamp(0.0, 2.0)).collect();
    let x = Matrix::from(Dense::new(80, 6, Layout::RowMajor, x).unwrap());
    let twins = [
        (Loss::custom(&Twin { is_classifier: false }), Loss::Huber { delta: 1.0 }, &y),
        (Loss::custom(&Twin { is_classifier: true }), Loss::SquaredHinge, &labels),
    ];
    for ((custom, built_in, y), alpha) in twins.into_iter().flat_map(|t| [(t, 0.0), (t, 0.05)]) {
        let [ours, theirs] = [custom, built_in].map(|loss| {
            LinearModel::new(loss, alpha).fit(&Data::new(&x, y), &Settings::default()).unwrap()
        });
        assert!(ours.solution.certified, "{built_in:?} at {alpha}");
        assert!((ours.solution.objective / theirs.solution.objective - 1.0).abs() < 2e-6);
        let pairs = ours.predictor.coefficients.iter().zip(&theirs.predictor.coefficients);
        assert!(pairs.into_iter().all(|(a, b)| (a - b).abs() < 1e-3 && (*a == 0.0) == (*b == 0.0)));
    }
}
