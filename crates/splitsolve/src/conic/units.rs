//! A change of units that maps every cone onto itself.

use splitsolve_linalg::equilibrate::scaled;
use splitsolve_linalg::{Layout, Matrix, Sparse, vector};

use super::Cone;
use super::block::Block;
use crate::Result;

/// The numbers of a lifted problem, with `p` stored whole.
#[derive(Clone, Debug)]
pub(super) struct Data {
    pub(super) p: Matrix<'static>,
    pub(super) q: Vec<f64>,
    pub(super) a: Matrix<'static>,
    pub(super) b: Vec<f64>,
}

/// The way between a problem and its scaled form.
///
/// The units of a cone's rows obey its [ties](super::block). Where `y` and `z` of an exponential
/// cone differ in unit, the scaled `x` also gains `log(unit of y / unit of z)` times the scaled `y`.
#[derive(Clone, Debug)]
pub(super) struct Units {
    /// `x` is the scaled one times these.
    pub(super) columns: Vec<f64>,
    /// `s` is the scaled one times these.
    pub(super) rows: Vec<f64>,
    /// The scaled objective is the objective times this.
    pub(super) cost: f64,
}

impl Units {
    pub(super) fn identity(data: &Data) -> Self {
        Self { columns: vec![1.0; data.q.len()], rows: vec![1.0; data.b.len()], cost: 1.0 }
    }

    /// This change followed by `next`.
    pub(super) fn then(mut self, next: &Self) -> Self {
        vector::scale_each(&next.columns, &mut self.columns);
        vector::scale_each(&next.rows, &mut self.rows);
        Self { cost: self.cost * next.cost, ..self }
    }

    /// Whether no unit has overflowed or vanished.
    pub(super) fn are_normal(&self) -> bool {
        self.columns.iter().chain(&self.rows).chain([&self.cost]).all(|unit| unit.is_normal())
    }

    /// The first row of each exponential cone that gains a multiple of its second, and the multiple.
    fn shears(&self, blocks: &[Block]) -> impl Iterator<Item = (usize, f64)> {
        let exponentials = blocks.iter().filter(|block| block.cone == Cone::Exponential);
        let ratios = exponentials.map(|block| block.rows.start);
        let ratios = ratios.map(|x| (x, self.rows[x + 1] / self.rows[x + 2]));
        ratios.filter(|&(_, ratio)| ratio != 1.0).map(|(x, ratio)| (x, ratio.ln()))
    }

    pub(super) fn scale_data(&self, blocks: &[Block], data: Data) -> Result<Data> {
        let Data { p, mut q, a, mut b } = data;
        self.scale_cost(&mut q);
        self.scale_slack(blocks, &mut b);
        let p = scaled(p, self.cost, &self.columns, &self.columns);
        Ok(Data { p, q, a: self.scale_matrix(blocks, a)?, b })
    }

    pub(super) fn scale_matrix(
        &self,
        blocks: &[Block],
        a: Matrix<'static>,
    ) -> Result<Matrix<'static>> {
        let factors: Vec<f64> = self.rows.iter().map(|unit| unit.recip()).collect();
        let shear = |(row, weight)| RowSum { row, other: row + 1, weight, factor: 1.0 };
        add_rows(scaled(a, 1.0, &factors, &self.columns), self.shears(blocks).map(shear))
    }

    pub(super) fn scale_cost(&self, q: &mut [f64]) {
        q.iter_mut().zip(&self.columns).for_each(|(q, unit)| *q *= unit * self.cost);
    }

    pub(super) fn scale_slack(&self, blocks: &[Block], s: &mut [f64]) {
        s.iter_mut().zip(&self.rows).for_each(|(s, unit)| *s /= unit);
        self.shears(blocks).for_each(|(x, shear)| s[x] += shear * s[x + 1]);
    }

    pub(super) fn unscale_slack(&self, blocks: &[Block], s: &mut [f64]) {
        self.shears(blocks).for_each(|(x, shear)| s[x] -= shear * s[x + 1]);
        vector::scale_each(&self.rows, s);
    }

    pub(super) fn scale_multipliers(&self, blocks: &[Block], y: &mut [f64]) {
        y.iter_mut().zip(&self.rows).for_each(|(y, unit)| *y *= unit * self.cost);
        self.shears(blocks).for_each(|(x, shear)| y[x + 1] -= shear * y[x]);
    }

    pub(super) fn unscale_multipliers(&self, blocks: &[Block], y: &mut [f64]) {
        self.shears(blocks).for_each(|(x, shear)| y[x + 1] += shear * y[x]);
        y.iter_mut().zip(&self.rows).for_each(|(y, unit)| *y /= unit * self.cost);
    }
}

