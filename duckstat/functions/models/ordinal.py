"""Ordinal regression

For ratings, and other classes that have an order. The fit keeps the rows in memory.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare import (
    BOOLEAN,
    CONFIDENCE,
    VARCHAR,
    Column,
    Fields,
    Label,
    List,
    Lists,
    Samples,
    Struct,
    Table,
    Values,
    WrongCall,
)
from duckstat.declare.extending import Argument, Call, arrays
from duckstat.declare.vocabulary import NAMED_WEIGHT
from duckstat.functions.models.proportional_odds import Ratings, fit_ratings
from duckstat.modelling import (
    FRAME,
    MISSING,
    PREDICTORS,
    TERM_MOMENTS,
    TESTED,
    Batch,
    Classifier,
    Description,
    FramedRows,
    HasCovariance,
    HasLikelihood,
    MaySeparate,
    Nested,
    Roles,
    Scorer,
    Terms,
    coefficient_table,
    framed_rows,
    model,
    notes_where,
    output_of,
    outputs_of,
    scorer,
    term_moments,
)
from duckstat.modelling.by_likelihood import ALL_SEPARATED
from duckstat.modelling.coefficients import SEPARATION, separation_fields, wald_tests
from duckstat.modelling.description import as_text, listed
from duckstat.modelling.kept_rows import NOT_FINITE
from duckstat.modelling.predictors import NAMED_FORMULA
from duckstat.modelling.regression import Staircase
from duckstat.modelling.row_fits import NOT_CONVERGED, Reasons, fields_without_estimates, fit_standardized
from duckstat.modelling.scores import place_of_highest
from duckstat.modelling.standard_errors import UNCERTAINTY
from duckstat.numerics.arrow_arrays import text_array
from duckstat.numerics.levels import Levels
from duckstat.numerics.links import Link
from duckstat.numerics.matrices import column_lengths, lower_triangular, times_vectors
from duckstat.numerics.separation import curvature_of
from duckstat.numerics.standardizing import Standardized
from duckstat.runtime.jit import Vector

MOST_CLASSES = 200
_NO_MISFIT = 1e-6  # a log-likelihood this near 0 means that every row's class is certain, and so no term is known
_NO_PART = 1e-3  # a parameter that moves less than this on the way to a maximum at infinity is finite


@dataclass(frozen=True)
class _Rating(Label):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if argument.type == VARCHAR:
            raise WrongCall(
                "y is text, which has no order of its own. Give one by a cast, as in y::ENUM('low', 'fair', 'high')."
            )
        return super().bind(call, argument)


RATING = _Rating("y", sample="{id}", doc="The class: a number, or an ENUM in the order of its levels.")


def _to_units(terms: Standardized, thresholds: int) -> np.ndarray:
    """With the thresholds last. They take up the centres, in the intercept's place."""
    width = terms.x.width
    to_units = np.tile(np.eye(width + thresholds), (len(terms.to_units), 1, 1))
    to_units[:, :width, :width] = terms.to_units
    to_units[:, width:, 1:width] = -terms.to_units[:, :1, 1:]
    to_units[:, 0] = 0
    return to_units


def _thresholds(classes: Levels, labels: pa.Array, estimates: np.ndarray, std_errors: np.ndarray) -> Lists:
    is_listed = np.arange(estimates.shape[1]) < classes.counts[:, None] - 1
    lower = np.delete(np.arange(len(classes)), classes.groups.starts[1:] - 1)
    texts = arrays.take(labels.cast(pa.large_string()), classes.keys)
    names = pc.binary_join_element_wise(arrays.take(texts, lower), arrays.take(texts, lower + 1), text_array(["|"])[0])
    return Lists(
        classes.counts - 1, {"term": names, "estimate": estimates[is_listed], "std_error": std_errors[is_listed]}
    )


def _packed(roots: np.ndarray, widths: np.ndarray) -> Lists:
    """As `packed_roots`, of so many parameters in each group."""
    is_defined = np.isfinite(roots).all(axis=(1, 2))
    triangles = np.zeros(roots.shape)
    for width in np.unique(widths[is_defined]):
        own = is_defined & (widths == width)
        triangles[own, :width, :width] = lower_triangular(roots[own][:, :width, :width])
    rows, columns = np.tril_indices(roots.shape[1])
    is_stored = (rows < widths[:, None]) & is_defined[:, None]
    return Lists(is_stored.sum(axis=1), triangles[:, rows, columns][is_stored] + 0.0)


