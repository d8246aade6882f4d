//! A term that is handled by its prox.

use std::ops::Range;

use splitsolve_core::State;
use splitsolve_linalg::operators::{Operator, Selection};
use splitsolve_linalg::structured::{Diagonal, Part};
use splitsolve_linalg::vector::{axpy, norm2, scale};

use super::optimality::{self, certificate::Probe};
use super::solver::TermState;
use crate::Result;
use crate::functions::{Properties, Step, Term, Workspace};

/// The term `w f(S K x - c)`, seen as a function of `Kx`.
///
/// `S`, the embedding, is usually absent. It lets a masked term use the identity as its `K`, and a
/// gradient the periodic one, so that the x-step stays a transform.
pub(super) struct Block {
    /// Its place among the objective's terms.
    pub(super) index: usize,
    pub(super) term: Term,
    pub(super) properties: Properties,
    /// `K`.
    pub(super) operator: Operator,
    embedding: Option<Selection>,
    /// `K` as a selection, if it is one other than the identity.
    selection: Option<Selection>,
    /// Its rows among the driver's.
    pub(super) rows: Range<usize>,
    /// The penalty of a row is `rho` times its entry here.
    pub(super) metric: Diagonal,
    pub(super) rho: f64,
    unit: Option<f64>,
    steps: Diagonal,
    work: Workspace,
    argument: Vec<f64>,
    result: Vec<f64>,
}

impl Block {
    pub(super) fn new(index: usize, term: Term, shape: &[usize]) -> Result<Self> {
        let operator = term.operator.clone().map_or_else(|| Operator::identity(shape), Ok)?;
        let work = Workspace::new(&term.argument_shape(shape));
        Ok(Self {
            index,
            unit: None,
            properties: term.function.properties(),
            embedding: None,
            selection: (!is_identity(&operator)).then(|| operator.selection()).flatten(),
            rows: 0..operator.rows(),
            metric: Diagonal::Uniform(1.0),
            rho: 1.0,
            steps: Diagonal::Uniform(1.0),
            work,
            argument: Vec::new(),
            result: Vec::new(),
            operator,
            term,
        })
    }

    /// Its [`optimality::unit`]. That costs an evaluation, which a lone prox never needs.
    pub(super) fn unit(&mut self) -> Result<f64> {
        let unit = self.unit.map_or_else(|| optimality::unit(&self.term, &mut self.work), Ok)?;
        Ok(*self.unit.insert(unit))
    }

    /// Whether its rows are the entries of `x`.
    pub(super) fn is_direct(&self) -> bool {
        is_identity(&self.operator)
    }

    /// Whether its rows are its term's own, as they are unless it is embedded.
    pub(super) fn is_plain(&self) -> bool {
        self.embedding.is_none()
    }

    /// Whether each of its rows is a multiple of one entry of `x`.
    pub(super) fn is_on_entries(&self) -> bool {
        self.is_direct() || self.selection.is_some()
    }

    /// The operator inside its function, if that is a composition.
    pub(super) fn inner_part(&self) -> Option<Part> {
        let operator = self.term.function.as_composition()?.operator.clone()?;
        Some(Part::Gram(operator, Diagonal::Uniform(1.0)))
    }

    /// The embedding that would make it direct, if its prox allows one.
    pub(super) fn direct_embedding(&mut self) -> Result<Option<Selection>> {
        let Some(selection) = self.selection.clone() else { return Ok(None) };
        Ok(self.allows(&selection)?.then_some(selection))
    }

    /// Whether the prox of the function is also that of its composition with `selection`.
    pub(super) fn allows(&mut self, selection: &Selection) -> Result<bool> {
        let Properties { entrywise, entry_steps, keeps_zeros, .. } = self.properties;
        let mut sizes = selection.entries().map(|(_, _, scale)| scale.abs());
        let first = sizes.next();
        if !entry_steps && !sizes.all(|size| Some(size) == first) {
            return Ok(false);
        }
        if !selection.scales.contains(&0.0) || (keeps_zeros && self.term.offset.is_none()) {
            return Ok(true);
        }
        if !entrywise {
            return Ok(false);
        }
        // An empty row holds a constant. Leaving it out must not hide that it is infeasible.
        let (constant, nearest) = self.nearest_to_offset(f64::MIN_POSITIVE.sqrt().sqrt())?;
        let moved = |row: usize| (constant[row] - nearest[row]).abs() > f64::EPSILON;
        Ok(!(0..constant.len()).any(|row| selection.scales[row] == 0.0 && moved(row)))
    }

