//! The method of multipliers with Newton steps, on blocks that stay where they are.
//!
//! ADMM under a diagonal penalty crawls where the blocks have kinks and the variables are
//! correlated. Here the [envelopes](super::envelope) of all terms are minimised together, by steps
//! that no linear change of variables alters. A step costs one round with half a matrix, and one to
//! three for its line search.

use splitsolve_core::{Halt, Measures, Residual, Run};
use splitsolve_linalg::Cholesky;
use splitsolve_linalg::vector::{axpy, dot};

use super::agent::Step;
use super::dense::{image, triangle, unpack};
use super::envelope::Envelopes;
use super::session::{Point, Session};
use super::share::Source;
use super::team::raise_together;
use super::verdict::{self, Candidate};
use crate::composite::optimality::residual;
use crate::operators::Operator;

/// The first penalties, as a share of ADMM's. One that is too small costs a step or two to raise,
/// and one that is too large costs a step for every kink.
const FIRST_SHARES: [f64; 2] = [1e-2, 1e-8];

/// A minimum is near enough when Newton's decrement is this share of the multipliers' own step.
const DECREMENT_SHARE: f64 = 1e-2;

/// So it is after a step within this of the full length, as the model held all the way.
const FULL_STEP: f64 = 1e-3;

/// Newton steps for one minimum, and in an attempt; and the updates of the multipliers in one.
const MOST_INNER_STEPS: usize = 30;
const MOST_STEPS: usize = 400;
const MOST_UPDATES: usize = 60;

/// The lengths that a round of the line search tries, their ratio while the bracket is open, and
/// the most rounds.
const TRIALS: i32 = 16;
const RATIO: f64 = 4.0;
const MOST_SEARCHES: usize = 6;

/// The search ends when the slope is this share of the first.
const FLAT: f64 = 0.03;

/// The first shift of the unit diagonal. It grows a hundredfold until the Hessian has a factor.
const FIRST_SHIFT: f64 = 1e-15;

pub(super) struct Newton {
    /// The envelopes of `g`, and the operator from the whole variable to that of `g`.
    g: Envelopes,
    total: Option<Operator>,
    x: Vec<f64>,
    /// How far the last step went along its direction, and whether it ended at a minimum.
    length: f64,
    update: Option<bool>,
    steps: usize,
    updates: usize,
}

impl Newton {
    /// Attempt number `attempt`, if there is one. It starts at zero, since the point where ADMM
    /// has stalled may be much further out.
    pub fn new(
        session: &mut Session<'_>,
        attempt: usize,
        run: &mut Run<'_>,
    ) -> Result<Option<Self>, Halt> {
        let Some(share) = FIRST_SHARES.get(attempt) else { return Ok(None) };
        let total = session.total(run)?;
        let (mut curvature, mut g) = (session.curvatures.clone(), session.g.clone());
        let mut shape = session.layout.shape.clone();
        if let Some(total) = &total {
            curvature = super::scaling::through(total, &curvature)?;
            super::scaling::fill_gaps(&mut curvature);
            (g, shape) = (g.of(total.clone())?, vec![total.cols()]);
        }
        splitsolve_linalg::vector::scale(*share, &mut curvature);
        let (is_even, given) = (attempt > 0, session.layout.deal_variables(&curvature));
        session.team.total(&Step::Envelop { is_even }, &given, 0, run)?;
        let (g, x) = (Envelopes::new(&g, &shape, &curvature, is_even)?, vec![0.0; curvature.len()]);
        Ok(Some(Self { g, total, x, length: 0.0, update: None, steps: 0, updates: 0 }))
    }

