//! One iteration of linearized ADMM on a program. With `S` and `M` diagonal, `T(x, y)` is
//!
//! ```text
//! x+ = clip(x - M⁻¹ (Px + q + A'y))
//! y+ = t - S project(S⁻¹ t),   where t = y + S A (2 x+ - x)
//! ```
//!
//! `S` is `rho` over each row's sum of magnitudes. `M` follows the columns' sums (Pock and
//! Chambolle, 2011), and is no less than `A'SA`. A diagonal `P` adds to it, and any other
//! is [split off](super::curvature). The kernel supplies the projection.
//!
//! The [driver](splitsolve_core::Linearized) makes the next `x` a blend of `2 x+ - x` with the
//! anchor. So only those two are stored, and each pass writes one vector.

use std::sync::Arc;

use splitsolve_core::{Settings, restart_penalty};
use splitsolve_linalg::vector::{self, clip, reduce, vectorized};
use splitsolve_linalg::{Coefficients, Combine, Entries, Matrix};

use super::curvature::Curvature;
use super::split::{OwnRows, Ranks, Share};

/// Power iterations for a norm. What they miss shows in the steps, which raise the estimate.
const POWER_STEPS: usize = 20;

/// An estimate of a squared norm is raised by this factor.
const MARGIN: f64 = 1.03;

/// `rho` stays within this factor of 1. On an infeasible problem it would grow for ever.
const PENALTY_RANGE: f64 = 1e12;

/// Lower and upper bounds.
pub(crate) type Box<'a> = (&'a [f64], &'a [f64]);

/// The sum that stands in for a column with no entries, whose steps nothing limits.
const EMPTY_COLUMN: f64 = 0.01;

/// How `P` enters the x-step.
#[derive(Clone, Debug)]
enum Hessian {
    Zero,
    /// It joins the prox.
    Diagonal,
    General(Curvature),
}

/// The matrices, the step sizes and the state.
#[derive(Clone, Debug)]
pub(crate) struct Iteration {
    pub(crate) a: Arc<dyn Coefficients>,
    pub(crate) p: Arc<dyn Coefficients>,
    ranks: Ranks,
    /// This process's part of the slope, if `P` is general and its rows can be divided too.
    share: Option<Share>,
    hessian: Hessian,
    /// The sums of magnitudes in the columns of `P` and of `A`, and their inverses in its rows.
    p_sums: Vec<f64>,
    pub(crate) column_sums: Vec<f64>,
    pub(crate) row_weights: Vec<f64>,
    /// The squared norm of `A` under those weights; NaN until it has been estimated.
    norm: f64,
    pub(crate) rho: f64,
    /// `x` is `anchor_x + weight (reflected - anchor_x)`.
    reflected: Vec<f64>,
    anchor_x: Vec<f64>,
    weight: f64,
    y: Vec<f64>,
    anchor_y: Vec<f64>,
}

impl Iteration {
    /// Takes the scaled matrices. [`Iteration::calibrate`] must follow.
    pub(crate) fn new(p: Entries, a: Entries) -> Self {
        let (rows, variables) = a.products().shape();
        let zeros = |len| vec![0.0; len];
        let hessian = match p.stored() {
            Some(p) if vector::count_nonzero(p.values()) == 0 => Hessian::Zero,
            Some(p) if is_diagonal(p) => Hessian::Diagonal,
            _ => Hessian::General(Curvature::new(variables)),
        };
        Self {
            a: a.into_products(false),
            p: p.into_products(true),
            ranks: Ranks::default(),
            share: None,
            hessian,
            p_sums: zeros(variables),
            column_sums: zeros(variables),
            row_weights: zeros(rows),
            norm: f64::NAN,
            rho: f64::NAN,
            reflected: zeros(variables),
            anchor_x: zeros(variables),
            weight: 0.0,
            y: zeros(rows),
            anchor_y: zeros(rows),
        }
    }

