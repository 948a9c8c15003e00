"""The callbacks that all aggregates share.

A state is the states of the call's parts, side by side; all zeros is the empty state. These callbacks read
the arguments, drop rows with missing values and leave the rest to each part's kernels:

    update(call, part, states, columns, count)    add row i to the state at states[i]
    combine(call, part, source, target)           add one state to another, leaving the source whole
    destroy(call, part, state)                    free what the state allocated; optional

`columns` holds the address of each column of the call. The first two return DONE, or FULL if memory ran
out, or the address of a state that has grown past the part's limit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckstat.engine.api import capi
from duckstat.engine.api.capi import Handle
from duckstat.engine.api.masks import copy_marked, mask_size, unmark_missing
from duckstat.engine.api.native import (
    WORD,
    Address,
    array_at,
    at,
    duckdb_function,
    fill_bytes,
    gather,
    getter,
    invoke,
    record,
    stack,
)
from duckstat.engine.calls import binding, gate
from duckstat.engine.calls.call import Call, make_type
from duckstat.engine.calls.columns import READ, may_go_on, read_columns, report
from duckstat.engine.calls.gate import ABSORB, BIND_AGGREGATE, FINALIZE, OUT_OF_MEMORY, PAST_LIMIT, enter_python
from duckstat.engine.calls.labels import count_states, may_be_stored
from duckstat.engine.calls.starting import start_call
from duckstat.engine.memory.heap import CALL, allocate, deallocate, free, malloc, show_no_more_than_is_used
from duckstat.runtime.jit import Kernel, compiled, inlined
from duckstat.runtime.lanes import LANES

PART = record(
    "update combine destroy helper size offset "
    "inputs width weight "  # the numbers of its `width` input columns, and of its weight column or -1
    "inner setting "  # the PART that it keeps per label, and a number whose meaning is its own
    "required required_count "  # a row missing in one of these columns is dropped...
    "used used_count"  # ...from these
)
_PART_SIZE = PART.itemsize
_BATCH = record(
    "call size states "
    "columns gaps values "  # each column's address and whether it may have gaps, and room for the values
    "part_mask part_states part_columns part_values"  # room for the same of the rows that one part keeps
)
FULL = 0
DONE = 1

# A larger state is boxed: DuckDB, which sets aside thousands of states at a time, holds only its address.
LARGEST_UNBOXED = 1024


def _getter(name: str) -> Callable[[Handle], int]:
    return getter(f"aggregate_function_{name}")


_set_size = duckdb_function("aggregate_function_size_set_state_size")
_size_call = _getter("size_get_bind_data")
_init_call, _init_count, _init_states = map(_getter, ("init_get_bind_data", "init_get_state_count", "init_get_states"))
_update_call, _update_count, _update_states = map(
    _getter, ("update_get_bind_data", "update_get_row_count", "update_get_states")
)
_combine_call, _combine_count, _sources, _targets = map(
    _getter,
    ("combine_get_bind_data", "combine_get_state_count", "combine_get_sources", "combine_get_targets"),
)
_destroy_call, _destroy_count, _destroy_states = map(
    _getter, ("destroy_get_bind_data", "destroy_get_state_count", "destroy_get_states")
)


@inlined
def _unbox(call: Address, box: Address) -> Address:
    if not at(box, WORD)[0]:
        size = at(call, CALL).state_size
        state = at(box, WORD)[0] = allocate(call, size)
        if state:
            fill_bytes(state, 0, size)
    return at(box, WORD)[0]


@inlined
def _size_in_duckdb(owner: np.record) -> int:
    return 8 if owner.boxed else owner.state_size


@inlined
def _is_live(owner: np.record, state: Address) -> Any:
    """A word that follows the state if the call frees its labels. With it, no state is counted out twice."""
    return at(state + _size_in_duckdb(owner), WORD)


@Kernel
def size(info: Handle, error: Address) -> None:
    owner = at(_size_call(info), CALL)
    _set_size(info, _size_in_duckdb(owner) + (8 if owner.frees_labels else 0), 0)


@Kernel
def init(info: Handle, error: Address) -> None:
    call = _init_call(info)
    states = at(_init_states(info), WORD)
    count = _init_count(info)
    owner = at(call, CALL)
    for index in range(count):
        fill_bytes(states[index], 0, _size_in_duckdb(owner))
    if owner.frees_labels:
        for index in range(count):
            _is_live(owner, states[index])[0] = 1
        count_states(call, count)


@inlined
def _complete_rows(part: np.record, batch: np.record) -> int:
    """Mark the rows that have every column the part requires, and count them."""
    kept: int = batch.size
    fill_bytes(batch.part_mask, 0xFF, mask_size(batch.size))
    for index in range(part.required_count):
        column = at(part.required, WORD)[index]
        if at(batch.gaps, WORD)[column]:
            kept = unmark_missing(at(batch.columns, WORD)[column], batch.size, batch.part_mask)
    return kept


@inlined
def copy_marked_rows(part: Any, columns: Address, count: int, mask: Address, room: Address, out: Address) -> None:
    """Of the columns that a part uses, whose new addresses go to `out`. Each takes `count + LANES` doubles of room."""
    for index in range(part.used_count):
        column = at(part.used, WORD)[index]
        own_room = room + 8 * (count + LANES) * index
        at(out, WORD)[column] = copy_marked(at(columns, WORD)[column], count, mask, own_room)


@inlined
def _succeeded(status: int, call: Address, part: Address, error: Address) -> bool:
    if status != DONE:
        enter_python(OUT_OF_MEMORY if status == FULL else PAST_LIMIT, call, part, status, error)
    return status == DONE


@inlined
def _update_part(address: Address, batch: np.record) -> int:
    """Give one part its complete rows, and for each the address of its own piece of the state."""
    owner = at(batch.call, CALL)
    part = at(address, PART)
    states = batch.states
    columns = batch.columns
    kept = _complete_rows(part, batch)
    if not kept:
        return DONE
    if kept < batch.size:
        states = copy_marked(states, batch.size, batch.part_mask, batch.part_states)
        copy_marked_rows(part, columns, batch.size, batch.part_mask, batch.part_values, batch.part_columns)
        columns = batch.part_columns
    offset = part.offset
    part_states = batch.part_states
    if owner.boxed:
        for row in range(kept):
            state = _unbox(batch.call, at(states, WORD)[row])
            if not state:
                return FULL
            at(part_states, WORD)[row] = state + offset
        states = part_states
    elif offset:
        for row in range(kept):
            at(part_states, WORD)[row] = at(states, WORD)[row] + offset
        states = part_states
    return invoke(part.update, (batch.call, address, states, columns, kept))


@inlined
def _update_parts(info: Handle, batch: np.record, error: Address) -> None:
    call = batch.call
    owner = at(batch.call, CALL)
    problem, value = read_columns(call, info, batch.size, batch.values, batch.columns, batch.gaps, error)
    if problem != READ:
        report(problem, value, call, error)
        return
    for number in range(owner.part_count):
        part = owner.parts + number * _PART_SIZE
        if not _succeeded(_update_part(part, batch), call, part, error):
            return


@Kernel
def update(info: Handle, error: Address) -> None:
    invoke(at(_update_call(info), CALL).run_batch, (info, error))


@Kernel
def _update(info: Handle, error: Address) -> None:
    call = _update_call(info)
    size = _update_count(info)
    if not size or not may_go_on(call, error):
        return
    if at(call, CALL).takes_states:
        enter_python(ABSORB, info, 0, 0, error)
        return
    batch = at(stack(), _BATCH)
    width = max(at(call, CALL).column_count, 1)
    batch.call = call
    batch.size = size
    batch.states = _update_states(info)
    column_size = 8 * (size + LANES)
    block = malloc(3 * 8 * width + (2 * width + 1) * column_size + mask_size(size))
    if not block:
        enter_python(OUT_OF_MEMORY, call, 0, 0, error)
        return
    batch.columns = block
    batch.gaps = batch.columns + 8 * width
    batch.part_columns = batch.gaps + 8 * width
    batch.values = batch.part_columns + 8 * width
    batch.part_values = batch.values + width * column_size
    batch.part_states = batch.part_values + width * column_size
    batch.part_mask = batch.part_states + column_size
    _update_parts(info, batch, error)
    free(block)


@Kernel
def combine(info: Handle, error: Address) -> None:
    call = _combine_call(info)
    sources = at(_sources(info), WORD)
    targets = at(_targets(info), WORD)
    owner = at(call, CALL)
    for index in range(_combine_count(info)):
        source = sources[index]
        target = targets[index]
        if owner.boxed:
            source = at(source, WORD)[0]
            if not source:
                continue
            target = _unbox(call, target)
            if not target:
                enter_python(OUT_OF_MEMORY, call, 0, 0, error)
                return
        for number in range(owner.part_count):
            address = owner.parts + number * _PART_SIZE
            part = at(address, PART)
            status = invoke(part.combine, (call, address, source + part.offset, target + part.offset))
            if not _succeeded(status, call, address, error):
                return


@Kernel
def destroy(info: Handle, error: Address) -> None:
    call = _destroy_call(info)
    states = at(_destroy_states(info), WORD)
    owner = at(call, CALL)
    for index in range(_destroy_count(info)):
        state = at(states[index], WORD)[0] if owner.boxed else states[index]
        if state:
            for number in range(owner.part_count):
                address = owner.parts + number * _PART_SIZE
                part = at(address, PART)
                if part.destroy:
                    invoke(part.destroy, (call, address, state + part.offset))
            if owner.boxed:
                deallocate(call, state)
                at(states[index], WORD)[0] = 0
    if owner.frees_labels:
        ended = 0
        for index in range(_destroy_count(info)):
            ended += _is_live(owner, states[index])[0]
            _is_live(owner, states[index])[0] = 0
        count_states(call, -ended)
    show_no_more_than_is_used(call)


@Kernel
def bind(info: Handle, result: Handle, context: Handle, error: Address) -> None:
    enter_python(BIND_AGGREGATE, info, result, context, error)


@Kernel
def finalize(info: Handle, error: Address) -> None:
    enter_python(FINALIZE, info, 0, 0, error)


CALLBACKS = {each.function.__name__: each for each in (bind, size, init, update, combine, finalize, destroy)}


def set_parts(call: Call, parts: np.ndarray) -> None:
    """From an array of PART, which lie side by side."""
    total = parts["size"].sum()
    call.record["parts"] = call.hold(parts)
    call.record["part_count"] = len(parts)
    call.record["state_size"] = total
    call.record["boxed"] = total > LARGEST_UNBOXED
    stores_labels = any(column.is_label and may_be_stored(column.type) for column in call.columns)
    call.record["frees_labels"] = stores_labels and not call.record["labels"]  # an option's label has to stay


@gate.handles(BIND_AGGREGATE)
def _bind(info: Handle, result: Handle, context: Handle) -> None:
    function, call = start_call(info, context)
    with call.binding():
        binding.bind(function, call)
        if function.result_type is None:
            with make_type(call.factory, call.result_type) as handle:
                capi.call("aggregate_function_bind_set_return_type", result, handle)
        call.record["run_batch"] = _update.address
        call.hand_over("function_bind_set_bind_data", info, "aggregate_function_update_get_arg")


@gate.handles(PAST_LIMIT)
def _past_limit(address: Address, part: Address, state: Address) -> None:
    call = Call.live[address]
    raise call.failure(call.past_limit((part - int(call.record["parts"])) // _PART_SIZE, state))


@compiled
def _unbox_each(call: Address, states: np.ndarray) -> None:
    for row in range(len(states)):
        states[row] = _unbox(call, states[row])


@gate.handles(ABSORB)
def _absorb(info: Handle, _: int, __: int) -> None:
    address, count, states_address = (
        capi.get(f"aggregate_function_update_get_{what}", info) for what in ("bind_data", "row_count", "states")
    )
    call = Call.live[address]
    states = array_at(states_address, count, WORD).copy()
    with call.running(), call.memory.needed.counting():
        if call.record["boxed"]:
            _unbox_each(address, states)
            if not states.all():
                raise MemoryError
        call.absorb(capi.get("aggregate_function_update_get_arg", info, 0), states)


@gate.handles(FINALIZE)
def _finalize(info: Handle, _: int, __: int) -> None:
    address, count, states_address, result, offset = (
        capi.get(f"aggregate_function_finalize_get_{what}", info)
        for what in ("bind_data", "state_count", "states", "result", "result_offset")
    )
    call = Call.live[address]
    states = array_at(states_address, count, WORD).copy()
    if call.record["boxed"]:
        empty = np.zeros(call.record["state_size"], np.uint8)
        states = gather(states, WORD)
        states[states == 0] = empty.ctypes.data
    with call.running():
        if not call.record["last_checkpoint"]:
            call.refresh_settings()
        if call.memory.needed.used > call.memory.needed.limit // 8:  # finishing may need several times that
            call.client.hand_back_freed_memory()
        call.write_results(result, offset, count, lambda groups: call.run(states[groups]))
    call.record["last_checkpoint"] = 0  # a prepared statement may be run again, under other settings
