import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import config_context, exceptions, linear_model, metrics, svm
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import splitsolve as ss
from splitsolve import estimators

CLASSES = [name for name in estimators.__all__ if name[0].isupper()]
TIGHT = {"tol": 1e-12, "max_iter": 10**6}
#: On a few shuffles, liblinear stops short of the optimum at that tolerance.
SEEDED = {**TIGHT, "random_state": 0}

rng = np.random.default_rng(0)
X = rng.standard_normal((90, 12)) + 0.5 * rng.standard_normal((90, 1)) + 1
Y = X[:, :4] @ rng.standard_normal((4, 3)) + rng.standard_normal((90, 3)) + 2
y, weights = Y[:, 0], rng.uniform(0, 2, 90)
three = np.array(["a", "b", "c"])[(Y - Y.mean(axis=0)).argmax(axis=1)]
two = three == "a"


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
def test_scikit_learns_own_checks(name):
    check_estimator(getattr(estimators, name)())


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    ("name", "options", "target", "theirs"),
    [
        ("Lasso", {"alpha": 0.1}, y, TIGHT),
        ("Lasso", {"alpha": 0.1, "positive": True, "fit_intercept": False}, y, TIGHT),
        ("Lasso", {"alpha": 0.1}, Y, TIGHT),
        ("Lasso", {"alpha": 0.1}, Y[:, :1], TIGHT),
        ("ElasticNet", {"alpha": 0.1, "l1_ratio": 0.3}, y, TIGHT),
        ("MultiTaskLasso", {"alpha": 0.2}, Y, TIGHT),
        ("LassoCV", {"alphas": 20}, y, TIGHT),
        ("ElasticNetCV", {"alphas": 10, "l1_ratio": [0.2, 0.9], "cv": 3}, y, TIGHT),
        ("QuantileRegressor", {"alpha": 0.02, "quantile": 0.3}, y, {}),
        ("LogisticRegression", {"class_weight": "balanced"}, two, TIGHT),
        ("LogisticRegression", {"C": 0.3}, three, TIGHT),
        ("LogisticRegression", {"C": 0.3, "l1_ratio": 0.6, "solver": "saga"}, three, TIGHT),
        ("LogisticRegression", {"C": 0.3, "l1_ratio": 1, "solver": "saga"}, two, TIGHT),
        ("LinearSVC", {"C": 0.1, "fit_intercept": False}, three, SEEDED),
        ("LinearSVC", {"C": 0.1, "fit_intercept": False, "class_weight": {"a": 5}}, three, SEEDED),
        (
            "LinearSVC",
            {"C": 0.1, "fit_intercept": False, "class_weight": "balanced"},
            three,
            SEEDED,
        ),
        ("LinearSVC", {"C": 0.1, "fit_intercept": False, "class_weight": {0: 5}}, two, SEEDED),
        ("LinearSVC", {"C": 0.1, "fit_intercept": False, "penalty": "l1"}, two, SEEDED),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_fit_matches_scikit_learn(form, name, options, target, theirs):
    peer = getattr(svm if name == "LinearSVC" else linear_model, name)(**options, **theirs)
    peer.fit(X, target, sample_weight=weights)
    ours = getattr(estimators, name)(**options).fit(form(X), target, sample_weight=weights)
    for field in ("coef_", "intercept_", "alpha_", "alphas_", "l1_ratio_", "mse_path_"):
        if hasattr(peer, field):
            assert_allclose(getattr(ours, field), getattr(peer, field), atol=1e-4, rtol=1e-5)
    assert ours.coef_.shape == peer.coef_.shape
    assert np.array_equal(ours.coef_ == 0, np.abs(peer.coef_) < 1e-9)
    assert ours.predict(form(X)).shape == peer.predict(X).shape
    if hasattr(peer, "predict_proba"):
        assert_allclose(ours.predict_proba(form(X)), peer.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("target", [two, three])
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_logistic_search_matches_scikit_learn(target, legacy, refit):
    options = {"Cs": [1, 0.01, 0.1], "cv": 3, "l1_ratios": [0.0], "scoring": "neg_log_loss"}
    options |= {"use_legacy_attributes": legacy, "refit": refit}
    peer = linear_model.LogisticRegressionCV(**options, **TIGHT).fit(X, target)
    ours = estimators.LogisticRegressionCV(**options).fit(X, target)
    for field in ("C_", "coef_", "intercept_", "scores_", "coefs_paths_"):
        mine, theirs = getattr(ours, field), getattr(peer, field)
        if isinstance(theirs, dict):
            mine, theirs = ([table[key] for key in theirs] for table in (mine, theirs))
        assert_allclose(mine, theirs, atol=1e-4)
    assert ours.n_iter_.shape == peer.n_iter_.shape


@pytest.mark.parametrize(
    ("labels", "scoring"), [((1, 2), "recall"), (("no", "yes"), "f1"), ((3, 7), "neg_brier_score")]
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_logistic_search_scores_the_last_class(labels, scoring):
    target = np.array(labels)[two.astype(int)]
    peer = linear_model.LogisticRegressionCV(Cs=[0.01, 0.1, 1], cv=3, scoring=scoring, **TIGHT)
    ours = estimators.LogisticRegressionCV(**peer.get_params() | {"tol": 1e-9})
    expected = peer.fit(X, target).scores_[labels[1]]
    assert_allclose(ours.fit(X, target).scores_[labels[1]], expected, atol=1e-4)


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_a_fold_may_lack_classes(classes):
    target, count = np.repeat(list(classes), 4), len(classes)
    search = estimators.LogisticRegressionCV(Cs=[1e-6], cv=KFold(count), scoring="neg_brier_score")
    # The class that is held out gets no probability, and the others share it evenly.
    expected = -1 if count == 2 else -1.5
    assert_allclose(search.fit(X[: len(target)], target).scores_["b"], expected, atol=1e-3)


def test_metadata_goes_where_it_is_requested():
    groups, folds = np.arange(90) % 6, GroupKFold(3)
    options = {"alphas": 5, "cv": folds}
    expected = estimators.LassoCV(**options).fit(X, y, weights, groups).mse_path_
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        estimators.LassoCV().fit(X, y, other=groups)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(estimators.LassoCV(**options).set_fit_request(sample_weight=True))
        pipeline.fit(X, y, groups=groups, sample_weight=weights)
        assert_allclose(pipeline[-1].mse_path_, expected)
        for is_weighted in (True, False):
            scorer = metrics.get_scorer("neg_log_loss").set_score_request(sample_weight=is_weighted)
            options = {"Cs": [0.1, 1], "l1_ratios": [0], "cv": folds, "scoring": scorer, **TIGHT}
            ours, peer = (
                module.LogisticRegressionCV(**options, use_legacy_attributes=False)
                for module in (estimators, linear_model)
            )
            for model in (ours.set_params(tol=1e-9), peer):
                model.fit(X, two, sample_weight=weights, groups=groups)
            assert_allclose(ours.scores_, peer.scores_, atol=1e-4)
            given = {"sample_weight": weights} if is_weighted else {}
            assert ours.score(X, two, **given) == pytest.approx(peer.score(X, two, **given), 1e-4)


@pytest.mark.parametrize(
    "name", ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV", "MultiTaskLasso"]
)
def test_the_path_is_scikit_learns(name):
    target = Y if name == "MultiTaskLasso" else y
    options = {"alphas": 4, "eps": 0.05, "precompute": False, "return_n_iter": True, **TIGHT}
    ours, peer = (getattr(m, name).path(X, target, **options) for m in (estimators, linear_model))
    assert_allclose(ours[0], peer[0])
    assert_allclose(ours[1], peer[1], atol=1e-5)
    assert len(ours[3]) == 4


def test_scikit_learns_limits_are_taken():
    peer = linear_model.Lasso(0.1, **TIGHT).fit(X, y)
    ours = estimators.Lasso(0.1, tol=0, max_iter=None).fit(X, y, check_input=False)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-8)
    assert estimators.LogisticRegression(tol=10).fit(X, two).result_.status == "solved"


@pytest.mark.parametrize("category", [ss.ConvergenceWarning, exceptions.ConvergenceWarning])
@pytest.mark.parametrize("name", ["Lasso", "LassoCV", "LogisticRegression", "GraphicalLasso"])
def test_a_limit_gives_both_warnings_at_the_users_line(category, name):
    model = getattr(estimators, name)(max_iter=1, tol=0)
    model.set_params(**{"alpha": 0.01} if hasattr(model, "alpha") else {})
    with pytest.warns(category) as caught:
        model.fit(X, two)
    assert caught[0].filename == __file__
    assert (model.certified_, model.finished_by_) == (False, None)


def test_a_fit_says_how_it_finished():
    assert not hasattr(estimators.Lasso(), "certified_")
    model = estimators.Lasso(0.1).fit(X, y)
    assert model.certified_ == model.result_.certified
    assert model.finished_by_ == model.result_.finished_by is not None
    assert model.fit(X, Y).finished_by_ == [run.finished_by for run in model.result_]
    assert not estimators.LogisticRegressionCV(Cs=2, refit=False).fit(X, two).certified_


def test_weighted_classes_against_the_rest_give_one_result():
    plain = estimators.LinearSVC().fit(X, three)
    model = estimators.LinearSVC(class_weight={"a": 1}).fit(X, three)
    result = pickle.loads(pickle.dumps(model)).result_
    assert (result.status, model.certified_) == ("solved", True)
    assert "squared hinge" in result.splitting and isinstance(model.finished_by_, str)
    assert result.objective == pytest.approx(plain.result_.objective, rel=1e-5)
    assert np.array_equal(result.x, model.coef_.T)
    assert_allclose(result.y, plain.result_.y, atol=1e-2)
    assert model.dual_gap_ == result.gap <= 1e-6 * result.objective
    with pytest.warns(ss.ConvergenceWarning):
        assert model.set_params(max_iter=1).fit(X, three).result_.status == "iteration_limit"


def test_a_class_with_no_weight_is_fitted_against_the_rest():
    options = {"C": 0.1, "fit_intercept": False, "class_weight": {"a": 0}}
    peer = svm.LinearSVC(**options, **SEEDED).fit(X, three)
    assert_allclose(estimators.LinearSVC(**options).fit(X, three).coef_, peer.coef_, atol=1e-4)
    model = estimators.LinearSVC(class_weight="balanced").fit(X, three, three != "a")
    assert model.result_.status == "solved"
    assert_allclose(model.decision_function(X)[:, 0], -1, atol=1e-6)


@pytest.mark.parametrize("name", ["LogisticRegression", "LinearSVC"])
@pytest.mark.filterwarnings("ignore::splitsolve.ConvergenceWarning")
def test_no_iteration_leaves_a_classifier_at_its_start(name):
    model = getattr(estimators, name)(max_iter=0).fit(X, two)
    assert model.n_iter_ == 0 and not model.decision_function(X).any()
    assert model.set_params(bounds=(1, 2)).fit(X, three).coef_.tolist() == [[1] * 12] * 3
    fitted = model.set_params(max_iter=None, bounds=None).fit(X, three).decision_function(X)
    model.set_params(max_iter=0, warm_start=True).fit(X[:30], three[:30])
    assert_allclose(model.decision_function(X), fitted)
    assert not model.certified_


def test_a_splitter_may_call_its_groups_anything():
    class ByPatient:
        def split(self, X, y, patients):
            return GroupKFold(3).split(X, y, patients)

    groups = np.arange(90) % 6
    own, usual = (estimators.LassoCV(alphas=3, cv=cv) for cv in (ByPatient(), GroupKFold(3)))
    assert_allclose(own.fit(X, y, groups=groups).mse_path_, usual.fit(X, y, None, groups).mse_path_)


def test_scikit_learns_callbacks_follow_and_stop_a_fit():
    pytest.importorskip("sklearn.callback")
    ended = []

    class StopAtOnce:
        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...

        def on_fit_task_end(self, estimator, context):
            ended.append(context.task_name)
            return True

    model = estimators.LogisticRegression().set_callbacks(StopAtOnce()).fit(X, two)
    assert model.result_.status == "interrupted"
    assert (ended[0], ended[-1]) == ("iteration", "fit")


def test_unpenalised_classes_add_up_to_zero():
    model = estimators.LogisticRegression(C=np.inf).fit(X[:, :2], three)
    peer = linear_model.LogisticRegression(C=np.inf, **TIGHT).fit(X[:, :2], three)
    assert_allclose(model.coef_, peer.coef_, atol=1e-3)
    assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-12)


def test_the_intercept_of_the_hinge_loss_is_not_penalised():
    peer = svm.SVC(kernel="linear", C=0.5, tol=1e-9).fit(X + 10, two)
    ours = estimators.LinearSVC(loss="hinge", C=0.5).fit(X + 10, two)
    assert_allclose(ours.decision_function(X + 10), peer.decision_function(X + 10), atol=2e-3)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csc_matrix, sp.csr_matrix])
