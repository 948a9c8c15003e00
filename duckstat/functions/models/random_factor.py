"""The blocked Cholesky factor of Λ'Z'WZΛ + I (Bates and others, 2015), and what is needed of its inverse.

Call that matrix M. Given the data, the effects b have the covariance P = ΛM⁻¹Λ'. The first grouping is eliminated level
by level, and what it leaves of the other columns is factored as one dense matrix. Columns that are not random have 1 in
Λ, and nothing added to their diagonal.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from duckstat.declare import check_interrupt, compiled
from duckstat.functions.models.random_design import Design, Products, Rows, symmetric
from duckstat.numerics.libraries import scipy
from duckstat.numerics.matrices import diagonals, times_vectors
from duckstat.runtime.intrinsics import borrowed


class _Sparse(NamedTuple):
    starts: np.ndarray  # of each level's entries
    columns: np.ndarray
    products: np.ndarray


@compiled
def _eliminate(sparse: _Sparse, covariances: np.ndarray, lower: np.ndarray) -> None:
    """Take C'WC of each level from the lower triangle, where C is its sparse products and W its covariance."""
    (starts, columns, products), covariances, lower = borrowed((sparse, covariances, lower))
    for level in range(len(covariances)):
        for i in range(starts[level], starts[level + 1]):
            for a in range(products.shape[1]):
                weighted = 0.0
                for b in range(products.shape[1]):
                    weighted += covariances[level, a, b] * products[i, b]
                for j in range(np.uint64(starts[level]), np.uint64(i + 1)):
                    lower[columns[i], np.uint64(columns[j])] -= weighted * products[j, a]


@compiled
def _write_spread(sparse: _Sparse, dense: np.ndarray, out: np.ndarray) -> None:
    """CP at each level's own entries. The dense P may lack the last columns."""
    (starts, columns, products), dense, out = borrowed((sparse, dense, out))
    for level in range(len(starts) - 1):
        stop = starts[level + 1]
        while stop > starts[level] and columns[stop - 1] >= len(dense):
            stop -= 1
        for i in range(starts[level], stop):
            for a in range(products.shape[1]):
                total = 0.0
                for j in range(np.uint64(starts[level]), np.uint64(stop)):
                    total += dense[columns[i], np.uint64(columns[j])] * products[j, a]
                out[i, a] = total


class Covariances(NamedTuple):
    """P where the cross-products are not 0."""

    first: np.ndarray
    crossed: np.ndarray
    dense: np.ndarray


@compiled
def _write_variances(rows: Rows, p: Covariances, out: np.ndarray) -> None:
    (levels, first, values, columns, entries), p = borrowed((rows, p))
    others = np.count_nonzero(columns[0] < len(p.dense))
    for row in range(len(out)):
        total = 0.0
        for a in range(first.shape[1]):
            for b in range(first.shape[1]):
                total += first[row, a] * p.first[levels[row], a, b] * first[row, b]
            for b in range(others):
                total += 2 * first[row, a] * p.crossed[entries[row, b], a] * values[row, b]
        for a in range(others):
            for b in range(others):
                total += values[row, a] * p.dense[columns[row, a], columns[row, b]] * values[row, b]
        out[row] = total


class NotPositive(Exception):
    """Rounding has left a matrix without a factor."""


