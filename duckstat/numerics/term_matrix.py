"""The values of a model's terms in each row. Only the dummies that are 1 are kept, so that levels cost no memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from duckstat.numerics.double_double import add, multiply, pair_at, set_pair
from duckstat.numerics.sweep import ROUNDING_OF_VALUES, Rounding
from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import interruptible

_VALUES_AT_ONCE = 1 << 16  # so that a block of rows stays in the processor's cache
_ROWS_AT_ONCE = 512


def _blocks(rows: int, size: int) -> Iterator[slice]:
    return interruptible(slice(start, start + size) for start in range(0, rows, size))


@compiled
def _weighted_means(numbers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    means = np.zeros(len(numbers))
    total = weights.sum()
    for index in range(len(numbers)):
        weighted = 0.0
        for row in range(len(weights)):
            weighted = add_unordered(weighted, weights[row] * numbers[index, row])
        means[index] = weighted / total if total else 0.0
    return means


@inlined
def _hot_value(hot_values: np.ndarray, row: int, slot: int) -> float:
    return hot_values[row, slot] if len(hot_values) else 1.0


@compiled
def _add_products(x: tuple, start: int, stop: int, weights: np.ndarray, values: np.ndarray, out: tuple) -> None:
    """Add some rows' X'v, and their X'WX for each pair of columns in one order only."""
    dense_columns, numbers, means, hot, hot_values = x
    gram, products = out
    for first in range(start, stop, _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, stop)
        dense = np.ones((len(dense_columns), last - first))
        for index in range(len(numbers)):
            np.subtract(numbers[index][first:last], means[index], dense[index + 1])
        dense_gram = (dense * weights[first:last]) @ dense.T
        dense_products = dense @ values[first:last]
        for i in range(len(dense)):
            products[dense_columns[i]] += dense_products[i]
            for j in range(i + 1):
                gram[dense_columns[i], dense_columns[j]] += dense_gram[i, j]
        for row in range(first, last):
            for i in range(hot.shape[1]):
                column = hot[row, i]
                value = _hot_value(hot_values, row, i)
                if column < 0:
                    continue
                products[column] += value * values[row]
                for j in range(len(dense)):
                    gram[column, dense_columns[j]] += value * weights[row] * dense[j, row - first]
                for j in range(i + 1):
                    if hot[row, j] >= 0:
                        gram[column, hot[row, j]] += value * weights[row] * _hot_value(hot_values, row, j)


@compiled
def _add_exact_products(x: tuple, has_intercept: bool, gram: np.ndarray) -> None:
    """Add X'X in double-double precision, to the lower triangle."""
    numeric, numbers, hot, hot_values = x
    columns = np.zeros(1 + len(numeric) + hot.shape[1], np.int64)  # a row's own, from the intercept's on
    values = np.full(len(columns), 1.0 if has_intercept else 0.0)
    for row in range(len(hot)):
        for index in range(len(numeric)):
            columns[1 + index] = numeric[index]
            values[1 + index] = numbers[index, row]
        for slot in range(hot.shape[1]):
            columns[1 + len(numeric) + slot] = hot[row, slot]
            values[1 + len(numeric) + slot] = _hot_value(hot_values, row, slot)
        for a, i in enumerate(columns):
            for b, j in enumerate(columns):
                if 0 <= j <= i:
                    set_pair(gram, i, j, add(pair_at(gram, i, j), multiply((values[a], 0.0), (values[b], 0.0))))


