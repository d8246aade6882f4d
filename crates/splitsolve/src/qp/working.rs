//! The working set of a linearized run: the rows and columns that are active, or nearly.
//!
//! Most variables reach a bound early and most rows fall idle, and the rest of the run would spend
//! its products on them. Leaving them out also lengthens the steps, which follow the sums of what
//! remains. Every check still measures the whole problem, so what was wrongly left out comes back.

use splitsolve_core::{Halt, Rate, Run, Settings, Status, WarmStart};
use splitsolve_linalg::{Entries, Matrix};

use super::Qp;
use super::model::Model;
use super::point::Point;
use crate::program::choice::Choice;
use crate::program::linearized::Iteration;

/// Beside those that are active, this fraction as many of the nearest others are kept.
const MARGIN: f64 = 0.1;

/// The margin grows by this factor whenever it was too narrow, until nothing is left out. It shrinks
/// twice as fast while sets last their time, since early ones fail on any large problem.
const WIDENING: f64 = 1.5;

/// A new set costs tens of iterations. It waits for this many, and for this fraction of the run.
const SHORTEST_LIFE: usize = 200;
const LIFE: f64 = 0.15;

/// A set that keeps more of the matrix than this is not worth its copy.
const LARGEST_SHARE: f64 = 0.7;

/// The program on some rows and columns, with the other variables fixed and the other rows dropped.
#[derive(Clone, Debug)]
pub(super) struct Subset {
    rows: Vec<u32>,
    columns: Vec<u32>,
    pub(super) iteration: Iteration,
    pub(super) q: Vec<f64>,
    /// As in the model and the point: the rows' part, and then the variables'.
    pub(super) lower: Vec<f64>,
    pub(super) upper: Vec<f64>,
    pub(super) activity: Vec<f64>,
    pub(super) y: Vec<f64>,
    pub(super) room: Vec<f64>,
}

/// The current subset, and when to choose another.
#[derive(Clone, Debug, Default)]
pub(super) struct WorkingSet {
    pub(super) subset: Option<Box<Subset>>,
    /// Steps of this solve: so far, at the last choice, and at the last try of a factor.
    pub(super) steps: usize,
    chosen_at: usize,
    factorized_at: usize,
    widenings: i32,
    /// Whether most of the residual lies in what was left out.
    pub(super) is_violated: bool,
    rate: Rate,
}

impl WorkingSet {
    /// Takes a measured point, and its `error`.
    pub(super) fn review(&mut self, model: &mut Model, point: &Point, error: f64) {
        self.rate.note(self.steps, error);
        let Some(subset) = &self.subset else { return };
        let (Model { system, lower, upper, .. }, rho) = (model, subset.iteration.rho);
        let Iteration { row_weights, column_sums, .. } = system.iteration().0;
        let primal = |row: usize| {
            let excess = (lower[row] - point.activity[row]).max(point.activity[row] - upper[row]);
            excess.max(0.0).powi(2) * rho * row_weights[row]
        };
        let dual = |j: usize| point.gradient[j].powi(2) / (rho * positive(column_sums[j]));
        let (rows, columns) = (places(&subset.rows), places(&subset.columns));
        let [whole, kept] = [(0..row_weights.len()).map(primal).sum(), rows.map(primal).sum()];
        let whole_columns: f64 = (0..column_sums.len()).map(dual).sum();
        let kept_columns: f64 = columns.map(dual).sum();
        let [whole, kept] = system.ranks.sums([whole, kept]);
        self.is_violated = whole + whole_columns > 2.0 * (kept + kept_columns);
    }

    /// Chooses again at the point last measured, if that is due, and starts from there. Says whether
    /// a factor has solved the subset.
    pub(super) fn renew(
        &mut self,
        model: &mut Model,
        point: &mut Point,
        run: &mut Run<'_>,
    ) -> Result<bool, Halt> {
        let (is_violated, steps) = (std::mem::take(&mut self.is_violated), self.steps);
        let life = SHORTEST_LIFE.max((LIFE * steps as f64) as usize);
        if run.settings.textbook || !(is_violated || steps >= self.chosen_at + life) {
            return Ok(false);
        }
        self.widenings = if is_violated { self.widenings + 1 } else { (self.widenings - 2).max(0) };
        self.chosen_at = steps;
        let is_settled = self.subset.take().is_some() && !is_violated;
        let (rows, columns) = choose(model, point, MARGIN * WIDENING.powi(self.widenings));
        let (share, system) = (|[kept, all]: [f64; 2]| (kept + 1.0) / (all + 1.0), &model.system);
        let of_rows = system.ranks.sums([rows.len() as f64, system.rows() as f64]);
        let matrices = (share(of_rows) * share([columns.len() as f64, system.q.len() as f64])
            <= LARGEST_SHARE)
            .then(|| system.p().select(&columns, &columns).zip(system.a().select(&rows, &columns)));
        let Some((p, a)) = matrices.flatten() else {
            let (x, y) = point.primal_dual();
            model.system.iteration().0.anchor(x, y);
            return Ok(false);
        };
        // A factor may cost what the iteration promises to, and no more than twice the run so far.
        let budget = self.rate.iterations_to(run.settings.tol).min(2.0 * steps as f64);
        let factor = (is_settled && steps >= 2 * self.factorized_at && run.settings.polishes())
            && model.system.choice().is_some_and(|choice| choice.allows_factor());
        let factor = factor.then(|| (p.clone(), a.clone()));
        let subset = self.subset.insert(Subset::new(model, point, (rows, columns), (p, a)).into());
        subset.iteration.take_penalties(model.system.iteration().0);
        let mut is_solved = Ok(false);
        if let Some((p, a)) = factor {
            self.factorized_at = steps;
            is_solved = run.timed(|p| &mut p.factorization, |run| subset.solve(p, a, budget, run));
        }
        let (x, y) = (&subset.activity[subset.y.len()..], &subset.y);
        subset.iteration.anchor(x, y);
        is_solved
    }
}

