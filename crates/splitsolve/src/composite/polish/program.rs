//! A whole problem as one quadratic or cone program.

use std::ops::Range;

use splitsolve_core::{Run, Settings, Status};
use splitsolve_linalg::vector::axpy;
use splitsolve_linalg::{Layout, Sparse};

use crate::composite::split::Split;
use crate::conic::{Cone, Conic};
use crate::functions::Program;
use crate::qp::Qp;
use crate::{Error, Result, Solution};

/// The program's tolerance, as a share of the user's. Exact zeros need a point well inside it.
const TIGHTER: f64 = 1e-2;

/// The tightest tolerances that a quadratic and a cone program reach as a rule.
const TIGHTEST: f64 = 1e-12;
const TIGHTEST_WITH_CONES: f64 = 1e-9;

/// ADMM has had its chance, so a program that is not done in this many iterations never will be.
const MOST_ITERATIONS: usize = 2000;

/// What the program found.
pub(super) struct Outcome {
    pub(super) status: Status,
    /// The solution, or the direction of an unbounded problem.
    pub(super) x: Vec<f64>,
    /// For each block its term's multiplier, or its part of the proof of infeasibility.
    pub(super) multipliers: Vec<Vec<f64>>,
}

/// Solves the problem as a program. Each `attempt` after the first is more accurate.
/// `None` says that the program failed.
pub(super) fn solve(
    split: &mut Split,
    run: &mut Run<'_>,
    tol: f64,
    attempt: usize,
) -> Result<Option<Outcome>> {
    let (program, constant, block_rows) = lower(split)?;
    let tightest = if program.cones.is_empty() { TIGHTEST } else { TIGHTEST_WITH_CONES };
    let settings = inner_settings(run, (tol * TIGHTER.powi(attempt as i32)).max(tightest));
    let solution = match solve_program(program, constant, &settings) {
        // A program takes huge bounds for infinite ones, and so refuses some data that a sum holds.
        Err(Error::Invalid(_) | Error::NotConvex(_) | Error::NoConvergence) => return Ok(None),
        outcome => outcome?,
    };
    // The staged loop counts the step that judges it.
    run.iterations += solution.iterations.saturating_sub(1);
    run.method = solution.finished_by.unwrap_or(run.method);
    run.profile.factorizations += solution.profile.factorizations;
    run.profile.linear_solves += solution.profile.linear_solves;
    if matches!(solution.status, Status::IterationLimit | Status::NumericalFailure) {
        return Ok(None);
    }
    let (x, y) = match solution.status {
        Status::PrimalInfeasible => (&solution.x, &solution.certificate),
        Status::DualInfeasible => (&solution.certificate, &solution.y),
        _ => (&solution.x, &solution.y),
    };
    let multipliers = block_rows.into_iter().map(|rows| y[rows].to_vec()).collect();
    Ok(Some(Outcome { status: solution.status, x: x[..split.point.x.len()].to_vec(), multipliers }))
}

/// The settings of a solve within the polish of `run`. The user's tuning is for ADMM on the sum.
pub(super) fn inner_settings(run: &Run<'_>, tol: f64) -> Settings {
    let Settings { max_iter, time_limit, interrupt, .. } = run.child_settings();
    Settings {
        tol,
        max_iter: max_iter.min(MOST_ITERATIONS),
        time_limit,
        interrupt,
        ..Settings::default()
    }
}

