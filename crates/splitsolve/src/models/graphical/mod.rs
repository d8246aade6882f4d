//! The graphical Lasso: a sparse estimate of an inverse covariance matrix.
//!
//! The variables fall into components that no covariance above the penalty links, and the answer
//! is block diagonal on those. Each is solved alone, as a correlation matrix.

mod admm;
mod component;
mod polish;

use splitsolve_core::{Measures, Residual, Run, Settings, Status};
use splitsolve_linalg::{Layout, Matrix, parallel};

use crate::{Error, Result, Solution, validate};
use component::Component;

/// A constant variable has no finite precision. It gets this share of the least other variance.
const CONSTANT_VARIANCE: f64 = 1e-6;

/// The asymmetry, or the excess of a correlation over 1, that single precision can explain.
const ROUNDING: f64 = 1e-5;

/// Minimises `trace(SP) - log det P + alpha sum weights_ij |P_ij|` over the entries off the
/// diagonal, for the covariance matrix `S`.
///
/// The solution's `x` is the precision matrix `P`, which has exact zeros and is positive definite
/// even if `S` is singular or a limit ends the run. Its `z` is the inverse of `P`. A change of units
/// only shifts this objective, so `tol` bounds the duality gap itself.
///
/// ```
/// use splitsolve::{Matrix, Settings, models::graphical_lasso};
///
/// let s = Matrix::from([[1.0, 0.6, 0.0], [0.6, 1.0, 0.05], [0.0, 0.05, 1.0]]);
/// let solution = graphical_lasso(&s, 0.1, None, &Settings::default())?;
/// assert!((solution.z[1] - 0.5).abs() < 1e-3);
/// assert_eq!(solution.x[5], 0.0);
/// # Ok::<(), splitsolve::Error>(())
/// ```
pub fn graphical_lasso(
    covariance: &Matrix<'_>,
    alpha: f64,
    weights: Option<&Matrix<'_>>,
    settings: &Settings,
) -> Result<Solution> {
    let run = Run::new(settings);
    settings.validate()?;
    validate::nonnegative("alpha", alpha)?;
    let order = covariance.rows();
    let covariance = symmetric("the covariance", covariance, order)?;
    let mut penalties = match weights {
        Some(weights) => symmetric("penalty_weights", weights, order)?,
        None => vec![1.0; order * order],
    };
    if penalties.iter().any(|&weight| weight < 0.0) {
        return Err(Error::invalid("penalty_weights must not be negative"));
    }
    if let Some(start) = &settings.warm_start {
        validate::vector("warm_start", &start.x, order * order, "to match the covariance")?;
    }
    splitsolve_linalg::vector::scale(alpha, &mut penalties);
    let graph = Graph { deviations: deviations(&covariance, order)?, covariance, penalties };
    parallel::with_threads(settings.threads, || graph.solve(run))
}

/// The data, as full square matrices.
struct Graph {
    covariance: Vec<f64>,
    penalties: Vec<f64>,
    deviations: Vec<f64>,
}

impl Graph {
    fn solve(&self, mut run: Run<'_>) -> Result<Solution> {
        let (order, components) = (self.deviations.len(), self.components());
        let [mut x, mut z] = [(); 2].map(|()| vec![0.0; order * order]);
        let (mut status, mut objective, mut gap, mut last) = (Status::Solved, 0.0, 0.0, None);
        for (index, members) in components.iter().enumerate() {
            // The largest comes last, and its checks are the ones that the user sees.
            let shown = (index + 1 == components.len()).then_some((objective, &mut x[..]));
            let mut component = Component::new(self, members);
            let (outcome, measures) = component.solve(shown, &mut run)?;
            component.write(&mut x, &mut z)?;
            status = if status.is_converged() { outcome } else { status };
            objective += measures.objective;
            gap += measures.gap.map_or(f64::NAN, |gap| gap.value);
            last = Some(measures);
        }
        let gap = Some(Residual::new(gap, 1.0));
        let measures = Measures { objective, gap, ..last.unwrap_or(Measures::UNKNOWN) };
        if run.trace.points().is_empty() {
            run.observe(&measures, run.settings.rho.unwrap_or(1.0), &x);
        }
        let mut solution = Solution {
            y: z.iter().zip(&self.covariance).map(|(fitted, sample)| fitted - sample).collect(),
            x,
            z,
            shape: vec![order, order],
            assumptions: vec!["the covariance is positive semidefinite".into()],
            splitting: format!(
                "f(x) = trace(Sx) - log det x and g(z) is the L1 penalty, with x = z, on each of {} \
                 unlinked sets of variables; the largest has {}. The x-step is an \
                 eigendecomposition and the z-step soft thresholding.",
                components.len(),
                components.last().map_or(0, Vec::len)
            ),
            ..Solution::default()
        };
        solution.conclude(status, &measures, run)?;
        Ok(solution)
    }

    /// The connected components of the covariances above their penalty, smallest first.
    fn components(&self) -> Vec<Vec<usize>> {
        let order = self.deviations.len();
        let (mut seen, mut components) = (vec![false; order], Vec::new());
        for root in 0..order {
            if std::mem::replace(&mut seen[root], true) {
                continue;
            }
            let (mut members, mut next) = (vec![root], 0);
            while let Some(&i) = members.get(next) {
                next += 1;
                for j in 0..order {
                    if !seen[j]
                        && self.covariance[i * order + j].abs() > self.penalties[i * order + j]
                    {
                        seen[j] = true;
                        members.push(j);
                    }
                }
            }
            members.sort_unstable();
            components.push(members);
        }
        components.sort_by_key(Vec::len);
        components
    }
}

/// The entries of a finite, symmetric matrix of this order.
fn symmetric(name: &str, matrix: &Matrix<'_>, order: usize) -> Result<Vec<f64>> {
    let (rows, cols) = (matrix.rows(), matrix.cols());
    if order == 0 || (rows, cols) != (order, order) {
        let message = format!("{name} needs a row and a column for each variable");
        return Err(Error::invalid(format!("{message}, but is {rows} x {cols}")));
    }
    validate::finite_matrix(name, matrix)?;
    let mut entries = matrix.to_dense(Layout::RowMajor).values().to_vec();
    for (i, j) in (0..order).flat_map(|i| (0..i).map(move |j| (i, j))) {
        let (below, above) = (entries[i * order + j], entries[j * order + i]);
        let size =
            || (entries[i * order + i] * entries[j * order + j]).abs().sqrt().max(below.abs());
        if below != above && (below - above).abs() > ROUNDING * size() {
            return Err(Error::invalid(format!("{name} is not symmetric at [{i}, {j}]")));
        }
        entries[j * order + i] = below;
    }
    Ok(entries)
}

/// The standard deviations, all positive.
fn deviations(covariance: &[f64], order: usize) -> Result<Vec<f64>> {
    let roots: Vec<f64> = covariance.iter().step_by(order + 1).map(|v| v.sqrt()).collect();
    for (at, entry) in covariance.iter().enumerate() {
        let (i, j) = (at / order, at % order);
        if !(entry.abs() <= (1.0 + ROUNDING) * roots[i] * roots[j]) {
            let message = format!("the covariance is not positive semidefinite: see [{i}, {j}]");
            return Err(Error::invalid(message));
        }
    }
    let least = roots.iter().copied().filter(|&root| root > 0.0).reduce(f64::min).unwrap_or(1.0);
    Ok(roots.iter().map(|root| root.max(least * CONSTANT_VARIANCE.sqrt())).collect())
}
