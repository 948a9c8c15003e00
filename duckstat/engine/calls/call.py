"""One use of a function in one query, from binding until DuckDB drops the plan."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.engine.api import capi, vectors
from duckstat.engine.api.capi import DuckDBError, Error, Handle
from duckstat.engine.api.client import UPDATE_USED_MEMORY, Client
from duckstat.engine.api.native import FLOAT64, WORD, Address, array_at, fields_at
from duckstat.engine.api.sqltypes import DOUBLE, Id, SqlType, take_type
from duckstat.engine.calls import gate
from duckstat.engine.calls.array_items import ITEM, read_item
from duckstat.engine.calls.arrow_values import ArrowValues
from duckstat.engine.calls.columns import COLUMN, ENCODING, SEEN, Column
from duckstat.engine.calls.domains import ANY_NUMBER, Domain, whole_numbers
from duckstat.engine.calls.interrupts import Watch
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.engine.calls.readers import reader_for, typed_numbers
from duckstat.engine.calls.writing import Writer
from duckstat.engine.memory import heap
from duckstat.engine.memory.budgets import Memory
from duckstat.engine.memory.spilling import SpillFile
from duckstat.runtime.jit import Kernel
from duckstat.runtime.threads import Interrupted

_scratch_files: ContextVar[ExitStack] = ContextVar("scratch_files")


class Argument:
    """What binding can learn of one argument. It is of use only until the bind callback returns."""

    def __init__(self, info: Handle, factory: Handle, index: int) -> None:
        self._info = info
        self._factory = factory
        self.index = index
        self.type = take_type(capi.get("function_bind_get_arg_type", info, index))
        if self.type.id == Id.UNKNOWN:  # a `?`: DuckDB binds again once it has the value
            raise DuckDBError(Error.QUERY_PARAMETER_NOT_RESOLVED, "a parameter has no value yet")

    def _value(self) -> Handle | None:
        try:
            return capi.get("function_bind_get_arg_value", self._info, self.index)
        except DuckDBError as error:
            if "must be a constant" in str(error):
                return None
            raise

    def constant(self, cast: tuple[SqlType, ...] = ()) -> pa.Array | None:
        """The argument's one value, cast to each type in turn; None if it may differ between rows."""
        value = self._value()
        return None if value is None else self._read(value, self.type, cast)

    def text(self) -> str:
        """A constant as DuckDB casts it to VARCHAR."""
        with capi.owned("value", self._value() or 0) as value:
            return capi.get_text("value_to_string", value)

    def _read(self, value: Handle, type: SqlType, cast: tuple[SqlType, ...]) -> pa.Array:
        type = cast[0] if cast else type
        with capi.owned("value", value), make_type(self._factory, type) as handle:
            converted = capi.get("value_cast", self._factory, value, handle)
            if cast[1:]:
                return self._read(converted, type, cast[1:])
            with capi.owned("value", converted):
                chunk = capi.get("data_chunk_create", self._factory, ctypes.byref(ctypes.c_void_p(handle)), 1)
                with capi.owned("data_chunk", chunk):
                    vector = capi.get("data_chunk_get_vector", chunk, 0)
                    capi.call("vector_set_size", vector, 1)
                    capi.call("vector_set_value", vector, 0, converted)
                    return vectors.read(vector, type, np.zeros(1, WORD))


class RecordedArgument(Argument):
    """An argument of an earlier call, from its type and, if it was a constant that mattered, its text."""

    def __init__(self, factory: Handle, index: int, type_sql: str, text: str | None) -> None:
        self._factory = factory
        self.index = index
        self._text = text
        self.type = take_type(capi.get("factory_create_type_from_text", factory, capi.text(type_sql)))

    def _value(self) -> Handle | None:
        if self._text is None and self.type.id != Id.SQLNULL:
            return None
        with make_type(self._factory, self.type) as type:
            if self._text is None:
                return capi.get("value_create_null", self._factory, type)
            with capi.owned("value", capi.get("value_create_varchar", self._factory, capi.text(self._text))) as text:
                return capi.get("value_cast", self._factory, text, type)


def make_type(factory: Handle, type: SqlType) -> Any:
    """A context that holds a handle for the type."""
    return capi.owned("logical_type", capi.get("factory_create_type_from_text", factory, capi.text(type.sql)))


