//! A block under a matrix penalty: each row of each of its terms is split off.
//!
//! A term `h(Kx - c)` gets the constraint `Kx - c = u`, with a multiplier `y` and a penalty `w` for
//! each row. The block's step is then the prox of `h`, and the step of `x` needs only `K'WK` and
//! `K'(y + W(Kx - c - u))`.
//!
//! The best penalty is the curvature at the solution, which is infinite on a kink and zero beside
//! it. So a row takes the curvature that a barrier of weight `mu` would give it, and `mu` falls
//! with the error.

use splitsolve_core::Run;
use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::{axpy, clip, first_non_finite, scale};

use super::dense::{add_gram, add_symmetric};
use super::share::Pairs;
use crate::composite::optimality::row_squares;
use crate::composite::scaling::typical;
use crate::composite::solver::TermState;
use crate::functions::{Objective, Piece, QuadraticForm, Step, Term, Workspace};
use crate::{Error, Result};

/// The first penalties, as a share of the variables' curvature. Loose rows want far less.
const FIRST_SHARE: f64 = 0.1;

/// The relaxation of a row with no second derivative.
const RELAXATION: f64 = 1.5;

/// The most that a fit changes a penalty by. The rows' state suits the last one.
const LARGEST_CHANGE: f64 = 10.0;

/// A kink is rounded off over a width of `mu` over a jump in the slope. That is at most this share of
/// the slopes' range, which a set or a hard margin never nears. Below that it follows the second
/// share of the multiplier, or else the jump that the penalty stands for, times the third number.
const RANGE_SHARE: f64 = 0.2;
const MULTIPLIER_SHARE: f64 = 0.5;
const JUMP_GROWTH: f64 = 1.5;

/// That width is at least this share of the row's terms. A penalty magnifies their rounding.
const NARROWEST: f64 = 1e-8;

/// Where a smooth term is straight, it has a barrier of this share of `mu`.
const SMOOTH_SHARE: f64 = 0.1;

/// It also keeps this share of its slope over its argument, or `y / w` would round `u` away.
const LEAST_SECANT: f64 = 1e-6;

/// A move of `u` or `y` whose square is below this share of `mu` says nothing about the curvature.
const STILL: f64 = 1e-3;

/// What a step adds up over all rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    /// The terms' values without the sets, and their magnitudes.
    pub value: f64,
    pub magnitude: f64,
    /// `|Kx - c - u|²` under the penalty, before the prox.
    pub step: f64,
    /// About how many rows carry that: those at a kink, or with curvature.
    pub active: f64,
    /// The squares behind ADMM's [residuals](super::verdict::residuals).
    pub squares: [f64; 6],
}

impl Sums {
    pub const LEN: usize = 10;

    pub fn to_vec(self) -> Vec<f64> {
        [&[self.value, self.magnitude, self.step, self.active][..], &self.squares].concat()
    }

    pub fn from_slice(sums: &[f64]) -> Self {
        let squares = std::array::from_fn(|k| sums[4 + k]);
        Self { value: sums[0], magnitude: sums[1], step: sums[2], active: sums[3], squares }
    }
}

/// Whether `term` is quadratic, or has a first and a second derivative at every entry.
pub(super) fn is_smooth(term: &Term, shape: &[usize]) -> bool {
    let [zeros, mut slopes, mut curvatures] =
        [(); 3].map(|()| vec![0.0; term.argument_shape(shape).iter().product()]);
    term.function.quadratic().is_some()
        || (term.function.derivatives(&zeros, &mut slopes, &mut curvatures)
            && first_non_finite(&curvatures).is_none())
}

/// The terms of a function, unless they vanish.
pub(super) struct Rows {
    terms: Vec<Option<SplitTerm>>,
    is_fitted: bool,
}

/// Where a term's penalties come from.
enum Kind {
    /// It is not split off, and its Hessian stands for its penalty.
    Quadratic(QuadraticForm),
    /// Its second derivative at each `u`.
    Smooth(Vec<f64>),
    /// Its pieces.
    Kinked,
    /// How far `u` and `y` have moved from these, which they were at the last fit.
    Other(TermState),
}

