"""The exact distribution of a 2 × 2 table given its margins, in which the first cell settles the others."""

from typing import NamedTuple

import numpy as np

from duckstat.declare import compiled, inlined

_TIES = 1e-10  # tables whose chances are this close are as probable as each other
_OWN_WEIGHT = 1e-160  # the weight of the observed table, which leaves room for far likelier ones
_LARGEST_WEIGHT = 1e170  # beside such a weight, the observed table's chance is below any double
_NEGLIGIBLE = 1e-20
_LARGEST_LOG_ODDS = 150.0


class _Side(NamedTuple):
    """The weights of the tables whose first cell is above the observed one."""

    total: float
    no_likelier: float  # of those that are no likelier than the observed table
    moment: float  # the sum of each weight times its distance from the observed table


@inlined
def _above(a: float, b: float, c: float, d: float, odds_ratio: float) -> _Side:
    weight = _OWN_WEIGHT
    total = no_likelier = moment = 0.0
    for step in range(1, int(min(b, c)) + 1):
        weight *= odds_ratio * (b - step + 1) * (c - step + 1) / ((a + step) * (d + step))
        total += weight
        moment += weight * step
        if weight <= _OWN_WEIGHT * (1 + _TIES):
            no_likelier += weight
        if not _OWN_WEIGHT * _NEGLIGIBLE < weight < _LARGEST_WEIGHT:
            break
    return _Side(total, no_likelier, moment)


@compiled
def _lowest_odds_ratio(a: float, b: float, c: float, d: float, tail: float) -> float:
    """At which the first cell is at least this large with the chance `tail`.

    It is Newton's method on the logarithms of both odds, with bisection wherever that would leave the bracket.
    """
    if a == 0 or d == 0:
        return 0.0
    low = -_LARGEST_LOG_ODDS
    high = _LARGEST_LOG_ODDS
    log_ratio = np.log((a + 0.5) * (d + 0.5) / ((b + 0.5) * (c + 0.5)))
    for _ in range(200):
        above = _above(a, b, c, d, np.exp(log_ratio))
        below = _above(b, a, d, c, np.exp(-log_ratio))
        at_least = _OWN_WEIGHT + above.total
        excess = np.log(at_least) - np.log(below.total) - np.log(tail / (1 - tail))
        step = excess / (above.moment / at_least + below.moment / below.total)
        if abs(step) < 1e-11:
            return np.exp(log_ratio - step)
        if excess > 0:
            high = log_ratio
        else:
            low = log_ratio
        log_ratio = log_ratio - step if low < log_ratio - step < high else (low + high) / 2
    return np.exp(log_ratio)


@compiled
def fisher_test_2x2(counts: np.ndarray, tail: float, out: np.ndarray) -> None:
    """Write the p-values for 'less', 'greater' and 'two-sided', and the ends of the odds ratio's interval."""
    a, b, c, d = counts
    above = _above(a, b, c, d, 1.0)
    below = _above(b, a, d, c, 1.0)
    total = below.total + _OWN_WEIGHT + above.total
    out[0] = (below.total + _OWN_WEIGHT) / total
    out[1] = (_OWN_WEIGHT + above.total) / total
    out[2] = min((below.no_likelier + _OWN_WEIGHT + above.no_likelier) / total, 1.0)
    out[3] = _lowest_odds_ratio(a, b, c, d, tail)
    out[4] = 1 / _lowest_odds_ratio(c, d, a, b, tail)
