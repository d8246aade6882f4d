//! Functions of the singular values of a matrix.
//!
//! The prox multiplies each singular value by a ratio, so it is `M V diag(ratios) V'`, where `V`
//! holds the eigenvectors of the smaller Gram matrix. That is several times faster than an SVD, but
//! blurs the small values. Where their ratios differ, the SVD is taken after all.

use splitsolve_linalg::packed::{packed_weight, triangle};
use splitsolve_linalg::product::{self, View, ViewMut, Write};
use splitsolve_linalg::spectral::{Svd, SymmetricEigen, Vectors};
use splitsolve_linalg::vector::{count_nonzero, dot, norm2, scale};

use super::function::SET_SLACK;
use super::shape::require_shape;
use super::{Function, Objective, Properties, PsdProjector, Step, Workspace};
use super::{cardinality, l_inf, l1};
use crate::Result;

/// Values under this share of the largest are blurred. The others cost the prox at most 4 digits.
const BLURRED: f64 = 1e-4;

/// Values under this share of the largest are the Gram matrix's rounding.
const NOISE: f64 = 1e-8;

/// The Gram matrix neither overflows nor underflows for a norm within this factor of 1.
const SAFE_RANGE: f64 = 1e100;

/// The nuclear prox seeks only the values that it keeps while they are at most this share of all.
const FEW: f64 = 0.4;

/// The sum of the singular values.
pub fn nuclear() -> Result<Objective> {
    Ok(Objective::new(Singular { name: "Nuclear", of_values: l1(1.0)? }))
}

/// The largest singular value.
pub fn spectral_norm() -> Result<Objective> {
    Ok(Objective::new(Singular { name: "Spectral", of_values: l_inf()? }))
}

/// The set of matrices of rank at most `k`.
pub fn rank(k: usize) -> Result<Objective> {
    Ok(Objective::new(Singular { name: "Rank", of_values: cardinality(k)? }))
}

/// A symmetric function of the singular values. Its prox applies that function's prox to them.
struct Singular {
    name: &'static str,
    of_values: Objective,
}

/// The memory for matrices of one shape. Read by columns, they are transposed.
#[derive(Default)]
struct Kept {
    rows: usize,
    cols: usize,
    svd: Svd,
    eigen: SymmetricEigen,
    projector: PsdProjector,
    gram: Vec<f64>,
    /// The columns of `V` that the prox keeps, each times the root of its ratio.
    basis: Vec<f64>,
    image: Vec<f64>,
    /// The singular values, from the largest, before and after the last prox.
    before: Vec<f64>,
    after: Vec<f64>,
    /// What the last prox returned, whose value is then known.
    point: Vec<f64>,
}

impl Kept {
    fn of(work: &mut Workspace) -> Result<&mut Self> {
        work.keep_with(|shape| Ok(Self { rows: shape[0], cols: shape[1], ..Self::default() }))
    }

    /// The lengths of the long side and of the short one.
    fn sides(&self) -> (usize, usize) {
        (self.rows.max(self.cols), self.rows.min(self.cols))
    }

