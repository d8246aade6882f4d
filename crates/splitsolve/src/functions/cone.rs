//! The cones, and the rows that they take.

use serde::{Deserialize, Serialize};

/// A cone that some consecutive entries of the slack must lie in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cone {
    /// This many entries that are zero.
    Zero(usize),
    /// This many entries that are zero or more.
    Nonnegative(usize),
    /// This many entries, of which the first bounds the Euclidean norm of the others.
    SecondOrder(usize),
    /// A positive semidefinite matrix of this order, as its lower triangle by columns with the
    /// entries off the diagonal times √2.
    Psd(usize),
    /// `(x, y, z)` with `y exp(x / y) <= z` and `y > 0`, and the limits of such points.
    Exponential,
    /// `(x, y, z)` with `x^a y^(1 - a) >= |z|` and `x, y >= 0`, for this `a` between 0 and 1.
    Power(f64),
}

impl Cone {
    /// The number of rows of `A` that the cone takes.
    pub fn rows(self) -> usize {
        match self {
            Self::Zero(rows) | Self::Nonnegative(rows) | Self::SecondOrder(rows) => rows,
            Self::Psd(order) => order.saturating_mul(order.saturating_add(1)) / 2,
            Self::Exponential | Self::Power(_) => 3,
        }
    }

    /// The same set, as a linear cone if it is too small to curve.
    pub(crate) fn simplest(self) -> Self {
        match self {
            Self::SecondOrder(rows @ 0..=1) | Self::Psd(rows @ 0..=1) => Self::Nonnegative(rows),
            cone => cone,
        }
    }

    pub(crate) fn is_linear(self) -> bool {
        matches!(self.simplest(), Self::Zero(_) | Self::Nonnegative(_))
    }

    /// The work of one projection, in the units of `KktCost`.
    pub(crate) fn projection_work(self) -> f64 {
        match self.simplest() {
            Self::Zero(rows) | Self::Nonnegative(rows) => rows as f64,
            Self::SecondOrder(rows) => 15.0 + 2.0 * rows as f64,
            // Fitted to the eigendecomposition, whose cubic term leads only from order 300 on.
            Self::Psd(order) => 400.0 + (order as f64).powi(2) * (35.0 + 0.12 * order as f64),
            Self::Exponential => 120.0,
            Self::Power(_) => 250.0,
        }
    }
}
