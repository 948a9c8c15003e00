"""Order statistics of a large group without a copy of its values, after Floyd and Rivest (1975).

A sample gives two bounds that almost surely have the wanted value between them. One pass over the pieces, where they
lie, counts the values up to the lower bound and copies the few between the two.
"""

from dataclasses import dataclass

import numpy as np

from duckstat.engine.api.native import FLOAT64, Address, at, gather, record
from duckstat.numerics.sorting import select
from duckstat.runtime.intrinsics import prefetch_address
from duckstat.runtime.jit import compiled, inlined
from duckstat.runtime.lanes import LANES, copy_lanes, count_ones, mask_where
from duckstat.runtime.threads import call_together

FEWEST_VALUES = 1 << 17
_MOST_BRACKETS = 6
_VALUES_AT_ONCE = 128  # which stay in the cache for each bracket
_BYTES_AHEAD = 4096
_REACH = 4.5  # standard deviations of a rank within the sample
_GOLDEN_RATIO = 0.6180339887498949
# The values that are kept, and `copied` counts, lie strictly between the bounds. `out` has `room` for so many.
_TALLY = record("below_low on_low on_high copied out room", "low high")


@inlined
def _copy_within(tally: np.record, values: Address, count: int) -> None:
    """Count the values below the lower bound, and copy those from it to the upper one, for `_keep_between`."""
    low = tally.low
    high = tally.high
    below_low = 0
    target = tally.out + 8 * tally.copied
    for row in range(0, count, LANES):
        address = values + 8 * row
        prefetch_address(address + _BYTES_AHEAD)
        below = mask_where(address, count - row, "<", low)
        within = mask_where(address, count - row, "<=", high) & ~below
        copy_lanes(address, count - row, within, target)
        below_low += count_ones(below)
        target += 8 * count_ones(within)
    tally.below_low += below_low
    _keep_between(tally, (target - tally.out) // 8)


@inlined
def _keep_between(tally: np.record, stop: int) -> None:
    """Of the values that were just copied, those on a bound are only counted, as ties may be very many."""
    copies = at(tally.out, FLOAT64)
    for place in range(tally.copied, stop):
        value = copies[place]
        if value == tally.low:
            tally.on_low += 1
        elif value == tally.high:
            tally.on_high += 1
        else:
            copies[tally.copied] = value
            tally.copied += 1


@compiled
def _tally(segments: np.ndarray, tallies: np.ndarray) -> bool:
    """Returns False if there was too little room."""
    for segment in segments:
        for start in range(0, segment.size // 8, _VALUES_AT_ONCE):
            count = min(segment.size // 8 - start, _VALUES_AT_ONCE)
            for tally in tallies:
                if tally.copied + count + LANES > tally.room:
                    return False
                _copy_within(tally, segment.source + 8 * start, count)
    return True


def _sorted_sample(segments: np.ndarray, n: int) -> np.ndarray:
    """One value from each stretch of the rows, at a place that no regular pattern in them follows."""
    count = int(n ** (2 / 3) / 2)
    numbers = np.arange(count)
    offsets = 8 * ((numbers + numbers * _GOLDEN_RATIO % 1) * (n / count)).astype(np.int64).clip(max=n - 1)
    ends = np.cumsum(segments["size"])
    own = ends.searchsorted(offsets, side="right")
    return np.sort(gather((segments["source"] + segments["size"] - ends)[own] + offsets, FLOAT64))


@dataclass
class _Bracket:
    first: int  # the places of its bounds in the sample, which may lie past either end
    last: int
    ranks: list[int]


def _brackets(ranks: list[int], n: int, sample_size: int) -> list[_Bracket]:
    """Of ranks in rising order. Those that are close together share one."""
    brackets: list[_Bracket] = []
    for rank in ranks:
        share = rank / n
        reach = _REACH * np.sqrt(sample_size * share * (1 - share)) + 10
        first = int(share * sample_size - reach)
        last = int(share * sample_size + reach)
        if not brackets or first > brackets[-1].last:
            brackets.append(_Bracket(first, last, []))
        brackets[-1].last = max(brackets[-1].last, last)
        brackets[-1].ranks.append(rank)
    return brackets


def _values_in(ranks: list[int], tallies: np.ndarray, rooms: np.ndarray) -> dict[int, float]:
    """Those of the ranks that lie in one bracket, from each thread's tally of it and the values that it copied."""
    between = np.concatenate([room[:count] for room, count in zip(rooms, tallies["copied"], strict=True)])
    below_low, on_low, on_high = (int(tallies[name].sum()) for name in ("below_low", "on_low", "on_high"))
    start = below_low + on_low
    stop = start + len(between)
    select(between, [rank - start for rank in ranks if start <= rank < stop])
    low, high = tallies[["low", "high"]][0]
    return {
        rank: low if rank < start else between[rank - start] if rank < stop else high
        for rank in ranks
        if below_low <= rank < stop + on_high
    }


def values_at_ranks(segments: np.ndarray, ranks: np.ndarray, threads: int) -> np.ndarray | None:
    """Of one column's segments in memory. None if the ranks are too many, or the sample was misleading."""
    n = int(segments["size"].sum()) // 8
    wanted = sorted(set(ranks.tolist()))
    sample = _sorted_sample(segments, n)
    brackets = _brackets(wanted, n, len(sample))
    if len(brackets) > _MOST_BRACKETS:
        return None

    parts = np.array_split(segments, min(threads, 1 + n // (8 * FEWEST_VALUES)))
    widest = max(each.last - each.first for each in brackets) * n // len(sample)
    # A part may have all of a bracket, as when the rows came in order. Room that stays untouched costs no time.
    rooms = np.empty((len(parts), len(brackets), widest + widest // 2 + _VALUES_AT_ONCE + LANES))
    tallies = np.zeros(rooms.shape[:2], _TALLY)
    tallies["out"] = [[room.ctypes.data for room in own] for own in rooms]
    tallies["room"] = rooms.shape[2]
    tallies["low"] = [sample[each.first] if each.first > 0 else -np.inf for each in brackets]
    tallies["high"] = [sample[each.last] if each.last < len(sample) else np.inf for each in brackets]
    if not all(call_together(_tally, list(zip(parts, tallies, strict=True)))):
        return None

    found: dict[int, float] = {}
    for number, bracket in enumerate(brackets):
        found |= _values_in(bracket.ranks, tallies[:, number], rooms[:, number])
    return np.array([found[rank] for rank in ranks.tolist()]) if len(found) == len(wanted) else None
