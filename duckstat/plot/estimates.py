"""Pictures of fitted lines and of estimates with their intervals."""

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
    reduce,
    sample_points,
)
from duckstat.sqltext import quote_name


def scatter(
    relation: Relation, x: str, y: str, *, points: int = 3000, by: str | None = None, ax: Axes | None = None
) -> Axes:
    """A random sample of `points` rows, with the least-squares line of all rows."""
    rows = pick(relation, by, MOST_SERIES, x=number(relation, x), y=number(relation, y)).filter(
        "x IS NOT NULL AND y IS NOT NULL"
    )
    ax = axes(ax, x, y)
    sample = sample_points(rows, points)
    series = []
    for name, model, ends in per_group(rows, "ols(y, struct_pack(x)), [min(x), max(x)]"):
        intercept, slope = (np.nan if row["estimate"] is None else row["estimate"] for row in model["coefficients"])
        [line] = ax.plot(ends, intercept + slope * np.array(ends), linewidth=2, zorder=3)
        sample.draw(ax, name, line.get_color())
        series.append((line, name, "" if np.isnan(slope) else f"slope {slope:.3g}"))
    return legend(ax, by, series)


def intervals(
    relation: Relation,
    x: str,
    low: str | None = None,
    high: str | None = None,
    *,
    confidence: float = 0.95,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each group's mean, or for a BOOLEAN its rate, with a confidence interval.

    With the columns `low` and `high`, each row is an estimate `x` that already has its interval, and `by` names it.
    """
    if low and high:
        rows = pick(
            relation,
            by,
            MOST_ROWS,
            estimate=number(relation, x),
            low=number(relation, low),
            high=number(relation, high),
        )
        found = reduce(rows, f"SELECT coalesce(g::VARCHAR, 'NULL'), * EXCLUDE (g) FROM t LIMIT {MOST_ROWS + 1}")
        title = x
        if len(found) > MOST_ROWS:
            raise ValueError(f"There are more than {MOST_ROWS} rows, which is too many to draw.")
    elif low or high:
        raise ValueError("Give both low and high, or neither.")
    else:
        is_rate = relation.project(quote_name(x)).types[0].id == "boolean"
        groups = per_group(
            pick(relation, by, MOST_ROWS, x=number(relation, x)),
            f"{'prop' if is_rate else 'mean'}_ci(x, {float(confidence)})",
        )
        found = [(name, result["estimate"], result["ci_low"], result["ci_high"]) for name, result in groups]
        title = f"{'rate' if is_rate else 'mean'} of {x}, with {confidence * 100:g}% interval"
    ax = axes(ax, title, by or "")
    estimates, lows, highs = np.array([row[1:] for row in found], float).reshape(-1, 3).T
    [points] = ax.plot(estimates, range(len(found)), "o")
    ax.hlines(range(len(found)), lows, highs, color=points.get_color())
    ax.grid(axis="x", color="0.92")
    ax.set_axisbelow(True)
    return name_rows(ax, by, [row[0] for row in found])