    /// The function's argument at `x = 0`, and its prox for this step.
    fn nearest_to_offset(&mut self, step: f64) -> Result<(Vec<f64>, Vec<f64>)> {
        let mut constant = vec![0.0; self.work.shape().iter().product()];
        let mut nearest = constant.clone();
        self.subtract_offset(&mut constant);
        let step = Step::Uniform(step);
        self.term.function.prox(&constant, step, &mut nearest, &mut self.work)?;
        Ok((constant, nearest))
    }

    /// Rewrites its operator as `embedding` after `operator`.
    pub(super) fn embed(&mut self, embedding: Selection, operator: Operator) {
        self.rows = 0..operator.rows();
        (self.embedding, self.selection, self.operator) = (Some(embedding), None, operator);
    }

    /// Prepares the prox for the penalty `rho` times the metric.
    pub(super) fn set_rho(&mut self, rho: f64) {
        self.rho = rho;
        let step = self.term.strength() / rho;
        self.steps = match &self.embedding {
            None => {
                let mut steps = self.metric.clone();
                steps.values_mut().iter_mut().for_each(|entry| *entry = step / *entry);
                steps
            }
            Some(embedding) => {
                let of = |(_, col, scale): (_, _, f64)| step * scale * scale / self.metric.at(col);
                let mut steps =
                    vec![embedding.entries().next().map_or(step, of); embedding.scales.len()];
                embedding.entries().for_each(|entry| steps[entry.0] = of(entry));
                Diagonal::from_entries(steps)
            }
        };
    }

    /// Prepares the prox of a block that is not embedded for these steps.
    pub(super) fn set_steps(&mut self, step: Step<'_>) {
        self.steps = step.to_diagonal();
        scale(self.term.strength(), self.steps.values_mut());
    }

    /// Writes the prox at `v` to `out`.
    pub(super) fn prox(&mut self, v: &[f64], out: &mut [f64]) -> Result<()> {
        if self.embedding.is_none() && self.term.offset.is_none() {
            return self.term.function.prox(v, (&self.steps).into(), out, &mut self.work);
        }
        self.load_argument(v);
        let Self { term, argument, result, work, .. } = self;
        let offset = term.offset.as_deref();
        let Some(embedding) = &self.embedding else {
            term.function.prox(argument, (&self.steps).into(), out, work)?;
            // A distant bound must not round the entries that it leaves alone.
            for (i, (out, offset)) in out.iter_mut().zip(offset.unwrap_or_default()).enumerate() {
                *out = if *out == argument[i] { v[i] } else { *out + offset };
            }
            return Ok(());
        };
        result.resize(argument.len(), 0.0);
        term.function.prox(argument, (&self.steps).into(), result, work)?;
        offset.inspect(|offset| axpy(1.0, offset, result));
        out.copy_from_slice(v);
        embedding.entries().for_each(|(row, col, scale)| out[col] = result[row] / scale);
        Ok(())
    }

    /// The term's value where its rows hold `point`.
    pub(super) fn value(&mut self, point: &[f64]) -> Result<f64> {
        let plain = self.embedding.is_none() && self.term.offset.is_none();
        if !plain {
            self.load_argument(point);
        }
        let argument = if plain { point } else { &self.argument };
        Ok(self.term.strength() * self.term.function.value(argument, &mut self.work)?)
    }

    /// The typical slope of the term at `x = 0`, taken as its weight unless it shows a steeper one.
    pub(super) fn slope(&self) -> f64 {
        let Some(offset) = self.term.offset.as_deref() else { return self.term.weight };
        let argument: Vec<f64> = offset.iter().map(|offset| -offset).collect();
        let (mut slopes, mut unused) = (vec![0.0; offset.len()], vec![0.0; offset.len()]);
        self.term.function.derivatives(&argument, &mut slopes, &mut unused);
        let typical = norm2(&slopes) / (offset.len() as f64).sqrt();
        self.term.weight * if typical.is_finite() { typical.max(1.0) } else { 1.0 }
    }

    /// How far from zero its data puts its rows: the way to its set, or else its offset.
    pub(super) fn reach(&mut self) -> Result<f64> {
        if !self.properties.set {
            return Ok(self.term.offset.as_deref().map_or(0.0, norm2));
        }
        let (origin, mut nearest) = (vec![0.0; self.rows.len()], vec![0.0; self.rows.len()]);
        self.set_rho(self.rho);
        self.prox(&origin, &mut nearest)?;
        Ok(norm2(&nearest))
    }