@pytest.mark.parametrize("name", ["Lasso", "HuberLasso", "QuantileRegressor", "LogisticRegression"])
def test_units_offsets_and_useless_columns_change_no_prediction(form, name):
    logistic = name == "LogisticRegression"
    options, target = ({"l1_ratio": 1}, two) if logistic else ({"alpha": 0.03}, y)
    predict = "decision_function" if logistic else "predict"
    plain = getattr(estimators, name)(**options).fit(X, target)
    units = np.geomspace(1e-5, 1e5, 12)
    awkward = np.c_[X * units, np.full(90, 7.0), X[:, 0] * units[0]]
    awkward[:, 11] += 1e12
    model = getattr(estimators, name)(**options, penalty_weights=np.r_[units, 1, units[0]])
    model.fit(form(awkward), target)
    assert_allclose(getattr(model, predict)(awkward), getattr(plain, predict)(X), atol=1e-4)
    assert model.coef_.ravel()[12] == 0


@pytest.mark.parametrize("name", ["Lasso", "GroupLasso", "HuberLasso", "QuantileRegressor"])
def test_one_sample_is_fitted_by_the_intercept(name):
    model = getattr(estimators, name)().fit([[1.0, 2.0]], [5.0])
    assert (model.coef_.tolist(), model.intercept_) == ([0, 0], 5)


