"""Sums that a stored fit makes of a group's rows. They take the same memory however many rows there are.

The fit's `Scorer` does the adding. In its batch, `out` holds for each row the address of its group's sums.
"""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.accumulators.base import Accumulator, Part, Source, input_of
from duckstat.accumulators.packing import Packer, Unpacker, damaged
from duckstat.engine.api.native import FLOAT64, WORD, Address, array_at, at, fill_bytes, gather, invoke, record
from duckstat.engine.api.sqltypes import SqlType
from duckstat.engine.calls.aggregates import DONE, FULL, PART
from duckstat.engine.calls.arrow_values import ArrowValues
from duckstat.engine.calls.call import Argument, Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.fits.scorers import Scorer
from duckstat.engine.fits.stored import Stored
from duckstat.engine.fits.wide_labels import restored
from duckstat.engine.memory.budgets import reserve
from duckstat.engine.memory.heap import allocate, deallocate, free, malloc
from duckstat.runtime.jit import Kernel, compiled, inlined

_STATE = record("fit sums")  # the addresses of a _FIT and of its doubles, or 0
_FIT = record("kernel packed width")


class LoadedFits(ArrowValues):
    """The fits in a column. A fit's code is the address of its _FIT."""

    load: Callable[[Stored], Scorer | None]  # which is set once all the arguments are bound

    def __init__(self, name: str, type: SqlType, unread: Collection[str]) -> None:
        super().__init__(type, unread)
        self._name = name
        self._loading = threading.Lock()
        self._records: list[np.ndarray] = []
        self._place_of_code: dict[float, int] = {}
        self._scorers: list[Scorer | None] = []

    @classmethod
    def add_to(cls, call: Call, name: str, argument: Argument, unread: Collection[str]) -> Column:
        column = call.add_column(name, argument, as_label=True)
        if column.arrow_values:  # which a plain NULL lacks
            column = call.columns[column.index] = replace(column, arrow_values=cls(name, argument.type, unread))
        call.record["live_states"] += 1  # a loaded fit holds the codes of labels, so the last state must not free them
        return column

    def _codes_of(self, keys: list[Any], read: Callable[[np.ndarray], pa.Array]) -> np.ndarray:
        places = super()._codes_of(keys, read).astype(np.int64)
        with self._loading:
            new = np.arange(len(self._records), places.max(initial=-1) + 1)
            for place, fit in zip(new.tolist(), super().decode(new) if len(new) else (), strict=True):
                scorer = self.load(Stored(self._name, restored(self._name, dict(fit)))) if fit.is_valid else None
                self._reservations.append(reserve(scorer.nbytes if scorer else 0))
                self._scorers.append(scorer)
                self._records.append(np.array([scorer.nested if scorer else (0, 0, 0)], _FIT))
                self._place_of_code[self._records[-1].ctypes.data] = place
            return np.array([self._records[place].ctypes.data for place in places], float)

    def decode(self, codes: np.ndarray) -> pa.Array:
        return super().decode(np.array([self._place_of_code.get(code, np.nan) for code in codes.tolist()], float))

    def scorer_of(self, code: float) -> Scorer | None:
        return self._scorers[self._place_of_code[code]]


@inlined
def _take_fit(call: Address, address: Address, fit: Address) -> int:
    """Give a state its fit and its sums, unless it has them."""
    state = at(address, _STATE)
    if state.fit:
        return DONE if state.fit == fit else address
    size = 8 * max(at(fit, _FIT).width, 1)
    state.sums = allocate(call, size)
    if not state.sums:
        return FULL
    fill_bytes(state.sums, 0, size)
    state.fit = fit
    return DONE


@inlined
def _add_rows(call: Address, part: Address, states: Address, columns: Address, count: int, room: Address) -> int:
    codes = input_of(at(part, PART), columns, 0)
    sums = at(room, WORD)
    first = 0
    while first < count:
        stop = first + 1
        while stop < count and codes[stop] == codes[first]:
            stop += 1
        if not np.isnan(codes[first]):
            fit = int(codes[first])
            for row in range(first, stop):
                status = _take_fit(call, at(states, WORD)[row], fit)
                if status != DONE:
                    return status
                sums[row - first] = at(at(states, WORD)[row], _STATE).sums
            own = at(fit, _FIT)
            if own.kernel and not invoke(own.kernel, (own.packed, columns, first, stop - first, room, 0)):
                return FULL
        first = stop
    return DONE


