"""The values of a model's terms in each row. Only the dummies that are 1 are kept, so that levels cost no memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import compiled
from duckstat.runtime.threads import interruptible

_VALUES_AT_ONCE = 1 << 16  # so that a block of rows stays in the processor's cache
_ROWS_AT_ONCE = 512


def _blocks(rows: int, size: int) -> Iterator[slice]:
    return interruptible(slice(start, start + size) for start in range(0, rows, size))


@compiled
def _weighted_means(numbers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    means, total = np.zeros(len(numbers)), weights.sum()
    for index in range(len(numbers)):
        weighted = 0.0
        for row in range(len(weights)):
            weighted = add_unordered(weighted, weights[row] * numbers[index, row])
        means[index] = weighted / total if total else 0.0
    return means


@compiled
def _add_products(x: tuple, start: int, stop: int, weights: np.ndarray, values: np.ndarray, out: tuple) -> None:
    """Add some rows' X'v, and their X'WX for each pair of columns in one order only."""
    (dense_columns, numbers, means, hot), (gram, products) = x, out
    for first in range(start, stop, _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, stop)
        dense = np.ones((len(dense_columns), last - first))
        for index in range(len(numbers)):
            np.subtract(numbers[index][first:last], means[index], dense[index + 1])
        dense_gram, dense_products = (dense * weights[first:last]) @ dense.T, dense @ values[first:last]
        for i in range(len(dense)):
            products[dense_columns[i]] += dense_products[i]
            for j in range(i + 1):
                gram[dense_columns[i], dense_columns[j]] += dense_gram[i, j]
        for row in range(first, last):
            for i in range(hot.shape[1]):
                column = hot[row, i]
                if column < 0:
                    continue
                products[column] += values[row]
                for j in range(len(dense)):
                    gram[column, dense_columns[j]] += weights[row] * dense[j, row - first]
                for j in range(i + 1):
                    if hot[row, j] >= 0:
                        gram[column, hot[row, j]] += weights[row]


@compiled
def _times(
    numeric: np.ndarray, numbers: np.ndarray, hot: np.ndarray, coefficients: np.ndarray, out: np.ndarray
) -> None:
    for first in range(0, len(out), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        block = out[rows]
        block[:] = coefficients[0]
        for index in range(len(numbers)):
            values, coefficient = numbers[index][rows], coefficients[numeric[index]]
            for row in range(len(block)):
                block[row] += coefficient * values[row]
    for row in range(len(out)):
        for index in range(hot.shape[1]):
            if hot[row, index] >= 0:
                out[row] += coefficients[hot[row, index]]


@dataclass(frozen=True)
class TermMatrix:
    """Column 0 is the intercept, and the terms follow."""

    width: int
    numeric: np.ndarray  # the column of each row of `numbers`
    numbers: np.ndarray  # a row for each numeric predictor
    hot: np.ndarray  # for each row and each predictor with levels, the column that is 1, or -1 if none is

    @classmethod
    def of(cls, terms: int, numeric: list[int], numbers: np.ndarray, hot: np.ndarray) -> Self:
        """Here `numeric` and `hot` number the terms from 0."""
        if hot.size:
            hot_columns = np.where(hot < 0, -1, hot + 1).astype(np.int32, order="C")
        else:
            hot_columns = np.empty((numbers.shape[1], 0), np.int32)
        return cls(terms + 1, np.array(numeric, np.int64) + 1, np.ascontiguousarray(numbers), hot_columns)

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def __getitem__(self, rows: Any) -> Self:
        return replace(
            self, numbers=np.ascontiguousarray(self.numbers[:, rows]), hot=np.ascontiguousarray(self.hot[rows])
        )

    def dense(self) -> np.ndarray:
        """As an ordinary matrix."""
        matrix, (rows, predictors) = np.zeros((len(self), self.width)), np.nonzero(self.hot >= 0)
        matrix[:, 0], matrix[:, self.numeric], matrix[rows, self.hot[rows, predictors]] = 1, self.numbers.T, 1
        return matrix

    def dense_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """A few rows at a time."""
        for rows in _blocks(len(self), max(_VALUES_AT_ONCE // self.width, 2 * self.width)):
            yield rows, self[rows].dense()

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Xb"""
        product = np.empty(len(self))
        _times(self.numeric, self.numbers, self.hot, np.ascontiguousarray(coefficients), product)
        return product

    def centred_products(self, weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """X'WX, X'v and the means, with numeric columns centred on their weighted means. The others' means are 0."""
        weights, values = np.ascontiguousarray(weights, float), np.ascontiguousarray(values, float)
        means, gram, products = np.zeros(self.width), np.zeros((self.width, self.width)), np.zeros(self.width)
        means[self.numeric] = _weighted_means(self.numbers, weights)
        x = (np.append(0, self.numeric), self.numbers, means[self.numeric], self.hot)
        for rows in _blocks(len(self), _VALUES_AT_ONCE):
            _add_products(x, rows.start, min(rows.stop, len(self)), weights, values, (gram, products))
        return gram + gram.T - np.diag(np.diagonal(gram)), products, means
