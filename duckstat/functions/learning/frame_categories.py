"""The categories of the pandas DataFrame that a booster was fitted to, which its model may not record."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from duckstat.declare import WrongCall
from duckstat.functions.learning.foreign import Levels

PASS_DATA = "Pass the DataFrame or array X that it was fitted to, as in import_model(fitted, data=X)."


def frame_categories(data: Any, width: int, names: Sequence[str] | None) -> Levels:
    """Of each column whose type is `category`, in the order of their codes."""
    is_frame = type(data).__module__.startswith("pandas") and hasattr(data, "columns")
    if not (is_frame or isinstance(data, np.ndarray)) or data.shape[1:] != (width,):
        raise WrongCall(f"data must be the pandas DataFrame or NumPy array of the model's {width} predictors.")
    if not is_frame:
        return {}
    for column, name in zip(data.columns, names or [], strict=False):
        if re.sub(r"\s", "_", str(column)) != re.sub(r"\s", "_", name):  # as LightGBM writes a name
            raise WrongCall(f"data has the column {column!r} where the model has {name!r}. Pass them in its order.")
    return {place: type.categories.tolist() for place, type in enumerate(data.dtypes) if type.name == "category"}


def as_library_input(columns: list[np.ndarray], categories: Levels) -> Any:
    """A DataFrame if some columns have categories, and otherwise an array of numbers."""
    if not categories:
        return np.column_stack(columns).astype(float)
    try:
        import pandas as pd  # type: ignore[import-untyped]
    except ImportError:
        raise WrongCall("it takes pandas to test a model with named categories. Run: pip install pandas") from None

    def column(place: int) -> Any:
        if place not in categories:
            return columns[place].astype(float)
        index = categories[place]
        return pd.Categorical.from_codes(pd.Index(index).get_indexer(columns[place]), index)

    return pd.DataFrame({place: column(place) for place in range(len(columns))})
