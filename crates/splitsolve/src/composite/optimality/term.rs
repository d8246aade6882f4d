//! One term's share of the test: in its own rows, and pulled back to the entries of `x`.
//!
//! Multipliers and their scales are divided by the objective's [scale](Totals::scale). That makes
//! them reciprocal lengths, whose squares overflow no sooner than those of `x`.

use splitsolve_linalg::operators::Operator;
use splitsolve_linalg::structured::{Diagonal, Part};
use splitsolve_linalg::vector::{axpy, dot, norm2};

use super::{EntryErrors, FLOOR, ROUNDING, Totals, ratio, resolution};
use crate::Result;
use crate::composite::solver::TermState;
use crate::functions::{Properties, QuadraticForm, Step, Term, Workspace};

/// A prox that ties its entries together leaves errors of the size of all of them in each. So an
/// entry's scale is at least this share of the typical one.
const COUPLED_SHARE: f64 = 1e-7;

/// Multipliers that are dropped may cost this share of the tolerance.
const DROPPED_SHARE: f64 = 0.1;

/// A term at a candidate, in the space of its function's argument.
pub(crate) struct TermPoint {
    pub term: Term,
    /// `y`, a subgradient at `argument`.
    pub multiplier: Vec<f64>,
    /// For each row, the square of the change in `y` that counts as an error of 1. It is empty
    /// until [`TermPoint::weigh`].
    pub weights: Vec<f64>,
    pub totals: Totals,
    /// `Kx - c` and `z`.
    pub(super) image: Vec<f64>,
    pub(super) argument: Vec<f64>,
    /// One for each row once it is weighed, if it is entrywise and has a `z`.
    pub(super) leeways: Vec<Leeway>,
    at_argument: f64,
    penalty: Diagonal,
    /// Its coefficients, if it is quadratic and has no `z` of its own.
    pub(super) form: Option<QuadraticForm>,
    known: Properties,
    work: Workspace,
}

/// What an entrywise function allows one multiplier: its curvature, which is infinite at a kink,
/// and how far the multiplier can move either way before it leaves the conjugate's domain.
#[derive(Clone, Copy)]
pub(super) struct Leeway {
    pub(super) curvature: f64,
    pub(super) room: f64,
}

impl TermPoint {
    /// The term where `Kx - c` is `image`, and `x` has this shape. A quadratic term needs no `state`.
    /// `penalty` is that of the prox which gave the state.
    pub fn new(
        term: &Term,
        shape: &[usize],
        image: Vec<f64>,
        (state, penalty): (TermState, Diagonal),
    ) -> Result<Self> {
        let TermState { mut argument, mut multiplier } = state;
        let form = argument.is_empty().then(|| term.function.quadratic()).flatten();
        if let Some(form) = &form {
            (argument, multiplier) = (image.clone(), vec![0.0; image.len()]);
            form.hessian.iter().for_each(|hessian| hessian.multiply(&image, &mut multiplier));
            for (i, y) in multiplier.iter_mut().enumerate() {
                *y = term.weight * (*y + form.curvature.at(i) * image[i] + form.slope.at(i));
            }
        }
        let (known, mut work) =
            (term.function.properties(), Workspace::new(&term.argument_shape(shape)));
        let mut value =
            |at: &[f64]| term.function.value(at, &mut work).map(|v| term.strength() * v);
        let at_argument = if known.set { 0.0 } else { value(&argument)? };
        let at_image = if image == argument { at_argument } else { value(&image)? };
        let rows = || multiplier.iter().zip(image.iter().zip(&argument));
        let pairing = rows().map(|(y, (t, z))| y * (t - z)).sum();
        let mut totals = Totals::of_term(known, at_image, at_argument, pairing);
        if totals.objective.is_nan() {
            totals.magnitude = dot(&multiplier, &argument).abs();
        }
        if known.logarithmic {
            let weights = rows().map(|(y, (_, z))| (y * z).abs()).filter(|&w| w > 0.0);
            let least = if known.entrywise { weights.reduce(f64::min) } else { Some(term.weight) };
            totals.logarithms = least.map_or(0.0, f64::recip);
        }
        let weights = Vec::new();
        Ok(Self {
            term: term.clone(),
            multiplier,
            weights,
            totals,
            image,
            argument,
            at_argument,
            leeways: Vec::new(),
            penalty,
            form,
            known,
            work,
        })
    }

