"""Predicting

Score rows with a model from a table, a subquery or a window. Predictors are matched by name, in any letter case,
and spare fields are ignored. A missing value or an unseen level gives NULL, except in a model of trees.
"""

import numpy as np
import pyarrow as pa

from duckstat.declare import BOOLEAN, DOUBLE, INTEGER, Column, Lists, Map, WrongCall, labels_at
from duckstat.declare.extending import Id, SqlType
from duckstat.modelling import NEW_PREDICTORS, FitArgument, Gives, Scored, Scorer, Stored, applies_fit
from duckstat.modelling.kinds import Model, all_kinds, kind_of, refuse_kinds_without_scores
from duckstat.modelling.scores import log_chances_from, mean_from, place_of_highest
from duckstat.numerics.libraries import special
from duckstat.numerics.links import Link

MODEL = Model("model", doc="What a fit such as `ols`, `logistic`, `lda` or `kmeans` returns.")
_MIXED = (
    "model mixes regressions, classifiers or clusterings, whose predictions differ in type. "
    "Keep each family in a column of its own."
)


def _may_give(model: FitArgument) -> set[Gives]:
    """What the kinds give that a column of this type may hold."""
    has_classes = model.field_type("classes") is not None
    return {kind.gives.settled(has_classes) for kind in all_kinds().values() if model.field_type(kind.recognised_by)}


def _is_classifier(model: FitArgument) -> bool:
    return Gives.CLASS in _may_give(model)


def _prediction_type(model: FitArgument) -> SqlType:
    if model.type.id == Id.SQLNULL:
        return DOUBLE
    families = {gives.family for gives in _may_give(model)}
    refuse_kinds_without_scores(model.type)
    if not families:
        *others, last = dict.fromkeys(kind.recognised_by for kind in all_kinds().values())
        raise MODEL.refusal(f"a STRUCT without the field {', '.join(others)} or {last}")
    if len(families) > 1:
        raise WrongCall(_MIXED)
    if families == {Gives.NUMBER}:
        return DOUBLE
    if families == {Gives.CLUSTER}:
        return INTEGER
    classes = model.field_type("classes")
    if classes is None or classes.id != Id.LIST or not classes.element.is_label:
        raise MODEL.refusal(f"a STRUCT whose field classes is {classes}")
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
    kind = kind_of(fit)
    if (scorer := kind.load(fit, predictors + model.row_columns)) is None:
        return None
    if (kind.gives == Gives.CLASS) != _is_classifier(model):
        raise WrongCall(_MIXED)
    match kind.gives:
        case Gives.NUMBER | Gives.CLUSTER:
            return scorer
        case Gives.LOG_ODDS:
            return mean_from(scorer, Link.LOGIT)
        case Gives.MEMBERSHIPS:
            return place_of_highest(scorer)
        case _:
            return place_of_highest(scorer).with_notes(fit.labels("classes"))


def _no_chances(what: str = "model") -> WrongCall:
    return WrongCall(
        f"{what} is no classifier, but must be one, such as logistic or lda. A tree or its like is one if y is BOOLEAN "
        "or text, so fit it on y::VARCHAR. Of clusterings, only fuzzy_cmeans gives shares. "
        "For other models, use predict."
    )


def _chances_type(model: FitArgument) -> Map:
    predicted = _prediction_type(model)
    if _is_classifier(model):
        return Map(predicted, DOUBLE)
    if model.type.id == Id.SQLNULL or Gives.MEMBERSHIPS in _may_give(model):
        return Map(INTEGER, DOUBLE)
    if Gives.LOG_ODDS in _may_give(model):
        return Map(BOOLEAN, DOUBLE)
    raise _no_chances()


def _chances(scored: Scored) -> Lists:
    log_chances = np.where(scored.is_output, scored.outputs, -np.inf)
    counts = np.where(np.isfinite(log_chances.max(axis=0)), scored.per_row(lambda scorer: len(scorer.notes)), 0)
    rows, places = np.nonzero(np.arange(len(log_chances)) < counts[:, None])
    chances = special.softmax(log_chances, axis=0)[places, rows]
    return Lists(counts, {"key": _classes_at(scored, rows, places), "value": chances})


@applies_fit(MODEL.but(made_by="lda"), NEW_PREDICTORS, then=_chances, returns=_chances_type)
def predict_proba(fit: Stored, model: FitArgument, predictors: list[Column]) -> Scorer | None:
    """A MAP from each class of a classifier to its probability.

    For `logistic`, the classes are false and true, where true stands for the `positive` label. For `fuzzy_cmeans`, it
    maps each cluster to the row's membership.

    Example:
        WITH pets(kind, kg) AS (VALUES ('cat', 3), ('cat', 5), ('dog', 9), ('dog', 21))
        SELECT predict_proba(lda(kind, struct_pack(kg)), {kg: 8}) FROM pets
    """
    kind = kind_of(fit)
    if (scorer := kind.load(fit, predictors + model.row_columns)) is None:
        return None
    if kind.gives == Gives.MEMBERSHIPS:
        return scorer.with_notes(pa.array(range(scorer.width), pa.int32()))
    if kind.gives not in (Gives.CLASS, Gives.LOG_ODDS):
        raise _no_chances(f"the {fit.text('kind')} model")
    if kind.gives == Gives.LOG_ODDS:
        return log_chances_from(scorer).with_notes(pa.array([False, True]))
    return scorer.with_notes(fit.labels("classes"))
