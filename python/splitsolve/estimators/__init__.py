"""Estimators for scikit-learn's pipelines, searches and metrics.

A class that shares its name with one of scikit-learn's has the same parameters, objective and
fitted attributes, except that `tol` and `max_iter` are splitsolve's and that no intercept is
penalised. So `intercept_scaling` is unused, and the model differs from liblinear's, whose intercept
is penalised. Parameters that choose among scikit-learn's algorithms are accepted and unused.
"""

from .._extras import needs

with needs("sklearn"):
    from ._classification import LinearSVC, LogisticRegression
    from ._limits import ConvergenceWarning as ConvergenceWarning
    from ._matrices import GraphicalLasso, RobustPCA
    from ._paths import enet_path, lasso_path
    from ._regression import (
        ElasticNet,
        GeneralizedLasso,
        GroupLasso,
        HuberLasso,
        Lasso,
        MultiTaskLasso,
        QuantileRegressor,
    )
    from ._selection import ElasticNetCV, LassoCV, LogisticRegressionCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GeneralizedLasso",
    "GraphicalLasso",
    "GroupLasso",
    "HuberLasso",
    "Lasso",
    "LassoCV",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MultiTaskLasso",
    "QuantileRegressor",
    "RobustPCA",
    "enet_path",
    "lasso_path",
]
