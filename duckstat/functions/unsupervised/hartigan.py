"""The compiled search of k-means.

Hartigan's method moves a point to another cluster whenever that lowers the inertia. It finds every gain that Lloyd's
algorithm does, and more. It runs from greedy k-means++ starts (Arthur and Vassilvitskii, 2007). On few rows it
then takes turns between random starts and the best centres so far with one of them moved (Fränti's random swap).

`points` has a row for each column, so that the processor measures several points at once. `centers` has a row for
each cluster.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import compiled, inlined
from duckstat.runtime.intrinsics import add_unordered, borrowed

_BLOCK = 256  # points that are measured together
_CAREFUL_STARTS = 10
_MOST_OTHER_STARTS = 200
_ENOUGH_REPEATS = 16  # the search ends once so many more starts have led to the best inertia
_WORK_OF_OTHER_STARTS = 3_000_000  # where a start counts as rows × columns × k
_ROUGHLY_SETTLED = 1e-4  # past that work, a start ends with a pass that gains only this share of its first inertia
_MOST_PASSES = 300
_ROUNDING = 1e-12  # a smaller share of a squared distance is no gain
_SAME_INERTIA = 1e-10  # as a share of it


class Room(NamedTuple):
    """Arrays to work in."""

    clusters: np.ndarray  # of each point
    nearest: np.ndarray  # each point's squared distance to the nearest centre
    sizes: np.ndarray  # of each cluster
    squares: np.ndarray  # this and the next three have an item for each point of a block
    savings: np.ndarray
    costs: np.ndarray
    targets: np.ndarray
    stop: np.ndarray  # its one item is set from outside, once the result is no longer wanted


def room_for(rows: int, k: int, stop: np.ndarray) -> Room:
    return Room(
        clusters=np.zeros(rows, np.int64),
        nearest=np.zeros(rows),
        sizes=np.zeros(k, np.int64),
        squares=np.zeros(_BLOCK),
        savings=np.zeros(_BLOCK),
        costs=np.zeros(_BLOCK),
        targets=np.zeros(_BLOCK, np.int64),
        stop=stop,
    )


class Draws(NamedTuple):
    """Uniform random numbers for each start and cluster. Every group uses the same ones."""

    careful: np.ndarray  # with a few for each
    others: np.ndarray


def draws_for(k: int, random: np.random.Generator) -> Draws:
    tries = 2 + int(np.log(k))
    return Draws(random.random((_CAREFUL_STARTS, k, tries)), random.random((_MOST_OTHER_STARTS, k)))


@inlined
def _block(points: np.ndarray, number: int) -> tuple[int, int]:
    """Where a block starts, and how many points it has. The compiler can tell that no index is negative."""
    first = max(number * _BLOCK, 0)
    return first, min(points.shape[1] - first, _BLOCK)


@inlined
def _blocks(points: np.ndarray) -> int:
    return (points.shape[1] + _BLOCK - 1) // _BLOCK


@inlined
def _measure(points: np.ndarray, first: int, count: int, centers: np.ndarray, cluster: int, out: np.ndarray) -> None:
    """The squared distances from a block to a centre. Taking three columns at once spares writes to memory."""
    for i in range(count):
        out[i] = 0.0
    in_threes = len(points) // 3 * 3
    for column in range(0, in_threes, 3):
        a = centers[cluster, column]
        b = centers[cluster, column + 1]
        c = centers[cluster, column + 2]
        for i in range(count):
            out[i] += (
                (points[column, first + i] - a) ** 2
                + (points[column + 1, first + i] - b) ** 2
                + (points[column + 2, first + i] - c) ** 2
            )
    for column in range(in_threes, len(points)):
        a = centers[cluster, column]
        for i in range(count):
            out[i] += (points[column, first + i] - a) ** 2


@inlined
def _square(points: np.ndarray, point: int, centers: np.ndarray, cluster: int) -> float:
    total = 0.0
    for column in range(len(points)):
        total += (points[column, point] - centers[cluster, column]) ** 2
    return total


@inlined
def _place(points: np.ndarray, point: int, centers: np.ndarray, cluster: int) -> None:
    for column in range(len(points)):
        centers[cluster, column] = points[column, point]


@inlined
def _offer(points: np.ndarray, first: int, count: int, centers: np.ndarray, cluster: int, room: Room) -> None:
    """Give a centre the points of a block that are nearer to it than to the centres before it."""
    _measure(points, first, count, centers, cluster, room.squares)
    for i in range(count):
        least = room.nearest[first + i]
        own = room.clusters[first + i]
        is_nearer = (room.squares[i] < least) | (cluster == 0)
        room.clusters[first + i] = cluster if is_nearer else own
        room.nearest[first + i] = room.squares[i] if is_nearer else least


@inlined
def _inertia(points: np.ndarray, room: Room) -> float:
    total = 0.0
    for point in range(points.shape[1]):
        total = add_unordered(total, room.nearest[point])
    return total


@compiled
def assign(points: np.ndarray, centers: np.ndarray, room: Room) -> float:
    """Put each point in the cluster of its nearest centre. Returns the inertia."""
    points, centers, room = borrowed((points, centers, room))
    for block in range(_blocks(points)):
        first, count = _block(points, block)
        for cluster in range(0 if room.stop[0] else len(centers)):
            _offer(points, first, count, centers, cluster, room)
    return _inertia(points, room)


@inlined
def _count(points: np.ndarray, room: Room) -> None:
    for cluster in range(len(room.sizes)):
        room.sizes[cluster] = 0
    for point in range(points.shape[1]):
        room.sizes[room.clusters[point]] += 1


@inlined
def _take_means(points: np.ndarray, centers: np.ndarray, room: Room) -> None:
    """An empty cluster gets the origin."""
    _count(points, room)
    for column in range(len(points)):
        for cluster in range(len(centers)):
            centers[cluster, column] = 0.0
        for point in range(points.shape[1]):
            centers[room.clusters[point], column] += points[column, point]
        for cluster in range(len(centers)):
            centers[cluster, column] /= max(room.sizes[cluster], 1)


@inlined
def _saving_by_leaving(size: int) -> float:
    """As a multiple of the point's squared distance to the centre. The last point may not leave."""
    return size / (size - 1) * (1 - _ROUNDING) if size > 1 else 0.0


