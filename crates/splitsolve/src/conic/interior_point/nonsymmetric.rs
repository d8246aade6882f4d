//! Newton steps on an exponential or a power cone.
//!
//! `H` maps `y` to `s` and the shadow of `s` to the shadow of `y`, and follows the barrier's Hessian
//! in the direction that is left. With the third-order corrector, this is the method of Dahl and
//! Andersen.

use splitsolve_linalg::Stop;

use super::assembly::Assembly;
use super::barrier::{Barrier, Shape, Triple, cross, dot, plus, times};
use super::scaling::{Pair, Scaling, backtrack};

/// Closer than this to the central path, the two conditions on `H` are one, up to rounding.
const CENTRAL: f64 = 1e-7;

#[derive(Debug)]
pub(super) struct Nonsymmetric {
    shape: Shape,
    barrier: Barrier,
    /// Vectors whose outer products add up to `H`.
    roots: [Triple; 6],
}

fn triple(values: &[f64]) -> Triple {
    [values[0], values[1], values[2]]
}

impl Nonsymmetric {
    pub(super) fn new(shape: Shape) -> Self {
        Self { shape, barrier: Barrier::default(), roots: [[0.0; 3]; 6] }
    }
}

impl Scaling for Nonsymmetric {
    fn center(&self, s: &mut [f64], y: &mut [f64]) {
        y.copy_from_slice(&self.shape.center());
        s.copy_from_slice(&Barrier::at(self.shape, self.shape.center()).shadow());
    }

    fn update(&mut self, point: Pair<'_>) -> bool {
        let (s, y) = (triple(point.s), triple(point.y));
        self.barrier = Barrier::at(self.shape, y);
        let (mu, shadow_s, shadow_y) =
            (dot(s, y) / 3.0, self.barrier.shadow(), self.shape.shadow_of(s));
        let (off_s, off_y) = (plus(s, -mu, shadow_s), plus(y, -mu, shadow_y));
        self.roots = [[0.0; 3]; 6];
        self.roots[0] = times((3.0 * mu).sqrt().recip(), s);
        if dot(off_s, off_y) > CENTRAL * mu {
            let axis = cross(y, off_y);
            self.roots[1] = times(dot(off_s, off_y).sqrt().recip(), off_s);
            self.roots[2] = times((mu / dot(axis, self.barrier.solve(axis))).sqrt(), axis);
        } else {
            // The Hessian, less its part along `y`.
            for (out, root) in self.roots[1..].iter_mut().zip(self.barrier.hessian_roots()) {
                *out = times(mu.sqrt(), plus(root, -dot(root, y) / 3.0, shadow_s));
            }
        }
        self.roots.as_flattened().iter().all(|entry| entry.is_finite())
    }

    fn assemble(&mut self, assembly: &mut Assembly, _: Stop<'_>) {
        for (row, col) in [(0, 0), (1, 0), (1, 1), (2, 0), (2, 1), (2, 2)] {
            assembly.add_scaling(
                row,
                col,
                self.roots.iter().map(|root| root[row] * root[col]).sum(),
            );
        }
    }

    fn multiply(&mut self, v: &[f64], out: &mut [f64]) {
        let add = |sum, &root: &Triple| plus(sum, dot(root, triple(v)), root);
        out.copy_from_slice(&self.roots.iter().fold([0.0; 3], add));
    }

    fn aim(&mut self, point: Pair<'_>, mu: f64, predicted: Pair<'_>, weight: f64, out: &mut [f64]) {
        let centering = plus(triple(point.s), -mu, self.barrier.shadow());
        let third =
            self.barrier.third(triple(predicted.y), self.barrier.solve(triple(predicted.s)));
        out.copy_from_slice(&plus(centering, -0.5 * weight, third));
    }

    fn step(&mut self, point: Pair<'_>, direction: Pair<'_>, limit: f64) -> f64 {
        backtrack(limit, |step| {
            self.shape.depth(plus(triple(point.s), step, triple(direction.s))) > 0.0
                && self.shape.dual_depth(plus(triple(point.y), step, triple(direction.y))) > 0.0
        })
    }
}
