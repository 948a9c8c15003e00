"""Rank correlations of rows that stand for several cases each. A pair is a row of x and a row of y."""

import numpy as np

from duckstat.declare import compiled
from duckstat.numerics.sorting import numbered


def _centered_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    _, codes = numbered(values)
    ties = np.bincount(codes, weights)
    return (np.cumsum(ties) - ties / 2 - ties.sum() / 2)[codes]


def weighted_rho(pair: np.ndarray, weights: np.ndarray) -> float:
    weights = weights / weights.sum()
    x, y = (_centered_ranks(values, weights) for values in pair)
    return np.clip((weights * x) @ y / np.sqrt(((weights * x) @ x) * ((weights * y) @ y)), -1, 1)


@compiled
def _weight_with_both_lower(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Of all pairs of rows in which one is lower in both. The rows are in the order of x, and y counts from 0."""
    tree = np.zeros(y.max() + 2)  # Fenwick's, of the weight at each y among the rows with a lower x
    total = 0.0
    added = 0
    for row in range(len(x)):
        while x[added] < x[row]:
            node = y[added] + 1
            while node < len(tree):
                tree[node] += weights[added]
                node += node & -node
            added += 1
        node = y[row]
        while node:
            total += weights[row] * tree[node]
            node -= node & -node
    return total


def _untied(codes: np.ndarray, weights: np.ndarray) -> float:
    """The weight of the pairs of rows that differ."""
    ties = np.bincount(codes, weights)
    return float(ties[1:] @ np.cumsum(ties)[:-1])


def weighted_tau(pair: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(pair[0])
    weights = weights[order] / weights.sum()
    x, y = (numbered(values[order])[1] for values in pair)
    agreement = _weight_with_both_lower(x, y, weights) - _weight_with_both_lower(x, y.max() - y, weights)
    return np.clip(agreement / np.sqrt(_untied(x, weights) * _untied(y, weights)), -1, 1)
