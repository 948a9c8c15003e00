"""Rows as the libraries that grow trees need them, and the way back from their trees to the table's own values."""

from dataclasses import dataclass, replace

import numpy as np

from duckstat.declare import Constant, interruptible, whole_numbers
from duckstat.functions.learning.learned import Form
from duckstat.functions.learning.training import MANY_LEVELS, Training
from duckstat.functions.learning.tree_scoring import tree_scorer
from duckstat.functions.learning.tree_shap import shapley_scorer
from duckstat.functions.learning.trees import Ensemble, Tree

TREES = Form(tree_scorer, shapley_scorer, takes_gaps=True)
N_ESTIMATORS = Constant("n_estimators", 100, domain=whole_numbers(1, 100_000), doc="The number of trees.")
MAX_DEPTH = Constant("max_depth", None, domain=whole_numbers(1, 1000), doc="The most splits from the root to a leaf.")
MIN_SAMPLES_LEAF = Constant("min_samples_leaf", 1, domain=whole_numbers(1, 10**9), doc="The fewest rows in a leaf.")
MAX_LEAF_NODES = Constant("max_leaf_nodes", None, domain=whole_numbers(2, 10**9), doc="The most leaves in a tree.")

_SAMPLE = 2000  # the first rows, which are a random sample
_FOLDS, _PRIOR_ROWS = 5, 10


def _center_and_unit(y: np.ndarray) -> tuple[float, float]:
    """The libraries lose a small or distant outcome to rounding. The unit is a power of 2, so it changes no digit."""
    middle = np.quantile(y[:_SAMPLE], 0.5, method="lower")
    distances = np.abs(y / 2 - middle / 2)
    if not distances.any():
        return middle, 1.0
    typical = max(np.median(distances[distances > 0][:_SAMPLE]), distances.max() / 1e15)
    return middle if abs(middle) > 1000 * typical else 0.0, 2.0 ** np.floor(np.log2(typical))


def _suits_float32(values: np.ndarray) -> bool:
    """Whether rounding to float32 keeps what matters. scikit-learn also takes values within 1e-7 for equal."""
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


def _suits_sets(values: np.ndarray, count: int) -> bool:
    """Free choice of a set among many levels fits noise, unless each has many rows.

    It also takes two levels in the rows that early stopping leaves: scikit-learn mislays a split of one from NULL.
    """
    if not 0 < count <= min(max(32, len(values) / 1000), MANY_LEVELS):
        return False
    fitted = values[: len(values) - len(values) // 10]
    return len(np.flatnonzero(np.bincount(fitted[fitted >= 0].astype(np.int64)))) > 1


def _outcome_as_number(rows: Training, levels: np.ndarray, count: int) -> np.ndarray:
    """Several classes become their places along the direction in which the levels' mixes of classes differ most."""
    if rows.classes <= 2:
        return rows.y
    table = np.zeros((count, rows.classes))
    np.add.at(table, (levels, rows.y), rows.shares)
    totals = table.sum(axis=1, keepdims=True)
    excess = np.nan_to_num((table - totals * table.sum(axis=0)) / np.sqrt(totals))
    direction = np.linalg.eigh(excess.T @ excess)[1][:, -1]
    return (direction * np.sign(direction[np.abs(direction).argmax()]))[rows.y]


def _level_means(levels: np.ndarray, count: int, excess: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """By how much each level's outcome exceeds the overall mean. A rare level is drawn towards 0."""
    return np.bincount(levels, weights * excess, count) / (np.bincount(levels, weights, count) + _PRIOR_ROWS)


def _order_by_outcome(rows: Training, values: np.ndarray, count: int) -> np.ndarray:
    """Replace each level by a number that rises with its mean outcome, and return the value of each slot.

    If the levels are many for the rows, a row's own outcome would show in its level's mean, and the trees would learn
    that. So the rows are then split into folds, and each gets the means of the others.
    """
    known = np.flatnonzero(values >= 0)
    levels, own = values[known].astype(np.int64), rows[known]
    values[values < 0] = 0  # an id is like an unseen level
    if not len(known):
        return np.concatenate([[np.nan], np.zeros(1 + count)])
    outcome = _outcome_as_number(own, levels, count)
    excess, weights = outcome - own.shares @ outcome, own.shares * len(own)
    means = _level_means(levels, count, excess, weights)
    if count <= max(16, len(known) / 100):
        means = np.argsort(np.argsort(means, kind="stable")) - np.count_nonzero(means < 0) + 0.5  # none are equal
        values[known] = means[levels]
    else:
        folds = np.arange(len(known)) % _FOLDS
        for fold in range(_FOLDS):
            of_others = _level_means(levels, count, excess, weights * (folds != fold))
            values[known[folds == fold]] = of_others[levels[folds == fold]]
    return np.concatenate([[np.nan, 0], means])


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
        trees, base = list(map(self._in_own_units, ensemble.trees)), self.center + self.unit * ensemble.base
        return replace(ensemble, trees=trees, base=base, slot_values=self.slot_values)


def tree_rows(rows: Training, has_categories: bool = False, most_bins: int | None = None) -> TreeRows:
    """It overwrites the rows' x. `has_categories` says that the library can split text by sets of levels."""
    center, unit = (0.0, 1.0) if rows.classes else _center_and_unit(rows.y)
    rows = (rows if rows.classes else replace(rows, y=rows.y / unit - center / unit)).with_mean_weight_1()
    edges, slot_values, categories = {}, {}, {}
    for place, predictor in interruptible(enumerate(rows.predictors)):
        values, count = rows.x[:, place], len(predictor.levels or [])
        if has_categories and _suits_sets(values, count):
            values[values < 0] = np.nan
            categories[place] = np.concatenate([[np.nan, np.nan], np.arange(count)])
            continue
        if count:
            slot_values[place] = _order_by_outcome(replace(rows, x=rows.x[:, :0]), values, count)
        if most_bins or not _suits_float32(values):
            edges[place] = bin_in_place(values, most_bins)
    return TreeRows(rows, center, unit, edges, slot_values, categories)
