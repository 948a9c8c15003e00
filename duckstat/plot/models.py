"""Pictures of fitted models, and of the time to an event."""

import numpy as np
from matplotlib.axes import Axes

from duckstat.plot.common import (
    GUIDE,
    MOST_ROWS,
    MOST_SERIES,
    Relation,
    axes,
    legend,
    name_rows,
    number,
    one_for_each_group,
    per_group,
    pick,
    reduce,
    sample_points,
)
from duckstat.sqltext import quote_name

_TREND_BINS = 20
_MOST_STEPS = 1000


def residuals(
    relation: Relation,
    actual: str,
    predicted: str,
    *,
    points: int = 3000,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A sample of the residuals against the predictions, with a line through the means of all rows in 20 bins."""
    x = number(relation, predicted)
    y = f"{number(relation, actual)} - {number(relation, predicted)}"
    rows = pick(relation, by, MOST_SERIES, x=x, y=y).filter("y IS NOT NULL")
    binned = f"SELECT *, discretize(x, {_TREND_BINS}) OVER (PARTITION BY g) AS bin FROM t"
    means = f"SELECT g, avg(x) AS x, avg(y) AS y FROM ({binned}) GROUP BY g, bin"
    lines = "coalesce(g::VARCHAR, 'NULL'), list([x, y] ORDER BY x)"
    trends = reduce(rows, f"SELECT {lines} FROM ({means}) GROUP BY g ORDER BY g ASC NULLS LAST")
    ax = axes(ax, predicted, f"{actual} - {predicted}")
    sample = sample_points(rows, points)
    series = []
    ax.axhline(0, **GUIDE)
    for name, trend in trends:
        [line] = ax.plot(*np.transpose(trend), linewidth=2, zorder=3)
        sample.draw(ax, name, line.get_color())
        series.append((line, name, ""))
    return legend(ax, by, series)


def coefficients(
    relation: Relation, model: str = "model", *, intercept: bool = False, by: str | None = None, ax: Axes | None = None
) -> Axes:
    """Each term's estimate, with its interval if it has one. The column `model` holds one regression for each group."""
    rows = pick(relation, by, MOST_SERIES, terms=f"({quote_name(model)}).coefficients").filter("terms IS NOT NULL")
    tables = {
        name: [row for row in table if intercept or row["term"] != "intercept"]
        for name, table in one_for_each_group(rows, "terms").items()
    }
    terms = list(dict.fromkeys(row["term"] for table in tables.values() for row in table))
    if len(terms) > MOST_ROWS:
        raise ValueError(f"There are {len(terms)} terms, but at most {MOST_ROWS} can be drawn.")
    ax = axes(ax, "estimate", "")
    series = []
    ax.axvline(0, **GUIDE)
    for place, (name, table) in enumerate(tables.items()):
        heights = [terms.index(row["term"]) + 0.6 * ((place + 0.5) / len(tables) - 0.5) for row in table]
        estimates, lows, highs = (
            np.array([row.get(key) for row in table], float) for key in ("estimate", "ci_low", "ci_high")
        )
        [dots] = ax.plot(estimates, heights, "o")
        ax.hlines(heights, lows, highs, color=dots.get_color())
        series.append((dots, name, ""))
    return legend(name_rows(ax, "term", terms), by, series)


def _thinned(steps: str) -> str:
    """SQL for evenly spaced items of a list. They are counted from its end, so that the last is kept."""
    return f"list_reverse(list_reverse({steps})[1:-1:1 + len({steps}) // {_MOST_STEPS}])"


def survival(
    relation: Relation,
    time: str,
    event: str,
    *,
    confidence: float = 0.95,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Kaplan-Meier curves with their intervals, in up to 1,000 steps. With `by`, the title has the log-rank test."""
    is_interval = relation.project(quote_name(time)).types[0].id == "interval"
    duration = f"epoch({quote_name(time)}) / 86400" if is_interval else number(relation, time)  # in days
    rows = pick(relation, by, MOST_SERIES, time=duration, event=quote_name(event))
    rows = rows.filter("time IS NOT NULL AND event IS NOT NULL")
    curve = f"coalesce(kaplan_meier(time, event, {float(confidence)}), [])"
    ax = axes(ax, time, "share without the event")
    series = []
    for name, steps, end in per_group(rows, f"{_thinned(curve)}, max(time)"):
        corners = [[0, 1, 1, 1], *([step[key] for key in ("time", "estimate", "ci_low", "ci_high")] for step in steps)]
        times, estimates, lows, highs = np.array([*corners, [end, *corners[-1][1:]]], float).T
        [line] = ax.step(times, estimates, where="post")
        ax.fill_between(times, lows, highs, step="post", color=line.get_color(), alpha=0.15, linewidth=0)
        series.append((line, name, ""))
    ax.set(ylim=(-0.02, 1.02))
    if by:
        [(p_value,)] = reduce(rows, "SELECT logrank(time, event, coalesce(g::VARCHAR, 'NULL')).p_value FROM t")
        ax.set_title("" if p_value is None else f"log-rank p = {p_value:.2g}", fontsize="medium")
    return legend(ax, by, series)
