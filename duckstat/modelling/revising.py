"""What a formula leaves to be settled by each group's rows: the columns of a `.`, and the knots of its splines."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from duckstat.declare.aggregates import Reviser, Revision
from duckstat.declare.shapes import List, Struct
from duckstat.engine.api.sqltypes import DOUBLE
from duckstat.engine.calls.replay import Replay
from duckstat.engine.calls.results import Lists
from duckstat.modelling.formula_parser import with_dots_as
from duckstat.modelling.outcome_sources import sources_of
from duckstat.modelling.predictors import Terms
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import distinct_rows
from duckstat.numerics.splines import knots_of, spline_tables, write_curves
from duckstat.runtime.threads import interruptible

KNOTS = Struct(knots=List(List(DOUBLE)))
_OUTCOMES = ("y", "label", "time", "event", "start")


def _terms_without(terms: Terms, left_out: set[str], replay: Replay) -> Terms:
    """If no term would be left, nothing is left out."""
    kept = [name for name in terms.formula.dot_columns if name not in left_out]
    if not kept:
        return terms
    by_name = {each.name: column for each, column in zip(terms.formula.variables, terms.variables, strict=True)}
    formula = with_dots_as(terms.formula, kept).with_items_among(list(by_name))
    if not formula.terms:
        return terms
    revised = terms.revised(replay, formula, [by_name[each.name] for each in formula.variables])
    sources = [column for column in terms.sources if column.name not in left_out or column in revised.variables]
    return replace(revised, sources=sources)


def without_outcome(
    whole: Replay,
    sizes: np.ndarray,
    terms_name: str = "predictors",
    outcome_names: tuple[str, ...] = _OUTCOMES,
    takes_renamed: bool = True,
) -> Iterator[Revision]:
    """As in R, a `.` leaves out the outcome.

    `terms_name` and `outcome_names` say which parameters hold those. `takes_renamed` is as in `sources_of`.
    """
    terms: Terms = whole.values[terms_name]
    groups = Segments(sizes)
    values = whole.all_rows()
    columns = {column.name: column for column in terms.sources if column.name in terms.formula.dot_columns}
    is_outcome = np.zeros((len(groups), len(columns)), np.int64)
    for name in outcome_names:
        for outcome in whole.values.get(name) or ():
            is_outcome |= sources_of(outcome, list(columns.values()), values, groups, takes_renamed)
    patterns, which = distinct_rows(is_outcome)

    for number, pattern in interruptible(enumerate(patterns)):
        places = np.flatnonzero(which == number)
        own, rows = groups.take(places)
        replay = Replay(whole, whole.values, {index: each[rows] for index, each in whole.rows.items()})
        left_out = {name for name, flag in zip(columns, pattern, strict=True) if flag}
        replay.values[terms_name] = _terms_without(terms, left_out, replay)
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