class Factored:
    """At some Λ. If it `counts_fixed`, the determinant and the covariances include the columns that are not random."""

    def __init__(self, design: Design, products: Products, factors: list[np.ndarray], counts_fixed: bool) -> None:
        check_interrupt()
        self.design = design
        self.products = products
        self.factors = factors
        self._counted = design.size - 1 if counts_fixed else design.random_size
        own = factors[0]
        blocks = own.T @ products.first @ own + np.eye(len(own))
        if not np.isfinite(blocks).all():
            raise NotPositive
        inverses, log_determinants = _inverses(blocks)
        self.alone = own @ inverses @ own.T  # each level's P, if the other effects were known
        self._sparse = _Sparse(design.entries.starts, design.column_of_entry, products.crossed)
        lower = np.tril(products.dense)
        _eliminate(self._sparse, self.alone, lower)
        self.left = symmetric(lower)  # of the other columns, and last of the outcome

        self._half_scaled = self._times_factor(self.left[:-1, :-1])
        scaled = self._times_factor(self._half_scaled.T)
        scaled[np.diag_indices(design.random_size)] += 1
        self.root, failure = scipy.linalg.lapack.dpotrf(scaled, lower=True, overwrite_a=True)
        self.log_determinant = log_determinants.sum() + 2 * np.log(self.root.diagonal()[: self._counted]).sum()
        if failure or not np.isfinite(self.log_determinant):
            raise NotPositive

    def _spans(self) -> list[tuple[int, int, np.ndarray]]:
        starts = self.design.starts
        return list(zip(starts[:-1], starts[1:], self.factors[1:], strict=True))

    def _times_factor(self, matrix: np.ndarray, is_transposed: bool = False) -> np.ndarray:
        """Its columns times the dense part's Λ, or Λ'."""
        diagonal = np.ones(matrix.shape[-1])
        for start, stop, factor in self._spans():
            diagonal[start:stop] = np.resize(factor.diagonal(), stop - start) if len(factor) > 1 else factor[0, 0]
        product = matrix * diagonal
        for start, stop, factor in self._spans():
            for i, j in np.argwhere(np.tril(factor, -1)):
                source, target = (j, i) if is_transposed else (i, j)
                step = len(factor)
                product[..., start + target : stop : step] += factor[i, j] * matrix[..., start + source : stop : step]
        return product

    def solve_dense(self, values: np.ndarray) -> np.ndarray:
        if not len(values):
            return values
        solved, _ = scipy.linalg.lapack.dpotrs(self.root, self._times_factor(values), lower=True)
        return self._times_factor(solved, is_transposed=True)

    def crossed_times(self, values: np.ndarray) -> np.ndarray:
        """Each level's sparse products times a vector of all the dense columns."""
        sparse = self._sparse
        return np.add.reduceat(sparse.products * values[sparse.columns, None], sparse.starts[:-1])

    def solve(self, values: np.ndarray) -> np.ndarray:
        """P times a vector, in a design that has only random columns."""
        design = self.design
        first, others = np.split(values, [design.blocks[0].size])
        first = first.reshape(len(self.alone), -1)
        through_first = np.vecdot(self._sparse.products, times_vectors(self.alone, first)[design.entries.owners])
        others = self.solve_dense(others - np.bincount(design.column_of_entry, through_first)[:-1])
        return np.append(times_vectors(self.alone, first - self.crossed_times(np.append(others, 0))), others)

    @cached_property
    def _dense_inverse(self) -> np.ndarray:
        root = self.root[: self._counted, : self._counted]
        return symmetric(scipy.linalg.lapack.dpotri(root, lower=True)[0]) if len(root) else root

    @cached_property
    def _through_others(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The dense P, CP at each entry, and each level's CPC'."""
        half = self._times_factor(self._dense_inverse, is_transposed=True)
        dense = self._times_factor(half.T, is_transposed=True)
        dense = dense.T if dense.flags.f_contiguous else dense  # which is the same
        spread = np.zeros(self._sparse.products.shape)
        _write_spread(self._sparse, np.ascontiguousarray(dense), spread)
        return (
            dense,
            spread,
            np.add.reduceat(spread[:, :, None] * self._sparse.products[:, None], self._sparse.starts[:-1]),
        )

    def covariances(self) -> Covariances:
        dense, spread, squares = self._through_others
        crossed = -times_vectors(self.alone[self.design.entries.owners], spread)
        return Covariances(self.alone + self.alone @ squares @ self.alone, crossed, np.ascontiguousarray(dense))

    def covariances_of_levels(self) -> list[np.ndarray]:
        """For each grouping, a block for each level."""
        found = self.covariances()
        blocks = [found.first]
        for start, stop, factor in self._spans():
            places = np.arange(start, stop).reshape(-1, len(factor))
            blocks.append(found.dense[places[:, :, None], places[:, None]])
        return blocks

    def variances_of_rows(self) -> np.ndarray:
        """z'Pz"""
        variances = np.empty(len(self.design.rows.levels))
        _write_variances(self.design.rows, self.covariances(), variances)
        return variances

    @cached_property
    def unexplained(self) -> np.ndarray:
        """For each first level, the matrix that takes its products to what its own effects leave of them."""
        return np.eye(self.alone.shape[1]) - self.products.first @ self.alone

    def log_determinant_slopes(self) -> list[np.ndarray]:
        """By each grouping's Λ."""
        rest = self.unexplained
        information = rest @ self.products.first - rest @ self._through_others[2] @ rest.mT
        slopes = [2 * information.sum(axis=0) @ self.factors[0]]
        for start, stop, factor in self._spans():
            shape = ((stop - start) // len(factor), len(factor), self._counted)
            own = self._half_scaled[start:stop, : self._counted].reshape(shape)
            slopes.append(2 * np.einsum("lik,ljk->ij", own, self._dense_inverse.T[start:stop].reshape(shape)))
        return slopes


def _inverses(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the logarithms of their determinants."""
    if blocks.shape[1] == 1:
        return 1 / blocks, np.log(diagonals(blocks))
    try:
        return np.linalg.inv(blocks), np.linalg.slogdet(blocks)[1]
    except np.linalg.LinAlgError:
        raise NotPositive from None
