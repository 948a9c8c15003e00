"""Metrics for classes

How often predicted labels are right. A class's precision is NULL if it is never predicted, and its recall if it
never occurs. Macro and weighted averages skip those, as `avg` skips NULL and scikit-learn does with
`zero_division=nan`.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from duckstat.accumulators.base import Part
from duckstat.declare import (
    DOUBLE,
    POSITIVE,
    WEIGHT,
    Accumulator,
    Choice,
    Column,
    Count,
    Label,
    List,
    Lists,
    PerLabel,
    Struct,
    Sum,
    Table,
    WrongCall,
    aggregate,
    derived,
    spell,
)
from duckstat.declare.extending import Call, plain
from duckstat.declare.shapes import count_type
from duckstat.functions.metrics.confusion import Confusion, class_type, confusion
from duckstat.numerics.inference import ratio

ACTUAL = Label("actual", doc="The true class.")
PREDICTED = Label("predicted", doc="The predicted class.")
AVERAGE = Choice(
    "average",
    "binary",
    among=("binary", "macro", "micro", "weighted"),
    doc="The positive class alone, the mean over classes, all rows pooled, or the mean weighted by support.",
)


class _Confusions(PerLabel):
    """The counts of pairs of labels, read as a `Confusion`."""

    def bind(self, call: Call) -> Part:
        class_type(ACTUAL.columns(call), PREDICTED.columns(call))
        return super().bind(call)

    def read(self, part: Part, states: np.ndarray) -> Confusion:
        return confusion(super().read(part, states), ACTUAL.columns(part.call), PREDICTED.columns(part.call))


CONFUSION = _Confusions(ACTUAL, PREDICTED, keep=Count(weight=WEIGHT), most=1_000_000)
Rate = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # of hits, actual and predicted counts


def _precision(hits: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ratio(hits, predicted)


def _recall(hits: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ratio(hits, actual)


def _f1(hits: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ratio(2 * hits, actual + predicted)


def _positive_counts(counts: Confusion, positive: pa.Array | None) -> list[np.ndarray]:
    factor = counts.classes.factor
    if positive is None:
        labels = [plain(level) for level in factor.levels]
        if not all(labels[code] in (0, 1) for code in np.unique(factor.codes)):
            raise WrongCall(
                f"the labels are {factor.spelled()}, but must be BOOLEAN, or 0 and 1. "
                "Name the positive class with positive :=, or where there is one, choose another average."
            )
        is_positive = np.array([label == 1 for label in labels], bool)[factor.codes]
    else:
        is_positive = factor.codes == factor.code_of("positive", positive)
    return [
        counts.classes.sums(np.where(is_positive, each, 0)) for each in (counts.hits, counts.actual, counts.predicted)
    ]


def _averaged(rate: Rate, counts: Confusion, positive: pa.Array | None, average: str) -> np.ndarray:
    classes = counts.classes
    if average == "binary":
        return rate(*_positive_counts(counts, positive))
    if average == "micro":
        return rate(classes.sums(counts.hits), counts.total, counts.total)
    rates = rate(counts.hits, counts.actual, counts.predicted)
    weights = np.where(np.isnan(rates), 0, counts.actual if average == "weighted" else 1)
    return ratio(classes.sums(np.nan_to_num(rates) * weights), classes.sums(weights))


def _check_average(positive: pa.Array | None, average: str) -> None:
    if positive is not None and average != "binary":
        raise WrongCall(f"average is {spell(average)}, but must be 'binary' when positive is given. Leave one out.")


def _matrix_type(actual: list[Column], predicted: list[Column], weight: list[Column]) -> List:
    label = class_type(actual, predicted)
    return Table(actual=label, predicted=label, count=count_type(weight))


def _report_type(actual: list[Column], predicted: list[Column], weight: list[Column]) -> List:
    return Table(Struct(label=class_type(actual, predicted)), "precision recall f1", support=count_type(weight))


@aggregate(ACTUAL, PREDICTED, WEIGHT, state=CONFUSION, returns=_matrix_type)
def confusion_matrix(counts: Confusion) -> Lists:
    """The count of each pair of labels that occurs, in order.

    Example:
        SELECT confusion_matrix(y, guess) FROM (VALUES (1, 1), (1, 0), (0, 0), (0, 0), (1, 1)) t(y, guess)
    """
    truth, guess = counts.pairs.factors
    order = np.lexsort([guess.codes, truth.codes, counts.pairs.group])
    rows = {"actual": truth[order].labels, "predicted": guess[order].labels, "count": counts.pairs.states[order]}
    return Lists(counts.pairs.sizes, rows)


@aggregate(ACTUAL, PREDICTED, WEIGHT, state=CONFUSION, returns=_report_type)
def classification_report(counts: Confusion) -> Lists:
    """Each class's precision, recall and F1 score. `support` is how often it occurs.

    Example:
        SELECT classification_report(y, guess) FROM (VALUES (1, 1), (1, 0), (0, 0), (0, 0), (1, 1)) t(y, guess)
    """
    named = {"precision": _precision, "recall": _recall, "f1": _f1}
    rates = {name: rate(counts.hits, counts.actual, counts.predicted) for name, rate in named.items()}
    return Lists(counts.classes.sizes, {"label": counts.classes.factor.labels, **rates, "support": counts.actual})


@derived
def is_hit(actual: float, predicted: float) -> float:
    return 1.0 if actual == predicted else 0.0


def _hits_state(actual: list[Column], predicted: list[Column]) -> tuple[Accumulator, Accumulator]:
    """Labels of one type, if it cannot hold a score by mistake, are compared as they come."""
    type = actual[0].type
    is_plain = type == predicted[0].type and type.layout.kind != "f" and not type.scale
    return Sum(is_hit(ACTUAL, PREDICTED), weight=WEIGHT) if is_plain else CONFUSION, Count(weight=WEIGHT)


@aggregate(ACTUAL, PREDICTED, WEIGHT, state=_hits_state, returns=DOUBLE)
def accuracy(counts: Confusion | np.ndarray, n: np.ndarray) -> np.ndarray:
    """The share of rows whose label is predicted correctly.

    Example:
        SELECT accuracy(y, guess) FROM (VALUES (1, 1), (1, 0), (0, 0), (0, 0), (1, 1)) t(y, guess)
    """
    return (counts.classes.sums(counts.hits) if isinstance(counts, Confusion) else counts) / n


@aggregate(ACTUAL, PREDICTED, WEIGHT, state=CONFUSION, returns=DOUBLE)
def balanced_accuracy(counts: Confusion) -> np.ndarray:
    """The mean recall of the classes that occur.

    Example:
        SELECT balanced_accuracy(y, guess) FROM (VALUES (1, 1), (1, 0), (0, 0), (0, 0), (1, 1)) t(y, guess)
    """
    return _averaged(_recall, counts, None, "macro")


@aggregate(ACTUAL, PREDICTED, WEIGHT, state=CONFUSION, returns=DOUBLE)
def mcc(counts: Confusion) -> np.ndarray:
    """Matthews's correlation coefficient, for any number of classes. NULL if either column has only one.

    Example:
        SELECT mcc(y, guess) FROM (VALUES (1, 1), (1, 0), (0, 0), (0, 0), (1, 1)) t(y, guess)
    """
    sums = counts.classes.sums
    total = counts.total[counts.classes.group]
    a, b = (sums(each * (sums(each)[counts.classes.group] - each)) for each in (counts.actual, counts.predicted))
    return ratio(sums(counts.hits * total - counts.actual * counts.predicted), np.sqrt(a * b))


@aggregate(ACTUAL, PREDICTED, POSITIVE, WEIGHT, state=CONFUSION, returns=DOUBLE)
def specificity(counts: Confusion, positive: pa.Array | None) -> np.ndarray:
    """The share of negatives predicted as negative, TN / (TN + FP).

    Example:
        SELECT specificity(y, guess) FROM (VALUES (1, 1), (0, 1), (0, 0), (0, 0), (1, 1)) t(y, guess)
    """
    hits, actual, predicted = _positive_counts(counts, positive)
    return 1 - ratio(predicted - hits, counts.total - actual)


@aggregate(ACTUAL, PREDICTED, POSITIVE, AVERAGE, WEIGHT, state=CONFUSION, returns=DOUBLE, check=_check_average)
def precision_score(counts: Confusion, positive: pa.Array | None, average: str) -> np.ndarray:
    """The share of predicted positives that are right, TP / (TP + FP).

    Example:
        SELECT precision_score(y, guess) FROM (VALUES (1, 1), (0, 1), (0, 0), (0, 0), (1, 1)) t(y, guess)
    """
    return _averaged(_precision, counts, positive, average)


@aggregate(ACTUAL, PREDICTED, POSITIVE, AVERAGE, WEIGHT, state=CONFUSION, returns=DOUBLE, check=_check_average)
def recall_score(counts: Confusion, positive: pa.Array | None, average: str) -> np.ndarray:
    """The share of positives that are found, TP / (TP + FN).

    Example:
        SELECT recall_score(y, guess) FROM (VALUES (1, 1), (1, 0), (0, 0), (0, 0), (1, 1)) t(y, guess)
    """
    return _averaged(_recall, counts, positive, average)


@aggregate(ACTUAL, PREDICTED, POSITIVE, AVERAGE, WEIGHT, state=CONFUSION, returns=DOUBLE, check=_check_average)
def f1_score(counts: Confusion, positive: pa.Array | None, average: str) -> np.ndarray:
    """The harmonic mean of precision and recall, 2TP / (2TP + FP + FN).

    Example:
        SELECT f1_score(y, guess, average := 'macro')
        FROM (VALUES ('cat', 'cat'), ('cat', 'dog'), ('dog', 'dog'), ('eel', 'eel')) t(y, guess)
    """
    return _averaged(_f1, counts, positive, average)
