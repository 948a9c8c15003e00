"""The table of coefficients that every linear model reports."""

import numpy as np

from duckstat.declare import Lists, Table, Terms
from duckstat.numerics.inference import Fields, estimate_test

ESTIMATES = Table("term estimate")
TESTED = Table("term estimate std_error statistic p_value ci_low ci_high")


def linear_model(
    kind: str,
    terms: Terms,
    estimates: np.ndarray,
    std_errors: np.ndarray | None = None,
    df: np.ndarray | None = None,
    confidence: float = 0.95,
) -> Fields:
    """The fields that `predict` reads. `estimates` has a row for each group, with the intercept's place first."""
    groups, shown = len(estimates), slice(not terms.intercept, None)
    names, estimates = ["intercept", *terms.names][shown], estimates[:, shown]
    table = {"term": names * groups, "estimate": estimates.ravel()}
    if std_errors is not None:
        tests = estimate_test(
            estimates, std_errors[:, shown], df if df is None else df[:, None], "two-sided", confidence
        )
        table |= {name: values.ravel() for name, values in tests.items() if name != "df"}
    return {"coefficients": Lists(np.full(groups, len(names)), table)} | terms.stored(kind, groups)
