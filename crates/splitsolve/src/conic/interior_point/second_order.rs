//! Newton steps on a second-order cone, with the scaling of Nesterov and Todd.

use splitsolve_linalg::Stop;
use splitsolve_linalg::vector::{axpy, dot, norm2, scale};

use super::assembly::Assembly;
use super::scaling::{Form, Pair, Scaling};
use crate::functions::rotate;

/// Up to this size a dense block of `H` is smaller than its expansion.
const LARGEST_DENSE: usize = 5;

/// The symmetric `W` with `Wy = W⁻¹s`, and `H = W²`.
///
/// `W` is `size` times a map that stretches `(1, axis)` by `stretch`, shrinks `(1, -axis)` by as
/// much, and leaves alone what is orthogonal to both.
#[derive(Debug)]
pub(super) struct SecondOrder {
    size: f64,
    stretch: f64,
    axis: Vec<f64>,
    /// Room for `Wy` and two scaled directions.
    work: Vec<f64>,
}

/// The geometric mean of the two eigenvalues `v[0] ± |v[1..]|`. It is NaN outside the cone.
fn radius(v: &[f64]) -> f64 {
    let norm = norm2(&v[1..]);
    (v[0] - norm).sqrt() * (v[0] + norm).sqrt()
}

impl SecondOrder {
    pub(super) fn new(rows: usize) -> Self {
        Self { size: 1.0, stretch: 1.0, axis: vec![0.0; rows - 1], work: vec![0.0; 3 * rows] }
    }

    /// `H = size² I + uu' - vv'`, where `u` lies along `(1, axis)` and `v` along `(1, -axis)`.
    /// `map` is an orthogonal change of the first two rows.
    fn assemble_mapped(&self, assembly: &mut Assembly, map: impl Fn(&mut [f64])) {
        let (square, rows) = (self.size * self.size, self.axis.len() + 1);
        let up = (0.5 * square * (self.stretch.powi(2) - 1.0)).sqrt();
        let down = (0.5 * square * (1.0 - self.stretch.powi(-2))).sqrt();
        let (mut first_u, mut first_v) = ([up, up * self.axis[0]], [down, -down * self.axis[0]]);
        map(&mut first_u);
        map(&mut first_v);
        let entries = |row: usize| match row {
            0 | 1 => (first_u[row], first_v[row]),
            _ => (up * self.axis[row - 1], -down * self.axis[row - 1]),
        };
        for row in 0..rows {
            let (u, v) = entries(row);
            assembly.add_scaling(row, row, square);
            if self.form() == Form::Expanded {
                assembly.add_expansion(row, rows, u, v);
                continue;
            }
            for col in 0..=row {
                let (other_u, other_v) = entries(col);
                assembly.add_scaling(row, col, u * other_u - v * other_v);
            }
        }
    }

    /// Multiplies `v` by a power of `W`.
    fn apply(&self, power: i32, v: &mut [f64]) {
        let (size, stretch) = (self.size.powi(power), self.stretch.powi(power));
        let along = dot(&self.axis, &v[1..]);
        let (up, down) = (0.5 * (v[0] + along) * stretch, 0.5 * (v[0] - along) / stretch);
        v[0] = size * (up + down);
        let rest = v[1..].iter_mut().zip(&self.axis);
        rest.for_each(|(v, axis)| *v = size * (*v + (up - down - along) * axis));
    }
}

impl Scaling for SecondOrder {
    fn form(&self) -> Form {
        if self.axis.len() < LARGEST_DENSE { Form::Rows } else { Form::Expanded }
    }

    fn center(&self, s: &mut [f64], y: &mut [f64]) {
        (s[0], y[0]) = (1.0, 1.0);
    }

    fn update(&mut self, Pair { s, y }: Pair<'_>) -> bool {
        let (s_radius, y_radius) = (radius(s), radius(y));
        let divisor = (2.0 + 2.0 * dot(s, y) / (s_radius * y_radius)).sqrt();
        let rest = self.axis.iter_mut().zip(s[1..].iter().zip(&y[1..]));
        rest.for_each(|(axis, (s, y))| *axis = (s / s_radius - y / y_radius) / divisor);
        let norm = norm2(&self.axis);
        if norm > 0.0 {
            scale(1.0 / norm, &mut self.axis);
        }
        (self.size, self.stretch) =
            ((s_radius / y_radius).sqrt(), norm + (1.0 + norm * norm).sqrt());
        self.size.is_normal() && self.stretch.is_finite()
    }

    fn assemble(&mut self, assembly: &mut Assembly, _: Stop<'_>) {
        self.assemble_mapped(assembly, |_| ());
    }

