//! A weighted sum of parts, kept solvable when it is singular.

use super::choice::{Candidate, choose};
use super::{Diagonal, Method, Part, SystemCost};
use crate::vector::axpy;
use crate::{ConjugateGradient, Error, Result, Stop};

/// The ridge on a matrix that may be singular, relative to its diagonal: just above rounding.
const RIDGE: f64 = 1e-12;

/// The ridge for a method that divides by it, which splits the digits evenly.
const PIVOT_RIDGE: f64 = 1e-8;

/// A method that divides by the diagonal parts errs by the square of how much they are outweighed.
/// Past this factor it solves for a correction, at the price of a product with the matrix.
const OUTWEIGHED: f64 = 100.0;

/// A breakdown multiplies the ridge by this.
const RIDGE_GROWTH: f64 = 100.0;

/// Conjugate gradients start from the last solution and cut its residual by this factor, so
/// their error shrinks as ADMM converges.
const CG_REDUCTION: f64 = 0.03;
const MOST_CG_ITERATIONS: usize = 500;

/// The products that a solve is taken to need, until some have been counted.
const TYPICAL_CG_PRODUCTS: f64 = 10.0;

enum Solver {
    Diagonal,
    Direct(Box<dyn Method>),
    /// With the number of its solves and of their products.
    Iterative(ConjugateGradient, [f64; 2]),
}

/// The system `(sum weight_i part_i) x = rhs`.
///
/// Where the matrix may be singular, a tiny ridge pulls `x` towards the last solution. Repeated
/// solves therefore converge to a solution of the system itself.
pub struct NormalSystem {
    /// The parts that are not diagonal, each with its place among all parts.
    coupled: Vec<(usize, Part)>,
    diagonals: Vec<Diagonal>,
    solver: Solver,
    order: usize,
    /// A direct method that is not in use yet.
    postponed: Option<Candidate>,
    weights: Vec<f64>,
    /// The sum of the diagonal parts and the ridge.
    shift: Diagonal,
    /// The diagonal of the whole matrix.
    whole: Diagonal,
    ridge: f64,
    /// Whether some entry of `whole` is far above that of `shift`.
    is_lopsided: bool,
    rows: Vec<f64>,
    columns: [Vec<f64>; 2],
}

impl NormalSystem {
    /// Analyses the parts, and forms what does not depend on their weights.
    pub fn new(order: usize, parts: Vec<Part>, stop: Stop<'_>) -> Result<Self> {
        let mut system = Self::iterative(order, parts)?;
        system.find_method();
        system.adopt_method(stop)?;
        Ok(system)
    }

    /// The system with no direct method. Conjugate gradients solve it, unless it is diagonal.
    pub fn iterative(order: usize, parts: Vec<Part>) -> Result<Self> {
        let diagonals: Vec<_> = parts.iter().map(Part::diagonal).collect::<Result<_>>()?;
        let (mut coupled, mut shift) = (Vec::new(), Diagonal::Uniform(0.0));
        for (index, part) in parts.into_iter().enumerate() {
            match part.is_diagonal() {
                true => shift.add(1.0, &diagonals[index]),
                false => coupled.push((index, part)),
            }
        }
        let solver = match coupled.is_empty() {
            true => Solver::Diagonal,
            false => Solver::Iterative(ConjugateGradient::new(order), [1.0, TYPICAL_CG_PRODUCTS]),
        };
        let ridge = if shift.is_positive() { 0.0 } else { RIDGE };
        let (weights, whole) = (Vec::new(), shift.clone());
        let (rows, columns) = Default::default();
        Ok(Self {
            coupled,
            diagonals,
            solver,
            order,
            postponed: None,
            weights,
            shift,
            whole,
            ridge,
            is_lopsided: false,
            rows,
            columns,
        })
    }

    /// Chooses the direct method, if there is one, and does none of its costly work. Call it before
    /// the first weights are set.
    pub fn find_method(&mut self) {
        let parts: Vec<&Part> = self.coupled.iter().map(|(_, part)| part).collect();
        self.postponed =
            (!parts.is_empty()).then(|| choose(self.order, &parts, &self.shift)).flatten();
    }

    /// The work of the method that was found and is not in use yet. It is a low estimate until
    /// [`NormalSystem::order_method`].
    pub fn postponed_cost(&self) -> Option<SystemCost> {
        self.postponed.as_ref().map(|candidate| candidate.cost(self.order))
    }

    /// Orders that method's matrix if it is sparse, and drops the method if its factor is too large.
    pub fn order_method(&mut self, stop: Stop<'_>) -> Result<()> {
        if let Some(sparse) = self.postponed.take_if(|found| matches!(found, Candidate::Sparse(_)))
        {
            self.postponed = sparse.prepared(self.order, stop)?.map(Candidate::Ready);
        }
        Ok(())
    }

    /// Solves by that method from the next weights on, unless its factor is too large.
    pub fn adopt_method(&mut self, stop: Stop<'_>) -> Result<()> {
        let Some(candidate) = self.postponed.take() else { return Ok(()) };
        if let Some(method) = candidate.prepared(self.order, stop)? {
            if self.ridge > 0.0 && method.needs_diagonal() {
                self.ridge = PIVOT_RIDGE;
            }
            self.solver = Solver::Direct(method);
        }
        Ok(())
    }

    /// The work of a product with the matrix.
    fn product_cost(&self) -> f64 {
        self.coupled.iter().map(|(_, part)| 2.0 * part.product_cost()).sum()
    }

