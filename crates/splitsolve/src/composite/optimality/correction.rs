//! The least relative change of the multipliers that makes them exactly feasible.
//!
//! Minimising `sum dy_i² / W_i` subject to `K'dy = -r` gives `r'(K'WK)⁻¹r`, which no linear change
//! of variables alters. So it sees a slope along nearly dependent columns, where every single entry
//! of `r` is small beside its terms.

use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::structured::{Diagonal, NormalSystem, Part};
use splitsolve_linalg::vector::{axpy, dot, scale as scale_by, scale_each};
use splitsolve_linalg::{ConjugateGradient, Error, Stop};

use super::term::Leeway;
use super::{Columns, EntryErrors, FINEST, TermPoint, ratio};
use crate::Result;
use crate::functions::{QuadraticForm, Term};

/// Solves that remove the factor's ridge from every direction that has a weight of its own.
const MOST_REFINEMENTS: usize = 4;

/// The normal of a flat face cannot turn, so it must not take up a slope along a matrix's nearly
/// dependent columns. It keeps this share of the weight that its entries get from each other.
const FACE_SHARE: f64 = 1e-10;

/// Conjugate gradients cannot reduce `r` below its part along nearly dependent columns without
/// showing the slope there. So they end once it has fallen by this factor.
const REDUCTION: f64 = 1e-4;

/// How a check finds the change.
pub(crate) enum Effort<'a> {
    Factor(Stop<'a>),
    /// By at most this many steps of conjugate gradients.
    Products(usize, Stop<'a>),
}

/// Whether `term` is behind an operator, and no set.
pub(crate) fn is_composed_loss(term: &Term) -> bool {
    term.operator.is_some() && !term.function.properties().set
}

/// The parts of `K'WK` with their factors, for weighed terms of an `x` with `len` entries. `rows`
/// counts those of the whole sum.
pub(crate) fn parts(
    points: &[TermPoint],
    len: usize,
    (scale, tol): (f64, f64),
    rows: f64,
) -> Result<Vec<(Part, f64)>> {
    let has_matrix = points.iter().any(|point| is_composed_loss(&point.term));
    parts_beside(points, len, (scale, tol), (rows, has_matrix))
}

/// The same for some terms of a sum. `has_matrix` says whether any of its terms [is a loss of a
/// matrix](is_composed_loss).
pub(crate) fn parts_beside(
    points: &[TermPoint],
    len: usize,
    (scale, tol): (f64, f64),
    (rows, has_matrix): (f64, bool),
) -> Result<Vec<(Part, f64)>> {
    parts_with(points, len, (scale, tol), rows, |at| {
        let TermPoint { term, multiplier, weights, .. } = &points[at];
        let known = term.function.properties();
        let is_flat =
            known.set && known.piecewise_quadratic && term.function.as_composition().is_none();
        let share = if has_matrix && is_flat { FACE_SHARE } else { 1.0 };
        let own = |(y, weight): (&f64, &f64)| (y / scale).powi(2).max(share * weight);
        multiplier.iter().zip(weights).map(own).collect()
    })
}

/// The same with other `weights` for each term that is not quadratic.
fn parts_with(
    points: &[TermPoint],
    len: usize,
    (scale, tol): (f64, f64),
    rows: f64,
    weights: impl Fn(usize) -> Vec<f64>,
) -> Result<Vec<(Part, f64)>> {
    let mut parts = Vec::new();
    for (at, point) in points.iter().enumerate() {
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
            _ => (weighted(&point.term, operator, Diagonal::from_entries(weights(at)))?, 1.0),
        };
        if !matches!(part, Part::Gram(_, Diagonal::Uniform(0.0))) {
            parts.push((part, factor));
        }
    }
    Ok(parts)
}

/// `K'WK` for one term. If its function is `h(Cz)`, such as a halfspace, its multiplier `C'w` can
/// change only through `w`. So the part is that of `CK`, and each row keeps its cost under `W`.
fn weighted(term: &Term, operator: Operator, weights: Diagonal) -> Result<Part> {
    let Some(inner) = term.function.as_composition().and_then(|inner| inner.operator.as_ref())
    else {
        return Ok(Part::Gram(operator, weights));
    };
    if weights == Diagonal::Uniform(0.0) {
        return Ok(Part::Gram(operator, weights));
    }
    let mut prices = weights.reciprocal();
    prices.values_mut().iter_mut().filter(|p| !p.is_finite()).for_each(|price| *price = 0.0);
    let mut rows = Part::Gram(inner.transposed()?, prices).diagonal()?.reciprocal();
    rows.values_mut().iter_mut().filter(|w| !w.is_finite()).for_each(|weight| *weight = 0.0);
    Ok(Part::Gram(inner.after(&operator)?, rows))
}

