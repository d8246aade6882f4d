//! The problem that is really solved: bounds on variables become rows and come last, rows that are
//! switched off go, a second-order cone that hides a rotated one is rotated, and a sparse
//! semidefinite cone becomes one small cone for each clique.
//!
//! The slack of a split cone is the sum of its cliques' slacks. Each entry belongs to one clique, and
//! the others that hold it have copies. Where a clique shares an entry with its parent, a new
//! variable moves value between the two.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use splitsolve_linalg::packed::{packed_index, triangle};
use splitsolve_linalg::{Layout, Matrix, Sparse};

use super::block::{Block, blocks};
use super::chordal::{CliqueTree, Entry};
use super::units::{RowSum, add_rows};
use super::{Cone, Conic};
use crate::functions::rotate;
use crate::operators::Operator;
use crate::program::INFINITE_BOUND;
use crate::program::split::Ranks;
use crate::{Result, Settings};

/// Inequalities are cut into blocks of this many, so that threads can share them.
const LONGEST_BLOCK: usize = 16_384;

/// Whether to split semidefinite cones, and for which method to weigh the gain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Splits {
    Never,
    ForAdmm,
    ForAdmmOrPolish,
}

impl Splits {
    pub(super) fn of(settings: &Settings) -> Self {
        match (settings.textbook, settings.polish) {
            (true, _) => Self::Never,
            (false, false) => Self::ForAdmm,
            (false, true) => Self::ForAdmmOrPolish,
        }
    }
}

/// Where a lifted row comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// This row of the user's.
    Row(u32),
    /// The same entry as this lifted row, which owns it.
    Copy(u32),
    /// A bound on this variable.
    Lower(u32),
    Upper(u32),
}

/// A semidefinite cone of the user's that was split.
#[derive(Clone, Debug)]
pub(super) struct Split {
    pub(super) tree: CliqueTree,
    /// The cone's first row among the user's.
    pub(super) first_row: usize,
    /// Its first clique among the lifted blocks.
    pub(super) first_block: usize,
}

/// The lifted problem's shape, and the way back.
#[derive(Clone, Debug, Default)]
pub(super) struct Lifting {
    pub(super) blocks: Vec<Block>,
    pub(super) sources: Vec<Source>,
    pub(super) splits: Vec<Split>,
    /// The rows before those that bound a single variable.
    pub(super) general: usize,
    /// The user's variables, then one for each copy.
    pub(super) variables: usize,
    pub(super) user_variables: usize,
    pub(super) user_rows: usize,
    /// The entries of `A` for the variables that join cliques.
    links: Triplets,
}

type Triplets = Vec<(usize, usize, f64)>;

