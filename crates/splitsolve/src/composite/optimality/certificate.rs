//! Checks proofs that a sum is infeasible or unbounded, entry by entry and from proxes alone.
//!
//! A prox at a point far along a ray shows how a function behaves at infinity, so no function needs
//! to know its recession cone.

use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::{axpy, dot, norm_inf, scale};

use super::term::{row_squares, spread_weights};
use super::{Columns, EntryErrors};
use crate::Result;
use crate::functions::{Step, Term, Workspace};

/// How far along a ray of multipliers the sets are probed, in sizes of the current point. It
/// splits the digits evenly between the ray's direction and the support's value.
const FAR_MULTIPLIER: f64 = 1e8;

/// How far along a ray of points the terms are probed, in sizes of the current point.
const FAR_POINT: f64 = 1e12;

/// A set has no value that the direction's error could inflate, and its boundary may be distant.
const FAR_IN_SET: f64 = 1e40;

/// With a step this short beside the penalty's, a prox is the projection on the domain.
const VANISHING: f64 = 1e-40;

/// Each entry of a proof must hold with this relative accuracy.
const ACCURACY: f64 = 1e-6;

/// A proof must also rule out every point up to this many times the size of the current one.
const REACH: f64 = 1e3;

/// A ray is tried with its entries below each of these shares of the largest set to zero.
pub(crate) const NEGLIGIBLE: [f64; 3] = [1e-12, 1e-8, 1e-4];

/// A term at the current point, to be probed far from it.
pub(crate) struct Probe<'a> {
    pub term: &'a Term,
    /// A point of its domain, and the penalty of its prox. A quadratic term needs neither.
    pub argument: Vec<f64>,
    pub penalty: Diagonal,
    pub work: &'a mut Workspace,
}

