//! The scaled objective, and the x-step: by a factor, or linearized.
//!
//! The driver's rows are `[A; I]`. Those of `I` carry a box or a slight proximal term, and keep
//! the system definite.

use splitsolve_core::{Halt, Measures, Patience, Residual, Run, Schedule};
use splitsolve_linalg::equilibrate::{largest_entries, scaled};
use splitsolve_linalg::{Coefficients, Entries, Kkt, KktCost, KktMethod, Matrix, vector};

use super::choice::{Choice, Chosen};
use super::linearized::Iteration;
use super::single_rows::WithSingleRows;
use super::split::Ranks;
use super::stopping::Cost;
use crate::Result;

/// From ADMM's point an interior-point method takes about twenty steps.
const PATIENCE: Patience = Patience { earliest: 4.0, latest: 30.0, polish: 20.0, fewest_checks: 2 };

/// What holds the scaled `P` and `A`.
#[derive(Clone, Debug)]
enum Algebra {
    Factor(Box<Kkt>),
    Linearized(Box<Iteration>, Box<Choice>),
}

/// The scaled `P`, `A` and `q`, with the factorisation and its penalties.
#[derive(Clone, Debug)]
pub(crate) struct System {
    algebra: Algebra,
    /// `A`, if it has rows that the linearized iteration leaves out.
    whole: Option<WithSingleRows>,
    pub(crate) work: KktCost,
    /// The processes that hold the other rows of `A`.
    pub(crate) ranks: Ranks,
    pub(crate) q: Vec<f64>,
    /// The largest entry in each row of `P`.
    pub(crate) curvatures: Vec<f64>,
    pub(crate) cost: Cost,
    /// The penalty of each row of `[A; I]`.
    pub(crate) rho: Vec<f64>,
    inverse_rho: Vec<f64>,
    /// Zeros, which change places with `q` while only feasibility is in question.
    spare_q: Vec<f64>,
    seeks_feasibility: bool,
}

impl System {
    /// The system of `kkt`, with a `q` of zero.
    pub(crate) fn new(kkt: Kkt, cost: Cost) -> Self {
        let curvatures = row_maxima(kkt.p(), &vec![1.0; kkt.a().cols()]);
        Self::with(kkt.a().rows(), kkt.cost(), Algebra::Factor(kkt.into()), curvatures, cost)
    }

    /// The same for scaled matrices, by `method` or else by [`Choice`]. The textbook has a factor
    /// wherever one fits.
    pub(crate) fn choose(
        (p, a): (Entries, Entries),
        method: Option<KktMethod>,
        cost: Cost,
        run: &mut Run<'_>,
    ) -> Result<Self> {
        let trial = !run.settings.textbook;
        let chosen = run.timed(|p| &mut p.factorization, |_| Choice::make(p, a, method, trial))?;
        Ok(Self::of(chosen, cost, run))
    }

    /// The system of a decision that has been made.
    pub(crate) fn of(chosen: Chosen, cost: Cost, run: &mut Run<'_>) -> Self {
        match chosen {
            Chosen::Factor(kkt) => Self::new(kkt, cost),
            Chosen::Linearize(p, a, choice) => {
                let (rows, variables) = a.products().shape();
                let curvatures = curvatures(&p, &vec![1.0; variables]);
                let iteration = run.timed(|p| &mut p.scaling, |_| Iteration::new(p, a));
                let work = KktCost { products: iteration.work(), ..KktCost::default() };
                let algebra = Algebra::Linearized(iteration.into(), choice.into());
                Self::with(rows, work, algebra, curvatures, cost)
            }
        }
    }

    /// Appends to `A` rows of one entry each, which a linearized iteration does not see.
    pub(crate) fn append_single_rows(&mut self, columns: Vec<u32>, values: Vec<f64>) {
        let (rows, general) = (self.rows() + values.len(), self.iteration().0.a.clone());
        (self.rho, self.inverse_rho) = (vec![0.0; rows + self.q.len()], vec![0.0; rows]);
        self.whole = Some(WithSingleRows { general, columns, values, ranks: self.ranks.clone() });
    }

    /// The row, the column and the entry of each of those, until the system takes a factor.
    pub(crate) fn single_rows(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        self.whole.iter().flat_map(WithSingleRows::entries)
    }

    fn with(
        rows: usize,
        work: KktCost,
        algebra: Algebra,
        curvatures: Vec<f64>,
        cost: Cost,
    ) -> Self {
        // Zeros take no memory until they are written, and a linearized run leaves most alone.
        let variables = curvatures.len();
        Self {
            algebra,
            whole: None,
            work,
            ranks: Ranks::default(),
            q: vec![0.0; variables],
            curvatures,
            cost,
            rho: vec![0.0; rows + variables],
            inverse_rho: vec![0.0; rows],
            spare_q: vec![0.0; variables],
            seeks_feasibility: false,
        }
    }

    /// Takes `A` as this process's rows among those of all `ranks`. Several must be linearized.
    pub(crate) fn split_over(&mut self, ranks: &Ranks) {
        if ranks.is_split() {
            self.ranks = ranks.clone();
            self.iteration().0.split_over(ranks);
        }
    }

