//! Functions whose prox solves a linear system, and keeps its factorisation.

use std::ops::Range;

use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::structured::{Diagonal, NormalSystem, Part};
use splitsolve_linalg::vector::{axpy, norm2};
use splitsolve_linalg::{Matrix, Storage};

use super::function::indicator;
use super::orthonormal::Orthonormal;
use super::{
    Function, Objective, Parameter, Program, Properties, QuadraticForm, Step, Term, Workspace,
};
use crate::hessian;
use crate::{Error, Result, validate};

/// A projection is refined until its residual stops halving, and at most this often.
const MOST_REFINEMENTS: usize = 30;

/// A projection that misses the equations by this much, relative to their terms, has none to find.
const INCONSISTENT: f64 = 1e-6;

/// A system built for some steps, with its right-hand side and its solution.
struct Factored {
    system: NormalSystem,
    steps: Diagonal,
    /// The multiple of `steps` for which it is factorised.
    multiple: f64,
    rhs: Vec<f64>,
    solution: Vec<f64>,
    pull: Vec<f64>,
    /// It replaces the system of an affine set, once that has failed.
    orthonormal: Option<Orthonormal>,
}

impl Factored {
    /// The kept system and how many times its steps `step` is, after building it if need be.
    fn for_step<'a>(
        work: &'a mut Workspace,
        step: Step<'_>,
        order: usize,
        parts: impl FnOnce(&Diagonal) -> Vec<Part>,
    ) -> Result<(&'a mut Self, f64)> {
        let kept: &mut Option<Self> = work.keep();
        let multiple = kept.as_ref().and_then(|kept| step.multiple_of(&kept.steps));
        let factored = match (kept.take(), multiple) {
            (Some(factored), Some(_)) => factored,
            _ => {
                let (steps, zeros) = (step.to_diagonal(), vec![0.0; order]);
                let system = NormalSystem::new(order, parts(&steps), &mut || false)?;
                let (rhs, solution) = (zeros.clone(), zeros);
                let (multiple, pull) = (f64::NAN, Vec::new());
                Self { system, steps, multiple, rhs, solution, pull, orthonormal: None }
            }
        };
        Ok((kept.insert(factored), multiple.unwrap_or(1.0)))
    }
}

/// `x'Px / 2 + q'x`. `P` is positive semidefinite: symmetric, or one triangle.
pub fn quadratic(p: &Matrix<'_>, q: impl Into<Parameter>) -> Result<Objective> {
    let (q, order) = (q.into().finite("q")?, p.rows());
    if p.cols() != order || order == 0 {
        return Err(Error::invalid(format!("P must be square, but is {order} x {}", p.cols())));
    }
    validate::finite_matrix("P", p)?;
    if q.shape().is_some() {
        validate::length("q", q.values(), order, "one for each row of P")?;
    }
    let p = hessian::symmetric(p)?;
    match hessian::negative_curvature(&p, &mut || false)? {
        Some(variable) => Err(hessian::not_convex(variable, None, false)),
        None => Ok(Objective::new(Quadratic { p, q })),
    }
}

struct Quadratic {
    p: Matrix<'static>,
    q: Parameter,
}

impl Function for Quadratic {
    fn name(&self) -> String {
        "Quadratic".into()
    }

    fn properties(&self) -> Properties {
        Properties::PIECEWISE_QUADRATIC.entry_steps().costly()
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        let mut px = vec![0.0; x.len()];
        self.p.multiply(x, &mut px);
        Ok((0..x.len()).map(|i| x[i] * (px[i] / 2.0 + self.q.at(i))).sum())
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        let identity = Operator::identity(&[v.len()])?;
        let (kept, multiple) = Factored::for_step(work, step, v.len(), |steps| {
            vec![Part::Symmetric(self.p.clone()), Part::Gram(identity, steps.clone().reciprocal())]
        })?;
        if std::mem::replace(&mut kept.multiple, multiple) != multiple {
            kept.system.factorize(&[1.0, 1.0 / multiple], &mut || false)?;
        }
        for _ in 0..if kept.system.is_exact() { 1 } else { MOST_REFINEMENTS } {
            (0..v.len()).for_each(|i| kept.rhs[i] = v[i] / step.at(i) - self.q.at(i));
            kept.system.solve(&mut kept.rhs, &mut kept.solution, &mut || false)?;
        }
        x.copy_from_slice(&kept.solution);
        Ok(())
    }

    fn shape(&self) -> Option<Vec<usize>> {
        Some(vec![self.p.rows()])
    }

    fn quadratic(&self) -> Option<QuadraticForm> {
        let (slope, hessian) = (self.q.clone(), Some(self.p.clone()));
        Some(QuadraticForm { curvature: 0.0.into(), slope, hessian })
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, weight: f64) {
        let first = program.cost.len();
        rows.enumerate().for_each(|(i, row)| _ = program.copy(row, weight * self.q.at(i), 0.0));
        self.p.for_each(|row, col, value| {
            if row >= col {
                program.hessian.push((first + row, first + col, weight * value));
            }
        });
    }
}

