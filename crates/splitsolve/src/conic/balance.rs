//! The choice of units: from the data, and from a point when the data has misled.

use splitsolve_linalg::equilibrate::{Equilibration, largest_entries};
use splitsolve_linalg::packed::triangle;
use splitsolve_linalg::{Coefficients, Layout, Matrix, Sparse, equilibrate_by_products, vector};

use super::Cone;
use super::block::{Block, for_each_tie, magnitudes};
use super::point::Point;
use super::units::{Data, Units};
use crate::Result;
use crate::program::split::{OwnRows, Ranks};

/// Entries under this fraction of the largest are rounding, and say nothing of sizes.
const NEGLIGIBLE: f64 = 1e-12;

/// Units that are off by less than this factor cost no accuracy and few iterations.
const HARMLESS: f64 = 300.0;

/// Four in five normal deviates lie within four powers of two of each other, and a gap of this
/// many is rare.
const EVEN_OCTAVES: i64 = 5;

/// Units that were off leave at most this share of the constants' [`spread`] once they are mended.
const UNEXPLAINED: f64 = 0.25;

/// The weight in the fit of a constant that may be a far bound. It is small, so that such a bound
/// stands out from the fit, and does not drag it.
const BOUND_WEIGHT: f64 = 0.1;

/// Far bounds that outnumber the other constants drag the fit all the same, and leave those as the
/// outliers. Only their size in the user's units then tells them from limits beside tiny margins.
const LARGE_BOUND: f64 = 1e5;

/// Each fit sets aside the farthest bounds, and data has few such levels.
const MOST_FITS: usize = 4;

/// Conjugate gradients stop when the mean logarithm of each row and column is this near zero,
const FIT_TOLERANCE: f64 = 1e-2;
/// or after this many steps, which are enough for all but long chains.
const MOST_FIT_STEPS: usize = 50;

/// A row's unit is at least this fraction of its terms. In a finer one, their rounding would look
/// like infeasibility.
const FINEST_UNIT: f64 = 1e-6;

/// Units in which `x`, `s` and `y` should all be of about size 1, the data in them, and the
/// rows that are far bounds.
pub(super) fn from_data(
    blocks: &[Block],
    data: Data,
    ranks: &Ranks,
) -> Result<(Units, Data, Vec<usize>)> {
    let (first, alone) = (equilibrate(blocks, &data, &[], ranks), &Ranks::default());
    let data = first.scale_data(blocks, data)?;
    if is_even(&data.b, ranks) && is_even(&data.q, alone) {
        return Ok((first, data, Vec::new()));
    }
    let (fitted, far) = fit_logarithms(blocks, &data, &first, ranks);
    // A small change that leaves the constants about as uneven has only followed their noise.
    let change = fitted
        .rows
        .iter()
        .chain(&fitted.columns)
        .fold(1.0, |most, unit| unit.max(unit.recip()).max(most));
    let [before, after] = [&Units::identity(&data), &fitted].map(|units| {
        spread(data.b.iter().zip(&units.rows).map(|(b, unit)| b / unit), ranks)
            + spread(data.q.iter().zip(&units.columns).map(|(q, unit)| q * unit), alone)
    });
    let farthest = far.iter().map(|&row| data.b[row]).fold(0.0, f64::max);
    let [change, farthest] = ranks.maxima([change, farthest]);
    let helps = change > HARMLESS * HARMLESS
        || change > HARMLESS && (farthest > 0.0 || after < UNEXPLAINED * before)
        || farthest > HARMLESS;
    if !helps || ranks.any(!fitted.are_normal()) {
        return Ok((first, data, Vec::new()));
    }
    let data = fitted.scale_data(blocks, data)?;
    let last = equilibrate(blocks, &data, &far, ranks);
    let data = last.scale_data(blocks, data)?;
    Ok((first.then(&fitted).then(&last), data, far))
}

