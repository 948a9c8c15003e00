"""Explaining a change

Which segments made a total or a rate move between two periods. The guide is
[Explaining a change](../explaining-a-change.md).
"""

import math
from typing import NamedTuple

import numpy as np

from duckstat.accumulators.crosstabs import Crossed, Crosstabs
from duckstat.accumulators.per_label import MOST_CELLS
from duckstat.declare import (
    BASELINE,
    NOT_NEGATIVE,
    VARCHAR,
    Accumulator,
    Column,
    Columns,
    Constant,
    Fields,
    Given,
    Label,
    LabelLimit,
    List,
    Lists,
    Map,
    Number,
    Sides,
    Struct,
    TwoGroups,
    WrongCall,
    X,
    aggregate,
    derived,
    interruptible,
    whole_numbers,
)
from duckstat.declare.extending import arrays
from duckstat.functions.metrics.segment_search import ENOUGH, Search, are_paired, expected_sums, penalties_of
from duckstat.functions.metrics.segment_tests import gap_statistic, statistics_of
from duckstat.functions.metrics.segments import NO_LEVEL, SegmentTable, Sums
from duckstat.numerics.segments import Segments
from duckstat.numerics.summary import within_range


class _Depth(Constant):
    is_always_constant = True  # it decides which tables are kept


PERIOD = Label("period", doc="The label of the row's period. There must be two.")
DIMENSIONS = Columns(
    "dimensions",
    labels="all",
    sample="struct_pack({label}, moved := if({flag}, {period}, NULL))",
    doc="A STRUCT of labels of any type. Bin a measurement first, as with `discretize`.",
)
DENOMINATOR = Number(
    "denominator",
    None,
    domain=NOT_NEGATIVE,
    sample="",
    doc="With it, the metric is sum(x) / sum(denominator). For a mean, pass 1.",
)
BASE_PERIOD = BASELINE.but(of="period", doc="The period compared against; by default the one that sorts first.")
MAX_DEPTH = _Depth("max_depth", 2, domain=whole_numbers(1, 4), doc="The most dimensions in one segment.")
_MOST_TABLES = 5050  # the pairs of 100 dimensions
_MOST_LISTED = 10
_NEGLIGIBLE = 0.01  # as a share of the largest segment's part
_NOTICEABLE = 4  # a squared z


@derived
def product(a: float, b: float) -> float:
    return a * b


def _refuse_too_many_tables(dimensions: list[Column], max_depth: int) -> None:
    if (tables := sum(math.comb(len(dimensions), size) for size in range(1, max_depth + 1))) > _MOST_TABLES:
        raise WrongCall(
            f"{len(dimensions)} dimensions make {tables:,} sets of up to {max_depth}, but the limit is "
            f"{_MOST_TABLES:,}. Pass fewer, or lower max_depth."
        )


def _state(dimensions: list[Column], denominator: list[Column], max_depth: int) -> tuple[list[Accumulator]]:
    _refuse_too_many_tables(dimensions, max_depth)
    needed = [X, PERIOD, DENOMINATOR]
    of_denominator = (DENOMINATOR, product(DENOMINATOR, DENOMINATOR), product(X, DENOMINATOR)) if denominator else ()
    depth = min(max_depth, len(dimensions))
    tables = Crosstabs(DIMENSIONS, X, product(X, X), *of_denominator, labels=len(dimensions), depth=depth)
    limits = [LabelLimit(Given([each]), MOST_CELLS, requires=[Given([each]), *needed]) for each in dimensions]
    return ([*limits, TwoGroups(PERIOD, BASE_PERIOD, keep=tables, requires=needed)],)


def _shape(denominator: list[Column]) -> List:
    figures = "baseline comparison contribution unexpected p_adjusted" + (" mix rate" if denominator else "")
    return List(Struct(Struct(segment=Map(VARCHAR, VARCHAR)), figures))


def _parts_of_sum(sums: Sums, common: Sums) -> Fields:
    before, after = sums.x
    expected = np.nan_to_num(expected_sums(sums, common)[1])
    return {"baseline": before, "comparison": after, "contribution": after - before, "unexpected": after - expected}


def _parts_of_ratio(sums: Sums, common: Sums, totals: Sums) -> Fields:
    """With one segment, `mix`, `rate` and the common change add up to the whole."""
    rates = sums.x / sums.d
    common_rates = np.where(common.d > 0, common.x / common.d, (common.x / common.d)[::-1])
    gaps = rates - common_rates
    gaps = np.where(np.isfinite(gaps), gaps, gaps[::-1])  # so a level that is new or gone is all mix
    shares = sums.d / totals.d
    mix = np.nan_to_num((shares[1] - shares[0]) * gaps.mean(axis=0))
    without_denominator = np.diff(np.where(sums.d > 0, 0, sums.x) / totals.d, axis=0)[0]
    rate = np.nan_to_num(shares.mean(axis=0) * (gaps[1] - gaps[0])) + without_denominator
    before, after = np.where(sums.d > 0, rates, np.nan)
    contribution = mix + rate + shares.mean(axis=0) * (common_rates[1] - common_rates[0])
    figures = {"baseline": before, "comparison": after, "contribution": contribution, "unexpected": mix + rate}
    return figures | {"mix": mix, "rate": rate}


