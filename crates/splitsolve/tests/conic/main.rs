//! The projections, seen through problems whose solution is one.

mod split;
#[path = "../common/threads.rs"]
mod threads;

use splitsolve::conic::{Cone, Conic};
use splitsolve::{Layout, Settings, Sparse, Status};

/// The nearest point of the cones to `target`, and the multiplier.
fn nearest(target: &[f64], cones: &[Cone], settings: &Settings) -> (Vec<f64>, Vec<f64>) {
    let diagonal = |value: f64| Sparse::diagonal(vec![value; target.len()], Layout::RowMajor);
    let q: Vec<f64> = target.iter().map(|entry| -entry).collect();
    let problem = Conic::new(q, diagonal(-1.0), vec![0.0; target.len()], cones);
    let solution = problem.quadratic(diagonal(1.0)).solve(settings).unwrap();
    assert_eq!(solution.status, Status::Solved);
    (solution.z, solution.y)
}

/// A point of the boundary, and a normal that points inwards there.
fn boundary(cone: Cone, rng: &mut fastrand::Rng) -> ([f64; 3], [f64; 3]) {
    let r = 80.0 * (rng.f64() - 0.5).powi(3) * 4.0;
    let (point, normal) = match cone {
        Cone::Power(a) => {
            let (z, sign) = ((a * r).exp(), if rng.bool() { 1.0 } else { -1.0 });
            ([r.exp(), 1.0, sign * z], [a * z / r.exp(), (1.0 - a) * z, -sign])
        }
        _ => ([r, 1.0, r.exp()], [-1.0, r - 1.0, (-r).exp()]),
    };
    let mut resized = |v: [f64; 3]| {
        let factor = 10_f64.powf(-6.0 * rng.f64()) / v.iter().map(|v| v.abs()).sum::<f64>();
        v.map(|entry| factor * entry)
    };
    (resized(point), resized(normal))
}

#[test]
fn projections_undo_a_step_along_the_normal() {
    let mut rng = fastrand::Rng::with_seed(0);
    let settings = Settings { tol: 1e-11, polish: false, max_iter: 2000, ..Settings::default() };
    for cone in [Cone::Exponential, Cone::Power(0.5), Cone::Power(0.02), Cone::Power(0.9)] {
        let (points, normals): (Vec<_>, Vec<_>) =
            (0..2000).map(|_| boundary(cone, &mut rng)).unzip();
        let (points, normals) = (points.as_flattened(), normals.as_flattened());
        let target: Vec<f64> = points.iter().zip(normals).map(|(p, n)| p - n).collect();
        let (s, y) = nearest(&target, &[cone; 2000], &settings);
        for at in 0..target.len() {
            assert!((s[at] - points[at]).abs() < 1e-9, "{cone:?}: s[{at}] is {}", s[at]);
            assert!((y[at] - normals[at]).abs() < 1e-9, "{cone:?}: y[{at}] is {}", y[at]);
        }
    }
}

#[test]
fn the_smaller_side_of_the_spectrum_gives_the_whole_projection() {
    let mut rng = fastrand::Rng::with_seed(1);
    let settings = Settings { tol: 1e-11, polish: false, ..Settings::default() };
    for (order, density) in [(8, 1.0), (17, 0.1), (33, 1.0), (33, 0.02), (70, 0.5)] {
        let cone = Cone::Psd(order);
        // Small whole numbers in a sparse matrix give repeated and zero eigenvalues.
        let entry = |_| if rng.f64() < density { f64::from(rng.i8(-1..=1)) } else { 0.0 };
        let mut expected: Vec<f64> = (0..cone.rows()).map(entry).collect();
        let (s, _) = nearest(&expected, &[cone], &settings);
        splitsolve::functions::project_psd(&mut expected, order, &mut Default::default()).unwrap();
        assert!(s.iter().zip(&expected).all(|(s, expected)| (s - expected).abs() < 1e-9));
    }
}
