"""Counts whose variance is mean + mean² / theta, and the fit that estimates each group's theta."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from duckstat.numerics.families import Derivatives, Family, Poisson
from duckstat.numerics.libraries import elementwise, special
from duckstat.numerics.likelihood import Estimates, Maximizer
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import numbered
from duckstat.numerics.standardizing import Standardized
from duckstat.runtime.threads import check_interrupt

_THETA_OF_POISSON = 1e5  # times the mean. Past it, the likelihood's slope is lost in rounding.
_LEAST_LOG_THETA = -50
_MOST_ROUNDS = 100  # of fitting theta and the coefficients in turn


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    theta: np.ndarray  # of each group. Where it is infinite, the counts are Poisson's.
    extra_parameters = 1

    def __getitem__(self, groups: np.ndarray) -> Self:
        return replace(super().__getitem__(groups), theta=self.theta[groups])

    @cached_property
    def _thetas(self) -> np.ndarray:
        """Of each row."""
        return self.groups.spread(self.theta)

    def _log_term(self, values: np.ndarray, beside: np.ndarray | float) -> np.ndarray:
        """(y + theta)·log(1 + values / (beside + theta)), which tends to the values as theta grows."""
        term = (self.y + self._thetas) * np.log1p(values / (beside + self._thetas))
        return np.where(self._thetas == np.inf, values, term)

    def at(self, eta: np.ndarray) -> Derivatives:
        means = self.means(eta)
        inflation = 1 + means / self._thetas
        scores = (self.y - means) / inflation
        curvature = means / inflation * (1 + self.y / self._thetas) / inflation
        return self.total(self.y * eta - self._log_term(means, 0)), self.weights * scores, self.weights * curvature

    def expected_curvature(self, eta: np.ndarray) -> np.ndarray:
        means = self.means(eta)
        return self.weights * means / (1 + means / self._thetas)

    def variance(self, means: np.ndarray) -> np.ndarray:
        return means + means**2 / self._thetas

    def unit_deviances(self, eta: np.ndarray) -> np.ndarray:
        means = self.means(eta)
        return 2 * (special.rel_entr(self.y, means) - self._log_term(self.y - means, means))

    def log_likelihood(self, eta: np.ndarray, deviance: np.ndarray) -> np.ndarray:
        y = self.y
        theta = self._thetas
        log_ways = -special.betaln(y + 1, theta) - np.log(y + theta)
        saturated = self.total(log_ways - theta * np.log1p(y / theta) + special.xlogy(y, y / (y + theta)))
        return np.where(self.theta == np.inf, super().log_likelihood(eta, deviance), saturated - deviance / 2)


class _Slopes:
    """The derivative of each group's log-likelihood by theta, while the means stay as they are."""

    def __init__(self, family: NegativeBinomial, eta: np.ndarray) -> None:
        self._family = family
        self._means = family.means(eta)
        distinct, which = numbered(family.y)  # digamma is slow, so it is found once for each count in a group
        cells, cell_of_row = numbered(family.groups.owners * len(distinct) + which)
        self._counts = distinct[cells % len(distinct)]
        self._cell_weights = np.bincount(cell_of_row, family.weights)
        self._cells = Segments(np.bincount(cells // len(distinct), minlength=len(family.groups)))

    def __call__(self, log_theta: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Of the groups at some places."""
        check_interrupt()
        theta = np.exp(log_theta)
        cells, own_cells = self._cells.take(places)
        digammas = special.digamma(self._counts[own_cells] + cells.spread(theta)) - cells.spread(special.digamma(theta))
        groups, rows = self._family.groups.take(places)
        means = self._means[rows]
        thetas = groups.spread(theta)
        of_means = (means - self._family.y[rows]) / (means + thetas) - np.log1p(means / thetas)
        of_counts = cells.weighted_sums(self._cell_weights[own_cells], digammas)
        return of_counts + groups.weighted_sums(self._family.weights[rows], of_means)


def _bracket(slopes: _Slopes, start: np.ndarray, largest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two logs of theta between which the slope changes its sign. The higher is infinite if none up to `largest` is."""
    everyone = np.arange(len(start))
    low = start.copy()
    high = start.copy()
    is_rising = slopes(high, everyone) > 0
    places = everyone[is_rising]
    while len(places):
        is_poisson = high[places] > largest[places]
        high[places[is_poisson]] = np.inf
        places = places[~is_poisson]
        low[places] = high[places]
        high[places] += 1
        places = places[slopes(high[places], places) > 0]
    places = everyone[~is_rising]
    while len(places):
        high[places] = low[places]
        low[places] -= 1
        places = places[(slopes(low[places], places) <= 0) & (low[places] > _LEAST_LOG_THETA)]
    return low, high


def _best_theta(family: NegativeBinomial, eta: np.ndarray) -> np.ndarray:
    """By maximum likelihood at these means. It is infinite if the counts vary no more than Poisson's do."""
    slopes = _Slopes(family, eta)
    start = np.where(family.theta == np.inf, 0, np.log(family.theta))
    low, high = _bracket(slopes, start, largest=np.log(_THETA_OF_POISSON * np.maximum(family.mean_of_y, 1)))
    theta = np.full(len(start), np.inf)
    if len(places := np.flatnonzero(high != np.inf)):
        bracket = low[places], high[places]
        roots = elementwise.find_root(slopes, bracket, args=(places,), tolerances={"xatol": 1e-11})
        theta[places] = np.exp(roots.x)
    return theta


def _in_turn(
    maximize: Maximizer, terms: Standardized, family: NegativeBinomial
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the family's theta, estimate theta and the coefficients in turn. Each hardly depends on the other.

    It returns theta, where the next fit may start, and whether the two have settled.
    """
    theta = family.theta.copy()
    starts = np.full((len(theta), terms.x.width), np.nan)
    has_settled = np.ones(len(theta), bool)
    places = np.arange(len(theta))
    for _ in range(_MOST_ROUNDS):
        own = replace(family[places], theta=theta[places])
        fit = maximize(terms[places], own, start=starts[places])
        starts[places] = fit.next_start
        best = np.where(fit.has_values, _best_theta(own, fit.eta), np.nan)
        is_same = (best == own.theta) | (np.abs(best / own.theta - 1) < 1e-9 * np.maximum(best, 1))
        theta[places] = np.where(is_same, own.theta, best)
        if not len(places := places[~is_same & ~np.isnan(best)]):
            break
    has_settled[places] = False
    return theta, starts, has_settled


def _fit_from(maximize: Maximizer, terms: Standardized, family: NegativeBinomial) -> tuple[NegativeBinomial, Estimates]:
    theta, starts, has_settled = _in_turn(maximize, terms, family)
    family = replace(family, theta=np.where(np.isnan(theta), np.inf, theta))
    fit = maximize(terms, family, start=starts)
    return family, replace(fit, converged=fit.converged & has_settled & ~np.isnan(theta))


def _log_likelihood(family: NegativeBinomial, fit: Estimates) -> np.ndarray:
    return np.where(fit.has_values, family.log_likelihood(fit.eta, family.deviance(fit.eta)), -np.inf)


def fit_with_theta(maximize: Maximizer, terms: Standardized, counts: Family) -> tuple[NegativeBinomial, Estimates]:
    """A Poisson fit that bends to a wild count can be a local maximum, so it is checked from a second start."""
    first_theta = np.full(len(counts.groups), np.inf)
    poisson = NegativeBinomial(counts.y, counts.weights, counts.offset, counts.groups, first_theta)
    family, fit = _fit_from(maximize, terms, poisson)
    if not len(places := np.flatnonzero((family.theta == np.inf) & fit.has_values)):
        return family, fit
    other = _fit_from(maximize, terms[places], replace(poisson[places], theta=np.ones(len(places))))
    is_better = _log_likelihood(*other) > _log_likelihood(family, fit)[places] + 1e-6
    if not is_better.any():
        return family, fit
    theta = family.theta.copy()
    theta[places[is_better]] = other[0].theta[is_better]
    return _fit_from(maximize, terms, replace(poisson, theta=theta))
