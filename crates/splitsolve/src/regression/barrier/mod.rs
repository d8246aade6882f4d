//! A barrier method that no change of variables disturbs, for the fits that the working set cannot
//! finish or cannot certify: nearly dependent columns, outlying cells, coefficients with no penalty.
//!
//! Each kink and bound is smoothed by a logarithmic barrier of weight `mu`. Newton's method follows
//! the minimum as `mu` falls, with the QR factor of the Hessian's root and an exact line search.
//!
//! The Newton equations also give the certificate. With the loss's slopes `y`, its curvatures `C`
//! and the step `d`, the multipliers `y + CXd` satisfy the dual's equations exactly. If each is
//! still a slope of its sample's loss, their gap is a true bound.

mod penalty;
mod query;
mod step;

use splitsolve_core::{Halt, Measures, Method, Residual, Run, Status};
use splitsolve_linalg::vector::{clip, dot};

use super::choice::Chooser;
use super::{Facts, Optimality, Separable, Smooth, Term};
use penalty::Variables;
pub(crate) use penalty::smoothed_kink;
pub use query::{Query, Report};
use step::NewtonStep;

/// The most variables, and the multiply-adds of one factorisation: outright, and for each entry of
/// the data.
const MOST_VARIABLES: usize = 1000;
const FREE_WORK: f64 = 2e9;
const WORK_PER_ENTRY: f64 = 1e3;

/// With this few coefficients, all are variables from the start. Of too many, this many are.
const FEW_COEFFICIENTS: usize = 100;

/// What `mu` is multiplied by at each point of the central path.
const REDUCTION: f64 = 0.1;

/// A point is central once Newton's decrement, squared, is below this share of `mu`.
const CENTRAL: f64 = 0.25;

/// The share of the tolerance that the barriers may take.
const BARRIER_SHARE: f64 = 0.3;

/// The path is followed to this tolerance at least, since only its end tells the zeros apart.
const LOOSEST_TOLERANCE: f64 = 1e-6;

/// A variable tends to a kink if two reductions of `mu` leave this share of its distance from it.
const VANISHING: f64 = 0.2;

/// Newton steps for one value of `mu`, and for one path. About five and sixty are usual.
const STEPS_PER_POINT: usize = 40;
const MOST_STEPS: usize = 500;

/// A classifier that is within this share of its minimum gets this many steps to widen its margins.
const SEPARATING_DECREMENT: f64 = 1e-3;
const SEPARATING_STEPS: usize = 3;

/// A bound's barrier reaches this many times as far as its variable's distance from it, plus the
/// change in that variable which could explain the whole loss.
const REACH: f64 = 10.0;

/// A point that has passed the test.
pub struct Certified {
    /// Each output's coefficients, and then the intercept of the columns as the user gave them.
    pub x: Vec<f64>,
    /// `X'y` for the multipliers that certify it.
    pub gradient: Vec<f64>,
    pub measures: Measures,
}

/// What became of an attempt.
pub enum Outcome {
    Solved(Certified),
    Failed,
    /// The factorisations would cost too much.
    TooLarge,
}

/// The method's state. Its intercept belongs to columns that are centred on their medians.
pub struct Barrier<'a> {
    smooth: &'a mut dyn Smooth,
    optimality: &'a Optimality,
    /// The model's, with the intercept free even where centring had removed it.
    penalty: Separable,
    centers: Vec<f64>,
    x: Vec<f64>,
    variables: Variables,
    mu: f64,
    /// Whether the barrier smooths the loss too, in place of the working set's multipliers.
    smooths_loss: bool,
    /// The least objective so far, and its point in the form of [`Certified::x`].
    pub best: (f64, Vec<f64>),
}

impl<'a> Barrier<'a> {
    /// Starts from the working set's `x`.
    pub fn new(
        smooth: &'a mut dyn Smooth,
        optimality: &'a Optimality,
        penalty: &Separable,
        x: &[f64],
        run: &mut Run<'_>,
    ) -> Result<Self, Halt> {
        let (mut penalty, mut x, ones) = (penalty.clone(), x.to_vec(), penalty.terms.len() - 1);
        let mut centers = vec![0.0; ones];
        if let Some(means) = &optimality.means {
            penalty.terms[ones] = Term::FREE;
            let reports = step::ask(smooth, &Query::Medians, run)?;
            for (j, center) in centers.iter_mut().enumerate() {
                let mut medians: Vec<f64> = reports.iter().map(|report| report.own[j]).collect();
                *center = *medians.select_nth_unstable_by(reports.len() / 2, f64::total_cmp).1;
            }
            let shifts: Vec<f64> = centers.iter().zip(means).map(|(c, mean)| c - mean).collect();
            x.chunks_mut(ones + 1).for_each(|x| x[ones] += dot(&shifts, &x[..ones]));
        }
        let variables = Variables::new(&penalty, |_| false);
        Ok(Self {
            smooth,
            optimality,
            penalty,
            centers,
            x,
            variables,
            mu: 0.0,
            smooths_loss: false,
            best: (f64::INFINITY, Vec::new()),
        })
    }

