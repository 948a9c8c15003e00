"""Pictures of estimated effects, with their intervals."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats

from duckstat.plot.common import (
    GUIDE,
    MOST_SERIES,
    Relation,
    axes,
    legend,
    number,
    one_for_each_group,
    per_group,
    pick,
    reduce,
    without_math,
)
from duckstat.sqltext import quote_name, quote_text

_GRID = 40
_MOST_LEVELS = 500
_MOST_NAMED = 40


def _estimates_and_ends(table: list[dict]) -> list[np.ndarray]:
    return [np.array([row[name] for row in table], float) for name in ("estimate", "ci_low", "ci_high")]


def _dodge(place: int, count: int) -> float:
    """How far one of several series stands aside."""
    return 0.6 * ((place + 0.5) / count - 0.5)


def _dots_with_bars(ax: Axes, x: np.ndarray, table: list[dict]) -> Artist:
    estimates, lows, highs = _estimates_and_ends(table)
    [dots] = ax.plot(x, estimates, "o", markersize=4)
    ax.vlines(x, lows, highs, color=dots.get_color())
    unsure = np.isnan(lows)  # drawn hollow, since a dot without a bar would seem exact
    ax.scatter(x[unsure], estimates[unsure], s=6, color=ax.get_facecolor(), linewidths=0, zorder=3)
    return dots


def _grid(rows: Relation, x: str, fits: Relation) -> list[float]:
    """The values at which to draw a number. A column with levels, or with only two values, needs none."""
    [(predictors,)] = fits.project("model.predictors").fetchall()
    names = {each["name"].lower() for each in predictors or [] if each["levels"]}
    if {x.lower(), f"factor({x.lower()})"} & names:
        return []
    [(low, high, is_binary)] = reduce(
        rows, "SELECT quantile_cont(x, 0.01), quantile_cont(x, 0.99), bool_and(x IN (0, 1)) FROM t"
    )
    return [0.0, 1.0] if is_binary or low is None else np.linspace(low, high, _GRID).tolist()


def effects(
    relation: Relation,
    x: str,
    models: Relation,
    model: str = "model",
    *,
    at: Sequence[float] = (),
    confidence: float = 0.95,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The `adjusted_means` of `x`, with their intervals. `models` has one model, and `by` splits the rows."""
    fits = pick(models, None, 1, model=quote_name(model))
    one_for_each_group(fits, "NULL")  # which refuses several
    whole_row = f"struct_pack({', '.join(f'{name} := {name}' for name in map(quote_name, relation.columns))})"
    rows = pick(relation, by, MOST_SERIES, x=f"TRY_CAST({quote_name(x)} AS DOUBLE)", predictors=whole_row)
    values = list(map(float, at)) or _grid(rows, x, fits)
    options = f"at := {f'{values}::DOUBLE[]' if values else 'NULL'}, confidence := {float(confidence)}"
    tables = per_group(
        rows.cross(fits.project("model")), f"adjusted_means(model, predictors, {quote_text(x)}, {options})"
    )
    ax = axes(ax, x, "mean prediction")
    series: list[tuple[Artist, str, str]] = []
    for place, (name, table) in enumerate(tables):
        levels = [row["level"] for row in table or []]
        if len(values) > 2:
            estimates, lows, highs = _estimates_and_ends(table or [])
            [line] = ax.plot(levels, estimates)
            ax.fill_between(levels, lows, highs, color=line.get_color(), alpha=0.2, linewidth=0)
            series.append((line, name, ""))
        else:
            series.append(
                (_dots_with_bars(ax, np.arange(len(levels)) + _dodge(place, len(tables)), table or []), name, "")
            )
            ax.set_xticks(range(len(levels)), list(map(without_math, levels)), rotation=45 * (len(levels) > 6))
            ax.set_xlim(-0.5, max(len(levels), 1) - 0.5)
    return legend(ax, by, series)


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
    """The effect in each period since treatment. All are measured from the period before it, which is drawn at 0.

    A hollow dot has no interval.
    """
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


def random_effects(
    relation: Relation,
    model: str = "model",
    *,
    grp: str | None = None,
    term: str | None = None,
    confidence: float = 0.95,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each level's effect with its interval, from the lowest to the highest. By default the model's first is drawn.

    Of more than 500 levels, evenly spaced ones are drawn. The column `model` holds one mixed model for each group.
    """
    rows = pick(relation, by, MOST_SERIES, levels=f"random_effects({quote_name(model)})").filter("levels IS NOT NULL")
    wanted = [
        f"lower(own.{name}) = lower({quote_text(value)})" for name, value in (("grp", grp), ("term", term)) if value
    ]
    rows = rows.project(f"g, list_filter(levels, lambda own: {' AND '.join(wanted) or 'true'}) AS levels")
    same = "list_filter(levels, lambda own: (own.grp, own.term) = (levels[1].grp, levels[1].term))"
    fields = "(own.estimate, own.std_error, own.level, own.term, own.grp)"
    rows = rows.project(f"g, list_sort(list_transform({same}, lambda own: {fields})) AS levels")
    tables = one_for_each_group(
        rows, f"(len(levels), list_append(levels[1:-2:1 + len(levels) // {_MOST_LEVELS}], levels[-1]))"
    )
    ax = axes(ax, "effect", "")
    ax.axvline(0, **GUIDE)
    series = []
    for name, (count, table) in tables.items():
        if not count:
            raise ValueError(f"The model has no random effect with grp={grp!r} and term={term!r}.")
        estimates, errors, levels, terms, groupings = zip(*table, strict=True)
        ranks = np.linspace(0, count - 1, len(table))
        margins = stats.norm.isf((1 - confidence) / 2) * np.array(errors)
        [dots] = ax.plot(estimates, ranks, "o", markersize=4 if count <= _MOST_NAMED else 1.5)
        ax.hlines(ranks, estimates - margins, estimates + margins, color=dots.get_color(), alpha=0.5, linewidth=1)
        ax.set(xlabel=without_math(f"{terms[0]}, beside the population's"), ylabel=without_math(groupings[0]))
        if len(tables) == 1 and count <= _MOST_NAMED:
            ax.set_yticks(ranks, list(map(without_math, levels)))
        else:
            ax.set_ylabel(without_math(f"rank of {groupings[0]}"))
        series.append((dots, name, ""))
    return legend(ax, by, series)
