"""Centring, scaling and untangling a model's terms, so that a solver in plain doubles keeps those that `ols` does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from duckstat.numerics.matrices import diagonals
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import distinct_rows, numbered
from duckstat.numerics.sweep import (
    COLLINEAR_IN_DOUBLE,
    COLLINEAR_IN_DOUBLE_DOUBLE,
    NEARLY_COLLINEAR,
    Swept,
    is_nearly_collinear,
    sweep,
)
from duckstat.numerics.term_matrix import TermMatrix
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import interruptible

_LARGEST_SAMPLE = 1000


@dataclass(frozen=True)
class Standardized:
    x: TermMatrix
    to_units: np.ndarray  # upper triangular. It takes coefficients of that x to those of the terms as they came.

    def __getitem__(self, groups: np.ndarray) -> Self:
        return type(self)(self.x[groups], self.to_units[groups])


@inlined
def _lower_median(values: np.ndarray) -> float:
    """By Hoare's selection, which reorders them."""
    middle = (len(values) - 1) // 2
    low = 0
    high = len(values) - 1
    while low < high:
        pivot = values[middle]
        left = low
        right = high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left += 1
                right -= 1
        if right < middle:
            low = left
        if middle < left:
            high = right
    return values[middle]


@inlined
def _are_typical_values_lost(values: np.ndarray, largest: float) -> bool:
    """Whether three quarters of them are so small beside the largest that their squares would vanish, but not 0."""
    zeros = 0
    tiny = 0
    for value in values:
        zeros += value == 0
        tiny += abs(value) < 1e-150 * largest
    three_quarters = 3 * (len(values) - 1) // 4
    return tiny > three_quarters and zeros <= three_quarters


