"""Pictures of time series."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from duckstat.plot.common import GUIDE, MOST_SERIES, Relation, axes, legend, number, per_group, pick, shorten_dates
from duckstat.sqltext import quote_name, quote_text

_MOST_POINTS = 5000
_SEASONS = ("daily", "weekly", "yearly")


def series_rows(relation: Relation, y: str, time: str, by: str | None, predictors: Sequence[str] = ()) -> Relation:
    packed = {"predictors": f"struct_pack({', '.join(map(quote_name, predictors))})"} if predictors else {}
    return pick(relation, by, MOST_SERIES, y=number(relation, y), time=quote_name(time), **packed)


def columns_of(table: list[dict[str, Any]], *names: str) -> list[Any]:
    return [
        [row[name] for row in table] if name == "time" else np.array([row[name] for row in table], float)
        for name in names
    ]


def draw_band(ax: Axes, table: list[dict[str, Any]], color: Any = None) -> None:
    """From rows of a `time`, an `estimate` and its interval."""
    times, estimates, lows, highs = columns_of(table, "time", "estimate", "ci_low", "ci_high")
    [line] = ax.plot(times, estimates, color=color, linewidth=2)
    ax.fill_between(times, lows, highs, color=line.get_color(), alpha=0.2, linewidth=0)
    shorten_dates(ax)


def _sql(period: float | list[float] | None) -> str:
    return "NULL" if period is None else str(np.array(period, float).tolist())


def _calendar(holidays: str | None, predictors: Sequence[str]) -> str:
    """Those options, for the columns that `series_rows` gives."""
    place = "" if holidays is None else f", holidays := {quote_text(holidays)}"
    return place + (", predictors := predictors" if predictors else "")


def forecast(
    relation: Relation,
    y: str,
    time: str,
    horizon: int,
    *,
    period: float | list[float] | None = None,
    holidays: str | None = None,
    predictors: Sequence[str] = (),
    confidence: float = 0.95,
    history: int | None = None,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The last `history` values, by default five horizons, and `auto_forecast` with its interval."""
    count = min(int(history or max(5 * horizon, 50)), _MOST_POINTS)
    past = f"max_by({{time: time, y: y}}, time, {count}) FILTER (y IS NOT NULL)"
    coming = (
        f"auto_forecast(y, time, {int(horizon)}, {_sql(period)}, {float(confidence)}{_calendar(holidays, predictors)})"
    )
    ax = axes(ax, time, y)
    series = []
    for name, known, table in per_group(series_rows(relation, y, time, by, predictors), f"{past}, {coming}"):
        [line] = ax.plot(*columns_of((known or [])[::-1], "time", "y"), linewidth=1)
        draw_band(ax, table or [], line.get_color())
        series.append((line, name, ""))
    return legend(ax, by, series)


def _parts_in(tables: list[list[dict[str, Any]]]) -> list[str]:
    """The seasons of the calendar are shown apart if there are several, and they are all that there is."""
    first_rows = [table[0] for table in tables if table]
    seasons = [name for name in _SEASONS if any(row[name] is not None for row in first_rows)]
    has_others = any(sum(each is not None for each in row.get("seasonals", [])) > len(seasons) for row in first_rows)
    given = [name for name in ("holidays", "predictors") if any(name in row for row in first_rows)]
    return ["value", "trend", *(seasons if len(seasons) > 1 and not has_others else ["seasonal"]), *given, "remainder"]


def decomposition(
    relation: Relation,
    y: str,
    time: str,
    *,
    period: float | list[float] | None = None,
    robust: bool = False,
    holidays: str | None = None,
    predictors: Sequence[str] = (),
    multiplicative: bool = False,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The last 5,000 steps of `decompose`, with a panel for each part. They are the `child_axes` of the Axes."""
    options = f"robust := {bool(robust)}, multiplicative := {bool(multiplicative)}{_calendar(holidays, predictors)}"
    call = f"decompose(y, time, {_sql(period)}, {options})[-{_MOST_POINTS}:]"
    found = list(per_group(series_rows(relation, y, time, by, predictors), call))
    parts = _parts_in([table for _, table in found])
    ax = axes(ax, "", "")
    series = []
    ax.set_axis_off()
    height = 1.02 / len(parts)
    panels = [ax.inset_axes((0, 1.025 - (place + 1) * height, 1, 0.86 * height)) for place in range(len(parts))]
    for panel, part in zip(panels, parts, strict=True):
        axes(panel, time if part == parts[-1] else "", y if part == "value" else part)
        panel.tick_params(labelbottom=part == parts[-1])
    for name, table in found:
        lines = [
            panel.plot(*columns_of(table or [], "time", part), linewidth=1)[0]
            for panel, part in zip(panels, parts, strict=True)
        ]
        series.append((lines[0], name, ""))
    shorten_dates(panels[-1])
    legend(panels[0], by, series)
    return ax


def acf(
    relation: Relation,
    y: str,
    time: str,
    *,
    lags: int | None = None,
    partial: bool = False,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The autocorrelations, or the partial ones. Those inside the band could be chance, at the level of 5%."""
    found = per_group(
        series_rows(relation, y, time, by),
        f"{'pacf' if partial else 'acf'}(y, time, {'NULL' if lags is None else int(lags)})",
    )
    ax = axes(ax, "lag", f"{'partial ' if partial else ''}autocorrelation of {y}")
    series = []
    ax.axhline(0, **GUIDE)
    for place, (name, table) in enumerate(found):
        steps, estimates, highs = columns_of(table or [], "lag", "estimate", "ci_high")
        shifted = steps + 0.5 * ((place + 0.5) / len(found) - 0.5)
        [dots] = ax.plot(shifted, estimates, "o", markersize=4)
        ax.vlines(shifted, 0, estimates, color=dots.get_color())
        ax.fill_between(steps, estimates - highs, highs - estimates, color=dots.get_color(), alpha=0.15, linewidth=0)
        series.append((dots, name, ""))
    return legend(ax, by, series)