struct SplitTerm {
    term: Term,
    kind: Kind,
    work: Workspace,
    /// `Kx - c` at the last step.
    image: Vec<f64>,
    /// `u` and `y`.
    state: TermState,
    penalty: Vec<f64>,
    /// A curvature for each row that depends only on its units.
    units: Vec<f64>,
    /// See [`Sums::active`].
    active: f64,
}

impl Rows {
    /// At `x`, with penalties that give each row about the `curvature` of its variables.
    pub fn new(f: &Objective, shape: &[usize], x: &[f64], curvature: &[f64]) -> Result<Self> {
        let lengths: Vec<f64> = curvature.iter().map(|own| own.sqrt().recip()).collect();
        let split = |term: &Term| SplitTerm::new(term, shape, x, &lengths);
        let terms = f.terms().iter().map(|term| (!term.vanishes()).then(|| split(term)));
        Ok(Self { terms: terms.map(Option::transpose).collect::<Result<_>>()?, is_fitted: false })
    }

    /// Takes the prox of every term, and updates the multipliers. The squares are NaN if one fails.
    pub fn step(&mut self, x: &[f64]) -> Result<Sums> {
        let mut sums = Sums::default();
        match self.terms.iter_mut().flatten().try_for_each(|own| own.step(x, &mut sums)) {
            // The penalties may be to blame. If not, the diagonal one says what is.
            Err(Error::Invalid(_) | Error::NoConvergence) => {
                Ok(Sums { squares: [f64::NAN; 6], ..sums })
            }
            outcome => outcome.map(|()| sums),
        }
    }

    /// Fits the penalties to a barrier of weight `mu`, if there is one yet, and returns `K'WK` in
    /// full.
    pub fn fit(&mut self, x: &[f64], mu: Option<f64>, run: &mut Run<'_>) -> Result<Vec<f64>> {
        let mut matrix = vec![0.0; x.len().pow(2)];
        let most = if std::mem::replace(&mut self.is_fitted, true) {
            LARGEST_CHANGE
        } else {
            f64::INFINITY
        };
        for own in self.terms.iter_mut().flatten() {
            own.fit(x, mu, most)?;
            let operator = own.term.operator.as_ref();
            add_gram(operator, &own.penalty, &mut matrix, run)?;
            if let Kind::Quadratic(QuadraticForm { hessian: Some(hessian), .. }) = &own.kind {
                add_symmetric(operator, hessian, own.term.weight, &mut matrix, run)?;
            }
        }
        Ok(matrix)
    }

    /// The gradient of the augmented Lagrangian by the `len` variables, at the last step's point.
    pub fn gradient(&self, len: usize) -> Result<Vec<f64>> {
        let mut gradient = vec![0.0; len];
        for SplitTerm { term, image, state, penalty, .. } in self.terms.iter().flatten() {
            let slope =
                |i: usize| state.multiplier[i] + penalty[i] * (image[i] - state.argument[i]);
            let slopes: Vec<f64> = (0..image.len()).map(slope).collect();
            axpy(1.0, &term.pulled_back(&slopes)?, &mut gradient);
        }
        Ok(gradient)
    }

    /// Each term's argument and subgradient.
    pub fn pairs(&self) -> Pairs {
        let pair = |own: &Option<SplitTerm>| match own {
            Some(own) if !matches!(own.kind, Kind::Quadratic(_)) => {
                (own.state.clone(), Diagonal::from_entries(own.penalty.clone()))
            }
            _ => (TermState::default(), Diagonal::Uniform(1.0)),
        };
        self.terms.iter().map(pair).collect()
    }
}

