"""An approximate Cholesky factor of a graph's Laplacian (Kyng and Sachdeva, 2016; Gao, Kyng and Spielman, 2023).

Eliminating a vertex would join all its neighbours to one another. Here a random tree joins them instead, with the same
weights on average. So the factor stays sparse, and yet is close however poorly the graph is connected.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from duckstat.runtime.intrinsics import borrowed
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import check_interrupt, interruptible

_NONE = -1
_AT_ONCE = 1 << 18  # so that an interrupt is seen
_FEW = 16  # up to so many neighbours are sorted by insertion


class _Graph(NamedTuple):
    """Vertices are numbered in the order of their elimination. An edge is listed at the end that goes first."""

    first_edge: np.ndarray  # of each vertex, and last, of those not in use
    next_edge: np.ndarray
    other_end: np.ndarray
    weights: np.ndarray
    random: np.ndarray  # the state of the generator


class _Star(NamedTuple):
    """The neighbours of the vertex that is being eliminated."""

    neighbours: np.ndarray
    weights: np.ndarray
    running_weights: np.ndarray
    place_of: np.ndarray  # each vertex among the neighbours


class _Columns(NamedTuple):
    """Of the factor. Each has a vertex's neighbours, with their shares of its degree."""

    starts: np.ndarray
    neighbours: np.ndarray
    shares: np.ndarray
    degrees: np.ndarray


@inlined
def _add_neighbour(star: _Star, count: int, vertex: int, weight: float) -> int:
    """Returns how many there now are."""
    if not weight > 0:
        return count
    if star.place_of[vertex] != _NONE:
        star.weights[star.place_of[vertex]] += weight
        return count
    star.place_of[vertex] = count
    star.neighbours[count] = vertex
    star.weights[count] = weight
    return count + 1


@inlined
def _sort_by_weight(neighbours: np.ndarray, weights: np.ndarray, count: int) -> None:
    """Shell's sort, which for a few items is by insertion."""
    gap = 1
    while gap * _FEW < count:
        gap = 3 * gap + 1
    while gap:
        for place in range(gap, count):
            neighbour = neighbours[place]
            weight = weights[place]
            spot = place
            while spot >= gap and weights[spot - gap] > weight:
                neighbours[spot] = neighbours[spot - gap]
                weights[spot] = weights[spot - gap]
                spot -= gap
            neighbours[spot] = neighbour
            weights[spot] = weight
        gap //= 3


@inlined
def _uniform(state: np.ndarray) -> float:
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (state[0] >> np.uint64(11)) / 2.0**53


@inlined
def _add_edge(graph: _Graph, a: int, b: int, weight: float) -> None:
    edge = graph.first_edge[-1]
    graph.first_edge[-1] = graph.next_edge[edge]
    graph.next_edge[edge] = graph.first_edge[min(a, b)]
    graph.first_edge[min(a, b)] = edge
    graph.other_end[edge] = max(a, b)
    graph.weights[edge] = weight


@inlined
def _join_by_a_tree(graph: _Graph, star: _Star, count: int) -> float:
    """Each neighbour gets an edge to a heavier one, which is drawn by its weight. Returns the star's whole weight."""
    _sort_by_weight(star.neighbours, star.weights, count)
    total = 0.0
    for place in range(count):
        star.place_of[star.neighbours[place]] = _NONE
        total += star.weights[place]
        star.running_weights[place] = total
    for place in range(count - 1):
        heavier = total - star.running_weights[place]
        drawn = star.running_weights[place] + _uniform(graph.random) * heavier
        chosen = place + 1
        left = count - chosen
        while left > 1:
            half = left // 2
            chosen += half * (star.running_weights[chosen + half - 1] <= drawn)
            left -= half
        _add_edge(graph, star.neighbours[place], star.neighbours[chosen], star.weights[place] * heavier / total)
    return total


