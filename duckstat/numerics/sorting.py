"""Sorting and selection within one group's values, in place and on NumPy's vectorised routines."""

import numpy as np

from duckstat.runtime.intrinsics import bits
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.threads import interruptible

SHORT = 256  # up to this many values, a plain sort is quickest


def select(values: np.ndarray, ranks: list[int]) -> None:
    """Put each rank in its place. NumPy's vectorised selection takes one rank at a time."""
    if not ranks:
        return
    if len(values) <= SHORT:
        values.sort()
        return
    if ranks[0] == 0 or ranks[-1] == len(values) - 1:
        rank, found = (0, values.argmin()) if ranks[0] == 0 else (ranks[-1], values.argmax())
        values[rank], values[found] = values[found], values[rank]
    else:
        rank = ranks[(len(ranks) - 1) // 2]
        values.partition(rank)
    select(values[:rank], [each for each in ranks if each < rank])
    select(values[rank + 1 :], [each - rank - 1 for each in ranks if each > rank])


@compiled
def _permute_using_up(values: np.ndarray, order: np.ndarray) -> None:
    """`values[:] = values[order]`, with `order` as the only scratch space."""
    scratch = order.view(np.float64)
    for row in range(len(order)):
        scratch[row] = values[order[row]]
    for row in range(len(order)):
        values[row] = scratch[row]


def sort_rows(group: np.ndarray) -> None:
    """Sort a vector, or a row for each column by the first of them."""
    if group.ndim == 1:
        group.sort()
        return
    order = argsort(group[0])
    group[0].sort()
    for column in group[1:-1]:
        column[:] = column[order]
    _permute_using_up(group[-1], order)


@compiled
def _pack(values: np.ndarray, keys: np.ndarray, row_bits: int) -> None:
    lowest = _ordered_bits(values.min())
    highest = _ordered_bits(values.max())
    dropped = 0
    while (highest - lowest) >> np.uint64(dropped) >> np.uint64(64 - row_bits):
        dropped += 1
    for row in range(len(values)):
        keys[row] = (_ordered_bits(values[row]) - lowest) >> np.uint64(dropped) << np.uint64(row_bits) | np.uint64(row)


@inlined
def _ordered_bits(value: float) -> np.uint64:
    word = bits(value + 0.0)
    return np.uint64(word ^ (word >> 63 | -(2**63)))


@compiled
def _unpack(values: np.ndarray, keys: np.ndarray, row_bits: int) -> bool:
    """Leave only the rows, putting in order those whose keys tied. False if that would take too long."""
    mask = (1 << row_bits) - 1
    run = 0
    previous = 0
    moves = 0
    for place in range(len(keys)):
        leading = keys[place] >> row_bits
        row = keys[place] & mask
        run = run + 1 if place and leading == previous else 0
        previous = leading
        spot = place
        while spot > place - run and values[keys[spot - 1]] > values[row]:
            keys[spot] = keys[spot - 1]
            spot -= 1
        keys[spot] = row
        moves = moves + place - spot
        if moves > 8 * len(keys):
            return False
    return True


def argsort(values: np.ndarray) -> np.ndarray:
    """Several times quicker than `np.argsort`: sorts words of a value's leading bits and its row number."""
    if len(values) > SHORT:
        keys = np.empty(len(values), np.uint64)
        row_bits = len(values).bit_length()
        _pack(values, keys, row_bits)
        keys.sort()
        if _unpack(values, keys.view(np.int64), row_bits):
            return keys.view(np.int64)
        del keys
    return np.argsort(values)


def lexical_order(columns: np.ndarray) -> np.ndarray:
    """The order of finite rows by their first column, then by their next. A column is read only where rows tie."""
    order = argsort(columns[0])
    first = columns[0, order]
    ties_with_last = np.concatenate([[False], first[1:] == first[:-1]])
    for column in interruptible(columns[1:]):
        tied = np.flatnonzero(ties_with_last | np.roll(ties_with_last, -1))
        if not len(tied):
            break
        runs = np.cumsum(~ties_with_last[tied])
        values = column[order[tied]]
        by_value = argsort(values)
        by_run = by_value[np.sort(runs[by_value] * len(tied) + np.arange(len(tied))) % len(tied)]
        order[tied] = order[tied[by_run]]
        values = values[by_run]
        ties_with_last[tied[1:]] &= values[1:] == values[:-1]
    return order


@compiled
def _number_close_codes(codes: np.ndarray, low: float, numbers: np.ndarray, which: np.ndarray) -> bool:
    """`numbers` has a 0 for each value from `low` on, and gets each used one's number from 1. False for a fraction."""
    are_whole = True
    for code in codes:
        numbers[np.uint64(code - low)] = 1
        are_whole &= code == np.floor(code)
    count = 0
    for offset in range(len(numbers)):
        count += numbers[offset]
        numbers[offset] *= count
    for row, code in enumerate(codes):
        which[row] = numbers[np.uint64(code - low)] - 1
    return are_whole


def numbered_if_close(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """`numbered` of many whole numbers that lie close together, and otherwise None."""
    low, high = (codes.min(), codes.max()) if len(codes) > SHORT else (0, np.inf)
    if not high - low < 4 * len(codes):
        return None
    numbers = np.zeros(int(high - low) + 1, np.int64)
    which = np.empty(len(codes), np.int64)
    codes = np.ascontiguousarray(codes, float if codes.dtype.kind == "f" else np.int64)
    if not _number_close_codes(codes, codes.dtype.type(low), numbers, which):
        return None
    return np.flatnonzero(numbers) + low, which


def numbered(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(codes, return_inverse=True)`, but mostly without a sort."""
    return numbered_if_close(codes) or np.unique(codes, return_inverse=True)


def distinct_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(codes, axis=0, return_inverse=True)` of whole numbers from 0, but far quicker."""
    which = np.zeros(len(codes), np.int64)
    for column in codes.T:
        _, which = numbered(which * (column.max(initial=0) + 1) + column)
    examples = np.empty(which.max(initial=-1) + 1, np.int64)
    examples[which] = np.arange(len(codes))
    return codes[examples], which
