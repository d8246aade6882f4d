//! Weighted sums of a function of one number over the entries of an array.

use std::ops::Range;

use splitsolve_linalg::parallel;
use splitsolve_linalg::vector::vectorized;

use super::shape::common_shape;
use super::{
    Function, Objective, Parameter, Pieces, Program, Properties, QuadraticForm, Step, Workspace,
};
use crate::Result;

/// Entries that are handled at a time. Data of one number is spread over as many, so that one loop
/// with vector instructions serves both kinds.
pub(super) const TILE: usize = 128;

/// A function of one number and of `N` numbers of data, such as a label or two bounds.
///
/// Mark the methods on numbers `#[inline(always)]`, and their loops take vector instructions.
pub(super) trait Kernel<const N: usize>: Send + Sync + Sized + 'static {
    const PROPERTIES: Properties;

    /// Whether it is the logistic loss, with its labels as its data.
    const IS_LOGISTIC: bool = false;

    /// Operations for one prox, from which the threads are chosen.
    const COST: usize = 2;

    fn value(&self, data: [f64; N], x: f64) -> f64;

    fn prox(&self, data: [f64; N], v: f64, step: f64) -> f64;

    /// The prox of at most [`TILE`] entries. An iterative one steps them side by side instead.
    #[inline(always)]
    fn prox_tile(&self, data: [&[f64]; N], v: &[f64], step: impl Fn(usize) -> f64, x: &mut [f64]) {
        for i in 0..x.len() {
            x[i] = self.prox(entry(data, i), v[i], step(i));
        }
    }

    /// The first and second derivative, if it is differentiable.
    #[inline(always)]
    fn derivatives(&self, _data: [f64; N], _x: f64) -> Option<(f64, f64)> {
        None
    }

    /// See [`Function::quadratic`].
    fn quadratic(&self, _data: &[Parameter; N], _weights: &Parameter) -> Option<QuadraticForm> {
        None
    }

    /// See [`Function::pieces`]. The weight is positive.
    fn pieces(&self, _data: [f64; N], _weight: f64) -> Pieces {
        [None, None]
    }

    /// See [`Function::lower`]. The weight is positive.
    fn lower(&self, data: [f64; N], program: &mut Program, row: usize, weight: f64) {
        program.pieces(row, self.pieces(data, weight));
    }

    /// The sum of `weights_i kernel(data_i, x_i)`.
    fn summed(
        self,
        name: &'static str,
        data: [Parameter; N],
        weights: impl Into<Parameter>,
    ) -> Result<Objective> {
        let weights = weights.into().nonnegative("weights")?;
        let shapes = data.iter().chain([&weights]).filter_map(Parameter::shape);
        let shape = common_shape(shapes.map(|shape| (format!("data of {name}"), shape.to_vec())))?;
        let (data, weights) = (data.map(Column::from), weights.into());
        Ok(Objective::new(Entrywise { name, kernel: self, data, weights, shape }))
    }
}

#[inline(always)]
fn entry<const N: usize>(data: [&[f64]; N], index: usize) -> [f64; N] {
    let mut entry = [0.0; N];
    for k in 0..N {
        entry[k] = data[k][index];
    }
    entry
}

/// A parameter that can be read a tile at a time.
struct Column {
    parameter: Parameter,
    spread: Option<Vec<f64>>,
}

impl From<Parameter> for Column {
    fn from(parameter: Parameter) -> Self {
        Self { spread: parameter.scalar().map(|scalar| vec![scalar; TILE]), parameter }
    }
}

impl Column {
    #[inline(always)]
    fn tile(&self, first: usize, len: usize) -> &[f64] {
        &self.spread.as_deref().unwrap_or_else(|| &self.parameter.values()[first..])[..len]
    }
}

struct Entrywise<K, const N: usize> {
    name: &'static str,
    kernel: K,
    data: [Column; N],
    weights: Column,
    shape: Option<Vec<usize>>,
}

impl<K: Kernel<N>, const N: usize> Entrywise<K, N> {
    /// The data and the weights of `len` entries.
    #[inline(always)]
    fn tile(&self, first: usize, len: usize) -> ([&[f64]; N], &[f64]) {
        let mut data: [&[f64]; N] = [&[]; N];
        for k in 0..N {
            data[k] = self.data[k].tile(first, len);
        }
        (data, self.weights.tile(first, len))
    }

