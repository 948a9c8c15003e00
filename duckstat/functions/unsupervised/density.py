"""DBSCAN's core points and their clusters, in a k-d tree. No list of neighbours is kept, so memory is linear.

A crowd costs no more than its size: a count stops once it is high enough, and a point leaves the tree when it joins a
cluster. The compiled functions work for a while, and then return so that the query can be interrupted.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import check_interrupt, compiled, inlined
from duckstat.numerics.point_tree import BLOCK, PointTree, node_after, point_tree, square_to_box, squares_to_block

_STEPS_AT_ONCE = 1 << 28


@inlined
def _count_in_block(tree: PointTree, block: int, points: np.ndarray, point: int, reach: float, room: np.ndarray) -> int:
    squares_to_block(tree, block, points, point, room)
    count = 0
    for place in range(BLOCK):
        count += room[place] <= reach
    return count


@compiled
def _mark_cores(tree: PointTree, points: np.ndarray, reach: float, enough: int, start: int, out: np.ndarray) -> int:
    """Returns the point that it reached."""
    leaves, room, point, steps = len(tree.lows) // 2, np.empty(BLOCK), start, 0
    while point < len(points) and steps < _STEPS_AT_ONCE:
        home, node = point // BLOCK, 1
        count = _count_in_block(tree, home, points, point, reach, room)
        while node and count < enough:
            if square_to_box(tree, node, points, point) > reach or node == leaves + home:
                node = node_after(node)
            elif node < leaves:
                node = 2 * node
            else:
                count += _count_in_block(tree, node - leaves, points, point, reach, room)
                node = node_after(node)
            steps += BLOCK * points.shape[1]
        out[point], point = count >= enough, point + 1
    return point


def core_points(points: np.ndarray, reach: float, min_samples: int, is_manhattan: bool) -> np.ndarray:
    """Which of some points in `tree_order` have `min_samples` within reach, counting themselves."""
    tree, is_core, done = point_tree(points, is_manhattan), np.empty(len(points), bool), 0
    while done < len(points):
        check_interrupt()
        done = _mark_cores(tree, points, reach, min_samples, done, is_core)
    return is_core


class _Flood(NamedTuple):
    clusters: np.ndarray  # of each point, or -1 while it has none
    left: np.ndarray  # for each node, its points that have none
    queue: np.ndarray  # the points in the order in which they got one
    state: np.ndarray  # the three counts below


_QUEUED, _SPREAD, _STARTED = range(3)  # points in the queue, those whose neighbours are too, and points tried as starts


@inlined
def _join(flood: _Flood, point: int, cluster: int) -> None:
    flood.clusters[point], flood.queue[flood.state[_QUEUED]] = cluster, point
    flood.state[_QUEUED] += 1
    node = len(flood.left) // 2 + point // BLOCK
    while node:
        flood.left[node] -= 1
        node //= 2


@compiled
def _spread(tree: PointTree, points: np.ndarray, reach: float, flood: _Flood) -> None:
    """A cluster goes by its first point, and spreads from each of its points to those within reach."""
    leaves, squares, state, steps = len(tree.lows) // 2, np.empty(BLOCK), flood.state, 0
    while state[_QUEUED] < len(points) and steps < _STEPS_AT_ONCE:
        if state[_SPREAD] == state[_QUEUED]:
            while flood.clusters[state[_STARTED]] >= 0:
                state[_STARTED] += 1
            _join(flood, state[_STARTED], state[_STARTED])
        point, node = flood.queue[state[_SPREAD]], 1
        state[_SPREAD] += 1
        while node:
            if not flood.left[node] or square_to_box(tree, node, points, point) > reach:
                node = node_after(node)
            elif node < leaves:
                node = 2 * node
            else:
                first = (node - leaves) * BLOCK
                squares_to_block(tree, node - leaves, points, point, squares)
                for other in range(first, min(first + BLOCK, len(points))):
                    if flood.clusters[other] < 0 and squares[other - first] <= reach:
                        _join(flood, other, flood.clusters[point])
                node = node_after(node)
            steps += BLOCK * points.shape[1]


def _points_below_each_node(points: int, leaves: int) -> np.ndarray:
    levels = [np.clip(points - BLOCK * np.arange(leaves), 0, BLOCK)]
    while len(levels[0]) > 1:
        levels.insert(0, levels[0].reshape(-1, 2).sum(axis=1))
    return np.concatenate([[0], *levels])


def connected(points: np.ndarray, reach: float, is_manhattan: bool) -> np.ndarray:
    """Number from 0 the clusters that chains of steps within reach make of some points in `tree_order`."""
    tree, n = point_tree(points, is_manhattan), len(points)
    left = _points_below_each_node(n, len(tree.lows) // 2)
    flood = _Flood(np.full(n, -1), left, np.empty(n, np.int64), np.zeros(3, np.int64))
    while flood.state[_QUEUED] < n:
        check_interrupt()
        _spread(tree, points, reach, flood)
    return np.unique(flood.clusters, return_inverse=True)[1]
