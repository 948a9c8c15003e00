"""Finding the stored points that are nearest to some rows, in a k-d tree.

The points lie in blocks, which are the leaves of a full binary tree: node 1 is the root, and node i has the children
2i and 2i + 1. Each node has the box around its points. Any order of the points is right, and `tree_order` is quick.

A "square" is a squared distance, or in a tree that `is_manhattan`, the sum of the absolute differences.
"""

from typing import NamedTuple

import numpy as np

from duckstat.runtime.jit import Matrix, compiled, inlined
from duckstat.runtime.threads import check_interrupt

BLOCK = 64  # points


def _leaf_count(points: int) -> int:
    return 1 << ((points - 1) // BLOCK).bit_length()


def _partition_order(values: np.ndarray, place: int) -> np.ndarray:
    """Like `np.argpartition`, but the same on every processor. The order decides among equally near points."""
    pivot = np.partition(values, place)[place]
    sides = np.zeros(len(values), np.int8)
    sides[values < pivot] = -1
    sides[values > pivot] = 1
    return np.argsort(sides, kind="stable")


def tree_order(points: np.ndarray) -> np.ndarray:
    """Each node's points are divided along the column in which they vary most."""
    order = np.arange(len(points))
    waiting = [(0, _leaf_count(len(points)) * BLOCK)]
    while waiting:
        check_interrupt()
        start, room = waiting.pop()
        own = order[start : start + room]
        half = room // 2
        if len(own) > BLOCK:
            if len(own) > half:
                column = points[own[:: len(own) // 64]].var(axis=0).argmax()
                own[:] = own[_partition_order(points[own, column], half)]
            waiting += [(start, half), (start + half, half)]
    return order


class PointTree(NamedTuple):
    blocks: Matrix  # a row for each column of each block. The last block is filled up with infinities.
    lows: Matrix  # a row for each node
    highs: Matrix
    is_manhattan: int


def point_tree(points: np.ndarray, is_manhattan: bool = False) -> PointTree:
    count, width = points.shape
    leaves = _leaf_count(len(points))
    starts = np.arange(0, count, BLOCK)
    lows = np.full((2 * leaves, width), np.inf)
    highs = np.full((2 * leaves, width), -np.inf)
    lows[leaves : leaves + len(starts)] = np.minimum.reduceat(points, starts)
    highs[leaves : leaves + len(starts)] = np.maximum.reduceat(points, starts)
    while leaves := leaves // 2:
        lows[leaves : 2 * leaves] = lows[2 * leaves : 4 * leaves].reshape(-1, 2, width).min(axis=1)
        highs[leaves : 2 * leaves] = highs[2 * leaves : 4 * leaves].reshape(-1, 2, width).max(axis=1)
    filled = np.concatenate([points, np.full((-count % BLOCK, width), np.inf)])
    blocks = np.ascontiguousarray(filled.reshape(-1, BLOCK, width).transpose(0, 2, 1)).reshape(-1, BLOCK)
    return PointTree(blocks, lows, highs, int(is_manhattan))


class Nearest(NamedTuple):
    """A row for each row that was asked about, nearest first."""

    squares: np.ndarray  # of the distances. They are infinite if it has a gap.
    points: np.ndarray


@inlined
def square_to_box(tree: PointTree, node: int, x: np.ndarray, row: int) -> float:
    total = 0.0
    for column in range(x.shape[1]):
        gap = max(tree.lows[node, column] - x[row, column], x[row, column] - tree.highs[node, column], 0.0)
        total += gap if tree.is_manhattan else gap * gap
    return total


@inlined
def squares_to_block(tree: PointTree, block: int, x: np.ndarray, row: int, out: np.ndarray) -> None:
    for point in range(BLOCK):
        out[point] = 0
    for column in range(x.shape[1]):
        value = x[row, column]
        line = np.uint64(block * x.shape[1] + column)
        for point in range(BLOCK):
            gap = tree.blocks[line, point] - value
            out[point] += abs(gap) if tree.is_manhattan else gap * gap


@inlined
def node_after(node: int) -> int:
    """The next node, from left to right, that is not below this one. After the last it is 0."""
    while node % 2:
        node //= 2
    return node + (node > 0)


@inlined
def _search_block(tree: PointTree, block: int, x: np.ndarray, row: int, found: Nearest, squares: np.ndarray) -> None:
    last = found.squares.shape[1] - 1
    squares_to_block(tree, block, x, row, squares)
    nearer = 0
    bound = found.squares[row, last]
    for point in range(BLOCK):
        nearer += squares[point] < bound
    if not nearer:
        return
    for point in range(BLOCK):
        if squares[point] < found.squares[row, last]:
            place = last
            while place > 0 and squares[point] < found.squares[row, place - 1]:
                found.squares[row, place] = found.squares[row, place - 1]
                found.points[row, place] = found.points[row, place - 1]
                place -= 1
            found.squares[row, place] = squares[point]
            found.points[row, place] = block * BLOCK + point


@compiled
def find_nearest(tree: PointTree, x: np.ndarray, k: int) -> Nearest:
    """Each row looks in its own leaf first. Then all go through the tree together, so that a block is read once."""
    leaves = len(tree.lows) // 2
    squares = np.empty(BLOCK)
    found = Nearest(np.full((len(x), k), np.inf), np.zeros((len(x), k), np.int64))
    homes = np.ones(len(x), np.int64)
    for row in range(len(x)):
        while homes[row] < leaves:
            left = 2 * homes[row]
            homes[row] = left + (square_to_box(tree, left + 1, x, row) < square_to_box(tree, left, x, row))
        _search_block(tree, homes[row] - leaves, x, row, found, squares)

    # At each depth of the current path, the rows to which that node may have a point nearer than their k-th.
    rows = np.empty((34, len(x)), np.int64)
    counts = np.full(34, len(x))
    rows[0] = np.arange(len(x))
    node = 1
    depth = 1
    while node:
        counts[depth] = 0
        for place in range(counts[depth - 1]):
            row = rows[depth - 1, place]
            if node != homes[row] and square_to_box(tree, node, x, row) < found.squares[row, k - 1]:
                rows[depth, counts[depth]] = row
                counts[depth] += 1
                if node >= leaves:
                    _search_block(tree, node - leaves, x, row, found, squares)
        if counts[depth] and node < leaves:
            node = 2 * node
            depth = depth + 1
            continue
        while node % 2:  # up past each right child
            node = node // 2
            depth = depth - 1
        node += node > 0
    return found
