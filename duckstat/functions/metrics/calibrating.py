"""Calibration

A map from a score to a probability that matches observed rates. Fit it on rows that the model did not learn from.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.optimize
import scipy.special

from duckstat.declare import (
    ANY_NUMBER,
    DOUBLE,
    OUTCOME,
    POSITIVE,
    PROBABILITY,
    VARCHAR,
    WEIGHT,
    Choice,
    Column,
    Fields,
    List,
    Lists,
    Samples,
    Struct,
    Values,
    aggregate,
    interruptible,
)
from duckstat.declare.lookups import interpolation
from duckstat.declare.vocabulary import NAMED_WEIGHT, SCORE
from duckstat.functions.metrics.scored_rows import ScoredRows
from duckstat.modelling import Fit, Frame, Scorer, Stored, additive_scorer, applies_fit
from duckstat.modelling.fitting import notes_where
from duckstat.modelling.scores import mean_from
from duckstat.numerics.inference import ratio
from duckstat.numerics.links import Link
from duckstat.numerics.newton import Curvature, climb
from duckstat.numerics.segments import Segments

METHOD = Choice(
    "method",
    "isotonic",
    among=("isotonic", "platt"),
    doc="'isotonic' fits any rising curve. 'platt' fits a logistic one, and suits few rows.",
)
_FIELDS = {"isotonic": Struct(scores=List(DOUBLE), probabilities=List(DOUBLE)), "platt": Struct("intercept slope")}
_DOES_NOT_RISE = (
    "The outcome does not rise with the score, so every score gets one probability. If it falls, negate the score."
)
_LEAST_GAIN = 1e-22  # in the mean log-likelihood


def _with_mixed_ends(rows: ScoredRows, added_weight: np.ndarray) -> ScoredRows:
    """The rows are in order of their distinct scores, and `added_weight` has an item for each group.

    If the lowest score has only negatives, it gains that weight of positives, and the reverse for the highest score.
    Otherwise the map would be exactly 0 or 1 there, and one miss would make the log loss infinite.
    """
    has_rows = rows.groups.sizes > 0
    lowest = rows.groups.starts[:-1][has_rows]
    highest = rows.groups.starts[1:][has_rows] - 1
    added_positives = np.where(rows.outcomes[lowest] == 0, added_weight[has_rows], 0)
    added_negatives = np.where(rows.outcomes[highest] == 1, added_weight[has_rows], 0)

    positives = rows.outcomes * rows.weights
    positives[lowest] += added_positives
    weights = rows.weights.copy()
    weights[lowest] += added_positives
    weights[highest] += added_negatives
    return ScoredRows(rows.groups, rows.scores, positives / weights, weights)


def _isotonic(rows: ScoredRows) -> Fields:
    """It keeps only the two ends of each level stretch."""
    mean_weight = ratio(rows.groups.sums(rows.weights), rows.groups.sizes)
    half_a_row = np.minimum(mean_weight, 1) / 2
    groups, scores, outcomes, weights = _with_mixed_ends(rows.by_score(), half_a_row)
    fitted = np.empty(len(scores))
    for group in interruptible(np.flatnonzero(groups.sizes).tolist()):
        own = slice(groups.starts[group], groups.starts[group + 1])
        fitted[own] = scipy.optimize.isotonic_regression(outcomes[own], weights=weights[own]).x
    starts_stretch = groups.run_starts(np.round(fitted, 14))
    ends_stretch = np.roll(starts_stretch, -1)
    is_kept = starts_stretch | ends_stretch
    sizes = groups.counts(is_kept)
    return {"scores": Lists(sizes, scores[is_kept]), "probabilities": Lists(sizes, fitted[is_kept].clip(0, 1))}


def _is_constant(probabilities: Lists) -> np.ndarray:
    groups = Segments(probabilities.lengths)
    return groups.maxima(probabilities.elements) == groups.minima(probabilities.elements)


@dataclass
class _Sigmoid:
    """The log-likelihood of each group at an intercept and a slope."""

    rows: ScoredRows
    estimates: np.ndarray

    def __post_init__(self) -> None:
        intercept, slope = self.rows.groups.spread(self.estimates).T
        self._log_odds = intercept + slope * self.rows.scores
        self.value = self.rows.sums(self.rows.outcomes * self._log_odds + scipy.special.log_expit(-self._log_odds))

    def __getitem__(self, groups: np.ndarray) -> Self:
        return type(self)(self.rows.take(groups), self.estimates[groups])

    def moved_to(self, estimates: np.ndarray) -> Self:
        return replace(self, estimates=estimates)

    def derivatives(self) -> tuple[np.ndarray, Curvature]:
        rows = self.rows
        chances = scipy.special.expit(self._log_odds)
        errors = rows.outcomes - chances
        variances = chances * (1 - chances)
        gradient = np.column_stack([rows.sums(errors), rows.sums(errors * rows.scores)])
        moments = np.column_stack([rows.sums(variances * rows.scores**power) for power in range(3)])
        information = moments[:, [[0, 1], [1, 2]]]
        return gradient, Curvature.of(information)


def _platt(rows: ScoredRows) -> Fields:
    """Platt (1999) moves each outcome toward a half, by less in a larger class, so that the slope is always finite."""
    groups = rows.groups
    positives = rows.sums(rows.outcomes)
    negatives = rows.sums(1 - rows.outcomes)
    targets = np.where(rows.outcomes, groups.spread(1 - 1 / (positives + 2)), groups.spread(1 / (negatives + 2)))
    shares = rows.weights / groups.spread(positives + negatives)
    center = groups.weighted_sums(shares, rows.scores)
    highest = groups.maxima(rows.scores)
    lowest = groups.minima(rows.scores)
    unit = np.where(highest > lowest, highest - lowest, np.inf)
    standard = ScoredRows(groups, (rows.scores - groups.spread(center)) / groups.spread(unit), targets, shares)

    start = np.column_stack([np.log((positives + 1) / (negatives + 1)), np.zeros(len(groups))])
    last, _ = climb(_Sigmoid(standard, start), lambda step, _: step.gain < _LEAST_GAIN)
    intercept, slope = np.where(groups.sizes > 0, last.point.estimates.T, np.nan)
    return {"intercept": intercept - slope * center / unit, "slope": slope / unit}


@aggregate(
    OUTCOME, SCORE, METHOD, POSITIVE.but(by_name=True), NAMED_WEIGHT,
    state=Values(SCORE, OUTCOME, WEIGHT),
    returns=lambda method: Struct(Struct(method=VARCHAR), _FIELDS[method], note=VARCHAR),
)  # fmt: skip
def calibrate_fit(samples: Samples, method: str) -> Fields:
    """A map from a score to the probability of the positive class, for `calibrate_apply`.

    `'isotonic'` joins the points `scores` and `probabilities` with lines, and is level beyond them. With under about a
    thousand rows it is rough. Where scikit-learn's map would end at exactly 0 or 1, half a row of the other class is
    added at that end, so that no score is certain. `'platt'` takes the log-odds to be `intercept + slope * score`.
    `note` says why there is no fit, or only a constant.

    Example:
        SELECT calibrate_fit(y, score) FROM (VALUES (1, 0.9), (0, 0.7), (1, 0.6), (0, 0.2)) t(y, score)
    """
    rows = ScoredRows.of(samples.n, *samples.data)
    groups = rows.groups
    lacks_class = ~groups.any(rows.outcomes == 0) | ~groups.any(rows.outcomes == 1)
    has_infinite_weight = ~np.isfinite(groups.sums(rows.weights))
    has_infinite_score = groups.any(np.isinf(rows.scores)) & (method == "platt")
    rows = rows.where(np.repeat(~(lacks_class | has_infinite_weight | has_infinite_score), groups.sizes))
    fit = _platt(rows) if method == "platt" else _isotonic(rows)
    note = notes_where(
        (lacks_class, "It takes rows of both classes."),
        (has_infinite_weight, "The weights are too large to add up."),
        (has_infinite_score, "A score is infinite. Use method := 'isotonic', or leave its row out with FILTER."),
        (method == "isotonic" and _is_constant(fit["probabilities"]), _DOES_NOT_RISE),
    )
    return {"method": method, "note": note} | fit


@applies_fit(
    SCORE,
    Fit("fit", made_by="calibrate_fit", fields=("method",), optional=("scores", "probabilities", "intercept", "slope")),
    returns=DOUBLE,
)
def calibrate_apply(fit: Stored, score: list[Column]) -> Scorer | None:
    """The probability that a stored `calibrate_fit` gives to a score.

    Example:
        SELECT calibrate_apply(0.75, calibrate_fit(y, score))
        FROM (VALUES (1, 0.9), (0, 0.7), (1, 0.6), (0, 0.2)) t(y, score)
    """
    if fit.text("method", METHOD.among) == "platt":
        if not fit.has("slope"):
            return None
        inputs = Frame.of_numbers(["score"]).inputs(score)
        log_odds = additive_scorer(inputs, np.array([[fit.number("slope")]]), constants=fit.number("intercept"))
        return mean_from(log_odds, Link.LOGIT)
    if not fit.has("scores"):
        return None
    scores = fit.vector("scores", None, ANY_NUMBER)
    if (scores[1:] <= scores[:-1]).any():
        raise fit.wrong("scores", "in rising order")
    return interpolation(score[0], scores, fit.vector("probabilities", len(scores), PROBABILITY))
