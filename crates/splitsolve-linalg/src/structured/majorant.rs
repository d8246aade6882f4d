//! A matrix `M >= sum w_i H_i` that is cheap to invert, found from products with the parts `H_i`.
//!
//! It stands in for the system in a linearized x-step, and the closer it is, the fewer steps a run
//! takes. Each part has its own bound `D + UU'`, so that new weights need no products. `U` holds the
//! few directions that stand far above the rest, such as the mean of data that is not centred.
//!
//! On an image, `D` is diagonal in the cosine basis. A gradient is then exact, and a projection or a
//! blur, whose gain falls with the frequency, is bounded octave by octave.

use std::f64::consts::FRAC_PI_2;

use super::dct::Dct;
use super::lanczos::Ritz;
use super::periodic::{COST_PER_ENTRY, laplacian_spectrum};
use super::{Diagonal, Part};
use crate::operators::axis_extent;
use crate::vector::{axpy, dot, norm_inf, scale, scale_each};
use crate::{Cholesky, Error, Result, Stop, parallel};

/// Lanczos approaches the largest eigenvalue from below, so a bound is this multiple of it.
const MARGIN: f64 = 1.05;

/// Up to this many directions go to `U`, if that lowers `D` by the next factor.
const MOST_OUTLIERS: usize = 4;
const WORTH_DEFLATING: f64 = 8.0;

/// `D` keeps this share of the largest eigenvalue, so that a solve keeps some digits.
const LEAST_SHARE: f64 = 1e-8;

/// The cosine basis treats all entries alike, so none may have this many times the mean diagonal.
const UNEVEN: f64 = 100.0;

/// The orthonormal DCT of a grid.
struct CosineBasis {
    shape: Vec<usize>,
    transforms: Vec<Dct>,
    /// What makes the transform orthonormal, and its inverse.
    gains: [Vec<f64>; 2],
    /// The eigenvalues of the grid's Laplacian.
    spectrum: Vec<f64>,
}

impl CosineBasis {
    fn new(shape: &[usize]) -> Self {
        let mut gains = vec![1.0];
        for &len in shape {
            let along = (0..len).map(|k| (if k == 0 { 1.0 } else { 2.0 } / len as f64).sqrt());
            gains = gains.iter().flat_map(|&gain| along.clone().map(move |g| gain * g)).collect();
        }
        let inverse = gains.iter().map(|gain| (gain * gains.len() as f64).recip()).collect();
        Self {
            shape: shape.to_vec(),
            transforms: shape.iter().map(|&len| Dct::new(len)).collect(),
            gains: [gains, inverse],
            spectrum: laplacian_spectrum(shape, shape, FRAC_PI_2),
        }
    }

    fn transform(&self, x: &mut [f64], inverse: bool) {
        if inverse {
            scale_each(&self.gains[1], x);
        }
        for (axis, dct) in self.transforms.iter().enumerate() {
            let (len, stride) = axis_extent(&self.shape, axis);
            let work = COST_PER_ENTRY as usize * x.len();
            parallel::for_each_part(x, 2 * len * stride, work, |_, part| {
                dct.transform_lanes(part, stride, inverse);
            });
        }
        if !inverse {
            scale_each(&self.gains[0], x);
        }
    }

    /// The gain of `multiply` in each octave of the Laplacian's spectrum, by a step of the power method.
    fn octaves(
        &self,
        mut probe: Vec<f64>,
        mut multiply: impl FnMut(&mut Vec<f64>) -> Result<()>,
    ) -> Result<Diagonal> {
        let lowest = self.spectrum.iter().copied().filter(|&value| value > 0.0).fold(4.0, f64::min);
        let octave = |value: &f64| (2.0 * value / lowest).log2() as usize;
        let octaves: Vec<usize> = self.spectrum.iter().map(octave).collect();
        let mut powers = vec![[0.0; 2]; octave(&norm_inf(&self.spectrum)) + 1];
        for step in 0..2 {
            multiply(&mut probe)?;
            // Only ratios count, and unit vectors cannot overflow.
            scale(norm_inf(&probe).max(f64::MIN_POSITIVE).recip(), &mut probe);
            octaves.iter().zip(&probe).for_each(|(&at, x)| powers[at][step] += x * x);
        }
        let gain = |&at: &usize| (powers[at][1] / (powers[at][0] + f64::EPSILON)).sqrt();
        Ok(Diagonal::PerEntry(octaves.iter().map(|at| gain(at).max(LEAST_SHARE)).collect()))
    }
}

/// `D + UU'`, in the basis.
struct Bound {
    diagonal: Diagonal,
    outliers: Vec<Vec<f64>>,
}

