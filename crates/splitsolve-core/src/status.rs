//! How a run ends.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The verdict of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// A convex problem passed every optimality test.
    Solved,
    /// A nonconvex run converged. The point need not be a minimum.
    Stationary,
    /// No point satisfies the constraints, and a certificate proves it.
    PrimalInfeasible,
    /// The objective falls without bound along the certificate's direction.
    DualInfeasible,
    /// The budget of iterations ran out.
    IterationLimit,
    /// The budget of time ran out.
    TimeLimit,
    /// Ctrl-C or the callback stopped the run.
    Interrupted,
    /// The iterates stopped being finite, or a factorisation broke down.
    NumericalFailure,
}

impl Status {
    /// The word that every front end prints.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Solved => "solved",
            Self::Stationary => "stationary",
            Self::PrimalInfeasible => "primal_infeasible",
            Self::DualInfeasible => "dual_infeasible",
            Self::IterationLimit => "iteration_limit",
            Self::TimeLimit => "time_limit",
            Self::Interrupted => "interrupted",
            Self::NumericalFailure => "numerical_failure",
        }
    }

    /// Whether the residuals met the tolerance.
    pub fn is_converged(self) -> bool {
        matches!(self, Self::Solved | Self::Stationary)
    }

    /// Whether the problem was proved infeasible or unbounded.
    pub fn is_infeasible(self) -> bool {
        matches!(self, Self::PrimalInfeasible | Self::DualInfeasible)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The method that brought a run to its verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// The alternating direction method of multipliers.
    Admm,
    /// An interior-point method.
    InteriorPoint,
    /// Linear solves on a guess of the active constraints or the nonzero coefficients.
    ActiveSet,
    /// Newton's method, with a line search.
    Newton,
    /// A closed form, an exact algorithm or an inspection of the data, with no iteration.
    Direct,
}

impl Method {
    /// The word that every front end prints.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Admm => "admm",
            Self::InteriorPoint => "interior_point",
            Self::ActiveSet => "active_set",
            Self::Newton => "newton",
            Self::Direct => "direct",
        }
    }
}

/// An error from outside the driver, such as a user's own prox. It reaches the caller intact.
pub type Fault = Box<dyn std::error::Error + Send + Sync>;

/// Why a step cannot go on.
#[derive(Debug)]
pub enum Halt {
    /// The run ends with this status and its best point.
    Stop(Status),
    /// The run ends with an error and no result.
    Fail(Fault),
}

impl Halt {
    /// The status to report, or the error to raise.
    pub fn into_status(self) -> Result<Status, Fault> {
        match self {
            Self::Stop(status) => Ok(status),
            Self::Fail(fault) => Err(fault),
        }
    }
}

impl<E: Into<Fault>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Fail(error.into())
    }
}