impl Lifting {
    /// The lifting of `problem`, and the lifted `A`. A matrix-free one's rows are left empty.
    /// Among several processes the first takes the bounds, and none may add variables.
    pub(super) fn new(
        problem: &Conic<'_>,
        splits: Splits,
        ranks: &Ranks,
    ) -> Result<(Self, Matrix<'static>)> {
        let (n, user_rows, has_entries) =
            (problem.q.len(), problem.b.len(), problem.a_operator.is_none());
        let (a, splits) = match has_entries {
            true if problem.p_operator.is_none() && !ranks.is_split() => {
                (problem.a.to_sparse(Layout::RowMajor), splits)
            }
            true => (problem.a.to_sparse(Layout::RowMajor), Splits::Never),
            false => (Sparse::zeros(user_rows, n, Layout::RowMajor), Splits::Never),
        };
        let mut singles = Vec::new();
        let mut lifting = Self { variables: n, user_variables: n, user_rows, ..Self::default() };
        for Block { cone, rows, .. } in blocks(&problem.cones) {
            let sources = rows.clone().map(|row| Source::Row(row as u32));
            match cone {
                Cone::Nonnegative(_) => {
                    let rows = rows.zip(sources).filter(|&(_, source)| binds(problem, source));
                    let is_single = |row: usize| matches!(a.lane(row).1, [entry] if *entry != 0.0);
                    singles.extend(rows.clone().filter(|row| is_single(row.0)).map(|row| row.1));
                    lifting
                        .push_inequalities(rows.filter(|row| !is_single(row.0)).map(|row| row.1));
                }
                Cone::Psd(order) => {
                    let entries = rows.clone().zip(triangle(order)).map(|(row, (i, j))| Entry {
                        position: (i, j),
                        variables: a.lane(row).0,
                        has_constant: problem.b[row] != 0.0,
                    });
                    match CliqueTree::if_cheaper(order, entries, splits)? {
                        Some(tree) => lifting.push_cliques(tree, rows.start),
                        None => lifting.push(cone, sources),
                    }
                }
                Cone::SecondOrder(3..) if has_entries => {
                    lifting.push(cone, sources);
                    if let Some(partner) = partner(&a, &problem.b, rows) {
                        let block = lifting.blocks.last_mut().expect("just pushed");
                        block.is_rotated = true;
                        lifting.sources[block.rows.clone()].swap(1, partner);
                    }
                }
                _ => lifting.push(cone, sources),
            }
        }
        lifting.general = lifting.sources.len();
        lifting.push_inequalities(
            singles.into_iter().chain(finite_bounds(problem).filter(|_| ranks.rank() == 0)),
        );
        let a = lifting.matrix(&a)?;
        Ok((lifting, a))
    }

    fn push(&mut self, cone: Cone, sources: impl Iterator<Item = Source>) {
        let start = self.sources.len();
        self.sources.extend(sources);
        self.blocks.push(Block {
            cone: cone.simplest(),
            rows: start..self.sources.len(),
            is_rotated: false,
        });
    }

    fn push_inequalities(&mut self, sources: impl Iterator<Item = Source>) {
        let sources: Vec<Source> = sources.collect();
        for sources in sources.chunks(LONGEST_BLOCK) {
            self.push(Cone::Nonnegative(sources.len()), sources.iter().copied());
        }
    }

    fn push_cliques(&mut self, tree: CliqueTree, first_row: usize) {
        let (first_block, mut place_in_parent) = (self.blocks.len(), vec![0; tree.order]);
        for clique in &tree.cliques {
            let (start, size) = (self.sources.len(), clique.vertices.len());
            let parent = &tree.cliques[clique.parent].vertices;
            if clique.shared > 0 {
                parent.iter().enumerate().for_each(|(at, &vertex)| place_in_parent[vertex] = at);
            }
            for (i, j) in triangle(size) {
                let (row, col) = (clique.vertices[i], clique.vertices[j]);
                if i >= clique.shared {
                    let user_row = first_row + packed_index(tree.order, row, col);
                    self.sources.push(Source::Row(user_row as u32));
                    continue;
                }
                let twin = self.blocks[first_block + clique.parent].rows.start
                    + packed_index(parent.len(), place_in_parent[row], place_in_parent[col]);
                self.links.extend([
                    (self.sources.len(), self.variables, -1.0),
                    (twin, self.variables, 1.0),
                ]);
                self.variables += 1;
                self.sources.push(match self.sources[twin] {
                    Source::Copy(owner) => Source::Copy(owner),
                    _ => Source::Copy(twin as u32),
                });
            }
            let cone = Cone::Psd(size).simplest();
            self.blocks.push(Block { cone, rows: start..self.sources.len(), is_rotated: false });
        }
        self.splits.push(Split { tree, first_row, first_block });
    }

