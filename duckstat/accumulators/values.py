"""The rows themselves, for statistics that need them all.

A value takes its 8 bytes in a state, and 8 more in the array that a statistic is given.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from duckstat.accumulators import pieces
from duckstat.accumulators.base import Accumulator, Part, Source, input_of, one_state
from duckstat.accumulators.packing import Packer, Unpacker
from duckstat.accumulators.pieces import RUN, SEGMENT, STATE, append, list_segments, merge, release, room_for
from duckstat.accumulators.samples import Samples
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, copy_bytes, gather
from duckstat.engine.calls.aggregates import DONE, FULL, PART
from duckstat.runtime.jit import Kernel, compiled, inlined
from duckstat.runtime.threads import check_interrupt


@inlined
def _scatter(call: Address, part: Any, width: int, states: Address, columns: Address, count: int) -> int:
    first = input_of(part, columns, 0)
    for row in range(count):
        address = at(states, WORD)[row]
        state = at(address, STATE)
        room = state.cursor
        if room != state.end:
            state.cursor = room + 8 * width
        else:
            room = room_for(call, address, 8 * width, 0, part.setting)
            if not room:
                return FULL
        out = at(room, FLOAT64)
        out[0] = first[row]
        for column in range(1, width):
            out[column] = input_of(part, columns, column)[row]
    return DONE


@Kernel
def _update(call: Address, address: Address, states: Address, columns: Address, count: int) -> int:
    part = at(address, PART)
    if part.width > 1:
        return _scatter(call, part, part.width, states, columns, count)
    if one_state(states, count):
        start = at(columns, WORD)[at(part.inputs, WORD)[0]]
        return append(call, at(states, WORD)[0], 8, start, 8 * count, part.setting)
    return _scatter(call, part, 1, states, columns, count)


@Kernel
def _combine(call: Address, part: Address, source: Address, target: Address) -> int:
    return merge(call, source, target, 8 * at(part, PART).width, at(part, PART).setting)


@Kernel
def _destroy(call: Address, part: Address, state: Address) -> None:
    release(call, at(state, STATE))


def sizes_of(part: Part, states: np.ndarray) -> np.ndarray:
    """How many rows each state has."""
    state = gather(states, STATE)
    return (state["size"] - (state["end"] - state["cursor"])) // (8 * len(part.columns))


def segments_of(states: np.ndarray) -> np.ndarray:
    states = np.ascontiguousarray(states)
    segments = np.empty(list_segments(states, np.empty(0, SEGMENT)), SEGMENT)
    list_segments(states, segments)
    return segments


def spilled_rows(part: Part, segment: np.void) -> Iterator[tuple[int, np.ndarray]]:
    """A segment's runs from the last, each as its first row's place and its rows."""
    source, left, place = segment.item()
    width = len(part.columns)
    header = np.empty(2, WORD)
    start = ~source
    while left:
        check_interrupt()
        part.call.spill_file.read_into(header, start)
        previous, size = header.tolist()
        rows = np.empty((size // (8 * width), width))
        part.call.spill_file.read_into(rows, start + RUN.itemsize)
        start = previous
        left = left - size
        yield (place + left) // (8 * width), rows


@compiled
def copy_segments(segments: np.ndarray, out: np.ndarray) -> None:
    """Those that are in memory, to their places in a matrix with a row for each column."""
    width = len(out)
    for segment in segments:
        if segment.source < 0:
            continue
        if width == 1:
            copy_bytes(np.int64(out.ctypes.data) + segment.place, segment.source, segment.size)
            continue
        values = at(segment.source, FLOAT64)
        first = segment.place // (8 * width)
        for column in range(width):
            for row in range(segment.size // (8 * width)):
                out[column, first + row] = values[row * width + column]


def samples_of(part: Part, states: np.ndarray) -> Samples:
    n = sizes_of(part, states)
    data = np.empty((len(part.columns), n.sum()))
    segments = segments_of(states)
    copy_segments(segments, data)
    for segment in segments[segments["source"] < 0]:
        for first, rows in spilled_rows(part, segment):
            data[:, first : first + len(rows)] = rows.T
    return Samples(data, n, part.call.client.threads, part.columns)


class Values(Accumulator):
    """`Values(x, ...)`, read as `Samples`. They may wait on disk, but a group's must fit in memory to be read.

    Spilling may change their order, so rows that are to stay `in_order` are never spilled.
    """

    update = _update
    combine = _combine
    destroy = _destroy

    def __init__(self, *inputs: Source, requires: Sequence[Source] | None = None, in_order: bool = False) -> None:
        super().__init__(*inputs, requires=requires)
        self.setting = pieces.NEVER if in_order else pieces.IF_IT_FITS_AGAIN

    def state_size(self, part: Part) -> int:
        return STATE.itemsize

    def read(self, part: Part, states: np.ndarray) -> Any:
        return samples_of(part, states)

    def pack(self, part: Part, states: np.ndarray, out: Packer) -> None:
        samples = samples_of(part, states)
        rows = out.nested(samples.n)
        for column, codes in zip(part.columns, samples.data, strict=True):
            rows.write_column(column, codes)

    def unpack(self, part: Part, states: np.ndarray, stored: Unpacker) -> None:
        sizes, rows = stored.nested()
        values = [rows.read_column(column) for column in part.columns]
        part.update(np.repeat(states, sizes), values)
