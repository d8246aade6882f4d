//! The last resort: a solve for the correction to a point, `x = origin + T u`.
//!
//! A distant origin or nearly dependent columns leave the Newton systems too few digits. In `u` the
//! level is gone, the data is scaled afresh, and the columns are
//! [independent](crate::program::orthogonal). The answer still faces the problem's own tests.

use splitsolve_core::{Halt, Measures, Run, Settings, Status};
use splitsolve_linalg::design::Triangle;
use splitsolve_linalg::equilibrate::{Equilibration, scaled};
use splitsolve_linalg::vector::{axpy, clip_each, dot, scale_each};
use splitsolve_linalg::{Dense, Layout, Matrix};

use super::super::Qp;
use super::super::model::Model;
use super::super::point::Point;
use crate::Error;
use crate::program::orthogonal::{self, MOST_ENTRIES};

/// The share of the tolerance to which `u` is found, as the way back magnifies errors.
const TIGHTER: f64 = 1e-2;

/// The share of the point that is left to the correction. With none, the bounds of active rows
/// would be mere rounding, and contradict each other.
const LEFT: f64 = 1e-4;

/// Dense work below this, in multiply-adds, takes no time worth saving.
const NEGLIGIBLE_WORK: f64 = 1e9;

/// The problem of the correction, with bounds on `[A; I]`.
struct Centred {
    p: Matrix<'static>,
    a: Matrix<'static>,
    q: Vec<f64>,
    bounds: [Vec<f64>; 2],
    /// The factor from the model's units, for each row of `[A; I]`.
    factors: Vec<f64>,
}

/// Solves for the correction to `origin`. If that succeeds, sets `point` and measures it in norm.
pub(super) fn solve(
    model: &Model,
    origin: &[f64],
    point: &mut Point,
    run: &mut Run<'_>,
    tol: f64,
) -> Result<Option<Measures>, Halt> {
    let origin = &origin.iter().map(|entry| (1.0 - LEFT) * entry).collect::<Vec<_>>();
    let (general, centred) = (model.general(), Centred::new(model, origin)?);
    let basis = centred.basis(model, run)?;
    let (problem, rows) = centred.problem(basis.as_ref())?;
    // It may take as long again as the run so far, which also bounds the depth of corrections.
    let max_iter = run.iterations.min(run.iterations_left()).max(1);
    let settings = Settings { tol: TIGHTER * tol, max_iter, ..run.child_settings() };
    let answer = match problem.solve(&settings) {
        // The change of variables has magnified what is indefinite in `P`, or overflowed.
        Err(Error::NotConvex(_) | Error::Invalid(_)) => return Ok(None),
        answer => answer?,
    };
    // The staged loop counts the step that judges it.
    run.iterations += answer.iterations.saturating_sub(1);
    run.profile.factorizations += answer.profile.factorizations;
    run.profile.linear_solves += answer.profile.linear_solves;
    match answer.status {
        Status::Solved => {}
        Status::Interrupted => return Err(Halt::Stop(Status::Interrupted)),
        _ => return Ok(None),
    }

    let x = point.x_mut();
    match &basis {
        Some(basis) => basis.multiply(&answer.x, x),
        None => x.copy_from_slice(&answer.x),
    }
    let shifts = origin.iter().zip(&centred.factors[general..]);
    x.iter_mut().zip(shifts).for_each(|(x, (origin, factor))| *x = origin + *x / factor);
    clip_each(x, &model.lower[general..], &model.upper[general..]);
    point.y.fill(0.0);
    point.y[general..][..answer.y_bounds.len()].copy_from_slice(&answer.y_bounds);
    rows.iter().zip(&answer.y).for_each(|(&row, &y)| point.y[row] = y);
    scale_each(&centred.factors, &mut point.y);
    // Nearly dependent columns explain a point that is far larger than the data.
    let level = if basis.is_some() { f64::INFINITY } else { model.level() };
    Ok(Some(point.measure_at_level(model, level)))
}

