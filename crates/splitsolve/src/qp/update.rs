//! Changing the data of a kept QP.

use splitsolve_linalg::{Matrix, vector};

use super::admm::QpSplitting;
use super::kernel::Data;
use super::prepare::matrices;
use super::{Qp, QpSolver};
use crate::hessian::{self, Curvature};
use crate::operators::Operator;
use crate::program::shell::{Memory, Prepared};
use crate::program::update::{has_drifted, in_pattern_of};
use crate::{Error, Result, validate};

/// New data for a [`QpSolver`]. What is `None` stays as it was.
#[derive(Clone, Debug, Default)]
pub struct QpUpdate<'a> {
    /// The linear cost.
    pub q: Option<&'a [f64]>,
    /// Lower bounds on `Ax`.
    pub l: Option<&'a [f64]>,
    /// Upper bounds on `Ax`.
    pub u: Option<&'a [f64]>,
    /// Lower bounds on `x`.
    pub lb: Option<&'a [f64]>,
    /// Upper bounds on `x`.
    pub ub: Option<&'a [f64]>,
    /// The Hessian. If the first was sparse, this has no entry outside its pattern.
    pub p: Option<Matrix<'a>>,
    /// The constraint matrix, under the same rule.
    pub a: Option<Matrix<'a>>,
    /// A matrix-free Hessian, in place of the one that the problem has.
    pub p_operator: Option<Operator>,
    /// The same for the constraint matrix.
    pub a_operator: Option<Operator>,
}

impl QpSolver {
    /// Replaces some of the data, or on an error none of it.
    ///
    /// New vectors keep the scaling and the factorisation, and new matrix values keep the scaling
    /// and the symbolic analysis.
    pub fn update(&mut self, update: &QpUpdate<'_>) -> Result<()> {
        let bounds = [update.l, update.u, update.lb, update.ub];
        self.bounds.check(bounds, &self.problem)?;
        if let Some(q) = update.q {
            validate::vector("q", q, self.q.len(), "one for each variable")?;
        }
        let new_matrices = update.p.is_some()
            || update.a.is_some()
            || update.p_operator.is_some()
            || update.a_operator.is_some();
        if new_matrices {
            self.update_matrices(update)?;
        }
        self.bounds.set(bounds);
        self.shell.note_update();
        if let Some(q) = update.q {
            self.q.copy_from_slice(q);
        }
        let Some(kept) = &mut self.shell.prepared else { return Ok(()) };
        let model = &mut kept.kernel.model;
        if bounds.iter().any(Option::is_some) || new_matrices {
            model.set_bounds(&self.bounds);
        }
        model.set_cost(&self.q);
        if kept.shaping.scales && has_drifted(model.cost_drift()) {
            self.shell.prepared = None;
        }
        Ok(())
    }

    fn update_matrices(&mut self, update: &QpUpdate<'_>) -> Result<()> {
        let old = &self.problem;
        let mut problem: Qp<'static> = old.clone();
        if let Some(p) = &update.p_operator {
            (problem.p, problem.p_operator) = (None, Some(p.clone()));
        }
        if let Some(a) = &update.a_operator {
            (problem.a, problem.a_operator) = (None, Some(a.clone()));
        }
        if problem.rows() != old.rows() {
            let (found, wanted) = (problem.rows(), old.rows());
            return Err(Error::invalid(format!("A has {found} rows but must keep {wanted}")));
        }
        let is_matrix_free = problem.p_operator.is_some() || problem.a_operator.is_some();
        if is_matrix_free {
            problem.validate()?;
        }
        for (name, new, slot) in
            [("P", &update.p, &mut problem.p), ("A", &update.a, &mut problem.a)]
        {
            let Some(new) = new else { continue };
            let Some(old) = slot.take() else {
                return Err(Error::invalid(format!(
                    "{name} cannot be updated, as the problem has no such matrix"
                )));
            };
            if (new.rows(), new.cols()) != (old.rows(), old.cols()) {
                let (found, wanted) = ((new.rows(), new.cols()), (old.rows(), old.cols()));
                return Err(Error::invalid(format!(
                    "{name} has shape {found:?} but must keep {wanted:?}"
                )));
            }
            validate::finite_matrix(name, new)?;
            let (old, new) = match name {
                "P" => (hessian::symmetric(&old)?, hessian::symmetric(new)?),
                _ => (old, new.view()),
            };
            *slot = Some(in_pattern_of(&old, &new).map_err(|(row, col)| {
                Error::invalid(format!(
                    "{name} has another sparsity pattern: {name}[{row}, {col}] was not stored \
                     before; build a new problem, or store a zero there from the start"
                ))
            })?);
        }
        let is_textbook = self.shell.prepared.as_ref().is_some_and(|kept| kept.shaping.textbook);
        let (p, a, rows) = matrices(&problem, !is_textbook)?;
        let curvature = update
            .p
            .as_ref()
            .map(|_| hessian::curvature(&p, !self.bounds.has_equality(), &mut || false));
        let definiteness = match curvature.transpose()? {
            Some(Curvature::Negative(at)) => {
                return Err(hessian::not_convex(at, problem.names.as_deref(), problem.maximize));
            }
            Some(Curvature::AtLeast(fraction)) => Some(fraction),
            None => None,
        };
        // Only a factor's analysis is worth keeping.
        let is_direct = |kept: &Prepared<QpSplitting, _>| kept.kernel.model.system.is_direct();
        if is_matrix_free || !self.shell.prepared.as_ref().is_some_and(is_direct) {
            self.shell.discard(&Data::new(old, &self.q, &self.bounds));
        }
        self.problem = problem;

        // Dense arrays have no pattern to keep, so theirs may have outgrown the analysis.
        let Some(mut kept) = self.shell.prepared.take() else { return Ok(()) };
        let model = &mut kept.kernel.model;
        let fitted = (rows.general == model.rows.general).then(|| {
            Some((
                in_pattern_of(model.system.kkt().p(), &p).ok()?,
                in_pattern_of(model.system.kkt().a(), &a).ok()?,
            ))
        });
        let Some((p, a)) = fitted.flatten() else { return Ok(()) };
        model.set_matrices(p, a, rows, definiteness)?;
        let largest = vector::norm_inf(model.system.kkt().a().values());
        if !(kept.shaping.scales && largest > 0.0 && has_drifted(largest)) {
            kept.memory = kept.memory.min(Memory::Point);
            self.shell.prepared = Some(kept);
        }
        Ok(())
    }
}
