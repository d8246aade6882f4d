//! The prox of a function under a dense matrix `H = LL'`, which is its prox through `L'`.

use std::iter::once;

use splitsolve_core::{Run, Status};
use splitsolve_linalg::vector::{axpy, dot, first_non_finite};
use splitsolve_linalg::{Cholesky, Dense, Layout};

use super::prox::Prox;
use super::share::Pairs;
use crate::functions::{Objective, Term};
use crate::operators::Operator;
use crate::{Error, Result};

/// The first shift of the diagonal, as a share of it, and how many are tried, each a hundred times
/// the last. A shift only adds a proximal term, and leaves the solution where it is.
const FIRST_SHIFT: f64 = 1e-14;
const SHIFTS: i32 = 6;

/// The share of its curvature that a variable gets if `H` has none for it.
const TRACE: f64 = 1e-8;

/// Finds `argmin g(x) + s'(x - x0) + |x - x0|²_H / 2` for one `s` and `x0` after another.
pub(super) struct MetricProx {
    prox: Prox,
    /// The projection on `g`, if that is a plain set or zero.
    projection: Option<Prox>,
    /// `H` in full, and its factor.
    pub metric: Vec<f64>,
    factor: Cholesky,
}

impl MetricProx {
    /// Under `metric`, shifted as little as gives it a factor. `None` if no shift does.
    pub fn new(
        g: &Objective,
        shape: &[usize],
        mut metric: Vec<f64>,
        curvature: &[f64],
    ) -> Result<Option<Self>> {
        let (len, mut factor) = (curvature.len(), Cholesky::default());
        let has_factor = |power: i32| {
            let shift = FIRST_SHIFT * 100_f64.powi(power);
            for (entry, curvature) in metric.iter_mut().step_by(len + 1).zip(curvature) {
                *entry += if *entry > 0.0 { shift * *entry } else { TRACE * curvature };
            }
            factor.factorize(len, |out| out.copy_from_slice(&metric)).is_ok()
        };
        if !(0..SHIFTS).any(has_factor) {
            return Ok(None);
        }
        let mut root = factor.lower().to_vec();
        root.chunks_mut(len).enumerate().for_each(|(j, column)| column[..j].fill(0.0));
        let root = Operator::from(Dense::new(len, len, Layout::RowMajor, root)?);
        let mut prox = Prox::new(g, root.reshaped(shape, &[len])?)?;
        prox.set_steps(once(1.0));
        let is_set = |term: &Term| term.operator.is_none() && term.function.properties().set;
        let mut projection = None;
        if g.terms().iter().all(is_set) {
            projection.insert(Prox::new(g, Operator::identity(shape)?)?).set_steps(once(1.0));
        }
        Ok(Some(Self { prox, projection, metric, factor }))
    }

    /// Moves `x` to the minimum for `s = gradient`, to `tol`. Returns the verdict if `g` has no
    /// prox, and the argument and subgradient of each of its terms.
    pub fn step(
        &mut self,
        x: &mut [f64],
        gradient: &[f64],
        tol: f64,
        run: &mut Run<'_>,
    ) -> Result<(Option<Status>, Pairs)> {
        let (mut target, mut newton) = (gradient.to_vec(), x.to_vec());
        self.factor.solve_lower(&mut target);
        let mut step = target.clone();
        for (j, column) in self.factor.lower().chunks(x.len()).enumerate() {
            target[j] = dot(&column[j..], &x[j..]) - target[j];
        }
        if first_non_finite(&target).is_some() {
            return Err(Error::NoConvergence);
        }
        // Where `g` is idle the prox is an exact fit, which iterations would take to the last digit.
        if let Some(projection) = &mut self.projection {
            self.factor.solve_upper(&mut step);
            axpy(-1.0, &step, &mut newton);
            if projection.apply(&newton, x, tol, run)?.is_none() && x == newton {
                return Ok((None, projection.pairs()?));
            }
        }
        match self.prox.apply(&target, x, tol, run)? {
            None => Ok((None, self.prox.pairs()?)),
            refuted => Ok((refuted, Vec::new())),
        }
    }
}
