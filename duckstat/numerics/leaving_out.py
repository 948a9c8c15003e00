"""What is left of a fit without one cluster: which terms rest on it alone, and the jackknife.

As in `sandwich.py`, X'WX is the identity over all the rows. Without a cluster, an eigenvalue of 0 is a direction that
only this cluster could estimate.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from duckstat.numerics.inference import if_positive
from duckstat.numerics.levels import Levels
from duckstat.numerics.matrices import diagonals, times_vectors
from duckstat.numerics.sandwich import Meat, ScoredRows, Unseen
from duckstat.numerics.segments import Segments, add_grams
from duckstat.numerics.within import Within
from duckstat.runtime.threads import interruptible

_NOTHING_LEFT = 1e-8
_VALUES_AT_ONCE = 1 << 18
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_LARGE_SHARE = 0.25  # of what is known of a term. A cluster with less is not its only source.


class _Remainders(NamedTuple):
    """For each of some clusters, the X'WX and the sum of the scores of its group's other rows."""

    owners: np.ndarray
    grams: np.ndarray
    scores: np.ndarray


def _by_subtraction(rows: ScoredRows, clusters: Levels) -> Iterator[_Remainders]:
    width = rows.x.width
    order = clusters.order()
    starts = Segments(clusters.sizes).starts
    at_once = 1 + _VALUES_AT_ONCE // width**2
    for first in range(0, len(clusters), at_once):
        owners = clusters.groups.owners[first : first + at_once]
        own_rows = order[starts[first] : starts[first + len(owners)]]
        grams = np.zeros((len(owners), width, width))
        scores = np.zeros((len(owners), width))
        for block in interruptible(np.array_split(own_rows, 1 + len(own_rows) * width // _VALUES_AT_ONCE)):
            q = rows.q_of(rows.x.of_rows(block, Segments.of_one(len(block))).dense(), rows.x.groups.owners[block])
            add_grams(grams, q * np.sqrt(rows.weights[block, None]), clusters.of_row[block] - first)
            np.subtract.at(scores, clusters.of_row[block] - first, q * rows.scores[block, None])
        yield _Remainders(owners, np.eye(width) - grams, scores)


def _by_absorbing_again(rows: ScoredRows, clusters: Levels, is_chosen: np.ndarray) -> Iterator[_Remainders]:
    """For effects that several clusters share, and that so change when one is left out."""
    assert rows.absorber
    residuals = np.divide(rows.scores, rows.weights, out=np.zeros(len(rows.x)), where=rows.weights > 0)
    turns = clusters.groups.running(np.add, is_chosen) * is_chosen  # in each turn, every group leaves one cluster out
    root = rows.inverse_root
    skipped = np.eye(rows.x.width) * (diagonals(root) == 0)[:, None, :]
    for turn in interruptible(range(1, int(turns.max(initial=0)) + 1)):
        weights = np.where((turns == turn)[clusters.of_row], 0, rows.weights)
        within = Within.of(rows.absorber.with_weights(weights), rows.x, [residuals])
        grams, scores = within.x.products(weights, weights * within.outcomes[0].residuals)
        scores[~within.has_converged] = np.nan
        owners = clusters.groups.owners[turns == turn]
        yield _Remainders(owners, (root @ grams @ root.mT + skipped)[owners], times_vectors(root, scores)[owners])


def _shifts(remainders: _Remainders) -> tuple[np.ndarray, Unseen]:
    """How the estimates move without each cluster, and the directions in which they are then lost."""
    sizes, directions = np.linalg.eigh(np.nan_to_num(remainders.grams, posinf=0, neginf=0))
    is_lost = sizes < _NOTHING_LEFT
    along_each = times_vectors(directions.mT, remainders.scores) / np.where(is_lost, np.inf, sizes)
    unseen = Unseen(directions.mT[is_lost], remainders.owners[np.nonzero(is_lost)[0]])
    return times_vectors(directions, along_each), unseen


def shares_effects(rows: ScoredRows, clusters: Levels) -> bool:
    """Whether some absorbed level has rows in several clusters."""
    effects = rows.absorber.effects.each if rows.absorber else []
    return not all(levels.lies_within(clusters, rows.x.groups).all() for levels in effects)


def jackknife(rows: ScoredRows, clusters: Levels) -> Meat:
    """About the whole fit's estimates (MacKinnon, Nielsen and Webb, 2023). For a likelihood, each refit is one step."""
    if shares_effects(rows, clusters):
        all_remainders = _by_absorbing_again(rows, clusters, np.ones(len(clusters), bool))
    else:
        all_remainders = _by_subtraction(rows, clusters)
    squares = np.zeros(rows.inverse_root.shape)
    all_unseen = []
    for remainders in all_remainders:
        shifts, unseen = _shifts(remainders)
        add_grams(squares, shifts, remainders.owners)
        all_unseen.append(unseen)
    return Meat(squares * (if_positive(clusters.counts - 1) / clusters.counts)[:, None, None], all_unseen)


def _within_one_cluster(rows: ScoredRows, clusters: Levels) -> Unseen:
    """Give each cluster a mark, and weigh X'WX by the marks. A direction that lies in one cluster is then an
    eigenvector, over whose rows the marks do not vary.
    """
    numbers = np.arange(len(clusters)) - clusters.groups.spread(clusters.groups.starts[:-1])
    marks = (1 + numbers * _GOLDEN_RATIO % 1)[clusters.of_row]
    root = rows.inverse_root
    first, second = (
        np.nan_to_num(root @ rows.x.products(rows.weights * each, each)[0] @ root.mT, posinf=0, neginf=0)
        for each in (marks, marks**2)
    )
    means, directions = np.linalg.eigh(first)
    variances = diagonals(directions.mT @ second @ directions) - means**2
    is_in_one = (np.abs(variances) < _NOTHING_LEFT) & (means > 0.5)  # a skipped term has a mean of 0
    return Unseen(directions.mT[is_in_one], np.nonzero(is_in_one)[0])


def _has_large_share(rows: ScoredRows, clusters: Levels) -> np.ndarray:
    """Whether each cluster has much of what is known of some term, or most of the weight."""
    totals = clusters.sums(rows.weights)
    is_large = totals > clusters.groups.spread(clusters.groups.sums(totals)) / 2
    inverse = rows.inverse_root.mT @ rows.inverse_root
    for term in interruptible(range(1, rows.x.width)):
        squares = clusters.sums(rows.weights * rows.x.times(inverse[:, term]) ** 2)
        is_large |= squares > _LARGE_SHARE * clusters.groups.spread(inverse[:, term, term])
    return is_large


def resting_on_one_cluster(rows: ScoredRows, clusters: Levels) -> list[Unseen]:
    if not shares_effects(rows, clusters):
        return [_within_one_cluster(rows, clusters)]
    return [_shifts(each)[1] for each in _by_absorbing_again(rows, clusters, _has_large_share(rows, clusters))]
