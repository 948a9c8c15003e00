"""What all clusterings share: each group's rows, the fields of a model, and its summary."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from duckstat.declare import (
    BIGINT,
    DOUBLE,
    Column,
    Constant,
    Fields,
    List,
    Lists,
    Samples,
    Struct,
    lists_of,
    one_list,
    whole_numbers,
)
from duckstat.functions.unsupervised.spaces import Space, standard_deviations
from duckstat.modelling import NOTE, VERSION, CannotFit, each_group
from duckstat.modelling.frame import FOR_PREDICT
from duckstat.modelling.frame_batches import FrameBatch
from duckstat.numerics.sorting import lexical_order

K = Constant("k", domain=whole_numbers(1, 1000), doc="How many clusters.")
_WORTH_A_THREAD = 500  # rows. A smaller fit is mostly Python, which threads only slow down.


def clustering_shape(figures: Struct, last: Struct = Struct()) -> Struct:
    clusters = Struct(centers=List(List(DOUBLE)), sizes=List(BIGINT))
    spreads = Struct(scale=List(DOUBLE), sd=List(DOUBLE))
    return Struct(clusters, figures, "n", FOR_PREDICT, VERSION, spreads, NOTE, last)


@dataclass(frozen=True)
class Group:
    """One group's rows, which are finite. They are sorted, so the order in which they came makes no difference."""

    rows: np.ndarray
    sds: np.ndarray
    space: Space

    @classmethod
    def of(cls, columns: np.ndarray, standardize: bool, metric: str) -> "Group":
        if not columns.size:
            raise CannotFit("No row has a value in every column.")
        if not np.isfinite(columns).all():
            raise CannotFit("A value is infinite. Leave its row out with FILTER.")
        rows = columns.T[lexical_order(columns)]
        rows += 0.0  # which makes -0.0 zero
        sds = standard_deviations(rows)
        return cls(rows, sds, Space.fitted(rows, sds, standardize, metric))

    @cached_property
    def points(self) -> np.ndarray:
        return self.space.points(self.rows)

    @cached_property
    def first_of_each(self) -> np.ndarray:
        """Where each run of equal rows starts."""
        return np.flatnonzero(np.concatenate([[True], (self.rows[1:] != self.rows[:-1]).any(axis=1)]))

    def require_distinct(self, k: int) -> None:
        if len(self.first_of_each) < k:
            raise CannotFit(f"k is {k}, but the distinct rows are only {len(self.first_of_each)}. Lower k.")

    def means(self, clusters: np.ndarray, k: int) -> np.ndarray:
        """Of the rows of each cluster, in the columns' own units. The cluster -1 is left out."""
        sums = np.column_stack([np.bincount(clusters + 1, column, k + 1)[1:] for column in self.points.T])
        return self.space.rows(sums / sizes_of(clusters, k)[:, None])


def sizes_of(clusters: np.ndarray, k: int) -> np.ndarray:
    return np.bincount(clusters + 1, minlength=k + 1)[1:]


def order_of_centers(centers: np.ndarray) -> np.ndarray:
    """Clusters are numbered in this order: by the first column, and then by the next."""
    return np.lexsort(centers.T[::-1])


@dataclass(frozen=True)
class Clustering:
    centers: np.ndarray
    sizes: np.ndarray
    fields: Fields = field(default_factory=dict)

    def stored(self) -> Fields:
        k, width = self.centers.shape
        centers = one_list(k, Lists(np.full(k, width), self.centers.ravel()))
        return {"centers": centers, "sizes": one_list(k, self.sizes), **self.fields}


def threads_for(samples: Samples) -> int:
    return samples.threads if samples.n.max() >= _WORTH_A_THREAD else 0


def clusterings(
    fit: Callable[[Group], Clustering],
    samples: Samples,
    columns: list[Column],
    standardize: bool,
    metric: str = "euclidean",
) -> Fields:
    """A model for each group. `fit` may raise `CannotFit`."""

    def model_of(values: np.ndarray) -> Fields:
        group = Group.of(values, standardize, metric)
        return {"scale": lists_of(group.space.scale[None]), "sd": lists_of(group.sds[None])} | fit(group).stored()

    groups = [samples.data[:, span] for span in samples.slices()]
    return each_group(model_of, groups, threads_for(samples)) | FrameBatch.of_numbers(columns, len(groups)).stored()
