"""Fits that stay in Python while a handle goes through the query.

A transform's fit may be large, and DuckDB would copy it into every row. So the aggregate inside a transform returns a
handle, which the scalar takes in place of the STRUCT.
"""

import itertools
import secrets

import numpy as np
import pyarrow as pa

from duckstat.engine.api.sqltypes import UBIGINT
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.messages import WrongCall

HANDLE = UBIGINT
_BYTES_PER_HANDLE = 200

_kept: dict[int, tuple[pa.Array, int]] = {}  # a batch of fits, and a row of it
_next_handles = itertools.count(secrets.randbits(62))


def handles_for(call: Call, fits: pa.Array) -> np.ndarray:
    """A handle for each fit, good for as long as the call lives."""
    size = fits.nbytes + _BYTES_PER_HANDLE * len(fits)
    handles = list(itertools.islice(_next_handles, len(fits)))
    call.memory.needed.charge(size)
    fits = pa.concat_arrays([fits])  # a copy in Arrow's own memory, which NumPy's allocator does not count again
    _kept.update((handle, (fits, row)) for row, handle in enumerate(handles))

    def forget() -> None:
        call.memory.needed.charge(-size)
        for handle in handles:
            del _kept[handle]

    call.on_release.append(forget)
    # A fit that equals the one before shares its handle, and so is not loaded again.
    is_new = np.array([True] + [not each.equals(before) for before, each in itertools.pairwise(fits)])
    return np.array(handles)[np.flatnonzero(is_new)[np.cumsum(is_new) - 1]]


def fields_of_handle(handle: int | None) -> dict[str, pa.Scalar]:
    if handle is None:
        return {}
    if handle not in _kept:
        raise WrongCall(f"fit is {handle}, but must be a STRUCT such as the function that fits it returns.")
    fits, row = _kept[handle]
    return dict(fits[row])
