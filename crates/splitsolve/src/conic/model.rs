//! The lifted problem in units in which `x`, `s` and `y` are all of about size 1.

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::equilibrate::{Equilibration, scaled};
use splitsolve_linalg::packed::{packed_index, triangle, unpack_lower};
use splitsolve_linalg::spectral::{SymmetricEigen, Vectors};
use splitsolve_linalg::{Kkt, Layout, Matrix, vector};

use super::lifting::{Lifting, Source};
use super::{Cone, Conic};
use crate::Result;
use crate::evidence::Magnitudes;
use crate::functions::cone::Block;
use crate::program::stopping::Cost;
use crate::program::update::{has_drifted, in_pattern_of};

/// Entries under this fraction of a vector's largest are rounding, and say nothing of its size.
const NEGLIGIBLE: f64 = 1e-12;

/// Cliques' multipliers are kept this far inside the cone, beside their largest eigenvalue, so
/// that completing them is stable.
const COMPLETION_MARGIN: f64 = 1e-12;

/// The scaled data, and the units that lead back to the user's.
#[derive(Debug)]
pub(super) struct Model {
    pub(super) kkt: Kkt,
    pub(super) q: Vec<f64>,
    pub(super) b: Vec<f64>,
    /// The diagonal of `P`.
    pub(super) curvatures: Vec<f64>,
    pub(super) lifting: Lifting,
    /// The user's `x` is the scaled one times these.
    pub(super) column_units: Vec<f64>,
    /// The user's `s` is the scaled one times these.
    pub(super) row_units: Vec<f64>,
    pub(super) cost: Cost,
    /// The sizes of the rows and columns before scaling.
    pub(super) magnitudes: Magnitudes,
    is_scaled: bool,
}

impl Model {
    /// Scales and analyses the lifted matrices of `problem`.
    pub(super) fn new(
        problem: &Conic<'_>,
        lifting: Lifting,
        p: Matrix<'static>,
        a: Matrix<'static>,
        run: &mut Run<'_>,
    ) -> std::result::Result<Self, Halt> {
        let (is_scaled, magnitudes) = (run.settings.scales(), Magnitudes::of(&problem.a));
        let (p, a, Equilibration { cols, rows }, cost) = run.timed(
            |profile| &mut profile.scaling,
            |_| {
                let (scaling, cost) = match is_scaled {
                    true => equilibrate(problem, &lifting, &p, &a),
                    false => (Equilibration::identity(a.rows(), a.cols()), 1.0),
                };
                let Equilibration { cols, rows } = &scaling;
                (scaled(p, cost, cols, cols), scaled(a, 1.0, rows, cols), scaling, cost)
            },
        );
        run.check_limits()?;
        let mut model = Self {
            curvatures: p.diagonal(),
            kkt: run.timed(|profile| &mut profile.factorization, |_| Kkt::new(p, a, None))?,
            q: vec![0.0; cols.len()],
            b: vec![0.0; rows.len()],
            lifting,
            column_units: cols,
            row_units: rows.into_iter().map(f64::recip).collect(),
            cost: Cost { factor: cost, constant: problem.constant, sense: problem.sense() },
            magnitudes,
            is_scaled,
        };
        run.check_limits()?;
        model.write_vectors(problem);
        Ok(model)
    }

    fn write_vectors(&mut self, problem: &Conic<'_>) {
        let costs = problem.q.iter().zip(&self.column_units);
        let weight = self.cost.sense * self.cost.factor;
        self.q.iter_mut().zip(costs).for_each(|(out, (q, unit))| *out = q * unit * weight);
        let limits = self.lifting.right_hand_side(problem).zip(&self.row_units);
        self.b.iter_mut().zip(limits).for_each(|(out, (b, unit))| *out = b / unit);
    }

