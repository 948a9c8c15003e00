"""A DOUBLE cannot hold 0.1, so arithmetic on decimals may land just beside the step or edge that was meant."""

from fractions import Fraction

import numpy as np

_ROUNDING = 4 * np.finfo(float).eps


def complement(share: float) -> float:
    """1 - share, as if both were typed."""
    return float(1 - Fraction(repr(share)))


def snapped(values: np.ndarray, step: float) -> np.ndarray:
    """Values, with each that misses a multiple of `step` only by its rounding moved onto it."""
    nearest = np.round(values / step) * step
    return np.where(np.abs(values - nearest) <= _ROUNDING * np.abs(values), nearest, values)


def as_typed(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Values computed from numbers of these sizes. One that misses a short decimal by rounding is moved onto it."""
    places = np.clip(12 - np.floor(np.log10(sizes)), 0, 22)  # 10^22 is the largest power of ten that a DOUBLE holds
    short = np.round(values * 10**places) / 10**places
    return np.where((np.abs(values - short) <= _ROUNDING * sizes) & (sizes < 1e12), short, values)