    /// Updates the multipliers, minimises, and tests the point. `None` once the attempt has failed.
    pub fn step(
        &mut self,
        session: &mut Session<'_>,
        run: &mut Run<'_>,
    ) -> Result<Option<(Measures, Point)>, Halt> {
        self.updates += 1;
        if self.steps > MOST_STEPS || self.updates > MOST_UPDATES {
            return Ok(None);
        }
        let (size, mut primal) = (self.x.len(), Residual::UNKNOWN);
        for inner in 1..=MOST_INNER_STEPS {
            let (length, update) = (self.length, self.update.take());
            let of_g = super::serially(|| self.g.advance(&self.x, length, update, run));
            let of_g = raise_together(run, of_g.map(Some))?;
            let (step, given) =
                (Step::Advance { length, update }, session.layout.deal_variables(&self.x));
            let sums = session.team.total(&step, &given, 4 + size + triangle(size), run)?.sums;
            run.check_limits()?;
            let Some(mut model) = of_g else { return Ok(None) };
            axpy(1.0, &sums[..4], &mut model.squares);
            axpy(1.0, &sums[4..4 + size], &mut model.gradient);
            axpy(1.0, &unpack(&sums[4 + size..], size), &mut model.hessian);
            let direction = super::serially(|| direction(&model.hessian, &model.gradient, run));
            let Some(direction) = direction else { return Ok(None) };
            let (decrement, [violation, rounding, plain, relative]) =
                (-dot(&model.gradient, &direction), model.squares);
            self.length = self.search(session, &direction, decrement, run)?;
            axpy(self.length, &direction, &mut self.x);
            (self.steps, primal) = (self.steps + 1, residual(plain.sqrt(), relative.sqrt()));
            let is_minimum = decrement <= DECREMENT_SHARE * violation + rounding
                || (self.length - 1.0).abs() <= FULL_STEP;
            if is_minimum || inner == MOST_INNER_STEPS {
                self.update = Some(is_minimum);
                break;
            }
        }
        let pairs = raise_together(run, self.g.pairs(self.length))?;
        let (z, source) = (image(self.total.as_ref(), &self.x)?, Source::Envelope(self.length));
        let candidate = Candidate { x: self.x.clone(), z, pairs, source, primal, metric: None };
        verdict::test(session, &candidate, run).map(Some)
    }

    /// The length at which the slope along `direction` turns, given that it starts at `-decrement`.
    fn search(
        &mut self,
        session: &mut Session<'_>,
        direction: &[f64],
        decrement: f64,
        run: &mut Run<'_>,
    ) -> Result<f64, Halt> {
        let given = session.layout.deal_variables(direction);
        let (mut low, mut high) = ((0.0, -decrement), (f64::INFINITY, f64::NAN));
        let secant = |low: (f64, f64), high: (f64, f64)| match low.1 / (low.1 - high.1) {
            share if share >= 0.0 => low.0 + share * (high.0 - low.0),
            _ => low.0,
        };
        for round in 0..MOST_SEARCHES {
            let mut lengths: Vec<f64> = (1..=TRIALS)
                .map(|k| match (low.0, high.0) {
                    _ if round == 0 => RATIO.powi(3 - k),
                    (low, f64::INFINITY) => low * RATIO.powi(k),
                    (0.0, high) => high / RATIO.powi(k),
                    _ if k == TRIALS => secant(low, high),
                    (low, high) => low * (high / low).powf(f64::from(k) / f64::from(TRIALS)),
                })
                .collect();
            lengths.sort_by(f64::total_cmp);
            let of_g = super::serially(|| self.g.slopes(direction, &lengths));
            let of_g = raise_together(run, of_g)?;
            let step = Step::Search(lengths[..].into());
            let sums = session.team.total(&step, &given, lengths.len(), run)?.sums;
            for ((&length, of_blocks), of_g) in lengths.iter().zip(&*sums).zip(of_g) {
                let slope = of_blocks + of_g;
                if length == 1.0 && slope.abs() <= FLAT * decrement {
                    return Ok(length);
                } else if slope < 0.0 {
                    low = (length, slope);
                } else {
                    high = (length, slope);
                    break;
                }
            }
            if !(decrement > 0.0) || high.1 - low.1 <= FLAT * decrement {
                break;
            }
        }
        Ok(secant(low, high))
    }
}

/// `-H⁻¹ gradient`, with `H` shifted as little as gives it a factor. `None` if it is not finite.
fn direction(hessian: &[f64], gradient: &[f64], run: &mut Run<'_>) -> Option<Vec<f64>> {
    let (order, mut factor) = (gradient.len(), Cholesky::default());
    let root = |entry: &f64| if *entry == 0.0 { 1.0 } else { entry.abs().sqrt() };
    let roots: Vec<f64> = hessian.iter().step_by(order + 1).map(root).collect();
    let entry = |i: usize, j: usize| 0.5 * (hessian[i * order + j] + hessian[j * order + i]);
    let mut shifts = (0..12).map(|power| FIRST_SHIFT * 100_f64.powi(power));
    shifts.find(|shift| {
        run.profile.factorizations += 1;
        let fill = |out: &mut [f64]| {
            for (at, out) in out.iter_mut().enumerate() {
                let (i, j) = (at / order, at % order);
                *out = entry(i, j) / (roots[i] * roots[j]) + if i == j { *shift } else { 0.0 };
            }
        };
        factor.factorize(order, fill).is_ok()
    })?;
    let mut direction: Vec<f64> = gradient.iter().zip(&roots).map(|(g, root)| -g / root).collect();
    factor.solve(&mut direction);
    direction.iter_mut().zip(&roots).for_each(|(entry, root)| *entry /= root);
    direction.iter().all(|entry| entry.is_finite()).then_some(direction)
}
