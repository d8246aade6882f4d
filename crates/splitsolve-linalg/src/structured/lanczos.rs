//! The top of the spectrum of a symmetric matrix that is known by its product.

use crate::spectral::{SymmetricEigen, Vectors};
use crate::vector::{axpy, dot, norm2, scale};
use crate::{Error, Result};

/// Steps that find the edge of a continuous spectrum to a few percent, and whatever lies far beyond.
const STEPS: usize = 12;

/// A new vector this small beside its product shows that the space is invariant.
const EXHAUSTED: f64 = 1e-10;

/// The Ritz pairs of a Krylov space.
pub(super) struct Ritz {
    basis: Vec<Vec<f64>>,
    eigen: SymmetricEigen,
}

impl Ritz {
    /// Runs the Lanczos process from `start`. `multiply` replaces a vector by its product.
    pub(super) fn new(
        start: Vec<f64>,
        mut multiply: impl FnMut(&mut Vec<f64>) -> Result<()>,
    ) -> Result<Self> {
        let (mut basis, mut entries, mut next) = (Vec::new(), Vec::new(), start);
        while basis.len() < STEPS {
            scale(norm2(&next).recip(), &mut next);
            basis.push(next.clone());
            multiply(&mut next)?;
            let (whole, mut diagonal) = (norm2(&next), 0.0);
            if !whole.is_finite() {
                return Err(Error::NoConvergence);
            }
            // Twice, as once leaves rounding of the size of the largest eigenvalue.
            for _ in 0..2 {
                for (age, vector) in basis.iter().rev().enumerate() {
                    let share = dot(vector, &next);
                    diagonal += if age == 0 { share } else { 0.0 };
                    axpy(-share, vector, &mut next);
                }
            }
            entries.push([diagonal, norm2(&next)]);
            if norm2(&next) <= EXHAUSTED * whole {
                break;
            }
        }
        let (order, mut eigen) = (basis.len(), SymmetricEigen::default());
        eigen.decompose(order, Vectors::Find, |matrix| {
            matrix.fill(0.0);
            for (j, column) in matrix.chunks_exact_mut(order).enumerate() {
                column[j..].iter_mut().zip(entries[j]).for_each(|(to, entry)| *to = entry);
            }
        })?;
        Ok(Self { basis, eigen })
    }

    /// The value of this rank, from zero for the largest. Past the last it is the least.
    pub(super) fn value(&self, rank: usize) -> f64 {
        self.eigen.values()[self.basis.len().saturating_sub(rank + 1)].max(0.0)
    }

    /// The vector of this rank, times the root of its value.
    pub(super) fn factor(&self, rank: usize) -> Vec<f64> {
        let (order, root) = (self.basis.len(), self.value(rank).sqrt());
        let weights = &self.eigen.vectors()[(order - 1 - rank) * order..];
        let mut factor = vec![0.0; self.basis[0].len()];
        self.basis.iter().zip(weights).for_each(|(v, weight)| axpy(root * weight, v, &mut factor));
        factor
    }
}
