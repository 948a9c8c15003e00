"""Intervals and diagnostics

How sure a model is of each row, and how much each row sways it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.declare import (
    ABOVE_ZERO,
    CONFIDENCE,
    NOT_NEGATIVE,
    POSITIVE,
    Choice,
    Column,
    Domain,
    Number,
    Struct,
    WrongCall,
    inlined,
    spell,
)
from duckstat.declare.extending import Argument, Call
from duckstat.declare.parameters import Outcome
from duckstat.modelling import (
    NEW_PREDICTORS,
    AppliedModel,
    Batch,
    HasIntervals,
    HasResiduals,
    Nested,
    Regression,
    Scored,
    Scorer,
    Stored,
    applies_fit,
    column_of,
    output_of,
    outputs_of,
    scorer,
)
from duckstat.modelling.stored_fills import with_fills
from duckstat.modelling.term_rows import TermInputs, term_inputs, term_rows, weighted_sum
from duckstat.numerics.families import Family
from duckstat.numerics.inference import if_positive, t_critical
from duckstat.numerics.links import Link, mean_at
from duckstat.numerics.negative_binomial import NegativeBinomial
from duckstat.numerics.sandwich import FITS_ITSELF
from duckstat.numerics.segments import Segments
from duckstat.numerics.separation import SEPARATED_ETA
from duckstat.runtime.jit import Matrix, Vector

WITH_COVARIANCE = AppliedModel("model", can=HasIntervals, doc="A regression that has standard errors.")
WITH_RESIDUALS = AppliedModel("model", can=HasResiduals, doc="A model from `ols`, `logistic` or `glm`.")
ROW = NEW_PREDICTORS.but(name="row")
INTERVAL_KIND = Choice(
    "kind",
    None,
    among=("prediction", "mean"),
    doc="Whether it is for a new value of y, the default for `ols`, or for y's mean, as for other models.",
)
ROW_WEIGHT = Number("weight", None, domain=NOT_NEGATIVE, doc="The row's weight. A model fitted with weights needs it.")
ROW_EXPOSURE = Number(
    "exposure",
    None,
    by_name=True,
    domain=ABOVE_ZERO,
    sample="",
    doc="The row's exposure. A `glm` fitted with one needs it.",
)


class _Rows(NamedTuple):
    """What both scorers need to find a row's eta, its spread under a root, and its weight."""

    inputs: TermInputs
    coefficients: Vector
    root_columns: Matrix  # a row for each column of the root
    weight_column: int  # or -1
    offset: Nested


