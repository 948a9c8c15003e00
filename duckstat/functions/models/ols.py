"""Linear regression

Least squares from co-moments kept at twice a double's precision, so memory does not grow with rows and a window
frame makes a rolling regression. A call takes up to 200 predictors, which may make up to 1,000 terms. With text
predictors, memory grows with the combinations of levels that occur.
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
    Cells,
    Choice,
    Column,
    Count,
    Flag,
    Lists,
    Moments,
    Samples,
    Struct,
    Terms,
    Values,
    Y,
    aggregate,
    blocks_of,
    derived,
    term_matrices,
    term_products,
)
from duckstat.functions.models.coefficients import ESTIMATES, TESTED, linear_model
from duckstat.numerics.inference import Fields, f_result, if_positive, ratio
from duckstat.numerics.products import Products, Regression
from duckstat.numerics.sandwich import sandwich
from duckstat.numerics.summary import Summary

RESPONSE = Y.but(doc="The value to predict.")
INTERCEPT = Flag("intercept", True, doc="Whether to fit an intercept.")
SE = Choice(
    "se",
    "classic",
    among=("classic", "hc0", "hc1", "hc2", "hc3"),
    doc="The standard errors. The robust `'hc'` kinds allow for unequal variances, and keep the rows in memory.",
)


@derived
def log_weight(weight: float) -> float:
    return math.log(weight)


@derived
def counts(weight: float) -> float:
    return 1.0 if weight > 0 else 0.0


def _state(predictors: list[Column], weight: list[Column], se: str) -> tuple[Accumulator, ...]:
    rows = Moments(log_weight(WEIGHT), weight=counts(WEIGHT)) if weight else Count()
    kept = Count() if se == "classic" else Values(PREDICTORS, RESPONSE, WEIGHT)
    return *term_products(predictors, RESPONSE, weight=WEIGHT), rows, kept


def _goodness(fit: Regression, tss: np.ndarray, n: np.ndarray, log_weights: np.ndarray, intercept: bool) -> Fields:
    rank = np.count_nonzero(~np.isnan(fit.coefficients), axis=1)
    df, df_resid, unexplained = rank - intercept, np.where(np.isnan(fit.rss), np.nan, n - rank), ratio(fit.rss, tss)
    minus_twice_log_likelihood = n * (np.log(2 * np.pi * if_positive(fit.rss) / n) + 1) - log_weights
    return f_result(ratio(np.maximum(tss - fit.rss, 0) / df, fit.rss / df_resid), df, df_resid) | {
        "r2": 1 - unexplained,
        "adj_r2": 1 - unexplained * ratio(n - intercept, df_resid),
        "residual_sd": np.sqrt(ratio(fit.rss, df_resid)),
        "aic": minus_twice_log_likelihood + 2 * rank,
        "bic": minus_twice_log_likelihood + np.log(n) * rank,
        "n": n,
        "intercept": intercept,
    }


@aggregate(
    RESPONSE, PREDICTORS, INTERCEPT, WEIGHT, SE, CONFIDENCE,
    state=_state,
    returns=Struct(
        Struct(coefficients=TESTED), "r2 adj_r2 residual_sd", F_TEST, "aic bic n", FOR_PREDICT,
        Struct(intercept=BOOLEAN), VERSION,
    ),
)  # fmt: skip
def ols(
    state: Products | Cells[Products],
    rows: Summary | np.ndarray,
    kept: Samples | np.ndarray,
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
    depend on it. The other errors and the F are as without that row.

    Example:
        SELECT ols(y, struct_pack(x, kind)).coefficients
        FROM (SELECT i AS x, ['a', 'b'][i % 2 + 1] AS kind, 2 * i + 3 * (i % 2) + i % 3 AS y FROM range(12) t(i))
    """
    n, log_weights = (rows.n, np.nan_to_num(rows.n * rows.mean)) if isinstance(rows, Summary) else (rows, 0 * rows)
    samples: Iterator = iter(())
    if isinstance(kept, Samples):
        samples = term_matrices(kept, predictors, intercept, kept.data[-1] > 0 if isinstance(rows, Summary) else None)

    def block(groups: slice, terms: Terms, products: Products) -> tuple[int, Fields]:
        fit, y = products.regress(intercept), products.column(-1)
        tss = y.ss if intercept else y.ss + y.n * y.mean**2
        model = _goodness(fit, tss, n[groups], log_weights[groups], intercept)
        errors = np.sqrt(np.diagonal(fit.inverse, axis1=1, axis2=2)) * model["residual_sd"][:, None]
        for group, (estimates, (_, x, rest)) in enumerate(zip(fit.coefficients, samples, strict=False)):
            if model["residual_sd"][group] > 0:
                y_values, weights = rest[0], rest[1] if len(rest) > 1 else np.ones(len(x))
                robust = sandwich(x, y_values, weights, estimates, se)
                errors[group], model["statistic"][group], model["df"][group] = robust.std_errors, robust.f, robust.df
        model |= f_result(model["statistic"], model["df"], model["df_resid"])
        return len(y.n), model | linear_model("ols", terms, fit.coefficients, errors, model["df_resid"], confidence)

    return Blocks([block(*each) for each in blocks_of(state, predictors, intercept)])


@aggregate(PREDICTORS, state=lambda predictors: term_products(predictors), returns=ESTIMATES)
def vif(state: Products | Cells[Products], predictors: list[Column]) -> Blocks:
    """Each term's variance inflation factor, 1 / (1 - R²) on the others. It is infinite for collinear terms.

    Example:
        SELECT vif(struct_pack(a, b, c)) FROM (SELECT i AS a, i + i % 3 AS b, i % 4 AS c FROM range(12) t(i))
    """

    def block(_: slice, terms: Terms, x: Products) -> tuple[int, Lists]:
        with_any_y = Products(np.pad(x.origin, [(0, 0), (0, 1)]), np.pad(x.sums, [(0, 0), (0, 1), (0, 1), (0, 0)]))
        fit, ss = with_any_y.regress(), if_positive(np.diagonal(x.scatter, axis1=1, axis2=2))
        takes_part = fit.aliases[:, 1:, 1:] ** 2 * ss[:, None, :] > 1e-14 * ss[:, :, None]
        is_collinear = takes_part.any(axis=1) | takes_part.any(axis=2)
        factors = np.where(is_collinear, np.inf, ss * np.diagonal(fit.inverse, axis1=1, axis2=2)[:, 1:])[x.n > 0]
        return len(x.n), Lists(
            len(terms.names) * (x.n > 0), {"term": terms.names * len(factors), "estimate": factors.ravel()}
        )

    return Blocks([block(*each) for each in blocks_of(state, predictors)])