    fn find_leeways(&self) -> Vec<Leeway> {
        let (function, strength, len) =
            (&self.term.function, self.term.strength(), self.image.len());
        if !self.known.piecewise_quadratic {
            let (mut slopes, mut bends) = (vec![0.0; len], vec![0.0; len]);
            function.derivatives(&self.argument, &mut slopes, &mut bends);
            // The curvature of an exponential holds for a step of 1, and of a logarithm for one of `z`.
            let radius = |z: f64| if self.known.restricted { z.abs() } else { 1.0 };
            let leeway = |(bend, &z): (&f64, &f64)| {
                let curvature = if bend.is_finite() { strength * bend } else { 0.0 };
                Leeway { curvature, room: curvature * radius(z) }
            };
            return bends.iter().zip(&self.argument).map(leeway).collect();
        }
        let leeway = |(i, (&z, &y)): (usize, (&f64, &f64))| {
            let (mut here, mut anywhere, mut curvature) = ((0.0, 0.0), (0.0, 0.0), 0.0);
            for piece in function.pieces(i, strength).into_iter().flatten() {
                let (least, most) = piece.slopes_at(z);
                here = (here.0 + least, here.1 + most);
                anywhere = (anywhere.0 + piece.slopes.0, anywhere.1 + piece.slopes.1);
                if piece.slopes.0 < most && least < piece.slopes.1 {
                    curvature += piece.softness.recip();
                }
            }
            let (least, most) = if here.0 < here.1 { here } else { anywhere };
            let room = (y - least).min(most - y).max(0.0);
            // An equation has room without end, which is no scale.
            Leeway { curvature, room: if room.min(curvature).is_finite() { room } else { 0.0 } }
        };
        self.argument.iter().zip(&self.multiplier).enumerate().map(leeway).collect()
    }

    /// Sets the `weights`, for an objective of this scale. A row's is the square of its multiplier,
    /// plus that of the change which a kink or the curvature absorbs at no cost to speak of. So a
    /// row that exerts no force has no weight, however large it is.
    pub fn weigh(&mut self, scale: f64, tol: f64) {
        let (rows, offset) = (self.image.len() as f64, self.term.offset.as_deref());
        let absorbed = |i: usize, curvature: f64| {
            let level = offset.map_or(0.0, |offset| offset[i]);
            let rounding =
                if level == 0.0 { 0.0 } else { curvature / scale * level * ROUNDING / tol };
            curvature / scale * FLOOR / rows + rows * rounding.powi(2)
        };
        let mut weights: Vec<f64> = self.multiplier.iter().map(|y| (y / scale).powi(2)).collect();
        if let Some(QuadraticForm { hessian: Some(hessian), slope, .. }) = &self.form {
            for (i, (own, curvature)) in weights.iter_mut().zip(hessian.diagonal()).enumerate() {
                *own += (self.term.weight * slope.at(i) / scale).powi(2)
                    + absorbed(i, self.term.weight * curvature);
            }
        } else if let Some(form) = &self.form {
            for (i, own) in weights.iter_mut().enumerate() {
                *own += absorbed(i, self.term.weight * form.curvature.at(i));
            }
        } else if self.known.entrywise {
            if self.leeways.is_empty() {
                self.leeways = self.find_leeways();
            }
            for (i, (own, leeway)) in weights.iter_mut().zip(&self.leeways).enumerate() {
                *own += absorbed(i, leeway.curvature).min((leeway.room / scale).powi(2));
            }
        } else {
            spread_weights(&self.term, &self.penalty, &mut weights);
        }
        self.weights = weights;
    }

    /// Sets to zero the multipliers that only tend to it, and adds the cost to the slack. They could
    /// never pass against their own size. Says whether there were any.
    pub fn drop_vanishing(&mut self, scale: f64, tol: f64) -> bool {
        let (rows, Self { known, penalty, .. }) = (self.image.len() as f64, &*self);
        if self.form.is_some() || known.restricted && !known.set {
            return false;
        }
        if !known.entrywise {
            let size = penalty.inverse_square(&self.multiplier);
            let vanishes = size > 0.0 && size <= tol * tol * scale;
            if vanishes {
                let work = dot(&self.multiplier, &self.argument).abs();
                self.totals.slack += if known.nonnegative { self.at_argument } else { work };
                self.multiplier.fill(0.0);
                self.weights.fill(0.0);
            }
            return vanishes;
        }
        let mut dropped = false;
        for (i, &Leeway { curvature, room }) in self.leeways.iter().enumerate() {
            let y = self.multiplier[i];
            let is_smooth = curvature.is_finite() && !self.known.set;
            let cost = if is_smooth { y / curvature * y } else { 0.0 };
            let vanishes = match is_smooth {
                true => cost <= DROPPED_SHARE * tol * scale / rows,
                false => y / self.penalty.at(i) * y <= tol * tol * scale / rows,
            };
            if vanishes && room < 2.0 * y.abs() {
                (self.multiplier[i], self.weights[i], dropped) = (0.0, 0.0, true);
                self.totals.slack += cost;
            }
        }
        dropped
    }

