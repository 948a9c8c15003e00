"""The lift, which is the difference of two arms as a share of the baseline's size, and its interval."""

from typing import NamedTuple

import numpy as np

from duckstat.functions.hypothesis.arm_metrics import Metric
from duckstat.numerics.inference import if_positive, ratio

_ROUGH_BASELINE = 0.1  # its standard error as a share of it, as for a rate with 100 successes


class Lift(NamedTuple):
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _variance(a: Metric, b: Metric, growth: np.ndarray) -> np.ndarray:
    """Of b's metric less (1 + growth) times a's, as a share of a's.

    CUPED measures both arms at the covariates' overall mean. Its error cancels only if the growth is 0.
    """
    of_baseline = a.variance_of_mean(-1 - growth, -growth * a.n / (a.n + b.n))
    of_comparison = b.variance_of_mean(1, -growth * b.n / (a.n + b.n))
    return (of_baseline + of_comparison) / a.mean / a.mean


def lift_of(a: Metric, b: Metric, critical: np.ndarray) -> Lift:
    """The interval reaches `critical` standard errors either way, by the delta method.

    If the baseline is only roughly known, that is too short on one side. Then it is Fieller's: every growth that a
    test would not reject.
    """
    growth = np.sign(a.mean) * ratio(b.mean_minus(a), np.abs(a.mean))
    variance = if_positive(_variance(a, b, growth))
    # At growth + d, the variance is variance + slope·d + of_baseline·d².
    above = _variance(a, b, growth + 1)
    below = _variance(a, b, growth - 1)
    slope = (above - below) / 2
    of_baseline = (above + below) / 2 - variance
    room = 1 / critical**2 - of_baseline  # if there is none, the baseline may be 0, and one end or both are infinite
    root = np.sqrt(slope**2 + 4 * room * variance)
    fiellers_down, fiellers_up = (
        np.where(root + each > 0, 2 * variance / (root + each), np.inf) for each in (slope, -slope)
    )

    is_rough = (of_baseline > _ROUGH_BASELINE**2) & (critical > 0)
    down = np.where(is_rough, fiellers_down, critical * np.sqrt(variance))
    up = np.where(is_rough, fiellers_up, critical * np.sqrt(variance))
    lift = np.sign(a.mean) * growth
    return Lift(lift, lift - np.where(a.mean > 0, down, up), lift + np.where(a.mean > 0, up, down))
