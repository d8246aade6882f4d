//! The barriers of the dual exponential and power cones, and their derivatives.
//!
//! Both are `f(y) = -Σ log(margin) - Σ weight log |y_i|`, of degree 3, where the margins are
//! concave and share the Hessian `-curvature bend bend'`:
//!
//! | Cone | Margins at `y = (u, v, w)` | Weights |
//! | --- | --- | --- |
//! | Exponential | `v - u - u log(-w / u)` | `1, 0, 1` |
//! | Power | `(u / a)^a (v / b)^b ± w`, with `b = 1 - a` | `b, a, 0` |

use std::array::from_fn;

pub(super) type Triple = [f64; 3];

pub(super) fn dot(p: Triple, q: Triple) -> f64 {
    p[0] * q[0] + p[1] * q[1] + p[2] * q[2]
}

pub(super) fn cross(p: Triple, q: Triple) -> Triple {
    [p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]]
}

pub(super) fn times(weight: f64, p: Triple) -> Triple {
    p.map(|entry| weight * entry)
}

/// `p + weight q`.
pub(super) fn plus(p: Triple, weight: f64, q: Triple) -> Triple {
    from_fn(|i| p[i] + weight * q[i])
}

/// A cone of three entries that is not its own dual.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Exponential,
    Power(f64),
}

impl Shape {
    /// A point well inside the dual cone, about as long as the slack that is central with it.
    pub(super) fn center(self) -> Triple {
        match self {
            Self::Exponential => [-1.05, 0.55, 1.25],
            Self::Power(a) => [(1.0 + a).sqrt(), (2.0 - a).sqrt(), 0.0],
        }
    }

    /// How deep `s` lies in the cone, as a logarithm. It is not positive outside.
    pub(super) fn depth(self, [x, y, z]: Triple) -> f64 {
        match self {
            Self::Exponential if y > 0.0 && z > 0.0 => (z / y).ln() - x / y,
            Self::Power(a) if x > 0.0 && y > 0.0 => 2.0 * (a * (x / y).ln() + (y / z.abs()).ln()),
            _ => f64::NAN,
        }
    }

    /// The same for the dual cone, which is a linear image of the cone.
    pub(super) fn dual_depth(self, [u, v, w]: Triple) -> f64 {
        self.depth(match self {
            Self::Exponential => [u - v, -u, w],
            Self::Power(a) => [u / a, v / (1.0 - a), w],
        })
    }

    /// The multiplier that is central with `s`: the one whose gradient is `-s`.
    pub(super) fn shadow_of(self, s: Triple) -> Triple {
        let depth = self.depth(s);
        match self {
            Self::Exponential => {
                let t = invert(depth, |t| (t.ln_1p(), 1.0 / (1.0 + t)));
                let (u, w) = (-1.0 / (t * s[1]), (1.0 + 1.0 / t) / s[2]);
                [u, 1.0 / s[1] + u * (1.0 + (-w / u).ln()), w]
            }
            Self::Power(a) => {
                let b = 1.0 - a;
                let excess = |t: f64| {
                    let z = -(-t).exp_m1();
                    let (first, second) = (0.5 * b * z / a, 0.5 * a * z / b);
                    let slope = (1.0 - z) * (b / (1.0 + first) + a / (1.0 + second));
                    (2.0 * (a * first.ln_1p() + b * second.ln_1p()), slope)
                };
                // This is `w² / (product of the margins)`, and zero when `s[2]` is.
                let ratio =
                    if depth.is_finite() { invert(depth, excess).exp_m1().recip() } else { 0.0 };
                let w = if ratio > 0.0 { -2.0 * ratio / s[2] } else { 0.0 };
                [(2.0 * a * ratio + 1.0 + a) / s[0], (2.0 * b * ratio + 1.0 + b) / s[1], w]
            }
        }
    }
}

/// Solves `t + excess(t) = value`, where `excess` is concave and at most `t`, and gives its slope
/// too. From `value / 2`, Newton's method then rises straight to the root.
fn invert(value: f64, excess: impl Fn(f64) -> (f64, f64)) -> f64 {
    const MOST_STEPS: usize = 30;
    const LAST_STEP: f64 = 1e-7;
    let mut t = 0.5 * value;
    for _ in 0..MOST_STEPS {
        let (excess, slope) = excess(t);
        let step = (value - t - excess) / (1.0 + slope);
        t += step;
        if !(step > LAST_STEP * t) {
            break;
        }
    }
    t
}

