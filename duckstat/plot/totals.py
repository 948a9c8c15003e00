"""Bars and lines of totals. Rows that are already totals are drawn as they are."""

import numpy as np
from matplotlib.axes import Axes

from duckstat.plot.common import (
    MOST_ROWS,
    MOST_SERIES,
    Relation,
    axes,
    legend,
    name_rows,
    number,
    per_group,
    pick,
    plain_numbers,
    reduce,
    shorten_dates,
)
from duckstat.sqltext import quote_name

_MOST_POINTS = 5000
_AGGREGATES = {"sum": "sum", "mean": "avg", "median": "median"}


def _aggregate(how: str) -> str:
    if how not in _AGGREGATES:
        raise ValueError(f"how is {how!r}, but must be one of {', '.join(map(repr, _AGGREGATES))}.")
    return _AGGREGATES[how]


def _title(y: str | None, how: str) -> str:
    if y is None:
        return "rows"
    return y if how == "sum" else f"{how} of {y}"


def bars(
    relation: Relation,
    x: str,
    y: str | None = None,
    *,
    how: str = "sum",
    top: int = 30,
    keep_order: bool = False,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """For each label of x, the sum, mean or median of y, or else its number of rows. It draws the `top` largest.

    Text is in the order of the bars, and any other label in its own. With `keep_order`, all are as they first occur.
    """
    value = "1" if y is None else number(relation, y)
    place = "row_number() OVER ()" if keep_order else "0"
    rows = pick(relation, by, MOST_SERIES, x=quote_name(x), y=value, place=place)
    total = f"{_aggregate(how)}(y)"
    if keep_order:
        order = "place"
    elif relation.project(quote_name(x)).types[0].id == "varchar":
        order = "y DESC, x"
    else:
        order = "x"
    largest = f"""SELECT x, {total} AS y, min(place) AS place, count(*) OVER () AS labels FROM t
        GROUP BY x ORDER BY abs({total}) DESC NULLS LAST, x LIMIT {min(int(top), MOST_ROWS)}"""
    chosen = reduce(rows, f"SELECT x::VARCHAR, labels FROM ({largest}) ORDER BY {order}")
    places = {name: place for place, (name, _) in enumerate(chosen)}
    cells = reduce(
        rows,
        f"""SELECT coalesce(g::VARCHAR, 'NULL'), list(x::VARCHAR), list(y) FROM (
            SELECT g, x, {total} AS y FROM t SEMI JOIN ({largest}) chosen ON t.x IS NOT DISTINCT FROM chosen.x
            GROUP BY ALL
        ) GROUP BY g ORDER BY g ASC NULLS LAST""",
    )
    is_cut = bool(chosen) and chosen[0][1] > len(chosen)
    ax = axes(ax, _title(y, how), f"{x}: the largest {len(chosen)} of {chosen[0][1]:,}" if is_cut else x)
    height = 0.8 / max(len(cells), 1)
    series = []
    for number_of_group, (name, labels, values) in enumerate(cells):
        middles = np.array([places[label] for label in labels]) - 0.4 + (number_of_group + 0.5) * height
        series.append((ax.barh(middles, np.array(values, float), height)[0], name, ""))
    plain_numbers(ax.xaxis)
    names = ["NULL" if label is None else label for label in places]
    return legend(name_rows(ax, x, names), by, series)


def lines(relation: Relation, x: str, *y: str, how: str = "sum", by: str | None = None, ax: Axes | None = None) -> Axes:
    """At each x, the sum, mean or median of each y, or else the number of rows. It averages down to 5,000 points."""
    values = {f"y{place}": number(relation, name) for place, name in enumerate(y)} or {"y0": "1"}
    rows = pick(relation, by, MOST_SERIES, x=quote_name(x), **values).filter("x IS NOT NULL")
    totals = ", ".join(f"{_aggregate(how)}({name}) AS {name}" for name in values)
    points = rows.aggregate(f"g, x, {totals}", "g, x").project(
        f"*, ntile({_MOST_POINTS}) OVER (PARTITION BY g ORDER BY x) AS k"
    )
    points = points.aggregate(f"g, min(x) AS x, [{', '.join(f'avg({name})' for name in values)}] AS ys", "g, k")
    ax = axes(ax, x, _title(y[0] if y else None, how) if len(y) < 2 else "")
    series = []
    for name, xs, ys in per_group(points, "list(x ORDER BY x), list(ys ORDER BY x)"):
        drawn = ax.plot(xs, np.array(ys, float), linewidth=1.5, marker="o" if len(xs) < 25 else "", markersize=3)
        series += [(line, name, y[place] if len(y) > 1 else "") for place, line in enumerate(drawn)]
    shorten_dates(ax)
    plain_numbers(ax.yaxis)
    return legend(ax, by, series)
