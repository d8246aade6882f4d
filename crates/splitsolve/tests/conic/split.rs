//! Cones that are split over ranks, against the answer of one process with a factor.

use std::path::Path;

use fastrand::Rng;
use splitsolve::conic::{Cone, Conic};
use splitsolve::{Layout, Result, Settings, Solution, Sparse, Status};

use crate::threads::on_ranks;

const VARIABLES: usize = 12;

/// A cone with its rows, each as its entries by column and its constant.
#[derive(Clone)]
struct Block(Cone, Vec<(Vec<(usize, f64)>, f64)>);

#[derive(Clone)]
struct Problem {
    q: Vec<f64>,
    blocks: Vec<Block>,
    /// Every variable lies within this of zero.
    limit: f64,
    /// The first rank's rows are an operator.
    has_operator: bool,
}

/// The rank of a cone, among so many.
type Partition = fn(usize, usize) -> usize;

const DEALT: Partition = |cone, size| cone % size;
/// The first rank gets nothing, and the second only linear cones.
const UNEVEN: Partition = |cone, size| (1 + usize::from(cone > 1)).min(size - 1);

impl Problem {
    /// One that holds zero inside its cones, each of which is in a unit of up to `10^spread`.
    fn random(seed: u64, spread: i32) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let kinds: [(Cone, &[f64]); 6] = [
            (Cone::Nonnegative(3), &[0.3, 0.5, 0.2]),
            (Cone::Zero(1), &[0.0]),
            (Cone::SecondOrder(4), &[1.0, 0.1, 0.0, -0.2]),
            (Cone::Exponential, &[-1.0, 1.0, 1.0]),
            (Cone::Psd(2), &[1.0, 0.0, 1.0]),
            (Cone::Power(0.3), &[1.0, 1.0, 0.0]),
        ];
        let q = (0..VARIABLES).map(|_| rng.f64() - 0.5).collect();
        let block = |at: usize| {
            let ((cone, inside), unit) = (kinds[at % 6], 10_f64.powi(rng.i32(-spread..=spread)));
            let row = |(place, constant): (usize, &f64)| {
                let (first, len) = (rng.usize(..VARIABLES), if place == 1 { 1 } else { 4 });
                let entry = |k: usize| ((first + 5 * k) % VARIABLES, unit * (rng.f64() - 0.5));
                ((0..len).map(entry).collect(), unit * constant)
            };
            Block(cone, inside.iter().enumerate().map(row).collect())
        };
        Self { q, blocks: (0..18).map(block).collect(), limit: 1.0, has_operator: false }
    }

    fn with_cones(&self, keep: impl Fn(usize) -> bool) -> Conic<'static> {
        let (mut entries, mut b, mut cones) = (Vec::new(), Vec::new(), Vec::new());
        for (_, Block(cone, rows)) in self.blocks.iter().enumerate().filter(|(at, _)| keep(*at)) {
            cones.push(*cone);
            for (row, constant) in rows {
                entries.extend(row.iter().map(|&(j, value)| (b.len(), j, value)));
                b.push(*constant);
            }
        }
        let len = self.q.len();
        let a = Sparse::from_triplets(b.len(), len, Layout::RowMajor, &entries).unwrap();
        Conic::new(self.q.clone(), a, b, cones)
            .bounds(vec![-self.limit; len], vec![self.limit; len])
    }

    /// The solution, with every rank's rows put back in their places.
    fn solve(
        &self,
        (size, partition): (usize, Partition),
        checkpoint: Option<&Path>,
        settings: &Settings,
    ) -> Result<Solution> {
        let parts = on_ranks(size, |reduce| {
            let rank = reduce.rank();
            let mut own = self.with_cones(|cone| partition(cone, size) == rank);
            if self.has_operator && rank == 0 {
                let empty = Sparse::zeros(own.b.len(), own.q.len(), Layout::RowMajor);
                own.a_operator = Some(std::mem::replace(&mut own.a, empty.into()).into());
            }
            own.solve_on(reduce, checkpoint, settings)
        });
        assert!(parts.iter().all(|part| part.is_ok() == parts[0].is_ok()));
        let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
        let shared = |s: &Solution| format!("{:?}", (s.status, s.iterations, &s.x, &s.y_bounds));
        parts.iter().for_each(|part| assert_eq!(shared(part), shared(&parts[0])));
        let join = |own: fn(&Solution) -> &Vec<f64>| {
            let mut parts: Vec<_> = parts.iter().map(|part| own(part).iter()).collect();
            let blocks = self.blocks.iter().enumerate();
            let owners = blocks.flat_map(|(at, block)| vec![partition(at, size); block.1.len()]);
            owners.map(|rank| *parts[rank].next().unwrap()).collect()
        };
        let mut whole = parts[0].clone();
        whole.y = join(|part| &part.y);
        if whole.status == Status::PrimalInfeasible {
            whole.certificate = join(|part| &part.certificate);
        }
        Ok(whole)
    }

    /// `A'y` and `b'y`.
    fn weigh(&self, y: &[f64]) -> (Vec<f64>, f64) {
        let (whole, mut image) = (self.with_cones(|_| true), vec![0.0; self.q.len()]);
        whole.a.multiply_transposed(y, &mut image);
        (image, whole.b.iter().zip(y).map(|(b, y)| b * y).sum())
    }

    fn assert_solved(&self, solution: &Solution) {
        let expected = self.with_cones(|_| true).solve(&Settings::default()).unwrap();
        assert_eq!((solution.status, expected.status), (Status::Solved, Status::Solved));
        assert!((solution.objective - expected.objective).abs() < 1e-4);
        let image = self.weigh(&solution.y).0;
        let residual = |j: usize| self.q[j] + image[j] + solution.y_bounds[j];
        assert!((0..VARIABLES).all(|j| residual(j).abs() < 1e-5));
    }
}

