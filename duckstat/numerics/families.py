"""The likelihoods of generalized linear models, as functions of each row's linear predictor eta.

Each leaves out the terms that do not depend on eta, and takes the dispersion as 1. A total has an item for each group.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from duckstat.numerics.inference import if_positive
from duckstat.numerics.libraries import scipy, special
from duckstat.numerics.links import Link, linked
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import numbered
from duckstat.runtime.jit import compiled

Derivatives = tuple[np.ndarray, np.ndarray, np.ndarray]  # the log-likelihood, each row's score, and its curvature


@dataclass(frozen=True)
class Family:
    """Some groups' outcomes, and their distribution."""

    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray  # added to eta
    groups: Segments

    link: ClassVar[Link] = Link.LOG
    has_dispersion: ClassVar[bool] = False  # whether that is estimated
    extra_parameters: ClassVar[int] = 0  # beside the coefficients
    has_true_curvature: ClassVar[bool] = True  # in `at`. With Fisher's weights instead, the steps shrink only slowly.

    def of_rows(self, rows: np.ndarray | slice, groups: Segments) -> Self:
        return replace(self, y=self.y[rows], weights=self.weights[rows], offset=self.offset[rows], groups=groups)

    def __getitem__(self, groups: np.ndarray) -> Self:
        taken, rows = self.groups.take(groups)
        return self.of_rows(rows, taken)

    def total(self, values: np.ndarray) -> np.ndarray:
        return self.groups.weighted_sums(self.weights, values)

    @cached_property
    def total_weight(self) -> np.ndarray:
        return self.groups.sums(self.weights)

    @property
    def mean_of_y(self) -> np.ndarray:
        return self.total(self.y) / self.total_weight

    @classmethod
    def side_of(cls, y: np.ndarray) -> np.ndarray:
        """For each row, 1 if its likelihood rises for ever with eta, -1 if it does as eta falls, and else 0."""
        return np.zeros(len(y))

    @cached_property
    def side(self) -> np.ndarray:
        return self.side_of(self.y)

    @property
    def unit(self) -> np.ndarray | float:
        """For each row, the size of a change in eta that matters."""
        return 1.0

    def constant_fit(self) -> np.ndarray:
        """The best eta if all of a group's rows share one, or beside an offset a start for it. It may be infinite."""
        return np.log(self.total(self.y) / self.total(np.exp(self.offset)))

    def means(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta + self.offset)

    def eta_at(self, means: np.ndarray) -> np.ndarray:
        return linked(means, self.link) - self.offset

    def at(self, eta: np.ndarray) -> Derivatives:
        """The log-likelihood, each row's derivative of it by eta, and minus each row's second derivative."""
        raise NotImplementedError

    def expected_curvature(self, eta: np.ndarray) -> np.ndarray | None:
        """Fisher's weights, or None if they are the curvature that `at` gives."""
        return None

    def fishers_weights(self, eta: np.ndarray) -> np.ndarray:
        expected = self.expected_curvature(eta)
        return self.at(eta)[2] if expected is None else expected

    def variance(self, means: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def unit_deviances(self, eta: np.ndarray) -> np.ndarray:
        """Each row's part of the deviance, for a weight of 1."""
        raise NotImplementedError

    def deviance(self, eta: np.ndarray) -> np.ndarray:
        return np.maximum(self.total(self.unit_deviances(eta)), 0)

    def squared_residuals(self, eta: np.ndarray) -> np.ndarray:
        """Pearson's. A row whose outcome is certain has 0."""
        means = self.means(eta)
        return np.nan_to_num(self.weights * (self.y - means) ** 2 / self.variance(means), posinf=np.inf)

    def log_likelihood(self, eta: np.ndarray, deviance: np.ndarray) -> np.ndarray:
        """In full, as R's `logLik`."""
        raise NotImplementedError


@compiled
def _logit_derivatives(y: np.ndarray, weights: np.ndarray, eta: np.ndarray, out: tuple) -> None:
    """The scores come in as the odds of the less likely outcome, and the log-likelihoods as log(1 + odds)."""
    log_likelihoods, scores, curvature = out
    for row in range(len(y)):
        likelier = 1 / (1 + scores[row])
        rarer = scores[row] * likelier
        yes = likelier if eta[row] > 0 else rarer
        no = rarer if eta[row] > 0 else likelier
        share_against = 1 - y[row] if eta[row] > 0 else y[row]
        log_likelihoods[row] = -log_likelihoods[row] - share_against * abs(eta[row])
        scores[row] = weights[row] * (y[row] * no - (1 - y[row]) * yes)
        curvature[row] = weights[row] * yes * no


class Binomial(Family):
    """y is the share of successes, and the weight the number of trials."""

    @classmethod
    def side_of(cls, y: np.ndarray) -> np.ndarray:
        return np.subtract(y == 1, y == 0, dtype=float)

    @property
    def _share_of_successes(self) -> np.ndarray:
        return np.where(self.groups.minima(self.y) < 1, self.mean_of_y, 1)  # which rounding must not move from 1

    def log_chances(self, eta: np.ndarray) -> np.ndarray:
        """Each row's log-likelihood for one trial."""
        raise NotImplementedError

    def variance(self, means: np.ndarray) -> np.ndarray:
        return means * (1 - means)

    def _at_shares(self, function: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """A function of y and the trials in the rows that have both outcomes, and 0 in the others."""
        rows = np.flatnonzero((self.y > 0) & (self.y < 1))
        values = np.zeros(len(self.y))
        values[rows] = function(self.y[rows], self.weights[rows])
        return values

    @cached_property
    def _saturated(self) -> np.ndarray:
        return self._at_shares(lambda y, _: y * np.log(y) + (1 - y) * np.log1p(-y))

    def unit_deviances(self, eta: np.ndarray) -> np.ndarray:
        return 2 * (self._saturated - self.log_chances(eta))

    def log_likelihood(self, eta: np.ndarray, deviance: np.ndarray) -> np.ndarray:
        def log_ways(y: np.ndarray, trials: np.ndarray) -> np.ndarray:
            return special.gammaln(trials + 1) - special.gammaln(trials * y + 1) - special.gammaln(trials * (1 - y) + 1)

        return self.total(self._saturated) - deviance / 2 + self.groups.sums(self._at_shares(log_ways))


class Logit(Binomial):
    link = Link.LOGIT

    def constant_fit(self) -> np.ndarray:
        return special.logit(self._share_of_successes)

    def means(self, eta: np.ndarray) -> np.ndarray:
        return special.expit(eta + self.offset)

    def _of_rows(self, eta: np.ndarray) -> Derivatives:
        eta = eta + self.offset
        odds = np.exp(-np.abs(eta))
        found = np.log1p(odds), odds, np.empty(len(eta))
        _logit_derivatives(self.y, self.weights, eta, found)
        return found

    def log_chances(self, eta: np.ndarray) -> np.ndarray:
        return self._of_rows(eta)[0]

    def at(self, eta: np.ndarray) -> Derivatives:
        log_chances, scores, curvature = self._of_rows(eta)
        return self.total(log_chances), scores, curvature


class Probit(Binomial):
    link = Link.PROBIT

    def constant_fit(self) -> np.ndarray:
        return special.ndtri(self._share_of_successes)

    def means(self, eta: np.ndarray) -> np.ndarray:
        return special.ndtr(eta + self.offset)

    def _hazards(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normal density over the chance of yes, and over the chance of no."""
        scaled = (eta + self.offset) / np.sqrt(2)
        return np.sqrt(2 / np.pi) / special.erfcx(-scaled), np.sqrt(2 / np.pi) / special.erfcx(scaled)

    def log_chances(self, eta: np.ndarray) -> np.ndarray:
        eta = eta + self.offset
        return self.y * special.log_ndtr(eta) + (1 - self.y) * special.log_ndtr(-eta)

    def at(self, eta: np.ndarray) -> Derivatives:
        of_yes, of_no = self._hazards(eta)
        y = self.y
        scores = y * of_yes - (1 - y) * of_no
        whole = eta + self.offset
        curvature = y * of_yes * np.maximum(of_yes + whole, 0) + (1 - y) * of_no * np.maximum(of_no - whole, 0)
        return self.total(self.log_chances(eta)), self.weights * scores, self.weights * curvature

    def expected_curvature(self, eta: np.ndarray) -> np.ndarray:
        of_yes, of_no = self._hazards(eta)
        return self.weights * of_yes * of_no


class Poisson(Family):
    @classmethod
    def side_of(cls, y: np.ndarray) -> np.ndarray:
        return np.where(y == 0, -1.0, 0.0)

    def at(self, eta: np.ndarray) -> Derivatives:
        means = self.means(eta)
        return self.total(self.y * eta - means), self.weights * (self.y - means), self.weights * means

    def variance(self, means: np.ndarray) -> np.ndarray:
        return means

    def unit_deviances(self, eta: np.ndarray) -> np.ndarray:
        return 2 * special.kl_div(self.y, self.means(eta))

    def log_likelihood(self, eta: np.ndarray, deviance: np.ndarray) -> np.ndarray:
        counts, which = numbered(self.y)
        saturated = special.xlogy(counts, counts) - counts - special.gammaln(counts + 1)
        return self.total(saturated[which]) - deviance / 2


class Gamma(Family):
    has_dispersion = True
    extra_parameters = 1

    def constant_fit(self) -> np.ndarray:
        return np.log(self.total(self.y / np.exp(self.offset)) / self.total_weight)

    def at(self, eta: np.ndarray) -> Derivatives:
        relative = self.y / self.means(eta)
        return -self.total(relative + eta), self.weights * (relative - 1), self.weights * relative

    def expected_curvature(self, eta: np.ndarray) -> np.ndarray | None:
        return self.weights

    def variance(self, means: np.ndarray) -> np.ndarray:
        return means**2

    def unit_deviances(self, eta: np.ndarray) -> np.ndarray:
        return 2 * special.kl_div(1, self.y / self.means(eta))

    def log_likelihood(self, eta: np.ndarray, deviance: np.ndarray) -> np.ndarray:
        shape = self.groups.spread(self.total_weight / deviance)
        return self.total(scipy.stats.gamma.logpdf(self.y, shape, scale=self.means(eta) / shape))


class InverseGamma(Gamma):
    link = Link.INVERSE

    @property
    def unit(self) -> np.ndarray:
        return self.groups.spread(1 / self.groups.maxima(self.y))

    def constant_fit(self) -> np.ndarray:
        return 1 / self.mean_of_y - self.groups.minima(self.offset)

    def means(self, eta: np.ndarray) -> np.ndarray:
        return 1 / (eta + self.offset)

    def at(self, eta: np.ndarray) -> Derivatives:
        eta = eta + self.offset
        return self.total(np.log(eta) - self.y * eta), self.weights * (1 / eta - self.y), self.weights / eta**2

    def expected_curvature(self, eta: np.ndarray) -> None:
        return None


class Gaussian(Family):
    link = Link.IDENTITY
    has_dispersion = True
    extra_parameters = 1

    @property
    def unit(self) -> np.ndarray:
        ranges = self.groups.maxima(self.y) - self.groups.minima(self.y)
        return self.groups.spread(np.where(ranges > 0, ranges, 1))

    def constant_fit(self) -> np.ndarray:
        return self.mean_of_y

    def means(self, eta: np.ndarray) -> np.ndarray:
        return eta + self.offset

    def at(self, eta: np.ndarray) -> Derivatives:
        return -self.deviance(eta) / 2, self.weights * (self.y - self.means(eta)), self.weights

    def variance(self, means: np.ndarray) -> np.ndarray:
        return np.ones(len(means))

    def unit_deviances(self, eta: np.ndarray) -> np.ndarray:
        return (self.y - self.means(eta)) ** 2

    def log_likelihood(self, eta: np.ndarray, deviance: np.ndarray) -> np.ndarray:
        n = self.groups.sizes
        return (self.groups.sums(np.log(self.weights)) - n * (np.log(2 * np.pi * if_positive(deviance) / n) + 1)) / 2
