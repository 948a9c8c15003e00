"""The families of `glm` that are put together from a variance and a link."""

from functools import lru_cache
from typing import ClassVar

import numpy as np

from duckstat.numerics.families import Binomial, Derivatives, Family, Gamma, Gaussian, Poisson
from duckstat.numerics.libraries import special
from duckstat.numerics.links import Link, linked, means_and_derivatives


class _AnyLink(Family):
    """Its variance is the mean to a `power`, unless a subclass says otherwise."""

    power: ClassVar[float]

    def means(self, eta: np.ndarray) -> np.ndarray:
        return means_and_derivatives(eta + self.offset, self.link)[0]

    def _log_variance_slope(self, means: np.ndarray) -> np.ndarray:
        return self.power / means

    @classmethod
    def side_of(cls, y: np.ndarray) -> np.ndarray:
        """Under the other links, a mean of 0 or 1 has a finite eta."""
        side = super().side_of(y)
        return side if cls.link == Link.CLOGLOG else np.minimum(side, 0) * (cls.link == Link.LOG)

    @property
    def unit(self) -> np.ndarray:
        is_relative = self.link in (Link.LOG, Link.CLOGLOG)
        return self.groups.spread(np.where(is_relative, 1, np.abs(linked(self.mean_of_y, self.link))))

    def constant_fit(self) -> np.ndarray:
        eta = linked(self.mean_of_y, self.link) - self.total(self.offset) / self.total_weight
        return np.where(self.groups.any(self.y != 0), eta, -np.inf)

    def at(self, eta: np.ndarray) -> Derivatives:
        means, slopes, bends = means_and_derivatives(eta + self.offset, self.link)
        variances = self.variance(means)
        per_variance = np.divide(self.weights, variances, out=np.zeros(len(eta)), where=variances > 0)
        residuals = self.y - means
        curvature = slopes**2
        if self.has_true_curvature:
            excess = residuals * (bends - slopes**2 * self._log_variance_slope(means))
            curvature = np.maximum(curvature - np.where(variances > 0, excess, 0), 0)
        return -self.total(self.unit_deviances(eta)) / 2, per_variance * residuals * slopes, per_variance * curvature

    def expected_curvature(self, eta: np.ndarray) -> np.ndarray:
        means, slopes, _ = means_and_derivatives(eta + self.offset, self.link)
        variances = self.variance(means)
        return np.divide(self.weights * slopes**2, variances, out=np.zeros(len(eta)), where=variances > 0)


class _AnyBinomial(_AnyLink, Binomial):
    def _log_variance_slope(self, means: np.ndarray) -> np.ndarray:
        return 1 / means - 1 / (1 - means)

    def log_chances(self, eta: np.ndarray) -> np.ndarray:
        means = self.means(eta)
        of_yes = special.xlogy(self.y, means)
        if self.link == Link.CLOGLOG:  # whose chance of no soon rounds to 0
            return of_yes - np.where(self.y < 1, (1 - self.y) * np.exp(eta + self.offset), 0)
        return np.where((means >= 0) & (means <= 1), of_yes + special.xlog1py(1 - self.y, -means), np.nan)


class _AnyPoisson(_AnyLink, Poisson):
    power = 1


class _AnyGamma(_AnyLink, Gamma):
    power = 2
    has_true_curvature = False  # which can be negative


class _AnyGaussian(_AnyLink, Gaussian):
    power = 0
    has_true_curvature = False


_WITH_ANY_LINK = {Binomial: _AnyBinomial, Poisson: _AnyPoisson, Gamma: _AnyGamma, Gaussian: _AnyGaussian}


def with_link(family: type[Family], link: Link) -> type[Family]:
    return type(f"{family.__name__}With{link.name.title()}", (_WITH_ANY_LINK[family],), {"link": link})


def _no_likelihood(self: Family, eta: np.ndarray, deviance: np.ndarray) -> np.ndarray:
    return np.full(len(self.groups), np.nan)


def quasi(family: type[Family]) -> type[Family]:
    """The same means, with a dispersion that is estimated."""
    return type(f"Quasi{family.__name__}", (family,), {"has_dispersion": True, "log_likelihood": _no_likelihood})


class _Tweedie(_AnyLink, Poisson):
    """For amounts of which many are 0."""

    def variance(self, means: np.ndarray) -> np.ndarray:
        return means**self.power

    def unit_deviances(self, eta: np.ndarray) -> np.ndarray:
        means = self.means(eta)
        low = 1 - self.power
        high = 2 - self.power
        return 2 * (
            self.y**high / (low * high) - np.where(self.y > 0, self.y * means**low, 0) / low + means**high / high
        )


@lru_cache(64)
def tweedie(power: float) -> type[Family]:
    return quasi(type("Tweedie", (_Tweedie,), {"power": power}))
