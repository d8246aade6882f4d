//! A function's side of the method of multipliers: each term under its own augmented Lagrangian.
//!
//! For a term `h(u)` with `u = Kx - c`, a multiplier `y` and a penalty `rho`, minimising over `z`
//! leaves the Moreau envelope of `h` at `u + y / rho`. Its gradient is `rho (v - prox(v))` there,
//! and differences of that give its Hessian. So a function needs nothing but its prox.

use splitsolve_core::Run;
use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::{axpy, dot, first_non_finite, scale};

use super::dense::{add_congruence, add_gram, image, pulled_back};
use super::share::Pairs;
use crate::Result;
use crate::composite::optimality::{ROUNDING, ratio, row_squares};
use crate::composite::scaling::typical;
use crate::composite::solver::TermState;
use crate::functions::{Objective, Properties, Step, Term, Workspace};

/// Every row has this share of its penalty as curvature, which makes the Hessian definite.
const LEAST_CURVATURE: f64 = 1e-9;

/// Differences along the rows keep the null space of `K` exact, and differences along its columns
/// do not. They are worth their cost up to this many rows.
const FEW_ROWS: usize = 256;

/// A prox that ties its entries together rounds more, so its differences are this much longer.
const COUPLED_STEP: f64 = 10.0;

/// A row's penalty grows when more than this share of its violation `|u - z|` is left after an
/// update, by the first factor; and by the second when almost all of it is.
const SLOW: f64 = 0.1;
const STUCK: f64 = 0.9;
const GROWTH: [f64; 2] = [10.0, 100.0];

/// It does not grow once the envelope's curvature is below this share of it. The function's own
/// curvature then sets the rate.
const SATURATED: f64 = 0.03;

/// A violation within this many roundings of the point is noise.
const NOISE: f64 = 1e3 * f64::EPSILON;

/// Multipliers are wanted to this relative accuracy, and a large penalty magnifies their rounding.
const ACCURACY: f64 = 1e-9;

/// The terms of a function, with their multipliers and penalties.
pub(super) struct Envelopes {
    terms: Vec<Option<Envelope>>,
    /// Whether the arguments follow the caller's point, as they do not in a rebuilt block.
    is_placed: bool,
}

struct Envelope {
    term: Term,
    known: Properties,
    work: Workspace,
    /// `u`. It is moved rather than recomputed, so that a level in `x` and `c` rounds only once.
    argument: Vec<f64>,
    /// `Kd`, for the direction `d`.
    change: Vec<f64>,
    multiplier: Vec<f64>,
    penalty: Vec<f64>,
    /// Each row's violation at the last update.
    violation: Vec<f64>,
}

/// The prox `z` at `v = u + y / rho`, and the gradient `rho (v - z)`, a subgradient at `z`.
struct Pair {
    v: Vec<f64>,
    z: Vec<f64>,
    gradient: Vec<f64>,
}

/// The envelopes at a point.
pub(super) struct Model {
    pub gradient: Vec<f64>,
    pub hessian: Vec<f64>,
    /// `|u - z|²` under the penalty, and the share of it that is rounding; the plain `|u - z|²`; and
    /// the sum of the terms' squared relative ones, each beside the terms of its `Kx` and `y / rho`.
    pub squares: [f64; 4],
}

impl Envelopes {
    /// With multipliers of zero, and penalties that give each row about the `curvature` of its
    /// variables. With `is_even`, the rows of a function that is not entrywise share one.
    pub fn new(f: &Objective, shape: &[usize], curvature: &[f64], is_even: bool) -> Result<Self> {
        let lengths: Vec<f64> = curvature.iter().map(|own| own.sqrt().recip()).collect();
        let envelope = |term: &Term| -> Result<Envelope> {
            let (known, shape) = (term.function.properties(), term.argument_shape(shape));
            let zeros = vec![0.0; shape.iter().product()];
            let squares = row_squares(term.operator.as_ref(), &lengths)?;
            let usual = typical(squares.values());
            let varies = known.entry_steps && (known.entrywise || !is_even);
            let square = |i| if varies && squares.at(i) > 0.0 { squares.at(i) } else { usual };
            Ok(Envelope {
                term: term.clone(),
                known,
                work: Workspace::new(&shape),
                penalty: (0..zeros.len()).map(|i| square(i).recip()).collect(),
                argument: zeros.clone(),
                change: zeros.clone(),
                multiplier: zeros.clone(),
                violation: zeros,
            })
        };
        let terms = f.terms().iter().map(|term| (!term.vanishes()).then(|| envelope(term)));
        Ok(Self { terms: terms.map(Option::transpose).collect::<Result<_>>()?, is_placed: false })
    }

