"""A stored model's absorbed effects, and the scorers that add them to its terms."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from duckstat.declare.lookups import last_not_above
from duckstat.declare.matching import columns_named
from duckstat.engine.api import arrays
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.domains import FINITE
from duckstat.engine.fits.scorers import Batch, Nested, Scorer, output_of, outputs_of, scorer
from duckstat.engine.fits.stored import Stored
from duckstat.modelling.absorbed import digest_of
from duckstat.modelling.formula import Formula
from duckstat.modelling.inputs import Inputs, inputs_of, levels_of
from duckstat.numerics.arrow_arrays import text_array
from duckstat.runtime.jit import Indexes, Vector

_MIXER = 0x2545F4914F6CDD1D  # by which the levels of several columns become one key


@dataclass(frozen=True)
class StoredEffect:
    term: str
    columns: list[str]
    levels: list[list[str]]  # for each column, with an item for each estimate
    estimates: np.ndarray
    mean: float  # over the fitted rows
    sd: float


def stored_effects(model: Stored, formula: Formula) -> list[StoredEffect]:
    if not formula.absorbed:
        return []
    if model.columns("absorbed").texts("term") != formula.absorbed_names:
        raise model.wrong("absorbed", "the effects of model.formula")
    effects = []
    for row, variables in zip(model.rows("absorbed"), formula.absorbed, strict=True):
        estimates = row.large_vector("estimates", None, FINITE)
        lists = row.items("levels", len(variables))
        levels = [lists.texts(place) for place in map(str, range(1, len(variables) + 1))]
        if any(len(own) != len(estimates) for own in levels):
            raise row.wrong("levels", "a list for each column, with an item for each estimate")
        columns = [variable.column for variable in variables]
        effects.append(StoredEffect(row.text("term"), columns, levels, estimates, row.number("mean"), row.figure("sd")))
    texts = text_array([level for effect in effects for levels in effect.levels for level in levels])
    digest = digest_of(np.concatenate([effect.estimates for effect in effects]), *arrays.text_buffers(texts))
    if model.number("absorbed_digest") != digest:
        raise model.wrong("absorbed", "the effects that model.absorbed_digest was made from")
    return effects


class _Lookup(NamedTuple):
    inner: Nested
    inputs: Inputs
    keys: Indexes  # sorted
    estimates: Vector
    is_apart: bool
    mean: float


@scorer
def _with_effect(fit: _Lookup, batch: Batch) -> None:
    before = outputs_of(fit.inner, batch)
    for output in range(len(before)):
        output_of(batch, output)[:] = before[output]
    keys = np.zeros(batch.size, np.int64)
    for index in range(len(fit.inputs.label_columns)):
        levels = levels_of(fit.inputs, batch, index)
        for row in range(batch.size):
            keys[row] = keys[row] * _MIXER + levels[row]
    for row in range(batch.size):
        place = last_not_above(fit.keys, keys[row])
        estimate = fit.estimates[place] if fit.keys[place] == keys[row] else np.nan
        if fit.is_apart:
            output_of(batch, 0)[row] += fit.mean
            output_of(batch, len(before))[row] = estimate - fit.mean
        else:
            output_of(batch, 0)[row] += estimate


def with_effect(inner: Scorer, effect: StoredEffect, given: list[Column], is_apart: bool = False) -> Scorer:
    """It is added to the first output. If it `is_apart`, only its mean is, and the rest is one more output."""
    encoded = [pc.dictionary_encode(text_array(levels)) for levels in effect.levels]
    inputs = inputs_of([], columns_named(effect.columns, given), [each.dictionary.to_pylist() for each in encoded])
    keys = np.zeros(len(effect.estimates), np.int64)
    for each, first_level in zip(encoded, inputs.starts, strict=False):
        keys = keys * _MIXER + arrays.numbers(each.indices) + first_level
    order = np.argsort(keys)
    fit = _Lookup(inner.nested, inputs, keys[order], effect.estimates[order], is_apart, effect.mean)
    scores = _with_effect(fit, width=inner.width + is_apart, uses=inner)
    return scores.with_notes([*inner.notes, effect.term]) if is_apart else scores
