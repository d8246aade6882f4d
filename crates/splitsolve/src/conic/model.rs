//! The lifted problem in units in which `x`, `s` and `y` are all of about size 1.

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::equilibrate::{Equilibration, scaled};
use splitsolve_linalg::packed::{packed_index, unpack_lower};
use splitsolve_linalg::spectral::{SymmetricEigen, Vectors};
use splitsolve_linalg::{Coefficients, Entries, Kkt, Layout, Matrix, MatrixFree, Sparse, vector};

use super::Conic;
use super::balance::{self, typical};
use super::block::Block;
use super::lifting::{Lifting, Source};
use super::point::Point;
use super::units::{Data, Units};
use crate::Result;
use crate::evidence::Magnitudes;
use crate::program::choice::{Choice, Chosen};
use crate::program::split::Ranks;
use crate::program::stopping::Cost;
use crate::program::system::{System, curvatures};
use crate::program::update::{has_drifted, in_pattern_of};

/// Cliques' multipliers are kept this far inside the cone, beside their largest eigenvalue, so
/// that completing them is stable.
const COMPLETION_MARGIN: f64 = 1e-12;

/// The scaled data, and the units that lead back to the user's.
#[derive(Debug)]
pub(super) struct Model {
    pub(super) system: System,
    pub(super) b: Vec<f64>,
    pub(super) lifting: Lifting,
    pub(super) units: Units,
    /// If the units come from a point: the change from those that the data suggested.
    pub(super) change: Option<Units>,
    /// How many points have given units in turn.
    pub(super) rescalings: usize,
    /// The last of them, or else zero.
    pub(super) center: Vec<f64>,
    /// Whether some variable's lower bound lies above its upper one.
    pub(super) has_crossed_bounds: bool,
    /// Whether the entries of `A` are known, on every process.
    pub(super) has_entries: bool,
    /// The sizes of the rows and columns before and after scaling.
    pub(super) magnitudes: [Option<Magnitudes>; 2],
    /// The far bounds and the [`Model::sizes`] that the scaling saw, if there was any.
    scaled_for: Option<(Vec<usize>, Vec<f64>)>,
}

impl AsRef<System> for Model {
    fn as_ref(&self) -> &System {
        &self.system
    }
}

