"""Another accumulator's state for each side of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from duckstat.accumulators.base import Accumulator, Part, Source
from duckstat.accumulators.cells import Cells
from duckstat.accumulators.per_label import PerLabel
from duckstat.engine.api.native import Address
from duckstat.engine.calls.function import Parameter
from duckstat.engine.calls.messages import WrongCall, spell

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Sides(Generic[T]):
    """For each group, the state and the label of either side. A side without rows has an empty state."""

    baseline: T
    comparison: T
    baseline_label: pa.Array
    comparison_label: pa.Array


def _by_side(cells: Cells[np.ndarray], on_second_side: np.ndarray, values: np.ndarray, absent: int) -> np.ndarray:
    sides = np.full((2, len(cells.sizes)), absent)
    sides[on_second_side.astype(int), cells.group] = values
    return sides


def _is_compared(cells: Cells[np.ndarray], option: str, chosen: pa.Array | None) -> np.ndarray:
    """Which cells are not their group's baseline."""
    if chosen is None:
        return np.arange(len(cells.group)) > cells.starts[cells.group]
    return cells.factor.codes != cells.factor.code_of(option, chosen)


class TwoGroups(PerLabel):
    """`TwoGroups(grp, baseline, keep=Moments(x))`, read as `Sides`.

    The baseline is the option's label, or else the label that sorts first, whatever its letter case. A third label is
    an error, and `otherwise` is its advice beyond FILTER.
    """

    def __init__(
        self,
        label: Source,
        baseline: Parameter,
        *,
        keep: Accumulator,
        otherwise: str = "",
        requires: Sequence[Source] | None = None,
    ) -> None:
        super().__init__(label, keep=keep, most=2, requires=requires)
        self.baseline = baseline
        self.otherwise = otherwise

    def read(self, part: Part, states: np.ndarray) -> Sides:
        assert part.inner
        cells = self.cells(part, states).baseline_first()
        chosen = part.options[self.baseline.name]
        factor = cells.factor
        compared = _is_compared(cells, self.baseline.name, chosen)
        if chosen is not None and len(lacking := np.flatnonzero(cells.sums(compared) == 2)):
            raise WrongCall(
                f"{self.baseline.name} is {spell(chosen[0])}, but must be one of the labels of {factor.name}: "
                f"{factor[cells.group == lacking[0]].spelled()}."
            )
        addresses = _by_side(cells, compared, cells.states, 0)
        first, second = (factor.with_codes(codes).labels for codes in _by_side(cells, compared, factor.codes, -1))
        if chosen is not None:  # also in a group that lacks it
            first = replace(factor, codes=np.zeros(len(states), int), levels=chosen).labels
        return Sides(part.inner.read_or_empty(addresses[0]), part.inner.read_or_empty(addresses[1]), first, second)

    def past_limit(self, part: Part, state: Address) -> WrongCall:
        factor = self.cells(part, np.array([state])).factor
        other_mend = f", or use {self.otherwise}" if self.otherwise else ""
        return WrongCall(
            f"{factor.name} must have two labels, but has at least three: {factor.spelled()}. "
            f"Choose two with FILTER ({factor.name} IN (...)){other_mend}. "
            "If these are measurements, the arguments may be swapped: the value comes before its group."
        )


@dataclass(frozen=True)
class Comparisons(Generic[T]):
    """Each label against its group's baseline. `sides` has a pair where it would have a group."""

    counts: np.ndarray  # of each group's pairs
    sides: Sides[T]


class AgainstBaseline(PerLabel):
    """`AgainstBaseline(grp, baseline, keep=Moments(x), most=100)`, read as `Comparisons`.

    The baseline is chosen as in `TwoGroups`. In a group that lacks it, it is empty.
    """

    def __init__(self, label: Source, baseline: Parameter, *, keep: Accumulator, most: int) -> None:
        super().__init__(label, keep=keep, most=most)
        self.baseline = baseline

    def read(self, part: Part, states: np.ndarray) -> Comparisons:
        assert part.inner
        cells = self.cells(part, states).baseline_first()
        chosen = part.options[self.baseline.name]
        compared = _is_compared(cells, self.baseline.name, chosen)
        group = cells.group[compared]
        factor = cells.factor
        baselines = _by_side(cells, compared, cells.states, 0)[0][group]
        if chosen is None:
            baseline_labels = factor[cells.starts[group]].labels
        else:
            baseline_labels = replace(factor, codes=np.zeros(len(group), int), levels=chosen).labels
        first, second = map(part.inner.read_or_empty, (baselines, cells.states[compared]))
        return Comparisons(
            np.bincount(group, minlength=len(states)), Sides(first, second, baseline_labels, factor[compared].labels)
        )


class PerOutcome(PerLabel):
    """`PerOutcome(actual, keep=...)` of an `Outcome`, read as a pair: the negatives, then the positives."""

    def read(self, part: Part, states: np.ndarray) -> tuple:
        assert part.inner
        cells = self.cells(part, states)
        positive = np.array([bool(level) for level in cells.factor.levels.to_pylist()], bool)[cells.factor.codes]
        return tuple(map(part.inner.read_or_empty, _by_side(cells, positive, cells.states, 0)))
