"""A UUID is text in Arrow. In DuckDB it is a 128-bit integer, with its top bit flipped to sort as that text does."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.engine.api.sqltypes import WIDE

_NIL = "00000000-0000-0000-0000-000000000000"
_PATTERN = f"^{_NIL.replace('0', '[0-9a-fA-F]')}$"
_IS_DIGIT = np.array([character != "-" for character in _NIL])
_TOP_BIT = np.uint64(1 << 63)


def are_uuids(texts: pa.Array) -> pa.Array:
    return pc.match_substring_regex(texts, _PATTERN)


def unpack(items: np.ndarray) -> list[pa.Buffer]:
    """The offsets and the bytes of their text."""
    halves = np.column_stack([items["high"].astype(np.uint64) ^ _TOP_BIT, items["low"]]).astype(">u8")
    characters = np.full((len(items), len(_NIL)), ord("-"), np.uint8)
    characters[:, _IS_DIGIT] = np.frombuffer(halves.tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    return [pa.py_buffer(np.arange(len(items) + 1, dtype=np.int64) * len(_NIL)), pa.py_buffer(characters)]


def pack(characters: np.ndarray) -> np.ndarray:
    """From the bytes of their text, end to end."""
    digits = characters.reshape(-1, len(_NIL))[:, _IS_DIGIT].tobytes().decode()
    high, low = np.frombuffer(bytes.fromhex(digits), ">u8").reshape(-1, 2).T
    items = np.empty(len(low), WIDE)
    items["high"] = (high ^ _TOP_BIT).astype(np.int64)
    items["low"] = low
    return items
