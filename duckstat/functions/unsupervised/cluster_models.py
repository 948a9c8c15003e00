"""A stored clustering, and its summary."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np

from duckstat.declare import ABOVE_ZERO, NOT_NEGATIVE, Column
from duckstat.functions.unsupervised.spaces import METRIC
from duckstat.modelling import Description, Frame, Prediction, Predicts, Scorer, additive_scorer
from duckstat.modelling.description import as_text, listed

_MOST_SHOWN = 30  # clusters in a summary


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


class ClusterModel(Predicts):
    reads: ClassVar[tuple[str, ...]] = ("predictors", "centers", "scale")
    measures: ClassVar[str] = ""  # the fields that its summary shows
    center_name: ClassVar[str] = "mean of "  # which starts the heading of each column there

    @classmethod
    def prediction(cls, fields: Collection[str]) -> Prediction:
        return Prediction.CLUSTER

    @property
    def is_fitted(self) -> bool:
        return self.stored.has("centers")

    @cached_property
    def frame(self) -> Frame:
        frame = Frame.load(self.stored)
        if frame.level_ranges:
            raise self.stored.wrong("predictors", "numbers, which have no levels")
        return frame

    @property
    def centers(self) -> np.ndarray:
        return self.stored.matrix("centers", None, self.frame.size)

    @property
    def scale(self) -> np.ndarray:
        return self.stored.vector("scale", self.frame.size, ABOVE_ZERO)

    @property
    def metric(self) -> str:
        if "metric" not in self.reads:
            return "euclidean"
        return self.stored.text(
            "metric", [each for each in METRIC.among if each != "haversine" or self.frame.size == 2]
        )

    def minus_squares_to_centers(self, given: list[Column]) -> Scorer:
        centers = self.centers
        weights = -np.ones_like(centers) / self.scale**2
        return additive_scorer(self.frame.inputs(given), weights, centers=centers, is_squared=True)

    def _notes_on_scale(self) -> Iterator[str]:
        names = self.frame.terms
        if not self.stored.has("sd") or self.metric == "haversine":
            return
        if "metric" in self.reads and {"lat", "latitude"} & {name.lower() for name in names}:
            yield "Distances are in degrees. For kilometres, pass metric := 'haversine'."
        if (self.scale != 1).any():
            yield "Distances are between standardized rows. The table is in the columns' own units."
        yield from _dominant(names, self.stored.vector("sd", len(names), NOT_NEGATIVE) / self.scale)

    def describe(self) -> Description:
        notes = list(self._notes_on_scale())
        figures = {name: self.stored.figure(name) for name in self.measures.split()}
        if not self.stored.length("centers"):
            return Description(f"{self.title} with no clusters", {}, figures, notes)
        centers = self.centers
        sizes = self.stored.vector("sizes", len(centers))
        shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_SHOWN])
        if len(shown) < len(sizes):
            notes.insert(0, f"The table has the {_MOST_SHOWN} largest clusters.")
        table = {"cluster": list(map(str, shown)), "rows": sizes[shown]}
        table |= {
            self.center_name + name: values for name, values in zip(self.frame.terms, centers[shown].T, strict=True)
        }
        counted = "1 cluster" if len(sizes) == 1 else f"{as_text(len(sizes))} clusters"
        return Description(f"{self.title} with {counted}", table, figures, notes)
