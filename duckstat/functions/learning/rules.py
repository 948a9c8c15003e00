"""A decision tree as text."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from duckstat.functions.learning.trees import FIRST_LEVEL, UNSEEN, StoredTrees, float32_thresholds, node_totals
from duckstat.modelling.contents import Contents, Predictor
from duckstat.modelling.description import as_text, listed

_MOST_LINES = 256
_MOST_DEPTH = 20


def _as_value(threshold: float, predictor: Predictor) -> str:
    """Without the hair by which `float32_thresholds` has moved it."""
    single = np.float32(np.nextafter(threshold, -np.inf))
    value, digits = (float(single), 7) if float32_thresholds(single) == threshold else (threshold, 15)
    if predictor.is_date and abs(value) < 1e6:
        return str(np.datetime64(round(value * 86_400_000), "ms")).replace("T", " ").removesuffix(".000")
    return f"{value:.{digits if abs(value) < 1e6 else 15}g}"


def _text_condition(predictor: Predictor, slots: np.ndarray, other_slots: np.ndarray) -> str:
    """A model does not keep the levels that go with an unseen one, so their branch is named by the other's."""
    operator, named = ("not in", other_slots) if UNSEEN in slots else ("in", slots)
    levels = predictor.levels or []
    return f"{as_text(predictor.name)} {operator} ({listed([levels[slot - FIRST_LEVEL] for slot in named])})"


@dataclass(frozen=True)
class _Branch:
    condition: str
    node: int
    levels: dict[int, np.ndarray]  # of each text predictor that was split above, the slots that get here
    lacks_nulls: frozenset[int]  # the predictors whose NULLs were sent elsewhere


class _Rules:
    def __init__(self, contents: Contents, classes: list[str]) -> None:
        self._predictors = contents.predictors
        self._classes = classes
        self._tree = tree = StoredTrees(contents, len(classes) or 1)
        self._split_number = np.cumsum(tree.is_split) - 1
        self._covers = node_totals(tree.is_split, tree.left, tree.covers)
        sums = [node_totals(tree.is_split, tree.left, values * tree.covers) for values in tree.values.T]
        self._values = tree.base + np.column_stack(sums) / self._covers[:, None]

    def _branches(self, above: _Branch) -> Iterator[_Branch]:
        tree = self._tree
        place = self._tree.predictors[above.node]
        predictor = self._predictors[place]
        split = self._split_number[above.node]
        threshold = tree.thresholds[split]
        name = as_text(predictor.name)
        for is_right in (False, True):
            levels = above.levels
            gets_nulls = tree.missing_goes_left[split] != is_right
            if predictor.levels and not tree.set_sizes[place]:
                slots = levels.get(place, np.arange(UNSEEN, len(tree.slot_values[place])))
                goes_here = (tree.slot_values[place][slots] > threshold) == is_right
                levels = levels | {place: slots[goes_here]}
                condition = _text_condition(predictor, slots[goes_here], slots[~goes_here])
            else:
                condition = f"{name} {'>' if is_right else '<='} {_as_value(threshold, predictor)}"
            if threshold == np.inf:
                condition = f"{name} is NULL" if is_right else f"{name} is not NULL"
            elif gets_nulls and place not in above.lacks_nulls:
                condition += " or NULL"
            lacks_nulls = above.lacks_nulls if gets_nulls else above.lacks_nulls | {place}
            yield _Branch(condition, tree.left[above.node] + is_right, levels, lacks_nulls)

    def _answer(self, node: int) -> str:
        values = self._values[node]
        share = f"share {100 * self._covers[node] / self._covers[0]:.3g}%"
        if not self._classes:
            return f"{as_text(values[0])} ({share})"
        return f"{as_text(self._classes[values.argmax()])} (chance {values.max():.2f}, {share})"

    def _depth_that_fits(self) -> int:
        depth = 0
        level = np.array([0])
        lines = 0
        while depth < _MOST_DEPTH:
            children = self._tree.left[level[self._tree.is_split[level]]]
            level = np.concatenate([children, children + 1])
            lines = lines + 2 * len(children)
            if lines > _MOST_LINES:
                break
            depth += 1
        return depth

    def _lines_below(self, above: _Branch, levels_left: int) -> Iterator[str]:
        for branch in self._branches(above):
            if self._tree.is_split[branch.node] and levels_left > 1:
                yield branch.condition
                yield from (f"|   {line}" for line in self._lines_below(branch, levels_left - 1))
            else:
                goes_on = ", and more splits" if self._tree.is_split[branch.node] else ""
                yield f"{branch.condition}: {self._answer(branch.node)}{goes_on}"

    def lines(self) -> list[str]:
        if not self._tree.is_split[0]:
            return [f"always: {self._answer(0)}"]
        return list(self._lines_below(_Branch("", 0, {}, frozenset()), self._depth_that_fits()))


def rules_of(contents: Contents, classes: list[str]) -> list[str]:
    """A line for each branch, down to the depth at which they would be too many."""
    return _Rules(contents, classes).lines()
