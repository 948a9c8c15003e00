"""Tests of terms

Wald's tests, under a model's own standard errors.
"""

import difflib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.declare import CONFIDENCE, Rows, Struct, Table, WrongCall, interruptible, scalar, spell
from duckstat.declare.extending import Id, SqlType
from duckstat.declare.options import Option
from duckstat.modelling import DistinctFits, HasCovariance, WholeModel
from duckstat.modelling.wald import joint_test, selecting, single_tests

MODEL = WholeModel("model", can=HasCovariance, doc="A regression that has standard errors.")
_CONTRAST = "estimate std_error statistic df p_value ci_low ci_high"


@dataclass(frozen=True)
class _Weights(Option):
    @property
    def allowed(self) -> str:
        return "a STRUCT or a MAP from terms to numbers, such as {educ: 1, exper: -2}"

    def convert(self, value: Any, type: SqlType) -> Any:
        if type.id not in (Id.STRUCT, Id.MAP):
            return None
        pairs = value.items() if type.id == Id.STRUCT else (entry.values() for entry in value)
        try:
            weights = {str(name): float(weight) for name, weight in pairs}
        except (TypeError, ValueError):
            return None
        return weights if weights and all(map(math.isfinite, weights.values())) else None


WEIGHTS = _Weights("weights", sample="{{x2: 1}}", doc="Each term's weight, by its name in `coefficients`.")


def _place_of(name: str, names: list[str]) -> int:
    """Letter case counts only where it tells two levels apart."""
    if name in names:
        return names.index(name)
    lowered = [each.lower() for each in names]
    if lowered.count(name.lower()) == 1:
        return lowered.index(name.lower())
    similar = difflib.get_close_matches(name, names, 1)
    hint = f"Did you mean {spell(similar[0])}?" if similar else f"It has {spell(names)}."
    raise WrongCall(f"weights names {spell(name)}, which is no term of the model. {hint}")


def _contrast(model: HasCovariance, weights: dict[str, float], confidence: float) -> dict[str, float]:
    names = model.coefficient_names
    first = len(model.constant_and_slopes) - len(names)
    row = np.zeros(len(model.parameters))
    for name, weight in weights.items():
        row[first + _place_of(name, names)] += weight
    is_separated = np.isin(names, model.separated)
    is_defined = not row[model.is_collinear].any() and not row[first : first + len(names)][is_separated].any()
    estimate = np.array([row @ model.parameters if is_defined else np.nan])
    test = single_tests(model, estimate, row[None], np.array([not row[model.lacks_error].any()]), confidence)
    return {name: float(test[name][0]) for name in _CONTRAST.split()}


@scalar(MODEL, WEIGHTS, CONFIDENCE.but(by_name=True), returns=Struct(_CONTRAST))
def contrast(_: np.ndarray, model: DistinctFits, weights: dict[str, float], confidence: float) -> list[dict | None]:
    """A weighted sum of terms, with the test that it is 0. It is on the scale of the link.

    It is NULL if one of the terms has no estimate. `df` is infinite in a z test. A term that the model lacks is an
    error, so if some groups' models may lack a level, write `try(contrast(...))`.

    Example:
        SELECT contrast(ols(y, t, formula := 'x + kind'), {'kind=c': 1, 'kind=b': -1})
        FROM (SELECT i AS x, ['a', 'b', 'c'][i % 3 + 1] AS kind, i + 3 * (i % 3) + i % 4 AS y FROM range(12) r(i)) t
    """
    fitted = map(MODEL.fitted, interruptible(model.fits))
    distinct = [_contrast(each, weights, confidence) if each else None for each in fitted]
    return [distinct[place] for place in model.which]


def _uncorrelated_with(others: np.ndarray, contrasts: np.ndarray, root: np.ndarray) -> np.ndarray:
    """The contrasts less their regression on the others. They then test as if the others' terms were left out."""
    std_errors = np.linalg.norm(root @ others.T, axis=0)
    scaled = others / np.where(std_errors > 0, std_errors, 1)[:, None]
    slopes = np.linalg.lstsq(root @ scaled.T, root @ contrasts.T)[0]
    return contrasts - slopes.T @ scaled


def _term_tests(model: HasCovariance) -> Rows:
    formula = model.frame.layout.formula
    term_of_column = np.array(model.frame.formula_term, np.int64)
    root = model.root()
    tests = []
    for number, term in interruptible(enumerate(formula.terms)):
        own = selecting(model, term_of_column == number)
        contains_term = np.array([set(term) < set(other) for other in formula.terms])
        interactions = selecting(model, contains_term[term_of_column])
        if len(own) and len(interactions) and np.isfinite(root).all():
            own = _uncorrelated_with(interactions, own, root)
        tests.append({"term": formula.name_of(term), **joint_test(model, own)})
    return tests


@scalar(MODEL, returns=Table("term statistic df p_value"))
def term_tests(_: np.ndarray, model: DistinctFits) -> list[Rows | None]:
    """For each term of the formula, whether it adds anything. All the levels of a factor are tested as one.

    These are the type II Wald tests of R's car: a term is tested beside all others but the interactions that hold it.
    The statistic is F in a model of a number with t tests, such as `ols`, and otherwise chi-square. It is NULL if a
    coefficient has no error, or if there are too few clusters for so many.

    Example:
        SELECT unnest(term_tests(ols(y, t, formula := 'x * kind')), recursive := true)
        FROM (SELECT i AS x, ['a', 'b', 'c'][i % 3 + 1] AS kind, i + 3 * (i % 3) + i % 4 AS y FROM range(12) r(i)) t
    """
    distinct = [_term_tests(each) if each else None for each in map(MODEL.fitted, interruptible(model.fits))]
    return [distinct[place] for place in model.which]
