"""AdaBoost

Small trees in turn, each of which weighs most the rows that those before it got wrong.
"""

from typing import Any

import numpy as np

from duckstat.declare import INTEGER, Struct
from duckstat.functions.learning.fitted_trees import scores_of
from duckstat.functions.learning.holding_back import NO_SHRINKAGE, shrinkage_of
from duckstat.functions.learning.kinds import Learned, Output, score_count
from duckstat.functions.learning.learner import LEARNING_RATE, learner
from duckstat.functions.learning.needed_levels import with_needed_levels
from duckstat.functions.learning.reservations import GrowingReservation
from duckstat.functions.learning.sklearn_trees import from_adaboost
from duckstat.functions.learning.training import Training
from duckstat.functions.learning.tree_models import TreeModel
from duckstat.functions.learning.tree_rows import MAX_DEPTH, N_ESTIMATORS, constant_model, shrunk, tree_rows
from duckstat.functions.learning.trees import Ensemble
from duckstat.modelling import CannotFit

_TREES = 50


def _counted(tree_class: type, reservation: GrowingReservation) -> type:
    def fit(self: Any, x: Any, y: Any, sample_weight: Any = None) -> Any:
        tree_class.fit(self, x, y, sample_weight)  # type: ignore[attr-defined]
        reservation.add_trees(1, self.tree_.node_count * (64 + 8 * self.tree_.max_n_classes))
        return self

    return type(tree_class.__name__, (tree_class,), {"fit": fit})


def _boosted(rows: Training, n_estimators: int, learning_rate: float, max_depth: int | None) -> Ensemble:
    import sklearn
    from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    prepared = tree_rows(rows)
    reservation = GrowingReservation()
    if rows.classes:
        new_booster = AdaBoostClassifier
        tree = _counted(DecisionTreeClassifier, reservation)(max_depth=max_depth or 1)
    else:
        new_booster = AdaBoostRegressor
        tree = _counted(DecisionTreeRegressor, reservation)(max_depth=max_depth or 3)
    booster = new_booster(tree, n_estimators=n_estimators, learning_rate=learning_rate, random_state=rows.seed)
    try:
        with sklearn.config_context(assume_finite=True):  # its trees take NaN, though it would refuse that itself
            booster.fit(prepared.rows.x.astype("float32"), prepared.rows.y, prepared.rows.weights)
        return prepared.restore(from_adaboost(booster))
    except ValueError as error:
        if "worse than random" not in str(error):
            raise
        raise CannotFit("The first tree did no better than chance. Raise max_depth.") from None
    finally:
        reservation.release()  # the class that refers to it lives until the next garbage collection


class AdaBoost(TreeModel):
    title = "AdaBoost"
    measures = "n_estimators"


@learner(
    N_ESTIMATORS.but(default=None, doc="The most trees. It stops early if one fits every row. By default 50."),
    LEARNING_RATE.but(default=1.0),
    MAX_DEPTH.but(doc="The depth of each tree. By default 1 in a classifier, and 3 in a regression."),
    kind=AdaBoost, chooses=("n_estimators",), fields=Struct(n_estimators=INTEGER),
)  # fmt: skip
def adaboost(rows: Training, n_estimators: int | None, learning_rate: float, max_depth: int | None) -> Learned:
    """A weighted vote of the trees (SAMME), or for a number, their weighted median (AdaBoost.R2).

    Held-out rows turn the votes into probabilities, or the median into a mean. If `n_estimators` is given they do not,
    and the probabilities stay close to even. The field `n_estimators` says how many trees it kept.

    Example:
        SELECT predict(adaboost(x BETWEEN 30 AND 60, struct_pack(x)), {x: 45}) FROM range(100) t(x)
    """
    output = Output.for_classes(rows.classes)
    shrinkage = NO_SHRINKAGE

    def score(fitted: Training, x: np.ndarray) -> np.ndarray:
        try:
            return scores_of(_boosted(fitted, _TREES, learning_rate, max_depth), rows.predictors, x)
        except CannotFit:
            return np.zeros((len(x), score_count(rows.classes)))

    if rows.holds_back:
        shrinkage = shrinkage_of(rows, output, score, needs_calibration=True)
    if not shrinkage.factor:
        return constant_model(rows, output, shrinkage.offsets, n_estimators=0, note=shrinkage.note("n_estimators"))
    ensemble = shrunk(_boosted(rows, n_estimators or _TREES, learning_rate, max_depth), shrinkage)
    return with_needed_levels(ensemble, rows.predictors, n_estimators=len(ensemble.trees))
