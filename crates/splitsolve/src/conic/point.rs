//! A primal-dual point of the scaled problem.

use splitsolve_core::WarmStart;

use super::model::Model;
use crate::Result;

/// A point with `s` and `y` in their cones.
#[derive(Clone, Debug, Default)]
pub(super) struct Point {
    pub(super) x: Vec<f64>,
    pub(super) s: Vec<f64>,
    pub(super) y: Vec<f64>,
}

impl Point {
    pub(super) fn zeros(model: &Model) -> Self {
        let [x, s, y] = [&model.system.q, &model.b, &model.b].map(|like| vec![0.0; like.len()]);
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

    /// Becomes `other`, in its own memory if that is large enough.
    pub(super) fn copy_from(&mut self, other: &Self) {
        self.x.clone_from(&other.x);
        self.s.clone_from(&other.s);
        self.y.clone_from(&other.y);
    }

    /// Becomes the user's starting point. Its `s` and `y` may lie outside their cones.
    pub(super) fn set(&mut self, model: &Model, start: &WarmStart) -> Result<()> {
        self.parts().into_iter().for_each(|part| part.fill(0.0));
        let given = start.x.iter().zip(&model.units.columns);
        self.x.iter_mut().zip(given).for_each(|(x, (given, unit))| *x = given / unit);
        model.share_slack(&mut self.x)?;
        self.s = model.slack(&self.x);
        if let Some(y) = &start.y {
            model.lifting.lift_multipliers(y, &mut self.y);
            model.units.scale_multipliers(model.blocks(), &mut self.y);
        }
        Ok(())
    }
}
