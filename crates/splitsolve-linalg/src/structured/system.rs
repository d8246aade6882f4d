//! A weighted sum of parts, kept solvable when it is singular.

use super::choice::choose;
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
const TYPICAL_CG_ITERATIONS: f64 = 10.0;

/// A factorisation that costs as much as this many solves by conjugate gradients is put off,
const DEFERRED_FROM: f64 = 100.0;
/// until they have cost this many times as much. A run factorises a few times.
const DEFERRED_UNTIL: f64 = 2.0;

enum Solver {
    Diagonal,
    Direct(Box<dyn Method>),
    Iterative(ConjugateGradient),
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
    /// A direct method that waits, and the work that conjugate gradients may still do in its place.
    deferred: Option<(Box<dyn Method>, f64)>,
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
        let diagonals: Vec<_> = parts.iter().map(Part::diagonal).collect::<Result<_>>()?;
        let (mut coupled, mut shift) = (Vec::new(), Diagonal::Uniform(0.0));
        for (index, part) in parts.into_iter().enumerate() {
            match part.is_diagonal() {
                true => shift.add(1.0, &diagonals[index]),
                false => coupled.push((index, part)),
            }
        }
        let parts: Vec<&Part> = coupled.iter().map(|(_, part)| part).collect();
        let solver = match parts.is_empty() {
            true => Solver::Diagonal,
            false => choose(order, &parts, &shift, stop)?
                .map_or_else(|| Solver::Iterative(ConjugateGradient::new(order)), Solver::Direct),
        };
        let ridge = match &solver {
            _ if shift.is_positive() => 0.0,
            Solver::Direct(method) if method.needs_diagonal() => PIVOT_RIDGE,
            _ => RIDGE,
        };
        let (weights, whole) = (Vec::new(), shift.clone());
        let (rows, columns) = Default::default();
        Ok(Self {
            coupled,
            diagonals,
            solver,
            deferred: None,
            weights,
            shift,
            whole,
            ridge,
            is_lopsided: false,
            rows,
            columns,
        })
    }

    /// Lets conjugate gradients stand in for a costly factor, until they prove slower. That suits a
    /// caller who solves many times and needs no exact solution.
    pub fn defer_factorization(&mut self, order: usize) {
        let work = self.cost().factorization;
        if self.ridge == 0.0 && work > DEFERRED_FROM * TYPICAL_CG_ITERATIONS * self.product_cost() {
            let iterative = Solver::Iterative(ConjugateGradient::new(order));
            if let Solver::Direct(method) = std::mem::replace(&mut self.solver, iterative) {
                self.deferred = Some((method, DEFERRED_UNTIL * work));
            }
        }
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
            Solver::Iterative(_) => {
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
            Solver::Iterative(_) => {
                let solve = TYPICAL_CG_ITERATIONS * self.product_cost();
                let newton = self.deferred.as_ref().map(|(method, _)| method.cost().newton);
                SystemCost { solve, factorization: 0.0, newton: newton.unwrap_or(f64::INFINITY) }
            }
        }
    }

    /// Whether one solve gives the solution, whatever the last one was.
    pub fn is_exact(&self) -> bool {
        self.ridge == 0.0 && !matches!(self.solver, Solver::Iterative(_))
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
        if let Some((method, _)) = self.deferred.take_if(|(_, allowance)| *allowance < 0.0) {
            self.solver = Solver::Direct(method);
            self.factorize(&self.weights.clone(), stop)?;
        }
        let product_cost = if self.deferred.is_some() { self.product_cost() } else { 0.0 };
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
            Solver::Iterative(cg) => {
                let precondition = |r: &[f64], out: &mut [f64]| divide(whole, r, out);
                let outcome = cg.solve(multiply, precondition, rhs, x, |progress| {
                    progress.residual <= CG_REDUCTION * progress.initial_residual
                        || progress.iterations >= MOST_CG_ITERATIONS
                        || stop()
                })?;
                if let Some((_, allowance)) = &mut self.deferred {
                    *allowance -= (1 + outcome.iterations) as f64 * product_cost;
                }
            }
        }
        Ok(())
    }
}
