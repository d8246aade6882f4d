//! Asks whether the sets alone have a point in common.
//!
//! The other terms blur the ray of an infeasible run, and may have no program. Without them the
//! proof is quick, and it holds for the whole problem.

use splitsolve_core::{Halt, Run, Status};

use super::program::inner_settings;
use crate::composite::solver;
use crate::composite::split::Split;
use crate::functions::Objective;

/// Multipliers this many times the forces in the data suggest sets that pull against each other.
const STRAINED: f64 = 1e5;

impl Split {
    /// Whether the run looks infeasible, and has other terms beside its sets.
    pub(in crate::composite) fn is_strained(&self) -> bool {
        let is_mixed = self.all_blocks().any(|block| block.properties.set)
            && self.all_blocks().any(|block| !block.properties.set);
        self.convex && is_mixed && self.findings.forces > STRAINED * self.adaptation.force
    }

    /// Halts with the verdict if the sets do not meet.
    pub(in crate::composite) fn try_sets_alone(&mut self, run: &mut Run<'_>) -> Result<(), Halt> {
        let sets = self.all_blocks().filter(|block| block.properties.set);
        let shape = sets.clone().next().map_or(&[][..], |block| block.operator.input_shape());
        let sets = sets.fold(Objective::default(), |sum, block| sum + block.term.clone().into());
        let settings = inner_settings(run, run.settings.tol);
        let mut inner = Run::new(&settings);
        let answer = solver::solve(&sets, (shape, 0), None, &mut inner)?;
        if answer.status != Status::PrimalInfeasible {
            return Ok(());
        }
        let mut of_sets = answer.terms.into_iter().map(|state| state.multiplier);
        let proof = self.all_blocks().map(|block| match block.properties.set {
            true => of_sets.next().unwrap_or_default(),
            false => vec![0.0; block.term.argument_shape(shape).iter().product()],
        });
        (self.search.proof, run.method) = (proof.collect(), inner.method);
        Err(Halt::Stop(answer.status))
    }
}
