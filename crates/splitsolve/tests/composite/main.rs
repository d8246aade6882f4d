//! What only Rust users touch: the traits, the kept prox, and the projections on slices. The
//! table of properties of every function is in the Python tests, where CVXPY is its twin.

use std::sync::Arc;

use splitsolve::composite::{Proximal, minimize};
use splitsolve::functions::{self as f, Function, Objective, Properties, Step, Workspace};
use splitsolve::operators::{LinearMap, Operator};
use splitsolve::{Dense, Error, Layout, Profile, Result, Settings, Status, linalg};
use splitsolve_linalg::spectral::SymmetricEigen;

fn random(len: usize, seed: u64) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| 2.0 * rng.f64() - 1.0).collect()
}

fn assert_close(found: &[f64], expected: &[f64], tol: f64) {
    assert_eq!(found.len(), expected.len());
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tol);
    assert!(close, "{found:?} is not {expected:?}");
}

/// Running sums, with no matrix.
struct Cumulative;

impl LinearMap for Cumulative {
    fn apply(&self, x: &[f64], out: &mut [f64]) -> linalg::Result<()> {
        (0..x.len()).for_each(|i| out[i] = x[..=i].iter().sum());
        Ok(())
    }

    fn adjoint(&self, y: &[f64], out: &mut [f64]) -> linalg::Result<()> {
        (0..y.len()).for_each(|i| out[i] = y[i..].iter().sum());
        Ok(())
    }
}

#[test]
fn a_matrix_free_operator_gives_isotonic_regression() -> Result<()> {
    let (b, sums) = (vec![1.0, 3.0, 2.0, 5.0, 3.0], Operator::new("sums", Cumulative, &[5], &[5]));
    let objective = f::least_squares(sums, b, &[5], 1.0)? + f::nonnegative()?;
    let solution = minimize(&objective, None, &Settings::default())?;
    assert_eq!(solution.status, Status::Solved);
    assert!(solution.splitting.contains("linearized"));
    assert_close(&solution.x, &[1.0, 1.5, 0.0, 1.5, 0.0], 1e-4);
    Ok(())
}

#[derive(Debug, thiserror::Error)]
#[error("mine")]
struct Mine(Arc<()>);

struct Failing(Arc<()>);

impl Function for Failing {
    fn name(&self) -> String {
        "Failing".into()
    }

    fn properties(&self) -> Properties {
        Properties::CONVEX
    }

    fn value(&self, _: &[f64], _: &mut Workspace) -> Result<f64> {
        Ok(0.0)
    }

    fn prox(&self, _: &[f64], _: Step<'_>, _: &mut [f64], _: &mut Workspace) -> Result<()> {
        Err(Error::External(Mine(self.0.clone()).into()))
    }
}

#[test]
fn the_error_of_a_custom_prox_comes_back_intact() -> Result<()> {
    let token = Arc::new(());
    let objective = Objective::new(Failing(token.clone())) + f::l1(1.0)?;
    let Err(Error::External(fault)) = minimize(&objective, Some(&[3]), &Settings::default()) else {
        panic!("the error was lost");
    };
    assert!(fault.downcast_ref::<Mine>().is_some_and(|mine| Arc::ptr_eq(&mine.0, &token)));
    Ok(())
}

#[test]
fn a_kept_prox_factorises_only_for_a_new_step() -> Result<()> {
    let a = Dense::new(9, 4, Layout::RowMajor, random(36, 1))?;
    let fit = f::least_squares(a, random(9, 2), &[9], 1.0)?;
    let (mut kept, mut x, mut profile) = (Proximal::new(&fit, &[4])?, [0.0; 4], Profile::default());
    for (seed, step) in [(3, 0.5), (4, 0.5), (5, 2.0), (6, 2.0)] {
        kept.apply(&random(4, seed), Step::Uniform(step), &mut x)?;
        assert_close(&x, &fit.prox(&random(4, seed), &[4], step)?, 1e-12);
    }
    kept.book(&mut profile);
    assert_eq!((profile.factorizations, profile.linear_solves), (2, 4));
    Ok(())
}

#[test]
fn a_kept_prox_of_a_loss_is_stationary_for_each_new_point() -> Result<()> {
    let a = Dense::new(20, 3, Layout::ColumnMajor, random(60, 1))?;
    let labels: Vec<f64> = random(20, 2).into_iter().map(f64::signum).collect();
    let loss = f::logistic(labels, 1.0)?.of(a.clone())?;
    let (mut kept, term) = (Proximal::new(&loss, &[3])?, &loss.terms()[0]);
    for (seed, steps) in [(3, [1.0, 2.0, 3.0]), (4, [2.0, 4.0, 6.0]), (5, [5.0, 0.1, 1.0])] {
        let (v, mut x, mut gradient) = (random(3, seed), [0.0; 3], [0.0; 3]);
        kept.apply(&v, Step::PerEntry(&steps), &mut x)?;
        let [mut scores, mut slopes, mut curvature] = [[0.0; 20]; 3];
        term.argument(&x, &mut scores)?;
        assert!(term.function.derivatives(&scores, &mut slopes, &mut curvature));
        a.view().transposed().multiply(&slopes, &mut gradient);
        assert_close(&gradient, &[0, 1, 2].map(|i| (v[i] - x[i]) / steps[i]), 1e-7);
    }
    Ok(())
}

#[test]
fn the_packed_psd_projection_is_that_of_the_full_matrix() -> Result<()> {
    let mut eigen = SymmetricEigen::default();
    for (order, shift) in [(1, -2.0), (4, 0.0), (7, 1.0), (7, -1.0), (5, 9.0), (5, -9.0)] {
        let mut full = random(order * order, order as u64);
        (0..order).for_each(|i| full[i * order + i] += shift);
        let pack = |full: &[f64]| -> Vec<f64> {
            let lower = (0..order).flat_map(|j| (j..order).map(move |i| (i, j)));
            let unit = |i, j| if i == j { 0.5 } else { 0.5_f64.sqrt() };
            lower.map(|(i, j)| (full[i * order + j] + full[j * order + i]) * unit(i, j)).collect()
        };
        let mut packed = pack(&full);
        f::project_psd(&mut packed, order, &mut eigen)?;
        assert_close(&packed, &pack(&f::psd_cone()?.prox(&full, &[order, order], 1.0)?), 1e-12);
    }
    Ok(())
}
