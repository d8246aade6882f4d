//! Rows that are split over ranks, against the answer of one process with a factor.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use splitsolve::linalg::KktMethod;
use splitsolve::qp::Qp;
use splitsolve::{Layout, Result, Settings, Solution, Sparse, Status};

use crate::threads::on_ranks;

const INF: f64 = f64::INFINITY;

/// Its entries by column, and its bounds.
type Row = (Vec<(usize, f64)>, f64, f64);

#[derive(Clone)]
struct Problem {
    objective: Qp<'static>,
    rows: Vec<Row>,
}

/// The rank of a row, among so many.
type Partition = fn(usize, usize) -> usize;

const DEALT: Partition = |row, size| row % size;
/// Unequal runs, which leave the first rank nothing.
const UNEVEN: Partition = |row, size| (1 + row / 20).min(size - 1);

impl Problem {
    /// A feasible one. Its rows are in unlike units, and some have one entry or none.
    fn random(seed: u64, curvature: f64, coupling: f64) -> Self {
        let (rng, n) = (&mut Rng::with_seed(seed), 30);
        let row = |at: usize| {
            let (unit, first) = (10_f64.powi(rng.i32(-3..=3)), rng.usize(..n));
            let columns = (0..[4, 4, 1, 5, 3, 0, 4][at % 7]).map(|k| (first + 7 * k) % n);
            let entries = columns.map(|j| (j, unit * (rng.f64() - 0.5))).collect();
            let width = if at.is_multiple_of(11) { 0.0 } else { unit };
            (entries, if at % 4 == 1 { -INF } else { -width * rng.f64() }, width * rng.f64())
        };
        let rows = (0..70).map(row).collect();
        let band = |j| [(j, j, curvature), (j, (j + 1) % n, coupling), ((j + 1) % n, j, coupling)];
        let p: Vec<_> = (0..n).flat_map(band).filter(|entry| entry.2 != 0.0).collect();
        let objective = Qp::new((0..n).map(|_| rng.f64() - 0.5).collect::<Vec<_>>())
            .quadratic(Sparse::from_triplets(n, n, Layout::RowMajor, &p).unwrap())
            .bounds(vec![-1.0; n], vec![1.0; n]);
        Self { objective, rows }
    }

    fn with_rows(&self, keep: impl Fn(usize) -> bool) -> Qp<'static> {
        let rows = self.rows.iter().enumerate().filter(|(at, _)| keep(*at));
        let (mut entries, mut l, mut u) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (_, (row, lower, upper))) in rows.enumerate() {
            entries.extend(row.iter().map(|&(j, value)| (at, j, value)));
            l.push(*lower);
            u.push(*upper);
        }
        let a = Sparse::from_triplets(l.len(), self.objective.q.len(), Layout::RowMajor, &entries);
        self.objective.clone().constraints(a.unwrap(), l, u)
    }

    /// The solution, with every rank's rows put back in their places.
    fn solve(
        &self,
        size: usize,
        partition: Partition,
        checkpoint: Option<&Path>,
        settings: &Settings,
    ) -> Result<Solution> {
        let parts = on_ranks(size, |reduce| {
            let rank = reduce.rank();
            self.with_rows(|row| partition(row, size) == rank)
                .solve_on(reduce, checkpoint, settings)
        });
        assert!(parts.iter().all(|part| part.is_ok() == parts[0].is_ok()));
        let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
        let shared = |s: &Solution| {
            format!("{:?}", (s.status, s.iterations, &s.x, &s.y_bounds, s.objective))
        };
        assert!(parts.iter().all(|part| shared(part) == shared(&parts[0])));
        let join = |own: fn(&Solution) -> &Vec<f64>| {
            let mut parts: Vec<_> = parts.iter().map(|part| own(part).iter()).collect();
            (0..self.rows.len()).map(|row| *parts[partition(row, size)].next().unwrap()).collect()
        };
        let mut whole = parts[0].clone();
        whole.y = join(|part| &part.y);
        if whole.status == Status::PrimalInfeasible {
            whole.certificate = join(|part| &part.certificate);
        }
        Ok(whole)
    }

    /// `A'y`, and the rows' support function at `y`.
    fn pull(&self, y: &[f64]) -> (Vec<f64>, f64) {
        let (mut pull, mut support) = (vec![0.0; self.objective.q.len()], 0.0);
        for ((entries, l, u), &y) in self.rows.iter().zip(y).filter(|(_, y)| **y != 0.0) {
            entries.iter().for_each(|&(j, value)| pull[j] += value * y);
            support += y * if y > 0.0 { u } else { l };
        }
        (pull, support)
    }

    fn assert_optimal(&self, solution: &Solution) {
        assert_eq!(solution.status, Status::Solved);
        let least = self.with_rows(|_| true).solve(&settings()).unwrap().objective;
        assert!((solution.objective - least).abs() <= 1e-5 * (1.0 + least.abs()));
        let (pull, mut slope) = (self.pull(&solution.y).0, solution.x.clone());
        self.objective.p.as_ref().unwrap().multiply(&solution.x, &mut slope);
        for j in 0..slope.len() {
            let residual = slope[j] + self.objective.q[j] + pull[j] + solution.y_bounds[j];
            assert!(residual.abs() < 1e-5, "{residual} for variable {j}");
        }
    }
}

