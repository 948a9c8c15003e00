"""Covariances that allow for unequal variances, clusters, errors that persist, or the design of a survey.

The work is done on the rows q = Tx, where T'T inverts X'WX. Their columns are orthonormal, so no digits are lost.
Each result is the meat: the sum of the squares of the rows' q times their scores, for each group.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckstat.numerics.absorbing import Absorber
from duckstat.numerics.levels import Levels
from duckstat.numerics.segments import Segments, add_grams, apply_own
from duckstat.numerics.term_matrix import TermMatrix

FITS_ITSELF = 1 - 1e-10  # a row's leverage


@dataclass(frozen=True)
class ScoredRows:
    """The rows of some fitted groups. A row's derivative of the objective by the estimates is its score times its x."""

    x: TermMatrix
    scores: np.ndarray
    weights: np.ndarray  # the W of X'WX
    inverse_root: np.ndarray  # T
    absorber: Absorber | None = None  # of the effects that x has lost

    def q_of(self, x: np.ndarray, owners: np.ndarray) -> np.ndarray:
        q = np.empty_like(x)
        apply_own(np.ascontiguousarray(self.inverse_root), x, owners, q)
        return q

    def totals(self, levels: Levels, scores: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For a few levels at a time, their groups, and the sums of their rows' q times these scores."""
        for some, totals in self.x.totals(scores, levels.of_row, len(levels)):
            owners = levels.groups.owners[some]
            yield owners, self.q_of(totals, owners)


class Unseen(NamedTuple):
    """Directions among the q that one row or one cluster fits by itself, so that the scores show no variance there."""

    directions: np.ndarray
    owners: np.ndarray

    @classmethod
    def joined(cls, parts: "list[Unseen]", width: int) -> "Unseen":
        directions = np.vstack([np.empty((0, width)), *(part.directions for part in parts)])
        return cls(directions, np.concatenate([np.empty(0, np.int64), *(part.owners for part in parts)]))


class Meat(NamedTuple):
    squares: np.ndarray
    unseen: list[Unseen]


def heteroskedastic(rows: ScoredRows, leverage_power: float) -> Meat:
    """MacKinnon and White's (1985). Each score is divided by 1 less its row's leverage, to this power."""
    squares = np.zeros(rows.inverse_root.shape)
    unseen = []
    for block, dense in rows.x.dense_blocks():
        owners = rows.x.groups.owners[block]
        q = rows.q_of(dense, owners)
        scores = rows.scores[block]
        if leverage_power:
            leverage = rows.weights[block] * np.einsum("ij,ij->i", q, q)
            fits_itself = leverage > FITS_ITSELF
            unseen.append(Unseen(q[fits_itself] * np.sqrt(rows.weights[block][fits_itself, None]), owners[fits_itself]))
            scores = scores / np.where(fits_itself, np.inf, 1 - leverage) ** leverage_power
        add_grams(squares, q * scores[:, None], owners)
    return Meat(squares, unseen)


def clustered(rows: ScoredRows, clusters: Levels, factors: np.ndarray | None = None) -> np.ndarray:
    """Liang and Zeger's (1986): the rows of a cluster count as one. Each row's score may have a factor."""
    squares = np.zeros(rows.inverse_root.shape)
    for owners, totals in rows.totals(clusters, rows.scores if factors is None else rows.scores * factors):
        add_grams(squares, totals, owners)
    return squares


def stratified(rows: ScoredRows, clusters: Levels, strata: Levels, units: np.ndarray) -> np.ndarray:
    """The variance of the clusters' totals within their strata. `units` counts the clusters of each row's stratum.

    A stratum with one is measured from 0, which is the mean of all.
    """
    others = np.maximum(units - 1, 1)
    return clustered(rows, clusters, np.sqrt(units / others)) - clustered(rows, strata, (units > 1) / np.sqrt(others))


def persistent(rows: ScoredRows, times: Levels, lags: np.ndarray) -> np.ndarray:
    """Newey and West's (1987) of each time's total, which for a panel is Driscoll and Kraay's (1998).

    Bartlett's weights are what the squares of the sums over all windows of lags + 1 times come to.
    """
    totals = np.vstack([np.zeros((1, rows.x.width)), *(own for _, own in rows.totals(times, rows.scores))])
    running = np.cumsum(np.nan_to_num(totals, posinf=0, neginf=0), axis=0)
    windows = Segments(times.counts + lags)
    owners = windows.owners
    ends = np.arange(len(owners)) - windows.starts[owners] + 1
    firsts = times.groups.starts[owners]
    sums = running[firsts + np.minimum(ends, times.counts[owners])]
    sums -= running[firsts + np.maximum(ends - lags[owners] - 1, 0)]
    squares = np.zeros(rows.inverse_root.shape)
    add_grams(squares, sums, owners)
    squares[times.groups.any(~np.isfinite(totals[1:]).all(axis=1))] = np.nan
    return squares / (lags + 1)[:, None, None]
