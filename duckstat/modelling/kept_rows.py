"""The kept rows of a model: their terms, and each other column by the role that it plays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from duckstat.accumulators.factor import Factor
from duckstat.accumulators.samples import Samples
from duckstat.engine.calls.columns import Column
from duckstat.modelling.frame_batches import FrameBatch, frame_batches, group_levels
from duckstat.modelling.predictors import Terms
from duckstat.numerics.inference import Fields
from duckstat.numerics.sandwich import Clusters
from duckstat.numerics.segments import Segments
from duckstat.numerics.term_matrix import TermMatrix

NO_ROWS = "There are no rows to fit. Each lacks a value that is needed, or has a weight of 0."
NOT_FINITE = "A value is infinite, or too large or small to compute with. Leave its row out with FILTER, or rescale it."
NO_RESIDUALS = "There are no more rows than terms, so nothing is left from which to find errors or tests."
ALL_ZERO = "There is no intercept, and every term is 0 in every row."
_ROWS_AT_ONCE = 50_000  # so that their arrays stay in the processor's cache, and threads can share the work


class Roles(NamedTuple):
    """The columns of a call that are no predictors. Each is the list that its parameter gives, which may be empty."""

    outcome: Sequence[Column]
    weight: Sequence[Column] = ()
    exposure: Sequence[Column] = ()
    cluster: Sequence[Column] = ()
    event: Sequence[Column] = ()


@dataclass(frozen=True)
class FramedRows:
    """Of some groups that are fitted together. No row has a weight of 0."""

    frames: FrameBatch
    x: TermMatrix
    columns: dict[str, np.ndarray]  # by role, for those that the call gave

    def __getitem__(self, groups: np.ndarray) -> Self:
        taken, rows = self.groups.take(groups)
        columns = {role: values[rows] for role, values in self.columns.items()}
        return type(self)(self.frames[groups], self.x.of_rows(rows, taken), columns)

    @property
    def places(self) -> np.ndarray:
        return self.frames.places

    @property
    def groups(self) -> Segments:
        return self.x.groups

    @property
    def y(self) -> np.ndarray:
        return self.columns["outcome"]

    @cached_property
    def weights(self) -> np.ndarray:
        return self.columns["weight"] if "weight" in self.columns else np.ones(len(self.x))

    @cached_property
    def offset(self) -> np.ndarray:
        return np.log(self.columns["exposure"]) if "exposure" in self.columns else np.zeros(len(self.x))

    @cached_property
    def clusters(self) -> Clusters | None:
        return Clusters.of(self.columns["cluster"], self.groups) if "cluster" in self.columns else None

    def header(self) -> Fields:
        """The fields that the groups' models have even if they cannot be fitted."""
        return self.frames.stored() | {"n": self.groups.sizes}

    def in_pieces(self) -> list[Self]:
        """For threads. A large group is a piece by itself."""
        sizes = self.groups.sizes
        is_large = sizes >= _ROWS_AT_ONCE
        total = max(sizes.sum(), 1)
        count = math.ceil(total / _ROWS_AT_ONCE)
        pieces = self.groups.starts[:-1] * count // total  # by each group's first row
        pieces += np.cumsum(is_large)  # so that a large one starts a new piece
        return [self[places] for places in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(pieces)) + 1)]


def framed_rows(samples: Samples, terms: Terms, roles: Roles, intercept: bool = True) -> list[FramedRows]:
    """From `Values` of the predictors and the roles' columns, in any order."""
    groups = Segments(samples.n)
    kept: np.ndarray | slice = slice(None)
    if roles.weight and not (has_weight := samples.values_of(roles.weight[0]) > 0).all():
        groups = groups.where(has_weight)
        kept = has_weight
    columns = {role: samples.values_of(given[0])[kept] for role, given in roles._asdict().items() if given}
    values = [samples.values_of(column)[kept] for column in terms.values]
    factors = [Factor.of(column, samples.values_of(column)[kept]).baseline_first() for column in terms.labels]
    levels = group_levels(terms, factors, groups)

    batches = []
    for frames in frame_batches(terms, levels, len(groups), intercept):
        own, rows = groups.take(frames.places)
        x = frames.coding.matrix([each[rows] for each in values], [each.level_of_row[rows] for each in levels], own)
        batches.append(FramedRows(frames, x, {role: each[rows] for role, each in columns.items()}))
    return batches
