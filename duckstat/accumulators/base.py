"""What every accumulator has in common: a declaration, and the part of a call's state that it becomes."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from duckstat.accumulators.packing import Packer, Unpacker
from duckstat.engine.api.native import FLOAT64, WORD, Address, at, gather, invoke
from duckstat.engine.calls.aggregates import DONE, FULL, PART, set_parts
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import WrongCall
from duckstat.runtime.jit import Kernel, compiled, inlined
from duckstat.runtime.threads import check_interrupt

_empty_states: dict[int, np.ndarray] = {}  # by size. They are never freed, since some readers keep their address.


class Source(Protocol):
    """A parameter, or a column derived from parameters."""

    def columns(self, call: Call) -> list[Column]: ...


@dataclass(frozen=True)
class Given:
    """Some of a call's columns, as a source."""

    chosen: Sequence[Column]

    def columns(self, call: Call) -> list[Column]:
        return list(self.chosen)


def columns_of(sources: Sequence[Source], call: Call) -> list[Column]:
    return [column for source in sources for column in source.columns(call)]


@compiled
def _combine_each(combine: Address, call: Address, part: Address, sources: np.ndarray, targets: np.ndarray) -> None:
    for row in range(len(targets)):
        invoke(combine, (call, part, np.int64(sources[row].ctypes.data), targets[row]))


@compiled
def _destroy_each(destroy: Address, call: Address, part: Address, states: np.ndarray) -> None:
    for state in states:
        invoke(destroy, (call, part, state))