/// The same from products with `a`, the first rows of `A`. The others are bounds on variables, and
/// may all be far.
pub(super) fn from_products(
    blocks: &[Block],
    data: Data,
    a: &dyn Coefficients,
    ranks: &Ranks,
) -> Result<(Units, Data, Vec<usize>)> {
    let ((general, len), a) = (a.shape(), OwnRows(a, ranks.clone()));
    let zeros = Matrix::from(Sparse::zeros(len, len, Layout::RowMajor));
    let mut scaling = equilibrate_by_products(&zeros, &a, |sizes| tie_all(blocks, sizes));
    data.a.for_each(|row, col, entry| {
        scaling.rows.extend((row >= general).then(|| (entry.abs() * scaling.cols[col]).recip()));
    });
    // Those passes leave usual rows alone, which can part a semidefinite cone's factors.
    for_each_tie(blocks, |tie| scaling.rows[tie.row] = tie.mean(&scaling.rows));
    let size = |row: usize| data.b[row] * scaling.rows[row];
    let length = typical_over((0..general).map(size), ranks).unwrap_or(f64::INFINITY);
    let far: Vec<usize> =
        (general..data.b.len()).filter(|&row| size(row) > HARMLESS * length).collect();
    let units = normalize(blocks, &data, scaling, &far, ranks);
    let data = units.scale_data(blocks, data)?;
    Ok((units, data, far))
}

/// Ruiz's equilibration of `A`, [normalised](normalize).
fn equilibrate(blocks: &[Block], data: &Data, far: &[usize], ranks: &Ranks) -> Units {
    let mut scaling = Equilibration::identity(data.b.len(), data.q.len());
    let sizes = scaling.settle(None, &data.a, |sizes| tie_all(blocks, sizes), ranks);
    scaling.correct(&sizes);
    normalize(blocks, data, scaling, far, ranks)
}

/// Adds to a scaling of `A` one factor for `b` and one for the objective. The rows in `far` have no
/// say in those, and get the unit of their own constant.
fn normalize(
    blocks: &[Block],
    data: &Data,
    scaling: Equilibration,
    far: &[usize],
    ranks: &Ranks,
) -> Units {
    let (Data { p, q, b, .. }, Equilibration { mut cols, rows }) = (data, scaling);
    let slope = typical(q.iter().zip(&cols).map(|(q, factor)| q * factor));
    let curvature = typical(p.diagonal().iter().zip(&cols).map(|(p, factor)| p * factor * factor));
    let mut near = b.clone();
    far.iter().for_each(|&row| near[row] = 0.0);
    // With no right-hand side, the minimum of the objective alone gives `x` its size.
    let length = typical_over(near.iter().zip(&rows).map(|(b, factor)| b * factor), ranks)
        .or(slope.zip(curvature).map(|(slope, curvature)| slope / curvature))
        .unwrap_or(1.0);
    vector::scale(length, &mut cols);
    let mut rows: Vec<f64> = rows.iter().map(|factor| length / factor).collect();
    if !far.is_empty() {
        far.iter().for_each(|&row| rows[row] = rows[row].max(b[row]));
        for_each_tie(blocks, |tie| rows[tie.row] = tie.mean(&rows));
    }
    let size = length * slope.unwrap_or(0.0).max(length * curvature.unwrap_or(0.0));
    Units { columns: cols, rows, cost: if size.is_normal() { 1.0 / size } else { 1.0 } }
}

/// [`tie_sizes`] for each cone that `sizes` reaches.
fn tie_all(blocks: &[Block], sizes: &mut [f64]) {
    let len = sizes.len();
    for block in blocks.iter().take_while(|block| block.rows.end <= len) {
        tie_sizes(block.cone, &mut sizes[block.rows.clone()]);
    }
}

