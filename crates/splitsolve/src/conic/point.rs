//! A primal-dual point of the scaled problem, and the tests that make it a solution.

use splitsolve_core::{Measures, Residual, WarmStart};
use splitsolve_linalg::vector::{self, reduce, vectorized};

use super::lifting::Source;
use super::model::Model;
use crate::Result;
use crate::program::stopping::{Gap, Side, VANISHING, judge};

/// A point with `s` and `y` in their cones.
#[derive(Clone, Debug)]
pub(super) struct Point {
    pub(super) x: Vec<f64>,
    pub(super) s: Vec<f64>,
    pub(super) y: Vec<f64>,
}

impl Point {
    pub(super) fn zeros(model: &Model) -> Self {
        let [x, s, y] = [&model.q, &model.b, &model.b].map(|like| vec![0.0; like.len()]);
        Self { x, s, y }
    }

    /// The three vectors.
    pub(super) fn parts(&mut self) -> [&mut [f64]; 3] {
        [&mut self.x, &mut self.s, &mut self.y]
    }

    /// Becomes `weight` times `other`.
    pub(super) fn assign(&mut self, weight: f64, other: &Self) {
        for (own, other) in self.parts().into_iter().zip([&other.x, &other.s, &other.y]) {
            own.iter_mut().zip(other).for_each(|(own, other)| *own = weight * other);
        }
    }

    /// Becomes the user's starting point. Its `s` and `y` may lie outside their cones.
    pub(super) fn set(&mut self, model: &Model, start: &WarmStart) -> Result<()> {
        self.parts().into_iter().for_each(|part| part.fill(0.0));
        let given = start.x.iter().zip(&model.column_units);
        self.x.iter_mut().zip(given).for_each(|(x, (given, unit))| *x = given / unit);
        model.share_slack(&mut self.x)?;
        model.kkt.a().multiply(&self.x, &mut self.s);
        self.s.iter_mut().zip(&model.b).for_each(|(s, b)| *s = b - *s);
        if let Some(y) = &start.y {
            model.lifting.lift_multipliers(y, &mut self.y);
            self.y
                .iter_mut()
                .zip(&model.row_units)
                .for_each(|(y, unit)| *y *= unit * model.cost.factor);
        }
        Ok(())
    }
}

/// Measures points, and keeps the products that this leaves behind.
#[derive(Clone, Debug)]
pub(super) struct Gauge {
    pub(super) ax: Vec<f64>,
    pub(super) px: Vec<f64>,
    pub(super) aty: Vec<f64>,
    inverse_units: Vec<f64>,
    /// Room for the point as the user would get it, where cones are split.
    reconciled: Option<Point>,
}

impl Gauge {
    pub(super) fn new(model: &Model) -> Self {
        let [ax, px, aty] = [&model.b, &model.q, &model.q].map(|like| vec![0.0; like.len()]);
        let inverse_units = model.column_units.iter().map(|unit| unit.recip()).collect();
        let reconciled = (!model.lifting.splits.is_empty()).then(|| Point::zeros(model));
        Self { ax, px, aty, inverse_units, reconciled }
    }

    /// Measures the point. If it passes at `tol`, it is measured again with its cliques joined.
    pub(super) fn measure(&mut self, model: &Model, point: &Point, tol: f64) -> Result<Measures> {
        let lifted = self.measure_lifted(model, point);
        let Some(mut joined) = self.reconciled.take_if(|_| lifted.error() <= tol) else {
            return Ok(lifted);
        };
        joined.assign(1.0, point);
        // The user's residual of an entry is the sum of its copies', so the owner gets them all.
        for (row, source) in model.lifting.sources.iter().enumerate() {
            if let Source::Copy(owner) = *source {
                let (owner, residual) = (owner as usize, self.ax[row] + joined.s[row]);
                joined.s[row] -= residual;
                joined.s[owner] += residual * model.row_units[row] / model.row_units[owner];
            }
        }
        let reconciled = model.reconcile_multipliers(&mut joined.y);
        let measures = self.measure_lifted(model, &joined);
        self.reconciled = Some(joined);
        reconciled.map(|()| Measures { imbalance: lifted.imbalance, ..measures })
    }

    /// Measures the point on the user's data, and guards the verdict on the scaled data.
    fn measure_lifted(&mut self, model: &Model, point: &Point) -> Measures {
        let Point { x, s, y } = point;
        model.kkt.a().multiply(x, &mut self.ax);
        model.kkt.a().multiply_transposed(y, &mut self.aty);
        model.kkt.p().multiply(x, &mut self.px);
        let mut rows =
            side([&self.ax, s, &model.b, &model.row_units, y], |ax, s, b| (ax + s - b, ax.abs()));
        let mut cols =
            side([&self.px, &model.q, &self.aty, &self.inverse_units, x], |px, q, aty| {
                (px + q + aty, px.abs().max(q.abs()))
            });
        // With no objective every multiplier tends to zero, and nothing is left to vanish beside.
        let least = if cols.scaled.scale > 0.0 { VANISHING } else { 1.0 };
        rows.scaled.scale = rows.scaled.scale.max(VANISHING);
        cols.scaled.scale = cols.scaled.scale.max(least);
        let (xpx, qx, support) =
            (vector::dot(x, &self.px), vector::dot(x, &model.q), vector::dot(y, &model.b));
        let gap = Gap {
            value: xpx + qx + support,
            xpx,
            qx,
            support,
            magnitude: 0.0,
            floor: least * (x.len() as f64).sqrt(),
        };
        judge(rows, cols, gap, model.cost).0
    }
}

/// One side, from three terms, the units and the prices. `entry` gives a residual and a size.
fn side(inputs: [&Vec<f64>; 5], entry: impl Fn(f64, f64, f64) -> (f64, f64)) -> Side {
    let [residual, size, user_residual, user_size, effect] = vectorized(
        #[inline(always)]
        || {
            reduce::<5, 5, 4>(
                inputs.map(Vec::as_slice),
                #[inline(always)]
                |[first, second, third, unit, price]| {
                    let (residual, size) = entry(first, second, third);
                    let residual = residual.abs();
                    [residual, size, residual * unit, size * unit, residual * price.abs()]
                },
            )
        },
    );
    Side { scaled: Residual::new(residual, size), user_residual, user_size, effect }
}