class Accumulator:
    """A mergeable state, with the kernels that `engine.calls.aggregates` describes.

    A row is skipped when any argument of the call is missing, or with `requires`, when one of those is.
    """

    update: ClassVar[Kernel]
    combine: ClassVar[Kernel]
    destroy: ClassVar[Kernel | None] = None
    helper: ClassVar[Kernel | None] = None  # compiled once, for the other kernels to call
    inner: "Accumulator | None" = None
    setting = 0
    is_read = True  # false for one that only guards a limit
    is_added_later = False

    def __init__(self, *inputs: Source, weight: Source | None = None, requires: Sequence[Source] | None = None) -> None:
        self.inputs = inputs
        self.weight = weight
        self.requires = requires

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def added_later(self) -> Self:
        """For one that a function has gained since a release. It comes last, and is empty in a state stored before."""
        later = copy.copy(self)
        later.is_added_later = True
        return later

    def state_size(self, part: "Part") -> int:
        raise NotImplementedError

    def read(self, part: "Part", states: np.ndarray) -> Any:
        """What a statistic sees of the states at these addresses."""
        raise NotImplementedError

    def past_limit(self, part: "Part", state: Address) -> WrongCall:
        raise NotImplementedError

    def stored_words(self, part: "Part") -> np.ndarray:
        """Of a state that is only doubles, the places of those that are stored. Any other has its own `pack`."""
        return np.arange(part.size // 8)

    def pack(self, part: "Part", states: np.ndarray, out: Packer) -> None:
        out.write(gather(states, np.dtype((FLOAT64, (part.size // 8,))))[:, self.stored_words(part)])

    def unpack(self, part: "Part", states: np.ndarray, stored: Unpacker) -> None:
        """Add what `pack` wrote to these states, one of which may come several times."""
        places = self.stored_words(part)
        sources = np.zeros((len(states), part.size // 8))
        sources[:, places] = stored.read(np.dtype((FLOAT64, (len(places),))))
        self.check_stored(part, sources)
        _combine_each(self.combine.address, part.call.address, part.address, sources, states)

    def check_stored(self, part: "Part", states: np.ndarray) -> None:
        """Raise if a row of doubles is no state of this kind."""

    def bind(self, call: Call) -> "Part":
        weight = self.weight.columns(call) if self.weight else []
        inner = self.inner.bind(call) if self.inner else None
        return Part(self, call, columns_of(self.inputs, call), weight, inner, call.values)


@dataclass
class Part:
    """An accumulator bound to the columns of one call."""

    accumulator: Accumulator
    call: Call
    columns: list[Column]
    weight: list[Column]  # one column or none
    inner: "Part | None"
    options: Mapping[str, Any]  # of the groups that are read
    address: Address = 0  # of its PART, once that is made

    @property
    def size(self) -> int:
        return self.accumulator.state_size(self)

    @property
    def used(self) -> list[Column]:
        """The columns that it reads, without repeats. Compiled code relies on the last having the highest index."""
        columns = self.columns + self.weight + (self.inner.used if self.inner else [])
        by_index = {column.index: column for column in columns}
        return [by_index[index] for index in sorted(by_index)]

    def read(self, states: np.ndarray) -> Any:
        return self.accumulator.read(self, states)

    def read_or_empty(self, states: np.ndarray) -> Any:
        """Like `read`, with an empty state wherever the address is 0."""
        empty = _empty_states.setdefault(self.size, np.frombuffer(bytes(self.size), np.uint8))
        return self.read(np.where(states == 0, empty.ctypes.data, states))

    def pack(self, states: np.ndarray, out: Packer) -> None:
        self.accumulator.pack(self, states, out)

    def unpack(self, states: np.ndarray, stored: Unpacker) -> None:
        self.accumulator.unpack(self, np.ascontiguousarray(states), stored)

    def check(self, status: int) -> None:
        """Raise unless this is what a kernel returns when it is done."""
        if status == FULL:
            raise self.call.lack_of_memory()
        if status != DONE:
            raise self.accumulator.past_limit(self, status)

    def update(self, states: np.ndarray, values: list[np.ndarray], columns: list[Column] | None = None) -> None:
        """Add rows from Python: a state for each, and an array for each of the `columns`, by default its inputs."""
        addresses = np.zeros(len(self.call.columns), WORD)
        addresses[[column.index for column in columns or self.columns]] = [each.ctypes.data for each in values]
        if len(states):
            where = self.call.address, self.address, states.ctypes.data, addresses.ctypes.data
            self.check(self.accumulator.update(*where, len(states)))

    def record(self, required: Sequence[Column] = ()) -> np.ndarray:
        def numbers(columns: Sequence[Column]) -> tuple[Address, int]:
            return self.call.hold(np.array([column.index for column in columns], WORD)), len(columns)

        kind = self.accumulator
        record = np.zeros(1, PART)
        record["update"] = kind.update.address
        record["combine"] = kind.combine.address
        record["destroy"] = kind.destroy.address if kind.destroy else 0
        record["helper"] = kind.helper.address if kind.helper else 0
        record["size"] = self.size
        record["setting"] = kind.setting
        record["inputs"], record["width"] = numbers(self.columns)
        record["weight"] = self.weight[0].index if self.weight else -1
        record["inner"] = self.call.hold(self.inner.record()) if self.inner else 0
        record["required"], record["required_count"] = numbers(required)
        record["used"], record["used_count"] = numbers(self.used)
        self.address = self.call.hold(record)
        return record


class States:
    """The parts of one call's state. Accumulators that are equal share a part."""

    def __init__(self, call: Call, wanted: Sequence[Accumulator | None]) -> None:
        arguments = [column for column in call.columns if column.is_data]
        accumulators = [each for place, each in enumerate(wanted) if each and each not in wanted[:place]]
        accumulators.sort(key=lambda each: each.is_added_later)
        self._accumulators = accumulators
        self.parts = [accumulator.bind(call) for accumulator in accumulators]
        self._required = [
            arguments if kind.requires is None else columns_of(kind.requires, call) for kind in accumulators
        ]
        self.records = np.concatenate(list(map(Part.record, self.parts, self._required)))
        self.records["offset"] = np.cumsum(self.records["size"]) - self.records["size"]

    def attach_to(self, call: Call) -> Self:
        """Make these the states that DuckDB keeps for the call."""
        call.states = self
        set_parts(call, self.records)
        call.past_limit = lambda number, state: self._accumulators[number].past_limit(self.parts[number], state)
        return self

    def read(self, accumulator: Accumulator, states: np.ndarray, options: Mapping[str, Any] | None = None) -> Any:
        number = self._accumulators.index(accumulator)
        part = self.parts[number] if options is None else replace(self.parts[number], options=options)
        return part.read(states + self.records["offset"][number])

    def _with_offsets(self) -> Iterator[tuple[Part, int]]:
        return zip(self.parts, self.records["offset"].tolist(), strict=True)

    def update(self, states: np.ndarray, columns: list[np.ndarray]) -> None:
        """Add rows from Python: a state for each, and an array for each of the call's columns."""
        for (part, offset), required in zip(self._with_offsets(), self._required, strict=True):
            check_interrupt()
            is_complete = np.ones(len(states), bool)
            for column in required:
                is_complete &= ~np.isnan(columns[column.index])
            part.update(
                states[is_complete] + offset, [columns[each.index][is_complete] for each in part.used], part.used
            )

    def pack(self, states: np.ndarray, out: Packer) -> None:
        for part, offset in self._with_offsets():
            part.pack(states + offset, out)

    def unpack(self, states: np.ndarray, stored: Unpacker) -> None:
        for (part, offset), required in zip(self._with_offsets(), self._required, strict=True):
            own = stored.those_with_more() if part.accumulator.is_added_later else stored
            complete = frozenset(column.index for column in required)
            part.unpack(states[own.counts > 0] + offset, replace(own, complete=complete))
        stored.finish()

    @contextmanager
    def temporary(self, count: int) -> Iterator[np.ndarray]:
        """The addresses of so many empty states, which DuckDB knows nothing of."""
        memory = np.zeros((count, self.records["size"].sum()), np.uint8)
        states = memory.ctypes.data + memory.shape[1] * np.arange(count)
        owning = [(part, states + offset) for part, offset in self._with_offsets()]
        try:
            yield states
        finally:
            for part, own in owning:
                if part.accumulator.destroy:
                    _destroy_each(part.accumulator.destroy.address, part.call.address, part.address, own)


@inlined
def input_of(part: Any, columns: Address, index: int) -> Any:
    """The values of the part's input column number `index`."""
    return at(at(columns, WORD)[at(part.inputs, WORD)[index]], FLOAT64)


@inlined
def weights_of(part: Any, columns: Address) -> Address:
    """The address of the rows' weights, or 0 if each is 1."""
    return at(columns, WORD)[part.weight] if part.weight >= 0 else 0


@inlined
def one_state(states: Address, count: int) -> bool:
    """Whether a batch is long enough, and all for one group, to be worth reducing on its own first."""
    first = at(states, WORD)[0]
    difference = 0
    if count < 64 or at(states, WORD)[count // 2] != first:
        return False
    for row in range(count):
        difference |= at(states, WORD)[row] ^ first
    return difference == 0
