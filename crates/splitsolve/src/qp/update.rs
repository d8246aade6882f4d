//! Changing the data of a kept QP.

use splitsolve_linalg::{Matrix, vector};

use super::prepare::matrices;
use super::strategy::Memory;
use super::{Qp, QpSolver};
use crate::hessian;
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
        let new_matrices = update.p.is_some() || update.a.is_some();
        if new_matrices {
            self.update_matrices(update)?;
        }
        self.bounds.set(bounds);
        if let Some(q) = update.q {
            self.q.copy_from_slice(q);
        }
        let model = &mut self.strategy.qp.model;
        if bounds.iter().any(Option::is_some) || new_matrices {
            model.set_bounds(&self.bounds);
        }
        model.set_cost(&self.q);
        self.stale |= self.shape.0 && has_drifted(model.cost_drift());
        Ok(())
    }

    fn update_matrices(&mut self, update: &QpUpdate<'_>) -> Result<()> {
        let old = &self.problem;
        let mut problem: Qp<'static> = old.clone();
        for (name, new, slot) in
            [("P", &update.p, &mut problem.p), ("A", &update.a, &mut problem.a)]
        {
            let Some(new) = new else { continue };
            let Some(old) = slot.take() else {
                return Err(Error::invalid(format!(
                    "{name} cannot be updated, as the problem has none"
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
        let (p, a, rows) = matrices(&problem, self.shape.1)?;
        if update.p.is_some()
            && let Some(at) = hessian::negative_curvature(&p, &mut || false)?
        {
            return Err(hessian::not_convex(at, problem.names.as_deref(), problem.maximize));
        }
        self.problem = problem;

        // Dense arrays have no pattern to keep, so theirs may have outgrown the analysis.
        let model = &mut self.strategy.qp.model;
        let fitted = (rows.general == model.rows.general).then(|| {
            Some((in_pattern_of(model.kkt.p(), &p).ok()?, in_pattern_of(model.kkt.a(), &a).ok()?))
        });
        let Some((p, a)) = fitted.flatten() else {
            self.stale = true;
            return Ok(());
        };
        model.set_matrices(p, a, rows)?;
        let largest = vector::norm_inf(model.kkt.a().values());
        self.stale |= self.shape.0 && largest > 0.0 && has_drifted(largest);
        if self.strategy.memory == Memory::Driver {
            self.strategy.memory = Memory::Point;
        }
        Ok(())
    }
}
