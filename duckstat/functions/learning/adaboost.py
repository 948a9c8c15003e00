"""AdaBoost

Small trees in turn, each of which weighs most the rows that those before it got wrong.
"""

from functools import cache
from typing import Any

from duckstat.declare import INTEGER, CannotFit, Struct, check_interrupt
from duckstat.functions.learning.learned import Learned
from duckstat.functions.learning.learner import LEARNING_RATE, learner
from duckstat.functions.learning.sklearn_trees import from_adaboost
from duckstat.functions.learning.training import Training
from duckstat.functions.learning.tree_rows import MAX_DEPTH, N_ESTIMATORS, TREES, tree_rows


@cache
def _heeding_interrupts(tree_class: type) -> type:
    def fit(self: Any, x: Any, y: Any, sample_weight: Any = None) -> Any:
        check_interrupt()
        return tree_class.fit(self, x, y, sample_weight)  # type: ignore[attr-defined]

    return type(tree_class.__name__, (tree_class,), {"fit": fit})


@learner(
    N_ESTIMATORS.but(default=50, doc="The most trees. It stops early if one fits every row."),
    LEARNING_RATE.but(default=1.0),
    MAX_DEPTH.but(doc="The depth of each tree. By default 1 in a classifier, and 3 in a regression."),
    title="AdaBoost", form=TREES, fields=Struct(n_estimators=INTEGER),
)  # fmt: skip
def adaboost(rows: Training, n_estimators: int, learning_rate: float, max_depth: int | None) -> Learned:
    """A weighted vote of the trees (SAMME), or for a number, their weighted median (AdaBoost.R2).

    Its probabilities rank rows well, but stay close to even. `n_estimators` says how many trees it kept.

    Example:
        SELECT predict(adaboost(x BETWEEN 30 AND 60, struct_pack(x)), {x: 45}) FROM range(100) t(x)
    """
    import sklearn
    from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    prepared = tree_rows(rows)
    if rows.classes:
        new_booster, tree = AdaBoostClassifier, _heeding_interrupts(DecisionTreeClassifier)(max_depth=max_depth or 1)
    else:
        new_booster, tree = AdaBoostRegressor, _heeding_interrupts(DecisionTreeRegressor)(max_depth=max_depth or 3)
    booster = new_booster(tree, n_estimators=n_estimators, learning_rate=learning_rate, random_state=rows.seed)
    try:
        with sklearn.config_context(assume_finite=True):  # its trees take NaN, though it would refuse that itself
            booster.fit(prepared.rows.x.astype("float32"), prepared.rows.y, prepared.rows.weights)
    except ValueError as error:
        if "worse than random" not in str(error):
            raise
        raise CannotFit("The first tree did no better than chance. Raise max_depth.") from None
    return prepared.restore(from_adaboost(booster)).learned(n_estimators=len(booster.estimators_))
