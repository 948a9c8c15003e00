"""Models whose raw scores are weighted sums of the standard columns."""

from typing import Any

import numpy as np

from duckstat.declare import Column
from duckstat.functions.learning.formula_terms import FormulaTerms
from duckstat.functions.learning.kinds import ExplainedModel, Learned, Output
from duckstat.functions.learning.standard_rows import Scaling, owners_of, standard_rows
from duckstat.functions.learning.training import Training
from duckstat.modelling import Scorer
from duckstat.modelling.coefficients import contribution_sds
from duckstat.numerics.libraries import special


class LinearModel(ExplainedModel):
    def _parts(self) -> tuple[Scaling, np.ndarray, np.ndarray]:
        scaling = Scaling.load(self.contents)
        weights = self.contents.array("weights", self.score_count, scaling.width)
        return scaling, weights, self.contents.array("constants", self.score_count)

    def raw_scorer(self, given: list[Column]) -> Scorer:
        scaling, weights, constants = self._parts()
        return scaling.scorer(self.contents, given, weights, constants)

    def raw_contributions(self, given: list[Column]) -> Scorer:
        """For each score, an output with only its constant, and then one with only each predictor's weights."""
        scaling, weights, constants = self._parts()
        places = np.arange(-1, len(self.contents.predictors))  # -1 is the base's, which has no column
        apart = weights[:, None, :] * (owners_of(self.contents.predictors) == places[:, None])
        bases = np.outer(constants, places < 0).ravel()
        return scaling.scorer(self.contents, given, apart.reshape(-1, scaling.width), bases)


def losses_and_slopes(scores: np.ndarray, y: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's log loss, or half its squared error, and the derivatives by its scores."""
    if not classes:
        return (scores[:, 0] - y) ** 2 / 2, scores - y[:, None]
    if classes == 2:
        return np.logaddexp(0, (1 - 2 * y) * scores[:, 0]), special.expit(scores) - y[:, None]
    log_chances = special.log_softmax(scores, axis=1)
    slopes = np.exp(log_chances)
    own = (np.arange(len(y)), y)
    slopes[own] -= 1
    return -log_chances[own], slopes


def _sds_of_predictors(rows: Training, weights: np.ndarray) -> list[float]:
    owners = owners_of(rows.predictors)
    shares = rows.shares
    sds = []
    for place, predictor in enumerate(rows.predictors):
        own = weights[:, owners == place]
        if predictor.levels:
            level_shares = np.bincount(rows.x[:, place].astype(np.int64), shares)
            sds.append(np.sqrt(np.sum((own - (own @ level_shares)[:, None]) ** 2 @ level_shares)))
        else:
            sds.append(np.linalg.norm(own))
    return sds


def _sds_of_terms(rows: Training, terms: FormulaTerms, weights: np.ndarray) -> np.ndarray:
    """As in a regression. Each of a term's predictors gets an equal part of it."""
    x, _ = standard_rows(rows)
    x -= rows.shares @ x
    covariance = (x.T * rows.shares) @ x
    term_of_column = terms.term_of_predictor[owners_of(rows.predictors)]
    of_scores = [contribution_sds(terms.formula, term_of_column, own[None], covariance[None])[0] for own in weights]
    own = terms.term_of_predictor
    return np.linalg.norm(np.nan_to_num(of_scores), axis=0)[own] / np.bincount(own)[own]


def linear_model(
    rows: Training, scaling: Scaling, weights: np.ndarray, constants: np.ndarray, **fields: Any
) -> Learned:
    """A predictor's importance is the standard deviation of what it adds to the scores."""
    scaled = weights / (np.abs(weights).max() or 1)
    importance = _sds_of_predictors(rows, scaled) if rows.terms is None else _sds_of_terms(rows, rows.terms, scaled)
    parts = {**scaling.parts, "weights": weights, "constants": constants, "importance": importance}
    return Learned(Output.for_classes(rows.classes), parts, fields)
