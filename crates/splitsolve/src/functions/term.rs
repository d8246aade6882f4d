//! One term `w f(Kx - b)` of an objective.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use splitsolve_linalg::Storage;
use splitsolve_linalg::operators::Operator;

use super::shape::{agree, axes, size};
use super::{Function, Program, Properties, Workspace};
use crate::{Error, Result};

/// One term `weight * function(operator x - offset)`.
#[derive(Clone)]
pub struct Term {
    /// Zero or more.
    pub weight: f64,
    /// The function.
    pub function: Arc<dyn Function>,
    /// `None` is the identity.
    pub operator: Option<Operator>,
    /// `None` is zero.
    pub offset: Option<Storage<'static, f64>>,
    /// The shape of the function's argument, as far as the function and the offset fix it.
    pub(super) shape: Option<Vec<usize>>,
}

impl Term {
    /// The shape of the function's argument, for a variable of this shape.
    pub fn argument_shape(&self, variable: &[usize]) -> Vec<usize> {
        let given = match &self.operator {
            Some(operator) if !operator.is_scalar() => operator.output_shape(),
            _ => variable,
        };
        self.shape.as_deref().filter(|own| axes(own) > axes(given)).unwrap_or(given).to_vec()
    }

    /// Writes `operator x - offset` to `out`.
    pub fn argument(&self, x: &[f64], out: &mut [f64]) -> Result<()> {
        match &self.operator {
            Some(operator) => operator.apply(x, out)?,
            None => out.copy_from_slice(x),
        }
        if let Some(offset) = &self.offset {
            splitsolve_linalg::vector::axpy(-1.0, offset, out);
        }
        Ok(())
    }

    /// The weight, or 1 for a set, which no weight changes.
    pub(crate) fn strength(&self) -> f64 {
        if self.function.properties().set { 1.0 } else { self.weight }
    }

    /// Adds the term to a program whose `variables` hold `x`, and returns the rows of its argument.
    pub(crate) fn lower(&self, program: &mut Program, variables: Range<usize>) -> Range<usize> {
        let (first, zero) = (program.row_bounds.len(), (0.0, 0.0));
        match self.operator.as_ref().and_then(Operator::entries) {
            Some(matrix) => matrix.lanes().for_each(|(cols, values)| {
                let cols = cols.iter().map(|&col| variables.start + col as usize);
                program.row(zero, cols.zip(values.iter().copied()));
            }),
            None => variables.for_each(|variable| _ = program.row(zero, [(variable, 1.0)])),
        }
        let rows = first..program.row_bounds.len();
        let shape = self.argument_shape(&[rows.len()]);
        self.function.lower_array(program, rows.clone(), &shape, self.strength());
        let offsets = self.offset.as_deref().unwrap_or_default();
        for ((lower, upper), offset) in program.row_bounds[first..].iter_mut().zip(offsets) {
            (*lower, *upper) = (*lower + offset, *upper + offset);
        }
        rows
    }

    /// What is known about it. Without the entries of its operator it cannot be lowered.
    pub(crate) fn properties(&self) -> Properties {
        let own = self.function.properties();
        match self.operator.as_ref().is_none_or(|operator| operator.entry_count().is_some()) {
            true => own,
            false => Properties { piecewise_quadratic: false, conic: false, ..own },
        }
    }

    /// `operator' multiplier`.
    pub(crate) fn pulled_back(&self, multiplier: &[f64]) -> Result<Vec<f64>> {
        let Some(operator) = &self.operator else { return Ok(multiplier.to_vec()) };
        let mut pulled = vec![0.0; operator.cols()];
        operator.adjoint(multiplier, &mut pulled)?;
        Ok(pulled)
    }