    /// Whether its slack does not account for the distance from `Kx - c` to `z`.
    pub fn is_constraint(&self) -> bool {
        self.known.set || self.totals.outside > 0.0
    }

    /// How far each row is from the term's domain, or from `z` where that is dear to find.
    fn misses(&mut self) -> Result<Vec<f64>> {
        let mut nearest = self.argument.clone();
        if self.known.set && !self.known.costly {
            let steps = self.penalty.clone().reciprocal();
            let step = if self.known.entry_steps { (&steps).into() } else { Step::Uniform(1.0) };
            self.term.function.prox(&self.image, step, &mut nearest, &mut self.work)?;
        }
        axpy(-1.0, &self.image, &mut nearest);
        Ok(nearest)
    }

    /// The misses of a [constraint](TermPoint::is_constraint), given [`row_squares`] of the
    /// [lengths](Columns::lengths) and the objective's magnitude.
    pub fn violation(&mut self, squares: &Diagonal, magnitude: f64) -> Result<EntryErrors> {
        let (mut errors, floor) = (EntryErrors::default(), magnitude / self.image.len() as f64);
        let misses = self.misses()?;
        let mut scales: Vec<f64> = (0..misses.len()).map(|i| squares.at(i)).collect();
        if !self.known.entrywise {
            spread(&mut scales, 1.0, |i| self.penalty.at(i).recip(), |_| true);
        }
        for (i, miss) in misses.into_iter().enumerate() {
            errors.push(miss, (scales[i] + FLOOR * FLOOR * floor / self.penalty.at(i)).sqrt());
        }
        // A set that ties its rows together is one constraint.
        if !self.known.entrywise {
            let typical = std::mem::take(&mut errors).typical();
            errors.push(typical, 1.0);
        }
        Ok(errors)
    }

    /// The distance that [`Totals::note_minimiser`] takes, given [`row_squares`] of `|x|`.
    fn distance_from_minimiser(&mut self, squares: &Diagonal, tol: f64) -> Result<f64> {
        let (mut errors, len) = (EntryErrors::default(), self.image.len());
        if let Some(form) = &self.form {
            let Some(hessian) = form.homogeneous() else { return Ok(f64::INFINITY) };
            let mut terms = vec![0.0; len];
            hessian.for_each(|i, j, entry| terms[i] += entry * entry * squares.at(j));
            for (y, terms) in self.multiplier.iter().zip(terms) {
                errors.push(y / self.term.weight, terms.sqrt());
            }
            return Ok(errors.typical());
        }
        let (size, penalty) =
            ((0..len).map(|i| squares.at(i)).sum::<f64>().sqrt(), self.penalty.at(0));
        let moved = ratio(norm2(&self.multiplier) / penalty, size);
        if !self.known.convex || self.at_argument.abs() > 0.0 || moved > resolution(tol) {
            return Ok(f64::INFINITY);
        }
        // A small multiplier may be a gentle slope. A long step of the prox shows where that leads.
        let step = Step::Uniform(self.term.strength() / penalty / resolution(tol));
        let mut minimiser = vec![0.0; len];
        self.term.function.prox(&self.image, step, &mut minimiser, &mut self.work)?;
        for (i, (to, from)) in minimiser.iter().zip(&self.image).enumerate() {
            errors.push(to - from, squares.at(i).sqrt());
        }
        Ok(errors.typical())
    }

    /// Completes `totals.from_zero`, given [`row_squares`] of `|x|`. Until then it is too small.
    pub fn measure_from_zero(&mut self, squares: &Diagonal, tol: f64) -> Result<()> {
        let value = self.totals.objective;
        if !self.known.nonnegative {
            let distance = self.distance_from_minimiser(squares, tol)?;
            self.totals.note_minimiser(distance, tol);
            return Ok(());
        }
        if value == 0.0 && !self.known.set {
            return Ok(());
        }
        let (mut errors, mut sensitivity) = (EntryErrors::default(), 0.0);
        for (i, miss) in self.misses()?.into_iter().enumerate() {
            let (y, length) = (self.multiplier[i].abs(), squares.at(i).sqrt());
            errors.push(miss, length);
            sensitivity += y * length;
        }
        let distance = errors.typical().max(ratio(self.at_argument, sensitivity));
        let unit = unit(&self.term, &mut self.work)?;
        self.totals.add_distance_from_zero(
            if unit > 0.0 { distance.min(value / unit) } else { distance },
            tol,
        );
        Ok(())
    }
}