def _fit(rows: FramedRows, terms: Standardized, labels: pa.Array, confidence: float) -> Fields:
    groups = rows.groups
    width = terms.x.width
    classes = Levels.of(rows.y.astype(np.int64), groups)
    if (most := int(classes.counts.max())) > MOST_CLASSES:
        raise WrongCall(f"y has {most:,} classes, but the limit is {MOST_CLASSES}. For a measurement, use ols.")
    plain = curvature_of(terms.x, rows.weights)
    x = terms.x.zeroed_in(~plain.is_kept)
    numbers = classes.of_row - groups.spread(classes.groups.starts[:-1])
    fit = fit_ratings(Ratings(replace(x, has_intercept=False), numbers, rows.weights, classes.counts, most))

    to_units = _to_units(terms, most - 1)
    values = times_vectors(to_units, fit.values)
    drift = np.where(np.abs(fit.drift) > _NO_PART, fit.drift, 0)
    is_separated = np.abs(times_vectors(to_units, drift)) > _NO_PART * times_vectors(np.abs(to_units), np.abs(drift))
    is_collinear = ~plain.is_kept | (np.arange(width) == 0)
    is_perfect = fit.log_likelihood > -_NO_MISFIT * groups.sums(rows.weights) / groups.sizes
    is_perfect &= drift.any(axis=1)
    is_separated[is_perfect] = np.pad(~is_collinear[is_perfect], [(0, 0), (0, most - 1)], constant_values=True)
    roots = np.where(np.isnan(fit.log_likelihood)[:, None, None], np.nan, fit.inverse_root @ to_units.mT)
    std_errors = np.where(is_separated, np.nan, column_lengths(roots))
    estimates = np.where(is_collinear | is_separated[:, :width], np.nan, values[:, :width])
    df = np.where(np.isnan(fit.log_likelihood), np.nan, np.inf)
    tests = wald_tests(estimates, std_errors[:, :width], df, confidence)
    are_all_separated = np.isnan(estimates).all(axis=1) & is_separated.any(axis=1)
    return {
        **separation_fields(rows.frames, is_separated[:, :width], values[:, :width]),
        **term_moments(rows.frames.coding, values[:, :width], *rows.x.moments(rows.weights), is_separated[:, :width]),
        "coefficients": coefficient_table(rows.frames, tests, has_intercept=False),
        "thresholds": _thresholds(classes, labels, values[:, width:], std_errors[:, width:]),
        "classes": Lists(classes.counts, arrays.take(labels, classes.keys)),
        "log_likelihood": fit.log_likelihood,
        "null_log_likelihood": fit.null_log_likelihood,
        "aic": 2 * (plain.rank + classes.counts - 2 - fit.log_likelihood),
        "converged": ~np.isnan(df) & ~are_all_separated,
        "df_tests": df,
        "outcome_mean": groups.means(rows.weights, numbers),
        "covariance_root": _packed(roots, width + classes.counts - 1),
        "note": notes_where((np.isnan(df), NOT_CONVERGED), (are_all_separated, ALL_SEPARATED)),
    }


def _hopeless(rows: FramedRows) -> Reasons:
    return [
        (rows.groups.minima(rows.y) == rows.groups.maxima(rows.y), "y has only one class."),
        (~np.isfinite(rows.groups.sums(rows.weights)), NOT_FINITE),
    ]


class _Edges(NamedTuple):
    eta: Nested
    edges: Vector  # the thresholds, between -inf and inf


@scorer
def _log_chances(fit: _Edges, batch: Batch) -> None:
    eta = outputs_of(fit.eta, batch)[0]
    for number in range(len(fit.edges) - 1):
        low, high = fit.edges[number : number + 2]
        of_width = np.log(-np.expm1(low - high))
        out = output_of(batch, number)
        for row in range(batch.size):
            out[row] = of_width - np.logaddexp(0, eta[row] - high) - np.logaddexp(0, low - eta[row])