    /// The value at `x`, which has this shape.
    pub(crate) fn value(&self, x: &[f64], shape: &[usize]) -> Result<f64> {
        let mut work = Workspace::new(&self.argument_shape(shape));
        if self.operator.is_none() && self.offset.is_none() {
            return Ok(self.strength() * self.function.value(x, &mut work)?);
        }
        let mut argument = vec![0.0; size(work.shape())];
        self.argument(x, &mut argument)?;
        Ok(self.strength() * self.function.value(&argument, &mut work)?)
    }

    /// Whether it has a slope and no curvature.
    pub(crate) fn is_linear(&self) -> bool {
        let form = self.function.quadratic();
        form.is_some_and(|form| form.hessian.is_none() && form.curvature.scalar() == Some(0.0))
    }

    /// Whether a weight of zero removes it. A set stays a set.
    pub(crate) fn vanishes(&self) -> bool {
        self.weight == 0.0 && !self.function.properties().set
    }

    pub(super) fn variable_shape(&self) -> Option<Vec<usize>> {
        let Some(operator) = &self.operator else { return self.shape.clone() };
        // A square operator on flat vectors, such as a sparse diagonal, takes an image as well.
        let own = self.shape.as_ref().filter(|own| axes(own) > axes(operator.input_shape()));
        Some(
            own.filter(|_| operator.rows() == operator.cols())
                .map_or_else(|| operator.input_shape().to_vec(), Clone::clone),
        )
    }

    pub(super) fn composed(mut self, inner: &Operator) -> Result<Self> {
        let inner = match self.variable_shape() {
            Some(shape) if size(&shape) == inner.rows() => inner.clone(),
            Some(shape) if shape.len() == 2 && shape[0] == inner.rows() => {
                inner.columnwise(shape[1])?
            }
            Some(shape) => {
                return Err(Error::invalid(format!(
                    "A has {} rows, but {self} takes an argument of shape {shape:?}",
                    inner.rows()
                )));
            }
            None => inner.clone(),
        };
        self.operator = Some(match self.operator {
            Some(outer) => outer.after(&inner)?,
            None => inner,
        });
        Ok(self)
    }

    pub(super) fn shifted(mut self, b: &Storage<'static, f64>, shape: &[usize]) -> Result<Self> {
        self = self.fitted(shape, "b")?;
        let moved = match &self.operator {
            Some(operator) => {
                let mut moved = vec![0.0; operator.rows()];
                operator.apply(b, &mut moved)?;
                moved.into()
            }
            None => {
                self.shape = self.shape.filter(|own| own.len() >= shape.len());
                self.shape.get_or_insert_with(|| shape.to_vec());
                b.clone()
            }
        };
        self.offset = Some(match &self.offset {
            Some(old) => old.iter().zip(&*moved).map(|(a, b)| a + b).collect::<Vec<_>>().into(),
            None => moved,
        });
        Ok(self)
    }

    /// The term on a variable of this shape. An operator on vectors acts on each column of a matrix.
    pub(super) fn fitted(mut self, shape: &[usize], what: &str) -> Result<Self> {
        match (self.variable_shape(), &self.operator, shape) {
            (None, ..) => {}
            (Some(own), ..) if agree(&own, shape) => {}
            (Some(own), Some(operator), &[rows, count]) if own == [rows] && self.is_shapeless() => {
                self.operator = Some(operator.columnwise(count)?);
            }
            (Some(own), ..) => {
                let message = format!("{what} has shape {shape:?}, but {self} needs {own:?}");
                return Err(Error::invalid(message));
            }
        }
        Ok(self)
    }

    fn is_shapeless(&self) -> bool {
        self.shape.is_none() && self.offset.is_none()
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.weight != 1.0 {
            // Six digits say enough in a description.
            let rounded: f64 = format!("{:.5e}", self.weight).parse().unwrap_or(self.weight);
            write!(f, "{rounded:?} * ")?;
        }
        f.write_str(&self.function.name())?;
        match &self.operator {
            Some(operator) if !operator.is_scalar() => write!(f, " of {}", operator.name()),
            _ => Ok(()),
        }
    }
}
