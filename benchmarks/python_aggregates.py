"""An aggregate written in Python, against the same function under pandas."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import duckstat
from benchmarks.data import GROUPINGS, Data
from benchmarks.race import Race


@duckstat.aggregate(returns="DOUBLE")
def spread(x: pa.Array) -> float:
    return np.ptp(x.to_numpy())


def races(data: Data) -> Iterator[Race]:
    for groups, by in list(GROUPINGS.items())[1:]:
        peers = {"pandas apply": lambda by=by: data.pandas.groupby(by)["x"].apply(spread).sum()}
        yield Race(
            f"Python aggregate, {groups}", data.sql("py_aggregate('spread', x)", by), peers, dict.fromkeys(peers, 1)
        )
