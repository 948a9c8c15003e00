"""Memory that belongs to one call of a function in one query.

DuckDB skips state destructors on some error paths, so every block is also on its call's list and goes when
the call goes. Blocks count against the database's `memory_limit`, in one total for all duckstat calls.

So that threads seldom wait for each other, a call has several lists, and each draws on that total a little ahead.
"""

from typing import Any

import numpy as np

from duckstat.engine.api.native import (
    WORD,
    Address,
    at,
    atomic_load,
    atomic_store,
    atomic_swap,
    external,
    record,
    stack,
)
from duckstat.engine.memory.budgets import BUDGET, draw, give_back, show_to_duckdb
from duckstat.runtime.jit import Kernel, inlined

# All that compiled code knows about a call. DuckDB hands its address to every callback as the bind data.
CALL = record(
    "released "  # set once DuckDB has let go of the call
    "run_batch "  # a kernel that is slow to compile, and so is left until a query needs it
    "block_lists budget "
    "update_used_memory buffer_pool "  # see budgets.py
    "may_spill spill_lock spill_users spill_file spill_size disk_budget "  # see spilling.py
    "last_checkpoint "  # see columns.py
    "label_lock labels label_count frees_labels live_states "  # see labels.py
    "get_argument columns column_count "  # see columns.py
    "parts part_count state_size boxed takes_states "  # see aggregates.py
    "skips_python python_if_bits result_item_size "  # see scalars.py
    "fit_argument fit_fingerprints fit_caches fit_cache_count find_fits apply_fits"  # see scalars.py
)
_RELEASED = CALL.fields["released"][1]  # type: ignore[index]
# A list of blocks, with the bytes that it has drawn and not yet used. It fills two cache lines.
BLOCK_LIST = np.dtype({"names": ["lock", "first", "credit"], "formats": [WORD] * 3, "itemsize": 128, "aligned": True})
LIST_COUNT = 31
_LIST_SIZE = BLOCK_LIST.itemsize
_CREDIT = 4096
_BLOCK = record("previous next size list")
_HEADER = _BLOCK.itemsize
_MALLOC_OVERHEAD = 8

malloc = external("malloc", 1)
free = external("free", 1, "void")
_close = external("close", 1, "int32")


@inlined
def try_lock(address: Address) -> bool:
    return not atomic_swap(address, 1)


@inlined
def lock(address: Address) -> None:
    while not try_lock(address):
        while atomic_load(address):
            pass


@inlined
def unlock(address: Address) -> None:
    atomic_store(address, 0)


@inlined
def _list_of_thread(call: Address) -> Address:
    """The address of its stack identifies a thread."""
    return at(call, CALL).block_lists + (stack() >> 19) % LIST_COUNT * _LIST_SIZE


@inlined
def _pay(budget: Address, own: Any, charge: int) -> bool:
    lacking = charge - own.credit
    if lacking <= 0:
        own.credit -= charge
    elif draw(budget, lacking + _CREDIT):
        own.credit = _CREDIT
    else:
        return False
    return True


@inlined
def _pay_back(budget: Address, own: Any, charge: int) -> None:
    own.credit += charge
    if own.credit > 2 * _CREDIT or not own.first:
        kept = _CREDIT if own.first else 0
        give_back(budget, own.credit - kept)
        own.credit = kept


@inlined
def allocate(call: Address, size: int) -> Address:
    """`size` bytes, not cleared. Returns 0 past the memory limit."""
    address = malloc(size + _HEADER)
    if not address:
        return 0
    block = at(address, _BLOCK)
    block.previous = 0
    block.size = size + _HEADER + _MALLOC_OVERHEAD
    block.list = _list_of_thread(call)
    own = at(block.list, BLOCK_LIST)
    lock(block.list)
    is_paid = _pay(at(call, CALL).budget, own, block.size)
    if is_paid:
        block.next = own.first
        if block.next:
            at(block.next, _BLOCK).previous = address
        own.first = address
    unlock(block.list)
    if not is_paid:
        free(address)
    return address + _HEADER if is_paid else 0


@inlined
def deallocate(call: Address, address: Address) -> None:
    block = at(address - _HEADER, _BLOCK)
    own = at(block.list, BLOCK_LIST)
    lock(block.list)
    if block.previous:
        at(block.previous, _BLOCK).next = block.next
    else:
        own.first = block.next
    if block.next:
        at(block.next, _BLOCK).previous = block.previous
    _pay_back(at(call, CALL).budget, own, block.size)
    unlock(block.list)
    free(address - _HEADER)


@inlined
def deallocate_all(call: Address) -> None:
    for number in range(LIST_COUNT):
        own = at(at(call, CALL).block_lists + number * _LIST_SIZE, BLOCK_LIST)
        while own.first:
            deallocate(call, own.first + _HEADER)


@inlined
def close_spill_file(call: Address) -> None:
    owner = at(call, CALL)
    if owner.spill_file:
        _close(owner.spill_file - 1)
        give_back(owner.disk_budget, owner.spill_size)
        owner.spill_file = owner.spill_size = 0


@inlined
def show_no_more_than_is_used(call: Address) -> None:
    """Python tells DuckDB of memory as it is taken, but cannot when it is freed."""
    owner = at(call, CALL)
    if at(owner.budget, BUDGET).used < at(owner.budget, BUDGET).shown:
        show_to_duckdb(owner.budget, 0, owner.update_used_memory, owner.buffer_pool)


@Kernel
def release(call: Address) -> None:
    """Free all that a call holds. DuckDB may run this on any thread, even after Python has exited."""
    owner = at(call, CALL)
    deallocate_all(call)
    close_spill_file(call)
    show_to_duckdb(owner.budget, 0, owner.update_used_memory, owner.buffer_pool)  # any other call soon tells it again
    atomic_swap(call + _RELEASED, 1)