#[test]
fn any_partition_gives_the_answer_of_one_process() {
    for (seed, spread, limit) in [(0, 0, 1.0), (1, 4, 1.0), (2, 0, 1e12), (3, 0, 0.1)] {
        let mut problem = Problem { limit, ..Problem::random(seed, spread) };
        // Two ranks hold the same bound, and must not both take its multiplier.
        let bound = Block(Cone::Nonnegative(1), vec![(vec![(0, -problem.q[0].signum())], 0.01)]);
        problem.blocks.extend([bound.clone(), bound]);
        for split in [(2, DEALT), (3, UNEVEN)] {
            problem.assert_solved(&problem.solve(split, None, &Settings::default()).unwrap());
        }
        problem.has_operator = true;
        problem.assert_solved(&problem.solve((2, DEALT), None, &Settings::default()).unwrap());
    }
}

#[test]
fn proofs_take_rows_from_several_ranks() {
    for row in [vec![(0, 1.0)], vec![(0, 1.0), (1, 2.0)]] {
        let mut problem = Problem { limit: f64::INFINITY, ..Problem::random(4, 0) };
        let opposite = row.iter().map(|&(j, value)| (j, -value)).collect();
        let sides = [(row, 0.0), (opposite, -0.1)];
        problem.blocks.extend(sides.map(|side| Block(Cone::Nonnegative(1), vec![side])));
        let solution = problem.solve((2, DEALT), None, &Settings::default()).unwrap();
        assert_eq!(solution.status, Status::PrimalInfeasible);
        let (image, claim) = problem.weigh(&solution.certificate);
        assert!(claim < -1e-3 && image.iter().all(|entry| entry.abs() < 1e-7));
    }
    // One more variable widens a second-order cone and a row, and lowers the objective.
    let mut problem = Problem { limit: f64::INFINITY, ..Problem::random(5, 0) };
    problem.q.push(-1.0);
    [2, 6].into_iter().for_each(|at| problem.blocks[at].1[0].0.push((VARIABLES, -1.0)));
    let solution = problem.solve((3, DEALT), None, &Settings::default()).unwrap();
    assert_eq!(solution.status, Status::DualInfeasible);
    assert!(solution.certificate[VARIABLES] > 0.5);
}

#[test]
fn a_checkpoint_resumes_on_other_ranks() {
    let name = format!("splitsolve-cones-{}.checkpoint", std::process::id());
    let (problem, path) = (Problem::random(6, 0), std::env::temp_dir().join(name));
    let loose = Settings { tol: 1e-5, ..Settings::default() };
    let first = problem.solve((2, DEALT), Some(&path), &loose).unwrap();
    let looser = Settings { tol: 1e-3, ..Settings::default() };
    let fresh = problem.solve((3, UNEVEN), None, &looser).unwrap();
    let resumed = problem.solve((3, UNEVEN), Some(&path), &looser).unwrap();
    let refused = Problem::random(7, 0).solve((2, DEALT), Some(&path), &looser);
    std::fs::remove_file(path).unwrap();
    assert_eq!((first.status, resumed.status), (Status::Solved, Status::Solved));
    assert!(resumed.iterations <= 20 && fresh.iterations > 40);
    assert!(refused.is_err());
}

#[test]
fn a_bad_cone_on_one_rank_fails_on_all() {
    let mut problem = Problem::random(8, 0);
    problem.blocks[5].0 = Cone::Power(2.0);
    let error = problem.solve((2, DEALT), None, &Settings::default()).unwrap_err().to_string();
    assert!(error.contains("rank 1") && error.contains("exponent 2"), "{error}");
}
