"""Two ways to make a grown tree follow its rows less closely. Its values must be means, and its splits thresholds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from duckstat.declare import compiled
from duckstat.functions.learning.trees import LEAF, Tree, linked_tree, node_totals


class _Nodes(NamedTuple):
    """Each array has an item for each node."""

    is_split: np.ndarray
    left: np.ndarray  # a split's first child, and a leaf's row of the tree's values
    covers: np.ndarray
    means: np.ndarray


def _nodes_of(tree: Tree) -> _Nodes:
    is_split = tree.predictors != LEAF
    left = np.where(is_split, 2 * np.cumsum(is_split) - 1, np.cumsum(~is_split) - 1)
    covers = node_totals(is_split, left, tree.covers)
    sums = [node_totals(is_split, left, values * tree.covers) for values in tree.values.T]
    return _Nodes(is_split, left, covers, np.column_stack(sums) / covers[:, None])


def _gains(nodes: _Nodes) -> np.ndarray:
    """How much each node's split lowers the sum of squares, which for classes is Gini's impurity."""
    gains = np.zeros(len(nodes.left))
    first = nodes.left[nodes.is_split]
    squares = np.sum((nodes.means[first] - nodes.means[first + 1]) ** 2, axis=1)
    gains[nodes.is_split] = squares / (1 / nodes.covers[first] + 1 / nodes.covers[first + 1])
    return gains


def importance_in(tree: Tree, width: int) -> np.ndarray:
    """The gains of each predictor's splits."""
    nodes = _nodes_of(tree)
    return np.bincount(tree.split_predictors, _gains(nodes)[nodes.is_split], width).astype(float)


@compiled
def _net_gains(is_split: np.ndarray, left: np.ndarray, gains: np.ndarray, cost: float) -> np.ndarray:
    """The most that the splits from each node down can gain, if each has this cost."""
    net = np.zeros(len(left))
    for node in range(len(left) - 1, -1, -1):
        if is_split[node]:
            net[node] = max(gains[node] - cost + net[left[node]] + net[left[node] + 1], 0.0)
    return net


def pruned(tree: Tree, cost: float) -> Tree:
    """Breiman's cost-complexity pruning. The cost of a split is a share of what all splits gain."""
    nodes = _nodes_of(tree)
    gains = _gains(nodes)
    is_kept = _net_gains(nodes.is_split, nodes.left, gains, cost * gains.sum()) > 0
    thresholds = np.zeros(len(gains))
    missing_goes_left = np.zeros(len(gains), bool)
    thresholds[nodes.is_split] = tree.thresholds
    missing_goes_left[nodes.is_split] = tree.missing_goes_left
    return linked_tree(
        left=np.where(is_kept, nodes.left, -1),
        right=nodes.left + 1,
        predictors=tree.predictors,
        thresholds=thresholds,
        missing_goes_left=missing_goes_left,
        values=nodes.means,
        covers=nodes.covers,
    )


@compiled
def _smooth_in_place(is_split: np.ndarray, left: np.ndarray, own_shares: np.ndarray, means: np.ndarray) -> None:
    for parent in np.flatnonzero(is_split):
        for node in (left[parent], left[parent] + 1):
            for place in range(means.shape[1]):
                means[node, place] += (1 - own_shares[node]) * (means[parent, place] - means[node, place])


def smoothed(tree: Tree, prior_rows: float) -> Tree:
    """From the root down, each node's mean is as if it had so many more rows with its parent's."""
    nodes = _nodes_of(tree)
    _smooth_in_place(nodes.is_split, nodes.left, nodes.covers / (nodes.covers + prior_rows), nodes.means)
    return replace(tree, values=nodes.means[~nodes.is_split])
