"""The states kept per label, for a batch of groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Generic, Self, TypeVar

import numpy as np

from duckstat.accumulators.factor import Factor
from duckstat.engine.calls.columns import Column
from duckstat.runtime.threads import interruptible

T = TypeVar("T")


@dataclass(frozen=True)
class Cells(Generic[T]):
    """The groups' cells laid end to end, and within a group in the order of their labels."""

    sizes: np.ndarray  # the number of cells in each group
    factors: list[Factor]  # each label column, with a code for each cell
    states: T  # what the inner accumulator reads as, with a cell where it would have a group

    @property
    def factor(self) -> Factor:
        return self.factors[0]

    @cached_property
    def group(self) -> np.ndarray:
        """The group of each cell."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each group's cells start, and the last one's end."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    def slices(self) -> Iterator[slice]:
        return (slice(*ends) for ends in interruptible(pairwise(self.starts.tolist())))

    def where(self, kept: np.ndarray) -> Self:
        """Only some of the cells."""
        factors = [factor[kept] for factor in self.factors]
        return type(self)(self.sums(kept).astype(int), factors, self.states[kept])  # type: ignore[index]

    def where_largest(self, values: np.ndarray) -> Self:
        """The cells that tie for the largest value in their group."""
        return self.where(values == self.maxima(values)[self.group])

    def baseline_first(self) -> Self:
        """With each group's cells in the order of `Factor.baseline_first`."""
        factors = [factor.baseline_first() for factor in self.factors]
        order = np.lexsort([*(factor.codes for factor in reversed(factors)), self.group])
        return type(self)(self.sizes, [factor[order] for factor in factors], self.states[order])  # type: ignore[index]

    def margin(self, factor: Factor, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each cell, the sum over the cells of its group that share its label; and each group's count of labels."""
        width = max(len(factor.levels), 1)
        labels, which = np.unique(self.group * width + factor.codes, return_inverse=True)
        return np.bincount(which, values)[which], np.bincount(labels // width, minlength=len(self.sizes))

    def running_sums(self, values: np.ndarray) -> np.ndarray:
        """For each cell, the sum of whole numbers over its group's cells up to it."""
        totals = np.cumsum(values)
        return totals - (totals - values)[self.starts[self.group]]

    def maxima(self, values: np.ndarray) -> np.ndarray:
        """Each group's largest of an array that has an item for every cell."""
        maxima = np.full(len(self.sizes), -np.inf)
        np.maximum.at(maxima, self.group, values)
        return maxima

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each group's sum of an array that has an item for every cell."""
        sums = np.zeros(len(self.sizes))
        sums[self.sizes > 0] = np.add.reduceat(values, self.starts[:-1][self.sizes > 0], dtype=float)
        return sums


@dataclass(frozen=True)
class IdCells(Cells[T]):
    """Cells in no order, and without factors, for labels that are so many that sorting them would take long."""

    ids: np.ndarray  # the engine's code for each cell's label
    column: Column
