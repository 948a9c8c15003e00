"""What all pictures share: reducing a relation by group, and labelling the Axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
from matplotlib import dates, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from duckstat.sqltext import finite, is_number, quote_name

Relation = duckdb.DuckDBPyRelation
MOST_SERIES = 20  # groups told apart by colour
MOST_ROWS = 100  # groups along an axis
_LONGEST_NAME = 70  # characters, of one of those
GUIDE: dict[str, Any] = {"color": "0.6", "linestyle": "--", "linewidth": 1, "zorder": 1}


def number(relation: Relation, name: str) -> str:
    """A column of numbers or BOOLEANs, with NULL for what cannot be drawn."""
    [type] = relation.project(quote_name(name)).types
    if not is_number(type) and type.id != "boolean":
        raise TypeError(f"The column {name!r} is {type}, but must be a number.")
    return finite(name)


def numeric_columns(relation: Relation, columns: Sequence[str | Sequence[str]], other: str | None) -> list[str]:
    """Those given one by one or as a list, or by default, all numeric ones but `other`."""
    names = [name for each in columns for name in ([each] if isinstance(each, str) else each)]
    pairs = zip(relation.columns, relation.types, strict=True)
    names = names or [name for name, type in pairs if is_number(type) and name != other]
    if not names:
        raise ValueError("There are no numeric columns to draw.")
    return names


def as_struct(relation: Relation, names: list[str]) -> str:
    """With the fields c0, c1 and so on."""
    return f"struct_pack({', '.join(f'c{place} := {number(relation, name)}' for place, name in enumerate(names))})"


def pick(relation: Relation, by: str | None, most: int, **columns: str) -> Relation:
    """These expressions, and the group as `g`."""
    chosen = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
    rows = relation.project(f"{quote_name(by) if by else 'NULL::INT'} AS g, {chosen}")
    if by and len(reduce(rows, f"SELECT DISTINCT g FROM t LIMIT {most + 1}")) > most:
        raise ValueError(f"by={by!r} has more than {most} groups, which is too many to draw. Filter or bin it first.")
    return rows


def reduce(rows: Relation, sql: str) -> list[tuple]:
    """Run a query in which the rows are `t`, whatever tables the database has."""
    result = rows.query("duckstat_rows", f"WITH t AS NOT MATERIALIZED (FROM duckstat_rows) {sql}")
    assert result is not None
    return result.fetchall()


def per_group(rows: Relation, aggregates: str) -> list[tuple]:
    """For each group in order: its name, then the aggregates."""
    return reduce(
        rows, f"SELECT coalesce(g::VARCHAR, 'NULL'), {aggregates} FROM t GROUP BY g ORDER BY g ASC NULLS LAST"
    )


def one_for_each_group(rows: Relation, value: str) -> dict[str, Any]:
    """By its name, a value of each group's one row, which is a model's."""
    found = {}
    for name, count, own in per_group(rows, f"count(*), any_value({value})"):
        if count > 1:
            raise ValueError(f"There are {count} models to draw as one. Pass by= to tell them apart.")
        found[name] = own
    return found


@dataclass(frozen=True)
class Sample:
    """Some rows, each as its group's name, x and y."""

    rows: list[tuple]

    def draw(self, ax: Axes, name: str, color: Any) -> None:
        x, y = np.reshape([row[1:] for row in self.rows if row[0] == name], (-1, 2)).T
        ax.scatter(x, y, s=8, alpha=0.3 if len(self.rows) > 300 else 0.8, color=color, linewidths=0)


def sample_points(rows: Relation, points: int) -> Sample:
    sampling = f"USING SAMPLE reservoir({int(points)} ROWS) REPEATABLE (0)"
    return Sample(reduce(rows, f"SELECT coalesce(g::VARCHAR, 'NULL'), x, y FROM t {sampling}"))


def without_math(text: object) -> str:
    """Text that Matplotlib will not take for mathematics."""
    return str(text).replace("$", r"\$")


def axes(ax: Axes | None, x_label: str, y_label: str, *, inches: tuple[float, float] | None = None) -> Axes:
    """`inches` is the size of a new figure."""
    if ax is None:
        from matplotlib import pyplot  # only now, since it picks a window system

        ax = pyplot.subplots(figsize=inches, layout="constrained")[1]
    ax.set(xlabel=without_math(x_label), ylabel=without_math(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def shorten_dates(ax: Axes) -> None:
    if isinstance(locator := ax.xaxis.get_major_locator(), dates.AutoDateLocator):
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def plain_numbers(axis: Axis) -> None:
    """With commas, and no factor in a corner."""
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.12g}"))


def legend(ax: Axes, by: str | None, series: Sequence[tuple[Artist, str, str]]) -> Axes:
    """Of each series' artist, group and note. Without `by`, only notes are shown."""
    entries = [(artist, ": ".join(filter(None, [name if by else "", note]))) for artist, name, note in series]
    if by or any(label for _, label in entries):
        ax.legend(
            [artist for artist, _ in entries],
            [without_math(label) for _, label in entries],
            title=by and without_math(by),
            fontsize="small",
            edgecolor="none",
            framealpha=0.85,
        )
    return ax


def _shortened(name: object) -> str:
    """On one line, and short enough to leave room for the picture."""
    text = " ".join(str(name).split())
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"


def name_rows(ax: Axes, by: str | None, names: Sequence[str]) -> Axes:
    """Label positions 0, 1, ... from the top down."""
    ax.set_yticks(range(len(names)), [without_math(_shortened(name)) if by else "" for name in names])
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    return ax