fn settings() -> Settings {
    Settings { threads: Some(1), ..Settings::default() }
}

#[test]
fn ranks_find_the_answer_of_one_process() {
    for (seed, curvature, coupling) in [(0, 0.0, 0.0), (1, 0.5, 0.0), (2, 0.5, 0.2)] {
        let mut problem = Problem::random(seed, curvature, coupling);
        // Two ranks give the same side of a box, and only one may take its multiplier.
        let sign = -problem.objective.q[0].signum();
        problem.rows.extend(vec![(vec![(0, sign)], -INF, 0.0); 2]);
        for (size, partition) in [(2, DEALT), (3, UNEVEN)] {
            let solution = problem.solve(size, partition, None, &settings()).unwrap();
            problem.assert_optimal(&solution);
            let rounds = solution.profile.rounds as usize;
            assert!((solution.iterations..2 * solution.iterations + 200).contains(&rounds));
        }
    }
}

#[test]
fn the_first_iterations_are_those_of_one_process() {
    let mut problem = Problem::random(3, 0.5, 0.2);
    problem.objective.method = Some(KktMethod::Linearized);
    let brief = Settings { max_iter: 100, tol: 1e-12, ..settings() };
    let [alone, split] = [1, 3].map(|size| problem.solve(size, DEALT, None, &brief).unwrap());
    assert!(alone.x.iter().zip(&split.x).all(|(a, b)| (a - b).abs() < 1e-9));
    assert!((alone.gap - split.gap).abs() < 1e-9);
    assert!((alone.primal_residual - split.primal_residual).abs() < 1e-9);
}

#[test]
fn a_far_bound_on_one_rank_is_restored_on_all() {
    let objective = Qp::new(vec![-1.0, -1.0]).bounds(vec![0.0; 2], vec![INF; 2]);
    let rows = vec![(vec![(0, 1.0)], -INF, 1.0), (vec![(0, 1.0), (1, 1.0)], -INF, 1e10)];
    let solution = Problem { objective, rows }.solve(2, DEALT, None, &settings()).unwrap();
    assert_eq!(solution.status, Status::Solved);
    assert!((solution.objective / 1e10 + 1.0).abs() < 1e-5);
}

#[test]
fn rows_that_conflict_across_ranks_give_one_proof() {
    for entries in [vec![(3, 2.0)], vec![(3, 2.0), (4, -1.0)]] {
        let mut problem = Problem::random(4, 0.5, 0.0);
        problem.rows.extend([(entries.clone(), 0.2, INF), (entries, -INF, -0.2)]);
        let solution = problem.solve(2, DEALT, None, &settings()).unwrap();
        assert_eq!(solution.status, Status::PrimalInfeasible);
        // The box is that of the maximum norm.
        let (pull, support) = problem.pull(&solution.certificate);
        assert!(support + pull.iter().map(|entry| entry.abs()).sum::<f64>() < 0.0);
        assert_eq!(solution.certificate.iter().fold(0.0, |most, y| y.abs().max(most)), 1.0);
    }
}

