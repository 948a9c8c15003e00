"""The likelihoods of generalized linear models, as functions of each row's linear predictor eta.

Each leaves out the terms that do not depend on eta, and takes the dispersion as 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from duckstat.numerics.libraries import scipy, special
from duckstat.numerics.links import Link
from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import compiled
from duckstat.runtime.threads import check_interrupt

Derivatives = tuple[float, np.ndarray, np.ndarray]  # the log-likelihood, each row's score, and its curvature


_THETA_OF_POISSON = 1e5  # times the mean. Past it, the likelihood's slope is lost in rounding.


def _total(weights: np.ndarray, values: np.ndarray) -> float:
    return np.einsum("i,i", weights, values)  # unlike `@`, it starts no threads


@dataclass(frozen=True)
class Family:
    """Some rows' outcomes, and their distribution. It is a `Likelihood`."""

    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray  # added to eta; it is 0 except under a log link

    link: ClassVar[Link] = Link.LOG
    has_dispersion: ClassVar[bool] = False  # whether that is estimated
    extra_parameters: ClassVar[int] = 0  # beside the coefficients

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, y=self.y[rows], weights=self.weights[rows], offset=self.offset[rows])

    def with_weights(self, weights: np.ndarray) -> Self:
        return replace(self, weights=weights)

    @cached_property
    def side(self) -> np.ndarray:
        return np.zeros(len(self.y))

    @property
    def unit(self) -> float:
        return 1.0

    @property
    def mean_of_y(self) -> float:
        return _total(self.weights, self.y) / self.weights.sum()

    def constant_fit(self) -> float:
        return np.log(_total(self.weights, self.y) / _total(self.weights, np.exp(self.offset)))

    def means(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta + self.offset)

    def at(self, eta: np.ndarray) -> Derivatives:
        raise NotImplementedError

    def expected_curvature(self, eta: np.ndarray) -> np.ndarray | None:
        """Fisher's weights, or None if they are the curvature that `at` gives."""
        return None

    def variance(self, means: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def deviance(self, eta: np.ndarray) -> float:
        raise NotImplementedError

    def log_likelihood(self, eta: np.ndarray, deviance: float) -> float:
        """In full, as R's `logLik`."""
        raise NotImplementedError


@compiled
def _logit_derivatives(y: np.ndarray, weights: np.ndarray, eta: np.ndarray, odds: np.ndarray, out: tuple) -> float:
    """`odds` are those of the less likely outcome. Returns the part of the log-likelihood that is linear in eta."""
    scores, curvature = out
    total = 0.0
    for row in range(len(y)):
        likelier = 1 / (1 + odds[row])
        rarer = odds[row] * likelier
        yes, no = (likelier, rarer) if eta[row] > 0 else (rarer, likelier)
        share_against = 1 - y[row] if eta[row] > 0 else y[row]
        total = add_unordered(total, -weights[row] * share_against * abs(eta[row]))
        scores[row] = weights[row] * (y[row] * no - (1 - y[row]) * yes)
        curvature[row] = weights[row] * yes * no
    return total


class Logit(Family):
    """y is the share of successes, and the weight the number of trials."""

    link = Link.LOGIT

    @cached_property
    def side(self) -> np.ndarray:
        return np.where(self.y == 1, 1.0, np.where(self.y == 0, -1.0, 0.0))

    def constant_fit(self) -> float:
        return special.logit(self.mean_of_y) if self.y.min() < 1 else np.inf

    def means(self, eta: np.ndarray) -> np.ndarray:
        return special.expit(eta)

    def at(self, eta: np.ndarray) -> Derivatives:
        odds = np.exp(-np.abs(eta))
        scores = np.empty(len(eta))
        curvature = np.empty(len(eta))
        linear_part = _logit_derivatives(self.y, self.weights, eta, odds, (scores, curvature))
        return linear_part - _total(self.weights, np.log1p(odds, out=odds)), scores, curvature

    def variance(self, means: np.ndarray) -> np.ndarray:
        return means * (1 - means)

    def _of_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """The trials and shares of the rows that have both outcomes."""
        return self.weights[self.side == 0], self.y[self.side == 0]

    def _saturated(self) -> float:
        trials, y = self._of_shares()
        return _total(trials, y * np.log(y) + (1 - y) * np.log1p(-y))

    def deviance(self, eta: np.ndarray) -> float:
        return 2 * (self._saturated() - self.at(eta)[0])

    def log_likelihood(self, eta: np.ndarray, deviance: float) -> float:
        trials, y = self._of_shares()
        log_ways = special.gammaln(trials + 1) - special.gammaln(trials * y + 1) - special.gammaln(trials * (1 - y) + 1)
        return self._saturated() - deviance / 2 + log_ways.sum()


class Probit(Logit):
    link = Link.PROBIT

    def constant_fit(self) -> float:
        return special.ndtri(self.mean_of_y) if self.y.min() < 1 else np.inf

    def means(self, eta: np.ndarray) -> np.ndarray:
        return special.ndtr(eta)

    @staticmethod
    def _hazards(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normal density over the chance of yes, and over the chance of no."""
        scaled = eta / np.sqrt(2)
        return np.sqrt(2 / np.pi) / special.erfcx(-scaled), np.sqrt(2 / np.pi) / special.erfcx(scaled)

    def at(self, eta: np.ndarray) -> Derivatives:
        of_yes, of_no = self._hazards(eta)
        y = self.y
        value = _total(self.weights, y * special.log_ndtr(eta) + (1 - y) * special.log_ndtr(-eta))
        curvature = y * of_yes * np.maximum(of_yes + eta, 0) + (1 - y) * of_no * np.maximum(of_no - eta, 0)
        return value, self.weights * (y * of_yes - (1 - y) * of_no), self.weights * curvature

    def expected_curvature(self, eta: np.ndarray) -> np.ndarray:
        of_yes, of_no = self._hazards(eta)
        return self.weights * of_yes * of_no


class Poisson(Family):
    @cached_property
    def side(self) -> np.ndarray:
        return np.where(self.y == 0, -1.0, 0.0)

    def at(self, eta: np.ndarray) -> Derivatives:
        means = self.means(eta)
        return _total(self.weights, self.y * eta - means), self.weights * (self.y - means), self.weights * means

    def variance(self, means: np.ndarray) -> np.ndarray:
        return means

    def deviance(self, eta: np.ndarray) -> float:
        return 2 * _total(self.weights, special.kl_div(self.y, self.means(eta)))

    def log_likelihood(self, eta: np.ndarray, deviance: float) -> float:
        saturated = special.xlogy(self.y, self.y) - self.y - special.gammaln(self.y + 1)
        return _total(self.weights, saturated) - deviance / 2


class QuasiPoisson(Poisson):
    has_dispersion = True

    def log_likelihood(self, eta: np.ndarray, deviance: float) -> float:
        return np.nan


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """The variance is mean + mean² / theta."""

    theta: float = np.inf
    extra_parameters = 1

    def at(self, eta: np.ndarray) -> Derivatives:
        if self.theta == np.inf:
            return super().at(eta)
        y = self.y
        means = self.means(eta)
        excess = means / self.theta
        value = _total(self.weights, y * eta - (y + self.theta) * np.log1p(excess))
        curvature = means / (1 + excess) * (1 + y / self.theta) / (1 + excess)
        return value, self.weights * (y - means) / (1 + excess), self.weights * curvature

    def expected_curvature(self, eta: np.ndarray) -> np.ndarray:
        means = self.means(eta)
        return self.weights * means / (1 + means / self.theta)

    def variance(self, means: np.ndarray) -> np.ndarray:
        return means + means**2 / self.theta

    def deviance(self, eta: np.ndarray) -> float:
        if self.theta == np.inf:
            return super().deviance(eta)
        y = self.y
        means = self.means(eta)
        return 2 * _total(
            self.weights, special.rel_entr(y, means) - (y + self.theta) * np.log1p((y - means) / (means + self.theta))
        )

    def log_likelihood(self, eta: np.ndarray, deviance: float) -> float:
        if self.theta == np.inf:
            return super().log_likelihood(eta, deviance)
        y = self.y
        theta = self.theta
        log_ways = -special.betaln(y + 1, theta) - np.log(y + theta)
        return (
            _total(self.weights, log_ways - theta * np.log1p(y / theta) + special.xlogy(y, y / (y + theta)))
            - deviance / 2
        )

    def best_theta(self, eta: np.ndarray) -> float:
        """By maximum likelihood at these means. It is infinite if the counts vary no more than Poisson's do."""
        y = self.y
        means = self.means(eta)
        counts, which = np.unique(y, return_inverse=True)
        totals = np.bincount(which, self.weights)

        def slope(log_theta: float) -> float:
            check_interrupt()
            theta = np.exp(log_theta)
            of_counts = totals @ (special.digamma(counts + theta) - special.digamma(theta))
            return of_counts + _total(self.weights, (means - y) / (means + theta) - np.log1p(means / theta))

        low = high = 0.0 if self.theta == np.inf else np.log(self.theta)
        while slope(high) > 0:
            if np.exp(high) > _THETA_OF_POISSON * max(self.mean_of_y, 1):
                return np.inf
            low = high
            high = high + 1
        while slope(low) <= 0 and low > -50:
            high = low
            low -= 1
        return np.exp(scipy.optimize.brentq(slope, low, high, xtol=1e-11)) if slope(low) > 0 else np.nan


class Gamma(Family):
    has_dispersion = True
    extra_parameters = 1

    def constant_fit(self) -> float:
        return np.log(_total(self.weights, self.y / np.exp(self.offset)) / self.weights.sum())

    def at(self, eta: np.ndarray) -> Derivatives:
        relative = self.y / self.means(eta)
        return -_total(self.weights, relative + eta), self.weights * (relative - 1), self.weights * relative

    def expected_curvature(self, eta: np.ndarray) -> np.ndarray | None:
        return self.weights

    def variance(self, means: np.ndarray) -> np.ndarray:
        return means**2

    def deviance(self, eta: np.ndarray) -> float:
        return 2 * _total(self.weights, special.kl_div(1, self.y / self.means(eta)))

    def log_likelihood(self, eta: np.ndarray, deviance: float) -> float:
        shape = self.weights.sum() / deviance
        return _total(self.weights, scipy.stats.gamma.logpdf(self.y, shape, scale=self.means(eta) / shape))


class InverseGamma(Gamma):
    link = Link.INVERSE

    @property
    def unit(self) -> float:
        return 1 / self.y.max()

    def constant_fit(self) -> float:
        return 1 / self.mean_of_y

    def means(self, eta: np.ndarray) -> np.ndarray:
        return 1 / eta

    def at(self, eta: np.ndarray) -> Derivatives:
        return (
            _total(self.weights, np.log(eta) - self.y * eta),
            self.weights * (1 / eta - self.y),
            self.weights / eta**2,
        )

    def expected_curvature(self, eta: np.ndarray) -> None:
        return None


class Gaussian(Family):
    link = Link.IDENTITY
    has_dispersion = True
    extra_parameters = 1

    @property
    def unit(self) -> float:
        return np.ptp(self.y) or 1.0

    def constant_fit(self) -> float:
        return self.mean_of_y

    def means(self, eta: np.ndarray) -> np.ndarray:
        return eta

    def at(self, eta: np.ndarray) -> Derivatives:
        return -self.deviance(eta) / 2, self.weights * (self.y - eta), self.weights

    def variance(self, means: np.ndarray) -> np.ndarray:
        return np.ones(len(means))

    def deviance(self, eta: np.ndarray) -> float:
        return _total(self.weights, (self.y - eta) ** 2)

    def log_likelihood(self, eta: np.ndarray, deviance: float) -> float:
        n = len(self.y)
        return (np.log(self.weights).sum() - n * (np.log(2 * np.pi * deviance / n) + 1)) / 2 if deviance > 0 else np.nan
