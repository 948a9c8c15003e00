"""Pictures of one numeric column."""

import numpy as np
from matplotlib.axes import Axes

from duckstat.bins import RANGE_OF_X, Bins
from duckstat.plot.common import (
    GUIDE,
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
)

_MOST_OUTLIERS = 200
_MOST_QUANTILES = 400


def _values(relation: Relation, x: str, by: str | None, most: int) -> Relation:
    return pick(relation, by, most, x=number(relation, x)).filter("x IS NOT NULL")


def hist(relation: Relation, x: str, *, bins: int = 40, by: str | None = None, ax: Axes | None = None) -> Axes:
    """A histogram with about `bins` bins, which for whole numbers have a whole width. Groups share the bins."""
    if bins < 1:
        raise ValueError(f"bins is {bins}, but must be 1 or more.")
    rows = _values(relation, x, by, MOST_SERIES)
    series = []
    ax = axes(ax, x, "rows")
    [(low, high, is_whole)] = reduce(rows, f"SELECT {RANGE_OF_X} FROM t")
    if low is None:
        return ax
    chosen = Bins.covering(low, high, is_whole, bins)
    edges = [chosen.edge(each) for each in range(chosen.count + 1)]
    for name, counts in per_group(rows, f"histogram({chosen.number_of_x})"):
        heights = [counts.get(each, 0) for each in range(chosen.count)]
        series.append((ax.stairs(heights, edges, fill=not by, linewidth=1.5 if by else 0), name, ""))
    return legend(ax, by, series)


def box(relation: Relation, x: str, *, by: str | None = None, ax: Axes | None = None) -> Axes:
    """Box plots, with whiskers to the last values inside the IQR fences, and the 200 farthest outliers on each side."""
    rows = _values(relation, x, by, MOST_ROWS)
    boxes = reduce(
        rows,
        f"""SELECT coalesce(t.g::VARCHAR, 'NULL'), {{
            q1: any_value(q1), med: any_value(median), q3: any_value(q3),
            whislo: min(x) FILTER (x >= lower), whishi: max(x) FILTER (x <= upper),
            fliers: list_concat(
                min(x, {_MOST_OUTLIERS}) FILTER (x < lower), max(x, {_MOST_OUTLIERS}) FILTER (x > upper), []
            )
        }}
        FROM t JOIN (
            SELECT g, unnest(iqr_fence(x)), quantiles(x, [0.5])[1] AS median FROM t GROUP BY g
        ) AS fences ON t.g IS NOT DISTINCT FROM fences.g
        GROUP BY t.g ORDER BY t.g ASC NULLS LAST""",
    )
    ax = axes(ax, x, by or "")
    if boxes:
        style = {"flierprops": {"marker": ".", "alpha": 0.4}, "medianprops": {"color": "C0", "linewidth": 2}}
        ax.bxp([stats for _, stats in boxes], range(len(boxes)), widths=0.6, orientation="horizontal", **style)  # type: ignore[arg-type]
    return name_rows(ax, by, [name for name, _ in boxes])


def qq(relation: Relation, x: str, *, by: str | None = None, ax: Axes | None = None) -> Axes:
    """Up to 400 quantiles against the normal distribution's, with a line through the quartiles."""
    rows = _values(relation, x, by, MOST_SERIES)
    series = []
    ax = axes(ax, "normal quantile", x)
    sizes = per_group(rows, "count(*)")
    count = min(max((n for _, n in sizes), default=1), _MOST_QUANTILES)
    shares = [0.25, 0.75, *((np.arange(count) + 0.5) / count).tolist()]
    both = f"quantiles(x, {shares}, 'hazen'), [norm_ppf(share) FOR share IN {shares}]"
    for (name, sample, normal), (_, n) in zip(per_group(rows, both), sizes, strict=True):
        kept = 2 + ((np.arange(min(n, count)) + 0.5) * count / min(n, count)).astype(int)
        [points] = ax.plot(np.take(normal, kept), np.take(sample, kept), ".", markersize=4)
        ax.axline((normal[0], sample[0]), (normal[1], sample[1]), **GUIDE | {"color": points.get_color()})
        series.append((points, name, ""))
    return legend(ax, by, series)
