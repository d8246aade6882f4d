"""A model on shards reaches the verdict and the answer of one table, and so does its search."""

import json
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from splitsolve import estimators

RIDGE = "elastic-net --l1-ratio 0"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.fixture(params=["one table", "shards"])
def fit(request, tmp_path):
    """Run `splitsolve fit` on a table in two files, and return the model that it saves."""

    def run(kind, X, y, *flags):
        table = pd.DataFrame(X).add_prefix("x").assign(y=y)
        files = [tmp_path / "even.csv", tmp_path / "odd.csv"]
        for part, file in enumerate(files):
            table[part::2].to_csv(file, index=False)
        line = ["fit", *kind.split(), *files, "--target", "y", *flags, "--json"]
        line += ["--checkpoint", tmp_path / "state"] * (request.param == "shards")
        done = subprocess.check_output([sys.executable, "-m", "splitsolve", *map(str, line)])
        return json.loads(done)

    return run


@pytest.mark.parametrize("kind", ["lasso", RIDGE, "logistic"])
@pytest.mark.parametrize("units", [(4e4, 15, 0.01), (1e6, 1e6, 1e-6)])
def test_a_search_finds_features_in_small_units(fit, kind, units):
    X = normal(2000, 3)
    y = X.sum(1) + np.random.default_rng(1).logistic(size=2000)
    found = fit(kind, X * units, np.sign(y) if kind == "logistic" else y)
    assert found["status"] == "solved"
    coefficients = list(found["coefficients"].values())
    np.testing.assert_allclose(np.multiply(coefficients, units), 1, rtol=0.25)


def test_a_ridge_can_shrink_noise_in_large_units(fit):
    found = fit(RIDGE, 1e6 * normal(60, 20), normal(60, seed=1))
    assert 1e6 * np.linalg.norm(list(found["coefficients"].values())) < 0.3


def test_a_nearly_perfect_quantile_fit_is_solved(fit):
    X, truth = normal(400, 10), normal(10, seed=1)
    found = fit("quantile", X, X @ truth + 1e-7 * normal(400, seed=2), "--alpha", 0)
    assert found["status"] == "solved"
    np.testing.assert_allclose(list(found["coefficients"].values()), truth, atol=1e-7)


MODELS = {
    "lasso": estimators.Lasso(1e-9),
    "huber": estimators.HuberLasso(alpha=1e-3),
    "quantile": estimators.QuantileRegressor(quantile=0.7, alpha=1e-3),
    "logistic": estimators.LogisticRegression(),
    "hinge": estimators.LinearSVC(loss="hinge"),
    "squared hinge": estimators.LinearSVC(penalty="l1"),
}


def dirty(kind):
    """A table of 90 rows in the order of its target, so that no two shards are alike."""
    X = normal(90, 4)
    y = X @ [2, 1, 0, -1] + normal(90, seed=1)
    X, y = X[np.argsort(y)], np.sort(y)
    match kind:
        case "outlying cell":
            X[-1, 0] = 99999999
        case "outlying target":
            y[-1] = 1e7
        case "collinear":
            X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
        case "timestamps":
            X[:, 2] = 1.7e9 + np.round(1e7 * X[:, 2])
            X[:, 1] = X[:, 2] + np.round(3 * X[:, 1])
    return X, y


KINDS = ["outlying cell", "outlying target", "collinear", "timestamps"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", MODELS)
def test_dirty_shards_reach_the_answer_of_one_table(name, kind):
    X, y = dirty(kind)
    y = np.sign(y) if name in ("logistic", "hinge", "squared hinge") else y
    expected = clone(MODELS[name]).fit(X, y).result_
    for sizes, form in [((45, 45), np.asarray), ((1, 60, 0, 2, 26, 1), sp.csr_array)]:
        shards = da.from_array(X, chunks=(sizes, -1)).map_blocks(form)
        found = clone(MODELS[name]).fit(shards, y).result_
        assert (found.status, found.certified) == ("solved", True)
        assert found.finished_by is not None
        assert found.objective == pytest.approx(expected.objective, rel=2e-6)


@pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS[2:])
def test_the_loss_under_constraints_keeps_nearly_dependent_columns(kind):
    X, y = dirty(kind)
    X = np.c_[X, X[:, 3]]
    centred = X - X.mean(0)
    best = np.linalg.lstsq(centred, y, rcond=1e-12)[0]
    idle = ([0, 0, 0, 1, 1], -10, 10)
    model = estimators.Lasso(0, constraints=idle, max_iter=100, settings={"warm_start": best})
    model.fit(da.from_array(X, chunks=(25, -1)), y)
    loss = np.var(y - centred @ model.coef_) / 2
    assert model.result_.objective == pytest.approx(loss, rel=1e-5)
    assert loss < 1.1 * np.var(y - centred @ best) / 2


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_wide_svm_in_large_units_reaches_the_answer_of_one_table(loss):
    X, weights = 300 * np.exp(normal(40, 1200)), np.arange(40) % 3
    y = np.sign(normal(40, seed=1))
    model = estimators.LinearSVC(loss=loss)
    expected = clone(model).fit(X, y, weights).result_
    found = model.fit(da.from_array(X, chunks=((1, 25, 0, 14), -1)), y, weights).result_
    assert found.status == "solved"
    assert found.objective == pytest.approx(expected.objective, rel=2e-6)


def test_a_wide_svm_is_cross_validated(fit):
    X, y = normal(40, 60), np.arange(40) // 2 % 3
    X[:, :3] += 5 * np.eye(3)[y]
    found = fit("svm", X, y)
    assert found["status"] == "solved"
    strongest = np.argmax(list(found["coefficients"].values()), axis=0)
    assert strongest.tolist() == [0, 1, 2]