    /// Moves by `length` along the last direction, to `x`. With `update`, the multipliers then take
    /// their step, and it says whether `x` is a minimum. Returns the quadratic model there.
    pub fn advance(
        &mut self,
        x: &[f64],
        length: f64,
        update: Option<bool>,
        run: &mut Run<'_>,
    ) -> Result<Model> {
        let (gradient, hessian) = (vec![0.0; x.len()], vec![0.0; x.len().pow(2)]);
        let mut model = Model { gradient, hessian, squares: [0.0; 4] };
        let was_placed = std::mem::replace(&mut self.is_placed, true);
        for own in self.terms.iter_mut().flatten() {
            axpy(length, &own.change, &mut own.argument);
            if let Some(is_minimum) = update.filter(|_| was_placed) {
                own.update(x, is_minimum)?;
            }
            if update.is_some() || !was_placed {
                own.term.argument(x, &mut own.argument)?;
            }
            let pair = own.pair(&own.argument.clone())?;
            axpy(1.0, &own.term.pulled_back(&pair.gradient)?, &mut model.gradient);
            own.add_hessian(&pair, &mut model.hessian, run)?;
            let (miss, moved) =
                (|i: usize| own.argument[i] - pair.z[i], |i: usize| pair.v[i] - pair.z[i]);
            let terms = row_squares(own.term.operator.as_ref(), x)?;
            let size = own.norm(|i| terms.at(i).sqrt().hypot(moved(i)));
            let rounding = own.norm(|i| if moved(i) == 0.0 { 0.0 } else { ROUNDING * pair.v[i] });
            let plain = (0..pair.z.len()).map(|i| miss(i).powi(2)).sum::<f64>().sqrt();
            let relative = ratio((own.norm(miss) - rounding).max(0.0), size);
            let norms = [own.norm(miss), rounding, plain, relative];
            model.squares.iter_mut().zip(norms).for_each(|(sum, norm)| *sum += norm * norm);
        }
        Ok(model)
    }

    /// Takes `direction`, and returns the slope along it after each of the `lengths`.
    pub fn slopes(&mut self, direction: &[f64], lengths: &[f64]) -> Result<Vec<f64>> {
        let mut slopes = vec![0.0; lengths.len()];
        for own in self.terms.iter_mut().flatten() {
            own.change = image(own.term.operator.as_ref(), direction)?;
            for (slope, &length) in slopes.iter_mut().zip(lengths) {
                *slope += dot(&own.pair(&own.moved(length))?.gradient, &own.change);
            }
        }
        Ok(slopes)
    }

    /// Each term's argument and subgradient, at `length` along the last direction.
    pub fn pairs(&mut self, length: f64) -> Result<Pairs> {
        let pair = |own: &mut Option<Envelope>| {
            let Some(own) = own else { return Ok((TermState::default(), Diagonal::Uniform(1.0))) };
            let Pair { z, gradient, .. } = own.pair(&own.moved(length))?;
            let state = match own.term.function.quadratic() {
                Some(_) => TermState::default(),
                None => TermState { argument: z, multiplier: gradient },
            };
            Ok((state, Diagonal::from_entries(own.penalty.clone())))
        };
        self.terms.iter_mut().map(pair).collect()
    }
}

/// The step of a difference at a point of size `point`, which its prox moves by `moved`. It lies
/// midway between rounding and the distance to the next kink.
fn difference_step(point: f64, moved: f64) -> f64 {
    (f64::EPSILON * point * moved).sqrt().max(4.0 * NOISE * point) + f64::MIN_POSITIVE.sqrt()
}

impl Envelope {
    fn moved(&self, length: f64) -> Vec<f64> {
        self.argument.iter().zip(&self.change).map(|(u, change)| u + length * change).collect()
    }

    fn pair(&mut self, u: &[f64]) -> Result<Pair> {
        let rows = 0..u.len();
        let v: Vec<f64> =
            rows.clone().map(|i| u[i] + self.multiplier[i] / self.penalty[i]).collect();
        let steps = self.penalty.iter().map(|rho| self.term.strength() / rho).collect();
        let (steps, mut z) = (Diagonal::from_entries(steps), vec![f64::NAN; u.len()]);
        if first_non_finite(&v).is_none() {
            self.term.function.prox(&v, Step::from(&steps), &mut z, &mut self.work)?;
        }
        let gradient = rows.map(|i| self.penalty[i] * (v[i] - z[i])).collect();
        Ok(Pair { v, z, gradient })
    }

