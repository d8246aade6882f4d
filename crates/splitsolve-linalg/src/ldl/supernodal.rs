//! The factor of a matrix with fill, held as twigs and dense panels, and the solves with it.

use std::cmp::Reverse;

use pulp::{Arch, Simd, WithSimd};

use super::pipeline::{Columns, Pipeline, Slots};
use super::pivots::PivotsMut;
use super::plan::{Branch, Plan};
use super::supernodes::{Pattern, Supernode};
use super::twigs::Diagonal;
use super::update::Workspace;
use super::{FactorCost, Meter, Triangle, Work, panel, split_off};
use crate::vector::{add_combination_with, dots_with, sparse_axpy, sparse_dot};
use crate::{Result, pages, parallel};

/// Operations that panels do in the time of one indexed multiply-add, on factors of usual sizes.
const PANEL_SPEED: f64 = 12.0;

/// The operations that an entry counts for when threads are chosen: in a substitution,
const ENTRY_COST: usize = 4;
/// and in a factorisation.
const FACTORIZED_ENTRY_COST: usize = 40;

/// A factor with fewer entries stays in the cache between solves, and fetching ahead only slows it.
const CACHED_ENTRIES: usize = 1_500_000;

#[derive(Clone, Debug)]
pub(super) struct Supernodal {
    plan: Plan,
    values: Vec<f64>,
    /// The memory of a [`Diagonal`], and of [`Columns::terms`].
    diagonal_and_terms: Vec<f64>,
    /// One for each thread that has factorised.
    workspaces: Vec<Workspace>,
    slots: Slots<'static>,
    /// One number for each tail and for each hub.
    sums: Vec<f64>,
    /// A solve's vector on each branch and its boundary, and then room for a panel's column.
    locals: Vec<Vec<f64>>,
}

impl Supernodal {
    pub(super) fn new(lower: &Triangle, hubs: usize) -> Self {
        let plan = Plan::new(Pattern::new(lower, hubs), lower);
        let values = vec![0.0; plan.len];
        pages::prefer_huge_pages(&values);
        let local = |branch: &Branch| {
            let height = branch.nodes.iter().map(Supernode::height).max().unwrap_or(0);
            vec![0.0; branch.cols.len() + branch.boundary.len() + height]
        };
        Self {
            values,
            diagonal_and_terms: vec![0.0; 2 * lower.order() + plan.rows.len()],
            workspaces: vec![Workspace::new(&plan.nodes, lower.order())],
            slots: Slots::new(),
            sums: vec![0.0; plan.twigs.tailed.len() + hubs],
            locals: plan.branches.iter().map(local).collect(),
            plan,
        }
    }

    /// The factor's true size, and the work that goes with it.
    pub(super) fn measure(&self) -> (FactorCost, Work) {
        let Plan { twigs, nodes, branches, .. } = &self.plan;
        let all_twigs = branches.iter().map(|branch| &branch.twigs).chain([twigs]);
        let short = all_twigs.clone().map(|twigs| twigs.rows.len() as f64).sum::<f64>();
        let tails = twigs.tails().len() as f64;
        let (mut entries, mut operations) = (0.0, tails * twigs.hubs.len() as f64);
        for node in nodes {
            let (width, height) = (f64::from(node.width), node.height() as f64);
            entries += width * (height - (width + 1.0) / 2.0);
            operations += (height.powi(3) - (height - width).powi(3)) / 3.0;
        }
        let pairs = all_twigs.map(|twigs| twigs.targets.len() as f64).sum::<f64>();
        let work = Work {
            factorization: operations / PANEL_SPEED
                + 10.0 * entries
                + 2.0 * tails
                + 1.5 * pairs
                + 3.0 * short,
            solve: entries + 0.5 * tails + 2.0 * short,
        };
        (FactorCost { entries: entries + short + tails, operations: operations + pairs }, work)
    }

    pub(super) fn factorize(
        &mut self,
        lower: &Triangle,
        mut pivots: PivotsMut<'_>,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        let Self { plan, values, diagonal_and_terms, workspaces, slots, sums, .. } = self;
        let (order, twigs, mut terms) = (lower.order(), &plan.twigs, &mut diagonal_and_terms[..]);
        terms[..2 * order].fill(0.0);
        let [changes, magnitudes] = [order; 2].map(|count| split_off(&mut terms, count));
        let mut diagonal = Diagonal { changes, magnitudes };
        parallel::for_each_part(values, 1, plan.len, |_, part| part.fill(0.0));
        twigs.eliminate(lower, 0, values, &mut pivots, &mut diagonal);

        let threads =
            parallel::shares_for(FACTORIZED_ENTRY_COST * plan.len).min(plan.tasks.len()).max(1);
        workspaces.resize_with(threads, || Workspace::new(&plan.nodes, order));
        workspaces.iter_mut().for_each(Workspace::clear);
        let inverses = &mut sums[..twigs.tailed.len()];
        for (inverse, &col) in inverses.iter_mut().zip(&twigs.tailed) {
            *inverse = pivots.inverses[col as usize];
        }
        let values_at = twigs.tails().end;
        let (done, values) = values.split_at_mut(values_at);
        let columns = Columns { first: 0, values_at, rows_at: 0, values, pivots, diagonal, terms };
        let tails = (&done[twigs.tails()], &*inverses);
        let pipeline = Pipeline::new(plan, lower, tails, std::mem::take(slots));
        let outcome = pipeline.run(columns, workspaces, meter);
        *slots = pipeline.into_slots();
        outcome
    }

