//! The sum of the shards' losses, as the one loss that the working set minimises.

use std::cell::RefCell;

use splitsolve_linalg::design::BLOCKED_PER_STREAMED;
use splitsolve_linalg::{Error, Result};

use super::Census;
use super::link::Link;
use super::protocol::{HEAD, Point, Step};
use crate::models::Loss;
use crate::regression::barrier::{Query, Report};
use crate::regression::dual::Dual;
use crate::regression::problem::{Problem, Rows};
use crate::regression::{Costs, Facts, Smooth, Value};

/// The most columns whose whole Gram matrix is gathered for a path, which then needs no rounds.
const WIDEST_GRAM: usize = 3000;

/// A round, in the time that streaming one entry takes: a few milliseconds, as on Dask. It is the
/// same on every engine, so that all take the same steps.
const ROUND_COST: f64 = 5e6;

/// Sending one number, in the same unit.
const NUMBER_COST: f64 = 10.0;

/// One round gives the value and the whole gradient, so the solver's other questions are free.
#[derive(Clone)]
pub(super) struct Spread<'a, 'l> {
    pub link: &'a RefCell<Link<'l>>,
    pub census: &'a Census,
    pub problem: &'a Problem,
    /// Told of each point that the solver accepts, on all columns.
    pub accepted: &'a dyn Fn(&[f64]),
    pub point: Point,
    pub at: Evaluation,
    pub is_sharpened: bool,
}

/// The loss at a point.
#[derive(Clone)]
pub(super) struct Evaluation {
    pub value: Value,
    /// On all columns.
    pub gradient: Vec<f64>,
    curvature: (f64, f64),
}

impl Evaluation {
    /// From the shards' `sums`. Columns with no `squares` have only rounding in theirs.
    pub fn new(sums: &[f64], squares: &[f64]) -> Self {
        let [exact, capped, smooth, slack, typical, peak] = std::array::from_fn(|k| sums[k]);
        let entries = sums[HEAD..].iter().zip(squares.iter().cycle());
        let gradient = entries.map(|(sum, &square)| sum * f64::from(square > 0.0)).collect();
        let weight = squares[squares.len() - 1];
        let curvature = (typical / weight, peak / weight);
        Self { value: Value { exact, capped, smooth, slack }, gradient, curvature }
    }
}

impl Rows for Spread<'_, '_> {
    fn smooth(&self) -> Box<dyn Smooth + '_> {
        Box::new(self.clone())
    }

    fn widest_gram(&self, _: usize) -> usize {
        WIDEST_GRAM.min(self.census.stored.isqrt())
    }

    /// The dual needs the samples in one place: see [`Census::gathers`].
    fn dual<'s>(&'s self, _: &Problem) -> Option<Dual<'s>> {
        None
    }
}

impl Spread<'_, '_> {
    fn ask(&self, step: Step, len: usize) -> Vec<f64> {
        self.link.borrow_mut().ask(step, len)
    }

    fn evaluate(&mut self, step: fn(Point) -> Step) -> Value {
        let sums = self.ask(step(self.point.clone()), HEAD + self.problem.unknowns());
        self.at = Evaluation::new(&sums, &self.problem.survey.squares);
        self.at.value
    }

    fn width(&self) -> usize {
        self.problem.features() + 1
    }

    /// The current point on all columns.
    fn whole(&self) -> Vec<f64> {
        let mut whole = vec![0.0; self.problem.unknowns()];
        self.places(&self.point.columns).zip(&*self.point.x).for_each(|(at, x)| whole[at] = *x);
        whole
    }

    /// The place of each coefficient on `columns` among all.
    fn places<'c>(&self, columns: &'c [usize]) -> impl Iterator<Item = usize> + use<'c> {
        let width = self.width();
        (0..self.problem.outputs()).flat_map(move |t| columns.iter().map(move |j| t * width + j))
    }
}

impl Smooth for Spread<'_, '_> {
    fn facts(&self) -> Facts {
        let loss = self.problem.survey.loss;
        Facts {
            is_quadratic: loss == Loss::Squared,
            links_outputs: loss == Loss::Multinomial,
            has_kink: loss.has_kink(),
            rows: self.census.rows,
            stored: self.census.stored,
        }
    }

    fn examine(&mut self, query: &Query, _: &mut dyn FnMut() -> bool) -> Result<Vec<Report>> {
        Report::decode(&self.ask(Step::Examine(query.clone()), 0)).ok_or(Error::Stopped)
    }

    fn select(&mut self, columns: &[usize]) {
        let whole = self.whole();
        let x = self.places(columns).map(|at| whole[at]).collect::<Vec<_>>().into();
        self.point = Point { columns: columns.to_vec(), x };
    }

    fn move_to(&mut self, x: &[f64]) -> Value {
        self.point.x = x.into();
        self.evaluate(Step::Evaluate)
    }

    fn full_gradient(&mut self, out: &mut [f64]) {
        out.copy_from_slice(&self.at.gradient);
        (self.accepted)(&self.whole());
    }

    fn gradient(&mut self, out: &mut [f64]) {
        out.iter_mut()
            .zip(self.places(&self.point.columns))
            .for_each(|(out, at)| *out = self.at.gradient[at]);
        (self.accepted)(&self.whole());
    }

    fn curvature(&self) -> (f64, f64) {
        self.at.curvature
    }

    /// `v` may be several vectors end to end, which share one round.
    fn hessian_product(&mut self, v: &[f64], out: &mut [f64]) {
        out.copy_from_slice(&self.ask(Step::Product(self.point.clone(), v.into()), out.len()));
    }

    fn hessian(&self, known: usize, out: &mut [f64], stop: &mut dyn FnMut() -> bool) -> Result<()> {
        let (order, known) =
            (out.len().isqrt(), if self.facts().links_outputs { 0 } else { known });
        let places = (known..order).flat_map(|j| (0..=j).map(move |i| (i, j)));
        if known == order {
            return Ok(());
        }
        let sums = self.ask(Step::Hessian(self.point.clone(), known), places.clone().count());
        if stop() || self.link.borrow().fault.is_some() {
            return Err(Error::Stopped);
        }
        for ((i, j), sum) in places.zip(sums) {
            (out[j * order + i], out[i * order + j]) = (sum, sum);
        }
        Ok(())
    }

    fn costs(&self, known: usize) -> Costs {
        let (rows, outputs) = (self.census.rows as f64, self.problem.outputs() as f64);
        let copies = if self.facts().links_outputs { self.problem.outputs() } else { 1 };
        let columns = self.point.columns.len() as f64;
        let density = (self.census.stored as f64 / (rows * self.width() as f64)).min(1.0);
        let pairs = ((copies as f64 * columns).powi(2) - (known as f64).powi(2)).max(0.0) / 2.0;
        let per_pair =
            rows * (4.0 * density * density).min(1.0 / BLOCKED_PER_STREAMED) + NUMBER_COST;
        Costs {
            product: ROUND_COST + 2.0 * outputs * rows * columns * density,
            matrix: ROUND_COST + pairs * per_pair,
            rank: copies * self.census.rows,
        }
    }

    fn sharpen(&mut self) -> Option<Value> {
        self.is_sharpened = self.facts().has_kink;
        self.is_sharpened.then(|| self.evaluate(Step::Sharpen))
    }

    fn soften(&mut self) -> Option<Value> {
        std::mem::take(&mut self.is_sharpened).then(|| self.evaluate(Step::Soften))
    }
}
