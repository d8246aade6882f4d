//! A function from the library as a block.

use serde::{Deserialize, Serialize};
use splitsolve_core::{Run, Status};

use super::checkpoint::Fingerprint;
use super::condition::condition;
use super::dense::{image, pack, triangle};
use super::prox::Prox;
use super::rows::{Rows, Sums, is_smooth};
use super::share::{Rays, Share, Source, Test, recession};
use super::{Answer, Block, Effect};
use crate::composite::optimality::certificate::Separation;
use crate::composite::optimality::correction::is_composed_loss;
use crate::composite::optimality::{Columns, row_squares};
use crate::evidence::Spread;
use crate::functions::{Objective, Term};
use crate::operators::{Operator, Structure};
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
    /// Its entries of the whole variable, and the length of that. In a consensus they are the same.
    variables: Vec<usize>,
    unknowns: usize,
    shares: bool,
    rays: Rays,
    rows: Option<Rows>,
    curvature: Vec<f64>,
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
    /// Take its place, and answer with the curvature of each entry, and with the squares of
    /// its sets' columns. Its entries of the whole variable are given.
    Place {
        /// The shape of the shared vector.
        shape: Vec<usize>,
        /// The length of the whole variable, and whether the problem is one of sharing.
        whole: (usize, bool),
    },
    /// Answer with the fingerprint that keys the agent's state in a checkpoint.
    Identify,
    /// Take the prox to this tolerance, at the target given. Add the value, and a count
    /// for each verdict that a missing prox forces. Answer with the point's image if there is a
    /// map, the point, and whether that is the ray of an unbounded block.
    Prox(f64),
    /// The same, with a new penalty for each entry given after the target.
    PenalizedProx(f64),
    /// Add the value at the point given, and answer with the point's image if there is a map.
    Value,
    /// Take part in a round of the optimality test, given the point and its lengths. In sharing,
    /// here and in the next step, the columns of `g` follow.
    Test(Test),
    /// Add the support of the domain along the growth of the multipliers, and answer with the
    /// columns of that ray.
    Separate {
        /// The share of the multipliers that counts as zero, their size and that of the point.
        cut: (f64, (f64, f64)),
        /// Whether to take a new ray.
        is_fresh: bool,
    },
    /// Add the slope far along the direction given, and answer with the direction's image.
    Recede,
    /// Answer with the columns of the map.
    Map,
    /// Take a step on the [`Rows`] at the point given. Add its [`Sums`], and answer with the gradient.
    Split,
    /// The same, given the curvature of each variable too. Then fit the penalties to a barrier of this weight, and add their matrix.
    Fit(Option<f64>),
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
    pub(super) entry_steps: bool,
    /// Whether some term is a loss of a matrix.
    pub(super) has_matrix: bool,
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
            entry_steps: takes_entry_steps(&self.f),
            has_matrix: self.f.terms().iter().any(is_composed_loss),
            stored: stored.sum(),
        })
    }

    fn place(
        &mut self,
        shared: &[usize],
        (unknowns, shares): (usize, bool),
        variables: &[f64],
    ) -> Result<Answer<Note>> {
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
        let [curvature, of_sets] = match self.map {
            None => super::scaling::curvature(&f, &shape)?,
            Some(_) => [vec![0.0; size], vec![0.0; size]],
        };
        let is_rough = |term: &&Term| !term.vanishes() && !is_smooth(term, &shape);
        let rough = vec![f.terms().iter().filter(is_rough).count() as f64];
        let map = self.map.clone().map(Operator::from);
        let prox = Prox::new(&f, map.clone().map_or_else(|| Operator::identity(&shape), Ok)?)?;
        self.placed = Some(Placed {
            f,
            shape,
            map,
            prox,
            entries,
            size,
            variables: variables.iter().map(|&j| j as usize).collect(),
            unknowns,
            shares,
            rays: Rays::default(),
            rows: None,
            curvature: curvature.clone(),
        });
        Ok(Answer::new(rough, [curvature, of_sets].concat()))
    }
}

impl Block for Agent {
    type Step = Step;
    type Note = Note;

    fn effect(step: &Step) -> Effect {
        match step {
            Step::Place { .. } | Step::PenalizedProx(_) => Effect::Replacing,
            Step::Split | Step::Fit(_) => Effect::Lasting,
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
                let print = print.objective(&self.f, &placed.shape)?;
                Ok(Answer::new(Vec::new(), vec![f64::from_bits(print)]))
            }
            (Step::Place { shape, whole }, _) => self.place(shape, *whole, given),
            (_, Some(placed)) => placed.answer(step, given, run),
            (_, None) => Err(Error::invalid("it was asked for a step before it was placed")),
        }
    }
}

impl Placed {
    fn answer(&mut self, step: &Step, given: &[f64], run: &mut Run<'_>) -> Result<Answer<Note>> {
        match *step {
            Step::Prox(tol) | Step::PenalizedProx(tol) => self.prox(tol, given, run),
            Step::Split | Step::Fit(_) => self.split(step, given, run),
            Step::Value => Ok(Answer::new(vec![self.prox.value(given)?], self.mapped(given)?)),
            Step::Test(test) => self.test(test, given, run),
            Step::Map => {
                let mut columns = vec![0.0; self.size * self.variables.len()];
                let mut unit = vec![0.0; self.variables.len()];
                for (j, column) in columns.chunks_mut(self.size).enumerate() {
                    unit[j] = 1.0;
                    let image = image(self.map.as_ref(), &unit)?;
                    self.entries.iter().zip(image).for_each(|(&i, entry)| column[i] = entry);
                    unit[j] = 0.0;
                }
                Ok(Answer::new(Vec::new(), columns))
            }
            _ => self.probe(step, given),
        }
    }