/// The value at an argument of zero of a loss that only tends to its infimum, and otherwise zero.
/// Its distance from zero is its value over this.
pub(crate) fn unit(term: &Term, work: &mut Workspace) -> Result<f64> {
    let known = term.function.properties();
    if !known.nonnegative || known.piecewise_quadratic || known.set || known.costly {
        return Ok(0.0);
    }
    let zeros = vec![0.0; work.shape().iter().product()];
    let value = term.weight * term.function.value(&zeros, work)?;
    Ok(if value.is_finite() { value } else { 0.0 })
}

/// Adds to each squared multiplier of a function that is not entrywise what it gets from the others.
/// A norm takes a change of the typical size in any entry.
pub(super) fn spread_weights(term: &Term, penalty: &Diagonal, weights: &mut [f64]) {
    let known = term.function.properties();
    let on_entries =
        term.operator.as_ref().is_none_or(|a| a.is_scalar() || a.selection().is_some());
    let share = if on_entries || known.keeps_zeros { 1.0 } else { COUPLED_SHARE.powi(2) };
    spread(weights, share, |i| penalty.at(i), |weight| weight > 0.0 || !known.set);
}

/// Adds `share` of their mean to the `squares` that `takes` accepts. The mean is the lesser of the plain
/// one and that in these squared `units`, so that neither can inflate it.
fn spread(
    squares: &mut [f64],
    share: f64,
    units: impl Fn(usize) -> f64,
    takes: impl Fn(f64) -> bool,
) {
    let len = squares.len() as f64;
    let plain = squares.iter().sum::<f64>() / len;
    let scaled = squares.iter().enumerate().map(|(i, square)| square / units(i)).sum::<f64>() / len;
    for (i, square) in squares.iter_mut().enumerate().filter(|(_, square)| takes(**square)) {
        *square += share * plain.min(scaled * units(i));
    }
}

/// For each row of `K`, which is the identity if it is `None`, the sum of `(K_ij lengths_j)²`.
pub(crate) fn row_squares(operator: Option<&Operator>, lengths: &[f64]) -> Result<Diagonal> {
    let squares = Diagonal::PerEntry(lengths.iter().map(|length| length * length).collect());
    let Some(operator) = operator else { return Ok(squares) };
    Ok(Part::Gram(operator.transposed()?, squares).diagonal()?)
}

/// The dual residual entry by entry. Both vectors add over terms.
pub(crate) struct Columns {
    /// `sum K'y`, over the objective's scale.
    pub residual: Vec<f64>,
    /// The diagonal of `sum K'WK`, for the [weights](TermPoint::weights): the squares of its terms.
    pub squares: Vec<f64>,
}

impl Columns {
    pub fn new(len: usize) -> Self {
        Self { residual: vec![0.0; len], squares: vec![0.0; len] }
    }

    /// Adds the multipliers and weights of the rows of `K`, which is the identity if it is `None`.
    pub fn add(
        &mut self,
        operator: Option<&Operator>,
        (multiplier, weights): (&[f64], &[f64]),
        scale: f64,
    ) -> Result<()> {
        let Some(operator) = operator else {
            axpy(1.0 / scale, multiplier, &mut self.residual);
            axpy(1.0, weights, &mut self.squares);
            return Ok(());
        };
        let mut pulled = vec![0.0; self.residual.len()];
        operator.adjoint(multiplier, &mut pulled)?;
        axpy(1.0 / scale, &pulled, &mut self.residual);
        let weights = Diagonal::from_entries(weights.to_vec());
        let squares = Part::Gram(operator.clone(), weights).diagonal()?;
        self.squares.iter_mut().enumerate().for_each(|(j, own)| *own += squares.at(j));
        Ok(())
    }

    /// Those of these weighed terms.
    pub fn of(points: &[TermPoint], len: usize, scale: f64) -> Result<Self> {
        let mut columns = Self::new(len);
        for TermPoint { term, multiplier, weights, .. } in points {
            columns.add(term.operator.as_ref(), (multiplier, weights), scale)?;
        }
        Ok(columns)
    }

    /// Each entry against its own terms.
    pub fn errors(&self) -> EntryErrors {
        let mut errors = EntryErrors::default();
        self.residual.iter().zip(&self.squares).for_each(|(&r, s)| errors.push(r, s.sqrt()));
        errors
    }

    /// The entries' share of [`Totals::sensitivity`], where `sizes` is `|x|`.
    pub fn sensitivity(&self, sizes: &[f64], scale: f64) -> f64 {
        scale * sizes.iter().zip(&self.squares).map(|(size, s)| size * s.sqrt()).sum::<f64>()
    }

    /// The length of each entry: its size, but no more than changes the objective by its whole
    /// scale, so that a level does not count.
    pub fn lengths(&self, sizes: &[f64]) -> Vec<f64> {
        sizes.iter().zip(&self.squares).map(|(size, s)| size.min(s.sqrt().recip())).collect()
    }
}
