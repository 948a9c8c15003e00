"""Pictures of clusters and principal components."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from duckstat.plot.common import (
    GUIDE,
    MOST_SERIES,
    Relation,
    as_struct,
    axes,
    legend,
    number,
    numeric_columns,
    per_group,
    pick,
    reduce,
    sample_points,
    without_math,
)
from duckstat.sqltext import quote_name, quote_text

_NOISE = "-1"
_NOISE_COLOR = "0.7"
_JOINING_COLOR = "0.45"
_MOST_CLUSTERS = 1000


def clusters(
    relation: Relation, x: str, y: str, by: str | None = None, *, points: int = 3000, ax: Axes | None = None
) -> Axes:
    """A sample of the rows, coloured by the column `by` that has their clusters, with each one's mean. -1 is noise."""
    rows = pick(relation, by, _MOST_CLUSTERS, x=number(relation, x), y=number(relation, y))
    rows = rows.filter("x IS NOT NULL AND y IS NOT NULL")
    ax = axes(ax, x, y)
    sample = sample_points(rows, points)
    series = []
    for place, (name, size, mean_x, mean_y) in enumerate(per_group(rows, "count(*), avg(x), avg(y)")):
        color = _NOISE_COLOR if name == _NOISE else f"C{place}"
        sample.draw(ax, name, color)
        if name == _NOISE:  # which has no mean to show, and needs a dot only for the legend
            series.append((ax.plot([], [], ".", color=color)[0], "noise", f"{size:,} rows"))
        else:
            [mean] = ax.plot(mean_x, mean_y, "X", color=color, markeredgecolor="k", markersize=9)
            series.append((mean, name, f"{size:,} rows"))
    return legend(ax, by, series) if len(series) <= MOST_SERIES else ax


def biplot(
    relation: Relation,
    *columns: str | Sequence[str],
    standardize: bool = True,
    by: str | None = None,
    points: int = 3000,
    ax: Axes | None = None,
) -> Axes:
    """A sample of the rows on the first two principal components, with an arrow for each column.

    The components are those of all rows, and `by` only colours them. By default, all numeric columns are used.
    """
    names = numeric_columns(relation, columns, by)
    if len(names) < 2:
        raise ValueError("A biplot needs two numeric columns or more.")
    rows = pick(relation, by, MOST_SERIES, v=as_struct(relation, names))
    [(fit,)] = reduce(rows, f"SELECT pca(v, {bool(standardize)}) FROM t")
    if fit["components"] is None:
        return axes(ax, "component 1", "component 2")
    ax = axes(ax, *(f"component {place + 1} ({fit['explained_ratio'][place]:.0%})" for place in (0, 1)))

    def score(component: list[float]) -> str:
        terms = enumerate(zip(component, fit["mean"], fit["scale"], strict=True))
        return " + ".join(
            f"(v.c{place} - {mean:.17e}) * {weight / scale:.17e}" for place, (weight, mean, scale) in terms
        )

    scores = rows.project(f"g, {score(fit['components'][0])} AS x, {score(fit['components'][1])} AS y")
    scores = scores.filter("x IS NOT NULL")
    sample = sample_points(scores, points)
    series = []
    for place, (name, _) in enumerate(per_group(scores, "count(*)")):
        sample.draw(ax, name, f"C{place}")
        series.append((ax.plot([], [], "o", color=f"C{place}")[0], name, ""))
    # An arrow is a column's covariances with the standardized components, and the longest is two standard deviations.
    tips = np.transpose(fit["components"][:2]) * np.sqrt(fit["eigenvalues"][:2])
    tips *= 2 * np.sqrt(fit["eigenvalues"][0]) / np.linalg.norm(tips, axis=1).max()
    for name, (x, y) in zip(names, tips, strict=True):
        ax.annotate("", (x, y), (0, 0), arrowprops={"arrowstyle": "->", "color": "0.2", "shrinkA": 0, "shrinkB": 0})
        ax.text(
            x, y, without_math(name), size="small", ha="left" if x > 0 else "right", va="bottom" if y > 0 else "top"
        )
    ax.update_datalim(1.3 * tips)
    ax.set_aspect("equal", "datalim")
    return legend(ax, by, series)