/// The set `Ax = b`. The rows of `A` may be dependent.
pub fn affine_set(
    a: impl Into<Operator>,
    b: impl Into<Storage<'static, f64>>,
) -> Result<Objective> {
    let (a, b) = (a.into(), b.into());
    validate::vector("b", &b, a.rows(), "one for each row of A")?;
    let sides = b.to_vec();
    let equations = super::point(0.0)?.shifted(b, a.output_shape())?.of(a.clone())?;
    Ok(Objective::new(Affine { transposed: a.transposed()?, equations, a, b: sides }))
}

struct Affine {
    a: Operator,
    b: Vec<f64>,
    transposed: Operator,
    /// The same set, as a point composed with `A`.
    equations: Objective,
}

impl Affine {
    /// Writes `Ax - b`, and returns its norm and the size of the terms that it is made of.
    fn residual(&self, x: &[f64], out: &mut [f64]) -> Result<(f64, f64)> {
        let term = &self.equations.terms()[0];
        term.argument(x, out)?;
        Ok((norm2(out), norm2(term.offset.as_deref().unwrap_or_default())))
    }
}

impl Function for Affine {
    fn name(&self) -> String {
        "AffineSet".into()
    }

    fn properties(&self) -> Properties {
        let piecewise_quadratic = self.a.entry_count().is_some();
        Properties { piecewise_quadratic, ..Properties::CONVEX.set().entry_steps().costly() }
    }

    fn value(&self, x: &[f64], _: &mut Workspace) -> Result<f64> {
        let (miss, size) = self.residual(x, &mut vec![0.0; self.a.rows()])?;
        let gains = Part::Gram(self.a.clone(), Diagonal::Uniform(1.0)).diagonal()?;
        Ok(indicator(miss, size + gains.square(x).sqrt()))
    }

    /// `x = v - S A' (A S A')⁻¹ (Av - b)` for the steps `S`, whose common factor cancels.
    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        let parts = |steps: &Diagonal| vec![Part::Gram(self.transposed.clone(), steps.clone())];
        let (kept, _) = Factored::for_step(work, step, self.a.rows(), parts)?;
        if let Some(equations) = &kept.orthonormal {
            equations.project(v, x);
            return Ok(());
        }
        if std::mem::replace(&mut kept.multiple, 1.0).is_nan() {
            kept.system.factorize(&[1.0], &mut || false)?;
            kept.pull.resize(v.len(), 0.0);
        }
        x.copy_from_slice(v);
        // Rows are weighed alike by dividing by the diagonal, and so in the units of `x`.
        let (rounding, mut last) = (1e-26 * kept.steps.inverse_square(v), f64::INFINITY);
        for round in 0..MOST_REFINEMENTS {
            let (norm, size) = self.residual(x, &mut kept.rhs)?;
            let miss = kept.system.diagonal().inverse_square(&kept.rhs);
            if round > 0 && miss <= rounding {
                break;
            }
            if miss > last / 4.0 {
                let far = miss > INCONSISTENT.powi(2) * kept.steps.inverse_square(v);
                if far && norm > INCONSISTENT * size {
                    let equations = Orthonormal::new(&self.a, &self.b, &kept.steps);
                    kept.orthonormal = equations.filter(|own| own.inconsistency <= INCONSISTENT);
                    if kept.orthonormal.is_some() {
                        return self.prox(v, step, x, work);
                    }
                    if let Step::Uniform(_) = step {
                        return Err(Error::invalid("AffineSet is empty: no x satisfies Ax = b"));
                    }
                    // Uneven steps can cost the solve its digits, so even ones decide.
                    self.prox(v, Step::Uniform(1.0), x, &mut Workspace::new(&[v.len()]))?;
                    return Err(Error::NoConvergence);
                }
                break;
            }
            last = miss;
            kept.solution.fill(0.0);
            kept.system.solve(&mut kept.rhs, &mut kept.solution, &mut || false)?;
            self.a.adjoint(&kept.solution, &mut kept.pull)?;
            kept.steps.multiply(1.0, &mut kept.pull);
            axpy(-1.0, &kept.pull, x);
        }
        Ok(())
    }

    fn shape(&self) -> Option<Vec<usize>> {
        Some(self.a.input_shape().to_vec())
    }

    fn as_composition(&self) -> Option<&Term> {
        self.equations.terms().first()
    }

    fn lower(&self, program: &mut Program, rows: Range<usize>, _: f64) {
        let x = program.copies(rows);
        self.equations.terms()[0].lower(program, x);
    }
}
