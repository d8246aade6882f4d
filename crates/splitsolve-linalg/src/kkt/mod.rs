//! The linear system of quadratic and cone programs:
//!
//! ```text
//! [ P + diag(sigma)        A'       ] [x]   [r]
//! [        A        -diag(1 / rho)  ] [y] = [s]
//! ```
//!
//! ADMM and the interior-point method differ only in `sigma` and `rho`, so they share one
//! analysis.

mod dense;
mod sparse;

use dense::DenseKkt;
use serde::{Deserialize, Serialize};
use sparse::SparseKkt;

use crate::ldl::{FactorCost, Ordering, Stop};
use crate::{Layout, Matrix, Result, Sparse};

/// How the system is solved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KktMethod {
    /// Dense Cholesky, in `LDL'` form, of `P + diag(sigma) + A' diag(rho) A`.
    Dense,
    /// Sparse `LDL'` of the whole system.
    Sparse,
    /// Not at all: the x-step is linearized, and needs only products. No [`Kkt`] has this method.
    #[serde(alias = "Iterative")]
    Linearized,
}

/// The work of the system's operations, in units of one indexed multiply-add. Decisions rest on
/// these counts and not on the clock, so a run repeats exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KktCost {
    /// One factorisation.
    pub factorization: f64,
    /// One solve.
    pub solve: f64,
    /// The three products `Px`, `Ax` and `A'y`.
    pub products: f64,
    /// The factor's size and operations; zero if there is none.
    pub factor: FactorCost,
}

#[derive(Clone, Debug)]
enum Solver {
    Dense(DenseKkt),
    Sparse(Box<SparseKkt>),
}

/// The order of a sparse system, which tells the cost of its factor before that takes any memory.
#[derive(Clone, Debug)]
pub struct KktAnalysis {
    pattern: Sparse<'static>,
    ordering: Ordering,
}

impl KktAnalysis {
    /// Orders the system. `p` is symmetric and stored whole.
    pub fn new(p: &Matrix<'_>, a: &Matrix<'_>) -> Result<Self> {
        let pattern = sparse::off_diagonal(p, a)?;
        Ok(Self { ordering: Ordering::new(&pattern)?, pattern })
    }

    /// The size of the factor and the work of computing it.
    pub fn cost(&self) -> FactorCost {
        self.ordering.cost()
    }
}

/// The matrices `P` and `A`, and a solver for their system.
#[derive(Clone, Debug)]
pub struct Kkt {
    p: Matrix<'static>,
    a: Matrix<'static>,
    solver: Solver,
}

impl Kkt {
    /// Whether matrices with this many stored entries are best handled as dense.
    pub fn prefers_dense(
        variables: usize,
        rows: usize,
        p_entries: usize,
        a_entries: usize,
    ) -> bool {
        let (n, m) = (variables as f64, rows as f64);
        let stored = (p_entries + 2 * a_entries) as f64;
        // Dense kernels stream about four entries in the time that a sparse one takes for one.
        // The constant stands for the sparse method's set-up, which a tiny problem never repays.
        n * n + 2.0 * m * n <= 3.0 * stored + 300.0
    }

    /// Analyses the system. `p` is symmetric and stored whole. `None` chooses the method.
    pub fn new(p: Matrix<'static>, a: Matrix<'static>, method: Option<KktMethod>) -> Result<Self> {
        let dense = Self::prefers_dense(a.cols(), a.rows(), p.values().len(), a.values().len());
        if method.map_or(dense, |method| method == KktMethod::Dense) {
            let (p, a) = (by_rows(p, true), by_rows(a, true));
            return Ok(Self { solver: Solver::Dense(DenseKkt::new(&a)), p, a });
        }
        let (p, a) = (by_rows(p, false), by_rows(a, false));
        let analysis = KktAnalysis::new(&p, &a)?;
        Self::sparse(p, a, analysis)
    }

    /// The sparse method, on the matrices that `analysis` is of.
    pub fn sparse(p: Matrix<'static>, a: Matrix<'static>, analysis: KktAnalysis) -> Result<Self> {
        let (KktAnalysis { pattern, ordering }, p) = (analysis, by_rows(p, false));
        ordering.check_size()?;
        let solver = Solver::Sparse(Box::new(SparseKkt::new(&p, &pattern, ordering)));
        Ok(Self { p, a: by_rows(a, false), solver })
    }

