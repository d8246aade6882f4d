//! Chordal decomposition: the cliques that cover a sparse semidefinite cone.
//!
//! A matrix with a chordal pattern is positive semidefinite exactly when it is a sum of such
//! matrices, one on each clique. Its multiplier is known only on the cliques, and is completed.

mod completion;

use splitsolve_linalg::{Layout, Ordering, Sparse};

use super::lifting::Splits;
use super::{Cone, interior_point};
use crate::Result;

/// A smaller cone is projected too quickly for cliques to repay their overlaps.
const SMALLEST_ORDER: usize = 12;

/// The work that one shared entry adds to an iteration, with the slower convergence it brings.
const OVERLAP_WORK: f64 = 100.0;

/// A Newton step factorises the shared entries, so it prefers cliques merged as if each cost this.
const NEWTON_OVERLAP_WORK: [f64; 3] = [400.0, 1600.0, 6400.0];

/// Typical numbers of ADMM iterations and of Newton steps, to compare their costs.
const ADMM_ITERATIONS: f64 = 600.0;
const NEWTON_STEPS: f64 = 12.0;

/// An entry of the lower triangle of `b - Ax`.
pub(super) struct Entry<'a> {
    pub(super) position: (usize, usize),
    pub(super) variables: &'a [u32],
    pub(super) has_constant: bool,
}

/// Vertices that are all joined to each other.
#[derive(Clone, Debug)]
pub(super) struct Clique {
    /// Those that the parent has too, then those that no earlier clique has.
    pub(super) vertices: Vec<usize>,
    pub(super) shared: usize,
    /// It means nothing if no vertex is shared.
    pub(super) parent: usize,
}

/// The cliques of a chordal pattern, each after its parent.
#[derive(Clone, Debug)]
pub(super) struct CliqueTree {
    pub(super) order: usize,
    pub(super) cliques: Vec<Clique>,
}

impl CliqueTree {
    /// The cliques of a cone with these entries, if solving with them promises to be cheaper.
    pub(super) fn if_cheaper<'a>(
        order: usize,
        entries: impl Iterator<Item = Entry<'a>>,
        splits: Splits,
    ) -> Result<Option<Self>> {
        if splits == Splits::Never || order < SMALLEST_ORDER {
            return Ok(None);
        }
        let (mut edges, mut variables) = (Vec::new(), Vec::new());
        for entry in entries.filter(|entry| entry.has_constant || !entry.variables.is_empty()) {
            edges.push((entry.position.0, entry.position.1, 1.0));
            variables.extend_from_slice(entry.variables);
        }
        // With over half of its entries, a pattern fills in to one clique or nearly.
        if 4 * edges.len() > order * order {
            return Ok(None);
        }
        variables.sort_unstable();
        variables.dedup();
        let pattern = Sparse::from_triplets(order, order, Layout::RowMajor, &edges)?;
        let (ordering, polishes) =
            (Ordering::minimum_degree(&pattern)?, splits == Splits::ForAdmmOrPolish);
        let cheapest = |(admm, newton): (f64, f64)| {
            (ADMM_ITERATIONS * admm).min(if polishes {
                NEWTON_STEPS * newton
            } else {
                f64::INFINITY
            })
        };
        let whole =
            (projection_work(order), interior_point::semidefinite_work(order, variables.len()));
        let (mut best, mut least) = (None, cheapest(whole));
        let overlaps = NEWTON_OVERLAP_WORK.into_iter().filter(|_| polishes);
        for overlap in std::iter::once(OVERLAP_WORK).chain(overlaps) {
            let tree = Self::new(&pattern, ordering.source(), overlap);
            let work = cheapest(tree.work(variables.len()));
            if tree.cliques.len() > 1 && work < least {
                (best, least) = (Some(tree), work);
            }
        }
        Ok(best)
    }

    /// Eliminates the vertices in the order of `source`. Each leaves a clique with its remaining
    /// neighbours, and takes in those of its children that are cheaper merged, when a shared
    /// entry costs `overlap`.
    fn new(pattern: &Sparse<'_>, source: &[u32], overlap: f64) -> Self {
        let order = pattern.rows();
        let mut position = vec![0; order];
        source.iter().enumerate().for_each(|(at, &vertex)| position[vertex as usize] = at);
        let (mut later, mut children) = (vec![Vec::new(); order], vec![Vec::new(); order]);
        pattern.for_each(|row, col, _| {
            later[position[row].min(position[col])].push(position[row].max(position[col]));
        });
        let mut own: Vec<Vec<usize>> = (0..order).map(|vertex| vec![vertex]).collect();
        let (mut taken_in_by, mut seen_by) = (Vec::from_iter(0..order), vec![order; order]);
        for vertex in 0..order {
            let mut neighbours = std::mem::take(&mut later[vertex]);
            children[vertex].iter().for_each(|&child: &usize| neighbours.extend(&later[child]));
            seen_by[vertex] = vertex;
            neighbours.retain(|&other| std::mem::replace(&mut seen_by[other], vertex) != vertex);
            children[vertex].sort_by_key(|&child| std::cmp::Reverse(later[child].len()));
            for &child in &children[vertex] {
                let size = own[vertex].len() + neighbours.len();
                if merging_pays(size, own[child].len(), later[child].len(), overlap) {
                    let taken = std::mem::take(&mut own[child]);
                    own[vertex].extend(taken);
                    (later[child], taken_in_by[child]) = (Vec::new(), vertex);
                }
            }
            if let Some(&parent) = neighbours.iter().min() {
                children[parent].push(vertex);
            }
            later[vertex] = neighbours;
        }
        let (mut cliques, mut clique_of) = (Vec::new(), vec![0; order]);
        for vertex in (0..order).rev() {
            if taken_in_by[vertex] != vertex {
                clique_of[vertex] = clique_of[taken_in_by[vertex]];
                continue;
            }
            clique_of[vertex] = cliques.len();
            let members = later[vertex].iter().chain(&own[vertex]);
            cliques.push(Clique {
                vertices: members.map(|&at| source[at] as usize).collect(),
                shared: later[vertex].len(),
                parent: later[vertex].iter().min().map_or(0, |&parent| clique_of[parent]),
            });
        }
        Self { order, cliques }
    }

    /// The work of an ADMM iteration and of a Newton step, when the cone has this many variables.
    fn work(&self, variables: usize) -> (f64, f64) {
        let mut shared_with_children = vec![0; self.cliques.len()];
        let (mut admm, mut newton) = (0.0, 0.0);
        for (at, clique) in self.cliques.iter().enumerate().rev() {
            let (size, shared) = (clique.vertices.len(), Cone::Psd(clique.shared).rows());
            shared_with_children[clique.parent] += shared;
            let own = variables * (size - clique.shared) / self.order;
            admm += projection_work(size) + OVERLAP_WORK * shared as f64;
            newton +=
                interior_point::semidefinite_work(size, own + shared + shared_with_children[at]);
        }
        (admm, newton)
    }
}

fn projection_work(order: usize) -> f64 {
    Cone::Psd(order).projection_work()
}

/// Whether a clique of `size` should take in a child with `own` new vertices and `shared` others.
fn merging_pays(size: usize, own: usize, shared: usize, overlap: f64) -> bool {
    let apart = projection_work(size)
        + projection_work(own + shared)
        + overlap * Cone::Psd(shared).rows() as f64;
    projection_work(size + own) <= apart
}
