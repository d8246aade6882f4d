//! The Hessian on the selected columns: as products with the data, or as a matrix once that pays.

use splitsolve_core::{Halt, Run};
use splitsolve_linalg::pages::reserve;
use splitsolve_linalg::{Dense, Error, Layout};

use super::super::{Costs, Smooth};
use super::cost_model::{CostModel, History, LARGEST_ORDER};
use super::wide::{Wide, apply};

/// The part of the Hessian that has been formed, and the demand for the rest.
#[derive(Debug, Default)]
pub struct StoredHessian {
    /// A symmetric matrix of order `known`, on the leading columns.
    entries: Vec<f64>,
    known: usize,
    formed: bool,
    /// Whether the last subproblem had no use for it, having fewer rows than columns.
    pub wide: bool,
    history: History,
}

impl StoredHessian {
    pub fn is_formed(&self) -> bool {
        self.formed
    }

    pub fn forget(&mut self) {
        (self.known, self.formed) = (0, false);
    }

    /// Keeps the rows and columns that have a new place.
    pub fn keep(&mut self, places: &[Option<usize>]) {
        self.formed = false;
        if self.known > places.len() {
            return self.forget();
        }
        let kept: Vec<usize> = (0..self.known).filter(|&old| places[old].is_some()).collect();
        if kept.len() < self.known {
            for (j, &column) in kept.iter().enumerate() {
                for (i, &row) in kept.iter().enumerate() {
                    self.entries[j * kept.len() + i] = self.entries[column * self.known + row];
                }
            }
        }
        self.known = kept.len();
    }
}

pub struct Hessian<'a> {
    smooth: &'a mut dyn Smooth,
    stored: &'a mut StoredHessian,
    /// The order of the matrix. Outputs that it does not link each take a copy.
    pub order: usize,
    /// The diagonal, one positive entry for each coefficient; an estimate until the matrix is formed.
    pub diagonal: Vec<f64>,
    /// What is added to the diagonal; empty for a quadratic loss.
    damping: Vec<f64>,
    pub cost_model: CostModel,
    pub products: usize,
    /// Set if it stands in for the matrix.
    pub wide: Option<Wide>,
    was_wide: bool,
}

impl<'a> Hessian<'a> {
    pub fn new(
        smooth: &'a mut dyn Smooth,
        stored: &'a mut StoredHessian,
        squares: &[f64],
        outputs: usize,
        damping: f64,
    ) -> Self {
        let len = squares.len() * outputs;
        let was_wide = std::mem::take(&mut stored.wide);
        let order = if smooth.facts().links_outputs { len } else { squares.len() };
        let cost_model = CostModel::new(smooth, &stored.history, order, stored.known);
        let (typical, peak) = smooth.curvature();
        let damping = if smooth.facts().is_quadratic { 0.0 } else { peak * damping.max(1e-14) };
        let each =
            |factor: f64| squares.iter().cycle().take(len).map(move |square| factor * square);
        Self {
            cost_model,
            smooth,
            stored,
            order,
            diagonal: each(typical + damping).map(|d| if d > 0.0 { d } else { 1.0 }).collect(),
            damping: each(damping).take(if damping > 0.0 { len } else { 0 }).collect(),
            products: 0,
            wide: None,
            was_wide,
        }
    }

    pub fn is_formed(&self) -> bool {
        self.stored.formed
    }

    /// Takes the form for few rows if that is the smaller, and pays. It serves ADMM, but not the
    /// polish.
    pub fn prefer_wide(&mut self) {
        let Costs { product, rank: rows, .. } = self.smooth.costs(self.stored.known);
        // About two factorisations, and solves that are dearer than products.
        let cost = (rows as f64).powi(2) * self.order as f64 / 3.0;
        let pays = self.was_wide || self.cost_model.justifies(cost, product);
        // Forming its matrix cannot be interrupted either.
        if pays && 4 * rows < 3 * self.order && rows <= LARGEST_ORDER / 2 {
            let copies = self.diagonal.len() / self.order;
            self.wide = self.smooth.hessian_root().map(|root| Wide::new(root, copies));
        }
        if self.wide.is_some() {
            self.cost_model.forgo();
            *self.stored = StoredHessian { wide: true, ..StoredHessian::default() };
        }
    }

    /// Forms the matrix, once the products have cost about as much.
    pub fn form_if_worthwhile(&mut self, run: &mut Run<'_>) -> Result<(), Halt> {
        if self.is_formed() || !self.cost_model.is_due(self.products) {
            return Ok(());
        }
        let (order, StoredHessian { entries, known, formed, .. }) = (self.order, &mut *self.stored);
        reserve(entries, order * order);
        entries.resize(order * order, 0.0);
        for column in (1..*known).rev().filter(|_| *known < order) {
            entries.copy_within(column * *known..(column + 1) * *known, column * order);
        }
        let corner = std::mem::take(known);
        let outcome = run.timed(
            |p| &mut p.factorization,
            |run| self.smooth.hessian(corner, entries, &mut || run.wants_to_stop()),
        );
        if let Err(Error::Stopped) = outcome {
            run.check_limits()?;
        }
        outcome?;
        (*known, *formed) = (order, true);
        for (i, damping) in self.damping.iter().enumerate().take(order).skip(corner) {
            entries[i * order + i] += damping;
        }
        self.stored.history.formed(&self.stored.entries, order, self.smooth.facts().rows);
        if !self.smooth.facts().is_quadratic {
            let entries = &self.stored.entries;
            // The estimate is a floor: it keeps a column that has no curvature from racing away.
            for (i, diagonal) in self.diagonal.iter_mut().enumerate() {
                *diagonal = entries[i * order + i].max(1e-3 * *diagonal);
            }
        }
        Ok(())
    }

    /// Notes how many products this subproblem took, for the next one's choice.
    pub fn conclude(self) {
        let StoredHessian { history, formed, .. } = self.stored;
        history.concluded(self.products, *formed, self.smooth.facts().is_quadratic);
    }

    /// The formed matrix, by columns.
    pub fn matrix(&self) -> &[f64] {
        &self.stored.entries
    }

    /// Writes the product with `v`.
    pub fn multiply(&mut self, v: &[f64], out: &mut [f64]) {
        if let Some(wide) = &mut self.wide {
            wide.multiply(v, out);
        } else if self.is_formed() {
            let matrix = Dense::new(self.order, self.order, Layout::ColumnMajor, self.matrix());
            apply(&matrix.expect("the matrix is square"), v, out);
        } else {
            self.products += 1;
            self.smooth.hessian_product(v, out);
            out.iter_mut().zip(&self.damping).zip(v).for_each(|((out, d), v)| *out += d * v);
        }
    }
}
