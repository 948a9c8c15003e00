"""The categories and classes of an imported model, as SQL has them."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.declare import WrongCall


def _plain(label: Any) -> Any:
    """As one of Python's own types, if it is one of NumPy's."""
    if isinstance(label, bytes | timedelta | np.timedelta64):
        raise WrongCall(f"categories or classes of the type {type(label).__name__} cannot be represented. Use text.")
    if isinstance(label, np.datetime64) and np.datetime_data(label.dtype)[0] == "ns":  # whose item is an integer
        if label != label.astype("datetime64[us]"):
            raise WrongCall("categories or classes with parts of a microsecond cannot be represented. Round them.")
        label = label.astype("datetime64[us]")
    return label.item() if isinstance(label, np.generic) else label


def _spelled(level: Any) -> str:
    if isinstance(level, bool):
        return str(level).lower()
    if isinstance(level, datetime) and level.tzinfo:
        raise WrongCall("categories with a time zone cannot be represented. Fit it to times without one.")
    if isinstance(level, datetime) and level.microsecond:
        return str(level).rstrip("0")
    return str(level)


def level_names(levels: Sequence[Any]) -> list[str]:
    plain = list(map(_plain, levels))
    if all(isinstance(each, float) and each.is_integer() for each in plain):  # one gap makes integers floats
        plain = list(map(int, plain))
    names = list(map(_spelled, plain))
    if len(set(names)) < len(names):
        raise WrongCall("categories that differ only in type, such as 1 and '1', cannot be represented.")
    return names


def class_list(classes: Sequence[Any]) -> pa.Array:
    """The field `classes`."""
    if len(classes) < 2:
        raise WrongCall("a classifier of one class cannot be represented.")
    return pa.array([list(map(_plain, classes))])
