//! Newton steps on equalities and on inequalities.

use splitsolve_linalg::Stop;

use super::assembly::Assembly;
use super::scaling::{Pair, Scaling};

/// The zero cone, whose slack stays zero and whose multiplier is free: `H = 0`.
#[derive(Debug)]
pub(super) struct Equalities;

impl Scaling for Equalities {
    fn center(&self, _: &mut [f64], _: &mut [f64]) {}

    fn update(&mut self, _: Pair<'_>) -> bool {
        true
    }

    fn assemble(&mut self, _: &mut Assembly, _: Stop<'_>) {}

    fn multiply(&mut self, _: &[f64], out: &mut [f64]) {
        out.fill(0.0);
    }

    fn aim(&mut self, _: Pair<'_>, _: f64, _: Pair<'_>, _: f64, out: &mut [f64]) {
        out.fill(0.0);
    }

    fn step(&mut self, _: Pair<'_>, _: Pair<'_>, limit: f64) -> f64 {
        limit
    }
}

/// The nonnegative cone, with the diagonal `H = s / y`.
#[derive(Debug)]
pub(super) struct Inequalities(pub(super) Vec<f64>);

impl Scaling for Inequalities {
    fn center(&self, s: &mut [f64], y: &mut [f64]) {
        s.fill(1.0);
        y.fill(1.0);
    }

    fn update(&mut self, Pair { s, y }: Pair<'_>) -> bool {
        self.0.iter_mut().zip(s).zip(y).for_each(|((ratio, s), y)| *ratio = s / y);
        self.0.iter().all(|&ratio| ratio > 0.0)
    }

    fn assemble(&mut self, assembly: &mut Assembly, _: Stop<'_>) {
        self.0.iter().enumerate().for_each(|(row, &ratio)| assembly.add_scaling(row, row, ratio));
    }

    fn multiply(&mut self, v: &[f64], out: &mut [f64]) {
        out.iter_mut().zip(&self.0).zip(v).for_each(|((out, ratio), v)| *out = ratio * v);
    }

    fn aim(&mut self, point: Pair<'_>, mu: f64, predicted: Pair<'_>, weight: f64, out: &mut [f64]) {
        for (row, out) in out.iter_mut().enumerate() {
            *out =
                point.s[row] + (weight * predicted.s[row] * predicted.y[row] - mu) / point.y[row];
        }
    }

    fn step(&mut self, point: Pair<'_>, direction: Pair<'_>, limit: f64) -> f64 {
        positive_step(point.y, direction.y, positive_step(point.s, direction.s, limit))
    }
}

/// The longest step, up to `limit`, that leaves no value negative.
pub(super) fn positive_step(values: &[f64], changes: &[f64], limit: f64) -> f64 {
    let shorten = |step: f64, (value, change): (&f64, &f64)| {
        if value + step * change < 0.0 { -value / change } else { step }
    };
    values.iter().zip(changes).fold(limit, shorten)
}
