"""Which column an outcome was made from. DuckDB does not say, so the values must."""

import numpy as np
import pyarrow as pa

from duckstat.engine.api.sqltypes import Id
from duckstat.engine.calls.columns import Column
from duckstat.numerics.levels import Levels
from duckstat.numerics.segments import Segments
from duckstat.numerics.sorting import numbered
from duckstat.runtime.threads import interruptible

_USUAL_SCALES = (np.positive, np.log, np.log1p, np.log10, np.log2, np.sqrt)
_AS_NUMBERS = {"false": "0", "true": "1"}


def _match_one_to_one(x: np.ndarray, y: np.ndarray, groups: Segments) -> np.ndarray:
    """For each group: whether each value of either always comes with the same value of the other."""
    classes = Levels.of(numbered(y + 0.0)[1], groups)
    x_of_class = np.empty(len(classes))
    x_of_class[classes.of_row] = x  # that of any one of its rows
    each_class_has_one_x = ~groups.any(x_of_class[classes.of_row] != x)
    distinct_xs = Levels.of(numbered(x_of_class + 0.0)[1], classes.groups).counts
    return each_class_has_one_x & (distinct_xs == classes.counts)


def _texts(column: Column, values: np.ndarray) -> np.ndarray:
    """Spelled so that a label equals the number or BOOLEAN that it was cast from."""
    distinct, which = numbered(values + 0.0)
    if column.is_label:
        labels = column.decode(distinct).cast(pa.large_string()).to_pylist()
        texts = [_AS_NUMBERS.get(label, label) for label in labels]
    else:
        texts = [f"{number:.15g}" for number in distinct.tolist()]
    return np.array(texts, object)[which]


def _compare(
    column: Column, outcome: Column, values: list[np.ndarray], groups: Segments
) -> tuple[np.ndarray, np.ndarray]:
    """For each group: whether the outcome is the column on a usual scale, and whether it renames its values."""
    x = values[column.index]
    y = values[outcome.index]
    lacks_x = groups.any(np.isnan(x) & ~np.isnan(y))
    is_known = ~np.isnan(x) & ~np.isnan(y)
    x = x[is_known]
    y = y[is_known]
    groups = groups.where(is_known)
    is_copy = np.zeros(len(groups), bool)
    is_renamed = np.zeros(len(groups), bool)
    if not len(y):
        return is_copy, is_renamed

    if outcome.is_label:
        is_renamed = _match_one_to_one(x, y, groups)
        if is_renamed.any():
            is_copy = ~groups.any(_texts(column, x) != _texts(outcome, y))
    else:
        is_yes_or_no = ~groups.any((y != 0) & (y != 1)) & groups.any(y == 0) & groups.any(y == 1)
        if is_yes_or_no.any():
            is_renamed = is_yes_or_no & _match_one_to_one(x, y, groups)
        if not column.is_label:
            tolerance = 1e-6 if Id.FLOAT in (column.type.id, outcome.type.id) else 1e-12
            for scale in _USUAL_SCALES:
                is_copy |= ~groups.any(~np.isclose(scale(x), y, rtol=tolerance, atol=0))
    # A column with gaps may match on its other rows by chance, as one that is 1 in one class and NULL in the rest.
    has_every_x = (groups.sizes > 0) & ~lacks_x
    y_varies = groups.minima(y) < groups.maxima(y)
    return is_copy & (has_every_x | y_varies), is_renamed & has_every_x


def sources_of(
    outcome: Column, columns: list[Column], values: list[np.ndarray], groups: Segments, takes_renamed: bool
) -> np.ndarray:
    """For each group and column: whether the outcome is a copy of it.

    With `takes_renamed`, a group that has no copy takes any column whose values the outcome's classes only rename, as
    in `late = 'yes'`. In a few rows that may be chance, which is why a copy comes first.
    """
    is_copy = np.zeros((len(groups), len(columns)), bool)
    is_renamed = np.zeros_like(is_copy)
    for place, column in interruptible(enumerate(columns)):
        is_copy[:, place], is_renamed[:, place] = _compare(column, outcome, values, groups)
    if not takes_renamed:
        return is_copy
    return np.where(is_copy.any(axis=1, keepdims=True), is_copy, is_renamed)
