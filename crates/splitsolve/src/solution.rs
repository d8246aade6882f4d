//! The result of a solve, the same for every kind of problem.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use splitsolve_core::{Measures, Method, Profile, Run, Status, Trace, WarmStart};

use crate::Result;
use crate::evidence::Evidence;

/// What is known about the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Guarantee {
    /// The problem is convex, so a point that passes the tests is a global minimum.
    Convex,
    /// Some term is not known to be convex, so ADMM is only a heuristic.
    Heuristic,
}

impl Guarantee {
    /// The word that every front end prints.
    pub fn as_str(self) -> &'static str {
        if self == Self::Convex { "convex" } else { "heuristic" }
    }
}

/// The names that a file gives to variables and constraints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Names {
    /// One for each entry of `x`.
    pub variables: IndexSet<String, foldhash::fast::RandomState>,
    /// One for each entry of `y`.
    pub constraints: IndexSet<String, foldhash::fast::RandomState>,
}

/// The answer to a problem, and the record of how it was found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Solution {
    /// The verdict.
    pub status: Status,
    /// Whether the problem is solved and `gap` is a true bound on how far `objective` lies above
    /// the minimum.
    pub certified: bool,
    /// The method that reached the verdict. A run that ends on a limit or a failure has none.
    pub finished_by: Option<Method>,
    /// The solution. On a limit it is the best point seen, and on an infeasible verdict all NaN.
    pub x: Vec<f64>,
    /// The shape of `x`, in row-major order, if it is not a plain vector.
    pub shape: Vec<usize>,
    /// The unscaled multiplier of the constraint.
    pub y: Vec<f64>,
    /// The second block: `z` of the general form, `Ax` within its bounds for a QP, or a cone
    /// program's slack.
    pub z: Vec<f64>,
    /// The multipliers of a QP's bounds on its variables; empty if it has none.
    pub y_bounds: Vec<f64>,
    /// The objective at `x`.
    pub objective: f64,
    /// Iterations of ADMM, plus any Newton steps.
    pub iterations: usize,
    /// The norm of the primal residual at the point returned.
    pub primal_residual: f64,
    /// The norm of the dual residual at the point returned.
    pub dual_residual: f64,
    /// The duality gap at the point returned, or NaN where none can be computed.
    pub gap: f64,
    /// The proof of an infeasible verdict, as multipliers or as a direction; empty otherwise.
    pub certificate: Vec<f64>,
    /// What is known about the answer.
    pub guarantee: Guarantee,
    /// What the guarantee rests on.
    pub assumptions: Vec<Cow<'static, str>>,
    /// In words: what was split, and how each step is solved.
    pub splitting: String,
    /// The checked iterates.
    pub trace: Trace,
    /// Where the time went.
    pub profile: Profile,
    /// The names of variables and constraints, if they have any.
    pub names: Option<Arc<Names>>,
    /// What the diagnosis needs to know beyond the trace and the profile.
    pub evidence: Evidence,
}

impl Default for Solution {
    fn default() -> Self {
        Self {
            status: Status::NumericalFailure,
            certified: false,
            finished_by: None,
            x: Vec::new(),
            shape: Vec::new(),
            y: Vec::new(),
            z: Vec::new(),
            y_bounds: Vec::new(),
            objective: f64::NAN,
            iterations: 0,
            primal_residual: f64::NAN,
            dual_residual: f64::NAN,
            gap: f64::NAN,
            certificate: Vec::new(),
            guarantee: Guarantee::Convex,
            assumptions: Vec::new(),
            splitting: String::new(),
            trace: Trace::default(),
            profile: Profile::default(),
            names: None,
            evidence: Default::default(),
        }
    }
}

impl Solution {
    /// Completes a solution whose vectors and guarantee are set: takes the verdict, the measures
    /// of the point returned, and the run's record.
    pub fn conclude(
        &mut self,
        status: Status,
        measures: &Measures,
        mut run: Run<'_>,
    ) -> Result<()> {
        self.status = match (status, self.guarantee) {
            (Status::Solved, Guarantee::Heuristic) => Status::Stationary,
            _ => status,
        };
        self.certified = self.status == Status::Solved && measures.gap_is_bound;
        self.finished_by = (status.is_converged() || status.is_infeasible()).then_some(run.method);
        self.objective = match status {
            Status::PrimalInfeasible => f64::INFINITY,
            Status::DualInfeasible => f64::NEG_INFINITY,
            _ => measures.objective,
        };
        if status.is_infeasible() {
            for vector in [&mut self.x, &mut self.y, &mut self.z, &mut self.y_bounds] {
                vector.fill(f64::NAN);
            }
        }
        self.primal_residual = measures.primal.value;
        self.dual_residual = measures.dual.value;
        self.gap = measures.gap.map_or(f64::NAN, |gap| gap.value);
        self.iterations = run.iterations;
        self.evidence.note_settings(run.settings);
        self.evidence.linearized = run.linearized;
        let finished = run.finish();
        (self.trace, self.profile) = (run.trace, run.profile);
        Ok(finished?)
    }

    /// The value of the variable with this name.
    pub fn value(&self, variable: &str) -> Option<f64> {
        self.x.get(self.names.as_ref()?.variables.get_index_of(variable)?).copied()
    }

    /// The multiplier of the constraint with this name.
    pub fn multiplier(&self, constraint: &str) -> Option<f64> {
        self.y.get(self.names.as_ref()?.constraints.get_index_of(constraint)?).copied()
    }

    /// This answer as the start of another solve.
    pub fn warm_start(&self) -> WarmStart {
        let known = |vector: Vec<f64>| (!vector.is_empty()).then_some(vector);
        WarmStart {
            x: self.x.clone(),
            y: known([&self.y[..], &self.y_bounds].concat()),
            z: known(self.z.clone()),
        }
    }
}
