"""Densities, tails and quantiles

Each has a density (`_pdf`, or `_pmf` if discrete), `_cdf`, the upper tail `_sf`, and the quantile function `_ppf`.
Use `_sf` for small upper tails: `1 - cdf` rounds them to 0. Parameters may be columns. A negative spread is an
error; a spread of 0 in a column, as a group without variance has, gives NULL.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    DOUBLE,
    FINITE,
    NOT_NEGATIVE,
    PROBABILITY,
    Domain,
    Number,
    derived,
    rowwise,
    scalar,
    whole_numbers,
)
from duckstat.declare.extending import REQUIRED, Derived
from duckstat.functions.distributions import closed_forms
from duckstat.numerics.inference import t_quantile
from duckstat.numerics.libraries import scipy


def _above_zero(name: str, default: float = REQUIRED) -> Number:
    return Number(name, default, domain=ABOVE_ZERO, in_rows=NOT_NEGATIVE)


def _location(name: str, default: float) -> Number:
    return Number(name, default, domain=FINITE)


@derived
def width(low: float, high: float) -> float:
    return high - low


def _t_tail(x: np.ndarray, df: np.ndarray) -> np.ndarray:
    """P(T > x), which is a power law where x² would overflow."""
    far = np.exp(-df * np.log(x / np.sqrt(df)) - scipy.special.betaln(df / 2, 0.5)) / df
    return np.where((x > 1e150) & (df < 3), far, scipy.special.stdtr(df, -x))


@dataclass(frozen=True)
class Distribution:
    name: str  # in `scipy.stats` too
    title: str
    parameters: tuple[Number, ...]
    example: str  # a value, then parameters
    to_scipy: Callable[..., tuple] = lambda *parameters: parameters
    discrete: bool = False
    check: Derived | None = None
    instead_of_scipy: dict[str, Callable[..., np.ndarray]] = field(default_factory=dict)  # by method


DF = _above_zero("df")
T_DF = DF.but(domain=Domain("above 0", math.ulp(0)), in_rows=Domain("0 or more", 0))  # infinity is the normal
LOW = _location("low", 0)
HIGH = _location("high", 1)
DISTRIBUTIONS = (
    Distribution("norm", "the normal distribution", (_location("mean", 0), _above_zero("sd", 1)), "130, 100, 15"),
    Distribution(
        "t", "Student's t distribution", (T_DF,), "2.1, 12",
        instead_of_scipy={"ppf": t_quantile, "sf": _t_tail, "cdf": lambda x, df: _t_tail(-x, df)},
    ),
    Distribution("chi2", "the chi-square distribution", (DF,), "7.8, 3"),
    Distribution("f", "the F distribution", (DF, _above_zero("df_resid")), "3.5, 2, 20"),
    Distribution("beta", "the beta distribution", (_above_zero("a"), _above_zero("b")), "0.3, 2, 5"),
    Distribution(
        "gamma", "the gamma distribution, whose mean is shape·scale", (_above_zero("shape"), _above_zero("scale", 1)),
        "4, 3, 2", lambda shape, scale: (shape, 0, scale),
    ),
    Distribution(
        "expon", "the exponential distribution, whose mean is scale", (_above_zero("scale", 1),),
        "3, 2", lambda scale: (0, scale),
    ),
    Distribution(
        "lognorm", "the distribution whose logarithm is normal", (_location("meanlog", 0), _above_zero("sdlog", 1)),
        "2, 0, 0.5", lambda meanlog, sdlog: (sdlog, 0, np.exp(meanlog)),
    ),
    Distribution(
        "uniform", "the uniform distribution", (LOW, HIGH), "3, 2, 6", lambda low, high: (low, high - low),
        check=width(LOW, HIGH).within(Domain("above 0: high is to be above low", 0)),
    ),
    Distribution(
        "binom", "the number of successes in n trials",
        (Number("n", domain=whole_numbers(0)), Number("p", domain=PROBABILITY)), "3, 10, 0.5", discrete=True,
    ),
    Distribution(
        "poisson", "the Poisson distribution", (Number("mean", domain=NOT_NEGATIVE),), "2, 3.5", discrete=True
    ),
)  # fmt: skip

MEANINGS = {
    "pdf": "The density at x of {}.",
    "pmf": "P(X = k) for {}.",
    "cdf": "P(X ≤ {value}) for {}.",
    "sf": "P(X > {value}) for {}.",
    "ppf": "The least value whose cdf reaches q, for {}.",
}


def _declare(distribution: Distribution, method: str) -> None:
    def by_scipy(columns: np.ndarray) -> np.ndarray:
        parameters = [each[0] if (each == each[0]).all() else each for each in columns[1:]]  # scalars are quicker
        compute = distribution.instead_of_scipy.get(method) or getattr(getattr(scipy.stats, distribution.name), method)
        return compute(columns[0], *distribution.to_scipy(*parameters))

    name = f"{distribution.name}_{method}"
    value = Number("q", domain=PROBABILITY) if method == "ppf" else Number("k" if distribution.discrete else "x")
    example = f"0.9,{distribution.example.partition(',')[2]}" if method == "ppf" else distribution.example
    function = getattr(closed_forms, name, by_scipy)
    function.__name__ = name
    function.__doc__ = (
        f"{MEANINGS[method].format(distribution.title, value=value.name)}\n\nExample:\n    SELECT {name}({example})"
    )
    if function is by_scipy:
        scalar(value, *distribution.parameters, returns=DOUBLE)(function)
    else:
        is_slow = distribution.name in ("beta", "f", "binom")  # the incomplete beta function, at huge parameters
        parameters = (value, *distribution.parameters)
        rowwise(*parameters, check=distribution.check, module=__name__, is_slow=is_slow)(function)


for _distribution in DISTRIBUTIONS:
    for _method in ("pmf" if _distribution.discrete else "pdf", "cdf", "sf", "ppf"):
        _declare(_distribution, _method)
