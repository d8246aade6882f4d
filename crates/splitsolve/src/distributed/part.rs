//! One differentiable term of a block.

use splitsolve_core::Run;
use splitsolve_linalg::vector::first_non_finite;

use super::dense::{add_gram, add_symmetric};
use crate::Result;
use crate::functions::{QuadraticForm, Term, Workspace};

/// One term, with the derivatives of its function at the current argument.
pub(super) struct Part {
    pub term: Term,
    /// The coefficients, unless the function gives its derivatives entry by entry.
    form: Option<QuadraticForm>,
    pub work: Workspace,
    pub argument: Vec<f64>,
    pub slope: Vec<f64>,
    curvature: Vec<f64>,
    /// How the argument moves along the current direction.
    pub change: Vec<f64>,
}

impl Part {
    pub fn new(term: &Term, variable: &[usize]) -> Option<Self> {
        let shape = term.argument_shape(variable);
        let [argument, mut slope, mut curvature, change] =
            [(); 4].map(|()| vec![0.0; shape.iter().product()]);
        let form = match term.function.derivatives(&argument, &mut slope, &mut curvature) {
            // The first fit is at zero, and damps with the curvature there.
            true if first_non_finite(&curvature).is_some() => return None,
            true => None,
            false => Some(term.function.quadratic()?),
        };
        let (term, work) = (term.clone(), Workspace::new(&shape));
        Some(Self { term, form, work, argument, slope, curvature, change })
    }

    pub fn differentiate(&mut self) {
        let Self { term, form, argument, slope, curvature, .. } = self;
        let Some(form) = form else {
            term.function.derivatives(argument, slope, curvature);
            return;
        };
        match &form.hessian {
            Some(hessian) => hessian.multiply(argument, slope),
            None => slope.fill(0.0),
        }
        for i in 0..argument.len() {
            curvature[i] = form.curvature.at(i);
            slope[i] += curvature[i] * argument[i] + form.slope.at(i);
        }
    }

    /// The function's second derivative times the direction.
    pub fn hessian_product(&self) -> Vec<f64> {
        let mut product = vec![0.0; self.change.len()];
        if let Some(hessian) = self.form.as_ref().and_then(|form| form.hessian.as_ref()) {
            hessian.multiply(&self.change, &mut product);
        }
        (0..product.len()).for_each(|i| product[i] += self.curvature[i] * self.change[i]);
        product
    }

    /// Adds the Hessian to `out`, with `damping` times the curvature at an argument of zero, or
    /// times the slope over the argument if that is less. So a row with no slope adds nothing.
    pub fn add_hessian(&mut self, damping: f64, out: &mut [f64], run: &mut Run<'_>) -> Result<()> {
        if self.term.function.quadratic().is_none() {
            let [zeros, mut unused, mut greatest] = [(); 3].map(|()| vec![0.0; self.slope.len()]);
            self.term.function.derivatives(&zeros, &mut unused, &mut greatest);
            for (i, curvature) in self.curvature.iter_mut().enumerate() {
                *curvature += damping * greatest[i].min((self.slope[i] / self.argument[i]).abs());
            }
        }
        let (operator, weight) = (self.term.operator.as_ref(), self.term.weight);
        let weights: Vec<f64> = self.curvature.iter().map(|curvature| weight * curvature).collect();
        add_gram(operator, &weights, out, run)?;
        let hessian = self.form.as_ref().and_then(|form| form.hessian.as_ref());
        hessian.map_or(Ok(()), |hessian| add_symmetric(operator, hessian, weight, out, run))
    }
}
