"""The likelihood of ordered classes: the chance that y is at most class j is expit(threshold j - eta).

A group's estimates are those of its terms, and then its thresholds. Groups with fewer classes leave the last ones at 0.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from duckstat.numerics.libraries import special
from duckstat.numerics.newton import Curvature, Step, climb, has_settled
from duckstat.numerics.term_matrix import TermMatrix

_NO_GAIN = 1e-9  # of a step that still moves eta, so that the maximum is at infinity


@dataclass(frozen=True)
class Ratings:
    x: TermMatrix  # without an intercept
    classes: np.ndarray  # of each row, from 0 in each group
    weights: np.ndarray
    counts: np.ndarray  # of each group's classes
    most: int  # classes in any group

    def __getitem__(self, groups: np.ndarray) -> Self:
        _, rows = self.x.groups.take(groups)
        return type(self)(self.x[groups], self.classes[rows], self.weights[rows], self.counts[groups], self.most)

    @property
    def cells(self) -> np.ndarray:
        return self.x.groups.owners * self.most + self.classes

    def by_class(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.cells, values, len(self.counts) * self.most).reshape(-1, self.most)

    def terms_by_class(self, values: np.ndarray) -> np.ndarray:
        blocks = [block for _, block in self.x.totals(values, self.cells, len(self.counts) * self.most)]
        return np.vstack(blocks).reshape(-1, self.most, self.x.width)

    def null_estimates(self) -> np.ndarray:
        at_most = np.cumsum(self.by_class(self.weights), axis=1)
        has_threshold = np.arange(1, self.most) < self.counts[:, None]
        thresholds = np.where(has_threshold, special.logit(at_most[:, :-1] / at_most[:, -1:]), 0)
        return np.hstack([np.zeros((len(thresholds), self.x.width)), thresholds])


class _Point:
    def __init__(self, ratings: Ratings, estimates: np.ndarray) -> None:
        self.ratings = ratings
        self.estimates = estimates
        slopes, thresholds = np.split(estimates, [ratings.x.width], axis=1)
        edges = np.pad(thresholds, [(0, 0), (1, 1)], constant_values=-np.inf)
        edges[np.arange(ratings.most + 1) >= ratings.counts[:, None]] = np.inf
        eta = ratings.x.times(slopes)
        cells = ratings.cells
        self._upper = special.expit(eta - edges[:, 1:].ravel()[cells])  # the chance of a higher class
        self._lower = special.expit(edges[:, :-1].ravel()[cells] - eta)  # and of a lower one
        self._widths = np.diff(edges)
        # The chance of the class is (1 - upper)·(1 - lower)·(1 - exp(-width)).
        totals = ratings.by_class(ratings.weights)
        of_widths = np.sum(totals * np.log(-np.expm1(-self._widths)), axis=1, where=totals > 0)
        self.value = of_widths + ratings.x.groups.weighted_sums(
            ratings.weights, np.log1p(-self._upper) + np.log1p(-self._lower)
        )

    def __getitem__(self, groups: np.ndarray) -> "_Point":
        return _Point(self.ratings[groups], self.estimates[groups])

    def moved_to(self, estimates: np.ndarray) -> "_Point":
        return _Point(self.ratings, estimates)

    def derivatives(self) -> tuple[np.ndarray, Curvature]:
        ratings = self.ratings
        weights = ratings.weights
        width = ratings.x.width
        of_upper, of_lower = (weights * each * (1 - each) for each in (self._upper, self._lower))
        grams, by_slopes = ratings.x.products(of_upper + of_lower, weights * (self._lower - self._upper))
        totals = ratings.by_class(weights)
        odds = np.where(totals > 0, 1 / np.expm1(self._widths), 0)
        pulls = totals * odds
        bends = pulls * (1 + odds)
        by_thresholds = (ratings.by_class(weights * self._upper) + pulls)[:, :-1]
        by_thresholds -= (ratings.by_class(weights * self._lower) + pulls)[:, 1:]

        size = width + ratings.most - 1
        information = np.zeros((len(grams), size, size))
        information[:, :width, :width] = grams
        mixed = -(ratings.terms_by_class(of_upper)[:, :-1] + ratings.terms_by_class(of_lower)[:, 1:])
        information[:, width:, :width] = mixed
        information[:, :width, width:] = mixed.mT
        own = np.arange(width, size)
        from_class_below = (ratings.by_class(of_upper) + bends)[:, :-1]
        from_class_above = (ratings.by_class(of_lower) + bends)[:, 1:]
        information[:, own, own] = from_class_below + from_class_above
        information[:, own[1:], own[:-1]] = information[:, own[:-1], own[1:]] = -bends[:, 1:-1]
        return np.hstack([by_slopes, by_thresholds]), Curvature.of(information)


class OrderedFit(NamedTuple):
    values: np.ndarray  # NaN in a group that did not converge
    drift: np.ndarray  # the direction in which the maximum lies if that is at infinity, and otherwise 0
    inverse_root: np.ndarray
    log_likelihood: np.ndarray
    null_log_likelihood: np.ndarray


def fit_ratings(ratings: Ratings) -> OrderedFit:
    start = _Point(ratings, ratings.null_estimates())
    mean_weights = ratings.x.groups.sums(ratings.weights) / ratings.x.groups.sizes
    last_moves = np.full(len(ratings.counts), np.inf)
    is_drifting = np.zeros(len(last_moves), bool)

    def should_stop(step: Step[_Point], places: np.ndarray) -> np.ndarray:
        moves = np.max(np.abs(step.change) / np.maximum(np.abs(step.point.estimates) / 1e3, 1), axis=1)
        is_last = has_settled(moves, last_moves[places])
        is_drifting[places] = (
            (step.gain < _NO_GAIN * mean_weights[places]) & (moves > 0.1) & (moves > last_moves[places] / 2)
        )
        last_moves[places] = moves
        return is_last | is_drifting[places]

    last, has_ended = climb(start, should_stop)
    if_ended = np.where(has_ended, 1, np.nan)
    return OrderedFit(
        (last.point.estimates + last.change) * if_ended[:, None],
        last.change * is_drifting[:, None],
        last.curvature.inverse_root(),
        last.point.value * if_ended,
        start.value,
    )
