"""The rows of a mixed model, one group at a time. A linear one may have kept only each cell's co-moments."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from duckstat.accumulators.per_label import Cells
from duckstat.declare import DOUBLE, Column, Samples, interruptible
from duckstat.modelling import FramedRows, Roles, Terms, framed_rows
from duckstat.modelling.absorbed import EffectLabels, keys_of
from duckstat.numerics.levels import Levels
from duckstat.numerics.products import Products
from duckstat.numerics.segments import Segments

CELL_WEIGHT = Column(-1, "weight", DOUBLE)


def stand_in_rows(cells: Cells, labels: list[Column], numbers: list[Column], threads: int) -> Samples:
    """A few rows for each cell that have its weight, means and co-moments, and so give the same fit as its own.

    For each direction in which the cell varies, two lie on either side of its mean.
    """
    cells = cells.where(cells.states.n > 0)
    products: Products = cells.states
    roots = products.scatter_roots()
    is_used = (roots != 0).any(axis=2)
    is_used[:, 0] = True
    owners, directions = np.nonzero(is_used)
    weights = (products.n / is_used.sum(axis=1) / 2)[owners]
    is_in_range = np.isfinite(products.scatter).all(axis=(1, 2))[owners, None]
    distances = np.where(is_in_range, roots[owners, directions] / np.sqrt(2 * weights[:, None]), np.inf)
    pairs = products.origin[owners, None] + (products.rest[owners, None] + np.stack([distances, -distances], axis=1))
    owners = owners.repeat(2)
    codes = [
        column.encode(factor.levels)[factor.codes[owners]] for column, factor in zip(labels, cells.factors, strict=True)
    ]
    data = np.vstack([*codes, pairs.reshape(len(owners), len(numbers)).T, weights.repeat(2)])
    sizes = Segments(cells.sizes).sums(2 * is_used.sum(axis=1))
    return Samples(data, sizes, threads, [*labels, *numbers, CELL_WEIGHT])


@dataclass(frozen=True)
class RandomRows:
    """Of one random term."""

    rows: FramedRows  # of what varies
    levels: Levels
    labels: EffectLabels
    is_correlated: bool


@dataclass(frozen=True)
class MixedRows:
    fixed: FramedRows
    random: list[RandomRows]
    n: int  # of the data, and not of any rows that stand in for them
    log_weights: float  # their sum


def mixed_rows(
    samples: Samples, terms: Terms, roles: Roles, counts: np.ndarray, log_weights: np.ndarray
) -> Iterator[MixedRows]:
    for group, (start, stop) in interruptible(enumerate(pairwise(Segments(samples.n).starts))):
        data = samples.data[:, start:stop]
        for column in roles.weight:
            data = data[:, samples.values_of(column)[start:stop] > 0]
        own = replace(samples, data=data, n=np.array([data.shape[1]]))
        [fixed] = framed_rows(own, terms, roles)
        random = []
        for (varying, grouping), term in zip(terms.random, terms.formula.random, strict=True):
            keys, labels = keys_of(term.name, [own.factor(own.columns.index(column)) for column in grouping])
            [rows] = framed_rows(own, varying, roles)
            random.append(RandomRows(rows, Levels.of(keys, fixed.groups), labels, term.is_correlated))
        yield MixedRows(fixed, random, int(counts[group]), log_weights[group])
