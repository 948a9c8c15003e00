"""The values of a model's terms in each row. Dummies are kept sparse, so that levels cost no memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from duckstat.runtime.threads import interruptible

_VALUES_AT_ONCE = 1 << 16  # so that a block of rows stays in the processor's cache


def _blocks(rows: int, width: int) -> Iterator[slice]:
    size = max(_VALUES_AT_ONCE // width, 2 * width)
    return interruptible(slice(start, start + size) for start in range(0, rows, size))


@dataclass(frozen=True)
class TermMatrix:
    """Column 0 is the intercept, and the terms follow."""

    width: int
    numeric: np.ndarray  # the column of each row of `numbers`
    numbers: np.ndarray  # a row for each numeric predictor
    dummies: Any = None  # with text predictors, a sparse matrix of all rows and columns

    @classmethod
    def of(cls, terms: int, numeric: list[int], numbers: np.ndarray, hot: np.ndarray) -> Self:
        """`numeric` and `hot` number the terms from 0. `hot` has each row's dummies that are 1, or -1 for none."""
        dummies = None
        if hot.size:
            starts = np.r_[0, np.cumsum(np.count_nonzero(hot >= 0, axis=1))]
            entries = np.ones(starts[-1]), hot[hot >= 0] + 1, starts
            dummies = scipy.sparse.csr_array(entries, shape=(len(hot), terms + 1))
        return cls(terms + 1, np.array(numeric, int) + 1, numbers, dummies)

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def __getitem__(self, rows: Any) -> Self:
        dummies = None if self.dummies is None else self.dummies[rows]
        return replace(self, numbers=self.numbers[:, rows], dummies=dummies)

    def dense(self) -> np.ndarray:
        """As an ordinary matrix."""
        matrix = np.zeros((len(self), self.width)) if self.dummies is None else self.dummies.toarray()
        matrix[:, 0], matrix[:, self.numeric] = 1, self.numbers.T
        return matrix

    def dense_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """A few rows at a time."""
        for rows in _blocks(len(self), self.width):
            yield rows, self[rows].dense()

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Xb"""
        product = coefficients[self.numeric] @ self.numbers + coefficients[0]
        return product if self.dummies is None else product + self.dummies @ coefficients

    def centred_products(self, weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """X'WX, X'v and the means, with numeric columns centred on their weighted means. The others' means are 0."""
        means, dense = np.zeros(self.width), np.r_[0, self.numeric]
        means[self.numeric] = self.numbers @ weights / (weights.sum() or 1)
        dense_gram, dense_products = np.zeros((len(dense), len(dense))), np.zeros(len(dense))
        for rows in _blocks(len(self), len(dense)):
            block = np.ones((len(dense), len(weights[rows])))
            np.subtract(self.numbers[:, rows], means[self.numeric, None], out=block[1:])
            dense_products += block @ values[rows]
            block *= np.sqrt(weights[rows])
            dense_gram += block @ block.T

        gram, products = np.zeros((self.width, self.width)), np.zeros(self.width)
        if self.dummies is not None:
            weighted = (self.dummies * weights[:, None]).tocsc().T
            gram[:, 0] = weighted.sum(axis=1)
            for column, numbers in interruptible(zip(self.numeric, self.numbers, strict=True)):
                gram[:, column] = weighted @ (numbers - means[column])
            gram += gram.T + (weighted @ self.dummies).toarray()
            products = values @ self.dummies
        gram[np.ix_(dense, dense)], products[dense] = dense_gram, dense_products
        return gram, products, means