@Kernel
def _update(call: Address, part: Address, states: Address, columns: Address, count: int) -> int:
    room = malloc(8 * count)
    status = _add_rows(call, part, states, columns, count, room) if room else FULL
    free(room)
    return status


@inlined
def _add_sums(call: Address, target: Address, fit: Address, sums: Address) -> int:
    status = _take_fit(call, target, fit)
    if status == DONE:
        for place in range(at(fit, _FIT).width):
            at(at(target, _STATE).sums, FLOAT64)[place] += at(sums, FLOAT64)[place]
    return status


@Kernel
def _combine(call: Address, part: Address, source: Address, target: Address) -> int:
    own = at(source, _STATE)
    return _add_sums(call, target, own.fit, own.sums) if own.fit else DONE


@Kernel
def _destroy(call: Address, part: Address, address: Address) -> None:
    state = at(address, _STATE)
    if state.fit:
        deallocate(call, state.sums)
        state.fit = 0


@compiled
def _copy_sums(sources: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for group, source in enumerate(sources):
        out[starts[group] : starts[group + 1]] = array_at(source, starts[group + 1] - starts[group], FLOAT64)


@dataclass(frozen=True)
class SumsOfFit:
    """Of the groups that have one fit."""

    scorer: Scorer
    places: np.ndarray
    sums: np.ndarray  # a row for each


class FitSums(Accumulator):
    """`FitSums(fit)`, read as the number of groups, and a `SumsOfFit` for each fit that is defined."""

    update = _update
    combine = _combine
    destroy = _destroy

    def __init__(self, fit: Source) -> None:
        super().__init__(fit, requires=())

    def state_size(self, part: Part) -> int:
        return _STATE.itemsize

    def past_limit(self, part: Part, state: Address) -> WrongCall:
        return WrongCall(
            f"{part.columns[0].name} differs between the rows of a group. Add what tells them apart to GROUP BY."
        )

    def _flat(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each state's fit, or 0, how many sums it has, and all the sums."""
        state = gather(states, _STATE)
        widths = np.zeros(len(state), np.int64)
        widths[state["fit"] != 0] = gather(state["fit"][state["fit"] != 0], _FIT)["width"]
        sums = np.empty(widths.sum())
        _copy_sums(state["sums"].copy(), np.append(0, np.cumsum(widths)), sums)
        return state["fit"], widths, sums

    def read(self, part: Part, states: np.ndarray) -> tuple[int, list[SumsOfFit]]:
        fits: Any = part.columns[0].arrow_values
        codes, widths, sums = self._flat(states)
        starts = np.cumsum(widths) - widths
        found = []
        for code in np.unique(codes[widths > 0]).tolist():
            places = np.flatnonzero(codes == code)
            scorer = fits.scorer_of(code)
            found.append(SumsOfFit(scorer, places, sums[starts[places, None] + np.arange(scorer.width)]))
        return len(states), found

    def pack(self, part: Part, states: np.ndarray, out: Packer) -> None:
        codes, widths, sums = self._flat(states)
        with_fit = out.nested(codes != 0)
        with_fit.write_column(part.columns[0], codes[codes != 0].astype(float))
        with_fit.nested(widths[codes != 0]).write(sums)

    def unpack(self, part: Part, states: np.ndarray, stored: Unpacker) -> None:
        sizes, with_fit = stored.nested()
        codes = with_fit.read_column(part.columns[0])
        widths, members = with_fit.nested()
        sums = members.read(FLOAT64)
        if np.isnan(codes).any() or (widths != gather(codes.astype(WORD), _FIT)["width"]).any():
            raise damaged("its sums are not those of its model")
        sources = np.column_stack([codes.astype(WORD), sums.ctypes.data + 8 * (np.cumsum(widths) - widths)])
        for source, target in zip(sources, np.repeat(states, sizes).tolist(), strict=True):
            part.check(_combine(part.call.address, part.address, source.ctypes.data, target))
