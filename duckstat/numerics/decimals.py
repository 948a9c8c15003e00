"""A DOUBLE cannot hold 0.1, so arithmetic on decimals may land just beside the step or edge that was meant."""

from fractions import Fraction

import numpy as np

_ROUNDING = 4 * np.finfo(float).eps
POWERS_OF_TEN = np.array([float(10**places) for places in range(23)])  # all that a DOUBLE holds exactly


def complement(share: float) -> float:
    """1 - share, as if both were typed."""
    return float(1 - Fraction(repr(share)))


def snapped(values: np.ndarray, step: float) -> np.ndarray:
    """Values, with each that misses a multiple of `step` only by its rounding moved onto it."""
    nearest = np.round(values / step) * step
    return np.where(np.abs(values - nearest) <= _ROUNDING * np.abs(values), nearest, values)


def as_typed(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Values computed from numbers of these sizes. One that misses a short decimal by rounding is moved onto it."""
    places = np.fmin(np.fmax(12 - np.floor(np.log10(sizes)), 0), len(POWERS_OF_TEN) - 1)
    power = POWERS_OF_TEN[places.astype(np.int64)]
    short = np.round(values * power) / power
    return np.where((np.abs(values - short) <= _ROUNDING * sizes) & (sizes < 1e12), short, values)
