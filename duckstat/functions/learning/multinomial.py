"""Multinomial regression

Logistic regression for several classes. For tests and intervals with two classes, see `logistic`.
"""

import numpy as np
import scipy

from duckstat.declare import NOT_NEGATIVE, Constant, Label, Struct, check_interrupt
from duckstat.functions.learning.learned import Learned, score_count
from duckstat.functions.learning.learner import learner
from duckstat.functions.learning.linear import LINEAR, linear_model, losses_and_slopes
from duckstat.functions.learning.standard_rows import standard_rows
from duckstat.functions.learning.training import Training

ALPHA = Constant("alpha", 1.0, domain=NOT_NEGATIVE, doc="The strength of the penalty, which is scikit-learn's 1 / C.")
_MOST_STEPS = 2000


def _whitener(x: np.ndarray, shares: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """A basis of the weights in which the loss is about equally curved everywhere, so that L-BFGS needs few steps."""
    curvature = (x.T * shares) @ x / 4 + np.diag(penalties)
    sizes = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1))
    values, vectors = np.linalg.eigh(curvature / sizes / sizes[:, None])
    is_kept = values > 1e-12 * values[-1]  # without a penalty, a predictor's levels add up to the intercept
    return vectors[:, is_kept] / np.sqrt(values[is_kept]) / sizes[:, None]


@learner(
    ALPHA,
    title="Multinomial logistic", form=LINEAR, fields=Struct("log_loss"), check=lambda: None,
    target=Label("y", doc="The class, of any type."),
)  # fmt: skip
def multinomial(rows: Training, alpha: float) -> Learned:
    """A linear score for each class, whose softmax is the classes' probabilities. Here a number too is a class.

    As in `logistic`, the penalty is alpha·Σw² / 2 on the weights of the predictors as they are given, and of each
    level. `log_loss` is that of the fitted rows.

    Example:
        WITH pets(kind, kg) AS (VALUES ('rat', 0.3), ('rat', 0.5), ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21))
        SELECT predict(multinomial(kind, struct_pack(kg)), {kg: 4}) FROM pets
    """
    x, scaling = standard_rows(rows)
    x, shares = np.column_stack([np.ones(len(rows)), x]), rows.shares
    factors = np.concatenate([[0], scaling.factors, np.ones(scaling.width - len(scaling.factors))])
    total_weight = len(rows) if rows.weights is None else rows.weights.sum()
    penalties = np.minimum((np.sqrt(alpha / total_weight) * factors) ** 2, 1e100)
    basis, scores = _whitener(x, shares, penalties), score_count(rows.classes)

    def loss_and_gradient(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        check_interrupt()
        weights = coordinates.reshape(scores, -1) @ basis.T
        losses, slopes = losses_and_slopes(x @ weights.T, rows.y, rows.classes)
        gradient = (slopes.T * shares) @ x + penalties * weights
        return shares @ losses + np.sum(penalties * weights**2) / 2, (gradient @ basis).ravel()

    options = {"maxiter": _MOST_STEPS, "gtol": 1e-9, "ftol": 1e-15, "maxcor": 30}
    start = np.zeros(scores * basis.shape[1])
    found = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    weights = found.x.reshape(scores, -1) @ basis.T
    log_loss = found.fun - np.sum(penalties * weights**2) / 2
    note = f"It had not converged after {_MOST_STEPS:,} steps. Raise alpha." if found.status == 1 else None
    return linear_model(rows, scaling, weights[:, 1:], weights[:, 0], log_loss=log_loss, note=note)
