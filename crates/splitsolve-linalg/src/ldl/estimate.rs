//! A low estimate of a factor's cost, from how fast a random walk on the matrix's graph mixes.
//!
//! If most walks spread over a volume `V` (a sum of degrees) in `k` rounds, then most walks cross
//! any separator of that part of the graph. The separator so has a volume of the order of `V / k`,
//! and it fills in as a dense block. On grids, chains and trees `V` grows slowly and the estimate
//! is small; on scattered entries it grows geometrically.
//!
//! Averaging noise over neighbours runs the walks from all rows at once: what is left at a row has
//! the variance `1 / V`.

use super::FactorCost;
use crate::{Layout, Matrix, Sparse};

/// Minimum degree orders fewer entries than this within milliseconds, whatever their pattern.
const FEWEST_ENTRIES: usize = 10_000;

/// Even with two entries to a column, scattered walks have by then covered a million.
const MOST_ROUNDS: usize = 24;

/// On a grid in three dimensions, twice the rounds reach 2.8 times the volume.
const GRID_GROWTH: f64 = 3.0;

/// Rows whose values are watched: enough to know the volume within a tenth.
const SAMPLES: usize = 4096;

/// The shortest interval that holds a third of a normal distribution, in standard deviations.
const THIRD_WIDTH: f64 = 0.861;

impl FactorCost {
    /// A low estimate for the pattern `[P A'; A 0]`, with `P` stored whole, in the time of at most
    /// fifty products. On scattered entries it is too low by a factor of some tens. Where there
    /// are small separators it says little more than that the factor holds the matrix.
    pub fn at_least(p: &Matrix<'_>, a: &Matrix<'_>) -> Self {
        let (p, a) = (p.to_sparse(p.layout()), a.to_sparse(a.layout()));
        let entries = p.values().len().saturating_sub(p.rows()) / 2 + a.values().len();
        let separators = match entries {
            ..FEWEST_ENTRIES => Self::default(),
            _ => Walk::new(p, a, entries).separators(),
        };
        Self {
            entries: separators.entries.max(entries as f64),
            operations: separators.operations.max(entries as f64),
        }
    }
}

/// Noise on the rows of `[P A'; A 0]`, which each round averages over their neighbours.
struct Walk<'a> {
    p: Sparse<'a>,
    a: Sparse<'a>,
    /// Neighbours that take part; zero for a row that does not.
    degrees: Vec<f32>,
    values: Vec<f32>,
    sums: Vec<f32>,
}

impl<'a> Walk<'a> {
    fn new(p: Sparse<'a>, a: Sparse<'a>, entries: usize) -> Self {
        let order = a.cols() + a.rows();
        let (degrees, values, sums) = (vec![0.0; order], vec![1.0; order], vec![0.0; order]);
        let mut walk = Self { p, a, degrees, values, sums };
        walk.count_neighbours();
        // Leaves only delay a walk. Hubs speed it up, though `sqrt(entries)` of them are cheap to
        // eliminate last.
        let rank = entries.isqrt().min(order - 1);
        let hub = *walk.sums.select_nth_unstable_by(rank, |a, b| b.total_cmp(a)).1;
        for (value, &degree) in walk.values.iter_mut().zip(&walk.degrees) {
            *value = f32::from(degree > 1.0 && degree <= hub);
        }
        walk.count_neighbours();
        let mut random = fastrand::Rng::with_seed(0);
        for (value, &degree) in walk.values.iter_mut().zip(&walk.degrees) {
            let deviation = if degree > 0.0 { degree.sqrt().recip() } else { 0.0 };
            *value = (random.f32() - 0.5) * 12_f32.sqrt() * deviation;
        }
        walk
    }

    /// Finds the degrees among the rows whose value is 1; the others' is 0.
    fn count_neighbours(&mut self) {
        self.sum_at_constraints();
        self.sum_at_variables();
        for row in 0..self.degrees.len() {
            self.degrees[row] = self.values[row] * self.sums[row];
        }
    }

    fn sum_at_constraints(&mut self) {
        let sums = &mut self.sums[self.a.cols()..];
        sums.fill(0.0);
        add_neighbours(&self.a, &self.values, sums);
    }