    fn load_argument(&mut self, point: &[f64]) {
        let mut argument = std::mem::take(&mut self.argument);
        argument.clear();
        match (&self.embedding, self.term.offset.as_deref()) {
            (None, None) => argument.extend_from_slice(point),
            (None, Some(offset)) => argument.extend(point.iter().zip(offset).map(|(t, c)| t - c)),
            (Some(Selection { sources, scales }), _) => {
                let entries = sources.iter().zip(scales);
                argument.extend(entries.map(|(&col, scale)| scale * point[col as usize]));
                self.subtract_offset(&mut argument);
            }
        }
        self.argument = argument;
    }

    fn subtract_offset(&self, argument: &mut [f64]) {
        self.term.offset.as_deref().inspect(|offset| axpy(-1.0, offset, argument));
    }

    /// Writes its multiplier `y = rho (v - b)`.
    pub(super) fn multiplier(&self, state: &State, y: &mut [f64]) {
        let (v, b) = (&state.v[self.rows.clone()], &state.b[self.rows.clone()]);
        let rows = y.iter_mut().zip(v).zip(b);
        match &self.metric {
            Diagonal::Uniform(metric) => {
                rows.for_each(|((y, v), b)| *y = self.rho * metric * (v - b))
            }
            Diagonal::PerEntry(metric) => {
                rows.zip(metric).for_each(|(((y, v), b), metric)| *y = self.rho * metric * (v - b))
            }
        }
    }

    /// Calls `visit(entry of x, what point makes it)`, if its rows are [on the entries].
    ///
    /// [on the entries]: Block::is_on_entries
    pub(super) fn for_each_entry(&self, point: &[f64], mut visit: impl FnMut(usize, f64)) {
        match (&self.selection, &self.embedding) {
            (Some(selection), _) => {
                selection.entries().for_each(|(row, col, scale)| visit(col, point[row] / scale));
            }
            (None, Some(embedding)) => {
                embedding.entries().for_each(|(_, col, _)| visit(col, point[col]))
            }
            (None, None) => point.iter().enumerate().for_each(|(col, &value)| visit(col, value)),
        }
    }

    /// The function's own argument where its rows hold `point`.
    fn term_argument(&mut self, point: &[f64]) -> Vec<f64> {
        self.load_argument(point);
        std::mem::take(&mut self.argument)
    }

    /// A subgradient of the term with respect to the function's own argument, from the
    /// multiplier of its rows.
    fn term_multiplier(&mut self, y: Vec<f64>) -> Result<Vec<f64>> {
        /// A prox step that is short beside any piece of a function, and long beside rounding.
        const SHORT_STEP: f64 = 1e-8;
        let Some(embedding) = self.embedding.clone() else { return Ok(y) };
        let mut own = vec![0.0; embedding.scales.len()];
        if self.properties.entrywise && embedding.scales.contains(&0.0) {
            let (constant, nearest) = self.nearest_to_offset(SHORT_STEP)?;
            let slope = self.term.strength() / SHORT_STEP;
            (0..own.len()).for_each(|row| own[row] = slope * (constant[row] - nearest[row]));
        }
        embedding.entries().for_each(|(row, col, scale)| own[row] = y[col] / scale);
        Ok(own)
    }

    /// Its term's state where its rows hold `z` and `y`.
    pub(super) fn term_state(&mut self, z: &[f64], y: Vec<f64>) -> Result<TermState> {
        Ok(TermState { multiplier: self.term_multiplier(y)?, argument: self.term_argument(z) })
    }

    /// The penalty on each entry of the function's own argument, if its own were `rho`.
    pub(super) fn term_penalty(&self, rho: f64) -> Diagonal {
        let mut penalty = self.steps.clone().reciprocal();
        scale(self.term.strength() * rho / self.rho, penalty.values_mut());
        penalty
    }

    /// Its term at the prox of `Kx`, under the penalty `rho`.
    pub(super) fn probe(&mut self, x: &[f64], rho: f64) -> Result<Probe<'_>> {
        let (mut image, penalty) =
            (vec![0.0; self.work.shape().iter().product()], self.term_penalty(rho));
        self.term.argument(x, &mut image)?;
        let mut probe =
            Probe { term: &self.term, argument: Vec::new(), penalty, work: &mut self.work };
        probe.argument = probe.prox(&image, 1.0)?;
        Ok(probe)
    }

    /// The inverse of [`Block::term_multiplier`].
    pub(super) fn row_multiplier(&self, own: &[f64], y: &mut [f64]) {
        y.fill(0.0);
        let Some(embedding) = &self.embedding else {
            return y.iter_mut().zip(own).for_each(|(y, own)| *y = *own);
        };
        embedding.entries().for_each(|(row, col, scale)| y[col] = scale * own[row]);
    }
}

fn is_identity(operator: &Operator) -> bool {
    operator.is_scalar() && operator.factor() == 1.0
}
