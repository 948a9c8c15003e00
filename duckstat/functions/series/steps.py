"""A series as values at even steps, and running a function on each series of a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from duckstat.declare import Constant, Fields, Lists, Series, Time, TimeSeries, Y, map_on_threads, whole_numbers
from duckstat.functions.series.clocks import Clock
from duckstat.functions.series.grids import Grids
from duckstat.functions.series.opening_hours import is_on_rare_weekday
from duckstat.functions.series.predictors import NAMED_REGRESSORS, terms_of_series, with_terms
from duckstat.functions.series.zones import is_before_the_rest, on_wall_clock
from duckstat.modelling import Frame, Terms

R = TypeVar("R")

VALUE = Y.but(doc="The value at that time.")
TIME = Time("time", doc="A DATE, a TIMESTAMP with or without a zone, or an integer.")
SERIES = Series(VALUE, time=TIME)
WITH_PREDICTORS = Series(VALUE, NAMED_REGRESSORS, time=TIME)
PERIOD = Constant(
    "period",
    None,
    domain=whole_numbers(1, 100_000),
    doc="The steps in a season. By default those in a day, or for days, in a week. Weeks have 52, months 12, and "
    "quarters 4.",
)


@dataclass(frozen=True)
class Steps:
    """From a series' first value to its last."""

    y: np.ndarray  # with NaN in the gaps
    predictors: np.ndarray  # a row for each
    clock: Clock
    known_places: np.ndarray
    known_times: np.ndarray
    frame: Frame | None = None  # whose terms the predictors are
    planned: np.ndarray | None = None  # the predictors of the steps after the last value, with NaN in their gaps

    @property
    def n(self) -> int:
        return len(self.known_places)

    @property
    def is_usable(self) -> bool:
        return self.n >= 2 and bool(np.fmax.reduce(np.abs(self.y)) < 1e300)

    @property
    def times(self) -> np.ndarray:
        if self.n == len(self.y):
            return self.known_times
        times = self.clock.times(int(self.known_times[-1]), np.arange(1 - len(self.y), 1)).copy()
        times[self.known_places] = self.known_times
        return times

    def coming_times(self, horizon: int) -> np.ndarray:
        return self.clock.times(int(self.known_times[-1]), np.arange(1, horizon + 1))

    def coming_predictors(self, horizon: int) -> np.ndarray:
        coming = np.full((len(self.predictors), horizon), np.nan)
        if self.planned is not None:
            coming[:, : self.planned.shape[1]] = self.planned[:, :horizon]
        return coming


def steps_of(grids: Grids, times: np.ndarray, values: np.ndarray) -> Steps:
    """A row that lacks a value still helps to find the step."""
    values = np.atleast_2d(values)
    is_known = ~np.isnan(values).any(axis=0)
    if np.count_nonzero(is_known) < 2:
        return Steps(
            values[0, is_known],
            values[1:, is_known],
            Clock(grids.type),
            np.flatnonzero(is_known),
            times[is_known],
        )
    grid = grids.of(times)
    times = times[grid.rows]
    values = values[:, grid.rows]
    is_known = is_known[grid.rows]
    if grid.places[-1] + 1 == np.count_nonzero(is_known) == len(times):  # nothing is missing, as is usual
        return Steps(np.ascontiguousarray(values[0]), values[1:], grid.clock, grid.places, times)
    places = grid.places - grid.places[is_known.argmax()]
    length = places[is_known][-1] + 1
    is_kept = is_known | (places >= length)
    spread = np.full((len(values), places[-1] + 1), np.nan)
    spread[:, places[is_kept]] = values[:, is_kept]
    past = spread[:, :length]
    planned = spread[:, length:]
    return Steps(
        np.ascontiguousarray(past[0]), past[1:], grid.clock, places[is_known], times[is_known], planned=planned[1:]
    )


