"""The segments of a table, such as a country or a country on one device, with their sums in two periods."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from duckstat.accumulators.crosstabs import NO_COLUMN, Crossed, column_sets
from duckstat.declare import Column, Factor, Sides, interruptible
from duckstat.declare.extending import arrays

NO_LEVEL = 0  # fills up a segment that has fewer levels than the deepest
NO_ROWS = -1  # as a cover: the two segments share no row
NO_BOUND = -2  # as a cover: it tells nothing


class Sums(NamedTuple):
    """Of x, its denominator d and their products. Each has a row for either period."""

    n: np.ndarray
    x: np.ndarray
    xx: np.ndarray
    d: np.ndarray
    dd: np.ndarray
    xd: np.ndarray

    def at(self, places: Any) -> "Sums":
        return Sums(*(each[:, places] for each in self))

    def minus(self, other: "Sums", share: float = 1) -> "Sums":
        """What is left without any rows is exactly 0."""
        n = self.n - share * other.n
        return Sums(*(np.where(n > 0.5, a - share * b, 0) for a, b in zip(self, other, strict=True)))


@dataclass(frozen=True)
class Levels:
    """Those of all dimensions, numbered together from 1."""

    dimension: np.ndarray
    texts: pa.Array

    @cached_property
    def hashes(self) -> np.ndarray:
        """A segment's key is the sum of those of its levels."""
        hashes = np.random.default_rng(0).integers(1, 2**63, len(self.dimension))
        hashes[NO_LEVEL] = 0
        return hashes


def _numbered_levels(dimensions: list[Column], columns: np.ndarray, codes: np.ndarray) -> tuple[Levels, np.ndarray]:
    """`columns` has the dimension of each code. In each, NULL comes first."""
    numbers = np.full(codes.shape, NO_LEVEL)
    dimension_of_level = [NO_COLUMN]
    texts = [pa.nulls(1, pa.large_string())]
    for place, dimension in interruptible(enumerate(dimensions)):
        is_own = columns == place
        factor = Factor.of(dimension, codes[is_own])
        numbers[is_own] = len(dimension_of_level) + 1 + factor.codes
        dimension_of_level += [place] * (1 + len(factor.levels))
        texts.append(arrays.take(factor.levels.cast(pa.large_string()), np.arange(-1, len(factor.levels))))
    return Levels(np.array(dimension_of_level), pa.concat_arrays(texts)), numbers


@dataclass(frozen=True)
class SegmentTable:
    """The segments of one group after another. Those of the same dimensions lie together, and the single ones first."""

    group: np.ndarray
    table: np.ndarray  # which set of dimensions each has
    members: np.ndarray  # a row with its levels
    sums: Sums
    levels: Levels

    @classmethod
    def of(cls, periods: Sides[Crossed], dimensions: list[Column], depth: int) -> Self:
        """Without a denominator, each row's is 1."""
        sides = periods.baseline, periods.comparison
        group, table, codes = (
            np.concatenate([getattr(each, name) for each in sides]) for name in ("group", "table", "codes")
        )
        levels, members = _numbered_levels(dimensions, column_sets(len(dimensions), depth)[table], codes)
        order = np.lexsort([*members.T[::-1], table, group])
        is_first = np.diff(np.column_stack([group, members])[order], axis=0, prepend=-1).any(axis=1)
        segment = np.empty(len(order), np.int64)
        segment[order] = np.cumsum(is_first) - 1
        sums = np.zeros((len(sides[0].sums), 2, np.count_nonzero(is_first)))
        for period, own in enumerate(np.split(segment, [len(sides[0].group)])):
            sums[:, period, own] = sides[period].sums
        n, x, xx, *of_denominator = sums
        firsts = order[is_first]
        return cls(
            group[firsts], table[firsts], members[firsts], Sums(n, x, xx, *(of_denominator or (n, n, x))), levels
        )

    def __len__(self) -> int:
        return len(self.group)

    def __getitem__(self, places: slice | np.ndarray) -> Self:
        own = self.group[places], self.table[places], self.members[places]
        return type(self)(*own, self.sums.at(places), self.levels)

    @cached_property
    def depths(self) -> np.ndarray:
        return np.count_nonzero(self.members, axis=1)

    def totals(self, groups: int) -> Sums:
        """Of all the rows of each group."""
        is_counted = self.table == 0
        group = self.group[is_counted]
        own = self.sums.at(is_counted)
        return Sums(*(np.array([np.bincount(group, period, groups) for period in each], float) for each in own))

    def without_marks_of_period(self, groups: int) -> Self:
        """A dimension with no level in both periods, such as the date or an id, would seem to explain everything."""
        dimensions = self.levels.dimension[self.members]
        is_in_both = (self.depths == 1) & (self.sums.n > 0).all(axis=0)
        is_comparable = np.zeros((groups, self.levels.dimension.max() + 1), bool)
        is_comparable[self.group[is_in_both], dimensions[is_in_both, 0]] = True
        return self[(is_comparable[self.group[:, None], dimensions] | (self.members == NO_LEVEL)).all(axis=1)]

    @cached_property
    def _sorted_keys(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self.levels.hashes[self.members].sum(axis=1)
        order = np.argsort(keys)
        return keys[order], order

    def _find(self, members: np.ndarray) -> np.ndarray:
        keys, order = self._sorted_keys
        wanted = self.levels.hashes[members].sum(axis=1)
        places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(keys[places] == wanted, order[places], NO_ROWS)

    def covers(self, segment: int, others: np.ndarray) -> np.ndarray:
        """In one group. A column for each of the others, with the narrowest segments that have all the shared rows.

        What two pairs share has four levels, and so is in no table. It lies within each pair of those four.
        """
        own = self.members[segment]
        depth = len(own)
        added = np.where(np.isin(self.members[others], own), NO_LEVEL, self.members[others])
        union = np.hstack([np.broadcast_to(own, added.shape), added])
        narrowest = np.minimum(np.count_nonzero(union, axis=1), depth)
        clashes = ((added != NO_LEVEL) & np.isin(self.levels.dimension[added], self.levels.dimension[own])).any(axis=1)
        covers = []
        for chosen in interruptible(itertools.combinations(range(2 * depth), depth)):
            members = union[:, chosen]
            covers.append(np.where(np.count_nonzero(members, axis=1) == narrowest, self._find(members), NO_BOUND))
        return np.where(clashes, NO_ROWS, covers)

    def is_within(self, inner: np.ndarray | int, outer: np.ndarray | int) -> np.ndarray:
        """Whether each inner segment has all the levels of its outer one."""
        wanted = self.members[outer][..., None]
        return ((wanted == self.members[inner][..., None, :]) | (wanted == NO_LEVEL)).any(axis=-1).all(axis=-1)
