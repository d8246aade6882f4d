//! The data of a quadratic program.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use splitsolve_linalg::{KktMethod, Matrix, Storage};

use super::kernel::Data;
use super::prepare::checked_bounds;
use crate::operators::Operator;
use crate::program::shell::Shell;
use crate::{Error, Names, Result, Settings, Solution, validate};

/// `minimise x'Px / 2 + q'x + constant subject to l <= Ax <= u and lb <= x <= ub`.
///
/// A bound of magnitude 1e19 or more is infinite, and so is one that is left out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Qp<'a> {
    /// The Hessian: symmetric, or one triangle of it. `None` makes a linear program.
    pub p: Option<Matrix<'a>>,
    /// The linear cost, one entry for each variable.
    pub q: Storage<'a, f64>,
    /// The constraint matrix.
    pub a: Option<Matrix<'a>>,
    /// Lower bounds on `Ax`.
    pub l: Option<Storage<'a, f64>>,
    /// Upper bounds on `Ax`.
    pub u: Option<Storage<'a, f64>>,
    /// Lower bounds on `x`.
    pub lb: Option<Storage<'a, f64>>,
    /// Upper bounds on `x`.
    pub ub: Option<Storage<'a, f64>>,
    /// Added to the objective.
    pub constant: f64,
    /// Whether the objective, as written, is maximised. Then `Px + q - A'y = 0`.
    pub maximize: bool,
    /// Names for the variables and the rows of `A`.
    pub names: Option<Arc<Names>>,
    /// How to solve the linear systems. `None` chooses by their structure.
    pub method: Option<KktMethod>,
    /// Whether a lower bound above its upper one makes the problem infeasible, as in a file or a
    /// modelling layer. Otherwise it is refused as a mistake.
    #[serde(default)]
    pub allow_crossed_bounds: bool,
    /// A matrix-free Hessian, in place of `p`. It must be symmetric, and its adjoint is not used.
    #[serde(skip)]
    pub p_operator: Option<Operator>,
    /// A matrix-free constraint matrix, in place of `a`.
    #[serde(skip)]
    pub a_operator: Option<Operator>,
}

impl<'a> Qp<'a> {
    /// The problem `minimise q'x`, to which the other methods add.
    pub fn new(q: impl Into<Storage<'a, f64>>) -> Self {
        Self {
            p: None,
            q: q.into(),
            a: None,
            l: None,
            u: None,
            lb: None,
            ub: None,
            constant: 0.0,
            maximize: false,
            names: None,
            method: None,
            allow_crossed_bounds: false,
            p_operator: None,
            a_operator: None,
        }
    }

    /// Adds `x'Px / 2` to the objective.
    pub fn quadratic(self, p: impl Into<Matrix<'a>>) -> Self {
        Self { p: Some(p.into()), ..self }
    }

    /// Requires `l <= Ax <= u`.
    pub fn constraints(
        self,
        a: impl Into<Matrix<'a>>,
        l: impl Into<Storage<'a, f64>>,
        u: impl Into<Storage<'a, f64>>,
    ) -> Self {
        Self { a: Some(a.into()), l: Some(l.into()), u: Some(u.into()), ..self }
    }

    /// Requires `lb <= x <= ub`.
    pub fn bounds(self, lb: impl Into<Storage<'a, f64>>, ub: impl Into<Storage<'a, f64>>) -> Self {
        Self { lb: Some(lb.into()), ub: Some(ub.into()), ..self }
    }

    /// Solves the problem once.
    pub fn solve(&self, settings: &Settings) -> Result<Solution> {
        let (bounds, mut solution) = (checked_bounds(self)?, Solution::default());
        let data = Data::new(self, &self.q, &bounds);
        Shell::default().solve(&data, settings, &mut solution)?;
        Ok(solution)
    }

    /// Checks the shapes, that the data is finite, and that no bounds cross unless they may.
    pub fn check(&self) -> Result<()> {
        checked_bounds(self).map(drop)
    }

    /// The same problem with no borrow.
    pub fn into_owned(self) -> Qp<'static> {
        let [l, u, lb, ub] = [self.l, self.u, self.lb, self.ub].map(|v| v.map(Storage::into_owned));
        let [p, a] = [self.p, self.a].map(|matrix| matrix.map(Matrix::into_owned));
        let Self { q, constant, maximize, names, method, allow_crossed_bounds, .. } = self;
        Qp {
            p,
            q: q.into_owned(),
            a,
            l,
            u,
            lb,
            ub,
            constant,
            maximize,
            names,
            method,
            allow_crossed_bounds,
            p_operator: self.p_operator,
            a_operator: self.a_operator,
        }
    }

    /// The number of rows of `A`.
    pub fn rows(&self) -> usize {
        self.a
            .as_ref()
            .map(Matrix::rows)
            .or(self.a_operator.as_ref().map(Operator::rows))
            .unwrap_or(0)
    }

    /// Checks the shapes, and that the matrices, `q` and the constant are finite.
    pub(crate) fn validate(&self) -> Result<()> {
        let n = self.q.len();
        let p = ("P", &self.p, &self.p_operator, n);
        for (name, matrix, operator, rows) in [p, ("A", &self.a, &self.a_operator, self.rows())] {
            let (found_rows, found_cols) = match (matrix, operator) {
                (None, None) => continue,
                (Some(matrix), None) => (matrix.rows(), matrix.cols()),
                (None, Some(operator)) => (operator.rows(), operator.cols()),
                _ => {
                    return Err(Error::invalid(format!("{name} is both a matrix and an operator")));
                }
            };
            if (found_rows, found_cols) != (rows, n) {
                return Err(Error::invalid(format!(
                    "{name} is {found_rows} x {found_cols} but must be {rows} x {n}, as q has {n} \
                     entries"
                )));
            }
            matrix.iter().try_for_each(|matrix| validate::finite_matrix(name, matrix))?;
        }
        if !self.constant.is_finite() {
            return Err(Error::invalid(format!("constant must be finite, not {}", self.constant)));
        }
        validate::finite("q", &self.q)
    }
}
