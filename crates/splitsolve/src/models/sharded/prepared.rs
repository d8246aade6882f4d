//! A shard's loss, in the coefficients of the whole model.
//!
//! A shard centres its columns on its own means, which keeps their digits. A column of the model
//! is then the shard's column plus a `shift` times the column of ones, which is always selected.

use splitsolve_core::Run;
use splitsolve_linalg::design::{Design, sum};
use splitsolve_linalg::vector::dot;

use super::protocol::{Note, Point, Statistics, Step};
use crate::Result;
use crate::distributed::Answer;
use crate::distributed::condition::condition;
use crate::regression::local::{NullLoss, Targets};
use crate::regression::losses::Samples;
use crate::regression::{Smooth, Value};

/// The most columns whose conditioning is estimated. More would slow the fit.
const WIDEST_ESTIMATE: usize = 512;

/// What one task's loss is made of.
pub(super) struct Ingredients {
    pub design: Design<'static>,
    pub targets: Targets,
}

self_cell::self_cell!(
    struct Kept {
        owner: Ingredients,
        #[not_covariant]
        dependent: Samples,
    }
);

pub(super) struct Prepared {
    samples: Kept,
    outputs: usize,
    weight: f64,
    /// The shift of every column, and of the selected ones.
    all_shifts: Vec<f64>,
    shifts: Vec<f64>,
    /// Where the loss is, and its value there.
    at: Option<(Point, Value)>,
    /// How many columns were selected when the conditioning was last estimated.
    estimated: usize,
}

impl Prepared {
    /// Also returns the sums of [`Step::Prepare`].
    pub fn new(mut own: Ingredients, statistics: &Statistics) -> (Self, Vec<f64>) {
        let Statistics { means, centred, offsets, constants, size, divisor } = statistics;
        own.targets.weights.iter_mut().for_each(|weight| *weight /= divisor);
        own.targets.size = *size;
        let (rows, weight) = (own.design.rows(), sum(&own.targets.weights));
        for (targets, offset) in own.targets.values.chunks_mut(rows).zip(offsets) {
            targets.iter_mut().for_each(|target| *target -= offset);
        }
        let apart = own.design.centers().iter().zip(&means[..]).map(|(own, mean)| own - mean);
        let squares =
            apart.clone().zip(own.design.squares()).map(|(d, own)| own / divisor + weight * d * d);
        let mut sums: Vec<f64> = std::iter::once(0.0).chain(squares).collect();
        let mut all_shifts = if *centred { apart.collect() } else { own.design.centers().to_vec() };
        all_shifts.push(0.0);
        let samples = Kept::new(own, |own| {
            let null = NullLoss::new(own.targets.row_loss(), constants.clone());
            sums[0] = null.slope_squares();
            null.on(&own.design)
        });
        let (outputs, shifts) = (constants.len(), Vec::new());
        let null = Point { columns: vec![means.len()], x: constants[..].into() };
        let mut this =
            Self { samples, outputs, weight, all_shifts, shifts, at: None, estimated: 0 };
        sums.extend(this.evaluate(&null, |_| None));
        (this, sums)
    }

    pub fn answer(&mut self, step: &Step, run: &mut Run<'_>) -> Result<Answer<Note>> {
        let sums = match step {
            Step::Evaluate(point) => self.evaluate(point, |_| None),
            Step::Sharpen(point) => self.evaluate(point, |loss| loss.sharpen()),
            Step::Soften(point) => self.evaluate(point, |loss| loss.soften()),
            Step::Hessian(point, known) => return self.hessian(point, *known, run),
            Step::Examine(query) => {
                let reports = self.with(|loss| loss.examine(query, &mut || run.wants_to_stop()));
                // A shard that was stopped must not pass for one with no samples.
                let own = reports.map_or(vec![f64::NAN; 2], |mut own| own.remove(0).encode());
                return Ok(Answer::new(Vec::new(), own));
            }
            Step::Product(point, v) => {
                self.move_to(point);
                let mut sums = Vec::with_capacity(v.len());
                for v in v.chunks(point.x.len().max(1)) {
                    let v = self.localised(v);
                    let mut product = vec![0.0; v.len()];
                    self.with(|loss| loss.hessian_product(&v, &mut product));
                    let outputs = product.chunks(self.shifts.len() + 1);
                    sums.extend(outputs.flat_map(|own| globalised(own, &self.shifts)));
                }
                sums
            }
            _ => Vec::new(),
        };
        Ok(Answer::new(sums, Vec::new()))
    }

