"""Regression on what absorbed effects leave of the terms, which has the slopes of the whole fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from duckstat.numerics.absorbing import PRECISE, Absorber, Split
from duckstat.numerics.newton import Curvature
from duckstat.numerics.term_matrix import TermMatrix

_ABSORBED = 1e-14  # if the effects leave no more than this share of a term's squares


def weighted_fit(x: TermMatrix, weights: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, Curvature]:
    """Each group's least-squares coefficients, with 0 for a collinear term, and its X'WX."""
    grams, sums = x.products(weights, weights * y)
    curvature = Curvature.of(grams)
    return curvature.step(sums)[0], curvature


@dataclass(frozen=True)
class Within:
    absorber: Absorber
    x: TermMatrix  # what is left of each term. One that the effects absorb is 0.
    terms: list[Split]
    outcomes: list[Split]

    @classmethod
    def of(
        cls, absorber: Absorber, x: TermMatrix, outcomes: Sequence[np.ndarray] = (), tolerance: float = PRECISE
    ) -> Self:
        groups = x.groups
        columns = [x.column(column) for column in range(1, x.width)]
        residuals, splits = absorber.split_all([*columns, *outcomes], tolerance)
        roundings = np.broadcast_to(x.rounding, len(columns))
        for column, split, rounding in zip(columns, splits, roundings, strict=False):
            by_rounding = groups.weighted_squares(absorber.weights, column) * (10 * rounding) ** 2
            negligible = np.maximum(_ABSORBED * split.squares_within_runs, by_rounding)
            if (is_absorbed := groups.weighted_squares(absorber.weights, split.residuals) <= negligible).any():
                split.residuals[is_absorbed[groups.owners]] = 0
        within = TermMatrix.of_numbers(residuals[: len(columns)], groups)
        return cls(absorber, within, splits[: len(columns)], splits[len(columns) :])

    @cached_property
    def has_converged(self) -> np.ndarray:
        has_converged = np.ones(len(self.x.groups), bool)
        for split in self.terms + self.outcomes:
            has_converged &= split.has_converged
        return has_converged

    def effects_beside(self, coefficients: np.ndarray, outcome: Split) -> list[np.ndarray]:
        """Each level's estimate in the fit of an outcome, whose terms have these coefficients."""
        effects = self.absorber.effects
        estimates = [own.copy() for own in outcome.effects]
        for slopes, term in zip(coefficients.T[1:], self.terms, strict=True):
            for own, levels, of_term in zip(estimates, effects.each, term.effects, strict=True):
                own -= levels.groups.spread(slopes) * of_term
        return effects.with_references(estimates)
