"""Checkpoints of consensus and sharing, in one process."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from unlike_shards import market, problem

import splitsolve as ss
from splitsolve import functions as fn


class Crash(Exception):
    pass


def crash_at(iteration):
    def callback(at):
        if at.iteration >= iteration:
            raise Crash

    return callback


def runs():
    fs, lam, _ = problem("logistic")
    yield lambda order, **options: ss.consensus(fs[::order], lam * fn.L1(), **options).x
    squares, lam, _ = problem("squared")
    yield lambda order, **options: ss.consensus(squares[::order], lam * fn.L1(), rho=1, **options).x
    agents = [f + fn.Box(-0.5, 0.5) for f in market()[0]]
    yield lambda order, **options: ss.exchange(agents[::order], **options).x[::order]


@pytest.mark.parametrize("run", list(runs()))
def test_a_crashed_run_resumes_with_its_blocks_in_another_order(run, tmp_path):
    fresh, resumed, path = [], [], tmp_path / "state"
    expected = run(1, callback=fresh.append)
    with pytest.raises(Crash):
        run(1, checkpoint=path, callback=crash_at(len(fresh) - 1))
    assert_allclose(run(-1, checkpoint=path, callback=resumed.append), expected, atol=1e-4)
    assert len(resumed) < len(fresh)
    assert [file.name for file in tmp_path.iterdir()] == ["state"]


def test_a_checkpoint_is_refused_for_anything_else_and_kept(tmp_path):
    fs, lam, _ = problem("logistic")
    ss.consensus(fs, lam * fn.L1(), checkpoint=tmp_path)
    (path,) = tmp_path.iterdir()
    saved = path.read_bytes()
    for blocks, g, message in [
        (fs[1:], lam * fn.L1(), "other data"),
        (problem("logistic", seed=1)[0], lam * fn.L1(), "other data"),
        (fs, 2 * lam * fn.L1(), "another model"),
        (fs, lam * fn.L1() + fn.Box(-50, 50), "another model"),
    ]:
        with pytest.raises(ValueError, match=message):
            ss.consensus(blocks, g, checkpoint=path)
    assert path.read_bytes() == saved

    for content, message in [(saved[:-9], "damaged"), (b"my notes", "no checkpoint")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            ss.consensus(fs, lam * fn.L1(), checkpoint=path)
        assert path.read_bytes() == content


def test_a_checkpoint_that_cannot_be_written_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        ss.exchange(market()[0], checkpoint=tmp_path / "missing" / "state")


def test_a_checkpoint_sees_one_label_but_not_rounding(tmp_path):
    def run(error, labels):
        norm = fn.Custom(lambda v, step: fn.L2().prox(v, step) * (1 + error), convex=True)
        return ss.consensus([fn.Logistic(labels), norm], checkpoint=tmp_path)

    labels = np.resize([1.0, -1.0, 1.0], 500)
    run(0, labels)
    assert "resumed" in run(1e-15, labels).splitting
    with pytest.raises(ValueError, match="other data"):
        run(0, np.r_[-1, labels[1:]])


def test_a_run_that_is_killed_as_it_writes_leaves_only_its_checkpoint(tmp_path):
    # Writing past the limit on a file's size kills the process, with no chance to clean up.
    script = (
        "import resource, signal, sys, splitsolve as ss; from splitsolve import functions as fn\n"
        "fs = [fn.SquaredDistance([float(k)] * 1000) for k in range(2)]\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)\n"
        "ss.consensus(fs, checkpoint='state')"
    )
    for size, code, files in [(100, -signal.SIGXFSZ, []), (10**6, 0, ["state"])]:
        done = subprocess.run([sys.executable, "-B", "-c", script, str(size)], cwd=tmp_path)
        assert done.returncode == code
        if code == 0 or has_unnamed_files(tmp_path):
            assert os.listdir(tmp_path) == files


def has_unnamed_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except (AttributeError, OSError):
        return False
    return True
