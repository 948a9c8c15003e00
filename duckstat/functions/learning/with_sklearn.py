"""Gradient boosting by scikit-learn's histogram booster."""

from functools import cache
from typing import Any

import numpy as np

from duckstat.functions.learning import sklearn_trees
from duckstat.functions.learning.boosters import Boosting, Rounds
from duckstat.functions.learning.learner import PATIENCE
from duckstat.functions.learning.training import Training
from duckstat.functions.learning.trees import Ensemble

HAS_CATEGORIES = True
BYTES_OF_CELL = BYTES_OF_ROW = 0  # its arrays are NumPy's, and so are counted as they are made


@cache
def _counting_rounds(booster_class: type) -> type:
    """It has no callback, but in each round it asks how many trees to grow."""

    def trees_of_round(self: Any) -> int:
        self.rounds.count_one()
        return self._trees_of_round

    def set_trees_of_round(self: Any, count: int) -> None:
        self._trees_of_round = count

    members = {"n_trees_per_iteration_": property(trees_of_round, set_trees_of_round)}
    return type(booster_class.__name__, (booster_class,), members)


@cache
def _thread_pools() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="openmp")


def _fill_empty_columns(rows: Training) -> None:
    """It chooses bins from a sample of the rows, and fails on a column that has no value there."""
    for values in rows.x.T:
        if np.isnan(values[:10]).all() and rows.shares @ ~np.isnan(values) < 1e-4:  # the first test only saves time
            values[:] = 0


def boost(task: Boosting) -> Ensemble:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    rows = task.rows
    held_out = task.held_out
    booster = _counting_rounds(HistGradientBoostingClassifier if rows.classes else HistGradientBoostingRegressor)(
        loss=task.loss,
        **({"quantile": task.quantile} if task.loss == "quantile" else {}),
        max_iter=task.n_estimators,
        learning_rate=task.learning_rate,
        max_leaf_nodes=task.max_leaf_nodes,
        max_depth=task.max_depth,
        min_samples_leaf=task.min_samples_leaf,
        l2_regularization=task.l2_regularization or 0.0,
        categorical_features=list(task.categories) or None,
        monotonic_cst=task.directions,
        early_stopping=held_out is not None,
        n_iter_no_change=PATIENCE,
        random_state=rows.seed,
    )
    booster.rounds = Rounds(task, 0)
    validation = (
        {"X_val": held_out.x, "y_val": held_out.y, "sample_weight_val": held_out.weights}
        if held_out is not None
        else {}
    )
    _fill_empty_columns(rows)
    with _thread_pools().limit(limits=rows.threads):
        booster.fit(rows.x, rows.y, rows.weights, **validation)
    categories = {
        place: np.where(np.isin(task.categories[place], seen), np.searchsorted(seen, task.categories[place]), np.nan)
        for place, seen in sklearn_trees.known_categories(booster).items()
    }
    return sklearn_trees.from_histogram_booster(booster, categories)
