"""One step down a stored tree, without a branch.

Values are compared as keys: unsigned integers in the same order, of which NaN is the highest. A split at which NaN goes
left adds 1 to the key first, which takes NaN round to 0. A leaf is such a split, with a threshold above every number's
key, and is its own left child. So a row that has reached a leaf stays there.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from duckstat.declare import Column, compiled, inlined
from duckstat.functions.learning.trees import FIRST_LEVEL, LEAF, MISSING, UNSEEN, StoredTrees, slot_count
from duckstat.modelling import Batch
from duckstat.modelling.contents import Contents
from duckstat.modelling.inputs import Inputs, labels_of, levels_of, numbers_of
from duckstat.runtime.intrinsics import bits
from duckstat.runtime.jit import ArrayType, Indexes

_NODE = np.dtype(
    [
        ("threshold", np.uint64),  # at a split by sets, where its bits start. At a leaf, _LEAF plus its row of values.
        ("left", np.uint32),
        ("predictor", np.uint16),
        ("missing_goes_left", np.uint8),
        ("is_by_sets", np.uint8),
    ]
)
Nodes = Annotated[np.ndarray, ArrayType(_NODE)]
Keys = Annotated[np.ndarray, ArrayType(np.dtype(np.uint64))]
_LEAF = np.uint64(0xFFF8 << 48)
_NAN = np.uint64(2**64 - 1)


class Walk(NamedTuple):
    """What it takes to send rows down the trees."""

    inputs: Inputs
    number_places: Indexes  # of each numeric predictor among all
    text_places: Indexes
    slot_keys: Keys  # of all text predictors. One that is split by sets has the numbers of its slots.
    nodes: Nodes
    sets: Keys  # 64 slots to an item
    roots: Indexes
    sizes: Indexes


@inlined
def _key(value: float) -> np.uint64:
    word = bits(value + 0.0)
    return _NAN if np.isnan(value) else np.uint64(word) ^ (np.uint64(word >> 63) | np.uint64(1 << 63))


@compiled
def _keys(values: np.ndarray) -> np.ndarray:
    keys = np.empty(len(values), np.uint64)
    for place in range(len(values)):
        keys[place] = _key(values[place])
    return keys


@compiled
def _lay_out(
    predictors: np.ndarray,
    left: np.ndarray,
    thresholds: np.ndarray,
    missing_goes_left: np.ndarray,
    set_sizes: np.ndarray,
    nodes: np.ndarray,
) -> None:
    split = first_bit = 0
    for place in range(len(nodes)):
        node = nodes[place]
        predictor = predictors[place]
        if predictor == LEAF:
            node.threshold = _LEAF + np.uint64(left[place])
            node.left = place
            node.missing_goes_left = 1
            continue
        node.left = left[place]
        node.predictor = predictor
        if set_sizes[predictor]:
            node.threshold = first_bit
            node.is_by_sets = 1
        else:
            node.missing_goes_left = missing_goes_left[split]
            node.threshold = _key(thresholds[split]) + np.uint64(node.missing_goes_left)
        split = split + 1
        first_bit = first_bit + set_sizes[predictor]


def walk_of(trees: StoredTrees, contents: Contents, given: list[Column]) -> Walk:
    nodes = np.zeros(len(trees.predictors), _NODE)
    _lay_out(trees.predictors, trees.left, trees.thresholds, trees.missing_goes_left, trees.set_sizes, nodes)
    slot_keys = [
        np.arange(size, dtype=np.uint64) if size else _keys(values)
        for size, values in zip(trees.set_sizes, trees.slot_values, strict=True)
    ]
    sets = np.append(trees.sets, np.zeros(8 - len(trees.sets) % 8, np.uint8)).astype(np.uint8).view("<u8")
    is_text = np.array([slot_count(each) > 0 for each in contents.predictors])
    places = np.flatnonzero(~is_text), np.flatnonzero(is_text)
    return Walk(contents.inputs(given), *places, np.concatenate(slot_keys), nodes, sets, trees.roots, trees.sizes)


@inlined
def keys_of_rows(walk: Walk, batch: Batch) -> np.ndarray:
    """A row for each of the batch's, with a key for each predictor."""
    keys = np.empty((batch.size, len(walk.number_places) + len(walk.text_places)), np.uint64)
    for index, predictor in enumerate(walk.number_places):
        numbers = numbers_of(walk.inputs, batch, index)
        for row in range(batch.size):
            keys[row, predictor] = _key(numbers[row])
    for index, predictor in enumerate(walk.text_places):
        labels = labels_of(walk.inputs, batch, index)
        levels = levels_of(walk.inputs, batch, index)
        first_level = walk.inputs.starts[index]
        first_slot = first_level + FIRST_LEVEL * index
        for row in range(batch.size):
            slot = FIRST_LEVEL + levels[row] - first_level
            if levels[row] < 0:
                slot = MISSING if np.isnan(labels[row]) else UNSEEN
            keys[row, predictor] = walk.slot_keys[first_slot + slot]
    return keys


@inlined
def child(node: Any, key: np.uint64, sets: np.ndarray, has_sets: bool) -> int:
    """Where a row with this key for the node's predictor goes. With `has_sets` a constant false, it is quicker."""
    is_above = np.uint64(key + np.uint64(node.missing_goes_left) > node.threshold)
    if not has_sets:
        return node.left + is_above
    is_by_sets = np.uint64(node.is_by_sets)
    bit = (node.threshold + key) * is_by_sets
    is_in_set = sets[bit >> np.uint64(6)] >> (bit & np.uint64(63))
    return node.left + (is_in_set & is_by_sets | is_above & ~is_by_sets)


@inlined
def is_leaf(node: Any) -> bool:
    return node.threshold >= _LEAF


@inlined
def leaf_number(node: Any) -> np.uint64:
    return node.threshold - _LEAF
