"""Metrics for scores

How well a score ranks two classes. A row is called positive when its score is at or above the threshold.
"""

from collections.abc import Iterator

import numpy as np

from duckstat.accumulators.ordered import in_blocks
from duckstat.declare import (
    ALTERNATIVE,
    CONFIDENCE,
    DOUBLE,
    OUTCOME,
    POSITIVE,
    WEIGHT,
    Choice,
    Constant,
    Fields,
    Lists,
    Ordered,
    PerOutcome,
    Samples,
    Sortable,
    Struct,
    Table,
    Values,
    aggregate,
    interruptible,
    whole_numbers,
)
from duckstat.declare.vocabulary import SCORE
from duckstat.functions.metrics.thresholds import Counts, counts_of, curves
from duckstat.numerics.inference import bounded, estimate_test, if_positive, interval, ratio
from duckstat.numerics.ranks import compare, replace_by_ranks

SCORES_BY_CLASS = PerOutcome(OUTCOME, keep=Sortable(SCORE, WEIGHT))
Classes = tuple[Ordered, Ordered]  # the negatives' scores, and the positives'
SCORE_A = SCORE.but(name="score_a")
SCORE_B = SCORE.but(name="score_b")
MAX_POINTS = Constant("max_points", 1000, domain=whole_numbers(2), doc="A longer curve is thinned to this many.")
CRITERION = Choice("method", "youden", among=("youden", "f1"), doc="Maximise tpr - fpr, or the F1 score.")
_ROUNDING = 1e-14


@aggregate(OUTCOME, SCORE, POSITIVE, WEIGHT, state=SCORES_BY_CLASS, returns=DOUBLE)
def auc(classes: Classes) -> np.ndarray:
    """The area under the ROC curve: the chance that a positive outscores a negative, ties counting half.

    Example:
        SELECT auc(churned, score)
        FROM (VALUES (true, 0.9), (false, 0.6), (true, 0.6), (false, 0.2)) t(churned, score)
    """
    pairs_in_order, negatives, positives, _ = compare(in_blocks(*classes), len(classes[0].n))
    return ratio(pairs_in_order, negatives * positives)


