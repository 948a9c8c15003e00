"""Scorers that add up a contribution from each predictor, and scorers that reduce another's outputs to one."""

from typing import NamedTuple

import numpy as np

from duckstat.engine.fits.scorers import Batch, Nested, Scorer, output_of, outputs_of, scorer
from duckstat.modelling.inputs import Inputs, levels_of, numbers_of
from duckstat.numerics.links import Link, mean_at
from duckstat.runtime.jit import Matrix, Vector, inlined


class _Additive(NamedTuple):
    inputs: Inputs
    constants: Vector  # this and the matrices have an item or a row for each output
    weights: Matrix
    centers: Matrix
    is_squared: bool
    effects: Matrix


@inlined
def _contribution(distance: float, weight: float, is_squared: bool) -> float:
    return weight * (distance * distance if is_squared else distance)


@inlined
def _add_up_numbers(fit: _Additive, batch: Batch, output: int) -> None:
    out = output_of(batch, output)
    constant = fit.constants[output]
    for row in range(batch.size):
        out[row] = constant
    for index in range(len(fit.inputs.number_columns)):
        x = numbers_of(fit.inputs, batch, index)
        weight = fit.weights[output, index]
        center = fit.centers[output, index]
        for row in range(batch.size):
            out[row] += _contribution(x[row] - center, weight, fit.is_squared)


@inlined
def _add_up_one_row(fit: _Additive, batch: Batch, output: int) -> None:
    """For joined models, whose runs are single rows. Starting a vectorised loop would cost more than the row."""
    total = fit.constants[output]
    for index in range(len(fit.inputs.number_columns)):
        distance = numbers_of(fit.inputs, batch, index)[0] - fit.centers[output, index]
        total += _contribution(distance, fit.weights[output, index], fit.is_squared)
    output_of(batch, output)[0] = total


@scorer
def _additive(fit: _Additive, batch: Batch) -> None:
    for output in range(len(fit.constants)):
        if batch.size == 1:
            _add_up_one_row(fit, batch, output)
        else:
            _add_up_numbers(fit, batch, output)
    for index in range(len(fit.inputs.label_columns)):
        levels = levels_of(fit.inputs, batch, index)
        for output in range(len(fit.constants)):
            out = output_of(batch, output)
            for row in range(batch.size):
                out[row] += fit.effects[output, levels[row]] if levels[row] >= 0 else np.nan


def additive_scorer(
    inputs: Inputs,
    weights: np.ndarray,
    *,
    constants: np.ndarray | float = 0,
    centers: np.ndarray | float = 0,
    is_squared: bool = False,
    effects: np.ndarray | float = 0,
) -> Scorer:
    """Output j is constants[j] + Σi weights[j, i]·d, or ·d² if `is_squared`, for d = number i - centers[j, i].

    Each predictor with levels adds effects[j, level].
    """
    outputs = len(weights)
    shape = (outputs, len(inputs.number_columns))
    fit = _Additive(
        inputs,
        np.full(outputs, constants),
        weights.reshape(shape),
        np.full(shape, centers),
        is_squared,
        np.full((outputs, len(inputs.levels)), effects),
    )
    return _additive(fit, width=outputs, steps=weights.size)


class _Reduction(NamedTuple):
    of: Nested


class _Linked(NamedTuple):
    of: Nested
    link: int


@scorer
def _through_link(fit: _Linked, batch: Batch) -> None:
    eta = outputs_of(fit.of, batch)
    out = output_of(batch, 0)
    for row in range(batch.size):
        out[row] = mean_at(eta[0, row], fit.link)


@scorer
def _log_chances(fit: _Linked, batch: Batch) -> None:
    eta = outputs_of(fit.of, batch)
    no = output_of(batch, 0)
    yes = output_of(batch, 1)
    for row in range(batch.size):
        if fit.link == Link.LOGIT.value:  # The likelier gets 0, so that infinite odds work. NaN stays in both.
            no[row] = np.minimum(-eta[0, row], 0.0)
            yes[row] = np.minimum(eta[0, row], 0.0)
        else:
            is_probit = fit.link == Link.PROBIT.value
            no[row] = np.log(mean_at(-eta[0, row], fit.link) if is_probit else 1 - mean_at(eta[0, row], fit.link))
            yes[row] = np.log(mean_at(eta[0, row], fit.link))


@scorer
def _logs(fit: _Reduction, batch: Batch) -> None:
    chances = outputs_of(fit.of, batch)
    for output in range(len(chances)):
        out = output_of(batch, output)
        for row in range(batch.size):
            out[row] = np.log(chances[output, row])


@scorer
def _highest(fit: _Reduction, batch: Batch) -> None:
    scores = outputs_of(fit.of, batch)
    out = output_of(batch, 0)
    for row in range(batch.size):
        best = 0
        for output in range(1, len(scores)):
            best = output if scores[output, row] > scores[best, row] else best
        out[row] = best if np.isfinite(scores[best, row]) else np.nan


@scorer
def _norm(fit: _Reduction, batch: Batch) -> None:
    coordinates = outputs_of(fit.of, batch)
    out = output_of(batch, 0)
    for row in range(batch.size):
        squares = 0.0
        for output in range(len(coordinates)):
            squares += coordinates[output, row] ** 2
        out[row] = np.sqrt(squares)


def mean_from(eta: Scorer, link: Link) -> Scorer:
    return eta if link == Link.IDENTITY else _through_link(_Linked(eta.nested, link), uses=eta)


def log_chances_from(eta: Scorer, link: Link = Link.LOGIT) -> Scorer:
    """Of no and of yes, up to a constant."""
    return _log_chances(_Linked(eta.nested, link), width=2, uses=eta)


def logs_of(chances: Scorer) -> Scorer:
    return _logs(_Reduction(chances.nested), width=chances.width, uses=chances)


def place_of_highest(scores: Scorer) -> Scorer:
    return _highest(_Reduction(scores.nested), uses=scores)


def norm_of(coordinates: Scorer) -> Scorer:
    return _norm(_Reduction(coordinates.nested), uses=coordinates)


class _Pair(NamedTuple):
    first: Nested
    second: Nested
    is_apart: bool


@scorer
def _together(fit: _Pair, batch: Batch) -> None:
    first = outputs_of(fit.first, batch)
    second = outputs_of(fit.second, batch)
    for output in range(len(first)):
        out = output_of(batch, output)
        for row in range(batch.size):
            out[row] = first[output, row]
    out = output_of(batch, len(first) if fit.is_apart else 0)
    for row in range(batch.size):
        out[row] = second[0, row] + (0 if fit.is_apart else out[row])


def together(first: Scorer, second: Scorer, name: str = "") -> Scorer:
    """The second's one output is added to the first's first or, with a name for the notes, comes after all."""
    both = _together(
        _Pair(first.nested, second.nested, bool(name)), width=first.width + bool(name), uses=(first, second)
    )
    return both.with_notes([*first.notes, name]) if name else both
