"""Baskets

What is bought together, from a row for each item of each basket. An item counts once in a basket. `support` is the
share of the baskets that hold all the items, and `count` their number. A group may have 1,000,000 itemsets, and as many
rules.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    ABOVE_ZERO,
    BIGINT,
    DOUBLE,
    PROBABILITY,
    Blocks,
    Constant,
    Domain,
    Factor,
    Fields,
    Label,
    List,
    Lists,
    Samples,
    Struct,
    Table,
    Values,
    aggregate,
    interruptible,
    one_list,
    whole_numbers,
)
from duckstat.functions.recommend.itemsets import MOST_RESULTS, Itemsets, frequent_sets, too_many
from duckstat.numerics.sorting import numbered

BASKET = Label("basket", sample="{id} % 5", doc="The id of the order, visit or customer.")
ITEM = Label("item", doc="What it holds.")
MIN_SUPPORT = Constant(
    "min_support", 0.01, domain=Domain("above 0 and at most 1", ABOVE_ZERO.low, 1), doc="The least share of baskets."
)
MIN_CONFIDENCE = Constant("min_confidence", 0.5, domain=PROBABILITY, doc="The least confidence of a rule.")
MAX_LENGTH = Constant("max_length", 3, domain=whole_numbers(1), doc="The most items in a set.")
_NONE = -1  # fills up the row of a short set


class _Group(NamedTuple):
    sets: list[Itemsets]  # of each length from 1
    baskets: int
    items: Factor  # with a code for each item's number

    def labels(self, items: np.ndarray) -> pa.Array:
        return self.items[items].labels


def _tables(x: Samples, min_support: float, max_length: int, table: Callable[[_Group], Fields]) -> Blocks:
    """For each group a list of STRUCTs, which is NULL if it has no rows."""
    all_items = x.factor(1)

    def result(span: slice) -> Lists | None:
        if span.start == span.stop:
            return None
        ids, baskets = numbered(x.data[0, span])
        codes, items = numbered(all_items.codes[span])
        sets = frequent_sets(baskets, items, min_support, max_length, x.threads)
        columns = table(_Group(sets, len(ids), all_items.with_codes(codes)))
        return one_list(len(columns["count"]), columns)

    return Blocks([(1, result(span)) for span in x.slices()])


def _stacked(parts: list[np.ndarray]) -> np.ndarray:
    """Sets of several lengths as the rows of one matrix."""
    width = max((part.shape[1] for part in parts), default=1)
    filled = [np.pad(part, ((0, 0), (0, width - part.shape[1])), constant_values=_NONE) for part in parts]
    return np.concatenate([np.empty((0, width), np.int64), *filled])


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *parts])


def _as_lists(group: _Group, sets: np.ndarray) -> Lists:
    return Lists(np.count_nonzero(sets != _NONE, axis=1), group.labels(sets[sets != _NONE]))


def _itemsets(group: _Group) -> Fields:
    sets = _stacked([each.items for each in group.sets])
    counts = _joined([each.counts for each in group.sets])
    order = np.lexsort([*sets.T[::-1], np.count_nonzero(sets != _NONE, axis=1), -counts])
    return {"items": _as_lists(group, sets[order]), "support": counts[order] / group.baskets, "count": counts[order]}


@aggregate(
    BASKET, ITEM, MIN_SUPPORT, MAX_LENGTH,
    state=Values(BASKET, ITEM),
    returns=Table(items=List(ITEM), support=DOUBLE, count=BIGINT),
)  # fmt: skip
def frequent_itemsets(x: Samples, min_support: float, max_length: int) -> Blocks:
    """The sets of items that at least `min_support` of the baskets hold, commonest first.

    Example:
        SELECT unnest(frequent_itemsets(basket, item, 0.5), max_depth := 2)
        FROM (VALUES (1, 'tea'), (1, 'milk'), (2, 'tea'), (2, 'milk'), (3, 'milk'), (4, 'jam')) t(basket, item)
    """
    return _tables(x, min_support, max_length, _itemsets)


def _counter(known: Itemsets) -> Callable[[np.ndarray], np.ndarray]:
    """A function that looks up the counts of some of these sets."""

    def keys(sets: np.ndarray) -> np.ndarray:
        """Each row as one string of bytes, which NumPy can sort and search."""
        return np.ascontiguousarray(sets, ">i4").view(f"S{4 * sets.shape[1]}").ravel()

    order = np.argsort(keys(known.items))
    sorted_keys = keys(known.items[order])
    counts = known.counts[order]
    return lambda sets: counts[np.searchsorted(sorted_keys, keys(sets))]


def _rules(group: _Group, min_confidence: float) -> Fields:
    """Each item of each frequent set may follow from the rest, which are a frequent set too."""
    antecedents = []
    consequents = []
    counts = []
    antecedent_counts = []
    for shorter, sets in itertools.pairwise(group.sets):
        count_of = _counter(shorter)
        for place in interruptible(range(sets.items.shape[1])):
            rest = np.delete(sets.items, place, axis=1)
            rest_counts = count_of(rest)
            is_kept = sets.counts / rest_counts >= min_confidence
            antecedents.append(rest[is_kept])
            consequents.append(sets.items[is_kept, place])
            counts.append(sets.counts[is_kept])
            antecedent_counts.append(rest_counts[is_kept])
            if sum(map(len, counts)) > MOST_RESULTS:
                raise too_many("rules", "Raise min_confidence or min_support")
    if not counts:
        return {"count": _joined([])}
    antecedent = _stacked(antecedents)
    antecedent_count = _joined(antecedent_counts)
    consequent = _joined(consequents)
    count = _joined(counts)
    confidence = count / antecedent_count
    lift = count * group.baskets / (antecedent_count * _counter(group.sets[0])(consequent[:, None]))
    order = np.lexsort([consequent, *antecedent.T[::-1], -count, -confidence, -lift])
    return {
        "antecedent": _as_lists(group, antecedent[order]),
        "consequent": group.labels(consequent[order]),
        "support": count[order] / group.baskets,
        "confidence": confidence[order],
        "lift": lift[order],
        "count": count[order],
    }


@aggregate(
    BASKET, ITEM, MIN_SUPPORT, MIN_CONFIDENCE,
    MAX_LENGTH.but(domain=whole_numbers(2), doc="The most items in a rule, with its consequent."),
    state=Values(BASKET, ITEM),
    returns=Table(Struct(antecedent=List(ITEM), consequent=ITEM), "support confidence lift", count=BIGINT),
)  # fmt: skip
def association_rules(x: Samples, min_support: float, min_confidence: float, max_length: int) -> Blocks:
    """Rules of the form "a basket with the `antecedent` tends to hold the `consequent`", by falling lift.

    `confidence` is the share of the baskets with the antecedent that hold the consequent. `lift` is that over the share
    of all baskets that do, so 1 means no link. If the list is empty, lower `min_support` or `min_confidence`.

    Example:
        SELECT unnest(association_rules(basket, item), max_depth := 2)
        FROM (VALUES (1, 'tea'), (1, 'milk'), (2, 'tea'), (2, 'milk'), (3, 'milk'), (4, 'jam')) t(basket, item)
    """
    return _tables(x, min_support, max_length, lambda group: _rules(group, min_confidence))
