"""Predicting

Score rows with a model from a table, a subquery or a window. Predictors are matched by name, in any letter case,
and spare fields are ignored. A missing value or an unseen level gives NULL.
"""

import numpy as np
import pyarrow as pa
from scipy import special

from duckstat.accumulators.scoring import Result, outputs_of, score, tags_of, weighted_sums
from duckstat.engine import labels
from duckstat.engine.call import Call
from duckstat.engine.columns import Column
from duckstat.engine.fits import Fit, FitArgument, Fits, Stored
from duckstat.engine.messages import WrongCall
from duckstat.engine.results import Lists
from duckstat.engine.sqltypes import DOUBLE, INTEGER, SqlType
from duckstat.functions.shared.declare import applies_fit
from duckstat.functions.shared.matrices import inverse_root
from duckstat.functions.shared.results import Map
from duckstat.functions.shared.stored import level_codes, match_columns, numbers
from duckstat.functions.shared.terms import Terms
from duckstat.functions.shared.vocabulary import PREDICTORS

MODEL = Fit(
    "model",
    made_by="ols",
    required=("kind", "predictors"),
    optional=("coefficients", "intercept", "centers", "classes", "priors", "means", "variances", "covariance"),
    unread=("term", "std_error", "statistic", "p_value", "ci_low", "ci_high"),
    doc="What a fit such as `ols`, `logistic`, `lda` or `kmeans` returns.",
)
NEW_PREDICTORS = PREDICTORS.but(spare_allowed=True, doc="A STRUCT with the model's predictors, or a whole row.")


def _linear(fit: Stored, terms: Terms) -> dict | None:
    estimates = np.array(fit["coefficients"].values.field("estimate").to_pylist(), float)
    if np.isnan(estimates).all():
        return None
    if len(estimates) != len(terms.names) + terms.intercept:
        raise WrongCall(f"model has {len(estimates)} coefficients, but its predictors make {len(terms.names)} terms.")
    estimates = np.r_[0, np.nan_to_num(estimates)][-len(terms.names) - 1 :]  # a collinear term adds nothing
    return {
        "weights": estimates[None, 1:],
        "constants": estimates[0],
        "result": Result.LOGISTIC if fit["kind"].as_py() == "logistic" else Result.FIRST,
    }


def _clusters(fit: Stored, terms: Terms) -> dict | None:
    centers = numbers(fit["centers"])
    return {"weights": -np.ones_like(centers), "centers": centers, "squared": True, "tags": np.arange(len(centers))}


def _naive_bayes(fit: Stored, terms: Terms) -> dict | None:
    if not (variances := numbers(fit["variances"])).all():
        return None
    constants = np.log(numbers(fit["priors"])) - np.log(variances).sum(axis=1) / 2
    return {"weights": -0.5 / variances, "centers": numbers(fit["means"]), "constants": constants, "squared": True}


def _discriminants(fit: Stored, terms: Terms) -> dict | None:
    if (whiten := inverse_root(numbers(fit["covariance"]), drop_singular=True)) is None:
        return None
    priors, means = numbers(fit["priors"]), numbers(fit["means"])
    whitened = (means - priors @ means) @ whiten.T
    return {
        "weights": whitened @ whiten,
        "centers": priors @ means,
        "constants": np.log(priors) - np.sum(whitened**2, axis=1) / 2,
    }


# By the field that tells each kind of model apart. A classifier's outputs are log-probabilities, up to a constant.
_SCORERS = {"coefficients": _linear, "centers": _clusters, "variances": _naive_bayes, "covariance": _discriminants}


def _scorer(fit: Stored, call: Call, model: FitArgument, predictors: list[Column]) -> np.ndarray | None:
    stored = fit["predictors"].as_py()
    field = next((name for name in _SCORERS if name in fit and fit[name].is_valid), None)
    intercept = "intercept" not in fit or fit["intercept"].as_py() is not False
    terms = Terms([each["name"] for each in stored], [each["levels"] for each in stored], intercept)
    if field is None or (scorer := _SCORERS[field](fit, terms)) is None:
        return None
    if "classes" in fit:
        scorer["tags"] = call.encode(_class_type(model), fit["classes"].values)
    scorer.setdefault("result", Result.BEST_TAG)
    weights = scorer.pop("weights")
    centers = np.broadcast_to(scorer.pop("centers", 0), weights.shape)
    text = [index for index, levels in enumerate(terms.levels) if levels is not None]
    dummies = []
    for index, (start, skipped) in zip(text, terms.dummies, strict=True):
        [column] = match_columns([terms.predictors[index]], predictors, True)
        levels = fit["predictors"][index]["levels"].values
        own = slice(start, start + len(levels) - skipped)
        distances = np.eye(len(levels))[:, None, skipped:] - centers[:, own]
        effects = np.sum(weights[:, own] * distances ** (2 if scorer.get("squared") else 1), axis=2)
        dummies.append((column.index, level_codes(call, column, levels), effects))
    names = [name for name, levels in zip(terms.predictors, terms.levels, strict=True) if levels is None]
    inputs = [column.index for column in match_columns(names, predictors)]
    return weighted_sums(inputs, weights[:, terms.numeric], centers[:, terms.numeric], labels=dummies, **scorer)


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
    return classes.element


def _prediction_type(model: FitArgument) -> SqlType:
    if model.type.children and not any(map(model.field_type, _SCORERS)):
        raise MODEL.refusal(model.type)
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
    return _scorer(fit, call, model, predictors)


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
    return _scorer(fit, call, model, predictors)
