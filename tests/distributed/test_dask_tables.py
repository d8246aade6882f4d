"""Dask collections as samples: their rows stay paired, however they are cut or ordered."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

from splitsolve import estimators

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(240, 3)), columns=list("abc"))
FRAME["y"] = FRAME @ np.array([2.0, -1, 0]) + 0.1 * rng.normal(size=240)
FRAME["w"], FRAME["label"] = rng.uniform(size=240), np.digitize(FRAME.y, [-1, 1])
FRAME["group"], FEATURES = np.arange(240) % 6, list("abc")


def merged():
    left, right = (FRAME[columns].reset_index() for columns in (FEATURES, FRAME.columns[3:]))
    return dd.from_pandas(left, 4).merge(dd.from_pandas(right, 4), on="index")


def drawn():
    """A table whose rows come in a new order at each evaluation."""
    return dd.from_pandas(FRAME, 3).map_partitions(lambda rows: rows.sample(frac=1), meta=FRAME)


@pytest.fixture(autouse=True)
def several_threads():
    with dask.config.set(scheduler="threads", num_workers=4):
        yield


@pytest.mark.parametrize("make", [merged, drawn])
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (estimators.Lasso(0.01), "y"),
        (estimators.Lasso(0.01), ["y", "w"]),
        (estimators.MultiTaskLasso(0.01), ["y", "w"]),
        (estimators.LogisticRegression(class_weight="balanced"), "label"),
        (estimators.LinearSVC(class_weight={0: 5}), "label"),
    ],
)
def test_rows_stay_paired(make, model, target):
    table = make()
    here, spread = (clone(model).fit(t[FEATURES], t[target], t.w) for t in (FRAME, table))
    assert_allclose(spread.coef_, here.coef_, atol=2e-3)
    scores = [here.score(t[FEATURES], t[target], t.w) for t in (FRAME, table)]
    assert scores[1] == pytest.approx(scores[0])


@pytest.mark.filterwarnings("ignore:cross-validation gathers")
@pytest.mark.parametrize(
    ("model", "target", "scores"),
    [
        (estimators.LassoCV(alphas=5), "y", lambda model: model.mse_path_),
        (
            estimators.LogisticRegressionCV(Cs=[0.01, 1], scoring="neg_log_loss"),
            "label",
            lambda model: model.scores_[0],
        ),
    ],
)
def test_rows_and_groups_stay_paired_in_a_search(model, target, scores):
    model, table = clone(model).set_params(cv=GroupKFold(2)), drawn()
    here, spread = (clone(model).fit(t[FEATURES], t[target], t.w, t.group) for t in (FRAME, table))
    assert_allclose(scores(spread), scores(here), rtol=1e-3)
    assert_allclose(spread.coef_, here.coef_, atol=2e-3)
    expected = here.score(FRAME[FEATURES], FRAME[target], FRAME.w)
    assert here.score(table[FEATURES], table[target], table.w) == pytest.approx(expected)


def test_slices_of_one_array_stay_paired():
    load = dask.delayed(lambda: np.random.default_rng().permutation(FRAME.to_numpy()))
    table = da.concatenate([da.from_delayed(load(), FRAME.shape, float) for _ in range(2)])
    fitted = estimators.Lasso(0.01).fit(table[:, :3], table[:, 3])
    assert_allclose(fitted.coef_, clone(fitted).fit(FRAME[FEATURES], FRAME.y).coef_, atol=1e-5)


def test_rows_of_separate_shuffles_are_refused():
    table, model = merged(), estimators.Lasso(0.01)
    X = table[FEATURES]
    for features, y in [(X.values, table.y.values), (X, FRAME.y), (X.persist(), table.y)]:
        with pytest.raises(ValueError, match="rows of X and y cannot be paired"):
            model.fit(features, y)
    table = table.persist()
    assert model.fit(table[FEATURES].values, table.y.compute()).coef_[0] > 1.9


def test_arrays_that_are_joined_in_other_partitions_are_refused(tmp_path):
    dd.from_pandas(FRAME, 8).to_parquet(tmp_path)
    names = dd.from_pandas(pd.DataFrame({"group": range(6), "name": 0}), 2)
    table = dd.read_parquet(tmp_path).merge(names, on="group", broadcast=True)
    assert estimators.Lasso(0.01).fit(table[FEATURES], table.y).coef_[0] > 1.9
    with pytest.raises(ValueError, match="cannot be paired"):
        estimators.Lasso(0.01).fit(table[[*FEATURES, "w", "label"]].values, table.y.values)


def test_the_target_may_be_cut_in_any_way(tmp_path):
    dd.from_pandas(FRAME, 8).to_parquet(tmp_path)
    stored, held = dd.read_parquet(tmp_path), dd.from_pandas(FRAME, 2)
    here = estimators.Lasso(0.01).fit(FRAME[FEATURES], FRAME.y)
    for X, y in [
        (stored[FEATURES], stored.y),
        (stored[FEATURES], FRAME.y.to_numpy()),
        (stored[FEATURES].values, stored.y.values),
        (stored.drop(columns=FRAME.columns[3:].tolist()), held.y),
        (held[FEATURES], dd.from_pandas(FRAME.y, chunksize=170)),
        (held[FEATURES], da.from_array(FRAME.y.to_numpy(), ((0, 7, 0, 233, 0),))),
        (held[FEATURES], held[["y"]]),
    ]:
        assert_allclose(clone(here).fit(X, y).coef_, here.coef_, atol=1e-5)
    predicted = here.predict(stored[FEATURES])
    assert predicted.npartitions == stored.npartitions
    assert_allclose(predicted.compute(), here.predict(FRAME[FEATURES]))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (estimators.LogisticRegression(class_weight={"0": 9}), FRAME.label, "not in class_weight"),
        (
            estimators.LogisticRegressionCV(class_weight={0: 1, 1: 1, 7: 9}),
            FRAME.a > 0,
            "labels as keys",
        ),
        (estimators.LogisticRegression(), FRAME.y, "continuous"),
        (estimators.LinearSVC(), FRAME.label.map({0: "a", 1: "b"}), "missing label"),
        (estimators.LassoCV(), FRAME[["y", "w"]], "y must be a vector"),
        (estimators.Lasso(), FRAME.y[1:], "y has 239 rows, but X has 240"),
    ],
)
def test_a_bad_target_is_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(dd.from_pandas(FRAME[FEATURES], 2), dd.from_pandas(y, 2))


def test_the_score_checks_the_names_of_the_features():
    model, table = estimators.Lasso().fit(FRAME[FEATURES], FRAME.y), dd.from_pandas(FRAME, 2)
    with pytest.raises(ValueError, match="feature names"):
        model.score(table[FEATURES[::-1]], table.y)


def test_each_solve_of_one_fit_has_a_checkpoint(tmp_path):
    table = dd.from_pandas(FRAME, 2)
    model = estimators.Lasso(0.01, settings={"checkpoint": tmp_path})
    for is_resumed in (False, True):
        runs = model.fit(table[FEATURES], table[["y", "w"]]).result_
        assert ["resumed" in run.splitting for run in runs] == [is_resumed] * 2
