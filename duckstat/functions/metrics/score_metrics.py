"""Metrics for scores

How well a score ranks two classes. A row is called positive when its score is at or above the threshold.
"""

from collections.abc import Callable, Iterator

import numpy as np

from duckstat.declare import (
    ALTERNATIVE,
    CONFIDENCE,
    DOUBLE,
    OUTCOME,
    POSITIVE,
    SCORE,
    WEIGHT,
    Choice,
    Constant,
    Fields,
    Lists,
    PerOutcome,
    Samples,
    Struct,
    Table,
    Values,
    aggregate,
    interruptible,
    whole_numbers,
)
from duckstat.numerics.inference import bounded, estimate_test, if_positive, interval, ratio
from duckstat.numerics.ragged import sort_together
from duckstat.numerics.ranks import pairs_in_order, replace_by_ranks

SCORES_BY_CLASS = PerOutcome(OUTCOME, keep=Values(SCORE, WEIGHT))
SCORE_A, SCORE_B = SCORE.but(name="score_a"), SCORE.but(name="score_b")
MAX_POINTS = Constant("max_points", 1000, domain=whole_numbers(2), doc="A longer curve is thinned to this many.")
CRITERION = Choice("method", "youden", among=("youden", "f1"), doc="Maximise tpr - fpr, or the F1 score.")


def total_weight(scores: Samples) -> np.ndarray:
    return scores.sums(scores.data[1]) if len(scores.data) > 1 else scores.n.astype(float)


@aggregate(OUTCOME, SCORE, POSITIVE, WEIGHT, state=SCORES_BY_CLASS, returns=DOUBLE)
def auc(classes: tuple[Samples, Samples]) -> np.ndarray:
    """The area under the ROC curve: the chance that a positive outscores a negative, ties counting half.

    Example:
        SELECT auc(churned, score)
        FROM (VALUES (true, 0.9), (false, 0.6), (true, 0.6), (false, 0.2)) t(churned, score)
    """
    negatives, positives = classes
    pairs = total_weight(negatives) * total_weight(positives)
    return ratio(pairs_in_order(negatives, positives), pairs)


def _placements(negatives: np.ndarray, positives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of either class, the share of its pairs with the other class that are in order."""
    pooled, own = np.concatenate([negatives, positives]), (negatives.copy(), positives.copy())
    for values in (pooled, *own):
        replace_by_ranks(values)
    m, n = len(negatives), len(positives)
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


def _counts(classes: tuple[Samples, Samples]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray] | None]:
    """For each group with both classes: the distinct scores from the top, and the false and true positives at each."""
    sort_together(*classes)
    for pair in zip(*classes, strict=True):
        sides = [side[None] if side.ndim == 1 else side[:, side[1] > 0] for side in pair]
        if not all(side.size for side in sides):
            yield None
            continue
        scores = np.sort(np.concatenate([side[0] for side in sides]), kind="stable")
        scores = scores[np.r_[True, scores[1:] != scores[:-1]]]
        above = [side.shape[1] - np.searchsorted(side[0], scores)[::-1] for side in sides]
        false, true = (
            np.r_[0, np.cumsum(side[1, ::-1])][rows] if len(side) > 1 else rows.astype(float)
            for side, rows in zip(sides, above, strict=True)
        )
        yield scores[::-1], false, true


def _curves(
    classes: tuple[Samples, Samples], trace: Callable[..., np.ndarray], names: tuple[str, str, str], most: int
) -> Lists:
    """`trace` turns a group's counts into rows of thresholds, x and y. At most `most` points stay, evenly spread."""
    curves = [trace(*counts) if counts else np.empty((3, 0)) for counts in _counts(classes)]
    for group, curve in enumerate(curves):
        if curve.shape[1] > most:
            along = np.r_[0, np.cumsum(np.abs(np.diff(curve[1])) + np.abs(np.diff(curve[2])))]
            chosen = np.searchsorted(along, np.linspace(0, along[-1], most)[:-1])
            curves[group] = curve[:, np.unique(np.r_[chosen, len(along) - 1])]
    return Lists(np.array([curve.shape[1] for curve in curves]), dict(zip(names, np.hstack(curves), strict=True)))


@aggregate(OUTCOME, SCORE, MAX_POINTS, POSITIVE, WEIGHT, state=SCORES_BY_CLASS, returns=Table("threshold fpr tpr"))
def roc_curve(classes: tuple[Samples, Samples], max_points: int) -> Lists:
    """The false and true positive rates at each distinct score, from the top. It starts at (0, 0), at infinity.

    Example:
        SELECT roc_curve(y, score) FROM (VALUES (1, 0.9), (0, 0.6), (1, 0.6), (0, 0.2)) t(y, score)
    """

    def curve(scores: np.ndarray, false: np.ndarray, true: np.ndarray) -> np.ndarray:
        return np.hstack([[[np.inf], [0], [0]], [scores, false / false[-1], true / true[-1]]])

    return _curves(classes, curve, ("threshold", "fpr", "tpr"), max_points)


@aggregate(
    OUTCOME, SCORE, MAX_POINTS, POSITIVE, WEIGHT, state=SCORES_BY_CLASS, returns=Table("threshold precision recall")
)
def pr_curve(classes: tuple[Samples, Samples], max_points: int) -> Lists:
    """The precision and recall at each distinct score, from the top.

    Example:
        SELECT pr_curve(y, score) FROM (VALUES (1, 0.9), (0, 0.6), (1, 0.6), (0, 0.2)) t(y, score)
    """

    def curve(scores: np.ndarray, false: np.ndarray, true: np.ndarray) -> np.ndarray:
        return np.array([scores, true / (true + false), true / true[-1]])

    return _curves(classes, curve, ("threshold", "precision", "recall"), max_points)


@aggregate(OUTCOME, SCORE, POSITIVE, WEIGHT, state=SCORES_BY_CLASS, returns=DOUBLE)
def average_precision(classes: tuple[Samples, Samples]) -> np.ndarray:
    """The precision at each threshold, weighted by the recall gained there. It is not interpolated.

    Example:
        SELECT average_precision(y, score) FROM (VALUES (1, 0.9), (0, 0.6), (1, 0.6), (0, 0.2)) t(y, score)
    """

    def area(_: np.ndarray, false: np.ndarray, true: np.ndarray) -> float:
        return np.diff(true, prepend=0) @ (true / (true + false)) / true[-1]

    return np.array([area(*counts) if counts else np.nan for counts in _counts(classes)])


@aggregate(OUTCOME, SCORE, CRITERION, POSITIVE, WEIGHT, state=SCORES_BY_CLASS, returns=DOUBLE)
def best_threshold(classes: tuple[Samples, Samples], method: str) -> np.ndarray:
    """The score at and above which it is best to predict the positive class. Of equally good ones, the highest.

    Example:
        SELECT best_threshold(y, score) FROM (VALUES (1, 0.9), (0, 0.7), (1, 0.6), (1, 0.5), (0, 0.2)) t(y, score)
    """

    def best(scores: np.ndarray, false: np.ndarray, true: np.ndarray) -> float:
        merit = true / true[-1] - false / false[-1] if method == "youden" else 2 * true / (true + false + true[-1])
        return scores[np.argmax(merit >= merit.max() - 1e-14)]

    return np.array([best(*counts) if counts else np.nan for counts in _counts(classes)])
