"""Hierarchies of clusters, found from the distances between all pairs of points.

The distances are in SciPy's condensed form. A hierarchy is found as links: each has a point on either side of a merge,
and its height. The compiled functions work for a while, and then return so that the query can be interrupted.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import check_interrupt, compiled, inlined, interruptible

AGGLOMERATIVE = ("ward", "single", "complete", "average")
_WARD, _SINGLE, _COMPLETE, _AVERAGE = range(4)
_READS_AT_ONCE = 1 << 23


class Links(NamedTuple):
    points: np.ndarray  # a row of two for each link
    heights: np.ndarray


@inlined
def _pair(n: int, a: int, b: int) -> int:
    """Where the distance between two of n points is."""
    low = min(a, b)
    high = max(a, b)
    return n * low - low * (low + 1) // 2 + high - low - 1


class _Chain(NamedTuple):
    """Each cluster is represented by one of its points. In the chain, each is the nearest to the one before."""

    sizes: np.ndarray  # 0 for a point that no longer represents one
    clusters: np.ndarray


@inlined
def _nearest_to_last(distances: np.ndarray, chain: _Chain, length: int) -> int:
    """A tie goes to the one before it in the chain, so the chain has no loops."""
    n = len(chain.sizes)
    last = chain.clusters[length - 1]
    nearest = chain.clusters[length - 2] if length > 1 else -1
    least = distances[_pair(n, last, nearest)] if length > 1 else np.inf
    for other in range(n):
        if chain.sizes[other] and other != last and distances[_pair(n, last, other)] < least:
            nearest = other
            least = distances[_pair(n, last, other)]
    return nearest


@inlined
def _merge(distances: np.ndarray, sizes: np.ndarray, a: int, b: int, linkage: int) -> None:
    """Put cluster a into b, and update the distances by Lance and Williams' formulas."""
    n = len(sizes)
    between = distances[_pair(n, a, b)]
    size_a = sizes[a]
    size_b = sizes[b]
    sizes[a] = 0
    sizes[b] = size_a + size_b
    for other in range(n):
        size = sizes[other]
        if not size or other == b:
            continue
        to_a = distances[_pair(n, a, other)]
        to_b = distances[_pair(n, b, other)]
        if linkage == _WARD:
            squares = (size + size_a) * to_a**2 + (size + size_b) * to_b**2 - size * between**2
            merged = np.sqrt(squares / (size + size_a + size_b))
        elif linkage == _AVERAGE:
            merged = (size_a * to_a + size_b * to_b) / (size_a + size_b)
        else:
            merged = min(to_a, to_b) if linkage == _SINGLE else max(to_a, to_b)
        distances[_pair(n, b, other)] = max(merged, between)  # so that rounding puts no merge below its parts


@compiled
def _agglomerate(distances: np.ndarray, linkage: int, chain: _Chain, length: int, links: Links) -> int:
    """Follow nearest neighbours until two are each other's, and merge those (Murtagh, 1983).

    It fills `links`, and returns the chain's new length.
    """
    for link in range(len(links.heights)):
        if not length:
            chain.clusters[0] = np.argmax(chain.sizes > 0)
            length = 1
        while True:
            nearest = _nearest_to_last(distances, chain, length)
            if length > 1 and nearest == chain.clusters[length - 2]:
                break
            chain.clusters[length] = nearest
            length = length + 1
        a = min(nearest, chain.clusters[length - 1])
        b = max(nearest, chain.clusters[length - 1])
        links.points[link, 0] = a
        links.points[link, 1] = b
        links.heights[link] = distances[_pair(len(chain.sizes), a, b)]
        _merge(distances, chain.sizes, a, b, linkage)
        length -= 2
    return length


def agglomerate(distances: np.ndarray, n: int, linkage: str) -> Links:
    """Each link comes after those below it. `distances` is overwritten."""
    links = Links(np.empty((n - 1, 2), np.int64), np.empty(n - 1))
    chain = _Chain(np.ones(n), np.empty(n, np.int64))
    length = 0
    size = _READS_AT_ONCE // (4 * n) + 1
    for start in interruptible(range(0, n - 1, size)):
        some = Links(links.points[start : start + size], links.heights[start : start + size])
        length = _agglomerate(distances, AGGLOMERATIVE.index(linkage), chain, length, some)
    return links


