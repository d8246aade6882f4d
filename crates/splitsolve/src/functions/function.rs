//! What a solver asks of a function.

use std::any::Any;
use std::ops::Range;

use splitsolve_linalg::Matrix;
use splitsolve_linalg::structured::Diagonal;
use splitsolve_linalg::vector::{reduce, vectorized};

use super::{Parameter, Pieces, Program, Term};
use crate::Result;

/// A function of an array, with a proximal operator.
///
/// Only the first four methods are required. The others let a solver do better.
///
/// ```
/// use splitsolve::functions::{Function, Objective, Properties, Step, Workspace};
///
/// /// The indicator of `x <= 1`.
/// struct AtMostOne;
///
/// impl Function for AtMostOne {
///     fn name(&self) -> String {
///         "AtMostOne".into()
///     }
///     fn properties(&self) -> Properties {
///         Properties::CONVEX.set()
///     }
///     fn value(&self, x: &[f64], _: &mut Workspace) -> splitsolve::Result<f64> {
///         Ok(if x.iter().all(|&x| x <= 1.0) { 0.0 } else { f64::INFINITY })
///     }
///     fn prox(&self, v: &[f64], _: Step, x: &mut [f64], _: &mut Workspace) -> splitsolve::Result<()> {
///         x.iter_mut().zip(v).for_each(|(x, v)| *x = v.min(1.0));
///         Ok(())
///     }
/// }
///
/// assert_eq!(Objective::new(AtMostOne).value(&[0.5], &[1])?, 0.0);
/// # Ok::<(), splitsolve::Error>(())
/// ```
pub trait Function: Send + Sync {
    /// What to call it in a description.
    fn name(&self) -> String;

    /// What is known about it.
    fn properties(&self) -> Properties;

    /// The value at `x`: infinite outside the domain, and NaN if it is not known.
    fn value(&self, x: &[f64], work: &mut Workspace) -> Result<f64>;

    /// Writes `argmin f(x) + sum (x_i - v_i)² / (2 step_i)` to `x`. The step is
    /// [`Step::PerEntry`] only if the properties allow it.
    fn prox(&self, v: &[f64], step: Step<'_>, x: &mut [f64], work: &mut Workspace) -> Result<()>;

    /// The shape of its argument, if its data fixes one.
    fn shape(&self) -> Option<Vec<usize>> {
        None
    }

    /// Checks that it can take an argument of this shape. The number of entries is already right.
    fn check_shape(&self, _shape: &[usize]) -> Result<()> {
        Ok(())
    }

    /// Its coefficients, if it is quadratic or linear.
    fn quadratic(&self) -> Option<QuadraticForm> {
        None
    }

    /// Writes the first and second derivative at each entry, and says whether it has them: it
    /// must be entrywise and differentiable.
    fn derivatives(&self, _x: &[f64], _gradient: &mut [f64], _curvature: &mut [f64]) -> bool {
        false
    }

    /// Adds `weight` times the function of these rows to a program. It is asked only if its
    /// [properties](Properties::can_be_lowered) say so.
    fn lower(&self, program: &mut Program, rows: Range<usize>, weight: f64) {
        rows.enumerate().for_each(|(entry, row)| program.pieces(row, self.pieces(entry, weight)));
    }

    /// [`Function::lower`] for a function that must know the shape of its argument.
    fn lower_array(
        &self,
        program: &mut Program,
        rows: Range<usize>,
        _shape: &[usize],
        weight: f64,
    ) {
        self.lower(program, rows, weight);
    }

    /// `weight` times its share at one entry. Only a function that is both entrywise and
    /// piecewise quadratic is asked, and it need not implement [`Function::lower`].
    fn pieces(&self, _entry: usize, _weight: f64) -> Pieces {
        [None, None]
    }

    /// Its labels, if it is the [logistic loss](super::logistic).
    fn logistic_labels(&self) -> Option<&Parameter> {
        None
    }

    /// The same function as an entrywise one composed with an operator, if it has that form.
    fn as_composition(&self) -> Option<&Term> {
        None
    }
}

/// What is known about a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Properties {
    /// It is closed and convex.
    pub convex: bool,
    /// It is the indicator of a set: zero inside and infinite outside.
    pub set: bool,
    /// It is never below zero.
    pub nonnegative: bool,
    /// It is infinite somewhere, as a set or a logarithm is.
    pub restricted: bool,
    /// It is minus a logarithm, which falls without bound while its gradient tends to zero.
    pub logarithmic: bool,
    /// It is a sum over the entries.
    pub entrywise: bool,
    /// Its prox takes one step for each entry.
    pub entry_steps: bool,
    /// Its prox keeps a zero entry at zero, and the other entries as if that one were absent.
    pub keeps_zeros: bool,
    /// It is convex and piecewise linear-quadratic, and implements [`Function::lower`].
    pub piecewise_quadratic: bool,
    /// It implements [`Function::lower`] with second-order, exponential or power cones.
    pub conic: bool,
    /// Its prox takes a matrix decomposition, or as long as one.
    pub costly: bool,
}

