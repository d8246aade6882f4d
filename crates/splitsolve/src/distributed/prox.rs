//! A function's prox and value, as the splittings call them.

use splitsolve_core::{Run, Settings, Status};
use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::first_non_finite;

use super::share::Pairs;
use super::team::inner_limits;
use crate::composite::solver::TermState;
use crate::composite::{Proximal, minimize};
use crate::functions::{Objective, Step, Term, squared_l2};
use crate::operators::Operator;
use crate::{Error, Result};

/// Iterations in one prox. The next goes on from there, and the verdict needs no exact one.
const MOST_ITERATIONS: usize = 500;

/// A [`Proximal`] with a step for each entry. Equal steps go to it as one, which keeps its fast
/// forms. A point that is not finite gives NaN, so that the driver reports it.
pub(super) struct Prox {
    proximal: Proximal,
    f: Objective,
    map: Operator,
    steps: Vec<f64>,
    uniform: bool,
    /// The last point that it was applied to, and its prox.
    last: [Vec<f64>; 2],
}

impl Prox {
    /// The map from `v` to `argmin f(x) + |map x - v|² / (2 step)`.
    pub fn new(f: &Objective, map: Operator) -> Result<Self> {
        let mut proximal = Proximal::through(f, map.clone())?;
        proximal.set_max_iter(MOST_ITERATIONS);
        proximal.is_step = true;
        Ok(Self {
            proximal,
            f: f.clone(),
            map,
            steps: Vec::new(),
            uniform: true,
            last: Default::default(),
        })
    }

    pub fn set_steps(&mut self, steps: impl Iterator<Item = f64>) {
        self.steps.clear();
        self.steps.extend(steps);
        self.uniform = self.steps.iter().all(|&step| step == self.steps[0]);
    }

    /// Writes the prox at `v`, to `tol` if it takes iterations. If there is none, returns the
    /// verdict that this forces on the whole problem, and writes the ray of an unbounded one.
    pub fn apply(
        &mut self,
        v: &[f64],
        x: &mut [f64],
        tol: f64,
        run: &mut Run<'_>,
    ) -> Result<Option<Status>> {
        if first_non_finite(v).is_some() {
            x.fill(f64::NAN);
            return Ok(None);
        }
        let proximal = &mut self.proximal;
        proximal.set_limits(&inner_limits(run));
        proximal.set_tolerance(tol);
        let step =
            if self.uniform { Step::Uniform(self.steps[0]) } else { Step::PerEntry(&self.steps) };
        let outcome = proximal.apply(v, step, x);
        proximal.book(&mut run.profile);
        self.last.iter_mut().zip([v, x]).for_each(|(kept, now)| now.clone_into(kept));
        match outcome {
            Err(error @ Error::Invalid(_)) => self.refute(x, run)?.ok_or(error).map(Some),
            outcome => outcome.map(|()| None),
        }
    }

    /// Solves the prox at zero as a problem of its own, which proves it infeasible or unbounded.
    fn refute(&self, x: &mut [f64], run: &Run<'_>) -> Result<Option<Status>> {
        let anchored = self.f.clone() + squared_l2(1.0)?.of(self.map.clone())?;
        let settings = Settings { max_iter: Settings::default().max_iter, ..inner_limits(run) };
        let solution = minimize(&anchored, Some(self.map.input_shape()), &settings)?;
        match solution.status {
            Status::DualInfeasible => x.copy_from_slice(&solution.certificate),
            _ => x.fill(0.0),
        }
        Ok(Some(solution.status).filter(|status| status.is_infeasible()))
    }

    /// Each term's argument and subgradient at the last prox.
    pub fn pairs(&mut self) -> Result<Pairs> {
        let ([v, x], steps) = (&self.last, Diagonal::from_entries(self.steps.clone()));
        let pairs = self.proximal.term_states(v, Step::from(&steps), x)?;
        // An affine set whose prox failed was split as its equations, and has their state instead.
        let is_own = |(term, (state, _)): (&Term, &(TermState, Diagonal))| {
            let rows: usize = term.argument_shape(self.map.input_shape()).iter().product();
            state.argument.len() == rows || term.vanishes() || term.function.quadratic().is_some()
        };
        match self.f.terms().iter().zip(&pairs).all(is_own) {
            true => Ok(pairs),
            false => Err(Error::NoConvergence),
        }
    }

    /// The value without the sets, which an iterate meets only to the tolerance.
    pub fn value(&mut self, x: &[f64]) -> Result<f64> {
        match first_non_finite(x) {
            None => self.proximal.value_at_prox(x),
            Some(_) => Ok(f64::NAN),
        }
    }
}
