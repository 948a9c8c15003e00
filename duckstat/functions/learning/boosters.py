"""What the four libraries of gradient boosting have in common."""

from dataclasses import dataclass

from duckstat.functions.learning.sklearn_trees import Categories
from duckstat.functions.learning.training import Training


@dataclass(frozen=True)
class Boosting:
    """One fit, in scikit-learn's words."""

    rows: Training
    held_out: Training | None
    categories: Categories
    n_estimators: int
    learning_rate: float
    max_leaf_nodes: int
    max_depth: int | None
    min_samples_leaf: int
    l2_regularization: float | None  # None for the library's own
    loss: str
    quantile: float
