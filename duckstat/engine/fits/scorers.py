"""Scorers: a stored fit, laid out for the compiled function that applies it to rows.

The fit is a NamedTuple of numbers, arrays and other such tuples, whose annotations give their types. It is packed into
one block, in the layout that Numba uses for that tuple, so the function reads it by the names of its fields.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import getitem
from typing import Annotated, Any, NamedTuple, Self, get_origin, get_type_hints

import numpy as np

from duckstat.engine.api.native import FLOAT64, WORD, Address, array_at, at, invoke
from duckstat.engine.api.strings import bytes_of, length_of
from duckstat.runtime.jit import ArrayType, Kernel, inlined, intrinsic, types


class Batch(NamedTuple):
    """A run of rows that share a fit. Read it with `column_of`, and write to `output_of`."""

    columns: Address  # the address of each of the call's columns
    start: int
    size: int
    out: Address
    stride: int  # the items from one output's first row to the next one's


class Nested(NamedTuple):
    """A scorer as a field of another one's fit."""

    kernel: Address
    fit: Address
    width: int


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Scorer:
    kernel: Address
    packed: np.ndarray
    width: int  # how many outputs it gives each row
    uses: "tuple[Scorer, ...]" = ()  # keeps the nested ones alive
    notes: Any = None  # for the Python code that makes results of the outputs
    steps: int = 1  # roughly how many operations a row takes, so that a slow batch can be interrupted

    @property
    def nested(self) -> Nested:
        return Nested(self.kernel, self.packed.ctypes.data, self.width)

    @property
    def nbytes(self) -> int:
        return self.packed.nbytes + getattr(self.notes, "nbytes", 0) + sum(each.nbytes for each in self.uses)

    def with_notes(self, notes: Any) -> Self:
        return replace(self, notes=notes)


@inlined
def column_of(batch: Batch, index: int) -> np.ndarray:
    return array_at(at(batch.columns, WORD)[index] + 8 * batch.start, batch.size, FLOAT64)


@inlined
def output_of(batch: Batch, index: int) -> np.ndarray:
    return array_at(batch.out + 8 * batch.stride * index, batch.size, FLOAT64)


@inlined
def block_of(batch: Batch, start: int, size: int) -> Batch:
    """At most `size` rows from row `start` on, for a scorer whose working arrays should fit the processor's cache."""
    return Batch(batch.columns, batch.start + start, min(size, batch.size - start), batch.out + 8 * start, batch.stride)


@inlined
def outputs_of(nested: Nested, batch: Batch) -> np.ndarray:
    """What a nested scorer gives the batch, with a row for each output."""
    out = np.empty((nested.width, batch.size))
    if not invoke(nested.kernel, (nested.fit, batch.columns, batch.start, batch.size, out.ctypes.data, batch.size)):
        raise MemoryError
    return out


@cache
def _field_types(annotation: Any) -> list[Any]:
    return list(get_type_hints(annotation, include_extras=True).values())


def _array_type(annotation: Any) -> ArrayType | None:
    return annotation.__metadata__[0] if get_origin(annotation) is Annotated else None


def _numba_type(annotation: Any) -> Any:
    from numba import from_dtype

    if array := _array_type(annotation):
        return types.Array(from_dtype(array.dtype), array.ndim, "C")
    if annotation in (int, bool):
        return types.int64
    if annotation is float:
        return types.float64
    return types.BaseTuple.from_types([_numba_type(field) for field in _field_types(annotation)], annotation)


@cache
def _leaf_types(annotation: Any) -> list[tuple[tuple[int, ...], Any]]:
    """The path to each number and array of a fit, and its type: `int`, `float` or an `ArrayType`."""
    if annotation in (int, bool, float) or _array_type(annotation):
        return [((), _array_type(annotation) or (float if annotation is float else int))]
    fields = enumerate(_field_types(annotation))
    return [((place, *path), type) for place, field in fields for path, type in _leaf_types(field)]


def _leaf(type: Any, value: Any) -> Any:
    """A number as a word, or an array whose items are whole words."""
    if type is int:
        return int(value)
    if type is float:
        return np.float64(value).view(WORD)
    array = np.ascontiguousarray(value, type.dtype)
    if array.ndim != type.ndim:
        raise ValueError(f"an array of {array.ndim} dimensions was given for one of {type.ndim}")
    return array


def _array_header(array: np.ndarray, data: Address) -> list[int]:
    """Numba's form of an array. The zeros say that it has no owner to count references for."""
    return [0, 0, array.size, array.itemsize, data, *array.shape, *array.strides]


def _pack(type: Any, fit: tuple) -> np.ndarray:
    """The tuple, followed by the data of its arrays."""
    leaves = [_leaf(own, reduce(getitem, path, fit)) for path, own in _leaf_types(type)]
    arrays = [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]
    tuple_size = len(leaves) + sum(4 + 2 * array.ndim for array in arrays)  # as `_array_header` has so many more words
    packed = np.empty(tuple_size + sum(array.nbytes for array in arrays) // 8, WORD)
    words = []
    start = tuple_size
    address = packed.ctypes.data
    for leaf in leaves:
        if isinstance(leaf, np.ndarray):
            packed[start : start + leaf.nbytes // 8] = leaf.ravel().view(WORD)
            words += _array_header(leaf, address + 8 * start)
            start += leaf.nbytes // 8
        else:
            words.append(leaf)
    packed[:tuple_size] = words
    return packed


def _unpacker(annotation: Any) -> Any:
    @intrinsic
    def unpack(_: Any, address: Any) -> Any:
        type = _numba_type(annotation)

        def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
            return builder.load(builder.inttoptr(given[0], context.get_value_type(type).as_pointer()))

        return type(types.intp), emit

    return unpack


def scorer(function: Callable[[Any, Batch], None]) -> Callable[..., Scorer]:
    """Compile `function(fit, batch)`, which writes each row's outputs. NaN is NULL, and no index is checked.

    The result makes a `Scorer` of a fit: `function(fit, width=1, uses=(), steps=1)`.
    """
    type = get_type_hints(function)["fit"]
    unpack = _unpacker(type)
    score = inlined(function)

    def run(fit: Address, columns: Address, start: int, size: int, out: Address, stride: int) -> int:
        score(unpack(fit), Batch(columns, start, size, out, stride))
        return 1

    run.__qualname__ = f"run_{function.__qualname__}"
    kernel = Kernel(run, made_from=function)

    def make(fit: tuple, width: int = 1, uses: Scorer | tuple[Scorer, ...] = (), steps: int = 1) -> Scorer:
        used = (uses,) if isinstance(uses, Scorer) else uses
        return Scorer(kernel.address, _pack(type, fit), width, used, steps=steps + sum(each.steps for each in used))

    return make


@inlined
def doubles_in(blob: float) -> np.ndarray:
    """The contents of an item of a BLOB column, which is none if it is NULL."""
    if np.isnan(blob):
        return array_at(0, 0, FLOAT64)
    return array_at(bytes_of(int(blob)), length_of(int(blob)) // 8, FLOAT64)
