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
def _count_in_block(
    tree: PointTree, block: int, points: np.ndarray, point: int, threshold: float, room: np.ndarray
) -> int:
    squares_to_block(tree, block, points, point, room)
    count = 0
    for place in range(BLOCK):
        count += room[place] <= threshold
    return count


@compiled
def _mark_cores(tree: PointTree, points: np.ndarray, threshold: float, enough: int, start: int, out: np.ndarray) -> int:
    """Returns the point that it reached."""
    leaves = len(tree.lows) // 2
    room = np.empty(BLOCK)
    point = start
    steps = 0
    while point < len(points) and steps < _STEPS_AT_ONCE:
        home = point // BLOCK
        node = 1
        count = _count_in_block(tree, home, points, point, threshold, room)
        while node and count < enough:
            if square_to_box(tree, node, points, point) > threshold or node == leaves + home:
                node = node_after(node)
            elif node < leaves:
                node = 2 * node
            else:
                count += _count_in_block(tree, node - leaves, points, point, threshold, room)
                node = node_after(node)
            steps += BLOCK * points.shape[1]
        out[point] = count >= enough
        point = point + 1
    return point


def core_points(points: np.ndarray, threshold: float, min_samples: int, is_manhattan: bool) -> np.ndarray:
    """Which of some points in `tree_order` have `min_samples` within the threshold, counting themselves."""
    tree = point_tree(points, is_manhattan)
    is_core = np.empty(len(points), bool)
    done = 0
    while done < len(points):
        check_interrupt()
        done = _mark_cores(tree, points, threshold, min_samples, done, is_core)
    return is_core


class _Flood(NamedTuple):
    clusters: np.ndarray  # of each point, or -1 while it has none
    left: np.ndarray  # for each node, its points that have none
    queue: np.ndarray  # the points in the order in which they got one


@inlined
def _join(flood: _Flood, point: int, cluster: int, queued: int) -> int:
    flood.clusters[point] = cluster
    flood.queue[queued] = point
    node = len(flood.left) // 2 + point // BLOCK
    while node:
        flood.left[node] -= 1
        node //= 2
    return queued + 1


@compiled
def _spread(tree: PointTree, points: np.ndarray, threshold: float, flood: _Flood, progress: tuple) -> tuple:
    """A cluster is named after its first point, and spreads from each of its points to their neighbours.

    `progress` is how many points are in the queue, how many of these it has spread from, and the last first point.
    """
    leaves = len(tree.lows) // 2
    squares = np.empty(BLOCK)
    steps = 0
    queued, spread, first_point = progress
    while queued < len(points) and steps < _STEPS_AT_ONCE:
        if spread == queued:
            while flood.clusters[first_point] >= 0:
                first_point += 1
            queued = _join(flood, first_point, first_point, queued)
        point = flood.queue[spread]
        node = 1
        spread = spread + 1
        while node:
            if not flood.left[node] or square_to_box(tree, node, points, point) > threshold:
                node = node_after(node)
            elif node < leaves:
                node = 2 * node
            else:
                start = (node - leaves) * BLOCK
                squares_to_block(tree, node - leaves, points, point, squares)
                for other in range(start, min(start + BLOCK, len(points))):
                    if flood.clusters[other] < 0 and squares[other - start] <= threshold:
                        queued = _join(flood, other, first_point, queued)
                node = node_after(node)
            steps += BLOCK * points.shape[1]
    return queued, spread, first_point


def _points_below_each_node(points: int, leaves: int) -> np.ndarray:
    levels = [np.clip(points - BLOCK * np.arange(leaves), 0, BLOCK)]
    while len(levels[0]) > 1:
        levels.insert(0, levels[0].reshape(-1, 2).sum(axis=1))
    return np.concatenate([[0], *levels])


def connected(points: np.ndarray, threshold: float, is_manhattan: bool) -> np.ndarray:
    """Number from 0 the clusters that chains of steps within the threshold make of some points in `tree_order`."""
    tree = point_tree(points, is_manhattan)
    n = len(points)
    left = _points_below_each_node(n, len(tree.lows) // 2)
    flood = _Flood(np.full(n, -1), left, np.empty(n, np.int64))
    progress = (0, 0, 0)
    while left[1]:  # at the root
        check_interrupt()
        progress = _spread(tree, points, threshold, flood, progress)
    return np.unique(flood.clusters, return_inverse=True)[1]