#[test]
fn a_ray_must_pass_the_rows_of_every_rank() {
    for (side, status) in [(-1.0, Status::DualInfeasible), (1.0, Status::Solved)] {
        let objective = Qp::new(vec![-1.0, -1.0]);
        let rows = [-1.0, 2.0 * side].map(|entry| (vec![(0, 1.0), (1, entry)], -INF, 1.0)).into();
        let problem = Problem { objective, rows };
        assert_eq!(problem.solve(3, DEALT, None, &settings()).unwrap().status, status);
    }
}

/// What three ranks return when the last one's arguments have been changed.
fn with_one_changed(
    change: impl Fn(&mut Qp<'static>, &mut Settings) + Sync,
) -> Vec<Result<Solution>> {
    let problem = Problem::random(5, 0.5, 0.2);
    on_ranks(3, |reduce| {
        let (rank, mut settings) = (reduce.rank(), settings());
        let mut own = problem.with_rows(|row| row % 3 == rank);
        if rank == 2 {
            change(&mut own, &mut settings);
        }
        own.solve_on(reduce, None, &settings)
    })
}

#[test]
fn a_fault_on_one_rank_is_named_on_all() {
    type Change = fn(&mut Qp<'static>, &mut Settings);
    let changes: [(Change, &str); 7] = [
        (|qp, _| qp.l = Some(vec![f64::NAN; qp.rows()].into()), "rank 2: no value fits"),
        (|qp, _| qp.a = Some([[1.0]].into()), "rank 2: A is 1 x 1"),
        (|qp, _| qp.method = Some(KktMethod::Sparse), "rank 2: rows that are split"),
        (|qp, _| qp.q = vec![1.0; 30].into(), "the same q"),
        (|qp, _| qp.p = None, "the same P"),
        (|qp, _| qp.ub = None, "the same ub"),
        (|_, settings| settings.tol = 0.1, "the same tol"),
    ];
    for (change, expected) in changes {
        let messages: Vec<_> =
            with_one_changed(change).into_iter().map(|end| end.unwrap_err().to_string()).collect();
        assert!(messages[0].contains(expected) && messages[0].contains("rank 2"), "{messages:?}");
        assert!(messages.iter().all(|message| *message == messages[0]));
    }
    let failing = with_one_changed(|_, s| s.callback = Some(Arc::new(|_| Err("no disk".into()))));
    assert!(failing.into_iter().all(|end| end.unwrap_err().to_string().contains("no disk")));
}

#[test]
fn a_limit_on_one_rank_stops_all() {
    let timed = with_one_changed(|_, settings| settings.time_limit = Some(0.0));
    let asked =
        with_one_changed(|_, s| s.callback = Some(Arc::new(|_| Ok(ControlFlow::Break(())))));
    for (ends, status) in [(timed, Status::TimeLimit), (asked, Status::Interrupted)] {
        assert!(ends.into_iter().all(|end| end.unwrap().status == status));
    }
}

#[test]
fn a_checkpoint_resumes_on_other_ranks_and_only_for_its_own_problem() {
    let (mut problem, folder) = (Problem::random(6, 0.0, 0.0), tempfile::tempdir().unwrap());
    let path = folder.path().join("state");
    let (file, rough) = (Some(&*path), Settings { tol: 1e-4, ..settings() });
    let fresh = problem.solve(2, DEALT, file, &settings()).unwrap();
    problem.rows.reverse();
    let resumed = problem.solve(3, UNEVEN, file, &rough).unwrap();
    assert_eq!(resumed.status, Status::Solved);
    assert!(resumed.iterations <= 20 && fresh.iterations > 200);
    problem.assert_optimal(&problem.solve(1, DEALT, file, &settings()).unwrap());

    let refusal = |problem: &Problem, file| {
        problem.solve(2, DEALT, file, &settings()).unwrap_err().to_string()
    };
    let mut other = problem.clone();
    other.objective.constant = 1.0;
    assert!(refusal(&other, file).contains("of another model"));
    other.rows[0].2 += 1.0;
    assert!(refusal(&other, file).contains("of other data"));
    let saved = std::fs::read(&path).unwrap();
    std::fs::write(&path, &saved[..saved.len() - 20]).unwrap();
    assert!(refusal(&problem, file).contains("damaged"));
    let nowhere = folder.path().join("missing/state");
    assert!(refusal(&problem, Some(&nowhere)).contains("missing"));
}
