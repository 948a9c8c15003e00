"""The columns Z of a mixed model's random effects, and their weighted cross-products.

The grouping with the most columns comes first. Its own products are a small block for each level. Its products with the
other columns are sparse, and those of the other columns are one dense matrix, which ends with any that are not random.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from duckstat.declare import compiled, interruptible
from duckstat.numerics.levels import Levels
from duckstat.numerics.libraries import scipy
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import numbered
from duckstat.runtime.intrinsics import borrowed

_PRODUCTS_AT_ONCE = 1 << 27


@dataclass(frozen=True)
class Block:
    """All the random terms of one grouping. A level's effects have the covariance ΛΛ', times the residual's."""

    levels: Levels
    z: np.ndarray  # a row for each of a level's effects
    is_free: np.ndarray  # which items of the lower triangular Λ are estimated

    @property
    def width(self) -> int:
        return len(self.z)

    @property
    def size(self) -> int:
        return len(self.levels) * self.width

    @property
    def columns(self) -> np.ndarray:
        """Of each value in z. A level's columns lie together."""
        return self.levels.of_row * self.width + np.arange(self.width)[:, None]


class Rows(NamedTuple):
    """With a row for each of the data's."""

    levels: np.ndarray  # of the first grouping
    first: np.ndarray  # its values
    values: np.ndarray  # of the other columns that are not 0 there
    columns: np.ndarray  # their places in the dense matrix, which rise
    entries: np.ndarray  # and among the sparse products


class Products(NamedTuple):
    first: np.ndarray  # a block for each level
    crossed: np.ndarray  # for each entry, the products of its level's columns with its other column
    dense: np.ndarray


@compiled
def _add_products(rows: Rows, weights: np.ndarray, start: int, stop: int, out: Products) -> None:
    """Of the dense matrix, only to the lower triangle."""
    (levels, first, values, columns, entries), out = borrowed((rows, out))
    for row in range(start, stop):
        for a in range(first.shape[1]):
            weighted = weights[row] * first[row, a]
            for b in range(first.shape[1]):
                out.first[levels[row], a, b] += weighted * first[row, b]
            for b in range(values.shape[1]):
                out.crossed[entries[row, b], a] += weighted * values[row, b]
        for a in range(values.shape[1]):
            for b in range(a + 1):
                out.dense[columns[row, a], columns[row, b]] += weights[row] * values[row, a] * values[row, b]


def symmetric(lower: np.ndarray) -> np.ndarray:
    """From a matrix that is 0 above its diagonal."""
    whole = lower + lower.T
    np.fill_diagonal(whole, lower.diagonal())
    return whole


class Design:
    def __init__(self, blocks: Sequence[Block], fixed: np.ndarray, outcome: np.ndarray) -> None:
        """`fixed` has a row for each further column."""
        self.blocks = blocks
        first, *others = blocks
        self.starts = np.cumsum([0, *(block.size for block in others)]).tolist()  # of those in the dense matrix
        self.random_size = self.starts[-1]
        self.size = self.random_size + len(fixed) + 1
        plain_columns = np.broadcast_to(np.arange(self.random_size, self.size)[:, None], (len(fixed) + 1, len(outcome)))
        own_columns = [block.columns + start for block, start in zip(others, self.starts, strict=False)]
        columns = np.ascontiguousarray(np.vstack([*own_columns, plain_columns]).T)
        values = np.ascontiguousarray(np.vstack([*(block.z for block in others), fixed, outcome]).T)
        pairs, entries = numbered((first.levels.of_row[:, None] * self.size + columns).ravel())
        level_of_entry, self.column_of_entry = np.divmod(pairs, self.size)
        self.entries = Segments(np.bincount(level_of_entry))  # of each level
        self.rows = Rows(
            first.levels.of_row, np.ascontiguousarray(first.z.T), values, columns, entries.reshape(columns.shape)
        )

    def products(self, weights: np.ndarray) -> Products:
        first = self.blocks[0]
        found = Products(
            np.zeros((len(first.levels), first.width, first.width)),
            np.zeros((len(self.column_of_entry), first.width)),
            np.zeros((self.size, self.size)),
        )
        at_once = 1 + _PRODUCTS_AT_ONCE // (first.width + self.rows.values.shape[1]) ** 2
        for start in interruptible(range(0, len(weights), at_once)):
            _add_products(self.rows, weights, start, min(start + at_once, len(weights)), found)
        return found._replace(dense=symmetric(found.dense))

    @cached_property
    def z(self) -> Any:
        """All the random columns as a sparse matrix."""
        firsts = np.cumsum([0, *(block.size for block in self.blocks)])
        columns = np.vstack([block.columns + first for block, first in zip(self.blocks, firsts, strict=False)]).T
        values = np.vstack([block.z for block in self.blocks]).T
        starts = np.arange(0, values.size + 1, values.shape[1])
        return scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), firsts[-1]))

    def by_block(self, vector: np.ndarray) -> list[np.ndarray]:
        """An item for each random column, as a matrix for each grouping, with a row for each level."""
        ends = np.cumsum([block.size for block in self.blocks])
        return [part.reshape(-1, block.width) for part, block in zip(np.split(vector, ends), self.blocks, strict=False)]

    def factors(self, theta: np.ndarray) -> list[np.ndarray]:
        """Each grouping's Λ, from the free items of all."""
        ends = np.cumsum([np.count_nonzero(block.is_free) for block in self.blocks])
        factors = [np.zeros(block.is_free.shape) for block in self.blocks]
        for factor, block, own in zip(factors, self.blocks, np.split(theta, ends), strict=False):
            factor[block.is_free] = own
        return factors

    def free_items(self, matrices: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([matrix[block.is_free] for matrix, block in zip(matrices, self.blocks, strict=True)])
