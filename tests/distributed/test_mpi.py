"""A real `mpiexec`, on this machine's shared memory.

The command is the wheel's. If `SPLITSOLVE_MPI_COMMAND` names a cargo build with the feature `mpi`,
that is tested too.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from unlike_shards import split, table

from launch import WHEEL, run, start

LINKED = os.environ.get("SPLITSOLVE_MPI_COMMAND")


def scene(name, ranks, folder):
    script = Path(__file__).with_name("on_ranks.py")
    _, errors, _ = run(ranks, sys.executable, "-m", "mpi4py", script, name, folder)
    return len(list(folder.glob(f"{name}-*.passed"))), errors


@pytest.fixture(params=["wheel", "cargo"] if LINKED else ["wheel"])
def command(request):
    return WHEEL if request.param == "wheel" else [LINKED]


def fit(ranks, command, *arguments):
    engine = ["--engine", "mpi"] if ranks else []
    out, errors, code = run(ranks, *command, "fit", *arguments, *engine, "--json")
    assert code == 0, errors
    return json.loads(out)


def write_parts(folder, loss, count=4, **size):
    """Files that differ in their classes, their categories and the order of their columns."""
    paths = [folder / f"part-{index}.csv" for index in range(count + 2)]
    for index, (X, y) in enumerate(split(*table(loss, **size), count)):
        frame = (
            pd.DataFrame(X).add_prefix("x").assign(site=np.where(X[:, 0] > 0, "hq", f"s{index}"))
        )
        frame.insert(0, "y", np.where(y > 0, "yes", "no") if loss == "logistic" else y)
        frame.iloc[:, :: -1 if index == 1 else 1].to_csv(paths[index], index=False)
    frame[:0].to_csv(paths[-2], index=False)
    paths[-1].touch()
    return [*paths, "--target", "y", "--categorical", "site"]


def assert_same_model(spread, here):
    assert spread["status"] == "solved"
    assert spread["objective"] == pytest.approx(here["objective"], rel=2e-6)
    assert list(spread["coefficients"]) == list(here["coefficients"])
    assert spread["coefficients"] == pytest.approx(here["coefficients"], abs=1e-3)
    assert spread["intercept"] == pytest.approx(here["intercept"], abs=1e-3)


@pytest.mark.parametrize("name", ["answers", "kinks"])
def test_every_rank_gets_the_answer_or_the_error(name, tmp_path):
    passed, errors = scene(name, 3, tmp_path)
    assert passed == 3, errors


def test_a_killed_job_resumes_on_another_number_of_ranks(tmp_path):
    assert scene("killed", 2, tmp_path)[0] == 0
    passed, errors = scene("resumed", 3, tmp_path)
    assert passed == 3, errors


@pytest.mark.parametrize(("model", "loss"), [("lasso", "squared"), ("logistic", "logistic")])
def test_the_command_matches_one_process(command, model, loss, tmp_path):
    arguments = [model, *write_parts(tmp_path, loss), "--alpha", 0.01, "--standardize"]
    spread = fit(2, command, *arguments)
    assert_same_model(spread, fit(0, command, *arguments))
    assert spread["profile"]["rounds"] <= 40
    assert len(spread["profile"]["shards"]) == 4


def test_libsvm_shards_of_unlike_width_and_an_idle_rank(command, tmp_path):
    texts = ["1 1:1 2:2\n2 1:3\n0 2:1\n", "5 2:1 4:2\n3 4:1\n4 1:1 3:1\n"]
    paths = [tmp_path / f"{index}.svm" for index in range(2)]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    arguments = ["lasso", *paths, "--alpha", 0.05]
    assert_same_model(fit(3, command, *arguments), fit(0, command, *arguments))


@pytest.mark.parametrize(
    ("text", "message"), [("y,a\n1,2\n2,oops\n", "line 3"), ("y,b\n1,2\n", 'lacks the column "a"')]
)
def test_a_bad_shard_ends_every_rank_and_nothing_is_written(command, text, message, tmp_path):
    good, bad, output = (tmp_path / name for name in ("good.csv", "bad.csv", "model.json"))
    good.write_text("y,a\n1,2\n2,5\n")
    bad.write_text(text)
    arguments = ["fit", "lasso", good, bad, "--alpha", 0.1, "--engine", "mpi", "--output", output]
    out, errors, code = run(2, *command, *arguments)
    assert (code, out, output.exists()) == (1, "", False)
    assert errors.count(str(bad)) == errors.count(message) == 2


def test_a_killed_command_resumes_and_refuses_another_model(command, tmp_path):
    state, output = tmp_path / "state", tmp_path / "model.json"
    arguments = ["logistic", *write_parts(tmp_path, "logistic", rows=4000), "--checkpoint", state]
    with start(2, *command, "fit", *arguments, "--engine", "mpi", "--output", output) as job:
        while job.poll() is None and not (state / "splitsolve.checkpoint").exists():
            time.sleep(0.002)
        job.terminate()
        job.communicate()
    assert not output.exists()
    resumed = fit(1, command, *arguments)
    fresh = fit(0, command, *arguments[:-1], tmp_path / "other")
    assert resumed["alpha"] == pytest.approx(fresh["alpha"])
    assert_same_model(resumed, fresh)
    # A saved fold spares a round or more for each of its 100 alphas.
    assert resumed["profile"]["rounds"] < fresh["profile"]["rounds"] - 100
    _, errors, code = run(0, *command, "fit", *arguments, "--alpha", 0.5)
    assert code == 1
    assert "another model" in errors
