//! A function from the library as a block.

use serde::{Deserialize, Serialize};
use splitsolve_core::{Run, Status};

use super::checkpoint::Fingerprint;
use super::prox::Prox;
use super::smooth::Smooth;
use super::{Answer, Block, Effect, Numbers};
use crate::evidence::Spread;
use crate::functions::Objective;
use crate::operators::Operator;
use crate::{Error, Matrix, Result, validate};

/// The verdicts that a single function can force on the whole problem.
pub(super) const REFUTATIONS: [Status; 2] = [Status::PrimalInfeasible, Status::DualInfeasible];

/// One block of a consensus or sharing problem: a function, and how it meets the shared vector.
pub struct Agent {
    f: Objective,
    variables: Option<Vec<usize>>,
    map: Option<Matrix<'static>>,
    placed: Option<Placed>,
}

/// An agent once the shape of the shared vector is known.
struct Placed {
    f: Objective,
    /// The shape of its own variable, and the map from that to its entries.
    shape: Vec<usize>,
    map: Option<Operator>,
    prox: Prox,
    /// The entries of the shared vector that it touches, and how many there are in all.
    entries: Vec<usize>,
    size: usize,
    curvature: Vec<f64>,
    /// The function with its derivatives, if it has them.
    smooth: Option<Smooth>,
}

/// An agent's function, the shape of its variable, and the map from that to its entries.
#[derive(Clone, Copy)]
pub(super) struct Placement<'a> {
    pub f: &'a Objective,
    pub shape: &'a [usize],
    pub map: Option<&'a Operator>,
}

/// What agents are asked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Leave a [`Note`].
    Describe,
    /// Take the shape of the shared vector, and answer with the curvature of each entry.
    Place(Vec<usize>),
    /// Answer with the fingerprint that keys the agent's state in a checkpoint.
    Identify,
    /// Take the prox to this tolerance, at the target given. Add the value, and a count
    /// for each verdict that a missing prox forces. Answer with the point's image if there is a
    /// map, the point, and whether that is the ray of an unbounded block.
    Prox(f64),
    /// The same, with a new penalty for each entry given after the target.
    PenalizedProx(f64),
    /// Fit a matrix penalty to the curvature at `z`. Add it, and the gradient, to the sums.
    Refit {
        /// The agreed point.
        z: Numbers,
        /// The share of the greatest curvature that is added.
        damping: f64,
        /// What is added to the diagonal, before a small factor.
        floor: Numbers,
    },
    /// Measure the function at this agreed point, and take the prox under the matrix penalty.
    Curve(Numbers),
    /// Answer with the value at the point given, and with the gradient or the point's image.
    Value,
}

/// What an agent says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub(super) function: String,
    /// The shape of the shared vector, if this agent fixes it.
    pub(super) shape: Option<Vec<usize>>,
    pub(super) variables: Option<Vec<usize>>,
    /// The length of its own variable, if a map sets that apart from the shared vector.
    pub(super) width: Option<usize>,
    pub(super) convex: bool,
    pub(super) quadratic: bool,
    /// About how many entries its matrices hold.
    pub(super) stored: usize,
}

impl From<Objective> for Agent {
    fn from(f: Objective) -> Self {
        Self { f, variables: None, map: None, placed: None }
    }
}

impl Agent {
    /// The function sees only these entries of the shared vector, in this order.
    pub fn on(self, variables: Vec<usize>) -> Self {
        Self { variables: Some(variables), ..self }
    }

    /// In a sharing problem, the agent contributes `map` times its variable.
    pub fn through(self, map: Matrix<'static>) -> Self {
        Self { map: Some(map), ..self }
    }

    pub(super) fn placement(&self) -> Option<Placement<'_>> {
        let Placed { f, shape, map, .. } = self.placed.as_ref()?;
        Some(Placement { f, shape, map: map.as_ref() })
    }

    fn describe(&self) -> Result<Note> {
        let mut sorted = self.variables.clone().unwrap_or_default();
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::invalid(format!("its variables list {} twice", pair[0])));
        }
        self.map.iter().try_for_each(|map| validate::finite_matrix("its map", map))?;
        let shape = match (&self.variables, &self.map) {
            (Some(_), Some(_)) => return Err(Error::invalid("it has both variables and a map")),
            (Some(_), None) => None,
            (None, Some(map)) => Some(vec![map.rows()]),
            (None, None) => self.f.shape()?,
        };
        let operators = self.f.terms().iter().filter_map(|term| term.operator.as_ref());
        let forms = self.f.terms().iter().map(|term| term.function.quadratic());
        let forms: Vec<_> = forms.collect();
        let hessians = forms.iter().flatten().filter_map(|form| form.hessian.as_ref());
        let stored = operators
            .filter(|operator| !operator.is_scalar())
            .map(|operator| operator.entry_count().unwrap_or(operator.rows()))
            .chain(hessians.map(|hessian| hessian.values().len()));
        Ok(Note {
            function: self.f.to_string(),
            shape,
            variables: self.variables.clone(),
            width: self.map.as_ref().map(Matrix::cols),
            convex: self.f.is_convex(),
            quadratic: forms.iter().all(Option::is_some),
            stored: stored.sum(),
        })
    }

    fn place(&mut self, shared: &[usize]) -> Result<Answer<Note>> {
        let size = shared.iter().product();
        let entries = self.variables.clone().unwrap_or_else(|| (0..size).collect());
        let shape = match (&self.variables, &self.map) {
            (None, None) => shared.to_vec(),
            (_, map) => {
                let len = map.as_ref().map_or(entries.len(), Matrix::cols);
                let own = self.f.shape()?.filter(|own| own.iter().product::<usize>() == len);
                own.unwrap_or(vec![len])
            }
        };
        let f = self.f.on(&shape)?;
        let (smooth, curvature) = match self.map {
            None => (Smooth::new(&f, &shape), super::scaling::curvature(&f, &shape)?),
            Some(_) => (None, vec![0.0; size]),
        };
        let rough = vec![f64::from(smooth.is_none())];
        let map = self.map.clone().map(Operator::from);
        let prox = Prox::new(&f, map.clone().map_or_else(|| Operator::identity(&shape), Ok)?)?;
        self.placed = Some(Placed {
            f,
            shape,
            map,
            prox,
            entries,
            size,
            curvature: curvature.clone(),
            smooth,
        });
        Ok(Answer::new(rough, curvature))
    }
}

