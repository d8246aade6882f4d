//! What can be said of a problem without solving it.

use indexmap::IndexMap;
use serde::Serialize;
use splitsolve_linalg::Matrix;

use super::diagnosis::EXTREME_SPREAD;
use super::summary::{constraint_name, variable_name};
use super::{Magnitudes, Spread};
use crate::conic::Cone;
use crate::formats::Problem;
use crate::qp::rows::admits_nothing;
use crate::qp::{Qp, QpAnalysis};
use crate::{Names, Result};

/// A factor's entry is a value and a 32-bit index.
const BYTES_PER_ENTRY: usize = size_of::<f64>() + size_of::<u32>();

const SIDES: &str = "right-hand sides";

/// The size, magnitudes, convexity and expected cost of a problem.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The kind of problem, in words.
    pub kind: &'static str,
    /// The number of variables.
    pub variables: usize,
    /// The number of rows of `A`.
    pub constraints: usize,
    /// How many of them are equalities.
    pub equalities: usize,
    /// How many curved cones there are of each kind.
    pub cones: IndexMap<&'static str, usize>,
    /// The stored entries of `A`.
    pub nonzeros_a: usize,
    /// The stored entries of `P`.
    pub nonzeros_p: usize,
    /// Whether the problem is convex, as it must be to be solved.
    pub convex: bool,
    /// If it is not, a variable along which the objective curves the wrong way.
    pub nonconvex_variable: Option<String>,
    /// The [bounds that no value fits](Problem::crossed_bounds).
    pub crossed_bounds: Vec<(String, String)>,
    /// The range of the entries of each part of the data that is not all zero.
    pub magnitudes: IndexMap<&'static str, Spread>,
    /// The largest entries of the rows and columns of `A`, or of `P` if there are no rows.
    pub scaling: Magnitudes,
    /// Whether those differ by more than equilibration can be trusted to remove.
    pub poorly_scaled: bool,
    /// How the linear system would be solved, in words.
    pub method: &'static str,
    /// The entries of its factor; zero if there is none.
    pub factor_nonzeros: usize,
    /// The memory of that factor.
    pub factor_bytes: usize,
    /// The floating-point operations of one factorisation.
    pub factor_operations: f64,
}

impl Problem {
    /// The name and the interval of each variable and row whose bounds no value fits. One makes the
    /// problem infeasible by itself, so no certificate points to it.
    pub fn crossed_bounds(&self) -> Vec<(String, String)> {
        crossed_bounds(&self.without_cones())
    }

    /// Checks the data and analyses the linear system, without solving.
    pub fn inspect(&self) -> Result<Inspection> {
        let conic = match self {
            Self::Qp(qp) => return Ok(inspection(qp, &qp.analyze()?)),
            Self::Conic(conic) => conic,
        };
        let mut found = inspection(&self.without_cones(), &conic.analyze()?);
        found.kind = "cone program";
        found.magnitudes.extend(Spread::of(&conic.b).map(|spread| (SIDES, spread)));
        for cone in &conic.cones {
            let kind = match cone {
                Cone::Zero(rows) => {
                    found.equalities += rows;
                    continue;
                }
                Cone::Nonnegative(_) => continue,
                Cone::SecondOrder(_) => "second-order",
                Cone::Psd(_) => "semidefinite",
                Cone::Exponential => "exponential",
                Cone::Power(_) => "power",
            };
            *found.cones.entry(kind).or_default() += 1;
        }
        Ok(found)
    }
}

fn crossed_bounds(qp: &Qp<'_>) -> Vec<(String, String)> {
    let [l, u, lb, ub] = [&qp.l, &qp.u, &qp.lb, &qp.ub].map(|v| v.as_deref().unwrap_or_default());
    let crossed = |lower: &[f64], upper: &[f64], name: fn(Option<&Names>, usize) -> String| {
        let bounds = lower.iter().zip(upper).enumerate();
        let empty = bounds.filter(|&(_, (&l, &u))| admits_nothing(l, u));
        let named = |(at, (l, u))| (name(qp.names.as_deref(), at), format!("from {l} to {u}"));
        empty.map(named).collect::<Vec<_>>()
    };
    [crossed(lb, ub, variable_name), crossed(l, u, constraint_name)].concat()
}

fn entries<'a>(matrix: &'a Option<Matrix<'_>>) -> &'a [f64] {
    matrix.as_ref().map_or(&[], Matrix::values)
}

fn inspection(qp: &Qp<'_>, analysis: &QpAnalysis) -> Inspection {
    let [l, u, lb, ub] = [&qp.l, &qp.u, &qp.lb, &qp.ub].map(|v| v.as_deref().unwrap_or_default());
    let parts = [
        ("A", entries(&qp.a)),
        ("P", entries(&qp.p)),
        ("cost", &qp.q[..]),
        (SIDES, &[l, u].concat()),
        ("bounds", &[lb, ub].concat()),
    ];
    let measured = qp.a.as_ref().filter(|a| a.rows() > 0).map(Magnitudes::of);
    let of_hessian = || qp.p.as_ref().map(|p| Magnitudes { rows: None, ..Magnitudes::of(p) });
    let scaling = measured.or_else(of_hessian).unwrap_or_default();
    let name = |col| variable_name(qp.names.as_deref(), col);
    Inspection {
        cones: IndexMap::new(),
        kind: if entries(&qp.p).is_empty() { "linear program" } else { "quadratic program" },
        variables: qp.q.len(),
        constraints: qp.a.as_ref().map_or(0, Matrix::rows),
        equalities: l.iter().zip(u).filter(|(lower, upper)| lower == upper).count(),
        nonzeros_a: entries(&qp.a).len(),
        nonzeros_p: entries(&qp.p).len(),
        convex: analysis.nonconvex_variable.is_none(),
        nonconvex_variable: analysis.nonconvex_variable.map(name),
        crossed_bounds: crossed_bounds(qp),
        magnitudes: parts.iter().filter_map(|&(of, part)| Some((of, Spread::of(part)?))).collect(),
        scaling,
        poorly_scaled: scaling.ratio() > EXTREME_SPREAD,
        method: analysis.method,
        factor_nonzeros: analysis.factor.entries as usize,
        factor_bytes: BYTES_PER_ENTRY * analysis.factor.entries as usize,
        factor_operations: analysis.factor.operations,
    }
}
