"""The lasso from sums of products, solved exactly for a batch of groups.

An active-set method, which is Goldfarb and Idnani's (1983) applied to the lasso's dual. At the solution, each active
term's covariance with the residual equals its penalty in size, and no other term's exceeds it. So the term that exceeds
its penalty most enters: its slope grows until the excess is gone, while the active slopes adjust to keep their
covariances. An active slope that reaches 0 on the way leaves. That is also how a collinear term takes another's place.
"""

from typing import NamedTuple

import numpy as np

from duckstat.runtime.intrinsics import add_unordered
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import interruptible

# These are on the scale at which the terms and the outcome have length 1.
_ROUNDING_OF_COVARIANCE = 2e-15
_ROUNDING_OF_VARIANCE = 1e-15
_MOST_ENTRIES = 100  # for each term, in case rounding makes the method go round in a circle
_WORK_BETWEEN_CHECKS = 100_000_000


class _ActiveSet(NamedTuple):
    """Of one group, or with one more axis, of each. Its first items are in use, in the order that terms entered."""

    terms: np.ndarray
    signs: np.ndarray
    factor: np.ndarray  # the lower triangular L for which LL' is the active terms' Gram matrix


@inlined
def _most_excessive(gram: np.ndarray, xy: np.ndarray, l1: np.ndarray, slopes: np.ndarray) -> tuple[int, float, float]:
    """The term to enter or -1, the sign of its slope, and its excess."""
    largest = 1.0
    for slope in slopes:
        largest += abs(slope)
    largest *= _ROUNDING_OF_COVARIANCE
    best = -1
    sign = 0.0
    for term in range(len(slopes)):
        if slopes[term] == 0:
            covariance = xy[term]
            for other in range(len(slopes)):
                covariance = add_unordered(covariance, -gram[term, other] * slopes[other])
            if abs(covariance) - l1[term] > largest:
                best = term
                sign = np.sign(covariance)
                largest = abs(covariance) - l1[term]
    return best, sign, largest


@inlined
def _regress(gram: np.ndarray, term: int, active: _ActiveSet, count: int, coefficients: np.ndarray) -> float:
    """Regress a term on the active ones, and return the variance left. This also writes its row of the factor."""
    factor = active.factor
    left = gram[term, term]
    for i in range(count):
        total = gram[term, active.terms[i]]
        for j in range(i):
            total = add_unordered(total, -factor[i, j] * factor[count, j])
        factor[count, i] = total / factor[i, i]
        coefficients[i] = factor[count, i]
        left -= factor[count, i] ** 2
    squares = 1.0
    for i in range(count - 1, -1, -1):
        coefficient = coefficients[i] / factor[i, i]
        for j in range(i):
            coefficients[j] -= coefficient * factor[i, j]
        coefficients[i] = coefficient
        squares += coefficient**2
    left = max(left, _ROUNDING_OF_VARIANCE * squares)
    factor[count, count] = np.sqrt(left)
    return left


@inlined
def _leave(active: _ActiveSet, count: int, place: int) -> None:
    """Take a term out, and make the factor triangular again by Givens rotations."""
    factor = active.factor
    for i in range(place, count - 1):
        active.terms[i] = active.terms[i + 1]
        active.signs[i] = active.signs[i + 1]
        for j in range(i + 2):
            factor[i, j] = factor[i + 1, j]
    for j in range(place, count - 1):
        length = np.hypot(factor[j, j], factor[j, j + 1])
        cosine = factor[j, j] / length
        sine = factor[j, j + 1] / length
        for i in range(j, count - 1):
            first = factor[i, j]
            second = factor[i, j + 1]
            factor[i, j] = cosine * first + sine * second
            factor[i, j + 1] = cosine * second - sine * first


@inlined
def _enter(
    gram: np.ndarray, entering: tuple, slopes: np.ndarray, active: _ActiveSet, count: int, coefficients: np.ndarray
) -> int:
    """Returns how many terms are then active."""
    term, sign, excess = entering
    while True:
        variance = _regress(gram, term, active, count, coefficients)
        step = excess / variance
        leaving = -1
        for i in range(count):
            shrinking = sign * coefficients[i] * active.signs[i]
            size = abs(slopes[active.terms[i]])
            if size < step * shrinking:
                step = size / shrinking
                leaving = i
        slopes[term] += sign * step
        for i in range(count):
            slopes[active.terms[i]] -= sign * step * coefficients[i]
        if leaving < 0:
            active.terms[count] = term
            active.signs[count] = sign
            return count + 1
        slopes[active.terms[leaving]] = 0
        excess = max(excess - step * variance, 0)
        _leave(active, count, leaving)
        count -= 1


@inlined
def _without_zeros(slopes: np.ndarray, active: _ActiveSet, count: int) -> int:
    """In a tie, a slope reaches 0 just as another term's step ends. Returns how many terms stay active."""
    for i in range(count - 1, -1, -1):
        if slopes[active.terms[i]] * active.signs[i] <= 0:
            slopes[active.terms[i]] = 0
            _leave(active, count, i)
            count -= 1
    return count


@compiled
def _advance(problems: tuple, slopes: np.ndarray, sets: tuple, is_solved: np.ndarray, entries: int) -> None:
    """Let up to so many terms enter in each group."""
    grams, xy, l1 = problems
    terms, signs, factors = sets
    coefficients = np.empty(slopes.shape[1])
    for group in range(len(slopes)):
        active = _ActiveSet(terms[group], signs[group], factors[group])
        count = int(np.count_nonzero(slopes[group]))
        for _ in range(0 if is_solved[group] else entries):
            entering = _most_excessive(grams[group], xy[group], l1[group], slopes[group])
            if entering[0] < 0:
                is_solved[group] = True
                break
            count = _enter(grams[group], entering, slopes[group], active, count, coefficients)
            count = _without_zeros(slopes[group], active, count)


def lasso_slopes(gram: np.ndarray, xy: np.ndarray, yy: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """For each group, the w that minimises w'Gw / 2 - xy'w + l1·|w|, where yy is the outcome's variance.

    All must be finite. A group that the method cannot finish gets NaN.
    """
    variances = np.diagonal(gram, axis1=1, axis2=2)
    x_scale = np.sqrt(np.where(variances > 0, variances, np.inf))
    y_scale = np.sqrt(np.where(yy > 0, yy, 1))[:, None]
    scaled = gram / x_scale[:, :, None] / x_scale[:, None, :], xy / x_scale / y_scale, l1 / x_scale / y_scale
    problems = tuple(map(np.ascontiguousarray, scaled))

    slopes = np.zeros(xy.shape)
    sets = _ActiveSet(np.zeros(xy.shape, np.int64), np.zeros(xy.shape), np.zeros(gram.shape))
    is_solved = np.zeros(len(xy), bool)
    most = _MOST_ENTRIES * (xy.shape[1] + 1)
    at_once = min(1 + _WORK_BETWEEN_CHECKS // max(gram.size, 1), most)
    for _ in interruptible(range(0, most, at_once)):
        _advance(problems, slopes, tuple(sets), is_solved, at_once)
        if is_solved.all():
            break
    return np.where(is_solved[:, None], slopes / x_scale * y_scale, np.nan)
