//! A term that is quadratic or linear, and so belongs to the linear system of the x-step.

use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::structured::{Diagonal, Part};
use splitsolve_linalg::vector::{axpy, dot};

use crate::Result;
use crate::functions::{QuadraticForm, Term};

/// The term `w q(Kx - c)`.
pub(super) struct Quadratic {
    /// Its place among the objective's terms.
    pub(super) index: usize,
    pub(super) term: Term,
    pub(super) form: QuadraticForm,
    /// The place of its [part](Quadratic::part) in the x-step's system.
    pub(super) place: Option<usize>,
    operator: Operator,
}

impl Quadratic {
    /// `None` unless the term is quadratic, with a second derivative that is one [`Part`].
    pub(super) fn new(index: usize, term: &Term, shape: &[usize]) -> Result<Option<Self>> {
        let operator = term.operator.clone().map_or_else(|| Operator::identity(shape), Ok)?;
        let plain = operator.is_scalar() && operator.factor().abs() == 1.0;
        let form = term.function.quadratic().filter(|form| {
            form.hessian.is_none() || (plain && form.curvature.scalar() == Some(0.0))
        });
        Ok(form.map(|form| Self { index, term: term.clone(), form, place: None, operator }))
    }

    /// Its second derivative, without the term's weight. A linear term has none.
    pub(super) fn part(&self) -> Option<Part> {
        if let Some(hessian) = &self.form.hessian {
            return Some(Part::Symmetric(hessian.clone()));
        }
        let rows = Diagonal::from_entries(self.form.curvature.values().to_vec());
        (rows != Diagonal::Uniform(0.0)).then(|| Part::Gram(self.operator.clone(), rows))
    }

    /// Makes the entries of its operator known.
    pub(super) fn write_down(&mut self) -> Result<()> {
        self.operator = self.operator.written_down()?;
        self.term.operator = Some(self.operator.clone());
        Ok(())
    }

    /// The number of entries of its argument.
    pub(super) fn rows(&self) -> usize {
        self.operator.rows()
    }

    /// Returns the value at `x`. Writes the gradient with respect to its argument to the start of
    /// `rows`, and that with respect to `x` to `gradient`.
    pub(super) fn evaluate(
        &self,
        x: &[f64],
        rows: &mut [f64],
        gradient: &mut [f64],
    ) -> Result<f64> {
        let QuadraticForm { curvature, slope, hessian } = &self.form;
        let (rows, weight) = (&mut rows[..self.rows()], self.term.weight);
        self.term.argument(x, rows)?;
        let mut value = 0.0;
        if let Some(hessian) = hessian {
            hessian.multiply(rows, gradient);
            value = dot(rows, gradient) / 2.0;
        }
        match (curvature.scalar(), slope.scalar()) {
            (Some(curvature), Some(0.0)) => {
                value += curvature * dot(rows, rows) / 2.0;
                if weight * curvature != 1.0 {
                    splitsolve_linalg::vector::scale(weight * curvature, rows);
                }
            }
            _ => rows.iter_mut().enumerate().for_each(|(i, t)| {
                value += *t * (curvature.at(i) * *t / 2.0 + slope.at(i));
                *t = weight * (curvature.at(i) * *t + slope.at(i));
            }),
        }
        if hessian.is_some() {
            axpy(weight, gradient, rows);
        }
        self.operator.adjoint(rows, gradient)?;
        Ok(weight * value)
    }
}
