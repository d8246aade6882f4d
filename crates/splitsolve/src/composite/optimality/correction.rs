//! The least relative change of the multipliers that makes them exactly feasible.
//!
//! Minimising `sum dy_i² / W_i` subject to `K'dy = -r` gives `r'(K'WK)⁻¹r`, which no linear change
//! of variables alters. So it sees a slope along nearly dependent columns, where every single entry
//! of `r` is small beside its terms.

use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::structured::{Diagonal, NormalSystem, Part};
use splitsolve_linalg::vector::{axpy, dot};
use splitsolve_linalg::{Error, Stop};

use super::{Columns, EntryErrors, FINEST, TermPoint};
use crate::Result;
use crate::functions::QuadraticForm;

/// Solves that remove the factor's ridge from every direction that has a weight of its own.
const MOST_REFINEMENTS: usize = 4;

/// The parts of `K'WK` with their factors, for weighed terms of an `x` with `len` entries. `rows`
/// counts those of the whole sum.
pub(crate) fn parts(
    points: &[TermPoint],
    len: usize,
    (scale, tol): (f64, f64),
    rows: f64,
) -> Result<Vec<(Part, f64)>> {
    let mut parts = Vec::new();
    for point in points {
        let operator =
            point.term.operator.clone().map_or_else(|| Operator::identity(&[len]), Ok)?;
        // A quadratic's conjugate is finite and quadratic, so a change costs only its square.
        let of_curvature = point.term.weight / scale / (tol * rows);
        let (part, factor) = match &point.form {
            Some(QuadraticForm { hessian: None, curvature, .. }) => {
                let curvature = Diagonal::from_entries(curvature.values().to_vec());
                (Part::Gram(operator, curvature), of_curvature)
            }
            Some(QuadraticForm { hessian: Some(hessian), .. }) if operator.is_scalar() => {
                (Part::Symmetric(hessian.clone()), of_curvature)
            }
            _ => (Part::Gram(operator, Diagonal::from_entries(point.weights.clone())), 1.0),
        };
        if !matches!(part, Part::Gram(_, Diagonal::Uniform(0.0))) {
            parts.push((part, factor));
        }
    }
    Ok(parts)
}

/// The root mean square of the change over the `rows`. What no change removes must be rounding.
/// `None` means that the matrix is diagonal, or has no affordable factor.
pub(crate) fn size(
    parts: Vec<(Part, f64)>,
    rows: f64,
    columns: &Columns,
    tol: f64,
    stop: Stop<'_>,
) -> Result<Option<f64>> {
    let (len, (parts, factors)): (_, (Vec<_>, Vec<_>)) =
        (columns.residual.len(), parts.into_iter().unzip());
    let factorized = NormalSystem::new(len, parts.clone(), stop).and_then(|mut system| {
        system.factorize(&factors, stop)?;
        Ok(system)
    });
    let mut system = match factorized {
        Ok(system) if system.is_factorized() => system,
        Ok(_) => return Ok(None),
        Err(Error::Stopped | Error::NotPositiveDefinite(_)) => return Ok(Some(f64::INFINITY)),
        Err(other) => return Err(other.into()),
    };

    let (mut rest, mut square, mut unexplained) = (columns.residual.clone(), 0.0, 0.0);
    let (mut rows_work, mut product) = (Vec::new(), vec![0.0; len]);
    for _ in 0..MOST_REFINEMENTS {
        let mut step = vec![0.0; len];
        system.solve(&mut rest.clone(), &mut step, stop)?;
        square += dot(&columns.residual, &step);
        for (part, factor) in parts.iter().zip(&factors) {
            part.apply(&step, &mut rows_work, &mut product)?;
            axpy(-factor, &product, &mut rest);
        }
        let mut errors = EntryErrors::default();
        rest.iter().zip(&columns.squares).for_each(|(&rest, s)| errors.push(rest, s.sqrt()));
        unexplained = errors.typical() / FINEST;
        if unexplained <= 1.0 {
            break;
        }
    }
    Ok(Some((square.abs() / rows).sqrt().max(tol * unexplained)))
}
