"""Fisher's exact test of a table of any shape, by the network algorithm (Mehta and Patel, 1983).

A table is a path that takes one column at a time out of the rows' totals. A node is what is left of those, in any
order. A path's score, -Σ ln(cell!), is its log-probability up to a constant. A partial path is settled as soon as all
or none of its completions are as improbable as the observed table.
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import check_interrupt, interruptible
from duckstat.numerics.libraries import special

MOST_AT_ONCE = 12_000_000  # ways to fill a column, or partial paths
_TIES = 1e-7  # tables whose log-probabilities are this close are as probable as each other, as in R


class TooLarge(Exception):
    pass


def _spans(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts of [2, 1] give the places [0, 0, 1] and the offsets [0, 1, 0]."""
    check_interrupt()
    if counts.sum(dtype=float) > MOST_AT_ONCE:
        raise TooLarge
    places = np.repeat(np.arange(len(counts)), counts)
    return places, np.arange(len(places)) - (np.cumsum(counts) - counts)[places]


class _Column(NamedTuple):
    """The ways to fill it, sorted by the node that they start from."""

    starts: np.ndarray  # of each node's ways, and the last one's end
    scores: np.ndarray
    next_nodes: np.ndarray


def _fill(nodes: np.ndarray, total: int) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Each way's node and score, and what it leaves of each row."""
    node = np.arange(len(nodes))
    to_place = np.full(len(nodes), total)
    scores = np.zeros(len(nodes))
    left: list[np.ndarray] = []
    for row in range(nodes.shape[1]):
        least = np.maximum(to_place - nodes[:, row + 1 :].sum(axis=1)[node], 0)
        way, extra = _spans(np.minimum(nodes[node, row], to_place) - least + 1)
        node = node[way]
        cell = least[way] + extra
        to_place = to_place[way] - cell
        scores = scores[way] - special.gammaln(cell + 1)
        left = [*(each[way] for each in left), nodes[node, row] - cell]
    return node, scores, left


def _network(rows: np.ndarray, columns: np.ndarray) -> list[_Column]:
    """The last column has one way, so it is part of the one before."""
    nodes = np.sort(rows)[None]
    network = []
    if np.prod(nodes + 1.0) > 2**62:
        raise TooLarge
    sizes = tuple(nodes[0] + 1)
    for number, total in enumerate(columns[:-1]):
        node, scores, left = _fill(nodes, total)
        starts = np.searchsorted(node, np.arange(len(nodes) + 1))
        if number == len(columns) - 2:
            network.append(
                _Column(starts, scores - sum(special.gammaln(each + 1) for each in left), np.zeros_like(node))
            )
        else:
            keys, next_nodes = np.unique(np.ravel_multi_index(np.sort(left, axis=0), sizes), return_inverse=True)
            nodes = np.column_stack(np.unravel_index(keys, sizes))
            network.append(_Column(starts, scores, next_nodes))
    return network


class _Completions(NamedTuple):
    """The scores of each node's completions."""

    lowest: np.ndarray
    highest: np.ndarray
    log_total: np.ndarray


def _completions_of(network: list[_Column]) -> list[_Completions]:
    found = [_Completions(*np.zeros((3, 1)))]
    for starts, scores, next_nodes in interruptible(reversed(network)):
        lowest, highest, log_total = (scores + each[next_nodes] for each in found[0])
        firsts = starts[:-1]
        top = np.maximum.reduceat(log_total, starts[:-1])
        total = np.add.reduceat(np.exp(log_total - np.repeat(top, np.diff(starts))), firsts)
        found.insert(
            0,
            _Completions(
                np.minimum.reduceat(lowest, firsts), np.maximum.reduceat(highest, firsts), top + np.log(total)
            ),
        )
    return found


class _Paths(NamedTuple):
    nodes: np.ndarray
    scores: np.ndarray
    counts: np.ndarray  # of the paths that have that node and score

    def where(self, is_kept: np.ndarray) -> "_Paths":
        return _Paths(*(each[is_kept] for each in self))

    def through(self, column: _Column) -> "_Paths":
        path, offset = _spans(np.diff(column.starts)[self.nodes])
        way = column.starts[self.nodes[path]] + offset
        return _Paths(column.next_nodes[way], self.scores[path] + column.scores[way], self.counts[path])

    def merged(self) -> "_Paths":
        """Sorted by node."""
        check_interrupt()
        nodes, scores, counts = self.where(np.lexsort([self.scores, self.nodes]))
        firsts = np.flatnonzero((np.diff(nodes, prepend=-1) > 0) | (np.diff(scores, prepend=0) > _TIES / 1000))
        return _Paths(nodes[firsts], scores[firsts], np.add.reduceat(counts, firsts))


def _through_last(paths: _Paths, column: _Column, bound: float, log_total: float) -> float:
    """The chance of the completions whose scores are at most `bound`."""
    chance = 0.0
    nodes, firsts = np.unique(paths.nodes, return_index=True)
    for node, own in interruptible(zip(nodes, np.split(np.arange(len(paths.nodes)), firsts[1:]), strict=True)):
        ends = np.sort(column.scores[column.starts[node] : column.starts[node + 1]])
        log_sums = np.concatenate([[-np.inf], np.logaddexp.accumulate(ends)])
        reached = log_sums[np.searchsorted(ends, bound - paths.scores[own], "right")]
        chance += paths.counts[own] @ np.exp(paths.scores[own] + reached - log_total)
    return chance


def fisher_test(table: np.ndarray) -> tuple[float, float]:
    """The chance of this table given its margins, and that of all that are no likelier. Raises `TooLarge`."""
    table = table.astype(np.int64) if len(table) <= table.shape[1] else table.T.astype(np.int64)
    network = _network(table.sum(axis=1), np.sort(table.sum(axis=0)))
    observed = -special.gammaln(table + 1).sum()
    ahead = _completions_of(network)
    bound = observed + _TIES
    log_total = ahead[0].log_total[0]
    paths = _Paths(np.zeros(1, np.int64), np.zeros(1), np.ones(1))
    p = 0.0
    for column, (lowest, highest, log_totals) in zip(network, ahead[:-1], strict=True):
        is_extreme = paths.scores + highest[paths.nodes] <= bound
        extreme = paths.where(is_extreme)
        p += extreme.counts @ np.exp(extreme.scores + log_totals[extreme.nodes] - log_total)
        paths = paths.where(~is_extreme & (paths.scores + lowest[paths.nodes] <= bound))
        if not len(paths.nodes):
            break
        if column is network[-1]:
            p += _through_last(paths.merged(), column, bound, log_total)
        else:
            paths = paths.merged().through(column)
    return np.exp(observed - log_total), min(p, 1)
