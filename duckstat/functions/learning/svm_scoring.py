"""Scoring rows with stored support vectors."""

from typing import NamedTuple

import numpy as np

from duckstat.declare import ABOVE_ZERO, NOT_NEGATIVE, Column, compiled, inlined, whole_numbers
from duckstat.functions.learning.standard_rows import Scaling
from duckstat.modelling import Batch, Nested, Scorer, block_of, output_of, outputs_of, scorer
from duckstat.modelling.contents import Contents, damaged
from duckstat.runtime.jit import Indexes, Matrix, Vector

KERNELS = ("rbf", "linear", "poly", "sigmoid")
_RBF, _LINEAR, _POLY, _SIGMOID = range(4)
MOST_CLASSES = 100
_BLOCK = 128


class _Machine(NamedTuple):
    """A classifier has a margin for each pair of classes, which is positive where the first wins."""

    columns: Nested
    kernel: int
    gamma: float
    vectors: Matrix
    weights: Matrix  # a row for each vector, with an item for each margin that it has a part in
    margins: Indexes  # which one that is, for each of those items
    constants: Vector  # of each margin


@inlined
def _likeness(fit: _Machine, vector: int, x: np.ndarray, out: np.ndarray) -> None:
    out[:] = 0
    for column in range(len(x)):
        own = fit.vectors[vector, column]
        if fit.kernel == _RBF:  # outside the loops, so that they vectorise
            for row in range(len(out)):
                out[row] += (x[column, row] - own) ** 2
        else:
            for row in range(len(out)):
                out[row] += x[column, row] * own
    for row in range(len(out)):
        if fit.kernel == _RBF:
            out[row] = np.exp(-fit.gamma * out[row])
        elif fit.kernel == _POLY:
            out[row] = (fit.gamma * out[row]) ** 3
        elif fit.kernel == _SIGMOID:
            out[row] = np.tanh(fit.gamma * out[row])


@scorer
def _margins(fit: _Machine, batch: Batch) -> None:
    for start in range(0, batch.size, _BLOCK):
        block = block_of(batch, start, _BLOCK)
        x = outputs_of(fit.columns, block)
        likeness = np.empty(block.size)
        for margin in range(len(fit.constants)):
            output_of(block, margin)[:] = fit.constants[margin]
        for vector in range(len(fit.vectors)):
            _likeness(fit, vector, x, likeness)
            for place in range(fit.weights.shape[1]):
                out = output_of(block, fit.margins[vector * fit.weights.shape[1] + place])
                weight = fit.weights[vector, place]
                for row in range(block.size):
                    out[row] += weight * likeness[row]


@inlined
def _score_classes(margins: np.ndarray, scores: np.ndarray) -> None:
    """A class scores its worst margin. The one with the most wins is the prediction, and so must score highest."""
    wins = np.zeros(len(scores))
    pair = 0
    scores[:] = np.inf
    for first in range(len(scores)):
        for second in range(first + 1, len(scores)):
            scores[first] = min(scores[first], margins[pair])
            scores[second] = min(scores[second], -margins[pair])
            wins[first if margins[pair] > 0 else second] += 1
            pair += 1
    winner = wins.argmax()
    if scores[winner] <= 0:
        scores[winner] = scores.max() + 1e-9
    if np.isnan(margins[0]):
        scores[:] = np.nan


@compiled
def class_scores(margins: np.ndarray, classes: int) -> np.ndarray:
    scores = np.empty((len(margins), classes))
    for row in range(len(margins)):
        _score_classes(margins[row], scores[row])
    return scores


class _Classes(NamedTuple):
    margins: Nested
    classes: int
    sharpness: float
    offsets: Vector


@scorer
def _log_chances(fit: _Classes, batch: Batch) -> None:
    scores = np.empty(fit.classes)
    for start in range(0, batch.size, _BLOCK):
        block = block_of(batch, start, _BLOCK)
        margins = outputs_of(fit.margins, block)
        for row in range(block.size):
            _score_classes(margins[:, row], scores)
            for place in range(fit.classes):
                output_of(block, place)[row] = fit.offsets[place] + fit.sharpness * scores[place]


def _pairs_of_classes(classes: int) -> np.ndarray:
    """For each class, the numbers of its pairs with the others."""
    pairs = np.zeros((classes, classes), np.int64)
    pairs[np.triu_indices(classes, 1)] = np.arange(classes * (classes - 1) // 2)
    return (pairs + pairs.T)[~np.eye(classes, dtype=bool)].reshape(classes, -1)


def machine_scorer(contents: Contents, scores: int, given: list[Column]) -> Scorer:
    if scores > MOST_CLASSES:
        raise damaged("it has too many classes")
    scaling = Scaling.load(contents)
    columns = scaling.column_scorer(contents, given)
    vectors = contents.array("vectors", None, scaling.width)
    weights = contents.array("weights", len(vectors), max(scores - 1, 1))
    owners = contents.array("owners", len(vectors), domain=whole_numbers(0, scores - 1))
    fit = _Machine(
        columns.nested,
        KERNELS.index(contents.word("kernel", KERNELS)),
        contents.number("gamma", ABOVE_ZERO),
        vectors,
        weights,
        _pairs_of_classes(scores)[owners].ravel() if scores > 1 else owners,
        contents.array("constants", max(scores * (scores - 1) // 2, 1)),
    )
    margins = _margins(fit, len(fit.constants), columns, steps=10 * len(vectors) + (vectors.size + weights.size) // 4)
    if scores == 1:
        return margins
    offsets = contents.array("offsets", scores) if contents.has("offsets") else np.zeros(scores)
    classes = _Classes(margins.nested, scores, contents.number("sharpness", NOT_NEGATIVE), offsets)
    return _log_chances(classes, scores, margins)
