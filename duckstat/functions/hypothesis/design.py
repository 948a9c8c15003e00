"""A linear model of factors and covariates, reduced to one row for each cell.

Every inner product of the full data is kept: a cell's row is √n times its means, and a few more rows carry the
variation within cells. Factors are coded with an indicator for every level, so no result depends on a coding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from duckstat.declare import Products, WrongCall, map_on_threads
from duckstat.numerics.matrices import root

MOST_INDICATORS = 2000
_TOLERANCE = 1e-9  # for a direction among columns of length 1
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Term:
    name: str
    members: frozenset[str]
    columns: np.ndarray


def _factored(factorisation: Callable[[np.ndarray], Any], matrix: np.ndarray) -> Any:
    """A large one takes seconds, so it gets a thread that an interrupt need not wait for."""
    return map_on_threads(factorisation, [matrix], threads=1 if matrix.size > 250_000 else 0)[0]


def _basis(columns: np.ndarray) -> np.ndarray:
    left, sizes, _ = _factored(partial(np.linalg.svd, full_matrices=False), columns)
    return left[:, sizes > _TOLERANCE]


def _unit(columns: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > 0, lengths, 1)


def _beyond(basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return columns - basis @ (basis.T @ columns)


class Design:
    """From one group's cells, whose columns are the covariates and then the outcomes."""

    def __init__(
        self, cells: Products, factors: list[tuple[tuple[str, ...], np.ndarray]], covariates: list[str]
    ) -> None:
        """Each of `factors` is the members of a term, and for each cell the number of its level in that term."""
        self.n = cells.n.sum()
        means = (cells.origin - cells.origin[0]) + cells.rest
        means -= cells.n @ means / self.n
        within = cells.scatter.sum(axis=0)
        self.is_defined = bool(np.isfinite(within).all() and np.isfinite(cells.n @ means**2).all())
        if not self.is_defined:
            return
        widths = [1, *(levels.max() + 1 for _, levels in factors)]
        if sum(widths) > MOST_INDICATORS:
            raise WrongCall(
                f"the terms have {sum(widths):,} levels in all, but the limit is {MOST_INDICATORS:,}. "
                "Was an id or a measurement passed as a factor? Bin it, or leave out the interactions."
            )
        starts = np.cumsum([0, *widths])
        hot = np.column_stack([np.zeros(len(means), int), *(levels for _, levels in factors)]) + starts[:-1]
        rows = np.hstack([np.zeros((len(within), starts[-1])), root(within)])
        for first in range(0, len(means), _ROWS_AT_ONCE):
            chosen = slice(first, first + _ROWS_AT_ONCE)
            block = np.hstack([np.zeros((len(means[chosen]), starts[-1])), means[chosen]])
            np.put_along_axis(block, hot[chosen], 1, axis=1)
            rows = np.vstack([rows, block * np.sqrt(cells.n[chosen, None])])
            if len(rows) > rows.shape[1]:
                rows = _factored(partial(np.linalg.qr, mode="r"), rows)
        self.intercept, *blocks, self.outcomes = np.hsplit(
            rows, [*starts[1:], *(starts[-1] + 1 + np.arange(len(covariates)))]
        )
        members = [names for names, _ in factors] + [(name,) for name in covariates]
        self.terms = [
            Term(":".join(names), frozenset(names), block) for names, block in zip(members, blocks, strict=True)
        ]
        self._model = self._span([term.columns for term in self.terms])
        self.df_resid = self.n - self._model.shape[1]
        self.residuals = self._without_rounding(_beyond(self._model, self.outcomes))

    def _span(self, blocks: list[np.ndarray]) -> np.ndarray:
        return _basis(_unit(np.hstack([self.intercept, *blocks])))

    def _without_rounding(self, part: np.ndarray) -> np.ndarray:
        return np.where(np.linalg.norm(part, axis=0) > 1e-14 * np.linalg.norm(self.outcomes, axis=0), part, 0)

    def effect(self, term: Term, ss_type: int) -> np.ndarray:
        """The outcomes' coordinates in what the term adds to the model: a row for each degree of freedom."""
        containing = [other.columns for other in self.terms if other.members > term.members]
        before = self.terms[: [other.name for other in self.terms].index(term.name)]
        others = before if ss_type == 1 else [other for other in self.terms if not other.members >= term.members]
        base, added = [other.columns for other in others], _unit(term.columns)
        if ss_type == 3 and containing:  # as SAS defines it, also with empty cells (LaMotte, 2017)
            higher = np.hstack(containing)
            free = _beyond(self._span([*base, added]), higher) / np.linalg.norm(higher, axis=0).max()
            base, added = [*base, higher @ _basis(free.T)], self._model
        return self._without_rounding(_basis(_beyond(self._span(base), added)).T @ self.outcomes)
