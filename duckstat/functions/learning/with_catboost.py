"""Gradient boosting by CatBoost."""

import math
from typing import Any

from duckstat.declare.extending import reserve
from duckstat.functions.learning.boosters import Boosting, Rounds
from duckstat.functions.learning.from_catboost import ensemble_of
from duckstat.functions.learning.kinds import score_count
from duckstat.functions.learning.learner import PATIENCE
from duckstat.functions.learning.training import Training
from duckstat.functions.learning.trees import Ensemble

HAS_CATEGORIES = False  # its own are statistics of hashed combinations, which our trees cannot hold
BYTES_OF_CELL = 8
BYTES_OF_ROW = 80
_BYTES_OF_LEAF = 350
_BYTES_OF_HISTOGRAM = 256 * 24  # of one leaf and score. Each thread works on one predictor at a time.
_MOST_DEPTH = 16


class _CountRounds:
    """It would wrap an exception in one of its own, so this keeps it and only tells it to stop."""

    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds
        self.failures: list[Exception] = []

    def after_iteration(self, _: Any) -> bool:
        try:
            self._rounds.count_one()
        except Exception as failure:
            self.failures.append(failure.with_traceback(None))
        return not self.failures


def boost(task: Boosting) -> Ensemble:
    import catboost

    def dataset(rows: Training) -> Any:
        return catboost.Pool(rows.x, rows.y, weight=rows.weights, thread_count=rows.threads)

    rows = task.rows
    depth = min(task.max_depth or math.ceil(math.log2(task.max_leaf_nodes)), _MOST_DEPTH)
    _reserved_until_return = reserve(_BYTES_OF_HISTOGRAM * 2**depth * score_count(rows.classes) * rows.threads)
    counter = _CountRounds(Rounds(task, _BYTES_OF_LEAF * 2**depth))
    losses = {"squared_error": "RMSE", "absolute_error": "MAE", "quantile": f"Quantile:alpha={task.quantile}"}
    settings = {
        "loss_function": losses.get(task.loss, "MultiClass" if rows.classes > 2 else "Logloss"),
        "iterations": task.n_estimators,
        "learning_rate": task.learning_rate,
        "depth": depth,
        "l2_leaf_reg": 3 if task.l2_regularization is None else task.l2_regularization,
        "random_seed": rows.seed,
        "thread_count": rows.threads,
        "logging_level": "Silent",
        "allow_writing_files": False,
    }
    if task.directions:
        settings["monotone_constraints"] = task.directions
    stopping = {"eval_set": dataset(task.held_out), "early_stopping_rounds": PATIENCE} if task.held_out else {}
    booster = catboost.CatBoost(settings).fit(dataset(rows), **stopping, callbacks=[counter])
    if counter.failures:
        raise counter.failures.pop()
    return ensemble_of(booster)
