"""Pictures of what changed: where, and by how much."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from duckstat.plot.common import (
    GUIDE,
    MOST_SERIES,
    Relation,
    axes,
    legend,
    name_rows,
    number,
    per_group,
    pick,
    plain_numbers,
    shorten_dates,
)
from duckstat.plot.series import columns_of, series_rows
from duckstat.sqltext import quote_name, quote_text

_PARTS_OF_SUM = {"unexpected": "C0", "common": "0.75"}
_PARTS_OF_RATIO = {"rate": "C0", "mix": "C1", "common": "0.75"}
_NAMES = {"common": "common to all", "unexpected": "its own", "rate": "its own ratio", "mix": "its share of the mix"}


def _segment_name(segment: dict[str, str | None]) -> str:
    return ", ".join(f"{dimension} = {'NULL' if level is None else level}" for dimension, level in segment.items())


def draw_segments(ax: Axes, by_group: dict[str, list[dict[str, Any]]]) -> Axes:
    """From each group's `explain_change`. A segment's parts are stacked from 0, to either side."""
    rows = [row | {"common": row["contribution"] - row["unexpected"]} for own in by_group.values() for row in own]
    names = [
        ": ".join(filter(None, [group, _segment_name(row["segment"])]))
        for group, own in by_group.items()
        for row in own
    ]
    if not rows:
        ax.text(0.5, 0.5, "No segment stands out", ha="center", transform=ax.transAxes)
        return name_rows(ax, None, [])
    left, right = np.zeros((2, len(rows)))
    for part, color in (_PARTS_OF_RATIO if "mix" in rows[0] else _PARTS_OF_SUM).items():
        values = np.nan_to_num(np.array([row[part] for row in rows], float))
        ax.barh(range(len(rows)), values, 0.7, np.where(values < 0, left, right), color=color, label=_NAMES[part])
        left += np.minimum(values, 0)
        right += np.maximum(values, 0)
    ax.axvline(0, **GUIDE)
    ax.use_sticky_edges = False
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize="small", frameon=False)
    plain_numbers(ax.xaxis)
    return name_rows(ax, "segment", names)


def change(
    relation: Relation,
    x: str,
    period: str,
    *dimensions: str | Sequence[str],
    denominator: str | None = None,
    baseline: object = None,
    max_depth: int = 2,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """What each segment of `explain_change` contributed, split into its own part and the one common to all."""
    names = [name for each in dimensions for name in ([each] if isinstance(each, str) else each)]
    if not names:
        raise ValueError("Name the columns to make segments of, after the period's.")
    rows = pick(
        relation,
        by,
        MOST_SERIES,
        x=number(relation, x),
        period=quote_name(period),
        dimensions=f"struct_pack({', '.join(map(quote_name, names))})",
        denominator=number(relation, denominator) if denominator else "NULL",
    )
    options = f"{'denominator' if denominator else 'NULL'}, {'NULL' if baseline is None else quote_text(str(baseline))}"
    found = per_group(rows, f"explain_change(x, period, dimensions, {options}, {int(max_depth)})")
    ax = axes(ax, f"change in {x} / {denominator}" if denominator else f"change in {x}", "")
    return draw_segments(ax, {name if by else "": segments or [] for name, segments in found})


def draw_impact(ax: Axes, found: dict[str, Any]) -> tuple[Artist, str]:
    """From a result of `impact` that has a series. Returns the line of its values, and the estimate in words."""
    later = [row for row in found["series"] if row["time"] >= found["start"]]
    shown = found["series"][-max(5 * len(later), 100) :]
    [line] = ax.plot(*columns_of(shown, "time", "value"), linewidth=1.2)
    times, expected, lows, highs = columns_of(later, "time", "expected", "ci_low", "ci_high")
    color = line.get_color()
    ax.plot(times, expected, color=color, linewidth=1.2, linestyle=":")
    ax.fill_between(times, lows, highs, color=color, alpha=0.15, linewidth=0)
    ax.axvline(found["start"], **GUIDE)
    shorten_dates(ax)
    plain_numbers(ax.yaxis)
    lift = "" if found["lift"] is None else f"{found['lift']:+.1%} "
    return line, f"{lift}against the dotted line, p = {found['p_value']:.2g}"


def impact(
    relation: Relation,
    y: str,
    time: str,
    start: object,
    *,
    predictors: Sequence[str] = (),
    confidence: float = 0.95,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A series, and from `start` on, what `impact` expected without the intervention, with each step's interval."""
    controls = "predictors" if predictors else "NULL"
    call = f"impact(y, time, {quote_text(str(start))}, {controls}, confidence := {float(confidence)})"
    ax = axes(ax, time, y)
    series = []
    for name, found in per_group(series_rows(relation, y, time, by, predictors), call):
        line, words = draw_impact(ax, found) if found["series"] else (ax.plot([])[0], found["note"])
        series.append((line, name, words))
    return legend(ax, by, series)
