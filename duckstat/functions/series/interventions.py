"""Interventions

What a launch, a law or an outage did to a series.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    CONFIDENCE,
    Fields,
    Series,
    Struct,
    Table,
    TimeSeries,
    aggregate,
    interruptible,
)
from duckstat.declare.extending import REQUIRED, arrays
from duckstat.declare.options import LabelOf
from duckstat.functions.series.counterfactual import Fits, degrees_of_freedom, error_grid, fits_with
from duckstat.functions.series.forecasters import NO_SERIES
from duckstat.functions.series.predictors import NAMED_REGRESSORS
from duckstat.functions.series.steps import TIME, VALUE, Steps, count_of, each_usable, tables, unit_of
from duckstat.functions.series.timelines import PERIODS, Periods, Timeline, timeline_of
from duckstat.modelling import Terms
from duckstat.numerics.inference import t_critical, t_tail
from duckstat.numerics.libraries import scipy

START = LabelOf("start", REQUIRED, of="time", sample="14", doc="The first time at which the intervention acts.")
CONTROLS = NAMED_REGRESSORS.but(
    by_name=False, doc="A STRUCT of series that move with y, and that the intervention did not touch."
)
_FEWEST_VALUES = 10
_FEWEST_SPARE = 5  # values, beyond the regressors
_MOST_STEPS = 3000  # before the start, or ten seasons if that is more
_MOST_HARMONICS = 12
_HARMONICS_OF_LONG_SEASON = 6
_BACKTESTS = 16
_NEGLIGIBLE = 1e-4  # a fit's share of the likelihood
_ROUNDING = 1e-10  # of a sum of y, whose largest value before the start is scaled to about 1


def _waves(timeline: Timeline, known: int) -> list[np.ndarray]:
    """For each season that has been seen twice. Those of a short one are as good as a term for each of its steps."""
    cycles = [(each.places / each.period, each.period, _MOST_HARMONICS) for each in timeline.short]
    cycles += [(each.places, each.period, _HARMONICS_OF_LONG_SEASON) for each in timeline.long]
    return [
        wave(2 * np.pi * harmonic * places)
        for places, period, most in cycles
        for harmonic in range(1, min(int(period // 2), most) + 1)
        for wave in (np.sin, np.cos)
        if known >= 1.9 * period
    ]


def _independent(rows: np.ndarray, known: int) -> np.ndarray:
    """Without the regressors that earlier ones explain in the known rows."""
    past = rows[:known][~np.isnan(rows[:known, -1]), :-1]
    basis = np.empty((0, len(past)))
    kept = []
    for place, column in enumerate(past.T):
        left = column - (basis @ column) @ basis
        if np.linalg.norm(left) > 1e-6 * np.sqrt(len(past)):
            basis = np.vstack([basis, left / np.linalg.norm(left)])
            kept.append(place)
    return np.ascontiguousarray(rows[:, [*kept, -1]])


@dataclass(frozen=True)
class _Model:
    """Of y, or of its logarithm. The later steps count as much as they add to the sum of y."""

    y: np.ndarray
    predictors: np.ndarray
    waves: list[np.ndarray]
    known: int
    is_log: bool

    @cached_property
    def _z(self) -> np.ndarray:
        """y on the model's scale. Nothing is learned from later values, which may be 0 or less, so 1 stands in."""
        stand_ins = np.where(np.isnan(self.y), np.nan, 1)
        values = np.where(np.arange(len(self.y)) < self.known, self.y, stand_ins)
        return np.log(values) if self.is_log else values

    @cached_property
    def rows(self) -> np.ndarray:
        controls = [np.log(each) if self.is_log and np.nanmin(each) > 0 else each for each in self.predictors]
        centered = [each - np.nanmedian(each[: self.known]) for each in controls]
        standard = [each / (np.nanmax(np.abs(each[: self.known])) or 1) for each in centered]
        z = self._z - np.nanmedian(self._z[: self.known])
        return _independent(np.column_stack([np.ones(len(z)), *self.waves, *standard, z]), self.known)

    @property
    def df(self) -> int:
        return degrees_of_freedom(self.rows, self.known)

    @cached_property
    def _likely(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The mixtures of errors that matter, the likeliest first, their shares, and the log-likelihood of y."""
        grid = error_grid(self.known)
        past = self.rows[: self.known]
        logs = fits_with(grid, past, self.known, np.empty(0)).log_likelihood
        shares = scipy.special.softmax(logs)
        order = np.argsort(-shares)[: np.count_nonzero(shares > _NEGLIGIBLE)]
        jacobian = self.df * np.nanmean(self._z[: self.known]) if self.is_log else 0
        return grid[order], shares[order] / shares[order].sum(), logs.max() - jacobian

    @property
    def log_likelihood(self) -> float:
        return self._likely[2]

    @property
    def shares(self) -> np.ndarray:
        return self._likely[1]

    def _back(self, z: np.ndarray) -> np.ndarray:
        return np.exp(z) if self.is_log else z

    @cached_property
    def weights(self) -> np.ndarray:
        has_value = 1.0 * ~np.isnan(self.y[self.known :])
        if not self.is_log:
            return has_value
        [residuals] = fits_with(self._likely[0][:1], self.rows, self.known, has_value).residuals
        return np.nan_to_num(np.exp(self._z - residuals)[self.known :])

    @cached_property
    def fits(self) -> Fits:
        return fits_with(self._likely[0], self.rows, self.known, self.weights)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.shares @ self.fits.residuals

    @cached_property
    def widening(self) -> float:
        """How much further than it should the model strayed in like stretches before the start. It is at least 1."""
        horizon = min(len(self.weights), self.known // 3)
        first = max(self.known // 3, self.known - self.df + _FEWEST_SPARE)
        ratios = [1.0]
        for origin in interruptible(np.unique(np.linspace(first, self.known - horizon, _BACKTESTS).astype(int))):
            rows = _independent(self.rows[: origin + horizon], origin)
            weights = 1.0 * ~np.isnan(rows[origin:, -1])
            if origin + horizon <= self.known and weights.any() and degrees_of_freedom(rows, origin) >= _FEWEST_SPARE:
                fit = fits_with(self._likely[0][:1], rows, origin, weights)
                ratios.append(np.nansum(fit.residuals[0, origin:]) ** 2 / fit.variance_of_sum[0])
        return np.sqrt(np.maximum(np.mean(ratios), 1))

    @cached_property
    def _smearing(self) -> float:
        """The mean of a logarithm is below the logarithm of the mean."""
        past = slice(self.known)
        return np.nansum(self.y[past]) / np.nansum(np.exp(self._z - self.residuals)[past]) if self.is_log else 1

    def band(self, confidence: float) -> Fields:
        variances = self.shares @ (self.fits.variances + (self.fits.residuals - self.residuals) ** 2)
        is_later = np.arange(len(self.y)) >= self.known
        margins = t_critical((1 - confidence) / 2, np.array(self.df)) * np.sqrt(variances)
        margins *= np.where(is_later, self.widening, 1)
        z = self._z - self.residuals
        expected = self._smearing * self._back(z)
        return {"expected": expected, "ci_low": self._back(z - margins), "ci_high": self._back(z + margins)}

    def sum_test(self, actual: float, expected: float, confidence: float) -> tuple[float, float, float]:
        """The ends of the interval of the sum without the intervention, and the p-value of the actual one."""
        centers = np.nan_to_num(self.residuals - self.fits.residuals)[:, self.known :] @ self.weights
        sds = self.widening * np.sqrt(self.fits.variance_of_sum)
        total = self.weights.sum()

        def upper_tail(distance: float, sign: int) -> float:
            return self.shares @ t_tail((distance - sign * centers) / sds, np.array(self.df))

        def end(sign: int) -> float:
            tail = (1 - confidence) / 2
            reach = np.max(np.abs(centers) + 2 * t_critical(tail, np.array(self.df)) * sds)
            distance = sign * reach * scipy.optimize.brentq(lambda x: upper_tail(x * reach, sign) - tail, -1, 1)
            return expected * np.exp(distance / total) if self.is_log else expected + distance

        distance = total * np.log(np.maximum(actual, 0) / expected) if self.is_log else actual - expected
        return end(-1), end(1), min(2 * upper_tail(distance, 1), 2 * upper_tail(-distance, -1), 1)


def _refusal(y: np.ndarray, known: int) -> str | None:
    if count_of(y[:known]) < _FEWEST_VALUES:
        return f"There are fewer than {_FEWEST_VALUES} values before the start. Pass earlier rows too."
    return None if count_of(y[known:]) else "From the start on, no step has y and every predictor."


def _impact(steps: Steps, timeline: Timeline, start: int, confidence: float) -> Fields:
    times = steps.times
    known = int(np.searchsorted(times, start))
    if note := _refusal(steps.y, known):
        return {"note": note}
    most = max([_MOST_STEPS] + [10 * int(each.period) for each in timeline.short])
    before = steps.known_places[steps.known_places < known]
    too_old = int(np.searchsorted(before, known - most))
    first = int(before[min(too_old, len(before) - _FEWEST_VALUES)])
    known -= first
    timeline = timeline[first:]
    unit = unit_of(steps.y[first : first + known])
    y = steps.y[first:] / unit

    waves = _waves(timeline, count_of(y[:known]))
    scales = [False, True] if np.nanmin(y[:known]) > 0 else [False]
    models = [_Model(y, timeline.predictors, waves, known, is_log) for is_log in scales]
    if min(each.df for each in models) < _FEWEST_SPARE:
        return {
            "note": "There are too few values before the start for so many predictors. Pass fewer, or earlier rows."
        }
    model = max(models, key=lambda each: each.log_likelihood)
    band = model.band(confidence)
    actual = np.nansum(y[known:])
    expected = np.nansum(band["expected"][known:])
    if not np.isfinite(actual - expected + model.widening + model.fits.variance_of_sum.sum()):
        return {"note": "A value is too large to compute with. Leave its row out with FILTER."}
    low, high, p = model.sum_test(actual, expected, confidence)
    series = {"time": times[first:], "value": unit * y} | {name: unit * values for name, values in band.items()}
    return {
        "estimate": unit * (actual - expected),
        "ci_low": unit * (actual - high),
        "ci_high": unit * (actual - low),
        "lift": (actual - expected) / abs(expected) if abs(expected) > _ROUNDING else np.nan,
        "p_value": p,
        "start": times[first + known],
        "series": {name: values[~np.isnan(y)] for name, values in series.items()},
    }


_FIGURES = "estimate ci_low ci_high lift p_value"


@aggregate(
    VALUE, TIME, START, CONTROLS, PERIODS.but(by_name=True), CONFIDENCE.but(by_name=True),
    state=Series(VALUE, CONTROLS, time=TIME),
    returns=Struct(_FIGURES, "note", start=TIME, series=Table(Struct(time=TIME), "value expected ci_low ci_high")),
)  # fmt: skip
def impact(series: TimeSeries, start: pa.Array | None, predictors: Terms, period: Periods, confidence: float) -> Fields:
    """What an intervention added in all: the sum of y from `start` on, less what was to be expected without it.

    That is forecast from up to 3,000 steps before the start, by their seasons, their trend and any control series in
    `predictors`. `lift` is the estimate as a fraction of the expected sum. A step that lacks y or a predictor is left
    out of both sums. `series` has each step's value and expected value, for `plot.impact`.

    The interval allows for errors that persist, so it grows quickly with the steps after the start, and good controls
    narrow it most. It is widened further if the same forecast strayed more in stretches before the start. Whatever else
    changed at that time, and did not move the controls, counts as impact too.

    Example:
        SELECT impact(20 + 2 * other + sin(i * i) + 5 * (i >= 60)::INT, i, 60, struct_pack(other)).estimate
        FROM (SELECT i, 10 * sin(i / 9) AS other FROM range(80) t(i))
    """

    def of_series(steps: Steps) -> Fields:
        if start is None:
            return {"note": "start is NULL."}
        cutoff = int(arrays.from_arrow(series.time_type, start)[0])
        return _impact(steps, timeline_of(steps, 0, period, None, series.time_zone), cutoff, confidence)

    found = [each or {"note": NO_SERIES} for each in each_usable(series, of_series, predictors, threads_from=1000)]
    figures = {name: np.array([each.get(name, np.nan) for each in found], float) for name in _FIGURES.split()}
    paths = tables([each.get("series") for each in found], series.in_time_type)
    starts = series.in_time_type(np.array([each.get("start", 0) for each in found]))
    starts = arrays.take(starts, np.where(paths.is_valid, np.arange(len(found)), -1))
    return figures | {"note": [each.get("note") for each in found], "start": starts, "series": paths}
