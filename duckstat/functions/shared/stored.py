"""Reading the fields of a stored fit, and matching them to the columns of the call that applies it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from duckstat.engine import arrays
from duckstat.engine.call import Call
from duckstat.engine.columns import Column
from duckstat.engine.messages import WrongCall, spell
from duckstat.engine.sqltypes import DOUBLE, Id


def numbers(field: pa.Scalar) -> np.ndarray:
    """A list of numbers, or of such lists, with NaN for NULL."""
    if pa.types.is_floating(field.values.type):
        return np.where(
            arrays.validity(field.values), arrays.from_arrow(DOUBLE, field.values.cast(pa.float64())), np.nan
        )
    return np.array(field.as_py(), float)


def level_codes(call: Call, column: Column, levels: pa.Array) -> np.ndarray:
    """The codes by which the column's labels will arrive; NaN for a level that its ENUM lacks."""
    if column.type.id == Id.SQLNULL:
        return np.full(len(levels), np.nan)
    try:
        return call.encode(column.type, levels)
    except pa.ArrowException:
        raise WrongCall(
            f"{column.name} is {column.type}, but the fit has levels such as {spell(levels[0])}. "
            "Cast it to the type that was fitted."
        ) from None


def match_columns(names: Sequence[str], given: list[Column], as_labels: bool = False) -> list[Column]:
    """The columns with these names, in any letter case, wherever they stand."""
    by_name = {column.name.lower(): column for column in given}
    for name in names:
        if name.lower() not in by_name:
            raise WrongCall(
                f"the fit needs the column {spell(name)}, but was given {spell([column.name for column in given])}. "
                f"Columns are matched by name; add it as in struct_pack({name} := ...)."
            )
        if (column := by_name[name.lower()]).is_label != as_labels and column.type.id != Id.SQLNULL:
            raise WrongCall(
                f"{name} is {column.type}, but was fitted as {'text' if as_labels else 'a number'}. Cast it."
            )
    return [by_name[name.lower()] for name in names]


def column_numbers(names: pa.Scalar, given: list[Column]) -> list[int]:
    return [column.index for column in match_columns(names.as_py(), given)]