    fn with<T>(&mut self, work: impl FnOnce(&mut dyn Smooth) -> T) -> T {
        self.samples.with_dependent_mut(|_, samples| work(samples))
    }

    /// The model's coefficients on the selected columns as the shard's, the ones last.
    fn localised(&self, x: &[f64]) -> Vec<f64> {
        let width = self.shifts.len();
        let outputs = (0..self.outputs).map(|output| &x[output * width..][..width]);
        outputs.flat_map(|x| x.iter().copied().chain([dot(x, &self.shifts)])).collect()
    }

    fn move_to(&mut self, point: &Point) -> Value {
        match &self.at {
            Some((at, value)) if at == point => return *value,
            Some((at, _)) if at.columns == point.columns => {}
            _ => {
                let columns = [&point.columns[..], &[self.all_shifts.len() - 1]].concat();
                self.shifts = point.columns.iter().map(|&j| self.all_shifts[j]).collect();
                self.with(|loss| loss.select(&columns));
            }
        }
        let x = self.localised(&point.x);
        let value = self.with(|loss| loss.move_to(&x));
        self.at = Some((point.clone(), value));
        value
    }

    fn evaluate(
        &mut self,
        point: &Point,
        change: fn(&mut dyn Smooth) -> Option<Value>,
    ) -> Vec<f64> {
        let value = self.move_to(point);
        let value = self.with(change).unwrap_or(value);
        self.at = Some((point.clone(), value));
        let width = self.all_shifts.len();
        let mut gradient = vec![0.0; width * self.outputs];
        let (typical, peak) = self.with(|loss| {
            loss.full_gradient(&mut gradient);
            loss.curvature()
        });
        let head = [
            value.exact,
            value.capped,
            value.smooth,
            value.slack,
            self.weight * typical,
            self.weight * peak,
        ];
        let outputs = gradient.chunks(width).flat_map(|own| globalised(own, &self.all_shifts));
        head.into_iter().chain(outputs).collect()
    }

    fn hessian(&mut self, point: &Point, known: usize, run: &mut Run<'_>) -> Result<Answer<Note>> {
        self.move_to(point);
        let (width, copies) = match self.with(|loss| loss.facts().links_outputs) {
            true => (self.shifts.len(), self.outputs),
            false => (self.shifts.len(), 1),
        };
        let order = copies * (width + 1);
        let mut own = vec![0.0; order * order];
        match self.with(|loss| loss.hessian(known, &mut own, &mut || run.wants_to_stop())) {
            Err(splitsolve_linalg::Error::Stopped) => {
                return Ok(Answer::new(Vec::new(), Vec::new()));
            }
            formed => formed?,
        }
        // Each coefficient's place among the shard's, that of its output's ones, and its shift.
        let place =
            |i: usize| (i + i / width, (i / width + 1) * (width + 1) - 1, self.shifts[i % width]);
        let entry = |row: usize, column: usize| {
            let ((i, one_i, d_i), (j, one_j, d_j)) = (place(row), place(column));
            let (of_j, of_ones) = (&own[j * order..], &own[one_j * order..]);
            of_j[i] + d_i * of_j[one_i] + d_j * (of_ones[i] + d_i * of_ones[one_i])
        };
        let len = copies * width;
        let sums = (known..len).flat_map(|j| (0..=j).map(move |i| entry(i, j))).collect();
        let mut answer = Answer::new(sums, Vec::new());
        // Classes share a direction with no curvature, so one class stands for all.
        if known == 0 && width > self.estimated && width <= WIDEST_ESTIMATE {
            let first: Vec<f64> =
                (0..width * width).map(|at| entry(at % width, at / width)).collect();
            (answer.condition, self.estimated) = (condition(&first, width), width);
        }
        Ok(answer)
    }
}

/// Derivatives by the shard's coefficients, the ones last, as those by the model's.
fn globalised<'a>(own: &'a [f64], shifts: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
    let of_ones = own[own.len() - 1];
    own.iter().zip(shifts).map(move |(own, shift)| own + shift * of_ones)
}
