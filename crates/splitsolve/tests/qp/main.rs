//! Re-solving from Rust, under an allocator that counts.

mod split;
#[path = "../common/threads.rs"]
mod threads;

use std::alloc::{GlobalAlloc, Layout as MemoryLayout, System};
use std::cell::Cell;

use fastrand::Rng;
use splitsolve::Method;
use splitsolve::linalg::KktMethod;
use splitsolve::qp::{Qp, QpSolver, QpUpdate};
use splitsolve::{Layout, Settings, Sparse, Status};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    /// The bytes in use, and the most that have been.
    static BYTES: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

fn count_bytes(change: isize) {
    let (now, peak) = BYTES.get();
    BYTES.set((now + change, peak.max(now + change)));
}

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: MemoryLayout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        count_bytes(layout.size() as isize);
        // SAFETY: the caller upholds `alloc`'s contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: MemoryLayout) {
        count_bytes(-(layout.size() as isize));
        // SAFETY: the caller upholds `dealloc`'s contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn random_vector(rng: &mut Rng, len: usize, low: f64, high: f64) -> Vec<f64> {
    (0..len).map(|_| low + (high - low) * rng.f64()).collect()
}

/// A feasible, bounded problem that is close to an LP, so that ADMM often needs the interior-point method.
fn random_problem(rng: &mut Rng, n: usize) -> Qp<'static> {
    let m = 2 * n;
    let entries: Vec<_> = (0..4 * m).map(|k| (k / 4, rng.usize(..n), rng.f64() - 0.5)).collect();
    let a = Sparse::from_triplets(m, n, Layout::ColumnMajor, &entries).unwrap();
    Qp::new(random_vector(rng, n, -1.0, 1.0))
        .quadratic(Sparse::diagonal(random_vector(rng, n, 0.0, 0.01), Layout::ColumnMajor))
        .constraints(a, random_vector(rng, m, -1.0, 0.0), random_vector(rng, m, 0.0, 1.0))
        .bounds(vec![-5.0; n], vec![5.0; n])
}

#[test]
fn a_resolve_allocates_nothing_and_matches_a_fresh_solve() {
    let (rng, settings) =
        (&mut Rng::with_seed(1), Settings { threads: Some(1), ..Settings::default() });
    let mut polished = 0;
    for (n, method) in [(30, KktMethod::Dense), (30, KktMethod::Sparse), (300, KktMethod::Sparse)] {
        let problem = Qp { method: Some(method), ..random_problem(rng, n) };
        let mut solver = QpSolver::new(problem, &settings).unwrap();
        solver.solve(&settings).unwrap();
        for _ in 0..10 {
            let (q, u) = (random_vector(rng, n, -1.0, 1.0), random_vector(rng, 2 * n, 0.0, 1.0));
            let before = ALLOCATIONS.get();
            solver.update(&QpUpdate { q: Some(&q), u: Some(&u), ..QpUpdate::default() }).unwrap();
            let solution = solver.solve(&settings).unwrap();
            assert_eq!(ALLOCATIONS.get(), before);

            assert_eq!(solution.status, Status::Solved);
            polished += usize::from(solution.finished_by == Some(Method::InteriorPoint));
            let objective = solution.objective;
            let fresh = solver.problem().solve(&settings).unwrap().objective;
            assert!((objective - fresh).abs() <= 1e-4 * fresh.abs(), "{objective} is not {fresh}");
        }
    }
    assert!(polished > 0, "the interior-point method must be covered too");
}

#[test]
fn memory_stays_within_twice_the_factor_plus_the_data() {
    let (rng, settings) =
        (&mut Rng::with_seed(2), Settings { threads: Some(1), ..Settings::default() });
    // The first product on a thread reserves faer's packing buffer, which is not the problem's.
    let warm_up = Qp { method: Some(KktMethod::Sparse), ..random_problem(rng, 1000) };
    warm_up.solve(&settings).unwrap();
    let problem = Qp { method: Some(KktMethod::Sparse), ..random_problem(rng, 3000) };
    let factor = 12.0 * problem.analyze().unwrap().factor.entries;
    let data = 12.0 * problem.a.as_ref().unwrap().values().len() as f64;
    BYTES.set((0, 0));
    assert_eq!(problem.solve(&settings).unwrap().status, Status::Solved);
    let peak = BYTES.get().1 as f64;
    assert!(peak <= 2.0 * (factor + data), "{peak} bytes for a factor of {factor}");
}

#[test]
fn crossed_bounds_are_refused_or_infeasible_as_asked() {
    let settings = Settings::default();
    let on_a_variable = Qp::new(vec![1.0, 1.0]).bounds(vec![0.0, 2.0], vec![1.0, 1.0]);
    let on_a_row = Qp::new(vec![1.0, 1.0]).constraints([[1.0, 2.0]], vec![2.0], vec![1.0]);
    let at_infinity = Qp::new(vec![1.0]).bounds(vec![f64::INFINITY], vec![f64::INFINITY]);
    for problem in [on_a_variable, on_a_row, at_infinity] {
        assert!(problem.solve(&settings).is_err());
        let solution = Qp { allow_crossed_bounds: true, ..problem }.solve(&settings).unwrap();
        assert_eq!(solution.status, Status::PrimalInfeasible);
        assert!(solution.certificate.iter().all(|&y| y == 0.0));
    }
}

#[test]
fn a_kept_problem_starts_from_its_answer_until_it_forgets() {
    let settings = Settings::default();
    let mut solver = QpSolver::new(random_problem(&mut Rng::with_seed(3), 30), &settings).unwrap();
    let cold = solver.solve(&settings).unwrap().iterations;
    assert!(solver.solve(&settings).unwrap().iterations < cold / 2);
    // Other settings need another model, which inherits the answer.
    let unscaled = Settings { scale: false, ..Settings::default() };
    assert!(solver.solve(&unscaled).unwrap().iterations < cold / 2);
    solver.forget();
    assert_eq!(solver.solve(&settings).unwrap().iterations, cold);
}

#[test]
fn a_ray_makes_a_problem_unbounded_only_if_it_is_feasible() {
    let (settings, inf) = (Settings::default(), f64::INFINITY);
    let rows = [[1.0, 1.0, 0.0], [1.0, 1.0, 0.0]];
    for (least, status) in [(1.0, Status::DualInfeasible), (3.0, Status::PrimalInfeasible)] {
        let problem =
            Qp::new(vec![0.0, 0.0, 1.0]).constraints(rows, vec![least, -inf], vec![inf, 2.0]);
        assert_eq!(problem.solve(&settings).unwrap().status, status);
    }
}

#[test]
fn only_a_verdict_names_a_method() {
    let problem = random_problem(&mut Rng::with_seed(4), 30);
    let method = |settings| problem.solve(&settings).unwrap().finished_by;
    assert_eq!(method(Settings { polish: false, ..Settings::default() }), Some(Method::Admm));
    assert_eq!(method(Settings { max_iter: 2, ..Settings::default() }), None);
    let conflict = Qp::new(vec![1.0]).constraints([[0.0]], vec![1.0], vec![2.0]);
    assert_eq!(conflict.solve(&Settings::default()).unwrap().finished_by, Some(Method::Direct));
}
