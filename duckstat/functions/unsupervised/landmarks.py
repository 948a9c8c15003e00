"""Models in which a row gets the cluster of the nearest of some stored rows, its landmarks."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from duckstat.declare import BLOB, VARCHAR, Column, Fields, List, Struct, compiled, interruptible, whole_numbers
from duckstat.functions.unsupervised.cluster_models import ClusterModel
from duckstat.functions.unsupervised.spaces import Space, as_points
from duckstat.modelling import Batch, Scorer, block_of, output_of, scorer
from duckstat.modelling.contents import Contents, Predictor, damaged, packed
from duckstat.modelling.inputs import Inputs, numbers_of
from duckstat.numerics.point_tree import PointTree, find_nearest, point_tree, tree_order
from duckstat.runtime.jit import Indexes, Vector

NOISE = -1
IN_A_BLOB = Struct(rows_digest=VARCHAR, arrays=List(BLOB))
_BLOCK = 256  # rows that go through the tree together
_STEPS_AT_ONCE = 1 << 30


class _Search(NamedTuple):
    tree: PointTree
    clusters: Indexes
    origin: Vector
    scale: Vector
    is_on_globe: int
    threshold: float  # from `Space.threshold`


@compiled
def _find_clusters(search: _Search, rows: np.ndarray, out: np.ndarray) -> None:
    points = as_points(rows, search.origin, search.scale, search.is_on_globe)
    found = find_nearest(search.tree, points, 1)
    for row in range(len(rows)):
        square = found.squares[row, 0]
        if np.isfinite(square):
            out[row] = search.clusters[found.points[row, 0]] if square <= search.threshold else NOISE
        else:
            out[row] = np.nan


class _Scoring(NamedTuple):
    inputs: Inputs
    search: _Search


@scorer
def _cluster_of_nearest(fit: _Scoring, batch: Batch) -> None:
    for start in range(0, batch.size, _BLOCK):
        block = block_of(batch, start, _BLOCK)
        rows = np.empty((block.size, len(fit.search.scale)))
        for column in range(rows.shape[1]):
            values = numbers_of(fit.inputs, block, column)
            for row in range(block.size):
                rows[row, column] = values[row]
        _find_clusters(fit.search, rows, output_of(block, 0))


@dataclass(frozen=True)
class Landmarks:
    rows: np.ndarray  # in the columns' own units
    clusters: np.ndarray
    scale: np.ndarray
    metric: str
    eps: float = np.inf  # a row that is farther than this from all of them is noise

    @classmethod
    def among(cls, rows: np.ndarray, clusters: np.ndarray, space: Space) -> Self:
        """In the order that makes them quick to search."""
        order = tree_order(space.points(rows))
        return cls(rows[order], clusters[order], space.scale, space.metric)

    @cached_property
    def _search(self) -> _Search:
        space = Space.around(self.rows, self.scale, self.metric)
        tree = point_tree(space.points(self.rows), space.is_manhattan)
        clusters = self.clusters.astype(np.int64)
        scale = self.scale.copy()
        return _Search(tree, clusters, space.origin, scale, space.is_on_globe, space.threshold(self.eps))

    def clusters_of(self, rows: np.ndarray) -> np.ndarray:
        """What `predict` will give these rows."""
        found = np.empty(len(rows))
        size = int(np.clip(_STEPS_AT_ONCE // self.rows.size, 16, 4096))
        for start in interruptible(range(0, len(rows), size)):
            _find_clusters(self._search, np.ascontiguousarray(rows[start : start + size]), found[start : start + size])
        return np.nan_to_num(found, nan=NOISE).astype(np.int64)

    def scorer(self, inputs: Inputs) -> Scorer:
        return _cluster_of_nearest(_Scoring(inputs, self._search), steps=self.rows.size // 8 + 100)

    def stored(self, columns: list[Column]) -> Fields:
        """The fields `IN_A_BLOB`."""
        parts = {"rows": self.rows, "clusters": self.clusters}
        return packed([Predictor(column.name) for column in columns], parts, "rows_digest")


def stored_landmarks(model: ClusterModel, eps: float = np.inf) -> Landmarks:
    contents = Contents(model.stored, "rows_digest")
    if contents.names != model.frame.terms:
        raise damaged("its columns are not those of model.predictors")
    rows = contents.array("rows", None, model.frame.size)
    clusters = contents.array("clusters", len(rows), domain=whole_numbers(0, len(rows) - 1))
    return Landmarks(rows, clusters, model.scale, model.metric, eps)
