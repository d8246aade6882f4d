"""A real Dask cluster of two worker processes on this machine."""

import os
import signal
import time
from types import SimpleNamespace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from unlike_shards import cuts, function, market, problem, split, table

import splitsolve as ss
from splitsolve import estimators
from splitsolve import functions as fn

PLACES = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 10}),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **PLACES) as cluster,
        Client(cluster.scheduler_address) as client,
    ):
        yield client


def chunked(X, y, count=5):
    """Dask arrays in unlike chunks, one of them empty."""
    sizes = (0, *np.diff([0, *cuts(len(y), count), len(y)]).tolist())
    return da.from_array(X, chunks=(sizes, 7)), da.from_array(y, chunks=100)


def killer(client, check, how=signal.SIGKILL):
    """A callback that kills a worker which holds blocks, and the list of those it killed."""
    killed, seen = [], []

    def callback(_):
        seen.append(None)
        if len(seen) == check:
            facts = client.run(lambda dask_worker: (len(dask_worker.state.actors), os.getpid()))
            killed.append(max(facts.values())[1])
            os.kill(killed[0], how)

    client.wait_for_workers(2)
    return callback, killed


def test_consensus_and_sharing_match_threads(client):
    fs, lam, violation = problem("logistic")
    here = ss.consensus(fs, lam * fn.L1())
    for blocks in (fs, client.scatter(fs), [dask.delayed(f) for f in fs]):
        result = ss.consensus(blocks, lam * fn.L1(), client=client)
        assert violation(result.x) < 1e-5
        assert result.profile["rounds"] == here.profile["rounds"]
    assert all(result.profile[key] > 0 for key in ("communication", "waiting", "local"))
    agents, x, _ = market()
    assert_allclose(ss.exchange(agents, client=client).x, x, atol=1e-5)


@pytest.mark.parametrize(
    ("estimator", "loss"),
    [
        (estimators.Lasso(alpha=0.05), "squared"),
        (estimators.ElasticNet(alpha=0.05, positive=True, fit_intercept=False), "squared"),
        (estimators.LogisticRegression(l1_ratio=1, C=0.1, class_weight="balanced"), "logistic"),
    ],
)
def test_estimators_match_one_machine(client, estimator, loss):
    X, y = table(loss)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    here = clone(estimator).fit(X, y, sample_weight=weights)
    spread = clone(estimator).fit(*chunked(X, y), sample_weight=weights)
    assert_allclose(spread.coef_, here.coef_, atol=1e-4)
    assert_allclose(spread.intercept_, here.intercept_, atol=1e-4)
    assert spread.result_.profile["rounds"] <= 40
    assert_allclose(spread.predict(chunked(X, y)[0]).compute(), spread.predict(X))


def test_a_coupled_penalty_and_constraints_go_through_the_gram_matrix(client):
    X, y = table("squared")
    X[:, 5] = 2 * X[:, 4]
    for estimator in (
        estimators.GeneralizedLasso(alpha=0.05),
        estimators.Lasso(alpha=0.05, constraints=(np.ones(20), 1, 1)),
    ):
        here, spread = clone(estimator).fit(X, y), clone(estimator).fit(*chunked(X, y))
        assert spread.result_.objective == pytest.approx(here.result_.objective, rel=1e-5)
        assert_allclose(spread.predict(X), here.predict(X), atol=1e-2)


@pytest.mark.filterwarnings("error:cross-validation gathers")
def test_cross_validation_leaves_the_data_on_the_workers(client):
    X, y = table("squared")
    spread = estimators.LassoCV(cv=3).fit(*chunked(X, y))
    assert spread.mse_path_.shape == (100, 3)
    assert spread.result_.profile["rounds"] <= 40
    assert_allclose(spread.alphas_, estimators.LassoCV(cv=3).fit(X, y).alphas_)
    assert_allclose(spread.coef_, estimators.Lasso(spread.alpha_).fit(X, y).coef_, atol=1e-4)


