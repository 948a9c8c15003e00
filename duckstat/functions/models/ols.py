"""Linear regression

Least squares from co-moments kept at twice a double's precision, so memory does not grow with rows and a window
frame makes a rolling regression. With text predictors, memory grows with the combinations of levels that occur.
"""

import math
from collections.abc import Iterator

import numpy as np

from duckstat.declare import (
    BOOLEAN,
    CONFIDENCE,
    F_TEST,
    FOR_PREDICT,
    PREDICTORS,
    VERSION,
    WEIGHT,
    Accumulator,
    Blocks,
    Choice,
    Column,
    Count,
    Fields,
    Flag,
    FramedRows,
    Gives,
    Samples,
    Scorer,
    Stored,
    Struct,
    Sum,
    Summary,
    Values,
    aggregate,
    derived,
    framed_rows,
    model_kind,
)
from duckstat.functions.models.coefficients import RESPONSE, TESTED, coefficient_table, load_linear, wald_tests
from duckstat.functions.models.term_products import FramedProducts, TermState, framed_products, term_products
from duckstat.numerics.inference import f_result, if_positive, ratio
from duckstat.numerics.least_squares import Regression, least_squares
from duckstat.numerics.sandwich import Robust, sandwich

INTERCEPT = Flag("intercept", True, doc="Whether to fit an intercept.")
SE = Choice(
    "se",
    "classic",
    among=("classic", "hc0", "hc1", "hc2", "hc3"),
    doc="The standard errors. The robust `'hc'` kinds allow for unequal variances, and keep the rows in memory.",
)


@derived
def has_weight(weight: float) -> float:
    return 1.0 if weight > 0 else 0.0


@derived
def log_weight(weight: float) -> float:
    return math.log(weight) if weight > 0 else 0.0


def _state(predictors: list[Column], weight: list[Column], se: str) -> tuple[Accumulator | None, ...]:
    n = Sum(has_weight(WEIGHT)) if weight else Count()
    log_weights = Sum(log_weight(WEIGHT)) if weight else None
    kept_rows = None if se == "classic" else Values(PREDICTORS, RESPONSE, WEIGHT)
    return *term_products(predictors, RESPONSE, weight=WEIGHT), n, log_weights, kept_rows


def _goodness(fit: Regression, y: Summary, n: np.ndarray, log_weights: np.ndarray, intercept: bool) -> Fields:
    total_squares, df_of_mean = (y.ss, 1) if intercept else (y.ss + y.n * y.mean**2, 0)
    rank = np.count_nonzero(~np.isnan(fit.coefficients), axis=1)
    df, df_resid = rank - df_of_mean, np.where(np.isnan(fit.rss), np.nan, n - rank)
    f = ratio(np.maximum(total_squares - fit.rss, 0) / df, fit.rss / df_resid)
    unexplained = ratio(fit.rss, total_squares)
    minus_twice_log_likelihood = n * (np.log(2 * np.pi * if_positive(fit.rss) / n) + 1) - log_weights
    return f_result(f, df, df_resid) | {
        "r2": 1 - unexplained,
        "adj_r2": 1 - unexplained * ratio(n - df_of_mean, df_resid),
        "residual_sd": np.sqrt(ratio(fit.rss, df_resid)),
        "aic": minus_twice_log_likelihood + 2 * rank,
        "bic": minus_twice_log_likelihood + np.log(n) * rank,
        "n": n,
    }


def _rows_with_weight(
    kept: Samples, predictors: list[Column], intercept: bool, is_weighted: bool
) -> Iterator[FramedRows]:
    return framed_rows(kept, predictors, intercept, is_used=kept.data[-1] > 0 if is_weighted else None)


def _robust(rows: FramedRows, estimates: np.ndarray, se: str) -> Robust:
    y, *given_weights = rows.others
    return sandwich(rows.x, y, given_weights[0] if given_weights else np.ones(len(y)), estimates, se)


def _make_robust(model: Fields, std_errors: np.ndarray, fit: Regression, rows: Iterator[FramedRows], se: str) -> None:
    """Replace the errors and the F test of some groups, taking each one's rows from `rows`."""
    for group, estimates in enumerate(fit.coefficients):
        own_rows = next(rows)
        if model["residual_sd"][group] > 0:
            robust = _robust(own_rows, estimates, se)
            std_errors[group], model["statistic"][group], model["df"][group] = robust.std_errors, robust.f, robust.df
    model |= f_result(model["statistic"], model["df"], model["df_resid"])


@aggregate(
    RESPONSE, PREDICTORS, INTERCEPT, WEIGHT, SE, CONFIDENCE,
    state=_state,
    returns=Struct(
        Struct(coefficients=TESTED), "r2 adj_r2 residual_sd", F_TEST, "aic bic n", FOR_PREDICT,
        Struct(intercept=BOOLEAN), VERSION,
    ),
)  # fmt: skip
def ols(
    state: TermState,
    n: np.ndarray,
    log_weights: np.ndarray | None,
    kept_rows: Samples | None,
    predictors: list[Column],
    intercept: bool,
    se: str,
    confidence: float,
) -> Blocks:
    """Ordinary or weighted least squares. The statistic is the F test of all terms but the intercept.

    A term that earlier ones explain gets NULL and the rest are fitted. A level's term is named `column=level`.
    Without an intercept, R² is uncentred and the first text predictor has a term for every level. Weights are inverse
    variances, as in R's `lm`. `aic` and `bic` count the coefficients but not the variance, as in statsmodels. With
    robust errors, tests still use t, and the F is Wald's.

    A row that fits itself, such as the only one of its level, leaves `'hc2'` and `'hc3'` undefined for the terms that
    depend on it, as all of a predictor's do on its first level. The other errors and the F are as without
    that row.

    Example:
        SELECT ols(y, struct_pack(x, kind)).coefficients
        FROM (SELECT i AS x, ['a', 'b'][i % 2 + 1] AS kind, 2 * i + 3 * (i % 2) + i % 3 AS y FROM range(12) t(i))
    """
    is_weighted = log_weights is not None
    log_weights = np.zeros(len(n)) if log_weights is None else log_weights
    rows = None if kept_rows is None else _rows_with_weight(kept_rows, predictors, intercept, is_weighted)

    def models(some: FramedProducts) -> Fields:
        fit, y = least_squares(some.products, intercept), some.products.column(-1)
        model = _goodness(fit, y, n[some.groups], log_weights[some.groups], intercept)
        std_errors = np.sqrt(np.diagonal(fit.inverse, axis1=1, axis2=2)) * model["residual_sd"][:, None]
        if rows is not None:
            _make_robust(model, std_errors, fit, rows, se)
        table = coefficient_table(some.frame, wald_tests(fit.coefficients, std_errors, model["df_resid"], confidence))
        return model | some.frame.stored("ols", len(some)) | {"coefficients": table, "intercept": intercept}

    return Blocks([(len(some), models(some)) for some in framed_products(state, predictors, intercept)])


@model_kind(ols, Gives.NUMBER, recognised_by="coefficients", also_reads=("intercept",))
def _load(model: Stored, given: list[Column]) -> Scorer | None:
    intercept = model.flag("intercept") if model.has("intercept") else True
    if not intercept and not model.has("coefficients"):  # no rows, and so no levels and no terms
        return None
    return load_linear(model, given, intercept)
