"""Reading one item of every row of a fixed-size ARRAY, as if it were a column."""

from duckstat.engine.api.capi import Handle
from duckstat.engine.api.native import WORD, Address, at, invoke, record, stack
from duckstat.engine.api.vectors import SELECTION, VIEW, child_of, is_valid, load_view, position
from duckstat.engine.calls.labels import NULL_BITS
from duckstat.engine.memory.heap import free, malloc
from duckstat.runtime.jit import Kernel

ITEM = record("reader scale place length")  # the reader is that of the items' type, and `place` counts from 0


@Kernel
def read_item(call: Address, item_address: Address, vector: Handle, count: int, out: Address) -> int:
    """Returns 0 if memory ran out. The items of all the rows are one vector, in which a selection picks this one."""
    item = at(item_address, ITEM)
    rows_address = stack()
    items_address = stack()
    if not load_view(vector, rows_address) or not load_view(child_of(vector, 0), items_address):
        return 0
    selection_address = malloc(4 * count)
    if not selection_address:
        return 0
    rows = at(rows_address, VIEW)
    items = at(items_address, VIEW)
    selection = at(selection_address, SELECTION)
    for row in range(count):
        selection[row] = position(items, position(rows, row) * item.length + item.place)
    items.selection = selection_address
    is_read = invoke(item.reader, (call, items_address, count, out, item.scale))
    if rows.validity or items.validity:
        for row in range(count):
            if not (is_valid(rows, position(rows, row)) and is_valid(items, position(items, row))):
                at(out, WORD)[row] = NULL_BITS
    free(selection_address)
    return is_read
