"""The forms in which a function may return a batch of results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.numerics.arrow_arrays import text_array


@dataclass(frozen=True)
class Lists:
    """LIST or MAP results: `elements` laid end to end, and how many belong to each row.

    A row without elements is NULL, like DuckDB's own `list` of no rows, unless `valid` says which are not.
    """

    lengths: np.ndarray
    elements: Any
    valid: np.ndarray | None = None
    reservation: object = None  # from `memory.reserve`, for elements that are Python objects

    @property
    def is_valid(self) -> np.ndarray:
        return self.lengths > 0 if self.valid is None else self.valid


@dataclass(frozen=True)
class Blocks:
    """Results that were computed for a few rows at a time: the number of rows of each block, and its results."""

    blocks: list[tuple[int, Any]]
    order: np.ndarray | None = None  # each row's place among those of all blocks, if they were not taken in turn

    def as_values(self, type: SqlType) -> Any:
        """An array or a list, if each block is a plain value for one row. That is quicker to write. Otherwise None."""
        if self.order is not None or any(rows != 1 for rows, _ in self.blocks):
            return None
        values = [value for _, value in self.blocks]
        if type.is_number and all(isinstance(each, float | np.floating | None) for each in values):
            return np.array(values, float)
        if type.is_number and all(isinstance(each, int | np.integer | np.bool_) for each in values):
            return np.array(values)
        if type.id == Id.VARCHAR and all(isinstance(each, str | None) for each in values):
            return values
        return None


def fields_of(type: SqlType, values: dict[str, Any]) -> list[tuple[SqlType, Any]]:
    """The type and the values of each field of a STRUCT, with None for one that is left out."""
    _check_keys(type, values)
    return [(field_type, values.get(name)) for name, field_type in type.children]


def _check_keys(type: SqlType, value: Any) -> None:
    """A key that names no field is a slip in a statistic, which would leave the field that was meant NULL."""
    if isinstance(value, dict) and (unknown := value.keys() - dict(type.children).keys()):
        raise ValueError(f"the result has the keys {sorted(unknown)}, which its declaration lacks")
    if isinstance(value, list) and type.is_list and value:
        _check_keys(type.element, value[0])


def as_arrow(type: SqlType, values: Any, count: int) -> pa.Array:
    """From an Arrow or NumPy array, one value for all rows, a list of Python values, `Lists` or `Blocks`.

    A STRUCT may also be a dict of these, in which a field that is left out is NULL.
    """
    if values is None:
        return pa.nulls(count, type.arrow)
    if isinstance(values, dict):
        fields = [as_arrow(field_type, field, count) for field_type, field in fields_of(type, values)]
        return pa.Array.from_buffers(type.arrow, count, [None], children=fields)
    if isinstance(values, Blocks):
        array = pa.concat_arrays([as_arrow(type, block, rows) for rows, block in values.blocks])
        if values.order is not None:
            array = arrays.take(array, values.order)
    elif isinstance(values, Lists):
        offsets = np.concatenate([[0], np.cumsum(values.lengths)]).astype(np.int64)
        buffers = [arrays.bitmap(values.is_valid), pa.py_buffer(offsets)]
        elements = as_arrow(type.element, values.elements, offsets[-1])
        array = pa.Array.from_buffers(type.arrow, len(values.lengths), buffers, children=[elements])
    elif isinstance(values, pa.DictionaryArray):
        array = arrays.copy_text(values)
    elif isinstance(values, str) and type.id == Id.VARCHAR:
        array = arrays.take(text_array([values]), np.zeros(count, np.int64))
    elif isinstance(values, pa.Array):
        array = values if values.type == type.arrow else values.cast(type.arrow)
    elif isinstance(values, list) and type.id == Id.VARCHAR and all(isinstance(each, str | None) for each in values):
        array = text_array(values)
    elif isinstance(values, list):
        if type.children:
            for value in values:
                _check_keys(type, value)
        array = pa.array(values, type.arrow, from_pandas=True)  # which reads NaN as NULL in a field of any type
    elif (values := np.broadcast_to(values, count)).dtype.kind in "biuf":
        valid = values == values
        array = arrays.to_arrow(type, np.where(valid, values, 0).astype(type.layout, copy=False), valid)
    else:
        array = text_array(values.tolist()) if type.id == Id.VARCHAR else pa.array(values.tolist(), type.arrow)
    if len(array) != count:
        raise ValueError(f"{len(array)} results for {count} rows")
    if type.id in (Id.ENUM, Id.UUID) and (strange := arrays.validity(array) & ~arrays.representable(type, array)).any():
        raise WrongCall(f"{spell(array[int(strange.argmax())].as_py())} is not a value of {type}.")
    return array
