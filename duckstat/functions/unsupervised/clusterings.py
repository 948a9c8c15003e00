"""What all clusterings share: the fields of a model, and the loop over groups."""

from collections.abc import Callable
from dataclasses import dataclass, field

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
from duckstat.functions.unsupervised.groups import Group, Groups, sort_groups
from duckstat.modelling import NOTE, VERSION, each_group
from duckstat.modelling.frame import FOR_PREDICT
from duckstat.modelling.frame_batches import FrameBatch

K = Constant("k", domain=whole_numbers(1, 1000), doc="How many clusters.")
_WORTH_A_THREAD = 500  # rows. A smaller fit is mostly Python, which threads only slow down.


def clustering_shape(figures: Struct, last: Struct = Struct()) -> Struct:
    clusters = Struct(centers=List(List(DOUBLE)), sizes=List(BIGINT))
    spreads = Struct(scale=List(DOUBLE), sd=List(DOUBLE))
    return Struct(clusters, figures, "n", FOR_PREDICT, VERSION, spreads, NOTE, last)


def order_of_centers(centers: np.ndarray) -> np.ndarray:
    """Clusters are numbered in this order: by the first column, and then by the next. It may be a stack."""
    return np.lexsort(np.moveaxis(centers, -1, 0)[::-1])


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


def fields_of(groups: Groups, columns: list[Column]) -> Fields:
    """Those that do not depend on the clusters."""
    frame = FrameBatch.of_numbers(columns, len(groups.sds))
    return frame.stored() | {"scale": lists_of(groups.scales), "sd": lists_of(groups.sds)}


def clusterings(
    fit: Callable[[Group], Clustering],
    samples: Samples,
    columns: list[Column],
    standardize: bool,
    metric: str = "euclidean",
) -> Fields:
    """A model for each group. `fit` may raise `CannotFit`."""
    sort_groups(samples)
    groups = Groups(samples, standardize)

    def model_of(place: int) -> Fields:
        return fit(groups.group(place, metric)).stored()

    return each_group(model_of, range(len(samples.n)), threads_for(samples)) | fields_of(groups, columns)
