"""The forecast that needs no choices. What the calendar and the predictors explain is taken out, and put back after."""

from typing import Any

import numpy as np

from duckstat.declare import Fields
from duckstat.functions.series.combining import FEWEST_VALUES, fit_combination, is_intermittent
from duckstat.functions.series.effects import Effects, effects_of
from duckstat.functions.series.scales import best_scale, plain_scale
from duckstat.functions.series.seasons import filled
from duckstat.functions.series.steps import count_of, is_constant, recent
from duckstat.functions.series.timelines import Timeline
from duckstat.functions.series.weighing import weighed

_FEWEST_TO_WEIGH = 100  # values
_LONGEST_CLASSIC_SEASON = 12
_MOST_FOR_CLASSICS = 400  # values
_UNEXPLAINED = 0.7
_CLASSIC_SHARE = 0.4


def _classic(y: np.ndarray, period: int, horizon: int, confidence: float) -> tuple[dict[str, Any], str]:
    fitted = fit_combination(y, period)
    return fitted.forecast(horizon, confidence), fitted.method


def _of_adjusted(
    z: np.ndarray, added: np.ndarray, timeline: Timeline, importance: np.ndarray, weighs: bool, confidence: float
) -> tuple[dict[str, Any], str]:
    """With a season of few steps, the weighed forecast is blended with that of ETS, ARIMA and Theta."""
    horizon = len(timeline) - len(z)
    seasons = timeline.seasons_seen(count_of(z))
    period = int(seasons[-1].period) if seasons else 1
    if not weighs or not seasons or count_of(z) < _FEWEST_TO_WEIGH:
        return _classic(z, period, horizon, confidence)

    start = len(z) - len(recent(z, period))
    found = weighed(z[start:], added[start:], timeline[start:], importance[start:])
    estimates = found.estimates
    method = f"Weighed by backtests, with the {' and the '.join(each.name for each in seasons)}"
    if period <= _LONGEST_CLASSIC_SEASON:
        latest = z[np.flatnonzero(~np.isnan(z))[-_MOST_FOR_CLASSICS:][0] :]
        classic, _ = _classic(filled(latest, period), period, horizon, confidence)  # gaps would slow ARIMA
        estimates = estimates + _CLASSIC_SHARE * (classic["estimate"] - estimates)
    margins = found.margins_at(confidence)
    return {"estimate": estimates, "ci_low": estimates - margins, "ci_high": estimates + margins}, method


def _taken_out(effects: Effects) -> list[str]:
    others = {"holidays": effects.of_holidays, "predictors": effects.of_predictors}
    return [f"the {name}" for name in effects.long] + [name for name, own in others.items() if np.nan_to_num(own).any()]


def _is_sporadic(y: np.ndarray, timeline: Timeline, period: int) -> bool:
    """Often 0, and at times that its holidays and predictors hardly explain."""
    if not is_intermittent(y, period):
        return False
    z = plain_scale(y).of(y)
    return bool(np.nanvar(z - effects_of(z, timeline).out_of_sample[: len(z)]) > _UNEXPLAINED * np.nanvar(z))


def automatic_band(y: np.ndarray, timeline: Timeline, period: int, is_fine: bool, confidence: float) -> Fields:
    """For the timeline's steps after y. `is_fine` says that it has the seasons of a calendar of days, or a list.

    Any other series is forecast with its one `period`.
    """
    horizon = len(timeline) - len(y)
    has_effects = timeline.holidays or len(timeline.predictors)
    is_plain = (
        count_of(y) < FEWEST_VALUES
        or is_constant(y)
        or not (has_effects or is_fine)
        or _is_sporadic(y, timeline, period)
    )
    if is_plain:
        band, method = _classic(y, period, horizon, confidence)
    else:
        scale = best_scale(y, timeline)
        z = scale.of(y)
        effects = effects_of(z, timeline)
        added = effects.out_of_sample
        band, method = _of_adjusted(
            z - added[: len(y)], np.nan_to_num(added), timeline, 1 / scale.slopes(y), is_fine, confidence
        )
        band = {name: scale.back(values + added[len(y) :]) for name, values in band.items()}
        if taken := _taken_out(effects):
            method += f", after {' and '.join(taken)}"
    if np.nanmin(y) >= 0:
        band = {name: np.maximum(values, 0) for name, values in band.items()}
    return band | {"method": np.full(horizon, method, object)}
