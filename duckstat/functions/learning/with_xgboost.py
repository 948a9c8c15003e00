"""Gradient boosting by XGBoost."""

from functools import cache
from typing import Any

import numpy as np

from duckstat.declare.extending import reserve
from duckstat.functions.learning.boosters import Boosting, Rounds
from duckstat.functions.learning.from_xgboost import ensemble_of
from duckstat.functions.learning.learner import PATIENCE
from duckstat.functions.learning.training import Training
from duckstat.functions.learning.trees import Ensemble

HAS_CATEGORIES = True
BYTES_OF_CELL = 4
BYTES_OF_ROW = 48
_BYTES_OF_LEAF = 1500
_OBJECTIVES = {
    "squared_error": "reg:squarederror",
    "absolute_error": "reg:absoluteerror",
    "quantile": "reg:quantileerror",
}


@cache
def _round_counter() -> type:
    import xgboost

    class RoundCounter(xgboost.callback.TrainingCallback):
        def __init__(self, rounds: Rounds) -> None:
            self._rounds = rounds

        def after_iteration(self, *_: Any) -> bool:
            self._rounds.count_one()
            return False

    return RoundCounter


def boost(task: Boosting) -> Ensemble:
    import xgboost

    _reserved_until_return = reserve(task.cached_nodes * task.bytes_of_histograms)
    rounds = Rounds(task, _BYTES_OF_LEAF * task.most_leaves)

    def dataset(rows: Training, **options: Any) -> Any:
        types = ["c" if place in task.categories else "q" for place in range(len(rows.predictors))]
        options |= {"weight": rows.weights, "feature_types": types, "enable_categorical": True, "nthread": rows.threads}
        return xgboost.QuantileDMatrix(np.ascontiguousarray(rows.x, np.float32), rows.y, **options)

    classes = task.rows.classes
    settings = {
        "objective": _OBJECTIVES.get(task.loss, "multi:softprob" if classes > 2 else "binary:logistic"),
        "num_class": classes if classes > 2 else 0,
        "quantile_alpha": task.quantile,
        "learning_rate": task.learning_rate,
        "grow_policy": "lossguide",
        "max_leaves": task.max_leaf_nodes,
        "max_cached_hist_node": task.cached_nodes,
        "max_depth": task.max_depth or 0,
        "lambda": 1 if task.l2_regularization is None else task.l2_regularization,
        "seed": task.rows.seed,
        "nthread": task.rows.threads,
        "verbosity": 0,
    }
    if task.directions:
        settings["monotone_constraints"] = tuple(task.directions)
    fitted = dataset(task.rows)
    held_out = [(dataset(task.held_out, ref=fitted), "held_out")] if task.held_out else []
    callbacks: list[Any] = [_round_counter()(rounds)]
    if held_out:
        callbacks.append(xgboost.callback.EarlyStopping(rounds=PATIENCE, save_best=True))
    booster = xgboost.train(
        settings, fitted, task.n_estimators, evals=held_out, callbacks=callbacks, verbose_eval=False
    )
    return ensemble_of(booster, task.categories)
