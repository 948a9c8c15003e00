"""Covariances that allow for unequal variances (MacKinnon and White, 1985) or for clusters (Liang and Zeger, 1986).

The work is done on the rows q = Tx, where T'T inverts X'WX. Their columns are orthonormal, so no digits are lost.
Each result is the meat: the sum of the squares of the rows' q times their scores, for each group.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from duckstat.numerics.segments import Segments, add_grams, apply_own
from duckstat.numerics.term_matrix import TermMatrix

FITS_ITSELF = 1 - 1e-10  # a row's leverage


@dataclass(frozen=True)
class ScoredRows:
    """The rows of some fitted groups. A row's derivative of the objective by the estimates is its score times its x."""

    x: TermMatrix
    scores: np.ndarray
    weights: np.ndarray  # the W of X'WX
    origin: np.ndarray
    inverse_root: np.ndarray  # T, for x less the origin

    def centred_blocks(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """A few rows at a time, with their groups."""
        for rows, block in self.x.dense_blocks():
            owners = self.x.groups.owners[rows]
            yield rows, owners, block - self.origin[owners]

    def q_of(self, centred: np.ndarray, owners: np.ndarray) -> np.ndarray:
        q = np.empty_like(centred)
        apply_own(np.ascontiguousarray(self.inverse_root), centred, owners, q)
        return q


class Meat(NamedTuple):
    squares: np.ndarray
    self_fitting: np.ndarray  # the q of each row that fits itself, and so shows no variance
    self_fitting_owners: np.ndarray


def heteroskedastic(rows: ScoredRows, leverage_power: float) -> Meat:
    """Each score is divided by 1 less its row's leverage, to this power."""
    squares = np.zeros(rows.inverse_root.shape)
    self_fitting = [np.empty((0, rows.x.width))]
    self_fitting_owners = [np.empty(0, np.int64)]
    for block, owners, centred in rows.centred_blocks():
        q = rows.q_of(centred, owners)
        scores = rows.scores[block]
        if leverage_power:
            leverage = rows.weights[block] * np.einsum("ij,ij->i", q, q)
            fits_itself = leverage > FITS_ITSELF
            self_fitting.append(q[fits_itself] * np.sqrt(rows.weights[block][fits_itself, None]))
            self_fitting_owners.append(owners[fits_itself])
            scores = scores / np.where(fits_itself, np.inf, 1 - leverage) ** leverage_power
        add_grams(squares, q * scores[:, None], owners)
    return Meat(squares, np.vstack(self_fitting), np.concatenate(self_fitting_owners))


@dataclass(frozen=True)
class Clusters:
    order: np.ndarray  # of the rows, in which each cluster's lie together
    is_first: np.ndarray  # of its cluster, for each row in that order
    counts: np.ndarray  # in each group

    @classmethod
    def of(cls, codes: np.ndarray, groups: Segments) -> Self:
        order = groups.order(codes)
        is_first = groups.run_starts(codes[order])
        return cls(order, is_first, groups.counts(is_first))


def clustered(rows: ScoredRows, clusters: Clusters) -> Meat:
    """The rows of a cluster count as one."""
    rows = replace(rows, x=rows.x.of_rows(clusters.order, rows.x.groups), scores=rows.scores[clusters.order])
    squares = np.zeros(rows.inverse_root.shape)
    unfinished = np.zeros(rows.x.width)  # the total of a cluster that began in an earlier block
    for block, owners, centred in rows.centred_blocks():
        firsts = np.flatnonzero(np.append(True, clusters.is_first[block][1:]))
        totals = np.add.reduceat(centred * rows.scores[block, None], firsts)
        totals[0] += unfinished
        goes_on = block.stop < len(rows.x) and not clusters.is_first[block.stop]
        unfinished = totals[-1] if goes_on else np.zeros(rows.x.width)
        finished = len(firsts) - 1 if goes_on else len(firsts)
        owners = owners[firsts[:finished]]
        add_grams(squares, rows.q_of(totals[:finished], owners), owners)
    return Meat(squares, np.empty((0, rows.x.width)), np.empty(0, np.int64))
