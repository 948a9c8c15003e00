"""Rows as the libraries that grow trees need them, and the way back from their trees to the table's own values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from duckstat.declare import Constant, interruptible, whole_numbers
from duckstat.functions.learning.holding_back import Shrinkage
from duckstat.functions.learning.kinds import Learned, Output
from duckstat.functions.learning.level_orders import order_by_outcome
from duckstat.functions.learning.needed_levels import with_needed_levels
from duckstat.functions.learning.training import ID, Training
from duckstat.functions.learning.trees import Ensemble, Tree, slot_items

N_ESTIMATORS = Constant(
    "n_estimators", 100, domain=whole_numbers(1, 100_000), sample=("2", "2"), doc="The number of trees."
)
MAX_DEPTH = Constant("max_depth", None, domain=whole_numbers(1, 1000), doc="The most splits from the root to a leaf.")
MIN_SAMPLES_LEAF = Constant("min_samples_leaf", None, domain=whole_numbers(1, 10**9), doc="The fewest rows in a leaf.")
MAX_LEAF_NODES = Constant("max_leaf_nodes", None, domain=whole_numbers(2, 10**9), doc="The most leaves in a tree.")

_SAMPLE = 2000  # the first rows, which are a random sample
_STEPS_OF_Y = 2**26  # in its spread
MOST_BINS = 255  # of a predictor in scikit-learn's booster, which is also its limit on categories


def _middle_and_spread(y: np.ndarray) -> tuple[float, float]:
    middle = np.quantile(y[:_SAMPLE], 0.5, method="lower")
    distances = np.abs(y / 2 - middle / 2)
    if not distances.any():
        return middle, 0.0
    typical = np.median(distances[distances > 0][:_SAMPLE])
    return middle, max(typical, distances.max() / 1e15)  # so that a wild value's square still fits in a float32


def _outcome_for_library(rows: Training) -> tuple[np.ndarray, float, float]:
    """With its center and unit. The libraries would lose a small or distant outcome to rounding."""
    middle, spread = _middle_and_spread(rows.y)
    if not spread:
        return rows.y - middle, middle, 1.0
    if rows.holds_back:  # rounded, or the last digits, which differ between units, would choose among equal splits
        return np.round((rows.y / spread - middle / spread) * _STEPS_OF_Y) / _STEPS_OF_Y, middle, spread
    center = middle if abs(middle) > 1000 * spread else 0.0
    unit = 2.0 ** np.floor(np.log2(spread))  # which changes no digit
    return rows.y / unit - center / unit, center, unit


def _suits_float32(values: np.ndarray) -> bool:
    """Whether none overflows, and neighbours differ by well over 1e-7, which scikit-learn takes for a tie."""
    if max(np.fmax.reduce(values), -np.fmin.reduce(values)) > 1e30:
        return False
    distinct = np.unique(values[:_SAMPLE])
    distinct = distinct[~np.isnan(distinct)]
    return len(distinct) < 2 or np.median(np.diff(distinct) / (1 + np.abs(distinct[1:]))) > 1e-6


def bin_in_place(values: np.ndarray, most_bins: int | None = None) -> np.ndarray:
    """Replace each value by the number of its bin, and return the edges. Without a limit, each value has its own."""
    is_known = ~np.isnan(values)
    distinct, counts = np.unique(values[is_known], return_counts=True)
    halfway = distinct[:-1] / 2 + distinct[1:] / 2
    edges = np.where(halfway < distinct[1:], halfway, distinct[:-1])
    if most_bins and len(distinct) > most_bins:
        ends = np.searchsorted(np.cumsum(counts), np.arange(1, most_bins) * counts.sum() / most_bins)
        edges = edges[np.unique(np.minimum(ends, len(edges) - 1))]
    values[is_known] = np.searchsorted(edges, values[is_known])
    return edges


def _suits_sets(rows: Training, place: int) -> bool:
    """Free choice of a set among many levels fits noise, unless each has a thousand rows.

    It also takes two levels in the rows that early stopping leaves: scikit-learn mislays a split of one from NULL.
    """
    if not 0 < len(rows.predictors[place].levels or []) <= min(max(32, len(rows) / 1000), MOST_BINS):
        return False
    levels = rows.split(early_stopping=True)[0].x[:, place]
    return len(np.flatnonzero(np.bincount(levels[levels >= 0].astype(np.int64)))) > 1


@dataclass(frozen=True)
class TreeRows:
    rows: Training  # for the library
    center: float  # y is center + unit · the library's y
    unit: float
    edges: dict[int, np.ndarray]  # of each predictor that the library sees as the numbers of bins
    slot_values: dict[int, np.ndarray]  # of each text predictor that it sees as numbers
    categories: dict[int, np.ndarray]  # its code for each slot of the other text predictors

    def _in_own_units(self, tree: Tree) -> Tree:
        thresholds = tree.thresholds.copy()
        for predictor, edges in self.edges.items():
            own = tree.split_predictors == predictor
            last_bin_on_left = np.clip(np.floor(thresholds[own]), -1, len(edges)).astype(np.int64)
            thresholds[own] = np.concatenate([[-np.inf], edges, [np.inf]])[last_bin_on_left + 1]
        return replace(tree.times(self.unit), thresholds=thresholds)

    def restore(self, ensemble: Ensemble) -> Ensemble:
        """The library's trees as trees of the table's own values."""
        trees = list(map(self._in_own_units, ensemble.trees))
        base = self.center + self.unit * ensemble.base
        return replace(ensemble, trees=trees, base=base, slot_values=self.slot_values)


def tree_rows(rows: Training, has_categories: bool = False, most_bins: int | None = None) -> TreeRows:
    """It overwrites the rows' x. `has_categories` says that the library can split text by sets of levels.

    A learner that holds back sees only the order of each predictor's values, so that their units cannot matter.
    """
    center = 0.0
    unit = 1.0
    rows = rows.with_mean_weight_1()
    if not rows.classes:
        y, center, unit = _outcome_for_library(rows)
        rows = replace(rows, y=y)
    edges = {}
    slot_values = {}
    categories = {}
    for place, predictor in interruptible(enumerate(rows.predictors)):
        values = rows.x[:, place]
        if has_categories and _suits_sets(rows, place):
            values[values == ID] = np.nan
            categories[place] = slot_items(missing=np.nan, unseen=np.nan, levels=range(len(predictor.levels or [])))
            continue
        if predictor.levels:
            slot_values[place] = order_by_outcome(rows, place)
        if most_bins or rows.holds_back or not _suits_float32(values):
            edges[place] = bin_in_place(values, most_bins)
    return TreeRows(rows, center, unit, edges, slot_values, categories)


def shrunk(ensemble: Ensemble, shrinkage: Shrinkage) -> Ensemble:
    trees = [tree.times(shrinkage.factor) for tree in ensemble.trees]
    return replace(ensemble, trees=trees, base=shrinkage.of(ensemble.base))


def constant_model(rows: Training, output: Output, scores: np.ndarray, **fields: Any) -> Learned:
    """Trees that give every row these raw scores."""
    return with_needed_levels(Ensemble.constant(output, scores, len(rows.predictors)), rows.predictors, **fields)
