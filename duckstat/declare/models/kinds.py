"""How each kind of stored model is checked, and turned into the scores that `predict` computes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckstat.declare.models.frame import Terms
from duckstat.declare.models.matching import column_numbers, covariance_of, level_codes, match_columns
from duckstat.declare.scoring import Result, weighted_sums
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.domains import ABOVE_ZERO, NOT_NEGATIVE
from duckstat.engine.fits.stored import Stored
from duckstat.numerics.matrices import inverse_root


@dataclass(frozen=True)
class Scores:
    """Score j is constants[j] + Σi weights[j, i]·d, or ·d² if `squared`, where d is number i less centers[j, i].

    Each text predictor adds the item of its `effects` for the row's level and that score.
    """

    terms: Terms
    constants: np.ndarray | float
    weights: np.ndarray
    centers: np.ndarray
    squared: bool
    effects: list[np.ndarray]
    result: Result

    def laid_out(self, call: Call, given: list[Column], tags: np.ndarray | None) -> np.ndarray:
        """For the kernel. `tags` stand for the scores in a result, and by default are their positions."""
        levels_of = dict(zip(self.terms.predictors, self.terms.levels, strict=True))
        text = {name: levels for name, levels in levels_of.items() if levels is not None}
        labels = [
            (column.index, level_codes(call, column, pa.array(levels, pa.large_string())), effects)
            for column, levels, effects in zip(
                match_columns(list(text), given, True), text.values(), self.effects, strict=True
            )
        ]
        return weighted_sums(
            column_numbers([name for name in levels_of if name not in text], given),
            self.weights,
            self.centers,
            self.constants,
            squared=self.squared,
            labels=labels,
            tags=np.arange(len(self.weights)) if tags is None else tags,
            result=self.result,
        )


def _scores_of_terms(
    terms: Terms,
    constants: np.ndarray | float,
    weights: np.ndarray,
    centers: np.ndarray | float = 0,
    squared: bool = False,
    result: Result = Result.BEST_TAG,
) -> Scores:
    """From weights and centres that have a column for every term, dummies included."""
    centers, power, effects = np.broadcast_to(centers, weights.shape), 2 if squared else 1, []
    for levels, (start, skipped) in zip(filter(None, terms.levels), terms.dummies, strict=True):
        own = slice(start, start + len(levels) - skipped)
        at_0, at_1 = (
            np.pad((weights[:, own] * (x - centers[:, own]) ** power).T, [(skipped, 0), (0, 0)]) for x in (0, 1)
        )
        before, after = np.zeros_like(at_0), np.zeros_like(at_0)  # as a total less the level's own would lose digits
        before[1:], after[:-1] = np.cumsum(at_0[:-1], axis=0), np.cumsum(at_0[:0:-1], axis=0)[::-1]
        effects.append(before + at_1 + after)
    return Scores(terms, constants, weights[:, terms.numeric], centers[:, terms.numeric], squared, effects, result)


def _terms(model: Stored, intercept: bool = True) -> Terms:
    names = model.columns("predictors").names("name")
    levels: list[list[str] | None] = []
    for predictor in model.rows("predictors"):
        if predictor.has("levels"):
            predictor.labels("levels")
        levels.append(predictor.texts("levels") if predictor.has("levels") else None)
    return Terms(names, levels, intercept)


def _linear(model: Stored, result: Result = Result.FIRST) -> Scores | None:
    if not model.has("coefficients") and model.has("intercept") and not model.flag("intercept"):
        return None  # no rows, and so no levels and no terms
    coefficients = model.columns("coefficients")
    if np.isnan(coefficients.vector("estimate", None, gaps=True)).all() and not model.has("stand_ins"):
        return None
    terms = _terms(model, model.flag("intercept") if model.has("intercept") else True)
    names = ["intercept", *terms.names] if terms.intercept else terms.names
    estimates = coefficients.vector("estimate", len(names), gaps=True)
    if coefficients.has("term") and coefficients.texts("term") != names:
        raise coefficients.wrong("term", "the terms of model.predictors, in their order")
    separated = model.texts("separated") if model.has("separated") else []
    if separated or model.has("stand_ins"):
        is_separated = np.isin(names, separated) & np.isnan(estimates)
        if np.array(names)[is_separated].tolist() != separated:
            raise model.wrong("separated", "terms that have no estimate, in their order")
        estimates[is_separated] = model.vector("stand_ins", len(separated))
    if terms.intercept and np.isnan(estimates[0]):  # as in a table made for version 1, which drops `stand_ins`
        raise coefficients.wrong("estimate", "a list that starts with the intercept, unless model.stand_ins has it")
    estimates[np.isnan(estimates)] = 0  # a collinear term adds nothing
    intercept, slopes = (estimates[0], estimates[1:]) if terms.intercept else (0, estimates)
    return _scores_of_terms(terms, intercept, slopes[None], result=result)


def _kmeans(model: Stored) -> Scores | None:
    if not model.has("centers"):
        return None
    terms = _terms(model)
    centers = model.matrix("centers", None, len(terms.names))
    return _scores_of_terms(terms, 0, -np.ones_like(centers), centers, squared=True)


def _priors(model: Stored) -> np.ndarray:
    return model.vector("priors", len(model.labels("classes")), ABOVE_ZERO)


def _naive_bayes(model: Stored) -> Scores | None:
    """The scores are log-probabilities, up to a constant. Version 1 took each dummy for a normal number."""
    if not model.has("means") and not model.has("variances"):
        return None
    terms, priors, counts_levels = _terms(model), _priors(model), model.has("level_chances")
    width = len(terms.numeric) if counts_levels else len(terms.names)
    means, variances = (
        model.matrix("means", len(priors), width),
        model.matrix("variances", len(priors), width, NOT_NEGATIVE),
    )
    if not variances.all():
        return None
    constants, weights = np.log(priors) - np.log(variances).sum(axis=1) / 2, -0.5 / variances
    if not counts_levels:
        return _scores_of_terms(terms, constants, weights, means, squared=True)
    all_levels = list(filter(None, terms.levels))
    chances = model.items("level_chances", len(all_levels))
    effects = [
        np.log(chances.matrix(str(place), len(priors), len(levels), ABOVE_ZERO)).T
        for place, levels in enumerate(all_levels, 1)
    ]
    return Scores(terms, constants, weights, means, True, effects, Result.BEST_TAG)


def _lda(model: Stored) -> Scores | None:
    """The scores are log-probabilities, up to a constant."""
    if not model.has("means") and not model.has("covariance"):
        return None
    terms, priors = _terms(model), _priors(model)
    means, covariance = model.matrix("means", len(priors), len(terms.names)), covariance_of(model, len(terms.names))
    if covariance is None or (whiten := inverse_root(covariance, drop_singular=True)) is None:
        return None
    center = priors @ means / priors.sum()
    whitened = (means - center) @ whiten.T
    return _scores_of_terms(terms, np.log(priors) - np.sum(whitened**2, axis=1) / 2, whitened @ whiten, center)


@dataclass(frozen=True)
class Kind:
    fields: tuple[str, ...]  # the first says what the result's type is
    load: Callable[[Stored], Scores | None]  # None for a model that could not be fitted


KINDS = {
    "ols": Kind(("coefficients", "intercept"), _linear),
    "ridge": Kind(("coefficients",), _linear),
    "lasso": Kind(("coefficients",), _linear),
    "elastic_net": Kind(("coefficients",), _linear),
    "logistic": Kind(
        ("coefficients", "converged", "separated", "stand_ins"), lambda model: _linear(model, Result.LOGISTIC)
    ),
    "naive_bayes": Kind(("classes", "priors", "means", "variances", "level_chances"), _naive_bayes),
    "lda": Kind(("classes", "priors", "means", "covariance"), _lda),
    "kmeans": Kind(("centers",), _kmeans),
}