impl Properties {
    /// A function of which nothing is known.
    pub const NONCONVEX: Self = Self {
        convex: false,
        set: false,
        nonnegative: false,
        restricted: false,
        logarithmic: false,
        entrywise: false,
        entry_steps: false,
        keeps_zeros: false,
        piecewise_quadratic: false,
        conic: false,
        costly: false,
    };

    /// A convex function.
    pub const CONVEX: Self = Self { convex: true, ..Self::NONCONVEX };

    /// A convex function that implements [`Function::lower`].
    pub const PIECEWISE_QUADRATIC: Self = Self { piecewise_quadratic: true, ..Self::CONVEX };

    /// A convex function that implements [`Function::lower`] with cones.
    pub const CONIC: Self = Self { conic: true, ..Self::CONVEX };

    /// Whether it implements [`Function::lower`], so that the polish can finish it.
    pub const fn can_be_lowered(self) -> bool {
        self.piecewise_quadratic || self.conic
    }

    /// The same, for the indicator of a set.
    pub const fn set(self) -> Self {
        Self { set: true, nonnegative: true, restricted: true, ..self }
    }

    /// The same, for a function that is never below zero.
    pub const fn nonnegative(self) -> Self {
        Self { nonnegative: true, ..self }
    }

    /// The same, for minus a logarithm.
    pub const fn logarithmic(self) -> Self {
        Self { logarithmic: true, restricted: true, ..self }
    }

    /// The same, with a prox that takes one step for each entry.
    pub const fn entry_steps(self) -> Self {
        Self { entry_steps: true, ..self }
    }

    /// The same, with a costly prox.
    pub const fn costly(self) -> Self {
        Self { costly: true, ..self }
    }
}

/// The function `sum (curvature_i x_i² / 2 + slope_i x_i) + x' hessian x / 2`.
#[derive(Clone, Debug)]
pub struct QuadraticForm {
    /// The diagonal part of the second derivative.
    pub curvature: Parameter,
    /// The gradient at zero.
    pub slope: Parameter,
    /// The rest of the second derivative, symmetric and in full.
    pub hessian: Option<Matrix<'static>>,
}

impl QuadraticForm {
    /// Its `hessian`, if that is all there is, so that its minimum is zero.
    pub(crate) fn homogeneous(&self) -> Option<&Matrix<'static>> {
        let vanishes = |part: &Parameter| part.values().iter().all(|&value| value == 0.0);
        self.hessian.as_ref().filter(|_| vanishes(&self.curvature) && vanishes(&self.slope))
    }
}

/// The step of a prox: the reciprocal of ADMM's penalty. It is positive.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// One number for all entries.
    Uniform(f64),
    /// One number for each entry.
    PerEntry(&'a [f64]),
}

