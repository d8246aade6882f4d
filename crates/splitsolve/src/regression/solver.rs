//! The solver of one task, at one strength of the penalty after another.

use splitsolve_core::{Measures, Run, Status};

use super::dual::Dual;
use super::problem::{Problem, by_feature};
use super::{Separable, WorkingSet};
use crate::Result;

/// The share of the tolerance that a dual is solved to, so that the primal's own test then passes.
const DUAL_TOLERANCE: f64 = 0.5;

/// A dual that takes more iterations than this is too ill-conditioned, and the primal takes over.
const DUAL_ITERATIONS: usize = 3000;

/// The working set on the coefficients, perhaps started from the answer of a dual problem.
pub struct Solver<'a> {
    problem: &'a Problem,
    primal: WorkingSet<'a>,
    dual: Option<&'a Dual<'a>>,
    /// The dual's solver once it has run, and its last penalty.
    multipliers: Option<(WorkingSet<'a>, Separable)>,
    /// The last two strengths, the later first.
    alphas: [f64; 2],
}

impl<'a> Solver<'a> {
    pub fn new(problem: &'a Problem, primal: WorkingSet<'a>, dual: Option<&'a Dual<'a>>) -> Self {
        Self { problem, primal, dual, multipliers: None, alphas: [f64::NAN; 2] }
    }

    /// The answer in the user's terms: each output's coefficients, then its intercept.
    pub fn answer(&self) -> Vec<f64> {
        self.problem.with_offsets(self.primal.answer())
    }

    /// The loss's gradient there.
    pub fn gradient(&self) -> &[f64] {
        self.primal.gradient()
    }

    /// See [`Problem::withheld`].
    pub fn withheld(&self) -> f64 {
        self.problem.withheld(self.primal.x(), self.primal.gradient())
    }

    /// Minimises the loss plus `alpha` times the penalty, from the last answer.
    pub fn solve(&mut self, alpha: f64, run: &mut Run<'_>) -> Result<(Status, Measures)> {
        let (penalty, features) = (self.problem.penalty.scaled(alpha), self.problem.features());
        let [last, earlier] = self.alphas;
        self.alphas = [alpha, last];
        match self.dual {
            Some(_) if self.primal.measures(&penalty).passes(run.settings.tol) => {}
            Some(dual) if alpha > 0.0 => self.start_from(dual, alpha, &penalty, run)?,
            // A classifier's path is nearly straight in the logarithm of alpha. On a quadratic loss,
            // the first Newton step would find the same point.
            _ if last.is_nan()
                || !self.primal.has_worked()
                || self.problem.optimality.is_quadratic() => {}
            _ => {
                self.primal.anticipate(&penalty, (alpha / last).log(last / earlier).clamp(0.0, 1.0))
            }
        }
        self.primal.solve(&penalty, run, &|x| by_feature(x, features).0)
    }

    fn start_from(
        &mut self,
        dual: &'a Dual<'a>,
        alpha: f64,
        primal: &Separable,
        run: &mut Run<'_>,
    ) -> Result<()> {
        let (penalty, features) = (dual.penalty(alpha), self.problem.features());
        let mut solver = match self.multipliers.take() {
            None => dual.solver(&penalty, DUAL_TOLERANCE * run.settings.tol),
            Some((mut solver, last)) => {
                // A multiplier on its bound tends to stay there.
                let bounds = last.terms.iter().zip(&penalty.terms).zip(solver.x());
                let x: Vec<f64> = bounds
                    .map(
                        |((old, new), &x)| {
                            if x != 0.0 && old.pins(x) { new.lower + new.upper } else { x }
                        },
                    )
                    .collect();
                solver.jump(&x, &[]);
                solver
            }
        };
        solver.last_iteration = run.iterations + DUAL_ITERATIONS;
        let (status, _) =
            solver.solve(&penalty, run, &|x| by_feature(&dual.primal(x), features).0)?;
        let (start, before) = (self.primal.x().to_vec(), self.primal.measures(primal).objective);
        let weighted: Vec<f64> = solver.x().iter().map(|multiplier| alpha * multiplier).collect();
        self.primal.jump(&dual.primal(solver.x()), &weighted);
        if status != Status::Solved && !(self.primal.measures(primal).objective < before) {
            self.primal.jump(&start, &vec![0.0; weighted.len()]);
        }
        if status == Status::IterationLimit {
            self.dual = None;
        }
        self.multipliers = Some((solver, penalty));
        Ok(())
    }

    /// How the last solve went, in words.
    pub fn describe(&self) -> String {
        match &self.multipliers {
            Some((solver, _)) if self.dual.is_some() && !self.primal.has_worked() => format!(
                "It was solved through its dual, a quadratic on a box with a column for each sample. {}",
                solver.describe()
            ),
            _ => self.primal.describe(),
        }
    }
}
