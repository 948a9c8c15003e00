"""Encoding

Turn labels into numbers, and numbers into bins. Levels are in the order of their own type, so an ENUM gives
ordinal data its order. A level that was not seen at fit time gives NULL.
"""

import numpy as np

from duckstat.accumulators import Accumulator, Cells, Count, HigherMoments, PerLabel, Samples, Shape, Values
from duckstat.accumulators.scoring import exact_match, exact_or_nearby, extras_of, last_not_above, table
from duckstat.engine.call import Call
from duckstat.engine.columns import Column
from duckstat.engine.fits import Fit, Fits, Stored
from duckstat.engine.messages import WrongCall, spell
from duckstat.engine.options import Choice, Constant
from duckstat.engine.parameters import whole_numbers
from duckstat.engine.results import Lists
from duckstat.engine.sqltypes import DOUBLE, INTEGER, VARCHAR
from duckstat.functions.describe import COUNTS
from duckstat.functions.shared.declare import aggregate, applies_fit
from duckstat.functions.shared.quantile import quantiles_of
from duckstat.functions.shared.results import Fields, List, Struct
from duckstat.functions.shared.stored import level_codes, numbers
from duckstat.functions.shared.transforms import REDRAWN, Needs, transform
from duckstat.functions.shared.vocabulary import CATEGORY, X

MOST_ONE_HOT_LEVELS = 10_000
CODING = Choice(
    "coding",
    "one_hot",
    among=("one_hot", "dummy", "effect"),
    doc="`'dummy'` drops the first level; `'effect'` also codes it as all -1.",
)
BINS = Constant("bins", domain=whole_numbers(1, 10_000), doc="How many bins.")
BIN_METHOD = Choice("method", "quantile", among=("quantile", "uniform"), doc="Equal counts, or equal widths.")
LEVELS = Fit("fit", made_by="label_encode_fit", required=("levels",))
CODED_LEVELS = Fit("fit", made_by="one_hot_fit", required=("levels", "coding"))


@aggregate(CATEGORY, state=COUNTS, returns=Struct(levels=List(CATEGORY)))
def label_encode_fit(cells: Cells) -> Fields:
    """The distinct labels, in order.

    Example:
        SELECT label_encode_fit(x) FROM unnest(['tea', 'milk', 'tea', 'coffee']) t(x)
    """
    return {"levels": Lists(cells.sizes, cells.factor.labels)}


@applies_fit(CATEGORY, LEVELS, kernel=exact_match, returns=INTEGER)
def label_encode_apply(fit: Stored, call: Call, x: list[Column]) -> np.ndarray:
    """The position of x, from 0, among the levels of a stored `label_encode_fit`.

    Example:
        SELECT label_encode_apply('tea', {levels: ['coffee', 'milk', 'tea']})
    """
    levels = fit["levels"].values
    return table(level_codes(call, x[0], levels), np.arange(len(levels)))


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


def _indicators(columns: np.ndarray, fits: Fits) -> Lists:
    known = ~np.isnan(columns[-1])
    hot, widths, fill = (each.astype(np.int32) for each in (columns[-1, known], *extras_of(fits, known, 2)))
    indicators, lengths = np.repeat(fill * (hot < 0), widths), np.zeros(len(known), int)
    indicators[(np.cumsum(widths) - widths + hot)[hot >= 0]] = 1
    lengths[known] = widths
    return Lists(lengths, indicators, known)


@applies_fit(
    CATEGORY, CODED_LEVELS,
    kernel=exact_match,
    then=_indicators,
    returns=List(INTEGER),
)  # fmt: skip
def one_hot_apply(fit: Stored, call: Call, x: list[Column]) -> np.ndarray:
    """The indicators of x under a stored `one_hot_fit`.

    Example:
        SELECT one_hot_apply('milk', {levels: ['coffee', 'milk', 'tea'], coding: 'one_hot'})
    """
    levels, coding = fit["levels"].values, fit["coding"].as_py()
    if coding not in CODING.among:
        raise WrongCall(f"the fit's coding is {spell(coding)}, but must be {CODING.allowed}.")
    dropped, fill_for_dropped = coding != "one_hot", -(coding == "effect")
    hot = np.arange(len(levels)) - dropped
    return table(level_codes(call, x[0], levels), hot, extra=[len(levels) - dropped, fill_for_dropped])


def _bin_state(method: str) -> Accumulator:
    return Values(X) if method == "quantile" else HigherMoments(X)


@aggregate(X, BINS, BIN_METHOD, state=_bin_state, returns=Struct(edges=List(DOUBLE)))
def discretize_fit(x: Samples | Shape, bins: int) -> Fields:
    """The edges of the bins, from the least value to the greatest. Edges that coincide are merged.

    Example:
        SELECT discretize_fit(x, 4) FROM range(1, 10) t(x)
    """
    if isinstance(x, Samples):
        edges = quantiles_of(x, np.arange(bins + 1) / bins).T
    else:
        edges = np.where(
            np.isfinite(x.max - x.min), x.min + np.arange(bins + 1)[:, None] * ((x.max - x.min) / bins), np.nan
        ).T
        edges[:, -1] = np.where(np.isnan(edges[:, 0]), np.nan, x.max)
    kept = ~np.isnan(edges)
    kept[:, 1:] &= edges[:, 1:] != edges[:, :-1]
    return {"edges": Lists(kept.sum(axis=1), edges[kept])}


@applies_fit(
    X,
    Fit("fit", made_by="discretize_fit", required=("edges",), takes_ticket=True),
    kernel=last_not_above,
    returns=INTEGER,
)
def discretize_apply(fit: Stored) -> np.ndarray:
    """The bin of x, from 0, under a stored `discretize_fit`. A bin holds its lower edge; the outer ones are open.

    Example:
        SELECT discretize_apply(5, {edges: [1, 3, 5, 7, 9]})
    """
    lower_edges = np.r_[-np.inf, numbers(fit["edges"])[1:-1]]
    return table(lower_edges, np.arange(len(lower_edges)))


@applies_fit(CATEGORY, LEVELS.but(takes_ticket=True), REDRAWN, kernel=exact_or_nearby, returns=INTEGER)
def duckstat_label_encode(fit: Stored, call: Call, x: list[Column]) -> np.ndarray:
    """As `label_encode_apply`, but a redrawn label is taken for one that was fitted."""
    return label_encode_apply(fit, call, x)


@applies_fit(
    CATEGORY, CODED_LEVELS.but(takes_ticket=True), REDRAWN,
    kernel=exact_or_nearby,
    then=_indicators,
    returns=List(INTEGER),
)  # fmt: skip
def duckstat_one_hot(fit: Stored, call: Call, x: list[Column]) -> np.ndarray:
    """As `one_hot_apply`, but a redrawn label is taken for one that was fitted."""
    return one_hot_apply(fit, call, x)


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