    /// Puts the coefficients of a split cone into its cliques. Each variable goes,
    /// as far as it can, into the last clique that it needs. Otherwise an entry that many variables
    /// share would join them all in one clique.
    fn place_entries(
        &self,
        split: &Split,
        a: &Sparse<'_>,
        homes: &mut [usize],
        entries: &mut Triplets,
    ) {
        let (cliques, blocks) = (&split.tree.cliques, self.cliques(split));
        let mut owned = Vec::new();
        for (at, (clique, block)) in cliques.iter().zip(blocks).enumerate() {
            for (row, (i, j)) in block.rows.clone().zip(triangle(clique.vertices.len())) {
                let Source::Row(source) = self.sources[row] else { continue };
                let (variables, values) = a.lane(source as usize);
                for (&variable, &value) in variables.iter().zip(values) {
                    homes[variable as usize] = at;
                    owned.push((
                        (row, variable as usize, value),
                        [i, j].map(|k| clique.vertices[k]),
                    ));
                }
            }
        }
        entries.extend(owned.into_iter().map(|((row, variable, value), vertices)| {
            let (home, rows) = (&cliques[homes[variable]].vertices, &blocks[homes[variable]].rows);
            let place = |vertex| home.iter().position(|&member| member == vertex);
            let moved = (!rows.contains(&row)).then(|| place(vertices[0]).zip(place(vertices[1])));
            let row =
                moved.flatten().map_or(row, |(i, j)| rows.start + packed_index(home.len(), i, j));
            (row, variable, value)
        }));
    }

