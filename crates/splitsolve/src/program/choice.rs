//! Whether to factorise, by operation counts.
//!
//! A factor's cost is known beforehand, and the number of linearized iterations is not. So a cheap
//! factor is made at once. A dear one waits until the iteration's rate promises more work than it
//! would take, or until the iteration has done that much, which at worst doubles the time.

use splitsolve_core::Rate;
use splitsolve_linalg::structured::BLOCKED_SPEED;
use splitsolve_linalg::{Coefficients, Entries, FactorCost, Kkt, KktAnalysis, KktMethod, Matrix};

use crate::{Error, Result};

/// A factor with more entries than this, about 4 GB, is taken not to fit.
const LARGEST_FACTOR: f64 = 5e8;

/// The factorisations of a usual run: on an LP, which ends with interior-point steps, and on a QP,
/// which often needs none. Each serves several solves.
const FACTORIZATIONS: [f64; 2] = [20.0, 10.0];
const SOLVES: f64 = 8.0;

/// Linearized ADMM first gets this share of a factorised run's work,
const TRIAL_SHARE: f64 = 0.1;
/// unless that is under this many iterations, which show no rate.
const SHORTEST_TRIAL: f64 = 300.0;

/// What is known of the factor that a linearized run has not made.
#[derive(Clone, Debug)]
pub(crate) struct Choice {
    /// The work of a factorised run, in linearized iterations. It is infinite if there can be none.
    price: f64,
    /// The ordering, once the estimate has made that worth its time.
    analysis: Option<KktAnalysis>,
    is_forced: bool,
    factorizations: f64,
    /// The work of an iteration.
    unit: f64,
    rate: Rate,
    /// The iterations of this trial: so far, and at the next review.
    spent: usize,
    review: f64,
}

/// The first decision.
#[expect(clippy::large_enum_variant, reason = "it is made once, and taken apart at once")]
pub(crate) enum Chosen {
    Factor(Kkt),
    Linearize(Entries, Entries, Choice),
}

impl Choice {
    /// Follows `method`, or else chooses. With no `trial`, any factor that fits is made at once.
    pub(crate) fn make(
        p: Entries,
        a: Entries,
        method: Option<KktMethod>,
        trial: bool,
    ) -> Result<Chosen> {
        Self::beside_projection(0.0, (p, a), method, trial)
    }

    /// The same where each iteration also spends this much on a `projection`.
    pub(crate) fn beside_projection(
        projection: f64,
        (p, a): (Entries, Entries),
        method: Option<KktMethod>,
        trial: bool,
    ) -> Result<Chosen> {
        let (rows, variables) = a.products().shape();
        let mut choice = Self::new(p.products(), a.products(), method.is_some());
        choice.unit += projection;
        let (p, a) = match (p, a) {
            (p, a) if method == Some(KktMethod::Linearized) => {
                return Ok(Chosen::Linearize(p, a, choice));
            }
            (Entries::Stored(p), Entries::Stored(a)) => (p, a),
            _ if method.is_some() => {
                return Err(Error::invalid("a matrix-free P or A has no entries to factorise"));
            }
            (p, a) => {
                // Finding the entries takes a product for each column, and they may be dense.
                choice.price = variables as f64 + choice.price_of(dense_cost(rows, variables));
                return Ok(Chosen::Linearize(p, a, choice));
            }
        };
        let budget = if trial { SHORTEST_TRIAL / TRIAL_SHARE } else { f64::MAX };
        if method.is_none() && !choice.appraise(&p, &a, budget)? {
            return Ok(Chosen::Linearize(Entries::Stored(p), Entries::Stored(a), choice));
        }
        Ok(Chosen::Factor(choice.factor(p, a, method)?))
    }

    fn new(p: &dyn Coefficients, a: &dyn Coefficients, is_forced: bool) -> Self {
        let (rows, variables) = a.shape();
        // Slicing halves the work of a sparse product.
        let unit = a.work() + 0.5 * p.work() + 2.0 * (rows + variables) as f64;
        let (price, rate) = (f64::INFINITY, Rate::default());
        let factorizations = FACTORIZATIONS[usize::from(p.work() > 0.0)];
        Self { price, analysis: None, is_forced, factorizations, unit, rate, spent: 0, review: 0.0 }
    }