/// The barrier's derivatives at one point.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Barrier {
    /// `1 / y_i` where the weight is not zero.
    inverses: Triple,
    weights: Triple,
    /// Each margin's inverse, and its gradient over itself. An absent one has zeros.
    margins: [(f64, Triple); 2],
    curvature: f64,
    curvature_gradient: Triple,
    bend: Triple,
}

impl Barrier {
    pub(super) fn at(shape: Shape, [u, v, w]: Triple) -> Self {
        let margin = |value: f64, gradient| (1.0 / value, times(1.0 / value, gradient));
        match shape {
            Shape::Exponential => {
                let log = (-w / u).ln();
                Self {
                    inverses: [1.0 / u, 0.0, 1.0 / w],
                    weights: [1.0, 0.0, 1.0],
                    margins: [margin(v - u - u * log, [-log, 1.0, -u / w]), (0.0, [0.0; 3])],
                    curvature: -u,
                    curvature_gradient: [-1.0, 0.0, 0.0],
                    bend: [1.0 / u, 0.0, -1.0 / w],
                }
            }
            Shape::Power(a) => {
                let b = 1.0 - a;
                let mean = (u * b / (v * a)).powf(a) * v / b;
                let (du, dv) = (a * mean / u, b * mean / v);
                Self {
                    inverses: [1.0 / u, 1.0 / v, 0.0],
                    weights: [b, a, 0.0],
                    margins: [1.0, -1.0].map(|sign| margin(mean + sign * w, [du, dv, sign])),
                    curvature: a * b * mean,
                    curvature_gradient: times(a * b, [du, dv, 0.0]),
                    bend: [1.0 / u, -1.0 / v, 0.0],
                }
            }
        }
    }

    /// Minus the gradient: the slack that is central with this multiplier.
    pub(super) fn shadow(&self) -> Triple {
        let [(_, first), (_, second)] = self.margins;
        from_fn(|i| first[i] + second[i] + self.weights[i] * self.inverses[i])
    }

    /// Vectors whose outer products add up to the Hessian. With one margin the last is zero.
    pub(super) fn hessian_roots(&self) -> [Triple; 5] {
        let [(first, first_gradient), (second, second_gradient)] = self.margins;
        let axis = |at: usize| {
            from_fn(|i| if i == at { self.weights[i].sqrt() * self.inverses[i] } else { 0.0 })
        };
        let bend = times((self.curvature * (first + second)).sqrt(), self.bend);
        [
            first_gradient,
            bend,
            axis(0),
            axis(if self.weights[1] > 0.0 { 1 } else { 2 }),
            second_gradient,
        ]
    }

    /// The inverse Hessian times `v`.
    pub(super) fn solve(&self, v: Triple) -> Triple {
        match self.hessian_roots() {
            [a, b, c, d, [0.0, 0.0, 0.0]] => solve_outer_products([a, b, c, d], v),
            roots => solve_outer_products(roots, v),
        }
    }

    /// The third derivative along `p` and `q`.
    pub(super) fn third(&self, p: Triple, q: Triple) -> Triple {
        let Self { inverses, weights, curvature, curvature_gradient, bend, .. } = *self;
        let (bend_p, bend_q) = (dot(bend, p), dot(bend, q));
        // Minus the margins' own third derivative.
        let twist: Triple = from_fn(|i| {
            let turn = bend[i] * inverses[i] * (bend_q * p[i] + bend_p * q[i]);
            curvature_gradient[i] * bend_p * bend_q - curvature * turn
        });
        let mut sum = from_fn(|i| -2.0 * weights[i] * inverses[i].powi(3) * p[i] * q[i]);
        for (inverse, gradient) in self.margins {
            let (slope_p, slope_q, bent) =
                (dot(gradient, p), dot(gradient, q), curvature * inverse);
            sum = plus(sum, inverse, twist);
            sum = plus(sum, -bent * bend_p * bend_q - 2.0 * slope_p * slope_q, gradient);
            sum = plus(sum, -bent * (slope_q * bend_p + slope_p * bend_q), bend);
        }
        sum
    }
}

/// Solves with the sum of the outer products of `roots`. By Cauchy and Binet its adjugate and its
/// determinant are sums of squares, so this stays accurate next to the boundary.
fn solve_outer_products<const N: usize>(roots: [Triple; N], v: Triple) -> Triple {
    let (mut sum, mut determinant) = ([0.0; 3], 0.0);
    for i in 0..N {
        for j in i + 1..N {
            let normal = cross(roots[i], roots[j]);
            sum = plus(sum, dot(normal, v), normal);
            determinant += roots[j + 1..].iter().map(|&r| dot(normal, r).powi(2)).sum::<f64>();
        }
    }
    times(1.0 / determinant, sum)
}
