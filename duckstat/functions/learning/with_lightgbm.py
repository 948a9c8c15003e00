"""Gradient boosting by LightGBM."""

from typing import Any

from duckstat.declare.extending import reserve
from duckstat.functions.learning.boosters import Boosting, Rounds
from duckstat.functions.learning.from_lightgbm import ensemble_of
from duckstat.functions.learning.learner import PATIENCE
from duckstat.functions.learning.training import Training
from duckstat.functions.learning.trees import Ensemble

HAS_CATEGORIES = True
BYTES_OF_CELL = 4
BYTES_OF_ROW = 48
_BYTES_OF_LEAF = 700
_OBJECTIVES = {"squared_error": "regression", "absolute_error": "regression_l1", "quantile": "quantile"}


def boost(task: Boosting) -> Ensemble:
    import lightgbm

    def dataset(rows: Training, **options: Any) -> Any:
        return lightgbm.Dataset(
            rows.x, rows.y, weight=rows.weights, categorical_feature=list(task.categories), **options
        )

    classes = task.rows.classes
    cache_bytes = task.cached_nodes * task.bytes_of_histograms
    _reserved_until_return = reserve(cache_bytes)
    rounds = Rounds(task, _BYTES_OF_LEAF * task.most_leaves)
    settings = {
        "objective": _OBJECTIVES.get(task.loss, "multiclass" if classes > 2 else "binary"),
        "num_class": classes if classes > 2 else 1,
        "alpha": task.quantile,
        "learning_rate": task.learning_rate,
        "num_leaves": task.most_leaves,
        "histogram_pool_size": cache_bytes / 2**20,
        "max_depth": task.max_depth or -1,
        "min_data_in_leaf": task.min_samples_leaf,
        "lambda_l2": task.l2_regularization or 0,
        "early_stopping_round": PATIENCE if task.held_out else 0,
        "seed": task.rows.seed,
        "num_threads": task.rows.threads,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    if task.directions:
        settings["monotone_constraints"] = task.directions
    fitted = dataset(task.rows)
    held_out = [dataset(task.held_out, reference=fitted)] if task.held_out else []
    booster = lightgbm.train(settings, fitted, task.n_estimators, held_out, callbacks=[lambda _: rounds.count_one()])
    return ensemble_of(booster, task.categories)
