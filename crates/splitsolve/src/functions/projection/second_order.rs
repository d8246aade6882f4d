//! The projection onto the second-order cone.

use std::f64::consts::FRAC_1_SQRT_2;

use splitsolve_linalg::vector::{dot, scale};

/// Projects `x`, in place, onto the cone `|x[1..]| <= x[0]`.
#[inline]
pub fn project_second_order(x: &mut [f64]) {
    // Small cones come in thousands, so each short length gets its own code, with no branch.
    match x.len() {
        0 => {}
        2 => shrink(&mut x[..2]),
        3 => shrink(&mut x[..3]),
        4 => shrink(&mut x[..4]),
        5 => shrink(&mut x[..5]),
        _ => shrink(x),
    }
}

#[inline(always)]
fn shrink(x: &mut [f64]) {
    let (bound, rest) = x.split_at_mut(1);
    let squares = if rest.len() < 5 { rest.iter().map(|v| v * v).sum() } else { dot(rest, rest) };
    let norm = f64::sqrt(squares);
    let middle = 0.5 * (bound[0] + norm);
    // At the origin the quotient is NaN, and counts as 1.
    let factor = middle / norm;
    let factor = if factor < 1.0 { factor } else { 1.0 };
    let factor = if factor > 0.0 { factor } else { 0.0 };
    let least = if middle > 0.0 { middle } else { 0.0 };
    bound[0] = if bound[0] < least { least } else { bound[0] };
    rest.iter_mut().for_each(|entry| *entry *= factor);
}

/// Maps the second-order cone onto the rotated one, `2 x[0] x[1] >= |x[2..]|²`, and back.
#[inline]
pub(crate) fn rotate(x: &mut [f64]) {
    (x[0], x[1]) = (FRAC_1_SQRT_2 * (x[0] + x[1]), FRAC_1_SQRT_2 * (x[0] - x[1]));
}

/// Projects `x`, in place, onto the rotated cone. The smaller of `x[0]` and `x[1]` keeps its
/// digits, which rotating would lose.
pub(crate) fn project_rotated(x: &mut [f64]) {
    let (u, v, squares) = (x[0], x[1], dot(&x[2..], &x[2..]));
    if 2.0 * u * v >= squares {
        return if u + v < 0.0 {
            x.fill(0.0)
        };
    }
    // Both are √2 times what they are in the plain cone.
    let norm = ((u - v).powi(2) + 2.0 * squares).sqrt();
    let bound =
        if u + v > 0.0 { 0.5 * (u + v + norm) } else { (squares - 2.0 * u * v) / (norm - u - v) };
    let (shrink, larger) = (bound / norm, 0.5 * bound * (1.0 + (u - v).abs() / norm));
    let smaller = shrink * squares / (norm + (u - v).abs());
    (x[0], x[1]) = if u > v { (larger, smaller) } else { (smaller, larger) };
    scale(shrink, &mut x[2..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rotated_projection_is_the_plain_one_between_rotations() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..1000 {
            let mut direct = [(); 4].map(|()| rng.f64() - 0.5);
            let mut twin = direct;
            project_rotated(&mut direct);
            rotate(&mut twin);
            project_second_order(&mut twin);
            rotate(&mut twin);
            assert!(direct.iter().zip(twin).all(|(a, b)| (a - b).abs() < 1e-14));
        }
    }

    #[test]
    fn a_tiny_entry_keeps_its_digits() {
        let mut x = [1.0, 0.0, 1e-10];
        project_rotated(&mut x);
        assert!((x[1] / 5e-21 - 1.0).abs() < 1e-12);
    }
}