impl Centred {
    fn new(model: &Model, origin: &[f64]) -> crate::Result<Self> {
        let (p, a) = (model.system.kkt().p().view(), model.system.kkt().a().view());
        let (mut level, mut q) = ([&vec![0.0; a.rows()], origin].concat(), origin.to_vec());
        a.multiply(origin, &mut level[..a.rows()]);
        p.multiply(origin, &mut q);
        axpy(1.0, &model.system.q, &mut q);
        let sizes = Equilibration::identity(a.rows(), a.cols()).sizes(None, &a);
        let Equilibration { rows: mut factors, cols } = Equilibration::geometric(&a, &sizes.0, &());
        let p = scaled(p.into_owned(), 1.0, &cols, &cols);
        let a = scaled(a.into_owned(), 1.0, &factors, &cols);
        scale_each(&cols, &mut q);
        factors.extend(cols.iter().map(|factor| 1.0 / factor));
        let bounds = [&model.lower, &model.upper].map(|side| {
            side.iter().zip(&level).zip(&factors).map(|((b, level), f)| (b - level) * f).collect()
        });
        Ok(Self { p, a, q, bounds, factors })
    }

    /// `T`, if some column of `[A; P]` is nearly dependent and a dense factor is affordable.
    fn basis(&self, model: &Model, run: &mut Run<'_>) -> Result<Option<Dense<'static>>, Halt> {
        let (n, entries) = (self.q.len(), self.factors.len() * self.q.len());
        let spent = run.profile.factorizations as f64 * model.system.work.factorization;
        if entries > MOST_ENTRIES || entries as f64 * n as f64 > spent.max(NEGLIGIBLE_WORK) {
            return Ok(None);
        }
        let stop = &mut || run.wants_to_stop();
        let mut triangle = Triangle::from_entries(vec![0.0; n * n]);
        let added = [&self.a, &self.p].into_iter().try_for_each(|matrix| {
            let dense = matrix.to_dense(Layout::RowMajor);
            triangle.add_rows(dense.rows(), |i, j| dense.get(i, j), stop)
        });
        added.and_then(|()| orthogonal::basis(triangle, stop)).map_err(|_| run.stopped())
    }

    /// The problem in `u`, and the row of `[A; I]` that each of its rows is.
    fn problem(&self, basis: Option<&Dense<'_>>) -> crate::Result<(Qp<'_>, Vec<usize>)> {
        let Self { p, a, q, bounds: [lower, upper], .. } = self;
        let (general, n) = (a.rows(), q.len());
        let Some(basis) = basis else {
            let ((l, lb), (u, ub)) = (lower.split_at(general), upper.split_at(general));
            let problem = Qp::new(&q[..]).quadratic(p.view()).constraints(a.view(), l, u);
            return Ok((problem.bounds(lb, ub), (0..general).collect()));
        };
        // The bounds on `x` become rows.
        let is_bounded = |&row: &usize| lower[row].is_finite() || upper[row].is_finite();
        let rows: Vec<usize> = (0..general + n).filter(is_bounded).collect();
        let transposed = Matrix::from(basis.view().transposed());
        let (mut hessian, mut entries, mut slopes) = (vec![0.0; n * n], Vec::new(), Vec::new());
        let (mut image, mut pt) = (vec![0.0; general + n], vec![0.0; n]);
        for (k, column) in hessian.chunks_mut(n).enumerate() {
            let (at, t) = image.split_at_mut(general);
            t.iter_mut().enumerate().for_each(|(j, entry)| *entry = basis.get(j, k));
            a.multiply(t, at);
            p.multiply(t, &mut pt);
            transposed.multiply(&pt, column);
            // Rounding must make it neither asymmetric nor indefinite.
            column[k + 1..].fill(0.0);
            p.for_each(|i, j, entry| column[k] += f64::EPSILON * (t[i] * entry * t[j]).abs());
            slopes.push(dot(q, t));
            entries.extend(rows.iter().map(|&row| image[row]));
        }
        let [l, u] = [lower, upper].map(|side| rows.iter().map(|&i| side[i]).collect::<Vec<_>>());
        let a = Dense::new(rows.len(), n, Layout::ColumnMajor, entries)?;
        let problem = Qp::new(slopes).quadratic(Dense::new(n, n, Layout::ColumnMajor, hessian)?);
        Ok((problem.constraints(a, l, u), rows))
    }
}
