"""Matching a stored fit to the columns of the call that applies it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import Id, quote_name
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


def columns_named(names: Sequence[str], given: list[Column]) -> list[Column]:
    """In any letter case, wherever they stand."""
    by_name = {column.name.lower(): column for column in given}
    for name in names:
        if name.lower() not in by_name:
            field = name if name.isidentifier() else quote_name(name)
            raise WrongCall(
                f"the fit needs the column {spell(name)}, but was given {spell([column.name for column in given])}. "
                f"Columns are matched by name; add it as in struct_pack({field} := ...)."
            )
    return [by_name[name.lower()] for name in names]


def covariance_of(fit: Stored, size: int) -> np.ndarray | None:
    """The field `covariance`, or None if the data had infinities, which leave gaps in it."""
    covariance = fit.matrix("covariance", size, size, ANY_NUMBER, gaps=True)
    variances = np.diagonal(covariance)
    if not np.isfinite(variances).all():
        return None
    sd = np.where(variances > 0, np.sqrt(np.abs(variances)), 1)
    scaled = covariance / sd / sd[:, None]
    if (variances < 0).any() or not np.allclose(scaled, scaled.T, atol=1e-6) or np.linalg.eigvalsh(scaled)[0] < -1e-6:
        raise fit.wrong("covariance", "symmetric, with no negative variance in any direction")
    return covariance
