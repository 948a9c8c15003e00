"""Support vector machines

On standardized predictors. The time to fit grows with the square of the rows, so a group may have up to 50,000.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from duckstat.declare import (
    ABOVE_ZERO,
    INTEGER,
    CannotFit,
    Choice,
    Constant,
    Struct,
    WrongCall,
    interruptible,
    reserve,
)
from duckstat.functions.learning.learned import Form, Learned, Output
from duckstat.functions.learning.learner import learner
from duckstat.functions.learning.standard_rows import standard_outcome, standard_rows
from duckstat.functions.learning.svm_scoring import KERNELS, MOST_CLASSES, class_scores, machine_scorer
from duckstat.functions.learning.training import Training

KERNEL = Choice("kernel", "rbf", among=KERNELS, doc="How alike two rows are. 'poly' is of degree 3.")
C = Constant("c", 1, domain=ABOVE_ZERO, doc="How much an error costs. More fits the rows more closely.")
GAMMA = Constant(
    "gamma", None, domain=ABOVE_ZERO, doc="How narrow the kernel is. By default 1 / (columns · their variance)."
)
MOST_ROWS = 50_000
_FOLDS, _CALIBRATION_ROWS = 3, 3000
_CACHE_BYTES, _MOST_STEPS = 200e6, 10_000_000


def _fitted(rows: Training, **options: Any) -> Any:
    from sklearn.svm import SVC, SVR

    _reserved_until_return = reserve(min(4 * len(rows) ** 2, _CACHE_BYTES) + 2 * rows.x.nbytes)
    options |= {"max_iter": _MOST_STEPS, "cache_size": _CACHE_BYTES / 2**20}
    machine = SVC(**options, decision_function_shape="ovo") if rows.classes else SVR(**options)
    try:
        return machine.fit(rows.x, rows.y, rows.weights)
    except ValueError as error:
        if "not finite" not in str(error):
            raise
        raise CannotFit("The fit overflowed. Lower c or gamma.") from None


def _sharpness(rows: Training, **options: Any) -> float:
    """The factor that makes log-probabilities of the scores, from rows that each machine did not see."""
    rows = rows[:_CALIBRATION_ROWS]
    folds = np.arange(len(rows)) % _FOLDS
    folds[: rows.classes] = -1  # one row of each class is never held out
    if (folds < 0).all():
        return 1.0
    scores = np.empty((len(rows), rows.classes))
    for fold in interruptible(np.unique(folds[folds >= 0])):
        margins = _fitted(rows[folds != fold], **options).decision_function(rows.x[folds == fold])
        scores[folds == fold] = class_scores(margins if rows.classes > 2 else -margins[:, None], rows.classes)
    scores, held_out = scores[folds >= 0], rows[folds >= 0]
    doubt = 1 / (len(held_out) + 2)  # so that a few rows which are all right do not make it certain

    def log_loss(log_sharpness: float) -> float:
        logs = scipy.special.log_softmax(np.exp(log_sharpness) * scores, axis=1)
        return -held_out.shares @ ((1 - doubt) * logs[np.arange(len(logs)), held_out.y] + doubt * logs.mean(axis=1))

    return np.exp(scipy.optimize.minimize_scalar(log_loss, bounds=(-5, 5)).x)


@learner(KERNEL, C, GAMMA, title="Support vector", form=Form(machine_scorer), fields=Struct(n_support=INTEGER))
def svm(rows: Training, kernel: str, c: float, gamma: float | None) -> Learned:
    """The widest margin between each pair of classes, or a curve that stays within 0.1 standard deviations of y.

    `n_support` counts the rows that the model keeps. Its probabilities are a softmax of the margins, scaled to fit
    held-out rows. It takes up to 100 classes.

    Example:
        SELECT predict(svm(abs(x - 50) < 20, struct_pack(x)), {x: 50}) FROM range(100) t(x)
    """
    if len(rows) > MOST_ROWS or rows.classes > MOST_CLASSES:
        found = f"{len(rows):,} rows" if len(rows) > MOST_ROWS else f"{rows.classes} classes"
        raise WrongCall(
            f"a group has {found}, but the limit is {MOST_ROWS:,} rows and {MOST_CLASSES} classes, as the time grows "
            "with their square. Use gradient_boosting or sgd, or fit on a sample."
        )
    (x, scaling), (y, mean, sd) = standard_rows(rows), standard_outcome(rows)
    rows, gamma = replace(rows, x=x, y=y), gamma or 1 / (scaling.width * x.var() or 1)
    machine = _fitted(rows, kernel=kernel, C=c, gamma=gamma)
    sign = -1 if rows.classes == 2 else 1  # with two classes, scikit-learn's margin is that of the second
    kept = machine.support_ if len(machine.support_) else [0]
    parts = scaling.parts | {
        "kernel": kernel,
        "gamma": float(gamma),
        "vectors": x[kept],
        "owners": rows.y[kept] if rows.classes else np.zeros(len(kept), np.int64),
        "weights": sign * sd * machine.dual_coef_.T if len(machine.support_) else np.zeros((1, 1)),
        "constants": mean + sign * sd * machine.intercept_,
    }
    if rows.classes:
        parts["sharpness"] = _sharpness(rows, kernel=kernel, C=c, gamma=gamma)
    note = "It stopped before it had converged. Lower c." if machine.fit_status_ else None
    fields = {"n_support": len(machine.support_), "note": note}
    return Learned(Output.LOG_CHANCES if rows.classes else Output.NUMBER, parts, fields)