    /// How it is solved and why, in words.
    pub fn description(&self) -> String {
        match &self.solver {
            Solver::Diagonal => "division, as the matrix is diagonal".into(),
            Solver::Direct(method) => method.description(),
            Solver::Iterative(..) => {
                "preconditioned conjugate gradients (CG), as an operator is matrix-free or a factor \
                 would be too costly"
                    .into()
            }
        }
    }

    /// The work of its operations.
    pub fn cost(&self) -> SystemCost {
        match &self.solver {
            Solver::Diagonal => SystemCost { solve: 0.0, factorization: 0.0, newton: 0.0 },
            Solver::Direct(method) => method.cost(),
            Solver::Iterative(_, [solves, products]) => {
                let solve = products / solves * self.product_cost();
                SystemCost { solve, factorization: 0.0, newton: f64::INFINITY }
            }
        }
    }

    /// Whether one solve gives the solution, whatever the last one was.
    pub fn is_exact(&self) -> bool {
        self.ridge == 0.0 && !matches!(self.solver, Solver::Iterative(..))
    }

    /// Whether a new set of weights takes a factorisation.
    pub fn is_factorized(&self) -> bool {
        matches!(self.solver, Solver::Direct(_))
    }

    /// The diagonal of each part.
    pub fn part_diagonals(&self) -> &[Diagonal] {
        &self.diagonals
    }

    /// Whether a part has nothing off its diagonal.
    pub fn part_is_diagonal(&self, part: usize) -> bool {
        self.coupled.iter().all(|(index, _)| *index != part)
    }

    /// The diagonal of the matrix last factorised.
    pub fn diagonal(&self) -> &Diagonal {
        &self.whole
    }

    /// Prepares to solve with one positive weight for each part.
    pub fn factorize(&mut self, weights: &[f64], stop: Stop<'_>) -> Result<()> {
        weights.clone_into(&mut self.weights);
        let coupled: Vec<f64> = self.coupled.iter().map(|(index, _)| weights[*index]).collect();
        loop {
            self.sum_diagonals(weights);
            let Solver::Direct(method) = &mut self.solver else { return Ok(()) };
            match method.factorize(&self.shift, &coupled, stop) {
                Err(Error::NotPositiveDefinite(_)) if self.ridge < 1.0 => {
                    self.ridge = RIDGE.max(RIDGE_GROWTH * self.ridge);
                }
                outcome => return outcome,
            }
        }
    }

    fn sum_diagonals(&mut self, weights: &[f64]) {
        (self.shift, self.whole) = (Diagonal::Uniform(0.0), Diagonal::Uniform(0.0));
        for (index, (diagonal, &weight)) in self.diagonals.iter().zip(weights).enumerate() {
            self.whole.add(weight, diagonal);
            if self.part_is_diagonal(index) {
                self.shift.add(weight, diagonal);
            }
        }
        // A variable that no part touches takes plain gradient steps.
        let untouched = 1.0 / self.ridge.max(RIDGE);
        let mut ridge = self.whole.clone();
        ridge.values_mut().iter_mut().filter(|entry| **entry == 0.0).for_each(|e| *e = untouched);
        self.shift.add(self.ridge, &ridge);
        self.whole = ridge;
        let outweighed = |i| self.whole.at(i) > OUTWEIGHED * self.shift.at(i);
        self.is_lopsided = (0..self.whole.values().len()).any(outweighed);
    }

    /// Replaces the last solution in `x` by the next. `rhs` is used up.
    pub fn solve(&mut self, rhs: &mut Vec<f64>, x: &mut Vec<f64>, stop: Stop<'_>) -> Result<()> {
        let Self { coupled, weights, shift, whole, rows, columns: [image, share], .. } = self;
        if self.ridge > 0.0 {
            match whole {
                Diagonal::Uniform(entry) => axpy(self.ridge * *entry, x, rhs),
                _ => (0..x.len()).for_each(|i| rhs[i] += self.ridge * whole.at(i) * x[i]),
            }
        }
        let mut multiply = |x: &[f64], out: &mut [f64]| {
            share.resize(x.len(), 0.0);
            out.copy_from_slice(x);
            shift.multiply(1.0, out);
            for (index, part) in &*coupled {
                part.apply(x, rows, share)?;
                axpy(weights[*index], share, out);
            }
            Ok(())
        };
        let divide = |by: &Diagonal, x: &[f64], out: &mut [f64]| {
            let entries = out.iter_mut().zip(x);
            match by {
                Diagonal::Uniform(by) => entries.for_each(|(out, x)| *out = x / by),
                Diagonal::PerEntry(by) => entries.zip(by).for_each(|((out, x), by)| *out = x / by),
            }
        };
        match &mut self.solver {
            Solver::Diagonal => divide(shift, rhs, x),
            // Solving for the correction makes the error of the solve vanish with it.
            Solver::Direct(method) if self.is_lopsided && method.needs_diagonal() => {
                image.resize(x.len(), 0.0);
                multiply(x, image)?;
                axpy(-1.0, image, rhs);
                method.solve(rhs);
                axpy(1.0, rhs, x);
            }
            Solver::Direct(method) => {
                method.solve(rhs);
                std::mem::swap(rhs, x);
            }
            Solver::Iterative(cg, [solves, products]) => {
                let precondition = |r: &[f64], out: &mut [f64]| divide(whole, r, out);
                let outcome = cg.solve(multiply, precondition, rhs, x, |progress| {
                    progress.residual <= CG_REDUCTION * progress.initial_residual
                        || progress.iterations >= MOST_CG_ITERATIONS
                        || stop()
                })?;
                (*solves, *products) = (*solves + 1.0, *products + 1.0 + outcome.iterations as f64);
            }
        }
        Ok(())
    }
}
