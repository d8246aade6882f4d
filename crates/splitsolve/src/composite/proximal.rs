//! The prox of any sum of terms, kept between calls.

use splitsolve_core::{Goal, Profile, Run, Settings, Splitting, Status};
use splitsolve_linalg::operators::{Operator, grid_size};
use splitsolve_linalg::structured::Diagonal;

use super::block::Block;
use super::choice::Choice;
use super::solver::{Solver, TermState};
use crate::evidence::Evidence;
use crate::functions::{Objective, Step, Term, squared_l2};
use crate::{Error, Result, validate};

/// The accuracy of a prox that has no closed form, unless the caller asks for another.
const TOLERANCE: f64 = 1e-10;

/// After this many iterations such a prox returns the best point that it has.
const MOST_ITERATIONS: usize = 20_000;

/// The map from `v` to `argmin f(x) + sum (x_i - v_i)² / (2 step_i)`.
///
/// One function uses its own prox, and quadratic terms one linear solve, whose factorisation is
/// kept while the step stays the same. Anything else is solved by ADMM, from the last answer.
///
/// ```
/// use splitsolve::composite::Proximal;
/// use splitsolve::functions::{Step, least_squares};
///
/// let fit = least_squares([[1.0, 1.0]], vec![3.0], &[1], 1.0)?;
/// let mut x = [0.0; 2];
/// Proximal::new(&fit, &[2])?.apply(&[0.0, 0.0], Step::Uniform(1.0), &mut x)?;
/// assert!((x[0] - 1.0).abs() < 1e-12);
/// # Ok::<(), splitsolve::Error>(())
/// ```
pub struct Proximal {
    objective: Objective,
    /// The operator `K` whose image is pulled towards `v`.
    operator: Operator,
    /// The one term, if that is all there is and `K` is the identity up to its sign.
    lone: Option<Block>,
    kept: Option<Box<Kept>>,
    settings: Settings,
    profile: Profile,
    signed: Vec<f64>,
    status: Option<Status>,
    /// Whether the caller has its own optimality test, which spares this one its dearest part.
    pub(crate) is_step: bool,
}

/// A solver for the objective plus the anchor `|Kx - v|² / (2 step)`.
struct Kept {
    solver: Solver,
    /// The steps for which it was built, and the multiple of them that it now has.
    steps: Diagonal,
    multiple: f64,
    /// The pull of the quadratic terms other than the anchor.
    pull: Vec<f64>,
}

impl Objective {
    /// The proximal point `argmin f(x) + |x - v|² / (2 step)`, where `v` has this shape. For many
    /// points, keep a [`Proximal`].
    pub fn prox(&self, v: &[f64], shape: &[usize], step: f64) -> Result<Vec<f64>> {
        validate::vector("v", v, grid_size(shape)?, "to fill its shape")?;
        validate::positive("step", step)?;
        let mut x = vec![0.0; v.len()];
        Proximal::new(self, shape)?.apply(v, Step::Uniform(step), &mut x)?;
        Ok(x)
    }
}

impl Proximal {
    /// The prox of `objective`, on arrays of this shape.
    pub fn new(objective: &Objective, shape: &[usize]) -> Result<Self> {
        Self::through(objective, Operator::identity(shape)?)
    }

    /// The map from `v` to `argmin f(x) + |Kx - v|² / (2 step)`.
    pub fn through(objective: &Objective, operator: Operator) -> Result<Self> {
        let objective = objective.on(operator.input_shape())?;
        let plain = operator.is_scalar() && operator.factor().abs() == 1.0;
        let lone = match objective.terms() {
            [term] if plain && !term.vanishes() && term.operator.is_none() => {
                Some(Block::new(0, term.clone(), operator.input_shape())?)
            }
            _ => None,
        };
        let settings =
            Settings { tol: TOLERANCE, max_iter: MOST_ITERATIONS, ..Settings::default() };
        let (kept, profile, signed) = Default::default();
        Ok(Self {
            objective,
            operator,
            lone,
            kept,
            settings,
            profile,
            signed,
            status: None,
            is_step: false,
        })
    }

