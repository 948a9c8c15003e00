"""The kept rows of a model: their terms, and each other column by the role that it plays."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from duckstat.accumulators.factor import Factor
from duckstat.accumulators.samples import Samples
from duckstat.engine.calls.columns import Column
from duckstat.modelling.absorbed import Absorbed, EffectLabels, keys_of
from duckstat.modelling.coding import Coding
from duckstat.modelling.error_options import Errors
from duckstat.modelling.frame_batches import FrameBatch, GroupLevels, frame_batches, group_levels
from duckstat.modelling.predictors import Terms
from duckstat.modelling.surveys import units_and_strata
from duckstat.numerics.effects import Effects
from duckstat.numerics.families import Family
from duckstat.numerics.inference import Fields
from duckstat.numerics.levels import Levels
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
    event: Sequence[Column] = ()
    start: Sequence[Column] = ()


class FirstStage(NamedTuple):
    """The instruments, with the terms that are not endogenous. A level that a group lacks has a column of zeros."""

    coding: Coding
    z: TermMatrix


@dataclass(frozen=True)
class FramedRows:
    """Of some groups that are fitted together. No row has a weight or an exposure of 0."""

    frames: FrameBatch
    x: TermMatrix
    columns: dict[str, np.ndarray]  # by role, for those that the call gave
    errors: Errors = field(default_factory=Errors)
    absorbed: Absorbed | None = None
    first_stage: FirstStage | None = None
    labels: Mapping[str, EffectLabels] = field(default_factory=dict)  # of those columns that are keys

    def __getitem__(self, groups: np.ndarray) -> Self:
        taken, rows = self.groups.take(groups)
        if len(taken) == len(self.groups):
            return self
        return replace(
            self,
            frames=self.frames[groups],
            x=self.x.of_rows(rows, taken),
            columns={role: values[rows] for role, values in self.columns.items()},
            absorbed=self.absorbed and self.absorbed[groups],
            first_stage=self.first_stage and self.first_stage._replace(z=self.first_stage.z.of_rows(rows, taken)),
        )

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
        offset = self.columns["offset"] if "offset" in self.columns else np.zeros(len(self.x))
        return offset + np.log(self.columns["exposure"]) if "exposure" in self.columns else offset

    @property
    def effects(self) -> Effects | None:
        return self.absorbed.effects if self.absorbed else None

    @property
    def absorbed_parameters(self) -> np.ndarray | int:
        return self.effects.parameters() if self.effects else 0

    @cached_property
    def clusters(self) -> list[Levels]:
        """In each way of clustering. A survey has one."""
        return [Levels.of(codes, self.groups) for role, codes in self.columns.items() if role.startswith("cluster")]

    @property
    def fewest_clusters(self) -> np.ndarray:
        return np.min([clusters.counts for clusters in self.clusters], axis=0)

    @cached_property
    def strata(self) -> Levels:
        """Of a survey or of a hazard. Without any, each group is one."""
        return Levels.of(self.columns.get("strata", np.zeros(len(self.x), np.int64)), self.groups)

    @cached_property
    def times(self) -> Levels:
        return Levels.of(self.columns["time"], self.groups)

    @property
    def lags(self) -> np.ndarray:
        """By default as Newey and West (1994) suggest."""
        counts = self.times.counts
        wanted = 4 * (counts / 100) ** (2 / 9) if self.errors.lags is None else self.errors.lags
        return np.minimum(wanted, np.maximum(counts - 1, 0)).astype(np.int64)

    def header(self) -> Fields:
        """The fields that the groups' models have even if they cannot be fitted."""
        return self.frames.stored() | {"n": self.groups.sizes} | (self.absorbed.header() if self.absorbed else {})

    def in_pieces(self) -> list[Self]:
        """For threads. A large group is a piece by itself."""
        sizes = self.groups.sizes
        is_large = sizes >= _ROWS_AT_ONCE
        total = max(sizes.sum(), 1)
        count = math.ceil(total / _ROWS_AT_ONCE)
        pieces = self.groups.starts[:-1] * count // total  # by each group's first row
        pieces += np.cumsum(is_large)  # so that a large one starts a new piece
        return [self[places] for places in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(pieces)) + 1)]