class _Within(NamedTuple):
    """What is known of each point within its cluster."""

    totals: np.ndarray  # of its distances to the others that have not left
    to_splinter: np.ndarray  # the same for those that have, during a split
    is_splinter: np.ndarray
    farthest: np.ndarray
    to_farthest: np.ndarray


@compiled
def _measure(distances: np.ndarray, members: np.ndarray, points: np.ndarray, within: _Within) -> None:
    for point in points:
        total = 0.0
        largest = 0.0
        farthest = point
        for other in members:
            distance = distances[_pair(len(within.totals), point, other)] if other != point else 0.0
            total += distance
            if distance > largest:
                largest = distance
                farthest = other
        within.totals[point] = total
        within.to_farthest[point] = largest
        within.farthest[point] = farthest


@compiled
def _grow_splinter(distances: np.ndarray, members: np.ndarray, within: _Within, size: int, most: int) -> int:
    """Move points to the splinter, which has `size` now, while one is nearer to it on average than to the rest.

    Returns its new size, which is `most` if it has not finished.
    """
    while size < min(most, len(members) - 1):
        best = -1
        best_gain = 0.0
        for point in members:
            to_splinter = within.to_splinter[point] / size if size else 0.0
            gain = within.totals[point] / (len(members) - size - 1) - to_splinter
            if not within.is_splinter[point] and (gain > best_gain or (best < 0 and not size)):
                best = point
                best_gain = gain
        if best < 0:
            break
        within.is_splinter[best] = True
        size = size + 1
        for point in members:
            distance = distances[_pair(len(within.totals), point, best)] if point != best else 0.0
            within.totals[point] -= distance
            within.to_splinter[point] += distance
    return size


def _split(distances: np.ndarray, members: np.ndarray, within: _Within) -> tuple[np.ndarray, np.ndarray]:
    within.to_splinter[members] = 0
    within.is_splinter[members] = False
    size = 0
    is_finished = False
    while not is_finished:
        check_interrupt()
        most = size + _READS_AT_ONCE // len(members) + 1
        size = _grow_splinter(distances, members, within, size, most)
        is_finished = size < most
    return members[within.is_splinter[members]], members[~within.is_splinter[members]]


def _measure_all(distances: np.ndarray, members: np.ndarray, points: np.ndarray, within: _Within) -> None:
    size = _READS_AT_ONCE // len(members) + 1
    for start in range(0, len(points), size):
        check_interrupt()
        _measure(distances, members, points[start : start + size], within)


def divide(distances: np.ndarray, n: int) -> Links:
    """DIANA (Kaufman and Rousseeuw, 1990), in which a height is a diameter. Each link comes after those below it."""
    within = _Within(np.empty(n), np.empty(n), np.empty(n, bool), np.empty(n, np.int64), np.empty(n))
    waiting = [np.arange(n)]
    pairs = []
    heights = []
    _measure_all(distances, waiting[0], waiting[0], within)
    while waiting:
        members = waiting.pop()
        diameter = within.to_farthest[members].max()
        if not diameter:
            pairs += [(members[0], other) for other in members[1:]]
            heights += [0.0] * (len(members) - 1)
            continue
        splinter, rest = _split(distances, members, within)
        pairs.append((splinter[0], rest[0]))
        heights.append(diameter)
        # Of the rest, only a point whose farthest has left needs measuring again.
        _measure_all(distances, rest, rest[within.is_splinter[within.farthest[rest]]], within)
        _measure_all(distances, splinter, splinter, within)
        waiting += [splinter, rest]
    return Links(np.array(pairs[::-1], np.int64).reshape(-1, 2), np.array(heights[::-1]))


def merges_of(links: Links, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The links in order of height as SciPy's merges, and a number for each point's cluster when k are left.

    A merge is two nodes. The points are nodes 0 to n - 1, and merge i makes node n + i.
    """
    n = len(links.heights) + 1
    above = list(range(2 * n - 1))
    merges = []

    def top(node: int) -> int:
        while above[node] != node:
            above[node] = above[above[node]]
            node = above[node]
        return node

    tops = list(range(n))
    for node, (a, b) in enumerate(links.points[np.argsort(links.heights, kind="stable")].tolist(), n):
        merges.append(sorted([top(a), top(b)]))
        above[merges[-1][0]] = above[merges[-1][1]] = node
        if len(merges) == n - k:
            tops = [top(point) for point in range(n)]
    return np.array(merges, np.int64).reshape(-1, 2), np.unique(tops, return_inverse=True)[1]