    /// Takes `A` as this process's rows among those of all `ranks`.
    pub(crate) fn split_over(&mut self, ranks: &Ranks) {
        if ranks.is_split() {
            if let Hessian::General(_) = self.hessian {
                self.share = Share::new(&*self.p, &self.a, ranks);
            }
            (self.a, self.ranks) =
                (Arc::new(OwnRows(self.a.clone(), ranks.clone())), ranks.clone());
        }
    }

    /// Sets the step sizes, if that is still to do. `tie` gets the rows' sums, and makes equal those
    /// that share a cone. The state is lost.
    pub(crate) fn calibrate(&mut self, tie: impl FnOnce(&mut [f64])) {
        if !self.norm.is_nan() {
            return;
        }
        let Self { a, p, p_sums, column_sums, row_weights, reflected, anchor_x, y, .. } = self;
        reflected.fill(1.0);
        a.multiply_absolute(reflected, row_weights);
        y.copy_from_slice(row_weights);
        tie(row_weights);
        // A row adds to the columns' sums by the ratio of its own sum to the one that it was given.
        let sums = y.iter_mut().zip(&*row_weights);
        sums.for_each(|(own, &tied)| *own = if tied > 0.0 { *own / tied } else { 1.0 });
        row_weights.iter_mut().for_each(|sum| *sum = if *sum > 0.0 { 1.0 / *sum } else { 1.0 });
        a.multiply_absolute_transposed(y, column_sums);
        if !matches!(self.hessian, Hessian::Zero) {
            p.multiply_absolute(reflected, p_sums);
        }
        let unweighted = column_sums.iter_mut().zip(&*p_sums).filter(|(a, p)| **a + **p == 0.0);
        unweighted.for_each(|(sum, _)| *sum = EMPTY_COLUMN);
        self.norm = largest_eigenvalue(column_sums, reflected, anchor_x, |x, out| {
            a.multiply(x, y);
            vector::scale_each(row_weights, y);
            a.multiply_transposed(y, out);
        });
        if let Hessian::General(Curvature { norm, .. }) = &mut self.hessian {
            *norm = largest_eigenvalue(p_sums, reflected, anchor_x, |x, out| p.multiply(x, out));
        }
    }

    /// Starts from `(x, y)`. Unless it `keeps_penalty`, that starts where it suits a cost and bounds
    /// of one size, as the scaling makes them.
    pub(crate) fn start(&mut self, x: &[f64], y: &[f64], keeps_penalty: bool, settings: &Settings) {
        if !(keeps_penalty && settings.adapts() && self.rho.is_normal()) {
            let tally = |values: &[f64]| [values.iter().sum(), values.len() as f64];
            let tallies = [tally(&self.column_sums), self.ranks.sums(tally(&self.row_weights))];
            let [columns, rows] = tallies.map(|[sum, count]| sum / count);
            let rho = (columns * rows * self.norm).sqrt().recip();
            if let Hessian::General(curvature) = &mut self.hessian {
                curvature.theta = 1.0;
            }
            self.rho = settings.rho.unwrap_or(if rho.is_normal() { rho } else { 1.0 });
        }
        self.anchor(x, y);
    }

    /// Restarts from the recorded point `(x, y)`.
    pub(crate) fn restart(&mut self, x: &[f64], y: &[f64], settings: &Settings) {
        if settings.adapts() {
            let squares = |now: f64, old: f64, weight: f64| {
                [(now - old) * (now - old) * weight, now * now * weight]
            };
            let (columns, rows) = vectorized(
                #[inline(always)]
                || {
                    let columns = [x, &self.anchor_x, &self.column_sums];
                    let rows = [y, &self.anchor_y, &self.row_weights];
                    (
                        reduce::<3, 2, 0>(columns, |[x, old, sum]| squares(x, old, sum)),
                        reduce::<3, 2, 0>(rows, |[y, old, weight]| squares(y, old, 1.0 / weight)),
                    )
                },
            );
            let [primal, x_size] = columns.map(|square| (self.norm * square).sqrt());
            let [dual, y_size] = self.ranks.sums(rows).map(f64::sqrt);
            // Moves that the steps' rounding explains would drive `rho` further the same way.
            let rounding = f64::EPSILON * self.weight / (1.0 - self.weight);
            let rho = match self.rho * primal + dual > rounding * (self.rho * x_size + y_size) {
                true => restart_penalty(self.rho, dual, primal),
                false => restart_penalty(self.rho, 1.0, 1.0),
            };
            self.rho = clip(rho, 1.0 / PENALTY_RANGE, PENALTY_RANGE);
            if let Hessian::General(curvature) = &mut self.hessian {
                curvature.adapt((&*self.p, &self.p_sums), x, &self.anchor_x);
            }
        }
        self.anchor(x, y);
    }