impl Step<'_> {
    /// The step of entry `index`.
    #[inline(always)]
    pub fn at(self, index: usize) -> f64 {
        match self {
            Self::Uniform(step) => step,
            Self::PerEntry(steps) => steps[index],
        }
    }

    /// The sums of `terms(v_i, step_i)` over the entries.
    #[inline(always)]
    pub(super) fn sums<const N: usize>(
        self,
        v: &[f64],
        terms: impl Fn(f64, f64) -> [f64; N],
    ) -> [f64; N] {
        vectorized(
            #[inline(always)]
            || match self {
                Self::Uniform(step) => reduce::<1, N, 0>([v], |[v]| terms(v, step)),
                Self::PerEntry(steps) => reduce::<2, N, 0>([v, steps], |[v, step]| terms(v, step)),
            },
        )
    }

    /// Writes `map(v_i, step_i)` to each `x_i`.
    #[inline(always)]
    pub(super) fn map(self, v: &[f64], x: &mut [f64], map: impl Fn(f64, f64) -> f64) {
        let entries = x.iter_mut().zip(v);
        match self {
            Self::Uniform(step) => entries.for_each(|(x, &v)| *x = map(v, step)),
            Self::PerEntry(steps) => entries.zip(steps).for_each(|((x, &v), &s)| *x = map(v, s)),
        }
    }

    /// The number by which the steps `known` must be multiplied to give these, if there is one.
    pub(crate) fn multiple_of(self, known: &Diagonal) -> Option<f64> {
        let ratio = self.at(0) / known.at(0);
        let len = if let Self::PerEntry(steps) = self { steps.len() } else { known.values().len() };
        let close = |i| (self.at(i) - ratio * known.at(i)).abs() <= 8.0 * f64::EPSILON * self.at(i);
        (0..len).all(close).then_some(ratio)
    }

    /// The steps as a diagonal matrix.
    pub(crate) fn to_diagonal(self) -> Diagonal {
        match self {
            Self::Uniform(step) => Diagonal::Uniform(step),
            Self::PerEntry(steps) => Diagonal::from_entries(steps.to_vec()),
        }
    }
}

impl<'a> From<&'a Diagonal> for Step<'a> {
    fn from(steps: &'a Diagonal) -> Self {
        match steps {
            Diagonal::Uniform(step) => Self::Uniform(*step),
            Diagonal::PerEntry(steps) => Self::PerEntry(steps),
        }
    }
}

/// The shape of a function's argument, and what the function keeps between calls.
pub struct Workspace {
    shape: Vec<usize>,
    kept: Option<Box<dyn Any + Send + Sync>>,
}

impl Workspace {
    /// An empty workspace for arguments of this shape.
    pub fn new(shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), kept: None }
    }

    /// The shape of the argument.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The function's buffers, made on first use.
    pub fn keep<T: Any + Send + Sync + Default>(&mut self) -> &mut T {
        if !self.kept.as_ref().is_some_and(|kept| kept.is::<T>()) {
            self.kept = Some(Box::new(T::default()));
        }
        self.kept.as_mut().and_then(|kept| kept.downcast_mut()).expect("stored above")
    }

    /// The function's state, which `make` builds from the shape on first use.
    pub fn keep_with<T: Any + Send + Sync>(
        &mut self,
        make: impl FnOnce(&[usize]) -> Result<T>,
    ) -> Result<&mut T> {
        if !self.kept.as_ref().is_some_and(|kept| kept.is::<T>()) {
            self.kept = Some(Box::new(make(&self.shape)?));
        }
        Ok(self.kept.as_mut().and_then(|kept| kept.downcast_mut()).expect("stored above"))
    }
}

/// A point counts as inside a set this far out, relative to its size: a projection rounds.
pub(crate) const SET_SLACK: f64 = 1e-9;

/// The indicator of `excess <= 0`, where `excess` was computed from numbers of this size.
#[inline(always)]
pub(super) fn indicator(excess: f64, size: f64) -> f64 {
    if excess <= SET_SLACK * size { 0.0 } else { f64::INFINITY }
}

/// The sum of `term(x_i)` over the entries.
#[inline(always)]
pub(super) fn sum_of(x: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    Step::Uniform(1.0).sums(x, |x, _| [term(x)])[0]
}
