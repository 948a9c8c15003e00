"""`duckstat.import_model`: a model that was fitted elsewhere, as one that SQL can score."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.declare import Column, WrongCall
from duckstat.functions.learning import from_catboost, from_lightgbm, from_sklearn, from_xgboost
from duckstat.functions.learning.foreign import LOGISTIC_BOOSTING, Foreign
from duckstat.functions.learning.import_check import check_import
from duckstat.functions.learning.imported_labels import class_list, level_names
from duckstat.functions.learning.kinds import Learned, Output
from duckstat.functions.learning.linear import LinearModel
from duckstat.functions.learning.needed_levels import with_needed_levels
from duckstat.functions.learning.tree_models import TreeModel
from duckstat.functions.learning.trees import Ensemble
from duckstat.modelling import Scorer
from duckstat.modelling.contents import Predictor
from duckstat.modelling.fitting import identity_of
from duckstat.modelling.formula import MOST_TERMS
from duckstat.modelling.kinds import all_kinds, register_kind
from duckstat.modelling.scores import mean_from
from duckstat.numerics.links import Link


class _ImportedLinear(LinearModel):
    title = "Imported linear"


class _LogisticBoosting(TreeModel):
    title = "Imported logistic boosting"

    def raw_scorer(self, given: list[Column]) -> Scorer:
        return mean_from(super().raw_scorer(given), Link.LOGIT)


register_kind("linear", _ImportedLinear)
register_kind(LOGISTIC_BOOSTING, _LogisticBoosting)

_READERS = {"sklearn": from_sklearn, "lightgbm": from_lightgbm, "xgboost": from_xgboost, "catboost": from_catboost}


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


def _classes(foreign: Foreign) -> dict[str, pa.Array]:
    """The field, if it is a classifier. A bare booster's classes are false and true, or numbered from 0."""
    fit = foreign.fit
    if fit.output in (Output.NUMBER, Output.LOG_NUMBER):
        if foreign.classes is not None:
            raise WrongCall("a classifier with the objective of a regression cannot be represented.")
        return {}
    if foreign.kind == LOGISTIC_BOOSTING:
        return {}
    if foreign.classes is not None:
        return {"classes": class_list(foreign.classes)}
    assert isinstance(fit, Ensemble)
    return {"classes": class_list([False, True] if fit.output == Output.LOG_ODDS else range(len(fit.base)))}


def _with_a_tree(foreign: Foreign) -> Foreign:
    """A stored model has at least one. A booster of no rounds gets a leaf that adds nothing."""
    if not isinstance(foreign.fit, Ensemble) or foreign.fit.trees:
        return foreign
    return replace(foreign, fit=Ensemble.constant(foreign.fit.output, foreign.fit.base, foreign.width))


def _learned(foreign: Foreign, predictors: list[Predictor]) -> Learned:
    if isinstance(foreign.fit, Learned):
        return foreign.fit
    learned = with_needed_levels(foreign.fit, predictors)
    if foreign.kind == LOGISTIC_BOOSTING:
        return replace(learned, output=Output.NUMBER)  # its scorer takes log-odds to the number
    return learned


def _stored(foreign: Foreign, names: list[str]) -> pa.Table:
    levels = {place: level_names(own) for place, own in foreign.levels.items()}
    predictors = [Predictor(name, levels.get(place)) for place, name in enumerate(names)]
    stored = _learned(foreign, predictors).stored(predictors)
    classes = _classes(foreign)
    identity = identity_of(foreign.kind, all_kinds()[foreign.kind], classes)
    fields = {
        "kind": pa.array([identity["kind"]]),
        "version": pa.array([identity["version"]], pa.int32()),
        **classes,
        "digest": pa.array([stored["digest"]]),
        "arrays": pa.ListArray.from_arrays([0, 1], stored["arrays"].elements),
        "n": pa.nulls(1, pa.int64()),
        "n_missing": pa.nulls(1, pa.int64()),
        "note": pa.nulls(1, pa.string()),
        "predicts": pa.array([identity["predicts"]]),
    }
    return pa.table({"model": pa.StructArray.from_arrays(list(fields.values()), list(fields))})


def _imported(fitted: Any, names: Sequence[str] | None, data: Any) -> pa.Table:
    library = type(fitted).__module__.partition(".")[0]
    name = type(fitted).__name__
    if library not in _READERS or not hasattr(fitted, "predict"):
        raise WrongCall(
            f"{name} cannot be represented. "
            "Pass trees or a linear model from scikit-learn, LightGBM, XGBoost or CatBoost."
        )
    title = f"this {name} of {library} {sys.modules[library].__version__}"
    try:
        foreign = _with_a_tree(_READERS[library].read(fitted, data))
        names = _checked_names(foreign, names)
        model = _stored(foreign, names)
        check_import(foreign, model, names, title)
    except (WrongCall, MemoryError):
        raise
    except Exception as error:  # such as a private part that a later release has moved
        if str(error) == "Query interrupted":  # as DuckDB reports Ctrl-C
            raise KeyboardInterrupt from None
        reason = str(error).partition("\n")[0]
        raise WrongCall(f"{title} cannot be represented, as it could not be read or tested: {reason}") from error
    return model


def import_model(fitted: Any, names: Sequence[str] | None = None, *, data: Any = None) -> pa.Table:
    """A fitted model of scikit-learn, LightGBM, XGBoost or CatBoost, as a table of one row with the column `model`.

    `names` are the columns that it was fitted to, in order. They are needed if it was fitted to an array. `data` is
    the pandas DataFrame or NumPy array that it was fitted to, of which only the columns' types are read. It is needed
    if a LightGBM or XGBoost model does not record its categories.

    Test rows are scored both in SQL and by the library. A model that cannot be represented, or whose predictions
    differ, raises ValueError.
    """
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return _imported(fitted, names, data)
    except WrongCall as refusal:
        raise ValueError(f"import_model: {refusal}") from refusal.__cause__
