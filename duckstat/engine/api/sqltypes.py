"""DuckDB's types, with how each is laid out in a vector and which Arrow type stands for it."""

import ctypes
import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.engine.api import capi
from duckstat.engine.api.capi import Handle


class LogicalTypeId(IntEnum):
    INVALID = 0  # also stands for each type not listed here
    SQLNULL = 1
    UNKNOWN = 2
    ANY = 3
    BOOLEAN = 10
    TINYINT = 11
    SMALLINT = 12
    INTEGER = 13
    BIGINT = 14
    DATE = 15
    TIME = 16
    TIMESTAMP_SEC = 17
    TIMESTAMP_MS = 18
    TIMESTAMP = 19
    TIMESTAMP_NS = 20
    DECIMAL = 21
    FLOAT = 22
    DOUBLE = 23
    VARCHAR = 25
    BLOB = 26
    INTERVAL = 27
    UTINYINT = 28
    USMALLINT = 29
    UINTEGER = 30
    UBIGINT = 31
    TIMESTAMP_TZ = 32
    BIGNUM = 39
    UHUGEINT = 49
    HUGEINT = 50
    UUID = 54
    STRUCT = 100
    LIST = 101
    MAP = 102
    ENUM = 104
    ARRAY = 108


Id = LogicalTypeId
WIDE = np.dtype([("low", np.uint64), ("high", np.int64)])  # a 128-bit integer, a string or a list entry

_NUMBERS: dict[LogicalTypeId, tuple[Any, pa.DataType]] = {
    Id.SQLNULL: (np.int32, pa.int32()),
    Id.BOOLEAN: (np.uint8, pa.bool_()),
    Id.TINYINT: (np.int8, pa.int8()),
    Id.SMALLINT: (np.int16, pa.int16()),
    Id.INTEGER: (np.int32, pa.int32()),
    Id.BIGINT: (np.int64, pa.int64()),
    Id.HUGEINT: (WIDE, pa.decimal128(38, 0)),
    Id.UTINYINT: (np.uint8, pa.uint8()),
    Id.USMALLINT: (np.uint16, pa.uint16()),
    Id.UINTEGER: (np.uint32, pa.uint32()),
    Id.UBIGINT: (np.uint64, pa.uint64()),
    Id.UHUGEINT: (WIDE, pa.decimal128(38, 0)),
    Id.FLOAT: (np.float32, pa.float32()),
    Id.DOUBLE: (np.float64, pa.float64()),
}
_PLAIN = _NUMBERS | {
    Id.VARCHAR: (WIDE, pa.large_string()),
    Id.UUID: (WIDE, pa.large_string()),
    Id.DATE: (np.int32, pa.date32()),
    Id.TIME: (np.int64, pa.time64("us")),
    Id.TIMESTAMP_SEC: (np.int64, pa.timestamp("s")),
    Id.TIMESTAMP_MS: (np.int64, pa.timestamp("ms")),
    Id.TIMESTAMP: (np.int64, pa.timestamp("us")),
    Id.TIMESTAMP_NS: (np.int64, pa.timestamp("ns")),
    Id.TIMESTAMP_TZ: (np.int64, pa.timestamp("us", "UTC")),
}
TICKS_PER_DAY = {
    Id.DATE: 1,
    Id.TIMESTAMP_SEC: 86_400,
    Id.TIMESTAMP_MS: 86_400 * 10**3,
    Id.TIMESTAMP: 86_400 * 10**6,
    Id.TIMESTAMP_TZ: 86_400 * 10**6,
    Id.TIMESTAMP_NS: 86_400 * 10**9,
}


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def without_globs(path: str) -> str:
    """A path that DuckDB will not take for a glob."""
    return re.sub(r"[*?\[]", r"[\g<0>]", path)


def quote_path(path: str) -> str:
    return quote_text(without_globs(path))