    /// The lifted `A`, from the user's by rows.
    pub(super) fn matrix(&self, a: &Sparse<'_>) -> Result<Matrix<'static>> {
        // The rows of cliques are gathered here, and the others come from their sources.
        let (mut links, mut homes) = (self.links.clone(), vec![0; self.user_variables]);
        self.splits.iter().for_each(|split| self.place_entries(split, a, &mut homes, &mut links));
        links.sort_unstable_by_key(|link| (link.0, link.1));
        let (mut links, mut is_linked) =
            (links.into_iter().peekable(), vec![false; self.sources.len()]);
        let cliques = self.splits.iter().flat_map(|split| self.cliques(split));
        cliques.for_each(|block| is_linked[block.rows.clone()].fill(true));
        let most = a.values().len() + links.len() + self.sources.len() - self.general;
        let (mut starts, mut indices, mut values) =
            (vec![0], Vec::with_capacity(most), Vec::with_capacity(most));
        for (row, source) in self.sources.iter().enumerate() {
            let (columns, entries): (&[u32], &[f64]) = match source {
                Source::Row(source) if !is_linked[row] => a.lane(*source as usize),
                Source::Row(_) | Source::Copy(_) => (&[], &[]),
                Source::Lower(variable) => (std::slice::from_ref(variable), &[-1.0]),
                Source::Upper(variable) => (std::slice::from_ref(variable), &[1.0]),
            };
            indices.extend_from_slice(columns);
            values.extend_from_slice(entries);
            while let Some((_, column, value)) = links.next_if(|link| link.0 == row) {
                indices.push(column as u32);
                values.push(value);
            }
            starts.push(indices.len() as u32);
        }
        let (rows, cols) = (self.sources.len(), self.variables);
        let a = Sparse::new(rows, cols, Layout::RowMajor, starts, indices, values)?;
        let sum = |row, other, sign: f64| RowSum {
            row,
            other,
            weight: sign,
            factor: sign * FRAC_1_SQRT_2,
        };
        add_rows(a.into(), self.rotated().flat_map(|u| [sum(u, u + 1, 1.0), sum(u + 1, u, -1.0)]))
    }

    /// The general rows of a matrix-free `A`, which are the user's but for those switched off.
    pub(super) fn operator(&self, a: &Operator) -> Result<Operator> {
        if self.general == self.user_rows {
            return Ok(a.clone());
        }
        let is_kept = self.kept_rows();
        let kept: Vec<usize> = (0..self.user_rows).filter(|&row| is_kept[row]).collect();
        Ok(Operator::picking(&kept, self.user_rows)?.after(a)?)
    }

    /// The first row of each rotated cone.
    fn rotated(&self) -> impl Iterator<Item = usize> {
        self.blocks.iter().filter(|block| block.is_rotated).map(|block| block.rows.start)
    }

    /// Rotates those cones of a lifted slack or multiplier, or rotates them back.
    pub(super) fn rotate(&self, values: &mut [f64]) {
        self.rotated().for_each(|row| rotate(&mut values[row..]));
    }

    /// The Hessian with zeros for the new variables.
    pub(super) fn widen(&self, p: &Matrix<'_>) -> Result<Matrix<'static>> {
        let (p, order) = (p.to_sparse(Layout::RowMajor), self.variables);
        let mut starts = p.starts().to_vec();
        starts.resize(order + 1, p.values().len() as u32);
        let (indices, values) = (p.indices().to_vec(), p.values().to_vec());
        Ok(Sparse::new(order, order, Layout::RowMajor, starts, indices, values)?.into())
    }

    /// The lifted `b`.
    pub(super) fn right_hand_side(&self, problem: &Conic<'_>) -> Vec<f64> {
        let mut b: Vec<f64> = self.sources.iter().map(|&source| limit(problem, source)).collect();
        self.rotate(&mut b);
        b
    }

    /// For each of the user's rows, whether a lifted one comes from it.
    fn kept_rows(&self) -> Vec<bool> {
        let mut is_kept = vec![false; self.user_rows];
        for source in &self.sources {
            if let Source::Row(row) = *source {
                is_kept[row as usize] = true;
            }
        }
        is_kept
    }

    /// Whether a new `A`, by rows, has no entry outside the cliques of the split cones.
    pub(super) fn covers(&self, a: &Sparse<'_>, problem: &Conic<'_>) -> bool {
        let is_kept = self.kept_rows();
        let semidefinite =
            blocks(&problem.cones).filter(|block| matches!(block.cone, Cone::Psd(_)));
        semidefinite
            .flat_map(|block| block.rows)
            .all(|row| is_kept[row] || a.lane(row).0.is_empty())
    }

    /// Whether new vectors need the same rows.
    pub(super) fn fits(&self, problem: &Conic<'_>) -> bool {
        let is_bound = |source: &Source| matches!(source, Source::Lower(_) | Source::Upper(_));
        let is_kept = self.kept_rows();
        let fits = |Block { cone, mut rows, .. }| match cone {
            Cone::Nonnegative(_) => {
                rows.all(|row| is_kept[row] == binds(problem, Source::Row(row as u32)))
            }
            _ => rows.all(|row| is_kept[row] || problem.b[row] == 0.0),
        };
        finite_bounds(problem).eq(self.sources.iter().copied().filter(is_bound))
            && blocks(&problem.cones).all(fits)
    }

    /// The lifted multipliers, from the user's: those of the rows, then perhaps of the bounds.
    pub(super) fn lift_multipliers(&self, y: &[f64], out: &mut [f64]) {
        let bound = |variable: u32| y.get(self.user_rows + variable as usize).map_or(0.0, |y| *y);
        for (row, source) in self.sources.iter().enumerate() {
            out[row] = match *source {
                Source::Row(row) => y[row as usize],
                Source::Copy(owner) => out[owner as usize],
                Source::Lower(variable) => (-bound(variable)).max(0.0),
                Source::Upper(variable) => bound(variable).max(0.0),
            };
        }
        self.rotate(out);
    }

    /// Adds the lifted multipliers to the user's, which are zero.
    pub(super) fn lower_multipliers(
        &self,
        mut lifted: Vec<f64>,
        y: &mut [f64],
        y_bounds: &mut [f64],
    ) {
        self.rotate(&mut lifted);
        for (source, value) in self.sources.iter().zip(lifted) {
            match *source {
                Source::Row(row) => y[row as usize] = value,
                Source::Copy(_) => {}
                Source::Lower(variable) if !y_bounds.is_empty() => {
                    y_bounds[variable as usize] -= value
                }
                Source::Upper(variable) if !y_bounds.is_empty() => {
                    y_bounds[variable as usize] += value
                }
                _ => {}
            }
        }
    }

    /// Writes the user's slack. A row that is switched off has all of its `b` to spare.
    pub(super) fn lower_slack(&self, mut lifted: Vec<f64>, problem: &Conic<'_>, s: &mut [f64]) {
        s.copy_from_slice(&problem.b);
        self.rotate(&mut lifted);
        for (source, value) in self.sources.iter().zip(lifted) {
            match *source {
                Source::Row(row) => s[row as usize] = value,
                Source::Copy(owner) => {
                    if let Source::Row(row) = self.sources[owner as usize] {
                        s[row as usize] += value;
                    }
                }
                Source::Lower(_) | Source::Upper(_) => {}
            }
        }
    }

    /// The blocks of a split cone's cliques.
    pub(super) fn cliques(&self, split: &Split) -> &[Block] {
        &self.blocks[split.first_block..][..split.tree.cliques.len()]
    }

    /// A sentence on the chordal decomposition, if there was any.
    pub(super) fn describe(&self) -> String {
        let cliques = self.splits.iter().flat_map(|split| &split.tree.cliques);
        let largest = cliques.clone().map(|clique| clique.vertices.len()).max();
        largest.map_or_else(String::new, |largest| {
            format!(
                "Chordal decomposition splits {} of the semidefinite cones into {} of order at \
                 most {largest}. ",
                self.splits.len(),
                cliques.count()
            )
        })
    }
}

/// The place, in a second-order cone, of a row that is `u - v` where the first is `u + v`.
///
/// A modelling layer writes `x² <= t` as `(t + 1, t - 1, 2x)`. No scaling of those rows can suit a
/// large or a small `t`, but one of their sum and their difference can.
fn partner(a: &Sparse<'_>, b: &[f64], rows: Range<usize>) -> Option<usize> {
    let (columns, values) = a.lane(rows.start);
    let cancels = |row: usize| {
        let (other_columns, others) = a.lane(row);
        other_columns == columns
            && (values.iter().zip(others).any(|(own, other)| own.abs() == other.abs())
                || columns.is_empty() && b[row] != 0.0)
    };
    (1..rows.len()).find(|place| cancels(rows.start + place))
}

/// The right-hand side of a row.
fn limit(problem: &Conic<'_>, source: Source) -> f64 {
    match source {
        Source::Row(row) => problem.b[row as usize],
        Source::Copy(_) => 0.0,
        Source::Lower(at) => problem.lb.as_ref().map_or(f64::INFINITY, |lb| -lb[at as usize]),
        Source::Upper(at) => problem.ub.as_ref().map_or(f64::INFINITY, |ub| ub[at as usize]),
    }
}

/// Whether an inequality is switched on.
fn binds(problem: &Conic<'_>, source: Source) -> bool {
    limit(problem, source) < INFINITE_BOUND
}

fn finite_bounds(problem: &Conic<'_>) -> impl Iterator<Item = Source> {
    let bounds = (0..problem.q.len() as u32).flat_map(|at| [Source::Lower(at), Source::Upper(at)]);
    bounds.filter(|&bound| binds(problem, bound))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rows_of_a_hidden_rotated_cone_are_separated_and_restored() {
        // The slack is `(t + 1, 2x, t - 1)`.
        let (a, b) = ([[0.0, -1.0], [-2.0, 0.0], [0.0, -1.0]], vec![1.0, 0.0, -1.0]);
        let problem = Conic::new(vec![0.0, 1.0], a, b, [Cone::SecondOrder(3)]);
        let (lifting, a) = Lifting::new(&problem, Splits::Never, &Ranks::default()).unwrap();
        assert!(lifting.blocks[0].is_rotated);
        assert_eq!(a.values().len(), 2);
        let mut slack = vec![0.0; 3];
        a.multiply(&[3.0, 9.0], &mut slack);
        slack.iter_mut().zip(lifting.right_hand_side(&problem)).for_each(|(s, b)| *s = b - *s);
        assert!((2.0 * slack[0] * slack[1] - slack[2] * slack[2]).abs() < 1e-12);
        let mut restored = [0.0; 3];
        lifting.lower_slack(slack, &problem, &mut restored);
        assert!(restored.iter().zip([10.0, 6.0, 8.0]).all(|(s, own)| (s - own).abs() < 1e-12));
    }
}
