//! What a checkpoint of blocks holds, and how it knows their functions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use splitsolve_linalg::operators::Structure;
use splitsolve_linalg::vector;

use super::Numbers;
use crate::Result;
pub(crate) use crate::checkpoint::{Checkpoint, Fingerprint, Identity};
use crate::functions::{Objective, Step, Workspace};

/// What is computed enters a fingerprint to this many parts in one, far above any rounding.
const RESOLUTION: f64 = (1 << 26) as f64;

impl Fingerprint {
    /// What was `computed` from `given`, by its size and one projection, both rounded.
    fn sketch(&mut self, given: &[f64], computed: &[f64]) {
        let mut random = fastrand::Rng::with_seed(1);
        let size = vector::norm2(given) + vector::norm2(computed);
        let projection: f64 = computed.iter().map(|entry| (random.f64() - 0.5) * entry).sum();
        self.numbers(&[size.ln(), projection / size].map(|x| (x * RESOLUTION).round() + 0.0));
    }

    /// This hash with `f` added. A function has no stored form, so it is known by what its prox
    /// does, near and far.
    pub(super) fn objective(&self, f: &Objective, shape: &[usize]) -> Result<u64> {
        let mut random = fastrand::Rng::with_seed(0);
        let mut probe = |len: usize| -> Vec<f64> { (0..len).map(|_| random.f64() - 0.5).collect() };
        let mut print = self.clone();
        for term in f.on(shape)?.terms() {
            print.text(&term.function.name()).numbers(&[term.weight]);
            print.numbers(term.offset.as_deref().unwrap_or_default());
            if let Some(operator) = &term.operator {
                if let Structure::Matrix(matrix) = operator.structure() {
                    print.matrix(matrix).numbers(&[operator.factor()]);
                } else {
                    let (x, mut image) = (probe(operator.cols()), vec![0.0; operator.rows()]);
                    operator.apply(&x, &mut image)?;
                    print.sketch(&x, &image);
                }
            }
            let shape = term.argument_shape(shape);
            let mut v = probe(shape.iter().product());
            let (mut x, mut work) = (v.clone(), Workspace::new(&shape));
            for factor in [1.0, 1e6, -1.0] {
                vector::scale(factor, &mut v);
                term.function.prox(&v, Step::Uniform(1e-2), &mut x, &mut work)?;
                print.sketch(&v, &x);
            }
        }
        Ok(print.finish())
    }
}

/// What a run needs to go on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// What all shards share: the agreed point, the prices or the coefficients.
    pub shared: Numbers,
    /// The state of each shard, by its fingerprint.
    pub shards: BTreeMap<u64, Numbers>,
    /// How far the run had come, in numbers of the algorithm's own choosing.
    pub progress: Numbers,
}
