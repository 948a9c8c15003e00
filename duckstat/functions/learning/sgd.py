"""Gradient descent

A linear or logistic model, fitted step by step on standardized predictors.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from duckstat.declare import ABOVE_ZERO, BOOLEAN, Constant, Struct, compiled, inlined, interruptible, whole_numbers
from duckstat.functions.learning.holding_back import NO_SHRINKAGE, shrinkage_of
from duckstat.functions.learning.kinds import Learned, Output, score_count
from duckstat.functions.learning.learner import EPOCHS, LEARNING_RATE, LOSSES, learner
from duckstat.functions.learning.linear import LinearModel, linear_model, losses_and_slopes
from duckstat.functions.learning.standard_rows import losses_field, standard_outcome, standard_rows
from duckstat.functions.learning.training import Training
from duckstat.modelling import CannotFit

RATE = LEARNING_RATE.but(
    default=None,
    domain=ABOVE_ZERO,
    doc="The size of each step. By default it starts at the largest that is safe, and falls evenly to 0.",
)
BATCH_SIZE = Constant(
    "batch_size", 32, domain=whole_numbers(1), doc="The rows in each step. A number above theirs means all rows."
)
_EPOCHS = 50
_PRODUCTS_AT_ONCE = 1 << 27  # between two looks for an interrupt


class _Descent(NamedTuple):
    x: np.ndarray  # its first column is the intercept's
    y: np.ndarray
    row_weights: np.ndarray
    classes: int
    weights: np.ndarray  # a row for each score
    gradient: np.ndarray  # of the rows of the current batch so far


@inlined
def _turn_into_slopes(scores: np.ndarray, y: float, classes: int) -> None:
    """The derivatives of one row's loss."""
    if classes == 0:
        scores[0] -= y
    elif classes == 2:
        scores[0] = 1 / (1 + np.exp(-scores[0])) - y
    else:
        highest = scores.max()
        for score in range(classes):
            scores[score] = np.exp(scores[score] - highest)
        total = scores.sum()
        for score in range(classes):
            scores[score] = scores[score] / total - (score == y)


@compiled
def _descend(fit: _Descent, order: np.ndarray, start: int, stop: int, batch_size: int, rate: float) -> None:
    """Take some rows of an epoch, and step after each batch. A short last batch takes a shorter step."""
    count, width = fit.weights.shape
    scores = np.empty(count)
    for place in range(start, stop):
        row = order[place]
        for score in range(count):
            total = 0.0
            for column in range(width):
                total += fit.weights[score, column] * fit.x[row, column]
            scores[score] = total
        _turn_into_slopes(scores, fit.y[row], fit.classes)
        for score in range(count):
            slope = fit.row_weights[row] * scores[score]
            for column in range(width):
                fit.gradient[score, column] += slope * fit.x[row, column]
        if (place + 1) % batch_size == 0 or place + 1 == len(order):
            for score in range(count):
                for column in range(width):
                    fit.weights[score, column] -= rate / batch_size * fit.gradient[score, column]
                    fit.gradient[score, column] = 0


def _curvatures(fit: _Descent, batch_size: int) -> tuple[float, np.ndarray]:
    """The most that the loss curves by all rows, and what each adds in its batch. A safe rate is 1 over that."""
    of_loss = 1 if not fit.classes else 1 / 4 if fit.classes == 2 else 1 / 2
    of_all = np.linalg.eigvalsh((fit.x.T * fit.row_weights) @ fit.x / len(fit.x))[-1]
    of_rows = fit.row_weights * np.einsum("ij,ij->i", fit.x, fit.x) / batch_size
    return of_loss * of_all, of_loss * of_rows * (batch_size < len(fit.x))


def _mean_loss(fit: _Descent) -> float:
    return np.mean(fit.row_weights * losses_and_slopes(fit.x @ fit.weights.T, fit.y, fit.classes)[0])


class _Descended(NamedTuple):
    weights: np.ndarray
    losses: list[float]
    has_diverged: bool
    safe_rate: float


def _descended(rows: Training, learning_rate: float | None, epochs: int, batch_size: int) -> _Descended:
    batch_size = min(batch_size, len(rows))
    shape = (score_count(rows.classes), rows.x.shape[1])
    fit = _Descent(rows.x, rows.y, rows.shares * len(rows), rows.classes, np.zeros(shape), np.zeros(shape))
    of_all, of_rows = _curvatures(fit, batch_size)
    usual_rate = 1 / (of_all + np.quantile(of_rows, 0.99, method="lower"))
    random = np.random.default_rng(rows.seed)
    rows_at_once = _PRODUCTS_AT_ONCE // fit.weights.size + 1
    first_loss = _mean_loss(fit)
    losses = []
    for epoch in range(epochs):
        order = random.permutation(len(rows))
        rate = learning_rate
        stepping = fit
        if rate is None:  # an extreme row takes a shorter step, so that it need not slow all others
            rate = usual_rate * (1 - epoch / epochs)
            stepping = fit._replace(row_weights=fit.row_weights / np.maximum(rate * of_rows, 1))
        for start in interruptible(range(0, len(rows), rows_at_once)):
            _descend(stepping, order, start, min(start + rows_at_once, len(rows)), batch_size, rate)
        losses.append(_mean_loss(fit))
        if not losses[-1] <= 1e6 * first_loss:
            break
    return _Descended(fit.weights, losses, not losses[-1] <= 2 * first_loss, 1 / (of_all + of_rows.max()))


class GradientDescent(LinearModel):
    title = "Gradient descent"


@learner(
    RATE, EPOCHS.but(doc="How often to go through all the rows. By default 50."), BATCH_SIZE,
    kind=GradientDescent, chooses=("learning_rate", "epochs"),
    fields=Struct(LOSSES, diverged=BOOLEAN), check=lambda: None,
)  # fmt: skip
def sgd(rows: Training, learning_rate: float | None, epochs: int | None, batch_size: int) -> Learned:
    """Least squares, or for classes logistic regression, by stochastic gradient descent.

    Its weights are then shrunk as far as held-out rows suggest, unless `learning_rate` or `epochs` is given.

    `losses` has the mean squared error, or the log loss, after each epoch. If the steps are so large that it grows
    instead, `diverged` is true, `note` names a `learning_rate` that is safe, and the model predicts NULL.

    Example:
        SELECT round(predict(sgd(2 * x + 1, struct_pack(x)), {x: 200}), 2) FROM range(100) t(x)
    """
    x, scaling = standard_rows(rows)
    y, mean, sd = standard_outcome(rows)
    x = np.column_stack([np.ones(len(rows)), x])
    standard = replace(rows, x=x, y=y)
    shrinkage = NO_SHRINKAGE

    def score(fitted: Training, x: np.ndarray) -> np.ndarray:
        return x @ _descended(fitted, None, _EPOCHS, batch_size).weights.T

    if rows.holds_back:
        shrinkage = shrinkage_of(standard, Output.for_classes(rows.classes), score)
    found = _descended(standard, learning_rate, epochs or _EPOCHS, batch_size)
    fields = {"losses": losses_field(found.losses, rows, sd), "diverged": found.has_diverged}
    if found.has_diverged:
        note = f"It diverged: the loss grew. Lower learning_rate to {found.safe_rate:.1g} or less, or leave it out."
        raise CannotFit(note, fields)
    slopes = shrinkage.factor * found.weights[:, 1:]
    constants = shrinkage.of(found.weights[:, 0])
    return linear_model(rows, scaling, sd * slopes, mean + sd * constants, **fields, note=shrinkage.note("epochs"))