/// The program, the constant of its objective, and the rows that hold each block's argument.
fn lower(split: &mut Split) -> Result<(Program, f64, Vec<Range<usize>>)> {
    let (size, mut program, mut constant) = (split.point.x.len(), Program::default(), 0.0);
    (0..size).for_each(|_| _ = program.variable(Program::FREE, 0.0, 0.0));
    for quadratic in &split.quadratics {
        let entries = match quadratic.part() {
            Some(part) => part.multiplied_out(&mut || false)?,
            None => Some(Vec::new()),
        };
        let Some(entries) = entries else {
            quadratic.term.lower(&mut program, 0..size);
            continue;
        };
        let weight = quadratic.term.weight;
        program.hessian.extend(entries.into_iter().map(|(i, j, share)| (i, j, weight * share)));
        constant += quadratic.evaluate(
            &vec![0.0; size],
            &mut split.scratch.rows,
            &mut split.scratch.share,
        )?;
        axpy(1.0, &split.scratch.share, &mut program.cost[..size]);
    }
    let rows = split.all_blocks().map(|block| block.term.lower(&mut program, 0..size)).collect();
    Ok((program, constant, rows))
}

/// The solution's multipliers, or its proof of infeasibility, have one entry for each row.
fn solve_program(program: Program, constant: f64, settings: &Settings) -> Result<Solution> {
    let (size, count) = (program.cost.len(), program.row_bounds.len());
    let p = Sparse::from_triplets(size, size, Layout::RowMajor, &program.hessian)?;
    let a = Sparse::from_triplets(count, size, Layout::RowMajor, &program.entries)?;
    let (lb, ub): (Vec<f64>, Vec<f64>) = program.variable_bounds.iter().copied().unzip();
    if program.cones.is_empty() {
        let (l, u): (Vec<f64>, Vec<f64>) = program.row_bounds.into_iter().unzip();
        let problem = Qp::new(program.cost).quadratic(p).constraints(a, l, u).bounds(lb, ub);
        return Qp { constant, ..problem }.solve(settings);
    }
    let (sides, cones) = sides(&program);
    let mut entries = Vec::new();
    for (at, side) in sides.iter().enumerate() {
        let (cols, values) = a.lane(side.row);
        entries.extend(cols.iter().zip(values).map(|(&col, a)| (at, col as usize, side.sign * a)));
    }
    let a = Sparse::from_triplets(sides.len(), size, Layout::RowMajor, &entries)?;
    let b: Vec<f64> = sides.iter().map(|side| side.sign * side.bound).collect();
    let problem = Conic::new(program.cost, a, b, cones).quadratic(p).bounds(lb, ub);
    let mut solution = Conic { constant, ..problem }.solve(settings)?;
    let is_proof = solution.status == Status::PrimalInfeasible;
    let y = if is_proof { &mut solution.certificate } else { &mut solution.y };
    let of_sides = std::mem::replace(y, vec![0.0; count]);
    sides.iter().zip(of_sides).for_each(|(side, own)| y[side.row] += side.sign * own);
    Ok(solution)
}

/// A row of a cone program, whose slack is `sign (bound - row)`.
struct Side {
    row: usize,
    sign: f64,
    bound: f64,
}

/// The equations, the inequalities and then the rows of the program's own cones, with all cones.
fn sides(program: &Program) -> (Vec<Side>, Vec<Cone>) {
    let mut is_linear = vec![true; program.row_bounds.len()];
    program.cone_rows.iter().for_each(|&row| is_linear[row] = false);
    let lower = |row: usize| Side { row, sign: -1.0, bound: program.row_bounds[row].0 };
    let upper = |row: usize| Side { row, sign: 1.0, bound: program.row_bounds[row].1 };
    let (equations, ranges): (Vec<usize>, Vec<usize>) = (0..is_linear.len())
        .filter(|&row| is_linear[row])
        .partition(|&row| lower(row).bound == upper(row).bound);
    let mut sides: Vec<Side> = equations.iter().copied().map(upper).collect();
    let bounds = ranges.into_iter().flat_map(|row| [lower(row), upper(row)]);
    sides.extend(bounds.filter(|side| side.bound.is_finite()));
    let linear = [Cone::Zero(equations.len()), Cone::Nonnegative(sides.len() - equations.len())];
    sides.extend(program.cone_rows.iter().copied().map(lower));
    (sides, [&linear[..], &program.cones].concat())
}
