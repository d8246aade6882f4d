"""Linearized ADMM gives the verdicts, re-solves and records of any other run."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scattered import LINEARIZED, planted_qp, planted_socp, size, write_mps

import splitsolve as ss
from peer import optimum
from splitsolve.cvxpy import SplitSolve

KINDS = ["linear", "diagonal", "general"]
PLANTED = [planted_qp, planted_socp]
ALONE = {**LINEARIZED, "polish": False}
CASES = sorted((Path(__file__).parents[1] / "qp" / "cases").glob("*.json"))


@pytest.mark.parametrize("polish", [True, False])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("planted", PLANTED)
def test_it_finds_the_planted_minimum(planted, kind, polish):
    problem, least = planted(0, kind)
    result = problem.solve(**LINEARIZED, polish=polish)
    problem.assert_optimal(result)
    assert result.objective == pytest.approx(least, rel=1e-5)
    assert "linearized" in result.splitting.lower()


@pytest.mark.parametrize("kind", KINDS)
def test_units_do_not_change_the_answer(kind):
    (qp, least), rng = planted_qp(1, kind), np.random.default_rng(1)
    e, d = (10 ** rng.uniform(-3, 3, length) for length in qp.A.shape)
    D, E = sp.diags_array(d), sp.diags_array(e)
    P, q, A = 1e4 * D @ qp.P @ D, 1e4 * d * qp.q, E @ qp.A @ D
    other = replace(qp, P=P, q=q, A=A, l=e * qp.l, u=e * qp.u, lb=qp.lb / d, ub=qp.ub / d)
    result = other.solve(**LINEARIZED)
    other.assert_optimal(result)
    assert result.objective == pytest.approx(1e4 * least, rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_an_infeasible_qp_has_a_proof(kind):
    qp = planted_qp(2, kind)[0].contradicted()
    result = qp.solve(**LINEARIZED)
    assert result.status == "primal_infeasible"
    qp.assert_farkas(result.certificate)


def test_an_unbounded_lp_has_a_ray():
    qp, _ = planted_qp(3)
    # Nothing stops the variables from rising together, which lowers the cost.
    A, free = abs(qp.A), np.full(len(qp.q), np.inf)
    lp = replace(
        qp, q=qp.q - qp.q.mean() - 0.1, A=A, l=A @ qp.q, u=qp.u + np.inf, lb=-free, ub=free
    )
    result = lp.solve(**LINEARIZED)
    assert result.status == "dual_infeasible"
    ray = result.certificate
    assert (A @ ray).min() >= 1e-6 * (lp.q @ ray) and lp.q @ ray < 0


def test_an_infeasible_cone_program_has_a_proof():
    socp, _ = planted_socp(4)
    # The head of the last cone is asked to be -1.
    A, b = sp.vstack([socp.A[[-4]], socp.A], format="csr"), np.r_[socp.b[-4] + 1, socp.b]
    result = replace(socp, A=A, b=b, cones=[ss.cones.Zero(1), *socp.cones]).solve(**LINEARIZED)
    assert result.status == "primal_infeasible"
    y = result.certificate
    assert size(A.T @ y) <= -1e-6 * (b @ y) and b @ y < 0


@pytest.mark.parametrize("planted", PLANTED)
def test_a_warm_start_saves_most_of_the_iterations(planted):
    problem, _ = planted(5, "general")
    cold = problem.solve(**ALONE, tol=1e-8)
    warm = problem.solve(**ALONE, warm_start=cold)
    problem.assert_optimal(warm)
    assert warm.iterations <= cold.iterations / 4


@pytest.mark.parametrize(("planted", "Kept"), [(planted_qp, ss.QP), (planted_socp, ss.Conic)])
def test_a_kept_problem_follows_its_updates(planted, Kept):
    problem, _ = planted(6, "general")
    kept = Kept(**vars(problem), **ALONE)
    problem.assert_optimal(kept.solve())
    for change in [{"q": 1.01 * problem.q}, {"P": 2 * problem.P}, {"A": 1.5 * problem.A}]:
        if Kept is ss.QP and "A" in change:
            change |= {"l": 1.5 * problem.l, "u": 1.5 * problem.u}
        kept.update(**change)
        problem = replace(problem, **change)
        problem.assert_optimal(result := kept.solve())
        assert result.profile["factorizations"] == 0
    copy = pickle.loads(pickle.dumps(kept)).solve()
    problem.assert_optimal(copy)
    assert copy.profile["factorizations"] == 0


@pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
@pytest.mark.parametrize("planted", PLANTED)
def test_threads_change_no_bit(planted):
    problem, _ = planted(7, "general", variables=20_000)
    one, *others = (problem.solve(**LINEARIZED, max_iter=100, threads=n) for n in (1, 2, 3))
    assert one.iterations == 100
    for other in others:
        assert np.array_equal(other.x, one.x) and np.array_equal(other.y, one.y)


def test_cg_is_another_name_and_no_other_is_taken():
    for problem, _ in (planted_qp(8), planted_socp(8)):
        assert np.array_equal(problem.solve(linear_solver="cg").x, problem.solve(**LINEARIZED).x)
        with pytest.raises(ValueError, match=r"linear_solver must be .*'linearized'"):
            problem.solve(linear_solver="pdhg")


def test_cvxpy_passes_the_choice_on_and_may_change_it():
    rng = np.random.default_rng(9)
    X, x = cp.Variable((3, 3), PSD=True), cp.Variable(6)
    cost = cp.norm(rng.standard_normal((9, 6)) @ x - 1) + cp.log_sum_exp(x) + cp.trace(X)
    problem = cp.Problem(cp.Minimize(cost), [X[0, 1] == x[0] + 1, cp.power(x[1], 1.5) <= 2])
    least = optimum(problem)
    for options, has_factor in [(ALONE, False), ({"linear_solver": "sparse"}, True)]:
        assert problem.solve(solver=SplitSolve(), **options) == pytest.approx(least, rel=1e-5)
        assert (problem.solver_stats.extra_stats.profile["factorizations"] > 0) == has_factor


def test_the_record_speaks_of_products_and_of_no_factor(tmp_path, capfd):
    qp, _ = planted_qp(10, "general")
    with pytest.warns(ss.ConvergenceWarning):
        result = qp.solve(**ALONE, max_iter=200, tol=1e-12, verbose=True)
    assert "per digit" in capfd.readouterr().err
    profile = result.profile
    assert profile["factorizations"] == profile["linear_solves"] == profile["communication"] == 0
    assert 0 < profile["products"] == pytest.approx(profile["x_step"] + profile["z_step"])
    finding = result.diagnose()[-1]
    assert finding.kind == "needs_more_iterations"
    qp.assert_optimal(qp.solve(**ALONE, tol=1e-12, **finding.settings))
    result.report(tmp_path / "run.html")
    assert "products" in (tmp_path / "run.html").read_text()


def test_the_command_takes_the_choice(tmp_path):
    qp, least = planted_qp(11, "general")
    path = write_mps(tmp_path / "qp.mps", qp)
    flags = ["--linear-solver", "linearized", "--no-polish", "--json"]
    run = json.loads(
        subprocess.check_output([sys.executable, "-m", "splitsolve", "solve", path, *flags])
    )
    assert run["objective"] == pytest.approx(least, rel=1e-5)
    assert run["profile"]["factorizations"] == 0
    assert ss.read(path).solve(**ALONE).objective == run["objective"]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_tricky_case_is_right_in_other_units(path):
    case, rng = json.loads(path.read_text()), np.random.default_rng(0)
    l, u = (
        np.nan_to_num(np.array(case[k], float), nan=s * np.inf) for k, s in [("l", -1), ("u", 1)]
    )
    A, expected = np.reshape(case["A"], (len(l), len(case["q"]))), case["expect"]
    for decades in (0, 3, 3):
        e, d, cost = (10 ** rng.uniform(-decades, decades, count) for count in (*A.shape, None))
        P, q = cost * np.outer(d, d) * case["P"], cost * d * case["q"]
        result = ss.solve_qp(P, q, np.outer(e, d) * A, e * l, e * u, **LINEARIZED)
        assert result.status == expected["status"]
        if "objective" in expected:
            assert result.objective / cost == pytest.approx(expected["objective"], rel=0.01)


@pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
@pytest.mark.parametrize(("planted", "Kept"), [(planted_qp, ss.QP), (planted_socp, ss.Conic)])
def test_a_kept_problem_goes_on_after_each_limit(planted, Kept):
    problem, _ = planted(0, "linear")
    whole, kept = problem.solve(**LINEARIZED), Kept(**vars(problem), **LINEARIZED)
    slices = (kept.solve(max_iter=25) for _ in range(3 * whole.iterations // 25))
    problem.assert_optimal(next(result for result in slices if result.status == "solved"))
