"""Confidence intervals

An estimate with its uncertainty, without a test.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.accumulators.base import Source
from duckstat.declare import (
    CONFIDENCE,
    SEED,
    Choice,
    Column,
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
from duckstat.modelling.error_options import SAMPLING_UNIT, SAMPLING_WEIGHT, STRATA, Errors
from duckstat.modelling.surveys import survey_mean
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


DESIGN = (SAMPLING_WEIGHT, STRATA, SAMPLING_UNIT)


def _moments_or_rows(moments: Moments, x: Source) -> Callable[..., Any]:
    def state(sampling_weight: list[Column], strata: list[Column], cluster: list[Column]) -> Any:
        return Values(x, *DESIGN, requires=DESIGN) if sampling_weight or strata or cluster else moments

    return state


def _check_design(weight: list[Column], **options: Any) -> None:
    if any(options[each.name] for each in DESIGN) and (weight or options.get("sigma")):
        raise WrongCall("a survey's interval takes neither weight nor sigma. Pass the weights as sampling_weight.")


@aggregate(
    X, CONFIDENCE, SIGMA, FREQUENCY, *DESIGN,
    state=_moments_or_rows(Moments(X, weight=FREQUENCY), X),
    returns=with_weighted_counts(INTERVAL),
    check=_check_design,
)  # fmt: skip
def mean_ci(rows: Summary | Samples, confidence: float, sigma: float | None, **options: Any) -> Fields:
    """The t interval of a mean, or with `sigma`, the z interval. `margin` is half its width.

    For a [survey](../panels.md#surveys), it is that of R's `svymean`, by t on the units less the strata. The rows are
    then kept in memory.

    Example:
        SELECT mean_ci(x) FROM (VALUES (11), (14), (9), (13), (12)) t(x)
    """
    if isinstance(rows, Samples):
        estimate, std_error, df, n = survey_mean(rows, options["x"][0], Errors.of(options))
    else:
        estimate = rows.mean
        std_error = ratio(sigma or rows.sd(), np.sqrt(rows.n))
        n = rows.n
        df = n - 1
    margin = t_critical((1 - confidence) / 2, None if sigma else df) * if_positive(std_error)
    ends = {"ci_low": estimate - margin, "ci_high": estimate + margin}
    return {"estimate": estimate, "std_error": std_error, **ends, "margin": margin, "n": n}


def _wilson(k: np.ndarray, n: np.ndarray, z: np.ndarray) -> Fields:
    center = (k + z**2 / 2) / (n + z**2)
    margin = z * np.sqrt(k * (n - k) / n + z**2 / 4) / (n + z**2)
    low = np.where((k == 0) & (margin > 0), 0, center - margin)
    return {"ci_low": low, "ci_high": np.where((k == n) & (margin > 0), 1, center + margin), "margin": margin}


@aggregate(
    SUCCESS,
    CONFIDENCE,
    COUNT,
    *DESIGN,
    state=_moments_or_rows(OUTCOMES, SUCCESS),
    returns=INTERVAL,
    check=_check_design,
)
def prop_ci(rows: Summary | Samples, confidence: float, **options: Any) -> Fields:
    """Wilson's interval of a success rate. `margin` is half its width; it is not centred on the estimate.

    For a [survey](../panels.md#surveys), it is for as many independent rows as would have the same error, as in R's
    `svyciprop(method = "wilson")`. If the error is 0, each unit counts as one row.

    Example:
        SELECT prop_ci(i < 3) FROM range(20) t(i)
    """
    tail = (1 - confidence) / 2
    if isinstance(rows, Samples):
        share, std_error, df, used = survey_mean(rows, options["success"][0], Errors.of(options))
        n = np.where(std_error > 0, share * (1 - share) / std_error**2, df + 1)
        return {"estimate": share, "std_error": std_error, **_wilson(share * n, n, t_critical(tail, df)), "n": used}
    k = successes(rows)
    n = if_positive(rows.n)
    ends = _wilson(k, n, t_critical(tail, None))
    return {"estimate": k / n, "std_error": np.sqrt(k * (n - k) / n**3), **ends, "n": rows.n}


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