@dataclass(frozen=True)
class SqlType:
    id: LogicalTypeId
    sql: str
    children: tuple[tuple[str, "SqlType"], ...] = ()  # a STRUCT's fields, or a LIST's or MAP's one element
    levels: tuple[str, ...] = ()  # of an ENUM
    digits: int = 0  # of a DECIMAL
    scale: int = 0
    item: "SqlType | None" = None  # of an ARRAY, which does not cross to Arrow, and so has no children
    length: int = 0

    def __str__(self) -> str:
        return self.sql if len(self.sql) <= 120 else f"{self.id.name}(...)"

    @property
    def is_number(self) -> bool:
        return self.id in _NUMBERS or self.id in (Id.DECIMAL, Id.BIGNUM)

    @property
    def is_label(self) -> bool:
        return self.id in _PLAIN or self.id in (Id.DECIMAL, Id.ENUM)

    @property
    def is_text(self) -> bool:
        """Whether it is a label that cannot be taken for a number or a time."""
        return self.id in (Id.VARCHAR, Id.ENUM, Id.UUID)

    @property
    def is_date(self) -> bool:
        """Or a timestamp."""
        return self.id in TICKS_PER_DAY

    @property
    def is_string(self) -> bool:
        return self.id in (Id.VARCHAR, Id.BLOB)

    @property
    def is_list(self) -> bool:
        return self.id in (Id.LIST, Id.MAP)

    @property
    def has_several_values(self) -> bool:
        return bool(self.children) or self.sql.startswith("TUPLE") or self.id == Id.ARRAY

    @property
    def is_readable(self) -> bool:
        """Whether values of this type can cross to and from Arrow."""
        if self.children:
            return all(child.is_readable for _, child in self.children)
        return self.is_label or self.id == Id.BLOB

    @property
    def element(self) -> "SqlType":
        return self.children[0][1]

    @cached_property
    def layout(self) -> np.dtype:
        """One item of a vector of this type."""
        if self.id == Id.DECIMAL:
            widths: Any = ((4, np.int16), (9, np.int32), (18, np.int64), (38, WIDE))
            return next(np.dtype(layout) for digits, layout in widths if self.digits <= digits)
        if self.id == Id.ENUM:
            return np.min_scalar_type(len(self.levels))
        return np.dtype(_PLAIN[self.id][0]) if self.id in _PLAIN else WIDE

    @cached_property
    def arrow(self) -> pa.DataType:
        """An ENUM or a UUID is its text, and a MAP a list of `{key, value}`."""
        if self.id == Id.STRUCT:
            return pa.struct([(name, child.arrow) for name, child in self.children])
        if self.is_list:
            return pa.large_list(self.element.arrow)
        if self.id == Id.DECIMAL:
            return pa.decimal128(self.digits, self.scale)
        if self.id == Id.BLOB:
            return pa.large_binary()
        return _PLAIN[Id.VARCHAR if self.id == Id.ENUM else self.id][1]

    @cached_property
    def arrow_levels(self) -> pa.Array:
        return pa.array(self.levels, pa.large_string())


BOOLEAN, INTEGER, BIGINT, UBIGINT, DOUBLE, VARCHAR, BLOB = (
    SqlType(id, id.name) for id in (Id.BOOLEAN, Id.INTEGER, Id.BIGINT, Id.UBIGINT, Id.DOUBLE, Id.VARCHAR, Id.BLOB)
)


def struct_of(fields: dict[str, SqlType]) -> SqlType:
    members = ", ".join(f"{quote_name(name)} {child.sql}" for name, child in fields.items())
    return SqlType(Id.STRUCT, f"STRUCT({members})", tuple(fields.items()))


def list_of(element: SqlType) -> SqlType:
    return SqlType(Id.LIST, f"{element.sql}[]", (("", element),))


def map_of(key: SqlType, value: SqlType) -> SqlType:
    return SqlType(Id.MAP, f"MAP({key.sql}, {value.sql})", (("", struct_of({"key": key, "value": value})),))


def _parameter(handle: Handle, index: int, is_type: bool) -> Any:
    """A type with its name, or else a value's text."""
    name = capi.Text()
    with capi.owned("value", capi.get("logical_type_get_param", handle, index, ctypes.byref(name))) as value:
        if is_type:
            return str(name), take_type(capi.get("value_get_type", value))
        return capi.get_text("value_to_string", value)


def _parameters(handle: Handle, are_types: bool) -> list:
    return [_parameter(handle, index, are_types) for index in range(capi.get("logical_type_get_param_count", handle))]


def take_type(handle: Handle) -> SqlType:
    """Describe a logical type, and destroy its handle."""
    with capi.owned("logical_type", handle):
        number = capi.get("logical_type_get_id", handle)
        id = next((each for each in Id if each == number), Id.INVALID)
        if id == Id.STRUCT:
            return struct_of(dict(_parameters(handle, are_types=True)))
        if id == Id.LIST:
            return list_of(_parameters(handle, are_types=True)[0][1])
        if id == Id.ARRAY:
            sql = capi.get_text("logical_type_to_text", handle)
            item = _parameter(handle, 0, is_type=True)[1]
            return SqlType(id, sql, item=item, length=int(_parameter(handle, 1, is_type=False)))
        if id == Id.MAP:
            return map_of(*(child for _, child in _parameters(handle, are_types=True)))
        if id == Id.ENUM:
            levels = tuple(_parameters(handle, are_types=False))
            return SqlType(id, f"ENUM({', '.join(map(quote_text, levels))})", levels=levels)
        if id == Id.DECIMAL:
            digits, scale = map(int, _parameters(handle, are_types=False))
            return SqlType(id, f"DECIMAL({digits},{scale})", digits=digits, scale=scale)
        if id in (Id.SQLNULL, Id.VARCHAR):  # spelled so that a result can have the type
            return SqlType(id, "INTEGER" if id == Id.SQLNULL else "VARCHAR")
        return SqlType(id, capi.get_text("logical_type_to_text", handle))
