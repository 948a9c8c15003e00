"""Fitting a model to rows whose predictors have gaps. Each gap is filled, and one more term says where it was."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.accumulators.factor import Factor
from duckstat.declare.aggregates import Reviser, Revision
from duckstat.declare.options import Choice
from duckstat.declare.shapes import Struct, Table
from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import BOOLEAN, DOUBLE, VARCHAR
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.calls.replay import Replay
from duckstat.engine.calls.results import Lists
from duckstat.modelling.predictors import Terms
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import distinct_rows, numbered
from duckstat.runtime.threads import interruptible


@dataclass(frozen=True)
class _Missing(Choice):
    is_always_constant = True  # it decides the model's fields


MISSING = _Missing(
    "missing",
    "drop",
    among=("drop", "impute"),
    by_name=True,
    sample="",
    doc="Whether a row that lacks a predictor is dropped, or its [gaps are filled](../modelling.md#gaps).",
)
FILLS = Struct(fills=Table(name=VARCHAR, number=DOUBLE, level=VARCHAR))
# For a column that has only gaps in a group. Any constant will do, and these are valid for every type and function.
_ANY_NUMBER = 1.0
_ANY_LABEL = 0.0


def indicator_name(column: str) -> str:
    return f"missing({column})"


def _repeatable_sums(values: np.ndarray, groups: Segments) -> np.ndarray:
    """Of values from 0 up, added as whole numbers. If the rows' order changed a last digit, a learner would differ."""
    units = groups.maxima(values) / 2.0**62 * groups.sizes
    return groups.sums(np.nan_to_num(np.rint(values / groups.spread(units))).astype(np.int64)) * units


def _means(values: np.ndarray, weights: np.ndarray, groups: Segments) -> np.ndarray:
    """Taken from each group's least value, so that a constant's is exact."""
    counts = np.isfinite(values) & (weights > 0)
    least = groups.minima(np.where(counts, values, np.inf))
    distances = np.where(counts, values - groups.spread(least), 0)
    means = least + _repeatable_sums(weights * distances, groups) / _repeatable_sums(weights * counts, groups)
    return np.where(np.isfinite(means), means, _ANY_NUMBER)


def _modes(column: Column, codes: np.ndarray, weights: np.ndarray, groups: Segments) -> np.ndarray:
    """Of labels that are equally common, the one that sorts first."""
    counts = ~np.isnan(codes) & (weights > 0)
    factor = Factor.of(column, codes[counts])
    code_of_level = np.empty(len(factor.levels))
    code_of_level[factor.codes] = codes[counts]
    width = max(len(factor.levels), 1)
    cells, which = numbered(groups.owners[counts] * width + factor.codes)
    owners, levels = np.divmod(cells, width)
    order = np.lexsort([-np.bincount(which, weights[counts], len(cells)), owners])
    filled_groups, firsts = np.unique(owners[order], return_index=True)
    modes = np.full(len(groups), _ANY_LABEL)
    modes[filled_groups] = code_of_level[levels[order[firsts]]]
    return modes


class _Fill(NamedTuple):
    """Of one column, for each group."""

    column: Column
    values: np.ndarray  # or the codes of labels
    needs_indicator: np.ndarray

    @classmethod
    def of(cls, column: Column, values: np.ndarray, weights: np.ndarray, groups: Segments) -> "_Fill":
        fills = _modes(column, values, weights, groups) if column.is_label else _means(values, weights, groups)
        is_gap = np.isnan(values)
        return cls(column, fills, groups.any(is_gap & (weights > 0)) & groups.any(~is_gap & (weights > 0)))

    def texts(self, places: np.ndarray) -> pa.Array:
        if not self.column.is_label:
            return pa.nulls(len(places), pa.large_string())
        return self.column.decode(self.values[places]).cast(pa.large_string())


def _stored(fills: list[_Fill], places: np.ndarray) -> Lists:
    if not fills:
        return Lists(np.zeros(len(places), np.int64), None)
    group_after_group = np.arange(len(fills) * len(places)).reshape(len(fills), -1).T.ravel()
    numbers = [np.where(each.column.is_label, np.nan, each.values[places]) for each in fills]
    table = {
        "name": [each.column.name for each in fills] * len(places),
        "number": np.concatenate(numbers)[group_after_group],
        "level": arrays.take(pa.concat_arrays([each.texts(places) for each in fills]), group_after_group),
    }
    return Lists(np.full(len(places), len(fills)), table)


def _weights_of_rows(replay: Replay, terms: Terms) -> np.ndarray:
    """0 for a row that is dropped in any case, as for want of an outcome."""
    weight = replay.values.get("weight") or replay.values.get("sampling_weight")
    weights = replay.rows[weight[0].index].copy() if weight else np.ones(len(replay.rows[0]))
    for column in replay.argument_columns:
        if column.is_data and column not in terms.sources:
            weights[np.isnan(replay.rows[column.index])] = 0
    return weights


def _filled(whole: Replay, sizes: np.ndarray, indicators_are_labels: bool) -> Iterator[Revision]:
    """Groups that have gaps in the same columns have the same terms, and are fitted together."""
    terms: Terms = whole.values["predictors"]
    groups = Segments(sizes)
    weights = _weights_of_rows(whole, terms)
    columns = {column.name: column for column in terms.sources}  # a formula may read one twice, as in x + ln(x)
    fills = {name: _Fill.of(each, whole.rows[each.index], weights, groups) for name, each in columns.items()}
    needs = np.array([each.needs_indicator for each in fills.values()], np.int64).reshape(len(fills), len(groups))
    patterns, which = distinct_rows(needs.T)

    for number, pattern in interruptible(enumerate(patterns)):
        places = np.flatnonzero(which == number)
        own, rows = groups.take(places)
        replay = Replay(whole, whole.values, {index: values[rows] for index, values in whole.rows.items()})
        indicators = [
            replay.add_values(indicator_name(name), BOOLEAN, np.isnan(replay.rows[column.index]), indicators_are_labels)
            for (name, column), is_needed in zip(columns.items(), pattern, strict=True)
            if is_needed
        ]
        for column in terms.sources:
            values = replay.rows[column.index]
            np.copyto(values, own.spread(fills[column.name].values[places]), where=np.isnan(values))
        formula = terms.formula.with_columns([each.name for each in indicators])
        replay.values["predictors"] = terms.revised(replay, formula, terms.variables + indicators)
        yield Revision(places, own.sizes, replay, {"fills": _stored(list(fills.values()), places)})


def gap_filler(predictors: Terms, indicators_are_labels: bool) -> Reviser:
    if predictors.first_stage:
        raise WrongCall("missing is 'impute', but a filled gap would bias a fit with instruments. Leave it out.")
    labels = {column.name for column in predictors.labels}
    if both := [column.name for column in predictors.sources if not column.is_label and column.name in labels]:
        raise WrongCall(
            f"{both[0]} is both a number and a factor, so it has no one fill. Give one of them its own column."
        )
    return partial(_filled, indicators_are_labels=indicators_are_labels)
