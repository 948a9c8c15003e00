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
    Accumulator,
    Cells,
    Choice,
    CoMoments,
    Lists,
    Number,
    PerLabel,
    Products,
    Samples,
    Struct,
    Table,
    Values,
    aggregate,
    derived,
    whole_numbers,
)
from duckstat.declare.shapes import count_type
from duckstat.declare.vocabulary import SCORE
from duckstat.functions.metrics.regression_metrics import squared_error, weighted_mean_of
from duckstat.functions.metrics.scored_rows import ScoredRows
from duckstat.numerics.segments import Segments

CHANCE = SCORE.but(domain=PROBABILITY, doc="The predicted probability of the positive class.")
BINS = Number("bins", 10, domain=whole_numbers(1, 10_000), doc="How many bins.")
BINNING = Choice(
    "method",
    "uniform",
    among=("uniform", "quantile"),
    by_name=True,
    doc="Bins of equal widths, or of equal counts. Equal counts suit a rare outcome, but keep all rows in memory.",
)
_ROUNDING = 1e-9  # so that the rounding in a sum of weights does not move a row past a bin's edge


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


def _bins_state(method: str) -> Accumulator:
    if method == "quantile":
        return Values(CHANCE, OUTCOME, BINS, WEIGHT)
    return PerLabel(bin_number(CHANCE, BINS), keep=CoMoments(CHANCE, OUTCOME, weight=WEIGHT))


def _bins_of_equal_widths(cells: Cells[Products]) -> Lists:
    cells = cells.where(cells.states.n > 0)
    predicted, observed = cells.states.mean.T
    rows = {"bin": cells.factor.labels, "predicted": predicted, "observed": observed, "count": cells.states.n}
    return Lists(cells.sizes, rows)


def _bins_of_equal_counts(samples: Samples) -> Lists:
    """Tied rows go to the bin that their middle falls in."""
    chances, outcomes, bins_of_rows, *weights = samples.data
    bins = Segments(samples.n).maxima(bins_of_rows)
    rows = ScoredRows.of(samples.n, chances, outcomes, *weights).by_score()
    groups = rows.groups
    middles = (groups.running(np.add, rows.weights) - rows.weights / 2) / groups.spread(groups.sums(rows.weights))
    numbers = np.maximum(np.ceil(middles * groups.spread(bins) - _ROUNDING) - 1, 0)
    is_first = groups.run_starts(numbers)
    in_bins = Segments(np.diff(np.flatnonzero(is_first), append=len(numbers)))
    count = in_bins.sums(rows.weights)
    curve = {
        "bin": numbers[is_first],
        "predicted": in_bins.weighted_sums(rows.weights, rows.scores) / count,
        "observed": in_bins.weighted_sums(rows.weights, rows.outcomes) / count,
        "count": count,
    }
    return Lists(groups.counts(is_first), curve)


@aggregate(
    OUTCOME, CHANCE, BINS, POSITIVE, WEIGHT, BINNING,
    state=_bins_state,
    returns=lambda weight: Table(Struct(bin=INTEGER), "predicted observed", count=count_type(weight)),
)  # fmt: skip
def calibration_curve(kept: Samples | Cells[Products]) -> Lists:
    """For each bin with rows, from 0: the mean probability, and the share of positives. A bin holds its upper edge.

    Rows with the same probability share a bin, so with `method := 'quantile'` some bins may be empty.

    Example:
        SELECT calibration_curve(y, p, bins := 2) FROM (VALUES (1, 0.9), (0, 0.6), (1, 0.6), (0, 0.2)) t(y, p)
    """
    return _bins_of_equal_counts(kept) if isinstance(kept, Samples) else _bins_of_equal_widths(kept)