impl SplitTerm {
    /// With `u = Kx - c`, and for `y` a slope there if one is known.
    fn new(term: &Term, variable: &[usize], x: &[f64], lengths: &[f64]) -> Result<Self> {
        let (known, shape) = (term.function.properties(), term.argument_shape(variable));
        let [mut image, mut multiplier] = [(); 2].map(|()| vec![0.0; shape.iter().product()]);
        term.argument(x, &mut image)?;
        let (rows, squares) = (0..image.len(), row_squares(term.operator.as_ref(), lengths)?);
        let usual = FIRST_SHARE / typical(squares.values());
        let unit = |i| if squares.at(i) > 0.0 { FIRST_SHARE / squares.at(i) } else { usual };
        let units: Vec<f64> = rows.clone().map(unit).collect();
        let mut penalty = if known.entry_steps { units.clone() } else { vec![usual; units.len()] };
        let kind = if let Some(form) = term.function.quadratic() {
            penalty = rows.map(|i| term.weight * form.curvature.at(i)).collect();
            Kind::Quadratic(form)
        } else if is_smooth(term, variable) {
            let mut curvature = image.clone();
            term.function.derivatives(&image, &mut multiplier, &mut curvature);
            scale(term.weight, &mut multiplier);
            Kind::Smooth(curvature)
        } else if known.entrywise && known.piecewise_quadratic {
            for (i, y) in multiplier.iter_mut().enumerate() {
                let slopes = pieces(term, i).map(|piece| piece.slopes_at(image[i]));
                let slopes = slopes.map(|(low, high)| clip(0.0, low, high));
                *y = slopes.filter(|slope| slope.is_finite()).sum();
            }
            Kind::Kinked
        } else {
            Kind::Other(TermState { argument: image.clone(), multiplier: multiplier.clone() })
        };
        let state = TermState { argument: image.clone(), multiplier };
        let (term, work) = (term.clone(), Workspace::new(&shape));
        Ok(Self { term, kind, work, image, state, penalty, units, active: 0.0 })
    }

    fn step(&mut self, x: &[f64], sums: &mut Sums) -> Result<()> {
        let Self { term, kind, image, penalty, units, work, .. } = self;
        let (TermState { argument, multiplier }, known) =
            (&mut self.state, term.function.properties());
        term.argument(x, image)?;
        // At this relaxation, a smooth row whose penalty is its curvature takes a Newton step.
        let relaxation = |i: usize| match &*kind {
            Kind::Smooth(h) => {
                1.0 + (term.weight * h[i] / penalty[i]).min(penalty[i] / (term.weight * h[i]))
            }
            _ => RELAXATION,
        };
        let target = |i: usize| match &*kind {
            Kind::Quadratic(_) => image[i],
            _ => {
                argument[i] + relaxation(i) * (image[i] - argument[i]) + multiplier[i] / penalty[i]
            }
        };
        let v: Vec<f64> = (0..image.len()).map(target).collect();
        if first_non_finite(&v).is_some() {
            return Err(Error::NoConvergence);
        }
        let value = if known.set { 0.0 } else { term.weight * term.function.value(image, work)? };
        if value.is_finite() || !known.restricted {
            (sums.value, sums.magnitude) = (sums.value + value, sums.magnitude + value.abs());
        }
        if let Kind::Quadratic(form) = kind {
            *argument = v;
            multiplier.fill(0.0);
            form.hessian.iter().for_each(|hessian| hessian.multiply(image, multiplier));
            for (i, y) in multiplier.iter_mut().enumerate() {
                *y = term.weight * (*y + form.curvature.at(i) * image[i] + form.slope.at(i));
            }
            return Ok(());
        }
        let strength = term.strength();
        let steps = Diagonal::from_entries(penalty.iter().map(|w| strength / w).collect());
        let mut next = vec![0.0; v.len()];
        term.function.prox(&v, Step::from(&steps), &mut next, work)?;
        for (i, &u) in next.iter().enumerate() {
            let (w, r, unit) = (penalty[i], image[i], units[i]);
            let (y, moved) = (w * (v[i] - u), r - argument[i]);
            let (primal, dual) = ((r - u).powi(2), (y - multiplier[i] - w * moved).powi(2));
            let point = (r + term.offset.as_ref().map_or(0.0, |c| c[i])).powi(2);
            let squares = [primal, dual, unit * primal, dual / unit, unit * point, y * y / unit];
            sums.squares.iter_mut().zip(squares).for_each(|(sum, square)| *sum += square);
            sums.step += w * moved * moved;
            (argument[i], multiplier[i]) = (u, y);
        }
        if let Kind::Smooth(curvature) = kind {
            term.function.derivatives(argument, &mut next, curvature);
        }
        sums.active += self.active;
        Ok(())
    }

