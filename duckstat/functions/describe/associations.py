"""Associations

Which columns go together, whatever their types.
"""

import difflib
import itertools
from typing import NamedTuple

import numpy as np

from duckstat.declare import (
    VARCHAR,
    Column,
    Lists,
    Samples,
    Struct,
    Table,
    Values,
    WrongCall,
    aggregate,
    equal_lists,
    labels_at,
    map_on_threads,
    spell,
)
from duckstat.declare.options import AnyText
from duckstat.declare.vocabulary import MIXED_COLUMNS
from duckstat.functions.describe.pair_sums import Labels, between_labels, of_ranks, of_table
from duckstat.numerics.adjusting import adjusted_within
from duckstat.numerics.arrow_arrays import text_array
from duckstat.numerics.inference import chi2_result, if_positive, p_value, ratio
from duckstat.numerics.pearson import Margin, independence_test
from duckstat.numerics.ragged import Ragged
from duckstat.numerics.ranks import replace_by_ranks_within
from duckstat.numerics.segments import Segments

TARGET = AnyText("target", None, doc="The name of one of the columns, in quotes. Only its pairs are then listed.")
_METHODS = ["spearman", "epsilon", "cramers_v"]  # by how many of the two columns are labels
_LEAST_ROOM = 0.5  # as a share of a perfect association. With less, correcting for bias would blow up the noise.


def _pairs(columns: list[Column], target: str | None) -> list[tuple[int, int]]:
    names = [column.name.lower() for column in columns]
    if len(names) < 2:
        raise WrongCall("columns has one column, but must have two or more.")
    if target is None:
        return list(itertools.combinations(range(len(names)), 2))
    if target.lower() not in names:
        similar = difflib.get_close_matches(target.lower(), names, 1)
        hint = f"Did you mean {spell(similar[0])}?" if similar else "Add it to the STRUCT."
        raise WrongCall(f"target is {spell(target)}, but must be the name of one of the columns. {hint}")
    chosen = names.index(target.lower())
    return [(place, chosen) for place in range(len(names)) if place != chosen]


def _ranked(values: np.ndarray, groups: Segments) -> np.ndarray:
    """In place, and about each group's middle rank."""
    is_present = ~np.isnan(values)
    present = Ragged(values[is_present][None], groups.counts(is_present), threads=0)
    replace_by_ranks_within(present)
    values[is_present] = present.values - present.spread((present.n + 1) / 2)
    return values


class _Association(NamedTuple):
    estimate: np.ndarray
    p_value: np.ndarray


def _room(levels: np.ndarray | int, n: np.ndarray) -> np.ndarray:
    """What is left of a perfect association once chance is taken out."""
    return np.maximum(1 - (levels - 1) / if_positive(n - 1), _LEAST_ROOM)


def _root(share: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(share < 1e-12, 0, np.minimum(share, 1)))  # a root would make much of rounding


def _beyond_chance(explained: np.ndarray, levels: np.ndarray | int, n: np.ndarray) -> np.ndarray:
    """The root of a share of variance, less what so many levels would explain by chance."""
    return _root((explained - (levels - 1) / if_positive(n - 1)) / _room(levels, n))


def _of_numbers(x: np.ndarray, y: np.ndarray, groups: Segments) -> _Association:
    n, r_squared = of_ranks(x, y, groups)
    df = if_positive(n - 2)
    t = np.sqrt(df * r_squared / np.maximum(1 - r_squared, 0))
    return _Association(_beyond_chance(r_squared, 2, n), p_value(t, df, "two-sided"))


def _of_labels_and_number(labels: Labels, ranks: np.ndarray, groups: Segments) -> _Association:
    n, levels, explained = between_labels(labels, ranks, groups)
    explained = np.where(levels > 1, explained, np.nan)
    return _Association(_beyond_chance(explained, levels, n), chi2_result((n - 1) * explained, levels - 1)["p_value"])


