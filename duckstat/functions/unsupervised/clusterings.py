"""What all clusterings share: each group's rows, the fields of a model, and its summary."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from duckstat.declare import (
    ABOVE_ZERO,
    BIGINT,
    DOUBLE,
    NOT_NEGATIVE,
    VARCHAR,
    Blocks,
    Column,
    Constant,
    Fields,
    List,
    Lists,
    Samples,
    Struct,
    lists_of,
    map_on_threads,
    one_list,
    whole_numbers,
)
from duckstat.functions.unsupervised.spaces import Space, standard_deviations
from duckstat.modelling import CannotFit, Description, Frame, Stored
from duckstat.modelling.description import as_text, listed, notes_of, without_estimates
from duckstat.modelling.frame import FOR_PREDICT, VERSION
from duckstat.numerics.sorting import lexical_order

K = Constant("k", domain=whole_numbers(1, 1000), doc="How many clusters.")
_MOST_SHOWN = 30  # clusters in a summary
_WORTH_A_THREAD = 500  # rows. A smaller fit is mostly Python, which threads only slow down.


def clustering_shape(figures: Struct, last: Struct = Struct()) -> Struct:
    clusters = Struct(centers=List(List(DOUBLE)), sizes=List(BIGINT))
    spreads = Struct(scale=List(DOUBLE), sd=List(DOUBLE))
    return Struct(clusters, figures, "n", FOR_PREDICT, VERSION, spreads, Struct(note=VARCHAR), last)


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
    kind: str,
    fit: Callable[[Group], Clustering],
    samples: Samples,
    columns: list[Column],
    standardize: bool,
    metric: str = "euclidean",
) -> Blocks:
    """A model for each group. `fit` may raise `CannotFit`."""
    frame = Frame.of_numbers(column.name for column in columns).stored(kind)

    def model(values: np.ndarray) -> Fields:
        fields = frame | {"n": values.shape[1]}
        try:
            group = Group.of(values, standardize, metric)
            spreads = {"scale": lists_of(group.space.scale[None]), "sd": lists_of(group.sds[None])}
            return fields | spreads | fit(group).stored()
        except CannotFit as reason:
            return fields | {"note": str(reason)}

    groups = [samples.data[:, span] for span in samples.slices()]
    return Blocks([(1, each) for each in map_on_threads(model, groups, threads_for(samples))])


def frame_of_numbers(model: Stored) -> Frame:
    frame = Frame.load(model)
    if frame.level_ranges:
        raise model.wrong("predictors", "numbers, which have no levels")
    return frame


def scale_of(model: Stored, width: int) -> np.ndarray:
    """A `kmeans` model may have been stored without one."""
    if model.text("kind") == "kmeans" and not model.has("scale"):
        return np.ones(width)
    return model.vector("scale", width, ABOVE_ZERO)


def _dominant(names: list[str], spreads: np.ndarray) -> Iterator[str]:
    """Up to three columns dominate if they hold most of the variance, and spread three times as far as any other."""
    order = np.argsort(-spreads)[: np.count_nonzero(spreads)]
    shares = np.cumsum((spreads[order] / spreads.max()) ** 2)
    for count in range(1, min(len(order), 4)):
        share = shares[count - 1] / shares[-1]
        if share >= 0.7 and spreads[order[count - 1]] >= 3 * spreads[order[count]]:
            yield (
                f"The scale of {listed([names[place] for place in order[:count]])} dominates the distances, with "
                f"{min(share, 0.999):.1%} of the variance. To let all columns count alike, pass standardize := true."
            )
            return


def _notes_on_scale(model: Stored, names: list[str]) -> Iterator[str]:
    if not model.has("sd") or (model.has("metric") and model.text("metric") == "haversine"):
        return
    if model.has("metric") and {"lat", "latitude"} & {name.lower() for name in names}:
        yield "Distances are in degrees. For kilometres, pass metric := 'haversine'."
    scale = scale_of(model, len(names))
    if (scale != 1).any():
        yield "Distances are between standardized rows. The table is in the columns' own units."
    yield from _dominant(names, model.vector("sd", len(names), NOT_NEGATIVE) / scale)


def describe_clusters(model: Stored, title: str, measures: str, center: str = "mean of ") -> Description:
    """`measures` names fields, and `center` starts the heading of each column."""
    if not model.has("centers"):
        return without_estimates(title, model)
    notes = notes_of(model)
    names = frame_of_numbers(model).terms
    figures = {name: model.figure(name) for name in measures.split()}
    notes += _notes_on_scale(model, names)
    if not model.length("centers"):
        return Description(f"{title} with no clusters", {}, figures, notes)
    centers = model.matrix("centers", None, len(names))
    sizes = model.vector("sizes", len(centers))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_SHOWN])
    if len(shown) < len(sizes):
        notes.insert(0, f"The table has the {_MOST_SHOWN} largest clusters.")
    table = {"cluster": list(map(str, shown)), "rows": sizes[shown]}
    table |= {center + name: values for name, values in zip(names, centers[shown].T, strict=True)}
    counted = "1 cluster" if len(sizes) == 1 else f"{as_text(len(sizes))} clusters"
    return Description(f"{title} with {counted}", table, figures, notes)