impl Probe<'_> {
    /// The prox at `v`, with `factor` times the penalty's steps.
    pub fn prox(&mut self, v: &[f64], factor: f64) -> Result<Vec<f64>> {
        let (mut steps, mut nearest) = (self.penalty.clone().reciprocal(), vec![0.0; v.len()]);
        scale(factor * self.term.strength(), steps.values_mut());
        self.term.function.prox(v, Step::from(&steps), &mut nearest, self.work)?;
        Ok(nearest)
    }

    /// Replaces `w` by the nearest normal of the domain, and returns the largest `w'Kx` that the
    /// domain allows, with the size of its terms. `size` is that of `x` in the penalty's norm.
    pub fn support(&mut self, w: &mut [f64], size: f64) -> Result<(f64, f64)> {
        let known = self.term.function.properties();
        let size = size.max(self.penalty.square(&self.argument).sqrt());
        let distance = FAR_MULTIPLIER * size.max(f64::MIN_POSITIVE.sqrt())
            / self.penalty.inverse_square(w).sqrt();
        if !known.restricted || !distance.is_finite() {
            w.fill(0.0);
            return Ok((0.0, 0.0));
        }
        // The second probe starts on the boundary, so that it returns a true normal unchanged.
        let (mut far, mut nearest) = (Vec::new(), self.argument.clone());
        for _ in 0..2 {
            far = (0..w.len()).map(|i| nearest[i] + distance * w[i] / self.penalty.at(i)).collect();
            nearest = self.prox(&far, if known.set { 1.0 } else { VANISHING })?;
        }
        let (mut support, mut terms) = (0.0, 0.0);
        for (i, w) in w.iter_mut().enumerate() {
            *w = (far[i] - nearest[i]) * self.penalty.at(i) / distance;
            let offset = self.term.offset.as_ref().map_or(0.0, |offset| offset[i]);
            support += *w * (nearest[i] + offset);
            terms += w.abs() * (nearest[i].abs() + offset.abs());
        }
        Ok((support, terms))
    }

    /// The slope of the term far along `direction`, and the size of that slope's terms. `None` if
    /// some row leaves the domain, or the term curves upwards.
    pub fn recession(&mut self, direction: &[f64]) -> Result<Option<(f64, f64)>> {
        let (term, mut errors) = (self.term, EntryErrors::default());
        let mut image = direction.to_vec();
        if let Some(operator) = &term.operator {
            image = vec![0.0; operator.rows()];
            operator.apply(direction, &mut image)?;
        }
        let mut squares = row_squares(term.operator.as_ref(), direction)?;
        let (mut slope, mut terms, mut misses) = (0.0, 0.0, vec![0.0; image.len()]);
        if let Some(form) = term.function.quadratic() {
            let mut curvature = 0.0;
            if let Some(hessian) = form.hessian {
                hessian.multiply(&image, &mut misses);
                curvature = dot(&misses, &image);
                squares = row_squares(Some(&hessian.into()), &image)?;
            }
            for (i, &t) in image.iter().enumerate() {
                slope += term.weight * form.slope.at(i) * t;
                terms += (term.weight * form.slope.at(i) * t).abs();
                curvature += form.curvature.at(i) * t * t;
                misses[i] += if form.curvature.at(i) > 0.0 { t } else { 0.0 };
            }
            slope += term.weight * curvature * REACH / ACCURACY;
        } else {
            let (mut far, known) = (self.argument.clone(), term.function.properties());
            let distance = if known.set { FAR_IN_SET } else { FAR_POINT };
            axpy(distance, &image, &mut far);
            let nearest = self.prox(&far, 1.0)?;
            // Only the second half of the way counts, as a term may fall towards an infimum.
            if !known.set && !known.logarithmic {
                let mut halfway = self.argument.clone();
                axpy(distance / 2.0, &image, &mut halfway);
                let halfway = self.prox(&halfway, 1.0)?;
                let mut value = |at: &[f64]| term.function.value(at, self.work);
                slope = term.weight * (value(&nearest)? - value(&halfway)?) * 2.0 / distance;
                terms = slope.abs();
            }
            // A row that stays where it is may still take the prox's finite step.
            for i in (0..far.len()).filter(|&i| !known.entrywise || image[i] != 0.0) {
                misses[i] = (far[i] - nearest[i]) / distance;
            }
            if !known.entrywise {
                let mean = (0..far.len()).map(|i| squares.at(i)).sum::<f64>() / far.len() as f64;
                if mean == 0.0 {
                    return Ok(Some((0.0, 0.0)));
                }
                squares.values_mut().iter_mut().for_each(|square| *square += ACCURACY * mean);
            }
        }
        misses.iter().enumerate().for_each(|(i, &miss)| errors.push(miss, squares.at(i).sqrt()));
        Ok((errors.worst() <= ACCURACY).then_some((slope, terms)))
    }
}

/// Multipliers that are normals of their terms' domains. All but `proof` add over terms.
pub(crate) struct Separation {
    pub proof: Vec<Vec<f64>>,
    /// The largest `sum w'Kx` that the domains allow, and the size of its terms.
    pub support: f64,
    pub terms: f64,
    /// `sum K'w` and its terms, over the ray's largest entry.
    pub columns: Columns,
}

