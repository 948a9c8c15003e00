"""A stored model's absorbed effects, and the scorers that add them to its terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.declare.lookups import last_not_above
from duckstat.declare.matching import columns_named
from duckstat.engine.api import arrays
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.domains import FINITE
from duckstat.engine.fits.scorers import Batch, Nested, Scorer, output_of, outputs_of, scorer
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.absorbed import digest_of
from duckstat.modelling.formula import Variable
from duckstat.modelling.inputs import Inputs, inputs_of, levels_of
from duckstat.numerics.arrow_arrays import text_array
from duckstat.runtime.jit import Indexes, Vector, inlined

_MIXER = 0x2545F4914F6CDD1D  # by which the levels of several columns become one key


@dataclass(frozen=True)
class StoredEffect:
    term: str
    columns: list[str]
    levels: list[list[str]]  # for each column, with an item for each estimate
    estimates: np.ndarray
    mean: float  # over the fitted rows
    sd: float


def stored_effects(model: Stored, groupings: Sequence[Sequence[Variable]], name: str) -> list[StoredEffect]:
    """From the field of that name."""
    if not groupings:
        return []
    if model.columns(name).texts("term") != [":".join(each.column for each in own) for own in groupings]:
        raise model.wrong(name, "the effects of model.formula")
    effects = []
    for row, variables in zip(model.rows(name), groupings, strict=True):
        estimates = row.large_vector("estimates", None, FINITE)
        lists = row.items("levels", len(variables))
        levels = [lists.texts(place) for place in map(str, range(1, len(variables) + 1))]
        if any(len(own) != len(estimates) for own in levels):
            raise row.wrong("levels", "a list for each column, with an item for each estimate")
        columns = [variable.column for variable in variables]
        effects.append(StoredEffect(row.text("term"), columns, levels, estimates, row.number("mean"), row.figure("sd")))
    texts = text_array([level for effect in effects for levels in effect.levels for level in levels])
    digest = digest_of(np.concatenate([effect.estimates for effect in effects]), *arrays.text_buffers(texts))
    if model.number(f"{name}_digest") != digest:
        raise model.wrong(name, f"the effects that model.{name}_digest was made from")
    return effects


def level_names(effect: StoredEffect) -> pa.Array:
    """A combination's is written `a:b`."""
    return pc.binary_join_element_wise(*map(text_array, effect.levels), text_array([":"])[0])


class _Lookup(NamedTuple):
    inputs: Inputs
    keys: Indexes  # sorted
    estimates: Vector
    if_unseen: float


@inlined
def _look_up(fit: _Lookup, batch: Batch) -> np.ndarray:
    keys = np.zeros(batch.size, np.int64)
    for index in range(len(fit.inputs.label_columns)):
        levels = levels_of(fit.inputs, batch, index)
        for row in range(batch.size):
            keys[row] = keys[row] * _MIXER + levels[row]
    estimates = np.empty(batch.size)
    for row in range(batch.size):
        place = last_not_above(fit.keys, keys[row])
        estimates[row] = fit.estimates[place] if fit.keys[place] == keys[row] else fit.if_unseen
    return estimates


def _lookup(effect: StoredEffect, given: list[Column], if_unseen: float) -> _Lookup:
    encoded = [pc.dictionary_encode(text_array(levels)) for levels in effect.levels]
    inputs = inputs_of([], columns_named(effect.columns, given), [each.dictionary.to_pylist() for each in encoded])
    keys = np.zeros(len(effect.estimates), np.int64)
    for each, first_level in zip(encoded, inputs.starts, strict=False):
        keys = keys * _MIXER + arrays.numbers(each.indices) + first_level
    order = np.argsort(keys)
    return _Lookup(inputs, keys[order], effect.estimates[order], if_unseen)


class _Added(NamedTuple):
    inner: Nested
    lookup: _Lookup
    is_apart: bool
    mean: float


@scorer
def _with_effect(fit: _Added, batch: Batch) -> None:
    before = outputs_of(fit.inner, batch)
    for output in range(len(before)):
        output_of(batch, output)[:] = before[output]
    for row, estimate in enumerate(_look_up(fit.lookup, batch)):
        if fit.is_apart:
            output_of(batch, 0)[row] += fit.mean
            output_of(batch, len(before))[row] = estimate - fit.mean
        else:
            output_of(batch, 0)[row] += estimate


def with_effect(inner: Scorer, effect: StoredEffect, given: list[Column], is_apart: bool = False) -> Scorer:
    """It is added to the first output. If it `is_apart`, only its mean is, and the rest is one more output."""
    fit = _Added(inner.nested, _lookup(effect, given, if_unseen=np.nan), is_apart, effect.mean)
    scores = _with_effect(fit, width=inner.width + is_apart, uses=inner)
    return scores.with_notes([*inner.notes, effect.term]) if is_apart else scores


class _Multiplied(NamedTuple):
    inner: Nested
    lookup: _Lookup


@scorer
def _with_slope(fit: _Multiplied, batch: Batch) -> None:
    values = outputs_of(fit.inner, batch)[0]
    for row, estimate in enumerate(_look_up(fit.lookup, batch)):
        output_of(batch, 0)[row] = estimate * values[row]


def with_slope(inner: Scorer, effect: StoredEffect, given: list[Column]) -> Scorer:
    """The one output times the level's estimate, which for an unseen level is 0."""
    return _with_slope(_Multiplied(inner.nested, _lookup(effect, given, if_unseen=0)), uses=inner)
