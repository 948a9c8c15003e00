"""Metrics for probabilities

Whether predicted probabilities can be taken at their word.
"""

import math

import numpy as np

from duckstat.declare import (
    DOUBLE,
    INTEGER,
    OUTCOME,
    POSITIVE,
    PROBABILITY,
    WEIGHT,
    Cells,
    CoMoments,
    Lists,
    Number,
    PerLabel,
    Products,
    Struct,
    Table,
    aggregate,
    derived,
    whole_numbers,
)
from duckstat.declare.shapes import count_type
from duckstat.declare.vocabulary import SCORE
from duckstat.functions.metrics.regression_metrics import squared_error, weighted_mean_of

CHANCE = SCORE.but(domain=PROBABILITY, doc="The predicted probability of the positive class.")
BINS = Number("bins", 10, domain=whole_numbers(1, 10_000), doc="How many bins of equal width.")


@derived
def surprise(actual: float, chance: float) -> float:
    chance = min(max(chance, 2.0**-52), 1 - 2.0**-52)
    return -math.log(chance) if actual else -math.log1p(-chance)


@aggregate(OUTCOME, CHANCE, POSITIVE, WEIGHT, state=weighted_mean_of(surprise(OUTCOME, CHANCE)), returns=DOUBLE)
def log_loss(total: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The mean of -ln(the probability given to what happened). As in scikit-learn, that is at least 2^-52.

    Example:
        SELECT log_loss(y, p) FROM (VALUES (1, 0.9), (0, 0.6), (1, 0.6), (0, 0.2)) t(y, p)
    """
    return total / n


@aggregate(OUTCOME, CHANCE, POSITIVE, WEIGHT, state=weighted_mean_of(squared_error(OUTCOME, CHANCE)), returns=DOUBLE)
def brier_score(total: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The mean squared difference between the probability and the outcome.

    Example:
        SELECT brier_score(y, p) FROM (VALUES (1, 0.9), (0, 0.6), (1, 0.6), (0, 0.2)) t(y, p)
    """
    return total / n


@derived
def bin_number(chance: float, bins: float) -> float:
    nearest_edge = np.rint(chance * bins)
    return max(nearest_edge - (chance <= nearest_edge / bins), 0.0)


@aggregate(
    OUTCOME, CHANCE, BINS, POSITIVE, WEIGHT,
    state=PerLabel(bin_number(CHANCE, BINS), keep=CoMoments(CHANCE, OUTCOME, weight=WEIGHT)),
    returns=lambda weight: Table(Struct(bin=INTEGER), "predicted observed", count=count_type(weight)),
)  # fmt: skip
def calibration_curve(cells: Cells[Products]) -> Lists:
    """For each bin with rows, from 0: the mean probability, and the share of positives. A bin holds its upper edge.

    Example:
        SELECT calibration_curve(y, p, bins := 2) FROM (VALUES (1, 0.9), (0, 0.6), (1, 0.6), (0, 0.2)) t(y, p)
    """
    cells = cells.where(cells.states.n > 0)
    predicted, observed = cells.states.mean.T
    rows = {"bin": cells.factor.labels, "predicted": predicted, "observed": observed, "count": cells.states.n}
    return Lists(cells.sizes, rows)
