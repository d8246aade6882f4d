//! A run in a few lines, the same in the terminal, the notebook and the report.

use indexmap::IndexSet;
use serde::Serialize;

use super::{Extreme, Magnitudes, Spread};
use crate::formats::source::quoted;
use crate::{Names, Solution, Status};

/// The most entries of a certificate to name: enough to find the fault, few enough to read.
const MOST_LISTED: usize = 10;
/// Entries of a certificate below this share of the largest are rounding.
const NEGLIGIBLE_SHARE: f64 = 1e-6;

/// The constraints that conflict, or the variables of an unbounded direction.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CertificateSupport {
    /// What they are, in words.
    pub heading: &'static str,
    /// The names with the largest entries of the certificate, and those entries over the largest.
    pub leading: Vec<(String, f64)>,
    /// How many more take part.
    pub others: usize,
}

impl Solution {
    /// The verdict and the measures, as labelled lines.
    pub fn summary(&self) -> Vec<(&'static str, String)> {
        let mut lines = vec![("status", self.status.to_string())];
        if !self.status.is_infeasible() {
            lines.push(("objective", significant(self.objective, 10)));
            let measures = [
                ("primal residual", self.primal_residual),
                ("dual residual", self.dual_residual),
                ("duality gap", self.gap),
            ];
            let known = measures.into_iter().filter(|(_, value)| !value.is_nan());
            lines.extend(known.map(|(label, value)| (label, format!("{value:.1e}"))));
        }
        lines.push(("iterations", self.iterations.to_string()));
        lines.extend(self.finished_by.map(|method| ("finished by", method.as_str().into())));
        lines.push(("time", duration(self.profile.total)));
        lines.push(("guarantee", self.guarantee.as_str().into()));
        // A run that was saved without its method was saved without this too.
        if self.status.is_converged() && self.finished_by.is_some() {
            lines.push(("certified", if self.certified { "yes" } else { "no" }.into()));
        }
        lines
    }

    /// What the status means, in a sentence.
    pub fn verdict(&self) -> &'static str {
        match self.status {
            Status::Solved if self.certified => {
                "The point is feasible, and the duality gap bounds how far its objective is from the best."
            }
            Status::Solved => "The problem is convex and the point passed every optimality test.",
            Status::Stationary => "The run converged, but the point need not be a minimum.",
            Status::PrimalInfeasible => "No point satisfies all the constraints.",
            Status::DualInfeasible => "The objective improves without bound along a direction.",
            Status::IterationLimit => "The iterations ran out; this is the best point seen.",
            Status::TimeLimit => "The time ran out; this is the best point seen.",
            Status::Interrupted => "The run was stopped; this is the best point seen.",
            Status::NumericalFailure => "The arithmetic broke down; this is the best point seen.",
        }
    }

    /// The name of entry `col` of `x`, or else `x[col]`.
    pub fn variable_name(&self, col: usize) -> String {
        variable_name(self.names.as_deref(), col)
    }

    /// The name of constraint `row`, or else `row[row]`.
    pub fn constraint_name(&self, row: usize) -> String {
        constraint_name(self.names.as_deref(), row)
    }

    /// On an infeasible verdict, the constraints or variables that weigh most in its proof.
    pub fn culprits(&self) -> Option<CertificateSupport> {
        let (heading, name): (_, fn(&Self, usize) -> String) = match self.status {
            Status::PrimalInfeasible => ("Constraints that conflict most", Self::constraint_name),
            Status::DualInfeasible => ("Variables of the unbounded direction", Self::variable_name),
            _ => return None,
        };
        let largest = self.certificate.iter().fold(0.0, |largest, v| v.abs().max(largest));
        let shares = self.certificate.iter().map(|value| value / largest).enumerate();
        let mut shares: Vec<_> = shares.filter(|(_, s)| s.abs() > NEGLIGIBLE_SHARE).collect();
        shares.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let others = shares.len().saturating_sub(MOST_LISTED);
        let leading = shares.iter().take(MOST_LISTED).map(|&(at, share)| (name(self, at), share));
        (!shares.is_empty()).then(|| CertificateSupport {
            heading,
            leading: leading.collect(),
            others,
        })
    }
}

pub(super) fn constraint_name(names: Option<&Names>, row: usize) -> String {
    let name = names.and_then(|names| names.constraints.get_index(row));
    name.cloned().unwrap_or_else(|| format!("row[{row}]"))
}

pub(super) fn variable_name(names: Option<&Names>, col: usize) -> String {
    let name = names.and_then(|names| names.variables.get_index(col));
    name.cloned().unwrap_or_else(|| format!("x[{col}]"))
}

impl Magnitudes {
    /// For rows and for columns: the word, and the smallest and the largest by size and name.
    pub fn extremes(&self, names: Option<&Names>) -> Vec<(&'static str, String)> {
        let describe = |spread: Spread, noun, named: Option<&IndexSet<String, _>>| {
            let [smallest, largest] =
                [spread.smallest, spread.largest].map(|Extreme { index, size }| {
                    let name = named.and_then(|named| named.get_index(index));
                    format!(
                        "{size:.1e} ({noun} {})",
                        name.map_or(index.to_string(), |name| quoted(name))
                    )
                });
            format!("{smallest} to {largest}")
        };
        let (constraints, variables) = names.map(|n| (&n.constraints, &n.variables)).unzip();
        let rows = self.rows.map(|rows| ("rows", describe(rows, "row", constraints)));
        let columns = self.columns.map(|cols| ("columns", describe(cols, "column", variables)));
        rows.into_iter().chain(columns).collect()
    }
}

/// A number rounded to `digits` significant digits, with an exponent only if it is far from 1.
pub fn significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits.saturating_sub(1)).parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..10_f64.powi(digits.max(6) as i32)).contains(&rounded.abs()) {
        (rounded + 0.0).to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// Seconds in the unit that suits them.
pub fn duration(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.0} µs", seconds * 1e6),
        ..1.0 => format!("{} ms", significant(seconds * 1e3, 3)),
        _ => format!("{} s", significant(seconds, 3)),
    }
}
