"""Programs whose rows are split over the ranks of a real `mpiexec`, on shared memory."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from scattered import planted_qp, planted_socp, write_cbf, write_mps

import splitsolve as ss
from launch import WHEEL, run


def play(ranks, folder, *scenes):
    script = Path(__file__).with_name("rows_on_ranks.py")
    _, errors, _ = run(ranks, sys.executable, "-m", "mpi4py", script, folder, *scenes)
    assert len(list(folder.glob(f"{'-'.join(scenes)}-*.passed"))) == ranks, errors


def solve(ranks, path, *flags, code=0):
    out, errors, ended = run(ranks, *WHEEL, "solve", path, "--engine", "mpi", "--json", *flags)
    assert ended == code, errors
    return json.loads(out)


def test_ranks_share_the_answer_or_the_error_and_resume_on_another_number(tmp_path):
    play(2, tmp_path, "answers", "endings", "stopped")
    play(3, tmp_path, "answers", "resumed")


@pytest.mark.parametrize("planted", [planted_qp, planted_socp])
def test_one_process_resumes_from_its_checkpoint(planted, tmp_path):
    problem, _ = planted(0, "general")
    options = {"linear_solver": "linearized", "polish": False, "checkpoint": tmp_path / "state"}
    fresh, resumed = [], []
    problem.solve(**options, callback=fresh.append)
    problem.assert_optimal(problem.solve(**options, callback=resumed.append))
    assert resumed[0].primal_residual < 0.1 * fresh[0].primal_residual


def test_comm_must_be_a_communicator():
    with pytest.raises(TypeError, match="mpi4py communicator"):
        ss.solve_qp(None, [1], lb=0, comm="world")


def test_the_command_writes_what_one_process_would(tmp_path):
    qp, least = planted_qp(4, "general", variables=40)
    path, saved = write_mps(tmp_path / "qp.mps", qp), tmp_path / "run.json"
    spread = solve(3, path, "--output", saved, "--checkpoint", tmp_path / "state")
    assert spread["objective"] == pytest.approx(least, rel=1e-5)
    assert list(spread["multipliers"]) == [f"r{row}" for row in range(len(qp.l))]
    whole = json.loads(saved.read_text())
    vectors = {name: np.array(whole[name]) for name in ("x", "y", "y_bounds")}
    qp.assert_optimal(type("Saved", (), {"status": whole["status"], **vectors}))
    assert whole["z"] == pytest.approx(qp.A @ vectors["x"], abs=1e-4)
    rows = abs(qp.A).max(axis=1).toarray()
    assert whole["evidence"]["before_scaling"]["rows"]["largest"]["index"] == rows.argmax()
    assert (tmp_path / "state" / "splitsolve.checkpoint").exists()
    warm = solve(2, path, "--warm-start", saved, "--tol", 1e-4)
    assert warm["iterations"] <= spread["iterations"] / 3


def test_the_command_keeps_cones_whole(tmp_path):
    socp, least = planted_socp(5, variables=40)
    spread = solve(2, write_cbf(tmp_path / "socp.cbf", socp))
    assert spread["objective"] == pytest.approx(least, rel=1e-5)
    y = np.array(list(spread["multipliers"].values()))
    assert socp.A.T @ y == pytest.approx(-socp.q, abs=1e-4)


def test_the_command_names_the_rows_that_conflict(tmp_path):
    qp = planted_qp(6, variables=40)[0].contradicted()
    saved = tmp_path / "run.json"
    spread = solve(2, write_mps(tmp_path / "lp.mps", qp), "--output", saved, code=3)
    assert spread["culprits"]["leading"]
    qp.assert_farkas(np.array(json.loads(saved.read_text())["certificate"]))


def test_a_fault_that_one_rank_sees_ends_all(tmp_path):
    path, output = tmp_path / "twice.mps", tmp_path / "run.json"
    path.write_text("ROWS\n N c\n G a\n G b\nCOLUMNS\n x c 1 a 1\n x b 1\n x b 2\nENDATA")
    out, errors, code = run(2, *WHEEL, "solve", path, "--engine", "mpi", "--output", output)
    assert (code, out, output.exists()) == (1, "", False)
    assert errors.count('line 8: the coefficient of "x" in row "b" is given twice') == 2