    /// The same, giving up with its best point when `settings` are interrupted or out of time.
    pub fn interruptible(mut self, settings: &Settings) -> Self {
        self.set_limits(settings);
        self
    }

    pub(crate) fn set_limits(&mut self, settings: &Settings) {
        self.settings.interrupt.clone_from(&settings.interrupt);
        self.settings.time_limit = settings.time_limit;
    }

    /// Sets the relative accuracy of the next calls that have no closed form.
    pub fn set_tolerance(&mut self, tol: f64) {
        self.settings.tol = tol;
    }

    /// Limits the iterations of those calls, after which they return the best point that they have.
    pub fn set_max_iter(&mut self, max_iter: usize) {
        self.settings.max_iter = max_iter.max(1);
    }

    /// Writes the prox at `v` to `x`.
    pub fn apply(&mut self, v: &[f64], step: Step<'_>, x: &mut [f64]) -> Result<()> {
        validate::length("v", v, self.operator.rows(), "one for each entry")?;
        validate::length("x", x, self.operator.cols(), "one for each entry")?;
        let takes_step =
            |block: &&mut Block| block.properties.entry_steps || matches!(step, Step::Uniform(_));
        let Some(block) = self.lone.as_mut().filter(takes_step) else {
            return self.solve(v, step, x);
        };
        block.set_steps(step);
        if self.operator.factor() > 0.0 {
            return block.prox(v, x);
        }
        self.signed.clear();
        self.signed.extend(v.iter().map(|v| 0.0 - v));
        block.prox(&self.signed, x)
    }

    /// The objective at a point that [`Proximal::apply`] returned. That lies in every set, to
    /// the tolerance, so the sets count as zero.
    pub fn value_at_prox(&mut self, x: &[f64]) -> Result<f64> {
        if let Some(block) = self.lone.as_mut().filter(|block| !block.properties.set) {
            return block.value(x);
        }
        let value = |term: &Term| term.value(x, self.operator.input_shape());
        let finite = |term: &&Term| !term.vanishes() && !term.function.properties().set;
        self.objective.terms().iter().filter(finite).map(value).sum()
    }

    /// How the last solve ended. It is `None` while every prox had a closed form.
    pub fn status(&self) -> Option<Status> {
        self.status
    }

    /// For each term an argument, an exact subgradient there and the penalty of the prox that gave
    /// them, after [`Proximal::apply`] took `v` to `x`. A quadratic term may leave its state empty.
    pub(crate) fn term_states(
        &mut self,
        v: &[f64],
        step: Step<'_>,
        x: &[f64],
    ) -> Result<Vec<(TermState, Diagonal)>> {
        let mut states =
            vec![(TermState::default(), Diagonal::Uniform(1.0)); self.objective.terms().len() + 1];
        let takes_step =
            |block: &&mut Block| block.properties.entry_steps || matches!(step, Step::Uniform(_));
        if let Some(block) = self.lone.as_mut().filter(takes_step) {
            let y = (0..x.len()).map(|i| (self.operator.factor() * v[i] - x[i]) / step.at(i));
            states[0] = (block.term_state(x, y.collect())?, step.to_diagonal().reciprocal());
        } else if let Some(Kept { solver: Solver { split, driver, .. }, .. }) =
            self.kept.as_deref_mut()
        {
            let of_blocks = split.term_states(driver.state())?;
            split
                .all_blocks()
                .zip(of_blocks)
                .for_each(|(block, state)| states[block.index] = state);
        }
        states.pop();
        Ok(states)
    }

    /// How it is computed, in words.
    pub fn method(&self) -> String {
        match self.kept.as_ref().map(|kept| &kept.solver.split) {
            Some(split) if !split.blocks.is_empty() => "by an inner ADMM on added variables".into(),
            Some(split) if split.own.is_none() => {
                format!("by {}", split.x_step.system.description())
            }
            _ => "by its prox".into(),
        }
    }

    /// Adds to `profile` the factorisations and solves since the last call.
    pub fn book(&mut self, profile: &mut Profile) {
        let own = std::mem::take(&mut self.profile);
        profile.factorization += own.factorization;
        profile.factorizations += own.factorizations;
        profile.linear_solves += own.linear_solves;
    }