    /// The matrix or its transpose, whichever is tall.
    fn tall<'a>(&self, x: &'a [f64]) -> View<'a> {
        let transposed = View::columns(x, self.cols, self.rows);
        if self.rows > self.cols { transposed.transposed() } else { transposed }
    }

    fn form_gram(&mut self, v: &[f64]) {
        let (order, tall) = (self.sides().1, self.tall(v));
        self.gram.resize(order * order, 0.0);
        let gram = ViewMut::columns(&mut self.gram, order, order);
        product::multiply_lower(gram, Write::Replace, 1.0, tall.transposed(), tall);
    }

    /// Whether the last prox treated all the blurred values alike: kept whole, or removed.
    fn is_sharp(&self) -> bool {
        let blurred = self.before.iter().zip(&self.after);
        let mut blurred = blurred.filter(|(value, _)| **value < BLURRED * self.before[0]);
        blurred.clone().all(|(_, after)| *after == 0.0) || blurred.all(|(old, new)| old == new)
    }

    /// The basis of the nuclear prox, from the eigenvalues above `step²` alone, if they are few.
    fn threshold(&mut self, step: f64) -> bool {
        let order = self.sides().1;
        let entry = |(i, j)| match self.gram[j * order + i] {
            entry if i == j => entry - step * step,
            entry => entry * packed_weight(i, j),
        };
        self.image.clear();
        self.image.extend(triangle(order).map(entry));
        let side = self.projector.smaller_side(&self.image, order, &mut || false);
        let Some((_, factors)) = side.filter(|(sign, _)| *sign > 0.0) else { return false };
        factors.clone_into(&mut self.basis);
        self.before.clear();
        self.after.clear();
        for factor in self.basis.chunks_exact_mut(order) {
            let value = (dot(factor, factor) + step * step).sqrt();
            scale((value * (value + step)).sqrt().recip(), factor);
            self.before.push(value);
            self.after.push(value - step);
        }
        self.after.resize(order, 0.0);
        self.before.iter().all(|value| step >= BLURRED * value)
    }

    /// The basis from all the eigenvalues, unless the blurred ones matter.
    fn diagonalize(&mut self, of_values: &dyn Function, step: Step<'_>) -> Result<bool> {
        let order = self.sides().1;
        self.eigen.decompose(order, Vectors::Find, |matrix| matrix.copy_from_slice(&self.gram))?;
        let least = NOISE * NOISE * self.eigen.values()[order - 1];
        self.before =
            self.eigen.values().iter().rev().map(|value| value.max(least).sqrt()).collect();
        self.shrink(of_values, step)?;
        self.basis.clear();
        let vectors = self.eigen.vectors().chunks_exact(order).rev();
        for ((vector, old), new) in vectors.zip(&self.before).zip(&self.after) {
            let root = (new / old).sqrt();
            self.basis.extend(vector.iter().filter(|_| root > 0.0).map(|entry| root * entry));
        }
        Ok(self.is_sharp())
    }

    fn shrink(&mut self, of_values: &dyn Function, step: Step<'_>) -> Result<()> {
        self.after.resize(self.before.len(), 0.0);
        of_values.prox(
            &self.before,
            step,
            &mut self.after,
            &mut Workspace::new(&[self.before.len()]),
        )
    }

    /// Writes the matrix `v` times `basis basis'` to `x`.
    fn apply_basis(&mut self, v: &[f64], x: &mut [f64]) {
        let ((long, short), tall) = (self.sides(), self.tall(v));
        let rank = self.basis.len() / short;
        let basis = View::columns(&self.basis, short, rank);
        self.image.resize(long * rank, 0.0);
        let image = ViewMut::columns(&mut self.image, long, rank);
        product::multiply(image, Write::Replace, 1.0, tall, basis);
        let out = ViewMut::columns(x, self.cols, self.rows);
        let out = if self.rows > self.cols { out.transposed() } else { out };
        let image = View::columns(&self.image, long, rank);
        product::multiply(out, Write::Replace, 1.0, image, basis.transposed());
    }
}

impl Singular {
    fn of_values(&self) -> &dyn Function {
        &*self.of_values.terms()[0].function
    }

    /// Finds the basis from the Gram matrix, and says whether it could.
    fn find_basis(&self, v: &[f64], step: Step<'_>, kept: &mut Kept) -> Result<bool> {
        if !kept.is_sharp() || !(1.0 / SAFE_RANGE..SAFE_RANGE).contains(&norm2(v)) {
            return Ok(false);
        }
        kept.form_gram(v);
        let are_few = count_nonzero(&kept.after) as f64 <= FEW * kept.after.len() as f64;
        let is_nuclear = self.of_values().properties().entrywise;
        Ok((is_nuclear && are_few && kept.threshold(step.at(0)))
            || kept.diagonalize(self.of_values(), step)?)
    }
}

impl Function for Singular {
    fn name(&self) -> String {
        self.name.into()
    }

    fn properties(&self) -> Properties {
        let Properties { convex, set, nonnegative, restricted, .. } = self.of_values().properties();
        Properties { convex, set, nonnegative, restricted, ..Properties::NONCONVEX.costly() }
    }

    fn value(&self, x: &[f64], work: &mut Workspace) -> Result<f64> {
        let kept = Kept::of(work)?;
        let mut values = kept.after.clone();
        if x != kept.point {
            kept.svd.decompose(x, (kept.cols, kept.rows), Vectors::Skip)?;
            kept.svd.values().clone_into(&mut values);
        }
        if self.properties().set {
            let noise = SET_SLACK * values[0];
            values.iter_mut().filter(|value| **value <= noise).for_each(|value| *value = 0.0);
        }
        self.of_values().value(&values, &mut Workspace::new(&[values.len()]))
    }

    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()> {
        let kept = Kept::of(work)?;
        kept.point.clear();
        if self.find_basis(v, step, kept)? {
            kept.apply_basis(v, x);
        } else {
            kept.svd.decompose(v, (kept.cols, kept.rows), Vectors::Find)?;
            kept.svd.values().clone_into(&mut kept.before);
            kept.shrink(self.of_values(), step)?;
            kept.svd.values_mut().copy_from_slice(&kept.after);
            kept.svd.rebuild(x);
        }
        kept.point.extend_from_slice(x);
        Ok(())
    }

    fn check_shape(&self, shape: &[usize]) -> Result<()> {
        require_shape(self.name, shape, shape.len() == 2, "a matrix")
    }
}