    /// The scaled `A`. Products with its transpose cover the rows of every process.
    #[inline]
    pub(crate) fn a(&self) -> &dyn Coefficients {
        match (&self.algebra, &self.whole) {
            (Algebra::Factor(kkt), _) => kkt.a(),
            (_, Some(whole)) => whole,
            (Algebra::Linearized(iteration, _), None) => &*iteration.a,
        }
    }

    /// The scaled `P`.
    #[inline]
    pub(crate) fn p(&self) -> &dyn Coefficients {
        match &self.algebra {
            Algebra::Factor(kkt) => kkt.p(),
            Algebra::Linearized(iteration, _) => &*iteration.p,
        }
    }

    /// The stored matrices and their solver, if the system [is direct](System::is_direct).
    #[inline]
    pub(crate) fn kkt(&self) -> &Kkt {
        let Algebra::Factor(kkt) = &self.algebra else { unreachable!("the system has no factor") };
        kkt
    }

    #[inline]
    fn kkt_mut(&mut self) -> &mut Kkt {
        let Algebra::Factor(kkt) = &mut self.algebra else {
            unreachable!("the system has no factor")
        };
        kkt
    }

    /// The linearized iteration and `q`, if the system is not direct.
    pub(crate) fn iteration(&mut self) -> (&mut Iteration, &[f64]) {
        let Algebra::Linearized(iteration, _) = &mut self.algebra else {
            unreachable!("the system has a factor")
        };
        (iteration, &self.q)
    }

    /// The linearized iteration's `rho`, or NaN.
    pub(crate) fn linearized_penalty(&self) -> f64 {
        if let Algebra::Linearized(iteration, _) = &self.algebra { iteration.rho } else { f64::NAN }
    }

    /// What is known of the factor, while the system has none.
    pub(crate) fn choice(&mut self) -> Option<&mut Choice> {
        if let Algebra::Linearized(_, choice) = &mut self.algebra { Some(choice) } else { None }
    }

    /// Becomes direct if that costs no more than `budget` linearized iterations.
    pub(crate) fn reconsider(&mut self, budget: f64) -> Result<()> {
        let Algebra::Linearized(iteration, choice) = &mut self.algebra else { return Ok(()) };
        let a: &dyn Coefficients =
            if let Some(whole) = &self.whole { whole } else { &*iteration.a };
        if let Some(kkt) = choice.reconsider(&*iteration.p, a, budget)? {
            (self.curvatures, self.whole) = (row_maxima(kkt.p(), &vec![1.0; self.q.len()]), None);
            (self.work, self.algebra) = (kkt.cost(), Algebra::Factor(kkt.into()));
        }
        Ok(())
    }

    /// The x-step in words.
    pub(crate) fn describe_x_step(&self) -> [&'static str; 2] {
        match &self.algebra {
            Algebra::Factor(kkt) => ["The x-step solves a linear system by ", kkt.description()],
            Algebra::Linearized(..) => ["The x-step is linearized and ", "needs only products"],
        }
    }

    /// The error of a user's operator.
    pub(crate) fn take_failure(&self) -> Result<()> {
        Ok(self.a().take_failure().and(self.p().take_failure())?)
    }

    /// Entry `j` of the diagonal of `P`, or zero if only products know it.
    pub(crate) fn diagonal(&self, j: usize) -> f64 {
        match &self.algebra {
            Algebra::Linearized(iteration, _) => iteration.diagonal(j),
            Algebra::Factor(kkt) => match kkt.p() {
                Matrix::Dense(p) => p.get(j, j),
                Matrix::Sparse(p) => {
                    let (places, values) = p.lane(j);
                    places.binary_search(&(j as u32)).map_or(0.0, |at| values[at])
                }
            },
        }
    }

    /// Takes scaled matrices with the old patterns, if the system is direct.
    pub(crate) fn set_matrices(&mut self, p: Matrix<'static>, a: Matrix<'static>) -> Result<()> {
        self.curvatures = row_maxima(&p, &vec![1.0; self.q.len()]);
        Ok(self.kkt_mut().set_matrices(p, a)?)
    }

    /// Multiplies the scaled objective of a direct system by `factor`. The penalty must be set again.
    pub(crate) fn scale_cost(&mut self, factor: f64) -> Result<()> {
        let ones = vec![1.0; self.q.len()];
        vector::scale(factor, &mut self.q);
        self.cost.factor *= factor;
        let (p, a) = (self.kkt().p().clone(), self.kkt().a().clone());
        self.set_matrices(scaled(p, factor, &ones, &ones), a)
    }

    /// The number of rows of `A`.
    #[inline]
    pub(crate) fn rows(&self) -> usize {
        self.inverse_rho.len()
    }

    /// Whether the system is factorised, as an interior-point method needs.
    pub(crate) fn is_direct(&self) -> bool {
        matches!(self.algebra, Algebra::Factor(_))
    }

