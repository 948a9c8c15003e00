"""The table of coefficients that every linear model reports, and scoring from it."""

import numpy as np

from duckstat.declare import Column, Fields, Frame, Lists, Scorer, Stored, Table, Y, linear_scorer
from duckstat.numerics.inference import estimate_test

RESPONSE = Y.but(doc="The value to predict.")
ESTIMATES = Table("term estimate")
TESTED = Table("term estimate std_error statistic p_value ci_low ci_high")


def _term_names(frame: Frame) -> list[str]:
    return ["intercept", *frame.terms] if frame.intercept else frame.terms


def coefficient_table(frame: Frame, columns: Fields) -> Lists:
    """Each of the columns has a row for each group. Its first item is the intercept's, even if there is none."""
    groups, names = len(columns["estimate"]), _term_names(frame)
    shown = slice(0 if frame.intercept else 1, None)
    table = {name: values[:, shown].ravel() for name, values in columns.items()}
    return Lists(np.full(groups, len(names)), table | {"term": names * groups})


def wald_tests(estimates: np.ndarray, std_errors: np.ndarray, df: np.ndarray | None, confidence: float) -> Fields:
    """The columns of a `TESTED` table. `df` has an item for each group, or is None for z tests."""
    tests = estimate_test(estimates, std_errors, None if df is None else df[:, None], "two-sided", confidence)
    tests.pop("df", None)
    return tests


def stored_estimates(model: Stored, frame: Frame) -> np.ndarray:
    """Of the intercept, if there is one, and the frame's terms. NULL is NaN."""
    table, names = model.columns("coefficients"), _term_names(frame)
    estimates = table.vector("estimate", len(names), gaps=True)
    if table.has("term") and table.texts("term") != names:
        raise table.wrong("term", "the terms of model.predictors, in their order")
    return estimates


def has_estimates(model: Stored) -> bool:
    return not np.isnan(model.columns("coefficients").vector("estimate", None, gaps=True)).all()


def scorer_of_estimates(model: Stored, frame: Frame, given: list[Column], estimates: np.ndarray) -> Scorer:
    """A term without an estimate is collinear, and adds nothing."""
    if not frame.intercept:
        return linear_scorer(frame, given, np.nan_to_num(estimates)[None])
    if np.isnan(estimates[0]):
        raise model.columns("coefficients").wrong("estimate", "a list that starts with the intercept")
    return linear_scorer(frame, given, np.nan_to_num(estimates[1:])[None], constants=estimates[0])


def load_linear(model: Stored, given: list[Column], intercept: bool = True) -> Scorer | None:
    if not has_estimates(model):
        return None
    frame = Frame.load(model, intercept)
    return scorer_of_estimates(model, frame, given, stored_estimates(model, frame))
