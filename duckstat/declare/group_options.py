"""Options that differ between groups. Each group keeps its own, and those that agree are finished together."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.accumulators.base import Given, States
from duckstat.accumulators.single import Single
from duckstat.declare.declaring import names_asked_for
from duckstat.declare.options import PerGroup
from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import SqlType
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.results import as_arrow
from duckstat.runtime.threads import interruptible

Finish = Callable[[np.ndarray], Any]  # from the addresses of states to their results


class GroupOptions:
    """Those of a call's options that are not constants."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._options = [value for value in call.values.values() if isinstance(value, PerGroup)]
        self.names = {each.option.name for each in self._options}
        self.accumulators = [Single(Given([each.column])) for each in self._options]

    def cases(self, state: Any, values: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
        """The values, once for each choice of the options that `state` depends on. A call keeps the states of all."""
        deciding = [each.option for each in self._options if each.option.name in names_asked_for(state)]
        for choice in itertools.product(*(option.possible_values() for option in deciding)):
            yield {**values, **{option.name: value for option, value in zip(deciding, choice, strict=True)}}

    def _values_of(self, codes: np.ndarray) -> dict[str, Any]:
        pairs = zip(self._options, codes, strict=True)
        return {each.option.name: each.value_of(self._call, code) for each, code in pairs}

    def finisher(self, states: States, type: SqlType, finisher_for: Callable[[dict[str, Any]], Finish]) -> Finish:
        """A group without rows has no options, so its result is NULL."""

        def finish(addresses: np.ndarray) -> pa.Array:
            singles = [states.read(each, addresses) for each in self.accumulators]
            filled = np.flatnonzero(singles[0].has_rows)
            codes = np.column_stack([each.codes[filled] for each in singles])
            _, first, which = np.unique(codes.view(np.int64), axis=0, return_index=True, return_inverse=True)
            results = [as_arrow(type, None, 0)]
            places = np.full(len(addresses), -1)
            count = 0
            for number, example in interruptible(enumerate(first)):
                groups = filled[which == number]
                finish_groups = finisher_for(self._values_of(codes[example]))
                results.append(as_arrow(type, finish_groups(addresses[groups]), len(groups)))
                places[groups] = count + np.arange(len(groups))
                count += len(groups)
            return arrays.take(pa.concat_arrays(results), places)

        return finish