    /// Takes the whole Hessian `p` and the `A` of `problem` under the old scaling, and says whether
    /// that and the analysis still suit.
    pub(super) fn set_matrices(&mut self, p: &Matrix<'_>, problem: &Conic<'_>) -> Result<bool> {
        let a = problem.a.to_sparse(Layout::RowMajor);
        if !self.lifting.covers(&a, problem) {
            return Ok(false);
        }
        let (Ok(p), Ok(a)) = (
            in_pattern_of(self.kkt.p(), &self.lifting.widen(p)?),
            in_pattern_of(self.kkt.a(), &self.lifting.matrix(&a)?),
        ) else {
            return Ok(false);
        };
        let (rows, cols): (Vec<f64>, _) =
            (self.row_units.iter().map(|unit| unit.recip()).collect(), &self.column_units);
        let (p, a) = (scaled(p, self.cost.factor, cols, cols), scaled(a, 1.0, &rows, cols));
        // The scaling gave every column a largest entry of about 1.
        let (_, sizes) = Equilibration::identity(a.rows(), a.cols()).sizes(None, &a);
        if self.is_scaled && sizes.into_iter().any(|size| size > 0.0 && has_drifted(size)) {
            return Ok(false);
        }
        (self.curvatures, self.magnitudes) = (p.diagonal(), Magnitudes::of(&problem.a));
        self.kkt.set_matrices(p, a)?;
        Ok(true)
    }

    /// Takes the vectors of `problem`, and says whether the lifting and the scaling still suit.
    pub(super) fn set_vectors(&mut self, problem: &Conic<'_>) -> bool {
        if !self.lifting.fits(problem) {
            return false;
        }
        self.write_vectors(problem);
        let slope = typical(self.q.iter().chain(&self.curvatures).copied());
        let sizes = [typical(self.b.iter().copied()), slope];
        !self.is_scaled || !sizes.into_iter().flatten().any(has_drifted)
    }

    pub(super) fn blocks(&self) -> &[Block] {
        &self.lifting.blocks
    }

    /// Writes the user's variables.
    pub(super) fn user_x(&self, x: &[f64], out: &mut [f64]) {
        let values = x.iter().zip(&self.column_units);
        out.iter_mut().zip(values).for_each(|(out, (x, unit))| *out = x * unit);
    }

    /// Writes the user's multipliers, complete, over zeros.
    pub(super) fn user_y(&self, y: &mut [f64], out: &mut [f64], bounds: &mut [f64]) -> Result<()> {
        // A run that stopped at once, or broke down, has nothing to complete.
        let completes = vector::norm_inf(y).is_normal();
        if completes {
            self.reconcile_multipliers(y)?;
        }
        let values = y.iter().zip(&self.row_units).map(|(y, unit)| y / (unit * self.cost.factor));
        self.lifting.lower_multipliers(values, out, bounds);
        let mut splits = self.lifting.splits.iter().filter(|_| completes);
        splits.try_for_each(|split| split.tree.complete(&mut out[split.first_row..]))
    }

    /// Sets the variables that link cliques, which are zero, so that each clique's slack is
    /// semidefinite if the whole is. From the leaves up, each takes no more than it must.
    pub(super) fn share_slack(&self, x: &mut [f64]) -> Result<()> {
        let a = self.kkt.a().to_sparse(Layout::RowMajor);
        let mut end = self.lifting.variables;
        for split in self.lifting.splits.iter().rev() {
            let cliques = split.tree.cliques.iter().zip(self.lifting.cliques(split));
            for (clique, Block { rows, .. }) in
                cliques.rev().filter(|(clique, _)| clique.shared > 0)
            {
                let slack =
                    |row: usize| self.b[row] - vector::sparse_dot(a.lane(row).0, a.lane(row).1, x);
                let slack: Vec<f64> = rows.clone().map(slack).collect();
                let share = clique.least_share(&slack)?;
                // Links are numbered as the copies are, and add to a copy in the user's units.
                end -= share.len();
                for (link, (place, value)) in (end..).zip(share) {
                    let unit = self.row_units[rows.start + place] / self.column_units[link];
                    x[link] = (value - slack[place]) * unit;
                }
            }
        }
        Ok(())
    }

