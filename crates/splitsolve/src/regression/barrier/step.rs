//! One Newton step of the barrier method: its direction, its length and its certificate.

use splitsolve_core::{Halt, Measures, Residual, Run, Status, Veto};
use splitsolve_linalg::Error;
use splitsolve_linalg::design::Triangle;
use splitsolve_linalg::vector::{axpy, clip, dot};

use super::query::{Position, Query, Report};
use super::{Barrier, Certified};
use crate::regression::{Smooth, Term, Value};

/// The residual of the dual's equations, over their terms, that a sound solve leaves: for a
/// variable, and for one that the factor took to depend on the others.
const SOLVE_RESIDUAL: f64 = 1e-7;
const DEPENDENT_RESIDUAL: f64 = 1e-9;

/// The rounding in any other coefficient's gradient, over its terms.
const GRADIENT_ROUNDING: f64 = 1e-13;

/// A gap below this share of the objective is the rounding of its sum.
const SUM_ROUNDING: f64 = 64.0 * f64::EPSILON;

/// The first lengths that the line search tries, and the place of the whole step among them.
const LENGTHS: [f64; 8] = [0.0, 1.0 / 64.0, 1.0 / 16.0, 0.25, 1.0, 4.0, 16.0, 64.0];
const WHOLE: usize = 4;

/// A slope within this share of the first marks the minimum along the line well enough, and so
/// does a bracket of this relative width.
const FLAT: f64 = 0.1;
const NARROW: f64 = 1e-3;

/// The most times that it divides its bracket by eight, or by a power of eight while that holds 0.
const MOST_DIVISIONS: usize = 20;

/// The Newton step from a point.
pub struct NewtonStep {
    /// The exact objective at the point, and what its gap is judged against.
    pub objective: f64,
    pub scale: f64,
    /// The square of Newton's decrement.
    pub decrement: f64,
    value: Value,
    /// The change in the loss that rounding the targets would make at a perfect fit.
    resolution: f64,
    negligible: f64,
    /// With an entry for every coefficient.
    direction: Vec<f64>,
    /// For each variable: the penalty's slope that the model predicts after the step, the size of
    /// that slope's terms, and what [`Triangle::solve`] says of its dependence on the others.
    slopes: Vec<f64>,
    terms: Vec<f64>,
    dependent: Vec<Option<f64>>,
}

impl NewtonStep {
    /// The largest gap that passes at `tol`.
    pub fn tolerance(&self, tol: f64) -> f64 {
        (tol.max(SUM_ROUNDING) * self.scale).max(self.resolution).max(f64::MIN_POSITIVE.sqrt())
    }
}

/// Multipliers `y` of the samples.
pub struct Multipliers {
    /// The loss's share of their gap; infinite if they are not slopes of it.
    gap: f64,
    /// `X'y` and `|X|'|y|`.
    pub gradient: Vec<f64>,
    pub terms: Vec<f64>,
}

/// The report of each place that holds samples.
pub fn ask(smooth: &mut dyn Smooth, query: &Query, run: &mut Run<'_>) -> Result<Vec<Report>, Halt> {
    let reports = smooth.examine(query, &mut || run.wants_to_stop());
    run.check_limits()?;
    reports.ok().filter(|reports| !reports.is_empty()).ok_or(Halt::Stop(Status::NumericalFailure))
}

fn total(reports: &[Report]) -> Vec<f64> {
    let mut sums = vec![0.0; reports[0].sums.len()];
    reports.iter().for_each(|report| axpy(1.0, &report.sums, &mut sums));
    sums
}