    /// Sets `q` aside or brings it back, and says whether it was aside.
    pub(crate) fn seek_feasibility(&mut self, wanted: bool) -> bool {
        if wanted != self.seeks_feasibility {
            std::mem::swap(&mut self.q, &mut self.spare_q);
        }
        std::mem::replace(&mut self.seeks_feasibility, wanted)
    }

    /// Whether `q` is set aside.
    pub(crate) fn seeks_feasibility(&self) -> bool {
        self.seeks_feasibility
    }

    /// While `q` is set aside any feasible point will do, so this keeps only the primal tests of
    /// `measures`, with `primal` as the scaled one.
    #[inline]
    pub(crate) fn waive_optimality(&self, measures: &mut Measures, primal: Residual) {
        if self.seeks_feasibility {
            measures.dual.scale = f64::INFINITY;
            (measures.gap, measures.entrywise) = (None, primal.relative());
        }
    }

    /// The hand-over, given the work of an iteration, of a check and of an interior-point step.
    pub(crate) fn schedule(&self, iteration: f64, check: f64, step: f64) -> Option<Schedule> {
        let factorization = self.work.factorization;
        self.is_direct().then_some(Schedule {
            patience: PATIENCE,
            iteration,
            check,
            factorization,
            step,
        })
    }

    /// Factorises for ADMM, with a penalty for each row of `[A; I]`.
    pub(crate) fn set_penalty(
        &mut self,
        rho: &[f64],
        run: &mut Run<'_>,
    ) -> std::result::Result<(), Halt> {
        self.rho.copy_from_slice(rho);
        self.inverse_rho.iter_mut().zip(rho).for_each(|(inverse, rho)| *inverse = 1.0 / rho);
        let (rho, sigma) = rho.split_at(self.rows());
        run.timed(|p| &mut p.factorization, |run| self.factorize(rho, sigma, run)).map(drop)
    }

    /// Factorises with these weights on the rows and on the variables, and says whether a pivot
    /// had to be repaired.
    pub(crate) fn factorize(
        &mut self,
        rho: &[f64],
        sigma: &[f64],
        run: &mut Run<'_>,
    ) -> std::result::Result<bool, Halt> {
        run.profile.factorizations += 1;
        let outcome = self.kkt_mut().factorize(sigma, rho, &mut || run.wants_to_stop());
        outcome.map(|repaired| repaired.is_some()).map_err(|_| run.stopped())
    }

    /// Solves the linear system in place. `vector` has the rows' part, then the variables'.
    #[inline]
    pub(crate) fn solve(&mut self, vector: &mut [f64], run: &mut Run<'_>) {
        run.profile.linear_solves += 1;
        let (rows, variables) = vector.split_at_mut(self.rows());
        self.kkt_mut().solve(variables, rows);
    }

    /// Writes `a = [A; I]x` for `x = argmin x'Px / 2 + q'x + |[A; I]x - target|²_rho / 2`.
    #[inline]
    pub(crate) fn x_step(&mut self, target: &[f64], a: &mut [f64], run: &mut Run<'_>) {
        let rows = self.rows();
        a[..rows].copy_from_slice(&target[..rows]);
        let pulls = self.rho[rows..].iter().zip(&target[rows..]).zip(&self.q);
        a[rows..].iter_mut().zip(pulls).for_each(|(a, ((rho, target), q))| *a = rho * target - q);
        self.solve(a, run);
        // The solve leaves `rho (Ax - target)`, so `Ax` needs no product.
        let products = a.iter_mut().zip(target).zip(&self.inverse_rho);
        products.for_each(|((a, target), inverse)| *a = target + *a * inverse);
    }
}

/// The largest entry in each row of the symmetric `p`, scaled by `factors` on both sides.
pub(crate) fn row_maxima(p: &Matrix<'_>, factors: &[f64]) -> Vec<f64> {
    let (mut rows, mut cols) = (vec![0.0; factors.len()], vec![0.0; factors.len()]);
    if !p.values().is_empty() {
        largest_entries(p, (factors, factors), (&mut rows, &mut cols));
    }
    rows
}

/// [`row_maxima`], or an estimate of the rows' sums if `p` is matrix-free.
pub(crate) fn curvatures(p: &Entries, factors: &[f64]) -> Vec<f64> {
    p.stored().map(|p| row_maxima(p, factors)).unwrap_or_else(|| {
        let mut sums = vec![0.0; factors.len()];
        p.products().multiply_absolute(factors, &mut sums);
        vector::scale_each(factors, &mut sums);
        sums
    })
}

#[cfg(test)]
impl System {
    /// An unscaled linear program.
    pub(crate) fn linear(a: Matrix<'static>, q: &[f64]) -> Self {
        let p = splitsolve_linalg::Sparse::zeros(q.len(), q.len(), a.layout());
        let cost = Cost { factor: 1.0, constant: 0.0, sense: 1.0 };
        Self { q: q.to_vec(), ..Self::new(Kkt::new(p.into(), a, None).unwrap(), cost) }
    }
}