impl Model {
    /// Scales the lifted `p` and `a` of `problem`, and chooses how to take the x-step.
    pub(super) fn new(
        problem: &Conic<'_>,
        lifting: Lifting,
        (p, a): (Entries, Matrix<'static>),
        ranks: &Ranks,
        run: &mut Run<'_>,
    ) -> std::result::Result<Self, Halt> {
        let (started, is_scaled, blocks) = (run.seconds(), run.settings.scales(), &lifting.blocks);
        let mut q: Vec<f64> = problem.q.iter().map(|q| problem.sense() * q).collect();
        q.resize(lifting.variables, 0.0);
        // For the scaling, the sizes of a matrix-free Hessian's rows stand in for its diagonal.
        let (p, free_p) = match p {
            Entries::Stored(p) => (p, None),
            free => {
                let sizes = curvatures(&free, &vec![1.0; q.len()]);
                (Sparse::diagonal(sizes, Layout::RowMajor).into(), Some(free))
            }
        };
        let free_a =
            ranks.agree(problem.a_operator.as_ref().map(|a| lifting.operator(a)).transpose())?;
        let free_a = free_a.map(|a| Entries::Free(MatrixFree::new("A", a, false)));
        let data = Data { p, q, a, b: lifting.right_hand_side(problem) };
        let has_entries = !ranks.any(free_a.is_some());
        let (units, Data { p, q, a, b }, far) = match &free_a {
            _ if !is_scaled => (Units::identity(&data), data, Vec::new()),
            Some(a) => balance::from_products(blocks, data, a.products(), ranks)?,
            None if has_entries => balance::from_data(blocks, data, ranks)?,
            None => {
                let general = first_rows(&data.a, lifting.general)?;
                balance::from_products(blocks, data, &general, ranks)?
            }
        };
        let magnitudes = [(has_entries, &problem.a), (has_entries && is_scaled, &a)]
            .map(|(is_known, a)| is_known.then(|| magnitudes_over(a, ranks)));
        let (columns, singles) = (&units.columns, single_rows(&a, lifting.general));
        let p = free_p.map_or(Entries::Stored(p), |p| p.scaled(units.cost, columns, columns));
        let a = free_a.map_or(Entries::Stored(a), |a| {
            let factors: Vec<f64> = units.rows.iter().map(|unit| unit.recip()).collect();
            a.scaled(1.0, &factors, columns)
        });
        run.profile.scaling += run.seconds() - started;
        // Processes that stopped at different moments would no longer be in step.
        if !ranks.is_split() {
            run.check_limits()?;
        }

        let projection = blocks.iter().map(|block| block.cone.projection_work()).sum();
        let (method, trial) = (ranks.method(problem.method)?, !run.settings.textbook);
        let choose = |_: &mut Run<'_>| Choice::beside_projection(projection, (p, a), method, trial);
        let mut chosen = run.timed(|profile| &mut profile.factorization, choose)?;
        if let Chosen::Linearize(_, Entries::Stored(a), _) = &mut chosen
            && lifting.general < b.len()
        {
            *a = first_rows(a, lifting.general)?;
        }
        let cost = Cost { factor: units.cost, constant: problem.constant, sense: problem.sense() };
        let mut system = System::of(chosen, cost, run);
        system.split_over(ranks);
        if !system.is_direct() && ranks.any(lifting.general < b.len()) {
            system.append_single_rows(singles.0, singles.1);
        }
        ranks.agree(system.take_failure())?;
        let mut model = Self {
            center: vec![0.0; q.len()],
            system,
            b,
            lifting,
            units,
            change: None,
            rescalings: 0,
            has_crossed_bounds: problem.has_crossed_bounds(),
            has_entries,
            magnitudes,
            scaled_for: None,
        };
        model.system.q = q;
        model.scaled_for = is_scaled.then(|| (far.clone(), model.sizes(&far)));
        Ok(model)
    }

    /// The same problem, centred on a point inside the cones and in the units that suit it, if
    /// those do not overflow. `mu` is the point's mean product of `s` and `y`.
    pub(super) fn around(&self, point: &Point, mu: f64) -> Result<Option<Self>> {
        let (kkt, cost, data) = (self.system.kkt(), &self.system.cost, self.data()?);
        let change = balance::from_point(self.blocks(), &data, point, mu);
        let units = self.units.clone().then(&change);
        if !units.are_normal() {
            return Ok(None);
        }
        let Data { p, q, a, b } = change.scale_data(self.blocks(), data)?;
        let mut system =
            System::new(Kkt::new(p, a, Some(kkt.method()))?, Cost { factor: units.cost, ..*cost });
        system.seek_feasibility(self.system.seeks_feasibility());
        system.q = q;
        Ok(Some(Self {
            system,
            b,
            lifting: self.lifting.clone(),
            units,
            center: point.x.iter().zip(&change.columns).map(|(x, unit)| x / unit).collect(),
            change: Some(self.change.clone().map_or(change.clone(), |last| last.then(&change))),
            rescalings: self.rescalings + 1,
            has_entries: true,
            scaled_for: None,
            ..*self
        }))
    }

    /// A copy of the scaled numbers.
    pub(super) fn data(&self) -> Result<Data> {
        let (p, a) = (self.p().to_matrix()?.into_owned(), self.a().to_matrix()?.into_owned());
        Ok(Data { p, q: self.system.q.clone(), a, b: self.b.clone() })
    }

    /// The same with only the diagonal of `P`, or none of it if it is matrix-free.
    pub(super) fn data_for_sizes(&self) -> Result<Data> {
        let mut diagonal = vec![0.0; self.system.q.len()];
        self.p()
            .visit_entries(&mut |row, col, value| diagonal[row] += f64::from(row == col) * value);
        let (p, a) = (Sparse::diagonal(diagonal, Layout::RowMajor), self.a().to_matrix()?);
        Ok(Data { p: p.into(), q: self.system.q.clone(), a: a.into_owned(), b: self.b.clone() })
    }

    /// What the scaling rests on: the least, the typical and the largest size in `b`, each of the
    /// `far` bounds, and the typical slope.
    fn sizes(&self, far: &[usize]) -> Vec<f64> {
        let b = self.b.iter().map(|b| b.abs()).filter(|&size| size > 0.0);
        let slope = typical(self.system.q.iter().chain(&self.system.curvatures).copied());
        let sizes = [b.clone().reduce(f64::min), typical(b.clone()), b.reduce(f64::max), slope];
        let sizes = sizes.into_iter().map(|size| size.unwrap_or(1.0));
        sizes.chain(far.iter().map(|&row| self.b[row])).collect()
    }

    /// Takes the whole Hessian `p` and the `A` of `problem` under the old scaling, and says whether
    /// that and the analysis still suit. The system must be direct.
    pub(super) fn set_matrices(&mut self, p: &Matrix<'_>, problem: &Conic<'_>) -> Result<bool> {
        let a = problem.a.to_sparse(Layout::RowMajor);
        if !self.lifting.covers(&a, problem) {
            return Ok(false);
        }
        let columns = &self.units.columns;
        let p = scaled(self.lifting.widen(p)?, self.units.cost, columns, columns);
        let a = self.units.scale_matrix(self.blocks(), self.lifting.matrix(&a)?)?;
        let (Ok(p), Ok(a)) =
            (in_pattern_of(self.system.kkt().p(), &p), in_pattern_of(self.system.kkt().a(), &a))
        else {
            return Ok(false);
        };
        // The scaling gave every column a largest entry of about 1.
        let (_, sizes) = Equilibration::identity(a.rows(), a.cols()).sizes(None, &a);
        if self.scaled_for.is_some()
            && sizes.into_iter().any(|size| size > 0.0 && has_drifted(size))
        {
            return Ok(false);
        }
        self.magnitudes =
            [Some(Magnitudes::of(&problem.a)), self.magnitudes[1].map(|_| Magnitudes::of(&a))];
        self.system.set_matrices(p, a)?;
        Ok(true)
    }

    /// Takes the vectors of `problem`, and says whether the lifting and the scaling still suit.
    pub(super) fn set_vectors(&mut self, problem: &Conic<'_>) -> bool {
        if !self.lifting.fits(problem) {
            return false;
        }
        self.system.q.iter_mut().zip(&*problem.q).for_each(|(own, q)| *own = problem.sense() * q);
        self.units.scale_cost(&mut self.system.q);
        self.b = self.lifting.right_hand_side(problem);
        self.units.scale_slack(&self.lifting.blocks, &mut self.b);
        self.has_crossed_bounds = problem.has_crossed_bounds();
        self.scaled_for.as_ref().is_none_or(|(far, old)| {
            !self.sizes(far).iter().zip(old).any(|(new, old)| has_drifted(new / old))
        })
    }

    pub(super) fn blocks(&self) -> &[Block] {
        &self.lifting.blocks
    }

    pub(super) fn a(&self) -> &dyn Coefficients {
        self.system.a()
    }

    pub(super) fn p(&self) -> &dyn Coefficients {
        self.system.p()
    }

    /// `b - Ax`.
    pub(super) fn slack(&self, x: &[f64]) -> Vec<f64> {
        let mut slack = vec![0.0; self.b.len()];
        self.a().multiply(x, &mut slack);
        slack.iter_mut().zip(&self.b).for_each(|(slack, b)| *slack = b - *slack);
        slack
    }

    /// Writes the user's variables.
    pub(super) fn user_x(&self, x: &[f64], out: &mut [f64]) {
        let values = x.iter().zip(&self.units.columns);
        out.iter_mut().zip(values).for_each(|(out, (x, unit))| *out = x * unit);
    }

    /// Writes the user's multipliers, complete, over zeros.
    pub(super) fn user_y(&self, y: &mut [f64], out: &mut [f64], bounds: &mut [f64]) -> Result<()> {
        // A run that stopped at once, or broke down, has nothing to complete.
        let completes = vector::norm_inf(y).is_normal();
        if completes {
            self.reconcile_multipliers(y)?;
        }
        let mut values = y.to_vec();
        self.units.unscale_multipliers(self.blocks(), &mut values);
        self.lifting.lower_multipliers(values, out, bounds);
        let mut splits = self.lifting.splits.iter().filter(|_| completes);
        splits.try_for_each(|split| split.tree.complete(&mut out[split.first_row..]))
    }

    /// Sets the variables that link cliques, which are zero, so that each clique's slack is
    /// semidefinite if the whole is. From the leaves up, each takes no more than it must.
    pub(super) fn share_slack(&self, x: &mut [f64]) -> Result<()> {
        if self.lifting.splits.is_empty() {
            return Ok(());
        }
        let a = self.a().to_matrix()?;
        let (a, mut end) = (a.to_sparse(Layout::RowMajor), self.lifting.variables);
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
                    let unit = self.units.rows[rows.start + place] / self.units.columns[link];
                    x[link] = (value - slack[place]) * unit;
                }
            }
        }
        Ok(())
    }

    /// Makes the cliques agree on the multipliers that they share, and then raises the diagonal of
    /// each split cone until all of its cliques are positive definite again.
    pub(super) fn reconcile_multipliers(&self, y: &mut [f64]) -> Result<()> {
        if self.lifting.splits.is_empty() {
            return Ok(());
        }
        let units = &self.units.rows;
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

/// The extreme rows and columns of a matrix whose other rows `ranks` hold.
fn magnitudes_over(a: &Matrix<'_>, ranks: &Ranks) -> Magnitudes {
    let (rows, mut columns) = Equilibration::identity(a.rows(), a.cols()).sizes(None, a);
    ranks.max(&mut columns);
    let mut magnitudes = Magnitudes::from_norms(&rows, &columns);
    magnitudes.rows = ranks.spread(magnitudes.rows, rows.len());
    magnitudes
}

/// The columns and the entries of the rows from `first` on.
fn single_rows(a: &Matrix<'_>, first: usize) -> (Vec<u32>, Vec<f64>) {
    let a = a.to_sparse(Layout::RowMajor);
    let start = a.starts()[first] as usize;
    (a.indices()[start..].to_vec(), a.values()[start..].to_vec())
}

fn first_rows(a: &Matrix<'_>, rows: usize) -> Result<Matrix<'static>> {
    let a = a.to_sparse(Layout::RowMajor);
    let (starts, end) = (a.starts()[..=rows].to_vec(), a.starts()[rows] as usize);
    let (indices, values) = (a.indices()[..end].to_vec(), a.values()[..end].to_vec());
    Ok(Sparse::new(rows, a.cols(), Layout::RowMajor, starts, indices, values)?.into())
}
