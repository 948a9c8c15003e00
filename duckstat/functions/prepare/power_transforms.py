"""Power transforms

Make a skewed column closer to normal, with the exponent that maximises the likelihood. As in SciPy, the result
is not standardized. For values that vary little beside their size, the exponent stops short of where the results
would overflow or all round to one number.
"""

import math
from collections.abc import Callable

import numpy as np

from duckstat.declare import Domain, Fields, Samples, Struct, Values, X, aggregate, rowwise, transform
from duckstat.declare.fits import NumberFields
from duckstat.numerics.libraries import scipy, special

POSITIVE_X = X.but(domain=Domain("above 0. For other values, use yeo_johnson", math.ulp(0)))
_LARGEST_LOG = 350  # keeps the squares of transformed values within a double's range
_UNCHANGED = 1e-100  # no exponent of a sensible size makes Yeo-Johnson change values so small
_SMALLEST_LOG = -27  # keeps x^λ from vanishing beside the 1 that is taken from it


def _powers(logs: np.ndarray, exponent: float) -> np.ndarray:
    return logs * special.exprel(exponent * logs)


def _minimum(loss: Callable[[float], float], low: float, high: float) -> float:
    return scipy.optimize.minimize_scalar(loss, bounds=(low, high), options={"xatol": 1e-10}).x


def _boxcox_exponent(logs: np.ndarray, largest_log: float = _LARGEST_LOG) -> float:
    """The likelihood is greatest where x over its geometric mean, once transformed, varies least."""
    centered = logs - logs.mean()
    reach = min(largest_log / np.abs(logs).max(), _LARGEST_LOG / np.abs(centered).max())
    low = max(-reach, _SMALLEST_LOG / logs.min()) if logs.min() > 0 else -reach
    high = min(reach, _SMALLEST_LOG / logs.max()) if logs.max() < 0 else reach
    return _minimum(lambda exponent: np.log(_powers(centered, exponent).var()), low, high)


def _yeo_johnson_exponent(x: np.ndarray) -> float:
    if np.abs(x).max() < _UNCHANGED:
        return np.nan
    down = np.log1p(-x[x < 0])
    up = np.log1p(x[x >= 0])
    if not down.any():
        return _boxcox_exponent(up)
    if not up.any():
        return 2 - _boxcox_exponent(np.r_[down, up])
    log_slope = (up.sum() - down.sum()) / len(x)

    def loss(exponent: float) -> float:
        transformed = np.concatenate([-_powers(down, 2 - exponent), _powers(up, exponent)])
        return np.log(transformed.var()) - 2 * exponent * log_slope

    reach_down, reach_up = (_LARGEST_LOG / max(logs.max(), _UNCHANGED) for logs in (down, up))
    return _minimum(loss, *sorted([2 - reach_down, reach_up]))


def _exponents(x: Samples, fit: Callable[[np.ndarray], float]) -> Fields:
    x.sort()  # a search's last digits would otherwise follow the order of the rows
    return {"exponent": np.array(x.map(lambda v: fit(v) if len(v) and -np.inf < v[0] < v[-1] < np.inf else np.nan))}


@aggregate(POSITIVE_X, state=Values(X), returns=Struct("exponent"))
def boxcox_fit(x: Samples) -> Fields:
    """The exponent λ of the Box-Cox transform.

    Example:
        SELECT boxcox_fit(x) FROM (VALUES (1), (2), (3), (7), (40)) t(x)
    """
    return _exponents(x, lambda values: _boxcox_exponent(np.log(values), 2 * _LARGEST_LOG))


@rowwise(POSITIVE_X, NumberFields("fit", fields=("exponent",), made_by="boxcox_fit"))
def boxcox_apply(x: float, exponent: float) -> float:
    """(x^λ - 1) / λ, or ln x where λ is 0, for a stored `boxcox_fit`.

    Example:
        SELECT boxcox_apply(9, {exponent: 0.5})
    """
    return math.log(x) if exponent == 0 else math.expm1(exponent * math.log(x)) / exponent


@aggregate(X, state=Values(X), returns=Struct("exponent"))
def yeo_johnson_fit(x: Samples) -> Fields:
    """The exponent λ of the Yeo-Johnson transform.

    Example:
        SELECT yeo_johnson_fit(x) FROM (VALUES (-1), (0), (3), (7), (40)) t(x)
    """
    return _exponents(x, _yeo_johnson_exponent)


@rowwise(X, NumberFields("fit", fields=("exponent",), made_by="yeo_johnson_fit"))
def yeo_johnson_apply(x: float, exponent: float) -> float:
    """Box-Cox of 1 + x, mirrored with the exponent 2 - λ where x is negative, for a stored `yeo_johnson_fit`.

    Example:
        SELECT yeo_johnson_apply(8, {exponent: 0.5})
    """
    sign, power = (1.0, exponent) if x >= 0 else (-1.0, 2 - exponent)
    return sign * (math.log1p(abs(x)) if power == 0 else math.expm1(power * math.log1p(abs(x))) / power)


@transform(boxcox_fit, "boxcox_apply")
def boxcox() -> None:
    """The Box-Cox transform, for values above 0.

    Example:
        SELECT x, boxcox(x) OVER () FROM (VALUES (1), (2), (3), (7), (40)) t(x)
    """


@transform(yeo_johnson_fit, "yeo_johnson_apply")
def yeo_johnson() -> None:
    """The Yeo-Johnson transform, for values of any sign.

    Example:
        SELECT x, yeo_johnson(x) OVER () FROM (VALUES (-1), (0), (3), (7), (40)) t(x)
    """