def _moves_a_ratio(sums: Sums, totals: Sums) -> np.ndarray:
    """A segment whose rate is like that of the rest may grow or shrink to no effect."""
    outside = totals.minus(sums)
    return np.maximum(statistics_of(sums, outside)[1], gap_statistic(sums, outside)) > _NOTICEABLE


class _Listed(NamedTuple):
    members: np.ndarray
    figures: Fields


def _listed(segments: SegmentTable, totals: Sums, search: Search, is_ratio: bool, is_paired: bool) -> _Listed:
    chosen = np.array([each.segment for each in search.found])
    sums = segments.sums.at(chosen)
    common = search.rest(search.found)
    figures = _parts_of_ratio(sums, common, totals) if is_ratio else _parts_of_sum(sums, common)
    figures["p_adjusted"] = np.exp([-each.evidence / 2 for each in search.found])
    sizes = np.abs(figures["unexpected"])
    if is_ratio and not is_paired:
        sizes = sizes * _moves_a_ratio(sums, totals)
    order = np.argsort(-sizes, kind="stable")
    order = order[sizes[order] > _NEGLIGIBLE * sizes.max()][:_MOST_LISTED]
    return _Listed(segments.members[chosen[order]], {name: values[order] for name, values in figures.items()})


def _as_maps(members: np.ndarray, segments: SegmentTable, dimensions: list[Column]) -> Lists:
    levels = members[members != NO_LEVEL]
    keys = [dimensions[place].name for place in segments.levels.dimension[levels]]
    return Lists(np.count_nonzero(members, axis=1), {"key": keys, "value": arrays.take(segments.levels.texts, levels)})


@aggregate(X, PERIOD, DIMENSIONS, DENOMINATOR, BASE_PERIOD, MAX_DEPTH, state=_state, returns=_shape)
def explain_change(
    state: list[Sides[Crossed]], dimensions: list[Column], denominator: list[Column], max_depth: int
) -> Lists:
    """Up to ten segments that explain why sum(x) differs between two periods, with the largest `unexpected` first.

    `segment` maps dimensions to their levels. A level may be new, gone or NULL. `baseline` and `comparison` are its
    sums, and `contribution` is their difference. `unexpected` is the part of that beyond the change common to all,
    which is the growth of the rows outside the segments. Segments may overlap, so their parts need not add up.

    With a `denominator`, `baseline` and `comparison` are the segment's ratios, and the other figures are in units of
    the overall ratio. `unexpected` is then split in two: `mix` is from the segment's growing or shrinking, and `rate`
    is from its own ratio.

    A segment is left out if chance could explain it, by a `p_adjusted` over 0.05, or if a listed one could. The list is
    empty if all rows changed alike. It is NULL without two periods, or if a value is infinite. A dimension with no
    level in both periods, such as the date, is ignored.

    Example:
        SELECT unnest(explain_change(sales, week, struct_pack(country, device)), recursive := true)
        FROM (
            SELECT i % 2 AS week, ['de', 'fr', 'uk'][1 + i % 3] AS country, if(i % 5 < 2, 'phone', 'desk') AS device,
                (10 + i % 7) * if(week = 1 AND country = 'fr' AND device = 'phone', 0.5, 1) AS sales
            FROM range(2100) t(i)
        )
    """
    [periods] = state
    count = len(periods.baseline_label)
    segments = SegmentTable.of(periods, dimensions, min(max_depth, len(dimensions)))
    totals = segments.totals(count)
    segments = segments.without_marks_of_period(count)
    groups = Segments(np.bincount(segments.group, minlength=count))
    squares = within_range(np.array([totals.xx, totals.dd]), totals.n, np.array([totals.x, totals.d]))
    is_usable = (totals.d > 0).all(axis=0) & np.isfinite(squares).all(axis=(0, 1))

    penalties = penalties_of(segments)
    evidence = statistics_of(segments.sums, totals.at(segments.group).minus(segments.sums)).sum(axis=0) - penalties
    is_paired = are_paired(segments, totals, groups)
    lengths = np.zeros(count, np.int64)
    listed = []
    for group in interruptible(np.flatnonzero(is_usable & (groups.any(evidence > ENOUGH) | is_paired)).tolist()):
        own = slice(groups.starts[group], groups.starts[group + 1])
        search = Search(segments[own], totals.at([group]), penalties[own], is_paired[group])
        search.run()
        if search.found:
            listed.append(_listed(segments[own], totals.at([group]), search, bool(denominator), is_paired[group]))
            lengths[group] = len(listed[-1].members)
    if not listed:
        return Lists(lengths, None, is_usable)
    table = {name: np.concatenate([each.figures[name] for each in listed]) for name in listed[0].figures}
    members = np.concatenate([each.members for each in listed])
    return Lists(lengths, table | {"segment": _as_maps(members, segments, dimensions)}, is_usable)
