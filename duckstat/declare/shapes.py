"""The shapes of results, and the glossary of the fields that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.engine.api.sqltypes import BIGINT, DOUBLE, VARCHAR, SqlType, list_of, map_of, struct_of
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.function import Parameter
from duckstat.engine.calls.results import Lists
from duckstat.engine.fits.argument import Scored

Rows = list[dict[str, Any]]  # one group's table

GLOSSARY = {
    "n": (BIGINT, "The number of rows used, after those with a missing value are skipped."),
    "statistic": (DOUBLE, "The test statistic."),
    "df": (DOUBLE, "The degrees of freedom; for an F test, those of the numerator."),
    "df_resid": (DOUBLE, "The residual degrees of freedom, those of an F test's denominator."),
    "p_value": (DOUBLE, "The chance, under the null hypothesis, of a statistic at least this extreme."),
    "estimate": (DOUBLE, "The quantity estimated. Between two groups, it is comparison minus baseline."),
    "std_error": (DOUBLE, "The standard error of `estimate`."),
    "ci_low": (DOUBLE, "The lower end of the confidence interval of `estimate`."),
    "ci_high": (DOUBLE, "The upper end of that interval."),
    "effect_size": (DOUBLE, "The size of the effect on a standard scale, which each function names."),
    "term": (VARCHAR, "The name of a predictor, factor or interaction."),
    "n_missing": (BIGINT, "The number of rows skipped for a NULL or NaN."),
    "note": (VARCHAR, "Why a group has no model, or what to beware of in it. Otherwise NULL."),
    "n_events": (BIGINT, "The number of rows whose event was observed."),
    "n_clusters": (BIGINT, "The number of clusters that the standard errors allow for."),
    "df_tests": (DOUBLE, "The degrees of freedom of a model's t tests and intervals; infinite if they are z tests."),
    "p_adjusted": (DOUBLE, "The p-value, adjusted for the others in its list."),
    "min_expected": (DOUBLE, "The least count that any cell expects under the null hypothesis."),
    "n_baseline": (BIGINT, "The number of rows in the baseline group."),
    "n_comparison": (BIGINT, "The number of rows in the other group."),
}


def rows_of(columns: dict[str, Any]) -> Rows:
    """A table from its columns. A single value stands for a whole column."""
    values = (each.tolist() for each in np.broadcast_arrays(*columns.values()))
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


class Struct:
    """`Struct("mean sd", label=GRP)`: fields in order. Those only named are as in the glossary, or DOUBLE."""

    def __init__(self, *names: "str | Struct", **typed: "Shape") -> None:
        self.fields: dict[str, Shape] = {}
        for each in names:
            if isinstance(each, Struct):
                self.fields |= each.fields
            else:
                self.fields |= {name: GLOSSARY.get(name, (DOUBLE,))[0] for name in each.split()}
        self.fields |= typed


@dataclass(frozen=True)
class List:
    element: "Shape"


@dataclass(frozen=True)
class Map:
    key: "Shape"
    value: "Shape"


def Table(*names: str | Struct, **typed: "Shape") -> List:
    """A LIST of STRUCTs."""
    return List(Struct(*names, **typed))


Shape = SqlType | Struct | List | Map | Parameter  # a parameter stands for the type of its argument


F_TEST = Struct("statistic df df_resid p_value")
Z_TEST = Struct("statistic p_value estimate std_error ci_low ci_high effect_size n")
ESTIMATE_TEST = Struct("statistic df p_value estimate std_error ci_low ci_high effect_size n")


def count_type(weight: list[Column]) -> SqlType:
    """A count is whole, unless it is a sum of weights."""
    return DOUBLE if weight else BIGINT


def _with_counts_of(type: SqlType, shape: Shape) -> Shape:
    match shape:
        case Struct():
            return Struct(**{name: _with_counts_of(type, field) for name, field in shape.fields.items()})
        case List():
            return List(_with_counts_of(type, shape.element))
    return type if shape == BIGINT else shape


def with_weighted_counts(shape: Shape) -> Callable[[list[Column]], Shape]:
    """For `returns`: each BIGINT in the shape is a count of cases, and so a DOUBLE if the call has a `weight`."""
    return lambda weight: _with_counts_of(count_type(weight), shape)


class _NeedsCall(Exception):
    pass


def resolve(shape: Shape, call: Call | None) -> SqlType:
    match shape:
        case SqlType():
            return shape
        case Struct():
            return struct_of({name: resolve(field, call) for name, field in shape.fields.items()})
        case List():
            return list_of(resolve(shape.element, call))
        case Map():
            return map_of(resolve(shape.key, call), resolve(shape.value, call))
    if call is None:
        raise _NeedsCall
    return call.argument_types[shape.name]


def fixed_type(shape: Shape | Callable[..., Shape]) -> SqlType | None:
    """The result's type, unless it depends on the arguments."""
    try:
        return None if callable(shape) else resolve(shape, None)
    except _NeedsCall:
        return None


def equal_lists(length: int, is_filled: np.ndarray, elements: Any) -> Lists:
    """A list of this length for each group that is filled, and NULL for the others."""
    return Lists(np.where(is_filled, length, 0), elements)


def one_list(length: int, elements: Any) -> Lists:
    """The list of a single group, which is not NULL even if it is empty."""
    return Lists(np.array([length]), elements, np.ones(1, bool))


def lists_of(array: np.ndarray) -> Lists:
    """Each group's vector or matrix as a list. It is NULL where all its items are NaN."""
    filled = ~np.isnan(array).all(axis=tuple(range(1, array.ndim)))
    items = array[filled].ravel()
    if array.ndim == 3:
        return equal_lists(array.shape[1], filled, Lists(np.full(filled.sum() * array.shape[1], array.shape[2]), items))
    return equal_lists(array.shape[1], filled, items)


def names_of(columns: list[Column], groups: int) -> Lists:
    """The columns' names, once for each group."""
    return Lists(np.full(groups, len(columns)), [column.name for column in columns] * groups)


def as_list(scored: Scored) -> Lists:
    """Each row's outputs as a list, which is NULL if the first is."""
    is_listed = scored.is_output & ~np.isnan(scored.outputs[0])
    return Lists(is_listed.sum(axis=0), scored.outputs.T[is_listed.T])
