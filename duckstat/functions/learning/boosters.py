"""What the four libraries of gradient boosting have in common."""

from dataclasses import dataclass, field

from duckstat.functions.learning.kinds import score_count
from duckstat.functions.learning.reservations import GrowingReservation
from duckstat.functions.learning.sklearn_trees import Categories
from duckstat.functions.learning.training import Training

_CACHE_BYTES = 32e6  # for the histograms of a tree's nodes. Those that do not fit are computed again.
_LEAST_CACHED = 64  # nodes, which is enough for a tree of the usual size


@dataclass(frozen=True)
class Boosting:
    """One fit, in scikit-learn's words."""

    rows: Training
    n_estimators: int
    learning_rate: float
    max_leaf_nodes: int
    max_depth: int | None
    min_samples_leaf: int
    l2_regularization: float | None  # None for the library's own
    loss: str
    quantile: float
    directions: list[int] | None  # for each predictor: 1 for rising, -1 for falling, and 0 for free
    held_out: Training | None = None
    categories: Categories = field(default_factory=dict)

    @property
    def most_leaves(self) -> int:
        """That a tree can have."""
        return max(min(self.max_leaf_nodes, 2 ** (self.max_depth or 64), len(self.rows)), 2)

    @property
    def bytes_of_histograms(self) -> int:
        """Of one node: two doubles for each bin of each predictor."""
        return 16 * min(len(self.rows) + 1, 256) * len(self.rows.predictors)

    @property
    def cached_nodes(self) -> int:
        return min(max(int(_CACHE_BYTES / self.bytes_of_histograms), _LEAST_CACHED), 2 * self.most_leaves)


class Rounds:
    """For a library to call in each round. It looks for an interrupt, and counts the memory of the round's trees."""

    def __init__(self, task: Boosting, bytes_of_tree: int) -> None:
        """`bytes_of_tree` is what NumPy does not count: the library's own tree, and the text that it is read from."""
        self._bytes_of_tree = bytes_of_tree
        self._trees_of_round = score_count(task.rows.classes)
        self._reservation = GrowingReservation()

    def count_one(self) -> None:
        self._reservation.add_trees(self._trees_of_round, self._bytes_of_tree)
