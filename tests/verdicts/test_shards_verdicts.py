"""A model on shards reaches the verdict and the answer of one table, and so does its search."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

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
