"""What holidays, predictors and long seasons add to a series, beside its level and its short seasons."""

from dataclasses import dataclass

import numpy as np

from duckstat.declare import check_interrupt, interruptible
from duckstat.functions.series.background import Background, background_of, robust_sd
from duckstat.functions.series.holiday_terms import holiday_part, holiday_terms, usual_days
from duckstat.functions.series.long_seasons import Curve, long_season
from duckstat.functions.series.shrinking import long_run_variance, shrunk_slopes
from duckstat.functions.series.timelines import Timeline

_WILD = 5  # standard deviations


def _predictor_part(y: np.ndarray, predictors: np.ndarray, background: Background) -> np.ndarray:
    """At each step, from their past means."""
    is_used = background.is_used
    past = predictors[:, : len(y)][:, is_used]
    spans = np.ptp(past, axis=1)
    if not spans.any():
        return 0 * predictors.sum(axis=0)  # with their gaps
    standard = (predictors - past.mean(axis=1, keepdims=True)) / np.where(spans > 0, spans, np.inf)[:, None]
    x = np.array([background.remainder(each[: len(y)])[is_used] for each in interruptible(standard)])
    y = background.remainder(y)[is_used]
    unexplained = y - np.linalg.lstsq(x.T, y, 1e-8)[0] @ x
    noise = long_run_variance(unexplained, 10) * len(y) / max(len(y) - len(x), 1)
    return shrunk_slopes(x, y, max(noise, 1e-12 * np.mean(y**2), 1e-30), np.arange(len(x))) @ standard


@dataclass(frozen=True)
class Effects:
    """At each step, past or coming."""

    of_holidays: np.ndarray
    of_predictors: np.ndarray
    long: dict[str, Curve]  # the long seasons that were found, by name

    @property
    def total(self) -> np.ndarray:
        return self.of_holidays + self.of_predictors + sum(each.fitted for each in self.long.values())

    @property
    def out_of_sample(self) -> np.ndarray:
        """With each cycle's long season learned from the others, as that of the future is."""
        return self.of_holidays + self.of_predictors + sum(each.from_others for each in self.long.values())


def effects_of(y: np.ndarray, timeline: Timeline) -> Effects:
    count = len(y)
    terms = holiday_terms(timeline.days, timeline.holidays)
    is_usual = usual_days(~np.isnan(y), terms)
    background = background_of(timeline, is_usual)
    of_holidays = np.zeros(len(timeline))
    of_predictors = np.zeros(len(timeline))
    if len(timeline.predictors):
        of_predictors = _predictor_part(y, timeline.predictors, background)
    if terms or len(timeline.predictors):
        remainder = background.remainder(y - of_predictors[:count])
        background = background_of(timeline, is_usual & (np.abs(remainder) <= _WILD * robust_sd(remainder)))
    if len(timeline.predictors):
        of_predictors = _predictor_part(y, timeline.predictors, background)
    if terms:
        of_holidays = holiday_part(y - of_predictors[:count], timeline, background, terms)

    long = {}
    rest = y - (of_holidays + of_predictors)[:count]
    for season in timeline.long:
        check_interrupt()
        if count > 1.9 * season.period:
            _, short = background.parts(rest)
            if curve := long_season(rest - short[background.places], season):
                long[season.name] = curve
                rest = rest - curve.fitted[:count]
    return Effects(of_holidays, of_predictors, long)