/// Changes the sizes of a cone's rows so that dividing by them maps the cone onto itself.
fn tie_sizes(cone: Cone, sizes: &mut [f64]) {
    match cone {
        Cone::Zero(_) | Cone::Nonnegative(_) => {}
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
        _ => sizes.fill(sizes.iter().copied().fold(0.0, vector::larger)),
    }
}

/// The geometric mean of the magnitudes that are not negligible, which a few outliers barely move.
pub(super) fn typical(values: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    typical_over(values, &Ranks::default())
}

/// The same where `ranks` hold the other values.
fn typical_over(values: impl Iterator<Item = f64> + Clone, ranks: &Ranks) -> Option<f64> {
    let sizes = values.map(f64::abs).filter(|size| size.is_normal());
    let floor = NEGLIGIBLE * ranks.maxima([sizes.clone().fold(0.0, f64::max)])[0];
    let add = |[logs, count]: [f64; 2], size: f64| [logs + size.ln(), count + 1.0];
    let [logs, count] = ranks.sums(sizes.filter(|&size| size >= floor).fold([0.0; 2], add));
    (count > 0.0).then(|| (logs / count).exp())
}

/// The sum of the squared deviations of the magnitudes' logarithms from their mean.
fn spread(values: impl Iterator<Item = f64> + Clone, ranks: &Ranks) -> f64 {
    let middle = typical_over(values.clone(), ranks).unwrap_or(1.0);
    let logs = values.filter(|value| value.is_normal()).map(|value| (value / middle).abs().ln());
    ranks.sums([logs.map(|log| log * log).sum()])[0]
}

/// An entry of `[A b; q' 0]`, with the places of its row's and its column's unknown.
struct Entry {
    row: u32,
    column: u32,
    log: f32,
    weight: f32,
}

/// The units that bring the entries of `[A b; q' 0]` nearest to 1, by least squares on their
/// logarithms, and the rows that are far bounds. `data` is in these `units`.
///
/// Unlike Ruiz's, this scaling of Curtis and Reid is the same from any units. It sees `b`, and so
/// finds that `x² <= t` with `x` near 1e6 needs `t` near 1e12.
fn fit_logarithms(
    blocks: &[Block],
    data: &Data,
    units: &Units,
    ranks: &Ranks,
) -> (Units, Vec<usize>) {
    // The unknowns are the logarithms of the factors of the rows, the columns, `b`, `q` and `P`.
    let (m, n) = (data.b.len(), data.q.len());
    let (of_b, of_q, of_p, mut entries) =
        (m + n, m + n + 1, m + n + 2, Vec::with_capacity(data.a.values().len() + m + n));
    let mut push = |row: usize, column: usize, value: f64, weight: f64| {
        if value.is_normal() {
            let log = value.abs().ln() as f32;
            entries.push(Entry {
                row: row as u32,
                column: column as u32,
                log,
                weight: weight as f32,
            });
        }
    };
    data.a.for_each(|row, col, value| {
        if value.abs() > NEGLIGIBLE {
            push(row, m + col, value, 1.0);
        }
    });
    // A cost can be small by chance, so a variable's curvature says more where it has one.
    for (col, (&cost, curvature)) in data.q.iter().zip(data.p.diagonal()).enumerate() {
        let (row, value) = if curvature > 0.0 { (of_p, curvature.sqrt()) } else { (of_q, cost) };
        if ranks.rank() == 0 {
            push(row, m + col, value, 1.0);
        }
    }
    for block in blocks {
        for row in block.rows.clone() {
            let is_bound = match block.cone {
                Cone::Nonnegative(_) => true,
                Cone::SecondOrder(_) => row == block.rows.start && !block.is_rotated,
                _ => false,
            };
            let weight = if is_bound && data.b[row] > 0.0 { BOUND_WEIGHT } else { 1.0 };
            push(row, of_b, data.b[row], weight);
        }
    }
    let (mut logs, mut far) = (vec![0.0; m + n + 3], Vec::new());
    for _ in 0..MOST_FITS {
        least_squares(blocks, &entries, &mut logs, (m, ranks));
        let (known, gap) = (far.len(), lowest_gap(&entries, of_b, &logs, ranks));
        entries.retain(|entry| {
            let (row, misfit) = (entry.row as usize, entry.misfit(&logs));
            let is_far = entry.weight < 1.0
                && (misfit > HARMLESS.ln()
                    || misfit > gap && data.b[row] * units.rows[row] >= LARGE_BOUND);
            far.extend(is_far.then_some(row));
            !is_far
        });
        if !ranks.any(far.len() > known) {
            break;
        }
    }
    let rows = logs[..m].iter().map(|log| (-log - logs[of_b]).exp()).collect();
    let columns = logs[m..of_b].iter().map(|log| (log - logs[of_b]).exp()).collect();
    (Units { columns, rows, cost: 1.0 }, far)
}

