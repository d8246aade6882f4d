//! The logistic and multinomial losses, with their slopes and curvatures.

use splitsolve_linalg::vector::{dot, larger, vectorized};

use super::rows::BLOCK;
use crate::functions::scalar::{decay, log_one_plus};
use crate::regression::Value;

pub(super) fn logistic(
    predictions: &[f64],
    targets: &[f64],
    weights: &[f64],
    slopes: &mut [f64],
    curvatures: &mut [f64],
) -> Value {
    let (mut total, mut losses) = (0.0, [0.0; BLOCK]);
    for (weights, first) in weights.chunks(BLOCK).zip((0..).step_by(BLOCK)) {
        let (len, losses) = (weights.len(), &mut losses[..weights.len()]);
        let (predictions, targets) = (&predictions[first..][..len], &targets[first..][..len]);
        let (slopes, curvatures) = (&mut slopes[first..][..len], &mut curvatures[first..][..len]);
        vectorized(
            #[inline(always)]
            || {
                for i in 0..len {
                    losses[i] = decay((targets[i] * predictions[i]).abs());
                }
                for i in 0..len {
                    let (margin, odds) = (targets[i] * predictions[i], losses[i]);
                    let likely = 1.0 / (1.0 + odds);
                    let (wrong, shortfall) =
                        if margin > 0.0 { (odds, 0.0) } else { (1.0, -margin) };
                    losses[i] = log_one_plus(odds) + shortfall;
                    slopes[i] = -weights[i] * targets[i] * likely * wrong;
                    curvatures[i] = weights[i] * odds * likely * likely;
                }
            },
        );
        total += dot(losses, weights);
    }
    Value::of(total)
}

pub(super) fn multinomial(
    predictions: &[f64],
    targets: &[f64],
    weights: &[f64],
    slopes: &mut [f64],
    probabilities: &mut [f64],
) -> Value {
    let mut total = 0.0;
    for (own, first) in weights.chunks(BLOCK).zip((0..).step_by(BLOCK)) {
        let (len, classes) = (own.len().min(BLOCK), (first..targets.len()).step_by(weights.len()));
        let [mut tops, mut right, mut wrong, mut losses] = [[0.0; BLOCK]; 4];
        tops.fill(f64::NEG_INFINITY);
        vectorized(
            #[inline(always)]
            || {
                for at in classes.clone() {
                    let predictions = &predictions[at..][..len];
                    for i in 0..len {
                        tops[i] = larger(tops[i], predictions[i]);
                    }
                }
                // Summing the wrong classes apart keeps the digits of a sample that is almost certain.
                for at in classes.clone() {
                    let (predictions, targets) = (&predictions[at..][..len], &targets[at..][..len]);
                    let odds = &mut probabilities[at..][..len];
                    for i in 0..len {
                        odds[i] = decay(tops[i] - predictions[i]);
                        right[i] += targets[i] * odds[i];
                        wrong[i] += (1.0 - targets[i]) * odds[i];
                        losses[i] += targets[i] * (tops[i] - predictions[i]);
                    }
                }
                for at in classes.clone() {
                    let (chances, slopes) =
                        (&mut probabilities[at..][..len], &mut slopes[at..][..len]);
                    let targets = &targets[at..][..len];
                    for i in 0..len {
                        let share = 1.0 / (right[i] + wrong[i]);
                        chances[i] *= share;
                        slopes[i] =
                            own[i] * if targets[i] > 0.0 { -wrong[i] * share } else { chances[i] };
                    }
                }
            },
        );
        (0..len).for_each(|i| losses[i] += (right[i] - 1.0 + wrong[i]).ln_1p());
        total += dot(&losses[..len], own);
    }
    Value::of(total)
}