    pub(super) fn solve(&mut self, inverses: &[f64], x: &mut [f64]) {
        let fetch = self.values.len() > CACHED_ENTRIES;
        self.plan.twigs.forward(&self.values, inverses, x, &mut self.sums);
        self.for_each_branch(x, |branch, values, own, local, column| {
            local[..own.len()].copy_from_slice(own);
            local[own.len()..].fill(0.0);
            branch.twigs.forward(values, &[], local, &mut []);
            let panels = Panels { nodes: &branch.nodes, rows: &branch.rows, values, column, fetch };
            Arch::new().dispatch(Forward(panels, local));
        });
        let Self { plan: Plan { branches, trunk, rows, .. }, values, workspaces, locals, .. } =
            self;
        for (branch, local) in branches.iter().zip(&*locals) {
            sparse_axpy(
                1.0,
                &branch.boundary,
                &local[branch.cols.len()..][..branch.boundary.len()],
                x,
            );
        }
        let column = &mut workspaces[0].column;
        Arch::new().dispatch(Forward(Panels { nodes: trunk, rows, values, column, fetch }, x));
        Arch::new().dispatch(Backward(
            Panels { nodes: trunk, rows, values, column, fetch },
            inverses,
            x,
        ));
        for (branch, local) in branches.iter().zip(locals) {
            let known = local[branch.cols.len()..].iter_mut().zip(&branch.boundary);
            known.for_each(|(to, &row)| *to = x[row as usize]);
        }
        self.for_each_branch(x, |branch, values, own, local, column| {
            let inverses = &inverses[branch.cols.clone()];
            let panels = Panels { nodes: &branch.nodes, rows: &branch.rows, values, column, fetch };
            Arch::new().dispatch(Backward(panels, inverses, local));
            branch.twigs.backward(values, inverses, local, &mut []);
            own.copy_from_slice(&local[..own.len()]);
        });
        self.plan.twigs.backward(&self.values, inverses, x, &mut self.sums);
    }

    /// Calls `work` with each branch, its values, its part of `x`, its own vector and a column.
    fn for_each_branch(
        &mut self,
        mut x: &mut [f64],
        work: impl Fn(&Branch, &[f64], &mut [f64], &mut [f64], &mut [f64]) + Sync,
    ) {
        let Self { plan: Plan { branches, .. }, values, locals, .. } = self;
        let operations = branches.iter().map(|branch| ENTRY_COST * branch.values.len()).sum();
        let mut done = 0;
        let parts = branches.iter().zip(locals).map(|(branch, local)| {
            split_off(&mut x, branch.cols.start - std::mem::replace(&mut done, branch.cols.end));
            (branch, split_off(&mut x, branch.cols.len()), local)
        });
        let work = |(branch, own, local): (&Branch, &mut [f64], &mut Vec<f64>)| {
            let (local, column) = local.split_at_mut(own.len() + branch.boundary.len());
            work(branch, &values[branch.values.clone()], own, local, column);
        };
        if parallel::shares_for(operations) == 1 {
            return parts.for_each(work);
        }
        let mut parts: Vec<_> = parts.collect();
        parts.sort_unstable_by_key(|part| Reverse(part.0.values.len()));
        parallel::share(parts, operations, work);
    }
}

/// Some panels, and room for the tallest one's column.
struct Panels<'a> {
    nodes: &'a [Supernode],
    rows: &'a [u32],
    values: &'a [f64],
    column: &'a mut [f64],
    /// Whether to fetch their values ahead.
    fetch: bool,
}

/// Their part of the forward substitution.
struct Forward<'a>(Panels<'a>, &'a mut [f64]);

impl WithSimd for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(Panels { nodes, rows: all_rows, values: all_values, column: buffer, fetch }, x) =
            self;
        for node in nodes {
            let (first, width) = (node.first as usize, node.width as usize);
            let (rows, values) = (node.rows(all_rows), &all_values[node.values_at..][..node.len()]);
            if width > 1 {
                let local = &mut buffer[..node.height()];
                local[..width].copy_from_slice(&x[first..][..width]);
                local[width..].fill(0.0);
                panel::forward_fetching(simd, values, width, local, fetch);
                x[first..][..width].copy_from_slice(&local[..width]);
                sparse_axpy(1.0, rows, &local[width..], x);
            } else if node.contiguous {
                let weight = -x[first];
                let below = &mut x[rows[0] as usize..][..rows.len()];
                add_combination_with(simd, [weight], [&values[1..]], below);
            } else {
                sparse_axpy(-x[first], rows, &values[1..], x);
            }
        }
    }
}

/// Their part of the division by `D`, whose inverses come first, and of the back substitution.
struct Backward<'a>(Panels<'a>, &'a [f64], &'a mut [f64]);

impl WithSimd for Backward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(panels, inverse_pivots, x) = self;
        let Panels { nodes, rows: all_rows, values: all_values, column: buffer, fetch } = panels;
        for node in nodes.iter().rev() {
            let (first, width) = (node.first as usize, node.width as usize);
            let (rows, values) = (node.rows(all_rows), &all_values[node.values_at..][..node.len()]);
            if width > 1 {
                let local = &mut buffer[..node.height()];
                local[..width].copy_from_slice(&x[first..][..width]);
                local[width..].iter_mut().zip(rows).for_each(|(to, &row)| *to = x[row as usize]);
                let inverses = &inverse_pivots[first..][..width];
                panel::backward_fetching(simd, values, inverses, local, fetch);
                x[first..][..width].copy_from_slice(&local[..width]);
            } else {
                let known = match node.contiguous {
                    true => {
                        dots_with(simd, [&values[1..]], &x[rows[0] as usize..][..rows.len()])[0]
                    }
                    false => sparse_dot(rows, &values[1..], x),
                };
                x[first] = x[first] * inverse_pivots[first] - known;
            }
        }
    }
}
