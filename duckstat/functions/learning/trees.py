"""Trees in one form, whichever library grew them, and how they are stored.

A tree's nodes are listed level by level, and siblings stand together. So the children of its split number j, from 0,
are its nodes 2j + 1 and 2j + 2, and no links need to be stored.

A split sends a row left if its value is at most the threshold. Text has a value for each of its slots: missing, unseen,
and then each level. Or else its splits are by sets, and say for each slot which way it goes.
"""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from duckstat.declare import ABOVE_ZERO, ANY_NUMBER, NOT_NEGATIVE, compiled, whole_numbers
from duckstat.functions.learning.kinds import Learned, Output
from duckstat.modelling.contents import Contents, Predictor, damaged

LEAF = -1  # in place of a node's predictor
MISSING, UNSEEN, FIRST_LEVEL = range(3)  # the slots of text
_FLAG = whole_numbers(0, 1)
_BYTE = whole_numbers(0, 255)


def slot_count(predictor: Predictor) -> int:
    return FIRST_LEVEL + len(predictor.levels) if predictor.levels else 0


def slot_items(missing: float, unseen: float, levels: Iterable[float]) -> np.ndarray:
    """An item for each slot."""
    return np.array([missing, unseen, *levels], float)


def bytes_of_leaf(values: int) -> int:
    """As stored, with the split that comes with it: two predictors, a threshold, a flag, a cover and its values."""
    return 2 * 4 + 8 + 1 + 8 + 8 * values


@dataclass(frozen=True)
class Tree:
    predictors: np.ndarray  # of each node
    thresholds: np.ndarray  # of each split
    missing_goes_left: np.ndarray  # at each split
    sets: list[np.ndarray]  # for each split by sets, whether each slot goes right
    values: np.ndarray  # a row for each leaf
    covers: np.ndarray  # how much of the training data reached each leaf
    output: int = 0  # the first of the scores that its values are added to

    @property
    def split_predictors(self) -> np.ndarray:
        return self.predictors[self.predictors != LEAF]

    def times(self, factor: float) -> Self:
        return replace(self, values=self.values * factor)


@compiled
def _level_by_level(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    order = np.zeros(len(left), np.int64)
    done = 0
    count = 1
    while done < count:
        node = order[done]
        done = done + 1
        if left[node] >= 0 and count + 2 <= len(order):
            order[count] = left[node]
            order[count + 1] = right[node]
            count += 2
    return order[:count]


def linked_tree(
    *,
    left: Any,
    right: Any,
    predictors: Any,
    thresholds: Any,
    missing_goes_left: Any,
    values: Any,
    covers: Any,
    sets: Mapping[int, np.ndarray] | None = None,
    output: int = 0,
) -> Tree:
    """From a library's arrays, which have an item for each node. The root is first, and a leaf's `left` is -1."""
    left = np.array(left, np.int64)
    sets = sets or {}
    order = _level_by_level(left, np.array(right, np.int64))
    is_split = left[order] >= 0
    splits = order[is_split]
    leaves = order[~is_split]
    return Tree(
        np.where(is_split, np.asarray(predictors)[order], LEAF).astype(np.int32),
        np.nan_to_num(np.asarray(thresholds, float)[splits], posinf=np.inf, neginf=-np.inf),
        np.asarray(missing_goes_left, bool)[splits],
        [sets[node] for node in splits.tolist() if node in sets] if sets else [],
        np.asarray(values, float).reshape(len(left), -1)[leaves],
        np.asarray(covers, float)[leaves],
        output,
    )


def float32_thresholds(thresholds: Any) -> np.ndarray:
    """For a library that rounds x to float32 first: the largest double that it would find at most each threshold."""
    thresholds = np.asarray(thresholds, float)
    down = np.float32(-np.inf)
    up = np.float32(np.inf)
    below = thresholds.astype(np.float32)
    below = np.where(below > thresholds, np.nextafter(below, down), below)
    halfway = below / np.float64(2) + np.nextafter(below, up) / np.float64(2)
    return np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -sys.float_info.max))


