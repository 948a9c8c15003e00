"""Encoding

Turn labels into numbers, and numbers into bins. Levels are in the order of their own type, so an ENUM gives
ordinal data its order. A level that was not seen at fit time gives NULL.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import (
    ANY_NUMBER,
    CATEGORY,
    COUNTS,
    DOUBLE,
    INTEGER,
    VARCHAR,
    Accumulator,
    Cells,
    Choice,
    Column,
    Constant,
    Count,
    Fields,
    HigherMoments,
    HigherSummary,
    List,
    Lists,
    Needs,
    PerLabel,
    Samples,
    Struct,
    Values,
    X,
    aggregate,
    interruptible,
    transform,
    whole_numbers,
)
from duckstat.declare.lookups import exact_lookup, range_lookup
from duckstat.declare.matching import level_codes
from duckstat.declare.transforms import REDRAWN
from duckstat.modelling import Fit, Scored, Scorer, Stored, applies_fit
from duckstat.numerics.decimals import as_typed
from duckstat.numerics.quantiles import quantiles_of

MOST_ONE_HOT_LEVELS = 10_000
CODING = Choice(
    "coding",
    "one_hot",
    among=("one_hot", "dummy", "effect"),
    doc="`'dummy'` drops the first level; `'effect'` also codes it as all -1.",
)
BINS = Constant("bins", domain=whole_numbers(1, 10_000), doc="How many bins.")
BIN_METHOD = Choice("method", "quantile", among=("quantile", "uniform"), doc="Equal counts, or equal widths.")
LEVELS = Fit("fit", made_by="label_encode_fit", fields=("levels",))
CODED_LEVELS = Fit("fit", made_by="one_hot_fit", fields=("levels", "coding"))


@aggregate(CATEGORY, state=COUNTS, returns=Struct(levels=List(CATEGORY)))
def label_encode_fit(cells: Cells) -> Fields:
    """The distinct labels, in order.

    Example:
        SELECT label_encode_fit(x) FROM unnest(['tea', 'milk', 'tea', 'coffee']) t(x)
    """
    return {"levels": Lists(cells.sizes, cells.factor.labels)}


def _label_scorer(fit: Stored, x: Column, redrawn: Column | None = None) -> Scorer:
    levels = fit.labels("levels")
    return exact_lookup(x, level_codes(x, levels), np.arange(len(levels)), redrawn)


@applies_fit(CATEGORY, LEVELS, returns=INTEGER)
def label_encode_apply(fit: Stored, x: list[Column]) -> Scorer:
    """The position of x, from 0, among the levels of a stored `label_encode_fit`.

    Example:
        SELECT label_encode_apply('tea', {levels: ['coffee', 'milk', 'tea']})
    """
    return _label_scorer(fit, x[0])


@aggregate(
    CATEGORY, CODING,
    state=PerLabel(CATEGORY, keep=Count(), most=MOST_ONE_HOT_LEVELS),
    returns=Struct(levels=List(CATEGORY), coding=VARCHAR),
)  # fmt: skip
def one_hot_fit(cells: Cells, coding: str) -> Fields:
    """The distinct labels in order, of which there may be 10,000, and the coding.

    Example:
        SELECT one_hot_fit(x, 'dummy') FROM unnest(['tea', 'milk', 'tea', 'coffee']) t(x)
    """
    return label_encode_fit(cells) | {"coding": coding}


class _Coding(NamedTuple):
    width: int
    dropped_level_is: int  # every indicator of the level that has none of its own


def _indicators(scored: Scored) -> Lists:
    [hot] = scored.outputs
    is_known = ~np.isnan(hot)
    widths = np.where(is_known, scored.per_row(lambda scorer: scorer.notes.width), 0)
    background = np.where(hot < 0, scored.per_row(lambda scorer: scorer.notes.dropped_level_is), 0)
    indicators = np.repeat(background.astype(np.int32), widths)
    has_own = hot >= 0
    indicators[(np.cumsum(widths) - widths)[has_own] + hot[has_own].astype(np.int64)] = 1
    return Lists(widths, indicators, is_known)


def _one_hot_scorer(fit: Stored, x: Column, redrawn: Column | None = None) -> Scorer | None:
    """It gives the place of a level's own indicator, or -1 for the level that is dropped."""
    coding = fit.text("coding", CODING.among)
    if not fit.has("levels"):
        return None
    levels = fit.labels("levels")
    dropped = 0 if coding == "one_hot" else 1
    scorer = exact_lookup(x, level_codes(x, levels), np.arange(len(levels)) - dropped, redrawn)
    return scorer.with_notes(_Coding(len(levels) - dropped, -1 if coding == "effect" else 0))


@applies_fit(
    CATEGORY, CODED_LEVELS,
    then=_indicators,
    returns=List(INTEGER),
)  # fmt: skip
def one_hot_apply(fit: Stored, x: list[Column]) -> Scorer | None:
    """The indicators of x under a stored `one_hot_fit`.

    Example:
        SELECT one_hot_apply('milk', {levels: ['coffee', 'milk', 'tea'], coding: 'one_hot'})
    """
    return _one_hot_scorer(fit, x[0])


