"""Intervals and diagnostics

How sure a model is of each row, and how much each row sways it.
"""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.declare import CONFIDENCE, NOT_NEGATIVE, Choice, Column, Number, Struct, WrongCall, inlined
from duckstat.functions.models.coefficients import RESPONSE, Linear, linear_of, rank_of, term_names
from duckstat.functions.models.errors import stored_root
from duckstat.modelling import NEW_PREDICTORS, Batch, Scored, Scorer, Stored, applies_fit, column_of, output_of, scorer
from duckstat.modelling.kinds import Model
from duckstat.modelling.term_rows import TermInputs, term_inputs, term_rows, weighted_sum
from duckstat.numerics.inference import t_critical
from duckstat.numerics.likelihood import FAR_OUT
from duckstat.numerics.links import Link, mean_at
from duckstat.numerics.sandwich import FITS_ITSELF
from duckstat.runtime.jit import Matrix, Vector

_WITH_ERRORS = Model(
    "model",
    optional=("covariance_root", "leverage_root", "df_tests", "residual_sd", "weighted", "se"),
    unread=(),
    doc="A stored model.",
)
ROW = NEW_PREDICTORS.but(name="row")
KIND = Choice(
    "kind",
    None,
    among=("prediction", "mean"),
    doc="Whether it is for a new value of y, the default for `ols`, or for y's mean, as for other models.",
)
ROW_WEIGHT = Number("weight", None, domain=NOT_NEGATIVE, doc="The row's weight. A model fitted with weights needs it.")
_SEPARATED_ETA = FAR_OUT - 1  # with room for rounding


class _Rows(NamedTuple):
    """What both scorers need to find a row's eta, its spread under a root, and its weight."""

    inputs: TermInputs
    coefficients: Vector
    root_columns: Matrix  # a row for each column of the root
    weight_column: int  # or -1