def _count_arguments(info: Handle) -> tuple[int, int]:
    """How many arguments belong to parameters, and how many follow them with a name that no parameter has."""
    counts = [ctypes.c_uint64() for _ in range(4)]
    capi.call("function_bind_get_arg_count", info, *map(ctypes.byref, counts))
    positional, rest, by_name, unknown = (count.value for count in counts)
    return positional + rest + by_name, unknown


def _name_of_argument(info: Handle, index: int) -> str:
    name = capi.Text()
    capi.call("function_bind_get_arg_name", info, index, ctypes.byref(name))
    return str(name)


@Kernel
def _same_call(a: Address, b: Address) -> int:
    """DuckDB compares the function and the arguments itself, and a call holds nothing else."""
    return 1


class Call:
    """The arguments and options of a call, its columns, and the record that compiled code reads."""

    # By address. Compiled code only marks a call as released, since it may not touch Python at that time.
    live: dict[Address, "Call"] = capi.keep_forever({})

    def __init__(self, name: str, info: Handle, context: Handle, memory: Memory, is_aggregate: bool) -> None:
        self.is_aggregate = is_aggregate
        self.name = name.removeprefix("duckstat_").partition(":")[0]  # an internal function speaks for its macro
        self.factory = capi.get("context_get_factory", context)
        self.client = Client(context, self.factory)
        self.memory = memory
        self._watch = Watch(self.client, partial(memory.share_limit_with, self.client))
        memory.set_limit(self.client.memory_limit)
        known, unknown = _count_arguments(info)
        self.arguments = [Argument(info, self.factory, index) for index in range(known)]
        self.unknown_options = [_name_of_argument(info, known + index) for index in range(unknown)]
        self.argument_types: dict[str, SqlType] = {}
        self.values: dict[str, Any] = {}  # by parameter: an option's value, or the list of its columns
        self.columns: list[Column] = []
        self.result_type = DOUBLE
        self.time_zone = "UTC"  # the session's, if an accumulator asked for it
        self.run: Callable[..., Any]  # from a batch of states or of rows to its results
        self.past_limit: Callable[[int, Address], WrongCall]  # from a part's number and its state
        self.states: Any = None  # the `States` of an aggregate
        self.reads_columns = True  # false if they are those of an earlier call, whose states this one takes
        self.absorb: Callable[[Handle, np.ndarray], None]  # adds a vector of stored states to those at some addresses
        self.fit: Any = None  # the `FitArgument` of a scalar that has one
        self.before_results: list[Callable[[], None]] = []  # checks of the data, which raise WrongCall
        self.on_release: list[Callable[[], Any]] = []
        self._column_fields: list[dict[str, float]] = []  # of a COLUMN for each column
        self._arrays: list[np.ndarray] = []
        self.record = np.zeros((), heap.CALL)
        self.address = self.record.ctypes.data
        self.record["block_lists"] = self.hold(np.zeros(heap.LIST_COUNT, heap.BLOCK_LIST))
        self.record["budget"] = memory.needed.address
        self.record["disk_budget"] = memory.disk.address
        self.record["update_used_memory"] = UPDATE_USED_MEMORY
        self.record["buffer_pool"] = self.client.buffer_pool
        self.spill_file = SpillFile(self.client, memory.disk, self.record)
        self.spill_failure: Exception | None = None  # which compiled code can report only as a lack of memory
        Call.sweep()
        Call.live[self.address] = self

    @staticmethod
    def sweep() -> None:
        """Forget the calls that DuckDB has released."""
        for address, call in list(Call.live.items()):
            if call.record["released"] and Call.live.pop(address, None) is call:
                for action in call.on_release:
                    action()
                call.__dict__ = {"record": call.record}  # breaks its cycles; other threads may yet read `record`

    @property
    def is_of_states(self) -> bool:
        """Whether it makes, merges or finishes stored states."""
        return self.name.endswith("_state") or not self.reads_columns

    @property
    def argument_columns(self) -> list[Column]:
        """Those that are not derived from others."""
        return [column for column in self.columns if "loop" not in self._column_fields[column.index]]

    def parse_type(self, sql: str) -> SqlType:
        return take_type(capi.get("factory_create_type_from_text", self.factory, capi.text(sql)))

    def hold(self, array: np.ndarray) -> Address:
        """The address of an array that now lives as long as the call."""
        self._arrays.append(array)
        return array.ctypes.data

    def _add(self, column: Column, **fields: float) -> Column:
        domain = column.domain
        self._column_fields.append(
            fields | {"match": math.nan, "low": domain.low, "high": domain.high, "whole": domain.whole}
        )
        self.columns.append(column)
        return column

    def add_column(
        self,
        name: str,
        argument: Argument,
        *,
        field: int = -1,
        item: int = 0,
        as_label: bool = False,
        domain: Domain = ANY_NUMBER,
        is_data: bool = True,
        is_lazy: bool = False,
    ) -> Column:
        """Have an argument, or one field of it, read for every batch. A BLOB or a LIST can be read as a label.

        Of a field that is an ARRAY, `item` is read, counting from 1. A lazy column is not read until a fit uses it.
        """
        is_wanted = np.zeros((), WORD) if is_lazy else None
        type = argument.type if field < 0 else argument.type.children[field][1]
        length = 0
        item_fields = {}
        if item:
            assert type.item
            length = type.length
            type = type.item
            where = np.array((reader_for(type, as_label).address, type.scale, item - 1, length), ITEM)
            item_fields = {"item_reader": read_item.address, "item": self.hold(where)}
        arrow_values = ArrowValues(type) if as_label and not type.is_label else None
        index = len(self.columns)
        return self._add(
            Column(index, name, type, as_label, domain, is_data, arrow_values, self.address, is_wanted, length),
            **item_fields,
            is_wanted=0 if is_wanted is None else self.hold(is_wanted),
            reader=0 if arrow_values else reader_for(type, as_label).address,
            argument=argument.index,
            field=field,
            is_double=type.id == Id.DOUBLE,
            has_nan=type.layout.kind == "f",
            scale=type.scale,
        )

    def add_match(self, name: str, argument: Argument, label: pa.Array) -> Column:
        """A column that is 1 where the argument has this label, and 0 where it has another."""
        column = self.add_column(name, argument, as_label=True)
        self._column_fields[-1]["match"] = column.encode(label)[0]
        self.columns[-1] = replace(column, type=DOUBLE, is_label=False, domain=whole_numbers(0, 1))
        return self.columns[-1]

    def take_zero_as_gap(self, column: Column) -> None:
        self._column_fields[column.index]["zero_is_gap"] = True

    def add_typed_numbers(self, name: str, argument: Argument, decimal: str) -> Column:
        """A column of the numbers that a VARCHAR spells."""
        column = Column(len(self.columns), name, DOUBLE, call=self.address)
        fields = {"reader": typed_numbers.address, "scale": ord(decimal), "has_nan": True}
        return self._add(column, **fields, argument=argument.index, field=-1)

    def watch_labels(self, column: Column) -> np.ndarray:
        """A SEEN, in which the column's first labels will be noted."""
        seen = np.zeros((), SEEN)
        self._column_fields[column.index]["seen"] = self.hold(seen)
        return seen

    def add_derived(
        self, loop: Kernel, operands: list[Column], domain: Domain, name: str = "", is_slow: bool = False
    ) -> Column:
        """Have a column computed from earlier ones for every batch."""
        numbers = np.array([column.index for column in operands], WORD)
        return self.add_computed(loop, numbers, domain, name or loop.origin.__name__, is_slow)

    def add_computed(
        self, loop: Kernel, operands: np.ndarray, domain: Domain, name: str, is_slow: bool = False
    ) -> Column:
        """The same, for a loop that reads its `operands` in its own way."""
        column = Column(len(self.columns), name, DOUBLE, domain=domain, is_data=False)
        return self._add(column, loop=loop.address, operands=self.hold(operands), is_slow=is_slow)

    def hand_over(self, setter: str, info: Handle, argument_getter: str) -> None:
        """Make this call the bind data. DuckDB releases it from then on."""
        self.record["get_argument"] = capi.address_of(argument_getter)
        records = [tuple(fields.get(name, 0) for name in COLUMN.names or ()) for fields in self._column_fields]
        self.record["columns"] = self.hold(np.array(records, COLUMN))
        self.record["column_count"] = len(self.columns) if self.reads_columns else 0
        self.record["may_spill"] = bool(self.client.temp_directory)  # only one thread waits for the first checkpoint
        capi.call(setter, info, (ctypes.c_void_p * 3)(self.address, heap.release.address, _same_call.address))
        self.arguments = []

    def refresh_settings(self) -> None:
        self.client.refresh()
        self.memory.set_limit(self.client.memory_limit)
        self.record["may_spill"] = bool(self.client.temp_directory)

    def write_results(self, vector: Handle, offset: int, count: int, compute: Callable[[slice], Any]) -> None:
        """Compute a batch's results within the memory limit, and write them from row `offset` on."""
        for check in self.before_results:
            check()
        with Writer(self.memory.needed) as writer:

            def compute_with_files(piece: slice) -> Any:
                with ExitStack() as files:
                    token = _scratch_files.set(files)
                    try:
                        return compute(piece)
                    finally:
                        _scratch_files.reset(token)

            def write(piece: slice, results: Any) -> None:
                writer.write(vector, self.result_type, results, offset + piece.start, piece.stop - piece.start)

            self.memory.in_pieces(count, compute_with_files, write)
        self.memory.share_limit_with(self.client)

    def scratch_file(self) -> SpillFile:
        """It lasts until the results that are being computed are done."""
        return _scratch_files.get().enter_context(self.spill_file.another())

    def lack_of_memory(self) -> Exception:
        cause = self.spill_failure
        self.spill_failure = None
        return cause or MemoryError()

    def failure(self, error: Exception, code: int = Error.INPUT_INVALID) -> DuckDBError:
        """What the user is told of an exception."""
        self.record["last_checkpoint"] = 0  # a prepared statement may be run again, under other settings
        if isinstance(error, DuckDBError):
            return DuckDBError(error.code, f"{self.name}: {error}")
        if isinstance(error, Interrupted):
            return DuckDBError(Error.RUNTIME_INTERRUPT, f"{self.name}: Interrupted")
        if isinstance(error, MemoryError):
            return DuckDBError(
                Error.RESOURCE_OUT_OF_MEMORY,
                f"{self.name}: what it has to keep does not fit in memory_limit ({self.client.spelled_memory_limit}). "
                "Raise the limit with SET memory_limit, or give it fewer rows, fewer labels or a smaller window frame.",
            )
        kind = "" if isinstance(error, WrongCall) else f"{type(error).__name__}: "
        return DuckDBError(code, f"{self.name}: {kind}{error}")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Heed interrupts, let undefined arithmetic give NaN in silence, and explain a failure."""
        try:
            with self._watch.watching(), np.errstate(all="ignore"):
                yield
        except Exception as error:
            raise self.failure(error) from None

    @contextmanager
    def binding(self) -> Iterator[None]:
        """Explain a failure to bind, and release the call unless it was handed over."""
        try:
            yield
        except Exception as error:
            raise self.failure(error, Error.QUERY_BINDER) from None
        finally:
            if not self.record["get_argument"]:
                heap.release(self.address)


def outside_domain(name: str, domain: Domain, value: Any) -> WrongCall:
    return WrongCall(f"{name} is {spell(value)}, but must be {domain.wording}.")


@gate.handles(gate.CHECKPOINT)
def _checkpoint(address: Address, _: int, __: int) -> None:
    call = Call.live[address]
    with call.running():
        call.refresh_settings()


@gate.handles(gate.ENCODE_VALUES)
def _encode_values(address: Address, request_address: Address, _: int) -> None:
    call = Call.live[address]
    request = fields_at(request_address, ENCODING)
    values = call.columns[request["column"]].arrow_values
    assert values
    with call.running(), call.memory.needed.counting():
        array_at(request["out"], request["count"], FLOAT64)[:] = values.encode(request["vector"], request["count"])


@gate.handles(gate.OUT_OF_MEMORY)
def _out_of_memory(address: Address, _: int, __: int) -> None:
    call = Call.live[address]
    raise call.failure(call.lack_of_memory())


@gate.handles(gate.SPILL)
def _spill(address: Address, block: Address, size: int) -> None:
    """Append a block to the call's file, and then set its first word to where it went, or to -1."""
    call = Call.live[address]
    words = array_at(block, size // WORD.itemsize, WORD)
    try:
        words[0] = call.spill_file.append(words)
    except Exception as error:
        words[0] = -1
        call.spill_failure = error.with_traceback(None)


@gate.handles(gate.OUT_OF_DOMAIN)
def _out_of_domain(address: Address, index: int, value_bits: int) -> None:
    call = Call.live[address]
    column = call.columns[index]
    raise call.failure(outside_domain(column.name, column.domain, np.int64(value_bits).view(float).item()))
