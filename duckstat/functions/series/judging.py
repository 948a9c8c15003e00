"""How far each value of a series lies from a robust fit of its trend and one season."""

from typing import NamedTuple

import numpy as np

from duckstat.declare import compiled
from duckstat.functions.series.background import robust_sd
from duckstat.functions.series.seasons import SEASONAL_WINDOW, by_cycle, filled
from duckstat.functions.series.steps import count_of
from duckstat.functions.series.stl import stl, trend_window
from duckstat.numerics.libraries import scipy
from duckstat.numerics.selection import quantile

_FEWEST_FOR_A_SPREAD = 40  # values
_MOST_LEVELS = 7
_MOST_PLACES = 24
_QUIETEST = 0.1  # times the spread of the whole series
_FIXED = 0.9  # the share of cycles in which a value is the same as in the last
_SMALL_COUNT = 10


class Judged(NamedTuple):
    expected: np.ndarray
    scores: np.ndarray
    spread: float


def _fit_by_medians(y: np.ndarray, period: int) -> np.ndarray:
    seasonal = np.zeros(len(y))
    for _ in range(2):
        window = min(trend_window(period, SEASONAL_WINDOW, len(y)), (len(y) - 1) | 1)  # an odd one
        trend = scipy.ndimage.median_filter(y - seasonal, window, mode="mirror")
        if period > 1:
            cycles = by_cycle(y - trend, period)
            seasonal = np.resize(np.median(np.where(np.isnan(cycles), cycles[-2], cycles), axis=0), len(y))
    return trend + seasonal


def _from_other_cycles(y: np.ndarray, period: int) -> np.ndarray:
    """How far each value is from both of the next two at its place in the season, or from both of the last two.

    The usual growth from cycle to cycle does not count.
    """
    changes = y[period:] - y[:-period]
    growth = np.nan_to_num(quantile(changes[~np.isnan(changes)], 0.5))
    y = y - growth / period * np.arange(len(y))
    padding = np.full(2 * period, np.nan)
    padded = np.concatenate([padding, y, padding])
    first, second, third, fourth = (np.abs(padded[k * period :][: len(y)] - y) for k in (0, 1, 3, 4))
    return np.fmin(np.maximum(first, second), np.maximum(third, fourth))


@compiled
def _spreads_by(remainder: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """At each step, that of its kind as a share of all. It errs on the high side, by how few values it rests on."""
    shares = np.ones(kinds.max() + 1)
    whole = robust_sd(remainder)
    own = np.empty(len(remainder))
    for kind in range(len(shares)):
        count = 0
        for step, value in enumerate(remainder):
            own[count] = value
            count += kinds[step] == kind and not np.isnan(value)
        if count >= _FEWEST_FOR_A_SPREAD / 4:
            share = robust_sd(own[:count]) / whole
            doubt = np.exp(2 / np.sqrt(count))
            shares[kind] = max(share if share > doubt else min(share * doubt, 1.0), _QUIETEST)
    for step, kind in enumerate(kinds):
        own[step] = shares[kind]
    return own


def _is_fixed(y: np.ndarray, period: int) -> np.ndarray:
    """At each step, whether its place in the season nearly always has one value, as an hour when a shop is closed."""
    cycles = by_cycle(y, period)
    changes = np.abs(np.diff(cycles, axis=0))
    is_fixed = np.sum(changes == 0, axis=0) > _FIXED * np.sum(changes >= 0, axis=0)
    steps = is_fixed[np.arange(len(y)) % period]
    return steps if count_of(y[~steps]) >= _FEWEST_FOR_A_SPREAD / 4 else np.zeros(len(y), bool)


def _relative_spreads(remainder: np.ndarray, expected: np.ndarray, places: np.ndarray) -> np.ndarray:
    """They may differ by the time of the season, and then by the level."""
    shares = _spreads_by(remainder, places)
    levels = min(count_of(remainder) // _FEWEST_FOR_A_SPREAD, _MOST_LEVELS)
    if levels > 1:
        edges = np.quantile(expected[~np.isnan(remainder)], np.arange(1, levels) / levels)
        shares *= _spreads_by(remainder / shares, np.searchsorted(edges, expected))
    return np.maximum(shares * robust_sd(remainder / shares) / robust_sd(remainder), _QUIETEST)


def _judge(y: np.ndarray, period: int, shortest: int) -> Judged:
    """By STL without the points that stand out: at first from medians, which even a spike at the end cannot pull.

    A point scores no more than its distance from the medians or from other cycles, since those follow a change of level
    and STL blurs it.
    """
    places = np.arange(len(y)) % shortest * min(shortest, _MOST_PLACES) // shortest
    is_fixed = _is_fixed(y, period)
    varied = np.where(is_fixed, np.nan, y)  # only these tell the spread
    by_medians = fit = _fit_by_medians(filled(y, period), period)
    shares = _spreads_by(varied - fit, places)
    for _ in range(3):
        is_usual = np.abs(y - fit) <= 4 * robust_sd(varied - fit) * np.maximum(shares, 1)
        fit = np.add(*stl(np.where(is_usual, y, fit), is_usual / shares**2, period, SEASONAL_WINDOW))
    spread = robust_sd(varied - fit) * count_of(y) / (count_of(y) - period)  # the season has fitted some of the noise
    spreads = spread * np.where(is_fixed, _QUIETEST, _relative_spreads(varied - fit, fit, places))
    sizes = np.minimum(np.abs(y - fit), np.abs(y - by_medians))
    if period > 1:
        sizes = np.fmin(sizes, _from_other_cycles(y, period))
    return Judged(fit, np.sign(y - fit) * sizes / spreads, spread)


def judge(y: np.ndarray, period: int, shortest: int) -> Judged:
    """On the log scale, if that fits better. The spread may follow a `shortest` season within the period."""
    plain = _judge(y - y[0], period, shortest)
    if np.nanmin(y) > 0:
        logs = _judge(np.log(y), period, shortest)
        is_varied = np.ptp(logs.expected) > 0.1  # or else both scales are alike
        if is_varied and logs.spread * np.exp(np.nanmean(np.log(y))) < 0.9 * plain.spread:
            return logs._replace(expected=np.exp(logs.expected))
    return plain._replace(expected=y[0] + plain.expected)


def _without_largest(values: np.ndarray) -> np.ndarray:
    return np.minimum(values, np.quantile(values, 0.98, method="lower"))


def as_counts(y: np.ndarray, judged: Judged) -> Judged:
    """Where few are expected, a count scores no more than the root of its Poisson deviance, allowing for dispersion."""
    is_small = (judged.expected < _SMALL_COUNT) & ~np.isnan(y)
    if not is_small.any():
        return judged
    counts = y[is_small]
    means = np.maximum(judged.expected[is_small], 0)
    means += max(np.mean(_without_largest(counts) - means), 0) + 2 / len(counts)  # a robust fit of sparse counts is 0
    least = 1 if means.mean() < 4 else 0.25  # larger counts can show that they are steadier than Poisson's
    dispersion = max(np.mean(_without_largest((counts - means) ** 2 / means)), least)
    deviances = 2 * (scipy.special.xlogy(counts, counts / means) - counts + means)
    limits = np.sqrt(np.maximum(deviances, 0) / dispersion)
    expected = judged.expected.copy()
    scores = judged.scores.copy()
    expected[is_small] = means - 2 / len(counts)
    scores[is_small] = scores[is_small].clip(-limits, limits)
    return judged._replace(expected=expected, scores=scores)
