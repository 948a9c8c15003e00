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


@dataclass(frozen=True, kw_only=True)
class _Moment(Number):
    """A number, or a date in days."""

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type.id == Id.BOOLEAN:
            raise WrongCall(
                f"{self.name} is BOOLEAN, but must be a date or a number. From a flag for the treated rows, "
                "first_treated is min(time) FILTER (treated) OVER (PARTITION BY unit)."
            )
        return [call.add_column(self.name, argument)] if argument.type.is_date else super().bind(call, argument)


UNIT = Label("unit", sample="{id}", doc="What is followed over time, such as a shop.")
TIME = _Moment("time", sample="{row} % 2", doc="The row's period: a date or a number.")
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
    if not np.isfinite([y, time]).all():
        raise _NoEstimate("A value is infinite. Leave its row out with FILTER.")
    times, period = numbered(time)
    if len(times) > MOST_PERIODS:
        raise WrongCall(
            f"time has {len(times):,} values, but the limit is {MOST_PERIODS:,}. Round it, as with date_trunc()."
        )
    units = Levels.of(unit, Segments.of_one(len(y)))
    of_row = np.searchsorted(times, first_treated)  # which for NaN is past the last
    of_unit = units.of_level(of_row)
    if (of_unit[units.of_row] != of_row).any():
        raise _NoEstimate(
            "first_treated differs within a unit, but must be the same in all its rows, also those before it. "
            "Pass min(first_treated) OVER (PARTITION BY unit)."
        )
    cells, cell_of_row = numbered(units.of_row * len(times) + period)
    means = np.bincount(cell_of_row, y - y.min()) / np.bincount(cell_of_row)
    starts = np.searchsorted(cells, np.arange(len(units) + 1) * len(times))
    cohorts = np.unique(of_unit[(of_unit > 0) & (of_unit < len(times))])
    return Panel(starts, cells % len(times), means, of_unit, cohorts), len(times)


def _pretrend_p_value(effects: Effects) -> float:
    """Hotelling's test, as if each treated unit gave one draw of the leads."""
    units = min(effects.lead_units, effects.controls)
    count = min(len(effects.leads), units // 2)
    if not count or (whiten := inverse_root(effects.lead_covariance[:count, :count], drop_singular=True)) is None:
        return np.nan
    df = len(whiten)
    f = np.sum((whiten @ effects.leads[:count]) ** 2) * (units - df) / (units * df)
    return float(f_result(f, np.array(df), np.array(units - df))["p_value"])


def _study(rows: np.ndarray, units: np.ndarray) -> dict[str, Any]:
    y, _, time, first_treated = rows
    if not len(y):
        return {}
    scale = np.ptp(y) or 1.0  # so that squares stay in range
    panel, periods = _panel(y / scale if np.isfinite(scale) else y, units, time, first_treated)
    effects = effects_of(panel, periods)
    note = None
    if early := np.count_nonzero(panel.first_treated == 0):
        note = (
            f"{early:,} of the units were treated from the first time on, and are left out. "
            "If 0 stands for never, pass nullif(first_treated, 0)."
        )
    if not effects.rows[-1]:
        lack = "No treated unit has a row just before its treatment and one after, beside a unit not yet treated."
        raise _NoEstimate(f"{lack} {note}" if note else lack)
    df = if_positive(np.minimum(effects.units, effects.controls) - 1)
    if np.isnan(df[-1]):
        note = "Errors need two treated units and two controls. For a single treated series, use impact."
    return {
        "period": effects.since,
        "estimate": effects.estimates * scale,
        "std_error": effects.std_errors * scale * np.sign(df),
        "df": df,
        "n": effects.rows,
        "pretrend_p_value": _pretrend_p_value(effects),
        "note": note,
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
    units or the controls, whichever are fewer.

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
    averages = np.cumsum(sizes) - 1
    by_period = table | {"period": joined("period"), "n": joined("n")}
    return {name: values[averages] for name, values in table.items()} | {
        "pretrend_p_value": np.array([study.get("pretrend_p_value", np.nan) for study in studies]),
        "effects": Lists(sizes - 1, {name: np.delete(values, averages) for name, values in by_period.items()}),
        "n": samples.n,
        "note": [study.get("note") for study in studies],
    }
