"""Predicting

Score rows with a model from a table, a subquery or a window. Predictors are matched by name, in any letter case,
and spare fields are ignored. A missing value or an unseen level gives NULL.
"""

import numpy as np
import pyarrow as pa
from scipy import special

from duckstat.declare import (
    DOUBLE,
    FORMAT_VERSION,
    INTEGER,
    KINDS,
    PREDICTORS,
    Call,
    Column,
    Fit,
    FitArgument,
    Fits,
    Id,
    Lists,
    Map,
    SqlType,
    Stored,
    WrongCall,
    applies_fit,
    labels,
    outputs_of,
    score,
    tags_of,
    whole_numbers,
)

MODEL = Fit(
    "model",
    made_by="ols",
    fields=("kind", "predictors"),
    optional=("version", *dict.fromkeys(name for kind in KINDS.values() for name in kind.fields)),
    unread=("std_error", "statistic", "p_value", "ci_low", "ci_high"),
    doc="What a fit such as `ols`, `logistic`, `lda` or `kmeans` returns.",
)
NEW_PREDICTORS = PREDICTORS.but(spare_allowed=True, doc="A STRUCT with the model's predictors, or a whole row.")


def _load(fit: Stored, call: Call, model: FitArgument, predictors: list[Column]) -> np.ndarray | None:
    if fit.has("version") and fit.number("version", whole_numbers(1)) > FORMAT_VERSION:
        raise WrongCall(f"model.version is {fit.number('version'):.0f}, so a later duckstat made it. Upgrade duckstat.")
    name = fit.text("kind", KINDS)
    kind = KINDS[name]
    for field in MODEL.optional[1:]:
        if fit.has(field) and field not in kind.fields:
            raise fit.wrong("kind", f"that of a model which has the field {field}")
    if model.field_type(kind.fields[0]) is None:
        raise fit.wrong("kind", f"that of a model which lacks the field {kind.fields[0]}")
    if (scores := kind.load(fit)) is None:
        return None
    tags = call.encode(_class_type(model), fit.labels("classes")) if "classes" in kind.fields else None
    return scores.laid_out(call, predictors, tags)


def _refuse_mixtures(model: FitArgument) -> None:
    if sum(model.field_type(name) is not None for name in ("coefficients", "centers", "classes")) > 1:
        raise WrongCall(
            "model mixes regressions, classifiers or clusterings, whose predictions differ in type. "
            "Keep each family in a column of its own."
        )


def _class_type(model: FitArgument) -> SqlType:
    _refuse_mixtures(model)
    if (classes := model.field_type("classes")) is None:
        if model.type.children:
            raise WrongCall(
                "model is no classifier, but must be one from lda or naive_bayes. For the others, use predict."
            )
        return INTEGER
    if classes.id != Id.LIST or not classes.element.is_label:
        raise MODEL.refusal(f"a STRUCT whose field classes is {classes}")
    return classes.element


def _prediction_type(model: FitArgument) -> SqlType:
    if model.type.children and not any(map(model.field_type, ("coefficients", "centers", "classes"))):
        raise MODEL.refusal("a STRUCT without the field coefficients, centers or classes")
    _refuse_mixtures(model)
    return _class_type(model) if _is_classifier(model) else INTEGER if model.field_type("centers") else DOUBLE


def _is_classifier(model: FitArgument) -> bool:
    return model.field_type("classes") is not None


def _labels(columns: np.ndarray, _: Fits, model: FitArgument) -> pa.Array:
    return labels.decode(_class_type(model), columns[-1])


@applies_fit(MODEL, NEW_PREDICTORS, kernel=score, then=_labels, when=_is_classifier, returns=_prediction_type)
def predict(fit: Stored, call: Call, model: FitArgument, predictors: list[Column]) -> np.ndarray | None:
    """A regression's fitted value, `logistic`'s probability, a classifier's label, or `kmeans`'s cluster.

    Example:
        WITH t(x, y) AS (VALUES (1, 3), (2, 5), (3, 8)), fit AS (SELECT ols(y, struct_pack(x)) AS model FROM t)
        SELECT x, predict(model, struct_pack(x)) FROM range(4, 6) new(x), fit
    """
    return _load(fit, call, model, predictors)


def _chances(columns: np.ndarray, fits: Fits, model: FitArgument) -> Lists:
    outputs, filled = outputs_of(fits, columns)
    outputs[~filled] = -np.inf
    filled &= np.isfinite(outputs.max(axis=0))
    classes, chances = tags_of(fits, len(outputs)).T[filled.T], special.softmax(outputs, axis=0).T[filled.T]
    return Lists(filled.sum(axis=0), {"key": labels.decode(_class_type(model), classes), "value": chances})


@applies_fit(
    MODEL.but(made_by="lda"), NEW_PREDICTORS, then=_chances, returns=lambda model: Map(_class_type(model), DOUBLE)
)
def predict_proba(fit: Stored, call: Call, model: FitArgument, predictors: list[Column]) -> np.ndarray | None:
    """A MAP from each class of an `lda` or `naive_bayes` model to its probability.

    Example:
        WITH pets(kind, kg) AS (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21))
        SELECT predict_proba(lda(kind, struct_pack(kg)), {kg: 8}) FROM pets
    """
    return _load(fit, call, model, predictors)
