//! One function's share of the optimality test and of the certificates: a block's, or that of `g`.

use serde::{Deserialize, Serialize};
use splitsolve_core::Run;
use splitsolve_linalg::structured::{Diagonal, Part};
use splitsolve_linalg::vector::{axpy, dot, norm2};

use super::dense::{add_gram, add_symmetric};
use crate::Result;
use crate::composite::optimality::certificate::{self, Probe, Separation};
use crate::composite::optimality::{
    Columns, EntryErrors, TermPoint, Totals, correction, misses_visibly, row_squares,
};
use crate::composite::solver::TermState;
use crate::functions::{Objective, Term, Workspace};

/// For each term, an argument with an exact subgradient there, and the penalty that gave them. The
/// test rests on these alone, so it does not matter how roughly a prox was solved.
pub(super) type Pairs = Vec<(TermState, Diagonal)>;

/// Where a block takes its [`Pairs`] from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Source {
    /// Its last prox.
    Prox,
    /// The last step on its rows.
    Rows,
}

/// What one round of the test is asked for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Test {
    pub(super) source: Source,
    /// The objective's scale and magnitude and the number of rows, from the round before.
    pub(super) scale: f64,
    pub(super) magnitude: f64,
    pub(super) rows: f64,
    pub(super) tol: f64,
    /// Whether multipliers, or the objective, may be tending to zero.
    pub(super) vanishing: bool,
    /// Whether to add the matrix of the [`correction`].
    pub(super) corrects: bool,
    /// Whether some term of the whole sum is a loss of a matrix.
    pub(super) has_matrix: bool,
}

/// The numbers that add over all terms.
#[derive(Clone, Copy, Default)]
pub(super) struct Scalars {
    pub totals: Totals,
    pub violation: EntryErrors,
    pub rows: f64,
    /// The number of domains that are [missed visibly](misses_visibly).
    pub missed: f64,
}

impl Scalars {
    pub const LEN: usize = 13;

    pub fn to_vec(self) -> Vec<f64> {
        [&self.totals.to_array()[..], &self.violation.0, &[self.rows, self.missed]].concat()
    }

    pub fn add(&mut self, numbers: &[f64]) {
        let (totals, rest) = numbers[..Self::LEN].split_at(Self::LEN - 5);
        self.totals += Totals::from(std::array::from_fn(|k| totals[k]));
        self.violation += EntryErrors(std::array::from_fn(|k| rest[k]));
        self.rows += rest[3];
        self.missed += rest[4];
    }
}

/// The terms of a function at a point.
pub(super) struct Share {
    points: Vec<TermPoint>,
    test: Test,
    missed: f64,
    pub columns: Columns,
    /// A diagonal `H` for which the function less `x'Hx / 2` is convex.
    pub curvature: Vec<f64>,
}

impl Share {
    pub fn new(
        f: &Objective,
        shape: &[usize],
        x: &[f64],
        pairs: Pairs,
        test: Test,
    ) -> Result<Self> {
        let (mut points, mut curvature, mut missed) = (Vec::new(), vec![0.0; x.len()], 0.0);
        for (term, mut pair) in f.terms().iter().zip(pairs).filter(|(term, _)| !term.vanishes()) {
            let mut image = vec![0.0; term.argument_shape(shape).iter().product()];
            term.argument(x, &mut image)?;
            if term.function.properties().logarithmic {
                // Far out, the step that a logarithm's slope gives its prox is lost in rounding.
                differentiate(term, &mut pair.0);
            }
            let lost = shortfall(term, shape, &pair.0)?;
            let miss: Vec<f64> = image.iter().zip(&pair.0.argument).map(|(u, z)| u - z).collect();
            let is_visible = misses_visibly(norm2(&miss), norm2(&pair.0.argument), test.tol);
            let mut point = TermPoint::new(term, shape, image, pair)?;
            missed += f64::from(point.is_constraint() && is_visible);
            point.totals.slack += lost;
            point.weigh(test.scale, test.tol);
            if test.vanishing {
                point.drop_vanishing(test.scale, test.tol);
            }
            add_strong_convexity(term, &mut curvature);
            points.push(point);
        }
        let columns = Columns::of(&points, x.len(), test.scale)?;
        Ok(Self { points, test, missed, columns, curvature })
    }

    /// Given the size of each entry of the point, and its [length](Columns::lengths).
    pub fn scalars(&mut self, sizes: &[f64], lengths: &[f64]) -> Result<Scalars> {
        let Test { magnitude, tol, vanishing, .. } = self.test;
        let mut scalars = Scalars { missed: self.missed, ..Scalars::default() };
        for point in &mut self.points {
            let operator = point.term.operator.clone();
            let operator = operator.as_ref();
            if point.is_constraint() {
                scalars.violation +=
                    point.violation(&row_squares(operator, lengths)?, magnitude)?;
            }
            match vanishing {
                true => point.measure_from_zero(&row_squares(operator, sizes)?, tol)?,
                false => point.totals.add_distance_from_zero(f64::INFINITY, tol),
            }
            scalars.totals += point.totals;
            scalars.rows += point.weights.len() as f64;
        }
        Ok(scalars)
    }

