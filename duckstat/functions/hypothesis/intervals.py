"""Confidence intervals

An estimate with its uncertainty, without a test.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.declare import (
    CONFIDENCE,
    SEED,
    Choice,
    Constant,
    Fields,
    Moments,
    Samples,
    Struct,
    Summary,
    Values,
    WrongCall,
    X,
    aggregate,
    whole_numbers,
)
from duckstat.declare.extending import Id, SqlType
from duckstat.declare.options import Option
from duckstat.declare.shapes import with_weighted_counts
from duckstat.declare.vocabulary import FREQUENCY, SIGMA, SUCCESS
from duckstat.functions.hypothesis import bootstrap
from duckstat.functions.hypothesis.proportions import COUNT, OUTCOMES, successes
from duckstat.numerics.inference import if_positive, ratio, t_critical

INTERVAL = Struct("estimate std_error ci_low ci_high margin n")
MOST_DRAWS = 20_000_000_000


@dataclass(frozen=True)
class _Statistic(Option):
    @property
    def allowed(self) -> str:
        return "'mean', 'median', 'sd', or a number from 0 to 1 for that quantile"

    def convert(self, value: Any, type: SqlType) -> Any:
        if isinstance(value, str):
            return {"mean": "mean", "sd": "sd", "median": 0.5}.get(value.lower())
        return float(value) if type.is_number and type.id != Id.BOOLEAN and 0 <= value <= 1 else None


STATISTIC = _Statistic("statistic", "mean", doc="What to estimate.")
RESAMPLES = Constant("resamples", 2000, domain=whole_numbers(10, 1_000_000), doc="How many resamples to draw.")
METHOD = Choice("method", "bca", among=("bca", "percentile", "basic"), doc="How the resamples make an interval.")


@aggregate(X, CONFIDENCE, SIGMA, FREQUENCY, state=Moments(X, weight=FREQUENCY), returns=with_weighted_counts(INTERVAL))
def mean_ci(x: Summary, confidence: float, sigma: float | None) -> Fields:
    """The t interval of a mean, or with `sigma`, the z interval. `margin` is half its width.

    Example:
        SELECT mean_ci(x) FROM (VALUES (11), (14), (9), (13), (12)) t(x)
    """
    std_error = ratio(sigma or x.sd(), np.sqrt(x.n))
    margin = t_critical((1 - confidence) / 2, None if sigma else x.n - 1) * if_positive(std_error)
    ends = {"ci_low": x.mean - margin, "ci_high": x.mean + margin}
    return {"estimate": x.mean, "std_error": std_error, **ends, "margin": margin, "n": x.n}


@aggregate(SUCCESS, CONFIDENCE, COUNT, state=OUTCOMES, returns=INTERVAL)
def prop_ci(outcomes: Summary, confidence: float) -> Fields:
    """Wilson's interval of a success rate. `margin` is half its width; it is not centred on the estimate.

    Example:
        SELECT prop_ci(i < 3) FROM range(20) t(i)
    """
    k = successes(outcomes)
    n = if_positive(outcomes.n)
    z = t_critical((1 - confidence) / 2, None)
    center = (k + z**2 / 2) / (n + z**2)
    margin = z * np.sqrt(k * (n - k) / n + z**2 / 4) / (n + z**2)
    ends = {"ci_low": np.where((k == 0) & (n > 0), 0, center - margin), "ci_high": np.where(k == n, 1, center + margin)}
    return {"estimate": k / n, "std_error": np.sqrt(k * (n - k) / n**3), **ends, "margin": margin, "n": outcomes.n}


@aggregate(X, STATISTIC, RESAMPLES, METHOD, CONFIDENCE, SEED, state=Values(X), returns=INTERVAL)
def bootstrap_ci(
    x: Samples, statistic: str | float, resamples: int, method: str, confidence: float, seed: int
) -> Fields:
    """A bootstrap interval, by default bias-corrected and accelerated. `margin` is half its width.

    One seed gives one answer, whatever the order of the rows or the number of threads. A mean or standard deviation
    takes time in proportion to rows × resamples, which may be up to 20 billion in a group.

    Example:
        SELECT bootstrap_ci(x, 'median') FROM range(1, 41) t(x)
    """
    if isinstance(statistic, str) and x.n.max() * resamples > MOST_DRAWS:
        raise WrongCall(
            f"{x.n.max():,} rows × {resamples:,} resamples is past the limit of {MOST_DRAWS:,}. "
            "Lower resamples. For a mean, mean_ci is as good with so many rows."
        )
    x.sort()
    estimate, std_error, low, high = np.transpose(
        x.map(lambda values: bootstrap.interval(values, statistic, resamples, method, confidence, seed))
    )
    ends = {"ci_low": low, "ci_high": high, "margin": (high - low) / 2}
    return {"estimate": estimate, "std_error": std_error, **ends, "n": x.n}