def _top_of_tree(merges: list[list[int]], leaves: int) -> list[int]:
    """From left to right, the roots of the subtrees when the tree is cut into `leaves` parts."""
    n = len(merges) + 1
    shown = []
    waiting = [2 * n - 2]
    while waiting:
        node = waiting.pop()
        if node >= max(n, 2 * n - leaves):
            waiting += reversed(merges[node - n])
        else:
            shown.append(node)
    return shown


def _draw_tree(ax: Axes, merges: list[list[int]], heights: list[float], shown: list[int], k: int) -> None:
    """Each of the k clusters has a colour, and the merges above them are grey."""
    n = len(merges) + 1
    colors = {node: f"C{place}" for place, node in enumerate(_top_of_tree(merges, k))}
    for node in range(2 * n - 2, n - 1, -1):
        if node in colors:
            colors |= dict.fromkeys(merges[node - n], colors[node])
    tops = {node: (float(place), 0.0) for place, node in enumerate(shown)}
    drawn = range(2 * n - len(shown), 2 * n - 1)
    lines = []
    for node in drawn:
        left, right = (tops[child] for child in merges[node - n])
        height = heights[node - n]
        lines.append([left, (left[0], height), (right[0], height), right])
        tops[node] = (left[0] + right[0]) / 2, height
    ax.add_collection(
        LineCollection(lines, colors=[colors.get(node, _JOINING_COLOR) for node in drawn], linewidths=1.2)
    )
    if 1 < k < n:
        ax.axhline((heights[-k] + heights[1 - k]) / 2, **GUIDE)


def dendrogram(
    relation: Relation,
    *columns: str | Sequence[str],
    k: int = 1,
    linkage: str = "ward",
    standardize: bool = False,
    label: str | None = None,
    leaves: int = 50,
    ax: Axes | None = None,
) -> Axes:
    """The tree of `hclust`, cut into k clusters. A leaf shows its row's `label`, or how many rows it stands for."""
    if not (isinstance(k, int) and isinstance(leaves, int) and k >= 1 and leaves >= 2):
        raise ValueError(f"k is {k!r} and leaves is {leaves!r}, but they must be whole numbers, from 1 and from 2.")
    names = numeric_columns(relation, columns, label)
    text = f"coalesce({quote_name(label)}::VARCHAR, 'NULL')" if label else "''"
    rows = pick(relation, None, 1, v=as_struct(relation, names), label=text)
    rows = rows.filter(" AND ".join(f"v.c{place} IS NOT NULL" for place in range(len(names))))
    fit = f"hclust(v, 1, {quote_text(linkage)}, {bool(standardize)})"
    [(merges, heights, labels)] = reduce(
        rows, f"SELECT {fit}.merges, {fit}.heights, list(label ORDER BY v, label) FROM t"
    )
    ax = axes(ax, label or "", "height")
    if not merges:
        return ax
    if k > len(labels):
        raise ValueError(f"k is {k}, but there are only {len(labels)} rows.")
    sizes = [1] * len(labels)
    for left, right in merges:
        sizes.append(sizes[left] + sizes[right])
    shown = _top_of_tree(merges, max(leaves, k))
    _draw_tree(ax, merges, heights, shown, k)
    ticks = [without_math(labels[node]) if node < len(labels) else f"({sizes[node]:,})" for node in shown]
    ax.set_xticks(range(len(shown)), ticks, rotation=90, size="x-small")
    ax.tick_params(axis="x", length=0)
    ax.set(xlim=(-1, len(shown)), ylim=(0, 1.05 * heights[-1] or 1))
    return ax