def _of_labels(a: Labels, b: Labels, groups: Segments) -> _Association:
    """Bergsma's (2013) correction of Cramér's V."""
    n, statistic, *figures = of_table(a, b, groups)
    rows = Margin(*figures[:3])
    columns = Margin(*figures[3:])
    excess = statistic / n - (rows.labels - 1) * (columns.labels - 1) / if_positive(n - 1)
    most = np.minimum((rows.labels - 1) * _room(rows.labels, n), (columns.labels - 1) * _room(columns.labels, n))
    estimate = _root(ratio(excess, most))
    return _Association(estimate, independence_test(statistic, rows, columns, n)["p_value"])


def _association(a: np.ndarray | Labels, b: np.ndarray | Labels, groups: Segments) -> _Association:
    if isinstance(a, Labels):
        return _of_labels(a, b, groups) if isinstance(b, Labels) else _of_labels_and_number(a, b, groups)
    return _of_labels_and_number(b, a, groups) if isinstance(b, Labels) else _of_numbers(a, b, groups)


@aggregate(
    MIXED_COLUMNS, TARGET,
    state=Values(MIXED_COLUMNS, requires=()),
    returns=Table("term", Struct(other=VARCHAR), "estimate", Struct(method=VARCHAR), "p_adjusted"),
    check=_pairs,
)  # fmt: skip
def associations(samples: Samples, columns: list[Column], target: str | None) -> Lists:
    """How strongly each pair of columns goes together, from 0 to 1, with the strongest first.

    Every `estimate` is on the scale of a correlation's size, and is corrected for what chance would give. So an id, or
    a job title, does not come first by having many levels. The `method` depends on the types:

    | method | for | estimate | test |
    | --- | --- | --- | --- |
    | `spearman` | two numbers | The size of the correlation of their ranks | t |
    | `epsilon` | a label and a number | The root of the ranks' share of variance between labels | Kruskal-Wallis |
    | `cramers_v` | two labels | Cramér's V, with Bergsma's correction | chi-square |

    Each pair has the rows that have both, but a column is ranked once, over all its values. Ranks miss a relation that
    rises and then falls, so bin such a number, and cast numeric codes to VARCHAR. `p_adjusted` is by Holm's method. A
    pair with a constant has no estimate, and comes last.

    Example:
        SELECT unnest(associations({id: 'no. ' || i, plan: ['free', 'paid'][1 + i % 2], spend: i % 2 * 5 + i % 7}),
            recursive := true)
        FROM range(100) t(i)
    """
    groups = Segments(samples.n)
    pairs = _pairs(columns, target)
    threads = samples.useful_threads

    def prepared(place: int) -> np.ndarray | Labels:
        return (Labels.of if columns[place].is_label else _ranked)(samples.data[place], groups)

    ready = map_on_threads(prepared, range(len(columns)), threads)
    found = map_on_threads(lambda pair: _association(ready[pair[0]], ready[pair[1]], groups), pairs, threads)
    has_values = groups.any(~np.isnan(samples.data).all(axis=0))
    estimates, p_values = np.transpose(found, (1, 2, 0))[:, has_values]
    order = np.argsort(-estimates.round(10), axis=1, kind="stable")  # so that rounding decides nothing

    first, second = np.transpose(pairs)[:, order.ravel()]
    names = text_array([column.name for column in columns])
    is_label = np.array([column.is_label for column in columns], np.int64)
    p_values = np.take_along_axis(p_values, order, axis=1).ravel()
    table = {
        "term": labels_at(names, first),
        "other": labels_at(names, second),
        "estimate": np.take_along_axis(estimates, order, axis=1).ravel(),
        "method": labels_at(text_array(_METHODS), is_label[first] + is_label[second]),
        "p_adjusted": adjusted_within(p_values, np.full(len(order), len(pairs)), "holm"),
    }
    return equal_lists(len(pairs), has_values, table)
