//! The sum of the shards' losses, as the one loss that the working set minimises.

use std::cell::RefCell;

use splitsolve_linalg::{Error, Result, vector};

use super::link::Link;
use super::protocol::{HEAD, Point, Step};
use super::task::Surveyed;
use crate::regression::{Costs, Smooth, Value};

/// A round, in the time that streaming one entry takes: a few milliseconds, as on Dask. It is the
/// same on every engine, so that all take the same steps.
const ROUND_COST: f64 = 5e6;

/// Sending one number, in the same unit.
const NUMBER_COST: f64 = 10.0;

/// A blocked product does this many multiply-adds in that time.
const BLOCKED_SPEED: f64 = 6.0;

/// One round gives the value and the whole gradient, so the solver's other questions are free.
pub(super) struct Spread<'a, 'l> {
    link: &'a RefCell<Link<'l>>,
    task: &'a Surveyed,
    /// Told of each point that the solver accepts, on all columns.
    accepted: &'a dyn Fn(&[f64]),
    point: Point,
    gradient: Vec<f64>,
    curvature: (f64, f64),
    is_sharp: bool,
}

impl<'a, 'l> Spread<'a, 'l> {
    pub fn new(
        link: &'a RefCell<Link<'l>>,
        task: &'a Surveyed,
        accepted: &'a dyn Fn(&[f64]),
    ) -> Self {
        let (point, gradient) = Default::default();
        Self { link, task, accepted, point, gradient, curvature: (1.0, 1.0), is_sharp: false }
    }

    fn ask(&self, step: Step, len: usize) -> Vec<f64> {
        let mut sums = self.link.borrow_mut().ask(step, len);
        vector::scale(self.task.factor, &mut sums);
        sums
    }

    fn evaluate(&mut self, step: fn(Point) -> Step) -> Value {
        let Surveyed { squares, outputs, .. } = self.task;
        let mut sums = self.ask(step(self.point.clone()), HEAD + squares.len() * outputs);
        self.gradient = sums.split_off(HEAD);
        for (gradient, &square) in self.gradient.iter_mut().zip(squares.iter().cycle()) {
            *gradient *= f64::from(square > 0.0);
        }
        let weight = squares[squares.len() - 1];
        self.curvature = (sums[3] / weight, sums[4] / weight);
        Value { exact: sums[0], smooth: sums[1], slack: sums[2] }
    }

    /// The gradient on all columns.
    pub fn last_gradient(&self) -> &[f64] {
        &self.gradient
    }

    /// The current point on all columns.
    fn whole(&self) -> Vec<f64> {
        let mut whole = vec![0.0; self.task.squares.len() * self.task.outputs];
        self.places(&self.point.columns).zip(&*self.point.x).for_each(|(at, x)| whole[at] = *x);
        whole
    }

    /// The place of each coefficient on `columns` among all.
    fn places<'c>(&self, columns: &'c [usize]) -> impl Iterator<Item = usize> + use<'c> {
        let width = self.task.squares.len();
        (0..self.task.outputs).flat_map(move |t| columns.iter().map(move |j| t * width + j))
    }
}

impl Smooth for Spread<'_, '_> {
    fn is_quadratic(&self) -> bool {
        self.task.is_quadratic
    }

    fn links_outputs(&self) -> bool {
        self.task.links_outputs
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
        out.copy_from_slice(&self.gradient);
        (self.accepted)(&self.whole());
    }

    fn gradient(&mut self, out: &mut [f64]) {
        out.iter_mut()
            .zip(self.places(&self.point.columns))
            .for_each(|(out, at)| *out = self.gradient[at]);
        (self.accepted)(&self.whole());
    }

    fn curvature(&self) -> (f64, f64) {
        self.curvature
    }

    fn hessian_product(&mut self, v: &[f64], out: &mut [f64]) {
        out.copy_from_slice(&self.ask(Step::Product(self.point.clone(), v.into()), out.len()));
    }

    fn hessian(&self, known: usize, out: &mut [f64], stop: &mut dyn FnMut() -> bool) -> Result<()> {
        let (order, known) = (out.len().isqrt(), if self.links_outputs() { 0 } else { known });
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
        let (rows, outputs) = (self.task.rows as f64, self.task.outputs as f64);
        let copies = if self.links_outputs() { self.task.outputs } else { 1 };
        let columns = self.point.columns.len() as f64;
        let density = (self.task.stored as f64 / (rows * self.task.squares.len() as f64)).min(1.0);
        let pairs = ((copies as f64 * columns).powi(2) - (known as f64).powi(2)).max(0.0) / 2.0;
        let per_pair = rows * (4.0 * density * density).min(1.0 / BLOCKED_SPEED) + NUMBER_COST;
        Costs {
            product: ROUND_COST + 2.0 * outputs * rows * columns * density,
            matrix: ROUND_COST + pairs * per_pair,
            rank: copies * self.task.rows,
        }
    }

    fn rows(&self) -> usize {
        self.task.rows
    }

    fn stored(&self) -> usize {
        self.task.stored
    }

    fn sharpen(&mut self) -> Option<Value> {
        self.is_sharp = self.task.has_kink;
        self.is_sharp.then(|| self.evaluate(Step::Sharpen))
    }

    fn soften(&mut self) -> Option<Value> {
        std::mem::take(&mut self.is_sharp).then(|| self.evaluate(Step::Soften))
    }
}