/// The size of the change along `x` alone: `r'x`, over the most that it moves when each multiplier
/// changes by its own size. That needs no factor, and sees a slope towards the origin which the
/// stiffness of other directions hides from every single entry.
pub(super) fn along(x: &[f64], points: &[TermPoint], columns: &Columns, scale: f64) -> Result<f64> {
    let (mut reach, mut moves) = (1.0, Vec::new());
    for TermPoint { term, weights, multiplier, form, .. } in points {
        moves.resize(weights.len(), 0.0);
        match &term.operator {
            Some(operator) => operator.apply(x, &mut moves)?,
            None => moves.copy_from_slice(x),
        }
        reach += match form {
            // Its weights come from the diagonal, which says nothing of its flat directions.
            Some(QuadraticForm { hessian: Some(hessian), .. }) => {
                let mut bent = vec![0.0; moves.len()];
                hessian.multiply(&moves, &mut bent);
                (term.weight * dot(&bent, &moves).abs() / scale).sqrt()
                    + dot(multiplier, &moves).abs() / scale
            }
            _ => weights.iter().zip(&moves).map(|(weight, t)| weight.sqrt() * t.abs()).sum(),
        };
    }
    Ok(ratio(dot(&columns.residual, x), reach))
}

/// The number of rows of all the terms.
pub(crate) fn rows(points: &[TermPoint]) -> f64 {
    points.iter().map(|point| point.multiplier.len()).sum::<usize>() as f64
}

/// The sum of `parts`, factorised. `None` if it has no affordable factor.
pub(crate) fn factorized(
    parts: &[(Part, f64)],
    len: usize,
    stop: Stop<'_>,
) -> splitsolve_linalg::Result<Option<NormalSystem>> {
    let (parts, factors): (Vec<_>, Vec<_>) = parts.iter().cloned().unzip();
    let mut system = NormalSystem::new(len, parts, stop)?;
    system.factorize(&factors, stop)?;
    Ok(system.cost().newton.is_finite().then_some(system))
}

/// `d = (K'WK)⁻¹r`, so that `dy = -WKd`, and what that leaves of `r` as a multiple of rounding.
fn solve(
    parts: &[(Part, f64)],
    columns: &Columns,
    stop: Stop<'_>,
) -> Result<Option<(Vec<f64>, f64)>> {
    let len = columns.residual.len();
    let (mut rest, mut total, mut leftover) =
        (columns.residual.clone(), vec![0.0; len], f64::INFINITY);
    let mut system = match factorized(parts, len, stop) {
        Ok(Some(system)) => system,
        Ok(None) => return Ok(None),
        Err(Error::Stopped | Error::NotPositiveDefinite(_)) => return Ok(Some((total, leftover))),
        Err(other) => return Err(other.into()),
    };
    let (mut rows, mut product) = (Vec::new(), vec![0.0; len]);
    for _ in 0..MOST_REFINEMENTS {
        let mut step = vec![0.0; len];
        system.solve(&mut rest.clone(), &mut step, stop)?;
        axpy(1.0, &step, &mut total);
        for (part, factor) in parts {
            part.apply(&step, &mut rows, &mut product)?;
            axpy(-factor, &product, &mut rest);
        }
        let mut errors = EntryErrors::default();
        rest.iter().zip(&columns.squares).for_each(|(&rest, s)| errors.push(rest, s.sqrt()));
        leftover = errors.typical() / FINEST;
        if leftover <= 1.0 {
            break;
        }
    }
    Ok(Some((total, leftover)))
}

/// The root mean square of the change over the `rows`. What no change removes must be rounding.
/// `None` means that the matrix has no affordable factor.
pub(crate) fn size(
    parts: Vec<(Part, f64)>,
    rows: f64,
    columns: &Columns,
    tol: f64,
    stop: Stop<'_>,
) -> Result<Option<f64>> {
    let size = |(d, leftover): (Vec<f64>, f64)| {
        (dot(&columns.residual, &d).abs() / rows).sqrt().max(tol * leftover)
    };
    Ok(solve(&parts, columns, stop)?.map(size))
}

