//! What the barrier method asks of the samples, and how the samples in one place answer.
//!
//! A query carries its whole point and changes nothing, so shards answer it as it stands.

use serde::{Deserialize, Serialize};
use splitsolve_linalg::Result;
use splitsolve_linalg::design::{Design, Selection, Triangle};
use splitsolve_linalg::vector::{axpy, dot};

use crate::regression::losses::RowLoss;

/// A point, and how the loss is smoothed there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Position {
    /// What is taken from each column of the user's data.
    pub centers: Vec<f64>,
    /// The coefficients of all those columns and of the ones, output after output.
    pub x: Vec<f64>,
    /// The barrier's weight on a piecewise loss. Zero keeps the slopes that the working set has.
    pub mu: f64,
    /// A classifier's slopes below this, for a unit of weight, are taken as zero.
    pub negligible: f64,
}

/// Each kind says what its [`Report`] holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    /// Own: a median of each column.
    Medians,
    /// Sums: the loss, its capped form and its resolution, and then the gradient. Own: the
    /// triangular root of the Hessian on the coefficients at these places.
    Newton(Position, Vec<usize>),
    /// Sums: the loss's slope along this step, at each of these lengths.
    Line(Position, Vec<f64>, Vec<f64>),
    /// For the multipliers `y` that the quadratic model predicts after this step. Sums: the loss's
    /// share of their duality gap, then `X'y`, then `|X|'|y|`.
    Dual(Position, Vec<f64>),
}

/// The answer of the samples in one place.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// What adds up over the places.
    pub sums: Vec<f64>,
    /// What does not.
    pub own: Vec<f64>,
}

impl Report {
    /// Its numbers, after their two counts.
    pub fn encode(self) -> Vec<f64> {
        [&[self.sums.len() as f64, self.own.len() as f64], &self.sums[..], &self.own].concat()
    }

    /// The reports that lie end to end in `numbers`, if that is all that they hold.
    pub fn decode(mut numbers: &[f64]) -> Option<Vec<Self>> {
        let mut reports = Vec::new();
        while !numbers.is_empty() {
            let (counts, rest) = numbers.split_first_chunk::<2>().filter(|(c, _)| c[0] >= 0.0)?;
            let (sums, rest) = rest.split_at_checked(counts[0] as usize)?;
            let (own, rest) = rest.split_at_checked(counts[1] as usize)?;
            reports.push(Self { sums: sums.to_vec(), own: own.to_vec() });
            numbers = rest;
        }
        Some(reports)
    }
}

impl Query {
    /// The answer for `loss` on the rows of `design`.
    pub fn answer(
        &self,
        design: &Design<'_>,
        loss: &RowLoss<'_>,
        stop: &mut dyn FnMut() -> bool,
    ) -> Result<Report> {
        let (Self::Newton(at, _) | Self::Line(at, ..) | Self::Dual(at, _)) = self else {
            return Ok(Report { sums: Vec::new(), own: design.medians(loss.weights) });
        };
        let (columns, mut loss) = (design.recentred(&at.centers), loss.clone());
        let predictions = columns.multiply(&at.x);
        let value = loss.evaluate(&predictions);
        let slopes = loss.slopes.clone();
        loss.smooth(&predictions, at.mu);
        loss.ignore_slopes_below(at.negligible);
        let mut report = Report::default();
        match self {
            Self::Medians => {}
            Self::Newton(_, places) => {
                report.sums = vec![value.exact, value.capped, loss.resolution(&predictions)];
                report.sums.extend(columns.correlate(&loss.slopes, |entry| entry));
                if loss.outputs() == 1
                    && let Some(root) =
                        root_from_gram(design, &at.centers, places, loss.row_curvatures(), stop)?
                {
                    return Ok(Report { own: root.into_entries(), ..report });
                }
                let (rows, width) = (loss.root_rows(), design.cols());
                let places: Vec<_> = places.iter().map(|at| (at / width, at % width)).collect();
                let entry = |row: usize, variable: usize| {
                    let (row, (output, column)) = (&rows[row], places[variable]);
                    loss.root_entry(row, output) * columns.get(row.sample, column)
                };
                report.own = Triangle::of([rows.len(), places.len()], entry, stop)?.into_entries();
            }
            Self::Line(_, step, lengths) => {
                let (step, mut moved) = (columns.multiply(step), predictions.clone());
                for &length in lengths {
                    moved.copy_from_slice(&predictions);
                    axpy(length, &step, &mut moved);
                    loss.evaluate(&moved);
                    loss.smooth(&moved, at.mu);
                    report.sums.push(dot(&loss.slopes, &step));
                }
            }
            Self::Dual(_, step) => {
                let step = columns.multiply(step);
                let mut change = step.clone();
                loss.multiply_by_hessian(&mut change);
                report.sums.push(loss.gap([&predictions, &slopes, &step, &change]));
                let sizes = loss.term_sizes(&change);
                axpy(1.0, &loss.slopes, &mut change);
                report.sums.extend(columns.correlate(&change, |entry| entry));
                report.sums.extend(columns.correlate(&sizes, f64::abs));
            }
        }
        Ok(report)
    }
}

/// The root of the Hessian on `columns` less their `centers`, by the design's own kernels, which are
/// many times quicker than reading it entry by entry. `None` if that leaves too few digits.
fn root_from_gram(
    design: &Design<'_>,
    centers: &[f64],
    columns: &[usize],
    curvatures: &[f64],
    stop: &mut dyn FnMut() -> bool,
) -> Result<Option<Triangle>> {
    let (order, mut selection) = (columns.len(), Selection::new(design));
    selection.choose(&[columns, &[centers.len()]].concat());
    let mut own = vec![0.0; (order + 1).pow(2)];
    selection.gram(curvatures, 0, &mut own, stop)?;
    // Each column is the design's plus a multiple of the ones, which come last.
    let shift = |&j: &usize| centers.get(j).map_or(0.0, |center| design.centers()[j] - center);
    let (shifts, ones): (Vec<f64>, _) =
        (columns.iter().map(shift).collect(), &own[order * (order + 1)..]);
    let entry = |i: usize, j: usize| {
        own[j * (order + 1) + i]
            + shifts[i] * ones[j]
            + shifts[j] * (ones[i] + shifts[i] * ones[order])
    };
    let gram: Vec<f64> = (0..order * order).map(|at| entry(at % order, at / order)).collect();
    // A sparse kernel centres its sums afterwards, so the means round them too.
    let square = |i: usize| {
        let mean = design
            .centers()
            .get(columns[i])
            .filter(|_| design.is_sparse())
            .map_or(0.0, |mean| mean.abs());
        own[i * (order + 2)] + (shifts[i].abs() + mean).powi(2) * ones[order]
    };
    Ok(Triangle::of_gram(&gram, &(0..order).map(square).collect::<Vec<_>>()))
}