class Ordinal(Classifier, MaySeparate, HasCovariance, HasLikelihood):
    title = "Ordinal regression"
    reads = (*MaySeparate.reads, "classes", "thresholds.estimate")
    link = Link.LOGIT
    measures = "log_likelihood null_log_likelihood aic"
    ratio_name = "odds_ratio"
    same_rows = ("null_log_likelihood",)

    @property
    def is_fitted(self) -> bool:
        return self.stored.has("thresholds") and not np.isnan(self._stored_thresholds()).all()

    def _stored_thresholds(self) -> np.ndarray:
        return self.stored.columns("thresholds").vector("estimate", len(self.stored.labels("classes")) - 1, gaps=True)

    @cached_property
    def thresholds(self) -> np.ndarray:
        thresholds = self._stored_thresholds()
        if not (np.diff(thresholds) > 0).all():
            raise self.stored.columns("thresholds").wrong("estimate", "a list of rising numbers")
        return thresholds

    @property
    def coefficient_names(self) -> list[str]:
        return self.frame.terms

    @cached_property
    def constant_and_slopes(self) -> np.ndarray:
        return np.append(0, np.nan_to_num(self.estimates))

    @property
    def parameters(self) -> np.ndarray:
        return np.append(self.constant_and_slopes, self.thresholds)

    @property
    def staircase(self) -> Staircase:
        """Classes that are no numbers count as 1, 2 and so on."""
        classes = self.stored.labels("classes")
        are_numbers = any(
            test(classes.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        )
        values = np.array(classes.to_pylist(), float) if are_numbers else np.arange(1.0, len(classes) + 1)
        return Staircase(values[0], self.thresholds, np.diff(values))

    def class_scores(self, given: list[Column]) -> Scorer:
        eta = self.eta_scorer(given)
        edges = np.concatenate([[-np.inf], self.thresholds, [np.inf]])
        return _log_chances(_Edges(eta.nested, edges), width=len(edges) - 1, uses=eta)

    def scorer(self, given: list[Column]) -> Scorer:
        chances = self.class_scores(given)
        return place_of_highest(chances).with_notes(self.stored.labels("classes"))

    def describe(self) -> Description:
        description = super().describe()
        names = self.stored.columns("thresholds").texts("term")
        spelled = [f"{name} {as_text(value)}" for name, value in zip(names, self.thresholds, strict=False)]
        return replace(description, notes=[f"Thresholds: {listed(spelled)}.", *description.notes])


def _check(predictors: Terms) -> None:
    if not predictors.formula.intercept:
        raise WrongCall("formula must have no 0 or - 1: the thresholds take the intercept's place.")


@model(
    RATING, PREDICTORS, NAMED_FORMULA, NAMED_WEIGHT, CONFIDENCE.but(by_name=True), MISSING,
    kind=Ordinal,
    state=Values(PREDICTORS, RATING, NAMED_WEIGHT),
    returns=Struct(
        Struct(coefficients=TESTED, thresholds=Table("term estimate std_error"), classes=List(RATING)),
        "log_likelihood null_log_likelihood aic", Struct(converged=BOOLEAN), SEPARATION, UNCERTAINTY, FRAME,
        TERM_MOMENTS,
    ),
    check=_check,
)  # fmt: skip
def ordinal(samples: Samples, y: list[Column], predictors: Terms, weight: list[Column], confidence: float) -> Fields:
    """Proportional odds, as R's `polr`. exp(estimate) multiplies the odds of being above any one class.

    The log-odds of a class or any below it are its threshold less the terms. `predict` gives the likeliest class, and
    `predict_proba` the chance of each. A level that is always in the top class, or always in the bottom one, is
    `separated`, as in `logistic`.

    Example:
        SELECT ordinal(1 + (i % 7 + i // 10) // 4, {x: i}).coefficients FROM range(60) t(i)
    """
    place = samples.columns.index(y[0])
    classes = samples.factor(place)
    samples.data[place] = classes.codes
    fit = partial(_fit, labels=classes.levels, confidence=confidence)
    batches = framed_rows(samples, predictors, Roles(y, weight))

    def without_fit(rows: FramedRows) -> Fields:
        return fields_without_estimates(rows.frames, has_intercept=False)

    return fit_standardized(batches, samples.threads, fit, _hopeless, without_fit) | {"se": "classic"}