@inlined
def _cost_of_joining(size: int) -> float:
    return size / (size + 1)


@inlined
def _screen(points: np.ndarray, first: int, count: int, centers: np.ndarray, room: Room) -> None:
    """For each point of a block, what leaving would save, the cheapest other cluster, and the cost of joining it."""
    for i in range(count):
        room.costs[i] = np.inf
    for cluster in range(len(centers)):
        _measure(points, first, count, centers, cluster, room.squares)
        leaving = _saving_by_leaving(room.sizes[cluster])
        joining = _cost_of_joining(room.sizes[cluster])
        for i in range(count):
            square = room.squares[i]
            if room.clusters[first + i] == cluster:
                room.savings[i] = square * leaving
            elif square * joining < room.costs[i]:
                room.costs[i] = square * joining
                room.targets[i] = cluster


@inlined
def _shift(points: np.ndarray, point: int, centers: np.ndarray, sizes: np.ndarray, cluster: int, change: int) -> None:
    """Add a point to a cluster's mean, or with a change of -1, take it out."""
    sizes[cluster] += change
    share = change / sizes[cluster]
    for column in range(len(points)):
        centers[cluster, column] += share * (points[column, point] - centers[cluster, column])


@inlined
def _move(points: np.ndarray, point: int, target: int, centers: np.ndarray, room: Room) -> float:
    """Move a point, unless the moves since it was screened have taken the gain away. Returns the gain."""
    own = room.clusters[point]
    saving = _square(points, point, centers, own) * _saving_by_leaving(room.sizes[own])
    cost = _square(points, point, centers, target) * _cost_of_joining(room.sizes[target])
    if not cost < saving:
        return 0.0
    _shift(points, point, centers, room.sizes, own, -1)
    _shift(points, point, centers, room.sizes, target, 1)
    room.clusters[point] = target
    return saving - cost


@compiled
def _settle(points: np.ndarray, centers: np.ndarray, room: Room, tolerance: float) -> None:
    """Hartigan's method from the clusters in `room`, until a pass gains at most `tolerance`."""
    points, centers, room = borrowed((points, centers, room))
    _take_means(points, centers, room)
    for _ in range(_MOST_PASSES):
        gain = 0.0
        for block in range(_blocks(points)):
            if room.stop[0]:
                return
            first, count = _block(points, block)
            _screen(points, first, count, centers, room)
            for i in range(count):
                if room.costs[i] < room.savings[i]:
                    gain += _move(points, first + i, room.targets[i], centers, room)
        if gain <= tolerance:
            return


@inlined
def _within_clusters(points: np.ndarray, centers: np.ndarray, room: Room) -> float:
    inertia = 0.0
    for point in range(points.shape[1]):
        inertia += _square(points, point, centers, room.clusters[point])
    return inertia


@compiled
def finish(points: np.ndarray, centers: np.ndarray, room: Room, tolerance: float) -> float:
    """Settle from these centres, and leave them free of the moves' rounding. Returns the inertia."""
    points, centers, room = borrowed((points, centers, room))
    assign(points, centers, room)
    _settle(points, centers, room, tolerance)
    _take_means(points, centers, room)
    inertia = assign(points, centers, room)
    _count(points, room)
    return inertia


