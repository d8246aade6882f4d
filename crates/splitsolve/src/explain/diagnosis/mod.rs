//! Reading a run's record for what went wrong, and what to do about it.

mod convergence;
mod cost;
mod history;

use std::fmt;

use serde::Serialize;

use crate::{Guarantee, Solution};
pub(super) use convergence::EXTREME_SPREAD;

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&'static str")]
#[non_exhaustive]
pub enum Kind {
    /// A term is not known to be convex.
    Nonconvex,
    /// Rows or columns differ by many orders of magnitude.
    PoorScaling,
    /// The residuals behave as on a problem with no solution.
    LikelyInfeasible,
    /// The primal residual lags far behind the dual one.
    RhoTooSmall,
    /// The dual residual lags far behind the primal one.
    RhoTooLarge,
    /// The objective stopped moving while the constraint was still violated.
    ObjectiveSettledEarly,
    /// The error has all but stopped falling.
    Stalled,
    /// The error was still falling when the run ended.
    NeedsMoreIterations,
    /// Factorisations and linear solves took most of the time.
    LinearAlgebraBound,
    /// Exchanges between workers took most of the time.
    CommunicationBound,
    /// One worker kept the others waiting.
    SlowWorker,
}

impl Kind {
    /// The word that every front end prints.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Nonconvex => "nonconvex",
            Self::PoorScaling => "poor_scaling",
            Self::LikelyInfeasible => "likely_infeasible",
            Self::RhoTooSmall => "rho_too_small",
            Self::RhoTooLarge => "rho_too_large",
            Self::ObjectiveSettledEarly => "objective_settled_early",
            Self::Stalled => "stalled",
            Self::NeedsMoreIterations => "needs_more_iterations",
            Self::LinearAlgebraBound => "linear_algebra_bound",
            Self::CommunicationBound => "communication_bound",
            Self::SlowWorker => "slow_worker",
        }
    }
}

impl From<Kind> for &'static str {
    fn from(kind: Kind) -> Self {
        kind.as_str()
    }
}

/// A change of one setting that carries out a finding's advice.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    /// Set `rho`.
    Rho(f64),
    /// Set `adaptive_rho`.
    AdaptiveRho(bool),
    /// Set `scale`.
    Scale(bool),
    /// Set `polish`.
    Polish(bool),
    /// Set `textbook`.
    Textbook(bool),
    /// Set `tol`.
    Tol(f64),
    /// Set `max_iter`.
    MaxIter(usize),
    /// Set `time_limit`.
    TimeLimit(f64),
}

/// Something that the record of a run shows.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about.
    pub kind: Kind,
    /// What in the record shows it.
    pub evidence: String,
    /// One thing to do.
    pub advice: String,
    /// The advice as a setting, where it is one.
    #[serde(rename = "settings")]
    pub remedy: Option<Remedy>,
}

impl Finding {
    fn new(kind: Kind, evidence: String, advice: impl Into<String>) -> Self {
        Self { kind, evidence, advice: advice.into(), remedy: None }
    }

    fn with(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.kind.as_str(), self.evidence, self.advice)
    }
}

impl Solution {
    /// What the run's record shows, causes before symptoms. A healthy run has no findings.
    pub fn diagnose(&self) -> Vec<Finding> {
        let mut findings = Vec::from_iter(nonconvexity(self));
        findings.extend(convergence::findings(self));
        findings.extend(cost::findings(self));
        findings
    }
}

fn nonconvexity(run: &Solution) -> Option<Finding> {
    (run.guarantee == Guarantee::Heuristic).then(|| {
        let subject = match &run.evidence.nonconvex_terms[..] {
            [] => "A term is".to_owned(),
            [term] => format!("The term {term} is"),
            terms => format!("The terms {} are", terms.join(", ")),
        };
        let evidence = format!(
            "{subject} not known to be convex. So ADMM need not converge, a point that it reaches \
             need not be a global minimum, and the answer can depend on rho and on the start."
        );
        let advice = "Solve from several starts (warm_start) and keep the best objective.";
        Finding::new(Kind::Nonconvex, evidence, advice)
    })
}
