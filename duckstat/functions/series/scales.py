"""The scale on which a series' effects add up, and its noise is even."""

from dataclasses import dataclass, replace

import numpy as np

from duckstat.functions.series.background import background_of
from duckstat.functions.series.effects import effects_of
from duckstat.functions.series.steps import unit_of
from duckstat.functions.series.timelines import Timeline

_NEAR_TIE = 0.97
_LEAST_BASE = 0.02  # times the mean. Smaller values would have too much weight in a logarithm.


@dataclass(frozen=True)
class Scale:
    """The Box-Cox transform of y / unit + shift."""

    power: float
    unit: float
    shift: float

    def of(self, y: np.ndarray) -> np.ndarray:
        base = y / self.unit + self.shift
        return base**self.power / self.power if self.power else np.log(base)

    def back(self, z: np.ndarray) -> np.ndarray:
        if self.power == 1:
            return self.unit * (z - self.shift)
        base = np.maximum(self.power * z, 0) ** (1 / self.power) if self.power else np.exp(z)
        return self.unit * (base - self.shift)

    def slopes(self, y: np.ndarray) -> np.ndarray:
        return (y / self.unit + self.shift) ** (self.power - 1)


def plain_scale(y: np.ndarray) -> Scale:
    """It is centred, so that an offset costs no digits."""
    unit = unit_of(y)
    return Scale(1, unit, -np.nanmedian(y / unit))


def _misfit(y: np.ndarray, scale: Scale, timeline: Timeline) -> float:
    """The mean size of what the level, the season and the predictors leave, in y's own units."""
    z = scale.of(y)
    if len(timeline.predictors):
        z = z - effects_of(z, replace(timeline, long=[], holidays={})).of_predictors[: len(z)]
    remainder = background_of(timeline, ~np.isnan(z)).remainder(z)
    return np.nanmean(np.abs(remainder)) / np.exp(np.nanmean(np.log(scale.slopes(y))))


def best_scale(y: np.ndarray, timeline: Timeline) -> Scale:
    """For a series that is never negative, the logarithm, unless the root or y itself clearly fits better."""
    plain = plain_scale(y)
    lowest = np.nanmin(y) / plain.unit
    if lowest < 0 or lowest > 0.99 * np.nanmax(y) / plain.unit:
        return plain
    shift = max(_LEAST_BASE * np.nanmean(y / plain.unit) - lowest, 0)
    logarithm = Scale(0, plain.unit, shift)
    scales = [logarithm, replace(logarithm, power=0.5), plain]
    return min(scales, key=lambda scale: _misfit(y, scale, timeline) * (_NEAR_TIE if scale.power == 0 else 1))