@compiled
def _eliminate_hubs(graph: _Graph, star: _Star, starts: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> None:
    graph, star = borrowed((graph, star))
    for hub in range(len(starts) - 1):
        count = 0
        for edge in range(starts[hub], starts[hub + 1]):
            count = _add_neighbour(star, count, ends[edge], weights[edge])
        _join_by_a_tree(graph, star, count)


@compiled
def _eliminate(graph: _Graph, star: _Star, columns: _Columns, vertex: int) -> int:
    """From one vertex on, for a while and as long as the columns have room. Returns the next vertex."""
    graph, star, columns = borrowed((graph, star, columns))
    vertices = len(columns.degrees)
    last_start = min(columns.starts[vertex] + _AT_ONCE, len(columns.shares) - vertices)
    while vertex < vertices and columns.starts[vertex] <= last_start:
        count = 0
        while graph.first_edge[vertex] != _NONE:
            edge = graph.first_edge[vertex]
            count = _add_neighbour(star, count, graph.other_end[edge], graph.weights[edge])
            graph.first_edge[vertex] = graph.next_edge[edge]
            graph.next_edge[edge] = graph.first_edge[-1]
            graph.first_edge[-1] = edge
        columns.degrees[vertex] = _join_by_a_tree(graph, star, count)
        start = columns.starts[vertex]
        for place in range(count):
            columns.neighbours[start + place] = star.neighbours[place]
            columns.shares[start + place] = star.weights[place] / columns.degrees[vertex]
        vertex += 1
        columns.starts[vertex] = start + count
    return vertex


@compiled
def _substitute(columns: _Columns, values: np.ndarray) -> None:
    starts, neighbours, shares, degrees = borrowed(columns)
    for vertex in range(len(values)):
        for item in range(starts[vertex], starts[vertex + 1]):
            values[neighbours[item]] += shares[item] * values[vertex]
    for vertex in range(len(values) - 1, -1, -1):
        value = values[vertex] / degrees[vertex] if degrees[vertex] > 0 else 0.0  # the last of each connected set
        for item in range(starts[vertex], starts[vertex + 1]):
            value += shares[item] * values[neighbours[item]]
        values[vertex] = value


def _factorized(graph: _Graph, star: _Star) -> _Columns:
    vertices = len(star.place_of)
    columns = _Columns(np.zeros(vertices + 1, np.int64), np.empty(0, np.int32), np.empty(0), np.empty(vertices))
    vertex = 0
    while vertex < vertices:
        check_interrupt()
        if columns.starts[vertex] + vertices > len(columns.shares):
            more = (0, len(columns.shares) + 4 * vertices)
            columns = columns._replace(neighbours=np.pad(columns.neighbours, more), shares=np.pad(columns.shares, more))
        vertex = _eliminate(graph, star, columns, vertex)
    return columns


@dataclass(frozen=True)
class ApproximateCholesky:
    order: np.ndarray  # of the vertices' elimination
    columns: _Columns

    @classmethod
    def beyond_hubs(cls, starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, vertices: int) -> Self:
        """Of what is left of a graph once its hubs are eliminated.

        Each edge goes from a hub to the vertex in `ends`. `starts` says where each hub's edges start.
        """
        degrees = np.bincount(ends, minlength=vertices)
        order = np.argsort(np.log2(1 + degrees) + np.random.default_rng(0).random(vertices))
        ends = np.argsort(order).astype(np.int32)[ends]
        first_edge = np.append(np.full(vertices, _NONE), 0)
        next_edge = np.arange(1, len(ends) + 1, dtype=np.int32)
        graph = _Graph(first_edge, next_edge, np.empty_like(ends), np.empty(len(ends)), np.ones(1, np.uint64))
        star = _Star(np.empty(vertices, np.int32), np.empty(vertices), np.empty(vertices), np.full(vertices, _NONE))
        for hub in interruptible(range(0, len(starts), _AT_ONCE)):
            _eliminate_hubs(graph, star, starts[hub : hub + _AT_ONCE + 1], ends, weights)
        return cls(order, _factorized(graph, star))

    def solve(self, values: np.ndarray) -> np.ndarray:
        in_order = values[self.order]
        _substitute(self.columns, in_order)
        solution = np.empty(len(values))
        solution[self.order] = in_order
        return solution
