//! The prox of a function under a dense matrix, by a small ADMM of its own.

use splitsolve_core::penalty::{RowRule, balancing_factor, geometric_mean};
use splitsolve_core::{
    Driver, Goal, Halt, Measures, Penalty, Residual, Run, Splitting, State, Status, Tuning,
};
use splitsolve_linalg::{Cholesky, Dense, Layout, vector};

use super::prox::Prox;
use super::share::Pairs;
use crate::composite::scaling::typical;
use crate::functions::Objective;
use crate::operators::Operator;

/// Iterations in one call. The next call goes on from there, with a better right-hand side.
const MOST_ITERATIONS: usize = 5000;

/// The first penalty over the diagonal. Correlated columns want less than all of it.
const FIRST_LEVEL: f64 = 0.3;

/// The same where the function is zero, and only a singular matrix needs a penalty at all.
const FREE_LEVEL: f64 = 1e-8;

/// The level stays within this factor of 1, where the factorisation keeps its digits.
const LEVEL_RANGE: f64 = 1e6;

/// A subgradient below this share of the forces that cancel around it counts as that large.
pub(super) const CANCELLING_SHARE: f64 = 1e-3;

/// Finds `argmin g(z) + z'Hz / 2 - s'z` for one `s` after another, each from the last answer.
pub(super) struct MetricProx {
    driver: Driver,
    steps: Steps,
    /// The calls that ran out of iterations.
    pub unfinished: usize,
}

/// The quadratic is the x-step and `g` the z-step, with `x = z`.
struct Steps {
    g: Prox,
    /// Whether `g` has a prox with a step for each entry, and whether it is their sum.
    takes_entry_steps: bool,
    entrywise: bool,
    metric: Vec<f64>,
    diagonal: Vec<f64>,
    linear: Vec<f64>,
    /// The penalty is `level * base * multiples`.
    level: f64,
    base: Vec<f64>,
    multiples: Vec<f64>,
    /// Whether each entry stood still in the last z-step, and at the last adaptation.
    pinned: Vec<[bool; 2]>,
    /// The multiplier of each entry after the last z-step, and the curvature of `g` on the way.
    slopes: Vec<(f64, f64)>,
    rho: Vec<f64>,
    factor: Cholesky,
    tol: f64,
    z: Vec<f64>,
    subgradient: Vec<f64>,
    product: Vec<f64>,
    residual: Vec<f64>,
}

impl MetricProx {
    pub fn new(g: &Objective, shape: &[usize]) -> crate::Result<Self> {
        let (len, terms) = (shape.iter().product(), g.terms());
        let all = |holds: fn(crate::functions::Properties) -> bool| {
            terms.iter().all(|term| term.operator.is_none() && holds(term.function.properties()))
        };
        let zeros = || vec![0.0; len];
        let prox = Prox::new(g, Operator::identity(shape)?)?;
        let steps = Steps {
            takes_entry_steps: prox.takes_entry_steps(),
            g: prox,
            entrywise: !terms.is_empty() && all(|p| p.entrywise && p.convex),
            metric: Vec::new(),
            diagonal: zeros(),
            linear: zeros(),
            level: if terms.is_empty() { FREE_LEVEL } else { FIRST_LEVEL },
            base: zeros(),
            multiples: vec![1.0; len],
            pinned: vec![[false; 2]; len],
            slopes: vec![(0.0, 0.0); len],
            rho: zeros(),
            factor: Cholesky::default(),
            tol: 0.0,
            z: zeros(),
            subgradient: zeros(),
            product: zeros(),
            residual: zeros(),
        };
        Ok(Self { driver: Driver::new(len, Penalty::PerRow(vec![1.0; len])), steps, unfinished: 0 })
    }

    /// Sets `H`, which is symmetric and in full.
    pub fn set_metric(&mut self, metric: Vec<f64>) {
        let steps = &mut self.steps;
        steps.diagonal = metric.iter().step_by(steps.z.len() + 1).copied().collect();
        steps.metric = metric;
        super::scaling::fill_gaps(&mut steps.diagonal);
        steps.base.clone_from(&steps.diagonal);
        if !steps.takes_entry_steps {
            steps.base.fill(typical(&steps.diagonal));
        }
        self.driver.reset_penalty(|rho| steps.write_penalty(rho));
    }

    /// Solves for `s = linear`, to a relative residual of `tol`. Says so if `g` has no domain.
    pub fn solve(
        &mut self,
        linear: &[f64],
        tol: f64,
        run: &mut Run<'_>,
    ) -> crate::Result<Option<Status>> {
        self.steps.linear.copy_from_slice(linear);
        self.steps.tol = tol;
        self.driver.restart(|_, _| ());
        let last = run.iterations + MOST_ITERATIONS;
        while run.iterations < last {
            if let Some(status) = self.driver.advance(&mut self.steps, run, Goal::inner(tol))? {
                return Ok(status.is_infeasible().then_some(status));
            }
        }
        self.unfinished += 1;
        Ok(None)
    }

    /// The answer.
    pub fn z(&self) -> &[f64] {
        &self.steps.z
    }

    /// `Hz`.
    pub fn product(&self) -> &[f64] {
        &self.steps.product
    }

    /// A subgradient of `g` at the answer, however rough that is.
    pub fn subgradient(&self) -> &[f64] {
        &self.steps.subgradient
    }

    /// The argument and subgradient of each term of `g`, at the answer.
    pub fn pairs(&mut self) -> crate::Result<Pairs> {
        self.steps.g.pairs()
    }

    /// `H`.
    pub fn metric(&self) -> &[f64] {
        &self.steps.metric
    }

    /// The diagonal of `H`, with no zeros.
    pub fn diagonal(&self) -> &[f64] {
        &self.steps.diagonal
    }