    /// The matrix of the [`correction`] in full, for the point as `inner` times a variable.
    pub fn correction_matrix(
        &self,
        inner: Option<&crate::operators::Operator>,
        run: &mut Run<'_>,
    ) -> Result<Vec<f64>> {
        let (len, Test { scale, tol, rows, has_matrix, .. }) = (self.curvature.len(), self.test);
        let mut matrix = vec![0.0; inner.map_or(len, |inner| inner.cols()).pow(2)];
        for (part, factor) in
            correction::parts_beside(&self.points, len, (scale, tol), (rows, has_matrix))?
        {
            match part {
                Part::Gram(operator, weights) => {
                    let weights: Vec<f64> =
                        (0..operator.rows()).map(|i| factor * weights.at(i)).collect();
                    let operator =
                        inner.map_or(Ok(operator.clone()), |inner| operator.after(inner))?;
                    add_gram(Some(&operator), &weights, &mut matrix, run)?;
                }
                Part::Symmetric(hessian) => {
                    add_symmetric(inner, &hessian, factor, &mut matrix, run)?
                }
            }
        }
        Ok(matrix)
    }
}

/// Replaces the multiplier by the gradient, if the term has one.
fn differentiate(term: &Term, TermState { argument, multiplier }: &mut TermState) {
    let (mut slopes, mut unused) = (argument.clone(), argument.clone());
    if term.function.derivatives(argument, &mut slopes, &mut unused) {
        *multiplier = slopes.iter().map(|slope| term.weight * slope).collect();
    }
}

/// By how much the subgradient inequality fails at zero and at twice the argument. It does where the
/// point has run so far that the prox's step, and so the multiplier, is lost in rounding.
fn shortfall(
    term: &Term,
    shape: &[usize],
    TermState { argument, multiplier }: &TermState,
) -> Result<f64> {
    let known = term.function.properties();
    if argument.is_empty() || !known.convex || known.restricted {
        return Ok(0.0);
    }
    let mut work = Workspace::new(&term.argument_shape(shape));
    let mut value = |multiple: f64| {
        let at: Vec<f64> = argument.iter().map(|entry| multiple * entry).collect();
        term.function.value(&at, &mut work).map(|value| term.weight * value)
    };
    let (here, slope) = (value(1.0)?, dot(multiplier, argument));
    Ok((here - value(0.0)? - slope).max(here - value(2.0)? + slope).max(0.0))
}

fn add_strong_convexity(term: &Term, curvature: &mut [f64]) {
    let is_plain = term.operator.as_ref().is_none_or(|operator| operator.is_scalar());
    if let Some(form) = term.function.quadratic().filter(|_| is_plain) {
        let weight = term.weight * term.operator.as_ref().map_or(1.0, |a| a.factor().powi(2));
        curvature.iter_mut().enumerate().for_each(|(j, own)| *own += weight * form.curvature.at(j));
    }
}

/// Follows a function's multipliers, and probes its terms along rays.
#[derive(Default)]
pub(super) struct Rays {
    multipliers: Vec<Vec<f64>>,
    growth: Vec<Vec<f64>>,
}

impl Rays {
    /// Takes as the ray how the multipliers have grown since the last call.
    pub fn note(&mut self, pairs: &Pairs) {
        let current = pairs.iter().map(|(state, _)| state.multiplier.clone()).collect();
        let before = std::mem::replace(&mut self.multipliers, current);
        self.growth.clone_from(&self.multipliers);
        for (growth, before) in self.growth.iter_mut().zip(before) {
            axpy(-1.0, &before, growth);
        }
    }

    /// The normals nearest to the ray, without its `negligible` entries. `extent` is the size of
    /// all multipliers and of the point, under the penalty.
    pub fn separation(
        &mut self,
        (f, shape): (&Objective, &[usize]),
        pairs: Pairs,
        (negligible, extent): (f64, (f64, f64)),
    ) -> Result<Separation> {
        if self.growth.is_empty() {
            self.note(&pairs);
        }
        let kept = f.terms().iter().zip(&self.growth).filter(|(term, _)| !term.vanishes());
        let ray: Vec<Vec<f64>> = kept.map(|(_, growth)| growth.clone()).collect();
        let len = shape.iter().product();
        probing(f, shape, pairs, |probes| Separation::new(probes, &ray, negligible, extent, len))
    }
}

/// The slope of `f` far along `direction`, the size of its terms, and 1 if it has none.
pub(super) fn recession(
    (f, shape): (&Objective, &[usize]),
    pairs: Pairs,
    direction: &[f64],
) -> Result<[f64; 3]> {
    let found = probing(f, shape, pairs, |probes| certificate::recession(probes, direction))?;
    Ok(found.map_or([0.0, 0.0, 1.0], |(slope, terms)| [slope, terms, 0.0]))
}

fn probing<T>(
    f: &Objective,
    shape: &[usize],
    pairs: Pairs,
    probe: impl FnOnce(&mut [Probe<'_>]) -> Result<T>,
) -> Result<T> {
    let mut works: Vec<_> =
        f.terms().iter().map(|term| Workspace::new(&term.argument_shape(shape))).collect();
    let terms =
        f.terms().iter().zip(pairs).zip(&mut works).filter(|((term, _), _)| !term.vanishes());
    let mut probes: Vec<_> = terms
        .map(|((term, (state, penalty)), work)| Probe {
            term,
            argument: state.argument,
            penalty,
            work,
        })
        .collect();
    probe(&mut probes)
}