    /// Moves each penalty towards its row's curvature, by no more than the factor `most`.
    fn fit(&mut self, x: &[f64], mu: Option<f64>, most: f64) -> Result<()> {
        self.active = 0.5 * self.penalty.len() as f64;
        let wanted = match (&self.kind, mu) {
            (Kind::Quadratic(_), _) | (Kind::Kinked | Kind::Other(_), None) => return Ok(()),
            (Kind::Smooth(curvature), _) => self.smooth_curvatures(curvature, mu),
            (Kind::Kinked, Some(mu)) => self.barrier_curvatures(x, mu)?,
            (Kind::Other(last), Some(mu)) => self.secant_curvatures(last, mu),
        };
        if let Kind::Other(last) = &mut self.kind {
            last.clone_from(&self.state);
        }
        for (w, wanted) in self.penalty.iter_mut().zip(wanted) {
            let next = clip(wanted, *w / most, *w * most);
            *w = if next.is_normal() { next } else { *w };
        }
        Ok(())
    }

    /// The second derivatives. A row with next to none would let `x` race away, so its penalty falls
    /// only as far as a barrier's, or at first as far as its slope over its argument.
    fn smooth_curvatures(&self, curvature: &[f64], mu: Option<f64>) -> Vec<f64> {
        let wanted = |i: usize| {
            let (h, u) = (self.term.weight * curvature[i], self.state.argument[i]);
            let (w, secant) = (self.penalty[i], (self.state.multiplier[i] / u).abs());
            match mu {
                Some(mu) => h.max(w.min((SMOOTH_SHARE * mu / (u * u)).max(LEAST_SECANT * secant))),
                None if h > 0.0 => h,
                None => w.min(secant),
            }
        };
        (0..curvature.len()).map(wanted).collect()
    }

    /// `mu / (distance² + width²)`, summed over each row's kinks. It also counts the active rows.
    fn barrier_curvatures(&mut self, x: &[f64], mu: f64) -> Result<Vec<f64>> {
        let Self { term, state, penalty, active, .. } = self;
        let (sizes, mut wanted) =
            (row_squares(term.operator.as_ref(), x)?, vec![0.0; penalty.len()]);
        *active = 0.0;
        for (i, wanted) in wanted.iter_mut().enumerate() {
            for piece in pieces(term, i).filter(|piece| piece.slopes.0 < piece.slopes.1) {
                let jump = (MULTIPLIER_SHARE * state.multiplier[i].abs())
                    .max(JUMP_GROWTH * (mu * penalty[i]).sqrt())
                    .min(RANGE_SHARE * (piece.slopes.1 - piece.slopes.0));
                let mu = mu.max(NARROWEST * jump * sizes.at(i).sqrt());
                let width = mu * piece.softness + (mu / jump).powi(2);
                let square = distance(piece, state.argument[i]).powi(2) + width;
                *wanted += mu / square;
                *active += width / square;
            }
        }
        Ok(wanted)
    }

    /// Halfway, in logarithms, to `|Δy| / |Δu|` since the `last` fit: of each row if the prox takes
    /// a step for each, and otherwise of all together.
    fn secant_curvatures(&self, last: &TermState, mu: f64) -> Vec<f64> {
        let Self { term, state, penalty, .. } = self;
        let moves = |i: usize| {
            let of_u = penalty[i] * (state.argument[i] - last.argument[i]).powi(2);
            let of_y = (state.multiplier[i] - last.multiplier[i]).powi(2) / penalty[i];
            [of_u + STILL * mu, of_y + STILL * mu]
        };
        let (rows, is_each) = (0..penalty.len(), term.function.properties().entry_steps);
        let whole = rows.clone().map(moves).fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        let wanted = |i: usize| {
            let [of_u, of_y] = if is_each { moves(i) } else { whole };
            penalty[i] * (of_y / of_u).sqrt().sqrt()
        };
        rows.map(wanted).collect()
    }
}

fn pieces(term: &Term, row: usize) -> impl Iterator<Item = Piece> {
    term.function.pieces(row, term.strength()).into_iter().flatten()
}

/// How far `u` is from where `piece` bends.
fn distance(Piece { kink, softness, slopes }: Piece, u: f64) -> f64 {
    let end = |slope: f64| if softness == 0.0 { kink } else { kink + softness * slope };
    u - clip(u, end(slopes.0), end(slopes.1))
}