    /// Writes `Hx`.
    pub fn multiply(&self, x: &[f64], out: &mut [f64]) {
        multiply(&self.steps.metric, x, out);
    }
}

fn multiply(metric: &[f64], x: &[f64], out: &mut [f64]) {
    let matrix = Dense::new(x.len(), x.len(), Layout::ColumnMajor, metric);
    matrix.expect("the metric is square").multiply(x, out);
}

/// How far a gradient plus a `subgradient` is from zero: in the user's units, and relatively once
/// the `diagonal` is scaled to ones. Each of `cancelling` sets a floor under the scale.
pub(super) fn stationarity(
    residual: &[f64],
    subgradient: &[f64],
    cancelling: &[(f64, &[f64])],
    diagonal: &[f64],
) -> (Residual, f64) {
    let judge = |norm: &dyn Fn(&[f64]) -> f64| {
        let floors = cancelling.iter().map(|(share, forces)| share * norm(forces));
        Residual::new(norm(residual), floors.fold(norm(subgradient), f64::max))
    };
    let scaled = |x: &[f64]| x.iter().zip(diagonal).map(|(x, d)| x * x / d).sum::<f64>().sqrt();
    (judge(&vector::norm_inf), judge(&scaled).relative())
}

impl Steps {
    fn write_penalty(&self, rho: &mut [f64]) {
        for ((rho, base), multiple) in rho.iter_mut().zip(&self.base).zip(&self.multiples) {
            // A smaller share of the diagonal could not make a singular matrix definite.
            *rho = base * (self.level * multiple).max(FREE_LEVEL);
        }
    }
}

impl Splitting for Steps {
    fn tuning(&self) -> Tuning {
        // A factorisation costs as much as about one iteration for every 20 rows.
        let adapt_every = (self.z.len() / 20).max(10);
        Tuning { accelerate: true, adapt_every, max_penalty_changes: 40, ..Tuning::default() }
    }

    fn set_penalty(&mut self, rho: &Penalty, run: &mut Run<'_>) -> Result<(), Halt> {
        self.rho.copy_from_slice(rho.values());
        self.g.set_steps(self.rho.iter().map(|rho| 1.0 / rho));
        let order = self.rho.len();
        run.profile.factorizations += 1;
        let fill = |out: &mut [f64]| {
            out.copy_from_slice(&self.metric);
            out.iter_mut().step_by(order + 1).zip(&self.rho).for_each(|(out, rho)| *out += rho);
        };
        let factorized =
            run.timed(|p| &mut p.factorization, |_| self.factor.factorize(order, fill));
        factorized.map_err(|_| Halt::Stop(Status::NumericalFailure))
    }

    fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        (0..a.len()).for_each(|j| a[j] = self.linear[j] + self.rho[j] * target[j]);
        self.factor.solve(a);
        run.profile.linear_solves += 1;
        Ok(())
    }

    fn z_step(&mut self, v: &[f64], b: &mut [f64], run: &mut Run<'_>) -> Result<(), Halt> {
        if let Some(status) = self.g.apply(v, b, 0.1 * self.tol, run)? {
            return Err(Halt::Stop(status));
        }
        for j in 0..b.len() {
            let (y, moved) = (self.rho[j] * (v[j] - b[j]), b[j] - self.z[j]);
            self.slopes[j] = (y, if moved == 0.0 { 0.0 } else { (y - self.slopes[j].0) / moved });
            (self.pinned[j][0], self.z[j]) = (moved == 0.0, b[j]);
        }
        Ok(())
    }

    fn measure(&mut self, state: &State, _: &mut Run<'_>) -> Result<Measures, Halt> {
        multiply(&self.metric, &self.z, &mut self.product);
        let [mut apart, mut size, mut turned, mut force] = [0.0; 4];
        for (j, rho) in self.rho.iter().enumerate() {
            let y = state.multiplier(j);
            (self.subgradient[j], self.residual[j]) = (y, self.product[j] - self.linear[j] + y);
            apart += rho * (state.a[j] - state.b[j]).powi(2);
            size += rho * (state.a[j].powi(2) + state.b[j].powi(2));
            turned += (y - state.x_step_multiplier(j)).powi(2) / rho;
            force += (y * y + state.x_step_multiplier(j).powi(2)) / rho;
        }
        let cancelling = [(CANCELLING_SHARE, &self.product[..])];
        let (dual, entrywise) =
            stationarity(&self.residual, &self.subgradient, &cancelling, &self.diagonal);
        let imbalance = (apart * force / (size * turned)).sqrt();
        Ok(Measures { entrywise, imbalance, ..Measures::new(0.0, Residual::new(0.0, 1.0), dual) })
    }

    fn solution(&mut self) -> &[f64] {
        &self.z
    }

    fn propose_penalty(&mut self, _: &State, measures: &Measures, rho: &mut Penalty) -> bool {
        if self.entrywise {
            for (j, [now, before]) in self.pinned.iter_mut().enumerate() {
                // Where `g` curves, the best penalty is that curvature.
                let curved = self.slopes[j].1 / (self.level * self.base[j]);
                let next = RowRule::STEADY.adapt(self.multiples[j], *now, now != before);
                self.multiples[j] = next.max(curved.min(RowRule::STEADY.range));
                *before = *now;
            }
        } else if let Some(factor) = balancing_factor(measures.imbalance, 3.0) {
            self.level = (self.level * factor).clamp(1.0 / LEVEL_RANGE, LEVEL_RANGE);
        }
        self.write_penalty(rho.values_mut());
        rho.values() != self.rho
    }

    fn typical_penalty(&self, _: &Penalty) -> f64 {
        self.level * geometric_mean(&self.multiples)
    }
}
