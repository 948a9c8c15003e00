"""Least squares for compiled code. A matrix has a row for each column of the data, and the last is the outcome."""

import numpy as np

from duckstat.numerics.minimizing import dot
from duckstat.numerics.sweep import sweep_column
from duckstat.runtime.jit import compiled, inlined

_COLLINEAR = 1e-10  # the share of a column's sum of squares that the others must leave


@compiled
def least_squares(columns: np.ndarray, weights: np.ndarray, slopes: np.ndarray) -> None:
    """A column that is collinear gets the slope 0."""
    products = np.empty((len(columns), len(columns)))
    squares = np.empty(len(columns))
    weighted = np.empty(len(weights))
    for i in range(len(columns)):
        for row in range(len(weights)):
            weighted[row] = weights[row] * columns[i, row]
        for j in range(i + 1):
            products[i, j] = dot(weighted, columns[j])
        squares[i] = products[i, i]
    is_swept = [sweep_column(products, i, _COLLINEAR * squares[i]) for i in range(len(slopes))]
    for i in range(len(slopes)):
        slopes[i] = products[-1, i] if is_swept[i] else 0.0


@inlined
def unexplained(columns: np.ndarray, slopes: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = columns[-1, row]
    for column, slope in enumerate(slopes):
        for row in range(len(out)):
            out[row] -= slope * columns[column, row]


@inlined
def orthonormalize(columns: np.ndarray) -> None:
    """By Gram and Schmidt. A collinear column becomes 0, and the outcome becomes what the others leave of it."""
    for i in range(len(columns)):
        squares = dot(columns[i], columns[i])
        for j in range(i):
            product = dot(columns[i], columns[j])
            for row in range(columns.shape[1]):
                columns[i, row] -= product * columns[j, row]
        if i < len(columns) - 1:
            left = dot(columns[i], columns[i])
            factor = 1 / np.sqrt(left) if left > _COLLINEAR * squares else 0.0
            for row in range(columns.shape[1]):
                columns[i, row] *= factor