/// The size of a typical term of the objective by that fit, for `data` that is in these `units`.
pub(super) fn objective_size(blocks: &[Block], data: &Data, units: &Units, ranks: &Ranks) -> f64 {
    let columns = fit_logarithms(blocks, data, units, ranks).0.columns;
    let terms = data.q.iter().zip(data.p.diagonal()).zip(columns);
    typical(terms.map(|((q, p), unit)| unit * q.abs().max(p * unit))).unwrap_or(1.0)
}

/// Whether magnitudes are as alike as chance leaves them, which puts a few near zero. Units show
/// as a wide spread of the bulk, or as a gap.
fn is_even(values: &[f64], ranks: &Ranks) -> bool {
    let sizes = values.iter().filter(|value| value.is_normal()).map(|&value| exponent(value));
    let own = [sizes.clone().map(|size| -size).max(), sizes.clone().max()];
    let [least, most] = ranks.maxima(own.map(|size| size.unwrap_or(i32::MIN.into()) as f64));
    let (least, most) = (-least as i64, most as i64);
    if most - least <= EVEN_OCTAVES {
        return true;
    }
    let mut counts = vec![0.0; (most - least + 1) as usize];
    sizes.for_each(|size| counts[(size - least) as usize] += 1.0);
    ranks.sum(&mut counts);
    let counts: Vec<usize> = counts.into_iter().map(|count| count as usize).collect();
    let (total, mut below) = (counts.iter().sum::<usize>(), 0);
    let is_in_bulk = |&&count: &&usize| {
        below += count;
        10 * below > total && 10 * (below - count) < 9 * total
    };
    counts.iter().filter(is_in_bulk).count() <= EVEN_OCTAVES as usize + 1
        && counts.split(|&count| count > 0).all(|gap| gap.len() < EVEN_OCTAVES as usize)
}

/// The logarithm to base 2 of a magnitude, rounded down.
pub(super) fn exponent(value: f64) -> i64 {
    (value.abs().to_bits() >> 52) as i64 - 1023
}

/// Where the misfits in a column first leave a gap that is not harmless.
fn lowest_gap(entries: &[Entry], column: usize, logs: &[f64], ranks: &Ranks) -> f64 {
    let entries = entries.iter().filter(|entry| entry.column as usize == column);
    let mut misfits: Vec<f64> = entries.map(|entry| entry.misfit(logs)).collect();
    if ranks.is_split() {
        // No process may hold them all, so they share the quarters that their own round up to.
        const QUARTERS: usize = 4096;
        let (mut is_met, middle) = (vec![0.0; QUARTERS], QUARTERS as f64 / 2.0);
        let place = |misfit: f64| ((4.0 * misfit + middle).ceil() as usize).min(QUARTERS - 1);
        misfits.drain(..).for_each(|misfit| is_met[place(misfit)] = 1.0);
        ranks.max(&mut is_met);
        misfits.extend(
            (0..QUARTERS).filter(|&at| is_met[at] > 0.0).map(|at| (at as f64 - middle) / 4.0),
        );
    }
    misfits.sort_unstable_by(f64::total_cmp);
    misfits
        .windows(2)
        .find(|pair| pair[1] - pair[0] > HARMLESS.ln())
        .map_or(f64::INFINITY, |pair| pair[0])
}

