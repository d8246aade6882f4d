//! The data of a cone program.

use serde::{Deserialize, Serialize};
use splitsolve_linalg::{KktMethod, Layout, Matrix, Sparse, Storage};

use super::curved;
use super::{Cone, linear};
use crate::operators::Operator;
use crate::program::shell::Shell;
use crate::qp::{Qp, QpAnalysis};
use crate::{Error, Result, Settings, Solution, validate};

/// `minimise x'Px / 2 + q'x + constant subject to Ax + s = b, s in the cones, lb <= x <= ub`.
///
/// At a solution `Px + q + A'y + y_bounds = 0`, with `y` in the dual cones. The slack `s` is the
/// solution's `z`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conic<'a> {
    /// The Hessian: symmetric, or one triangle of it. `None` makes the objective linear.
    pub p: Option<Matrix<'a>>,
    /// The linear cost, one entry for each variable.
    pub q: Storage<'a, f64>,
    /// The constraint matrix.
    pub a: Matrix<'a>,
    /// The right-hand side. In a nonnegative cone, 1e19 or more switches the row off.
    pub b: Storage<'a, f64>,
    /// The cones, which take the rows in turn.
    pub cones: Vec<Cone>,
    /// Lower bounds on `x`.
    pub lb: Option<Storage<'a, f64>>,
    /// Upper bounds on `x`.
    pub ub: Option<Storage<'a, f64>>,
    /// Added to the objective.
    pub constant: f64,
    /// Whether the objective, as written, is maximised. Then `Px + q - A'y - y_bounds = 0`.
    pub maximize: bool,
    /// How the x-step is solved. `None` chooses by operation counts.
    #[serde(default)]
    pub method: Option<KktMethod>,
    /// A matrix-free Hessian, in place of `p`. It must be symmetric, and its adjoint is not used.
    #[serde(skip)]
    pub p_operator: Option<Operator>,
    /// A matrix-free constraint matrix. `a` must then have no entries.
    #[serde(skip)]
    pub a_operator: Option<Operator>,
}

impl<'a> Conic<'a> {
    /// The problem `minimise q'x subject to Ax + s = b, s in the cones`.
    pub fn new(
        q: impl Into<Storage<'a, f64>>,
        a: impl Into<Matrix<'a>>,
        b: impl Into<Storage<'a, f64>>,
        cones: impl Into<Vec<Cone>>,
    ) -> Self {
        let (q, a, b, cones) = (q.into(), a.into(), b.into(), cones.into());
        Self {
            p: None,
            q,
            a,
            b,
            cones,
            lb: None,
            ub: None,
            constant: 0.0,
            maximize: false,
            method: None,
            p_operator: None,
            a_operator: None,
        }
    }

    /// The same with a matrix-free `A`.
    pub fn matrix_free(
        q: impl Into<Storage<'a, f64>>,
        a: Operator,
        b: impl Into<Storage<'a, f64>>,
        cones: impl Into<Vec<Cone>>,
    ) -> Self {
        let empty = Sparse::zeros(a.rows(), a.cols(), Layout::RowMajor);
        Self { a_operator: Some(a), ..Self::new(q, empty, b, cones) }
    }

    /// Adds `x'Px / 2` to the objective.
    pub fn quadratic(self, p: impl Into<Matrix<'a>>) -> Self {
        Self { p: Some(p.into()), ..self }
    }

    /// Requires `lb <= x <= ub`.
    pub fn bounds(self, lb: impl Into<Storage<'a, f64>>, ub: impl Into<Storage<'a, f64>>) -> Self {
        Self { lb: Some(lb.into()), ub: Some(ub.into()), ..self }
    }

    /// Solves the problem once.
    pub fn solve(&self, settings: &Settings) -> Result<Solution> {
        self.check()?;
        if self.is_linear() {
            return Ok(linear::with_slack(linear::qp(self).solve(settings)?, &self.b));
        }
        curved::solve(&mut Shell::default(), self, settings)
    }

    /// Checks the data and analyses the linear system, without solving.
    pub fn analyze(&self) -> Result<QpAnalysis> {
        self.check()?;
        if self.is_linear() { linear::qp(self).analyze() } else { curved::analyze(self) }
    }

    /// The same problem with no borrow.
    pub fn into_owned(self) -> Conic<'static> {
        let [lb, ub] = [self.lb, self.ub].map(|side| side.map(Storage::into_owned));
        let (p, a) = (self.p.map(Matrix::into_owned), self.a.into_owned());
        let Self { q, b, cones, constant, maximize, method, p_operator, a_operator, .. } = self;
        let (q, b) = (q.into_owned(), b.into_owned());
        Conic { p, q, a, b, cones, lb, ub, constant, maximize, method, p_operator, a_operator }
    }

    pub(super) fn is_matrix_free(&self) -> bool {
        self.p_operator.is_some() || self.a_operator.is_some()
    }

    pub(super) fn is_linear(&self) -> bool {
        self.cones.iter().all(|cone| cone.is_linear())
    }

    pub(super) fn has_crossed_bounds(&self) -> bool {
        let (Some(lb), Some(ub)) = (&self.lb, &self.ub) else { return false };
        lb.iter().zip(&**ub).any(|(lower, upper)| lower > upper)
    }

    /// The factor that makes the objective one to minimise.
    pub(super) fn sense(&self) -> f64 {
        if self.maximize { -1.0 } else { 1.0 }
    }

    /// The problem with its rows left free.
    pub(super) fn without_cones(&self) -> Qp<'_> {
        let [lb, ub] = [&self.lb, &self.ub].map(|side| side.as_ref().map(Storage::view));
        let (p, a) = (self.p.as_ref().map(Matrix::view), Some(self.a.view()));
        let a = a.filter(|a| self.a_operator.is_none() || !a.values().is_empty());
        let Self { constant, maximize, method, .. } = *self;
        Qp {
            p,
            a,
            lb,
            ub,
            constant,
            maximize,
            method,
            allow_crossed_bounds: true,
            p_operator: self.p_operator.clone(),
            a_operator: self.a_operator.clone(),
            ..Qp::new(self.q.view())
        }
    }

    /// Checks the shapes, the numbers and the cones.
    pub(super) fn check(&self) -> Result<()> {
        let free = self.without_cones();
        free.check()?;
        validate::vector("b", &self.b, free.rows(), "one for each row of A")?;
        for (at, cone) in self.cones.iter().enumerate() {
            if let Cone::Power(exponent) = *cone
                && !(exponent > 0.0 && exponent < 1.0)
            {
                return Err(Error::invalid(format!(
                    "cones[{at}] has the exponent {exponent}, but it must be between 0 and 1"
                )));
            }
        }
        match self.cones.iter().fold(0_usize, |rows, cone| rows.saturating_add(cone.rows())) {
            rows if rows == self.b.len() => Ok(()),
            rows => {
                Err(Error::invalid(format!("cones take {rows} rows, but A has {}", self.b.len())))
            }
        }
    }
}