    fn solve(&mut self, v: &[f64], step: Step<'_>, x: &mut [f64]) -> Result<()> {
        let settings = self.settings.clone();
        let mut run = Run::new(&settings);
        run.profile = std::mem::take(&mut self.profile);
        let outcome = self.anchor(v, step, &mut run).and_then(|solver| {
            let split = &mut solver.split;
            if split.row_count() > 0 || !split.x_step.system.is_exact() {
                solver.driver.restart(|_, _| ());
                split.adaptation.forget();
                let status = solver.run(&mut run, Goal::inner(settings.tol))?;
                solver.split.point.best.x.iter().zip(x).for_each(|(best, x)| *x = *best);
                return Ok(status);
            }
            split.x_step(&[], &mut [], &mut run)?;
            x.copy_from_slice(&split.point.x);
            Ok(Status::Solved)
        });
        self.profile = run.profile;
        match *self.status.insert(outcome.or_else(splitsolve_core::Halt::into_status)?) {
            Status::PrimalInfeasible => Err(self.no_prox("no point satisfies its constraints")),
            Status::DualInfeasible => Err(self.no_prox("it is unbounded below")),
            _ => Ok(()),
        }
    }

    fn no_prox(&self, reason: &str) -> Error {
        Error::invalid(format!("{} has no proximal point: {reason}", self.objective))
    }

    /// The solver with its anchor at `v`. It is built anew only if the steps change their pattern.
    fn anchor(
        &mut self,
        v: &[f64],
        step: Step<'_>,
        run: &mut Run<'_>,
    ) -> std::result::Result<&mut Solver, splitsolve_core::Halt> {
        let index = self.objective.terms().len();
        let movable =
            |kept: &Kept| kept.solver.split.quadratics.last().is_some_and(|q| q.index == index);
        let kept = self.kept.take().filter(|kept| movable(kept));
        let (kept, multiple) =
            match kept.and_then(|kept| Some((step.multiple_of(&kept.steps)?, kept))) {
                Some((multiple, kept)) => (kept, multiple),
                None => (self.build(v, step.to_diagonal(), run)?, 1.0),
            };
        let is_movable = movable(&kept);
        let Kept { solver, multiple: factorized, pull, .. } = &mut **self.kept.insert(kept);
        let split = &mut solver.split;
        if is_movable {
            let last = split.quadratics.len() - 1;
            let anchor = &mut split.quadratics[last].term;
            (anchor.weight, anchor.offset) = (1.0 / multiple, Some(v.to_vec().into()));
            split.pull.clone_from(pull);
            split.add_pull(last..last + 1)?;
        }
        if std::mem::replace(factorized, multiple) != multiple {
            if split.row_count() > 0 || !split.x_step.system.is_exact() {
                solver.driver.reset_penalty(|_| ());
            } else {
                split.set_penalty(&solver.driver.state().rho, run)?;
            }
        }
        Ok(solver)
    }

    fn build(
        &self,
        v: &[f64],
        steps: Diagonal,
        run: &mut Run<'_>,
    ) -> std::result::Result<Box<Kept>, splitsolve_core::Halt> {
        let weights: Vec<f64> = steps.values().iter().map(|step| step.recip()).collect();
        let anchor =
            if let [weight] = weights[..] { squared_l2(weight) } else { squared_l2(weights) }?;
        let anchor = anchor.shifted(v.to_vec(), &[v.len()])?.of(self.operator.clone())?;
        let (objective, shape) = (self.objective.clone() + anchor, self.operator.input_shape());
        let mut solver =
            Solver::new(&objective, shape, Choice::Solve, run, &mut Evidence::default())?;
        let split = &mut solver.split;
        split.is_step = self.is_step;
        let anchored = split.pull.clone();
        split.pull.fill(0.0);
        split.add_pull(0..split.quadratics.len().saturating_sub(1))?;
        let pull = std::mem::replace(&mut split.pull, anchored);
        Ok(Box::new(Kept { solver, steps, multiple: f64::NAN, pull }))
    }
}
