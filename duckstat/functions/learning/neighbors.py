"""Nearest neighbours

On standardized predictors. The model holds every row, and a group may have up to 1,000,000.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from duckstat.declare import (
    NOT_NEGATIVE,
    Batch,
    CannotFit,
    Choice,
    Column,
    Constant,
    Contents,
    Nested,
    Scorer,
    Vector,
    WrongCall,
    block_of,
    output_of,
    outputs_of,
    scorer,
    whole_numbers,
)
from duckstat.functions.learning.learned import Form, Learned, Output
from duckstat.functions.learning.learner import learner
from duckstat.functions.learning.standard_rows import Scaling, standard_rows
from duckstat.functions.learning.training import Training
from duckstat.numerics.point_tree import PointTree, find_nearest, point_tree, tree_order

K = Constant("k", 5, domain=whole_numbers(1, 1000), doc="The number of neighbours.")
WEIGHTS = Choice(
    "weights",
    "uniform",
    among=("uniform", "distance"),
    doc="With 'distance', a neighbour counts by 1 over its distance.",
)
MOST_ROWS, _BLOCK = 1_000_000, 256


class _Neighbors(NamedTuple):
    columns: Nested
    tree: PointTree
    y: Vector
    weights: Vector
    k: int
    by_distance: bool
    scores: int  # 1 in a regression


@scorer
def _mean_of_neighbors(fit: _Neighbors, batch: Batch) -> None:
    for start in range(0, batch.size, _BLOCK):
        block = block_of(batch, start, _BLOCK)
        x = np.ascontiguousarray(outputs_of(fit.columns, block).T)
        is_complete = np.isfinite(x.sum(axis=1))
        found, sums = find_nearest(fit.tree, x[is_complete], fit.k), np.empty(fit.scores)
        for score in range(fit.scores):
            output_of(block, score)[:] = np.nan
        for place, row in enumerate(np.flatnonzero(is_complete)):
            squares, total = found.squares[place], 0.0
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
                output_of(block, score)[row] = sums[score] / total


def _score(contents: Contents, scores: int, given: list[Column]) -> Scorer:
    scaling = Scaling.load(contents)
    columns, points = scaling.column_scorer(contents, given), contents.array("points", None, scaling.width)
    n = len(points)
    fit = _Neighbors(
        columns.nested,
        point_tree(points),
        contents.array("y", n, domain=whole_numbers(0, scores - 1)) if scores > 1 else contents.array("y", n),
        contents.array("row_weights", n, domain=NOT_NEGATIVE) if contents.has("row_weights") else np.ones(n),
        contents.number("k", whole_numbers(1, min(n, int(K.domain.high)))),
        contents.word("weights", WEIGHTS.among) == "distance",
        scores,
    )
    return _mean_of_neighbors(fit, width=scores, uses=columns, steps=points.size // 8 + 10 * fit.k**2)


@learner(K, WEIGHTS, title="Nearest neighbours", form=Form(_score), check=lambda: None)
def knn(rows: Training, k: int, weights: str) -> Learned:
    """The mean, or the vote, of the k fitted rows that are nearest. A `weight` scales a row's part in it.

    Among rows that are equally near, `seed` decides. With more than about ten predictors, scoring a row takes time in
    proportion to the fitted rows.

    Example:
        SELECT predict(knn(x * x, struct_pack(x), k := 2), {x: 4.5}) FROM range(10) t(x)
    """
    if len(rows) > MOST_ROWS:
        raise WrongCall(
            f"a group has {len(rows):,} rows, but the limit is {MOST_ROWS:,}, as scoring may compare with each. "
            "Use gradient_boosting, or fit on a sample."
        )
    if len(rows) < k:
        raise CannotFit(f"There are fewer rows than k, which is {k}. Lower k.")
    x, scaling = standard_rows(replace(rows, weights=None))
    order = tree_order(x)
    parts = scaling.parts | {"points": x[order], "y": rows.y[order], "k": k, "weights": weights}
    if rows.weights is not None:
        parts["row_weights"] = rows.shares[order]
    return Learned(Output.CHANCES if rows.classes else Output.NUMBER, parts)