    /// The norm of `entry(row)` under the penalty.
    fn norm(&self, entry: impl Fn(usize) -> f64) -> f64 {
        self.penalty.iter().enumerate().map(|(i, rho)| rho * entry(i).powi(2)).sum::<f64>().sqrt()
    }

    /// The second derivative of each row of an entrywise function, as a share of its penalty.
    fn curvatures(&mut self, at: &Pair) -> Result<Vec<f64>> {
        let step = |i: usize| difference_step(at.v[i].abs(), (at.v[i] - at.z[i]).abs());
        let rows = 0..at.v.len();
        let near =
            self.pair(&rows.clone().map(|i| self.argument[i] + step(i)).collect::<Vec<_>>())?;
        let share = |i: usize| 1.0 - (near.z[i] - at.z[i]) / (near.v[i] - at.v[i]);
        Ok(rows
            .map(|i| if share(i) > LEAST_CURVATURE { share(i) } else { LEAST_CURVATURE })
            .collect())
    }

    /// The Hessian times `direction`.
    fn hessian_product(&mut self, at: &Pair, direction: &[f64]) -> Result<Vec<f64>> {
        let size = self.norm(|i| direction[i]);
        if size == 0.0 {
            return Ok(direction.to_vec());
        }
        let step = COUPLED_STEP
            * difference_step(self.norm(|i| at.v[i]), self.norm(|i| at.v[i] - at.z[i]));
        let mut near = self.argument.clone();
        axpy(step / size, direction, &mut near);
        let mut change = self.pair(&near)?.gradient;
        axpy(-1.0, &at.gradient, &mut change);
        scale(size / step, &mut change);
        Ok(change)
    }

    fn add_hessian(&mut self, at: &Pair, out: &mut [f64], run: &mut Run<'_>) -> Result<()> {
        let (operator, rows, order) = (self.term.operator.clone(), at.v.len(), out.len().isqrt());
        let operator = operator.as_ref();
        let mut weights =
            if self.known.entrywise { self.curvatures(at)? } else { vec![LEAST_CURVATURE; rows] };
        splitsolve_linalg::vector::scale_each(&self.penalty, &mut weights);
        add_gram(operator, &weights, out, run)?;
        if self.known.entrywise || at.v == at.z {
            return Ok(());
        }
        if operator.is_none() || rows > FEW_ROWS {
            return add_congruence(operator, out, run, |column| self.hessian_product(at, &column));
        }
        let mut unit = vec![0.0; rows];
        for i in 0..rows {
            unit[i] = 1.0;
            let product = pulled_back(operator, &self.hessian_product(at, &unit)?)?;
            for (entry, column) in pulled_back(operator, &unit)?.iter().zip(out.chunks_mut(order)) {
                axpy(*entry, &product, column);
            }
            unit[i] = 0.0;
        }
        Ok(())
    }

    /// The multipliers' step, and the penalty's. A function that is not entrywise moves all its
    /// penalties alike. Where Newton's method found no minimum, they were too large for it.
    fn update(&mut self, x: &[f64], is_minimum: bool) -> Result<()> {
        let (at, rows) = (self.pair(&self.argument.clone())?, 0..self.argument.len());
        let misses: Vec<f64> = rows.clone().map(|i| self.argument[i] - at.z[i]).collect();
        let squares = row_squares(self.term.operator.as_ref(), x)?;
        let facts = |i: usize| [misses[i], at.v[i], at.v[i] - at.z[i], squares.at(i).sqrt()];
        let (curvatures, whole) = if self.known.entrywise {
            (self.curvatures(&at)?, None)
        } else {
            let norms: [f64; 4] = std::array::from_fn(|k| self.norm(|i| facts(i)[k]));
            let curvature = dot(&self.hessian_product(&at, &misses)?, &misses) / norms[0].powi(2);
            (vec![curvature; misses.len()], Some(norms.map(|norm| norm / self.penalty[0].sqrt())))
        };
        for i in rows {
            let [miss, point, moved, terms] = whole.unwrap_or_else(|| facts(i).map(f64::abs));
            let left = miss / std::mem::replace(&mut self.violation[i], miss);
            let is_noise = miss <= NOISE * point || miss <= ROUNDING * terms;
            let lags = left > SLOW && miss > ACCURACY * moved && curvatures[i] > SATURATED;
            let is_inexact = moved > 0.0 && f64::EPSILON * point > ACCURACY * moved;
            if !is_minimum || (is_noise && is_inexact) {
                self.penalty[i] /= GROWTH[0];
            } else if lags && !is_noise {
                self.penalty[i] *= GROWTH[usize::from(left > STUCK)];
            }
        }
        self.multiplier = at.gradient;
        Ok(())
    }
}