impl Bound {
    /// The least multiple of `shape` that bounds `multiply`, less its outliers.
    fn fitted(
        mut shape: Diagonal,
        mut random: impl FnMut() -> Vec<f64>,
        mut multiply: impl FnMut(&mut Vec<f64>) -> Result<()>,
    ) -> Result<Self> {
        let (mut roots, mut inverse) = (shape.clone(), shape.clone());
        roots.values_mut().iter_mut().for_each(|entry| *entry = entry.max(0.0).sqrt());
        let invert =
            |(to, root): (&mut f64, &f64)| *to = if *root > 0.0 { root.recip() } else { 0.0 };
        inverse.values_mut().iter_mut().zip(roots.values()).for_each(invert);
        let mut without = |outliers: &[Vec<f64>]| {
            Ritz::new(random(), |x| {
                let shares: Vec<f64> = outliers.iter().map(|u| dot(u, x)).collect();
                inverse.multiply(1.0, x);
                multiply(x)?;
                inverse.multiply(1.0, x);
                outliers.iter().zip(shares).for_each(|(u, share)| axpy(-share, u, x));
                Ok(())
            })
        };
        let ritz = without(&[])?;
        let (mut top, bulk, mut outliers) = (ritz.value(0), ritz.value(MOST_OUTLIERS), Vec::new());
        if top > WORTH_DEFLATING * bulk {
            let ranks = (0..MOST_OUTLIERS).take_while(|&rank| ritz.value(rank) > 2.0 * bulk);
            let found: Vec<_> = ranks.map(|rank| ritz.factor(rank)).collect();
            drop(ritz);
            // One Krylov space shows a repeated eigenvalue only once, so a fresh one decides.
            let rest = without(&found)?.value(0);
            if top > WORTH_DEFLATING * rest {
                (top, outliers) = (rest.max(LEAST_SHARE * top), found);
            }
        }
        outliers.iter_mut().for_each(|u| roots.multiply(1.0, u));
        scale(MARGIN * top, shape.values_mut());
        Ok(Self { diagonal: shape, outliers })
    }
}

/// An upper bound on a weighted sum of parts.
pub struct Majorant {
    basis: Option<CosineBasis>,
    bounds: Vec<Bound>,
    /// `D⁻¹` for the present weights, the root of each outlier's, and the factor of `I + U'D⁻¹U`.
    inverse: Diagonal,
    roots: Vec<f64>,
    cholesky: Cholesky,
}

impl Majorant {
    /// Bounds each of the `parts`, which have this order and these diagonals.
    pub fn new(
        order: usize,
        parts: &[Part],
        diagonals: &[Diagonal],
        stop: Stop<'_>,
    ) -> Result<Self> {
        let is_even = |diagonal: &Diagonal| {
            let values = diagonal.values();
            norm_inf(values) * values.len() as f64 <= UNEVEN * values.iter().sum::<f64>()
        };
        let grid = parts.iter().find_map(Part::laplacian).filter(|_| diagonals.iter().all(is_even));
        let basis = grid.map(|(shape, _)| CosineBasis::new(shape));
        let mut rng = fastrand::Rng::with_seed(0);
        let mut random = || (0..order).map(|_| rng.f64() - 0.5).collect::<Vec<_>>();
        let (mut bounds, mut rows, mut product) = (Vec::new(), Vec::new(), vec![0.0; order]);
        for (part, diagonal) in parts.iter().zip(diagonals) {
            let mut multiply = |x: &mut Vec<f64>| {
                basis.iter().for_each(|basis| basis.transform(x, true));
                part.apply(x, &mut rows, &mut product)?;
                std::mem::swap(x, &mut product);
                basis.iter().for_each(|basis| basis.transform(x, false));
                if stop() { Err(Error::Stopped) } else { Ok(()) }
            };
            let plain = |diagonal| Bound { diagonal, outliers: Vec::new() };
            bounds.push(match (&basis, part.laplacian()) {
                (None, _) if part.is_diagonal() => plain(diagonal.clone()),
                (None, _) => Bound::fitted(diagonal.clone(), &mut random, multiply)?,
                _ if part.is_diagonal() => plain(Diagonal::Uniform(norm_inf(diagonal.values()))),
                (Some(basis), Some((shape, multiple))) if shape == basis.shape => {
                    plain(Diagonal::PerEntry(basis.spectrum.iter().map(|s| multiple * s).collect()))
                }
                (Some(basis), _) => {
                    let signs = random().into_iter().map(f64::signum).collect();
                    Bound::fitted(basis.octaves(signs, &mut multiply)?, &mut random, multiply)?
                }
            });
        }
        let (inverse, roots, cholesky) = (Diagonal::Uniform(1.0), Vec::new(), Cholesky::default());
        Ok(Self { basis, bounds, inverse, roots, cholesky })
    }

