"""Heat maps. With `by`, the groups' matrices stand side by side in one Axes."""

from collections.abc import Sequence

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes

from duckstat.plot.common import (
    MOST_ROWS,
    MOST_SERIES,
    Relation,
    as_struct,
    axes,
    numeric_columns,
    per_group,
    pick,
    reduce,
    without_math,
)
from duckstat.sqltext import quote_name, quote_text

_MOST_WRITTEN = 24  # columns of cells that still have room for their numbers


def _label_size(ax: Axes, shape: tuple[int, ...]) -> float:
    """In points, so that each has no more than its cell. The labels themselves take about a quarter of the Axes."""
    width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    return min(0.75 * height / shape[0], 0.7 * width / shape[1], rcParams["font.size"])


def _heat_map(
    ax: Axes,
    by: str | None,
    matrices: dict[str, np.ndarray],
    names: Sequence[str],
    spec: str,
    colors: str,
    limits: tuple,
) -> Axes:
    if not matrices or not names:
        return ax
    gap = np.full((len(names), 1), np.nan)
    cells = np.hstack([part for matrix in matrices.values() for part in (matrix, gap)])[:, :-1]
    image = ax.imshow(cells, cmap=colors, vmin=limits[0], vmax=limits[1], aspect="auto")
    if cells.shape[1] > _MOST_WRITTEN:
        ax.figure.colorbar(image, ax=ax)
    for row, column in np.argwhere(~np.isnan(cells)) if cells.shape[1] <= _MOST_WRITTEN else ():
        is_dark = abs(cells[row, column]) > 0.6 * limits[1]
        size = 9 if cells.shape[1] <= 8 else 6
        ax.text(
            column,
            row,
            format(cells[row, column], spec),
            ha="center",
            va="center",
            size=size,
            color="w" if is_dark else "k",
        )
    starts = np.arange(len(matrices)) * (len(names) + 1)
    labels = [without_math(name) for name in names]
    slant = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len(matrices) * sum(map(len, labels)) > 24 else {}
    )
    if cells.shape[1] > _MOST_WRITTEN:
        slant = {"rotation": 90}
    ax.set_xticks(np.add.outer(starts, np.arange(len(names))).ravel(), labels * len(matrices), **slant)  # type: ignore[arg-type]
    ax.set_yticks(range(len(names)), labels)
    ax.tick_params(labelsize=_label_size(ax, cells.shape))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    if not by:
        return ax
    for start, group in zip(starts, matrices, strict=True):
        ax.annotate(
            without_math(f"{by}: {group}"),
            (start + (len(names) - 1) / 2, -0.5),
            (0, 4),
            textcoords="offset points",
            ha="center",
        )
    return ax


def confusion(
    relation: Relation, actual: str, predicted: str, *, by: str | None = None, ax: Axes | None = None
) -> Axes:
    """The confusion matrix, with a row for each actual class."""
    rows = pick(relation, by, MOST_SERIES, actual=quote_name(actual), predicted=quote_name(predicted))
    [(classes,)] = reduce(rows, "SELECT [row.label FOR row IN classification_report(actual, predicted)] FROM t")
    places = {label: place for place, label in enumerate(classes or [])}
    matrices = {}
    if len(places) > MOST_ROWS:
        raise ValueError(f"There are {len(places):,} classes, but at most {MOST_ROWS} can be drawn.")
    for name, counts in per_group(rows, "confusion_matrix(actual, predicted)"):
        matrices[name] = np.zeros((len(places), len(places)))
        for row in counts or []:
            matrices[name][places[row["actual"]], places[row["predicted"]]] = row["count"]
    largest = max((matrix.max(initial=0) for matrix in matrices.values()), default=0)
    return _heat_map(axes(ax, predicted, actual), by, matrices, list(map(str, places)), ",.0f", "Blues", (0, largest))


def corr(
    relation: Relation,
    *columns: str | Sequence[str],
    method: str = "pearson",
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The correlation matrix of some columns, given one by one or as a list; by default, of all numeric ones."""
    names = numeric_columns(relation, columns, by)
    rows = pick(relation, by, MOST_SERIES, x=as_struct(relation, names))
    groups = per_group(rows, f"corr_matrix(x, {quote_text(method)})")
    matrices = {
        name: np.array([pair["estimate"] for pair in pairs], float).reshape(len(names), -1)
        for name, pairs in groups
        if pairs
    }
    height = min(2.5 + 0.2 * len(names), 24)
    inches = (min(height * len(matrices) + 1.5, 40), height) if len(names) > 12 else None
    return _heat_map(axes(ax, "", "", inches=inches), by, matrices, names, ".2f", "RdBu", (-1, 1))
