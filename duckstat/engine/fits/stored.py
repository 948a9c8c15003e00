"""The fields of one stored fit. They are data that anyone may have edited, so each is checked as it is read."""

from collections.abc import Collection
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import DOUBLE
from duckstat.engine.calls.domains import ANY_NUMBER, FINITE, Domain
from duckstat.engine.calls.messages import WrongCall, plain, spell


def _is_number(type: pa.DataType) -> bool:
    return pa.types.is_floating(type) or pa.types.is_integer(type) or pa.types.is_decimal(type)


def _doubles(numbers: pa.Array) -> np.ndarray:
    """With NaN for NULL."""
    if pa.types.is_float64(numbers.type):
        return np.where(arrays.validity(numbers), arrays.from_arrow(DOUBLE, numbers), np.nan)
    return np.array(numbers.to_pylist(), float)  # which rounds a decimal correctly


class Stored:
    def __init__(self, path: str, fields: dict[str, pa.Scalar]) -> None:
        """`path` is how a message names the STRUCT, as in `model.predictors[2]`."""
        self._path = path
        self._fields = fields

    def has(self, name: str) -> bool:
        return name in self._fields and self._fields[name].is_valid

    @property
    def filled(self) -> list[str]:
        """The names of the fields that are not NULL."""
        return list(filter(self.has, self._fields))

    def require(self, *names: str) -> None:
        """These fields of a model may be NULL, but must be there."""
        for name in names:
            if name not in self._fields:
                raise WrongCall(
                    f"{self._path}.kind is {spell(self._value('kind'))}, but it lacks the field {name}. "
                    "INSERT drops the fields that a table lacks, so give each kind of model its own table, "
                    "or use UNION ALL BY NAME. Then fit again."
                )

    def wrong(self, name: str, allowed: str) -> WrongCall:
        given = spell(self._fields[name]) if name in self._fields else "absent"
        given = given if len(given) <= 100 else f"{given[:97]}..."
        return WrongCall(
            f"{self._path}.{name} is {given}, but must be {allowed}. Pass the fit as it was made, or fit again."
        )

    def _value(self, name: str) -> object:
        return plain(self._fields[name]) if self.has(name) else None

    def _items(self, name: str, allowed: str) -> pa.Array:
        if not self.has(name) or not pa.types.is_large_list(self._fields[name].type):
            raise self.wrong(name, allowed)
        return self._fields[name].values

    def length(self, name: str) -> int:
        return len(self._items(name, "a list"))

    def text(self, name: str, among: Collection[str] = ()) -> str:
        value = self._value(name)
        if not isinstance(value, str) or (among and value not in among):
            raise self.wrong(name, f"one of {spell(list(among))}" if among else "text")
        return value

    def blob(self, name: str) -> memoryview:
        if not self.has(name) or not pa.types.is_large_binary(self._fields[name].type):
            raise self.wrong(name, "a BLOB")
        return memoryview(self._fields[name].as_buffer())

    def ticks(self, name: str) -> int:
        """A time or a whole number, in the units of its type."""
        if not self.has(name):
            raise self.wrong(name, "a time")
        field = self._fields[name]
        return field.value if pa.types.is_temporal(field.type) else int(field.as_py())

    def flag(self, name: str) -> bool:
        if not isinstance(value := self._value(name), bool):
            raise self.wrong(name, "true or false")
        return value

    def number(self, name: str, domain: Domain = FINITE) -> float:
        if not self.has(name) or not _is_number(self._fields[name].type) or self._fields[name].as_py() not in domain:
            raise self.wrong(name, domain.wording)
        return float(self._fields[name].as_py())

    def figure(self, name: str) -> float:
        """Any number, with NaN for NULL."""
        if not self.has(name) or self._value(name) != self._value(name):
            return np.nan
        return self.number(name, ANY_NUMBER)

    def _numbers(self, name: str, items: pa.Array, domain: Domain, gaps: bool, allowed: str) -> np.ndarray:
        if len(items) and not _is_number(items.type):
            raise self.wrong(name, allowed)
        numbers = _doubles(items)
        if not ((domain.low <= numbers) & (numbers <= domain.high) | (np.isnan(numbers) & gaps)).all():
            raise self.wrong(name, allowed)
        return numbers

    def vector(self, name: str, length: int | None, domain: Domain = FINITE, gaps: bool = False) -> np.ndarray:
        """A list of so many numbers, or with None, of at least one. With `gaps`, NULL is allowed and gives NaN."""
        allowed = f"a list of {'one or more' if length is None else length} items, each {domain.wording}"
        items = self._items(name, allowed)
        has_wrong_length = not len(items) if length is None else len(items) != length
        if has_wrong_length:
            raise self.wrong(name, allowed)
        return self._numbers(name, items, domain, gaps, allowed)

    def large_vector(self, name: str, length: int | None, domain: Domain) -> np.ndarray:
        """As `vector`, but it may be a view of the field, and cannot be changed."""
        items = self._items(name, "a list")
        if pa.types.is_float64(items.type) and len(items) == (length or len(items)) > 0 and not items.null_count:
            numbers = arrays.from_arrow(DOUBLE, items)
            if domain.low <= numbers.min() and numbers.max() <= domain.high:
                return numbers
        return self.vector(name, length, domain)

    def matrix(
        self, name: str, rows: int | None, width: int, domain: Domain = FINITE, gaps: bool = False
    ) -> np.ndarray:
        """A list of lists, read as `vector` reads one."""
        allowed = f"{'one or more' if rows is None else rows} lists of {width} items, each {domain.wording}"
        lists = self._items(name, allowed)
        has_wrong_length = not len(lists) if rows is None else len(lists) != rows
        is_nested = pa.types.is_large_list(lists.type) and not lists.null_count
        if has_wrong_length or not is_nested or (np.diff(arrays.numbers(lists.offsets)) != width).any():
            raise self.wrong(name, allowed)
        return self._numbers(name, lists.flatten(), domain, gaps, allowed).reshape(len(lists), width)

    def labels(self, name: str) -> pa.Array:
        allowed = "a list of one or more labels that are distinct and not NULL"
        labels = self._items(name, allowed)
        if not len(labels) or pa.types.is_nested(labels.type) or labels.null_count:
            raise self.wrong(name, allowed)
        if len(pc.unique(labels)) < len(labels) or (
            pa.types.is_floating(labels.type) and np.isnan(_doubles(labels)).any()
        ):
            raise self.wrong(name, allowed)
        return labels

    def texts(self, name: str) -> list[str]:
        items = self._items(name, "a list of text")
        if len(items) and (items.null_count or not pa.types.is_large_string(items.type)):
            raise self.wrong(name, "a list of text")
        return items.to_pylist()

    def flags(self, name: str, length: int) -> list[bool]:
        items = self._items(name, "a list")
        if len(items) != length or items.null_count or (length and not pa.types.is_boolean(items.type)):
            raise self.wrong(name, f"a list of {length} items, each true or false")
        return items.to_pylist()

    def distinct_texts(self, name: str) -> list[str]:
        """One or more."""
        texts = self.texts(name)
        if not texts or len(set(texts)) < len(texts):
            raise self.wrong(name, "a list of one or more labels that are distinct and not NULL")
        return texts

    def names(self, name: str, least: int = 1) -> list[str]:
        """The names of columns, which DuckDB does not tell apart by letter case."""
        names = self.texts(name)
        if len(names) < least or len({each.lower() for each in names}) < len(names):
            raise self.wrong(name, "a list of one or more distinct names")
        return names

    def struct(self, name: str) -> Self:
        if not self.has(name) or not pa.types.is_struct(self._fields[name].type):
            raise self.wrong(name, "a STRUCT")
        return type(self)(f"{self._path}.{name}", dict(self._fields[name]))

    def _structs(self, name: str) -> pa.Array:
        structs = self._items(name, "a list of STRUCTs")
        if not pa.types.is_struct(structs.type):
            raise self.wrong(name, "a list of STRUCTs")
        return structs

    def rows(self, name: str) -> list[Self]:
        """A list of STRUCTs, one STRUCT at a time."""
        structs = self._structs(name)
        columns = dict(zip(structs.type.names, structs.flatten(), strict=True))
        return [
            type(self)(f"{self._path}.{name}[{row + 1}]", {key: column[row] for key, column in columns.items()})
            for row in range(len(structs))
        ]

    def columns(self, name: str) -> Self:
        """A list of STRUCTs, as one STRUCT of lists."""
        structs = self._structs(name)
        offsets = pa.py_buffer(np.array([0, len(structs)], np.int64))
        lists = (
            pa.Array.from_buffers(pa.large_list(column.type), 1, [None, offsets], children=[column])[0]
            for column in structs.flatten()
        )
        return type(self)(f"{self._path}.{name}", dict(zip(structs.type.names, lists, strict=True)))

    def items(self, name: str, length: int) -> Self:
        """A list of so many items, as a STRUCT whose fields are their positions from 1."""
        items = self._items(name, f"a list of {length} items")
        if len(items) != length:
            raise self.wrong(name, f"a list of {length} items")
        return type(self)(f"{self._path}.{name}", {str(place): item for place, item in enumerate(items, 1)})
