"""Roll-outs

The effect of a change that reached different units at different times.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from duckstat.declare import (
    BIGINT,
    CONFIDENCE,
    Column,
    Fields,
    Label,
    Lists,
    Number,
    Samples,
    Struct,
    Table,
    Values,
    WrongCall,
    Y,
    aggregate,
    interruptible,
)
from duckstat.declare.extending import Argument, Call, Id
from duckstat.functions.models.cohorts import Effects, Panel, effects_of
from duckstat.numerics.inference import estimate_test, f_result, if_positive
from duckstat.numerics.levels import Levels
from duckstat.numerics.matrices import inverse_root
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import numbered

MOST_PERIODS = 5000
_TESTED = "estimate std_error ci_low ci_high p_value"
_ROUNDING = 1e-14  # as a share of the range of y
_INFINITE = "A value is infinite. Leave its row out with FILTER."
_NO_COMPARISON = "No treated unit has a row just before its treatment and one after, beside a unit not yet treated."
_TOO_FEW = "Errors need two treated units and two controls. For a single treated series, use impact."
_ONE_CONTROL = (
    "At some times there is only one control, so the estimates that rest on it have no errors. "
    "Leave those times out with FILTER."
)


@dataclass(frozen=True, kw_only=True)
class _Moment(Number):
    """A number, or a date in days."""

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.id == Id.BOOLEAN:
            raise WrongCall(
                f"{self.name} is BOOLEAN, but must be a date or a number. From a flag for the treated rows, "
                "first_treated is min(time) FILTER (treated) OVER (PARTITION BY unit)."
            )
        if argument.type.id == Id.VARCHAR:
            raise WrongCall(f"{self.name} is text, but must be a date or a number. Convert it, as with strptime().")
        return [call.add_column(self.name, argument)] if argument.type.is_date else super().bind(call, argument)


UNIT = Label("unit", sample="{id}", doc="What is followed over time, such as a shop.")
TIME = _Moment("time", sample="{flag}::INT", doc="The row's period: a date or a number.")
FIRST_TREATED = _Moment(
    "first_treated", sample="hash({unit}) % 2 + 1", doc="The time from which the unit is treated, or NULL if never."
)


def _check(time: list[Column], first_treated: list[Column]) -> None:
    a, b = time[0].type, first_treated[0].type
    if a.is_date != b.is_date and Id.SQLNULL not in (a.id, b.id):
        raise WrongCall(f"time is {a} and first_treated is {b}, but both must be dates, or both numbers.")


class _NoEstimate(Exception):
    """Its message is the group's `note`."""


def _panel(y: np.ndarray, unit: np.ndarray, time: np.ndarray, first_treated: np.ndarray) -> tuple[Panel, int]:
    """With its number of periods. A unit's rows of one period become their mean."""
    times, period = numbered(time)
    if len(times) > MOST_PERIODS:
        raise WrongCall(
            f"time has {len(times):,} values, but the limit is {MOST_PERIODS:,}. Round it, as with date_trunc()."
        )
    units = Levels.of(unit, Segments.of_one(len(y)))
    onset_of_row = np.searchsorted(times, first_treated)  # a period, which for NaN is past the last
    onsets = units.of_level(onset_of_row)
    if (onsets[units.of_row] != onset_of_row).any():
        raise _NoEstimate(
            "first_treated differs within a unit, but must be the same in all its rows, also those before it. "
            "Pass min(first_treated) OVER (PARTITION BY unit)."
        )
    cells, cell_of_row = numbered(units.of_row * len(times) + period)
    means = np.bincount(cell_of_row, y) / np.bincount(cell_of_row)
    starts = np.searchsorted(cells, np.arange(len(units) + 1) * len(times))
    cohorts = np.unique(onsets[(onsets > 0) & (onsets < len(times))])
    return Panel(starts, cells % len(times), means, onsets, cohorts), len(times)


def _pretrend_p_value(effects: Effects) -> float:
    """Hotelling's test, as if each treated unit gave one draw of the leads."""
    units = effects.lead_units
    count = min(len(effects.leads), units // 2)
    covariance = effects.lead_covariance[:count, :count]
    if np.trace(covariance) <= _ROUNDING**2:
        return np.nan
    whiten = inverse_root(covariance, drop_singular=True)
    if whiten is None:
        return np.nan
    df = len(whiten)
    f = np.sum((whiten @ effects.leads[:count]) ** 2) * (units - df) / (units * df)
    return float(f_result(f, np.array(df), np.array(units - df))["p_value"])


def _without_rounding(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) <= _ROUNDING, 0, values)


