"""Samples that are partly in memory, whose rows may have come to lie in different orders."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from splitsolve import estimators

rng = np.random.default_rng(0)
FRAME, FEATURES = pd.DataFrame(rng.normal(size=(120, 3)), columns=list("abc")), list("abc")
FRAME["y"], FRAME["w"] = 2 * FRAME.a - FRAME.b, rng.uniform(size=120)
FRAME["key"] = rng.permutation(120)


def test_features_in_memory_are_not_paired_with_a_lazy_shuffle():
    table = dd.from_pandas(FRAME, 4).shuffle("key")
    X = table[FEATURES].compute()
    lasso = estimators.Lasso(0.01).fit(FRAME[FEATURES], dd.from_pandas(FRAME.y, 2))
    search = estimators.LogisticRegressionCV(Cs=2, cv=2).fit(FRAME[FEATURES], FRAME.y > 0)
    for method in (lasso.score, lasso.fit, search.score, search.fit):
        with pytest.raises(ValueError, match="rows of X and y cannot be paired"):
            method(X, table.y > 0)


def test_a_computed_target_is_not_paired_with_a_shuffle_of_other_partitions(tmp_path):
    dd.from_pandas(FRAME, 8).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path).shuffle("key", shuffle_method="tasks")
    assert estimators.Lasso(0.01).fit(table[FEATURES], table.y).coef_[0] > 1.9
    with pytest.raises(ValueError, match="cannot be paired"):
        estimators.Lasso(0.01).fit(table[FEATURES], table.y.compute().to_numpy())


@pytest.mark.parametrize("keep", [lambda y: y, lambda y: dd.from_pandas(y, 2, sort=False)])
def test_the_same_labels_in_another_order_are_refused(keep):
    drawn, model = FRAME.sample(frac=0.8, random_state=0), estimators.Lasso(0.01)
    with pytest.raises(ValueError, match="same labels in different orders"):
        model.fit(dd.from_pandas(drawn[FEATURES], 3), keep(drawn.y))
    X = dd.from_pandas(drawn[FEATURES], 3, sort=False)
    assert model.fit(X, keep(drawn.y)).coef_[0] > 1.9


def test_a_default_index_leaves_the_rows_paired_by_position():
    drawn = FRAME.sample(frac=1, random_state=0)
    renumbered = drawn.reset_index(drop=True)
    for features, targets in [(drawn, renumbered), (renumbered, drawn)]:
        X = dd.from_pandas(features[FEATURES], 3, sort=False)
        assert estimators.Lasso(0.01).fit(X, targets.y).coef_[0] > 1.9


def test_weights_may_be_a_frame_of_one_column():
    table, model = dd.from_pandas(FRAME, 3), estimators.LogisticRegression(class_weight="balanced")
    expected = model.fit(FRAME[FEATURES], FRAME.y > 0, FRAME.w).coef_
    for weights in (table[["w"]], FRAME[["w"]].to_numpy()):
        assert_allclose(model.fit(table[FEATURES], table.y > 0, weights).coef_, expected, atol=2e-3)
    with pytest.raises(ValueError, match="sample_weight must be a vector"):
        model.fit(table[FEATURES], table.y > 0, table[["w", "key"]])


def test_a_persisted_merge_is_paired_in_any_form_and_two_are_refused():
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=True, **places) as cluster, Client(cluster):
        left, right = (dd.from_pandas(FRAME[["key", *names]], 2) for names in (FEATURES, ["y"]))
        merged, model = left.merge(right, on="key"), estimators.Lasso(0.01)
        with pytest.raises(ValueError, match="rows of X and y cannot be paired"):
            model.fit(merged[FEATURES].persist(), merged.y.persist())
        table = merged.persist()
        for X, y in [
            (table[FEATURES].persist(), table.y.persist()),
            (table[FEATURES].values.persist(), table.y),
            (table[FEATURES], table.y.compute()),
            (table[FEATURES].compute(), table.y),
        ]:
            assert model.fit(X, y).coef_[0] > 1.9
