"""Factor analysis

A few hidden factors that explain why columns are correlated, such as the answers to a survey.
"""

import itertools
from typing import Any

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    COLUMNS,
    DOUBLE,
    VARCHAR,
    Choice,
    Column,
    CoMoments,
    Constant,
    Fields,
    List,
    Products,
    Struct,
    WrongCall,
    check_interrupt,
    lists_of,
    whole_numbers,
)
from duckstat.declare.shapes import as_list, names_of
from duckstat.declare.vocabulary import NEW_COLUMNS
from duckstat.functions.unsupervised.rotations import in_standard_order, promax, varimax
from duckstat.modelling import (
    NOTE,
    VERSION,
    CannotFit,
    Description,
    Fit,
    Frame,
    Kind,
    Scorer,
    Stored,
    applies_fit,
    each_group,
    linear_scorer,
    model,
)
from duckstat.modelling.description import listed
from duckstat.modelling.kinds import version_of
from duckstat.numerics.inference import chi2_result
from duckstat.numerics.libraries import scipy
from duckstat.numerics.matrices import SINGULAR

_SAMPLE = "struct_pack({number}, {number}, {number}, {number})"  # two columns are too few for a factor
K = Constant("k", domain=whole_numbers(1, 200), sample="1", doc="How many factors.")
ROTATION = Choice(
    "rotation", "varimax", among=("varimax", "promax", "none"), doc="Only 'promax' lets factors correlate."
)
VECTOR = List(DOUBLE)
MATRIX = List(List(DOUBLE))
_LEAST_UNIQUENESS = 0.005  # as in R
_STEP = 0.01  # the scale on which the search first moves the uniquenesses


def _degrees_of_freedom(width: int, k: int) -> float:
    return ((width - k) ** 2 - width - k) / 2


def _check(columns: list[Column], k: int) -> None:
    most = max(each for each in range(len(columns)) if _degrees_of_freedom(len(columns), each) >= 0)
    if not most:
        raise WrongCall(f"columns has {len(columns)}, but must have 3 columns or more. For fewer, use pca.")
    if k > most:
        raise WrongCall(f"k is {k}, but {len(columns)} columns can determine at most {most}. Lower k.")


def _best_loadings(correlations: np.ndarray, uniquenesses: np.ndarray, k: int) -> tuple[np.ndarray, float]:
    """For these uniquenesses, with the discrepancy that is left (Lawley and Maxwell, 1971)."""
    roots = np.sqrt(uniquenesses)
    sizes, directions = np.linalg.eigh(correlations / roots / roots[:, None])
    sizes = sizes[::-1]
    directions = directions[:, ::-1]
    unexplained = np.concatenate([np.minimum(sizes[:k], 1), sizes[k:]])
    loadings = roots[:, None] * directions[:, :k] * np.sqrt(np.maximum(sizes[:k] - 1, 0))
    return loadings, np.sum(unexplained - 1 - np.log(unexplained))