@pytest.mark.parametrize("C", [1e4, 1e10, np.inf])
def test_separable_classes(C):
    labels = X[:, 0] > X[:, 1]
    for model in (estimators.LogisticRegression(C=C), estimators.LinearSVC(C=C, loss="hinge")):
        assert model.fit(X, labels).score(X, labels) == 1
        assert np.isfinite(model.coef_).all()


def test_the_logistic_objective_is_exact_at_extreme_margins():
    margins = np.r_[0, np.geomspace(1e-9, 1e3, 200), -np.geomspace(1e-9, 1e3, 200)]
    for margin in margins[::7]:
        model = estimators.LogisticRegression(C=np.inf, bounds=(1, 1), fit_intercept=False)
        model.fit([[margin], [-margin]], [1, 0])
        expected = 2 * np.logaddexp(0, -margin)
        assert model.result_.objective == pytest.approx(expected, rel=1e-14, abs=1e-250)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (estimators.Lasso(0.01, warm_start=True), y),
        (estimators.MultiTaskLasso(0.01, warm_start=True), Y),
        (estimators.LogisticRegression(warm_start=True), three),
    ],
)
def test_a_warm_start_at_the_answer_needs_no_iteration(model, target):
    assert model.fit(X, target).result_.iterations > 0
    assert model.fit(X, target).result_.iterations == model.n_iter_ == 0


