//! Reading `P`: completing a triangle, and refusing what is asymmetric or indefinite.

use splitsolve_linalg::equilibrate::scaled;
use splitsolve_linalg::{
    Coefficients, Dense, Entries, FactorCost, Kkt, KktAnalysis, Layout, Matrix, Sparse, Stop,
    vector,
};

use crate::{Error, Names, Result};

/// Mirror entries may differ by this fraction of their diagonal's size: single precision, or six
/// printed digits.
const ASYMMETRY: f64 = 1e-5;

/// With unit diagonal, eigenvalues down to minus this count as rounding in the data.
const INDEFINITENESS: f64 = 1e-4;

/// The margin of definiteness that is tried. A dual residual `r` then costs a bound on the objective
/// `r² / margin`, which for `r` of the usual tolerance is still under it.
const DEFINITENESS: f64 = 1e-5;

/// Entries under this fraction of the largest count as rounding, whatever their diagonal.
const NEGLIGIBLE: f64 = 1e-13;

/// A row whose diagonal entry is not positive has no size of its own. It is a zero with rounding on
/// it if all its entries are under this fraction of the largest, which is what CVXPY allows.
const ZERO_ROW: f64 = 1e-10;

/// A clearly negative eigenvalue surfaces in a few times the root of `1 / INDEFINITENESS` steps.
const SEARCH_STEPS: usize = 400;

/// The whole symmetric matrix that `p` stands for, by rows: `p` itself, or the completion of the
/// one triangle that it holds.
pub(crate) fn symmetric(p: &Matrix<'_>) -> Result<Matrix<'static>> {
    let (above, below) = occupied_triangles(p);
    // A stored zero reserves its place for an update, so it needs its mirror too.
    let is_diagonal = match p {
        Matrix::Dense(_) => !(above || below),
        Matrix::Sparse(p) => p.entries().all(|(row, col, _)| row == col),
    };
    if is_diagonal {
        return Ok(p.view().into_owned());
    }
    // Each entry is `weight (P[i, j] + P[j, i])`: the mean of both, or the one that is given.
    let both = above && below;
    let (diagonal, order) = (p.diagonal(), p.rows());
    let floor = NEGLIGIBLE * vector::norm_inf(p.values());
    let merge = |lane: usize, place: usize, value: f64, mirror: f64| {
        if !both || value == mirror {
            return Ok(if both || lane == place { value } else { value + mirror });
        }
        let size = (diagonal[lane] * diagonal[place]).abs().sqrt();
        if (value - mirror).abs() <= ASYMMETRY * size + floor {
            return Ok(0.5 * (value + mirror));
        }
        let (row, col) = p.layout().orient(lane, place);
        Err(Error::invalid(format!(
            "P is not symmetric: P[{row}, {col}] is {value} but P[{col}, {row}] is {mirror}; \
             pass the whole symmetric matrix, or one triangle"
        )))
    };
    match p {
        Matrix::Dense(p) => {
            let mut values = p.values().to_vec();
            for lane in 0..order {
                for place in 0..lane {
                    let (at, mirror) = (lane * order + place, place * order + lane);
                    values[at] = merge(lane, place, values[at], values[mirror])?;
                    values[mirror] = values[at];
                }
            }
            Ok(Dense::new(order, order, Layout::RowMajor, values)?.into())
        }
        Matrix::Sparse(p) => Ok(merge_with_transpose(p, merge)?.into()),
    }
}

/// The whole Hessian of the minimisation, with the rows that are only rounding set to zero. Scaling
/// would otherwise make their negative curvature as large as any other.
pub(crate) fn of_minimum(p: &Matrix<'_>, maximize: bool) -> Result<Matrix<'static>> {
    let (p, sense) = (symmetric(p)?, if maximize { -1.0 } else { 1.0 });
    let (mut kept, mut has_noise) = (p.diagonal(), false);
    let floor = ZERO_ROW * vector::norm_inf(p.values());
    for (lane, kept) in kept.iter_mut().enumerate() {
        let size = if sense * *kept > 0.0 { 0.0 } else { vector::norm_inf(lane_values(&p, lane)) };
        let is_noise = size > 0.0 && size <= floor;
        (*kept, has_noise) = (f64::from(!is_noise), has_noise || is_noise);
    }
    Ok(if maximize || has_noise { scaled(p, sense, &kept, &kept) } else { p })
}

fn lane_values<'a>(p: &'a Matrix<'_>, lane: usize) -> &'a [f64] {
    match p {
        Matrix::Dense(p) => p.lane(lane),
        Matrix::Sparse(p) => p.lane(lane).1,
    }
}

/// Whether there are nonzero entries on each side of the diagonal.
fn occupied_triangles(p: &Matrix<'_>) -> (bool, bool) {
    let nonzero = |values: &[f64]| values.iter().any(|&value| value != 0.0);
    let (mut before, mut after) = (false, false);
    for lane in 0..p.rows() {
        let (values, start, end) = match p {
            Matrix::Dense(p) => (p.lane(lane), lane, lane + 1),
            Matrix::Sparse(p) => {
                let (places, values) = p.lane(lane);
                let start = places.partition_point(|&place| (place as usize) < lane);
                (values, start, start + usize::from(places.get(start) == Some(&(lane as u32))))
            }
        };
        before = before || nonzero(&values[..start]);
        after = after || nonzero(&values[end..]);
    }
    p.layout().orient(after, before)
}

/// Combines each entry with its mirror, on the union of their patterns.
fn merge_with_transpose(
    p: &Sparse<'_>,
    merge: impl Fn(usize, usize, f64, f64) -> Result<f64>,
) -> Result<Sparse<'static>> {
    let mirrored = p.view().into_layout(p.layout().transposed());
    let capacity = 2 * p.values().len();
    let (mut indices, mut values) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
    let mut starts = Vec::with_capacity(p.rows() + 1);
    starts.push(0);
    for (lane, (own, other)) in p.lanes().zip(mirrored.lanes()).enumerate() {
        let (mut i, mut j) = (0, 0);
        while i < own.0.len() || j < other.0.len() {
            let head = |places: &[u32], at: usize| places.get(at).copied().unwrap_or(u32::MAX);
            let place = head(own.0, i).min(head(other.0, j));
            let take = |(places, values): (&[u32], &[f64]), at: &mut usize| {
                let here = head(places, *at) == place;
                *at += usize::from(here);
                if here { values[*at - 1] } else { 0.0 }
            };
            values.push(merge(lane, place as usize, take(own, &mut i), take(other, &mut j))?);
            indices.push(place);
        }
        starts.push(indices.len() as u32);
    }
    Ok(Sparse::new(p.rows(), p.rows(), Layout::RowMajor, starts, indices, values)?)
}

/// What is known of a symmetric matrix's least curvature.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Curvature {
    /// It is clearly negative along a direction that involves this variable.
    Negative(usize),
    /// The matrix, less this fraction of its diagonal, is still semidefinite.
    AtLeast(f64),
}