    /// Replaces the matrices by others with the same patterns, and keeps the analysis.
    pub fn set_matrices(&mut self, p: Matrix<'static>, a: Matrix<'static>) -> Result<()> {
        let dense = self.method() == KktMethod::Dense;
        (self.p, self.a) = (by_rows(p, dense), by_rows(a, dense));
        if let Solver::Sparse(solver) = &mut self.solver {
            solver.set_values(&self.p, &sparse::off_diagonal(&self.p, &self.a)?);
        }
        Ok(())
    }

    /// `P`, stored whole.
    pub fn p(&self) -> &Matrix<'static> {
        &self.p
    }

    /// `A`, by rows.
    pub fn a(&self) -> &Matrix<'static> {
        &self.a
    }

    /// How the system is solved.
    pub fn method(&self) -> KktMethod {
        match self.solver {
            Solver::Dense(_) => KktMethod::Dense,
            Solver::Sparse(_) => KktMethod::Sparse,
        }
    }

    /// How the system is solved, in words.
    pub fn description(&self) -> &'static str {
        match &self.solver {
            Solver::Dense(_) => "dense Cholesky",
            Solver::Sparse(solver) if solver.ldl.is_supernodal() => "supernodal sparse LDL'",
            Solver::Sparse(_) => "simplicial sparse LDL'",
        }
    }

    /// The work of each operation.
    pub fn cost(&self) -> KktCost {
        let entries = (self.p.values().len() + 2 * self.a.values().len()) as f64;
        let order = (self.a.rows() + self.a.cols()) as f64;
        let products = entries + 3.0 * order;
        match &self.solver {
            Solver::Dense(_) => dense::cost(&self.a),
            Solver::Sparse(solver) => solver.cost(products),
        }
    }

    /// Prepares to solve with these diagonals, all positive. If rounding spoilt a pivot it is
    /// repaired, and the first such row of the system is returned.
    pub fn factorize(
        &mut self,
        sigma: &[f64],
        rho: &[f64],
        stop: Stop<'_>,
    ) -> Result<Option<usize>> {
        match &mut self.solver {
            Solver::Dense(solver) => solver.factorize(&self.p, &self.a, sigma, rho, stop),
            Solver::Sparse(solver) => solver.factorize(sigma, rho, stop),
        }
    }

    /// Replaces the right-hand sides `r`, in `x`, and `s`, in `y`, by the solution.
    pub fn solve(&mut self, x: &mut [f64], y: &mut [f64]) {
        match &mut self.solver {
            Solver::Dense(solver) => solver.solve(&self.a, x, y),
            Solver::Sparse(solver) => solver.ldl.solve_split(x, y),
        }
    }
}

/// The matrix stored by rows, as dense or as sparse, copied only if it is not yet.
fn by_rows(matrix: Matrix<'static>, dense: bool) -> Matrix<'static> {
    match matrix {
        Matrix::Dense(_) if dense && matrix.layout() == Layout::RowMajor => matrix,
        Matrix::Sparse(matrix) if !dense => matrix.into_layout(Layout::RowMajor).into(),
        _ if dense => matrix.to_dense(Layout::RowMajor).into_owned().into(),
        _ => matrix.to_sparse(Layout::RowMajor).into_owned().into(),
    }
}

/// Solves the system through its reduced form: `reduced` replaces its argument by the product
/// with the inverse of `P + diag(sigma) + A' diag(rho) A`.
#[inline]
fn solve_reduced(
    a: &Matrix<'_>,
    rho: &[f64],
    (x, y): (&mut [f64], &mut [f64]),
    (variables, rows): (&mut [f64], &mut [f64]),
    reduced: impl FnOnce(&mut [f64]),
) {
    y.iter_mut().zip(rho).for_each(|(y, rho)| *y *= rho);
    a.multiply_transposed(y, variables);
    x.iter_mut().zip(&*variables).for_each(|(x, term)| *x += term);
    reduced(x);
    a.multiply(x, rows);
    y.iter_mut().zip(&*rows).zip(rho).for_each(|((y, ax), rho)| *y = rho * ax - *y);
}
