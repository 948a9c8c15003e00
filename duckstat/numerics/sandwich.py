"""Covariances that allow for unequal variances (MacKinnon and White, 1985) or for clusters (Liang and Zeger, 1986).

The work is done on the rows q = Tx, where T'T inverts X'WX. Their columns are orthonormal, so no digits are lost.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from duckstat.numerics.inference import ratio
from duckstat.numerics.libraries import scipy
from duckstat.numerics.matrices import about_zero, column_lengths, lower_triangular, root
from duckstat.numerics.term_matrix import TermMatrix

FITS_ITSELF = 1 - 1e-10  # a row's leverage


@dataclass(frozen=True)
class ScoredRows:
    """A fitted model's rows. A row's derivative of the objective by the estimates is its score times its x."""

    x: TermMatrix
    scores: np.ndarray
    weights: np.ndarray  # the W of X'WX
    origin: np.ndarray
    inverse_root: np.ndarray  # T, for x less the origin

    def q_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for rows, block in self.x.dense_blocks():
            yield rows, (block - self.origin) @ self.inverse_root.T


@dataclass(frozen=True)
class Robust:
    root: np.ndarray  # lower triangular, and root'root is the covariance of the estimates
    self_fitting_influence: np.ndarray  # on each estimate, of each row that fits itself and so shows no variance

    @property
    def std_errors(self) -> np.ndarray:
        return np.where(self.self_fitting_influence.any(axis=0), np.nan, column_lengths(self.root))

    def wald_f(self, estimates: np.ndarray, is_tested: np.ndarray) -> tuple[float, float]:
        """The test, and its degrees of freedom, of all contrasts that do not depend on a row which fits itself."""
        influence = self.self_fitting_influence[:, is_tested]
        units = column_lengths(self.root)[is_tested]
        units[units == 0] = 1
        contrasts = scipy.linalg.null_space(influence / units, rcond=1e-8).T if influence.size else np.eye(len(units))
        if not contrasts.size or not np.isfinite(self.root).all():
            return np.nan, len(contrasts) or np.nan
        _, sizes, directions = np.linalg.svd(self.root[:, is_tested] / units @ contrasts.T, full_matrices=False)
        is_singular = sizes[-1] <= 1e-13 * sizes[0]  # as with fewer clusters than contrasts
        whitened = directions @ contrasts @ (estimates[is_tested] / units) / sizes
        return np.nan if is_singular else np.mean(whitened**2), len(contrasts)


def _robust(rows: ScoredRows, meat: np.ndarray, scale: float, self_fitting: np.ndarray) -> Robust:
    bread = about_zero(rows.inverse_root, rows.origin)
    influence = self_fitting @ bread
    influence[np.abs(influence) <= 1e-8 * column_lengths(bread)] = 0
    if not np.isfinite(meat).all():
        return Robust(np.full_like(bread, np.nan), influence)
    return Robust(scale * lower_triangular(root(meat) @ bread), influence)


def _scale(rows: ScoredRows) -> float:
    """Of the scores. It is kept out of their squares, which it could take past a double's range."""
    return np.abs(rows.scores).max(initial=0) or 1.0


def heteroskedastic(rows: ScoredRows, kind: str, n: int, rank: int) -> Robust:
    """`kind` is one of 'hc0' to 'hc3'."""
    meat = np.zeros_like(rows.inverse_root)
    self_fitting = [np.empty((0, rows.x.width))]
    scale = _scale(rows)
    for block, q in rows.q_blocks():
        scores = rows.scores[block] / scale
        if kind in ("hc2", "hc3"):
            leverage = rows.weights[block] * np.einsum("ij,ij->i", q, q)
            fits_itself = leverage > FITS_ITSELF
            self_fitting.append(q[fits_itself] * np.sqrt(rows.weights[block][fits_itself, None]))
            scores /= np.where(fits_itself, np.inf, 1 - leverage) ** (0.5 if kind == "hc2" else 1)
        q *= scores[:, None]
        meat += q.T @ q
    if kind == "hc1":
        meat *= ratio(n, n - rank)
    return _robust(rows, meat, scale, np.vstack(self_fitting))


def clustered(rows: ScoredRows, clusters: np.ndarray, correction: float) -> Robust:
    """`clusters` has a number for each row. The covariance is multiplied by `correction`."""
    order = np.argsort(clusters, kind="stable")
    scale = _scale(rows)
    rows = replace(rows, x=rows.x[order], scores=rows.scores[order] / scale)
    clusters = clusters[order]
    meat = np.zeros_like(rows.inverse_root)
    open_cluster = np.nan
    open_total = np.zeros(rows.x.width)
    for block, x in rows.x.dense_blocks():  # a block's last cluster stays open, as the next block may have more of it
        own = clusters[block]
        totals = np.add.reduceat(
            (x - rows.origin) * rows.scores[block, None], np.flatnonzero(np.r_[True, own[1:] != own[:-1]])
        )
        totals = totals @ rows.inverse_root.T
        if own[0] == open_cluster:
            totals[0] += open_total
        else:
            meat += np.outer(open_total, open_total)
        meat += totals[:-1].T @ totals[:-1]
        open_cluster = own[-1]
        open_total = totals[-1]
    meat += np.outer(open_total, open_total)
    return _robust(rows, correction * meat, scale, np.empty((0, rows.x.width)))