@compiled
def _add_times(x: tuple, coefficients: np.ndarray, out: np.ndarray) -> None:
    numeric, numbers, hot, hot_values = x
    for first in range(0, len(out), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        block = out[rows]
        for index in range(len(numbers)):
            values = numbers[index][rows]
            coefficient = coefficients[numeric[index]]
            for row in range(len(block)):
                block[row] += coefficient * values[row]
    for row in range(len(out)):
        for slot in range(hot.shape[1]):
            if hot[row, slot] >= 0:
                out[row] += coefficients[hot[row, slot]] * _hot_value(hot_values, row, slot)


@dataclass(frozen=True)
class TermMatrix:
    """Column 0 is the intercept's, and is all zeros if there is none. The terms follow."""

    width: int
    numeric: np.ndarray  # the column of each row of `numbers`
    numbers: np.ndarray  # a row for each term that depends on no level
    hot: np.ndarray  # for each row, one column from each set in which the others are 0; or -1 if all are
    hot_values: np.ndarray  # the values in those columns, or no rows if all are 1
    has_intercept: bool = True
    rounding: Rounding = ROUNDING_OF_VALUES

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def __getitem__(self, rows: Any) -> Self:
        hot_values = self.hot_values[rows] if len(self.hot_values) else self.hot_values
        numbers, hot, hot_values = map(np.ascontiguousarray, (self.numbers[:, rows], self.hot[rows], hot_values))
        return replace(self, numbers=numbers, hot=hot, hot_values=hot_values)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.numbers).all() and np.isfinite(self.hot_values).all())

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """For compiled code."""
        return self.numeric, self.numbers, self.hot, self.hot_values

    def without(self, columns: np.ndarray) -> Self:
        """With 0 throughout these columns."""
        stays = ~np.isin(self.numeric, columns)
        hot = np.where(np.isin(self.hot, columns), -1, self.hot)
        return replace(self, numeric=self.numeric[stays], numbers=self.numbers[stays], hot=hot)

    def with_columns(self, columns: np.ndarray, values: list[np.ndarray]) -> Self:
        """With other values in these columns."""
        rest = self.without(columns)
        return replace(rest, numeric=np.append(rest.numeric, columns), numbers=np.vstack([rest.numbers, *values]))

    def dense(self) -> np.ndarray:
        """As an ordinary matrix."""
        matrix = np.zeros((len(self), self.width))
        rows, slots = np.nonzero(self.hot >= 0)
        matrix[:, 0] = self.has_intercept
        matrix[:, self.numeric] = self.numbers.T
        matrix[rows, self.hot[rows, slots]] = self.hot_values[rows, slots] if len(self.hot_values) else 1
        return matrix

    def dense_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """A few rows at a time."""
        for rows in _blocks(len(self), max(_VALUES_AT_ONCE // self.width, 2 * self.width)):
            yield rows, self[rows].dense()

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Xb"""
        product = np.full(len(self), coefficients[0] if self.has_intercept else 0.0)
        _add_times(self.arrays, np.ascontiguousarray(coefficients), product)
        return product

    def products(self, weights: np.ndarray, values: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """X'WX and X'v, once the numeric columns have lost their `centers`."""
        weights = np.ascontiguousarray(weights, float)
        values = np.ascontiguousarray(values, float)
        gram = np.zeros((self.width, self.width))
        products = np.zeros(self.width)
        x = (np.append(0, self.numeric), self.numbers, centers[self.numeric], self.hot, self.hot_values)
        for rows in _blocks(len(self), _VALUES_AT_ONCE):
            _add_products(x, rows.start, min(rows.stop, len(self)), weights, values, (gram, products))
        gram += gram.T - np.diag(np.diagonal(gram))
        if not self.has_intercept:
            gram[0] = gram[:, 0] = products[0] = 0
        return gram, products

    def exact_products(self) -> np.ndarray:
        """The lower triangle of X'X, in double-double precision."""
        gram = np.zeros((self.width, self.width, 2))
        for rows in _blocks(len(self), 8 * _ROWS_AT_ONCE):
            _add_exact_products(self[rows].arrays, self.has_intercept, gram)
        return gram

    def centred_products(self, weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """X'WX, X'v and the centres: the numeric columns' weighted means if there is an intercept, and otherwise 0."""
        centers = np.zeros(self.width)
        if self.has_intercept:
            centers[self.numeric] = _weighted_means(self.numbers, np.ascontiguousarray(weights, float))
        return *self.products(weights, values, centers), centers
