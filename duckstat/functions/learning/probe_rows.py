"""Rows on which a wrongly read model would differ from its original.

Random rows would miss a threshold that is a little off, and seldom come to a deep node. So most rows are made to reach
one split, and lie on its threshold, just above it, or have a gap there.
"""

from dataclasses import dataclass

import numpy as np

from duckstat.functions.learning.foreign import Foreign, Levels, is_missing
from duckstat.functions.learning.kinds import Learned
from duckstat.functions.learning.trees import FIRST_LEVEL, LEAF, MISSING, UNSEEN, Ensemble, Tree

_MOST_SPLITS = 500  # of a model with more, a random sample
_RANDOM_ROWS = 200
_MOST_CATEGORIES = 2000  # of a predictor that get a row of their own
_LARGEST = 1e38  # scikit-learn refuses a number that is infinite as a float32
_SHARE_OF_GAPS = 0.1


@dataclass(frozen=True)
class Probes:
    x: np.ndarray  # a column for each predictor. A category is its place in `categories`.
    categories: Levels


@dataclass(frozen=True)
class _Split:
    predictor: int
    threshold: float
    missing_goes_left: bool
    right_categories: np.ndarray | None  # at a split by sets, whether each category goes right

    def goes_right(self, values: np.ndarray) -> np.ndarray:
        if self.right_categories is not None:
            return self.right_categories[values]
        return np.where(np.isnan(values), not self.missing_goes_left, values > self.threshold)


def _beside(thresholds: np.ndarray) -> np.ndarray:
    """The last number that goes left at each, and the first that goes right."""
    return np.clip(np.concatenate([thresholds, np.nextafter(thresholds, np.inf)]), -_LARGEST, _LARGEST)


class _TreeProbes:
    def __init__(self, foreign: Foreign, trees: list[Tree], random: np.random.Generator) -> None:
        self.trees = trees
        self.random = random
        self.width = foreign.width
        self.gaps = [np.nan] if foreign.original.takes_gaps else []
        self.categories: Levels = {}  # the library's, and ours, in case that either lacks some
        self.slots = {}  # of each category, in the predictors that we split by sets
        for place in sorted({*foreign.original.categories, *foreign.levels}):
            ours = foreign.levels.get(place, [])
            self.categories[place] = list(dict.fromkeys([*foreign.original.categories.get(place, []), *ours]))
            if place in foreign.levels:
                slot_of = {level: slot for slot, level in enumerate(ours, FIRST_LEVEL)}
                slots = [MISSING if is_missing(each) else slot_of.get(each, UNSEEN) for each in self.categories[place]]
                self.slots[place] = np.array(slots)

    def _path(self, tree: Tree, number: int) -> list[tuple[_Split, bool]]:
        """The tree's split of this number, and then each one above it, with whether the way is to the right."""
        nodes = np.flatnonzero(tree.predictors != LEAF)
        predictors = tree.predictors[nodes]
        set_numbers = np.cumsum(np.isin(predictors, list(self.slots))) - 1
        path = []
        is_right = False
        while number >= 0:
            place = int(predictors[number])
            right = tree.sets[set_numbers[number]][self.slots[place]] if place in self.slots else None
            path.append((_Split(place, tree.thresholds[number], tree.missing_goes_left[number], right), is_right))
            number, is_right = divmod(nodes[number] - 1, 2)
        return path

    def _chosen_paths(self) -> list[list[tuple[_Split, bool]]]:
        starts = np.cumsum([0, *(len(tree.thresholds) for tree in self.trees)])
        chosen = self.random.choice(starts[-1], min(starts[-1], _MOST_SPLITS), replace=False)
        owners = np.searchsorted(starts, chosen, side="right") - 1
        return [self._path(self.trees[tree], split - starts[tree]) for tree, split in zip(owners, chosen, strict=True)]

    def _random_rows(self, count: int) -> np.ndarray:
        """Numbers lie beside thresholds, and categories take turns."""
        predictors = np.concatenate([tree.split_predictors for tree in self.trees])
        thresholds = np.concatenate([tree.thresholds for tree in self.trees])
        sample = self.random.choice(len(thresholds), min(len(thresholds), 100 * self.width), replace=False)
        predictors = predictors[sample]
        thresholds = thresholds[sample]
        x = np.empty((count, self.width))
        for place in range(self.width):
            if place in self.categories:
                x[:, place] = np.resize(self.random.permutation(len(self.categories[place])), count)
                continue
            x[:, place] = self.random.choice([-1, 0, 1, *_beside(thresholds[predictors == place])], count)
            if self.gaps:
                x[self.random.random(count) < _SHARE_OF_GAPS, place] = np.nan
        return x

    def _values_that_pass(self, place: int, path: list[tuple[_Split, bool]]) -> np.ndarray:
        """Some of a predictor's values that come to the path's first split."""
        if place in self.categories:
            values = np.arange(len(self.categories[place]))
        else:
            thresholds = np.array([split.threshold for split, _ in path if split.predictor == place])
            values = np.append(_beside(thresholds), self.gaps)
        for split, is_right in path[1:]:
            if split.predictor == place:
                values = values[split.goes_right(values) == is_right]
        return values

    def _lead_to_split(self, path: list[tuple[_Split, bool]], rows: np.ndarray) -> None:
        """Change three rows so that they come to the path's first split, and try both its sides and a gap."""
        split = path[0][0]
        for place in sorted({each.predictor for each, _ in path}):
            values = self._values_that_pass(place, path)
            if len(values):
                rows[:, place] = self.random.choice(values, len(rows))
        if split.right_categories is not None:
            values = self._values_that_pass(split.predictor, path)
            is_gap = self.slots[split.predictor][values] == MISSING
            goes_right = split.goes_right(values)
            for row, is_wanted in zip(rows, [~goes_right, goes_right, is_gap], strict=True):
                if is_wanted.any():
                    row[split.predictor] = self.random.choice(values[is_wanted])
        elif split.predictor not in self.categories:
            values = np.append(_beside(np.array([split.threshold])), self.gaps)
            rows[: len(values), split.predictor] = values

    def probes(self) -> Probes:
        paths = self._chosen_paths()
        most_categories = min(max(map(len, self.categories.values()), default=0), _MOST_CATEGORIES)
        x = self._random_rows(3 * len(paths) + _RANDOM_ROWS + most_categories)
        for number, path in enumerate(paths):
            self._lead_to_split(path, x[3 * number : 3 * number + 3])
        return Probes(x, self.categories)


def _linear_probes(fit: Learned, random: np.random.Generator) -> Probes:
    """Around a row whose scores are near 0, with small terms, so that no chance is rounded to 0 or 1."""
    weights = np.nan_to_num(fit.parts["weights"])
    sizes = np.abs(weights).max(axis=0)
    units = 1 / np.where(sizes > 1 / _LARGEST, sizes, 1) / np.sqrt(len(sizes))
    center = np.linalg.lstsq(weights * units, -np.nan_to_num(fit.parts["constants"]), rcond=1e-4)[0]
    return Probes((center + random.normal(size=(_RANDOM_ROWS, len(sizes)))) * units, {})


def probes_for(foreign: Foreign) -> Probes:
    """The same ones each time."""
    random = np.random.default_rng(0)
    if isinstance(foreign.fit, Ensemble):
        return _TreeProbes(foreign, foreign.fit.trees, random).probes()
    return _linear_probes(foreign.fit, random)
