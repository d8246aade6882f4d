//! A cone program whose cones are [split over processes](crate::program::split).

use std::path::Path;
use std::sync::Arc;

use splitsolve_core::Reduce;

use super::block::{Block, blocks};
use super::curved::Part;
use super::{Cone, Conic, linear};
use crate::program::split::{self, Divisible, Ranks, keys};
use crate::{Result, Settings, Solution};

impl Conic<'_> {
    /// Solves the problem whose cones are those of every process that `reduce` joins.
    ///
    /// All must call this, each with its own whole `cones` and their rows of `a` and `b`, which may be
    /// empty, and with the same objective, `lb`, `ub` and settings. All get the same status and `x`,
    /// or else an error. `y`, `z`, a proof of infeasibility and a warm start's `y` cover a process's
    /// own rows.
    ///
    /// The run resumes from the file `checkpoint` if that exists, however the cones were split or
    /// ordered then. It writes its best point there between linearized iterations, and at its end.
    pub fn solve_on(
        &self,
        reduce: Arc<dyn Reduce>,
        checkpoint: Option<&Path>,
        settings: &Settings,
    ) -> Result<Solution> {
        let ranks = Ranks::new(reduce.clone());
        if !ranks.is_split() && checkpoint.is_none() {
            return self.solve(settings);
        }
        ranks.agree(ranks.method(self.method).and_then(|_| self.check()))?;
        if !ranks.any(!self.is_linear()) {
            let solution = linear::qp(self).solve_on(reduce, checkpoint, settings)?;
            return Ok(linear::with_slack(solution, &self.b));
        }
        split::solve(&Part { problem: self, ranks: ranks.clone() }, &ranks, checkpoint, settings)
    }
}

impl Divisible for Part<'_> {
    fn shared_keys(&self) -> Result<Vec<(&'static str, u64)>> {
        let Conic { p, p_operator, q, lb, ub, constant, maximize, .. } = self.problem;
        let [lb, ub] = [lb, ub].map(|side| side.as_deref().unwrap_or_default());
        keys::of_shared((p.as_ref(), p_operator.as_ref()), [q, lb, ub], *constant, *maximize)
    }

    fn row_keys(&self) -> Result<Vec<u64>> {
        let Conic { a, a_operator, b, cones, .. } = self.problem;
        let stored = a_operator.is_none().then_some(a);
        let mut keys = keys::of_rows(b.len(), stored, a_operator.as_ref())?;
        for Block { cone, rows, .. } in blocks(cones) {
            let kind = match cone {
                Cone::Zero(_) => 1,
                Cone::Nonnegative(_) => 2,
                Cone::SecondOrder(_) => 3,
                Cone::Psd(_) => 4,
                Cone::Exponential => 5,
                Cone::Power(exponent) => exponent.to_bits(),
            };
            let keys = &mut keys[rows.clone()];
            keys::add_values(keys, kind, &b[rows]);
            // Equal rows of curved cones have equal multipliers only at one place in equal cones.
            if !cone.is_linear() {
                let whole = keys::in_order(keys.iter().copied());
                (0..).zip(keys).for_each(|(place, key)| *key = keys::in_order([whole, place]));
            }
        }
        Ok(keys)
    }
}