    /// Seeks a true bound at the starting point, whose gap has this `scale`, from one Newton step
    /// on the coefficients that are off their kinks. If those are too many, it minimises over the
    /// few whose penalty can take up least of their gradient's rounding.
    pub fn certify_start(&mut self, scale: f64, run: &mut Run<'_>) -> Result<Outcome, Halt> {
        let (penalty, x) = (&self.penalty, &self.x);
        let mut moves: Vec<bool> = penalty.each_term().zip(x).map(|(t, &x)| !t.pins(x)).collect();
        penalty.for_each_block(|block| {
            if block.weight > 0.0 && penalty.is_zero(&block, x) {
                penalty.for_each_entry(&block, |place, _| moves[place] = false);
            }
        });
        let is_partial = !self.choose_variables(|place| moves[place]);
        if is_partial {
            let sensitive = self.most_sensitive_columns(scale);
            if !self.choose_variables(|place| moves[place] && sensitive[place % sensitive.len()]) {
                return Ok(Outcome::TooLarge);
            }
        }
        self.mu = (f64::EPSILON * scale).max(f64::MIN_POSITIVE.sqrt());
        let tol = self.optimality.tol;
        for steps in 0..STEPS_PER_POINT {
            let step = self.newton(0.0, run)?;
            let mut answer = self.certify(&step, run)?;
            let is_stationary =
                answer.measures.veto.is_none() && step.decrement <= REDUCTION * step.tolerance(tol);
            if !answer.measures.passes(tol) && self.optimality.loss.is_classifier() {
                let step = self.newton(self.negligible_slope(step.scale), run)?;
                answer = self.certify(&step, run)?;
            }
            if answer.measures.passes(tol) {
                return Ok(Outcome::Solved(answer));
            }
            // Towards a perfect fit, each step removes most of the objective.
            let nears_zero = step.decrement >= 0.5 * step.objective;
            // Samples that free coefficients separate have multipliers only once their slopes are gone.
            let separates = self.optimality.loss.is_probabilistic()
                && step.decrement <= SEPARATING_DECREMENT * step.scale
                && steps < SEPARATING_STEPS;
            if is_stationary || !(is_partial || nears_zero || separates) {
                break;
            }
            self.search(&step, run)?;
        }
        Ok(if is_partial { Outcome::TooLarge } else { Outcome::Failed })
    }

