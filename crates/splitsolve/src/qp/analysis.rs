//! What can be said of a QP without solving it.

use splitsolve_linalg::{Entries, FactorCost};

use super::Qp;
use super::prepare::{checked_bounds, compact, matrices};
use crate::Result;
use crate::hessian;
use crate::program::choice::{Choice, Chosen};

const LINEARIZED: &str = "none: linearized ADMM needs only products";
const TRIAL: &str = "none at first: linearized ADMM, and a factor if that is slow";

/// The convexity of a QP and the cost of its linear system.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QpAnalysis {
    /// A variable along which the objective curves the wrong way; `None` if it is convex.
    pub nonconvex_variable: Option<usize>,
    /// Rows with more than one entry. The others only bound a variable.
    pub general_rows: usize,
    /// How the linear system would be solved, in words.
    pub method: &'static str,
    /// The size of its factor and the work of one factorisation; zero if there is none.
    pub factor: FactorCost,
}

impl Qp<'_> {
    /// Checks the data and analyses the linear system, without solving.
    pub fn analyze(&self) -> Result<QpAnalysis> {
        checked_bounds(self)?;
        let (p, a, rows) = matrices(self, true)?;
        let (p, a) = compact(p, a, self.method);
        let nonconvex_variable = hessian::negative_curvature(&p, &mut || false)?;
        let (method, factor) =
            match Choice::make(Entries::Stored(p), Entries::Stored(a), self.method, true)? {
                _ if self.p_operator.is_some() || self.a_operator.is_some() => {
                    (TRIAL, FactorCost::default())
                }
                Chosen::Factor(kkt) => (kkt.description(), kkt.cost().factor),
                Chosen::Linearize(.., choice) => {
                    (if choice.is_open() { TRIAL } else { LINEARIZED }, FactorCost::default())
                }
            };
        Ok(QpAnalysis { nonconvex_variable, general_rows: rows.general.len(), method, factor })
    }
}
