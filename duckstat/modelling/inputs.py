"""Where a scorer finds a frame's predictors among the columns of its call."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from duckstat.declare.lookups import last_not_above
from duckstat.declare.matching import columns_named, level_codes
from duckstat.engine.api.sqltypes import TICKS_PER_DAY, Id, SqlType
from duckstat.engine.calls.columns import Column
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.engine.fits.scorers import Batch, column_of
from duckstat.runtime.jit import Indexes, Vector, inlined


class Inputs(NamedTuple):
    """Read them with `numbers_of` and `levels_of`."""

    number_columns: Indexes
    label_columns: Indexes
    starts: Indexes  # where each factor's levels start in the next two, and the last one's end
    codes: Vector  # by which the labels arrive, sorted for each factor
    levels: Indexes  # the number of each code's level, with the levels of all factors numbered together


@inlined
def numbers_of(inputs: Inputs, batch: Batch, index: int) -> np.ndarray:
    """The values of a numeric predictor, counting only those."""
    return column_of(batch, inputs.number_columns[index])


@inlined
def labels_of(inputs: Inputs, batch: Batch, index: int) -> np.ndarray:
    """The codes of a factor's labels, in which a missing one is NaN."""
    return column_of(batch, inputs.label_columns[index])


@inlined
def levels_of(inputs: Inputs, batch: Batch, index: int) -> np.ndarray:
    """Each row's level of a factor, counting only those. A missing or unseen one is -1."""
    start = inputs.starts[index]
    stop = inputs.starts[index + 1]
    labels = labels_of(inputs, batch, index)
    codes = inputs.codes[start:stop]
    found = np.empty(batch.size, np.int64)
    for row in range(batch.size):
        place = last_not_above(codes, labels[row])
        found[row] = inputs.levels[start + place] if codes[place] == labels[row] else -1
    return found


def _as_numbers(levels: list[str], type: SqlType) -> np.ndarray:
    """Levels as a column of this type is read. They are stored as text, but only text is read as labels."""
    if type.is_date:
        times = np.array([level.removesuffix("Z") for level in levels], "datetime64[us]")
        return times.astype(np.int64) / TICKS_PER_DAY[Id.TIMESTAMP]
    numbers = np.array([{"false": "0", "true": "1"}.get(level, level) for level in levels], float)
    return numbers.astype(np.float32).astype(float) if type.id == Id.FLOAT else numbers


def codes_in(column: Column, levels: list[str]) -> np.ndarray:
    if column.is_label or column.type.id == Id.SQLNULL:
        return level_codes(column, pa.array(levels, pa.large_string()))
    try:
        codes = _as_numbers(levels, column.type)
    except ValueError:
        raise WrongCall(
            f"{column.name} is {column.type}, but was fitted as text, such as {spell(levels[0])}. "
            "Pass the same text as then."
        ) from None
    if len(np.unique(codes)) < len(codes):
        raise WrongCall(f"{column.name} has levels that a DOUBLE cannot tell apart. Cast it with ::VARCHAR.")
    return codes


def _inputs(numbers: list[Column], labels: list[Column], codes_of_each: list[np.ndarray]) -> Inputs:
    starts = [0]
    codes = [np.empty(0)]
    numbered = [np.empty(0, np.int64)]
    for own_codes in codes_of_each:
        order = np.argsort(own_codes)
        codes.append(own_codes[order])
        numbered.append(starts[-1] + order)
        starts.append(starts[-1] + len(order))
    return Inputs(
        np.array([column.use() for column in numbers], np.int64),
        np.array([column.use() for column in labels], np.int64),
        np.array(starts),
        np.concatenate(codes),
        np.concatenate(numbered),
    )


def check_date_or_number(column: Column, was_date: bool) -> None:
    """A date counts in days, so a number in its place, such as its `epoch`, would give nonsense."""
    if column.type.id == Id.SQLNULL or column.type.is_date == was_date:
        return
    fitted = (
        "a date. Pass a DATE or a TIMESTAMP" if was_date else "a number. Convert it as it was then, as with epoch()"
    )
    raise WrongCall(f"{column.name} is {column.type}, but was fitted as {fitted}.")


def inputs_of(numbers: list[Column], labels: list[Column], levels: list[list[str]]) -> Inputs:
    for column in numbers:
        if column.is_label:
            raise WrongCall(
                f"{column.name} is {column.type}, but was fitted as a number. Cast it to the type that it had."
            )
    return _inputs(numbers, labels, list(map(codes_in, labels, levels)))


def inputs_of_labels(labels: list[Column], levels: list[pa.Array]) -> Inputs:
    """For `Label` arguments whose levels were stored in their own type."""
    return _inputs([], labels, list(map(level_codes, labels, levels)))


def inputs_in_order(levels: list[list[str] | None], columns: list[Column]) -> Inputs:
    """From each predictor's column and its levels, which are None for a number."""
    pairs = list(zip(columns, levels, strict=True))
    numbers = [column for column, own in pairs if not own]
    labels = [column for column, own in pairs if own]
    return inputs_of(numbers, labels, [own for own in levels if own])


def inputs_named(levels: Mapping[str, list[str] | None], given: list[Column]) -> Inputs:
    """For a model without a frame, from each predictor's name and its levels, which are None for a number."""
    return inputs_in_order(list(levels.values()), columns_named(list(levels), given))