def usual_steps_of(grids: Grids, times: np.ndarray, values: np.ndarray) -> Steps:
    """As `steps_of`, but without the rows of rare weekdays. One open Sunday would otherwise open all coming ones."""
    steps = steps_of(grids, times, values)
    clock = steps.clock
    has_gaps = steps.n < len(steps.y)
    if not has_gaps or clock.steps_per_week < 2:
        return steps
    days = on_wall_clock(times, clock.zone) // clock.ticks_per_day
    last_value = np.searchsorted(times, steps.known_times[-1])
    is_usual = ~is_on_rare_weekday(days, days[last_value])
    return steps if is_usual.all() else steps_of(grids, times[is_usual], values[..., is_usual])


def read_for_forecast(period: object, predictors: Terms | None) -> Callable[..., Steps]:
    """Rare weekdays are left out, unless the call gives a period or predictors.

    The period may count on those days, and a predictor may be there to mark them.
    """
    return usual_steps_of if period is None and not predictors else steps_of


def reader_of(
    series: TimeSeries, predictors: Terms | None, needs_y: bool, read: Callable[..., Steps] = steps_of
) -> Callable[[int], Steps]:
    """Gives the steps of the series with each number. Unless `needs_y`, levels also come from rows without a y."""
    groups = list(series)
    grids = Grids(series.time_type, series.time_zone)
    terms = terms_of_series(series, predictors, needs_y) if predictors else None

    def steps(number: int) -> Steps:
        times, values = groups[number]
        if not terms:
            return read(grids, times, values)
        return replace(read(grids, times, with_terms(values[0], terms[number])), frame=terms[number].frame)

    return steps


def each_usable(
    series: TimeSeries,
    function: Callable[[Steps], Fields | None],
    predictors: Terms | None = None,
    threads_from: int = 0,
    read: Callable[..., Steps] = steps_of,
) -> list[Fields | None]:
    """None for a series with an infinite value, or fewer than two.

    If the series have fewer rows than `threads_from`, most of the time goes to Python, which more threads slow.
    """
    steps_at = reader_of(series, predictors, needs_y=False, read=read)
    lengths = series.values.n

    def result(number: int) -> Fields | None:
        steps = steps_at(number)
        is_finite = steps.is_usable and not np.count_nonzero(np.abs(steps.predictors) > 1e300)
        return function(steps) if is_finite else None

    threads = series.values.threads if lengths.sum() >= threads_from * len(lengths) else 1
    return map_on_threads(result, range(len(lengths)), threads)


def _without_skipped_times(table: Fields | None) -> Fields | None:
    """A step that a change of clocks skips has the time of a later one."""
    if table is None or "time" not in table or (table["time"][1:] > table["time"][:-1]).all():
        return table
    is_kept = is_before_the_rest(table["time"])
    return {name: column[is_kept] for name, column in table.items()}


def tables(results: Sequence[Fields | None], in_time_type: Callable[[np.ndarray], object] | None = None) -> Lists:
    """Each series' table, from its columns. Those named `time` and `cutoff` are times."""
    results = list(map(_without_skipped_times, results))
    found = [each for each in results if each is not None]
    columns = {name: np.concatenate([each[name] for each in found]) for name in (found[0] if found else ())}
    lengths = np.array([0 if each is None else len(next(iter(each.values()))) for each in results])
    times = {name: in_time_type(columns[name]) for name in ("time", "cutoff") if in_time_type and name in columns}
    return Lists(lengths, columns | times, valid=np.array([each is not None for each in results]))


def count_of(y: np.ndarray) -> int:
    """The values, without the gaps."""
    return len(y) - int(np.count_nonzero(np.isnan(y)))


def unit_of(y: np.ndarray) -> float:
    """A power of 2 near the largest value, by which a series is divided so that its squares stay in range."""
    return 2.0 ** np.frexp(np.fmax.reduce(np.abs(y)))[1]


def is_constant(y: np.ndarray) -> bool:
    """But for rounding."""
    low = np.fmin.reduce(y)
    high = np.fmax.reduce(y)
    return not high - low > 1e-14 * max(-low, high)


def recent(y: np.ndarray, period: int) -> np.ndarray:
    """The last 10,000 values, or ten seasons if that is more. Earlier ones would cost time and tell little."""
    known = np.flatnonzero(~np.isnan(y))
    return y[known[-max(10_000, 10 * period) :][0] :]
