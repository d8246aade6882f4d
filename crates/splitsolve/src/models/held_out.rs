//! The loss of every fit of a path on samples that it has not seen.

use splitsolve_linalg::product::{self, View, ViewMut, Write};
use splitsolve_linalg::{Layout, Matrix, Sparse};

use super::{Data, Loss, Predictor};
use crate::regression::losses::RowLoss;

/// Samples scored at a time, for all alphas at once.
const SCORED_ROWS: usize = 256;

/// The weight of the samples `rows`, and then their weighted loss under each of a path's `points`.
pub(super) fn held_out_sums(
    data: &Data<'_>,
    rows: &[usize],
    (loss, classes): (Loss, &[f64]),
    points: &[Vec<(usize, f64)>],
) -> Vec<f64> {
    let outputs = Predictor::zero(loss, 0, data.tasks, classes).outputs();
    let fits = Fits::of(points, data.x.cols() + 1, outputs);
    let sparse = match &data.x {
        Matrix::Sparse(x) => Some(x.view().into_layout(Layout::RowMajor)),
        Matrix::Dense(_) => None,
    };
    let mut sums = vec![0.0; 1 + points.len()];
    for rows in rows.chunks(SCORED_ROWS) {
        let predictions = fits.predict(&data.x, sparse.as_ref(), rows);
        let weights: Vec<f64> = rows.iter().map(|&i| data.weights.map_or(1.0, |w| w[i])).collect();
        let y: Vec<f64> =
            rows.iter().flat_map(|&i| &data.y[i * data.tasks..][..data.tasks]).copied().collect();
        sums[0] += weights.iter().sum::<f64>();
        let mut first = 0;
        for task in (Data { y: &y, ..data.clone() }).split(loss, classes) {
            let mut loss = RowLoss::new(task.loss, &task.targets, &weights, 1.0);
            for (sum, predictions) in
                sums[1..].iter_mut().zip(predictions.chunks(outputs * rows.len()))
            {
                *sum += loss.evaluate(&predictions[first..][..task.targets.len()]).exact;
            }
            first += task.targets.len();
        }
    }
    sums
}

/// Every fit of a path, on the features that some fit uses.
struct Fits {
    /// Each feature's place among those, if it has one. The intercept is the last feature.
    places: Vec<Option<usize>>,
    used: Vec<usize>,
    /// For each used feature, its coefficient in every output of every fit.
    coefficients: Vec<f64>,
    count: usize,
}

impl Fits {
    fn of(points: &[Vec<(usize, f64)>], width: usize, outputs: usize) -> Self {
        let count = outputs * points.len();
        let mut places = vec![None; width];
        points.iter().flatten().for_each(|&(at, _)| places[at % width] = Some(0));
        places[width - 1] = Some(0);
        let used: Vec<usize> = (0..width).filter(|&feature| places[feature].is_some()).collect();
        used.iter().enumerate().for_each(|(place, &feature)| places[feature] = Some(place));
        let mut coefficients = vec![0.0; used.len() * count];
        for (fit, point) in points.iter().enumerate() {
            for &(at, value) in point {
                let place = places[at % width].expect("marked above");
                coefficients[place * count + fit * outputs + at / width] = value;
            }
        }
        Self { places, used, coefficients, count }
    }

    /// The predictions on `rows`, one output of one fit after another.
    fn predict(&self, x: &Matrix<'_>, by_rows: Option<&Sparse<'_>>, rows: &[usize]) -> Vec<f64> {
        let (used, count) = (self.used.len(), self.count);
        let mut predictions = vec![0.0; rows.len() * count];
        if let Matrix::Dense(x) = x {
            let entry = |row: usize, j: usize| if j < x.cols() { x.get(row, j) } else { 1.0 };
            let mut block = Vec::with_capacity(used * rows.len());
            self.used.iter().for_each(|&j| block.extend(rows.iter().map(|&row| entry(row, j))));
            let out = ViewMut::columns(&mut predictions, rows.len(), count);
            let right = View::columns(&self.coefficients, count, used).transposed();
            product::multiply(
                out,
                Write::Replace,
                1.0,
                View::columns(&block, rows.len(), used),
                right,
            );
        }
        let of = |place: usize| &self.coefficients[place * count..][..count];
        for (at, (features, values)) in
            by_rows.iter().flat_map(|x| rows.iter().map(|&i| x.lane(i))).enumerate()
        {
            let mut sums = of(used - 1).to_vec();
            for (&feature, &value) in features.iter().zip(values) {
                if let Some(place) = self.places[feature as usize] {
                    splitsolve_linalg::vector::axpy(value, of(place), &mut sums);
                }
            }
            predictions[at..]
                .iter_mut()
                .step_by(rows.len())
                .zip(sums)
                .for_each(|(to, sum)| *to = sum);
        }
        predictions
    }
}