@pytest.mark.filterwarnings("error:cross-validation gathers")
def test_a_classifier_cross_validates_in_place(client):
    X, y = table("squared", columns=6)
    frame, labels = pd.DataFrame(X, columns=list("abcdef")), np.digitize(y, [-1, 1])
    search = estimators.LogisticRegressionCV(
        Cs=[1.0, 0.001], cv=2, scoring="neg_log_loss", class_weight="balanced"
    )
    here = clone(search).fit(frame, labels)
    spread = search.fit(dd.from_pandas(frame, 3), da.from_array(labels, chunks=100))
    assert_allclose(spread.scores_[0], here.scores_[0], rtol=1e-4)
    assert_allclose(spread.coef_, here.coef_, atol=1e-3)


def test_a_dataframe_with_three_named_classes(client):
    X, y = table("squared", columns=6)
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(g=np.arange(len(y)) % 2)
    labels = pd.Series(np.array(["low", "mid", "high"])[np.digitize(y, [-1, 1])])
    here = estimators.LogisticRegression().fit(frame, labels)
    spread = estimators.LogisticRegression().fit(
        dd.from_pandas(frame, 4), dd.from_pandas(labels, 4)
    )
    assert_array_equal(spread.classes_, here.classes_)
    assert_array_equal(spread.feature_names_in_, frame.columns)
    assert_allclose(spread.coef_, here.coef_, atol=1e-3)


def test_persisted_sparse_chunks_stay_where_they_are(client):
    X, y = table("squared")
    spread = da.from_array(X, chunks=(300, -1)).map_blocks(scipy.sparse.csr_matrix).persist()
    futures = client.futures_of(spread)
    wait(futures)
    before = client.who_has(futures)
    fitted = estimators.Lasso(alpha=0.05).fit(spread, y)
    assert_allclose(fitted.coef_, estimators.Lasso(alpha=0.05).fit(X, y).coef_, atol=1e-6)
    assert client.who_has(futures) == before
    assert fitted.result_.profile["bytes_sent"] < X.nbytes / 4


def test_faults_name_the_shard(client):
    X, y = table("squared")
    X[700, 3] = np.nan
    with pytest.raises(ValueError, match=r"shard 2: X\[100, 3\] is NaN"):
        estimators.Lasso().fit(da.from_array(X, chunks=(300, -1)), y)

    parts = [pd.DataFrame({"a": [1.0, 2.0], name: [0.0, 1.0]}) for name in "bc"]
    frame = dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0], verify_meta=False)
    with pytest.raises(ValueError, match="shard 1: its columns differ"):
        estimators.Lasso().fit(frame, np.arange(4.0))

    def broken(*_):
        raise OSError("disk on fire")

    good = fn.SquaredDistance([1.0])
    for bad in (fn.Custom(broken), client.submit(broken)):
        with pytest.raises(OSError, match="shard 1: disk on fire"):
            ss.consensus([good, bad], client=client)


def test_a_slow_worker_is_waited_for_and_found(client):
    slow = fn.Custom(lambda v, step: time.sleep(0.3) or v, lambda x: 0.0, convex=True)
    result = ss.consensus([fn.SquaredDistance([1.0]), slow], client=client, tol=1e-3)
    assert result.profile["waiting"] > result.profile["communication"]
    assert "slow_worker" in [finding.kind for finding in result.diagnose()]


def test_rows_stay_paired_after_a_merge_and_the_loss_of_a_worker(client):
    a, key = np.random.default_rng(0).normal(size=1200), np.arange(1200)
    parts = {"a": a, "key": key}, {"y": a > 0, "key": key}
    merged = dd.merge(*(dd.from_pandas(pd.DataFrame(part), 4) for part in parts), on="key")
    callback, killed = killer(client, 2)
    model = estimators.LogisticRegression(settings={"callback": callback})
    model.fit(merged[["a"]], merged.y)
    assert killed
    here = estimators.LogisticRegression().fit(a[:, None], parts[1]["y"])
    assert_allclose(model.coef_, here.coef_, rtol=1e-3)
    assert model.score(merged[["a"]], merged.y) > 0.99
    with pytest.raises(ValueError, match="cannot be paired"):
        model.fit(merged[["a"]].values, merged.y.values)


