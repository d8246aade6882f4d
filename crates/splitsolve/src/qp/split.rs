//! A QP whose rows are [split over processes](crate::program::split).

use std::path::Path;
use std::sync::Arc;

use splitsolve_core::Reduce;

use super::Qp;
use super::kernel::Data;
use super::prepare::checked_bounds;
use crate::program::split::{self, Divisible, Ranks, keys};
use crate::{Result, Settings, Solution};

impl Qp<'_> {
    /// Solves the problem whose rows are those of every process that `reduce` joins.
    ///
    /// All must call this, each with its own `a`, `l` and `u`, which may be empty, and with the same
    /// objective, `lb`, `ub` and settings. All get the same status and `x`, or else an error. `y`,
    /// `z`, a proof of infeasibility and a warm start's `y` cover a process's own rows.
    ///
    /// The run resumes from the file `checkpoint` if that exists, however the rows were split or
    /// ordered then. It writes its best point there between linearized iterations, and at its end.
    pub fn solve_on(
        &self,
        reduce: Arc<dyn Reduce>,
        checkpoint: Option<&Path>,
        settings: &Settings,
    ) -> Result<Solution> {
        let ranks = Ranks::new(reduce);
        if !ranks.is_split() && checkpoint.is_none() {
            return self.solve(settings);
        }
        let bounds = ranks.agree(ranks.method(self.method).and_then(|_| checked_bounds(self)))?;
        let data = Data { ranks: ranks.clone(), ..Data::new(self, &self.q, &bounds) };
        split::solve(&data, &ranks, checkpoint, settings)
    }
}

impl Divisible for Data<'_> {
    fn shared_keys(&self) -> Result<Vec<(&'static str, u64)>> {
        let (Qp { p, p_operator, constant, maximize, .. }, rows) =
            (self.problem, self.problem.rows());
        let vectors = [self.q, &self.bounds.lower[rows..], &self.bounds.upper[rows..]];
        keys::of_shared((p.as_ref(), p_operator.as_ref()), vectors, *constant, *maximize)
    }

    fn row_keys(&self) -> Result<Vec<u64>> {
        let Qp { a, a_operator, .. } = self.problem;
        let mut rows = keys::of_rows(self.problem.rows(), a.as_ref(), a_operator.as_ref())?;
        keys::add_values(&mut rows, 1, &self.bounds.lower);
        keys::add_values(&mut rows, 2, &self.bounds.upper);
        Ok(rows)
    }
}
