"""`duckstat.import_model`: a model that was fitted elsewhere, as one that SQL can score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.declare import MOST_TERMS, Predictor, WrongCall
from duckstat.functions.learning import from_catboost, from_lightgbm, from_sklearn, from_xgboost
from duckstat.functions.learning.foreign import Foreign
from duckstat.functions.learning.learned import Output, identity_of, learned_kind
from duckstat.functions.learning.linear import LINEAR

learned_kind("linear", "Imported linear", LINEAR)

_READERS = {
    "sklearn": from_sklearn.read,
    "lightgbm": from_lightgbm.read,
    "xgboost": from_xgboost.read,
    "catboost": from_catboost.read,
}


def _checked_names(foreign: Foreign, names: Sequence[str] | None) -> list[str]:
    if (chosen := foreign.names if names is None else names) is None:
        raise WrongCall("the model was fitted without column names. Pass them in order, as in names=['a', 'b'].")
    if isinstance(chosen, str) or len(chosen) != foreign.width or not all(isinstance(each, str) for each in chosen):
        raise WrongCall(
            f"names must be a list of {foreign.width} column names, one for each of the model's predictors."
        )
    if len({name.lower() for name in chosen}) < len(chosen):
        raise WrongCall("two predictors have one name, as SQL ignores letter case. Pass others with names=.")
    if len(chosen) > MOST_TERMS:
        raise WrongCall(f"the model has {len(chosen):,} predictors, but the limit is {MOST_TERMS:,}.")
    return list(map(str, chosen))


def _as_levels(values: list[Any]) -> list[str]:
    """As SQL would spell them."""
    texts = [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
    if len(set(texts)) < len(texts):
        raise WrongCall("categories that differ only in type, such as 1 and '1', cannot be represented.")
    return texts or [""]


def _classes(foreign: Foreign) -> dict[str, pa.Array]:
    """The field, if it is a classifier. A bare booster's classes are false and true, or numbered from 0."""
    output = foreign.learned.output
    if output in (Output.NUMBER, Output.LOG_NUMBER):
        if foreign.classes is not None:
            raise WrongCall("a classifier with the objective of a regression cannot be represented.")
        return {}
    if foreign.classes is not None:
        classes = np.asarray(foreign.classes).tolist()
    else:
        classes = [False, True] if output == Output.LOG_ODDS else list(range(len(foreign.learned.parts["base"])))
    if len(classes) < 2:
        raise WrongCall("a classifier of one class cannot be represented.")
    return {"classes": pa.array([classes])}


def _model(fitted: Any, names: Sequence[str] | None) -> pa.StructArray:
    library = type(fitted).__module__.partition(".")[0]
    if library not in _READERS or not hasattr(fitted, "predict"):
        raise WrongCall(
            f"{type(fitted).__name__} cannot be represented. "
            "Pass trees or a linear model from scikit-learn, LightGBM, XGBoost or CatBoost."
        )
    with np.errstate(all="ignore"):
        foreign = _READERS[library](fitted)
    predictors = [
        Predictor(name, _as_levels(foreign.levels[place]) if place in foreign.levels else None)
        for place, name in enumerate(_checked_names(foreign, names))
    ]
    identity, stored = identity_of(foreign.kind), foreign.learned.stored(predictors)
    fields = {
        "kind": pa.array([identity["kind"]]),
        "version": pa.array([identity["version"]], pa.int32()),
        **_classes(foreign),
        "digest": pa.array([stored["digest"]]),
        "arrays": pa.ListArray.from_arrays([0, 1], stored["arrays"].elements),
    }
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def import_model(fitted: Any, names: Sequence[str] | None = None) -> pa.Table:
    """A fitted model of scikit-learn, LightGBM, XGBoost or CatBoost, as a table of one row with the column `model`.

    `names` are the columns that it was fitted to, in order. They are needed if it was fitted to an array. A model
    that cannot be represented exactly raises ValueError.
    """
    try:
        return pa.table({"model": _model(fitted, names)})
    except WrongCall as refusal:
        raise ValueError(f"import_model: {refusal}") from None