/// A lower bound on the [`size`], from at most `steps` products with the `parts`. Each step of
/// conjugate gradients from zero raises `r'd` towards `r'(K'WK)⁻¹r`.
pub(super) fn least_size(
    parts: &[(Part, f64)],
    rows: f64,
    columns: &Columns,
    steps: usize,
    stop: Stop<'_>,
) -> Result<f64> {
    let len = columns.residual.len();
    let mut diagonal = Diagonal::Uniform(0.0);
    for (part, factor) in parts {
        diagonal.add(*factor, &part.diagonal()?);
    }
    // With a diagonal of ones, no column's unit decides when the residual is small.
    let unit = |j: usize| Some(diagonal.at(j).sqrt().recip()).filter(|unit| unit.is_finite());
    let units: Vec<f64> = (0..len).map(|j| unit(j).unwrap_or(0.0)).collect();
    let [mut r, mut d, mut x, mut product] = [(); 4].map(|()| vec![0.0; len]);
    r.copy_from_slice(&columns.residual);
    scale_each(&units, &mut r);
    let mut room = Vec::new();
    let multiply = |direction: &[f64], out: &mut [f64]| {
        x.copy_from_slice(direction);
        scale_each(&units, &mut x);
        out.fill(0.0);
        for (part, factor) in parts {
            part.apply(&x, &mut room, &mut product)?;
            axpy(*factor, &product, out);
        }
        scale_each(&units, out);
        // Without a ridge, rounding along exactly dependent columns would count as a slope.
        axpy(FINEST, direction, out);
        Ok(())
    };
    let keep = |r: &[f64], out: &mut [f64]| out.copy_from_slice(r);
    ConjugateGradient::new(len).solve(multiply, keep, &r, &mut d, |so_far| {
        so_far.residual <= REDUCTION * so_far.initial_residual
            || so_far.iterations >= steps
            || stop()
    })?;
    Ok((dot(&r, &d).abs() / rows).sqrt())
}

/// A true bound on the drift, if a change that keeps every multiplier in its conjugate's domain
/// removes `r`. It is what that change adds to the terms' `g(Kx) + g*(y) - y'Kx`.
pub(super) fn bound(
    points: &[TermPoint],
    columns: &Columns,
    (scale, tol): (f64, f64),
    stop: Stop<'_>,
) -> Result<Option<f64>> {
    let (len, rows) = (columns.residual.len(), rows(points));
    let weight = |leeway: &Leeway| {
        (leeway.curvature / scale / (tol * rows)).min((leeway.room / scale).powi(2))
    };
    // A term that is not entrywise keeps its multiplier.
    let weights = |at: usize| {
        let TermPoint { leeways, multiplier, .. } = &points[at];
        (0..multiplier.len()).map(|i| leeways.get(i).map_or(0.0, weight)).collect()
    };
    let parts = parts_with(points, len, (scale, tol), rows, weights)?;
    let Some((d, _)) = solve(&parts, columns, stop)?.filter(|(_, leftover)| *leftover <= 1.0)
    else {
        return Ok(None);
    };
    let (mut cost, mut moves) = (0.0, Vec::new());
    for point in points {
        moves.resize(point.multiplier.len(), 0.0);
        match &point.term.operator {
            Some(operator) => operator.apply(&d, &mut moves)?,
            None => moves.copy_from_slice(&d),
        }
        if let Some(QuadraticForm { curvature, hessian, .. }) = &point.form {
            scale_by(1.0 / (tol * rows), &mut moves);
            let mut bent: Vec<f64> = (0..moves.len()).map(|i| curvature.at(i) * moves[i]).collect();
            hessian.iter().for_each(|hessian| hessian.multiply(&moves, &mut bent));
            cost += point.term.weight * dot(&bent, &moves) / 2.0;
        }
        for (i, leeway) in
            point.leeways.iter().enumerate().filter(|(_, leeway)| weight(leeway) > 0.0)
        {
            let change = (scale * weight(leeway) * moves[i]).abs();
            // Within half the room, a conjugate's curvature is at most four times its present one.
            if !(2.0 * change <= leeway.room) {
                return Ok(None);
            }
            cost += change
                * ((point.image[i] - point.argument[i]).abs() + 2.0 * change / leeway.curvature);
        }
    }
    Ok(Some(cost))
}
