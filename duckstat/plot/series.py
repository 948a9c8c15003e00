"""Pictures of time series."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from duckstat.plot.common import GUIDE, MOST_SERIES, Relation, axes, legend, number, per_group, pick
from duckstat.sqltext import quote_name

_MOST_POINTS = 5000
_PARTS = ("value", "trend", "seasonal", "remainder")


def _rows(relation: Relation, y: str, time: str, by: str | None) -> Relation:
    return pick(relation, by, MOST_SERIES, y=number(relation, y), time=quote_name(time))


def _columns(table: list[dict[str, Any]], *names: str) -> list[Any]:
    return [
        [row[name] for row in table] if name == "time" else np.array([row[name] for row in table], float)
        for name in names
    ]


def _shorten_dates(ax: Axes) -> None:
    if isinstance(locator := ax.xaxis.get_major_locator(), dates.AutoDateLocator):
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _sql(period: int | list[int] | None) -> str:
    return "NULL" if period is None else str(np.array(period, int).tolist())


def forecast(
    relation: Relation,
    y: str,
    time: str,
    horizon: int,
    *,
    period: int | None = None,
    confidence: float = 0.95,
    history: int | None = None,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The last `history` values, by default five horizons, and `auto_forecast` with its interval."""
    count = min(int(history or max(5 * horizon, 50)), _MOST_POINTS)
    past = f"max_by({{time: time, y: y}}, time, {count})"
    coming = f"auto_forecast(y, time, {int(horizon)}, {_sql(period)}, {float(confidence)})"
    ax = axes(ax, time, y)
    series = []
    for name, known, table in per_group(_rows(relation, y, time, by), f"{past}, {coming}"):
        [line] = ax.plot(*_columns((known or [])[::-1], "time", "y"), linewidth=1)
        times, estimates, lows, highs = _columns(table or [], "time", "estimate", "ci_low", "ci_high")
        ax.plot(times, estimates, color=line.get_color(), linewidth=2)
        ax.fill_between(times, lows, highs, color=line.get_color(), alpha=0.2, linewidth=0)
        series.append((line, name, ""))
    _shorten_dates(ax)
    return legend(ax, by, series)


def decomposition(
    relation: Relation,
    y: str,
    time: str,
    *,
    period: int | list[int] | None = None,
    robust: bool = False,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The last 5,000 steps of `decompose`, in four panels that are the `child_axes` of the Axes."""
    parts = f"decompose(y, time, {_sql(period)}, robust := {bool(robust)})[-{_MOST_POINTS}:]"
    ax = axes(ax, "", "")
    series = []
    ax.set_axis_off()
    panels = [ax.inset_axes((0, 0.77 - place * 0.255, 1, 0.22)) for place in range(len(_PARTS))]
    for panel, part in zip(panels, _PARTS, strict=True):
        axes(panel, time if part == _PARTS[-1] else "", y if part == "value" else part)
        panel.tick_params(labelbottom=part == _PARTS[-1])
    for name, table in per_group(_rows(relation, y, time, by), parts):
        lines = [
            panel.plot(*_columns(table or [], "time", part), linewidth=1)[0]
            for panel, part in zip(panels, _PARTS, strict=True)
        ]
        series.append((lines[0], name, ""))
    _shorten_dates(panels[-1])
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
    found = per_group(_rows(relation, y, time, by), f"{'pacf' if partial else 'acf'}(y, time, {_sql(lags)})")
    ax = axes(ax, "lag", f"{'partial ' if partial else ''}autocorrelation of {y}")
    series = []
    ax.axhline(0, **GUIDE)
    for place, (name, table) in enumerate(found):
        steps, estimates, highs = _columns(table or [], "lag", "estimate", "ci_high")
        shifted = steps + 0.5 * ((place + 0.5) / len(found) - 0.5)
        [dots] = ax.plot(shifted, estimates, "o", markersize=4)
        ax.vlines(shifted, 0, estimates, color=dots.get_color())
        ax.fill_between(steps, estimates - highs, highs - estimates, color=dots.get_color(), alpha=0.15, linewidth=0)
        series.append((dots, name, ""))
    return legend(ax, by, series)
