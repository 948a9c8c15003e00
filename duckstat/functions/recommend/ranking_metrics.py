"""Judging recommendations

Each compares one user's two lists, so average it over the users. Only the first k recommended items count, and each
only once. A NULL list gives NULL.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import DOUBLE, ListOf, Number, WrongCall, scalar, whole_numbers
from duckstat.declare.extending import Argument, Call, Id, SqlType, arrays
from duckstat.numerics.inference import ratio


def _item_type(type: SqlType) -> SqlType:
    return dict(type.element.children).get("item", type.element) if type.id == Id.LIST else type


@dataclass(frozen=True)
class _Items(ListOf):
    """A LIST of labels, or of STRUCTs with the field `item`."""

    def bind(self, call: Call, argument: Argument) -> object:
        bound = super().bind(call, argument)
        own = _item_type(argument.type)
        other = _item_type(call.argument_types["relevant"])
        if not own.is_label:
            raise WrongCall(f"{self.name} is {argument.type}, but must be a LIST of items, or what recommend returns.")
        are_alike = own.arrow == other.arrow or (own.is_number and other.is_number)
        if not are_alike and Id.SQLNULL not in (own.id, other.id):
            raise WrongCall(f"{self.name} has items of {own}, but must have those of relevant, {other}. Cast one list.")
        return bound


RELEVANT = _Items("relevant", doc="A LIST of the items that the user went on to choose.")
RECOMMENDED = _Items("recommended", doc="A LIST of items, best first, or what `recommend` returns.")
K = Number("k", domain=whole_numbers(1), doc="How many of the recommended items count.")


class _Members(NamedTuple):
    """Of a batch of lists, without those that are NULL."""

    items: pa.Array
    rows: np.ndarray
    ranks: np.ndarray  # from 1


def _members(lists: pa.Array) -> _Members:
    if not pa.types.is_large_list(lists.type):  # a bare NULL
        lists = pa.nulls(len(lists), pa.large_list(lists.type))
    items = lists.flatten()
    starts = arrays.numbers(lists.offsets)
    if pa.types.is_struct(items.type):
        items = items.flatten()[items.type.get_field_index("item")]
    rows = np.repeat(np.arange(len(lists)), np.diff(starts))
    known = np.flatnonzero(arrays.validity(items))
    return _Members(arrays.take(items, known), rows[known], 1 + known - starts[rows[known]])


def _numbered_together(a: pa.Array, b: pa.Array) -> np.ndarray:
    if not len(a) or not len(b):
        return arrays.numbers(pc.dictionary_encode(a if len(a) else b).indices)
    if a.type != b.type:
        are_whole = all(pa.types.is_integer(each.type) or getattr(each.type, "scale", 1) == 0 for each in (a, b))
        a, b = (each.cast(pa.decimal128(38, 0) if are_whole else pa.float64(), safe=False) for each in (a, b))
    return arrays.numbers(pc.dictionary_encode(pa.concat_arrays([a, b])).indices)


class _Hits(NamedTuple):
    """The relevant items among the first k recommended."""

    rows: np.ndarray
    ranks: np.ndarray
    k: np.ndarray  # for each row, and NaN where an argument is NULL
    relevant: np.ndarray  # how many distinct items each row has

    def sums(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.where(np.isnan(self.k), np.nan, np.bincount(self.rows, values, len(self.k)))


def _hits(k: np.ndarray, relevant: pa.Array, recommended: pa.Array) -> _Hits:
    wanted = _members(relevant)
    given = _members(recommended)
    items = _numbered_together(wanted.items, given.items)
    keys = items * np.int64(len(k)) + np.concatenate([wanted.rows, given.rows])  # one for each item and row
    wanted_keys = np.unique(keys[: len(wanted.rows)])
    given_keys, first = np.unique(keys[len(wanted.rows) :], return_index=True)
    found = first[np.isin(given_keys, wanted_keys, assume_unique=True)]
    found = np.sort(found[given.ranks[found] <= k[given.rows[found]]])
    k = np.where(arrays.validity(relevant) & arrays.validity(recommended), k, np.nan)
    return _Hits(given.rows[found], given.ranks[found], k, np.bincount(wanted_keys % len(k), minlength=len(k)))


@scalar(RELEVANT, RECOMMENDED, K, returns=DOUBLE)
def precision_at_k(columns: np.ndarray, relevant: pa.Array, recommended: pa.Array) -> np.ndarray:
    """The share of the first k places that hold a relevant item. A place past the list's end is a miss.

    Example:
        SELECT precision_at_k(['a', 'b', 'c'], ['a', 'x', 'c', 'y'], 4)
    """
    hits = _hits(columns[0], relevant, recommended)
    return hits.sums() / hits.k


@scalar(RELEVANT, RECOMMENDED, K, returns=DOUBLE)
def recall_at_k(columns: np.ndarray, relevant: pa.Array, recommended: pa.Array) -> np.ndarray:
    """The share of the relevant items that are in the first k places. It is NULL if none is relevant.

    Example:
        SELECT recall_at_k(['a', 'b', 'c'], ['a', 'x', 'c', 'y'], 4)
    """
    hits = _hits(columns[0], relevant, recommended)
    return ratio(hits.sums(), hits.relevant)


@scalar(RELEVANT, RECOMMENDED, K, returns=DOUBLE)
def ndcg(columns: np.ndarray, relevant: pa.Array, recommended: pa.Array) -> np.ndarray:
    """Normalized discounted cumulative gain: a relevant item in place r gains 1 / log2(r + 1), and the best order 1.

    It is NULL if no item is relevant.

    Example:
        SELECT ndcg(['a', 'b', 'c'], ['a', 'x', 'c', 'y'], 4)
    """
    hits = _hits(columns[0], relevant, recommended)
    best_gains = np.cumsum([0, *1 / np.log2(np.arange(hits.relevant.max()) + 2)])
    return ratio(hits.sums(1 / np.log2(hits.ranks + 1)), best_gains[np.fmin(hits.relevant, hits.k).astype(np.int64)])
