"""A multinomial fit as a table of coefficients: each class against the first, and each level against its reference."""

import re

import numpy as np
import pyarrow as pa

from duckstat.declare import VARCHAR, Lists, Struct, Table, interruptible, one_list
from duckstat.functions.learning.standard_rows import Scaling, owners_of
from duckstat.functions.learning.training import Training
from duckstat.modelling.coefficients import wald_tests
from duckstat.numerics.libraries import special
from duckstat.numerics.matrices import column_lengths
from duckstat.numerics.newton import Curvature

CLASS_COEFFICIENTS = Struct(
    coefficients=Table(Struct(label=VARCHAR), "term estimate std_error statistic p_value ci_low ci_high")
)
MOST_TESTED = 2000  # coefficients
_STILL_MOVING = 1e-2  # a last Newton step of this size, on the standard scale, leads to infinity


def _dummy_coding(rows: Training, scaling: Scaling) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The terms' names, their columns, and the matrix that takes weights to their coefficients."""
    owners = np.append(-1, owners_of(rows.predictors))
    names = ["intercept"]
    columns = [0]
    each = np.eye(len(owners))
    to_terms = [each[0].copy()]
    for place, predictor in enumerate(rows.predictors):
        first, *others = np.flatnonzero(owners == place).tolist()
        if predictor.levels:
            name = re.sub(r"^factor\((.*)\)$", r"\1", predictor.name)
            names += [f"{name}={level}" for level in predictor.levels[1:]]
            columns += others
            to_terms += [each[column] - each[first] for column in others]
            to_terms[0] += each[first]
        else:
            names.append(predictor.name)
            columns.append(first)
            to_terms.append(each[first] * scaling.factors[first - 1])
            to_terms[0] -= to_terms[-1] * scaling.centers[first - 1]
    return names, np.array(columns), np.array(to_terms)


def _newton_step(x: np.ndarray, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Curvature]:
    """`scores` are those of all classes but the first."""
    chances = special.softmax(np.insert(scores, 0, 0, axis=1), axis=1)[:, 1:]
    count = chances.shape[1]
    gradient = ((y[:, None] == np.arange(1, count + 1)) - chances).T * weights @ x
    information = np.empty((count, x.shape[1], count, x.shape[1]))
    for a, b in interruptible(zip(*np.tril_indices(count), strict=True)):
        information[a, :, b] = information[b, :, a] = x.T * (weights * chances[:, a] * ((a == b) - chances[:, b])) @ x
    curvature = Curvature.of(information.reshape(1, gradient.size, gradient.size))
    return curvature.step(gradient.reshape(1, -1))[0].reshape(gradient.shape), curvature


def class_coefficients(
    rows: Training, x: np.ndarray, scaling: Scaling, weights: np.ndarray, is_penalized: bool
) -> Lists:
    """`x` has the standard columns after one of ones, and `weights` a row for each score."""
    assert rows.labels is not None
    names, columns, to_terms = _dummy_coding(rows, scaling)
    against_first = weights[1:] - weights[0] if len(weights) > 1 else weights
    estimates = against_first @ to_terms.T
    std_errors = np.full(estimates.shape, np.nan)
    if not is_penalized and estimates.size <= MOST_TESTED:
        terms = x[:, columns]
        plain = Curvature.of((terms.T @ terms)[None])
        to_units = to_terms[:, columns]
        standard = plain.step((terms.T @ (x @ against_first.T)).T)[0]  # with 0 for a collinear term
        cases = np.ones(len(rows)) if rows.weights is None else rows.weights
        change, curvature = _newton_step(terms, terms @ standard.T, rows.y, cases)
        is_unknown = ~curvature.is_kept.reshape(change.shape) | (np.abs(change) > _STILL_MOVING)
        is_unknown[:, 0] |= (is_unknown & plain.is_kept)[:, 1:] @ (to_units[0, 1:] != 0)
        estimates = np.where(is_unknown, np.nan, (standard + change) @ to_units.T)
        roots = curvature.inverse_root()[0].reshape(-1, *change.shape) @ to_units.T
        std_errors = column_lengths(roots.reshape(len(roots), -1)).reshape(change.shape)
    table = wald_tests(estimates.reshape(1, -1), std_errors.reshape(1, -1), np.array([np.inf]), 0.95)
    labels = rows.labels.cast(pa.large_string()).to_pylist()[1:]
    named = {"label": [label for label in labels for _ in names], "term": names * len(labels)}
    return one_list(estimates.size, {name: values.ravel() for name, values in table.items()} | named)
