"""Each predictor's part in a prediction of trees: the Shapley values of path-dependent TreeSHAP.

On the path to a leaf, a predictor has a `share` z of the training rows that pass all its splits, and o is 1 if the row
passes them too. Shapley's weights are beta integrals, so the leaf gives that predictor

    value · ∫ (o - z) / f(t) · Π f(t) dt,  from 0 to 1,  where f(t) = z·(1 - t) + o·t for each predictor on the path.

That is a polynomial, which Gauss's quadrature integrates exactly. The products are carried down a tree and the leaves'
sums up it, so the time is linear in its nodes (Yu, Xu, Bifet and Read, "Linear TreeShap", 2022).
"""

from typing import NamedTuple

import numpy as np

from duckstat.declare import Column, WrongCall, compiled, inlined
from duckstat.functions.learning.tree_walk import Walk, child, keys_of_rows, walk_of
from duckstat.functions.learning.trees import StoredTrees, node_totals
from duckstat.modelling import Batch, Scorer, output_of, scorer
from duckstat.modelling.contents import Contents
from duckstat.runtime.jit import Indexes, Matrix, Vector

_LEAST_SHARE = 1e-30  # so that no f is 0, and each can be divided by


class _Shapley(NamedTuple):
    walk: Walk
    predictors: Indexes
    left: Indexes
    earlier: Indexes  # for each node, the last one above it that its parent's predictor led to, or else the root
    shares: Vector  # z of its parent's predictor, on the path to each node
    values: Matrix
    outputs: Indexes
    base: Vector
    points: Vector
    point_weights: Vector


@compiled
def _paths(predictors: np.ndarray, left: np.ndarray, covers: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each node: `earlier`, `shares`, the share of all rows that reach it, and how many predictors lead to it."""
    parents = np.full(len(left), -1)
    earlier = np.arange(len(left))
    counts = np.zeros(len(left), np.int64)
    shares = np.ones(len(left))
    reached = np.ones(len(left))
    for split in range(len(left)):
        if predictors[split] < 0:
            continue
        above = split
        while parents[above] >= 0 and predictors[parents[above]] != predictors[split]:
            above = parents[above]
        for node in (left[split], left[split] + 1):
            share = covers[node] / covers[split] if 0 < covers[split] < np.inf else 0.5
            parents[node] = split
            earlier[node] = above
            counts[node] = counts[split] + (parents[above] < 0)
            shares[node] = max(shares[above] * share, _LEAST_SHARE)
            reached[node] = reached[split] * share
    return earlier, shares, reached, counts


class _Work(NamedTuple):
    """A row for each node of one tree, and a column for each point."""

    passes: np.ndarray  # o
    inverses: np.ndarray  # 1 / f
    products: np.ndarray  # Π f
    sums: np.ndarray  # of value · Π f over the leaves below


@inlined
def _carry_down(fit: _Shapley, tree: int, keys: np.ndarray, work: _Work) -> None:
    root = fit.walk.roots[tree]
    work.passes[0] = 1.0
    work.inverses[0] = 1.0
    work.products[0] = 1.0
    for split in range(root, root + fit.walk.sizes[tree]):
        if fit.predictors[split] >= 0:
            taken = np.int64(child(fit.walk.nodes[split], keys[fit.predictors[split]], fit.walk.sets, True))
            for node in (fit.left[split], fit.left[split] + 1):
                own = np.uint64(node - root)
                parent = np.uint64(split - root)
                earlier = np.uint64(fit.earlier[node] - root)
                work.passes[own] = passes = work.passes[earlier] * (node == taken)
                for point in range(len(fit.points)):
                    f = fit.shares[node] * (1 - fit.points[point]) + passes * fit.points[point]
                    work.inverses[own, point] = 1 / f
                    work.products[own, point] = work.products[parent, point] * work.inverses[earlier, point] * f


@inlined
def _add_up(fit: _Shapley, tree: int, place: int, work: _Work, terms: np.ndarray) -> None:
    """A node adds its own (o - z) / f and takes back the earlier one's, which leaves each leaf with its path's last."""
    root = fit.walk.roots[tree]
    for parent in range(root + fit.walk.sizes[tree] - 1, root - 1, -1):
        above = np.uint64(parent - root)
        left = fit.left[parent]
        if fit.predictors[parent] < 0:
            for point in range(len(fit.points)):
                work.sums[above, point] = fit.values[left, place] * work.products[above, point]
            continue
        first = np.uint64(left - root)
        second = np.uint64(left + 1 - root)
        earlier = np.uint64(fit.earlier[left] - root)
        first_gap = work.passes[first] - fit.shares[left]
        second_gap = work.passes[second] - fit.shares[left + 1]
        earlier_gap = work.passes[earlier] - fit.shares[fit.earlier[left]]
        total = 0.0
        for point in range(len(fit.points)):
            work.sums[above, point] = work.sums[first, point] + work.sums[second, point]
            total += fit.point_weights[point] * (
                work.sums[first, point] * first_gap * work.inverses[first, point]
                + work.sums[second, point] * second_gap * work.inverses[second, point]
                - work.sums[above, point] * earlier_gap * work.inverses[earlier, point]
            )
        terms[fit.predictors[parent]] += total


@scorer
def _shapley_values(fit: _Shapley, batch: Batch) -> None:
    shape = (fit.walk.sizes.max(), len(fit.points))
    width = len(fit.walk.number_places) + len(fit.walk.text_places)
    work = _Work(np.empty(shape[0]), np.empty(shape), np.empty(shape), np.empty(shape))
    for row, keys in enumerate(keys_of_rows(fit.walk, batch)):
        terms = np.zeros((len(fit.base), width))
        for tree in range(len(fit.outputs)):
            _carry_down(fit, tree, keys, work)
            for place in range(fit.values.shape[1]):
                _add_up(fit, tree, place, work, terms[fit.outputs[tree] + place])
        for score in range(len(fit.base)):
            output_of(batch, score * (1 + width))[row] = fit.base[score]
            for term in range(width):
                output_of(batch, score * (1 + width) + 1 + term)[row] = terms[score, term]


def _expected_scores(trees: StoredTrees, reached: np.ndarray) -> np.ndarray:
    """The mean of the raw scores over the training rows."""
    leaves = (trees.sizes + 1) // 2
    means = np.add.reduceat(trees.values * reached[~trees.is_split, None], np.cumsum(leaves) - leaves)
    scores = trees.base.copy()
    np.add.at(scores, trees.outputs[:, None] + np.arange(means.shape[1]), means / trees.divisor)
    return scores


def shapley_scorer(contents: Contents, scores: int, given: list[Column]) -> Scorer:
    if contents.has("median_weights"):
        raise WrongCall(
            "model is an adaboost regression, which predicts a median of its trees, so no terms add up to it. "
            "Use feature_importance, or fit gradient_boosting."
        )
    trees = StoredTrees(contents, scores)
    covers = node_totals(trees.is_split, trees.left, trees.covers)
    earlier, shares, reached, counts = _paths(trees.predictors, trees.left, covers)
    points, weights = np.polynomial.legendre.leggauss(counts.max() // 2 + 1)  # from -1 to 1
    fit = _Shapley(
        walk_of(trees, contents, given),
        trees.predictors,
        trees.left,
        earlier,
        shares,
        trees.values / trees.divisor,
        trees.outputs,
        _expected_scores(trees, reached),
        (points + 1) / 2,
        weights / 2,
    )
    steps = 4 * len(shares) * len(points) * (1 + trees.values.shape[1])
    return _shapley_values(fit, width=scores * (1 + len(contents.predictors)), steps=steps)
