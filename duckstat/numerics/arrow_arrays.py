"""Between Arrow and NumPy or Python. Arrow's own conversions import pandas, which takes longer than most queries."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def _values(array: pa.Array, dtype: type) -> np.ndarray:
    """Whether NULL or not."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))[array.offset :]


def flags(array: pa.Array) -> np.ndarray:
    """False for NULL."""
    return _values(pc.and_kleene(array, array.is_valid()).cast(pa.uint8()), bool)


def doubles(array: pa.Array) -> np.ndarray:
    """NaN for NULL."""
    return np.where(flags(array.is_valid()), _values(array.cast(pa.float64()), float), np.nan)


def text_array(texts: Sequence[str | None]) -> pa.Array:
    encoded = [(text or "").encode() for text in texts]
    is_valid = np.packbits(np.array([text is not None for text in texts], bool), bitorder="little")
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [pa.py_buffer(each) for each in (is_valid, ends, b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)