    /// What it is, in words.
    pub fn description(&self) -> String {
        let basis = if self.basis.is_some() { " in the cosine basis" } else { "" };
        match self.outliers().count() {
            0 => format!("diagonal{basis}"),
            rank => format!("diagonal{basis} plus a term of rank {rank}"),
        }
    }

    /// Whether it is diagonal in a grid's cosine basis.
    pub fn is_on_grid(&self) -> bool {
        self.basis.is_some()
    }

    /// The work of a solve for each entry, in indexed multiply-adds.
    pub fn work_per_entry(&self) -> f64 {
        self.outliers().count() as f64 + if self.basis.is_some() { COST_PER_ENTRY } else { 0.0 }
    }

    /// Whether a part with this diagonal, and nothing off it, is its own bound.
    pub fn holds_exactly(&self, diagonal: &Diagonal) -> bool {
        self.basis.is_none() || matches!(diagonal, Diagonal::Uniform(_))
    }

    /// `M⁻¹`, if it is diagonal in the entries, so that a prox can take it as its steps.
    pub fn steps(&self) -> Option<&Diagonal> {
        (self.basis.is_none() && self.outliers().next().is_none()).then_some(&self.inverse)
    }

    fn outliers(&self) -> impl Iterator<Item = &Vec<f64>> + Clone {
        self.bounds.iter().flat_map(|bound| &bound.outliers)
    }

    /// Multiplies every bound by `factor`, from the next weights on.
    pub fn enlarge(&mut self, factor: f64) {
        for Bound { diagonal, outliers } in &mut self.bounds {
            scale(factor, diagonal.values_mut());
            outliers.iter_mut().for_each(|u| scale(factor.sqrt(), u));
        }
    }

    /// Prepares to solve with one weight, of zero or more, for each part.
    pub fn set_weights(&mut self, weights: &[f64]) -> Result<()> {
        let mut whole = Diagonal::Uniform(0.0);
        self.roots.clear();
        for (bound, &weight) in self.bounds.iter().zip(weights) {
            if weight > 0.0 {
                whole.add(weight, &bound.diagonal);
            }
            self.roots.extend(bound.outliers.iter().map(|_| weight.sqrt()));
        }
        // Any step suits an entry that no part touches.
        let least = whole.values().iter().copied().filter(|&d| d > 0.0).reduce(f64::min);
        whole
            .values_mut()
            .iter_mut()
            .filter(|d| **d == 0.0)
            .for_each(|d| *d = least.unwrap_or(1.0));
        self.inverse = whole.reciprocal();
        let (rank, mut inner) = (self.roots.len(), Vec::new());
        for (j, (u, &root)) in self.outliers().zip(&self.roots).enumerate() {
            let mut solved = u.clone();
            self.inverse.multiply(root, &mut solved);
            inner.extend(self.outliers().zip(&self.roots).map(|(u, root)| root * dot(u, &solved)));
            // Parts may share an outlier, and rounding must not make their sum singular.
            inner[j * (rank + 1)] = 1.0 + inner[j * (rank + 1)] * (1.0 + 1e3 * f64::EPSILON);
        }
        if rank == 0 {
            return Ok(());
        }
        self.cholesky.factorize(rank, |matrix| matrix.copy_from_slice(&inner))
    }

    /// Replaces `x` by `M⁻¹x`. `work` is as long.
    pub fn solve(&self, x: &mut [f64], work: &mut [f64]) {
        self.basis.iter().for_each(|basis| basis.transform(x, false));
        if !self.roots.is_empty() {
            work.copy_from_slice(x);
            self.inverse.multiply(1.0, work);
            let outliers = self.outliers().zip(&self.roots);
            let mut shares: Vec<f64> =
                outliers.clone().map(|(u, root)| root * dot(u, work)).collect();
            self.cholesky.solve(&mut shares);
            outliers.zip(shares).for_each(|((u, root), share)| axpy(-root * share, u, x));
        }
        self.inverse.multiply(1.0, x);
        self.basis.iter().for_each(|basis| basis.transform(x, true));
    }

    /// `x'M_i x` for the bound on each part. `x` is used up.
    pub fn squares(&self, x: &mut [f64]) -> Vec<f64> {
        self.basis.iter().for_each(|basis| basis.transform(x, false));
        let square = |Bound { diagonal, outliers }: &Bound| {
            diagonal.square(x) + outliers.iter().map(|u| dot(u, x).powi(2)).sum::<f64>()
        };
        self.bounds.iter().map(square).collect()
    }
}