    /// Marks the few columns, in whole groups, whose gradients are largest beside their penalty.
    fn most_sensitive_columns(&self, scale: f64) -> Vec<bool> {
        let (penalty, units, mut blocks) = (&self.penalty, &self.optimality.units, Vec::new());
        penalty.for_each_block(|block| {
            let own = |&j: &usize| {
                let Term { l1, l2, .. } = penalty.terms[j];
                units[j] / (l1 + block.weight + (l2 * scale).sqrt())
            };
            blocks
                .push((block.columns.iter().map(own).fold(0.0, f64::max), block.columns.to_vec()));
        });
        blocks.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut marked, mut count) = (vec![false; units.len()], 0);
        for (_, columns) in blocks {
            count += columns.len() * penalty.outputs;
            columns.into_iter().for_each(|j| marked[j] = count <= FEW_COEFFICIENTS);
        }
        marked
    }

    /// Solves from a point with this `gradient`, whose gap has this `scale`. `observe` sees the
    /// points of the path.
    pub fn solve(
        &mut self,
        gradient: &[f64],
        scale: f64,
        observe: &dyn Fn(&Measures, &[f64], &mut Run<'_>),
        run: &mut Run<'_>,
    ) -> Result<Outcome, Halt> {
        let (width, mut gradient) = (self.penalty.terms.len(), gradient.to_vec());
        let mut chosen = vec![self.x.len() <= FEW_COEFFICIENTS; width];
        let mut last_count = None;
        self.smooths_loss = true;
        loop {
            let Self { penalty, x, optimality, .. } = &*self;
            let chooser =
                Chooser { penalty, x, gradient: &gradient, units: &optimality.units, held: &[] };
            chooser.choose(&self.smooth.facts()).columns.into_iter().for_each(|j| chosen[j] = true);
            if !self.choose_variables(|place| chosen[place % width]) {
                return Ok(Outcome::TooLarge);
            }
            if last_count.replace(self.variables.places.len()) == Some(self.variables.places.len())
            {
                return Ok(Outcome::Failed);
            }
            let Some(answer) = self.follow_path(scale, observe, run)? else {
                return Ok(Outcome::Failed);
            };
            if answer.measures.passes(self.optimality.tol) {
                return Ok(Outcome::Solved(answer));
            }
            gradient = answer.gradient;
        }
    }

    /// Each coefficient's violation of the optimality conditions at the current point, over the
    /// terms `|X|'|y|` of its gradient, and those terms. The gap has this `scale`.
    pub fn entrywise(&mut self, scale: f64, run: &mut Run<'_>) -> Result<Vec<[f64; 2]>, Halt> {
        let zeros = vec![0.0; self.x.len()];
        let all = self.dual(0.0, &zeros, run)?;
        let notable = self.dual(self.negligible_slope(scale), &zeros, run)?;
        let (mut descent, width) = (zeros, self.penalty.terms.len());
        self.penalty.descent(&self.x, &all.gradient, &mut descent);
        let share = self.optimality.tol * scale / self.x.len() as f64;
        let error = |(place, term): (usize, &Term)| {
            // A ridge prices a violation exactly, and samples with no loss leave nothing to gain.
            let is_harmless = descent[place].powi(2) <= 2.0 * term.l2 * share
                || notable.terms[place] == 0.0
                || self.optimality.squares[place % width] == 0.0;
            let error = if is_harmless { 0.0 } else { descent[place].abs() / all.terms[place] };
            [error, all.terms[place]]
        };
        Ok(self.penalty.each_term().enumerate().map(error).collect())
    }

    /// Lets these coefficients move, where they can. Says whether a Newton step is affordable.
    fn choose_variables(&mut self, moves: impl Fn(usize) -> bool) -> bool {
        let (terms, squares) = (&self.penalty.terms, &self.optimality.squares);
        let can_move = |j: usize| squares[j] > 0.0 && terms[j].lower < terms[j].upper;
        self.variables =
            Variables::new(&self.penalty, |at| moves(at) && can_move(at % terms.len()));
        let Optimality { units, null_loss, .. } = self.optimality;
        let reach = |(&place, term): (&usize, &Term)| {
            let (x, length) = (self.x[place], null_loss / units[place % units.len()]);
            let reach = REACH * ((x - term.lower).min(term.upper - x) + length);
            if reach > 0.0 { reach } else { f64::INFINITY }
        };
        self.variables.reaches =
            self.variables.places.iter().zip(&self.variables.terms).map(reach).collect();
        let (count, Facts { rows, stored, .. }) =
            (self.variables.places.len(), self.smooth.facts());
        let work = rows as f64 * self.penalty.outputs as f64 * (count as f64).powi(2);
        count <= MOST_VARIABLES && work <= FREE_WORK + WORK_PER_ENTRY * stored as f64
    }

    /// Whether a coefficient that is no variable should leave zero.
    fn has_violator(&self, gradient: &[f64]) -> bool {
        let mut descent = vec![0.0; gradient.len()];
        self.penalty.descent(&self.x, gradient, &mut descent);
        self.variables.places.iter().for_each(|&place| descent[place] = 0.0);
        descent.iter().any(|&descent| descent != 0.0)
    }

    /// A classifier's samples with smaller slopes than this have too little loss to matter. Where
    /// some can be separated, only multipliers that are zero on those are feasible.
    fn negligible_slope(&self, scale: f64) -> f64 {
        let weight = self.optimality.squares[self.centers.len()];
        BARRIER_SHARE * self.optimality.tol * scale / (weight * self.penalty.outputs as f64)
    }

    /// Follows the central path to a point that passes, or to one where other coefficients must
    /// join the variables.
    fn follow_path(
        &mut self,
        scale: f64,
        observe: &dyn Fn(&Measures, &[f64], &mut Run<'_>),
        run: &mut Run<'_>,
    ) -> Result<Option<Certified>, Halt> {
        let samples =
            if self.optimality.loss.is_piecewise() { self.smooth.facts().rows } else { 0 };
        let (count, tol) = (samples + self.variables.barriers(), self.optimality.tol);
        run.method = if count > 0 { Method::InteriorPoint } else { Method::Newton };
        let barriers = count.max(1) as f64;
        self.mu = REDUCTION * scale / barriers;
        self.leave_bounds();
        let (mut central, mut steps, mut negligible) = (Vec::new(), 0, 0.0);
        for _ in 0..MOST_STEPS {
            let step = self.counted_newton(negligible, run)?;
            let least = BARRIER_SHARE * step.tolerance(tol.min(LOOSEST_TOLERANCE)) / barriers;
            if count == 0 {
                self.mu = least;
            }
            steps += 1;
            let is_central = step.decrement <= CENTRAL * self.mu || steps >= STEPS_PER_POINT;
            if self.mu <= least && is_central {
                let answer = self.certify(&step, run)?;
                if answer.measures.passes(tol) {
                    return self.cross_over(answer, central.iter().nth_back(1), run).map(Some);
                }
                if self.has_violator(&answer.gradient) && answer.measures.veto.is_none() {
                    return Ok(Some(answer));
                }
                if steps >= 2 * STEPS_PER_POINT {
                    break;
                }
                let ignores = negligible == 0.0 && self.optimality.loss.is_classifier();
                negligible = if ignores { self.negligible_slope(step.scale) } else { 0.0 };
            } else {
                negligible = 0.0;
            }
            self.search(&step, run)?;
            if is_central && self.mu > least {
                let gap = Residual::new(barriers * self.mu, step.scale);
                let exact = Residual::new(0.0, 1.0);
                let measures = Measures::new(step.objective, exact, exact);
                observe(&Measures { gap: Some(gap), ..measures }, &self.x, run);
                central.push(self.variables.pick(&self.x));
                (self.mu, steps) = (REDUCTION * self.mu, 0);
            }
        }
        Ok(None)
    }

    /// Moves the variables strictly inside their bounds, by about as much as the barrier would.
    fn leave_bounds(&mut self) {
        let units = &self.optimality.units;
        for (&place, term) in self.variables.places.iter().zip(&self.variables.terms) {
            let x = &mut self.x[place];
            let margin = (self.mu / units[place % units.len()]).max(1e3 * f64::EPSILON * x.abs());
            let margin = margin.min(0.25 * (term.upper - term.lower));
            *x = clip(*x, term.lower + margin, term.upper - margin);
        }
    }

    /// Puts each variable that tends to a kink exactly on it, and solves for the others. `earlier`
    /// is their values two points back. Returns `interior` if the new point does not pass.
    fn cross_over(
        &mut self,
        interior: Certified,
        earlier: Option<&Vec<f64>>,
        run: &mut Run<'_>,
    ) -> Result<Certified, Halt> {
        let Some(earlier) = earlier else { return Ok(interior) };
        let (mut moves, count) = (vec![false; self.x.len()], earlier.len());
        for ((&place, kinks), then) in
            self.variables.places.iter().zip(self.variables.kinks()).zip(earlier)
        {
            let now = self.x[place];
            let nears = |kink: &f64| (now - kink).abs() <= VANISHING * (then - kink).abs();
            let kink = kinks.into_iter().filter(|kink| kink.is_finite()).find(nears);
            (self.x[place], moves[place]) = (kink.unwrap_or(now), kink.is_none());
        }
        self.choose_variables(|place| moves[place]);
        if self.variables.places.len() == count {
            return Ok(interior);
        }
        let mut step = self.counted_newton(0.0, run)?;
        for _ in 0..STEPS_PER_POINT {
            if step.decrement <= CENTRAL * self.mu {
                break;
            }
            self.search(&step, run)?;
            step = self.counted_newton(0.0, run)?;
        }
        let (own, tol) = (self.certify(&step, run)?, self.optimality.tol);
        if own.measures.passes(tol) {
            return Ok(own);
        }
        // The interior point's lower bound holds for this point too.
        let rise = step.objective * (1.0 + 4.0 * f64::EPSILON) - interior.measures.objective;
        let gap =
            interior.measures.gap.map(|gap| Residual { value: (gap.value + rise).max(0.0), ..gap });
        let measures = Measures { objective: step.objective, gap, ..interior.measures };
        Ok(if measures.passes(tol) {
            Certified { x: own.x, measures, ..interior }
        } else {
            interior
        })
    }

    fn counted_newton(&mut self, negligible: f64, run: &mut Run<'_>) -> Result<NewtonStep, Halt> {
        if run.iterations_left() == 0 {
            return Err(Halt::Stop(Status::IterationLimit));
        }
        run.iterations += 1;
        self.newton(negligible, run)
    }
}