    fn sum_at_variables(&mut self) {
        let (variables, constraints) = self.values.split_at(self.a.cols());
        let sums = &mut self.sums[..variables.len()];
        for (row, ((others, _), sum)) in self.p.lanes().zip(&mut *sums).enumerate() {
            let others = others.iter().filter(|&&other| other as usize != row);
            *sum = others.map(|&other| variables[other as usize]).sum();
        }
        sums[self.p.rows()..].fill(0.0);
        add_neighbours(&self.a.view().transposed(), constraints, sums);
    }

    fn average(&mut self, rows: std::ops::Range<usize>) {
        for row in rows {
            let degree = self.degrees[row];
            self.values[row] = if degree > 0.0 { self.sums[row] / degree } else { 0.0 };
        }
    }

    /// The dense blocks of the largest separators that any round shows.
    fn separators(mut self) -> FactorCost {
        let mut rows_of_degree =
            vec![0; self.degrees.iter().fold(0, |a, &b| a.max(b as usize)) + 1];
        self.degrees.iter().for_each(|&degree| rows_of_degree[degree as usize] += 1);
        let total = self.degrees.iter().map(|&degree| f64::from(degree)).sum::<f64>();
        let (mut cost, mut volumes) = (FactorCost::default(), vec![0.0]);
        if total < SAMPLES as f64 {
            return cost;
        }
        let samples = self.samples(total);
        for round in 1..=MOST_ROUNDS {
            self.sum_at_constraints();
            self.average(self.a.cols()..self.values.len());
            self.sum_at_variables();
            self.average(0..self.a.cols());
            let volume = 1.0 / (self.variance(&samples) + 1.0 / total);
            // This share falls as `1 / round`, and stays under the half that one side of `A` holds.
            let share = 4.0 / (round as f64 + 8.0);
            let parts = total / volume;
            let rows = fewest_rows(&rows_of_degree, share * total) / parts;
            cost.entries = cost.entries.max(parts * rows.powi(2) / 2.0);
            cost.operations = cost.operations.max(parts * rows.powi(3) / 3.0);
            volumes.push(volume);
            if parts < 1.1 || (round % 4 == 0 && volume < GRID_GROWTH * volumes[round / 2]) {
                break;
            }
        }
        cost
    }

    /// Rows at even steps through the `total` volume.
    fn samples(&self, total: f64) -> Vec<usize> {
        let (mut samples, mut volume) = (Vec::with_capacity(SAMPLES), 0.0);
        for (row, &degree) in self.degrees.iter().enumerate() {
            volume += f64::from(degree);
            samples.resize((volume / total * SAMPLES as f64) as usize, row);
        }
        samples
    }

    /// The variance of the values, judged by the third that agree best, so that chains and small
    /// islands beside a scattered part do not hide it.
    fn variance(&self, samples: &[usize]) -> f64 {
        let mut values: Vec<f32> = samples.iter().map(|&row| self.values[row]).collect();
        values.sort_unstable_by(f32::total_cmp);
        let widths = values.iter().zip(&values[values.len() / 3..]).map(|(low, high)| high - low);
        (f64::from(widths.fold(f32::INFINITY, f32::min)) / THIRD_WIDTH).powi(2)
    }
}

/// Adds to `sums` the product of the pattern of `matrix` with `values`.
fn add_neighbours(matrix: &Sparse<'_>, values: &[f32], sums: &mut [f32]) {
    if matrix.layout() == Layout::RowMajor {
        for ((cols, _), sum) in matrix.lanes().zip(sums) {
            *sum += cols.iter().map(|&col| values[col as usize]).sum::<f32>();
        }
    } else {
        for ((rows, _), value) in matrix.lanes().zip(values) {
            rows.iter().for_each(|&row| sums[row as usize] += value);
        }
    }
}

/// The fewest rows whose degrees add up to `volume`.
fn fewest_rows(rows_of_degree: &[u32], mut volume: f64) -> f64 {
    let take = |(degree, &count): (usize, &u32)| {
        let rows = f64::from(count).min(volume / degree as f64);
        volume -= rows * degree as f64;
        rows
    };
    rows_of_degree.iter().enumerate().skip(1).rev().map(take).sum()
}