    /// The data of one entry, and `weight` times its own unless that is zero.
    fn weighed(&self, index: usize, weight: f64) -> Option<([f64; N], f64)> {
        let (data, own) = self.tile(index, 1);
        (weight * own[0] != 0.0).then(|| (entry(data, 0), weight * own[0]))
    }

    /// The prox of the entries from `first` on.
    #[inline(always)]
    fn prox_part(&self, first: usize, v: &[f64], step: Step<'_>, x: &mut [f64]) {
        let mut steps = [0.0; TILE];
        for (x, first) in x.chunks_mut(TILE).zip((first..).step_by(TILE)) {
            let len = x.len();
            let ((data, weights), v) = (self.tile(first, len), &v[first..][..len]);
            let steps = &mut steps[..len];
            match (step, self.weights.parameter.scalar()) {
                (Step::Uniform(step), Some(weight)) if weight > 0.0 => {
                    self.kernel.prox_tile(data, v, |_| weight * step, x);
                    continue;
                }
                (Step::Uniform(step), _) => steps.fill(step),
                (Step::PerEntry(all), _) => steps.copy_from_slice(&all[first..][..len]),
            }
            self.kernel.prox_tile(data, v, |i| weights[i] * steps[i], x);
            for i in 0..len {
                x[i] = if weights[i] * steps[i] > 0.0 { x[i] } else { v[i] };
            }
        }
    }
}

impl<K: Kernel<N>, const N: usize> Function for Entrywise<K, N> {
    fn name(&self) -> String {
        self.name.into()
    }

    fn properties(&self) -> Properties {
        Properties { entrywise: true, entry_steps: true, ..K::PROPERTIES }
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        let mut sums = [0.0; TILE];
        vectorized(
            #[inline(always)]
            || {
                for (x, first) in x.chunks(TILE).zip((0..).step_by(TILE)) {
                    let ((data, weights), sums) = (self.tile(first, x.len()), &mut sums[..x.len()]);
                    for i in 0..x.len() {
                        let value = self.kernel.value(entry(data, i), x[i]);
                        sums[i] += if weights[i] == 0.0 { 0.0 } else { weights[i] * value };
                    }
                }
            },
        );
        Ok(sums[..x.len().min(TILE)].iter().sum())
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], _: &mut Workspace) -> Result<()> {
        parallel::for_each_part(x, TILE, K::COST * v.len(), |first, x| {
            vectorized(
                #[inline(always)]
                || self.prox_part(first, v, step, x),
            );
        });
        Ok(())
    }

    fn shape(&self) -> Option<Vec<usize>> {
        self.shape.clone()
    }

    fn quadratic(&self) -> Option<QuadraticForm> {
        let data = self.data.each_ref().map(|column| column.parameter.clone());
        self.kernel.quadratic(&data, &self.weights.parameter)
    }

    fn logistic_labels(&self) -> Option<&Parameter> {
        self.data.first().filter(|_| K::IS_LOGISTIC).map(|labels| &labels.parameter)
    }

    fn derivatives(&self, x: &[f64], gradient: &mut [f64], curvature: &mut [f64]) -> bool {
        vectorized(
            #[inline(always)]
            || {
                for (x, first) in x.chunks(TILE).zip((0..).step_by(TILE)) {
                    let (len, (data, weights)) = (x.len(), self.tile(first, x.len()));
                    let gradient = &mut gradient[first..][..len];
                    let curvature = &mut curvature[first..][..len];
                    for i in 0..len {
                        let Some((slope, bend)) = self.kernel.derivatives(entry(data, i), x[i])
                        else {
                            return false;
                        };
                        (gradient[i], curvature[i]) = (weights[i] * slope, weights[i] * bend);
                    }
                }
                true
            },
        )
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, weight: f64) {
        for (index, row) in rows.enumerate() {
            match self.weighed(index, weight) {
                Some((data, weight)) => self.kernel.lower(data, program, row, weight),
                None => program.bound(row, Program::FREE),
            }
        }
    }

    fn pieces(&self, index: usize, weight: f64) -> Pieces {
        let weighed = self.weighed(index, weight);
        weighed.map_or([None, None], |(data, weight)| self.kernel.pieces(data, weight))
    }
}
