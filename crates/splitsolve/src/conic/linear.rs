//! A cone program with only linear cones, as a QP.

use super::block::blocks;
use super::{Cone, Conic};
use crate::Solution;
use crate::qp::Qp;

/// The QP with `Ax = b` on the zero cones and `Ax <= b` on the others.
pub(super) fn qp<'a>(problem: &'a Conic<'_>) -> Qp<'a> {
    let (l, u) = (Some(lower_bounds(problem).into()), Some(problem.b.view()));
    Qp { l, u, ..problem.without_cones() }
}

fn lower_bounds(problem: &Conic<'_>) -> Vec<f64> {
    let mut lower = problem.b.to_vec();
    let inequalities = blocks(&problem.cones).filter(|block| !matches!(block.cone, Cone::Zero(_)));
    inequalities.for_each(|block| lower[block.rows].fill(f64::NEG_INFINITY));
    lower
}

/// The QP's solution, with the slack in the place of `Ax`.
pub(super) fn with_slack(mut solution: Solution, b: &[f64]) -> Solution {
    solution.z.iter_mut().zip(b).for_each(|(z, b)| *z = b - *z);
    solution
}