impl Barrier<'_> {
    fn position(&self, negligible: f64) -> Position {
        let mu = if self.smooths_loss { self.mu } else { 0.0 };
        Position { centers: self.centers.clone(), x: self.x.clone(), mu, negligible }
    }

    /// The step from the current point, for a loss that ignores slopes below `negligible`.
    pub(super) fn newton(
        &mut self,
        negligible: f64,
        run: &mut Run<'_>,
    ) -> Result<NewtonStep, Halt> {
        let query = Query::Newton(self.position(negligible), self.variables.places.clone());
        let reports = run.timed(|p| &mut p.factorization, |run| ask(self.smooth, &query, run))?;
        let (sums, variables, mut rows) = (total(&reports), &self.variables, Vec::new());
        let mut slopes = variables.gradient(&variables.pick(&self.x), self.mu, Some(&mut rows));
        let mut descent = variables.pick(&sums[3..]);
        descent.iter_mut().zip(&slopes).for_each(|(loss, penalty)| *loss = -*loss - penalty);

        let (order, mut step) = (descent.len(), descent.clone());
        let solve = |run: &mut Run<'_>| -> Result<_, Error> {
            let (mut roots, stop) = (reports.into_iter(), &mut || run.wants_to_stop());
            let mut root = Triangle::from_entries(roots.next().unwrap_or_default().own);
            for other in roots {
                root.add_rows(order, |i, j| other.own[i * order + j], stop)?;
            }
            root.add_rows(rows.len(), |i, j| rows[i][j], stop)?;
            Ok(root.solve(&mut step))
        };
        let dependent = run.timed(|p| &mut p.factorization, solve).map_err(|_| run.stopped())?;
        run.profile.factorizations += 1;
        run.profile.linear_solves += 1;

        let mut terms = slopes.clone();
        rows.iter().for_each(|row| axpy(dot(row, &step), row, &mut slopes));
        terms.iter_mut().zip(&slopes).for_each(|(old, new)| *old = old.abs() + new.abs());
        let mut direction = vec![0.0; self.x.len()];
        variables.places.iter().zip(&step).for_each(|(&place, &step)| direction[place] = step);
        let value = Value { capped: sums[1], ..Value::of(sums[0]) };
        let penalty = self.penalty.value(&self.x);
        if value.exact + penalty < self.best.0 {
            self.best = (value.exact + penalty, self.uncentred());
        }
        Ok(NewtonStep {
            objective: value.exact + penalty,
            scale: value.capped + penalty,
            decrement: dot(&descent, &step),
            value,
            resolution: sums[2],
            negligible,
            direction,
            slopes,
            terms,
            dependent,
        })
    }

    /// Moves to the minimum along `step`. Only slopes decide, since they keep digits that the
    /// objective loses.
    pub(super) fn search(&mut self, step: &NewtonStep, run: &mut Run<'_>) -> Result<(), Halt> {
        let (x, direction) = (self.variables.pick(&self.x), self.variables.pick(&step.direction));
        let longest = self.variables.longest_step(&x, &direction);
        let moved = |length: f64| -> Vec<f64> {
            let inside = |((x, d), term): ((&f64, &f64), &Term)| {
                clip(x + length * d, term.lower.next_up(), term.upper.next_down())
            };
            x.iter().zip(&direction).zip(&self.variables.terms).map(inside).collect()
        };
        let mut lengths = LENGTHS.map(|length| length.min(longest)).to_vec();
        let (mut low, mut flat) = (0.0, 0.0);
        for division in 0..MOST_DIVISIONS {
            let query = Query::Line(self.position(0.0), step.direction.clone(), lengths.clone());
            let reports = run.timed(|p| &mut p.checks, |run| ask(self.smooth, &query, run))?;
            let mut slopes = total(&reports);
            for (slope, &length) in slopes.iter_mut().zip(&lengths) {
                *slope += dot(&self.variables.gradient(&moved(length), self.mu, None), &direction);
            }
            if division == 0 {
                flat = -FLAT * slopes[0];
                if slopes[WHOLE].abs() <= flat {
                    low = lengths[WHOLE];
                    break;
                }
            }
            let falling = slopes.iter().take_while(|&&slope| slope < 0.0).count();
            let Some(last) = falling.checked_sub(1) else { break };
            low = lengths[last];
            let Some(&high) = lengths.get(falling) else { break };
            if slopes[last] >= -flat || high - low <= NARROW * low {
                break;
            }
            let between = |k: i32| match low > 0.0 || k == 0 {
                true => low + (high - low) * f64::from(k) / 8.0,
                false => high * 8.0_f64.powi(k - 8),
            };
            lengths = (0..=8).map(between).collect();
        }
        for (&place, x) in self.variables.places.iter().zip(moved(low)) {
            self.x[place] = x;
        }
        Ok(())
    }

    /// The multipliers that the model predicts after a step along `direction`.
    pub(super) fn dual(
        &mut self,
        negligible: f64,
        direction: &[f64],
        run: &mut Run<'_>,
    ) -> Result<Multipliers, Halt> {
        let query = Query::Dual(self.position(negligible), direction.to_vec());
        let sums = total(&run.timed(|p| &mut p.checks, |run| ask(self.smooth, &query, run))?);
        let (gradient, terms) = sums[1..].split_at(self.x.len());
        let squares = self.optimality.squares.iter().cycle();
        // A constant column is a multiple of the ones.
        let gradient = gradient.iter().zip(squares).map(|(g, &s)| g * f64::from(s > 0.0)).collect();
        Ok(Multipliers { gap: sums[0], gradient, terms: terms.to_vec() })
    }

    /// The current point, with the gap that the multipliers of `step` prove.
    pub(super) fn certify(
        &mut self,
        step: &NewtonStep,
        run: &mut Run<'_>,
    ) -> Result<Certified, Halt> {
        let Multipliers { gap, mut gradient, terms } =
            self.dual(step.negligible, &step.direction, run)?;
        let (tol, mut is_feasible) = (self.optimality.tol, gap.is_finite());
        let mut descent = vec![0.0; gradient.len()];
        self.penalty.descent(&self.x, &gradient, &mut descent);
        for (place, descent) in descent.into_iter().enumerate() {
            gradient[place] +=
                descent * f64::from(descent.abs() <= GRADIENT_ROUNDING * terms[place]);
        }
        for (i, &place) in self.variables.places.iter().enumerate() {
            let residual = (gradient[place] + step.slopes[i]).abs();
            let share =
                step.dependent[i].map_or(SOLVE_RESIDUAL, |known| known.max(DEPENDENT_RESIDUAL));
            is_feasible &= residual <= share * (terms[place] + step.terms[i]);
            // Along a flat direction a bound's multiplier is zero, and rounding must not give it a sign.
            let noise = GRADIENT_ROUNDING * terms[place] + SOLVE_RESIDUAL * step.terms[i];
            gradient[place] = if step.slopes[i].abs() <= noise { 0.0 } else { -step.slopes[i] };
        }
        let value = Value { slack: gap, ..step.value };
        // The gap is that of the rounded predictions. A smooth loss feels their error in second order.
        let rounding =
            f64::EPSILON * terms.iter().zip(&self.x).map(|(t, x)| t * x.abs()).sum::<f64>();
        let order =
            if self.optimality.loss.has_kink() { 1.0 } else { (rounding / step.scale).min(1.0) };
        let bound =
            self.optimality.bound(&self.penalty, &self.x, &gradient, value) + order * rounding;
        // Zero is a dual point too, and no objective is negative.
        let gap = if is_feasible { bound.min(step.objective) } else { step.objective };
        let gap = Residual::new(gap, step.tolerance(tol) / tol);
        let exact = Residual::new(0.0, 1.0);
        let measures = Measures {
            gap: Some(gap),
            gap_is_bound: true,
            veto: (!is_feasible && gap.relative() > tol).then_some(Veto::NoEstimate),
            ..Measures::new(step.objective, exact, exact)
        };
        Ok(Certified { x: self.uncentred(), gradient, measures })
    }

    fn uncentred(&self) -> Vec<f64> {
        let (mut x, ones) = (self.x.clone(), self.centers.len());
        x.chunks_mut(ones + 1).for_each(|x| x[ones] -= dot(&self.centers, &x[..ones]));
        x
    }
}