def _bin_state(method: str) -> Accumulator:
    return Values(X) if method == "quantile" else HigherMoments(X)


def _uniform_edges(x: HigherSummary, bins: int) -> np.ndarray:
    low = x.min[:, None]
    high = x.max[:, None]
    inner = as_typed(low + (high - low) * (np.arange(1, bins) / bins), np.maximum(np.abs(low), np.abs(high)))
    return np.where(np.isfinite(high - low), np.hstack([low, np.clip(inner, low, high), high]), np.nan)


def _with_bins_for_ties(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The distinct edges, and for each that was repeated, one that ends its bin before the next value."""
    tied = np.unique(edges[1:][edges[1:] == edges[:-1]])
    values = np.sort(values)
    edges = np.unique(edges[~np.isnan(edges)])
    top = values[-1]
    if values[0] == top:
        return edges
    tied_below_top = tied[tied < top]
    next_values = values[np.searchsorted(values, tied_below_top, "right")]
    lacks_an_end = next_values <= edges[np.searchsorted(edges, tied_below_top, "right")]
    starts = np.union1d(edges[:-1], next_values[lacks_an_end])
    if top in tied and starts[-1] <= values[values < top][-1]:
        starts = np.append(starts, top)
    return np.append(starts, top)


@aggregate(X, BINS, BIN_METHOD, state=_bin_state, returns=Struct(edges=List(DOUBLE)))
def discretize_fit(x: Samples | HigherSummary, bins: int) -> Fields:
    """The edges of the bins, from the least value to the greatest.

    A value so common that several quantiles fall on it gets one bin to itself, so there may be fewer bins.

    Example:
        SELECT discretize_fit(x, 4) FROM range(1, 10) t(x)
    """
    edges = quantiles_of(x, np.arange(bins + 1) / bins).T if isinstance(x, Samples) else _uniform_edges(x, bins)
    is_repeat = np.pad(edges[:, 1:] == edges[:, :-1], [(0, 0), (1, 0)])
    of_groups = [row[kept] for row, kept in zip(edges, ~np.isnan(edges) & ~is_repeat, strict=True)]
    if isinstance(x, Samples):
        for group in interruptible(np.flatnonzero(is_repeat.any(axis=1)).tolist()):
            of_groups[group] = _with_bins_for_ties(edges[group], x[group])
    return {"edges": Lists(np.array([len(each) for each in of_groups]), np.concatenate(of_groups))}


@applies_fit(
    X,
    Fit("fit", made_by="discretize_fit", fields=("edges",), takes_handle=True),
    returns=INTEGER,
)
def discretize_apply(fit: Stored, x: list[Column]) -> Scorer:
    """The bin of x, from 0, under a stored `discretize_fit`. A bin holds its lower edge; the outer ones are open.

    Example:
        SELECT discretize_apply(5, {edges: [1, 3, 5, 7, 9]})
    """
    edges = fit.vector("edges", None, ANY_NUMBER)
    if (edges[1:] < edges[:-1]).any():
        raise fit.wrong("edges", "in rising order")
    lower_edges = np.append(-np.inf, edges[1:-1])
    return range_lookup(x[0], lower_edges, np.arange(len(lower_edges)))


@applies_fit(CATEGORY, LEVELS.but(takes_handle=True), REDRAWN, returns=INTEGER)
def duckstat_label_encode(fit: Stored, x: list[Column], redrawn: list[Column]) -> Scorer:
    """As `label_encode_apply`, but a redrawn label is taken for one that was fitted."""
    return _label_scorer(fit, x[0], redrawn[0])


@applies_fit(
    CATEGORY, CODED_LEVELS.but(takes_handle=True), REDRAWN,
    then=_indicators,
    returns=List(INTEGER),
)  # fmt: skip
def duckstat_one_hot(fit: Stored, x: list[Column], redrawn: list[Column]) -> Scorer | None:
    """As `one_hot_apply`, but a redrawn label is taken for one that was fitted."""
    return _one_hot_scorer(fit, x[0], redrawn[0])


@transform(label_encode_fit, "duckstat_label_encode", Needs.WHOLE_PARTITION, large=True)
def label_encode() -> None:
    """The position of x, from 0, among the distinct labels in order.

    Example:
        SELECT x, label_encode(x) OVER () FROM unnest(['tea', 'milk', 'tea', 'coffee']) t(x)
    """


@transform(one_hot_fit, "duckstat_one_hot", Needs.WHOLE_PARTITION, large=True)
def one_hot() -> None:
    """A list with an indicator for each distinct label, in order.

    Example:
        SELECT x, one_hot(x, coding := 'effect') OVER () FROM unnest(['tea', 'milk', 'coffee']) t(x)
    """


@transform(discretize_fit, "discretize_apply", Needs.THE_SAME, large=True)
def discretize() -> None:
    """The bin of x, from 0, among bins of equal count or of equal width.

    Example:
        SELECT x, discretize(x, 2, 'uniform') OVER () FROM (VALUES (1), (2), (3), (10)) t(x)
    """