@compiled
def _standardize_runs(values: np.ndarray, starts: np.ndarray, settings: tuple, out: tuple) -> None:
    """In place, by a centre that a wild value cannot move. The scale is NaN if one is too wild to compute beside."""
    may_center, least_scales = settings
    centers, scales = out
    sample = np.empty(_LARGEST_SAMPLE + 1)
    for run in range(len(starts) - 1):
        own = values[starts[run] : starts[run + 1]]
        sampled = own[:: len(own) // _LARGEST_SAMPLE + 1]
        for row in range(len(sampled)):
            sample[row] = sampled[row]
        center = _lower_median(sample[: len(sampled)]) if may_center[run] and len(own) else 0.0
        largest = 0.0
        for row in range(len(own)):
            own[row] -= center
            largest = max(largest, abs(own[row]))
        scale = max(largest, least_scales[run]) or 1.0
        is_too_wild = not largest < np.inf or _are_typical_values_lost(own, largest)
        for row in range(len(own)):
            own[row] /= scale
        centers[run] = center
        scales[run] = np.nan if is_too_wild else scale


def _centers_and_scales(
    values: np.ndarray, runs: Segments, may_center: np.ndarray, least_scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    found = np.empty(len(runs)), np.empty(len(runs))
    _standardize_runs(values, runs.starts, (may_center, least_scales), found)
    return found


def centers_and_sizes(values: np.ndarray, groups: Segments, may_center: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each group's median, or 0, and the usual distance from it. Wild values move neither, and the size is above 0."""
    no_least = np.zeros(len(groups))
    centers, _ = _centers_and_scales(values.copy(), groups, np.full(len(groups), may_center), no_least)
    distances = np.abs(values - groups.spread(centers))
    is_away = distances > 0
    sizes, _ = _centers_and_scales(distances[is_away], groups.where(is_away), np.ones(len(groups), bool), no_least)
    return centers, np.where(sizes > 0, sizes, 1)


def _indicators(x: TermMatrix, has_values: np.ndarray) -> np.ndarray:
    """A column for each term that is a number at some level: the indicator of that level, as a sum of earlier dummies.

    In `x * g`, that of `x:g=b` is the dummy `g=b`. In `g + x:g`, that of `x:g=a` is the intercept less all dummies.
    It is all 0 where there is no such sum. Only where there is can the number be centred without changing the model.
    """
    swept = x.with_levels_only(0).gram()
    is_dummy, _ = sweep(swept, np.where(has_values, np.inf, COLLINEAR_IN_DOUBLE * diagonals(swept)))
    coefficients = np.where(is_dummy[:, :, None], swept, 0)  # on the dummies
    sums = np.round(coefficients)
    is_exact = (diagonals(swept) < 1e-6) & (np.abs(coefficients - sums) < 1e-6).all(axis=1)
    uses_later_terms = np.tril(sums).any(axis=1)
    return np.where((has_values & is_exact & ~uses_later_terms)[:, None, :], sums, 0)


def _standardize_at_levels(x: TermMatrix, to_units: np.ndarray, least_scales: np.ndarray) -> np.ndarray:
    """The new `dummy_values`. Their columns of `to_units` are filled in."""
    dummy_values = x.dummy_values.copy()
    slots = np.flatnonzero((dummy_values != 1).any(axis=1))
    has_values = np.zeros(x.width, bool)
    has_values[x.dummy_columns[slots][x.dummy_columns[slots] >= 0]] = True
    has_penalty = least_scales.any()  # which is on each term as it is, so that none may be centred
    indicators = np.zeros_like(to_units) if has_penalty else _indicators(x, has_values)
    for slot in interruptible(slots):
        rows = np.flatnonzero(x.dummy_columns[slot] >= 0)
        cells, cell_of_row = numbered(x.groups.owners[rows] * x.width + x.dummy_columns[slot, rows])
        groups, columns = np.divmod(cells, x.width)
        rows = rows[np.argsort(cell_of_row, kind="stable")]
        values = dummy_values[slot, rows]
        own = indicators[groups, :, columns]
        runs = Segments(np.bincount(cell_of_row))
        centers, scales = _centers_and_scales(values, runs, np.any(own, axis=1), least_scales[groups])
        dummy_values[slot, rows] = values
        to_units[groups, :, columns] = (-centers / scales)[:, None] * own
        to_units[groups, columns, columns] = 1 / scales
    return dummy_values


def scaled(x: TermMatrix, least_scales: np.ndarray) -> Standardized:
    numbers = x.numbers.copy()
    to_units = np.tile(np.eye(x.width), (len(x.groups), 1, 1))
    may_center = np.full(len(x.groups), x.has_intercept)
    for column, values in interruptible(zip(x.numeric, numbers, strict=True)):
        centers, scales = _centers_and_scales(values, x.groups, may_center, least_scales)
        to_units[:, 0, column] = -centers / scales
        to_units[:, column, column] = 1 / scales
    dummy_values = _standardize_at_levels(x, to_units, least_scales) if len(x.dummy_values) else x.dummy_values
    return Standardized(replace(x, numbers=numbers, dummy_values=dummy_values), to_units)


def _rounding(terms: Standardized, grams: np.ndarray) -> np.ndarray:
    """The length of each standardized term's rounding errors, which go by its size before it was centred."""
    uncentring = np.eye(terms.x.width) - np.triu(terms.to_units, 1)
    lengths = np.sqrt(np.sum(grams @ uncentring * uncentring, axis=1))
    return np.insert(terms.x.rounding * lengths[:, 1:], 0, 0, axis=1)


def _lies_within(x: TermMatrix) -> np.ndarray:
    """Item (i, j) says whether term j has all the rows that term i has, as `x:g=b` has those of `g=b`."""
    [shared_rows] = x.with_levels_only(1).gram()
    return shared_rows == np.diagonal(shared_rows)[:, None]


def _with_residuals(
    terms: Standardized, exact: np.ndarray, negligible: np.ndarray, swept: Swept, weak: np.ndarray
) -> Standardized:
    """In one group, make each collinear term 0, and each `weak` one what the earlier terms leave of it.

    If it is enough, a term of one level loses only that level's terms, so that it stays exactly 0 in all other rows.
    """
    x = terms.x
    is_kept, inverse_root = swept
    combinations = inverse_root[weak]
    if x.dummy_columns.size:
        is_within = _lies_within(x) & is_kept[:, None]
        for number, column in interruptible(enumerate(weak)):
            own = np.flatnonzero(is_within[: column + 1, column])
            _, [own_root] = sweep(exact[np.ix_(own, own)][None], negligible[own][None])
            if own_root[-1, -1] ** 2 > NEARLY_COLLINEAR * inverse_root[column, column] ** 2:
                combinations[number] = 0
                combinations[number, own] = own_root[-1]
    combinations *= np.sqrt(len(x))  # so that each makes a column with a mean square of 1
    to_units = terms.to_units.copy()
    to_units[0][:, weak] = to_units[0] @ combinations.T
    residuals = [x.times(each[None]) for each in interruptible(combinations)]
    return Standardized(x.without(np.flatnonzero(~is_kept)).with_columns(weak, residuals), to_units)


def _untangled(
    terms: Standardized, squares: np.ndarray, rounding: np.ndarray
) -> Iterator[tuple[np.ndarray, Standardized]]:
    """The places of some groups, with terms of which none is nearly collinear, as the cube of a year is.

    As in `ols`, they are found in double-double precision. Groups that only lose the same terms stay together.
    """
    exact = terms.x.exact_gram()
    negligible = COLLINEAR_IN_DOUBLE_DOUBLE * squares
    is_kept, inverse_roots = sweep(exact.copy(), negligible, rounding)
    is_weak = is_nearly_collinear(inverse_roots, squares)
    for group in interruptible(np.flatnonzero(is_weak.any(axis=1))):
        alone = np.array([group])
        swept = Swept(is_kept[group], inverse_roots[group])
        yield (
            alone,
            _with_residuals(terms[alone], exact[group], negligible[group], swept, np.flatnonzero(is_weak[group])),
        )

    others = np.flatnonzero(~is_weak.any(axis=1))
    patterns, which = distinct_rows(is_kept[others].astype(np.int64))
    for number, pattern in interruptible(enumerate(patterns)):
        places = others[which == number]
        yield places, Standardized(terms.x[places].without(np.flatnonzero(pattern == 0)), terms.to_units[places])


def unchanged_parts(x: TermMatrix) -> Iterator[tuple[np.ndarray, Standardized | None]]:
    """As `standardized_parts`, for a solver that centres the terms itself."""
    is_finite = x.is_finite
    if not is_finite.all():
        yield np.flatnonzero(~is_finite), None
    if len(places := np.flatnonzero(is_finite)):
        yield places, Standardized(x[places], np.tile(np.eye(x.width), (len(places), 1, 1)))


def standardized_parts(
    x: TermMatrix, least_scales: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, Standardized | None]]:
    """The places of some groups, with their terms, or with None if a value is infinite or too wild to compute beside.

    `least_scales` are for a fit with a penalty, which is on each term as it is.
    """
    terms = scaled(x, np.zeros(len(x.groups)) if least_scales is None else least_scales)
    is_usable = x.is_finite & np.isfinite(terms.to_units).all(axis=(1, 2))
    if not is_usable.all():
        yield np.flatnonzero(~is_usable), None

    is_tangled = np.zeros(len(is_usable), bool)
    if least_scales is None:
        grams = terms.x.gram()
        squares = diagonals(grams).copy()
        rounding = _rounding(terms, grams)
        is_clear, _ = sweep(grams, NEARLY_COLLINEAR * squares, rounding)
        is_tangled = is_usable & (~is_clear & (squares > 0)).any(axis=1)
        if len(tangled := np.flatnonzero(is_tangled)):
            for places, own in _untangled(terms[tangled], squares[tangled], rounding[tangled]):
                yield tangled[places], own
    if len(places := np.flatnonzero(is_usable & ~is_tangled)):
        yield places, terms[places]