@inlined
def _drawn(points: np.ndarray, room: Room, place: float) -> int:
    """The point at which the running sum of squared distances passes `place`."""
    for point in range(points.shape[1]):
        place -= room.nearest[point]
        if place < 0:
            return point
    return int(room.nearest[: points.shape[1]].argmax())


@inlined
def _inertia_with(points: np.ndarray, centers: np.ndarray, cluster: int, room: Room) -> float:
    total = 0.0
    for block in range(_blocks(points)):
        first, count = _block(points, block)
        _measure(points, first, count, centers, cluster, room.squares)
        for i in range(count):
            total = add_unordered(total, min(room.nearest[first + i], room.squares[i]))
    return total


@compiled
def _start_carefully(points: np.ndarray, centers: np.ndarray, draws: np.ndarray, room: Room) -> bool:
    """Each centre is the best of a few points, drawn in proportion to their squared distance from those so far.

    False if there are fewer than k distinct points.
    """
    points, centers, room = borrowed((points, centers, room))
    best = int(draws[0, 0] * points.shape[1])
    for cluster in range(len(centers)):
        if cluster > 0:
            inertia = _inertia(points, room)
            if inertia == 0 or room.stop[0]:
                return False
            least = np.inf
            for attempt in range(draws.shape[1]):
                point = _drawn(points, room, draws[cluster, attempt] * inertia)
                _place(points, point, centers, cluster)
                with_it = _inertia_with(points, centers, cluster, room)
                if with_it < least:
                    best = point
                    least = with_it
        _place(points, best, centers, cluster)
        for block in range(_blocks(points)):
            first, count = _block(points, block)
            _offer(points, first, count, centers, cluster, room)
    return True


@inlined
def _copy(source: np.ndarray, first: int, target: np.ndarray) -> None:
    """Fill a matrix with the columns of another, from its column `first` on."""
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = source[i, first + j]


@inlined
def _start_randomly(points: np.ndarray, centers: np.ndarray, best: np.ndarray, draws: np.ndarray, start: int) -> None:
    """Put every centre on a random point or, at every other start, only one of the best centres."""
    _copy(best, 0, centers)
    for cluster in range(len(centers)):
        if start % 2 or cluster == start // 2 % len(centers):
            _place(points, int(draws[start, cluster] * points.shape[1]), centers, cluster)


@compiled
def search(points: np.ndarray, best: np.ndarray, draws: Draws, room: Room, tolerance: float) -> float:
    """Write the best centres of many starts, and return their inertia. NaN if there are too few distinct points."""
    points, best, draws, room = borrowed((points, best, draws, room))
    centers = np.empty_like(best)
    other_starts = min(_WORK_OF_OTHER_STARTS // (points.size * len(best)), _MOST_OTHER_STARTS)
    least = np.inf
    repeats = 0
    for start in range(_CAREFUL_STARTS + other_starts):
        if start >= _CAREFUL_STARTS:
            _start_randomly(points, centers, best, draws.others, start - _CAREFUL_STARTS)
            assign(points, centers, room)
        elif not _start_carefully(points, centers, draws.careful[start], room):
            return np.nan
        roughly = 0.0 if other_starts else _ROUGHLY_SETTLED * _inertia(points, room)
        _settle(points, centers, room, max(tolerance, roughly))
        inertia = _within_clusters(points, centers, room)
        if inertia < least * (1 - _SAME_INERTIA):
            _copy(centers, 0, best)
            least = inertia
            repeats = 0
        elif inertia <= least * (1 + _SAME_INERTIA):
            repeats += 1
        if repeats == _ENOUGH_REPEATS:
            break
    return finish(points, best, room, tolerance)


class Partitions(NamedTuple):
    """With an item for each group. The inertia is NaN where squared distances tell fewer than k points apart."""

    centers: np.ndarray
    sizes: np.ndarray
    inertia: np.ndarray


@compiled
def search_each(
    points: np.ndarray,
    starts: np.ndarray,
    groups: np.ndarray,
    draws: Draws,
    room: Room,
    spare: np.ndarray,
    found: Partitions,
) -> None:
    """For some of the groups whose points lie end to end. `spare` is long enough for the points of any one."""
    for group in groups:
        if room.stop[0]:
            return
        rows = starts[group + 1] - starts[group]
        own = spare[: len(points) * rows].reshape(len(points), rows)
        _copy(points, starts[group], own)
        found.inertia[group] = search(own, found.centers[group], draws, room, 0.0)
        for cluster in range(len(room.sizes)):
            found.sizes[group, cluster] = room.sizes[cluster]