/// A variable along which the symmetric `p` has clearly negative curvature, if there is one.
pub(crate) fn negative_curvature(
    p: &Matrix<'static>,
    stop: Stop<'_>,
) -> splitsolve_linalg::Result<Option<usize>> {
    Ok(if let Curvature::Negative(at) = curvature(p, false, stop)? { Some(at) } else { None })
}

/// Checks that the symmetric `p` is semidefinite, and by what margin. `seeks_margin` says that one
/// is worth a second factorisation if `p` turns out to be singular.
pub(crate) fn curvature(
    p: &Matrix<'static>,
    seeks_margin: bool,
    stop: Stop<'_>,
) -> splitsolve_linalg::Result<Curvature> {
    let (order, floor) = (p.rows(), NEGLIGIBLE * vector::norm_inf(p.values()));
    let diagonal = p.diagonal();
    if let Some(negative) = diagonal.iter().position(|&entry| entry < -floor) {
        return Ok(Curvature::Negative(negative));
    }
    // Diagonal dominance proves convexity in one pass, and most sparse Hessians have it.
    let dominance = diagonal.iter().enumerate().try_fold(1.0_f64, |least, (lane, &entry)| {
        let sum: f64 = lane_values(p, lane).iter().map(|value| value.abs()).sum();
        (sum <= (2.0 + INDEFINITENESS) * entry + floor).then(|| least.min(2.0 - sum / entry))
    });
    if let Some(margin) = dominance {
        return Ok(Curvature::AtLeast(margin.max(0.0)));
    }
    let shifts: Vec<f64> = diagonal.iter().map(|entry| INDEFINITENESS * entry + floor).collect();
    // Blocked kernels do about ten operations in the time that a product takes for an entry.
    let budget = 20.0 * SEARCH_STEPS as f64 * (p.values().len() as f64 + 3.0 * order as f64);
    let none = Matrix::from(Sparse::zeros(0, order, Layout::RowMajor));
    let system = if Kkt::prefers_dense(order, 0, p.values().len(), 0) {
        ((order as f64).powi(3) / 3.0 <= budget).then(|| Kkt::new(p.clone(), none, None))
    } else {
        let may_fit = FactorCost::at_least(p, &none).operations <= budget;
        let analysis = may_fit.then(|| KktAnalysis::new(p, &none)).transpose()?;
        let affordable = analysis.filter(|analysis| analysis.cost().operations <= budget);
        affordable.map(|analysis| Kkt::sparse(p.clone(), none, analysis))
    };
    let negative = if let Some(mut system) = system.transpose()? {
        // Most Hessians pass with their diagonal lowered, which proves a margin at no extra cost.
        let lower = |&entry: &f64| if entry > 0.0 { -DEFINITENESS * entry } else { floor };
        if seeks_margin
            && system
                .factorize(&diagonal.iter().map(lower).collect::<Vec<_>>(), &[], stop)?
                .is_none()
        {
            return Ok(Curvature::AtLeast(DEFINITENESS));
        }
        system.factorize(&shifts, &[], stop)?
    } else {
        lowest_mode(&*Entries::Stored(p.clone()).into_products(true), &shifts, stop)
    };
    Ok(negative.map_or(Curvature::AtLeast(0.0), Curvature::Negative))
}

