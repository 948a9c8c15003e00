"""Pictures of estimated effects, with their intervals."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from duckstat.plot.common import GUIDE, MOST_SERIES, Relation, axes, legend, number, per_group, pick
from duckstat.sqltext import quote_name


def _estimates_and_ends(table: list[dict]) -> list[np.ndarray]:
    return [np.array([row[name] for row in table], float) for name in ("estimate", "ci_low", "ci_high")]


def _dodge(place: int, count: int) -> float:
    """How far one of several series stands aside."""
    return 0.6 * ((place + 0.5) / count - 0.5)


def _dots_with_bars(ax: Axes, x: np.ndarray, table: list[dict]) -> Artist:
    estimates, lows, highs = _estimates_and_ends(table)
    [dots] = ax.plot(x, estimates, "o", markersize=4)
    ax.vlines(x, lows, highs, color=dots.get_color())
    return dots


def event_study(
    relation: Relation,
    y: str,
    unit: str,
    time: str,
    first_treated: str,
    *,
    confidence: float = 0.95,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The effect in each period since treatment. All are measured from the period before it, which is drawn at 0."""
    columns = {"unit": quote_name(unit), "time": quote_name(time), "began": quote_name(first_treated)}
    rows = pick(relation, by, MOST_SERIES, y=number(relation, y), **columns)
    studies = per_group(rows, f"event_study(y, unit, time, began, confidence := {float(confidence)})")
    ax = axes(ax, "periods since treatment", f"effect on {y}")
    ax.axhline(0, **GUIDE)
    ax.axvline(-0.5, **GUIDE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    series = []
    for place, (name, study) in enumerate(studies):
        base = {"period": -1, "estimate": 0, "ci_low": None, "ci_high": None}
        table = [*study["effects"], base] if study["effects"] else []
        periods = np.array([row["period"] for row in table]) + _dodge(place, len(studies))
        words = f"on average {study['estimate']:.3g}" if table else study["note"]
        series.append((_dots_with_bars(ax, periods, table), name, words))
    return legend(ax, by, series)
