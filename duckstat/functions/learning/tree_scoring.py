"""Scoring rows with stored trees.

A block of rows goes down a tree together, one level at a time, so that no step waits for the one before it.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import NOT_NEGATIVE, Column, compiled, inlined
from duckstat.functions.learning.tree_walk import Walk, child, is_leaf, keys_of_rows, leaf_number, walk_of
from duckstat.functions.learning.trees import StoredTrees
from duckstat.modelling import Batch, Nested, Scorer, block_of, output_of, outputs_of, scorer
from duckstat.modelling.contents import Contents, damaged
from duckstat.runtime.jit import Indexes, Matrix, Vector

_BLOCK = 256  # rows
_FITS_CACHE = 50_000  # nodes. With more, each tree is loaded once for a whole batch, and not for each block.


class _Trees(NamedTuple):
    walk: Walk
    has_sets: bool
    shared_levels: Indexes  # how far all rows go down each tree together. After that, those at a leaf drop out.
    values: Matrix
    outputs: Indexes
    base: Vector
    divisor: float


@inlined
def _find_leaves(fit: _Trees, tree: int, keys: np.ndarray, at: np.ndarray, moving: np.ndarray, has_sets: bool) -> None:
    """Write each row's leaf in `at`. `moving` has room to list the rows that may not be at one yet."""
    nodes = fit.walk.nodes
    sets = fit.walk.sets
    count = len(keys)
    for row in range(count):
        at[row] = fit.walk.roots[tree]
        moving[row] = row
    for _ in range(fit.shared_levels[tree]):
        for row in range(count):
            node = nodes[at[row]]
            at[row] = child(node, keys[row, node.predictor], sets, has_sets)
    while count:
        kept = 0
        for place in range(count):
            own = moving[np.uint64(kept)] = moving[place]
            node = nodes[at[own]]
            at[own] = child(node, keys[own, node.predictor], sets, has_sets)
            kept += not is_leaf(node)
        count = kept


@inlined
def _add_tree(fit: _Trees, tree: int, keys: np.ndarray, at: np.ndarray, moving: np.ndarray, sums: np.ndarray) -> None:
    if fit.has_sets:
        _find_leaves(fit, tree, keys, at, moving, True)
    else:
        _find_leaves(fit, tree, keys, at, moving, False)
    for place in range(fit.values.shape[1]):
        score = np.uint64(fit.outputs[tree] + place)
        for row in range(len(keys)):
            sums[row, score] += fit.values[leaf_number(fit.walk.nodes[at[row]]), place]


@inlined
def _load_into_cache(walk: Walk, tree: int, scratch: np.ndarray) -> None:
    """Reading a tree in order is quicker than waiting for the nodes that many rows ask for. A cache line has four."""
    anything = 0
    for node in range(walk.roots[tree], walk.roots[tree] + walk.sizes[tree], 4):
        anything |= walk.nodes[np.uint64(node)].left
    scratch[0] = anything  # or the compiler would leave the loop out


@scorer
def _sum_of_trees(fit: _Trees, batch: Batch) -> None:
    keys = keys_of_rows(fit.walk, batch)
    sums = np.zeros((batch.size, len(fit.base)))
    at = np.empty(_BLOCK, np.uint32)
    moving = np.empty(_BLOCK, np.uint32)
    if len(fit.walk.nodes) <= _FITS_CACHE:
        for start in range(0, batch.size, _BLOCK):
            for tree in range(len(fit.outputs)):
                _add_tree(fit, tree, keys[start : start + _BLOCK], at, moving, sums[start:])
    else:
        for tree in range(len(fit.outputs)):
            if fit.walk.sizes[tree] < 64 * batch.size:
                _load_into_cache(fit.walk, tree, moving)
            for start in range(0, batch.size, _BLOCK):
                _add_tree(fit, tree, keys[start : start + _BLOCK], at, moving, sums[start:])
    for score in range(len(fit.base)):
        out = output_of(batch, score)
        for row in range(batch.size):
            out[row] = fit.base[score] + sums[row, score] / fit.divisor


@compiled
def _levels_to_most_leaves(sizes: np.ndarray, is_split: np.ndarray, left: np.ndarray, covers: np.ndarray) -> np.ndarray:
    """For each tree, the level by which half of its training rows were at a leaf."""
    levels = np.zeros(len(sizes), np.int64)
    root = 0
    for tree in range(len(sizes)):
        unfinished = 0.0
        for node in range(root, root + sizes[tree]):
            unfinished += 0.0 if is_split[node] else covers[left[node]] / 2
        level_end = next_level_end = root + 1
        for node in range(root, root + sizes[tree]):
            if node == level_end:
                levels[tree] = levels[tree] + 1
                level_end = next_level_end
            next_level_end += 2 * is_split[node]
            unfinished -= 0.0 if is_split[node] else covers[left[node]]
            if unfinished < 0:
                break
        root += sizes[tree]
    return levels


class _Median(NamedTuple):
    of: Nested
    weights: Vector


@scorer
def _weighted_median(fit: _Median, batch: Batch) -> None:
    """The lowest value at which the weights reach half of their total."""
    for start in range(0, batch.size, _BLOCK):
        block = block_of(batch, start, _BLOCK)
        values = outputs_of(fit.of, block)
        out = output_of(block, 0)
        for row in range(block.size):
            order = np.argsort(values[:, row])
            totals = np.cumsum(fit.weights[order])
            out[row] = values[order[np.argmax(totals >= totals[-1] / 2)], row]


def tree_scorer(contents: Contents, scores: int, given: list[Column]) -> Scorer:
    trees = StoredTrees(contents, scores)
    count = len(trees.sizes)
    levels = _levels_to_most_leaves(trees.sizes, trees.is_split, trees.left, trees.covers)
    walk = walk_of(trees, contents, given)
    steps = 4 * int(levels.sum()) + count * trees.values.shape[1]
    fit = _Trees(walk, len(trees.sets) > 0, levels, trees.values, trees.outputs, trees.base, trees.divisor)
    if not contents.has("median_weights"):
        return _sum_of_trees(fit, width=scores, steps=steps)
    if scores > 1:
        raise damaged("a classifier has no median_weights")
    each_tree = _sum_of_trees(fit._replace(outputs=np.arange(count), base=trees.base.repeat(count)), count, steps=steps)
    weights = contents.array("median_weights", count, domain=NOT_NEGATIVE)
    return _weighted_median(_Median(each_tree.nested, weights), uses=each_tree, steps=30 * count)
