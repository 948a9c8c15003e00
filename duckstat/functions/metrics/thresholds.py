"""The false and true positives at each threshold, and curves through them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from duckstat.accumulators.ordered import runs_if_too_large
from duckstat.declare import Lists, Ordered
from duckstat.numerics.ragged import sort_together
from duckstat.numerics.ranks import tallies

Stretch = tuple[np.ndarray, np.ndarray, np.ndarray]  # some distinct scores, and the false and true positives at each
_COPIES = 14  # of the scores, that a curve takes in memory


class Counts(NamedTuple):
    """Of one group. `stretches` goes through the scores from the top: at once, or if they are on disk, in parts."""

    stretches: Callable[[], Iterable[Stretch]]
    negatives: float
    positives: float


def _with_totals(stretches: Callable[[], Iterable[Stretch]]) -> Counts | None:
    negatives = positives = 0.0
    for _, false, true in stretches():
        negatives = false[-1]
        positives = true[-1]
    return Counts(stretches, negatives, positives) if negatives and positives else None


def counts_of(negatives: Ordered, positives: Ordered) -> Iterator[Counts | None]:
    """None for a group that lacks a class."""
    if runs := runs_if_too_large([negatives, positives], negatives.n + positives.n, _COPIES):

        def stretches() -> Iterator[Stretch]:
            return tallies(runs.from_the_top())

        if negatives.width > 1:  # so that there are weights to add up
            yield _with_totals(stretches)
        else:
            yield Counts(stretches, negatives.n[0], positives.n[0]) if negatives.n[0] and positives.n[0] else None
        return
    sort_together(negatives.samples, positives.samples)
    for pair in zip(negatives.samples, positives.samples, strict=True):
        yield _with_totals(partial(iter, list(tallies([np.atleast_2d(*pair)]))))


def _with_distances(parts: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each part of a curve, and how far along the whole curve its points are."""
    last = None
    distance = 0.0
    for points in parts:
        last = points[1:, :1] if last is None else last
        along = distance + np.cumsum(np.abs(np.diff(points[1:], prepend=last)).sum(axis=0))
        yield points, along
        last = points[1:, -1:].copy()
        distance = along[-1]


def _thinned(trace: Callable[[], Iterable[np.ndarray]], most: int) -> np.ndarray:
    """At most so many points of a curve, evenly spread along it, with both its ends."""
    count = sum(points.shape[1] for points in trace())
    if count <= most:
        return np.concatenate(list(trace()), axis=1)
    length = max(along[-1] for _, along in _with_distances(trace()))
    marks = np.linspace(0, length, most)[:-1]
    kept = []
    for points, along in _with_distances(trace()):
        reached = np.searchsorted(marks, along[-1], "right")
        chosen = np.searchsorted(along, marks[:reached])
        marks = marks[reached:]
        count = count - len(along)
        kept.append(points[:, np.unique(chosen if count else np.r_[chosen, len(along) - 1])])
    return np.hstack(kept)


def curves(
    classes: tuple[Ordered, Ordered], trace: Callable[[Counts], Iterable[np.ndarray]], names: tuple[str, ...], most: int
) -> Lists:
    """`trace` turns a group's counts into the parts of its curve, each with rows of thresholds, x and y."""
    found = [_thinned(partial(trace, counts), most) if counts else np.empty((3, 0)) for counts in counts_of(*classes)]
    return Lists(np.array([curve.shape[1] for curve in found]), dict(zip(names, np.hstack(found), strict=True)))