impl Entry {
    /// The logarithm of the entry, once it is scaled.
    fn misfit(&self, logs: &[f64]) -> f64 {
        f64::from(self.log) + logs[self.row as usize] + logs[self.column as usize]
    }
}

/// Moves `logs` towards the least weighted sum of squared misfits that the cones' ties allow, by
/// preconditioned conjugate gradients. The unknowns after the `own` rows' belong to all `ranks`.
fn least_squares(
    blocks: &[Block],
    entries: &[Entry],
    logs: &mut [f64],
    (own, ranks): (usize, &Ranks),
) {
    // Adds up a weighted term of each entry by rows and columns. A tied row passes its sum on.
    fn gather(blocks: &[Block], entries: &[Entry], term: impl Fn(&Entry) -> f64, sums: &mut [f64]) {
        sums.fill(0.0);
        for row in entries.chunk_by(|a, b| a.row == b.row) {
            let mut sum = 0.0;
            for entry in row {
                let term = f64::from(entry.weight) * term(entry);
                sums[entry.column as usize] += term;
                sum += term;
            }
            sums[row[0].row as usize] += sum;
        }
        for_each_tie(blocks, |tie| {
            let sum = std::mem::take(&mut sums[tie.row]);
            sums[tie.first] += tie.share * sum;
            sums[tie.second] += (1.0 - tie.share) * sum;
        });
    }
    let dot = |x: &[f64], y: &[f64]| {
        ranks.sums([vector::dot(&x[..own], &y[..own])])[0] + vector::dot(&x[own..], &y[own..])
    };
    let [mut inverses, mut residual, mut direction, mut image] =
        [(); 4].map(|()| vec![0.0; logs.len()]);
    gather(blocks, entries, |_| 1.0, &mut inverses);
    ranks.sum(&mut inverses[own..]);
    inverses.iter_mut().filter(|sum| **sum > 0.0).for_each(|sum| *sum = sum.recip());
    gather(blocks, entries, |entry| -entry.misfit(logs), &mut residual);
    ranks.sum(&mut residual[own..]);
    let mut last = f64::INFINITY;
    for _ in 0..MOST_FIT_STEPS {
        image.copy_from_slice(&residual);
        vector::scale_each(&inverses, &mut image);
        if ranks.maxima([vector::norm_inf(&image)])[0] <= FIT_TOLERANCE {
            break;
        }
        let size = dot(&image, &residual);
        vector::scale(size / std::mem::replace(&mut last, size), &mut direction);
        vector::axpy(1.0, &image, &mut direction);
        for_each_tie(blocks, |tie| {
            direction[tie.row] =
                tie.share * direction[tie.first] + (1.0 - tie.share) * direction[tie.second];
        });
        let change =
            |entry: &Entry| direction[entry.row as usize] + direction[entry.column as usize];
        gather(blocks, entries, change, &mut image);
        ranks.sum(&mut image[own..]);
        let length = size / dot(&direction, &image);
        // A vector kernel rounds by an entry's place, and the shared ones' places differ by process.
        logs.iter_mut().zip(&direction).for_each(|(log, change)| *log += length * change);
        residual.iter_mut().zip(&image).for_each(|(rest, change)| *rest -= length * change);
    }
}

