"""Nearest neighbours

On standardized predictors. The model holds every row, and a group may have up to 1,000,000.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from duckstat.declare import NOT_NEGATIVE, Choice, Column, Constant, WrongCall, interruptible, whole_numbers
from duckstat.functions.learning.holding_back import NO_SHRINKAGE, Shrinkage, hold_back
from duckstat.functions.learning.kinds import Learned, LearnedModel, Output
from duckstat.functions.learning.learner import learner
from duckstat.functions.learning.standard_rows import Scaling, standard_rows
from duckstat.functions.learning.training import Training
from duckstat.modelling import Batch, CannotFit, Nested, Scorer, block_of, output_of, outputs_of, scorer
from duckstat.modelling.contents import Contents
from duckstat.numerics.point_tree import PointTree, find_nearest, point_tree, tree_order
from duckstat.runtime.jit import Vector

K = Constant(
    "k",
    None,
    domain=whole_numbers(1, 1000),
    sample=("1", "1"),
    doc="The number of neighbours. By default it is chosen on held-out rows.",
)
WEIGHTS = Choice(
    "weights",
    "uniform",
    among=("uniform", "distance"),
    doc="With 'distance', a neighbour counts by 1 over its distance.",
)
MOST_ROWS = 1_000_000
_BLOCK = 256
_COUNTS = (200, 120, 75, 50, 30, 20, 12, 8, 5, 3, 2, 1)  # of neighbours, among which it chooses
_ROWS_TO_CHOOSE = 50_000  # since the time that it takes grows with their square


class _Neighbors(NamedTuple):
    columns: Nested
    tree: PointTree
    y: Vector
    weights: Vector
    k: int
    by_distance: bool
    scores: int  # 1 in a regression
    factor: float
    offsets: Vector


@scorer
def _mean_of_neighbors(fit: _Neighbors, batch: Batch) -> None:
    for start in range(0, batch.size, _BLOCK):
        block = block_of(batch, start, _BLOCK)
        x = np.ascontiguousarray(outputs_of(fit.columns, block).T)
        is_complete = np.isfinite(x.sum(axis=1))
        found = find_nearest(fit.tree, x[is_complete], fit.k)
        sums = np.empty(fit.scores)
        for score in range(fit.scores):
            output_of(block, score)[:] = np.nan
        for place, row in enumerate(np.flatnonzero(is_complete)):
            squares = found.squares[place]
            total = 0.0
            if np.isinf(squares[-1]):
                continue
            sums[:] = 0
            for neighbor, point in enumerate(found.points[place]):
                weight = fit.weights[point]
                if fit.by_distance and squares[0] > 0:
                    weight /= np.sqrt(squares[neighbor])
                elif fit.by_distance and squares[neighbor] > 0:  # rows at no distance outweigh all others
                    weight = 0.0
                if fit.scores == 1:
                    sums[0] += weight * fit.y[point]
                else:
                    sums[int(fit.y[point])] += weight
                total += weight
            for score in range(fit.scores):
                output_of(block, score)[row] = fit.offsets[score] + fit.factor * sums[score] / total


def _score(contents: Contents, scores: int, given: list[Column]) -> Scorer:
    scaling = Scaling.load(contents)
    columns = scaling.column_scorer(contents, given)
    points = contents.array("points", None, scaling.width)
    n = len(points)
    fit = _Neighbors(
        columns.nested,
        point_tree(points),
        contents.array("y", n, domain=whole_numbers(0, scores - 1)) if scores > 1 else contents.array("y", n),
        contents.array("row_weights", n, domain=NOT_NEGATIVE) if contents.has("row_weights") else np.ones(n),
        contents.number("k", whole_numbers(1, min(n, int(K.domain.high)))),
        contents.word("weights", WEIGHTS.among) == "distance",
        scores,
        contents.number("factor", NOT_NEGATIVE) if contents.has("factor") else 1.0,
        contents.array("offsets", scores) if contents.has("factor") else np.zeros(scores),
    )
    return _mean_of_neighbors(fit, width=scores, uses=columns, steps=points.size // 8 + 10 * fit.k**2)


def _means_of_nearest(rows: Training, tree: PointTree, x: np.ndarray, counts: list[int], weights: str) -> np.ndarray:
    """For each count of neighbours, the raw scores of the rows x."""
    found = find_nearest(tree, x, min(max(counts), len(rows)))
    parts = rows.shares[found.points]
    y = rows.y[found.points]
    if weights == "distance":
        parts *= np.where(found.squares[:, :1] > 0, 1 / np.sqrt(found.squares), found.squares == 0)
    if not rows.classes:
        return np.array([np.average(y[:, :k], 1, parts[:, :k], keepdims=True) for k in counts])
    cells = y + rows.classes * np.arange(len(x))[:, None]
    votes = [np.bincount(cells[:, :k].ravel(), parts[:, :k].ravel(), len(x) * rows.classes) for k in counts]
    by_class = np.reshape(votes, (len(counts), len(x), rows.classes))
    return by_class / by_class.sum(axis=2, keepdims=True)


def _choose_k(rows: Training, output: Output, weights: str) -> tuple[int, Shrinkage]:
    counts = [k for k in _COUNTS if k <= max(len(rows) // 2, 1)]

    def trial(fitted: Training, x: np.ndarray) -> np.ndarray:
        fitted = fitted[tree_order(fitted.x)]
        tree = point_tree(fitted.x)
        blocks = np.split(x, range(_BLOCK, len(x), _BLOCK))
        return np.hstack([_means_of_nearest(fitted, tree, block, counts, weights) for block in interruptible(blocks)])

    return hold_back(rows[:_ROWS_TO_CHOOSE], output, trial, counts)


class NearestNeighbors(LearnedModel):
    title = "Nearest neighbours"

    def raw_scorer(self, given: list[Column]) -> Scorer:
        return _score(self.contents, self.score_count, given)


@learner(K, WEIGHTS, kind=NearestNeighbors, chooses=("k",), check=lambda: None)
def knn(rows: Training, k: int | None, weights: str) -> Learned:
    """The mean, or the vote, of the k fitted rows that are nearest. A `weight` scales a row's part in it.

    Unless `k` is given, held-out rows choose it, and how far to move the result toward the mean of all rows.

    Among rows that are equally near, `seed` decides. With more than about ten predictors, scoring a row takes time in
    proportion to the fitted rows.

    Example:
        SELECT round(predict(knn(x * x, struct_pack(x)), {x: 40})) FROM range(100) t(x)
    """
    if len(rows) > MOST_ROWS:
        raise WrongCall(
            f"a group has {len(rows):,} rows, but the limit is {MOST_ROWS:,}, as scoring may compare with each. "
            "Use gradient_boosting, or fit on a sample."
        )
    if k and len(rows) < k:
        raise CannotFit(f"There are fewer rows than k, which is {k}. Lower k, or leave it out.")
    x, scaling = standard_rows(replace(rows, weights=None))
    rows = replace(rows, x=x)
    output = Output.CHANCES if rows.classes else Output.NUMBER
    parts = scaling.parts | {"weights": weights}
    shrinkage = NO_SHRINKAGE
    if k is None:
        k, shrinkage = _choose_k(rows, output, weights)
        parts |= {"factor": shrinkage.factor, "offsets": shrinkage.offsets}
    if not shrinkage.factor:  # which needs none of the rows
        parts |= {"points": np.zeros((1, scaling.width)), "y": np.zeros(1, rows.y.dtype), "k": 1}
        return Learned(output, parts, {"note": shrinkage.note("k")})
    order = tree_order(x)
    parts |= {"points": x[order], "y": rows.y[order], "k": k}
    if rows.weights is not None:
        parts["row_weights"] = rows.shares[order]
    return Learned(output, parts)