/// Row `row` becomes `factor (row + weight other)`.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowSum {
    pub(super) row: usize,
    pub(super) other: usize,
    pub(super) weight: f64,
    pub(super) factor: f64,
}

/// The matrix with these rows, which are in order, replaced. Entries that cancel are dropped.
pub(super) fn add_rows(
    matrix: Matrix<'static>,
    sums: impl Iterator<Item = RowSum>,
) -> Result<Matrix<'static>> {
    let mut sums = sums.peekable();
    if sums.peek().is_none() {
        return Ok(matrix);
    }
    let (a, mut merged) = (matrix.to_sparse(Layout::RowMajor), Vec::new());
    let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for (row, (columns, entries)) in a.lanes().enumerate() {
        if let Some(RowSum { other, weight, factor, .. }) = sums.next_if(|sum| sum.row == row) {
            merged.clear();
            for ((columns, entries), weight) in [((columns, entries), 1.0), (a.lane(other), weight)]
            {
                merged
                    .extend(columns.iter().zip(entries).map(|(&col, value)| (col, weight * value)));
            }
            merged.sort_unstable_by_key(|entry| entry.0);
            for group in merged.chunk_by(|a, b| a.0 == b.0) {
                let sum: f64 = group.iter().map(|entry| entry.1).sum();
                if sum != 0.0 {
                    indices.push(group[0].0);
                    values.push(factor * sum);
                }
            }
        } else {
            indices.extend_from_slice(columns);
            values.extend_from_slice(entries);
        }
        starts.push(indices.len() as u32);
    }
    Ok(Sparse::new(a.rows(), a.cols(), Layout::RowMajor, starts, indices, values)?.into())
}

#[cfg(test)]
mod tests {
    use super::super::block::blocks;
    use super::*;

    #[test]
    fn a_shear_keeps_the_exponential_cone_and_the_inner_product() {
        let blocks: Vec<Block> = blocks(&[Cone::Exponential]).collect();
        let units = Units { columns: vec![1.0], rows: vec![2.0, 2.0, 2e15], cost: 0.25 };
        // A point of the boundary, and a multiplier.
        let (s, y) = ([35.0, 1.0, 35_f64.exp()], [-1.0, 3.0, 1e-15]);
        let (mut scaled_s, mut scaled_y) = (s, y);
        units.scale_slack(&blocks, &mut scaled_s);
        units.scale_multipliers(&blocks, &mut scaled_y);
        let [u, v, w] = scaled_s;
        assert!((v * (u / v).exp() / w - 1.0).abs() < 1e-12 && w < 1.0);
        assert!((vector::dot(&scaled_s, &scaled_y) - 0.25 * vector::dot(&s, &y)).abs() < 1e-12);

        let a = Matrix::from(s.map(|entry| [entry])).into_owned();
        let mut column = [0.0; 3];
        units.scale_matrix(&blocks, a).unwrap().multiply(&[1.0], &mut column);
        assert!(column.iter().zip(scaled_s).all(|(a, s)| (a - s).abs() < 1e-12));

        units.unscale_slack(&blocks, &mut scaled_s);
        units.unscale_multipliers(&blocks, &mut scaled_y);
        let pairs = scaled_s.iter().zip(s).chain(scaled_y.iter().zip(y));
        assert!(pairs.into_iter().all(|(back, own)| (back / own - 1.0).abs() < 1e-12));
    }
}
