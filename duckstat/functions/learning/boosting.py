"""Gradient boosting

Small trees in turn, each fitted to what those before it left unexplained. It is the model to try first on a table.
"""

import importlib
from dataclasses import replace
from typing import Any

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    INTEGER,
    NOT_NEGATIVE,
    CannotFit,
    Choice,
    Column,
    Constant,
    Domain,
    Struct,
    WrongCall,
    reserve,
    spell,
    whole_numbers,
)
from duckstat.functions.learning import with_catboost, with_lightgbm, with_sklearn, with_xgboost
from duckstat.functions.learning.boosters import Boosting
from duckstat.functions.learning.learned import Learned, score_count
from duckstat.functions.learning.learner import EARLY_STOPPING, LEARNING_RATE, import_scikit_learn, learner
from duckstat.functions.learning.training import Training
from duckstat.functions.learning.tree_rows import (
    MAX_DEPTH,
    MAX_LEAF_NODES,
    MIN_SAMPLES_LEAF,
    MOST_BINS,
    N_ESTIMATORS,
    TREES,
    tree_rows,
)

LIBRARIES: dict[str, Any] = {
    "sklearn": with_sklearn,
    "lightgbm": with_lightgbm,
    "xgboost": with_xgboost,
    "catboost": with_catboost,
}
LIBRARY = Choice("library", "sklearn", among=tuple(LIBRARIES), doc="Which library fits. Scoring needs none of them.")
LOSS = Choice(
    "loss",
    None,
    among=("squared_error", "absolute_error", "quantile", "log_loss"),
    doc="By default 'log_loss' in a classifier, 'quantile' if one is given, and otherwise 'squared_error'.",
)
QUANTILE = Constant(
    "quantile", None, domain=Domain("from 0.0001 to 0.9999", 1e-4, 1 - 1e-4), doc="The quantile of y to predict."
)
L2 = Constant(
    "l2_regularization",
    None,
    domain=NOT_NEGATIVE,
    doc="A penalty on the leaves' values. By default the library's own, but 1 if a class has under 5% of the rows, "
    "since a rare class can otherwise make the fit run away.",
)
_WORTH_THREADS = 10_000  # rows
_NO_SPLIT = "No split was found, so every row gets the same prediction. With few rows, lower min_samples_leaf."


def _loss(is_classifier: bool, loss: str | None, quantile: float | None) -> str:
    if quantile and is_classifier:
        raise WrongCall("quantile is for a y that is a number, but this is a classifier. Leave it out.")
    if quantile and loss not in (None, "quantile"):
        raise WrongCall(f"loss is {spell(loss)}, but must be 'quantile' if a quantile is given.")
    if loss == "quantile" and not quantile:
        raise WrongCall("loss is 'quantile', so say which one, as in quantile := 0.9.")
    if loss and (loss == "log_loss") != is_classifier:
        wanted = "'log_loss' in a classifier" if is_classifier else "another while y is a number"
        raise WrongCall(f"loss is {spell(loss)}, but must be {wanted}.")
    return loss or ("log_loss" if is_classifier else "quantile" if quantile else "squared_error")


def _check(y: list[Column], loss: str | None, quantile: float | None, library: str) -> None:
    _loss(y[0].is_label, loss, quantile)
    import_scikit_learn()
    try:
        importlib.import_module(library)
    except (ImportError, OSError) as error:
        raise WrongCall(
            f"library is {spell(library)}, which cannot be imported ({error}). Run pip install {library}, or install "
            "duckstat with its extra [boost]."
        ) from None


@learner(
    N_ESTIMATORS.but(doc="The most rounds. Each adds a tree, or with more than two classes, one for each."),
    LEARNING_RATE.but(domain=Domain("above 0 and at most 1", ABOVE_ZERO.low, 1)),
    MAX_LEAF_NODES.but(default=31, domain=whole_numbers(2, 65_536)),
    EARLY_STOPPING, LOSS, QUANTILE, LIBRARY, MAX_DEPTH, MIN_SAMPLES_LEAF.but(default=20), L2,
    title="Gradient boosting", form=TREES, fields=Struct(n_estimators=INTEGER), check=_check,
)  # fmt: skip
def gradient_boosting(
    rows: Training,
    n_estimators: int,
    learning_rate: float,
    max_leaf_nodes: int,
    early_stopping: bool | None,
    loss: str | None,
    quantile: float | None,
    library: str,
    max_depth: int | None,
    min_samples_leaf: int,
    l2_regularization: float | None,
) -> Learned:
    """Boosted trees on histograms. `n_estimators` says how many rounds it kept.

    It takes missing values and unseen levels. Text is split into any two sets of its levels if it has up to 32, or
    up to 255 with 1,000 rows for each. Other text, and all text in CatBoost, is split in the order of its levels' mean
    outcome.

    CatBoost's trees are symmetric, with at least `max_leaf_nodes` leaves. It and XGBoost ignore `min_samples_leaf`.

    Example:
        SELECT round(predict(gradient_boosting(x * x, struct_pack(x)), {x: 500}), -4) FROM range(1000) t(x)
    """
    loss, booster = _loss(rows.classes > 0, loss, quantile), LIBRARIES[library]
    rows = replace(rows, threads=rows.threads if len(rows) >= _WORTH_THREADS else 1)
    is_slow_to_bin = library == "sklearn" and rows.weights is not None  # it sorts again for each weighted edge
    prepared = tree_rows(rows, booster.HAS_CATEGORIES, most_bins=MOST_BINS if is_slow_to_bin else None)
    fitted, held_out = prepared.rows.split(early_stopping)
    _reserved_until_return = reserve(
        booster.BYTES_OF_CELL * rows.x.size + booster.BYTES_OF_ROW * len(rows) * score_count(rows.classes)
    )
    if l2_regularization is None and rows.classes and np.bincount(rows.y).min() < 0.05 * len(rows):
        l2_regularization = 1.0
    task = Boosting(
        rows=fitted,
        held_out=held_out,
        categories=prepared.categories,
        n_estimators=n_estimators,
        learning_rate=learning_rate,
        max_leaf_nodes=max_leaf_nodes,
        max_depth=max_depth,
        min_samples_leaf=min_samples_leaf,
        l2_regularization=l2_regularization,
        loss=loss,
        quantile=quantile or 0.5,
    )
    ensemble = booster.boost(task)
    if not all(np.isfinite(tree.values).all() for tree in ensemble.trees):
        raise CannotFit("The fit diverged. Lower learning_rate.")
    rounds = sum(tree.output == 0 for tree in ensemble.trees)
    note = None if any(len(tree.thresholds) for tree in ensemble.trees) else _NO_SPLIT
    return prepared.restore(ensemble).learned(n_estimators=rounds, note=note)