@dataclass(frozen=True)
class _Chosen:
    """Some of the samples' rows, in any order within their groups."""

    samples: Samples
    rows: np.ndarray | slice
    groups: Segments

    def values(self, column: Column) -> np.ndarray:
        return self.samples.values_of(column)[self.rows]

    def factor(self, column: Column) -> Factor:
        return Factor.of(column, self.values(column))

    def among(self, rows: np.ndarray, groups: Segments) -> Self:
        return type(self)(self.samples, rows if isinstance(self.rows, slice) else self.rows[rows], groups)

    def levels(self, terms: Terms) -> list[GroupLevels]:
        return group_levels(terms, [self.factor(column).baseline_first() for column in terms.labels], self.groups)


def _usable(samples: Samples, positive: Sequence[Column], may_have_gaps: bool) -> _Chosen:
    groups = Segments(samples.n)
    is_kept = np.ones(samples.n.sum(), bool)
    for column in positive:
        is_kept &= samples.values_of(column) > 0
    if may_have_gaps:
        is_kept = is_kept & ~np.isnan(samples.data).any(axis=0)
    if is_kept.all():
        return _Chosen(samples, slice(None), groups)
    return _Chosen(samples, np.flatnonzero(is_kept), groups.where(is_kept))


def _without_perfect_fits(
    chosen: _Chosen, terms: Terms, roles: Roles, family: type[Family] | None
) -> tuple[_Chosen, Absorbed]:
    side = family.side_of(chosen.values(roles.outcome[0])) if family else None
    factors = [list(map(chosen.factor, columns)) for columns in terms.absorbed]
    absorbed, rows = Absorbed.of(terms.formula.absorbed_names, factors, chosen.groups, side)
    return chosen.among(rows, absorbed.effects.rows), absorbed


def _columns_of_errors(chosen: _Chosen, errors: Errors) -> dict[str, np.ndarray]:
    if errors.is_survey:
        units, strata, counts = (each[chosen.rows] for each in units_and_strata(chosen.samples, errors))
        columns = {"cluster": units, "strata": strata, "units": counts}
        for column in errors.sampling_weight:  # with a mean of 1, so that the deviance is on the scale of the sample
            weights = chosen.values(column)
            columns["weight"] = weights / chosen.groups.spread(chosen.groups.sums(weights) / chosen.groups.sizes)
        return columns
    columns = {f"cluster {way}": chosen.factor(column).codes for way, column in enumerate(errors.cluster)}
    if errors.time:
        columns["time"] = chosen.factor(errors.time[0]).codes
    return columns


def _first_stage(chosen: _Chosen, terms: Terms, intercept: bool) -> FirstStage:
    levels = chosen.levels(terms)
    coding = Coding(terms.layout, [each.counts.max() for each in levels], intercept)
    values = list(map(chosen.values, terms.values))
    return FirstStage(coding, coding.matrix(values, [each.level_of_row for each in levels], chosen.groups))


def framed_rows(
    samples: Samples,
    terms: Terms,
    roles: Roles,
    intercept: bool = True,
    errors: Errors | None = None,
    family: type[Family] | None = None,
) -> list[FramedRows]:
    """From `Values` of the predictors and the other columns, in any order.

    The `family` says which outcomes an absorbed effect would fit perfectly.
    """
    errors = errors or Errors()
    chosen = _usable(samples, [*roles.weight, *errors.sampling_weight, *roles.exposure], may_have_gaps=errors.is_survey)
    absorbed = None
    if terms.absorbed:
        chosen, absorbed = _without_perfect_fits(chosen, terms, roles, family)
        intercept = True
    groups = chosen.groups
    columns = {role: chosen.values(given[0]) for role, given in roles._asdict().items() if given}
    if terms.offset:
        columns["offset"] = chosen.values(terms.offset[0])
    columns |= _columns_of_errors(chosen, errors)
    labels = {}
    if terms.strata:
        columns["strata"], labels["strata"] = keys_of("strata", list(map(chosen.factor, terms.strata)))
    values = list(map(chosen.values, terms.values))
    levels = chosen.levels(terms)
    first_stage = _first_stage(chosen, terms.first_stage, intercept) if terms.first_stage else None

    batches = []
    for frames in frame_batches(terms, levels, len(groups), intercept):
        own, rows = groups.take(frames.places)
        x = frames.coding.matrix([each[rows] for each in values], [each.level_of_row[rows] for each in levels], own)
        batches.append(
            FramedRows(
                frames,
                x,
                {role: each[rows] for role, each in columns.items()},
                errors,
                absorbed and absorbed[frames.places],
                first_stage and first_stage._replace(z=first_stage.z.of_rows(rows, own)),
                labels,
            )
        )
    return batches
