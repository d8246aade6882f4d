//! Follows a run for the ray along which `y` or `x` runs off when there is no solution, and has it
//! [checked](super::optimality::certificate).

use splitsolve_core::{State, Status};
use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::norm_inf;

use super::optimality::certificate::{self, Probe};
use super::split::Split;
use crate::Result;
use crate::functions::Workspace;

/// Proofs are sought from this iteration on, whenever the error has failed to halve.
const FIRST_ATTEMPT: usize = 20;

/// The iterates and the error at the last attempt.
#[derive(Default)]
pub(super) struct RaySearch {
    error: f64,
    next_attempt: usize,
    x: Vec<f64>,
    y: Vec<Vec<f64>>,
    /// A direction, or the multiplier of each block's term, that has passed the check.
    pub(super) proof: Vec<Vec<f64>>,
}

/// Replaces `old` by `new`, and returns how it changed, unless there was none before.
fn change(old: &mut Vec<f64>, new: Vec<f64>) -> Option<Vec<f64>> {
    let before = std::mem::replace(old, new);
    (!before.is_empty()).then(|| old.iter().zip(before).map(|(now, before)| now - before).collect())
}

impl Split {
    pub(super) fn look_for_proof(&mut self, state: &State, tol: f64) -> Result<Option<Status>> {
        let (search, error) = (&mut self.search, self.findings.error);
        if !self.convex || self.iterations < search.next_attempt.max(FIRST_ATTEMPT) {
            return Ok(None);
        }
        search.next_attempt = self.iterations + self.iterations / 4;
        if error <= std::mem::replace(&mut search.error, error) / 2.0 {
            return Ok(None);
        }
        if self.may_be_infeasible()
            && let Some(ray) = self.multiplier_ray(state)?
            && self.proves_infeasible(&ray, tol)?
        {
            return Ok(Some(Status::PrimalInfeasible));
        }
        if self.may_be_unbounded()
            && let Some(ray) = change(&mut self.search.x, self.point.x.clone())
            && self.proves_unbounded(&ray)?
        {
            return Ok(Some(Status::DualInfeasible));
        }
        Ok(None)
    }

    /// One function of `x` itself has a point in its domain, and no other term can object.
    fn may_be_infeasible(&self) -> bool {
        let mut restricted = self.all_blocks().filter(|block| block.properties.restricted);
        restricted.next().is_some_and(|first| !first.is_direct() || restricted.next().is_some())
    }

    fn may_be_unbounded(&self) -> bool {
        !self.terms().all(|term| term.function.properties().nonnegative)
            && self.diagonal_curvature().is_none()
    }

    /// The growth of each term's multiplier since the last attempt.
    fn multiplier_ray(&mut self, state: &State) -> Result<Option<Vec<Vec<f64>>>> {
        let current = self.term_states(state)?;
        self.search.y.resize(current.len(), Vec::new());
        let pairs = self.search.y.iter_mut().zip(current);
        let changes: Vec<_> = pairs.map(|(old, (now, _))| change(old, now.multiplier)).collect();
        Ok(changes.into_iter().collect())
    }

    /// The point from which the terms are probed.
    fn finite_point(&self) -> Vec<f64> {
        if norm_inf(&self.point.x).is_finite() {
            self.point.x.clone()
        } else {
            vec![0.0; self.point.x.len()]
        }
    }

    /// Whether `ray`, with one multiplier for each block's term, leads to a proof, which is kept.
    pub(super) fn proves_infeasible(&mut self, ray: &[Vec<f64>], tol: f64) -> Result<bool> {
        let (x, rhos) = (self.finite_point(), self.first_rhos());
        let probes = self.all_blocks_mut().zip(rhos).map(|(block, rho)| block.probe(&x, rho));
        let mut probes = probes.collect::<Result<Vec<_>>>()?;
        let proof = certificate::of_infeasibility(&mut probes, ray, &x, tol)?;
        Ok(proof.map(|proof| self.search.proof = proof).is_some())
    }

    /// The same for a direction of `x`.
    pub(super) fn proves_unbounded(&mut self, ray: &[f64]) -> Result<bool> {
        let (x, rhos) = (self.finite_point(), self.first_rhos());
        // A large penalty makes the steps tiny, and the probe must reach far all the same.
        let length = self.columns.square(&x).sqrt().max(self.adaptation.length).max(1.0);
        let blocks = self.blocks.iter_mut().chain(self.own.iter_mut().map(|own| &mut own.block));
        let probes = blocks.zip(rhos).map(|(block, rho)| block.probe(&x, rho));
        let mut unused: Vec<_> = self.quadratics.iter().map(|_| Workspace::new(&[])).collect();
        let of_quadratics = self.quadratics.iter().zip(&mut unused).map(|(quadratic, work)| {
            let (argument, penalty) = (Vec::new(), Diagonal::Uniform(1.0));
            Ok(Probe { term: &quadratic.term, argument, penalty, work })
        });
        let mut probes = of_quadratics.chain(probes).collect::<Result<Vec<_>>>()?;
        let recession = |direction: &[f64]| certificate::recession(&mut probes, direction);
        let proof = certificate::of_unboundedness(recession, ray, (&self.columns, length))?;
        Ok(proof.map(|direction| self.search.proof = vec![direction]).is_some())
    }

    fn first_rhos(&self) -> Vec<f64> {
        (0..self.blocks.len()).map(|at| self.adaptation.first_rho(at)).chain([1.0]).collect()
    }
}
