"""Predicting

Score rows with a model from a table, a subquery or a window. Predictors are matched by name, in any letter case,
and spare fields are ignored. A missing value or an unseen level gives NULL, except in a model of trees. A model that
was fitted with `missing := 'impute'` fills the gaps.
"""

import numpy as np
import pyarrow as pa

from duckstat.declare import BOOLEAN, DOUBLE, INTEGER, Column, Lists, Map, WrongCall, labels_at
from duckstat.declare.extending import Id, SqlType
from duckstat.modelling import (
    NEW_PREDICTORS,
    AppliedModel,
    FitArgument,
    GivesChances,
    Prediction,
    Predicts,
    Scored,
    Scorer,
    Stored,
    applies_fit,
)
from duckstat.modelling.model_argument import predictions_in
from duckstat.modelling.stored_fills import with_fills
from duckstat.numerics.libraries import special

MODEL = AppliedModel(
    "model",
    can=Predicts,
    only_predicts=True,
    wanted="one that scores rows",
    doc="What a fit such as `ols`, `logistic`, `lda` or `kmeans` returns.",
)
WITH_CHANCES = AppliedModel(
    "model",
    can=GivesChances,
    only_predicts=True,
    made_by="lda",
    wanted="a classifier, such as logistic or lda, or a fuzzy clustering",
    instead="For other models, use predict.",
    doc="A classifier, a binomial regression or a fuzzy clustering.",
)
_MIXED = (
    "model mixes regressions, classifiers or clusterings, whose predictions differ in type. "
    "Keep each family in a column of its own."
)


def _prediction_of(model: FitArgument) -> Prediction:
    first, *others = predictions_in(model.type)
    if others:
        raise WrongCall(_MIXED)
    return first


def _check_same_prediction(fitted: Predicts, model: FitArgument) -> None:
    if fitted.prediction(fitted.stored.filled) != _prediction_of(model):
        raise WrongCall(_MIXED)


def _is_classifier(model: FitArgument) -> bool:
    return _prediction_of(model) == Prediction.LABEL


def _prediction_type(model: FitArgument) -> SqlType:
    if not _is_classifier(model):
        return DOUBLE if _prediction_of(model) == Prediction.NUMBER else INTEGER
    classes = model.field_type("classes")
    if classes is None or classes.id != Id.LIST or not classes.element.is_label:
        raise MODEL.refusal(f"a STRUCT whose field classes is {classes or 'absent'}")
    return classes.element


def _classes_at(scored: Scored, rows: np.ndarray, places: np.ndarray) -> pa.Array | None:
    """For each of the rows, the class at a place among its model's classes, or NULL where the place is -1."""
    classes = [scorer.notes for scorer in scored.scorers if scorer]
    if not classes:
        return None
    counts = np.array([len(scorer.notes) if scorer else 0 for scorer in scored.scorers])
    starts = (np.cumsum(counts) - counts)[scored.which[rows]]
    return labels_at(pa.concat_arrays(classes), np.where(places < 0, -1, starts + places))


def _predicted_classes(scored: Scored) -> pa.Array | None:
    [best] = scored.outputs
    return _classes_at(scored, np.arange(len(best)), np.where(np.isnan(best), -1, best).astype(np.int64))


@applies_fit(MODEL, NEW_PREDICTORS, then=_predicted_classes, when=_is_classifier, returns=_prediction_type)
def predict(fit: Stored, model: FitArgument, predictors: list[Column]) -> Scorer | None:
    """A regression's fitted value, `logistic`'s probability, `cox`'s relative hazard, a label or a cluster.

    Example:
        WITH t(x, y) AS (VALUES (1, 3), (2, 5), (3, 8)), fit AS (SELECT ols(y, struct_pack(x)) AS model FROM t)
        SELECT x, predict(model, struct_pack(x)) FROM range(4, 6) new(x), fit
    """
    if (fitted := MODEL.fitted(fit)) is None:
        return None
    scores = with_fills(fit, predictors + model.row_columns, fitted.scorer)  # first, as it names a field that is wrong
    _check_same_prediction(fitted, model)
    return scores


def _chances_type(model: FitArgument) -> Map:
    if model.type.id == Id.SQLNULL:
        return Map(INTEGER, DOUBLE)
    return Map(BOOLEAN if _prediction_of(model) == Prediction.NUMBER else _prediction_type(model), DOUBLE)


def _chances(scored: Scored) -> Lists:
    log_chances = np.where(scored.is_output, scored.outputs, -np.inf)
    counts = np.where(np.isfinite(log_chances.max(axis=0)), scored.per_row(lambda scorer: len(scorer.notes)), 0)
    rows, places = np.nonzero(np.arange(len(log_chances)) < counts[:, None])
    chances = special.softmax(log_chances, axis=0)[places, rows]
    return Lists(counts, {"key": _classes_at(scored, rows, places), "value": chances})


@applies_fit(WITH_CHANCES, NEW_PREDICTORS, then=_chances, returns=_chances_type)
def predict_proba(fit: Stored, model: FitArgument, predictors: list[Column]) -> Scorer | None:
    """A MAP from each class of a classifier to its probability.

    For `logistic` and a binomial `glm`, the classes are false and true, where true stands for the `positive` label or
    for a success. For `fuzzy_cmeans`, it maps each cluster to the row's membership.

    Example:
        WITH pets(kind, kg) AS (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21))
        SELECT predict_proba(lda(kind, struct_pack(kg)), {kg: 8}) FROM pets
    """
    if (fitted := WITH_CHANCES.fitted(fit)) is None:
        return None
    _check_same_prediction(fitted, model)
    return with_fills(fit, predictors + model.row_columns, fitted.log_chances)