@pytest.fixture
def freezing(client, monkeypatch):
    """Settings under which a worker stops at the third check, as the time limit passes."""
    callback, frozen = killer(client, 3, signal.SIGSTOP)
    clock = SimpleNamespace(
        sleep=time.sleep, monotonic=lambda: time.monotonic() + 600 * len(frozen)
    )
    for module in ("cluster", "workers"):
        monkeypatch.setattr(f"splitsolve._distributed.{module}.time", clock)
    yield {"callback": callback, "time_limit": 600}
    for process in frozen:
        os.kill(process, signal.SIGCONT)


def test_a_frozen_worker_does_not_hold_a_fit_past_its_time_limit(client, freezing):
    X, y = table("logistic", rows=400, columns=8)
    with pytest.warns(ss.ConvergenceWarning, match="time_limit"):
        model = estimators.LinearSVC(loss="hinge", settings=freezing).fit(*chunked(X, y))
    assert model.score(X, y) > 0.6
    # During set-up there is no point to return.
    with pytest.raises(TimeoutError, match="waiting for the Dask worker tcp"):
        ss.consensus([fn.L1(), fn.SquaredDistance([1.0])], client=client, time_limit=0)


def test_an_adaptive_cluster_grows_from_no_workers():
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=True, **PLACES) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        with Client(cluster, set_as_default=False) as client:
            blocks = [fn.SquaredDistance([1.0]), fn.SquaredDistance([3.0])]
            assert_allclose(ss.consensus(blocks, client=client).x, 2, atol=1e-5)


def test_consensus_survives_a_killed_worker(client):
    fs, lam, _ = problem("logistic")
    futures = [client.submit(function, "logistic", *s) for s in split(*table("logistic"), 8)]
    callback, killed = killer(client, 3)
    result = ss.consensus(futures, lam * fn.L1(), client=client, callback=callback)
    assert killed
    assert_allclose(result.x, ss.consensus(fs, lam * fn.L1()).x, rtol=1e-9)


def test_a_fit_survives_a_killed_worker(client):
    X, y = table("logistic", rows=400, columns=8)
    callback, killed = killer(client, 4)
    fitted = estimators.LinearSVC(loss="hinge", settings={"callback": callback}).fit(*chunked(X, y))
    assert killed
    expected = estimators.LinearSVC(loss="hinge").fit(X, y)
    assert fitted.result_.objective == pytest.approx(expected.result_.objective, rel=2e-6)


def test_scattered_data_that_is_lost_is_an_error(client):
    fs, lam, _ = problem("logistic")
    callback, _ = killer(client, 2)
    with pytest.raises(RuntimeError, match=r"shard \d: its data was lost"):
        ss.consensus(
            client.scatter(fs, hash=False), lam * fn.L1(), client=client, callback=callback
        )


def test_a_frozen_worker_does_not_hold_a_consensus_past_its_time_limit(client, freezing):
    fs, lam, _ = problem("logistic")
    with pytest.warns(ss.ConvergenceWarning, match="time_limit"):
        result = ss.consensus(fs, lam * fn.L1(), client=client, **freezing)
    assert result.objective < sum(f(0 * result.x) for f in fs)


def test_blocks_with_kinks_survive_the_loss_of_a_worker(client):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(60), rng.standard_normal((60, 5))]
    y = X @ rng.standard_normal(6) + rng.standard_normal(60)
    least = ss.minimize(fn.L1().of(X, y), tol=1e-9).objective
    X[:, 1] = 1.7e9 + 1e5 * X[:, 1]
    fs = [fn.L1().of(X[k::3], y[k::3]) for k in range(3)]
    calm = ss.consensus(fs, client=client)
    callback, killed = killer(client, calm.iterations - 2)
    for result in (calm, ss.consensus(fs, client=client, callback=callback)):
        assert (result.status, result.finished_by) == ("solved", "admm")
        assert abs(X @ result.x - y).sum() == pytest.approx(least, rel=1e-5)
        assert result.profile["rounds"] < 150
    assert killed