    /// Takes the penalties of another iteration on the same problem.
    pub(crate) fn take_penalties(&mut self, other: &Self) {
        self.rho = other.rho;
        if let (Hessian::General(own), Hessian::General(other)) =
            (&mut self.hessian, &other.hessian)
        {
            own.theta = other.theta;
        }
    }

    /// Sets the state and the anchor to `(x, y)`.
    pub(crate) fn anchor(&mut self, x: &[f64], y: &[f64]) {
        self.reflected.copy_from_slice(x);
        self.anchor_x.copy_from_slice(x);
        self.y.copy_from_slice(y);
        self.anchor_y.copy_from_slice(y);
        self.weight = 0.0;
    }

    /// The x-step, which can `record` its `x+`. `room` is a vector over the variables.
    pub(crate) fn descend(
        &mut self,
        q: &[f64],
        bounds: Box<'_>,
        record: Option<&mut [f64]>,
        room: &mut [f64],
    ) {
        let Self { a, p, p_sums, column_sums, reflected, anchor_x, y, weight, .. } = self;
        let (is_linear, weight) = (matches!(self.hessian, Hessian::Zero), *weight);
        // The slope is `known + own p_sums x`, and `M` has `margin p_sums`.
        let mut slope = None;
        let (known, own, margin) = match &mut self.hessian {
            Hessian::General(curvature) => {
                let margin = curvature.theta * curvature.norm;
                curvature.advance(anchor_x, reflected, weight);
                let known = match &self.share {
                    None => curvature.slope(&**p, q, room),
                    Some(share) => {
                        slope = Some((share, curvature.vectors()));
                        q
                    }
                };
                (known, 0.0, margin)
            }
            _ => (q, 1.0, 1.0),
        };
        let firmness = self.rho * self.norm;
        let columns = Columns { anchor_x, column_sums, p_sums, known, bounds };
        let step = Step { weight, firmness, own, margin };
        let update = |out: &mut [f64], combine: Combine<'_>| match slope {
            None => a.update_transposed(y, out, room, combine),
            Some((share, (w, spare))) => {
                share.slope((y, w), room, spare);
                combine(0, room, out);
            }
        };
        let Some(x) = record else {
            return update(reflected, &|first, pull, out| match is_linear {
                true => columns.sweep::<true, true>(step, first, pull, out),
                false => columns.sweep::<false, true>(step, first, pull, out),
            });
        };
        x.copy_from_slice(reflected);
        update(x, &|first, pull, out| {
            columns.sweep::<false, false>(step, first, pull, out);
        });
        for ((reflected, x), &anchor) in reflected.iter_mut().zip(&*x).zip(&*anchor_x) {
            *reflected = 2.0 * x - blend(anchor, *reflected, weight);
        }
    }

    /// The whole dual step in one pass, for rows that lie in a box. `room` is a vector over them.
    pub(crate) fn ascend_within(&mut self, (lower, upper): Box<'_>, weight: f64, room: &mut [f64]) {
        let Self { a, reflected, y, anchor_y, row_weights, rho, .. } = self;
        let rho = *rho;
        a.update(reflected, y, room, &|first, ax, y| {
            let [ax, anchor, weights, lower, upper] =
                [ax, &anchor_y[first..], &row_weights[first..], &lower[first..], &upper[first..]]
                    .map(|values| &values[..y.len()]);
            vectorized(
                #[inline(always)]
                || {
                    let rows = anchor.iter().zip(weights).zip(lower.iter().zip(upper));
                    for ((y, ax), ((&anchor, step), (&lower, &upper))) in
                        y.iter_mut().zip(ax).zip(rows)
                    {
                        let next = press(*y + rho * step * ax, rho * step, lower, upper);
                        *y = blend(anchor, 2.0 * next - *y, weight);
                    }
                },
            );
        });
        self.weight = weight;
    }

    /// The first part of a dual step: writes `t`, which the kernel turns into `y+`. The rows are
    /// measured from `b`, or else from zero.
    pub(crate) fn ascend(&self, b: Option<&[f64]>, t: &mut [f64], room: &mut [f64]) {
        self.a.update(&self.reflected, t, room, &|first, ax, t| {
            let (rho, len) = (self.rho, t.len());
            let [y, steps] = [&self.y, &self.row_weights].map(|all| &all[first..][..len]);
            let (ax, b) = (&ax[..len], b.map(|b| &b[first..][..len]));
            vectorized(
                #[inline(always)]
                || {
                    for i in 0..len {
                        t[i] = y[i] + rho * steps[i] * (ax[i] - b.map_or(0.0, |b| b[i]));
                    }
                },
            );
        });
    }

    /// The diagonal of `S`.
    pub(crate) fn row_penalties(&self) -> impl Iterator<Item = f64> + Clone {
        self.row_weights.iter().map(|weight| self.rho * weight)
    }

    /// The last part of a dual step, given `y+`.
    pub(crate) fn complete(&mut self, next: &[f64], weight: f64) {
        let (y, complete) = self.completion(weight);
        complete(0, next, y);
    }

    /// [`Iteration::complete`] in parts: the state `y`, and what updates a part of it from `y+`.
    #[allow(clippy::type_complexity)]
    pub(crate) fn completion(
        &mut self,
        weight: f64,
    ) -> (&mut [f64], impl Fn(usize, &[f64], &mut [f64]) + Sync) {
        self.weight = weight;
        let anchors = &self.anchor_y[..];
        let complete = move |first: usize, next: &[f64], y: &mut [f64]| {
            vectorized(
                #[inline(always)]
                || {
                    let anchors = anchors.get(first..).unwrap_or_default();
                    for ((y, next), &anchor) in y.iter_mut().zip(next).zip(anchors) {
                        *y = blend(anchor, 2.0 * next - *y, weight);
                    }
                },
            );
        };
        (&mut self.y, complete)
    }

    /// `|T(w) - w|` for the recorded `(x+, y+)`, before the step is completed. `dx` and `image`
    /// are room over the variables and the rows.
    pub(crate) fn residual(
        &mut self,
        x: &[f64],
        y: &[f64],
        dx: &mut [f64],
        image: &mut [f64],
    ) -> f64 {
        dx.iter_mut()
            .zip(&self.reflected)
            .zip(x)
            .for_each(|((dx, reflected), x)| *dx = reflected - x);
        self.a.multiply(dx, image);
        let ([length], of_rows) = vectorized(
            #[inline(always)]
            || {
                let rows = [y, &self.y, image, &self.row_weights];
                (
                    reduce::<2, 1, 0>([dx, &self.column_sums], |[dx, sum]| [dx * dx * sum]),
                    reduce::<4, 3, 0>(rows, |[y, old, image, weight]| {
                        [(y - old) * (y - old) / weight, (y - old) * image, image * image * weight]
                    }),
                )
            },
        );
        let [dual, coupling, stretched] = self.ranks.sums(of_rows);
        self.norm = at_least(self.norm, stretched / length);
        let mut square = self.rho * self.norm * length + dual / self.rho - 2.0 * coupling;
        if let Hessian::General(curvature) = &mut self.hessian {
            square += curvature.residual((&*self.p, &self.p_sums), (x, &self.reflected), dx);
        }
        square.max(0.0).sqrt()
    }

    /// Entry `j` of `P` if that is diagonal, and otherwise zero.
    pub(crate) fn diagonal(&self, j: usize) -> f64 {
        if matches!(self.hessian, Hessian::Diagonal) { self.p_sums[j] } else { 0.0 }
    }

    /// The work of an iteration, in indexed multiply-adds.
    pub(crate) fn work(&self) -> f64 {
        let (rows, variables) = self.a.shape();
        2.0 * self.a.work() + self.p.work() + (rows + variables) as f64
    }
}

