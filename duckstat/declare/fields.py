"""The fields of a STRUCT of columns. A fixed-size ARRAY of numbers is that many columns: `emb[1]`, `emb[2]`, ..."""

import re

from duckstat.engine.api.sqltypes import Id, SqlType, quote_name
from duckstat.engine.calls.messages import WrongCall

MOST_COLUMNS = 200  # of which an ARRAY is one
MOST_NUMBERS = 1000  # with each item of an ARRAY

_ITEM = re.compile(r"(.*)\[[1-9][0-9]*\]", re.DOTALL)


def item_name(array: str, item: int) -> str:
    """`item` counts from 1, as in SQL."""
    return f"{array}[{item}]"


def array_of(name: str) -> str | None:
    """The ARRAY whose item would have this name."""
    found = _ITEM.fullmatch(name)
    return found[1] if found else None


def _is_plain_number(type: SqlType) -> bool:
    return type.is_number and type.id not in (Id.BOOLEAN, Id.SQLNULL)


def is_array_of_numbers(type: SqlType) -> bool:
    return type.item is not None and _is_plain_number(type.item)


def is_list_of_numbers(type: SqlType) -> bool:
    return type.id == Id.LIST and _is_plain_number(type.element)


def as_written(name: str) -> str:
    """A column's name in SQL."""
    return name if name.isidentifier() else quote_name(name)


def how_to_cast(name: str, type: SqlType, length: int | None = None) -> str:
    """The advice for a LIST of numbers, which is what Parquet makes of an ARRAY."""
    cast = f"{as_written(name)} := {as_written(name)}::{type.element}[{length or 384}]"
    if length:
        return f"Cast it to an ARRAY, as in struct_pack({cast})."
    return f"To use the items of a LIST, cast it to an ARRAY of its length, as in struct_pack({cast})."


def refuse_names_of_items(fields: dict[str, SqlType]) -> None:
    """A fit could not tell such a column from an item of the ARRAY."""
    arrays = {name.lower() for name, type in fields.items() if is_array_of_numbers(type)}
    for name in fields:
        if (array := array_of(name)) and array.lower() in arrays:
            raise WrongCall(f"the column {quote_name(name)} is named like an item of the ARRAY {array}. Rename it.")
