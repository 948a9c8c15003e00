"""The chart that a result's shape calls for, if any, as inline SVG."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from duckstat import plot
from duckstat.display.columns import Column, Relation, flat_columns, is_model, with_table_opened
from duckstat.plot.changes import draw_impact, draw_segments
from duckstat.plot.common import axes, legend
from duckstat.plot.series import draw_band
from duckstat.sqltext import is_number, quote_name

_WIDTH = 8.5  # inches
_MOST_BARS = 30
_FEWEST_TIMES = 4
_MOST_LINES = 8
_ALIKE_IN_SIZE = 20  # the most by which columns that share an axis may differ
_INTERVAL = ("estimate", "ci_low", "ci_high")
_YEARS = (1000, 4000)  # a date beyond these, such as 9999-12-31, stands for "never" or "unknown"
_OF_IMPACT = {"estimate", "ci_low", "ci_high", "lift", "p_value", "start", "series"}
_OF_SEGMENTS = {"segment", "contribution", "unexpected"}
_PLAIN_TEXT: Any = {"svg.fonttype": "none", "svg.hashsalt": "duckstat"}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Chart(NamedTuple):
    draw: Callable[..., Any]  # it takes the Axes as `ax`
    rows: int = 0  # from top to bottom, if it has a row for each label


def _flat(relation: Relation) -> tuple[Relation, list[Column]]:
    columns = flat_columns(relation)
    return relation.project(", ".join(f"{each.sql} AS {quote_name(each.name)}" for each in columns)), columns


def _is_time(column: Column) -> bool:
    is_a_year = column.name.lower() in ("year", "time") and is_number(column.type)
    return is_a_year or column.type.id.startswith(("date", "timestamp"))


def _distinct(rows: Relation, *names: str) -> int:
    return len(rows.project(", ".join(map(quote_name, names))).distinct())


def _are_alike(rows: Relation, numbers: list[str]) -> bool:
    [sizes] = rows.aggregate(
        ", ".join(f"coalesce(max(abs({quote_name(name)}::DOUBLE)), 0)" for name in numbers)
    ).fetchall()
    return max(sizes) <= _ALIKE_IN_SIZE * min(sizes)


def _draw_impact(found: dict[str, Any], ax: Axes) -> None:
    line, words = draw_impact(axes(ax, "", ""), found)
    legend(ax, None, [(line, "", words)])


def _of_impact(rows: Relation) -> Chart | None:
    if len(rows) != 1 or not set(rows.columns) >= _OF_IMPACT:
        return None
    [found] = rows.to_dicts()
    return Chart(partial(_draw_impact, found)) if found["series"] else None


def _of_segments(rows: Relation) -> Chart | None:
    segments = [row for row in rows.to_dicts() if isinstance(row["segment"], dict)]
    if not segments:
        return None
    return Chart(lambda ax: draw_segments(axes(ax, "", ""), {"": segments}), len(segments))


def _with_real_times(rows: Relation, time: Column) -> Relation:
    """Without a ROLLUP's total, say."""
    name = quote_name(time.name)
    if is_number(time.type):
        return rows.filter(f"isfinite({name}::DOUBLE)")
    return rows.filter(f"year({name}) BETWEEN {_YEARS[0]} AND {_YEARS[1]}")


def _over_time(rows: Relation, time: str, numbers: list[str], labels: list[str]) -> Chart | None:
    if len(labels) > 1 or _distinct(rows, time) < _FEWEST_TIMES or _distinct(rows, time, *labels) < len(rows):
        return None
    by = labels[0] if labels and _distinct(rows, *labels) > 1 else None
    if set(_INTERVAL) <= set(numbers) and not by:
        table = rows.project(f"{quote_name(time)} AS time, {', '.join(_INTERVAL)}").order("time").to_dicts()
        return Chart(lambda ax: draw_band(axes(ax, time, "estimate"), table))
    if len(numbers) * (_distinct(rows, by) if by else 1) > _MOST_LINES or not _are_alike(rows, numbers):
        return None
    return Chart(partial(plot.lines, rows, time, *numbers, by=by))


def _by_label(rows: Relation, label: str, numbers: list[str]) -> Chart | None:
    if not 2 <= len(rows) <= _MOST_BARS or _distinct(rows, label) < len(rows):
        return None
    if set(_INTERVAL) <= set(numbers):
        return Chart(partial(plot.intervals, rows, *_INTERVAL, by=label), len(rows))
    if len(numbers) == 1:
        return Chart(partial(plot.bars, rows, label, numbers[0], keep_order=True), len(rows))
    return None


def _chart_for(relation: Relation) -> Chart | None:
    if chart := _of_impact(_flat(relation)[0]):
        return chart
    rows, columns = _flat(with_table_opened(relation))
    if rows.columns[:1] == ["segment"] and set(rows.columns) >= _OF_SEGMENTS and len(rows) <= _MOST_BARS:
        return _of_segments(rows)
    times = [each for each in columns if _is_time(each)]
    numbers = [each.name for each in columns if is_number(each.type) and not _is_time(each)]
    labels = [each.name for each in columns if each.type.id in ("varchar", "enum", "boolean")]
    if not numbers or len(times) + len(numbers) + len(labels) < len(columns):
        return None
    if len(times) == 1:
        return _over_time(_with_real_times(rows, times[0]), times[0].name, numbers, labels)
    if len(labels) == 1 and not times:
        return _by_label(rows, labels[0], numbers)
    return None


def may_have_chart(relation: Relation) -> bool:
    """By its types alone."""
    if any(map(is_model, relation.types)):
        return False
    return any(is_number(each.type) for each in flat_columns(with_table_opened(relation)))


def chart_of(relation: Relation) -> str | None:
    chart = _chart_for(relation)
    if chart is None:
        return None
    figure = Figure((_WIDTH, 0.9 + 0.32 * chart.rows if chart.rows else 3.2), layout="constrained")
    svg = io.StringIO()
    with matplotlib.rc_context(_PLAIN_TEXT), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        chart.draw(ax=figure.subplots())
        figure.savefig(svg, format="svg", metadata=_NO_METADATA)
    return svg.getvalue()[svg.getvalue().index("<svg") :]