def _placements(negatives: np.ndarray, positives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of either class, the share of its pairs with the other class that are in order."""
    pooled = np.concatenate([negatives, positives])
    own = (negatives.copy(), positives.copy())
    for values in (pooled, *own):
        replace_by_ranks(values)
    m = len(negatives)
    n = len(positives)
    return 1 - (pooled[:m] - own[0]) / n, (pooled[m:] - own[1]) / m


def _delong(classes: tuple[Samples, Samples]) -> tuple[np.ndarray, np.ndarray]:
    """The AUC of one score, or the first of two's less the second's, and its standard error (DeLong et al., 1988)."""
    results = np.full((2, len(classes[0].n)), np.nan)
    for group in interruptible(np.flatnonzero(classes[0].n * classes[1].n).tolist()):
        first, *second = map(_placements, *(np.atleast_2d(each[group]) for each in classes))
        shares = [a - b for a, b in zip(first, *second, strict=True)] if second else first
        variances = [(each - each[0]).var(ddof=1) / len(each) if len(each) > 1 else np.nan for each in shares]
        results[:, group] = shares[1].mean(), np.sqrt(sum(variances))
    return results[0], results[1]


@aggregate(
    OUTCOME, SCORE, POSITIVE, CONFIDENCE,
    state=PerOutcome(OUTCOME, keep=Values(SCORE)),
    returns=Struct("estimate std_error ci_low ci_high n"),
)  # fmt: skip
def auc_ci(classes: tuple[Samples, Samples], confidence: float) -> Fields:
    """The AUC with DeLong's standard error and interval.

    Example:
        SELECT auc_ci(i % 3 = 0, i % 7 + 3 * (i % 3 = 0)::INT) FROM range(60) t(i)
    """
    estimate, std_error = _delong(classes)
    low, high = interval(estimate, if_positive(std_error), None, "two-sided", confidence).values()
    ends = bounded(low, high, "two-sided", 0, 1)
    return {"estimate": estimate, "std_error": std_error, **ends, "n": classes[0].n + classes[1].n}


@aggregate(
    OUTCOME, SCORE_A, SCORE_B, POSITIVE, ALTERNATIVE, CONFIDENCE,
    state=PerOutcome(OUTCOME, keep=Values(SCORE_A, SCORE_B)),
    returns=Struct("statistic p_value estimate std_error ci_low ci_high n"),
)  # fmt: skip
def auc_compare(classes: tuple[Samples, Samples], alternative: str, confidence: float) -> Fields:
    """DeLong's test of two scores on the same rows. The estimate is the AUC of a minus that of b.

    Example:
        SELECT auc_compare(i % 3 = 0, i % 7 + 3 * (i % 3 = 0)::INT, i % 5) FROM range(60) t(i)
    """
    return estimate_test(*_delong(classes), None, alternative, confidence) | {"n": classes[0].n + classes[1].n}


@aggregate(OUTCOME, SCORE, MAX_POINTS, POSITIVE, WEIGHT, state=SCORES_BY_CLASS, returns=Table("threshold fpr tpr"))
def roc_curve(classes: Classes, max_points: int) -> Lists:
    """The false and true positive rates at each distinct score, from the top. It starts at (0, 0), at infinity.

    Example:
        SELECT roc_curve(y, score) FROM (VALUES (1, 0.9), (0, 0.6), (1, 0.6), (0, 0.2)) t(y, score)
    """

    def trace(counts: Counts) -> Iterator[np.ndarray]:
        yield np.array([[np.inf], [0], [0]])
        for scores, false, true in counts.stretches():
            yield np.array([scores, false / counts.negatives, true / counts.positives])

    return curves(classes, trace, ("threshold", "fpr", "tpr"), max_points)


@aggregate(
    OUTCOME, SCORE, MAX_POINTS, POSITIVE, WEIGHT, state=SCORES_BY_CLASS, returns=Table("threshold precision recall")
)
def pr_curve(classes: Classes, max_points: int) -> Lists:
    """The precision and recall at each distinct score, from the top.

    Example:
        SELECT pr_curve(y, score) FROM (VALUES (1, 0.9), (0, 0.6), (1, 0.6), (0, 0.2)) t(y, score)
    """

    def trace(counts: Counts) -> Iterator[np.ndarray]:
        for scores, false, true in counts.stretches():
            yield np.array([scores, true / (true + false), true / counts.positives])

    return curves(classes, trace, ("threshold", "precision", "recall"), max_points)


@aggregate(OUTCOME, SCORE, POSITIVE, WEIGHT, state=SCORES_BY_CLASS, returns=DOUBLE)
def average_precision(classes: Classes) -> np.ndarray:
    """The precision at each threshold, weighted by the recall gained there. It is not interpolated.

    Example:
        SELECT average_precision(y, score) FROM (VALUES (1, 0.9), (0, 0.6), (1, 0.6), (0, 0.2)) t(y, score)
    """

    def area(counts: Counts) -> float:
        total = before = 0.0
        for _, false, true in counts.stretches():
            total = total + np.diff(true, prepend=before) @ (true / (true + false))
            before = true[-1]
        return total / counts.positives

    return np.array([area(counts) if counts else np.nan for counts in counts_of(*classes)])


@aggregate(OUTCOME, SCORE, CRITERION, POSITIVE, WEIGHT, state=SCORES_BY_CLASS, returns=DOUBLE)
def best_threshold(classes: Classes, method: str) -> np.ndarray:
    """The score at and above which it is best to predict the positive class. Of equally good ones, the highest.

    Example:
        SELECT best_threshold(y, score) FROM (VALUES (1, 0.9), (0, 0.7), (1, 0.6), (1, 0.5), (0, 0.2)) t(y, score)
    """

    def best(counts: Counts) -> float:
        threshold = np.nan
        highest = -np.inf
        for scores, false, true in counts.stretches():
            if method == "youden":
                merit = true / counts.positives - false / counts.negatives
            else:
                merit = 2 * true / (true + false + counts.positives)
            if merit.max() > highest + _ROUNDING:
                threshold = scores[np.argmax(merit >= merit.max() - _ROUNDING)]
                highest = merit.max()
        return threshold

    return np.array([best(counts) if counts else np.nan for counts in counts_of(*classes)])
