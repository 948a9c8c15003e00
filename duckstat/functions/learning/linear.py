"""Models whose raw scores are weighted sums of the standard columns."""

from typing import Any

import numpy as np

from duckstat.declare import Column
from duckstat.functions.learning.kinds import ExplainedModel, Learned, Output
from duckstat.functions.learning.standard_rows import Scaling, owners_of
from duckstat.functions.learning.training import Training
from duckstat.modelling import Scorer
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


def linear_model(
    rows: Training, scaling: Scaling, weights: np.ndarray, constants: np.ndarray, **fields: Any
) -> Learned:
    """A predictor's importance is the standard deviation of what it adds to the scores."""
    owners = owners_of(rows.predictors)
    shares = rows.shares
    importance = []
    unit = np.abs(weights).max() or 1
    for place, predictor in enumerate(rows.predictors):
        own = weights[:, owners == place] / unit
        if predictor.levels:
            level_shares = np.bincount(rows.x[:, place].astype(np.int64), shares)
            importance.append(np.sqrt(np.sum((own - (own @ level_shares)[:, None]) ** 2 @ level_shares)))
        else:
            importance.append(np.linalg.norm(own))
    parts = {**scaling.parts, "weights": weights, "constants": constants, "importance": importance}
    return Learned(Output.for_classes(rows.classes), parts, fields)
