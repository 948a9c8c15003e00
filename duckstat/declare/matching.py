"""Matching a stored fit to the columns of the call that applies it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from duckstat.declare.fields import array_of, as_written, how_to_cast, is_list_of_numbers, item_name
from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import Id
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.domains import ANY_NUMBER
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.engine.fits.stored import Stored


def level_codes(column: Column, levels: pa.Array) -> np.ndarray:
    """The codes by which the column's labels will arrive; NaN for a level that its ENUM or its integers lack."""
    if column.type.id == Id.SQLNULL:
        return np.full(len(levels), np.nan)
    if pa.types.is_integer(levels.type) and pa.types.is_integer(column.type.arrow):
        range_of_column = np.iinfo(column.type.layout)
        numbers = arrays.numbers(levels)
        is_in_range = (range_of_column.min <= numbers) & (numbers <= range_of_column.max)
        return np.where(is_in_range, column.encode(levels.cast(column.type.arrow, safe=False)), np.nan)
    try:
        return column.encode(levels)
    except pa.ArrowException:
        raise WrongCall(
            f"{column.name} is {column.type}, but the fit has levels such as {spell(levels[0])}. "
            "Cast it to the type that was fitted."
        ) from None


def _field_of(column: Column) -> str:
    return (array_of(column.name) or "") if column.array_length else column.name


def _check_array(array: str, length: int, given: Column) -> None:
    """`given` is the field that has the name of a fitted ARRAY or, if that is an ARRAY too, one of its items."""
    type = given.type
    if given.array_length == length:
        return
    if is_list_of_numbers(type):
        raise WrongCall(f"{array} is {type}, but was fitted as {length:,} numbers. {how_to_cast(array, type, length)}")
    spelled = f"{type}[{given.array_length}]" if given.array_length else type
    raise WrongCall(f"{array} is {spelled}, but was fitted as an ARRAY of {length:,} numbers.")


def _lack_of(name: str, given: list[Column]) -> WrongCall:
    fields = list(dict.fromkeys(map(_field_of, given)))
    return WrongCall(
        f"the fit needs the column {spell(name)}, but was given {spell(fields)}. "
        f"Columns are matched by name; add it as in struct_pack({as_written(name)} := ...)."
    )


def _arrays_among(names: set[str]) -> dict[str, int]:
    """The length of each ARRAY that has all its items among the names, which are in lower case."""
    counts = Counter(map(array_of, names))
    return {
        array: count
        for array, count in counts.items()
        if array and all(item_name(array, item) in names for item in range(1, count + 1))
    }


def columns_named(names: Sequence[str], given: list[Column]) -> list[Column]:
    """In any letter case, wherever they stand. An ARRAY must have the length that was fitted."""
    fields = {_field_of(column).lower(): column for column in given}
    items = {column.name.lower(): column for column in given if column.array_length}
    lengths = _arrays_among({name.lower() for name in names})
    chosen = []
    for name in names:
        array = array_of(name) or ""
        if column := fields.get(name.lower()):
            if column.array_length or column.type.has_several_values:
                raise WrongCall(f"{name} has several numbers in a row, but was fitted as one value.")
        elif array.lower() not in lengths:
            raise _lack_of(name, given)
        elif not (column := fields.get(array.lower())):
            raise _lack_of(array, given)
        elif column.type.id != Id.SQLNULL:  # a plain NULL stands for each item
            _check_array(array, lengths[array.lower()], column)
            column = items[name.lower()]
        chosen.append(column)
    return chosen


def covariance_of(fit: Stored, size: int) -> np.ndarray | None:
    """The field `covariance`, or None if the data had infinities, which leave gaps in it."""
    covariance = fit.matrix("covariance", size, size, ANY_NUMBER, gaps=True)
    variances = np.diagonal(covariance)
    if not np.isfinite(variances).all():
        return None
    sd = np.where(variances > 0, np.sqrt(np.abs(variances)), 1)
    scaled = covariance / sd / sd[:, None]
    is_symmetric = np.abs(scaled - scaled.T).max() <= 1e-5
    if variances.min() < 0 or not is_symmetric or np.linalg.eigvalsh(scaled)[0] < -1e-6:
        raise fit.wrong("covariance", "symmetric, with no negative variance in any direction")
    return covariance