/// [`curvature`] for a matrix-free `p`, whose rows' sizes stand in for its diagonal.
pub(crate) fn curvature_by_products(
    p: &dyn Coefficients,
    stop: Stop<'_>,
) -> splitsolve_linalg::Result<Curvature> {
    let mut shifts = vec![0.0; p.shape().0];
    p.multiply_absolute(&vec![1.0; shifts.len()], &mut shifts);
    let floor = NEGLIGIBLE * vector::norm_inf(&shifts);
    shifts.iter_mut().for_each(|size| *size = INDEFINITENESS * *size + floor);
    let negative = if floor > 0.0 { lowest_mode(p, &shifts, stop) } else { None };
    p.take_failure()?;
    Ok(negative.map_or(Curvature::AtLeast(0.0), Curvature::Negative))
}

/// Looks for negative curvature by conjugate gradients, where that is cheaper than a factorisation.
fn lowest_mode(p: &dyn Coefficients, shifts: &[f64], stop: Stop<'_>) -> Option<usize> {
    let mut rng = fastrand::Rng::with_seed(0);
    let rhs: Vec<f64> = shifts.iter().map(|shift| shift.sqrt() * (rng.f64() - 0.5)).collect();
    let mut found = None;
    let multiply = |direction: &[f64], out: &mut [f64]| {
        p.multiply(direction, out);
        (0..out.len()).for_each(|j| out[j] += shifts[j] * direction[j]);
        if vector::dot(direction, out) < 0.0 {
            let largest = vector::norm_inf(direction);
            found = direction.iter().position(|entry| entry.abs() == largest);
        }
        Ok(())
    };
    let outcome = splitsolve_linalg::ConjugateGradient::new(rhs.len()).solve(
        multiply,
        |residual, out| (0..out.len()).for_each(|j| out[j] = residual[j] / shifts[j]),
        &rhs,
        &mut vec![0.0; rhs.len()],
        |so_far| {
            stop()
                || so_far.iterations >= SEARCH_STEPS
                || so_far.residual < 1e-10 * so_far.initial_residual
        },
    );
    outcome.ok().and(found)
}

/// The refusal of a Hessian that curves the wrong way along `variable`.
pub(crate) fn not_convex(variable: usize, names: Option<&Names>, maximize: bool) -> Error {
    let name = names.and_then(|names| names.variables.get_index(variable));
    let name = name.map(|name| format!(" ({name})")).unwrap_or_default();
    let (sign, shape) = if maximize { ("negative", "concave") } else { ("positive", "convex") };
    Error::NotConvex(format!(
        "P is not {sign} semidefinite, so the objective is not {shape}: it is indefinite in a \
         direction that involves row and column {variable}{name}"
    ))
}
