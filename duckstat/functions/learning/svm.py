"""Support vector machines

On standardized predictors. The time to fit grows with the square of the rows, so a group may have up to 50,000.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from duckstat.declare import ABOVE_ZERO, INTEGER, Choice, Column, Constant, Struct, WrongCall, interruptible
from duckstat.declare.extending import reserve
from duckstat.functions.learning.holding_back import NO_SHRINKAGE, shrinkage_of
from duckstat.functions.learning.kinds import Learned, LearnedModel, Output
from duckstat.functions.learning.learner import learner
from duckstat.functions.learning.standard_rows import standard_outcome, standard_rows
from duckstat.functions.learning.svm_scoring import KERNELS, MOST_CLASSES, class_scores, machine_scorer
from duckstat.functions.learning.training import Training
from duckstat.modelling import CannotFit, Scorer
from duckstat.numerics.libraries import scipy

KERNEL = Choice("kernel", "rbf", among=KERNELS, doc="How alike two rows are. 'poly' is of degree 3.")
C = Constant(
    "c", None, domain=ABOVE_ZERO, doc="How much an error costs. More fits the rows more closely. By default 1."
)
GAMMA = Constant(
    "gamma", None, domain=ABOVE_ZERO, doc="How narrow the kernel is. By default 1 / (columns · their variance)."
)
MOST_ROWS = 50_000
_FOLDS = 3
_CALIBRATION_ROWS = 3000
_BLOCK = 500  # rows that are scored between two looks for an interrupt
_CACHE_BYTES = 200e6
_MOST_STEPS = 10_000_000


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


def _raw_scores(fitted: Training, x: np.ndarray, **options: Any) -> np.ndarray:
    """Of the rows x, by a machine of the fitted rows."""
    machine = _fitted(fitted, **options)
    blocks = interruptible(np.split(x, range(_BLOCK, len(x), _BLOCK)))
    if not fitted.classes:
        return np.concatenate([machine.predict(block) for block in blocks])[:, None]
    margins = np.concatenate([machine.decision_function(block) for block in blocks])
    return class_scores(margins if fitted.classes > 2 else -margins[:, None], fitted.classes)


def _sharpness(rows: Training, **options: Any) -> float:
    """The factor that makes log-probabilities of the scores, from rows that each machine did not see."""
    rows = rows[:_CALIBRATION_ROWS]
    folds = np.arange(len(rows)) % _FOLDS
    folds[: rows.classes] = -1  # one row of each class is never held out
    if (folds < 0).all():
        return 1.0
    scores = np.empty((len(rows), rows.classes))
    for fold in interruptible(np.unique(folds[folds >= 0])):
        scores[folds == fold] = _raw_scores(rows[folds != fold], rows.x[folds == fold], **options)
    scores = scores[folds >= 0]
    held_out = rows[folds >= 0]
    doubt = 1 / (len(held_out) + 2)  # so that a few rows which are all right do not make it certain

    def log_loss(log_sharpness: float) -> float:
        logs = scipy.special.log_softmax(np.exp(log_sharpness) * scores, axis=1)
        return -held_out.shares @ ((1 - doubt) * logs[np.arange(len(logs)), held_out.y] + doubt * logs.mean(axis=1))

    return np.exp(scipy.optimize.minimize_scalar(log_loss, bounds=(-5, 5)).x)


class _Vectors(NamedTuple):
    """As `machine_scorer` reads them."""

    vectors: np.ndarray
    owners: np.ndarray
    weights: np.ndarray


def _no_vectors(rows: Training) -> _Vectors:
    return _Vectors(np.zeros((1, rows.x.shape[1])), np.zeros(1, np.int64), np.zeros((1, max(rows.classes - 1, 1))))


def _vectors_of(machine: Any, rows: Training) -> _Vectors:
    """A linear kernel needs none of the rows, but only one vector for each margin."""
    if not len(machine.support_):
        return _no_vectors(rows)
    if machine.kernel == "linear":
        first, second = np.triu_indices(max(rows.classes, 2), 1)
        return _Vectors(machine.coef_, first, np.eye(max(rows.classes - 1, 1))[second - 1])
    owners = rows.y[machine.support_] if rows.classes else np.zeros(len(machine.support_), np.int64)
    return _Vectors(rows.x[machine.support_], owners, machine.dual_coef_.T)


class SupportVectors(LearnedModel):
    title = "Support vector"
    measures = "n_support"

    def raw_scorer(self, given: list[Column]) -> Scorer:
        return machine_scorer(self.contents, self.score_count, given)


@learner(
    KERNEL, C, GAMMA,
    kind=SupportVectors, chooses=("c",), fields=Struct(n_support=INTEGER),
)  # fmt: skip
def svm(rows: Training, kernel: str, c: float | None, gamma: float | None) -> Learned:
    """The widest margin between each pair of classes, or a curve that stays within 0.1 standard deviations of y.

    Held-out rows turn the margins into probabilities, or the curve into a mean. If `c` is given they only scale the
    margins, so that the predicted class is the one that wins most pairs. `n_support` counts the support vectors. It
    takes up to 100 classes.

    Example:
        SELECT predict(svm(abs(x - 50) < 20, struct_pack(x)), {x: 50}) FROM range(100) t(x)
    """
    if len(rows) > MOST_ROWS or rows.classes > MOST_CLASSES:
        found = f"{len(rows):,} rows" if len(rows) > MOST_ROWS else f"{rows.classes} classes"
        raise WrongCall(
            f"a group has {found}, but the limit is {MOST_ROWS:,} rows and {MOST_CLASSES} classes, as the time grows "
            "with their square. Use gradient_boosting or sgd, or fit on a sample."
        )
    x, scaling = standard_rows(rows)
    y, mean, sd = standard_outcome(rows)
    rows = replace(rows, x=x, y=y)
    gamma = gamma or 1 / (scaling.width * x.var() or 1)
    options: dict[str, Any] = {"kernel": kernel, "C": c or 1, "gamma": gamma}
    output = Output.LOG_CHANCES if rows.classes else Output.NUMBER
    shrinkage = NO_SHRINKAGE
    if rows.holds_back:
        rows = rows.with_mean_weight_1()  # since they multiply c
        shrinkage = shrinkage_of(rows, output, partial(_raw_scores, **options), needs_calibration=True)

    if shrinkage.factor:
        machine = _fitted(rows, **options)
        kept = _vectors_of(machine, rows)
        constants = machine.intercept_
        note = "It stopped before it had converged. Lower c." if machine.fit_status_ else None
        fields = {"n_support": len(machine.support_), "note": note}
    else:
        kept = _no_vectors(rows)
        constants = np.zeros(max(math.comb(rows.classes, 2), 1))
        fields = {"n_support": 0, "note": shrinkage.note("c")}

    parts = scaling.parts | {"kernel": kernel, "gamma": float(gamma), "vectors": kept.vectors, "owners": kept.owners}
    if not rows.classes:
        parts |= {"weights": sd * shrinkage.factor * kept.weights, "constants": mean + sd * shrinkage.of(constants)}
        return Learned(output, parts, fields)
    sign = -1 if rows.classes == 2 else 1  # with two classes, scikit-learn's margin is that of the second
    parts |= {"weights": sign * kept.weights, "constants": sign * constants}
    if rows.holds_back:
        parts |= {"sharpness": shrinkage.factor, "offsets": shrinkage.offsets}
    else:
        parts["sharpness"] = _sharpness(rows, **options)
    return Learned(output, parts, fields)
