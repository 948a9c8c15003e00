"""The effects that a regression absorbs: which rows tell nothing beside them, and which levels can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from duckstat.numerics.levels import Levels
from duckstat.numerics.segments import Segments
from duckstat.runtime.intrinsics import borrowed
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import check_interrupt


@compiled
def _drop_singletons(levels: np.ndarray, count: int, is_kept: np.ndarray) -> None:
    """Dropping one may make another. `levels` has a row for each effect, and numbers all their levels together."""
    sizes = np.zeros(count, np.int64)
    sums_of_rows = np.zeros(count, np.int64)  # of their numbers. With one row left, it names that row.
    for of_row in levels:
        for row, level in enumerate(of_row):
            sizes[level] += is_kept[row]
            sums_of_rows[level] += row * is_kept[row]
    waiting = list(np.flatnonzero(sizes == 1))
    while waiting:
        single = waiting.pop()
        if sizes[single] == 1:
            row = sums_of_rows[single]
            is_kept[row] = False
            for level in levels[:, row]:
                sizes[level] -= 1
                sums_of_rows[level] -= row
                if sizes[level] == 1:
                    waiting.append(level)


class Dropped(NamedTuple):
    """Flags for the rows that their own effects would fit perfectly."""

    singletons: np.ndarray
    separated: np.ndarray


def perfectly_fitted(each: Sequence[Levels], side: np.ndarray | None) -> Dropped:
    """A level is separated if all its rows have the same `side`, as in `separation.py`."""
    is_kept = np.ones(len(each[0].of_row), bool)
    is_separated = ~is_kept
    while True:
        check_interrupt()
        if not is_kept.all() or any((levels.sizes == 1).any() for levels in each):
            firsts = np.cumsum([0, *map(len, each)])
            together = np.array([levels.of_row + first for levels, first in zip(each, firsts, strict=False)])
            _drop_singletons(together, int(firsts[-1]), is_kept)
        before = np.count_nonzero(is_kept)
        for levels in each if side is not None else ():
            sizes = levels.sizes if is_kept.all() else levels.sums(is_kept)
            has_one_side = np.abs(levels.sums(side * is_kept)) == sizes
            if (has_one_side & (sizes > 0)).any():
                is_separated |= is_kept & has_one_side[levels.of_row]
                is_kept &= ~is_separated
        if np.count_nonzero(is_kept) == before:
            return Dropped(~is_kept & ~is_separated, is_separated)


@inlined
def _first_of_set(earlier: np.ndarray, level: int) -> int:
    while earlier[level] != level:
        earlier[level] = earlier[earlier[level]]
        level = earlier[level]
    return level


@compiled
def _connect(own: np.ndarray, linked: np.ndarray, first_linked: int, earlier: np.ndarray) -> None:
    """Join each row's two levels. Each level then points to the first of its set."""
    earlier = borrowed(earlier)
    for row in range(len(own)):
        if earlier[own[row]] != earlier[first_linked + linked[row]]:
            a = _first_of_set(earlier, own[row])
            b = _first_of_set(earlier, first_linked + linked[row])
            earlier[max(a, b)] = min(a, b)
    for level in range(len(earlier)):
        earlier[level] = earlier[earlier[level]]


@dataclass(frozen=True)
class Effects:
    """The rows must lie in the order of the levels of the effect that has the `most`."""

    each: list[Levels]
    most: int
    rows: Segments

    def __getitem__(self, groups: np.ndarray) -> Self:
        return type(self)(
            [levels.take(groups, self.rows) for levels in self.each], self.most, self.rows.take(groups)[0]
        )

    @cached_property
    def run_starts(self) -> np.ndarray:
        """Where each level of the effect with the most starts among the rows, and where the last ends."""
        return Segments(self.each[self.most].sizes).starts

    @property
    def others(self) -> list[Levels]:
        return [levels for place, levels in enumerate(self.each) if place != self.most]

    @cached_property
    def _firsts_of_others(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self.others)])

    @cached_property
    def others_together(self) -> tuple[np.ndarray, ...]:
        """Each row's level of each other effect, with all their levels numbered together."""
        pairs = zip(self.others, self._firsts_of_others, strict=False)
        return tuple(levels.of_row.astype(np.uint32) + np.uint32(first) for levels, first in pairs)

    @cached_property
    def owners_of_others(self) -> np.ndarray:
        """The group of each of those levels."""
        return np.concatenate([levels.groups.owners for levels in self.others])

    def of_each_other(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self._firsts_of_others[1:-1])

    def parameters(self, clusters: Sequence[Levels] = ()) -> np.ndarray:
        """As fixest counts them: a constant, and each effect's levels less one, unless they lie within `clusters`."""
        counts = np.ones(len(self.rows), np.int64)
        for levels in self.each:
            is_nested = np.any([levels.lies_within(other, self.rows) for other in clusters], axis=0)
            counts += np.where(is_nested, 0, levels.counts - 1)
        return counts

    def with_references(self, estimates: list[np.ndarray]) -> list[np.ndarray]:
        """Estimates with the same sums, in which the first level of each later effect is 0.

        Only levels that are connected through the first effect can be compared, so each such set has its own 0.
        """
        first = estimates[0].copy()
        later = []
        for levels, own in zip(self.each[1:], estimates[1:], strict=True):
            reference_of = np.arange(len(own) + len(first))
            _connect(levels.of_row, self.each[0].of_row, len(own), reference_of)
            shifts = own[reference_of]
            later.append(own - shifts[: len(own)])
            first += shifts[len(own) :]
        return [first, *later]
