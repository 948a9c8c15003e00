"""Centring, scaling and untangling a model's terms, so that a solver in plain doubles keeps those that `ols` does."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from duckstat.numerics.sweep import (
    COLLINEAR_IN_DOUBLE,
    COLLINEAR_IN_DOUBLE_DOUBLE,
    NEARLY_COLLINEAR,
    is_nearly_collinear,
    sweep,
)
from duckstat.numerics.term_matrix import TermMatrix
from duckstat.runtime.threads import interruptible


class Standardized(NamedTuple):
    x: TermMatrix
    to_units: np.ndarray  # upper triangular. It takes coefficients of that x to those of the terms as they came.


def _center_and_scale(values: np.ndarray, may_center: bool, least_scale: float) -> tuple[float, float] | None:
    """Standardize in place, by a centre that a wild value cannot move. None if one is too wild to compute beside."""
    sample = values[:: len(values) // 1000 + 1]
    center = np.quantile(sample, 0.5, method="lower") if may_center else 0.0
    values -= center
    largest = max(values.max(), -values.min())
    typical = np.quantile(np.abs(sample), 0.75, method="lower")
    if 0 < typical < 1e-150 * largest:  # the squares of the typical values would vanish
        return None
    scale = max(largest, least_scale) or 1.0
    values /= scale
    return center, scale


def _indicators(x: TermMatrix, has_values: np.ndarray) -> np.ndarray:
    """A column for each term that is a number at some level: the indicator of that level, as a sum of earlier dummies.

    In `x * g`, that of `x:g=b` is the dummy `g=b`. In `g + x:g`, that of `x:g=a` is the intercept less all dummies.
    It is all 0 where there is no such sum. Only where there is can the number be centred without changing the model.
    """
    ones = np.ones(len(x))
    only_levels = replace(x, numbers=np.zeros_like(x.numbers), hot_values=np.empty((0, 0)))
    gram, _ = only_levels.products(ones, ones, np.zeros(x.width))
    swept = gram.copy()
    [is_dummy], _ = sweep(swept[None], np.where(has_values, np.inf, COLLINEAR_IN_DOUBLE * np.diagonal(gram))[None])
    coefficients = np.where(is_dummy[:, None], swept, 0)  # on the dummies
    residual_squares = np.diagonal(swept)
    sums = np.round(coefficients)
    is_exact = (residual_squares < 1e-6) & (np.abs(coefficients - sums) < 1e-6).all(axis=0)
    uses_later_terms = np.tril(sums).any(axis=0)
    return np.where(has_values & is_exact & ~uses_later_terms, sums, 0)


def _standardize_at_levels(x: TermMatrix, to_units: np.ndarray, least_scale: float) -> np.ndarray | None:
    """The new `hot_values`. Their columns of `to_units` are filled in."""
    hot_values = x.hot_values.copy()
    has_values = np.zeros(x.width, bool)
    slots = np.flatnonzero((hot_values != 1).any(axis=0))
    has_values[x.hot[:, slots][x.hot[:, slots] >= 0]] = True
    indicators = np.zeros_like(to_units) if least_scale else _indicators(x, has_values)  # a penalty is on each term
    for slot in slots:
        order = np.argsort(x.hot[:, slot], kind="stable")
        columns, starts = np.unique(x.hot[order, slot], return_index=True)
        for column, rows in interruptible(zip(columns, np.split(order, starts[1:]), strict=True)):
            if column >= 0:
                values = hot_values[rows, slot]
                if (found := _center_and_scale(values, bool(indicators[:, column].any()), least_scale)) is None:
                    return None
                center, scale = found
                hot_values[rows, slot] = values
                to_units[:, column] = -center / scale * indicators[:, column]
                to_units[column, column] = 1 / scale
    return hot_values


def _rounding(x: TermMatrix, gram: np.ndarray, to_units: np.ndarray) -> np.ndarray:
    """The length of each standardized term's rounding errors, which go by its size before it was centred."""
    uncentring = np.eye(len(gram)) - np.triu(to_units, 1)
    lengths = np.sqrt(np.sum(gram @ uncentring * uncentring, axis=0))
    return np.append(0, x.rounding * lengths[1:])


def _lies_within(x: TermMatrix) -> np.ndarray:
    """Item (i, j) says whether term j has all the rows that term i has, as `x:g=b` has those of `g=b`."""
    ones = np.ones(len(x))
    only_levels = replace(x, numbers=np.ones_like(x.numbers), hot_values=np.empty((0, 0)))
    shared_rows, _ = only_levels.products(ones, ones, np.zeros(x.width))
    return shared_rows == np.diagonal(shared_rows)[:, None]


def _untangle(x: TermMatrix, to_units: np.ndarray) -> Standardized:
    """Make each collinear term 0, and replace each nearly collinear one by what the earlier terms leave of it.

    The cube of a year is such a term. As in `ols`, they are found in double-double precision. If it is enough,
    a term of one level loses only that level's terms, so that it stays exactly 0 in all other rows.
    """
    ones = np.ones(len(x))
    gram, _ = x.products(ones, ones, np.zeros(x.width))
    squares = np.diagonal(gram).copy()
    rounding = _rounding(x, gram, to_units)[None]
    [is_clear], _ = sweep(gram[None], NEARLY_COLLINEAR * squares[None], rounding)
    if is_clear[squares > 0].all():
        return Standardized(x, to_units)

    exact = x.exact_products()
    negligible = COLLINEAR_IN_DOUBLE_DOUBLE * squares
    [is_kept], [inverse_root] = sweep(exact.copy()[None], negligible[None], rounding)
    weak = np.flatnonzero(is_nearly_collinear(inverse_root, squares))
    combinations = inverse_root[weak]
    if len(weak) and x.hot.size:
        is_within = _lies_within(x) & is_kept[:, None]
        for number, column in interruptible(enumerate(weak)):
            own = np.flatnonzero(is_within[: column + 1, column])
            _, [own_root] = sweep(exact[np.ix_(own, own)][None], negligible[own][None])
            if own_root[-1, -1] ** 2 > NEARLY_COLLINEAR * inverse_root[column, column] ** 2:
                combinations[number] = 0
                combinations[number, own] = own_root[-1]
    combinations *= np.sqrt(len(x))  # so that each makes a column with a mean square of 1
    to_units[:, weak] = to_units @ combinations.T
    residuals = [x.times(each) for each in interruptible(combinations)]
    return Standardized(x.without(np.flatnonzero(~is_kept)).with_columns(weak, residuals), to_units)


def standardize(x: TermMatrix, least_scale: float = 0) -> Standardized | None:
    """None if a value is infinite, or too wild to compute beside. A `least_scale` is for a fit with a penalty."""
    if not x.is_finite:
        return None
    numbers = x.numbers.copy()
    to_units = np.eye(x.width)
    for column, values in zip(x.numeric, numbers, strict=True):
        if (found := _center_and_scale(values, x.has_intercept, least_scale)) is None:
            return None
        center, scale = found
        to_units[0, column] = -center / scale
        to_units[column, column] = 1 / scale
    hot_values = _standardize_at_levels(x, to_units, least_scale) if len(x.hot_values) else x.hot_values
    if hot_values is None:
        return None
    scaled = replace(x, numbers=numbers, hot_values=hot_values)
    return Standardized(scaled, to_units) if least_scale else _untangle(scaled, to_units)  # a penalty is on each term
