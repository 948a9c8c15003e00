"""Finding the stored points that are nearest to some rows, in a k-d tree.

The points lie in blocks, which are the leaves of a full binary tree: node 1 is the root, and node i has the children
2i and 2i + 1. Each node has the box around its points. Any order of the points is right, and `tree_order` is quick.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import Matrix, check_interrupt, inlined

_BLOCK = 64  # points


def _leaf_count(points: int) -> int:
    return 1 << ((points - 1) // _BLOCK).bit_length()


def tree_order(points: np.ndarray) -> np.ndarray:
    """Each node's points are divided along the column in which they vary most."""
    order, waiting = np.arange(len(points)), [(0, _leaf_count(len(points)) * _BLOCK)]
    while waiting:
        check_interrupt()
        start, room = waiting.pop()
        own, half = order[start : start + room], room // 2
        if len(own) > _BLOCK:
            if len(own) > half:
                column = points[own[:: len(own) // 64]].var(axis=0).argmax()
                own[:] = own[np.argpartition(points[own, column], half)]
            waiting += [(start, half), (start + half, half)]
    return order


class PointTree(NamedTuple):
    blocks: Matrix  # a row for each column of each block. The last block is filled up with infinities.
    lows: Matrix  # a row for each node
    highs: Matrix


def point_tree(points: np.ndarray) -> PointTree:
    (count, width), leaves = points.shape, _leaf_count(len(points))
    starts = np.arange(0, count, _BLOCK)
    lows, highs = np.full((2 * leaves, width), np.inf), np.full((2 * leaves, width), -np.inf)
    lows[leaves : leaves + len(starts)] = np.minimum.reduceat(points, starts)
    highs[leaves : leaves + len(starts)] = np.maximum.reduceat(points, starts)
    while leaves := leaves // 2:
        lows[leaves : 2 * leaves] = lows[2 * leaves : 4 * leaves].reshape(-1, 2, width).min(axis=1)
        highs[leaves : 2 * leaves] = highs[2 * leaves : 4 * leaves].reshape(-1, 2, width).max(axis=1)
    filled = np.concatenate([points, np.full((-count % _BLOCK, width), np.inf)])
    return PointTree(filled.reshape(-1, _BLOCK, width).transpose(0, 2, 1).reshape(-1, _BLOCK), lows, highs)


class Nearest(NamedTuple):
    """A row for each row that was asked about, nearest first."""

    squares: np.ndarray  # of the distances. They are infinite if it has a gap.
    points: np.ndarray


@inlined
def _square_to_box(tree: PointTree, node: int, x: np.ndarray, row: int) -> float:
    total = 0.0
    for column in range(x.shape[1]):
        gap = max(tree.lows[node, column] - x[row, column], x[row, column] - tree.highs[node, column], 0.0)
        total += gap * gap
    return total


@inlined
def _search_block(tree: PointTree, block: int, x: np.ndarray, row: int, found: Nearest, squares: np.ndarray) -> None:
    width, last = x.shape[1], found.squares.shape[1] - 1
    squares[:] = 0
    for column in range(width):
        value, line = x[row, column], np.uint64(block * width + column)
        for point in range(_BLOCK):
            squares[point] += (tree.blocks[line, point] - value) ** 2
    nearer, bound = 0, found.squares[row, last]
    for point in range(_BLOCK):
        nearer += squares[point] < bound
    if not nearer:
        return
    for point in range(_BLOCK):
        if squares[point] < found.squares[row, last]:
            place = last
            while place > 0 and squares[point] < found.squares[row, place - 1]:
                found.squares[row, place] = found.squares[row, place - 1]
                found.points[row, place] = found.points[row, place - 1]
                place -= 1
            found.squares[row, place], found.points[row, place] = squares[point], block * _BLOCK + point


@inlined
def find_nearest(tree: PointTree, x: np.ndarray, k: int) -> Nearest:
    """Each row looks in its own leaf first. Then all go through the tree together, so that a block is read once."""
    leaves, squares = len(tree.lows) // 2, np.empty(_BLOCK)
    found, homes = Nearest(np.full((len(x), k), np.inf), np.zeros((len(x), k), np.int64)), np.ones(len(x), np.int64)
    for row in range(len(x)):
        while homes[row] < leaves:
            left = 2 * homes[row]
            homes[row] = left + (_square_to_box(tree, left + 1, x, row) < _square_to_box(tree, left, x, row))
        _search_block(tree, homes[row] - leaves, x, row, found, squares)

    # At each depth of the current path, the rows to which that node may have a point nearer than their k-th.
    rows, counts = np.empty((34, len(x)), np.int64), np.full(34, len(x))
    rows[0], node, depth = np.arange(len(x)), 1, 1
    while node:
        counts[depth] = 0
        for place in range(counts[depth - 1]):
            row = rows[depth - 1, place]
            if node != homes[row] and _square_to_box(tree, node, x, row) < found.squares[row, k - 1]:
                rows[depth, counts[depth]] = row
                counts[depth] += 1
                if node >= leaves:
                    _search_block(tree, node - leaves, x, row, found, squares)
        if counts[depth] and node < leaves:
            node, depth = 2 * node, depth + 1
            continue
        while node % 2:  # up past each right child
            node, depth = node // 2, depth - 1
        node += node > 0
    return found