/// The largest entry of `ray`, which has one multiplier for each term, and the largest size of an
/// argument. Both are in the penalties' norms.
pub(crate) fn extent(probes: &[Probe<'_>], ray: &[Vec<f64>]) -> (f64, f64) {
    let (mut largest, mut size) = (0.0_f64, 0.0_f64);
    for (probe, w) in probes.iter().zip(ray) {
        if probe.term.function.properties().restricted {
            let scaled = |i: usize| w[i].abs() / probe.penalty.at(i).sqrt();
            largest = (0..w.len()).map(scaled).fold(largest, f64::max);
            size = size.max(probe.penalty.square(&probe.argument).sqrt());
        }
    }
    (largest, size)
}

impl Separation {
    /// The normals nearest to `ray`, which has this [`extent`], without its `negligible` entries.
    /// `len` is the length of `x`.
    pub fn new(
        probes: &mut [Probe<'_>],
        ray: &[Vec<f64>],
        negligible: f64,
        (largest, size): (f64, f64),
        len: usize,
    ) -> Result<Self> {
        let (mut proof, mut columns) = (ray.to_vec(), Columns::new(len));
        let (mut support, mut terms) = (0.0, 0.0);
        for (probe, w) in probes.iter_mut().zip(&mut proof) {
            for (i, w) in w.iter_mut().enumerate() {
                let counts = w.abs() > negligible * largest * probe.penalty.at(i).sqrt();
                *w = if counts { *w / largest } else { 0.0 };
            }
            let own = probe.support(w, size)?;
            (support, terms) = (support + own.0, terms + own.1);
        }
        for (probe, w) in probes.iter().zip(&proof).filter(|(_, w)| norm_inf(w) > 0.0) {
            let mut weights: Vec<f64> = w.iter().map(|w| w * w).collect();
            if !probe.term.function.properties().entrywise {
                spread_weights(probe.term, &probe.penalty, &mut weights);
            }
            columns.add(probe.term.operator.as_ref(), (w, &weights), 1.0)?;
        }
        Ok(Self { proof, support, terms, columns })
    }

    /// Whether the domains lie apart, by more than rounding in the data could cause.
    pub fn is_strict(&self, tol: f64) -> bool {
        -self.support > tol.min(ACCURACY) * self.terms
    }

    /// Whether `sum K'w = 0` too, so that no point makes every term finite. `x` is the current one.
    pub fn is_proof(&self, x: &[f64], tol: f64) -> bool {
        let explained: f64 = self.columns.residual.iter().zip(x).map(|(r, x)| (r * x).abs()).sum();
        self.is_strict(tol)
            && self.columns.errors().worst() <= ACCURACY
            && REACH * explained <= -self.support
    }
}

/// A proof of infeasibility near `ray`, if there is one. Its largest entry is 1.
pub(crate) fn of_infeasibility(
    probes: &mut [Probe<'_>],
    ray: &[Vec<f64>],
    x: &[f64],
    tol: f64,
) -> Result<Option<Vec<Vec<f64>>>> {
    let extent = extent(probes, ray);
    for negligible in NEGLIGIBLE {
        let mut separation = Separation::new(probes, ray, negligible, extent, x.len())?;
        if separation.is_proof(x, tol) {
            let largest = separation.proof.iter().map(|w| norm_inf(w)).fold(0.0, f64::max);
            separation.proof.iter_mut().for_each(|w| scale(1.0 / largest, w));
            return Ok(Some(separation.proof));
        }
        if !separation.is_strict(tol) {
            break;
        }
    }
    Ok(None)
}

/// The sum of the terms' [recessions](Probe::recession).
pub(crate) fn recession(probes: &mut [Probe<'_>], direction: &[f64]) -> Result<Option<(f64, f64)>> {
    let (mut slope, mut terms) = (0.0, 0.0);
    for probe in probes {
        let Some(own) = probe.recession(direction)? else { return Ok(None) };
        (slope, terms) = (slope + own.0, terms + own.1);
    }
    Ok(Some((slope, terms)))
}

/// A direction near `ray` along which every term stays finite and their sum falls, if there is one.
/// `columns` are the squared units of the entries of `x`, and `length` is its size in them.
pub(crate) fn of_unboundedness(
    mut recession: impl FnMut(&[f64]) -> Result<Option<(f64, f64)>>,
    ray: &[f64],
    (columns, length): (&Diagonal, f64),
) -> Result<Option<Vec<f64>>> {
    let mut direction = ray.to_vec();
    scale(1.0 / norm_inf(ray), &mut direction);
    scale(length / columns.square(&direction).sqrt(), &mut direction);
    if !norm_inf(&direction).is_finite() {
        return Ok(None);
    }
    for negligible in NEGLIGIBLE {
        for (j, entry) in direction.iter_mut().enumerate() {
            let counts = entry.abs() * columns.at(j).sqrt() > negligible * length;
            *entry = if counts { *entry } else { 0.0 };
        }
        if recession(&direction)?.is_some_and(|(slope, terms)| -slope > ACCURACY * terms) {
            scale(1.0 / norm_inf(&direction), &mut direction);
            return Ok(Some(direction));
        }
    }
    Ok(None)
}
