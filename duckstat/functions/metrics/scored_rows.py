"""Scores and their outcomes, for a batch of groups."""

from typing import NamedTuple, Self

import numpy as np

from duckstat.numerics.segments import Segments


class ScoredRows(NamedTuple):
    """Each row has a weight above 0."""

    groups: Segments
    scores: np.ndarray
    outcomes: np.ndarray  # the share of positives
    weights: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, scores: np.ndarray, outcomes: np.ndarray, weights: np.ndarray | None = None) -> Self:
        rows = cls(Segments(sizes), scores, outcomes, np.ones(len(scores)) if weights is None else weights)
        return rows if rows.weights.all() else rows.where(rows.weights > 0)

    def where(self, is_kept: np.ndarray) -> Self:
        return type(self)(
            self.groups.where(is_kept), self.scores[is_kept], self.outcomes[is_kept], self.weights[is_kept]
        )

    def take(self, groups: np.ndarray) -> Self:
        taken, own = self.groups.take(groups)
        return type(self)(taken, self.scores[own], self.outcomes[own], self.weights[own])

    def sums(self, values: np.ndarray) -> np.ndarray:
        return self.groups.weighted_sums(self.weights, values)

    def by_score(self) -> Self:
        """One row for each distinct score, in rising order."""
        order = self.groups.order(self.scores)
        scores, outcomes, weights = (each[order] for each in (self.scores, self.outcomes, self.weights))
        is_first = self.groups.run_starts(scores)
        firsts = np.flatnonzero(is_first)
        totals = np.add.reduceat(weights, firsts)
        positives = np.add.reduceat(weights * outcomes, firsts)
        return type(self)(self.groups.where(is_first), scores[firsts], positives / totals, totals)
