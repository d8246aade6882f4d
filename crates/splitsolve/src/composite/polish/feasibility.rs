//! Solves with the sets alone: for a proof that they have no point in common, or for the nearest one.

use splitsolve_core::{Halt, Run, Status};
use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::axpy;

use super::program::inner_settings;
use crate::composite::solver;
use crate::composite::split::Split;
use crate::functions::{Objective, Parameter, squared_l2};

/// Multipliers this many times the forces in the data suggest sets that pull against each other.
const STRAINED: f64 = 1e5;

impl Split {
    /// Whether the run looks infeasible, and has other terms beside its sets.
    pub(in crate::composite) fn is_strained(&self) -> bool {
        let is_mixed = self.all_blocks().any(|block| block.properties.set)
            && self.all_blocks().any(|block| !block.properties.set);
        self.convex && is_mixed && self.findings.forces > STRAINED * self.adaptation.force
    }

    fn sets(&self) -> Objective {
        let sets = self.all_blocks().filter(|block| block.properties.set);
        sets.fold(Objective::default(), |sum, block| sum + block.term.clone().into())
    }

    /// The point of the sets that is nearest to the answer in these squared units, unless there is none or it is not found.
    /// It is solved for as a correction, whose accuracy owes nothing to the origin.
    pub(in crate::composite) fn projection_on_sets(
        &self,
        units: &Diagonal,
        run: &Run<'_>,
    ) -> crate::Result<Option<Vec<f64>>> {
        let (sets, shape, mut x) = (self.sets(), &self.point.shape, self.point.answer().to_vec());
        let weights: Vec<f64> = (0..x.len()).map(|j| units.at(j)).collect();
        let back: Vec<f64> = x.iter().map(|x| -x).collect();
        let nearest = sets.shifted(back, shape)? + squared_l2(Parameter::array(&weights, shape)?)?;
        let settings = inner_settings(run, self.findings.tol);
        let answer =
            solver::solve(&nearest.on(shape)?, (shape, 0), None, &mut Run::new(&settings))?;
        axpy(1.0, &answer.solution.x, &mut x);
        Ok((answer.status == Status::Solved).then_some(x))
    }

    /// Halts with the verdict if the sets do not meet. The other terms blur the ray of an infeasible
    /// run, and may have no program. Without them the proof is quick, and it holds for the whole sum.
    pub(in crate::composite) fn try_sets_alone(&mut self, run: &mut Run<'_>) -> Result<(), Halt> {
        let (sets, shape) = (self.sets(), &self.point.shape);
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
