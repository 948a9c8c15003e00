"""Gradient boosting

Small trees in turn, each fitted to what those before it left unexplained. It is the model to try first on a table.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    INTEGER,
    NOT_NEGATIVE,
    Choice,
    Column,
    Constant,
    Domain,
    Struct,
    WrongCall,
    spell,
    whole_numbers,
)
from duckstat.declare.extending import reserve
from duckstat.functions.learning import with_catboost, with_lightgbm, with_sklearn, with_xgboost
from duckstat.functions.learning.boosters import Boosting
from duckstat.functions.learning.fitted_trees import values_of_trees
from duckstat.functions.learning.holding_back import NO_SHRINKAGE, Shrinkage, best_constant, hold_back
from duckstat.functions.learning.kinds import Learned, Output, score_count
from duckstat.functions.learning.learner import EARLY_STOPPING, LEARNING_RATE, learner
from duckstat.functions.learning.libraries import import_library, import_scikit_learn
from duckstat.functions.learning.monotone import (
    MONOTONE,
    advice_on_directions,
    directions_of_predictors,
    directions_of_terms,
)
from duckstat.functions.learning.needed_levels import with_needed_levels
from duckstat.functions.learning.training import Training
from duckstat.functions.learning.tree_models import TreeModel
from duckstat.functions.learning.tree_rows import (
    MAX_DEPTH,
    MAX_LEAF_NODES,
    MIN_SAMPLES_LEAF,
    MOST_BINS,
    N_ESTIMATORS,
    constant_model,
    shrunk,
    tree_rows,
)
from duckstat.functions.learning.trees import Ensemble
from duckstat.modelling import CannotFit, Terms

LIBRARIES: dict[str, Any] = {
    "sklearn": with_sklearn,
    "lightgbm": with_lightgbm,
    "xgboost": with_xgboost,
    "catboost": with_catboost,
}
LIBRARY = Choice(
    "library", "sklearn", among=tuple(LIBRARIES), sample="", doc="Which library fits. Scoring needs none of them."
)
LOSS = Choice(
    "loss",
    None,
    among=("squared_error", "absolute_error", "quantile", "log_loss"),
    sample="",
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
LEAF_ROWS = MIN_SAMPLES_LEAF.but(
    doc="The fewest rows in a leaf. By default 20, or about a tenth of a smaller table if it chooses the rounds."
)
_ROUNDS = (5, 10, 16, 25, 35, 50, 70, 100)  # among which it chooses
_FIRST_ROUNDS = 25  # of a fold. It is fitted again with more only if these were too few.
_WORTH_THREADS = 5_000_000  # values of predictors. With fewer, threads on a busy machine mostly wait for each other.
_NO_SPLIT = "No split was found, so every row gets the same prediction."
_TOO_FEW_ROWS = f"{_NO_SPLIT} With so few rows, lower min_samples_leaf."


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


def _check(
    y: list[Column],
    loss: str | None,
    quantile: float | None,
    library: str,
    monotone: dict[str, int] | None,
    predictors: Terms,
) -> None:
    loss = _loss(y[0].is_label, loss, quantile)
    if directions_of_terms(monotone, predictors) and loss in ("absolute_error", "quantile"):
        raise WrongCall("monotone cannot be used with a quantile or with 'absolute_error'. Leave one of them out.")
    import_scikit_learn()
    try:
        import_library(library)
    except (ImportError, OSError) as error:
        raise WrongCall(
            f"library is {spell(library)}, which cannot be imported ({error}). Run pip install {library}, or install "
            "duckstat with its extra [boost]."
        ) from None


def _quantile_of(task: Boosting) -> float | None:
    return task.quantile if task.loss in ("absolute_error", "quantile") else None


def _varies(rows: Training) -> bool:
    """Whether y and at least one predictor do."""
    return rows.y.min() < rows.y.max() and (np.fmax.reduce(rows.x) > np.fmin.reduce(rows.x)).any()


def _boosted(library: str, task: Boosting, early_stopping: bool | None = False) -> Ensemble:
    """It overwrites the x of the task's rows, which are still in the table's own values."""
    booster = LIBRARIES[library]
    rows = task.rows
    if library == "catboost" and not _varies(rows):  # which it would refuse
        output = Output.for_classes(rows.classes)
        return Ensemble.constant(output, best_constant(rows, output, _quantile_of(task)), len(rows.predictors))
    rows = replace(rows, threads=rows.threads if rows.x.size >= _WORTH_THREADS else 1)
    is_slow_to_bin = library == "sklearn" and rows.weights is not None  # it sorts again for each weighted edge
    prepared = tree_rows(rows, booster.HAS_CATEGORIES, most_bins=MOST_BINS if is_slow_to_bin else None)
    fitted, held_out = prepared.rows.split(early_stopping)
    _reserved_until_return = reserve(
        booster.BYTES_OF_CELL * rows.x.size + booster.BYTES_OF_ROW * len(rows) * score_count(rows.classes)
    )
    ensemble = booster.boost(replace(task, rows=fitted, held_out=held_out, categories=prepared.categories))
    if not all(np.isfinite(tree.values).all() for tree in ensemble.trees):
        raise CannotFit("The fit diverged. Lower learning_rate.")
    return prepared.restore(ensemble)


def _scores_by_round(ensemble: Ensemble, rows: Training, x: np.ndarray, rounds: list[int]) -> list[np.ndarray]:
    """The raw scores of the rows x after each of these numbers of rounds."""
    scores = np.tile(ensemble.base, (len(x), 1))
    found = []
    done = 0
    for tree, values in zip(ensemble.trees, values_of_trees(ensemble, rows.predictors, x), strict=True):
        end = tree.output + values.shape[1]
        scores[:, tree.output : end] += values
        if end == scores.shape[1]:
            done += 1
            if done in rounds:
                found.append(scores.copy())
    return found + [scores] * (len(rounds) - len(found))  # a library may stop once it finds no split


def _choose_rounds(library: str, task: Boosting) -> tuple[int, Shrinkage]:
    rows = task.rows

    def trial(fitted: Training, x: np.ndarray) -> Iterator[np.ndarray]:
        fewest_rows = max(task.min_samples_leaf * len(fitted) // len(rows), 1)  # so that it splits if all rows would
        first = [count for count in _ROUNDS if count <= _FIRST_ROUNDS]
        for rounds in (first, list(_ROUNDS[len(first) :])):
            own = replace(task, n_estimators=rounds[-1], min_samples_leaf=fewest_rows)
            ensemble = _boosted(library, replace(own, rows=replace(fitted, x=fitted.x.copy())))
            yield from _scores_by_round(ensemble, rows, x, rounds)

    output = Output.for_classes(rows.classes)
    return hold_back(rows, output, trial, _ROUNDS, quantile=_quantile_of(task), stops_early=True)


class BoostedTrees(TreeModel):
    title = "Gradient boosting"
    measures = "n_estimators"


@learner(
    N_ESTIMATORS.but(
        default=None,
        doc="The most rounds. Each adds a tree, or with more than two classes, one for each. By default 100.",
    ),
    LEARNING_RATE.but(domain=Domain("above 0 and at most 1", ABOVE_ZERO.low, 1)),
    MAX_LEAF_NODES.but(default=31, domain=whole_numbers(2, 65_536)),
    EARLY_STOPPING, LOSS, QUANTILE, LIBRARY, MAX_DEPTH, LEAF_ROWS, L2, MONOTONE,
    kind=BoostedTrees, chooses=("n_estimators", "early_stopping"),
    fields=Struct(n_estimators=INTEGER), check=_check,
)  # fmt: skip
def gradient_boosting(
    rows: Training,
    n_estimators: int | None,
    learning_rate: float,
    max_leaf_nodes: int,
    early_stopping: bool | None,
    loss: str | None,
    quantile: float | None,
    library: str,
    max_depth: int | None,
    min_samples_leaf: int | None,
    l2_regularization: float | None,
    monotone: dict[str, int] | None,
    y: list[Column],
    predictors: Terms,
) -> Learned:
    """Boosted trees on histograms. The field `n_estimators` says how many rounds it kept.

    Cross-validation chooses the number of rounds, unless `n_estimators` or `early_stopping` is given.

    It takes missing values and unseen levels. Text is split into any two sets of its levels if it has up to 32, or
    up to 255 with 1,000 rows for each. Other text, and all text in CatBoost, is split in the order of its levels' mean
    outcome.

    CatBoost's trees are symmetric, with at least `max_leaf_nodes` leaves. It and XGBoost ignore `min_samples_leaf`.

    Example:
        SELECT round(predict(gradient_boosting(x * x, struct_pack(x)), {x: 500}), -4) FROM range(1000) t(x)
    """
    if l2_regularization is None and rows.classes and np.bincount(rows.y).min() < 0.05 * len(rows):
        l2_regularization = 1.0
    if min_samples_leaf is None:
        min_samples_leaf = min(len(rows) // 10 + 2, 20) if rows.holds_back else 20
    task = Boosting(
        rows=rows,
        n_estimators=n_estimators or _ROUNDS[-1],
        learning_rate=learning_rate,
        max_leaf_nodes=max_leaf_nodes,
        max_depth=max_depth,
        min_samples_leaf=min_samples_leaf,
        l2_regularization=l2_regularization,
        loss=_loss(rows.classes > 0, loss, quantile),
        quantile=quantile or 0.5,
        directions=directions_of_predictors(rows, y[0], directions_of_terms(monotone, predictors)),
    )
    shrinkage = NO_SHRINKAGE
    if rows.holds_back:
        rounds, shrinkage = _choose_rounds(library, task)
        task = replace(task, n_estimators=rounds)
        early_stopping = False
    too_few_rows = library in ("sklearn", "lightgbm") and len(rows) < 2 * min_samples_leaf
    if not shrinkage.factor:
        note = _TOO_FEW_ROWS if too_few_rows else shrinkage.note("n_estimators")
        if task.directions and not too_few_rows:
            note = f"{note} {advice_on_directions(rows, y[0])}"
        return constant_model(rows, Output.for_classes(rows.classes), shrinkage.offsets, n_estimators=0, note=note)

    ensemble = shrunk(_boosted(library, task, early_stopping), shrinkage)
    note = None
    if not any(len(tree.thresholds) for tree in ensemble.trees):
        note = _TOO_FEW_ROWS if too_few_rows else _NO_SPLIT
    rounds = sum(tree.output == 0 for tree in ensemble.trees)
    return with_needed_levels(ensemble, rows.predictors, n_estimators=rounds, note=note)