@dataclass(frozen=True)
class Ensemble:
    """Its raw scores are `base`, plus the sum of the trees' values over `divisor`."""

    trees: list[Tree]
    output: Output
    base: np.ndarray
    importance: np.ndarray  # of each predictor
    divisor: float = 1
    median_weights: np.ndarray | None = None  # of each tree, if the score is their weighted median instead
    slot_values: dict[int, np.ndarray] = field(default_factory=dict)  # of each text predictor that has no sets

    @classmethod
    def constant(cls, output: Output, scores: np.ndarray, width: int) -> Self:
        """One tree of one leaf, for `width` predictors."""
        no_splits = np.zeros(0), np.zeros(0, bool)
        leaf = Tree(np.array([LEAF], np.int32), *no_splits, [], np.zeros((1, len(scores))), np.ones(1))
        return cls([leaf], output, scores, np.zeros(width))

    def learned(self, **fields: Any) -> Learned:
        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in self.trees])

        sets = [np.zeros(0, bool), *(each for tree in self.trees for each in tree.sets)]
        slot_values = np.concatenate([[], *(self.slot_values[place] for place in sorted(self.slot_values))])
        parts = {
            "sizes": [len(tree.predictors) for tree in self.trees],
            "outputs": [tree.output for tree in self.trees],
            **{name: joined(name) for name in ("predictors", "thresholds", "missing_goes_left", "values", "covers")},
            "sets": np.packbits(np.concatenate(sets), bitorder="little"),
            "has_slot_values": [place in self.slot_values for place in range(len(self.importance))],
            "slot_values": np.where(np.isnan(slot_values), 0, slot_values),
            "slot_is_missing": np.isnan(slot_values),
            "base": np.asarray(self.base, float),
            "divisor": float(self.divisor),
            "importance": np.maximum(np.nan_to_num(self.importance), 0.0),
        }
        if self.median_weights is not None:
            parts["median_weights"] = self.median_weights
        return Learned(self.output, parts, fields)


class StoredTrees:
    """The arrays of all trees laid end to end, checked so that a walk from any root ends at a leaf of its own tree."""

    def __init__(self, contents: Contents, scores: int) -> None:
        self.sizes = contents.array("sizes", None, domain=whole_numbers(1))
        self.roots = np.cumsum(self.sizes) - self.sizes
        last_predictor = len(contents.predictors) - 1
        self.predictors = contents.array("predictors", self.sizes.sum(), domain=whole_numbers(LEAF, last_predictor))
        self.is_split = self.predictors != LEAF
        self.left = np.empty(len(self.predictors), np.int64)  # a split's first child, and a leaf's row of `values`
        if not _link(self.sizes, self.is_split, self.left):
            raise damaged("its nodes do not form trees")
        splits = int(self.is_split.sum())
        leaves = len(self.predictors) - splits

        self.thresholds = contents.array("thresholds", splits, domain=ANY_NUMBER)
        self.missing_goes_left = contents.array("missing_goes_left", splits, domain=_FLAG)
        self.values = contents.array("values", leaves, None)
        self.covers = contents.array("covers", leaves, domain=NOT_NEGATIVE)
        self.base = contents.array("base", scores)
        self.outputs = contents.array(
            "outputs", len(self.sizes), domain=whole_numbers(0, scores - self.values.shape[1])
        )
        self.divisor = contents.number("divisor", ABOVE_ZERO)
        self._read_text(contents)

    def _read_text(self, contents: Contents) -> None:
        slots = np.array(list(map(slot_count, contents.predictors)))
        has_values = contents.array("has_slot_values", len(slots), domain=_FLAG) > 0
        values = contents.array("slot_values", slots[has_values].sum())
        values = np.where(contents.array("slot_is_missing", len(values), domain=_FLAG), np.nan, values)
        self.slot_values = np.split(values, np.cumsum(np.where(has_values, slots, 0))[:-1])  # by predictor
        self.set_sizes = np.where(has_values, 0, slots)  # by predictor, with 0 for one that has thresholds
        bits = self.set_sizes[self.predictors[self.is_split]].sum() if self.set_sizes.any() else 0
        self.sets = contents.array("sets", (bits + 7) // 8, domain=_BYTE)  # eight slots to an item


@compiled
def _link(sizes: np.ndarray, is_split: np.ndarray, left: np.ndarray) -> bool:
    """False unless each node but a root is the child of one earlier node in its own tree."""
    root = leaves = 0
    for size in sizes:
        next_child = root + 1
        for node in range(root, root + size):
            if node >= next_child:
                return False
            if is_split[node]:
                left[node] = next_child
                next_child = next_child + 2
            else:
                left[node] = leaves
                leaves = leaves + 1
        root += size
        if next_child != root:
            return False
    return True


@compiled
def node_totals(is_split: np.ndarray, left: np.ndarray, of_leaves: np.ndarray) -> np.ndarray:
    """For each node of `StoredTrees`, the sum over the leaves below it."""
    totals = np.empty(len(left))
    for node in range(len(left) - 1, -1, -1):
        totals[node] = totals[left[node]] + totals[left[node] + 1] if is_split[node] else of_leaves[left[node]]
    return totals
