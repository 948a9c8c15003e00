"""A formula's terms as columns, for a scorer that reads plain columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from duckstat.engine.api.native import Address, invoke
from duckstat.engine.api.sqltypes import DOUBLE
from duckstat.engine.calls.columns import Column
from duckstat.engine.fits.scorers import Batch, Nested, Scorer, column_of, scorer
from duckstat.modelling.frame import Frame
from duckstat.modelling.term_rows import TermInputs, term_inputs, term_rows
from duckstat.runtime.jit import Indexes, compiled, inlined


class _WithTerms(NamedTuple):
    inputs: TermInputs
    term_slots: Indexes  # the slot of each term that becomes a column
    terms: Indexes  # counted from 1
    passed_on: Indexes  # the call's columns that follow those
    inner: Nested


@inlined
def _score_on(inner: Nested, columns: np.ndarray, batch: Batch) -> None:
    """`columns` has a row for each, with an item for each row of the batch."""
    addresses = np.empty(len(columns), np.int64)
    for column in range(len(columns)):
        addresses[column] = columns[column].ctypes.data
    run_on_addresses(inner, addresses, columns, batch)


@inlined
def run_on_addresses(inner: Nested, addresses: np.ndarray, owner: np.ndarray, batch: Batch) -> None:
    """They point into `owner`. Numba keeps an array alive only while it is mentioned, or is an argument."""
    if not invoke(inner.kernel, (inner.fit, np.int64(addresses.ctypes.data), 0, batch.size, batch.out, batch.stride)):
        raise MemoryError


@compiled
def _score_all(inner: Nested, columns: np.ndarray, out: Address) -> None:
    rows = columns.shape[1]
    _score_on(inner, columns, Batch(0, 0, rows, out, rows))


def scores_of(inner: Scorer, columns: np.ndarray) -> np.ndarray:
    """What a scorer gives some columns that are at hand, with a row for each output."""
    out = np.empty((inner.width, columns.shape[1]))
    _score_all(inner.nested, np.ascontiguousarray(columns), out.ctypes.data)
    return out


@scorer
def _with_terms(fit: _WithTerms, batch: Batch) -> None:
    terms, values = term_rows(fit.inputs, batch)
    columns = np.empty((len(fit.terms) + len(fit.passed_on), batch.size))
    for column in range(len(fit.terms)):
        slot = fit.term_slots[column]
        for row in range(batch.size):
            is_own = terms[slot, row] == fit.terms[column]
            columns[column, row] = values[slot, row] if is_own or np.isnan(values[slot, row]) else 0.0
    for place in range(len(fit.passed_on)):
        given = column_of(batch, fit.passed_on[place])
        for row in range(batch.size):
            columns[len(fit.terms) + place, row] = given[row]
    _score_on(fit.inner, columns, batch)


def with_term_columns(
    frame: Frame,
    given: list[Column],
    terms: Sequence[int],
    others: list[Column],
    make: Callable[[list[Column], list[Column]], Scorer],
) -> Scorer:
    """`make` gets a column for each of these terms, with its name, and then stand-ins for some `others` of those given.

    A gap or an unseen level makes all the terms that depend on it missing.
    """
    slot_of_term = np.empty(frame.size, np.int64)
    for number, slot in enumerate(frame.layout.slots):
        slot_of_term[frame.terms_in(slot)[0]] = number
    of_terms = [Column(place, frame.terms[term], DOUBLE) for place, term in enumerate(terms)]
    stand_ins = [replace(column, index=len(terms) + place) for place, column in enumerate(others)]
    inner = make(of_terms, stand_ins)
    chosen = np.array(terms, np.int64)
    passed_on = np.array([column.use() for column in others], np.int64)
    fit = _WithTerms(term_inputs(frame, given), slot_of_term[chosen], chosen + 1, passed_on, inner.nested)
    return _with_terms(fit, width=inner.width, uses=inner, steps=len(terms)).with_notes(inner.notes)
