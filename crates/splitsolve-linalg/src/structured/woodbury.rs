//! The matrix inversion lemma, for a diagonal plus a few dense rows:
//! `(D + K'WK)⁻¹ = D⁻¹ - D⁻¹ K' (W⁻¹ + K D⁻¹ K')⁻¹ K D⁻¹`.

use super::dense::{LARGEST_ORDER, add_gram, factorization_cost};
use super::part::Explicit;
use super::{BLOCKED_SPEED, Diagonal, Method, STREAMED_SPEED, SystemCost};
use crate::{Cholesky, Dense, Layout, Result, Stop};

/// A solve reads `K` twice, so the lemma pays only with fewer rows than this share of the columns.
const MOST_ROWS: f64 = 0.6;

/// Diagonals that agree this closely, up to a factor, share one `K D⁻¹ K'`.
const PROPORTIONAL: f64 = 1e-14;

pub(super) struct Woodbury {
    /// The rows of all parts.
    rows: Dense<'static>,
    /// The part that each row belongs to, and the root of its weight there.
    owners: Vec<(usize, f64)>,
    /// The lower triangle of `K D⁻¹ K'`, and the `D⁻¹` for which it was formed.
    inner: Vec<f64>,
    formed_for: Vec<f64>,
    inverse: Vec<f64>,
    /// The root of each row's whole weight. The lemma is scaled by it, so it may be zero.
    roots: Vec<f64>,
    cholesky: Cholesky,
    short: Vec<f64>,
    long: Vec<f64>,
}

impl Woodbury {
    pub(super) fn new(order: usize, parts: &[Explicit]) -> Option<Self> {
        let factors: Vec<_> = parts.iter().map(Explicit::factor).collect::<Option<_>>()?;
        let count: usize = factors.iter().map(|(matrix, _)| matrix.rows()).sum();
        let pays = count as f64 <= MOST_ROWS * order as f64 || order > LARGEST_ORDER;
        if !pays || count > LARGEST_ORDER {
            return None;
        }
        let rows = match parts {
            [Explicit::Dense(matrix, _)] => matrix.clone(),
            _ => {
                let mut values = Vec::with_capacity(count * order);
                for (matrix, _) in &factors {
                    values.extend_from_slice(matrix.to_dense(Layout::RowMajor).values());
                }
                Dense::new(count, order, Layout::RowMajor, values).ok()?
            }
        };
        let owners = factors.iter().enumerate().flat_map(|(part, (matrix, weights))| {
            (0..matrix.rows()).map(move |row| (part, weights.at(row).sqrt()))
        });
        Some(Self {
            rows,
            owners: owners.collect(),
            inner: vec![0.0; count * count],
            formed_for: vec![f64::NAN; order],
            inverse: vec![0.0; order],
            roots: vec![0.0; count],
            cholesky: Cholesky::default(),
            short: vec![0.0; count],
            long: vec![0.0; order],
        })
    }
}

impl Method for Woodbury {
    fn description(&self) -> String {
        format!(
            "a dense Cholesky factor of order {}, by the matrix inversion lemma, as there are \
             fewer rows than columns",
            self.short.len()
        )
    }

    fn cost(&self) -> SystemCost {
        let (count, order) = (self.short.len() as f64, self.long.len() as f64);
        let factorization = factorization_cost(self.short.len());
        let newton = factorization + count * count * order / (2.0 * BLOCKED_SPEED);
        SystemCost { solve: count * (2.0 * order + count) / STREAMED_SPEED, factorization, newton }
    }

    fn factorize(&mut self, diagonal: &Diagonal, weights: &[f64], stop: Stop<'_>) -> Result<()> {
        self.inverse.iter_mut().enumerate().for_each(|(i, entry)| *entry = 1.0 / diagonal.at(i));
        let mut ratio = self.inverse[0] / self.formed_for[0];
        let close = |(new, old): (&f64, &f64)| (new - ratio * old).abs() <= PROPORTIONAL * new;
        if !self.inverse.iter().zip(&self.formed_for).all(close) {
            self.inner.fill(0.0);
            self.formed_for[0] = f64::NAN;
            add_gram(&self.rows.view().transposed(), |i| self.inverse[i], &mut self.inner, stop)?;
            self.formed_for.copy_from_slice(&self.inverse);
            ratio = 1.0;
        }
        for (root, &(part, own)) in self.roots.iter_mut().zip(&self.owners) {
            *root = own * weights[part].sqrt();
        }
        let (roots, count) = (&self.roots, self.roots.len());
        self.cholesky.factorize(count, |matrix| {
            for j in 0..count {
                for i in j..count {
                    matrix[j * count + i] = ratio * roots[i] * roots[j] * self.inner[j * count + i];
                }
                matrix[j * count + j] += 1.0;
            }
        })
    }

    fn solve(&mut self, x: &mut [f64]) {
        let times = |x: &mut [f64], by: &[f64]| x.iter_mut().zip(by).for_each(|(x, by)| *x *= by);
        times(x, &self.inverse);
        self.rows.multiply(x, &mut self.short);
        times(&mut self.short, &self.roots);
        self.cholesky.solve(&mut self.short);
        times(&mut self.short, &self.roots);
        self.rows.view().transposed().multiply(&self.short, &mut self.long);
        (0..x.len()).for_each(|i| x[i] -= self.inverse[i] * self.long[i]);
    }

    fn needs_diagonal(&self) -> bool {
        true
    }
}
