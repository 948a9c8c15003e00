"""Gradient boosting by CatBoost."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from duckstat.declare import CannotFit, check_interrupt
from duckstat.functions.learning.boosters import Boosting
from duckstat.functions.learning.from_catboost import ensemble_of
from duckstat.functions.learning.learner import PATIENCE
from duckstat.functions.learning.training import Training
from duckstat.functions.learning.trees import Ensemble

HAS_CATEGORIES = False  # its own are statistics of hashed combinations, which our trees cannot hold
BYTES_OF_CELL, BYTES_OF_ROW = 8, 80
_MOST_DEPTH = 16


class _HeedInterrupts:
    """It would wrap an exception in one of its own, so this only tells it to stop."""

    def after_iteration(self, _: Any) -> bool:
        with suppress(Exception):
            check_interrupt()
            return True
        return False


def boost(task: Boosting) -> Ensemble:
    import catboost

    def dataset(rows: Training) -> Any:
        return catboost.Pool(rows.x, rows.y, weight=rows.weights, thread_count=rows.threads)

    rows = task.rows
    if np.ptp(rows.y) == 0 or not (np.fmax.reduce(rows.x) > np.fmin.reduce(rows.x)).any():
        raise CannotFit("CatBoost needs y and at least one predictor to vary.")
    losses = {"squared_error": "RMSE", "absolute_error": "MAE", "quantile": f"Quantile:alpha={task.quantile}"}
    settings = {
        "loss_function": losses.get(task.loss, "MultiClass" if rows.classes > 2 else "Logloss"),
        "iterations": task.n_estimators,
        "learning_rate": task.learning_rate,
        "depth": min(task.max_depth or math.ceil(math.log2(task.max_leaf_nodes)), _MOST_DEPTH),
        "l2_leaf_reg": 3 if task.l2_regularization is None else task.l2_regularization,
        "random_seed": rows.seed,
        "thread_count": rows.threads,
        "logging_level": "Silent",
        "allow_writing_files": False,
    }
    stopping = {"eval_set": dataset(task.held_out), "early_stopping_rounds": PATIENCE} if task.held_out else {}
    booster = catboost.CatBoost(settings).fit(dataset(rows), **stopping, callbacks=[_HeedInterrupts()])
    check_interrupt()
    return ensemble_of(booster)