    fn multiply(&mut self, v: &[f64], out: &mut [f64]) {
        out.copy_from_slice(v);
        self.apply(2, out);
    }

    /// With `l = Wy` and the cone's product `∘`, it is `s + Wt` where
    /// `l ∘ t = weight (W⁻¹ds ∘ W dy) - mu (1, 0)`.
    fn aim(&mut self, point: Pair<'_>, mu: f64, predicted: Pair<'_>, weight: f64, out: &mut [f64]) {
        let mut work = std::mem::take(&mut self.work);
        let (l, directions) = work.split_at_mut(out.len());
        let (ds, dy) = directions.split_at_mut(out.len());
        for (scaled, v, power) in
            [(&mut *l, point.y, 1), (ds, predicted.s, -1), (dy, predicted.y, 1)]
        {
            scaled.copy_from_slice(v);
            self.apply(power, scaled);
        }
        let (ds, dy) = directions.split_at(out.len());
        (1..out.len()).for_each(|i| out[i] = weight * (ds[0] * dy[i] + dy[0] * ds[i]));
        let (first, determinant) = (weight * dot(ds, dy) - mu, radius(point.s) * radius(point.y));
        out[0] = (l[0] * first - dot(&l[1..], &out[1..])) / determinant;
        (1..out.len()).for_each(|i| out[i] = (out[i] - out[0] * l[i]) / l[0]);
        self.apply(1, out);
        axpy(1.0, point.s, out);
        self.work = work;
    }

    fn step(&mut self, point: Pair<'_>, direction: Pair<'_>, limit: f64) -> f64 {
        limit.min(longest_step(point.s, direction.s)).min(longest_step(point.y, direction.y))
    }
}

/// The rotated cone, `2uv >= w'w`, as the image of the plain one.
#[derive(Debug)]
pub(super) struct Rotated {
    plain: SecondOrder,
    /// The images of the point at the last update, and of a change.
    point: Vec<f64>,
    change: Vec<f64>,
}

impl Rotated {
    pub(super) fn new(rows: usize) -> Self {
        Self {
            plain: SecondOrder::new(rows),
            point: vec![0.0; 2 * rows],
            change: vec![0.0; 2 * rows],
        }
    }
}

fn halves(room: &[f64]) -> Pair<'_> {
    let (s, y) = room.split_at(room.len() / 2);
    Pair { s, y }
}

fn rotated<'a>(pair: Pair<'_>, room: &'a mut [f64]) -> Pair<'a> {
    let (s, y) = room.split_at_mut(pair.s.len());
    write_rotated(pair.s, s);
    write_rotated(pair.y, y);
    Pair { s, y }
}

/// Most of these cones have three rows, which are not worth a call that copies memory.
#[inline]
fn write_rotated(v: &[f64], out: &mut [f64]) {
    let mut head = [v[0], v[1], v[2]];
    rotate(&mut head);
    out[..3].copy_from_slice(&head);
    if v.len() > 3 {
        out[3..].copy_from_slice(&v[3..]);
    }
}

impl Scaling for Rotated {
    fn form(&self) -> Form {
        self.plain.form()
    }

    fn center(&self, s: &mut [f64], y: &mut [f64]) {
        self.plain.center(s, y);
        rotate(s);
        rotate(y);
    }

    fn update(&mut self, point: Pair<'_>) -> bool {
        self.plain.update(rotated(point, &mut self.point))
    }

    fn assemble(&mut self, assembly: &mut Assembly, _: Stop<'_>) {
        self.plain.assemble_mapped(assembly, rotate);
    }

    fn multiply(&mut self, v: &[f64], out: &mut [f64]) {
        write_rotated(v, out);
        self.plain.apply(2, out);
        rotate(out);
    }

    fn aim(&mut self, _: Pair<'_>, mu: f64, predicted: Pair<'_>, weight: f64, out: &mut [f64]) {
        self.plain.aim(halves(&self.point), mu, rotated(predicted, &mut self.change), weight, out);
        rotate(out);
    }

    fn step(&mut self, _: Pair<'_>, direction: Pair<'_>, limit: f64) -> f64 {
        self.plain.step(halves(&self.point), rotated(direction, &mut self.change), limit)
    }
}

/// The step from `v` along `d` to the boundary, found in the frame in which `v` is `(1, 0)`.
fn longest_step(v: &[f64], d: &[f64]) -> f64 {
    let radius = radius(v);
    let first = (v[0] * d[0] - dot(&v[1..], &d[1..])) / radius;
    let pull = (first + d[0]) / (v[0] + radius);
    let squares: f64 = v[1..].iter().zip(&d[1..]).map(|(v, d)| (d - pull * v).powi(2)).sum();
    radius / (squares.sqrt() - first).max(0.0)
}