def _study(rows: np.ndarray, units: np.ndarray) -> dict[str, Any]:
    y, _, time, first_treated = rows
    if not len(y):
        return {}
    scale = np.ptp(y) or 1.0  # so that squares stay in range
    if not np.isfinite(scale) or not np.isfinite(time).all():
        raise _NoEstimate(_INFINITE)
    panel, periods = _panel((y - y.min()) / scale, units, time, first_treated)
    effects = effects_of(panel, periods)
    notes = []
    if early := np.count_nonzero(panel.first_treated == 0):
        notes.append(
            f"{early:,} of the units were treated from the first time on, and are left out. "
            "If 0 stands for never, pass nullif(first_treated, 0)."
        )
    if not effects.rows[-1]:
        raise _NoEstimate(" ".join([_NO_COMPARISON, *notes]))
    df = if_positive(np.minimum(effects.units, effects.controls) - 1)
    df[effects.rests_on_one_control] = np.nan
    if effects.units[-1] < 2 or effects.controls.max() < 2:
        notes.insert(0, _TOO_FEW)
    elif np.isnan(df[-1]) or effects.rests_on_one_control.any():
        notes.insert(0, _ONE_CONTROL)
    return {
        "period": effects.since,
        "estimate": _without_rounding(effects.estimates) * scale,
        "std_error": np.where(np.isnan(df), np.nan, _without_rounding(effects.std_errors) * scale),
        "df": df,
        "n": effects.rows,
        "pretrend_p_value": _pretrend_p_value(effects),
        "note": " ".join(notes) or None,
    }


@aggregate(
    Y, UNIT, TIME, FIRST_TREATED, CONFIDENCE.but(by_name=True),
    state=Values(Y, UNIT, TIME, FIRST_TREATED, requires=(Y, UNIT, TIME)),
    returns=Struct(
        _TESTED, "pretrend_p_value", Struct(effects=Table(Struct(period=BIGINT), _TESTED, "n")), "n note"
    ),
    check=_check,
)  # fmt: skip
def event_study(samples: Samples, confidence: float) -> Fields:
    """The average effect of a staggered roll-out on the treated rows, by Callaway and Sant'Anna's method.

    Each unit's change since the period before its treatment is compared with that of the units not yet treated.
    `effects` has the same for each `period` since treatment, where 0 is the first treated one. The base, -1, is left
    out, and `n` there counts the treated units. `pretrend_p_value` tests whether up to five periods before it have no
    effect, as the method assumes.

    The periods are the distinct times. A unit counts wherever it has both the period and the base, with the mean of its
    rows if it has several. Errors are clustered by unit, as in R's did. Tests are by t, on one less than the treated
    units or the controls, whichever are fewer. An estimate that rests much on times with a single control has no error.

    Example:
        SELECT event_study(shop + week + sin(shop * week) + if(week >= began, 2, 0), shop, week, began).estimate
        FROM (SELECT i AS shop, [3, 5, NULL][1 + i % 3] AS began FROM range(30) s(i)), range(8) w(week)
    """
    units = samples.factor(1).codes
    starts = Segments(samples.n).starts
    studies = []
    for start, stop in interruptible(pairwise(starts)):
        try:
            studies.append(_study(samples.data[:, start:stop], units[start:stop]))
        except _NoEstimate as reason:
            studies.append({"note": str(reason)})

    def joined(name: str) -> np.ndarray:
        return np.concatenate([study.get(name, [np.nan]) for study in studies])

    tests = estimate_test(joined("estimate"), joined("std_error"), joined("df"), "two-sided", confidence)
    table = {name: tests[name] for name in _TESTED.split()}
    sizes = np.array([len(study.get("period", [0])) for study in studies])
    averages = np.cumsum(sizes) - 1  # each study's last item
    by_period = table | {"period": joined("period"), "n": joined("n")}
    return {name: values[averages] for name, values in table.items()} | {
        "pretrend_p_value": np.array([study.get("pretrend_p_value", np.nan) for study in studies]),
        "effects": Lists(sizes - 1, {name: np.delete(values, averages) for name, values in by_period.items()}),
        "n": samples.n,
        "note": [study.get("note") for study in studies],
    }