    /// The image of `x`, or nothing if there is no map.
    fn mapped(&self, x: &[f64]) -> Result<Vec<f64>> {
        self.map.as_ref().map_or(Ok(Vec::new()), |map| image(Some(map), x))
    }

    fn prox(&mut self, tol: f64, given: &[f64], run: &mut Run<'_>) -> Result<Answer<Note>> {
        let (target, penalty) = given.split_at(self.entries.len());
        if !penalty.is_empty() {
            self.prox.set_steps(penalty.iter().map(|rho| 1.0 / rho));
        }
        let mut x = vec![0.0; self.shape.iter().product()];
        let refuted = self.prox.apply(target, &mut x, tol, run)?;
        let [empty, unbounded] = REFUTATIONS.map(|status| f64::from(refuted == Some(status)));
        let (value, own) = (self.prox.value(&x)?, [self.mapped(&x)?, x, vec![unbounded]].concat());
        let scaled: Vec<f64> = self.curvature.iter().zip(penalty).map(|(c, p)| c / p).collect();
        let condition = Spread::of(&scaled).map(|spread| spread.ratio());
        Ok(Answer { condition, ..Answer::new(vec![value, empty, unbounded], own) })
    }

    fn split(&mut self, step: &Step, given: &[f64], run: &mut Run<'_>) -> Result<Answer<Note>> {
        let ((x, curvature), is_new) = (given.split_at(self.variables.len()), self.rows.is_none());
        let rows = match &mut self.rows {
            Some(rows) => rows,
            none => none.insert(Rows::new(&self.f, &self.shape, x, curvature)?),
        };
        let (mut sums, mut estimate) = (rows.step(x)?.to_vec(), None);
        if let Step::Fit(mu) = *step {
            let matrix = run.timed(|p| &mut p.factorization, |run| rows.fit(x, mu, run))?;
            estimate = is_new.then(|| condition(&matrix, x.len())).flatten();
            sums.resize(Sums::LEN + triangle(self.unknowns), 0.0);
            pack(&matrix, &self.variables, &mut sums[Sums::LEN..]);
        }
        Ok(Answer { condition: estimate, ..Answer::new(sums, rows.gradient(x.len())?) })
    }

    /// Adds the columns of `g` that a sharing problem gives, pulled back through the map.
    fn add_prices(&self, prices: &[f64], columns: &mut Columns) -> Result<()> {
        match self.shares {
            true => columns.add(self.map.as_ref(), prices.split_at(self.entries.len()), 1.0),
            false => Ok(()),
        }
    }

    /// For each entry of the shared vector, the sum of the squares of its terms at `x`.
    fn squares(&self, x: &[f64]) -> Result<Vec<f64>> {
        let squares = row_squares(self.map.as_ref(), x)?;
        Ok((0..self.entries.len()).map(|row| squares.at(row)).collect())
    }

    fn test(&mut self, test: Test, given: &[f64], run: &mut Run<'_>) -> Result<Answer<Note>> {
        let (x, rest) = given.split_at(self.variables.len());
        let (lengths, prices) = rest.split_at(x.len());
        let pairs = match (test.source, &self.rows) {
            (Source::Rows, Some(rows)) => rows.pairs(),
            _ => self.prox.pairs()?,
        };
        let mut share = Share::new(&self.f, &self.shape, x, pairs, test)?;
        let mut sums = share.scalars(x, lengths)?.to_vec();
        if test.corrects {
            let scalars = sums.len();
            sums.resize(scalars + triangle(self.unknowns), 0.0);
            pack(&share.correction_matrix(None, run)?, &self.variables, &mut sums[scalars..]);
        }
        self.add_prices(prices, &mut share.columns)?;
        let mut own = vec![share.columns.residual, share.columns.squares, share.curvature];
        if self.shares {
            own.extend([self.squares(x)?, self.squares(lengths)?, image(self.map.as_ref(), x)?]);
        }
        Ok(Answer::new(sums, own.concat()))
    }

    fn probe(&mut self, step: &Step, given: &[f64]) -> Result<Answer<Note>> {
        let (pairs, f) = (self.prox.pairs()?, (&self.f, &self.shape[..]));
        if let Step::Separate { cut, is_fresh } = *step {
            if is_fresh {
                self.rays.note(&pairs);
            }
            let Separation { support, terms, mut columns, .. } =
                self.rays.separation(f, pairs, cut)?;
            self.add_prices(given, &mut columns)?;
            return Ok(Answer::new(
                vec![support, terms],
                [columns.residual, columns.squares].concat(),
            ));
        }
        let own = [image(self.map.as_ref(), given)?, self.squares(given)?].concat();
        Ok(Answer::new(recession(f, pairs, given)?.into(), own))
    }
}

/// Whether `f` bears a penalty for each entry. A transform needs one for all, and a decomposition
/// would be repeated in an inner solve.
pub(super) fn takes_entry_steps(f: &Objective) -> bool {
    f.terms().iter().all(|term| {
        let (known, structure) =
            (term.function.properties(), term.operator.as_ref().map(Operator::structure));
        (known.entry_steps || !known.costly)
            && !matches!(
                structure,
                Some(Structure::Gradient { .. } | Structure::Convolution { .. })
            )
    })
}
