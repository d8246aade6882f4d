//! The diagonal penalty, from the curvature of every block along every variable.

use splitsolve_linalg::structured::{Diagonal, Part};
use splitsolve_linalg::vector;

use super::layout::Layout;
use crate::Result;
use crate::composite::scaling::typical;
use crate::evidence::Spread;
use crate::functions::Objective;
use crate::operators::Operator;

/// Curvatures within this ratio get one penalty, which keeps a prox in its closed or fast form.
const ALIKE: f64 = 10.0;

/// A block's penalty is at least this share of the average, however little data it has.
const LEAST_SHARE: f64 = 0.1;

/// The diagonal of the Hessian of `f`, with each function's curvature taken at zero; and the squares
/// of the columns of its sets, whose size means nothing, with each set's typical one at 1.
///
/// A function with a kink or a pole turns its slope of about 1 within the size of its offset. With
/// no offset it counts as 1 behind an operator, and as nothing on its own.
pub(super) fn curvature(f: &Objective, shape: &[usize]) -> Result<[Vec<f64>; 2]> {
    let mut diagonals = [(); 2].map(|()| vec![0.0; shape.iter().product()]);
    for term in f.terms() {
        let (len, is_set) =
            (term.argument_shape(shape).iter().product(), term.function.properties().set);
        let [zeros, mut unused, mut own] = [(); 3].map(|()| vec![0.0; len]);
        if let Some(form) = term.function.quadratic() {
            own = form.hessian.map_or(own, |hessian| hessian.diagonal());
            (0..len).for_each(|i| own[i] = (own[i] + form.curvature.at(i)).abs());
        } else if !term.function.derivatives(&zeros, &mut unused, &mut own)
            || vector::first_non_finite(&own).is_some()
        {
            let offset = term.offset.as_deref().filter(|_| !is_set);
            let turn = (len as f64).sqrt() / offset.map_or(0.0, vector::norm2);
            let is_composed = term.operator.as_ref().is_some_and(|op| !op.is_scalar());
            own.fill(if turn.is_normal() { turn } else { f64::from(is_composed) });
        }
        if let Some(operator) = &term.operator {
            own = through(operator, &own)?;
        }
        let weight = if is_set { typical(&own).recip() } else { term.weight };
        vector::axpy(weight, &own, &mut diagonals[usize::from(is_set)]);
    }
    Ok(diagonals)
}

/// The diagonal of `K' diag(curvature) K`.
pub(super) fn through(operator: &Operator, curvature: &[f64]) -> Result<Vec<f64>> {
    let rows = Diagonal::from_entries(curvature.to_vec());
    let diagonal = Part::Gram(operator.clone(), rows).diagonal()?;
    Ok((0..operator.cols()).map(|j| diagonal.at(j)).collect())
}

/// Gives the entries with no curvature the typical one.
pub(super) fn fill_gaps(diagonal: &mut [f64]) {
    let typical = typical(diagonal);
    diagonal.iter_mut().filter(|entry| !(**entry > 0.0)).for_each(|entry| *entry = typical);
}

/// The penalty of each row: the `mean` curvature of its variable over all blocks, times its
/// block's share of that. `own` is the curvature of each row.
pub(super) fn penalties(layout: &Layout, mean: &[f64], own: &[f64]) -> Vec<f64> {
    let uniform =
        Spread::of(mean).is_none_or(|spread| spread.ratio() <= ALIKE).then(|| typical(mean));
    let mut penalties = Vec::with_capacity(own.len());
    for rows in &layout.spans {
        let entries = &layout.entries[rows.clone()];
        let shares: f64 =
            entries.iter().zip(&own[rows.clone()]).map(|(&j, own)| own / mean[j]).sum();
        let share = if shares > 0.0 { (shares / rows.len() as f64).max(LEAST_SHARE) } else { 1.0 };
        penalties.extend(entries.iter().map(|&j| share * uniform.unwrap_or(mean[j])));
    }
    penalties
}
