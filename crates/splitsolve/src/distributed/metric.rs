//! The prox of a function under a dense matrix `H = LL'`, which is its prox through `L'`.

use std::iter::once;

use splitsolve_core::{Run, Status};
use splitsolve_linalg::{Cholesky, Dense, Layout};

use super::prox::Prox;
use super::share::Pairs;
use crate::Result;
use crate::functions::{Objective, Term};
use crate::operators::Operator;

/// Finds `argmin g(z) + z'Hz / 2 - s'z` for one `s` after another, each from the last answer.
pub(super) struct MetricProx {
    prox: Prox,
    /// The projection on `g`, if that is a plain set or zero, and whether it held the last answer.
    projection: Option<Prox>,
    is_idle: bool,
    /// `H` in full, and its factor.
    pub metric: Vec<f64>,
    factor: Cholesky,
    /// The answer, `Hz`, and `s - Hz`, which is a subgradient of `g` if the answer is exact.
    pub z: Vec<f64>,
    pub product: Vec<f64>,
    pub subgradient: Vec<f64>,
}

impl MetricProx {
    /// `None` if `metric` has no factor.
    pub fn new(g: &Objective, shape: &[usize], metric: Vec<f64>) -> Result<Option<Self>> {
        let (len, mut factor) = (metric.len().isqrt(), Cholesky::default());
        if factor.factorize(len, |out| out.copy_from_slice(&metric)).is_err() {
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
        let [z, product, subgradient] = [(); 3].map(|()| vec![0.0; len]);
        Ok(Some(Self { prox, projection, is_idle: false, metric, factor, z, product, subgradient }))
    }

    /// Solves for `s = linear`, to `tol`. Says so if `g` has no domain.
    pub fn solve(&mut self, linear: &[f64], tol: f64, run: &mut Run<'_>) -> Result<Option<Status>> {
        let mut target = linear.to_vec();
        self.factor.solve_lower(&mut target);
        // Where `g` is idle the prox is an exact fit, which iterations would take to the last digit.
        if let Some(projection) = &mut self.projection {
            let mut newton = target.clone();
            self.factor.solve_upper(&mut newton);
            self.is_idle =
                projection.apply(&newton, &mut self.z, tol, run)?.is_none() && self.z == newton;
        }
        let refuted =
            if self.is_idle { None } else { self.prox.apply(&target, &mut self.z, tol, run)? };
        self.product = self.multiply(&self.z);
        self.subgradient =
            linear.iter().zip(&self.product).map(|(s, product)| s - product).collect();
        Ok(refuted)
    }

    /// The argument and subgradient of each term of `g`, at the answer.
    pub fn pairs(&mut self) -> Result<Pairs> {
        self.projection.as_mut().filter(|_| self.is_idle).unwrap_or(&mut self.prox).pairs()
    }

    /// `Hx`.
    pub fn multiply(&self, x: &[f64]) -> Vec<f64> {
        let matrix = Dense::new(x.len(), x.len(), Layout::ColumnMajor, &self.metric[..]);
        let mut product = vec![0.0; x.len()];
        matrix.expect("the metric is square").multiply(x, &mut product);
        product
    }
}
