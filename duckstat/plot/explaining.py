"""Pictures of what a model has learned."""

from itertools import groupby
from typing import Any

import numpy as np
from duckdb import ConstantExpression
from matplotlib.axes import Axes

from duckstat.plot.common import (
    MOST_ROWS,
    MOST_SERIES,
    Relation,
    axes,
    legend,
    name_rows,
    one_for_each_group,
    pick,
    reduce,
    without_math,
)
from duckstat.sqltext import is_number, quote_name

_MOST_LEVELS = 30
_GRID = 40


def importance(
    relation: Relation, model: str = "model", *, top: int = 20, by: str | None = None, ax: Axes | None = None
) -> Axes:
    """The `top` predictors by `feature_importance`. The column `model` holds one model for each group.

    A separated term has no finite share, so it comes first, without a bar.
    """
    rows = pick(relation, by, MOST_SERIES, terms=f"feature_importance({quote_name(model)})").filter("terms IS NOT NULL")
    shares = {
        name: {row["term"]: np.nan if row["estimate"] is None else row["estimate"] for row in table}
        for name, table in one_for_each_group(rows, "terms").items()
    }
    terms = list(dict.fromkeys(term for own in shares.values() for term in own))
    totals = {term: sum(own.get(term, 0) for own in shares.values()) for term in terms}
    terms.sort(key=lambda term: np.nan_to_num(totals[term], nan=np.inf), reverse=True)
    terms = terms[: min(max(top, 1), MOST_ROWS)]
    ax = axes(ax, "importance", "")
    series = []
    for place, (name, own) in enumerate(shares.items()):
        heights = np.arange(len(terms)) + 0.8 * ((place + 0.5) / len(shares) - 0.5)
        bars = ax.barh(heights, [own.get(term, 0) for term in terms], 0.8 / len(shares))
        series.append((bars[0], name, ""))
    names = [f"{term} (separated)" if np.isnan(totals[term]) else term for term in terms]
    return legend(name_rows(ax, "term", names), by, series)


def _grid(is_ordered: bool) -> str:
    """SQL for the values of x to try: quantiles from 1% to 99%, or the commonest levels."""
    if is_ordered:
        shares = np.linspace(0.01, 0.99, _GRID).tolist()
        return f"SELECT DISTINCT unnest(quantile_disc(x, {shares})) AS x FROM sampled WHERE isfinite(x)"
    return f"SELECT x FROM sampled WHERE x IS NOT NULL GROUP BY x ORDER BY count(*) DESC, x LIMIT {_MOST_LEVELS}"


def _prediction(models: Relation, label: Any) -> tuple[str, str]:
    """SQL for what is averaged, and its name."""
    if models.project("model").types[0].id != "struct":
        raise TypeError("The column that `model` names holds no models.")
    if "classes" not in dict(models.project("model").types[0].children):
        return "predict(model, changed)", "mean prediction"
    lists = [each for (each,) in reduce(models, "SELECT DISTINCT model.classes FROM t WHERE len(model.classes) > 1")]
    classes = list(dict.fromkeys(each for own in lists for each in own))
    if label is None and len(classes) == 2:
        label = classes[1]
    if classes and label not in classes:
        raise ValueError(f"Pass label= to say which class to draw, one of {classes[:20]}.")
    return f"predict_proba(model, changed)[{ConstantExpression(label)}]", f"mean chance of {label}"


def partial_dependence(
    relation: Relation,
    x: str,
    models: Relation,
    model: str = "model",
    *,
    label: Any = None,
    points: int = 500,
    by: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean prediction for a sample of `points` rows, if each had the same value of `x`.

    `models` has one model, or one for each value of `by`, which is a column of both relations. For a classifier it
    draws the chance of `label`, which by default is the second of two classes.
    """
    column = quote_name(x)
    [type] = relation.project(quote_name(x)).types
    is_ordered = is_number(type) or type.id.startswith(("date", "timestamp"))
    models = pick(models, by, MOST_SERIES, model=quote_name(model))
    one_for_each_group(models, "NULL")  # which refuses several
    prediction, title = _prediction(models, label)
    whole_row = f"struct_pack({', '.join(f'{name} := {name}' for name in map(quote_name, relation.columns))})"
    rows = pick(relation, by, MOST_SERIES, x=column, predictors=whole_row)
    sampled = f"FROM duckstat_rows USING SAMPLE reservoir({int(points)} ROWS) REPEATABLE (0)"
    changed = f"SELECT g, grid.x, struct_update(predictors, {column} := grid.x) AS changed FROM sampled, grid"
    trials = rows.query(
        "duckstat_rows", f"WITH sampled AS MATERIALIZED ({sampled}), grid AS ({_grid(is_ordered)}) {changed}"
    )
    assert trials is not None
    joined = trials.set_alias("trials").join(models.set_alias("models"), "trials.g IS NOT DISTINCT FROM models.g")
    means = joined.aggregate(f"models.g AS g, x, avg({prediction}) AS mean", "models.g, x")
    curves = means.order("g ASC NULLS LAST, x ASC").project("coalesce(g::VARCHAR, 'NULL'), x, mean").fetchall()

    ax = axes(ax, x, title)
    series = []
    for name, own in groupby(curves, key=lambda row: row[0]):
        _, values, heights = zip(*own, strict=True)
        [line] = ax.plot(
            values if is_ordered else list(map(without_math, values)),
            np.array(heights, float),
            "-" if is_ordered else "o",
        )
        series.append((line, name, ""))
    if not is_number(type):
        ax.tick_params(axis="x", labelrotation=45)
    return legend(ax, by, series)