    /// Makes the cliques agree on the multipliers that they share, and then raises the diagonal of
    /// each split cone until all of its cliques are positive definite again.
    pub(super) fn reconcile_multipliers(&self, y: &mut [f64]) -> Result<()> {
        let units = &self.row_units;
        for (row, source) in self.lifting.sources.iter().enumerate() {
            if let Source::Copy(owner) = *source {
                y[row] = y[owner as usize] * units[row] / units[owner as usize];
            }
        }
        let mut eigen = SymmetricEigen::default();
        for split in &self.lifting.splits {
            let orders = split.tree.cliques.iter().map(|clique| clique.vertices.len());
            let (cliques, mut shift) = (self.lifting.cliques(split).iter().zip(orders), 0.0_f64);
            for (block, order) in cliques.clone() {
                let values = block.rows.clone().map(|row| y[row] / units[row]);
                eigen.decompose(order, Vectors::Skip, |out| unpack_lower(values, order, out))?;
                let (least, largest) = (eigen.values()[0], eigen.values()[order - 1]);
                shift = shift.max(COMPLETION_MARGIN * largest - least);
            }
            for (block, order) in cliques {
                let diagonal = (0..order).map(|i| block.rows.start + packed_index(order, i, i));
                diagonal.for_each(|row| y[row] += shift * units[row]);
            }
        }
        Ok(())
    }
}

/// The factors for rows and columns, and the one for the objective.
fn equilibrate(
    problem: &Conic<'_>,
    lifting: &Lifting,
    p: &Matrix<'_>,
    a: &Matrix<'_>,
) -> (Equilibration, f64) {
    let tie = |sizes: &mut [f64]| {
        lifting
            .blocks
            .iter()
            .for_each(|block| tie_cone(block.cone, &mut sizes[block.rows.clone()]));
    };
    let mut scaling = Equilibration::ruiz(None, a, tie);
    let Equilibration { cols, rows } = &mut scaling;
    let slope = typical(problem.q.iter().zip(&*cols).map(|(q, factor)| q * factor));
    let curvature = typical(p.diagonal().iter().zip(&*cols).map(|(p, factor)| p * factor * factor));
    // With no right-hand side, the minimum of the objective alone gives `x` its size.
    let length =
        typical(lifting.right_hand_side(problem).zip(&*rows).map(|(b, factor)| b * factor))
            .or(slope.zip(curvature).map(|(slope, curvature)| slope / curvature))
            .unwrap_or(1.0);
    vector::scale(length, cols);
    vector::scale(1.0 / length, rows);
    let size = length * slope.unwrap_or(0.0).max(length * curvature.unwrap_or(0.0));
    (scaling, if size.is_normal() { 1.0 / size } else { 1.0 })
}

/// Changes the sizes of a cone's rows so that dividing by them maps the cone onto itself.
fn tie_cone(cone: Cone, sizes: &mut [f64]) {
    match cone {
        Cone::Zero(_) | Cone::Nonnegative(_) => {}
        // A congruence with a diagonal matrix keeps a matrix semidefinite.
        Cone::Psd(order) => {
            let mut largest = vec![0.0_f64; order];
            for ((i, j), &size) in triangle(order).zip(&*sizes) {
                (largest[i], largest[j]) = (largest[i].max(size), largest[j].max(size));
            }
            let overall = vector::norm_inf(&largest);
            let root = |size: &f64| if *size > 0.0 { *size } else { overall }.sqrt();
            let roots: Vec<f64> = largest.iter().map(root).collect();
            triangle(order).zip(sizes).for_each(|((i, j), size)| *size = roots[i] * roots[j]);
        }
        _ => sizes.fill(vector::norm_inf(sizes)),
    }
}

/// The geometric mean of the magnitudes that are not negligible, which a few outliers barely move.
fn typical(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut sizes: Vec<f64> = values.map(f64::abs).filter(|size| size.is_normal()).collect();
    let floor = NEGLIGIBLE * vector::norm_inf(&sizes);
    sizes.retain(|&size| size >= floor);
    let logs: f64 = sizes.iter().map(|size| size.ln()).sum();
    (!sizes.is_empty()).then(|| (logs / sizes.len() as f64).exp())
}
