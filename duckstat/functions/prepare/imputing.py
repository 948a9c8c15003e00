"""Filling gaps

Replace NULL and NaN with a typical value. To carry the previous value forward or to interpolate, use DuckDB's
`last_value(x IGNORE NULLS)` and `fill`.
"""

from dataclasses import dataclass

import numpy as np

from duckstat.declare import (
    COUNTS,
    DOUBLE,
    Accumulator,
    Cells,
    Choice,
    Column,
    Fields,
    Label,
    Moments,
    Number,
    Ordered,
    Sortable,
    Struct,
    Summary,
    WrongCall,
    aggregate,
    rowwise,
    transform,
)
from duckstat.declare.extending import Argument, Call
from duckstat.numerics.quantiles import quantiles_of


@dataclass(frozen=True)
class _NumberUnlessMode(Number):
    def bind(self, call: Call, argument: Argument) -> list[Column]:
        if call.values["method"] == "mode":
            return Label(self.name).bind(call, argument)
        if argument.type.is_label and not argument.type.is_number:
            raise WrongCall(f"x is {argument.type}, but must be a number unless method := 'mode'.")
        return super().bind(call, argument)


X = _NumberUnlessMode("x", doc="A number or, for `'mode'`, a label of any type.")
METHOD = Choice("method", "mean", among=("mean", "median", "mode"), doc="The value to fill with.")


def _state(method: str) -> Accumulator:
    return {"mean": Moments(X), "median": Sortable(X), "mode": COUNTS}[method]


@aggregate(X, METHOD, state=_state, returns=lambda method: Struct(value=X if method == "mode" else DOUBLE))
def impute_fit(x: Summary | Ordered | Cells[np.ndarray]) -> Fields:
    """The value that `impute_apply` fills with. The mode keeps the type of x; of tied modes, it is the first.

    Text and BOOLEAN columns take `'mode'`.

    Example:
        SELECT impute_fit(x, 'median') FROM (VALUES (1), (NULL), (2), (9)) t(x)
    """
    if isinstance(x, Summary):
        return {"value": x.mean}
    if isinstance(x, Ordered):
        return {"value": quantiles_of(x, [0.5])[0]}
    tied = x.where_largest(x.states)
    filled = x.sizes > 0
    codes = np.full(len(x.sizes), -1)
    codes[filled] = tied.factor.codes[tied.starts[:-1][filled]]
    return {"value": x.factor.with_codes(codes).labels}


@rowwise(Number("x"))
def duckstat_nan_to_null(x: float) -> float:
    """x itself, with NULL for NaN."""
    return x


@transform(impute_fit, "impute_apply")
def impute() -> None:
    """Fills NULL and NaN with the mean, the median or the mode. With `'mode'`, x may be any label and keeps its type.

    Example:
        SELECT x, impute(x, 'median') OVER () FROM (VALUES (1), (NULL), (2), (9)) t(x)
    """
