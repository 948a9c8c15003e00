"""Rows as numbers on one scale, for the models that measure distances or follow gradients.

The columns are the numeric predictors, each less its mean and over its standard deviation, and then a 0 or 1 for each
level of each text predictor.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from duckstat.declare import Column, Lists, WrongCall, interruptible, lists_of
from duckstat.functions.learning.training import Training
from duckstat.modelling import CannotFit, Scorer, additive_scorer
from duckstat.modelling.contents import Contents, Predictor, damaged
from duckstat.modelling.formula import MOST_TERMS


def mean_and_sd(values: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """Of finite values of any size. The standard deviation of a constant is exactly 0."""
    low = values.min()
    high = values.max()
    middle = low / 2 + high / 2
    reach = high / 2 - low / 2
    if reach < 1e-300:
        return middle, 0.0
    scaled = (values - middle) / reach
    mean = np.sum(shares * scaled)
    return middle + reach * mean, reach * np.sqrt(np.sum(shares * (scaled - mean) ** 2))


def standard_outcome(rows: Training) -> tuple[np.ndarray, float, float]:
    """A regression's y on the standard scale, with its mean and standard deviation. Classes stay as they are."""
    if rows.classes:
        return rows.y, 0.0, 1.0
    mean, sd = mean_and_sd(rows.y, rows.shares)
    return (rows.y / 2 - mean / 2) / (sd / 2 or 1), mean, sd


def losses_field(losses: list[float], rows: Training, sd: float) -> Lists:
    """A regression minimizes half the squared error of the standard y, and reports the whole in y's own units."""
    return lists_of(np.array([losses]) * (1 if rows.classes else 2 * sd * sd))


def owners_of(predictors: list[Predictor]) -> np.ndarray:
    """The predictor that each column comes from."""
    numbers = [place for place, each in enumerate(predictors) if not each.levels]
    return np.array(numbers + [place for place, each in enumerate(predictors) for _ in each.levels or []])


@dataclass(frozen=True)
class Scaling:
    predictors: list[Predictor]
    centers: np.ndarray  # of the numeric predictors
    factors: np.ndarray  # 1 over their standard deviations, or 0 for a constant

    @property
    def width(self) -> int:
        return len(owners_of(self.predictors))

    @property
    def parts(self) -> dict[str, Any]:
        return {"centers": self.centers, "factors": self.factors}

    @classmethod
    def load(cls, contents: Contents) -> Self:
        numbers = sum(not each.levels for each in contents.predictors)
        scaling = cls(contents.predictors, contents.array("centers", numbers), contents.array("factors", numbers))
        if scaling.width > MOST_TERMS:
            raise damaged("its predictors have too many levels")
        return scaling

    def scorer(self, contents: Contents, given: list[Column], weights: np.ndarray, constants: Any = 0) -> Scorer:
        """Output j is constants[j] + weights[j] · the row's columns."""
        of_numbers, of_levels = np.split(weights, [len(self.centers)], axis=1)
        inputs = contents.inputs(given)
        weights = of_numbers * self.factors
        return additive_scorer(inputs, weights, constants=constants, centers=self.centers, effects=of_levels)

    def column_scorer(self, contents: Contents, given: list[Column]) -> Scorer:
        """It gives the row's columns themselves."""
        return self.scorer(contents, given, np.eye(self.width))


def standard_rows(rows: Training) -> tuple[np.ndarray, Scaling]:
    owners = owners_of(rows.predictors)
    if len(owners) > MOST_TERMS:
        raise WrongCall(
            f"the predictors make {len(owners):,} terms, but the limit is {MOST_TERMS:,}. Leave out an id, merge rare "
            "levels, or use gradient_boosting, which takes any number of levels."
        )
    x = np.zeros((len(rows), len(owners)))
    shares = rows.shares
    centers = []
    factors = []
    for place, (predictor, values) in interruptible(enumerate(zip(rows.predictors, rows.x.T, strict=True))):
        first_column = np.argmax(owners == place)
        if predictor.levels:
            x[np.arange(len(rows)), first_column + values.astype(np.int64)] = 1
            continue
        if not np.abs(values).max() < 1e307:
            raise CannotFit(f"{predictor.name} has an infinite value. Leave its row out with FILTER, or use trees.")
        mean, sd = mean_and_sd(values, shares)
        centers.append(mean)
        factors.append(1 / sd if sd else 0.0)
        x[:, first_column] = (values - mean) * factors[-1]  # as in scoring, so that a row is at no distance from itself
    return x, Scaling(rows.predictors, np.array(centers, float), np.array(factors, float))
