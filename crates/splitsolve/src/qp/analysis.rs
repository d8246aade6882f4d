//! What can be said of a QP without solving it.

use splitsolve_linalg::{FactorCost, Kkt};

use super::Qp;
use super::prepare::{checked_bounds, compact, matrices};
use crate::Result;
use crate::hessian;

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
        let kkt = Kkt::new(p, a, self.method)?;
        let (method, factor) = (kkt.description(), kkt.cost().factor);
        Ok(QpAnalysis { nonconvex_variable, general_rows: rows.general.len(), method, factor })
    }
}