@inlined
def _eta_and_spread(fit: _Rows, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The spread is the length of root·x."""
    terms, values = term_rows(fit.inputs, batch)
    eta = np.empty(batch.size)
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
        eta[row] = weighted_sum(fit.coefficients, terms, values, row)
        spread[row] = np.sqrt(squares)
    return eta, spread


@inlined
def _weight_of(fit: _Rows, batch: Batch, row: int) -> float:
    return column_of(batch, fit.weight_column)[row] if fit.weight_column >= 0 else 1.0


def _rows(linear: Linear, root: np.ndarray, given: list[Column], weight: list[Column]) -> _Rows:
    return _Rows(term_inputs(linear.frame, given), linear.weights, root.T, weight[0].index if weight else -1)


def _require_weight(model: Stored, weight: list[Column]) -> None:
    if model.has("weighted") and model.flag("weighted") and not weight:
        raise WrongCall("model was fitted with weights, so pass each row's, as in weight := w.")


def _root(model: Stored, name: str, linear: Linear) -> np.ndarray:
    if not model.has("se"):
        raise WrongCall(
            "model.se is absent, so it was stored without its covariance, by an earlier release. Fit it again."
        )
    return stored_root(model, name, linear.frame) if model.has(name) else np.full((len(linear.weights),) * 2, np.nan)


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
        estimate[row] = mean_at(eta[row], fit.link)
        low[row] = below
        high[row] = above


def _as_struct(scored: Scored, names: str) -> pa.Array:
    """NULL where the first output is."""
    outputs = np.broadcast_to(scored.outputs, (len(names.split()), scored.outputs.shape[1]))
    fields = [pa.array(output, pa.float64(), from_pandas=True) for output in outputs]
    return pa.StructArray.from_arrays(fields, names.split(), mask=pa.array(np.isnan(outputs[0])))


_INTERVAL = "estimate ci_low ci_high"


@applies_fit(
    _WITH_ERRORS, ROW, CONFIDENCE, KIND, ROW_WEIGHT,
    then=lambda scored: _as_struct(scored, _INTERVAL),
    returns=Struct(_INTERVAL),
)  # fmt: skip
def predict_interval(
    model: Stored, row: list[Column], confidence: float, kind: str | None, weight: list[Column]
) -> Scorer | None:
    """`predict` with an interval, for `ols`, `logistic` and `glm`. It uses the model's kind of standard errors.

    For `logistic` and `glm`, it is found for the linear predictor and then put on y's scale. A row that is separated,
    or a penalized model, gets the estimate alone. How far a new value may stray from a weighted `ols` depends on its
    `weight`, which the interval of the mean does not need.

    Example:
        WITH t(x, y) AS (VALUES (1, 3), (2, 5), (3, 8), (4, 9)), fit AS (SELECT ols(y, struct_pack(x)) AS model FROM t)
        SELECT predict_interval(model, {x: 5}) FROM fit
    """
    if (linear := linear_of(model, ("ols", "logistic", "glm"))) is None:
        return None
    is_least_squares = model.text("kind") == "ols"
    if kind == "prediction" and not is_least_squares:
        raise WrongCall(f"kind is 'prediction', but must be 'mean' for a {model.text('kind')} model.")
    is_for_new_value = is_least_squares and kind != "mean"
    if is_for_new_value:
        _require_weight(model, weight)
    df = model.figure("df_tests")
    table = model.columns("coefficients")
    has_separated = model.has("stand_ins")
    count = len(term_names(linear.frame))
    lacks_error = np.isnan(table.vector("std_error", count, gaps=True)) & ~np.isnan(
        table.vector("estimate", count, gaps=True)
    )
    fit = _Interval(
        _rows(linear, _root(model, "covariance_root", linear), row, weight),
        linear.link,
        float(t_critical((1 - confidence) / 2, None if df == np.inf else np.array(df))),
        model.figure("residual_sd") if is_for_new_value else 0.0,
        _SEPARATED_ETA if has_separated else np.inf,
        np.append(np.zeros(len(linear.weights) - count), lacks_error),
    )
    return _interval(fit, width=3)


class _Diagnosis(NamedTuple):
    rows: _Rows
    y_column: int
    residual_sd: float
    rank: int


@scorer
def _diagnosis(fit: _Diagnosis, batch: Batch) -> None:
    fitted, spread = _eta_and_spread(fit.rows, batch)
    y = column_of(batch, fit.y_column)
    for row in range(batch.size):
        weight = _weight_of(fit.rows, batch, row)
        residual = y[row] - fitted[row]
        leverage = weight * spread[row] ** 2
        is_defined = leverage < FITS_ITSELF and fit.residual_sd > 0
        standardized = residual / fit.residual_sd * np.sqrt(weight / (1 - leverage)) if is_defined else np.nan
        output_of(batch, 0)[row] = residual
        output_of(batch, 1)[row] = standardized
        output_of(batch, 2)[row] = leverage
        output_of(batch, 3)[row] = standardized**2 * leverage / (fit.rank * (1 - leverage))


_DIAGNOSIS = "residual std_residual leverage cooks_distance"


@applies_fit(
    _WITH_ERRORS, ROW, RESPONSE, ROW_WEIGHT,
    then=lambda scored: _as_struct(scored, _DIAGNOSIS),
    returns=Struct(_DIAGNOSIS),
)  # fmt: skip
def diagnose(model: Stored, row: list[Column], y: list[Column], weight: list[Column]) -> Scorer | None:
    """How far one of an `ols` model's own rows lies from the fit, and how much it sways it.

    The fields are R's `residuals`, `rstandard`, `hatvalues` and `cooks.distance`. A row with a leverage of 1 fits
    itself, so that the second and the last are NULL.

    Example:
        WITH t(x, y) AS (VALUES (1, 3), (2, 5), (3, 8), (9, 9)), fit AS (SELECT ols(y, struct_pack(x)) AS model FROM t)
        SELECT x, unnest(diagnose(model, t, y)) FROM t, fit
    """
    if (linear := linear_of(model, ["ols"])) is None:
        return None
    _require_weight(model, weight)
    residual_sd = model.figure("residual_sd")
    if model.has("se") and model.text("se") != "classic":
        root = _root(model, "leverage_root", linear)
    else:
        root = _root(model, "covariance_root", linear) / residual_sd
    fit = _Diagnosis(_rows(linear, root, row, weight), y[0].index, residual_sd, rank_of(model))
    return _diagnosis(fit, width=4)