@inlined
def _eta_and_spread(fit: _Rows, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The spread is the length of root·x."""
    terms, values = term_rows(fit.inputs, batch)
    eta = outputs_of(fit.offset, batch)[0]
    spread = np.empty(batch.size)
    product = np.empty(len(fit.coefficients))
    for row in range(batch.size):
        product[:] = fit.root_columns[0]
        for slot in range(len(terms)):
            term = terms[slot, row]
            value = values[slot, row]
            for index in range(term, len(product)):  # the root is triangular
                product[index] += value * fit.root_columns[term, index]
        squares = 0.0
        for item in product:
            squares += item * item
        eta[row] += weighted_sum(fit.coefficients, terms, values, row)
        spread[row] = np.sqrt(squares)
    return eta, spread


@inlined
def _weight_of(fit: _Rows, batch: Batch, row: int) -> float:
    return column_of(batch, fit.weight_column)[row] if fit.weight_column >= 0 else 1.0


def _rows(linear: Regression, root: np.ndarray, given: list[Column], weight: list[Column], offset: Scorer) -> _Rows:
    inputs = term_inputs(linear.frame, given)
    return _Rows(inputs, linear.constant_and_slopes, root.T, weight[0].index if weight else -1, offset.nested)


def _require_weight(model: Stored, weight: list[Column]) -> None:
    if model.has("weighted") and model.flag("weighted") and not weight:
        raise WrongCall("model was fitted with weights, so pass each row's, as in weight := w.")


class _Interval(NamedTuple):
    rows: _Rows
    link: int
    critical: float
    residual_sd: float  # 0 for the mean's interval
    largest_eta: float  # past which a row has no interval
    is_unknown: Vector  # 1 for each term that has an estimate but no error


@scorer
def _interval(fit: _Interval, batch: Batch) -> None:
    eta, spread = _eta_and_spread(fit.rows, batch)
    estimate = output_of(batch, 0)
    low = output_of(batch, 1)
    high = output_of(batch, 2)
    if fit.is_unknown.any():
        terms, values = term_rows(fit.rows.inputs, batch)
        for row in range(batch.size):
            if weighted_sum(fit.is_unknown, terms, values, row) != 0:
                spread[row] = np.nan
    for row in range(batch.size):
        noise = fit.residual_sd / np.sqrt(_weight_of(fit.rows, batch, row)) if fit.residual_sd else 0.0
        margin = fit.critical * math.hypot(spread[row], noise) if abs(eta[row]) <= fit.largest_eta else np.nan
        below = mean_at(eta[row] - margin, fit.link)
        above = mean_at(eta[row] + margin, fit.link)
        if fit.link == Link.INVERSE.value:  # the mean falls as eta rises, and is unbounded at 0
            below, above = above, np.inf if eta[row] - margin <= 0 < eta[row] else below
        if fit.link == Link.SQRT.value and eta[row] - margin < 0 <= eta[row]:
            below = 0.0
        estimate[row] = mean_at(eta[row], fit.link)
        low[row] = below
        high[row] = above


def _as_struct(outputs: np.ndarray, names: str) -> pa.Array:
    """NULL where the first output is."""
    outputs = np.broadcast_to(outputs, (len(names.split()), outputs.shape[1]))
    fields = [pa.array(output, pa.float64(), from_pandas=True) for output in outputs]
    return pa.StructArray.from_arrays(fields, names.split(), mask=pa.array(np.isnan(outputs[0])))


_INTERVAL = "estimate ci_low ci_high"


@applies_fit(
    WITH_COVARIANCE, ROW, CONFIDENCE, INTERVAL_KIND, ROW_WEIGHT,
    then=lambda scored: _as_struct(scored.outputs, _INTERVAL),
    returns=Struct(_INTERVAL),
)  # fmt: skip
def predict_interval(
    model: Stored, row: list[Column], confidence: float, kind: str | None, weight: list[Column]
) -> Scorer | None:
    """`predict` with an interval. It uses the model's kind of standard errors.

    Under a link, it is found for the linear predictor and then put on y's scale. A row that is separated,
    or a penalized model, gets the estimate alone. How far a new value may stray from a weighted `ols` depends on its
    `weight`, which the interval of the mean does not need.

    Example:
        WITH t(x, y) AS (VALUES (1, 3), (2, 5), (3, 8), (4, 9)), fit AS (SELECT ols(y, struct_pack(x)) AS model FROM t)
        SELECT predict_interval(model, {x: 5}) FROM fit
    """
    if (fitted := WITH_COVARIANCE.fitted(model)) is None:
        return None
    fitted.refuse_effects("predict_interval", "Their errors are not known. Use predict, or add them with + instead.")
    if kind == "prediction" and fitted.noise_sd is None:
        raise WrongCall(f"kind is 'prediction', but must be 'mean' for a {fitted.name} model.")
    noise_sd = None if kind == "mean" else fitted.noise_sd
    if noise_sd is not None:
        _require_weight(model, weight)
    df = model.figure("df_tests")
    lacks_error = np.isnan(fitted.coefficient_column("std_error")) & ~np.isnan(fitted.coefficient_column("estimate"))

    def intervals(given: list[Column]) -> Scorer:
        offset = fitted.offset_scorer(given)
        fit = _Interval(
            _rows(fitted, fitted.root(), given, weight, offset),
            fitted.link,
            float(t_critical((1 - confidence) / 2, None if df == np.inf else np.array(df))),
            0.0 if noise_sd is None else noise_sd,
            SEPARATED_ETA if fitted.separated else np.inf,
            np.append(np.zeros(len(fitted.constant_and_slopes) - len(lacks_error)), lacks_error),
        )
        return _interval(fit, width=3, uses=offset)

    return with_fills(model, row, intervals, others=weight)


@dataclass(frozen=True, kw_only=True)
class _Response(Number):
    """A number or, with the option `positive`, whether it is that label."""

    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if call.values["positive"] is not None or argument.type.is_text:
            return Outcome(self.name).bind(call, argument)
        return super().bind(call, argument)


OWN_Y = _Response("y", doc="The row's outcome.")
OWN_POSITIVE = POSITIVE.but(of="y", by_name=True, sample="", doc="The positive class, if `logistic` was given one.")


class _Diagnosis(NamedTuple):
    rows: _Rows
    y_column: int
    exposure_column: int  # or -1


@scorer
def _for_diagnosis(fit: _Diagnosis, batch: Batch) -> None:
    """Each row's eta, spread, y, weight and exposure."""
    eta, spread = _eta_and_spread(fit.rows, batch)
    for row in range(batch.size):
        output_of(batch, 0)[row] = eta[row]
        output_of(batch, 1)[row] = spread[row]
        output_of(batch, 2)[row] = column_of(batch, fit.y_column)[row]
        output_of(batch, 3)[row] = _weight_of(fit.rows, batch, row)
        output_of(batch, 4)[row] = column_of(batch, fit.exposure_column)[row] if fit.exposure_column >= 0 else 1.0


class _Figures(NamedTuple):
    """What else a row's diagnosis needs of its model."""

    family: type[Family]
    outcomes: Domain
    has_deviance_residuals: bool
    dispersion: float
    theta: float
    rank: int


def _diagnoses(outputs: np.ndarray, models: list[_Figures], which: np.ndarray) -> np.ndarray:
    """Of some rows whose models have one family and one kind of residual."""
    eta, spread, y, weights, exposure = np.ascontiguousarray(outputs)
    domain = models[0].outcomes
    if len(outside := y[(y < domain.low) | (y > domain.high)]):
        raise WrongCall(f"y is {spell(float(outside[0]))}, but must be {domain.wording}.")
    dispersion, theta, rank = np.array([(each.dispersion, each.theta, each.rank) for each in models])[which].T
    rows = y, weights, np.log(exposure), Segments(np.ones(len(y), np.int64))
    family = NegativeBinomial(*rows, theta) if models[0].family is NegativeBinomial else models[0].family(*rows)

    differences = y - family.means(eta)
    deviance_residuals = np.sign(differences) * np.sqrt(weights * np.maximum(family.unit_deviances(eta), 0))
    leverage = family.fishers_weights(eta) * spread**2
    variances = np.where(leverage < FITS_ITSELF, if_positive(dispersion) * (1 - leverage), np.nan)
    return np.array(
        [
            deviance_residuals if models[0].has_deviance_residuals else differences,
            deviance_residuals / np.sqrt(variances),
            leverage,
            family.squared_residuals(eta) / variances * leverage / (rank * (1 - leverage)),
        ]
    )


_DIAGNOSIS = "residual std_residual leverage cooks_distance"


def _diagnosed(scored: Scored) -> pa.Array:
    alike: dict[tuple, list[int]] = {}
    for place, each in enumerate(scored.scorers):
        if each:
            alike.setdefault((each.notes.family, each.notes.has_deviance_residuals), []).append(place)
    found = np.full((len(_DIAGNOSIS.split()), len(scored.which)), np.nan)
    for places in alike.values():
        rows = np.isin(scored.which, places)
        models = [each.notes for place in places if (each := scored.scorers[place])]
        found[:, rows] = _diagnoses(scored.outputs[:, rows], models, np.searchsorted(places, scored.which[rows]))
    return _as_struct(found, _DIAGNOSIS)


@applies_fit(
    WITH_RESIDUALS, ROW, OWN_Y, ROW_WEIGHT, ROW_EXPOSURE, OWN_POSITIVE, then=_diagnosed, returns=Struct(_DIAGNOSIS)
)
def diagnose(
    model: Stored, row: list[Column], y: list[Column], weight: list[Column], exposure: list[Column], positive: object
) -> Scorer | None:
    """How far one of a regression's own rows lies from the fit, and how much it sways it.

    The fields are R's `residuals`, `rstandard`, `hatvalues` and `cooks.distance`. So for `logistic` and `glm`, the
    residual is the signed root of the row's deviance. A row with a leverage of 1 fits itself, so that the second and
    the last are NULL.

    Example:
        WITH t(x, y) AS (VALUES (1, 3), (2, 5), (3, 8), (9, 9)), fit AS (SELECT ols(y, struct_pack(x)) AS model FROM t)
        SELECT x, unnest(diagnose(model, t, y)) FROM t, fit
    """
    if (fitted := WITH_RESIDUALS.fitted(model)) is None:
        return None
    residual = "For the residual, subtract predict from y."
    fitted.refuse_effects("diagnose", residual)
    if fitted.frame.layout.formula.first_stage or (model.has("se") and model.text("se") == "survey"):
        raise WrongCall(f"model has instruments or is of a survey, so its rows have no leverage. {residual}")
    _require_weight(model, weight)
    if positive is None and model.has("has_positive") and model.flag("has_positive"):
        raise WrongCall("model was fitted with a positive class, so pass the same, as in positive := 'yes'.")
    if fitted.has_exposure and not exposure:
        raise WrongCall("model was fitted with an exposure, so pass each row's, as in exposure := years.")
    if exposure and fitted.link != Link.LOG:
        raise WrongCall(
            "exposure is given, but the model has no log link, and so was fitted without one. Leave it out."
        )
    figures = _Figures(
        fitted.family, fitted.outcomes, fitted.has_deviance_residuals, fitted.dispersion, fitted.theta, fitted.rank
    )

    def diagnoses(given: list[Column]) -> Scorer:
        offset = fitted.offset_scorer(given)
        rows = _rows(fitted, fitted.leverage_root(), given, weight, offset)
        fit = _Diagnosis(rows, y[0].index, exposure[0].index if exposure else -1)
        return _for_diagnosis(fit, width=5, uses=offset).with_notes(figures)

    return with_fills(model, row, diagnoses, others=y + weight + exposure)
