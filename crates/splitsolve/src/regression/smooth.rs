//! What the working set asks of a loss.

use splitsolve_linalg::{Dense, Result};

use super::barrier::{Query, Report};

/// The loss at a point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Value {
    /// The loss as the user stated it. It is never negative.
    pub exact: f64,
    /// The same, with each residual capped far above the typical one. Beyond that a robust loss is
    /// linear, so an outlying target adds only a constant, which must not loosen any test.
    pub capped: f64,
    /// The function that the derivatives belong to. It differs if the loss has a kink.
    pub smooth: f64,
    /// The share of the duality gap that is due to rounding off the kink.
    pub slack: f64,
}

impl Value {
    /// The value of a loss that has no kink.
    pub fn of(loss: f64) -> Self {
        Self { exact: loss, capped: loss, smooth: loss, slack: 0.0 }
    }
}

/// What the Hessian on the selected columns costs, in the time that streaming one entry takes.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// One product with it.
    pub product: f64,
    /// Forming it, less what products must prepare.
    pub matrix: f64,
    /// The most that its rank can be.
    pub rank: usize,
}

/// What holds of a loss and its data at every point.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// Whether the Hessian is the same at every point.
    pub is_quadratic: bool,
    /// Whether the Hessian links the outputs. If not, each has a copy of one matrix.
    pub links_outputs: bool,
    /// Whether the loss has a kink, which makes its rounding that of the predictions.
    pub has_kink: bool,
    /// The number of samples, which bounds the size of the Lasso's support.
    pub rows: usize,
    /// The entries of the data, which one full gradient reads.
    pub stored: usize,
}

/// A convex loss of the coefficients. It has a current point and a current selection of columns,
/// and every vector but the full gradient covers that selection only.
///
/// The provided methods are shortcuts, or concern a kink. Leaving one out changes no verdict.
pub trait Smooth {
    fn facts(&self) -> Facts;

    /// The answer of each place that holds samples. The current point plays no part.
    fn examine(&mut self, query: &Query, stop: &mut dyn FnMut() -> bool) -> Result<Vec<Report>>;

    /// Selects `columns`, which must cover the nonzero coefficients of the current point.
    fn select(&mut self, columns: &[usize]);

    /// Makes `x` the current point.
    fn move_to(&mut self, x: &[f64]) -> Value;

    /// Moves to `x`, which lies `fraction` of the way from the last point to the current one.
    fn retreat(&mut self, x: &[f64], _fraction: f64) -> Value {
        self.move_to(x)
    }

    /// The gradient times the move from the last point, if that needs no pass over the data and the
    /// loss curves everywhere. On a piecewise one, following it ends at kink after kink.
    fn slope(&self) -> Option<f64> {
        None
    }

    /// Writes the gradient on all columns.
    fn full_gradient(&mut self, out: &mut [f64]);

    /// Writes the gradient.
    fn gradient(&mut self, out: &mut [f64]);

    /// The Hessian's diagonal over the columns' squares: its typical value and its upper bound.
    fn curvature(&self) -> (f64, f64) {
        (1.0, 1.0)
    }

    /// Before a Newton step, lends curvature to the loss's straight parts if that suits `damping`,
    /// which tells how far the last steps fell short.
    fn pad(&mut self, _damping: f64) {}

    /// Writes the Hessian times `v`: to about four digits if that is quicker, until it is distrusted.
    fn hessian_product(&mut self, v: &[f64], out: &mut [f64]);

    /// Makes every later product exact.
    fn distrust_rough_products(&mut self) {}

    /// Completes the Hessian in `out`, whose leading corner of order `known` is given.
    fn hessian(&self, known: usize, out: &mut [f64], stop: &mut dyn FnMut() -> bool) -> Result<()>;

    /// A dense `B` by columns, with `B'B` the Hessian of each output, if there is one.
    fn hessian_root(&self) -> Option<Dense<'static>> {
        None
    }

    /// The costs when that corner is given.
    fn costs(&self, known: usize) -> Costs;

    /// Rounds off the kink less, and values the current point again. `None` if there is no kink.
    fn sharpen(&mut self) -> Option<Value> {
        None
    }

    /// Takes these multipliers for the kink, if there is one, from the next point on.
    fn adopt(&mut self, _multipliers: &[f64]) {}

    /// Undoes [`Smooth::sharpen`] before a new solve.
    fn soften(&mut self) -> Option<Value> {
        None
    }
}
