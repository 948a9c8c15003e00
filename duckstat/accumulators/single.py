"""The one value that a column has in each group, as an option must."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from duckstat.accumulators.base import Accumulator, Part, Source, input_of
from duckstat.accumulators.packing import Packer, Unpacker
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, gather, record
from duckstat.engine.calls.aggregates import DONE, PART
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.runtime.intrinsics import bits
from duckstat.runtime.jit import Kernel, inlined

_STATE = record("distinct first second")  # how many values were seen, up to 2, and their bits


@inlined
def _note(state: Any, value: int) -> None:
    if state.distinct == 0:
        state.distinct = 1
        state.first = value
    elif value != state.first:
        state.distinct = 2
        state.second = value


@Kernel
def _update(call: Address, part: Address, states: Address, columns: Address, count: int) -> int:
    values = input_of(at(part, PART), columns, 0)
    for row in range(count):
        _note(at(at(states, WORD)[row], _STATE), bits(values[row] + 0.0))  # -0.0 and 0.0 are one value
    return DONE


@Kernel
def _combine(call: Address, part: Address, source_address: Address, target_address: Address) -> int:
    source = at(source_address, _STATE)
    target = at(target_address, _STATE)
    if source.distinct >= 1:
        _note(target, source.first)
    if source.distinct == 2:
        _note(target, source.second)
    return DONE


@dataclass(frozen=True)
class Singles:
    has_rows: np.ndarray
    codes: np.ndarray  # of each group's value


class Single(Accumulator):
    """`Single(column)`, read as `Singles`. NULL is a value, and a group with two values is an error."""

    update = _update
    combine = _combine

    def __init__(self, column: Source) -> None:
        super().__init__(column, requires=())

    def state_size(self, part: Part) -> int:
        return _STATE.itemsize

    def read(self, part: Part, states: np.ndarray) -> Singles:
        state = gather(states, _STATE)
        [column] = part.columns
        if len(mixed := state[state["distinct"] > 1]):
            first, second = map(spell, column.decode(np.array([mixed["first"][0], mixed["second"][0]]).view(FLOAT64)))
            raise WrongCall(
                f"{column.name} is {first} in one row and {second} in another, but must be the same in a group. "
                "Add it to GROUP BY, outside any ROLLUP, or to PARTITION BY. Or pass a constant. "
                "If it is meant for another argument, pass it by name, with :=."
            )
        return Singles(state["distinct"] > 0, state["first"].copy().view(FLOAT64))

    def pack(self, part: Part, states: np.ndarray, out: Packer) -> None:
        singles = self.read(part, states)
        out.nested(singles.has_rows).write_column(part.columns[0], singles.codes[singles.has_rows])

    def unpack(self, part: Part, states: np.ndarray, stored: Unpacker) -> None:
        sizes, values = stored.nested()
        codes = values.read_column(part.columns[0])
        part.update(np.repeat(states, sizes), [codes])