def test_pipelines_searches_pickles_and_column_names():
    table = pd.DataFrame(X, columns=list("abcdefghijkl"))
    model = estimators.GroupLasso([["a", "b"], list("cdefghijkl")])
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), model)
    search = GridSearchCV(pipeline, {"grouplasso__alpha": [0.01, 100]}).fit(table, y)
    restored = pickle.loads(pickle.dumps(search))
    assert restored.best_params_ == {"grouplasso__alpha": 0.01}
    assert restored.best_estimator_[-1].result_.status == "solved"
    assert_allclose(restored.predict(table), search.predict(table))


def test_dask_arrays_give_the_same_fit():
    chunks = pytest.importorskip("dask.array").from_array(X, (40, 12))
    for model, target in [(estimators.Lasso(0.1), y), (estimators.LogisticRegression(), three)]:
        expected = model.fit(X, target).coef_
        assert_allclose(model.fit(chunks, target).coef_, expected, atol=1e-4)
        assert model.predict(chunks).compute().shape == target.shape
    with pytest.warns(UserWarning, match="gathers"):
        gathered = estimators.LassoCV(cv=KFold(5)).fit(chunks, y)
    assert gathered.alpha_ == estimators.LassoCV().fit(X, y).alpha_


def test_folds_on_threads_give_the_same_answer():
    serial, threaded = (estimators.LassoCV(n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert np.array_equal(serial.mse_path_, threaded.mse_path_)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (estimators.Lasso(-1), "alpha"),
        (estimators.ElasticNet(l1_ratio=2), "l1_ratio"),
        (estimators.Lasso(penalty_weights=[1, 2]), "penalty_weights has 2"),
        (estimators.Lasso(bounds=(1, 0)), "bounds"),
        (estimators.Lasso(positive=True, constraints=(np.ones(12), None, -1)), "no coefficients"),
        (estimators.GroupLasso([[0, 12]]), r"groups\[0\] holds feature 12"),
        (estimators.GroupLasso([[0], ["z"]]), r"groups\[1\] holds 'z'"),
        (estimators.GeneralizedLasso(np.eye(3)), "D has 3 columns"),
        (estimators.QuantileRegressor(quantile=1), "quantile"),
        (estimators.LogisticRegression(C=0), "C must be"),
        (estimators.LogisticRegression("elasticnet", l1_ratio=None), "l1_ratio must be given"),
        (estimators.Lasso(tol=-1), "tol"),
        (estimators.LinearSVC(loss="log"), "loss must be one of"),
        (estimators.LassoCV(alphas=[]), "alphas"),
        (estimators.LinearSVC(class_weight={0: -1}), "class_weight must be"),
    ],
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, two)


def test_the_package_does_not_import_scikit_learn():
    code = "import sys, splitsolve; splitsolve.lasso_path; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
