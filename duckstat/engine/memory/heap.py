"""Memory that belongs to one call of a function in one query.

DuckDB skips state destructors on some error paths, so every block is also on its call's list and goes when
the call goes. Blocks count against the database's `memory_limit`, in one total for all duckstat calls.
"""

from duckstat.engine.api.native import Address, at, atomic_load, atomic_swap, external, record
from duckstat.engine.memory.budgets import BUDGET, draw, give_back, show_to_duckdb
from duckstat.runtime.jit import Kernel, inlined

# All that compiled code knows about a call. DuckDB hands its address to every callback as the bind data.
CALL = record(
    "released "  # set once DuckDB has let go of the call
    "run_batch "  # a kernel that is slow to compile, and so is left until a query needs it
    "heap_lock blocks budget "
    "update_used_memory buffer_pool "  # see budgets.py
    "may_spill spill_lock spill_users spill_file spill_size disk_budget "  # see spilling.py
    "last_checkpoint "  # see columns.py
    "label_lock labels label_count frees_labels live_states "  # see labels.py
    "get_argument columns column_count "  # see columns.py
    "parts part_count state_size boxed takes_states "  # see aggregates.py
    "skips_python result_item_size "  # see scalars.py
    "fit_argument fit_fingerprints fit_caches fit_cache_count find_fits apply_fits"  # see scalars.py
)
_RELEASED = CALL.fields["released"][1]  # type: ignore[index]
_HEAP_LOCK = CALL.fields["heap_lock"][1]  # type: ignore[index]
_BLOCK = record("previous next size")
_HEADER = _BLOCK.itemsize
_MALLOC_OVERHEAD = 16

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
    atomic_swap(address, 0)


@inlined
def allocate(call: Address, size: int) -> Address:
    """`size` bytes, not cleared. Returns 0 past the memory limit."""
    owner = at(call, CALL)
    charge = size + _HEADER + _MALLOC_OVERHEAD
    if not draw(owner.budget, charge):
        return 0
    address = malloc(size + _HEADER)
    if not address:
        give_back(owner.budget, charge)
        return 0
    block = at(address, _BLOCK)
    block.previous = 0
    block.size = charge
    lock(call + _HEAP_LOCK)
    block.next = owner.blocks
    if block.next:
        at(block.next, _BLOCK).previous = address
    owner.blocks = address
    unlock(call + _HEAP_LOCK)
    return address + _HEADER


@inlined
def deallocate(call: Address, address: Address) -> None:
    owner = at(call, CALL)
    block = at(address - _HEADER, _BLOCK)
    lock(call + _HEAP_LOCK)
    if block.previous:
        at(block.previous, _BLOCK).next = block.next
    else:
        owner.blocks = block.next
    if block.next:
        at(block.next, _BLOCK).previous = block.previous
    unlock(call + _HEAP_LOCK)
    give_back(owner.budget, block.size)
    free(address - _HEADER)


@inlined
def deallocate_all(call: Address) -> None:
    owner = at(call, CALL)
    while owner.blocks:
        deallocate(call, owner.blocks + _HEADER)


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
