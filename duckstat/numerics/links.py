"""Link functions, which take a mean to the linear predictor eta."""

import math
from enum import IntEnum

import numpy as np

from duckstat.numerics.libraries import special
from duckstat.runtime.jit import inlined


class Link(IntEnum):
    IDENTITY, LOG, LOGIT, PROBIT, INVERSE = range(5)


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
    return eta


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
    return means