/// `y+` for a row that lies in a box, from its `t` and its entry of `S`. It is exactly zero inside.
#[inline(always)]
pub(crate) fn press(t: f64, penalty: f64, lower: f64, upper: f64) -> f64 {
    t - clip(t, penalty * lower, penalty * upper)
}

#[inline(always)]
pub(super) fn blend(anchor: f64, reflected: f64, weight: f64) -> f64 {
    anchor + weight * (reflected - anchor)
}

/// An estimate of a squared norm, raised if a Rayleigh `quotient` has shown it to be too low.
pub(super) fn at_least(norm: f64, quotient: f64) -> f64 {
    if quotient > norm && quotient.is_finite() { MARGIN * quotient } else { norm }
}

/// What the x-step reads.
struct Columns<'a> {
    anchor_x: &'a [f64],
    column_sums: &'a [f64],
    p_sums: &'a [f64],
    known: &'a [f64],
    bounds: Box<'a>,
}

#[derive(Clone, Copy)]
struct Step {
    weight: f64,
    firmness: f64,
    own: f64,
    margin: f64,
}

impl Columns<'_> {
    /// Replaces the last reflections in `out` by the next, or else by `x+`. `pull` is `A'y`.
    fn sweep<const LINEAR: bool, const REFLECT: bool>(
        &self,
        Step { weight, firmness, own, margin }: Step,
        first: usize,
        pull: &[f64],
        out: &mut [f64],
    ) {
        vectorized(
            #[inline(always)]
            || {
                let (len, (lower, upper)) = (out.len(), self.bounds);
                let (anchor, sums) =
                    (&self.anchor_x[first..][..len], &self.column_sums[first..][..len]);
                let (p_sums, known) = (&self.p_sums[first..][..len], &self.known[first..][..len]);
                let (lower, upper, pull) =
                    (&lower[first..][..len], &upper[first..][..len], &pull[..len]);
                for j in 0..len {
                    let x = blend(anchor[j], out[j], weight);
                    let (mut slope, mut metric) = (known[j] + pull[j], firmness * sums[j]);
                    if !LINEAR {
                        (slope, metric) =
                            (slope + own * p_sums[j] * x, metric + margin * p_sums[j]);
                    }
                    let next = clip(x - slope / metric, lower[j], upper[j]);
                    out[j] = if REFLECT { 2.0 * next - x } else { next };
                }
            },
        );
    }
}

fn is_diagonal(p: &Matrix<'_>) -> bool {
    vector::count_nonzero(p.values()) == vector::count_nonzero(&p.diagonal())
}

/// A little over the largest `x'Bx / x' diag(weights) x`, where `multiply` applies the semidefinite
/// `B`. `x` and `image` are room.
fn largest_eigenvalue(
    weights: &[f64],
    x: &mut [f64],
    image: &mut [f64],
    mut multiply: impl FnMut(&[f64], &mut [f64]),
) -> f64 {
    // Ones are the answer for a matrix of one sign, and the noise serves any other.
    let (rng, mut norm) = (&mut fastrand::Rng::with_seed(0), 0.0);
    x.fill_with(|| 3.0 * rng.f64() - 1.0);
    for step in 0..POWER_STEPS {
        multiply(x, image);
        let mut square = 0.0;
        for ((x, image), &weight) in x.iter_mut().zip(&*image).zip(weights) {
            *x = if weight > 0.0 { image / weight } else { 0.0 };
            square += *x * image;
        }
        if !(square > 0.0) {
            return 1.0;
        }
        norm = if step > 0 { square.sqrt() } else { norm };
        vector::scale(1.0 / square.sqrt(), x);
    }
    MARGIN * norm
}
