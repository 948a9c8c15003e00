"""The rows of a time series, in the order of their times."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckstat.accumulators.base import Part, Source
from duckstat.accumulators.values import Values
from duckstat.engine.api import arrays
from duckstat.engine.api.sqltypes import Id, SqlType
from duckstat.engine.calls.call import Call
from duckstat.engine.calls.messages import WrongCall, spell
from duckstat.numerics.ragged import Ragged


@dataclass(frozen=True)
class TimeSeries:
    """Each group's rows by time. A gap is a NaN among the values, or a jump in the times."""

    values: Ragged  # a row for each column but the time
    times: np.ndarray  # whole numbers in the units of their type: days for a DATE, microseconds for a TIMESTAMP
    time_type: SqlType
    time_zone: str  # the session's for a TIMESTAMPTZ, and otherwise UTC

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each group's times and values."""
        return zip((self.times[rows] for rows in self.values.slices()), self.values, strict=True)

    def in_time_type(self, times: np.ndarray) -> pa.Array:
        """Times in these units, such as those of a forecast, as a result."""
        return arrays.to_arrow(self.time_type, times.astype(self.time_type.layout), np.ones(len(times), bool))


class Series(Values):
    """`Series(y, ..., time=...)`, read as a `TimeSeries`. Only a missing time drops a row. No time may repeat."""

    def __init__(self, *inputs: Source, time: Source) -> None:
        super().__init__(*inputs, time, requires=[time])

    def bind(self, call: Call) -> Part:
        part = super().bind(call)
        if part.columns[-1].type.id == Id.TIMESTAMP_TZ:
            call.time_zone = call.client.time_zone()
        return part

    def read(self, part: Part, states: np.ndarray) -> Any:
        samples = super().read(part, states)
        time = part.columns[-1]
        given = samples.arrow(len(part.columns) - 1)
        times = arrays.from_arrow(time.type, given).astype(np.int64)
        group = np.repeat(np.arange(len(states)), samples.n)
        order = np.lexsort([times, group])
        times = times[order]
        if len(repeats := np.flatnonzero((times[1:] == times[:-1]) & (group[1:] == group[:-1]))):
            raise WrongCall(
                f"{time.name} is {spell(given[int(order[repeats[0]])])} in two rows of one series. Take the sum or "
                "mean at each time first, or add what tells the series apart to GROUP BY."
            )
        return TimeSeries(
            Ragged(np.take(samples.data[:-1], order, axis=1), samples.n, samples.threads),
            times,
            time.type,
            part.call.time_zone,
        )
