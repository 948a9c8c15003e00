"""Multinomial regression

Logistic regression for several classes.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from duckstat.declare import NOT_NEGATIVE, Constant, Label, Struct, check_interrupt
from duckstat.functions.learning.class_coefficients import CLASS_COEFFICIENTS, class_coefficients
from duckstat.functions.learning.holding_back import NO_SHRINKAGE, hold_back
from duckstat.functions.learning.kinds import Learned, Output, score_count
from duckstat.functions.learning.learner import learner
from duckstat.functions.learning.linear import LinearModel, linear_model, losses_and_slopes
from duckstat.functions.learning.standard_rows import standard_rows
from duckstat.functions.learning.training import Training
from duckstat.modelling import Description
from duckstat.modelling.regression_notes import coefficient_columns
from duckstat.numerics.libraries import scipy

ALPHA = Constant(
    "alpha",
    None,
    domain=NOT_NEGATIVE,
    doc="The strength of the penalty, which is scikit-learn's 1 / C. By default it is chosen on held-out rows.",
)
_ALPHAS = (1000, 300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.01, 0.001)  # among which it chooses
_MOST_STEPS = 2000


def _whitener(x: np.ndarray, shares: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """A basis of the weights in which the loss is about equally curved everywhere, so that L-BFGS needs few steps."""
    curvature = (x.T * shares) @ x / 4 + np.diag(penalties)
    sizes = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1))
    values, vectors = np.linalg.eigh(curvature / sizes / sizes[:, None])
    is_kept = values > 1e-12 * values[-1]  # without a penalty, a predictor's levels add up to the intercept
    return vectors[:, is_kept] / np.sqrt(values[is_kept]) / sizes[:, None]


def _minimized(
    rows: Training, penalties: np.ndarray, start: np.ndarray | None = None, tolerance: float = 1e-15
) -> tuple[np.ndarray, bool]:
    """The weights, with a row for each score, and whether they converged. Column 0 of x is the intercept's."""
    x = rows.x
    shares = rows.shares
    scores = score_count(rows.classes)
    basis = _whitener(x, shares, penalties)
    origin = np.zeros((scores, x.shape[1])) if start is None else start

    def loss_and_gradient(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        check_interrupt()
        weights = origin + coordinates.reshape(scores, -1) @ basis.T
        losses, slopes = losses_and_slopes(x @ weights.T, rows.y, rows.classes)
        gradient = (slopes.T * shares) @ x + penalties * weights
        return shares @ losses + np.sum(penalties * weights**2) / 2, (gradient @ basis).ravel()

    options = {"maxiter": _MOST_STEPS, "gtol": 1e-9, "ftol": tolerance, "maxcor": 30}
    zeros = np.zeros(scores * basis.shape[1])
    found = scipy.optimize.minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B", options=options)
    return origin + found.x.reshape(scores, -1) @ basis.T, found.status != 1


def _standard_penalties(rows: Training, alpha: float) -> np.ndarray:
    """Equal on all standard columns, so that neither their units nor those of the rows' weights matter."""
    return np.append(0, np.full(rows.x.shape[1] - 1, alpha / len(rows)))


def _trial(fitted: Training, x: np.ndarray) -> Iterator[np.ndarray]:
    weights = None
    for alpha in _ALPHAS:
        weights, _ = _minimized(fitted, _standard_penalties(fitted, alpha), weights, tolerance=1e-7)
        yield x @ weights.T


class Multinomial(LinearModel):
    title = "Multinomial logistic"
    measures = "log_loss"

    def describe(self) -> Description:
        description = super().describe()
        table = coefficient_columns(self.stored, ratio_name="") if self.stored.has("coefficients") else {}
        if np.isnan(table.get("std_error", np.nan)).all():
            return description
        labels = self.stored.columns("coefficients").texts("label")
        table["term"] = [f"{label}: {term}" for label, term in zip(labels, table["term"], strict=True)]
        return replace(description, table=table)


@learner(
    ALPHA,
    kind=Multinomial, chooses=("alpha",), fields=Struct("log_loss"), last_fields=CLASS_COEFFICIENTS, check=lambda: None,
    target=Label("y", doc="The class, of any type."),
)  # fmt: skip
def multinomial(rows: Training, alpha: float | None) -> Learned:
    """A linear score for each class, whose softmax is the classes' probabilities. Here a number too is a class.

    By default it penalizes the weights of the standardized predictors, as much as held-out rows suggest. With `alpha`,
    the penalty is as in `logistic`: alpha·Σw² / 2 on the weights of the predictors as they are given, and of each
    level. So `alpha := 0` is maximum likelihood. `log_loss` is that of the fitted rows.

    `coefficients` has the log-odds of each class against the first. With `alpha := 0`, up to 2,000 of them have errors
    and 95% intervals, as in R's `multinom`, and one that is collinear or separated is NULL.

    Example:
        SELECT predict(multinomial(x // 10, struct_pack(x)), {x: 15}) FROM range(30) t(x)
    """
    x, scaling = standard_rows(rows)
    x = np.column_stack([np.ones(len(rows)), x])
    standard = replace(rows, x=x)
    shrinkage = NO_SHRINKAGE
    if alpha is None:
        chosen, shrinkage = hold_back(standard, Output.for_classes(rows.classes), _trial, _ALPHAS, stops_early=True)
        penalties = _standard_penalties(standard, chosen)
    else:
        factors = np.concatenate([[0], scaling.factors, np.ones(scaling.width - len(scaling.factors))])
        total_weight = len(rows) if rows.weights is None else rows.weights.sum()
        penalties = np.minimum((np.sqrt(alpha / total_weight) * factors) ** 2, 1e100)

    weights, has_converged = _minimized(standard, penalties)
    slopes = shrinkage.factor * weights[:, 1:]
    constants = shrinkage.of(weights[:, 0])
    losses, _ = losses_and_slopes(constants + x[:, 1:] @ slopes.T, rows.y, rows.classes)
    note = shrinkage.note("alpha")
    if not has_converged:
        note = f"It had not converged after {_MOST_STEPS:,} steps. Give a larger alpha."
    is_penalized = alpha != 0 or not has_converged
    coefficients = class_coefficients(rows, x, scaling, np.column_stack([constants, slopes]), is_penalized)
    fields = {"log_loss": rows.shares @ losses, "note": note, "coefficients": coefficients}
    return linear_model(rows, scaling, slopes, constants, **fields)