/// Units in which a point inside the cones, whose mean product of `s` and `y` is `mu`, lies as near
/// to their centre as their ties allow.
pub(super) fn from_point(blocks: &[Block], data: &Data, point: &Point, mu: f64) -> Units {
    let Data { p, a, b, .. } = data;
    let [s, y] = [&point.s, &point.y].map(|part| magnitudes(blocks, part));
    let terms = magnitudes(blocks, &absolute_product(a, &point.x));
    let unit = |row: usize| (mu * s[row] / y[row]).sqrt().max(FINEST_UNIT * terms[row]);
    let mut rows: Vec<f64> = (0..b.len()).map(unit).collect();
    for_each_tie(blocks, |tie| rows[tie.row] = tie.mean(&rows));
    // An equality has no slack, so its multiplier gives it a unit, which its terms limit.
    let equalities = blocks.iter().filter(|block| matches!(block.cone, Cone::Zero(_)));
    let equalities = equalities.flat_map(|block| block.rows.clone());
    equalities.clone().for_each(|row| {
        rows[row] = (mu / y[row]).min(terms[row] + b[row].abs()).max(FINEST_UNIT * terms[row])
    });
    // Each variable gets the unit that moves some slack, or the objective, by about 1.
    let inverse = |size: &f64| if size.is_normal() { size.recip() } else { 0.0 };
    let factors: Vec<f64> = rows.iter().map(inverse).collect();
    let mut sizes: Vec<f64> = p.diagonal().iter().map(|p| (p / mu).sqrt()).collect();
    let (mut row_sizes, ones) = (vec![0.0; b.len()], vec![1.0; b.len().max(sizes.len())]);
    largest_entries(a, (&factors, &ones[..sizes.len()]), (&mut row_sizes, &mut sizes));
    let columns: Vec<f64> =
        sizes.iter().map(|&size| if size > 0.0 { size.recip() } else { 1.0 }).collect();
    row_sizes.fill(0.0);
    largest_entries(a, (&ones[..b.len()], &columns), (&mut row_sizes, &mut sizes));
    equalities.for_each(|row| rows[row] = if row_sizes[row] > 0.0 { row_sizes[row] } else { 1.0 });
    Units { columns, rows, cost: mu.recip() }
}

/// `|matrix| |x|`: the sizes of the terms of `matrix x`.
pub(super) fn absolute_product(matrix: &dyn Coefficients, x: &[f64]) -> Vec<f64> {
    let mut terms = vec![0.0; matrix.shape().0];
    matrix.multiply_absolute(x, &mut terms);
    terms
}

/// `|matrix|'|y|`.
pub(super) fn absolute_transposed(matrix: &dyn Coefficients, y: &[f64]) -> Vec<f64> {
    let mut terms = vec![0.0; matrix.shape().1];
    matrix.multiply_absolute_transposed(y, &mut terms);
    terms
}

#[cfg(test)]
mod tests {
    use super::super::block::blocks;
    use super::*;

    /// The units of `min t` with `x² <= t` and `level <= x <= limit`, and the far bounds.
    fn units_of_a_square(level: f64, limit: f64) -> (Units, Vec<usize>) {
        let blocks: Vec<Block> = blocks(&[Cone::Power(0.5), Cone::Nonnegative(2)]).collect();
        let a = [[0.0, -1.0], [0.0, 0.0], [-1.0, 0.0], [-1.0, 0.0], [1.0, 0.0]];
        let (p, a) = (Sparse::zeros(2, 2, Layout::RowMajor).into(), Matrix::from(a).into_owned());
        let data = Data { p, q: vec![0.0, 1.0], a, b: vec![0.0, 1.0, 0.0, -level, limit] };
        let (units, _, far) = from_data(&blocks, data, &Ranks::default()).unwrap();
        (units, far)
    }

    #[test]
    fn a_square_gets_the_square_of_its_argument_s_unit() {
        for level in [1e-6, 1e6] {
            for (limit, expected) in [(2.0, vec![]), (1e9, vec![4])] {
                let (units, far) = units_of_a_square(level, limit * level);
                assert_eq!(far, expected);
                for ratio in [units.columns[0] / level, units.columns[1] / (level * level)] {
                    assert!((0.3..3.0).contains(&ratio), "{ratio} at {level}");
                }
            }
        }
    }
}
