"""`ss.read`, and the command that the package installs."""

import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, minimize

import splitsolve as ss

PORTFOLIO = Path(__file__).parents[2] / "examples" / "data" / "portfolio.qps"
COMMAND = [sys.executable, "-m", "splitsolve"]
ENDLESS = ["solve", PORTFOLIO, "--textbook", "--rho", "1e12", "--max-iter", "1e15"]


def test_a_problem_pickles_and_agrees_with_scipy_on_its_own_data():
    p = pickle.loads(pickle.dumps(ss.read(PORTFOLIO)))
    peer = minimize(
        lambda x: x @ p.P @ x / 2 + p.q @ x + p.constant,
        np.full(6, 1 / 6),
        constraints=[LinearConstraint(p.A[[k]].toarray(), p.l[k], p.u[k]) for k in range(3)],
        bounds=Bounds(p.lb, p.ub),
        tol=1e-14,
    )
    result = p.solve(tol=1e-9)
    assert result.objective == pytest.approx(peer.fun, rel=1e-6)
    by_name = [result.value(name) for name in p.names["variables"]]
    np.testing.assert_allclose(by_name, peer.x, atol=1e-4)
    assert result.multipliers.keys() == {"budget", "return", "shares"}


def test_bad_files_raise_the_usual_exceptions(tmp_path):
    with pytest.raises(FileNotFoundError):
        ss.read(tmp_path / "absent.mps")
    (tmp_path / "bad.mps").write_text("ROWS\n Z cost\n")
    with pytest.raises(ValueError, match="bad.mps, line 2"):
        ss.read(tmp_path / "bad.mps")


@pytest.mark.skipif(os.name != "posix", reason="needs signals and a pseudo-terminal")
def test_the_packages_command_draws_a_bar_and_stops_on_ctrl_c():
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [*COMMAND, *ENDLESS, "--json"], stdout=subprocess.PIPE, stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        shown = b""
        while b"iteration" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert json.load(process.stdout)["status"] == "interrupted"
    os.close(screen)
    assert process.returncode == 4


@pytest.mark.parametrize("sharded", [False, True])
def test_a_search_that_ran_out_of_time_shows_at_least_its_limit(sharded, tmp_path):
    houses = PORTFOLIO.with_name("houses.csv")
    search = ["fit", "quantile", houses, "--cv", "200", "--threads", "1", "--time-limit", "0.02"]
    search += ["--checkpoint", tmp_path] if sharded else []
    result = json.loads(subprocess.run([*COMMAND, *search, "--json"], capture_output=True).stdout)
    assert result["status"] == "time_limit" and result["profile"]["total"] >= 0.02
    assert result["finished_by"] is None and not result["certified"]


@pytest.mark.parametrize("model", ["lasso", "huber"])
def test_the_default_fit_finds_features_in_small_units(model, tmp_path):
    rng, units = np.random.default_rng(0), np.array([4e4, 15, 0.01])
    X, path = rng.normal(size=(1000, 3)), tmp_path / "table.csv"
    table = np.c_[X.sum(axis=1) + rng.normal(size=1000), X * units]
    np.savetxt(path, table, delimiter=",", header="y,income,age,rate", comments="")
    found = subprocess.run([*COMMAND, "fit", model, path, "--json"], capture_output=True).stdout
    assert list(json.loads(found)["coefficients"].values()) == pytest.approx(1 / units, rel=0.2)
