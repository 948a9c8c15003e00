"""Planning an experiment

How many rows it needs, and what it can find with those that it has. A size is that of each arm.
"""

import math
from dataclasses import replace

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    ALTERNATIVE,
    BIGINT,
    DOUBLE,
    FINITE,
    NOT_NEGATIVE,
    Domain,
    Number,
    WrongCall,
    check_interrupt,
    scalar,
    spell,
)
from duckstat.declare.vocabulary import LEVEL
from duckstat.numerics.inference import if_positive, ratio, t_critical
from duckstat.numerics.libraries import scipy, special

EFFECT_SIZE = Number(
    "effect_size",
    domain=FINITE,
    sample="{share}",
    doc="Cohen's d: the difference of means over the standard deviation.",
)
N = Number("n", domain=ABOVE_ZERO, in_rows=NOT_NEGATIVE, sample="{number} + 1", doc="The number of rows in each group.")
ALPHA = Number(
    "alpha",
    0.05,
    domain=Domain("above 0 and below 0.8: for a confidence of 0.95, use 0.05", math.ulp(0), math.nextafter(0.8, 0)),
    doc="The significance level.",
)
POWER = Number(
    "power",
    0.8,
    domain=replace(LEVEL, wording="above 0.2 and below 1. The significance level is alpha"),
    doc="The wanted chance of finding the effect.",
)
SD = Number("sd", domain=NOT_NEGATIVE, doc="The standard deviation of x within an arm.")
RATE = Number(
    "rate",
    domain=Domain("from 0 to 1, as 0.05 is for 5%", 0, 1),
    sample="{share} / 2",
    doc="The baseline's share of successes.",
)
LIFT = Number(
    "lift", domain=FINITE, sample="{share} / 2", doc="The relative change to find: 0.1 takes a rate of 0.05 to 0.055."
)


def _power(effect_size: np.ndarray, n: np.ndarray, alpha: np.ndarray, alternative: str) -> np.ndarray:
    df = if_positive(2 * n - 2)
    shift = effect_size * np.sqrt(n / 2)
    directions = {"two-sided": (1, -1), "greater": (1,), "less": (-1,)}[alternative]
    critical = t_critical(alpha / len(directions), df)
    tails = [scipy.stats.nct.sf(critical, df, np.clip(sign * shift, -1e4, 1e4)) for sign in directions]
    return np.minimum(np.sum(tails, axis=0), 1)


@scalar(EFFECT_SIZE, N, ALPHA, ALTERNATIVE, returns=DOUBLE)
def ttest_power(columns: np.ndarray, alternative: str) -> np.ndarray:
    """The chance that a two-sample t-test with n rows in each group finds an effect of this size.

    Example:
        SELECT ttest_power(0.5, 64)
    """
    effect_size, n, alpha = columns
    return _power(effect_size, n, alpha, alternative)


@scalar(EFFECT_SIZE, POWER, ALPHA, ALTERNATIVE, returns=BIGINT)
def ttest_sample_size(columns: np.ndarray, alternative: str) -> np.ndarray:
    """The fewest rows in each group for which `ttest_power` reaches `power`. NULL if none does, as for an effect of 0.

    Example:
        SELECT ttest_sample_size(0.5)
    """
    effect_size, power, alpha = columns
    guess = 2 * ((t_critical(alpha / 2, None) + np.abs(t_critical(power, None))) / effect_size) ** 2
    too_few = np.ones_like(guess)
    enough = np.ceil(np.minimum(2 * guess + 1000, 1e15))
    enough[~(_power(effect_size, enough, alpha, alternative) >= power)] = np.nan
    while (enough - too_few > 1).any():
        check_interrupt()
        middle = np.ceil((too_few + enough) / 2)
        reaches = _power(effect_size, middle, alpha, alternative) >= power
        too_few = np.where(reaches, too_few, middle)
        enough = np.where(reaches, middle, enough)
    return enough


@scalar(SD, N, POWER, ALPHA, ALTERNATIVE, returns=DOUBLE)
def min_detectable_effect(columns: np.ndarray, alternative: str) -> np.ndarray:
    """The difference of means, in the units of `sd`, at which `ttest_power` reaches `power`.

    Example:
        SELECT min_detectable_effect(sd := 15, n := 1000)
    """
    sd, n, power, alpha = columns
    one_error = np.sqrt(2 / n) * (-1 if alternative == "less" else 1)

    def reaches(errors: np.ndarray) -> np.ndarray:
        return _power(errors * one_error, n, alpha, alternative) >= power

    too_small = np.zeros_like(n)
    enough = 10 + 10 * t_critical(alpha / 2, if_positive(2 * n - 2))
    enough[reaches(too_small) | ~reaches(enough)] = np.nan
    while (enough - too_small > 1e-12 * enough).any():
        check_interrupt()
        middle = (too_small + enough) / 2
        is_enough = reaches(middle)
        too_small = np.where(is_enough, too_small, middle)
        enough = np.where(is_enough, middle, enough)
    return enough * one_error * sd


def _two_rates(rate: np.ndarray, lift: np.ndarray, alpha: np.ndarray, alternative: str) -> tuple[np.ndarray, ...]:
    """At n = 1: the difference in the tested direction, its critical value, and its standard error."""
    other = rate * (1 + lift)
    if len(wrong := np.flatnonzero((other < 0) | (other > 1 + 1e-15))):
        raise WrongCall(
            f"lift is {spell(lift[wrong[0]])}, which takes a rate of {spell(rate[wrong[0]])} to "
            f"{spell(other[wrong[0]])}, but must leave it from 0 to 1. It is relative: for 5% more, use 0.05."
        )
    gap = {"two-sided": np.abs(rate * lift), "greater": rate * lift, "less": -rate * lift}[alternative]
    z = t_critical(alpha / (2 if alternative == "two-sided" else 1), None)
    mean = (rate + other) / 2
    return gap, z * np.sqrt(2 * mean * (1 - mean)), np.sqrt(np.maximum(rate * (1 - rate) + other * (1 - other), 0))


@scalar(RATE, LIFT, N, ALPHA, ALTERNATIVE, returns=DOUBLE)
def prop_power(columns: np.ndarray, alternative: str) -> np.ndarray:
    """The chance that `prop_test` with n rows in each arm finds this lift, as R's `power.prop.test`.

    Example:
        SELECT prop_power(0.05, 0.1, 20_000)
    """
    rate, lift, n, alpha = columns
    gap, critical, error = _two_rates(rate, lift, alpha, alternative)
    return special.ndtr(ratio(np.sqrt(if_positive(n)) * gap - critical, error))


@scalar(RATE, LIFT, POWER, ALPHA, ALTERNATIVE, returns=BIGINT)
def prop_sample_size(columns: np.ndarray, alternative: str) -> np.ndarray:
    """The fewest rows in each arm for which `prop_power` reaches `power`. NULL if none does, as for a lift of 0.

    Example:
        SELECT prop_sample_size(0.05, 0.1)
    """
    rate, lift, power, alpha = columns
    gap, critical, error = _two_rates(rate, lift, alpha, alternative)
    size = np.maximum(np.ceil(ratio(np.maximum(critical + special.ndtri(power) * error, 0), gap) ** 2), 1)
    return np.where(size < 1e18, size, np.nan)
