"""What a formula leaves to be settled by each group's rows: the columns of a `.`, and the knots of its splines."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from duckstat.declare.aggregates import Reviser, Revision
from duckstat.declare.shapes import List, Struct
from duckstat.engine.api.sqltypes import DOUBLE
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.replay import Replay
from duckstat.engine.calls.results import Lists
from duckstat.modelling.formula_parser import with_dots_as
from duckstat.modelling.predictors import Terms
from duckstat.numerics.levels import Levels
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import distinct_rows, numbered
from duckstat.numerics.splines import knots_of, spline_tables, write_curves
from duckstat.runtime.threads import interruptible

KNOTS = Struct(knots=List(List(DOUBLE)))
_OUTCOMES = ("y", "label", "time", "event", "start")
_USUAL_SCALES = (np.positive, np.log, np.log1p, np.log10, np.log2, np.sqrt)  # on which an outcome may be a column


def _match_one_to_one(x: np.ndarray, y: np.ndarray, groups: Segments) -> np.ndarray:
    """For each group: whether each value of either always comes with the same value of the other."""
    x_keys = numbered(x + 0.0)[1]
    y_keys = numbered(y + 0.0)[1]
    pairs = Levels.of(x_keys * len(y) + y_keys, groups).counts
    return (Levels.of(x_keys, groups).counts == pairs) & (Levels.of(y_keys, groups).counts == pairs)


def _is_outcome(column: Column, outcome: Column, values: list[np.ndarray], groups: Segments) -> np.ndarray:
    """For each group: whether the outcome is the column on a usual scale, or just renames its labels or two values."""
    x = values[column.index]
    y = values[outcome.index]
    is_known = ~np.isnan(x) & ~np.isnan(y)
    x = x[is_known]
    y = y[is_known]
    groups = groups.where(is_known)
    is_same = np.zeros(len(groups), bool)
    if outcome.is_label and len(y):
        is_same = _match_one_to_one(x, y, groups)
    for scale in () if column.is_label or outcome.is_label else _USUAL_SCALES:
        is_same |= ~groups.any(~np.isclose(scale(x), y, rtol=1e-12, atol=0))
    if np.isin(y, (0, 1)).all():
        of_no = groups.maxima(np.where(y == 0, x, -np.inf))
        of_yes = groups.maxima(np.where(y == 1, x, -np.inf))
        differs = np.where(y == 1, groups.spread(of_yes), groups.spread(of_no)) != x
        is_same |= ~groups.any(differs) & (of_no != of_yes) & np.isfinite(of_no + of_yes)
    return is_same & (groups.sizes > 0)


def without_outcome(
    whole: Replay, sizes: np.ndarray, terms_name: str = "predictors", outcome_names: tuple[str, ...] = _OUTCOMES
) -> Iterator[Revision]:
    """As in R, a `.` leaves out the outcome. DuckDB does not say which column that is, so its values must.

    The names are those of the function's parameters.
    """
    terms: Terms = whole.values[terms_name]
    groups = Segments(sizes)
    values = whole.all_rows()
    outcomes = [column for name in outcome_names for column in whole.values.get(name) or ()]
    columns = {column.name: column for column in terms.sources if column.name in terms.formula.dot_columns}
    is_outcome = np.zeros((len(groups), len(columns)), np.int64)
    for place, column in interruptible(enumerate(columns.values())):
        for outcome in outcomes:
            is_outcome[:, place] |= _is_outcome(column, outcome, values, groups)
    patterns, which = distinct_rows(is_outcome)

    by_name = {each.name: column for each, column in zip(terms.formula.variables, terms.variables, strict=True)}
    for number, pattern in interruptible(enumerate(patterns)):
        places = np.flatnonzero(which == number)
        own, rows = groups.take(places)
        replay = Replay(whole, whole.values, {index: each[rows] for index, each in whole.rows.items()})
        left_out = {name for name, flag in zip(columns, pattern, strict=True) if flag}
        if kept := [name for name in terms.formula.dot_columns if name not in left_out]:
            formula = with_dots_as(terms.formula, kept).with_items_among(list(by_name))
            revised = terms.revised(replay, formula, [by_name[each.name] for each in formula.variables])
            sources = [column for column in terms.sources if column.name not in left_out or column in revised.variables]
            replay.values[terms_name] = replace(revised, sources=sources)
        yield Revision(places, own.sizes, replay, {})


def with_splines(whole: Replay, sizes: np.ndarray) -> Iterator[Revision]:
    """As in R, the knots follow from all the rows that have the variable, also those that lack another."""
    terms: Terms = whole.values["predictors"]
    formula = terms.formula
    values = whole.all_rows()
    replay = Replay(whole, whole.values, whole.rows)
    curves = {}
    all_knots: list[list[np.ndarray]] = [[] for _ in sizes]
    for place in formula.splines:
        x = values[terms.variables[place].index]
        count = formula.variables[place].degree
        basis = np.empty((count, len(x)))
        for own_knots, (start, stop) in interruptible(zip(all_knots, pairwise(Segments(sizes).starts), strict=True)):
            own = x[start:stop]
            own_knots.append(knots_of(own[np.isfinite(own)], count))
            write_curves(spline_tables(own_knots[-1]), own, basis[:, start:stop])
        curves[place] = [replay.add_values("curve", DOUBLE, curve, as_label=False) for curve in basis]
    replay.values["predictors"] = terms.revised(replay, formula, terms.variables, curves)
    listed = [knots for own in all_knots for knots in own]
    stored = Lists(np.full(len(sizes), len(curves)), Lists(np.array(list(map(len, listed))), np.concatenate(listed)))
    yield Revision(np.arange(len(sizes)), sizes, replay, {"knots": stored})


def in_turn(revisers: list[Reviser]) -> Reviser | None:
    """Each revises what the one before has made."""
    if len(revisers) < 2:
        return revisers[0] if revisers else None
    rest = in_turn(revisers[1:])
    assert rest

    def revise(replay: Replay, sizes: np.ndarray) -> Iterator[Revision]:
        for first in revisers[0](replay, sizes):
            for later in rest(first.replay, first.sizes):
                yield later._replace(places=first.places[later.places], fields=first.fields | later.fields)

    return revise
