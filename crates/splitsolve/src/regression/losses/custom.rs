//! Losses that a user of the crate writes.

use std::fmt::Debug;

/// A loss of one sample's prediction. It must be convex, differentiable and never negative.
///
/// [`Loss::custom`](super::Loss::custom) makes it a model's loss, with any separable penalty.
///
/// ```
/// use splitsolve::models::{Data, LinearModel, Loss, SampleLoss};
/// use splitsolve::{Matrix, Settings};
///
/// /// `sqrt(1 + r²) - 1`, a smooth form of the Huber loss.
/// #[derive(Debug)]
/// struct PseudoHuber;
///
/// impl SampleLoss for PseudoHuber {
///     fn evaluate(&self, prediction: f64, target: f64) -> [f64; 3] {
///         let r = prediction - target;
///         let root = r.hypot(1.0);
///         [r * r / (root + 1.0), r / root, root.powi(-3)]
///     }
///
///     fn largest_curvature(&self) -> f64 {
///         1.0
///     }
/// }
///
/// let x = Matrix::from([[0.0], [1.0], [2.0], [3.0], [4.0]]);
/// let data = Data::new(&x, &[1.0, 3.0, 50.0, 7.0, 9.0]);
/// let fit = LinearModel::new(Loss::custom(&PseudoHuber), 0.0).fit(&data, &Settings::default())?;
/// assert!((fit.predictor.coefficients[0] - 2.0).abs() < 1e-4);
/// # Ok::<(), splitsolve::Error>(())
/// ```
pub trait SampleLoss: Debug + Sync {
    /// The loss, and its first and second derivatives by the prediction.
    fn evaluate(&self, prediction: f64, target: f64) -> [f64; 3];

    /// About the most that the second derivative can be. It scales the damping of Newton's steps.
    fn largest_curvature(&self) -> f64;

    /// Whether the targets are classes. They then arrive as -1 and 1, each class against the rest.
    fn is_classifier(&self) -> bool {
        false
    }
}

/// A [`SampleLoss`] within a [`Loss`](super::Loss). Two are equal if they are the same object.
#[derive(Clone, Copy, Debug)]
pub struct CustomLoss(pub(super) &'static dyn SampleLoss);

impl PartialEq for CustomLoss {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self.0, other.0)
    }
}