impl Block for Agent {
    type Step = Step;
    type Note = Note;

    fn effect(step: &Step) -> Effect {
        match step {
            Step::Place(_) | Step::PenalizedProx(_) | Step::Refit { .. } => Effect::Replacing,
            _ => Effect::Passing,
        }
    }

    fn answer(&mut self, step: &Step, given: &[f64], run: &mut Run<'_>) -> Result<Answer<Note>> {
        match (step, &mut self.placed) {
            (Step::Describe, _) => self.describe().map(Answer::noting),
            (Step::Identify, Some(placed)) => {
                let mut print = Fingerprint::default();
                print.text(&format!("{:?}", self.variables));
                self.map.iter().for_each(|map| _ = print.matrix(map));
                let print = print.function(&self.f, &placed.shape)?;
                Ok(Answer::new(Vec::new(), print.to_numbers().to_vec()))
            }
            (Step::Place(shape), _) => self.place(shape),
            (_, Some(placed)) => placed.answer(step, given, run),
            (_, None) => Err(Error::invalid("it was asked for a step before it was placed")),
        }
    }
}

impl Placed {
    fn answer(&mut self, step: &Step, given: &[f64], run: &mut Run<'_>) -> Result<Answer<Note>> {
        let Self { shape, map, prox, entries, size, curvature, smooth, .. } = self;
        let own = |shared: &[f64]| -> Vec<f64> { entries.iter().map(|&j| shared[j]).collect() };
        match (step, smooth) {
            (Step::Prox(tol) | Step::PenalizedProx(tol), _) => {
                let (target, penalty) = given.split_at(entries.len());
                if !penalty.is_empty() {
                    prox.set_steps(penalty.iter().map(|rho| 1.0 / rho));
                }
                let mut x = vec![0.0; shape.iter().product()];
                let refuted = prox.apply(target, &mut x, *tol, run)?;
                let [empty, unbounded] =
                    REFUTATIONS.map(|status| f64::from(refuted == Some(status)));
                let (value, own) =
                    (prox.value(&x)?, [image(map, &x)?, x, vec![unbounded]].concat());
                let scaled: Vec<f64> = curvature.iter().zip(penalty).map(|(c, p)| c / p).collect();
                let condition = Spread::of(&scaled).map(|spread| spread.ratio());
                Ok(Answer { condition, ..Answer::new(vec![value, empty, unbounded], own) })
            }
            (Step::Refit { z, damping, floor }, Some(smooth)) => {
                let fit = smooth.refit(&own(z), *damping, &own(floor), run)?;
                let mut sums = vec![0.0; *size + triangle(*size)];
                let (gradient, penalty) = sums.split_at_mut(*size);
                spread(&fit.gradient, entries, gradient);
                for (column, &j) in fit.penalty.chunks(entries.len()).zip(&*entries) {
                    let above = entries.iter().zip(column).filter(|(i, _)| **i <= j);
                    above.for_each(|(i, entry)| penalty[triangle(j) + i] = *entry);
                }
                Ok(Answer { condition: fit.condition, ..Answer::new(sums, fit.dual) })
            }
            (Step::Curve(z), Some(smooth)) => {
                let step = smooth.prox(&own(z), given, run)?;
                let mut sums = vec![0.0; 2 * *size];
                spread(&step.gradient, entries, &mut sums[..*size]);
                spread(&step.force, entries, &mut sums[*size..]);
                sums.extend([step.value, step.distance, step.dual]);
                Ok(Answer::new(sums, step.x))
            }
            (Step::Value, smooth) => {
                let (value, own) = match smooth {
                    Some(smooth) => smooth.evaluate(given)?,
                    None => (prox.value(given)?, image(map, given)?),
                };
                Ok(Answer::new(vec![value], own))
            }
            _ => Err(Error::invalid("it was asked for derivatives that it does not have")),
        }
    }
}

/// The entries on and above the diagonal in this many columns. A matrix travels as those.
pub(super) fn triangle(columns: usize) -> usize {
    columns * (columns + 1) / 2
}

/// The map times `x`, or nothing if there is no map.
fn image(map: &Option<Operator>, x: &[f64]) -> Result<Vec<f64>> {
    let mut image = vec![0.0; map.as_ref().map_or(0, Operator::rows)];
    map.iter().try_for_each(|map| map.apply(x, &mut image))?;
    Ok(image)
}

fn spread(own: &[f64], entries: &[usize], shared: &mut [f64]) {
    entries.iter().zip(own).for_each(|(&j, value)| shared[j] = *value);
}
