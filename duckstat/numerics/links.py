"""Link functions, which take a mean to the linear predictor eta."""

import math
from enum import IntEnum

import numpy as np

from duckstat.numerics.libraries import special
from duckstat.runtime.jit import compiled, inlined


class Link(IntEnum):
    IDENTITY, LOG, LOGIT, PROBIT, INVERSE, CLOGLOG, SQRT = range(7)


@inlined
def mean_at(eta: float, link: int) -> float:
    if link == Link.LOG.value:
        return math.exp(eta)
    if link == Link.LOGIT.value:
        return 1 / (1 + math.exp(-eta))
    if link == Link.PROBIT.value:
        return math.erfc(-eta / math.sqrt(2)) / 2
    if link == Link.INVERSE.value:
        return 1 / eta if eta > 0 else math.nan
    if link == Link.CLOGLOG.value:
        return -math.expm1(-math.exp(eta))
    if link == Link.SQRT.value:
        return eta * eta if eta >= 0 else math.nan
    return eta


@inlined
def mean_and_derivatives(eta: float, link: int) -> tuple[float, float, float]:
    """The first and the second, by eta."""
    mean = mean_at(eta, link)
    if link == Link.LOG.value:
        return mean, mean, mean
    if link == Link.LOGIT.value:
        return mean, mean * (1 - mean), mean * (1 - mean) * (1 - 2 * mean)
    if link == Link.PROBIT.value:
        density = math.exp(-eta * eta / 2) / math.sqrt(2 * math.pi)
        return mean, density, -eta * density
    if link == Link.INVERSE.value:
        return mean, -(mean**2), 2 * mean**3
    if link == Link.CLOGLOG.value:
        density = math.exp(eta - math.exp(eta))
        return mean, density, density - math.exp(2 * eta - math.exp(eta))
    return (mean, 2 * eta, 2.0) if link == Link.SQRT.value else (mean, 1.0, 0.0)


@compiled
def _write_means(eta: np.ndarray, link: int, out: np.ndarray) -> None:
    for row in range(len(eta)):
        out[0, row], out[1, row], out[2, row] = mean_and_derivatives(eta[row], link)


def means_and_derivatives(eta: np.ndarray, link: Link) -> np.ndarray:
    out = np.empty((3, len(eta)))
    _write_means(np.ascontiguousarray(eta, float), int(link), out)
    return out


def linked(means: np.ndarray, link: Link) -> np.ndarray:
    """The eta of each mean."""
    match link:
        case Link.LOG:
            return np.log(means)
        case Link.LOGIT:
            return special.logit(means)
        case Link.PROBIT:
            return special.ndtri(means)
        case Link.INVERSE:
            return 1 / means
        case Link.CLOGLOG:
            return np.log(-np.log1p(-means))
        case Link.SQRT:
            return np.sqrt(means)
    return means
