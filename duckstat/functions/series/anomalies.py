"""Anomalies

The points of a series that its trend, its seasons, its holidays and its predictors leave unexplained.
"""

import numpy as np
import pyarrow as pa

from duckstat.declare import ABOVE_ZERO, Constant, Fields, Lists, Struct, Table, TimeSeries, aggregate, interruptible
from duckstat.declare.extending import arrays
from duckstat.declare.options import LabelOf
from duckstat.functions.series.background import seasons_shown
from duckstat.functions.series.effects import effects_of
from duckstat.functions.series.holiday_dates import HOLIDAYS, Holidays
from duckstat.functions.series.judging import Judged, as_counts, judge
from duckstat.functions.series.predictors import NAMED_REGRESSORS
from duckstat.functions.series.scales import best_scale
from duckstat.functions.series.steps import (
    TIME,
    VALUE,
    WITH_PREDICTORS,
    Steps,
    count_of,
    each_usable,
    is_constant,
    tables,
    unit_of,
)
from duckstat.functions.series.timelines import PERIODS, Periods, Timeline, timeline_of
from duckstat.modelling import Terms

THRESHOLD = Constant("threshold", 5, domain=ABOVE_ZERO, doc="The least size of a score that counts.")
SINCE = LabelOf(
    "since", None, of="time", by_name=True, sample="", doc="Judge only later points, each by the values up to it alone."
)
_FEWEST_VALUES = 10
_RECENT_STEPS = 400
_RECENT_CYCLES = 12


class _Adjusted:
    """A series without what is learned of its long seasons, holidays and predictors from its first `count` steps."""

    def __init__(self, y: np.ndarray, timeline: Timeline, count: int) -> None:
        self._given = y
        self._y = y
        self._timeline = timeline
        self._added = None
        past = y[:count]
        has_effects = timeline.long or timeline.holidays or len(timeline.predictors)
        if has_effects and count_of(past) >= _FEWEST_VALUES and not is_constant(past):
            self._scale = best_scale(past, timeline)
            if (added := effects_of(self._scale.of(past), timeline).out_of_sample).any():
                self._added = added
                self._y = self._moved(y, -added)

    def _moved(self, y: np.ndarray, by: np.ndarray) -> np.ndarray:
        """A value that is too low for the scale stays as it is."""
        moved = self._scale.back(self._scale.of(y) + by)
        return np.where(np.isfinite(moved), moved, y)

    def judged(self, steps: slice) -> Judged:
        """The first of the steps must have a value."""
        y = self._y[steps]
        unit = unit_of(y)
        periods = [int(each.period) for each in seasons_shown(y / unit, self._timeline[steps])] or [1]
        found = judge(y / unit, periods[-1], periods[0])
        expected = unit * found.expected
        if self._added is not None:
            expected = self._moved(expected, self._added[steps])
        given = self._given[steps]
        if np.nanmin(given) < 0:
            return found._replace(expected=expected)
        found = found._replace(expected=np.maximum(expected, 0))
        return found if np.nanmax(given % 1) else as_counts(given, found)


def _each_from_earlier(steps: Steps, timeline: Timeline, first: int) -> tuple[np.ndarray, np.ndarray]:
    """The expected values and the scores of the steps from the first. All others have NaN."""
    adjusted = _Adjusted(steps.y, timeline, first)
    window = max([_RECENT_STEPS] + [_RECENT_CYCLES * int(each.period) for each in timeline.short])
    expected, scores = np.full((2, len(steps.y)), np.nan)
    known = steps.known_places
    for number in interruptible(range(max(int(np.searchsorted(known, first)), _FEWEST_VALUES - 1), len(known))):
        place = known[number]
        found = adjusted.judged(slice(known[max(number - window, 0)], place + 1))
        expected[place] = found.expected[-1]
        scores[place] = found.scores[-1]
    return expected, scores


@aggregate(
    VALUE, TIME, PERIODS, THRESHOLD, HOLIDAYS, NAMED_REGRESSORS, SINCE,
    state=WITH_PREDICTORS, returns=Table(Struct(time=TIME), "value expected score"),
)  # fmt: skip
def anomalies(
    series: TimeSeries,
    period: Periods,
    threshold: float,
    holidays: Holidays | None,
    predictors: Terms,
    since: pa.Array | None,
) -> Lists:
    """The points that lie far from a robust fit. The list is empty if there are none, and NULL under ten values.

    `score` is the distance in robust standard deviations, and is negative below the fit. The spread may differ by the
    time of the season and by the level, and small counts are judged as counts. A lasting change of level is no anomaly,
    except with `since`, where its first points cannot yet be told from one.

    Example:
        SELECT unnest(anomalies(if(i = 29, 50, 10), i), recursive := true) FROM range(30) t(i)
    """
    cutoff = None if since is None else int(arrays.from_arrow(series.time_type, since)[0])

    def points(steps: Steps) -> Fields | None:
        if steps.n < _FEWEST_VALUES:
            return None
        times = steps.times
        timeline = timeline_of(steps, 0, period, holidays, series.time_zone)
        if cutoff is None:
            expected, scores, _ = _Adjusted(steps.y, timeline, len(times)).judged(slice(None))
        else:
            expected, scores = _each_from_earlier(steps, timeline, int(np.searchsorted(times, cutoff, side="right")))
        columns = {"time": times, "value": steps.y, "expected": expected, "score": scores}
        return {name: each[np.abs(scores) >= threshold] for name, each in columns.items()}

    return tables(each_usable(series, points, predictors, threads_from=1000), series.in_time_type)
