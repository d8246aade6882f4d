//! The entries of a Newton step's linear system.

use splitsolve_linalg::{Layout, Sparse};

/// Collects the system's entries. The first time it learns their pattern.
#[derive(Debug, Default)]
pub(super) struct Assembly {
    pub(super) diagonal: Vec<f64>,
    /// The cones' entries off the diagonal, until there is a pattern.
    triplets: Vec<(usize, usize, f64)>,
    /// Where each of them goes in `values`.
    slots: Vec<u32>,
    pub(super) values: Vec<f64>,
    next: usize,
    /// The part of `values` that comes from `P` and `A`, once there is a pattern.
    pub(super) fixed: Option<Vec<f64>>,
    /// The places of the cone that is being added.
    pub(super) places: (usize, usize),
}

impl Assembly {
    pub(super) fn new(order: usize) -> Self {
        Self { diagonal: vec![0.0; order], ..Self::default() }
    }

    /// Starts again from the fixed entries, with `curvatures` at the head of the diagonal.
    pub(super) fn begin(&mut self, curvatures: &[f64]) {
        self.diagonal.fill(0.0);
        self.diagonal[..curvatures.len()].copy_from_slice(curvatures);
        self.fixed.iter().for_each(|fixed| self.values.copy_from_slice(fixed));
        self.triplets.clear();
        self.next = 0;
    }

    /// Adds to an entry and to its mirror.
    #[inline]
    pub(super) fn add(&mut self, row: usize, col: usize, value: f64) {
        if row == col {
            self.diagonal[row] += value;
        } else if let Some(&slot) = self.slots.get(self.next) {
            self.values[slot as usize] += value;
            self.next += 1;
        } else {
            self.triplets.push((row.max(col), row.min(col), value));
        }
    }

    /// Adds to an entry of the cone's `H`.
    #[inline]
    pub(super) fn add_scaling(&mut self, row: usize, col: usize, value: f64) {
        self.add(self.places.0 + row, self.places.0 + col, -value);
    }

    /// Sets an entry of `u` and of `v`, where `uu' - vv'` is part of an `H` of order `rows`.
    pub(super) fn add_expansion(&mut self, row: usize, rows: usize, u: f64, v: f64) {
        let (first, positive) = self.places;
        (self.diagonal[positive], self.diagonal[first + rows]) = (1.0, -1.0);
        self.add(first + row, positive, u);
        self.add(first + row, first + rows, v);
    }

    pub(super) fn forget_pattern(&mut self) {
        (self.slots, self.fixed) = (Vec::new(), None);
    }

    /// Joins the cones' entries with the `fixed` ones, which lie below the diagonal.
    pub(super) fn learn_pattern(
        &mut self,
        mut fixed: Vec<(usize, usize, f64)>,
    ) -> splitsolve_linalg::Result<Sparse<'static>> {
        let (order, triplets) = (self.diagonal.len(), std::mem::take(&mut self.triplets));
        fixed.extend(triplets.iter().map(|&(row, col, _)| (row, col, 0.0)));
        let matrix = Sparse::from_triplets(order, order, Layout::RowMajor, &fixed)?;
        let (starts, view) = (matrix.starts(), matrix.view());
        let slot = |&(row, col, _): &(usize, usize, f64)| {
            starts[row] + view.lane(row).0.partition_point(|&known| (known as usize) < col) as u32
        };
        self.slots = triplets.iter().map(slot).collect();
        self.values = self.fixed.insert(matrix.values().to_vec()).clone();
        self.slots
            .iter()
            .zip(triplets)
            .for_each(|(&slot, entry)| self.values[slot as usize] += entry.2);
        Ok(matrix)
    }
}