    /// The method of a factorised run on these matrices, if that costs at most `budget` iterations.
    pub(crate) fn factor_within(
        p: &Matrix<'_>,
        a: &Matrix<'_>,
        budget: f64,
    ) -> Result<Option<KktMethod>> {
        let mut choice = Self::new(p, a, false);
        let is_within = choice.appraise(p, a, budget)?;
        let method = if choice.analysis.is_some() { KktMethod::Sparse } else { KktMethod::Dense };
        Ok(is_within.then_some(method))
    }

    /// Whether the user has left room for a factor of some part of the problem.
    pub(crate) fn allows_factor(&self) -> bool {
        !self.is_forced
    }

    fn price_of(&self, FactorCost { entries, operations }: FactorCost) -> f64 {
        let each = 0.5 * operations / BLOCKED_SPEED + (5.0 + 2.0 * SOLVES) * entries;
        let work = self.factorizations * each;
        if entries <= LARGEST_FACTOR { work / self.unit } else { f64::INFINITY }
    }

    /// Whether the price is within `budget`. It orders the system unless an estimate rules that out.
    fn appraise(&mut self, p: &Matrix<'_>, a: &Matrix<'_>, budget: f64) -> Result<bool> {
        if Kkt::prefers_dense(a.cols(), a.rows(), p.values().len(), a.values().len()) {
            self.price = self.price_of(dense_cost(a.rows(), a.cols()));
        } else if self.analysis.is_none() {
            // On scattered entries the estimate has about a fifth of the true operations.
            let least = FactorCost::at_least(p, a);
            self.price = self.price_of(FactorCost { operations: 5.0 * least.operations, ..least });
            if self.price <= budget {
                let analysis = KktAnalysis::new(p, a)?;
                (self.price, self.analysis) = (self.price_of(analysis.cost()), Some(analysis));
            }
        }
        Ok(self.price <= budget)
    }

    fn factor(
        &mut self,
        p: Matrix<'static>,
        a: Matrix<'static>,
        method: Option<KktMethod>,
    ) -> Result<Kkt> {
        Ok(match self.analysis.take() {
            Some(analysis) => Kkt::sparse(p, a, analysis)?,
            None => Kkt::new(p, a, method)?,
        })
    }

    /// Whether a factor can still be made.
    pub(crate) fn is_open(&self) -> bool {
        self.price.is_finite()
    }

    /// Starts the trial of a new solve.
    pub(crate) fn begin(&mut self) {
        (self.rate, self.spent) = (Rate::default(), 0);
        self.review = SHORTEST_TRIAL.max(TRIAL_SHARE * self.price);
    }

    /// Takes the `steps` since the last check, and the best `error` so far.
    pub(crate) fn note(&mut self, steps: usize, error: f64) {
        self.spent += steps;
        self.rate.note(self.spent, error);
    }

    /// What a factorised run may cost, in iterations, to be the better way on from this `error`.
    /// That is zero between reviews.
    pub(crate) fn budget(&mut self, error: f64, tol: f64) -> f64 {
        let spent = self.spent as f64;
        if spent < self.review {
            return 0.0;
        }
        self.review = 1.5 * spent;
        // The rate mostly slows down. But whatever a plateau suggests, the anchor makes the residual
        // fall as `1 / k`.
        (2.0 * self.rate.iterations_to(tol)).min(spent * (error / tol - 1.0)).max(spent)
    }

    /// The factor's system, if it is within `budget`.
    pub(crate) fn reconsider(
        &mut self,
        p: &dyn Coefficients,
        a: &dyn Coefficients,
        budget: f64,
    ) -> Result<Option<Kkt>> {
        if !(self.is_open() && self.price <= budget) {
            return Ok(None);
        }
        let (p, a) = (p.to_matrix()?.into_owned(), a.to_matrix()?.into_owned());
        self.appraise(&p, &a, budget)?.then(|| self.factor(p, a, None)).transpose()
    }
}

/// The cost of forming and factorising `P + A'SA` as a dense matrix.
fn dense_cost(rows: usize, variables: usize) -> FactorCost {
    let (m, n) = (rows as f64, variables as f64);
    FactorCost { entries: n * (0.5 * n + m), operations: n * n * (n / 3.0 + m) }
}
