"""Parquet and data frames turn 128-bit integers into doubles. So a fit keeps each list of them a second time, as text.

The copy of the HUGEINT list `items` is the field `items_as_hugeint`, which is read in its place.
"""

import numpy as np
import pyarrow as pa

from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import VARCHAR, Id, SqlType, list_of, struct_of
from duckstat.engine.calls.messages import WrongCall
from duckstat.engine.calls.results import Lists, as_arrow
from duckstat.numerics.arrow_arrays import text_array

_WIDE_TYPES = {id.name.lower(): SqlType(id, id.name) for id in (Id.HUGEINT, Id.UHUGEINT)}
_TEXTS = list_of(VARCHAR)


def original_of(name: str) -> tuple[str, SqlType] | None:
    """If the field is a copy, the name of its list and the type of its items."""
    original, _, type = name.rpartition("_as_")
    return (original, _WIDE_TYPES[type]) if original and type in _WIDE_TYPES else None


def with_copies(type: SqlType) -> SqlType:
    """The type of a result, with a copy of each field that is a list of 128-bit integers."""
    copies = {
        f"{name}_as_{field.element.sql.lower()}": _TEXTS
        for name, field in type.children
        if type.id == Id.STRUCT and field.id == Id.LIST and field.element in _WIDE_TYPES.values()
    }
    return struct_of(dict(type.children) | copies) if copies else type


def _as_text(lists: pa.Array, type: SqlType) -> Lists:
    items = arrays.from_arrow(type, lists.flatten())
    numbers = (int.from_bytes(item.tobytes(), "little", signed=type.id == Id.HUGEINT) for item in items)
    is_valid = arrays.validity(lists)
    lengths = np.where(is_valid, np.diff(arrays.numbers(lists.offsets)), 0)
    return Lists(lengths, text_array(list(map(str, numbers))), is_valid)


def add_copies(type: SqlType, fits: pa.Array) -> pa.Array:
    """Fill in the fields that `with_copies` added to the type."""
    fields = dict(zip(fits.type.names, fits.flatten(), strict=True))
    for name, _ in type.children:
        if original := original_of(name):
            fields[name] = _as_text(fields[original[0]], original[1])
    return arrays.take(as_arrow(type, fields, len(fits)), np.where(arrays.validity(fits), np.arange(len(fits)), -1))


def _from_text(name: str, texts: pa.Scalar, type: SqlType) -> pa.Scalar:
    try:
        numbers = [int(text) for text in texts.as_py()]
        items = b"".join(number.to_bytes(16, "little", signed=type.id == Id.HUGEINT) for number in numbers)
    except (TypeError, ValueError, OverflowError):
        raise WrongCall(f"{name} must be a list of {type}s as text. Pass the fit as it was made.") from None
    labels = arrays.to_arrow(type, np.frombuffer(items, type.layout), np.ones(len(numbers), bool))
    return as_arrow(list_of(type), Lists(np.array([len(labels)]), labels), 1)[0]


def restored(path: str, fields: dict[str, pa.Scalar]) -> dict[str, pa.Scalar]:
    """A stored fit's fields, with each list that has a copy as it was made."""
    lists = {}
    for name, field in fields.items():
        if field.is_valid and (original := original_of(name)):
            lists[original[0]] = _from_text(f"{path}.{name}", field, original[1])
    return fields | lists
