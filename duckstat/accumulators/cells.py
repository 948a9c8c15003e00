"""The states kept per label, for a batch of groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np

from duckstat.accumulators.factor import Factor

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
        return (slice(*ends) for ends in pairwise(self.starts.tolist()))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each group's sum of an array that has an item for every cell."""
        return np.bincount(self.group, values, len(self.sizes)).astype(float)