def _uniquenesses(correlations: np.ndarray, k: int) -> np.ndarray:
    """By maximum likelihood, from Jöreskog's start."""

    def discrepancy(steps: np.ndarray) -> tuple[float, np.ndarray]:
        check_interrupt()
        uniquenesses = steps * _STEP
        loadings, value = _best_loadings(correlations, uniquenesses, k)
        return value, _STEP * (np.sum(loadings**2, axis=1) + uniquenesses - 1) / uniquenesses**2

    start = (1 - k / (2 * len(correlations))) / np.diagonal(np.linalg.inv(correlations))
    bounds = scipy.optimize.Bounds(_LEAST_UNIQUENESS / _STEP, 1 / _STEP)
    options = {"ftol": 0, "gtol": 1e-11, "maxiter": 2000, "maxcor": 5}
    found = scipy.optimize.minimize(
        discrepancy, start / _STEP, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return found.x * _STEP


def _correlations(covariance: np.ndarray, n: float, names: list[str]) -> np.ndarray:
    if n <= len(names):
        raise CannotFit(f"It takes more rows than columns, but only {n:.0f} have a value in every column.")
    sd = np.sqrt(np.diagonal(covariance))
    if not np.isfinite(sd).all():
        raise CannotFit(f"Values are infinite, or too far from 1, in {_named(names, ~np.isfinite(sd))}.")
    if not sd.all():
        raise CannotFit(f"Leave out each column that never varies: {_named(names, sd == 0)}.")
    correlations = covariance / sd / sd[:, None]
    sizes, directions = np.linalg.eigh(correlations)
    if sizes[0] <= SINGULAR * sizes[-1]:
        raise CannotFit(
            f"One of {_named(names, np.abs(directions[:, 0]) > 1e-6)} follows from the others. Leave it out."
        )
    return correlations


def _named(names: list[str], is_chosen: np.ndarray) -> str:
    return listed(list(itertools.compress(names, is_chosen)))


def _rotated(loadings: np.ndarray, rotation: str) -> tuple[np.ndarray, np.ndarray]:
    """The loadings, and the factors' correlations."""
    k = loadings.shape[1]
    if rotation != "promax":
        loadings = loadings @ varimax(loadings) if rotation == "varimax" else loadings
        return loadings @ in_standard_order(loadings), np.eye(k)
    if not loadings.any(axis=0).all():
        raise CannotFit("A factor explains nothing, so 'promax' is undefined. Lower k.")
    matrix = promax(loadings)
    matrix = matrix @ in_standard_order(loadings @ matrix)
    return loadings @ matrix, np.linalg.inv(matrix.T @ matrix)


def _fit(covariance: np.ndarray, n: float, names: list[str], k: int, rotation: str) -> Fields:
    correlations = _correlations(covariance, n, names)
    width = len(names)
    uniquenesses = _uniquenesses(correlations, k)
    unrotated, discrepancy = _best_loadings(correlations, uniquenesses, k)
    loadings, between_factors = _rotated(unrotated, rotation)
    arrays = {
        "loadings": loadings + 0.0,
        "uniquenesses": uniquenesses,
        "factor_correlations": between_factors,
        "explained_ratio": np.mean(loadings**2, axis=0),
        "score_weights": np.linalg.solve(correlations, loadings @ between_factors),
        "scale": np.sqrt(np.diagonal(covariance)),
    }
    bartlett = n - 1 - (2 * width + 5) / 6 - 2 * k / 3
    df = _degrees_of_freedom(width, k)
    fields: dict[str, Any] = {name: lists_of(array[None]) for name, array in arrays.items()}
    fields |= chi2_result(np.array([bartlett * discrepancy]), np.array([df])) | {"df": df}
    if (is_at_bound := uniquenesses < 1.0001 * _LEAST_UNIQUENESS).any():
        fields["note"] = (
            f"The factors explain all of {_named(names, is_at_bound)}, which is seldom true (a Heywood case). "
            "Try a lower k, or leave out a column that repeats another."
        )
    return fields


def _by_column(fit: Stored, name: str) -> np.ndarray:
    return fit.matrix(name, len(fit.names("columns")), len(fit.vector("explained_ratio", None)))


class FactorAnalysis(Kind):
    title = "Factor analysis"
    reads = ("loadings",)
    applied_by = "factor_analysis_apply(columns, fit)"

    @property
    def is_fitted(self) -> bool:
        return self.stored.has("loadings")

    def describe(self) -> Description:
        fit = self.stored
        names = fit.names("columns")
        loadings = _by_column(fit, "loadings")
        shares = fit.vector("explained_ratio", loadings.shape[1])
        table = {"column": [*names, "share of variance"]}
        for number, values in enumerate(np.vstack([loadings, shares]).T, 1):
            table[f"factor {number}"] = [f"{round(value, 3) + 0.0:.3f}" for value in values]
        table["uniqueness"] = [*(f"{value:.3f}" for value in fit.vector("uniquenesses", len(names))), ""]
        measures = {name: fit.figure(name) for name in ("statistic", "df", "p_value")}
        return Description(self.title, table, measures)


@model(
    COLUMNS.but(sample=_SAMPLE), K, ROTATION,
    kind=FactorAnalysis,
    state=CoMoments(COLUMNS),
    returns=Struct(
        Struct(columns=List(VARCHAR), loadings=MATRIX, uniquenesses=VECTOR, explained_ratio=VECTOR),
        Struct(factor_correlations=MATRIX),
        "statistic df p_value n",
        Struct(mean=VECTOR, scale=VECTOR, score_weights=MATRIX, kind=VARCHAR),
        VERSION,
        NOTE,
    ),
    check=_check,
)  # fmt: skip
def factor_analysis(x: Products, columns: list[Column], k: int, rotation: str) -> Fields:
    """Factor analysis by maximum likelihood, as R's `factanal`. Memory does not grow with rows.

    `loadings` has a row for each column and an item for each factor. Factors come largest first, and each one's
    loadings have a positive sum. `uniquenesses` are the shares of the columns' variances that no factor explains. A
    small `p_value` says that k factors are too few. `model_summary` shows all this as a table.

    Example:
        SELECT factor_analysis(struct_pack(a, b, c), 1).loadings
        FROM (SELECT i + i % 3 * 4 AS a, i + i % 5 * 3 AS b, i % 7 * 4 - i AS c FROM range(30) t(i))
    """
    names = [column.name for column in columns]
    means = x.mean
    covariances = x.covariance()

    def fit(group: int) -> Fields:
        return _fit(covariances[group], x.n[group], names, k, rotation) | {"mean": lists_of(means[group][None])}

    return each_group(fit, range(len(means))) | {"columns": names_of(columns, len(means))}


FIT = Fit(
    "fit", made_by="factor_analysis", fields=("score_weights", "columns", "mean", "scale", "explained_ratio", "version")
)


@applies_fit(NEW_COLUMNS.but(sample=_SAMPLE), FIT, then=as_list, returns=VECTOR)
def factor_analysis_apply(fit: Stored, columns: list[Column]) -> Scorer | None:
    """A row's score on each factor of a stored `factor_analysis`, by Thomson's regression method.

    Example:
        WITH t AS (SELECT i + i % 3 * 4 AS a, i + i % 5 * 3 AS b, i % 7 * 4 - i AS c FROM range(30) t(i))
        SELECT factor_analysis_apply({a: 30, b: 28, c: -9}, factor_analysis(t, 1)) FROM t
    """
    version_of(fit)
    if not fit.has("score_weights"):
        return None
    names = fit.names("columns")
    weights = _by_column(fit, "score_weights").T / fit.vector("scale", len(names), ABOVE_ZERO)
    return linear_scorer(Frame.of_numbers(names), columns, weights, center=fit.vector("mean", len(names)))