/// The general rows and the variables to keep. Distances are in the iteration's own norm.
fn choose(model: &mut Model, point: &Point, margin: f64) -> (Vec<u32>, Vec<u32>) {
    let (general, Model { system, lower, upper, .. }) = (model.general(), model);
    let Iteration { row_weights, column_sums, .. } = system.iteration().0;
    let slack = |row: usize| {
        let slack = (point.activity[row] - lower[row]).min(upper[row] - point.activity[row]);
        if point.y[row] == 0.0 { slack * row_weights[row].sqrt() } else { 0.0 }
    };
    let reduced_cost = |(sum, at): (&f64, usize)| match lower[at] < upper[at] {
        true => point.y[at].abs() / positive(*sum).sqrt(),
        false => f64::INFINITY,
    };
    let rows = nearest((0..general).map(slack), margin);
    (rows, nearest(column_sums.iter().zip(general..lower.len()).map(reduced_cost), margin))
}

/// The places of the distances that are not positive, and of `margin` times as many of the next.
fn nearest(distances: impl ExactSizeIterator<Item = f64> + Clone, margin: f64) -> Vec<u32> {
    let mut others: Vec<f64> = distances.clone().filter(|&distance| distance > 0.0).collect();
    let extra = (margin * (distances.len() - others.len() + 1) as f64) as usize;
    let furthest = match extra < others.len() {
        true => others.select_nth_unstable_by(extra, f64::total_cmp).1.min(f64::MAX),
        false => f64::MAX,
    };
    (0..).zip(distances).filter(|entry| !(entry.1 > furthest)).map(|entry| entry.0).collect()
}

/// A column's sum, which is zero only if the variable is in no row.
fn positive(sum: f64) -> f64 {
    if sum > 0.0 { sum } else { 1.0 }
}

fn places(kept: &[u32]) -> impl Iterator<Item = usize> + Clone {
    kept.iter().map(|&at| at as usize)
}

impl Subset {
    /// The subset at `point`, whose products it overwrites.
    fn new(
        model: &Model,
        point: &mut Point,
        (rows, columns): (Vec<u32>, Vec<u32>),
        (p, a): (Matrix<'static>, Matrix<'static>),
    ) -> Self {
        let (system, general) = (&model.system, model.general());
        let ((shift, x), fixed) = (point.activity.split_at_mut(general), &mut point.gradient);
        fixed.copy_from_slice(x);
        places(&columns).for_each(|j| fixed[j] = 0.0);
        system.a().multiply(fixed, shift);
        system.p().multiply(fixed, &mut point.px);
        let [lower, upper] = [&model.lower, &model.upper].map(|side| {
            let of_rows = places(&rows).map(|row| side[row] - shift[row]);
            of_rows.chain(places(&columns).map(|j| side[general + j])).collect()
        });
        let mut iteration = Iteration::new(Entries::Stored(p), Entries::Stored(a));
        iteration.split_over(&system.ranks);
        iteration.calibrate(|_| ());
        Self {
            iteration,
            q: places(&columns).map(|j| system.q[j] + point.px[j]).collect(),
            lower,
            upper,
            activity: places(&rows).map(|_| 0.0).chain(places(&columns).map(|j| x[j])).collect(),
            y: places(&rows).map(|row| point.y[row]).collect(),
            room: vec![0.0; columns.len()],
            rows,
            columns,
        }
    }

    /// Writes the recorded point into the whole one.
    pub(super) fn spread(&self, point: &mut Point) {
        places(&self.rows).zip(&self.y).for_each(|(row, y)| point.y[row] = *y);
        let (whole, x) = (point.x_mut(), &self.activity[self.y.len()..]);
        places(&self.columns).zip(x).for_each(|(j, x)| whole[j] = *x);
    }

    /// Takes the subset's solution as its point, if a factor finds it within `budget` iterations.
    fn solve(
        &mut self,
        p: Matrix<'static>,
        a: Matrix<'static>,
        budget: f64,
        run: &mut Run<'_>,
    ) -> Result<bool, Halt> {
        // Far more iterations than a run with interior-point steps takes, unless it has stalled.
        const PATIENCE: usize = 2000;
        let Some(method) = Choice::factor_within(&p, &a, budget)? else { return Ok(false) };
        let general = self.y.len();
        let ((l, lb), (u, ub)) = (self.lower.split_at(general), self.upper.split_at(general));
        let problem = Qp::new(&self.q).quadratic(p).constraints(a, l, u).bounds(lb, ub);
        let (x, y) = (&mut self.activity[general..], &mut self.y);
        let settings = Settings {
            // The whole problem judges on other scales.
            tol: 0.1 * run.settings.tol,
            max_iter: PATIENCE,
            rho: None,
            warm_start: Some(WarmStart { x: x.to_vec(), y: Some(y.clone()), z: None }),
            ..run.child_settings()
        };
        let problem = Qp { method: Some(method), allow_crossed_bounds: true, ..problem };
        // Whatever goes wrong here leaves the iteration as it was.
        let Ok(solution) = problem.solve(&settings) else { return Ok(false) };
        run.profile.factorizations += solution.profile.factorizations;
        match solution.status {
            Status::Solved => {
                x.copy_from_slice(&solution.x);
                y.copy_from_slice(&solution.y);
                Ok(true)
            }
            Status::Interrupted => Err(Halt::Stop(Status::Interrupted)),
            _ => Ok(false),
        }
    }
}
